"""An engine that has seen a long history, against a new one that is shown only the present."""

import copy

import pytest

from berth.engine.profile import stage
from berth.testing import make_node, make_pod
from tests.support.generate import REQUIRED
from tests.support.world import World, new_harness, outcome


@pytest.mark.parametrize("seed", range(4))
async def test_kept_state_and_cached_columns_decide_as_rebuilt_ones_do(seed, monkeypatch):
    # Small enough for columns to be evicted and their slots reused.
    monkeypatch.setattr(stage, "_MAX_CACHED", 8)
    monkeypatch.setattr(stage, "_MIN_CACHED", 8)
    world = World(seed, nodes=70 if seed % 3 == 0 else 8)
    templates = [world.random.pod() for _ in range(12)]
    for number in range(150):
        pod = copy.deepcopy(world.random.choice(templates))
        pod["metadata"]["name"] = f"replica-{number}"
        expected = await world.rebuilt().schedule(pod)

        world.submit(pod)
        (decision,) = await world.harness.settle()

        assert outcome(decision) == outcome(expected)
        world.accept(decision)
        if decision.node is None:
            world.delete(pod)
        while world.random.chance(0.5):
            world.change_something()
    assert not world.harness.errors


@pytest.mark.parametrize("seed", range(4))
async def test_the_paths_for_outsized_pods_decide_as_the_usual_ones_do(seed, monkeypatch):
    async def history():
        world, outcomes = World(seed, nodes=3 + 3 * seed), []
        templates = [world.random.pod() for _ in range(25)]
        for number in range(200):
            pod = copy.deepcopy(world.random.choice(templates))
            pod["metadata"]["name"] = f"replica-{number}"
            world.submit(pod)
            (decision,) = await world.harness.settle()
            outcomes.append((*outcome(decision)[:3], [c.total for c in decision.candidates]))
            world.accept(decision)
            if decision.node is None:
                world.delete(pod)
            while world.random.chance(0.5):
                world.change_something()
        assert not world.harness.errors
        return outcomes

    usual = await history()
    monkeypatch.setattr("berth_plugins.upstream.inter_pod_affinity.plugin.MANY", 0)
    monkeypatch.setattr("berth_plugins.upstream.topology_spread.plugin._FEW", 1)
    monkeypatch.setattr("berth.model.selectors._FEW", 0)
    monkeypatch.setattr("berth.state.selector_index._MAX_NAMESPACES", 1)

    assert await history() == usual


@pytest.mark.parametrize("seed", range(4))
async def test_no_pod_stays_pending_once_it_would_fit(seed):
    world = World(seed, nodes=4)
    woken = 0
    for _ in range(120):
        if len(world.pending) < 10:
            world.submit(world.random.pod())
        else:
            world.change_something()
        for decision in await world.harness.settle():
            woken += decision.attempt > 1 and decision.node is not None
            world.accept(decision)

        fresh = world.rebuilt()
        fresh.put(*world.pending.values())
        assert [each.pod.name for each in await fresh.settle() if each.node] == []
    assert woken > 0


async def test_memory_is_returned_under_ever_new_labels_and_selectors():
    harness = new_harness()
    cluster, sizes = harness._engine.cluster, []
    for number in range(2400):
        labels = {f"key-{number}": "x", "pool": f"pool-{number}"}
        term = {"labelSelector": {"matchLabels": labels}, "topologyKey": "pool"}
        node = make_node(f"n{number}", labels=labels)
        pod = make_pod(
            "p",
            labels=labels,
            nodeSelector=labels,
            affinity={"podAntiAffinity": {REQUIRED: [term]}},
        )
        harness.put(node)
        assert (await harness.schedule(pod)).node == f"n{number}"
        harness.delete(pod, node)
        if number in (1200, 2399):
            counts = cluster._counts
            sizes.append((cluster.store.slots_in_use, len(counts._selectors), len(counts._buckets)))

    assert sizes[0] == sizes[1]
    assert cluster.store.width == 8
    assert cluster.label("pool").ids == {}
