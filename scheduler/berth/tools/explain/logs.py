"""Finds a pod's decisions in the daemon's saved logs, in either of their formats."""

import ast
import gzip
import io
import json
import re
import sys
import zlib
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, suppress
from datetime import datetime
from functools import partial
from pathlib import Path
from typing import Any

import msgspec

from berth.errors import InputError
from berth.phrases import counted
from berth.terminal import printable
from berth.tools.explain.recorded import Record
from berth.tools.explain.report import Eviction, LoggedPod

Fields = dict[str, Any]

_LONGEST_LINE = 2**22
_COLOUR = re.compile(r"\x1b\[[\d;]*m")
# What `kubectl logs` adds with --prefix and --timestamps.
_PREFIX = re.compile(r"\ufeff?(?:\[pod/([^/\]]+)/[^\]]*\] )?(\d{4}-\d\d-\d\dT\S+ )?")
_OBJECT = re.compile(r'\{"pod":')
_SENTENCE = re.compile(
    r"(?P<clock>\d\d:\d\d:\d\d) \[(?P<level>\w+) *\] (?P<pod>\S+) "
    r"(?:-> (?P<node>\S+) +feasible=(?P<feasible>\d+)/(?P<total>\d+) best=(?P<best>\S*)"
    r"|is pending: (?P<message>.*?) +code=(?P<code>\S+))"
    r"(?: notes=(?P<notes>\[.*\]))? attempt=(?P<attempt>\d+) trace_id=(?P<trace>[0-9a-f]{32})"
)


class LogSearch:
    """Reads a line at a time, and keeps only what concerns pods of one name."""

    def __init__(self, name: str, paths: Sequence[str]) -> None:
        self._name = name
        self._decisions: dict[object, Fields] = {}
        self._evictions: dict[object, tuple[str, Eviction]] = {}
        self._shadowed: set[str] = set()
        self._unreadable: list[tuple[str, str]] = []
        self._mention = re.compile(
            rf'"pod": ?"([^"/]+/{re.escape(name)})"'
            rf"|\] ([^\s/]+/{re.escape(name)}) (?:->|is pending)"
        )
        for path in paths:
            origin = "stdin" if path == "-" else path
            try:
                for number, line in enumerate(_lines(path), 1):
                    if name in line:
                        self._read(_COLOUR.sub("", line), f"{origin}:{number}")
            except (OSError, EOFError, zlib.error) as error:
                problem = getattr(error, "strerror", None) or error
                text = f"--logs {origin}: cannot be read ({problem}). Check the file."
                raise InputError(printable(text)) from error

    def keys(self) -> list[str]:
        """The pods of this name, in any namespace, that the logs tell of."""
        victims = (key for key, _ in self._evictions.values())
        return sorted({*(each["pod"] for each in self._decisions.values()), *victims})

    def pods(self, key: str) -> list[LoggedPod]:
        """One for each UID, of which the trace id is a hash. The latest is last."""
        found = [each for each in self._decisions.values() if each["pod"] == key]
        if all(each["time"] is not None for each in found):
            found.sort(key=lambda each: each["time"])
        by_trace: dict[str, list[Fields]] = {}
        for each in found:
            by_trace.setdefault(each["trace_id"], []).append(each)
        # Lines with no date stay in the files' order, but nothing follows a bind.
        return [
            LoggedPod(trace, sorted(decisions, key=lambda each: each["node"] is not None))
            for trace, decisions in by_trace.items()
        ]

    def evictions(self, key: str) -> list[Eviction]:
        found = (each for victim, each in self._evictions.values() if victim == key)
        return sorted(found, key=lambda each: each.time or 0)

    def notes(self, key: str) -> Iterator[str]:
        if places := [place for pod, place in self._unreadable if pod == key]:
            yield (
                f"Left out of the logs: {counted(len(places), 'line')} on this pod, cut short or "
                f"reformatted. The first is {places[0]}."
            )
        if key in self._shadowed:
            yield "A shadow judged this pod's bind. Its lines are not decisions, and are left out."
        if any(each["pod"] == key and each["time"] is None for each in self._decisions.values()):
            yield "Text logs have no dates. Save them with kubectl logs --timestamps to sort them."

    def _read(self, line: str, place: str) -> None:
        prefix = _PREFIX.match(line)
        replica, stamp = prefix.groups("") if prefix else ("", "")
        unread = [json_key or text_key for json_key, text_key in self._mention.findall(line)]
        for fields in [*_objects(line), *map(_from_sentence, _SENTENCE.finditer(line))]:
            key = str(fields.get("pod"))
            if fields.get("event") == "decision":
                fields["time"] = _seconds(fields.get("timestamp")) or _seconds(stamp.strip())
                if not self._keep(fields | {"replica": replica or None, "line": place}):
                    continue
            elif fields.get("event") == "shadow":
                self._shadowed.add(key)
            if key in unread:
                unread.remove(key)
        self._unreadable += [(key, place) for key in unread]

    def _keep(self, fields: Fields) -> bool:
        try:
            record = msgspec.convert(fields, Record)
        except msgspec.ValidationError:
            return False
        if not (record.pod and record.trace_id and "node" in fields):
            return False
        # Files may overlap, as when logs were saved twice.
        identity = record.trace_id, record.attempt, record.timestamp, record.node, record.message
        if record.pod.partition("/")[2] == self._name:
            self._decisions.setdefault(identity, fields)
        for victim in record.victims:
            if victim.partition("/")[2] == self._name:
                eviction = Eviction(record.pod, record.nominated_node, record.time)
                self._evictions[identity, victim] = victim, eviction
        return True


