"""Sets hints beside affinity: what they cost the engine, and how many pods they leave pending.

Usage: python -m perf.hints --help
"""

import asyncio
import time
from collections.abc import Iterator
from typing import Any, NamedTuple

import click

from berth.config.load import load_configuration
from berth.daemon.memory import settle_heap
from berth.inputs.item import Item
from berth.testing import make_node, make_pod
from berth.tools.simulate.host import MemoryHost
from berth.tools.simulate.simulation import Simulation
from berth_plugins.hints.language import understand
from berth_plugins.hints.vocabulary import Vocabulary
from berth_plugins.hints.wishes import HINT
from perf.workloads import HOST, ZONE, Manifest

_CAPACITY = "karpenter.sh/capacity-type"
_NOT_SPOT = {"matchExpressions": [{"key": _CAPACITY, "operator": "NotIn", "values": ["spot"]}]}
_SOFT, _HARD = (
    f"{each}DuringSchedulingIgnoredDuringExecution" for each in ("preferred", "required")
)


class Case(NamedTuple):
    hint: str
    #: The kinds of affinity that say the same.
    kinds: tuple[str, ...]


CASES = (
    Case("same zone as the cache", ("podAffinity",)),
    Case("spread the replicas over nodes", ("podAntiAffinity",)),
    Case("avoid spot", ("nodeAffinity",)),
    Case(
        "same zone as the cache, spread the replicas over nodes, avoid spot",
        ("podAffinity", "podAntiAffinity", "nodeAffinity"),
    ),
)


def _cluster(node_count: int) -> Iterator[Manifest]:
    """Three zones, in each of which one node in four is spot. The cache is in the first."""
    for number in range(node_count):
        kind = "spot" if number % 4 == 3 else "on-demand"
        yield make_node(f"node-{number}", labels={ZONE: f"zone-{number % 3}", _CAPACITY: kind})
    yield make_pod("cache", labels={"app": "cache"}, nodeName="node-0")


def _affinity(kinds: tuple[str, ...], app: str, *, hard: bool) -> Manifest:
    rules: dict[str, Any] = {}
    for kind, peer, key in ("podAffinity", "cache", ZONE), ("podAntiAffinity", app, HOST):
        term = {"labelSelector": {"matchLabels": {"app": peer}}, "topologyKey": key}
        rules[kind] = (
            {_HARD: [term]} if hard else {_SOFT: [{"weight": 100, "podAffinityTerm": term}]}
        )
    rules["nodeAffinity"] = (
        {_HARD: {"nodeSelectorTerms": [_NOT_SPOT]}}
        if hard
        else {_SOFT: [{"weight": 100, "preference": _NOT_SPOT}]}
    )
    return {kind: rules[kind] for kind in kinds}


def _replicas(case: Case, form: str, app: str, count: int, cpu: str) -> Iterator[Manifest]:
    wish: dict[str, Any] = {"annotations": {HINT: case.hint}} if form == "hint" else {}
    if form in ("soft", "hard"):
        wish = {"affinity": _affinity(case.kinds, app, hard=form == "hard")}
    for number in range(count):
        requests = {"cpu": cpu, "memory": "500Mi"}
        yield make_pod(f"{app}-{number}", labels={"app": app}, requests=requests, **wish)


async def _milliseconds(host: MemoryHost, pods: Iterator[Manifest]) -> float:
    """Of the engine's CPU, up to each pod's reservation, and of reading the hint."""
    for pod in pods:
        host.store(pod)
    engine, binds = host.engine, []
    settle_heap(after_reload=True)
    began = time.process_time()
    while True:
        placed = len(engine.cluster.placements)
        if not engine.step(most=1):
            break
        if len(engine.cluster.placements) > placed:
            binds.append(engine.tasks.pop())
        else:
            await engine.tasks.pop()
    spent = time.process_time() - began
    engine.tasks.extend(binds)
    await host.settle()
    for decision in host.decisions:
        if decision.node is None or any(note.is_warning for note in decision.notes):
            raise click.ClickException(f"{decision.pod.key}: {decision.message or decision.notes}")
    return spent * 1e3


async def _first_and_later(case: Case, form: str, nodes: int, pods: int) -> tuple[float, float]:
    """For the first workload that a scheduler meets with these wishes, and for a second."""
    host = MemoryHost(load_configuration(None))
    for manifest in _cluster(nodes):
        host.store(manifest)
    await _milliseconds(host, _replicas(case, "none", "plain", 10, "100m"))
    first = await _milliseconds(host, _replicas(case, form, "web", pods, "100m"))
    later = await _milliseconds(host, _replicas(case, form, "api", pods, "100m"))
    await host.close()
    return first, later


async def outcome(form: str, nodes: int, apps: int, replicas: int) -> list[int]:
    """Pods pending, and then pods in the cache's zone, alone on their node, and off spot."""
    cluster = list(_cluster(nodes))
    pods = [p for n in range(apps) for p in _replicas(CASES[-1], form, f"a{n}", replicas, "500m")]
    items = [Item.of(each, "hints") for each in cluster + pods]
    simulation = Simulation(load_configuration(None), items)
    await simulation.run()
    report = simulation.report()
    await simulation.close()
    labels = {each["metadata"]["name"]: each["metadata"]["labels"] for each in cluster}
    placed = [(each.pod.rpartition("-")[0], each.node) for each in report.placements if each.node]
    return [
        report.summary.pending,
        sum(labels[node][ZONE] == "zone-0" for _, node in placed),
        sum(placed.count(each) == 1 for each in placed),
        sum(labels[node][_CAPACITY] != "spot" for _, node in placed),
    ]


@click.command(help=__doc__.splitlines()[0], context_settings={"show_default": True})
@click.option("--nodes", default=5000, type=click.IntRange(4))
@click.option("--pods", default=100, type=click.IntRange(1))
@click.option("--repeats", default=3, type=click.IntRange(1), help="The quickest counts.")
def main(nodes: int, pods: int, repeats: int) -> None:
    # So that no timing includes loading the dictionary and the weights.
    understand("spread over nodes", Vocabulary())
    print("| ms of CPU | First: affinity | hint | ratio | Later: affinity | hint | ratio |")
    print(f"|---|{'--:|' * 6}")
    for case in CASES:
        runs = [
            [asyncio.run(_first_and_later(case, form, nodes, pods)) for form in ("soft", "hint")]
            for _ in range(repeats)
        ]
        cells = []
        for turn in 0, 1:
            soft, hint = (min(run[form][turn] for run in runs) for form in (0, 1))
            cells += [f"{soft:.1f}", f"{hint:.1f}", f"{hint / soft:.2f}"]
        print(f"| {case.hint} | {' | '.join(cells)} |")
    print("\n| Pods | Wishes as | Pending | In the cache's zone | Alone on a node | Off spot |")
    print(f"|--:|---|{'--:|' * 4}")
    forms = {"Required affinity": "hard", "Preferred affinity": "soft", "A hint": "hint"}
    for apps in 3, 12:
        for title, form in (forms | {"Nothing": "none"}).items():
            counts = asyncio.run(outcome(form, nodes=60, apps=apps, replicas=20))
            print(f"| {apps * 20} | {title} | {' | '.join(map(str, counts))} |")


if __name__ == "__main__":
    main()
