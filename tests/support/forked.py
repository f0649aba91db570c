"""Starts `berth` as a fork of a process that has imported it, which saves most of a start.

The fault suite, the demos and the tests of installed plugins still start it as a user would.
"""

import ctypes
import multiprocessing
import os
import signal
import subprocess
from functools import cache

from berth.cli import main
from berth.tools.sandbox.processes import Process, berth_command

_PR_SET_PDEATHSIG = 1


@cache
def _context():
    from berth.config.load import load_configuration

    (profile,) = load_configuration(None).profiles
    plugins = [each.plugin_type.__module__ for each in profile.plugins.values()]
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(["berth.cli", "berth.daemon.main", *plugins])
    return context


def _run(arguments, log, env):
    os.setsid()
    ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)
    with log.open("ab") as output:
        os.dup2(output.fileno(), 1)
        os.dup2(output.fileno(), 2)
    os.environ.clear()
    os.environ.update(env)
    main(arguments, prog_name="berth")


class _Child:
    """What the tests use of `subprocess.Popen`."""

    def __init__(self, *arguments):
        self._process = _context().Process(target=_run, args=arguments)
        self._process.start()
        self.pid = self._process.pid
        self.kill, self.terminate = self._process.kill, self._process.terminate

    def poll(self):
        return self._process.exitcode

    returncode = property(poll)

    def wait(self, timeout=None):
        self._process.join(timeout)
        if self.poll() is None:
            raise subprocess.TimeoutExpired("berth", timeout)
        return self.poll()

    def send_signal(self, number):
        os.kill(self.pid, number)


class ForkedBerth(Process):
    def __init__(self, command, log, env=None):
        start = berth_command()
        if command[: len(start)] != start or "PYTHONPATH" in (env or {}):
            super().__init__(command, log, env)
            return
        log.touch()
        self.log, self._name = log, log.stem
        arguments = [str(each) for each in command[len(start) :]]
        self.child = _Child(arguments, log, os.environ | (env or {}))
