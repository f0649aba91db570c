"""Sends each decision where it is seen: log, history, metrics, trace, Event and condition."""

import asyncio
from dataclasses import dataclass, field

from msgspec.structs import replace

from berth.engine.decision import Decision, ErrorCode, Result
from berth.engine.host import EventRecord, LogRecord
from berth.framework.reports import Span
from berth.kube.conditions import ConditionWriter, Pending
from berth.kube.events import EventRecorder
from berth.kube.quarantine import Quarantine
from berth.model.pod import Pod
from berth.shortening import shortened
from berth.telemetry.bounds import bounded_decision
from berth.telemetry.history import History
from berth.telemetry.identity import identify
from berth.telemetry.logs import log_decision
from berth.telemetry.metrics import Metrics
from berth.telemetry.traces import Tracing

# Binds end one by one. Reporting a few together keeps this code in the CPU's cache.
_GATHER_SECONDS, _MOST_GATHERED = 0.025, 32
_FITS_NOWHERE = (ErrorCode.NODE_UNAVAILABLE, ErrorCode.GROUP_UNAVAILABLE)


@dataclass
class Reporter:
    history: History
    metrics: Metrics
    tracing: Tracing | None
    events: EventRecorder
    conditions: ConditionWriter
    quarantine: Quarantine
    _gathered: list[Decision] = field(default_factory=list)

    def decided(self, decision: Decision, *, more_to_come: bool) -> None:
        self._gathered.append(decision)
        if not more_to_come or decision.node is None or len(self._gathered) >= _MOST_GATHERED:
            self.flush()
        elif len(self._gathered) == 1:
            asyncio.get_running_loop().call_later(_GATHER_SECONDS, self.flush)

    def announce(self, event: EventRecord) -> None:
        self.flush()
        self.events.record(event)

    def trace(self, remark: LogRecord, span: Span) -> dict[str, str]:
        """Returns the fields that tie the remark's log line to the span."""
        identity = identify(span.pod)
        if self.tracing is not None:
            problem = remark.message if remark.is_warning else ""
            self.tracing.record_span(span, identity, remark.fields, problem)
        return {"trace_id": f"{identity.trace_id:032x}", "span_id": f"{identity.span_id:016x}"}

    def flush(self) -> None:
        """Report what has been gathered."""
        decisions, self._gathered = self._gathered, []
        for decision in decisions:
            self._report(decision)

    def unreadable(self, pod: Pod, problem: str) -> None:
        note = shortened(f"Berth cannot read this pod: {problem}. Correct it, or upgrade Berth")
        self._failed(pod, pod.spec.scheduler_name, Pending("SchedulerError", note, ""))

    def _report(self, decision: Decision) -> None:
        if decision.error_code in _FITS_NOWHERE and (full := self.quarantine.explanation()):
            decision = replace(decision, message=f"{decision.message} {full}")
        decision = bounded_decision(decision)
        pod, identity = decision.pod, identify(decision.pod)
        self.history.record(pod, log_decision(decision, identity))
        self.metrics.record(decision)
        if self.tracing is not None:
            self.tracing.record(decision, identity)
        if decision.result is Result.SCHEDULED:
            note = f"Successfully assigned {pod.key} to {decision.node}"
            self.events.record(
                EventRecord(pod, decision.profile, "Normal", "Scheduled", "Binding", note)
            )
        elif not decision.abandoned:
            self._failed(
                pod,
                decision.profile,
                Pending(decision.reason, decision.message, decision.nominated_node),
            )

    def _failed(self, pod: Pod, profile: str, why: Pending) -> None:
        self.events.record(
            EventRecord(pod, profile, "Warning", "FailedScheduling", "Scheduling", why.message)
        )
        self.conditions.set(pod, why)
