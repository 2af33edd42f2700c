"""The numbers of a skill that hard thresholds and chronic ceilings can name."""

from twogate.analysis.conditions import Condition
from twogate.analysis.fleet.history import between
from twogate.analysis.fleet.quality import Quality, mean
from twogate.analysis.fleet.series import lateness_s
from twogate.analysis.fleet.standing import Standing, standing_at
from twogate.times import DAY, HOUR

_RUNS_SEARCHED = 50  # for the start of a breach


def measures_of(standing: Standing, quality: Quality) -> dict[str, float]:
    """By the names in `limits.MEASURES`. One that cannot be known is left out."""
    history, rate = standing.history, standing.rate
    success = standing.last_success if not standing.is_idle else None
    heard_of = standing.last is not None or standing.schedule.ts is not None
    before = history.outcomes[standing.known - 2] if standing.known > 1 else None
    measures = {
        "consecutive_failures": standing.failures_in_a_row,
        "success_rate": rate.value if rate else None,
        "failure_rate": round(1 - rate.value, 12) if rate else None,
        "hours_since_success": standing.without_success_s / HOUR if heard_of else None,
        "days_since_success": standing.without_success_s / DAY if heard_of else None,
        "missed_slots": len(standing.missed_slots),
        "changes": len(standing.changes),
        "score": quality.marks[-1].value if quality.marks else None,
        "mean_score": mean(quality.recent) if quality.marks else None,
        "failed_evals": len(quality.failed_evals()),
        "duration_s": success.duration_s if success else None,
        "input_tokens": success.input_tokens if success else None,
        "output_tokens": success.output_tokens if success else None,
        "lateness_s": lateness_s(history, before, standing.last) if standing.last else None,
    }
    return {name: value for name, value in measures.items() if value is not None}


def breached_since(condition: Condition, standing: Standing) -> float | None:
    """Since when the condition has held, if it holds now and has for as long as it asks."""
    at = standing.at
    if not _held(condition, standing, at):
        return None
    runs = between(standing.history.outcomes, float("-inf"), at)[-_RUNS_SEARCHED:]
    start = at
    for moment in sorted({at - condition.for_s, *(run.ts for run in runs)}, reverse=True):
        if not _held(condition, standing, moment):
            break
        start = moment
    return start if at - start >= condition.for_s else None


def _held(condition: Condition, now: Standing, moment: float) -> bool:
    then = standing_at(now.history, moment, now.limits)
    if then is None:
        return False
    value = measures_of(then, Quality(then, None)).get(condition.measure)
    return value is not None and condition.holds(value)
