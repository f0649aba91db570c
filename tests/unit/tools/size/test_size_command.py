"""`berth size`, as a user runs it."""

import json
from collections import Counter

import pytest
from click.testing import CliRunner

from berth.cli import main
from berth.tools.size import proof, strategy
from tests.support.inputs import ZONE, claim_spec, manifest, workload, write
from tests.support.live import configuration
from tests.support.sizing import (
    HOST,
    PRICE,
    REQUIRED,
    TYPE,
    apart,
    app,
    asking,
    node,
    node_pool,
    offer,
    running,
    spread,
    term,
)

SMALL_AND_LARGE = [*offer(2, 0.12), *offer(8, 0.4)]


@pytest.fixture
def run(tmp_path):
    def run(manifests, catalog, *flags):
        flags += ("--catalog", write(tmp_path, *catalog, name="catalog.json")) if catalog else ()
        return CliRunner(catch_exceptions=False).invoke(
            main, ["size", write(tmp_path, *manifests), *flags]
        )

    return run


@pytest.fixture
def size(run, tmp_path):
    """Every answer that claims to hold is played by `berth simulate`."""

    def size(manifests, catalog=(), *flags, status=0, shared=()):
        nodes = str(tmp_path / "nodes.json")
        result = run(manifests, catalog, *flags, *shared, "--write-nodes", nodes, "-o", "json")
        assert result.exit_code == status, (result.output, result.exception)
        report = json.loads(result.stdout)
        assert report["lower_bound"] <= report["hourly_price"]
        if status == 0 and "--packed" not in flags:
            files = [str(tmp_path / "input.json"), *[nodes] * bool(report["buy"])]
            removals = [f"--remove={name}" for name in report["remove"]]
            played = CliRunner().invoke(main, ["simulate", *files, *removals, *shared, "--check"])
            assert played.exit_code == 0, played.output
        return report

    return size


def bought(report, field="type"):
    return Counter(each[field] for each in report["buy"] for _ in range(each["count"]))


def profile(tmp_path, **fields):
    path = tmp_path / "config.yaml"
    path.write_text(json.dumps(configuration(profiles=[{"schedulerName": "berth", **fields}])))
    return "--config", str(path)


def test_it_mixes_types_and_reports_the_saving_on_the_best_single_one(size):
    report = size([app("web", 10, 1)], SMALL_AND_LARGE)

    assert bought(report) == {"c8": 1, "c2": 1}
    assert (report["hourly_price"], report["lower_bound"], report["gap"]) == (0.52, 0.52, 0)
    single = report["single_type"]
    assert (single["type"], single["count"], single["saving"]) == ("c2", 5, 0.08)


def test_the_text_leads_with_what_to_do(run):
    lines = run([app("web", 10, 1)], SMALL_AND_LARGE).stdout.splitlines()

    assert lines[0] == "Buy 2 nodes: 0.52 an hour."
    assert "No fleet costs less." in lines


def test_scale_changes_the_demand(size):
    report = size([app("web", 1, 1)], SMALL_AND_LARGE, shared=["--scale", "deployment/web=16"])

    assert bought(report) == {"c8": 2}


@pytest.mark.parametrize(
    ("pods", "nodes"),
    [
        ({"affinity": apart("web")}, 4),
        ({"ports": [{"containerPort": 80, "hostPort": 80}]}, 4),
        ({}, 1),
    ],
)
def test_rules_between_pods_are_in_the_answer_and_in_the_bound(size, pods, nodes):
    report = size([app("web", 4, "100m", **pods)], SMALL_AND_LARGE)

    assert (bought(report), report["gap"]) == ({"c2": nodes}, 0)


def test_a_rule_that_the_profile_does_not_enforce_is_not_in_the_bound(size, tmp_path):
    config = profile(tmp_path, plugins={"multiPoint": {"disabled": [{"name": "InterPodAffinity"}]}})
    report = size([app("web", 4, "100m", affinity=apart("web"))], SMALL_AND_LARGE, shared=config)

    assert (bought(report), report["lower_bound"]) == ({"c2": 1}, 0.12)


