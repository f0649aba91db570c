"""The room that plans hold on nodes, as nominations."""

from msgspec.structs import replace

from berth.framework import Context, Pod


class Holds:
    """As `StandIns`, so that a hold outlasts a more important pod's nomination to the same node."""

    def __init__(self, context: Context) -> None:
        self._context = context
        #: By the holder's UID, its node and its plan's name.
        self._held: dict[str, tuple[str, str]] = {}
        context.cluster.add_stand_ins(self)

    def __len__(self) -> int:
        return len(self._held)

    def take(self, pod: Pod, node_name: str, plan_name: str) -> None:
        self._held[pod.uid] = node_name, plan_name
        self._context.nominate(pod, node_name)

    def release(self, pod: Pod) -> None:
        """A pod that has preempted elsewhere keeps that nomination."""
        node_name, _ = self._held.pop(pod.uid, ("", ""))
        if node_name and self._context.cluster.nominated_node(pod.uid) == node_name:
            self._context.nominate(pod, "")

    def held_for(self, stand_in: Pod) -> str:
        held = self._held.get(stand_in.metadata.uid)
        return f"RebalancePlan {held[1]}" if held else ""

    def open_to(self, pod: Pod) -> list[str]:
        return []


def stand_in_for(pod: Pod) -> Pod:
    metadata = replace(pod.metadata, uid=f"moving:{pod.uid}", deletion_timestamp=None)
    return Pod(metadata, pod.spec)
