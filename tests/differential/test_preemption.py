"""Victims, nominated nodes and whole messages, from the real kube-scheduler and from Berth."""

import os
from collections import Counter
from datetime import UTC, datetime

import pytest

from berth.testing import Harness, make_node
from tests.support.generate import APPS, Generator, budget, priority_class
from tests.support.oracle import KubeScheduler
from tests.support.twins import Twins
from tests.unit.plugins.upstream.test_preemption import mounting, urgent
from tests.unit.plugins.upstream.test_preemption_search import at_attach_limit

SEEDS = range(int(os.environ.get("BERTH_DIFFERENTIAL_SEEDS", "2")))
PODS = 220
PRIORITIES = (-5, 0, 1, 20, 300)
# A pod that only these refused stays asleep, in both schedulers, while other pods are placed.
UNMOVED_BY_ARRIVALS = {
    "NodeUnschedulable",
    "TaintToleration",
    "NodeAffinity",
    "NodePorts",
    "NodeResourcesFit",
}


@pytest.mark.parametrize("seed", SEEDS)
async def test_berth_preempts_as_kube_scheduler_does(cluster, seed):
    random = Generator(1000 + seed)
    twins, seen = Twins(cluster, random), Counter()
    classes = {
        policy: [
            (await cluster.apply(priority_class(value, policy)))["metadata"]["name"]
            for value in PRIORITIES
        ]
        for policy in ("PreemptLowerPriority", "Never")
    }
    await twins.build(*(random.node() for _ in range(random.randint(4, 7))))
    budgets = [
        budget(app, random.randint(0, 2), ns) for app in APPS[:3] for ns in ("default", "blue")
    ]
    for each in budgets:
        await cluster.create(each)
        twins.keep(await cluster.patch(each, {"status": each["status"]}, "status"))
    # With equal start times, upstream's choice would be a matter of chance.
    start_times = iter(random.sample(range(10**6), 4 * PODS))

    async def offer(policy):
        pod = random.pod()
        pod["spec"]["priorityClassName"] = random.choice(classes[policy])
        verdict, decision = await twins.ask_both(pod)
        assert decision.nominated_node == verdict.pod["status"].get("nominatedNodeName", ""), pod
        if verdict.node is not None:
            started = datetime.fromtimestamp(1.7e9 + next(start_times), UTC).isoformat()
            twins.keep(await cluster.patch(pod, {"status": {"startTime": started}}, "status"))
            await twins.oracle.has_seen("Update", pod)
        elif not decision.victims:
            await twins.drop(verdict.pod)
        return verdict, decision

    for _ in range(PODS):
        verdict, decision = await offer("PreemptLowerPriority")
        seen["explained"] += "preemption: 0/" in decision.message
        if not decision.victims:
            continue
        victims = await twins.oracle.victims_of(verdict.pod)
        assert {each.uid for each in decision.victims} == {v["metadata"]["uid"] for v in victims}
        seen["preempted"] += 1
        seen["several victims"] += len(victims) > 1

        if set(decision.failed_plugins) <= UNMOVED_BY_ARRIVALS:
            # These meet the room that is held for the preemptor.
            for _ in range(3):
                await offer("Never")
            seen["held room"] += 1
        for each in [verdict.pod, *victims]:
            await twins.drop(each)

    assert not twins.berth.errors
    assert len(+seen) == 4, seen


async def test_at_an_attach_limit_both_evict_the_least_important_holder(cluster):
    harness, classes = Harness(), {}
    for value in 0, 10, 30, 100:
        classes[value] = (await cluster.apply(priority_class(value)))["metadata"]["name"]

    async def create(manifest):
        if manifest["kind"] == "Pod":
            manifest["spec"]["priorityClassName"] = classes[manifest["spec"].pop("priority")]
        harness.put(created := await cluster.create(manifest))
        return created

    for each in *(make_node(f"n{n}") for n in range(8)), *at_attach_limit(8, 61, best=5):
        await create(each)
    oracle = KubeScheduler(cluster, profiles=[{"schedulerName": "berth"}])
    pod = await create(urgent(cpu=1, **mounting("wanted")))

    ours = (await harness.settle())[0].victims
    theirs = await oracle.victims_of(pod)

    assert [v.name for v in ours] == [v["metadata"]["name"] for v in theirs] == ["holder-5"]
