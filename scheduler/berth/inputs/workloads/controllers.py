"""The pods that Kubernetes' controllers would make for a workload."""

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from contextlib import suppress
from functools import cached_property
from itertools import count

import msgspec

from berth.errors import FieldError
from berth.inputs import kinds, shapes
from berth.inputs.admission.admit import Admission
from berth.inputs.item import Identity, Item, Manifest
from berth.inputs.workloads.daemon_pods import add_daemon_tolerations, node_of_daemon, pinned
from berth.inputs.workloads.job_progress import pods_wanted, spans
from berth.inputs.workloads.naming import free_name, named, sibling_of, template_hash
from berth.inputs.workloads.operators.webhooks import label_group_member, place_job_exclusively
from berth.inputs.workloads.owned_pods import HASH_LABELS, OwnedPods
from berth.inputs.workloads.templates import differs
from berth.model.meta import KubeObject
from berth.model.node import Node
from berth.model.pod import Pod, PodSpec
from berth.model.selectors import equal_to, matches

#: What one more replica adds, the pod last.
Replica = list[Item]

REVISION_LABEL = "controller-revision-hash"
_REVISION = "deployment.kubernetes.io/revision"
_SIZED_FOR = "deployment.kubernetes.io/desired-replicas"
_MOST_PODS = "deployment.kubernetes.io/max-replicas"
_INDEX = "batch.kubernetes.io/job-completion-index"


