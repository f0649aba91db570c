"""`berth hint report`."""

import asyncio
import json
from collections.abc import Iterator, Sequence
from itertools import groupby
from typing import cast

from msgspec import Struct

from berth.framework import Terminal
from berth.framework.commands import ClusterAccess, ClusterView
from berth_plugins.common.printing import print_notes
from berth_plugins.hints.cli.reading import reading_hints
from berth_plugins.hints.graph.conflicts import Conflict, ConflictFinder
from berth_plugins.hints.insight.cohorts import Cohort
from berth_plugins.hints.insight.survey import Finding, RuleOutcome, findings_on
from berth_plugins.hints.plugin import Hints
from berth_plugins.hints.policies.status import origin_of
from berth_plugins.hints.rules import describe
from berth_plugins.hints.wording import shortened


class Report(Struct, kw_only=True):
    version: int = 1
    #: "" for all.
    namespace: str
    hints: list[Finding]
    conflicts: list[Conflict]
    notes: list[str]


def make_report(access: ClusterAccess, *, everywhere: bool) -> Report:
    with reading_hints(access) as view:
        namespace = "" if everywhere and view.is_whole else access.namespace
        report = asyncio.run(_report(view, namespace, is_live=access.is_live))
    if everywhere and not view.is_whole:
        report.notes.append(f"Not allowed to list all pods, so this is only {namespace}.")
    return report


async def _report(view: ClusterView, namespace: str, *, is_live: bool) -> Report:
    plugin = cast(Hints, view.plugin)
    surveyor = plugin.surveyor
    refused = await surveyor.refused_policies(namespace)
    cohorts = await surveyor.cohorts(view.pending, namespace=namespace, everyone=True)
    findings = await findings_on(cohorts, surveyor.judge(is_whole=view.is_whole))
    for policy, reason in refused:
        text = policy.spec.hint or json.dumps(policy.spec.rules, ensure_ascii=False)
        findings.append(Finding(policy.namespace, "", origin_of(policy), text, reason=reason))
    conflicts = []
    for name, group in groupby(cohorts, lambda each: each.namespace):
        members = list(group)
        if any(each.rules for each in members):
            conflicts += ConflictFinder(name, members, plugin.vocabulary).conflicts()
    notes = [*view.notes, *(unheeded(cohorts, view.profiles) if is_live else ())]
    return Report(namespace=namespace, hints=findings, conflicts=conflicts, notes=notes)


def unheeded(cohorts: Sequence[Cohort], profiles: Sequence[str]) -> Iterator[str]:
    by_scheduler: dict[str, dict[str, None]] = {}
    for cohort in cohorts:
        if cohort.wishes and (scheduler := cohort.sample.spec.scheduler_name) not in profiles:
            by_scheduler.setdefault(scheduler, {})[f"{cohort.namespace}/{cohort.workload}"] = None
    for scheduler, workloads in by_scheduler.items():
        yield (
            f"Only Berth follows hints, and these name the scheduler {scheduler}: "
            f"{shortened(', '.join(workloads))}. If that is Berth, pass its --config."
        )


def print_report(report: Report) -> None:
    out = Terminal()
    rows = []
    for finding in report.hints:
        name = finding.workload if report.namespace else f"{finding.namespace}/{finding.workload}"
        pods = f"{finding.placed:,}" + f" +{finding.pending:,} pending" * bool(finding.pending)
        head = [name, finding.source, pods if finding.workload else ""]
        if finding.reason:
            rows.append([*head, "refused", ""])
        for number, outcome in enumerate(finding.rules):
            rows.append([*(["", "", ""] if number else head), describe(outcome.rule), met(outcome)])
    if rows:
        out.table(["Workload", "From", ">Pods", "Rule", "Met"], rows)
    elif report.namespace:
        out.line(f"No pod in the namespace {report.namespace} has a hint. Try -n or -A.")
    else:
        out.line("No pod has a hint.")
    for finding in (each for each in report.hints if each.reason):
        owner = f"of {finding.namespace}/{finding.workload}"
        owner = owner if finding.workload else f"in {finding.namespace}"
        out.line()
        out.line(f"The {finding.source} {owner} is refused: {finding.reason}", "red")
        out.line(f"  {shortened(finding.text)}")
    print_conflicts(out, report.conflicts)
    print_notes(report.notes)


def print_conflicts(out: Terminal, conflicts: Sequence[Conflict]) -> None:
    for conflict in conflicts:
        out.line()
        out.line(f"Conflict in {conflict.namespace}. {conflict.message}", "yellow")


def met(outcome: RuleOutcome) -> str:
    if not outcome.judged:
        return f"not judged: {outcome.note}"
    # Rounded down, so that 100% means every pod.
    return f"{100 * outcome.met // outcome.judged}% ({outcome.met:,} of {outcome.judged:,})"
