"""Starts the daemon's parts in order, and stops them again."""

import asyncio
import signal
import time
from contextlib import suppress
from importlib.metadata import version

import structlog

from berth.config.load import Configuration, load_configuration
from berth.daemon.extender_link import HttpExtenderLink
from berth.daemon.memory import settle_heap
from berth.daemon.scheduler import Scheduler
from berth.daemon.server import serving
from berth.daemon.settings import Settings
from berth.kube.access import AccessReviewer
from berth.kube.client import KubeClient
from berth.kube.credentials import Endpoint
from berth.kube.reflector import Reflector
from berth.kube.throttle import Throttle
from berth.kube.writer import Writer
from berth.model.node import NODES
from berth.model.pod import PODS
from berth.telemetry.output import LineWriter
from berth.telemetry.traces import Tracing

log = structlog.get_logger()

_UNFINISHED_PODS = "status.phase!=Succeeded,status.phase!=Failed"
_FLUSH_WRITES_SECONDS = 10.0
_FLUSH_SPANS_SECONDS = 3.0


async def run_daemon(settings: Settings, output: LineWriter) -> None:
    """Returns after SIGTERM or SIGINT. Raises `InputError` before it touches the cluster."""
    stop = asyncio.Event()
    for each in signal.SIGTERM, signal.SIGINT:
        asyncio.get_running_loop().add_signal_handler(each, stop.set)
    configuration = load_configuration(settings.config)
    connection = configuration.file.client_connection
    endpoint = Endpoint(connection.kubeconfig or settings.kubeconfig, settings.master)
    qps = connection.qps if settings.qps is None else settings.qps
    throttle = Throttle(qps, connection.burst if settings.burst is None else settings.burst)
    tracing = Tracing.from_environment()
    names = [profile.name for profile in configuration.profiles]
    async with (
        KubeClient.connect(endpoint) as client,
        HttpExtenderLink.open(configuration.file.extenders, names) as link,
    ):
        writer = Writer(client, throttle, tracing.headers) if tracing else Writer(client, throttle)
        scheduler = Scheduler(
            configuration,
            writer,
            output,
            tracing,
            link,
            qps=qps,
            seed=settings.seed,
            max_unschedulable=settings.max_unschedulable,
        )
        try:
            await _serve(settings, configuration, client, scheduler, stop)
        finally:
            await scheduler.close()
            if tracing is not None:
                tracing.close(_FLUSH_SPANS_SECONDS)
    log.info("stopped")


async def _serve(
    settings: Settings,
    configuration: Configuration,
    client: KubeClient,
    scheduler: Scheduler,
    stop: asyncio.Event,
) -> None:
    intake = scheduler.engine.intake
    archive = scheduler.link if configuration.file.extenders else None
    reflectors = [
        Reflector(client, PODS, intake, field_selector=_UNFINISHED_PODS, archive=archive),
        Reflector(client, NODES, intake, archive=archive),
        *(Reflector(client, resource, intake) for resource in intake.watched),
    ]
    server = serving(
        settings.serving,
        AccessReviewer(client),
        scheduler.metrics.registry,
        # Answering at all shows that the event loop, which does the scheduling, is turning.
        live=lambda: {"ping": True},
        ready=lambda: {
            "sched-handler-sync": all(each.synced.is_set() for each in reflectors),
            "shutdown": not stop.is_set(),
        },
    )
    async with server, asyncio.TaskGroup() as tasks:
        _announce(settings, configuration, client, scheduler)
        helpers = [tasks.create_task(reflector.run()) for reflector in reflectors]
        helpers += [
            tasks.create_task(scheduler.events.outbox.run()),
            tasks.create_task(scheduler.conditions.outbox.run()),
            tasks.create_task(scheduler.watch_lag()),
            tasks.create_task(_decide_once_synced(scheduler, reflectors)),
        ]
        await stop.wait()
        log.info("stopping")
        with suppress(TimeoutError):
            await asyncio.wait_for(scheduler.finish_writes(), _FLUSH_WRITES_SECONDS)
        for helper in helpers:
            helper.cancel()


def _announce(
    settings: Settings, configuration: Configuration, client: KubeClient, scheduler: Scheduler
) -> None:
    log.info(
        "starting",
        version=version("berth-scheduler"),
        server=client.host,
        profiles=list(scheduler.engine.profiles),
        workers=scheduler.workers.threads,
        seed=settings.seed,
    )
    for warning in configuration.warnings:
        log.warning("setting ignored", file=str(settings.config), setting=warning)
    for warning in settings.warnings:
        log.warning("setting ignored", setting=warning)
    if settings.election.get("leader_elect", configuration.file.leader_election.leader_elect):
        log.warning(
            "setting ignored",
            setting="leaderElection: Berth holds no Lease yet. Run one replica of each profile.",
        )


async def _decide_once_synced(scheduler: Scheduler, reflectors: list[Reflector]) -> None:
    began = time.monotonic()
    for reflector in reflectors:
        await reflector.synced.wait()
    settle_heap()
    cluster = scheduler.engine.cluster
    log.info(
        "ready",
        nodes=len(cluster.nodes),
        bound_pods=len(cluster.placements),
        pending_pods=len(scheduler.engine.queue.entries),
        sync_seconds=round(time.monotonic() - began, 3),
    )
    await scheduler.decide_forever()
