"""`berth hint graph --neo4j`, through the official driver."""

import asyncio
import json
import re
import uuid
from functools import partial

import pytest
from neo4j import GraphDatabase

from berth.tools.sandbox.processes import free_ports
from berth_plugins.hints.graph import neo4j_copy
from tests.support.hint_commands import answer, hint, nodes, rule, workload
from tests.support.hint_graph import ODD, bolt_server, shop
from tests.support.paths import ROOT

UNCHANGED = "was already up to date"


class Copy:
    """One cluster's, under a name that no other test has."""

    def __init__(self, url, session):
        self.url, self.session, self.name = url, session, f"test-{uuid.uuid4().hex}"

    def attempt(self, objects, *flags, suffix=""):
        target = "--neo4j", self.url, "--cluster-name", self.name + suffix
        return hint("graph", *target, *flags, objects=objects)

    def update(self, objects, *flags, suffix=""):
        """Runs it twice, since no second run may change anything."""
        first, second = (self.attempt(objects, *flags, suffix=suffix) for _ in range(2))
        assert first.exit_code == 0, first.output
        assert UNCHANGED in second.output
        return first

    def query(self, text, **parameters):
        return self.session.run(text, cluster=self.name, **parameters).data()

    def contents(self, suffix=""):
        """The properties of its nodes and of Berth's relationships, by id."""
        name = self.name + suffix
        rows = self.query(
            "MATCH (n:Berth {cluster: $name}) RETURN properties(n) AS each UNION ALL "
            "MATCH (:Berth {cluster: $name})-[r]->() WHERE r.berth_key IS NOT NULL "
            "RETURN properties(r) AS each",
            name=name,
        )
        found = {row["each"].pop("berth_key").removeprefix(f"{name}/"): row["each"] for row in rows}
        assert len(found) == len(rows)
        return {
            key: {field: value for field, value in each.items() if field != "cluster"}
            for key, each in found.items()
        }


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with bolt_server(tmp_path_factory.mktemp("bolt")) as running:
        yield running


@pytest.fixture
def copy(server, monkeypatch):
    url, environment = server
    monkeypatch.delenv("NEO4J_DATABASE", raising=False)
    for name, value in environment.items():
        monkeypatch.setenv(name, value)
    found = neo4j_copy.Server.at(url, environment)
    with (
        GraphDatabase.driver(url, auth=found.auth) as driver,
        driver.session(database=found.database) as session,
    ):
        yield (made := Copy(url, session))
        made.query("MATCH (n) WHERE n.cluster STARTS WITH $cluster DETACH DELETE n")


def test_the_copy_is_the_graph_and_texts_go_only_as_parameters(copy, monkeypatch):
    queries, update_copy = [], neo4j_copy.update_copy

    def recording(run, *rest):
        return update_copy(lambda text, values: queries.append(text) or run(text, values), *rest)

    monkeypatch.setattr(neo4j_copy, "update_copy", recording)
    odd = workload("odd", "a1", hint=f"{ODD}\n", labels={"app": ODD})

    result = copy.update([*shop(), *odd], "-A", "-o", "json")

    graph, stored = json.loads(result.stdout), copy.contents()
    counts = (
        f"nodes created: {len(graph['vertices'])}, relationships created: {len(graph['edges'])}"
    )
    assert counts in result.stderr
    for vertex in graph["vertices"]:
        own = stored.pop(vertex["id"])
        own |= {name: json.loads(own[name]) for name in own.keys() & {"rule", "selector"}}
        assert {name: own.get(name) for name in vertex} == vertex
    links = copy.query(
        "MATCH (a:Berth {cluster: $cluster})-[r]->(b) "
        "RETURN toLower(type(r)) AS kind, a.id AS source, b.id AS target, "
        "r.pods AS pods, r.choice AS choice ORDER BY r.berth_key"
    )
    assert links == [{name: edge.get(name) for name in links[0]} for edge in graph["edges"]]
    assert ODD in [each.get("name") for each in graph["vertices"]]
    assert not re.search(r"DETACH|缓存|kafka|streaming|spot|test-", " ".join(queries))


def test_an_updated_copy_equals_a_new_one(copy):
    copy.update(shop(), "-A")
    web = workload("web", "-", rule("near", "cache", "zone"), rule("spread", "zone"))
    later = [*shop(without=["web", "batch", "api", "kafka", "thrifty"]), *web]

    result = copy.update(later, "-A")
    copy.attempt(later, "-A", suffix="-new")

    assert "nodes deleted" in result.stdout
    assert copy.contents() == copy.contents("-new")


def test_a_run_leaves_other_namespaces_and_clusters_alone(copy):
    copy.attempt(shop(), "-A", suffix="-other")
    whole = copy.contents("-other")
    for namespace in "default", "streaming":
        copy.update(shop(), "-n", namespace)
    assert copy.contents() == whole
    assert UNCHANGED in copy.attempt(shop()).stdout

    # The workload feed, of the namespace default, still names kafka.
    copy.update(nodes(), "-n", "streaming")
    left = copy.contents()
    assert [key for key in left if "/streaming/" in key.partition(":")[0]] == [
        "workload/streaming/kafka"
    ]
    assert "placed" not in left["workload/streaming/kafka"]
    assert all(left[key] == whole[key] for key in whole if "/default/" in key)

    copy.update(nodes())
    assert [each["value"] for _, each in sorted(copy.contents().items())] == [
        f"zone-{letter}" for letter in "abc"
    ]
    assert copy.contents("-other") == whole


