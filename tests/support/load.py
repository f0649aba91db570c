"""What a metrics server would report."""

from datetime import UTC, datetime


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
