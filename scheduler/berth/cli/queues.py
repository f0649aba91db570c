"""`berth queues`."""

from typing import Any

import click

from berth.cli.output import show
from berth.cli.reading import reading_options, run_reading


@click.command()
@reading_options
def queues(*, output: str, **given: Any) -> None:
    """Show each tenant's share and use, and when each waiting gang or pod starts.

    This only reads. Without --daemon it works them out from the cluster, and shows no debts.
    With it, the estimates are still worked out here, so pass the daemon's --config.
    """
    if given["daemon"] is not None and (given["sources"] or given["emulated_version"]):
        raise click.UsageError(
            "The daemon has its own cluster and version. Drop --from and --emulated-version."
        )
    from berth.tools.explain.queues import print_queues, run_queues

    show(run_reading(given, run_queues), output, print_queues)
