"""`berth ui`."""

import shutil
import sys
import threading
import webbrowser
from collections.abc import Iterator, Sequence
from contextlib import nullcontext, suppress
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Any
from urllib.parse import urlsplit

import click

from berth.cli.options import emulated_version_option
from berth.cli.output import tell
from berth.cli.reading import check_daemon_flags, daemon_options
from berth.errors import InputError
from berth.flags import cluster_options

if TYPE_CHECKING:
    from berth.tools.ui.answering import Outcome


def _web_address(text: str) -> str:
    parts = urlsplit(text)
    if parts.scheme not in ("http", "https") or not parts.hostname or parts.query or parts.fragment:
        raise ValueError(f"{text!r} is not a web address. Write it like http://localhost:16686.")
    return text.rstrip("/")


@click.command()
@cluster_options
@emulated_version_option
@daemon_options
@click.option("--port", type=click.IntRange(0, 65535), default=0, help="0 picks a free one.")
@click.option("--no-browser", is_flag=True, help="Only print the address.")
@click.option("--jaeger", type=_web_address, metavar="URL", help="Link pods to their traces there.")
def ui(*, port: int, no_browser: bool, jaeger: str | None, **given: Any) -> None:
    """See the cluster, its pending pods, queues, what-ifs and hints in a browser.

    It listens on loopback, only reads the cluster, and runs until Ctrl-C.
    """
    check_daemon_flags(given)
    if given["daemon"] and given["sources"]:
        raise click.UsageError("The daemon has its own cluster. Drop --from or --daemon.")
    import asyncio

    from berth.kube.credentials import Endpoint
    from berth.kube.kubeconfig import current_context_name
    from berth.tools.ui.questions import Flags
    from berth.tools.ui.server import Settings, serve

    def announce(url: str) -> None:
        click.echo(url)
        tell(["Whoever has this address can see the cluster. Press Ctrl-C to stop."])
        if not no_browser:
            # Some browsers keep their caller waiting.
            threading.Thread(target=webbrowser.open, args=(url,), daemon=True).start()

    endpoint = Endpoint(given["kubeconfig"], given["master"], given["context"])
    if not (given["sources"] or endpoint.context):
        # Or after `kubectl config use-context`, the answers would be about another cluster.
        with suppress(InputError):  # Connecting reports it.
            given["context"] = current_context_name(endpoint.files())
            endpoint = replace(endpoint, context=given["context"])
    with TemporaryDirectory(prefix="berth-ui-") as folder:
        flags = Flags(
            list(_rereadable(given["sources"], Path(folder))),
            _passed_on(given, "kubeconfig", "context", "master"),
            _passed_on(given, "config", "emulated_version"),
            _passed_on(given, *(name for name in given if name.startswith("daemon"))),
        )
        version = given["emulated_version"]
        settings = Settings(port, flags, endpoint, given["config"], version, jaeger or "")
        asyncio.run(serve(settings, run_command, announce))


def run_command(arguments: Sequence[str], stdin: bytes) -> "Outcome":
    from click.testing import CliRunner

    from berth.cli import main
    from berth.tools.ui.answering import Outcome

    result = CliRunner().invoke(main, arguments, stdin, prog_name="berth")
    stderr = result.stderr
    if result.exception and not isinstance(result.exception, SystemExit):
        stderr += f"Error: Berth failed with {result.exception!r}. Run the command to see where."
    return Outcome(result.exit_code, result.stdout_bytes, stderr)


def _passed_on(given: dict[str, Any], *names: str) -> list[str]:
    values = ((each.opts[0], given[each.name]) for each in ui.params if each.name in names)
    return [flag if value is True else f"{flag}={value}" for flag, value in values if value]


def _rereadable(sources: Sequence[str], folder: Path) -> Iterator[str]:
    """Each question reads them anew, so what comes through a pipe is kept in a file."""
    for number, name in enumerate(sources):
        if name != "-" and not (Path(name).is_fifo() or name.startswith("/dev/")):
            yield name
            continue
        kept = folder / ("stdin" if name == "-" else f"pipe-{number}")
        try:
            piped = nullcontext(sys.stdin.buffer) if name == "-" else Path(name).open("rb")  # noqa: SIM115
            with piped as source, kept.open("ab") as file:
                shutil.copyfileobj(source, file)
        except OSError as error:
            raise InputError(f"{name}: cannot be read ({error.strerror}).") from error
        yield str(kept)
