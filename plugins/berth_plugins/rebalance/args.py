"""Rebalance's args, which say what the daemon does by itself."""

from collections.abc import Iterable
from datetime import datetime, timedelta
from typing import Annotated, Any, Literal, get_args
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from msgspec import Meta
from msgspec.structs import force_setattr

from berth.framework import Args, FieldError, NodeInfo
from berth.framework.objects import LabelSelector
from berth_plugins.rebalance.descheduler.policy import read_policy, refuse_rivals, with_policy
from berth_plugins.rebalance.names import GoalName, Protection
from berth_plugins.rebalance.objects import MOST_STORED_MOVES, Request, Thresholds

Day = Literal["Mon", "Tue", "Wed", "Thu", "Fri", "Sat", "Sun"]
Clock = Annotated[str, Meta(pattern=r"^([01][0-9]|2[0-3]):[0-5][0-9]$")]
Count = Annotated[int, Meta(ge=1, le=MOST_STORED_MOVES)]
Seconds = Annotated[int, Meta(ge=0, le=10**7)]

_DAYS: tuple[Day, ...] = get_args(Day)


class Window(Args, frozen=True):
    """It opens on each of `days`. An `end` that is not after `start` is on the next day."""

    start: Clock = "00:00"
    end: Clock = "00:00"
    days: tuple[Day, ...] = _DAYS

    def holds(self, moment: datetime) -> bool:
        clock, yesterday = f"{moment:%H:%M}", moment - timedelta(days=1)
        has_opened = _DAYS[moment.weekday()] in self.days and clock >= self.start
        if self.start < self.end:
            return has_opened and clock < self.end
        return has_opened or (_DAYS[yesterday.weekday()] in self.days and clock < self.end)


class RebalanceArgs(Args, frozen=True):
    goals: tuple[GoalName, ...] = ()
    #: A DeschedulerPolicy. It adds the goal `policy`, last unless `goals` lists that.
    policy: dict[str, Any] | None = None
    interval_seconds: Annotated[float, Meta(ge=1, le=10**7)] = 300
    windows: tuple[Window, ...] = ()
    time_zone: str = "UTC"
    node_selector: LabelSelector | None = None
    namespaces: tuple[str, ...] = ()
    thresholds: Thresholds = Thresholds()
    hot_for_seconds: Annotated[int, Meta(ge=0, le=86_400)] = 300
    allow: tuple[Protection, ...] = ()
    max_moves: Count = 50
    max_moves_per_wave: Count = 10
    per_workload: Count = 1
    min_pod_age_seconds: Seconds = 600
    timeout_seconds: Annotated[int, Meta(ge=1, le=86_400)] = 300
    keep_empty_seconds: Seconds = 900

    def __post_init__(self) -> None:
        try:
            ZoneInfo(self.time_zone)
        except (ZoneInfoNotFoundError, ValueError, OSError):
            problem = f"{self.time_zone!r} is no time zone. Use a name such as Europe/Berlin."
            raise FieldError("timeZone", problem) from None
        if self.policy is not None:
            try:
                refuse_rivals(read_policy(self.policy), self.goals)
            except FieldError as error:
                raise error.under("policy") from error
            force_setattr(self, "goals", tuple(dict.fromkeys([*self.goals, GoalName.POLICY])))
        elif GoalName.POLICY in self.goals:
            raise FieldError("policy", "goals lists it. Paste the DeschedulerPolicy here.")

    def without_effect(self) -> dict[str, str]:
        if self.policy is not None:
            return {f"policy.{path}": why for path, why in read_policy(self.policy).ignored.items()}
        usual, why = RebalanceArgs(), "it is for the daemon's own plans, and `goals` is empty."
        names = zip(self.__struct_fields__, self.__struct_encode_fields__, strict=True)
        given = (written for name, written in names if getattr(self, name) != getattr(usual, name))
        return {} if self.goals else dict.fromkeys(given, why)

    def is_open(self, wall_time: float) -> bool:
        moment = datetime.fromtimestamp(wall_time, ZoneInfo(self.time_zone))
        return not self.windows or any(each.holds(moment) for each in self.windows)

    def request(self, goal: GoalName, nodes: Iterable[NodeInfo]) -> Request:
        """The daemon drains only nodes that somebody has cordoned."""
        selector, is_drain = self.node_selector, goal is GoalName.DRAIN
        chosen = (n for n in nodes if selector is not None and selector.matches(n.labels))
        names = sorted(n.name for n in chosen if n.node.spec.unschedulable or not is_drain)
        request = Request(
            goal,
            nodes=None if selector is None else tuple(names),
            namespaces=self.namespaces,
            thresholds=self.thresholds,
            hot_for_seconds=self.hot_for_seconds,
            allow=self.allow,
            max_moves=self.max_moves,
            max_moves_per_wave=self.max_moves_per_wave,
            per_workload=self.per_workload,
            min_pod_age_seconds=self.min_pod_age_seconds,
            timeout_seconds=self.timeout_seconds,
            keep_empty_seconds=self.keep_empty_seconds,
        )
        return with_policy(request, self.policy or {}) if goal is GoalName.POLICY else request
