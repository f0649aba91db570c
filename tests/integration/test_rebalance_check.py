"""What `berth check` says of a cluster that is not set up for rebalancing."""

from tests.support.check import check
from tests.support.rebalancing import CONFIG


async def test_a_missing_definition_and_a_missing_permission_are_named(cluster):
    flags = f"--config={CONFIG}", "--service-account=kube-system/berth"

    report = await check(cluster.plane.kubeconfig, *flags)

    report.says("polled-apis", "fail", "no RebalancePlan resource", "manifests/chart/crds")
    report.says("permissions", "fail", "create pods/eviction (for Rebalance)")
