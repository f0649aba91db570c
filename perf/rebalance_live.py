"""`berth rebalance --apply` on the real API server, beside the real controllers.

Usage: python -m perf.rebalance_live --help
"""

import asyncio
import json
import math
import tempfile
import time
from collections import Counter
from collections.abc import AsyncIterator, Awaitable
from contextlib import asynccontextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path
from random import Random
from uuid import uuid4

import click
import numpy as np
import psutil

from berth.inputs.item import Manifest
from berth.testing import make_pod
from berth.tools.sandbox.admin import collection
from berth.tools.sandbox.binaries import find_binaries
from berth.tools.sandbox.control_plane import ControlPlane
from berth.tools.sandbox.processes import berth_command
from perf.rebalance import _bound
from perf.rebalance_clusters import SHAPES, ZONE, ZONES, App, Shape, make_apps, manifests
from perf.record import Figures, Record, record_option, repeats_option
from tests.support.controllers import node_of
from tests.support.live import START_PATIENCE, Berth, LiveCluster, eventually
from tests.support.rebalancing import CONFIG, CRD, Site, app_of, make_plan, rebalance, rebalancing

_SHAPE, _DEPLOYMENTS, _FLOOR = SHAPES["small"], 30, 17
_GPU = "nvidia.com/gpu"
# For a pod to stop, and to become ready.
_KUBELET_SECONDS = 0.5
_PODS_A_SECOND = 20


@asynccontextmanager
async def _cluster() -> AsyncIterator[LiveCluster]:
    with tempfile.TemporaryDirectory() as folder:
        async with (
            ControlPlane.running(await find_binaries(None)) as plane,
            LiveCluster.on(plane, Path(folder)) as cluster,
        ):
            yield cluster


def _apps(seed: int) -> list[App]:
    """Drawn until their CPU needs `_FLOOR` nodes. Half keep apart, and half spread over zones."""
    random = Random(seed)
    while True:
        apps = [
            App(
                f"app-{number}",
                random.choice(_SHAPE.pod_cpus),
                0,
                keeps_apart=random.random() < 0.5,
                spreads=random.random() < 0.5,
                homes=[0] * random.randint(2, _SHAPE.most_replicas),
            )
            for number in range(_DEPLOYMENTS)
        ]
        if math.ceil(sum(each.cpu * len(each.homes) for each in apps) / _SHAPE.cpu) == _FLOOR:
            return apps


def _deployment(site: Site, app: App) -> Manifest:
    apart = "affinity" if app.keeps_apart else None
    manifest: Manifest = site.workload(app.name, len(app.homes), cpu=f"{app.cpu}m", apart=apart)
    if app.spreads:
        spread = {"maxSkew": 1, "topologyKey": ZONE, "whenUnsatisfiable": "DoNotSchedule"}
        spread["labelSelector"] = manifest["spec"]["selector"]
        manifest["spec"]["template"]["spec"]["topologySpreadConstraints"] = [spread]
    return manifest


async def _apply(site: Site, goal: str) -> Figures:
    """What the observer saw."""
    before, began = _places(site), time.monotonic()
    result = await rebalance(site.cluster, f"--goal={goal}", "--apply")
    seconds = time.monotonic() - began
    if result.exit_code:
        raise click.ClickException(result.output)
    await site.settle()
    if site.faults:
        raise click.ClickException("; ".join(site.faults))
    again = await rebalance(site.cluster, f"--goal={goal}")
    answer, left = json.loads(result.stdout), before - _places(site)
    return {
        "evictions": len(site.evicted),
        # Those that the difference between the first placement and the last did not need.
        "in vain": len(site.evicted) - left.total(),
        "waves": max((each["wave"] for each in answer["moves"]), default=0),
        "moves in a second pass": len(json.loads(again.stdout)["moves"]),
        "s": seconds,
    }


