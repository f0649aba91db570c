"""What Berth makes of Volcano's PodGroups, and of hard rules that it does not implement."""

import pytest

from berth.testing import Harness, make_node, make_pod
from tests.support.gangs import RACK, VOLCANO, gang, last_words, nodes_of, pod_group, racks, settled


def member(name, group="g", cpu=4, labels=None, notes=None, **spec):
    notes = {"scheduling.k8s.io/group-name": group, **(notes or {})}
    return make_pod(name, requests={"cpu": cpu}, annotations=notes, labels=labels, **spec)


def priority_class(name, value, **fields):
    kind = {"apiVersion": "scheduling.k8s.io/v1", "kind": "PriorityClass"}
    return kind | {"metadata": {"name": name}, "value": value, **fields}


def volcano_job(scheduler, *of_tasks):
    tasks = [{"template": {"spec": {"schedulerName": each}}} for each in of_tasks]
    return {
        "apiVersion": "batch.volcano.sh/v1alpha1",
        "kind": "Job",
        "metadata": {"name": "train", "namespace": "default", "uid": "u1"},
        "spec": {"schedulerName": scheduler, "tasks": tasks},
    }


def phase_of(harness, group):
    return harness.get(group).get("status", {}).get("phase")


@pytest.mark.parametrize(
    ("profile", "args", "others", "phase"),
    [
        ("berth", {}, [], None),
        ("berth", {}, [volcano_job("volcano")], None),
        ("berth", {}, [volcano_job("berth", "", "volcano")], None),
        ("berth", {}, [member("p", "train-u1", schedulerName="volcano")], None),
        ("berth", {}, [member("p", "train-u1", schedulerName="volcano", nodeName="n")], None),
        ("berth", {}, [volcano_job("berth", "", "volcano"), member("p", "train-u1")], None),
        ("berth", {}, [member("p", "train-u1")], "Inqueue"),
        ("berth", {}, [volcano_job("berth", "")], "Inqueue"),
        ("berth", {"writeVolcanoPhases": True}, [], "Inqueue"),
        ("berth", {"writeVolcanoPhases": False}, [member("p", "train-u1")], None),
        ("volcano", {}, [], "Inqueue"),
        ("volcano", {}, [volcano_job("another")], None),
    ],
)
async def test_only_berths_own_pod_groups_are_admitted(profile, args, others, phase):
    settings = [{"name": "Gang", "args": args}]
    harness = Harness(config={"profiles": [{"schedulerName": profile, "pluginConfig": settings}]})
    group = pod_group(VOLCANO, "train-u1", minMember=2)
    owner = {"kind": "Job", "name": "train", "uid": "u1", "controller": True}
    group["metadata"]["ownerReferences"] = [owner]

    harness.put(make_node("n"), group, *others)
    await harness.settle()

    assert phase_of(harness, group) == phase


CLASSES = [
    priority_class("cheap", 10),
    priority_class("urgent", 1000),
    priority_class("polite", 1000, preemptionPolicy="Never"),
    priority_class("system-node-critical", 2_000_001_000),
]


@pytest.mark.parametrize(
    ("running_class", "running_spec", "new_class", "is_evicted"),
    [
        ("cheap", {}, "urgent", True),
        ("cheap", {"priority": 5000}, "urgent", True),
        ("urgent", {}, "cheap", False),
        ("cheap", {}, "polite", False),
        ("", {"priority": 2_000_000_000}, "system-node-critical", False),
        ("cheap", {"priority": 2_000_000_000}, "urgent", False),
        ("cheap", {"priority": 5000, "schedulerName": "volcano"}, "urgent", False),
    ],
)
@pytest.mark.parametrize("order", [list, reversed])
async def test_a_pod_groups_priority_class_decides_who_is_evicted(
    running_class, running_spec, new_class, is_evicted, order
):
    old, new = member("old", "old", nodeName="n", **running_spec), member("new", "new")
    groups = [
        pod_group(VOLCANO, "old", minMember=1, priorityClassName=running_class),
        pod_group(VOLCANO, "new", minMember=1, priorityClassName=new_class),
    ]

    harness = await settled(make_node("n"), *order([*CLASSES, *groups, old, new]))
    harness.advance(1)
    await harness.settle()

    assert (harness.get(old) is None, harness.node_of("new") == "n") == (is_evicted, is_evicted)


