"""`berth explain`."""

import re
from typing import Any

import click

from berth.cli.output import show
from berth.cli.reading import reading_options, run_reading
from berth.flags import namespace_option


@click.command()
@click.argument("name", required=False)
@click.option(
    "-f",
    "--filename",
    "manifests",
    multiple=True,
    metavar="FILE",
    help="Pods and workloads that are not yet applied: a file, a folder, or - for stdin.",
)
@click.option("-A", "--all-namespaces", "everything", is_flag=True, help="Every pending pod.")
@click.option(
    "--logs",
    multiple=True,
    metavar="FILE",
    help="Find the pod's past decisions in Berth's saved logs. - is stdin.",
)
@namespace_option
@reading_options
def explain(
    *,
    name: str | None,
    manifests: tuple[str, ...],
    everything: bool,
    logs: tuple[str, ...],
    namespace: str,
    output: str,
    **given: Any,
) -> None:
    """Say why pods are pending and what would let them fit, or why a pod goes where it does.

    NAME is POD or KIND/NAME, such as deploy/web, and may follow NAMESPACE/. With only -n, this
    explains that namespace's pending pods. It only reads. It exits 1 unless all the pods fit.
    """
    asked = (name is not None) + bool(manifests) + everything
    if asked > 1 or not (asked or namespace):
        raise click.UsageError("Name a pod or a workload, or pass -f FILE or -A, but only one.")
    if everything and namespace:
        raise click.UsageError("-A is for all namespaces. For one, pass only -n.")
    if name is None and (logs or given["daemon"]):
        flag = "--logs" if logs else "--daemon"
        raise click.UsageError(f"{flag} is for a pod that has existed. Name one, or remove it.")
    if [*manifests, *logs, *given["sources"]].count("-") > 1:
        raise click.UsageError("Only one of -f, --logs and --from can read stdin. Use a file.")
    if name is not None and not re.fullmatch(r"(?:[^/\s]+/){0,2}[^/\s]+", name):
        raise click.UsageError(f"{name!r} is not a name. Write POD, NAMESPACE/POD or KIND/NAME.")
    from berth.tools.explain.runner import Runner
    from berth.tools.explain.text import print_answer

    async def ask(options: Any, progress: Any) -> Any:
        runner = Runner(options, namespace, progress)
        if name is not None:
            return await runner.name(name.split("/"), logs)
        return await (runner.files(manifests) if manifests else runner.pending())

    answer = run_reading(given, ask)
    show(answer, output, print_answer)
    if not answer.is_positive:
        raise SystemExit(1)
