"""Steers other pods off the node of a pod that has asked to be alone."""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import islice

from berth.framework import MAX_SCORE, Cluster, Column, Context, Event, Placement, Pod, Signal
from berth_plugins.common.kernels import look_up
from berth_plugins.common.node_facts import is_work
from berth_plugins.hints.insight.cohorts import paced
from berth_plugins.hints.interpreter import Interpreter
from berth_plugins.hints.notes import rules_in_force
from berth_plugins.hints.policies.objects import PlacementPolicy
from berth_plugins.hints.rules import Rule, Understanding
from berth_plugins.hints.wishes import HINT, RULES, Wish, or_else

#: As a share of a plain rule. It outweighs an empty node's lead and default spreading together.
GUARD_WEIGHT = 0.4
TICK_SECONDS = 1.0
#: A running pod's hint may be refused only for now, as while a workload that it names is down.
RETRY_SECONDS = 60.0

_Read = dict[tuple[str, Wish], Understanding]


class Guard:
    """Get it from `cluster.shared`. The first profile's plugin starts it.

    Scoring tells it of the pods that it sees. The wishes of the others, which were placed before a
    restart or by another replica, are read in the background by a daemon and on demand otherwise.
    """

    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster
        #: Bumped when `nodes` may give something else, other than for a change to the nodes.
        self.signal = Signal()
        #: These hold UIDs. `_scored` has pending pods, and `_alone` may too.
        self._alone: set[str] = set()
        self._scored: set[str] = set()
        self._unread: set[str] = set()
        self._refused: set[str] = set()
        #: By namespace, the policies that ask for `alone`, or have not been read.
        self._policies: dict[str, set[str]] = {}
        self._edited: set[str] = set()
        self._nodes: Column | None = None
        self._scores: Column | None = None
        self._filled_at: tuple[int, int] | None = None
        self._is_started = self._has_ticked = self._is_following = False

    def start(
        self, context: Context, interpreter: Interpreter, wishes_of: Callable[[Pod], Sequence[Wish]]
    ) -> None:
        if not self._is_started:
            self._is_started, self._is_daemon = True, context.is_live
            self._interpreter, self._wishes_of = interpreter, wishes_of
            self._cluster.follow_committed(self._on_committed)
            if self._is_daemon:
                context.every(TICK_SECONDS, self._tick)
                context.every(RETRY_SECONDS, self._retry)

    def nodes(self) -> Column | None:
        """1 for those that are guarded. None if there are none."""
        if (self._unread or self._edited) and not self._is_daemon:
            read: _Read = {}
            for pod in self._due():
                self._judge(pod, read)
        if self._is_following:
            self._fill()
        return self._nodes

    def scores(self) -> Column | None:
        """For a pod with no rules."""
        return self.nodes() and self._scores

    def expect(self, pod: Pod, rules: Sequence[Rule]) -> None:
        """The pod may be placed next, with these rules."""
        self._follow()
        self._scored.add(pod.metadata.uid)
        self._mark(pod.metadata.uid, _has_alone(rules))

    def observe(self, event: Event[PlacementPolicy]) -> None:
        policy = event.versions[-1]
        old = self._policies.pop(policy.namespace, set())
        keys = old - {policy.key}
        kept = policy.in_force.rules if policy.in_force else ()
        if event.new and (not policy.known_rules or _has_alone((*policy.known_rules, *kept))):
            keys.add(policy.key)
        if keys:
            self._policies[policy.namespace] = keys
        if old or keys:
            self._edited.add(policy.namespace)
            self._announce_unread()

    async def catch_up(self, pods: Iterable[Pod] | None = None) -> None:
        """Read the wishes of placed pods, without holding up the event loop."""
        read: _Read = {}
        async for pod in paced(self._due() if pods is None else pods):
            for wish in self._wishes_of(pod):
                if (key := (pod.namespace, wish)) not in read:
                    known = self._interpreter.known(*key)
                    read[key] = known or await self._interpreter.learn(*key, -math.inf)
            self._judge(pod, read)

    async def _tick(self) -> None:
        is_first, self._has_ticked = not self._has_ticked, True
        if self._unread or self._edited:
            # Berth is not ready until the first tick is over, so that takes the urgent pods only.
            await self.catch_up(self._only_pods() if is_first else None)

    async def _retry(self) -> None:
        self._unread |= self._refused
        self._refused.clear()

    def _only_pods(self) -> Iterator[Pod]:
        for node in list(self._cluster.nodes.values()):
            if len(work := list(islice(filter(is_work, node.pods.values()), 2))) == 1:
                yield from work

    def _due(self) -> Iterator[Pod]:
        cluster, edited, self._edited = self._cluster, self._edited, set()
        due, self._unread = self._unread, set()
        placed = [each.pod for each in cluster.placements.values()] if edited else []
        evicted = {pod.metadata.uid: pod for pod in cluster.evicted}
        for pod in *placed, *evicted.values():
            if pod.metadata.namespace in edited:
                due.add(pod.metadata.uid)
        for uid in sorted(due):
            if (placement := cluster.placements.get(uid)) is not None:
                yield placement.pod
            elif uid in evicted:
                yield evicted[uid]

    def _judge(self, pod: Pod, read: _Read) -> None:
        answers, uid = [], pod.metadata.uid
        for wish in self._wishes_of(pod):
            if (key := (pod.namespace, wish)) not in read:
                read[key] = self._interpreter.known(*key) or self._interpreter.read_now(*key)
            answers.append((wish.origin, or_else(read[key], wish)))
        self._mark(uid, _has_alone(rules_in_force(tuple(answers)).rules))
        is_refused = not all(answer.rules for _, answer in answers)
        (self._refused.add if is_refused else self._refused.discard)(uid)

    def _mark(self, uid: str, is_alone: bool) -> None:
        if is_alone != (uid in self._alone):
            self._follow()
            self._alone ^= {uid}
            if uid in self._cluster.placements:
                self.signal.bump()

    def _follow(self) -> None:
        """Not before the first hint, so that other clusters pay nothing."""
        if not self._is_following:
            self._is_following = True
            self._cluster.follow_placed(self._on_placed)
            self._cluster.follow_pending(self._on_pending)

    def _fill(self) -> None:
        cluster = self._cluster
        if self._filled_at == (now := (self.signal.version, cluster.live.changed_at)):
            return
        placed = filter(None, map(cluster.placements.get, self._alone))
        nodes = (cluster.nodes.get(name) for pod, name in placed if is_work(pod))
        self._filled_at, rows = now, [node.row for node in nodes if node is not None]
        self._nodes = self._scores = None
        if rows:
            self._nodes = cluster.new_column()
            self._nodes.values[rows] = 1
            points = [round(MAX_SCORE * GUARD_WEIGHT), 0]
            self._scores = cluster.derive(look_up, points, [self._nodes])

    def _announce_unread(self) -> None:
        if not self._is_daemon:
            self.signal.bump()

    def _on_placed(self, old: Placement | None, new: Placement | None) -> None:
        either = new or old
        assert either is not None
        if either.pod.metadata.uid in self._alone and (
            old is None or new is None or old.pod.terminating != new.pod.terminating
        ):
            self.signal.bump()

    def _on_pending(self, old: Pod | None, new: Pod | None) -> None:
        if new is None and old is not None:
            self._scored.discard(uid := old.metadata.uid)
            if uid not in self._cluster.placements:
                self._alone.discard(uid)

    def _on_committed(self, old: Placement | None, new: Placement | None) -> None:
        if new is None:
            assert old is not None
            uid = old.pod.metadata.uid
            self._unread.discard(uid)
            self._refused.discard(uid)
            # One whose binding failed is pending again, and may go back with no new score.
            if old.pod.spec.node_name:
                self._scored.discard(uid)
                self._alone.discard(uid)
            return
        meta = new.pod.metadata
        given = meta.annotations
        if not (HINT in given or RULES in given or meta.namespace in self._policies):
            if meta.uid in self._alone:
                self._mark(meta.uid, False)
            return
        was = old and old.pod.metadata
        is_news = was is None or (was.labels, was.annotations) != (meta.labels, given)
        if is_news and meta.uid not in self._scored:
            self._unread.add(meta.uid)
            self._announce_unread()


def _has_alone(rules: Iterable[Rule]) -> bool:
    return any(rule.action == "alone" for rule in rules)
