"""Builds a Decision's spans after the fact, and exports them over OTLP."""

import os
import re
import threading
import time
from collections.abc import Mapping, Sequence
from functools import partial
from importlib.metadata import version

from opentelemetry.attributes import BoundedAttributes
from opentelemetry.context import Context
from opentelemetry.sdk.resources import SERVICE_NAME, SERVICE_VERSION, Resource
from opentelemetry.sdk.trace import ReadableSpan, SpanLimits, TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor, SpanExporter
from opentelemetry.sdk.util.instrumentation import InstrumentationScope
from opentelemetry.trace import Link, SpanContext, Status, StatusCode, TraceFlags
from opentelemetry.util.types import Attributes, AttributeValue

from berth.engine.decision import Decision, Result
from berth.errors import InputError
from berth.framework.points import Point
from berth.framework.reports import Span
from berth.model.pod import Pod
from berth.telemetry.identity import TraceIdentity, new_span_id, trace_id_of

_ROOT_NAME = "schedule pod"
# The SDK's default holds a quarter of a second of spans at full speed.
_QUEUED_SPANS = 32_768
_SCOPE = InstrumentationScope("berth")
_SAMPLED, _UNSET = TraceFlags(TraceFlags.SAMPLED), Status(StatusCode.UNSET)


class _Resource(Resource):
    """The exporter hashes the resource for each span, and the SDK's does that through JSON."""

    def __hash__(self) -> int:
        return 0


class Tracing:
    """One trace a pod. Its root goes out with the first attempt, so a pending pod's is whole.

    The spans have ended before they are made, so they go straight to the SDK's processor. Its
    tracer would double their cost with contexts, locks and checks that only open spans need.
    """

    def __init__(self, exporter: SpanExporter) -> None:
        self._root_salt = new_span_id()
        defaults = {SERVICE_VERSION: version("berth-scheduler")}
        if str(Resource.create().attributes[SERVICE_NAME]).startswith("unknown_service"):
            defaults[SERVICE_NAME] = "berth"
        resource = Resource.create(defaults)
        self._resource = _Resource(resource.attributes, resource.schema_url)
        self._sampler = TracerProvider(resource=resource, shutdown_on_exit=False).sampler
        has_limits = any(re.fullmatch("OTEL_.*ATTRIBUTE.*_LIMIT", name) for name in os.environ)
        self._limits = SpanLimits() if has_limits else None
        queue_size = None if "OTEL_BSP_MAX_QUEUE_SIZE" in os.environ else _QUEUED_SPANS
        self._processor = BatchSpanProcessor(exporter, max_queue_size=queue_size)

    @classmethod
    def from_environment(cls) -> "Tracing | None":
        """None unless the `OTEL_*` variables ask for export."""
        try:
            exporter = _exporter(os.environ)
            return None if exporter is None else cls(exporter)
        except ValueError as error:
            raise InputError(f"an OTEL_* variable is not valid: {error}") from error

    def headers(self, pod: Pod) -> dict[str, str] | None:
        """For API requests, so that the API server's own spans join the pod's trace."""
        trace_id = trace_id_of(pod.metadata.uid)
        if not self._is_sampled(trace_id):
            return None
        return {"traceparent": f"00-{trace_id:032x}-{self._root_id(trace_id):016x}-01"}

    def record(self, decision: Decision, identity: TraceIdentity) -> None:
        if not self._is_sampled(identity.trace_id):
            return
        epoch = time.time_ns() - time.monotonic_ns()

        context = partial(_context, identity.trace_id)

        def send(
            name: str,
            own: SpanContext,
            parent: SpanContext | None,
            times: tuple[float, float],
            attributes: Attributes = None,
            *,
            failed: bool = False,
            links: Sequence[Link] = (),
        ) -> None:
            status = Status(StatusCode.ERROR, decision.message) if failed else _UNSET
            start, end = epoch + int(times[0] * 1e9), epoch + int(times[1] * 1e9)
            self._send(name, own, parent, start, end, attributes, status, links)

        root, attempt = context(self._root_id(identity.trace_id)), context(identity.span_id)
        queued, start, ended = decision.queued_at, decision.started_at, decision.ended_at
        if decision.attempt == 1:
            links = [Link(identity.upstream)] if identity.upstream else []
            send(_ROOT_NAME, root, None, (queued, ended), _pod_attributes(decision), links=links)
        send("queue", context(new_span_id()), root, (queued, start))
        failed = decision.result is not Result.SCHEDULED
        send("attempt", attempt, root, (start, ended), _attempt_attributes(decision), failed=failed)
        for point, end in decision.stages:
            attributes = _stage_attributes(decision, point)
            if failed := point is decision.failed_stage:
                attributes = (attributes or {}) | _failure_attributes(decision)
            own = context(new_span_id())
            send(point.value, own, attempt, (start, end), attributes, failed=failed)
            start = end

    def record_span(
        self, span: Span, identity: TraceIdentity, fields: Mapping[str, object], problem: str
    ) -> None:
        """A plugin's. It is a second root, since it may begin before its pod exists."""
        if not (span.steps and self._is_sampled(identity.trace_id)):
            return
        steps = [(name, int(start * 1e9), int(end * 1e9)) for name, start, end in span.steps]
        start, end = min(each[1] for each in steps), max(each[2] for each in steps)
        attributes: dict[str, AttributeValue] = {
            f"berth.{name}": value if isinstance(value, int | float) else str(value)
            for name, value in fields.items()
        }
        attributes |= {"k8s.namespace.name": span.pod.namespace, "k8s.pod.name": span.pod.name}
        linked = [trace_id_of(span.linked_uid)] if span.linked_uid else []
        links = [Link(_context(each, self._root_id(each))) for each in linked]
        own = _context(identity.trace_id, identity.span_id)
        status = Status(StatusCode.ERROR, problem) if problem else _UNSET
        self._send(span.name, own, None, start, end, attributes, status, links)
        for name, start, end in steps:
            part = _context(identity.trace_id, new_span_id())
            self._send(name, part, own, start, end, None, _UNSET, ())

    def close(self, timeout: float) -> None:
        """Send what is left, but do not wait out a dead collector's retries."""
        flush = threading.Thread(target=self._processor.shutdown, daemon=True)
        flush.start()
        flush.join(timeout)

    def _send(
        self,
        name: str,
        own: SpanContext,
        parent: SpanContext | None,
        start: int,
        end: int,
        attributes: Attributes,
        status: Status,
        links: Sequence[Link],
    ) -> None:
        span = ReadableSpan(
            name,
            own,
            parent,
            self._resource,
            attributes if self._limits is None else _within(self._limits, attributes),
            links=links,
            status=status,
            start_time=start,
            end_time=end,
            instrumentation_scope=_SCOPE,
        )
        self._processor.on_end(span)

    def _is_sampled(self, trace_id: int) -> bool:
        answer = self._sampler.should_sample(Context(), trace_id, _ROOT_NAME)
        return bool(answer.decision.is_sampled())

    def _root_id(self, trace_id: int) -> int:
        return (trace_id ^ self._root_salt) % 2**64 or 1


