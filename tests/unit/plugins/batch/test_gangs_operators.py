"""The pods are those that `berth.inputs` makes, given one step at a time as an operator would."""

import json

import pytest
from click.testing import CliRunner

from berth.cli import main
from berth.config.load import load_configuration
from berth.inputs.kinds import watched_by
from berth.testing import Harness, make_node, make_pod
from tests.support.gangs import RACK, annotations, ended, last_words, nodes_of, racks
from tests.support.inputs import read, write
from tests.support.operators import (
    EXCLUSIVE,
    JOB_SET,
    LWS,
    job_set,
    leader_worker_set,
    ray_cluster,
    replicated,
    template,
    training_job,
    workers,
)
from tests.support.paths import ROOT

INDEX, RANK = "batch.kubernetes.io/job-completion-index", f"{LWS}worker-index"
WHOLE_NODE = template(4)


@pytest.fixture
def expand(tmp_path):
    def objects_and_pods(owner):
        made = [each.manifest() for each in read(tmp_path, owner).items if each.kind != "Namespace"]
        return [m for m in made if m["kind"] != "Pod"], [m for m in made if m["kind"] == "Pod"]

    return objects_and_pods


async def settled(*manifests, is_on=True):
    return await given(Harness(args={"Gang": {"groupByOwner": is_on}}), *manifests)


async def given(harness, *manifests):
    harness.put(*manifests)
    await harness.settle()
    assert not harness.errors
    return harness


def node(cpu, name="n"):
    return make_node(name, allocatable={"cpu": cpu, "ephemeral-storage": "9Gi"})


def having(pods, label, *values):
    return [each for each in pods if each["metadata"]["labels"].get(label) in values]


def others(pods, some):
    return [each for each in pods if each not in some]


def placed(harness, pods):
    return sum(map(bool, nodes_of(harness, filter(harness.get, pods))))


def racks_of(harness, pods):
    return "".join((name or "-")[0] for name in nodes_of(harness, pods))


def changed(pod, suffix, **labels):
    meta = pod["metadata"]
    names = {"name": meta["name"] + suffix, "uid": meta["uid"] + suffix}
    return pod | {"metadata": meta | names | {"labels": meta["labels"] | labels}}


def mpi(**spec):
    return training_job("MPIJob", "x", {"Launcher": 1, "Worker": 3}, version="v2beta1", **spec)


def at_least(count):
    return {"runPolicy": {"schedulingPolicy": {"minAvailable": count}}}


TORCH = {"Master": 1, "Worker": 3}


@pytest.mark.parametrize(
    ("owner", "least"),
    [
        (job_set("x", replicated("a", 1, 1), replicated("b", 2, 2)), 5),
        (job_set("x", replicated("a", 1, 9, completions=3)), 3),
        (leader_worker_set("x", 2, 3), 3),
        (leader_worker_set("x", 1, 5, subGroupPolicy={"subGroupSize": 2}), 5),
        (ray_cluster("x", workers("a", 2), workers("b", 3, minReplicas=1)), 4),
        (ray_cluster("x", workers("a", 3, minReplicas=1, numOfHosts=2)), 3),
        (training_job("PyTorchJob", "x", TORCH), 4),
        (training_job("PyTorchJob", "x", TORCH, elasticPolicy={"minReplicas": 2}), 3),
        (training_job("PyTorchJob", "x", TORCH, **at_least(2)), 2),
        (training_job("TFJob", "x", {"PS": 1, "Worker": 2}, **at_least(9)), 3),
        (training_job("MPIJob", "x", {"Launcher": 1, "Worker": 2}), 3),
        (mpi(), 4),
    ],
)
async def test_nothing_starts_until_the_minimum_fits(expand, owner, least):
    objects, pods = expand(owner)
    harness = await settled(node(least - 1), *objects, *pods)
    assert placed(harness, pods) == 0

    await given(harness, node(1, "more"))
    assert placed(harness, pods) == least


async def test_it_is_off_by_default_and_then_watches_no_owner(expand):
    _, pods = expand(training_job("PyTorchJob", "x", TORCH))

    assert placed(await settled(node(3), *pods, is_on=False), pods) == 3
    assert "JobSet" not in {each.kind for each in watched_by(load_configuration(None))}


async def test_a_pod_keeps_the_gang_that_it_names(expand):
    objects, pods = expand(job_set("x", replicated("a", 1, 4, template(notes=annotations("g", 2)))))

    assert placed(await settled(node(3), *objects, *pods), pods) == 3


async def test_the_minimum_includes_the_master(expand):
    owner = training_job("PyTorchJob", "x", TORCH, **at_least(2))
    owner["spec"]["pytorchReplicaSpecs"]["Master"]["template"] = template(9)
    objects, pods = expand(owner)

    assert placed(await settled(node(4), *objects, *pods), pods) == 0


async def test_ray_workers_beyond_the_minimum_come_as_whole_replicas(expand):
    owner = ray_cluster("x", workers("a", 3, numOfHosts=2), enableInTreeAutoscaling=True)
    objects, pods = expand(owner)
    harness = await settled(node(5), *objects, *pods)

    assert placed(harness, pods) == 3
    assert [placed(harness, pods[n : n + 2]) for n in (1, 3, 5)].count(2) == 1


