"""Sources of load, and configurations that read them."""

from contextlib import asynccontextmanager
from datetime import UTC, datetime

from aiohttp import web

from berth.testing import Harness, make_node
from berth_plugins.common.heat import heat_of
from berth_plugins.load import Heat
from berth_plugins.load.kernels import ONE


def date(seconds):
    return datetime.fromtimestamp(seconds, UTC).isoformat()


def node_metrics(name, cpu, memory=0.0, *, at=0.0, window="15s"):
    """`cpu` and `memory` are shares of a node from `make_node`. Text is passed as it is."""
    usage = {
        "cpu": cpu if isinstance(cpu, str) else f"{round(cpu * 4e9)}n",
        "memory": memory if isinstance(memory, str) else f"{round(memory * 32 * 2**20)}Ki",
    }
    return {
        "apiVersion": "metrics.k8s.io/v1beta1",
        "kind": "NodeMetrics",
        "metadata": {"name": name},
        "timestamp": date(at),
        "window": window,
        "usage": usage,
    }


def pod_metrics(name, cpu, memory=0.0, **more):
    """Like `node_metrics`, for a pod in the namespace `default`."""
    metrics = node_metrics(name, cpu, memory, **more) | {"kind": "PodMetrics"}
    metrics["metadata"]["namespace"] = "default"
    metrics["containers"] = [{"name": "main", "usage": metrics.pop("usage")}]
    return metrics


def enabling(plugin="Heat", **args):
    """The body of a configuration that adds one plugin to the default profile."""
    profile = {
        "schedulerName": "berth",
        "plugins": {"multiPoint": {"enabled": [{"name": plugin}]}},
        "pluginConfig": [{"name": plugin, "args": args}],
    }
    return {"profiles": [profile]}


@asynccontextmanager
async def serving(handler, tls=None):
    """Yields `host:port` of a server that gives every request to `handler`."""
    runner = web.ServerRunner(web.Server(handler), shutdown_timeout=0.01)
    await runner.setup()
    await web.TCPSite(runner, "127.0.0.1", 0, ssl_context=tls).start()
    try:
        yield f"127.0.0.1:{runner.addresses[0][1]}"
    finally:
        await runner.cleanup()


def heated(loads, **args):
    """Heat is CPU alone unless `weights` is given. A load of None is a node with no reading."""
    args = {"weights": {"cpu": 1}, "forecastSeconds": 0} | args
    plugins = {"score": {"disabled": [{"name": "*"}], "enabled": [{"name": "Heat"}]}}
    profile = {
        "schedulerName": "berth",
        "plugins": plugins | {"multiPoint": {"enabled": [{"name": "Heat"}]}},
        "pluginConfig": [{"name": "Heat", "args": args}],
    }
    harness = Harness(Heat, config={"profiles": [profile]})
    harness.put(*map(make_node, loads))
    harness.put(*(node_metrics(name, load) for name, load in loads.items() if load is not None))
    return harness


async def heat(harness, after=0):
    harness.advance(after)
    await harness.settle()
    assert not harness.errors
    plugin = harness.plugin("Heat")
    values = heat_of(plugin.context).index.values
    return {name: round(values[node.row] / ONE, 3) for name, node in plugin.cluster.nodes.items()}


def gauges(harness, name):
    found = [each for each in harness.plugin("Heat").readings() if each.name == name]
    return {[*each.labels.values()][-1]: each.value for each in found}
