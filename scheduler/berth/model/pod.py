"""Pods, and the resources that they count for."""

from collections.abc import Mapping
from copy import copy
from functools import cached_property, lru_cache
from operator import attrgetter
from typing import ClassVar

from msgspec import field, msgpack
from msgspec.structs import force_setattr, replace

from berth.model.constraints import Affinity, SpreadConstraint, Toleration
from berth.model.interning import Template, intern
from berth.model.meta import KubeObject, Model, Resource
from berth.model.quantity import Quantity, parse_quantities, to_amounts
from berth.model.requests import is_settled, total_requests
from berth.model.volumes import Volume

# Of the fields that Berth reads, an ordinary pod has under 2 kB.
_BULKY_BYTES = 16_000
_FEW_RESOURCES = 16
_HAS_OPTIONS = attrgetter("bind_mount_options")


class Limits(Model, frozen=True):
    """The two that decide a pod's class of service."""

    cpu: Quantity = 0
    memory: Quantity = 0


class Resources(Model, frozen=True):
    requests: dict[str, Quantity] = {}
    limits: Limits | None = None


class ContainerPort(Model, frozen=True):
    host_port: int = 0
    host_ip: str = field(default="", name="hostIP")
    protocol: str = "TCP"


class RestartRule(Model, frozen=True):
    action: str = ""


class VolumeMount(Model, frozen=True):
    bind_mount_options: tuple[str, ...] = ()


class Container(Model, frozen=True):
    name: str = ""
    image: str = ""
    resources: Resources = Resources()
    ports: tuple[ContainerPort, ...] = ()
    restart_policy: str = ""
    restart_policy_rules: tuple[RestartRule, ...] = ()
    #: Only those with options.
    volume_mounts: tuple[VolumeMount, ...] = ()

    @property
    def is_sidecar(self) -> bool:
        """For an init container: whether it keeps running beside the others."""
        return self.restart_policy == "Always"


class SchedulingGate(Model, frozen=True):
    name: str


class PodResourceClaim(Model, frozen=True):
    name: str
    resource_claim_name: str | None = None
    resource_claim_template_name: str | None = None


class SchedulingGroup(Model, frozen=True):
    pod_group_name: str = ""


class WorkloadReference(Model, frozen=True):
    name: str = ""
    pod_group: str = ""
    pod_group_replica_key: str = ""


class PodSpec(Model, frozen=True):
    containers: tuple[Container, ...] = ()
    init_containers: tuple[Container, ...] = ()
    resources: Resources = Resources()
    overhead: dict[str, Quantity] = {}
    scheduler_name: str = "default-scheduler"
    node_name: str = ""
    priority: int = 0
    priority_class_name: str = ""
    preemption_policy: str = "PreemptLowerPriority"
    active_deadline_seconds: int | None = None
    termination_grace_period_seconds: int = 30
    restart_policy: str = "Always"
    host_network: bool = False
    host_users: bool = True
    scheduling_group: SchedulingGroup | None = None
    workload_ref: WorkloadReference | None = None
    node_selector: dict[str, str] = {}
    affinity: Affinity | None = None
    tolerations: tuple[Toleration, ...] = ()
    topology_spread_constraints: tuple[SpreadConstraint, ...] = ()
    scheduling_gates: tuple[SchedulingGate, ...] = ()
    #: Only those with a source that bears on where the pod can run.
    volumes: tuple[Volume, ...] = ()
    #: The names of its `emptyDir` and `hostPath` volumes. The API has no such field.
    local_volumes: tuple[str, ...] = ()
    resource_claims: tuple[PodResourceClaim, ...] = ()


class PodCondition(Model, frozen=True):
    type: str
    status: str = ""
    reason: str = ""
    message: str = ""
    observed_generation: int = 0


class ContainerHalt(Model, frozen=True):
    reason: str = ""
    exit_code: int = 0


class ContainerState(Model, frozen=True):
    waiting: ContainerHalt | None = None
    terminated: ContainerHalt | None = None


class ContainerStatus(Model, frozen=True):
    name: str = ""
    restart_count: int = 0
    state: ContainerState = ContainerState()
    resources: Resources | None = None
    allocated_resources: dict[str, Quantity] = {}


class ExtendedResourceClaim(Model, frozen=True):
    resource_claim_name: str = ""


class ClaimedAmount(Model, frozen=True):
    name: str = ""
    quantity: Quantity = 0


class ClaimOverhead(Model, frozen=True):
    name: str = ""
    per_pod: Quantity = 0
    per_container: Quantity = 0


class NodeAllocatableClaim(Model, frozen=True):
    """The node's own resources, such as CPU, that a ResourceClaim takes."""

    #: Kubernetes 1.36 has this field, and 1.37 has `mapping` and `overhead` in its place.
    resources: dict[str, Quantity] = {}
    mapping: tuple[ClaimedAmount, ...] = ()
    overhead: tuple[ClaimOverhead, ...] = ()
    containers: tuple[str, ...] = ()


