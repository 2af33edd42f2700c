"""Source `runs`: a `runs.jsonl`, and the `schedule.jsonl` that may lie beside it."""

import math
import time
import unicodedata
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import replace
from datetime import UTC, tzinfo
from functools import lru_cache
from pathlib import Path
from typing import Any, TypeVar

from twogate.base.errors import InputError, SourceError, did_you_mean
from twogate.base.reading import read_rows, shown
from twogate.base.secrets import mask
from twogate.base.settings import Settings
from twogate.base.text import counted, one_line
from twogate.base.times import age, read_time
from twogate.model.runs import (
    CLOCK_SKEW_S,
    RUN_STATUSES,
    Counters,
    Fleet,
    Revision,
    Run,
    RunStatus,
    Schedule,
    TokenUse,
)
from twogate.model.schedule import DIALECTS, EXAMPLE, cron_of
from twogate.model.series import Healthcheck, Missing

RUNS_FILE, SCHEDULE_FILE = "runs.jsonl", "schedule.jsonl"
_STATUS_WORDS: dict[str, RunStatus] = {
    **{status: status for status in RUN_STATUSES},
    "succeeded": "success",
    "ok": "success",
    "passed": "success",
    "failure": "failed",
    "fail": "failed",
    "error": "failed",
    "canceled": "cancelled",
}
_YES_NO = {"true": True, "yes": True, "1": True, "false": False, "no": False, "0": False}
_NAME_CHARACTERS = 200
_SKILL_FILES = "skills/*/SKILL.md"
_Row = TypeVar("_Row", Run, Schedule)
_Named = TypeVar("_Named", Run, Schedule, TokenUse)


def connect(healthcheck: Healthcheck) -> "RunLog":
    return RunLog(healthcheck)


class RunLog:
    def __init__(self, healthcheck: Healthcheck) -> None:
        source = healthcheck.source
        source.allow({"type", "path", "schedule", "timezone", "depends_on"})
        self.path = healthcheck.root / Path(source.text("path")).expanduser()
        self.schedule = healthcheck.root / source.text("schedule") if "schedule" in source else None
        self.zone = source.zone()
        self.dependencies = declared_dependencies(source)

    def read(self, until: float) -> Fleet:
        path = _plain_or_packed(self.path / RUNS_FILE) if self.path.is_dir() else self.path
        notes: list[str] = []
        runs, missing = _up_to(read_runs(path, notes, self.zone), until, shown(path), notes)
        schedule = self.schedule or _plain_or_packed(path.with_name(SCHEDULE_FILE))
        rows = (
            read_schedules(schedule, notes, self.zone) if self.schedule or schedule.exists() else []
        )
        if schedule.exists() and not rows:
            notes.append(f"{shown(schedule)} is empty, so no skill can be found silent")
        schedules = tuple(row for row in rows if row.ts is None or row.ts <= until)
        fleet = Fleet(
            tuple(runs),
            schedules,
            dependencies=self.dependencies,
            missing=tuple(missing),
            notes=tuple(notes),
            installed=dict.fromkeys(file.parent.name for file in path.parent.glob(_SKILL_FILES)),
        )
        if fleet.installed and (path.parent / ".git").exists():
            fleet = replace(fleet, revisions=_edits(path.parent, runs, until))
        return with_one_spelling(fleet)


def _edits(repository: Path, runs: list[Run], until: float) -> tuple[Revision, ...]:
    """The commits to each SKILL.md, for the skills whose runs state no version."""
    from twogate.sources.aeon.history import skill_revisions, versions_of

    stated = {run.skill for run in runs if run.version}
    try:
        edits = skill_revisions(versions_of(repository, ["skills"], main_line=True))
    except SourceError:  # there is no commit yet, or no git
        return ()
    return tuple(edit for edit in edits if edit.ts <= until and edit.skill not in stated)


def with_one_spelling(fleet: Fleet) -> Fleet:
    """`Digest` and `digest` are one skill, unless each has a schedule of its own. Taken as two,
    one would have the schedule and no runs, and the other half of the failures."""
    latest = {row.skill: row for row in fleet.schedules}
    scheduled = [skill for skill, row in latest.items() if row.enabled]
    names = [*fleet.counters, *latest, *(run.skill for run in fleet.runs), *scheduled]
    folded = {name: unicodedata.normalize("NFKC", name).casefold() for name in set(names)}
    spelling = {folded[name]: name for name in names}  # the schedule's, or else the latest run's
    new = {name: spelling[folded[name]] for name in folded.keys() - scheduled}
    new = {old: name for old, name in new.items() if old != name}
    if not new:
        return fleet

    def respelled(rows: Iterable[_Named]) -> tuple[_Named, ...]:
        return tuple(replace(r, skill=new[r.skill]) if r.skill in new else r for r in rows)

    by_age = sorted(fleet.counters.items(), key=lambda item: _last_outcome(item[1]))
    notes = (
        f"'{old}' is taken to be '{name}': they differ only in case or form."
        for old, name in sorted(new.items())
    )
    return replace(
        fleet,
        runs=respelled(fleet.runs),
        schedules=respelled(r for r in fleet.schedules if new.get(r.skill) not in scheduled),
        counters={new.get(skill, skill): counters for skill, counters in by_age},
        token_use=respelled(fleet.token_use),
        missing=tuple(
            replace(gap, subject=new.get(gap.subject, gap.subject)) for gap in fleet.missing
        ),
        notes=(*fleet.notes, *notes),
    )


