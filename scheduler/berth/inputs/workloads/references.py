"""Finds the workload that a person names on the command line."""

from collections.abc import Iterable

from berth.errors import InputError, suggest
from berth.inputs import kinds
from berth.inputs.item import Item
from berth.inputs.workloads.owned_pods import OwnedPods
from berth.phrases import some
from berth.terminal import printable

_KINDS = {
    word: kind
    for kind, short in {
        "Deployment": "deploy",
        "ReplicaSet": "rs",
        "ReplicationController": "rc",
        "StatefulSet": "sts",
        "DaemonSet": "ds",
        "Job": "job",
        "CronJob": "cj",
        "Rollout": "ro",
    }.items()
    for word in (kind.lower(), f"{kind.lower()}s", short)
}


def kind_named(word: str) -> str | None:
    """As kubectl reads `deploy`, `deployments` or `deployment.apps`."""
    return _KINDS.get(word.lower().partition(".")[0])


def find_workload(
    owned: OwnedPods,
    reference: str,
    usual: str = "default",
    cron_jobs: Iterable[Item] | None = None,
) -> Item:
    """Without a namespace: the one in the `usual` namespace, or else the only one.

    A CronJob may be named only if `cron_jobs` are given.
    """
    *namespace, word, name = parts if len(parts := reference.split("/")) > 1 else ["", ""]
    if len(namespace) > 1 or not all(parts) or not name:
        raise InputError(
            f"{reference!r} is not KIND/NAME or NAMESPACE/KIND/NAME. Write it like deploy/web."
        )
    if (kind := kind_named(word)) is None:
        fix = suggest(word, _KINDS, otherwise="Use one such as deployment or statefulset.")
        raise InputError(f"{reference!r}: {word!r} is not a kind of workload. {fix}")
    if kind == "CronJob" and cron_jobs is None:
        raise InputError(f"{reference!r} has no pods of its own. Name one of its Jobs.")
    workloads = [*owned.workloads.values(), *(cron_jobs or ())]
    named = {item.namespace: item for item in workloads if (item.kind, item.name) == (kind, name)}
    if not named or (namespace and namespace[0] not in named):
        same_name = [item for item in workloads if item.name == name]
        spelt = [_reference(item, whole=bool(namespace)) for item in same_name or workloads]
        raise unknown("workload", reference, spelt)
    if not namespace and len(named) > 1 and usual not in named:
        choices = some(_reference(item) for item in named.values())
        raise InputError(printable(f"{reference!r} is in several namespaces. Choose: {choices}."))
    found = named.get(namespace[0] if namespace else usual) or next(iter(named.values()))
    if (owner := owned.owner_of(found)) in owned.workloads:
        parent = _reference(owned.workloads[owner])
        raise InputError(printable(f"{reference!r} is controlled by {parent}. Name that instead."))
    return found


def with_replicas(owned: OwnedPods, reference: str, usual: str = "default") -> Item:
    if (found := find_workload(owned, reference, usual)).kind_id == kinds.DAEMON_SET:
        raise InputError(f"{reference!r} has a pod for each node, not replicas. Add nodes instead.")
    return found


def unknown(what: str, name: str, known: list[str]) -> InputError:
    fix = suggest(name, known, otherwise=f"It has: {some(known)}." if known else "It has none.")
    return InputError(printable(f"the input has no {what} {name!r}. {fix}"))


def _reference(workload: Item, *, whole: bool = True) -> str:
    return f"{workload.namespace}/" * whole + f"{workload.kind.lower()}/{workload.name}"
