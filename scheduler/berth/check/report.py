"""Shows findings as JSON, or as a table."""

import json
from collections import Counter
from collections.abc import Mapping

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from berth.check.finding import Finding, Status
from berth.terminal import printable

_COLOURS = {Status.PASS: "green", Status.WARN: "yellow", Status.FAIL: "bold red"}


def as_json(findings: Mapping[str, Finding]) -> str:
    checks = [
        {"name": name, "status": each.status, "message": each.message, "items": list(each.items)}
        for name, each in findings.items()
    ]
    return json.dumps({"checks": checks}, indent=2)


def print_table(findings: Mapping[str, Finding]) -> None:
    console = Console(highlight=False)
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    table.add_column("check", no_wrap=True)
    table.add_column("status", no_wrap=True)
    table.add_column("finding", overflow="fold")
    for name, each in findings.items():
        message = printable(each.message, console.encoding)
        table.add_row(name, Text(each.status, _COLOURS[each.status]), Text(message))
    console.print(table)
    totals = Counter(each.status for each in findings.values())
    summary = ", ".join(f"{totals[status]} {status}" for status in Status)
    shortened = any(item not in each.message for each in findings.values() for item in each.items)
    console.print(f"\n{summary}.{' With -o json, lists are shown whole.' if shortened else ''}")
