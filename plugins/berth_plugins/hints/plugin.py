"""Hints: scores nodes by what a pod's owner has asked for in words, or in rules."""

from collections.abc import Sequence
from functools import partial
from typing import Any

from berth.framework import (
    Attempt,
    Call,
    Context,
    Event,
    Plugin,
    Point,
    Reading,
    Resource,
    Scored,
    StepAside,
)
from berth_plugins.hints import notes
from berth_plugins.hints.args import HintsArgs
from berth_plugins.hints.insight.meter import Meter
from berth_plugins.hints.interpreter import Interpreter
from berth_plugins.hints.live import LiveVocabulary
from berth_plugins.hints.loader import ScorerLoader
from berth_plugins.hints.policies.objects import POLICIES
from berth_plugins.hints.policies.source import Policies
from berth_plugins.hints.policies.terms import OperatorTerms, terms_resources
from berth_plugins.hints.rules import Understanding
from berth_plugins.hints.weights import age, urgency
from berth_plugins.hints.wishes import Source, Wish, own_wishes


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
        self._loader = ScorerLoader(args, context, self.vocabulary)
        self.cluster.shared(Meter).start(self)

    @classmethod
    def watches_with(cls, args: HintsArgs) -> Sequence[Resource[Any]]:
        return (*cls.watches, *terms_resources(args.terms_config_map))

    def observe(self, event: Event[Any]) -> None:
        if event.resource is POLICIES:
            self._policies.observe(event)
        else:
            self.cluster.shared(OperatorTerms).observe(event, self.context)

    def readings(self) -> Sequence[Reading]:
        return self.cluster.shared(Meter).readings

    def score_attempt(self, attempt: Attempt) -> Scored | None:
        try:
            wishes: list[Wish] = []
            for source in self.sources:
                wishes += source(attempt.pod)
            return self._score(attempt, wishes) if wishes else None
        except StepAside:
            raise
        except Exception as error:
            # A hint is never worth a failed attempt.
            message = f"The hints of {attempt.pod.key} could not be scored: {error!r}"
            self.context.log("hint_failed", message, warning=True)
            attempt.notes.append(notes.refusal("hint", "Berth failed on it. Its log says why"))
            return None

    def _score(self, attempt: Attempt, wishes: list[Wish]) -> Scored | None:
        pod = attempt.pod
        answers = tuple([(wish.origin, self._understanding(attempt, wish)) for wish in wishes])
        rules, said = notes.verdict_on(answers)
        if not rules:
            attempt.notes += said
            return None
        scores = self._loader.scorer().score(pod, rules)
        waited = max(age(pod, self.context.wall_time()), attempt.seconds_queued)
        haste = urgency(pod.spec.priority, waited)
        attempt.notes += notes.weighed(said, scores.weight, haste)
        attempt.notes += [notes.note(notes.ADJUSTED, text) for text in scores.adjustments]
        return Scored(scores.column, scores.weight * (1 + haste))

    def _understanding(self, attempt: Attempt, wish: Wish) -> Understanding:
        # An attempt keeps the answer that it waited for, so that it waits only once.
        found: Understanding | None = attempt.data.get((self, wish)) if attempt.data else None
        found = found or self.interpreter.known(attempt.pod.metadata.namespace, wish)
        if found is None:
            raise StepAside(partial(self._learn, attempt, wish))
        return Understanding(wish.otherwise) if wish.otherwise and not found.rules else found

    async def _learn(self, attempt: Attempt, wish: Wish) -> None:
        attempt.data[self, wish] = await self.interpreter.learn(attempt.pod.namespace, wish)
