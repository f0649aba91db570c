"""Rules that are written directly, and the live vocabulary that they are checked against."""

import pytest

from berth.framework import Pod
from berth.model.decode import from_plain
from berth.testing import make_node, make_pod
from berth_plugins.hints.live import replicas_of
from berth_plugins.hints.rules import Rule, describe_all
from berth_plugins.hints.vocabulary import Term, Vocabulary
from berth_plugins.hints.written import read_rules
from tests.support.hints import ZONE, running, zoned

KNOWN = Vocabulary(
    frozenset({"cache", "db"}),
    {"disk": frozenset({"ssd", "hdd"}), "gpu": frozenset({"true", "1.10"})},
    {"zone": ZONE},
)
NEAR = Rule("near", "cache", "node"), Rule("prefer", label="gpu", values=("1.10", "true"))


@pytest.mark.parametrize(
    "text",
    [
        "- action: near\n  workload: cache\n- action: prefer\n  label: gpu\n  values: [true, 1.10]",
        "\ufeff---\r\n- {action: near, workload: cache, level: node, strength: }\r\n"
        "- {action: prefer, label: gpu, values: ['1.10', 'true', 'true']}\r\n",
        '[\n\t{"action": "near", "workload": "cache", "strength": null},\n'
        '\t{"action": "prefer", "label": "gpu", "values": [true, 1.10]}]',
    ],
)
def test_rules_read_alike_however_they_are_written(text):
    assert read_rules(text, KNOWN).rules == NEAR


@pytest.mark.parametrize(
    ("text", "problem"),
    [
        ("near the cache", "there is no list of rules. Write one such as"),
        ("[]", "there is no list of rules"),
        ("[cheap]", "rule 1: 'cheap' is not a mapping"),
        ("[{action: cheap", "not valid YAML or JSON"),
        ("action: \x1b[2J", "not valid YAML or JSON"),
        ("action: cheap\n---\naction: pack", "it holds 2 documents"),
        ("action: cheap\naction: pack", "'action' appears twice"),
        ("[&a {action: cheap}, *a]", "it uses the alias 'a'"),
        ("- - - - - - - cheap", "nested over 5 levels"),
        ("[" * 4000, "Write a list such as"),
        ("[" * 900 + "]" * 900, "Write a list such as"),
        (" " * 4097, "4,097 characters"),
        ("- action: cheap\n" * 17, "there are 17 rules"),
        ("{level: zone}", "it has no action"),
        ("{action: sprad}", "Did you mean 'spread'?"),
        ("{action: [near]}", "is not allowed in action"),
        ("{action: spread, levle: zone}", "'levle' is not a field. Did you mean 'level'?"),
        ("{action: spread, level: rack}", "no node says which rack it is in. Label the nodes"),
        ("{action: near}", "near needs the field workload"),
        ("{action: pack, level: zone}", "pack takes no level"),
        ("[{action: pack}, {action: away, workload: cahce}]", "rule 2: this namespace has no"),
        ("{action: away, workload: kafka}", "no workload 'kafka'. Use one of cache, db."),
        ("{action: avoid, label: dsk, values: ssd}", "label 'dsk'. Did you mean 'disk'?"),
        ("{action: avoid, label: disk, values: nvme}", "'nvme' as its disk. Use one of hdd, ssd."),
        ("[{action: pack}, {action: balance}]", "contradicts"),
        ("[{action: together}, {action: spread, level: zone}]", "contradicts"),
        ("[{action: near, workload: db}, {action: away, workload: db}]", "contradicts"),
        (
            "- {action: prefer, label: disk, values: ssd}\n"
            "- {action: avoid, label: disk, values: ssd}",
            "'prefer disk=ssd' contradicts 'avoid disk=ssd'. Remove one of them.",
        ),
    ],
    ids=lambda text: text[:30],
)
def test_bad_rules_are_refused_with_the_cause(text, problem):
    found = read_rules(text, KNOWN)

    assert not found.rules
    assert problem in found.reason
    assert found.reason.isprintable()


def test_sharing_a_zone_does_not_contradict_keeping_to_different_nodes():
    text = (
        "[{action: near, workload: db, level: zone, strength: weak}, {action: away, workload: db}]"
    )

    found = read_rules(text, KNOWN)

    assert describe_all(found.rules) == "same zone as db (weak); different node from db"


async def test_the_vocabulary_follows_its_namespace_and_the_nodes():
    chart = make_pod("redis-0", labels={"app.kubernetes.io/name": "redis"}, nodeName="a1")
    gated = make_pod("queue-0", labels={"app": "queue"}, schedulingGates=[{"name": "later"}])
    harness = zoned(chart, gated, running("theirs", "a1", namespace="other"))
    live = harness.plugin("Hints").vocabulary
    first = live.of("default")
    assert first.workloads == {"redis", "queue"}
    assert set(first.levels) == {"node", "zone", "region"}
    assert live.pods_of("default", "redis").selects("default", chart["metadata"]["labels"])

    await harness.schedule(make_pod("queue-1", labels={"app": "queue"}))
    assert live.of("default") is first

    harness.delete(chart, gated)
    harness.put(running("db", "a1"), make_node("c1", labels={"rack": "r1"}))
    live.set_terms({"store": Term(workload="db")})
    later = live.of("default")
    assert later.workloads == {"queue", "db"}
    assert (later.labels["disk"], later.levels["rack"]) == ({"hdd"}, "rack")
    assert set(later.terms) == {"store"}


@pytest.mark.parametrize(
    ("owner", "sibling", "stranger"),
    [
        ("StatefulSet", {"app": "shop", "tier": "db"}, {"app": "shop", "tier": "web"}),
        ("SparkApplication", {"app": "shop", "tier": "web"}, {"app": "bank", "tier": "db"}),
    ],
)
def test_replicas_are_found_across_revisions(owner, sibling, stranger):
    own = {"app": "shop", "tier": "db", "controller-revision-hash": "1"}
    manifest = make_pod("p", labels=own | {"statefulset.kubernetes.io/pod-name": "p"})
    manifest["metadata"]["ownerReferences"] = [{"kind": owner, "controller": True}]

    replicas = replicas_of(from_plain(manifest, Pod))

    assert replicas.selects("default", sibling)
    assert not replicas.selects("default", stranger)
    assert not replicas.selects("other", sibling)
