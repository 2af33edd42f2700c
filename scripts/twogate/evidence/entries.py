"""Lines of a log as entries: out of their wrappers, and with a stack trace as one entry."""

import json
import re
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, NamedTuple

from twogate.base.text import without_colours
from twogate.evidence.stamps import Clock
from twogate.evidence.templates import complains

_LONGEST = 2000  # characters of a line that are kept

# The names of a structured line's fields, the most telling first. A dot stands for nesting.
_TIMES = ["__REALTIME_TIMESTAMP", "time", "timestamp", "@timestamp", "ts", "t", "t.$date", "@t"]
_TIMES += ["asctime", "datetime", "date", "Timestamp", "time_local", "time_iso8601", "timeMillis"]
_MESSAGES = ("msg", "message", "MESSAGE", "Message", "event", "body", "@m", "@mt", "text")
_LEVELS = ("level", "levelname", "lvl", "severity", "log.level", "LogLevel", "@l", "s")
_ERRORS = ["stack_trace", "stack", "err.stack", "error.stack", "error.stack_trace", "exc_info"]
_ERRORS += ["exception.stacktrace", "exception", "Exception", "@x", "error", "err"]
_ERRORS += ["error.message", "err.message", "exception.message"]
_SERVICES = ["service", "service.name", "service_name", "serviceName", "app", "application"]
_SERVICES += ["kubernetes.container_name", "CONTAINER_NAME", "UNIT", "_SYSTEMD_UNIT"]
_SERVICES += ["SYSLOG_IDENTIFIER"]
_NUMBERED_LEVELS = {"40": "WARN", "50": "ERROR", "60": "FATAL"}  # of pino and bunyan

_CRI = re.compile(r"(\d{4}-\S+) std(?:out|err) ([FP]) ?(.*)")
_COMPOSE = re.compile(r"([a-zA-Z][\w.-]*?)[-_]\d+ +\| ?(.*)")
_OUTER_TIME = re.compile(r"(\d{4}-\d\d-\d\dT[\d:]{8}\.\d{9}(?:Z|[+-][\d:]{5})) (.*)")
_SYSLOG = re.compile(r" [\w.-]+ ([\w./@-]+)\[\d+\]: (.*)")  # what follows the time
_LOGFMT = re.compile(r'[\w.@]+=(?:"(?:[^"\\]|\\.)*+"|\S*+) +[\w.@]+=')
_PAIR = re.compile(r'(?<!\S)([\w.@]++)=(?:"((?:[^"\\]|\\.)*+)"|(\S*))')

_CHAINED = ("During handling of the above", "The above exception was")
_IN_TRACE = re.compile(
    rf"\s|$|Caused by|{'|'.join(_CHAINED)}|goroutine \d+ \[|created by |\[signal |#\d+ |at \S+ ?\("
    r"|[\w./*()-]+\.[\w*()]+\(.*\)$|[}\]]$|Stack trace:|stack backtrace:"
    r"|-----(?:BEGIN|END) |[A-Za-z\d+/]{16,}=*$"  # the lines of a key must never be shown
)
_EXCEPTION = re.compile(
    r"(?:Caused by: |Exception in thread \S+ |Uncaught |Unhandled exception\. )?"
    r"((?:[\w$]++(?:\.|::|\\))*+\w*(?:Error|Exception|Timeout|Fault)(?: \[\w+\])?(?::.*|$))"
)


class Raw(NamedTuple):
    """A line as it is stored. In a sampled log it stands for `weight` lines."""

    text: str
    weight: float = 1
    time: float | None = None  # where the store keeps one beside the text


class Line(NamedTuple):
    time: float | None
    component: str  # empty unless the line names one
    text: str  # without its time
    whole: str  # with every field, in which a span's id or a peer's address may be
    is_cut: bool = False  # a container runtime goes on with it in the next line


class Entry(NamedTuple):
    time: float
    component: str
    text: str  # its first line, or its exception if it has one
    whole: str
    weight: float
    is_exception: bool


def entries(raws: Iterable[Raw], clock: Clock) -> Iterator[Entry]:
    """Yield the entries of one log. A line with no time takes that of the line before it."""
    drafts: dict[str, _Draft] = {}  # the open entry of each component, as their lines may mingle
    time = None
    for line, weight in _lines(raws, clock):
        time = line.time or time
        if time is None:
            continue
        draft = drafts.get(line.component)
        first, *rest = line.text.split("\n")
        if not (draft and draft.takes(first)):
            if draft:
                yield draft.entry()
            draft = drafts[line.component] = _Draft(time, line, first, weight)
        for more in rest:
            draft.add(more)
    yield from (draft.entry() for draft in drafts.values())


