"""`analytics`: what a fleet did in a window, with at most one flag for each skill."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Literal, TypeAlias, get_args

from twogate.base.times import HOUR
from twogate.home.daily_log import SKIPS, LogSection, count_exits
from twogate.judge.fleet.history import between
from twogate.judge.fleet.rates import Rate, pooled
from twogate.judge.fleet.status import troubles
from twogate.judge.fleet.summary import SkillSummary, summaries
from twogate.model.prices import Prices, Spend, spend_of
from twogate.model.report import Anomaly
from twogate.model.rules import Rules
from twogate.model.runs import Fleet, Run
from twogate.model.series import Missing
from twogate.sources.agent_work import with_usage

DEFAULT_HOURS, MOST_HOURS = 168, 720
# Strongest first.
Flag: TypeAlias = Literal[
    "SILENT", "ALL_FAIL", "CONSECUTIVE_FAILURES", "LOW_SUCCESS", "MISSED_SLOTS", "BROKEN",
    "POOR_QUALITY", "HIGH_COST", "ALL_SKIP", "DUPLICATE_RUNS",
]  # fmt: skip
FLAGS: tuple[Flag | None, ...] = get_args(Flag)
# The flag for each finding of `check`, by its test or else its kind.
_FLAG_OF: Mapping[str, Flag] = {
    "streak": "CONSECUTIVE_FAILURES",
    "silent": "SILENT",
    "failing": "LOW_SUCCESS",
    "flapping": "LOW_SUCCESS",
    "broken": "BROKEN",
    "quality": "POOR_QUALITY",
    "cost": "HIGH_COST",
}
# aeon's scheduler skips most slots of a fast schedule: 19 gaps in 20 are within this.
_AEON_GAP_S = 4 * HOUR
_ENOUGH_RUNS = 3
_DUPLICATE_FACTOR = 2
_SAME_WINDOW_S = HOUR


@dataclass(frozen=True)
class Usage:
    """One skill in the window. Cancelled runs count as runs, but not towards any rate."""

    skill: str
    statuses: Counter[str]
    complete: bool  # False: a sample of the runs, from which no rate can be told
    slots: int  # due in the window
    last_outcome: float | None  # at any time, and from the counters too
    consecutive_failures: int
    rate: Rate | None
    spend: Spend
    exits: Counter[str]
    signs: Counter[str]  # as in `Tally`
    flag: Flag | None = None
    evidence: str = ""

    @property
    def runs(self) -> int:
        return self.statuses.total()

    @property
    def retried(self) -> int:
        """Attempts that a later one replaced. They count as runs, but not towards any rate."""
        return self.runs - self.statuses["cancelled"] - self.rate.runs if self.rate else 0

    @property
    def success_rate(self) -> float | None:
        return self.rate.value if self.rate and self.complete else None


@dataclass(frozen=True)
class Analytics:
    name: str
    at: float
    hours: int
    skills: tuple[Usage, ...]  # busiest first
    history: Literal["complete", "totals", "partial"]  # of its runs
    enabled: int | None  # skills; None if there are no schedules
    days_logged: int
    missing: tuple[Missing, ...]
    blind: bool  # nothing at all is known
    spend: Spend  # in all
    outside: Spend  # the part of that which was spent while no skill was at work
    by_model: Mapping[str, Spend]  # costliest first
    notes: tuple[str, ...]

    @property
    def complete(self) -> bool:
        """False if there may have been more runs than are counted."""
        return self.history != "partial"

    @property
    def start(self) -> float:
        return self.at - self.hours * HOUR

    @property
    def statuses(self) -> Counter[str]:
        return sum((usage.statuses for usage in self.skills), Counter())

    @property
    def exits(self) -> Counter[str]:
        return sum((usage.exits for usage in self.skills), Counter())

    @property
    def success_rate(self) -> float | None:
        rate = pooled(usage.rate for usage in self.skills)
        return rate.value if rate and self.complete else None

    @property
    def active(self) -> list[Usage]:
        return [usage for usage in self.skills if usage.runs]

    @property
    def flagged(self) -> list[Usage]:
        """The skills that have a flag, the strongest first."""
        flagged = (usage for usage in self.skills if usage.flag)
        return sorted(flagged, key=lambda usage: (FLAGS.index(usage.flag), -usage.runs))


def analyse(
    name: str, fleet: Fleet, log: Sequence[LogSection], at: float, hours: int, rules: Rules
) -> Analytics:
    start, every = at - hours * HOUR, list(summaries(fleet, rules, at))
    totals = _totals_for(fleet, start, at)
    exits = count_exits(log, [summary.skill for summary in every])
    ran = any(run.ts <= at for run in fleet.runs[:1])
    blind = not (ran or fleet.counters or totals) and (bool(fleet.missing) or not fleet.schedules)
    skills = []
    for summary in every:
        tally, counts = summary.tally(start), totals.get(summary.skill)
        ends = (*summary.cancellations[-1:], *filter(None, [summary.last]))
        slots = summary.slots.due_since(start)
        usage = Usage(
            summary.skill,
            counts or tally.statuses,
            fleet.full_history or bool(totals),
            len(slots),
            max((run.ts for run in ends), default=None),
            summary.failures_in_a_row,
            _rate_of_totals(counts) if counts else tally.rate,
            tally.spend,
            exits.get(summary.skill, Counter()),
            tally.signs,
        )
        can_be_silent = summary.schedule.enabled and not blind and not summary.history.unread
        overdue = [slot for slot in slots if can_be_silent and slot <= at - summary.slots.allowed_s]
        flags = _flags(summary, usage, overdue, start)
        if flagged := min(flags, key=lambda each: FLAGS.index(each[0]), default=None):
            usage = replace(usage, flag=flagged[0], evidence=flagged[1].evidence)
        if usage.runs or usage.slots or usage.spend.runs or usage.flag:
            skills.append(usage)
    outside = between(fleet.outside_skills, start, at)
    spent = [
        *outside,
        *(run for each in every for run in between(each.history.spending, start, at)),
    ]
    return Analytics(
        name,
        at,
        hours,
        tuple(sorted(skills, key=lambda usage: -usage.runs)),
        "complete" if fleet.full_history else "totals" if totals else "partial",
        sum(bool(each.history.schedules) and each.schedule.enabled for each in every)
        if fleet.schedules
        else None,
        sum(section.level == 0 for section in log),
        fleet.missing,
        blind and not outside,
        spend_of(spent, rules.prices),
        spend_of(outside, rules.prices),
        _by_model(spent, rules.prices),
        fleet.notes,
    )


def _flags(
    summary: SkillSummary, usage: Usage, overdue: Sequence[float], start: float
) -> Iterator[tuple[Flag, Anomaly]]:
    """What `check` finds in the skill now, and then what the window as a whole shows."""
    runs, rate, last, limits = usage.runs, usage.rate, usage.last_outcome, summary.limits

    def seen(rule: str, **numbers: float | None) -> Anomaly:
        return summary.anomaly("failing", rule, start, "medium", **{"runs": runs, **numbers})

    if overdue and not runs and (last is None or last <= start):
        yield "SILENT", seen("no-run", slots=len(overdue), outcome=last)
    for found in troubles(summary) if summary.schedule.enabled or runs else ():
        if found.passed:
            yield _FLAG_OF.get(found.rule) or _FLAG_OF[found.kind], found
    succeeded = summary.last_success and summary.last_success.ts > start
    if runs >= 2 and usage.statuses["failed"] == runs and not succeeded:
        yield "ALL_FAIL", seen("all-failed")
    if usage.complete and rate and rate.runs >= _ENOUGH_RUNS and rate.value < limits.warning_rate:
        yield "LOW_SUCCESS", seen("few-succeeded", successes=rate.successes, runs=rate.runs)
    expected, finished = len(overdue) * usage.complete, runs - usage.statuses["cancelled"]
    if overdue and summary.schedule.dialect != "standard":
        expected = min(expected, int((overdue[-1] - overdue[0]) // _AEON_GAP_S) + 1)
    if expected - finished >= limits.silent_slots and finished < limits.warning_rate * expected:
        yield "MISSED_SLOTS", seen("few-finished", runs=finished, slots=usage.slots)
    if runs >= _ENOUGH_RUNS and usage.exits and all(kind in SKIPS for kind in usage.exits):
        yield "ALL_SKIP", seen("all-skipped", exits=usage.exits.total())
    if usage.slots and runs > _DUPLICATE_FACTOR * usage.slots:
        yield "DUPLICATE_RUNS", seen("too-many", slots=usage.slots)


def _by_model(runs: Iterable[Run], prices: Prices) -> dict[str, Spend]:
    """Each model's part of the runs. A run that reported its own cost goes whole to its model."""
    parts: dict[str, list[Run]] = {}
    for run in runs:
        models = {call.model for call in run.usage} if run.cost_usd is None else ()
        calls = ([call for call in run.usage if call.model == model] for model in models)
        for part in [with_usage(run, own) for own in calls] if len(models) > 1 else [run]:
            parts.setdefault(part.model or "unnamed", []).append(part)
    spends = {model: spend_of(some, prices) for model, some in sorted(parts.items())}
    return dict(sorted(spends.items(), key=lambda item: costliest_first(item[1])))


def costliest_first(spend: Spend) -> tuple[float, int]:
    return -(spend.cost_usd or 0), -spend.tokens


def _totals_for(fleet: Fleet, start: float, at: float) -> dict[str, Counter[str]]:
    """Counts that stand in for a history with holes, if they are of this very window."""
    return {
        skill: Counter(success=some.successes, failed=some.failures, cancelled=some.cancelled)
        for skill, some in fleet.totals.items()
        if not fleet.full_history
        and max(abs(some.since - start), abs(some.until - at)) <= _SAME_WINDOW_S
    }


def _rate_of_totals(counts: Counter[str]) -> Rate | None:
    finished = counts["success"] + counts["failed"]
    return Rate(counts["success"], finished) if finished else None
