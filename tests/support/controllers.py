"""The real controllers and kube-scheduler, with a stand-in for the kubelets.

Many scenarios run at once. Each has a namespace, and nodes with that name in their label `POOL`.
"""

import asyncio
import json
import time
from collections import Counter, defaultdict
from contextlib import ExitStack, asynccontextmanager
from datetime import UTC, datetime
from itertools import count
from random import Random

from click.testing import CliRunner

from berth.cli import main
from berth.framework import ApiError
from berth.testing import make_node
from berth.tools.sandbox.admin import collection
from tests.support.live import condition_of, eventually
from tests.support.oracle import KubeScheduler

POOL = "example.com/pool"
CONTROLLERS = "deployment,replicaset,statefulset,daemonset,job,disruption,resourcequota"
WATCHED = {
    "Deployment": "apps/v1",
    "ReplicaSet": "apps/v1",
    "StatefulSet": "apps/v1",
    "DaemonSet": "apps/v1",
    "Job": "batch/v1",
    "PodDisruptionBudget": "policy/v1",
    "ResourceQuota": "v1",
    "Pod": "v1",
}
# No status says that a controller has nothing more to do, so silence has to confirm it.
SILENCE, LAST_SILENCE = 0.3, 1.2
PATIENCE = 90


def drawn(scenarios, seed):
    """What each of these functions gives, by the name of its namespace and its pool."""
    pools = {f"{each.__name__.replace('_', '-')}-{seed}": each for each in scenarios}
    return {pool: scenario(Random(pool), pool) for pool, scenario in pools.items()}


def assert_same(seen, told):
    differing = [pool for pool in seen if seen[pool] != told[pool]]
    lines = (f"{pool}\n  real:  {seen[pool]}\n  Berth: {told[pool]}" for pool in differing)
    assert not differing, "\n".join(lines)


def pool_node(pool, name, cpu, **labels):
    return make_node(f"{pool}-{name}", labels={POOL: pool, **labels}, allocatable={"cpu": cpu})


def workload(kind, pool, name="app", *, cpu=1, image="app:1", apart=None, **spec):
    """`apart` keeps it to one replica a node, by "affinity" or by "port"."""
    labels = {"app": name}
    container = {"name": "main", "image": image, "resources": {"requests": {"cpu": str(cpu)}}}
    pod = {"nodeSelector": {POOL: pool}, "containers": [container]}
    if apart == "port":
        container["ports"] = [{"containerPort": 80, "hostPort": 8080}]
    elif apart == "affinity":
        term = {"labelSelector": {"matchLabels": labels}, "topologyKey": "kubernetes.io/hostname"}
        required = {"requiredDuringSchedulingIgnoredDuringExecution": [term]}
        pod["affinity"] = {"podAntiAffinity": required}
    if kind == "Job":
        pod["restartPolicy"] = "Never"
    else:
        spec["selector"] = {"matchLabels": labels}
    spec["template"] = {"metadata": {"labels": labels}, "spec": pod}
    return namespaced(kind, pool, name, spec)


def namespaced(kind, namespace, name, spec):
    metadata = {"namespace": namespace, "name": name}
    return {"apiVersion": WATCHED[kind], "kind": kind, "metadata": metadata, "spec": spec}


def node_of(pod):
    return pod["spec"].get("nodeName")


def holds(manifest, condition):
    return (condition_of(manifest, condition) or {}).get("status") == "True"


def is_ready(pod):
    return holds(pod, "Ready")


def is_terminating(pod):
    return "deletionTimestamp" in pod["metadata"]


def owner_of(pod):
    return next(iter(pod["metadata"].get("ownerReferences", ())), {})


def has_caught_up(manifest, pods):
    """Whether an object's status tells of its present spec, and of the pods as they are now."""
    kind, meta, spec = manifest["kind"], manifest["metadata"], manifest["spec"]
    status = manifest.get("status", {})
    own = [each for each in pods if owner_of(each).get("uid") == meta.get("uid")]
    match kind:
        case "Pod":
            return not is_terminating(manifest) and condition_of(manifest) is not None
        case "ResourceQuota":
            return status.get("used", {}).get("pods") == str(len(pods))
        case "Job":
            return holds(manifest, "Failed") or len(own) == spec["parallelism"]
        case "PodDisruptionBudget":
            reason = (condition_of(manifest, "DisruptionAllowed") or {}).get("reason")
            if reason == "SyncFailed":
                return True
            ready = sum(map(is_ready, selected(manifest, pods)))
            counts_agree = status["currentHealthy"] == ready and not status.get("disruptedPods")
        case "DaemonSet":
            counts_agree = status["currentNumberScheduled"] == len(set(map(_meant_for, own)))
        case _:
            own = selected(manifest, pods)
            counted = status.get("replicas", 0), status.get("readyReplicas", 0)
            counts_agree = counted == (len(own), sum(map(is_ready, own)))
            if kind == "ReplicaSet":
                counts_agree &= len(own) == spec["replicas"] or holds(manifest, "ReplicaFailure")
    return counts_agree and status.get("observedGeneration") == meta["generation"]


