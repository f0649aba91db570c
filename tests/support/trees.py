"""Gangs that are trees: a plugin that is handed one, seeded problems, and an exact solver."""

from collections import Counter
from dataclasses import dataclass, field
from itertools import pairwise
from random import Random

import highspy

from berth.framework import Group, Level, Plugin, Point, Status, Subgroup
from berth.testing import Harness, make_node, make_pod

BLOCK, RACK, HOST, GPU = "block", "rack", "kubernetes.io/hostname", "example.com/gpu"
#: A domain is a whole path, since rack names repeat.
PATHS = {BLOCK: (BLOCK,), RACK: (BLOCK, RACK), HOST: (HOST,)}


@dataclass(eq=False)
class Part:
    """A subgroup, as manifests. By default it needs all that it has."""

    name: str = ""
    pods: list = field(default_factory=list)
    parts: list = field(default_factory=list)
    needed: int | None = None
    needed_parts: int | None = None
    required: str = ""
    preferred: str = ""

    def __post_init__(self):
        self.needed = len(self.pods) if self.needed is None else self.needed
        self.needed_parts = len(self.parts) if self.needed_parts is None else self.needed_parts

    def __iter__(self):
        yield self
        for part in self.parts:
            yield from part

    def all_pods(self):
        return [pod for part in self for pod in part.pods]

    def size(self):
        return self.needed + sum(sorted(each.size() for each in self.parts)[: self.needed_parts])


def name_of(manifest):
    return manifest["metadata"]["name"]


def path_of(labels, level):
    path = tuple(labels.get(key) for key in PATHS[level])
    return None if None in path else "/".join(path)


class Trees(Plugin):
    """Places the pods of `root` as one group, once. The others then stay pending."""

    api_version = 1
    extension_points = {Point.GROUP}

    def __init__(self, args, context):
        super().__init__(args, context)
        self.root, self.needed, self.unborn, self.is_placed, self._pods = Part(), 0, [], False, {}
        self.levels = {name: self._level(name) for name in PATHS}
        self.cluster.follow_pending(lambda old, new: new and self._pods.update({new.name: new}))

    def _level(self, name):
        def describe(node):
            return path_of(node.labels, name)

        return Level(name.rpartition("/")[2], self.cluster.categories(describe), describe)

    def hints(self):
        return []

    def group(self, pod):
        names = [name_of(each) for each in self.root.all_pods()]
        if pod.name not in names:
            return None
        self._pods |= {each.name: each for each in self.unborn}
        if self.is_placed:
            return Status.waiting("Spare", "the group has its minimum")
        return Group(
            "gang g",
            [self._pods[name] for name in names],
            self.needed or self.root.size(),
            tree=self._subgroup(self.root)
            if self.root.parts or self.root.required or self.root.preferred
            else None,
            unborn={each.uid for each in self.unborn},
            on_placed=lambda: setattr(self, "is_placed", True),
        )

    def _subgroup(self, part):
        return Subgroup(
            part.name,
            [self._pods[name_of(each)] for each in part.pods],
            part.needed,
            [self._subgroup(each) for each in part.parts],
            part.needed_parts,
            list(self.levels.values()),
            self.levels.get(part.required),
            self.levels.get(part.preferred),
        )


async def placed(nodes, root, *others, needed=0):
    """The harness, once it has tried the tree."""
    harness = Harness(Trees)
    plugin = harness.plugin("Trees")
    plugin.root, plugin.needed = root, needed
    harness.put(*nodes, *others, *root.all_pods())
    await harness.settle()
    assert not harness.errors
    return harness


@dataclass
class Problem:
    nodes: list
    root: Part
    needed: int

    def labels(self, node_name):
        return next(n["metadata"]["labels"] for n in self.nodes if name_of(n) == node_name)


