"""Blocks of racks, and each API's way to describe them and the gangs on them."""

from berth.testing import make_node, make_pod
from tests.support.gangs import RACK, VOLCANO, nodes_of, pod_group

BLOCK = "example.com/block"
KAI, HYPER = "scheduling.run.ai/v2alpha2", "topology.volcano.sh/v1alpha1"
KAI_TOPOLOGY, KUEUE = "kai.scheduler/v1alpha1", "kueue.x-k8s.io/v1beta2"
NATIVE, COMPOSITE = "scheduling.k8s.io/v1beta1", "scheduling.k8s.io/v1alpha3"
ROLES = ("prefill", "decode")


def blocks(**sizes):
    """`a1=2` makes a1-0 and a1-1, in the rack 1 of the block a. Rack names repeat."""
    return [
        make_node(f"{rack}-{n}", labels={BLOCK: rack[0], RACK: rack[1:]})
        for rack, size in sizes.items()
        for n in range(size)
    ]


def racks_of(harness, pods):
    return [node and node.partition("-")[0] for node in nodes_of(harness, pods)]


def whole_node(name, labels=None, notes=None, **spec):
    return make_pod(name, labels=labels, annotations=notes, **{"requests": {"cpu": 4}} | spec)


def cluster_wide(api_version, kind, name, **spec):
    return {"apiVersion": api_version, "kind": kind, "metadata": {"name": name}, "spec": spec}


def topology(api_version, name="net", labels=(BLOCK, RACK)):
    levels = [{"nodeLabel": label, "alias": label.rpartition("/")[2]} for label in labels]
    return cluster_wide(api_version, "Topology", name, levels=levels)


def hypernode(name, tier, *children, nodes=(), **spec):
    members = [{"type": "HyperNode", "selector": {"exactMatch": {"name": c}}} for c in children]
    members += [{"type": "Node", "selector": selector} for selector in nodes]
    return cluster_wide(HYPER, "HyperNode", name, tier=tier, members=members, **spec)


def hypernodes(*racks):
    def selector(rack):
        if rack[0] == "a":
            return {"regexMatch": {"pattern": rf"^{rack}-\d+$"}}
        return {"labelMatch": {"matchLabels": {BLOCK: rack[0], RACK: rack[1:]}}}

    return [
        *(hypernode(rack, 1, nodes=[selector(rack)], tierName="rack") for rack in racks),
        *(
            hypernode(block, 2, *(rack for rack in racks if rack[0] == block), tierName="block")
            for block in sorted({rack[0] for rack in racks})
        ),
    ]


def composite(name, groups=None, key=None, parent=None, **spec):
    spec |= {"schedulingPolicy": {"gang": {"minGroupCount": groups}} if groups else {"basic": {}}}
    spec |= {"schedulingConstraints": {"topology": [{"key": key}]}} if key else {}
    spec |= {"parentCompositePodGroupName": parent} if parent else {}
    return pod_group(COMPOSITE, name, **spec) | {"kind": "CompositePodGroup"}


# Each describes one gang, in one block, with two pods of each role in one rack. It returns the
# objects that it needs, and a function that makes a member.


def by_annotations(name):
    def member(role, number, **spec):
        notes = {
            "gang": name,
            "gang-size": "4",
            "gang-levels": f"{BLOCK}, {RACK}",
            "gang-topology": BLOCK,
            "subgroup": role,
            "subgroup-size": "2",
            "subgroup-topology": RACK,
        }
        notes = {f"berth.scheduler/{key}": value for key, value in notes.items()}
        return whole_node(f"{name}-{role}-{number}", notes=notes, **spec)

    return [], member


def by_volcano(name):
    def member(role, number, **spec):
        notes = {"scheduling.k8s.io/group-name": name}
        return whole_node(f"{name}-{role}-{number}", {"role": role}, notes, **spec)

    policy = {"name": "roles", "matchLabelKeys": ["role"], "subGroupSize": 2, "minSubGroups": 2}
    policy["networkTopology"] = {"mode": "hard", "highestTierAllowed": 1}
    rule = {"mode": "hard", "highestTierName": "block"}
    return [pod_group(VOLCANO, name, networkTopology=rule, subGroupPolicy=[policy])], member


def by_kai(name):
    def member(role, number, **spec):
        labels = {"kai.scheduler/subgroup-name": role}
        return whole_node(f"{name}-{role}-{number}", labels, {"pod-group-name": name}, **spec)

    def within(level):
        return {"topologyConstraint": {"topology": "net", "requiredTopologyLevel": level}}

    parts = [{"name": role, "parent": "serve", "minMember": 2} | within("rack") for role in ROLES]
    return [pod_group(KAI, name, subGroups=[*parts, {"name": "serve"} | within(BLOCK)])], member


def by_kueue(name):
    def member(role, number, **spec):
        labels = {"kueue.x-k8s.io/pod-group-name": name, "ray.io/group": role}
        labels["kueue.x-k8s.io/pod-group-pod-index"] = str(number % 2)
        notes = {
            "pod-group-total-count": "4",
            "podset-group-name": "serve",
            "podset-required-topology": BLOCK,
            "podset-slice-required-topology": RACK,
            "podset-slice-size": "2",
        }
        notes = {f"kueue.x-k8s.io/{key}": value for key, value in notes.items()}
        return whole_node(f"{name}-{role}-{number}", labels, notes, **spec)

    return [], member


def by_native(name):
    def member(role, number, **spec):
        group = {"podGroupName": f"{name}-{role}"}
        return whole_node(f"{name}-{role}-{number}", schedulingGroup=group, **spec)

    spec = {
        "parentCompositePodGroupName": name,
        "schedulingPolicy": {"gang": {"minCount": 2}},
        "schedulingConstraints": {"topology": [{"key": BLOCK}, {"key": RACK}]},
    }
    groups = [pod_group(NATIVE, f"{name}-{role}", **spec) for role in ROLES]
    return [composite(name, 2, BLOCK), *groups], member


def layouts(*racks):
    return [topology(KAI_TOPOLOGY), topology(KUEUE), *hypernodes(*racks)]


def pairs(member, **spec):
    return [member(role, number, **spec) for role in ROLES for number in range(2)]
