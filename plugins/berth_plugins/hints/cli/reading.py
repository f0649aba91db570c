"""Reads the cluster for hints that name other namespaces, which the user may be unable to list."""

import re
import unicodedata
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import product
from typing import Any, cast

from berth.framework import Pod, Resource
from berth.framework.commands import ClusterAccess, ClusterView
from berth.framework.objects import ObjectMeta
from berth_plugins.hints.plugin import Hints
from berth_plugins.hints.policies.objects import POLICIES
from berth_plugins.hints.policies.status import wish_of
from berth_plugins.hints.wishes import Wish, own_wishes
from berth_plugins.hints.written import MAX_RULES_LENGTH

_NAME = r"(?<![a-z0-9-])[a-z0-9]+(?:-+[a-z0-9]+)*(?![a-z0-9-])"
_WORKLOAD, _SPACE = rf"(?P<workload>{_NAME})", rf"['\"`]?(?P<space>{_NAME})['\"`]?"
_WORD = r"(?:namespace|ns)\b"
#: Guesses, each of which counts only if the hint is then understood to name that namespace.
_FORMS = [
    re.compile(f"(?={each})")
    for each in (
        rf"{_WORKLOAD} \(?(?:in|from|of|under) (?:the )?(?:{_WORD}:? )?{_SPACE}",
        rf"{_WORKLOAD} \w+ (?:in|from|of|under) (?:the )?(?:{_WORD}:? )?{_SPACE}",
        rf"{_WORKLOAD}(?:\.| -n | ?\((?:{_WORD}|[^ -~]|[ :=])*){_SPACE}",
        rf"{_SPACE}(?:/|(?: \w+)?'s | ?(?:{_WORD} ?)?[^ -~]+ ?){_WORKLOAD}",
    )
]
_FIELDS = [re.compile(rf"{key}['\"]?\s*:\s*['\"]?([\w.-]+)") for key in ("namespace", "workload")]
_MOST_GUESSES, _MOST_WORDS = 16, 200


@contextmanager
def reading_hints(
    access: ClusterAccess, also: Sequence[Resource[Any]] = ()
) -> Iterator[ClusterView]:
    """All namespaces, if the user may list them. A workload that is out of sight is taken to exist.

    Its rule is then not judged, where the whole hint would have been shown as refused.
    """
    view = access.read("Hints", also=also, whole=True)
    wishes = [] if view.is_whole else _wishes_in(view, access.namespace)
    if wishes and (names := _wanted(cast(Hints, view.plugin), access.namespace, wishes)):
        view = access.read("Hints", also=also, beside=names)
    plugin = cast(Hints, view.plugin)
    supposed = [pod for wish in wishes for pod in out_of_sight(plugin, access.namespace, wish)]
    with plugin.vocabulary.knowing(supposed):
        yield view


def possible_namespaces(texts: Sequence[str]) -> list[str]:
    """Their words, since the user may be unable to list the namespaces themselves."""
    words = (word for text in texts for word in re.findall(_NAME, _folded(text)))
    return list(dict.fromkeys(words))[:_MOST_WORDS]


def out_of_sight(plugin: Hints, namespace: str, wish: Wish) -> list[Pod]:
    """A pod of each workload in an unseen namespace, if the wish is refused for lack of those."""
    live, read = plugin.vocabulary, plugin.interpreter.read_now
    guesses = [
        Pod(ObjectMeta(name=name, namespace=space, uid=f"{space}/{name}", labels={"app": name}))
        for space, name in _guesses(wish)
        if space != namespace and not live.of(space).workloads
    ]
    if not guesses or read(namespace, wish).rules:
        return []
    for pods in guesses, *([each] for each in guesses[:_MOST_GUESSES]):
        with live.knowing(pods):
            named = {(rule.namespace, rule.workload) for rule in read(namespace, wish).rules}
        if found := [each for each in pods if (each.namespace, each.metadata.name) in named]:
            return found
    return []


def _wanted(plugin: Hints, namespace: str, wishes: Sequence[Wish]) -> list[str]:
    """The namespaces that accepted policies name, and those that refused wishes may."""
    kept = [
        each.in_force for each in plugin.cluster.objects(POLICIES) if each.namespace == namespace
    ]
    named = [rule.namespace for each in filter(None, kept) for rule in each.rules if rule.namespace]
    unread = (each for each in wishes if not each.rules)
    refused = [each for each in unread if not plugin.interpreter.read_now(namespace, each).rules]
    named += [space for each in refused for space, _ in _guesses(each)]
    return possible_namespaces([*named, *(each.text for each in refused)])


def _folded(text: str) -> str:
    return unicodedata.normalize("NFKC", text[:MAX_RULES_LENGTH]).lower()


def _guesses(wish: Wish) -> list[tuple[str, str]]:
    """Namespaces, each with a workload."""
    if wish.written:
        spaces, names = ({*each.findall(wish.written[:MAX_RULES_LENGTH])} for each in _FIELDS)
        return sorted(product(spaces, names))
    matches = (match for form in _FORMS for match in form.finditer(_folded(wish.text)))
    return list(dict.fromkeys((each["space"], each["workload"]) for each in matches))


def _wishes_in(view: ClusterView, namespace: str) -> list[Wish]:
    pods = [*(each.pod for each in view.cluster.placements.values()), *view.pending]
    policies = [each for each in view.cluster.objects(POLICIES) if each.namespace == namespace]
    wishes = [wish for pod in pods if pod.namespace == namespace for wish in own_wishes(pod)]
    wishes += [wish for wish in map(wish_of, policies) if isinstance(wish, Wish)]
    return list(dict.fromkeys(wishes))
