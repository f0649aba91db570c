"""A pod that asks for a node to itself gets one, and other pods keep off it."""

import pytest

from berth.testing import make_pod
from berth_plugins.hints import guard, language
from berth_plugins.hints.rules import Rule, Understanding
from berth_plugins.hints.wishes import RULES
from tests.support.hints import NAMES, SERVICE, hint_scores, hinted, running, zoned, zoned_node
from tests.support.policies import make_policy

ALONE = "{action: alone}"
GANG = "berth.scheduler/gang"


def busy(*empty, cpu="2"):
    return zoned(SERVICE, *(running(f"x-{name}", name, cpu) for name in NAMES if name not in empty))


def loner(node="c1", **fields):
    fields = fields or {"rules": ALONE}
    return hinted("loner", app="loner", namespace="theirs", nodeName=node, **fields)


async def nodes_of(harness, count=10, **fields):
    """Replicas of a Service, which default spreading would send to any node that has none."""
    pods = [hinted(f"web-{n}", cpu="10m", **fields) for n in range(count)]
    harness.put(*pods)
    decisions = await harness.settle()
    harness.delete(*pods)
    assert "loner" not in repr([each.notes for each in decisions])
    return {each.node for each in decisions}


async def test_only_pods_that_will_stay_and_could_be_elsewhere_count():
    daemon, mirror, leaving = (running(name, "c1", "1") for name in ("daemon", "mirror", "leaving"))
    daemon["metadata"]["ownerReferences"] = [{"kind": "DaemonSet", "controller": True}]
    mirror["metadata"]["annotations"] = {"kubernetes.io/config.mirror": "x"}
    leaving["metadata"]["deletionTimestamp"] = "2030-01-01T00:00:00Z"
    harness = busy("c1", cpu="0")
    harness.put(daemon, mirror, leaving)

    assert (await harness.schedule(hinted(rules=ALONE))).node == "c1"


async def test_failing_that_it_takes_the_fewest_but_spares_another_that_is_alone():
    harness = busy("c1", "c2", cpu="0")
    harness.put(loner(), running("big", "c2", "3800m"))
    harness.put(*(running(f"y-{name}", name) for name in NAMES[:4]))

    assert (await harness.schedule(hinted(rules=ALONE))).node == "c2"


async def test_it_is_alone_among_the_nodes_that_it_prefers():
    rules = f"[{ALONE}, {{action: prefer, label: disk, values: hdd}}]"

    assert (await busy("c1", "b1").schedule(hinted(rules=rules))).node == "b1"


@pytest.mark.parametrize("is_gang", [False, True])
async def test_replicas_each_get_a_node_and_keep_it(is_gang):
    harness = busy("a1", "b1", "c1")
    pods = [hinted(f"db-{n}", app="db", rules=ALONE) for n in range(3)]
    for each in pods if is_gang else ():
        each["metadata"]["annotations"] |= {GANG: "db", f"{GANG}-size": "3"}
    harness.put(*pods, *(make_pod(f"plain-{n}") for n in range(10)))

    nodes = [each.node for each in await harness.settle()]

    assert (sorted(nodes[:3]), set(nodes[3:])) == (["a1", "b1", "c1"], {"a2", "b2", "c2"})


@pytest.mark.parametrize("cpu", ["0", "3800m"], ids=["roomy", "crowded"])
@pytest.mark.parametrize(
    "rules",
    [
        None,
        "nonsense",
        "{action: balance, strength: strong}",
        "{action: spread}",
        "{action: prefer, label: topology.kubernetes.io/zone, values: zone-c, strength: strong}",
        "{action: prefer, label: disk, values: ssd, strength: weak}",
        "{action: cap, count: 2}",
    ],
)
async def test_other_pods_keep_off_a_node_that_was_taken_before_a_restart(rules, cpu):
    harness = busy("c1", cpu=cpu)
    assert "c1" in await nodes_of(harness, rules=rules)

    harness.put(loner())

    assert "c1" not in await nodes_of(harness, rules=rules)


