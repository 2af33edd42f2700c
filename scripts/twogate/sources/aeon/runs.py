"""One list of runs from an aeon fleet's several records of them, and what that list shows."""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import islice, pairwise
from pathlib import Path
from typing import NamedTuple

from twogate.base.text import counted
from twogate.base.times import DAY, HOUR, MINUTE, WEEK
from twogate.judge.fleet.history import SCORING_LAG_S
from twogate.model.runs import LogEntry, Run, Schedule, Score, TokenUse
from twogate.model.schedule import cron_of
from twogate.sources.run_rows import RUNS_FILE, SCHEDULE_FILE, read_runs, read_schedules

_CLOCK_SLACK_S = MINUTE
_FOLDER = "memory/twogate"
_OUTBOX = ".pending-notify"
_LONGEST_RUN_S = HOUR


def with_logged(runs: Iterable[Run], logged: Iterable[Run]) -> list[Run]:
    """Merge in our own log, which may remember what the state has overwritten, as a duration."""
    merged = {(run.skill, run.ts, run.status): run for run in runs}
    from_github = []
    for run in logged:
        key = run.skill, run.ts, run.status
        if run.run_id:
            from_github.append(run)
        elif key not in merged or merged[key].duration_s is None:
            merged[key] = run
        else:
            merged[key] = replace(merged[key], version=run.version)
    return with_workflow_runs(merged.values(), from_github)


def with_workflow_runs(runs: Iterable[Run], workflow_runs: Iterable[Run]) -> list[Run]:
    """Add those that recorded no outcome. One that did wrote it between its start and its end."""
    merged = list(runs)
    known = {(run.run_id, run.attempt) for run in merged if run.run_id}
    unclaimed = _times(run for run in merged if not run.run_id)
    claimed: dict[tuple[str, float], str] = {}  # with the link to the workflow run
    for run in sorted(workflow_runs, key=lambda run: run.ts):
        if (run.run_id, run.attempt) in known:
            continue
        times = unclaimed[run.skill]
        index = bisect_left(times, run.ts - (run.duration_s or 0))
        if index < len(times) and times[index] <= run.ts + _CLOCK_SLACK_S:
            claimed[run.skill, times.pop(index)] = run.url
        else:
            merged.append(run)
    return [replace(r, url=url) if (url := claimed.get((r.skill, r.ts))) else r for r in merged]


def with_latest(runs: Iterable[Run], latest: Iterable[Run]) -> list[Run]:
    """Add the runs known only by their start, if no outcome is on record from then on."""
    merged = list(runs)
    times = _times(merged)
    return merged + [run for run in latest if all(ts < run.ts for ts in times[run.skill][-1:])]


def with_details(
    runs: list[Run], scores: Iterable[Score], token_use: Iterable[TokenUse]
) -> list[Run]:
    """Put each score on the success recorded just after it, and tokens on theirs."""
    successes = _times(run for run in runs if run.status == "success")
    details: dict[tuple[str, float], Run] = {}
    by_time = {(run.skill, run.ts): run for run in runs if run.status == "success"}
    for score in scores:
        times = successes[score.skill]
        index = bisect_left(times, score.ts)
        if index < len(times) and times[index] - score.ts <= SCORING_LAG_S:
            key = score.skill, times[index]
            details[key] = replace(by_time[key], score=score.score, flags=score.flags)
    for use in token_use:
        if (key := (use.skill, use.ts)) in by_time:
            details[key] = use.added_to(details.get(key, by_time[key]))
    return [details.get((r.skill, r.ts), r) if r.status == "success" else r for r in runs]


def _times(runs: Iterable[Run]) -> dict[str, list[float]]:
    times = defaultdict(list)
    for run in sorted(runs, key=lambda run: run.ts):
        times[run.skill].append(run.ts)
    return times


