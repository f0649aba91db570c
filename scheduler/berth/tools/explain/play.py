"""Plays what follows an apply: controllers make and delete pods, and quotas refuse some."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cached_property

import msgspec

from berth.inputs import kinds
from berth.inputs.admission.quotas import Quotas
from berth.inputs.item import Identity, Item
from berth.inputs.workloads.rollouts import rollouts_of
from berth.model.decode import from_plain
from berth.model.pod import PODS, Pod
from berth.tools.explain.placing import Placing, Remedy, Waiting
from berth.tools.explain.targets import Targets
from berth.tools.simulate.controllers import Controllers
from berth.tools.simulate.host import Address, MemoryHost


class NewPods:
    """Makes each new pod's claims once. They outlast the plays, and hold nothing between them."""

    def __init__(self, host: MemoryHost) -> None:
        self._host = host
        self._made: dict[bytes, Pod] = {}

    def create(self, replica: Sequence[Item]) -> Pod:
        *needed, item = replica
        if item.json not in self._made:
            for each in needed:
                if self._host.manifest(Address(*each.identity)) is None:
                    self._host.load(each)
            pod = item.decode(Pod)
            if pod.spec.resource_claims or any(v.claim or v.ephemeral for v in pod.spec.volumes):
                try:
                    pod = from_plain(self._controllers.prepare(item.manifest()), Pod)
                except msgspec.ValidationError as error:
                    raise item.error(f"a claim that it asks for is not valid: {error}") from error
            self._made[item.json] = pod
        return self._made[item.json]

    @cached_property
    def _controllers(self) -> Controllers:
        """Not before it is needed: a claim that no controller has acted on may be the cause."""
        return Controllers(self._host)


class Play(Placing):
    def __init__(
        self,
        host: MemoryHost,
        targets: Targets,
        new_pods: NewPods,
        changed: Mapping[Identity, Item] | None = None,
    ) -> None:
        """`changed` stand in for the quotas or workloads of their names."""
        super().__init__(host)
        inputs, own = targets.inputs, {each.item.identity for each in targets.each}
        self._new_pods = new_pods
        items = [changed.get(i.identity, i) for i in inputs.items] if changed else inputs.items
        self._quotas = Quotas(items)
        outdated = {key: old for key, old in inputs.outdated.items() if key in own}
        self.rollouts = {
            each.workload.identity: each
            for each in rollouts_of(replace(inputs, items=items, outdated=outdated))
        }
        #: By key: the target that each pod is of, and the pods that a quota has refused so far.
        self.owners: dict[str, Identity] = {}
        self.refused: dict[str, tuple[Sequence[Item], str]] = {}
        #: The keys of the pods that were never in the cluster.
        self.unapplied: set[str] = set()
        for target in targets.each:
            for item in target.pending:
                self.owners[item.key] = target.item.identity
                if item.identity in targets.unapplied:
                    self._create([item])
                else:
                    self.add(item.decode(Pod))
        self._step()

    async def settle(self, remedy: Remedy | None = None) -> None:
        await super().settle(remedy)
        while self._step():
            await super().settle(remedy)

    def _step(self) -> bool:
        """Lets every controller do all that it can. Returns whether any did anything."""
        has_acted = False
        for rollout in self.rollouts.values():
            while step := rollout.step():
                has_acted = True
                for item in step.gone:
                    self._delete(item)
                for replica in step.made:
                    self.owners[replica[-1].key] = rollout.workload.identity
                    self._create(replica)
        refused_again: dict[Identity, str] = {}
        for key, (items, _) in list(self.refused.items()) if has_acted else ():
            if refusal := refused_again.get(self.owners[key]) or self._create(items):
                refused_again[self.owners[key]] = refusal
                self.refused[key] = items, refusal
        return has_acted

    def _create(self, replica: Sequence[Item]) -> str:
        self.unapplied.add(key := replica[-1].key)
        if refusal := next(filter(None, map(self._quotas.admit, replica)), ""):
            self.refused[key] = replica, refusal
        else:
            self.refused.pop(key, None)
            self.add(self._new_pods.create(replica))
        return refusal

    def _delete(self, item: Item) -> None:
        pod, engine = item.decode(Pod), self.host.engine
        self._quotas.release(item.key)
        for pods in self.refused, self.placed:
            pods.pop(item.key, None)
        if self.waiting.pop(item.key, None):
            engine.events.delete(PODS, pod)
        self.transaction.evict(pod)
        self._free_devices(pod)

    def _free_devices(self, pod: Pod) -> None:
        status = pod.status
        claims = (
            *pod.spec.resource_claims,
            *status.resource_claim_statuses,
            status.extended_resource_claim_status,
        )
        for name in {each.resource_claim_name for each in claims if each}:
            claim = (
                self.host.manifest(Address(*kinds.DEVICE_CLAIM, pod.namespace, name or "")) or {}
            )
            users = [each["uid"] for each in (claim.get("status") or {}).get("reservedFor") or ()]
            for resource in (
                self.host.watched.get(kinds.DEVICE_CLAIM, ()) if users == [pod.uid] else ()
            ):
                self.transaction.put(resource, from_plain(claim | {"status": {}}, resource.model))

    def _note_placed(self, waiting: Waiting, node: str) -> None:
        super()._note_placed(waiting, node)
        rollout = self.rollouts.get(self.owners[waiting.pod.key])
        if rollout is not None:
            rollout.observe(waiting.pod.key, node)
