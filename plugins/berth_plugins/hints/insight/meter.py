"""The figures of `berth hint report` as gauges. A scrape only copies out the last survey's."""

import heapq
from collections import Counter
from collections.abc import AsyncIterator, Sequence
from typing import TYPE_CHECKING

from berth.framework import Cluster, Placement, Reading
from berth_plugins.hints.insight.cohorts import labelled_name, paced
from berth_plugins.hints.insight.survey import Finding, Surveyor, findings_on
from berth_plugins.hints.policies.objects import POLICIES
from berth_plugins.hints.wishes import HINT, RULES

if TYPE_CHECKING:
    from berth_plugins.hints.plugin import Hints

#: For each gauge that names workloads.
MAX_SERIES = 500
#: So that the parser is mostly free for pending pods.
TEXTS_A_ROUND = 100
TICK_SECONDS = 1.0
_TICKS_AFTER_A_FAULT = 60
#: After a survey comes a rest of about 25 times its work, so it takes little of the loop.
SECONDS_A_POD, SECONDS_A_RULE = 0.0003, 0.01


class Meter:
    """Get it from `cluster.shared`. The first profile's plugin starts it."""

    def __init__(self, cluster: Cluster) -> None:
        self.readings: Sequence[Reading] = ()
        self._cluster = cluster
        self._surveyor: Surveyor | None = None
        self._annotated = 0
        # Berth is not ready until the first tick is over.
        self._ticks_to_skip = 1

    def start(self, plugin: "Hints") -> None:
        if self._surveyor is None:
            self._surveyor = Surveyor(plugin, texts_a_round=TEXTS_A_ROUND)
            # Nothing scrapes a simulation.
            if plugin.context.is_live:
                self._cluster.follow_placed(self._on_placed)
                plugin.context.every(TICK_SECONDS, self._tick)

    async def refresh(self) -> None:
        assert self._surveyor is not None
        cohorts = await self._surveyor.cohorts()
        for cohort in cohorts:
            # Names of bare pods and of Jobs would make a new series with each run.
            cohort.workload = labelled_name(cohort.sample)
        findings = await findings_on(cohorts, self._surveyor.judge())
        self.readings = [each async for each in _readings_of(findings)]
        rules = sum(len(cohort.rules) for cohort in cohorts)
        rest = len(self._cluster.placements) * SECONDS_A_POD + rules * SECONDS_A_RULE
        self._ticks_to_skip = int(rest / TICK_SECONDS)

    async def _tick(self) -> None:
        if not (self._annotated or any(self._cluster.objects(POLICIES))):
            self.readings, self._ticks_to_skip = (), 0
        elif self._ticks_to_skip > 0:
            self._ticks_to_skip -= 1
        else:
            self._ticks_to_skip = _TICKS_AFTER_A_FAULT
            await self.refresh()

    def _on_placed(self, old: Placement | None, new: Placement | None) -> None:
        if old is not None and (HINT in (given := old.pod.metadata.annotations) or RULES in given):
            self._annotated -= 1
        if new is not None and (HINT in (given := new.pod.metadata.annotations) or RULES in given):
            self._annotated += 1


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
                target = (rule.workload or rule.label or "")[:128]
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
