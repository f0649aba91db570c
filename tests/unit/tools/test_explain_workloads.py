"""`berth explain KIND/NAME` and `-f`."""

import json

import pytest
from click.testing import CliRunner

from berth.cli import main
from berth.testing import make_node, make_pod
from tests.support import devices, storage
from tests.support.explain import WEB, existing, placed, run
from tests.support.gangs import annotations, gang
from tests.support.inputs import ZONE, claim_spec, manifest, owned_by, workload, write

REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"
BY_HOST = [{"topologyKey": storage.HOST, "labelSelector": {"matchLabels": WEB}}]


def nodes(count, **options):
    return [make_node(f"n{number}", **options) for number in range(count)]


def app(kind="Deployment", name="web", cpu=1, image="app", pods=None, **spec):
    containers = [{"name": "main", "image": image, "resources": {"requests": {"cpu": cpu}}}]
    return workload(kind, name, pods={"containers": containers, **(pods or {})}, **spec)


def running(deployment, *names):
    """The Deployment, with a pod on each of these nodes."""
    meta = owned_by("ReplicaSet", "web-abc", labels=WEB | {"pod-template-hash": "abc"})
    spec = deployment["spec"]["template"]["spec"]
    pods = (
        manifest("v1", "Pod", f"web-abc-{n}", meta=meta, spec=spec | {"nodeName": node})
        for n, node in enumerate(names)
    )
    return [deployment, *pods]


def quota(name="compute", **hard):
    return manifest("v1", "ResourceQuota", name, spec={"hard": hard})


def answer(cluster, *flags):
    result = run(cluster, "-ojson", *flags)
    assert result.stdout, result.stderr
    found = json.loads(result.stdout)
    assert (result.exit_code, found["faults"]) == (not found["all_fit"], [])
    return found


@pytest.fixture
def apply(tmp_path):
    return lambda cluster, *objects: answer(cluster, "-f", write(tmp_path, *objects))


def counts(found):
    return {each["name"]: (each["fit"], each["lacking"]) for each in found["workloads"]}


def gains(found):
    return {" + ".join(each["steps"]): each["places"] for each in found["changes"]}


def test_every_replica_is_tried_and_the_next_is_explained(apply, tmp_path):
    found = apply(nodes(2), app(replicas=30))

    assert counts(found) == {"web": (8, 30)}
    assert (found["outcome"], found["node"]) == ("unschedulable", None)
    assert found["pod"] == found["workloads"][0]["next_pod"] == found["workloads"][0]["next"]["pod"]
    assert found["message"].startswith("0/2 nodes are available: 2 Insufficient cpu.")
    assert gains(found) == {"add 6 nodes like n0": 22}
    text = run(nodes(2), "-f", tmp_path / "input.json").stdout
    assert text.startswith("Deployment default/web: 8 of 30 replicas fit.")
    assert "then 22 more replicas fit" in text


def test_if_all_fit_the_top_level_is_about_the_first_replica(apply):
    found = apply(nodes(2), app(replicas=8))

    assert (found["all_fit"], found["outcome"], found["trace_id"]) == (True, "fits", None)
    assert [each["feasible"] for each in found["nodes"]] == [True, True]
    assert found["workloads"][0]["placements"][found["pod"]] == found["node"]


def test_an_edit_counts_for_the_replicas_that_fitted_too(apply):
    found = apply(nodes(3), app(cpu="2200m", replicas=7))

    assert gains(found)["lower the pod's CPU request from 2.2 to 1.8"] == 3


def test_a_fix_to_a_node_is_repeated_while_it_helps(apply):
    cluster = [make_node("open"), *nodes(5, unschedulable=True)]

    found = apply(cluster, app(replicas=11))

    assert next(iter(gains(found).items())) == ("uncordon n0 + uncordon n1", 7)


def test_nodes_are_added_in_each_zone_that_a_spread_needs(apply):
    rule = {"maxSkew": 1, "topologyKey": ZONE, "whenUnsatisfiable": "DoNotSchedule"}
    spread = {"topologySpreadConstraints": [rule | {"labelSelector": {"matchLabels": WEB}}]}
    cluster = [make_node(zone, labels={ZONE: zone}) for zone in "ab"]

    found = apply(cluster, app(replicas=24, pods=spread))

    assert gains(found)["add 2 nodes like a + add 2 nodes like b"] == 16


