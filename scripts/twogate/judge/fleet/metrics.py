"""A skill's runs as numbers: series with learned bands, and measures that a condition can name."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import pairwise

import numpy as np

from twogate.base.text import number
from twogate.base.times import DAY, HOUR
from twogate.judge.fleet.broken import broken_runs, tool_error_rate
from twogate.judge.fleet.cost import Prices, cost_measures
from twogate.judge.fleet.facts import SkillFacts, facts_at
from twogate.judge.fleet.history import SCORING_LAG_S, History, between, histories
from twogate.judge.fleet.quality import Quality, by_latest_scorer, given_scores, mean
from twogate.judge.fleet.rates import final_attempts, without_retries
from twogate.judge.gates import leading, unmuted
from twogate.judge.signals import Signal
from twogate.model.conditions import Condition
from twogate.model.report import Anomaly
from twogate.model.rules import Rules, Threshold, names_any
from twogate.model.runs import Fleet, Run
from twogate.model.series import Metric, Series
from twogate.model.skill_limits import MEASURES, SkillLimits

RATE_RUNS = 10  # each sample of `failure_rate` is over this many runs
METRICS = {
    metric.name: metric
    for metric in (
        Metric("failure_rate", "impact", "high", per_run=True),
        Metric("score", "impact", "low", per_run=True, bounds=(1, 5)),
        Metric("duration_s", "context", "high", unit="s", persistence=1, per_run=True),
        Metric("input_tokens", "context", "high", persistence=1, per_run=True),
        Metric("output_tokens", "context", "both", persistence=1, per_run=True),
        Metric("lateness_s", "context", "high", unit="s", persistence=1, per_run=True),
    )
}
_RUNS_SEARCHED = 50  # for the start of a breach
_RUNS_COMPARED, _FEWEST_COMPARED = 20, 5
_LARGE_MOVE = 1.5  # times, up or down
_EVER = float("-inf")


def skill_series(fleet: Fleet, at: float, limits: SkillLimits) -> list[Series]:
    """The series of every skill that has been enabled, named `skill/duration_s` and so on."""
    return [
        Series(f"{skill}/{name}", METRICS[name], *np.array(sorted(samples.items()), float).T.copy())
        for skill, history in histories(fleet).items()
        if _was_enabled(history, at)
        for name, samples in _samples(history, at, limits)
        if samples
    ]


def moves_of(
    facts: SkillFacts, signals: Sequence[Signal], rules: Rules, window_s: float
) -> tuple[list[Anomaly], list[Anomaly]]:
    """The series that passed the baseline gate or a threshold, and those that an entry muted.
    Whether a move hurts is for the skill's verdict to say."""
    at, last = facts.at, facts.last
    if not last or facts.is_idle or last.ts <= facts.horizon:
        return [], []
    # A condition that names a measure is about the skill, and is tested in `breached_since`.
    rules = replace(rules, thresholds=tuple(r for r in rules.thresholds if "/" in r.subject))
    # The latest run counts until there is another, however old it is.
    reach_s = max(window_s, at - (facts.last_success or last).ts + 1)
    moves, muted = [], []
    for signal in signals:
        seen, beside = unmuted(signal, rules, signal.window(at, reach_s))
        if current := [each for each in seen if (each.end or at) > at - window_s]:
            moves.append(leading(current))
        muted += [c for c in beside if c.why == "chronic" and (c.end or at) > at - window_s]
    return moves, muted


def slow_moves(signals: Sequence[Signal], start: float, at: float) -> dict[str, str]:
    """By metric, what has moved since `start`. A band gets used to a slow move, so this compares
    the latest runs with those before `start` instead."""
    moved = {}
    for series in (signal.series for signal in signals if signal.series.metric.role == "context"):
        before = series.between(_EVER, start - SCORING_LAG_S).values[-_RUNS_COMPARED:]
        after = series.between(start - SCORING_LAG_S, at).values[-_FEWEST_COMPARED:]
        if len(before) >= _FEWEST_COMPARED and len(after):
            old, new = float(np.median(before)), float(np.median(after))
            rose = new > max(_LARGE_MOVE * old, before.max())
            if rose or new < min(old / _LARGE_MOVE, before.min()):
                name, way = series.metric.name, "rose" if rose else "fell"
                moved[name] = f"{name} {way} from {number(old)} to {number(new)} over the same time"
    return moved


