"""PodDisruptionBudgets: which cover each pod, and how many evictions each still allows."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Sequence
from typing import NamedTuple

import numpy as np

from berth.framework import Cluster, Event, Placement, Pod, Resource
from berth.framework.kernels import Ints
from berth.framework.objects import KubeObject, LabelSelector, Model, Selector
from berth_plugins.upstream.preemption.protection import Protection
from berth_plugins.upstream.preemption.selectors import Selectors


class _Spec(Model, frozen=True):
    #: None covers no pod, and an empty one covers the whole namespace.
    selector: LabelSelector | None = None
    unhealthy_pod_eviction_policy: str = ""


class _Status(Model, frozen=True):
    disruptions_allowed: int = 0
    current_healthy: int = 0
    desired_healthy: int = 0
    #: 0 unless the disruption controller wrote it.
    observed_generation: int = 0
    #: Pods whose eviction the budget has already counted.
    disrupted_pods: dict[str, str] = {}


class Budget(KubeObject, frozen=True):
    spec: _Spec = _Spec()
    status: _Status = _Status()

    @property
    def scope(self) -> tuple[LabelSelector | None, frozenset[str]]:
        return self.spec.selector, frozenset(self.status.disrupted_pods)


BUDGETS = Resource("policy/v1", "PodDisruptionBudget", "poddisruptionbudgets", Budget)

# The number of a budget that allows nothing, and covers the pods that ask not to be evicted.
# Only system-critical pods, which may evict those, come to read it.
_PROTECTED = 0
_NO_BUDGETS = np.zeros(0, np.int64)
#: A budget's namespace and name.
_Key = tuple[str, str]


class _Namespace(NamedTuple):
    """Its budgets, each of which is a bit in the masks."""

    numbers: Ints
    selectors: Selectors
    #: By a pod's name, the budgets that have counted its eviction.
    counted: dict[str, int]


class Budgets:
    """Numbers the budgets, and the sets of them that cover some pod. Set 0 is the empty one."""

    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster
        self._protection = cluster.shared(Protection)
        self._budgets: dict[str, dict[str, Budget]] = {}
        #: It changes when the budgets are numbered afresh.
        self.version = 0
        #: The UIDs of the victims that are still on their nodes, each with its budgets.
        self._evicted: dict[str, list[_Key]] = {}
        #: For each budget, the victims that its status does not show yet, the earliest first.
        self._unseen: dict[_Key, list[str]] = {}
        self._table: tuple[Ints, Ints]
        self._forget_sets()
        cluster.follow_committed(self._placed_changed)

    def observe(self, event: Event[Budget]) -> None:
        item, new = event.versions[0], event.new
        in_namespace = self._budgets.setdefault(item.namespace, {})
        old = in_namespace.get(item.name)
        if new is None:
            in_namespace.pop(item.name, None)
            self._unseen.pop((item.namespace, item.name), None)
        else:
            in_namespace[item.name] = new
            if old is not None and (unseen := self._unseen.get((item.namespace, item.name))):
                # In a burst, one status shows only some of the evictions.
                allowed = old.status.disruptions_allowed - new.status.disruptions_allowed
                healthy = old.status.current_healthy - new.status.current_healthy
                del unseen[: max(allowed, healthy, 0)]
        if not in_namespace:
            del self._budgets[item.namespace]
        # A change to `disruptionsAllowed` alone, the usual one, leaves every pod's set as it was.
        if (old and old.scope) != (new and new.scope):
            self._forget_sets()

    def note_eviction(self, victims: Iterable[Pod]) -> None:
        for pod in victims:
            if not pod.terminating and pod.uid not in self._evicted:
                numbers = self.covering(pod).tolist()
                keys = [self._numbered[each - 1] for each in numbers if each != _PROTECTED]
                self._evicted[pod.uid] = keys
                for key in keys:
                    self._unseen.setdefault(key, []).append(pod.uid)

    def note_spared(self, pod: Pod) -> None:
        uid = pod.metadata.uid
        for key in self._evicted.pop(uid, ()):
            if uid in (unseen := self._unseen.get(key, [])):
                unseen.remove(uid)

    def allowance(self, *, counts_recent: bool) -> "Allowance":
        """Less the evictions that a budget's status does not show yet.

        A status that no controller keeps will never show them. Unless `counts_recent`, it is
        taken as it stands, as kube-scheduler takes it.
        """
        recent = {
            uid
            for uid, keys in self._evicted.items()
            if counts_recent or any(map(self._is_kept_up, keys))
        }
        # A gang's trial has taken these away for its earlier members.
        gone = self._cluster.evicted
        return Allowance(
            self, [p for p in gone if not p.terminating and p.uid not in recent], recent
        )

    @property
    def measure(self) -> tuple[Hashable, Callable[[Pod], int]]:
        """For the cluster's pod table: each pod's set."""
        return (self, self.version, self._protection.gangs), self._set_of

    def covering(self, pod: Pod) -> Ints:
        return self._sets[self._set_of(pod)]

    def set_table(self) -> tuple[Ints, Ints]:
        """Where each set starts in a list of budgets, and that list."""
        if len(self._table[0]) != len(self._sets) + 1:
            self._table = np.cumsum([0, *map(len, self._sets)]), np.concatenate(self._sets)
        return self._table

    def allowed(self, supposed: Iterable[Pod], recent: set[str]) -> Ints:
        """What each budget allows, less these pods and those victims that it does not show yet."""
        covers = [self.covering(pod) for pod in supposed]
        budgets = [self._budgets[namespace][name] for namespace, name in self._numbered]
        left = np.array([0, *(each.status.disruptions_allowed for each in budgets)], np.int64)
        for number, key in enumerate(self._numbered, 1) if recent else ():
            if unseen := self._unseen.get(key):
                left[number] -= len(recent.intersection(unseen))
        for numbers in covers:
            left[numbers] -= 1
        return left

    def _is_kept_up(self, key: _Key) -> bool:
        budget = self._budgets.get(key[0], {}).get(key[1])
        return budget is not None and budget.status.observed_generation > 0

    def _forget_sets(self) -> None:
        self.version += 1
        self._namespaces: dict[str, _Namespace] = {}
        #: From number 1 on.
        self._numbered: list[_Key] = []
        self._set_numbers: dict[tuple[str, int, bool], int] = {("", 0, False): 0}
        self._sets: list[Ints] = [_NO_BUDGETS]
        self._table = _NO_BUDGETS, _NO_BUDGETS

    def _set_of(self, pod: Pod) -> int:
        name, mask = pod.metadata.namespace, 0
        if name in self._budgets:
            namespace = self._namespaces.get(name) or self._read(name)
            mask = namespace.selectors.matching(pod.labels) & ~namespace.counted.get(pod.name, 0)
        key = (name if mask else "", mask, is_protected := self._protection.covers(pod))
        if key not in self._set_numbers:
            numbers = self._namespaces[name].numbers[_bits_of(mask)] if mask else _NO_BUDGETS
            self._set_numbers[key] = len(self._sets)
            self._sets.append(np.append(numbers, _PROTECTED) if is_protected else numbers)
        return self._set_numbers[key]

    def _read(self, name: str) -> _Namespace:
        first = len(self._numbered) + 1
        selectors: list[Selector] = []
        counted: dict[str, int] = defaultdict(int)
        for budget in self._budgets[name].values():
            if budget.spec.selector is not None:
                for pod_name in budget.status.disrupted_pods:
                    counted[pod_name] |= 1 << len(selectors)
                selectors.append(budget.spec.selector.requirements)
                self._numbered.append((name, budget.name))
        numbers = np.arange(first, first + len(selectors))
        self._namespaces[name] = _Namespace(numbers, Selectors(selectors), counted)
        return self._namespaces[name]

    def _placed_changed(self, old: Placement | None, new: Placement | None) -> None:
        if new is None and old is not None:
            self.note_spared(old.pod)


class Allowance:
    """What the budgets leave to one preemptor, once some pods are taken as evicted."""

    def __init__(self, budgets: Budgets, supposed: list[Pod], recent: set[str]) -> None:
        self._budgets = budgets
        self._spent = supposed, recent
        #: Choosing one of these again costs no budget anything more.
        self._paid_for = {pod.uid for pod in supposed} | recent
        self._left, self._version = _NO_BUDGETS, -1

    @property
    def measure(self) -> tuple[Hashable, Callable[[Pod], int]]:
        return self._budgets.measure

    def tables(self, cluster: Cluster, rows: Ints) -> tuple[Ints, Ints, Ints, Ints]:
        """Each pod's set, then `Budgets.set_table`, then what each budget allows."""
        sets = cluster.pod_table.matrix(*self.measure, rows)
        for uid in self._paid_for & cluster.placements.keys() if self._paid_for else ():
            if (node := cluster.nodes.get(cluster.placements[uid].node_name)) is not None:
                place = [pod.uid for pod in cluster.pod_table.pods(node.row)].index(uid)
                sets[place : place + 1, rows == node.row] = 0
        left = self._budgets.allowed(*self._spent)
        return sets, *self._budgets.set_table(), left

    def violations(self, pods: Sequence[Pod]) -> list[bool]:
        """For each pod, whether a budget would be broken once it and those before it have gone."""
        covers = [
            _NO_BUDGETS if pod.uid in self._paid_for else self._budgets.covering(pod)
            for pod in pods
        ]
        if not any(map(len, covers)):
            return [False] * len(pods)
        # Budgets get their numbers as their pods are first met.
        highest = max(each.max() for each in covers if len(each))
        if highest >= len(self._left) or self._version != self._budgets.version:
            self._left, self._version = self._budgets.allowed(*self._spent), self._budgets.version
        left, found = self._left.copy(), []
        for numbers in covers:
            left[numbers] -= 1
            found.append(bool((left[numbers] < 0).any()))
        return found


def _bits_of(mask: int) -> Ints:
    data = np.frombuffer(mask.to_bytes(mask.bit_length() // 8 + 1, "little"), np.uint8)
    return np.flatnonzero(np.unpackbits(data, bitorder="little"))
