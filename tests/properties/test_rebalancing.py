"""Plans on seeded clusters, against a plain model of the rules that knows nothing of the engine."""

import os
from collections import Counter
from itertools import groupby
from random import Random

import pytest

from berth.testing import make_pod
from tests.support.moves import (
    ZONE,
    after,
    anchor,
    apart,
    app,
    budget,
    flat,
    moved,
    node,
    plan,
    spread,
)

SEEDS = range(int(os.environ.get("BERTH_REBALANCE_SEEDS", "12")))
GOALS = "defragment", "spread", "pack"


def cluster_of(seed):
    """Pods lie wherever there was room, so many break their rules."""
    random = Random(seed)
    free = {f"n{number}": random.choice([6, 8, 8, 12]) for number in range(random.randint(5, 12))}
    objects = [node(name, cpu, zone=f"z{int(name[1:]) % 3}") for name, cpu in free.items()]
    left = sum(free.values()) * random.uniform(0.3, 0.8)
    for name in random.sample(sorted(free), 1):
        objects += anchor(name)
        free[name] -= 1
    while left > 0:
        name, cpu, homes = f"app{len(objects)}", random.choice([1, 1, 1, 2, 3]), []
        for _ in range(random.randint(2, 5)):
            if roomy := [each for each in free if free[each] >= cpu]:
                homes.append(random.choice(roomy))
                free[homes[-1]] -= cpu
            left -= cpu
        rules = {}
        for rule in random.sample([apart, spread], random.choice([0, 0, 1, 1, 2])):
            rules |= rule(name, hard=random.random() < 0.6)
        tier = {"tier": random.choice("xyz")}
        objects += app(name, *homes, cpu=cpu, labels=tier, **rules)
    objects += [budget(tier, {"tier": tier}, maxUnavailable=n) for tier, n in (("x", 1), ("y", 2))]
    return [
        *objects,
        *(make_pod(f"new{n}", requests={"cpu": random.choice([5, 8])}) for n in (0, 1)),
    ]


class Model:
    def __init__(self, objects):
        self.pods = {e["metadata"]["name"]: e for e in objects if e["kind"] == "Pod"}
        self.nodes = {e["metadata"]["name"]: e for e in objects if e["kind"] == "Node"}
        self.homes = {name: pod["spec"].get("nodeName") for name, pod in self.pods.items()}

    def label(self, name, key):
        return self.pods[name]["metadata"]["labels"].get(key)

    def cpu(self, name):
        return self.pods[name]["spec"]["containers"][0]["resources"]["requests"]["cpu"]

    def free(self, home):
        used = sum(self.cpu(name) for name in self.homes if self.homes[name] == home)
        return self.nodes[home]["status"]["allocatable"]["cpu"] - used

    def zone(self, home):
        return self.nodes[home]["metadata"]["labels"][ZONE]

    def homes_of(self, name):
        return [self.homes[each] for each in self.pods if self.label(each, "app") == name]

    def excess(self):
        """By app, rule and hardness: the pods that are too many on a node or in a zone."""
        found = {}
        for name, pod in self.pods.items():
            homes, spec = self.homes_of(owner := self.label(name, "app")), pod["spec"]
            for kind in spec.get("affinity", {}).get("podAntiAffinity", ()):
                found[owner, "apart", "required" in kind] = len(homes) - len(set(homes))
            for each in spec.get("topologySpreadConstraints", ()):
                zones = Counter(map(self.zone, homes))
                fewest = min(zones[zone] for zone in map(self.zone, self.nodes))
                too_many = sum(max(count - fewest - 1, 0) for count in zones.values())
                found[owner, "spread", each["whenUnsatisfiable"] == "DoNotSchedule"] = too_many
        return found

    def play(self, found):
        for _, moves in groupby(found["moves"], lambda each: each["wave"]):
            wave = {each["pod"].partition("/")[2]: each for each in moves}
            tiers = Counter(self.label(name, "tier") for name in wave)
            assert len({self.label(name, "app") for name in wave}) == len(wave)
            assert tiers["x"] <= 1
            assert tiers["y"] <= 2
            before, arriving = self.excess(), Counter()
            for name, move in wave.items():
                assert self.homes[name] == move["from"] != move["to"]
                arriving[move["to"]] += self.cpu(name)
            # The old pods still run while their replacements start.
            assert all(self.free(home) >= cpu for home, cpu in arriving.items())
            self.homes |= {name: move["to"] for name, move in wave.items()}
            assert all(n <= before[rule] for rule, n in self.excess().items() if rule[2])
        for room in found["rooms"]:
            self.homes[room["pod"].partition("/")[2]] = room["node"]
            assert self.free(room["node"]) >= 0


@pytest.mark.parametrize("seed", SEEDS)
def test_each_wave_is_safe_each_plan_reaches_its_end_and_a_second_one_is_empty(seed):
    objects = cluster_of(seed)
    for goal, flags in ("drain", ["--nodes=n0", "--nodes=n1"]), *((each, []) for each in GOALS):
        model, found = Model(objects), plan(goal, objects, flags=flags)
        before = model.excess()

        model.play(found)

        ends = model.excess()
        assert len(moved(found)) == len(found["moves"])
        assert not any("in any wave" in each["reason"] for each in found["blocked"])
        if goal == "pack":
            assert set(found["empties"]).isdisjoint(model.homes.values())
            assert bool(found["moves"]) == bool(found["empties"])
            assert all(ends[rule] <= before[rule] for rule in ends)
        elif goal == "drain":
            left = {f"default/{n}" for n, home in model.homes.items() if home in ("n0", "n1")}
            assert left == {each["pod"] for each in found["blocked"]}
        elif goal == "defragment":
            assert bool(found["moves"]) == bool(found["rooms"])
        elif found["moves"]:
            assert any(ends[rule] < before[rule] for rule in ends)
        assert plan(goal, after(objects, found), flags=flags)["moves"] == []


@pytest.mark.parametrize("seed", SEEDS)
def test_goals_in_turn_settle_and_put_no_pod_back(seed):
    objects, left = (
        [
            each
            for each in flat(cluster_of(seed))
            if each["kind"] != "Pod" or each["spec"].get("nodeName")
        ],
        set(),
    )
    for _ in range(4):
        count = len(left)
        for goal in GOALS[1:]:
            found = plan(goal, objects)
            trips = {(each["pod"], each["from"], each["to"], goal) for each in found["moves"]}
            assert not any((pod, b, a, other) in left for pod, a, b, _ in trips for other in GOALS)
            left |= trips
            objects = after(objects, found)
        if len(left) == count:
            break
    assert len(left) == count
