"""The figures that the map of `berth ui` is shaded by."""

import re
import time
from types import SimpleNamespace

from aiohttp import web

from berth.config.load import parse_configuration
from berth.framework import ApiError, NodeGauge
from berth.model.decode import from_plain
from berth.model.node import NODES, Node
from berth.testing import make_node
from berth.tools.ui.gauges import Gauges, installed_gauges
from berth.tools.ui.picture import Picture
from tests.support.live import configuration
from tests.support.load import enabling, node_metrics, serving
from tests.support.paths import ROOT

TYPE, PRICE = "node.kubernetes.io/instance-type", "berth.scheduler/hourly-price"


def gauges_on(nodes, config=None, metrics=(), **own):
    async def listed(resource):
        if isinstance(metrics, Exception):
            raise metrics
        return [from_plain(each, resource.model) for each in metrics]

    picture = Picture()
    picture.become([from_plain(each, Node) for each in nodes], [])
    parsed = parse_configuration(configuration(**(config or {})))
    feed = SimpleNamespace(is_live=True, list=listed)
    return Gauges(installed_gauges()[0] | own, parsed, feed, picture), picture


async def test_a_price_is_the_annotation_or_else_the_configured_one_and_follows_the_nodes():
    nodes = [make_node(name, labels={TYPE: "small"}) for name in ("listed", "own", "bad")]
    nodes[1]["metadata"]["annotations"] = {PRICE: "0"}
    nodes[2]["metadata"]["annotations"] = {PRICE: "dear"}
    config = enabling("NodeCost", prices=[{"instanceType": "small", "hourly": 0.5}])
    gauges, picture = gauges_on([*nodes, make_node("unknown")], config)

    assert await gauges.read("price") == ({"listed": 0.5, "own": 0, "bad": 0.5}, "")
    picture.delete(NODES, from_plain(nodes[0], Node))
    assert await gauges.read("price") == ({"own": 0, "bad": 0.5}, "")


async def test_a_stale_or_unreadable_reading_is_not_drawn():
    fresh = {"timestamp": time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime())}
    metrics = [
        node_metrics("fresh", 0.5, 0.25) | fresh,
        node_metrics("odd", "lots", "lots") | fresh,
        node_metrics("gone", 0.5) | fresh,
        node_metrics("stale", 0.5) | {"timestamp": "2020-01-01T00:00:00Z"},
    ]
    gauges, _ = gauges_on(map(make_node, ("fresh", "odd", "stale")), metrics=metrics)

    assert await gauges.read("cpu-use") == ({"fresh": 0.5}, "")
    assert await gauges.read("memory-use") == ({"fresh": 0.25}, "")


async def test_load_that_may_not_be_read_says_so():
    gauges, _ = gauges_on([make_node("n")], metrics=ApiError(403, "forbidden"))
    assert "to list nodes.metrics.k8s.io" in (await gauges.read("cpu-use")).problem


async def test_load_comes_from_the_prometheus_that_heat_is_given():
    async def answer(request):
        result = [{"metric": {"instance": "n:9100"}, "value": [0, "0.8"]}]
        return web.json_response({"data": {"result": result}})

    async with serving(answer) as address:
        config = enabling(metricProvider={"type": "Prometheus", "address": f"http://{address}"})
        gauges, _ = gauges_on([make_node("n")], config)
        assert await gauges.read("cpu-use") == ({"n": 0.8}, "")


async def test_the_guides_gauge_works_and_a_broken_one_is_only_a_message():
    (code,) = re.findall(
        r"```python\n(.*?)```", (ROOT / "docs/guides/ui.md").read_text(), re.DOTALL
    )
    exec(code, example := {})
    node = make_node("n")
    node["status"]["images"] = [{"names": ["a"]}, {"names": ["b"]}]
    gauges, _ = gauges_on([node], images=example["Images"], broken=NodeGauge)

    assert await gauges.read("images") == ({"n": 2}, "")
    assert await gauges.read("broken") == ({}, "The gauge broken failed: NotImplementedError()")
