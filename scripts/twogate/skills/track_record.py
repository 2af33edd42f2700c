"""One skill's record for the review: its counts, durations, cost, stability and versions."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from statistics import fmean, median, quantiles

from twogate.base.times import just_before
from twogate.judge.fleet.history import between
from twogate.judge.fleet.rates import CREDIT, STRETCH, Rate, final_attempts
from twogate.judge.fleet.shifts import Shift
from twogate.judge.fleet.summary import EVER, SkillSummary, Tally
from twogate.model.report import Anomaly
from twogate.model.runs import Counters, Fleet, Run
from twogate.skills.stability import UNSTABLE_GAP, Stability, slowdown, stability

_TOP_SCORE = 5
_VERSIONS_COMPARED = 5
_RECENT_FAILURES = 5
LEVELS = ("broken", "critical", "unstable", "monitor", "too-few-runs", "stable", None)


@dataclass(frozen=True)
class Durations:
    count: int
    mean_s: float
    median_s: float
    p95_s: float


@dataclass(frozen=True)
class Period:
    """A skill's runs from one change of its version or model to the next."""

    version: str
    model: str
    since: float
    tally: Tally
    mean_score: float | None
    median_duration_s: float | None

    @property
    def mean_cost_usd(self) -> float | None:
        spend = self.tally.spend
        return (
            None if spend.cost_usd is None else spend.cost_usd / (spend.runs - spend.unpriced_runs)
        )


@dataclass(frozen=True)
class Concern:
    kind: str
    urgency: str  # "now", "soon" or "watch"
    seen: Anomaly


@dataclass(frozen=True)
class SkillReview:
    skill: str
    basis: str  # where the counts come from: "runs", an undated "history", or lifetime "counters"
    runs: int  # those that finished or were interrupted
    successes: int | None  # None when only grades are known
    rate: Rate | None
    tally: Tally  # of its recorded runs
    durations: Durations | None
    slowdown: Shift | None
    stability: Stability | None
    first_used: float | None
    last_used: float | None
    output_tokens: float | None  # the mean
    failures: Sequence[Run]  # the latest few that did not succeed, newest first
    periods: tuple[Period, ...]  # oldest first; none unless it has had a change
    concerns: tuple[Concern, ...] = ()

    @property
    def plugin(self) -> str | None:
        return self.skill.partition(":")[0] if ":" in self.skill else None

    @property
    def success_rate(self) -> float | None:
        return self.rate.value if self.rate else None

    @property
    def level(self) -> str | None:
        if self.basis == "counters" and self.runs > 1 and self.successes == 0:
            return "broken"
        return self.stability.level if self.stability else None

    @property
    def is_unstable(self) -> bool:
        """Whether its gap is wide, or it fails so often that it has none."""
        return self.level == "broken" or bool(self.stability and self.stability.gap > UNSTABLE_GAP)


def track_record(summary: SkillSummary, fleet: Fleet, after: float) -> SkillReview:
    """The record of its runs since `after`. Undated histories and counters count only for ever."""
    skill, tally, whole = summary.skill, summary.tally(after), after == EVER
    runs, history = tally.outcomes, fleet.accuracies.get(skill, ()) if whole else ()
    outcomes = [CREDIT[run.status] for run in final_attempts(runs)]
    is_graded = not set(history) <= {0, 1}
    grades = history if is_graded else [s / _TOP_SCORE for s in _scores(summary, after, summary.at)]
    if not is_graded and len(history) > len(outcomes):  # it outlives the dated logs
        outcomes = list(history)
    measured = [stability(v, graded) for v, graded in ((outcomes, False), (grades, True)) if v]
    durations_s = [run.duration_s for run in runs if run.duration_s is not None]
    durations_s = durations_s or list(fleet.durations_s.get(skill, ()) if whole else ())
    tokens = [run.output_tokens for run in runs if run.output_tokens is not None]
    undated = None if is_graded or not history else Rate(history.count(1), len(history))
    first_used, last_used = tally.used or (None, None)
    review = SkillReview(
        skill,
        basis="runs" if runs or not history else "history",
        runs=(len(runs) or len(history)) + tally.signs["interrupted"],
        successes=tally.statuses["success"] if runs else None if is_graded else history.count(1),
        rate=tally.rate or undated,
        tally=tally,
        durations=_durations(durations_s),
        slowdown=slowdown(_successful_durations(runs) if runs else durations_s),
        stability=min(measured, key=_least_stable_first, default=None),
        first_used=first_used,
        last_used=last_used,
        output_tokens=fmean(tokens) if tokens else None,
        failures=[run for run in reversed(runs) if run.status != "success"][:_RECENT_FAILURES],
        periods=tuple(_periods(summary, after)),
    )
    counters = summary.history.counters if whole and not fleet.full_history else None
    return _with_counters(review, counters) if counters else review


def _periods(summary: SkillSummary, after: float) -> Iterator[Period]:
    changes, outcomes = (
        summary.history.changes,
        between(summary.history.recorded, after, summary.at),
    )
    if not changes or not outcomes:
        return
    current = {change.aspect: change.old for change in reversed(changes)}
    starts = {outcomes[0].ts: current}
    for change in changes:
        current = starts[max(change.ts, outcomes[0].ts)] = {**current, change.aspect: change.new}
    spans = [
        (since, (just_before(since), just_before(until)))
        for since, until in pairwise([*starts, float("inf")])
    ]
    used = [(since, span) for since, span in spans if between(outcomes, *span)]
    for since, span in used[-_VERSIONS_COMPARED:] if len(used) > 1 else ():
        tally, scores = summary.tally(*span), _scores(summary, *span)
        durations = _successful_durations(tally.outcomes)
        yield Period(
            starts[since].get("version", tally.outcomes[-1].version),
            starts[since].get("model", tally.outcomes[-1].model),
            since,
            tally,
            fmean(scores) if scores else None,
            median(durations) if durations else None,
        )


def _with_counters(review: SkillReview, counters: Counters) -> SkillReview:
    """The review with lifetime totals, where they know of more runs. They give no stability."""
    if (counters.total_runs or 0) <= review.runs:
        return review
    times = [review.last_used, counters.last_success, counters.last_failed]
    graded = review.stability is not None and review.stability.graded
    return replace(
        review,
        basis="counters",
        runs=counters.total_runs or 0,
        successes=counters.total_successes,
        rate=None
        if counters.total_successes is None
        else Rate(counters.total_successes, counters.total_runs or 0),
        stability=review.stability if graded or review.runs >= STRETCH else None,
        first_used=None,
        last_used=max((time for time in times if time is not None), default=None),
    )


def _scores(summary: SkillSummary, after: float, until: float) -> list[float]:
    given = between(summary.history.scores, after, until)
    return [score.score for score in given if score.score is not None]


def _successful_durations(runs: Sequence[Run]) -> list[float]:
    """The durations of successes. Failures are quick, so a recovery would seem a slowdown."""
    return [r.duration_s for r in runs if r.status == "success" and r.duration_s is not None]


def _durations(values: Sequence[float]) -> Durations | None:
    if not values:
        return None
    p95 = quantiles(values, n=20, method="inclusive")[-1] if len(values) > 1 else values[0]
    return Durations(len(values), fmean(values), median(values), p95)


def _least_stable_first(measure: Stability) -> tuple[int, bool, bool]:
    return LEVELS.index(measure.level), measure.trend != "falling", not measure.graded
