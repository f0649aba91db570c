"""How an attempt ends early."""

from collections.abc import Iterable, Mapping

from berth.engine.decision import ErrorCode, Result
from berth.framework.api import ApiError
from berth.framework.points import Point
from berth.framework.status import Code, Status, StepAside

NO_NODES_MESSAGE = "no nodes available to schedule pods"

_BEFORE_CHOICE = {Point.PRE_FILTER, Point.FILTER, Point.POST_FILTER, Point.PRE_SCORE, Point.SCORE}
_REJECTED_AT = {
    Point.RESERVE: ErrorCode.RESERVE_REJECTED,
    Point.PERMIT: ErrorCode.PERMIT_REJECTED,
    Point.PRE_BIND: ErrorCode.PRE_BIND_REJECTED,
}


class AttemptError(Exception):
    def __init__(
        self,
        result: Result,
        code: ErrorCode,
        stage: Point,
        message: str,
        plugins: Iterable[str] = (),
        condition: str = "",
        is_resolvable: bool = False,
    ) -> None:
        super().__init__(message)
        self.result = result
        self.code = code
        self.stage = stage
        self.plugins = tuple(plugins)
        self.condition = condition
        #: Whether the plugin that makes the pod wait may evict for it.
        self.is_resolvable = is_resolvable

    def reworded(self, message: str) -> "AttemptError":
        copy = AttemptError(
            self.result, self.code, self.stage, message, self.plugins, self.condition
        )
        copy.__cause__, copy.is_resolvable = self.__cause__, self.is_resolvable
        return copy


class SteppedAsideError(StepAside):
    """A plugin's `StepAside`, with who raised it."""

    def __init__(self, request: StepAside, point: Point, plugin: str) -> None:
        super().__init__(request.work)
        self.point = point
        self.plugin = plugin


def crashed(point: Point, plugin: str, error: Exception) -> AttemptError | StepAside:
    """What to raise when a plugin has raised."""
    if isinstance(error, SteppedAsideError):
        return error
    if isinstance(error, StepAside) and point in _BEFORE_CHOICE:
        return SteppedAsideError(error, point, plugin)
    return failed(point, plugin, error)


def failed(point: Point, plugin: str, error: Exception) -> AttemptError:
    if isinstance(error, AttemptError):
        return error
    if isinstance(error, ApiError):
        code = ErrorCode.BIND_FAILED if point is Point.BIND else ErrorCode.PLUGIN_ERROR
        return _error(point, plugin, str(error), code)
    failure = _error(point, plugin, f"{type(error).__name__}: {error}")
    failure.__cause__ = error
    return failure


def refused(
    point: Point, plugin: str, status: object, code: ErrorCode | None = None
) -> AttemptError:
    """A plugin answered something other than None, at a point where one node is in question."""
    if not isinstance(status, Status):
        return _error(point, plugin, f"it returned {status!r}, not a Status or None")
    if status.condition:
        return held(point, plugin, status)
    if status.code is Code.ERROR or point not in _REJECTED_AT:
        return _error(point, plugin, status.message)
    message = no_fit_message(1, histogram(dict.fromkeys(status.reasons, 1)))
    return AttemptError(Result.UNSCHEDULABLE, code or _REJECTED_AT[point], point, message, [plugin])


def held(point: Point, plugin: str, status: Status) -> AttemptError:
    code, message = ErrorCode.POD_WAITING, status.message
    is_resolvable = point is Point.PRE_FILTER and status.code is Code.UNSCHEDULABLE
    return AttemptError(
        Result.UNSCHEDULABLE, code, point, message, [plugin], status.condition, is_resolvable
    )


def _error(
    point: Point, plugin: str, problem: str, code: ErrorCode = ErrorCode.PLUGIN_ERROR
) -> AttemptError:
    message = f'running {point.value} plugin "{plugin}": {problem}'
    return AttemptError(Result.ERROR, code, point, message, [plugin])


def pod_gone(stage: Point) -> AttemptError:
    message = "the pod was deleted, or bound by someone else, during the attempt"
    return AttemptError(Result.ERROR, ErrorCode.POD_GONE, stage, message)


def interrupted(stage: Point) -> AttemptError:
    message = "the attempt was given up for a reload or a shutdown, and will be made again"
    return AttemptError(Result.ERROR, ErrorCode.INTERRUPTED, stage, message)


def histogram(counts: Mapping[str, int]) -> str:
    """Upstream's list of reasons, which it sorts as text: 10 comes before 2."""
    return ", ".join(sorted(f"{count} {reason}" for reason, count in counts.items()))


def no_fit_message(total_nodes: int, reasons: str) -> str:
    return f"0/{total_nodes} nodes are available:" + (f" {reasons}." if reasons else "")
