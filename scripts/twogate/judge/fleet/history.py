"""A fleet taken apart by skill, once, so that any moment of it can be looked up quickly."""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import pairwise
from operator import attrgetter
from typing import Any, Literal, NamedTuple, Protocol, TypeVar, cast

from twogate.base.times import DAY, MINUTE, just_before
from twogate.model.runs import (
    CLOCK_SKEW_S,
    Counters,
    EvalResult,
    Fleet,
    LogEntry,
    Revision,
    Run,
    Schedule,
    Score,
    TokenUse,
    Totals,
)
from twogate.model.schedule import cron_of

SCORING_LAG_S = 20 * MINUTE  # aeon scores an output shortly before it records the outcome


class _Timed(Protocol):
    @property
    def ts(self) -> float: ...


_Event = TypeVar("_Event", bound=_Timed)
_Item = TypeVar("_Item", Run, Schedule, Score, EvalResult, TokenUse, Revision, LogEntry)
_Value = TypeVar("_Value")
_time = attrgetter("ts")
_EVER = float("-inf")
_LOW_SCORE = 3


class SkillChange(NamedTuple):
    ts: float
    aspect: Literal["version", "model"]
    old: str
    new: str


@dataclass(frozen=True, eq=False)
class History:
    """All that is known of one skill, oldest first. It may reach past the moment judged."""

    skill: str
    runs: Sequence[Run]  # as they were recorded
    schedules: Sequence[Schedule]  # only the rows that changed something
    scores: Sequence[Score]
    evals: Sequence[EvalResult]
    token_use: Sequence[TokenUse]
    totals: Totals | None
    counters: Counters | None
    complete: bool  # False: `outcomes` has holes
    restart: float | None
    unread: bool  # the source said that it could not supply this skill
    revisions: Sequence[Revision] = ()
    entries: Sequence[LogEntry] = ()
    starts: Sequence[float] = ()  # as in Fleet
    has_no_rhythm: bool = False  # people call it, or its scheduler would list it if it were due
    on_demand: bool = False  # as in Fleet
    _memo: dict[Any, Any] = field(default_factory=dict, init=False, repr=False)

    @cached_property
    def recorded(self) -> Sequence[Run]:
        """The runs that have an outcome, which a cancelled run does not."""
        return [run for run in self.runs if run.status != "cancelled"]

    @cached_property
    def cancelled(self) -> Sequence[Run]:
        return [run for run in self.runs if run.status == "cancelled"]

    @cached_property
    def outcomes(self) -> Sequence[Run]:
        """`recorded`, and the two outcomes whose times the counters give, if it lacks them."""
        if not (counters := self.counters):
            return self.recorded
        outcomes, known = list(self.recorded), {None, *(run.ts for run in self.recorded)}
        if counters.last_failed and counters.last_failed not in known:
            outcomes.append(Run(self.skill, counters.last_failed, "failed", counters.last_error))
        if counters.last_success and counters.last_success not in known:
            outcomes.append(Run(self.skill, counters.last_success, "success"))
        return sorted(outcomes, key=_time)

    def counters_at(self, at: float) -> Counters | None:
        """The lifetime counters, unless they were taken after `at`."""
        counters = self.counters
        is_later = counters and max(counters.last_success or 0, counters.last_failed or 0) > at
        return None if is_later else counters

    def is_hidden(self, at: float) -> bool:
        """Whether all that we have is a later snapshot, which has overwritten this moment."""
        return not self.complete and bool(self.counters) and not self.counters_at(at)

    def schedule(self, at: float) -> Schedule | None:
        """Its schedule then; None if it was not yet heard of. With runs and no row it has none."""
        for row in reversed(self.schedules):
            if row.ts is None or row.ts <= at:
                return row
        ran = self.runs and self.runs[0].ts <= at
        return Schedule(self.skill, None) if ran or self.counters else None

    def restarted(self, at: float) -> float:
        """When a repair, or a fresh start of the fleet, last restarted the count of failures.
        Minus infinity if nothing has."""
        repaired = self.restart if self.restart is not None and self.restart <= at else _EVER
        return max(repaired, just_before(self.started(at))) if self.starts else repaired

    def started(self, at: float) -> float:
        """When its fleet last started to run; minus infinity if that is not known."""
        return max((start for start in self.starts if start <= at), default=_EVER)

    def lateness_s(self, before: Run | None, run: Run) -> float | None:
        """How long after its slot a run finished. None for a retry, or a run made by hand."""
        schedule = self.schedule(run.ts) if self.schedules else None
        with suppress(ValueError):
            cron = cron_of(schedule) if schedule and schedule.enabled else None
            # Most slots of an hourly schedule are skipped, so a run cannot be tied to one.
            if schedule and cron and not cron.is_hourly_or_faster:
                since = max(before.ts + CLOCK_SKEW_S if before else _EVER, schedule.ts or _EVER)
                until = run.ts + CLOCK_SKEW_S
                slot = max(cron.slots(max(since, until - cron.gap_s), until), default=None)
                return None if slot is None else max(0.0, run.ts - slot)
        return None

    @cached_property
    def spending(self) -> Sequence[Run]:
        """The runs whose tokens or cost are known, however they ended."""
        runs = [r for r in self.runs if r.cost_usd or r.output_tokens or r.tokens is not None]
        if not self.token_use:
            return runs
        known = {run.ts for run in runs}
        apart = (use for use in self.token_use if use.ts not in known)
        runs += (use.added_to(Run(self.skill, use.ts, "success")) for use in apart)
        return sorted(runs, key=_time)

    @cached_property
    def log(self) -> Sequence[LogEntry]:
        """What the runs that did not fail said of themselves, in a daily log or as an `error`."""
        runs = [run for run in self.outcomes if run.error and run.status != "failed"]
        if runs and not self.entries:  # then one that said nothing had no trouble
            runs = [run for run in self.outcomes if run.status != "failed"]
        own = (LogEntry(self.skill, run.ts, run.error) for run in runs)
        return sorted([*self.entries, *own], key=_time)

    @cached_property
    def changes(self) -> Sequence[SkillChange]:
        """Each new version and model. One that only a run shows is dated by that run."""
        changes = []
        for aspect in ("version", "model"):
            dated = [(each.ts, each.value) for each in self.revisions if each.aspect == aspect]
            runs = (*self.outcomes, *(self.spending if aspect == "model" else ()))
            shown = ((run.ts, value) for run in runs if (value := getattr(run, aspect)))
            for (_, old), (ts, new) in pairwise(dated if len(dated) > 1 else sorted(shown)):
                if old != new:
                    changes.append(SkillChange(ts, aspect, old, new))
        return sorted(changes, key=_time)

    def remembered(self, key: Any, work: Callable[[], _Value]) -> _Value:
        if key not in self._memo:
            self._memo[key] = work()
        value: _Value = self._memo[key]
        return value


