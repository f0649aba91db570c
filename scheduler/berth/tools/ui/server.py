"""Starts the server, and runs it until it is interrupted."""

import asyncio
import gc
import logging
import os
import signal
import socket
import sys
from collections.abc import Callable
from contextlib import AsyncExitStack, suppress
from dataclasses import dataclass
from pathlib import Path

import structlog
from aiohttp import web

from berth.config.load import load_configuration
from berth.errors import InputError, RunError
from berth.inputs.kinds import watched_by
from berth.inputs.progress import terminal_progress
from berth.kube.client import KubeClient
from berth.kube.credentials import Endpoint
from berth.model.versions import Version
from berth.tools.ui.answering import Answerer, RunCommand
from berth.tools.ui.feeds import Feed, FileFeed, LiveFeed
from berth.tools.ui.gauges import Gauges, installed_gauges, kinds_of
from berth.tools.ui.guard import ADDRESS, Guard
from berth.tools.ui.picture import Picture
from berth.tools.ui.questions import Flags
from berth.tools.ui.routes import Site

#: What the commands would import for each question, besides the plugins.
_PRELOADED = ("berth.cli.access", "berth.tools.explain.runner", "berth.tools.simulate.scenario")


@dataclass(frozen=True)
class Settings:
    port: int
    flags: Flags
    endpoint: Endpoint
    config: Path | None
    emulated_version: Version | None
    jaeger: str


async def serve(settings: Settings, run: RunCommand, on_ready: Callable[[str], None]) -> None:
    """`on_ready` is given the page's address."""
    async with AsyncExitStack() as stack:
        listener = stack.enter_context(_listen(settings.port))
        site = await _site(settings, Guard(listener.getsockname()[1]), run, stack)
        runner = web.AppRunner(
            site.app(), access_log=None, handler_cancellation=True, shutdown_timeout=0.1
        )
        await runner.setup()
        stack.push_async_callback(runner.cleanup)
        await web.SockSite(runner, listener).start()
        # The page tells of trouble with the API server, and stdout is for the address.
        structlog.configure(
            logger_factory=structlog.PrintLoggerFactory(sys.stderr),
            wrapper_class=structlog.make_filtering_bound_logger(logging.ERROR),
        )
        feeding = asyncio.create_task(site.feed.run())
        for each in signal.SIGINT, signal.SIGTERM, signal.SIGHUP:
            asyncio.get_running_loop().add_signal_handler(each, feeding.cancel)
        # A collection would otherwise walk every pod while the page waits.
        gc.freeze()
        on_ready(site.guard.url)
        with suppress(asyncio.CancelledError):
            await feeding


def _listen(port: int) -> socket.socket:
    try:
        return socket.create_server((ADDRESS, port))
    except OSError as error:
        problem = f"cannot listen on {ADDRESS}:{port} ({os.strerror(error.errno or 0)})."
        raise RunError(f"{problem} Pass another --port, or 0 for a free one.") from error


async def _site(settings: Settings, guard: Guard, run: RunCommand, stack: AsyncExitStack) -> Site:
    configuration, picture = load_configuration(settings.config), Picture()
    gauges, notes = installed_gauges()
    plugins = (each for profile in configuration.profiles for each in profile.plugins.values())
    modules = [run.__module__, *_PRELOADED, *(each.plugin_type.__module__ for each in plugins)]
    feed: Feed
    if sources := settings.flags.sources:
        kinds = [*watched_by(configuration), *kinds_of(gauges)]
        with terminal_progress() as progress:
            feed = FileFeed(sources, kinds, settings.emulated_version, picture, progress)
    else:
        try:
            client = await stack.enter_async_context(KubeClient.connect(settings.endpoint))
        except InputError as error:
            raise InputError(f"{error} To read files instead, pass --from FILE.") from error
        feed = LiveFeed(client, picture)
    answerer = Answerer(run, settings.flags, modules)
    figures = Gauges(gauges, configuration, feed, picture)
    notes += configuration.warnings
    return Site(guard, picture, feed, figures, answerer, settings.jaeger, notes)
