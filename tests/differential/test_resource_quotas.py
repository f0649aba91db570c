"""Berth's ResourceQuotas against the real API server and quota controller."""

import random
import re
from collections import Counter

import pytest

from berth.framework import ApiError
from berth.inputs.admission.quotas import Quotas
from berth.inputs.item import Item
from berth.model.quantity import parse_quantity
from tests.support.inputs import claim_spec, manifest, read
from tests.support.live import eventually

SIZES = {
    "cpu": ["100m", "250m", "1"],
    "memory": ["64Mi", "512Mi", "1Gi"],
    "ephemeral-storage": ["1Gi", "2Gi"],
    "hugepages-2Mi": ["2Mi", "8Mi"],
    "example.com/gpu": ["1", "2"],
}
COMPUTE = {
    **dict.fromkeys(["cpu", "requests.cpu", "limits.cpu"], ("2", "4500m", "9")),
    **dict.fromkeys(["memory", "requests.memory", "limits.memory"], ("3Gi", "8Gi")),
}
COUNTS = dict.fromkeys(["pods", "count/pods"], ("2", "5"))
UNSCOPED = {
    **{f"{each}ephemeral-storage": ("3Gi",) for each in ("", "requests.", "limits.")},
    **dict.fromkeys(["hugepages-2Mi", "requests.hugepages-2Mi"], ("10Mi",)),
    "requests.example.com/gpu": ("3",),
    **dict.fromkeys(["persistentvolumeclaims", "count/persistentvolumeclaims"], ("3",)),
    "requests.storage": ("12Gi",),
    "gold.storageclass.storage.k8s.io/requests.storage": ("6Gi",),
    "gold.storageclass.storage.k8s.io/persistentvolumeclaims": ("1",),
    "count/resourceclaims.resource.k8s.io": ("3",),
    "gpu.deviceclass.resource.k8s.io/devices": ("4", "33"),
}
CLASSES = [
    manifest("scheduling.k8s.io/v1", "PriorityClass", "quota-high", value=9),
    manifest("scheduling.k8s.io/v1", "PriorityClass", "quota-low", value=1),
    manifest(
        *("node.k8s.io/v1", "RuntimeClass", "quota-vm"),
        handler="vm",
        overhead={"podFixed": {"cpu": "50m", "memory": "32Mi"}},
    ),
]


def random_quota(rng, name, namespace):
    scope = rng.choice(["Terminating", "NotTerminating", "NotBestEffort", "BestEffort"])
    operator = rng.choice(["In", "NotIn", "Exists", "DoesNotExist"])
    values = ["quota-high"] if "In" in operator else []
    by_class = {"scopeName": "PriorityClass", "operator": operator, "values": values}
    spec = rng.choice(
        [
            *[{}] * 3,
            {"scopes": [scope]},
            {"scopes": ["CrossNamespacePodAffinity"]},
            {"scopeSelector": {"matchExpressions": [by_class]}},
            {"scopes": [scope], "scopeSelector": {"matchExpressions": [by_class]}},
        ]
    )
    names = COUNTS | ({} if "BestEffort" in spec.get("scopes", ()) else COMPUTE)
    names |= {} if spec else UNSCOPED
    hard = {each: rng.choice(names[each]) for each in rng.sample(sorted(names), 2 if spec else 5)}
    meta = {"namespace": namespace}
    return manifest("v1", "ResourceQuota", name, meta=meta, spec=spec | {"hard": hard})


def random_container(rng, name, sized):
    chosen = [each for each in SIZES if sized and rng.random() < (0.93 if each in COMPUTE else 0.2)]
    chosen += ["cpu"] * ("hugepages-2Mi" in chosen)
    limits = {each: rng.choice(SIZES[each]) for each in chosen}
    requests = {each: SIZES[each][0] for each in chosen if each in COMPUTE and rng.random() < 0.5}
    return {"name": name, "image": "app", "resources": {"requests": requests, "limits": limits}}


