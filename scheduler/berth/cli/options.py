"""What several commands' flags have in common."""

from collections.abc import Callable
from pathlib import Path

import click

Function = Callable[..., None]
Decorator = Callable[[Function], Function]

#: Whoever opens the file reports a failure, with a fix that click's own check would not give.
FILE = click.Path(path_type=Path, readable=False)


def together(*options: Decorator) -> Decorator:
    """One decorator for all of them. `--help` lists them in this order."""

    def decorate(command: Function) -> Function:
        for option in reversed(options):
            command = option(command)
        return command

    return decorate


master_option = click.option(
    "--master",
    default="",
    show_default=False,
    metavar="URL",
    help="Overrides the kubeconfig's server.",
)