def test_a_profiles_added_affinity_rules_out_offerings(size, tmp_path):
    only = {"matchExpressions": [{"key": TYPE, "operator": "In", "values": ["c8"]}]}
    args = {"addedAffinity": {REQUIRED: {"nodeSelectorTerms": [only]}}}
    config = profile(tmp_path, pluginConfig=[{"name": "NodeAffinity", "args": args}])

    assert bought(size([app("web", 1, 1)], SMALL_AND_LARGE, shared=config)) == {"c8": 1}


def test_daemons_take_room_and_a_pod_slot_on_each_new_node(size):
    agent = workload("DaemonSet", "agent", pods=asking("1500m"))
    catalog = [*offer(1, 0.01), *offer(2, 0.1), *offer(8, 0.4, pods=4)]
    report = size([app("web", 6, 1), agent], catalog)

    assert bought(report) == {"c8": 2}
    assert "The offering c1 has no room for its DaemonSets' pods." in report["notes"]


def test_spread_buys_into_the_zones_that_it_needs(size):
    web = app("web", 6, 1, topologySpreadConstraints=spread("web", minDomains=3))
    report = size([web], [*offer(2, 0.12, "abc"), *offer(8, 0.3, "abc")])

    assert (bought(report, "zone"), report["gap"]) == ({"a": 1, "b": 1, "c": 1}, 0)


def test_pods_that_must_share_a_node_get_one_that_holds_them(size):
    near = {"podAffinity": {REQUIRED: [term("db", HOST)]}}
    report = size([app("cache", 2, 1, affinity=near), app("db", 1, 2)], SMALL_AND_LARGE)

    assert bought(report) == {"c8": 1}


def test_a_gang_gets_one_zone(size):
    job = workload("Job", "train", parallelism=3, pods=asking(2))
    notes = {"gang": "train", "gang-size": "3", "gang-topology": ZONE}
    job["spec"]["template"]["metadata"]["annotations"] = {
        f"berth.scheduler/{key}": value for key, value in notes.items()
    }
    catalog = offer(2, 0.1, "abc")

    assert list(bought(size([job], catalog), "zone").values()) == [3]
    assert list(bought(size([job], catalog, "--survive", "node"), "zone").values()) == [4]
    assert list(bought(size([job], catalog, "--survive", "zone"), "zone").values()) == [3, 3]


def test_each_new_node_brings_the_devices_of_its_offering(size):
    api = "resource.k8s.io/v1"
    request = {"name": "gpu", "exactly": {"deviceClassName": "gpu"}}
    template = {"spec": {"devices": {"requests": [request]}}}
    claims = [{"name": "gpu", "resourceClaimTemplateName": "one"}]
    manifests = [
        manifest(api, "DeviceClass", "gpu", spec={}),
        manifest(api, "ResourceClaimTemplate", "one", spec=template),
        app("train", 5, "100m", resourceClaims=claims),
    ]
    pool = {"name": "c8-a", "generation": 1, "resourceSliceCount": 1}
    spec = {"driver": "gpu.example.com", "nodeName": "c8-a", "pool": pool}
    devices = manifest(api, "ResourceSlice", "gpus", spec=spec)
    devices["spec"]["devices"] = [{"name": "gpu-0"}, {"name": "gpu-1"}]
    report = size(manifests, [*SMALL_AND_LARGE, devices])

    assert (bought(report), report["gap"]) == ({"c8": 3}, 0)
    assert bought(size(manifests, [*SMALL_AND_LARGE, devices], "--survive", "node")) == {"c8": 4}


