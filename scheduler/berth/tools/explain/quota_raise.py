"""Works out by how much to raise the quotas that refuse a workload's pods."""

import re
from collections.abc import Iterator, Sequence

from berth.inputs.item import Identity, Item
from berth.inputs.kinds import QUOTA
from berth.model.quantity import parse_quantity

_EXCESS = re.compile(r"exceeded quota: (\S+), requested: (\S+), used: (\S+), limited: (\S+)")


class QuotaRaise:
    def __init__(self, items: Sequence[Item], namespace: str) -> None:
        self._originals = {
            each.name: each
            for each in items
            if (each.kind_id, each.namespace) == (QUOTA, namespace)
        }
        self._limits: dict[str, dict[str, str]] = {}

    def allow(self, refusal: str, pods: int) -> bool:
        """Makes room for this many pods like the one refused. False if no raise would help."""
        if (found := _EXCESS.fullmatch(refusal)) is None:
            return False
        asked, used, limited = (
            dict(each.split("=") for each in figures.split(",")) for figures in found.groups()[1:]
        )
        for name in asked:
            total = parse_quantity(used[name]) + pods * parse_quantity(asked[name])
            self._limits.setdefault(found[1], {})[name] = _in_units_of(
                total, limited[name], used[name], asked[name]
            )
        return True

    def quotas(self) -> dict[Identity, Item]:
        found = {}
        for name, limits in self._limits.items():
            manifest = (item := self._originals[name]).manifest()
            manifest["spec"]["hard"] |= limits
            found[item.identity] = Item.of(manifest, item.origin)
        return found

    def steps(self) -> Iterator[str]:
        for name, limits in self._limits.items():
            hard = self._originals[name].manifest()["spec"]["hard"]
            for resource, limit in limits.items():
                yield f"raise {resource} in the quota {name} from {hard[resource]} to {limit}"


def _in_units_of(amount: int, *examples: str) -> str:
    """In the largest of their units that gives a whole number."""
    sizes = {
        unit: parse_quantity(f"1{unit}")
        for unit in ("", "n", *(e.lstrip("0123456789") for e in examples))
    }
    unit = max((each for each, size in sizes.items() if amount % size == 0), key=sizes.__getitem__)
    return f"{amount // sizes[unit]}{unit}"
