"""Checks that the rules carry all that a hint asks for. Each check raises `RefusalError`."""

from collections.abc import Sequence
from itertools import combinations, groupby

from berth_plugins.hints.checks import wrong_shape
from berth_plugins.hints.language import tags
from berth_plugins.hints.language.cluster import no_level
from berth_plugins.hints.language.lexicon import PLAIN, lexicon
from berth_plugins.hints.language.reading import EXAMPLE, Found, Reading, RefusalError
from berth_plugins.hints.language.tags import COLUMN
from berth_plugins.hints.language.text import is_han, quote
from berth_plugins.hints.rules import Rule, contradicts, describe_all
from berth_plugins.hints.vocabulary import Vocabulary
from berth_plugins.hints.wording import shortened

#: Above this, the text asks for more than its rules.
LOSES = 0.5
#: Below this, a name or a number that is in no rule was meant to be in one.
IGNORED = 0.6
_AGAINST_BUSY = ("not", "never", "shun", "ban", "away", "idle", "few", "without")
_FIRST_NOT_LATIN = "\u0370"
_IN_CHINESE = " (规则无法表达这部分内容。请删去。如果它是原因\uff0c请写在“因为”之后)"


def check_language(reading: Reading) -> None:
    """Without this, "nicht in zone-a" would be read for the words that look English."""
    spellings, tokens = lexicon().spellings, reading.tokens
    words = {at: token.word for at, token in enumerate(tokens) if token.word}
    words = {at: word for at, word in words.items() if word.lemma[:1].isalpha()}
    foreign = [
        at
        for at, word in words.items()
        if word.word_class == PLAIN and not is_han(word.lemma) and word.lemma not in spellings
    ]
    other_script = any(words[at].lemma[-1] >= _FIRST_NOT_LATIN for at in foreign)
    unexplained = [at for at in foreign if reading.scores[at, COLUMN[tags.UNKNOWN]] < 0.5]
    # A heading, as in "WAL archiver: use SSD", may be any name.
    heading = next((at for at, t in enumerate(tokens) if t.word and t.word.lemma == ":"), 0)
    unexplained = [at for at in unexplained if at >= heading]
    length = len(words) + sum(token.meaning is not None for token in tokens)
    if other_script or (unexplained and 2 * len(unexplained) >= length):
        raise RefusalError(
            f"{reading.clause(foreign[0])} has words that Berth does not know; "
            f"write a wish in plain English or Chinese, {EXAMPLE}"
        )


def check_words(reading: Reading, rules: Sequence[Rule]) -> None:
    """Every word must be in a rule, be a remark, or only hold those together."""
    scores = reading.scores
    for mentions in reading.things:
        at, ignored = mentions[0], scores[mentions, COLUMN[tags.IGNORED]].max()
        meaning = reading.tokens[at].meaning
        is_lost = scores[at, COLUMN[tags.LOST]] > 0.5
        if meaning and meaning.problem and not reading.is_remark(at) and (is_lost or ignored < 0.9):
            raise RefusalError(f"{reading.words(at, at)} {meaning.problem}")
        if at not in reading.used and ignored < IGNORED:
            reading.doubts.append(at)
    if scores[:, [COLUMN[tags.REFUSED], COLUMN[tags.LOST]]].max() > LOSES:
        raise _lost(reading, rules)
    if not (rules or reading.doubts):
        raise _no_wish(quote(reading.text))


def check_rules(reading: Reading, found: Sequence[Found], vocabulary: Vocabulary) -> None:
    _check_levels(reading, found, vocabulary)
    _check_pairings(reading, found)
    _check_load(reading, found)
    reading.doubts += [at for rule, at in found if wrong_shape(rule) or _has_a_zero(rule)]
    if reading.doubts:
        words = reading.clause(reading.doubts[0])
        raise RefusalError(f"{words} is unclear; say it more plainly, {EXAMPLE}")


def check_contradictions(reading: Reading, found: Sequence[Found]) -> None:
    for one, other in combinations({one.rule: one for one in found}.values(), 2):
        if _contradict(one.rule, other.rule):
            first, second = reading.clause(one.at), reading.clause(other.at)
            clash = "itself" if first == second else second
            raise RefusalError(f"{first} contradicts {clash}; keep one of the two wishes")


def _lost(reading: Reading, rules: Sequence[Rule]) -> RefusalError:
    at = reading.carrier(tags.UNKNOWN)
    if reading.scores[at, COLUMN[tags.UNKNOWN]] > 0.4:
        return RefusalError(
            f"{reading.run(at, tags.UNKNOWN)} is not a workload in this namespace, a node's label "
            "value or a level; check its name"
        )
    words = reading.run(reading.carrier(tags.LOST), tags.LOST)
    if not rules:
        return _no_wish(words)
    return RefusalError(
        f"{words} asks for something that no rule carries: the hint would mean only "
        f'"{shortened(describe_all(rules))}"; leave that out, or if it is a reason, '
        f'put it last, after "because"{_IN_CHINESE * any(map(is_han, reading.text))}'
    )


def _no_wish(words: str) -> RefusalError:
    return RefusalError(
        f"{words} is not a wish about placement that Berth knows; "
        f"leave it out, or write one {EXAMPLE}"
    )


def _check_levels(reading: Reading, found: Sequence[Found], vocabulary: Vocabulary) -> None:
    said = {None, "node"} | {token.meaning.level for token in reading.tokens if token.meaning}
    for rule, at in found:
        if rule.level not in said:
            reading.doubts.append(at)
        elif rule.level and rule.level not in ("node", *vocabulary.levels):
            raise RefusalError(f"{reading.clause(at)} {no_level(rule.level)}")
    used = {rule.level for rule, _ in found}
    if None in used:
        return
    # A level that was asked for and is in no rule shows that a rule has the wrong one.
    for at, token in enumerate(reading.tokens):
        level = token.meaning.level if token.meaning and token.sort == "level" else "node"
        if level not in ("node", *used) and reading.scores[at, COLUMN[tags.REMARK]] < 0.1:
            reading.doubts.append(at)


def _check_pairings(reading: Reading, found: Sequence[Found]) -> None:
    """ "Spot in zone-a, on-demand in zone-b" is not "spot or on-demand, in zone-a or zone-b"."""
    preferred = [each for each in found if each.rule.action == "prefer"]
    labels = [label for label, _ in groupby(each.rule.label for each in preferred)]
    if len(labels) - len(set(labels)) > 1:
        reading.doubts.append(preferred[0].at)


def _check_load(reading: Reading, found: Sequence[Found]) -> None:
    """Busy nodes are mostly named in order to be shunned, which the classifier comes to expect."""
    said = {t.word_class for at, t in enumerate(reading.tokens) if not reading.is_remark(at)}
    if "busy" in said and said.isdisjoint(_AGAINST_BUSY):
        reading.doubts += [at for rule, at in found if rule.action == "balance"]


def _has_a_zero(rule: Rule) -> bool:
    return any(0 in (each.count, each.share) for each in rule.choices)


def _contradict(one: Rule, other: Rule) -> bool:
    """A hint may prefer a kind of node and avoid some of its values: "GPUs, but no T4"."""
    wanted, avoided = (one, other) if one.action == "prefer" else (other, one)
    if (wanted.action, avoided.action) == ("prefer", "avoid") and not avoided.where:
        return avoided.conditions[0].covers(wanted.conditions[0])
    return contradicts(one, other)
