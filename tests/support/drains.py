"""Seeded drains, whose ends hang on no tie-break and no race.

Where room is short, the pods that compete for it are alike.
"""

from dataclasses import dataclass, field

from berth.testing import make_pod
from tests.support.controllers import POOL, namespaced, pool_node, workload

SCENARIOS = []
AGE = "example.com/age"


@dataclass
class Drain:
    objects: list
    #: The CPUs of each node that is drained. Every pod starts on these.
    old: list = field(default_factory=lambda: [9])
    #: The CPUs of each node that joins before the drain.
    new: list = field(default_factory=lambda: [9])
    #: The phases of some pods that are not ready, and never will be.
    unready: tuple = ()
    #: Later versions of the objects, which are rolled out as far as they go.
    changes: tuple = ()
    #: Each node returns to service before the next is drained.
    is_upgrade: bool = False

    def nodes(self, pool, age):
        sizes = enumerate(getattr(self, age))
        return [pool_node(pool, f"{age}-{index}", cpu, **{AGE: age}) for index, cpu in sizes]

    def target(self, pool):
        return f"{pool}-old-0" if len(self.old) == 1 else f"{POOL}={pool},{AGE}=old"


def scenario(function):
    SCENARIOS.append(function)
    return function


def budget(pool, name="app", selector=None, **spec):
    selector = {"matchLabels": {"app": name}} if selector is None else selector
    return namespaced("PodDisruptionBudget", pool, name, {"selector": selector, **spec})


def allowing(random, count, replicas):
    """One of the four ways to let `count` of these go. The controller rounds percentages up."""

    def percent(pods):
        return f"{random.randint(100 * (pods - 1) // replicas + 1, 100 * pods // replicas)}%"

    name, pods = random.choice([("maxUnavailable", count), ("minAvailable", replicas - count)])
    return {name: random.choice([pods, percent(pods) if pods else "0%"])}


def guarded(random, pool, replicas, allowed, kind="Deployment", **spec):
    return [
        workload(kind, pool, replicas=replicas, **spec),
        budget(pool, **allowing(random, allowed, replicas)),
    ]


def bare_pod(pool, name="bare", app="app"):
    spec = {"schedulerName": "default-scheduler", "nodeSelector": {POOL: pool}}
    return make_pod(name, namespace=pool, labels={"app": app}, **spec)


@scenario
def no_budget(random, pool):
    objects = [workload("Deployment", pool, replicas=3), workload("DaemonSet", pool, "log", cpu=0)]
    return Drain(objects, new=[random.randint(1, 3)])


@scenario
def budget_with_room(random, pool):
    allowed = random.randint(1, 2)
    return Drain(guarded(random, pool, allowed + random.randint(1, allowed), allowed))


@scenario
def budget_allows_none(random, pool):
    free = workload("Deployment", pool, "free", replicas=2)
    return Drain([*guarded(random, pool, random.randint(1, 3), 0), free])


@scenario
def budget_with_no_room(random, pool):
    replicas = random.randint(3, 7)
    return Drain(guarded(random, pool, replicas, random.randint(1, replicas)), new=[])


@scenario
def budget_with_some_room(random, pool):
    return Drain(guarded(random, pool, random.randint(3, 5), 2), new=[random.randint(1, 2)])


@scenario
def budget_of_two_workloads(random, pool):
    objects = [workload("Deployment", pool, name, replicas=2) for name in ("a", "b")]
    return Drain(
        [*objects, budget(pool, selector={}, **allowing(random, random.choice([0, 2]), 4))]
    )


@scenario
def budget_that_sets_no_limit(random, pool):
    return Drain([workload("Deployment", pool, replicas=2), budget(pool)])


@scenario
def budget_already_spent_by_pending_pods(random, pool):
    return Drain(guarded(random, pool, 4, random.randint(1, 3)), old=[3], new=[])


@scenario
def two_budgets(random, pool):
    second = budget(pool, "all", {}, maxUnavailable="100%")
    return Drain([*guarded(random, pool, 2, 2), second, workload("Deployment", pool, "other")])


