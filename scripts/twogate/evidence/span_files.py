"""Spans from saved traces: OTLP JSON, and the exports of Tempo and Jaeger."""

import base64
import re
import zlib
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import msgspec

from twogate.base import limits
from twogate.base.errors import InputError
from twogate.base.reading import open_text, shown, too_big
from twogate.evidence.periods import Periods

MOST_SPANS = 600_000  # with more, an even sample of whole traces is kept
_FIRST_START = re.compile(r'"startTimeUnixNano": ?"?(\d{19})')
_PEERS = ("peer.service", "server.address", "net.peer.name", "db.system", "db.system.name")
_OTLP_CLIENT, _OTLP_ERROR = (3, "SPAN_KIND_CLIENT"), (2, "STATUS_CODE_ERROR")


class Span(msgspec.Struct, gc=False):
    id: str
    parent: str
    service: str
    name: str
    start: float
    end: float
    error: str | None = None  # what it says of its failure, which may be nothing; None: it passed
    peer: str = ""  # what a client span called: a name, or `host:port`


class _Pair(msgspec.Struct, gc=False):
    """An attribute of OTLP, whose value is a table of one entry, or a tag of Jaeger's."""

    key: str = ""
    value: Any = None


class _Event(msgspec.Struct, gc=False):
    attributes: list[_Pair] | None = None
    fields: list[_Pair] | None = None


class _OtlpSpan(msgspec.Struct, rename="camel", gc=False):
    trace_id: str
    span_id: str
    start_time_unix_nano: int = 0
    end_time_unix_nano: int = 0
    parent_span_id: str | None = ""
    name: str = ""
    kind: int | str = 0
    status: dict[str, Any] | None = None
    attributes: list[_Pair] | None = None
    events: list[_Event] | None = None


class _Scope(msgspec.Struct):
    spans: list[_OtlpSpan] | None = None


class _Batch(msgspec.Struct, rename="camel"):
    resource: _Event | None = None
    scope_spans: list[_Scope] | None = None
    instrumentation_library_spans: list[_Scope] | None = None  # their name before OTLP 0.15


class _Process(msgspec.Struct, rename="camel"):
    service_name: str = ""


class _JaegerSpan(msgspec.Struct, rename="camel", gc=False):
    trace_id: str = msgspec.field(name="traceID")
    span_id: str = msgspec.field(name="spanID")
    start_time: int
    duration: int = 0
    operation_name: str = ""
    process_id: str = msgspec.field(name="processID", default="")
    process: _Process | None = None
    references: list[dict[str, Any]] | None = None
    tags: list[_Pair] | None = None
    logs: list[_Event] | None = None


class _Export(msgspec.Struct, rename="camel"):
    """Any of the documents, or a part of one. Each fills only its own fields."""

    resource_spans: list[_Batch] | None = None
    batches: list[_Batch] | None = None  # Tempo
    trace: "_Export | None" = None  # Tempo's second API
    result: "_Export | None" = None  # Jaeger's third API
    data: "list[_Export] | None" = None  # Jaeger's traces
    spans: list[_JaegerSpan] | None = None
    processes: dict[str, _Process] | None = None


_DECODER = msgspec.json.Decoder(_Export | list[_Export], strict=False)


class Traces:
    """The traces of some files that began in the needed times, or an even sample of them."""

    def __init__(self, paths: Sequence[Path], periods: Periods) -> None:
        self.notes: list[str] = []
        self.earlier = 0.0  # the latest time seen before the history
        self.earliest = periods.last  # and within it
        self._periods, self._count, self._stride = periods, 0, 1
        self._spans = defaultdict[str, dict[str, Span]](dict)
        for path in paths:
            try:
                for export in self._exports(path):
                    self._keep(_spans_in(export))
            except InputError as error:
                self.notes.append(str(error))

    def __iter__(self) -> Iterator[Mapping[str, Span]]:
        """Yield each trace as its spans, by their ids."""
        return iter(self._spans.values())

    def _keep(self, spans: Iterable[tuple[str, Span]]) -> None:
        periods = self._periods
        for trace, span in spans:
            if span.start <= periods.first:
                self.earlier = max(self.earlier, span.start)
            elif periods.holds(span.start) and span.end <= periods.until and self._samples(trace):
                self._spans[trace][span.id] = span
                self._count += 1
                if span.start < self.earliest:
                    self.earliest = span.start
        if self._count > MOST_SPANS:
            self._stride *= 2
            for trace in [trace for trace in self._spans if not self._samples(trace)]:
                del self._spans[trace]
            self._count = sum(map(len, self._spans.values()))

    def _samples(self, trace: str) -> bool:
        return self._stride == 1 or not zlib.crc32(trace.encode()) % self._stride

    def _exports(self, path: Path) -> Iterator[_Export]:
        """Yield the file's documents: one on each line, or one in all. Raises InputError."""
        faults: list[tuple[int, Exception]] = []
        found = False
        for number, text in _documents(path):
            if len(text) < limits.MIB and self._is_far_off(text):
                found = True
                continue
            try:
                decoded = _DECODER.decode(text)
            except (msgspec.DecodeError, RecursionError, UnicodeError) as error:
                faults.append((number, error))
                continue
            for export in decoded if isinstance(decoded, list) else [decoded]:
                found |= export != _Export()
                yield export
        remedy = "Save traces as OTLP JSON, or as Jaeger or Tempo export them."
        if faults:
            problem = f"these spans cannot be read, and were left out ({str(faults[0][1])[:100]})"
            raise InputError(problem, remedy, f"{shown(path)}:{faults[0][0]}")
        if not found and path.stat().st_size:
            raise InputError("holds no spans", remedy, shown(path))

    def _is_far_off(self, text: str) -> bool:
        """Return whether no span of an OTLP document is needed, without decoding it."""
        first = _FIRST_START.search(text, 0, 1 << 14)
        if not first or self._periods.holds(int(first[1]) / 1e9):
            return False
        starts = _FIRST_START.findall(text)
        start, end = int(min(starts)) / 1e9, int(max(starts)) / 1e9
        if end <= self._periods.first:
            self.earlier = max(self.earlier, end)
        return not self._periods.overlaps(start, end)


