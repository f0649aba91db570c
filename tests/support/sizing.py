"""Manifests for the tests of `berth size`."""

from tests.support.inputs import ZONE, manifest, owned_by, pod_spec, workload

HOST, TYPE = "kubernetes.io/hostname", "node.kubernetes.io/instance-type"
PRICE = "berth.scheduler/hourly-price"
REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"


def node(name, cpu, price, *, zone="a", kind=None, labels=None, notes=None, taints=(), **room):
    meta = {
        "labels": {TYPE: kind or f"c{cpu}", ZONE: zone, HOST: name, **(labels or {})},
        "annotations": ({} if price is None else {PRICE: str(price)}) | (notes or {}),
    }
    status = {"allocatable": {"cpu": cpu, "memory": "64Gi", "pods": 110, **room}}
    return manifest("v1", "Node", name, meta=meta, spec={"taints": taints}, status=status)


def offer(cpu, price, zones="a", **fields):
    kind = fields.get("kind") or f"c{cpu}"
    return [node(f"{kind}-{zone}", cpu, price, zone=zone, **fields) for zone in zones]


def asking(cpu, ports=(), **spec):
    container = {"name": "main", "image": "app", "resources": {"requests": {"cpu": cpu}}}
    return {"containers": [container | {"ports": ports}], **spec}


def app(name, replicas, cpu, *, kind="Deployment", **spec):
    return workload(kind, name, replicas=replicas, pods=asking(cpu, **spec))


def running(name, on, cpu, *, owner="ReplicaSet", notes=None, **spec):
    own = name.rpartition("-")[0]
    meta = {"labels": {"app": own}, "annotations": notes or {}}
    meta = owned_by(owner, own, **meta) if owner else meta
    return manifest("v1", "Pod", name, meta=meta, spec=pod_spec(nodeName=on, **asking(cpu, **spec)))


def term(name, key):
    return {"labelSelector": {"matchLabels": {"app": name}}, "topologyKey": key}


def apart(name, key=HOST):
    return {"podAntiAffinity": {REQUIRED: [term(name, key)]}}


def spread(name, **fields):
    return [term(name, ZONE) | {"maxSkew": 1, "whenUnsatisfiable": "DoNotSchedule", **fields}]


def node_pool(name, *requirements, limits=None, labels=None, taints=()):
    rules = [{"key": key, "operator": op, "values": values} for key, op, *values in requirements]
    template = {
        "metadata": {"labels": labels or {}},
        "spec": {"requirements": rules, "taints": taints},
    }
    spec = {"template": template, "limits": limits or {}}
    return manifest("karpenter.sh/v1", "NodePool", name, spec=spec)
