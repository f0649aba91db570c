"""Plans that `berth run` carries out beside the real controllers, through faults."""

import asyncio
import json
from contextlib import asynccontextmanager
from types import SimpleNamespace

import pytest
import pytest_asyncio

from berth.telemetry.identity import trace_id_of
from tests.integration.test_observability import collector
from tests.support.account import allowed
from tests.support.controllers import namespaced, node_of
from tests.support.live import START_PATIENCE, LiveCluster, eventually
from tests.support.policy_plans import policy, profile
from tests.support.rebalancing import ACCOUNT, CONFIG, Site, rebalance, rebalancing

pytestmark = pytest.mark.asyncio(loop_scope="module")

ELECTION = [
    "--leader-elect=true",
    "--leader-elect-lease-duration=5s",
    "--leader-elect-renew-deadline=4s",
    "--leader-elect-retry-period=200ms",
]


@pytest_asyncio.fixture(scope="module", loop_scope="module")
async def rig(plane, tmp_path_factory):
    """One controller manager, one collector and one leader for all these tests."""
    async with (
        LiveCluster.on(plane, tmp_path_factory.mktemp("rebalance")) as cluster,
        collector("http/protobuf") as (address, exports),
        rebalancing(cluster) as kubeconfig,
    ):
        config = cluster.folder / "rebalance.yaml"
        config.write_text(CONFIG.read_text())
        env = {"OTEL_EXPORTER_OTLP_ENDPOINT": address, "OTEL_BSP_SCHEDULE_DELAY": "100"}

        def launch():
            flags = *ELECTION, f"--config={config}"
            return cluster.launch(*flags, kubeconfig=kubeconfig, env=env, serve=True)

        berth = launch()
        await eventually(lambda: berth.records("leading"), START_PATIENCE)
        yield SimpleNamespace(
            cluster=cluster, berth=berth, launch=launch, config=config, exports=exports
        )


@asynccontextmanager
async def crowded(rig, name, kind="Deployment", replicas=3):
    """All of `web` is on the node `old`, and the nodes `a` and `b` are empty."""
    async with Site.on(rig.cluster, name) as site:
        await rig.cluster.create(site.node("old"))
        site.web = site.workload("web", replicas, kind)
        await site.deploy(site.web)
        await rig.cluster.create_all([site.node("a"), site.node("b")])
        yield site
        await site.assert_sound()
        assert [each for each in rig.berth.records() if each["level"] == "error"] == []


def moves(berth, plan):
    return [each for each in berth.records("move") if each["plan"] == plan["metadata"]["name"]]


async def under_way(site, plan):
    """The move whose pod has been evicted."""
    await eventually(lambda: site.evicted)
    (record,) = (await site.cluster.get(plan))["status"]["underWay"]
    return record["move"]


async def test_the_command_packs_a_cluster_and_each_move_can_be_followed(rig):
    cluster, berth = rig.cluster, rig.berth
    async with Site.on(cluster, "pack") as site:
        await cluster.create_all(site.node(name) for name in "abcd")
        await site.deploy(site.workload("web", 4), site.workload("api", 2, apart="affinity"))
        assert len(site.nodes()) == 4

        result = await rebalance(cluster, "--goal=pack", "--apply")

        assert result.exit_code == 0, result.output
        answer = json.loads(result.stdout)
        await site.settle()
        assert len(site.nodes()) == answer["after"]["nodes_in_use"] == 2
        assert answer["applied"]["moved"] == len(answer["moves"]) == len(site.evicted)
        plan = {"metadata": {"name": answer["applied"]["plan"]}}
        await eventually(lambda: len(moves(berth, plan)) == len(site.evicted))
        lines = {each["pod"]: each for each in moves(berth, plan)}
        for move in answer["moves"]:
            line = lines[move["pod"]]
            assert (line["from_node"], line["node"]) == (move["from"], move["to"])
        again = await rebalance(cluster, "--goal=pack", "--apply")
        assert (again.exit_code, json.loads(again.stdout)["moves"]) == (0, [])

        old = site.evicted[0]
        line = lines[f"pack/{old['metadata']['name']}"]
        (new,) = [p for p in site.live() if f"pack/{p['metadata']['name']}" == line["replacement"]]
        (moving,), (moved,) = (
            await cluster.events(old, "Moving"),
            await cluster.events(new, "Moved"),
        )
        assert f"Moving to {node_of(new)} to empty {node_of(old)}" in moving["note"]
        assert moved["related"]["uid"] == old["metadata"]["uid"]
        assert [each["trace_id"] for each in berth.decisions(new)] == [line["trace_id"]]

        def trace():
            batches = (batch for request in rig.exports for batch in request.resource_spans)
            spans = (s for batch in batches for scope in batch.scope_spans for s in scope.spans)
            found = {each.name: each for each in spans if each.trace_id.hex() == line["trace_id"]}
            return {"move pod", "evict", "replace", "start", "Bind"} <= found.keys() and found

        root = (await eventually(trace))["move pod"]
        assert root.span_id.hex() == line["span_id"]
        assert [int.from_bytes(each.trace_id) for each in root.links] == [
            trace_id_of(old["metadata"]["uid"])
        ]
        await site.assert_sound()