def test_what_users_added_is_never_deleted(copy):
    full = [*nodes(), *(pod for name in "abcde" for pod in workload(name, "a1"))]
    copy.attempt(full)
    of = "MATCH (n:BerthWorkload {{cluster: $cluster, name: '{}'}})".format
    copy.query(f"{of('a')} CREATE (:Berth:Team {{cluster: $cluster + '-own'}})-[:ASKS]->(n)")
    copy.query(f"{of('b')} SET n.owner = 'payments'")
    copy.query(f"{of('c')} SET n:Critical")
    copy.query(f"{of('d')}-[r]->() SET r.ticket = 7")
    copy.query("CREATE (:Berth:BerthWorkload {cluster: $cluster + '-own', namespace: 'default'})")
    before = copy.contents()
    edge = next(key for key in before if key.startswith("workload/default/d:"))

    assert UNCHANGED in copy.attempt(full).stdout
    result = copy.update(nodes())
    gone = [key for key, each in copy.contents().items() if each.get("gone")]
    assert sorted(gone) == [*(f"workload/default/{name}" for name in "abcd"), edge]
    assert "workload/default/e" not in copy.contents()
    assert "5 (workload/default/a, " in result.stderr

    copy.update(full)
    assert copy.contents() == before
    assert copy.query(f"{of('a')}<-[:ASKS]-(:Team) RETURN n.placed AS pods") == [{"pods": 1}]

    copy.query(f"{of('b')} REMOVE n.owner")
    copy.update(nodes())
    assert "workload/default/b" not in copy.contents()
    own = copy.query("MATCH (n:Berth) WHERE n.cluster = $cluster + '-own' RETURN count(n) AS own")
    assert own == [{"own": 2}]


def test_no_reader_sees_a_run_that_is_under_way_or_that_failed(copy, monkeypatch):
    copy.attempt([*nodes(), *workload("old", "a1")])
    before, meanwhile, update_copy = copy.contents(), [], neo4j_copy.update_copy

    def failing(run, *rest):
        update_copy(run, *rest)
        meanwhile.append(copy.contents())
        run("RETURN RETURN RETURN (", {})

    monkeypatch.setattr(neo4j_copy, "update_copy", failing)
    result = copy.attempt([*nodes(), *workload("new", "b1")])

    assert (result.exit_code, "refused the copy, which is unchanged" in result.stderr) == (1, True)
    assert [*meanwhile, copy.contents()] == [before, before]


def test_the_guides_queries(copy):
    copy.attempt(shop(), "-A")
    guide = (ROOT / "docs/guides/hint-graph.md").read_text()
    queries = re.findall(r"```cypher\n(.*?)```", guide.replace("'prod'", "$cluster"), re.DOTALL)

    least, *others = [[tuple(row.values()) for row in copy.query(each)] for each in queries]

    assert least[0] == ("batch", "same node as cache", "rules annotation", 0)
    assert ("web", "same zone as cache", "rules annotation", 0.6667) in least
    assert others == [
        [("default", "feed", "zone")],
        [("batch", "order", 2), ("feed", "avoid", 1), ("kafka", "avoid", 1)],
        [("kafka", "zone-b")],
        [("default", "apart")],
        [("default", "idle")],
    ]


def test_a_wrong_password_or_an_absent_server_is_explained(copy, monkeypatch):
    monkeypatch.setenv("NEO4J_PASSWORD", "not-the-password")
    refused = copy.attempt(nodes())
    copy.url = f"bolt://127.0.0.1:{free_ports(1)[0]}"
    absent = copy.attempt(nodes())

    assert (refused.exit_code, absent.exit_code) == (1, 1)
    assert "refused the user name or password. Set NEO4J_USERNAME" in refused.stderr
    assert f"could not reach Neo4j at {copy.url.removeprefix('bolt://')}" in absent.stderr
    assert "not-the-password" not in refused.output + absent.output


async def test_a_live_cluster_is_known_by_its_own_uid(cluster, copy):
    objects = [*nodes(), *workload("web", "a1 a2", rule("spread", "zone"))]
    await cluster.create_all(objects)
    copy.name = cluster.kubectl("get", "namespace/kube-system", "-o=jsonpath={.metadata.uid}")
    flags = "--kubeconfig", cluster.plane.kubeconfig, "--neo4j", copy.url

    graph = await asyncio.to_thread(answer, "graph", *flags)

    of_files = await asyncio.to_thread(partial(answer, "graph", objects=objects))
    assert (graph["vertices"], graph["edges"]) == (of_files["vertices"], of_files["edges"])
    assert copy.contents()["workload/default/web"]["placed"] == 2
