"""Seeded changes to running workloads, whose ends hang on no tie-break and no race.

Pods of different sizes share one node, or have a node each, so it does not matter which goes first.
"""

from dataclasses import dataclass, field
from functools import partial

from tests.support.controllers import namespaced, pool_node, workload

SCENARIOS = []


@dataclass
class Change:
    #: Each node's CPUs.
    nodes: list
    #: Each is rolled out in turn, as far as it goes. The last is the change in question.
    versions: list
    quota: dict = field(default_factory=dict)
    #: How many of the old pods are not ready, and never will be.
    unready: int = 0
    #: The last version is not applied, but made by `kubectl rollout restart`.
    is_restart: bool = False
    #: The figures that differ from one real run to the next.
    racy: tuple = ()

    def setting(self, pool):
        yield from (pool_node(pool, index, cpu) for index, cpu in enumerate(self.nodes))
        if self.quota:
            yield namespaced("ResourceQuota", pool, "quota", {"hard": {"pods": "99"} | self.quota})


def scenario(function):
    SCENARIOS.append(function)
    return function


def limits(random):
    """Never both written as zero, which the API server refuses. Both may round to zero."""
    surge = random.choice([0, 0, 1, 2, "10%", "25%", "50%", "100%"])
    unavailable = random.choice([1, 2, "10%", "25%", "50%", *([0, 0] if surge else [])])
    return {"maxSurge": surge, "maxUnavailable": unavailable}


def deployment(random, pool, **spec):
    spec.setdefault("strategy", {"rollingUpdate": limits(random)})
    return partial(workload, "Deployment", pool, **spec)


def stateful_set(random, pool, **spec):
    spec.setdefault("podManagementPolicy", random.choice(["OrderedReady", "Parallel"]))
    return partial(workload, "StatefulSet", pool, serviceName="app", **spec)


def daemon_set(pool, **rolling):
    return partial(workload, "DaemonSet", pool, updateStrategy={"rollingUpdate": rolling})


def resized(random, make, replicas, old, new):
    """On one node, with anything from no room to enough for the new pods and one more."""
    cpus = replicas * old + random.randint(0, replicas * max(new - old, 0) + new)
    return Change([cpus], [make(cpu=old), make(cpu=new)])


@scenario
def deployment_with_room(random, pool):
    make = deployment(random, pool, replicas=random.randint(1, 5))
    return Change([9, 9, 9], [make(), make(cpu=2)])


@scenario
def deployment_by_default(random, pool):
    replicas = random.randint(1, 5)
    make = deployment(random, pool, replicas=replicas, strategy={})
    return Change([replicas], [make(), make(image="app:2")])


@scenario
def deployment_grows(random, pool):
    replicas = random.randint(2, 5)
    make = deployment(random, pool, replicas=replicas)
    return resized(random, make, replicas, 2, random.randint(3, 5))


@scenario
def deployment_shrinks(random, pool):
    replicas = random.randint(2, 5)
    make = deployment(random, pool, replicas=replicas)
    return resized(random, make, replicas, 3, random.randint(1, 2))


@scenario
def deployment_fits_nowhere(random, pool):
    make = deployment(random, pool, replicas=random.randint(2, 6))
    return Change([4, 4], [make(), make(cpu=64)])


@scenario
def deployment_one_a_node(random, pool):
    replicas = random.randint(2, 4)
    make = deployment(random, pool, replicas=replicas, apart=random.choice(["affinity", "port"]))
    return Change([4] * (replicas + random.choice([0, 0, 1])), [make(), make(image="app:2")])


@scenario
def deployment_recreated(random, pool):
    replicas = random.randint(2, 4)
    make = deployment(random, pool, replicas=replicas, strategy={"type": "Recreate"})
    return resized(random, make, replicas, 2, random.choice([1, 3, 4]))


@scenario
def deployment_scaled(random, pool):
    make = deployment(random, pool)
    return Change([2, 2], [make(replicas=3), make(replicas=random.choice([0, 1, 2, 4, 6]))])


