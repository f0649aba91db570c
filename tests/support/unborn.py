"""Short ways to write gangs that have `minResources`, and to see what is held for them."""

from berth.testing import make_pod
from tests.support.gangs import VOLCANO, pod_group

GPU = "nvidia.com/gpu"


def group(name, **amounts):
    return pod_group(VOLCANO, name, minMember=1, minResources=amounts)


def member(name, group, cpu, **spec):
    notes = {"scheduling.k8s.io/group-name": group}
    return make_pod(name, requests={"cpu": cpu}, annotations=notes, **spec)


def held(harness):
    tables = {each.name: each.rows for each in harness.plugin("Gang").tables()}
    return {row["gang"]: row["held"] for row in tables.get("unborn", ())}


def record_of(pod):
    conditions = pod.get("status", {}).get("conditions", ())
    return next((each for each in conditions if each["type"] == "berth.scheduler/RoomHeld"), None)


def record_on(harness, pod):
    return record_of(harness.get(pod))
