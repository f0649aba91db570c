"""The plugin's extension points."""

import sys
import weakref
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from math import inf
from typing import Any

import numpy as np

from berth.framework import (
    NODES,
    PODS,
    Args,
    Attempt,
    Call,
    Change,
    Column,
    Context,
    Detail,
    Diagnosis,
    Event,
    Feature,
    FieldError,
    Group,
    Hint,
    Input,
    NodeInfo,
    Normalize,
    Plugin,
    Pod,
    Point,
    Remedy,
    Status,
    StepAside,
)
from berth.framework.objects import NodeSelector, parse_duration
from berth_plugins.common.kernels import first_unmet, weighted_sum
from berth_plugins.common.node_matching import NodeRule
from berth_plugins.upstream.dynamic_resources import advice, hindrances, scoring
from berth_plugins.upstream.dynamic_resources.demand import UnsupportedError
from berth_plugins.upstream.dynamic_resources.extended import ClassResources, uses_of
from berth_plugins.upstream.dynamic_resources.grants import Grants
from berth_plugins.upstream.dynamic_resources.ledger import Ledger, key_of
from berth_plugins.upstream.dynamic_resources.lookahead import Lookahead
from berth_plugins.upstream.dynamic_resources.model import CLAIMS, CLASSES, RULES, SLICES
from berth_plugins.upstream.dynamic_resources.needs import DeviceKey, Needs, NeedsReader
from berth_plugins.upstream.dynamic_resources.outlook import STEPS_WITHOUT_PAUSE, Outlook
from berth_plugins.upstream.dynamic_resources.pod_claims import NotReadyError, PodClaims
from berth_plugins.upstream.dynamic_resources.steps import Meter
from berth_plugins.upstream.dynamic_resources.survey import (
    GIVEN_UP,
    NO_FIT,
    POOL_INCOMPLETE,
    POOL_INVALID,
    TIMED_OUT,
    UNDECIDED,
    Surveys,
)
from berth_plugins.upstream.dynamic_resources.waiters import ANY_DEVICE

_REMEMBERED_DEMANDS = 128
# A code is a survey's code, and above it a bit for each allocated claim that the node cannot
# reach. Claims past the last bit add up there.
_SURVEY_BITS, _LAST_CLAIM_BIT = 24, 20

_TIMEOUT = "timed out trying to allocate devices"
_TIMED_OUT = Status.unresolvable(_TIMEOUT)
_RULES_UNLISTED = Status.unresolvable(
    "cannot allocate devices until the scheduler may list and watch devicetaintrules"
)
#: In place of `NO_FIT`'s, in a profile that makes room among devices or waits for it.
_ALL_TAKEN = Status.unschedulable("cannot allocate all claims")
_REFUSALS = {
    NO_FIT: Status.unresolvable("cannot allocate all claims"),
    UNDECIDED: _TIMED_OUT,
    TIMED_OUT: _TIMED_OUT,
    GIVEN_UP: _TIMED_OUT,
    POOL_INCOMPLETE: Status.unresolvable(
        "cannot allocate all devices while a resource pool is currently being updated"
    ),
    POOL_INVALID: Status.unresolvable(
        "cannot allocate all claims, and a resource pool is currently invalid"
    ),
}


class DynamicResourcesArgs(Args, frozen=True):
    filter_timeout: str = "10s"
    binding_timeout: str = "10m"

    def __post_init__(self) -> None:
        for field, text, least in [
            ("filterTimeout", self.filter_timeout, 0),
            ("bindingTimeout", self.binding_timeout, 1),
        ]:
            try:
                seconds = parse_duration(text)
            except ValueError as error:
                raise FieldError(field, str(error)) from None
            if seconds < least:
                raise FieldError(field, f"{text} is too short. Use {least}s or more.")


@dataclass(frozen=True)
class _Obstacle:
    """A claim that keeps its own pod from being placed."""

    claim: str
    removal: str
    fate: str
    remove: Callable[[], None]


