"""Gangs on the harness: how they are declared, and that they are placed whole or not at all."""

from collections import Counter

import pytest

from berth.config.load import parse_configuration
from berth.testing import Harness, make_node, make_pod
from tests.support import devices
from tests.support.gangs import (
    RACK,
    SIG,
    VOLCANO,
    annotations,
    ended,
    gang,
    last_words,
    nodes_of,
    pod_group,
    racks,
    settled,
)
from tests.support.live import configuration


async def test_a_gang_short_of_room_holds_none_and_every_member_asks_for_nodes():
    pods, single = gang("train", 3, cpu=2), make_pod("single", requests={"cpu": 4})

    harness = await settled(make_node("a"), *pods, single)

    assert nodes_of(harness, [*pods, single]) == [None, None, None, "a"]
    for decision in last_words(harness, pods):
        assert (decision.error_code, decision.condition) == ("SCHED_GROUP_UNAVAILABLE", "")
        assert decision.message.startswith(
            "gang default/train does not fit: 2 of the 3 members that it needs fit. "
            "For train-2, 0/1 nodes are available: 1 Insufficient cpu."
        )

    harness.put(make_node("b", allocatable={"cpu": 6}))
    await harness.settle()
    assert nodes_of(harness, pods) == ["b"] * 3


async def test_a_gang_waits_for_its_members_without_asking_for_nodes():
    *early, last = gang("g", 3)
    harness = await settled(make_node("n"), *early)
    assert {each.condition for each in harness.decisions} == {"WaitingForGangMembers"}

    harness.put(last | {"spec": last["spec"] | {"schedulingGates": [{"name": "admission"}]}})
    await harness.settle()
    assert nodes_of(harness, early) == [None, None]

    harness.put(last)
    await harness.settle()
    assert nodes_of(harness, [*early, last]) == ["n"] * 3


async def test_two_gangs_that_arrive_mixed_do_not_split_the_room():
    first, second = gang("first", 4), gang("second", 4)
    mixed = [pod for pair in zip(first, second, strict=True) for pod in pair]

    harness = await settled(make_node("n", allocatable={"cpu": 6}), *mixed)
    assert nodes_of(harness, first + second) == ["n"] * 4 + [None] * 4

    harness.delete(*first[:2])
    await harness.settle()
    assert nodes_of(harness, second) == ["n"] * 4


async def test_members_beyond_the_minimum_go_where_there_is_room():
    pods = gang("elastic", 2, pods=6)
    pods[0]["spec"]["nodeSelector"] = {"no": "where"}

    harness = await settled(make_node("n"), *pods)

    assert nodes_of(harness, pods) == [None, "n", "n", "n", "n", None]


async def test_a_member_may_need_a_later_or_a_smaller_one_placed_first():
    worker, launcher = gang("mpi", 2)
    launcher["metadata"]["labels"]["role"] = "launcher"
    term = {"labelSelector": {"matchLabels": {"role": "launcher"}}, "topologyKey": RACK}
    worker["spec"]["affinity"] = {
        "podAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [term]}
    }

    harness = await settled(*racks(a=1, b=1), worker, launcher)

    assert len(set(nodes_of(harness, [worker, launcher])) - {None}) == 1


@pytest.mark.parametrize(("large", "expected"), [(6, {"b": 5}), (3, {"c": 4, None: 1})])
async def test_a_gang_takes_the_tightest_domain_that_has_room_for_most_members(large, expected):
    pods = gang("g", 3, cpu=4, pods=5, topology=RACK)

    harness = await settled(
        *racks(a=2, b=large, c=4, d=large + 1 - large % 2), make_node("unlabelled"), *pods
    )

    assert Counter(node and node[0] for node in nodes_of(harness, pods)) == expected


async def test_a_gang_that_no_domain_can_hold_waits_until_one_can():
    pods, blocker = (
        gang("g", 2, cpu=4, topology=RACK),
        make_pod("x", requests={"cpu": 1}, nodeName="a0"),
    )
    harness = await settled(*racks(a=2, b=1), blocker, *pods)
    assert nodes_of(harness, pods) == [None, None]
    assert "in example.com/rack=a" in harness.decisions[-1].message

    harness.delete(blocker)
    await harness.settle()
    assert sorted(nodes_of(harness, pods)) == ["a0", "a1"]


async def test_a_trial_gives_its_devices_back():
    pods = [devices.claiming(f"p{n}", annotations=annotations("g", 3)) for n in range(3)]
    claims = map(devices.make_claim, ["p0", "p1", "p2", "single"])
    hardware = [make_node("n"), devices.make_class(), devices.make_slice("n", 2)]

    harness = await settled(*hardware, *claims, *pods, single := devices.claiming("single"))

    assert nodes_of(harness, [*pods, single]) == [None, None, None, "n"]
    assert "status" not in harness.get(devices.make_claim("p0"))


def members_by(**metadata):
    return [make_pod(f"m{n}", requests={"cpu": 2}, **metadata) for n in range(3)]


