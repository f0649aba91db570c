"""The manifests, applied to the real API server, with their containers run as processes."""

import re
import ssl

import pytest
import yaml

from berth.testing import make_node, make_pod
from tests.support.account import ACCESS_KINDS, token_for
from tests.support.chart import CHART, MANIFESTS, HelmError, objects_in
from tests.support.live import eventually
from tests.support.policies import CRD, make_policy, make_terms, prefer
from tests.support.rebalancing import make_plan
from tests.support.releases import (
    NAMESPACE,
    RELEASE,
    Release,
    reference,
    remove_crds,
    run_pod,
    run_replica,
)

ZONE = "topology.kubernetes.io/zone"
LINUX = {"kubernetes.io/os": "linux"}
UPSTREAM_LEASE = reference("Lease", "kube-scheduler", "kube-system")


@pytest.fixture
async def cluster(cluster):
    leases = ["delete", "leases", "-n", "kube-system", "berth", "kube-scheduler"]
    cluster.kubectl(*leases, "--ignore-not-found")
    yield cluster
    cluster.processes.close()
    cluster.kubectl(*leases, "--ignore-not-found")


@pytest.fixture
async def release(cluster):
    async with Release.on(cluster) as release:
        yield release


def run_controllers(cluster):
    cluster.run(
        "kube-controller-manager",
        f"--kubeconfig={cluster.plane.kubeconfig}",
        "--controllers=deployment,replicaset,disruption",
        "--secure-port=0",
        "--leader-elect=false",
    )


def run_kube_scheduler(cluster):
    kubeconfig = f"--kubeconfig={cluster.plane.scheduler_kubeconfig}"
    return cluster.run("kube-scheduler", kubeconfig, "--secure-port=0")


async def own_pods(cluster, count, name="berth"):
    async def exist():
        selector = f"app.kubernetes.io/name={name}"
        pods = await cluster.list("Pod", namespace=NAMESPACE, labelSelector=selector)
        return len(pods) == count and pods

    return await eventually(exist)


async def placed_by(cluster, berth, pod):
    node = await cluster.bound(await cluster.create(pod))
    await eventually(lambda: [each for each in berth.decisions(pod) if each["node"] == node])
    return node


def complaints(berth):
    return [each for each in berth.records() if each["level"] != "info"]


async def test_the_plain_manifests_give_a_second_scheduler(cluster):
    objects = [
        each
        for name in ("berth", "jaeger")
        for each in objects_in((MANIFESTS / f"{name}.yaml").read_text())
    ]
    # The other tests use the account.
    rest = yaml.safe_dump_all(each for each in objects if each["kind"] not in ACCESS_KINDS)
    try:
        cluster.kubectl("apply", "-f", CHART / "crds")
        cluster.kubectl("apply", "-f", MANIFESTS)
        await cluster.create(make_node("n"))
        berth = await run_replica(cluster, "berth", "kube-system")

        assert await placed_by(cluster, berth, make_pod("p")) == "n"
        assert (await cluster.get(reference("Lease", "berth", "kube-system")))["spec"]
        assert complaints(berth) == []

        policy = await cluster.create(make_policy(rules=prefer("ssd")))
        cluster.kubectl("delete", "-f", "-", stdin=rest)
        assert "deletionTimestamp" not in (await cluster.get(CRD))["metadata"]
        assert (await cluster.get(policy))["spec"] == policy["spec"]
    finally:
        cluster.kubectl("delete", "--ignore-not-found", "-f", "-", stdin=rest)
        await remove_crds(cluster)


async def test_terms_follow_the_values_and_outlive_the_release_as_policies_do(cluster, release):
    async def stored():
        return yaml.safe_load((await cluster.get(make_terms("")))["data"]["terms.yaml"])["terms"]

    terms = {"hall": {"level": "rack"}}
    try:
        await release.install(hints={"terms": terms})
        await release.install(hints={"terms": {}})
        assert await stored() == {}
        await release.install(hints={"terms": terms})
        policy = await cluster.create(make_policy(rules=prefer("ssd")))
        plan = await cluster.create(make_plan("kept", "pack"))

        await release.uninstall()
        await release.install()
        await release.install(replicas=3)

        assert await stored() == terms
        assert (await cluster.get(plan))["spec"] == plan["spec"]
        assert (await cluster.get(policy))["spec"] == policy["spec"]
    finally:
        await cluster.delete(make_terms(""))


async def test_a_field_does_not_discard_the_file_that_was_given_earlier(cluster, release):
    await release.install(config="profiles: [{schedulerName: mine}]")

    with pytest.raises(HelmError, match="would replace all of it"):
        await release.install(config={"parallelism": 2})
    assert "mine" in (await cluster.get(reference("ConfigMap", RELEASE)))["data"]["config.yaml"]

    await release.install(config={"parallelism": 2, "kind": "KubeSchedulerConfiguration"})
    await release.install(config={"parallelism": 3})