@scenario
def deployment_scaled_up_and_changed(random, pool):
    make, replicas = deployment(random, pool), random.randint(3, 5)
    return Change([20], [make(replicas=2), make(replicas=replicas, cpu=2)])


@scenario
def deployment_scaled_down_and_changed(random, pool):
    make = deployment(random, pool)
    changed = make(replicas=random.randint(1, 3), cpu=random.randint(2, 4))
    return Change([random.randint(4, 8)], [make(replicas=4), changed])


@scenario
def deployment_paused(random, pool):
    make = deployment(random, pool)
    changed = make(replicas=random.randint(2, 4), cpu=2, paused=True)
    return Change([9], [make(replicas=3), changed])


@scenario
def deployment_rolled_back(random, pool):
    replicas = random.randint(2, 3)
    make = deployment(random, pool, replicas=replicas)
    return Change([replicas * 2 + random.randint(0, 2)], [make(cpu=2), make(), make(cpu=2)])


@scenario
def stuck_deployment_mended(random, pool):
    """By going back to the first template, or on to a third."""
    replicas = random.randint(2, 4)
    make = deployment(random, pool, replicas=replicas)
    mended = make(image=random.choice(["app:1", "app:2"]))
    return Change([replicas + random.randint(0, 1)], [make(), make(cpu=64), mended])


@scenario
def stuck_deployment_scaled(random, pool):
    make = deployment(random, pool)
    scaled = make(replicas=random.choice([2, 3, 6, 7]), cpu=64)
    return Change([20], [make(replicas=4), make(replicas=4, cpu=64), scaled])


@scenario
def stuck_deployment_loosened(random, pool):
    """Only the strategy changes."""
    make = deployment(random, pool, replicas=3, strategy={})
    loosened = make(image="app:2", strategy={"rollingUpdate": limits(random)})
    return Change([3], [make(), make(image="app:2"), loosened])


@scenario
def deployment_resumed(random, pool):
    make = deployment(random, pool, replicas=3)
    versions = [make(), make(cpu=2, paused=True), make(cpu=2, paused=False)]
    return Change([random.randint(3, 8)], versions)


@scenario
def deployment_under_quota(random, pool):
    replicas = random.randint(2, 4)
    make = deployment(random, pool, replicas=replicas)
    quota = random.choice(
        [{"pods": str(replicas)}, {"requests.cpu": str(random.randint(replicas, 2 * replicas + 2))}]
    )
    return Change([30], [make(), make(cpu=2)], quota)


@scenario
def deployment_with_unready_pods(random, pool):
    replicas = random.randint(3, 5)
    make = deployment(random, pool, replicas=replicas)
    versions = [make(), make(cpu=random.choice([1, 1, 64]), image="app:2")]
    return Change([replicas + random.randint(0, 1)], versions, unready=random.randint(1, 2))


@scenario
def deployment_with_pending_pods(random, pool):
    make = deployment(random, pool, replicas=4)
    return Change([random.choice([3, 6])], [make(cpu=3), make(cpu=1)])


@scenario
def deployment_restarted(random, pool):
    replicas = random.randint(2, 4)
    make = deployment(random, pool, replicas=replicas)
    return Change([replicas + random.randint(0, 1)], [make(), make()], is_restart=True)


@scenario
def stateful_set_resized(random, pool):
    replicas = random.randint(2, 4)
    make = stateful_set(random, pool, replicas=replicas)
    return resized(random, make, replicas, 2, random.choice([1, 3, 4]))


@scenario
def stateful_set_one_a_node(random, pool):
    make = stateful_set(random, pool, replicas=3, apart=random.choice(["affinity", "port"]))
    return Change([2, 2, 2], [make(), make(cpu=random.randint(2, 3))])


@scenario
def stateful_set_partitioned(random, pool):
    strategy = {"rollingUpdate": {"partition": random.randint(1, 4)}}
    make = stateful_set(random, pool, replicas=4, updateStrategy=strategy)
    return resized(random, make, 4, 1, 2)


