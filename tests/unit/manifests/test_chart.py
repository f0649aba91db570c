"""What the real Helm renders from the chart."""

import tomllib

import pytest
import yaml

from berth.cli.options import scheduler_name
from berth.config.load import load_configuration
from berth.config.permissions import Permission, needed_permissions
from tests.support.chart import (
    CHART,
    MANIFESTS,
    HelmError,
    granted,
    helm,
    objects_in,
    plain_manifests,
    template,
)
from tests.support.generate import REQUIRED

ROOT = MANIFESTS.parent
REPLACING = {"profiles": [{"schedulerName": "extra"}, {"schedulerName": "default-scheduler"}]}
ADMISSION, POLICY = "admissionregistration.k8s.io", "MutatingAdmissionPolicy"
MONITORED = {"metrics": {"serviceMonitor": {"enabled": True}}}


def sharded(*shards, **values):
    return {"sharding": {"nodeLabel": "pool", "shards": list(shards)}, **values}


def profile(**fields):
    return {"profiles": [{"schedulerName": "berth", **fields}]}


def rebalancing(point="multiPoint", listed="enabled", **args):
    config = [{"name": "Rebalance", "args": args}] if args else []
    return profile(plugins={point: {listed: [{"name": "Rebalance"}]}}, pluginConfig=config)


DESCHEDULING = {
    "apiVersion": "descheduler/v1alpha2",
    "kind": "DeschedulerPolicy",
    "profiles": [
        {
            "name": "p",
            "pluginConfig": [{"name": "RemoveDuplicates"}],
            "plugins": {"balance": {"enabled": ["RemoveDuplicates"]}},
        }
    ],
}
EVICT = Permission("create", "", "pods/eviction")
GPU, REST = {"name": "gpu", "pools": ["a100"]}, {"name": "rest"}


def configs_in(rendered):
    maps = objects_in(rendered, "ConfigMap")
    return {
        each["metadata"]["name"]: each["data"]["config.yaml"] for each in maps if "data" in each
    }


def pod_template(rendered):
    return objects_in(rendered, "Deployment")[0]["spec"]["template"]


async def test_the_plain_manifests_are_what_the_chart_renders():
    for path, text in (await plain_manifests()).items():
        assert path.read_text() == text, "run `make manifests`"


def test_the_plain_manifests_hold_no_key_and_nothing_that_holds_users_objects():
    kinds = "Secret", "CustomResourceDefinition", "Namespace"

    assert [objects_in(path.read_text(), *kinds) for path in MANIFESTS.glob("*.yaml")] == [[], []]


def test_the_plain_manifests_let_any_built_in_plugin_be_enabled():
    plain, moving = (
        granted((MANIFESTS / name).read_text().replace('"kube-system"', '"ours"'))
        for name in ("berth.yaml", "rebalance/rbac.yaml")
    )

    assert EVICT in moving - plain
    for path in (ROOT / "config").glob("*.yaml"):
        needed = needed_permissions(load_configuration(path))
        allowed = plain | moving if EVICT in needed else plain
        assert {each for each in needed if not each.namespace} <= allowed, path.name


async def test_the_chart_passes_lint_and_has_the_packages_version():
    await helm("lint", "--strict", CHART)

    version = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["version"]
    chart = yaml.safe_load((CHART / "Chart.yaml").read_text())
    (static_pod,) = objects_in((MANIFESTS / "static-pod" / "berth.yaml").read_text())
    assert (chart["version"], chart["appVersion"]) == (version, version)
    assert static_pod["spec"]["containers"][0]["image"].endswith(f":{version}")


@pytest.mark.parametrize(
    ("values", "leases"),
    [
        ({}, {"ours/berth"}),
        ({"configSource": "volume", "config": {"parallelism": 2}}, {"ours/berth"}),
        ({"config": yaml.safe_load((ROOT / "config" / "batch.yaml").read_text())}, {"ours/berth"}),
        (
            {"config": yaml.safe_load((ROOT / "config" / "network-aware.yaml").read_text())},
            {"ours/berth"},
        ),
        ({"config": yaml.safe_load((ROOT / "config" / "numa.yaml").read_text())}, {"ours/berth"}),
        (
            {"config": yaml.safe_load((ROOT / "config" / "load-aware.yaml").read_text())},
            {"ours/berth"},
        ),
        ({"config": (ROOT / "config" / "rebalance.yaml").read_text()}, {"ours/berth"}),
        ({"config": rebalancing("score", goals=["pack"])}, {"ours/berth"}),
        ({"config": rebalancing(policy=DESCHEDULING)}, {"ours/berth"}),
        (sharded(GPU | {"config": rebalancing()}, REST), {"ours/berth-gpu", "ours/berth-rest"}),
        ({"config": REPLACING}, {"kube-system/kube-scheduler"}),
        ({"config": {"leaderElection": {"resourceNamespace": "locks"}}}, {"locks/berth"}),
        (sharded(GPU, REST), {"ours/berth-gpu", "ours/berth-rest"}),
        (
            sharded(GPU, REST | {"config": {"leaderElection": {"resourceName": "lock"}}}),
            {"ours/berth-gpu", "ours/lock-rest"},
        ),
    ],
)
async def test_the_account_may_do_what_berth_needs_and_nothing_else(values, leases, tmp_path):
    rendered = await template(values=values, namespace="ours")

    watched = "--config-map=" in rendered
    needed = set()
    for name, text in configs_in(rendered).items():
        (tmp_path / name).write_text(text)
        configuration = load_configuration(tmp_path / name)
        assert not configuration.warnings
        needed |= {
            *needed_permissions(configuration, config_map=("ours", name) if watched else None)
        }
    assert granted(rendered) == needed
    assert {
        f"{p.namespace}/{p.name}" for p in needed if p.resource == "leases" and p.name
    } == leases