def _context(trace_id: int, span_id: int) -> SpanContext:
    return SpanContext(trace_id, span_id, False, _SAMPLED)


def _within(limits: SpanLimits, attributes: Attributes) -> Attributes:
    most, longest = limits.max_span_attributes, limits.max_span_attribute_length
    return BoundedAttributes(most, attributes, max_value_len=longest)


def _exporter(environment: Mapping[str, str]) -> SpanExporter | None:
    def otlp_setting(name: str) -> str:
        specific = environment.get(f"OTEL_EXPORTER_OTLP_TRACES_{name}")
        return (specific or environment.get(f"OTEL_EXPORTER_OTLP_{name}", "")).strip()

    kind = environment.get("OTEL_TRACES_EXPORTER", "").strip().lower()
    if kind not in ("", "otlp", "none"):
        raise InputError(f"OTEL_TRACES_EXPORTER={kind!r} is not supported. Use otlp or none.")
    disabled = environment.get("OTEL_SDK_DISABLED", "").strip().lower() == "true"
    if disabled or kind == "none" or not (kind or otlp_setting("ENDPOINT")):
        return None
    protocol = otlp_setting("PROTOCOL")
    if not protocol:
        protocol = (
            "grpc" if otlp_setting("ENDPOINT").rstrip("/").endswith(":4317") else "http/protobuf"
        )
    # Each exporter takes a third of a second to import.
    if protocol == "grpc":
        from opentelemetry.exporter.otlp.proto.grpc import trace_exporter as grpc

        return grpc.OTLPSpanExporter()
    if protocol == "http/protobuf":
        from opentelemetry.exporter.otlp.proto.http import trace_exporter as http

        return http.OTLPSpanExporter()
    raise InputError(
        f"OTEL_EXPORTER_OTLP_PROTOCOL={protocol!r} is not supported. Use grpc or http/protobuf."
    )


def _pod_attributes(decision: Decision) -> dict[str, AttributeValue]:
    pod = decision.pod
    return {
        "k8s.namespace.name": pod.namespace,
        "k8s.pod.name": pod.name,
        "k8s.pod.uid": pod.uid,
        "berth.profile": decision.profile,
    }


def _attempt_attributes(decision: Decision) -> dict[str, AttributeValue]:
    attributes: dict[str, AttributeValue] = {
        # A search by tags looks at one span at a time, as for a pod's failed attempts.
        "k8s.namespace.name": decision.pod.namespace,
        "k8s.pod.name": decision.pod.name,
        "berth.attempt": decision.attempt,
        "berth.config_revision": decision.config_revision,
        "berth.result": decision.result.value,
    }
    if decision.group:
        attributes["berth.group"] = decision.group
    if decision.notes:
        attributes["berth.notes"] = tuple(f"{each.reason}: {each.text}" for each in decision.notes)
    if decision.node is not None:
        attributes["k8s.node.name"] = decision.node
    if decision.failed_stage is not None:
        attributes["berth.failed_stage"] = decision.failed_stage.value
    return attributes | _failure_attributes(decision)


def _failure_attributes(decision: Decision) -> dict[str, AttributeValue]:
    attributes: dict[str, AttributeValue] = {}
    if decision.error_code is not None:
        attributes["berth.error_code"] = decision.error_code.value
    if decision.failed_plugins:
        attributes["berth.failed_plugins"] = decision.failed_plugins
    return attributes


def _stage_attributes(decision: Decision, point: Point) -> dict[str, AttributeValue] | None:
    if point is Point.FILTER:
        return {
            "berth.total_nodes": decision.total_nodes,
            "berth.feasible_nodes": decision.feasible_nodes,
            "berth.rejections": tuple(f"{n} {reason}" for reason, n in decision.rejections.items()),
        }
    if point is Point.POST_FILTER and decision.victims:
        return {
            "berth.nominated_node": decision.nominated_node,
            "berth.victims": [victim.key for victim in decision.victims],
        }
    if point is Point.SCORE and decision.candidates:
        return {
            "berth.top_nodes": tuple(f"{each.node} {each.total}" for each in decision.candidates),
            "berth.scores": tuple(
                f"{name} {n}" for name, n in decision.candidates[0].scores.items()
            ),
        }
    return None