def between(events: Sequence[_Event], after: float, until: float) -> Sequence[_Event]:
    return events[count_until(events, after) : count_until(events, until)]


def middle(values: Iterable[float]) -> float:
    """The median, or the lower of the middle two. `statistics` is too slow to import for this."""
    ordered = sorted(values)
    return ordered[(len(ordered) - 1) // 2]


def count_until(events: Sequence[_Event], at: float) -> int:
    return bisect_right(events, at, key=_time)


def histories(fleet: Fleet) -> dict[str, History]:
    """Each skill's history, by name. A backtest asks about the same fleet thousands of times."""
    if "histories" not in fleet.memo:
        fleet.memo["histories"] = _split(fleet)
    return cast(dict[str, History], fleet.memo["histories"])


def _split(fleet: Fleet) -> dict[str, History]:
    runs, schedules = (
        by_skill(fleet.runs),
        by_skill(sorted(fleet.schedules, key=lambda row: row.ts or 0)),
    )
    scores, evals = by_skill(fleet.scores), by_skill(fleet.evals)
    token_use = by_skill(sorted(fleet.token_use, key=_time))
    revisions, entries = by_skill(sorted(fleet.revisions, key=_time)), by_skill(fleet.log)
    is_aeon = any(row.dialect != "standard" for row in fleet.schedules)
    unread = {missing.subject for missing in fleet.missing}
    return {
        skill: History(
            skill,
            runs[skill],
            _changes(schedules[skill]),
            _scores(runs[skill], scores[skill]) or _last_score(skill, fleet.counters.get(skill)),
            evals[skill],
            token_use[skill],
            fleet.totals.get(skill),
            fleet.counters.get(skill),
            fleet.full_history,
            fleet.restarts.get(skill),
            skill in unread,
            revisions[skill],
            entries[skill],
            fleet.starts,
            fleet.on_demand or is_aeon,
            fleet.on_demand,
        )
        for skill in sorted(
            {
                *runs,
                *schedules,
                *fleet.counters,
                *fleet.totals,
                *fleet.accuracies,
                *token_use,
                *fleet.installed,
            }
        )
    }


def by_skill(items: Iterable[_Item]) -> dict[str, list[_Item]]:
    """Each skill's items, in their order. A skill that has none gives an empty list."""
    grouped = defaultdict(list)
    for item in items:
        grouped[item.skill].append(item)
    return grouped


def _changes(rows: list[Schedule]) -> list[Schedule]:
    changes: list[Schedule] = []
    for row in rows:
        if not changes or replace(changes[-1], ts=row.ts) != row:
            changes.append(row)
    return changes


def _last_score(skill: str, counters: Counters | None) -> list[Score]:
    """The snapshot's own score, if it is low. It outlives the scorer, so it may be old."""
    if not counters or counters.last_score is None or counters.last_score >= _LOW_SCORE:
        return []
    ts = counters.last_success or counters.last_dispatch
    reason = "from last_quality_score, which has no date"
    return [] if ts is None else [Score(skill, ts, counters.last_score, reason=reason)]


def _scores(runs: list[Run], kept_apart: list[Score]) -> list[Score]:
    """The scores of both kinds, with each that is on its run and also known by date only once."""
    on_runs = [Score(r.skill, r.ts, r.score, r.flags) for r in runs if r.score is not None]
    merged, matched = list(on_runs), set()
    for score in reversed(kept_apart):
        midnight = score.ts - score.ts % DAY
        first = count_until(on_runs, midnight - 1)
        stop = count_until(on_runs, midnight + DAY + SCORING_LAG_S)
        twins = [i for i in range(first, stop) if on_runs[i].score == score.score]
        twin = next((i for i in reversed(twins) if i not in matched), None)
        if twin is None:
            merged.append(score)
        else:
            matched.add(twin)
            merged[twin] = replace(
                score, ts=merged[twin].ts, flags=merged[twin].flags or score.flags
            )
    return sorted(merged, key=_time)
