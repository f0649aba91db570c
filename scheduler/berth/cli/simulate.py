"""`berth simulate`."""

import gc
import re
from functools import partial
from pathlib import Path
from typing import Any

import click

from berth.cli.options import emulated_version_option, output_option, positive_duration
from berth.cli.output import show, tell
from berth.flags import (
    config_option,
    together,
)


def _counted(text: str) -> tuple[str, int]:
    if not (parts := re.fullmatch(r"(.+)=([0-9]{1,9})", text)):
        raise ValueError(f"{text!r} is not NAME=NUMBER. End it with a count, such as =3.")
    return parts[1], int(parts[2])


_nodes_option = partial(click.option, multiple=True, metavar="NODE|SELECTOR")

#: The files, and the changes to their workloads.
workload_options = together(
    click.argument("files", metavar="FILE...", nargs=-1, required=True),
    click.option(
        "-n",
        "--namespace",
        default="default",
        metavar="NAME",
        help="For the objects that have none.",
    ),
    click.option(
        "--scale",
        type=_counted,
        multiple=True,
        metavar="WORKLOAD=REPLICAS",
        help="A workload is KIND/NAME or NAMESPACE/KIND/NAME.",
    ),
    click.option(
        "--autoscale",
        type=click.Choice(["min", "max"]),
        default="min",
        help="Which bound of each autoscaler sets its workload's replicas.",
    ),
)

#: Those and the what-ifs, under the names of `Scenario`'s fields.
scenario_options = together(
    workload_options,
    click.option("--restart", multiple=True, metavar="WORKLOAD", help="Roll it out again."),
    click.option(
        "--add-nodes",
        type=_counted,
        multiple=True,
        metavar="NODE|TYPE=COUNT",
        help="Add nodes like this one, or of this instance type in each of its zones.",
    ),
    _nodes_option("--drain", help="Cordon them, and evict their pods as budgets allow."),
    _nodes_option("--upgrade", help="Drain them one at a time, and return each to service."),
    _nodes_option("--remove", help="Delete them with their pods, whatever budgets say."),
    click.option("--lose-zone", multiple=True, metavar="ZONE", help="Make its nodes unreachable."),
    click.option(
        "--fit",
        multiple=True,
        metavar="WORKLOAD",
        help="Count how many more replicas would fit. Several are each counted alone.",
    ),
    click.option(
        "--run-for",
        type=positive_duration,
        metavar="DURATION",
        help="Keep the clock running for at least this long, to measure load and cost.",
    ),
    click.option(
        "--keep-running", is_flag=True, help="Let no pod end by its duration or a deadline."
    ),
    emulated_version_option,
)


@click.command()
@scenario_options
@config_option()
@click.option("--seed", type=int, default=0, help="Settles ties between nodes.")
@click.option("--check", is_flag=True, help="Exit 1 if the report has a problem.")
@click.option(
    "--ignore",
    multiple=True,
    metavar="PATTERN",
    help="Accept problems of this kind or subject, such as already-pending or '*/Prometheus/*'.",
)
@output_option("table", "markdown")
def simulate(
    *,
    config: Path | None,
    seed: int,
    check: bool,
    ignore: tuple[str, ...],
    output: str,
    **fields: Any,
) -> None:
    """Say whether a change fits, by playing it on some files, with no cluster.

    A FILE is a snapshot, any YAML or JSON manifests, a folder of them, or - for stdin. Later files
    are applied over earlier ones. Without --check, it exits 0 even if pods stay pending.
    """
    # A run makes little cyclic garbage, so looking for it as often as other commands is waste.
    gc.set_threshold(1_000_000)
    import asyncio

    from berth.config.load import load_configuration
    from berth.inputs.progress import terminal_progress
    from berth.tools.simulate.markdown import markdown_of
    from berth.tools.simulate.report import Report
    from berth.tools.simulate.scenario import Scenario
    from berth.tools.simulate.text import print_report
    from berth.tools.simulate.verdict import judge

    configuration, scenario = load_configuration(config), Scenario(**fields)
    with terminal_progress() as progress:
        inputs = scenario.read([configuration], progress)
        reports: list[Report] = []

        # As it ends, asyncio would spell out the whole of a result that it was handed.
        async def run() -> None:
            reports.extend(await scenario.run([configuration], inputs, seed, progress))

        asyncio.run(run())
    (report,) = reports
    tell(report.notes, "Note: ")
    judge(report, ignore)
    if output == "markdown":
        click.echo(markdown_of(report))
    else:
        show(report, output, print_report)
    # This ages every object, or restoring the threshold would set off a walk over them all.
    gc.freeze()
    gc.unfreeze()
    if check and not report.ok:
        raise SystemExit(1)
