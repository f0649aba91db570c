"""Times the engine alone: from taking a pod off the queue to its reservation.

Usage: python -m perf.engine --help
"""

import time
from collections.abc import Iterable
from typing import Any

import click

from berth.config.load import load_configuration
from berth.daemon.memory import settle_heap
from berth.engine.decision import Decision
from berth.engine.engine import Engine
from berth.engine.host import Notice, Remark
from berth.model.decode import from_plain
from berth.model.meta import Resource
from berth.model.node import NODES
from berth.model.pod import PODS, Pod
from perf.workloads import WORKLOADS, Manifest, nodes

_PLAIN = [name for name, workload in WORKLOADS.items() if workload.objects is None]


class _Host:
    api: Any = None
    is_live = False
    now = staticmethod(time.monotonic)
    wall_time = staticmethod(time.time)

    def wake(self) -> None:
        """The benchmark never sleeps."""

    def decided(self, decision: Decision) -> None:
        raise click.ClickException(f"{decision.pod.key} was not placed: {decision.message}")

    def announce(self, notice: Notice) -> None:
        raise click.ClickException(f"unexpected Event: {notice.note}")

    def remark(self, remark: Remark) -> None:
        """No plugin here logs."""

    def nomination_lost(self, pod: Pod) -> None:
        """No pod here preempts."""

    def plugin_failed(self, error: Exception) -> None:
        raise error


def microseconds_per_decision(workload: str, node_count: int, pod_count: int) -> float:
    engine = Engine(load_configuration(None), _Host())
    _load(engine, NODES, nodes(node_count))
    _load(engine, PODS, map(WORKLOADS[workload].pod, range(pod_count)))
    settle_heap()
    began = time.process_time()
    while engine.step():
        while engine.tasks:
            engine.tasks.pop().close()
    return (time.process_time() - began) * 1e6 / pod_count


def _load(engine: Engine, resource: Resource[Any], manifests: Iterable[Manifest]) -> None:
    for manifest in manifests:
        manifest["metadata"]["uid"] = manifest["metadata"]["name"]
        engine.intake.put(resource, from_plain(manifest, resource.model))


@click.command(help=__doc__.splitlines()[0], context_settings={"show_default": True})
@click.option("--nodes", "node_count", default=5000, type=click.IntRange(1))
@click.option("--pods", "pod_count", default=5000, type=click.IntRange(1))
@click.option("--workload", "workloads", multiple=True, type=click.Choice(_PLAIN))
def main(node_count: int, pod_count: int, workloads: tuple[str, ...]) -> None:
    print("| Workload | µs a decision |\n|---|--:|")
    for workload in workloads or _PLAIN:
        print(
            f"| `{workload}` | {microseconds_per_decision(workload, node_count, pod_count):.0f} |"
        )


if __name__ == "__main__":
    main()