def test_workloads_compete_by_priority_and_may_come_from_many_files(tmp_path):
    urgent = manifest("scheduling.k8s.io/v1", "PriorityClass", "urgent", value=10)
    (folder := tmp_path / "folder").mkdir()
    write(folder, app(replicas=6), make_pod("solo"), name="a.json")
    write(folder, app("DaemonSet", "agent", pods={"priorityClassName": "urgent"}), name="b.json")

    found = answer(nodes(2), "-f", folder, "-f", write(tmp_path, urgent, app("Job", "once")))

    assert counts(found) == {"web": (6, 6), "solo": (1, 1), "agent": (2, 2), "once": (0, 1)}
    assert found["pod"].startswith("default/once-")


def test_a_workload_may_wait_for_one_that_comes_later(apply):
    follower = app(name="cache", pods={"affinity": {"podAffinity": {REQUIRED: BY_HOST}}})

    assert counts(apply(nodes(2), follower, app())) == {"cache": (1, 1), "web": (1, 1)}


def test_a_daemon_set_is_explained_by_the_node_that_is_full(apply):
    found = apply([*nodes(3), placed("hog", "n1", "4")], app("DaemonSet", "agent"))

    assert counts(found) == {"agent": (2, 3)}
    assert gains(found) == {"give n1 5 CPU allocatable, up from 4": 1}


def test_a_gang_fits_whole_or_not_at_all(apply):
    job = app("Job", "train", cpu=4, parallelism=12, completions=12)
    job["spec"]["template"]["metadata"]["annotations"] = annotations("train", 12)

    short, enough = apply(nodes(2), job), apply(nodes(12), job)

    assert (counts(short), counts(enough)) == ({"train": (0, 12)}, {"train": (12, 12)})
    assert (short["gang"]["needed"], len(short["gang"]["placements"])) == (12, 2)
    assert gains(short)["add 10 nodes like n0"] == 12


def test_a_gangs_spare_members_are_counted_one_by_one(apply):
    job = app("Job", "train", cpu=4, parallelism=5, completions=5)
    job["spec"]["template"]["metadata"]["annotations"] = annotations("train", 2)

    found = apply(nodes(3), job)

    assert counts(found) == {"train": (3, 5)}
    assert found["groups"][0]["reasons"][0]["reasons"] == ["Insufficient cpu"]
    assert gains(found)["add 2 nodes like n0"] == 2


def test_a_gang_of_bare_pods(apply):
    assert apply(nodes(3), *gang("g", 3, cpu=4))["all_fit"]
    assert gains(apply(nodes(2), *gang("g", 3, cpu=4)))["add a node like n0"] == 3


def test_replicas_do_not_share_a_volume_or_a_device(apply):
    claims = [{"metadata": {"name": "data"}, "spec": claim_spec(storageClassName="local")}]
    disks = [storage.storage_class("local"), storage.volume("a"), storage.volume("b")]
    template = manifest(
        "resource.k8s.io/v1",
        "ResourceClaimTemplate",
        "gpu",
        spec={"spec": devices.make_claim("x", devices.ask())["spec"]},
    )
    asks = {"resourceClaims": [{"name": "gpu", "resourceClaimTemplateName": "gpu"}]}

    found = apply(
        [*nodes(1), *disks, devices.make_class(), devices.make_slice("n0", 3)],
        app("StatefulSet", "db", cpu=0, replicas=3, volumeClaimTemplates=claims),
        template,
        app(cpu=0, replicas=7, pods=asks),
    )

    assert counts(found) == {"db": (2, 3), "web": (3, 7)}
    assert gains(found["workloads"][1]["next"]) == {"add 2 nodes like n0": 4}


def test_quotas_refuse_replicas_and_the_raise_is_enough(apply):
    limits = quota(**{"requests.cpu": "2500m"}), quota("count", pods="4")

    found = apply([*nodes(2), *limits], app(replicas=6))

    assert (counts(found), found["workloads"][0]["refused"]) == ({"web": (2, 6)}, 4)
    assert (found["outcome"], found["node"]) == ("refused", None)
    assert found["message"].startswith("exceeded quota: compute, requested: requests.cpu=1,")
    assert gains(found) == {
        "raise requests.cpu in the quota compute from 2500m to 6"
        " + raise pods in the quota count from 4 to 6": 4
    }


def test_preemption_is_counted_apart(apply):
    humble = [placed(f"humble-{n}", f"n{n}", "3", priority=-1) for n in range(2)]

    found = apply([*nodes(2), *humble], app(replicas=9))

    assert counts(found) == {"web": (2, 9)}
    preemption = found["workloads"][0]["preemption"]
    assert (preemption["places"], len(preemption["victims"])) == (6, 2)