def test_the_fleet_suits_the_scorers_and_a_tighter_packing_is_named(size):
    # The scorers put one small pod on each node, and then the large one fits on neither.
    manifests, catalog = [app("small", 2, 2), app("large", 1, 4)], offer(4, 1)
    report, packed = size(manifests, catalog), size(manifests, catalog, "--packed")

    assert [report[key] for key in ("hourly_price", "packed_hourly_price")] == [3, 2]
    assert (packed["hourly_price"], packed["proof"]["chosen_by"]) == (2, "solver")
    assert sorted(Counter(packed["placements"].values()).values()) == [1, 2]


def test_a_rollout_gets_room_to_surge(size, tmp_path):
    before, after = app("web", 1, 2), app("web", 1, 2)
    after["spec"]["template"]["spec"]["containers"][0]["image"] = "app:2"
    old = running("web-0", "n", 2)
    old["metadata"]["ownerReferences"][0] |= {"name": "web-0"}
    report = size([node("n", 2, 0.12), before, old, after], offer(2, 0.12))

    assert report["nodes"] == 2
    assert any("room for the rollouts" in each for each in report["notes"])


def test_without_a_catalog_it_buys_the_clusters_kinds_of_node(size):
    report = size([node("n", 4, 0.2), running("old-0", "n", 3), app("web", 5, 1)])

    assert (bought(report), report["remove"], report["hourly_price"]) == ({"c4": 1}, [], 0.4)


def test_idle_nodes_go_and_the_catalog_prices_their_type(size):
    nodes = [node(f"n{number}", 8, None) for number in range(3)]
    pods = [running("web-0", "n0", 5), running("web-1", "n1", 1), running("web-2", "n2", 1)]
    report = size([*nodes, *pods], offer(8, 0.4))

    assert (report["buy"], len(report["remove"])) == ([], 2)
    assert (report["hourly_price"], report["present_hourly_price"]) == (0.4, 1.2)


def _local_volume():
    here = {"matchExpressions": [{"key": HOST, "operator": "In", "values": ["n"]}]}
    spec = {"capacity": {"storage": "1Gi"}, "local": {"path": "/data"}}
    spec["nodeAffinity"] = {"required": {"nodeSelectorTerms": [here]}}
    volumes = [{"name": "data", "persistentVolumeClaim": {"claimName": "data"}}]
    return [
        manifest("v1", "PersistentVolume", "disk", spec=spec),
        manifest("v1", "PersistentVolumeClaim", "data", spec=claim_spec(volumeName="disk")),
        running("web-0", "n", 1, volumes=volumes),
    ]


_BUDGET = {"maxUnavailable": 0, "selector": {"matchLabels": {"app": "web"}}}


@pytest.mark.parametrize(
    ("fields", "others", "reason"),
    [
        ({"labels": {"node-role.kubernetes.io/control-plane": ""}}, [], "control plane"),
        ({"notes": {"karpenter.sh/do-not-disrupt": "true"}}, [], "do-not-disrupt"),
        ({}, [running("web-0", "n", 1, owner="")], "has no controller"),
        (
            {},
            [running("web-0", "n", 1, notes={"karpenter.sh/do-not-disrupt": "true"})],
            "pod default/web-0 has the annotation",
        ),
        (
            {},
            [
                running("web-0", "n", 1),
                manifest("policy/v1", "PodDisruptionBudget", "web", spec=_BUDGET),
            ],
            "allows no eviction",
        ),
        ({}, _local_volume(), "PersistentVolume's node affinity"),
    ],
)
def test_a_node_that_cannot_go_stays_with_its_reason(size, fields, others, reason):
    report = size([node("n", 64, 9, **fields), *others], offer(2, 0.12))

    assert (report["remove"], report["hourly_price"], report["gap"]) == ([], 9, 0)
    assert reason in report["staying"][0]["reason"]


def test_a_present_node_with_no_price_stays_and_is_named(size):
    report = size([node("n", 4, None), app("web", 6, 1)], offer(2, 0.12))

    assert (report["unpriced"], report["remove"], report["hourly_price"]) == (["n"], [], 0.12)


