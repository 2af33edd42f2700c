"""A skill's runs as numbers: measures that a condition can name, and series to draw or compare."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from itertools import pairwise

from twogate.base.times import DAY, HOUR
from twogate.judge.fleet.broken import broken_runs, corrected_runs, tool_samples
from twogate.judge.fleet.cost import cost_measures
from twogate.judge.fleet.history import SCORING_LAG_S, History, between, count_until, histories
from twogate.judge.fleet.quality import Quality, by_latest_scorer, given_scores, mean
from twogate.judge.fleet.rates import STRETCH, final_attempts
from twogate.judge.fleet.shifts import EARLIER, LATEST, latest_shifts, shift
from twogate.judge.fleet.summary import EVER, SkillSummary
from twogate.model.conditions import Condition
from twogate.model.report import Anomaly
from twogate.model.rules import Rules, names_any, without_measure
from twogate.model.runs import Fleet, Run
from twogate.model.series import Metric, Series

_METRICS = (
    Metric("failure_rate", "impact", "high", per_run=True),
    Metric("score", "impact", "low", per_run=True, bounds=(1, 5)),
    Metric("duration_s", "context", "high", unit="s", per_run=True),
    Metric("input_tokens", "context", "high", per_run=True),
    Metric("output_tokens", "context", "both", per_run=True),
    Metric("lateness_s", "context", "high", unit="s", per_run=True),
)
_RUNS_SEARCHED = 50  # for the start of a breach
_LARGE_MOVE = 1.5  # times, up or down
_FEWEST_COMPARED = 5


class Measures(Mapping[str, float]):
    """A skill's measures, by the names in `MEASURES`. One that cannot be known is left out.

    They are worked out when first read, as a cost needs the price list and few checks read one.
    """

    def __init__(self, summary: SkillSummary) -> None:
        self._summary = summary

    def __getitem__(self, name: str) -> float:
        return self._values[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._values)

    def __len__(self) -> int:
        return len(self._values)

    @cached_property
    def _values(self) -> dict[str, float]:
        summary, quality = self._summary, Quality(self._summary)
        history, rate, last = summary.history, summary.rate, summary.last
        success = summary.last_success if not summary.is_idle else None
        calls = tool_samples([success] if success else [])
        heard_of = last is not None or summary.schedule.ts is not None
        before = history.outcomes[summary.known - 2] if summary.known > 1 else None
        measures = {
            "consecutive_failures": summary.failures_in_a_row,
            "success_rate": rate.value if rate else None,
            "failure_rate": round(1 - rate.value, 12) if rate else None,
            "hours_since_success": summary.without_success_s / HOUR if heard_of else None,
            "days_since_success": summary.without_success_s / DAY if heard_of else None,
            "missed_slots": len(summary.slots.missed),
            "changes": len(summary.changes(summary.limits.flapping_s)[1]),
            "score": quality.marks[-1].value if quality.marks else None,
            "mean_score": mean(quality.recent) if quality.marks else None,
            "failed_evals": len(quality.failed_evals()),
            "duration_s": success.duration_s if success else None,
            "input_tokens": success.input_tokens if success else None,
            "output_tokens": success.output_tokens if success else None,
            "lateness_s": history.lateness_s(before, last) if last else None,
            "cancelled_in_a_row": len(summary.cancellations) or None,
            "tool_error_rate": calls[0].amount / calls[0].out_of if calls else None,
            "broken_runs": broken_runs(summary) or None,
            "corrected_runs": corrected_runs(summary) or None,
            "cached_tokens": success.cached_tokens if success else None,
        }
        known = {name: value for name, value in measures.items() if value is not None}
        return known | cost_measures(summary)


def rules_on_measures(skill: str, rules: Rules) -> Rules:
    """The rules, with one on a subject such as `digest/cost_usd` put as one on that measure."""

    def measure(subject: str, condition: Condition) -> Condition | None:
        skills = without_measure(subject.lower())
        if skills == subject.lower() or not names_any(skills, [skill]):
            return None
        named = subject.lower().rpartition("/")[2]
        return replace(condition, measure=condition.measure.rpartition("/")[2] or named)

    thresholds = (
        replace(rule, subject=skill, condition=on)
        if (on := measure(rule.subject, rule.condition))
        else rule
        for rule in rules.thresholds
    )
    entries = (
        replace(entry, subject=skill, ceiling=on)
        if entry.ceiling and (on := measure(entry.subject, entry.ceiling))
        else entry
        for entry in rules.chronic
    )
    return replace(rules, thresholds=tuple(thresholds), chronic=tuple(entries))


def breached_since(condition: Condition, summary: SkillSummary) -> float | None:
    """Since when the condition has held, if it holds now and has for as long as it asks."""
    at, start = summary.at, None
    runs = summary.history.outcomes[max(0, summary.known - _RUNS_SEARCHED) : summary.known]
    for moment in sorted({at, at - condition.for_s, *(run.ts for run in runs)}, reverse=True):
        then = SkillSummary(summary.history, summary.rules, moment)
        value = Measures(then).get(condition.measure) if then.schedule.enabled else None
        if value is None or not condition.holds(value):
            break
        start = moment
    return start if start is not None and at - start >= condition.for_s else None


def moves(summary: SkillSummary, since: float | None = None) -> Iterator[Anomaly]:
    """Its durations and tokens, where they have clearly moved for the worse: since that moment or,
    with none, in its latest runs."""
    history = summary.history
    for metric in _METRICS[2:5] if not summary.is_idle else ():
        name = metric.name
        runs = history.outcomes if name == "duration_s" else history.spending
        stop = count_until(runs, summary.at)
        split = stop if since is None else count_until(runs, since - SCORING_LAG_S)
        first = max(count_until(runs, summary.accepted(name) - 1), split - EARLIER - LATEST)
        before = _values(runs[first:split], name)
        after = _values(runs[max(split, stop - _FEWEST_COMPARED) : stop], name)
        old, new = list(before.values()), list(after.values())
        for moved in (
            latest_shifts(old, True) if since is None else filter(None, [shift(old, new, True)])
        ):
            fell = moved.factor * _LARGE_MOVE < 1 and metric.worse == "both"
            if (moved.factor > _LARGE_MOVE or fell) and moved.runs_before >= _FEWEST_COMPARED:
                start = since or list(before)[-moved.runs_after]
                seen = {**moved._asdict(), "measure": name, "way": "fell" if fell else "rose"}
                yield summary.anomaly("shift", "moved", start, "medium", **seen)
                break


def skill_series(fleet: Fleet, at: float) -> list[Series]:
    """The series of every skill that has been enabled, named `skill/duration_s` and so on. They
    are drawn and compared; no band is learned for them."""
    import numpy as np

    return [
        Series(f"{skill}/{metric.name}", metric, *np.array(sorted(samples.items()), float).T.copy())
        for skill, history in histories(fleet).items()
        if _was_enabled(history, at)
        for metric, samples in zip(_METRICS, _samples(history, at), strict=True)
        if samples
    ]


def _was_enabled(history: History, at: float) -> bool:
    rows = [row for row in history.schedules if row.ts is None or row.ts <= at]
    return not rows or any(row.enabled for row in rows)


def _values(runs: Sequence[Run], name: str) -> dict[float, float]:
    """One field of the runs that did not fail, by time. A failure is quick and writes nothing."""
    finished = (run for run in runs if run.status in ("success", "partial"))
    return {run.ts: value for run in finished if (value := getattr(run, name)) is not None}


def _samples(history: History, at: float) -> Iterator[dict[float, float]]:
    """For each of `_METRICS`, its values by time."""
    import numpy as np

    runs = between(history.outcomes, EVER, at)
    final = final_attempts(runs) if history.complete else ()
    failed = np.cumsum([0, *(run.status == "failed" for run in final)])
    rates = ((failed[STRETCH:] - failed[:-STRETCH]) / STRETCH).tolist()
    yield {run.ts: rate for run, rate in zip(final[STRETCH - 1 :], rates, strict=True)}
    yield {mark.ts: mark.value for mark in by_latest_scorer(given_scores(history.scores, at))}
    yield _values(runs, "duration_s")
    for name in ("input_tokens", "output_tokens"):
        yield _values(between(history.spending, EVER, at), name)
    pairs = pairwise([None, *runs]) if history.schedules else ()
    late = {run.ts: history.lateness_s(before, run) for before, run in pairs if run}
    yield {ts: value for ts, value in late.items() if value is not None}
