"""`berth explain` on a real API server, with an account that can only read, and a real daemon."""

import asyncio
import json
import os
import sys
import tomllib

import pytest
from aiohttp import web
from click.testing import CliRunner

from berth.cli import main
from berth.testing import make_node, make_pod
from berth.tools.sandbox.processes import free_ports
from tests.support.account import read_only_account
from tests.support.chart import MANIFESTS
from tests.support.gangs import annotations, gang, job
from tests.support.inputs import manifest, workload
from tests.support.live import START_PATIENCE, eventually

INSECURE = "--daemon-insecure-skip-tls-verify"
HERE = {"namespace": "default"}


async def reader_of(cluster, token=None):
    kubeconfig = cluster.plane.write_kubeconfig("reader", token or await read_only_account(cluster))

    async def explain(*flags, output="json", command="explain"):
        arguments = [command, f"--kubeconfig={kubeconfig}", f"-o{output}", *map(str, flags)]
        result = await asyncio.to_thread(
            CliRunner().invoke, main, arguments, catch_exceptions=False
        )
        assert result.stdout, result.stderr
        return json.loads(result.stdout) if output == "json" else result.stdout

    return explain


async def test_pending_and_bound_pods_with_the_daemons_record(cluster):
    await cluster.create_all([make_node("small"), make_node("big", allocatable={"cpu": 8})])
    certificate = cluster.plane.certificate
    berth = await cluster.berth(
        "--decision-history=2",
        f"--tls-cert-file={certificate}",
        f"--tls-private-key-file={certificate.with_suffix('.key')}",
        serve=True,
    )
    explain = await reader_of(cluster)
    (token := cluster.folder / "token").write_text(cluster.plane.admin_token + "\n")
    address = f"--daemon=https://127.0.0.1:{berth.port}"
    trusting = address, f"--daemon-ca-file={certificate}"
    daemon = *trusting, f"--daemon-token-file={token}"
    for name in "forgotten", "web":
        await cluster.bound(web_pod := await cluster.create(make_pod(name, requests={"cpu": 1})))
    (line,) = await eventually(lambda: berth.decisions(web_pod))
    condition = await cluster.pending(await cluster.create(make_pod("huge", requests={"cpu": 9})))

    pending = await explain("huge", *daemon)
    assert pending["message"] == pending["recorded"]["message"] == condition["message"]
    assert "A plugin failed" not in " ".join(pending["notes"])

    bound = await explain("default/web", *daemon)
    assert (bound["node"], bound["trace_id"]) == (line["node"], line["trace_id"])
    assert bound["recorded"]["top_nodes"] == line["top_nodes"]
    assert [n["scores"] for n in bound["nodes"]] == [n["scores"] for n in line["top_nodes"]]
    assert "The daemon's last decision" in await explain("web", *daemon, output="text")

    for flags, why in [
        (["forgotten", *daemon], "has forgotten it"),
        (["web", *trusting], "may get the non-resource URL /decisions"),
        (["web", address], "is not trusted"),
        (["web"], "pass --daemon URL"),
    ]:
        found = await explain(*flags)
        assert (found["recorded"], len(found["nodes"])) == (None, 2)
        assert why in " ".join(found["notes"])
    assert (await berth.get("/decisions?pod=default/web"))[0] == 403

    members = [await cluster.create(pod) for pod in gang("train", 2, cpu=7)]
    reason = (await cluster.pending(members[0], "does not fit"))["message"]
    for source in (), daemon:
        (row,) = (await explain(*source, command="queues"))["tables"]["gangs"]
        assert (row["place"], row["waiting"], row["reason"]) == (1, 2, reason)
    assert (await berth.get("/tables"))[0] == 403

    # The gang's second member gets this node once the pod's deadline has passed.
    spec = {"nodeName": "busy", "activeDeadlineSeconds": 600}
    await cluster.create(make_pod("batch", requests={"cpu": 7}, **spec))
    busy = await cluster.create(make_node("busy", allocatable={"cpu": 7}))
    for source in (), daemon:
        found = (await explain(*source, command="queues"))["gang_estimates"]["default/train"]
        assert (found["seconds"], found["is_latest"]) == (600, True)
        assert [each["pod"] for each in found["waits_for"]] == ["default/batch"]
    await cluster.delete(busy)

    # A new pod of the same name must not be given the old one's record.
    await cluster.delete(web_pod)
    await cluster.create(make_pod("web", schedulerName="other"))
    found = await explain("pod/web", *daemon)
    assert (found["outcome"], found["recorded"]) == ("fits", None)


