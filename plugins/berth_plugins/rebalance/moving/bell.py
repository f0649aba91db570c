"""Lets one task sleep until something has changed, on the engine's clock."""

import asyncio
import math
from collections.abc import Callable

from berth.framework import Context


class Bell:
    def __init__(self, context: Context) -> None:
        self._context = context
        self._waiter: asyncio.Future[None] | None = None

    def ring(self) -> None:
        if self._waiter is not None and not self._waiter.done():
            self._waiter.set_result(None)

    async def wait(self, seconds: float) -> None:
        self._waiter = asyncio.get_running_loop().create_future()
        await self._context.wait(self._waiter, seconds)

    async def until(self, is_so: Callable[[], object], seconds: float = math.inf) -> None:
        deadline = self._context.now() + seconds
        while not is_so() and (left := deadline - self._context.now()) > 0:
            await self.wait(min(left, 3600))
