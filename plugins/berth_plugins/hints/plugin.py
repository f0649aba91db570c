"""Hints: scores nodes by what a pod's owner has asked for in words, or in rules."""

from berth.framework import Args, Attempt, Context, Plugin, Point, Scored
from berth_plugins.hints.interpreter import Interpreter
from berth_plugins.hints.live import LiveVocabulary
from berth_plugins.hints.wishes import Source, own_wishes


class Hints(Plugin):
    api_version = 1
    extension_points = {Point.SCORE}
    also_listed_at = (Point.PRE_SCORE,)

    def __init__(self, args: Args, context: Context) -> None:
        super().__init__(args, context)
        #: The operator's terms go to its `set_terms`.
        self.vocabulary = self.cluster.shared(LiveVocabulary)
        self.interpreter = Interpreter(context, self.vocabulary)
        #: Whatever may have wishes for a pod, in order of precedence.
        self.sources: list[Source] = [own_wishes]

    def score_attempt(self, attempt: Attempt) -> Scored | None:
        return None
