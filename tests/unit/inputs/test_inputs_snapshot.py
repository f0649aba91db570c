import json
import re
from typing import Any

import yaml

from berth.framework import Resource
from berth.framework.objects import KubeObject, Model
from berth.inputs.files.reader import read_inputs
from berth.inputs.item import Item
from berth.inputs.kinds import wanted
from berth.inputs.snapshot.allow_list import AllowList
from berth.model.pod import Pod
from berth.testing import make_node
from berth_plugins.batch.gangs import unsupported
from tests.support.inputs import KINDS, manifest, of_kind, pod, workload, write
from tests.support.paths import DATA, ROOT

SAMPLE = str(DATA / "snapshot-v1.json")


def test_a_version_1_snapshot_stays_readable():
    inputs = read_inputs([SAMPLE], KINDS)

    pods = {item.key: item.decode(Pod) for item in inputs.items if item.kind == "Pod"}
    assert len(pods) == 13
    assert pods["inputs/limited"].requests == {"cpu": 1300, "memory": 128 * 2**20}
    assert list(of_kind(inputs, "Node")) == ["cordoned", "plain", "tainted", "unlabelled"]


def test_files_add_to_a_snapshot(tmp_path):
    web = workload("Deployment", "web", meta={"namespace": "inputs"}, replicas=3)
    more = write(tmp_path, make_node("new", labels={"disk": "ssd"}), web)
    widgets = Resource("example.com/v1", "Widget", "widgets", KubeObject)

    before, after = (read_inputs(paths, [widgets]) for paths in ([SAMPLE], [SAMPLE, more]))

    added = of_kind(after, "Pod").keys() - of_kind(before, "Pod").keys()
    assert sorted(name.partition("-")[0] for name in added) == ["agent"]
    assert list(after.outdated) == [("apps/v1", "Deployment", "inputs", "web")]
    lacking, unknown = before.notes[-2:]
    assert all(kind in lacking for kind in ("Widget", "ResourceQuota", "HorizontalPodAutoscaler"))
    assert "may also lack workloads' update strategies" in unknown


def test_the_documented_role_may_list_all_that_a_snapshot_holds():
    page = (ROOT / "docs/reference/inputs.md").read_text()
    role = yaml.safe_load(re.search(r"```yaml\n(apiVersion: rbac.*?)```", page, re.DOTALL)[1])
    allowed = {(g, r) for x in role["rules"] for g in x["apiGroups"] for r in x["resources"]}
    listed = (each for resources in wanted(KINDS).values() for each in resources)

    assert allowed == {(each.api_version.rpartition("/")[0], each.plural) for each in listed}


class _WidgetSpec(Model, frozen=True):
    size: int = 0
    template: dict[str, Any] = {}


class _Widget(KubeObject, frozen=True):
    spec: _WidgetSpec


class _Secret(KubeObject, frozen=True):
    data: dict[str, str] = {}


def test_a_plugin_finds_what_it_reads_but_no_secret():
    watched = [
        Resource("example.com/v1", "Widget", "widgets", _Widget),
        Resource("v1", "Secret", "secrets", _Secret),
    ]
    allowed = AllowList(watched, mentioned={"example.com/", "kapp.k14s.io/original"})
    harmless = {"example.com/sriov-network": "fast"}
    annotations = harmless | {
        "kapp.k14s.io/original": "{}",
        "vault.example.com/agent-inject-command": "x",
        "example.com/db": "postgres://me:pw@db",
        "example.com/copy": '{"env": []}',
        "example.org/unread": "hunter2",
    }
    meta = {"labels": {"env": "prod"}, "annotations": annotations}
    template = {"metadata": meta, "containers": [{"image": "a", "env": ["x"], "args": ["x"]}]}
    spec = {"size": 3, "unread": "x", "template": template}

    def trimmed(each):
        return json.loads(allowed.trim(Item.of(each, "test")))

    kept = meta | {"annotations": harmless}
    assert trimmed(pod("a", meta=meta))["metadata"] == {"name": "a", **kept}
    assert trimmed(manifest("example.com/v1", "Widget", "a", spec=spec))["spec"] == {
        "size": 3,
        "template": {"metadata": kept, "containers": [{"image": "a"}]},
    }
    assert "data" not in trimmed(manifest("v1", "Secret", "a", data={"k": "eA=="}))


def test_a_device_keeps_its_attributes_whatever_their_names():
    device = {"name": "gpu", "attributes": {"env": {"string": "prod"}, "cores": {"int": 4}}}
    spec = {"driver": "d", "pool": {"name": "p"}, "devices": [device]}
    devices = manifest("resource.k8s.io/v1", "ResourceSlice", "a", spec=spec)

    assert json.loads(AllowList(KINDS).trim(Item.of(devices, "test"))) == devices


def test_a_snapshot_keeps_every_rule_that_holds_a_pod_back():
    meta = {"annotations": dict.fromkeys(unsupported._KEYS, "x")}

    kept = json.loads(AllowList(KINDS).trim(Item.of(pod("a", meta=meta), "test")))

    assert kept["metadata"] == {"name": "a", **meta}


def test_a_pod_stays_protected_from_preemption():
    protected = {"volcano.sh/preemptable": "false"}
    meta = {"labels": protected, "annotations": protected}

    kept = json.loads(AllowList(KINDS).trim(Item.of(pod("a", meta=meta), "test")))

    assert kept["metadata"] == {"name": "a", **meta}
