"""`berth hint suggest`."""

import asyncio
import json
from collections.abc import Iterable, Sequence
from difflib import get_close_matches
from operator import attrgetter
from typing import cast

import msgspec
from msgspec import Struct

from berth.framework import InputError, Terminal
from berth.framework.commands import ClusterAccess, ClusterView
from berth_plugins.common.pod_facts import controller_name
from berth_plugins.common.printing import print_notes
from berth_plugins.hardware.network.objects import APP_GROUPS
from berth_plugins.hints.checks import check_rules
from berth_plugins.hints.cli.ideas import Idea, Ideas
from berth_plugins.hints.cli.phrases import Language, language_of, phrase
from berth_plugins.hints.cli.reading import reading_hints
from berth_plugins.hints.cli.report import met, print_conflicts, unheeded
from berth_plugins.hints.graph.conflicts import Conflict, ConflictFinder
from berth_plugins.hints.insight.cohorts import Cohort
from berth_plugins.hints.insight.survey import RuleOutcome, outcome_of
from berth_plugins.hints.plugin import Hints
from berth_plugins.hints.precedence import LIMITS, RANKING
from berth_plugins.hints.rules import LEVELS, Rule, contradicts, describe
from berth_plugins.hints.vocabulary import Vocabulary
from berth_plugins.hints.wishes import HINT, RULES, own_wishes
from berth_plugins.hints.written import read_rules

MAX_SUGGESTIONS = 6
_gist = attrgetter("action", "namespace", "workload", "label")


class Suggestion(Struct, frozen=True):
    #: None if no wording was read back as the rule.
    hint: str | None
    basis: str
    reason: str
    replaces: Rule | None
    #: The rule, and how the pods would do by it as they stand.
    outcome: RuleOutcome


class Advice(Struct, kw_only=True):
    version: int = 1
    namespace: str
    workload: str
    rules: list[RuleOutcome]
    suggestions: list[Suggestion]
    #: With its own rules and every suggestion. A null is one to remove.
    annotations: dict[str, str | None]
    conflicts: list[Conflict]
    notes: list[str]


def make_advice(access: ClusterAccess, workload: str, language: Language | None) -> Advice:
    with reading_hints(access, [APP_GROUPS]) as view:
        return asyncio.run(_advice(view, access, workload, language))


async def _advice(
    view: ClusterView, access: ClusterAccess, name: str, language: Language | None
) -> Advice:
    plugin, namespace = cast(Hints, view.plugin), access.namespace
    surveyor = plugin.surveyor
    judge = surveyor.judge(is_whole=view.is_whole)
    await surveyor.refused_policies()
    within = "" if view.is_whole else namespace
    everyone = await surveyor.cohorts(view.pending, namespace=within, everyone=True)
    graph = ConflictFinder(
        namespace, [c for c in everyone if c.namespace == namespace], plugin.vocabulary
    )
    subject, *others = _find(name, graph, everyone)
    language = language or language_of(subject.sample.annotations.get(HINT, ""))
    named = " ".join(rule.namespace for rule in subject.rules if rule.namespace)
    vocabulary = plugin.vocabulary.of(namespace, named)
    found = Ideas(subject, graph, judge, view.cluster).all(everyone)
    ideas = _vetted(found, subject, graph, vocabulary)

    def outcome(rule: Rule) -> RuleOutcome:
        return outcome_of(rule, [judge.tally(subject, rule)])

    notes = [*view.notes, *(unheeded([subject], view.profiles) if access.is_live else ())]
    notes += [f"Its {w.origin} is refused: {a.reason}" for w, a in subject.answers if a.reason]
    if left_out := sum(each.size for each in others):
        notes.append(
            f"Pods with other labels or hints than most of {name} are left out: {left_out}."
        )
    return Advice(
        namespace=namespace,
        workload=subject.workload,
        rules=[outcome(rule) for rule in subject.rules],
        suggestions=[
            Suggestion(_in_words([rule], vocabulary, language), basis, reason, old, outcome(rule))
            for rule, basis, reason, old in ideas
        ],
        annotations=_annotations(subject, ideas, vocabulary, language),
        conflicts=[each for each in graph.conflicts() if subject.workload in each.workloads],
        notes=notes,
    )


def _find(name: str, graph: ConflictFinder, everyone: Sequence[Cohort]) -> list[Cohort]:
    """The largest first."""
    found = (
        [each for each in graph.cohorts if each.workload == name]
        or graph.members.get(name)
        or [each for each in graph.cohorts if controller_name(each.sample) == name]
    )
    if found:
        return sorted(found, key=lambda each: -each.size)
    fix = "Give the app label of its pods, and check -n."
    if elsewhere := [each.namespace for each in everyone if each.workload == name]:
        fix = f"Did you mean -n {elsewhere[0]}?"
    elif similar := get_close_matches(name, {each.workload for each in graph.cohorts}, 1, 0.7):
        fix = f"Did you mean {similar[0]!r}?"
    raise InputError(f"the namespace {graph.namespace} has no pod of a workload {name!r}. {fix}")


