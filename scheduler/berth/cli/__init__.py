"""The `berth` command. Commands import the engine only when they run, so `--help` is quick."""

import atexit
import gc
from functools import partial
from typing import Any

import click

from berth.cli.check import check
from berth.cli.compare import compare
from berth.cli.config import config
from berth.cli.demo import demo
from berth.cli.explain import explain
from berth.cli.installed import WithInstalledCommands, open_cluster
from berth.cli.output import tell
from berth.cli.queues import queues
from berth.cli.repeats import check_repeats
from berth.cli.run import run
from berth.cli.simulate import simulate
from berth.cli.size import size
from berth.cli.snapshot import snapshot
from berth.cli.ui import ui
from berth.errors import InputError, RunError


class _Commands(WithInstalledCommands):
    def resolve_command(
        self, ctx: click.Context, args: list[str]
    ) -> tuple[str | None, click.Command | None, list[str]]:
        name, command, rest = super().resolve_command(ctx, args)
        if command is not None and not ctx.resilient_parsing:
            check_repeats(command, rest, ctx)
        return name, command, rest

    def invoke(self, ctx: click.Context) -> Any:
        # Nearly all that a command loads lives on, and collections would add a quarter to the time.
        ctx.call_on_close(partial(gc.set_threshold, *gc.get_threshold()))
        gc.set_threshold(100_000, 50, 50)
        # The interpreter would walk and free all of it before it exits, which takes half a second.
        atexit.register(gc.freeze)
        try:
            return super().invoke(ctx)
        except (InputError, RunError) as error:
            tell(f"Error: {error}".split("\n"))
            ctx.exit(2 if isinstance(error, InputError) else 1)


@click.group(
    cls=_Commands,
    commands=[check, compare, config, demo, explain, queues, run, simulate, size, snapshot, ui],
    context_settings={
        "help_option_names": ["-h", "--help"],
        "show_default": True,
        "obj": open_cluster,
    },
)
@click.version_option(package_name="berth-scheduler", prog_name="berth")
def main() -> None:
    """Berth, a Kubernetes scheduler."""
