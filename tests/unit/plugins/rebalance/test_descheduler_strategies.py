"""Which pods a DeschedulerPolicy moves, and where to."""

import random

import pytest

from berth_plugins.rebalance.names import Protection
from tests.support.policy_plans import ZONE, Stage, moved, nodes, policy, profile, replicas

HOST = "kubernetes.io/hostname"
REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"
PREFERRED = "preferredDuringSchedulingIgnoredDuringExecution"
TAINTS, AFFINITY = "RemovePodsViolatingNodeTaints", "RemovePodsViolatingNodeAffinity"
APART = "RemovePodsViolatingInterPodAntiAffinity"
SPREAD = "RemovePodsViolatingTopologySpreadConstraint"
RESTARTS = "RemovePodsHavingTooManyRestarts"
EVICT = "descheduler.alpha.kubernetes.io/evict"
LOW = {"thresholds": {"cpu": 20}, "targetThresholds": {"cpu": 50}}
EACH = {"cpu": 20, "memory": 20, "pods": 20}
HIGH = {"thresholds": {"cpu": 30}}
SCRATCH = {"volumes": [{"name": "tmp", "emptyDir": {}}]}
CLAIMED = {"volumes": [{"name": "data", "persistentVolumeClaim": {"claimName": "data"}}]}
NOT_READY = {"conditions": [{"type": "Ready", "status": "False", "reason": "ContainersNotReady"}]}


def tainted(names, effect="NoSchedule", value="gpu"):
    return nodes(names, taints=[{"key": "team", "value": value, "effect": effect}])


def in_zone(zone):
    return {"matchExpressions": [{"key": ZONE, "operator": "In", "values": [zone]}]}


def preferring(**weights):
    terms = [{"weight": weight, "preference": in_zone(zone)} for zone, weight in weights.items()]
    return {"affinity": {"nodeAffinity": {PREFERRED: terms}}}


def apart_from(app):
    term = {"topologyKey": HOST, "labelSelector": {"matchLabels": {"app": app}}}
    return {"affinity": {"podAntiAffinity": {REQUIRED: [term]}}}


def spreading(app, when="DoNotSchedule", skew=1):
    rule = {"maxSkew": skew, "topologyKey": ZONE, "whenUnsatisfiable": when}
    return {"topologySpreadConstraints": [rule | {"labelSelector": {"matchLabels": {"app": app}}}]}


def container(restarts=0, kind="containerStatuses", **state):
    return {kind: [{"name": "main", "restartCount": restarts, "state": state}]}


@pytest.mark.parametrize(
    ("args", "effect", "moves"),
    [
        ({}, "NoSchedule", 2),
        ({}, "PreferNoSchedule", 0),
        ({"includePreferNoSchedule": True}, "PreferNoSchedule", 2),
        ({"excludedTaints": ["team"]}, "NoSchedule", 0),
        ({"excludedTaints": ["team=web"]}, "NoSchedule", 2),
        ({"includedTaints": ["team=gpu"]}, "NoSchedule", 2),
        ({"includedTaints": ["other"]}, "NoSchedule", 0),
        ({"namespaces": {"exclude": ["default"]}}, "NoSchedule", 0),
        ({"namespaces": {"include": ["default"]}}, "NoSchedule", 2),
        ({"labelSelector": {"matchLabels": {"app": "api"}}}, "NoSchedule", 0),
    ],
)
async def test_pods_leave_the_taints_that_count(args, effect, moves):
    tolerant = replicas("gpu", "a1 a1", tolerations=[{"key": "team", "operator": "Exists"}])
    stage = Stage(tainted("a1 a2", effect), nodes("b1"), replicas("web", "a1 a1"), tolerant)

    plan = await stage.settle(profile(**{TAINTS: args}))

    assert (stage.places("web")["b1"], len(plan.course.moves), plan.blocked) == (moves, moves, {})


async def test_a_pod_with_nowhere_to_go_stays_and_is_told_why():
    stage = Stage(tainted("a1"), nodes("b1"), replicas("web", "a1 a1", cpu="3"))

    plan = await stage.settle(profile(**{TAINTS: {}}))

    assert plan.blocked == {
        "default/web-1": "it does not tolerate a taint of its node, but "
        "no other node can take it: 1 Insufficient cpu"
    }
    assert [each["pods_against_the_policy"] for each in (plan.before, plan.after)] == [2, 1]


