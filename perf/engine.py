"""Times the engine alone: from taking a pod off the queue to its reservation.

Usage: python -m perf.engine --help
"""

import asyncio
import time
from pathlib import Path

import click

from berth.config.load import load_configuration
from berth.daemon.memory import settle_heap
from berth.simulate.host import MemoryHost
from perf import signals
from perf.workloads import WORKLOADS, nodes

_PODS = {name: each.pod for name, each in WORKLOADS.items() if each.objects is None}
_PODS["signals"] = signals.pod
_WARM_UP = 50


async def microseconds_per_decision(
    workload: str, config: Path | None, node_count: int, pod_count: int, *, with_signals: bool
) -> float:
    host = MemoryHost(load_configuration(config))
    engine = host.engine
    for manifest in signals.objects(node_count, pod_count) if with_signals else nodes(node_count):
        host.store(manifest)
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
    await host.close()
    if host.errors:
        raise host.errors[0]
    for refused in host.decisions:
        raise click.ClickException(f"{refused.pod.key} was not placed: {refused.message}")
    return spent * 1e6 / (pod_count - _WARM_UP)


@click.command(help=__doc__.splitlines()[0], context_settings={"show_default": True})
@click.option("--nodes", "node_count", default=5000, type=click.IntRange(1))
@click.option("--pods", "pod_count", default=5000, type=click.IntRange(2 * _WARM_UP))
@click.option("--workload", "workloads", multiple=True, type=click.Choice(list(_PODS)))
@click.option(
    "--config",
    type=Path,
    help="A configuration to set beside the default, on nodes with load, prices and NUMA zones.",
)
@click.option("--repeats", default=3, type=click.IntRange(1), help="The quickest counts.")
def main(
    node_count: int, pod_count: int, workloads: tuple[str, ...], config: Path | None, repeats: int
) -> None:
    configs = [None, config] if config else [None]
    names = [each.stem if each else "default" for each in configs]
    print(f"| µs a decision | {' | '.join(names)} |\n|---|{'--:|' * len(configs)}")
    for workload in workloads or _PODS:
        runs = [
            [
                asyncio.run(
                    microseconds_per_decision(
                        workload, each, node_count, pod_count, with_signals=bool(config)
                    )
                )
                for each in configs
            ]
            for _ in range(repeats)
        ]
        quickest = (f"{min(column):.0f}" for column in zip(*runs, strict=True))
        print(f"| `{workload}` | {' | '.join(quickest)} |")


if __name__ == "__main__":
    main()
