"""The review: what needs attention in each skill, and what to do about it."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from statistics import fmean

from twogate.judge.fleet.rates import STRETCH, pooled
from twogate.judge.fleet.status import troubles
from twogate.judge.fleet.summary import SkillSummary, summaries
from twogate.judge.fleet.turns import latest_turn
from twogate.model.report import Anomaly
from twogate.model.rules import Rules
from twogate.model.runs import Fleet
from twogate.skills.track_record import LEVELS, Concern, SkillReview, track_record

URGENCIES = ("now", "soon", "watch")
_FEWEST_FOR_A_RATE = 3
_MANY_TOOL_ERRORS, _FEWEST_TOOL_ERRORS = 0.1, 3
_GAP_URGENCY = {"critical": "now", "unstable": "soon", "monitor": "watch"}
# The concern for each finding of `check`, by its test or else its kind.
_CONCERN_OF = {
    "streak": ("failing", "now"),
    "silent": ("silent", "now"),
    "broken": ("not-working", "now"),
    "failing": ("low-success", "soon"),
    "flapping": ("flapping", "soon"),
    "quality": ("poor-quality", "soon"),
    "cost": ("growing-cost", "soon"),
}


@dataclass(frozen=True)
class PluginTotals:
    plugin: str | None
    skills: int
    runs: int
    success_rate: float | None
    mean_duration_s: float | None
    unstable: int


def review_fleet(fleet: Fleet, rules: Rules, after: float, at: float) -> list[SkillReview]:
    """A review of every skill that ran in that period, the most pressing first."""
    reviews = []
    for summary in summaries(fleet, rules, at):
        review = track_record(summary, fleet, after)
        if review.runs or review.tally.statuses:
            concerns: dict[str, Concern] = {}
            for concern in _concerns(summary, review):
                concerns.setdefault(concern.kind, concern)
            if "broken" in concerns:  # which says it all
                concerns = {
                    kind: concerns[kind] for kind in ("broken", "silent") if kind in concerns
                }
            reviews.append(replace(review, concerns=tuple(concerns.values())))
    return sorted(reviews, key=_pressing_first)


def plugin_totals(reviews: Iterable[SkillReview]) -> list[PluginTotals]:
    """The totals of each plugin, the busiest first."""
    plugins: dict[str | None, list[SkillReview]] = defaultdict(list)
    for review in reviews:
        plugins[review.plugin].append(review)
    totals = [
        PluginTotals(
            plugin,
            len(skills),
            sum(skill.runs for skill in skills),
            rate.value if (rate := pooled(skill.rate for skill in skills)) else None,
            _weighted([(s.durations.mean_s, s.durations.count) for s in skills if s.durations]),
            sum(skill.is_unstable for skill in skills),
        )
        for plugin, skills in plugins.items()
    ]
    return sorted(totals, key=lambda total: (-total.runs, total.plugin or ""))


def _weighted(pairs: list[tuple[float, int]]) -> float | None:
    return fmean(*zip(*pairs, strict=True)) if pairs else None


def _pressing_first(review: SkillReview) -> tuple[int, int, int, str]:
    urgency = min((URGENCIES.index(c.urgency) for c in review.concerns), default=len(URGENCIES))
    return urgency, LEVELS.index(review.level), -review.runs, review.skill


def _concerns(summary: SkillSummary, review: SkillReview) -> Iterator[Concern]:
    """What `check` finds in the skill now, and then what its record as a whole shows."""

    def seen(rule: str, **numbers: float | None) -> Anomaly:
        return summary.anomaly("failing", rule, summary.at, "medium", **numbers)

    found = troubles(summary)
    for each in found:
        if each.passed or each.kind == "cost":
            kind, urgency = _CONCERN_OF.get(each.rule) or _CONCERN_OF[each.kind]
            yield Concern(kind, urgency if each.passed else "watch", each)
    if turn := latest_turn(summary):
        yield Concern("worse-version", "soon", turn)
    rate, tally, measure = review.rate, review.tally, review.stability
    if review.level == "broken":
        streak = summary.failures_in_a_row or STRETCH if review.successes != 0 else None
        yield Concern("broken", "now", seen("dead", runs=review.runs, failures=streak))
    if rate and rate.value < summary.limits.warning_rate and rate.runs >= _FEWEST_FOR_A_RATE:
        is_past = summary.last is not None and not any(each.kind == "failing" for each in found)
        low = seen("few-succeeded", successes=rate.successes, runs=rate.runs)
        yield Concern("low-success", "watch" if is_past else "soon", low)
    errors, calls = tally.tool_errors, tally.tool_calls
    if errors >= max(_FEWEST_TOOL_ERRORS, _MANY_TOOL_ERRORS * calls):
        many = seen("many-tool-errors", errors=errors, calls=calls, share=errors / calls)
        yield Concern("tool-errors", "soon" if 2 * errors >= calls else "watch", many)
    if measure and measure.level in _GAP_URGENCY:
        stretch, steady = (
            None if measure.graded else STRETCH,
            STRETCH if measure.recovered else None,
        )
        gap = seen("gap", mean=measure.mean, worst=measure.worst, stretch=stretch, steady=steady)
        yield Concern("stability-gap", "watch" if steady else _GAP_URGENCY[measure.level], gap)
    if measure and measure.change and measure.trend == "falling":
        yield Concern("falling-accuracy", "soon", seen("falling", **measure.change._asdict()))
    if measure and measure.erratic:
        yield Concern("high-variance", "watch", seen("erratic", spread=measure.spread))
    if review.slowdown:
        yield Concern("growing-duration", "watch", seen("slower", **review.slowdown._asdict()))
