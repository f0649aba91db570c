"""Nested gangs: how long a large one takes to plan, and what a stream of them gains.

Usage: python -m perf.gangs --help
"""

import asyncio
import math
import time
from collections import defaultdict
from collections.abc import Iterable, Iterator
from pathlib import Path
from random import Random
from statistics import mean

import click

from berth.config.load import load_configuration
from berth.engine.decision import Decision
from berth.inputs.item import Item, Manifest
from berth.testing import make_node, make_pod
from berth.tools.simulate.report import Report
from berth.tools.simulate.simulation import Simulation
from perf.record import Record, record_option, repeats_option

_BLOCK, _RACK, _GPU = "example.com/block", "example.com/rack", "nvidia.com/gpu"
_CONFIGS = Path(__file__).parents[1] / "config"
_LEVELS = {"gang-levels": f"{_BLOCK},{_RACK}"}
# The stream's cluster, and the nodes of one replica group.
_BLOCKS, _RACKS, _NODES, _GROUP = 4, 4, 8, 4
# A job's nodes, and how common that size is.
_SIZES = {1: 30, 2: 20, 3: 10, 4: 15, 8: 12, 12: 6, 16: 5, 32: 2}
_MEAN_SECONDS = 3600


def _nodes(
    blocks: int, racks: int, nodes: int, *, are_racks_unique: bool = False
) -> Iterator[Manifest]:
    for number in range(blocks * racks * nodes):
        block, rack = divmod(number // nodes, racks)
        labels = {_BLOCK: f"b{block}", _RACK: f"b{block}" * are_racks_unique + f"r{rack}"}
        name = f"b{block}r{rack}-{number % nodes}"
        yield make_node(name, labels=labels, allocatable={"cpu": 64, _GPU: 8})


def _gang(name: str, size: int, terms: dict[str, str], **more: str) -> Iterator[Manifest]:
    """Each pod takes a whole node."""
    notes = {"gang": name, "gang-size": str(size), **terms, **more}
    annotations = {f"berth.scheduler/{key}": value for key, value in notes.items()}
    for rank in range(size):
        yield make_pod(f"{name}-{rank}", requests={"cpu": 8, _GPU: 8}, annotations=annotations)


def _in_groups(size: int, **topology: str) -> dict[str, str]:
    return {"subgroup-by": "rank", "subgroup-size": str(size), **_LEVELS, **topology}


class _Timed(Simulation):
    """It notes the CPU time of the first decision, which comes once the search has ended."""

    decided_at = math.inf

    def decided(self, decision: Decision) -> None:
        self.decided_at = min(self.decided_at, time.process_time())
        super().decided(decision)


async def _play(
    config: str, manifests: Iterable[Manifest], seed: int = 0, until: float = math.inf
) -> tuple[Report, dict[str, float]]:
    """And the CPU seconds from the pods' arrival."""
    items = [
        Item.of(each | {"metadata": each["metadata"] | {"uid": str(number)}}, "generated")
        for number, each in enumerate(manifests)
    ]
    simulation = _Timed(load_configuration(_CONFIGS / f"{config}.yaml"), items, seed=seed)
    began = time.process_time()
    await simulation.run_until(until)
    seconds = {
        "CPU to plan, s": simulation.decided_at - began,
        "With every bind or refusal, s": time.process_time() - began,
    }
    report = simulation.report()
    await simulation.close()
    if simulation.errors:
        raise simulation.errors[0]
    return report, seconds


@click.group(help=__doc__.splitlines()[0], context_settings={"show_default": True})
def main() -> None:
    pass


@main.command()
@repeats_option
@record_option
def speed(repeats: int, path: Path | None) -> None:
    """1,000 pods in 100 subgroups, each in one rack, on 1,000 nodes."""
    record, in_racks = Record("gangs", path), _in_groups(10, **{"subgroup-topology": _RACK})
    blocker = make_pod("other", requests={_GPU: 1}, nodeName="b3r24-9")
    cases = {
        "fits": (in_racks, [], 1000),
        "one node short": (in_racks, [blocker], 0),
        "needs one block, of 250 nodes": (in_racks | {"gang-topology": _BLOCK}, [], 0),
    }
    # The first round compiles what is not yet compiled.
    for number in range(repeats + 1):
        for config in "default", "batch":
            for case, (terms, others, expected) in cases.items():
                manifests = [*_nodes(4, 25, 10), *others, *_gang("job", 1000, terms)]
                report, seconds = asyncio.run(_play(config, manifests, until=0))
                if report.summary.placed != expected:
                    raise click.ClickException(f"{case}: {report.summary.placed} pods were placed")
                if number:
                    record.add(case, config, seconds)
    record.print_table()


def _terms(style: str, size: int) -> dict[str, str]:
    is_grouped = size > _GROUP
    match style:
        case "flat":
            return {}
        case "flat, one level required":
            return {"gang-topology": _RACK if size <= _NODES else _BLOCK}
        case "tree, preferred":
            groups = _in_groups(_GROUP, **{"subgroup-preferred-topology": _RACK})
            return {**_LEVELS, "gang-preferred-topology": _RACK, **(groups if is_grouped else {})}
    groups = _in_groups(_GROUP, **{"subgroup-topology": _RACK}) if is_grouped else {}
    widest = _BLOCK if is_grouped else _RACK
    return {**_LEVELS, "gang-topology": widest, "gang-preferred-topology": _RACK, **groups}


def _stream(style: str, jobs: int, load: float, seed: int) -> Iterator[Manifest]:
    random, now = Random(seed), 0.0
    mean_size = sum(size * weight for size, weight in _SIZES.items()) / sum(_SIZES.values())
    gap = mean_size * _MEAN_SECONDS / (load * _BLOCKS * _RACKS * _NODES)
    for number in range(jobs):
        now += random.expovariate(1 / gap)
        (size,) = random.choices(list(_SIZES), list(_SIZES.values()))
        seconds = _MEAN_SECONDS * random.uniform(0.2, 1.8)
        timing = {"arrival": f"{now:.0f}s", "duration": f"{seconds:.0f}s"}
        yield from _gang(f"j{number}", size, _terms(style, size), **timing)


def _figures(report: Report) -> dict[str, float]:
    racks: dict[str, list[str]] = defaultdict(list)
    waits = {}
    for each in sorted(report.placements, key=lambda p: int(p.pod.rpartition("-")[2])):
        if each.node is None or each.waited is None:
            raise click.ClickException(f"{each.pod} was never placed: {each.message}")
        job = each.pod.rpartition("-")[0]
        racks[job].append(each.node.partition("-")[0])
        waits[job] = each.waited / 60

    def is_tight(job: list[str]) -> bool:
        return len({rack if len(job) <= _NODES else rack.partition("r")[0] for rack in job}) == 1

    several = [job for job in racks.values() if len(job) > 1]
    groups = [job[n : n + _GROUP] for job in several for n in range(0, len(job), _GROUP)]
    return {
        "Jobs in their tightest level, %": 100 * mean(map(is_tight, several)),
        "Groups in one rack, %": 100 * mean(len(set(each)) == 1 for each in groups),
        "GPU use, %": report.summary.utilisation[_GPU].mean_percent,
        "Mean wait, min": mean(waits.values()),
        "p95 wait, min": sorted(waits.values())[int(0.95 * len(waits))],
    }


@main.command()
@click.option("--jobs", default=600, type=click.IntRange(20))
@click.option("--load", default=0.85, help="The GPU time that is asked for, over that there is.")
@repeats_option
@record_option
def stream(jobs: int, load: float, repeats: int, path: Path | None) -> None:
    """A seeded stream of jobs over blocks and racks, under config/batch.yaml."""
    record = Record("gang stream", path)
    for seed in range(repeats):
        for style in "flat", "flat, one level required", "tree, preferred", "tree, required":
            # A flat gang's one label cannot tell apart racks of one name.
            nodes = _nodes(_BLOCKS, _RACKS, _NODES, are_racks_unique=True)
            report, _ = asyncio.run(
                _play("batch", [*nodes, *_stream(style, jobs, load, seed)], seed)
            )
            record.add(style, "batch", _figures(report))
    record.print_table()


if __name__ == "__main__":
    main()
