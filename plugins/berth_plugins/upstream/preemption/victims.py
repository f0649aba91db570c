"""Chooses the victims on one node, with what other plugins say: who may go, and who with them."""

from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass, field

from berth.framework import Cluster, Diagnosis, Eviction, KeepsTogether, NodeInfo, Pod, Rejection
from berth.framework.objects import start_time
from berth_plugins.batch.gangs.subgroups import Rosters
from berth_plugins.batch.gangs.terms import gang_key, task_of
from berth_plugins.common.turns import Steps
from berth_plugins.upstream.dynamic_resources.outlook import Horizon, Outlook
from berth_plugins.upstream.preemption.budgets import Allowance
from berth_plugins.upstream.preemption.devices import Devices, DeviceSearch
from berth_plugins.upstream.preemption.search import IMPOSSIBLE, NO_VICTIMS, Harm, Ranking, harm_of

#: Why a node will not do.
Reasons = list[str]
PROTECTED = "node(s) had victims that their gang or their quota protects"


@dataclass
class Victims:
    cluster: Cluster
    preemptor: Pod
    diagnosis: Diagnosis
    ranking: Ranking
    allowance: Allowance | None = None
    keepers: Sequence[KeepsTogether] = ()
    allows: Callable[[Sequence[Pod]], bool] = lambda victims: True
    #: Set if the preemptor needs devices, and victims may be chosen for theirs.
    devices: Devices | None = None
    #: Whether those may be on other nodes than the preemptor's.
    looks_elsewhere: bool = False
    #: By a kind of member and a count: the harm of losing that many, if others must go too.
    _gang_harms: dict[tuple[Hashable, int], Harm | None] = field(default_factory=dict)
    #: By UID. A gang's members are ranked again for each node that they are on.
    _ranks: dict[str, int] = field(default_factory=dict)

    @property
    def gangless_ranking(self) -> Ranking:
        return self.ranking.sparing(tuple(map(id, self.keepers)), self.is_attached)

    @property
    def device_search(self) -> DeviceSearch | None:
        if self.devices is None:
            return None
        is_wide = self.looks_elsewhere or self.devices.releases.vacated()
        return DeviceSearch.WIDE if is_wide else DeviceSearch.LOCAL

    def evictable(self, node: NodeInfo) -> list[Pod]:
        """The most important first."""
        of, limit = self.ranking.of, self.ranking.limit
        pods = [pod for pod in self.cluster.pod_table.pods(node.row) if of(pod) < limit]
        if self.devices and self.looks_elsewhere:
            pods += [pod for pod in self.devices.holders_elsewhere(node) if of(pod) < limit]
            pods.sort(key=lambda pod: (-pod.spec.priority, start_time(pod)))
        if self.ranking.follows_priority:
            return pods
        return sorted(pods, key=lambda pod: (-of(pod), self.ranking.recency(pod)))

    def is_attached(self, pod: Pod) -> bool:
        return any(keeper.is_attached(pod) for keeper in self.keepers)

    def harm(self, eviction: Eviction) -> Harm:
        return harm_of(eviction, self._rank, self.ranking.recency)

    def harm_alone(self, pod: Pod, violations: int = 0) -> Harm:
        """No eviction that takes this pod does less."""
        rank = self.ranking.of(pod)
        return violations, rank, rank - 1, 1, -self.ranking.recency(pod)

    def completed(self, eviction: Eviction) -> Eviction | None:
        """With the victims' companions, or None if it is not allowed."""
        if (pods := self._with_companions(eviction.victims)) is None or not self.allows(pods):
            return None
        if len(pods) == len(eviction.victims):
            return eviction
        return Eviction(eviction.node_name, pods, sum(self._violations(pods)))

    def breaks_more_budgets(self, eviction: Eviction) -> bool:
        """Others may have drawn on them since these victims were chosen."""
        return sum(self._violations(eviction.victims)) > eviction.violations

    def check(self, node: NodeInfo, without: Iterable[Pod]) -> Rejection | None:
        """The pods may have changed or left while the search was paused."""
        if self.devices:
            return self.devices.check(self.preemptor, self.diagnosis, node, without)
        pods = [node.pods[p.uid] for p in without if p.uid in node.pods]
        if not (outlook := self.cluster.shared(Outlook)).profiles:
            return self.diagnosis.check(node, pods)
        with outlook.what_if(self.preemptor, Horizon.NONE):
            return self.diagnosis.check(node, pods)

    def gang_harms(self, pods: Sequence[Pod]) -> Steps[dict[str, Harm]]:
        """By UID, for those of the pods that their gangs cannot spare: the harm of the whole."""
        alike: dict[Hashable, list[Pod]] = {}
        for pod in filter(self.is_attached, reversed(pods)):
            alike.setdefault(self._kind_of(pod), []).append(pod)
        harms: dict[str, Harm] = {}
        for kind, members in alike.items():
            for spared in range(len(members)):
                if (key := (kind, spared + 1)) not in self._gang_harms:
                    self._gang_harms[key] = self._gang_harm(members[: spared + 1])
                    yield
                if (harm := self._gang_harms[key]) is not None:
                    harms |= {each.uid: harm for each in members[spared:]}
                    break
        return harms

    def choose(self, node: NodeInfo, found: Sequence[Pod] | None) -> Steps[Eviction | Reasons]:
        """Upstream's victims, which may have been `found` already, if those can go by themselves.

        If not, each gang's members are also ranked by the harm of evicting the whole gang.
        """
        pods = self.evictable(node)
        violates = dict(zip((pod.uid for pod in pods), self._violations(pods), strict=True))
        order = sorted(pods, key=lambda pod: not violates[pod.uid])
        if found is not None and all(pod.uid in violates for pod in found):
            first: Sequence[Pod] | Rejection = found
        else:
            first = yield from self._reprieve(node, order)
        if isinstance(first, Rejection):
            return list(first.status.reasons)
        if not first:
            return [NO_VICTIMS]
        plain = _eviction(node, first, violates)
        if self.completed(plain) is plain:
            return plain
        yield
        options = [(yield from self._allowed(node, order, violates, first))]
        if harms := (yield from self.gang_harms(pods)):
            by_harm = sorted(
                order,
                key=lambda pod: harms.get(pod.uid) or self.harm_alone(pod, violates[pod.uid]),
                reverse=True,
            )
            if by_harm != order:
                second = yield from self._reprieve(node, by_harm)
                options.append((yield from self._allowed(node, by_harm, violates, second)))
        return min(filter(None, options), key=self.harm, default=[PROTECTED])

    def _reprieve(self, node: NodeInfo, pods: list[Pod]) -> Steps[list[Pod] | Rejection]:
        """Take the pods away, and put them back in order. Returns those that leave no room.

        Most go back, so they do in runs, which grow while the pod fits and shrink when it does not.
        """
        if rejection := self.check(node, pods):
            return rejection
        victims: list[Pod] = []
        start, size = 0, max(len(pods) // 2, 1)
        while run := pods[start : start + size]:
            yield
            if not self.check(node, [*victims, *pods[start + size :]]):
                start, size = start + size, 2 * size
                continue
            if len(run) == 1:
                victims += run
                start += 1
            size = max(len(run) // 2, 1)
        return victims

    def _allowed(
        self,
        node: NodeInfo,
        order: list[Pod],
        violates: dict[str, bool],
        victims: Sequence[Pod] | Rejection,
    ) -> Steps[Eviction | None]:
        """If these victims cannot all go, reprieves again without those that are one too many."""
        while victims and not isinstance(victims, Rejection):
            if whole := self.completed(_eviction(node, victims, violates)):
                yield
                return (yield from self._trimmed(node, whole, violates))
            fewer = yield from self._within_limits(order, victims)
            if len(fewer) == len(order):
                return None
            order = fewer
            victims = yield from self._reprieve(node, order)
        return None

    def _within_limits(self, order: list[Pod], victims: Sequence[Pod]) -> Steps[list[Pod]]:
        """The least victims that may go together, and each pod that could go beside those."""
        taken: list[Pod] = []
        kept, chosen = set(), {pod.uid for pod in victims}
        for pod in [*reversed(victims), *(each for each in order if each.uid not in chosen)]:
            if (pods := self._with_companions([*taken, pod])) is not None and self.allows(pods):
                kept.add(pod.uid)
                if pod.uid in chosen:
                    taken.append(pod)
            yield
        return [pod for pod in order if pod.uid in kept]

    def _trimmed(
        self, node: NodeInfo, whole: Eviction, violates: dict[str, bool]
    ) -> Steps[Eviction]:
        """The room of companions on the same node may make other victims needless."""
        here = [pod for pod in whole.victims if pod.uid in violates]
        harms = yield from self.gang_harms(here)
        if not 0 < len(harms) < len(here):
            return whole
        fewer = yield from self._reprieve(node, sorted(here, key=lambda pod: pod.uid in harms))
        if isinstance(fewer, Rejection) or not fewer:
            return whole
        return min(whole, self.completed(_eviction(node, fewer, violates)) or whole, key=self.harm)

    def _rank(self, pod: Pod) -> int:
        if (uid := pod.metadata.uid) not in self._ranks:
            self._ranks[uid] = self.ranking.of(pod)
        return self._ranks[uid]

    def _with_companions(self, pods: Sequence[Pod]) -> tuple[Pod, ...] | None:
        victims = {victim.uid: victim for victim in pods}
        for keeper in self.keepers:
            if (more := keeper.companions(self.preemptor, list(victims.values()))) is None:
                return None
            victims |= {pod.uid: pod for pod in more}
        if any(self._rank(pod) >= self.ranking.limit for pod in victims.values()):
            return None
        return tuple(victims.values())

    def _gang_harm(self, members: list[Pod]) -> Harm | None:
        if (pods := self._with_companions(members)) is None:
            return IMPOSSIBLE
        if len(pods) == len(members):
            return None
        return self.harm(Eviction("", pods, sum(self._violations(pods))))

    def _kind_of(self, pod: Pod) -> Hashable:
        """Equal for pods that have the same companions, so that a gang is weighed once."""
        if len(self.keepers) > 1 or (gang := gang_key(pod)) is None:
            return pod.uid
        subgroups = self.cluster.shared(Rosters).subgroups_of(gang, pod)
        return gang, subgroups, task_of(pod), pod.terminating

    def _violations(self, pods: Sequence[Pod]) -> list[bool]:
        return self.allowance.violations(pods) if self.allowance else [False] * len(pods)


def _eviction(node: NodeInfo, victims: Sequence[Pod], violates: dict[str, bool]) -> Eviction:
    """With the victims in order of importance, which is that of `violates`."""
    by_uid = {pod.uid: pod for pod in victims}
    pods = tuple([by_uid[uid] for uid in violates if uid in by_uid])
    return Eviction(node.name, pods, sum(violates[pod.uid] for pod in pods))
