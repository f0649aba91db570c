"""`berth size`."""

import gc
from pathlib import Path
from typing import Any

import click

from berth.cli.options import emulated_version_option, output_option
from berth.cli.output import show, tell
from berth.cli.simulate import workload_options
from berth.errors import InputError
from berth.flags import config_option


@click.command()
@workload_options
@click.option(
    "--catalog",
    metavar="FILE",
    help="Node manifests, one for each offering. Without it, the kinds of node in the cluster.",
)
@click.option(
    "--survive", type=click.Choice(["node", "zone"]), help="Hold through the loss of any one."
)
@click.option(
    "--packed", is_flag=True, help="Steer each pod to a node, in place of the scorers' choices."
)
@click.option(
    "--write-nodes",
    type=click.Path(dir_okay=False, path_type=Path),
    metavar="FILE",
    help="Save the nodes to buy as manifests, for berth simulate.",
)
@click.option(
    "--effort",
    type=click.IntRange(1, 1000),
    default=1,
    metavar="TIMES",
    help="Search this many times as long for a cheaper fleet.",
)
@config_option()
@emulated_version_option
@click.option("--seed", type=int, default=0, help="Settles ties between nodes.")
@output_option("table")
def size(*, config: Path | None, write_nodes: Path | None, output: str, **fields: Any) -> None:
    """Find the cheapest nodes that run the pods in some files.

    It says what to buy and which present nodes can go. A FILE is as for simulate. It exits 1 if
    no purchase helps some pod.
    """
    # Each trial leaves an engine behind as cyclic garbage, but looking often would be waste.
    gc.set_threshold(1_000_000, 5, 5)
    import asyncio

    from berth.config.load import load_configuration
    from berth.inputs.progress import terminal_progress
    from berth.tools.size.sizing import Question, Sizing
    from berth.tools.size.text import print_report

    if fields["catalog"] == "-" and "-" in fields["files"]:
        raise InputError("stdin cannot be both a FILE and the catalog. Save one of them to a file.")
    if write_nodes and write_nodes.resolve() in {
        Path(each).resolve() for each in (*fields["files"], fields["catalog"] or "")
    }:
        raise InputError(f"--write-nodes: {str(write_nodes)!r} is an input. Name another file.")
    with terminal_progress() as progress:
        sizing = Sizing(Question(**fields), load_configuration(config), progress)
        report = asyncio.run(sizing.run())
    tell(report.notes, "Note: ")
    show(report, output, print_report)
    if write_nodes:
        items = b",\n".join(each.json for each in sizing.manifests)
        try:
            write_nodes.write_bytes(b'{"apiVersion":"v1","kind":"List","items":[\n%s\n]}\n' % items)
        except OSError as error:
            raise InputError(f"cannot write {str(write_nodes)!r}: {error.strerror}.") from error
    if report.blocked:
        click.get_current_context().exit(1)