def _places(site: Site) -> Counter[tuple[str, str]]:
    return Counter((app_of(each), node_of(each)) for each in site.live() if node_of(each))


async def _pack(cluster: LiveCluster, seed: int, snapshots: Path | None) -> Figures:
    async with Site.on(cluster, f"seed-{seed}", _KUBELET_SECONDS) as site:
        size, apps = _SHAPE.cpu // 1000, _apps(seed)
        await cluster.create_all(
            site.node(str(n), size, **{ZONE: f"z{n % ZONES}"}) for n in range(_SHAPE.nodes)
        )
        await site.deploy(*(_deployment(site, each) for each in apps), down=1)
        if snapshots is not None:
            await _snapshot(cluster, snapshots / f"seed-{seed}.json")
        for app in apps:
            app.homes = [int(node_of(p).rpartition("-")[2]) for p in site.live(app.name)]
        crowds = sorted(site.nodes().values())
        figures = await _apply(site, "pack")
        used = len(site.nodes())
        await site.assert_sound()
    return {
        "pods": sum(crowds),
        "nodes before": len(crowds),
        "nodes": used,
        "solver's fewest nodes": await asyncio.to_thread(_bound, _SHAPE, apps),
        "pods on the emptiest nodes": sum(crowds[: len(crowds) - used]),
        "solver's fewest moves": await asyncio.to_thread(_bound, _SHAPE, apps, _SHAPE.nodes - used),
        **figures,
    }


async def _snapshot(cluster: LiveCluster, path: Path) -> None:
    flags = f"--kubeconfig={cluster.plane.kubeconfig}", f"--config={CONFIG}"
    command = berth_command("snapshot", *flags)
    with path.open("wb") as file:
        await (await asyncio.create_subprocess_exec(*command, stdout=file)).wait()


async def _free_gpus(cluster: LiveCluster) -> Figures:
    async with Site.on(cluster, "gpus", _KUBELET_SECONDS) as site:
        # They have six at first, so that the pods fill them evenly.
        nodes = [site.node(str(number), 64) for number in range(6)]
        for node in nodes:
            node["status"]["allocatable"][_GPU] = 6
        await cluster.create_all(nodes)
        apps = [site.workload(f"app-{number}", 3) for number in range(6)]
        for each in apps:
            each["spec"]["template"]["spec"]["containers"][0]["resources"]["limits"] = {_GPU: 2}
        await site.deploy(*apps, down=1)
        for node in nodes:
            await cluster.patch(node, {"status": {"allocatable": {_GPU: 8}}}, "status")
        whole = make_pod("whole", namespace=site.name)
        whole["spec"]["containers"][0]["resources"] = {"limits": {_GPU: 8}}
        await cluster.pending(await cluster.create(whole))
        figures = await _apply(site, "defragment")
        await cluster.bound(whole)
        await site.assert_sound()
    return figures


async def _load(cluster: LiveCluster, shape: Shape) -> None:
    objects = list(manifests(shape, make_apps(shape, 0)))
    await cluster.create_all(objects)
    for budget in (each for each in objects if each["kind"] == "PodDisruptionBudget"):
        await cluster.patch(budget, {"status": budget["status"]}, "status")