async def test_plain_pods_are_still_decided_in_runs(monkeypatch):
    harness = busy("c1")
    harness.put(loner())
    monkeypatch.setattr(type(harness.plugin("Hints")), "score_attempt", lambda *_: 1 / 0)

    assert await nodes_of(harness) == set(NAMES) - {"c1"}


async def test_it_is_no_filter_and_yields_to_a_wish_that_no_other_node_meets():
    full, roomy = busy("c1", cpu="4"), busy("c1")
    full.put(loner())
    roomy.put(loner())

    assert await nodes_of(full, 1) == {"c1"}
    assert await nodes_of(roomy, 1, rules="{action: prefer, label: disk, values: ssd}") == {"c1"}


@pytest.mark.parametrize(
    "change", [{"deletionTimestamp": "2030-01-01T00:00:00Z"}, {"annotations": {}}, None]
)
async def test_the_node_is_open_again_once_the_pod_or_its_wish_goes(change):
    harness, pod = busy("c1"), loner()
    harness.put(pod)
    assert "c1" not in await nodes_of(harness)

    if change is None:
        harness.delete(pod)
    else:
        harness.put(pod | {"metadata": pod["metadata"] | change})

    assert set(hint_scores(await harness.schedule(make_pod("plain"))).values()) == {None}


async def test_the_guard_follows_its_node_to_another_row():
    harness = busy("c1")
    harness.put(loner())
    await nodes_of(harness, 1)

    harness.delete(zoned_node("c1"))
    harness.put(zoned_node("d1"), zoned_node("c1"))

    assert await nodes_of(harness) == {*NAMES, "d1"} - {"c1"}


async def test_a_policy_guards_the_pods_that_it_selects_for_as_long_as_it_stands():
    harness = busy("c1")
    policy = make_policy(selects={"app": "loner"}, namespace="theirs", rules=[{"action": "alone"}])
    harness.put(loner(rules=None))
    is_used = []

    for change in lambda _: None, harness.put, harness.delete:
        change(policy)
        is_used.append("c1" in await nodes_of(harness))

    assert is_used == [True, False, True]


async def test_a_gang_that_does_not_fit_leaves_no_node_guarded():
    harness = busy("c1")
    for number in range(2):
        member = hinted(f"db-{number}", app="db", cpu="3")
        member["metadata"]["annotations"] = {RULES: ALONE, GANG: "db", f"{GANG}-size": "2"}
        harness.put(member)
    assert not any(each.node for each in await harness.settle())

    assert (await harness.schedule(make_pod("plain", requests={"cpu": 1}))).node == "c1"


async def test_a_daemon_reads_in_the_background_and_first_the_pods_that_are_alone(monkeypatch):
    texts = []

    def understand(text, vocabulary):
        texts.append(text)
        is_known = text != "late" or "cache" in vocabulary.workloads
        return Understanding((Rule("alone"),) * is_known)

    monkeypatch.setattr(language, "understand", understand)
    monkeypatch.setattr("berth.tools.simulate.host.MemoryHost.is_live", True)
    monkeypatch.setattr("berth_plugins.hints.insight.meter.Meter.start", lambda *_: None)
    fillers = [running(f"x-{name}", name) for name in NAMES if name != "c1"]
    shared = hinted("shared", hint="shared", nodeName="a1"), hinted("b", hint="late", nodeName="b1")
    harness = zoned(*fillers, *shared, loner(hint="only"), Hints={"termsConfigMap": ""})

    async def shunned():
        decision = await harness.schedule(make_pod(f"plain-{len(harness.decisions)}"))
        return {name for name, score in hint_scores(decision).items() if not score}

    assert (await shunned(), texts) == ({"c1"}, ["only"])
    harness.advance(guard.TICK_SECONDS)
    assert await shunned() == {"a1", "c1"}

    harness.put(running("cache", "a2"))
    for seconds in guard.RETRY_SECONDS, guard.TICK_SECONDS:
        harness.advance(seconds)
        await harness.settle()
    assert await shunned() == {"a1", "b1", "c1"}