class PodStatus(Model, frozen=True):
    phase: str = "Pending"
    start_time: str | None = None
    nominated_node_name: str = ""
    conditions: tuple[PodCondition, ...] = ()
    container_statuses: tuple[ContainerStatus, ...] = ()
    init_container_statuses: tuple[ContainerStatus, ...] = ()
    ephemeral_container_statuses: tuple[ContainerStatus, ...] = ()
    resource_claim_statuses: tuple[PodResourceClaim, ...] = ()
    extended_resource_claim_status: ExtendedResourceClaim | None = None
    node_allocatable_resource_claim_statuses: tuple[NodeAllocatableClaim, ...] = ()
    resources: Resources | None = None
    allocated_resources: dict[str, Quantity] = {}

    @property
    def reports_resources(self) -> bool:
        return bool(
            self.container_statuses
            or self.init_container_statuses
            or self.node_allocatable_resource_claim_statuses
            or self.resources
            or self.allocated_resources
        )


class Pod(KubeObject, frozen=True, weakref=True):
    spec: PodSpec = PodSpec()
    status: PodStatus = PodStatus()
    #: Set on a pending pod that has a replica.
    template: ClassVar[Template | None] = None
    _counts_sums: ClassVar[bool] = False

    def __post_init__(self) -> None:
        spec = self.spec
        if volumes := spec.volumes:
            # Nearly every pod has a token's volume, under a name that no other has.
            kept = tuple([each for each in volumes if each != Volume(name=each.name)])
            if local := tuple([each.name for each in kept if each.empty_dir or each.host_path]):
                force_setattr(spec, "local_volumes", local)
                kept = tuple([each for each in kept if not (each.empty_dir or each.host_path)])
            force_setattr(spec, "volumes", kept)
        for container in spec.containers + spec.init_containers:
            if mounts := container.volume_mounts:
                force_setattr(container, "volume_mounts", tuple(filter(_HAS_OPTIONS, mounts)))
        requests = intern(self)
        # A bad quantity must fail decoding, not some later change of state.
        vars(self)["requests"] = self._requests() if requests is None else requests

    @property
    def terminating(self) -> bool:
        return self.metadata.deletion_timestamp is not None

    @property
    def original(self) -> "Pod":
        """The pod as the API server has it, with its own priority and not its group's."""
        original: Pod = vars(self).get("_original", self)
        return original

    def bound_to(self, node_name: str) -> "Pod":
        """The pod after its bind. It keeps what was worked out for this one."""
        pod = copy(self)
        force_setattr(pod, "spec", replace(self.spec, node_name=node_name))
        vars(pod).update(vars(self), template=None)
        return pod

    def counted_by_sums(self) -> "Pod":
        """The pod with the `requests` of `Feature.RESIZE_BY_SUMS`. Decoding knows no version."""
        if is_settled(self):
            return self
        pod = copy(self)
        vars(pod).update(vars(self), _counts_sums=True)
        vars(pod)["requests"] = pod.total_requests()
        return pod

    def with_annotations(self, annotations: Mapping[str, str]) -> "Pod":
        """With these under its own. They are never written to the API server."""
        merged = {**annotations, **self.metadata.annotations}
        pod = replace(self, metadata=replace(self.metadata, annotations=merged))
        vars(pod)["_original"] = self.original
        return pod

    def with_priority(self, priority: int, preemption_policy: str) -> "Pod":
        spec = replace(self.spec, priority=priority, preemption_policy=preemption_policy)
        if spec == self.spec:
            return self
        pod = replace(self, spec=spec)
        vars(pod)["_original"] = self.original
        return pod

    @cached_property
    def is_bulky(self) -> bool:
        """Whether it has so many terms, labels or other parts that going through them is slow."""
        return len(msgpack.encode((self.spec, self.metadata.labels))) > _BULKY_BYTES

    @cached_property
    def label_pairs(self) -> tuple[tuple[str, str], ...]:
        """The labels in a hashable form, for keys."""
        return tuple(sorted(self.metadata.labels.items()))

    @cached_property
    def requests(self) -> dict[str, int]:
        """What the pod holds on its node: millicores for CPU, whole units for the rest."""
        return self._requests()

    def _requests(self) -> dict[str, int]:
        spec, status = self.spec, self.status
        is_plain = not (spec.init_containers or spec.overhead or spec.resources.requests)
        if is_plain and len(spec.containers) == 1 and not status.reports_resources:
            requests = spec.containers[0].resources.requests
            if len(requests) <= _FEW_RESOURCES:
                return _plain_amounts(tuple(requests.items()))
        return self.total_requests()

    def condition(self, kind: str) -> PodCondition | None:
        return next((each for each in self.status.conditions if each.type == kind), None)

    def total_requests(
        self, *, fill_missing: Mapping[str, int] | None = None, pod_level: bool = True
    ) -> dict[str, int]:
        """The peak of the pod's requests over its life, plus overhead.

        `fill_missing` stands in, in billionths, for requests that a container leaves out.
        """
        return total_requests(
            self, by_sums=self._counts_sums, fill_missing=fill_missing, pod_level=pod_level
        )


@lru_cache(maxsize=16_384)
def _plain_amounts(requests: tuple[tuple[str, Quantity], ...]) -> dict[str, int]:
    """Replicas, and the versions of one pod, share the result."""
    return to_amounts(parse_quantities(dict(requests)))


PODS = Resource("v1", "Pod", "pods", Pod)
#: Selects the pods that hold room, or will, and those that their gangs no longer wait for.
NOT_FAILED = "status.phase!=Failed"
