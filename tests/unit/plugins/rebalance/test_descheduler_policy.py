"""How a DeschedulerPolicy is read: from a file, and from the plugin's args."""

import json

import pytest
import yaml
from click.testing import CliRunner

from berth.cli import main
from berth.framework import FieldError, InputError
from berth.testing import Harness, make_node
from berth_plugins.rebalance.descheduler.policy import read_policy
from berth_plugins.rebalance.names import GoalName, Protection
from tests.support.bench import Bench
from tests.support.load import node_metrics, pod_metrics
from tests.support.policy_plans import NOW, nodes, policy, profile, replicas

PLAIN = profile(RemoveDuplicates={})
LOW = {"thresholds": {"cpu": 20}, "targetThresholds": {"cpu": 50}}
RESTARTS = "RemovePodsHavingTooManyRestarts"


def listing(point, name):
    return policy(PLAIN | {"plugins": {point: {"enabled": [name]}}})


def configured(**plugins):
    return policy(profile(**plugins))


ARGS = "profiles[0].pluginConfig[0].args"


@pytest.mark.parametrize(
    ("document", "path", "problem"),
    [
        ([], "", "this is no DeschedulerPolicy"),
        (policy(apiVersion="descheduler/v1alpha1", strategies={}), "apiVersion", "v1alpha2"),
        (policy(maxNoOfPodsToEvictPerNod=1), "maxNoOfPodsToEvictPerNod", "EvictPerNode'?"),
        (policy(maxNoOfPodsToEvictTotal=-1), "maxNoOfPodsToEvictTotal", ">= 0"),
        (policy(nodeSelector="a=b c"), "nodeSelector", "no label selector"),
        (configured(PodLifetime={}), "profiles[0].pluginConfig[0].name", "mean 'PodLifeTime'?"),
        (configured(PodLifeTime={"maxPodLife": 1}), f"{ARGS}.maxPodLife", "unknown field"),
        (configured(PodLifeTime={}), ARGS, "it would choose every pod"),
        (configured(PodLifeTime={"states": ["running"]}), f"{ARGS}.states[0]", "'Running'"),
        (configured(**{RESTARTS: {}}), ARGS, "'podRestartThreshold' is missing"),
        (
            configured(RemoveDuplicates={"namespaces": {"include": ["a"], "exclude": ["b"]}}),
            f"{ARGS}.namespaces.exclude",
            "Keep one",
        ),
        (
            configured(HighNodeUtilization={"thresholds": {"memroy": 20}}),
            f"{ARGS}.thresholds.memroy",
            "Did you mean 'memory'?",
        ),
        (
            configured(HighNodeUtilization={"thresholds": {"cpu": "20%"}}),
            f"{ARGS}.thresholds.cpu",
            "'20%' is no percentage",
        ),
        (
            configured(LowNodeUtilization=LOW | {"thresholds": {"cpu": 60}}),
            f"{ARGS}.thresholds.cpu",
            "above its target",
        ),
        (configured(DefaultEvictor={"minPodAge": "1d"}), f"{ARGS}.minPodAge", "not a duration"),
        (
            configured(
                DefaultEvictor={
                    "ignorePvcPods": True,
                    "podProtections": {"extraEnabled": ["PodsWithoutPDB"]},
                }
            ),
            f"{ARGS}.ignorePvcPods",
            "List PodsWithPVC there",
        ),
        (
            listing("balance", "RemoveDuplicate"),
            "profiles[0].plugins.balance.enabled[0]",
            "Did you mean 'RemoveDuplicates'?",
        ),
        (
            listing("deschedule", "RemoveDuplicates"),
            "profiles[0].plugins.deschedule.enabled[0]",
            "List it under balance",
        ),
        (
            listing("deschedule", "PodLifeTime"),
            "profiles[0].plugins.deschedule.enabled[0]",
            "not in pluginConfig",
        ),
    ],
)
def test_a_mistake_is_told_with_its_path_and_its_fix(document, path, problem):
    with pytest.raises(FieldError) as caught:
        read_policy(document)

    assert caught.value.path == path
    assert problem in caught.value.problem


def test_each_field_that_berth_cannot_follow_gets_a_note():
    plugins = profile(
        DefaultEvictor={"evictDaemonSetPods": True, "noEvictionPolicy": "Preferred"},
        RemoveFailedPods={},
        PodLifeTime={
            "states": ["Pending", "Failed"],
            "conditions": [{"minTimeSinceLastTransitionSeconds": 60}],
        },
        LowNodeUtilization=LOW | {"metricsUtilization": {"source": "Prometheus"}},
    )
    plugins["pluginConfig"].append({"name": "RemoveDuplicates"})

    read = read_policy(policy(plugins, gracePeriodSeconds=0))

    assert [type(each.args).__name__ for each in read.strategies] == ["PodLifeTime"]
    assert {each.removeprefix("profiles[0].") for each in read.ignored} == {
        "gracePeriodSeconds",
        "plugins.deschedule.enabled[0] (RemoveFailedPods)",
        "plugins.balance.enabled[0] (LowNodeUtilization)",
        "pluginConfig[0].args.evictDaemonSetPods",
        "pluginConfig[0].args.noEvictionPolicy",
        "pluginConfig[2].args.states[1]",
        "pluginConfig[2].args.conditions[0]",
        "pluginConfig[4] (RemoveDuplicates)",
    }


