"""Finds the nodes that a person names on the command line."""

import re
from collections.abc import Mapping, Sequence

from berth.errors import InputError
from berth.inputs.workloads.references import unknown
from berth.model.node import ZONE, Node
from berth.model.selectors import matches, parse_selector
from berth.phrases import some
from berth.terminal import printable

INSTANCE_TYPE = "node.kubernetes.io/instance-type"
_OLD_LABELS = {
    ZONE: "failure-domain.beta.kubernetes.io/zone",
    INSTANCE_TYPE: "beta.kubernetes.io/instance-type",
}


def well_known(labels: Mapping[str, str], key: str) -> str:
    """A zone or an instance type, under its label's present name or its old one."""
    return labels.get(key) or labels.get(_OLD_LABELS[key], "")


def select_nodes(nodes: Sequence[Node], text: str) -> list[str]:
    """By name, or by a label selector as kubectl's `-l` takes it. Raises `InputError` for none."""
    names = [each.name for each in nodes]
    if text in names:
        return [text]
    keys = {key for each in nodes for key in each.labels}
    if text not in keys and not re.search(r"[=!(,\s]", text):
        raise unknown("node", text, names)
    if (selector := parse_selector(text)) is None:
        fix = "Write it like pool=spot, or 'zone in (a,b),!gpu'."
        raise InputError(printable(f"{text!r} is no node's name and no label selector. {fix}"))
    # A misspelt key would make `!=` select every node.
    if missing := [each.key for each in selector if each.key not in keys and each.values]:
        raise unknown("node with the label", missing[0], sorted(keys))
    if found := [each.name for each in nodes if matches(selector, each.labels)]:
        return sorted(found)
    values = (
        f"{key} is one of {some(sorted({n.labels[key] for n in nodes if key in n.labels}))}."
        for key in dict.fromkeys(each.key for each in selector if each.key in keys)
    )
    if set(text.split(",")) <= set(names):
        raise InputError(printable(f"{text!r} names several nodes. Repeat the flag for each."))
    raise InputError(printable(f"no node matches {text!r}. {' '.join(values)}".strip()))


def nodes_in_zone(nodes: Sequence[Node], zone: str) -> list[str]:
    zones = {each.name: well_known(each.labels, ZONE) for each in nodes}
    if not zone or zone not in zones.values():
        raise unknown("zone", zone, sorted(set(zones.values()) - {""}))
    return [name for name, its in zones.items() if its == zone]
