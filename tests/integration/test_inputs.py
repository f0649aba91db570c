"""What Berth makes of files, against what the real API server and controllers make of them."""

import asyncio
import json
from contextlib import asynccontextmanager

import msgspec
import pytest
from click.testing import CliRunner

from berth.cli import main
from berth.errors import RunError
from berth.inputs import kinds
from berth.inputs.files.reader import read_inputs
from berth.inputs.live.whole import read_cluster
from berth.inputs.workloads.edits import Edits
from berth.kube.credentials import Endpoint
from berth.model.meta import KubeObject, Resource
from berth.model.quantity import parse_quantity
from berth.testing import make_node
from tests.support.awkward import installed
from tests.support.inputs import KINDS, claim_spec, manifest, of_kind, pod, workload, write
from tests.support.live import configuration, eventually
from tests.support.paths import DATA

MANIFESTS = DATA / "manifests.yaml"
CONTROLLERS = "deployment,replicaset,replicationcontroller,statefulset,daemonset,job"
MODELS = {kind: resources[-1].model for kind, resources in kinds.wanted(KINDS).items()}
# Their values are hashes and uids, which Berth cannot predict.
OPAQUE = ("pod-template-hash", "controller-revision-hash", "controller-uid")
KEPT = ("berth.scheduler/", "batch.kubernetes.io/")
# Other tests may leave workloads elsewhere.
NAMESPACES = ("", "default", "inputs")
SECRET = "hunter2"


def comparable(value, key=""):
    if isinstance(value, msgspec.Struct):
        return comparable(msgspec.structs.asdict(value))
    if isinstance(value, dict):
        return {name: comparable(each, name) for name, each in value.items()}
    if isinstance(value, list | tuple):
        found = [comparable(each) for each in value]
        return sorted(found, key=str) if key == "tolerations" else found
    if key in ("cpu", "memory", "pods", "storage"):
        return parse_quantity(value)
    return "?" if key.endswith(OPAQUE) else value


def as_the_scheduler_sees(items, *of_kinds):
    seen = []
    for item in items:
        if item.kind in of_kinds and item.namespace in NAMESPACES:
            model = item.decode(MODELS[item.kind_id])
            owner = model.metadata.controller
            fields = msgspec.structs.asdict(model) | {"kind": item.kind}
            fields["metadata"] = {
                "name": item.key if owner is None or owner.kind == "StatefulSet" else owner.kind,
                "labels": model.labels,
                "annotations": {k: v for k, v in model.annotations.items() if k.startswith(KEPT)},
            }
            seen.append(comparable(fields))
    return sorted(seen, key=lambda each: json.dumps(each, sort_keys=True))


async def dry_run(cluster, each):
    namespace = each["metadata"].get("namespace", "default")
    path = f"/api/v1/namespaces/{namespace}/{each['kind'].lower()}s"
    return json.loads(await cluster.client.request("POST", path, each, query={"dryRun": "All"}))


@asynccontextmanager
async def removed_afterwards(cluster, *objects):
    """The `cluster` fixture leaves these kinds."""
    try:
        yield
    finally:
        path = write(cluster.folder, *objects, name="leftovers.json")
        cluster.kubectl("delete", "--ignore-not-found", "--wait=false", "-f", path)

        async def has_no_default_priority():
            return (await dry_run(cluster, pod("probe")))["spec"]["priority"] == 0

        await eventually(has_no_default_priority)