def measures_of(facts: SkillFacts, quality: Quality, prices: Prices) -> dict[str, float]:
    """By the names in `MEASURES`. One that cannot be known is left out."""
    history, rate = facts.history, facts.rate
    success = facts.last_success if not facts.is_idle else None
    heard_of = facts.last is not None or facts.schedule.ts is not None
    before = history.outcomes[facts.known - 2] if facts.known > 1 else None
    measures = {
        "consecutive_failures": facts.failures_in_a_row,
        "success_rate": rate.value if rate else None,
        "failure_rate": round(1 - rate.value, 12) if rate else None,
        "hours_since_success": facts.without_success_s / HOUR if heard_of else None,
        "days_since_success": facts.without_success_s / DAY if heard_of else None,
        "missed_slots": len(facts.missed_slots),
        "changes": len(facts.changes),
        "score": quality.marks[-1].value if quality.marks else None,
        "mean_score": mean(quality.recent) if quality.marks else None,
        "failed_evals": len(quality.failed_evals()),
        "duration_s": success.duration_s if success else None,
        "input_tokens": success.input_tokens if success else None,
        "output_tokens": success.output_tokens if success else None,
        "lateness_s": history.lateness_s(before, facts.last) if facts.last else None,
        "cancelled_in_a_row": len(facts.cancellations) or None,
        "tool_error_rate": tool_error_rate([success]) if success else None,
        "broken_runs": broken_runs(facts) or None,
        "cached_tokens": success.cached_tokens if success else None,
    }
    known = {name: value for name, value in measures.items() if value is not None}
    return known | cost_measures(facts, prices)


def thresholds_on_measures(skill: str, rules: Rules) -> Iterator[Threshold]:
    """The hard thresholds on its measures, also those with a subject such as `digest/cost_usd`."""
    yield from rules.thresholds_for(skill)
    for rule in rules.thresholds:
        skills, _, measure = rule.subject.lower().rpartition("/")
        if measure in MEASURES and measure not in METRICS and names_any(skills, [skill]):
            named = replace(rule.condition, measure=rule.condition.measure or measure)
            yield replace(rule, condition=named)


def breached_since(condition: Condition, facts: SkillFacts, prices: Prices) -> float | None:
    """Since when the condition has held, if it holds now and has for as long as it asks."""
    at = facts.at
    runs = facts.history.outcomes[max(0, facts.known - _RUNS_SEARCHED) : facts.known]
    start = None
    for moment in sorted({at, at - condition.for_s, *(run.ts for run in runs)}, reverse=True):
        then = facts_at(facts.history, moment, facts.limits)
        measures = measures_of(then, Quality(then, None), prices) if then else {}
        value = measures.get(condition.measure)
        if value is None or not condition.holds(value):
            break
        start = moment
    return start if start is not None and at - start >= condition.for_s else None


def _was_enabled(history: History, at: float) -> bool:
    rows = [row for row in history.schedules if row.ts is None or row.ts <= at]
    return not rows or any(row.enabled for row in rows)


def _samples(
    history: History, at: float, limits: SkillLimits
) -> Iterator[tuple[str, dict[float, float]]]:
    runs = between(history.outcomes, _EVER, at)
    if history.complete:
        yield "failure_rate", _failure_rates(runs, limits)
    yield "score", {m.ts: m.value for m in by_latest_scorer(given_scores(history.scores, at))}
    # A failure is quick and writes nothing, which its status already says.
    finished = [run for run in runs if run.status != "failed"]
    yield "duration_s", {r.ts: r.duration_s for r in finished if r.duration_s is not None}
    used = [r for r in between(history.spending, _EVER, at) if r.status in ("success", "partial")]
    for name in ("input_tokens", "output_tokens"):
        yield name, {run.ts: count for run in used if (count := getattr(run, name)) is not None}
    pairs = pairwise([None, *runs]) if history.schedules else ()
    late = {run.ts: history.lateness_s(before, run) for before, run in pairs if run}
    yield "lateness_s", {ts: value for ts, value in late.items() if value is not None}


def _failure_rates(runs: Sequence[Run], limits: SkillLimits) -> dict[float, float]:
    attempts = without_retries(final_attempts(runs), None, limits.retry_s)
    failed = np.cumsum([0, *(run.status == "failed" for run in attempts)])
    rates = ((failed[RATE_RUNS:] - failed[:-RATE_RUNS]) / RATE_RUNS).tolist()
    return {run.ts: rate for run, rate in zip(attempts[RATE_RUNS - 1 :], rates, strict=True)}
