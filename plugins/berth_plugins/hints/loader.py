"""Loads the scorer for the first hint. Its kernels would add seconds to every first start."""

import asyncio
from contextlib import suppress
from importlib import import_module
from typing import TYPE_CHECKING

from berth.framework import Context, StepAside
from berth_plugins.hints.args import HintsArgs
from berth_plugins.hints.live import LiveVocabulary

if TYPE_CHECKING:
    from berth_plugins.hints.scorer import Scorer


class ScorerLoader:
    def __init__(self, args: HintsArgs, context: Context, vocabulary: LiveVocabulary) -> None:
        self._args = args
        self._context = context
        self._vocabulary = vocabulary
        self._turn = asyncio.Lock()
        self._is_compiled = False
        self._scorer: Scorer | None = None

    def scorer(self) -> "Scorer":
        """Raises `StepAside` until the kernels are compiled."""
        if self._scorer is None:
            if not self._is_compiled:
                raise StepAside(self._compile)
            from berth_plugins.hints.scorer import Scorer

            self._scorer = Scorer(self._args, self._context, self._vocabulary)
        return self._scorer

    async def _compile(self) -> None:
        async with self._turn:
            if not self._is_compiled:
                # A failure comes again in `scorer`, where it costs the hint and not the attempt.
                with suppress(Exception):
                    await self._context.compute(lambda: import_module(f"{__package__}.scorer"))
                self._is_compiled = True
