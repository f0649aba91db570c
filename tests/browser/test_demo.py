"""Each view, on `berth demo --ui`: a real API server, with pods that a real Berth has placed."""

import asyncio
import io
import json
import os
import re
import sys
from pathlib import Path

import numpy as np
import pytest
import pytest_asyncio
from matplotlib.image import imread
from playwright.async_api import expect

from tests.support.ui import Tab, chromium, serving

pytestmark = pytest.mark.asyncio(loop_scope="module")
TWO_FRAMES = "new Promise((done) => requestAnimationFrame(() => requestAnimationFrame(done)))"
GPUS = {f"gpu-{zone}{number}" for zone in "abc" for number in (1, 2)}


@pytest_asyncio.fixture(scope="module", loop_scope="module")
async def demo(plane):
    flags = "--ui", "--no-browser", "--binaries", plane.binaries
    async with chromium() as browser, serving("demo", *flags) as site:
        yield browser, site


@pytest_asyncio.fixture(loop_scope="module")
async def tab(demo):
    async with Tab.on(*demo) as tab:
        yield tab


def marked(readouts, text):
    return {name for name, parts in readouts.items() if any(text in each for each in parts)}


async def test_the_map_groups_shades_finds_and_opens_by_keyboard(tab):
    await tab.open()
    await expect(tab.page.locator("#totals")).to_contain_text("43 nodes · 88 pods")
    await tab.page.get_by_label("Group by").select_option("pool")
    await tab.page.get_by_label("Shade by").select_option(label="Price an hour")
    await expect(tab.legend).to_contain_text(re.compile(r"Price an hour, 0\s*3\.9"))
    await tab.page.locator("#viewport").press("Home")
    await expect(tab.readout).to_have_text("batch-a1 · batch · 0.06")
    said = await tab.readouts()
    assert (len(said), said["gpu-b2"], said["node-a1"]) == (43, ["gpu", "3.9"], ["none"])

    await tab.page.keyboard.press("/")
    await tab.page.keyboard.type("postgres")
    await tab.page.keyboard.press("Enter")
    await tab.shows("2 pods on 2 nodes")
    home = await tab.panel.locator("td:nth-child(2)").all_inner_texts()
    assert marked(await tab.readouts(), "1 pod") == set(home)

    await tab.page.locator("#viewport").press("End")
    await tab.page.keyboard.press("Enter")
    await expect(tab.node).to_contain_text("nvidia.com/gpu:NoSchedule")
    await expect(tab.node).to_contain_text("default/train-0")
    await tab.page.reload()
    await expect(tab.node.get_by_role("heading", level=1)).to_have_text("node-gpu")
    await expect(tab.page.get_by_label("Group by")).to_have_value("pool")
    await tab.page.keyboard.press("Escape")
    await expect(tab.node).to_be_hidden()


async def test_the_canvas_is_painted_in_the_systems_light_or_dark(tab):
    await tab.open()
    canvas = tab.page.locator("canvas[data-nodes='43']")
    brightness = {}
    for scheme in "light", "dark":
        await tab.page.emulate_media(color_scheme=scheme)
        await tab.page.evaluate(TWO_FRAMES)
        pixels = imread(io.BytesIO(await canvas.screenshot()))[..., :3]
        assert np.mean(pixels[..., 2] - pixels[..., 0] > 0.25) > 0.03
        brightness[scheme] = pixels.mean()
    assert brightness["light"] > 0.7 > 0.3 > brightness["dark"]


async def test_a_cause_shows_which_rule_refuses_which_nodes_and_what_would_help(tab):
    await tab.open("pending")
    await tab.follow("default/pod/report-0")
    await expect(tab.legend).to_contain_text("untolerated taint(s): 7 nodes")
    await tab.shows("Changes that were tried, and work", "It places 1 pod.")
    said = await tab.readouts()
    assert marked(said, "TaintToleration") == GPUS | {"node-gpu"}
    assert marked(said, "Insufficient cpu") >= said.keys() - GPUS - {"node-gpu"}

    await tab.page.go_back()
    await expect(tab.legend).not_to_contain_text("TaintToleration")


async def test_a_bound_pod_shows_its_ranking(tab):
    await tab.open("pod?pod=default/db-0")
    await tab.shows("Bound to node-", "How the nodes rank now", "NodeResourcesFit", "Its trace is")
    (node,) = marked(await tab.readouts(), "Its node")
    await tab.shows(f"Bound to {node}.")


async def test_queues_show_tenants_gangs_and_held_room(tab):
    await tab.open("queues")
    await tab.shows("Uses 62% of GPUs (nvidia.com/gpu), share 43%", "2 of the 5 members")
    await tab.shows(re.compile(r"Start: in about (2h|1h5\dm)"))
    held = marked(await tab.readouts(), "Held for research/pretrain")
    assert len(held) == 5
    assert held < GPUS


