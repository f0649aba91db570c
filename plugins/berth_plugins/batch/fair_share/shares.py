"""What its weight entitles each tenant to, and how far short of that it is."""

from collections import defaultdict
from collections.abc import Callable, Mapping

from berth_plugins.batch.fair_share.tenant import Tenant

_Use = Callable[[Tenant], float]


def share_out(tenants: Mapping[str, Tenant], use_of: _Use) -> dict[Tenant, float]:
    """Sets each tenant's `share`, and returns the shortfalls of those that wait."""
    families: dict[str, list[Tenant]] = defaultdict(list)
    for tenant in sorted(tenants.values(), key=lambda each: len(each.path)):
        tenant.standing, tenant.share = None, 0.0
        if tenant.pending or tenant.used["pods"]:
            families[tenant.terms.parent].append(tenant)
    shortfalls: dict[Tenant, float] = {}
    for parent, siblings in families.items():
        whole = tenants[parent].share if parent else 1.0
        weights = sum(each.terms.weight for each in siblings)
        for each in siblings:
            each.share = whole * each.terms.weight / weights
        shortfalls |= _shortfalls(siblings, use_of)
    return shortfalls


def _shortfalls(siblings: list[Tenant], use_of: _Use) -> dict[Tenant, float]:
    """Among those that wait, and those that hold more than one of them for their weight."""
    uses = {each: use_of(each) for each in siblings}
    waiting = [each for each in siblings if each.pending and not each.terms.refusal]
    if not waiting:
        return {}
    lowest = min(uses[each] / each.terms.weight for each in waiting)
    rivals = [each for each in siblings if uses[each] / each.terms.weight >= lowest]
    level = sum(uses[each] for each in rivals) / sum(each.terms.weight for each in rivals)
    return {each: level * each.terms.weight - uses[each] for each in waiting}
