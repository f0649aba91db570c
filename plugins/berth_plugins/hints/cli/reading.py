"""Reads the cluster for hints that name other namespaces, which the user may be unable to list."""

import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from itertools import product
from typing import Any, cast

from berth.framework import Pod, Resource
from berth.framework.commands import ClusterAccess, ClusterView
from berth.framework.objects import ObjectMeta
from berth_plugins.hints.language import MAX_HINT_LENGTH
from berth_plugins.hints.language.namespaces import possible_pairs
from berth_plugins.hints.plugin import Hints
from berth_plugins.hints.policies.objects import POLICIES
from berth_plugins.hints.policies.status import wish_of
from berth_plugins.hints.wishes import Wish, own_wishes
from berth_plugins.hints.written import MAX_RULES_LENGTH

_FIELDS = [re.compile(rf"{key}['\"]?\s*:\s*['\"]?([\w.-]+)") for key in ("namespace", "workload")]
_MOST_GUESSES = 16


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


def possible_namespaces(wishes: Iterable[Wish]) -> list[str]:
    """By their wording, since the user may be unable to list the namespaces themselves."""
    named = (space for wish in wishes for space, _ in _guesses(wish)[:_MOST_GUESSES])
    return list(dict.fromkeys(named))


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
    return [*named, *possible_namespaces(refused)]


def _guesses(wish: Wish) -> list[tuple[str, str]]:
    """Namespaces, each with a workload."""
    if wish.written:
        spaces, names = ({*each.findall(wish.written[:MAX_RULES_LENGTH])} for each in _FIELDS)
        return sorted(product(spaces, names))
    return possible_pairs(wish.text[:MAX_HINT_LENGTH])


def _wishes_in(view: ClusterView, namespace: str) -> list[Wish]:
    pods = [*(each.pod for each in view.cluster.placements.values()), *view.pending]
    policies = [each for each in view.cluster.objects(POLICIES) if each.namespace == namespace]
    wishes = [wish for pod in pods if pod.namespace == namespace for wish in own_wishes(pod)]
    wishes += [wish for wish in map(wish_of, policies) if isinstance(wish, Wish)]
    return list(dict.fromkeys(wishes))
