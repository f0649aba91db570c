"""Holds a pod back while it has scheduling gates."""

from collections.abc import Sequence

from berth.framework import Hint, Plugin, Pod, Point, Status


class SchedulingGates(Plugin):
    api_version = 1
    extension_points = {Point.PRE_ENQUEUE}

    def pre_enqueue(self, pod: Pod) -> Status | None:
        if not pod.spec.scheduling_gates:
            return None
        gates = " ".join(gate.name for gate in pod.spec.scheduling_gates)
        return Status.unresolvable(f"waiting for scheduling gates: [{gates}]")

    def hints(self) -> Sequence[Hint]:
        # Only a change to the pod itself helps, and that always wakes it.
        return ()
