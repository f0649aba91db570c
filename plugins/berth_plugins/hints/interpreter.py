"""Understands wishes, with little of the event loop's time, and remembers the answers."""

import asyncio
from collections import OrderedDict
from dataclasses import dataclass
from functools import partial

from berth.framework import Context
from berth_plugins.hints.checks import names_exist
from berth_plugins.hints.live import Edition, LiveVocabulary
from berth_plugins.hints.policies.terms import OperatorTerms
from berth_plugins.hints.rules import Understanding
from berth_plugins.hints.turns import Turns
from berth_plugins.hints.vocabulary import Vocabulary
from berth_plugins.hints.wishes import Wish
from berth_plugins.hints.written import MAX_RULES_LENGTH, read_rules

#: Beyond one for each pending pod.
MAX_REMEMBERED = 1024
#: While workloads and nodes keep changing, an accepted text is read only this often in a period.
MAX_READINGS, PERIOD_SECONDS = 4, 10.0
_LONGEST_REST_SECONDS = 0.1
#: With more in the namespaces of a wish, indexing their names is too much for the event loop.
_MOST_WORKLOADS_AT_ONCE = 5000

_Key = tuple[str, str, str]


@dataclass(slots=True)
class _Answer:
    understanding: Understanding
    #: That of the vocabulary that it was read with.
    edition: Edition
    period_ends: float
    readings: int


class Interpreter:
    def __init__(self, context: Context, vocabulary: LiveVocabulary) -> None:
        self._context = context
        self._vocabulary = vocabulary
        self._answers: OrderedDict[_Key, _Answer] = OrderedDict()
        self._turns = context.cluster.shared(Turns)
        self._terms = context.cluster.shared(OperatorTerms)

    def edition(self, namespace: str, wish: Wish) -> Edition:
        """The wish reads the same for as long as this stays the same."""
        return self._vocabulary.edition(namespace, wish.written or wish.text)

    def known(self, namespace: str, wish: Wish) -> Understanding | None:
        """None if `learn` must be awaited."""
        if wish.rules:
            return Understanding(wish.rules)
        if (answer := self._answers.get(key := _key(namespace, wish))) is None:
            return None
        self._answers.move_to_end(key)
        edition, understanding = self.edition(namespace, wish), answer.understanding
        if answer.edition == edition:
            return understanding
        may_serve = understanding.rules and answer.edition[1] == edition[1]
        if not may_serve or self._may_read_again(answer):
            return None
        vocabulary = self._vocabulary_for(namespace, wish)
        return understanding if names_exist(understanding.rules, vocabulary) else None

    def at_once(self, namespace: str, wish: Wish) -> Understanding | None:
        """As `known`, but it reads the wish if there is time, so that its pod keeps its place."""
        if (understanding := self.known(namespace, wish)) is not None:
            return understanding
        context, vocabulary = self._context, self._vocabulary_for(namespace, wish)
        workloads = sum(map(len, [vocabulary.workloads, *vocabulary.elsewhere.values()]))
        began = context.now()
        if context.is_live and not (
            self._turns.may_skip(namespace, began)
            and workloads <= _MOST_WORKLOADS_AT_ONCE
            and (wish.written or self._terms.are_looked_up)
        ):
            return None
        understanding = self.read_now(namespace, wish)
        self._turns.skipped(began, context.now())
        return understanding

    def read_now(self, namespace: str, wish: Wish) -> Understanding:
        """On the event loop, however long that takes."""
        try:
            understanding = _understand(wish, self._vocabulary_for(namespace, wish))
        except Exception as error:
            understanding = self._failed(error)
        return self._remember(_key(namespace, wish), understanding, self.edition(namespace, wish))

    async def learn(self, namespace: str, wish: Wish, priority: float = 0) -> Understanding:
        """It never raises or gives up. `priority` counts among the wishes of one namespace."""
        async with self._turns.take(namespace, priority):
            # Replicas share one reading.
            if (understanding := self.known(namespace, wish)) is not None:
                return understanding
            if wish.text:
                await self._terms.make_sure()
            return await self._read(namespace, wish)

    async def _read(self, namespace: str, wish: Wish) -> Understanding:
        context = self._context
        if context.is_live and (rest := self._turns.rest_until - context.now()) > 0:
            await asyncio.sleep(rest)
        vocabulary, edition = self._vocabulary_for(namespace, wish), self.edition(namespace, wish)
        began = context.now()
        try:
            understanding = await context.compute(partial(_understand, wish, vocabulary))
        except Exception as error:
            understanding = self._failed(error)
        # Reading is Python, so the loop crawls beside it. The loop gets as long again to itself.
        ended = context.now()
        self._turns.rest_until = ended + min(ended - began, _LONGEST_REST_SECONDS)
        return self._remember(_key(namespace, wish), understanding, edition)

    def _vocabulary_for(self, namespace: str, wish: Wish) -> Vocabulary:
        return self._vocabulary.of(namespace, wish.written or wish.text)

    def _failed(self, error: Exception) -> Understanding:
        self._context.log("hint_failed", f"A hint could not be read: {error!r}", warning=True)
        return Understanding(reason="Berth failed to read it. Its log says why.")

    def _may_read_again(self, answer: _Answer) -> bool:
        return answer.readings < MAX_READINGS or self._context.now() >= answer.period_ends

    def _remember(self, key: _Key, understanding: Understanding, edition: Edition) -> Understanding:
        now, old = self._context.now(), self._answers.get(key)
        if old is None or now >= old.period_ends:
            self._answers[key] = _Answer(understanding, edition, now + PERIOD_SECONDS, 1)
        else:
            self._answers[key] = _Answer(understanding, edition, old.period_ends, old.readings + 1)
        while len(self._answers) > MAX_REMEMBERED + self._vocabulary.pending_pods:
            self._answers.popitem(last=False)
        return understanding


def _key(namespace: str, wish: Wish) -> _Key:
    # An annotation may hold 256 kB. Anything this long is refused, whatever follows.
    return namespace, wish.text[: MAX_RULES_LENGTH + 1], wish.written[: MAX_RULES_LENGTH + 1]


def _understand(wish: Wish, vocabulary: Vocabulary) -> Understanding:
    if wish.written:
        return read_rules(wish.written, vocabulary)
    # Imported here, so that a cluster without hints never loads the model.
    from berth_plugins.hints.language import understand

    return understand(wish.text, vocabulary)
