"""What a fleet's `memory/` knows besides its runs: scores, evals, repairs and daily logs."""

from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from twogate.base.errors import InputError
from twogate.base.secrets import mask
from twogate.base.times import DAY
from twogate.home.daily_log import read_entries
from twogate.home.feedback.scores import UNGRADED, read_scores, score_files
from twogate.judge.fleet.history import between
from twogate.judge.fleet.log_lines import tells_of_trouble
from twogate.model.runs import Fleet, LogEntry, Score
from twogate.model.series import Missing

_BEST_WITH_NO_MODEL = 2
_LOGS_READ_S = 22 * DAY  # three runs of a weekly skill


def skills_of(fleet: Fleet) -> set[str]:
    return {*fleet.counters, *(s.skill for s in fleet.schedules), *(r.skill for r in fleet.runs)}


def with_feedback(fleet: Fleet, memory: Path, at: float) -> Fleet:
    """The fleet with its scores, eval results, merged repairs and log entries up to `at`.

    A damaged file becomes something that could not be judged, and hides nothing else.
    """
    known = skills_of(fleet)  # fleets that share a home share its memory
    scores, evals, missing = list(fleet.scores), list(fleet.evals), list(fleet.missing)
    merged = dict(fleet.restarts)
    for skill, path in score_files(memory).items():
        if skill in known:
            with _noting(missing, f"{skill}/score"):
                scores += _unbiased([score for score in read_scores(path) if score.ts <= at])
    # Most fleets have neither evals nor repairs, and start faster without their readers.
    if (memory / "evals").exists():
        from twogate.home.feedback.eval_results import read_results, skills_with_evals

        for skill in sorted(known.intersection(skills_with_evals(memory))):
            with _noting(missing, f"{skill}/evals"):
                evals += [result for result in read_results(memory, skill) if result.ts <= at]
    if (memory / "repairs").exists():
        from twogate.home.feedback.repairs import read_repairs, restarts

        with _noting(missing, "repairs"):
            merged |= restarts(read_repairs(memory), at)
    log = list(fleet.log)
    with _noting(missing, "daily logs"):
        entries = [
            *_last_words(fleet, memory, known, at),
            *read_entries(memory, known, at - _LOGS_READ_S, at),
        ]
        log += _latest_troubled(list(_dated(entries, fleet, at)), known)
    return replace(
        fleet,
        log=tuple(log),
        scores=tuple(sorted(scores, key=lambda score: score.ts)),
        evals=tuple(sorted(evals, key=lambda result: result.ts)),
        restarts=merged,
        missing=tuple(missing),
    )


def _last_words(fleet: Fleet, memory: Path, skills: set[str], at: float) -> Iterator[LogEntry]:
    """The entries of each day, before those that are read anyway, on which a skill last succeeded.
    Without them a rare skill's failure would end by growing old."""
    runs = fleet.runs if (memory / "logs").is_dir() else ()
    days = {run.skill: run.ts // DAY for run in runs if run.status == "success"}
    for day in sorted({day for day in days.values() if day < (at - _LOGS_READ_S) // DAY}):
        yield from read_entries(memory, skills, day * DAY, day * DAY)


def _latest_troubled(entries: list[LogEntry], skills: set[str]) -> Iterator[LogEntry]:
    """Each skill's entries since its last clean one. The rest are never searched or masked, as
    that would take longer than the whole check.

    A line that names another skill or an issue is left out. It is a report of someone else's
    trouble, such as a heartbeat writes.
    """
    clean = set()
    for entry in sorted(entries, key=lambda entry: -entry.ts):
        if entry.skill not in clean:
            lines = (
                line
                for line in entry.text.split("\n")
                if not _is_about_others(line, entry.skill, skills)
            )
            if tells_of_trouble(text := "\n".join(lines)):
                yield replace(entry, text=mask(text))
            else:
                clean.add(entry.skill)


def _is_about_others(line: str, skill: str, skills: set[str]) -> bool:
    """Whether a line names an issue or another skill.

    A name of one word may be any word, so it counts only at the start, or in a marker.
    """
    start = line.lstrip("-*|`• \t").lower()
    return "ISS-" in line or any(
        f"{name.upper().replace('-', '_')}_" in line
        or (
            name in line
            if "-" in name
            else start.startswith(name) and not start[len(name) :][:1].isalnum()
        )
        for name in skills
        if name not in skill
    )


def _dated(entries: list[LogEntry], fleet: Fleet, at: float) -> Iterator[LogEntry]:
    """The entries with the times of that day's runs that did not fail. A log has only days."""
    runs, by_day = defaultdict(list), defaultdict(list)
    for run in between(fleet.runs, entries[0].ts - 1, at) if entries else ():
        runs[run.skill, run.ts // DAY].append(run)
    for entry in entries:
        by_day[entry.skill, entry.ts // DAY].append(entry)
    for (skill, day), some in by_day.items():
        times = [run.ts for run in runs[skill, day] if run.status in ("success", "partial")]
        if not times and runs[skill, day]:
            continue  # every run of that day failed, and its status says so
        if len(times) != len(some):
            last = times[-1] if times else min((day + 1) * DAY - 1, at)
            times = [last - back / 1000 for back in reversed(range(len(some)))]
        yield from (replace(entry, ts=ts) for entry, ts in zip(some, times, strict=True))


def _unbiased(scores: list[Score]) -> list[Score]:
    """The scores that count. With no model only bad outputs get one, so a later pass ends them."""
    passes = [score.ts for score in scores if score.score is None and score.reason == UNGRADED]
    graded = any(score.scorer or (score.score or 0) > _BEST_WITH_NO_MODEL for score in scores)
    return [score for score in scores if score.ts > passes[-1]] if passes and not graded else scores


@contextmanager
def _noting(missing: list[Missing], subject: str) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        missing.append(Missing(subject, str(error)))