async def test_a_group_goes_ahead_by_its_priority_and_its_members_by_their_own():
    group = pod_group(VOLCANO, "g", minMember=1, priorityClassName="urgent")
    pods = [make_pod("plain", requests={"cpu": 4}, priority=500), member("a"), member("z")]
    pods[2]["spec"]["priority"] = 1

    harness = await settled(make_node("n"), *CLASSES, group, *pods)

    assert nodes_of(harness, pods) == [None, None, "n"]


async def test_pods_get_their_own_priority_back_and_a_missing_class_is_named():
    group = pod_group(VOLCANO, "g", minMember=1, priorityClassName="urgent")
    rival, running = make_pod("rival", requests={"cpu": 4}, priority=500), member("a", nodeName="n")
    harness = await settled(make_node("n"), *CLASSES, group, running, rival)
    assert harness.get(running)

    harness.delete(CLASSES[1])
    harness.put(member("b"))
    harness.advance(400)
    await harness.settle()

    assert harness.get(running) is None
    warnings = {each.note for each in harness.events if each.reason == "UnknownPriorityClass"}
    assert ["named 'urgent'" in note for note in warnings] == [True]


def in_subgroups(*parts):
    return [member(f"p{n}", labels={"part": part}) for n, part in enumerate(parts)]


def policy(**fields):
    return [{"name": "workers", "matchLabelKeys": ["part"], "subGroupSize": 2, **fields}]


@pytest.mark.parametrize(
    ("parts", "nodes", "fields", "placed"),
    [
        ("abab", 4, {"networkTopology": {"mode": "soft"}}, "aabb"),
        ("abab", 3, {}, "aa"),
        ("abab", 3, {"minSubGroups": 2}, ""),
        ("abcbc", 5, {"minSubGroups": 2}, "bbcc"),
        ("abc", 3, {}, ""),
        ("aab", 3, {"minSubGroups": 2}, ""),
        ("aaa", 3, {}, "aaa"),
    ],
)
async def test_a_subgroup_is_placed_whole_or_not_at_all(parts, nodes, fields, placed):
    pods = in_subgroups(*parts)
    group = pod_group(VOLCANO, "g", minMember=2, subGroupPolicy=policy(**fields))

    harness = await settled(*racks(r=nodes), group, *pods)

    bound = [part for part, node in zip(parts, nodes_of(harness, pods), strict=True) if node]
    assert "".join(sorted(bound)) == placed


def native(**spec):
    return pod_group("scheduling.k8s.io/v1beta1", "g", **spec)


NATIVE_POD = make_pod("p", schedulingGroup={"podGroupName": "g"})
BY_RACK = {"topology": [{"key": RACK}]}
KOORDINATOR, MIN_MEMBER = "gang.scheduling.koordinator.sh", "scheduling.volcano.sh/group-min-member"


def annotated(manifest, key, value):
    return manifest | {"metadata": manifest["metadata"] | {"annotations": {key: value}}}


@pytest.mark.parametrize(
    ("objects", "condition", "saying"),
    [
        *(
            (
                [pod_group(VOLCANO, "g", subGroupPolicy=[{"networkTopology": rule}]), member("p")],
                "WaitingForTopology",
                "needs a HyperNode",
            )
            for rule in ({"mode": "hard"}, {"highestTierAllowed": 1})
        ),
        (
            [pod_group(VOLCANO, "g", networkTopology={"mode": ""}), member("p")],
            "WaitingForTopology",
            "needs a HyperNode",
        ),
        ([native(parentCompositePodGroupName="up"), NATIVE_POD], "WaitingForPodGroup", "'up'"),
        ([make_pod("p", annotations={"pod-group-name": "g"})], "WaitingForPodGroup", "run.ai"),
        *(
            ([make_pod("p", annotations={key: value})], "UnsupportedRule", key)
            for key, value in [
                ("kai.scheduler/batch-min-member", "2"),
                ("berth.scheduler/subgroup-topology", RACK),
                ("gang.scheduling.koordinator.sh/name", "g"),
                ("kueue.x-k8s.io/podset-required-topology", RACK),
                ("kai.scheduler/segment-topology-required-placement", "rack"),
                ("volcano.sh/network-topology-mode", "hard"),
                ("berth.scheduler/gang-topology", RACK),
                (MIN_MEMBER, "2"),
            ]
        ),
        (
            [
                make_pod(
                    "p",
                    annotations={"kueue.x-k8s.io/podset-required-topology": RACK},
                    labels={"kueue.x-k8s.io/queue-name": "q"},
                )
            ],
            "UnsupportedRule",
            "podset-required-topology",
        ),
        *(
            ([annotated(pod_group(VOLCANO, "g"), key, value), member("p")], "UnsupportedRule", key)
            for key, value in [
                (f"{KOORDINATOR}/groups", '["default/g", "default/h"]'),
                (f"{KOORDINATOR}/network-topology-spec", '[{"strategy": "MustGather"}]'),
            ]
        ),
    ],
)
async def test_a_hard_rule_that_berth_lacks_keeps_the_pod_pending(objects, condition, saying):
    harness = await settled(*racks(a=1), *objects)

    (decision,) = harness.decisions
    assert (decision.node, decision.condition) == (None, condition)
    assert saying in decision.message