def problem(seed, most_pods=12):
    """Its pods ask for about as much as its nodes have, so that about half can be placed."""
    random = Random(seed)
    nodes = []
    for number in range(random.randint(2, max(7, most_pods // 2))):
        labels = {
            BLOCK: random.choice("ab"),
            RACK: random.choice("12"),
            "model": random.choice("xxy"),
        }
        if random.random() < 0.05:
            del labels[RACK]
        room = {"cpu": random.choice([8, 8, 12, 16]), GPU: random.choice([0, 4, 8, 8])}
        nodes.append(make_node(f"n{number}", labels=labels, allocatable=room))
    count = random.randint(2, most_pods)
    share = sum(each["status"]["allocatable"]["cpu"] for each in nodes) / count
    shapes = [_shape(random, number, share) for number in range(random.randint(1, 4))]
    pods = [make_pod(f"p{number}", **random.choice(shapes)) for number in range(count)]
    root = _part(random, pods, depth=random.choice([0, 0, 1, 1, 2]), levels=["", "", BLOCK, RACK])
    return Problem(
        nodes, root, random.choice([root.size()] * 3 + [random.randint(root.size(), count)])
    )


def tight_problem(seed, nodes):
    """Each node is cut into pods, so all of them fit, and nothing is left over."""
    random, sizes = Random(seed), []
    for _ in range(nodes):
        cuts = [0, *sorted(random.sample(range(1, 16), random.randint(1, 3))), 16]
        sizes += [after - before for before, after in pairwise(cuts)]
    random.shuffle(sizes)
    pods = [make_pod(f"p{number}", requests={"cpu": size}) for number, size in enumerate(sizes)]
    machines = [make_node(f"n{number}", allocatable={"cpu": 16}) for number in range(nodes)]
    return Problem(machines, Part(pods=pods), len(pods))


def _shape(random, number, share):
    requests = {"cpu": max(1, min(12, round(share * random.uniform(0.2, 1.2))))}
    requests |= {GPU: random.choice([1, 2, 4, 8])} if random.random() < 0.4 else {}
    shape = {"requests": requests, "labels": {"shape": f"s{number}"}}
    if random.random() < 0.3:
        shape["nodeSelector"] = {"model": random.choice("xy")}
    if random.random() < 0.25:
        shunned = {"matchLabels": {"shape": f"s{random.randint(0, number)}"}}
        term = {"labelSelector": shunned, "topologyKey": random.choice([HOST, HOST, BLOCK])}
        shape["affinity"] = {
            "podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [term]}
        }
    return shape


def _part(random, pods, depth, levels, name=""):
    parts = []
    while depth and len(pods) > 1 and (len(parts) < 2 or random.random() < 0.5):
        size = random.randint(1, max(1, len(pods) // 2))
        inner = ["", RACK, RACK, BLOCK, HOST]
        parts.append(_part(random, pods[:size], depth - 1, inner, f"{name}{len(parts)}"))
        pods = pods[size:]
    is_elastic = random.random() < 0.25
    return Part(
        name,
        pods,
        parts,
        random.randint(1, len(pods)) if is_elastic else None,
        random.randint(1, len(parts)) if is_elastic and parts else None,
        random.choice(levels),
        random.choice(["", "", RACK]),
    )


def _requests(pod):
    return pod["spec"]["containers"][0]["resources"]["requests"]


def _may_run(pod, labels):
    return pod["spec"].get("nodeSelector", {}).items() <= labels.items()


def _enemies(pods):
    """Pairs of pods that may not share a value of a label."""
    for pod in pods:
        for terms in pod["spec"].get("affinity", {}).get("podAntiAffinity", {}).values():
            for term, other in (
                (term, other) for term in terms for other in pods if other is not pod
            ):
                if term["labelSelector"]["matchLabels"] == other["metadata"]["labels"]:
                    yield name_of(pod), name_of(other), term["topologyKey"]


def is_feasible(problem):
    """By an integer program with a variable for each pod and node."""
    model, pods = highspy.Highs(), problem.root.all_pods()
    model.silent()
    labels = {name_of(node): node["metadata"]["labels"] for node in problem.nodes}
    on = {
        name_of(pod): {n: model.addIntegral(0, int(_may_run(pod, labels[n]))) for n in labels}
        for pod in pods
    }
    runs = {name: model.qsum(by_node.values()) for name, by_node in on.items()}
    for node in problem.nodes:
        for resource in "cpu", GPU:
            used = (_requests(p).get(resource, 0) * on[name_of(p)][name_of(node)] for p in pods)
            model.addConstr(model.qsum(used) <= node["status"]["allocatable"].get(resource, 0))
    for one, other, key in _enemies(pods):
        for value in {each[key] for each in labels.values()}:
            there = [on[p][n] for p in (one, other) for n in labels if labels[n][key] == value]
            model.addConstr(model.qsum(there) <= 1)
    whole = {part: model.addIntegral(int(part is problem.root), 1) for part in problem.root}
    for part, is_whole in whole.items():
        own = [runs[name_of(pod)] for pod in part.pods]
        for each in *own, *(whole[child] for child in part.parts):
            model.addConstr(each <= is_whole)
        model.addConstr(model.qsum(own) >= part.needed * is_whole)
        if part.parts:
            model.addConstr(
                model.qsum(whole[c] for c in part.parts) >= part.needed_parts * is_whole
            )
        if part.required:
            paths = {node: path_of(labels[node], part.required) for node in labels}
            chosen = {
                path: model.addIntegral(0, int(path is not None)) for path in set(paths.values())
            }
            model.addConstr(model.qsum(chosen.values()) <= 1)
            for pod, node in ((pod, node) for pod in part.all_pods() for node in labels):
                model.addConstr(on[name_of(pod)][node] <= chosen[paths[node]])
    model.addConstr(model.qsum(runs.values()) >= problem.needed)
    model.run()
    return model.getModelStatus() == highspy.HighsModelStatus.kOptimal


def check_placement(problem, nodes):
    """`nodes` has the placed pods' nodes, by name."""
    pods, used = problem.root.all_pods(), Counter()
    assert len(nodes) >= problem.needed
    for pod in (each for each in pods if name_of(each) in nodes):
        node = nodes[name_of(pod)]
        assert _may_run(pod, problem.labels(node))
        used.update({(node, resource): amount for resource, amount in _requests(pod).items()})
    for node in problem.nodes:
        for resource, amount in node["status"]["allocatable"].items():
            assert resource not in ("cpu", GPU) or used[name_of(node), resource] <= amount
    for one, other, key in _enemies([each for each in pods if name_of(each) in nodes]):
        assert problem.labels(nodes[one])[key] != problem.labels(nodes[other])[key]

    def nodes_of(part):
        return [nodes[name_of(pod)] for pod in part.all_pods() if name_of(pod) in nodes]

    for part in filter(nodes_of, problem.root):
        assert sum(name_of(pod) in nodes for pod in part.pods) >= part.needed
        assert len(list(filter(nodes_of, part.parts))) >= part.needed_parts
        if part.required:
            paths = {path_of(problem.labels(node), part.required) for node in nodes_of(part)}
            assert len(paths) == 1
            assert None not in paths
