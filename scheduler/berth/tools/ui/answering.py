"""Runs each question's commands in a process of its own, which can be ended at any moment."""

import asyncio
import multiprocessing
import shlex
import signal
import time
from collections.abc import AsyncGenerator, Callable, Mapping, Sequence
from multiprocessing import forkserver
from multiprocessing.connection import Connection
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

import msgspec

from berth.inputs.progress import reporting_to
from berth.tools.ui.abridging import abridged
from berth.tools.ui.questions import Flags, Question

#: Each holds a whole cluster.
_AT_ONCE = 2
_SECONDS_BETWEEN_REPORTS = 0.2

#: It has one of `command`, `progress`, `is_busy`, `answer` and `error`.
Message = dict[str, Any]


class Outcome(NamedTuple):
    status: int
    stdout: bytes
    stderr: str


#: Runs `berth` with these arguments and this stdin, in the calling process. It must be picklable.
RunCommand = Callable[[Sequence[str], bytes], Outcome]


class Answerer:
    def __init__(self, run: RunCommand, flags: Flags, modules: Sequence[str]) -> None:
        """The processes are forked from one that has imported `modules`, so they start at once."""
        self._run, self._flags = run, flags
        self._turns = asyncio.Semaphore(_AT_ONCE)
        self._context = multiprocessing.get_context("forkserver")
        self._context.set_forkserver_preload([__name__, *modules])
        forkserver.ensure_running()

    async def answer(self, question: Question) -> AsyncGenerator[Message]:
        """Closing it ends the work."""
        with TemporaryDirectory(prefix="berth-ui-") as folder:
            commands = question.commands(self._flags, folder)
            typed = [[each.removeprefix(f"{folder}/") for each in command] for command in commands]
            yield {"command": " | ".join(shlex.join(["berth", *each]) for each in typed)}
            for name, text in question.files().items():
                await asyncio.to_thread(Path(folder, name).write_text, text, encoding="utf-8")
            if self._turns.locked():
                # The page asks again. Waiting here would hold one of a browser's few connections.
                yield {"is_busy": True}
                return
            async with self._turns:
                ours, theirs = self._context.Pipe(duplex=False)
                work = self._run, commands, question.limits, folder, theirs
                process = self._context.Process(target=_work, args=work)
                starting = asyncio.ensure_future(asyncio.to_thread(process.start))
                try:
                    await asyncio.shield(starting)
                    theirs.close()
                    while "progress" in (message := await _received(ours)):
                        yield message
                    yield message
                finally:
                    await starting
                    process.kill()
                    await asyncio.to_thread(process.join)
                    ours.close()


async def _received(connection: Connection) -> Message:
    loop, readable = asyncio.get_running_loop(), asyncio.Event()
    loop.add_reader(connection.fileno(), readable.set)
    try:
        await readable.wait()
        message: Message = connection.recv()
    except EOFError:
        return {"error": "The command ended with no answer. It may have run out of memory."}
    finally:
        loop.remove_reader(connection.fileno())
    return message


def _work(
    run: RunCommand,
    commands: Sequence[Sequence[str]],
    limits: Mapping[str, int],
    folder: str,
    connection: Connection,
) -> None:
    # Ctrl-C reaches the server too, which ends this process.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    next_report = 0.0

    def report(activity: str, objects: int) -> None:
        nonlocal next_report
        if (now := time.monotonic()) >= next_report:
            next_report = now + _SECONDS_BETWEEN_REPORTS
            activity = activity.replace(f"{folder}/", "")
            connection.send({"progress": f"{activity}: {objects:,} objects"})

    outcome = Outcome(0, b"", "")
    with reporting_to(report):
        for command in commands:
            if (outcome := run(command, outcome.stdout)).status:
                break
    stdout = outcome.stdout.replace(f"{folder}/".encode(), b"")
    said = outcome.stderr.replace(f"{folder}/", "").splitlines()
    # A negative answer has the status of a failure, and only an answer prints anything.
    if stdout:
        notes = [each.removeprefix("Note: ") for each in said if each.startswith("Note: ")]
        connection.send(
            {"answer": abridged({"notes": notes} | msgspec.json.decode(stdout), limits)}
        )
    else:
        connection.send({"error": "\n".join(said).rpartition("Error: ")[2][:4000]})
