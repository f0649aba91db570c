"""Event handlers: each change goes to the cluster, and wakes the pods that it may help."""

from collections.abc import Mapping
from functools import partial
from typing import Any

from berth.engine.binding.permits import WaitingRoom
from berth.engine.failure import pod_gone
from berth.engine.host import Host
from berth.engine.profile.profile import Profile
from berth.engine.queue.scheduling_queue import SchedulingQueue
from berth.framework.events import Event
from berth.framework.plugin import Plugin
from berth.framework.points import Point
from berth.model.meta import KubeObject, Resource
from berth.model.node import NODES, Node
from berth.model.pod import PODS, Pod
from berth.state.cluster_state import ClusterState
from berth.state.nominations import Placement


class EventHandlers:
    def __init__(
        self, host: Host, cluster: ClusterState, queue: SchedulingQueue, waiting: WaitingRoom[Any]
    ) -> None:
        self._host = host
        self._cluster = cluster
        self._queue = queue
        self._waiting = waiting
        self._profiles: Mapping[str, Profile] = {}
        #: The kinds of object to feed in, besides pods and nodes.
        self.watched = cluster.observers.keys()
        #: The profile for pods that name none of ours. With None, they are left alone.
        self.fallback: Profile | None = None

    def serve(self, profiles: Mapping[str, Profile]) -> None:
        """Call once, when the plugins are built."""
        self._profiles = profiles
        for profile in profiles.values():
            for name, plugin in profile.plugins.items():
                for resource in plugin.watches_with(profile.spec.plugins[name].args):
                    observers = self._cluster.observers.setdefault(resource, [])
                    observers.append(partial(_observe, plugin, resource))
        # Last, so that queueing hints find the plugins' accounts up to date.
        self._cluster.follow_committed(self._placement_changed)

    def put(self, resource: Resource[Any], item: KubeObject) -> None:
        """An object was added or has changed."""
        if isinstance(item, Pod):
            self._put_pod(self._prioritized(item))
        elif isinstance(item, Node):
            old = self._cluster.put_node(item)
            if old is None or not item.schedules_like(old):
                self._queue.notify(Event(NODES, old, item))
        elif resource.covers(item.namespace, item.name):
            self._queue.notify(Event(resource, self._cluster.put_object(resource, item), item))
        self._host.wake()

    def delete(self, resource: Resource[Any], item: KubeObject) -> None:
        if isinstance(item, Pod):
            self._withdraw(item.uid)
            self._cluster.remove_pod(item.uid)
            self._cluster.remove_succeeded(item.uid)
        elif isinstance(item, Node):
            if (node := self._cluster.remove_node(item.name)) is not None:
                self._queue.notify(Event(NODES, node, None))
        elif (old := self._cluster.remove_object(resource, item)) is not None:
            self._queue.notify(Event(resource, old, None))
        self._host.wake()

    def reprioritize(self, uid: str) -> None:
        """Ask the plugins again for the priority of a pending or bound pod."""
        known = self._queue.entries.get(uid) or self._cluster.known_pod(uid)
        if known is None:
            return
        pod = self._prioritized(known.pod)
        if (pod.spec, pod.annotations) != (known.pod.spec, known.pod.annotations):
            self._put_pod(pod)
            self._host.wake()

    def _placement_changed(self, old: Placement | None, new: Placement | None) -> None:
        self._queue.notify(Event(PODS, old and old.pod, new and new.pod))

    def _prioritized(self, pod: Pod) -> Pod:
        pod = own = pod.original
        profile = self._profiles.get(pod.spec.scheduler_name)
        for plugin in (profile or next(iter(self._profiles.values()))).prioritizers:
            try:
                pod = plugin.prioritize(pod)
            except Exception as error:
                self._host.plugin_failed(error)
        # Another scheduler's pod is never made easier to evict than its own priority says.
        is_foreign = profile is None and self.fallback is None
        return own if is_foreign and pod.spec.priority < own.spec.priority else pod

    def _put_pod(self, pod: Pod) -> None:
        cluster, uid, phase = self._cluster, pod.metadata.uid, pod.status.phase
        # A pod that is being deleted may exit with 0 too, though its work is not done.
        if phase == "Succeeded" and not pod.terminating:
            cluster.put_succeeded(pod)
            self._withdraw(uid)
            cluster.remove_pod(uid)
        elif phase == "Succeeded" or phase == "Failed":
            self.delete(PODS, pod)
        elif pod.spec.node_name:
            self._withdraw(uid)
            cluster.put_pod(pod, pod.spec.node_name)
        elif pod.terminating:
            self._withdraw(uid)
        elif (queued := self._queue.entries.get(uid)) is not None:
            if self._queue.update(queued, pod) and (nominated := cluster.nominated_node(uid)):
                cluster.put_nomination(pod, nominated)
        elif uid not in cluster.assumed and (
            profile := self._profiles.get(pod.spec.scheduler_name, self.fallback)
        ):
            # From here on the engine's own record leads, and the pod's status follows it.
            if nominated := pod.status.nominated_node_name:
                cluster.put_nomination(pod, nominated)
            self._queue.add(pod, profile).inherits_nomination = bool(nominated)

    def _withdraw(self, uid: str) -> None:
        """The pod no longer needs a node."""
        if self._queue.remove(uid) is not None:
            self._cluster.remove_nomination(uid)
            if len(self._waiting):
                self._waiting.reject(uid, pod_gone(Point.PERMIT))


def _observe(plugin: Plugin, resource: Resource[Any], old: Any, new: Any) -> None:
    plugin.observe(Event(resource, old, new))