@pytest.mark.parametrize(
    "values",
    [
        {"rbac": {"allPlugins": True}, "podAnnotations": {"later": "Rebalance"}},
        {"config": "# - name: Rebalance\nparallelism: 2"},
        {"config": rebalancing(listed="disabled", goals=["pack"])},
        {"config": rebalancing(goals=["pack"]), "shadow": "default-scheduler"},
        sharded(GPU | {"config": profile()}, config=rebalancing()),
    ],
)
async def test_nothing_may_be_moved_unless_a_profile_that_runs_has_rebalance(values):
    permissions = granted(await template(values=values, namespace="ours"))

    writes = {each.resource for each in permissions if each.verb not in ("list", "watch")}
    assert not writes & {EVICT.resource, "rebalanceplans", "rebalanceplans/status"}


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig"])
async def test_a_whole_file_can_be_the_configuration(encoding, tmp_path):
    text = (ROOT / "config" / "two-profiles.yaml").read_text()
    (tmp_path / "mine.yaml").write_text(text, encoding, newline="\r\n")

    rendered = await template(f"--set-file=config={tmp_path / 'mine.yaml'}")

    lease = {"resourceName": "berth", "resourceNamespace": "kube-system"}
    expected = yaml.safe_load(text) | {"leaderElection": lease}
    assert yaml.safe_load(configs_in(rendered)["berth"]) == expected


async def test_only_settings_that_need_a_restart_replace_the_pods():
    async def pods_with(**config):
        return pod_template(await template(values={"config": config}))

    before = await pods_with()

    assert await pods_with(percentageOfNodesToScore=50) == before
    assert await pods_with(clientConnection={"qps": 100}) != before
    assert await pods_with(leaderElection={"leaseDuration": "30s"}) != before
    assert await pods_with(extenders=[{"urlPrefix": "http://127.0.0.1:1"}]) != before


async def test_a_shards_pool_narrows_each_term_of_the_profiles_own_affinity():
    def term(*requirements):
        return {"matchExpressions": list(requirements)}

    def affinity(*terms):
        args = {"addedAffinity": {REQUIRED: {"nodeSelectorTerms": list(terms)}}}
        return {"name": "NodeAffinity", "args": args}

    ssd, arm = ({"key": key, "operator": "Exists"} for key in ("ssd", "arm"))
    fit = {"name": "NodeResourcesFit", "args": {"ignoredResources": ["example.com/a"]}}
    config = profile(pluginConfig=[fit, affinity(term(ssd), term(arm))])

    configs = configs_in(await template(values=sharded(GPU, REST, config=config)))

    for name, operator in ("berth-gpu", "In"), ("berth-rest", "NotIn"):
        pool = {"key": "pool", "operator": operator, "values": ["a100"]}
        expected = [fit, affinity(term(ssd, pool), term(arm, pool))]
        assert yaml.safe_load(configs[name])["profiles"] == [
            {"schedulerName": name, "pluginConfig": expected}
        ]


async def test_the_service_monitor_and_the_traces_find_their_services():
    values = {"jaeger": {"enabled": True}, "metrics": {"serviceMonitor": {"enabled": True}}}

    rendered = await template(values=values, namespace="ours")

    services = {each["metadata"]["name"]: each for each in objects_in(rendered, "Service")}
    (monitor,) = objects_in(rendered, "ServiceMonitor")
    wanted = monitor["spec"]["selector"]["matchLabels"].items()
    assert [n for n, s in services.items() if wanted <= s["metadata"]["labels"].items()] == [
        "berth"
    ]
    (port,) = services["berth"]["spec"]["ports"]
    assert [each["port"] for each in monitor["spec"]["endpoints"]] == [port["name"]]
    (ours,) = [d for d in objects_in(rendered, "Deployment") if d["metadata"]["name"] == "berth"]
    env = {e["name"]: e["value"] for e in ours["spec"]["template"]["spec"]["containers"][0]["env"]}
    otlp = services["berth-jaeger"]["spec"]["ports"][0]["port"]
    assert env["OTEL_EXPORTER_OTLP_ENDPOINT"] == f"http://berth-jaeger.ours.svc:{otlp}"


