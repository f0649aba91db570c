"""Where a group's members could go, and which of them are interchangeable."""

from collections import Counter
from collections.abc import Generator, Hashable, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray

from berth.engine.cycle.choosing import Chooser
from berth.engine.cycle.filtering import Filtered, run_filters
from berth.engine.cycle.filters import check_node
from berth.engine.cycle.results import Deferred
from berth.engine.cycle.state import CycleState
from berth.engine.failure import AttemptError
from berth.engine.queue.queued_pod import QueuedPodInfo
from berth.framework.events import Change, Event
from berth.framework.groups import Group
from berth.framework.status import Code, StepAside
from berth.model.pod import PODS
from berth.state.transaction import Transaction

#: A search pauses after each member, and with the work to do when one is deferred.
Pause = tuple[CycleState, Deferred] | None
Steps = Generator[Pause, None, None]
Mask = NDArray[np.bool_]
_Number = TypeVar("_Number", bound=np.generic)

# Each takes memory for every node.
_MOST_VERDICTS = 32
# If more members than this each have a key of their own, it names their claims, and no more.
_FEW = 8


class Survey(NamedTuple):
    """A member against the whole cluster, with none of the others placed."""

    #: By row, where it may fit as things are, and where also once other pods have left.
    now: bytes
    ever: bytes
    #: Those that refuse it anywhere.
    plugins: tuple[str, ...]


@dataclass(eq=False)
class Kind:
    """Members that need the same room, on the same nodes."""

    sample: QueuedPodInfo
    needs: tuple[tuple[str, int], ...]
    now: Mask
    ever: Mask
    plugins: tuple[str, ...]
    #: Whether a node takes only one of them.
    is_solitary: bool = False


