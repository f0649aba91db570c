"""Writes log lines from a thread, so that a pipe which nobody reads cannot stop scheduling."""

import os
import select
import threading
from collections import deque

MAX_WAITING_LINES = 50_000
# Lines are gathered for this long, since each hand-over to the thread interrupts the event loop.
_GATHER_SECONDS = 0.05


class LineWriter:
    """Also a structlog logger: every level's method takes a rendered line."""

    def __init__(self, descriptor: int) -> None:
        self._descriptor = descriptor
        self._lines: deque[bytes] = deque()
        self._closing = threading.Event()
        self._thread = threading.Thread(target=self._run, name="log-writer", daemon=True)
        self._thread.start()
        self.dropped = 0

    def write(self, line: bytes | str) -> None:
        if len(self._lines) >= MAX_WAITING_LINES:
            self.dropped += 1
        else:
            self._lines.append(line.encode(errors="replace") if isinstance(line, str) else line)

    debug = info = warning = error = critical = write

    def close(self, timeout: float = 2.0) -> None:
        self._closing.set()
        self._thread.join(timeout)

    def _run(self) -> None:
        closing = False
        while not closing:
            closing = self._closing.wait(_GATHER_SECONDS)
            if lines := [self._lines.popleft() for _ in range(len(self._lines))]:
                try:
                    self._write_all(memoryview(b"\n".join(lines) + b"\n"))
                except OSError:
                    self.dropped += len(lines)

    def _write_all(self, data: memoryview) -> None:
        while data:
            try:
                data = data[os.write(self._descriptor, data) :]
            except BlockingIOError:
                select.select([], [self._descriptor], [])
