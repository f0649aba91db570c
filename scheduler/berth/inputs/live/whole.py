"""Reads a cluster from its API server. It only lists."""

import sys
from collections.abc import AsyncIterator, Collection, Iterator, Mapping
from functools import partial
from typing import Any

import msgspec

from berth.errors import InputError, RunError
from berth.framework.api import ApiError
from berth.inputs.admission.quotas import with_settled_quotas
from berth.inputs.inputs import Inputs
from berth.inputs.item import Item, raw_fields
from berth.inputs.kinds import POD, SUPPORTING, KindId, wanted
from berth.inputs.progress import Progress
from berth.inputs.versions import rules_for, version_if_given
from berth.inputs.workloads.job_progress import caught_up
from berth.inputs.workloads.workload_refs import all_resolved
from berth.kube.answers import decode_answer
from berth.kube.client import KubeClient
from berth.kube.credentials import Endpoint
from berth.kube.discovery import is_served, unread_versions
from berth.kube.reader import Reader
from berth.model.meta import Model, Resource
from berth.model.pod import NOT_FAILED
from berth.model.versions import Version
from berth.terminal import printable

_ORIGIN = "the cluster"
REQUEST_SECONDS = 60.0
_FIXES = {
    0: "Check the server's address in the kubeconfig, and that it is running.",
    401: "Check the credentials in the kubeconfig.",
    404: "Check the address in the kubeconfig, and that this resource is installed.",
    409: "It was changed meanwhile. Look at it, and try again.",
    410: "The list took so long that it expired. Try again.",
}


class _Names(Model, frozen=True):
    name: str
    namespace: str = ""


class _Head(Model, frozen=True):
    metadata: _Names
    api_version: str = ""
    kind: str = ""


async def read_cluster(
    endpoint: Endpoint,
    kinds: Collection[Resource[Any]],
    progress: Progress | None = None,
    emulated: Version | None = None,
) -> Inputs:
    """Raises `RunError`, or `InputError` for a bad kubeconfig. Workloads are not expanded."""
    listing = Listing(endpoint, kinds, progress)
    items: list[Item] = []
    succeeded: list[Item] = []
    async for item in listing.items():
        (succeeded if item.final_phase == "Succeeded" else items).append(item)
    rules = rules_for(items, emulated, server=listing.version)
    notes = [*rules.caveats(), *listing.notes]
    items = with_settled_quotas(caught_up(all_resolved(items), succeeded))
    return Inputs(items, rules, notes, tuple(kinds), succeeded)


class Listing:
    def __init__(
        self, endpoint: Endpoint, kinds: Collection[Resource[Any]], progress: Progress | None
    ) -> None:
        self._endpoint, self._progress = endpoint, progress
        self._wanted = wanted(kinds)
        self.notes: list[str] = []
        #: Those that were listed, or that the server does not have.
        self.kinds: list[KindId] = []
        self.version: Version | None = None

    async def items(self) -> AsyncIterator[Item]:
        count, forbidden = 0, []
        async with KubeClient.connect(self._endpoint) as client:
            reader = Reader(client, REQUEST_SECONDS)
            for kind, resources in _listings(self._wanted):
                resource = resources[0]
                try:
                    async for page in reader.pages(resource, NOT_FAILED if kind == POD else ""):
                        for raw in page:
                            if self._is_kept(item := as_item(resource, bytes(raw)), resources):
                                yield item
                        count += len(page)
                        if self._progress is not None:
                            self._progress(f"Listing {resource.plural}", count)
                except ApiError as error:
                    if error.status == 403 and all(each.auxiliary for each in resources):
                        continue
                    if not await is_absent(client, resources, error):
                        if error.status == 403 and _only_supports(resources):
                            forbidden.append(resource.plural)
                            continue
                        if error.status == 403 and all(each.low_volume for each in resources):
                            self.notes.append(left_out(resource))
                            continue
                        if all(each.polled for each in resources):
                            self.notes.append(printable(f"Cannot list {resource.kind}: {error}."))
                            continue
                        right = "the right to list them in all namespaces"
                        raise failure(f"list {resource.plural}", client, error, right) from error
                    if problem := await unread_versions(reader.fetch, resource):
                        self.notes.append(printable(problem))
                if kind not in self.kinds:
                    self.kinds.append(kind)
            self.version = await version_if_given(reader)
        if forbidden:
            self.notes.append(
                f"Not allowed to list {', '.join(forbidden)}. Only new pods need those: "
                "manifests and what-ifs may lack defaults, workloads, autoscalers or quotas."
            )

    def _is_kept(self, item: Item, resources: list[Resource[Any]]) -> bool:
        """As in the daemon, one tenant's unreadable object takes nothing from the others."""
        try:
            for each in resources:
                if each.if_unreadable == "drop":
                    item.decode(each.model)
        except InputError as error:
            self.notes.append(f"It is left out: {error}")
            return False
        return True


def failure(deed: str, client: KubeClient, error: ApiError, right: str = "that right") -> RunError:
    fix = f"Ask for {right}." if error.status == 403 else _FIXES.get(error.status, "Try again.")
    return RunError(printable(f"cannot {deed} at {client.host} ({error}). {fix}"))


def _only_supports(resources: list[Resource[Any]]) -> bool:
    """Whether no plugin needs the kind."""
    return all(each in SUPPORTING or each.auxiliary for each in resources)


def left_out(resource: Resource[Any]) -> str:
    if resource.only is None:
        return f"Not allowed to list {resource.plural}, so they are left out."
    return f"Not allowed to list {resource.kind} {'/'.join(resource.only)}, so it is left out."


def _listings(
    by_kind: Mapping[KindId, list[Resource[Any]]],
) -> Iterator[tuple[KindId, list[Resource[Any]]]]:
    """One for each kind or, if only some of its objects are named, for each of those."""
    for kind, resources in by_kind.items():
        names = dict.fromkeys(each.only for each in resources)
        for only in [None] if None in names else names:
            yield kind, [each for each in resources if each.only == only]


async def is_absent(client: KubeClient, resources: list[Resource[Any]], error: ApiError) -> bool:
    if error.status not in (403, 404) or not all(each.optional for each in resources):
        return False
    try:
        # RBAC answers before the server looks for the resource.
        return error.status == 404 or not await is_served(
            partial(client.request, "GET"), resources[0]
        )
    except ApiError:
        return False


def as_item(resource: Resource[Any], json: bytes) -> Item:
    head = decode_answer(json, _Head)
    if not head.kind:
        typed = msgspec.json.encode({"apiVersion": resource.api_version, "kind": resource.kind})
        json = b"%b,%b" % (typed[:-1], json[1:])
    elif head.api_version in resource.older_versions:
        json = msgspec.json.encode(raw_fields(json) | {"apiVersion": resource.api_version})
    namespace, name = sys.intern(head.metadata.namespace), head.metadata.name
    return Item(resource.api_version, resource.kind, namespace, name, json, _ORIGIN)
