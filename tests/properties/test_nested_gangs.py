"""Seeded KAI trees whose members come, go and are preempted, against a plain count."""

from random import Random

from berth.testing import Harness
from tests.support.gangs import pod_group
from tests.support.topologies import KAI, KAI_TOPOLOGY, blocks, topology, whole_node


def tree(random):
    """Subgroups by name, with the root as ""."""
    parts = {"": {}}
    for number in range(random.randint(2, 5)):
        parts[f"s{number}"] = {"name": f"s{number}", "parent": random.choice(["", *parts])}
    for name, part in parts.items():
        if children := children_of(parts, name):
            part["minSubGroup"] = random.randint(1, len(children))
        else:
            part["minMember"] = random.randint(1, 3)
        if level := random.choice(["", "block"] if children else ["", "rack", "rack"]):
            part["topologyConstraint"] = {"topology": "net", "requiredTopologyLevel": level}
    return parts


def children_of(parts, name):
    return [each for each, part in parts.items() if part.get("parent") == name]


def check(parts, nodes, name=""):
    """Returns the nodes of a subgroup, which must be whole if it has any."""
    part = parts[name]
    below = [found for each in children_of(parts, name) if (found := check(parts, nodes, each))]
    own = [node for pod, node in nodes.items() if pod.startswith(f"{name}-")]
    if found := own + [node for each in below for node in each]:
        assert len(own) >= part.get("minMember", 0)
        assert len(below) >= part.get("minSubGroup", 0)
        level = part.get("topologyConstraint", {}).get("requiredTopologyLevel")
        assert len({node[: {"block": 1, "rack": 2, None: 0}[level]] for node in found}) == 1
    return found


async def test_no_subgroup_is_ever_partial_or_outside_its_domain():
    placed = evicted = 0
    for random in map(Random, range(15)):
        parts, harness = tree(random), Harness()
        group = pod_group(KAI, "g", **parts[""], subGroups=list(parts.values())[1:])
        nodes = blocks(**{rack: random.randint(1, 4) for rack in ("a1", "a2", "b1", "b2")})
        pods = [
            whole_node(
                f"{name}-{n}", {"kai.scheduler/subgroup-name": name}, {"pod-group-name": "g"}
            )
            for name, part in parts.items()
            for n in range(part.get("minMember", -1) + random.randint(0, 1))
        ]
        urgent = [
            whole_node(
                f"urgent{n}", priority=1, nodeSelector=random.choice(nodes)["metadata"]["labels"]
            )
            for n in range(3)
        ]
        harness.put(*nodes, topology(KAI_TOPOLOGY), group)
        for pod in *random.sample(pods, len(pods)), *urgent:
            harness.put(pod)
            harness.advance(20)
            await harness.settle()
            names = [each["metadata"]["name"] for each in pods if harness.get(each)]
            placed += bool(check(parts, {n: on for n in names if (on := harness.node_of(n))}))
        evicted += any(harness.get(pod) is None for pod in pods)
        assert not harness.errors
    assert (placed > 20, evicted > 2) == (True, True)
