"""Gangs with subgroups on a topology, as each API describes them."""

import json
import re
from random import Random

import pytest

from berth.inputs.item import Item
from berth.inputs.snapshot.allow_list import AllowList
from berth.testing import make_node
from berth_plugins.batch.gangs import Gang, reading, subgroups
from berth_plugins.batch.gangs.topology.patterns import Patterns
from tests.support.gangs import (
    RACK,
    VOLCANO,
    annotations,
    ended,
    job,
    last_words,
    nodes_of,
    pod_group,
    settled,
)
from tests.support.topologies import (
    BLOCK,
    KAI,
    KAI_TOPOLOGY,
    KUEUE,
    NATIVE,
    blocks,
    by_annotations,
    by_kai,
    by_kueue,
    by_native,
    by_volcano,
    composite,
    hypernode,
    hypernodes,
    layouts,
    pairs,
    racks_of,
    topology,
    whole_node,
)

APIS = [by_annotations, by_volcano, by_kai, by_kueue, by_native]
each_api = pytest.mark.parametrize("api", APIS)
PODSET, INDEX = "kueue.x-k8s.io/podset-", "batch.kubernetes.io/job-completion-index"
KAI_REQUIRED = "kai.scheduler/topology-required-placement"
IN_VOLCANO, IN_KAI = {"scheduling.k8s.io/group-name": "g"}, {"pod-group-name": "g"}


def network(**sizes):
    return [*blocks(**sizes), *layouts(*sizes)]


def berths(size, **more):
    notes = {f"berth.scheduler/{key.replace('_', '-')}": str(v) for key, v in more.items()}
    return annotations("g", size) | {"berth.scheduler/gang-levels": f"{BLOCK},{RACK}"} | notes


def numbered(count, notes, labels=None, **spec):
    return [whole_node(f"w-{n}", labels, notes, **spec) for n in range(count)]


def of_a_job(count, notes, *, is_indexed=True):
    """The Job, and its pods, whose names are not in the order of their ranks."""
    owner = job("train", count)
    owner["metadata"]["uid"] = "u1"
    reference = {"apiVersion": "batch/v1", "kind": "Job", "name": "train", "uid": "u1"}
    pods = [
        whole_node(f"train-{n * 7 % 11}", {INDEX: str(n)} if is_indexed else {}, notes)
        for n in range(count)
    ]
    for pod in pods:
        pod["metadata"]["ownerReferences"] = [reference | {"controller": True}]
    return owner, pods


@each_api
async def test_the_gang_takes_one_block_and_each_subgroup_one_rack(api):
    objects, member = api("g")
    pods = pairs(member)

    harness = await settled(*network(a1=3, a2=1, a3=1, b1=2, b2=2, c1=3), *objects, *pods)

    assert racks_of(harness, pods) in (["b1", "b1", "b2", "b2"], ["b2", "b2", "b1", "b1"])


@each_api
async def test_racks_of_one_name_in_two_blocks_are_two_racks(api):
    objects, member = api("g")
    pods = pairs(member)
    harness = await settled(*network(a1=1, a2=3, b1=1, b2=3), *objects, *pods)
    assert nodes_of(harness, pods) == [None] * 4
    assert harness.plugin("Gang").group(harness.decisions[-1].pod).needed == 4
    assert all("does not fit" in each.message for each in last_words(harness, pods))

    harness.put(blocks(b1=2)[1])
    harness.advance(20)
    await harness.settle()

    assert sorted(racks_of(harness, pods)) == ["b1", "b1", "b2", "b2"]


@each_api
async def test_no_member_is_placed_until_every_subgroup_exists(api):
    objects, member = api("g")
    *first, last = pairs(member)
    harness = await settled(*network(a1=2, a2=2), *objects, *first)
    assert {each.condition for each in last_words(harness, first)} == {"WaitingForGangMembers"}

    harness.put(last)
    await harness.settle()

    assert None not in nodes_of(harness, [*first, last])


