"""The room that plans hold on nodes, as nominations."""

from msgspec.structs import replace

from berth.framework import Context, Pod


class Holds:
    """As `StandIns`, so that a hold outlasts a more important pod's nomination to the same node."""

    def __init__(self, context: Context) -> None:
        self._context = context
        #: By the holder's UID: its node, its plan's name, and whether it is for a later wave.
        self._held: dict[str, tuple[str, str, bool]] = {}
        context.cluster.add_stand_ins(self)

    def __len__(self) -> int:
        return len(self._held)

    def take(self, pod: Pod, node_name: str, plan_name: str, *, is_for_later: bool = False) -> None:
        self._held[pod.uid] = node_name, plan_name, is_for_later
        self._context.nominate(pod, node_name)

    def release(self, pod: Pod) -> None:
        """A pod that has preempted elsewhere keeps that nomination."""
        node_name, *_ = self._held.pop(pod.uid, ("",))
        if node_name and self._context.cluster.nominated_node(pod.uid) == node_name:
            self._context.nominate(pod, "")

    def held_for(self, stand_in: Pod) -> str:
        held = self._held.get(stand_in.metadata.uid)
        return _name(*held[1:]) if held else ""

    def open_to(self, pod: Pod) -> list[str]:
        """Later waves may count on room that only this move will make."""
        held = self._held.get(pod.metadata.uid)
        return [_name(held[1], True)] if held else []


def _name(plan_name: str, is_for_later: bool) -> str:
    return f"RebalancePlan {plan_name}" + "'s later waves" * is_for_later


def stand_in_for(pod: Pod) -> Pod:
    metadata = replace(pod.metadata, uid=f"moving:{pod.uid}", deletion_timestamp=None)
    return Pod(metadata, pod.spec)
