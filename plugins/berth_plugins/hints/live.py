"""The vocabulary of a running cluster, and the pods that a rule is about."""

import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import lru_cache
from itertools import chain
from typing import TypeVar

from berth.framework import Cluster, Node, Pod, PodSelector
from berth.framework.objects import equal_to
from berth_plugins.common.node_facts import REGION, ZONE
from berth_plugins.hints.rules import Level
from berth_plugins.hints.vocabulary import Term, Vocabulary
from berth_plugins.hints.written import MAX_RULES_LENGTH

T = TypeVar("T")
Pairs = Iterable[tuple[str, str]]
#: Numbers for a namespace's vocabulary, for the terms, and for each namespace that a wish names.
Edition = tuple[int, ...]

#: The pod labels that name a workload. A name that is found under several means the first.
WORKLOAD_LABELS = (
    "app",
    "app.kubernetes.io/name",
    "k8s-app",
    "app.kubernetes.io/component",
    "app.kubernetes.io/instance",
    "run",
)
#: The node labels that may stand for each level. The first that some node has is used.
LEVEL_LABELS: dict[Level, tuple[str, ...]] = {
    "node": ("kubernetes.io/hostname",),
    "rack": ("topology.kubernetes.io/rack", "topology.rook.io/rack", "rack"),
    "zone": (ZONE, "failure-domain.beta.kubernetes.io/zone"),
    "region": (REGION, "failure-domain.beta.kubernetes.io/region"),
}
_TEMPLATED = ("ReplicaSet", "ReplicationController", "StatefulSet", "Job")
_DIFFER_AMONG_REPLICAS = (
    "controller-revision-hash",
    "statefulset.kubernetes.io/pod-name",
    "apps.kubernetes.io/pod-index",
    "batch.kubernetes.io/job-completion-index",
)
_MAX_NAMESPACES = 1024
_NAMESPACE_NAME = re.compile(r"[a-z0-9]+(?:-+[a-z0-9]+)*")
_HYPHENS = str.maketrans("\u2010\u2011\u2013\u2212", "----")


def replicas_of(pod: Pod, *, lasting: bool = False) -> PodSelector | None:
    """The pod's own replicas, of any revision. None if no label says which they are.

    `lasting` leaves out a Deployment's other revisions, which go once this one is up.
    """
    ignored = _DIFFER_AMONG_REPLICAS if lasting else (*_DIFFER_AMONG_REPLICAS, "pod-template-hash")
    labels = {key: value for key, value in pod.label_pairs if key not in ignored}
    owner = pod.metadata.controller
    if owner is None or owner.kind not in _TEMPLATED:
        # An operator may give each pod labels of its own.
        labels = {key: labels[key] for key in WORKLOAD_LABELS if key in labels} or labels
    return _in_namespace(pod.namespace, labels) if labels else None


class _Workloads:
    """Those of one namespace."""

    def __init__(self) -> None:
        self.uses: Counter[tuple[str, str]] = Counter()
        #: None once it is out of date.
        self.names: frozenset[str] | None = None
        self.vocabulary = Vocabulary()
        self.edition = 0

    def count(self, labels: Pairs, change: int) -> bool:
        is_news = _count(self.uses, [each for each in labels if each[0] in WORKLOAD_LABELS], change)
        if is_news:
            self.names = None
        return is_news


