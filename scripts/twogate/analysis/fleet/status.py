"""The status table: the first match wins."""

from dataclasses import dataclass

from twogate.analysis.fleet.history import between
from twogate.analysis.fleet.quality import Quality, mean
from twogate.analysis.fleet.standing import SLOTS_COUNTED, Rate, Standing
from twogate.text import counted, number
from twogate.times import age, duration, short_time

STATUSES = ("CRITICAL", "SILENT", "DEGRADED", "FLAPPING", "WARNING", "HEALTHY", "NO DATA")
SEVERITY = {"CRITICAL": "critical", "SILENT": "high", "DEGRADED": "medium", "FLAPPING": "medium"}


@dataclass(frozen=True)
class Status:
    name: str
    evidence: str
    kind: str = ""  # failing, silent, flapping or quality
    start: float = 0

    @property
    def is_finding(self) -> bool:
        return self.name in SEVERITY


def status_of(standing: Standing, quality: Quality) -> Status:
    if standing.is_hidden:
        return Status("NO DATA", "the snapshot is from a later time")
    limits = standing.limits
    if standing.is_critical:
        return _failing("CRITICAL", standing)
    if standing.silent_from is not None:
        return missing_slots("SILENT", standing)
    return (
        _low_rate("DEGRADED", standing, limits.degraded_rate)
        or _low_scores("DEGRADED", quality, limits.degraded_score, limits.degraded_scores)
        or _flapping(standing)
        or _warning(standing, quality)
        or _quiet(standing)
    )


def _warning(standing: Standing, quality: Quality) -> Status | None:
    last, at, limits = standing.last, standing.at, standing.limits
    if standing.failures_in_a_row:
        return _failing("WARNING", standing)
    if standing.missed_slots:
        return missing_slots("WARNING", standing)
    if (sent := standing.unfinished_dispatch) is not None:
        evidence = f"dispatched at {short_time(sent, at)}, and not finished after {age(at - sent)}"
        return Status("WARNING", evidence, "silent", sent)
    if last and last.status == "partial" and last.ts > standing.horizon:
        evidence = f"succeeded only in part at {short_time(last.ts, at)}"
        return Status("WARNING", evidence, "failing", last.ts)
    low_rate = _low_rate("WARNING", standing, limits.warning_rate)
    return low_rate or _low_scores("WARNING", quality, limits.warning_score, 1)


def _quiet(standing: Standing) -> Status:
    if standing.last is None:
        return Status("NO DATA", "has never run")
    ran = f"last ran {age(standing.at - standing.last.ts)} ago"
    return Status("HEALTHY", f"{ran}; it has no schedule" if standing.is_idle else ran)


def _failing(name: str, standing: Standing) -> Status:
    count, start, at = standing.failures_in_a_row, standing.failing_since, standing.at
    latest = short_time(standing.failures[-1].ts, at)
    if count == 1:
        failed = f"failed at {latest}"
    elif standing.history.complete:
        failed = f"failed {count} times in a row since {short_time(start, at)}"
    else:
        failed = f"failed {count} times in a row, last at {latest}"
    success, limits = standing.last_success, standing.limits
    since = f"last success {short_time(success.ts, at)}" if success else "it has never succeeded"
    if name == "CRITICAL" and count < limits.critical_failures:
        lasting = at - start >= limits.still_failing_s
        why = "still failing after" if lasting else "no success for"
        since += f"; {why} {duration(limits.still_failing_s if lasting else limits.no_success_s)}"
    if count > len(standing.failures) and not success:
        since += ", and the first failure is not on record"
    return Status(name, f"{failed}; {since}", "failing", start)


def missing_slots(name: str, standing: Standing) -> Status:
    missed, at, last = standing.missed_slots, standing.at, standing.last
    slots = ("at least " if len(missed) == SLOTS_COUNTED else "") + counted(len(missed), "slot")
    clauses = [
        f"missed {slots} since {short_time(missed[0], at)}",
        f"last outcome {short_time(last.ts, at)}" if last else "it has never run",
    ]
    if cancelled := between(standing.history.cancelled, missed[0], at):
        clauses.append(f"{counted(len(cancelled), 'run')} cancelled")
    if (sent := standing.unfinished_dispatch) is not None:
        clauses.append(f"dispatched {short_time(sent, at)} but never finished")
    return Status(name, "; ".join(clauses), "silent", missed[0])


def _low_rate(name: str, standing: Standing, limit: float) -> Status | None:
    rate = standing.rate
    if not rate or rate.value >= limit:
        return None
    unsuccessful = (run.ts for run in standing.attempts if run.status != "success")
    start = next(unsuccessful, standing.last_failure.ts if standing.last_failure else standing.at)
    evidence = f"success rate {rate.value:.0%} ({_basis(rate, standing)})"
    if failure := standing.last_failure:
        evidence += f"; last failed {short_time(failure.ts, standing.at)}"
        if standing.successes_in_a_row:
            evidence += ", and has succeeded since"
    return Status(name, evidence, "failing", start)


def _basis(rate: Rate, standing: Standing) -> str:
    share = f"{number(rate.successes, 6)} of {rate.runs}"
    if rate.basis:
        return f"{share} {rate.basis}"
    limits = standing.limits
    period_s = limits.recent_s if standing.cron else min(limits.recent_s, limits.unscheduled_s)
    retried = len(standing.runs_within(period_s)) > rate.runs
    return f"{share} runs in {duration(period_s)}{', retries aside' if retried else ''}"


def _low_scores(name: str, quality: Quality, limit: float, needed: float) -> Status | None:
    marks = quality.recent
    if not marks or len(marks) < needed or mean(marks) >= limit:
        return None
    evidence = f"mean score {number(mean(marks), 3)} of 5 over {counted(len(marks), 'run')}"
    return Status(name, evidence, "quality", next(m.ts for m in marks if m.value < limit))


def _flapping(standing: Standing) -> Status | None:
    if not standing.is_flapping:
        return None
    changes, period_s = standing.changes, standing.limits.flapping_s
    evidence = (
        f"changed between success and failure {counted(len(changes), 'time')} "
        f"in {len(standing.runs_within(period_s))} runs over {duration(period_s)}"
    )
    return Status("FLAPPING", evidence, "flapping", changes[0].ts)
