"""Lists a few kinds from an API server, for a user who may be allowed only one namespace."""

from collections.abc import Collection
from typing import Any, NamedTuple

from berth.framework.api import ApiError
from berth.inputs.item import Item
from berth.inputs.kinds import CLUSTER_WIDE, NODE, POD
from berth.inputs.live.whole import REQUEST_SECONDS, as_item, failure, is_absent, left_out
from berth.inputs.progress import Progress
from berth.inputs.versions import rules_for, version_if_given
from berth.kube.client import KubeClient
from berth.kube.credentials import Endpoint
from berth.kube.reader import Reader
from berth.model.meta import Resource
from berth.model.node import NODES
from berth.model.pod import NOT_FAILED, PODS
from berth.model.versions import Rules, Version


class Part(NamedTuple):
    #: Pods come last. Those that have succeeded are among them.
    items: list[Item]
    is_whole: bool
    notes: list[str]
    rules: Rules


def scope_of(resource: Resource[Any], namespace: str) -> str:
    return "" if resource.cluster_wide or resource.kind in CLUSTER_WIDE else namespace


async def read_part(
    endpoint: Endpoint,
    kinds: Collection[Resource[Any]],
    namespace: str,
    *,
    whole: bool,
    beside: Collection[str] = (),
    progress: Progress | None = None,
    emulated: Version | None = None,
) -> Part:
    """Raises `RunError`, or `InputError` for a bad kubeconfig."""
    resources: list[Resource[Any]] = [NODES, *kinds, PODS]
    items: list[Item] = []
    notes, is_whole = [], whole
    async with KubeClient.connect(endpoint) as client:
        reader = Reader(client, REQUEST_SECONDS)

        async def listed(resource: Resource[Any], scope: str) -> list[Item]:
            found: list[Item] = []
            async for page in reader.pages(resource, NOT_FAILED if resource is PODS else "", scope):
                found += (as_item(resource, bytes(raw)) for raw in page)
                if progress is not None:
                    progress(f"Listing {resource.plural}", len(items) + len(found))
            return found

        for resource in {(r.api_version, r.kind, r.only): r for r in resources}.values():
            kind = resource.api_version, resource.kind
            own = scope_of(resource, namespace)
            try:
                try:
                    items += await listed(resource, "" if whole else own)
                except ApiError as error:
                    if not (whole and own and error.status == 403):
                        raise
                    items += await listed(resource, own)
                    is_whole = is_whole and kind != POD
            except ApiError as error:
                if await is_absent(client, [resource], error):
                    continue
                if error.status != 403 or kind in (NODE, POD):
                    raise failure(f"list {resource.plural}", client, error) from error
                notes.append(left_out(resource))
        for other in () if is_whole else sorted({*beside} - {namespace}):
            try:
                items += await listed(PODS, other)
            except ApiError as error:
                if error.status != 403:
                    raise failure(f"list the pods of {other}", client, error) from error
        rules = rules_for(items, emulated, server=await version_if_given(reader))
    return Part(items, is_whole, [*rules.caveats(), *notes], rules)