@pytest.mark.parametrize(
    ("present", "catalog", "words"),
    [
        ([], offer(2, None), ["c2 has no price", PRICE]),
        ([], offer(2, 0), ["c2 has no price"]),
        ([], offer(2, "cheap"), ["'cheap' is no price"]),
        ([], offer(2, "nan"), ["'nan' is no price"]),
        ([], [app("web", 1, 1)], ["the catalog has no Node"]),
        ([], [], ["--catalog"]),
        ([node("n", 4, None)], [], ["c4 (as n)", PRICE]),
    ],
)
def test_bad_offerings_are_refused(run, present, catalog, words):
    result = run([*present, app("web", 1, 1)], catalog)

    assert result.exit_code == 2
    assert all(each in result.stderr for each in words), result.stderr


@pytest.mark.parametrize(
    ("stuck", "count", "reason"),
    [
        (app("odd", 2, 9), 2, "Insufficient cpu"),
        (app("odd", 2, 1, nodeSelector={"disk": "ssd"}), 2, "node affinity/selector"),
        (app("odd", 3, 1, affinity=apart("odd", ZONE)), 2, "anti-affinity"),
        (app("odd", 1, 1, schedulingGates=[{"name": "later"}]), 1, "later"),
        (
            app("odd", 1, 1, affinity={"podAffinity": {REQUIRED: [term("absent", HOST)]}}),
            1,
            "pod affinity",
        ),
    ],
)
def test_a_pod_that_no_purchase_helps_is_named_with_the_rule(size, stuck, count, reason):
    report = size([stuck, app("web", 1, 1)], SMALL_AND_LARGE, status=1)

    (blocked,) = report["blocked"]
    assert (blocked["workload"], len(blocked["pods"])) == ("default/Deployment/odd", count)
    assert reason in blocked["reason"]
    assert bought(report) == {"c2": 1}


def test_pods_that_a_quota_refuses_are_not_bought_for(size):
    quota = manifest("v1", "ResourceQuota", "team", spec={"hard": {"pods": 2}})
    report = size([quota, app("web", 8, 1)], SMALL_AND_LARGE, status=1)

    assert bought(report) == {"c2": 1}
    assert "exceeded quota" in report["blocked"][0]["reason"]


@pytest.mark.parametrize(
    ("requirement", "kind"),
    [
        (("size", "In", "8"), "c8"),
        (("size", "NotIn", "2"), "c4"),
        (("size", "Gt", "4"), "c8"),
        (("size", "Gte", "4"), "c4"),
        (("size", "Lt", "4"), "c2"),
        (("size", "Lte", "2"), "c2"),
        (("example.k8s.io/fast", "Exists"), "c8"),
        (("old", "DoesNotExist"), "c4"),
        (("karpenter.sh/capacity-type", "In", "on-demand"), "c2"),
    ],
)
def test_a_node_pools_requirements_choose_among_the_offerings(size, requirement, kind):
    catalog = [
        *offer(2, 0.1, labels={"size": "2", "old": "yes"}),
        *offer(4, 0.2, labels={"size": "4"}),
        *offer(8, 0.4, labels={"size": "8", "example.k8s.io/fast": "yes"}),
    ]

    assert bought(size([node_pool("main", requirement), app("web", 1, 1)], catalog)) == {kind: 1}


def test_a_node_pool_gives_its_labels_and_taints(size):
    taint = {"key": "team", "value": "ml", "effect": "NoSchedule"}
    pools = [
        node_pool("main"),
        node_pool("ml", ("tier", "In", "gold", "silver"), labels={"team": "ml"}, taints=[taint]),
    ]
    train = app("train", 1, 1, nodeSelector={"team": "ml", "tier": "silver"}, tolerations=[taint])
    report = size([*pools, train, app("web", 1, 1)], SMALL_AND_LARGE)

    assert bought(report, "node_pool") == {"main": 1, "ml": 1}


