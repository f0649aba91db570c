"""The figures of `berth hint report` as gauges."""

import heapq
from collections import Counter
from collections.abc import AsyncIterator, Sequence

from berth.framework import Reading
from berth_plugins.hints.insight.cohorts import labelled_name, paced
from berth_plugins.hints.insight.survey import Finding, Surveyor, findings_on
from berth_plugins.hints.rules import Rule

#: For each gauge that names workloads.
MAX_SERIES = 500


async def measure(surveyor: Surveyor, most_texts: int) -> tuple[list[Reading], int]:
    """The gauges, and how many rules were judged for them."""
    cohorts = await surveyor.cohorts(most_texts=most_texts)
    for cohort in cohorts:
        # Names of bare pods and of Jobs would make a new series with each run.
        cohort.workload = labelled_name(cohort.sample)
    findings = await findings_on(cohorts, surveyor.judge())
    readings = [each async for each in _readings_of(findings)]
    return readings, sum(len(cohort.rules) for cohort in cohorts)


async def _readings_of(findings: Sequence[Finding]) -> AsyncIterator[Reading]:
    if not findings:
        return
    met: Counter[tuple[str, ...]] = Counter()
    judged: Counter[tuple[str, ...]] = Counter()
    refused: Counter[tuple[str, ...]] = Counter()
    totals: Counter[tuple[str, str]] = Counter()
    async for finding in paced(findings):
        if finding.reason:
            refused[finding.namespace, finding.workload] += finding.placed
        for outcome in finding.rules:
            rule = outcome.rule
            totals[rule.action, "met"] += outcome.met
            totals[rule.action, "unmet"] += outcome.judged - outcome.met
            totals[rule.action, "unjudged"] += finding.placed - outcome.judged
            if outcome.judged:
                target = _target(rule)[:128]
                key = finding.namespace, finding.workload, rule.action, rule.level or "", target
                met[key] += outcome.met
                judged[key] += outcome.judged

    text = "Placed pods, once for each of their hints' rules, by whether it is met."
    for (action, state), pods in sorted(totals.items()):
        yield Reading("berth_hint_rule_pods", text, {"action": action, "outcome": state}, pods)
    text = f"The share of a workload's pods that meet a rule, for the {MAX_SERIES} least met."
    names = "namespace", "workload", "action", "level", "target"
    shares = [(met[key] / pods, key) for key, pods in judged.items()]
    for share, series in heapq.nsmallest(MAX_SERIES, shares):
        yield Reading("berth_hint_met_ratio", text, dict(zip(names, series, strict=True)), share)
    text = f"Placed pods whose hint is refused, for the {MAX_SERIES} workloads with most."
    for series, pods in refused.most_common(MAX_SERIES):
        yield Reading("berth_hint_refused_pods", text, dict(zip(names, series, strict=False)), pods)
    omitted = sum(max(len(each) - MAX_SERIES, 0) for each in (judged, refused))
    yield Reading("berth_hint_series_omitted", "Series that these limits left out.", {}, omitted)


def _target(rule: Rule) -> str:
    if rule.workload is not None:
        return f"{rule.namespace}/{rule.workload}" if rule.namespace else rule.workload
    labels = (each.label for each in (*rule.conditions, *rule.choices) if each.label)
    return ",".join(dict.fromkeys(labels))
