"""Brings a copy of the graph up to date, in openCypher, by writing only what differs.

Berth's nodes and relationships are those that have a `berth_key`. Query text is made of this
module's constants and the kinds of vertices and edges. Everything else is a parameter.
"""

from collections import defaultdict
from collections.abc import Callable, Mapping
from typing import Any, get_args
from urllib.parse import quote

import msgspec

from berth_plugins.hints.graph.model import Edge, Graph, RuleVertex, Vertex

Properties = dict[str, Any]
#: Runs a query with its parameters, in the one transaction, and gives its rows.
Run = Callable[[str, dict[str, Any]], list[dict[str, Any]]]

#: It makes look-ups quick, and keeps two runs at once from making a node twice.
CONSTRAINT = "CREATE CONSTRAINT berth_key IF NOT EXISTS FOR (n:Berth) REQUIRE n.berth_key IS UNIQUE"

_READ_NODES = """
MATCH (n:Berth {cluster: $cluster})
WHERE n.berth_key IS NOT NULL
  AND ($namespace = '' OR n.namespace = $namespace OR n.kind IN ['workload', 'label'])
RETURN properties(n) AS properties, labels(n) AS labels,
  size([(n)-[r]-() WHERE r.berth_key IS NULL | 1]) AS theirs,
  [(n)<-[r]-(m) WHERE r.berth_key IS NOT NULL AND $namespace <> '' AND m.namespace <> $namespace
    | r.gone IS NULL] AS from_elsewhere
"""
_READ_RELATIONSHIPS = """
MATCH (a:Berth {cluster: $cluster})-[r]->(b:Berth)
WHERE r.berth_key IS NOT NULL AND $namespace IN ['', a.namespace]
RETURN properties(r) AS properties, a.berth_key AS source, b.berth_key AS target
"""
_ENDS = "MATCH (a:Berth {berth_key: row.source}) MATCH (b:Berth {berth_key: row.target})"
_NODE = "MATCH (n:Berth {berth_key: row.key})"
_RELATIONSHIP = f"{_ENDS} MATCH (a)-[r]->(b) WHERE r.berth_key = row.key"
_SET_NODE = f"{_NODE} SET n += row.properties"
_SET_RELATIONSHIP = f"{_RELATIONSHIP} SET r += row.properties"
_ROWS_AT_ONCE = 1000

#: These fields of a rule become properties, beside its JSON.
_OF_RULES = ("action", "level", "strength", "count", "percent")
_BOOKKEEPING = ("berth_key", "cluster", "kind", "gone")
#: By kind, the names of the properties that Berth writes.
_FIELDS: dict[str, set[str]] = {
    each.__struct_config__.tag: {*_BOOKKEEPING, *each.__struct_fields__}
    for each in get_args(Vertex)
}
_FIELDS["rule"].update(_OF_RULES)
_EDGE_FIELDS = {"berth_key", "gone", "pods", "choice"}


class _Writes:
    """Rows by query. The queries run in the order in which each was first given a row."""

    def __init__(self) -> None:
        self.rows: dict[str, list[Properties]] = defaultdict(list)

    def add(self, query: str, key: str, **row: object) -> None:
        self.rows[query].append({"key": key, **row})

    def change(self, query: str, key: str, old: Properties, new: Properties, **row: str) -> None:
        """A None removes a property."""
        if changed := {name: value for name, value in new.items() if old.get(name) != value}:
            self.add(query, key, properties=changed, **row)