@each_api
@pytest.mark.parametrize(("room", "rack"), [(2, "a2"), (1, None)])
@pytest.mark.parametrize("is_spare", [False, True])
async def test_after_a_restart_a_member_joins_its_subgroup_or_waits(api, room, rack, is_spare):
    objects, member = api("g")
    running = [member("prefill", n, nodeName=f"a1-{n}") for n in range(2)]
    running += [member("decode", n, nodeName=f"a2-{n}") for n in range(1 + is_spare)]
    nodes = network(a1=4, a2=room + is_spare, b2=1)

    harness = await settled(*nodes, *objects, *running, late := member("decode", 3))

    assert racks_of(harness, [late]) == [rack]


@each_api
async def test_a_snapshot_keeps_all_that_describes_the_gang(api):
    objects, member = api("g")
    pods, allowed = pairs(member), AllowList(Gang.watches)
    kept = [
        json.loads(allowed.trim(Item.of(each, "test")))
        for each in (*layouts("a1", "a2", "b1", "b2"), *objects, *pods)
    ]

    harness = await settled(*blocks(a1=3, a2=1, b1=2, b2=2), *kept)

    assert racks_of(harness, pods) in (["b1", "b1", "b2", "b2"], ["b2", "b2", "b1", "b1"])
    assert allowed.left_out == set()


@pytest.mark.parametrize("api", [by_volcano, by_kai, by_kueue])
async def test_a_gang_wakes_when_its_topology_comes_or_changes(api):
    objects, member = api("g")
    pods = pairs(member)
    harness = await settled(*blocks(a1=2, a2=2), *objects, *pods)
    assert {each.condition for each in last_words(harness, pods)} == {"WaitingForTopology"}

    wrong = [topology(each, labels=["zone", BLOCK, RACK]) for each in (KAI_TOPOLOGY, KUEUE)]
    harness.put(*wrong, *hypernodes("a1"))
    harness.advance(20)
    await harness.settle()
    assert all("does not fit" in each.message for each in last_words(harness, pods))

    harness.put(*layouts("a1", "a2"))
    harness.advance(20)
    await harness.settle()
    assert sorted(racks_of(harness, pods)) == ["a1", "a1", "a2", "a2"]


@pytest.mark.parametrize(
    ("objects", "notes"),
    [
        ([], berths(3, gang_preferred_topology=RACK)),
        ([pod_group(VOLCANO, "g", minMember=3, networkTopology={"mode": "soft"})], IN_VOLCANO),
        (
            [pod_group(VOLCANO, "g", minMember=3)],
            IN_VOLCANO | {"volcano.sh/network-topology-mode": "Soft"},
        ),
        (
            [pod_group(KAI, "g", minMember=3)],
            IN_KAI | {"kai.scheduler/topology-preferred-placement": "rack"},
        ),
        ([], annotations("g", 3) | {f"{PODSET}preferred-topology": RACK}),
    ],
)
@pytest.mark.parametrize(
    ("sizes", "racks"),
    [
        ({"a1": 2, "a2": 2, "b1": 4, "c1": 3}, "c1 c1 c1"),
        ({"a1": 2, "b1": 2, "b2": 1, "c1": 2}, "b1 b1 b2"),
        ({"a1": 2, "b1": 1}, "a1 a1 b1"),
    ],
)
async def test_a_preferred_level_falls_back_to_the_next_wider(objects, notes, sizes, racks):
    harness = await settled(*network(**sizes), *objects, *(pods := numbered(3, notes)))

    assert racks_of(harness, pods) == racks.split()


async def test_a_preferred_level_with_no_list_of_levels_stays_within_the_required_one():
    notes = annotations("g", 2, BLOCK) | {"berth.scheduler/gang-preferred-topology": RACK}

    harness = await settled(*blocks(a1=1, b1=1, b2=1), *(pods := numbered(2, notes)))

    assert sorted(racks_of(harness, pods)) == ["b1", "b2"]


