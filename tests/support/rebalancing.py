"""Rebalancing on the real control plane: its controllers, stand-ins for kubelets, an observer."""

import asyncio
import json
from collections import Counter
from contextlib import asynccontextmanager, suppress

import yaml
from click.testing import CliRunner

from berth.cli import main
from berth.framework import ApiError
from berth.framework.objects import parse_quantity
from berth.testing import make_pod
from berth.tools.sandbox.admin import collection
from berth_plugins.rebalance.objects import PLANS
from tests.support.account import ACCESS_KINDS, in_force, token_for
from tests.support.chart import CHART, MANIFESTS, helm, objects_in
from tests.support.controllers import (
    POOL,
    Controllers,
    is_ready,
    is_terminating,
    namespaced,
    node_of,
    pool_node,
    workload,
)
from tests.support.live import PATIENCE, condition_of, eventually
from tests.support.policies import remove_crd

CONFIG = MANIFESTS.parent / "config" / "rebalance.yaml"
CRD = yaml.safe_load((CHART / "crds" / "rebalanceplans.yaml").read_text())
EVICTED = {"type": "DisruptionTarget", "status": "True", "reason": "EvictionByEvictionAPI"}
ACCOUNT = "berth-mover"


def make_plan(name, goal, course=None, **request):
    spec = {"request": {"goal": goal, **request}} | ({"course": course} if course else {})
    head = {"apiVersion": PLANS.api_version, "kind": PLANS.kind}
    return head | {"metadata": {"name": name}, "spec": spec}


def app_of(pod):
    return pod["metadata"].get("labels", {}).get("app")


class Observer:
    """Hears each version of a namespace's pods, and judges each eviction as it happens."""

    def __init__(self):
        #: By UID.
        self.pods = {}
        #: By app: how many replicas it wants, and how many its budget keeps ready.
        self.replicas, self.floors = {}, {}
        self.per_workload = 1
        self.evicted, self.faults = [], []

    def hear(self, pod, *, is_gone=False):
        uid, app = pod["metadata"]["uid"], app_of(pod)
        before, self.pods[uid] = self.pods.get(uid), pod
        if is_gone:
            del self.pods[uid]
        reason = (condition_of(pod, EVICTED["type"]) or {}).get("reason")
        has_left = before and not is_terminating(before) and (is_gone or is_terminating(pod))
        if has_left and reason == EVICTED["reason"]:
            self.evicted.append(pod)
            name, ready = pod["metadata"]["name"], len(self.ready(app))
            if ready < self.floors.get(app, 0):
                self.faults.append(f"{name} broke its budget")
            if ready < self.replicas[app] - self.per_workload:
                self.faults.append(f"{name} left before the last replacement was ready")

    def live(self, app=None):
        pods = self.pods.values()
        return [each for each in pods if app in (None, app_of(each)) and not is_terminating(each)]

    def ready(self, app):
        return [each for each in self.live(app) if is_ready(each)]

    def nodes(self, app=None):
        """How many pods each node has. None stands for the pending."""
        return Counter(map(node_of, self.live(app)))

    def is_settled(self):
        counts = {app: (len(self.live(app)), len(self.ready(app))) for app in self.replicas}
        has_leavers = any(map(is_terminating, self.pods.values()))
        return not has_leavers and counts == {app: (n, n) for app, n in self.replicas.items()}


