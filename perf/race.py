"""Races Berth, kube-scheduler and a do-nothing binder through a backlog on a real API server.

Usage: python -m perf.race --help
"""

import asyncio
import json
import statistics
import sys
import time
from collections.abc import AsyncGenerator
from contextlib import aclosing
from dataclasses import astuple, dataclass
from pathlib import Path
from typing import Any

import click
import psutil

from berth.config.schema import API_VERSION, KIND
from berth.sandbox.admin import Admin, collection
from berth.sandbox.binaries import find_binaries
from berth.sandbox.control_plane import ControlPlane
from berth.sandbox.processes import Process, berth_command
from perf.workloads import SCHEDULER_NAME, WORKLOADS, Workload, nodes

CONTENDERS = ("berth", "kube-scheduler", "binder")
_PATIENCE = 120
_EVENTS_QUIET_SECONDS = 2


@dataclass(frozen=True)
class Outcome:
    #: From the first bind, or eviction, to the last bind.
    pods_per_second: float
    #: From the same start to the last Event.
    pods_per_second_with_events: float
    #: Over that second period.
    cpu_ms_per_pod: float
    events: float
    rss_mb: float
    seconds_to_first_bind: float


async def run_heat(contender: str, workload: Workload, node_count: int, pod_count: int) -> Outcome:
    pod_count //= workload.divisor
    binaries = await find_binaries()
    async with ControlPlane.running(binaries) as plane, Admin.connect(plane.kubeconfig) as admin:
        await admin.create_all(nodes(node_count))
        if workload.objects is not None:
            await admin.create_all(workload.objects(node_count, pod_count))
        await admin.create_all(map(workload.pod, range(pod_count)))
        version = (await _first_page(admin, "Pod"))["metadata"]["resourceVersion"]
        with Process(_command(contender, plane), plane.folder / f"{contender}.log") as process:
            return await _measure(admin, process, version, pod_count, workload.events_per_pod)


def _command(contender: str, plane: ControlPlane) -> list[str | Path]:
    if contender == "binder":
        return [sys.executable, "-m", "perf.binder", plane.kubeconfig]
    # One file for both. A negative qps lifts the client's rate limit.
    config = plane.folder / "scheduler.json"
    document = {
        "apiVersion": API_VERSION,
        "kind": KIND,
        "clientConnection": {"kubeconfig": str(plane.kubeconfig), "qps": -1},
        "leaderElection": {"leaderElect": False},
        "profiles": [{"schedulerName": SCHEDULER_NAME}],
    }
    config.write_text(json.dumps(document))
    flags = [f"--config={config}", "--secure-port=0"]
    return (
        berth_command("run", *flags)
        if contender == "berth"
        else [plane.binaries / contender, *flags]
    )


async def _measure(
    admin: Admin, process: Process, version: str, pod_count: int, events_per_pod: int
) -> Outcome:
    launched, usage = time.monotonic(), psutil.Process(process.child.pid)
    bound = uncounted = 0
    began = cpu_before = 0.0
    async with aclosing(_binds(admin, version)) as binds:
        async for count in binds:
            bound += count
            if not began:
                began, cpu_before, uncounted = time.monotonic(), _cpu_seconds(usage), bound
            if bound >= pod_count:
                break
            process.check_running()
    all_bound = time.monotonic()
    events, all_told = await _wait_for_events(admin, pod_count * events_per_pod)
    counted = pod_count - uncounted
    return Outcome(
        counted / (all_bound - began),
        counted / (all_told - began),
        (_cpu_seconds(usage) - cpu_before) * 1e3 / counted,
        events,
        usage.memory_info().rss / 1e6,
        began - launched,
    )


