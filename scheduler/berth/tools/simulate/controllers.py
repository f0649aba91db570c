"""Plays kube-controller-manager's part for the claims of pods, and the device drivers'."""

import msgspec

from berth.inputs import kinds
from berth.inputs.item import Item, Manifest
from berth.model.pod import Pod
from berth.tools.simulate.host import Address, MemoryHost
from berth.tools.simulate.volumes import VolumeController, claim_address


class Controllers:
    """Make it once the cluster's objects are loaded."""

    def __init__(self, host: MemoryHost) -> None:
        self._host = host
        self._volumes = VolumeController(host)
        #: A dump may lack a claim's template. By the template's address, a claim made from it.
        self._patterns: dict[Address, Manifest] = {}
        host.pod_listeners.append(self._changed)
        host.listeners.append(self._prepare_devices)
        for address in host.manifests(kinds.DEVICE_CLAIM):
            self._prepare_devices(address)

    def create(self, item: Item, pod: Pod) -> None:
        """Store a new pod with its claims. Raises `InputError` if one of those is not valid."""
        if not (pod.spec.resource_claims or pod.spec.volumes):
            self._host.add_pod(item, pod)
            return
        try:
            self._host.store(self.prepare(item.manifest()))
        except msgspec.ValidationError as error:
            raise item.error(f"a claim that it asks for is not valid: {error}") from error

    def prepare(self, pod: Manifest) -> Manifest:
        """Make the claims that a new pod's templates ask for. Returns the pod to store."""
        meta, spec = pod["metadata"], pod.get("spec") or {}
        for volume in spec.get("volumes") or ():
            if template := (volume.get("ephemeral") or {}).get("volumeClaimTemplate"):
                address = claim_address(meta["namespace"], f"{meta['name']}-{volume['name']}")
                if self._host.manifest(address) is None:
                    self._host.store(self._volumes.defaulted(_owned(address, template, pod)))
        status = pod.get("status") or {}
        made = list(status.get("resourceClaimStatuses") or ())
        for claim in spec.get("resourceClaims") or ():
            name = claim.get("resourceClaimTemplateName")
            source = Address(*kinds.DEVICE_CLAIM_TEMPLATE, meta["namespace"], name or "")
            if all(each["name"] != claim["name"] for each in made) and (
                found := self._host.manifest(source) or self._patterns.get(source)
            ):
                address = _device_claim(meta["namespace"], f"{meta['name']}-{claim['name']}")
                self._host.store(_owned(address, found.get("spec") or {}, pod))
                made.append({"name": claim["name"], "resourceClaimName": address.name})
        return pod | {"status": status | {"resourceClaimStatuses": made}} if made else pod

    def devices_of(self, pod: Pod) -> list[str]:
        """As `pool/device`."""
        results = (each for claim in _device_claims(pod) for each in self._results(claim))
        return [f"{each['pool']}/{each['device']}" for each in results]

    def _results(self, claim: Address) -> list[Manifest]:
        status = (self._host.manifest(claim) or {}).get("status") or {}
        return list((status.get("allocation") or {}).get("devices", {}).get("results") or ())

    def _prepare_devices(self, claim: Address) -> None:
        """A device's binding conditions come true as soon as it is allocated."""
        if claim[:2] != kinds.DEVICE_CLAIM:
            return
        ready = [
            {key: each[key] for key in ("driver", "pool", "device")}
            | {"conditions": [{"type": name, "status": "True"} for name in names]}
            for each in self._results(claim)
            if (names := each.get("bindingConditions"))
        ]
        if ready and ready != (self._host.manifest(claim) or {})["status"].get("devices"):
            self._host.amend(claim, {"status": {"devices": ready}})

    def _changed(self, old: Pod | None, new: Pod | None) -> None:
        if new is not None or old is None:
            return
        for volume in old.spec.volumes:
            claim = claim_address(old.namespace, f"{old.name}-{volume.name}")
            if volume.ephemeral is not None and self._is_owned(claim, old):
                self._volumes.delete_claim(claim)
        made = {each.name: each.resource_claim_name for each in old.status.resource_claim_statuses}
        for each in old.spec.resource_claims:
            if found := self._host.manifest(
                _device_claim(old.namespace, made.get(each.name) or "")
            ):
                name = each.resource_claim_template_name or ""
                template = Address(*kinds.DEVICE_CLAIM_TEMPLATE, old.namespace, name)
                self._patterns[template] = {"spec": {"spec": found.get("spec")}}
        for claim in _device_claims(old):
            self._release(claim, old)

    def _release(self, address: Address, pod: Pod) -> None:
        if self._is_owned(address, pod):
            self._host.discard(address)
            return
        status = (self._host.manifest(address) or {}).get("status") or {}
        consumers = status.get("reservedFor") or []
        others = [each for each in consumers if each["uid"] != pod.uid]
        if others != consumers:
            left = {"reservedFor": others} if others else {"reservedFor": None, "allocation": None}
            self._host.amend(address, {"status": left})

    def _is_owned(self, address: Address, pod: Pod) -> bool:
        manifest = self._host.manifest(address)
        owners = manifest["metadata"].get("ownerReferences") if manifest else None
        return any(owner.get("uid") == pod.uid for owner in owners or ())


def _device_claim(namespace: str, name: str) -> Address:
    return Address(*kinds.DEVICE_CLAIM, namespace, name)


def _device_claims(pod: Pod) -> list[Address]:
    extended = pod.status.extended_resource_claim_status
    claims = (*pod.spec.resource_claims, *pod.status.resource_claim_statuses, extended)
    names = dict.fromkeys(each.resource_claim_name for each in claims if each)
    return [_device_claim(pod.namespace, name) for name in names if name]


def _owned(address: Address, template: Manifest, pod: Manifest) -> Manifest:
    meta = pod["metadata"]
    owner = {"apiVersion": "v1", "kind": "Pod", "name": meta["name"], "uid": meta["uid"]}
    identity = {
        "namespace": address.namespace,
        "name": address.name,
        "uid": f"{meta['uid']}/{address.kind}/{address.name}",
        "ownerReferences": [owner | {"controller": True}],
    }
    return {
        "apiVersion": address.api_version,
        "kind": address.kind,
        "metadata": (template.get("metadata") or {}) | identity,
        "spec": template.get("spec") or {},
    }
