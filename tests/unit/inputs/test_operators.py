from collections import Counter

import pytest

from berth.errors import InputError
from berth.model.pod import Pod
from tests.support.inputs import manifest, of_kind, pod, read
from tests.support.operators import (
    EXCLUSIVE,
    JOB_SET,
    LWS,
    TRAINER,
    job_set,
    leader_worker_set,
    ray_cluster,
    replicated,
    template,
    training_job,
    workers,
)

STORED = {"uid": "u", "resourceVersion": "1"}


def pods(inputs):
    return {item.name: item.decode(Pod) for item in inputs.items if item.kind == "Pod"}


def label(inputs, key):
    return [each.labels.get(key) for each in pods(inputs).values()]


def owners(inputs):
    found = (each.metadata.controller for each in pods(inputs).values())
    return Counter(f"{each.kind} {each.name}" for each in found)


def required_terms(made, rule):
    return made["spec"]["affinity"][rule]["requiredDuringSchedulingIgnoredDuringExecution"]


def with_meta(given, **meta):
    return given | {"metadata": given["metadata"] | meta}


def test_a_job_set_makes_indexed_jobs(tmp_path):
    inputs = read(tmp_path, job_set("js", replicated("a", 1, 1), replicated("b", 2, 2)))

    assert owners(inputs) == {"Job js-a-0": 1, "Job js-b-0": 2, "Job js-b-1": 2}
    assert label(inputs, f"{JOB_SET}job-global-index") == list("01122")
    assert label(inputs, f"{JOB_SET}job-index") == list("00011")
    assert label(inputs, "batch.kubernetes.io/job-completion-index") == list("00101")
    uid = of_kind(inputs, "JobSet")["js"]["metadata"]["uid"]
    assert set(label(inputs, f"{JOB_SET}jobset-uid")) == {uid}
    assert not inputs.uncounted


def test_an_exclusive_job_keeps_out_others_of_its_priority(tmp_path):
    inputs = read(tmp_path, job_set("js", replicated("a", 1, 2), notes={EXCLUSIVE: "rack"}))

    for made in of_kind(inputs, "Pod").values():
        (term,) = required_terms(made, "podAntiAffinity")
        assert (
            term["topologyKey"] == required_terms(made, "podAffinity")[0]["topologyKey"] == "rack"
        )
        assert term["labelSelector"]["matchExpressions"][-1]["values"] == ["0"]


def test_a_job_set_shares_its_claims_among_the_pods_that_mount_them(tmp_path):
    mounting = template()
    mounting["spec"]["containers"][0]["volumeMounts"] = [{"name": "data", "mountPath": "/d"}]
    claims = [{"templates": [{"metadata": {"name": "data"}, "spec": {}}]}]
    jobs = replicated("a", 1, 1, mounting), replicated("b", 1, 1)
    inputs = read(tmp_path, job_set("js", *jobs, volumeClaimPolicies=claims))

    assert list(of_kind(inputs, "PersistentVolumeClaim")) == ["data-js"]
    assert [len(each.spec.volumes) for each in pods(inputs).values()] == [1, 0]


def test_a_leader_owns_the_stateful_set_of_its_workers(tmp_path):
    inputs = read(tmp_path, leader_worker_set("llm", 2, 3, leaderTemplate=template(2)))

    made = pods(inputs)
    assert list(made) == ["llm-0", "llm-1", "llm-0-1", "llm-0-2", "llm-1-1", "llm-1-2"]
    assert [each.requests["cpu"] for each in made.values()] == [2000] * 2 + [1000] * 4
    assert label(inputs, f"{LWS}group-index") == list("010011")
    assert label(inputs, f"{LWS}worker-index") == list("001212")
    assert sorted(Counter(label(inputs, f"{LWS}group-key")).values()) == [3, 3]
    (owner,) = of_kind(inputs, "StatefulSet")["llm-1"]["metadata"]["ownerReferences"]
    assert owner["uid"] == made["llm-1"].uid


@pytest.mark.parametrize(
    ("size", "kind", "expected"),
    [
        (4, "LeaderWorker", list("0011")),
        (5, "LeaderWorker", list("00011")),
        (5, "LeaderExcluded", [None, *"0011"]),
    ],
)
def test_a_group_is_cut_into_subgroups(tmp_path, size, kind, expected):
    policy = {"subGroupSize": 2, "subGroupPolicyType": kind}
    inputs = read(tmp_path, leader_worker_set("llm", 1, size, subGroupPolicy=policy))

    assert label(inputs, f"{LWS}subgroup-index") == expected
    assert len(set(label(inputs, f"{LWS}subgroup-key"))) == len(set(expected))


