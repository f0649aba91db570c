"""The pods that an operator will make from a template."""

from collections.abc import Iterable, Mapping
from hashlib import sha1
from typing import Any, NamedTuple

import msgspec
from msgspec.structs import replace

from berth.framework import Pod
from berth.framework.objects import Model, Quantity
from berth_plugins.batch.gangs.description import MalformedError

# Sidecars, LimitRanges and RuntimeClasses change these alike in all of a template's pods.
_ADMITTED = ("containers", "init_containers", "resources", "overhead", "tolerations")


class Meta(Model, frozen=True):
    labels: dict[str, str] = {}
    annotations: dict[str, str] = {}


class _Resources(Model, frozen=True):
    requests: dict[str, Quantity] = {}
    limits: dict[str, Quantity] = {}


class _Port(Model, frozen=True):
    container_port: int = 0
    host_port: int = 0
    host_ip: str = msgspec.field(default="", name="hostIP")
    protocol: str = ""


class _Container(Model, frozen=True):
    name: str = ""
    image: str = ""
    restart_policy: str = ""
    resources: _Resources = _Resources()
    ports: tuple[_Port, ...] = ()


class _Volume(Model, frozen=True):
    name: str = ""
    persistent_volume_claim: Any = None


class _Spec(Model, frozen=True):
    """Not the pod's model, which has neither limits nor `hostNetwork`."""

    containers: tuple[_Container, ...] = ()
    init_containers: tuple[_Container, ...] = ()
    resources: _Resources = _Resources()
    host_network: bool = False
    node_selector: dict[str, str] = {}
    affinity: dict[str, dict[str, Any]] = {}
    tolerations: Any = ()
    topology_spread_constraints: Any = ()
    resource_claims: Any = ()
    volumes: tuple[_Volume, ...] = ()


class Exclusive(NamedTuple):
    """A domain is closed to pods that have another value of a label, and all of `alike`."""

    topology: str
    label: str
    alike: Mapping[str, str] = {}
    everywhere: bool = False


class Template(Model, frozen=True):
    metadata: Meta = Meta()
    spec: _Spec = _Spec()

    def pod(
        self,
        name: str,
        labels: Mapping[str, str],
        annotations: Mapping[str, str] = {},
        exclusive: Iterable[Exclusive] = (),
        like: Pod | None = None,
    ) -> Pod:
        """`like` was made from it too, and so shows what admission adds."""
        meta = {
            "name": name,
            "labels": {**self.metadata.labels, **labels},
            "annotations": {**self.metadata.annotations, **annotations},
        }
        spec = msgspec.json.decode(msgspec.json.encode(self.spec))
        for each in (spec, *spec.get("containers", ()), *spec.get("initContainers", ())):
            amounts = each.get("resources", {})
            amounts["requests"] = amounts.get("limits", {}) | amounts.get("requests", {})
            for port in each.get("ports", ()) if self.spec.host_network else ():
                port.setdefault("hostPort", port.get("containerPort", 0))
        if terms := [_apart(each, labels[each.label]) for each in exclusive if each.topology]:
            rules = spec.setdefault("affinity", {}).setdefault("podAntiAffinity", {})
            field = "requiredDuringSchedulingIgnoredDuringExecution"
            rules[field] = [*(rules.get(field) or ()), *terms]
        try:
            made = msgspec.convert({"metadata": meta, "spec": spec}, Pod)
        except (msgspec.ValidationError, ValueError) as error:
            raise MalformedError(
                f"the template of {name} is malformed ({error}). Correct it"
            ) from error
        if like is None:
            return made
        added = {name: getattr(like.spec, name) for name in _ADMITTED}
        return Pod(made.metadata, replace(made.spec, **added))


def key_of(*parts: str) -> str:
    """As both JobSet and LeaderWorkerSet name a set of pods in a label."""
    return sha1("/".join(parts).encode(), usedforsecurity=False).hexdigest()


def _apart(rule: Exclusive, value: str) -> dict[str, object]:
    others = [
        {"key": rule.label, "operator": "Exists"},
        {"key": rule.label, "operator": "NotIn", "values": [value]},
    ]
    selector = {"matchExpressions": others, "matchLabels": dict(rule.alike)}
    scope: dict[str, object] = {"namespaceSelector": {}} if rule.everywhere else {}
    return {"labelSelector": selector, "topologyKey": rule.topology, **scope}
