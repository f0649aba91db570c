"""Claims on a real API server, with no more rights than kube-scheduler has."""

import asyncio
import json

from aiohttp import web
from click.testing import CliRunner

from berth.cli import main
from berth.testing import make_node, make_pod
from tests.support.account import allowed
from tests.support.chart import MANIFESTS, objects_in
from tests.support.devices import (
    API,
    FINALIZER,
    ask,
    claiming,
    consumers_of,
    devices_of,
    make_claim,
    make_class,
    make_rule,
    make_shared,
    make_slice,
    share,
)
from tests.support.live import eventually
from tests.support.paths import ROOT
from tests.support.proxy import Proxy

PACKING = ROOT / "config" / "gpu-packing.yaml"


def run_claim_controller(cluster):
    cluster.run(
        "kube-controller-manager",
        f"--kubeconfig={cluster.plane.kubeconfig}",
        "--controllers=resourceclaim-controller",
        "--secure-port=0",
        "--leader-elect=false",
    )


async def test_a_template_gets_a_device_that_passes_on_when_its_pod_goes(cluster):
    template = make_claim("one-gpu")
    template |= {"kind": "ResourceClaimTemplate", "spec": {"spec": template["spec"]}}
    await cluster.create_all([make_node("n"), make_class(), make_slice("n", 1), template])
    run_claim_controller(cluster)
    await cluster.berth()
    claims = [{"name": "gpu", "resourceClaimTemplateName": "one-gpu"}]

    first = await cluster.create(make_pod("first", resourceClaims=claims))
    assert await cluster.bound(first) == "n"
    (claim,) = await cluster.list("ResourceClaim", API)
    assert (devices_of(claim), consumers_of(claim)) == (["d0"], ["first"])
    assert claim["metadata"]["finalizers"] == [FINALIZER]

    second = await cluster.create(make_pod("second", resourceClaims=claims))
    await cluster.pending(second, "1 cannot allocate all claims")
    await cluster.patch(first, {"status": {"phase": "Succeeded"}}, "status")
    assert await cluster.bound(second) == "n"


async def test_a_preemptor_keeps_its_devices_through_a_restart_until_they_are_deallocated(cluster):
    kind = {"apiVersion": "scheduling.k8s.io/v1", "kind": "PriorityClass"}
    await cluster.apply(kind | {"metadata": {"name": "high"}, "value": 9})
    claims = [*map(make_claim, ["low", "other", "thief"]), make_claim("hot", ask(count=2))]
    await cluster.create_all([make_node("n"), make_class(), make_slice("n", 3), *claims])
    plugin = {"name": "DefaultPreemption", "args": {"preemptForDevices": True}}
    config = {"profiles": [{"schedulerName": "berth", "pluginConfig": [plugin]}]}
    first = await cluster.berth(config=config)
    holders = [await cluster.create(claiming(name)) for name in ("low", "other")]
    assert [await cluster.bound(each) for each in holders] == ["n", "n"]

    async def leaving():
        return [p for p in await cluster.list("Pod") if "deletionTimestamp" in p["metadata"]]

    hot = await cluster.create(claiming("hot", priorityClassName="high"))
    (victim,) = await eventually(leaving)
    await cluster.pending(hot)
    first.stop()
    await cluster.delete(victim)
    await cluster.berth("--feature-gates=NominatedNodeNameForExpectation=true", config=config)
    thief = await cluster.create(claiming("thief"))
    await cluster.pending(thief, "1 cannot allocate all claims")
    await cluster.pending(hot, "devices are about to be deallocated")

    run_claim_controller(cluster)
    assert await cluster.bound(hot) == "n"
    assert await leaving() == []
    assert "nodeName" not in (await cluster.get(thief))["spec"]


async def test_a_burst_shares_a_claim_and_moves_one_that_is_out_of_reach(cluster):
    shared = make_claim("shared")
    nodes = [make_node(name, labels={"n": name}) for name in "ab"]
    await cluster.create_all([*nodes, make_class(), make_slice("a", 1), make_slice("b", 1), shared])
    berth = await cluster.berth()

    pods = [claiming(f"p{n}", "shared", nodeSelector={"n": "a"}) for n in range(20)]
    await cluster.create_all(pods)
    assert {await cluster.bound(pod) for pod in pods} == {"a"}
    assert len(consumers_of(await cluster.get(shared))) == 20

    mover = await cluster.create(claiming("mover", "shared", nodeSelector={"n": "b"}))
    await cluster.pending(mover, "1 resourceclaim not available on the node")
    await cluster.patch(shared, {"status": {"reservedFor": None}}, "status")
    assert await cluster.bound(mover) == "b"
    assert consumers_of(await cluster.get(shared)) == ["mover"]
    assert not [each for each in berth.records() if each["level"] == "error"]


async def test_no_device_is_given_twice_when_replies_are_lost(cluster):
    claims = [make_claim(f"p{n}") for n in range(12)]
    await cluster.create_all([make_node("n"), make_class(), make_slice("n", 8), *claims])
    lost = set()

    async with Proxy.before(cluster) as proxy:

        async def lose_the_first_reply(request):
            is_status = "/resourceclaims/" in request.path and request.path.endswith("/status")
            if not is_status or request.path in lost:
                return None
            lost.add(request.path)
            await proxy.pass_on(request)
            return web.Response(status=504)

        async def eight_are_bound():
            return sum("nodeName" in pod["spec"] for pod in await cluster.list("Pod")) == 8

        proxy.rules.append(lose_the_first_reply)
        await cluster.berth(kubeconfig=proxy.kubeconfig)
        await cluster.create_all(claiming(f"p{n}") for n in range(12))
        await eventually(eight_are_bound)

    given = [
        d for claim in await cluster.list("ResourceClaim", API) for d in devices_of(claim) or ()
    ]
    assert sorted(given) == [f"d{n}" for n in range(8)]
    assert len(lost) == 8