class Site(Observer):
    """A namespace, and a pool of nodes whose kubelets take a moment to start and stop pods."""

    def __init__(self, cluster, name, seconds):
        super().__init__()
        self.cluster, self.name, self._seconds = cluster, name, seconds
        #: Clear one, and no pod becomes ready, or finishes terminating, until it is set.
        self.starting, self.stopping = asyncio.Event(), asyncio.Event()
        self.starting.set()
        self.stopping.set()
        self._kubelet, self._tasks = Controllers(cluster, [name]), {}

    @classmethod
    @asynccontextmanager
    async def on(cls, cluster, name, seconds=0.1):
        self = cls(cluster, name, seconds)
        space = {"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name}}
        await cluster.create(space)
        watch = asyncio.create_task(self._watch())
        try:
            yield self
            for task in watch, *self._tasks.values():
                assert not task.done() or task.result() is None
        finally:
            for task in watch, *self._tasks.values():
                task.cancel()
            await self._remove(space)

    def node(self, name, cpu=4, **labels):
        return pool_node(self.name, name, cpu, **labels)

    def workload(self, app, replicas, kind="Deployment", **options):
        manifest = workload(kind, self.name, app, replicas=replicas, **options)
        manifest["spec"]["template"]["spec"]["schedulerName"] = "berth"
        return manifest

    async def deploy(self, *manifests, down=None):
        """With a budget that lets so many replicas be `down`, or all but one."""
        budgets = []
        for each in manifests:
            app, replicas = each["metadata"]["name"], each["spec"]["replicas"]
            floor = replicas - down if down else 1
            self.replicas[app], self.floors[app] = replicas, floor
            spec = {"selector": each["spec"]["selector"], "minAvailable": floor}
            budgets.append(namespaced("PodDisruptionBudget", self.name, app, spec))
        await self.cluster.create_all([*manifests, *budgets])
        await self.settle()

    async def settle(self, patience=PATIENCE * 2):
        async def is_counted():
            budgets = await self.cluster.list("PodDisruptionBudget", "policy/v1", self.name)
            healthy = {
                each["metadata"]["name"]: each["status"]["currentHealthy"] for each in budgets
            }
            return healthy == self.replicas

        await eventually(self.is_settled, patience)
        await eventually(is_counted, patience)

    async def drain(self, node, **request):
        plan = make_plan(self.name, "drain", nodes=[f"{self.name}-{node}"], **request)
        return await self.cluster.create(plan)

    async def end_of(self, plan):
        async def has_ended():
            status = (await self.cluster.get(plan)).get("status", {})
            return status.get("phase") in ("Succeeded", "Stopped") and status

        return await eventually(has_ended, PATIENCE * 2)

    async def assert_sound(self):
        """No pod is pending, and each node takes a pod that needs all of its free CPU."""
        await self.settle()
        assert self.faults == []
        probes = []
        for node in await self.cluster.list("Node", labelSelector=f"{POOL}={self.name}"):
            name, cpu = node["metadata"]["name"], int(node["status"]["allocatable"]["cpu"])
            free = 1000 * cpu - sum(millicores(p) for p in self.live() if node_of(p) == name)
            fields = {"requests": {"cpu": f"{free}m"}, "nodeSelector": node["metadata"]["labels"]}
            probes.append(await self.cluster.create(make_pod(name, namespace=self.name, **fields)))
        for probe in probes:
            await self.cluster.bound(probe)

    async def _watch(self):
        path, version = collection("v1", "Pod", self.name), "0"
        while True:
            query = {"watch": "true", "resourceVersion": version}
            async for lines in self.cluster.client.lines(path, query, silence=3600):
                for event in map(json.loads, lines):
                    assert event["type"] != "ERROR", event
                    pod, is_gone = event["object"], event["type"] == "DELETED"
                    version = max(version, pod["metadata"]["resourceVersion"], key=int)
                    self.hear(pod, is_gone=is_gone)
                    key = pod["metadata"]["uid"], is_terminating(pod)
                    if node_of(pod) and not is_gone and key not in self._tasks:
                        self._tasks[key] = asyncio.create_task(self._as_kubelet(pod))

    async def _as_kubelet(self, pod):
        await asyncio.sleep(self._seconds)
        if is_terminating(pod):
            await self.stopping.wait()
            await self._kubelet._stop(pod)
        else:
            await self.starting.wait()
            await self._kubelet.set_state(pod)

    async def _remove(self, space):
        request, options = self.cluster.client.request, {"gracePeriodSeconds": 0}
        with suppress(ApiError):
            await request("DELETE", PLANS.path())
        ending = await self.cluster.delete(space)
        apps = "Deployment", "ReplicaSet", "StatefulSet", "ControllerRevision"
        kinds = *(("apps/v1", each) for each in apps), ("policy/v1", "PodDisruptionBudget")
        for version, kind in *kinds, ("v1", "Pod"), ("v1", "Event"):
            await request("DELETE", collection(version, kind, self.name), options)
        await request("DELETE", collection("v1", "Node"))
        path = f"/api/v1/namespaces/{self.name}/finalize"
        await request("PUT", path, ending | {"spec": {"finalizers": []}})


def millicores(pod):
    requests = pod["spec"]["containers"][0]["resources"]["requests"]
    return parse_quantity(requests.get("cpu", 0)) // parse_quantity("1m")


@asynccontextmanager
async def rebalancing(cluster):
    """Starts the controllers. Yields the kubeconfig of the chart's account, with Rebalance."""
    flags = "-n", "kube-system", f"--set-file=config={CONFIG}"
    access = objects_in(await helm("template", ACCOUNT, CHART, *flags), *ACCESS_KINDS)
    cluster.run(
        "kube-controller-manager",
        f"--kubeconfig={cluster.plane.kubeconfig}",
        "--controllers=deployment,replicaset,statefulset,disruption",
        "--leader-elect=false",
        "--secure-port=0",
        "--kube-api-qps=-1",
    )

    async def is_served():
        with suppress(ApiError):
            return await cluster.client.request("GET", PLANS.path())

    await cluster.create_all([CRD, *access])
    try:
        await eventually(is_served)
        await eventually(lambda: in_force(cluster, access))
        yield cluster.plane.write_kubeconfig(ACCOUNT, await token_for(cluster, name=ACCOUNT))
    finally:
        cluster.processes.close()
        for each in access:
            await cluster.delete(each)
        await remove_crd(cluster, CRD)


async def rebalance(cluster, *flags):
    """`berth rebalance -o json`, in this process."""
    arguments = ["rebalance", f"--kubeconfig={cluster.plane.kubeconfig}", "-o", "json", *flags]
    return await asyncio.to_thread(CliRunner().invoke, main, arguments, catch_exceptions=False)
