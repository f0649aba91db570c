"""Puts operators' pods in gangs, and keeps those in step with their owners."""

from collections.abc import Sequence
from typing import Any

from berth.framework import Cluster, Context, Event, Pod, Resource
from berth.framework.objects import KubeObject
from berth_plugins.batch.gangs import keys
from berth_plugins.batch.gangs.description import MissingError, Terms
from berth_plugins.batch.gangs.finished import Finished
from berth_plugins.batch.gangs.jobs import JOBS
from berth_plugins.batch.gangs.operators import job_set, kubeflow, leader_worker_set, ray
from berth_plugins.batch.gangs.operators.owners import Asked, Demand, Owner, missing
from berth_plugins.batch.gangs.pod_groups import Members, PodGroups
from berth_plugins.batch.gangs.terms import GangKey, Source, gang_key, named_gang
from berth_plugins.batch.gangs.unborn.stand_ins import Templates, stand_in

OWNERS: tuple[Resource[Any], ...] = (
    job_set.JOB_SETS,
    leader_worker_set.LEADER_WORKER_SETS,
    ray.RAY_CLUSTERS,
    *kubeflow.TRAINING_JOBS,
)
_BY_LABEL = {
    job_set.LABEL: job_set.owner_of,
    leader_worker_set.LABEL: leader_worker_set.owner_of,
    ray.LABEL: ray.owner_of,
    kubeflow.LABEL: kubeflow.owner_of,
}
#: An owner's annotations that apply as if each of its pods had them.
_INHERITED = frozenset(
    [
        *(keys.TOPOLOGY, keys.PREFERRED, keys.LEVELS, *keys.OF_A_SUBGROUP, *keys.OF_A_WORKLOAD),
        *(*keys.KUEUE_PLACEMENTS, keys.KUEUE_SLICE_SIZE, keys.KUEUE_SET_GROUP),
    ]
)


class OwnedGangs:
    """Get it from `cluster.shared`."""

    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster
        self._pod_groups, self._finished = cluster.shared(PodGroups), cluster.shared(Finished)
        self._context: Context | None = None
        #: By their owner's namespace, kind and name.
        self._gangs: dict[tuple[str, ...], set[GangKey]] = {}

    def serve(self, context: Context) -> None:
        if self._context is None:
            self._context = context
            self._cluster.shared(Templates).expected = self._expected
            self._cluster.shared(job_set.ChildJobs)
            self._cluster.follow_pending(self._pending_changed)
            self._pod_groups.listeners.append(self._members_changed)

    def marked(self, pod: Pod) -> Pod:
        """With the name of its gang, unless it has none or names one itself."""
        meta = pod.metadata
        if (owner := _owner_of(pod)) is None or self._is_orphan(pod):
            return pod
        if named_gang(meta.namespace, meta.labels, meta.annotations, pod.spec):
            return pod
        found = self._find(owner, meta.namespace)
        name = f"{owner.resource.kind}/{owner.name}{owner.suffix(pod, found)}@{owner.uid}"
        return pod.with_annotations(_inherited(found) | {keys.OWNED: name})

    def terms_of(self, key: GangKey, pod: Pod) -> Terms:
        """Raises `MalformedError` or `MissingError`."""
        return self._demand(key, pod).terms

    def owner_changed(self, event: Event[Any]) -> None:
        old, new = event.old, event.new
        if self._context is None or (old and new and _as_read(old) == _as_read(new)):
            return
        owner = event.versions[0]
        known = self._gangs.get((owner.namespace, event.resource.kind, owner.name), ())
        for gang in list(filter(None, map(self._pod_groups.gangs.get, known))):
            pending = list(gang.pending)
            for uid in [*pending, *gang.placed]:
                self._context.reprioritize(uid)
            for uid in pending:
                self._context.retry(uid)

    def _find(self, owner: Owner, namespace: str) -> KubeObject | None:
        found = self._cluster.objects(owner.resource).get(owner.name, namespace)
        return found if found and owner.uid in ("", found.uid) else None

    def _is_orphan(self, pod: Pod) -> bool:
        """A Job that has outlived its owner, or was copied from one, keeps the labels."""
        owner = pod.metadata.controller
        job = owner and self._cluster.objects(JOBS).get(owner.name, pod.namespace)
        return bool(owner and job and job.uid == owner.uid and job.metadata.controller is None)

    def _demand(self, key: GangKey, pod: Pod) -> Demand:
        if (owner := _owner_of(pod)) is None or self._is_orphan(pod):
            return Demand(Terms(1))
        found = self._find(owner, key.namespace)
        if found is None and not owner.is_optional:
            raise MissingError(missing(owner.resource.kind))
        gang = self._pod_groups.gangs.get(key) or Members(key)
        return owner.demand(Asked(self._cluster, gang, pod, self._finished.succeeded(key)), found)

    def _expected(self, pod: Pod) -> Sequence[Pod]:
        if (key := gang_key(pod)) is None or key.source is not Source.OWNER:
            return ()
        owner = _owner_of(pod)
        notes = _inherited(owner and self._find(owner, key.namespace)) | {keys.OWNED: key.name}
        later = self._demand(key, pod).later()
        return [stand_in(pod, each.with_annotations(notes)) for each in later]

    def _pending_changed(self, old: Pod | None, new: Pod | None) -> None:
        if new and (key := gang_key(new)) and key.source is Source.OWNER:
            self._gangs.setdefault(_owner_in(key), set()).add(key)

    def _members_changed(self, gang: Members) -> None:
        if (key := gang.key).source is not Source.OWNER:
            return
        known = self._gangs.setdefault(owner := _owner_in(key), set())
        (known.add if gang.pending or gang.placed else known.discard)(key)
        if not known:
            del self._gangs[owner]


def _owner_of(pod: Pod) -> Owner | None:
    labels = pod.metadata.labels
    if _BY_LABEL.keys().isdisjoint(labels) or (controller := pod.metadata.controller) is None:
        return None
    found = (read(pod, controller.kind) for label, read in _BY_LABEL.items() if label in labels)
    return next(filter(None, found), None)


def _owner_in(key: GangKey) -> tuple[str, ...]:
    return key.namespace, *key.name.partition("@")[0].split("/")[:2]


def _inherited(owner: KubeObject | None) -> dict[str, str]:
    return {k: v for k, v in owner.annotations.items() if k in _INHERITED} if owner else {}


def _as_read(owner: Any) -> object:
    return owner.uid, owner.spec, owner.annotations
