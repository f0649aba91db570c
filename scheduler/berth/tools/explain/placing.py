"""Places many waiting pods in a rehearsal, and asks only once for pods that are alike."""

from collections import defaultdict
from collections.abc import Awaitable, Callable, Hashable
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import Self

import msgspec
from msgspec.structs import replace

from berth.engine.cycle.membership import group_of
from berth.engine.dry_run import DryRun
from berth.engine.engine import Engine
from berth.engine.failure import AttemptError
from berth.engine.profile.profile import Profile
from berth.framework.groups import Group
from berth.inputs.workloads.owned_pods import workload_of
from berth.model.pod import PODS, Pod
from berth.tools.explain.report import Change, ChangeKind
from berth.tools.explain.steps import Steps, edited
from berth.tools.simulate.host import MemoryHost
from berth.tools.simulate.storage_pools import ProvisioningRehearsal

#: Called for a pod that found no node. It makes room and places the pod, or changes nothing.
Remedy = Callable[[Pod], Awaitable[bool]]


@dataclass(eq=False)
class Waiting:
    pod: Pod
    #: The pods that an edit to this one's template would change too.
    family: Hashable
    equivalence_class: Hashable
    failure: AttemptError | None = None


def profile_of(engine: Engine, pod: Pod) -> Profile:
    return engine.profiles.get(pod.spec.scheduler_name) or next(iter(engine.profiles.values()))


def family_of(pod: Pod) -> Hashable:
    return workload_of(pod) or _equivalence_class(pod)


def workload_name(pod: Pod) -> str:
    """As `berth explain` takes it."""
    namespace, kind, name = workload_of(pod) or (pod.namespace, "Pod", pod.name)
    return f"{namespace}/{kind.lower()}/{name}"


def gang_of_pod(engine: Engine, pod: Pod) -> Group | None:
    with suppress(AttemptError):
        if (found := group_of(pod, profile_of(engine, pod))) and not found[1].is_spare:
            return found[1]
    return None


def gang_name(engine: Engine, pod: Pod) -> str:
    return gang.name if (gang := gang_of_pod(engine, pod)) else ""


class Placing:
    """As a context manager, it leaves the cluster and the queue as they were."""

    def __init__(self, host: MemoryHost) -> None:
        self.host, self._engine = host, host.engine
        self._rehearsal = ProvisioningRehearsal(host)
        self.transaction = self._rehearsal.transaction
        #: By key, in the order of their arrival.
        self.waiting: dict[str, Waiting] = {}
        self.placed: dict[str, tuple[Waiting, str]] = {}
        #: The keys of the pods that were preempted.
        self.victims: list[str] = []
        #: If set, only the pods that it accepts are tried.
        self.only: Callable[[Waiting], bool] | None = None
        self._edits: dict[Hashable, Steps] = defaultdict(tuple)
        self._placed_gangs: set[str] = set()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.transaction.rollback()

    def add(self, pod: Pod) -> None:
        family = family_of(pod)
        pod = self.enqueue(edited(pod, self._edits[family]))
        self.waiting[pod.key] = Waiting(pod, family, _equivalence_class(pod))

    def edit(self, family: Hashable, steps: Steps) -> None:
        """Changes the family's pods that wait, and those that are yet to come."""
        self._edits[family] = steps
        for each in self.waiting.values():
            if each.family == family:
                each.pod = self.enqueue(edited(each.pod, steps))

    def count(self, accepts: Callable[[Waiting], bool]) -> int:
        return sum(accepts(each) for each, _ in self.placed.values())

    def as_change(self, steps: list[str], kind: ChangeKind = ChangeKind.CLUSTER) -> Change | None:
        """What these steps, which were made beforehand, have come to. None if no pod fits."""
        if not (nodes := [node for _, node in self.placed.values()]):
            return None
        return Change(steps, [], nodes[0], len(set(nodes)), kind=kind, places=len(nodes))

    async def settle(self, remedy: Remedy | None = None) -> None:
        """Until no more pods fit. One may be waiting for the company of a later one."""
        while await self._try_each(remedy):
            pass

    async def place(self, pod: Pod, first_choice: str = "") -> bool:
        """For a remedy."""
        return isinstance(await self._rehearsal.place(pod, first_choice), str)

    async def preempt(self, pod: Pod) -> bool:
        """A remedy."""
        dry_run, checkpoint = DryRun(self._engine, self.host.now), self.transaction.checkpoint()
        try:
            node, victims = await dry_run.preemption(pod, profile_of(self._engine, pod))
        except AttemptError:
            return False
        for victim in victims:
            self.transaction.evict(victim)
        if victims and await self.place(pod, node):
            self.victims += [victim.key for victim in victims]
            return True
        self.transaction.rollback(checkpoint)
        return False

    async def _try_each(self, remedy: Remedy | None) -> bool:
        """In the queue's order. Returns whether any pod was placed."""
        failures: dict[Hashable, AttemptError] = {}
        gangs: dict[str, AttemptError] = {}
        before, placements = len(self.placed), self._engine.cluster.placements
        for each in sorted(self.waiting.values(), key=lambda each: -each.pod.spec.priority):
            if self.only is not None and not self.only(each):
                continue
            if each.pod.uid not in placements:
                if (failure := failures.get(each.equivalence_class)) is None:
                    gang = gang_name(self._engine, each.pod)
                    failure = gangs.get(gang) or await self._try(each.pod, remedy)
                    if failure is None:
                        self._placed_gangs.add(gang)
                    elif gang and gang not in self._placed_gangs:
                        gangs[gang] = failure
                if failure is not None:
                    each.failure = failures[each.equivalence_class] = failure
                    continue
            self._note_placed(self.waiting.pop(each.pod.key), placements[each.pod.uid].node_name)
        return len(self.placed) > before and bool(self.waiting)

    async def _try(self, pod: Pod, remedy: Remedy | None) -> AttemptError | None:
        result = await self._rehearsal.place(pod)
        return None if isinstance(result, str) or (remedy and await remedy(pod)) else result

    def _note_placed(self, waiting: Waiting, node: str) -> None:
        self.placed[waiting.pod.key] = waiting, node

    def enqueue(self, pod: Pod) -> Pod:
        """A gang finds its members in the queue, and plugins set a pod's priority on the way."""
        events, entries = self._engine.events, self._engine.queue.entries
        earlier = entries.get(pod.uid)
        if pod.spec.node_name or (earlier and earlier.pod is pod):
            return pod
        undo = (
            partial(events.put, PODS, earlier.pod) if earlier else partial(events.delete, PODS, pod)
        )
        self.transaction.on_rollback(undo)
        events.put(PODS, pod)
        return entries[pod.uid].pod if pod.uid in entries else pod


def _equivalence_class(pod: Pod) -> bytes:
    """Each pod's service account token is in a volume with a random name, which means nothing."""
    volumes = [replace(v, name=pod.name if v.ephemeral else "") for v in pod.spec.volumes]
    meta, status = pod.metadata, pod.status
    identity = meta.namespace, meta.labels, meta.annotations, meta.owner_references
    claims = status.resource_claim_statuses, status.nominated_node_name
    return msgspec.msgpack.encode((identity, replace(pod.spec, volumes=tuple(volumes)), claims))
