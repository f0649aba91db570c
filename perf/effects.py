"""What load, network, cost and energy awareness gain, and what each gain costs in the others.

Usage: python -m perf.effects --help
"""

import json
import subprocess
import tempfile
from collections import defaultdict
from pathlib import Path
from statistics import fmean
from typing import Any

import click

from berth.model.versions import COMPARED
from berth.tools.sandbox.processes import berth_command
from perf.scenarios import HOURS, SCENARIOS, least_cross_zone, objects, read_series

_ROOT = Path(__file__).parent.parent
_BASELINE = _ROOT / "config/default.yaml"
_CONFIGS = [
    *(_ROOT / f"config/{name}-aware.yaml" for name in ("load", "network", "cost")),
    *sorted((_ROOT / "perf/profiles").glob("*.yaml")),
]
_FOLDER = click.Path(exists=True, file_okay=False, path_type=Path)
_AS_CHANGES = {
    "cpu.load_deviation": "CPU deviation",
    "cross_zone_nearest_replica": "Cross-zone, nearest",
    "cross_zone_any_replica": "Cross-zone, any",
    "hourly_bill": "Bill",
    "watts": "Power",
}
_AS_THEY_ARE = {
    "cpu.overloaded": "Node time above 80%",
    "worst_zone_skew": "Worst zone skew",
    "pending": "Pending",
    "moved": "Moves an hour",
}


def _compare(cluster: Path, configs: list[Path], seed: int) -> Any:
    flags = [
        *(f"--config={each}" for each in configs),
        "--seeds=1",
        f"--emulated-version={COMPARED}",
    ]
    command = berth_command(
        "compare", str(cluster), *flags, f"--run-for={HOURS}h", f"--seed={seed}", "--output=json"
    )
    return json.loads(subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout)


def _change(values: list[float], baseline: list[float]) -> str:
    if not all(baseline):
        return f"{fmean(values):.1f}"
    changes = [100 * (value / before - 1) for value, before in zip(values, baseline, strict=True)]
    return f"{fmean(changes):+.0f}% ({min(changes):+.0f} to {max(changes):+.0f})"


@click.command()
@click.argument("data", type=_FOLDER)
@click.option("--scenario", "names", type=click.Choice(list(SCENARIOS)), multiple=True)
@click.option("--config", "configs", type=Path, multiple=True, help="To set beside the default.")
@click.option("--seed", default=1, help="The first seed. Each makes another cluster and workload.")
@click.option("--seeds", default=3, type=click.IntRange(1))
@click.option("--keep", type=_FOLDER, help="A folder in which to leave the scenarios' files.")
def main(
    data: Path,
    names: tuple[str, ...],
    configs: tuple[Path, ...],
    seed: int,
    seeds: int,
    keep: Path | None,
) -> None:
    """Run `berth compare` on each scenario. DATA is a folder with the CPU series of the Numenta
    Anomaly Benchmark, such as a clone of github.com/numenta/NAB."""
    series, paths = read_series(data), [_BASELINE, *(configs or _CONFIGS)]
    for name in names or SCENARIOS:
        # By measure and configuration, a value for each seed.
        found: dict[tuple[str, int], list[float]] = defaultdict(list)
        floors = []
        for each in range(seed, seed + seeds):
            with tempfile.TemporaryDirectory() as scratch:
                cluster = (keep or Path(scratch)) / f"{name}-{each}.json"
                items = list(objects(SCENARIOS[name], series, each))
                floors.append(least_cross_zone(items))
                cluster.write_text(json.dumps({"apiVersion": "v1", "kind": "List", "items": items}))
                for measure in _compare(cluster, paths, each)["measures"]:
                    for column, value in enumerate(measure["values"]):
                        hours = HOURS if measure["key"] == "moved" else 1
                        found[measure["key"], column] += [value["mean"] / hours] if value else []
        headings = [f"`{name}`", *_AS_CHANGES.values(), *_AS_THEY_ARE.values()]
        click.echo(f"\n| {' | '.join(headings)} |\n{'|---' * len(headings)}|")
        for column, path in enumerate(paths):
            cells = [path.stem]
            for key in *_AS_CHANGES, *_AS_THEY_ARE:
                if not (values := found[key, column]):
                    cells.append("")
                elif column and key in _AS_CHANGES:
                    cells.append(_change(values, found[key, 0]))
                else:
                    cells.append(f"{fmean(values):.1f}")
            click.echo(f"| {' | '.join(cells)} |")
        click.echo(f"\nThe least possible for cross-zone, nearest: {fmean(floors):.1f}")


if __name__ == "__main__":
    main()
