"""Loads a cluster into an engine of its own, and readies the pod to ask about."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from typing import NamedTuple

from msgspec.structs import replace

from berth.config.load import Configuration
from berth.errors import InputError, suggest
from berth.inputs.item import Identity, Item
from berth.inputs.kinds import DEVICE_CLAIM
from berth.inputs.progress import REPORT_EVERY, Progress
from berth.model.decode import from_plain
from berth.model.pod import PODS, Pod, PodStatus
from berth.terminal import printable
from berth.tools.simulate.controllers import Controllers
from berth.tools.simulate.host import MemoryHost
from berth.tools.simulate.scenario import without_extenders

# Comparing a misspelt name with more than this many takes seconds.
_MAX_NAMES_COMPARED = 5000


class Subject(NamedTuple):
    host: MemoryHost
    #: As it would be before it had a node. It counts against none.
    pod: Pod
    #: "" unless it is bound.
    bound_to: str
    #: Whether it is only a manifest so far.
    is_new: bool


def unbound(pod: Pod) -> Pod:
    """As it was before it had a node."""
    status = PodStatus(resource_claim_statuses=pod.status.resource_claim_statuses)
    return Pod(pod.metadata, replace(pod.spec, node_name=""), status)


def find_pod(items: Sequence[Item], namespace: str, name: str) -> Item:
    pods = [item for item in items if item.kind == PODS.kind]
    namesakes = [item for item in pods if item.name == name]
    for item in namesakes:
        if item.namespace == namespace:
            return item
    if namesakes:
        fix = f"Did you mean {namesakes[0].key!r}?"
    else:
        near = [i.name for i in pods if i.namespace == namespace and i.name[:1] == name[:1]]
        otherwise = (
            "Check the name and -n. Write a Deployment, StatefulSet, DaemonSet or Job as "
            "KIND/NAME. For one that is not yet applied, use -f FILE."
        )
        fix = suggest(name, near[:_MAX_NAMES_COMPARED], otherwise=otherwise)
    raise InputError(printable(f"there is no pod {namespace}/{name}, or it has finished. {fix}"))


def load_cluster(
    configuration: Configuration, items: Iterable[Item], progress: Progress | None = None
) -> MemoryHost:
    host = MemoryHost(without_extenders(configuration))
    # Other schedulers' pending pods hold their nominated room too.
    host.engine.events.fallback = next(iter(host.engine.profiles.values()))
    for number, item in enumerate(items):
        if progress is not None and number % REPORT_EVERY == 0:
            progress("Loading", number)
        host.load(item)
    return host


def without_pods(
    items: Sequence[Item], pods: Sequence[Item], unapplied: Collection[Identity] = ()
) -> Iterator[Item]:
    """Also leaves out an earlier pod of the same name as one of them."""
    left_out, names = {each.identity for each in pods}, {each.name for each in pods}
    for item in (each for each in items if each.name in names and each.identity in left_out):
        if b"extendedResourceClaimStatus" not in item.json:
            continue
        made = (earlier := item.decode(Pod)).status.extended_resource_claim_status
        # Placed again, it would get a new claim, and the devices of this one would be free.
        if made and (item.identity in unapplied or earlier.spec.node_name):
            names.add(made.resource_claim_name)
            left_out.add((*DEVICE_CLAIM, item.namespace, made.resource_claim_name))
    return (each for each in items if each.name not in names or each.identity not in left_out)


def load_subject(
    configuration: Configuration,
    items: Sequence[Item],
    item: Item,
    progress: Progress | None = None,
) -> Subject:
    """`items` may hold the pod's own `item`, which is left out."""
    host = load_cluster(configuration, without_pods(items, [item]), progress)
    pod = item.decode(Pod)
    meta = pod.metadata
    is_new = not (meta.resource_version or meta.creation_timestamp or pod.spec.node_name)
    if is_new:
        # For a pod that exists, a claim that no controller has acted on may be the very cause.
        pod = from_plain(Controllers(host).prepare(item.manifest()), Pod)
    bound_to = "" if is_new else pod.spec.node_name
    if bound_to:
        pod = unbound(pod)
    elif pod.status.nominated_node_name:
        host.engine.cluster.put_nomination(pod, pod.status.nominated_node_name)
    return Subject(host, pod, bound_to, is_new)
