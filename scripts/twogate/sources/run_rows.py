"""Reading the rows of a `runs.jsonl` and of a `schedule.jsonl`."""

import math
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import fields
from datetime import UTC, datetime, tzinfo
from functools import lru_cache
from itertools import pairwise
from operator import attrgetter
from pathlib import Path
from typing import Annotated, Any, TypeVar

import msgspec

from twogate.base.errors import InputError, did_you_mean
from twogate.base.reading import line_blocks, read_rows, shown
from twogate.base.secrets import mask
from twogate.base.text import YES_OR_NO, one_line
from twogate.base.times import EPOCH_RANGE, epoch_seconds, read_time
from twogate.model.runs import (
    RUN_STATUSES,
    TOKEN_COUNTS,
    Run,
    RunStatus,
    Schedule,
    Usage,
)
from twogate.model.schedule import DIALECTS, EXAMPLE, UnknownZoneError, cron_of
from twogate.sources.json_values import as_tables

RUNS_FILE, SCHEDULE_FILE = "runs.jsonl", "schedule.jsonl"
STATUS_WORDS: dict[str, RunStatus] = {
    **{status: status for status in RUN_STATUSES},
    "succeeded": "success",
    "ok": "success",
    "passed": "success",
    **dict.fromkeys(("failure", "fail", "error", "crashed", "timeout", "timed_out"), "failed"),
    "canceled": "cancelled",
}
_NAME_CHARACTERS = 200
_Count = Annotated[int, msgspec.Meta(ge=0, le=10**15)]
_Amount = Annotated[float, msgspec.Meta(ge=0)]
_Row = TypeVar("_Row", Run, Schedule)


class _Tidy(msgspec.Struct, forbid_unknown_fields=True, gc=False):
    """A row whose keys and types need no tidying. Any other is left to `parse_run`."""

    skill: str
    ts: datetime | float
    status: str
    error: str | None = ""
    score: Annotated[float, msgspec.Meta(ge=1, le=5)] | None = None
    flags: tuple[str, ...] = ()
    duration_s: _Amount | None = None
    input_tokens: _Count | None = None
    output_tokens: _Count | None = None
    model: str = ""
    run_id: str | int = ""
    attempt: Annotated[int, msgspec.Meta(ge=1, le=10**15)] = 1
    cached_tokens: _Count | None = None
    cache_write_tokens: _Count | None = None
    cost_usd: _Amount | None = None
    tool_calls: _Count | None = None
    tool_errors: _Count | None = None
    version: str = ""
    url: str = ""
    cache_write_1h_tokens: _Count | None = None
    interrupted: bool = False
    refused_calls: _Count = 0
    run_again: bool = False


def read_runs(path: Path, notes: list[str], zone: tzinfo = UTC) -> list[Run]:
    """The log's runs, oldest first. A row that is repeated exactly counts once."""
    by_line: list[Run | None] = []
    for lines in line_blocks(path):
        by_line += msgspec.convert(_tidy_rows(lines, zone), list[Run | None], from_attributes=True)
    if untidy := {number for number, run in enumerate(by_line, 1) if run is None}:
        for number, run in _parsed(path, notes, parse_run, zone, untidy):
            by_line[number - 1] = run
    runs = sorted(filter(None, by_line), key=attrgetter("ts"))
    maybe_twice = (a.ts == b.ts for a, b in pairwise(runs))
    if any(maybe_twice) and len(set(map(attrgetter("skill", "ts"), runs))) < len(runs):
        return list(dict.fromkeys(runs))
    return runs


def _tidy_rows(lines: Sequence[str], zone: tzinfo) -> list[_Tidy | None]:
    """For each line its row with the values of a `Run`, or None if it needs a closer look."""
    rows: list[_Tidy | None] = []
    decode = _decoder(_other_keys(lines[0])).decode
    for line in lines:
        try:
            row = decode(line)
            ts = row.ts
            if isinstance(ts, datetime):
                row.ts = (ts if ts.tzinfo else ts.replace(tzinfo=zone)).timestamp()
            else:
                row.ts = epoch_seconds(ts)
            row.skill, row.status = _name(row.skill), STATUS_WORDS[row.status]
            row.error = mask(row.error) if row.error else ""
            row.model = row.model and _tidied(row.model)
            if row.version or row.url or row.flags or row.run_id != "":
                row.version, row.url = _tidied(row.version), _tidied(row.url)
                row.flags, row.run_id = row.flags and _flags(list(row.flags)), str(row.run_id or "")
            is_odd = row.tool_errors and row.tool_errors > (row.tool_calls or 0)
            rows.append(None if is_odd or not EPOCH_RANGE[0] <= row.ts < EPOCH_RANGE[1] else row)
        except (msgspec.DecodeError, InputError, LookupError, ValueError, RecursionError):
            rows.append(None)
    return rows


