"""A plan's moves: the holds, the replacements, and what may go wrong meanwhile."""

import pytest

from berth.framework import ApiError
from berth.testing import make_node, make_pod
from tests.support.bench import Bench
from tests.support.gangs import RACK, gang

ZONE, HOST = "topology.kubernetes.io/zone", "kubernetes.io/hostname"
KINDS = "ReplicaSet", "StatefulSet"


def crowded(*plugins, kind="ReplicaSet", replicas=2, nodes=None, **fields):
    """All of `web` is on `old`, and `new` has room for just that."""
    bench = Bench(*plugins)
    bench.add_nodes(old=replicas, **nodes or {"new": replicas})
    bench.deploy("web", *["old"] * replicas, kind=kind, **fields)
    return bench


def drain(bench, **request):
    return bench.submit("drain", nodes=["old"], **request)


def summary(status):
    return status["phase"], status["moved"]


@pytest.mark.parametrize("kind", KINDS)
async def test_a_workloads_next_pod_waits_until_the_last_replacement_is_ready(kind):
    bench = crowded(kind=kind, replicas=3)
    bench.starts = False
    plan = drain(bench)

    await bench.run(30)

    assert (len(bench.evicted), bench.nodes()) == (1, {"old": 2, "new": 1})
    bench.starts = True
    status = await bench.end_of(plan)
    assert (*summary(status), status["wave"], bench.nodes()) == ("Succeeded", 3, 3, {"new": 3})
    await bench.assert_sound()


async def test_several_of_a_workloads_pods_move_at_once_where_that_is_asked_for():
    bench = crowded(replicas=4, floor=2)
    bench.per_workload = 2

    status = await bench.end_of(drain(bench, perWorkload=3))

    assert (*summary(status), status["wave"], bench.nodes()) == ("Succeeded", 4, 2, {"new": 4})
    await bench.assert_sound()


async def test_a_replacement_lands_on_its_destination_though_another_node_scores_higher():
    bench = crowded(nodes={"small": 2, "large": 64})
    course = {"moves": [bench.move(each, "small") for each in bench.live()], "empties": ["old"]}

    await bench.end_of(bench.submit("pack", course))

    assert bench.nodes() == {"small": 2}
    await bench.assert_sound()


@pytest.mark.parametrize("interruption", [None, "restart", "reload"])
async def test_the_room_is_held_against_a_rival_of_equal_priority(interruption):
    bench = crowded(kind="StatefulSet")
    bench.stops = False
    plan = drain(bench)
    await bench.first_move(plan)

    bench.add_pod("rival", 2)
    if interruption:
        await bench.restart(is_reload=interruption == "reload")
    await bench.run(5)

    assert "RebalancePlan plan" in bench.harness.decisions[-1].message
    bench.stops = True
    await bench.until(lambda: bench.nodes("web")["new"])
    assert summary(await bench.end_of(plan)) == ("Succeeded", 2)
    # Once the drain is over, its node is a last resort.
    await bench.until(lambda: bench.node_of("rival") == "old")
    assert bench.outcomes == ["moved"] * 2
    await bench.assert_sound()


async def test_a_rival_of_higher_priority_takes_the_room_and_the_replacement_gets_other():
    bench = crowded(kind="StatefulSet", nodes={"a": 2, "b": 2})
    bench.stops = False
    plan = drain(bench)
    taken = (await bench.first_move(plan))["to"]

    bench.add_pod("rival", 2, priority=1, nodeSelector={HOST: taken})
    await bench.run(2)
    bench.add_pod("latecomer", 2)
    bench.stops = True

    assert summary(await bench.end_of(plan)) == ("Succeeded", 2)
    assert bench.node_of("rival") == taken
    assert bench.nodes("web") == {"b" if taken == "a" else "a": 2}
    await bench.assert_sound()


async def test_a_hold_outlasts_that_of_a_more_important_move_to_the_same_node():
    bench = Bench()
    bench.add_nodes(old=2, new=2, full=2)
    bench.deploy("low", "old", "full", kind="StatefulSet")
    bench.deploy("top", "old", "full", kind="StatefulSet", priority=9)
    bench.add_pod("rival", 1, schedulingGates=[{"name": "later"}])
    bench.stops = False
    plan = drain(bench)
    await bench.first_move(plan)

    bench.delete(next(each for each in bench.evicted if each["metadata"]["name"] == "top-0"))
    bench.add_pod("rival", 1)
    await bench.run(3)
    bench.stops = True

    assert summary(await bench.end_of(plan)) == ("Succeeded", 2)
    assert [bench.node_of("low-0"), bench.node_of("top-0")] == ["new", "new"]
    await bench.assert_sound()


