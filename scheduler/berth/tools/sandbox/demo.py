"""Starts a sandbox and Berth, creates a few workloads, and shows what happened to them."""

import asyncio
import json
import re
import shlex
import signal
from collections.abc import Sequence
from contextlib import AsyncExitStack, suppress
from pathlib import Path
from typing import NamedTuple

from rich import box
from rich.console import Console
from rich.table import Table

from berth.errors import RunError
from berth.model.node import ZONE
from berth.tools.sandbox import demo_fleet
from berth.tools.sandbox.admin import Admin, Manifest
from berth.tools.sandbox.binaries import find_binaries
from berth.tools.sandbox.control_plane import ControlPlane
from berth.tools.sandbox.demo_cluster import WORKLOADS, nodes
from berth.tools.sandbox.jaeger import Jaeger, find_jaeger, tags_of
from berth.tools.sandbox.processes import Process, berth_command

_PATIENCE_SECONDS = 180

out = Console(markup=False, highlight=False, emoji=False)
progress = Console(stderr=True, markup=False, highlight=False, style="dim")


class Options(NamedTuple):
    binaries: Path | None
    keep: bool
    with_jaeger: bool
    #: The flags for `berth ui`, if it is to run.
    ui: Sequence[str] | None


async def run_demo(options: Options) -> None:
    demo = asyncio.create_task(_demo(options))
    for each in signal.SIGINT, signal.SIGTERM, signal.SIGHUP:
        asyncio.get_running_loop().add_signal_handler(each, demo.cancel)
    with suppress(asyncio.CancelledError):
        await demo


async def _demo(options: Options) -> None:
    binaries, keep, with_jaeger, ui = options
    folder = await find_binaries(binaries)
    jaeger_program = await find_jaeger() if with_jaeger else None
    progress.print("Starting etcd and kube-apiserver on loopback")
    async with AsyncExitStack() as stack:
        plane = await stack.enter_async_context(ControlPlane.running(folder))
        admin = await stack.enter_async_context(Admin.connect(plane.kubeconfig))
        await admin.create_all(nodes())
        jaeger = None
        if jaeger_program:
            progress.print("Starting Jaeger on loopback")
            jaeger = await stack.enter_async_context(Jaeger.running(jaeger_program, plane.folder))
        progress.print("Starting Berth (its first start compiles the kernels)")
        config = [] if ui is None else [_write_configuration(plane)]
        flags = f"--kubeconfig={plane.scheduler_kubeconfig}", "--secure-port=0", *config
        command = berth_command("run", *flags, "--leader-elect=false")
        environment = jaeger.exporter_environment if jaeger else None
        berth = stack.enter_context(Process(command, plane.folder / "berth.log", environment))
        for workload in WORKLOADS:
            for pod in workload.pods():
                await admin.create(pod)
            await _wait_for_decisions(admin, berth)
        decisions = _decisions(berth)
        _show(await admin.list("Node"), await admin.list("Pod"), decisions)
        if jaeger:
            await _show_traces(jaeger, decisions, keep=keep)
        running = [berth, *([jaeger.process] if jaeger else [])]
        if ui is not None:
            await _add_fleet(admin, berth)
            links = [f"--jaeger={jaeger.url}"] if jaeger else []
            command = berth_command("ui", f"--kubeconfig={plane.kubeconfig}", *config, *links, *ui)
            running.append(page := stack.enter_context(Process(command, plane.folder / "ui.log")))
            # Unlike a kill, this lets it end its workers and remove its files.
            stack.callback(page.stop)
            out.print(f"The page is at {await _address_of(page)}\n", style="bold", soft_wrap=True)
        if keep:
            _show_how_to_connect(plane, berth)
            while True:
                for each in running:
                    each.check_running()
                await asyncio.sleep(1)


def _write_configuration(plane: ControlPlane) -> str:
    """Returns its flag."""
    path = plane.folder / "berth.json"
    path.write_text(json.dumps(demo_fleet.CONFIGURATION))
    return f"--config={path}"


async def _add_fleet(admin: Admin, berth: Process) -> None:
    progress.print("Adding more nodes, three tenants and two gangs for the page")
    await admin.create_all([*demo_fleet.namespaces(), *demo_fleet.nodes()])
    for app in demo_fleet.APPS:
        await demo_fleet.deploy(admin, app)
        await _wait_for_decisions(admin, berth)
    await demo_fleet.start_pods(admin)


async def _address_of(page: Process) -> str:
    while not (found := re.search(r"^(http://\S+)\n", page.log.read_text(), re.MULTILINE)):
        page.check_running()
        await asyncio.sleep(0.05)
    return found[1]