@pytest.mark.parametrize(
    "notes",
    [
        berths(5, subgroup_by="rank", subgroup_size=2, subgroup_topology=RACK),
        {f"{PODSET}slice-required-topology": RACK, f"{PODSET}slice-size": "2"},
        {
            f"{PODSET}slice-required-topology-constraints": json.dumps(
                [{"topology": BLOCK, "size": 4}, {"topology": RACK, "size": 2}]
            )
        },
        annotations("g", 5)
        | {
            "kai.scheduler/segment-size": "2",
            "kai.scheduler/segment-topology-required-placement": "rack",
        },
    ],
)
async def test_slices_are_cut_by_rank_and_the_last_has_the_rest(notes):
    owner, pods = of_a_job(5, notes)

    harness = await settled(*network(a1=2, a2=2, b1=1), *pods, owner)

    assert racks_of(harness, pods) in (
        ["a1", "a1", "a2", "a2", "b1"],
        ["a2", "a2", "a1", "a1", "b1"],
    )


async def test_neighbouring_ranks_share_a_rack():
    owner, pods = of_a_job(9, {f"{PODSET}required-topology": BLOCK})

    harness = await settled(*network(a1=3, a2=3, a3=3), owner, *Random(1).sample(pods, 9))

    racks = racks_of(harness, pods)
    assert sorted(racks[::3]) == ["a1", "a2", "a3"]
    assert racks == [rack for rack in racks[::3] for _ in range(3)]


async def test_a_launcher_goes_anywhere_in_the_block_and_a_label_makes_the_replica_groups():
    in_racks = berths(5, gang_topology=BLOCK, subgroup_by="replica", subgroup_topology=RACK)
    workers = [whole_node(f"w{n}", {"replica": str(n % 2)}, in_racks) for n in range(4)]
    launcher = whole_node("launcher", notes=berths(5, gang_topology=BLOCK))

    harness = await settled(*blocks(a1=2, a2=2, a3=1, b1=4), launcher, *workers)

    racks = racks_of(harness, [launcher, *workers])
    assert (racks[0], sorted(racks[1:3]), racks[1:3]) == ("a3", ["a1", "a2"], racks[3:])


async def test_a_spare_subgroup_is_placed_whole_and_its_wait_does_not_mark_the_gang():
    notes = berths(2, gang_topology=BLOCK, subgroup_by="rank", subgroup_size=2)
    pods = numbered(7, notes)

    harness = await settled(*blocks(a1=5, b1=2), *pods)

    assert racks_of(harness, pods) == ["a1"] * 4 + [None] * 3
    assert "needs 2 members in subgroup-3" in last_words(harness, pods)[6].message
    assert "GangIncomplete" not in {each.reason for each in harness.events}


async def test_a_member_that_has_succeeded_counts_in_its_subgroup():
    objects, member = by_kai("g")
    done = [ended(member("prefill", n, nodeName="a1-0")) for n in range(2)]
    done += [ended(member("decode", 0, nodeName="a2-0"))]

    harness = await settled(*network(a1=1), *objects, *done, last := member("decode", 2))

    assert racks_of(harness, [last]) == ["a1"]


async def test_each_spare_member_is_sorted_once_and_planned_alone(monkeypatch):
    calls, path_of, tree = [], reading.path_of, subgroups.Roster.tree
    monkeypatch.setattr(subgroups, "path_of", lambda *args: calls.append(1) or path_of(*args))
    sizes = []
    monkeypatch.setattr(
        subgroups.Roster, "tree", lambda *args: sizes.append(len(args[1])) or tree(*args)
    )
    notes = berths(1, subgroup_by="replica", subgroup_size=1, subgroup_topology=RACK)
    pods = [whole_node(f"w{n}", {"replica": str(n % 4)}, notes, requests={}) for n in range(100)]

    harness = await settled(*blocks(a1=2, a2=2), *pods)

    assert None not in nodes_of(harness, pods)
    assert (len(calls) < 5 * 100, sum(sizes) < 4 * 100) == (True, True)


