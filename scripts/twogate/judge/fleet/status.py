"""The tests on a skill's summary, and the status that they give it."""

from bisect import bisect_right
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import islice, pairwise, takewhile
from math import inf

from twogate.base.times import DAY, HOUR
from twogate.judge.fleet.broken import breakages, corrections, tools_mostly_fail
from twogate.judge.fleet.cost import cost_rise
from twogate.judge.fleet.history import between
from twogate.judge.fleet.quality import Quality
from twogate.judge.fleet.rates import setback_of, success_rate
from twogate.judge.fleet.rhythm import even_gap_s
from twogate.judge.fleet.slots import SLOTS_COUNTED
from twogate.judge.fleet.summary import SkillSummary
from twogate.model.report import Anomaly, Severity
from twogate.model.runs import CLOCK_SKEW_S, SkillStatus
from twogate.model.signatures import DISPATCH_SKILL

NOT_STARTED = "nothing starts it any more"  # for a job with no schedule
_NOT_RUNNING, _CANCELLED = "scheduled but not running", "its runs are cancelled"
_LATEST_RUNS = 6


def troubles(summary: SkillSummary) -> list[Anomaly]:
    """Every test that it fails, the one that names its status first. That may be a WARNING, and
    a rise in cost that is only Context may come last."""
    if summary.history.is_hidden(summary.at):
        return []
    quality = Quality(summary)
    tested = (
        *run_troubles(summary),
        quality.low_mean("medium"),
        *breakages(summary),
        *quality.lapses(),
        corrections(summary),
        cost_rise(summary),
    )
    found = [_as_it_stands(summary, each) for each in tested if each]
    if not any(each.passed and each.kind in ("failing", "silent", "flapping") for each in found):
        found += islice(filter(None, _warnings(summary, quality)), 1)
    return sorted(found, key=lambda each: (not each.passed, each.why != "warning"))


def run_troubles(summary: SkillSummary) -> Iterator[Anomaly | None]:
    """The findings that the outcomes and times of its runs can give, worst first."""
    limits = summary.limits
    if summary.is_critical:
        yield _streak(summary, "critical")
    if summary.slots.silent_from is not None:
        yield _missed_slots(summary, "high")
    yield _cancelled(summary, "medium", limits.cancelled_runs, limits.late_s)
    if not summary.is_critical:
        yield (
            _low_rate(summary, "medium", limits.degraded_rate)
            or _in_part(summary)
            or _flapping(summary)
        )


def status_of(summary: SkillSummary, found: Sequence[Anomaly]) -> tuple[SkillStatus, Anomaly]:
    """The status of a skill with these troubles, and what shows it."""
    if found and found[0].passed:
        names: dict[str, SkillStatus] = {
            "streak": "CRITICAL",
            "missed": "SILENT",
            "changes": "FLAPPING",
        }
        return names.get(found[0].rule, "DEGRADED"), found[0]
    last, started = summary.last, summary.history.started(summary.at)
    if found and found[0].why == "warning":
        return "WARNING", found[0]
    if summary.history.is_hidden(summary.at):
        rule = "overwritten"
    elif last is None:
        rule = "never-finished" if summary.cancellations else "never-ran"
    elif last.ts < started:
        rule = "not-since-start"
    else:
        rule = "unread" if summary.history.unread else "idle" if summary.is_idle else "ran"
    ran_s = summary.at - last.ts if last else None
    shown = summary.anomaly("silent", rule, started, ran_s=ran_s)
    return "HEALTHY" if rule in ("idle", "ran") else "NO DATA", shown


def _as_it_stands(summary: SkillSummary, trouble: Anomaly) -> Anomaly:
    """Makes a WARNING of a finding that nobody is waiting on.

    Time never ends a failure. But a skill that people call is at rest once they stop calling it,
    and a name that the model merely guessed is no skill.
    """
    is_failure = trouble.rule in ("streak", "in-part", "cancelled") or trouble.kind == "broken"
    on_demand = summary.history.on_demand
    at_rest = summary.is_idle and (on_demand or not is_failure)
    if on_demand and trouble.kind == "failing" and summary.error.is_unknown_skill:
        was_lately_lost = summary.last_success and summary.runs_within(DAY)
        at_rest = at_rest or not was_lately_lost
    return (
        replace(trouble, severity="low", why="warning") if at_rest and trouble.passed else trouble
    )