async def _wait_for_decisions(admin: Admin, berth: Process) -> None:
    for _ in range(_PATIENCE_SECONDS * 20):
        berth.check_running()
        pods, logged = await admin.list("Pod"), _decisions(berth)
        if all(_condition(pod) and pod["metadata"]["name"] in logged for pod in pods):
            return
        await asyncio.sleep(0.05)
    raise RunError(f"Berth did not decide in {_PATIENCE_SECONDS} s:\n{berth.log.read_text()}")


def _condition(pod: Manifest) -> Manifest | None:
    conditions = pod["status"].get("conditions", ())
    return next((each for each in conditions if each["type"] == "PodScheduled"), None)


def _decisions(berth: Process) -> dict[str, Manifest]:
    """Each pod's last decision, by its name."""
    whole_lines = berth.log.read_text().split("\n")[:-1]
    records = [json.loads(line) for line in whole_lines if line.startswith("{")]
    return {each["pod"].partition("/")[2]: each for each in records if each["event"] == "decision"}


def _table(title: str, *headings: str) -> Table:
    return Table(*headings, title=title, title_justify="left", title_style="bold", box=box.SIMPLE)


def _show(all_nodes: list[Manifest], pods: list[Manifest], decisions: dict[str, Manifest]) -> None:
    asked = _table("\nWhat the workloads ask for", "workload", "pods", "needs")
    for workload in WORKLOADS:
        wish = f'hint: "{workload.wish}"' if workload.is_hint else workload.wish
        asked.add_row(workload.name, str(workload.replicas), wish)
    out.print(asked)

    placed = _table("Where the pods went", "node", "zone", "disk", "pods")
    for node in all_nodes:
        name, labels = node["metadata"]["name"], node["metadata"]["labels"]
        here = [pod["metadata"]["name"] for pod in pods if pod["spec"].get("nodeName") == name]
        placed.add_row(name, labels[ZONE], labels.get("disk", ""), ", ".join(here))
    out.print(placed)

    example = decisions["web-0"]
    best = example["top_nodes"]
    why = _table(f"Why web-0 went to {example['node']}", "score", *(top["node"] for top in best))
    for plugin in best[0]["scores"]:
        why.add_row(plugin, *(str(top["scores"][plugin]) for top in best))
    why.add_row("total", *(str(top["total"]) for top in best), style="bold")
    out.print(why)

    out.print("What Berth made of api's hint\n", style="bold")
    for note in decisions["api-0"].get("notes", ()):
        out.print(f"  {note['text']}\n", soft_wrap=True)

    for pod in pods:
        if not pod["spec"].get("nodeName") and (condition := _condition(pod)):
            out.print(f"Why {pod['metadata']['name']} is pending", style="bold")
            out.print(f"\n  {condition['message']}\n", soft_wrap=True)


async def _show_traces(jaeger: Jaeger, decisions: dict[str, Manifest], *, keep: bool) -> None:
    examples = {"placed": decisions["web-0"], "pending": decisions["report-0"]}
    table = _table("What Jaeger has", "pod", "span", "ms", "error")
    table.columns[2].justify = "right"
    for decision in examples.values():
        attempt_id, pod = decision["span_id"], decision["pod"]
        spans = await jaeger.trace(decision["trace_id"], attempt_id)
        for span in sorted(spans, key=lambda each: each["startTime"]):
            if any(parent["spanID"] == attempt_id for parent in span["references"]):
                error = tags_of(span).get("otel.status_description", "")
                table.add_row(pod, span["operationName"], f"{span['duration'] / 1e3:.2f}", error)
                pod = ""
    out.print(table)
    if not keep:
        out.print("Add --keep to open these traces in a browser.")
        return
    out.print(f"Jaeger is at {jaeger.url}\n", style="bold")
    for fate, decision in examples.items():
        link = jaeger.link(decision["trace_id"])
        out.print(f"  {link}  {decision['pod']}, {fate}", soft_wrap=True)
    out.print()


def _show_how_to_connect(plane: ControlPlane, berth: Process) -> None:
    bundled = plane.binaries / "kubectl"
    kubectl = shlex.quote(str(bundled)) if bundled.exists() else "kubectl"
    overrides = shlex.quote('{"spec":{"schedulerName":"berth"}}')
    out.print("The sandbox stays up until Ctrl-C. In another terminal, try:\n", style="bold")
    for line in (
        f"export KUBECONFIG={shlex.quote(str(plane.kubeconfig))}",
        f"{kubectl} run hello --image=nginx --overrides={overrides}",
        f"{kubectl} get pods -o wide",
        f"tail -f {shlex.quote(str(berth.log))}",
    ):
        out.print(f"  {line}", soft_wrap=True)
