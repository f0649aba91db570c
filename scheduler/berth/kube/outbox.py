"""A queue of writes that a few tasks drain."""

import asyncio
from collections.abc import Awaitable, Callable
from typing import Generic, TypeVar

T = TypeVar("T")


class Outbox(Generic[T]):
    def __init__(self, deliver: Callable[[T], Awaitable[None]], senders: int) -> None:
        self._deliver = deliver
        self._senders = senders
        self._queue: asyncio.Queue[T] = asyncio.Queue()

    def __len__(self) -> int:
        return self._queue.qsize()

    def put(self, item: T) -> None:
        self._queue.put_nowait(item)

    async def run(self) -> None:
        async with asyncio.TaskGroup() as senders:
            for _ in range(self._senders):
                senders.create_task(self._send_forever())

    async def drained(self) -> None:
        await self._queue.join()

    async def _send_forever(self) -> None:
        while True:
            item = await self._queue.get()
            try:
                await self._deliver(item)
            finally:
                self._queue.task_done()
