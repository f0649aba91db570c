"""The same devices and claims, shown to the real kube-scheduler and to Berth's engine."""

import json
import os
import re
from collections import Counter
from functools import cached_property
from itertools import count
from random import Random

import pytest

from berth.framework.objects import parse_quantity
from berth.testing import Harness, make_node
from tests.support.devices import (
    ATTRIBUTES,
    DRIVER,
    ask,
    claiming,
    consumers_of,
    make_claim,
    make_class,
    make_device,
    make_shared,
    make_slice,
    share,
)
from tests.support.devices_random import CLASSES, DeviceGenerator, MarkedGenerator
from tests.support.live import eventually
from tests.support.oracle import KubeScheduler, without_stray_fragments

SEEDS = range(int(os.environ.get("BERTH_DIFFERENTIAL_SEEDS", "1")))
PODS = 100
PROFILES = [{"schedulerName": "berth"}]
NAMESPACE = {
    "apiVersion": "v1",
    "kind": "Namespace",
    "metadata": {"name": "devices", "labels": {"resource.kubernetes.io/admin-access": "true"}},
}


def comparable(message):
    """Less upstream's stray fragments, and the way that each scheduler names a failed plugin."""
    message = without_stray_fragments(message)
    message = re.sub(r'^running (Filter plugin "\w+"|"\w+" filter plugin): ', "error: ", message)
    # Of several nodes with an error, upstream reports whichever it finishes first.
    return re.sub(r"^error: .* cannot add device .*", "error: cannot add device", message)


def written(claim):
    """Share IDs are arbitrary, an amount has many spellings, and 1.34 copies no tolerations."""
    status = as_json(claim.get("status", {}))
    status.get("allocation", {}).pop("allocationTimestamp", None)
    for result in status.get("allocation", {}).get("devices", {}).get("results", ()):
        consumed = result.get("consumedCapacity", {})
        result["consumedCapacity"] = {name: parse_quantity(q) for name, q in consumed.items()}
        result["shareID"] = "shareID" in result
        result.pop("tolerations", None)
    return claim["metadata"].get("finalizers"), status.get("allocation"), consumers_of(claim)


class Twins:
    """Keeps a harness holding just what the API server holds."""

    def __init__(self, cluster, *gates):
        self.cluster = cluster
        self.berth = Harness(config={"profiles": PROFILES})
        self._gates = ",".join(["SchedulerPopFromBackoffQ=false", *gates])

    @cached_property
    def oracle(self):
        """It starts at the first pod, and so lists all that came before. It tries a pod once:
        a second attempt, as after a deallocation, would change the claims under the test."""
        return KubeScheduler(
            self.cluster,
            f"--feature-gates={self._gates}",
            profiles=PROFILES,
            podInitialBackoffSeconds=3600,
            podMaxBackoffSeconds=3600,
        )

    async def add_slice(self, manifest):
        """Wait until kube-scheduler can use it, as no order holds between two watches."""
        name = manifest["metadata"]["name"]
        manifest["spec"]["devices"][0]["attributes"]["slice"] = {"string": name}
        await self.add(manifest)
        marked = ask(
            f'{ATTRIBUTES}.?slice.orValue("") == "{name}"',
            adminAccess=True,
            tolerations=[{"operator": "Exists"}],
        )
        probes = (f"probe-{name}-{number}" for number in count())

        async def is_seen():
            probe = next(probes)
            claim = await self.cluster.create(make_claim(probe, marked, namespace="devices"))
            pod = await self.cluster.create(claiming(probe, namespace="devices"))
            verdict = await self.oracle.verdict(pod)
            await self.drop(pod)
            await self.drop(claim)
            return verdict.node

        await eventually(is_seen)

    async def add(self, *manifests):
        for manifest in manifests:
            self.berth.put(await self.cluster.apply(manifest))

    async def drop(self, manifest):
        if manifest["kind"] == "ResourceClaim":
            await self.cluster.patch(manifest, {"metadata": {"finalizers": None}})
        await self.cluster.delete(manifest)
        self.berth.delete(manifest)

    async def compare(self, pod, claims):
        """Returns upstream's verdict, once Berth has agreed with it."""
        before = [await self.cluster.get(claim) for claim in claims]
        verdict, theirs, ours = await self._ask_both(pod, before)
        assert ours == theirs, json.dumps([claim["spec"] for claim in claims])
        if verdict.node is None:
            await self.drop(pod)
        else:
            self.berth.put(verdict.pod)
        self.berth.put(*[await self.cluster.get(claim) for claim in claims])
        return verdict

    async def _ask_both(self, pod, claims):
        created = await self.cluster.create(pod)
        verdict = await self.oracle.verdict(created)
        self.berth.put(*claims)
        decision = await self._decide(created)
        if verdict.node is None or decision.node is None:
            return verdict, comparable(verdict.message), comparable(decision.message)
        feasible = {each.node for each in decision.candidates}
        if verdict.node in feasible:
            # Ties are broken differently, so take Berth to the node that upstream chose.
            self.berth.delete(created)
            self.berth.put(*claims)
            pinned = created["spec"] | {"nodeSelector": {"kubernetes.io/hostname": verdict.node}}
            await self._decide(created | {"spec": pinned})
        theirs = [written(await self.cluster.get(claim)) for claim in claims]
        ours = [written(self.berth.get(claim)) for claim in claims]
        return verdict, (set(verdict.scores or [verdict.node]), theirs), (feasible, ours)

    async def _decide(self, pod):
        """The first decision: a deallocation is followed at once by a second."""
        first = len(self.berth.decisions)
        self.berth.put(pod)
        await eventually(self.berth.settle)
        return self.berth.decisions[first]


def as_json(value):
    return json.loads(json.dumps(value))