class LiveVocabulary:
    """Get it from `cluster.shared` while plugins are built. It reads nothing until it is asked."""

    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster
        self._pending: dict[str, dict[str, Pod]] = {}
        self._workloads: dict[str, _Workloads] = {}
        #: By label, how many nodes have each value.
        self._node_values: dict[str, Counter[str]] | None = None
        self._labels: dict[str, frozenset[str]] = {}
        self._stale_keys: set[str] = set()
        self._terms: Mapping[str, Term] = {}
        self._terms_problem = ""
        self.pending_pods = 0
        #: It grows whenever a node changes, or a workload's label comes or goes.
        self.changes = 0
        self._editions = self._terms_edition = 0
        cluster.follow_pending(self._on_pending)

    def of(self, namespace: str, text: str = "") -> Vocabulary:
        """For a wish with that text, which may look into the namespaces that it names.

        If it names none, this is the same object for as long as nothing in it has changed.
        """
        own, named = self._current(namespace).vocabulary, self._named_in(text, namespace)
        elsewhere = {name: each.vocabulary.workloads for name, each in named.items()}
        return replace(own, elsewhere=elsewhere) if elsewhere else own

    def edition(self, namespace: str, text: str = "") -> Edition:
        """It changes with what `of` gives, and keeps no old vocabulary alive."""
        own, named = self._current(namespace), self._named_in(text, namespace)
        return own.edition, self._terms_edition, *[each.edition for each in named.values()]

    def set_terms(self, terms: Mapping[str, Term], problem: str = "") -> None:
        """Replace the operator's own terms. `problem` says why they are not all known."""
        if (terms, problem) != (self._terms, self._terms_problem):
            self._terms, self._terms_problem = dict(terms), problem
            self._terms_edition += 1

    @contextmanager
    def knowing(self, pods: Sequence[Pod]) -> Iterator[None]:
        """Meanwhile, hints may name the workloads of these pods, which are off their nodes."""
        for pod in pods:
            self._on_pending(None, pod)
        try:
            yield
        finally:
            for pod in pods:
                self._on_pending(pod, None)

    def label_of(self, namespace: str, workload: str) -> str:
        """The pod label under which a workload's name is found, or `app` if it has no pods."""
        uses = self._workloads_in(namespace).uses
        return next((key for key in WORKLOAD_LABELS if (key, workload) in uses), "app")

    def pods_of(self, namespace: str, workload: str) -> PodSelector:
        return _in_namespace(namespace, {self.label_of(namespace, workload): workload})

    def _named_in(self, text: str, own: str) -> dict[str, _Workloads]:
        """A namespace with no workload is left out, as nothing tells it from any other word."""
        named = {}
        for word in _words_of(text[:MAX_RULES_LENGTH]):
            if word in self._workloads or word in self._pending or self._cluster.label_sets(word):
                workloads = self._current(word)
                if workloads.names or word == own:
                    named[word] = workloads
        return named

    def _current(self, namespace: str) -> _Workloads:
        workloads, labels = self._workloads_in(namespace), self._node_labels()
        old = workloads.vocabulary
        if workloads.names is None:
            names = frozenset(name for _, name in workloads.uses if name)
            workloads.names = old.workloads if names == old.workloads else names
        if not (
            old.workloads is workloads.names and old.labels is labels and old.terms is self._terms
        ):
            levels = _levels_in(labels)
            workloads.vocabulary = Vocabulary(
                workloads.names, labels, levels, self._terms, self._terms_problem, namespace
            )
            workloads.edition = self._editions = self._editions + 1
        return workloads

    def _workloads_in(self, namespace: str) -> _Workloads:
        if (found := self._workloads.get(namespace)) is None:
            if not self._workloads:
                self._cluster.follow_label_sets(self._on_label_set)
            elif len(self._workloads) >= _MAX_NAMESPACES:
                del self._workloads[next(iter(self._workloads))]
                self.changes += 1
            found = self._workloads[namespace] = _Workloads()
            pending = (pod.label_pairs for pod in self._pending.get(namespace, {}).values())
            pairs = chain.from_iterable(chain(self._cluster.label_sets(namespace), pending))
            found.uses.update(each for each in pairs if each[0] in WORKLOAD_LABELS)
        return found

    def _node_labels(self) -> dict[str, frozenset[str]]:
        if self._node_values is None:
            listed: defaultdict[str, list[str]] = defaultdict(list)
            for info in self._cluster.nodes.values():
                for key, value in info.node.metadata.labels.items():
                    listed[key].append(value)
            self._node_values = {key: Counter(values) for key, values in listed.items()}
            self._stale_keys.update(listed)
            self._cluster.follow_nodes(self._on_node)
        if stale := self._stale_keys:
            self._labels = {
                key: frozenset(values) if key in stale else self._labels[key]
                for key, values in self._node_values.items()
            }
            stale.clear()
            for workloads in self._workloads.values():
                # Or each idle namespace would keep a list of every node's name of its own.
                workloads.vocabulary = Vocabulary()
        return self._labels

    def _on_node(self, old: Node | None, new: Node | None) -> None:
        assert self._node_values is not None
        self.changes += 1
        before, after = (node.labels.items() if node else set() for node in (old, new))
        for pairs, change in (after - before, 1), (before - after, -1):
            for key, value in pairs:
                if _count(values := self._node_values.setdefault(key, Counter()), [value], change):
                    self._stale_keys.add(key)
                if not values:
                    del self._node_values[key]

    def _on_label_set(self, namespace: str, labels: Pairs, present: bool) -> None:
        if (workloads := self._workloads.get(namespace)) is not None:
            self.changes += workloads.count(labels, 1 if present else -1)

    def _on_pending(self, old: Pod | None, new: Pod | None) -> None:
        pod = new or old
        assert pod is not None
        namespace = pod.metadata.namespace
        self.pending_pods += (new is not None) - (old is not None)
        if new is not None:
            self._pending.setdefault(namespace, {})[pod.metadata.uid] = new
        elif (pods := self._pending.get(namespace)) is not None:
            pods.pop(pod.metadata.uid, None)
            if not pods:
                del self._pending[namespace]
        if (workloads := self._workloads.get(namespace)) is not None:
            self.changes += workloads.count(new.label_pairs if new else (), 1)
            self.changes += workloads.count(old.label_pairs if old else (), -1)


def _count(uses: Counter[T], items: Iterable[T], change: int) -> bool:
    """Whether an item came or went."""
    is_news = False
    for item in items:
        is_news |= item not in uses
        uses[item] += change
        if uses[item] <= 0:
            del uses[item]
            is_news = True
    return is_news


@lru_cache(maxsize=1024)
def _words_of(text: str) -> tuple[str, ...]:
    """Those that could be a namespace's name. Dots, slashes and Chinese characters end one."""
    plain = unicodedata.normalize("NFKC", text).lower().translate(_HYPHENS)
    return tuple(dict.fromkeys(_NAMESPACE_NAME.findall(plain)))


def _levels_in(labels: Mapping[str, frozenset[str]]) -> dict[Level, str]:
    found = {level: [key for key in keys if key in labels] for level, keys in LEVEL_LABELS.items()}
    # Every node is a domain of its own, with or without the label.
    found["node"] = [*LEVEL_LABELS["node"]]
    return {level: keys[0] for level, keys in found.items() if keys}


def _in_namespace(namespace: str, labels: Mapping[str, str]) -> PodSelector:
    return PodSelector(frozenset([namespace]), equal_to(labels), include_terminating=False)
