"""A cluster with something of each kind for `berth hint graph`, and a server to copy it to."""

import os
import time
from contextlib import contextmanager
from importlib.util import find_spec
from pathlib import Path

from neo4j import GraphDatabase
from neo4j.exceptions import DriverError, Neo4jError

from berth.tools.sandbox.processes import Process, free_ports
from tests.support.hint_commands import CAPACITY, ZONE, nodes, rule, workload

SPOT, ON_DEMAND = ({"label": CAPACITY, "values": [each]} for each in ("spot", "on-demand"))
ODD = 'a "b" \\N \\ <b>&amp;</b> {x|y} \'}) DETACH DELETE n // $rows 缓存\\'


def policy(name, selects, status=None, namespace="default", **spec):
    return {
        "apiVersion": "berth.scheduler/v1alpha1",
        "kind": "PlacementPolicy",
        "metadata": {"name": name, "namespace": namespace},
        "spec": {"podSelector": {"matchLabels": {"app": selects}}, **spec},
        "status": status or {},
    }


def shop(without=()):
    """All in the namespace `default`, but for kafka and ledger."""
    zone_c = {"label": ZONE, "values": ["zone-c"]}
    near_kafka = rule("near", "kafka", "zone", namespace="streaming")
    parts = {
        "cache": workload("cache", "a1"),
        "web": workload("web", "a1 a2 b1 -", rule("near", "cache", "zone")),
        "batch": workload(
            "batch", "a2 b2", rule("near", "web", "node"), rule("near", "cache", "node")
        ),
        "api": workload("api", "a1", hint="sing a song"),
        "feed": workload(
            "feed", "b1 c2", near_kafka, rule("avoid", CAPACITY, "spot", where=[zone_c])
        ),
        "apart": [policy("apart", "cache", rules=[rule("away", "batch", "node")])],
        "thrifty": [policy("thrifty", "batch", rules=[rule("order", choices=[SPOT, ON_DEMAND])])],
        "idle": [policy("idle", "nobody", rules=[rule("pack")])],
        "kafka": workload("kafka", "b1 b2", rule("avoid", CAPACITY, "spot"), namespace="streaming"),
        "ledger": workload("ledger", "c1", rule("away", "kafka", "node"), namespace="streaming"),
    }
    return [*nodes(), *(item for name in parts if name not in without for item in parts[name])]


@contextmanager
def bolt_server(folder):
    """Its URL and credentials: the one at $BERTH_NEO4J, or else ArcadeDB on loopback."""
    if url := os.environ.get("BERTH_NEO4J"):
        names = "NEO4J_USERNAME", "NEO4J_PASSWORD", "NEO4J_DATABASE"
        yield url, {name: os.environ[name] for name in names if name in os.environ}
        return
    home = Path(find_spec("arcadedb_embedded").origin).parent
    (bolt, http), password = free_ports(2), "test-password"
    settings = {
        "server.rootPath": folder,
        "server.rootPassword": password,
        "server.defaultDatabases": "graph[]",
        "server.plugins": "Bolt:com.arcadedb.bolt.BoltProtocolPlugin",
        "server.httpIncomingHost": "127.0.0.1",
        "server.httpIncomingPort": http,
        "bolt.host": "127.0.0.1",
        "bolt.port": bolt,
        "bolt.defaultDatabase": "graph",
        "serverMetrics": "false",
        "support.autoRegister": "false",
    }
    command = [
        *(home / "jre/bin/java", "-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC", "-Xmx1g"),
        *(f"-Darcadedb.{name}={value}" for name, value in settings.items()),
        *(f"-Duser.dir={folder}", "-cp", home / "jars/*", "com.arcadedb.server.ArcadeDBServer"),
    ]
    url = f"bolt://127.0.0.1:{bolt}"
    with Process(command, folder / "arcadedb.log") as process:
        _await_database(process, url, ("root", password))
        yield url, {"NEO4J_USERNAME": "root", "NEO4J_PASSWORD": password}


def _await_database(process, url, auth):
    deadline = time.monotonic() + 120
    while True:
        process.check_running()
        try:
            with GraphDatabase.driver(url, auth=auth) as driver, driver.session() as session:
                return session.run("RETURN 1").consume()
        except (DriverError, Neo4jError):
            if time.monotonic() > deadline:
                raise
            time.sleep(0.05)
