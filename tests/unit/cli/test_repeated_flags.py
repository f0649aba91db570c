"""No command drops a flag's value in silence."""

import click
import pytest
from click.testing import CliRunner

from berth.cli import main
from berth.cli.repeats import check_repeats, overridden_flags


def commands(command, path=()):
    if not isinstance(command, click.Group):
        yield path, command
        return
    context = click.Context(command)
    for name in command.list_commands(context):
        yield from commands(command.get_command(context, name), (*path, name))


def test_every_command_but_run_refuses_two_values_for_a_flag_that_takes_one():
    refused = set()
    for path, command in commands(main):
        for option in command.params if path != ("run",) else ():
            if isinstance(option, click.Option) and not (option.multiple or option.is_flag):
                short, long = min(option.opts, key=len), max(option.opts, key=len)
                result = CliRunner().invoke(main, [*path, short, "1", f"{long}=2"])

                assert (result.exit_code, result.stdout) == (2, "")
                assert f"{long} takes one value, and was given 2." in result.stderr
                refused.add((*path, long))

    assert refused >= {("explain", "--namespace"), ("hint", "parse", "--config")}


@pytest.mark.parametrize(
    "arguments",
    [
        ["simulate", "-o", "json", "--output=json", "--drain=a", "--drain=b"],
        ["simulate", "--", "--seed=1", "--seed=2"],
        ["hint", "parse", "-only on spot", "-or on gpu nodes"],
    ],
)
def test_these_drop_nothing(arguments):
    context = click.Context(main)

    assert main.resolve_command(context, arguments)[2] == arguments[1:]


def test_run_takes_the_last_as_kube_scheduler_does_and_warns():
    flags = ["--leader-elect", "--leader_elect=false", "--seed=1", "--seed=1"]

    with click.Context(main) as context:
        check_repeats(main.commands["run"], flags, context)

        assert overridden_flags() == [
            "--leader-elect was given 2 values, and only the last counts."
        ]
