"""What a start rests on, read from a forecast that has ended."""

import math
from collections import defaultdict
from collections.abc import Sequence
from functools import cached_property

from berth.model.pod import Pod
from berth.tools.explain.estimates.forecast import Forecast, Start
from berth.tools.explain.estimates.report import End
from berth.tools.explain.placing import workload_name
from berth.tools.simulate.pods import is_tied_to_its_node

_MOST_RIVALS = 100


class Reasons:
    """`starts` are those of a pod, or of the members that a gang starts with."""

    def __init__(self, forecast: Forecast) -> None:
        self._forecast = forecast
        self._rivals: dict[tuple[str, frozenset[str]], list[str]] = {}

    def ends(self, starts: Sequence[Start]) -> list[End]:
        """Those without which its nodes would lack room, the latest first."""
        forecast, first = self._forecast, starts[0]
        moment = round(first.seconds, 3)
        found = {
            end: None
            for start in starts
            for end, pod in forecast.ends_on[start.node]
            if end.seconds <= moment
            and any(pod.requests.get(name, 0) > spare for name, spare in start.spare.items())
        }
        if first.seconds and not any(end.seconds == moment for end in found):
            # It waited for something other than room on them, such as a quota or a port.
            then, nodes = forecast.ends_at[first.seconds], {each.node for each in starts}
            near = [end for end, _ in then if end.node in nodes]
            own = [end for end, pod in then if pod.namespace == first.pod.namespace]
            found |= dict.fromkeys(near or own or [end for end, _ in then])
        return sorted(found, key=lambda end: (-end.seconds, end.pod))

    def ahead(self, starts: Sequence[Start]) -> list[str]:
        """The waiting work that gets its nodes first, the latest first."""
        forecast, own = self._forecast, {self._name(each.pod) for each in starts}
        earlier = [
            other
            for node, spare in {each.node: each.spare for each in starts}.items()
            for other in forecast.starts_on[node]
            if other.number < starts[0].number and other.spare.keys() & spare.keys()
        ]
        earlier.sort(key=lambda each: -each.number)
        names = dict.fromkeys(self._name(each.pod) for each in earlier)
        return [name for name in names if name not in own]

    def in_the_way(self, best: Sequence[Start], before: float = math.inf) -> list[str]:
        """The pods with no known end that hold what it gets in the best case, the largest first.

        Of those that wait too, only the first `before` to start count.
        """

        def is_earlier(key: str) -> bool:
            return (start := self._forecast.starts.get(key)) is None or start.number < before

        by_node = defaultdict(list)
        for each in best:
            by_node[each.node].append(each.pod)
        there = {n: [pod for pod in self._endless_on[n] if is_earlier(pod.key)] for n in by_node}
        if users := [pod.key for n in by_node for pod in self._crowding(n, there[n], by_node[n])]:
            return users
        # There is room, so they hold something else, such as a quota or a port.
        namespace, wanted = like = best[0].pod.namespace, frozenset(best[0].spare)
        if like not in self._rivals:
            endless = (pod for pods in self._endless_on.values() for pod in pods)
            self._rivals[like] = [
                pod.key
                for pod in endless
                if pod.namespace == namespace and all(map(pod.requests.get, wanted))
            ][:_MOST_RIVALS]
        rivals = [*filter(is_earlier, self._rivals[like])]
        return rivals or [pod.key for pods in there.values() for pod in pods]

    def _crowding(self, name: str, endless: list[Pod], newcomers: list[Pod]) -> list[Pod]:
        node = self._forecast.engine.cluster.nodes[name]
        pods = [*endless, *newcomers, *filter(is_tied_to_its_node, node.pods.values())]
        lacking = sorted(
            each
            for each in {each for pod in newcomers for each in pod.requests if pod.requests[each]}
            if sum(pod.requests.get(each, 0) for pod in pods) > node.allocatable.get(each, 0)
        )
        users = (pod for pod in endless if any(map(pod.requests.get, lacking)))
        return sorted(users, key=lambda pod: [-pod.requests.get(each, 0) for each in lacking])

    @cached_property
    def _endless_on(self) -> dict[str, list[Pod]]:
        forecast = self._forecast
        return {
            name: [
                pod
                for pod in node.pods.values()
                if not (forecast.has_known_end(pod) or is_tied_to_its_node(pod))
            ]
            for name, node in forecast.engine.cluster.nodes.items()
        }

    def _name(self, pod: Pod) -> str:
        return self._forecast.gangs.get(pod.key) or workload_name(pod)
