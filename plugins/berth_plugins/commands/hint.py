"""`berth hint`."""

import re
from difflib import get_close_matches
from typing import TYPE_CHECKING, Literal

import click

from berth.flags import with_api_server, with_cluster

if TYPE_CHECKING:
    from berth.framework.commands import ClusterAccess

_KINDS = ("deployment", "deploy", "statefulset", "sts", "daemonset", "ds", "job")
_OUTPUT = click.option("-o", "--output", type=click.Choice(["text", "json"]), default="text")
_JOINED = re.compile(r"-n[a-z0-9][-a-z0-9]*|-o=?(text|json|affinity)")


class _TakesAnyText(click.Command):
    """What is not one of its flags is a text, even if it starts with a dash."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        options = [each for each in self.get_params(ctx) if isinstance(each, click.Option)]
        known = {name: option for option in options for name in option.opts}
        flags: list[str] = []
        texts: list[str] = []
        words = iter(args)
        for word in words:
            name = word.partition("=")[0]
            if word == "--":
                texts += words
            elif word in known and not known[word].is_flag:
                if (value := next(words, None)) is None:
                    raise click.BadOptionUsage(word, f"Option {word!r} requires an argument.", ctx)
                flags += word, value
            elif name in known or _JOINED.fullmatch(word):
                flags.append(word)
            elif re.fullmatch(r"--[a-z]+", name) and get_close_matches(name, known, cutoff=0.8):
                raise click.NoSuchOption(name, possibilities=get_close_matches(name, known, 1))
            else:
                texts.append(word)
        return super().parse_args(ctx, [*flags, "--", *texts])


@click.group()
def hint() -> None:
    """Try, check and improve placement hints."""


@hint.command(cls=_TakesAnyText)
@click.argument("texts", nargs=-1, required=True, metavar="TEXT...")
@click.option("--rules", "written", is_flag=True, help="Each TEXT is rules, in YAML or JSON.")
@click.option("--workload", metavar="NAME", help="Whose replicas the hint is about.")
@click.option("--scores", is_flag=True, help="Also score each node by the hint alone.")
@click.option("-o", "--output", type=click.Choice(["text", "json", "affinity"]), default="text")
@with_cluster
def parse(
    access: "ClusterAccess",
    texts: tuple[str, ...],
    written: bool,
    workload: str | None,
    scores: bool,
    output: str,
) -> None:
    """Show the rules that each hint stands for, or why it is refused.

    A hint may name the workloads of one namespace, and the nodes' labels. This only reads. It exits
    1 if any hint is refused.
    """
    if scores and output == "affinity":
        raise click.UsageError("-o affinity has no place for --scores. Remove one.")
    from berth_plugins.hints.cli.parsing import run_parse

    if not run_parse(access, texts, output, written=written, workload=workload, scores=scores):
        raise SystemExit(1)


@hint.command()
@click.option("-A", "--all-namespaces", "everywhere", is_flag=True)
@_OUTPUT
@with_cluster
def report(access: "ClusterAccess", everywhere: bool, output: str) -> None:
    """Show how well each workload's hints are met now.

    This only reads.
    """
    from berth_plugins.common.printing import show
    from berth_plugins.hints.cli.report import make_report, print_report

    show(make_report(access, everywhere=everywhere), output, print_report)


@hint.command()
@click.option("-A", "--all-namespaces", "everywhere", is_flag=True)
@click.option(
    "-o",
    "--output",
    type=click.Choice(["json", "dot"]),
    help="dot is for Graphviz.  [default: json, or none with --neo4j]",
)
@click.option(
    "--neo4j",
    "url",
    metavar="URL",
    help="Keep a copy there. It reads $NEO4J_USERNAME, $NEO4J_PASSWORD and $NEO4J_DATABASE.",
)
@click.option(
    "--cluster-name",
    metavar="NAME",
    help="Whose copy it is, in Neo4j.  [default: the UID of the namespace kube-system]",
)
@with_cluster
def graph(
    access: "ClusterAccess",
    everywhere: bool,
    output: str | None,
    url: str | None,
    cluster_name: str | None,
) -> None:
    """Print the graph of workloads, hints, policies, node labels and conflicts.

    This only reads the cluster.
    """
    if cluster_name is not None and url is None:
        raise click.UsageError("--cluster-name names a copy in Neo4j. Add --neo4j URL.")
    if cluster_name is not None and not (
        0 < len(cluster_name) <= 253 and cluster_name.isprintable()
    ):
        raise click.UsageError("--cluster-name takes from 1 to 253 printable characters.")
    from berth_plugins.hints.cli.graph import copy_graph, make_graph, print_graph

    if url is None:
        print_graph(make_graph(access, everywhere=everywhere), output or "json")
    else:
        copy_graph(access, url, cluster_name, everywhere=everywhere, output=output)


@hint.command()
@click.argument("workload")
@click.option(
    "--language", type=click.Choice(["en", "zh"]), help="[default: that of its hint, or en]"
)
@_OUTPUT
@with_cluster
def suggest(
    access: "ClusterAccess", workload: str, language: Literal["en", "zh"] | None, output: str
) -> None:
    """Recommend hints for a workload, and warn of conflicts.

    WORKLOAD is the app label of its pods, or the name of their controller. This only reads.
    """
    kind, slash, name = workload.rpartition("/")
    if slash and kind.lower().removesuffix(".apps") not in (*_KINDS, *(f"{k}s" for k in _KINDS)):
        raise click.UsageError(f"{workload!r} is not a workload. Give a namespace with -n.")
    from berth_plugins.common.printing import show
    from berth_plugins.hints.cli.suggest import make_advice, print_advice

    show(make_advice(access, name, language), output, print_advice)


@hint.command()
@click.argument("policy")
@click.option(
    "--to-revision",
    type=click.IntRange(min=1),
    metavar="N",
    help="One of those in its status.  [default: the one before the last edit]",
)
@with_api_server
def rollback(access: "ClusterAccess", policy: str, to_revision: int | None) -> None:
    """Restore an earlier revision of a PlacementPolicy.

    Pods that have a node stay there.
    """
    from berth.framework import Terminal
    from berth_plugins.hints.policies.rollback import roll_back
    from berth_plugins.hints.rules import describe_all

    kind, _, name = policy.rpartition("/")
    # As `kubectl get -o name` prints it.
    name = name if kind.lower().startswith("placementpolic") else policy
    revision, has_changed = roll_back(access, name, to_revision)
    outcome = "was rolled back to" if has_changed else "is already at"
    Terminal().line(
        f"PlacementPolicy {access.namespace}/{name} {outcome} revision {revision.revision}: "
        f"{describe_all(revision.rules)}"
    )