@pytest.mark.parametrize(
    ("spare", "changes", "state"),
    [
        (0, {"image": "v2"}, "stuck"),
        (1, {"image": "v2"}, "finished"),
        (0, {"image": "v2", "strategy": {"type": "Recreate"}}, "finished"),
        (1, {"cpu": 64}, "stuck"),
        (1, {"image": "v2", "replicas": 4}, "stuck"),
        (0, {"image": "v2", "paused": True}, "paused"),
    ],
)
def test_a_rollout_ends_as_in_a_simulation(apply, tmp_path, spare, changes, state):
    cluster = [*nodes(2 + spare), *running(app(cpu=3, replicas=2), "n0", "n1")]

    found = apply(cluster, app(**{"cpu": 3, "replicas": 2} | changes))
    files = write(tmp_path, *cluster, name="cluster.json"), str(tmp_path / "input.json")
    (simulated,) = json.loads(CliRunner().invoke(main, ["simulate", *files, "-ojson"]).stdout)[
        "rollouts"
    ]

    rollout = found["workloads"][0]["rollout"]
    assert (rollout["state"], found["all_fit"]) == (state, state != "stuck")
    assert all(rollout[field] == simulated[field] for field in ("state", "updated", "old"))


def test_a_rollout_with_no_room_to_surge_is_offered_another_strategy(apply):
    cluster = [*nodes(2), *running(app(cpu=3, replicas=2), "n0", "n1")]

    found = gains(apply(cluster, app(cpu=3, replicas=2, image="v2")))

    assert found["add a node like n0"] == 2
    assert found["set maxSurge to 0 and maxUnavailable to 1, so that an old pod leaves first"] == 2


def test_a_workload_that_lacks_nothing_fits(apply):
    cluster = [*nodes(2), *running(app(cpu=3, replicas=2), "n0", "n1")]

    found = apply(cluster, app(cpu=3, replicas=2))

    assert (counts(found), found["outcome"], found["node"]) == ({"web": (0, 0)}, "bound", "n0")


def test_a_workload_at_zero_is_tried_with_one_replica(apply):
    assert counts(apply(nodes(1), app(cpu=5, replicas=0))) == {"web": (0, 1)}


def test_what_is_not_counted_is_named_and_fails_the_answer(apply):
    database = manifest("postgresql.cnpg.io/v1", "Cluster", "db", spec={"instances": 3})

    found = apply(nodes(1), app(), database)

    assert (counts(found), found["all_fit"]) == ({"web": (1, 1)}, False)
    assert [each["name"] for each in found["uncounted"]] == ["db"]


def test_a_copy_of_a_running_pod_does_not_compete_with_itself(apply):
    pod = existing(placed("p", "n0", "4"))

    assert apply([*nodes(1), pod], pod)["node"] == "n0"


def test_manifests_take_the_namespace_of_the_flag(tmp_path):
    found = answer(nodes(1), "-nshop", "-f", write(tmp_path, app()))

    assert found["pod"].startswith("shop/web-")


@pytest.mark.parametrize(
    "flags",
    [["deploy/web"], ["deployment.apps/web"], ["shop/deployments/web"], ["deploy/web", "-nshop"]],
)
def test_a_workload_is_named_as_kubectl_does(flags):
    cluster = [*nodes(1), app(replicas=5, meta={"namespace": "shop"}), app("Job", "other", cpu=4)]

    assert counts(answer(cluster, *flags)) == {"web": (4, 5)}


@pytest.mark.parametrize(
    ("flags", "pod"),
    [
        (["job/web"], "job/web"),
        (["job/web", "-njob"], "job/web"),
        (["job/pod/web"], "job/web"),
        (["job/web", "-ndefault"], "default/web-"),
        (["default/job/web"], "default/web-"),
    ],
)
def test_a_namespace_that_is_called_like_a_kind_keeps_its_pods(flags, pod):
    cluster = [*nodes(1), app("Job"), make_pod("web", namespace="job")]

    assert json.loads(run(cluster, "-ojson", *flags).stdout)["pod"].startswith(pod)


def test_a_claim_that_is_applied_again_stays_bound(apply):
    volume, claim = storage.bound_pair("data", on="n1")
    del volume["spec"]["claimRef"]
    fresh = storage.claim("data")
    stored = claim | {"metadata": claim["metadata"] | {"resourceVersion": "1"}}
    cluster = [*nodes(2), storage.storage_class("local"), storage.volume("spare"), volume, stored]

    found = apply(cluster, fresh, storage.pod_with("p", "data"))

    assert [each["name"] for each in found["nodes"] if each["feasible"]] == ["n1"]


