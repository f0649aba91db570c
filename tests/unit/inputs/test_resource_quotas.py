import pytest

from berth.inputs.admission.quotas import Quotas, with_settled_quotas
from berth.inputs.item import Item
from tests.support.inputs import claim_spec, manifest, pod, read, workload

STORED = {"uid": "u", "resourceVersion": "1", "namespace": "default"}


def quota(hard, *, name="q", used=None, **spec):
    status = {"status": {"used": used}} if used else {}
    meta = {"namespace": "default"}
    return manifest("v1", "ResourceQuota", name, meta=meta, spec={"hard": hard, **spec}, **status)


def sized(**requests):
    return {"containers": [{"name": "main", "image": "app", "resources": {"requests": requests}}]}


def items_of(folder, limits, *objects):
    return [Item.of(limits, "test"), *read(folder, *objects).items]


def answers(items):
    quotas = Quotas(items)
    return [quotas.admit(item) for item in items if item.kind == "Pod"]


def test_a_refusal_is_in_the_api_servers_words(tmp_path):
    web = workload("Deployment", "web", replicas=2, pods=sized(cpu="600m", memory="1000Mi"))
    limits = quota({"requests.cpu": 1, "memory": "1500M", "pods": 5})

    assert answers(items_of(tmp_path, limits, web)) == [
        "",
        "exceeded quota: q, requested: memory=1000Mi,requests.cpu=600m, "
        "used: memory=1000Mi,requests.cpu=600m, limited: memory=1500M,requests.cpu=1",
    ]


def test_a_quota_on_limits_needs_every_container_to_have_them(tmp_path):
    items = items_of(tmp_path, quota({"limits.cpu": 9, "cpu": 9}), pod("p", **sized(cpu=1)))

    assert answers(items) == ["failed quota: q: must specify limits.cpu for: main"]


def test_pods_that_exist_are_never_refused_and_free_their_share_when_they_go(tmp_path):
    pods = pod("placed", nodeName="n1"), pod("stored", meta=STORED), pod("new")
    items = items_of(tmp_path, quota({"pods": 1}), *pods)
    placed, stored, new = (item for item in items if item.kind == "Pod")
    quotas = Quotas(items)

    assert (quotas.admit(placed), quotas.admit(stored)) == ("", "")
    assert "used: pods=2" in quotas.admit(new)
    for key in placed.key, stored.key, stored.key, "other/unknown":
        quotas.release(key)
    assert (quotas.admit(new), quotas.admit(new)) == ("", "")
    assert "used: pods=1" in quotas.admit(placed)


def test_a_status_counts_only_for_the_pods_that_the_input_lacks(tmp_path):
    limits = quota({"pods": 3}, used={"pods": "3"})
    items = items_of(tmp_path, limits, pod("old", meta=STORED), pod("a"), pod("b"))
    assert ["used: pods=3" in each for each in answers(items)] == [False, True, True]

    without_the_old = [item for item in with_settled_quotas(items) if item.name != "old"]

    assert ["used: pods=3" in each for each in answers(without_the_old)] == [False, True]


def test_a_stateful_sets_claims_are_charged_with_their_pods_and_outlive_them(tmp_path):
    templates = [{"metadata": {"name": "data"}, "spec": claim_spec()}]
    db = workload("StatefulSet", "db", replicas=3, volumeClaimTemplates=templates)
    items = items_of(tmp_path, quota({"requests.storage": "2Gi"}), db)
    first, second, third = (item for item in items if item.kind == "Pod")
    quotas = Quotas(items)

    assert (quotas.admit(first), quotas.admit(second)) == ("", "")
    quotas.release(first.key)
    assert "used: requests.storage=2Gi" in quotas.admit(third)
    assert quotas.admit(first) == ""


DEFAULT_CLASS = manifest(
    *("storage.k8s.io/v1", "StorageClass", "gold"),
    meta={"annotations": {"storageclass.kubernetes.io/is-default-class": "true"}},
    provisioner="example.com/disk",
)
ONE_GPU = manifest(
    *("resource.k8s.io/v1", "ResourceClaimTemplate", "gpu"),
    spec={
        "spec": {"devices": {"requests": [{"name": "r", "exactly": {"deviceClassName": "gpu"}}]}}
    },
)
SCRATCH = {"volumes": [{"name": "v", "ephemeral": {"volumeClaimTemplate": {"spec": claim_spec()}}}]}
DEVICE = {"resourceClaims": [{"name": "d", "resourceClaimTemplateName": "gpu"}]}


@pytest.mark.parametrize(
    ("name", "spec"),
    [
        ("gold.storageclass.storage.k8s.io/persistentvolumeclaims", SCRATCH),
        ("gpu.deviceclass.resource.k8s.io/devices", DEVICE),
    ],
)
def test_claims_from_templates_come_and_go_with_their_pod(tmp_path, name, spec):
    web = workload("Deployment", "web", replicas=2, pods=spec)
    items = items_of(tmp_path, quota({name: 1, "pods": 2}), DEFAULT_CLASS, ONE_GPU, web)
    first, second = (item for item in items if item.kind == "Pod")
    quotas = Quotas(items)

    assert quotas.admit(first) == ""
    for _ in range(2):
        assert f"requested: {name}=1," in quotas.admit(second)
    quotas.release(first.key)
    assert quotas.admit(second) == ""


def test_a_workload_that_a_quota_refuses_has_no_pods(tmp_path):
    old = workload("Deployment", "old", meta=STORED)
    new = workload("Deployment", "new", replicas=2)
    found = answers(items_of(tmp_path, quota({"count/deployments.apps": 1}), new, old))

    assert ["count/deployments.apps=1" in each for each in found] == [True, True, False]


def test_a_claim_that_is_made_later_is_charged_with_its_pod(tmp_path):
    claim = manifest("v1", "PersistentVolumeClaim", "data", spec=claim_spec())
    user = pod("p", volumes=[{"name": "v", "persistentVolumeClaim": {"claimName": "data"}}])
    limits, *later = items_of(tmp_path, quota({"persistentvolumeclaims": 0}), claim, user)
    quotas = Quotas([limits])

    assert [bool(quotas.admit(item)) for item in later[:2]] == [False, True]
