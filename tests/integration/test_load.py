"""Heat on the real API server, with metrics.k8s.io as a custom resource, and a real Prometheus."""

import asyncio
import json
import time
from contextlib import AsyncExitStack

import pytest
from aiohttp import web
from click.testing import CliRunner

from berth.cli import main
from berth.framework import ApiError
from berth.testing import make_node, make_pod
from berth_plugins.load.metrics_api import NODE_METRICS
from tests.support.account import ACCESS_KINDS, in_force, token_for
from tests.support.chart import CHART, helm, objects_in
from tests.support.check import check
from tests.support.gangs import definition
from tests.support.hot_nodes import replica
from tests.support.live import configuration, eventually
from tests.support.load import enabling, node_metrics, serving
from tests.support.prometheus import Prometheus

GAUGE = "berth_load_nodes"


async def command(*arguments):
    invoke = CliRunner().invoke
    return await asyncio.to_thread(invoke, main, [*map(str, arguments)], catch_exceptions=False)


async def report(cluster, name, cpu):
    """The definition may be too new to be served."""
    manifest = node_metrics(name, cpu, at=time.time())

    async def is_stored():
        path, merge = NODE_METRICS.path(), "application/merge-patch+json"
        for method, target, more in (
            ("PATCH", f"{path}/{name}", {"content_type": merge}),
            ("POST", path, {}),
        ):
            try:
                return await cluster.client.request(method, target, manifest, **more)
            except ApiError as error:
                if error.status != 404:
                    raise
        return None

    await eventually(is_stored)


async def test_metrics_server_is_missed_and_then_used(cluster, create_extra):
    def settings(**more):
        args = {
            "threshold": 0.8,
            "weights": {"cpu": 1},
            "intervalSeconds": 0.1,
            "forecastSeconds": 0,
        }
        return configuration(**enabling(**args | more))

    async def gauges():
        return await berth.metrics(cluster.plane.admin_token)

    async def both_are_measured():
        return (await gauges())[GAUGE, "readings", "Heat", "berth"] == 2

    rendered = await helm(
        "template", "berth-load", CHART, "-n", "kube-system", values={"config": enabling()}
    )
    account = objects_in(rendered, *ACCESS_KINDS)
    for each in account:
        await create_extra(each)
    await eventually(lambda: in_force(cluster, account))
    token = await token_for(cluster, name="berth-load")
    admin, config = (
        f"--kubeconfig={cluster.plane.kubeconfig}",
        cluster.write("load.json", settings()),
    )
    await cluster.create_all([make_node("a"), make_node("b")])
    berth = await cluster.berth(
        f"--config={config}",
        "--scheduler-policy=adaptive",
        kubeconfig=cluster.plane.write_kubeconfig("berth-load", token),
        serve=True,
    )
    (await check(cluster.plane.kubeconfig, f"--config={config}")).says(
        "polled-apis", "warn", "not installed"
    )
    await cluster.bound(await cluster.create(make_pod("blind")))
    await eventually(lambda: "metrics-server" in str(berth.records("load source failed")))
    assert (await gauges())["berth_adaptive_state", "berth", "Idle"] == 1

    metrics_api = definition(NODE_METRICS.api_version, "NodeMetrics", "nodes", "Cluster")
    metrics_api["metadata"]["annotations"] = {"api-approved.kubernetes.io": "unapproved, a test"}
    await create_extra(metrics_api)
    for name in "ab":
        await report(cluster, name, 0.95)
    await eventually(both_are_measured)
    pod = await cluster.create(make_pod("waiting"))
    await cluster.pending(pod, "2 node(s) were above the heat threshold")

    snapshot = cluster.folder / "snapshot.json"
    await command("snapshot", admin, f"--config={config}", "-o", snapshot)
    for source in admin, f"--from={snapshot}":
        explained = await command("explain", "waiting", source, f"--config={config}", "-ojson")
        assert "2 node(s) were above the heat threshold" in json.loads(explained.stdout)["message"]
    await eventually(lambda: berth.records("adaptive policy"))
    step = berth.records("adaptive policy")[0]
    assert (step["state"], step["weights"]["cpu"]) == ("Probing", 1)

    # The engine that a reload makes samples for itself, and the flag still holds.
    cluster.write("load.json", settings(threshold=0.7))
    await eventually(lambda: berth.records("configuration applied"))
    await report(cluster, "b", 0.1)
    assert await cluster.bound(pod) == "b"
    assert (await gauges())["berth_adaptive_state", "berth", "Idle"] == 0
    assert not berth.records("plugin failed")