def declared_dependencies(source: Settings) -> dict[str, tuple[str, ...]]:
    """The table `[source.depends_on]`: for each skill, the hosts or skills that it needs."""
    table = source.table("depends_on")
    return {skill: table.texts(skill) for skill in table.values}


def read_runs(path: Path, notes: list[str], zone: tzinfo = UTC) -> list[Run]:
    """Oldest first. A row that is repeated exactly counts once."""
    return sorted(dict.fromkeys(_parsed(path, notes, parse_run, zone)), key=lambda run: run.ts)


def read_schedules(path: Path, notes: list[str], zone: tzinfo = UTC) -> list[Schedule]:
    return sorted(_parsed(path, notes, parse_schedule, zone), key=lambda row: row.ts or 0)


def parse_run(row: Mapping[str, Any], zone: tzinfo = UTC) -> Run:
    """Raises InputError, for the caller to add the place."""
    skill, ts = _skill(row), _time(_required(row, "ts", "2026-03-16T12:00:00Z"), zone)
    word = str(_required(row, "status", "success")).strip().lower()
    if word not in _STATUS_WORDS:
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
        _STATUS_WORDS[word],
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
        interrupted=_is_set(row, "interrupted"),
        refused_calls=_count(row, "refused_calls") or 0,
        run_again=_is_set(row, "run_again"),
    )


def parse_schedule(row: Mapping[str, Any], zone: tzinfo = UTC) -> Schedule:
    """A null schedule means that the skill was removed, unless the row says that it is enabled."""
    written, enabled = row.get("schedule", ""), row.get("enabled")
    enabled = _YES_NO.get(str(written is not None if enabled is None else enabled).strip().lower())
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
            zoned = "time zone" in str(error)
            remedy = 'Use an IANA name such as "Europe/Berlin".' if zoned else EXAMPLE
            raise InputError(str(error), remedy) from None
    return schedule


def _up_to(
    runs: list[Run], until: float, name: str, notes: list[str]
) -> tuple[list[Run], list[Missing]]:
    """A check of the past rightly hides later runs. A check of the present must not: runs dated
    after the real clock mean that a time zone or a clock is wrong."""
    known = [run for run in runs if run.ts <= until]
    if until < time.time() - CLOCK_SKEW_S:
        return known, []
    ahead = defaultdict(list)
    for run in runs[len(known) :]:
        if run.ts <= time.time() + CLOCK_SKEW_S:
            known.append(replace(run, ts=until))
        elif until <= time.time() + CLOCK_SKEW_S:
            ahead[run.skill].append(run)
    missing = []
    for skill, late in ahead.items():
        failed = sum(run.status == "failed" for run in late)
        why = (
            f"{name} has {counted(len(late), 'run')} of {skill} ({failed} failed) dated up to "
            f"{age(late[-1].ts - until)} in the future, which cannot be judged. If the log is in "
            "local time, write its offset in 'ts', or set timezone in the healthcheck's [source]."
        )
        if len(late) == 1 and late[0].status == "success":  # one mistyped date blinds nothing
            notes.append(why)
        else:
            missing.append(Missing(skill, why))
    return known, missing


def _last_outcome(counters: Counters) -> float:
    return max(counters.last_success or 0, counters.last_failed or 0)


def _parsed(
    path: Path, notes: list[str], parse: Callable[[Mapping[str, Any], tzinfo], _Row], zone: tzinfo
) -> Iterator[_Row]:
    misplaced = f"{shown(path)}: a run's 'schedule' is not read; put it in {SCHEDULE_FILE}"
    tidy_keys: set[str] = set()
    for line, row in read_rows(path, notes):
        if "schedule" in row and "status" in row and misplaced not in notes:
            notes.append(misplaced)
        try:
            yield parse(row if tidy_keys.issuperset(row) else _tidy(row, tidy_keys), zone)
        except InputError as error:
            raise InputError(error.problem, error.remedy, f"{shown(path)}:{line}") from None


def _tidy(row: Mapping[str, Any], tidy_keys: set[str]) -> dict[str, Any]:
    """The row with its keys in lower case. They are noted, so that later rows can skip this."""
    tidied = {key.strip().lower(): value for key, value in row.items()}
    tidy_keys.update(tidied)
    return tidied


def _plain_or_packed(path: Path) -> Path:
    packed = path.with_name(path.name + ".gz")
    return packed if packed.exists() and not path.exists() else path


def _required(row: Mapping[str, Any], key: str, example: str) -> Any:
    if row.get(key) in (None, ""):
        raise InputError(f"this row has no '{key}'", f'Add one, as in "{key}": "{example}".')
    return row[key]


def _skill(row: Mapping[str, Any]) -> str:
    name = _required(row, "skill", "digest")
    if not isinstance(name, str) or not 0 < len(name := _name(name)) <= _NAME_CHARACTERS:
        raise InputError("'skill' is not a name", 'Write it as in "skill": "digest".')
    return name


_name = lru_cache(maxsize=1024)(one_line)  # a long log then holds each name once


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


def _is_set(row: Mapping[str, Any], key: str) -> bool:
    return key in row and _YES_NO.get(str(row[key]).strip().lower(), False)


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
