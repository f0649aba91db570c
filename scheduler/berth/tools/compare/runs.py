"""Runs each configuration on one workload, seed by seed."""

from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

from berth.config.load import Configuration, load_configuration
from berth.inputs.progress import Progress
from berth.terminal import printable
from berth.tools.compare.fates import Fates
from berth.tools.compare.measures import measures_of
from berth.tools.simulate.report import Report
from berth.tools.simulate.scenario import Scenario


class Runs:
    """A configuration and its runs. Only the first seed's report is kept whole."""

    first: Report

    def __init__(self, name: str, configuration: Configuration) -> None:
        self.name = name
        self.configuration = configuration
        self.seeds: list[int] = []
        self.samples: dict[str, list[float | None]] = defaultdict(list)
        self.fates = Fates()
        self.notes: dict[str, None] = {}

    def add(self, report: Report) -> None:
        if not self.seeds:
            self.first = report
        self.seeds.append(report.seed)
        for measure in measures_of(report):
            self.samples[measure.key].append(measure.read(report))
        self.fates.add(report)
        # Pods with no node are among the measures.
        others = (p for p in report.problems if p.kind not in ("pending", "already-pending"))
        self.notes |= dict.fromkeys(
            [*report.notes, *(f"{p.subject}: {p.message}." for p in others)]
        )


def load_configurations(paths: Sequence[Path]) -> list[Runs]:
    """Each has the shortest name that tells it from the others."""
    namings = (
        [path.stem for path in paths],
        [str(path) for path in paths],
        [f"{path.stem} ({number})" for number, path in enumerate(paths, 1)],
    )
    names = next(each for each in namings if len(set(each)) == len(paths))
    # A file's name need not be UTF-8, which JSON must be.
    return [
        Runs(printable(name), load_configuration(path))
        for name, path in zip(names, paths, strict=True)
    ]


async def run_all(
    compared: Sequence[Runs], scenario: Scenario, seeds: range, progress: Progress | None
) -> None:
    def with_the_seed(activity: str, objects: int) -> None:
        if progress:
            progress(f"Seed {seeds.index(seed) + 1} of {len(seeds)}. {activity}", objects)

    configurations = [each.configuration for each in compared]
    inputs = scenario.read(configurations, progress)
    for seed in seeds:
        reports = await scenario.run(configurations, inputs, seed, with_the_seed)
        for runs, report in zip(compared, reports, strict=True):
            runs.add(report)