class Controller:
    """Acts for one workload, which has been admitted."""

    def __init__(
        self, workload: Item, owned: OwnedPods, admission: Admission, outdated: Collection[str] = ()
    ) -> None:
        #: The names of its pods that are of an earlier template.
        self.outdated = outdated
        self.workload, self._owned, self._admission = workload, owned, admission
        self._kind = workload.kind_id
        self._model: shapes.Workload | shapes.ReplicationController
        if self._kind == kinds.CONTROLLER:
            self._model = workload.decode(shapes.ReplicationController)
            selector = equal_to(self._model.spec.selector)
        else:
            self._model = workload.decode(shapes.Workload)
            selector = self._model.spec.selector.requirements
        self._spec = workload.manifest()["spec"]
        if not matches(selector, self._model.spec.template.metadata.labels):
            raise workload.error("spec.selector: does not match spec.template.metadata.labels.")
        if selector and self._kind in (kinds.REPLICA_SET, kinds.CONTROLLER):
            owned.adopt(workload, selector)

    def active_pods(self) -> list[tuple[Item, shapes.Resident]]:
        pods = self._owned.pods_of(self.workload)
        return [(item, pod) for item, pod in pods if pod.metadata.deletion_timestamp is None]

    @property
    def ordinals(self) -> range:
        """Those of a StatefulSet's pods."""
        return range(start := self._model.spec.ordinals.start, start + self.desired)

    @property
    def desired(self) -> int:
        """How many pods it wants now. Not for a DaemonSet."""
        model = self._model
        if self._kind == kinds.JOB and isinstance(model, shapes.Workload):
            return pods_wanted(model, model.status.succeeded)
        return model.spec.replicas if model.metadata.deletion_timestamp is None else 0

    def missing(self) -> int:
        if self._kind != kinds.STATEFUL_SET:
            return max(0, self.desired - len(self.active_pods()))
        if self.desired > len(self._owned.taken):
            # Too many to walk through, so count from the other side.
            return self.desired - sum(map(self._has_ordinal, self._owned.taken))
        return sum(not self._is_taken(kinds.POD, self._name_at(each)) for each in self.ordinals)

    @property
    def names_a_node(self) -> bool:
        return bool(self._model.spec.template.spec.node_name)

    def check_template(self) -> None:
        """Raises `InputError` if the API server would refuse its pods."""
        self._pod(self.workload, {})

    def has_surplus(self) -> bool:
        """Not for a DaemonSet."""
        pods = self.active_pods()
        if self._kind == kinds.STATEFUL_SET:
            return not all(self._has_ordinal(item.identity) for item, _ in pods)
        return len(pods) > self.desired

    def replicas(self) -> Iterator[Replica]:
        """Further replicas, without end. Not for a DaemonSet."""
        match self._kind:
            case kinds.DEPLOYMENT | kinds.ARGO_ROLLOUT:
                return self._of_a_deployment()
            case kinds.STATEFUL_SET:
                return self._of_a_stateful_set()
            case kinds.JOB:
                return self._of_a_job()
        return self._alike(self._pod(self.workload, {}))

    def earlier_scale(self) -> tuple[int, int] | None:
        """The replicas, without and with the surge, for which its ReplicaSets were last sized."""
        key = self.workload.namespace, self.workload.kind, self.workload.name
        for each in (
            item.decode(shapes.Workload) for item in self._owned.replica_sets.get(key, ())
        ):
            with suppress(KeyError, ValueError):
                if each.spec.replicas:
                    return int(each.annotations[_SIZED_FOR]), int(each.annotations[_MOST_PODS])
        return None

    def copies(self, pod: Item) -> Iterator[Replica]:
        """Further pods of the template that this one was made from, without end."""
        return self._alike(sibling_of(pod))

    def daemons(self, nodes: Iterable[Node]) -> Iterator[Item]:
        """A DaemonSet's pods for those of the nodes that should have one and do not."""
        served = {node_of_daemon(item, found) for item, found in self._owned.pods_of(self.workload)}
        return (self.daemon(n.name) for n in nodes if n.name not in served and self.runs_on(n))

    def daemon(self, node: str) -> Item:
        pod = self._daemon[0]
        return named(pinned(pod, node), free_name(self._owned, pod, node), self.workload.origin)

    def runs_on(self, node: Node, *, already: bool = False) -> bool:
        """Whether a DaemonSet wants a pod there, or would leave one that is there `already`."""
        spec, effects = self._daemon[1], ("NoExecute",) if already else ("NoExecute", "NoSchedule")
        affinity = spec.affinity.node_affinity.required if spec.affinity else None
        taints = (each for each in node.spec.taints if each.effect in effects)
        return (
            spec.node_name in ("", node.name)
            and spec.node_selector.items() <= node.labels.items()
            and (affinity is None or affinity.matches(node.name, node.labels))
            and all(any(t.tolerates(taint) for t in spec.tolerations) for taint in taints)
        )

    def stateful(self, ordinal: int, like: Item | None = None) -> Replica:
        """A StatefulSet's pod with the claims that it lacks, of the revision of the pod `like`."""
        name, pod = self._name_at(ordinal), self._stateful_pod(ordinal, like)
        templates = self._spec.get("volumeClaimTemplates", ())
        claims = {each["metadata"].get("name", ""): each for each in templates}
        mounts = [
            {"name": volume, "persistentVolumeClaim": {"claimName": f"{volume}-{name}"}}
            for volume in claims
        ]
        others = [v for v in pod["spec"].get("volumes", ()) if v.get("name") not in claims]
        pod["spec"]["volumes"] = mounts + others
        made = [
            self._volume_claim(f"{volume}-{name}", template)
            for volume, template in claims.items()
            if not self._is_taken(kinds.VOLUME_CLAIM, f"{volume}-{name}")
        ]
        made.append(named(pod, name, self.workload.origin, revision=self._hash))
        self._owned.taken.update(each.identity for each in made)
        return made

    @cached_property
    def _daemon(self) -> tuple[Manifest, PodSpec]:
        labels = {REVISION_LABEL: self._hash, "pod-template-generation": "1"}
        pod = self._pod(self.workload, labels, add_daemon_tolerations)
        return pod, Item.of(pod, self.workload.origin).decode(Pod).spec

    def _of_a_deployment(self) -> Iterator[Replica]:
        workload = self.workload
        label = next(key for key, kind in HASH_LABELS.items() if kind == workload.kind)
        known = self._owned.replica_sets.get((workload.namespace, workload.kind, workload.name), ())
        owners = (p.metadata.controller for i, p in self.active_pods() if i.name in self.outdated)
        old = {each.name for each in owners if each}
        alike = [each for each in known if each.name not in old and not differs(workload, each)]
        made = []
        if alike:
            replica_set = max(alike, key=revision_of)
            digest = replica_set.decode(KubeObject).labels.get(label, "")
        else:
            digest, replica_set = self._hash, self._replica_set(label)
            made = [] if self._is_taken(kinds.REPLICA_SET, replica_set.name) else [replica_set]
        for replica in self._alike(self._pod(replica_set, {label: digest} if digest else {})):
            yield [*made, *replica]
            made = []

    def _replica_set(self, label: str) -> Item:
        template, selector = self._spec["template"], self._spec.get("selector", {})
        labels = self._model.spec.template.metadata.labels | {label: self._hash}
        match_labels = selector.get("matchLabels", {}) | {label: self._hash}
        spec = {
            "replicas": self._model.spec.replicas,
            "selector": selector | {"matchLabels": match_labels},
            "template": template | {"metadata": template.get("metadata", {}) | {"labels": labels}},
        }
        meta = _owned_by(self.workload) | {"labels": labels}
        manifest = {"apiVersion": "apps/v1", "kind": "ReplicaSet", "metadata": meta, "spec": spec}
        return named(manifest, f"{self.workload.name}-{self._hash}", self.workload.origin)

    def _of_a_stateful_set(self) -> Iterator[Replica]:
        for ordinal in count(self.ordinals.start):
            if not self._is_taken(kinds.POD, self._name_at(ordinal)):
                yield self.stateful(ordinal)

    def _stateful_pod(self, ordinal: int, like: Item | None) -> Manifest:
        labels = {
            "statefulset.kubernetes.io/pod-name": self._name_at(ordinal),
            "apps.kubernetes.io/pod-index": str(ordinal),
        }
        if like is not None:
            pod = sibling_of(like)
            pod["metadata"]["labels"] = pod["metadata"].get("labels", {}) | labels
            return pod
        known = "" if self.outdated else self._model.status.update_revision
        labels[REVISION_LABEL] = known or f"{self.workload.name}-{self._hash}"
        return self._pod(self.workload, labels)

    def _volume_claim(self, name: str, template: Manifest) -> Item:
        selected = self._spec.get("selector", {}).get("matchLabels", {})
        meta = {
            "name": name,
            "namespace": self.workload.namespace,
            "labels": template["metadata"].get("labels", {}) | selected,
            "annotations": template["metadata"].get("annotations", {}),
        }
        claim = {"apiVersion": "v1", "kind": "PersistentVolumeClaim", "metadata": meta}
        claim["spec"] = template.get("spec", {})
        return self._admission.admit(Item.of(claim, self.workload.origin))

    def _of_a_job(self) -> Iterator[Replica]:
        own = {"job-name": self.workload.name, "controller-uid": self._model.uid}
        own |= {f"batch.kubernetes.io/{key}": value for key, value in own.items()}
        labels = {} if self._model.spec.manual_selector else own
        if self._model.spec.completion_mode != "Indexed":
            yield from self._alike(self._pod(self.workload, labels))
        running = {pod.annotations.get(_INDEX) for _, pod in self.active_pods()}
        done = spans(self._model.status.completed_indexes) | spans(
            self._model.status.failed_indexes
        )
        index = 0
        while True:
            if index not in done and str(index) not in running:
                pod = self._pod(self.workload, labels | {_INDEX: str(index)})
                pod["metadata"]["annotations"][_INDEX] = str(index)
                pod["metadata"]["generateName"] += f"{index}-"
                yield next(self._alike(pod))
            index = max(index, done.get(index, index)) + 1

    def _alike(self, pod: Manifest) -> Iterator[Replica]:
        for number in count():
            yield [named(pod, free_name(self._owned, pod, str(number)), self.workload.origin)]

    def _pod(
        self,
        owner: Item,
        labels: Mapping[str, str],
        prepare: Callable[[Manifest], None] | None = None,
    ) -> Manifest:
        """Admitted, but for its name."""
        template = self._model.spec.template.metadata
        meta = _owned_by(owner) | {"name": owner.name, "generateName": f"{owner.name}-"}
        meta |= {"labels": {**template.labels, **labels}, "annotations": {**template.annotations}}
        spec = msgspec.json.decode(msgspec.json.encode(self._spec["template"]["spec"]))
        if prepare is not None:
            prepare(spec)
        pod = {"apiVersion": "v1", "kind": "Pod", "metadata": meta, "spec": spec}
        label_group_member(pod)
        try:
            self._admission.default_pod(pod)
        except FieldError as error:
            raise self.workload.error(str(error.under("spec.template"))) from error
        place_job_exclusively(pod)
        return pod

    @cached_property
    def _hash(self) -> str:
        """A restart leaves the template as it is, and yet makes another revision."""
        return template_hash(self._spec["template"], b"+" * bool(self.outdated))

    def _name_at(self, ordinal: int) -> str:
        return f"{self.workload.name}-{ordinal}"

    def _is_taken(self, kind: kinds.KindId, name: str) -> bool:
        return (*kind, self.workload.namespace, name) in self._owned.taken

    def _has_ordinal(self, identity: Identity) -> bool:
        base, _, number = identity[3].rpartition("-")
        return (
            (*identity[:3], base) == (*kinds.POD, self.workload.namespace, self.workload.name)
            and number.isdecimal()
            and int(number[:20]) in self.ordinals
        )


def revision_of(replica_set: Item) -> int:
    text = replica_set.decode(KubeObject).annotations.get(_REVISION, "")
    return int(text[:20]) if text.isdecimal() else 0


def _owned_by(owner: Item) -> Manifest:
    reference = {"apiVersion": owner.api_version, "kind": owner.kind, "name": owner.name}
    uid = owner.decode(KubeObject).metadata.uid
    references = [reference | {"uid": uid, "controller": True}]
    return {"namespace": owner.namespace, "ownerReferences": references}
