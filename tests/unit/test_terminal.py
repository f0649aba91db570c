import click
import pytest

from berth.cli import main
from berth.terminal import Terminal


@pytest.fixture
def table(capsys, monkeypatch):
    def table(width, headings, *rows):
        monkeypatch.setenv("COLUMNS", str(width))
        Terminal().table(headings, rows)
        return capsys.readouterr().out

    return table


def test_a_tight_table_wraps_at_spaces_before_it_cuts_a_name(table):
    shown = table(29, ["resource", ">node deviation"], ["nvidia.com/gpu", "1.0"])

    assert {"nvidia.com/gpu", "node", "deviation"} <= set(shown.split())


def test_a_table_too_narrow_for_its_names_folds_them_and_loses_nothing(table):
    shown = table(20, ["a", "b"], ["x" * 30, "y" * 30])

    assert (shown.count("x"), shown.count("y")) == (30, 30)


def helps(command, name, parent=None):
    context = click.Context(command, parent, name, **command.context_settings)
    yield command.get_help(context)
    if isinstance(command, click.Group):
        for each in command.list_commands(context):
            yield from helps(command.get_command(context, each), each, context)


def test_no_help_shows_an_empty_default():
    pages = [" ".join(page.split()) for page in helps(main, "berth")]

    assert any("[default: 10259" in page for page in pages)
    assert [page[:40] for page in pages if '[default: ""' in page] == []
