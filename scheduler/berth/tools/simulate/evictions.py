"""Plays the Eviction API for the plugins that move running pods, and keeps the clock going."""

import math
from collections import Counter
from collections.abc import Iterable
from functools import partial

from berth.engine.host import EventRecord
from berth.framework.api import ApiError
from berth.framework.plugin import Plugin
from berth.model.pod import PODS, Pod
from berth.tools.simulate.agenda import Agenda
from berth.tools.simulate.budgets import Budgets
from berth.tools.simulate.demand import LEAVING
from berth.tools.simulate.host import Address, MemoryHost
from berth.tools.simulate.lifetimes import Lifetimes
from berth.tools.simulate.report import Move

# Periodic work is in no deadline of the engine's, so it gets a turn this often.
_TURN_SECONDS = 15.0
# After this long with no change, nobody waits for a move any more, and turns thin out.
_PATIENCE = 3600.0
# Load that swings for ever can move pods for ever.
_MOST_MOVES_OF_A_POD = 3
_LOST = "it was evicted, and has no controller"


def moves_pods(plugin: Plugin | type[Plugin]) -> bool:
    return any(call.method == "evict" for call in plugin.calls)


class Evictions:
    """Make it once the pods are loaded. Without such a plugin it does nothing."""

    def __init__(self, host: MemoryHost, lifetimes: Lifetimes, budgets: Budgets) -> None:
        self._host, self._lifetimes, self._budgets = host, lifetimes, budgets
        self.is_on = lifetimes.pods.dates_replacements = any(map(moves_pods, host.engine.plugins()))
        #: Set when the run is over, and no further move may begin.
        self.is_closed = False
        self.moves: list[Move] = []
        self._terminations = Agenda(host.now)
        #: By the pod's key until its replacement has a node, and by its UID until its Event.
        self._unplaced: dict[str, Move] = {}
        self._unexplained: dict[str, Move] = {}
        #: Whether a pod has moved again and again, with nothing else happening.
        self.is_circling = False
        self._repeats, self._active_at = Counter[str](), 0.0
        self._renaming = ""
        if self.is_on:
            self.date([p for p in host.pods() if p.spec.node_name and not p.status.start_time])

    @property
    def is_under_way(self) -> bool:
        """A pod is terminating, or a plugin is waiting for something and may then go on."""
        if not self.is_on or self.is_circling:
            return False
        is_waiting = any(each < math.inf for each in self._host.engine.timeouts())
        return self._terminations.next_time < math.inf or (is_waiting and self._is_patient)

    def next_time(self, *, has_other_events: bool) -> float:
        """When the clock must next stop."""
        if not self.is_on:
            return math.inf
        now, turn = self._host.time, math.inf
        if self._is_patient:
            turn = (now // _TURN_SECONDS + 1) * _TURN_SECONDS
        elif has_other_events:
            turn = now + (now - self._active_at) / 50
        return min(turn, self._terminations.next_time)

    def play(self, *, others_have_happened: bool) -> bool:
        """End the grace periods that are over. Returns whether any was."""
        if others_have_happened:
            self._repeats.clear()
            self.is_circling, self._active_at = False, self._host.time
        return self._terminations.play()

    def close(self) -> bool:
        """Cut the last grace periods short, so that the report shows no move half made."""
        self.is_closed = True
        return self._terminations.play(until=math.inf)

    def evict(self, asked: Pod) -> None:
        host, address = self._host, Address.in_(PODS, asked)
        if (pod := host.pod(address)) is None or pod.uid != asked.uid:
            raise ApiError(409 if pod else 404, f'pods "{asked.name}" not found')
        covering = self._budgets.covering(pod)
        if refusal := self._budgets.refusal(pod, covering):
            raise ApiError(500 if covering[1:] else 429, refusal)
        if pod.terminating:
            return
        move = self._unexplained[pod.uid] = Move(host.time, pod.key, pod.spec.node_name)
        self.moves.append(move)
        self._unplaced[pod.key], self._active_at = move, host.time
        self._repeats[pod.key] += 1
        self.is_circling |= self._repeats[pod.key] > _MOST_MOVES_OF_A_POD
        grace, owner = float(pod.spec.termination_grace_period_seconds), pod.metadata.controller
        host.amend(address, {"metadata": {"deletionTimestamp": host.timestamp(grace)}})
        if owner is not None and owner.kind == "StatefulSet":
            self._terminations.after(grace, partial(self._replace, pod))
            return
        # Its replacement comes at once, and takes its name.
        manifest, name = host.manifest(address) or {}, f"{pod.name}{LEAVING}{len(self.moves)}"
        # No controller makes up for a pod whose duration is over, so the move must end first.
        grace = min(grace, self._lifetimes.carry_over(pod) / 2)
        leaving = manifest | {"metadata": manifest["metadata"] | {"name": name}}
        self._renaming = pod.uid
        self._lifetimes.pods.displace(pod, _LOST, leaving)
        self._renaming = ""
        self._terminations.after(grace, partial(self._lifetimes.pods.delete, pod.namespace, name))

    def key_at_end(self, deleted: Pod) -> str:
        """As the cluster knew it, or "" if it goes on terminating under another name."""
        return "" if deleted.uid == self._renaming else deleted.key.partition(LEAVING)[0]

    def date(self, pods: Iterable[Pod]) -> None:
        """They start now. Such plugins go by a pod's age."""
        for pod in pods:
            started = {"status": {"startTime": self._host.timestamp()}}
            self._host.amend(Address.in_(PODS, pod), started)

    def placed(self, pod: Pod, node_name: str) -> None:
        if move := self._unplaced.pop(pod.key, None):
            move.to = node_name

    def hear(self, notice: EventRecord) -> None:
        """The first Event about an evicted pod says why."""
        if self._unexplained and (move := self._unexplained.pop(notice.regarding.uid, None)):
            move.message = notice.note

    @property
    def _is_patient(self) -> bool:
        return self._host.time < self._active_at + _PATIENCE

    def _replace(self, evicted: Pod) -> None:
        if (pod := self._host.pod(Address.in_(PODS, evicted))) and pod.uid == evicted.uid:
            self._lifetimes.carry_over(pod)
            self._lifetimes.pods.displace(pod, _LOST)
