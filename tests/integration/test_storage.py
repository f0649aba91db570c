"""Berth beside the real volume controllers. The tests play the CSI provisioner."""

import pytest

from berth.testing import make_node
from tests.support import storage
from tests.support.live import eventually
from tests.support.storage import DRIVER, SELECTED_NODE, ZONE, claim, pod_with, volume

CONTROLLERS = "persistentvolume-binder,ephemeral-volume,pvc-protection,pv-protection"


@pytest.fixture
async def cluster(cluster):
    await cluster.create_all(make_node(zone, labels={ZONE: zone}) for zone in "abc")
    cluster.run(
        "kube-controller-manager",
        f"--kubeconfig={cluster.plane.kubeconfig}",
        f"--controllers={CONTROLLERS}",
        "--secure-port=0",
        "--leader-elect=false",
        "--kube-api-qps=500",
        # A claim that the controller tried before it had seen the volume waits for this.
        "--pvclaimbinder-sync-period=1s",
    )
    return cluster


async def selected_node(cluster, wanted):
    async def is_selected():
        for each in await cluster.list("PersistentVolumeClaim"):
            if each["metadata"]["name"] == wanted["metadata"]["name"]:
                return each["metadata"].get("annotations", {}).get(SELECTED_NODE)
        return None

    return await eventually(is_selected)


async def provision(cluster, wanted):
    node = await selected_node(cluster, wanted)
    meta = (current := await cluster.get(wanted))["metadata"]
    reference = {field: meta[field] for field in ("namespace", "name", "uid")}
    class_name = current["spec"]["storageClassName"]
    await cluster.create(volume(f"made-{meta['name']}", class_name, on=node, claimRef=reference))
    return node


async def test_pods_compete_for_local_volumes_and_the_loser_gets_a_later_one(cluster):
    await cluster.create(storage.storage_class("local"))
    await cluster.create_all(volume(f"on-{node}", on=node) for node in "ab")
    await cluster.create_all(map(claim, "xyz"))
    await cluster.create_all(pod_with(name, name) for name in "xyz")
    await cluster.berth()

    async def the_one_left():
        left = [each for each in await cluster.list("Pod") if "nodeName" not in each["spec"]]
        return len(left) == 1 and left[0]

    loser = await eventually(the_one_left)
    await cluster.pending(loser, "3 node(s) didn't find available persistent volumes to bind")
    await cluster.create(volume("on-c", on="c"))

    assert await cluster.bound(loser) == "c"
    for name in "xyz":
        node = await cluster.bound(pod_with(name))
        assert (await cluster.get(claim(name)))["spec"]["volumeName"] == f"on-{node}"


async def test_an_ephemeral_volume_is_provisioned_where_there_is_capacity(cluster):
    await cluster.create_all(
        [
            storage.storage_class("fast", DRIVER, zones=["a", "b"]),
            storage.csi_driver(),
            storage.capacity("small", "fast", {ZONE: "a"}, "1Mi"),
            storage.capacity("forbidden", "fast", {ZONE: "c"}, "1Ti"),
        ]
    )
    await cluster.berth()

    pod = await cluster.create(pod_with("p", storage.ephemeral("fast")))
    await cluster.pending(pod, "2 node(s) did not have enough free storage")
    await cluster.create(storage.capacity("large", "fast", {ZONE: "b"}, "1Ti"))

    assert await selected_node(cluster, claim("p-v0")) == "b"
    assert "nodeName" not in (await cluster.get(pod))["spec"]
    await provision(cluster, claim("p-v0"))
    assert await cluster.bound(pod) == "b"


async def test_a_pod_outlasts_a_slow_provisioner_and_follows_one_that_gives_up(cluster):
    await cluster.create(storage.storage_class("fast", DRIVER))
    data = await cluster.create(claim("data", "fast"))
    args = [{"name": "VolumeBinding", "args": {"bindTimeoutSeconds": 1}}]
    await cluster.berth(config={"profiles": [{"schedulerName": "berth", "pluginConfig": args}]})

    pod = await cluster.create(pod_with("p", "data"))
    condition = await cluster.pending(pod, "was not bound within 1 s")
    assert condition["reason"] == "SchedulerError"

    first = await selected_node(cluster, data)
    await cluster.delete(make_node(first))
    await cluster.pending(pod, "0/2 nodes are available")
    await cluster.patch(data, {"metadata": {"annotations": {SELECTED_NODE: None}}})
    second = await provision(cluster, data)
    assert await cluster.bound(pod) == second != first