def random_objects(rng, name, namespace):
    """A pod, after the claim that it needs if it has one."""
    meta, sized = {"namespace": namespace}, rng.random() < 0.8
    spec = {
        "containers": [random_container(rng, f"c{n}", sized) for n in range(rng.randint(1, 2))],
        "initContainers": [
            random_container(rng, f"i{n}", sized) | rng.choice([{}, {"restartPolicy": "Always"}])
            for n in range(rng.choice([0, 0, 1, 2]))
        ],
    }
    term = {"topologyKey": "zone", **rng.choice([{}, {"namespaces": ["a"]}])}
    term |= rng.choice([{}, {"namespaceSelector": {}}])
    required = {"requiredDuringSchedulingIgnoredDuringExecution": [term]}
    for more in (
        {"activeDeadlineSeconds": 60},
        {"priorityClassName": rng.choice(["quota-high", "quota-low"])},
        {"runtimeClassName": "quota-vm"},
        {"affinity": {rng.choice(["podAffinity", "podAntiAffinity"]): required}},
        {} if sized else {"resources": {"limits": {"cpu": "2", "memory": "1Gi"}}},
    ):
        spec |= more if rng.random() < 0.4 else {}
    claims = []
    if (roll := rng.random()) < 0.3:
        size = {"requests": {"storage": rng.choice(["1Gi", "5Gi"])}}
        wanted = claim_spec(resources=size, storageClassName=rng.choice(["gold", "tin"]))
        claims = [manifest("v1", "PersistentVolumeClaim", name, meta=meta, spec=wanted)]
        spec["volumes"] = [{"name": "data", "persistentVolumeClaim": {"claimName": name}}]
    elif roll < 0.6:
        ask = {
            "deviceClassName": "gpu",
            **rng.choice([{}, {"count": 2}, {"allocationMode": "All"}]),
        }
        options = [ask | {"name": "a"}, {"name": "b", "deviceClassName": "nic", "count": 3}]
        request = {"name": "r", **rng.choice([{"exactly": ask}, {"firstAvailable": options}])}
        wanted = {"devices": {"requests": [request]}}
        claims = [manifest("resource.k8s.io/v1", "ResourceClaim", name, meta=meta, spec=wanted)]
        spec["resourceClaims"] = [{"name": "device", "resourceClaimName": name}]
    return [*claims, manifest("v1", "Pod", name, meta=meta, spec=spec)]


def plain(refusal):
    """The server spells a sum in the units of whichever part came first."""
    return re.sub(r"=(\w+)", lambda found: f"={parse_quantity(found[1])}", refusal)


async def refusal_of(cluster, objects):
    try:
        for each in objects:
            await cluster.create(each)
    except ApiError as error:
        return re.search(r"(exceeded|failed) quota: .*", str(error))[0]
    return ""


@pytest.mark.parametrize("seed", [1])
async def test_quotas_refuse_what_the_api_server_refuses(cluster, create_extra, tmp_path, seed):
    rng = random.Random(seed)
    flags = "--controllers=resourcequota-controller", "--leader-elect=false", "--secure-port=0"
    flags += "--kube-api-qps=500", "--kube-api-burst=500"
    cluster.run("kube-controller-manager", f"--kubeconfig={cluster.plane.kubeconfig}", *flags)
    for each in CLASSES:
        await create_extra(each)
    # With several quotas that refuse, the server names any of them, so each is alone.
    quotas = [random_quota(rng, "q", f"quota-{seed}-{number}") for number in range(30)]
    for quota in quotas:
        await cluster.apply(manifest("v1", "Namespace", quota["metadata"]["namespace"]))
        await create_extra(quota)

    async def are_counted():
        listed = await cluster.list("ResourceQuota")
        return all(q["status"].get("used", {}).keys() == q["spec"]["hard"].keys() for q in listed)

    await eventually(are_counted)
    seen = Counter()
    for quota in quotas:
        namespace = quota["metadata"]["namespace"]
        pods = [random_objects(rng, f"p{number}", namespace) for number in range(10)]
        items = read(tmp_path, *CLASSES, *(each for objects in pods for each in objects)).items
        ours = Quotas([Item.of(quota, "test"), *items])
        for objects, pod in zip(pods, (i for i in items if i.kind == "Pod"), strict=True):
            expected = await refusal_of(cluster, objects)

            assert plain(ours.admit(pod)) == plain(expected), (quota, objects)
            seen[expected[:6]] += 1

    assert min(seen[each] for each in ("", "failed", "exceed")) >= 10
