import json
import subprocess
import sys

import pytest
import yaml
from click.testing import CliRunner

from berth.cli import main
from berth.testing import make_node, make_pod
from tests.support.hint_commands import CAPACITY, RULES, ZONE, choice, hint, nodes, rule, workload

CLUSTER = [*nodes(), *workload("cache", "b1"), *workload("ledger", "a1", namespace="bank")]


def lines(*words):
    result = hint("parse", "-o", "json", *words, objects=CLUSTER)
    return result.exit_code, [json.loads(line) for line in result.stdout.splitlines()]


def native(*rules, objects=CLUSTER, flags=()):
    result = hint("parse", "--rules", json.dumps(rules), "-o", "affinity", *flags, objects=objects)
    assert result.exit_code == 0, result.output
    return result.stdout


def test_each_text_gets_one_line_in_order():
    texts = ["same zone as cache", "尽量和缓存放在同一个可用区"]

    assert lines(*texts) == (
        0,
        [
            {"text": texts[0], "rules": [rule("near", "cache", "zone")], "reason": ""},
            {
                "text": texts[1],
                "rules": [rule("near", "cache", "zone", strength="weak")],
                "reason": "",
            },
        ],
    )


def test_awkward_texts_are_answered_and_a_refusal_exits_1():
    texts = ["", "-", "-x", "- oh no", "--what is this", "a\nb\u2028c\x85d\x1b[2J", "x" * 5000]

    code, found = lines(*texts, "avoid spot\udcff", "avoid spot", "--", "-o")

    assert code == 1
    assert [each["text"] for each in found] == [*texts, "avoid spot\ufffd", "avoid spot", "-o"]
    assert [each["text"] for each in found if each["rules"]] == ["avoid spot"]
    assert all(bool(each["reason"]) != bool(each["rules"]) for each in found)


def test_a_hint_names_the_workloads_of_one_namespace():
    assert lines("same zone as ledger")[0] == 1
    assert lines("same zone as ledger", "-n", "bank")[0] == lines("-nbank", "near ledger")[0] == 0


@pytest.mark.parametrize("output", ["text", "json", "affinity"])
def test_a_text_cannot_drive_the_terminal_or_leave_its_comment(output):
    text = "[red]\x1b]0;x\x07\u202e\x9b\nhostNetwork: true"

    printed = hint("parse", text, "-o", output, objects=CLUSTER).stdout

    assert "[red]" in printed
    assert printed.replace("\n", "").isprintable()
    assert "\nhostNetwork" not in printed


@pytest.mark.parametrize(
    ("words", "said"),
    [
        (["spread"], "--from FILE"),
        (["spread", "--form", "x"], "No such option"),
        (["spread", "--from"], "requires an argument"),
        (["spread", "--from", "absent.yaml"], "absent.yaml: cannot be read"),
        (["spread", "-n", "../x"], "not a namespace"),
        (["spread", "--workload", "a b"], "no label's value"),
    ],
)
def test_bad_usage_names_its_cause(words, said, monkeypatch, tmp_path):
    for name in "KUBECONFIG", "KUBERNETES_SERVICE_HOST":
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("HOME", str(tmp_path))

    result = hint("parse", *words)

    assert (result.exit_code, result.stdout) == (2, "")
    assert said in result.stderr


def test_help_loads_no_numba():
    code = (
        "import sys; from berth.cli import main;"
        "main(['hint', 'parse', '--help'], standalone_mode=False); sys.exit('numba' in sys.modules)"
    )

    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True)

    assert "affinity" in done.stdout


def test_native_yaml_says_what_has_no_equivalent():
    printed = native(rule("cheap"), rule("pack"), rule("avoid", CAPACITY, "spot", strength="weak"))

    assert printed.count("# No equivalent") == 2
    unwanted = {"key": CAPACITY, "operator": "NotIn", "values": ["spot"]}
    assert yaml.safe_load(printed)["affinity"]["nodeAffinity"] == {
        "preferredDuringSchedulingIgnoredDuringExecution": [
            {"weight": 25, "preference": {"matchExpressions": [unwanted]}}
        ]
    }


def test_values_that_kubectl_would_not_take_for_text_are_quoted():
    values = ["1e3", "on", "y"]
    odd = [make_node(f"n{each}", labels={"k": each}) for each in values]

    printed = native(rule("prefer", "k", *values), objects=odd)

    assert [each in printed for each in ('"1e3"', "'on'", '"y"')] == [True] * 3


@pytest.mark.parametrize(
    ("asked", "zones"),
    [
        (rule("near", "cache", "zone"), "bbb"),
        (rule("away", "ledger", "zone"), "bbb"),
        (rule("together", "zone"), "ccc"),
        (rule("spread", "zone"), "aab"),
        (rule("prefer", ZONE, "zone-c"), "ccc"),
        (rule("avoid", ZONE, "zone-a", "zone-b"), "ccc"),
    ],
)
def test_native_yaml_places_pods_as_the_rule_does(asked, zones):
    present = [*nodes(), *workload("cache", "b1"), *workload("ledger", "a1 c1")]
    present += workload("web", "c1 c2 b2" if asked["action"] == "spread" else "c2")
    ways = [{"annotations": {RULES: json.dumps(asked)}}]
    for flags in [(), ("--workload", "web")][: 1 + (asked["action"] in ("spread", "together"))]:
        ways.append(yaml.safe_load(native(asked, objects=present, flags=flags)))

    assert {landing(present, way, 0, 3) for way in ways} == {zones}


TYPE, FAMILY = "node.kubernetes.io/instance-type", "karpenter.k8s.aws/instance-family"
A, B, C = (choice(ZONE, f"zone-{each}") for each in "abc")
SPOT, ON_DEMAND = choice(CAPACITY, "spot"), choice(CAPACITY, "on-demand")
R6I = rule("prefer", TYPE, "r6i.*")


