"""Quotas on the real API server, with the real Job controller."""

import json

from berth.testing import make_node, make_pod
from tests.support.gangs import SIG, VOLCANO, definition, job
from tests.support.live import START_PATIENCE, condition_of, eventually
from tests.support.paths import ROOT

BATCH = ROOT / "config" / "batch.yaml"


async def test_a_job_stops_at_its_ceiling(cluster, create_extra):
    async def is_held():
        pods = await cluster.list("Pod")
        states = [p["spec"].get("nodeName") or (condition_of(p) or {}).get("reason") for p in pods]
        return sorted(map(str, states)) == ["OverQuota", "n", "n"]

    cluster.run_job_controller()
    await cluster.create(make_node("n"))
    await create_extra(definition(SIG, "ElasticQuota", "elasticquotas"))
    metadata = {"name": "quota", "namespace": "default"}
    await create_extra(
        {
            "apiVersion": SIG,
            "kind": "ElasticQuota",
            "metadata": metadata,
            "spec": {"max": {"cpu": 2}},
        }
    )
    # The plain manifests' account may not read quotas. test_chart.py checks the chart's.
    await cluster.berth(f"--config={BATCH}", kubeconfig=cluster.plane.kubeconfig)
    await create_extra(job("work", 3))
    await eventually(is_held)


async def test_statuses_follow_use_and_debt_outlives_the_process(cluster, create_extra):
    def holder(api_version, kind, **metadata):
        return {"apiVersion": api_version, "kind": kind, "metadata": metadata}

    async def shows(item, field, expected):
        async def check():
            return (await cluster.get(item)).get("status", {}).get(field) == expected

        await eventually(check)

    async def periods():
        saved = json.loads((await cluster.get(store)).get("data", {}).get("debts.json", "{}"))
        return saved.get("debts", {}).get("default")

    async def start():
        args = {"debtWindowSeconds": 60, "debtConfigMap": "default/debts"}
        profile = {
            "schedulerName": "berth",
            "plugins": {"multiPoint": {"enabled": [{"name": "FairShare"}]}},
            "pluginConfig": [{"name": "FairShare", "args": args}],
        }
        berth = cluster.launch(config={"profiles": [profile]}, kubeconfig=cluster.plane.kubeconfig)
        await eventually(lambda: berth.records("ready"), START_PATIENCE)
        return berth

    await create_extra(definition(SIG, "ElasticQuota", "elasticquotas"))
    await create_extra(definition(VOLCANO, "Queue", "queues", "Cluster"))
    quota = holder(SIG, "ElasticQuota", name="quota", namespace="default")
    top, lab = holder(VOLCANO, "Queue", name="top"), holder(VOLCANO, "Queue", name="lab")
    store = holder("v1", "ConfigMap", name="debts", namespace="default")
    for each in quota, top, lab | {"spec": {"parent": "top"}}, store:
        await create_extra(each)
    notes = {"scheduling.volcano.sh/queue-name": "lab"}
    running = make_pod("running", requests={"cpu": "3500m", "memory": "1Gi"}, annotations=notes)
    waiting = make_pod("waiting", requests={"cpu": 1})
    await cluster.create_all([make_node("n"), running])
    first = await start()
    await cluster.bound(running)
    await cluster.create(waiting)

    used = {"cpu": "3500m", "memory": "1Gi", "pods": "1"}
    for item, field in (quota, "used"), (lab, "allocated"), (top, "allocated"):
        await shows(item, field, used)
    await eventually(periods)
    await cluster.patch(top, {"status": {"allocated": {"cpu": "9"}}}, "status")
    await eventually(lambda: first.records("status not written"))
    assert (await cluster.get(top))["status"]["allocated"]["cpu"] == "9"

    first.kill()
    before = await periods()
    await cluster.delete(running)
    await start()

    async def has_moved_on():
        return (now := await periods()) != before and now

    await shows(lab, "allocated", {})
    await shows(quota, "used", {"cpu": "1", "pods": "1"})
    await cluster.create(make_pod("large", requests={"cpu": 64}))
    await cluster.create(make_pod("rival", requests={"cpu": 3}, annotations=notes))
    after = await eventually(has_moved_on)
    # The first period dates from before the restart.
    assert abs(after[0][0] - before[0][0]) < 0.1
