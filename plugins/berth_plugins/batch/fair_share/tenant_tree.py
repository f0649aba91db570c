"""The tenants, each with its terms and its ancestors."""

from berth.framework import Cluster
from berth_plugins.batch.fair_share.tenant import Tenant, add
from berth_plugins.batch.fair_share.terms import ROOT, Terms, read_terms

# Each pod is booked at every level.
_MAX_LEVELS = 100


class TenantTree:
    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster
        self.tenants: dict[str, Tenant] = {}
        #: Those with a guarantee that is never lent.
        self.reservers: dict[str, Tenant] = {}
        self.root = Terms()
        #: It changes with any account or term.
        self.version = 0

    def tenant(self, name: str) -> Tenant:
        return self.tenants.get(name) or self._open(name)

    def reread(self, name: str) -> None:
        """Call when an object that gives a tenant's terms has changed."""
        terms = read_terms(self._cluster, name)
        if name == ROOT:
            self.root = terms
        tenant = self.tenant(name)
        if terms.parent != tenant.terms.parent or tenant.is_misplaced:
            self._move(tenant)
        else:
            self._set_terms(tenant, terms)

    def forget_idle(self) -> None:
        parents = {each.terms.parent for each in self.tenants.values()}
        for name, each in list(self.tenants.items()):
            is_promised = each.terms.guarantee or each.terms.ceiling or name in parents
            if not (each.pending or each.used["pods"] or each.debt.has_history or is_promised):
                del self.tenants[name]

    def _open(self, name: str) -> Tenant:
        unopened: dict[str, Terms] = {}
        above = name
        while above and above not in self.tenants and above not in unopened:
            terms = unopened[above] = read_terms(self._cluster, above)
            above = terms.parent
        for each, terms in reversed(unopened.items()):
            parent = self.tenants.get(terms.parent)
            tenant = self.tenants[each] = Tenant(each, terms)
            if terms.parent and (parent is None or len(parent.path) >= _MAX_LEVELS):
                problem = f"has {_MAX_LEVELS} ancestors" if parent else "is its own ancestor"
                terms = Terms(refusal=("InvalidQuota", f"{each} {problem}. Fix spec.parent"))
                tenant.is_misplaced, parent = True, None
            tenant.path = [*(parent.path if parent else ()), tenant]
            self._set_terms(tenant, terms)
        return self.tenants[name]

    def _set_terms(self, tenant: Tenant, terms: Terms) -> None:
        tenant.terms, tenant.standing = terms, None
        self.version += 1
        if terms.reserved:
            self.reservers[tenant.name] = tenant
        else:
            self.reservers.pop(tenant.name, None)

    def _move(self, top: Tenant) -> None:
        """Moves whole accounts to their new ancestors, so that more pods make it no slower."""
        for ancestor in top.path[:-1]:
            _add_accounts(ancestor, top, -1)
        # The move may also be what mends a circle.
        moved = [t for t in self.tenants.values() if top in t.path or t.path[0].is_misplaced]
        for old in sorted(moved, key=lambda each: len(each.path)):
            del self.tenants[old.name]
            self.reservers.pop(old.name, None)
            if old is not top and len(old.path) > 1:
                _add_accounts(old.path[-2], old, -1)
        for old in moved:
            new = self.tenant(old.name)
            new.debt = old.debt
            for each in new.path:
                _add_accounts(each, old, 1)


def _add_accounts(tenant: Tenant, other: Tenant, sign: int) -> None:
    tenant.standing = None
    tenant.pending += sign * other.pending
    add(tenant.used, other.used, sign)
    add(tenant.leaving, other.leaving, sign)
    add(tenant.unpreemptible, other.unpreemptible, sign)
