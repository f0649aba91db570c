"""A report, for a pull request's comment.

Whatever came from a file or a cluster is in a code span, where it cannot be a link, a mention or
markup.
"""

import re
from collections.abc import Iterable, Iterator

from berth.terminal import printable
from berth.tools.simulate import sections
from berth.tools.simulate.report import Problem, Report
from berth.tools.simulate.sections import MAX_ROWS, Section

# GitHub takes comments of up to 65,536 characters.
_LONGEST_TEXT, _ROOM = 600, 60_000


def markdown_of(report: Report) -> str:
    """The verdict and the problems come whole. The details give way if it grows too long."""
    parts = [f"### Berth: {sections.verdict(report)}", *_problems(report), sections.totals(report)]
    for fit in report.fits:
        parts.append(f"{_code(sections.more_replicas(fit))}. The next one: {_code(fit.message)}")
    notes = [f"- {_code(each)}" for each in report.notes]
    details = [
        *(_table(each) for each in sections.changes(report)),
        _folded("Notes", "\n".join(notes)),
        *(_folded(each.title, _rows(each)) for each in sections.use(report)),
    ]
    for each in details:
        fits = sum(map(len, parts)) + len(each) < _ROOM
        parts.append(each if fits else "A part is left out for length. `-o json` has it.")
    return "\n\n".join(filter(None, parts))


def _problems(report: Report) -> Iterator[str]:
    problems, left_out = sections.shown_problems(report)
    yield _listed(each for each in problems if not each.ignored)
    yield _folded("Ignored", _listed(each for each in problems if each.ignored))
    yield _more(left_out)
    yield from map(_code, sections.cautions(report))


def _listed(problems: Iterable[Problem]) -> str:
    lines = []
    for problem in problems:
        lines.append(f"- **{_code(problem.subject)}**: {problem.message}")
        lines += (f"  - {_code(each)}" for each in problem.causes)
    return "\n".join(lines)


def _table(section: Section) -> str:
    return f"**{section.title}**\n\n{_rows(section)}" if section.rows else ""


def _folded(title: str, body: str) -> str:
    return body and f"<details><summary>{title}</summary>\n\n{body}\n\n</details>"


def _rows(section: Section) -> str:
    if not section.rows:
        return ""
    is_number = [each.startswith(">") for each in section.headings]
    lines = [
        [each.removeprefix(">") for each in section.headings],
        ["--:" if each else "---" for each in is_number],
        *(
            [
                str(cell) if plain else _code(cell).replace("|", r"\|")
                for cell, plain in zip(row, is_number, strict=True)
            ]
            for row in section.rows[:MAX_ROWS]
        ),
    ]
    table = "\n".join(f"| {' | '.join(cells)} |" for cells in lines)
    return "\n\n".join(filter(None, [table, _more(len(section.rows) - MAX_ROWS)]))


def _more(rows: int) -> str:
    return f"And {rows:,} more, which `-o json` lists." if rows > 0 else ""


def _code(value: object) -> str:
    text = printable(str(value))
    text = text if len(text) <= _LONGEST_TEXT else f"{text[:_LONGEST_TEXT]}..."
    fence = "`" * (1 + max(map(len, re.findall("`+", text)), default=0))
    padding = " " * ("`" in text)
    return text and f"{fence}{padding}{text}{padding}{fence}"
