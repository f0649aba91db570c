"""One plugin at Filter or Score: from a pod to a key, and from a key to a remembered column."""

from collections import OrderedDict
from collections.abc import Callable, Hashable
from typing import Any

from berth.framework.plugin import Input, Plugin
from berth.framework.points import Point
from berth.framework.status import Status
from berth.model.meta import Resource
from berth.model.pod import Pod
from berth.state.cluster_state import ClusterState
from berth.state.derived import Derived
from berth.state.node_columns import OnDemandColumn
from berth.state.nodes import NodeInfo
from berth.state.store import Column, Signal

# What one stage may spend on remembered columns.
_CACHE_BYTES = 8 * 2**20
_MIN_CACHED, _MAX_CACHED = 128, 1024
_MAX_SEEN = 4096


class Plan:
    """A plugin's answer for one key. `column` is None if it has no opinion."""

    __slots__ = ("column", "statuses", "version")

    def __init__(self, version: int) -> None:
        self.version = version
        self.column: Column | None = None
        self.statuses: dict[int, Status] = {}


class Stage:
    def __init__(self, point: Point, name: str, plugin: Plugin, cluster: ClusterState) -> None:
        self.point = point
        self.name = name
        self.plugin: Any = plugin
        self._cluster = cluster
        verb = point.name.lower()
        self._per_node = getattr(plugin, verb, None)
        self._column_for: Any = getattr(plugin, f"{verb}_column", None)
        self.score_attempt: Any = getattr(plugin, f"{verb}_attempt", None)
        self.normalizes = hasattr(plugin, "normalize_scores")
        declared_key = getattr(plugin, f"{verb}_key", None)
        self.key: Callable[[Pod], Hashable | None] = declared_key or _uid
        self._remembers = declared_key is not None and plugin.inputs is not None
        #: Whether its Python, and not only its columns, may look at placed pods.
        self.looks_at_pods = plugin.inputs is None or any(
            each in (Input.PODS_ON_NODE, Input.ALL_PODS) for each in plugin.inputs
        )
        self._signals = self._signals_of_inputs()
        self._plans: OrderedDict[Hashable, Plan] = OrderedDict()
        self._seen: set[int] = set()
        self._last_key: Hashable = None
        self._last_plan = Plan(-1)

    def plan(self, key: Hashable, pod: Pod, is_early: bool = False) -> Plan:
        """`is_early` is for a pod whose turn is yet to come."""
        version = 0
        for signal in self._signals:
            version += signal.version
        # Replicas come in runs, and comparing two keys is quicker than hashing one.
        if self._last_plan.version == version and key == self._last_key:
            return self._last_plan
        # The old plan lives until the new one is made, so columns that both use keep their values.
        plan = self._plans.get(key)
        if plan is not None and plan.version == version:
            self._plans.move_to_end(key)
        else:
            is_known, plan = plan is not None, self._make_plan(key, pod, version)
            if not self._remembers:
                return plan
            if is_known or is_early or self._is_worth_keeping(key, plan):
                self._keep(key, plan)
        self._last_key, self._last_plan = key, plan
        return plan

    def _is_worth_keeping(self, key: Hashable, plan: Plan) -> bool:
        """One kernel's result is kept once its key comes back.

        Pods that are all unlike then reuse a few columns, which stay in the CPU's cache.
        """
        if not isinstance(plan.column, Derived) or plan.column.lazy_inputs:
            return True
        if (mark := hash(key)) in self._seen:
            return True
        if len(self._seen) >= _MAX_SEEN:
            self._seen.clear()
        self._seen.add(mark)
        return False

    def _keep(self, key: Hashable, plan: Plan) -> None:
        plans = self._plans
        plans[key] = plan
        plans.move_to_end(key)
        fitting = _CACHE_BYTES // (8 * self._cluster.store.width)
        while len(plans) > max(_MIN_CACHED, min(fitting, _MAX_CACHED)):
            plans.popitem(last=False)

    def is_new(self, key: Hashable) -> bool:
        """Whether a plan for this key would be remembered, and is not yet."""
        return self._remembers and key not in self._plans

    def status(self, plan: Plan, key: Hashable, code: int) -> Status:
        status = plan.statuses.get(code)
        if status is None:
            status = self.plugin.rejection(key, code)
            if not isinstance(status, Status):
                raise TypeError(f"rejection returned {status!r}, not a Status")
            plan.statuses[code] = status
        return status

    def _make_plan(self, key: Hashable, pod: Pod, version: int) -> Plan:
        plan = Plan(version)
        if self._per_node is None:
            plan.column = self._column_for(key)
            if plan.column is not None and not isinstance(plan.column, Column):
                raise TypeError(f"it returned a {type(plan.column).__name__}, not a Column or None")
            return plan
        rows = self._cluster.rows
        if self.point is Point.FILTER:
            compute = _as_codes(self._per_node, pod, plan.statuses)
        else:
            compute = _as_scores(self._per_node, pod)
        dates = rows.pod_dates if self.looks_at_pods else rows.node_dates
        plan.column = OnDemandColumn(rows, dates, compute)
        return plan

    def _signals_of_inputs(self) -> list[Signal]:
        cluster = self._cluster
        signals = []
        for each in self.plugin.inputs or ():
            if isinstance(each, Signal):
                signals.append(each)
            elif isinstance(each, Resource):
                signals.append(cluster.objects(each).signal)
            elif each is Input.ALL_PODS:
                signals += [cluster.pods_signal, cluster.nodes_signal]
            elif self._per_node is None:
                # A plain Python plugin's column follows these row by row instead.
                signals.append(cluster.nodes_signal if each is Input.NODE else cluster.pods_signal)
        return signals


def _uid(pod: Pod) -> str:
    return pod.metadata.uid


def _as_codes(
    judge: Callable[[Pod, NodeInfo], object], pod: Pod, statuses: dict[int, Status]
) -> Callable[[NodeInfo], int]:
    codes: dict[Status | str, int] = {}

    def compute(node: NodeInfo) -> int:
        answer = judge(pod, node)
        if answer is None:
            return 0
        if not isinstance(answer, Status | str):
            raise TypeError(f"it returned {answer!r}. Return None to pass a node, or a reason")
        if answer not in codes:
            code = codes[answer] = len(codes) + 1
            statuses[code] = Status.unschedulable(answer) if isinstance(answer, str) else answer
        return codes[answer]

    return compute


def _as_scores(judge: Callable[[Pod, NodeInfo], Any], pod: Pod) -> Callable[[NodeInfo], int]:
    def compute(node: NodeInfo) -> int:
        answer = judge(pod, node)
        if not hasattr(answer, "__index__"):
            raise TypeError(f"it returned {answer!r}, not a whole number")
        return int(answer)

    return compute
