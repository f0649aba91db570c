"""The pods and gangs that wait for a hold, in one line for each pool of nodes and each tenant."""

from collections.abc import Hashable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

from sortedcontainers import SortedKeyList

from berth.framework import Cluster, Pod
from berth_plugins.batch.gangs.objects import QUEUE_NAME
from berth_plugins.batch.gangs.terms import GangKey, gang_key
from berth_plugins.upstream.dynamic_resources.model import CLAIMS
from berth_plugins.upstream.dynamic_resources.pod_claims import PodClaims

#: Stands for all the devices of a node, which a hold cannot count.
DEVICES = "device claims"


class Shape(NamedTuple):
    """All that Backfill's filter reads of a pod."""

    demand: tuple[tuple[str, int], ...]
    priority: int
    deadline: int | None
    gang: GangKey | None
    #: With the gang, these decide whose guarantee it has.
    tenant: tuple[str, str | None]

    @classmethod
    def of(cls, pod: Pod) -> "Shape":
        demand, spec = tuple(item for item in demand_of(pod).items() if item[1]), pod.spec
        tenant = pod.namespace, pod.annotations.get(QUEUE_NAME)
        deadline = spec.active_deadline_seconds
        return cls(demand, spec.priority, deadline, gang_key(pod), tenant)


def demand_of(pod: Pod) -> dict[str, int]:
    return {**pod.requests, "pods": 1, DEVICES: len(pod.spec.resource_claims)}


def pool_of(cluster: Cluster, pod: Pod) -> Hashable:
    """Equal for pods that ask for the same nodes, and the same kinds of device."""
    spec, kinds = (
        pod.spec,
        {name for name, amount in pod.requests.items() if amount and "/" in name},
    )
    for namespace, name in PodClaims.of(pod).keys if spec.resource_claims else ():
        if (claim := cluster.objects(CLAIMS).get(name, namespace)) is not None:
            kinds |= {
                a.device_class_name for each in claim.spec.devices.requests for a in each.asks
            }
    required = spec.affinity.node_affinity.required if spec.affinity else None
    return frozenset(spec.node_selector.items()), required, spec.tolerations, frozenset(kinds)


@dataclass(eq=False)
class Contender:
    #: A gang, or a single pod's UID.
    name: GangKey | str
    #: The pod, or the member that found no room.
    pod: Pod
    pool: Hashable
    #: The most important first, and then the oldest.
    rank: tuple[int, str, float, int]
    #: When it was woken to take a hold, if it has yet to answer.
    called_at: float | None = None

    @property
    def likeness(self) -> GangKey | Shape:
        """Equal for pods whose holds would fare alike."""
        return self.name if isinstance(self.name, GangKey) else Shape.of(self.pod)

    @property
    def tenant(self) -> Hashable:
        return self.pod.namespace, self.pod.annotations.get(QUEUE_NAME)


class Contenders:
    def __init__(self) -> None:
        self.by_name: dict[GangKey | str, Contender] = {}
        self._lines: dict[Hashable, SortedKeyList[Contender, tuple[int, str, float, int]]] = {}

    def add(self, new: Contender) -> None:
        self.remove(new.name)
        self.by_name[new.name] = new
        if (line := (new.pool, new.tenant)) not in self._lines:
            self._lines[line] = SortedKeyList(key=lambda each: each.rank)
        self._lines[line].add(new)

    def remove(self, name: GangKey | str) -> bool:
        """Returns whether it was the first in its line."""
        if (old := self.by_name.pop(name, None)) is None:
            return False
        line = self._lines[old.pool, old.tenant]
        was_first = line[0] is old
        line.remove(old)
        if not line:
            del self._lines[old.pool, old.tenant]
        return was_first

    def is_first(self, contender: Contender) -> bool:
        """Whether it is, or would be once it was added."""
        line = self._lines.get((contender.pool, contender.tenant))
        return not line or line[0].name == contender.name or contender.rank < line[0].rank

    def heads(self) -> Iterator[Contender]:
        return (line[0] for line in self._lines.values())