@pytest.mark.parametrize(("kind", "app", "to"), [(REQUIRED, "db", "b1"), (PREFERRED, "web", "c1")])
async def test_node_affinity_of_the_type_that_is_named_is_met(kind, app, to):
    required = {"nodeAffinity": {REQUIRED: {"nodeSelectorTerms": [in_zone("b")]}}}
    stage = Stage(
        nodes("a1 b1 c1"),
        replicas("db", "a1 b1", affinity=required),
        replicas("web", "a1 c1", **preferring(b=10, c=20)),
        replicas("api", "a1 a1", nodeSelector={ZONE: "b"}),
    )

    plan = await stage.settle(profile(**{AFFINITY: {"nodeAffinityType": [kind]}}))

    assert moved(plan) == {f"{app}-0": to}


async def test_of_two_pods_that_repel_each_other_the_less_important_moves():
    web = replicas("web", "a1 b1", priority=5, **apart_from("api"))
    stage = Stage(nodes("a1 b1 c1"), web, replicas("api", "a1 c1", **apart_from("web")))

    assert moved(await stage.settle(profile(**{APART: {}}))) == {"api-0": "c1"}


@pytest.mark.parametrize(
    ("when", "constraints", "moves"),
    [
        ("DoNotSchedule", [], 1),
        ("ScheduleAnyway", [], 0),
        ("ScheduleAnyway", ["ScheduleAnyway"], 1),
    ],
)
async def test_a_spread_is_restored_from_its_fullest_domain(when, constraints, moves):
    web = replicas("web", "b1 b1 a1 a1 a1 a1", **spreading("web", when, skew=2))
    stage = Stage(nodes("a1 b1 c1"), web)

    plan = await stage.settle(profile(**{SPREAD: {"constraints": constraints}}))

    assert [(each.source, each.to) for each in plan.course.moves] == [("a1", "c1")] * moves


async def test_duplicates_are_shared_among_the_nodes_that_they_may_use():
    stage = Stage(
        nodes("a1 a2 b1"),
        tainted("c1 c2"),
        replicas("web", "a1 a1 a1 a1 a2"),
        replicas("db", "a1 a1", kind="StatefulSet"),
        replicas("api", "b1 b1", nodeSelector={ZONE: "b"}),
    )

    plan = await stage.settle(profile(RemoveDuplicates={"excludeOwnerKinds": ["StatefulSet"]}))

    assert (len(plan.course.moves), max(stage.places("web").values()), plan.blocked) == (2, 2, {})


@pytest.mark.parametrize(
    ("args", "status", "is_moved"),
    [
        ({}, container(5), True),
        ({}, container(4), False),
        ({}, container(5, "initContainerStatuses"), False),
        ({"includingInitContainers": True}, container(5, "initContainerStatuses"), True),
        ({"states": ["CrashLoopBackOff"]}, container(5, running={}), False),
        (
            {"states": ["CrashLoopBackOff"]},
            container(5, waiting={"reason": "CrashLoopBackOff"}) | NOT_READY,
            True,
        ),
    ],
)
async def test_a_pod_that_restarts_is_replaced_on_another_node(args, status, is_moved):
    web = replicas("web", "a1 a1 a1", status=container())
    web[1]["status"] |= status
    stage = Stage(nodes("a1 b1"), web)

    plan = await stage.settle(profile(**{RESTARTS: {"podRestartThreshold": 5, **args}}))

    assert moved(plan) == ({"web-1": "b1"} if is_moved else {})


@pytest.mark.parametrize(
    ("args", "chosen"),
    [
        ({"maxPodLifeTimeSeconds": 86_400}, "old-1"),
        ({"maxPodLifeTimeSeconds": 86_400, "ownerKinds": {"exclude": ["StatefulSet"]}}, ""),
        ({"maxPodLifeTimeSeconds": 86_400, "states": ["OOMKilled"]}, ""),
        ({"states": ["OOMKilled"]}, "ill-0"),
        ({"exitCodes": [137]}, "ill-0"),
        ({"exitCodes": [1]}, ""),
        ({"conditions": [{"type": "Ready", "status": "False"}]}, "ill-0"),
        ({"conditions": [{"status": "False", "minTimeSinceLastTransitionSeconds": 9}]}, ""),
    ],
)
async def test_a_pods_life_ends_when_every_filter_matches(args, chosen):
    old, ill = replicas("old", "a1 a1", kind="StatefulSet"), replicas("ill", "a1 a1")
    old[1]["metadata"]["creationTimestamp"] = "2025-12-31T23:59:59Z"
    ill[0]["status"] |= container(terminated={"reason": "OOMKilled", "exitCode": 137}) | NOT_READY

    plan = await Stage(nodes("a1 b1"), old, ill).settle(profile(PodLifeTime=args))

    assert list(moved(plan)) == chosen.split()