def rebalance(folder, document, *flags, more=()):
    (file := folder / "policy.yaml").write_text(yaml.safe_dump(document))
    restarted = {"containerStatuses": [{"name": "main", "restartCount": 9}]}
    pods = [*replicas("web", "a1 a1"), *replicas("api", "a1 b1")]
    pods[2]["status"] |= restarted
    items = [*nodes("a1 b1"), *pods, *more]
    cluster = json.dumps({"apiVersion": "v1", "kind": "List", "items": items})
    words = ["rebalance", "--policy", str(file), "--from", "-", "-o", "json", *flags]
    return CliRunner().invoke(main, words, input=cluster, catch_exceptions=False)


@pytest.mark.parametrize("is_wrapped", [False, True])
def test_the_command_takes_the_file_or_its_config_map(tmp_path, is_wrapped):
    document = configured(**{RESTARTS: {"podRestartThreshold": 9}}, RemoveFailedPods={})
    wrapped = {"kind": "ConfigMap", "data": {"policy.yaml": yaml.safe_dump(document)}}

    answer = json.loads(rebalance(tmp_path, wrapped if is_wrapped else document).stdout)

    assert [(each["pod"], each["to"]) for each in answer["moves"]] == [("default/api-0", "b1")]
    assert any("(RemoveFailedPods) has no effect" in each for each in answer["notes"])


def test_measured_use_takes_the_place_of_requests_or_a_note_says_that_there_is_none(tmp_path):
    measured = LOW | {"metricsUtilization": {"source": "KubernetesMetrics"}}
    document = configured(LowNodeUtilization=measured)
    uses = {"api-0": 0.0, "api-1": 0.1, "web-0": 0.45, "web-1": 0.15}
    readings = [node_metrics("a1", 0.6, at=NOW), node_metrics("b1", 0.1, at=NOW)]
    readings += (pod_metrics(name, use, at=NOW) for name, use in uses.items())

    answer = json.loads(rebalance(tmp_path, document, more=readings).stdout)
    blind = json.loads(rebalance(tmp_path, document).stdout)

    assert [(each["pod"], each["to"]) for each in answer["moves"]] == [("default/web-1", "b1")]
    assert any("no node has a recent reading" in each for each in blind["notes"])


@pytest.mark.parametrize(
    ("document", "flags", "said"),
    [
        (policy(profils=[]), [], "policy.yaml: profils: unknown field"),
        (policy(PLAIN), ["--goal", "pack"], "either --goal or --policy"),
    ],
)
def test_the_command_refuses_bad_input(tmp_path, document, flags, said):
    result = rebalance(tmp_path, document, *flags)

    assert result.exit_code == 2
    assert said in result.stderr


def daemon_args(**args):
    return Harness("Rebalance", args={"Rebalance": args}).plugin("Rebalance").args


def test_the_daemon_runs_a_policy_after_its_goals_with_what_it_lifts():
    document = configured(DefaultEvictor={"evictLocalStoragePods": True}, RemoveDuplicates={})

    args = daemon_args(goals=["spread"], policy=document)

    assert args.goals == (GoalName.SPREAD, GoalName.POLICY)
    request = args.request(GoalName.POLICY, [])
    assert (request.policy, request.allow) == (document, (Protection.LOCAL_STORAGE,))
    assert args.request(GoalName.SPREAD, []).allow == ()


@pytest.mark.parametrize(
    ("args", "said"),
    [
        ({"policy": policy(profils=[])}, r"args\.policy\.profils: unknown field"),
        ({"goals": ["policy"]}, r"args\.policy: goals lists it"),
        ({"goals": ["pack"], "policy": policy(PLAIN)}, "RemoveDuplicates and the goal pack undo"),
    ],
)
def test_the_daemon_refuses_a_policy_that_it_cannot_run(args, said):
    with pytest.raises(InputError, match=said):
        daemon_args(**args)


async def test_the_daemon_follows_its_policy_and_says_each_time_what_it_ignores():
    document = configured(LowNodeUtilization=LOW, RemoveFailedPods={})
    bench = Bench(policy=document, intervalSeconds=60, minPodAgeSeconds=0)
    bench.add_nodes(a=4, b=4)
    bench.deploy("web", "a", "a", "a", "a")

    await bench.run(190, step=5)

    (plan,) = bench.plans
    assert (plan["status"]["phase"], plan["status"].get("replans", 0)) == ("Succeeded", 0)
    assert bench.nodes() == {"a": 2, "b": 2}
    assert sum("RemoveFailedPods" in each.message for each in bench.remarks) == 3
    await bench.assert_sound()


async def test_a_plan_that_is_made_again_keeps_within_the_policys_caps():
    bench = Bench()
    bench.add_nodes(a=4, b=4, c=4, d=4)
    bench.deploy("web", "a", "a", "a", "a")
    plan = bench.submit("policy", policy=policy(PLAIN, maxNoOfPodsToEvictPerNode=2))
    await bench.first_move(plan)

    bench.put(make_node(bench.status(plan)["course"]["moves"][1]["to"], unschedulable=True))

    status = await bench.end_of(plan)
    assert (status["replans"], len(bench.evicted), bench.nodes()["a"]) == (1, 2, 2)
    await bench.assert_sound()


async def test_a_plan_whose_policy_has_a_mistake_stops_and_names_it():
    bench = Bench()

    status = await bench.end_of(bench.submit("policy", policy=policy(profils=[])))

    assert "profils: unknown field. Did you mean 'profiles'?" in status["message"]
    await bench.assert_sound()
