"""A JobSet's Jobs."""

from collections import Counter
from typing import Any, Literal

from berth.inputs import kinds
from berth.inputs.item import Item
from berth.inputs.workloads.operators.parts import (
    Count,
    Made,
    Meta,
    Owner,
    Template,
    at_once,
    claim_volume,
)
from berth.inputs.workloads.operators.webhooks import JOB_SET, JOB_SET_ALPHA, key_of
from berth.model.meta import Model

_EXCLUSIVE, _BY_SELECTOR = f"{JOB_SET_ALPHA}exclusive-topology", f"{JOB_SET_ALPHA}node-selector"


class _Named(Model, frozen=True):
    name: str = ""


class _Container(Model, frozen=True):
    volume_mounts: tuple[_Named, ...] = ()


class _PodSpec(Model, frozen=True):
    containers: tuple[_Container, ...] = ()
    init_containers: tuple[_Container, ...] = ()
    node_selector: dict[str, str] = {}


class _PodTemplate(Model, frozen=True):
    spec: _PodSpec
    metadata: Meta = Meta()


class _JobSpec(Model, frozen=True):
    template: _PodTemplate


class _JobTemplate(Model, frozen=True):
    spec: _JobSpec
    metadata: Meta = Meta()


class _Dependency(_Named, frozen=True):
    status: Literal["Ready", "Complete"] = "Ready"


class ReplicatedJob(Model, frozen=True):
    name: str
    template: _JobTemplate
    group_name: str = "default"
    replicas: Count = 1
    depends_on: tuple[_Dependency, ...] = ()


class _Startup(Model, frozen=True):
    startup_policy_order: Literal["AnyOrder", "InOrder"] = "AnyOrder"


class _Claims(Model, frozen=True):
    templates: tuple[Template, ...] = ()


class JobSetSpec(Model, frozen=True):
    replicated_jobs: tuple[ReplicatedJob, ...]
    startup_policy: _Startup = _Startup()
    volume_claim_policies: tuple[_Claims, ...] = ()


class _JobSet(Owner, frozen=True, kw_only=True):
    spec: JobSetSpec


def jobs(item: Item) -> Made:
    owner = item.decode(_JobSet)
    replicated = owner.spec.replicated_jobs
    claims = {t.metadata.name: t for p in owner.spec.volume_claim_policies for t in p.templates}
    for name, claim in claims.items():
        yield owner.child(kinds.VOLUME_CLAIM, f"{name}-{owner.name}", claim.given())
    totals, made = Counter[str](), Counter[str]()
    for each in replicated:
        totals[each.group_name] += each.replicas
    written: list[dict[str, Any]] = item.manifest()["spec"]["replicatedJobs"]
    for number, each in enumerate(replicated):
        if number and owner.spec.startup_policy.startup_policy_order == "InOrder":
            yield at_once(each.name, f"{replicated[number - 1].name} is ready")
        yield from (at_once(each.name, f"{d.name} is {d.status.lower()}") for d in each.depends_on)
        job = Template(written[number]["template"]["spec"], each.template.metadata)
        known = each.template.spec.template
        mounted = {
            mount.name
            for container in (*known.spec.containers, *known.spec.init_containers)
            for mount in container.volume_mounts
        }
        volumes = (claim_volume(c, f"{c}-{owner.name}") for c in claims if c in mounted)
        pod = Template(job.spec["template"]["spec"], known.metadata).plus("volumes", *volumes)
        exclusive: dict[str, str] = {}
        for notes in owner.annotations, job.metadata.annotations:
            if _EXCLUSIVE in notes:
                exclusive |= {key: notes[key] for key in (_EXCLUSIVE, _BY_SELECTOR) if key in notes}
        if _BY_SELECTOR in exclusive:
            taint = {"key": f"{JOB_SET_ALPHA}no-schedule", "effect": "NoSchedule"}
            pod = pod.plus("tolerations", taint | {"operator": "Exists"})
        for index in range(each.replicas):
            name = f"{owner.name}-{each.name}-{index}"
            marks = {
                "jobset-name": owner.name,
                "jobset-uid": owner.uid,
                "replicatedjob-name": each.name,
                "replicatedjob-replicas": each.replicas,
                "restart-attempt": 0,
                "job-index": index,
                "job-key": key_of(owner.namespace, name),
                "global-replicas": totals.total(),
                "job-global-index": made.total(),
                "group-name": each.group_name,
                "group-replicas": totals[each.group_name],
                "job-group-index": made[each.group_name],
            }
            made[each.group_name] += 1
            labels = {JOB_SET + key: str(value) for key, value in marks.items()}
            template = pod.given(labels, labels | exclusive)
            if _BY_SELECTOR in exclusive:
                own = {f"{JOB_SET_ALPHA}namespaced-job": f"{owner.namespace}_{name}"}
                template["spec"]["nodeSelector"] = known.spec.node_selector | own
            body = job.given(labels, labels | exclusive, template=template, suspend=False)
            body["spec"].setdefault("completionMode", "Indexed")
            yield owner.child(kinds.JOB, name, body)
