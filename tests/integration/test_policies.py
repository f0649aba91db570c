"""PlacementPolicies and the terms, on a real API server."""

import asyncio
import json
from contextlib import suppress
from itertools import count

import pytest
from aiohttp import web
from click.testing import CliRunner

from berth.cli import main
from berth.framework import ApiError
from berth.testing import make_pod
from berth_plugins.hints.policies.last_good import LAST_GOOD
from berth_plugins.hints.wishes import RULES
from tests.support.live import configuration, eventually
from tests.support.policies import (
    DISKS,
    disk_nodes,
    install_crd,
    make_policy,
    make_terms,
    prefer,
    remove_crd,
)
from tests.support.proxy import Proxy

WEB = {"app": "web"}
POLICY = make_policy()
SSD, NVME, HDD = ({"label": "disk", "values": [each]} for each in ("ssd", "nv*", "hdd"))
NOT_N4 = {"label": "kubernetes.io/hostname", "values": ["n1", "n2", "n3"]}
#: Between them they have every field that a rule may have.
COUNTING = [
    {"action": "split", "choices": [HDD | {"count": 1}, SSD | {"share": 2}, NVME | {"share": 1}]},
    {"action": "order", "choices": [NVME, SSD], "strength": "weak"},
    {"action": "cap", "level": "node", "count": 2},
    {"action": "floor", **SSD, "where": [NOT_N4], "percent": 10, "strength": "weak"},
    {"action": "away", "workload": "loner", "namespace": "kube-public", "level": "node"},
    {"action": "alone", "strength": "weak"},
]
_numbers = count()


@pytest.fixture
async def cluster(cluster):
    await install_crd(cluster)
    yield cluster
    cluster.processes.close()
    with suppress(ApiError):
        await cluster.delete(make_terms(""))
    await remove_crd(cluster)


def zippy(disk):
    return (
        f"version: 1\nterms:\n  zippy: {{label: disk, values: [{disk}]}}\n  快盘: {{level: rack}}"
    )


async def berth_command(kubeconfig, *arguments):
    arguments = [*arguments, f"--kubeconfig={kubeconfig}"]
    result = await asyncio.to_thread(CliRunner().invoke, main, arguments, catch_exceptions=False)
    return result.exit_code, result.output


async def settled(cluster):
    async def is_observed():
        policy = await cluster.get(POLICY)
        status = policy.get("status", {})
        return status.get("observedGeneration") == policy["metadata"]["generation"] and status

    return await eventually(is_observed)


async def disk_for(cluster, labels=WEB, **fields):
    pod = make_pod(f"p{next(_numbers)}", labels=labels, requests={"cpu": 4}, **fields)
    node = await cluster.bound(await cluster.create(pod))
    await cluster.delete(pod)
    return DISKS[node]


