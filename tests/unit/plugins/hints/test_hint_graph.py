import itertools
import json
import random
import shutil
import subprocess
import sys
from xml.etree import ElementTree

import msgspec
import pytest

from berth.testing import make_node
from berth_plugins.hints.graph.model import Graph
from berth_plugins.hints.rules import Rule, contradicts
from tests.support.hint_commands import CAPACITY, ZONE, answer, hint, nodes, rule, workload
from tests.support.hint_graph import ODD, ON_DEMAND, SPOT, policy, shop

TYPE = "node.kubernetes.io/instance-type"
TYPED = [make_node(each, labels={TYPE: each}) for each in ("r6i.large", "r6i.xlarge", "m5.large")]


def graph(objects, *flags):
    return answer("graph", *flags, objects=objects)


def sentences(found, *kinds):
    """Each edge of those kinds, in words."""
    fields = "name", "description", "value", "source", "kind"
    words = {v["id"]: next(v[each] for each in fields if each in v) for v in found["vertices"]}
    return sorted(
        f"{words[each['source']]} {each['kind']} {words[each['target']]}"
        + "".join(f" ({each[count]})" for count in ("pods", "choice") if count in each)
        for each in found["edges"]
        if each["kind"] in kinds
    )


def test_it_has_the_reports_figures_and_conflicts():
    found, report = graph(shop(), "-A"), answer("report", "-A", objects=shop())

    vertices = {each["id"]: each for each in found["vertices"]}
    asked = [
        (vertices[edge["source"]]["name"], vertices[edge["target"]])
        for edge in found["edges"]
        if edge["kind"] == "asks"
    ]
    rows = [(each["workload"], row) for each in report["hints"] for row in each["rules"]]
    assert len(rows) == 9
    assert sorted(map(json.dumps, rows)) == sorted(
        json.dumps((name, {field: vertex[field] for field in rows[0][1]})) for name, vertex in asked
    )
    messages = [each["message"] for each in found["vertices"] if each["kind"] == "conflict"]
    assert messages == [each["message"] for each in report["conflicts"]]
    assert sentences(found, "involves") == [
        "conflict involves different node from batch",
        "conflict involves same node as cache",
    ]
    assert msgspec.convert(found, Graph).version == 1


def test_the_edges_of_hints_policies_and_rules():
    found = graph(shop(without=["batch", "apart"]) + workload("batch", "a2 b2"))

    order = f"prefer {CAPACITY}=spot, then {CAPACITY}=on-demand"
    avoid = f"avoid {CAPACITY}=spot with {ZONE}=zone-c"
    assert sentences(found, "has_hint", "selects", "names") == [
        "api has_hint hint (1)",
        f"{avoid} names spot",
        f"{avoid} names zone-c",
        "feed has_hint rules annotation (2)",
        f"{order} names on-demand (2)",
        f"{order} names spot (1)",
        "same zone as cache names cache",
        "same zone as kafka in streaming names kafka",
        "thrifty selects batch (2)",
        "web has_hint rules annotation (4)",
    ]
    assert f"thrifty gives {order}" in sentences(found, "gives")
    assert [each for each in sentences(found, "runs_on") if each.startswith(("web", "batch"))] == [
        *("batch runs_on spot (2)", "batch runs_on zone-a (1)", "batch runs_on zone-b (1)"),
        *("web runs_on zone-a (2)", "web runs_on zone-b (1)"),
    ]


def test_a_family_names_its_members_and_a_name_the_workloads_that_answer_to_it():
    release = {"app.kubernetes.io/instance": "store"}
    rules = rule("prefer", TYPE, "r6i.*"), rule("near", "store", "node", namespace="default")
    pods = [pod for name in ("db", "cache") for pod in workload(name, "m5.large", labels=release)]

    found = graph([*TYPED, *pods, *workload("web", "m5.large", *rules)])

    named = [each.partition(" names ")[2] for each in sentences(found, "names")]
    assert named == ["r6i.large", "r6i.xlarge", "cache", "db"]