async def test_pods_wait_for_their_owner_and_then_take_its_topology(expand):
    notes = {"berth.scheduler/gang-topology": RACK}
    (owner, *jobs), pods = expand(job_set("x", replicated("a", 3, 1, WHOLE_NODE), notes=notes))
    harness = await settled(*racks(a=2, b=3, c=2), *jobs, *pods)
    assert "gang default/JobSet/x has no JobSet" in last_words(harness, pods)[0].message

    assert racks_of(await given(harness, owner), pods) == "bbb"


async def test_a_job_that_has_outlived_its_job_set_is_no_gang(expand):
    (_, job), pods = expand(job_set("x", replicated("a", 1, 2)))
    del job["metadata"]["ownerReferences"]

    assert placed(await settled(node(1), *pods, job), pods) == 1


async def test_subgroups_from_an_owners_annotations(expand):
    notes = {
        "berth.scheduler/subgroup-by": f"{JOB_SET}job-key",
        "berth.scheduler/subgroup-topology": RACK,
    }
    objects, pods = expand(job_set("x", replicated("a", 2, 2, WHOLE_NODE), notes=notes))
    harness = await settled(*racks(a=1, b=2, c=1, d=2), *objects, *pods)

    assert sorted(racks_of(harness, pods[n : n + 2]) for n in (0, 2)) == ["bb", "dd"]


async def test_scaling_down_frees_the_pods_that_wait(expand):
    objects, pods = expand(ray_cluster("x", workers("a", 3)))
    harness = await settled(node(2), *objects, *pods[:2])
    assert placed(harness, pods) == 0

    objects[0]["spec"]["workerGroupSpecs"][0]["replicas"] = 1
    assert placed(await given(harness, *objects), pods) == 2


@pytest.mark.parametrize(
    ("owner", "label"),
    [
        (job_set("x", replicated("a", 1, 2)), f"{JOB_SET}restart-attempt"),
        (leader_worker_set("x", 1, 2), f"{LWS}template-revision-hash"),
    ],
)
async def test_the_pods_of_an_earlier_run_do_not_count(expand, owner, label):
    objects, pods = expand(owner)
    harness = await settled(node(3), *objects, *pods)
    again = [changed(each, "b", **{label: "1"}) for each in pods]
    assert placed(await given(harness, *again), again) == 0

    harness.delete(pods[0])
    assert placed(await given(harness), again) == 2


@pytest.mark.parametrize(
    "owner", [job_set("x", replicated("a", 2, 2)), training_job("TFJob", "x", TORCH), mpi()]
)
async def test_a_replacement_does_not_wait_for_members_that_have_succeeded(expand, owner):
    objects, pods = expand(owner)
    harness = await settled(node(4), *objects, *pods)
    await given(harness, *(ended(harness.get(each)) for each in pods[:3]))
    harness.delete(pods[3])
    again = changed(pods[3], "b")

    assert placed(await given(harness, again), [again]) == 1


async def test_jobs_that_wait_for_a_completion_are_a_later_gang(expand):
    jobs = replicated("data", 1, 1), replicated("node", 1, 3, after={"data": "Complete"})
    objects, (first, *later) = expand(job_set("x", *jobs))
    harness = await settled(node(2), *objects[:2], first)
    assert placed(harness, [first]) == 1

    await given(harness, ended(harness.get(first)), *objects[2:], *later)
    assert placed(harness, later) == 0
    assert "gang default/JobSet/x/node" in last_words(harness, later)[0].message
    assert placed(await given(harness, node(1, "more")), later) == 3


IN_ORDER = {"startupPolicy": {"startupPolicyOrder": "InOrder"}}
THREE_STEPS = job_set(
    "x", replicated("a", 1, 1), replicated("b", 1, 2), replicated("c", 1, 1), **IN_ORDER
)
ROLE = "training.kubeflow.org/job-role"


@pytest.mark.parametrize(
    ("owner", "label", "steps"),
    [
        (leader_worker_set("x", 1, 4, startup="LeaderReady"), RANK, ["0", "123"]),
        (THREE_STEPS, f"{JOB_SET}replicatedjob-name", "abc"),
        (
            job_set("x", replicated("a", 1, 1), replicated("b", 3, 1, after={"a": "Ready"})),
            f"{JOB_SET}replicatedjob-name",
            "ab",
        ),
        (mpi(launcherCreationPolicy="WaitForWorkersReady"), ROLE, [["worker"], ["launcher"]]),
    ],
)
@pytest.mark.parametrize("is_late", [False, True])
async def test_room_is_held_for_pods_that_come_later(expand, owner, label, steps, is_late):
    objects, pods = expand(owner)
    first, *rest = (having(pods, label, *each) for each in steps)
    harness = await settled(node(3), objects[0], *first)
    assert placed(harness, first) == 0

    assert placed(await given(harness, node(1, "more")), first) == len(first)
    if is_late:
        harness.advance(601)
    else:
        await given(harness, make_pod("rival", requests={"cpu": 1}))
        assert harness.node_of("rival") is None
    for step in rest:
        assert placed(await given(harness, *step), step) == len(step)