@pytest.mark.parametrize(
    "pod",
    [
        make_pod("p", annotations={"volcano.sh/network-topology-mode": "soft"}),
        make_pod("p", annotations={f"{KOORDINATOR}/network-topology-spec": "PreferGather"}),
        make_pod("p", annotations={MIN_MEMBER: "1"}),
        make_pod(
            "p",
            annotations={"kueue.x-k8s.io/podset-required-topology": RACK},
            labels={"kueue.x-k8s.io/podset": "main"},
        ),
        make_pod(
            "p", annotations=gang("g", 1)[0]["metadata"]["annotations"] | {"pod-group-name": "g"}
        ),
    ],
)
async def test_a_rule_that_is_soft_or_met_in_another_way_stops_no_pod(pod):
    assert nodes_of(await settled(*racks(a=1), pod), [pod]) == ["a0"]


@pytest.mark.parametrize(
    ("api_version", "kind"),
    [("apps/v1", "ReplicaSet"), ("apps/v1", "StatefulSet"), ("batch/v1", "Job")],
)
async def test_a_workload_that_asks_volcano_for_a_gang_waits_for_its_pod_group(api_version, kind):
    meta = {"name": "w", "namespace": "default", "uid": "u1"}
    workload = {"apiVersion": api_version, "kind": kind, "metadata": meta}
    pods = [make_pod(name) for name in "pq"]
    for pod in pods:
        owner = {"apiVersion": api_version, "kind": kind, "name": "w", "uid": "u1"}
        pod["metadata"]["ownerReferences"] = [owner | {"controller": True}]
    harness = await settled(make_node("n"), annotated(workload, MIN_MEMBER, "2"), *pods)
    assert nodes_of(harness, pods) == [None, None]

    joined = [annotated(pod, "scheduling.k8s.io/group-name", "g") for pod in pods]
    harness.put(pod_group(VOLCANO, "g", minMember=2), *joined)
    await harness.settle()

    assert nodes_of(harness, pods) == ["n", "n"]


async def test_a_topology_holds_for_a_group_that_is_no_gang():
    group = native(schedulingPolicy={"basic": {}}, schedulingConstraints=BY_RACK)
    spec = {"requests": {"cpu": 4}, "schedulingGroup": {"podGroupName": "g"}}
    pods = [make_pod(name, **spec) for name in "pq"]

    harness = await settled(*racks(a=1, b=1), group, *pods)

    assert nodes_of(harness, pods) == ["a0", None]


async def test_a_topology_that_one_member_names_holds_for_all():
    pods = [member("p"), member("q", notes={"berth.scheduler/gang-topology": RACK})]

    harness = await settled(*racks(a=1, b=1), pod_group(VOLCANO, "g", minMember=2), *pods)

    assert nodes_of(harness, pods) == [None, None]


async def test_long_names_are_cut_short_and_still_told_apart():
    pods = [
        make_pod(end, annotations=gang("x" * 100_000 + end, 2)[0]["metadata"]["annotations"])
        for end in "ab"
    ]

    harness = await settled(make_node("n"), *pods)

    messages = {each.message for each in last_words(harness, pods)}
    assert [len(each) < 200 for each in messages] == [True, True]
