import gc
import re
import weakref
from dataclasses import replace

import numpy as np
import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st

from berth_plugins.hints.language import MAX_HINT_LENGTH, network, tags, understand
from berth_plugins.hints.language.namespaces import possible_pairs
from berth_plugins.hints.rules import Rule, describe_all
from berth_plugins.hints.vocabulary import Term, Vocabulary
from tests.support.paths import DATA

LABELS = {
    "host": "worker-01 worker-02 worker-03 worker-04",
    "rack": "r1 r2 r3",
    "zone": "eu-north-1a eu-north-1b",
    "region": "eu-north-1",
    "disk": "ssd hdd",
    "tier": "gold high",
    "node.kubernetes.io/instance-type": "r6i.large r6i.xlarge r6g.large m5.large",
    "kubernetes.io/arch": "amd64 arm64",
    "eks.amazonaws.com/capacityType": "SPOT ON_DEMAND",
    "nvidia.com/gpu.product": "NVIDIA-A100-SXM4 Tesla-T4",
}
CLUSTER = Vocabulary(
    frozenset({"redis", "orders-db", "rabbitmq", "thumbnails", "checkout-service"}),
    {key: frozenset(values.split()) for key, values in LABELS.items()},
    {"node": "host", "rack": "rack", "zone": "zone", "region": "region"},
)
CASES = yaml.safe_load((DATA / "hints.yaml").read_text(encoding="utf-8"))


def read(text, vocabulary=CLUSTER):
    found = understand(text, vocabulary)
    fields = ((r.action, r.workload, r.level, *r.values, r.strength) for r in found.rules)
    return "; ".join(sorted(" ".join(filter(None, words)) for words in fields)) or found.reason


def described(text, vocabulary=CLUSTER):
    """Without the labels' keys."""
    found = understand(text, vocabulary)
    return re.sub(r"[\w./-]+=", "", describe_all(found.rules)) or found.reason


@pytest.mark.parametrize(("text", "rules"), CASES["understood"].items())
def test_understands(text, rules):
    assert read(text) == rules


@pytest.mark.parametrize(("text", "reason"), CASES["refused"].items())
def test_refuses_and_names_the_words_at_fault(text, reason):
    found = understand(text, CLUSTER)
    assert not found.rules
    assert reason in found.reason


@pytest.mark.parametrize(("text", "rules"), CASES["described"].items())
def test_understands_rules_with_several_parts(text, rules):
    assert described(text) == rules


STREAMING = replace(
    CLUSTER,
    namespace="shop",
    elsewhere={
        "streaming": frozenset({"kafka", "redis", "flink", "secret-db"}),
        "shop": CLUSTER.workloads,
    },
)


@pytest.mark.parametrize(
    "words",
    [
        "same zone as {} in streaming",
        "same zone as {} in the streaming namespace",
        "same zone as streaming/{}",
        "same zone as {}.streaming.svc.cluster.local",
        "和 streaming 命名空间的 {} 同可用区",
        "和streaming里的{}同可用区",
    ],
)
def test_a_workload_of_a_named_namespace_is_not_the_pods_own(words):
    for name in "kafka", "redis":
        assert described(words.format(name), STREAMING) == f"same zone as {name} in streaming"


def test_the_pods_own_namespace_may_be_named():
    assert described("same zone as redis in shop", STREAMING) == "same zone as redis"


@pytest.mark.parametrize(
    "text",
    [
        "same zone as the database in streaming",
        "same zone as secret-bd in streaming",
        "same zone as secret in streaming",
        "same zone as rabbitmq in streaming",
        "same zone as redis in the billing namespace",
        "same zone as gold/redis",
        "same zone as redis and flink in streaming",
    ],
)
def test_nothing_but_its_exact_name_finds_or_shows_another_tenants_workload(text):
    found = understand(text, STREAMING)

    assert not found.rules
    assert "secret-db" not in found.reason
    assert "kafka" not in found.reason


