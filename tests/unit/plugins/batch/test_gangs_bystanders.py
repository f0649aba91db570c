"""A gang's trial does no work in vain, and holds up no other pod."""

import asyncio

import pytest

from berth.framework import Plugin, Point
from berth.testing import Harness, make_node, make_pod
from tests.support.gangs import RACK, Meddler, annotations, gang, last_words, nodes_of, racks

CRITICAL = 2_000_000_000


class Watch(Plugin):
    """Notes each pod that is tried. It can make that take time, and add pods meanwhile."""

    api_version = 1
    extension_points = {Point.PRE_FILTER}

    def __init__(self, args, context):
        super().__init__(args, context)
        self.tried, self.on_try = [], lambda: None

    def hints(self):
        return []

    def pre_filter(self, attempt):
        self.tried.append(attempt.pod.name)
        self.on_try()


def watched(*manifests, arrivals=None):
    """With `arrivals`, each try takes 10 ms, and those pods come after so many tries."""
    harness = Harness(Watch)
    watch = harness.plugin("Watch")

    def on_try():
        harness.advance(0.01)
        harness.put(*arrivals.get(len(watch.tried), ()))

    if arrivals:
        watch.on_try = on_try
    harness.put(*manifests)
    return harness, watch.tried


async def settle_through_rests(harness, tried):
    """The engine rests after a step of several tries, and only tries move this clock."""
    count = None
    while count != len(tried):
        count = len(tried)
        await harness.settle()
        harness.advance(0.1)


def many_racks(count, size=2):
    return racks(**{f"r{n:03}-": size for n in range(count)})


def with_odd_member(pods, index, **spec):
    pods[index]["spec"] |= spec
    return pods


