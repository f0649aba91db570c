"""The names that users write. `berth --help` reads them, so this imports nothing of Berth's."""

from enum import StrEnum


class GoalName(StrEnum):
    PACK = "pack"
    SPREAD = "spread"
    DEFRAGMENT = "defragment"
    LOAD = "load"
    DRAIN = "drain"
    POLICY = "policy"


class Protection(StrEnum):
    """Those that can be lifted. Each is named for the pods that it keeps in place."""

    LOCAL_STORAGE = "LocalStorage"
    SYSTEM_CRITICAL = "SystemCritical"
    JOBS = "Jobs"
    OTHER_CONTROLLERS = "OtherControllers"
    ONLY_REPLICA = "OnlyReplica"
    UNSETTLED = "Unsettled"