def exporter(busy, io_wait, memory, waiting=0.0):
    """node-exporter's series, for two CPUs. If tasks are `waiting`, cAdvisor's for a pod too."""
    began = time.time()

    async def scrape(request):
        now = time.time()
        shares = {"user": busy, "iowait": io_wait, "idle": 1 - busy - io_wait}
        lines = [
            f'node_cpu_seconds_total{{cpu="{cpu}",mode="{mode}"}} {share * (1e6 + now - began)}'
            for mode, share in shares.items()
            for cpu in range(2)
        ]
        lines += [
            f"node_memory_MemAvailable_bytes {1000 * (1 - memory)}",
            "node_memory_MemTotal_bytes 1000",
        ]
        if waiting:
            lines.append(f"node_pressure_cpu_waiting_seconds_total {waiting * (1e6 + now - began)}")
        # The series with no container is the pod's total.
        for container in ("", "main") if waiting else ():
            labels = f'{{namespace="default",pod="busy",container="{container}"}}'
            lines.append(f"container_cpu_usage_seconds_total{labels} {1e6 + now - began}")
            lines.append(f"container_memory_working_set_bytes{labels} 1000")
        # With its own times, the rates do not depend on how promptly it is scraped.
        return web.Response(text="".join(f"{line} {int(now * 1000)}\n" for line in lines))

    return serving(scrape)


async def test_a_standby_reads_prometheus_and_the_leader_outlives_it(cluster):
    async def heat_is_right():
        found = await berth.metrics(cluster.plane.admin_token)
        extremes = [found["berth_heat_index", each, "berth"] for each in ("min", "max")]
        return extremes == pytest.approx([0.2, 0.6], abs=0.01)

    by_address = make_node("hot")
    by_address["status"]["addresses"] = [{"type": "InternalIP", "address": "127.0.0.1"}]
    await cluster.create_all([by_address, make_node("cool")])
    await cluster.create(make_pod("idler", requests={"cpu": 2, "memory": "16Gi"}, nodeName="cool"))
    rival = await cluster.create(
        {
            "apiVersion": "coordination.k8s.io/v1",
            "kind": "Lease",
            "metadata": {"name": "load", "namespace": "kube-system"},
            "spec": {"holderIdentity": "rival", "leaseDurationSeconds": 3600},
        }
    )
    async with AsyncExitStack() as stack:
        stack.push_async_callback(cluster.delete, rival)
        hot = await stack.enter_async_context(exporter(0.7, 0.2, 0.8, waiting=0.4))
        cool = await stack.enter_async_context(exporter(0.2, 0.0, 0.4))
        targets = [{"targets": [hot]}, {"targets": [cool], "labels": {"instance": "cool"}}]
        job = {"job_name": "nodes", "scrape_interval": "1s", "static_configs": targets}
        prometheus = await Prometheus.start(cluster, job)
        address = prometheus.url.removesuffix("/api/v1/query")
        config = enabling(
            metricProvider={"type": "Prometheus", "address": address, "windowSeconds": 3},
            weights={"cpu": 2, "memory": 1, "ioWait": 1},
            intervalSeconds=0.2,
            maxAgeSeconds=30,
            podStartupSeconds=0,
            forecastSeconds=0,
        )
        berth = await cluster.berth(
            "--leader-elect=true",
            "--leader-elect-resource-name=load",
            "--leader-elect-retry-period=200ms",
            config=config,
            kubeconfig=cluster.plane.kubeconfig,
            serve=True,
        )
        await eventually(heat_is_right, patience=90)
        assert not berth.records("leading")

        pod = await cluster.create(make_pod("p"))
        flags = f"--config={cluster.write('heat.json', configuration(**config))}", "-ojson"

        async def explain_sees_both():
            result = await command(
                "explain", "p", f"--kubeconfig={cluster.plane.kubeconfig}", *flags
            )
            scores = {n["name"]: n["scores"]["Heat"] for n in json.loads(result.stdout)["nodes"]}
            return 35 < scores["hot"] < 42

        await eventually(explain_sees_both)
        busy = replica("busy", "hot")
        del busy["metadata"]["uid"]
        await cluster.create(busy)

        async def rebalance_sees_the_pod():
            asked = f"--kubeconfig={cluster.plane.kubeconfig}", "--goal=load", "--allow=OnlyReplica"
            plan = json.loads((await command("rebalance", *asked, *flags)).stdout)
            is_even = plan["after"].get("highest_cpu_percent") == pytest.approx(45, abs=1)
            return is_even and plan["moves"]

        (move,) = await eventually(rebalance_sees_the_pod)
        assert (move["to"], "throttled" in move["reason"]) == ("cool", True)
        await cluster.patch(rival, {"spec": {"holderIdentity": None}})
        await cluster.bound(pod)

        failures = len(berth.records("load source failed"))
        prometheus.stop()
        await eventually(
            lambda: "no connection" in str(berth.records("load source failed")[failures:])
        )
        await cluster.bound(await cluster.create(make_pod("after")))
        assert (await berth.metrics(cluster.plane.admin_token))[
            "berth_load_source_up", "Heat", "berth"
        ] == 0
        assert not berth.records("plugin failed")
        berth.stop()
