"""Reads every workload's wishes, and finds how well they are met."""

import asyncio
import math
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from msgspec import Struct

from berth.framework import Context, Pod
from berth_plugins.hints.args import HintsArgs
from berth_plugins.hints.costs import CoreCosts
from berth_plugins.hints.criteria import Criteria
from berth_plugins.hints.insight.cohorts import Cohort, gather, paced
from berth_plugins.hints.insight.judge import Judge, Tally, whole_pods
from berth_plugins.hints.insight.standing import Standing
from berth_plugins.hints.interpreter import Interpreter
from berth_plugins.hints.live import Edition, LiveVocabulary
from berth_plugins.hints.notes import rules_in_force
from berth_plugins.hints.policies.objects import POLICIES, PlacementPolicy
from berth_plugins.hints.policies.status import wish_of
from berth_plugins.hints.rules import Rule, Understanding
from berth_plugins.hints.wishes import Source, Wish, or_else

_Asked = tuple[str, Wish]


class RuleOutcome(Struct, frozen=True):
    rule: Rule
    #: In pods.
    met: int
    judged: int
    #: None if no pod could be judged, and then `note` says why.
    share: float | None
    note: str


class Finding(Struct):
    """One wish of one workload."""

    namespace: str
    workload: str
    source: str
    text: str
    placed: int = 0
    pending: int = 0
    #: Why it is refused, or "".
    reason: str = ""
    rules: list[RuleOutcome] = []


class _Memory(NamedTuple):
    understanding: Understanding
    edition: Edition
    round: int


class Surveyor:
    """It keeps its own answers, since a cluster may have more hints than the interpreter keeps."""

    def __init__(
        self, args: HintsArgs, context: Context, interpreter: Interpreter, sources: Sequence[Source]
    ) -> None:
        self._args, self._context, self._cluster = args, context, context.cluster
        self._interpreter, self._sources = interpreter, sources
        self._memory: dict[_Asked, _Memory] = {}
        self._round = 0

    def judge(self, *, is_whole: bool = True) -> Judge:
        return Judge(self._cluster, CoreCosts(self._args, self._context), is_whole=is_whole)

    async def standing(self) -> Standing:
        cluster, live = self._cluster, self._cluster.shared(LiveVocabulary)
        with live.knowing(cluster.evicted):
            await self.refused_policies()
            criteria = Criteria(self._args, self._context, live)
            return Standing(cluster, await self.cohorts(), criteria, self.judge())

    async def cohorts(
        self,
        pending: Iterable[Pod] = (),
        *,
        namespace: str = "",
        everyone: bool = False,
        most_texts: float = math.inf,
    ) -> list[Cohort]:
        """Those of `namespace`, or of all, with their answers and rules."""
        cohorts = await gather(self._cluster, self._sources, pending, everyone=everyone)
        cohorts = [each for each in cohorts if namespace in ("", each.namespace)]
        wanted = {(c.namespace, wish): None for c in cohorts for wish in c.wishes}
        await self._read(wanted, most_texts)
        async for cohort in paced(cohorts):
            known = [(wish, self._memory.get((cohort.namespace, wish))) for wish in cohort.wishes]
            cohort.answers = [(wish, each.understanding) for wish, each in known if each]
            answers = tuple([(wish.origin, answer) for wish, answer in cohort.answers])
            cohort.rules = rules_in_force(answers).rules
        return cohorts

    async def refused_policies(self, namespace: str = "") -> list[tuple[PlacementPolicy, str]]:
        """Ask first: until a policy's text has been read, its last good rules are not offered."""
        refused = []
        for policy in list(self._cluster.objects(POLICIES)):
            if namespace in ("", policy.namespace):
                if isinstance(answer := wish_of(policy), Wish):
                    answer = await self._interpreter.learn(policy.namespace, answer)
                if not answer.rules:
                    refused.append((policy, answer.reason))
        return refused

    async def _read(self, wanted: Iterable[_Asked], most_texts: float) -> None:
        """New texts go first, and then those whose vocabulary changed longest ago."""
        old, self._memory, self._round = self._memory, {}, self._round + 1
        due: list[tuple[int, _Asked]] = []
        async for asked in paced(wanted):
            if kept := old.get(asked):
                self._memory[asked] = kept
            if kept is None or kept.edition != self._interpreter.edition(*asked):
                due.append((kept.round if kept else 0, asked))
        for _, (namespace, wish) in sorted(due, key=lambda each: each[0]):
            if wish.text and (most_texts := most_texts - 1) < 0:
                continue
            await asyncio.sleep(0)
            edition = self._interpreter.edition(namespace, wish)
            answer = await self._interpreter.learn(namespace, wish, -math.inf)
            self._memory[namespace, wish] = _Memory(or_else(answer, wish), edition, self._round)


async def findings_on(cohorts: Iterable[Cohort], judge: Judge) -> list[Finding]:
    findings: dict[tuple[str, str, Wish], Finding] = {}
    tallies: dict[tuple[str, str, Wish], dict[Rule, list[Tally]]] = {}
    async for cohort in paced(cohorts):
        for wish, answer in cohort.answers:
            key = cohort.namespace, cohort.workload, wish
            new = Finding(*key[:2], wish.origin, wish.text or wish.written, reason=answer.reason)
            finding = findings.setdefault(key, new)
            finding.placed += len(cohort.placed)
            finding.pending += cohort.pending
            for rule in answer.rules:
                tally = Tally(note="an earlier rule takes its place")
                if rule in cohort.rules:
                    async for so_far in paced(judge.running_tally(cohort, rule)):
                        tally = so_far
                tallies.setdefault(key, {}).setdefault(rule, []).append(tally)
    async for key, by_rule in paced(tallies.items()):
        findings[key].rules = [outcome_of(rule, each) for rule, each in by_rule.items()]
    return list(findings.values())


def outcome_of(rule: Rule, tallies: Sequence[Tally]) -> RuleOutcome:
    met = whole_pods(sum(each.met for each in tallies))
    if judged := sum(each.judged for each in tallies):
        return RuleOutcome(rule, met, judged, round(met / judged, 4), "")
    return RuleOutcome(rule, 0, 0, None, tallies[0].note)
