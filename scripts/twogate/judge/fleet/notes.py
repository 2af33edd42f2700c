"""The notes of a fleet's report, in words."""

import json
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence

from twogate.base.text import first_few
from twogate.base.times import duration, iso_date, short_time
from twogate.judge.fleet.quality import Quality
from twogate.judge.fleet.skill import SkillVerdict
from twogate.judge.fleet.status import NOT_STARTED

_NAMES_SHOWN = 5


def notes_on(verdicts: Sequence[SkillVerdict], at: float) -> Iterator[str]:
    yield from (note for verdict in verdicts for note in verdict.notes)
    yield from _error_notes(verdicts)
    yield from _retirement_note(verdicts)
    yield from _scorer_notes({each.skill: Quality(each.summary) for each in verdicts}, at)


def why_nothing_was_judged(verdicts: Sequence[SkillVerdict]) -> str:
    if not verdicts:
        return "no skill is enabled or has run"
    outcomes = [v.summary.last.ts for v in verdicts if v.summary.last]
    if not outcomes:
        return "warming up: no skill has finished a run yet"
    summary = verdicts[0].summary
    period, last = duration(summary.limits.unscheduled_s), short_time(max(outcomes), summary.at)
    return f"no skill has run in the last {period}; the last outcome was at {last}"


def _error_notes(verdicts: Sequence[SkillVerdict]) -> Iterator[str]:
    """What a slice of JSON does say, once for all the skills that have it as their error."""
    skills = defaultdict(list)
    for verdict in verdicts:
        error = verdict.summary.error if verdict.finding else None
        if error and error.checks and verdict.finding and verdict.finding.cause == error.text:
            skills[error.advice].append(verdict.skill)
    for advice, names in skills.items():
        yield f"{_some(names)}: {advice}"


def _retirement_note(verdicts: Sequence[SkillVerdict]) -> list[str]:
    """How to retire a job with no schedule, which would otherwise be a finding for good."""
    stopped = (
        v.skill
        for v in verdicts
        if v.finding and not v.summary.history.has_no_rhythm
        if v.finding.cause == NOT_STARTED or (v.summary.is_idle and not v.summary.history.schedules)
    )
    if not (skill := next(stopped, None)):
        return []
    row = json.dumps({"skill": skill, "enabled": False})
    return [f"If {skill} was retired, add this to the run log's schedule.jsonl: {row}"]


def _scorer_notes(qualities: Mapping[str, Quality], at: float) -> Iterator[str]:
    """That the scorer has stopped or changed, said once for all the skills that it serves."""
    if stopped := {
        skill: each.last_scored for skill, each in qualities.items() if each.scorer_stopped()
    }:
        last = max(filter(None, stopped.values()), default=None)
        since = f" since {iso_date(last)}" if last else ""
        skills = _some(list(stopped))
        yield f"The scorer has stopped: runs of {skills} have gone unscored{since}."
    changes = defaultdict(list)
    for skill, quality in qualities.items():
        if change := quality.scorer_change():
            changes[change[0], change[1].scorer].append((change[1].ts, skill))
    for (old, new), changed in changes.items():
        yield (
            f"The scoring model changed from {old} to {new} at {short_time(min(changed)[0], at)} "
            f"for {_some([skill for _, skill in changed])}; scores are not compared across it."
        )


def _some(skills: list[str]) -> str:
    return first_few(sorted(skills), _NAMES_SHOWN)
