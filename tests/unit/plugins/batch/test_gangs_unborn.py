"""Gangs whose other members are made only once their leader is bound."""

import json
from itertools import pairwise

import pytest

from berth.framework import Pod
from berth.testing import Harness, make_node, make_pod
from berth_plugins.batch.gangs.unborn.stand_ins import Templates, asking, blank, stand_in
from tests.support.gangs import (
    RACK,
    SIG,
    VOLCANO,
    Meddler,
    gang,
    last_words,
    nodes_of,
    pod_group,
    racks,
    settled,
)
from tests.support.twins import lingering
from tests.support.unborn import GPU, group, held, member, record_on


def node(name, cpu, labels=None, gpus=0, **spec):
    return make_node(name, allocatable={"cpu": cpu, GPU: gpus}, labels=labels, **spec)


def plain(name, cpu, **spec):
    return make_pod(name, requests={"cpu": cpu}, **spec)


async def after(harness, *manifests, seconds=0):
    harness.put(*manifests)
    harness.advance(seconds)
    await harness.settle()
    assert not harness.errors


@pytest.mark.parametrize("plugins", [(), ("FairShare", "Backfill")])
async def test_a_second_leader_waits_until_the_first_gang_is_done(plugins):
    first, second, worker = member("a", "a", 3), member("b", "b", 3), member("a-1", "a", 5)
    groups = group("a", cpu=8), group("b", cpu=8)
    harness = await settled(node("n", 8), *groups, first, second, plugins=plugins)
    assert nodes_of(harness, [first, second]) == ["n", None]
    assert held(harness) == {"default/a": {"cpu": "5"}}

    await after(harness, worker)
    assert nodes_of(harness, [worker, second]) == ["n", None]
    assert (held(harness), record_on(harness, first)["reason"]) == ({}, "Whole")

    harness.delete(first, worker)
    await after(harness, seconds=10)
    assert held(harness) == {"default/b": {"cpu": "5"}}


async def test_the_domain_is_chosen_for_the_whole():
    whole = group("a", cpu=12)
    whole["metadata"]["annotations"] = {"berth.scheduler/gang-topology": RACK}
    pods = [member(f"a-{n}", "a", 4) for n in range(3)]
    harness = await settled(*racks(small=1, large=3), whole, pods[0])
    await after(harness, *pods[1:])

    assert sorted(nodes_of(harness, pods)) == ["large0", "large1", "large2"]


@pytest.mark.parametrize("batches", [[[6]], [[1], [5]], [[2, 2, 2]], [[1, 1], [3], [1]]])
async def test_members_of_any_shape_take_the_room_ahead_of_an_older_pod(batches):
    harness = await settled(node("n", 8), group("a", cpu=8), member("a", "a", 2))
    await after(harness, other := plain("other", 1))
    assert "Room is held for the coming pods of gang default/a." in (
        last_words(harness, [other])[0].message
    )

    for number, sizes in enumerate(batches):
        pods = [member(f"a-{number}-{n}", "a", cpu) for n, cpu in enumerate(sizes)]
        await after(harness, *pods, seconds=10)
        assert nodes_of(harness, [other, *pods]) == [None] + ["n"] * len(pods)
    assert not held(harness)


async def test_a_member_that_runs_elsewhere_or_has_gone_is_not_awaited():
    harness = await settled(node("n", 8), group("a", cpu=8), member("a", "a", 2))
    other = plain("other", 2, nodeSelector={"kubernetes.io/hostname": "n"})
    away = member("a-1", "a", 2, nodeSelector={"pool": "spot"})
    await after(harness, other)
    await after(harness, node("spot", 2, {"pool": "spot"}), away, seconds=10)
    assert nodes_of(harness, [other, away]) == ["n", "spot"]

    harness.delete(away)
    await after(harness)
    assert held(harness) == {"default/a": {"cpu": "4"}}


@pytest.mark.parametrize("end", ["leader", "group", "Succeeded", "Failed", "preempted", "time"])
async def test_room_is_released(end):
    whole, leader = group("a", cpu=8), member("a", "a", 2)
    harness = await settled(node("n", 8), whole, leader)
    await after(harness, other := plain("other", 1), seconds=599)
    assert harness.node_of("other") is None

    if end in ("leader", "group"):
        harness.delete(leader if end == "leader" else whole)
    elif end == "preempted":
        await after(harness, plain("urgent", 7, priority=9))
    elif end != "time":
        harness.put(harness.get(leader) | {"status": {"phase": end}})
    await after(harness, seconds=2 if end == "time" else 0)

    assert not held(harness)
    await after(harness, seconds=10)
    assert nodes_of(harness, [other]) == ["n"]
    assert ("GangTimedOut" in [each.reason for each in harness.events]) == (end == "time")


