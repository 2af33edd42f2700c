"""Writing `runs.jsonl` and the `schedule.jsonl` beside it."""

import json
import os
from collections import Counter, defaultdict
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any

from twogate.base.errors import InputError
from twogate.base.reading import as_text, is_torn, read_rows, shown
from twogate.base.secrets import mask
from twogate.base.text import one_line
from twogate.base.times import iso, parse_time
from twogate.base.writing import Writer
from twogate.model.runs import TOKEN_COUNTS, Run, Schedule

ERROR_CHARACTERS = 500
_TAIL_BYTES = 1 << 16


def append_runs(path: Path, runs: Iterable[Run], writer: Writer) -> int:
    """Add the runs that the log does not hold yet, oldest first. Returns how many."""
    with writer.lock(path.parent):
        known = {_identity(row) for row in _rows(path)}
        new = []
        for run in sorted(runs, key=lambda run: run.ts):
            row = run_row(run)
            if (identity := _identity(row)) not in known:
                known.add(identity)
                new.append(row)
        append_rows(path, new, writer)
    return len(new)


def append_schedule(path: Path, schedule: Schedule, writer: Writer) -> bool:
    """Add a row unless the skill's latest one already says the same. Returns whether it did."""
    row = {
        "skill": schedule.skill,
        "schedule": schedule.schedule,
        "enabled": schedule.enabled,
        "dialect": schedule.dialect,
        "timezone": schedule.timezone,
    }
    with writer.lock(path.parent):
        earlier = [old for old in _rows(path) if old.get("skill") == schedule.skill]
        if earlier and row.items() <= earlier[-1].items():
            return False
        since = {} if schedule.ts is None else {"ts": iso(schedule.ts)}
        append_rows(path, [since | row], writer)
    return True


def append_rows(path: Path, rows: list[dict[str, Any]], writer: Writer) -> None:
    """Add rows without reading the log, so that a long one costs no more than a short one."""
    if not rows:
        return
    if path.suffix == ".gz":
        raise InputError("a gzipped log cannot be added to", "Name a plain file.", shown(path))
    with writer.lock(path.parent):
        _set_aside_torn_line(path, writer)
        writer.append(path, "".join(json.dumps(row, allow_nan=False) + "\n" for row in rows))


def run_row(run: Run) -> dict[str, Any]:
    optional = {
        "error": one_line(mask(run.error), ERROR_CHARACTERS),
        "score": run.score,
        "flags": [mask(flag) for flag in run.flags],
        "duration_s": None if run.duration_s is None else round(run.duration_s, 3),
        "input_tokens": run.input_tokens,
        "output_tokens": run.output_tokens,
        "model": mask(run.model),
        "run_id": run.run_id,
        "attempt": run.attempt if run.attempt > 1 else None,
        "cached_tokens": run.cached_tokens,
        "cache_write_tokens": run.cache_write_tokens,
        "cache_write_1h_tokens": run.cache_write_1h_tokens or None,
        "cost_usd": None if run.cost_usd is None else round(run.cost_usd, 8),
        "tool_calls": run.tool_calls,
        "tool_errors": run.tool_errors,
        "version": mask(run.version),
        "url": mask(run.url),
        "usage": _by_model(run),
        "interrupted": run.interrupted or None,
        "refused_calls": run.refused_calls or None,
        "run_again": run.run_again or None,
    }
    present = {key: value for key, value in optional.items() if value not in (None, "", [])}
    return {"skill": run.skill, "ts": iso(run.ts), "status": run.status, **present}


def _by_model(run: Run) -> list[dict[str, Any]]:
    """Each model's tokens, for a run whose cost cannot be told from its totals and one model."""
    totals: dict[str, Counter[str]] = defaultdict(Counter)
    for call in run.usage if run.cost_usd is None else ():
        totals[mask(call.model)].update({name: getattr(call, name) for name in TOKEN_COUNTS})
    rows = [{"model": model, **counts} for model, counts in totals.items()]
    return rows if len(rows) > 1 else []


def _rows(path: Path) -> list[dict[str, Any]]:
    return [row for _, row in read_rows(path, [])] if path.exists() else []


def _identity(row: dict[str, Any]) -> tuple[str, ...]:
    ts = str(row.get("ts"))
    with suppress(ValueError):
        ts = iso(parse_time(ts))
    return str(row.get("skill")), ts, str(row.get("status")), str(row.get("run_id", ""))


def _set_aside_torn_line(path: Path, writer: Writer) -> None:
    """Move a torn last line to `NAME.torn`. In the middle of the log it would be an error."""
    if not path.is_file():
        return
    with path.open("rb") as file:
        start = file.read(4)  # shows the encoding
        file.seek(max(4, file.seek(0, os.SEEK_END) - _TAIL_BYTES))
        tail = as_text(start + file.read())
    last = tail.rstrip().rpartition("\n")[2]
    if is_torn(last):
        writer.append(path.with_name(path.name + ".torn"), last + "\n")
        writer.update(path, _without_torn_line)


def _without_torn_line(text: str) -> str:
    kept, newline, last = text.rstrip().rpartition("\n")
    return kept + newline if is_torn(last) else text
