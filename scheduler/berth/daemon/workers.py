"""The threads that run kernels on snapshots, ahead of the pods' turn."""

import asyncio
import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial

from berth.engine.lookahead import MIN_BATCH_VALUES, look_ahead
from berth.engine.queue import SchedulingQueue
from berth.state.snapshot import Batch


class SnapshotWorkers:
    def __init__(self, parallelism: int, on_installed: Callable[[int], None]) -> None:
        self.threads = min(parallelism, _usable_cpus())
        self._pool = ThreadPoolExecutor(self.threads, thread_name_prefix="snapshot-worker")
        self._on_installed = on_installed

    def feed(self, queue: SchedulingQueue) -> None:
        for batch in look_ahead(queue, self.threads, MIN_BATCH_VALUES):
            done = asyncio.get_running_loop().run_in_executor(self._pool, batch.run)
            done.add_done_callback(partial(self._finish, batch))

    def close(self) -> None:
        self._pool.shutdown(cancel_futures=True)

    def _finish(self, batch: Batch, done: asyncio.Future[None]) -> None:
        # A kernel that raised will raise again in its pod's attempt, which reports it.
        if not done.cancelled() and done.exception() is None:
            self._on_installed(batch.install())


def _usable_cpus() -> int:
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1