def test_a_refused_edit_keeps_the_edges_of_the_revision_in_force():
    rules = [rule("near", "gone", "node"), rule("prefer", ZONE, "zone-z")]
    good = {"podSelector": {"matchLabels": {"app": "web"}}, "rules": rules}
    status = {"revisions": [{"revision": 1, "spec": good, "rules": rules}]}
    edited = policy("edited", "other", status, rules=[rule("near", "nobody", "node")])

    found = graph([*nodes(), *workload("web", "a1"), edited])

    vertices = {each["id"]: each for each in found["vertices"]}
    assert "nobody" in vertices["policy/default/edited"]["reason"]
    assert sentences(found, "selects") == ["edited selects web (1)"]
    assert vertices["workload/default/gone"]["placed"] is None
    assert vertices[f"label/{ZONE}=zone-z"]["nodes"] == 0


def test_ids_outlast_moves_and_the_order_of_the_input():
    def ids(found):
        return [each["id"] for each in found["vertices"] + found["edges"] if "pods" not in each]

    moved = shop(without=["web"]) + workload("web", "c1 c2", rule("near", "cache", "zone"))
    found = graph(shop(), "-A")

    assert graph(shop()[::-1], "-A") == found
    assert ids(graph(moved, "-A")) == ids(found)
    assert "workload/streaming/kafka" in ids(found)


def test_a_namespaces_graph_has_no_other_name_of_another():
    labels = {"app.kubernetes.io/instance": "kafka"}
    broker = workload("broker", "a1", rule("pack"), labels=labels, namespace="streaming")
    secret = policy("secret", "ledger", namespace="streaming", hint="sing a song")
    objects = [*shop(without=["kafka"]), *broker, secret]

    printed = "".join(hint("graph", "-o", each, objects=objects).output for each in ("json", "dot"))

    assert [name for name in ("broker", "ledger", "secret") if name in printed] == []
    assert [
        each for each in graph(objects)["vertices"] if each.get("namespace") == "streaming"
    ] == [
        {"kind": "workload", "id": "workload/streaming/kafka", "namespace": "streaming"}
        | {"name": "kafka", "placed": None, "pending": None, "scheduler": None}
    ]


def odd_picture():
    odd = workload("odd", "a1", hint=f"{ODD}\n\x1b[2J\\", labels={"app": 'x"] 名\\'})
    return hint("graph", "-o", "dot", objects=[*shop(), *odd]).stdout


def test_the_picture_escapes_what_graphviz_would_read():
    picture = odd_picture()

    assert r'label="x\"] 名\\\n1 placed"' in picture
    assert "<b>&amp;amp;</b>" in picture
    assert picture.replace("\n", "").isprintable()


@pytest.mark.skipif(not shutil.which("dot"), reason="Graphviz is not installed")
def test_graphviz_shows_names_and_hints_as_they_are():
    drawn = subprocess.run(["dot", "-Tsvg"], input=odd_picture().encode(), capture_output=True)

    assert drawn.returncode == 0, drawn.stderr
    texts = [each.text for each in ElementTree.fromstring(drawn.stdout).findall(".//{*}text")]
    assert f"{ODD} \\x1b[2J\\" in " ".join(texts)
    assert {'x"] 名\\', "2 of 3 met", "conflict", "policy idle", "kafka"} <= set(texts)


@pytest.mark.parametrize(
    ("flags", "expected"),
    [
        (["--neo4j", "bolt://me:hunter2@127.0.0.1"], "Set NEO4J_USERNAME and NEO4J_PASSWORD"),
        (["--neo4j", "bolt://127.0.0.1:hunter2"], "give a URL such as"),
        (["--neo4j", "bolt://127.0.0.1/hunter2"], "nothing after the port"),
        (["--neo4j", "http://127.0.0.1:7474"], "Its scheme is one of"),
        (["--neo4j", "bolt://127.0.0.1?password=hunter2"], "give a URL such as"),
        (["--neo4j", ""], "give a URL such as"),
        (["--neo4j", "bolt://127.0.0.1"], "Pass --cluster-name"),
        (["--neo4j", "bolt://127.0.0.1", "--cluster-name", ""], "from 1 to 253"),
        (["--cluster-name", "prod"], "Add --neo4j"),
    ],
)
def test_bad_flags_are_refused_without_quoting_a_password(flags, expected):
    result = hint("graph", *flags, objects=nodes())

    assert (result.exit_code, expected in result.stderr) == (2, True)
    assert "hunter2" not in result.output


