"""The plugins' tables, for a terminal."""

from berth.engine.reports import Tables
from berth.phrases import some
from berth.terminal import Terminal

_TITLES = {
    "tenants": "Tenants",
    "gangs": "Waiting gangs",
    "podgroups": "PodGroups that wait for their queue, or are not valid",
    "holds": "Room held",
    "unborn": "Room held for members that do not exist yet",
}
# Left to the JSON, so that a table fits a terminal.
_HIDDEN = {"first_pod", "reason", "used", "on_nodes"}
_PERCENTAGES = {("tenants", "share"), ("tenants", "use"), ("tenants", "debt")}


def print_tables(out: Terminal, tables: Tables, most_rows: int | None = None) -> None:
    """Empty tables and columns are left out. A row's `reason` goes below the table."""
    for name in dict.fromkeys([*_TITLES, *tables]):
        if not (rows := tables.get(name)):
            continue
        shown = rows[:most_rows]
        filled = {key for row in shown for key, value in row.items() if value not in (None, "", {})}
        keys = [*dict.fromkeys(key for row in shown for key in row if key in filled - _HIDDEN)]
        numeric = {key for row in shown for key in row if isinstance(row[key], int | float)}
        out.line()
        out.line(_TITLES.get(name, name), "bold")
        out.table(
            [">" * (key in numeric) + key.replace("_", " ") for key in keys],
            [[_cell(row.get(key), (name, key) in _PERCENTAGES) for key in keys] for row in shown],
        )
        if more := len(rows) - len(shown):
            out.line(f"and {more:,} more, which -o json lists.", "dim")
        for reason in dict.fromkeys(_reason(row) for row in shown if row.get("reason")):
            out.line(f"  {reason}")


def _reason(row: dict[str, object]) -> str:
    reason, gang = str(row["reason"]), str(row.get("gang", ""))
    return reason if gang in reason else f"gang {gang}: {reason}"


def _cell(value: object, is_fraction: bool = False) -> str:
    match value:
        case None:
            return "-"
        case int() | float() if is_fraction:
            return f"{value:.1%}"
        case float():
            return f"{round(value, 3):,g}"
        case list():
            return some([_cell(each) for each in value])
        case dict():
            return ", ".join(f"{key}={_cell(each)}" for key, each in value.items())
    return str(value)
