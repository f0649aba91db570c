"""Hints: scores nodes by what a pod's owner has asked for in words, or in rules."""

from collections.abc import Iterable, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any

from berth.framework import (
    Attempt,
    Breach,
    Call,
    Column,
    Context,
    Event,
    Input,
    NodeInfo,
    Plugin,
    Pod,
    Point,
    Reading,
    Resource,
    Scored,
    StepAside,
)
from berth_plugins.hints import notes
from berth_plugins.hints.answers import Answers
from berth_plugins.hints.args import HintsArgs
from berth_plugins.hints.guard import Guard
from berth_plugins.hints.insight.meter import Meter
from berth_plugins.hints.interpreter import Interpreter
from berth_plugins.hints.live import LiveVocabulary
from berth_plugins.hints.policies.objects import POLICIES
from berth_plugins.hints.policies.source import Policies
from berth_plugins.hints.policies.terms import OperatorTerms, terms_resources
from berth_plugins.hints.rules import Rule
from berth_plugins.hints.scorer import Scorer, Scores
from berth_plugins.hints.weights import age, urgency
from berth_plugins.hints.wishes import Source, Wish, own_wishes

if TYPE_CHECKING:
    from berth_plugins.hints.insight.standing import Standing
    from berth_plugins.hints.insight.survey import Surveyor


class Hints(Plugin):
    api_version = 1
    extension_points = {Point.SCORE}
    also_listed_at = (Point.PRE_SCORE,)
    args_type = HintsArgs
    args: HintsArgs
    watches = (POLICIES,)
    calls = (Call("patch", POLICIES, "status"),)

    def __init__(self, args: HintsArgs, context: Context) -> None:
        super().__init__(args, context)
        self.vocabulary = self.cluster.shared(LiveVocabulary)
        self.interpreter = Interpreter(context, self.vocabulary)
        self._policies = Policies(context, self.interpreter)
        #: Whatever may have wishes for a pod, in order of precedence.
        self.sources: list[Source] = [own_wishes, self._policies.wishes_for]
        self._answers = Answers(self.interpreter, self._wishes_of)
        self._standing: Standing | None = None
        self._is_following = False
        for resource in terms_resources(args.terms_config_map):
            self.cluster.shared(OperatorTerms).follow(resource, context)
        self.cluster.shared(Meter).start(context, lambda: self.surveyor)
        self._guard = self.cluster.shared(Guard)
        self._guard.start(context, self.interpreter, self._wishes_of)
        self.inputs = (Input.NODE, self._guard.signal)

    @classmethod
    def watches_with(cls, args: HintsArgs) -> Sequence[Resource[Any]]:
        return (*cls.watches, *terms_resources(args.terms_config_map))

    @classmethod
    def calls_with(cls, args: HintsArgs) -> Sequence[Call]:
        named = terms_resources(args.terms_config_map)
        return (*cls.calls, *(Call("patch", each) for each in named))

    def observe(self, event: Event[Any]) -> None:
        self._standing = None
        if event.resource is POLICIES:
            self._policies.observe(event)
            self._guard.observe(event)
        else:
            self.cluster.shared(OperatorTerms).observe(event)

    def readings(self) -> Sequence[Reading]:
        return self.cluster.shared(Meter).readings

    def skips(self, pod: Pod) -> bool:
        return not self._wishes_of(pod)

    def score_key(self, pod: Pod) -> tuple[()]:
        return ()

    def score_column(self, key: tuple[()]) -> Column | None:
        """For the pods with no rules in force, so that workers can still decide them."""
        return self._guard.scores()

    def score_attempt(self, attempt: Attempt) -> Scored | None:
        try:
            answers = self._answers.of(attempt)
            return self._score(attempt, notes.rules_in_force(answers)) if answers else None
        except StepAside:
            raise
        except Exception as error:
            self._failed(attempt, error)
            return None

    def note_outcome(self, attempt: Attempt, node: NodeInfo | None) -> None:
        try:
            if node is None:
                attempt.notes += notes.rules_in_force(self._answers.of(attempt)).notes
            elif (verdict := attempt.data.pop(self, None)) is not None:
                breaches = self._scorer.breaches(attempt.pod, verdict.with_all_strong, node)
                if breaches:
                    attempt.notes.append(notes.not_met(node.name, breaches, verdict.strong))
        except StepAside:
            raise
        except Exception as error:
            self._failed(attempt, error)

    def preview(self, pod: Pod, rules: tuple[Rule, ...]) -> Scores:
        """The scores that these rules would give, among the feasible nodes."""
        self._guard.expect(pod, rules)
        return self._scorer.score(pod, rules, self._guard.nodes())

    def breaches(self, pod: Pod) -> Iterable[Breach]:
        if self._standing is None:
            raise StepAside(self._survey)
        return self._standing.breaches(pod)

    @cached_property
    def surveyor(self) -> "Surveyor":
        # Imported here, so that a cluster without hints never loads it.
        from berth_plugins.hints.insight.survey import Surveyor

        return Surveyor(self.args, self.context, self.interpreter, self.sources)

    @cached_property
    def _scorer(self) -> Scorer:
        """Made for the first hint, since its columns follow every node."""
        return Scorer(self.args, self.context, self.vocabulary)

    async def _survey(self) -> None:
        """Any running pod's hint may bear on a move, so all are read once."""
        if not self._is_following:
            self._is_following = True
            self.cluster.follow_committed(self._forget_standing)
            self.cluster.follow_nodes(self._forget_standing)
        await self._guard.catch_up()
        self._standing = await self.surveyor.standing()

    def _forget_standing(self, old: object, new: object) -> None:
        self._standing = None

    def _wishes_of(self, pod: Pod) -> list[Wish]:
        wishes: list[Wish] = []
        for source in self.sources:
            wishes += source(pod)
        return wishes

    def _score(self, attempt: Attempt, verdict: notes.RulesInForce) -> Scored | None:
        pod = attempt.pod
        self._guard.expect(pod, verdict.rules)
        if not verdict.rules:
            attempt.notes += verdict.notes
            return None
        scores = self._scorer.score(pod, verdict.rules, self._guard.nodes())
        if verdict.strong:
            attempt.data[self] = verdict
        waited = max(age(pod, self.context.wall_time()), attempt.seconds_queued)
        haste = urgency(pod.spec.priority, waited)
        attempt.notes += notes.weighed(verdict.notes, scores.weight, haste)
        attempt.notes += [notes.note(notes.ADJUSTED, text) for text in scores.adjustments]
        return Scored(scores.column, scores.emphasis * (1 + haste))

    def _failed(self, attempt: Attempt, error: Exception) -> None:
        """A hint is never worth a failed attempt."""
        message = f"The hints of {attempt.pod.key} could not be scored: {error!r}"
        self.context.log("hint_failed", message, warning=True)
        attempt.notes.append(notes.refusal("hint", "Berth failed on it. Its log says why"))
