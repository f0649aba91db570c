"""The same random storage and pods, shown to the real kube-scheduler and to Berth's engine.

No controller runs, so a pod with unbound claims stays in PreBind in both, holding its choices.
Everything exists before kube-scheduler starts, so it can never be behind.
"""

import os
import re
from collections import Counter
from typing import NamedTuple

import pytest

from berth.testing import Harness
from tests.support.in_tree_generate import InTreeGenerator
from tests.support.live import condition_of, configuration, eventually
from tests.support.oracle import without_stray_fragments
from tests.support.storage import HOST, SELECTED_NODE
from tests.support.storage_generate import StorageGenerator

SEEDS = range(int(os.environ.get("BERTH_DIFFERENTIAL_SEEDS", "1")))
PODS = 130
VOLUME, CLAIM = "PersistentVolume", "PersistentVolumeClaim"
SCORED = "Plugin scored node for pod"
SHAPE = [{"utilization": u, "score": s} for u, s in [(10, 2), (65, 10), (93, 3)]]
EXPECTED = [
    "no available disk",
    "ReadWriteOncePod",
    "max volume count",
    "PersistentVolume's node affinity",
    "available persistent volumes",
    "enough free storage",
    "volume zone",
    "not found",
]


class Outcome(NamedTuple):
    message: str
    feasible: set
    # By claim: the name of its volume, or of the node on which it is to be provisioned.
    choices: dict
    # VolumeBinding's by node, where they are above 0 and there was a choice of nodes.
    scores: dict


def choices_in(manifests, claim_names):
    found = {}
    for each in manifests:
        meta, reference = each["metadata"], each["spec"].get("claimRef", {})
        if reference.get("uid"):
            by_controller = meta.get("annotations", {}).get("pv.kubernetes.io/bound-by-controller")
            found[reference["name"]] = meta["name"], reference["uid"], by_controller
        elif node := meta.get("annotations", {}).get(SELECTED_NODE):
            found[meta["name"]] = node
    return {name: found[name] for name in claim_names if name in found}


class Upstream:
    def __init__(self, cluster, profiles, gates):
        self._cluster = cluster
        document = configuration(
            clientConnection={"kubeconfig": str(cluster.plane.kubeconfig), "qps": -1},
            leaderElection={"leaderElect": False},
            profiles=profiles,
        )
        self._process = cluster.run(
            "kube-scheduler",
            f"--config={cluster.write('kube-scheduler.json', document)}",
            "--secure-port=0",
            "--vmodule=schedule_one=10,binder=4",
            *(f"--feature-gates={gate}=true" for gate in gates),
        )

    def _logged(self, pod, line, fields='node="(.*?)"'):
        self._process.check_running()
        pattern = rf'"{line}".* pod="default/{pod["metadata"]["name"]}".* {fields}'
        return re.findall(pattern, self._process.log.read_text(errors="replace"))

    async def outcome(self, pod, unbound):
        """And the node that it chose, or None."""
        cluster = self._cluster

        async def decided():
            condition = condition_of(current := await cluster.get(pod))
            if condition["status"] == "True":
                return "", current["spec"]["nodeName"]
            if condition["reason"] != "SchedulingGated":
                return condition["message"], None
            return (nodes := self._logged(pod, "AssumePodVolumes")) and ("", nodes[0])

        async def written():
            manifests = await cluster.list(VOLUME) + await cluster.list(CLAIM)
            found = choices_in(manifests, unbound)
            return len(found) == len(unbound) and found

        message, node = await eventually(decided)
        if node is None:
            return Outcome(without_stray_fragments(message), set(), {}, {}), None
        feasible = {node, *self._logged(pod, SCORED)}
        logged = self._logged(pod, SCORED, r'plugin="VolumeBinding" node="(.*?)" score=([1-9]\d*)')
        scores = {name: int(score) for name, score in logged}
        return Outcome("", feasible, await eventually(written) if unbound else {}, scores), node


