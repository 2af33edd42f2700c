"""What a skill spends, against what it used to spend."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import accumulate, chain, groupby, islice
from operator import attrgetter

from twogate.base.times import DAY, WEEK, just_before
from twogate.judge.fleet.history import count_until, middle
from twogate.judge.fleet.replay import USUAL_RUNS, Rise, Sample, Source, Usual, rise_at
from twogate.judge.fleet.summary import SkillSummary
from twogate.model.prices import Price, calls_of, cost_of
from twogate.model.report import Anomaly
from twogate.model.runs import Run

BUDGET_PERIODS = {"daily_cost_usd": DAY, "weekly_cost_usd": WEEK, "monthly_cost_usd": 30 * DAY}
COST_MEASURES = ("cost_usd", *BUDGET_PERIODS)
_SUMMED_S = 32 * DAY  # over the longest budget; running totals begin once or twice this long ago
_FEWEST_USUAL, _FEWEST_FOR_RUNAWAY = 5, 2
_RUNAWAY = 10  # times the usual cost
_LEAST_EXTRA_USD = 0.01
# The counts that can explain a rise, each with the least that is worth a mention.
_COUNTS = {"cached_tokens": 1000, "input_tokens": 1000, "output_tokens": 1000, "tool_calls": 5}
# Tokens of a model with no price are compared by weight, as prices run for most models.
_BY_WEIGHT = Price("*", 1e6, 5e6)
_WEIGHT_ERROR = 1.5  # times: how far a rise in weight may fall short of the rise in dollars


@dataclass(frozen=True)
class _RisenCost:
    """`needed` of the latest few amounts are `factor` times the usual one."""

    factor: float
    context_factor: float
    needed: int

    @property
    def judged(self) -> int:
        return self.needed + 1

    def can_judge(self, sample: Sample, usual: Usual) -> bool:
        """Whether enough is usual to judge it by. For a runaway, a few runs will do."""
        if len(usual) >= _FEWEST_USUAL:
            return True
        return len(usual) >= _FEWEST_FOR_RUNAWAY and sample.amount >= _RUNAWAY * usual.quantile(1)

    def opened(self, latest: Sequence[Sample], usual: Usual) -> Rise | None:
        typical, newest = usual.quantile(0.5), latest[-1].amount
        if newest < min(self.context_factor, self.factor) * typical:
            return None
        amounts = [sample.amount for sample in latest]
        # A skill whose runs vary widely must also pass nearly all of its earlier runs.
        bar = max(self.factor * typical, 1.5 * usual.quantile(0.9))
        high = [sample for sample in latest if sample.amount >= bar]
        very_high = len(amounts) > 1 and min(amounts[-2:]) >= self.factor * bar
        if newest >= bar and (len(high) >= self.needed or (very_high and self.needed <= 3)):
            return Rise(high[0].ts, typical)
        last = amounts[-self.needed :]
        all_above = len(last) == self.needed and min(last) > usual.quantile(0.75)
        if all_above and middle(last) >= self.context_factor * typical:
            return Rise(latest[-self.needed].ts, typical, is_finding=False)
        return Rise(high[0].ts, typical, is_finding=False) if newest >= bar else None

    def has_ended(self, latest: Sequence[Sample], rise: Rise) -> bool:
        """Whether the cost is well under the line, so that one near it is told only once."""
        recent = middle(sample.amount for sample in latest[-self.needed :])
        return recent < (rise.usual or 0) * (1 + self.factor) / 2


def cost_rise(summary: SkillSummary) -> Anomaly | None:
    """The rise in the cost of a run or, for a skill that runs far too often, of a day."""
    history, limits, cron = summary.history, summary.limits, summary.cron
    stale_s = max(limits.recent_s, 2 * cron.gap_s if cron else 0)
    spent = count_until(history.spending, summary.at)
    if not spent or summary.is_idle or summary.at - history.spending[spent - 1].ts > stale_s:
        return None
    test = _RisenCost(
        limits.cost_factor, limits.cost_context_factor, max(1, round(limits.cost_runs))
    )
    # Prices take longer to load than a check takes to run. On one model, tokens must rise first.
    by_tokens_alone = history.remembered("one model", lambda: _is_on_one_model(history.spending))
    keener = replace(test, factor=test.factor / _WEIGHT_ERROR)
    if by_tokens_alone and not _rise(summary, _source(summary, False), False, keener):
        return None
    return _rise(summary, *spending(summary), test)


def spending(summary: SkillSummary) -> tuple[Source, bool]:
    """What each run spent, and whether that is in dollars. It is in weighted tokens if the latest
    run has no price, or too few before it have."""
    spent = count_until(summary.history.spending, summary.at)
    runs = summary.history.spending[max(0, spent - USUAL_RUNS) : spent]
    priced, weighed = _source(summary, True), _source(summary, False)
    known = priced.sampled(runs)
    in_dollars = bool(known) and known[-1].ts == runs[-1].ts
    if in_dollars and len(known) <= _FEWEST_USUAL:
        in_dollars = len(known) >= len(weighed.sampled(runs))
    return priced if in_dollars else weighed, in_dollars


def cost_measures(summary: SkillSummary) -> dict[str, float]:
    """What a budget can name: the latest run's cost, and the totals of 1, 7 and 30 days. Empty
    when the cost of the latest run that used a model is not known.

    A total is of whole days (UTC), up to today or to yesterday, whichever gives more. A sliding
    24 hours would hold two runs of a daily skill whenever one came a little early.
    """
    history, prices = summary.history, summary.rules.prices
    spent = count_until(history.spending, summary.at)
    latest = cost_of(history.spending[spent - 1], prices) if spent else None
    if latest is None:
        return {}
    first = count_until(history.spending, (summary.at // _SUMMED_S - 1) * _SUMMED_S)
    costs = (cost_of(run, prices) or 0 for run in islice(history.spending, first, None))
    totals = history.remembered(("totals", prices, first), lambda: [0.0, *accumulate(costs)])

    def until(moment: float) -> float:
        return totals[min(spent, count_until(history.spending, just_before(moment))) - first]

    midnight = summary.at // DAY * DAY
    measures = {} if summary.is_idle else {"cost_usd": latest}
    for name, period_s in BUDGET_PERIODS.items():
        measures[name] = max(
            until(end) - until(end - period_s) for end in (midnight, midnight + DAY)
        )
    return {name: round(value, 6) for name, value in measures.items()}


def _is_on_one_model(runs: Sequence[Run]) -> bool:
    """Whether tokens of one model are all that their cost can be told from."""
    calls = chain.from_iterable(map(attrgetter("usage"), runs))
    models = set(map(attrgetter("model"), chain(runs, calls)))
    return len(models) == 1 and all(run.cost_usd is None for run in runs)


def _is_whole(run: Run) -> bool:
    """Whether its cost takes in its cached tokens, which are often most of it."""
    return run.cost_usd is not None or run.cached_tokens is not None


def _source(summary: SkillSummary, in_dollars: bool) -> Source:
    """The runs that give as much as the latest does, so that a source which starts to report
    cached tokens, or its own cost, does not look like a rise."""
    history, prices = summary.history, summary.rules.prices
    spent = count_until(history.spending, summary.at)
    whole = bool(spent) and _is_whole(history.spending[spent - 1])

    def amount(run: Run) -> float | None:
        return cost_of(run, prices) if in_dollars else sum(map(_BY_WEIGHT.of, calls_of(run)))

    def sampled(runs: Sequence[Run]) -> list[Sample]:
        amounts = ((run, amount(run)) for run in runs if _is_whole(run) == whole)
        return [Sample(run.ts, each, 1, run.status != "success") for run, each in amounts if each]

    return Source(("spend", whole, in_dollars, prices), history.spending, sampled)


def _rise(
    summary: SkillSummary, source: Source, in_dollars: bool, test: _RisenCost
) -> Anomaly | None:
    history, accepted = summary.history, summary.accepted("cost_usd")
    found, period = rise_at(history, source, test, accepted, summary.at), "run"
    if not (found and found[0].is_finding) and _runs_too_often(summary, None):
        # Retries, or a loop, multiply a day's cost. A day's runs must not be sampled apart.
        days = Source(("days", source.key), (), lambda _: _days(source.sampled(source.runs)))
        daily = rise_at(history, days, test, accepted, summary.at)
        if daily and daily[0].is_finding and _runs_too_often(summary, daily[0].start // DAY * DAY):
            found, period = daily, "day"
    if not found or not (usual := found[0].usual):
        return None
    risen = [sample for sample in found[1] if not sample.failed or sample.amount > usual]
    if not risen or not (found[0].is_finding or len(risen) > 1):
        return None
    now = middle(sample.amount for sample in risen[-2 * test.needed :])
    extra = max(0, sum(sample.amount - usual for sample in risen))
    is_finding = found[0].is_finding and (not in_dollars or extra >= _LEAST_EXTRA_USD)
    start = risen[0].ts if period == "run" else risen[0].ts // DAY * DAY
    latest = history.spending[count_until(history.spending, summary.at) - 1]
    rise = summary.anomaly(
        "cost",
        "cost",
        start,
        "high" if now >= _RUNAWAY * usual else "medium",
        **{"usd" if in_dollars else "weight": now, f"{period}s": len(risen)},
        usual=usual,
        factor=now / usual,
        extra=extra if is_finding and in_dollars else None,
        uncached=not _is_whole(latest) or None,
        **(_what_grew(summary, start) if is_finding and period == "run" else {}),
    )
    return rise if is_finding else replace(rise, severity="low", why="no-impact")


def _days(samples: Sequence[Sample]) -> list[Sample]:
    """A total for each day, dated at its end, so that a day counts only once it is over."""
    return [
        Sample((day + 1) * DAY - 1, sum(sample.amount for sample in some))
        for day, some in groupby(samples, lambda sample: sample.ts // DAY)
    ]


def _runs_too_often(summary: SkillSummary, since: float | None) -> bool:
    """Whether yesterday had over twice the runs that its schedule asks for or, with no schedule,
    ten times those of a day in the week before `since`: the busiest, or with no `since` an average
    one of its quietest week."""
    runs = summary.history.spending

    def runs_in(start: float, period_s: float) -> int:
        return count_until(runs, start + period_s) - count_until(runs, start)

    yesterday = runs_in(summary.at // DAY * DAY - DAY, DAY)
    if summary.cron:
        return yesterday > 2 * max(1, DAY / summary.cron.gap_s)
    if summary.history.has_no_rhythm or yesterday < _RUNAWAY:
        return False
    if since is None:
        weeks = range(int(runs[0].ts), int(summary.at - 2 * WEEK), WEEK)
        return yesterday >= _RUNAWAY * min((runs_in(week, WEEK) / 7 for week in weeks), default=0)
    return yesterday >= _RUNAWAY * max(runs_in(since - days * DAY, DAY) for days in range(2, 9))


def _what_grew(summary: SkillSummary, start: float) -> dict[str, float]:
    """The counts that have at least doubled since `start`, and under `old_` what they were."""
    runs = summary.history.spending
    first, stop = (count_until(runs, moment) for moment in (just_before(start), summary.at))
    sides = runs[max(0, first - USUAL_RUNS) : first], runs[max(first, stop - USUAL_RUNS) : stop]
    grown: dict[str, float] = {}
    for name, least in _COUNTS.items():
        old, new = ([n for run in side if (n := getattr(run, name)) is not None] for side in sides)
        if old and new and middle(new) > max(2 * middle(old), least):
            grown |= {f"old_{name}": middle(old), name: middle(new)}
    return grown
