"""Where the planner puts a gang that is a tree, and what it says when it cannot."""

import threading
from collections import Counter

import pytest

from berth.engine.actions.gang import backtracking, search
from berth.model.decode import from_plain
from berth.model.pod import Pod
from berth.testing import Harness, make_node, make_pod
from tests.support.trees import BLOCK, HOST, RACK, Part, Trees, name_of, placed, tight_problem


def nodes(**racks):
    """`a1=2` is two nodes of 4 CPUs, a1-0 and a1-1, in rack 1 of block a."""
    return [
        make_node(f"{rack}-{number}", labels={BLOCK: rack[0], RACK: rack[1]})
        for rack, size in racks.items()
        for number in range(size)
    ]


def pods(name, count, cpu=4, **spec):
    return [make_pod(f"{name}{number}", requests={"cpu": cpu}, **spec) for number in range(count)]


def part(name, count, cpu=4, **terms):
    return Part(name, pods(name, count, cpu), **terms)


def racks_of(harness, subgroup):
    """By rank."""
    return [(harness.node_of(name_of(pod)) or "")[:2] for pod in subgroup.all_pods()]


def on(node, name, priority=0):
    return make_pod(name, requests={"cpu": 4}, nodeName=node, priority=priority)


async def test_a_job_takes_one_block_each_group_one_rack_and_the_launcher_any_node():
    first, second = part("p", 2, required=RACK), part("d", 3, required=RACK)
    job = Part("job", parts=[first, second], required=BLOCK)
    launcher = Part("launcher", [make_pod("l", nodeSelector={BLOCK: "c"})])

    harness = await placed(nodes(a1=4, a2=1, b1=2, b2=3, c1=1), Part(parts=[job, launcher]))

    assert [racks_of(harness, each) for each in (first, second, launcher)] == [
        ["b1"] * 2,
        ["b2"] * 3,
        ["c1"],
    ]


@pytest.mark.parametrize(
    ("size", "expected"),
    [
        (2, {"a1": 2}),
        (3, {"a2": 3}),
        (4, {"b1": 4}),
        (5, {"a1": 2, "a2": 3}),
        (6, {"b1": 4, "b2": 2}),
        (11, {"b1": 4, "b2": 4, "a2": 3}),
    ],
)
async def test_a_preferred_level_gives_way_to_the_next_and_takes_the_tightest(size, expected):
    root = part("w", size, preferred=RACK)

    harness = await placed(nodes(a1=2, a2=3, b1=4, b2=4), root)

    assert Counter(racks_of(harness, root)) == expected


async def test_a_preferred_level_gives_way_no_further_than_the_required_one():
    root = part("w", 9, preferred=RACK, required=BLOCK)

    assert set(racks_of(await placed(nodes(a1=2, a2=3, b1=4, b2=4), root), root)) == {""}


@pytest.mark.parametrize("required", ["", BLOCK])
async def test_a_subgroup_gets_its_preferred_level_wherever_that_is_free(required):
    root = Part(parts=[part("w", 3, preferred=RACK)], required=required)

    assert racks_of(await placed(nodes(a1=2, a2=1, b1=5, c1=4), root), root) == ["c1"] * 3


async def test_neighbouring_ranks_stay_together_and_the_last_domain_is_the_tightest():
    root = part("w", 14, cpu=2, required=BLOCK)

    harness = await placed(nodes(a1=2, a2=3, a3=1, a4=3), root)

    assert racks_of(harness, root) == ["a2"] * 6 + ["a4"] * 6 + ["a3"] * 2
    ranks = [harness.node_of(f"w{rank}") for rank in range(14)]
    assert ranks[::2] == ranks[1::2]


async def test_subgroups_that_may_go_anywhere_take_few_blocks():
    root = Part(parts=[part(name, 2, required=RACK) for name in "xyz"])

    harness = await placed(nodes(a1=2, a2=2, b1=2, b2=3, b3=2, c1=2), root)

    assert {rack[0] for rack in racks_of(harness, root)} == {"b"}


async def test_a_subgroup_moves_to_make_room_for_a_later_one():
    # The largest takes the tightest rack, and that leaves the two others no pair of racks.
    root = Part(
        parts=[
            part(name, size, required=RACK) for name, size in zip("wxyz", [4, 3, 3, 2], strict=True)
        ]
    )

    harness = await placed(nodes(a1=7, a2=5), root)

    assert [len(set(racks_of(harness, each)) - {""}) for each in root.parts] == [1] * 4