@pytest.mark.parametrize("seed", SEEDS)
async def test_berth_allocates_and_explains_as_kube_scheduler_does(cluster, seed):
    """Every other seed has taints and counters, for which kube-scheduler uses another allocator."""
    is_marked = seed % 2
    random = (MarkedGenerator if is_marked else DeviceGenerator)(seed)
    gates = "DRADeviceTaints=true", "DRAPartitionableDevices=true"
    twins = Twins(cluster, *(gates if is_marked else ()))
    await twins.add(NAMESPACE, *CLASSES, *random.cluster())
    seen, users = Counter(), []

    for number in range(PODS):
        claims = [
            random.claim(f"c{number}-{n}", "devices") for n in range(random.choice([1, 1, 2]))
        ]
        await twins.add(*claims)
        shared = random.choice(users)[1][:1] if users and random.chance(0.2) else []
        names = [each["metadata"]["name"] for each in claims + shared]
        pod = claiming(f"p{number}", *names, namespace="devices")

        verdict = await twins.compare(pod, claims + shared)

        if verdict.node is None:
            seen.update(re.findall("cannot allocate|not available", verdict.message))
        else:
            seen.update(["placed", "shared"] if shared else ["placed"])
            users.append((pod, claims))
        if len(users) > 4:
            pod, claims = users.pop(random.randrange(len(users)))
            for each in pod, *claims:
                await twins.drop(each)
        if random.chance(0.05):
            await twins.add_slice(random.node_slice(f"n{random.randrange(6)}", number + 2))

    assert not twins.berth.errors
    assert seen["placed"] >= 20
    assert seen["cannot allocate"] >= 10
    assert seen["shared"] >= 1


async def test_errors_are_reported_as_kube_scheduler_does(cluster):
    twins = Twins(cluster)
    await twins.add(make_class(), make_node("n"), make_slice("n", 4))
    same_index = [{"matchAttribute": f"{DRIVER}/index"}]
    absent = [{"matchAttribute": f"{DRIVER}/absent", "requests": ["r1"]}]
    cases = [
        ([ask(f"{ATTRIBUTES}.absent == 1")], [], "no such key: absent"),
        ([ask(count=20), ask(count=20)], [], "exceeds the claim limit"),
        ([ask(count="All")], same_index, "cannot add device"),
        ([ask(), ask(count="All")], absent, "cannot add device"),
        ([[ask(), ask(of="absent")]], [], "r0/s1: device class absent"),
        ([ask(f"{ATTRIBUTES}.index == 0 || {ATTRIBUTES}.absent")], [], ""),
    ]
    claims = [
        (make_claim(f"p{n}", *asks, constraints=constraints), saying)
        for n, (asks, constraints, saying) in enumerate(cases)
    ]

    for claim, saying in *claims, (make_claim("empty", requests=[]), ""):
        await twins.add(claim)
        verdict = await twins.compare(claiming(claim["metadata"]["name"]), [claim])

        assert saying in verdict.message if saying else verdict.node == "n"


@pytest.mark.parametrize("seed", SEEDS[: max(len(SEEDS) // 2, 1)])
async def test_berth_shares_devices_as_kube_scheduler_does(cluster, seed):
    """One device a node and a request, as 1.34 fails with more: docs/reference/compatibility.md."""
    random = Random(seed)
    twins = Twins(cluster, "DRAConsumableCapacity=true")
    steps = {"default": "4Gi", "validRange": {"min": "2Gi", "max": "10Gi", "step": "2Gi"}}
    cores = {"cores": {"value": "8", "requestPolicy": {"default": "2", "validRange": {"min": "1"}}}}
    devices = [
        make_shared("d", uuid="a"),
        make_shared("d", policy=steps, uuid="b"),
        make_shared("d", policy={"default": "3Gi", "validValues": ["3Gi", "7Gi"]}, uuid="c"),
        make_shared("d", "24Gi", more=cores, uuid="d"),
        make_device("d", "8Gi", uuid="e"),
    ]
    await twins.add(NAMESPACE, make_class())
    for number, device in enumerate(devices):
        await twins.add(make_node(f"n{number}"), make_slice(f"n{number}", [device]))

    def some_ask(**fields):
        selectors = random.choice([[], [], [], ["device.allowMultipleAllocations"]])
        requests = {"memory": random.choice(["1", "1Gi", "3G", "3Gi", "5Gi", "7Gi", "11Gi"])}
        requests = random.choice([requests] * 4 + [{}, requests | {"cores": "2500m"}])
        return ask(*selectors, capacity={"requests": requests}, **fields)

    seen, users = Counter(), []
    for number in range(60):
        kind = random.choice(["one", "one", "one", "two", "distinct", "options", "all", "admin"])
        asks = {
            "two": [some_ask(), some_ask()],
            "distinct": [some_ask(), some_ask()],
            "options": [[share("11Gi"), some_ask()]],
            "all": [some_ask(count="All")],
            "admin": [some_ask(adminAccess=True)],
        }.get(kind, [some_ask()])
        constraints = [{"distinctAttribute": f"{DRIVER}/uuid"}] if kind == "distinct" else []
        claim = make_claim(f"p{number}", *asks, namespace="devices", constraints=constraints)
        await twins.add(claim)
        pod = claiming(f"p{number}", namespace="devices")

        verdict = await twins.compare(pod, [claim])

        seen[verdict.node] += 1
        users += [(pod, claim)] if verdict.node else []
        if len(users) > 8:
            for each in users.pop(random.randrange(len(users))):
                await twins.drop(each)

    assert not twins.berth.errors
    assert len(seen) == len(devices) + 1
    # Only that both outcomes were met. The count varies with how upstream breaks ties.
    assert 3 <= seen[None] <= 40
