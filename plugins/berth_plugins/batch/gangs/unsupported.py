"""Hard rules that Berth does not implement, or that lack their gang, and so keep a pod pending."""

from collections.abc import Mapping

from berth.framework import Cluster, Pod
from berth.framework.objects import KubeObject
from berth_plugins.batch.gangs import keys
from berth_plugins.batch.gangs.description import Terms
from berth_plugins.batch.gangs.reading import workload_of

_AS_A_GANG = f"Name the gang in the annotations {keys.NAME} and {keys.SIZE}"
_IN_A_DOMAIN = f"Make the pods a gang, and name a node label in the annotation {keys.TOPOLOGY}"

_GANG_KEYS = {
    "gang.scheduling.koordinator.sh/name": "Koordinator",
    "pod-group.scheduling.sigs.k8s.io": "Koordinator",
    "pod-group.scheduling.sigs.k8s.io/name": "Koordinator",
    "yunikorn.apache.org/task-group-name": "YuniKorn",
}
_KOORDINATOR_TOPOLOGY = "gang.scheduling.koordinator.sh/network-topology-spec"
_JOINED_GANGS = "gang.scheduling.koordinator.sh/groups"
_OWNERS = _GANG_KEYS | dict.fromkeys([_KOORDINATOR_TOPOLOGY, _JOINED_GANGS], "Koordinator")
#: Berth reads these as annotations of a gang's pods. The first also count as labels.
_DOMAIN_KEYS = (keys.VOLCANO_MODE, keys.VOLCANO_TIER, keys.KAI_REQUIRED)
_NEED_A_GANG = (
    *(*_DOMAIN_KEYS, keys.KAI_SEGMENT_REQUIRED),
    *(keys.KUEUE_REQUIRED, keys.KUEUE_SLICE, keys.KUEUE_SLICES),
    *(keys.TOPOLOGY, keys.SUBGROUP_TOPOLOGY, keys.SUBGROUP_SIZE),
)
_SIZES = ("scheduling.volcano.sh/group-min-member", "kai.scheduler/batch-min-member")
_KEYS = frozenset([*_OWNERS, *_NEED_A_GANG, *_SIZES])


def unsupported_rule(pod: Pod, terms: Terms | None, group: KubeObject | None) -> str:
    """What the pod asks for and what to do about it, or "". A gang that Berth reads stands in."""
    meta = pod.metadata
    of_group = group.annotations if group else {}
    if not of_group and _KEYS.isdisjoint(meta.annotations) and _KEYS.isdisjoint(meta.labels):
        return ""
    rules = of_group | meta.labels | meta.annotations
    is_confined = terms and terms.topology and terms.topology.required
    for key in _NEED_A_GANG if terms is None else ():
        if _is_hard(key, rules):
            return f"{key} confines a gang, and the pod is in none. {_AS_A_GANG}."
    for key in () if is_confined else _DOMAIN_KEYS:
        if _is_hard(key, meta.labels) and key not in meta.annotations:
            return f"{key} is a label here. Make it an annotation."
    for key, owner in _OWNERS.items():
        problem = f"{key} is a rule of {owner}'s, which Berth does not implement."
        if not _is_hard(key, rules):
            continue
        if key in _GANG_KEYS and terms is None:
            return f"{problem} {_AS_A_GANG}."
        if key == _KOORDINATOR_TOPOLOGY and not is_confined:
            return f"{problem} {_IN_A_DOMAIN}."
        if key == _JOINED_GANGS:
            return f"{problem} Make those gangs one, and remove it."
    return ""


def lacking_group(cluster: Cluster, pod: Pod) -> str:
    """The same for a pod in no gang. A controller names its PodGroup only after a while."""
    workload = workload_of(cluster, pod)
    for notes in pod.annotations, workload.annotations if workload else {}:
        if _KEYS.isdisjoint(notes):
            continue
        for key in *_SIZES, *_DOMAIN_KEYS, keys.KAI_SEGMENT_REQUIRED:
            if _is_hard(key, notes):
                owner = "KAI" if key.startswith("kai.") else "Volcano"
                return (
                    f"{key} asks for a gang, and {owner}'s controller has not put the pod in a "
                    f"PodGroup. {_AS_A_GANG}, if that controller does not serve this scheduler "
                    "name."
                )
    return ""


def _is_hard(key: str, rules: Mapping[str, str]) -> bool:
    if not (value := rules.get(key)):
        return False
    if key == _KOORDINATOR_TOPOLOGY:
        return "MustGather" in value
    if key == _JOINED_GANGS:
        return "," in value
    if key in _SIZES:
        return value not in ("0", "1")
    if key in (keys.VOLCANO_MODE, keys.VOLCANO_TIER):
        return rules.get(keys.VOLCANO_MODE, "").lower() != "soft"
    return key not in keys.KUEUE_PLACEMENTS or keys.KUEUE_MARKS.isdisjoint(rules)
