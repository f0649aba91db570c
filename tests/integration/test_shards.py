"""Two Berths from one release, each with its own name, Lease and nodes."""

import asyncio
from collections import Counter

from berth.testing import make_node, make_pod
from tests.support.generate import REQUIRED
from tests.support.live import eventually
from tests.support.releases import NAMESPACE, RELEASE, Release, run_replica

ZONE = "topology.kubernetes.io/zone"
NODES = {
    "gpu-a": {"pool": "a100", ZONE: "a"},
    "gpu-b": {"pool": "h100", ZONE: "b"},
    "other-a": {"pool": "spot", ZONE: "a"},
    "unlabelled-b": {ZONE: "b"},
}
SHARDING = {
    "nodeLabel": "pool",
    "shards": [{"name": "gpu", "pools": ["a100", "h100"]}, {"name": "rest"}],
}


async def test_shards_lead_at_once_keep_to_their_pools_and_see_each_others_pods(cluster):
    await cluster.create_all(make_node(name, labels=labels) for name, labels in NODES.items())
    async with Release.on(cluster) as release:
        await release.install(sharding=SHARDING)
        gpu, rest = await asyncio.gather(
            *(run_replica(cluster, f"{RELEASE}-{shard}") for shard in ("gpu", "rest"))
        )

        # Each pool has room for 8.
        await cluster.create_all(
            make_pod(f"{shard}-{index}", schedulerName=f"berth-{shard}", requests={"cpu": 1})
            for index in range(9)
            for shard in ("gpu", "rest")
        )

        async def settled():
            pods = await cluster.list("Pod")
            return all(pod["status"].get("conditions") for pod in pods) and pods

        pods = await eventually(settled)
        places = Counter((p["spec"]["schedulerName"], p["spec"].get("nodeName")) for p in pods)
        assert places == {
            ("berth-gpu", "gpu-a"): 4,
            ("berth-gpu", "gpu-b"): 4,
            ("berth-gpu", None): 1,
            ("berth-rest", "other-a"): 4,
            ("berth-rest", "unlabelled-b"): 4,
            ("berth-rest", None): 1,
        }
        for berth, name in (gpu, "berth-gpu"), (rest, "berth-rest"):
            decisions = await eventually(lambda berth=berth: berth.records("decision"))
            assert {each["profile"] for each in decisions} == {name}
        leases = await cluster.list("Lease", "coordination.k8s.io/v1", NAMESPACE)
        holders = {each["metadata"]["name"]: each["spec"]["holderIdentity"] for each in leases}
        assert holders.keys() == {"berth-gpu", "berth-rest"}
        assert len(set(holders.values())) == 2

        term = {"topologyKey": ZONE, "labelSelector": {"matchLabels": {"app": "trainer"}}}
        affinity = {"podAffinity": {REQUIRED: [term]}}
        loader = make_pod("loader", schedulerName="berth-rest", affinity=affinity)
        await cluster.pending(await cluster.create(loader), "didn't match pod affinity rules")
        await cluster.create(
            make_pod(
                "trainer",
                labels={"app": "trainer"},
                schedulerName="berth-gpu",
                nodeSelector={ZONE: "b"},
            )
        )
        assert await cluster.bound(loader) == "unlabelled-b"

        # A node that changes pools brings its pods with it, so it is still full.
        await cluster.patch(make_node("gpu-a"), {"metadata": {"labels": {"pool": "spot"}}})
        late = make_pod("late", schedulerName="berth-rest", requests={"cpu": 1})
        await cluster.pending(await cluster.create(late), "3 Insufficient cpu")
