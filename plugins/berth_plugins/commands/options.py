"""The flags that say where the cluster is."""

from collections.abc import Callable
from functools import wraps
from pathlib import Path
from typing import Any

import click

Command = Callable[..., None]

_FROM = click.option(
    "--from",
    "sources",
    multiple=True,
    metavar="FILE",
    help="Read the cluster from these files or folders, not from its API server.",
)
_CONFIG = click.option(
    "--config",
    type=click.Path(path_type=Path, readable=False),
    metavar="FILE",
    help="A KubeSchedulerConfiguration.",
)
_SERVER = (
    click.option(
        "-n",
        "--namespace",
        default="",
        show_default=False,
        metavar="NAME",
        help="[default: the context's]",
    ),
    click.option(
        "--kubeconfig",
        default="",
        show_default=False,
        metavar="FILE",
        help="[default: as for `berth run`]",
    ),
    click.option(
        "--context",
        default="",
        show_default=False,
        metavar="NAME",
        help="[default: the current one]",
    ),
    click.option(
        "--master",
        default="",
        show_default=False,
        metavar="URL",
        help="Overrides the kubeconfig's server.",
    ),
)
_NAMES = ("sources", "config", "namespace", "kubeconfig", "context", "master")


def server_options(command: Command) -> Command:
    """Adds the flags, and passes a `ClusterAccess` as `access`."""

    @wraps(command)
    def with_access(**given: Any) -> None:
        flags = {name: given.pop(name) for name in _NAMES if name in given}
        command(access=click.get_current_context().obj(**flags), **given)

    decorated: Command = with_access
    for option in reversed(_SERVER):
        decorated = option(decorated)
    return decorated


def cluster_options(command: Command) -> Command:
    """The same with `--from` and `--config`, for a command that only reads."""
    return _FROM(_CONFIG(server_options(command)))