async def test_the_token_follows_no_redirect_and_no_proxy(cluster, monkeypatch):
    await cluster.create_all([make_node("n"), make_pod("p", nodeName="n")])
    explain, seen = await reader_of(cluster), []
    named, other = free_ports(2)

    async def redirect(request):
        seen.append(
            (request.transport.get_extra_info("sockname")[1], "Authorization" in request.headers)
        )
        return web.Response(status=307, headers={"Location": f"https://127.0.0.1:{other}/"})

    runner = web.ServerRunner(web.Server(redirect))
    await runner.setup()
    try:
        for port in named, other:
            await web.TCPSite(runner, "127.0.0.1", port, ssl_context=cluster.server_tls()).start()
        monkeypatch.setenv("https_proxy", f"https://127.0.0.1:{other}")
        monkeypatch.setenv("no_proxy", "")
        found = await explain("p", f"--daemon=127.0.0.1:{named}", INSECURE)
    finally:
        await runner.cleanup()

    assert seen == [(named, True)]
    assert "Redirects are not followed" in " ".join(found["notes"])


async def test_kubectl_finds_the_plugin_which_uses_the_contexts_namespace(cluster, monkeypatch):
    await cluster.create_all([make_node("n"), make_pod("p", namespace="kube-public")])
    scripts = tomllib.loads((MANIFESTS.parent / "pyproject.toml").read_text())["project"]["scripts"]
    module, function = scripts["kubectl-berth"].split(":")
    script = cluster.folder / "kubectl-berth"
    script.write_text(f"#!{sys.executable}\nfrom {module} import {function}\n{function}()\n")
    script.chmod(0o755)
    document = json.loads(cluster.plane.kubeconfig.read_text())
    context = document["contexts"][0]["context"] | {"namespace": "kube-public"}
    document["contexts"].append({"name": "public", "context": context})
    monkeypatch.setenv("KUBECONFIG", str(cluster.write("kubeconfig", document)))
    monkeypatch.setenv("PATH", str(cluster.folder), prepend=os.pathsep)

    kubectl = await asyncio.create_subprocess_exec(
        cluster.plane.binaries / "kubectl",
        *("berth", "explain", "p", "--context=public"),
        stdout=asyncio.subprocess.PIPE,
    )
    output, _ = await kubectl.communicate()

    assert output.startswith(b"kube-public/p fits on 1 of 1 node")
    assert kubectl.returncode == 0


async def test_it_agrees_with_the_daemon_on_a_gang_jobs_last_wave(cluster, create_extra):
    async def wave(count, *, bound):
        async def is_there():
            pods = [p for p in await cluster.list("Pod") if p["status"]["phase"] == "Pending"]
            return [bool(p["spec"].get("nodeName")) for p in pods] == [bound] * count and pods

        return await eventually(is_there)

    async def succeed(pods):
        for pod in pods:
            await cluster.patch(pod, {"status": {"phase": "Succeeded"}}, "status")

    cluster.run_job_controller()
    await cluster.create(make_node("n"))
    berth = await cluster.berth()
    await create_extra(job("train", 4, 10, annotations=annotations("train", 4)))
    await succeed(await wave(4, bound=True))
    second = await wave(4, bound=True)
    berth.kill()
    await succeed(second)
    name = (await wave(2, bound=False))[0]["metadata"]["name"]
    explain, saved = await reader_of(cluster), cluster.folder / "cluster.json"
    arguments = ["snapshot", f"--kubeconfig={cluster.plane.kubeconfig}", f"-o{saved}"]
    assert (await asyncio.to_thread(CliRunner().invoke, main, arguments)).exit_code == 0

    for source in [], ["--from", saved]:
        found = await explain(name, *source)
        assert (found["node"], found["gang"]["needed"]) == ("n", 2)
        (row,) = (await explain(*source, command="queues"))["tables"]["gangs"]
        assert row["reason"].startswith("it fits now")
    await cluster.berth("--leader-elect=false")
    await wave(2, bound=True)