@pytest.mark.parametrize("goal", ["pack", "drain"])
@pytest.mark.parametrize("kind", KINDS)
async def test_a_pod_with_nowhere_else_left_goes_back_ahead_of_those_that_wait(goal, kind):
    bench = crowded(kind=kind, nodes={"new": 3})
    bench.add_pod("resident", 1, nodeName="new")
    bench.stops = False
    plan = bench.submit(goal, nodes=["old"])
    await bench.until(lambda: bench.evicted)

    bench.delete(make_node("new"), make_pod("resident"))
    bench.add_pod("rival", 1)
    await bench.run(2)
    bench.stops = True

    status = await bench.end_of(plan)
    assert (*summary(status), bench.outcomes) == ("Stopped", 0, ["returned"])
    assert "is back on old, since new could not take it" in status["message"]
    assert (bench.nodes("web"), bench.node_of("rival")) == ({"old": 2}, None)
    await bench.assert_sound()


async def test_a_node_being_drained_takes_no_new_pod_but_its_daemon_sets():
    bench = crowded(replicas=2)
    bench.add_nodes(old=8)
    bench.starts = False
    plan = drain(bench)
    await bench.first_move(plan)

    daemon = make_pod("daemon", nodeSelector={HOST: "old"})
    owner = {"apiVersion": "apps/v1", "kind": "DaemonSet", "name": "d", "uid": "d"}
    daemon["metadata"]["ownerReferences"] = [owner | {"controller": True}]
    bench.put(daemon)
    refused = await bench.harness.schedule(make_pod("p", nodeSelector={HOST: "old"}))

    assert "1 node(s) were being drained" in refused.message
    assert bench.node_of("daemon") == "old"
    bench.starts = True
    assert (await bench.end_of(plan))["emptied"] == ["old"]
    await bench.assert_sound()
    assert bench.node_of("p") == "old"


async def test_new_pods_avoid_an_emptied_node_for_a_while_through_a_restart():
    bench = crowded(nodes={"new": 4})
    bench.add_nodes(old=64)
    await bench.end_of(drain(bench, keepEmptySeconds=60))
    await bench.restart()

    bench.add_pod("early", 1)
    await bench.run(60, step=20)
    bench.add_pod("late", 1)
    await bench.run(1)

    assert [bench.node_of("early"), bench.node_of("late")] == ["new", "old"]