@pytest.mark.parametrize(("own", "seconds"), [(20, 20), (10**9, 50), (0, 50), ("x", 50)])
async def test_a_group_may_shorten_the_time_out(own, seconds):
    harness = Harness(args={"Gang": {"unbornTimeoutSeconds": 50}})
    whole = pod_group(SIG, "a", minMember=1, minResources={"cpu": 4}, scheduleTimeoutSeconds=own)
    leader = plain("a", 1, labels={"scheduling.x-k8s.io/pod-group": "a"})
    await after(harness, node("n", 4), whole, leader)
    await after(harness, seconds=seconds - 1)
    assert held(harness)

    await after(harness, seconds=2)
    assert (held(harness), record_on(harness, leader)["reason"]) == ({}, "TimedOut")


async def test_a_leader_that_is_not_bound_holds_nothing_and_leaves_no_record_in_force():
    async def fail():
        raise RuntimeError("no")

    harness, leader = Harness(Meddler), member("a", "a", 2)
    harness.plugin("Meddler").before_bind["a"] = fail
    await after(harness, node("n", 8), group("a", cpu=8), leader)
    assert (harness.node_of("a"), held(harness)) == (None, {})

    await after(harness, group("a"), plain("other", 6), seconds=10)
    assert (harness.node_of("a"), harness.node_of("other"), held(harness)) == ("n", "n", {})
    assert record_on(harness, leader)["status"] == "False"


async def test_a_leader_preempts_for_the_whole_or_not_at_all():
    low = [plain(f"low-{n}", 4, nodeName=n) for n in "mn"]
    nodes = node("m", 4), node("n", 4)
    harness = await settled(*nodes, *low, group("a", cpu=9), member("a", "a", 4, priority=5))
    assert all(map(harness.get, low))

    await after(harness, group("a", cpu=8), seconds=10)
    await after(harness, seconds=10)
    assert not any(map(harness.get, low))
    assert sum(len(each.victims) for each in harness.decisions) == 2
    assert held(harness) == {"default/a": {"cpu": "4"}}


@pytest.mark.parametrize("leaves", ["leader", "group"])
async def test_room_that_was_being_made_is_released_with_the_gang(leaves):
    low = [plain(f"low-{n}", 4, nodeName=n) for n in "mn"]
    for pod in low:
        pod["metadata"]["deletionTimestamp"] = "2030-01-01T00:00:00Z"
    whole, leader = group("a", cpu=8), member("a", "a", 4, priority=5)
    harness = await settled(node("m", 4), node("n", 4), *low, whole, leader)
    cluster = harness.plugin("Gang").cluster
    assert len(cluster.nominated) == 2

    harness.delete(leader if leaves == "leader" else whole)
    await after(harness, seconds=10)
    assert not cluster.nominated


async def test_members_that_all_exist_start_only_if_they_cover_the_minimum():
    pods = [member(f"a-{n}", "a", 2) for n in range(5)]
    harness = await settled(node("n", 4), group("a", cpu=6), *pods)
    assert nodes_of(harness, pods).count("n") == 0

    await after(harness, node("n", 6), seconds=10)
    assert (nodes_of(harness, pods).count("n"), held(harness)) == (3, {})


async def test_the_names_of_a_quota_are_understood():
    names = {"requests.cpu": "3", "limits.cpu": "90", "count/pods": 3, f"requests.{GPU}": 2}
    names |= {f"limits.{GPU}": 9, "requests.storage": "1Ti", "count/services": 1}
    names |= {"fast.storageclass.storage.k8s.io/requests.storage": "1Ti"}
    harness = await settled(node("n", 4, gpus=2), group("a", **names), member("a", "a", 1))

    assert held(harness) == {"default/a": {"cpu": "2", GPU: "2", "pods": "2"}}


