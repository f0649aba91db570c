"""The same random clusters and pods, shown to the real kube-scheduler and to Berth's engine."""

import os
from collections import Counter

import pytest

from tests.support.generate import Generator
from tests.support.twins import Twins

SEEDS = range(int(os.environ.get("BERTH_DIFFERENTIAL_SEEDS", "3")))
PODS = 250


@pytest.mark.parametrize("seed", SEEDS)
async def test_berth_filters_scores_and_explains_as_kube_scheduler_does(cluster, seed):
    random = Generator(seed)
    twins = Twins(cluster, random)
    await twins.build(*(random.node() for _ in range(random.randint(8, 20))))

    seen = Counter()
    for _ in range(PODS):
        verdict, decision = await twins.ask_both(random.pod())

        if verdict.node is None:
            seen["refused"] += 1
            await twins.drop(verdict.pod)
        else:
            totals = {each.node: each.total for each in decision.candidates}
            assert totals[verdict.node] == totals[decision.node] == max(totals.values())
            seen.update(decision.candidates[0].scores.keys())
            twins.keep(verdict.pod)
        while twins.pods and random.chance(0.45):
            await twins.change_something()

    assert not twins.berth.errors
    assert len(seen) == 8, "the run must use all seven scorers, and refuse some pods"
    assert min(seen.values()) >= 5