async def test_files_read_as_a_real_control_plane_would_hold_them(cluster):
    ours = read_inputs([str(MANIFESTS)], KINDS)
    documents = MANIFESTS.read_text().split("---\n")
    first = next(n for n, each in enumerate(documents) if "kind: PersistentVolumeClaim" in each)
    lasting = ("PriorityClass", "RuntimeClass", "LimitRange", "Deployment", "DaemonSet", "Job")
    endpoint = Endpoint(str(cluster.plane.kubeconfig))
    compared = ("Pod", "Node", "PersistentVolumeClaim", "ResourceClaim", "ReplicationController")

    async def admission_knows_the_classes():
        probe = await dry_run(cluster, pod("probe", meta={"namespace": "inputs"}))
        claim = manifest("v1", "PersistentVolumeClaim", "probe", spec=claim_spec())
        has_class = "storageClassName" in (await dry_run(cluster, claim))["spec"]
        return (
            has_class and probe["spec"]["priority"] and probe["spec"]["containers"][0]["resources"]
        )

    async def all_pods_are_made():
        made = await cluster.list("Pod", namespace="inputs")
        return len(made) >= sum((i.kind, i.namespace) == ("Pod", "inputs") for i in ours.items)

    async with removed_afterwards(
        cluster, *(i.manifest() for i in ours.items if i.kind in lasting)
    ):
        with cluster.run(
            "kube-controller-manager",
            f"--kubeconfig={cluster.plane.kubeconfig}",
            f"--controllers={CONTROLLERS}",
            "--leader-elect=false",
            "--secure-port=0",
            "--kube-api-qps=500",
        ):
            cluster.kubectl(
                "create", "--validate=false", "-f-", stdin="---\n".join(documents[:first])
            )
            await eventually(admission_knows_the_classes)
            cluster.kubectl(
                "create", "--validate=false", "-f-", stdin="---\n".join(documents[first:])
            )
            await eventually(all_pods_are_made)
        live = await read_cluster(endpoint, KINDS)
        dumps = {}
        for form in "yaml", "json":
            dumps[form] = cluster.folder / f"dump.{form}"
            everything = "all,nodes,pvc,resourceclaims,priorityclasses,limitranges"
            dumps[form].write_text(cluster.kubectl("get", everything, "-A", "-o", form))
        saved = cluster.folder / "snapshot.json"
        await snapshot(cluster.plane.kubeconfig, "-o", str(saved))

    expected = as_the_scheduler_sees(live.items, *compared)
    for found, right in zip(as_the_scheduler_sees(ours.items, *compared), expected, strict=True):
        assert found == right
    assert (
        of_kind(ours, "Namespace")["inputs"]["metadata"]["labels"]
        == (of_kind(live, "Namespace")["inputs"]["metadata"]["labels"])
    )
    for path in *dumps.values(), saved:
        again = read_inputs([str(path)], KINDS)
        assert as_the_scheduler_sees(again.items, *compared) == expected, path.name
        for reference in "deploy/web", "sts/db":
            grown = [added_by_scaling(each, reference) for each in (again, live)]
            assert "ReplicaSet" not in [item.kind for item in grown[0]]
            assert len(as_the_scheduler_sees(grown[0], "Pod")) == 1
            assert as_the_scheduler_sees(grown[0], *compared[:1]) == (
                as_the_scheduler_sees(grown[1], *compared[:1])
            )


def added_by_scaling(inputs, reference):
    before = {each.identity for each in inputs.items}
    after = read_inputs([], KINDS, over=inputs, edits=Edits(scale=[(reference, 3)]))
    return [each for each in after.items if each.identity not in before]


async def snapshot(kubeconfig, *flags, status=0):
    arguments = ["snapshot", f"--kubeconfig={kubeconfig}", *flags]
    result = await asyncio.to_thread(CliRunner().invoke, main, arguments, catch_exceptions=False)
    assert result.exit_code == status, result.output
    return result