async def test_a_stateful_set_moves_a_pod_at_a_time_through_a_reload(rig):
    async with crowded(rig, "reload", "StatefulSet") as site:
        site.stopping.clear()
        plan = await site.drain("old")
        move = await under_way(site, plan)

        rig.config.write_text(f"{CONFIG.read_text()}podMaxBackoffSeconds: 9\n")
        await eventually(lambda: rig.berth.records("configuration applied"))
        site.stopping.set()

        status = await site.end_of(plan)
        assert (status["phase"], status["moved"], len(site.evicted)) == ("Succeeded", 3, 3)
        assert (await eventually(lambda: moves(rig.berth, plan)))[0]["node"] == move["to"]
        metrics = await rig.berth.metrics(rig.cluster.plane.admin_token)
        assert metrics["berth_rebalance_moves", "moved"] == 3
        assert metrics["berth_rebalance_moves_under_way",] == 0
        assert status["emptied"] == ["reload-old"]


async def test_a_replacement_that_never_becomes_ready_stops_the_plan(rig):
    async with Site.on(rig.cluster, "unready") as site:
        await rig.cluster.create(site.node("old"))
        web = site.workload("web", 3)
        web["spec"]["template"]["spec"]["terminationGracePeriodSeconds"] = 1
        await site.deploy(web)
        await rig.cluster.create(site.node("new"))
        site.starting.clear()

        result = await rebalance(
            rig.cluster, "--goal=drain", "--nodes=unready-old", "--apply", "--timeout=2s"
        )

        applied = json.loads(result.stdout)["applied"]
        assert (result.exit_code, applied["phase"], len(site.evicted)) == (1, "Stopped", 1)
        assert applied["message"].endswith(" in time.")
        plan = {"metadata": {"name": applied["plan"]}}
        (warning,) = await rig.cluster.events(plan, "RebalanceStopped")
        assert warning["note"] == applied["message"]
        site.starting.set()
        await site.assert_sound()


async def test_a_destination_that_goes_away_is_replaced_by_another(rig):
    async with crowded(rig, "lost", "StatefulSet") as site:
        site.stopping.clear()
        plan = await site.drain("old")
        lost = (await under_way(site, plan))["to"]

        await rig.cluster.delete(site.node(lost.removeprefix("lost-")))
        site.stopping.set()

        status = await site.end_of(plan)
        assert (status["phase"], status["moved"], len(site.evicted)) == ("Succeeded", 3, 3)
        assert site.nodes().keys() == {"lost-a", "lost-b"} - {lost}


async def test_a_scale_down_leaves_fewer_pods_to_move(rig):
    async with crowded(rig, "shrunk", replicas=4) as site:
        site.starting.clear()
        plan = await site.drain("old")
        await eventually(
            lambda: site.evicted and site.nodes()["shrunk-old"] == 3 < len(site.live())
        )

        site.replicas["web"] = 2
        await rig.cluster.patch(site.web, {"spec": {"replicas": 2}})
        await eventually(lambda: len(site.live()) == 2)
        site.starting.set()

        status = await site.end_of(plan)
        assert (status["phase"], status["moved"]) == ("Succeeded", 2)
        await eventually(lambda: len(moves(rig.berth, plan)) == 3)
        outcomes = [each["outcome"] for each in moves(rig.berth, plan)]
        assert outcomes == ["not_replaced", "moved", "moved"]


