"""Commands that installed packages add through an entry point."""

from importlib.metadata import entry_points
from typing import TYPE_CHECKING, Any

import click

from berth.errors import InputError

if TYPE_CHECKING:
    from berth.framework.commands import ClusterAccess

ENTRY_POINT_GROUP = "berth.commands"


def open_cluster(**flags: Any) -> "ClusterAccess":
    """An `OpenCluster`."""
    from berth.cli.access import Access

    return Access(**flags)


class WithInstalledCommands(click.Group):
    """Imports such a command only to run or describe it, so a broken one harms no other."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return sorted({*self.commands, *entry_points(group=ENTRY_POINT_GROUP).names})

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        return self.commands.get(cmd_name) or _load(cmd_name)


def _load(name: str) -> click.Command | None:
    found = {entry.value: entry for entry in entry_points(group=ENTRY_POINT_GROUP, name=name)}
    if not found:
        return None
    if len(found) > 1:
        return _broken(name, f"is provided by {' and '.join(sorted(found))}. Keep one of them.")
    (entry,) = found.values()
    try:
        command = entry.load()
    except (Exception, SystemExit) as error:
        fix = "Repair or reinstall its package."
        return _broken(name, f"could not be imported from {entry.value}: {error!r}. {fix}")
    if not isinstance(command, click.Command):
        return _broken(name, f"must be a click command, and {entry.value} is not one.")
    return command


def _broken(name: str, problem: str) -> click.Command:
    def refuse() -> None:
        raise InputError(f"the command {name!r} {problem}")

    return click.Command(
        name,
        callback=refuse,
        short_help="Broken. Run it to see why.",
        add_help_option=False,
        context_settings={"ignore_unknown_options": True, "allow_extra_args": True},
    )
