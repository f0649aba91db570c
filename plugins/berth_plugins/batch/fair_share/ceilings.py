"""Holds a pod at its ceilings, and makes room under them."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial

from berth.framework import (
    Attempt,
    Code,
    Context,
    Diagnosis,
    Eviction,
    EvictionRule,
    Group,
    Pod,
    Remedy,
    Status,
)
from berth_plugins.batch.fair_share.ledger import Ledger
from berth_plugins.batch.fair_share.limits import (
    OVER_QUOTA,
    Kept,
    Limit,
    excess,
    limits_on,
    over_ceiling,
    promised_under,
)
from berth_plugins.batch.fair_share.quota_holds import QuotaHolds
from berth_plugins.batch.fair_share.quota_victims import Lack, QuotaVictims
from berth_plugins.batch.fair_share.reclaim import eviction_rule
from berth_plugins.batch.fair_share.weights import Weights
from berth_plugins.batch.gangs.terms import GangKey, gang_key
from berth_plugins.upstream.preemption import DefaultPreemption
from berth_plugins.upstream.preemption.waiters import Waiters

_HELD = "The quota that comes free is held for it"
_NO_VICTIMS = "The pods that it may evict hold too little of that"
_NO_NODE = "No node would have room for it after an eviction"


class Ceilings:
    def __init__(self, context: Context) -> None:
        self._context, self._cluster = context, context.cluster
        self._ledger = self._cluster.shared(Ledger)
        self._holds = self._cluster.shared(QuotaHolds)
        self._weights = self._cluster.shared(Weights)
        self._waiters = self._cluster.shared(Waiters)
        #: Set while a node is sought for a pod that is over its ceilings.
        self.is_lifted = False
        #: The gangs that were last stopped at a ceiling.
        self._stopped: dict[GangKey, Group] = {}
        self._cluster.follow_pending(self._pending_changed)

    def check(self, limit: Limit, pod: Pod, wanted: Mapping[str, int]) -> Status | None:
        if self.is_lifted or not limit.terms.ceiling:
            return None
        # Quota has been set aside for a nominated pod too, and two must not wait for each other.
        is_nominated = pod.uid in self._cluster.nominated
        if not (over := excess(limit, wanted, () if is_nominated else self._kept(limit, pod))):
            return None
        if self._ledger.group is not None and (gang := gang_key(pod)):
            self._stopped[gang] = self._ledger.group
        name = next(iter(over))
        message = over_ceiling(limit, name)
        if name not in excess(limit, wanted):
            holder = "other pods"
            if hold := self._holds.against(limit, pod):
                holder = (
                    f"gang {key}" if (key := gang_key(hold.member)) else f"pod {hold.member.key}"
                )
            message += f", with what is held for {holder}"
        is_open = is_nominated or self._may_evict(limit, pod) or self._holds.is_due(limit, pod)
        return Status.waiting(OVER_QUOTA, message, resolvable=is_open)

    def is_stuck(self, pod: Pod) -> bool:
        """Whether an attempt would end at a ceiling, with nothing to be done about it."""
        ledger, gang = self._ledger, gang_key(pod)
        group = ledger.group = self._stopped.get(gang) if gang else None
        if gang and not (group and self._is_indivisible(group)):
            return False
        wanted = ledger.demand_of_work(pod, whole=True)
        limits = limits_on(ledger, ledger.name_of(pod), pod.namespace)
        status = next(filter(None, (self.check(each, pod, wanted) for each in limits)), None)
        return status is not None and status.code is Code.UNRESOLVABLE

    def may_act(self, pod: Pod) -> bool:
        """Whether it could evict under one of its ceilings."""
        limits = limits_on(self._ledger, self._ledger.name_of(pod), pod.namespace)
        return any(each.terms.ceiling and self._may_evict(each, pod) for each in limits)

    def remedy(self, attempt: Attempt, diagnosis: Diagnosis) -> Remedy:
        pod, ledger = attempt.pod, self._ledger
        wanted, limits = (
            ledger.demand(pod),
            [*limits_on(ledger, ledger.name_of(pod), pod.namespace)],
        )
        over = [(each, excess(each, wanted, self._kept(each, pod))) for each in limits]
        full, message = [limit for limit, amounts in over if amounts], ""
        plugins = (each for each in diagnosis.post_filters if isinstance(each, DefaultPreemption))
        if (preemption := next(plugins, None)) and pod.spec.preemption_policy != "Never":
            rule = eviction_rule(self._cluster, pod, at_ceiling=True)
            victims = preemption.victims_for(pod, diagnosis, rule)
            now = _lack([(each, excess(each, wanted)) for each in limits])
            if attempt.nominated_node and QuotaVictims(ledger, victims, now).leavers_suffice():
                return Remedy(False, "It waits for evicted pods to leave")
            if all(self._may_evict(each, pod) for each in full):
                self._waiters.add(pod, self._context.retry, reclaims=True)
                quota = QuotaVictims(ledger, victims, _lack(over))
                found = self._preempt(attempt, diagnosis, quota)
                if isinstance(found, Eviction):
                    return _evicting(preemption, pod, found, rule)
                if isinstance(found, Remedy):
                    return found
                message = found
        if any(True for _ in self._holds.of(pod)):
            message = _HELD
        if (limit := next((each for each in full if self._holds.is_due(each, pod)), None)) is None:
            return Remedy(False, message, "")
        node_name, _, lifted = self._suppose(attempt, diagnosis, None, evicts=False)
        if not (node_name or len(lifted.resolvable_rows())):
            return Remedy(False, message, "", start=lambda plan: self._holds.bar(pod))
        whole = ledger.demand_of_work(pod, whole=True)
        take = partial(self._holds.take, self._context, limit, pod, whole)
        return Remedy(False, message, "", start=lambda plan: take())

    def _preempt(
        self, attempt: Attempt, diagnosis: Diagnosis, quota: QuotaVictims
    ) -> Eviction | Remedy | str:
        """The victims, or a gang's wait for a node, or why there are none."""
        if (first := quota.choose()) is None:
            return _NO_VICTIMS
        # Best of all is a node that has room, or gets it from pods that give up quota too.
        node_name, remedy, _ = self._suppose(attempt, diagnosis, None, evicts=True)
        if node_name:
            return Eviction(node_name, first, 0)
        if remedy and not remedy.waits and (both := quota.choose(remedy.victims)) is not None:
            return Eviction(remedy.nominated_node or "", both, 0)
        node_name, remedy, after = self._suppose(attempt, diagnosis, first, evicts=True)
        if node_name:
            return Eviction(node_name, first, 0)
        if remedy is None or not remedy.nominated_node or (remedy.waits and not attempt.group):
            return _NO_NODE
        if remedy.waits:
            return replace(remedy, victims=(*first, *remedy.victims))
        # The node's victims may give up quota too, and so spare some of the first.
        node = self._cluster.nodes[remedy.nominated_node]
        needed = [*remedy.victims, *(pod for pod in first if pod.uid in node.pods)]
        fewer, victims = quota.choose(needed), (*first, *remedy.victims)
        is_better = fewer is not None and len(fewer) < len(victims)
        if fewer and is_better and not after.check(node, [p for p in fewer if p.uid in node.pods]):
            victims = fewer
        return Eviction(node.name, victims, 0)

    def _suppose(
        self, attempt: Attempt, diagnosis: Diagnosis, gone: Sequence[Pod] | None, *, evicts: bool
    ) -> tuple[str, Remedy | None, Diagnosis]:
        """With None, nobody is gone, and the ceilings are lifted instead."""
        data, self.is_lifted = attempt.data, gone is None
        # A search that has stepped aside may be resumed only for the same question.
        question = None if gone is None else tuple([pod.uid for pod in gone])
        attempt.data = data.setdefault((self, question), dict(data))
        try:
            return diagnosis.suppose(gone or (), evicts=evicts)
        finally:
            attempt.data, self.is_lifted = data, False

    def _is_indivisible(self, group: Group) -> bool:
        """Whether it needs the sum of its members' demands, on the same terms for all."""
        members = group.members
        if group.needed != len(members) or any(each.spec.resource_claims for each in members):
            return False
        policies = {each.spec.preemption_policy for each in members}
        return len(policies) == len(set(map(self._ledger.claimant, members))) == 1

    def _pending_changed(self, old: Pod | None, new: Pod | None) -> None:
        for pod in filter(None, (old, new)) if self._stopped else ():
            if gang := gang_key(pod):
                self._stopped.pop(gang, None)

    def _kept(self, limit: Limit, pod: Pod) -> Kept:
        promised, hold = promised_under(self._ledger, limit, pod), self._holds.against(limit, pod)
        # A holder that is nominated is counted already.
        is_held = hold is not None and hold.member.uid not in self._cluster.nominated
        return [*promised, hold.amounts] if hold and is_held else promised

    def _may_evict(self, limit: Limit, pod: Pod) -> bool:
        """A quick test, so that a backlog of equals searches for no victims."""
        ledger, own = self._ledger, self._ledger.tenant_of(pod)
        if pod.spec.preemption_policy == "Never":
            return False
        if any(each < pod.spec.priority for each in ledger.stayers.get(own.name, ())):
            return True
        return limit.name != own.name and (
            own.stays_within_guarantee(ledger.demand(pod)) or self._weights.may_take(pod)
        )


def _lack(over: Sequence[tuple[Limit, Mapping[str, int]]]) -> Lack:
    return Counter({(limit.name, name): n for limit, each in over for name, n in each.items()})


def _evicting(
    preemption: DefaultPreemption, pod: Pod, eviction: Eviction, rule: EvictionRule | None
) -> Remedy:
    start = partial(preemption.evict, pod, eviction, rule)
    return Remedy(True, "It evicts pods to make room", eviction.node_name, eviction.victims, start)