async def test_a_ready_pod_stays_while_a_replica_is_not_ready():
    web = replicas("web", "a1 a1 a1")
    web[0]["status"] |= NOT_READY

    plan = await Stage(nodes("a1 b1"), web).plan(profile(PodLifeTime={"maxPodLifeTimeSeconds": 9}))

    assert list(moved(plan)) == ["web-0"]
    assert plan.blocked["default/web-1"].endswith("(Unsettled)")


@pytest.mark.parametrize(
    ("args", "after"),
    [
        ({}, {"a1": 4, "c1": 3}),
        (
            {"thresholds": EACH, "targetThresholds": dict.fromkeys(EACH, 50)},
            {"a1": 4, "c1": 3},
        ),
        ({"numberOfNodes": 1}, {"a1": 7}),
        ({"evictableNamespaces": {"exclude": ["default"]}}, {"a1": 7}),
        ({"targetThresholds": {"cpu": 25}}, {"a1": 5, "c1": 2}),
        # The mean is 37.5%.
        ({"useDeviationThresholds": True, "targetThresholds": {"cpu": 25}}, {"a1": 5, "c1": 2}),
        ({"metricsUtilization": {"source": "KubernetesMetrics"}}, {"a1": 7}),
    ],
)
async def test_full_nodes_give_to_those_under_the_thresholds_up_to_the_targets(args, after):
    web, free = replicas("web", "a1 " * 7, cpu="500m"), replicas("free", "a1 a1", cpu="0")
    stage = Stage(nodes("a1 b1 c1"), web, free, replicas("api", "b1 b1", cpu="500m"))

    await stage.settle(profile(LowNodeUtilization=LOW | args))

    assert (stage.places("web"), stage.places("free")) == (after, {"a1": 2})


async def test_a_full_node_gives_up_low_priorities_first_and_then_burstable_pods():
    pods = [*replicas("api", "a1 b1", "1", priority=1), *replicas("db", "a1 b1", "1")]
    for pod in pods[2:]:
        size = {"cpu": "1", "memory": "1Gi"}
        pod["spec"]["containers"][0]["resources"] = {"requests": size, "limits": size}
    stage = Stage(nodes("a1 b1 c1"), pods, replicas("web", "a1 b1", "1"))

    assert list(moved(await stage.settle(profile(LowNodeUtilization=LOW)))) == ["web-0", "web-1"]


async def test_a_node_under_the_thresholds_gives_up_all_its_pods_or_none():
    stage = Stage(
        nodes("a1 a2 a3 b1"),
        replicas("big", "b1 b1", cpu="1500m"),
        replicas("web", "a1 a1 a2 a3", cpu="200m"),
        replicas("disk", "a2 b1", cpu="0", **SCRATCH),
        replicas("tied", "a3 a3", nodeSelector={ZONE: "a"}),
    )

    plan = await stage.settle(profile(HighNodeUtilization=HIGH))

    assert (moved(plan), plan.course.empties) == ({"web-0": "b1", "web-1": "b1"}, ("a1",))
    assert plan.blocked.keys() == {"default/disk-0", "default/tied-0"}


async def test_only_the_pods_that_request_a_thresholds_resource_may_have_to_leave():
    gpus = nodes("a1 b1", allocatable={"example.com/gpu": 8})
    train = replicas("train", "a1 b1 b1", requests={"example.com/gpu": 2})
    args = {"thresholds": {"example.com/gpu": 25}, "evictionModes": ["OnlyThresholdingResources"]}
    stage = Stage(gpus, train, replicas("web", "a1 a1"))

    assert moved(await stage.settle(profile(HighNodeUtilization=args))) == {"train-0": "b1"}


async def test_no_strategy_undoes_another():
    stage = Stage(nodes("a1 b1"), replicas("big", "b1", "2"), replicas("web", "a1 b1"))

    plan = await stage.settle(profile(HighNodeUtilization=HIGH, RemoveDuplicates={}))

    assert plan.course.moves == ()
    assert plan.blocked["default/web-0"].endswith("would go against RemoveDuplicates")