@pytest.mark.parametrize(
    ("amounts", "reason", "words"),
    [
        ({"cpu": "9e99"}, "Unschedulable", "Insufficient cpu"),
        ({"pods": 10**30}, "WaitingForGangMembers", "all the nodes take 110"),
        ({"pods": 111}, "Unschedulable", "Too many pods"),
        ({"example.com/none": 10**12}, "Unschedulable", "Insufficient example.com/none"),
        ({"cpu": "lots"}, "InvalidGang", "spec.minResources[cpu] is 'lots'"),
        ({"cpu": -1}, "InvalidGang", "spec.minResources[cpu] is -1"),
        ({"cpu": [1]}, "InvalidGang", "spec.minResources[cpu] is [1]"),
        ({f"a.b/{n}": 1 for n in range(101)}, "InvalidGang", "Keep to 100"),
    ],
)
async def test_absurd_amounts_are_refused_and_hold_nothing(amounts, reason, words):
    leader = member("a", "a", 1)
    harness = await settled(node("n", 4), group("a", **amounts), leader)
    (last,) = last_words(harness, [leader])
    await after(harness, plain("other", 4))

    assert (last.reason, harness.node_of("other")) == (reason, "n")
    assert words in last.message


@pytest.mark.parametrize(
    ("nodes", "leader", "whole", "seats"),
    [
        # Not the crumbs, though there are enough of them.
        ([1] * 9 + [20], 1, 9, [8]),
        # Pieces of the leader's size could never fit here.
        ([6, 6], 4, 12, [2, 6]),
        ([6, 6, 6], 4, 18, [2, 6, 6]),
        ([4, 4, 4, 4], 4, 12, [4, 4]),
        ([8], 3, 8, [5]),
    ],
)
async def test_the_rest_is_cut_to_suit_the_nodes(nodes, leader, whole, seats):
    nodes, leader = [node(f"n{n}", cpu) for n, cpu in enumerate(nodes)], member("a", "a", leader)
    harness = await settled(*nodes, group("a", cpu=whole), leader)

    by_node = {}
    for seat in json.loads(record_on(harness, leader)["message"])["seats"].values():
        by_node[seat["node"]] = by_node.get(seat["node"], 0) + seat["requests"]["cpu"]
    assert sorted(by_node.values()) == [1000 * each for each in seats]


async def test_a_bundle_that_a_filter_refuses_is_taken_apart():
    nodes = [node("closed", 64, unschedulable=True), *(node(f"n{n}", 2) for n in range(4))]
    harness = await settled(*nodes, group("a", cpu=8), member("a", "a", 2))
    await after(harness, seconds=10)

    assert held(harness) == {"default/a": {"cpu": "6"}}


@pytest.mark.parametrize(
    ("own_pool", "taint", "where"),
    [
        (8, None, {"own"}),
        (2, None, {"other"}),
        (2, "spot", {"other"}),
        (2, "node-role.kubernetes.io/control-plane", None),
    ],
)
async def test_members_are_expected_in_the_leaders_pool_if_it_could_take_them(
    own_pool, taint, where
):
    taints = [{"key": taint, "effect": "NoSchedule"}] if taint else []
    nodes = node("own", own_pool, {"pool": "own"}), node("other", 32, taints=taints)
    leader = member("a", "a", 2, nodeSelector={"pool": "own"})
    harness = await settled(*nodes, group("a", cpu=8), leader)

    nominated = harness.plugin("Gang").cluster.nominated.values()
    assert ({each.node_name for each in nominated} or None) == where
    assert harness.node_of("a") == (where and "own")


async def test_exact_members_are_planned_with_their_own_rules_and_go_to_their_own_nodes():
    def expected(pod: Pod):
        sizes = {"a-0": 1000, "a-1": 2000, "a-2": 4000}
        return [stand_in(pod, asking(blank(pod), n, {"cpu": cpu})) for n, cpu in sizes.items()]

    harness = Harness()
    harness.plugin("Gang").cluster.shared(Templates).expected = expected
    pods = [gang("a", 3, cpu)[n] for n, cpu in enumerate([1, 2, 4])]
    await after(harness, node("small", 3), pods[0])
    assert harness.node_of("a-0") is None

    await after(harness, node("large", 4), seconds=10)
    assert held(harness) == {"default/a": {"cpu": "6", "pods": "2"}}
    await after(harness, plain("other", 1), *pods[1:])
    assert (nodes_of(harness, pods), held(harness)) == (["small", "small", "large"], {})


@pytest.mark.parametrize("is_leader_first", [True, False])
async def test_a_new_engine_holds_what_is_left_until_the_same_time(is_leader_first):
    cluster, leader = [node("n", 8), group("a", cpu=8)], member("a", "a", 2)
    before = await settled(*cluster, leader)
    await after(before, gone := member("a-1", "a", 1))
    before.delete(gone)
    # This one is bound too late to be recorded.
    pods = [before.get(leader), member("a-2", "a", 2, nodeName="n")]

    harness = Harness()
    harness.advance(500)
    await after(harness, plain("other", 2), *(pods if is_leader_first else pods[::-1]), *cluster)
    assert (held(harness), harness.node_of("other")) == ({"default/a": {"cpu": "3"}}, None)
    await after(harness, seconds=102)
    assert harness.node_of("other") == "n"


