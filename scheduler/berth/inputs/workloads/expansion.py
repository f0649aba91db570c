"""From workloads to the pods that they lack, and to those that they would replace or remove."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from itertools import islice
from typing import NamedTuple

from berth.errors import InputError
from berth.inputs import kinds, shapes
from berth.inputs.admission.admit import Admission
from berth.inputs.item import Identity, Item
from berth.inputs.limits import MAX_MADE_PODS
from berth.inputs.progress import REPORT_EVERY, Progress
from berth.inputs.workloads.controllers import REVISION_LABEL, Controller, revision_of
from berth.inputs.workloads.daemon_pods import first_in_line
from berth.inputs.workloads.owned_pods import OwnedPods
from berth.inputs.workloads.templates import differs, was_not_made_from
from berth.phrases import some


class Earlier(NamedTuple):
    """A version of a workload that another has replaced."""

    item: Item
    #: False if it is from a snapshot, which leaves fields out.
    is_whole: bool


class Change(NamedTuple):
    """A workload whose controller acts. Others keep the pods that they have."""

    earlier: Sequence[Earlier] = ()
    #: It came out of an API server as it is, so it is no one's mistake if it can get no pods.
    is_stored: bool = False
    is_restarted: bool = False


class Expansion:
    def __init__(
        self,
        items: list[Item],
        changes: Mapping[Identity, Change],
        new_nodes: Collection[str],
        admission: Admission,
    ) -> None:
        """Every DaemonSet gets pods for `new_nodes`, whether or not it has changed."""
        self._items, self._changes, self._new_nodes = items, changes, new_nodes
        self._owned, self._notes = OwnedPods(items), admission.notes
        #: As `Inputs.outdated`.
        self.outdated: dict[Identity, frozenset[str]] = {}
        self._lacking: dict[Identity, tuple[Controller, int]] = {}
        self._total = 0
        self._perhaps_changed: list[str] = []
        for item in self._owned.workloads.values():
            acts = item.identity in changes or (new_nodes and item.kind_id == kinds.DAEMON_SET)
            if acts and self._owned.owner_of(item) not in self._owned.workloads:
                self._plan(Controller(item, self._owned, admission))
        if self._perhaps_changed:
            self._notes[
                f"No rollout is played for {some(self._perhaps_changed)}: what is known of the "
                "running pods matches. If env, args or annotations changed, pass --restart."
            ] = None

    def items(self, progress: Progress | None) -> Iterator[Item]:
        """Each workload is followed by what it lacks."""
        made = 0
        for item in self._items:
            yield item
            if item.kind == "Pod" or item.identity not in self._lacking:
                continue
            change = self._changes.get(item.identity)
            try:
                for replica in self._lacked(*self._lacking[item.identity], is_settled=not change):
                    if progress is not None and (made := made + 1) % REPORT_EVERY == 0:
                        progress("Making pods", made)
                    yield from replica
            except InputError as error:
                # One broken workload in a cluster must not keep its dump from opening.
                if (change and not change.is_stored) or self._total > MAX_MADE_PODS:
                    raise
                self._notes[f"It gets no new pods: {error}"] = None

    def _lacked(
        self, controller: Controller, missing: int, *, is_settled: bool
    ) -> Iterator[list[Item]]:
        if controller.workload.kind_id != kinds.DAEMON_SET:
            yield from islice(controller.replicas(), missing) if missing else ()
            return
        new = [each for each in self._owned.nodes if each.name in self._new_nodes]
        others = [each for each in self._owned.nodes if each.name not in self._new_nodes]
        pods = [*map(first_in_line, controller.daemons(new))]
        pods += () if is_settled else controller.daemons(others)
        self._count(len(pods), controller.workload)
        yield pods

    def _plan(self, controller: Controller) -> None:
        item, change = controller.workload, self._changes.get(controller.workload.identity)
        is_daemon_set = item.kind_id == kinds.DAEMON_SET
        old = self._old_pods(controller, change) if change else frozenset()
        if change and not change.is_stored and controller.names_a_node:
            note = f"{item.kind} {item.key} has a nodeName, so its pods are not tried for fit."
            self._notes[note] = None
        if old or (change and not is_daemon_set and controller.has_surplus()):
            self.outdated[item.identity] = old
            if change and not change.is_stored:
                controller.check_template()
            self._count(0 if is_daemon_set else controller.desired, item)
        else:
            missing = 0 if is_daemon_set else controller.missing()
            self._lacking[item.identity] = controller, missing
            self._count(missing, item)

    def _old_pods(self, controller: Controller, change: Change) -> frozenset[str]:
        """The names of those that were made from another template."""
        workload, pods = controller.workload, controller.active_pods()
        if workload.kind_id not in (*kinds.ROLLING, kinds.JOB) or not pods:
            return frozenset()
        verdicts = [differs(workload, each, is_whole=whole) for each, whole in change.earlier]
        if change.is_restarted or workload.kind_id == kinds.JOB:
            return frozenset(item.name for item, _ in pods if change.is_restarted or any(verdicts))
        # A snapshot's ReplicaSets may look alike, so their revisions tell which is the present one.
        known = self._owned.replica_sets.get((workload.namespace, workload.kind, workload.name), ())
        newest = max(map(revision_of, known), default=0)
        replica_sets = {
            each.name: differs(workload, each)
            or (
                not differs(change.earlier[0].item, each)
                if any(verdicts)
                else revision_of(each) < newest
            )
            for each in known
        }
        versions = (workload, *(each.item for each in change.earlier))
        revisions = {each.decode(shapes.Revised).status.update_revision for each in versions} - {""}

        def is_old(item: Item, pod: shapes.Resident) -> bool:
            if (owner := pod.metadata.controller) and owner.name in replica_sets:
                return replica_sets[owner.name]
            if revisions and pod.labels.get(REVISION_LABEL, next(iter(revisions))) not in revisions:
                return True
            if verdicts or change.is_stored:
                return any(verdicts)
            return was_not_made_from(item, workload)

        old = frozenset(item.name for item, pod in pods if is_old(item, pod))
        if not (old or change.is_stored or any(each.is_whole for each in change.earlier)):
            self._perhaps_changed.append(f"{workload.kind} {workload.key}")
        return old

    def _count(self, pods: int, workload: Item) -> None:
        self._total += pods
        if self._total > MAX_MADE_PODS:
            problem = f"workloads ask for over {MAX_MADE_PODS:,} pods in all. Ask for fewer."
            raise workload.error(f"spec.replicas: {problem}")
