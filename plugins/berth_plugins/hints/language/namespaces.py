"""Workloads that are named with a namespace: `kafka in streaming`, `streaming/kafka`."""

import re
from collections.abc import Iterator
from itertools import chain

from berth_plugins.hints.language.cluster import Meaning
from berth_plugins.hints.language.lexicon import Kind, LevelName, Word, lexicon
from berth_plugins.hints.language.text import folded_in_place
from berth_plugins.hints.language.tokens import Token
from berth_plugins.hints.vocabulary import Vocabulary

_NAME = r"(?<![a-z0-9-])[a-z0-9]+(?:-[a-z0-9]+)*(?!-?[a-z0-9])"
_WORD = "(?:(?<![a-z])(?:namespace|ns)(?![a-z])|命名空间|名字空间|名称空间|命名空間)"
_THING = r"(?: (?:cluster|service|deployment|statefulset|pods?|brokers?|instances?|servers?))?"
_WHERE = r"(?:(?:over |running |that (?:runs|lives|is) )?(?:in|from|of|under) (?:the )?)"
_INSIDE = r"(?:[里下中内][面边]?)?"
_WORKLOAD = rf"(?P<workload>{_NAME})"
_SPACE = rf"[`'\"]?(?P<space>{_NAME})[`'\"]?"
#: Those with the word "namespace" mean one for sure. The others do only if it exists.
_CERTAIN = (
    rf"{_WORKLOAD}{_THING} {_WHERE}{_WORD} ?[:=]? ?{_SPACE}",
    rf"{_WORKLOAD}{_THING} {_WHERE}{_SPACE} {_WORD}\b",
    rf"{_WORKLOAD} ?\({_WHERE}?在? ?{_WORD} ?[:=是]? ?{_SPACE}\)",
    rf"{_WORKLOAD} ?\({_WHERE}?在? ?{_SPACE} ?{_WORD}{_INSIDE}的?\)",
    rf"{_SPACE} ?(?:那个|这个)? ?{_WORD}(?:'s | ?{_INSIDE}的?(?:那[个套])? ?(?<![a-z])){_WORKLOAD}",
    rf"{_WORD} ?{_SPACE} ?(?:{_INSIDE}的|[里下中内]) ?{_WORKLOAD}",
    rf"{_WORKLOAD}\.{_SPACE}\.svc(?:\.cluster\.local)?",
)
_POSSIBLE = (
    rf"{_WORKLOAD}{_THING} {_WHERE}{_SPACE}",
    rf"{_WORKLOAD} ?\({_WHERE}?{_SPACE}\)",
    rf"{_WORKLOAD}(?:\.| -n ){_SPACE}",
    rf"{_SPACE}(?:/|(?: team)?'s | ?(?:空间|那边|团队)?(?:{_INSIDE}的|[里下中内]) ?){_WORKLOAD}",
)
_ABSENT = "is no workload of such a namespace; write both names exactly"
_IN_BOTH = "could be of either namespace; write the namespace beside each name"
#: Classes of words that also name things.
_NOUNS = ("service", "cost", "load", "share", "room", "somewhere", "replica")
_FORMS = [(re.compile(f"(?=({each}))"), each in _CERTAIN) for each in (*_CERTAIN, *_POSSIBLE)]


def join_namespaces(text: str, tokens: list[Token], vocabulary: Vocabulary) -> list[Token]:
    """A workload and its namespace become one mention. Only its exact name finds a workload."""
    folded = folded_in_place(text)
    if not (vocabulary.elsewhere or re.search(rf"{_WORD}|/|\.svc", folded)):
        return tokens
    found: list[Token] = []
    for token in chain(
        _paired(folded, tokens, vocabulary),
        _named_apart(folded, vocabulary),
        _ambiguous(folded, tokens, vocabulary),
    ):
        if not any(_overlap(token, other) for other in found):
            found.append(token)
    kept = [token for token in tokens if not any(_overlap(token, other) for other in found)]
    return sorted([*kept, *found], key=lambda token: token.start)


