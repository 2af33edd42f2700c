"""Whether a chronic entry explains something that passed both gates, and if not, why not."""

from collections.abc import Mapping

from twogate.base.times import HOUR, just_before
from twogate.model.conditions import breaches
from twogate.model.report import Anomaly
from twogate.model.rules import ChronicEntry, Rules
from twogate.model.series import Series, Span

PAST_CEILING = "its ceiling is passed"
_OUT_OF_HOURS = "this lies outside its hours"


def metric_objection(
    entry: ChronicEntry, rules: Rules, seen: Anomaly, series: Series, window: Span
) -> str:
    """Why the entry does not mute what was seen; empty if it does."""
    ceiling = entry.ceiling
    if (idle := entry.why_idle(window[1], rules.releasing)) or ceiling is None:
        return idle
    if entry.error or not ceiling.is_about(series):
        return "it is written for a skill"
    if (ceiling.side == "high") != (seen.side == "high"):
        # "Slow at night" must not hide a drop to zero.
        move = "rise" if ceiling.side == "high" else "fall"
        return f"its ceiling ({ceiling}) explains only a {move}"
    if series.metric.unit == "ratio" and (warning := ceiling.misread("ratio", 0)):
        return f"its ceiling could never be passed: {warning}"
    before_start = just_before(seen.start)
    if entry.when:
        times = series.between(before_start, seen.last).times
        covered = entry.covers(times)
        # One short sample over the edge is a stray, as it would be anywhere else.
        strays_allowed = 1 if seen.step_s < HOUR else 0
        if not covered.any() or (~covered[times > window[0]]).sum() > strays_allowed:
            return _OUT_OF_HOURS
    span = max(window[0], before_start), seen.last
    return PAST_CEILING if breaches(ceiling, series, seen.step_s, *span) else ""


def skill_objection(
    entry: ChronicEntry, rules: Rules, span: Span, measures: Mapping[str, float], error: str
) -> str:
    """As `metric_objection`, for a skill's trouble that has lasted over `span`."""
    import numpy as np

    (start, at), ceiling = span, entry.ceiling
    if (idle := entry.why_idle(at, rules.releasing)) or ceiling is None:
        return idle
    if ceiling.measure not in measures:
        return (
            f"its ceiling ({ceiling}) is on nothing that this skill has, so could never be passed"
        )
    if entry.error.lower() not in error.lower():
        return f"the error does not contain '{entry.error}'"
    if not entry.covers(np.array([start])).all():
        return _OUT_OF_HOURS
    passed = ceiling.holds(measures[ceiling.measure]) and at - start >= ceiling.for_s
    return PAST_CEILING if passed else ""


def muting_entry(
    rules: Rules, subject: str, start: float, at: float, measures: Mapping[str, float], error: str
) -> ChronicEntry | None:
    """The entry that explains a skill's trouble, which began at `start`."""
    for entry in rules.entries_for(subject):
        if not skill_objection(entry, rules, (start, at), measures, error):
            return entry
    return None
