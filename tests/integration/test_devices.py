"""Claims on a real API server, with no more rights than kube-scheduler has."""

from aiohttp import web

from berth.testing import make_node, make_pod
from tests.support.devices import (
    API,
    FINALIZER,
    claiming,
    consumers_of,
    devices_of,
    make_claim,
    make_class,
    make_slice,
)
from tests.support.live import eventually
from tests.support.proxy import Proxy


async def test_a_template_gets_a_device_that_passes_on_when_its_pod_goes(cluster):
    template = make_claim("one-gpu")
    template |= {"kind": "ResourceClaimTemplate", "spec": {"spec": template["spec"]}}
    await cluster.create_all([make_node("n"), make_class(), make_slice("n", 1), template])
    cluster.run(
        "kube-controller-manager",
        f"--kubeconfig={cluster.plane.kubeconfig}",
        "--controllers=resourceclaim-controller",
        "--secure-port=0",
        "--leader-elect=false",
    )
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
