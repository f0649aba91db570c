"""PodDisruptionBudgets, in the form that the search's kernel reads."""

from itertools import accumulate

import numpy as np

from berth.framework import (
    Cluster,
    Event,
    Ints,
    KubeObject,
    LabelSelector,
    Model,
    Pod,
    Resource,
    Selector,
    SelectorIndex,
    matches,
)


class _Spec(Model, frozen=True):
    selector: LabelSelector = LabelSelector()


class _Status(Model, frozen=True):
    disruptions_allowed: int = 0
    #: Pods whose eviction the budget has already counted.
    disrupted_pods: dict[str, str] = {}


class Budget(KubeObject, frozen=True):
    spec: _Spec = _Spec()
    status: _Status = _Status()

    @property
    def scope(self) -> tuple[Selector, frozenset[str]]:
        return self.spec.selector.requirements, frozenset(self.status.disrupted_pods)


BUDGETS = Resource("policy/v1", "PodDisruptionBudget", "poddisruptionbudgets", Budget)


class Budgets:
    """Gives each pod the number of the set of budgets that cover it. Set 0 is the empty one."""

    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster
        self._budgets: dict[str, Budget] = {}
        self._index: SelectorIndex[str] = SelectorIndex()
        self._sets: dict[tuple[str, ...], int] = {(): 0}
        self._version = 0

    def observe(self, event: Event[Budget]) -> None:
        key, new = event.versions[0].key, event.new
        old = self._budgets.pop(key, None)
        # For preemption, an empty selector covers no pod.
        if new is not None and new.scope[0]:
            self._budgets[key] = new
        else:
            new = None
        # A change to `disruptionsAllowed` alone, the usual one, leaves every pod's set as it was.
        if (old and old.scope) != (new and new.scope):
            self._index.discard(key)
            if new is not None:
                self._index.add(key, [new.namespace], new.scope[0])
            self._sets = {(): 0}
            self._version += 1

    def sets_at(self, rows: Ints, depth: int) -> Ints:
        """`[place, index in rows]`, as in the cluster's pod table."""
        if not self._budgets:
            return np.zeros((depth, len(rows)), np.int64)
        return self._cluster.pod_table.matrix((self, self._version), self._set_of, rows)

    def tables(self) -> tuple[Ints, Ints, Ints]:
        """Where each set starts in a list of members; that list; what each budget allows."""
        numbers = {key: number for number, key in enumerate(self._budgets)}
        return (
            np.array([0, *accumulate(map(len, self._sets))], np.int64),
            np.array([numbers[key] for keys in self._sets for key in keys], np.int64),
            np.array(
                [each.status.disruptions_allowed for each in self._budgets.values()], np.int64
            ),
        )

    def _set_of(self, pod: Pod) -> int:
        keys = [
            key
            for key in self._index.candidates(pod.namespace, pod.label_pairs)
            if pod.labels
            and matches(self._budgets[key].spec.selector.requirements, pod.labels)
            and pod.name not in self._budgets[key].status.disrupted_pods
        ]
        return self._sets.setdefault(tuple(sorted(keys)), len(self._sets))
