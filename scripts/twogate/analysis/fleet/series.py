"""A skill's runs as metrics, so that they take the same road as a service's."""

from collections.abc import Iterator, Sequence
from contextlib import suppress

import numpy as np

from twogate.analysis.fleet.cron import cron_of
from twogate.analysis.fleet.history import History, between, histories
from twogate.analysis.fleet.limits import SkillLimits
from twogate.analysis.fleet.quality import by_latest_scorer, marks_until
from twogate.analysis.fleet.standing import without_retries
from twogate.model import Fleet, Metric, Run, Series, TokenUse

RATE_RUNS = 10  # each sample of `failure_rate` is over this many runs
METRICS = {
    metric.name: metric
    for metric in (
        Metric("failure_rate", "impact", "high", per_run=True),
        Metric("score", "impact", "low", per_run=True),
        Metric("duration_s", "context", "high", unit="s", persistence=1, per_run=True),
        Metric("input_tokens", "context", "high", persistence=1, per_run=True),
        Metric("output_tokens", "context", "both", persistence=1, per_run=True),
        Metric("lateness_s", "context", "high", unit="s", persistence=1, per_run=True),
    )
}
_EVER = float("-inf")


def skill_series(fleet: Fleet, at: float) -> list[Series]:
    """The series of every skill that has been enabled, named `skill/duration_s` and so on."""
    return [
        Series(f"{skill}/{name}", METRICS[name], *np.array(sorted(samples.items()), float).T.copy())
        for skill, history in histories(fleet).items()
        if _was_enabled(history, at)
        for name, samples in _samples(history, at)
        if samples
    ]


def lateness_s(history: History, before: Run | None, run: Run) -> float | None:
    """How long after its slot a run finished. None for a retry, or a run made by hand."""
    schedule = history.schedule(run.ts)
    with suppress(ValueError):
        cron = cron_of(schedule) if schedule and schedule.enabled else None
        # Most slots of an hourly schedule are skipped, so a run cannot be tied to one.
        if schedule and cron and not cron.is_hourly_or_faster:
            after = max(before.ts if before else _EVER, schedule.ts or _EVER, run.ts - cron.gap_s)
            slot = max(cron.slots(after, run.ts), default=None)
            return None if slot is None else run.ts - slot
    return None


def _was_enabled(history: History, at: float) -> bool:
    rows = [row for row in history.schedules if row.ts is None or row.ts <= at]
    return not rows or any(row.enabled for row in rows)


def _samples(history: History, at: float) -> Iterator[tuple[str, dict[float, float]]]:
    runs = between(history.outcomes, _EVER, at)
    if history.complete:
        yield "failure_rate", _failure_rates(runs)
    yield "score", {m.ts: m.value for m in by_latest_scorer(marks_until(history.scores, at))}
    # A failure is quick and writes nothing, which its status already says.
    finished = [run for run in runs if run.status != "failed"]
    yield "duration_s", {r.ts: r.duration_s for r in finished if r.duration_s is not None}
    used: list[TokenUse | Run] = [*between(history.token_use, _EVER, at), *finished]
    for name in ("input_tokens", "output_tokens"):
        yield name, {use.ts: count for use in used if (count := getattr(use, name)) is not None}
    pairs = zip([None, *runs], runs, strict=False)
    late = {run.ts: lateness_s(history, before, run) for before, run in pairs}
    yield "lateness_s", {ts: value for ts, value in late.items() if value is not None}


def _failure_rates(runs: Sequence[Run]) -> dict[float, float]:
    attempts = without_retries(runs, None, SkillLimits().retry_s)
    failed = np.cumsum([0, *(run.status == "failed" for run in attempts)])
    rates = (failed[RATE_RUNS:] - failed[:-RATE_RUNS]) / RATE_RUNS
    return {run.ts: rate for run, rate in zip(attempts[RATE_RUNS - 1 :], rates, strict=True)}