@pytest.mark.parametrize(
    ("values", "saying"),
    [
        ({"replica": 3}, "'replica' not allowed"),
        ({"config": "my.yaml"}, "--set-file config=FILE"),
        ({"config": {"profiles": [{}]}}, r"profiles\[0\] has no schedulerName"),
        ({"config": {"leaderElection": {"leaderElect": False}}}, "would all bind at once"),
        ({"config": {"leaderElection": {"resourceName": "kube-scheduler"}}}, "ordinary pods"),
        ({"config": {"clientConnection": {"kubeconfig": "/k"}}}, "use their ServiceAccount"),
        (MONITORED | {"extraArgs": ["--tls-cert-file=/a"]}, "ServiceMonitor cannot verify"),
        ({"capture": True}, "does not serve.*Kyverno.*--api-versions"),
        ({"capture": True, "shadow": "default-scheduler"}, "cannot be used with shadow"),
        ({"capture": True, "replicas": 0}, "nothing would place"),
        ({"sharding": {"shards": [GPU]}}, "nodeLabel is empty"),
        (sharded(GPU, GPU), 'two shards are named "gpu"'),
        (sharded(GPU, GPU | {"name": "ml"}), '"gpu" and "ml" both have the pool "a100"'),
        (sharded(GPU, REST, {"name": "more"}), "both have the nodes of no pool"),
        (sharded(REST), "the only shard has no pools"),
        (sharded(GPU, config=REPLACING), "cannot be sharded"),
        (
            sharded(GPU, config=profile(plugins={"filter": {"disabled": [{"name": "*"}]}})),
            "disables the NodeAffinity filter",
        ),
    ],
)
async def test_unsafe_or_mistaken_values_are_refused(values, saying):
    with pytest.raises(HelmError, match=saying):
        await template(values=values)


async def test_no_certificate_is_made_or_published_beside_one_that_a_flag_names():
    flags = ["--tls-cert-file=/own/tls.crt", "--tls-private-key-file=/own/tls.key"]
    readers = [{"name": "prometheus", "namespace": "monitoring"}]

    rendered = await template(values={"extraArgs": flags, "metrics": {"readers": readers}})

    assert "-serving-" not in rendered
    assert rendered.count("--tls-cert-file") == 1


async def capturing(*versions, **values):
    """The policy and its binding."""
    flags = [f"--api-versions={ADMISSION}/{each}/{POLICY}" for each in versions]
    rendered = await template(*flags, values={"capture": True, **values})
    return objects_in(rendered, POLICY, f"{POLICY}Binding")


@pytest.mark.parametrize("served", [["v1alpha1"], ["v1beta1", "v1alpha1"], ["v1", "v1beta1"]])
async def test_capture_uses_the_newest_version_that_is_served(served):
    assert [each["apiVersion"] for each in await capturing(*served)] == [
        f"{ADMISSION}/{served[0]}"
    ] * 2


async def test_a_namespace_can_name_only_a_profile_that_there_is():
    def profiles(*names):
        return {"profiles": [{"schedulerName": each} for each in names]}

    odd = profiles("default-scheduler", "a'] + ['b", "example.com/x", "n" * 64, "1.0")
    for values, names in [
        (sharded(GPU, REST), ["berth-gpu", "berth-rest"]),
        ({"config": odd}, ["1.0"]),
    ]:
        policy, _ = await capturing("v1", **values)

        selector = policy["spec"]["matchConstraints"]["namespaceSelector"]
        assert selector["matchExpressions"][0]["values"] == names
    with pytest.raises(HelmError, match="a profile other than default-scheduler"):
        await capturing("v1", config=profiles("default-scheduler"))


async def test_the_kyverno_policy_captures_the_same_pods_as_the_charts():
    policy, _ = await capturing("v1")
    (recipe,) = objects_in((MANIFESTS / "kyverno/capture.yaml").read_text())

    for field in policy["spec"].keys() - {"mutations"}:
        assert recipe["spec"][field] == policy["spec"][field]


async def test_the_chart_takes_a_managed_clusters_version_and_no_older_one():
    assert await template("--kube-version=v1.33.0-eks-113cf36")
    with pytest.raises(HelmError, match="requires kubeVersion"):
        await template("--kube-version=v1.32.9")


async def test_a_shadow_can_follow_gkes_scheduler():
    name = "gke.io/optimize-utilization-scheduler"

    (container,) = pod_template(await template(values={"shadow": name}))["spec"]["containers"]

    assert f"--shadow={name}" in container["args"]
    assert scheduler_name(name) == name
