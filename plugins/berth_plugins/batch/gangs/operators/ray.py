"""A RayCluster is a gang of its head and each group's minimum."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

from berth.framework import Pod
from berth.framework.objects import KubeObject, Model
from berth_plugins.batch.gangs.description import Part, Path, Terms
from berth_plugins.batch.gangs.operators.owners import Asked, Demand, Owner, owner_kind

LABEL, _GROUP, _REPLICA = "ray.io/cluster", "ray.io/group", "ray.io/worker-group-replica-name"


class _Workers(Model, frozen=True):
    group_name: str = ""
    replicas: int = 0
    min_replicas: int = 0
    max_replicas: int = 2**31 - 1
    num_of_hosts: int = 1
    suspend: bool = False


class _Spec(Model, frozen=True):
    worker_group_specs: tuple[_Workers, ...] = ()
    enable_in_tree_autoscaling: bool = False


@dataclass(frozen=True)
class _Parts:
    #: By group, the replicas that it needs and the hosts of each.
    groups: Mapping[str, tuple[int, int]]

    def __call__(self, pod: Pod) -> Path:
        if pod.labels.get("ray.io/node-type") == "head":
            return (Part("the head", 1),)
        replicas, hosts = self.groups.get(name := pod.labels.get(_GROUP, ""), (0, 1))
        if hosts > 1 and (replica := pod.labels.get(_REPLICA)):
            return Part(name, min_parts=replicas), Part(replica, hosts)
        return (Part(name, replicas * hosts),)


class RayCluster(KubeObject, frozen=True):
    spec: _Spec = _Spec()

    @cached_property
    def terms(self) -> Terms:
        groups = {}
        for each in self.spec.worker_group_specs:
            # An autoscaler raises `replicas` as far as it likes, and can use any part of them.
            fixed = (
                0 if self.spec.enable_in_tree_autoscaling else min(each.replicas, each.max_replicas)
            )
            replicas = 0 if each.suspend else max(each.min_replicas or fixed, 0)
            groups[each.group_name] = replicas, max(each.num_of_hosts, 0)
        sizes = [1, *filter(None, (replicas * hosts for replicas, hosts in groups.values()))]
        return Terms(
            sum(sizes), min_parts=len(sizes), path_of=_Parts(groups), are_parts_implied=True
        )


RAY_CLUSTERS = owner_kind("ray.io/v1", "RayCluster", RayCluster)


def owner_of(pod: Pod, kind: str) -> Owner | None:
    if kind != RAY_CLUSTERS.kind or (owner := pod.metadata.controller) is None:
        return None
    return Owner(RAY_CLUSTERS, owner.name, owner.uid, _demand)


def _demand(asked: Asked, found: RayCluster) -> Demand:
    return Demand(found.terms)