def _documents(path: Path) -> Iterator[tuple[int, str]]:
    most = limits.DOCUMENT_BYTES
    with open_text(path, limits.DATA_FILE_BYTES * 16) as file:
        for number, text in enumerate(iter(lambda: file.readline(most), ""), 1):
            if number <= 3 and text.rstrip().endswith(("{", "[")):  # one indented document
                text += file.read(most)
            if len(text) >= most:
                raise too_big(path, most)
            if text := text.strip(" \t\r\n\ufeff"):
                yield number, text


def _spans_in(export: _Export) -> Iterator[tuple[str, Span]]:
    """Yield each span with the id of its trace."""
    for inner in filter(None, (export.trace, export.result, *(export.data or ()))):
        yield from _spans_in(inner)
    for batch in export.resource_spans or export.batches or ():
        service = _values(batch.resource.attributes if batch.resource else ()).get("service.name")
        for scope in batch.scope_spans or batch.instrumentation_library_spans or ():
            for span in scope.spans or ():
                yield span.trace_id, _from_otlp(span, str(service or "unknown_service"))
    for each in export.spans or ():
        process = each.process or (export.processes or {}).get(each.process_id) or _Process()
        yield each.trace_id, _from_jaeger(each, process.service_name or "unknown_service")


def _from_otlp(span: _OtlpSpan, service: str) -> Span:
    error = None
    if span.status and span.status.get("code") in _OTLP_ERROR:
        error = _said(span.events, span.status.get("message"))
    peer = _peer(_values(span.attributes)) if span.kind in _OTLP_CLIENT else ""
    times = span.start_time_unix_nano / 1e9, span.end_time_unix_nano / 1e9
    ids = _hex(span.span_id), _hex(span.parent_span_id or "")
    return Span(*ids, service, span.name, *times, error, peer)


def _from_jaeger(span: _JaegerSpan, service: str) -> Span:
    tags, error = _values(span.tags), None
    if tags.get("error") in (True, "true") or tags.get("otel.status_code") == "ERROR":
        error = _said(span.logs, tags.get("otel.status_description"))
    peer = _peer(tags) if tags.get("span.kind") == "client" else ""
    parent = str(span.references[0].get("spanID", "")) if span.references else ""
    times = span.start_time / 1e6, (span.start_time + span.duration) / 1e6
    return Span(span.span_id, parent, service, span.operation_name, *times, error, peer)


def _values(pairs: Iterable[_Pair] | None) -> dict[str, Any]:
    return {
        pair.key: next(iter(pair.value.values()), None) if type(pair.value) is dict else pair.value
        for pair in pairs or ()
    }


def _peer(attributes: Mapping[str, Any]) -> str:
    key = next((key for key in _PEERS if attributes.get(key)), "")
    port = attributes.get("server.port") or attributes.get("net.peer.port")
    return (
        f"{attributes[key]}:{port}" if port and key in _PEERS[1:3] else str(attributes.get(key, ""))
    )


def _said(events: Sequence[_Event] | None, message: object) -> str:
    """Return a failed span's exception, or else the message of its status."""
    for event in events or ():
        values = _values(event.attributes or event.fields)
        if parts := [
            str(values[k]) for k in ("exception.type", "exception.message") if k in values
        ]:
            return ": ".join(parts)
    return str(message or "")


def _hex(span_id: str) -> str:
    """Return a span's id as logs write it. Tempo gives it in Base64."""
    if len(span_id) == 12 and re.fullmatch(r"[\w+/]{11}=", span_id, re.ASCII):
        return base64.urlsafe_b64decode(span_id).hex()
    return span_id
