"""Times the engine alone: from taking a pod off the queue to its reservation.

Usage: python -m perf.engine --help
"""

import asyncio
import gc
import time
from itertools import product
from pathlib import Path

import click

from berth.config.load import load_configuration
from berth.daemon.memory import settle_heap
from berth.framework import PODS, Pod
from berth.model.decode import from_plain
from berth.simulate.host import MemoryHost
from perf import residents, signals
from perf.record import Record, record_option, repeats_option
from perf.workloads import WORKLOADS, nodes

COST = "µs a decision"
_PODS = {name: each.pod for name, each in WORKLOADS.items() if each.objects is None}
_PODS["signals"] = signals.pod
_WARM_UP = 50


async def microseconds_per_decision(
    workload: str,
    config: Path | None,
    node_count: int,
    pod_count: int,
    *,
    with_signals: bool = False,
    bound: int = 0,
) -> float:
    host = MemoryHost(load_configuration(config))
    engine = host.engine
    for manifest in signals.objects(node_count, pod_count) if with_signals else nodes(node_count):
        host.store(manifest)
    _add_residents(host, node_count, bound)
    await host.settle()
    for number in range(pod_count):
        host.store(_PODS[workload](number))
    # The first decisions fill the columns that Python computes from each node.
    for _ in range(_WARM_UP):
        engine.step()
    settle_heap()
    began = time.process_time()
    while engine.step():
        while engine.tasks:
            engine.tasks.pop().close()
    spent = time.process_time() - began
    gc.unfreeze()
    await host.close()
    if host.errors:
        raise host.errors[0]
    for refused in host.decisions:
        raise click.ClickException(f"{refused.pod.key} was not placed: {refused.message}")
    return spent * 1e6 / (pod_count - _WARM_UP)


def _add_residents(host: MemoryHost, node_count: int, count: int) -> None:
    for manifest in residents.namespaces() if count else ():
        host.store(manifest)
    for app in range(count // residents.REPLICAS):
        for manifest in residents.owners(app):
            host.store(manifest)
    for number in range(count):
        # Past the host, which would keep each manifest.
        host.engine.intake.put(PODS, from_plain(residents.pod(number, node_count), Pod))


@click.command(help=__doc__.splitlines()[0], context_settings={"show_default": True})
@click.option("--nodes", "node_counts", multiple=True, default=[5000], type=click.IntRange(1))
@click.option("--pods", "pod_count", default=5000, type=click.IntRange(2 * _WARM_UP))
@click.option(
    "--bound",
    "bound_counts",
    multiple=True,
    default=[0],
    type=click.IntRange(0),
    help="Pods that are running already.",
)
@click.option(
    "--workload",
    "workloads",
    multiple=True,
    default=["basic", "unique", "anti", "ha"],
    type=click.Choice(list(_PODS)),
)
@click.option(
    "--config",
    type=Path,
    help="A configuration to set beside the default, on nodes with load, prices and NUMA zones.",
)
@repeats_option
@record_option
def main(
    node_counts: tuple[int, ...],
    pod_count: int,
    bound_counts: tuple[int, ...],
    workloads: tuple[str, ...],
    config: Path | None,
    repeats: int,
    path: Path | None,
) -> None:
    record = Record("engine", path)
    configs = [None, config] if config else [None]
    for workload, node_count, _, bound, each in product(
        workloads, node_counts, range(repeats), bound_counts, configs
    ):
        timing = microseconds_per_decision(
            workload, each, node_count, pod_count, with_signals=bool(config), bound=bound
        )
        case = case_of(workload, node_count, bound)
        record.add(case, each.stem if each else "default", {COST: asyncio.run(timing)})
    record.print_table()


def case_of(workload: str, node_count: int, bound: int = 0) -> str:
    return f"{workload}, {node_count:,} nodes" + (f", {bound:,} bound" if bound else "")


if __name__ == "__main__":
    main()
