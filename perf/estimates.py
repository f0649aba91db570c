"""How well `berth queues` foretells start times, against the rest of a simulation.

A seeded stream of jobs is simulated and stopped once all have arrived. Its state is saved as a
snapshot, `berth queues` is asked, and the simulation goes on.

Usage: python -m perf.estimates --help
"""

import asyncio
import json
import math
import tempfile
import time
from collections.abc import Iterator, Mapping
from pathlib import Path
from random import Random
from typing import Any, NamedTuple

import click
import numpy as np
from click.testing import CliRunner

from berth.cli import main as berth
from berth.config.load import load_configuration
from berth.engine.decision import Decision
from berth.inputs import kinds
from berth.inputs.item import Item, Manifest
from berth.inputs.snapshot.file_format import encode
from berth.testing import make_node, make_pod
from berth.tools.simulate.simulation import Simulation
from berth.tools.simulate.timing import ARRIVAL, DURATION

_GPU, _RACK = "example.com/gpu", "example.com/rack"
_CONFIG_MAP = "v1", "ConfigMap"
_EPOCH, _ARRIVALS_END = 1_800_000_000, 1800
BATCH = Path(__file__).parent.parent / "config" / "batch.yaml"


class Stream(NamedTuple):
    config: Path | None = None
    #: The sizes to draw from, in GPUs a pod and in pods a job.
    gpus: tuple[int, ...] = (1, 2, 4, 8)
    pods: tuple[int, ...] = (1,)
    priorities: tuple[int, ...] = (0,)
    tenants: int = 1
    #: Whether pods have an activeDeadlineSeconds too, of twice their run time.
    has_deadlines: bool = False


STREAMS = {
    "pods": Stream(),
    "whole-node gangs": Stream(gpus=(8,), pods=(1, 2, 4)),
    "mixed gangs": Stream(pods=(1, 1, 2, 4)),
    "mixed gangs, priorities": Stream(pods=(1, 1, 2, 4), priorities=(0, 0, 0, 10)),
    "batch.yaml, 3 tenants": Stream(BATCH, pods=(1, 1, 2, 4), tenants=3),
    "batch.yaml, deadlines": Stream(BATCH, pods=(1, 1, 2, 4), tenants=3, has_deadlines=True),
}


class Pair(NamedTuple):
    """In seconds from the snapshot."""

    estimated: float | None
    actual: float | None


class _Recorded(Simulation):
    """It notes when each pod first started."""

    # So that FairShare saves its debts and Backfill its holds, as they do in a cluster.
    is_live = True
    started: dict[str, float]

    def decided(self, decision: Decision) -> None:
        super().decided(decision)
        if decision.node is not None:
            self.started.setdefault(decision.pod.key, self.time)