def thing(kind, name, api_version="v1", **fields):
    meta = {"name": name} | ({"namespace": "default"} if "spec" in fields else {})
    return {"apiVersion": api_version, "kind": kind, "metadata": meta, **fields}


def protections(**lists):
    return {"podProtections": lists}


def classes(name):
    config = {"PodsWithPVC": {"protectedStorageClasses": [{"name": name}]}}
    return protections(extraEnabled=["PodsWithPVC"], config=config)


@pytest.mark.parametrize(
    ("evictor", "fields", "outcome"),
    [
        ({}, SCRATCH, "the policy protects pods with local storage"),
        ({}, SCRATCH | {"annotations": {EVICT: "false"}}, "moved"),
        ({"evictLocalStoragePods": True}, SCRATCH, "moved"),
        (protections(defaultDisabled=["PodsWithLocalStorage"]), SCRATCH, "moved"),
        ({}, {"priority": 2 * 10**9}, "priority 2,000,000,000 or more"),
        ({"evictSystemCriticalPods": True}, {"priority": 2 * 10**9}, "moved"),
        ({"priorityThreshold": {"value": 7}}, {"priority": 7}, "priority 7 or more"),
        ({"priorityThreshold": {"name": "gold"}}, {"priority": 100}, "priority 100 or more"),
        ({"priorityThreshold": {"name": "gold"}}, {"priority": 99}, "moved"),
        ({"priorityThreshold": {"name": "gone"}}, {}, "'gone', is not found"),
        ({"ignorePvcPods": True}, CLAIMED, "pods with a PersistentVolumeClaim"),
        (classes("fast"), CLAIMED, "the StorageClass fast"),
        (classes("slow"), CLAIMED, "moved"),
        ({"ignorePodsWithoutPDB": True}, {}, "pods with no PodDisruptionBudget"),
        ({"minReplicas": 3}, {}, "workloads with fewer than 3 pods"),
        ({"minReplicas": 2}, {}, "moved"),
        ({"minPodAge": "24h1s"}, {}, "less than 24h1s"),
        ({"minPodAge": "24h"}, {}, "moved"),
        ({"labelSelector": {"matchLabels": {"app": "api"}}}, {}, "not chosen"),
        ({"namespaceLabelSelector": {"matchLabels": {"tier": "test"}}}, {}, "moved"),
        ({"namespaceLabelSelector": {"matchLabels": {"tier": "prod"}}}, {}, "not chosen"),
        ({"nodeFit": True, "nodeSelector": f"{ZONE}=a"}, {}, "no better node is open to it"),
        ({"evictDaemonSetPods": True}, {"kind": "DaemonSet"}, "not chosen"),
        ({}, {"kind": "Job"}, "(Jobs)"),
        ({}, {"annotations": {EVICT: "", "karpenter.sh/do-not-disrupt": "true"}}, "do-not-disrupt"),
    ],
)
async def test_the_evictor_and_berth_must_both_let_a_pod_go(evictor, fields, outcome):
    namespace = thing("Namespace", "default")
    namespace["metadata"]["labels"] = {"tier": "test"}
    claim = {"storageClassName": "fast", "volumeName": "disk"}
    others = [
        namespace,
        thing("PriorityClass", "gold", "scheduling.k8s.io/v1", value=100),
        thing("PersistentVolume", "disk"),
        thing("PersistentVolumeClaim", "data", spec=claim),
    ]
    others[-1]["metadata"]["annotations"] = {"pv.kubernetes.io/bind-completed": "yes"}
    stage = Stage(tainted("a1"), nodes("b1"), others, replicas("web", "a1 b1", **fields))

    plan = await stage.plan(profile(DefaultEvictor=evictor, **{TAINTS: {}}))

    assert outcome in ("moved" if moved(plan) else plan.blocked.get("default/web-0", "not chosen"))


async def test_what_one_profile_lifts_stays_protected_from_the_others():
    lifting = profile(DefaultEvictor={"evictLocalStoragePods": True}, **{TAINTS: {}})
    stage = Stage(tainted("a1"), nodes("b1 c1 d1"), replicas("web", "a1 b1 b1", **SCRATCH))

    plan = await stage.settle(policy(profile(RemoveDuplicates={}), lifting))

    assert list(moved(plan)) == ["web-0"]


