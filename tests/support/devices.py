"""Short ways to write device classes, slices, claims and the pods that use them."""

from berth.framework import Plugin, Point, Wait
from berth.testing import make_pod

API = "resource.k8s.io/v1"
DRIVER = "gpu.example.com"
ATTRIBUTES, CAPACITY = f'device.attributes["{DRIVER}"]', f'device.capacity["{DRIVER}"]'
FINALIZER = "resource.kubernetes.io/delete-protection"


class Slow(Plugin):
    """Holds a pod named `slow` between Reserve and PreBind."""

    api_version = 1
    extension_points = {Point.PERMIT}

    def permit(self, attempt):
        return Wait(60) if attempt.pod.name == "slow" else None


def _object(kind, metadata, spec):
    return {"apiVersion": API, "kind": kind, "metadata": metadata, "spec": spec}


def _selectors(expressions):
    return [{"cel": {"expression": each}} for each in expressions]


def make_class(name="gpu", *expressions, **spec):
    return _object("DeviceClass", {"name": name}, {"selectors": _selectors(expressions), **spec})


def make_device(name, memory="16Gi", **attributes):
    """An attribute is a plain value, or a mapping such as `{"version": "1.2.3"}`."""
    kinds = {int: "int", bool: "bool", str: "string"}
    typed = {k: v if isinstance(v, dict) else {kinds[type(v)]: v} for k, v in attributes.items()}
    return {"name": name, "attributes": typed, "capacity": {"memory": {"value": memory}}}


def make_slice(name, devices, *, driver=DRIVER, pool=None, generation=1, slices=1, **reach):
    """`devices` may be a count. With no `reach`, it belongs to the node of the same name."""
    if isinstance(devices, int):
        devices = [make_device(f"d{index}", index=index) for index in range(devices)]
    pool = {"name": pool or name, "generation": generation, "resourceSliceCount": slices}
    spec = {"driver": driver, "pool": pool, "devices": devices, **(reach or {"nodeName": name})}
    return _object("ResourceSlice", {"name": name}, spec)


def ask(*expressions, count=1, of="gpu", **fields):
    amount = {"allocationMode": "All"} if count == "All" else {"count": count}
    return {"deviceClassName": of, "selectors": _selectors(expressions), **amount, **fields}


def make_claim(name, *asks, namespace="default", **fields):
    """Requests r0, r1 and so on. A list of asks is `firstAvailable`, with s0, s1 and so on."""
    requests = [
        {"name": f"r{index}", "exactly": each}
        if isinstance(each, dict)
        else {
            "name": f"r{index}",
            "firstAvailable": [{"name": f"s{n}", **option} for n, option in enumerate(each)],
        }
        for index, each in enumerate(asks or [ask()])
    ]
    metadata = {"name": name, "namespace": namespace}
    return _object("ResourceClaim", metadata, {"devices": {"requests": requests, **fields}})


def claiming(name, *claims, **spec):
    """A pod that uses the named claims, or the one that has its own name."""
    references = [
        {"name": f"c{index}", "resourceClaimName": claim}
        for index, claim in enumerate(claims or [name])
    ]
    return make_pod(name, resourceClaims=references, **spec)


def devices_of(claim):
    """The names of the allocated devices, or None if the claim is not allocated."""
    allocation = claim.get("status", {}).get("allocation")
    return allocation and [each["device"] for each in allocation["devices"].get("results", ())]


def consumers_of(claim):
    return [each["name"] for each in claim.get("status", {}).get("reservedFor", ())]


def make_shared(name, memory="16Gi", policy=None, more=None, **attributes):
    """A device that can be shared. `policy` is its memory's, and `more` has other capacities."""
    device = make_device(name, memory, **attributes) | {"allowMultipleAllocations": True}
    device["capacity"]["memory"] |= {"requestPolicy": policy} if policy else {}
    device["capacity"] |= more or {}
    return device


def share(memory, *expressions, **fields):
    return ask(*expressions, capacity={"requests": {"memory": memory}}, **fields)