def _other_keys(line: str) -> frozenset[str]:
    """The keys of this row that mean nothing to twogate, as the rows near it will have them too."""
    keys = frozenset(re.findall(r'[{,] ?"([a-z][a-z_]{0,40})": ?[^{[ ]', line[:2000]))
    return keys - {*_Tidy.__struct_fields__, "schedule", "usage"}


@lru_cache(maxsize=16)
def _decoder(ignored: frozenset[str]) -> "msgspec.json.Decoder[_Tidy]":
    """A decoder of tidy rows that may have these keys too. Converting to a `Run` is slow if an
    attribute is absent, so the rows also get its other fields, under keys that no log has."""
    extra: list[Any] = [
        (f"_{key}", str | float | bool | None, msgspec.field(default=None, name=key))
        for key in ignored
    ]
    extra += [
        (each.name, type(each.default), msgspec.field(default=each.default, name=f"({each.name})"))
        for each in fields(Run)
        if each.name not in _Tidy.__struct_fields__
    ]
    return msgspec.json.Decoder(msgspec.defstruct("Row", extra, bases=(_Tidy,)))


def read_schedules(path: Path, notes: list[str], zone: tzinfo = UTC) -> list[Schedule]:
    return sorted(
        (row for _, row in _parsed(path, notes, parse_schedule, zone)), key=lambda row: row.ts or 0
    )


def parse_run(row: Mapping[str, Any], zone: tzinfo = UTC) -> Run:
    """The run in a row however it is typed. Raises InputError, for the caller to add the place."""
    skill, ts = _skill(row), _time(_required(row, "ts", "2026-03-16T12:00:00Z"), zone)
    word = str(_required(row, "status", "success")).strip().lower()
    if word not in STATUS_WORDS:
        problem = f"the status cannot be '{one_line(word, 40)}'"
        raise InputError(problem, did_you_mean(word, RUN_STATUSES))
    score = _number(row, "score")
    if score is not None and not 1 <= score <= 5:
        raise InputError(f"the score is {score:g}", "Give one from 1 to 5, or leave it out.")
    calls, errors = _count(row, "tool_calls"), _count(row, "tool_errors")
    if calls is not None and errors is not None and errors > calls:
        problem = f"'tool_errors' ({errors}) is more than 'tool_calls' ({calls})"
        raise InputError(problem, "Count the calls that failed in 'tool_calls' too.")
    return Run(
        skill,
        ts,
        STATUS_WORDS[word],
        mask(str(row["error"])) if row.get("error") else "",
        score,
        _flags(row.get("flags")),
        _number(row, "duration_s"),
        _count(row, "input_tokens"),
        _count(row, "output_tokens"),
        _label(row, "model"),
        str(row.get("run_id") or ""),
        _count(row, "attempt") or 1,
        _count(row, "cached_tokens"),
        _count(row, "cache_write_tokens"),
        _number(row, "cost_usd"),
        calls,
        errors,
        _label(row, "version"),
        _label(row, "url"),
        _count(row, "cache_write_1h_tokens"),
        _usage(row.get("usage")),
        interrupted=_is_set(row, "interrupted"),
        refused_calls=_count(row, "refused_calls") or 0,
        run_again=_is_set(row, "run_again"),
    )


