"""What `doctor` advises about a fleet: a stopped scorer, skipped slots and wasted retries."""

from collections.abc import Iterator, Sequence
from itertools import pairwise

from twogate.base.times import DAY, iso_date
from twogate.judge.fleet.history import between
from twogate.judge.fleet.quality import Quality
from twogate.judge.fleet.summary import SkillSummary, summaries
from twogate.model.rules import Rules
from twogate.model.runs import Fleet, Run

_PERIOD_S = 30 * DAY
_OFTEN = 0.2  # of a skill's slots; about one in fourteen is skipped in real fleets
_FEWEST_SKIPS = 3
_WASTED_RETRIES = 10


def fleet_advice(fleet: Fleet, rules: Rules, at: float) -> Iterator[str]:
    enabled = [each for each in summaries(fleet, rules, at) if each.schedule.enabled]
    yield from _dead_scorer(enabled)
    for summary in enabled:
        yield from _skipped_slots(summary)
    wasted = {summary.skill: _wasted_retries(summary) for summary in enabled}
    if named := [f"{skill} ({n})" for skill, n in wasted.items() if n >= _WASTED_RETRIES]:
        yield f"off-schedule retries failed too: {', '.join(named)}. Back off after 3 failures."


def _dead_scorer(enabled: Sequence[SkillSummary]) -> Iterator[str]:
    qualities = {summary.skill: Quality(summary) for summary in enabled}
    stopped = {skill: q.last_scored for skill, q in qualities.items() if q.scorer_stopped()}
    if stopped:
        named = ", ".join(f"{s} (since {iso_date(t or 0)})" for s, t in list(stopped.items())[:5])
        yield (
            f"the scorer has stopped for {len(stopped)} of {len(enabled)} skills: {named}. "
            "They go on succeeding unscored, so filler would pass. Check the scoring step."
        )


def _skipped_slots(summary: SkillSummary) -> Iterator[str]:
    history, cron, at = summary.history, summary.cron, summary.at
    if not (cron and history.complete and summary.last):
        return
    after = max(at - _PERIOD_S, summary.schedule.ts or history.outcomes[0].ts)
    # Slots after its last outcome are its status's business.
    spans = list(pairwise(cron.slots(after, summary.last.ts + cron.gap_s)))
    skipped = sum(
        not between(history.outcomes, slot - 1, following - 1) for slot, following in spans
    )
    if skipped >= _FEWEST_SKIPS and skipped >= _OFTEN * len(spans):
        remedy = "Run it less often" if cron.is_hourly_or_faster else "Move it to a quieter hour"
        count = f"{skipped} of its last {len(spans)} slots were skipped"
        yield f"{history.skill}: {count}. {remedy}, or let the scheduler catch up."


def _wasted_retries(summary: SkillSummary) -> int:
    runs = summary.runs_within(_PERIOD_S)
    wasted = sum(_is_retry(summary, *pair) for pair in pairwise(runs))
    if summary.cron and runs:
        wasted = min(wasted, len(runs) - int((runs[-1].ts - runs[0].ts) // summary.cron.gap_s) - 1)
    if summary.cron and not summary.history.complete:
        slots = int(summary.without_success_s // summary.cron.gap_s) + 1
        wasted = max(wasted, summary.failures_in_a_row - slots)
    return wasted


def _is_retry(summary: SkillSummary, before: Run, run: Run) -> bool:
    """Whether a failure follows another quickly, or with no slot in between."""
    is_off_schedule = summary.cron is not None and not any(summary.cron.slots(before.ts, run.ts))
    is_quick = run.ts - before.ts <= summary.limits.retry_s
    return before.status == run.status == "failed" and (is_quick or is_off_schedule)