async def test_a_new_engine_releases_the_room_of_a_group_that_was_deleted_meanwhile():
    before = await settled(node("n", 8), group("a", cpu=8), leader := member("a", "a", 2))
    harness = await settled(node("n", 8), before.get(leader))

    assert (held(harness), record_on(harness, leader)["reason"]) == ({}, "GroupDeleted")


@pytest.mark.parametrize("message", ["", "{", '{"version":2,"until":1}', '{"version":1}'])
async def test_a_record_that_cannot_be_read_holds_nothing(message):
    condition = {"type": "berth.scheduler/RoomHeld", "status": "True", "message": message}
    leader = member("a", "a", 2, nodeName="n") | {"status": {"conditions": [condition]}}
    harness = await settled(node("n", 8), group("a", cpu=8), leader, plain("other", 6))

    assert harness.node_of("other") == "n"


def queue(name, cpu=None, **spec):
    spec |= {"capability": {"cpu": cpu}} if cpu else {}
    return {"apiVersion": VOLCANO, "kind": "Queue", "metadata": {"name": name}, "spec": spec}


def in_queue(name, queue, cpu):
    return pod_group(VOLCANO, name, minMember=1, queue=queue, minResources={"cpu": cpu})


async def test_held_room_counts_against_the_ceiling_for_other_work():
    other = plain("other", 2, annotations={"scheduling.volcano.sh/queue-name": "q"})
    cluster = node("n", 64), queue("q", 8), in_queue("a", "q", 7), in_queue("big", "q", 9)
    harness = await settled(*cluster, member("big", "big", 1), plugins=["FairShare"])
    await after(harness, member("a", "a", 2))
    await after(harness, other)
    await after(harness, worker := member("a-1", "a", 5))
    assert [harness.node_of(n) for n in ("big", "a", "other", "a-1")] == [None, "n", None, "n"]

    harness.delete(worker)
    await after(harness, seconds=10)
    assert harness.node_of("other") == "n"


@pytest.mark.parametrize("end", ["deleted", "finished", "idle"])
async def test_a_group_is_inqueue_only_while_its_ancestors_have_room(end):
    def phases():
        return [harness.get(each).get("status", {}).get("phase") for each in groups]

    harness = Harness("FairShare", args={"Gang": {"writeVolcanoPhases": True}})
    queues = queue("top", 10), queue("p", parent="top"), queue("q", parent="top")
    groups = in_queue("a", "p", 6), in_queue("b", "q", 6), in_queue("c", "q", 4)
    await after(harness, node("n", 64), *queues, *groups)
    assert phases() == ["Inqueue", "Pending", "Inqueue"]

    if end == "deleted":
        harness.delete(groups[0])
        groups = groups[1:]
    elif end == "finished":
        await after(harness, leader := member("a", "a", 2))
        assert phases() == ["Running", "Pending", "Inqueue"]
        harness.put(harness.get(leader) | {"status": {"phase": "Succeeded"}})
    await after(harness, seconds=601 if end == "idle" else 0)
    assert phases()[-2:] == ["Inqueue", "Inqueue"]


async def test_a_time_out_gives_the_queue_its_room_back():
    args = {"Gang": {"writeVolcanoPhases": True, "unbornTimeoutSeconds": 30}}
    harness, later = Harness("FairShare", args=args), in_queue("b", "q", 4)
    other = plain("other", 2, annotations={"scheduling.volcano.sh/queue-name": "q"})
    await after(harness, node("n", 64), queue("q", 8), in_queue("a", "q", 7), member("a", "a", 2))
    await after(harness, later, other)
    assert (harness.node_of("other"), harness.get(later)["status"]) == (None, {"phase": "Pending"})

    await after(harness, seconds=31)
    assert (harness.node_of("other"), harness.get(later)["status"]) == ("n", {"phase": "Inqueue"})