@pytest.mark.parametrize(
    ("least", "extra", "evicted"), [(1, 0, "d0 d1"), (2, 0, "d0 d1 p0 p1"), (2, 1, "d0")]
)
async def test_a_victim_takes_its_subgroup_or_its_gang_if_those_need_it(least, extra, evicted):
    parts = [{"name": name, "minMember": 2} for name in "pd"]
    group = pod_group(KAI, "g", minSubGroup=least, subGroups=parts)
    names = ["p0", "p1", "d0", "d1", "d2"][: 4 + extra]
    pods = [whole_node(n, {"kai.scheduler/subgroup-name": n[0]}, IN_KAI, nodeName=n) for n in names]
    nodes = [make_node(name, labels={"name": name}) for name in names]
    urgent = whole_node("urgent", priority=10, nodeSelector={"name": "d0"})

    harness = await settled(*nodes, group, *pods, urgent)

    gone = [name for name, pod in zip(names, pods, strict=True) if harness.get(pod) is None]
    assert sorted(gone) == evicted.split()


@pytest.mark.parametrize(("mode", "left"), [({"all": {}}, 0), ({"single": {}}, 3)])
async def test_a_composite_group_may_be_evicted_as_one(mode, left):
    (_, *groups), member = by_native("g")
    pods = pairs(member)
    harness = await settled(*blocks(a1=4), composite("g", 2, disruptionMode=mode), *groups, *pods)

    harness.put(whole_node("urgent", priority=10))
    await harness.settle()

    assert sum(harness.get(pod) is not None for pod in pods) == left


@pytest.mark.parametrize(("groups", "placed"), [(None, 2), (1, 2), (2, 0)])
async def test_a_composite_group_needs_its_count_of_children(groups, placed):
    (_, *children), member = by_native("g")
    pods = pairs(member)
    harness = await settled(*blocks(a1=3), *children, *pods, composite("g", groups, parent="top"))

    harness.put(composite("top"))
    await harness.settle()

    assert 4 - nodes_of(harness, pods).count(None) == placed


async def test_a_kai_group_has_its_priority_class():
    urgent = {"apiVersion": "scheduling.k8s.io/v1", "kind": "PriorityClass", "value": 9}
    urgent["metadata"] = {"name": "urgent"}
    group = pod_group(KAI, "g", minMember=1, priorityClassName="urgent")
    old = whole_node("old", nodeName="n", priority=5)

    harness = await settled(make_node("n"), urgent, group, old, whole_node("p", notes=IN_KAI))

    assert harness.get(old) is None


async def test_volcanos_annotations_count_on_the_workload_too():
    owner, pods = of_a_job(2, IN_VOLCANO)
    owner["metadata"]["annotations"] = {"volcano.sh/network-topology-highest-tier": "1"}
    group = pod_group(VOLCANO, "g", minMember=2)

    harness = await settled(*network(a1=1, a2=1), owner, group, *pods)

    assert "HyperNode" in last_words(harness, pods)[0].message
    assert nodes_of(harness, pods) == [None, None]


@pytest.mark.parametrize(
    ("objects", "notes"),
    [
        ([pod_group(VOLCANO, "g", minMember=2, networkTopology={"mode": "hard"})], IN_VOLCANO),
        ([], annotations("g", 2) | {f"{PODSET}required-topology": "unknown"}),
        ([], annotations("g", 2) | {KAI_REQUIRED: "unknown"}),
    ],
)
async def test_berths_annotation_replaces_another_apis_level(objects, notes):
    pods = numbered(2, notes | {"berth.scheduler/gang-topology": BLOCK})

    harness = await settled(*blocks(a1=1, b1=2), *objects, *pods)

    assert racks_of(harness, pods) == ["b1", "b1"]


async def test_pods_that_kueue_has_pinned_are_not_planned_again():
    owner, pods = of_a_job(2, {f"{PODSET}required-topology": RACK})
    for pod in pods:
        pod["metadata"]["labels"]["kueue.x-k8s.io/podset"] = "main"

    harness = await settled(*network(a1=1, b1=1), owner, *pods)

    assert sorted(racks_of(harness, pods)) == ["a1", "b1"]