def possible_pairs(text: str) -> list[tuple[str, str]]:
    """The namespaces, each with a workload, that the text would name if they existed."""
    folded = folded_in_place(text)
    matches = (match for pattern, _ in _FORMS for match in pattern.finditer(folded))
    pairs = dict.fromkeys((each["space"], each["workload"]) for each in matches)
    return [pair for pair in pairs if all(map(_may_be_a_name, pair))]


def _may_be_a_name(word: str) -> bool:
    entry = lexicon().entries.get((word,))
    if isinstance(entry, Word):
        return entry.gives_way or entry.word_class in _NOUNS
    return not (word.isdigit() or isinstance(entry, LevelName | Kind))


def _paired(folded: str, tokens: list[Token], vocabulary: Vocabulary) -> Iterator[Token]:
    """Each workload that is written beside its namespace, and then those that do not exist."""
    ours, absent = _own_workloads(tokens), []
    for pattern, is_certain in _FORMS:
        for match in pattern.finditer(folded):
            name, namespace = match["workload"], match["space"]
            if name in vocabulary.elsewhere.get(namespace, ()):
                yield Token(*match.span(1), meaning=_meaning(name, namespace, vocabulary))
            elif match.span("workload") in ours and _is_a_namespace(
                match, is_certain, tokens, vocabulary
            ):
                absent.append(Token(*match.span(1), meaning=Meaning("workload", problem=_ABSENT)))
    yield from absent


def _named_apart(folded: str, vocabulary: Vocabulary) -> Iterator[Token]:
    """As in "near flink and pulsar, which are both in streaming"."""
    words = list(re.finditer(_NAME, folded))
    for word in (each for each in words if each[0] not in vocabulary.workloads):
        homes = [*{each[0] for each in words if word[0] in vocabulary.elsewhere.get(each[0], ())}]
        if len(homes) == 1:
            yield Token(*word.span(), meaning=_meaning(word[0], homes[0], vocabulary))
            for each in (each for each in words if each[0] == homes[0]):
                yield Token(*each.span(), Word("named", "namespace"))


def _ambiguous(folded: str, tokens: list[Token], vocabulary: Vocabulary) -> Iterator[Token]:
    """In "kafka and flink in streaming", both namespaces may have a kafka."""
    for start, end in _own_workloads(tokens):
        for namespace, names in vocabulary.elsewhere.items():
            listed = rf"(?:,|、| and| or|和|或|与) ?{_NAME}{_THING} {_WHERE}{re.escape(namespace)}"
            is_there = namespace != vocabulary.namespace and folded[start:end] in names
            if is_there and re.match(listed, folded[end:]):
                yield Token(start, end, meaning=Meaning("workload", problem=_IN_BOTH))


def _own_workloads(tokens: list[Token]) -> set[tuple[int, int]]:
    return {(each.start, each.end) for each in tokens if each.meaning and each.meaning.workload}


def _is_a_namespace(
    match: re.Match[str], is_certain: bool, tokens: list[Token], vocabulary: Vocabulary
) -> bool:
    """Whether the word beside one of the pod's own workloads is meant as one."""
    token = next((each for each in tokens if each.start == match.start("space")), None)
    sort = token.sort if token else "word"
    if "/" in match[1] and sort != "workload" and _may_be_a_name(match["space"]):
        return True
    # "Redis in batch" may well be about a pool of nodes that has a namespace's name.
    return is_certain or (match["space"] in vocabulary.elsewhere and sort != "value")


def _meaning(name: str, namespace: str, vocabulary: Vocabulary) -> Meaning:
    is_ours = namespace == vocabulary.namespace
    return Meaning("workload", workload=name, namespace=None if is_ours else namespace)


def _overlap(one: Token, other: Token) -> bool:
    return one.start < other.end and other.start < one.end
