"""The week in review: what the repairs achieved, what recurs, and how the monitor itself did."""

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from statistics import median

from twogate.base.times import DAY, WEEK, time_or_none
from twogate.followup.issue_subjects import ever_listed
from twogate.followup.track import SUCCESSES_TO_LEAVE
from twogate.healing.shared_drops import SharedDrop
from twogate.healing.triage import RepairLimits, relapse_of
from twogate.home.feedback.repairs import Repair
from twogate.judge.fleet.history import SCORING_LAG_S, History, between
from twogate.judge.fleet.quality import DatedScore, by_latest_scorer, given_scores, mean
from twogate.model.issue import Issue
from twogate.model.report import Anomaly
from twogate.model.signatures import NO_USABLE_ERROR

RECURRING_S = 90 * DAY
_COMPARED = 10  # the most runs, and scores, on each side of a merge
_SCORES_BEFORE = 3
_REAL_CHANGE = 0.5  # in a mean score
_PLATEAU_SCORES, _PLATEAU_BELOW, _PLATEAU_MOVE = 10, 3.5, 0.3
_USABLE_SCORE = 3


@dataclass(frozen=True)
class Period:
    runs: int
    successes: int
    score: float | None
    scores: int


@dataclass(frozen=True)
class RepairResult:
    """One skill, before and after one merge."""

    repair: Repair
    skill: str
    before: Period
    after: Period
    verdict: str  # improved, no better, too early or did not hold
    relapse: str = ""


@dataclass(frozen=True)
class Plateau:
    skill: str
    score: float
    scores: int
    reason: str  # the scorer's latest


@dataclass(frozen=True)
class MonitorRecord:
    filed: int
    resolved: int
    passed_unaided: int  # resolved within a day, with no repair
    detect_s: float | None  # the median, from the first sign to the issue
    resolve_s: float | None
    days_recorded: int
    successes: int
    scored: int
    unscored: int
    offered: int
    refused: int
    merged: int
    turned_down: int


@dataclass(frozen=True)
class SelfReview:
    fleet: str
    at: float
    runs: int
    failures: int
    open_issues: Sequence[Issue]
    awaiting: Sequence[Repair]
    results: Sequence[RepairResult]
    slipping: Sequence[Anomaly]  # what the check says of quality
    plateaus: Sequence[Plateau]
    falls: Sequence[SharedDrop]
    recurring: Mapping[str, Sequence[Issue]]
    monitor: MonitorRecord
    unfiled: Sequence[str]  # findings that no issue covers
    blind_spots: Sequence[str]


def repair_results(
    repairs: Sequence[Repair],
    known: Mapping[str, History],
    issues: Sequence[Issue],
    limits: RepairLimits,
    at: float,
) -> list[RepairResult]:
    """How each skill did after each merge that was still watched when the week began."""
    return [
        _result(repair, known[skill], repairs, issues, limits, at)
        for repair in repairs
        if repair.merged_at and at - limits.watch_s - WEEK < repair.merged_at <= at
        for skill in repair.skills
        if skill in known
    ]


def plateaus(known: Mapping[str, History], skills: Collection[str], at: float) -> list[Plateau]:
    """Those of `skills` that have stayed mediocre: no finding, and no sign of getting better."""
    found = []
    for skill in sorted(set(skills).intersection(known)):
        marks = by_latest_scorer(given_scores(known[skill].scores, at))[-2 * _PLATEAU_SCORES :]
        if len(marks) < _PLATEAU_SCORES or at - marks[-1].ts > 2 * WEEK:
            continue
        half = len(marks) // 2
        move = abs(mean(marks[half:]) - mean(marks[:half]))
        if mean(marks) < _PLATEAU_BELOW and move <= _PLATEAU_MOVE + 1e-9:
            found.append(Plateau(skill, mean(marks), len(marks), marks[-1].reason))
    return found


def recurring_causes(issues: Sequence[Issue], at: float) -> dict[str, list[Issue]]:
    """Causes behind two or more issues, commonest first."""
    by_cause = defaultdict(list)
    for issue in issues:
        if at - (issue.detected_at or 0) <= RECURRING_S and (cause := _cause(issue)):
            by_cause[cause].append(issue)
    repeated = sorted(by_cause.items(), key=lambda item: -len(item[1]))
    return {cause: group for cause, group in repeated if len(group) > 1}


