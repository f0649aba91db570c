"""A report, for a terminal."""

from berth.terminal import Terminal
from berth.tools.simulate import sections
from berth.tools.simulate.measures import installed_measures
from berth.tools.simulate.report import Report
from berth.tools.simulate.sections import MAX_ROWS, Section
from berth.tools.simulate.tables import print_tables


def print_report(report: Report) -> None:
    out, summary = Terminal(), report.summary
    _print_verdict(out, report)
    out.line(sections.totals(report), "bold")
    if report.kubernetes is not None:
        out.line(str(report.kubernetes), "dim")
    if summary.makespan:
        waits = summary.waits
        out.line(
            f"Waits: median {waits.p50:g} s, p99 {waits.p99:g} s, longest {waits.max:g} s. "
            f"The run takes {summary.makespan:g} s."
        )
    for section in *sections.changes(report), sections.placed(report), *sections.use(report):
        _print_section(out, section)
    values = ((each, getattr(summary, name)) for name, each in installed_measures().items())
    if sentences := [each.describe(value) for each, value in values if value is not None]:
        out.line()
        out.line(" ".join(sentences))
    _print_section(out, sections.spread(report))
    print_tables(out, report.tables, MAX_ROWS)
    for fit in report.fits:
        out.line()
        out.line(sections.more_replicas(fit), "bold")
        out.line(f"The next one: {fit.message}")
    if report.fits[1:]:
        out.line()
        out.line("Each workload was counted alone, so they may not all fit together.", "dim")


def _print_verdict(out: Terminal, report: Report) -> None:
    out.line(sections.verdict(report), "bold green" if report.ok else "bold red")
    problems, left_out = sections.shown_problems(report)
    for problem in problems:
        out.line()
        ignored = " (ignored)" * problem.ignored
        out.line(f"{problem.subject}: {problem.message}{ignored}", "dim" if ignored else "bold")
        for cause in problem.causes:
            out.line(f"  {cause}")
    _print_more(out, left_out)
    for caution in sections.cautions(report):
        out.line()
        out.line(caution, "yellow")
    out.line()


def _print_section(out: Terminal, section: Section) -> None:
    if section.rows:
        out.line()
        out.line(section.title, "bold")
        out.table(section.headings, section.rows[:MAX_ROWS])
        _print_more(out, len(section.rows) - MAX_ROWS)


def _print_more(out: Terminal, rows: int) -> None:
    if rows > 0:
        out.line(f"and {rows:,} more, which -o json lists.", "dim")
