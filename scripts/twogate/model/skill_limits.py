"""The numbers behind the skill statuses, and the measures that a condition on a skill can name."""

from dataclasses import dataclass

from twogate.base.times import DAY, HOUR, MINUTE
from twogate.model.check_limits import tunable

_FAILURES = ("failing", "flapping")
# Each measure, with the kinds of trouble that could take it past a chronic entry's ceiling.
KINDS_MEASURED: dict[str, tuple[str, ...]] = {
    **dict.fromkeys(("consecutive_failures", "success_rate", "failure_rate"), _FAILURES),
    **dict.fromkeys(("changes", "cancelled_in_a_row", "duration_s"), _FAILURES),
    **dict.fromkeys(("missed_slots", "lateness_s"), ("silent",)),
    **dict.fromkeys(("hours_since_success", "days_since_success"), (*_FAILURES, "silent")),
    **dict.fromkeys(("score", "mean_score", "failed_evals", "corrected_runs"), ("quality",)),
    **dict.fromkeys(("tool_error_rate", "broken_runs"), ("broken",)),
    **dict.fromkeys(("cost_usd", "daily_cost_usd", "weekly_cost_usd"), ("cost",)),
    **dict.fromkeys(("monthly_cost_usd", "cached_tokens"), ("cost",)),
    **dict.fromkeys(("input_tokens", "output_tokens"), (*_FAILURES, "cost")),
}
MEASURES = tuple(KINDS_MEASURED)


@dataclass(frozen=True)
class SkillLimits:
    critical_failures: float = tunable(3.0, "Failures in a row that are CRITICAL")
    no_success_s: float = tunable(3.0 * DAY, "A failure is CRITICAL after this with no success")
    still_failing_s: float = tunable(1.0 * DAY, "Still failing after this is CRITICAL")
    silent_slots: float = tunable(2.0, "Missed slots that are SILENT")
    silent_slots_weekly: float = tunable(1.0, "Missed slots that are SILENT, if weekly or rarer")
    late_s: float = tunable(
        3.0 * HOUR, "How late an outcome may be before its slot is missed, at most"
    )
    silent_s: float = tunable(
        1.0 * DAY, "How old the first missed slot must be for SILENT, at most"
    )
    silent_hourly_s: float = tunable(12.0 * HOUR, "The same, for an hourly or faster skill")
    degraded_rate: float = tunable(0.6, "A recent success rate under this is DEGRADED")
    warning_rate: float = tunable(0.8, "A recent success rate under this is a WARNING")
    recent_s: float = tunable(14.0 * DAY, "The period that success rates and mean scores cover")
    recent_runs: float = tunable(5.0, "Runs needed before a success rate means anything")
    retry_s: float = tunable(
        4.0 * HOUR, "A failure this soon after another is a retry of it, for doctor"
    )
    unscheduled_s: float = tunable(
        7.0 * DAY, "The period judged, for a skill with no schedule that is not failing"
    )
    counters_s: float = tunable(7.0 * DAY, "Lifetime counters count this long after a failure")
    lifetime_rates: bool = tunable(False, "Judge by plain lifetime success rates")
    flapping_changes: float = tunable(3.0, "Changes between success and failure that are FLAPPING")
    flapping_s: float = tunable(7.0 * DAY, "The period in which changes are counted")
    flapping_share: float = tunable(0.2, "The least share of that period's runs that are changes")
    unfinished_s: float = tunable(45.0 * MINUTE, "A dispatch unfinished after this is a WARNING")
    degraded_score: float = tunable(2.5, "A mean score under this is DEGRADED")
    degraded_scores: float = tunable(3.0, "Scores needed before a low mean is DEGRADED")
    warning_score: float = tunable(3.0, "A mean score under this is a WARNING")
    poor_score: float = tunable(2.0, "A latest score of this or less is a finding")
    score_fall: float = tunable(1.0, "A mean score that fell by more than this is a finding")
    score_fall_runs: float = tunable(10.0, "The runs over which a fall in score is measured")
    repeated_flags: float = tunable(3.0, "Runs in a row with one flag that are a finding")
    reference_scores: float = tunable(30.0, "Scores that a drift reference is learned from")
    drift_slack: float = tunable(0.4, "How far under its reference a score may be without drifting")
    drift_limit: float = tunable(11.0, "Summed shortfall, in score variances, that is drift")
    unscored_runs: float = tunable(3.0, "Successes with no score before the scorer has stopped")
    cancelled_runs: float = tunable(5.0, "Cancelled runs in a row that are DEGRADED")
    cost_factor: float = tunable(3.0, "A cost this many times the usual is a finding")
    cost_runs: float = tunable(3.0, "Costly runs needed for a finding")
    cost_context_factor: float = tunable(1.4, "A cost this many times the usual is Context")
    tool_error_factor: float = tunable(
        3.0, "Tool errors this many times the usual are a finding, as are corrections"
    )
    refused_runs: float = tunable(3.0, "Runs in a row with a refused credential that are a finding")
    shared_skills: float = tunable(2.0, "Unhealthy skills with one cause that are systemic")
    outage_skills: float = tunable(3.0, "Skills down that are an outage while others work")
    outage_skills_alone: float = tunable(2.0, "Skills down that are an outage when none works")
    outage_ratio: float = tunable(2.0, "Skills down for each working one, in an outage")
    working_s: float = tunable(1.0 * DAY, "A skill with a success this recent is working")