def _warnings(summary: SkillSummary, quality: Quality) -> Iterator[Anomaly | None]:
    last, limits = summary.last, summary.limits
    if summary.failures_in_a_row:
        yield _streak(summary, "low")
    if summary.slots.missed:
        yield _missed_slots(summary, "low")
    if (sent := summary.unfinished_dispatch) is not None:
        yield summary.anomaly("silent", "unfinished", sent, "low", waited_s=summary.at - sent)
    if last and last.status != "success" and last.ts >= summary.history.started(summary.at):
        rule = "partial" if last.status == "partial" else "repaired"
        yield summary.anomaly("failing", rule, last.ts, "low", never=_never_succeeded(summary))
    only_interrupted = not last and any(run.interrupted for run in summary.cancellations)
    yield _cancelled(summary, "low", 1 if only_interrupted else limits.critical_failures, 0)
    yield _low_rate(summary, "low", limits.warning_rate)
    yield quality.low_mean("low")
    yield _skips_slots(summary)
    yield _may_have_stopped(summary)
    yield tools_mostly_fail(summary)


def _never_succeeded(summary: SkillSummary) -> bool | None:
    counted = summary.counters.total_successes if summary.counters else None
    return None if summary.last_success or counted else True


def _with_error(summary: SkillSummary, trouble: Anomaly) -> Anomaly:
    error = summary.error
    return replace(trouble, action=error.action, cause=error.text, category=error.category)


def _streak(summary: SkillSummary, severity: Severity) -> Anomaly:
    count, start, limits = summary.failures_in_a_row, summary.failing_since, summary.limits
    success = summary.last_success
    by_time = severity == "critical" and count < limits.critical_failures
    is_lasting = summary.at - start >= limits.still_failing_s
    trouble = summary.anomaly(
        "failing",
        "streak",
        start,
        severity,
        failures=count if count > 1 else None,
        dated=summary.history.complete or None,
        latest=summary.failures[-1].ts,
        success=success and success.ts,
        failing_s=limits.still_failing_s if by_time and is_lasting else None,
        no_success_s=limits.no_success_s if by_time and not is_lasting else None,
        unrecorded=(count > len(summary.failures) and not success) or None,
    )
    return _with_error(summary, trouble)


def _in_part(summary: SkillSummary) -> Anomaly | None:
    """As many runs in a row as would be CRITICAL, had some of them not succeeded in part."""
    runs = list(takewhile(lambda run: run.status != "success", reversed(summary.replayed)))
    if len(runs) < max(summary.limits.critical_failures, 1):
        return None
    return _with_error(summary, summary.anomaly("failing", "in-part", runs[-1].ts, runs=len(runs)))


def _missed_slots(summary: SkillSummary, severity: Severity) -> Anomaly:
    missed, last = summary.slots.missed, summary.last
    rhythm = summary.slots.rhythm if last else None
    trouble = summary.anomaly(
        "silent",
        "missed",
        missed[0],
        severity,
        slots=len(missed),
        more=len(missed) == SLOTS_COUNTED or None,
        outcome=last and last.ts,
        gap_s=rhythm and rhythm.gap_s,
        pause_s=rhythm.pause_s if rhythm and rhythm.pause_s > 1.5 * rhythm.gap_s else None,
        cancelled=len(between(summary.history.cancelled, missed[0], summary.at)) or None,
        sent=summary.unfinished_dispatch,
    )
    if 2 * len(summary.cancellations) > max(len(missed), 2):
        return replace(trouble, cause=_CANCELLED)  # it does start, so a dispatch would not help
    cause = _NOT_RUNNING if summary.cron else NOT_STARTED
    return replace(trouble, action=DISPATCH_SKILL, cause=cause)


def _cancelled(
    summary: SkillSummary, severity: Severity, needed: float, for_s: float
) -> Anomaly | None:
    """Enough cancelled runs in a row, over `for_s` or more: quick ones may cancel each other."""
    runs = summary.cancellations
    if len(runs) < max(needed, 1) or summary.at - runs[0].ts < for_s:
        return None
    seen = {"outcome": summary.last and summary.last.ts, "runs": len(runs)}
    seen["interrupted"] = all(run.interrupted for run in runs) or None
    return replace(
        summary.anomaly("failing", "cancelled", runs[0].ts, severity, **seen), cause=_CANCELLED
    )