@scenario
def stateful_set_partition_lowered(random, pool):
    def make(partition, **spec):
        strategy = {"rollingUpdate": {"partition": partition}}
        return workload("StatefulSet", pool, replicas=3, updateStrategy=strategy, **spec)

    versions = [make(0), make(2, cpu=2), make(random.randint(0, 1), cpu=2)]
    return Change([random.randint(4, 6)], versions)


@scenario
def stateful_set_scaled(random, pool):
    make = stateful_set(random, pool)
    return Change([3], [make(replicas=2), make(replicas=random.choice([0, 1, 3, 5]))])


@scenario
def stateful_set_scaled_and_changed(random, pool):
    make = stateful_set(random, pool, podManagementPolicy="OrderedReady")
    changed = make(replicas=random.choice([1, 2, 4, 5]), cpu=2)
    return Change([random.randint(3, 10)], [make(replicas=3), changed])


@scenario
def stateful_set_on_delete(random, pool):
    make = stateful_set(random, pool, updateStrategy={"type": "OnDelete"})
    return Change([9], [make(replicas=2), make(replicas=random.randint(2, 3), cpu=2)])


@scenario
def stuck_stateful_set_mended(random, pool):
    """With OrderedReady, the controller waits for ever for the pod that is pending."""
    make = stateful_set(random, pool, replicas=3)
    return Change([4], [make(), make(cpu=64), make(image=random.choice(["app:1", "app:2"]))])


@scenario
def stateful_set_under_quota(random, pool):
    make = stateful_set(random, pool, replicas=3)
    return Change([30], [make(), make(cpu=2)], {"requests.cpu": str(random.randint(3, 6))})


@scenario
def stateful_set_with_an_unready_pod(random, pool):
    make = stateful_set(random, pool, replicas=3)
    return Change([4], [make(), make(image="app:2")], unready=1)


@scenario
def daemon_set_resized(random, pool):
    make = daemon_set(pool, maxUnavailable=random.choice([1, 2, "10%", "50%", "100%"]))
    return Change([2] * random.randint(2, 5), [make(), make(cpu=random.randint(2, 3))])


@scenario
def daemon_set_with_one_small_node(random, pool):
    count = random.randint(1, 3)
    make = daemon_set(pool, maxUnavailable=count)
    # The controller takes the nodes in any order, and may come to the small one first or last.
    racy = ("updated", "old", "fewest_available") if count == 1 else ()
    return Change([1, 2, 2, 2], [make(), make(cpu=2)], racy=racy)


@scenario
def daemon_set_surges(random, pool):
    make = daemon_set(pool, maxUnavailable=0, maxSurge=random.choice([1, 2, "10%", "50%"]))
    make = partial(make, apart=random.choice([None, None, "port"]))
    return Change([3] * random.randint(2, 4), [make(), make(cpu=random.choice([2, 2, 3]))])


@scenario
def daemon_set_with_an_unready_pod(random, pool):
    surge = random.randint(0, 1)
    make = daemon_set(pool, maxUnavailable=1 - surge, maxSurge=surge)
    return Change([3] * 3, [make(), make(cpu=random.choice([2, 4]))], unready=1)


@scenario
def stuck_daemon_set_mended(random, pool):
    surge = random.randint(0, 1)
    make = daemon_set(pool, maxUnavailable=1 - surge, maxSurge=surge)
    return Change([2] * 3, [make(), make(cpu=64), make(image=random.choice(["app:1", "app:2"]))])


@scenario
def daemon_set_under_quota(random, pool):
    surge = random.randint(0, 1)
    make = daemon_set(pool, maxUnavailable=1 - surge, maxSurge=surge)
    return Change([4] * 3, [make(), make(cpu=2)], {"requests.cpu": str(random.randint(3, 7))})


@scenario
def daemon_set_on_delete(random, pool):
    make = partial(workload, "DaemonSet", pool, updateStrategy={"type": "OnDelete"})
    return Change([2] * random.randint(1, 3), [make(), make(cpu=3)])