def read_line(text: str, clock: Clock) -> Line:
    """Return one line's parts, whichever of the known forms it has."""
    text = without_colours(text).lstrip("\ufeff")
    if text.startswith('{"') or text.startswith('{ "'):
        try:
            return _from_fields(_flat(json.loads(text)), text, clock)
        except (ValueError, RecursionError):
            pass
    elif found := _CRI.match(text):
        return _wrapped(found[3], clock, clock.of(found[1]), is_cut=found[2] == "P")
    elif found := _OUTER_TIME.match(text):  # of `docker logs -t` and `kubectl logs --timestamps`
        return _wrapped(found[2], clock, clock.of(found[1]))
    elif found := _COMPOSE.match(text):
        return _wrapped(found[2], clock, None, found[1])
    elif _LOGFMT.match(text):
        pairs = {key: _unescaped(quoted) or bare for key, quoted, bare in _PAIR.findall(text)}
        return _from_fields(pairs, text, clock)
    time, rest = clock.split(text := text[:_LONGEST])
    if time is None:
        return Line(None, "", text, text)
    if found := _SYSLOG.match(rest):
        return _wrapped(found[2], clock, time, found[1])
    return Line(time, "", rest.replace("[]", "", 1).lstrip(" \t-|:]"), text)


def _wrapped(
    text: str, clock: Clock, time: float | None, component: str = "", is_cut: bool = False
) -> Line:
    """Return the line inside a wrapper. The wrapper's time is the surer, as it has a zone."""
    if is_cut:
        return Line(time, component, text, text, is_cut)
    try:
        inner = read_line(text, clock)
    except RecursionError:
        inner = Line(None, "", text[:_LONGEST], "")
    return Line(time or inner.time, inner.component or component, inner.text, inner.whole)


def _from_fields(fields: Mapping[str, Any], whole: str, clock: Clock) -> Line:
    def first(names: Iterable[str]) -> str:
        return next((str(fields[name]) for name in names if fields.get(name)), "")

    if isinstance(log := fields.get("log"), str):  # Docker's wrapper, or a shipper's
        name = first(_SERVICES) if len(fields) > 3 else ""
        is_cut = len(log) >= 16_000 and not log.endswith("\n")
        return _wrapped(log.rstrip("\r\n"), clock, clock.of(first(_TIMES)), name, is_cut)
    time, component = clock.of(first(_TIMES)), first(_SERVICES).removesuffix(".service")
    if "__REALTIME_TIMESTAMP" in fields:
        message = fields.get("MESSAGE") or ""
        if isinstance(message, list):  # the journal gives text with control codes as its bytes
            message = bytes(b for b in message if b in range(256)).decode(errors="replace")
        return _wrapped(str(message), clock, time, component)
    level, message, error = first(_LEVELS), first(_MESSAGES), first(_ERRORS)
    level = _NUMBERED_LEVELS.get(level, "" if level.isdigit() else level.upper())
    if not message and not error:
        told = {*_TIMES, *_SERVICES, *_LEVELS}
        message = " ".join(f"{key}={value}" for key, value in fields.items() if key not in told)
    joint = "\n" if "\n" in error or _EXCEPTION.match(error) else ": "
    text = joint.join(filter(None, (f"{level} {message}".strip(), error)))
    return Line(time or clock.of(whole), component, text, whole[:_LONGEST])


def _flat(fields: dict[str, Any]) -> dict[str, Any]:
    for key in [key for key, value in fields.items() if isinstance(value, dict)]:
        fields.update({f"{key}.{inner}": value for inner, value in fields.pop(key).items()})
    return fields


def _unescaped(value: str) -> str:
    return value.replace("\\n", "\n").replace("\\t", "\t").replace('\\"', '"')


def _lines(raws: Iterable[Raw], clock: Clock) -> Iterator[tuple[Line, float]]:
    begun = ""  # the pieces so far of a line that was cut
    for raw in raws:
        line = read_line(raw.text, clock)
        if line.is_cut:
            begun += line.whole
            continue
        if begun:
            line, begun = _wrapped(begun + line.whole, clock, line.time, line.component), ""
        yield line._replace(time=raw.time) if raw.time else line, raw.weight


class _Draft:
    """An entry that may yet get more lines."""

    __slots__ = ("exception", "first", "in_python", "last", "line", "time", "weight")

    def __init__(self, time: float, line: Line, first: str, weight: float) -> None:
        self.time, self.line, self.first, self.weight = time, line, first[:_LONGEST], weight
        self.exception, self.last, self.in_python = "", "", False
        self.add(first)

    def takes(self, text: str) -> bool:
        """Add the line and return True if it is part of this entry's stack trace."""
        if text.startswith("Traceback ("):
            belongs = self.last.startswith(_CHAINED) or self._awaits_trace()
        else:
            belongs = self.in_python or bool(_IN_TRACE.match(text))
            belongs = belongs or (_names_exception(text) is not None and self._awaits_trace())
        if belongs:
            self.add(text)
        return belongs

    def add(self, text: str) -> None:
        if not text or text[0].isspace():
            return
        self.last = text
        if self.in_python:  # whatever follows Python's frames is the exception
            self.exception, self.in_python = text, False
        elif text.startswith("Traceback ("):
            self.in_python = True
        else:
            self.exception = _names_exception(text) or self.exception

    def entry(self) -> Entry:
        line, exception = self.line, self.exception[:_LONGEST]
        whole = f"{exception} {line.whole}" if exception else line.whole
        text = exception or self.first
        return Entry(self.time, line.component, text, whole, self.weight, bool(exception))

    def _awaits_trace(self) -> bool:
        return not self.exception and complains(self.first)


def _names_exception(text: str) -> str | None:
    found = _EXCEPTION.match(text, 0, _LONGEST)
    return found[1] if found else None