async def test_members_that_shun_each_other_are_counted_one_to_a_node():
    term = {"topologyKey": HOST, "labelSelector": {"matchLabels": {"app": "w"}}}
    affinity = {"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [term]}}
    root = Part(pods=pods("w", 4, "1m", labels={"app": "w"}, affinity=affinity), required=RACK)

    harness = await placed(nodes(a1=2, a2=3), root)

    assert "The best rack has 3 of the 4 nodes that it needs" in harness.decisions[-1].message


@pytest.mark.parametrize(
    ("parts", "terms", "said"),
    [
        (
            [part("prefill", 1, required=RACK), part("decode", 4, required=RACK)],
            {},
            "The best rack has 3 of the 4 nodes that decode needs",
        ),
        (
            [part("decode", 7, cpu=2, required=RACK)],
            {},
            "The best rack has room for 6 of the 7 pods that decode needs",
        ),
        (
            [part(f"r{n}-", 2, required=RACK) for n in range(3)],
            {"required": BLOCK},
            "The best block has room for 2 of the 3 subgroups like r0-, each in one rack",
        ),
        (
            [part("x", 3, required=RACK), part("y", 7, cpu=2)],
            {"required": BLOCK},
            "The best block lacks room for all the 10 pods that it needs together",
        ),
    ],
)
async def test_a_refusal_names_the_level_that_falls_short(parts, terms, said):
    harness = await placed(nodes(a1=3, a2=3, b1=3), Part(parts=parts, **terms))

    assert said in harness.decisions[-1].message
    assert not any(each.node for each in harness.decisions)


async def test_a_refusal_counts_the_most_members_that_fitted_at_once():
    job = Part("job", parts=[part("x", 2, required=RACK), part("y", 4, cpu=2, required=RACK)])

    harness = await placed(nodes(a1=1, a2=3), Part(parts=[job]))

    said = (
        "5 of the 6 members that it needs fit. Its subgroups do not all fit with each in one rack"
    )
    assert said in harness.decisions[-1].message


async def test_a_level_that_no_node_has_is_named():
    harness = await placed([make_node("bare")], part("w", 1, required=RACK))

    assert "no node is in a rack" in harness.decisions[-1].message


async def test_preemption_stays_within_the_hard_topology_and_evicts_no_more_than_it_must():
    running = [
        on("a1-0", "cheap"),
        on("a2-0", "dear", 9),
        on("b1-0", "also-cheap"),
        on("b1-1", "too"),
    ]
    subgroups = [Part(name, pods(name, 2, priority=5), required=RACK) for name in "xy"]

    harness = await placed(nodes(a1=2, a2=2, b1=2, b2=2), Part(parts=subgroups), *running)
    harness.advance(60)
    await harness.settle()

    assert [name_of(each) for each in running if harness.get(each) is None] == ["cheap"]
    assert sorted(racks_of(harness, each) for each in subgroups) == [["a1", "a1"], ["b2", "b2"]]


async def test_nobody_is_evicted_for_a_level_that_is_only_preferred():
    running = [on("a1-0", "one"), on("a1-1", "two")]
    root = Part(pods=pods("w", 3, priority=5), preferred=RACK)

    harness = await placed(nodes(a1=3, a2=1), root, *running)

    assert sum(harness.get(each) is None for each in running) == 1


async def test_a_search_that_reaches_its_limit_says_so(monkeypatch):
    monkeypatch.setattr(backtracking, "_AT_ONCE", 20)
    monkeypatch.setattr(backtracking, "_LEAST_SHARE", 40)
    monkeypatch.setattr(search, "Budget", lambda: backtracking.Budget(visits=40))
    case = tight_problem(1, 8)

    message = (await placed(case.nodes, case.root)).decisions[-1].message

    assert "the search reached its limit" in message
    assert "does not fit" not in message


async def test_a_long_search_is_handed_to_a_worker(monkeypatch):
    monkeypatch.setattr(backtracking, "_AT_ONCE", 20)
    case, harness, threads = tight_problem(1, 8), Harness(Trees), set()

    def compute(work):
        async def elsewhere():
            worker = threading.Thread(target=lambda: results.append(work()))
            worker.start()
            worker.join()
            threads.add(worker.ident)
            return results[0]

        results = []
        return elsewhere()

    monkeypatch.setattr(harness._host, "compute", compute)
    harness.plugin("Trees").root = case.root
    harness.put(*case.nodes, *case.root.pods)
    await harness.settle()

    assert threads
    assert all(harness.node_of(name_of(each)) for each in case.root.pods)


async def test_members_that_do_not_exist_yet_choose_the_domain_and_keep_their_room():
    leader, *followers = pods("w", 3)
    harness = Harness(Trees)
    plugin = harness.plugin("Trees")
    plugin.root = Part(pods=[leader, *followers], required=RACK)
    for each in followers:
        each["metadata"]["uid"] = name_of(each)
    plugin.unborn = [from_plain(each, Pod) for each in followers]
    harness.put(*nodes(a1=1, a2=3), leader)
    await harness.settle()
    harness.put(*(others := pods("other", 2)))
    await harness.settle()

    assert harness.node_of("w0").startswith("a2")
    assert [harness.node_of(name_of(each)) for each in others] == ["a1-0", None]
    plugin.context.nominate(plugin.unborn[0], "")
    await harness.settle()
    assert harness.node_of("other1").startswith("a2")
