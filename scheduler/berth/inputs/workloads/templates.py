"""Whether a workload's pod template has changed, so that its pods would be replaced."""

from msgspec.structs import replace

from berth.inputs.admission.pod_defaults import default_containers, default_pod_level_requests
from berth.inputs.item import Item, Manifest
from berth.inputs.workloads.owned_pods import HASH_LABELS
from berth.model.decode import from_plain
from berth.model.meta import KubeObject
from berth.model.pod import Pod, Resources

# A manifest and the API server spell amounts differently.
_AMOUNTS = {"resources", "overhead", "sizeLimit", "divisor"}
# If the API server's copy has one of these, its author wrote it.
_NEVER_DEFAULTED = (
    *("env", "envFrom", "value", "args", "command", "volumeMounts", "lifecycle"),
    *("livenessProbe", "readinessProbe", "startupProbe"),
)
_ADDED_LABELS = {
    *HASH_LABELS,
    *(
        prefix + key
        for prefix in ("", "batch.kubernetes.io/")
        for key in ("job-name", "controller-uid")
    ),
}


def differs(workload: Item, other: Item, *, is_whole: bool = False) -> bool:
    """Unless `other` `is_whole`, a field that it lacks may have been left out of a snapshot."""
    new, old = (each.manifest()["spec"].get("template") for each in (workload, other))
    if not (new and old):
        return False
    for template in new, old:
        labels = template.setdefault("metadata", {}).get("labels", {})
        template["metadata"]["labels"] = {k: v for k, v in labels.items() if k not in _ADDED_LABELS}
    if is_whole and not other.decode(KubeObject).metadata.resource_version:
        return (
            _conflicts(new, old, True) or _conflicts(old, new, True) or _terms(new) != _terms(old)
        )
    return _conflicts(new, old, is_whole) or _terms(new) != _terms(old)


def was_not_made_from(pod: Item, workload: Item) -> bool:
    """With no earlier template to go by. Admission adds to a pod, so only conflicts count."""
    given = workload.manifest()["spec"]["template"]["spec"]
    default_containers(given)
    wanted, actual = _pod(given), pod.decode(Pod)
    running = {each.name: each for each in actual.spec.containers}
    for container in wanted.spec.containers:
        if (same := running.get(container.name)) is None or same.image != container.image:
            return True
        asked, has = (
            Pod(wanted.metadata, replace(wanted.spec, containers=(each,), init_containers=()))
            for each in (container, same)
        )
        if any(has.requests.get(name) != amount for name, amount in asked.requests.items()):
            return True
    return not wanted.spec.node_selector.items() <= actual.spec.node_selector.items()


def _conflicts(new: object, old: object, is_whole: bool) -> bool:
    """The API server fills in what is empty, so an empty value conflicts with nothing."""
    if isinstance(new, dict) and isinstance(old, dict):
        is_cut = is_whole and any(old.get(key) and not new.get(key) for key in _NEVER_DEFAULTED)
        return is_cut or any(
            _conflicts(value, old[key], is_whole) if key in old else is_whole
            for key, value in new.items()
            if value and key not in _AMOUNTS
        )
    if isinstance(new, list) and isinstance(old, list):
        pairs = zip(new, old, strict=False)
        return len(new) != len(old) or any(_conflicts(*pair, is_whole) for pair in pairs)
    return new != old


def _terms(template: Manifest) -> object:
    """What scheduling reads of it."""
    default_containers(given := template["spec"])
    default_pod_level_requests(given)
    pod = _pod(given)
    containers, init_containers = (
        tuple(replace(each, resources=Resources()) for each in listed)
        for listed in (pod.spec.containers, pod.spec.init_containers)
    )
    spec = replace(
        pod.spec,
        containers=containers,
        init_containers=init_containers,
        resources=Resources(),
        scheduler_name=pod.spec.scheduler_name or "default-scheduler",
    )
    # Quotas count limits too.
    limited = [
        each | {"resources": {"requests": each.get("resources", {}).get("limits", {})}}
        for each in given.get("containers", ())
    ]
    limits = _pod({"containers": limited}).requests
    classes = [given.get(name, "") for name in ("priorityClassName", "runtimeClassName")]
    return spec, dict(pod.requests), dict(limits), template["metadata"]["labels"], classes


def _pod(spec: Manifest) -> Pod:
    return from_plain({"metadata": {}, "spec": spec}, Pod)
