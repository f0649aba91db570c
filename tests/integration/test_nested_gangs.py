"""Every API for nested gangs on the real API server, with stand-in definitions."""

from tests.support.gangs import VOLCANO, definition
from tests.support.live import condition_of, eventually
from tests.support.topologies import (
    HYPER,
    KAI,
    KAI_TOPOLOGY,
    KUEUE,
    blocks,
    by_annotations,
    by_kai,
    by_kueue,
    by_volcano,
    layouts,
    pairs,
)


async def test_each_api_gets_its_block_and_racks_once_they_are_described(cluster, create_extra):
    async def states():
        return {
            pod["metadata"]["name"]: pod["spec"].get("nodeName", "").partition("-")[0]
            or (condition_of(pod) or {}).get("reason")
            for pod in await cluster.list("Pod")
        }

    async def have_outcomes(count, waiting):
        found = list((await states()).values())
        return (sum(each in racks for each in found), found.count("WaitingForTopology")) == (
            count,
            waiting,
        )

    for each in (
        *(definition(api, "PodGroup", "podgroups") for api in (VOLCANO, KAI)),
        *(definition(api, "Topology", "topologies", "Cluster") for api in (KAI_TOPOLOGY, KUEUE)),
        definition(HYPER, "HyperNode", "hypernodes", "Cluster"),
    ):
        await create_extra(each)
    racks = [block + rack for block in "abcd" for rack in "12"]
    for node in blocks(**dict.fromkeys(racks, 2)):
        await cluster.create(node)
    apis = {"own": by_annotations, "volcano": by_volcano, "kai": by_kai, "kueue": by_kueue}
    for name, api in apis.items():
        objects, member = api(name)
        for each in objects:
            await create_extra(each)
        for pod in pairs(member):
            await cluster.create(pod)
    berth = await cluster.berth()
    await eventually(lambda: have_outcomes(4, 12))

    for each in layouts(*racks):
        await create_extra(each)
    await eventually(lambda: have_outcomes(16, 0))

    found = await states()
    for name in apis:
        one, same, other, its = (found[each] for each in sorted(found) if each.startswith(name))
        assert (same, its, one[0]) == (one, other, other[0])
    assert [each for each in berth.records() if each["level"] != "info"] == []
