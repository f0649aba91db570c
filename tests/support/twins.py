"""Shows the same objects to the real kube-scheduler and to Berth's engine."""

import asyncio
import copy

from berth.testing import Harness
from tests.support.generate import HEAVY_RUNTIME, NAMESPACES, NODE_LABELS, PROFILES
from tests.support.oracle import KubeScheduler, without_stray_fragments


def lingering(harness):
    """Make deleted pods terminate slowly, as they do under a kubelet."""

    async def delete(resource, item):
        await harness._host.patch(resource, item, {"metadata": {"deletionTimestamp": "2030"}})

    harness._host.delete = delete
    return harness


class Twins:
    """Keeps a harness holding just what the API server holds."""

    def __init__(self, cluster, random):
        self.cluster, self.random = cluster, random
        self.berth = lingering(Harness(config={"profiles": PROFILES}))
        self.nodes, self.pods = {}, {}

    def keep(self, manifest):
        self.berth.put(manifest)
        for kind, table in ("Node", self.nodes), ("Pod", self.pods):
            if manifest["kind"] == kind:
                table[manifest["metadata"]["name"]] = manifest

    async def drop(self, manifest):
        await self.cluster.delete(manifest)
        self.berth.delete(manifest)
        if manifest["spec"].get("nodeName"):
            await self.oracle.has_seen("Delete", manifest)
        (self.nodes if manifest["kind"] == "Node" else self.pods).pop(
            manifest["metadata"]["name"], None
        )

    async def build(self, *more):
        random = self.random
        await self.cluster.apply(HEAVY_RUNTIME)
        for manifest in [*map(random.namespace, NAMESPACES), *random.workloads(), *more]:
            self.keep(await self.cluster.apply(manifest))
        self.oracle = KubeScheduler(self.cluster, profiles=PROFILES)

    async def ask_both(self, manifest):
        """kube-scheduler's verdict and Berth's first decision, which agree."""
        verdict, decision = await self._ask(manifest)
        theirs, ours = summaries(verdict, decision)
        if (
            theirs != ours
            and not decision.victims
            and "nominatedNodeName" not in verdict.pod["status"]
        ):
            # kube-scheduler may not have seen the last change yet. A real difference repeats.
            await self.drop(verdict.pod)
            await asyncio.sleep(1)
            manifest = copy.deepcopy(manifest)
            manifest["metadata"]["name"] += "-again"
            verdict, decision = await self._ask(manifest)
            theirs, ours = summaries(verdict, decision)
        assert ours == theirs, f"Berth: {ours}\nkube-scheduler: {theirs}\n{manifest}"
        return verdict, decision

    async def _ask(self, manifest):
        created = await self.cluster.create(manifest)
        self.berth.put(created)
        decisions = [
            d for d in await self.berth.settle() if d.pod.uid == created["metadata"]["uid"]
        ]
        return await self.oracle.verdict(created), decisions[0]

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
        return without_stray_fragments(verdict.message), decision.message
    if not verdict.scores:
        return [verdict.node], [each.node for each in decision.candidates]

    # Upstream skips InterPodAffinity when no term finds a pod, where Berth scores every node 0.
    def given(scores):
        return {plugin: s for plugin, s in scores.items() if s or plugin != "InterPodAffinity"}

    return (
        {node: given(scores) for node, scores in verdict.scores.items()},
        {each.node: given(each.scores) for each in decision.candidates},
    )
