"""Small running clusters, and `berth simulate` for changes to them."""

import json

from click.testing import CliRunner

from berth.cli import main
from tests.support.inputs import manifest, owned_by, pod, workload, write

STORED = {"namespace": "default", "uid": "web", "resourceVersion": "1"}
UNREADY = {"phase": "Running", "conditions": [{"type": "Ready", "status": "False"}]}


def asking(cpu, image="app", **more):
    main = {"name": "main", "image": image, "resources": {"requests": {"cpu": cpu}}}
    return {"containers": [main | more]}


def replicas_on(nodes, kind="Deployment", cpu="1", name="web", **spec):
    owner = ("ReplicaSet", f"{name}-old") if kind in ("Deployment", "Rollout") else (kind, name)
    label = "rollouts-pod-template-hash" if kind == "Rollout" else "pod-template-hash"
    meta = owned_by(*owner, labels={"app": name, label: "old"})
    return [
        pod(f"{name}-{number}", meta=meta, nodeName=node, **asking(cpu), **spec)
        for number, node in enumerate(nodes)
    ]


def web(kind="Deployment", cpu="1", *, pods=None, **spec):
    made = workload(kind, "web", pods=asking(cpu) | (pods or {}), **spec)
    return made | {"apiVersion": "argoproj.io/v1alpha1"} if kind == "Rollout" else made


def running(nodes, kind="Deployment", cpu="1", pods=None, **spec):
    """The workload as a cluster holds it, and a pod on each of the nodes."""
    spec |= {} if kind == "DaemonSet" else {"replicas": len(nodes)}
    stored = web(kind, cpu, meta=STORED, pods=pods, **spec)
    return [stored, *replicas_on(nodes, kind, cpu, **(pods or {}))]


def budget(name="web", app="web", **spec):
    spec["selector"] = {"matchLabels": {"app": app}}
    return manifest("policy/v1", "PodDisruptionBudget", name, spec=spec)


def run(folder, cluster, *objects, flags=()):
    paths = [write(folder, *cluster)]
    paths += [write(folder, *objects, name="app.json")] if objects else []
    return CliRunner().invoke(main, ["simulate", *paths, *flags], catch_exceptions=False)


def report_of(folder, cluster, *objects, flags=()):
    result = run(folder, cluster, *objects, flags=[*flags, "--check", "-o", "json"])
    assert result.exit_code in (0, 1), result.output
    report = json.loads(result.stdout)
    assert result.exit_code == bool(not report["ok"])
    return report


def problems(report):
    return [(each["kind"], each["subject"], each["message"]) for each in report["problems"]]


def nodes_of(report):
    return {each["pod"].partition("/")[2]: each["node"] for each in report["placements"]}
