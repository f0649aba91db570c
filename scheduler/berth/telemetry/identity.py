"""The ids that tie a pod's log lines to its trace, whether or not spans are exported."""

import random
from hashlib import blake2b
from typing import NamedTuple

from opentelemetry.trace import SpanContext, get_current_span
from opentelemetry.trace.propagation.tracecontext import TraceContextTextMapPropagator

from berth.model.pod import Pod

TRACEPARENT_ANNOTATION = "tracing.k8s.io/traceparent"

_propagator = TraceContextTextMapPropagator()


class TraceIdentity(NamedTuple):
    trace_id: int
    #: The span of one attempt.
    span_id: int
    #: The trace of whatever created the pod.
    upstream: SpanContext | None


def trace_id_of(uid: str) -> int:
    """From the UID, so that a pod keeps one trace through restarts and failovers."""
    return int.from_bytes(blake2b(uid.encode(), digest_size=16).digest())


def new_span_id() -> int:
    return random.getrandbits(64) or 1


def identify(pod: Pod) -> TraceIdentity:
    upstream = None
    if header := pod.metadata.annotations.get(TRACEPARENT_ANNOTATION):
        context = get_current_span(_propagator.extract({"traceparent": header})).get_span_context()
        upstream = context if context.is_valid else None
    return TraceIdentity(trace_id_of(pod.metadata.uid), new_span_id(), upstream)
