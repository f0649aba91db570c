"""Rebalancing on the harness, with stand-ins for the controllers, the kubelets and evictions."""

from datetime import UTC, datetime
from itertools import count

from berth.testing import Harness, make_node, make_pod
from berth_plugins.rebalance.objects import PLANS
from tests.support.controllers import is_ready, is_terminating, namespaced, node_of
from tests.support.rebalancing import EVICTED, Observer, app_of, make_plan

MONDAY = datetime(2026, 1, 5, tzinfo=UTC).timestamp()
_UNREADY = {"type": "Ready", "status": "False"}


class Bench(Observer):
    """In each second, pods are made, stopped and started, and then Berth has its turn."""

    def __init__(self, *plugins, **args):
        super().__init__()
        self._plugins, self._args = ("Rebalance", *plugins), {"Rebalance": args}
        #: Whether pods become ready, and finish terminating.
        self.starts = self.stops = True
        #: Each of the next evictions fails with one of these, and takes effect if it is a 504.
        self.eviction_errors = []
        self._apps, self._serials, self.remarks = {}, count(), []
        self._start()

    def _start(self):
        self.harness = Harness(*self._plugins, args=self._args)
        self.host = host = self.harness._host
        host.evict, host.create = self._evict, self._create
        host.epoch, host.remarks = MONDAY, self.remarks
        host.pod_listeners.append(self._heard)
        self.put, self.delete = self.harness.put, self.harness.delete

    async def restart(self, *, is_reload=False):
        old = self.host
        await old.close()
        self._start()
        self.host.time = old.time
        for kind in old.watched:
            self.put(*old.manifests(kind).values())
        if is_reload:
            await self.host.engine.periodic.run_due(old.time)
            self.host.engine.succeed(old.engine)

    def add_nodes(self, **cpus):
        self.put(*(make_node(name, allocatable={"cpu": cpu}) for name, cpu in cpus.items()))

    def deploy(self, app, *nodes, kind="ReplicaSet", cpu=1, floor=1, **fields):
        """With a ready replica on each of these nodes, and a budget that keeps `floor` ready."""
        self._apps[app], self.floors[app] = (kind, {"requests": {"cpu": cpu}, **fields}), floor
        self.scale(app, len(nodes))
        for ordinal, node in enumerate(nodes):
            self.put(self._started(self._replica(app, ordinal, nodeName=node), ready=True))
        self._control()

    def scale(self, app, replicas):
        self.replicas[app] = replicas
        self.put(self.owner(app))

    def owner(self, app):
        owner = namespaced(self._apps[app][0], "default", app, {"replicas": self.replicas[app]})
        return owner | {"metadata": owner["metadata"] | {"uid": app}}

    def add_pod(self, name, cpu, **fields):
        self.put(make_pod(name, requests={"cpu": cpu}, **fields))

    def node_of(self, name):
        return self.harness.node_of(name)

    def submit(self, goal, course=None, name="plan", **request):
        self.put(plan := make_plan(name, goal, course, **request))
        return plan

    def move(self, pod, to):
        meta = pod["metadata"]
        return {
            "pod": f"default/{meta['name']}",
            "uid": meta["uid"],
            "from": "",
            "to": to,
            "wave": 1,
        }

    @property
    def plans(self):
        return list(self.host.manifests((PLANS.api_version, PLANS.kind)).values())

    def status(self, plan):
        return self.harness.get(plan).get("status", {})

    @property
    def outcomes(self):
        return [each.fields["outcome"] for each in self.remarks if each.event == "move"]

    async def run(self, seconds, step=1):
        for _ in range(seconds // step):
            self.harness.advance(step)
            self._control()
            await self.harness.settle()
            assert self.harness.errors == self.faults == []

    async def until(self, is_so, seconds=120):
        for _ in range(seconds):
            if value := is_so():
                return value
            await self.run(1)
        raise AssertionError(f"it never came to that: {self.plans}")

    async def first_move(self, plan):
        """Once its pod has been evicted."""
        await self.until(lambda: self.evicted)
        return self.status(plan)["underWay"][0]["move"]

    async def end_of(self, plan):
        await self.until(lambda: self.status(plan).get("phase") in ("Succeeded", "Stopped"))
        return self.status(plan)

    async def assert_sound(self):
        """Every workload is whole, and no hold or closure is left."""
        self.starts = self.stops = True
        await self.until(self.is_settled)
        await self.run(2)
        runner = self.harness.plugin("Rebalance").runner
        assert (len(runner.flights), len(runner.holds), runner.closures.draining) == (0, 0, set())
        assert not self.host.engine.cluster.nominated
        await self.host.close()

    def _heard(self, old, new):
        if new is None:
            self.hear(self.pods[old.uid], is_gone=True)
        else:
            self.hear(
                {"status": {}} | self.harness.get(make_pod(new.name, namespace=new.namespace))
            )

    async def _create(self, resource, manifest):
        metadata = manifest["metadata"] | {"creationTimestamp": self.host.timestamp()}
        return await type(self.host).create(self.host, resource, manifest | {"metadata": metadata})

    async def _evict(self, pod):
        error = self.eviction_errors.pop(0) if self.eviction_errors else None
        if error is None or error.status == 504:
            manifest = self.pods[pod.uid]
            conditions = [*manifest["status"]["conditions"], EVICTED]
            self.put(manifest | {"status": manifest["status"] | {"conditions": conditions}})
            await type(self.host).evict(self.host, pod)
        if error is not None:
            raise error

    def _control(self):
        for pod in list(self.pods.values()):
            if is_terminating(pod):
                self.delete(*[pod] * self.stops)
            elif node_of(pod) and not is_ready(pod) and app_of(pod) in self._apps:
                self.put(self._started(pod, ready=self.starts))
        for app, replicas in self.replicas.items():
            ready, pods = len(self.ready(app)), self.live(app)
            spec = {"selector": {"matchLabels": {"app": app}}}
            status = {"disruptionsAllowed": max(ready - self.floors[app], 0)}
            self.put(namespaced("PodDisruptionBudget", "default", app, spec) | {"status": status})
            if self._apps[app][0] == "StatefulSet":
                wanted = [self._replica(app, each) for each in range(replicas)]
                names = {each["metadata"]["name"] for each in wanted}
                self.delete(*(each for each in pods if each["metadata"]["name"] not in names))
                self.put(*(each for each in wanted if self.harness.get(each) is None))
            else:
                self.delete(*sorted(pods, key=is_ready, reverse=True)[replicas:])
                self.put(*(self._replica(app, each) for each in range(len(pods), replicas)))

    def _replica(self, app, ordinal, **spec):
        (kind, fields), serial = self._apps[app], next(self._serials)
        name = f"{app}-{ordinal if kind == 'StatefulSet' else serial}"
        pod = make_pod(name, labels={"app": app}, **fields, **spec)
        owner = {"apiVersion": "apps/v1", "kind": kind, "name": app, "uid": app, "controller": True}
        made = {"uid": f"uid-{serial}", "creationTimestamp": self.host.timestamp()}
        pod["metadata"] |= made | {"ownerReferences": [owner]}
        return pod | {"status": {"phase": "Pending", "conditions": [_UNREADY]}}

    def _started(self, pod, *, ready):
        conditions = [{"type": "Ready", "status": str(ready)}]
        status = {"phase": "Running", "startTime": self.host.timestamp(), "conditions": conditions}
        return pod | {"status": status}
