"""One fleet in an engine of its own, whose queue then places the pods as it would in a cluster."""

from collections.abc import Collection, Iterable
from typing import Self

from berth.engine.decision import Decision
from berth.engine.host import EventRecord
from berth.engine.queue.queued_pod import QueueState
from berth.engine.rehearsal import Rehearsal
from berth.model.pod import PODS, Pod
from berth.tools.simulate.controllers import Controllers
from berth.tools.simulate.host import Address, MemoryHost
from berth.tools.simulate.storage_pools import ProvisioningRehearsal
from berth.tools.size.baseline import Baseline, LoadedNode, LoadedPod

# How long pods may go on retrying, or waiting at Permit, after the last one got a node.
_RETRY_HORIZON, _WAIT_HORIZON = 60.0, 20 * 60.0


class Trial(MemoryHost):
    """All pods are there at once, none ends, and none is preempted."""

    def __init__(
        self,
        baseline: Baseline,
        nodes: Iterable[LoadedNode],
        seed: int,
        vacated: Collection[str] = (),
    ) -> None:
        """The residents of present nodes that are left out, or `vacated`, are pending again."""
        super().__init__(baseline.configuration, seed=seed, candidates=1)
        self._seed, self._placed_at, self.epoch = seed, 0.0, baseline.inputs.taken_at
        self._messages: dict[str, str] = {}
        self.engine.events.fallback = next(iter(self.engine.profiles.values()))
        for profile in self.engine.profiles.values():
            profile.post_filter, profile.previews, profile.member_post_filter = [], [], []
        fleet = {each.node.name: each for each in nodes}
        for item in baseline.objects:
            self.load(item)
        for name, each in fleet.items():
            self.load(each.item, each.node)
            for item in each.belongings:
                self.load(item)
            for _, pod in each.fixed if name in vacated else (*each.fixed, *each.residents):
                self.engine.events.put(PODS, pod)
        left = [n for name, n in baseline.nodes.items() if name not in fleet or name in vacated]
        moved = [resident for each in left for resident in each.residents]
        controllers = Controllers(self)
        self._release_claims([*baseline.gone, *moved])
        pending = [
            each
            for each in baseline.pending
            if (node := baseline.tied.get(each.pod.key)) is None or node in fleet
        ]
        pending += map(baseline.heir_of, moved)
        for item, pod in pending:
            controllers.create(item, pod)
        #: What it takes to run, in pods placed. It stands in for the clock.
        self.work = 200 + len(pending) + len(self.engine.cluster.placements) // 4 + len(fleet)
        # Unlike replicas that arrive together, these share few plans.
        self.work += len(moved)

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    async def run(self) -> None:
        queue = self.engine.queue
        while True:
            await self.settle()
            horizon = _WAIT_HORIZON if queue.sizes[QueueState.IN_FLIGHT] else _RETRY_HORIZON
            if not queue.entries or self.engine.next_deadline() > self._placed_at + horizon:
                return
            self.time = max(self.time, self.engine.next_deadline())

    def waiting(self) -> list[Pod]:
        return [each.pod for each in self.engine.queue.entries.values()]

    def why_waiting(self, pod: Pod) -> str:
        queued = self.engine.queue.entries[pod.uid]
        if queued.place is QueueState.GATED and (gate := self.engine.queue.hold_on(queued)):
            return gate.message
        return self._messages.get(pod.uid, "its attempt was still waiting at the end")

    def rehearsal(self) -> Rehearsal:
        return ProvisioningRehearsal(self, self._seed)

    def decided(self, decision: Decision) -> None:
        if decision.node is not None:
            self._placed_at = self.time
        elif not decision.abandoned:
            self._messages[decision.pod.uid] = decision.message

    def announce(self, notice: EventRecord) -> None:
        """Nobody reads a trial's Events."""

    def _release_claims(self, pods: Iterable[LoadedPod]) -> None:
        """The controllers do so when they see a pod go."""
        for item, pod in pods:
            has_devices = pod.spec.resource_claims or pod.status.extended_resource_claim_status
            if has_devices or any(each.ephemeral for each in pod.spec.volumes):
                self.load(item, pod)
                self.discard(Address.in_(PODS, pod))