@pytest.mark.parametrize(
    ("pods", "group"),
    [
        (
            members_by(labels={"scheduling.x-k8s.io/pod-group": "g"}),
            lambda size: pod_group(SIG, "g", minMember=size),
        ),
        (
            members_by(annotations={"scheduling.k8s.io/group-name": "g"}),
            lambda size: pod_group(VOLCANO, "g", minMember=size),
        ),
        *(
            (
                members_by(schedulingGroup={"podGroupName": "g"}),
                lambda size, version=version: pod_group(
                    f"scheduling.k8s.io/{version}",
                    "g",
                    schedulingPolicy={"gang": {"minCount": size}},
                ),
            )
            for version in ("v1alpha2", "v1beta1")
        ),
    ],
)
async def test_a_pod_group_may_be_missing_malformed_too_large_and_then_right(pods, group):
    harness = await settled(make_node("n"), *pods)
    assert {each.condition for each in last_words(harness, pods)} == {"WaitingForPodGroup"}

    for size, condition in ("three", "InvalidGang"), (3, ""):
        harness.put(group(size))
        await harness.settle()
        assert {each.condition for each in last_words(harness, pods)} == {condition}
    assert {(each.resource.kind, each.reason) for each in harness.events} == {
        ("PodGroup", "InvalidGang")
    }
    assert nodes_of(harness, pods) == [None] * 3

    harness.put(group(2))
    await harness.settle()
    assert nodes_of(harness, pods) == ["n", "n", None]


@pytest.mark.parametrize(
    ("notes", "saying"),
    [
        ({"berth.scheduler/gang": "g"}, "gang-size is missing"),
        ({"berth.scheduler/gang-size": "2"}, "berth.scheduler/gang is missing"),
        (annotations("g", "0"), "gang-size is 0"),
        (annotations("g", "²"), r"gang-size is '\xb2'"),
        (annotations("g", "9" * 5000), "Give a whole number"),
    ],
)
async def test_bad_annotations_stop_only_their_own_pod(notes, saying):
    harness = await settled(make_node("n"), make_pod("bad", annotations=notes), *gang("good", 2))

    assert saying in harness.decisions[0].message
    assert nodes_of(harness, gang("good", 2)) == ["n", "n"]


async def test_members_that_disagree_wait_until_the_odd_one_goes():
    odd = make_pod("odd", annotations=annotations("g", 5))
    harness = await settled(make_node("n"), odd, *gang("g", 2))
    assert {each.condition for each in harness.decisions} == {"InvalidGang"}

    harness.delete(odd)
    await harness.settle()
    assert nodes_of(harness, gang("g", 2)) == ["n", "n"]


def volcano_pod(name, task, **spec):
    notes = {"scheduling.k8s.io/group-name": "g", "volcano.sh/task-spec": task}
    return make_pod(name, requests={"cpu": 1}, annotations=notes, **spec)


async def test_a_volcano_group_goes_through_its_phases_and_has_each_task():
    group = pod_group(VOLCANO, "g", minMember=3, minTaskMember={"master": 1})
    workers = [volcano_pod(f"w{n}", "worker", restartPolicy="Never") for n in range(3)]
    master = volcano_pod("z-master", "master", restartPolicy="Never")
    harness = await settled(make_node("n", allocatable={"cpu": 3}), group, *workers)
    assert harness.get(group)["status"] == {"phase": "Inqueue"}
    assert "of the task master" in harness.decisions[-1].message

    harness.put(master)
    await harness.settle()
    assert nodes_of(harness, [*workers, master]) == ["n", "n", None, "n"]
    assert harness.get(group)["status"] == {"phase": "Running"}

    harness.put(*(ended(harness.get(pod)) for pod in [*reversed(workers), master]))
    await harness.settle()
    assert harness.get(group)["status"] == {"phase": "Completed"}


async def test_a_large_gang_that_fails_again_repeats_itself_on_few_pods():
    harness = await settled(make_node("a", allocatable={"cpu": 99}), *gang("g", 100))
    assert len(harness.decisions) == 100

    harness.put(make_node("b", allocatable={"cpu": "500m"}))
    harness.advance(1)
    assert len(await harness.settle()) == 2

    harness.put(make_node("c"))
    harness.advance(2)
    assert [each.result for each in await harness.settle()] == ["scheduled"] * 100


@pytest.mark.parametrize(
    "points", [["multiPoint"], ["preFilter", "postFilter", "permit", "reserve", "postBind"]]
)
async def test_a_profile_for_coscheduling_works(points):
    enabled = {"enabled": [{"name": "Coscheduling"}]}
    plugins = dict.fromkeys(points, enabled) | {
        "queueSort": enabled | {"disabled": [{"name": "*"}]}
    }
    args = [{"name": "Coscheduling", "args": {"permitWaitingTimeSeconds": 10}}]
    config = {"profiles": [{"schedulerName": "berth", "plugins": plugins, "pluginConfig": args}]}
    harness, pods = (
        Harness(config=config),
        members_by(labels={"scheduling.x-k8s.io/pod-group": "g"}),
    )
    harness.put(make_node("a"), pod_group(SIG, "g", minMember=3), *pods)
    await harness.settle()
    assert nodes_of(harness, pods) == [None] * 3

    harness.put(make_node("b"))
    await harness.settle()
    assert all(nodes_of(harness, pods))
    (warning,) = parse_configuration(configuration(**config)).warnings
    assert "permitWaitingTimeSeconds: has no effect" in warning


async def test_a_replacement_waits_while_the_running_members_are_in_no_domain():
    first, second = gang("g", 2, cpu=4, topology=RACK)
    first["spec"]["nodeName"] = "a0"
    harness = await settled(make_node("a0"), *racks(b=2), first, second)
    assert "has running pods that are in no rack" in last_words(harness, [second])[0].message

    harness.put(*racks(a=2))
    await harness.settle()

    assert nodes_of(harness, [second]) == ["a1"]