async def test_the_life_of_a_policy_and_of_the_terms(cluster):
    await cluster.create_all(disk_nodes())
    admin = cluster.plane.kubeconfig
    first = await cluster.berth()

    await cluster.create(make_policy(selects=WEB, hint="prefer ssd"))
    assert (await settled(cluster))["rules"] == prefer("ssd")
    assert await disk_for(cluster) == "ssd"
    await cluster.patch(POLICY, {"spec": {"hint": None, "rules": prefer("hdd")}})
    assert (await settled(cluster))["revision"] == 2
    await cluster.patch(POLICY, {"spec": {"hint": "bake a lemon cake", "rules": None}})
    (event,) = await cluster.events(POLICY, "PolicyRefused")
    assert (event["type"], event["regarding"]["kind"]) == ("Warning", "PlacementPolicy")
    assert "Revision 2 stays in force" in event["note"]
    table = cluster.kubectl("get", "placementpolicies", "--no-headers")
    assert table.split()[:5] == ["shared", "False", "2", "prefer", "disk=hdd"]

    assert await asyncio.to_thread(first.stop) == 0
    before = await cluster.get(POLICY)
    waiting = await cluster.create(make_pod("waiting", labels=WEB, requests={"cpu": 4}))
    alone = {"annotations": {RULES: "{action: alone}"}, "namespace": "kube-public"}
    loner = await cluster.create(make_pod("loner", labels={"app": "loner"}, nodeName="n4", **alone))
    plain = await cluster.create(make_pod("plain", requests={"cpu": 4}))
    config = cluster.write("config.json", configuration(profiles=[{"schedulerName": "berth"}]))
    second = await cluster.berth(f"--config={config}")
    assert DISKS[await cluster.bound(waiting)] == "hdd"
    assert DISKS[await cluster.bound(plain)] != "tape"
    assert (await cluster.get(POLICY))["status"]["revisions"] == before["status"]["revisions"]

    code, said = await berth_command(admin, "hint", "rollback", "shared")
    assert (code, said.split(" was ")[1]) == (0, "rolled back to revision 2: prefer disk=hdd\n")
    status = await settled(cluster)
    assert (status["revision"], status["conditions"][0]["status"]) == (2, "True")
    assert (await berth_command(admin, "hint", "rollback", "shared"))[0] == 0
    assert [each["revision"] for each in (await settled(cluster))["revisions"]] == [3, 2]
    assert await disk_for(cluster) == "ssd"

    stored = (await cluster.get(POLICY))["status"]["revisions"]
    spec = {"podSelector": {"matchLabels": {"app": "db"}}, "rules": COUNTING}
    await cluster.patch(POLICY, {"spec": spec | {"hint": None}})
    status = await settled(cluster)
    assert (status["rules"], status["revisions"][1:]) == (COUNTING, stored)
    await cluster.patch(POLICY, {"spec": {"rules": prefer("tape")}})
    await settled(cluster)
    assert (await berth_command(admin, "hint", "rollback", "shared"))[0] == 0
    assert (await settled(cluster))["rules"] == COUNTING
    assert (await cluster.get(POLICY))["spec"] == spec
    replicas = [await cluster.create(make_pod(f"db-{n}", labels={"app": "db"})) for n in range(4)]
    disks = [DISKS[await cluster.bound(each)] for each in replicas]
    assert sorted(disks) == ["hdd", "nvme", "ssd", "ssd"]
    for pod in loner, *replicas:
        await cluster.delete(pod)

    hinted = {"labels": {"app": "hinted"}, "annotations": {"berth.scheduler/hint": "prefer zippy"}}
    terms = await cluster.create(make_terms(zippy("hdd")))
    await eventually(lambda: second.records("terms applied"))
    await cluster.patch(terms, {"data": {"terms.yaml": zippy("nvme")}})
    await eventually(lambda: len(second.records("terms applied")) == 2)
    assert await disk_for(cluster, **hinted) == "nvme"
    assert "prefer disk=nvme" in (await berth_command(admin, "hint", "parse", "prefer zippy"))[1]
    await berth_command(admin, "snapshot", "-o", str(cluster.folder / "snapshot.json"))
    saved = (cluster.folder / "snapshot.json").read_text("utf-8")
    assert ("快盘" in saved, '"prefer ssd"' in saved) == (True, True)
    await cluster.patch(terms, {"data": {"terms.yaml": "version: 1\nterms: {zippy: ssd}"}})
    (event,) = await cluster.events(terms, "TermsRefused")
    assert "line 2: the meaning of 'zippy'" in event["note"]
    config.write_text(json.dumps(json.loads(config.read_text()) | {"parallelism": 3}))
    await eventually(lambda: second.records("configuration applied"))
    assert await disk_for(cluster, **hinted) == "nvme"

    async def is_left_alone():
        return await disk_for(cluster) == "tape"

    await cluster.delete(waiting)
    await cluster.delete(POLICY)
    await eventually(is_left_alone)
    complaints = {
        r["event"] for b in (first, second) for r in b.final_records() if r["level"] != "info"
    }
    assert complaints == {"policy refused", "terms refused"}


