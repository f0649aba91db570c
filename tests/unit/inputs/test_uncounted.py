import pytest

from berth.inputs.files.reader import read_inputs
from berth.inputs.inputs import Uncounted
from berth.model.meta import KubeObject, Resource
from tests.support.inputs import KINDS, manifest, pod, read, workload, write

STORED = {"uid": "u", "resourceVersion": "1", "namespace": "default"}
SIZED = {"resources": {"requests": {"cpu": "1"}}}
PODS = {"template": {"spec": {"containers": [{"name": "c", "image": "x"}]}}}


def custom(name, spec=None, *, meta=None):
    kind, _, group = name.partition(".")
    return manifest(f"{group}/v1", kind, "it", meta=meta, spec=spec or {})


def below(kind):
    owner = {"apiVersion": "example.com/v1", "kind": kind, "name": "it", "uid": "u"}
    return STORED | {"ownerReferences": [owner]}


def reasons(inputs):
    return [each.reason for each in inputs.uncounted]


@pytest.mark.parametrize(
    ("name", "spec", "reason"),
    [
        ("Cluster.postgresql.cnpg.io", {"instances": 3}, "it has spec.instances"),
        ("Prometheus.monitoring.coreos.com", {}, "its controller makes pods"),
        ("ClusterPolicy.nvidia.com", {}, "its controller makes pods"),
        ("Widget.example.com", PODS, "it has spec.template.spec.containers"),
        ("Widget.example.com", {"tiers": [{"name": "a"}, SIZED]}, "it has spec.tiers[1].resources"),
        ("Widget.example.com", {"version": "8", "count": 2}, "it has spec.version and spec.count"),
        (
            "Widget.example.com",
            {"tolerations": [{"operator": "Exists"}]},
            "it has spec.tolerations",
        ),
        ("WidgetCluster.example.com", {}, "its kind is named like one that runs pods"),
        ("Example.example.com", {}, "its kind is named like one that runs pods"),
        ("Rollout.argoproj.io", PODS, "Berth reads a Rollout only in argoproj.io/v1alpha1"),
        ("CronJob.extensions", {}, "Berth reads a CronJob only in batch/v1"),
    ],
)
def test_what_looks_as_if_it_makes_pods_is_named(tmp_path, name, spec, reason):
    given = custom(name, spec)
    inputs = read_inputs([write(tmp_path, given)], KINDS, namespace="shop")

    assert inputs.uncounted == [Uncounted(given["apiVersion"], given["kind"], "shop", "it", reason)]
    assert not any("Skipped" in note for note in inputs.notes)


@pytest.mark.parametrize(
    ("name", "spec"),
    [
        ("ServiceMonitor.monitoring.coreos.com", {"selector": {"matchLabels": {"image": "x"}}}),
        ("ClusterPolicy.kyverno.io", {"rules": [{"validate": {"pattern": PODS}}]}),
        ("Issuer.cert-manager.io", {"acme": {"podTemplate": {"spec": {}}}}),
        ("KafkaTopic.kafka.strimzi.io", {"partitions": 3, "replicas": 3}),
        ("WorkflowTemplate.argoproj.io", {"templates": [{"container": {"image": "x"}}]}),
        ("MachineDeployment.cluster.x-k8s.io", {"replicas": 3}),
        ("VerticalPodAutoscaler.autoscaling.k8s.io", {"updatePolicy": {"minReplicas": 2}}),
        ("Advertisement.example.com", {"nodeSelector": {"rack": "a"}}),
        ("Disk.example.com", {"resources": {"requests": {"storage": "1Gi"}}}),
        ("Widget.example.com", ["not", "a", "mapping"]),
    ],
)
def test_what_makes_no_pods_is_only_skipped(tmp_path, name, spec):
    assert not read(tmp_path, custom(name, spec)).uncounted


@pytest.mark.parametrize(("answer", "spec", "count"), [("false", PODS, 0), ("true", {}, 1)])
def test_an_annotation_settles_it(tmp_path, answer, spec, count):
    meta = {"annotations": {"berth.scheduler/makes-pods": answer}}

    assert len(read(tmp_path, custom("Widget.example.com", spec, meta=meta)).uncounted) == count


def test_a_kind_that_a_plugin_reads_may_make_pods_too(tmp_path):
    path = write(tmp_path, custom("Widget.example.com", {"replicas": 2}))
    watched = Resource("example.com/v1", "Widget", "widgets", KubeObject)

    assert reasons(read_inputs([path], [watched])) == ["it has spec.replicas"]


def test_a_definition_shows_what_an_empty_spec_does_not(tmp_path):
    def definition(version):
        spec = {"group": "example.com", "names": {"kind": "Widget"}, "scope": "Cluster"}
        spec["versions"] = [{"name": "v1", **version}]
        return manifest("apiextensions.k8s.io/v1", "CustomResourceDefinition", "w", spec=spec)

    schema = {"properties": {"spec": {"properties": {"tolerations": {}}}}}
    versions = (
        {"subresources": {"scale": {"specReplicasPath": ".spec.n"}}},
        {"schema": {"openAPIV3Schema": schema}},
        {},
    )
    found = [read(tmp_path, definition(each), custom("Widget.example.com")) for each in versions]

    assert [[(each.namespace, each.reason) for each in x.uncounted] for x in found] == [
        [("", "its definition has a scale subresource")],
        [("", "its definition has spec.tolerations")],
        [],
    ]


def test_a_kind_that_owns_pods_is_counted_only_as_it_runs(tmp_path):
    between = custom("Shard.example.com", meta=below("Widget"))
    dump = write(tmp_path, between, pod("p", meta=below("Shard"), nodeName="n"), name="dump.json")

    def over_the_dump(meta):
        return read_inputs([dump, write(tmp_path, custom("Widget.example.com", meta=meta))], KINDS)

    assert reasons(over_the_dump({"name": "new"})) == ["objects of its kind own pods in the input"]
    assert "a change to it is not" in reasons(over_the_dump({}))[0]
    assert not (copy := over_the_dump(STORED)).uncounted
    assert "Taken to keep the pods that they have, even if edited: Widget default/it." in copy.notes


def test_an_object_from_a_server_is_counted_if_the_servers_pods_came_with_it(tmp_path):
    release = custom("HelmRelease.helm.toolkit.fluxcd.io", meta=STORED)
    old = workload("Deployment", "web", meta=STORED) | {"apiVersion": "extensions/v1beta1"}

    assert len(read(tmp_path, release, old).uncounted) == 2
    assert not read(tmp_path, release, old, pod("p", meta=STORED)).uncounted
