"""What the commands say of a cluster that is not set up for rebalancing."""

from berth.testing import make_node, make_pod
from tests.support.check import check
from tests.support.rebalancing import CONFIG, rebalance


async def test_a_missing_definition_and_a_missing_permission_are_named(cluster):
    flags = f"--config={CONFIG}", "--service-account=kube-system/berth"

    report = await check(cluster.plane.kubeconfig, *flags)

    report.says("polled-apis", "fail", "no RebalancePlan resource", "manifests/chart/crds")
    report.says("permissions", "fail", "create pods/eviction (for Rebalance)")


async def test_a_plan_cannot_be_applied_without_its_definition(cluster):
    owner = {"apiVersion": "apps/v1", "kind": "ReplicaSet", "name": "web", "uid": "web"}
    pods = [make_pod(name, nodeName=name) for name in "ab"]
    for pod in pods:
        pod["metadata"]["ownerReferences"] = [owner | {"controller": True}]
    await cluster.create_all([make_node("a"), make_node("b"), *pods])

    result = await rebalance(cluster, "--goal=pack", "--apply")

    assert result.exit_code == 1
    assert "no RebalancePlan resource. Apply the definitions in" in result.stderr
