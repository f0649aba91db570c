"""The fields that ResourceQuotas read, of themselves and of what they count."""

from typing import Literal

from berth.model.constraints import PodAffinityRules
from berth.model.meta import KubeObject, Model, ObjectMeta
from berth.model.pod import ContainerStatus, PodResourceClaim, Resources
from berth.model.quantity import Quantity

_Quantities = dict[str, Quantity]
_Scope = Literal[
    "Terminating",
    "NotTerminating",
    "BestEffort",
    "NotBestEffort",
    "PriorityClass",
    "CrossNamespacePodAffinity",
    "VolumeAttributesClass",
]


class _ScopeRule(Model, frozen=True):
    scope_name: _Scope
    operator: Literal["In", "NotIn", "Exists", "DoesNotExist"]
    values: tuple[str, ...] = ()


class _ScopeSelector(Model, frozen=True):
    match_expressions: tuple[_ScopeRule, ...] = ()


class _QuotaSpec(Model, frozen=True):
    hard: _Quantities = {}
    scopes: tuple[_Scope, ...] = ()
    scope_selector: _ScopeSelector = _ScopeSelector()


class _QuotaStatus(Model, frozen=True):
    used: _Quantities = {}
    #: Berth's own, in place of `used`: the part of it that no object in the input accounts for.
    used_by_others: _Quantities = {}


class Quota(KubeObject, frozen=True):
    spec: _QuotaSpec = _QuotaSpec()
    status: _QuotaStatus = _QuotaStatus()


class _Sizes(Model, frozen=True):
    requests: _Quantities = {}
    limits: _Quantities = {}


class _VolumeClaimSpec(Model, frozen=True):
    resources: _Sizes = _Sizes()
    storage_class_name: str | None = None
    volume_attributes_class_name: str = ""


class _VolumeClaimStatus(Model, frozen=True):
    allocated_resources: _Quantities = {}
    current_volume_attributes_class_name: str = ""


class VolumeClaim(Model, frozen=True):
    metadata: ObjectMeta = ObjectMeta()
    spec: _VolumeClaimSpec = _VolumeClaimSpec()
    status: _VolumeClaimStatus = _VolumeClaimStatus()


class _DeviceAsk(Model, frozen=True):
    device_class_name: str = ""
    allocation_mode: str = ""
    count: int = 0


class _DeviceRequest(Model, frozen=True):
    exactly: _DeviceAsk | None = None
    first_available: tuple[_DeviceAsk, ...] = ()


class _Devices(Model, frozen=True):
    requests: tuple[_DeviceRequest, ...] = ()


class _DeviceClaimSpec(Model, frozen=True):
    devices: _Devices = _Devices()


class DeviceClaim(Model, frozen=True):
    metadata: ObjectMeta = ObjectMeta()
    spec: _DeviceClaimSpec = _DeviceClaimSpec()


class DeviceClaimTemplate(Model, frozen=True):
    spec: DeviceClaim = DeviceClaim()


class _DeviceClassSpec(Model, frozen=True):
    extended_resource_name: str = ""


class DeviceClass(Model, frozen=True):
    spec: _DeviceClassSpec = _DeviceClassSpec()


class _Container(Model, frozen=True):
    name: str = ""
    resources: _Sizes = _Sizes()
    restart_policy: str = ""


class _Affinity(Model, frozen=True):
    pod_affinity: PodAffinityRules = PodAffinityRules()
    pod_anti_affinity: PodAffinityRules = PodAffinityRules()


class ChargedSpec(Model, frozen=True):
    """Replicas have equal ones."""

    containers: tuple[_Container, ...] = ()
    init_containers: tuple[_Container, ...] = ()
    resources: _Sizes = _Sizes()
    overhead: _Quantities = {}
    active_deadline_seconds: int | None = None
    priority_class_name: str = ""
    affinity: _Affinity = _Affinity()


class _Condition(Model, frozen=True):
    reason: str = ""


class _Resizes(Model, frozen=True):
    conditions: tuple[_Condition, ...] = ()
    container_statuses: tuple[ContainerStatus, ...] = ()
    init_container_statuses: tuple[ContainerStatus, ...] = ()
    resources: Resources | None = None


class ChargedPod(Model, frozen=True):
    """All that a pod's own charge depends on."""

    spec: ChargedSpec = ChargedSpec()
    status: _Resizes = _Resizes()


class _NamedClaim(Model, frozen=True):
    claim_name: str = ""


class _Ephemeral(Model, frozen=True):
    volume_claim_template: VolumeClaim = VolumeClaim()


class _Volume(Model, frozen=True):
    persistent_volume_claim: _NamedClaim | None = None
    ephemeral: _Ephemeral | None = None


class _Claims(Model, frozen=True):
    node_name: str = ""
    volumes: tuple[_Volume, ...] = ()
    resource_claims: tuple[PodResourceClaim, ...] = ()


class Claimant(Model, frozen=True):
    """A pod, for the other objects that it needs."""

    metadata: ObjectMeta
    spec: _Claims = _Claims()
