"""The DefaultEvictor: which pods a profile may move. Berth's own protections come on top."""

from collections import Counter
from functools import cached_property

from berth.framework import Pod
from berth.framework.objects import NAMESPACES, NOT_STARTED, parse_duration, start_time
from berth_plugins.batch.gangs.priority import PRIORITY_CLASSES
from berth_plugins.rebalance.descheduler.args import DefaultEvictor
from berth_plugins.rebalance.planning.draft import Draft
from berth_plugins.upstream.preemption.protection import SYSTEM_CRITICAL
from berth_plugins.upstream.volumes.objects import CLAIMS

#: What it reads, besides pods, nodes and budgets.
WATCHES = (NAMESPACES, CLAIMS, PRIORITY_CLASSES)

_EVICT = "descheduler.alpha.kubernetes.io/evict"
_BUILT_IN = ("system-cluster-critical", "system-node-critical")


class Evictor:
    def __init__(self, args: DefaultEvictor, draft: Draft) -> None:
        self.args, self._draft = args, draft
        self._toggled = args.toggled()
        self._namespaces: dict[str, bool] = {}

    def selects(self, pod: Pod) -> bool:
        namespace = pod.metadata.namespace
        if (is_selected := self._namespaces.get(namespace)) is None:
            found = self._draft.cluster.objects(NAMESPACES).get(namespace)
            labels = {"kubernetes.io/metadata.name": namespace, **(found.labels if found else {})}
            asked = self._draft.request.namespaces or (namespace,)
            is_selected = namespace in asked and self.args.namespace_label_selector.matches(labels)
            self._namespaces[namespace] = is_selected
        return is_selected and (
            _EVICT in pod.annotations or self.args.label_selector.matches(pod.labels)
        )

    def refusal(self, pod: Pod) -> str:
        """Why it may not be moved, or ""."""
        if not self.selects(pod):
            return "it is not among the pods that were selected"
        why = "" if _EVICT in pod.annotations else self._protection(pod)
        return f"the policy protects {why}" if why else self._draft.why_fixed(pod)

    def _protection(self, pod: Pod) -> str:
        args, toggled, draft = self.args, self._toggled, self._draft
        if "SystemCriticalPods" not in toggled and (why := self._by_priority(pod)):
            return why
        if "PodsWithLocalStorage" not in toggled and pod.spec.local_volumes:
            return "pods with local storage"
        if "PodsWithPVC" in toggled and (why := self._by_claims(pod)):
            return why
        if "PodsWithoutPDB" in toggled and not draft.protections.budgets.covering(pod):
            return "pods with no PodDisruptionBudget"
        owners, least = pod.metadata.owner_references, args.min_replicas
        if least and len(owners) == 1 and self._replicas[owners[0].uid] < least:
            return f"workloads with fewer than {least:,} pods"
        if args.min_pod_age:
            started = start_time(pod)
            age = -1 if started == NOT_STARTED else draft.setting.wall_time - started
            if age < parse_duration(args.min_pod_age):
                return f"pods that have run for less than {args.min_pod_age}"
        return ""

    def _by_priority(self, pod: Pod) -> str:
        threshold = self.args.priority_threshold
        value = SYSTEM_CRITICAL if threshold.value is None else threshold.value
        if threshold.name:
            found = self._draft.cluster.objects(PRIORITY_CLASSES).get(threshold.name)
            if found is None and threshold.name not in _BUILT_IN:
                return f"all pods while its priorityThreshold, {threshold.name!r}, is not found"
            value = found.value if found else SYSTEM_CRITICAL
        least = min(value, SYSTEM_CRITICAL)
        return f"pods of priority {least:,} or more" if pod.spec.priority >= least else ""

    def _by_claims(self, pod: Pod) -> str:
        listed = self.args.pod_protections.config.claims.protected_storage_classes
        for source in filter(None, (each.claim for each in pod.spec.volumes)):
            claim = self._draft.cluster.objects(CLAIMS).get(source.claim_name, pod.namespace)
            if not listed:
                return "pods with a PersistentVolumeClaim"
            if claim is None or not claim.class_name:
                return "pods with a claim of no known StorageClass"
            if any(each.name == claim.class_name for each in listed):
                return f"pods with a claim of the StorageClass {claim.class_name}"
        return ""

    @cached_property
    def _replicas(self) -> Counter[str]:
        pods = *self._draft.pods.values(), *self._draft.rehearsal.pending
        return Counter(owner.uid for pod in pods for owner in pod.metadata.owner_references)