def parse_schedule(row: Mapping[str, Any], zone: tzinfo = UTC) -> Schedule:
    """The schedule in a row. A null one means removed, unless the row says that it is enabled."""
    written, enabled = row.get("schedule", ""), row.get("enabled")
    enabled = YES_OR_NO.get(
        str(written is not None if enabled is None else enabled).strip().lower()
    )
    if enabled is None:
        raise InputError("'enabled' must be true or false", "Write it without quotes.")
    dialect = str(row.get("dialect") or "standard").strip().lower()
    if dialect not in DIALECTS:
        problem = f"the dialect cannot be '{one_line(dialect, 40)}'"
        raise InputError(problem, did_you_mean(dialect, DIALECTS))
    ts = None if row.get("ts") in (None, "") else _time(row["ts"], zone)
    timezone = str(row.get("timezone") or (zone if dialect == "standard" else "UTC")).strip()
    schedule = Schedule(_skill(row), ts, str(written or "").strip(), enabled, dialect, timezone)
    # aeon's rows record what its file said, right or wrong; the check reports a wrong one.
    if enabled and dialect == "standard":
        try:
            cron_of(schedule)
        except ValueError as error:
            zoned = isinstance(error, UnknownZoneError)
            remedy = 'Use an IANA name such as "Europe/Berlin".' if zoned else EXAMPLE
            raise InputError(str(error), remedy) from None
    return schedule


def _parsed(
    path: Path,
    notes: list[str],
    parse: Callable[[Mapping[str, Any], tzinfo], _Row],
    zone: tzinfo,
    only: set[int] | None = None,
) -> Iterator[tuple[int, _Row]]:
    """Each row, or those on `only` these lines, with its line number."""
    misplaced = f"{shown(path)}: a run's 'schedule' is not read; put it in {SCHEDULE_FILE}"
    for line, row in read_rows(path, notes, only=only):
        if "schedule" in row and "status" in row and misplaced not in notes:
            notes.append(misplaced)
        try:
            yield line, parse({key.strip().lower(): value for key, value in row.items()}, zone)
        except InputError as error:
            raise InputError(error.problem, error.remedy, f"{shown(path)}:{line}") from None


def _required(row: Mapping[str, Any], key: str, example: str) -> Any:
    if row.get(key) in (None, ""):
        raise InputError(f"this row has no '{key}'", f'Add one, as in "{key}": "{example}".')
    return row[key]


@lru_cache(maxsize=1024)  # a long log then holds each name once
def _name(written: str) -> str:
    if not 0 < len(name := one_line(written)) <= _NAME_CHARACTERS:
        raise InputError("'skill' is not a name", 'Write it as in "skill": "digest".')
    return name


def _skill(row: Mapping[str, Any]) -> str:
    name = _required(row, "skill", "digest")
    return _name(name if isinstance(name, str) else "")


def _time(written: Any, zone: tzinfo) -> float:
    try:
        return read_time(written, zone)
    except ValueError as error:
        raise InputError(one_line(str(error)), "Write 'ts' in that form.") from None


def _number(row: Mapping[str, Any], key: str) -> float | None:
    written = row.get(key)
    if written is None or written == "":
        return None
    try:
        value = -1.0 if isinstance(written, bool) else float(written)
    except (TypeError, ValueError, OverflowError):
        value = -1.0
    if value < 0 or value == math.inf:
        problem = f"'{key}' is {one_line(str(written), 40)}"
        raise InputError(problem, "Give a number of at least 0, or leave it out.")
    return None if math.isnan(value) else value


def _count(row: Mapping[str, Any], key: str) -> int | None:
    value = _number(row, key) if key in row else None
    return None if value is None else round(value)


def _usage(written: Any) -> tuple[Usage, ...]:
    """Each model's tokens, as twogate writes them. Another program's `usage` is passed over."""
    calls = []
    for part in (each for each in as_tables(written) if "cache_reads" in each):
        counts: dict[str, Any] = {name: _count(part, name) or 0 for name in TOKEN_COUNTS}
        calls.append(Usage(**counts, model=_label(part, "model"), is_total=True))
    return tuple(calls)


def _is_set(row: Mapping[str, Any], key: str) -> bool:
    return key in row and YES_OR_NO.get(str(row[key]).strip().lower(), False)


def _label(row: Mapping[str, Any], key: str) -> str:
    written = row.get(key)
    return "" if written is None else _tidied(str(written))


@lru_cache(maxsize=1024)  # most rows repeat the model and version of the one before
def _tidied(text: str) -> str:
    return one_line(mask(text), 2 * _NAME_CHARACTERS)


def _flags(written: Any) -> tuple[str, ...]:
    flags = written.split(",") if isinstance(written, str) else written or []
    if not isinstance(flags, list):
        raise InputError("'flags' must be a list", 'Write it as in "flags": ["stale_data"].')
    return tuple(filter(None, (one_line(str(flag)) for flag in flags)))
