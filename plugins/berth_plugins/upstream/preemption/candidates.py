"""Finds the best node, trying by themselves only the nodes that could still be the best."""

import heapq
from collections import Counter
from collections.abc import Iterator
from itertools import count
from math import inf
from typing import NamedTuple

from berth.framework import Attempt, Context, Eviction, NodeInfo, StepAside
from berth.framework.kernels import Ints
from berth_plugins.common.turns import Steps, Turns
from berth_plugins.upstream.preemption.search import (
    IMPOSSIBLE,
    Harm,
    Lead,
    Ranking,
    Search,
    fill_tables,
)
from berth_plugins.upstream.preemption.victims import PROTECTED, Reasons, Victims

_REFUSED_BY_EXTENDER = "node(s) had victims that an extender would not evict"
# Added to a serial, it puts an entry after all others of equal harm and lot.
_LAST = 2**62
_FILLED = "filled"
# Devices are weighed one node at a time, so a pod, or a whole gang, compares only so many.
_NODES_FOR_DEVICES = 100


class _Option(NamedTuple):
    """A node, and the least harm that an eviction there can do."""

    lead: Lead
    #: Once it is known. The lead's harm is then its own.
    eviction: Eviction | None = None
    #: How often the pod had come back from stepping aside when the filters accepted the eviction.
    checked_in: int = -1
    #: The pods that were on the node then.
    beside: frozenset[str] = frozenset()


