"""What sets a workload's replicas or starts its Jobs, besides its own manifest."""

import json
from collections import Counter

import pytest

from berth.errors import InputError
from berth.inputs.files.reader import read_inputs
from berth.inputs.workloads.edits import Edits
from tests.support.inputs import KINDS, manifest, of_kind, owned_by, pod, workload, write

STORED = {"uid": "u", "resourceVersion": "1", "namespace": "default"}
JOB = workload("Job", "any", parallelism=2)["spec"]


def hpa(least=2, most=8, *, kind="Deployment", version="v2", name="web", meta=None):
    spec = {"scaleTargetRef": {"kind": kind, "name": "web"}, "maxReplicas": most}
    spec |= {} if least is None else {"minReplicas": least}
    return manifest(f"autoscaling/{version}", "HorizontalPodAutoscaler", name, meta=meta, spec=spec)


def keda(paused=None, meta=None, **spec):
    annotations = {f"autoscaling.keda.sh/{key}": value for key, value in (paused or {}).items()}
    meta = (meta or {}) | {"annotations": annotations}
    spec |= {"scaleTargetRef": {"name": "web"}, "triggers": [{"type": "cron"}]}
    return manifest("keda.sh/v1alpha1", "ScaledObject", "web", meta=meta, spec=spec)


def web(**spec):
    return workload("Deployment", "web", **spec)


def rollout(meta=None, **spec):
    spec = spec if "workloadRef" in spec else web(**spec)["spec"]
    return manifest("argoproj.io/v1alpha1", "Rollout", "web", meta=meta, spec=spec)


def cron_job(meta=None, **spec):
    spec = {"schedule": "@daily", "jobTemplate": {"spec": JOB}} | spec
    return manifest("batch/v1", "CronJob", "nightly", meta=meta, spec=spec)


def apply(folder, *objects, cluster=(), **edits):
    """`cluster` is in a snapshot."""
    saved = [each | {"metadata": STORED | each["metadata"]} for each in cluster]
    snapshot = {"apiVersion": "berth.scheduler/v1", "kind": "Snapshot", "items": saved}
    (folder / "cluster.json").write_text(json.dumps(snapshot))
    paths = [str(folder / "cluster.json"), write(folder, *objects)]
    return read_inputs(paths, KINDS, edits=Edits(**edits))


def replicas(inputs, kind="Deployment"):
    return of_kind(inputs, kind)["web"]["spec"].get("replicas", 1)


def says(inputs, text):
    return any(text in note for note in inputs.notes)


@pytest.mark.parametrize(
    ("scaler", "asked", "least", "most", "why"),
    [
        (hpa(), {}, 2, 8, "has 2 replicas: the minimum of HorizontalPodAutoscaler web"),
        (hpa(version="v1"), {"replicas": 5}, 2, 8, "has 2 replicas, not 5"),
        (hpa(None), {}, 1, 8, "the minimum"),
        (hpa(0), {}, 0, 8, "To try its pods"),
        (hpa(), {"replicas": 0}, 0, 0, "leaves a workload with 0 replicas alone"),
        (keda(), {"replicas": 0}, 0, 100, "To try its pods"),
        (keda(minReplicaCount=3, idleReplicaCount=0), {"replicas": 0}, 3, 100, "the minimum"),
        (keda({"paused-replicas": "4"}, maxReplicaCount=2), {}, 4, 4, "paused at that number"),
        (keda({"paused": "true"}, minReplicaCount=5), {"replicas": 3}, 3, 3, "is paused"),
        (keda({"paused": "false"}, minReplicaCount=5), {"replicas": 3}, 5, 100, "the minimum"),
        (keda({"paused-scale-out": "true"}, minReplicaCount=2), {"replicas": 3}, 2, 3, "minimum"),
    ],
)
def test_a_new_workload_gets_a_bound_of_its_autoscaler(tmp_path, scaler, asked, least, most, why):
    usual, peak = (apply(tmp_path, web(**asked), scaler, autoscale=x) for x in ("min", "max"))

    assert (len(of_kind(usual, "Pod")), len(of_kind(peak, "Pod"))) == (least, most)
    assert says(usual, why)
    assert not usual.uncounted


@pytest.mark.parametrize(
    ("running", "given", "expected"),
    [
        (5, [web()], 5),
        (5, [web(replicas=2)], 5),
        (5, [web(replicas=7)], 7),
        (5, [web(replicas=70)], 8),
        (5, [hpa(6)], 6),
        (5, [hpa(1, 3)], 3),
        (5, [hpa(6, 9, name="renamed")], 6),
        (0, [web()], 0),
    ],
)
def test_a_running_workload_keeps_its_replicas_within_bounds(tmp_path, running, given, expected):
    assert replicas(apply(tmp_path, *given, cluster=[web(replicas=running), hpa()])) == expected


def test_a_workload_that_keda_has_scaled_to_zero_stays_so(tmp_path):
    cluster = [web(replicas=0), keda(), hpa(1, 100, meta=owned_by("ScaledObject", "web"))]

    assert not of_kind(apply(tmp_path, cluster=cluster), "Pod")
    assert len(of_kind(apply(tmp_path, web(), cluster=cluster), "Pod")) == 0


def test_the_autoscaler_that_keda_made_gives_way_to_an_edited_scaled_object(tmp_path):
    cluster = [web(replicas=2), keda(), hpa(1, 100, meta=owned_by("ScaledObject", "web"))]
    inputs = apply(tmp_path, keda(maxReplicaCount=4), cluster=cluster, autoscale="max")

    assert replicas(inputs) == 4
    assert not says(inputs, "follows")


