"""What `kubectl apply` leaves of an object when a manifest is applied over it."""

from contextlib import suppress

import msgspec

from berth.inputs import kinds
from berth.inputs.admission.pod_defaults import default_containers
from berth.inputs.item import Item, Manifest
from berth.inputs.shapes import Workload
from berth.inputs.workloads.job_progress import applied_over
from berth.inputs.workloads.templates import differs
from berth.model.decode import from_plain
from berth.model.pod import Pod
from berth.model.quantity import parse_quantities

_LAST_APPLIED = "kubectl.kubernetes.io/last-applied-configuration"
_SET_BY_THE_SERVER = ("uid", "resourceVersion", "creationTimestamp", "ownerReferences")
# Controllers and operators write to these too. Any other kind has only what its author gave it.
_STORAGE = (kinds.VOLUME_CLAIM, kinds.VOLUME)
_SHARED = (*_STORAGE, kinds.NODE, kinds.NAMESPACE, kinds.POD)


def applied(item: Item, earlier: Item) -> Item | None:
    """None if it would be created anew. Both have been checked, and it still needs its defaults."""
    kind, old = item.kind_id, earlier.manifest()
    if (found := applied_over(item, earlier) if kind == kinds.JOB else item) is None:
        return None
    new, last = found.manifest(), _last_applied(old)
    if kind == kinds.POD and not _may_become(old, new):
        return None
    is_stored = "resourceVersion" in old["metadata"]
    kept = {name: old["metadata"][name] for name in _SET_BY_THE_SERVER if name in old["metadata"]}
    new["metadata"] = kept | new["metadata"] | {"name": item.name, "namespace": item.namespace}
    if kind in _SHARED and (is_stored or kind in _STORAGE):
        # Here a null counts: it removes the field.
        written = msgspec.json.decode(item.json)
        for name in "labels", "annotations":
            parts = (_part(each["metadata"], name) for each in (written, old, last))
            new["metadata"][name] = _merged(*parts)
        new["spec"] = _merged(*(_part(each, "spec") for each in (written, old, last)))
    if kind == kinds.POD:
        new["spec"] = _pod_spec(found.manifest()["spec"], old["spec"])
    if kind in kinds.WORKLOADS:
        # A manifest leaves `replicas` out so that an autoscaler's choice stands.
        if is_stored and "replicas" in old["spec"]:
            new["spec"].setdefault("replicas", old["spec"]["replicas"])
    elif kind in (kinds.BUDGET, kinds.QUOTA):
        _renew_status(new, old)
    elif is_stored or kind in (*_STORAGE, kinds.POD, kinds.DEVICE_CLAIM):
        # kubectl sends no status, but a node's is the only way to say what it has.
        given = _part(new, "status") if kind == kinds.NODE or not old.get("status") else {}
        new["status"] = _node_status(given, old) if given else _part(old, "status")
    return _with(item, new)


def immutable_field(item: Item, earlier: Item) -> str:
    """One that the API server would not let the workload change, or ""."""
    if item.kind_id not in (kinds.DEPLOYMENT, kinds.STATEFUL_SET, kinds.DAEMON_SET, kinds.JOB):
        return ""
    if item.kind_id == kinds.JOB:
        return "spec.template" if differs(item, earlier) else ""
    selectors = {each.decode(Workload).spec.selector for each in (item, earlier)}
    if len(selectors) > 1:
        return "spec.selector"
    return "spec.volumeClaimTemplates" if _claims(item) != _claims(earlier) else ""


def _claims(workload: Item) -> list[tuple[str, object]]:
    return [
        (
            _part(each, "metadata").get("name", ""),
            parse_quantities(_part(_part(_part(each, "spec"), "resources"), "requests")),
        )
        for each in workload.manifest()["spec"].get("volumeClaimTemplates", ())
    ]


def without_stale_status(item: Item, earlier: Item) -> Item:
    """For a copy from an API server, which has the old status whatever was edited."""
    if item.kind_id not in (kinds.BUDGET, kinds.QUOTA):
        return item
    new, old = item.manifest(), earlier.manifest()
    if new.get("spec") == old.get("spec"):
        return item
    _renew_status(new, old)
    return _with(item, new)


def _renew_status(new: Manifest, old: Manifest) -> None:
    """Without a status or a version, a budget's is worked out again. A quota's use goes on."""
    is_written = "resourceVersion" not in old["metadata"] and not old.get("status")
    scopes = [
        [_part(x, "spec").get(n) or None for n in ("scopes", "scopeSelector")] for x in (new, old)
    ]
    if new["kind"] == kinds.QUOTA[1] and scopes[0] == scopes[1] and not is_written:
        new["status"] = _part(old, "status")
    elif not is_written:
        new.pop("status", None)
        new["metadata"].pop("resourceVersion", None)


def _node_status(given: Manifest, old: Manifest) -> Manifest:
    kept = _part(old, "status")
    if "capacity" in given:
        kept.pop("allocatable", None)
    return kept | given


def _may_become(old: Manifest, new: Manifest) -> bool:
    """Of what scheduling reads, only a pod's images, tolerations and gates can be changed."""
    if "deletionTimestamp" in old["metadata"] or "spec" not in old:
        return False
    for each in old, new:
        default_containers(each["spec"])
    was, wanted = (
        from_plain({"metadata": {}, "spec": each["spec"]}, Pod).spec for each in (old, new)
    )
    has = {c.name: parse_quantities(c.resources.requests) for c in was.containers}
    # Admission adds to a pod, so what the manifest leaves out shows nothing.
    return (
        all(
            each.name in has
            and parse_quantities(each.resources.requests).items() <= has[each.name].items()
            for each in wanted.containers
        )
        and wanted.node_selector.items() <= was.node_selector.items()
        and wanted.node_name in ("", was.node_name)
        and wanted.priority_class_name in ("", was.priority_class_name)
        and (wanted.affinity in (None, was.affinity) or "atchLabelKeys" in str(new["spec"]))
    ) and (bool(was.node_name) or "resourceVersion" in old["metadata"])


def _pod_spec(new: Manifest, old: Manifest) -> Manifest:
    images = {each.get("name"): each.get("image", "") for each in new.get("containers", ())}
    for container in old.get("containers", ()):
        container["image"] = images.get(container.get("name"), container.get("image", ""))
    tolerations = old.get("tolerations", [])
    tolerations += [each for each in new.get("tolerations", ()) if each not in tolerations]
    gates = [
        each for each in old.get("schedulingGates", ()) if each in new.get("schedulingGates", ())
    ]
    return old | {"tolerations": tolerations, "schedulingGates": gates}


def _merged(new: Manifest, old: Manifest, last: Manifest) -> Manifest:
    """A field that the manifest lacks stays, unless the last one that was applied had it."""
    merged = {name: value for name, value in old.items() if name not in last} | new
    for name, value in new.items():
        if isinstance(value, dict):
            merged[name] = _merged(value, _part(old, name), _part(last, name))
    return {name: value for name, value in merged.items() if value is not None}


def _last_applied(old: Manifest) -> Manifest:
    last: object = None
    with suppress(msgspec.DecodeError, RecursionError):
        last = msgspec.json.decode(_part(old["metadata"], "annotations").pop(_LAST_APPLIED, ""))
    found = last if isinstance(last, dict) else {}
    return found | {"metadata": _part(found, "metadata")}


def _part(parent: Manifest, name: str) -> Manifest:
    return found if isinstance(found := parent.get(name), dict) else {}


def _with(item: Item, manifest: Manifest) -> Item:
    return msgspec.structs.replace(item, json=msgspec.json.encode(manifest))
