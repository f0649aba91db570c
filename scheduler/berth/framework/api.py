"""The writes that plugins may ask for."""

from typing import Protocol

from berth.model.pod import Pod


class ApiError(Exception):
    """The API server refused a request. `status` is its HTTP status, or 0 for no answer."""

    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status = status


class Api(Protocol):
    """The daemon queues, rate-limits and sends these. The test harness applies them in memory."""

    async def bind(self, pod: Pod, node_name: str) -> None:
        """Returns once the pod is bound there, and raises only once it is known not to be."""
