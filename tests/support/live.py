"""A real API server, and the schedulers that a test runs against it."""

import asyncio
import inspect
import json
import ssl
import subprocess
import time
from contextlib import ExitStack, asynccontextmanager, suppress

import aiohttp
from prometheus_client.parser import text_string_to_metric_families

from berth.config.schema import API_VERSION, KIND
from berth.framework import ApiError
from berth.tools.sandbox.admin import Admin, collection
from berth.tools.sandbox.processes import Process, berth_command, free_ports
from tests.support.account import ACCESS_KINDS, in_force, token_for
from tests.support.chart import MANIFESTS, objects_in
from tests.support.forked import ForkedBerth

PATIENCE = 30
# A first start compiles the kernels.
START_PATIENCE = 180

NAMESPACED = [
    ("v1", "Pod"),
    ("v1", "Event"),
    ("v1", "Service"),
    ("v1", "ReplicationController"),
    ("apps/v1", "ReplicaSet"),
    ("apps/v1", "StatefulSet"),
    ("policy/v1", "PodDisruptionBudget"),
    ("v1", "PersistentVolumeClaim"),
    ("storage.k8s.io/v1", "CSIStorageCapacity"),
    ("resource.k8s.io/v1", "ResourceClaim"),
    ("resource.k8s.io/v1", "ResourceClaimTemplate"),
]
CLUSTER_WIDE = [
    ("v1", "Node"),
    ("v1", "PersistentVolume"),
    *(
        ("storage.k8s.io/v1", k)
        for k in ("StorageClass", "CSINode", "CSIDriver", "VolumeAttachment")
    ),
    *(("resource.k8s.io/v1", kind) for kind in ("DeviceClass", "ResourceSlice")),
    ("resource.k8s.io/v1alpha3", "DeviceTaintRule"),
]


async def eventually(check, patience=PATIENCE):
    """The first true value of `check()`, which may be a coroutine."""
    deadline = time.monotonic() + patience
    pause = 0.002
    while True:
        value = check()
        if inspect.isawaitable(value):
            value = await value
        if value:
            return value
        assert time.monotonic() < deadline, f"gave up waiting for {inspect.getsource(check)}"
        await asyncio.sleep(pause)
        pause = min(pause * 1.5, 0.1)


def condition_of(pod, kind="PodScheduled"):
    return next((c for c in pod["status"].get("conditions", ()) if c["type"] == kind), None)


def configuration(**fields):
    return {"apiVersion": API_VERSION, "kind": KIND, **fields}


class Berth(ForkedBerth):
    port = 0

    def records(self, event=None):
        """The log so far. Every line must be a JSON object."""
        self.check_running()
        return self.final_records(event)

    def final_records(self, event=None):
        records = [json.loads(line) for line in self.log.read_text().split("\n")[:-1]]
        return [each for each in records if event in (None, each["event"])]

    def decisions(self, pod):
        key = f"{pod['metadata']['namespace']}/{pod['metadata']['name']}"
        return [each for each in self.records("decision") if each["pod"] == key]

    async def get(self, path, token=None, tls=False):
        headers = {"Authorization": f"Bearer {token}"} if token else {}
        url = f"https://127.0.0.1:{self.port}{path}"
        async with (
            aiohttp.ClientSession() as http,
            http.get(url, ssl=tls, headers=headers) as reply,
        ):
            return reply.status, await reply.text()

    async def metrics(self, token):
        """Values by sample name and sorted label values."""
        status, text = await self.get("/metrics", token)
        assert status == 200, text
        return {
            (sample.name, *(value for _, value in sorted(sample.labels.items()))): sample.value
            for family in text_string_to_metric_families(text)
            for sample in family.samples
        }


