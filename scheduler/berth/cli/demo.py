"""`berth demo`."""

import asyncio
from pathlib import Path

import click


@click.command()
@click.option("--keep", is_flag=True, help="Leave everything running until Ctrl-C.")
@click.option("--jaeger", is_flag=True, help="Send the traces to a real Jaeger on loopback.")
@click.option("--ui", is_flag=True, help="Add more workloads, and open `berth ui` until Ctrl-C.")
@click.option("--no-browser", is_flag=True, help="With --ui, only print the page's address.")
@click.option(
    "--binaries",
    type=click.Path(path_type=Path),
    envvar="BERTH_BINARIES",
    show_envvar=True,
    metavar="FOLDER",
    help="Where etcd and kube-apiserver are. [default: fetched from conda-forge, and cached]",
)
def demo(*, keep: bool, jaeger: bool, ui: bool, no_browser: bool, binaries: Path | None) -> None:
    """Watch Berth place pods on a real API server.

    It starts etcd and kube-apiserver on loopback, and touches no other cluster.
    """
    if no_browser and not ui:
        raise click.UsageError("--no-browser is for --ui. Add that, or remove it.")
    from berth.tools.sandbox.demo import Options, run_demo

    flags = ["--no-browser"] * no_browser if ui else None
    asyncio.run(run_demo(Options(binaries, keep or ui, jaeger, flags)))