def monitor_record(
    issues: Sequence[Issue],
    repairs: Sequence[Repair],
    known: Mapping[str, History],
    days_recorded: int,
    at: float,
) -> MonitorRecord:
    """Count what the monitor did this week. `issues` are its own."""

    def this_week(ts: float | None) -> bool:
        return ts is not None and at - WEEK < ts <= at

    filed = [issue for issue in issues if this_week(issue.detected_at)]
    resolved = [i for i in issues if i.status == "resolved" and this_week(i.resolved_at)]
    lives = {
        i.id: i.resolved_at - i.detected_at for i in resolved if i.resolved_at and i.detected_at
    }
    delays = [delay for issue in filed if (delay := _delay(issue)) is not None]
    helped = {
        repair.issue for repair in repairs if repair.merged_at or repair.outcome == "operator"
    }
    runs = [run for h in known.values() for run in between(h.outcomes, at - WEEK, at)]
    scores = [score for h in known.values() for score in between(h.scores, at - WEEK, at)]
    begun = [repair for repair in repairs if this_week(repair.at)]
    ended = [repair.outcome for repair in repairs if this_week(repair.ended_at)]
    return MonitorRecord(
        filed=len(filed),
        resolved=len(resolved),
        passed_unaided=sum(life <= DAY and name not in helped for name, life in lives.items()),
        detect_s=median(delays) if delays else None,
        resolve_s=median(lives.values()) if lives else None,
        days_recorded=days_recorded,
        successes=sum(run.status == "success" for run in runs),
        scored=sum(score.score is not None for score in scores),
        unscored=sum(score.score is None for score in scores),
        offered=sum(repair.was_offered for repair in begun),
        refused=sum(repair.outcome == "refused" for repair in begun),
        merged=ended.count("merged"),
        turned_down=ended.count("closed"),
    )


def _result(
    repair: Repair,
    history: History,
    repairs: Sequence[Repair],
    issues: Sequence[Issue],
    limits: RepairLimits,
    at: float,
) -> RepairResult:
    merged_at, skill = repair.merged_at or 0, history.skill
    later = [r.merged_at for r in repairs if skill in r.skills and r.merged_at]
    until = min([at, *(ts for ts in later if ts > merged_at)])  # the next repair's, from then on
    issue = next((issue for issue in issues if issue.id == repair.issue), None)
    began_at = (_began_at(issue) if issue else None) or merged_at - WEEK
    marks = by_latest_scorer(given_scores(history.scores, until))
    troubled = between(marks, began_at - SCORING_LAG_S, merged_at)
    scores_before = troubled or between(marks, 0, merged_at)[-_SCORES_BEFORE:]
    before = _period(history, scores_before, began_at - SCORING_LAG_S, merged_at)
    after = _period(history, between(marks, merged_at, until), merged_at, until)
    relapse = relapse_of(repair, [i for i in issues if skill in ever_listed(i)], limits.watch_s)
    verdict = "did not hold" if relapse else _verdict(before, after)
    return RepairResult(repair, skill, before, after, verdict, relapse.id if relapse else "")


def _period(history: History, marks: Sequence[DatedScore], after: float, until: float) -> Period:
    runs, marks = between(history.outcomes, after, until)[-_COMPARED:], marks[-_COMPARED:]
    successes = sum(run.status == "success" for run in runs)
    return Period(len(runs), successes, mean(marks) if marks else None, len(marks))


def _verdict(before: Period, after: Period) -> str:
    if max(after.runs, after.scores) < SUCCESSES_TO_LEAVE:
        return "too early"
    if before.successes < before.runs:
        runs_better = after.successes * before.runs > before.successes * after.runs
        poor = after.score is not None and after.score < _USABLE_SCORE
        return "improved" if runs_better and not poor else "no better"
    if before.score is None or after.score is None:
        return "too early"
    return "improved" if after.score - before.score >= _REAL_CHANGE else "no better"


def _cause(issue: Issue) -> str:
    if issue.text("kind") in ("quality", "silent") and len(skills := ever_listed(issue)) == 1:
        return f"{skills[0]}: {'poor output' if issue.text('kind') == 'quality' else 'not running'}"
    vague = issue.root_cause.startswith(("Not known", NO_USABLE_ERROR.text))
    return "" if vague else issue.root_cause


def _began_at(issue: Issue) -> float | None:
    return time_or_none(issue.text("began_at"))


def _delay(issue: Issue) -> float | None:
    began_at = _began_at(issue)
    return max(issue.detected_at - began_at, 0) if began_at and issue.detected_at else None
