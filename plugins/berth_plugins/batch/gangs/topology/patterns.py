"""Matches node names against many of Go's regular expressions at once, with bounded work.

It builds one automaton for them all as names need it, so a name costs about a look-up a character.
"""

from collections.abc import Iterable
from typing import Any

from berth_plugins.upstream.dynamic_resources.cel import CelError
from berth_plugins.upstream.dynamic_resources.cel.regex_syntax import (
    ASSERT,
    CHARACTER,
    CLASS,
    FORK,
    Compiler,
)

_MATCH = -1
_MAX_LENGTH, _MAX_INSTRUCTIONS = 10_000, 10_000
#: Instructions to compile or run: about a quarter of a second, and a little more for each name.
_STEPS, _STEPS_A_NAME = 500_000, 100

#: The instructions that come next, and the owners of the patterns that have just matched.
_Step = tuple[frozenset[int], frozenset[str]]


class Patterns:
    def __init__(self) -> None:
        self._code: list[tuple[int, Any]] = []
        self._starts: list[int] = []
        self._steps: dict[tuple[frozenset[int] | None, str, str], _Step] = {}
        self._left = _STEPS
        #: Whether the patterns took too much work, so that names are no longer matched.
        self.is_spent = False

    def add(self, pattern: str, owner: str) -> bool:
        """False if it is not valid, or too large."""
        if len(pattern) > _MAX_LENGTH:
            return False
        compiler, made = Compiler(pattern), 0
        try:
            while not compiler.is_done and made <= 10 * _MAX_INSTRUCTIONS and self._spend(10):
                made += compiler.read()
            self._spend(made // 10)
            if not compiler.is_done or len(code := compiler.code()) > _MAX_INSTRUCTIONS:
                return self.is_spent
        except CelError:
            self._spend(made // 10 + 1000)
            return False
        self._starts.append(len(self._code))
        self._code += [*code, (_MATCH, owner)]
        return True

    def owners(self, name: str) -> set[str]:
        """Of the patterns that match any part of the name."""
        found, threads, before = set[str](), frozenset[int](), ""
        self._left = min(self._left + _STEPS_A_NAME, _STEPS)
        for character in (*name, "") if self._starts and not self.is_spent else ():
            threads, matched = self._step(threads, before, character)
            found |= matched
            # All that an assertion can tell about the character before it.
            before = "a" if character.isalnum() or character == "_" else "-"
        return set() if self.is_spent else found

    def _step(self, threads: frozenset[int] | None, before: str, character: str) -> _Step:
        """None stands for the matches that begin here, which every step has."""
        if (step := self._steps.get(key := (threads, before, character))) is None:
            step = self._run(self._starts if threads is None else threads, before, character)
            if threads is not None:
                fresh = self._step(None, before, character)
                step = step[0] | fresh[0], step[1] | fresh[1]
                self._spend(len(step[0]) // 10)
            self._steps[key] = step
        return step

    def _run(self, threads: Iterable[int], before: str, character: str) -> _Step:
        waiting, seen, after, matched = list(threads), set(), set(), set()
        while waiting and self._spend(1):
            if (number := waiting.pop()) in seen:
                continue
            seen.add(number)
            kind, operand = self._code[number]
            if kind == _MATCH:
                matched.add(operand)
            elif kind == FORK:
                waiting += [number + jump for jump in operand]
            elif kind == ASSERT and operand(before + character, len(before)):
                waiting.append(number + 1)
            elif kind == CHARACTER and character and operand(character):
                after.add(number + 1)
            elif kind == CLASS and character:
                self._spend(len(operand[0]) // 2)
                if any(test(character) for test in operand[0]) != operand[1]:
                    after.add(number + 1)
        return frozenset(after), frozenset(matched)

    def _spend(self, steps: int) -> bool:
        self._left -= steps
        self.is_spent |= self._left < 0
        return not self.is_spent