def typed(family_of=None):
    """The nodes of zone a are r6i, and those of zone b are r6id."""
    found = nodes()
    for node in found:
        zone, size = node["metadata"]["name"]
        family = {"a": "r6i", "b": "r6id", "c": "m5"}[zone]
        node["metadata"]["labels"][TYPE] = f"{family}.{size}xlarge"
        if family_of and node["metadata"]["name"] in family_of:
            node["metadata"]["labels"][FAMILY] = family
    return found


def terms(printed):
    (listed,) = yaml.safe_load(printed)["affinity"]["nodeAffinity"].values()
    return [
        (each["weight"], *(tuple(e.values()) for e in each["preference"]["matchExpressions"]))
        for each in listed
    ]


@pytest.mark.parametrize(
    ("labelled", "expected", "comment"),
    [
        ("", (TYPE, "In", ["r6i.1xlarge", "r6i.2xlarge"]), "that nodes have today"),
        ("a1 b1", (TYPE, "In", ["r6i.1xlarge", "r6i.2xlarge"]), "that nodes have today"),
        ("a1 a2 b1", (FAMILY, "In", ["r6i"]), f"{FAMILY} stands for"),
    ],
)
def test_a_family_goes_by_the_providers_label_only_if_that_is_exact(labelled, expected, comment):
    printed = native(R6I, objects=typed(labelled))

    assert (terms(printed), comment in printed) == ([(50, expected)], True)


def test_a_node_earns_the_weight_of_its_first_choice_alone():
    printed = native(rule("order", A, B, SPOT))

    a, b = ([f"zone-{each}"] for each in "ab")
    assert terms(printed) == [
        (50, (ZONE, "In", a)),
        (25, (ZONE, "In", b)),
        (12, (CAPACITY, "In", ["spot"]), (ZONE, "NotIn", a), (ZONE, "NotIn", b)),
    ]
    assert "# Only approximate" in printed


@pytest.mark.parametrize(
    ("rules", "comment", "keys"),
    [
        ([rule("split", SPOT | {"share": 7}, ON_DEMAND | {"share": 3})], "No equivalent", []),
        ([rule("split", A, B)], "No equivalent", []),
        ([rule("split", A, {})], "No equivalent", []),
        ([rule("split", SPOT | {"count": 1}, ON_DEMAND | {"count": 1})], "No equivalent", []),
        ([rule("cap", CAPACITY, "spot", percent=30)], "No equivalent", []),
        ([rule("floor", CAPACITY, "spot", count=1)], "No equivalent", []),
        ([rule("floor", "zone", count=2), rule("prefer", ZONE, "zone-a")], "No equivalent", []),
        ([rule("floor", "zone", count=2)], "Only approximate", [ZONE]),
        ([rule("cap", "zone", count=2), rule("spread", "zone")], "Only approximate", [ZONE]),
    ],
)
def test_a_limit_is_a_spread_only_where_that_meets_it(rules, comment, keys):
    printed = native(*rules)

    spreads = yaml.safe_load(printed).get("topologySpreadConstraints", [])
    assert (f"# {comment}" in printed, [each["topologyKey"] for each in spreads]) == (True, keys)


@pytest.mark.parametrize(
    ("asked", "part", "expected"),
    [
        (R6I, 0, "aaaaaa"),
        (rule("prefer", CAPACITY, "spot", where=[B]), slice(2), "b2" * 6),
        (rule("near", "ledger", "zone", namespace="bank"), 0, "cccccc"),
        (rule("away", "ledger", "zone", namespace="bank"), 0, "aaabbb"),
        (rule("order", C, B), 0, "cccccc"),
        (rule("split", SPOT, ON_DEMAND), 1, "122222"),
        (rule("split", A, B, C), 0, "abbccc"),
        (rule("cap", "zone", count=1), 0, "abbccc"),
    ],
)
def test_the_native_yaml_of_further_rules_places_pods_alike(asked, part, expected):
    present = [*typed(), *workload("ledger", "c1", namespace="bank"), *workload("ledger", "a1")]
    present += workload("web", "a1 a1 a2 b1 b1 c1" * (asked["action"] in ("split", "cap")))
    ways = [{"annotations": {RULES: json.dumps(asked)}}]
    ways.append(yaml.safe_load(native(asked, objects=present)))

    assert {landing(present, way, part) for way in ways} == {expected}


def test_native_yaml_avoids_only_the_nodes_that_meet_both_conditions():
    asked = rule("avoid", CAPACITY, "spot", where=[C])
    ways = {"annotations": {RULES: json.dumps(asked)}}, yaml.safe_load(native(asked))

    landed = {landing(nodes(), way | {"requests": {"cpu": 1}}, slice(2), 10) for way in ways}

    assert landed == {"a1a1a2a2b1b1b2b2c1c1"}


def test_native_yaml_finds_a_node_without_pods_of_any_namespace():
    others = workload("small", "a1 a2 b1 b2 c1", namespace="bank")
    present = [*nodes()[:5], make_node("c2", allocatable={"cpu": "200m"}), *others]
    plain, apart = (
        landing(present, way | {"requests": {"cpu": "150m"}}, slice(2), 1)
        for way in ({}, yaml.safe_load(native(rule("alone"), objects=present)))
    )

    assert (plain != "c2", apart) == (True, "c2")


def landing(present, way, part, count=6):
    pods = [make_pod(f"new-{n}", labels={"app": "web"}, **way) for n in range(count)]
    given = json.dumps([*present, *pods])
    result = CliRunner().invoke(main, ["simulate", "-", "-o", "json"], input=given)
    return "".join(sorted(each["node"][part] for each in json.loads(result.stdout)["placements"]))
