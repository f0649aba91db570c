"""Rebalancing by load on random clusters, against plain sums."""

from itertools import combinations, count
from random import Random

import pytest

from tests.support.hot_nodes import Site, moves_of, planned

_CLOSE = 1e-6


def random_site(random):
    serials, layout = count(), {}
    for node in range(random.randint(3, 8)):
        names = [f"app{random.randrange(8)}-{next(serials)}" for _ in range(random.randrange(7))]
        shares = [[random.random() for _ in names] for _ in range(2)]
        totals = random.choice([0.2, 0.5, 0.7, 0.9, 0.97]), random.choice([0.2, 0.2, 0.6, 0.95])
        uses = (
            [round(total * e / sum(some), 3) for e in some]
            for some, total in zip(shares, totals, strict=True)
        )
        layout[f"n{node}"] = dict(zip(names, zip(*uses, strict=True), strict=True))
    term = {
        "labelSelector": {"matchLabels": {"app": "app0"}},
        "topologyKey": "kubernetes.io/hostname",
    }
    apart = {"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [term]}}
    pinned = {"annotations": {"karpenter.sh/do-not-disrupt": "true"}}
    return Site(
        layout, specs={"app0": {"affinity": apart}, "app1": pinned, "app2": {"cpu": "500m"}}
    )


def hot_nodes(site, margin):
    loads = {name: site.load(name) for name in site.nodes}
    most = min(0.8, sum(cpu for cpu, _ in loads.values()) / len(loads) + (margin or 100) / 100)
    return {
        n for n, (cpu, memory) in loads.items() if cpu > most + _CLOSE or memory > 0.85 + _CLOSE
    }


@pytest.mark.parametrize("seed", range(12))
async def test_no_node_becomes_hot_and_a_second_pass_moves_nothing(seed):
    site, margin = random_site(Random(seed)), (None, 10.05)[seed % 2]

    async def play(goal):
        hot, plan = (
            hot_nodes(site, margin),
            await planned(site.harness(), goal, cpu_above_mean=margin),
        )
        site.carry_out(plan)
        assert hot_nodes(site, margin) <= hot
        if goal == "load":
            assert {each.source for each in plan.course.moves} <= hot
            assert (plan.before["hot_nodes"], plan.after["hot_nodes"]) == (
                len(hot),
                len(hot_nodes(site, margin)),
            )
        return moves_of(plan)

    await play("load")
    assert not await play("load")
    still_hot = hot_nodes(site, margin)
    await play("pack")
    # Packing may leave room for what had none, but gives `load` nothing new to do.
    assert still_hot or not await play("load")


@pytest.mark.parametrize("seed", range(8))
async def test_with_room_to_spare_it_takes_the_fewest_moves(seed):
    random = Random(seed)
    uses = {f"p{n}": random.randint(1, 12) / 100 + 0.0001 for n in range(8)}
    site = Site({"hot": uses, "x": {}, "y": {}}, rest={"hot": 0.99 - sum(uses.values())})
    enough = (n for n in count() for some in combinations(uses.values(), n) if sum(some) >= 0.185)

    assert len(moves_of(await planned(site.harness(), cpu=80.5))) == next(enough)