def test_without_the_driver_it_says_what_to_install(monkeypatch):
    monkeypatch.setitem(sys.modules, "neo4j", None)
    monkeypatch.delitem(sys.modules, "berth_plugins.hints.graph.neo4j_copy", raising=False)

    result = hint("graph", "--neo4j", "bolt://127.0.0.1", objects=nodes())

    assert (result.exit_code, "pip install '.[neo4j]'" in result.stderr) == (2, True)
    assert hint("graph", objects=nodes()).exit_code == 0


def near(level, name="b", **fields):
    return rule("near", name, level, **fields)


def limit(action, nodes_or_level, **amount):
    place = nodes_or_level if isinstance(nodes_or_level, dict) else {"level": nodes_or_level}
    return {"action": action, **place, **amount}


def split(*choices):
    return rule("split", choices=list(choices))


IN_A, IN_B, IN_C = ({"label": ZONE, "values": [f"zone-{each}"]} for each in "abc")
ONLY_SPOT, NO_SPOT = (rule(each, CAPACITY, "spot") for each in ("prefer", "avoid"))
NO_SPOT_IN_C, ONE_ZONE = NO_SPOT | {"where": [IN_C]}, rule("together", "zone")
ONE_ON_DEMAND = limit("floor", ON_DEMAND, count=1)
# A plain rule would yield to a limit of its own pod.
BY_NODE, BY_ZONE = (near(level, strength="strong") for level in ("node", "zone"))
KAFKA = {"name": "kafka", "namespace": "streaming"}

#: The rules of a and of b, which have four pods each, and whether they conflict.
PAIRS = [
    ([near("node"), rule("prefer", TYPE, "r6i.*")], [rule("prefer", TYPE, "m5.*")], True),
    ([near("node"), rule("prefer", TYPE, "r6i.*")], [rule("prefer", TYPE, "*.large")], False),
    ([near("node"), rule("prefer", TYPE, "r6i.large")], [rule("avoid", TYPE, "r6i.*")], True),
    ([near("node"), rule("prefer", TYPE, "r6i.*")], [rule("avoid", TYPE, "r6i.large")], False),
    ([near("node"), ONLY_SPOT], [NO_SPOT_IN_C], False),
    ([near("node"), ONLY_SPOT | {"where": [IN_C]}], [NO_SPOT_IN_C], True),
    ([near("zone"), ONLY_SPOT | {"where": [IN_C]}], [NO_SPOT_IN_C], False),
    ([near("zone"), ONLY_SPOT | {"where": [IN_C]}], [rule("avoid", ZONE, "zone-c")], True),
    ([near("zone"), rule("order", choices=[IN_A, IN_B])], [{"action": "prefer"} | IN_C], True),
    ([near("zone"), rule("order", choices=[IN_A, IN_B])], [{"action": "prefer"} | IN_B], False),
    ([BY_ZONE, limit("cap", "zone", count=3)], [ONE_ZONE], True),
    ([BY_ZONE, limit("cap", "zone", count=4)], [ONE_ZONE], False),
    ([BY_ZONE, limit("cap", "node", count=2)], [ONE_ZONE], False),
    ([BY_ZONE, limit("cap", "zone", percent=50)], [ONE_ZONE], True),
    ([BY_ZONE, limit("floor", "zone", count=2)], [ONE_ZONE], True),
    ([BY_ZONE, limit("floor", "zone", count=2)], [ONE_ZONE, ONE_ON_DEMAND], False),
    ([BY_NODE, ONE_ON_DEMAND], [ONLY_SPOT], True),
    ([BY_NODE, ONLY_SPOT], [ONE_ON_DEMAND], False),
    ([BY_NODE, NO_SPOT], [ONLY_SPOT, ONE_ON_DEMAND], False),
    ([BY_NODE, limit("cap", SPOT, count=3)], [ONLY_SPOT], True),
    ([BY_NODE, limit("cap", SPOT, count=4)], [ONLY_SPOT], False),
    ([BY_NODE, split(SPOT | {"share": 3}, ON_DEMAND | {"share": 1})], [ONLY_SPOT], True),
    ([BY_NODE, split(SPOT | {"share": 9}, ON_DEMAND | {"share": 1})], [ONLY_SPOT], False),
    ([BY_NODE, split(ON_DEMAND | {"count": 4}, SPOT)], [NO_SPOT], False),
    ([BY_NODE, split(ON_DEMAND | {"count": 3}, SPOT)], [NO_SPOT], True),
    ([near("node"), ONE_ON_DEMAND], [ONLY_SPOT], False),
    ([near("node"), limit("cap", "node", count=4)], [rule("away", "a", "node")], True),
    ([near("zone"), {"action": "prefer"} | IN_C], [split(IN_A, IN_B)], True),
    ([near("zone"), {"action": "prefer"} | IN_C], [split(IN_A, {})], False),
    ([near("node")], [rule("alone")], True),
    ([near("zone")], [rule("alone")], False),
    ([near("node"), near("zone", **KAFKA)], [near("zone", **KAFKA) | {"action": "away"}], True),
    ([near("node", namespace="streaming")], [rule("away", "a", "node")], False),
]