async def test_exclusive_leaders_choose_racks_that_their_followers_fit(expand):
    jobs = replicated("a", 1, 2, WHOLE_NODE), replicated("b", 1, 3, WHOLE_NODE)
    objects, pods = expand(job_set("x", *jobs, notes={EXCLUSIVE: RACK}))
    leaders = having(pods, INDEX, "0")
    harness = await settled(*racks(a=1, b=3, c=1, d=2), *objects, *leaders)
    assert racks_of(harness, leaders) == "db"

    assert racks_of(await given(harness, *others(pods, leaders)), pods) == "ddbbb"


async def test_an_exclusive_job_that_starts_over_does_not_wait_for_its_followers(expand):
    objects, pods = expand(job_set("x", replicated("a", 2, 2, WHOLE_NODE), notes={EXCLUSIVE: RACK}))
    harness = await settled(*racks(a=2, b=2), *objects, *pods)
    harness.delete(*pods[:2])

    for again in (changed(each, "b") for each in pods[:2]):
        assert placed(await given(harness, again), [again]) == 1


@pytest.mark.parametrize("is_pod_gone", [False, True])
@pytest.mark.parametrize("notes", [{}, {EXCLUSIVE: RACK}])
async def test_later_jobs_do_not_wait_for_one_that_is_complete(expand, notes, is_pod_gone):
    owner = job_set("x", replicated("a", 1, 1), replicated("b", 1, 3), notes=notes, **IN_ORDER)
    (owner, first_job, later_job), (first, leader, *followers) = expand(owner)
    harness = await settled(*racks(a=1, b=1), owner, first_job, first)
    await given(harness, ended(harness.get(first)))
    if is_pod_gone:
        harness.put(first_job | {"status": {"succeeded": 1}})
        harness.delete(first)

    assert placed(await given(harness, later_job, leader), [leader]) == bool(notes)
    assert placed(await given(harness, *followers), [leader, *followers]) == 3


async def test_a_new_leader_starts_once_the_old_workers_have_gone(expand):
    objects, pods = expand(leader_worker_set("x", 1, 3, startup="LeaderReady"))
    harness = await settled(node(3), *objects, *pods)
    harness.delete(*pods[:2])
    leader = changed(pods[0], "b")
    assert placed(await given(harness, leader), [leader]) == 0

    harness.delete(pods[2])
    assert placed(await given(harness), [leader]) == 1


async def test_a_leader_is_planned_with_its_workers_subgroups(expand):
    notes = {f"{LWS}subgroup-exclusive-topology": RACK}
    worker = template()
    worker["spec"]["containers"][0]["resources"] = {"limits": {"cpu": "4"}}
    group = {
        "subGroupPolicy": {"subGroupSize": 2},
        "leaderTemplate": WHOLE_NODE,
        "workerTemplate": worker,
    }
    objects, pods = expand(
        leader_worker_set("x", 1, 4, notes=notes, startup="LeaderReady", **group)
    )
    harness = await settled(*racks(a=1, b=4), *objects, pods[0])
    assert placed(harness, pods) == 0

    assert placed(await given(harness, *racks(c=2)), pods) == 1
    assert racks_of(await given(harness, *pods[1:]), pods) in ("bbcc", "ccbb")


async def test_a_whole_group_needs_no_owner(expand):
    _, pods = expand(leader_worker_set("x", 1, 2))
    harness = await settled(node(2), pods[0])
    assert "has no LeaderWorkerSet" in last_words(harness, pods[:1])[0].message

    assert placed(await given(harness, pods[1]), pods) == 2


async def test_a_huge_owner_stalls_nobody(expand):
    objects, pods = expand(job_set("x", replicated("a", 1, 1), replicated("b", 1, 1), **IN_ORDER))
    objects[0]["spec"]["replicatedJobs"][1]["replicas"] = 2**31 - 1

    assert placed(await settled(node(1), *objects[:2], pods[0]), pods) == 1


async def test_a_victim_takes_the_rest_of_its_group_and_no_other(expand):
    objects, pods = expand(leader_worker_set("x", 2, 2))
    harness = await settled(node(4), *objects, *pods)
    await given(harness, make_pod("urgent", requests={"cpu": 1}, priority=9))

    left = [placed(harness, having(pods, f"{LWS}group-index", each)) for each in "01"]
    assert sorted(left) == [0, 2]


@pytest.mark.parametrize(
    ("config", "running"), [([], 5), ([f"--config={ROOT}/config/batch.yaml"], 3)]
)
def test_the_batch_configuration_leaves_no_partial_job(tmp_path, config, running):
    jobs = training_job("PyTorchJob", "a", {"Worker": 3}), job_set("b", replicated("w", 1, 3))
    path = write(tmp_path, node(5), *jobs)
    result = CliRunner().invoke(main, ["simulate", path, *config, "-ojson"], catch_exceptions=False)

    assert sum(bool(each["node"]) for each in json.loads(result.stdout)["placements"]) == running
