"""`berth rebalance`."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from berth.flags import Decorator, with_cluster
from berth_plugins.rebalance.names import GoalName, Protection

if TYPE_CHECKING:
    from berth.framework.commands import ClusterAccess

_COUNT = click.IntRange(min=1)


def _seconds(text: str) -> int:
    from berth.framework.objects import parse_duration

    if (seconds := parse_duration(text)) > 10**7:
        raise ValueError(f"{text} is too long. Use one such as 5m or 2h.")
    return round(seconds)


def _duration(name: str, destination: str, default: str, text: str) -> Decorator:
    return click.option(
        name, destination, type=_seconds, default=default, metavar="DURATION", help=text
    )


def _threshold(name: str, text: str, default: int | None = None) -> Decorator:
    percent = click.FloatRange(1, 100)
    return click.option(name, type=percent, default=default, metavar="PERCENT", help=text)


@click.command()
@click.option("--goal", type=click.Choice([e.value for e in GoalName if e is not GoalName.POLICY]))
@click.option(
    "--policy",
    type=click.Path(path_type=Path),
    metavar="FILE",
    help="A DeschedulerPolicy that chooses the pods, in place of --goal.",
)
@click.option(
    "--nodes",
    multiple=True,
    metavar="NAME|SELECTOR",
    help="Move only these nodes' pods.  [default: all, or for drain the cordoned nodes]",
)
@click.option(
    "--pod",
    default="",
    metavar="NAMESPACE/NAME",
    show_default=False,
    help="Defragment for this pod alone.",
)
@click.option(
    "--allow",
    multiple=True,
    type=click.Choice([each.value for each in Protection]),
    help="Move the pods that this protection keeps in place.",
)
@click.option("--max-moves", type=_COUNT, metavar="N", help="[default: no limit]")
@click.option("--max-moves-per-wave", type=_COUNT, default=100, metavar="N")
@click.option(
    "--per-workload",
    type=_COUNT,
    default=1,
    metavar="N",
    help="How many of a workload's pods may move at once, if its budget allows.",
)
@_duration("--min-pod-age", "min_pod_age_seconds", "0s", "Leave younger pods alone.")
@_threshold("--hot-cpu", "A node that uses more of its CPU is hot.", 80)
@_threshold("--hot-memory", "A node that uses more of its memory is hot.", 85)
@_threshold("--hot-cpu-above-mean", "So is one that is this many points above the mean.")
@_threshold("--hot-memory-above-mean", "The same for memory.")
@_threshold("--hot-throttling", "So is one whose tasks wait for CPU more of the time.", 25)
@_duration("--hot-disk-pressure", "hot_disk_pressure_seconds", "10m", "And one with it so long.")
@click.option("--apply", is_flag=True, help="Have the daemon carry out the plan, and wait for it.")
@_duration("--timeout", "timeout_seconds", "5m", "For each replacement to become ready.")
@_duration("--keep-empty", "keep_empty_seconds", "15m", "How long pods avoid the emptied nodes.")
@click.option("-o", "--output", type=click.Choice(["text", "json"]), default="text")
@with_cluster
def rebalance(
    access: "ClusterAccess",
    goal: str | None,
    policy: Path | None,
    nodes: tuple[str, ...],
    pod: str,
    allow: tuple[str, ...],
    apply: bool,
    output: str,
    **limits: Any,
) -> None:
    """Plan moves of running pods, each to a node that is known to take it.

    Without --apply, this only reads. With -n, only that namespace's pods move. It exits 1 if a
    drain is blocked, or if a plan that was applied stops before its end.
    """
    if (goal is None) == (policy is None):
        raise click.UsageError("Give either --goal or --policy.")
    if apply and not access.is_live:
        raise click.UsageError("--apply changes the cluster, so it cannot be used with --from.")
    if pod and goal != GoalName.DEFRAGMENT:
        raise click.UsageError("--pod is for --goal defragment. Remove it.")
    from berth_plugins.rebalance.cli.command import run_command
    from berth_plugins.rebalance.descheduler.policy import read_policy_file, with_policy
    from berth_plugins.rebalance.objects import Request, Thresholds

    given = click.get_current_context().params
    hot = {name[4:]: limits.pop(name) for name in list(limits) if name.startswith("hot_")}
    if any(each != each for each in hot.values()):
        raise click.UsageError("A --hot flag is not a number. Use one from 1 to 100.")
    request = Request(
        GoalName(goal or GoalName.POLICY),
        namespaces=(access.namespace,) if given["namespace"] and not pod else (),
        pod=pod if "/" in pod or not pod else f"{access.namespace}/{pod}",
        thresholds=Thresholds(**hot),
        allow=tuple(map(Protection, allow)),
        **limits,
    )
    if policy is not None:
        request = with_policy(request, read_policy_file(policy))
    may_assume = not (access.is_live and given["config"])
    if not run_command(access, request, nodes, output, apply=apply, may_assume=may_assume):
        raise SystemExit(1)