class OwnLog(NamedTuple):
    runs: Sequence[Run]
    schedules: Sequence[Schedule]  # each dated by the check that first saw it

    def dated(self, schedules: Sequence[Schedule], runs: Sequence[Run]) -> tuple[Schedule, ...]:
        """Give a time of enabling to each enabled skill that lacks one, if we saw it happen."""
        latest = {row.skill: row for row in schedules}
        ran = {run.skill for run in runs}
        return tuple(
            replace(row, ts=self._since(row, row.skill in ran))
            if row.ts is None and row.enabled and latest[row.skill] is row
            else row
            for row in schedules
        )

    def _since(self, row: Schedule, has_run: bool) -> float | None:
        seen = [old for old in self.schedules if old.skill == row.skill]
        if not seen:
            return None
        if (seen[-1].enabled, seen[-1].schedule) != (row.enabled, row.schedule):
            # It changed after the last recording, which was no earlier than anything recorded.
            return max(self.schedules[-1].ts or 0, *(run.ts for run in self.runs), 0) or None
        # A first sighting is no enabling: it must not excuse a silence that was already there.
        return None if has_run and len(seen) == 1 else seen[-1].ts


def read_own_log(root: Path, until: float, notes: list[str]) -> OwnLog:
    runs_file, schedule_file = root / _FOLDER / RUNS_FILE, root / _FOLDER / SCHEDULE_FILE
    runs = read_runs(runs_file, notes) if runs_file.exists() else []
    rows = read_schedules(schedule_file, notes) if schedule_file.exists() else []
    return OwnLog(
        [run for run in runs if run.ts <= until], [row for row in rows if (row.ts or 0) <= until]
    )


def fleet_starts(
    runs: Sequence[Run],
    dispatches: Iterable[float],
    schedules: Sequence[Schedule],
    newcomers: Sequence[float],
) -> list[float]:
    """Its first sign of life, and each one that ended a pause of a week, or a pause of half a day
    in which someone edited the fleet for the first time, or it left one of its remotes.

    A fork has the commits, and often the runs, of the repository that it came from. The slots
    from then until its own first run were never its to miss.
    """
    times = sorted({*(run.ts for run in runs), *dispatches})
    return times[:1] + [
        later
        for earlier, later in pairwise(times)
        if later - earlier > (DAY / 2 if any(earlier < ts <= later for ts in newcomers) else WEEK)
        and not _was_on_schedule(later, runs, schedules)
    ]


def _was_on_schedule(moment: float, runs: Sequence[Run], schedules: Sequence[Schedule]) -> bool:
    """Whether the run that followed this moment is of a rare skill that kept to its schedule."""
    run = min((r for r in runs if r.ts >= moment), key=lambda r: r.ts, default=None)
    own = [r.ts for r in runs if run and r.skill == run.skill and r.ts < moment]
    rows = [row for row in schedules if run and row.skill == run.skill and (row.ts or 0) <= moment]
    with suppress(ValueError):
        if own and rows and (cron := cron_of(rows[-1])):
            return len(list(islice(cron.slots(max(own), moment), 2))) <= 1
    return False


def with_versions(
    runs: Sequence[Run], versions: Mapping[str, str], logged: Sequence[Run]
) -> list[Run]:
    """With no git history, give each skill's latest run the hash that its SKILL.md has now.
    `--record` keeps that, so a later check sees when it changed."""
    recorded = {(run.skill, run.ts) for run in logged}
    latest = {run.skill: run for run in sorted(runs, key=lambda run: run.ts)}
    return [
        replace(run, version=versions.get(run.skill, ""))
        if latest[run.skill] is run and (run.skill, run.ts) not in recorded
        else run
        for run in runs
    ]


def undelivered(root: Path, runs: Sequence[Run], until: float, notes: list[str]) -> list[LogEntry]:
    """An entry for each message that `./notify` queued and the workflow never sent. Its file is
    named by its time, and is still there a day later, or after later runs."""
    files = [path for path in (root / _OUTBOX).glob("*.md") if path.stem.isdecimal()]
    ends = sorted((run.ts, run.skill) for run in runs) if files else []
    stuck_before = max(until - DAY, ends[-1][0] - _LONGEST_RUN_S if ends else 0)
    stuck = sorted(path for path in files if until - WEEK < float(path.stem) < stuck_before)
    entries = []
    for path in stuck:
        index = bisect_left(ends, (float(path.stem), ""))
        if index < len(ends) and ends[index][0] - float(path.stem) <= _LONGEST_RUN_S:
            ts, skill = ends[index]
            entries.append(
                LogEntry(skill, ts, "a message was not delivered", f"{_OUTBOX}/{path.name}")
            )
    if stuck:
        notes.append(
            f"{_OUTBOX}/ holds {counted(len(stuck), 'recent message')} that never went out."
        )
    return entries
