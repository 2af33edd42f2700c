"""Whether a chronic entry explains something that passed both gates."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

import numpy as np

from twogate.analysis.conditions import Condition, breaches
from twogate.analysis.rules import ChronicEntry, Rules
from twogate.model import Series, Span
from twogate.times import HOUR


@dataclass(frozen=True)
class Ruling:
    """What the entries that name a subject have to say. At most one field is set."""

    muted_by: ChronicEntry | None = None
    past_ceiling_of: ChronicEntry | None = None


def rule_on_metric(
    rules: Rules, series: Series, step_s: float, side: str, span: Span, window: Span
) -> Ruling:
    """`span` runs from the first to the last abnormal sample, on the `side` given.

    A ceiling above explains only a rise: "slow at night" must not hide a drop to zero.
    """
    after, until = max(window[0], span[0] - 1e-3), span[1]
    ruling = Ruling()
    for entry, ceiling in _usable(rules, series.name, window[1]):
        same_side = (ceiling.side == "high") == (side == "high")
        if not same_side or entry.error or not ceiling.is_about(series):
            continue
        if not _within_hours(entry, series.between(span[0] - 1e-3, until), after, step_s):
            continue
        if not breaches(ceiling, series, step_s, after, until):
            return Ruling(muted_by=entry)
        ruling = Ruling(past_ceiling_of=entry)
    return ruling


def muting_entry(
    rules: Rules,
    subject: str,
    start: float,
    at: float,
    measures: Mapping[str, float],
    error: str,
) -> ChronicEntry | None:
    """The entry that explains a skill's trouble, which began at `start`.

    A ceiling on a measure that the skill lacks could never be passed, so it mutes nothing.
    """
    for entry, ceiling in _usable(rules, subject, at):
        if ceiling.measure not in measures or entry.error.lower() not in error.lower():
            continue
        if entry.when and not entry.when.cover(np.array([start])).all():
            continue
        if not (ceiling.holds(measures[ceiling.measure]) and at - start >= ceiling.for_s):
            return entry
    return None


def _usable(rules: Rules, subject: str, at: float) -> Iterator[tuple[ChronicEntry, Condition]]:
    for entry in rules.entries_for(subject):
        in_force = entry.state(at) == "active" and (rules.releasing or not entry.release_only)
        if in_force and entry.ceiling:
            yield entry, entry.ceiling


def _within_hours(entry: ChronicEntry, abnormal: Series, after: float, step_s: float) -> bool:
    if entry.when is None:
        return True
    covered = entry.when.cover(abnormal.times)
    # One short sample over the edge is a stray, as it would be anywhere else.
    strays_allowed = 1 if step_s < HOUR else 0
    return bool(covered.any() and (~covered[abnormal.times > after]).sum() <= strays_allowed)