def selected(manifest, pods):
    wanted = manifest["spec"]["selector"].get("matchLabels", {}).items()
    return [each for each in pods if wanted <= each["metadata"].get("labels", {}).items()]


def _meant_for(daemon_pod):
    return json.dumps(daemon_pod["spec"]["affinity"]["nodeAffinity"])


class Controllers:
    def __init__(self, cluster, namespaces):
        self.cluster = cluster
        #: By namespace, then by kind and name.
        self._objects = {name: {} for name in namespaces}
        self._changed_at = defaultdict(time.monotonic)
        self._started, self._stopped = set(), set()
        self._tasks = asyncio.TaskGroup()
        #: If not, a pod with a node starts only in `start_pods`.
        self.starts_at_once = True
        #: Whether the successor of a pod that ran and was not ready is never ready either.
        self.faults_recur = False
        self._faults = Counter()
        #: By namespace, the most pods that its ReplicaSets have asked for at one time.
        self.most_asked_for = Counter()

    @classmethod
    @asynccontextmanager
    async def running(cls, cluster, namespaces):
        self = cls(cluster, namespaces)
        spaces = [
            {"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name}}
            for name in namespaces
        ]
        await cluster.create_all(spaces)
        try:
            with ExitStack() as processes:
                processes.enter_context(KubeScheduler(cluster, podMaxBackoffSeconds=1).process)
                manager = cluster.run(
                    "kube-controller-manager",
                    f"--kubeconfig={cluster.plane.kubeconfig}",
                    f"--controllers={CONTROLLERS}",
                    "--leader-elect=false",
                    "--secure-port=0",
                    "--kube-api-qps=-1",
                )
                processes.enter_context(manager)
                async with self._tasks:
                    watches = [self._tasks.create_task(self._watch(kind)) for kind in WATCHED]
                    watches.append(self._tasks.create_task(self._recount_quotas()))
                    yield self
                    for each in watches:
                        each.cancel()
        finally:
            await self._remove(spaces)

    def all(self, kind, namespace):
        return [each for key, each in self._objects[namespace].items() if key[0] == kind]

    def current(self, manifest):
        meta = manifest["metadata"]
        return self._objects[meta["namespace"]][manifest["kind"], meta["name"]]

    async def kubectl(self, *arguments, **options):
        return await asyncio.to_thread(self.cluster.kubectl, *arguments, **options)

    async def apply(self, manifests):
        if manifests:
            listed = {"apiVersion": "v1", "kind": "List", "items": manifests}
            await self.kubectl("apply", "--validate=false", "-f-", stdin=json.dumps(listed))

    def is_at_rest(self, namespace, silence=SILENCE):
        pods = self.all("Pod", namespace)
        return self._is_silent(namespace, silence) and all(
            has_caught_up(each, pods) for each in self._objects[namespace].values()
        )

    async def rest(self, silence=SILENCE):
        """Wait until every controller, and the scheduler, has done all that it can."""
        since = time.monotonic()

        def busy():
            return [name for name in self._objects if not self.is_at_rest(name, silence)]

        try:
            await eventually(lambda: time.monotonic() - since > silence and not busy(), PATIENCE)
        except AssertionError:
            raise AssertionError(f"These never came to rest: {busy()}") from None

    async def rest_of(self, namespace):
        self._changed_at[namespace] = time.monotonic()
        await eventually(lambda: self.is_at_rest(namespace, LAST_SILENCE), PATIENCE)

    async def start_pods(self):
        """Make the pods that have got a node ready. Returns whether there were any."""
        waiting = [pod for name in self._objects for pod in self.all("Pod", name)]
        waiting = [pod for pod in waiting if self._claim_start(pod)]
        await asyncio.gather(*map(self.set_state, waiting))
        return bool(waiting)

    async def set_state(self, pod, phase="Running", ready=True):
        now = f"{datetime.now(UTC):%Y-%m-%dT%H:%M:%SZ}"
        conditions = [
            {"type": kind, "status": str(value), "lastTransitionTime": now}
            for kind, value in (("PodScheduled", True), ("Ready", ready))
        ]
        status = {"phase": phase, "conditions": conditions}
        # With the uid, a later pod of the same name is left alone.
        patch = {"metadata": {"uid": pod["metadata"]["uid"]}, "status": status}
        await _unless_gone(self.cluster.patch(pod, patch, "status"))

    async def snapshots(self):
        """Take one snapshot, and cut it into a file for each scenario."""
        taken = await _berth("snapshot", f"--kubeconfig={self.cluster.plane.kubeconfig}")
        parts = defaultdict(list)
        for item in taken["items"]:
            meta = item["metadata"]
            parts[meta.get("namespace") or meta.get("labels", {}).get(POOL, meta["name"])] += [item]
        return {
            name: self.cluster.write(f"{name}.json", taken | {"items": parts[name]})
            for name in self._objects
        }

    async def _watch(self, kind):
        path, version = collection(WATCHED[kind], kind), "0"
        # The API server ends a watch that falls behind.
        while True:
            query = {"watch": "true", "resourceVersion": version}
            async for lines in self.cluster.client.lines(path, query, silence=3600):
                for event in map(json.loads, lines):
                    assert event["type"] != "ERROR", event
                    meta = event["object"]["metadata"]
                    version = max(version, meta["resourceVersion"], key=int)
                    if meta["namespace"] in self._objects:
                        self._hear(event["object"], is_gone=event["type"] == "DELETED")

    def _hear(self, manifest, is_gone):
        kind, meta = manifest["kind"], manifest["metadata"]
        namespace = meta["namespace"]
        self._changed_at[namespace] = time.monotonic()
        self._objects[namespace][kind, meta["name"]] = manifest
        if is_gone:
            del self._objects[namespace][kind, meta["name"]]
        elif kind == "Pod":
            self._as_kubelet(manifest)
        elif kind == "ReplicaSet":
            asked = sum(each["spec"]["replicas"] for each in self.all(kind, namespace))
            self.most_asked_for[namespace] = max(self.most_asked_for[namespace], asked)
        elif kind == "ResourceQuota":
            self._tasks.create_task(self._wake(namespace, meta))

    async def _wake(self, namespace, quota):
        """A controller that a quota has refused backs off for ever longer, unless it is touched."""
        touch = {"metadata": {"annotations": {"example.com/quota": quota["resourceVersion"]}}}
        for kind in "ReplicaSet", "StatefulSet", "DaemonSet":
            for each in self.all(kind, namespace):
                await self.cluster.patch(each, touch)

    async def _recount_quotas(self):
        """Admission and the controller race to write a quota's use, which then stays wrong for
        minutes. A change to its spec has it counted again."""
        for turn in count():
            await asyncio.sleep(SILENCE)
            for namespace in filter(self._is_silent, self._objects):
                for quota in self.all("ResourceQuota", namespace):
                    if not has_caught_up(quota, self.all("Pod", namespace)):
                        await self.cluster.patch(quota, {"spec": {"hard": {"secrets": str(turn)}}})

    def _is_silent(self, namespace, seconds=SILENCE):
        return time.monotonic() - self._changed_at[namespace] > seconds

    def _as_kubelet(self, pod):
        uid, namespace = pod["metadata"]["uid"], pod["metadata"]["namespace"]
        if is_terminating(pod) and uid not in self._stopped:
            self._stopped.add(uid)
            if self.faults_recur and pod["status"]["phase"] == "Running" and not is_ready(pod):
                self._faults[namespace] += 1
            self._tasks.create_task(self._stop(pod))
        elif self.starts_at_once and self._claim_start(pod):
            is_faulty = self._faults[namespace] > 0
            self._faults[namespace] -= is_faulty
            self._tasks.create_task(self.set_state(pod, ready=not is_faulty))

    def _claim_start(self, pod):
        uid = pod["metadata"]["uid"]
        if not node_of(pod) or is_terminating(pod) or uid in self._started:
            return False
        self._started.add(uid)
        return True

    async def _stop(self, pod):
        meta = pod["metadata"]

        async def is_accounted_for():
            budgets = await self.cluster.list("PodDisruptionBudget", "policy/v1", meta["namespace"])
            return not any(meta["name"] in b["status"].get("disruptedPods", ()) for b in budgets)

        if owner_of(pod).get("kind") == "StatefulSet":
            # Or a budget would take its successor for it, and hold that against it for 2 minutes.
            await eventually(is_accounted_for)
        elif owner_of(pod).get("kind") == "Job":
            await self.set_state(pod, "Failed", ready=False)
        path = f"{collection('v1', 'Pod', meta['namespace'])}/{meta['name']}"
        options = {"gracePeriodSeconds": 0, "preconditions": {"uid": meta["uid"]}}
        await _unless_gone(self.cluster.client.request("DELETE", path, options))

    async def _remove(self, spaces):
        """Namespaces go too, since each one that is left slows the end of every later test."""
        request = self.cluster.client.request
        for space in spaces:
            name = space["metadata"]["name"]
            used = {kind: WATCHED[kind] for kind, _ in self._objects[name]}
            for kind, version in (used | {"ControllerRevision": "apps/v1"}).items():
                options = {"gracePeriodSeconds": 0, "propagationPolicy": "Background"}
                await request("DELETE", collection(version, kind, name), options)
        await self.cluster.empty()
        for space in spaces:
            ending = await self.cluster.delete(space)
            path = f"/api/v1/namespaces/{space['metadata']['name']}/finalize"
            await request("PUT", path, ending | {"spec": {"finalizers": []}})


async def simulate(*arguments):
    return await _berth("simulate", *arguments, "-o", "json")


async def _berth(*arguments):
    result = await asyncio.to_thread(
        CliRunner().invoke, main, list(map(str, arguments)), catch_exceptions=False
    )
    assert result.exit_code == 0, (arguments, result.output)
    return json.loads(result.stdout)


async def _unless_gone(request):
    try:
        await request
    except ApiError as error:
        is_replaced = error.status in (409, 422) and "uid" in str(error).lower()
        if error.status != 404 and not is_replaced:
            raise
