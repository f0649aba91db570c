"""One plugin at Filter or Score: from a pod to a key, and from a key to a remembered column."""

from collections import OrderedDict, deque
from collections.abc import Callable, Hashable, Iterator
from operator import index
from typing import Any, SupportsIndex

from msgspec import Struct

from berth.engine.failure import crashed, refused
from berth.engine.profile.interfaces import implements
from berth.framework import points
from berth.framework.attempt import Rejection
from berth.framework.plugin import Input, Plugin
from berth.framework.points import Point
from berth.framework.status import Code, Status
from berth.model.meta import Resource
from berth.model.pod import Pod
from berth.state.cluster_state import ClusterState
from berth.state.node_columns import OnDemandColumn
from berth.state.nodes import NodeInfo
from berth.state.store import Column, Signal

# What one stage may spend on remembered columns.
_CACHE_BYTES = 8 * 2**20
_MIN_CACHED, _MAX_CACHED = 128, 1024
_MAX_SEEN, _NEWEST = 4096, 4


class Opinion(Struct, eq=False):
    """A plugin's answer for one key. `column` is None if all nodes are alike to it."""

    key: Hashable
    #: That of the plugin's inputs when it answered.
    version: int
    column: Column | None = None
    #: What each of a filter's codes means, as far as that has been asked.
    statuses: dict[int, Status] = {}


