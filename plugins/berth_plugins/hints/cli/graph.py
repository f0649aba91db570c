"""`berth hint graph`."""

import asyncio
import os

import click

from berth.framework import InputError, RunError, Terminal
from berth.framework.commands import ClusterAccess
from berth.framework.objects import NAMESPACES
from berth_plugins.common.printing import print_json, print_notes
from berth_plugins.hints.cli.reading import reading_hints
from berth_plugins.hints.graph.build import build_graph
from berth_plugins.hints.graph.dot import to_dot
from berth_plugins.hints.graph.model import Graph


def make_graph(access: ClusterAccess, *, everywhere: bool) -> Graph:
    with reading_hints(access) as view:
        namespace = "" if everywhere and view.is_whole else access.namespace
        graph = asyncio.run(build_graph(view, namespace))
    if everywhere and not view.is_whole:
        graph.notes.append(f"Not allowed to list all pods, so this is only {namespace}.")
    return graph


def print_graph(graph: Graph, output: str) -> None:
    if output == "json":
        print_json(graph, indent=2)
    else:
        # Graphviz reads UTF-8, whatever the locale.
        click.echo(to_dot(graph).encode(), nl=False)
        print_notes(graph.notes)


def copy_graph(
    access: ClusterAccess, url: str, cluster: str | None, *, everywhere: bool, output: str | None
) -> None:
    try:
        from berth_plugins.hints.graph.neo4j_copy import Server
    except ModuleNotFoundError as error:
        raise InputError(
            f"--neo4j needs the 'neo4j' extra ({error}). "
            "In Berth's source folder, run: pip install '.[neo4j]'"
        ) from error
    server, cluster = Server.at(url, os.environ), cluster or _identity(access)
    graph = make_graph(access, everywhere=everywhere)
    changes, notes = server.keep_copy(graph, cluster)
    if output:
        print_graph(graph, output)
    else:
        print_notes(graph.notes)
    print_notes(notes)
    scope = f"the namespace {graph.namespace}" if graph.namespace else "all namespaces"
    counts = ", ".join(f"{name.replace('_', ' ')}: {count:,}" for name, count in changes.items())
    outcome = f"was updated ({counts})" if changes else "was already up to date"
    Terminal(stderr=bool(output)).line(f"The copy of {scope} of the cluster {cluster} {outcome}.")


def _identity(access: ClusterAccess) -> str:
    """The UID of kube-system. Contexts' names and servers' addresses recur among clusters."""
    fix = "Pass --cluster-name, which keeps its copy apart from those of other clusters."
    if not access.is_live:
        # Even if they began as a snapshot, they may hold changes that the cluster has not seen.
        raise InputError(f"files do not say which cluster they are. {fix}")
    try:
        system = access.get(NAMESPACES, "kube-system")
    except RunError as error:
        raise RunError(f"{error} {fix}") from error
    if system is None:
        raise RunError(f"the cluster has no namespace kube-system to be known by. {fix}")
    return system.metadata.uid