def update_copy(run: Run, graph: Graph, cluster: str) -> list[str]:
    """Returns the ids of what has left the graph, but stays for what others added to it."""
    scope, prefix = (
        {"cluster": cluster, "namespace": graph.namespace},
        f"{quote(cluster, safe='')}/",
    )
    nodes = {row["properties"]["berth_key"]: row for row in run(_READ_NODES, scope)}
    links = {row["properties"]["berth_key"]: row for row in run(_READ_RELATIONSHIPS, scope)}
    writes, kept = _Writes(), []

    for vertex in graph.vertices:
        key, new = prefix + vertex.id, _properties(vertex) | {"cluster": cluster}
        if (stored := nodes.pop(key, None)) is None:
            merge = f"MERGE (n:Berth:{_label(new['kind'])} {{berth_key: row.key}})"
            writes.change(f"{merge} SET n += row.properties", key, {}, new)
        else:
            known = new if _is_covered(new, graph.namespace) else {"gone": None}
            writes.change(_SET_NODE, key, stored["properties"], known)

    for edge in graph.edges:
        key, new = prefix + edge.id, _edge_properties(edge)
        ends = {"source": prefix + edge.source, "target": prefix + edge.target}
        if (stored := links.pop(key, None)) is None:
            merge = f"MERGE (a)-[r:{edge.kind.upper()} {{berth_key: row.key}}]->(b)"
            present = {name: value for name, value in new.items() if value is not None}
            writes.add(f"{_ENDS} {merge} SET r += row.properties", key, properties=present, **ends)
        else:
            writes.change(_SET_RELATIONSHIP, key, stored["properties"], new, **ends)

    # What is left of `links` and `nodes` is not in the graph.
    held: set[str] = set()
    for key, stored in links.items():
        ends = {"source": stored["source"], "target": stored["target"]}
        if stored["properties"].keys() <= _EDGE_FIELDS:
            writes.add(f"{_RELATIONSHIP} DELETE r", key, **ends)
        else:
            writes.change(_SET_RELATIONSHIP, key, stored["properties"], {"gone": True}, **ends)
            held.update(ends.values())
            kept.append(key)

    for key, stored in nodes.items():
        old = stored["properties"]
        is_covered = _is_covered(old, graph.namespace)
        if old.get("kind") not in _FIELDS or (not is_covered and old.get("placed") is not None):
            continue
        new = dict.fromkeys(("placed", "pending", "scheduler") if old["kind"] == "workload" else ())
        if any(stored["from_elsewhere"]):
            # It is in the graph of another namespace.
            writes.change(_SET_NODE, key, old, new | {"gone": None})
        elif key in held or stored["from_elsewhere"] or _has_additions(stored):
            writes.change(_SET_NODE, key, old, new | {"gone": True})
            kept += [key] * is_covered
        else:
            # Without DETACH, a relationship that someone has just added fails the transaction.
            writes.add(f"{_NODE} DELETE n", key)

    for query, rows in writes.rows.items():
        for start in range(0, len(rows), _ROWS_AT_ONCE):
            run(f"UNWIND $rows AS row {query}", {"rows": rows[start : start + _ROWS_AT_ONCE]})
    return sorted(key.removeprefix(prefix) for key in kept)


def _is_covered(properties: Properties, namespace: str) -> bool:
    """Whether a run for that namespace knows all about the node. Labels belong to none."""
    return namespace in ("", properties.get("namespace", namespace))


def _has_additions(stored: Mapping[str, Any]) -> bool:
    kind = stored["properties"]["kind"]
    return bool(
        stored["theirs"]
        or stored["properties"].keys() - _FIELDS[kind]
        or set(stored["labels"]) - {"Berth", _label(kind)}
    )


def _label(kind: str) -> str:
    """With a prefix, so that queries and constraints on others' own `Workload` pass it by."""
    return f"Berth{kind.title()}"


def _properties(vertex: Vertex) -> Properties:
    """A property cannot hold a map, so one becomes JSON."""
    flat = {
        name: msgspec.json.encode(value).decode() if isinstance(value, dict) else value
        for name, value in msgspec.to_builtins(vertex).items()
    }
    if isinstance(vertex, RuleVertex):
        flat |= {name: getattr(vertex.rule, name) for name in _OF_RULES}
    return flat | {"gone": None}


def _edge_properties(edge: Edge) -> Properties:
    return {"pods": edge.pods, "choice": edge.choice, "gone": None}