def test_a_node_pools_limit_counts_its_present_nodes(size):
    pools = [
        node_pool("cheap", (TYPE, "In", "c8"), limits={"cpu": 16}),
        node_pool("dear", (TYPE, "In", "c2"), limits={"cpu": 4}),
    ]
    present = node("n", 8, 0.4, labels={"karpenter.sh/nodepool": "cheap"})
    report = size([*pools, present, app("web", 20, 1)], SMALL_AND_LARGE)
    over = size([*pools, present, app("web", 21, 1)], SMALL_AND_LARGE, status=1)

    assert bought(report) == {"c8": 1, "c2": 2}
    assert "NodePool cheap's limit on cpu" in over["blocked"][0]["reason"]
    assert len(over["blocked"][0]["pods"]) == 1


@pytest.mark.parametrize(("survive", "nodes", "losses"), [("node", 5, 5), ("zone", 6, 3)])
def test_it_holds_through_the_worst_loss(size, survive, nodes, losses):
    report = size([app("web", 8, 1)], offer(2, 0.1, "abc"), "--survive", survive)

    assert (report["nodes"], report["gap"], report["proof"]["losses"]) == (nodes, 0, losses)


def test_a_lost_zone_still_counts_for_a_hard_spread(size):
    def web(**fields):
        return [app("web", 6, 1, topologySpreadConstraints=spread("web", **fields))]

    catalog = offer(2, 0.1, "abc")
    stuck = size(web(minDomains=3), catalog, "--survive", "zone", status=1)
    honouring = size(web(nodeTaintsPolicy="Honor"), catalog, "--survive", "zone")

    assert "nodeTaintsPolicy: Honor" in stuck["blocked"][0]["reason"]
    assert sorted(stuck["blocked"][0]["losses"]) == ["zone a", "zone b", "zone c"]
    assert honouring["nodes"] <= 6


def test_one_zone_cannot_survive_its_loss(size):
    report = size([app("web", 2, 1)], offer(2, 0.1), "--survive", "zone", status=1)

    assert (report["nodes"], report["blocked"][0]["losses"]) == (1, ["zone a"])


def test_what_makes_pods_and_was_not_counted_is_named(run):
    spec = {"replicas": 2, "resources": {"requests": {"cpu": 4}}}
    prometheus = manifest("monitoring.coreos.com/v1", "Prometheus", "main", spec=spec)

    assert "Not counted: Prometheus" in run([prometheus, app("web", 1, 1)], SMALL_AND_LARGE).stdout


def test_with_no_pods_nothing_is_bought(size, run):
    assert size([node("n", 4, 0.2)])["remove"] == ["n"]
    assert run([app("web", 0, 1)], SMALL_AND_LARGE).stdout.startswith("Change nothing")


def test_no_node_is_replaced_by_its_equal_but_the_saving_from_emptying_it_is_named(size):
    nodes = [node(f"n{number}", 4, None) for number in range(2)]
    pods = [running(f"old-{number}", f"n{number}", 2) for number in range(2)]
    # A new node's memory is never quite that of a present one.
    report = size([*nodes, *pods, app("web", 2, 3)], offer(4, 0.2, memory="63Gi"))

    assert (bought(report), report["remove"]) == ({"c4": 2}, [])
    assert any("0.6 an hour would do if these were emptied" in each for each in report["notes"])


def test_a_node_of_the_same_type_that_cannot_take_the_pods_is_no_equal(size):
    web = app("web", 1, 1, nodeSelector={"disk": "ssd"})
    report = size([node("n", 4, None), web], offer(4, 0.2, labels={"disk": "ssd"}))

    assert (bought(report), report["remove"]) == ({"c4": 1}, ["n"])


def test_a_node_with_no_room_for_a_new_daemon_gives_way_to_one_that_has(size):
    agent = workload("DaemonSet", "agent", pods=asking("500m"))
    report = size([node("n", 2, 0.12), running("old-0", "n", 2), agent], SMALL_AND_LARGE)

    assert (bought(report), report["remove"]) == ({"c8": 1}, ["n"])