@pytest.mark.parametrize(
    ("other", "notes", "outcome"),
    [
        ([BLOCK, RACK, "host"], {}, "b1"),
        (["zone"], {}, "b1"),
        ([RACK], {}, "InvalidGang"),
        ([RACK], {"berth.scheduler/gang-levels": f"{BLOCK} {RACK}"}, "b1"),
    ],
)
async def test_kueues_topologies_must_agree_on_the_level(other, notes, outcome):
    owner, pods = of_a_job(2, {f"{PODSET}required-topology": RACK} | notes)

    harness = await settled(*network(a1=1, b1=2), topology(KUEUE, "other", other), owner, *pods)

    assert (racks_of(harness, pods)[0] or last_words(harness, pods)[0].condition) == outcome


def kai(*parts, **spec):
    return [pod_group(KAI, "g", subGroups=list(parts), **spec), whole_node("p", notes=IN_KAI)]


def lone(notes):
    return [whole_node("w-0", notes=annotations("g", 1) | notes)]


NESTED = [{"name": f"s{n}", "parent": f"s{n - 1}" if n else None} for n in range(2000)]
SLICES = f"{PODSET}slice-required-topology-constraints"


@pytest.mark.parametrize(
    ("objects", "saying"),
    [
        (kai({"name": "a", "parent": "b"}, {"name": "b", "parent": "a"}), "its own ancestor"),
        (kai({"name": "a"}, {"name": "a"}), "repeats"),
        (kai({"name": "a"}, minSubGroup=2), "more than its 1"),
        (kai({"name": "a", "minMember": -1}), "minMember is -1"),
        (kai({"name": "a"}), "kai.scheduler/subgroup-name"),
        (kai(*NESTED), "too deeply"),
        (lone(berths(1, gang_topology="zone")), "gang-levels lacks"),
        (lone(berths(1, gang_levels="a a")), "one twice"),
        (lone(berths(1, subgroup_by="rank")), "subgroup-size is missing"),
        (lone(berths(1, subgroup_by="part")), "lacks the label 'part'"),
        (
            lone({"volcano.sh/network-topology-mode": "hard", KAI_REQUIRED: "rack"}),
            "two schedulers",
        ),
        (lone({SLICES: "[" * 100_000}), "JSON list"),
        (lone({SLICES: '[{"topology":"a","size":3},{"topology":"b","size":2}]'}), "must divide"),
        (lone(berths(1, subgroup_size=1) | {f"{PODSET}required-topology": RACK}), "two kinds"),
        (
            [whole_node(f"w{n}", notes=berths(2, subgroup_size=n)) for n in (1, 2)],
            "differ in its size",
        ),
        (
            of_a_job(1, berths(1, subgroup_by="rank", subgroup_size=1), is_indexed=False)[1],
            "completionMode: Indexed",
        ),
        (
            [
                composite("up", 1, parent="up"),
                pod_group(NATIVE, "g", parentCompositePodGroupName="up"),
                whole_node("p", schedulingGroup={"podGroupName": "g"}),
            ],
            "its own ancestor",
        ),
    ],
)
async def test_a_malformed_gang_waits_and_is_told_why(objects, saying):
    harness = await settled(*network(a1=2), *objects)

    last = harness.decisions[-1]
    assert (last.condition, saying in last.message) == ("InvalidGang", True)


def named(*names):
    return [{"exactMatch": {"name": name}} for name in names]


async def within_tier(tier, count, *objects):
    group = pod_group(VOLCANO, "g", minMember=count, networkTopology={"highestTierAllowed": tier})
    pods = numbered(count, IN_VOLCANO)
    harness = await settled(*objects, group, *pods)
    faults = [each.note for each in harness.events if each.reason == "InvalidHyperNode"]
    return sorted(filter(None, racks_of(harness, pods))), faults


@pytest.mark.parametrize(
    ("tier", "count", "racks"), [(1, 3, ""), (2, 2, "b1 b1"), (5, 3, "a1 a2 a3"), (9, 5, "")]
)
async def test_a_tier_allows_any_lower_one_and_the_lowest_goes_first(tier, count, racks):
    alone = hypernode("b1", 1, nodes=named("b1-0", "b1-1"))
    objects = [*blocks(a1=1, a2=1, a3=1, b1=2), *hypernodes("a1", "a2", "a3"), alone]

    assert await within_tier(tier, count, *objects) == (racks.split(), [])


