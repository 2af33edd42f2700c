"""What real set-ups get wrong, short of an error. Each piece of advice carries its numbers."""

from collections.abc import Iterator, Sequence
from itertools import pairwise

from twogate.analysis.fleet.history import between, histories
from twogate.analysis.fleet.quality import Quality
from twogate.analysis.fleet.standing import Standing, standing_at, without_retries
from twogate.analysis.rules import Rules
from twogate.model import Fleet
from twogate.times import DAY, age, iso_date

_PERIOD_S = 30 * DAY
_OFTEN = 0.2  # of a skill's slots; about one in fourteen is skipped in real fleets
_FEWEST_SKIPS = 3
_WASTED_RETRIES = 10
_LONGEST_CADENCE_S = 2 * DAY


def cadence_advice(age_s: float | None, scheduled: bool) -> Iterator[str]:
    """`age_s` is None when it was never refreshed; `scheduled`, whether a job for it was found."""
    if scheduled and age_s is not None and age_s <= _LONGEST_CADENCE_S:
        return
    last = "it was never refreshed" if age_s is None else f"it was refreshed {age(age_s)} ago"
    if scheduled:
        yield f"{last}, although a job is scheduled. See whether that job runs."
    else:
        yield f"{last}, and no crontab or workflow here sets a refresh cadence. Refresh it daily."


def fleet_advice(fleet: Fleet, rules: Rules, at: float) -> Iterator[str]:
    standings = [s for h in histories(fleet).values() if (s := standing_at(h, at, rules.skills))]
    yield from _dead_scorer(standings)
    for standing in standings:
        yield from _skipped_slots(standing)
    wasted = {standing.history.skill: _wasted_retries(standing) for standing in standings}
    if named := [f"{skill} ({n})" for skill, n in wasted.items() if n >= _WASTED_RETRIES]:
        yield f"off-schedule retries failed too: {', '.join(named)}. Back off after 3 failures."


def _dead_scorer(standings: Sequence[Standing]) -> Iterator[str]:
    qualities = {standing.history.skill: Quality(standing, None) for standing in standings}
    stopped = {skill: q.last_scored for skill, q in qualities.items() if q.scorer_stopped()}
    if stopped:
        named = ", ".join(f"{s} (since {iso_date(t or 0)})" for s, t in list(stopped.items())[:5])
        yield (
            f"the scorer has stopped for {len(stopped)} of {len(standings)} skills: {named}. "
            "They go on succeeding unscored, so filler would pass. Check the scoring step."
        )


def _skipped_slots(standing: Standing) -> Iterator[str]:
    history, cron, at = standing.history, standing.cron, standing.at
    if not (cron and history.complete and standing.last):
        return
    after = max(at - _PERIOD_S, standing.schedule.ts or history.outcomes[0].ts)
    # Slots after its last outcome are its status's business.
    spans = list(pairwise(cron.slots(after, standing.last.ts + cron.gap_s)))
    skipped = sum(
        not between(history.outcomes, slot - 1, following - 1) for slot, following in spans
    )
    if skipped >= _FEWEST_SKIPS and skipped >= _OFTEN * len(spans):
        remedy = "Run it less often" if cron.is_hourly_or_faster else "Move it to a quieter hour"
        count = f"{skipped} of its last {len(spans)} slots were skipped"
        yield f"{history.skill}: {count}. {remedy}, or let the scheduler catch up."


def _wasted_retries(standing: Standing) -> int:
    runs = standing.runs_within(_PERIOD_S)
    wasted = len(runs) - len(without_retries(runs, standing.cron, standing.limits.retry_s))
    if standing.cron and runs:
        wasted = min(wasted, len(runs) - int((runs[-1].ts - runs[0].ts) // standing.cron.gap_s) - 1)
    if standing.cron and not standing.history.complete:
        slots = int(standing.without_success_s // standing.cron.gap_s) + 1
        wasted = max(wasted, standing.failures_in_a_row - slots)
    return wasted
