"""`berth explain`."""

import re
from pathlib import Path

import click

_FILE = click.Path(path_type=Path, readable=False)


def _pod_name(text: str, namespace: str) -> tuple[str, str]:
    if not (parts := re.fullmatch(r"(?:([^/\s]+)/)?([^/\s]+)", text)):
        raise click.UsageError(f"{text!r} is not a pod's name. Write NAME or NAMESPACE/NAME.")
    # kubectl writes pod/NAME.
    given = "" if parts[1] in (None, "pod", "pods") else parts[1]
    if given and namespace and given != namespace:
        raise click.UsageError(f"{text!r} is not in the namespace {namespace!r}. Remove -n.")
    return given or namespace, parts[2]


@click.command()
@click.argument("pod", required=False)
@click.option(
    "-f",
    "--filename",
    "manifest",
    metavar="FILE",
    help="A Pod, Deployment, StatefulSet or Job that is not yet applied. - is stdin.",
)
@click.option("-n", "--namespace", default="", help="Of POD. [default: the context's]")
@click.option(
    "--from",
    "sources",
    multiple=True,
    metavar="FILE",
    help="Read the cluster from these files or folders, not from its API server.",
)
@click.option("--config", type=_FILE, metavar="FILE", help="A KubeSchedulerConfiguration.")
@click.option("--kubeconfig", default="", metavar="FILE", help="[default: as for `berth run`]")
@click.option("--context", default="", metavar="NAME", help="[default: the current one]")
@click.option("--master", default="", metavar="URL", help="Overrides the kubeconfig's server.")
@click.option(
    "--daemon",
    metavar="URL",
    help="Ask the Berth at this address for its recorded decision. It is sent your token.",
)
@click.option("--daemon-ca-file", type=_FILE, metavar="FILE", help="[default: the system's]")
@click.option("--daemon-server-name", metavar="NAME", help="The name in its certificate.")
@click.option(
    "--daemon-insecure-skip-tls-verify",
    "daemon_insecure",
    is_flag=True,
    help="Accept any certificate, as a self-signed one behind a port-forward needs.",
)
@click.option("--daemon-token-file", type=_FILE, metavar="FILE", help="[default: the kubeconfig's]")
@click.option("-o", "--output", type=click.Choice(["text", "json"]), default="text")
def explain(
    *,
    pod: str | None,
    manifest: str | None,
    namespace: str,
    sources: tuple[str, ...],
    config: Path | None,
    kubeconfig: str,
    context: str,
    master: str,
    daemon: str | None,
    daemon_ca_file: Path | None,
    daemon_server_name: str | None,
    daemon_insecure: bool,
    daemon_token_file: Path | None,
    output: str,
) -> None:
    """Say why a pod is pending and what would let it fit, or why it goes where it does.

    POD is NAME or NAMESPACE/NAME, and may be any scheduler's. This only reads. It exits 1 if the
    pod fits nowhere.
    """
    if (pod is None) == (manifest is None):
        raise click.UsageError("Name a pod, or pass -f FILE, but not both.")
    if manifest is not None and (namespace or daemon):
        flag, fix = (
            ("-n", "Set metadata.namespace in the file") if namespace else ("--daemon", "Remove it")
        )
        raise click.UsageError(f"{flag} is for a pod that exists, not for -f. {fix}.")
    if manifest == "-" and "-" in sources:
        raise click.UsageError("-f and --from cannot both read stdin. Put one in a file.")
    if daemon is None and (
        daemon_ca_file or daemon_server_name or daemon_insecure or daemon_token_file
    ):
        raise click.UsageError("The --daemon-* flags need --daemon URL.")
    name = None if pod is None else _pod_name(pod, namespace)
    import asyncio

    import msgspec

    from berth.explain.runner import Options, run_explain
    from berth.explain.text import print_explanation
    from berth.inputs.progress import terminal_progress
    from berth.kube.credentials import Endpoint

    options = Options(
        name,
        manifest or "",
        sources,
        config,
        Endpoint(kubeconfig, master, context),
        daemon,
        daemon_ca_file,
        daemon_server_name,
        daemon_insecure,
        daemon_token_file,
    )
    with terminal_progress() as progress:
        explanation = asyncio.run(run_explain(options, progress))
    if output == "json":
        click.echo(msgspec.json.format(msgspec.json.encode(explanation)))
    else:
        print_explanation(explanation)
    if explanation.node is None:
        raise SystemExit(1)
