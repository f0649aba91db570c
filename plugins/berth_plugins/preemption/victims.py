"""What other plugins say about victims: who may go, and who must go with them."""

from collections import Counter
from collections.abc import Callable, Iterator

from berth.framework import Diagnosis, Eviction, Pod
from berth_plugins.preemption.search import NO_VICTIM, Ranking, harm_of, rank

_PROTECTED = "node(s) had victims that their gang or their quota protects"

#: The best evictions under a ranking. It adds to the counter why other nodes have none.
Shortlist = Callable[[Ranking, Counter[str]], Iterator[Eviction]]


class Victims:
    def __init__(self, preemptor: Pod, diagnosis: Diagnosis) -> None:
        self._preemptor = preemptor
        self._keepers = diagnosis.keepers
        self._rule = rule = diagnosis.eviction_rule
        self._ranking = Ranking(rank, rank, rank(preemptor))
        if rule is not None:
            anyone = self._ranking._replace(limit=NO_VICTIM)
            self._ranking = anyone.sparing(rule.key, lambda pod: not rule.may_evict(pod))

    def best_first(self, shortlist: Shortlist, reasons: Counter[str]) -> Iterator[Eviction]:
        """Companions only add harm, so the search's order holds until one eviction has some."""
        weighed: list[Eviction] = []
        for eviction in shortlist(self._ranking, reasons):
            if (whole := self.completed(eviction)) == eviction and not weighed:
                yield eviction
            elif whole is None:
                reasons[_PROTECTED] += 1
            else:
                weighed.append(whole)
        if self._keepers and (weighed or reasons[_PROTECTED]):
            # The search cannot tell that a gang's member costs more than a pod on its own.
            alone = self._ranking.sparing(tuple(map(id, self._keepers)), self._is_attached)
            weighed += filter(None, map(self.completed, shortlist(alone, Counter())))
        yield from sorted(weighed, key=harm_of)

    def completed(self, eviction: Eviction) -> Eviction | None:
        """With the victims' companions, or None if it is not allowed."""
        victims = {victim.uid: victim for victim in eviction.victims}
        for keeper in self._keepers:
            if (more := keeper.companions(self._preemptor, list(victims.values()))) is None:
                return None
            victims |= {pod.uid: pod for pod in more}
        pods = tuple(victims.values())
        if any(self._ranking.of(pod) >= self._ranking.limit for pod in pods):
            return None
        return (
            eviction._replace(victims=pods) if not self._rule or self._rule.allows(pods) else None
        )

    def _is_attached(self, pod: Pod) -> bool:
        return any(keeper.is_attached(pod) for keeper in self._keepers)
