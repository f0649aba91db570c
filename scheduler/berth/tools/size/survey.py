"""Asks the engine's filters which nodes could ever take which pods, and how many of them."""

from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field

import numpy as np
from msgspec import msgpack
from msgspec.structs import replace

from berth.engine.failure import AttemptError
from berth.engine.rehearsal import Rehearsal
from berth.inputs.progress import Progress
from berth.model.constraints import PodAffinityRules, SpreadConstraint
from berth.model.pod import Pod
from berth.state.kernel import Ints
from berth.tools.size.baseline import Baseline
from berth.tools.size.shop import Shop
from berth.tools.size.solver.problem import Mask
from berth.tools.size.trial import Trial

UNLIMITED = 2**31


@dataclass(eq=False)
class Replicas:
    """Pods that differ only in their names."""

    pods: list[Pod]
    need: dict[str, int] = field(default_factory=dict)
    #: By node, whether the filters would let one on it, were it empty.
    fits: Mask = field(default_factory=lambda: np.zeros(0, bool))
    #: By node, how many its devices suffice for. None if the pods claim none.
    most: Ints | None = None


class Survey:
    """Of the present nodes, without their residents, and then of one node for each offering."""

    def __init__(self, baseline: Baseline, shop: Shop, trial: Trial, rehearsal: Rehearsal) -> None:
        self._baseline, self._shop, self._trial = baseline, shop, trial
        self.rehearsal = rehearsal
        names = [*baseline.nodes, *(each.node.name for each in shop.samples)]
        self.nodes = [trial.engine.cluster.nodes[name] for name in names]
        self._rows = np.array([each.row for each in self.nodes], np.int64)
        self.groups: list[Replicas] = []
        #: The offerings that have no room for their daemons.
        self.too_small: list[int] = []
        #: By node, what it has left beside the pods that never move.
        self.room: list[Counter[str]] = []

    async def run(self, progress: Progress | None) -> None:
        groups: dict[bytes, Replicas] = {}
        claimants = {p.key for _, p in self._baseline.pending if p.status.resource_claim_statuses}
        for pod in self._trial.waiting():
            if self._trial.engine.cluster.nominated_node(pod.uid):
                self.rehearsal.transaction.nominate(pod, "")
            if pod.key not in self._baseline.tied:
                likeness = _likeness(pod, has_claims=pod.key in claimants)
                groups.setdefault(likeness, Replicas([])).pods.append(pod)
        await self.rehearsal.place_all(
            p for p in self._trial.waiting() if p.key in self._baseline.tied
        )
        await self._place_daemons()
        for node in self.nodes:
            self.room.append(room := Counter(node.allocatable))
            for pod in node.pods.values():
                room.subtract(self.need_of(pod))
        self.groups = list(groups.values())
        for number, group in enumerate(self.groups):
            if progress:
                progress("Asking the filters", number)
            group.need = self.need_of(group.pods[0])
            group.fits = await self.fits(alone(group.pods[0]))
            if group.pods[0].spec.resource_claims or group.need.keys() < _asked(group.pods[0]):
                group.most = await self._count_devices(group)

    def need_of(self, pod: Pod) -> dict[str, int]:
        """As the profile's filter for resources counts it."""
        room_filter = self.rehearsal.profile_of(pod).room_filter
        return dict(room_filter[1].room_needed(pod)) if room_filter else {}

    async def fits(self, pod: Pod) -> Mask:
        found: Mask = (await self.rehearsal.feasible(pod))[self._rows]
        found[[len(self._baseline.nodes) + each for each in self.too_small]] = False
        return found

    async def why_not(self, pod: Pod, without: Collection[str] = ()) -> str:
        """For a pod that fits on no node, or on none but those in `without`."""
        transaction = self.rehearsal.transaction
        checkpoint = transaction.checkpoint()
        for name in *without, *(self._shop.samples[each].node.name for each in self.too_small):
            transaction.remove_node(name)
        reason = await self.rehearsal.place_alone(alone(pod))
        transaction.rollback(checkpoint)
        return str(reason)

    async def _place_daemons(self) -> None:
        for number, daemons in enumerate(self._shop.daemons):
            room, running = Counter(self._shop.samples[number].node.allocatable), []
            for daemon in daemons:
                need = self.need_of(daemon.pod)
                # The claims of a daemon's templates are not made, so it is asked about without.
                plain = Pod(daemon.pod.metadata, replace(daemon.pod.spec, resource_claims=()))
                result = await self.rehearsal.place_alone(plain)
                if not isinstance(result, AttemptError):
                    running.append(daemon)
                    room.subtract(need)
                elif self._lacks_room(daemon.pod, result):
                    self.too_small.append(number)
                    break
            daemons[:] = running

    def _lacks_room(self, pod: Pod, failure: AttemptError) -> bool:
        room_filter = self.rehearsal.profile_of(pod).room_filter
        return room_filter is not None and room_filter[0] in failure.plugins

    async def _count_devices(self, group: Replicas) -> Ints:
        most, transaction = np.full(len(self.nodes), UNLIMITED), self.rehearsal.transaction
        for number in range(len(self._baseline.nodes), len(self.nodes)):
            if group.fits[number] and len(group.pods) > 1:
                checkpoint, name = transaction.checkpoint(), self.nodes[number].name
                for placed, pod in enumerate(group.pods):
                    if await self.rehearsal.place_alone(alone(pod), name) != name:
                        most[number] = placed
                        break
                transaction.rollback(checkpoint)
        return most


def alone(pod: Pod, spread: Sequence[SpreadConstraint] = ()) -> Pod:
    """Without the rules that placing other pods could satisfy: pod affinity, and skew."""
    spec, affinity = pod.spec, pod.spec.affinity
    # Any constraint of its own keeps the configuration's defaults from applying.
    own = spec.topology_spread_constraints or [SpreadConstraint(1, "none", "ScheduleAnyway")]
    loose = tuple(spread or (replace(each, max_skew=UNLIMITED // 2) for each in own))
    affinity = affinity and replace(affinity, pod_affinity=PodAffinityRules())
    spec = replace(spec, affinity=affinity, topology_spread_constraints=loose)
    return Pod(pod.metadata, spec, pod.status)


def _asked(pod: Pod) -> set[str]:
    return {"pods", *(name for name, amount in pod.requests.items() if amount)}


def _likeness(pod: Pod, *, has_claims: bool) -> bytes:
    """A pod that has its claims already may have their devices too, and be tied to their node."""
    meta = pod.metadata
    own = meta.labels, meta.annotations, meta.owner_references, has_claims and meta.name
    return msgpack.encode((pod.spec, meta.namespace, own))
