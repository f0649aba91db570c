"""The same random clusters and pods, shown to the real kube-scheduler and to Berth's engine."""

import asyncio
import copy
import os
from collections import Counter

import pytest

from berth.testing import Harness
from tests.support.generate import HEAVY_RUNTIME, NAMESPACES, NODE_LABELS, PROFILES, Generator
from tests.support.oracle import KubeScheduler

SEEDS = range(int(os.environ.get("BERTH_DIFFERENTIAL_SEEDS", "4")))
PODS = 250


class Twins:
    """Keeps a harness holding just what the API server holds."""

    def __init__(self, cluster, random):
        self.cluster, self.random = cluster, random
        self.berth = Harness(config={"profiles": PROFILES})
        self.nodes, self.pods = {}, {}

    def keep(self, manifest):
        self.berth.put(manifest)
        for kind, table in ("Node", self.nodes), ("Pod", self.pods):
            if manifest["kind"] == kind:
                table[manifest["metadata"]["name"]] = manifest

    async def drop(self, manifest):
        await self.cluster.delete(manifest)
        self.berth.delete(manifest)
        (self.nodes if manifest["kind"] == "Node" else self.pods).pop(
            manifest["metadata"]["name"], None
        )

    async def change_something(self):
        cluster, random = self.cluster, self.random
        node = random.choice(list(self.nodes.values()))
        pod = random.choice(list(self.pods.values()))
        match random.randrange(12):
            case 0:
                labels = dict.fromkeys(NODE_LABELS) | random.node_labels()
                self.keep(await cluster.patch(node, {"metadata": {"labels": labels}}))
            case 1:
                self.keep(await cluster.patch(node, {"spec": random.node_spec()}))
            # kube-scheduler's count of an image's nodes goes stale when such nodes come and go.
            case 2 if not node["status"].get("images"):
                await self.drop(node)
            case 3:
                self.keep(await cluster.create(random.node(images=False)))
            case 4:
                labels = {"app": None, "tier": None} | random.pod_labels()
                self.keep(await cluster.patch(pod, {"metadata": {"labels": labels}}))
            case 5:
                self.keep(await cluster.delete(pod, grace_seconds=3600))
            case 6:
                self.keep(await cluster.apply(random.namespace(random.choice(NAMESPACES))))
            case 7:
                self.keep(await cluster.patch(pod, {"status": random.resize_status(pod)}, "status"))
            case _:
                await self.drop(pod)


def summaries(verdict, decision):
    """What each scheduler concluded, in one form."""
    if verdict.node is None or decision.node is None:
        return verdict.message.partition(". ")[0].rstrip("."), decision.message.rstrip(".")
    if not verdict.scores:
        return [verdict.node], [each.node for each in decision.candidates]

    # Upstream skips InterPodAffinity when no term finds a pod, where Berth scores every node 0.
    def given(scores):
        return {plugin: s for plugin, s in scores.items() if s or plugin != "InterPodAffinity"}

    return (
        {node: given(scores) for node, scores in verdict.scores.items()},
        {each.node: given(each.scores) for each in decision.candidates},
    )


@pytest.mark.parametrize("seed", SEEDS)
async def test_berth_filters_scores_and_explains_as_kube_scheduler_does(cluster, seed):
    random = Generator(seed)
    twins = Twins(cluster, random)
    await cluster.apply(HEAVY_RUNTIME)
    nodes = [random.node() for _ in range(random.randint(8, 20))]
    for manifest in [*map(random.namespace, NAMESPACES), *random.workloads(), *nodes]:
        twins.keep(await cluster.apply(manifest))
    oracle = KubeScheduler(cluster, profiles=PROFILES)

    async def ask_both(manifest):
        created = await cluster.create(manifest)
        decision = await twins.berth.schedule(created)
        verdict = await oracle.verdict(created)
        return verdict, decision, *summaries(verdict, decision)

    seen = Counter()
    for _ in range(PODS):
        manifest = random.pod()
        verdict, decision, theirs, ours = await ask_both(manifest)
        if theirs != ours:
            # kube-scheduler may not have seen the last change yet. A real difference repeats.
            await twins.drop(verdict.pod)
            await asyncio.sleep(1)
            manifest = copy.deepcopy(manifest)
            manifest["metadata"]["name"] += "-again"
            verdict, decision, theirs, ours = await ask_both(manifest)
        assert ours == theirs, manifest

        if verdict.node is None:
            seen["refused"] += 1
            await twins.drop(verdict.pod)
        else:
            totals = {each.node: each.total for each in decision.candidates}
            assert totals[verdict.node] == totals[decision.node] == max(totals.values())
            seen.update(decision.candidates[0].scores.keys())
            twins.keep(verdict.pod)
        while twins.pods and random.chance(0.45):
            await twins.change_something()

    assert not twins.berth.errors
    assert len(seen) == 8, "the run must use all seven scorers, and refuse some pods"
    assert min(seen.values()) >= 5
