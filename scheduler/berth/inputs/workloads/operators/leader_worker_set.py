"""A LeaderWorkerSet's StatefulSets: one for the leaders, and one for each leader's workers."""

from typing import Any, Literal

from berth.inputs import kinds
from berth.inputs.item import Item, Manifest
from berth.inputs.workloads.naming import template_hash, uid_for
from berth.inputs.workloads.operators.parts import Count, Made, Owner, Size, Template, at_once
from berth.inputs.workloads.operators.webhooks import LWS, key_of
from berth.model.meta import Model, ObjectMeta


class _SubGroups(Model, frozen=True):
    sub_group_size: Size
    sub_group_policy_type: Literal["LeaderWorker", "LeaderExcluded"] = "LeaderWorker"


class _Group(Model, frozen=True):
    worker_template: Template
    leader_template: Template | None = None
    size: Size = 1
    sub_group_policy: _SubGroups | None = None
    volume_claim_templates: tuple[dict[str, Any], ...] = ()


class _Spec(Model, frozen=True):
    leader_worker_template: _Group
    replicas: Count = 1
    startup_policy: Literal["LeaderCreated", "LeaderReady"] = "LeaderCreated"


class _LeaderWorkerSet(Owner, frozen=True, kw_only=True):
    spec: _Spec


def stateful_sets(item: Item) -> Made:
    owner = item.decode(_LeaderWorkerSet)
    group = owner.spec.leader_worker_template
    notes, passed_on = {f"{LWS}size": str(group.size)}, [f"{LWS}exclusive-topology"]
    if policy := group.sub_group_policy:
        notes[f"{LWS}subgroup-size"] = str(policy.sub_group_size)
        notes[f"{LWS}subgroup-policy-type"] = policy.sub_group_policy_type
        passed_on.append(f"{LWS}subgroup-exclusive-topology")
    notes |= {key: owner.annotations[key] for key in passed_on if owner.annotations.get(key)}
    revision = {f"{LWS}template-revision-hash": template_hash(group)}

    def stateful_set(template: Template, selected: dict[str, str], **fields: object) -> Manifest:
        selected = selected | {f"{LWS}name": owner.name}
        spec = fields | {
            "template": template.given(selected | revision, notes),
            "selector": {"matchLabels": selected},
            "podManagementPolicy": "Parallel",
            "volumeClaimTemplates": group.volume_claim_templates,
        }
        labels = owner.labels | {f"{LWS}name": owner.name} | revision
        return {"metadata": {"labels": labels, "annotations": owner.annotations}, "spec": spec}

    template = group.leader_template or group.worker_template
    leaders = stateful_set(template, {f"{LWS}worker-index": "0"}, replicas=owner.spec.replicas)
    yield owner.child(kinds.STATEFUL_SET, owner.name, leaders)
    if group.size == 1:
        return
    if owner.spec.startup_policy == "LeaderReady":
        yield at_once("each worker", "its leader is ready")
    elif f"{LWS}exclusive-topology" in notes:
        yield at_once("each worker", "its leader has a node")
    digest = template_hash(leaders["spec"]["template"])
    for index in range(owner.spec.replicas):
        notes[f"{LWS}leader-name"] = name = f"{owner.name}-{index}"
        own = {f"{LWS}group-index": str(index), f"{LWS}group-key": key_of(owner.namespace, name)}
        body = stateful_set(
            group.worker_template, own, replicas=group.size - 1, ordinals={"start": 1}
        )
        uid = uid_for("Pod", owner.namespace, name + digest)
        leader = Owner(ObjectMeta(name, owner.namespace, uid), *kinds.POD)
        yield leader.child(kinds.STATEFUL_SET, name, body)