class LiveCluster(Admin):
    @classmethod
    @asynccontextmanager
    async def on(cls, plane, folder):
        async with cls.connect(plane.kubeconfig) as live:
            live.plane, live.folder, live.started = plane, folder, 0
            await live._sign_in()
            try:
                with ExitStack() as live.processes:
                    yield live
            finally:
                await live.empty()

    async def _sign_in(self):
        """Give Berth the account of the plain manifests: `berth_token` and `berth_kubeconfig`."""
        if not (self.plane.folder / "berth-account.kubeconfig").exists():
            objects = objects_in((MANIFESTS / "berth.yaml").read_text(), *ACCESS_KINDS)
            await self.create_all(objects)
            await eventually(lambda: in_force(self, objects))
        self.berth_token = await token_for(self)
        self.berth_kubeconfig = self.plane.write_kubeconfig("berth-account", self.berth_token)

    async def empty(self):
        for namespace in await self.list("Namespace"):
            for api_version, kind in NAMESPACED:
                await self._delete_all(api_version, kind, namespace["metadata"]["name"])
        for api_version, kind in CLUSTER_WIDE:
            await self._delete_all(api_version, kind)
        # A scheduler that was killed would still seem to run.
        for lease in await self.list("Lease", "coordination.k8s.io/v1"):
            if "apiserver.kubernetes.io/identity" not in lease["metadata"].get("labels", {}):
                with suppress(ApiError):
                    await self.delete(lease)

    async def _delete_all(self, api_version, kind, namespace=""):
        path = collection(api_version, kind, namespace)
        try:
            await self.client.request("DELETE", path, {"gracePeriodSeconds": 0})
        except ApiError as error:
            if error.status == 404:
                return
            raise
        for held in await self.list(kind, api_version, namespace):
            with suppress(ApiError):
                await self.patch(held, {"metadata": {"finalizers": None}})

    def write(self, name, document):
        path = self.folder / name
        path.write_text(json.dumps(document))
        return path

    def launch(self, *flags, config=None, env=None, kubeconfig=None, serve=False):
        """Start Berth as the chart's ServiceAccount, whose one Lease is kube-system/berth.

        To hold kube-scheduler's, pass `kubeconfig=cluster.plane.scheduler_kubeconfig`.
        """
        self.started += 1
        (port,) = free_ports(1) if serve else (0,)
        if config is not None:
            flags += (
                "--config",
                self.write(f"config-{self.started}.json", configuration(**config)),
            )
        command = berth_command(
            "run",
            f"--kubeconfig={kubeconfig or self.berth_kubeconfig}",
            "--bind-address=127.0.0.1",
            f"--secure-port={port}",
            "--leader-elect=false",
            *flags,
        )
        berth = Berth(command, self.folder / f"berth-{self.started}.log", env)
        berth.port = port
        return self.processes.enter_context(berth)

    async def berth(self, *flags, **options):
        berth = self.launch(*flags, **options)
        await eventually(lambda: berth.records("ready"), START_PATIENCE)
        return berth

    def run(self, program, *flags):
        self.started += 1
        log = self.folder / f"{program}-{self.started}.log"
        return self.processes.enter_context(Process([self.plane.binaries / program, *flags], log))

    def run_job_controller(self):
        flags = "--controllers=job-controller", "--leader-elect=false", "--secure-port=0"
        self.run("kube-controller-manager", f"--kubeconfig={self.plane.kubeconfig}", *flags)

    def kubectl(self, *arguments, stdin=None):
        command = [self.plane.binaries / "kubectl", f"--kubeconfig={self.plane.kubeconfig}"]
        command += [f"--cache-dir={self.folder / 'kubectl'}", *arguments]
        return subprocess.run(
            command, input=stdin, capture_output=True, text=True, check=True
        ).stdout

    def server_tls(self):
        context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
        certificate = self.plane.certificate
        context.load_cert_chain(certificate, certificate.with_suffix(".key"))
        return context

    async def create(self, manifest):
        """Admission reads classes from a cache, which may not yet show one that was just made."""
        for _ in range(100):
            try:
                return await super().create(manifest)
            except ApiError as error:
                if error.status != 403 or "no PriorityClass with name" not in str(error):
                    raise
            await asyncio.sleep(0.05)
        return await super().create(manifest)

    async def apply(self, manifest):
        """Create an object, or replace its labels if it is one that outlives tests."""
        try:
            return await self.create(manifest)
        except ApiError as error:
            if error.status != 409:
                raise
        old = dict.fromkeys((await self.get(manifest))["metadata"].get("labels", {}))
        labels = old | manifest["metadata"].get("labels", {})
        return await self.patch(manifest, {"metadata": {"labels": labels}})

    async def bound(self, pod):
        """Wait for the pod to be bound, and return its node's name."""

        async def has_a_node():
            return (await self.get(pod))["spec"].get("nodeName")

        return await eventually(has_a_node)

    async def pending(self, pod, saying=""):
        """Wait for the pod to be reported as not scheduled, and return that condition."""

        async def is_reported():
            found = condition_of(await self.get(pod))
            return found and found["status"] == "False" and saying in found["message"] and found

        return await eventually(is_reported)

    async def events(self, pod, reason):
        """Wait for Events about the pod."""

        async def has_events():
            selector = f"regarding.name={pod['metadata']['name']},reason={reason}"
            return await self.list("Event", "events.k8s.io/v1", fieldSelector=selector)

        return await eventually(has_events)
