"""Room for unborn members on the real API server. The test plays the operator."""

import asyncio
import json
import subprocess

from berth.testing import make_node, make_pod
from berth.tools.sandbox.processes import berth_command
from tests.support.gangs import VOLCANO, definition, pod_group
from tests.support.live import configuration, eventually
from tests.support.unborn import group, member, record_of

PROFILES = [{"schedulerName": "berth"}]
HELD = "Room is held for the coming pods of gang default/spark."


async def berth_says(*arguments):
    command = berth_command(*arguments)
    return (await asyncio.to_thread(subprocess.run, command, capture_output=True, text=True)).stdout


async def test_room_is_held_across_a_restart_a_reload_and_a_snapshot(cluster, create_extra):
    async def record_says(text):
        async def is_so():
            return text in str(record_of(await cluster.get(driver)))

        await eventually(is_so)

    await create_extra(definition(VOLCANO, "PodGroup", "podgroups"))
    await create_extra(group("spark", cpu=7))
    await cluster.create(make_node("n", allocatable={"cpu": 8}))
    berth = await cluster.berth()
    await cluster.bound(driver := await cluster.create(member("driver", "spark", 2)))
    assert record_of(await cluster.get(driver))["status"] == "True"
    await cluster.bound(gone := await cluster.create(member("gone", "spark", 1)))
    await record_says('"cpu":4000')
    # A long record is written whole.
    await create_extra(group("wide", cpu="1010m", pods=101))
    taints = [{"key": "wide", "effect": "NoSchedule"}]
    await cluster.create(make_node("other", taints=taints, labels={"pool": "wide"}))
    apart = {"nodeSelector": {"pool": "wide"}, "tolerations": [{"operator": "Exists"}]}
    await cluster.bound(wide := await cluster.create(member("wide", "wide", "10m", **apart)))
    assert len(json.loads(record_of(await cluster.get(wide))["message"])["seats"]) == 100
    berth.kill()

    await cluster.delete(gone)
    early = await cluster.create(make_pod("early", requests={"cpu": 3}))
    path = cluster.write("config.json", configuration(profiles=PROFILES))
    berth = await cluster.berth("--config", path)
    await cluster.pending(early, HELD)
    cluster.write("config.json", configuration(profiles=PROFILES, podMaxBackoffSeconds=5))
    await eventually(lambda: berth.records("configuration applied"))
    await cluster.pending(await cluster.create(make_pod("late", requests={"cpu": 3})), HELD)

    # It is left out, and does not keep the snapshot from opening.
    await create_extra(pod_group(VOLCANO, "unreadable", subGroupPolicy=[None]))
    saved = str(cluster.folder / "cluster.json")
    await berth_says("snapshot", f"--kubeconfig={cluster.plane.kubeconfig}", "-o", saved)
    assert HELD in await berth_says("explain", "early", "--from", saved, "-o", "json")

    # The share of the member that has gone is free.
    await cluster.bound(await cluster.create(make_pod("small", requests={"cpu": 2})))
    await cluster.bound(await cluster.create(member("executor", "spark", 4)))
    await record_says("Whole")
    assert all("unreadable" in str(each) for each in berth.records() if each["level"] != "info")
