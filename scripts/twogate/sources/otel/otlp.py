"""The spans and log records in an OTLP JSON file."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from twogate.base.reading import parse_json, read_rows, read_text, shown
from twogate.base.times import time_or_none
from twogate.sources.agent_paths import start_of
from twogate.sources.json_values import as_table, as_tables, as_text

# What a request holds at each level: resources, their scopes, and the scopes' records.
SPANS = ("resourceSpans", "scopeSpans", "spans")
LOGS = ("resourceLogs", "scopeLogs", "logRecords")
_SCALARS = ("stringValue", "intValue", "doubleValue", "boolValue")


def requests_in(path: Path, notes: list[str]) -> Iterator[dict[str, Any]]:
    """The export requests in a file: one on each line, or one indented value."""
    first_line = next(iter(start_of(path).strip().splitlines()), "").strip()
    if first_line == "{" or first_line.startswith("[") or first_line.endswith(("[", "{")):
        document = parse_json(read_text(path), shown(path))
        yield from as_tables(document) or [as_table(document)]
    else:
        yield from (row for _, row in read_rows(path, notes, lenient=True))


def records_in(
    request: dict[str, Any], levels: tuple[str, str, str]
) -> Iterator[tuple[dict[str, Any], dict[str, Any]]]:
    """Each record with its attributes, which include those of its resource."""
    resources, scopes, records = levels
    for resource in as_tables(request.get(resources)):
        shared = attributes_of(as_table(resource.get("resource")))
        for scope in as_tables(resource.get(scopes)):
            for record in as_tables(scope.get(records)):
                yield record, shared | attributes_of(record)


def attributes_of(record: dict[str, Any]) -> dict[str, Any]:
    """A record's plain attributes. A whole number may come as a string."""
    pairs = as_tables(record.get("attributes"))
    return {as_text(pair.get("key")): scalar(pair.get("value")) for pair in pairs}


def scalar(value: Any) -> Any:
    return next((value[key] for key in _SCALARS if key in as_table(value)), None)


def time_of(*written: Any) -> float | None:
    """The first of these that is a time. OTLP writes nanoseconds, and 0 for "not known"."""
    return next((round(time, 6) for time in map(time_or_none, written) if time), None)
