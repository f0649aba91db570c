"""A manifest over a cluster. tests/integration/test_applying.py compares with kubectl."""

import pytest

from berth.errors import InputError
from berth.inputs.admission.quotas import Quotas
from berth.inputs.files.reader import read_inputs
from tests.support.inputs import KINDS, manifest, of_kind, pod, read, workload, write

STORED = {"uid": "u", "resourceVersion": "1", "namespace": "default"}


def budget(least, **fields):
    spec = {"selector": {}, "minAvailable": least}
    return manifest("policy/v1", "PodDisruptionBudget", "b", spec=spec, **fields)


@pytest.mark.parametrize("meta", [{}, STORED])
def test_a_budget_that_is_given_again_has_its_status_worked_out_again(tmp_path, meta):
    status = {"disruptionsAllowed": 2, "expectedPods": 3}
    pods = [pod(name, meta=STORED, nodeName="n") for name in "abc"]
    old, new = budget(1, meta=STORED, status=status), budget(3, meta=meta, status=status)

    found = of_kind(read(tmp_path, *pods, old, new), "PodDisruptionBudget")["b"]

    assert found["status"]["disruptionsAllowed"] == 0


@pytest.mark.parametrize(("scopes", "admitted"), [([], 1), (["NotTerminating"], 3)])
def test_a_quota_that_is_given_again_has_its_new_limit_and_its_old_use(tmp_path, scopes, admitted):
    status = {"hard": {"pods": "2"}, "used": {"pods": "2"}}
    old = manifest(
        "v1", "ResourceQuota", "q", meta=STORED, spec={"hard": {"pods": 2}}, status=status
    )
    new = manifest("v1", "ResourceQuota", "q", spec={"hard": {"pods": 3}, "scopes": scopes})
    items = read(tmp_path, old, new, workload("Deployment", "web", replicas=5)).items
    quotas = Quotas(items)

    assert [quotas.admit(each) for each in items if each.kind == "Pod"].count("") == admitted


def test_a_pod_that_cannot_be_changed_so_is_created_again(tmp_path):
    inputs = read(tmp_path, pod("p", meta=STORED, nodeName="n"), pod("p", nodeSelector={"a": "b"}))

    assert "nodeName" not in of_kind(inputs, "Pod")["p"]["spec"]
    assert "Pod default/p cannot be changed so, and is created again." in inputs.notes


def test_a_node_may_be_given_again_with_other_room(tmp_path):
    status = {"capacity": {"pods": "1"}, "allocatable": {"pods": "1"}}
    old = manifest("v1", "Node", "n", meta=STORED | {"namespace": ""}, status=status)
    new = manifest("v1", "Node", "n", status={"capacity": {"pods": "9"}})

    assert of_kind(read(tmp_path, old, new), "Node")["n"]["status"]["allocatable"] == {"pods": "9"}


def test_a_namespace_is_given_only_to_what_has_none_and_can_have_one(tmp_path):
    pool = manifest("karpenter.sh/v1", "NodePool", "pool")
    path = write(tmp_path, pod("bare"), pod("own", meta={"namespace": "own"}), pool)

    keys = [each.key for each in read_inputs([path], KINDS, namespace="shop").items]

    assert keys == ["shop/bare", "own/own", "pool", "shop", "own"]
    with pytest.raises(InputError, match="'Shop/' is not a namespace's name"):
        read_inputs([path], KINDS, namespace="Shop/")
