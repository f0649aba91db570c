"""The simulator and the daemon, on the same input."""

import asyncio
import json

from click.testing import CliRunner

from berth.cli import main
from tests.support.generate import NAMESPACES, PROFILES, Generator
from tests.support.live import configuration, eventually
from tests.support.twins import HEAVY_RUNTIME


def key_of(pod):
    return f"{pod['metadata']['namespace']}/{pod['metadata']['name']}"


def settled(workload, pods):
    """No controller runs here, and the simulator would make or delete pods as one does."""
    if workload["kind"] == "Service":
        return workload
    namespace, app = workload["metadata"]["namespace"], workload["metadata"]["name"]
    metas = (each["metadata"] for each in pods)
    own = [m for m in metas if (m["namespace"], m["labels"].get("app")) == (namespace, app)]
    spec = workload["spec"] | {"replicas": len(own)}
    if workload["kind"] == "StatefulSet":
        spec["podManagementPolicy"] = "Parallel"
        for ordinal, meta in enumerate(own):
            meta["name"] = f"{app}-{ordinal}"
    return workload | {"spec": spec}


async def test_the_simulator_places_a_kubectl_dump_as_the_daemon_does(cluster):
    random = Generator(7)
    config = cluster.write(
        "config.json",
        # No retry may come before the first round has ended, however slow this machine is.
        configuration(profiles=PROFILES, podInitialBackoffSeconds=600, podMaxBackoffSeconds=600),
    )
    await cluster.apply(HEAVY_RUNTIME)
    for name in NAMESPACES:
        await cluster.apply(random.namespace(name))
    await cluster.create_all(random.node() for _ in range(25))
    pods = [random.pod() for _ in range(150)]
    await cluster.create_all(settled(each, pods) for each in random.workloads())
    # After a start the daemon queues pods as they are listed, and the simulator by their age.
    for pod in sorted(pods, key=key_of):
        await cluster.create(pod)
    kinds = "namespaces,nodes,pods,services,replicasets,statefulsets,replicationcontrollers"
    dump = cluster.kubectl("get", kinds, "--all-namespaces", "-o", "yaml")

    arguments = ["simulate", "-", f"--config={config}", "--seed=5", "-o", "json"]
    # These nodes have no kubelet to give the dump a version.
    arguments.append("--emulated-version=1.34")
    result = await asyncio.to_thread(CliRunner().invoke, main, arguments, input=dump)
    berth = await cluster.berth("--config", config, "--seed=5")

    assert result.exit_code == 0, result.output
    simulated = json.loads(result.stdout)["placements"]
    assert {p["pod"] for p in simulated} == set(map(key_of, pods))

    def first_attempts():
        found = {d["pod"]: d for d in berth.records("decision") if d["attempt"] == 1}
        return len(found) == len(pods) and found

    # Which events a retry has seen depends on the network, so first attempts are compared.
    live = await eventually(first_attempts)
    at_once = {p["pod"]: p["node"] if p["attempts"] == 1 else None for p in simulated}
    assert at_once == {pod: decision["node"] for pod, decision in live.items()}
    refused = [p for p in simulated if p["node"] is None and p["attempts"] == 1]
    assert [p["message"] for p in refused] == [live[p["pod"]]["message"] for p in refused]
    assert len(refused) >= 5
    assert sum(map(bool, at_once.values())) >= 30
