"""Admits new pods against ResourceQuotas, as the API server does."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence

import msgspec

from berth.inputs import kinds
from berth.inputs import quota_shapes as shapes
from berth.inputs.admission import quota_usage
from berth.inputs.admission.admit import default_storage_class
from berth.inputs.admission.quota_usage import Usage
from berth.inputs.item import Item
from berth.model.meta import KubeObject, ObjectMeta
from berth.model.pod import Pod
from berth.model.quantity import NANO, parse_quantities
from berth.model.selectors import Requirement

_CLAIMS = (kinds.VOLUME_CLAIM, kinds.DEVICE_CLAIM)
_COUNTED = frozenset({*_CLAIMS, *kinds.WORKLOADS, kinds.CRON_JOB})

#: A namespace, a kind and a name.
_Name = tuple[str, str, str]


class _Quota:
    def __init__(self, item: Item) -> None:
        self.item, model = item, item.decode(shapes.Quota)
        self.hard = parse_quantities(model.spec.hard)
        self.reported = parse_quantities(model.status.used)
        self.others = parse_quantities(model.status.used_by_others)
        self.used = Counter(self.others)
        self._selector = [Requirement(scope, "Exists") for scope in model.spec.scopes] + [
            Requirement(each.scope_name, each.operator, each.values)
            for each in model.spec.scope_selector.match_expressions
        ]

    def covers(self, usage: Usage) -> bool:
        return all(any(map(r.accepts, usage.scopes.get(r.key, ()))) for r in self._selector)

    def failure(self, usage: Usage) -> str:
        if not usage.unspecified or not (names := sorted(usage.unspecified.keys() & self.hard)):
            return ""
        lacking = (f"{name} for: {','.join(sorted(usage.unspecified[name]))}" for name in names)
        return f"failed quota: {self.item.name}: must specify {'; '.join(lacking)}"

    def excess(self, usage: Usage) -> str:
        asked, used = usage.amounts, self.used
        over = [n for n, most in self.hard.items() if asked.get(n) and used[n] + asked[n] > most]
        if not over:
            return ""
        requested, taken, limited = (
            ",".join(f"{name}={_spelt(name, amounts[name])}" for name in sorted(over))
            for amounts in (asked, used, self.hard)
        )
        figures = f"requested: {requested}, used: {taken}, limited: {limited}"
        return f"exceeded quota: {self.item.name}, {figures}"


class Quotas:
    """Counts what exists among `items`: objects from an API server, and pods that have a node.

    A new claim or workload is charged when the first pod needs it, or at once if none does.
    """

    def __init__(self, items: Sequence[Item]) -> None:
        self._quotas: dict[str, list[_Quota]] = {}
        for item in sorted(
            (i for i in items if i.kind_id == kinds.QUOTA), key=lambda each: each.name
        ):
            self._quotas.setdefault(item.namespace, []).append(_Quota(item))
        #: By a pod's key: its own usage, and that of the claims that go with it.
        self._pods: dict[str, list[Usage]] = {}
        self._alike: dict[bytes, Usage] = {}
        #: Claims and workloads that are not created yet.
        self._new: dict[_Name, Item] = {}
        self._created: set[_Name] = set()
        self._templates: dict[tuple[str, str], Item] = {}
        self._extended_names: dict[str, str] = {}
        self._storage_class = ""
        if self._quotas:
            self._learn_classes(items)
            self._count([item for item in items if item.namespace in self._quotas])

    def admit(self, item: Item) -> str:
        """Charges a pod and returns "", or returns the refusal of the pod or of what it needs.

        Pass a claim or a ReplicaSet that was not among the items before its pod. That returns "".
        """
        if item.namespace not in self._quotas:
            return ""
        if item.kind_id != kinds.POD:
            if item.kind_id in _COUNTED and _name_of(item) not in self._created:
                self._new[_name_of(item)] = item
            return ""
        if item.key in self._pods:
            return ""
        pod = item.decode(shapes.Claimant)
        for name in self._needed_by(pod):
            if refusal := self._create(name):
                return refusal
        charged: list[Usage] = []
        for usage in self._usage(item), *self._from_templates(pod):
            if refusal := self._refusal(item.namespace, usage):
                self._charge(item.namespace, charged, -1)
                return refusal
            self._charge(item.namespace, [usage])
            charged.append(usage)
        self._pods[item.key] = charged
        return ""

    def release(self, pod_key: str) -> None:
        """Also frees the claims that were made from its templates."""
        if charged := self._pods.pop(pod_key, None):
            self._charge(pod_key.partition("/")[0], charged, -1)

    def settled(self) -> Iterator[Item]:
        """The quotas whose status had `used`, with only the part that others account for."""
        for quota in (each for quotas in self._quotas.values() for each in quotas if each.reported):
            others = {name: f"{amount}n" for name, amount in quota.others.items()}
            manifest = quota.item.manifest() | {"status": {"usedByOthers": others}}
            yield msgspec.structs.replace(quota.item, json=msgspec.json.encode(manifest))

    def with_status(self) -> Iterator[Item]:
        """Each quota as the API server would show it."""
        for quota in (each for quotas in self._quotas.values() for each in quotas):
            status = {
                field: {name: f"{amounts[name]}n" for name in quota.hard}
                for field, amounts in (("hard", quota.hard), ("used", quota.used))
            }
            manifest = quota.item.manifest() | {"status": status}
            yield msgspec.structs.replace(quota.item, json=msgspec.json.encode(manifest))

    def _learn_classes(self, items: Iterable[Item]) -> None:
        storage_classes = []
        for item in (each for each in items if each.kind != "Pod"):
            if item.kind_id == kinds.STORAGE_CLASS:
                storage_classes.append(item.decode(KubeObject))
            elif item.kind_id == kinds.DEVICE_CLASS:
                name = item.decode(shapes.DeviceClass).spec.extended_resource_name
                self._extended_names[item.name] = name
            elif item.kind_id == kinds.DEVICE_CLAIM_TEMPLATE:
                self._templates[item.namespace, item.name] = item
        self._storage_class = default_storage_class(storage_classes)

    def _count(self, items: Sequence[Item]) -> None:
        claims_of: dict[str, list[Usage]] = defaultdict(list)
        for item in (each for each in items if each.kind_id in _COUNTED):
            meta = item.decode(KubeObject).metadata
            if item.kind_id in _CLAIMS and (owner := meta.controller) and owner.kind == "Pod":
                claims_of[f"{item.namespace}/{owner.name}"].append(self._usage(item))
            else:
                self._new[_name_of(item)] = item
                if meta.resource_version:
                    self._create(_name_of(item), exists=True)
        awaited: set[_Name] = set()
        for item in (each for each in items if each.kind_id == kinds.POD):
            pod = item.decode(shapes.Claimant)
            if not (pod.metadata.resource_version or pod.spec.node_name):
                awaited.update(self._needed_by(pod))
                continue
            for name in self._needed_by(pod):
                self._create(name, exists=True)
            self._pods[item.key] = [self._usage(item), *claims_of.get(item.key, ())]
            self._charge(item.namespace, self._pods[item.key])
        for quota in (each for quotas in self._quotas.values() for each in quotas):
            unseen = Counter(quota.reported) - quota.used
            quota.others |= unseen
            quota.used.update(unseen)
        for name in [each for each in self._new if each not in awaited]:
            self._create(name)

    def _needed_by(self, pod: shapes.Claimant) -> list[_Name]:
        """Those that are not created yet, in the order in which they would be."""
        if not self._new:
            return []
        namespace, found = pod.metadata.namespace, list[_Name]()
        meta: ObjectMeta = pod.metadata
        while (owner := meta.controller) and (name := (namespace, owner.kind, owner.name)) in (
            self._new
        ):
            if name in found:
                break
            found.insert(0, name)
            meta = self._new[name].decode(KubeObject).metadata
        for volume in pod.spec.volumes:
            if claim := volume.persistent_volume_claim:
                found.append((namespace, kinds.VOLUME_CLAIM[1], claim.claim_name))
        for each in pod.spec.resource_claims:
            found.append((namespace, kinds.DEVICE_CLAIM[1], each.resource_claim_name or ""))
        return [name for name in dict.fromkeys(found) if name in self._new]

    def _create(self, name: _Name, *, exists: bool = False) -> str:
        """It stays, even if its pod is refused or goes."""
        usage = self._usage(self._new[name])
        if not exists and (refusal := self._refusal(name[0], usage)):
            return refusal
        self._charge(name[0], [usage])
        self._created.add(name)
        del self._new[name]
        return ""

    def _usage(self, item: Item) -> Usage:
        try:
            if item.kind_id == kinds.POD:
                pod = item.decode(shapes.ChargedPod)
                if (key := msgspec.msgpack.encode(pod)) not in self._alike:
                    self._alike[key] = quota_usage.of_pod(item.decode(Pod), pod.spec)
                return self._alike[key]
            if item.kind_id == kinds.VOLUME_CLAIM:
                return quota_usage.of_volume_claim(item.decode(shapes.VolumeClaim))
        except ValueError as error:
            raise item.error(f"{error}.") from error
        if item.kind_id == kinds.DEVICE_CLAIM:
            claim = item.decode(shapes.DeviceClaim)
            return quota_usage.of_device_claim(claim, self._extended_names)
        return quota_usage.of_workload(*item.kind_id)

    def _from_templates(self, pod: shapes.Claimant) -> Iterator[Usage]:
        for volume in pod.spec.volumes:
            if volume.ephemeral:
                template = volume.ephemeral.volume_claim_template
                yield quota_usage.of_volume_claim(template, self._storage_class)
        for each in pod.spec.resource_claims:
            key = pod.metadata.namespace, each.resource_claim_template_name or ""
            if found := self._templates.get(key):
                claim = found.decode(shapes.DeviceClaimTemplate).spec
                yield quota_usage.of_device_claim(claim, self._extended_names)

    def _refusal(self, namespace: str, usage: Usage) -> str:
        quotas = [each for each in self._quotas[namespace] if each.covers(usage)]
        for judge in _Quota.failure, _Quota.excess:
            for quota in quotas:
                if refusal := judge(quota, usage):
                    return refusal
        return ""

    def _charge(self, namespace: str, usages: Iterable[Usage], sign: int = 1) -> None:
        for usage in usages:
            for quota in self._quotas[namespace]:
                for name in quota.hard if quota.covers(usage) else ():
                    quota.used[name] += sign * usage.amounts.get(name, 0)


def with_settled_quotas(items: list[Item]) -> list[Item]:
    """Do this before pods are taken away, or a quota's status would go on charging for them."""
    if not any(i.kind_id == kinds.QUOTA and i.decode(shapes.Quota).status.used for i in items):
        return items
    settled: Mapping[object, Item] = {each.identity: each for each in Quotas(items).settled()}
    return [settled.get(i.identity, i) if i.kind_id == kinds.QUOTA else i for i in items]


def _name_of(item: Item) -> _Name:
    return item.namespace, item.kind, item.name


def _spelt(name: str, billionths: int) -> str:
    """In Kubernetes' canonical form. Bytes are in binary units unless decimal ones are shorter."""
    forms = [_in_units(billionths, 1000, ["n", "u", "m", "", *"kMGTPE"])]
    if billionths % NANO == 0 and (name.endswith(("memory", "storage")) or "hugepages-" in name):
        forms.insert(0, _in_units(billionths // NANO, 1024, ["", *(f"{u}i" for u in "KMGTPE")]))
    return min(forms, key=lambda form: len(form.rstrip("i"))) if billionths else "0"


def _in_units(amount: int, base: int, units: list[str]) -> str:
    power = max(each for each in range(len(units)) if amount % base**each == 0)
    return f"{amount // base**power}{units[power]}"
