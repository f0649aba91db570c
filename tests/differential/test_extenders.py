"""One extender serves kube-scheduler and then Berth, and must be asked the same things."""

import pytest

from berth.testing import make_node, make_pod
from tests.support.extender import Extender, name_of
from tests.support.generate import GPU, HOST, REQUIRED, priority_class
from tests.support.live import condition_of, eventually
from tests.support.oracle import KubeScheduler, without_stray_fragments

NODES = ("a", "b-liked", "c-busy", "d-never")
VERBS = ("filter", "prioritize", "preempt", "bind")
# What differs between two runs of the same story. Go also writes out some empty fields.
INCIDENTAL = {
    "uid",
    "UID",
    "PodUID",
    "resourceVersion",
    "creationTimestamp",
    "managedFields",
    "kind",
    "apiVersion",
    "lastTransitionTime",
    "lastProbeTime",
}


def managed_pod(name, nodes=NODES, **fields):
    term = {"matchExpressions": [{"key": HOST, "operator": "In", "values": list(nodes)}]}
    affinity = {"nodeAffinity": {REQUIRED: {"nodeSelectorTerms": [term]}}}
    pod = make_pod(
        name, requests={GPU: 1, "cpu": fields.pop("cpu", 0)}, affinity=affinity, **fields
    )
    pod["spec"]["containers"][0]["resources"]["limits"] = {GPU: 1}
    pod["spec"]["containers"][0]["env"] = [{"name": "ONLY_IN", "value": "the whole object"}]
    return pod


def essence(value):
    if isinstance(value, dict):
        return {key: essence(each) for key, each in value.items() if key not in INCIDENTAL}
    return sorted(map(essence, value), key=str) if isinstance(value, list) else value


async def story(cluster, extender):
    """What becomes of a few pods, and the first request of each kind about each."""
    outcomes = {}
    await cluster.bound(await cluster.create(make_pod("plain", nodeSelector={HOST: "d-never"})))
    for pod in managed_pod("ranked"), managed_pod("lone", ["a", "c-busy"]):
        outcomes[name_of(pod)] = await cluster.bound(await cluster.create(pod))
    refused = await cluster.create(managed_pod("refused", NODES[2:]))
    outcomes["refused"] = without_stray_fragments((await cluster.pending(refused))["message"])
    await cluster.delete(refused)

    # On their own merits, the victim on node a would be chosen.
    for node, value in ("a", 1), ("b-liked", 2):
        kind = name_of(await cluster.apply(priority_class(value)))
        await cluster.create(
            make_pod(f"on-{node}", nodeName=node, requests={"cpu": 4}, priorityClassName=kind)
        )
    await cluster.bound(await cluster.create(make_pod("later", nodeSelector={HOST: "d-never"})))
    kind = name_of(await cluster.apply(priority_class(9)))
    urgent = await cluster.create(managed_pod("urgent", NODES[:2], cpu=4, priorityClassName=kind))

    async def victims():
        return [
            each for each in await cluster.list("Pod") if "deletionTimestamp" in each["metadata"]
        ]

    (victim,) = await eventually(victims)
    await cluster.pending(urgent)
    await cluster.delete(victim)
    outcomes["urgent"] = await cluster.bound(urgent)
    outcomes["victim"] = essence(condition_of(victim, "DisruptionTarget")), name_of(victim)

    requests = {}
    for verb, body in extender.calls:
        pod = body.get("PodName") or name_of(body["Pod"])
        if (verb, pod) == ("filter", "urgent"):
            # By now its status holds each scheduler's own message.
            del body["Pod"]["status"]
        requests.setdefault((verb, pod), essence(body))
    return outcomes, requests


@pytest.mark.parametrize("node_cache", [True, False])
async def test_both_schedulers_ask_the_same_and_act_alike(cluster, node_cache):
    results = []
    for scheduler in "kube-scheduler", "berth":
        await cluster.create_all(map(make_node, NODES))
        async with Extender.serving(cluster) as extender:
            managed = [{"name": GPU, "ignoredByScheduler": True}]
            config = {
                "profiles": [{"schedulerName": "berth"}],
                "extenders": [
                    extender.config(*VERBS, nodeCacheCapable=node_cache, managedResources=managed)
                ],
            }
            if scheduler == "berth":
                process = await cluster.berth(config=config)
            else:
                process = KubeScheduler(cluster, **config).process
            results.append(await story(cluster, extender))
        process.kill()
        await cluster.empty()

    (their_outcomes, their_requests), (outcomes, requests) = results
    assert outcomes == their_outcomes
    assert requests.keys() == their_requests.keys()
    for key in requests:
        assert requests[key] == their_requests[key], key
    assert {verb for verb, _ in requests} == set(VERBS)
    assert (outcomes["ranked"], outcomes["urgent"]) == ("b-liked", "b-liked")