async def test_a_replacement_that_needs_its_zone_waits_for_the_old_pod_and_preempts_nobody():
    bench = Bench()
    zones = {"old": "a", "new": "a", "other": "b"}
    bench.put(*(make_node(name, labels={ZONE: zone}) for name, zone in zones.items()))
    term = {"labelSelector": {"matchLabels": {"app": "web"}}, "topologyKey": ZONE}
    apart = {"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [term]}}
    bench.deploy("web", "old", "other", affinity=apart, priority=5)
    bench.stops = False
    plan = drain(bench)

    await bench.run(20)

    assert (bench.nodes(), bench.harness.decisions) == ({"other": 1, None: 1}, [])
    bench.stops = True
    assert summary(await bench.end_of(plan)) == ("Succeeded", 1)
    assert [each.node for each in bench.harness.decisions] == ["new"]
    await bench.assert_sound()


@pytest.mark.parametrize("kind", KINDS)
async def test_a_tenant_at_its_ceiling_keeps_its_quota_for_the_replacements(kind):
    bench = crowded("FairShare", kind=kind, nodes={"new": 16})
    bench.add_nodes(old=4)
    bench.deploy("api", "old", "old", kind=kind)
    head = {"apiVersion": "scheduling.x-k8s.io/v1alpha1", "kind": "ElasticQuota"}
    metadata = {"name": "quota", "namespace": "default"}
    bench.put(head | {"metadata": metadata, "spec": {"max": {"cpu": 4}}})
    bench.add_pod("backlog", 1)
    bench.stops = False
    plan = drain(bench)
    await bench.first_move(plan)

    # The first replacement takes this quota, and the second must wait for the other old pod.
    bench.delete(bench.evicted[1])
    await bench.run(10)
    bench.stops = True

    assert summary(await bench.end_of(plan)) == ("Succeeded", 4)
    assert bench.nodes() == {"new": 4, None: 1}
    await bench.assert_sound()


@pytest.mark.parametrize(("replicas", "outcome"), [(1, "moved"), (0, "not_replaced")])
async def test_a_stateful_set_that_shrinks_is_judged_by_the_pods_ordinal(replicas, outcome):
    bench = crowded(kind="StatefulSet", replicas=3)
    bench.stops = False
    plan = bench.submit("pack", {"moves": [bench.move(bench.live()[0], "new")]})
    await bench.first_move(plan)

    bench.scale("web", replicas)
    await bench.harness.settle()
    bench.harness.advance(1)
    await bench.harness.settle()
    bench.stops = True

    assert (await bench.end_of(plan))["phase"] == "Succeeded"
    assert bench.outcomes == [outcome]
    await bench.assert_sound()


async def test_a_new_leader_holds_room_for_a_pod_that_it_has_never_seen():
    bench = crowded(kind="StatefulSet", tolerations=[{"operator": "Exists"}])
    taints = [{"key": "own", "effect": "NoSchedule"}]
    bench.put(make_node("new", allocatable={"cpu": 2}, taints=taints))
    plan = drain(bench)
    await bench.first_move(plan)

    bench.delete(bench.evicted[0])
    bench.add_pod("rival", 2, tolerations=[{"operator": "Exists"}])
    await bench.restart()
    for _ in range(5):
        await bench.harness.settle()
        bench.harness.advance(1)

    assert bench.node_of("rival") is None
    assert summary(await bench.end_of(plan)) == ("Succeeded", 2)
    await bench.assert_sound()


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("is_reload", [False, True])
async def test_a_plan_survives_a_new_engine_in_every_second(kind, is_reload):
    bench = crowded(kind=kind)
    plan = drain(bench)

    for _ in range(12):
        await bench.run(1)
        await bench.restart(is_reload=is_reload)

    assert (*summary(bench.status(plan)), len(bench.evicted)) == ("Succeeded", 2, 2)
    await bench.assert_sound()


async def test_a_new_leader_stops_a_plan_whose_replacement_is_overdue():
    bench = crowded()
    bench.starts = False
    plan = drain(bench)
    await bench.run(5)

    bench.harness.advance(400)
    await bench.restart()

    status = await bench.end_of(plan)
    assert (*summary(status), len(bench.evicted)) == ("Stopped", 0, 1)
    assert "did not become ready in time" in status["message"]
    await bench.assert_sound()


@pytest.mark.parametrize("has_finalizer", [False, True])
async def test_deleting_a_plan_lets_its_wave_land_and_begins_no_other(has_finalizer):
    bench = crowded(kind="StatefulSet")
    bench.stops = False
    plan = drain(bench)
    await bench.first_move(plan)

    if has_finalizer:
        ending = {"metadata": {"deletionTimestamp": bench.host.timestamp()}}
        bench.host.amend(bench.host.address(plan), ending)
    else:
        bench.delete(plan)
    bench.add_pod("rival", 2)
    await bench.run(5)

    await bench.assert_sound()
    assert bench.nodes() == {"old": 1, "new": 1, None: 1}


async def test_the_next_plan_waits_for_the_move_that_a_deleted_one_began():
    bench = crowded(replicas=3)
    bench.starts = False
    first = drain(bench)
    await bench.first_move(first)

    bench.delete(first)
    second = drain(bench, name="second")
    await bench.run(20)

    assert len(bench.evicted) == 1
    bench.starts = True
    assert summary(await bench.end_of(second)) == ("Succeeded", 2)
    await bench.assert_sound()


@pytest.mark.parametrize("status", [0, 409, 429, 500, 504])
async def test_an_eviction_that_fails_for_a_moment_is_made_once(status):
    bench = crowded()
    bench.eviction_errors = [ApiError(status, "not now")]

    assert summary(await bench.end_of(drain(bench))) == ("Succeeded", 2)
    assert len(bench.evicted) == 2
    await bench.assert_sound()


@pytest.mark.parametrize(
    ("status", "text", "saying"),
    [
        (403, 'cannot create resource "pods/eviction"', "may not create pods/eviction. Run `berth"),
        (403, "a policy denied the request", "its eviction failed: a policy denied"),
        (429, "too many requests", "was not evicted: too many requests"),
        (500, "a webhook is down", "its eviction failed: a webhook is down"),
    ],
)
async def test_evictions_that_keep_failing_stop_the_plan_with_the_cause(status, text, saying):
    bench = crowded(terminationGracePeriodSeconds=1)
    bench.eviction_errors = [ApiError(status, text)] * 100

    status = await bench.end_of(drain(bench, timeoutSeconds=10))

    assert (*summary(status), bench.evicted) == ("Stopped", 0, [])
    assert saying in status["message"]
    await bench.assert_sound()


async def test_the_room_is_held_for_a_minute_after_an_eviction_that_got_no_answer():
    bench = crowded()
    bench.eviction_errors = [ApiError(0, "no answer")] * 5
    drain(bench)
    await bench.run(10)

    bench.add_pod("rival", 2)
    await bench.run(50, step=10)

    assert (bench.node_of("rival"), bench.outcomes) == (None, [])
    await bench.run(10, step=5)
    assert (bench.node_of("rival"), bench.outcomes) == ("new", ["not_evicted"])


def fail_status_writes(bench, error, times):
    errors, patch = [error] * times, bench.host.patch

    async def failing(*arguments, **options):
        if errors:
            raise errors.pop()
        return await patch(*arguments, **options)

    bench.host.patch = failing


async def test_nothing_is_evicted_that_a_new_leader_could_not_learn_of():
    bench = crowded()
    fail_status_writes(bench, ApiError(403, "forbidden"), 100)
    bench.submit("pack", {"moves": [bench.move(bench.live()[0], "new")]})

    await bench.run(5)

    (event,) = bench.harness.events
    assert (event.reason, bench.evicted) == ("RebalanceStopped", [])
    assert "its status cannot be written: forbidden. Run `berth check`" in event.note
    await bench.assert_sound()


async def test_a_plan_waits_out_an_outage_that_is_longer_than_a_moves_time():
    bench = crowded(terminationGracePeriodSeconds=1)
    fail_status_writes(bench, ApiError(0, "no answer"), 40)
    course = {"moves": [bench.move(each, "new") for each in bench.live()]}

    status = await bench.end_of(bench.submit("pack", course, timeoutSeconds=10))

    assert (*summary(status), len(bench.evicted)) == ("Succeeded", 2, 2)
    await bench.assert_sound()


def fragmented(kind="ReplicaSet"):
    """Four nodes in two racks are each half used."""
    bench = Bench()
    names = "a1", "a2", "b1", "b2"
    bench.put(*(make_node(name, labels={RACK: name[0]}) for name in names))
    bench.deploy("web", *names, cpu=2, kind=kind)
    return bench


@pytest.mark.parametrize("restarts", [False, True])
@pytest.mark.parametrize("pods", [1, 2])
async def test_the_room_that_is_made_goes_to_the_pod_or_gang_that_it_is_for(pods, restarts):
    bench = fragmented()
    large = (
        gang("large", 2, 4, topology=RACK) if pods > 1 else [make_pod("large", requests={"cpu": 4})]
    )
    bench.put(*large)
    bench.stops = False
    plan = bench.submit("defragment")
    await bench.first_move(plan)

    rooms = bench.status(plan)["course"]["rooms"]
    bench.add_pod("rival", 1, nodeSelector={HOST: rooms[0]["node"]})
    await bench.run(5)
    if restarts:
        await bench.restart()
    bench.stops = True

    assert summary(await bench.end_of(plan)) == ("Succeeded", pods)
    nodes = {bench.node_of(each["metadata"]["name"]) for each in large}
    assert (nodes, bench.node_of("rival")) == ({each["node"] for each in rooms}, None)
    await bench.assert_sound()


async def test_a_moved_pod_that_loses_its_destination_gets_back_the_room_that_it_made():
    bench = fragmented("StatefulSet")
    bench.add_pod("large", 4)
    bench.stops = False
    plan = bench.submit("defragment")
    source = (await bench.first_move(plan))["from"]

    for name in bench.nodes("web"):
        bench.add_pod(f"filler-{name}", 2, nodeName=name)
    bench.stops = True

    assert summary(await bench.end_of(plan)) == ("Stopped", 0)
    assert (bench.nodes("web")[source], bench.node_of("large")) == (1, None)
    await bench.assert_sound()


async def test_no_more_pods_move_for_one_that_has_stopped_waiting():
    bench = fragmented()
    bench.put(*(large := gang("large", 2, 4, topology=RACK)))
    plan = bench.submit("defragment")
    await bench.first_move(plan)

    bench.delete(*large)

    assert summary(await bench.end_of(plan)) == ("Succeeded", 1)
    await bench.assert_sound()


async def test_a_plan_for_a_node_that_there_is_not_does_not_succeed():
    bench = Bench()
    bench.add_nodes(older=4)

    status = await bench.end_of(drain(bench))

    assert status["phase"] == "Stopped"
    assert "there is no node 'old'. Did you mean 'older'" in status["message"]


async def test_a_drain_with_no_course_says_what_blocks_it():
    bench = Bench()
    bench.add_nodes(old=4, new=4)
    bench.add_pod("bare", 1, nodeName="old")

    status = await bench.end_of(drain(bench))

    assert status["phase"] == "Stopped"
    assert "default/bare: no controller would make it again" in status["message"]
    await bench.assert_sound()


@pytest.mark.parametrize("lie", ["bare pod", "no node", "full node", "own node", "one wave"])
async def test_a_false_course_is_not_followed(lie):
    bench = crowded(nodes={"new": 3, "full": 1})
    web = bench.live()
    bench.add_pod("bare", 1, nodeName="full")
    bench.add_pod("resident", 1, nodeName="new")
    moves = {
        "bare pod": [bench.move(bench.live()[2], "new")],
        "no node": [bench.move(web[0], "nowhere")],
        "full node": [bench.move(web[0], "full")],
        "own node": [bench.move(web[0], "old")],
        "one wave": [bench.move(each, "new") for each in web * 2],
    }

    status = await bench.end_of(bench.submit("pack", {"moves": moves[lie]}))

    assert (*summary(status), bench.nodes("web")) == ("Succeeded", 2, {"new": 2})
    assert (bench.node_of("bare"), len(bench.evicted)) == ("full", 2)
    await bench.assert_sound()


async def test_a_drain_closes_its_nodes_though_its_course_does_not_list_them():
    bench = crowded()
    bench.add_nodes(old=8)
    bench.starts = False
    course = {"moves": [bench.move(each, "new") for each in bench.live()]}
    await bench.first_move(plan := drain(bench, course=course))

    bench.add_pod("p", 4)
    await bench.run(2)

    assert bench.node_of("p") is None
    bench.starts = True
    assert summary(await bench.end_of(plan)) == ("Succeeded", 2)


async def test_another_profiles_plan_is_left_alone():
    bench = crowded()
    plan = drain(bench)
    bench.put(plan | {"spec": plan["spec"] | {"schedulerName": "other"}})

    await bench.run(5)

    assert (bench.status(plan), bench.evicted) == ({}, [])


@pytest.mark.parametrize("restarts", [False, True])
async def test_a_node_that_has_begun_to_be_emptied_keeps_its_later_destinations(restarts):
    bench = crowded("FairShare", replicas=3, nodes={"new": 4, "spare": 2})
    bench.add_pod("anchor", 1, nodeName="new")
    bench.add_pod("other", 0, nodeName="spare")
    head = {"apiVersion": "scheduling.x-k8s.io/v1alpha1", "kind": "ElasticQuota"}
    metadata = {"name": "quota", "namespace": "default"}
    bench.put(head | {"metadata": metadata, "spec": {"max": {"cpu": 4}}})
    bench.starts = False
    moves = [bench.move(each, "new") | {"purpose": "old"} for each in bench.live("web")]
    plan = bench.submit("pack", {"moves": moves, "empties": ["old"]})
    await bench.first_move(plan)
    await bench.run(2)

    bench.add_pod("arrival", 1, namespace="other", nodeSelector={HOST: "new"})
    if restarts:
        await bench.restart()
    await bench.run(2)
    bench.starts = True

    assert "later waves" in bench.harness.decisions[-1].message
    assert summary(await bench.end_of(plan)) == ("Succeeded", 3)
    assert bench.nodes("web") == {"new": 3}
    await bench.assert_sound()


async def test_the_next_pod_waits_until_the_replacement_has_been_ready_for_long_enough():
    bench = crowded()
    owner = bench.owner("web")
    bench.put(owner | {"spec": owner["spec"] | {"minReadySeconds": 30}})
    plan = drain(bench)

    await bench.run(25)

    assert len(bench.evicted) == 1
    assert summary(await bench.end_of(plan)) == ("Succeeded", 2)


async def test_a_drain_outwaits_a_replica_that_is_starting():
    bench = crowded(nodes={"new": 4})
    plan = drain(bench)
    await bench.first_move(plan)
    await bench.until(lambda: bench.nodes()["new"])

    bench.add_pod("filler", 1, nodeName="new")
    bench.scale("web", 3)

    assert summary(await bench.end_of(plan)) == ("Succeeded", 2)
    assert bench.nodes("web") == {"new": 3}


async def test_a_drain_does_not_succeed_while_its_pod_is_still_terminating():
    bench = crowded()
    bench.stops = False

    status = await bench.end_of(drain(bench, timeoutSeconds=10))

    assert (status["phase"], len(bench.evicted)) == ("Stopped", 1)
    assert "is still terminating on old" in status["message"]