async def test_a_deployment_that_a_quota_holds_back_and_the_fixes_made_for_real(
    cluster, create_extra
):
    async def counted(bound, pending):
        async def is_so():
            nodes = [bool(pod["spec"].get("nodeName")) for pod in await cluster.list("Pod")]
            return (nodes.count(True), nodes.count(False)) == (bound, pending)

        await eventually(is_so)

    async def complaint():
        (replica_set,) = await cluster.list("ReplicaSet", "apps/v1")
        return [each["message"] for each in replica_set["status"].get("conditions", ())]

    async def has_usage():
        return (await cluster.list("ResourceQuota"))[0].get("status", {}).get("used")

    controllers = "deployment-controller,replicaset-controller,resourcequota-controller"
    flags = f"--controllers={controllers}", "--leader-elect=false", "--secure-port=0"
    cluster.run("kube-controller-manager", f"--kubeconfig={cluster.plane.kubeconfig}", *flags)
    await cluster.create_all([make_node("n"), make_node("off", unschedulable=True)])
    await cluster.berth()
    hard = {"hard": {"requests.cpu": "2"}}
    quota = await create_extra(manifest("v1", "ResourceQuota", "compute", meta=HERE, spec=hard))
    await eventually(has_usage)
    spec = make_pod("p", requests={"cpu": 1})["spec"]
    await create_extra(workload("Deployment", "web", meta=HERE, replicas=7, pods=spec))
    await counted(2, 0)
    with pytest.raises(AssertionError, match=r"Not allowed to list .*deployments"):
        await (await reader_of(cluster))("deploy/web")
    explain = await reader_of(cluster, cluster.plane.admin_token)

    refused = await explain("deploy/web")
    assert (refused["outcome"], refused["workloads"][0]["refused"]) == ("refused", 5)
    assert (await eventually(complaint))[0].endswith(refused["message"])
    (change,) = refused["changes"]
    assert change["steps"] == ["raise requests.cpu in the quota compute from 2 to 7"]
    (cause,) = (await explain("-A"))["causes"]
    assert (cause["kind"], cause["count"], cause["change"]) == ("quota", 5, change)

    await cluster.patch(quota, {"spec": {"hard": {"requests.cpu": "7"}}})
    await counted(2 + change["places"], 3)
    (cause,) = (await explain("-A"))["causes"]
    assert (cause["change"]["steps"], cause["change"]["places"]) == (["uncordon off"], 3)
    assert (await explain("deploy/web"))["changes"][0]["steps"] == ["uncordon off"]

    await asyncio.to_thread(cluster.kubectl, "uncordon", "off")
    await counted(7, 0)
    assert (await explain("deploy/web"))["all_fit"]
    newer = workload("Deployment", "web", replicas=7, pods=spec | {"hostNetwork": True})
    rollout = await explain("-f", cluster.write("web.json", newer))
    assert rollout["workloads"][0]["rollout"]["state"] == "finished"


async def test_logs_of_both_formats_outlast_the_daemon_and_the_pod(cluster):
    await cluster.create(make_node("n"))
    explain, logs, traces = await reader_of(cluster), [], []
    for style, cpu in ("json", 1), ("text", 5):
        berth = cluster.launch(f"--logging-format={style}")
        pod = await cluster.create(make_pod("web", requests={"cpu": cpu}))
        await eventually(lambda log=berth.log: "trace_id" in log.read_text(), START_PATIENCE)
        berth.kill()
        logs.append(f"--logs={berth.log}")

        found = await explain("web", *logs)
        assert (found["recorded"]["node"], found["recorded"].get("message", "")) == (
            found["node"],
            found["message"],
        )
        traces.append(found["trace_id"])
        await cluster.delete(pod)

    gone = await explain("web", *logs)
    assert [each["trace_id"] for each in gone["logged"]] == traces
    assert "bound to n" in await explain("web", *logs, output="text")