def near(app):
    term = {"labelSelector": {"matchLabels": {"app": app}}, "topologyKey": RACK}
    return {"podAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [term]}}


def evicted(harness):
    return {pod.name for decision in harness.decisions for pod in decision.victims}


@pytest.mark.parametrize("index", [0, 15])
@pytest.mark.parametrize("topology", [RACK, None])
@pytest.mark.parametrize("rule", [{"nodeSelector": {"pool": "none"}}, {"affinity": near("none")}])
async def test_a_member_that_fits_nowhere_costs_few_trials_and_no_retry(index, topology, rule):
    pods = with_odd_member(gang("g", 16, "100m", topology=topology), index, **rule)
    other = make_pod("other", requests={"cpu": 1}, nodeName="r000-0")
    harness, tried = watched(*many_racks(50), other, *pods)

    await harness.settle()
    assert len(tried) < 3 * len(pods)
    assert "15 of the 16 members that it needs fit" in last_words(harness, pods)[0].message

    tried.clear()
    harness.delete(other)
    harness.advance(20)
    await harness.settle()
    assert tried == []


@pytest.mark.parametrize("topology", [RACK, None])
async def test_the_gang_is_placed_once_its_odd_member_has_a_node(topology):
    pods = with_odd_member(gang("g", 4, topology=topology), 1, nodeSelector={"pool": "odd"})
    harness, _ = watched(*many_racks(5), *pods)
    await harness.settle()

    harness.put(make_node("odd", labels={RACK: "r003-", "pool": "odd"}))
    harness.advance(20)
    await harness.settle()

    assert None not in nodes_of(harness, pods)
    assert harness.node_of("g-1") == "odd"


async def test_only_the_domain_that_suits_the_odd_member_is_tried_after_the_first():
    pods = with_odd_member(gang("g", 8, topology=RACK), 7, nodeSelector={"pool": "odd"})
    odd = make_node("odd", labels={RACK: "r049-", "pool": "odd"})
    harness, tried = watched(*many_racks(50), odd, *pods)

    await harness.settle()

    assert harness.node_of("g-7") == "odd"
    assert len(tried) < 3 * len(pods)


async def test_a_member_that_needs_another_beside_it_does_not_rule_out_a_domain():
    follower, leader = pods = gang("g", 2, topology=RACK)
    follower["spec"]["affinity"] = near("leader")
    leader["metadata"]["labels"] = {"app": "leader"}
    leader["spec"]["nodeSelector"] = {RACK: "r002-"}
    harness, _ = watched(*many_racks(3, size=1), *pods)

    await harness.settle()

    assert nodes_of(harness, pods) == ["r002-0"] * 2


async def test_a_trial_stops_when_the_gang_can_no_longer_be_whole():
    # Either large member fits in any rack, but not both.
    large = gang("g", 22, "2500m", pods=2, topology=RACK)
    notes = annotations("g", 22, RACK)
    small = [make_pod(f"s{n}", requests={"cpu": "10m"}, annotations=notes) for n in range(20)]
    harness, tried = watched(*many_racks(10, size=1), *large, *small)

    await harness.settle()

    # Once to count those that fit, and once in each rack where evictions might have helped.
    assert tried.count("s0") <= 1 + 10
    assert "21 of the 22 members that it needs fit" in last_words(harness, large)[0].message


async def test_a_plain_pod_is_bound_in_the_middle_of_a_long_trial():
    pods = gang("g", 100, "10m")
    harness, tried = watched(make_node("n"), *pods, arrivals={20: [make_pod("plain")]})

    await harness.settle()

    assert tried.index("plain") < 30
    assert harness.decisions[0].pod.name == "plain"
    assert nodes_of(harness, pods) == ["n"] * 100


async def test_a_long_trial_goes_on_while_other_pods_keep_coming():
    stream = {n: [make_pod(f"p{n}")] for n in range(1, 200)}
    nodes = [make_node(f"n{n}") for n in range(3)]
    harness, tried = watched(*nodes, *gang("g", 40, "10m"), arrivals=stream)

    await harness.settle()

    assert tried.index("g-39") < 100


async def test_a_small_gang_goes_between_a_large_one_s_domains():
    large, small = gang("large", 3, "2500m", topology=RACK), gang("small", 2, "10m")
    large[0]["spec"]["containers"][0]["resources"]["requests"]["cpu"] = "10m"
    harness, tried = watched(*many_racks(30, size=1), *large, arrivals={2: small})

    await harness.settle()

    assert tried.index("small-1") < 12
    assert None not in nodes_of(harness, small)
    assert nodes_of(harness, large) == [None] * 3


async def test_a_gang_that_waits_for_a_plugin_holds_up_only_what_needs_its_room():
    slow, fits, too_large = gang("slow", 3), gang("fits", 2), gang("large", 2, 2)
    harness = Harness(Meddler)
    harness.plugin("Meddler").pauses["slow-2"] = pause = asyncio.Event()
    harness.plugin("Meddler").refused = {"slow-2"}
    low = make_pod("low", requests={"cpu": 2}, nodeName="n", priority=-1)
    harness.put(make_node("n", allocatable={"cpu": 8}), low, *slow)
    await harness.settle()

    harness.put(*fits, *too_large)
    await harness.settle()
    assert nodes_of(harness, [*fits, *too_large]) == ["n", "n", None, None]

    pause.set()
    await harness.settle()
    assert nodes_of(harness, too_large) == ["n", "n"]
    assert evicted(harness) == set()


async def test_nobody_is_evicted_for_room_that_a_trial_gives_back():
    low = make_pod("low", requests={"cpu": 1}, nodeName="n", priority=0)
    plain = make_pod("plain", requests={"cpu": 2}, priority=5)
    pods = gang("g", 40, "50m", priority=5, preemptionPolicy="Never")
    with_odd_member(pods, 39, nodeSelector={"pool": "none"})
    harness, _ = watched(make_node("n"), low, *pods, arrivals={25: [plain]})

    await harness.settle()

    assert evicted(harness) == set()
    assert [each.node for each in harness.decisions if each.pod.name == "plain"] == ["n"]


async def test_a_critical_pod_takes_the_room_of_a_trial_that_it_outranks():
    critical = make_pod("critical", requests={"cpu": 3}, priority=CRITICAL)
    pods = gang("g", 80, "50m")
    harness, tried = watched(make_node("n"), *pods, arrivals={30: [critical]})

    await harness.settle()

    assert harness.node_of("critical") == "n"
    assert "g-79" not in tried
    assert nodes_of(harness, pods) == [None] * 80
    assert evicted(harness) == set()


async def test_a_bystander_sees_the_victims_that_a_trial_supposes_gone():
    nodes = [make_node(f"n{n}") for n in range(20)]
    victims = [make_pod(f"v{n}", requests={"cpu": 4}, nodeName=f"n{n}") for n in range(20)]
    pods = gang("g", 21, 3, priority=10)
    plain, tiny = make_pod("plain", requests={"cpu": 1}), make_pod("tiny")
    harness, tried = watched(*nodes, *victims, *pods, arrivals={12: [plain, tiny]})

    await settle_through_rests(harness, tried)

    assert tried.index("tiny") < tried.index("g-19")
    assert harness.node_of("tiny") is not None
    assert harness.node_of("plain") is None
    assert evicted(harness) == set()
    assert not harness.errors


async def test_a_plan_of_evictions_survives_other_pods_turns():
    nodes = [make_node(f"n{n}") for n in range(20)]
    victims = [make_pod(f"v{n}", requests={"cpu": 4}, nodeName=f"n{n}") for n in range(20)]
    pods = gang("g", 40, 2, priority=10)
    stream = {n: [make_pod(f"p{n}")] for n in range(5, 60, 5)}
    harness, tried = watched(*nodes, *victims, *pods, arrivals=stream)

    await settle_through_rests(harness, tried)
    harness.advance(20)
    await settle_through_rests(harness, tried)

    assert sorted(nodes_of(harness, pods)) == sorted([f"n{n}" for n in range(20)] * 2)
    assert not harness.errors


@pytest.mark.parametrize("leaver", ["g-0", "n0"])
async def test_nobody_is_evicted_for_a_plan_that_has_lost_a_member_or_a_node(leaver):
    nodes = [make_node(f"n{n}", labels={"name": f"n{n}"}) for n in range(3)]
    victims = [make_pod(f"v{n}", requests={"cpu": 4}, nodeName=f"n{n}") for n in (1, 2)]
    pods = with_odd_member(gang("g", 3, 4, priority=10), 0, nodeSelector={"name": "n0"})
    harness = Harness(Meddler)
    harness.plugin("Meddler").pauses["g-2"] = pause = asyncio.Event()
    harness.put(*nodes, *victims, *pods)
    await harness.settle()

    harness.delete(pods[0] if leaver == "g-0" else nodes[0])
    pause.set()
    await harness.settle()
    harness.advance(20)
    await harness.settle()

    assert evicted(harness) == set()
    assert not harness.errors


async def test_replacements_are_not_bound_if_running_members_leave_during_their_trial():
    pods = gang("g", 4)
    running, replacements = pods[:2], pods[2:]
    for pod in running:
        pod["spec"]["nodeName"] = "n"
    harness = Harness(Meddler)
    harness.plugin("Meddler").pauses["g-3"] = pause = asyncio.Event()
    harness.put(make_node("n"), *pods)
    await harness.settle()

    harness.delete(*running)
    pause.set()
    await harness.settle()
    assert nodes_of(harness, replacements) == [None, None]

    harness.put(*gang("g", 4)[:2])
    harness.advance(20)
    await harness.settle()
    assert nodes_of(harness, pods) == ["n"] * 4


async def test_a_spare_member_is_not_bound_alone_if_the_others_leave_during_its_trial():
    *running, spare, misfit = gang("g", 2, pods=4, topology=RACK)
    for pod in running:
        pod["spec"]["nodeName"] = "a0"
    misfit["spec"]["nodeSelector"] = {"pool": "none"}
    harness = Harness(Meddler)
    harness.plugin("Meddler").pauses["g-2"] = pause = asyncio.Event()
    harness.put(*racks(a=1), *running, spare, misfit)
    await harness.settle()

    harness.delete(*running)
    pause.set()
    await harness.settle()

    assert nodes_of(harness, [spare, misfit]) == [None, None]


async def test_a_member_that_joins_a_victim_s_gang_in_mid_plan_does_not_outlive_its_mates():
    nodes = [make_node(f"n{n}") for n in range(12)]
    *running, spare = gang("low", 12, 4, pods=13)
    for node, pod in enumerate(running):
        pod["spec"]["nodeName"] = f"n{node}"
    spare["spec"]["containers"][0]["resources"] = {}
    pods = gang("g", 12, 4, priority=10)
    harness, _ = watched(*nodes, *running, *pods, arrivals={6: [spare]})

    for _ in range(3):
        await harness.settle()
        harness.advance(10)

    assert None not in nodes_of(harness, pods)
    assert [pod for pod in [*running, spare] if harness.get(pod)] == []
