"""How far tenants are from their weighted shares, on 500 nodes: python -m perf.fair_share."""

import asyncio
import random
from collections import Counter
from itertools import count
from pathlib import Path

import yaml

from berth.testing import Harness, make_node, make_pod

NODES, SLOTS, ROUNDS, ENDING = 500, 1000, 10, 20
WEIGHTS = {"a": 1, "b": 2, "c": 3, "d": 4}
DEMANDS = {"even": (500, 500, 500, 500), "skewed": (1200, 300, 400, 500)}


async def measure(demand: tuple[int, ...]) -> list[float]:
    """The worst gap in percentage points, after the backlog and after each round of churn."""
    harness = Harness(
        config=yaml.safe_load((Path(__file__).parents[1] / "config/batch.yaml").read_text())
    )
    harness.put(*(make_node(f"n{n}") for n in range(NODES)))
    serials, chance, gaps = count(), random.Random(0), []
    running: list[tuple[str, str]] = []

    def submit(tenant: str) -> None:
        harness.put(make_pod(f"p{next(serials)}", namespace=tenant, requests={"cpu": 2}))

    for (tenant, weight), pods in zip(WEIGHTS.items(), demand, strict=True):
        metadata = {"name": tenant, "annotations": {"berth.scheduler/weight": str(weight)}}
        harness.put({"apiVersion": "v1", "kind": "Namespace", "metadata": metadata})
        for _ in range(pods):
            submit(tenant)
    for _ in range(ROUNDS + 1):
        running += [(d.pod.namespace, d.pod.name) for d in await harness.settle() if d.node]
        held, total = Counter(tenant for tenant, _ in running), sum(WEIGHTS.values())
        gaps.append(100 * max(abs(held[t] / SLOTS - w / total) for t, w in WEIGHTS.items()))
        harness.advance(5)
        for _ in range(ENDING):
            tenant, name = running.pop(chance.randrange(len(running)))
            harness.delete(make_pod(name, namespace=tenant))
            submit(tenant)
    return gaps


if __name__ == "__main__":
    for label, demand in DEMANDS.items():
        backlog, *churn = asyncio.run(measure(demand))
        print(f"{label}: backlog {backlog:.2f}, worst under churn {max(churn):.2f}", flush=True)
