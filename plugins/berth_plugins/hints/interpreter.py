"""Understands wishes away from the decisions, and remembers the answers."""

import asyncio
from collections import OrderedDict
from dataclasses import dataclass

from berth.framework import Context
from berth_plugins.hints.checks import check_rules
from berth_plugins.hints.live import LiveVocabulary
from berth_plugins.hints.rules import Understanding
from berth_plugins.hints.vocabulary import Vocabulary
from berth_plugins.hints.wishes import Wish
from berth_plugins.hints.written import MAX_RULES_LENGTH, read_rules

MAX_REMEMBERED = 1024
#: A pod waits no longer than this for its hint to be read.
PATIENCE_SECONDS = 10.0
#: While workloads and nodes keep changing, a text is read again only this often in a period.
MAX_READINGS, PERIOD_SECONDS = 4, 10.0

_Key = tuple[str, str, str]


@dataclass(slots=True)
class _Answer:
    understanding: Understanding
    #: The edition of the vocabulary that it was read with, and that of the terms.
    edition: tuple[int, int]
    period_ends: float
    readings: int


class Interpreter:
    def __init__(self, context: Context, vocabulary: LiveVocabulary) -> None:
        self._context = context
        self._vocabulary = vocabulary
        self._answers: OrderedDict[_Key, _Answer] = OrderedDict()
        self._turn = asyncio.Lock()

    def known(self, namespace: str, wish: Wish) -> Understanding | None:
        """None if `learn` must be awaited."""
        if wish.rules:
            return Understanding(wish.rules)
        vocabulary, key = self._vocabulary.of(namespace), _key(namespace, wish)
        edition = self._vocabulary.edition(namespace)
        if (answer := self._answers.get(key)) is not None:
            self._answers.move_to_end(key)
            if answer.edition == edition:
                return answer.understanding
        if wish.written:
            return self._remember(key, read_rules(wish.written, vocabulary), edition)
        if answer is None or answer.edition[1] != edition[1] or self._may_read_again(answer):
            return None
        problem = check_rules(answer.understanding.rules, vocabulary)
        return Understanding(reason=problem) if problem else answer.understanding

    async def learn(self, namespace: str, wish: Wish) -> Understanding:
        """It never raises. Texts take turns, so replicas share one reading."""
        patience = PATIENCE_SECONDS if self._context.is_live else None
        try:
            if patience is None:
                return await self._read(namespace, wish)
            async with asyncio.timeout(patience), self._turn:
                return await self._read(namespace, wish)
        except TimeoutError:
            return Understanding(reason=f"it could not be read within {PATIENCE_SECONDS:g} s.")

    async def _read(self, namespace: str, wish: Wish) -> Understanding:
        if (understanding := self.known(namespace, wish)) is not None:
            return understanding
        vocabulary, edition = self._vocabulary.of(namespace), self._vocabulary.edition(namespace)
        try:
            understanding = await self._context.compute(lambda: _understand(wish.text, vocabulary))
        except Exception as error:
            self._context.log("hint_failed", f"A hint could not be read: {error!r}", warning=True)
            understanding = Understanding(reason="Berth failed to read it. Its log says why.")
        return self._remember(_key(namespace, wish), understanding, edition)

    def _may_read_again(self, answer: _Answer) -> bool:
        return answer.readings < MAX_READINGS or self._context.now() >= answer.period_ends

    def _remember(
        self, key: _Key, understanding: Understanding, edition: tuple[int, int]
    ) -> Understanding:
        now, old = self._context.now(), self._answers.get(key)
        if old is None or now >= old.period_ends:
            self._answers[key] = _Answer(understanding, edition, now + PERIOD_SECONDS, 1)
        else:
            self._answers[key] = _Answer(understanding, edition, old.period_ends, old.readings + 1)
        if len(self._answers) > MAX_REMEMBERED:
            self._answers.popitem(last=False)
        return understanding


def _key(namespace: str, wish: Wish) -> _Key:
    # An annotation may hold 256 kB. Anything this long is refused, whatever follows.
    return namespace, wish.text[: MAX_RULES_LENGTH + 1], wish.written[: MAX_RULES_LENGTH + 1]


def _understand(text: str, vocabulary: Vocabulary) -> Understanding:
    # Imported here, so that a cluster without hints never loads the model.
    from berth_plugins.hints.language import understand

    return understand(text, vocabulary)