class Candidates:
    """A best-first search. It outlives `StepAside` in `attempt.data[key]`: `resume` it then."""

    def __init__(
        self,
        context: Context,
        attempt: Attempt,
        key: object,
        victims: Victims,
        rows: Ints,
        sample_size: int | None = None,
    ) -> None:
        self._context, self._attempt, self._key = context, attempt, key
        self._victims, self._rows = victims, rows
        self._turns = context.cluster.shared(Turns)
        self._what_if = victims.diagnosis.what_if(rows)
        self._fill_tables()
        self._refining: tuple[_Option, NodeInfo, Steps[None]] | None = None
        #: An iterator stands for the leads that come after the one whose place it has.
        self._heap: list[tuple[bool, Harm, int, int, _Option | Iterator[Lead]]] = []
        self._serials = count()
        self._returns = 0
        self._least_found = IMPOSSIBLE
        #: The nodes that have been tried by themselves.
        self._tried: set[str] = set()
        self._refusals: dict[str, Reasons] = {}
        #: The best eviction on each node, while those are being gathered for the extenders.
        self._offers: dict[str, Eviction] | None = None
        self._is_reviewed = self._is_detached = self._has_met_a_gang = False
        members = attempt.group.needed if attempt.group else 1
        self._enough = _NODES_FOR_DEVICES / max(members, 1) if victims.devices else inf
        self._sound: set[str] = set()
        self._taken: list[Eviction] = []
        self._all = self._search(victims.ranking)
        self._gangless: Search | None = None
        self._sample = None if sample_size is None else self._all.last_of_sample(sample_size)
        self._push_next(self._all.best_first(self._sample))

    @property
    def reasons(self) -> Counter[str]:
        """How many nodes give each reason. It is complete once `best` has found nothing."""
        refusals = Counter(text for each in self._refusals.values() for text in each)
        return self._all.reasons + refusals

    def resume(self, victims: Victims) -> None:
        self._victims = victims
        self._returns += 1

    def best(self) -> Eviction | None:
        """One that every filter accepts on the cluster as it is now. It may raise `StepAside`."""
        self._run()
        top = self._heap[0][-1] if self._heap else None
        return top.eviction if isinstance(top, _Option) else None

    def several(self, count: int) -> list[Eviction]:
        """The best on each of up to so many nodes, in order. It may raise `StepAside`."""
        self._enough = max(self._enough, count)
        while len(self._taken) < count and (best := self.best()) is not None:
            heapq.heappop(self._heap)
            self._taken.append(best)
        return self._taken

    def review(self) -> None:
        """Let the extenders amend or refuse every candidate. It may raise `StepAside`."""
        if self._is_reviewed:
            return
        offers = self._offers = self._offers or {}
        self._run()
        self._attempt.data[self._key] = self
        accepted = self._victims.diagnosis.review(list(offers.values()))
        self._offers, self._is_reviewed = None, True
        self._refusals |= {name: [_REFUSED_BY_EXTENDER] for name in offers}
        for place, each in enumerate(accepted):
            lead = Lead(False, self._victims.harm(each), place, each.node_name, each.victims)
            self._push(_Option(lead, each))

    def _run(self) -> None:
        try:
            self._turns.run(self._context, self._attempt, self._step)
        except StepAside:
            if not self._is_detached:
                self._all.detach()
                if self._victims.keepers:
                    self._without_gangs().detach()
            self._is_detached, self._attempt.data[self._key] = True, self
            raise

    def _step(self) -> bool:
        """Learn more about the node that may be the best. Returns whether the search is over."""
        nodes = self._context.cluster.nodes
        if self._refining is None:
            if self._is_over():
                return True
            top = heapq.heappop(self._heap)[-1]
            if len(self._sound) >= self._enough and not (isinstance(top, _Option) and top.eviction):
                return self._is_over()
            if not isinstance(top, _Option):
                self._push_next(top)
            elif (node := nodes.get(top.lead.node_name)) is not None:
                self._refining = top, node, self._refine(top, node)
        if self._refining is not None:
            (option, node, steps), self._refining = self._refining, None
            try:
                if nodes.get(node.name) is node and next(steps, True) is None:
                    self._refining = option, node, steps
            except StepAside:
                self._push(option)
                raise
        return self._is_over()

    def _is_over(self) -> bool:
        if self._refining is not None or not self._heap:
            return self._refining is None
        top = self._heap[0][-1]
        return isinstance(top, _Option) and top.checked_in == self._returns and self._offers is None

    def _refine(self, option: _Option, node: NodeInfo) -> Steps[None]:
        lead, eviction = option.lead, option.eviction
        if node.name in (self._offers or ()):
            return
        if eviction is None:
            if node.name not in self._tried:
                yield from self._follow(lead, node)
        elif self._offers is not None:
            if not (lead.is_outside_sample and self._offers):
                self._offers[node.name] = eviction
        elif not self._is_reviewed and (
            option.beside != _contents(node) or self._victims.breaks_more_budgets(eviction)
        ):
            yield from self._try_alone(lead._replace(victims=None), node)
        elif (whole := self._victims.completed(eviction)) is None:
            self._refusals[node.name] = [PROTECTED]
        else:
            self._check(lead, node, whole)

    def _follow(self, lead: Lead, node: NodeInfo) -> Steps[None]:
        victims, found = self._victims, lead.victims
        if found is None or self._is_detached:
            lead = lead._replace(victims=None)
        if found is not None and (yield from victims.gang_harms(found)):
            if (least := (yield from self._least_with_a_gang(node))) == IMPOSSIBLE:
                self._refusals[node.name] = [PROTECTED]
                return
            if least > lead.harm:
                self._push(_Option(lead._replace(harm=least, victims=found)))
                return
        elif lead.victims is not None:
            eviction = Eviction(node.name, lead.victims, lead.harm[0])
            if victims.completed(eviction) is eviction:
                if self._check(lead, node, eviction):
                    return
                lead = lead._replace(victims=None)
        if (least := self._least_without_cheap_pods(node)) > lead.harm:
            self._push(_Option(lead._replace(harm=least)))
        else:
            yield from self._try_alone(lead, node)

    def _least_with_a_gang(self, node: NodeInfo) -> Steps[Harm]:
        """A second search, for all nodes at once, finds the evictions that touch no gang."""
        if not self._has_met_a_gang:
            leads = self._without_gangs().best_first(self._sample)
            self._push_next(each for each in leads if each.victims is not None)
            self._has_met_a_gang = True
        victims = self._victims
        members = list(filter(victims.is_attached, victims.evictable(node)))
        harms = yield from victims.gang_harms(members)
        each_harm = (harms.get(pod.uid) or victims.harm_alone(pod) for pod in members)
        return min(each_harm, default=IMPOSSIBLE)

    def _least_without_cheap_pods(self, node: NodeInfo) -> Harm:
        """One run of the filters may show that the node cannot match the best eviction so far."""
        if self._least_found == IMPOSSIBLE or self._offers is not None:
            return ()
        victims = self._victims
        harms = [(victims.harm_alone(pod), pod) for pod in victims.evictable(node)]
        cheap = [pod for harm, pod in harms if harm <= self._least_found]
        if len(cheap) == len(harms) or not victims.check(node, cheap):
            return ()
        return min(harm for harm, _ in harms if harm > self._least_found)

    def _try_alone(self, lead: Lead, node: NodeInfo) -> Steps[None]:
        if isinstance(found := (yield from self._victims.choose(node, lead.victims)), Eviction):
            self._check(lead, node, found)
        else:
            self._refusals[node.name] = found
        self._tried.add(node.name)

    def _check(self, lead: Lead, node: NodeInfo, eviction: Eviction) -> bool:
        """The last word belongs to every filter, on the cluster itself."""
        if self._offers is None and (rejection := self._victims.check(node, eviction.victims)):
            self._refusals[node.name] = list(rejection.status.reasons)
            return False
        harm = self._victims.harm(eviction)
        self._least_found = min(self._least_found, harm)
        self._refusals.pop(node.name, None)
        if not eviction.violations:
            self._sound.add(node.name)
        self._push(_Option(lead._replace(harm=harm), eviction, self._returns, _contents(node)))
        return True

    def _push(self, option: _Option) -> None:
        heapq.heappush(self._heap, (*option.lead[:3], next(self._serials), option))

    def _push_next(self, leads: Iterator[Lead]) -> None:
        if (lead := next(leads, None)) is not None:
            if lead.victims is None and self._victims.looks_elsewhere:
                # Its own pods set no floor.
                lead = lead._replace(harm=())
            self._push(_Option(lead))
            heapq.heappush(self._heap, (*lead[:3], _LAST + next(self._serials), leads))

    def _fill_tables(self) -> None:
        """Read the pods in slices, and only once: a key may change faster than they can be read."""
        victims, attempt = self._victims, self._attempt
        if (self._key, _FILLED) not in attempt.data:
            attempt.data[self._key, _FILLED] = True
            rankings = [victims.ranking, *([victims.gangless_ranking] if victims.keepers else [])]
            steps = fill_tables(
                victims.cluster, self._what_if, victims.allowance, self._rows, rankings
            )
            self._turns.run(self._context, attempt, lambda: next(steps, True) is True)

    def _without_gangs(self) -> Search:
        if self._gangless is None:
            self._gangless = self._search(self._victims.gangless_ranking)
        return self._gangless

    def _search(self, ranking: Ranking) -> Search:
        cluster, victims = self._context.cluster, self._victims
        allowance, devices = victims.allowance, victims.device_search
        return Search(
            cluster, self._attempt, self._what_if, allowance, self._rows, ranking, devices
        )


def _contents(node: NodeInfo) -> frozenset[str]:
    return frozenset(node.pods)
