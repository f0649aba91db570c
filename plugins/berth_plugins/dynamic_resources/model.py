"""The objects of resource.k8s.io/v1."""

from typing import Any, NamedTuple

from berth.framework import KubeObject, Model, NodeSelector, Quantity, Resource


class DeviceId(NamedTuple):
    driver: str
    pool: str
    device: str

    def __str__(self) -> str:
        return "/".join(self)


class Attribute(Model, frozen=True, rename=lambda name: name.removesuffix("_value")):
    """Exactly one field is set."""

    int_value: int | None = None
    bool_value: bool | None = None
    string: str | None = None
    version: str | None = None


class Capacity(Model, frozen=True):
    value: Quantity = 0


class DeviceTaint(Model, frozen=True):
    effect: str = ""


class Device(Model, frozen=True):
    name: str
    attributes: dict[str, Attribute] = {}
    capacity: dict[str, Capacity] = {}
    taints: tuple[DeviceTaint, ...] = ()
    consumes_counters: tuple[Model, ...] = ()
    binding_conditions: tuple[str, ...] = ()
    binds_to_node: bool = False
    allow_multiple_allocations: bool = False

    @property
    def needs_alpha_feature(self) -> bool:
        return bool(
            self.consumes_counters
            or self.binding_conditions
            or self.binds_to_node
            or self.allow_multiple_allocations
            or any(taint.effect != "None" for taint in self.taints)
        )


class Pool(Model, frozen=True):
    name: str
    generation: int = 0
    resource_slice_count: int = 0


class SliceSpec(Model, frozen=True):
    driver: str
    pool: Pool
    node_name: str = ""
    node_selector: NodeSelector | None = None
    all_nodes: bool = False
    devices: tuple[Device, ...] = ()
    shared_counters: tuple[Model, ...] = ()


class ResourceSlice(KubeObject, frozen=True):
    spec: SliceSpec


class Cel(Model, frozen=True):
    expression: str = ""


class DeviceSelector(Model, frozen=True):
    cel: Cel = Cel()


class Config(Model, frozen=True):
    requests: tuple[str, ...] = ()
    opaque: dict[str, Any] | None = None


class ClassSpec(Model, frozen=True):
    selectors: tuple[DeviceSelector, ...] = ()
    config: tuple[Config, ...] = ()


class DeviceClass(KubeObject, frozen=True):
    spec: ClassSpec = ClassSpec()


class Ask(Model, frozen=True):
    """A request's `exactly`, which has no name, or an item of its `firstAvailable`."""

    name: str = ""
    device_class_name: str = ""
    selectors: tuple[DeviceSelector, ...] = ()
    allocation_mode: str = "ExactCount"
    count: int = 1
    admin_access: bool = False
    tolerations: tuple[dict[str, Any], ...] = ()
    capacity: Model | None = None


class Request(Model, frozen=True):
    name: str
    exactly: Ask | None = None
    first_available: tuple[Ask, ...] = ()

    @property
    def asks(self) -> tuple[Ask, ...]:
        return self.first_available if self.exactly is None else (self.exactly,)

    def name_of(self, ask: Ask) -> str:
        return f"{self.name}/{ask.name}" if ask.name else self.name


class Constraint(Model, frozen=True):
    requests: tuple[str, ...] = ()
    match_attribute: str = ""


class DeviceClaim(Model, frozen=True):
    requests: tuple[Request, ...] = ()
    constraints: tuple[Constraint, ...] = ()
    config: tuple[Config, ...] = ()


class ClaimSpec(Model, frozen=True):
    devices: DeviceClaim = DeviceClaim()


class Result(Model, frozen=True):
    request: str
    driver: str
    pool: str
    device: str
    admin_access: bool = False
    tolerations: tuple[dict[str, Any], ...] = ()


class AllocatedConfig(Model, frozen=True):
    source: str
    requests: tuple[str, ...] = ()
    opaque: dict[str, Any] | None = None


class AllocatedDevices(Model, frozen=True):
    results: tuple[Result, ...] = ()
    config: tuple[AllocatedConfig, ...] = ()


class Allocation(Model, frozen=True):
    devices: AllocatedDevices = AllocatedDevices()
    node_selector: NodeSelector | None = None

    @property
    def taken(self) -> list[DeviceId]:
        """Admin access takes a device from nobody."""
        results = self.devices.results
        return [DeviceId(r.driver, r.pool, r.device) for r in results if not r.admin_access]


class Consumer(Model, frozen=True):
    resource: str
    name: str
    uid: str
    api_group: str = ""


class ClaimStatus(Model, frozen=True):
    allocation: Allocation | None = None
    reserved_for: tuple[Consumer, ...] = ()


class ResourceClaim(KubeObject, frozen=True):
    spec: ClaimSpec = ClaimSpec()
    status: ClaimStatus = ClaimStatus()

    def is_reserved_for(self, uid: str) -> bool:
        return any(each.uid == uid for each in self.status.reserved_for)


_GROUP = "resource.k8s.io/v1"
CLAIMS = Resource(_GROUP, "ResourceClaim", "resourceclaims", ResourceClaim, optional=True)
CLASSES = Resource(_GROUP, "DeviceClass", "deviceclasses", DeviceClass, optional=True)
SLICES = Resource(_GROUP, "ResourceSlice", "resourceslices", ResourceSlice, optional=True)
