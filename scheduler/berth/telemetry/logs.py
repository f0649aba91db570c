"""Sets up structlog, and turns a Decision into its log line."""

import logging
import re
import time
from collections.abc import MutableMapping
from typing import Any

import msgspec
import structlog
from structlog.typing import Processor

from berth.engine.decision import Candidate, Decision, ErrorCode, Result
from berth.shortening import MAX_TEXT
from berth.telemetry.bounds import bounded_field
from berth.telemetry.identity import TraceIdentity
from berth.telemetry.output import LineWriter

log = structlog.get_logger()

_DEBUG_VERBOSITY = 4
_REPEAT_INTERVAL = 10.0
_MAX_TRACEBACK = 16_384
# aiohttp's errors print the headers of their request.
_CREDENTIAL = re.compile(r"(?:(?<=Bearer )|(?<=Basic ))[^\s'\"]+|(?<=://)[^/\s]*(?=@)")

EventDict = MutableMapping[str, Any]


def configure_logging(output: LineWriter, *, console: bool, colors: bool, verbosity: int) -> None:
    level = logging.DEBUG if verbosity >= _DEBUG_VERBOSITY else logging.INFO
    processors: list[Processor] = [structlog.processors.add_log_level]
    if console:
        processors += [
            structlog.processors.TimeStamper(fmt="%H:%M:%S", utc=False),
            _shorten_decision,
            _bound_texts,
            structlog.dev.ConsoleRenderer(
                colors=colors,
                sort_keys=False,
                pad_event_to=0,
                # The default would print local variables, and those may be credentials.
                exception_formatter=structlog.dev.plain_traceback,
            ),
        ]
    else:
        processors += [
            structlog.processors.TimeStamper(fmt="iso", utc=True),
            structlog.processors.format_exc_info,
            _render_json,
        ]
    structlog.configure(
        processors=processors,
        wrapper_class=structlog.make_filtering_bound_logger(level),
        logger_factory=lambda *_: output,
        cache_logger_on_first_use=True,
    )
    logging.basicConfig(handlers=[_LibraryHandler()], level=logging.WARNING, force=True)
    logging.captureWarnings(True)


def log_decision(decision: Decision, identity: TraceIdentity) -> dict[str, Any]:
    """Returns the line's fields."""
    fields: dict[str, Any] = {
        "pod": decision.pod.key,
        "result": decision.result,
        "node": decision.node,
        "profile": decision.profile,
        "config_revision": decision.config_revision,
        "attempt": decision.attempt,
        "duration_ms": round((decision.ended_at - decision.started_at) * 1e3, 3),
        "queue_wait_ms": round((decision.started_at - decision.queued_at) * 1e3, 3),
        "total_nodes": decision.total_nodes,
        "feasible_nodes": decision.feasible_nodes,
        "rejections": decision.rejections,
        "top_nodes": [*map(_top_node, decision.candidates)],
        "trace_id": f"{identity.trace_id:032x}",
        "span_id": f"{identity.span_id:016x}",
    }
    if decision.landmarks:
        fields["landmarks"] = decision.landmarks
    if decision.notes:
        fields["notes"] = [{"reason": each.reason, "text": each.text} for each in decision.notes]
    if decision.group:
        fields["group"] = decision.group
    if identity.upstream is not None:
        fields["upstream_trace_id"] = f"{identity.upstream.trace_id:032x}"
    if decision.result is Result.SCHEDULED:
        # The proxy's own `info` would look the logger up anew each time.
        log.bind().info("decision", **fields)
        return fields
    fields["error_code"] = decision.error_code
    fields["failed_stage"] = decision.failed_stage and decision.failed_stage.value
    fields["failed_plugins"] = decision.failed_plugins
    fields["message"] = decision.message
    if decision.nominated_node:
        fields["nominated_node"] = decision.nominated_node
    if decision.victims:
        fields["victims"] = [victim.key for victim in decision.victims]
    if decision.exception is not None:
        fields["exc_info"] = decision.exception
    # A gang that is rolled back is only tried again. Any fault is in another member's line.
    is_routine = decision.abandoned or decision.error_code is ErrorCode.GROUP_ROLLED_BACK
    is_fault = decision.result is Result.ERROR and not is_routine
    (log.error if is_fault else log.info)("decision", **fields)
    return fields


_encode = msgspec.json.Encoder(enc_hook=str).encode


def _render_json(logger: object, level: str, event: EventDict) -> bytes:
    line = _as_json(event)
    # Looking into every line would cost more than encoding it does.
    return line if len(line) <= MAX_TEXT else _as_json(_bound_texts(logger, level, event))


def _bound_texts(_: object, __: str, event: EventDict) -> EventDict:
    limits = dict.fromkeys(("exception", "stack"), _MAX_TRACEBACK)
    return {
        name: value if name == "exc_info" else bounded_field(value, limits.get(name, MAX_TEXT))
        for name, value in event.items()
    }


def _as_json(event: EventDict) -> bytes:
    try:
        return _encode(event)
    except UnicodeEncodeError:
        # A lone surrogate, as from a file name that is not UTF-8.
        return _encode({name: ascii(v) if _unencodable(v) else v for name, v in event.items()})


def _unencodable(value: object) -> bool:
    try:
        _encode(value)
    except UnicodeEncodeError:
        return True
    return False


def _shorten_decision(_: object, __: str, event: EventDict) -> EventDict:
    """For a terminal: a sentence, and the few fields that people look at."""
    if event["event"] != "decision":
        return event
    short = {name: event[name] for name in ("level", "timestamp", "exc_info") if name in event}
    if event["node"] is None:
        message = "".join(c if c.isprintable() else " " for c in event["message"])
        short |= {
            "event": f"{event['pod']} is pending: {message}",
            "code": str(event["error_code"]),
        }
    else:
        short["event"] = f"{event['pod']} -> {event['node']}"
        short["feasible"] = f"{event['feasible_nodes']}/{event['total_nodes']}"
        short["best"] = ",".join(f"{top['node']}:{top['total']}" for top in event["top_nodes"])
    if notes := event.get("notes"):
        short["notes"] = [each["text"] for each in notes]
    return short | {"attempt": event["attempt"], "trace_id": event["trace_id"]}


class _LibraryHandler(logging.Handler):
    """Passes libraries' warnings on. One such as "Queue full" may come with every span."""

    def __init__(self) -> None:
        super().__init__()
        self._last_said: dict[tuple[str, int], float] = {}

    def emit(self, record: logging.LogRecord) -> None:
        origin, now = (record.pathname, record.lineno), time.monotonic()
        if now - self._last_said.get(origin, float("-inf")) < _REPEAT_INTERVAL:
            return
        self._last_said[origin] = now
        say = log.error if record.levelno >= logging.ERROR else log.warning
        texts = {"event": record.getMessage()}
        if record.exc_info:
            texts["exception"] = logging.Formatter().formatException(record.exc_info)
        say(logger=record.name, **{k: _CREDENTIAL.sub("(hidden)", v) for k, v in texts.items()})


def _top_node(candidate: Candidate) -> dict[str, object]:
    fields = {"node": candidate.node, "total": candidate.total, "scores": candidate.scores}
    return {**fields, "figures": candidate.figures} if candidate.figures else fields
