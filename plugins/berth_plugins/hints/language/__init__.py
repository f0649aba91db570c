"""Turns a hint in plain English or Chinese into rules, or refuses it."""

from berth_plugins.hints.language.emit import rules_from
from berth_plugins.hints.language.network import built_in
from berth_plugins.hints.language.reading import Reading
from berth_plugins.hints.language.tags import Classifier
from berth_plugins.hints.language.terms import recognise
from berth_plugins.hints.rules import Understanding
from berth_plugins.hints.vocabulary import Vocabulary

__all__ = ["MAX_HINT_LENGTH", "Classifier", "understand"]

#: In characters.
MAX_HINT_LENGTH = 500
#: This bounds the time that a text takes.
_MOST_TOKENS = 150


def understand(
    text: str, vocabulary: Vocabulary, classifier: Classifier | None = None
) -> Understanding:
    """The same text and vocabulary always give the same answer, and no text makes it raise."""
    if len(text) > MAX_HINT_LENGTH:
        return Understanding(reason=f"it is longer than {MAX_HINT_LENGTH} characters; shorten it")
    if problem := vocabulary.terms_problem:
        # Any word may be one of them.
        return Understanding(reason=f"the cluster's own terms are not loaded, as {problem}")
    tokens = recognise(text, vocabulary)
    if not tokens:
        return Understanding(reason='it is empty; write a wish such as "spread over nodes"')
    if len(tokens) > _MOST_TOKENS:
        return Understanding(reason=f"it has more than {_MOST_TOKENS} words and marks; shorten it")
    return rules_from(Reading(text, tokens, (classifier or built_in())(tokens)), vocabulary)