async def test_a_lost_zone_has_a_before_and_an_after_and_its_command_agrees(tab, tmp_path):
    await tab.open("what-if")
    await tab.page.get_by_label("Zone", exact=True).fill("zone-b")
    await tab.press("Play")
    await expect(tab.legend).to_contain_text("Not ready: 14 nodes")
    after = await tab.readouts()
    shell = await asyncio.create_subprocess_shell(
        await tab.command(),
        cwd=tmp_path,
        env=os.environ | {"PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}"},
        stdout=asyncio.subprocess.PIPE,
    )
    report = json.loads((await shell.communicate())[0])

    assert marked(after, "Gains") == {each["node"] for each in report["placements"]} - {None}
    for node in report["nodes"]:
        fullest = max(node["percent"]["cpu"], node["percent"]["memory"])
        assert int(after[node["name"]][1].rstrip("%")) == pytest.approx(fullest, abs=0.51)
    caused = [each for each in report["problems"] if each["kind"] != "already-pending"]
    await tab.shows(f"{len(caused)} new problems")
    await tab.press("Before")
    await expect(tab.legend).not_to_contain_text("Not ready")


async def test_a_drain_a_scaling_and_a_manifest_are_played(tab):
    await tab.open("what-if?kind=drain&drain=pool=batch")
    await tab.shows("data/Deployment/etl: 0 of 20 replicas")
    await expect(tab.legend).to_contain_text("Cordoned: 12 nodes")

    await tab.open("map?workload=shop/deployment/checkout")
    await tab.follow("What if it were scaled?")
    await tab.page.get_by_label("Replicas").fill("15")
    await tab.page.keyboard.press("Enter")
    await tab.shows("--scale=shop/deployment/checkout=15")
    await expect(tab.panel.get_by_role("cell", name="shop/checkout")).to_have_count(3)

    await tab.page.get_by_label("Replicas").fill("2")
    await tab.page.keyboard.press("Enter")
    await tab.shows("Pods that end or are removed: 10.")
    # The gang that waits for another to end is no part of this change.
    assert marked(await tab.readouts(), "pods").isdisjoint(GPUS)

    await tab.follow("Manifest")
    pod = "{apiVersion: v1, kind: Pod, metadata: {name: x}, spec: {containers: [%s]}}"
    await tab.page.get_by_label("YAML or JSON").fill(pod % "7")
    await tab.press("Play")
    await expect(tab.panel.get_by_role("alert")).to_contain_text("change.yaml: Pod default/x")
    await tab.page.get_by_label("YAML or JSON").fill(pod % "{name: x, image: x}")
    await tab.press("Play")
    await expect(tab.panel.get_by_role("cell", name="default/x")).to_be_visible()
    await tab.page.go_back()
    await expect(tab.page.get_by_label("YAML or JSON")).to_have_value(pod % "7")


async def test_a_plan_is_shown_wave_by_wave(tab):
    await tab.open("what-if?kind=rebalance&goal=pack&shade=requests:pods")
    await tab.shows(re.compile(r"\d+ moves in \d+ waves"))
    empties = int(re.search(r"empty (\d+) nodes", await tab.panel.inner_text())[1])
    after = await tab.readouts()
    await tab.press("Before")
    before = await tab.readouts()
    assert sum(after[name][1] == "0%" != before[name][1] for name in after) == empties

    await tab.page.get_by_label("Step").press("ArrowRight")
    await tab.shows("Wave 1 of")
    sources = await tab.panel.locator("table").last.locator("td:nth-child(2)").all_inner_texts()
    assert marked(await tab.readouts(), "Loses pods") == set(sources) != set()


async def test_a_hint_is_read_scored_or_refused_and_the_graph_is_drawn(tab):
    await tab.open("hints?namespace=shop")
    await tab.page.get_by_label("A hint").fill("只用竞价实例")
    await tab.page.keyboard.press("Enter")
    await tab.shows("Understood", "capacity-type=spot")
    favoured = marked(await tab.readouts(), "Favoured most")
    assert {name.partition("-")[0] for name in favoured} == {"batch"}

    await tab.page.get_by_label("A hint").fill("--help")
    await tab.press("Read")
    await tab.shows("Refused", "is not a wish about placement")

    await tab.follow("Graph")
    rule = tab.page.locator("#drawing .rule", has_text="same zone as postgres")
    await rule.focus()
    await tab.shows("same zone as postgres (Met by 12 of 12)")
    await expect(tab.page.locator("#drawing path.lit")).to_have_count(2)