def _vetted(
    ideas: Iterable[Idea], subject: Cohort, graph: ConflictFinder, vocabulary: Vocabulary
) -> list[Idea]:
    """Those that add something, and that fit with each other and with all hints there are."""
    kept: list[Idea] = []
    rules, conflicts = list(subject.rules), set(graph.conflicts())
    own = _own_rules(subject)
    for idea in ideas:
        rule, rest = idea.rule, [each for each in rules if each != idea.replaces]
        if (
            (idea.replaces is not None and idea.replaces not in own)
            or subject in graph.members_named(rule)
            or check_rules([rule], vocabulary)
            or any(contradicts(rule, each) or _covers(each, rule) for each in rest)
            or any(_meddles(rule, each, vocabulary) for each in rest)
            or any(each.replaces and _covers(rule, each.replaces) for each in kept)
        ):
            continue
        if set(graph.conflicts({subject: [*rest, rule]})) <= conflicts:
            kept.append(idea)
            rules = [*rest, rule]
        if len(kept) == MAX_SUGGESTIONS:
            break
    return kept


def _covers(rule: Rule, other: Rule) -> bool:
    """Whether asking for `other` as well would add nothing, or only muddy it."""
    if _gist(rule) != _gist(other):
        return False
    gap = LEVELS.index(rule.level or "node") - LEVELS.index(other.level or "node")
    if rule.action in ("near", "together"):
        return gap <= 0
    return gap >= 0 if rule.action == "away" else gap == 0


def _meddles(one: Rule, other: Rule, vocabulary: Vocabulary) -> bool:
    """Whether one ranks or counts by a label that the other goes by, so that one must yield."""

    def labels(rule: Rule) -> set[str | None]:
        if rule.action == "alone" or (rule.level and rule.action != "away"):
            return {vocabulary.levels.get(rule.level or "node")}
        return {each.label for each in (*rule.conditions, *rule.choices) if each.label}

    actions = {one.action, other.action}
    if "together" in actions and actions & LIMITS:
        return True
    return bool(actions & RANKING and labels(one) & labels(other))


def _own_rules(subject: Cohort) -> list[Rule]:
    """Those from its annotations, which its owner can edit, rather than from policies."""
    own = own_wishes(subject.sample)
    asked = {rule for wish, answer in subject.answers if wish in own for rule in answer.rules}
    return [rule for rule in subject.rules if rule in asked]


def _in_words(rules: Sequence[Rule], vocabulary: Vocabulary, language: Language) -> str | None:
    has_wordings = not any(rule.action in RANKING for rule in rules)
    return phrase(rules, vocabulary, language) if has_wordings else None


def _annotations(
    subject: Cohort, ideas: Sequence[Idea], vocabulary: Vocabulary, language: Language
) -> dict[str, str | None]:
    if not ideas:
        return {}
    replaced = {idea.replaces for idea in ideas}
    rules = [each for each in _own_rules(subject) if each not in replaced]
    rules += [idea.rule for idea in ideas]
    stale: dict[str, str | None] = {
        k: None for k in (HINT, RULES) if k in subject.sample.annotations
    }
    if text := _in_words(rules, vocabulary, language):
        return stale | {HINT: text}
    written = msgspec.json.encode(rules).decode()
    return stale | {RULES: written} if read_rules(written, vocabulary).rules == tuple(rules) else {}


def print_advice(advice: Advice) -> None:
    out = Terminal()
    asks = "asks for" if advice.rules else "has no rule in force."
    out.line(f"{advice.namespace}/{advice.workload} {asks}", "bold")
    for outcome in advice.rules:
        out.line(f"  {describe(outcome.rule)}: {met(outcome)}")
    print_conflicts(out, advice.conflicts)
    out.line()
    out.line("Suggestions" if advice.suggestions else "Nothing to suggest.", "bold")
    for number, each in enumerate(advice.suggestions, 1):
        instead = f", in place of {describe(each.replaces)!r}" if each.replaces else ""
        out.line(f"  {number}. {each.hint or describe(each.outcome.rule)}{instead}", "green")
        out.line(f"     {each.reason}")
        out.line(f"     As the pods stand: {met(each.outcome)}")
    if advice.annotations:
        out.line()
        out.line("To take them all, set in the pod template's annotations:", "bold")
        for key, value in advice.annotations.items():
            out.line(f"  {key}: {json.dumps(value, ensure_ascii=False)}")
    print_notes(advice.notes)