def _storage(replicas, **pools):
    """Each replica has a scratch volume of 10Gi. `pools` is the free space by zone."""
    api, mode = "storage.k8s.io/v1", "WaitForFirstConsumer"
    spec = {"storageClassName": "fast", "resources": {"requests": {"storage": "10Gi"}}}
    template = {"spec": spec | {"accessModes": ["ReadWriteOnce"]}}
    volumes = [{"name": "scratch", "ephemeral": {"volumeClaimTemplate": template}}]
    found = [
        manifest(api, "StorageClass", "fast", provisioner="csi.test", volumeBindingMode=mode),
        manifest(api, "CSIDriver", "csi.test", spec={"storageCapacity": True}),
        app("web", replicas, "100m", volumes=volumes),
    ]
    for zone, free in pools.items():
        fields = {"storageClassName": "fast", "nodeTopology": {"matchLabels": {ZONE: zone}}}
        found.append(manifest(api, "CSIStorageCapacity", zone, capacity=free, **fields))
    return found


@pytest.mark.parametrize("flags", [(), ("--packed",)])
def test_free_storage_is_promised_once(size, flags):
    report = size(_storage(5, a="20Gi", b="20Gi"), offer(2, 0.1, "ab"), *flags, status=1)

    assert bought(report, "zone") == {"a": 1, "b": 1}
    (blocked,) = report["blocked"]
    assert (len(blocked["pods"]), "enough free storage" in blocked["reason"]) == (1, True)


@pytest.mark.parametrize(("free", "status"), [("30Gi", 0), ("20Gi", 1)])
def test_after_a_loss_an_ephemeral_volume_needs_storage_again(size, free, status):
    manifests = _storage(3, a=free, b=free)
    report = size(manifests, offer(2, 0.1, "ab"), "--survive", "zone", status=status)

    assert ["enough free storage" in each["reason"] for each in report["blocked"]] == [
        True
    ] * status


def test_the_rule_that_bars_every_offering_is_named_beside_the_lack_of_room(size):
    *volume, pod = _local_volume()
    waiting = app("db", 1, 2, volumes=pod["spec"]["volumes"])
    report = size([node("n", 2, 0.12), *volume, pod, waiting], SMALL_AND_LARGE, status=1)

    assert "No offering could take it" in (reason := report["blocked"][0]["reason"])
    assert "2 node(s) didn't match PersistentVolume's node affinity" in reason


def test_after_a_loss_too_the_rule_that_bars_every_offering_is_named(size):
    nodes = [node(name, 2, 0.12, labels={"pool": "db"}) for name in "mn"]
    pods = [running(f"db-{name}", name, 2, nodeSelector={"pool": "db"}) for name in "mn"]
    report = size([*nodes, *pods], SMALL_AND_LARGE, "--survive", "node", status=1)

    assert "No offering could take it: 0/2 nodes" in (reason := report["blocked"][0]["reason"])
    assert reason.endswith("2 node(s) didn't match Pod's node affinity/selector.")


def test_every_type_that_could_win_is_tried_alone(size, monkeypatch):
    # By the bound the small types are best, but the scorers leave no room on them for large pods.
    monkeypatch.setattr(strategy, "_TRIALS", 40)
    catalog = [*(n for x in range(4) for n in offer(4, 1 + x / 100, kind=f"small-{x}"))]
    report = size([app("little", 8, 1), app("large", 8, 4)], [*catalog, *offer(40, 10.6)])

    assert (report["single_type"]["type"], report["single_type"]["saving"]) == ("c40", 0)


def test_a_large_fleet_is_searched_with_few_losses_and_proven_with_all(size, monkeypatch):
    monkeypatch.setattr(proof, "_FEW_PODS", 2)
    monkeypatch.setattr(proof, "_LIKELIEST", {"zone": 1})
    report = size([app("web", 8, 1)], offer(2, 0.1, "abc"), "--survive", "zone")

    assert (bought(report, "zone"), report["proof"]["losses"]) == ({"a": 2, "b": 2, "c": 2}, 3)
