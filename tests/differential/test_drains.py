"""How a drain ends, with the real kubectl and controllers, and in `berth simulate`."""

import asyncio
import json
import os
from collections import Counter

import pytest

from berth.framework import ApiError
from berth.tools.sandbox.admin import collection
from tests.support.controllers import (
    LAST_SILENCE,
    PATIENCE,
    Controllers,
    assert_same,
    drawn,
    node_of,
    owner_of,
    selected,
    simulate,
)
from tests.support.drains import SCENARIOS
from tests.support.live import eventually

SEEDS = range(int(os.environ.get("BERTH_DIFFERENTIAL_SEEDS", "1")))


@pytest.mark.parametrize("seed", SEEDS)
async def test_drains_end_as_with_kubectl(cluster, seed):
    drains = drawn(SCENARIOS, seed)

    async with Controllers.running(cluster, drains) as real:
        await set_up(real, drains)
        snapshots = await real.snapshots()
        real.faults_recur = True
        ends = await asyncio.gather(*(carry_out(real, *each) for each in drains.items()))
    seen = dict(zip(drains, ends, strict=True))
    cluster.write("seen.json", seen)

    assert_same(seen, {pool: await simulated(snapshots[pool], drains[pool]) for pool in drains})
    assert {each["state"] for end in ends for each in end["nodes"]} == {"finished", "blocked"}


async def set_up(real, drains):
    create_all = real.cluster.create_all
    await create_all(node for pool, each in drains.items() for node in each.nodes(pool, "old"))
    await create_all(manifest for each in drains.values() for manifest in each.objects)
    await real.rest(LAST_SILENCE)
    await create_all(node for pool, each in drains.items() for node in each.nodes(pool, "new"))
    for change in (change for each in drains.values() for change in each.changes):
        await real.cluster.patch(change, change)
    for pool, drain in drains.items():
        for pod, phase in zip(real.all("Pod", pool), drain.unready, strict=False):
            await real.set_state(pod, phase, ready=False)
    await real.rest(LAST_SILENCE)


async def carry_out(real, pool, drain):
    nodes, ends = [each["metadata"]["name"] for each in drain.nodes(pool, "old")], []
    if drain.is_upgrade:
        for node in nodes:
            ends += await run_kubectl(real, pool, node, [node])
            if ends[-1]["state"] == "blocked":
                break
            await real.kubectl("uncordon", node)
            await real.rest_of(pool)
    else:
        ends = await run_kubectl(real, pool, drain.target(pool), nodes)
    placed = filter(node_of, real.all("Pod", pool))
    return {"nodes": until_blocked(ends), "running": running(placed)}


def running(placed):
    """How many pods of each workload have a node, but for DaemonSets."""
    owned = [each for each in placed if owner_of(each).get("kind") not in (None, "DaemonSet")]
    return Counter(each["metadata"]["labels"]["app"] for each in owned)


async def run_kubectl(real, pool, target, nodes):
    """It is blocked once all is at rest and the API server would refuse each eviction again."""

    def on(node):
        pods = [each for each in real.all("Pod", pool) if node_of(each) == node]
        return [each for each in pods if owner_of(each).get("kind") != "DaemonSet"]

    def next_to_go():
        return next(filter(None, map(on, nodes)), [])

    async def is_blocked(left):
        log = kubectl.log.read_text()
        is_tried = left and all(each["metadata"]["name"] in log for each in left)
        return is_tried and all([await is_refused(real, each) for each in left])

    async def has_ended():
        has_exited, left = kubectl.child.poll() is not None, next_to_go()
        if not (has_exited or (real.is_at_rest(pool) and await is_blocked(left))):
            return False
        # The budget may have gone to an eviction that is still under way.
        await real.rest_of(pool)
        return has_exited or (next_to_go() == left and await is_blocked(left))

    def budgets_of(pod):
        found = [each for each in real.all("PodDisruptionBudget", pool) if selected(each, [pod])]
        return " ".join(sorted(f"{pool}/{each['metadata']['name']}" for each in found))

    before = {node: len(on(node)) for node in nodes}
    kubectl = real.cluster.run(
        "kubectl",
        f"--kubeconfig={real.cluster.plane.kubeconfig}",
        f"--cache-dir={real.cluster.folder / 'kubectl'}",
        "drain",
        f"--selector={target}" if "=" in target else target,
        "--ignore-daemonsets",
        "--delete-emptydir-data",
        "--force",
        f"--timeout={PATIENCE}s",
    )
    with kubectl:
        try:
            await eventually(has_ended, PATIENCE)
        except AssertionError:
            pytest.fail(f"{pool} neither ended nor came to rest:\n{kubectl.log.read_text()}")
        has_failed = kubectl.child.poll()
    assert not has_failed or any(map(on, nodes)), kubectl.log.read_text()
    return [
        {
            "node": node,
            "state": "blocked" if on(node) else "finished",
            "evicted": before[node] - len(on(node)),
            "blocked": Counter(map(budgets_of, on(node))),
        }
        for node in nodes
    ]


async def is_refused(real, pod):
    meta = {key: pod["metadata"][key] for key in ("namespace", "name")}
    eviction = {"apiVersion": "policy/v1", "kind": "Eviction", "metadata": meta}
    path = f"{collection('v1', 'Pod', meta['namespace'])}/{meta['name']}/eviction"
    try:
        await real.cluster.client.request("POST", path, eviction, query={"dryRun": "All"})
    except ApiError as error:
        return error.status == 429 or "more than one PodDisruptionBudget" in str(error)
    return False


def until_blocked(ends):
    """kubectl comes to the nodes after a blocked one only when its time has run out."""
    last = next((index for index, end in enumerate(ends) if end["state"] == "blocked"), len(ends))
    return ends[: last + 1]


async def simulated(snapshot, drain):
    flag = "--upgrade" if drain.is_upgrade else "--drain"
    report = await simulate(snapshot, flag, drain.target(snapshot.stem))
    ends = [
        {key: each[key] for key in ("node", "state", "evicted")}
        | {"blocked": Counter(" ".join(sorted(pod["budgets"])) for pod in each["blocked"])}
        for each in report["drains"]
    ]
    # The report leaves out the workloads that nothing happens to.
    items = json.loads(snapshot.read_text())["items"]
    counts = running(each for each in items if each["kind"] == "Pod" and node_of(each))
    for each in report["workloads"]:
        _, kind, name = each["workload"].split("/")
        if kind not in ("Pod", "DaemonSet"):
            counts[name] = each["running"]
    return {"nodes": until_blocked(ends), "running": +counts}