@pytest.mark.parametrize(
    ("broken", "saying"),
    [
        ([hypernode("x", 2, "y"), hypernode("y", 3, "x")], "as in a cycle"),
        ([hypernode("x", 1, "x")], "as in a cycle"),
        ([hypernode("x", 2, "a1")], "in a already"),
        ([hypernode("x", 1, nodes=named("a1-0", "b1-0"))], "a1-0 is also in a1"),
        ([hypernode("x", 1, nodes=[{"regexMatch": {"pattern": "(a"}}])], "not valid"),
        ([hypernode("x", 1, nodes=[{"regexMatch": {"pattern": "(a{999}){99}"}}])], "too large"),
        ([hypernode("x", 1, nodes=[{"labelMatch": {"matchLabels": {"k": "v"}}}] * 101)], "100 oth"),
    ],
)
async def test_a_faulty_hypernode_is_reported_and_the_others_still_serve(broken, saying):
    racks, faults = await within_tier(1, 2, *blocks(a1=2, b1=1), *hypernodes("a1"), *broken)

    assert racks == ["a1", "a1"]
    assert [saying in each for each in faults] == [True]


def test_patterns_match_as_a_regular_expression_library_does():
    random, patterns, texts = Random(0), Patterns(), {}
    atoms = ["a", "b", "-", r"\d", "[a1]", "[^a]", ".", "(a|b1)", "(a*b)"]
    for number in range(60):
        parts = [random.choice(atoms) + random.choice(["", "", "*", "+", "?"]) for _ in range(3)]
        ends = [random.choice(["", sign, sign, r"\b"]) for sign in "^$"]
        texts[str(number)] = text = "".join([ends[0], *parts, ends[1]])
        assert patterns.add(text, str(number))

    for _ in range(200):
        name = "".join(random.choices("ab1-", k=random.randint(1, 7)))
        assert patterns.owners(name) == {k for k, text in texts.items() if re.search(text, name)}


def test_patterns_do_bounded_work():
    backtracks, explodes, random = Patterns(), Patterns(), Random(0)
    assert backtracks.add("^(a+)+b$", "x")
    assert explodes.add("a[ab]{200}c", "x")

    for _ in range(200):
        backtracks.owners("a" * 250)
        explodes.owners("".join(random.choices("ab", k=250)))

    assert (backtracks.is_spent, explodes.is_spent) == (False, True)


@pytest.mark.parametrize("spare", "ab")
async def test_the_victim_is_the_member_that_its_subgroup_can_spare(spare):
    group = pod_group(KAI, "g", subGroups=[{"name": name, "minMember": 1} for name in "ab"])
    pods = [
        whole_node(name, {"kai.scheduler/subgroup-name": name[0]}, IN_KAI, nodeName=node)
        for name, node in {"a0": "n", "b0": "n", f"{spare}1": "other"}.items()
    ]
    nodes = [make_node("n", labels={"k": "v"}, allocatable={"cpu": 8}), make_node("other")]
    urgent = whole_node("urgent", priority=10, nodeSelector={"k": "v"})

    harness = await settled(*nodes, group, *pods, urgent)

    assert [p["metadata"]["name"] for p in pods if harness.get(p) is None] == [f"{spare}0"]


@pytest.mark.parametrize("api", [by_volcano, by_kai])
async def test_early_members_stop_saying_that_others_are_missing(api):
    objects, member = api("g")
    *early, last = pods = pairs(member)
    harness = await settled(*blocks(a1=2, a2=2), *objects, *early)
    assert {each.condition for each in last_words(harness, early)} == {"WaitingForGangMembers"}

    harness.put(last)
    for _ in range(2):
        await harness.settle()
        harness.advance(10)

    assert {each.condition for each in last_words(harness, pods)} == {"WaitingForTopology"}
