"""The pods that quotas keep from being created. Nothing shows those as pending."""

from collections import Counter
from collections.abc import Iterator, Sequence

from berth.inputs import kinds
from berth.inputs.admission.quotas import Quotas
from berth.inputs.inputs import Inputs
from berth.inputs.item import Item
from berth.inputs.workloads.owned_pods import OwnedPods
from berth.model.pod import Pod
from berth.terminal import printable
from berth.tools.explain.placing import Placing, workload_name
from berth.tools.explain.play import NewPods
from berth.tools.explain.quota_raise import QuotaRaise
from berth.tools.explain.report import Cause, CauseKind, Change
from berth.tools.explain.targets import with_items, with_lacking_pods
from berth.tools.simulate.host import MemoryHost

# Each makes room for the pods of one size in one quota.
_MAX_ROUNDS = 50
# Any tenant may ask for two billion replicas.
_MAX_LACKING = 2000


class QuotaCauses:
    def __init__(self, inputs: Inputs, namespace: str) -> None:
        limited = {each.namespace for each in inputs.items if each.kind_id == kinds.QUOTA}
        limited &= {namespace} if namespace else limited
        owned = OwnedPods(inputs.items)
        workloads = [
            each
            for each in owned.workloads.values()
            if each.namespace in limited
            and each.identity not in inputs.applied
            and owned.owner_of(each) not in owned.workloads
        ]
        capped = list(filter(None, (_capped(each, owned) for each in workloads)))
        self.notes = [
            printable(f"Only {_MAX_LACKING:,} of the pods that {w.kind} {w.key} lacks are tried.")
            for w in capped
        ]
        inputs = with_lacking_pods(with_items(inputs, capped) if capped else inputs, workloads)
        self._items = inputs.items
        self.refused = dict(_refusals(self._items))

    async def causes(self, host: MemoryHost, new_pods: NewPods, namespace: str) -> list[Cause]:
        """One for each namespace, since a pod must pass all of its quotas."""
        by_namespace: dict[str, list[Item]] = {}
        for item in self.refused:
            if namespace in ("", item.namespace):
                by_namespace.setdefault(item.namespace, []).append(item)
        found = []
        for pods in by_namespace.values():
            refusals = (self.refused[each] for each in pods)
            reasons = {each.partition(", requested")[0].partition(": must")[0] for each in refusals}
            change = await self._raising(pods, Placing(host), new_pods)
            owners = Counter(workload_name(each.decode(Pod)) for each in pods)
            cause = Cause(
                kind=CauseKind.QUOTA,
                reasons=sorted(reasons),
                message=self.refused[pods[0]],
                count=len(pods),
                workloads=dict(owners.most_common()),
                change=change,
                changes=[change] if change else [],
                pods=[each.key for each in pods],
            )
            found.append(cause)
        return found

    async def _raising(
        self, pods: list[Item], placing: Placing, new_pods: NewPods
    ) -> Change | None:
        namespace = pods[0].namespace
        items = [each for each in self._items if each.namespace in ("", namespace)]
        more, left = QuotaRaise(items, namespace), {each: self.refused[each] for each in pods}
        for _ in range(_MAX_ROUNDS):
            if not any(more.allow(*each) for each in Counter(left.values()).items()):
                break
            raised = more.quotas()
            left = dict(_refusals([raised.get(each.identity, each) for each in items]))
        claims = [each for each in items if each.kind_id == kinds.VOLUME_CLAIM]
        with placing:
            for pod in (each for each in pods if each not in left):
                placing.add(new_pods.create([*claims, pod]))
                claims = []
            await placing.settle()
        return placing.as_change(list(more.steps()))


def _capped(workload: Item, owned: OwnedPods) -> Item | None:
    """None unless it lacks too many pods to make them all."""
    manifest, most = workload.manifest(), len(owned.pods_of(workload)) + _MAX_LACKING
    field = "parallelism" if workload.kind_id == kinds.JOB else "replicas"
    if (manifest["spec"].get(field) or 0) <= most:
        return None
    manifest["spec"][field] = most
    return Item.of(manifest, workload.origin)


def _refusals(items: Sequence[Item]) -> Iterator[tuple[Item, str]]:
    quotas = Quotas(items)
    for item in items:
        if item.kind_id == kinds.POD and (refusal := quotas.admit(item)):
            yield item, refusal
