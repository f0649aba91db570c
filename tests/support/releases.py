"""Installs the chart on the real API server, and plays the kubelet for its pods."""

import base64
import tempfile
from contextlib import asynccontextmanager
from pathlib import Path

from berth.tools.sandbox.processes import berth_command, free_ports
from tests.support.account import ACCESS_KINDS, in_force, token_for
from tests.support.chart import CHART, helm, objects_in
from tests.support.live import START_PATIENCE, Berth, eventually
from tests.support.policies import remove_crd

# The sandbox cannot delete a namespace, so this is one that it has, and that no other test uses.
NAMESPACE = "kube-public"
RELEASE = "trial-berth"


class Release:
    def __init__(self, cluster):
        self._cluster = cluster

    @classmethod
    @asynccontextmanager
    async def on(cls, cluster):
        """In a namespace that enforces the restricted Pod Security Standard."""
        release = cls(cluster)
        await _enforce(cluster, "restricted")
        try:
            yield release
        finally:
            cluster.processes.close()
            await release.uninstall()
            await remove_crds(cluster)
            cluster.kubectl("delete", "leases,secrets", "--all", "-n", NAMESPACE)
            await _enforce(cluster, None)

    async def install(self, **values):
        """Install or upgrade, and return Helm's notes."""
        notes = await self._helm("upgrade", "--install", RELEASE, CHART, values=values)
        access = objects_in(await self._helm("get", "manifest", RELEASE), *ACCESS_KINDS)
        await eventually(lambda: in_force(self._cluster, access))
        return notes

    async def uninstall(self):
        await self._helm("uninstall", RELEASE, "--ignore-not-found")

    async def _helm(self, *arguments, values=None):
        kubeconfig = self._cluster.plane.kubeconfig
        return await helm(*arguments, "-n", NAMESPACE, values=values, kubeconfig=kubeconfig)


async def remove_crds(cluster):
    for path in (CHART / "crds").iterdir():
        await remove_crd(cluster, *objects_in(path.read_text()))


async def _enforce(cluster, level):
    namespace = {"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": NAMESPACE}}
    labels = {"pod-security.kubernetes.io/enforce": level}
    await cluster.patch(namespace, {"metadata": {"labels": labels}})


def reference(kind, name, namespace=NAMESPACE):
    versions = {"Deployment": "apps/v1", "Lease": "coordination.k8s.io/v1"}
    metadata = {"name": name, "namespace": namespace}
    return {"apiVersion": versions.get(kind, "v1"), "kind": kind, "metadata": metadata}


async def run_replica(cluster, deployment, namespace=NAMESPACE):
    found = await cluster.get(reference("Deployment", deployment, namespace))
    return await run_pod(cluster, found["spec"]["template"]["spec"], namespace)


async def run_pod(cluster, spec, namespace, host_paths=None):
    """Run the container's arguments as a process, with its volumes and its account.

    It listens on a free port of loopback, and shares the tests' compiled kernels. Returns once the
    container's probes all pass.
    """
    (container,) = spec["containers"]
    folder = Path(tempfile.mkdtemp(dir=cluster.folder))
    volumes = {each["name"]: each for each in spec["volumes"]}
    listening = "--bind-address=", "--secure-port="
    arguments = [each for each in container["args"] if not each.startswith(listening)]
    for mount in container["volumeMounts"]:
        path = await _mount(cluster, volumes[mount["name"]], namespace, folder, host_paths)
        arguments = [each.replace(f"={mount['mountPath']}", f"={path}") for each in arguments]
    env = {}
    if account := spec.get("serviceAccountName"):
        token = await token_for(cluster, namespace, account)
        env["KUBECONFIG"] = str(cluster.plane.write_kubeconfig(folder.name, token))
    (port,) = free_ports(1)
    command = berth_command(*arguments, "--bind-address=127.0.0.1", f"--secure-port={port}")
    berth = cluster.processes.enter_context(Berth(command, folder / "berth.log", env))
    berth.port, berth.volumes = port, folder
    await eventually(lambda: berth.records("ready"), START_PATIENCE)
    for probe in "startupProbe", "livenessProbe", "readinessProbe":
        assert await berth.get(container[probe]["httpGet"]["path"]) == (200, "ok")
    return berth


async def sync_volumes(cluster, berth, spec, namespace=NAMESPACE):
    """Bring a running pod's files up to date with its ConfigMaps and Secrets."""
    for volume in spec["volumes"]:
        await _mount(cluster, volume, namespace, berth.volumes, None)


async def _mount(cluster, volume, namespace, folder, host_paths):
    if "hostPath" in volume:
        return host_paths[volume["hostPath"]["path"]]
    path = folder / volume["name"]
    path.mkdir(exist_ok=True)
    if "configMap" in volume:
        source = await cluster.get(reference("ConfigMap", volume["configMap"]["name"], namespace))
        for key, text in source["data"].items():
            (path / key).write_text(text)
    if "secret" in volume:
        source = await cluster.get(reference("Secret", volume["secret"]["secretName"], namespace))
        for key, encoded in source["data"].items():
            (path / key).write_bytes(base64.b64decode(encoded))
    return path
