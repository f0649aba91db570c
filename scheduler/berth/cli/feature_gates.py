"""`--feature-gates`. Berth has no gates, so each is compared with what it always does."""

from collections.abc import Iterable

from berth.errors import InputError, suggest

# kube-scheduler 1.34 refuses to turn these off too.
_LOCKED_ON = (
    "CSIMigrationPortworx",
    "MatchLabelKeysInPodAffinity",
    "NodeInclusionPolicyInPodTopologySpread",
    "PodSchedulingReadiness",
    "SchedulerQueueingHints",
    "SidecarContainers",
)
# To ignore one of these could hand out a device that is not free, or not ready.
_UNSAFE_TO_IGNORE = (
    "DRADeviceBindingConditions",
    "DRADeviceTaints",
    "DRAExtendedResource",
    "DRAPartitionableDevices",
)
_ON = (
    "DRAAdminAccess",
    "DRAConsumableCapacity",
    "DRAPrioritizedList",
    "DRAResourceClaimDeviceStatus",
    "DRASchedulerFilterTimeout",
    "DynamicResourceAllocation",
    "InPlacePodVerticalScaling",
    "MatchLabelKeysInPodTopologySpread",
    "PodLevelResources",
    "PodObservedGenerationTracking",
    "SchedulerAsyncAPICalls",
    "SchedulerAsyncPreemption",
    "SchedulerPopFromBackoffQ",
    "VolumeAttributesClass",
)
_OFF = (
    "AllAlpha",
    "ClientsAllowCBOR",
    "ClientsPreferCBOR",
    "ComponentFlagz",
    "ComponentStatusz",
    "CoordinatedLeaderElection",
    "MutableCSINodeAllocatableCount",
    "NominatedNodeNameForExpectation",
    "StorageCapacityScoring",
    "WatchListClient",
)
GATES = dict.fromkeys(_LOCKED_ON + _ON, True) | dict.fromkeys(_UNSAFE_TO_IGNORE + _OFF, False)

_BOOLEANS = {"true": True, "t": True, "1": True, "false": False, "f": False, "0": False}


def check_gates(flags: Iterable[str]) -> list[str]:
    """Raises for a value that Berth cannot run under, and returns warnings."""
    warnings = []
    for name, wanted in _parse(flags).items():
        if GATES.get(name) is wanted:
            continue
        setting = f"--feature-gates: {name}={str(wanted).lower()}"
        if name in _LOCKED_ON:
            raise InputError(f"{setting} is not allowed: it is always on. Remove it.")
        if name in _UNSAFE_TO_IGNORE:
            raise InputError(
                f"{setting} is not supported, and Berth could misplace pods that rely on it. "
                "Remove it, and leave those pods to kube-scheduler."
            )
        if name in GATES:
            why = f"Berth always acts as if it were {'on' if GATES[name] else 'off'}."
        else:
            why = f"Berth has no such gate. {suggest(name, GATES, otherwise='Remove it.')}"
        warnings.append(f"{setting} has no effect: {why}")
    return warnings


def _parse(flags: Iterable[str]) -> dict[str, bool]:
    gates = {}
    for pair in filter(str.strip, ",".join(flags).split(",")):
        name, _, value = (part.strip() for part in pair.partition("="))
        if not name or value.lower() not in _BOOLEANS:
            raise InputError(f"--feature-gates: {pair!r} is not a gate. Write it like Name=true.")
        gates[name.removeprefix("kube:")] = _BOOLEANS[value.lower()]
    return gates