def with_unready_pods(random, pool, phase, **policy):
    limit = allowing(random, random.randint(0, 2), 3)
    objects = [workload("Deployment", pool, replicas=3), budget(pool, **limit, **policy)]
    return Drain(objects, new=random.choice([[], [9]]), unready=(phase,) * random.randint(1, 2))


@scenario
def unready_pods_by_default(random, pool):
    return with_unready_pods(random, pool, "Running")


@scenario
def unready_pods_if_healthy(random, pool):
    return with_unready_pods(random, pool, "Running", unhealthyPodEvictionPolicy="IfHealthyBudget")


@scenario
def unready_pods_always_allowed(random, pool):
    return with_unready_pods(random, pool, "Running", unhealthyPodEvictionPolicy="AlwaysAllow")


@scenario
def pods_that_have_not_started(random, pool):
    return with_unready_pods(random, pool, "Pending")


@scenario
def only_pod_is_unready(random, pool):
    return Drain(guarded(random, pool, 1, random.randint(0, 1)), unready=("Running",))


@scenario
def job_under_a_share(random, pool):
    """A Job has no scale, so the controller cannot work such a budget out."""
    limit = random.choice([{"maxUnavailable": 1}, {"maxUnavailable": 2}, {"minAvailable": "50%"}])
    return Drain([workload("Job", pool, parallelism=2), budget(pool, **limit)])


@scenario
def job_under_a_number(random, pool):
    limit = budget(pool, minAvailable=random.randint(0, 1))
    return Drain([workload("Job", pool, parallelism=1), limit])


@scenario
def job_with_no_retries(random, pool):
    return Drain([workload("Job", pool, parallelism=1, backoffLimit=0)])


@scenario
def stateful_set(random, pool):
    policy = random.choice(["OrderedReady", "Parallel"])
    objects = guarded(random, pool, 2, 1, "StatefulSet", podManagementPolicy=policy)
    return Drain(objects, new=random.choice([[], [9]]))


@scenario
def stateful_set_with_no_budget(random, pool):
    policy = random.choice(["OrderedReady", "Parallel"])
    objects = [workload("StatefulSet", pool, replicas=3, podManagementPolicy=policy)]
    return Drain(objects, new=[random.randint(1, 3)])


@scenario
def bare_pods_under_a_number(random, pool):
    pods = [bare_pod(pool, name) for name in "ab"]
    return Drain([*pods, budget(pool, minAvailable=random.randint(0, 2))])


@scenario
def bare_pod_under_a_share(random, pool):
    limit = random.choice([{"maxUnavailable": 1}, {"minAvailable": "0%"}])
    return Drain([bare_pod(pool), budget(pool, **limit)])


@scenario
def replacements_under_quota(random, pool):
    quota = namespaced("ResourceQuota", pool, "quota", {"hard": {"pods": "2"}})
    return Drain([*guarded(random, pool, 2, 1), quota])


@scenario
def during_a_stuck_rollout(random, pool):
    """The old ReplicaSet makes the replacements, from its own template."""
    changed = workload("Deployment", pool, replicas=2, cpu=64)
    return Drain(guarded(random, pool, 2, random.randint(1, 2)), changes=(changed,))


@scenario
def new_template_on_delete(random, pool):
    """The replacements are the first pods of the new template."""
    spec = {"updateStrategy": {"type": "OnDelete"}}
    changed = workload("StatefulSet", pool, replicas=2, cpu=random.choice([2, 64]), **spec)
    return Drain(guarded(random, pool, 2, 1, "StatefulSet", **spec), changes=(changed,))


@scenario
def pool_replaced(random, pool):
    objects = guarded(random, pool, 3, 1, apart="affinity")
    return Drain(objects, old=[2, 2, 2], new=[2] * random.randint(1, 3))


@scenario
def pool_with_no_budget(random, pool):
    return Drain([workload("Deployment", pool, replicas=4)], [2, 2], [random.randint(2, 4)])


@scenario
def pool_upgraded(random, pool):
    objects = guarded(random, pool, 2, random.choice([0, 1, 1]), apart="affinity")
    return Drain(objects, old=[2, 2], new=[], is_upgrade=True)
