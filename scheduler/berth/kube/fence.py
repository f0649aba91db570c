"""Stops the writes of a process that no longer leads."""

from collections.abc import AsyncIterator, Callable

#: Returns the seconds until another process may take the Lease, or raises `FencedError`.
Fence = Callable[[], float]


class FencedError(Exception):
    """The request was not sent."""

    def __init__(self) -> None:
        super().__init__("not sent: this process does not hold the Lease")


async def fenced_body(data: bytes, fence: Fence) -> AsyncIterator[bytes]:
    """For aiohttp, which asks for the body only once it has connected."""
    fence()
    yield data