def with_pools(*sizes):
    pools = (
        storage.capacity(f"n{n}", "lvm", {storage.HOST: f"n{n}"}, size)
        for n, size in enumerate(sizes)
    )
    driver = storage.storage_class("lvm", storage.DRIVER), storage.csi_driver()
    return [*nodes(len(sizes)), *driver, *pools]


def sized(size):
    return claim_spec(storageClassName="lvm", resources={"requests": {"storage": size}})


def stateful(replicas, *sizes):
    claims = [{"metadata": {"name": f"d{n}"}, "spec": sized(s)} for n, s in enumerate(sizes)]
    return app("StatefulSet", "db", cpu=0, replicas=replicas, volumeClaimTemplates=claims)


def test_replicas_use_up_a_drivers_storage(apply):
    found = apply(with_pools("100Gi", "130Gi"), stateful(6, "60Gi"))

    assert counts(found) == {"db": (3, 6)}
    assert "did not have enough free storage" in found["message"]


def test_a_pod_goes_where_all_its_volumes_fit_together(apply):
    found = apply(with_pools("100Gi", "130Gi", "100Gi"), stateful(2, "60Gi", "60Gi"))

    assert found["workloads"][0]["placements"] == {"default/db-0": "n1"}


def test_a_new_node_brings_storage_for_only_so_many(apply):
    assert gains(apply(with_pools("100Gi"), stateful(6, "40Gi")))["add 2 nodes like n0"] == 4


def test_a_shared_claim_takes_storage_once(apply):
    shared = manifest("v1", "PersistentVolumeClaim", "shared", spec=sized("40Gi"))
    mounts = {"volumes": [{"name": "v", "persistentVolumeClaim": {"claimName": "shared"}}]}

    found = apply(with_pools("100Gi"), shared, app(replicas=3, pods=mounts), stateful(1, "60Gi"))

    assert counts(found) == {"web": (3, 3), "db": (1, 1)}


def stored(item):
    return existing(item | {"metadata": item["metadata"] | {"namespace": "default"}})


def cron_job(**spec):
    template = {"spec": app("Job", cpu=3, parallelism=2)["spec"]}
    spec |= {"schedule": "@daily", "jobTemplate": template}
    return stored(manifest("batch/v1", "CronJob", "night", spec=spec))


def run_of_night(*nodes):
    job = stored(app("Job", "night-1", 3, parallelism=2, meta=owned_by("CronJob", "night")))
    spec, meta = job["spec"]["template"]["spec"], owned_by("Job", "night-1")
    pods = (manifest("v1", "Pod", f"on-{n}", meta=meta, spec=spec | {"nodeName": n}) for n in nodes)
    return [job, *pods]


@pytest.mark.parametrize(
    ("spec", "present", "expected"),
    [
        ({}, [], {"night-run": (2, 2)}),
        ({"suspend": True}, [], {"night-run": (2, 2)}),
        ({}, run_of_night("n0"), {"night-1": (1, 1)}),
        ({}, run_of_night("n0", "n1"), {"night-run": (0, 2)}),
        (
            {"concurrencyPolicy": "Forbid"},
            run_of_night("n0", "n1"),
            {"night-run": (2, 2), "night-1": (0, 0)},
        ),
    ],
)
def test_a_cron_job_is_its_job_that_lacks_pods_or_else_its_next_run(spec, present, expected):
    assert counts(answer([*nodes(2), cron_job(**spec), *present], "cronjob/night")) == expected


def test_what_is_suspended_is_tried_whole_if_it_is_all_that_was_asked(apply):
    job = app("Job", cpu=3, parallelism=5, suspend=True)

    assert counts(apply(nodes(2), job)) == {"web": (2, 5)}
    assert counts(answer([*nodes(2), job], "job/web")) == {"web": (2, 5)}
    assert counts(apply(nodes(1), cron_job(suspend=True))) == {"night-run": (1, 2)}


def test_a_workload_that_asks_for_no_pods_says_why(tmp_path):
    daemons = app("DaemonSet", "agent", pods={"nodeSelector": {"no": "node"}})
    files = write(tmp_path, app("Job", "job", suspend=True), app(replicas=0), daemons)

    lines = run(nodes(1), "-f", files).stdout.splitlines()

    assert [each.partition("none was tried: ")[2][:15] for each in lines[:3]] == [
        "it is suspended",
        "it is scaled to",
        "no node suits i",
    ]