async def _trickle(cluster: LiveCluster, berth: Berth, until: Awaitable[object]) -> Figures:
    """Plain pods and liveness probes, each at a steady rate whatever became of the last."""
    binds, probes, sent = list[float](), list[float](), dict[str, float]()

    async def watch() -> None:
        query = {"watch": "true", "labelSelector": "timed", "fieldSelector": "spec.nodeName!="}
        async for lines in cluster.client.lines(collection("v1", "Pod"), query, silence=3600):
            names = (json.loads(each)["object"]["metadata"]["name"] for each in lines)
            binds.extend(time.monotonic() - sent.pop(each) for each in names if each in sent)

    async def send() -> None:
        sent[name := f"timed-{uuid4()}"] = time.monotonic()
        await cluster.create(make_pod(name, labels={"timed": "yes"}, requests={"cpu": "1m"}))
        began = time.monotonic()
        await berth.get("/livez")
        probes.append(time.monotonic() - began)

    async with asyncio.TaskGroup() as tasks:
        watching, ending = tasks.create_task(watch()), asyncio.ensure_future(until)
        began = time.monotonic()
        while not ending.done():
            tasks.create_task(send())
            await asyncio.wait([ending], timeout=1 / _PODS_A_SECOND)
        seconds = time.monotonic() - began
        await ending
        await eventually(lambda: not sent)
        watching.cancel()
    return {
        "s": seconds,
        "bind p50, ms": 1e3 * float(np.percentile(binds, 50)),
        "bind p99, ms": 1e3 * float(np.percentile(binds, 99)),
        "longest bind, ms": 1e3 * max(binds),
        "longest /livez, ms": 1e3 * max(probes),
        "memory, MB": psutil.Process(berth.child.pid).memory_info().rss / 1e6,
    }


async def _plan(cluster: LiveCluster, berth: Berth, name: str) -> None:
    """This account may not write a plan's status, so the plan stops before its first wave."""
    await cluster.create(make_plan(name, "pack"))
    line = f'"plan":"{name}"'
    await eventually(lambda: line in berth.log.read_text(), START_PATIENCE)
    logged = next(each for each in berth.log.read_text().splitlines() if line in each)
    if not (moves := json.loads(logged).get("moves")):
        raise click.ClickException(f"The daemon planned no moves: {logged}")
    click.echo(f"{name} has {moves:,} moves")


@click.group(help=__doc__.splitlines()[0], context_settings={"show_default": True})
def main() -> None:
    pass


@main.command()
@click.option("--nodes", default=SHAPES["large"].nodes, help="Each has about 30 pods.")
@repeats_option
@record_option
def latency(nodes: int, repeats: int, path: Path | None) -> None:
    """How long plain pods wait for a node, before and while the daemon plans `pack`."""
    record = Record("rebalance latency", path)

    async def run() -> None:
        async with _cluster() as cluster:
            await cluster.create(CRD)
            await _load(cluster, replace(SHAPES["large"], nodes=nodes))
            berth = await cluster.berth(f"--config={CONFIG}", serve=True)
            await _trickle(cluster, berth, asyncio.sleep(2))
            record.add("before", "berth", await _trickle(cluster, berth, asyncio.sleep(10)))
            for number in range(repeats):
                planning = _plan(cluster, berth, f"plan-{number}")
                record.add("while planning", "berth", await _trickle(cluster, berth, planning))
            berth.kill()
            # Or it would delete the pods one by one.
            cluster.empty = partial(asyncio.sleep, 0)

    asyncio.run(run())
    record.print_table()


@main.command()
@click.option("--seed", "first", default=0, help="The first.")
@click.option("--seeds", default=5, help="How many clusters of 36 nodes to pack.")
@click.option(
    "--snapshots",
    type=click.Path(exists=True, file_okay=False, path_type=Path),
    help="Keep each cluster in this folder, as it was before.",
)
@record_option
def apply(first: int, seeds: int, snapshots: Path | None, path: Path | None) -> None:
    """Pack 30 Deployments from 36 nodes on to 17, and free a node for a pod of 8 GPUs."""
    record = Record("rebalance live", path)

    async def run() -> None:
        async with _cluster() as cluster, rebalancing(cluster) as kubeconfig:
            await cluster.berth(f"--config={CONFIG}", kubeconfig=kubeconfig)
            for seed in range(first, first + seeds):
                record.add(f"pack, seed {seed}", "berth", await _pack(cluster, seed, snapshots))
            record.add("8 GPUs on one node", "berth", await _free_gpus(cluster))

    asyncio.run(run())
    record.print_table()


if __name__ == "__main__":
    main()
