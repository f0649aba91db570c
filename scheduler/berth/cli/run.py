"""`berth run`."""

import ipaddress
import random
import sys
from pathlib import Path

import click

from berth.daemon.settings import ServingSettings, Settings
from berth.model.duration import parse_duration

_FILE = click.Path(path_type=Path)


def _verbosity(text: str) -> int:
    # Go's flags allow -v=4.
    if not text.removeprefix("=").isdecimal():
        raise ValueError(f"{text!r} is not a level. Use a number, such as 4.")
    return int(text.removeprefix("="))


def _address(text: str) -> str:
    try:
        return str(ipaddress.ip_address(text))
    except ValueError:
        raise ValueError(f"{text!r} is not an IP address. Use one such as 127.0.0.1.") from None


@click.command()
@click.option("--config", type=_FILE, metavar="FILE", help="A KubeSchedulerConfiguration.")
@click.option(
    "--kubeconfig",
    default="",
    metavar="FILE",
    help="Used unless the configuration names one. [default: $KUBECONFIG, the pod's service "
    "account, then ~/.kube/config]",
)
@click.option("--master", default="", metavar="URL", help="Overrides the kubeconfig's server.")
@click.option("--kube-api-qps", type=float, help="Overrides clientConnection.qps.")
@click.option("--kube-api-burst", type=click.IntRange(0), help="Overrides clientConnection.burst.")
@click.option(
    "--bind-address", type=_address, default="0.0.0.0", metavar="IP", help="Where to serve HTTPS."
)
@click.option(
    "--secure-port",
    type=click.IntRange(0, 65535),
    default=10259,
    metavar="PORT",
    help="For health checks and metrics. 0 turns the server off.",
)
@click.option("--tls-cert-file", type=_FILE, metavar="FILE", help="[default: self-signed]")
@click.option("--tls-private-key-file", type=_FILE, metavar="FILE", help="The certificate's key.")
@click.option(
    "--authorization-always-allow-paths",
    default="/healthz,/readyz,/livez",
    metavar="PATHS",
    help="The routes that need no token.",
)
@click.option(
    "--leader-elect",
    type=bool,
    is_flag=False,
    flag_value=True,
    default=None,
    help="Overrides leaderElection.leaderElect.",
)
@click.option(
    "--pod-max-in-unschedulable-pods-duration",
    "max_unschedulable",
    type=parse_duration,
    default="5m",
    metavar="DURATION",
    help="Retry a pod after this long, even if nothing has changed.",
)
@click.option(
    "--logging-format",
    type=click.Choice(["json", "text"]),
    help="[default: text on a terminal, else json]",
)
@click.option(
    "-v", "--v", "verbosity", type=_verbosity, default="0", metavar="LEVEL", help="4 adds detail."
)
@click.option("--seed", type=int, help="Settles ties between nodes. [default: random]")
def run(
    *,
    config: Path | None,
    kubeconfig: str,
    master: str,
    kube_api_qps: float | None,
    kube_api_burst: int | None,
    bind_address: str,
    secure_port: int,
    tls_cert_file: Path | None,
    tls_private_key_file: Path | None,
    authorization_always_allow_paths: str,
    leader_elect: bool | None,
    max_unschedulable: float,
    logging_format: str | None,
    verbosity: int,
    seed: int | None,
) -> None:
    """Schedule the pods of a cluster.

    With no --config, it takes the pods whose spec.schedulerName is "berth".
    """
    import uvloop

    from berth.daemon.main import run_daemon
    from berth.telemetry.logs import configure_logging
    from berth.telemetry.output import LineWriter

    open_paths = tuple(path.strip() for path in authorization_always_allow_paths.split(","))
    settings = Settings(
        config=config,
        kubeconfig=kubeconfig,
        master=master,
        qps=kube_api_qps,
        burst=kube_api_burst,
        max_unschedulable=max_unschedulable,
        leader_elect=leader_elect,
        seed=random.getrandbits(32) if seed is None else seed,
        serving=ServingSettings(
            bind_address, secure_port, tls_cert_file, tls_private_key_file, open_paths
        ),
    )
    on_terminal = sys.stdout.isatty()
    console = on_terminal if logging_format is None else logging_format == "text"
    output = LineWriter(sys.stdout.fileno())
    configure_logging(output, console=console, colors=on_terminal, verbosity=verbosity)
    try:
        uvloop.run(run_daemon(settings, output))
    finally:
        output.close()