async def test_terms_outlast_a_restart_during_a_bad_edit_and_are_missed_if_forbidden(cluster):
    await cluster.create_all(disk_nodes())
    # Without the terms, "fast disks" would be SSDs.
    hinted = {"annotations": {"berth.scheduler/hint": "prefer fast disks"}}
    good = "version: 1\nterms: {fast disks: {label: disk, values: [nvme]}}"
    terms = await cluster.create(make_terms(good))
    first = await cluster.berth()

    async def has_a_copy():
        return LAST_GOOD in (await cluster.get(terms))["metadata"].get("annotations", {})

    await eventually(has_a_copy)
    assert await asyncio.to_thread(first.stop) == 0
    await cluster.patch(terms, {"data": {"terms.yaml": good[:-1]}})
    second = await cluster.berth()
    assert await disk_for(cluster, **hinted) == "nvme"
    said = await berth_command(cluster.plane.kubeconfig, "hint", "parse", "prefer fast disks")
    assert "prefer disk=nvme" in said[1]
    assert await asyncio.to_thread(second.stop) == 0

    async def forbid(request):
        return web.Response(status=403) if request.path.endswith("/configmaps") else None

    async with Proxy.before(cluster, token=cluster.plane.admin_token) as proxy:
        proxy.rules = [forbid]
        await cluster.berth(f"--kubeconfig={proxy.kubeconfig}")
        pod = await cluster.create(make_pod("blind", requests={"cpu": 4}, **hinted))
        (event,) = await cluster.events(pod, "HintRefused")
    assert "berth-hint-terms cannot be read" in event["note"]


async def test_the_schema_and_rollback_refuse_what_they_should(cluster):
    for spec in {}, {"hint": "a", "rules": prefer("ssd")}, {"hint": "a" * 501}:
        with pytest.raises(ApiError, match=r"spec.*(either a hint or rules|Too long)"):
            await cluster.create(make_policy(**spec))
    old = {"podSelector": {"matchLabels": WEB}, "hint": "prefer ssd"}
    new = {"podSelector": {"matchLabels": {"tier": "a"}}, "rules": prefer("hdd")}
    await cluster.create(make_policy(**new))

    async with Proxy.before(cluster, token=cluster.plane.admin_token) as proxy:

        async def rollback(*arguments, meanwhile=None):
            async def interfere(request):
                if request.method == "PATCH":
                    proxy.rules.clear()
                    await cluster.patch(POLICY, *meanwhile)

            proxy.rules = [interfere] if meanwhile else []
            code, said = await berth_command(proxy.kubeconfig, "hint", "rollback", *arguments)
            return f"{code} {said}"

        assert (await rollback("absent")).startswith(
            "2 Error: there is no PlacementPolicy 'absent'"
        )
        assert "has no revision, since Berth has accepted no spec" in await rollback("shared")
        revisions = [
            {"revision": 4, "spec": new, "rules": prefer("hdd")},
            {"revision": 2, "spec": old, "rules": prefer("ssd")},
        ]
        await cluster.patch(POLICY, {"status": {"revisions": revisions[:1]}}, "status")
        assert "no earlier revision" in await rollback("shared")
        await cluster.patch(POLICY, {"status": {"revisions": revisions}}, "status")
        assert "Choose one that it keeps: 2, 4." in await rollback("shared", "--to-revision=3")
        assert "is already at revision 4" in await rollback("shared", "--to-revision=4")

        theirs = {"spec": {"rules": prefer("tape")}}
        said = await rollback("shared", meanwhile=[theirs])
        assert said.startswith("1 Error: PlacementPolicy default/shared was edited or deleted")
        assert (await cluster.get(POLICY))["spec"]["rules"] == prefer("tape")

        status_write = {"status": {"observedGeneration": 2}}, "status"
        said = await rollback("shared", "--to-revision=2", meanwhile=status_write)
        assert said.startswith("0 ")
        assert (await cluster.get(POLICY))["spec"] == old


async def test_check_asks_for_the_terms_once_they_exist(cluster, monkeypatch):
    monkeypatch.setattr("berth.tools.check.server._SAMPLES", 1)

    async def lacking():
        flags = "--service-account=default/nobody", "-o", "json"
        _, said = await berth_command(cluster.plane.kubeconfig, "check", *flags)
        (found,) = [each for each in json.loads(said)["checks"] if each["name"] == "permissions"]
        return {each.removesuffix(" (for Hints)") for each in found["items"] if "Hints" in each}

    kind = "placementpolicies.berth.scheduler"
    for_policies = {f"list {kind}", f"watch {kind}", f"patch {kind}/status"}
    assert await lacking() == for_policies
    await cluster.create(make_terms("version: 1"))
    assert await lacking() - for_policies == {
        f"{verb} configmaps berth-hint-terms in kube-system" for verb in ("list", "watch", "patch")
    }