async def test_every_profiles_deschedule_plugins_run_before_any_balance_plugin():
    both = policy(profile(RemoveDuplicates={}), profile(**{TAINTS: {}}), maxNoOfPodsToEvictTotal=1)
    stage = Stage(tainted("z1"), nodes("a1 b1"), replicas("api", "a1 a1"), replicas("web", "z1 a1"))

    plan = await stage.plan(both)

    assert moved(plan) == {"web-0": "b1"}
    assert plan.blocked["default/api-0"].endswith("the policy's maxNoOfPodsToEvictTotal is 1")


@pytest.mark.parametrize(
    ("fields", "sources"),
    [
        ({"maxNoOfPodsToEvictPerNode": 1}, "a1 a2"),
        ({"maxNoOfPodsToEvictPerNamespace": 1}, "a1 a2"),
        ({"maxNoOfPodsToEvictTotal": 3}, "a1 a1 a2"),
        ({"maxNoOfPodsToEvictTotal": 0}, ""),
        ({"nodeSelector": f"{HOST} in (a2, b1)"}, "a2 a2"),
    ],
)
async def test_caps_and_the_node_selector_bound_a_plan(fields, sources):
    pods = [*replicas("api", "a1 a1"), *replicas("web", "a2 a2", namespace="shop")]
    stage = Stage(tainted("a1 a2"), nodes("b1"), pods)

    plan = await stage.plan(policy(profile(**{TAINTS: {}}), **fields))

    assert sorted(each.source for each in plan.course.moves) == sources.split()


async def test_a_plan_that_is_made_again_does_not_get_its_caps_anew():
    capped = profile(LowNodeUtilization=LOW | {"evictionLimits": {"node": 2}})
    stage = Stage(nodes("a1 b1 c1"), replicas("web", "a1 " * 8, cpu="500m"))
    first, second = (await stage.plan(capped)).course.moves
    stage.make([first])

    again = await stage.plan(capped, earlier={first.uid, second.uid})

    assert [each.uid for each in again.course.moves] == [second.uid]


async def test_the_rest_of_a_plan_holds_until_its_cause_has_gone():
    low = profile(LowNodeUtilization=LOW)
    stage = Stage(nodes("a1 b1"), web := replicas("web", "a1 " * 4, cpu="1"))
    course = (await stage.plan(low)).course
    stage.make(course.moves[:1])
    # The plan's own move has taken b1 over the thresholds.
    assert await stage.problem_of(low, course) == ""

    stage.harness.delete(web[3])

    assert await stage.problem_of(low, course) == "the policy no longer moves default/web-1 to b1"


@pytest.mark.parametrize("seed", range(15))
async def test_any_mix_of_strategies_settles_in_one_pass(seed):
    dice = random.Random(seed)
    cluster = [*nodes("a1 a2 b1 b2 c1"), *nodes("c2", allocatable={"cpu": 8})]
    cluster += tainted("a3", dice.choice(["NoSchedule", "PreferNoSchedule"]))
    names, pods = dice.sample([each["metadata"]["name"] for each in cluster], 5), []
    for app in "uvwxyz":
        rules = [{}, {}, preferring(b=5, c=9), apart_from(app), spreading(app)]
        rules.append(spreading(app, "ScheduleAnyway"))
        places = " ".join(dice.choices(names, [5, 4, 2, 1, 1], k=dice.randint(1, 5)))
        pods += replicas(app, places, f"{dice.choice([100, 300, 500])}m", **dice.choice(rules))
    strategies = {
        TAINTS: {"includePreferNoSchedule": True},
        AFFINITY: {"nodeAffinityType": [PREFERRED]},
        APART: {},
        SPREAD: {"constraints": ["DoNotSchedule", "ScheduleAnyway"]},
        "RemoveDuplicates": {},
        "LowNodeUtilization": dice.choice(
            [
                LOW,
                {"thresholds": EACH, "targetThresholds": dict.fromkeys(EACH, 40)},
                {
                    "useDeviationThresholds": True,
                    **dict.fromkeys(LOW, HIGH["thresholds"] | {"cpu": 8}),
                },
            ]
        ),
        "HighNodeUtilization": HIGH,
    }
    mix = profile(**dict(dice.sample(list(strategies.items()), dice.randint(2, 7))))
    stage, allow = Stage(cluster, pods), (Protection.ONLY_REPLICA,)
    plan = await stage.plan(mix, allow=allow)

    assert await stage.problem_of(mix, plan.course, allow=allow) == ""
    stage.make(plan.course.moves)
    assert (await stage.plan(mix, allow=allow)).course.moves == ()