def test_a_name_that_is_a_rack_and_a_family_goes_by_the_words_around_it():
    both = replace(CLUSTER, labels={**CLUSTER.labels, "rack": frozenset({"m5", "m6"})})

    assert described("run on m5 instances", both) == "prefer m5.*"
    assert described("prefer r6i, fall back to m5", both) == "prefer r6i.*, then m5.*"
    assert described("avoid m5 and m6", both) == "avoid m5 or m6"


def test_only_likely_names_are_taken_for_namespaces_that_cannot_be_listed():
    text = "same zone as kafka in streaming, away from fraud-db in bank, one in each zone"

    assert possible_pairs(text) == [("streaming", "kafka"), ("bank", "fraud-db")]


def test_a_role_needs_one_obvious_meaning():
    two = replace(CLUSTER, workloads=frozenset({"mysql", "postgres", "redis", "redis-exporter"}))
    assert "any of mysql, postgres" in read("near the database", two)
    assert read("near the postgres database", two) == "near postgres node"
    assert read("near the cache", two) == "near redis node"


def test_the_operators_terms_come_before_the_dictionary():
    terms = {"cache": Term(workload="thumbnails"), "big iron": Term(label="tier", values=("gold",))}
    own = replace(CLUSTER, terms=terms | {"hall": Term(level="rack")})
    assert read("same hall as the cache, avoid big iron", own) == "avoid gold; near thumbnails rack"


def test_a_level_that_the_cluster_lacks_is_refused():
    assert "needs racks" in read("spread over racks", replace(CLUSTER, levels={"node": "host"}))


def test_a_large_cluster_is_understood_and_then_let_go():
    hosts = frozenset(f"ip-10-0-{n // 250}-{n % 250}" for n in range(5000))
    workloads = frozenset(f"team{n}-api" for n in range(3000))
    large = replace(CLUSTER, workloads=workloads, labels={"host": hosts})
    assert read("near team42-api, avoid ip-10-0-1-12", large) == (
        "avoid ip-10-0-1-12; near team42-api node"
    )
    gone = weakref.ref(large)
    del large
    gc.collect()
    assert gone() is None


def test_length_is_limited():
    assert "longer than" in read("spread" + " " * MAX_HINT_LENGTH)


PIECES = st.sampled_from([*CASES["pieces"].split(), " ", "\n", "\x1b[31m", "\ud800", "\u202e"])


@settings(max_examples=150, deadline=None, derandomize=True)
@given(st.lists(PIECES | st.text(max_size=2), max_size=12), st.sampled_from(["", " ", "-"]))
def test_any_text_gets_rules_or_a_printable_reason(pieces, glue):
    found = understand(glue.join(pieces), CLUSTER)
    assert bool(found.rules) != bool(found.reason)
    assert found.reason.isprintable()


def test_an_unsure_classifier_refuses():
    def classifier(chance):
        def tag(tokens):
            scores = np.zeros((len(tokens), len(tags.TAGS)), np.float32)
            scores[0, tags.COLUMN["pack", None]] = chance
            return scores

        return tag

    assert understand("snug", CLUSTER, classifier(0.5)).rules == ()
    assert understand("tight", CLUSTER, classifier(0.9)).rules == (Rule("pack"),)
    assert '"tight" is unclear' in understand("tight", CLUSTER, classifier(0.5)).reason


def test_weights_are_saved_closely_and_another_version_is_refused(tmp_path, monkeypatch):
    first = network.built_in().members[0]
    network.save(first, tmp_path / "weights.npz")
    loaded = network.load(tmp_path / "weights.npz")

    assert (loaded.rows, loaded.digest) == (first.rows, first.digest)
    assert np.allclose(loaded.weights["tags"], first.weights["tags"], atol=1e-3)
    monkeypatch.setattr(network, "VERSION", 3)
    with pytest.raises(ValueError, match="version 2, not 3"):
        network.load(tmp_path / "weights.npz")


def test_a_wish_for_busy_nodes_is_never_read_as_its_opposite():
    assert read("放到繁忙的节点上。") != read("放到不繁忙的节点上。") == "balance"