async def test_a_release_is_admitted_as_restricted_and_spread_by_the_default_scheduler(
    cluster, release
):
    # Free room alone would put both pods in zone a.
    sizes = {"a1": 64, "a2": 64, "b1": 2}
    await cluster.create_all(
        make_node(name, labels={ZONE: name[0], **LINUX}, allocatable={"cpu": cpus})
        for name, cpus in sizes.items()
    )
    run_controllers(cluster)
    run_kube_scheduler(cluster)
    certificate = cluster.plane.certificate
    files = [f"--cert={certificate}", f"--key={certificate.with_suffix('.key')}"]
    cluster.kubectl("create", "secret", "tls", "serving", *files, "-n", NAMESPACE)
    scraper = {"name": "berth", "namespace": "kube-system"}

    notes = await release.install(
        configSource="volume",
        tlsSecret="serving",
        jaeger={"enabled": True},
        metrics={"readers": [scraper]},
    )

    assert "spec.schedulerName is berth." in notes
    pods = await own_pods(cluster, 2)
    assert {(await cluster.bound(pod))[0] for pod in pods} == {"a", "b"}
    assert {pod["spec"]["priority"] for pod in pods} == {1_000_000_000}
    await own_pods(cluster, 1, "jaeger")
    service = await cluster.get(reference("Service", RELEASE))
    selector = ",".join(f"{key}={value}" for key, value in service["spec"]["selector"].items())
    assert len(await cluster.list("Pod", labelSelector=selector)) == 2

    async def budget_covers_both():
        (budget,) = await cluster.list("PodDisruptionBudget", "policy/v1", NAMESPACE)
        return (budget["status"]["expectedPods"], budget["status"]["desiredHealthy"]) == (2, 1)

    await eventually(budget_covers_both)

    berth = await run_pod(cluster, pods[0]["spec"], NAMESPACE)
    trusting = ssl.create_default_context(cafile=certificate)
    trusting.verify_flags &= ~ssl.VERIFY_X509_STRICT
    assert (await berth.get("/metrics", await token_for(cluster, **scraper), trusting))[0] == 200
    assert (await berth.get("/metrics", await token_for(cluster, NAMESPACE, RELEASE)))[0] == 403


async def test_a_release_takes_over_from_kube_scheduler_reloads_and_can_be_revived_by_hand(
    cluster, release
):
    await cluster.create(make_node("n", labels=LINUX))
    run_controllers(cluster)
    upstream = run_kube_scheduler(cluster)
    profiles = [{"schedulerName": "default-scheduler"}]
    await release.install(config={"profiles": profiles})
    for pod in await own_pods(cluster, 2):
        await cluster.bound(pod)
    berth = await run_replica(cluster, RELEASE)
    assert berth.records("leading") == []

    upstream.stop()

    assert await placed_by(cluster, berth, make_pod("p", schedulerName="default-scheduler")) == "n"

    await release.install(config={"profiles": [*profiles, {"schedulerName": "added"}]})
    assert await placed_by(cluster, berth, make_pod("q", schedulerName="added")) == "n"
    assert (await cluster.get(reference("Deployment", RELEASE)))["metadata"]["generation"] == 1
    assert complaints(berth) == []

    assert berth.stop() == 0
    stranded = await cluster.create(make_pod("pod", schedulerName="default-scheduler"))
    guide = (MANIFESTS.parent / "docs/guides/switching.md").read_text()
    (binding,) = re.findall(r"<<EOF\n(.*?)EOF", guide, re.DOTALL)
    cluster.kubectl("create", "-f", "-", stdin=binding.replace("POD", "pod").replace("NODE", "n"))
    assert await cluster.bound(stranded) == "n"


async def test_the_static_pod_needs_only_kube_schedulers_own_account(cluster):
    folder = MANIFESTS / "static-pod"
    cluster.kubectl("create", "--dry-run=server", "-f", folder / "berth.yaml")
    (pod,) = objects_in((folder / "berth.yaml").read_text())
    on_the_node = {
        "/etc/kubernetes/berth": folder,
        "/etc/kubernetes/scheduler.conf": cluster.plane.scheduler_kubeconfig,
    }
    await cluster.create(make_node("n"))
    berth = await run_pod(cluster, pod["spec"], "kube-system", on_the_node)
    large = make_pod("large", schedulerName="default-scheduler", requests={"cpu": 9})

    assert await placed_by(cluster, berth, make_pod("p", schedulerName="default-scheduler")) == "n"
    await cluster.pending(await cluster.create(large))
    await cluster.events(large, "FailedScheduling")
    assert (await berth.get("/metrics", cluster.plane.admin_token))[0] == 200
    assert (await cluster.get(UPSTREAM_LEASE))["spec"]["holderIdentity"]
    assert complaints(berth) == []