class Stage:
    def __init__(
        self, point: Point, name: str, plugin: Plugin, weight: int, cluster: ClusterState
    ) -> None:
        self.point = point
        self.name = name
        self.plugin = plugin
        self.weight = weight
        self._cluster = cluster
        key, self._per_node, self._column_for = _methods_of(plugin, point)
        is_scorer = point is Point.SCORE
        self.by_attempt = plugin if is_scorer and implements(plugin, points.AttemptScore) else None
        #: Whether `opinion` may be asked. Beside `by_attempt`, it is for the pods that that skips.
        self.has_opinions = self.by_attempt is None or self._column_for is not None
        self.key: Callable[[Pod], Hashable | None] = key or (_any_pod if self.by_attempt else _uid)
        self.normalizer = (
            plugin if is_scorer and implements(plugin, points.NormalizeScores) else None
        )
        self._remembers = key is not None and plugin.inputs is not None
        #: Whether its Python, and not only its columns, may look at placed pods.
        self.looks_at_pods = plugin.inputs is None or any(
            each in (Input.PODS_ON_NODE, Input.ALL_PODS) for each in plugin.inputs
        )
        #: Bumped when any of its opinions may be out of date.
        self.signal = Signal(*self._signals_of_inputs())
        #: Whether its columns say all, so that a worker needs no Python to follow it.
        self.is_compiled = self._remembers and not (
            self._per_node or self.looks_at_pods or self.normalizer
        )
        if self.is_compiled:
            cluster.signal.follow(self.signal)
        self._opinions: OrderedDict[Hashable, Opinion] = OrderedDict()
        # These keep alive the columns that many keys share, such as a label's.
        self._newest: deque[Opinion] = deque(maxlen=_NEWEST)
        self._bulky: list[dict[Hashable, Opinion]] = [{}, {}]
        self._seen: set[int] = set()
        self._last = Opinion(None, -1)

    def opinion(self, key: Hashable, pod: Pod) -> Opinion:
        """Raises what `crashed` gives if the plugin fails."""
        version, last = self.signal.version, self._last
        # Replicas come in runs, and comparing two keys is quicker than hashing one.
        if last.version == version and key == last.key:
            return last
        try:
            if self._remembers and pod.is_bulky:
                return self._bulky_opinion(key, pod, version)
            if not self._remembers:
                return self._ask(key, pod, version)
            # The old one lives until the new one is made, so columns of both keep their values.
            opinion = self._opinions.get(key)
            if opinion is not None and opinion.version == version:
                self._opinions.move_to_end(key)
            else:
                is_known, opinion = opinion is not None, self._ask(key, pod, version)
                if is_known or self._is_worth_keeping(opinion):
                    self._keep(opinion)
        except Exception as error:
            raise crashed(self.point, self.name, error) from error
        self._last = opinion
        return opinion

    def rejection(self, opinion: Opinion, code: int) -> Rejection:
        if (status := opinion.statuses.get(code)) is None:
            plugin: Any = self.plugin
            try:
                if not isinstance(status := plugin.rejection(opinion.key, code), Status):
                    raise TypeError(f"rejection returned {status!r}, not a Status")
            except Exception as error:
                raise crashed(Point.FILTER, self.name, error) from error
            opinion.statuses[code] = status
        if status.code is Code.ERROR:
            raise refused(Point.FILTER, self.name, status)
        return Rejection(self.name, status)

    def forget_bulky_pods(self) -> None:
        """Those that have not been asked about since the last call. Each may take megabytes."""
        self._bulky = [{}, self._bulky[0]]
        self._newest.clear()

    def _bulky_opinion(self, key: Hashable, pod: Pod, version: int) -> Opinion:
        newer, older = self._bulky
        opinion = newer.get(key) or older.get(key)
        if opinion is None or opinion.version != version:
            opinion = self._ask(key, pod, version)
        if len(newer) >= _NEWEST and key not in newer:
            del newer[next(iter(newer))]
        newer[key] = opinion
        return opinion

    def _is_worth_keeping(self, opinion: Opinion) -> bool:
        """Only once its key comes back after another.

        Pods that are all unlike, and workloads that come once, then reuse a few columns.
        """
        if opinion.column is None:
            return True
        self._newest.append(opinion)
        if opinion.key == self._last.key:
            return False
        if (mark := hash(opinion.key)) in self._seen:
            return True
        if len(self._seen) >= _MAX_SEEN:
            self._seen.clear()
        self._seen.add(mark)
        return False

    def _keep(self, opinion: Opinion) -> None:
        opinions = self._opinions
        opinions[opinion.key] = opinion
        opinions.move_to_end(opinion.key)
        fitting = _CACHE_BYTES // (8 * self._cluster.store.width)
        while len(opinions) > max(_MIN_CACHED, min(fitting, _MAX_CACHED)):
            opinions.popitem(last=False)

    def _ask(self, key: Hashable, pod: Pod, version: int) -> Opinion:
        if self._per_node is None:
            column = self._column_for(key)
            if column is not None and not isinstance(column, Column):
                raise TypeError(f"it returned a {type(column).__name__}, not a Column or None")
            return Opinion(key, version, column)
        opinion, rows = Opinion(key, version), self._cluster.rows
        if self.point is Point.FILTER:
            compute = _as_codes(self._per_node, pod, opinion.statuses)
        else:
            compute = _as_scores(self._per_node, pod)
        dates = rows.pod_dates if self.looks_at_pods else rows.node_dates
        opinion.column = OnDemandColumn(rows, dates, compute)
        return opinion

    def _signals_of_inputs(self) -> Iterator[Signal]:
        cluster = self._cluster
        for each in self.plugin.inputs or ():
            if isinstance(each, Signal):
                yield each
            elif isinstance(each, Resource):
                yield cluster.objects(each).signal
            elif each is Input.ALL_PODS:
                yield from (cluster.pods_signal, cluster.nodes_signal)
            elif self._per_node is None:
                # A plain Python plugin's column follows these row by row instead.
                yield cluster.nodes_signal if each is Input.NODE else cluster.pods_signal


def _methods_of(plugin: Plugin, point: Point) -> tuple[Any, Any, Any]:
    """Those for a key, for one node, and for a column. None stands for one that it lacks."""
    if point is Point.FILTER:
        return (
            plugin.filter_key if implements(plugin, points.FilterKey) else None,
            plugin.filter if implements(plugin, points.Filter) else None,
            plugin.filter_column if implements(plugin, points.ColumnFilter) else None,
        )
    return (
        plugin.score_key if implements(plugin, points.ScoreKey) else None,
        plugin.score if implements(plugin, points.Score) else None,
        plugin.score_column if implements(plugin, points.ColumnScore) else None,
    )


def _uid(pod: Pod) -> str:
    return pod.metadata.uid


def _any_pod(pod: Pod) -> tuple[()]:
    return ()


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


def _as_scores(judge: Callable[[Pod, NodeInfo], SupportsIndex], pod: Pod) -> Callable[..., int]:
    def compute(node: NodeInfo) -> int:
        answer = judge(pod, node)
        try:
            return index(answer)
        except TypeError:
            raise TypeError(f"it returned {answer!r}, not a whole number") from None

    return compute