async def test_a_rollout_takes_over_from_the_plan(rig):
    async with crowded(rig, "rollout") as site:
        site.stopping.clear()
        # A drain waits this long for a rollout to end.
        plan = await site.drain("old", timeoutSeconds=2)
        await under_way(site, plan)
        await eventually(lambda: len(site.ready("web")) == 3)

        site.starting.clear()
        change = {"metadata": {"annotations": {"example.com/version": "2"}}}
        await rig.cluster.patch(site.web, {"spec": {"template": change}})
        await eventually(lambda: len(site.live()) == 4)
        site.stopping.set()

        status = await site.end_of(plan)
        assert (status["phase"], status["moved"], len(site.evicted)) == ("Stopped", 1, 1)
        assert "its workload is being rolled out" in status["message"]
        site.starting.set()
        await eventually(lambda: all("annotations" in each["metadata"] for each in site.live()))


async def test_a_budget_that_tightens_is_kept(rig):
    async with crowded(rig, "tight") as site:
        site.starting.clear()
        plan = await site.drain("old", timeoutSeconds=2)
        await under_way(site, plan)

        budget = namespaced("PodDisruptionBudget", "tight", "web", {})
        await rig.cluster.patch(budget, {"spec": {"minAvailable": 3}})
        site.floors["web"] = 3
        site.starting.set()

        status = await site.end_of(plan)
        assert (status["phase"], status["moved"], len(site.evicted)) == ("Stopped", 1, 1)
        assert "PodDisruptionBudget tight/web allows no disruption" in status["message"]


async def test_an_account_that_may_not_evict_is_told_so(rig):
    head = {"apiVersion": "rbac.authorization.k8s.io/v1", "kind": "ClusterRole"}
    role = await rig.cluster.get(head | {"metadata": {"name": ACCOUNT}})

    async def grant(rules):
        user = f"system:serviceaccount:kube-system:{ACCOUNT}"
        evicting = {"verb": "create", "resource": "pods", "subresource": "eviction"}

        async def is_in_force():
            return await allowed(rig.cluster, user, **evicting) == (rules == role["rules"])

        await rig.cluster.patch(role, {"rules": rules})
        await eventually(is_in_force)

    async with crowded(rig, "forbidden") as site:
        await grant([each for each in role["rules"] if each["resources"] != ["pods/eviction"]])
        try:
            status = await site.end_of(await site.drain("old"))
        finally:
            await grant(role["rules"])

        assert (status["phase"], site.evicted) == ("Stopped", [])
        assert "may not create pods/eviction. Run `berth check`" in status["message"]


async def test_a_standby_resumes_the_plan_of_a_killed_leader(rig):
    standby = rig.launch()
    async with crowded(rig, "killed") as site:
        await eventually(lambda: standby.records("standing by"), START_PATIENCE)
        site.starting.clear()
        plan = await site.drain("old")
        move = await under_way(site, plan)

        await asyncio.to_thread(rig.berth.kill)
        rig.berth = standby
        await eventually(lambda: standby.records("leading"))
        site.starting.set()

        status = await site.end_of(plan)
        assert (status["phase"], status["moved"], len(site.evicted)) == ("Succeeded", 3, 3)
        first, *_ = await eventually(lambda: moves(standby, plan))
        assert (first["pod"], first["node"]) == (move["pod"], move["to"])


async def test_a_descheduler_policy_is_stored_in_its_plan_and_carried_out(rig):
    async with crowded(rig, "policy") as site:
        file = rig.cluster.folder / "policy.json"
        file.write_text(json.dumps(policy(profile(RemoveDuplicates={}))))

        result = await rebalance(rig.cluster, f"--policy={file}", "--apply")

        assert result.exit_code == 0, result.output
        await site.settle()
        assert (len(site.nodes()), len(site.evicted)) == (3, 2)
