"""aeon's own totals: `memory/token-usage.csv`, and the saved output of `scripts/skill-runs`."""

import csv
import io
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from twogate.base import limits
from twogate.base.errors import InputError
from twogate.base.reading import parse_json, read_text, shown
from twogate.base.text import counted, one_line
from twogate.base.times import DAY, HOUR, parse_time
from twogate.model.runs import Run, RunStatus, TokenUse, Totals

TOKENS_FILE = "memory/token-usage.csv"
_COLUMNS = ("date", "skill", "input_tokens", "output_tokens")
_CACHE_COLUMNS = ("cache_read", "cache_creation")
_OPENAI = re.compile(r"(?i)gpt-|codex|\bo\d")

TOTALS_FILE = "memory/twogate/skill-runs.json"
_VARIABLE = re.compile(r" \(.*", re.DOTALL)  # a run's title may end in ` (<var>)`
_STATUSES: dict[str, RunStatus] = {"success": "success", "failure": "failed", "timed_out": "failed"}


def read_token_use(path: Path, runs: Iterable[Run], notes: list[str]) -> list[TokenUse]:
    """The file's rows, each with the time of its run where that is sure. A fault in the file is a
    note, as the runs can still be judged without it."""
    successes, rows = defaultdict(list), defaultdict(list)
    for run in runs:
        if run.status == "success":
            successes[run.skill, run.ts // DAY].append(run.ts)
    try:
        for use in _rows(path, notes) if path.exists() else ():
            rows[use.skill, use.ts // DAY].append(use)
    except InputError as error:
        notes.append(f"Token use is left out. {error}")
    timed = []
    for (skill, day), uses in rows.items():
        times = sorted(successes[skill, day])
        if len(times) != len(uses):
            last = times[-1] if times else (day + 1) * DAY - 1
            times = [last - seconds for seconds in reversed(range(len(uses)))]
        # A model that reports no usage gives a row of zeros.
        timed += [
            replace(use, ts=ts)
            for use, ts in zip(uses, times, strict=True)
            if use.input_tokens or use.output_tokens or use.cached_tokens
        ]
    return sorted(timed, key=lambda use: use.ts)


def _count(written: str) -> int:
    return abs(round(float(written)))


def _rows(path: Path, notes: list[str]) -> Iterator[TokenUse]:
    text, name = read_text(path, limits.LOG_FILE_BYTES), shown(path)
    lines = io.StringIO(text.lstrip("\r\n"), newline="")
    # A spreadsheet may have saved it with another separator.
    separator = max(",;\t", key=text.lstrip().partition("\n")[0].count)
    rows = csv.DictReader(lines, delimiter=separator, skipinitialspace=True)
    faulty = []
    try:
        rows.fieldnames = [column.strip().lower() for column in rows.fieldnames or _COLUMNS]
        if not set(_COLUMNS) <= set(rows.fieldnames):
            remedy = f"Start the file with a header that has {','.join(_COLUMNS)}."
            raise InputError("this is not aeon's header", remedy, f"{name}:1")
        for row in rows:
            date, skill, *tokens = ((row[column] or "").strip() for column in _COLUMNS)
            try:
                used, model = [_count(count) for count in tokens], (row.get("model") or "").strip()
                read, written = (_count(row.get(column) or "0") for column in _CACHE_COLUMNS)
                cached = (read + written, written) if row.get(_CACHE_COLUMNS[0]) else (None, None)
                # aeon passes on Codex's count of input, which has the cached tokens inside it.
                used[0] -= read if _OPENAI.search(model) and used[0] >= read else 0
                yield TokenUse(skill, parse_time(date), used[0], used[1], model, *cached)
            except (ValueError, OverflowError):
                faulty += [rows.line_num] if date or skill else []
    except csv.Error as error:
        raise InputError(str(error), "Fix that row.", f"{name}:{rows.line_num}") from None
    if faulty:
        notes.append(f"{name}:{faulty[0]}: left out {counted(len(faulty), 'unreadable row')}")


@dataclass
class SkillRuns:
    totals: dict[str, Totals] = field(default_factory=dict)
    latest: list[Run] = field(default_factory=list)  # timed by their start, which is all it gives


def read_totals(path: Path, until: float) -> SkillRuns:
    """The saved totals, unless they reach past `until`. Raises InputError."""
    text, name = read_text(path, limits.STATE_FILE_BYTES), shown(path)
    if re.match(r"\s*no\b.*\bruns\b", text, re.I):  # its answer to an empty period, even as JSON
        return SkillRuns()
    try:
        return _skill_runs(parse_json(text, name), until)
    except (LookupError, TypeError, ValueError, AttributeError, OverflowError):
        remedy = "Save it again with: ./scripts/skill-runs --json"
        raise InputError("this is not the output of skill-runs", remedy, name) from None


def _skill_runs(document: Any, until: float) -> SkillRuns:
    found, period = SkillRuns(), document["period"]
    start = parse_time(period["since"])
    end = parse_time(period["until"]) if period.get("until") else start + period["hours"] * HOUR
    for row in document["skills"] if end <= until else ():
        skill = one_line(_VARIABLE.sub("", row["skill"]))
        before = found.totals.get(skill, Totals(start, end, 0, 0, 0))
        ended = [max(0, int(row.get(key) or 0)) for key in ("success", "failure", "cancelled")]
        found.totals[skill] = Totals(
            start,
            end,
            before.successes + ended[0],
            before.failures + ended[1],
            before.cancelled + ended[2],
        )
        if status := _STATUSES.get(row.get("last_conclusion")):
            found.latest.append(Run(skill, parse_time(row["last_run"]), status))
    return found