async def _binds(admin: Admin, version: str) -> AsyncGenerator[int, None]:
    """At each bind or eviction, how many more pods are bound. It decodes little, to spare CPU."""
    query = {"watch": "true", "fieldSelector": "spec.nodeName!=", "resourceVersion": version}
    while True:
        watch = admin.client.lines(collection("v1", "Pod", "default"), query, silence=_PATIENCE)
        async with aclosing(watch):
            async for lines in watch:
                if lines:
                    # Under load the API server drops watches, and this is where to resume.
                    last = json.loads(lines[-1])["object"]
                    query["resourceVersion"] = last["metadata"]["resourceVersion"]
                    yield sum(line.startswith(b'{"type":"ADDED"') for line in lines)
                await asyncio.sleep(0.01)


async def _wait_for_events(admin: Admin, expected: int) -> tuple[int, float]:
    """How many were written, and when the last was. kube-scheduler drops some under load."""
    seen, changed_at = 0, time.monotonic()
    while seen < expected and time.monotonic() - changed_at < _EVENTS_QUIET_SECONDS:
        page = await _first_page(admin, "Event")
        count = len(page["items"]) + page["metadata"].get("remainingItemCount", 0)
        if count != seen:
            seen, changed_at = count, time.monotonic()
        await asyncio.sleep(0.05)
    selector = "reason=Scheduled"
    return len(await admin.list("Event", namespace="default", fieldSelector=selector)), changed_at


async def _first_page(admin: Admin, kind: str) -> Any:
    path = collection("v1", kind, "default")
    return json.loads(await admin.client.request("GET", path, query={"limit": 1}))


def _cpu_seconds(process: psutil.Process) -> float:
    times = process.cpu_times()
    return times.user + times.system


def _print_table(results: dict[tuple[str, str], Outcome]) -> None:
    print(
        "| Workload | Scheduler | pods/s | with Events | CPU, ms/pod | Events | RSS, MB "
        "| First bind, s | pods/s ÷ kube-scheduler's | CPU ÷ kube-scheduler's |"
    )
    print("|---|---|" + "--:|" * 8)
    for (workload, contender), outcome in results.items():
        peer = results.get((workload, "kube-scheduler"))
        ratios = " | "
        if peer is not None and peer is not outcome:
            speed = outcome.pods_per_second / peer.pods_per_second
            ratios = f"{speed:.1f} | 1/{peer.cpu_ms_per_pod / outcome.cpu_ms_per_pod:.1f}"
        figures = "{:.0f} | {:.0f} | {:.2f} | {:.0f} | {:.0f} | {:.1f}".format(*astuple(outcome))
        print(f"| `{workload}` | {contender} | {figures} | {ratios} |")


@click.command(help=__doc__.splitlines()[0], context_settings={"show_default": True})
@click.option("--nodes", "node_count", default=5000, type=click.IntRange(1))
@click.option("--pods", "pod_count", default=5000, type=click.IntRange(500))
@click.option("--repeats", default=1, type=click.IntRange(1), help="Report medians of this many.")
@click.option("--workload", "workloads", multiple=True, type=click.Choice(list(WORKLOADS)))
@click.option("--only", "contenders", multiple=True, type=click.Choice(CONTENDERS))
def main(
    node_count: int,
    pod_count: int,
    repeats: int,
    workloads: tuple[str, ...],
    contenders: tuple[str, ...],
) -> None:
    if pod_count % 1000 and any(name.startswith("gangs") for name in workloads or WORKLOADS):
        raise click.BadParameter("gangs need a multiple of 1,000.", param_hint="--pods")
    results: dict[tuple[str, str], Outcome] = {}
    for workload in workloads or WORKLOADS:
        for contender in contenders or CONTENDERS:
            # The binder can neither evict nor allocate.
            if contender == "binder" and WORKLOADS[workload].objects is not None:
                continue
            if contender != "berth" and WORKLOADS[workload].is_berths_own:
                continue
            heats = []
            for _ in range(repeats):
                heats.append(
                    asyncio.run(run_heat(contender, WORKLOADS[workload], node_count, pod_count))
                )
                print(workload, contender, heats[-1], file=sys.stderr)
            medians = map(statistics.median, zip(*map(astuple, heats), strict=True))
            results[workload, contender] = Outcome(*medians)
    _print_table(results)


if __name__ == "__main__":
    main()
