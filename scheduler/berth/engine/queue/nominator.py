"""Which pending pod has been promised which node."""

from collections.abc import Callable, Iterable

from berth.engine.host import Host
from berth.engine.queue.queued_pod import QueuedPodInfo
from berth.engine.queue.scheduling_queue import SchedulingQueue
from berth.framework.events import Event
from berth.model.pod import PODS, Pod
from berth.model.versions import Feature
from berth.state.cluster_state import ClusterState
from berth.state.nominations import Placement


class Nominator:
    def __init__(self, host: Host, cluster: ClusterState, queue: SchedulingQueue) -> None:
        self._host = host
        self._cluster = cluster
        self._queue = queue
        cluster.on_nomination_ended = self._ended

    def node_of(self, pod: Pod) -> str:
        return self._cluster.nominated_node(pod.metadata.uid)

    def nominate(self, pod: Pod, node_name: str) -> None:
        """Hold room for a pod on a node, or with "" on none. Less important pods lose that node."""
        if (queued := self._queue.entries.get(pod.metadata.uid)) is not None:
            queued.inherits_nomination = False
        # A paused trial may have lifted the nomination, and would put it back.
        if node_name and node_name == self.node_of(pod):
            return
        cluster = self._cluster
        cluster.remove_nomination(pod.uid)
        if not node_name:
            return
        for rival in list(cluster.nominations.on(node_name)):
            # Stand-ins stay, since nothing would nominate them again if this pod never came.
            if rival.spec.priority < pod.spec.priority and not cluster.nominations.held_for(rival):
                cluster.remove_nomination(rival.uid)
                if rival.uid in self._queue.entries:
                    self._host.nomination_lost(rival)
                    self._queue.retry(rival.uid)
        cluster.put_nomination(pod, node_name)

    def end_inherited(self, failed: Iterable[QueuedPodInfo]) -> None:
        """For a pod, or a group's members, whose attempt has failed and made no room.

        What was promised for a bind is void by now. Only a preemptor has something to wait for.
        """
        heirs = [each.pod for each in failed if each.inherits_nomination]
        if not heirs or Feature.NOMINATION_BEFORE_BIND not in self._cluster.features:
            return
        nodes = filter(None, map(self._cluster.nodes.get, set(map(self.node_of, heirs))))
        if not any(pod.terminating for node in nodes for pod in node.pods.values()):
            for pod in heirs:
                self.nominate(pod, "")

    def reset(self, node_of: Callable[[Pod], str]) -> None:
        """Hold the room that another engine, or another leader, has promised."""
        for uid, queued in self._queue.entries.items():
            if (node_name := node_of(queued.pod)) != self.node_of(queued.pod):
                self._cluster.remove_nomination(uid)
                if node_name:
                    self._cluster.put_nomination(queued.pod, node_name)
            queued.inherits_nomination = bool(node_name)

    def _ended(self, nomination: Placement) -> None:
        placed = self._cluster.placements.get(nomination.pod.uid)
        if placed is None or placed.node_name != nomination.node_name:
            # To other pods this is like a pod leaving the node.
            self._queue.notify(Event(PODS, nomination.pod, None))