def _objects(stream: Stream, nodes: int, jobs: int, seed: int) -> Iterator[Manifest]:
    random = Random(seed)
    for number in range(nodes):
        room: dict[str, str | int] = {"cpu": 64, "memory": "512Gi", _GPU: 8}
        yield make_node(f"n{number}", labels={_RACK: str(number // 4)}, allocatable=room)
    for number, arrival in enumerate(sorted(random.sample(range(_ARRIVALS_END), jobs))):
        gpus, size = random.choice(stream.gpus), random.choice(stream.pods)
        seconds = random.randint(600, 7200)
        notes = {ARRIVAL: f"{arrival}s", DURATION: f"{seconds}s"}
        if size > 1:
            notes |= {"berth.scheduler/gang": f"j{number}", "berth.scheduler/gang-size": str(size)}
        shape: dict[str, Any] = {
            "namespace": f"t{random.randrange(stream.tenants)}",
            "requests": {"cpu": 4 * gpus, _GPU: gpus},
            "priority": random.choice(stream.priorities),
            "restartPolicy": "Never",
        }
        shape |= {"activeDeadlineSeconds": 2 * seconds} if stream.has_deadlines else {}
        for member in range(size):
            yield make_pod(f"j{number}-{member}", annotations=notes, **shape)


def _snapshot(simulation: _Recorded, error: float, seed: int) -> bytes:
    """With each job's stated run time up to `error` above or below the truth."""
    objects = [m for kind in (kinds.NODE, _CONFIG_MAP) for m in simulation.manifests(kind).values()]
    for manifest in json.loads(json.dumps([*simulation.manifests(kinds.POD).values()])):
        meta, now = manifest["metadata"], simulation.time
        notes, job = meta["annotations"], meta["name"].partition("-")[0]
        meta["creationTimestamp"] = simulation.timestamp(int(notes.pop(ARRIVAL)[:-1]) - now)
        meta["resourceVersion"] = "1"
        factor = 1 + Random(f"{seed}/{job}").uniform(-error, error)
        notes[DURATION] = f"{round(int(notes[DURATION][:-1]) * factor)}s"
        if (started := simulation.started.get(f"{meta['namespace']}/{meta['name']}")) is not None:
            status = {"phase": "Running", "startTime": simulation.timestamp(started - now)}
            manifest["status"] = status | manifest.get("status", {})
        elif node := simulation.engine.cluster.nominated_node(meta["uid"]):
            manifest["status"] = manifest.get("status", {}) | {"nominatedNodeName": node}
        objects.append(manifest)
    encoded = (json.dumps(each).encode() for each in objects)
    return b"".join(encode([kinds.NODE, kinds.POD, _CONFIG_MAP], encoded, simulation.timestamp()))


async def _played(
    stream: Stream, nodes: int, jobs: int, seed: int, error: float
) -> tuple[bytes, Mapping[str, float]]:
    items = []
    for number, manifest in enumerate(_objects(stream, nodes, jobs, seed)):
        manifest["metadata"]["uid"] = str(number)
        items.append(Item.of(manifest, "generated"))
    simulation = _Recorded(load_configuration(stream.config), items, epoch=_EPOCH)
    simulation.started = {}
    await simulation.run_until(_ARRIVALS_END)
    await simulation.idle_until(_ARRIVALS_END)
    saved = _snapshot(simulation, error, seed)
    await simulation.run()
    await simulation.close()
    return saved, {key: at - _ARRIVALS_END for key, at in simulation.started.items()}


def compare(stream: Stream, nodes: int, jobs: int, seed: int, error: float = 0.0) -> list[Pair]:
    """For each gang or pod that waits at the snapshot."""
    saved, starts = asyncio.run(_played(stream, nodes, jobs, seed, error))
    answer = _ask(saved, stream)
    first_pods = {row["gang"]: row["first_pod"] for row in answer["tables"]["gangs"]}
    return [
        Pair(estimate["seconds"], starts.get(first_pods.get(name, name)))
        for name, estimate in (answer["gang_estimates"] | answer["pod_estimates"]).items()
    ]


def _ask(saved: bytes, stream: Stream, *flags: str) -> Any:
    with tempfile.NamedTemporaryFile(suffix=".json") as file:
        Path(file.name).write_bytes(saved)
        config = [f"--config={stream.config}"] if stream.config else []
        arguments = ["queues", f"--from={file.name}", "-ojson", *config, *flags]
        return json.loads(CliRunner().invoke(berth, arguments, catch_exceptions=False).stdout)


def _row(pairs: list[Pair]) -> str:
    known = np.array([each for each in pairs if None not in each], float)
    gaps = abs(known[:, 0] - known[:, 1])
    median, high = np.percentile(gaps / np.maximum(known[:, 1], 1), [50, 90])
    exact = sum(math.isclose(gap, 0, abs_tol=0.01) for gap in gaps)
    shares = len(known) / len(pairs), exact / len(pairs), median, high
    return f"{len(pairs):,} | " + " | ".join(f"{each:.0%}" for each in shares)


@click.command()
@click.option("--nodes", default=16, show_default=True)
@click.option("--jobs", default=80, show_default=True, type=click.IntRange(1, _ARRIVALS_END))
@click.option("--seeds", default=10, show_default=True)
@click.option("--cost", is_flag=True, help="Measure the CPU time that the estimates add instead.")
def main(nodes: int, jobs: int, seeds: int, cost: bool) -> None:
    """Prints a table. Errors are shares of the wait that was left."""
    if cost:
        for name, stream in STREAMS.items():
            saved, _ = asyncio.run(_played(stream, nodes, jobs, 0, 0.0))
            for flags in ["--no-estimates"], []:
                began, answer = time.process_time(), _ask(saved, stream, *flags)
                found = [*answer["gang_estimates"].values(), *answer["pod_estimates"].values()]
                starts = sum(each["outlook"] == "starts" for each in found)
                spent = time.process_time() - began
                click.echo(f"{name}: {spent:.1f} s, {starts:,} starts of {len(found):,} {flags}")
        return
    click.echo("| Stream | Run times | Waiting | Given a time | Exact | Median error | 90th |")
    click.echo("|---|---|--:|--:|--:|--:|--:|")
    for name, stream in STREAMS.items():
        for label, error in ("true", 0.0), ("off by up to half", 0.5):
            pairs = [p for seed in range(seeds) for p in compare(stream, nodes, jobs, seed, error)]
            click.echo(f"| {name} | {label} | {_row(pairs)} |")


if __name__ == "__main__":
    main()