class DynamicResources(Plugin):
    api_version = 1
    extension_points = {
        Point.PRE_ENQUEUE,
        Point.PRE_FILTER,
        Point.FILTER,
        Point.POST_FILTER,
        Point.SCORE,
        Point.RESERVE,
        Point.PRE_BIND,
    }
    args_type = DynamicResourcesArgs
    normalize = Normalize.PROPORTIONAL
    watches = (CLAIMS, CLASSES, RULES, SLICES)
    calls = (
        Call("get", CLAIMS),
        Call("patch", CLAIMS),
        Call("patch", CLAIMS, "status"),
        # Only a name in RBAC: the request goes to the status.
        Call("patch", CLAIMS, "binding", needed_with=Feature.CLAIM_BINDING_PERMISSION),
        Call("create", CLAIMS, needed_with=Feature.CLASS_RESOURCES),
        Call("delete", CLAIMS, needed_with=Feature.CLASS_RESOURCES),
        Call("get", PODS),
        Call("patch", PODS, "status"),
    )

    def __init__(self, args: DynamicResourcesArgs, context: Context) -> None:
        super().__init__(args, context)
        self._ledger = self.cluster.shared(Ledger)
        self._resources = self.cluster.shared(ClassResources)
        self._resources.profiles.add(context.scheduler_name)
        timeout = parse_duration(args.filter_timeout)
        surveys = Surveys(self._ledger.inventory, context, timeout, _REMEMBERED_DEMANDS)
        self._needs = NeedsReader(context, surveys)
        self._outlook = self.cluster.shared(Outlook)
        self._outlook.readers[context.scheduler_name] = self._needs
        self._grants = Grants(context, parse_duration(args.binding_timeout))
        # By the identity of a group, which lasts for one transaction.
        self._lookaheads: dict[int, Lookahead] = {}
        self._scores_options = Feature.FIRST_AVAILABLE_SCORE in self.cluster.features
        self.inputs = (Input.NODE, self._ledger.signal)

    def observe(self, event: Event[Any]) -> None:
        item = event.versions[0]
        if event.resource is CLAIMS:
            self._ledger.observe(key_of(item), event.new)
            return
        self._outlook.reconsider()
        if event.resource is SLICES:
            self._ledger.inventory.put_slice(item.name, event.new)
        elif event.resource is RULES:
            self._ledger.inventory.put_rule(item.name, event.new)
        else:
            self._ledger.demands.forget_all()
            self._ledger.inventory.put_class(item.name)
        self._ledger.signal.bump()

    def hints(self) -> Sequence[Hint]:
        """Claims and freed devices wake pods through `Waiters`."""
        return [
            Hint(NODES, Change.ADDED | Change.LABELS),
            Hint(NODES, Change.RESOURCES, _has_extended_resources),
            Hint(CLAIMS, Change.DELETED, _has_extended_resources),
            Hint(CLASSES, Change.ANY, _spec_changed),
            Hint(RULES, Change.UPDATED | Change.DELETED, _spec_changed),
            # Deleting a slice can uncover an older generation, or shrink "all devices".
            Hint(SLICES, Change.ANY, _spec_changed),
        ]

    def pre_enqueue(self, pod: Pod) -> Status | None:
        if not pod.spec.resource_claims:
            return None
        try:
            PodClaims.of(pod).find(self._ledger.claims)
        except NotReadyError as error:
            return self._wait_for_claims(DeviceKey.of(pod), error)
        return None

    def skips(self, pod: Pod) -> bool:
        return not self._needs.concerns(pod)

    def pre_filter(self, attempt: Attempt) -> Status | None:
        lookahead = None
        if attempt.group is not None and attempt.group.needed > 1:
            lookahead = self._lookahead(attempt.group)
            lookahead.ensure()
        if self.skips(attempt.pod):
            return None
        # Searches and timeouts move on between attempts, so no earlier answer may be reused.
        self._ledger.signal.bump()
        self._outlook.begin(attempt)
        key = DeviceKey.of(attempt.pod)
        try:
            needs = self._needs.of(key)
        except (NotReadyError, UnsupportedError) as error:
            return self._wait_for_claims(key, error)
        # This also keeps the surveys, and their progress, for as long as the pod is aside.
        earlier = attempt.data.get(Needs)
        needs.is_overdue = earlier is not None and earlier.is_overdue
        needs.allowance = lookahead.allowance if lookahead else None
        attempt.data[Needs] = needs
        return None

    def filter_key(self, pod: Pod) -> DeviceKey | None:
        return DeviceKey.of(pod) if pod.spec.resource_claims or uses_of(pod) else None

    def filter_column(self, key: DeviceKey) -> Column | None:
        if not (key.claims or self._needs.served(key)):
            return None
        needs, cluster = self._needs.of(key), self.cluster
        self._outlook.apply()
        searched = self._searched(needs)
        bits: Counter[NodeSelector | None] = Counter()
        for index, (claim, allocation) in enumerate(needs.allocated):
            if self._grants.readiness.has_failed(claim):
                bits[None] += _bit_of(index)
            elif allocation.node_selector is not None:
                bits[allocation.node_selector] += _bit_of(index)
        weights, columns = [1, *bits.values()], [searched or cluster.zeros]
        for selector in bits:
            reached = cluster.zeros if selector is None else NodeRule((), selector).column(cluster)
            columns.append(cluster.derive(first_unmet, [1], [reached]))
        return cluster.derive(weighted_sum, weights, columns) if len(columns) > 1 else searched

    def rejection(self, key: DeviceKey, code: int) -> Status:
        needs = self._needs.of(key)
        out_of_reach, code = divmod(code, 1 << _SURVEY_BITS)
        # After the timeout, a pod makes do with the nodes that are known to fit, if there are any.
        makes_do = needs.is_overdue and self.cluster.feasible.values.any()
        # A search's own timeout may pass a little later, and must then be reported.
        timeout_fails = Feature.FILTER_TIMEOUT_FAILS in self.cluster.features
        must_wait = timeout_fails and any(each.is_backtracking for each in needs.surveys)
        if code == UNDECIDED and (must_wait or not makes_do) and not self._outlook.is_in_what_if:
            raise StepAside(partial(self._finish, needs))
        is_fatal = timeout_fails and code == TIMED_OUT
        for claims, survey, *_ in needs.searches.values():
            if survey is not None and is_fatal and survey.has_timed_out():
                return Status.error(f"node {survey.node_with(code).name}: {_TIMEOUT}")
            if survey is not None and survey.has_error(code):
                return Status.error(survey.describe_error(code, [each.key for each in claims]))
        self._enrol(key, any_device=bool(needs.surveys or needs.adopted))
        if code == NO_FIT and self._ledger.inventory.rules.are_unlisted:
            return _RULES_UNLISTED
        if code == NO_FIT and self.context.scheduler_name in self._outlook.profiles:
            return _ALL_TAKEN
        if code:
            return _REFUSALS[code]
        needs.out_of_reach |= out_of_reach
        return Status.unresolvable("resourceclaim not available on the node")

    def score_key(self, pod: Pod) -> DeviceKey | None:
        return DeviceKey.of(pod) if pod.spec.resource_claims and self._scores_options else None

    def score_column(self, key: DeviceKey) -> Column | None:
        return scoring.column(self._needs.of(key), self.cluster)

    def explain_refusal(
        self, pod: Pod, status: Status, nodes: Sequence[NodeInfo]
    ) -> Iterator[Detail]:
        if nodes:
            yield from advice.details(DeviceKey.of(pod), self._ledger, self._resources)
            yield from advice.flawed_pools(nodes, self._ledger.inventory.resource_slices)
            if status in (_REFUSALS[NO_FIT], _ALL_TAKEN):
                needs = self._needs.read(DeviceKey.of(pod), Meter(sys.maxsize))
                yield from hindrances.details(needs, nodes, self._ledger.inventory) if needs else ()

    def reach(self, pod: Pod) -> float:
        """It only frees claims, and only for a pod that has room."""
        return -inf

    def post_filter(self, attempt: Attempt, diagnosis: Diagnosis) -> Remedy | None:
        if (obstacle := self._obstacle(attempt, diagnosis)) is None:
            return None
        obstacle.remove()
        return Remedy(helped=False, message=f"{obstacle.removal} of ResourceClaim completed")

    def preview_post_filter(self, attempt: Attempt, diagnosis: Diagnosis) -> Remedy | None:
        if (obstacle := self._obstacle(attempt, diagnosis)) is None:
            return None
        message = f"ResourceClaim {obstacle.claim} would be {obstacle.fate}"
        return Remedy(helped=False, message=message, start=lambda plan: obstacle.remove())

    def note_failure(self, pod: Pod, reason: str, message: str) -> None:
        self._outlook.drop_void_promises()

    def reserve(self, attempt: Attempt) -> Status | None:
        if self.skips(attempt.pod):
            return None
        key = DeviceKey.of(attempt.pod)
        if self._grants.reserve(attempt, self._needs.of(key)):
            return None
        self._enrol(key, any_device=True)
        return _REFUSALS[NO_FIT]

    def unreserve(self, attempt: Attempt) -> None:
        self._grants.unreserve(attempt)

    def pre_bind_pre_flight(self, attempt: Attempt) -> bool:
        return bool(attempt.data.get(self._grants))

    async def pre_bind(self, attempt: Attempt) -> Status | None:
        return await self._grants.write(attempt)

    def _searched(self, needs: Needs) -> Column | None:
        """Each node's code, from the survey for its kind."""
        outlook, steps = self._outlook, self._ledger.turns.inline_steps(needs.tenant)
        if outlook.is_in_what_if:
            steps = STEPS_WITHOUT_PAUSE
        columns = {survey: survey.column(steps) for survey in dict.fromkeys(needs.surveys)}
        # A what-if writes to a survey's own column, which the attempt's diagnosis must not see.
        if needs.kinds is None and not (outlook.profiles and columns):
            return next(iter(columns.values()), None)
        kinds, merged = (needs.kinds or self.cluster.zeros).values, self.cluster.new_column()
        codes = np.zeros_like(kinds)
        for kind, search in needs.searches.items():
            rows = kinds == kind
            if search.is_barred:
                codes[rows] = _bit_of(len(needs.allocated) - 1)
            elif search.is_too_large:
                codes[rows] = NO_FIT
            elif search.survey is not None:
                codes[rows] = columns[search.survey].values[rows]
        merged.fill(codes)
        return merged

    def _obstacle(self, attempt: Attempt, diagnosis: Diagnosis) -> _Obstacle | None:
        return self._own_obstacle(attempt.pod, diagnosis) or self._hoard(attempt.group)

    def _hoard(self, group: Group | None) -> _Obstacle | None:
        """What a gang that does not fit still has of an earlier try. Two could each keep half."""
        if group is None or group.needed <= 1 or not (held := self._lookahead(group).held):
            return None

        def give_up() -> None:
            while held:
                self._grants.give_up(*held.pop())

        return _Obstacle(held[0][1].key, "deallocation", "deallocated", give_up)

    def _own_obstacle(self, pod: Pod, diagnosis: Diagnosis) -> _Obstacle | None:
        grants = self._grants
        if self.skips(pod) or diagnosis.pod_rejection is not None:
            return None
        needs = self._needs.of(DeviceKey.of(pod))
        if unwanted := self._ledger.made_for(pod):
            delete = partial(grants.extended.discard, pod, unwanted)
            return _Obstacle(unwanted[0].key, "deletion", "deleted", delete)
        for index, (claim, allocation) in enumerate(needs.allocated):
            bits = needs.out_of_reach >> min(index, _LAST_CLAIM_BIT)
            is_tied = allocation.node_selector or grants.readiness.has_failed(claim)
            in_the_way = bits & 1 if index < _LAST_CLAIM_BIT else bits and is_tied
            if in_the_way and claim.can_be_given_up_by(pod.uid):
                free = partial(grants.give_up, pod, claim)
                return _Obstacle(claim.key, "deallocation", "deallocated", free)
        return None

    def _lookahead(self, group: Group) -> Lookahead:
        if (found := self._lookaheads.get(id(group))) is None:
            found = Lookahead(group.members, self._ledger, self._needs, self.context)
            self._lookaheads[id(group)] = found
            weakref.finalize(group, self._lookaheads.pop, id(group))
        return found

    async def _finish(self, needs: Needs) -> None:
        tenant = self._ledger.turns.tenant(needs.tenant)
        for survey in needs.surveys:
            needs.is_overdue |= not await survey.finish(tenant, needs.allowance)
        self._ledger.signal.bump()

    def _enrol(self, key: DeviceKey, *, any_device: bool) -> None:
        waiters = self._ledger.waiters
        if key.claims is None:
            waiters.refusers[self.context] = None
        else:
            topics = [*key.claims.keys, *([ANY_DEVICE] if any_device else [])]
            waiters.enrol(self.context, key.claims.uid, topics)

    def _wait_for_claims(self, key: DeviceKey, reason: Exception) -> Status:
        self._enrol(key, any_device=False)
        return Status.unresolvable(str(reason))


def _bit_of(claim_number: int) -> int:
    return 1 << _SURVEY_BITS + min(claim_number, _LAST_CLAIM_BIT)


def _spec_changed(pod: Pod, event: Event[Any]) -> bool:
    return event.old is None or event.new is None or event.old.spec != event.new.spec


def _has_extended_resources(pod: Pod, event: Event[Any]) -> bool:
    return any("/" in name for name in pod.requests)
