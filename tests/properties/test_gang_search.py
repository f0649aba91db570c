"""The search for a gang's nodes, against an exact solver."""

import os

import pytest

from tests.support.trees import (
    check_placement,
    is_feasible,
    name_of,
    placed,
    problem,
    tight_problem,
)

#: Each batch is 50 problems. With more than the usual 4, there are more and larger packings too.
BATCHES = int(os.environ.get("BERTH_GANG_BATCHES", "4"))
PACKED_NODES, PACKINGS = ([4, 8, 12, 20], 20) if BATCHES > 4 else ([2, 4, 8], 10)


async def nodes_found(case):
    harness = await placed(case.nodes, case.root, needed=case.needed)
    names = map(name_of, case.root.all_pods())
    nodes = {name: node for name in names if (node := harness.node_of(name))}
    if nodes:
        check_placement(case, nodes)
    return nodes, harness.decisions[-1].message


@pytest.mark.parametrize("batch", range(BATCHES))
async def test_a_gang_is_placed_if_and_only_if_it_can_be(batch):
    feasible, missed = 0, []
    for seed in range(50 * batch, 50 * batch + 50):
        case = problem(seed)
        nodes, message = await nodes_found(case)
        feasible += (can_be_placed := bool(nodes) or is_feasible(case))
        if can_be_placed and not nodes:
            missed.append((seed, message))

    print(f"{feasible - len(missed)} of {feasible} feasible gangs were placed")
    assert [each for each in missed if "reached its limit" not in each[1]] == []
    assert len(missed) <= 1
    assert 10 < feasible < 45


@pytest.mark.parametrize("nodes", PACKED_NODES)
async def test_sizes_that_pack_exactly_are_placed(nodes):
    for seed in range(PACKINGS):
        found, message = await nodes_found(tight_problem(seed, nodes))

        assert found, (seed, message)
