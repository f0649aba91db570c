"""Plays `kubectl drain`: one eviction after another, each only if the pod's budget allows it."""

from collections import deque
from collections.abc import Sequence

from berth.model.pod import PODS, Pod
from berth.tools.simulate.budgets import Budgets, Tally
from berth.tools.simulate.host import Address, MemoryHost
from berth.tools.simulate.outages import set_cordon
from berth.tools.simulate.pods import Pods, is_tied_to_its_node
from berth.tools.simulate.report import Blocked, Drain, Fate


class Drains:
    """A blocked node does not keep the later ones from being tried, so all blockers are found."""

    def __init__(
        self,
        host: MemoryHost,
        pods: Pods,
        budgets: Budgets,
        together: Sequence[str],
        in_turn: Sequence[str],
    ) -> None:
        """Nodes that are drained `in_turn` each return to service before the next is cordoned."""
        self._host, self._pods, self._budgets = host, pods, budgets
        self._together, self._to_come = together, deque(in_turn)
        self._drains: dict[str, Drain] = {}
        self._evicted: dict[str, list[str]] = {}
        #: The node whose turn it is, and whether it was cordoned before.
        self._turn: tuple[str, bool] | None = None
        #: The pods that are yet to go, in order, by the budgets that cover them.
        self._waiting: dict[tuple[Tally, ...], list[Pod]] = {}

    def start(self) -> None:
        for node in self._together:
            set_cordon(self._host, node, is_on=True)
        for node in self._together:
            self._begin(node)

    def evict(self) -> bool:
        """Whether any pod could go."""
        has_evicted = False
        for tallies, waiting in list(self._waiting.items()):
            # The API server judges all the ready pods of a budget alike.
            left, is_spent = [], False
            for pod in waiting:
                if is_spent and self._budgets.is_healthy(pod):
                    left.append(pod)
                elif (now := self._still_there(pod)) and self._budgets.refusal(now, tallies):
                    left.append(pod)
                    is_spent |= self._budgets.is_healthy(now)
                elif now:
                    self._evict(now)
                    has_evicted = True
            waiting[:] = left
            if not left:
                del self._waiting[tallies]
        return has_evicted

    def next_turn(self) -> bool:
        """Call it when nothing else can happen. Returns whether a node came back or went."""
        if self._turn is not None:
            (node, was_cordoned), self._turn = self._turn, None
            self._conclude([node])
            set_cordon(self._host, node, is_on=was_cordoned)
            return True
        if self._to_come:
            node = self._to_come.popleft()
            self._turn = node, self._host.engine.cluster.nodes[node].node.spec.unschedulable
            set_cordon(self._host, node, is_on=True)
            self._begin(node)
        return self._turn is not None

    def results(self) -> list[Drain]:
        self._conclude(self._together)
        return list(self._drains.values())

    def _begin(self, node: str) -> None:
        self._drains[node], self._evicted[node] = Drain(node), []
        for pod in self._host.engine.cluster.nodes[node].pods.values():
            if not is_tied_to_its_node(pod):
                self._waiting.setdefault(self._budgets.covering(pod), []).append(pod)

    def _still_there(self, pod: Pod) -> Pod | None:
        now = self._host.pod(Address.in_(PODS, pod))
        return now if now and now.uid == pod.uid else None

    def _evict(self, pod: Pod) -> None:
        node = pod.spec.node_name
        self._drains[node].evicted += 1
        self._evicted[node].append(pod.key)
        why = f"it has no controller, so kubectl drain leaves {node} alone unless given --force"
        self._pods.displace(pod, why)

    def _conclude(self, nodes: Sequence[str]) -> None:
        """Note what is left on the nodes, and stop trying."""
        ending = set(nodes)
        for tallies, waiting in self._waiting.items():
            for pod in (each for each in waiting if each.spec.node_name in ending):
                if now := self._still_there(pod):
                    drain, why = (
                        self._drains[now.spec.node_name],
                        self._budgets.refusal(now, tallies),
                    )
                    drain.state = "blocked"
                    drain.blocked.append(
                        Blocked(now.key, [each.key for each in tallies], f"{why}.")
                    )
            waiting[:] = [each for each in waiting if each.spec.node_name not in ending]
        for node in nodes:
            moved = filter(None, map(self._pods.placements.get, self._evicted[node]))
            self._drains[node].pending = [each.pod for each in moved if each.fate is Fate.PENDING]