def test_conflicts_of_orders_limits_splits_families_and_other_namespaces():
    objects = [*nodes(), *TYPED]
    for name in "kafka", "b":
        objects += workload(name, "a1", namespace="streaming")
    for number, (a, b, _) in enumerate(PAIRS):
        for name, rules in ("a", a), ("b", b):
            objects += workload(name, "a1 a2 b1 -", *rules, namespace=f"n{number}")

    found = graph(objects, "-A")["vertices"]

    assert [each["reason"] for each in found if each.get("reason")] == []
    assert sorted(each["namespace"] for each in found if each["kind"] == "conflict") == sorted(
        f"n{number}" for number, (*_, is_conflict) in enumerate(PAIRS) if is_conflict
    )


def test_a_daemonsets_pods_may_be_near_one_that_is_alone():
    agent = workload("agent", "a1", near("node"))
    agent[0]["metadata"]["ownerReferences"] = [
        {
            "apiVersion": "apps/v1",
            "kind": "DaemonSet",
            "name": "agent",
            "uid": "1",
            "controller": True,
        }
    ]

    found = graph([*nodes(), *agent, *workload("b", "a1", rule("alone"))])

    assert sentences(found, "names", "involves") == ["same node as b names b"]


def test_no_conflict_is_claimed_among_rules_that_the_pods_meet():
    """Each namespace gets a random placement, and keeps the random rules that hold in it."""
    chance, levels = random.Random(1), ("node", "zone")
    pools = SPOT, ON_DEMAND, IN_A, IN_B, SPOT | {"where": [IN_A]}
    amounts = {"count": 1}, {"count": 2}, {"percent": 50}
    menu = [
        *({"action": action} | pool for action in ("prefer", "avoid") for pool in pools),
        *(limit(action, p, **n) for action in ("cap", "floor") for p in pools for n in amounts),
        *(limit("cap", level, **amount) for level in levels for amount in amounts),
        *(limit("floor", level, count=2) for level in levels),
        *(rule("together", level) for level in levels),
        *(split(SPOT, ON_DEMAND), split(IN_A | {"count": 1}, IN_B), split(IN_B, {})),
        *(rule("order", choices=[IN_A, IN_B]), rule("alone")),
    ]
    homes, asked = {}, {}
    for key in itertools.product(range(25), "pqr"):
        homes[key] = " ".join(chance.choices(["a1", "a2", "b1"], k=chance.randint(1, 3)))
        strength = chance.choice([{}, {"strength": "strong"}])
        ties = [
            near(level, other, **strength) for level in levels for other in "pqr" if other != key[1]
        ]
        asked[key] = []
        for new in (*chance.sample(menu, 6), *ties):
            if not any(contradicts(*msgspec.convert([new, old], list[Rule])) for old in asked[key]):
                asked[key].append(new)

    for _ in range(10):
        pods = (workload(n, homes[s, n], *asked[s, n], namespace=f"n{s}") for s, n in asked)
        report = answer("report", "-A", objects=[*nodes(), *itertools.chain(*pods)])
        before = dict(asked)
        for each in report["hints"]:
            met = [row["rule"] for row in each["rules"] if row["share"] == 1]
            asked[int(each["namespace"][1:]), each["workload"]] = met
        if asked == before:
            break

    assert asked == before
    assert sum(map(len, asked.values())) > 2 * len(asked)
    assert report["conflicts"] == []