@pytest.mark.parametrize(("kind", "spec"), [("Deployment", {"replicas": 2}), ("DaemonSet", {})])
def test_pods_that_the_api_server_would_not_admit_do_not_fit(kind, spec):
    cluster = [*nodes(2), stored(app(kind, pods={"priorityClassName": "gone"}, **spec))]

    found, (cause,) = answer(cluster, f"{kind}/web"), answer_all(cluster)

    assert (counts(found), found["all_fit"]) == ({"web": (0, 2)}, False)
    assert "no PriorityClass is named 'gone'" in found["workloads"][0]["message"]
    assert (cause["kind"], cause["workloads"]) == (
        "not-admitted",
        {f"default/{kind.lower()}/web": 2},
    )
    assert "2 pods: not created" in run(cluster, "-A").stdout


def answer_all(cluster):
    result = run(cluster, "-A", "-ojson")
    assert result.exit_code == 1
    return json.loads(result.stdout)["causes"]


def test_a_change_that_is_not_enough_says_what_it_leaves(tmp_path):
    cluster = [make_node("n0", unschedulable=True)]

    text = run(cluster, "-f", write(tmp_path, app(cpu=3, replicas=4))).stdout

    assert "uncordon n0\n     then 1 more replica fits, on n0; that leaves 3\n" in text


def test_a_misspelt_namespace_is_not_taken_for_a_healthy_one(tmp_path):
    cluster = [*nodes(1), make_pod("p", namespace="shop")]

    pending, new = run(cluster, "-nshopp"), answer(cluster, "-nshopp", "-f", write(tmp_path, app()))

    assert (pending.exit_code, "'shop'" in pending.stderr) == (2, True)
    assert "The cluster has no namespace shopp. It is taken to be empty." in new["notes"]


@pytest.mark.parametrize("name", ["sts/db", "default/sts/db"])
def test_logs_are_not_for_a_workload(tmp_path, name):
    (log := tmp_path / "berth.log").write_text("")

    result = run([*nodes(1), app("StatefulSet", "db")], name, "--logs", str(log))

    assert (result.exit_code, "not for a workload" in result.stderr) == (2, True)


@pytest.mark.parametrize(
    ("kind", "cpu", "state", "fit"),
    [
        ("StatefulSet", 3, "finished", 2),
        ("StatefulSet", 4, "stuck", 1),
        ("DaemonSet", 3, "finished", 2),
        ("DaemonSet", 5, "stuck", 0),
    ],
)
def test_a_pod_that_is_replaced_in_place_leaves_its_room(apply, kind, cpu, state, fit):
    size = {"replicas": 2} if kind == "StatefulSet" else {}
    old = app(kind, cpu=2, **size)
    spec, meta = old["spec"]["template"]["spec"], owned_by(kind, "web", labels=WEB)
    pods = [
        manifest("v1", "Pod", f"web-{n}", meta=meta, spec=spec | {"nodeName": f"n{n}"})
        for n in range(2)
    ]

    found = apply([*nodes(2), old, *pods, placed("other", "n0", "1")], app(kind, cpu=cpu, **size))

    assert (found["workloads"][0]["rollout"]["state"], counts(found)) == (state, {"web": (fit, 2)})


@pytest.mark.parametrize(("strategy", "fit"), [("Recreate", 1), ("RollingUpdate", 0)])
def test_a_rollout_gets_the_device_of_a_pod_that_it_has_deleted(apply, strategy, fit):
    claim = devices.make_claim("held", devices.ask())
    template = manifest(
        "resource.k8s.io/v1", "ResourceClaimTemplate", "gpu", spec={"spec": claim["spec"]}
    )
    asks = {"resourceClaims": [{"name": "gpu", "resourceClaimTemplateName": "gpu"}]}
    old, pod = running(app(replicas=1, pods=asks), "n0")
    pod = existing(pod, resourceClaimStatuses=[{"name": "gpu", "resourceClaimName": "held"}])
    device = {"request": "r0", "driver": devices.DRIVER, "pool": "n0", "device": "d0"}
    claim["status"] = {
        "allocation": {"devices": {"results": [device]}},
        "reservedFor": [{"resource": "pods", "name": "web-abc-0", "uid": "web-abc-0"}],
    }
    cluster = [*nodes(1), devices.make_class(), devices.make_slice("n0", 1), template, claim]

    new = app(replicas=1, image="v2", pods=asks, strategy={"type": strategy})

    assert counts(apply([*cluster, old, pod], new)) == {"web": (fit, 1)}


def test_a_daemon_sets_pod_is_refused_only_by_its_own_node(apply):
    found = apply([*nodes(3), placed("big", "n1", "4")], app("DaemonSet"))

    assert [each["nodes"] for each in found["groups"]] == [["n1"]]
