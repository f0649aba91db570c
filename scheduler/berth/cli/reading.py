"""What `berth explain`, `berth queues` and `berth ui` share."""

from collections.abc import Callable, Coroutine
from typing import TYPE_CHECKING, Any, TypeVar

import click

from berth.cli.options import emulated_version_option, output_option
from berth.flags import (
    FILE,
    cluster_options,
    together,
)

if TYPE_CHECKING:
    from berth.inputs.progress import Progress
    from berth.tools.explain.options import Options

T = TypeVar("T")

daemon_options = together(
    click.option(
        "--daemon",
        metavar="URL",
        help="Ask the Berth at this address what it has recorded. It is sent your token.",
    ),
    click.option("--daemon-ca-file", type=FILE, metavar="FILE", help="[default: the system's]"),
    click.option("--daemon-server-name", metavar="NAME", help="The name in its certificate."),
    click.option(
        "--daemon-insecure-skip-tls-verify",
        "daemon_insecure",
        is_flag=True,
        help="Accept any certificate, as a self-signed one behind a port-forward needs.",
    ),
    click.option(
        "--daemon-token-file", type=FILE, metavar="FILE", help="[default: the kubeconfig's]"
    ),
)
reading_options = together(
    cluster_options,
    emulated_version_option,
    daemon_options,
    click.option("--no-estimates", is_flag=True, help="Do not work out when waiting pods start."),
    click.option(
        "--estimate-seconds",
        type=click.FloatRange(min=0, min_open=True),
        default=10,
        show_default=True,
        metavar="N",
        help="The most CPU time to spend on running the cluster forward.",
    ),
    output_option("text"),
)


def check_daemon_flags(given: dict[str, Any]) -> None:
    if given["daemon"] is None and any(given[key] for key in given if key.startswith("daemon_")):
        raise click.UsageError("The --daemon-* flags need --daemon URL.")


def run_reading(
    given: dict[str, Any], work: "Callable[[Options, Progress | None], Coroutine[Any, Any, T]]"
) -> T:
    check_daemon_flags(given)
    import asyncio

    from berth.inputs.progress import terminal_progress
    from berth.tools.explain.options import Options

    with terminal_progress() as progress:
        return asyncio.run(work(Options(**given), progress))