def _low_rate(summary: SkillSummary, severity: Severity, limit: float) -> Anomaly | None:
    failure = summary.last_failure
    if summary.counted_rate:
        rate, start = summary.rate, failure.ts if failure else summary.at
        if not rate or rate.value >= limit:
            return None
    else:
        runs = summary.poor_stretch(limit)
        rate, fewest = success_rate(runs), summary.limits.recent_runs if severity != "low" else 0
        if not rate or rate.runs < fewest:
            return None
        start = next(run.ts for run in runs if run.status != "success")
    trouble = summary.anomaly(
        "failing",
        "rate",
        start,
        severity,
        rate=rate.value,
        successes=rate.successes,
        runs=rate.runs,
        **{rate.basis or "latest": True},
        failure=failure and failure.ts,
        since=summary.successes_in_a_row or None,
    )
    return _with_error(summary, trouble)


def _flapping(summary: SkillSummary) -> Anomaly | None:
    """Frequent changes between success and failure. They stand for the flapping period, so that a
    skill near the line is told once, unless it has clearly recovered."""
    limits, failure = summary.limits, summary.last_failure
    if not failure or summary.at - failure.ts > limits.flapping_s:
        return None
    runs, changes = summary.changes(2 * limits.flapping_s)
    times, needed = [run.ts for run in runs], max(limits.flapping_changes, 1)
    # A log grown from snapshots holds every change but few of the runs between them.
    gap_s = summary.cron.gap_s if summary.cron and not summary.history.complete else inf
    for count, place in enumerate(changes, 1):
        # One day is enough if it has about twice the changes, and most of all that there were.
        periods = (limits.flapping_s, needed), (DAY, max(2 * needed - 1, count / 2))
        for period_s, fewest in periods if summary.at - times[place] < limits.flapping_s else ():
            first = bisect_right(times, times[place] - period_s)
            earlier = bisect_right(changes, first)
            often = limits.flapping_share * max(place + 1 - first, period_s // gap_s)
            if count - earlier >= max(fewest, often):
                start = changes[earlier]
                failed = [n for n in range(start - 1, len(runs)) if runs[n].status == "failed"]
                if setback_of(failed).is_over(runs, len(runs), sure=inf):
                    return None
                seen = {"changes": len(changes) - earlier, "runs": len(runs) - start + 1}
                found = summary.anomaly("flapping", "changes", times[start], "medium", **seen)
                return _with_error(summary, found)
    return None


def _skips_slots(summary: SkillSummary) -> Anomaly | None:
    """A WARNING for a job that runs only now and then, and so is never silent for long. One gap
    was an outage, and aeon's scheduler, like any at under an hour, is known to drop slots."""
    cron, schedule = summary.cron, summary.schedule
    if not cron or cron.gap_s < HOUR or schedule.dialect != "standard":
        return None
    runs = summary.history.outcomes[max(0, summary.known - _LATEST_RUNS) : summary.known]
    times = [run.ts + CLOCK_SKEW_S for run in runs if run.ts >= (schedule.ts or 0)]
    due = [len(list(islice(cron.slots(*gap), SLOTS_COUNTED))) for gap in pairwise(times)]
    ran, gaps = sum(map(bool, due)), sum(slots > 1 for slots in due)
    if gaps < 2 or ran >= summary.limits.degraded_rate * sum(due) or not summary.history.complete:
        return None
    return summary.anomaly("silent", "skips", runs[-len(times)].ts, "low", ran=ran, slots=sum(due))


def _may_have_stopped(summary: SkillSummary) -> Anomaly | None:
    """A WARNING for even runs that ended, but were too few to be sure that a clock started them."""
    last, limits = summary.last, summary.limits
    if not last or summary.at - last.ts < limits.silent_s or summary.slots.rhythm:
        return None
    gap_s = even_gap_s(summary.slots.starts[-_LATEST_RUNS:])
    if not gap_s or summary.at - last.ts < limits.silent_slots * gap_s + limits.late_s:
        return None
    return summary.anomaly(
        "silent", "stopped", last.ts + gap_s, "low", gap_s=gap_s, outcome=last.ts
    )
