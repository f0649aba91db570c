"""Manifests over a real cluster: what Berth expects against what kubectl does."""

from berth.config.load import load_configuration
from berth.inputs.admission.quotas import Quotas
from berth.inputs.files.reader import read_inputs
from berth.inputs.live.whole import read_cluster
from berth.inputs.snapshot.saving import save_snapshot
from berth.inputs.workloads.edits import Edits
from berth.kube.credentials import Endpoint
from tests.support.inputs import KINDS, claim_spec, manifest, of_kind, pod, workload, write

HERE = {"namespace": "applying"}


def objects(version, labels):
    meta = HERE | {"labels": labels}
    size = {"requests": {"storage": "1Gi"}}
    volume = {"capacity": size["requests"], "accessModes": ["ReadWriteOnce"]}
    ask = {"name": "r", "exactly": {"deviceClassName": "gpu"}}
    return [
        manifest("v1", "Node", "n1", meta={"labels": labels}),
        manifest("v1", "PersistentVolume", "disk", spec=volume | {"hostPath": {"path": "/data"}}),
        manifest("v1", "PersistentVolumeClaim", "data", meta=meta, spec=claim_spec()),
        manifest(
            *("resource.k8s.io/v1", "ResourceClaim", "gpu"),
            meta=meta,
            spec={"devices": {"requests": [ask]}},
        ),
        pod("bare", meta=meta, containers=[{"name": "main", "image": f"app:{version}"}]),
    ]


def essentials(inputs):
    found = {}
    for each in objects(0, {}):
        whole = of_kind(inputs, each["kind"])[each["metadata"]["name"]]
        meta, spec = whole["metadata"], whole.get("spec", {})
        spec |= {"tolerations": spec.get("tolerations", []), "schedulingGates": []}
        annotations = {k: v for k, v in meta.get("annotations", {}).items() if "applied" not in k}
        found[each["kind"]] = (
            meta["uid"],
            meta.get("labels", {}),
            annotations,
            spec,
            whole["status"],
        )
    return found


async def test_applying_again_leaves_what_kubectl_leaves(cluster, tmp_path):
    await cluster.apply(manifest("v1", "Namespace", HERE["namespace"]))
    first = node, volume, claim, devices, _ = objects(1, {"kept": "a", "dropped": "b"})
    cluster.kubectl("apply", "-f", write(tmp_path, *first))
    taints = [{"key": "busy", "effect": "NoSchedule"}]
    await cluster.patch(node, {"metadata": {"labels": {"zone": "a"}}, "spec": {"taints": taints}})
    await cluster.patch(node, {"status": {"capacity": {"pods": "9"}}}, "status")
    await cluster.patch(volume, {"spec": {"claimRef": HERE | {"name": "data"}}})
    bound = {"annotations": {"pv.kubernetes.io/bind-completed": "yes"}}
    await cluster.patch(claim, {"metadata": bound, "spec": {"volumeName": "disk"}})
    for each in volume, claim:
        await cluster.patch(each, {"status": {"phase": "Bound"}}, "status")
    result = {"request": "r", "driver": "example.com", "pool": "n1", "device": "gpu-0"}
    allocation = {"allocation": {"devices": {"results": [result]}}}
    await cluster.patch(devices, {"status": allocation}, "status")
    binding = manifest("v1", "Binding", "bare", meta=HERE, target={"name": "n1"})
    await cluster.create(binding)
    endpoint = Endpoint(kubeconfig=str(cluster.plane.kubeconfig))
    second = write(tmp_path, *objects(2, {"kept": "c"}))

    expected = essentials(read_inputs([second], KINDS, over=await read_cluster(endpoint, KINDS)))
    cluster.kubectl("apply", "-f", second)

    assert expected == essentials(await read_cluster(endpoint, KINDS))
    assert expected["Pod"][3]["nodeName"] == "n1"


def definition(group, version, kind, scope="Namespaced"):
    schema = {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}}
    spec = {
        "group": group,
        "scope": scope,
        "names": {"kind": kind, "plural": f"{kind.lower()}s"},
        "versions": [{"name": version, "served": True, "storage": True, "schema": schema}],
    }
    name = f"{kind.lower()}s.{group}"
    return manifest("apiextensions.k8s.io/v1", "CustomResourceDefinition", name, spec=spec)