async def test_a_snapshot_holds_no_secret(cluster):
    container = {"name": "main", "image": "app", "command": [SECRET], "args": [SECRET]}
    container |= {"env": [{"name": "A", "value": SECRET}], "workingDir": f"/{SECRET}"}
    container["livenessProbe"] = {"exec": {"command": [SECRET]}}
    volumes = [
        {"name": "a", "secret": {"secretName": SECRET}},
        {"name": "b", "csi": {"driver": "d.example.com", "volumeAttributes": {"key": SECRET}}},
    ]
    spec = {"containers": [container], "volumes": volumes}
    annotations = {"example.com/db": SECRET, "kubernetes.io/change-cause": SECRET}
    meta = {"annotations": annotations | {"berth.scheduler/duration": "1m", "team/a": "b"}}
    scratch = {"volumeClaimTemplate": {"metadata": meta, "spec": claim_spec()}}
    volumes.append({"name": "c", "ephemeral": scratch})
    config = [{"opaque": {"driver": "d.example.com", "parameters": {"key": SECRET}}}]
    devices = {"spec": {"devices": {"config": config}}}
    job = workload("Job", "secretive", meta=meta, pods=spec)
    job["spec"]["template"]["metadata"] |= meta
    objects = [
        pod("a", meta=meta, **spec),
        job,
        manifest("resource.k8s.io/v1", "DeviceClass", "a", spec={"config": config}),
        manifest("resource.k8s.io/v1", "ResourceClaim", "a", **devices),
        manifest("resource.k8s.io/v1", "ResourceClaimTemplate", "a", spec=devices),
        manifest(
            "storage.k8s.io/v1", "StorageClass", "a", provisioner="p", parameters={"k": SECRET}
        ),
    ]
    async with removed_afterwards(cluster, job):
        cluster.kubectl("apply", "--validate=false", "-f", write(cluster.folder, *objects))
        result = await snapshot(cluster.plane.kubeconfig, "--keep-annotation=team/*")

    assert SECRET not in result.stdout
    assert result.stderr.startswith("Saved 0 nodes, 1 pods and")
    saved = {
        (each["kind"], each["metadata"]["name"]): each
        for each in json.loads(result.stdout)["items"]
    }
    assert all((each["kind"], each["metadata"]["name"]) in saved for each in objects)
    kept = {"berth.scheduler/duration": "1m", "team/a": "b"}
    assert saved["Pod", "a"]["metadata"]["annotations"] == kept
    template = saved["Job", "secretive"]["spec"]["template"]["spec"]["volumes"][2]["ephemeral"]
    assert template["volumeClaimTemplate"]["spec"] == claim_spec(volumeMode="Filesystem")
    assert (
        saved["ResourceClaimTemplate", "a"]["spec"]["spec"] == saved["ResourceClaim", "a"]["spec"]
    )


async def test_a_snapshot_keeps_what_a_third_partys_plugin_reads(cluster, monkeypatch):
    installed(cluster.folder)
    monkeypatch.syspath_prepend(cluster.folder)
    # Not written out, as the plugin's code is among the tests.
    unread = "DB-LOGIN".lower()
    meta = {"namespace": "default", "annotations": {"dawdle": "Bind", unread: SECRET}}
    await cluster.create(pod("a", meta=meta))
    profile = {"plugins": {"permit": {"enabled": [{"name": "Dawdler"}]}}}
    config = cluster.write("config.json", configuration(profiles=[profile]))

    result = await snapshot(cluster.plane.kubeconfig, f"--config={config}")

    assert json.loads(result.stdout)["items"][-1]["metadata"]["annotations"] == {"dawdle": "Bind"}
    assert "To keep others, pass --keep-annotation: db-login." in result.stderr


async def test_reading_with_few_rights(cluster, monkeypatch):
    monkeypatch.setattr("berth.kube.reader.PAGE_SIZE", 2)
    await cluster.create_all(make_node(f"n{number}") for number in range(5))
    done = await cluster.create(pod("done", meta={"namespace": "default"}))
    await cluster.patch(done, {"status": {"phase": "Succeeded"}}, "status")
    endpoint = Endpoint(str(cluster.berth_kubeconfig))
    absent = Resource("example.com/v1", "Widget", "widgets", KubeObject, optional=True)

    inputs = await read_cluster(endpoint, [*KINDS, absent])

    assert list(of_kind(inputs, "Node")) == [f"n{number}" for number in range(5)]
    assert not of_kind(inputs, "Pod")
    assert [each.name for each in inputs.succeeded] == ["done"]
    (note,) = inputs.notes
    assert note.startswith("Not allowed to list")
    assert "deployments" in note
    assert "scaledobjects" not in note
    with pytest.raises(RunError, match=r"cannot list secrets .* Ask for the right"):
        await read_cluster(endpoint, [Resource("v1", "Secret", "secrets", KubeObject)])


async def test_a_failed_snapshot_leaves_the_old_file(cluster):
    folder = cluster.folder / "out"
    folder.mkdir()
    (folder / "cluster.json").write_text("old")
    stranger = cluster.plane.write_kubeconfig("stranger", "unknown-token")

    refused = await snapshot(stranger, "-o", str(folder / "cluster.json"), status=1)
    misplaced = await snapshot(stranger, "-o", str(folder / "no" / "cluster.json"), status=2)

    assert "Check the credentials" in refused.stderr
    assert "cannot be written" in misplaced.stderr
    assert {path.name: path.read_text() for path in folder.iterdir()} == {"cluster.json": "old"}
