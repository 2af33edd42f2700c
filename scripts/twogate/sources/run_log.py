"""Source `runs`: a `runs.jsonl`, and the `schedule.jsonl` that may lie beside it."""

import time
import unicodedata
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import replace
from operator import attrgetter
from pathlib import Path
from typing import TypeVar

from twogate.base.errors import SourceError
from twogate.base.reading import shown
from twogate.base.settings import Settings
from twogate.base.text import counted
from twogate.base.times import age
from twogate.model.runs import (
    CLOCK_SKEW_S,
    Counters,
    Fleet,
    Revision,
    Run,
    Schedule,
    TokenUse,
)
from twogate.model.series import Healthcheck, Missing
from twogate.sources.run_rows import RUNS_FILE, SCHEDULE_FILE, read_runs, read_schedules

_SKILL_FILES = "skills/*/SKILL.md"
_Named = TypeVar("_Named", Run, Schedule, TokenUse)


def connect(healthcheck: Healthcheck) -> "RunLog":
    return RunLog(healthcheck)


class RunLog:
    def __init__(self, healthcheck: Healthcheck) -> None:
        source = healthcheck.source
        source.allow({"type", "path", "schedule", "timezone", "depends_on"})
        self.path = source.path("path", healthcheck.root)
        self.schedule = source.path("schedule", healthcheck.root) if "schedule" in source else None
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
    """The fleet with `Digest` and `digest` as one skill, unless each has a schedule of its own."""
    latest = {row.skill: row for row in fleet.schedules}
    scheduled = [skill for skill, row in latest.items() if row.enabled]
    last_runs = list(dict.fromkeys(map(attrgetter("skill"), reversed(fleet.runs))))[::-1]
    names = [*fleet.counters, *latest, *last_runs, *scheduled]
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


def _up_to(
    runs: list[Run], until: float, name: str, notes: list[str]
) -> tuple[list[Run], list[Missing]]:
    """The runs up to `until`, and a gap for each skill with runs dated after the real clock, which
    mean that a time zone or a clock is wrong."""
    known = runs[: bisect_right(runs, until, key=lambda run: run.ts)]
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


def _plain_or_packed(path: Path) -> Path:
    packed = path.with_name(path.name + ".gz")
    return packed if packed.exists() and not path.exists() else path
