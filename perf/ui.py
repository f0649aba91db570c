"""How quick `berth ui` is on a large cluster, in headless Chromium with no GPU.

Usage: python -m perf.ui --help
"""

import asyncio
import json
import os
import statistics
import tempfile
import time
from collections import Counter
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager
from pathlib import Path
from typing import Any
from unittest.mock import patch

import click
import psutil

from berth.config.load import load_configuration
from berth.inputs.item import Manifest
from berth.inputs.kinds import wanted, watched_by
from berth.inputs.snapshot import file_format
from berth.model.node import ZONE
from berth.testing import make_node, make_pod
from perf.cluster import BenchmarkCluster
from tests.support.ui import Tab, chromium, serving

_PODS_PER_APP, _PENDING = 50, 200
_VIEWS = {
    "Pending": "pending",
    "A pending pod": "pod?pod=default/large-0",
    "A bound pod": "pod?pod=default/pod-0",
    "Queues": "queues",
    "Drain a rack": "what-if?kind=drain&drain=rack=r0",
    "A hint": "hints?text=avoid zone-1",
}
#: The milliseconds of each frame, while every one of them repaints the map, as scrolling does.
_FRAMES = """async () => {
  const times = [];
  for (let last = performance.now(); times.length < 120; ) {
    document.getElementById("viewport").dispatchEvent(new Event("scroll"));
    await new Promise(requestAnimationFrame);
    times.push(performance.now() - last);
    last = performance.now();
  }
  return times;
}"""


def _objects(nodes: int, pods: int) -> Iterator[Manifest]:
    for number in range(nodes):
        labels = {f"example.com/label-{n}": f"a-value-of-some-length-{n}" for n in range(25)}
        labels |= {ZONE: f"zone-{number % 3}", "rack": f"r{number // 40}"}
        yield make_node(f"node-{number}.compute.internal", labels=labels, allocatable={"cpu": 16})
    for number in range(pods):
        app, node = f"app-{number // _PODS_PER_APP}", number % nodes
        pod = make_pod(
            f"pod-{number}",
            labels={"app": app},
            requests={"cpu": f"{50 + node * 37 % 450}m", "memory": "100Mi"},
            nodeName=f"node-{node}.compute.internal",
        )
        owner = {"apiVersion": "apps/v1", "kind": "ReplicaSet", "name": app, "uid": app}
        pod["metadata"]["ownerReferences"] = [owner | {"controller": True}]
        yield pod
    for number in range(_PENDING):
        yield make_pod(f"large-{number}", requests={"cpu": 15})


@asynccontextmanager
async def _source(nodes: int, pods: int, is_live: bool) -> AsyncIterator[str]:
    """Yields the flag that names it."""
    if is_live:
        with patch.dict(os.environ, GOMEMLIMIT="9GiB"):
            async with BenchmarkCluster.open() as cluster:
                await cluster.create(_objects(nodes, pods))
                yield f"--kubeconfig={cluster.plane.kubeconfig}"
        return

    def stored(manifest: Manifest) -> bytes:
        manifest["metadata"] |= {"uid": manifest["metadata"]["name"], "resourceVersion": "1"}
        return json.dumps(manifest).encode()

    with tempfile.NamedTemporaryFile(suffix=".json") as file:
        kinds = wanted(watched_by(load_configuration(None)))
        file.writelines(file_format.encode(kinds, map(stored, _objects(nodes, pods)), ""))
        file.flush()
        yield f"--from={file.name}"


async def _measure(tab: Any, nodes: int, shots: Path | None) -> None:
    page, sizes = tab.page, Counter[str]()
    network = await page.context.new_cdp_session(page)
    await network.send("Network.enable")
    network.on("Network.dataReceived", lambda e: sizes.update({e["requestId"]: e["dataLength"]}))

    async def step(name: str, view: str, sign: Any, state: str = "visible") -> None:
        sizes.clear()
        began = time.monotonic()
        await tab.open(view)
        await sign.first.wait_for(state=state, timeout=0)
        print(f"{name:<16}{time.monotonic() - began:6.2f} s", end="")
        frames = await page.evaluate(_FRAMES)
        largest = max(sizes.values(), default=0) / 1e6
        print(f"  frames {statistics.median(frames):3.0f} ms, at most {max(frames):4.0f}", end="")
        print(f"  largest reply {largest:4.2f} MB", flush=True)
        if shots:
            await page.screenshot(path=shots / f"{name}.png")

    await step("Loaded", "map", page.locator("#health .good"))
    await page.goto("about:blank")
    await step("First picture", "map", page.locator(f"canvas[data-nodes='{nodes}']"))
    await step("A workload", "map?workload=default/replicaset/app-7", tab.panel.locator("table"))
    for name, view in _VIEWS.items():
        await tab.open("nowhere")
        await step(name, view, tab.panel.locator(".source"))
        if await (error := tab.panel.locator(".error")).count():
            raise click.ClickException(await error.inner_text())


async def _run(nodes: int, pods: int, is_live: bool, shots: Path | None) -> None:
    async with _source(nodes, pods, is_live) as flag, chromium() as browser:
        began = time.monotonic()
        async with serving("ui", flag, "--no-browser") as site, Tab.on(browser, site) as tab:
            print(f"{'The address':<16}{time.monotonic() - began:6.2f} s")
            await _measure(tab, nodes, shots)
            print(f"The server holds {psutil.Process(site.pid).memory_info().rss / 1e6:.0f} MB.")


@click.command(help=__doc__.splitlines()[0], context_settings={"show_default": True})
@click.option("--nodes", default=5000, type=click.IntRange(50))
@click.option("--pods", default=150_000, type=click.IntRange(1000))
@click.option("--live", is_flag=True, help="From a real API server, and not a snapshot.")
@click.option("--shots", type=click.Path(exists=True, path_type=Path), help="For screenshots.")
def main(nodes: int, pods: int, live: bool, shots: Path | None) -> None:
    asyncio.run(_run(nodes, pods, live, shots))


if __name__ == "__main__":
    main()
