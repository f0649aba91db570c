"""The pods that have not yet run for long enough to be evicted."""

from contextlib import suppress
from math import ceil, inf

from berth.framework import Cluster, Context, Placement, Pod
from berth.framework.objects import NOT_STARTED, parse_duration, start_time
from berth_plugins.batch.fair_share.ledger import Ledger
from berth_plugins.batch.fair_share.terms import QUEUE_PREFIX
from berth_plugins.upstream.preemption.waiters import Waiters

_COOLDOWN = "volcano.sh/cooldown-time"
_LONGEST = 1e9


class MinRunTimes:
    """Get it from `cluster.shared`. Pods are read only once somebody looks for victims."""

    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster
        self._ledger, self._waiters = cluster.shared(Ledger), cluster.shared(Waiters)
        self._context: Context | None = None
        self.default = 0.0
        #: By UID: when the pod was placed, which stands in for a start time.
        self._placed_at: dict[str, float] = {}
        self._unread: dict[str, None] = {}
        #: By UID, the dates until which it is safe from its own tenant, and from others.
        self._until: dict[str, tuple[int, ...]] = {}
        self._young: tuple[frozenset[str], frozenset[str]] = frozenset(), frozenset()
        self._valid_until = self._alarm = inf
        self._moves = 0
        cluster.follow_committed(self._committed)

    def serve(self, context: Context) -> None:
        self._context = context

    def terms_changed(self) -> None:
        self._unread = dict.fromkeys(self._placed_at)

    def young(self) -> tuple[frozenset[str], frozenset[str]]:
        """The UIDs that their own tenant must spare, and those that others must.

        Pods that looked for victims are woken when the first of these has run for long enough.
        """
        if (context := self._context) is None:
            return self._young
        if self._moves != self._ledger.moves:
            self._moves = self._ledger.moves
            self.terms_changed()
        now = context.wall_time()
        for uid in [each for each in self._unread if each in self._cluster.placements]:
            del self._unread[uid]
            dates = self._dates(self._cluster.placements[uid].pod, now)
            if dates != self._until.get(uid, ()):
                self._until[uid], self._valid_until = dates, -inf
        if now >= self._valid_until:
            until = self._until = {u: d for u, d in self._until.items() if d and max(d) > now}
            own, others = (frozenset(u for u, d in until.items() if d[n] > now) for n in (0, 1))
            self._young = own, others
            self._valid_until = min((t for d in until.values() for t in d if t > now), default=inf)
        if self._valid_until < self._alarm:
            self._alarm = self._valid_until
            context.spawn(self._wake_at(context, self._alarm))
        return self._young

    def _dates(self, pod: Pod, now: float) -> tuple[int, ...]:
        """Empty if both are past."""
        path, cooldown = self._ledger.tenant_of(pod).path, 0.0
        if text := pod.labels.get(_COOLDOWN) or pod.annotations.get(_COOLDOWN):
            # Volcano also passes over one that it cannot read.
            with suppress(ValueError):
                cooldown = parse_duration(text[:40])
        lineage = [each.terms for each in reversed(path)]
        if path[0].name.startswith(QUEUE_PREFIX):
            lineage.append(self._ledger.root)
        lengths = []
        for kind in 0, 1:
            given = (terms.min_run_seconds[kind] for terms in lineage)
            inherited = next((each for each in given if each is not None), self.default)
            lengths.append(min(max(inherited, cooldown), _LONGEST))
        if not any(lengths):
            return ()
        if (started := start_time(pod)) == NOT_STARTED:
            started = ceil(self._placed_at[pod.uid])
        dates = tuple([ceil(started + each) if each else 0 for each in lengths])
        return dates if max(dates) > now else ()

    async def _wake_at(self, context: Context, date: float) -> None:
        await context.sleep(max(date - context.wall_time(), 0))
        if self._alarm == date:
            self._alarm = inf
            self._waiters.wake()

    def _committed(self, old: Placement | None, new: Placement | None) -> None:
        if new is not None and self._context is not None:
            self._placed_at.setdefault(new.pod.uid, self._context.wall_time())
            self._unread[new.pod.uid] = None
        elif old is not None:
            self._placed_at.pop(old.pod.uid, None)
            self._unread.pop(old.pod.uid, None)
            if self._until.pop(old.pod.uid, None):
                self._valid_until = -inf
