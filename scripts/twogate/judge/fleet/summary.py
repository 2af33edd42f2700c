"""One skill at one moment: its streak, rate, slots, scores and spend.

Statuses, analytics flags and review concerns are all tests on a `SkillSummary`, so they agree.
"""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from twogate.judge.fleet.history import History, between, count_until, histories
from twogate.judge.fleet.rates import (
    SURE_RECOVERY,
    Rate,
    final_attempts,
    poor_stretch,
    success_rate,
)
from twogate.judge.fleet.slots import Slots
from twogate.model.prices import Spend, spend_of
from twogate.model.report import Anomaly, FindingKind, Severity
from twogate.model.rules import Rules, names_any
from twogate.model.runs import Counters, Fleet, Run, Schedule
from twogate.model.signatures import INVESTIGATE, NO_USABLE_ERROR, Signature, signature

EVER = float("-inf")
SIGNS = ("interrupted", "refused_calls", "run_again")  # of a person's discontent, as `Run` has them
_RUNS_REPLAYED = 2000
_ERRORS_READ = 25


@dataclass(frozen=True)
class Tally:
    """What a skill did in a period."""

    outcomes: Sequence[Run]
    statuses: Counter[str]  # of every run, the cancelled too
    signs: Counter[str]  # the runs that show each of `SIGNS`
    rate: Rate | None
    spend: Spend
    tool_calls: int
    tool_errors: int
    used: tuple[float, float] | None  # when it first and last ran

    @property
    def tool_error_rate(self) -> float | None:
        return self.tool_errors / self.tool_calls if self.tool_calls else None