async def test_shares_are_packed_and_a_snapshot_keeps_them(cluster):
    policy = {"default": "2Gi", "validRange": {"min": "2Gi", "step": "2Gi"}}
    devices = [make_shared(f"d{n}", policy=policy, uuid=str(n)) for n in range(2)]
    slices = [make_slice(name, devices, driver="gpu.nvidia.com") for name in "ab"]
    await cluster.create_all([make_node("a"), make_node("b"), make_class(), *slices])
    await cluster.berth("--config", PACKING)

    async def submit(name, *asks, **fields):
        claim = await cluster.create(make_claim(name, *asks, **fields))
        return claim, await cluster.create(claiming(name))

    async def given(claim, pod):
        await cluster.bound(pod)
        return (await cluster.get(claim))["status"]["allocation"]["devices"]["results"]

    # Each is rounded up to half of a device, so together they fill one node.
    burst = [await submit(f"p{n}", share("7Gi")) for n in range(4)]
    results = [result for each in burst for result in await given(*each)]
    assert len({each["pool"] for each in results}) == 1
    assert sorted(each["device"] for each in results) == ["d0", "d0", "d1", "d1"]
    assert [each["consumedCapacity"] for each in results] == [{"memory": "8Gi"}] * 4
    assert len({each["shareID"] for each in results}) == 4

    apart = [{"distinctAttribute": "gpu.nvidia.com/uuid"}]
    pair = await given(*await submit("pair", share("6Gi"), share("6Gi"), constraints=apart))
    assert sorted(each["device"] for each in pair) == ["d0", "d1"]
    large = await submit("large", share("11Gi"))
    await cluster.pending(large[1], "2 cannot allocate all claims")

    def run(*arguments):
        result = CliRunner().invoke(main, [str(each) for each in arguments])
        assert result.exit_code == 0, result.output
        return result.stdout

    snapshot = cluster.write("snapshot.json", {})
    extra = [make_claim("small", share("9Gi")), claiming("small")]
    more = cluster.write("more.json", {"apiVersion": "v1", "kind": "List", "items": extra})
    await asyncio.to_thread(
        run, "snapshot", "--kubeconfig", cluster.plane.kubeconfig, "-o", snapshot
    )
    report = json.loads(await asyncio.to_thread(run, "simulate", snapshot, more, "-o", "json"))
    assert {each["pod"]: each["node"] for each in report["placements"]} == {
        "default/large": None,
        "default/small": pair[0]["pool"],
    }

    for claim, pod in burst[:3]:
        await cluster.delete(pod)
        await cluster.patch(claim, {"status": {"allocation": None, "reservedFor": None}}, "status")
    assert (await given(*large))[0]["consumedCapacity"] == {"memory": "12Gi"}


async def test_a_new_start_packs_whole_gpus_for_the_pods_that_already_run(cluster):
    def gpu_pod(name, gpus, **spec):
        pod = make_pod(name, **spec)
        pod["spec"]["containers"][0]["resources"] = {"limits": {"nvidia.com/gpu": gpus}}
        return pod

    sizes = {"busy": 8, "pair": 2, "odd": 3}
    nodes = [make_node(name, allocatable={"nvidia.com/gpu": n}) for name, n in sizes.items()]
    await cluster.create_all([*nodes, *(gpu_pod(f"old{n}", 2, nodeName="busy") for n in range(4))])
    await cluster.berth("--config", PACKING)

    # The tightest fit would break up the pair, and most pods need two.
    assert await cluster.bound(await cluster.create(gpu_pod("single", 1))) == "odd"


async def test_a_rule_keeps_a_pod_from_its_device_until_it_is_deleted(cluster):
    rule = make_rule(api="resource.k8s.io/v1alpha3", driver="gpu.example.com")
    await cluster.create_all([make_node("n"), make_class(), make_slice("n", 1), make_claim("p")])
    await cluster.create(rule)
    await cluster.berth()

    pod = await cluster.create(claiming("p"))
    await cluster.pending(pod, "1 cannot allocate all claims")
    await cluster.delete(rule)

    assert await cluster.bound(pod) == "n"


async def test_no_device_is_allocated_while_rules_may_not_be_listed(cluster):
    await cluster.create_all([make_node("n"), make_class(), make_slice("n", 1), make_claim("p")])
    access = objects_in((MANIFESTS / "berth.yaml").read_text(), "ClusterRole")
    (role,) = [each for each in access if "devicetaintrules" in json.dumps(each)]
    lacking = json.loads(json.dumps(role["rules"]).replace("devicetaintrules", "deviceclasses"))
    user = "system:serviceaccount:kube-system:berth"
    asked = {"verb": "list", "group": "resource.k8s.io", "resource": "devicetaintrules"}

    async def grant(rules, may_list):
        async def is_in_force():
            return await allowed(cluster, user, **asked) == may_list

        await cluster.patch(role, {"rules": rules})
        await eventually(is_in_force)

    try:
        await grant(lacking, False)
        await cluster.berth()
        pod = await cluster.create(claiming("p"))
        await cluster.pending(pod, "may list and watch devicetaintrules")
        assert await cluster.bound(await cluster.create(make_pod("plain"))) == "n"
    finally:
        await grant(role["rules"], True)

    assert await cluster.bound(pod) == "n"
