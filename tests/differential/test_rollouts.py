"""How a change to a running workload ends, under the real controllers and in `berth simulate`."""

import json
import os
from collections import ChainMap, defaultdict
from random import Random

import pytest

from tests.support.controllers import (
    LAST_SILENCE,
    Controllers,
    assert_same,
    drawn,
    is_ready,
    node_of,
    simulate,
)
from tests.support.rollouts import SCENARIOS

SEEDS = range(int(os.environ.get("BERTH_DIFFERENTIAL_SEEDS", "1")))


@pytest.mark.parametrize("seed", SEEDS)
async def test_rollouts_end_as_under_the_real_controllers(cluster, seed):
    changes = drawn(SCENARIOS, seed)

    async with Controllers.running(cluster, changes) as real:
        await set_up(real, changes)
        snapshots = await real.snapshots()
        seen = await roll_out(real, changes)
    cluster.write("seen.json", seen)

    told = {pool: await simulated(snapshots[pool], changes[pool], seen[pool]) for pool in changes}
    assert_same(seen, told)
    assert {each.get("state") for each in seen.values()} >= {"finished", "stuck", "paused"}


async def set_up(real, changes):
    await real.cluster.create_all(
        each for pool, change in changes.items() for each in change.setting(pool)
    )
    await real.rest()
    for step in range(max(len(each.versions) for each in changes.values()) - 1):
        await real.apply([c.versions[step] for c in changes.values() if c.versions[step + 1 :]])
        await real.rest(LAST_SILENCE)
    for pool, change in changes.items():
        pods = sorted(real.all("Pod", pool), key=lambda pod: pod["metadata"]["name"])
        for pod in Random(pool).sample(pods, change.unready):
            await real.set_state(pod, ready=False)
    await real.rest()


async def roll_out(real, changes):
    """Pods take longer to start than controllers to act, so they start only when all is at rest."""
    counts = defaultdict(list)

    def count():
        for pool in changes:
            pods = real.all("Pod", pool)
            counts[pool].append((len(pods), sum(map(is_ready, pods))))

    async def took_a_step(*silence):
        await real.rest(*silence)
        count()
        return await real.start_pods()

    count()
    real.starts_at_once = False
    real.most_asked_for.clear()
    await real.apply([each.versions[-1] for each in changes.values() if not each.is_restart])
    for pool, change in changes.items():
        if change.is_restart:
            await real.kubectl("rollout", "restart", f"--namespace={pool}", name_of(change))
    while await took_a_step() or await took_a_step(LAST_SILENCE):
        pass
    return {pool: outcome(real, pool, change, counts[pool]) for pool, change in changes.items()}


def outcome(real, pool, change, counts):
    workload, pods = real.current(change.versions[-1]), real.all("Pod", pool)
    placed = list(filter(node_of, pods))
    found = {"running": len(placed)}
    versions = {version_of(each["spec"]["template"]) for each in change.versions}
    if len(versions) == 1 and not change.is_restart:
        return found
    version = version_of(workload["spec"]["template"])
    # A Deployment may surge and then shed old pods with no rest between the two.
    passing_peak = 0 if change.quota else real.most_asked_for[pool]
    found |= {
        "state": state_of(workload),
        "updated": sum(version_of(each) == version for each in placed),
        "old": sum(version_of(each) != version for each in pods),
        "most_pods": max(passing_peak, *(total for total, _ in counts)),
        "fewest_available": min(ready for _, ready in counts),
    }
    return {figure: value for figure, value in found.items() if figure not in change.racy}


def version_of(pod):
    (container,) = pod["spec"]["containers"]
    restarted = pod["metadata"].get("annotations", {}).get("kubectl.kubernetes.io/restartedAt")
    return container["image"], container["resources"]["requests"]["cpu"], restarted


def state_of(workload):
    """By its status alone, as for `kubectl rollout status`."""
    spec, status = workload["spec"], defaultdict(int, workload["status"])
    strategy = spec.get("updateStrategy", {})
    if spec.get("paused") or strategy.get("type") == "OnDelete":
        return "paused"
    if workload["kind"] == "DaemonSet":
        desired = status["desiredNumberScheduled"]
        is_done = status["updatedNumberScheduled"] == status["numberAvailable"] == desired
    else:
        held = strategy.get("rollingUpdate", {}).get("partition", 0)
        is_done = status["replicas"] == status["availableReplicas"] == spec["replicas"]
        is_done &= status["updatedReplicas"] >= spec["replicas"] - held
    return "finished" if is_done else "stuck"


def name_of(change):
    return f"{change.versions[-1]['kind']}/{change.versions[-1]['metadata']['name']}"


async def simulated(snapshot, change, figures):
    if change.is_restart:
        report = await simulate(snapshot, f"--restart={snapshot.stem}/{name_of(change)}")
    else:
        manifest = snapshot.with_suffix(".change.json")
        manifest.write_text(json.dumps(change.versions[-1]))
        report = await simulate(snapshot, manifest)
    told = ChainMap(*report["rollouts"], *report["workloads"])
    return {figure: told.get(figure) for figure in figures}
