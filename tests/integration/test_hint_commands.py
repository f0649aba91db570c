import asyncio
import json

import yaml

from berth.testing import make_pod
from tests.support.account import in_force, token_for
from tests.support.hint_commands import CAPACITY, ZONE, answer, choice, hint, nodes, rule, workload
from tests.support.live import START_PATIENCE, eventually


async def test_the_report_and_the_daemons_gauges_agree(cluster):
    berth = cluster.launch(serve=True)
    placed = [
        *workload("cache", "a1"),
        *workload("odd", "a1", hint="sing a song", schedulerName="another"),
        *workload("web", "a2 b1 c1 a1", hint="same zone as cache"),
    ]
    await cluster.create_all([*nodes(), *placed])
    expected = {
        ("berth_hint_met_ratio", "near", "zone", "default", "cache", "web"): 0.5,
        ("berth_hint_refused_pods", "default", "odd"): 1,
        ("berth_hint_rule_pods", "near", "unmet"): 2,
    }

    found = await asyncio.to_thread(answer, "report", "--kubeconfig", cluster.plane.kubeconfig)

    assert [[r["share"] for r in each["rules"]] for each in found["hints"]] == [[], [0.5]]
    assert any("the scheduler another: default/odd" in note for note in found["notes"])

    async def are_as_reported():
        return expected.items() <= (await berth.metrics(cluster.plane.admin_token)).items()

    await eventually(lambda: berth.records("ready"), START_PATIENCE)
    await eventually(are_as_reported)


async def test_the_api_server_accepts_the_native_yaml(cluster):
    rules = [
        *(rule("near", "cache", "zone", strength="strong"), rule("away", "cache", "node")),
        *(
            rule("together", "zone"),
            rule("spread", "node"),
            rule("spread", "node", strength="weak"),
        ),
        *(rule("avoid", CAPACITY, "spot"), rule("prefer", CAPACITY, "on-demand"), rule("cheap")),
    ]
    spot, on_demand = choice(CAPACITY, "spot"), choice(CAPACITY, "on-demand")
    further = [
        rule("order", choice(ZONE, "*-a"), spot, on_demand, strength="weak"),
        rule("avoid", CAPACITY, "spot", where=[choice(ZONE, "zone-c")]),
        rule("near", "kafka", "zone", namespace="streaming"),
        *(rule("alone"), rule("split", spot, on_demand), rule("cap", ZONE, "zone-b", count=1)),
    ]
    limits = [rule("floor", "zone", count=2), rule("cap", "node", count=2)]
    objects = [*nodes(), *workload("cache", "a1"), *workload("kafka", "b1", namespace="streaming")]
    every_kind = ["nodeAffinity", "podAffinity", "podAntiAffinity"]
    for name, given, flags, expected in (
        ("any", rules, [], (every_kind, 1)),
        ("named", rules, ["--workload", "web"], (every_kind, 1)),
        ("further", further, [], (every_kind, 1)),
        ("limits", limits, [], ([], 2)),
    ):
        words = "parse", "--rules", json.dumps(given), "-o", "affinity", *flags
        printed = (await asyncio.to_thread(hint, *words, objects=objects)).stdout
        pod = make_pod(name, labels={"app": "web"})
        manifest = yaml.safe_dump({key: pod[key] for key in ("apiVersion", "kind", "metadata")})
        spec = yaml.safe_dump(pod["spec"]) + printed
        manifest += "spec:\n" + "".join(f"  {line}\n" for line in spec.splitlines())

        cluster.kubectl("create", "--validate=strict", "-f", "-", stdin=manifest)

        stored = (await cluster.get(pod))["spec"]
        spreads = stored["topologySpreadConstraints"]
        assert (sorted(stored.get("affinity", ())), len(spreads)) == expected


async def test_a_user_who_may_list_only_nodes_and_one_namespace(cluster):
    name, rbac = "hint-reader", "rbac.authorization.k8s.io"
    account = {"kind": "ServiceAccount", "name": name, "namespace": "default"}
    access = [{"apiVersion": "v1", "kind": "ServiceAccount"}]
    for kind, resource in ("Role", "pods"), ("ClusterRole", "nodes"):
        rules = [{"apiGroups": [""], "resources": [resource], "verbs": ["list"]}]
        binding = {"subjects": [account], "roleRef": {"apiGroup": rbac, "kind": kind, "name": name}}
        access.append({"apiVersion": f"{rbac}/v1", "kind": kind, "rules": rules})
        access.append({"apiVersion": f"{rbac}/v1", "kind": f"{kind}Binding", **binding})
    for each in access:
        scope = {} if each["kind"].startswith("Cluster") else {"namespace": "default"}
        each["metadata"] = {"name": name, **scope}
        await cluster.apply(each)
    await eventually(lambda: in_force(cluster, access))
    web = workload("web", "a1 a2", rule("spread", "zone"), rule("pack"))
    far = [rule(each, "kafka", "zone", namespace="kube-public") for each in ("near", "away")]
    for app, asked in zip("xy", far, strict=True):
        web += workload(app, "a1 b1", asked, rule("alone"), rule("cap", "node", count=1))
    others = workload("kafka", "a1", namespace="kube-public")
    others += workload("secret", "a1", rule("pack"), namespace="kube-public", image="x")
    await cluster.create_all([*nodes(), *web, *others])
    of_kafka = "parse", "--rules", json.dumps(far[0])
    token = await token_for(cluster, "default", name)
    flags = "--kubeconfig", cluster.plane.write_kubeconfig(name, token)

    parsed = await asyncio.to_thread(answer, "parse", "same zone as web", *flags)
    report = await asyncio.to_thread(answer, "report", "-A", *flags)
    refused = await asyncio.to_thread(hint, "parse", "spread", "-n", "kube-system", *flags)

    assert parsed["rules"] == [rule("near", "web", "zone")]
    shares = [[each["share"] for each in found["rules"]] for found in report["hints"]]
    assert shares == [[0.5, None], [None, None, 1], [None, None, 1]]
    assert "Not allowed to list all pods, so this is only default." in report["notes"]
    assert (refused.exit_code, "cannot list pods" in refused.stderr) == (1, True)

    unseen = await asyncio.to_thread(hint, *of_kafka, *flags)
    seen = await asyncio.to_thread(answer, *of_kafka, "--kubeconfig", cluster.plane.kubeconfig)

    assert (unseen.exit_code, "kube-public could be listed" in unseen.stderr) == (1, True)
    assert seen["rules"] == [far[0]]

    there = [each for each in access if each["kind"].startswith("Role")]
    there = [each | {"metadata": {"name": name, "namespace": "kube-public"}} for each in there]
    for each in there:
        await cluster.apply(each)
    await eventually(lambda: in_force(cluster, [*access, *there]))
    report = await asyncio.to_thread(answer, "report", "-A", *flags)
    advice = await asyncio.to_thread(answer, "suggest", "x", *flags)

    assert [each["rules"][0]["share"] for each in report["hints"]] == [0.5, 0.5, 0.5]
    assert advice["rules"][0]["share"] == 0.5
    assert "secret" not in json.dumps([report, advice])
    assert await asyncio.to_thread(answer, *of_kafka, *flags) == seen
