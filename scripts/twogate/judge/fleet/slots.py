"""When a skill was due, by its schedule or its rhythm, and which of those times it missed."""

from collections.abc import Sequence
from contextlib import suppress
from functools import cached_property
from itertools import islice, pairwise

from twogate.base.times import DAY, HOUR, MINUTE
from twogate.judge.fleet.history import History, count_until, middle
from twogate.judge.fleet.rhythm import LEARNED_FROM_RUNS, LEARNED_FROM_S, Rhythm, rhythm_of
from twogate.model.runs import CLOCK_SKEW_S, Run, Schedule
from twogate.model.schedule import Cron, cron_of
from twogate.model.skill_limits import SkillLimits

SLOTS_COUNTED = 1000
_NEVER = float("-inf")
_RUNS_TIMED = 5  # the latest runs, which say how long the job takes
_SLOW_RUN = 1.5  # times as long as usual: a run that takes this long is not yet overdue
# A learned rhythm is only about an hour or a week, and the clocks change.
_HOURLY_S, _WEEKLY_S = 1.1 * HOUR, 6.5 * DAY
# A job with a record is allowed this many times the worst delay that it has had twice, and is
# silent after as many gaps of its schedule, or as many times what it is allowed.
_PATIENCE = 3
_LEAST_ALLOWED_S, _RUNS_FOR_A_RECORD = 20 * MINUTE, 12


class Slots:
    """One skill's slots, as they stood at `at`."""

    def __init__(self, history: History, schedule: Schedule, at: float, limits: SkillLimits):
        self.history, self.schedule, self.at, self.limits = history, schedule, at, limits
        self.known = count_until(history.outcomes, at)
        self.last = history.outcomes[self.known - 1] if self.known else None
        self.cron: Cron | None = None
        self.fault = ""  # why its schedule cannot run
        try:
            self.cron = cron_of(schedule) if schedule.enabled else None
        except ValueError as error:
            self.fault = str(error)

    def due_since(self, after: float) -> list[float]:
        """The slots from then on, under each schedule that it has had since its fleet started."""
        after, slots = max(after, self.history.started(self.at)), list[float]()
        rows = [row for row in self.history.schedules if (row.ts or 0) <= self.at]
        for row, end in zip(
            rows, [*(later.ts or after for later in rows[1:]), self.at], strict=False
        ):
            with suppress(ValueError):
                if row.enabled and end > after and (cron := cron_of(row)):
                    slots += cron.slots(max(after, row.ts or after), end)
        return slots

    @cached_property
    def rhythm(self) -> Rhythm | None:
        if self.schedule.schedule or not self.schedule.enabled:
            return None
        return self.history.remembered(("rhythm", self.known), lambda: rhythm_of(self.starts))

    @cached_property
    def starts(self) -> list[float]:
        """When its recent runs began, if it may be a job that some unstated clock starts."""
        if self.schedule.schedule or self.history.has_no_rhythm or not self.history.complete:
            return []
        return sorted({run.ts - (run.duration_s or 0) for run in self._recent if run.attempt <= 1})

    @cached_property
    def missed(self) -> list[float]:
        """Those since its last outcome, its enabling or its fleet's start, whichever came last."""
        last, history = self.last, self.history
        enabled = max(self.schedule.ts or _NEVER, history.started(self.at))
        since = max(last.ts if last else _NEVER, enabled)
        if since == _NEVER or self.at - since <= min(self.limits.late_s, _LEAST_ALLOWED_S):
            return []
        if history.unread or history.is_hidden(self.at):
            return []
        if self.cron:
            # A run stamped just before its slot, by a clock that is behind, belongs to that slot.
            since += min(CLOCK_SKEW_S, self.cron.gap_s / 4) if since > enabled else 0
            if (self.cron.next_slot(since) or self.at) >= self.at:
                return []
            slots = self.cron.slots(since, self.at - self.allowed_s)
        elif self.rhythm and last:
            began = max(last.ts - (last.duration_s or 0), enabled)
            slots = self.rhythm.slots(began, self.at - self.allowed_s)
        else:
            return []
        return list(islice(slots, SLOTS_COUNTED))

    @cached_property
    def silent_from(self) -> float | None:
        """When the missed slots first amounted to silence."""
        limits, missed = self.limits, self.missed
        if not missed or not (due := self.cron or self.rhythm):
            return None
        weekly = due.gap_s >= _WEEKLY_S
        needed = max(1, round(limits.silent_slots_weekly if weekly else limits.silent_slots))
        if len(missed) < needed:
            return None
        old_s = limits.silent_hourly_s if due.gap_s <= _HOURLY_S else limits.silent_s
        old_s = min(old_s, _PATIENCE * max(due.gap_s, self._earned_s))
        moment = max(missed[0] + old_s, missed[needed - 1] + self.allowed_s)
        return moment if moment <= self.at else None

    @property
    def allowed_s(self) -> float:
        """How long after its slot a run may end."""
        return max(min(self.limits.late_s, self._earned_s), self.slow_run_s)

    @cached_property
    def slow_run_s(self) -> float:
        """From its stated durations, or else from how long after their slots its runs ended."""

        def usual_duration_s() -> float:
            runs = self.history.outcomes[max(0, self.known - _RUNS_TIMED - 1) : self.known]
            pairs = [(a, b) for a, b in pairwise([None, *runs]) if b and b.status != "failed"]
            if durations := [run.duration_s for _, run in pairs if run.duration_s]:
                return middle(durations)
            late = (self.history.lateness_s(before, run) for before, run in pairs)
            known = [each for each in late if each is not None]
            return middle(known) if len(known) > 1 else 0  # one may have been run by hand

        return _SLOW_RUN * self.history.remembered(("duration", self.known), usual_duration_s)

    @cached_property
    def _earned_s(self) -> float:
        """The delay that its own record allows it. Infinite if it has too short a record, or if a
        person has said how long to wait."""
        due, limits, usual = self.cron or self.rhythm, self.limits, SkillLimits()
        waits = ((each.late_s, each.silent_s, each.silent_hourly_s) for each in (limits, usual))
        if not due or len(set(waits)) > 1 or not self.history.complete:
            return float("inf")
        key = "delay", self.known, self.schedule
        delay_s = self.history.remembered(key, self._repeated_delay_s)
        return max(_PATIENCE * delay_s, due.gap_s / _PATIENCE, _LEAST_ALLOWED_S)

    def _repeated_delay_s(self) -> float:
        """The second longest time from a slot to the next outcome, as one may be an outage."""
        runs = [run.ts for run in self._recent if run.ts >= (self.schedule.ts or _NEVER)]
        if len(runs) < _RUNS_FOR_A_RECORD:
            return float("inf")
        if not (cron := self.cron):
            return self.rhythm.pause_s - self.rhythm.gap_s if self.rhythm else 0
        pairs = list(pairwise(runs))
        gaps = (pair for pair in pairs if pair[1] - pair[0] > 1.5 * cron.gap_s)
        telling = {*pairs[-_RUNS_FOR_A_RECORD:], *gaps}
        return sorted([0, 0, *(end - (cron.next_slot(start) or end) for start, end in telling)])[-2]

    @property
    def _recent(self) -> Sequence[Run]:
        outcomes = self.history.outcomes
        first = count_until(outcomes, self.last.ts - LEARNED_FROM_S) if self.last else 0
        return outcomes[max(0, min(first, self.known - LEARNED_FROM_RUNS)) : self.known]