class Prospects:
    def __init__(self, chooser: Chooser, group: Group, members: Sequence[QueuedPodInfo]) -> None:
        self._chooser, self._cluster = chooser, chooser.cluster
        self._group, self._members = group, members
        #: Whether room is held for some members, which counts against the others.
        self.has_nominations = any(self.promised_node(each.pod.uid) for each in members)
        #: Nodes that come during the search may be in later rows.
        self.width = self._cluster.store.width
        #: By shape, or by member if PreFilter has narrowed its nodes.
        self._surveys: dict[Hashable, Survey] = {}
        self._distinct: dict[Survey, Survey] = {}
        #: The first few surveys in full, by shape.
        self.verdicts: dict[Hashable, tuple[QueuedPodInfo, Filtered]] = {}
        self._curable: dict[tuple[Hashable, str], bool] = {}

    def promised_node(self, uid: str) -> str:
        return self._cluster.nominated_node(uid) or self._group.first_choices.get(uid, "")

    def may_be_cured(self, member: QueuedPodInfo, plugins: Iterable[str]) -> bool:
        """Whether placing other members could change the mind of one of these plugins."""
        shape = shape_of(member)
        # Members with claims all differ in shape, and yet each other filter takes them for one.
        keys = {stage.name: key for stage, key in shape} if isinstance(shape, tuple) else {}
        for plugin in plugins:
            if (key := (keys.get(plugin, member), plugin)) not in self._curable:
                self._curable[key] = self._heeds_other_members(member, plugin)
            if self._curable[key]:
                return True
        return False

    def survey(self, members: Iterable[QueuedPodInfo]) -> Steps:
        """Call it while no member is placed."""
        for member in members:
            if self._survey_of(member) is not None:
                continue
            state, filtered = self._chooser.begin(member), None
            state.group = self._group
            while filtered is None and state.obstacle() is None:
                try:
                    filtered = run_filters(self._cluster, state)
                except StepAside as request:
                    yield state, Deferred.by(request)
                    state.resume()
                except AttemptError:
                    break
            self._record(member, filtered if filtered and not filtered.pod_rejection else None)
            yield None

    def kinds(self) -> dict[QueuedPodInfo, Kind]:
        """Once all the members are surveyed."""
        shapes = [shape_of(each) for each in self._members]
        keys = Counter(key for shape in shapes if isinstance(shape, tuple) for key in shape)
        loners = Counter(stage for (stage, _), count in keys.items() if count == 1)
        kinds: dict[Hashable, Kind] = {}
        found: dict[QueuedPodInfo, Kind] = {}
        for member, shape in zip(self._members, shapes, strict=True):
            survey, needs = self._survey_of(member), self._needs(member)
            assert survey is not None
            if loners and isinstance(shape, tuple):
                shape = tuple(k for k in shape if keys[k] > 1 or loners[k[0]] <= _FEW)
            if (key := (shape, needs, id(survey))) not in kinds:
                now, ever = (np.frombuffer(each, np.bool_) for each in survey[:2])
                now = ever if self.has_nominations else now
                kinds[key] = Kind(member, needs, now, ever, survey.plugins)
            found[member] = kinds[key]
        for kind, count in Counter(found.values()).most_common(_FEW):
            kind.is_solitary = count > 1 and self._is_solitary(kind)
        return found

    def stuck(self) -> dict[QueuedPodInfo, Sequence[str]]:
        """Members that fit on no node whichever pods come or go, and who refuses them.

        Empty if the group can do without them.
        """
        hopeless = {id(each) for each in self._distinct if not any(each.ever)}
        found: dict[int, tuple[QueuedPodInfo, Sequence[str]]] = {}
        left: Counter[str] = Counter()
        for member in self._members if hopeless else ():
            if (survey := self._survey_of(member)) is not None and id(survey) in hopeless:
                found.setdefault(hash(shape_of(member)), (member, survey.plugins))
            else:
                left[self._group.role_of(member.pod)] += 1
        is_enough = left.total() >= self._group.needed and left >= Counter(self._group.roles)
        return {} if is_enough else dict(found.values())

    def _survey_of(self, member: QueuedPodInfo) -> Survey | None:
        return self._surveys.get(member) or self._surveys.get(shape_of(member))

    def _record(self, member: QueuedPodInfo, filtered: Filtered | None) -> None:
        """With no verdicts, nothing is ruled out, and a trial finds the fault."""
        now = resized(filtered.verdicts == 0, self.width) if filtered else np.ones(self.width, bool)
        ever = now.copy()
        for verdict, (plugin, status) in filtered.rejections.items() if filtered else ():
            assert filtered is not None
            rows = resized(filtered.verdicts == verdict, self.width)
            is_curable = self.may_be_cured(member, [plugin])
            now |= rows & is_curable
            ever |= rows & (is_curable or status.code is not Code.UNRESOLVABLE)
        plugins = (
            tuple(dict.fromkeys(each.plugin for each in filtered.rejections.values()))
            if filtered
            else ()
        )
        survey = Survey(now.tobytes(), ever.tobytes(), plugins)
        # Only the filters are known to treat members of one shape alike.
        key = member if filtered and filtered.is_narrowed else shape_of(member)
        self._surveys[key] = self._distinct.setdefault(survey, survey)
        if filtered and len(self.verdicts) < _MOST_VERDICTS:
            self.verdicts.setdefault(shape_of(member), (member, filtered))

    def _needs(self, member: QueuedPodInfo) -> tuple[tuple[str, int], ...]:
        if (room_filter := member.profile.room_filter) is None:
            return ()
        # A failure is reported by the member's own attempt.
        with suppress(Exception):
            needs = room_filter[1].room_needed(member.pod)
            return tuple(each for each in needs if self._cluster.has_resource(each[0]))
        return ()

    def _is_solitary(self, kind: Kind) -> bool:
        """Its spec says whether it may be, and the filters whether it is."""
        pod, cluster = kind.sample.pod, self._cluster
        shuns = pod.spec.affinity and pod.spec.affinity.pod_anti_affinity.required
        ports = (port for each in pod.spec.containers for port in each.ports)
        rows = np.flatnonzero(kind.now & (resized(cluster.live.values, self.width) != 0))
        if not (len(rows) and (shuns or any(port.host_port for port in ports))):
            return False
        node, profile = cluster.node_at(rows[0]), kind.sample.profile
        room = profile.room_filter[0] if profile.room_filter else ""
        with suppress(AttemptError, StepAside), Transaction(cluster) as transaction:
            keys = [each for each in kind.sample.signature.filters if each[0].name != room]
            if check_node(cluster, pod, keys, node) is None:
                transaction.place(pod, node.name)
                rejection = check_node(cluster, pod, keys, node)
                # A spread constraint, unlike these two, relents as other members are placed.
                return rejection is not None and not self.may_be_cured(
                    kind.sample, [rejection.plugin]
                )
        return False

    def _heeds_other_members(self, member: QueuedPodInfo, plugin: str) -> bool:
        if (waker := member.profile.wakers.get(plugin)) is None:
            return True
        hints = waker.hints_for(Event(PODS, None, member.pod), Change.ADDED)
        try:
            return any(
                hint.check is None
                or member.pod.is_bulky
                or hint.check(member.pod, Event(PODS, None, other.pod))
                for hint in hints
                for other in self._members
            )
        except Exception:
            # It is reported when the queue asks the same hint.
            return True


def shape_of(entry: QueuedPodInfo) -> Hashable:
    """Equal for members that no filter can tell apart."""
    try:
        return tuple(entry.signature.filters)
    except (AttemptError, StepAside):
        return entry


def resized(values: NDArray[_Number], width: int) -> NDArray[_Number]:
    """A copy, cut or filled with zeros."""
    copy = np.zeros(width, values.dtype)
    copy[: len(values)] = values[:width]
    return copy