async def ask_berth(berth, stored, pod, unbound, node):
    """Try the pod and take it back. Then, to see its choices there, keep it on upstream's node."""
    before = [berth.get(each) for each in stored]
    first = len(berth.decisions)
    berth.put(pod)
    await berth.settle()
    berth.delete(pod)
    berth.advance(1)
    await berth.settle()
    berth.put(*[each for each in before if berth.get(each) is not each])
    (decision,) = berth.decisions[first:]
    if node is None or not decision.candidates:
        return Outcome(decision.message, set(), {}, {})
    berth.put(pod | {"spec": pod["spec"] | {"nodeSelector": {HOST: node}}})
    await berth.settle()
    feasible = {each.node for each in decision.candidates}
    scores = {
        each.node: score
        for each in decision.candidates
        if len(feasible) > 1 and (score := each.scores.get("VolumeBinding"))
    }
    return Outcome("", feasible, choices_in(map(berth.get, stored), unbound), scores)


async def create(cluster, manifest):
    created = await cluster.create(manifest)
    if manifest["kind"] in (VOLUME, CLAIM) and "status" in manifest:
        return await cluster.patch(created, {"status": manifest["status"]}, "status")
    return created


async def compare(cluster, random, gates=(), **args):
    """Counts the reasons and the kinds of choice on which the two agreed."""
    profiles = [
        {"schedulerName": "berth", "pluginConfig": [{"name": "VolumeBinding", "args": args}]}
    ]
    berth = Harness(config={"profiles": profiles}, gates=dict.fromkeys(gates, True))
    pods = []
    for _ in range(PODS):
        manifest = random.pod()
        manifest["spec"]["schedulingGates"] = [{"name": "example.com/turn"}]
        pods.append(await cluster.create(manifest))
        random.objects += random.ephemeral_claims(pods[-1])
    created = [await create(cluster, each) for each in random.objects]
    berth.put(*created)
    stored = [each for each in created if each["kind"] in (VOLUME, CLAIM)]
    claims = [each for each in stored if each["kind"] == CLAIM]
    waiting = {each["metadata"]["name"] for each in claims if "volumeName" not in each["spec"]}
    upstream = Upstream(cluster, profiles, gates)

    seen = Counter()
    for gated in pods:
        pod = await cluster.patch(gated, {"spec": {"schedulingGates": None}})
        unbound = waiting & {
            each.get("persistentVolumeClaim", {}).get("claimName")
            or f"{pod['metadata']['name']}-{each['name']}"
            for each in pod["spec"]["volumes"]
        }
        theirs, node = await upstream.outcome(pod, unbound)
        if node is None:
            await cluster.delete(pod)
        assert await ask_berth(berth, stored, pod, unbound, node) == theirs, pod["spec"]
        seen.update(reason for reason in EXPECTED if reason in theirs.message)
        seen.update("matched" if isinstance(c, tuple) else "new" for c in theirs.choices.values())
        seen["placed"] += node is not None
        if len(set(theirs.scores.values())) > 1:
            is_matched = any(isinstance(each, tuple) for each in theirs.choices.values())
            seen["scored volumes" if is_matched else "scored capacity"] += 1

    assert not berth.errors
    return seen


@pytest.mark.parametrize("seed", SEEDS)
async def test_berth_translates_in_tree_volumes_as_kube_scheduler_does(cluster, seed):
    seen = await compare(cluster, InTreeGenerator(seed))

    for outcome in "placed", "max volume count", "PersistentVolume's node affinity":
        assert seen[outcome] >= 10, seen


@pytest.mark.parametrize("seed", SEEDS)
async def test_berth_chooses_volumes_and_explains_as_kube_scheduler_does(cluster, seed):
    seen = await compare(cluster, StorageGenerator(seed))

    assert seen["matched"] >= 5
    assert seen["new"] >= 5
    assert len(seen.keys() & EXPECTED) >= len(EXPECTED) - 2, seen


@pytest.mark.parametrize("seed", SEEDS[: len(SEEDS) // 2 or 1])
async def test_berth_scores_storage_as_kube_scheduler_does(cluster, seed):
    random = StorageGenerator(seed)
    random.favour_capacities()
    args = {} if seed % 2 else {"shape": SHAPE}

    seen = await compare(cluster, random, ["StorageCapacityScoring"], **args)

    assert min(seen["scored volumes"], seen["scored capacity"]) >= 2, seen
