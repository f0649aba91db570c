"""Clusters whose nodes and pods have readings, for rebalancing by load."""

from berth.testing import Harness, make_node, make_pod
from berth_plugins.rebalance.names import GoalName, Protection
from berth_plugins.rebalance.objects import Request, Thresholds
from berth_plugins.rebalance.planner import check_rest, make_plan
from tests.support.load import date, node_metrics, pod_metrics

NOW = 1_700_000_000


def replica(name, node, *, cpu="100m", annotations=None, **spec):
    """Its workload is its name up to a dash."""
    app = name.partition("-")[0]
    pod = make_pod(
        name,
        labels={"app": app},
        annotations=annotations,
        requests={"cpu": cpu},
        nodeName=node,
        **spec,
    )
    owner = {"apiVersion": "apps/v1", "kind": "ReplicaSet", "name": app, "uid": app}
    pod["metadata"] |= {"uid": name, "ownerReferences": [owner | {"controller": True}]}
    return pod | {"status": {"phase": "Running", "startTime": date(NOW - 86_400)}}


def under_disk_pressure(name, since):
    node = make_node(name)
    condition = {"type": "DiskPressure", "status": "True"}
    node["status"]["conditions"] = [
        condition | ({"lastTransitionTime": date(since)} if since else {})
    ]
    return node


class Site:
    """`layout` gives each node's pods, with the share of a node's CPU, or of both its CPU and its
    memory, that each uses. `rest` is by node the CPU that is no pod's."""

    def __init__(self, layout, *, rest=None, specs=None):
        self.nodes = {name: make_node(name) for name in layout}
        self.rest, self.pods, self.use = rest or {}, {}, {}
        for node, pods in layout.items():
            for name, use in pods.items():
                spec = (specs or {}).get(name.partition("-")[0], {})
                self.pods[name] = replica(name, node, **spec)
                self.use[name] = use if isinstance(use, tuple) else (use, 0.01)

    def load(self, node):
        uses = [self.use[n] for n, pod in self.pods.items() if pod["spec"]["nodeName"] == node]
        return sum(e[0] for e in uses) + self.rest.get(node, 0), sum(e[1] for e in uses)

    def readings(self, at=NOW, without=()):
        nodes = (node_metrics(n, *self.load(n), at=at) for n in self.nodes if n not in without)
        return [
            *nodes,
            *(pod_metrics(n, *self.use[n], at=at) for n in self.pods if n not in without),
        ]

    def manifests(self, **more):
        return [*self.nodes.values(), *self.pods.values(), *self.readings(**more)]

    def harness(self, *plugins, args=None, **more):
        harness = Harness("Rebalance", *plugins, args=args)
        harness.advance(NOW)
        harness.put(*self.manifests(**more))
        return harness

    def carry_out(self, plan):
        for name, node in moves_of(plan).items():
            self.pods[name]["spec"]["nodeName"] = node


def request_for(goal="load", *, hot_for=0, max_moves=None, nodes=None, **thresholds):
    return Request(
        GoalName(goal),
        nodes=nodes,
        thresholds=Thresholds(**thresholds),
        hot_for_seconds=hot_for,
        allow=(Protection.ONLY_REPLICA,),
        max_moves=max_moves,
    )


async def planned(harness, goal="load", *, course=None, **asked):
    """As the daemon plans, or with a `course` checks it."""
    plugin, request = harness.plugin("Rebalance"), request_for(goal, **asked)
    setting = await plugin.runner.setting({})
    async with plugin.context.rehearse() as rehearsal:
        if course is not None:
            return await check_rest(rehearsal, request, setting, course)
        return await make_plan(rehearsal, request, setting)


def moves_of(plan):
    return {each.pod.partition("/")[2]: each.to for each in plan.course.moves}