def test_a_ray_cluster_has_each_group_within_its_bounds(tmp_path):
    groups = [
        workers("few", 0, minReplicas=2),
        workers("many", 9, maxReplicas=1),
        workers("tpu", 2, numOfHosts=2),
        workers("off", 3, suspend=True),
    ]
    inputs = read(tmp_path, ray_cluster("ray", *groups, enableInTreeAutoscaling=True))

    assert Counter(label(inputs, "ray.io/group")) == {"headgroup": 1, "few": 2, "many": 1, "tpu": 4}
    assert label(inputs, "ray.io/replica-host-index")[-4:] == list("0101")
    assert next(iter(pods(inputs).values())).requests["cpu"] == 1500


@pytest.mark.parametrize(
    ("kind", "field", "more", "cpus"),
    [
        ("RayJob", "rayClusterSpec", {}, [1000, 1000, 500]),
        ("RayJob", "rayClusterSpec", {"submissionMode": "SidecarMode"}, [1500, 1000]),
        ("RayJob", "rayClusterSpec", {"clusterSelector": {"ray.io/cluster": "x"}}, [500]),
        ("RayService", "rayClusterConfig", {}, [1000, 1000]),
    ],
)
def test_ray_jobs_and_services_make_a_cluster(tmp_path, kind, field, more, cpus):
    spec = {field: ray_cluster("", workers("w", 1))["spec"], **more}
    given = manifest("ray.io/v1", kind, None, meta={"generateName": "ray-"}, spec=spec)

    assert [each.requests["cpu"] for each in pods(read(tmp_path, given)).values()] == cpus


@pytest.mark.parametrize(
    ("kind", "roles", "names", "masters"),
    [
        ("PyTorchJob", {"Master": 1, "Worker": 2}, "master-0 worker-0 worker-1", 1),
        ("TFJob", {"PS": 1, "Worker": 2}, "ps-0 worker-0 worker-1", 1),
        ("XGBoostJob", {"Master": 1, "Worker": None}, "master-0 worker-0", 1),
        ("JAXJob", {"Worker": 2}, "worker-0 worker-1", 1),
        ("PaddleJob", {"Worker": 2}, "worker-0 worker-1", 0),
        ("MPIJob", {"Launcher": 1, "Worker": 1}, "launcher worker-0", 1),
    ],
)
def test_a_training_job_has_a_pod_for_each_replica(tmp_path, kind, roles, names, masters):
    inputs = read(tmp_path, training_job(kind, "t", roles))

    assert list(pods(inputs)) == [f"t-{each}" for each in names.split()]
    assert label(inputs, "training.kubeflow.org/job-role").count("master") == masters


def test_the_mpi_operator_runs_its_launcher_as_a_job(tmp_path):
    roles = {"Launcher": 1, "Worker": 2}
    job = training_job("MPIJob", "t", roles, version="v2beta1", runLauncherAsWorker=True)
    inputs = read(tmp_path, job)

    assert owners(inputs) == {"MPIJob t": 2, "Job t-launcher": 1}
    assert label(inputs, "training.kubeflow.org/replica-index") == list("120")


def runtime(**spec):
    node = replicated("node", 1, 1, template(container="node"))
    node["template"]["metadata"] = {
        "labels": {"trainer.kubeflow.org/trainjob-ancestor-step": "trainer"}
    }
    spec |= {"mlPolicy": {"numNodes": 2}, "template": {"spec": {"replicatedJobs": [node]}}}
    return manifest(TRAINER, "ClusterTrainingRuntime", "torch", spec=spec)


def train_job(**spec):
    return manifest(TRAINER, "TrainJob", "t", spec={"runtimeRef": {"name": "torch"}, **spec})


def test_a_train_job_sizes_and_patches_its_runtime(tmp_path):
    selected = {
        "name": "node",
        "template": {"spec": {"template": {"spec": {"nodeSelector": {"a": "b"}}}}},
    }
    patch = {"trainingRuntimeSpec": {"template": {"spec": {"replicatedJobs": [selected]}}}}
    trainer = {"numNodes": 3, "resourcesPerNode": {"limits": {"example.com/gpu": 8}}}
    job = train_job(trainer=trainer, runtimePatches=[patch])
    inputs = read(tmp_path, job, runtime(podGroupPolicy={"coscheduling": {}}))

    assert owners(inputs) == {"Job t-node-0": 3}
    assert of_kind(inputs, "PodGroup")["t"]["spec"] == {"minMember": 3}
    for each in pods(inputs).values():
        assert (each.requests["cpu"], each.requests["example.com/gpu"]) == (1000, 8)
        assert each.spec.node_selector == {"a": "b"}
        assert each.labels["scheduling.x-k8s.io/pod-group"] == "t"


