"""Times the engine with its snapshot workers, by the clock, on pods that are all unlike.

No API server takes their cores. Usage: python -m perf.parallelism --help
"""

import asyncio
import time
from itertools import product
from pathlib import Path

import click

from berth.daemon.workers import SnapshotWorkers
from perf.engine import COST, decide, with_backlog
from perf.record import Record, record_option, repeats_option

_PODS = 5000
_CONFIGS = None, Path(__file__).with_name("costly_kernels.yaml")
# As in the daemon.
_SLICE_SECONDS = 0.002


async def figures_for(config: Path | None, node_count: int, threads: int) -> dict[str, float]:
    delivered: list[int] = []
    workers = SnapshotWorkers(threads, delivered.append) if threads else None
    async with with_backlog("unique", node_count, _PODS, config) as engine:
        began, has_more = time.monotonic(), True
        while has_more:
            if workers is not None:
                workers.feed(engine.queue)
            stop_at = time.monotonic() + _SLICE_SECONDS
            while (has_more := decide(engine)) and time.monotonic() < stop_at:
                pass
            await asyncio.sleep(0)
        seconds = time.monotonic() - began
    if workers is not None:
        workers.close()
    return {
        COST: seconds * 1e6 / _PODS,
        "Threads": workers.threads if workers else 0,
        "Columns from workers": sum(delivered),
    }


@click.command(help=__doc__.splitlines()[0], context_settings={"show_default": True})
@click.option("--nodes", "node_counts", multiple=True, default=[5000, 20_000], type=int)
@click.option(
    "--parallelism",
    "threads",
    multiple=True,
    default=[0, 16],
    type=click.IntRange(0),
    help="0 is no workers.",
)
@repeats_option
@record_option
def main(
    node_counts: tuple[int, ...], threads: tuple[int, ...], repeats: int, path: Path | None
) -> None:
    record = Record("parallelism", path)
    for config, node_count, _, count in product(_CONFIGS, node_counts, range(repeats), threads):
        figures = asyncio.run(figures_for(config, node_count, count))
        record.add(
            f"{config.stem if config else 'default'}, {node_count:,} nodes",
            f"parallelism {count}" if count else "no workers",
            figures,
        )
    record.print_table()


if __name__ == "__main__":
    main()