async def test_a_snapshot_answers_as_its_cluster_does(cluster, create_extra, tmp_path):
    secret = [{"name": "PASSWORD", "value": "hunter2"}]
    resources = {"limits": {"cpu": "1", "ephemeral-storage": "1Gi"}}
    pods = {"containers": [{"name": "c", "image": "x", "env": secret, "resources": resources}]}
    pods["volumes"] = [{"name": "scratch", "emptyDir": {}}]
    reference = {"apiVersion": "apps/v1", "kind": "Deployment", "name": "web"}
    canary = {"canary": {"maxSurge": 2, "steps": [{"setWeight": 20}]}}
    rollout = {"replicas": 0, "workloadRef": reference, "strategy": canary}
    target = {"apiVersion": "argoproj.io/v1alpha1", "kind": "Rollout", "name": "web"}
    scaled = {"scaleTargetRef": target, "maxReplicaCount": 4, "triggers": [{"url": "hunter2"}]}
    hpa = {"scaleTargetRef": reference, "maxReplicas": 2}
    cron = {"schedule": "@daily", "jobTemplate": {"spec": workload("Job", "j", pods=pods)["spec"]}}
    rule = {"key": "zone", "operator": "In", "values": ["a"]}
    nodes = {"requirements": [rule], "taints": [{"key": "gpu", "effect": "NoSchedule"}]}
    pool = {"limits": {"cpu": "9"}, "template": {"metadata": {"labels": {"a": "b"}}, "spec": nodes}}
    marks = {"controller.kubernetes.io/pod-deletion-cost": "5"}
    marks["cluster-autoscaler.kubernetes.io/safe-to-evict"] = "false"
    await cluster.apply(manifest("v1", "Namespace", HERE["namespace"]))
    await cluster.create(pod("bare", meta=HERE | {"annotations": marks}, **pods))
    for each in (
        definition("argoproj.io", "v1alpha1", "Rollout"),
        definition("keda.sh", "v1alpha1", "ScaledObject"),
        definition("karpenter.sh", "v1", "NodePool", "Cluster"),
        workload("Deployment", "web", meta=HERE, pods=pods, strategy={"type": "Recreate"}),
        manifest("autoscaling/v1", "HorizontalPodAutoscaler", "web", meta=HERE, spec=hpa),
        manifest("batch/v1", "CronJob", "nightly", meta=HERE, spec=cron),
        manifest(
            *("v1", "ResourceQuota", "q"),
            meta=HERE,
            spec={"hard": {"limits.ephemeral-storage": "4Gi"}},
        ),
        manifest("argoproj.io/v1alpha1", "Rollout", "web", meta=HERE, spec=rollout),
        manifest("keda.sh/v1alpha1", "ScaledObject", "web", meta=HERE, spec=scaled),
        manifest("karpenter.sh/v1", "NodePool", "pool", spec=pool),
    ):
        await create_extra(each)
    endpoint, path = Endpoint(kubeconfig=str(cluster.plane.kubeconfig)), tmp_path / "cluster.json"

    notes = await save_snapshot(endpoint, load_configuration(None), str(path))
    peak = Edits(autoscale="max")
    saved = read_inputs([str(path)], KINDS, edits=peak)
    live = read_inputs([], KINDS, over=await read_cluster(endpoint, KINDS), edits=peak)

    assert len(notes) == 1
    assert "hunter2" not in path.read_text()
    for inputs in saved, live:
        quotas = Quotas(inputs.items)
        refused = [bool(quotas.admit(each)) for each in inputs.items if each.kind == "Pod"]
        assert (len(refused), sum(refused)) == (1 + 2 + 4, 3)
        assert not any("taken without" in note for note in inputs.notes)
    assert of_kind(saved, "NodePool")["pool"]["spec"] == pool
    assert of_kind(saved, "Rollout")["web"]["spec"]["strategy"] == canary
    assert of_kind(saved, "Deployment")["web"]["spec"]["strategy"] == {"type": "Recreate"}
    bare = of_kind(saved, "Pod")["bare"]
    assert (bare["metadata"]["annotations"], bare["spec"]["volumes"]) == (marks, pods["volumes"])