def test_a_volcano_job_has_a_pod_group(tmp_path):
    parts = {"totalPartitions": 2, "partitionSize": 2, "minPartitions": 1}
    tasks = [
        {"name": "ps", "replicas": 1, "template": template(schedulerName="")},
        {"name": "w", "replicas": 4, "template": template(), "partitionPolicy": parts},
    ]
    inputs = read(
        tmp_path, manifest("batch.volcano.sh/v1alpha1", "Job", "v", spec={"tasks": tasks})
    )

    ((name, group),) = of_kind(inputs, "PodGroup").items()
    made = pods(inputs)
    assert list(made) == ["v-ps-0", "v-w-0", "v-w-1", "v-w-2", "v-w-3"]
    assert (group["spec"]["minMember"], group["spec"]["minTaskMember"]) == (3, {"ps": 1, "w": 2})
    assert {each.annotations["scheduling.k8s.io/group-name"] for each in made.values()} == {name}
    assert label(inputs, "volcano.sh/partition-id") == [None, *"0011"]
    assert made["v-ps-0"].spec.scheduler_name == "volcano"


@pytest.mark.parametrize(
    ("given", "said"),
    [
        (
            job_set("x", replicated("a", 1, 1), replicated("b", 1, 1, after={"a": "Complete"})),
            "b is counted from the start, though it is made only once a is complete.",
        ),
        (
            job_set(
                "x",
                replicated("a", 1, 1),
                replicated("b", 1, 1),
                startupPolicy={"startupPolicyOrder": "InOrder"},
            ),
            "only once a is ready",
        ),
        (leader_worker_set("x", 1, 2, startup="LeaderReady"), "only once its leader is ready"),
        (
            training_job(
                "MPIJob",
                "x",
                {"Launcher": 1, "Worker": 1},
                version="v2beta1",
                launcherCreationPolicy="WaitForWorkersReady",
            ),
            "only once the workers are ready",
        ),
    ],
)
def test_an_order_that_is_not_played_gets_a_note(tmp_path, given, said):
    inputs = read(tmp_path, given)

    assert len(pods(inputs)) == 2
    assert any(said in note for note in inputs.notes)


@pytest.mark.parametrize(
    "given",
    [
        job_set("x", replicated("a", 1, 1), suspend=True),
        training_job("TFJob", "x", {"Worker": 1}, runPolicy={"suspend": True}),
        with_meta(job_set("x", replicated("a", 1, 1)), **STORED)
        | {"status": {"conditions": [{"type": "Completed", "status": "True"}]}},
        ray_cluster("x", notes={"berth.scheduler/makes-pods": "false"}),
    ],
)
def test_what_does_not_run_makes_nothing(tmp_path, given):
    inputs = read(tmp_path, given)

    assert (pods(inputs), inputs.uncounted) == ({}, [])


def test_one_from_a_cluster_makes_pods_only_if_it_has_none(tmp_path):
    stored = with_meta(job_set("js", replicated("a", 1, 2)), **STORED)
    running = pod(
        "p", meta={"namespace": "default", "labels": {f"{JOB_SET}jobset-name": "js"}, **STORED}
    )

    assert len(pods(read(tmp_path, stored))) == 2
    inputs = read(tmp_path, stored, running)
    assert (list(pods(inputs)), inputs.uncounted) == (["p"], [])


@pytest.mark.parametrize(
    ("given", "reason"),
    [
        ([train_job()], "its ClusterTrainingRuntime torch is not in the input"),
        ([train_job(podTemplateOverrides=[{}]), runtime()], "its spec.podTemplateOverrides"),
        ([ray_cluster("x", managedBy="kueue.x-k8s.io/multikueue")], "managed by kueue"),
        ([training_job("TFJob", "x", {"Worker": 2}), pod("x-worker-1")], "in the input already"),
        ([ray_cluster("x"), pod("p", meta={"labels": {"ray.io/cluster": "x"}})], "it owns pods"),
        ([with_meta(job_set("x", {"name": "a"}), **STORED)], "it is not valid"),
    ],
)
def test_what_cannot_be_expanded_is_not_counted(tmp_path, given, reason):
    inputs = read(tmp_path, *given)

    (uncounted,) = inputs.uncounted
    assert reason in uncounted.reason
    assert len(pods(inputs)) == sum(each["kind"] == "Pod" for each in given)


@pytest.mark.parametrize(
    ("given", "problem"),
    [
        (
            job_set("x", replicated("a", -1, 1)),
            r"JobSet default/x: spec.replicatedJobs\[0\].replicas",
        ),
        (
            job_set("x", replicated("a", 1, 1, template(nodeselector={"a": "b"}))),
            "JobSet default/x: in its Job x-a-0: .*'nodeSelector'",
        ),
        (leader_worker_set("x", 1, 2, workerTemplate=template("1GB")), "not a quantity"),
        (ray_cluster("x", workers("w", 10**6, numOfHosts=2)), "over 1,000,000 pods"),
        (training_job("TFJob", "x", {}), "spec.tfReplicaSpecs: missing"),
    ],
)
def test_a_mistake_is_named(tmp_path, given, problem):
    with pytest.raises(InputError, match=problem):
        read(tmp_path, given)
