"""Plans on a copy of the harness's engine, as the daemon makes them, and plays them out."""

import copy
from collections import Counter

from berth.testing import Harness, make_node, make_pod
from berth_plugins.rebalance.descheduler.args import STRATEGIES
from berth_plugins.rebalance.descheduler.policy import with_policy
from berth_plugins.rebalance.names import GoalName
from berth_plugins.rebalance.objects import Request
from berth_plugins.rebalance.planner import check_rest, make_plan
from berth_plugins.rebalance.planning.draft import Setting

ZONE = "topology.kubernetes.io/zone"
#: 2026-01-02T00:00:00Z
NOW = 1_767_312_000


def nodes(names, **options):
    """A node's zone is the first letter of its name."""
    labels = options.pop("labels", {})
    return [make_node(n, labels={ZONE: n[0], **labels}, **options) for n in names.split()]


def replicas(app, places, cpu="100m", kind="ReplicaSet", status=None, **fields):
    """One pod on each of those nodes, a day old."""
    pods = []
    for number, node in enumerate(places.split()):
        given = {"labels": {"app": app}, "requests": {"cpu": cpu}, **copy.deepcopy(fields)}
        pod = make_pod(f"{app}-{number}", nodeName=node, **given)
        owner = {"apiVersion": "apps/v1", "kind": kind, "name": app, "uid": app, "controller": True}
        pod["metadata"] |= {"ownerReferences": [owner], "creationTimestamp": "2026-01-01T00:00:00Z"}
        pod["status"] = {"phase": "Running", "startTime": "2026-01-01T00:00:00Z", **(status or {})}
        pods.append(pod)
    return pods


def profile(**plugins):
    """Each plugin with its args, and each strategy enabled."""
    enabled = {"deschedule": [], "balance": []}
    for name in (each for each in plugins if each in STRATEGIES):
        enabled[STRATEGIES[name].point].append(name)
    return {
        "name": "only",
        "pluginConfig": [{"name": name, "args": args} for name, args in plugins.items()],
        "plugins": {point: {"enabled": names} for point, names in enabled.items()},
    }


def policy(*profiles, **fields):
    head = {"apiVersion": "descheduler/v1alpha2", "kind": "DeschedulerPolicy"}
    return head | {"profiles": list(profiles)} | fields


def request_for(aim, **fields):
    """`aim` is a goal's name, a policy or one of its profiles."""
    if isinstance(aim, str):
        return Request(GoalName(aim), **fields)
    return with_policy(Request(GoalName.POLICY, **fields), aim if "kind" in aim else policy(aim))


class Stage:
    def __init__(self, *groups):
        self.objects = [each for group in groups for each in group]
        self.pods = {e["metadata"]["name"]: e for e in self.objects if e["kind"] == "Pod"}
        self.harness = Harness("Rebalance")
        self.harness.put(*self.objects)

    async def plan(self, aim, earlier=(), **fields):
        async with self.harness.plugin("Rebalance").context.rehearse() as rehearsal:
            setting = Setting(["berth"], NOW, earlier=earlier)
            return await make_plan(rehearsal, request_for(aim, **fields), setting)

    async def problem_of(self, aim, course, **fields):
        async with self.harness.plugin("Rebalance").context.rehearse() as rehearsal:
            request, setting = request_for(aim, **fields), Setting(["berth"], NOW)
            return (await check_rest(rehearsal, request, setting, course)).problem

    def make(self, moves):
        """A replacement keeps its name, and is new in all else."""
        for move in moves:
            pod = self.pods[move.pod.partition("/")[2]]
            self.harness.delete(pod)
            pod["spec"]["nodeName"] = move.to
            pod["metadata"] |= {"uid": f"{move.uid}+", "creationTimestamp": "2026-01-02T00:00:00Z"}
            pod["status"] = {"phase": "Running", "startTime": "2026-01-02T00:00:00Z"}
            self.harness.put(pod)

    async def settle(self, aim, **fields):
        """Plan, move, and see that a second pass moves nothing."""
        plan = await self.plan(aim, **fields)
        self.make(plan.course.moves)
        assert (await self.plan(aim, **fields)).course.moves == ()
        return plan

    def places(self, app):
        pods = (each for each in self.pods.values() if each["metadata"]["labels"]["app"] == app)
        return Counter(each["spec"]["nodeName"] for each in pods)


def moved(plan):
    return {each.pod.partition("/")[2]: each.to for each in plan.course.moves}