def test_the_maximum_reaches_a_snapshot_and_a_flag_overrides_it(tmp_path):
    cluster = [web(replicas=3), hpa()]
    peak = apply(tmp_path, cluster=cluster, autoscale="max")
    held = apply(tmp_path, cluster=cluster, autoscale="max", scale=[("deploy/web", 20)])

    assert (len(of_kind(peak, "Pod")), replicas(held)) == (8, 20)
    assert says(peak, "maximum: Deployment default/web to 8.")
    assert says(held, "--scale overrides")


def test_an_autoscaler_without_its_target_is_not_counted_unless_it_only_exists(tmp_path):
    (uncounted,) = apply(tmp_path, web(), hpa(kind="StatefulSet")).uncounted

    assert "its target StatefulSet web" in uncounted.reason
    assert not apply(tmp_path, cluster=[hpa()], autoscale="max").uncounted


@pytest.mark.parametrize(
    ("wrong", "message"),
    [
        (hpa(9, 8), "its minimum of 9 is above its maximum of 8"),
        (keda({"paused-replicas": "none"}), "'none' is not a number of replicas"),
        (keda(minReplicaCont=3), "Did you mean 'minReplicaCount'"),
        (cron_job(jobTemplate={}), "CronJob default/nightly: spec.jobTemplate"),
        (rollout(pods={"nodeselector": {"a": "b"}}), "Did you mean 'nodeSelector'"),
    ],
)
def test_a_mistake_is_named(tmp_path, wrong, message):
    with pytest.raises(InputError, match=message):
        apply(tmp_path, web(), wrong)


def test_a_cron_job_that_is_given_has_one_run(tmp_path):
    inputs = apply(tmp_path, cron_job())
    (job,) = of_kind(inputs, "Job").values()

    assert job["metadata"]["ownerReferences"][0]["kind"] == "CronJob"
    assert len(of_kind(inputs, "Pod")) == 2
    assert ("batch/v1", "Job", "default", job["metadata"]["name"]) in inputs.applied


def test_a_cron_job_that_is_suspended_or_only_exists_has_none(tmp_path):
    suspended = apply(tmp_path, cron_job(suspend=True))

    assert says(suspended, "is suspended")
    assert says(apply(tmp_path, cron_job(STORED)), "get no run: default/nightly.")
    for inputs in (
        suspended,
        apply(tmp_path, cluster=[cron_job()]),
        apply(tmp_path, cron_job(STORED)),
    ):
        assert not of_kind(inputs, "Job")
    assert of_kind(apply(tmp_path, cron_job(STORED), cluster=[cron_job(suspend=True)]), "Job")


@pytest.mark.parametrize(("policy", "parallelism"), [("Allow", 1), ("Forbid", 0), ("Replace", 0)])
def test_a_run_overlaps_a_running_one_only_if_that_is_allowed(tmp_path, policy, parallelism):
    running = workload("Job", "old", meta=owned_by("CronJob", "nightly"), parallelism=1)
    inputs = apply(tmp_path, cron_job(concurrencyPolicy=policy), cluster=[cron_job(), running])

    assert of_kind(inputs, "Job")["old"]["spec"]["parallelism"] == parallelism


@pytest.mark.parametrize(("least", "bound", "jobs"), [(0, "min", 1), (2, "min", 2), (2, "max", 5)])
def test_a_scaled_job_starts_jobs(tmp_path, least, bound, jobs):
    spec = {"jobTargetRef": JOB, "minReplicaCount": least, "maxReplicaCount": 5}
    scaled = manifest("keda.sh/v1alpha1", "ScaledJob", "worker", spec=spec)

    assert len(of_kind(apply(tmp_path, scaled, autoscale=bound), "Pod")) == 2 * jobs


def referring(meta=None, **more):
    reference = {"apiVersion": "apps/v1", "kind": "Deployment", "name": "web", **more}
    return rollout(meta, replicas=3, workloadRef=reference)


@pytest.mark.parametrize(("mode", "left"), [("never", 2), ("onsuccess", 2), ("progressively", 0)])
def test_a_rollout_borrows_a_deployments_template(tmp_path, mode, left):
    inputs = apply(tmp_path, referring(scaleDown=mode), web(replicas=2), hpa(4, kind="Rollout"))
    labels = [each["metadata"]["labels"] for each in of_kind(inputs, "Pod").values()]

    assert Counter("rollouts-pod-template-hash" in each for each in labels) == Counter(
        {True: 4, False: left}
    )


def test_a_change_to_that_deployment_rolls_the_rollout_out(tmp_path):
    meta = owned_by("ReplicaSet", "web-x", labels={"app": "web", "rollouts-pod-template-hash": "x"})
    cluster = [referring(), web(replicas=0), pod("web-x-1", meta=meta, nodeName="n1")]
    moved = web(replicas=0, pods={"nodeSelector": {"pool": "new"}})

    assert not apply(tmp_path, web(replicas=0), cluster=cluster).outdated
    assert apply(tmp_path, moved, cluster=cluster).outdated == {
        ("argoproj.io/v1alpha1", "Rollout", "default", "web"): {"web-x-1"}
    }


def test_a_rollout_that_is_not_valid_matters_only_if_it_is_given(tmp_path):
    (uncounted,) = apply(tmp_path, referring()).uncounted
    broken = manifest("argoproj.io/v1alpha1", "Rollout", "other", spec={})
    cluster = apply(tmp_path, cluster=[referring(), broken])

    assert "its workloadRef, Deployment web," in uncounted.reason
    assert (cluster.uncounted, of_kind(cluster, "Rollout")) == ([], {})
