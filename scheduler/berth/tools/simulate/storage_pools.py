"""Shrinks each CSIStorageCapacity by the volumes that placed pods would have made there."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import partial
from typing import Any

from msgspec.structs import replace

from berth.engine.cycle.membership import group_of
from berth.engine.failure import AttemptError
from berth.engine.rehearsal import Rehearsal
from berth.inputs import kinds
from berth.model.pod import Pod
from berth.model.quantity import NANO, parse_quantity
from berth.model.selectors import matches
from berth.state.transaction import Transaction
from berth.tools.simulate.host import MemoryHost
from berth.tools.simulate.volumes import claim_address

_SIZES = ("capacity", "maximum_volume_size")

#: A CSIStorageCapacity, as a plugin decodes it.
Pool = Any


class ProvisioningRehearsal(Rehearsal):
    """A scheduler leaves this to the driver, and so would promise the same space to every pod."""

    def __init__(self, host: MemoryHost, seed: int = 0) -> None:
        super().__init__(host.engine, host.now, seed)
        self._storage = _StoragePools(host, self.transaction)

    async def _place(
        self, pod: Pod, first_choice: str, refused: dict[str, AttemptError]
    ) -> str | AttemptError:
        """A pool that has room for each of its volumes, and not for all, is closed to it."""
        pods, start, closed = self._placed_with(pod), self.transaction.checkpoint(), []
        while isinstance(result := await super()._place(pod, first_choice, refused), str):
            if (pool := self._storage.provision(pods)) is None:
                break
            self.transaction.rollback(start)
            closed.append(pool)
            for each in closed:
                self._storage.shrink(each, 0)
        for each in closed:
            self._storage.put(each)
        return result

    def _placed_with(self, pod: Pod) -> Iterable[Pod]:
        with suppress(AttemptError):
            found = group_of(pod, self.profile_of(pod)) if pod.spec.volumes else None
            if found and not found[1].is_spare:
                return found[1].members
        return [pod]


class _StoragePools:
    def __init__(self, host: MemoryHost, transaction: Transaction) -> None:
        self._host, self._transaction, self._cluster = host, transaction, host.engine.cluster
        self._resources = [
            each
            for each in host.watched.get(kinds.STORAGE_CAPACITY, ())
            if {"storage_class_name", "node_topology", *_SIZES} <= {*each.model.__struct_fields__}
        ][:1]
        self._provisioned: set[tuple[str, str]] = set()

    def provision(self, pods: Iterable[Pod]) -> Pool | None:
        """For those that have a node. Returns a pool that they overdraw together, as it was."""
        before: dict[str, Pool] = {}
        for pod in pods:
            if (placement := self._cluster.placements.get(pod.uid)) is None:
                continue
            for storage_class, size in self._new_volumes(pod):
                pools = self._pools(storage_class, placement.node_name)
                if pool := next((each for each in pools if 0 < size <= _free(each)), None):
                    before.setdefault(pool.key, pool)
                    self.shrink(pool, _free(pool) - size)
                # With no room even at first, the filters have found it a volume that exists.
                elif size and (drawn := [before[e.key] for e in pools if e.key in before]):
                    return drawn[0]
        return None

    def shrink(self, pool: Pool, free: int) -> None:
        left = {name: min(size, free) // NANO for name, size in _sizes(pool).items()}
        self.put(replace(pool, **left))

    def put(self, pool: Pool) -> None:
        self._transaction.put(self._resources[0], pool)

    def _new_volumes(self, pod: Pod) -> Iterator[tuple[str, int]]:
        """The class and size of each claim that has no volume yet. Replicas may share one."""
        for volume in pod.spec.volumes if self._resources else ():
            name = f"{pod.name}-{volume.name}" if volume.ephemeral else ""
            key = pod.namespace, volume.claim.claim_name if volume.claim else name
            spec = (self._host.manifest(claim_address(*key)) or {}).get("spec")
            if spec and not spec.get("volumeName") and key not in self._provisioned:
                self._provisioned.add(key)
                self._transaction.on_rollback(partial(self._provisioned.discard, key))
                requests = (spec.get("resources") or {}).get("requests") or {}
                yield spec.get("storageClassName", ""), parse_quantity(requests.get("storage", 0))

    def _pools(self, storage_class: str, node: str) -> list[Pool]:
        labels = self._cluster.nodes[node].labels
        return [
            pool
            for pool in self._cluster.objects(self._resources[0])
            if pool.storage_class_name == storage_class
            and pool.capacity is not None
            and pool.node_topology is not None
            and matches(pool.node_topology.requirements, labels)
        ]


def _sizes(pool: Pool) -> dict[str, int]:
    return {n: parse_quantity(size) for n in _SIZES if (size := getattr(pool, n)) is not None}


def _free(pool: Pool) -> int:
    # A driver that provisions thinly allows volumes larger than its free space.
    return max(_sizes(pool).values())
