"""A profile's plugins, built and sorted by the interfaces that they implement."""

from collections.abc import Callable, Container, Hashable
from functools import partial
from math import inf
from typing import Any, NamedTuple, TypeVar

from berth.config.profiles import ProfileSpec
from berth.engine.profile.interfaces import implements
from berth.engine.profile.signature import Signatures
from berth.engine.profile.stage import Stage
from berth.engine.profile.waker import Waker
from berth.errors import InputError
from berth.framework import points
from berth.framework.advice import PreviewPostFilter
from berth.framework.attempt import Attempt
from berth.framework.diagnosis import ChoosesVictims, Diagnosis, KeepsTogether, Remedy
from berth.framework.plugin import Context, Plugin
from berth.framework.points import Point
from berth.framework.registry import wrong_inputs
from berth.framework.rehearsal import Breaches
from berth.model.pod import Pod
from berth.state.cluster_state import ClusterState

T = TypeVar("T")
#: Plugins in the order in which to call them, each with its name.
Named = list[tuple[str, T]]
PostFilters = Named[Callable[[Attempt, Diagnosis], Remedy | None]]


class BindingCycle(NamedTuple):
    reserve: Named[points.Reserve]
    permit: Named[points.Permit]
    pre_bind: Named[points.PreBind]
    bind: Named[points.Bind]
    post_bind: Named[points.PostBind]

    def without(self, names: Container[str]) -> "BindingCycle":
        kept: list[Any] = [[each for each in point if each[0] not in names] for point in self]
        return BindingCycle(*kept)


class Profile:
    def __init__(
        self,
        spec: ProfileSpec,
        cluster: ClusterState,
        context_for: Callable[[str, Waker], Context],
    ) -> None:
        self.spec = spec
        self._on_error = cluster.on_error
        self.name = spec.name
        self.wakers = {name: Waker(name) for name in spec.plugins}
        self.plugins = {name: self._build(name, context_for) for name in spec.plugins}
        self.filters, self.scorers = (
            [
                Stage(point, name, self.plugins[name], spec.weights.get(name, 0), cluster)
                for name in spec.order[point]
            ]
            for point in (Point.FILTER, Point.SCORE)
        )
        self.signatures = Signatures(self.filters, self.scorers, cluster)
        at = self.implementing
        self.pre_enqueue = at(points.PreEnqueue, Point.PRE_ENQUEUE)
        (self.queue_sort,) = at(points.QueueSort, Point.QUEUE_SORT)
        self.lines = self.queue_sort[1] if isinstance(self.queue_sort[1], points.Lines) else None
        self.group = at(points.Grouping, Point.GROUP)
        self.pre_filter = at(points.PreFilter, Point.PRE_FILTER)
        self.post_filter: PostFilters = [
            (name, each.post_filter) for name, each in at(points.PostFilter, Point.POST_FILTER)
        ]
        self.previews: PostFilters = [
            (name, each.preview_post_filter)
            for name, each in at(PreviewPostFilter, Point.POST_FILTER)
        ]
        #: PostFilter for a member of a group, whose evictions must wait for the whole plan.
        self.member_post_filter = list((dict(self.post_filter) | dict(self.previews)).items())
        self.pre_score = at(points.PreScore, Point.PRE_SCORE)
        self.note_outcome = at(points.NoteOutcome, Point.SCORE)
        self.combine = at(points.Combine, Point.COMBINE)
        self.binding = BindingCycle(
            at(points.Reserve, Point.RESERVE),
            at(points.Permit, Point.PERMIT),
            at(points.PreBind, Point.PRE_BIND),
            at(points.Bind, Point.BIND),
            at(points.PostBind, Point.POST_BIND),
        )
        self.prioritizers = [each for _, each in at(points.Prioritizes)]
        self.victim_choosers = [each for _, each in at(ChoosesVictims)]
        self.keepers = [each for _, each in at(KeepsTogether)]
        self.judges = [each for _, each in at(Breaches)]
        self.room_filter = next(iter(at(points.NeedsRoom, Point.FILTER)), None)
        self.withholder = next((each for _, each in at(points.Withholds, Point.FILTER)), None)
        self._reaches = dict(at(points.Reach))
        evictors = {name for name, _ in (*self.post_filter, *at(ChoosesVictims))}
        #: Whether every plugin that may make room says for whom.
        self.knows_reach = evictors <= self._reaches.keys()
        self._pre_filter_keys = dict(at(points.PreFilterKey))
        self._skippers = at(points.Skips)
        #: By name, whether a PreBind plugin has work for an attempt. The others always have.
        self.pre_flights: dict[str, Callable[[Attempt], bool]] = {
            name: partial(_concerns, each) for name, each in self._skippers
        } | {name: each.pre_bind_pre_flight for name, each in at(points.PreBindPreFlight)}
        self._failure_listeners = [each for _, each in at(points.NoteFailure)]
        hooked = *self.group, *self.pre_filter, *self.pre_score, *self.note_outcome
        #: The plugins that must skip a pod for it to be decided in a run.
        self._must_skip = {name for name, _ in (*hooked, *at(points.AttemptScore, Point.SCORE))}
        scores_all = spec.percentage_of_nodes_to_score in (0, 100)
        self._allows_runs = scores_all and not (self.combine or self.lines)
        self._bindings: dict[tuple[str, ...], BindingCycle | None] = {}

    def reach(self, pod: Pod) -> float:
        """The priority below which pods may be evicted for this one."""
        try:
            reaches = [plugin.reach(pod) for plugin in self._reaches.values()]
        except Exception as error:
            self._on_error(error)
            return inf
        return max(reaches, default=-inf) if self.knows_reach else inf

    def note_failure(self, pod: Pod, reason: str, message: str) -> None:
        for plugin in self._failure_listeners:
            try:
                plugin.note_failure(pod, reason, message)
            except Exception as error:
                self._on_error(error)

    def pre_filter_key(self, name: str, pod: Pod) -> Hashable:
        """None unless that plugin says which pods it treats like this one."""
        try:
            plugin = self._pre_filter_keys.get(name)
            key = None if plugin is None else plugin.pre_filter_key(pod)
            hash(key)
        except Exception as error:
            self._on_error(error)
            return None
        return key

    def skipping(self, pod: Pod) -> BindingCycle | None:
        """The plugins to call once a run has placed the pod. None if it cannot be in one."""
        if not self._allows_runs:
            return None
        names = tuple([name for name, plugin in self._skippers if plugin.skips(pod)])
        if names not in self._bindings:
            is_plain = self._must_skip.issubset(names)
            self._bindings[names] = self.binding.without(names) if is_plain else None
        return self._bindings[names]

    def implementing(self, interface: type[T], point: Point | None = None) -> Named[T]:
        """Of the plugins that are enabled at a point, or of all of them."""
        names = self.plugins if point is None else self.spec.order[point]
        return [(name, each) for name in names if implements(each := self.plugins[name], interface)]

    def _build(self, name: str, context_for: Callable[[str, Waker], Context]) -> Plugin:
        plugin_type, args = self.spec.plugins[name]
        try:
            plugin = plugin_type(args, context_for(name, self.wakers[name]))
            self.wakers[name].listen_for(plugin.hints())
        except Exception as error:
            raise InputError(
                f"plugin {name!r} of profile {self.name!r} failed to start: {error!r}"
            ) from error
        if problem := wrong_inputs(plugin):
            raise InputError(f"plugin {name!r} {problem}")
        return plugin


def _concerns(plugin: points.Skips, attempt: Attempt) -> bool:
    return not plugin.skips(attempt.pod)