@pytest.mark.parametrize(("deserved", "is_let_in"), [(4, True), (8, False)])
async def test_room_that_a_queue_has_borrowed_gives_way_to_a_guarantee(deserved, is_let_in):
    def queue(name, cpu):
        spec = {"deserved": {"cpu": cpu}}
        return {"apiVersion": VOLCANO, "kind": "Queue", "metadata": {"name": name}, "spec": spec}

    holder = group("a", cpu=8)
    holder["spec"]["queue"] = "red"
    objects = node("n", 8), queue("red", deserved), queue("blue", 4), holder, member("a", "a", 4)
    harness = await settled(*objects, plugins=["FairShare"])

    await after(harness, plain("owed", 4, annotations={"scheduling.volcano.sh/queue-name": "blue"}))

    assert bool(harness.node_of("owed")) == is_let_in


async def test_held_room_counts_against_a_queue_that_is_listed_after_the_pods():
    spec, in_lab = {"capability": {"cpu": 8}}, {"scheduling.volcano.sh/queue-name": "lab"}
    lab = {"apiVersion": VOLCANO, "kind": "Queue", "metadata": {"name": "lab"}, "spec": spec}
    holder, leader = group("a", cpu=8), member("a", "a", 2)
    holder["spec"]["queue"] = "lab"
    before = await settled(node("n", 64), lab, holder, leader, plugins=["FairShare"])

    other = plain("other", 2, annotations=in_lab)
    harness = await settled(
        node("n", 64), before.get(leader), holder, lab, other, plugins=["FairShare"]
    )

    assert harness.node_of("other") is None


async def test_a_member_takes_its_room_on_a_node_that_once_held_more():
    large = group("b", cpu=9, pods=9)
    harness = await settled(node("n", 64), large, member("b", "b", 1), plain("other", 1))
    harness.delete(large)
    await after(harness, group("a", cpu=3, pods=3), member("a", "a", 1))

    await after(harness, member("a-1", "a", 1))

    assert harness.node_of("a-1") == "n"


async def test_quota_is_held_for_a_group_that_small_pods_overtake():
    spec, in_lab = {"capability": {"cpu": 4}}, {"scheduling.volcano.sh/queue-name": "lab"}
    lab = {"apiVersion": VOLCANO, "kind": "Queue", "metadata": {"name": "lab"}, "spec": spec}
    holder, small = group("a", cpu=4), [plain(f"s{n}", 1, annotations=in_lab) for n in range(9)]
    holder["spec"]["queue"] = "lab"
    harness = await settled(node("n", 64), lab, holder, small[0], plugins=["FairShare"])
    await after(harness, member("a", "a", 1), seconds=1)

    for ending, coming in pairwise(small):
        await after(harness, coming, seconds=40)
        harness.delete(ending)
        await after(harness, seconds=1)

    assert harness.node_of("a") == "n"


@pytest.mark.parametrize("upset", ["birth", "restart"])
async def test_the_quota_that_victims_leave_stays_held_for_the_whole(upset):
    in_lab = {"scheduling.volcano.sh/queue-name": "lab"}
    cluster = *(node(f"n{n}", 2) for n in range(6)), queue("lab", 6), in_queue("a", "lab", 6)
    victims = [plain(f"v{n}", 2, annotations=in_lab, nodeName=f"n{n}") for n in range(3)]
    members = [member(f"a-{n}", "a", 2, priority=9) for n in range(3)]
    harness = lingering(Harness("FairShare"))
    await after(harness, *cluster, *victims, members[0])
    await after(harness, seconds=5)
    nominated = last_words(harness, members[:1])[0].nominated_node
    if upset == "birth":
        await after(harness, members[1])
    else:
        status = {"nominatedNodeName": nominated}
        leaving, harness = [*map(harness.get, victims)], lingering(Harness("FairShare"))
        await after(harness, *cluster, *leaving, members[0] | {"status": status})

    await after(harness, other := plain("other", 2, annotations=in_lab))
    for victim in victims:
        harness.delete(victim)
        await after(harness, seconds=10)
        assert nodes_of(harness, [other]) == [None]
    await after(harness, *[each for each in members if not harness.get(each)])

    assert all(nodes_of(harness, members))


@pytest.mark.parametrize(
    ("leader", "ceiling", "saying"),
    [
        (1, 4, "waits, counting its members that do not exist yet: queue/q would pass"),
        (1, 99, "does not fit: there is too little room for its members that do not exist yet."),
        (7, 99, "0 of the 1 members that it needs fit, beside its members that do not exist yet."),
    ],
)
async def test_messages_do_not_count_stand_ins_as_members(leader, ceiling, saying):
    objects = node("n", 6), queue("q", ceiling), in_queue("a", "q", 8), member("a", "a", leader)
    harness = await settled(*objects, plugins=["FairShare"])

    assert saying in harness.decisions[-1].message
