"""Keeps the copy on a Neo4j server. Only this module needs the extra `neo4j`."""

import logging
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple
from urllib.parse import urlsplit

from neo4j import GraphDatabase, ManagedTransaction, Session
from neo4j.exceptions import (
    AuthError,
    DriverError,
    Forbidden,
    IncompleteCommit,
    Neo4jError,
)

from berth.framework import InputError, RunError
from berth_plugins.hints.graph.cypher import CONSTRAINT, update_copy
from berth_plugins.hints.graph.model import Graph
from berth_plugins.hints.wording import printable, shortened

_SCHEMES = [f"{name}{tls}" for name in ("neo4j", "bolt") for tls in ("", "+s", "+ssc")]
_COUNTERS = (
    "nodes_created",
    "nodes_deleted",
    "relationships_created",
    "relationships_deleted",
    "properties_set",
)
_CONNECT_SECONDS = 10

# Python would print the driver's warnings, such as that an empty database lacks a label.
logging.getLogger("neo4j").addHandler(logging.NullHandler())


class CopyResult(NamedTuple):
    #: The server's own counters, without those that are 0.
    changes: Mapping[str, int]
    notes: list[str]


@dataclass(frozen=True)
class Server:
    url: str
    #: The host and port, for messages.
    address: str
    database: str | None
    auth: tuple[str, str] | None = field(repr=False)

    @classmethod
    def at(cls, url: str, environment: Mapping[str, str]) -> "Server":
        """No message quotes the URL, in which someone may have put a password."""
        if "@" in url:
            raise InputError(
                "--neo4j: other users can see a command line, so the URL may hold no credentials. "
                "Set NEO4J_USERNAME and NEO4J_PASSWORD."
            )
        try:
            parts = urlsplit(url)
            is_valid = parts.scheme in _SCHEMES and parts.hostname and parts.port != 0
        except ValueError:
            is_valid = False
        if not is_valid or parts.path.strip("/") or parts.query or parts.fragment:
            raise InputError(
                "--neo4j: give a URL such as neo4j+s://HOST:7687, with nothing after the port. "
                f"Its scheme is one of {', '.join(_SCHEMES)}."
            )
        password = environment.get("NEO4J_PASSWORD")
        auth = (environment.get("NEO4J_USERNAME") or "neo4j", password) if password else None
        return cls(url, parts.netloc, environment.get("NEO4J_DATABASE") or None, auth)

    def keep_copy(self, graph: Graph, cluster: str) -> CopyResult:
        try:
            driver = GraphDatabase.driver(
                self.url,
                auth=self.auth,
                connection_timeout=_CONNECT_SECONDS,
                connection_acquisition_timeout=2 * _CONNECT_SECONDS,
                telemetry_disabled=True,
            )
            with driver, driver.session(database=self.database) as session:
                # Outside `execute_write`, which would keep trying an absent server for 30 seconds.
                notes = _constrain(session)
                changes, kept = session.execute_write(_update, graph, cluster)
        except (Neo4jError, DriverError, OSError, ValueError) as error:
            raise RunError(self._explained(error)) from error
        if kept:
            notes.append(
                f"No longer in the graph, but kept with gone = true for the data that was added to "
                f"them in Neo4j: {len(kept):,} ({shortened(', '.join(kept))})."
            )
        return CopyResult(changes, notes)

    def _explained(self, error: Exception) -> str:
        server = f"Neo4j at {self.address}"
        if isinstance(error, AuthError):
            what = "refused the user name or password" if self.auth else "needs a password"
            return f"{server} {what}. Set NEO4J_USERNAME and NEO4J_PASSWORD."
        if isinstance(error, IncompleteCommit):
            return (
                f"{server} went away as it saved the copy, and may have saved it. Run this again."
            )
        if isinstance(error, Neo4jError):
            cause = printable(shortened(error.message or "", 500)).rstrip(".")
            return f"{server} refused the copy, which is unchanged: {cause} ({error.code})."
        # The driver's first line only repeats the address.
        cause = printable(shortened(str(error).strip().rpartition("\n")[2], 300)).rstrip(". ")
        return (
            f"could not reach {server}: {cause}. "
            "Check that it serves Bolt there, and that the scheme ends in +s only if it uses TLS."
        )


def _constrain(session: Session) -> list[str]:
    """Neo4j allows no change of schema in a transaction that writes data."""
    try:
        session.run(CONSTRAINT).consume()
    except Forbidden:
        return [f"This user may not create constraints. Have someone run this once: {CONSTRAINT}"]
    return []


def _update(
    transaction: ManagedTransaction, graph: Graph, cluster: str
) -> tuple[Counter[str], list[str]]:
    changes: Counter[str] = Counter()

    def run(query: str, parameters: dict[str, Any]) -> list[dict[str, Any]]:
        result = transaction.run(query, parameters)
        rows, counters = result.data(), result.consume().counters
        changes.update({name: getattr(counters, name) for name in _COUNTERS})
        return rows

    kept = update_copy(run, graph, cluster)
    return +changes, kept