class SkillSummary:
    """Sees nothing later than `at`. Each fact is worked out when it is first asked for."""

    def __init__(self, history: History, rules: Rules, at: float):
        self.history, self.skill, self.at = history, history.skill, at
        self.rules, self.limits = rules, rules.skills
        self.schedule = history.schedule(at) or Schedule(self.skill, None, enabled=False)
        self.slots = Slots(history, self.schedule, at, self.limits)
        self.cron, self.known, self.last = self.slots.cron, self.slots.known, self.slots.last
        self.restarted = history.restarted(at)  # earlier runs do not count towards a finding

    def anomaly(
        self, kind: FindingKind, rule: str, start: float, severity: Severity = "medium", **seen: Any
    ) -> Anomaly:
        """What the test called `rule` saw in this skill. It is a WARNING if its severity is low."""
        return Anomaly(
            self.skill,
            kind,
            severity,
            start,
            why="warning" if severity == "low" else "",
            at=self.at,
            rule=rule,
            seen={name: value for name, value in seen.items() if value not in (None, "")},
            action=INVESTIGATE,
        )

    def tally(self, after: float = EVER, until: float | None = None) -> Tally:
        history, span = self.history, (after, min(until or self.at, self.at))
        outcomes = between(history.recorded, *span)
        runs = [*outcomes, *between(history.cancelled, *span)]
        counted = [run for run in runs if run.tool_calls and run.tool_errors is not None]
        times = [run.ts for run in runs]
        return Tally(
            outcomes,
            Counter(run.status for run in runs),
            Counter(sign for run in runs for sign in SIGNS if getattr(run, sign)),
            success_rate(outcomes),
            spend_of(between(history.spending, *span), self.rules.prices),
            sum(run.tool_calls or 0 for run in counted),
            sum(run.tool_errors or 0 for run in counted),
            (min(times), max(times)) if times else None,
        )

    @cached_property
    def counters(self) -> Counters | None:
        """The lifetime counters, unless they were taken after `at`."""
        return self.history.counters_at(self.at)

    @property
    def is_idle(self) -> bool:
        """Whether nothing says that it is due, and it has not run lately."""
        after = self.at - self.limits.unscheduled_s
        ran = (self.last and self.last.ts > after) or between(
            self.history.cancelled, after, self.at
        )
        return not self.cron and not ran and not self.slots.missed

    def accepted(self, measure: str) -> float:
        """From when a person has accepted the level of this measure; 0 if nobody has."""
        names = self.skill, f"{self.skill}/{measure}"
        times = (since for subject, since in self.rules.accepted if names_any(subject, names))
        return max((since for since in times if since <= self.at), default=0)

    def runs_within(self, period_s: float) -> Sequence[Run]:
        return between(self.history.outcomes, max(self.restarted, self.at - period_s), self.at)

    @cached_property
    def last_success(self) -> Run | None:
        return self._latest("success")

    @cached_property
    def last_failure(self) -> Run | None:
        return self._latest("failed")

    @cached_property
    def successes_in_a_row(self) -> int:
        return self.known - self._streak_start("success")

    @cached_property
    def failures(self) -> Sequence[Run]:
        """The failures in a row that we have a record of."""
        return self.history.outcomes[max(self._streak_start("failed"), self._first) : self.known]

    @cached_property
    def failures_in_a_row(self) -> int:
        recorded, counters = self.failures, self.counters
        if not recorded or not counters:
            return len(recorded)
        counted_at = counters.last_failed or EVER
        succeeded = self.last_success.ts if self.last_success else EVER
        if self.restarted > succeeded or succeeded > counted_at:
            return len(recorded)
        uncounted = sum(run.ts > counted_at for run in recorded)
        return max(len(recorded), (counters.consecutive_failures or 0) + uncounted)

    @cached_property
    def failing_since(self) -> float:
        """When the failures in a row began; there must be some.

        A snapshot does not say, but shows that no slot has succeeded since the last success.
        """
        recorded, count = self.failures, self.failures_in_a_row
        counted = self.history.complete or (self.counters and self.counters.consecutive_failures)
        if counted and count == len(recorded):
            return recorded[0].ts
        since = max(self.last_success.ts if self.last_success else EVER, self.restarted)
        since = max(since, self.schedule.ts or EVER)
        slot = self.cron.next_slot(since) if self.cron and since > EVER else None
        return min(recorded[0].ts, slot or self.at)

    @cached_property
    def without_success_s(self) -> float:
        """For a skill that never succeeded, the time since it was first heard of."""
        if self.last_success:
            return self.at - self.last_success.ts
        first = [run.ts for run in self.history.outcomes[:1]] + [self.schedule.ts or self.at]
        return self.at - min(*first, self.at)

    @property
    def is_critical(self) -> bool:
        limits, count = self.limits, self.failures_in_a_row
        if not count or count >= limits.critical_failures:
            return bool(count)
        if count == 1 and not self.cron:
            return False
        no_success_s = min(self.without_success_s, self.at - self.restarted)
        failing_s = self.at - self.failing_since
        return no_success_s >= limits.no_success_s or failing_s >= limits.still_failing_s

    @cached_property
    def error(self) -> Signature:
        """The latest error of its latest failures that says anything. Of many, a sample is read."""
        runs = self.failures or self.replayed
        errors = [run.error for run in reversed(runs) if run.status != "success" and run.error]
        read = [*errors[:_ERRORS_READ], *errors[:: -(len(errors) // _ERRORS_READ + 1)][::-1]]
        telling = (found for found in map(signature, read) if found.text != NO_USABLE_ERROR.text)
        return next(telling, signature(errors[0] if errors else ""))

    @cached_property
    def cancellations(self) -> Sequence[Run]:
        """The runs cancelled since its last outcome."""
        after = max(self.last.ts if self.last else EVER, self.restarted)
        return between(self.history.cancelled, after, self.at)

    @cached_property
    def rate(self) -> Rate | None:
        """Its recent success rate. None when there are too few runs for it to mean something."""
        rate = self.counted_rate or success_rate(self.runs_within(self.limits.recent_s))
        enough = rate and (rate.runs >= self.limits.recent_runs or rate.basis == "stated")
        return rate if enough else None

    @cached_property
    def counted_rate(self) -> Rate | None:
        """The rate that totals give, where that must stand in for the order of its runs."""
        lifetime = _lifetime_rate(self.counters)
        if self.limits.lifetime_rates:
            return lifetime or success_rate(self.history.outcomes[: self.known], "lifetime")
        if not self.last_failure and lifetime and lifetime.value < 1:
            return lifetime  # its failures have no date, so they may be recent
        limits, totals = self.limits, self.history.totals
        # A log with holes keeps failures better than successes, unless it has most of the slots.
        slots = limits.recent_s / self.cron.gap_s if self.cron else float("inf")
        if self.history.complete or len(self.runs_within(limits.recent_s)) >= max(slots / 2, 5):
            return None
        failed = self.last_failure.ts if self.last_failure else EVER
        current = totals and self.restarted <= totals.since and failed <= totals.until <= self.at
        if totals and current and self.at - totals.until < limits.counters_s:
            runs = totals.successes + totals.failures
            return Rate(totals.successes, runs, "totals") if runs else None
        return lifetime if self.restarted == EVER and self.at - failed < limits.counters_s else None

    @cached_property
    def replayed(self) -> Sequence[Run]:
        """Its latest runs without retried attempts; none if it has surely recovered from all."""
        if self.successes_in_a_row >= min(SURE_RECOVERY, self.known):
            return ()
        first = max(self._first, self.known - _RUNS_REPLAYED)
        return final_attempts(self.history.outcomes[first : self.known])

    def changes(self, period_s: float) -> tuple[list[Run], list[int]]:
        """The period's successes and failures, and the places where one follows the other."""
        runs = [r for r in final_attempts(self.runs_within(period_s)) if r.status != "partial"]
        return runs, [n for n in range(1, len(runs)) if runs[n].status != runs[n - 1].status]

    def poor_stretch(self, limit: float) -> Sequence[Run]:
        """The runs since its rate fell under `limit`, unless it has clearly recovered."""
        limits = self.limits
        return self.history.remembered(
            ("poor", self._first, self.known, limit, limits.warning_rate, limits.recent_runs),
            lambda: poor_stretch(
                self.replayed, limit, max(limit, limits.warning_rate), limits.recent_runs
            ),
        )

    @cached_property
    def unfinished_dispatch(self) -> float | None:
        sent = self.counters.last_dispatch if self.counters else None
        if sent is None or sent <= max(self.restarted, self.last.ts if self.last else EVER):
            return None
        allowed_s = max(self.limits.unfinished_s, self.slots.slow_run_s)
        is_forgotten = not self.cron and self.at - sent > self.limits.unscheduled_s
        return sent if self.at - sent > allowed_s and not is_forgotten else None

    @cached_property
    def _first(self) -> int:
        return count_until(self.history.outcomes, self.restarted)

    def _latest(self, status: str) -> Run | None:
        outcomes = self.history.outcomes
        earlier = (outcomes[index] for index in reversed(range(self.known)))
        return self.history.remembered(
            ("latest", status, self.known),
            lambda: next((run for run in earlier if run.status == status), None),
        )

    def _streak_start(self, status: str) -> int:
        outcomes = self.history.outcomes
        others = (i + 1 for i in reversed(range(self.known)) if outcomes[i].status != status)
        return self.history.remembered(("streak", status, self.known), lambda: next(others, 0))


def summaries(fleet: Fleet, rules: Rules, at: float) -> Iterator[SkillSummary]:
    """One for each skill that the fleet knows of, enabled or not."""
    return (SkillSummary(history, rules, at) for history in histories(fleet).values())


def _lifetime_rate(counters: Counters | None) -> Rate | None:
    if counters and counters.total_runs and counters.total_successes is not None:
        successes = min(counters.total_successes, counters.total_runs)
        return Rate(successes, counters.total_runs, "lifetime")
    stated = counters.success_rate if counters and counters.total_runs is None else None
    return None if stated is None else Rate(stated, 1, "stated")
