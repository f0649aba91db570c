"""Measures `berth size` on seeded problems: its distance from the optimum, and its CPU time.

Usage: python -m perf.size --help
"""

import asyncio
import json
import resource
import statistics
import subprocess
import sys
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import click

from perf.size_fleets import cheapest_scheduled
from perf.size_problems import Case, large, optimum, small

_config_option = click.option("--config", type=click.Path(exists=True, dir_okay=False))


@contextmanager
def _files(case: Case) -> Iterator[tuple[str, str]]:
    """The cluster and the catalog."""
    with TemporaryDirectory() as folder:
        files = Path(folder, "cluster.json"), Path(folder, "catalog.json")
        for file, items in zip(files, (case.manifests(), case.catalog()), strict=True):
            file.write_text(json.dumps({"apiVersion": "v1", "kind": "List", "items": items}))
        yield str(files[0]), str(files[1])


def _size(case: Case, *flags: str) -> tuple[dict[str, Any], float]:
    """The report, and the CPU seconds of the whole process."""
    with _files(case) as (cluster, catalog):
        berth = Path(sys.executable).with_name("berth")
        command = [str(berth), "size", cluster, f"--catalog={catalog}", "-o", "json", *flags]
        before = resource.getrusage(resource.RUSAGE_CHILDREN)
        # It exits 1 if a loss strands a pod.
        output = subprocess.run(command, stdout=subprocess.PIPE, check=False).stdout
        after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return json.loads(output), after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


@click.group(help=__doc__.splitlines()[0], context_settings={"show_default": True})
def main() -> None:
    pass


@main.command()
@click.option("--first-seed", default=1000)
@click.option("--seeds", default=20, type=click.IntRange(1))
@click.option("--seconds", default=60.0, help="For the exact program, on each problem.")
@_config_option
def gap(first_seed: int, seeds: int, seconds: float, config: str | None) -> None:
    """Small problems with affinity, anti-affinity, spread and GPUs, against an exact program."""
    flags = ["--config", config] if config else []
    above: dict[str, list[float]] = defaultdict(list)
    known = 0
    for seed in range(first_seed, first_seed + seeds):
        case = small(seed)
        (plain, _), (packed, _) = _size(case, *flags), _size(case, "--packed", *flags)
        prices = plain["lower_bound"], packed["hourly_price"], plain["hourly_price"]
        best = optimum(case, min(prices[1:]), seconds)
        print(f"seed {seed}: optimum {best}, bound, packed, default {prices}", file=sys.stderr)
        # Where the optimum is unknown, the bound stands in, which can only overstate a gap.
        known, best = known + (best is not None), best or prices[0]
        if not prices[0] - 1e-6 <= best <= min(prices[1:]) + 1e-6:
            raise click.ClickException(f"seed {seed}: the optimum is not between bound and price.")
        scheduled = best
        # Fleets within 3% of the answer are too many to try, and would change no verdict.
        if (enough := prices[2] / 1.03) > best:
            with _files(case) as files:
                scheduled, tried = asyncio.run(cheapest_scheduled(*files, config, best, enough))
            print(
                f"  the scorers need at least {scheduled:.4f}, by {tried:,} trials", file=sys.stderr
            )
        above["--packed, above the best packing"].append(prices[1] / best - 1)
        above["Default, above the best packing"].append(prices[2] / best - 1)
        above["Default, above what the scorers need, at most"].append(prices[2] / scheduled - 1)
    print(f"The exact program solved {known} of {seeds}. For the others, the bound stands in.")
    print("| Answer | Mean | Worst | Within 3% |\n|---|--:|--:|--:|")
    for name, figures in above.items():
        within = sum(each <= 0.03 + 1e-9 for each in figures)
        print(f"| {name} | {statistics.mean(figures):.1%} | {max(figures):.1%} | {within} |")


@main.command()
@click.option("--seed", default=1000)
@click.option("--pods", default=30_000, type=click.IntRange(1))
@click.option("--nodes", default=1000, type=click.IntRange(3), help="Of the running cluster.")
@click.option("--survive", type=click.Choice(["node", "zone"]))
@_config_option
def speed(seed: int, pods: int, nodes: int, survive: str | None, config: str | None) -> None:
    """A fleet for pending pods, and a running cluster that is part empty."""
    flags = ["--config", config] if config else []
    flags += ["--survive", survive] if survive else []
    # A first run compiles the kernels.
    _size(large(seed, 100), *flags)
    print("| Case | Nodes | CPU, s | Above the bound | Single type | Present |")
    print("|---|--:|--:|--:|--:|--:|")
    for name, present in ("pending", 0), ("running", nodes):
        report, seconds = _size(large(seed, pods, present), *flags)
        others = (report["single_type"] or {}).get("hourly_price"), report["present_hourly_price"]
        saved = " | ".join(f"{report['hourly_price'] / p - 1:+.1%}" if p else "" for p in others)
        print(f"| {name} | {report['nodes']:,} | {seconds:.0f} | {report['gap']:.1%} | {saved} |")


if __name__ == "__main__":
    main()
