"""The annotations and labels that describe gangs."""

NAME = "berth.scheduler/gang"
SIZE = "berth.scheduler/gang-size"
TOPOLOGY = "berth.scheduler/gang-topology"
PREFERRED = "berth.scheduler/gang-preferred-topology"
LEVELS = "berth.scheduler/gang-levels"
SUBGROUP = "berth.scheduler/subgroup"
SUBGROUP_BY = "berth.scheduler/subgroup-by"
SUBGROUP_SIZE = "berth.scheduler/subgroup-size"
SUBGROUP_TOPOLOGY = "berth.scheduler/subgroup-topology"
SUBGROUP_PREFERRED = "berth.scheduler/subgroup-preferred-topology"
OF_A_SUBGROUP = frozenset(
    [SUBGROUP, SUBGROUP_BY, SUBGROUP_SIZE, SUBGROUP_TOPOLOGY, SUBGROUP_PREFERRED]
)

VOLCANO_MODE = "volcano.sh/network-topology-mode"
VOLCANO_TIER = "volcano.sh/network-topology-highest-tier"

KAI_GROUP = "pod-group-name"
KAI_SUBGROUP = "kai.scheduler/subgroup-name"
KAI_TOPOLOGY = "kai.scheduler/topology"
KAI_REQUIRED = "kai.scheduler/topology-required-placement"
KAI_PREFERRED = "kai.scheduler/topology-preferred-placement"
KAI_SEGMENT_SIZE = "kai.scheduler/segment-size"
KAI_SEGMENT_REQUIRED = "kai.scheduler/segment-topology-required-placement"
KAI_SEGMENT_PREFERRED = "kai.scheduler/segment-topology-preferred-placement"

KUEUE_GROUP = "kueue.x-k8s.io/pod-group-name"
KUEUE_GROUP_SIZE = "kueue.x-k8s.io/pod-group-total-count"
KUEUE_REQUIRED = "kueue.x-k8s.io/podset-required-topology"
KUEUE_PREFERRED = "kueue.x-k8s.io/podset-preferred-topology"
KUEUE_SET_GROUP = "kueue.x-k8s.io/podset-group-name"
KUEUE_SLICE = "kueue.x-k8s.io/podset-slice-required-topology"
KUEUE_SLICE_SIZE = "kueue.x-k8s.io/podset-slice-size"
KUEUE_SLICES = "kueue.x-k8s.io/podset-slice-required-topology-constraints"
KUEUE_PLACEMENTS = frozenset([KUEUE_REQUIRED, KUEUE_PREFERRED, KUEUE_SLICE, KUEUE_SLICES])
#: Kueue gives a pod one of these labels, and keeps it from every scheduler until it is pinned.
KUEUE_MARKS = frozenset(f"kueue.x-k8s.io/{each}" for each in ("podset", "tas", "managed"))

REPLICATED_JOB = "jobset.sigs.k8s.io/replicatedjob-name"
#: Names an operator's gang. Berth gives it to pods in memory, and no API server would accept it.
OWNED = "berth.scheduler:owned-gang"

BERTHS = (SIZE, TOPOLOGY, PREFERRED, LEVELS)
#: On any member, these speak for the whole gang.
OF_THE_GANG = (
    *BERTHS,
    *(VOLCANO_MODE, VOLCANO_TIER, KAI_TOPOLOGY, KAI_REQUIRED, KAI_PREFERRED, KUEUE_GROUP_SIZE),
)
#: Volcano and KAI read these on a pod's workload too.
OF_A_WORKLOAD = (
    *(VOLCANO_MODE, VOLCANO_TIER, KAI_TOPOLOGY, KAI_REQUIRED, KAI_PREFERRED),
    *(KAI_SEGMENT_SIZE, KAI_SEGMENT_REQUIRED, KAI_SEGMENT_PREFERRED),
)
