"""Whether most of a fleet is down at once, and which skills' trouble belongs to that."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import groupby

from twogate.analysis.fleet.history import History
from twogate.analysis.fleet.limits import SkillLimits
from twogate.analysis.fleet.quality import Quality
from twogate.analysis.fleet.signatures import signature
from twogate.analysis.fleet.skill import SkillVerdict
from twogate.analysis.fleet.standing import Standing, standing_at
from twogate.analysis.fleet.status import status_of
from twogate.model import Run

_SHARES = (0, 0.25, 0.5, 0.75, 1)  # of a day: the moments at which we look for a nearby outage


def is_outage(down: int, working: int, limits: SkillLimits) -> bool:
    needed = limits.outage_skills if working else limits.outage_skills_alone
    return down >= max(needed, 1) and down >= limits.outage_ratio * working


def is_down(verdict: SkillVerdict) -> bool:
    silent = verdict.status.name == "SILENT"
    return verdict.status.is_finding and (silent or bool(verdict.standing.failures))


def is_working(standing: Standing) -> bool:
    success = standing.last_success
    return success is not None and standing.at - success.ts <= standing.limits.working_s


class Outages:
    """Looks back at a fleet's outages. The skills given are those that count toward one."""

    def __init__(self, skills: Sequence[History], at: float, limits: SkillLimits) -> None:
        self.skills, self.at, self.limits = skills, at, limits

    def explain(self, verdict: SkillVerdict) -> bool:
        """Whether the skill is unhealthy only through what it missed or failed during one."""
        standing, status = verdict.standing, verdict.status
        if not status.is_finding or status.kind == "quality":
            return False
        if standing.silent_from is not None and status.name == "SILENT":
            # The first skills to fall silent do so before there are enough for an outage.
            soon = (standing.silent_from + share * self.limits.working_s for share in _SHARES)
            moments = standing.missed_slots[0] + self.limits.late_s, *soon
            return any(self._was_on(moment) for moment in moments if moment <= self.at)
        runs = standing.runs_within(self.limits.recent_s)
        streaks = [list(streak) for failed, streak in groupby(runs, _failed) if failed]
        excused = {id(run) for s in streaks if self._covers(s) for run in s}
        if not excused:
            return False
        history = standing.history
        others = [run for run in history.outcomes if id(run) not in excused]
        # With its failures gone the skill would seem to have missed those slots.
        schedule = replace(standing.schedule, ts=self.at)
        spared = replace(history, outcomes=others, scores=(), counters=None, totals=None)
        without = Standing(spared, schedule, self.at, self.limits)
        return not status_of(without, Quality(without, None)).is_finding

    def _covers(self, failures: Sequence[Run]) -> bool:
        """Failures in a row that ended in an outage, or that began within a day of one and show
        no cause of their own: a fleet often comes up for a few hours before it is mended."""
        if self._was_on(failures[-1].ts):
            return True
        if signature(failures[-1].error).meaningful:
            return False
        return any(self._was_on(failures[0].ts - s * self.limits.working_s) for s in _SHARES)

    def _was_on(self, moment: float) -> bool:
        states = [self._state(history, moment) for history in self.skills]
        return is_outage(states.count("down"), states.count("working"), self.limits)

    def _state(self, history: History, moment: float) -> str:
        if history.complete:
            key = "state", moment, self.limits
            return history.remembered(key, lambda: self._recorded_state(history, moment))
        return self._likely_state(history, moment)

    def _recorded_state(self, history: History, moment: float) -> str:
        then = standing_at(history, moment, self.limits)
        if then and (then.is_critical or then.silent_from is not None):
            return "down"
        return "working" if then and is_working(then) else ""

    def _likely_state(self, history: History, moment: float) -> str:
        """A snapshot keeps one success and one failure, so judge by what lies near the moment."""
        then, now = (standing_at(history, time, self.limits) for time in (moment, self.at))
        if not then or not now:
            return ""
        near_s, failure, success = self.limits.working_s, now.last_failure, now.last_success
        if then.silent_from is not None:
            return "down"
        if failure and success and moment < success.ts < failure.ts:
            return "down" if _mostly_failed_before(now) else "working"
        recovered = failure and success and failure.ts < success.ts <= moment
        if failure and abs(failure.ts - moment) <= near_s and not recovered:
            return "down"
        return "working" if success and success.ts >= moment - near_s else ""


def _mostly_failed_before(standing: Standing) -> bool:
    """Whether the counters hold more failures than successes from before the present failures."""
    counters = standing.counters
    if not counters or counters.total_runs is None or counters.total_successes is None:
        return False
    return counters.total_runs - standing.failures_in_a_row > 2 * counters.total_successes


def _failed(run: Run) -> bool:
    return run.status == "failed"
