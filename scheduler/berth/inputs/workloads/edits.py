"""Changes to workloads that flags ask for, in place of an edited manifest."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from berth.errors import InputError
from berth.inputs import kinds
from berth.inputs.item import Identity, Item
from berth.inputs.limits import MAX_MADE_PODS
from berth.inputs.workloads.owned_pods import OwnedPods
from berth.inputs.workloads.references import find_workload, with_replicas


@dataclass(frozen=True)
class Edits:
    #: Workloads with their replicas, or a Job's parallelism.
    scale: Sequence[tuple[str, int]] = ()
    #: Workloads whose pods are all replaced, as by `kubectl rollout restart`.
    restart: Sequence[str] = ()
    #: Which of an autoscaler's bounds sets the replicas.
    autoscale: Literal["min", "max"] = "min"

    def scaled(self, owned: OwnedPods, namespace: str) -> dict[Identity, Item]:
        found = {}
        for reference, replicas in self.scale:
            if not 0 <= replicas <= MAX_MADE_PODS:
                fix = f"Give 0 to {MAX_MADE_PODS:,}."
                raise InputError(f"cannot scale to {replicas:,} replicas. {fix}")
            item = with_replicas(owned, reference, namespace)
            manifest = item.manifest()
            manifest["spec"]["parallelism" if item.kind_id == kinds.JOB else "replicas"] = replicas
            found[item.identity] = Item.of(manifest, item.origin)
        return found

    def restarted(self, owned: OwnedPods, namespace: str) -> set[Identity]:
        found = set()
        for reference in self.restart:
            if (item := find_workload(owned, reference, namespace)).kind_id not in kinds.ROLLING:
                fix = "Name a Deployment, StatefulSet, DaemonSet or Argo Rollout."
                raise InputError(f"{reference!r} has no rollouts. {fix}")
            found.add(item.identity)
        return found