def _lines(path: str) -> Iterator[str]:
    with ExitStack() as stack:
        file: Any = sys.stdin.buffer if path == "-" else stack.enter_context(Path(path).open("rb"))
        data = _peekable(file)
        if data.peek(2).startswith(b"\x1f\x8b"):
            data = _peekable(gzip.GzipFile(fileobj=data))
        text = io.TextIOWrapper(data, json.detect_encoding(data.peek(4)[:4]), errors="replace")
        yield from iter(partial(text.readline, _LONGEST_LINE), "")


def _peekable(file: Any) -> "io.BufferedReader[Any]":
    return file if isinstance(file, io.BufferedReader) else io.BufferedReader(file)


def _objects(line: str) -> Iterator[Fields]:
    """A line that was cut short may have the next one joined to it."""
    starts = {line.find("{"), *(each.start() for each in _OBJECT.finditer(line))}
    for start in sorted(starts - {-1}):
        with suppress(ValueError, RecursionError):
            yield json.JSONDecoder().raw_decode(line, start)[0]


def _from_sentence(found: re.Match[str]) -> Fields:
    """The fields of the JSON format, as far as the text format has them."""
    fields: Fields = {
        "event": "decision",
        "timestamp": found["clock"],
        "pod": found["pod"],
        "node": found["node"],
        "attempt": int(found["attempt"]),
        "trace_id": found["trace"],
    }
    with suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
        fields["notes"] = [{"text": each} for each in ast.literal_eval(found["notes"] or "[]")]
    if found["node"] is None:
        result = "error" if found["level"] == "error" else "unschedulable"
        return fields | {"result": result, "message": found["message"], "error_code": found["code"]}
    best = re.findall(r"([^,:']+):(-?\d+)", found["best"])
    return fields | {
        "result": "scheduled",
        "feasible_nodes": int(found["feasible"]),
        "total_nodes": int(found["total"]),
        "top_nodes": [{"node": node, "total": int(total), "scores": {}} for node, total in best],
    }


def _seconds(stamp: Any) -> float | None:
    try:
        return datetime.fromisoformat(stamp).timestamp()
    except (TypeError, ValueError):
        return None
