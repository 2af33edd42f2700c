"""How far a system's series move at once, and how much of that its ordinary days show.

A series counts in doublings: 1 for a move twice its `ordinary` one, 2 for four times, and so on.
"""

from collections.abc import Iterable, Mapping, Sequence
from math import ceil
from typing import NamedTuple

import numpy as np

from twogate.base.times import DAY
from twogate.detect import tuning
from twogate.detect.bands import expected
from twogate.detect.dismissals import allowed, remembered
from twogate.detect.history import LearningHistory, about, within
from twogate.detect.ranks import Ints
from twogate.detect.scan import sides_of, step_by
from twogate.detect.sizes import over_limit, views_at
from twogate.detect.views import Views
from twogate.model.baseline import CENTRE, ORDINARY, RECORD, Baseline, PageLimits
from twogate.model.incident_rows import IncidentRow
from twogate.model.series import Floats, Metric, Series


class Moves(NamedTuple):
    """Some samples of one series. Each counts with its weight from its start until its end."""

    starts: Floats
    ends: Floats
    weights: Floats


def is_weighed(metric: Metric, baseline: Baseline) -> bool:
    """Whether a metric's moves are added up: users may feel them, but that is not known."""
    may_hurt = metric.role == "impact" and not metric.harmful_sides
    return may_hurt and ORDINARY in baseline.limits


def doublings(seen: Views, baseline: Baseline, side: Ints) -> Floats:
    """Return the doublings of samples that are outside their band, each on its `side`.

    A move must be both sudden and far from usual, so a level that stays soon stops counting.
    """
    with np.errstate(all="ignore"):  # a person can write any number
        is_sudden = seen.jump / seen.off > tuning.QUARTER  # else it is noise on a level far out
        size = np.sqrt(np.where(is_sudden, seen.jump * seen.off, 0))
        times = over_limit(size, baseline.limits.get(ORDINARY), side)
        return np.fmin(np.log2(np.fmax(times, 1)), PageLimits.together)


def moves_of(times: Floats, index: Ints, weights: Floats, step_s: float) -> Moves:
    """Return the indexed samples that have a weight. Each lasts a step, or until the next one."""
    at = index[weights > 0]
    following = np.where(at + 1 < len(times), times.take(at + 1, mode="clip"), np.inf)
    return Moves(times[at], np.minimum(times[at] + step_s, following), weights[weights > 0])


def added_up(all_moves: Sequence[Moves]) -> tuple[Floats, Floats]:
    """Return each time at which a move begins, and the sum of the weights that count then."""
    starts, ends, weights = (np.concatenate(column) for column in zip(*all_moves, strict=True))
    times, which = np.unique(starts, return_inverse=True)
    changes = np.bincount(which, weights, len(times) + 1)
    changes = changes - np.bincount(times.searchsorted(ends), weights, len(times) + 1)
    return times, changes.cumsum()[:-1].round(2)


def past_moves(
    series: Series, baseline: Baseline | None, learning: LearningHistory, until: float
) -> Moves | None:
    """Return a series' moves in the learning window; None if it is not weighed."""
    if baseline is None or not is_weighed(series.metric, baseline):
        return None
    series = series.between(until - learning.window_s, until)
    step_s = step_by(series, baseline)
    usually = expected(series.times, series.values, baseline, series.metric.calendar, step_s)
    side = sides_of(series, baseline, usually)
    excluded = [(each.start, each.end) for each in about(series.name, learning.excluded)]
    side[within(series.times, excluded) | usually.holiday] = 0
    at, weights = np.flatnonzero(side), np.empty(0)
    if len(at):
        with np.errstate(all="ignore"):
            seen = views_at(at, series, baseline, usually, step_s)
        weights = doublings(seen.views, baseline, side[at])
    return moves_of(series.times, at, weights, step_s)


def page_limits(
    moves: Mapping[str, Moves | None],
    baselines: Mapping[str, Baseline | None],
    learning: LearningHistory,
    until: float,
) -> PageLimits:
    """Learn what a page takes, from each subject's `past_moves` and from people's reviews."""
    weighed = {subject: own for subject, own in moves.items() if own}
    if not weighed:
        return PageLimits()
    times, totals = added_up(list(weighed.values()))
    is_real = within(times, ((each.start, each.end) for each in learning.confirmed))
    peaks = np.zeros(ceil(learning.window_s / DAY))
    np.maximum.at(peaks, ((until - times) // DAY).astype(np.intp), np.where(is_real, 0, totals))
    ordinary = float(np.sort(peaks)[-1 - int(len(peaks) * tuning.LIVELY_DAYS)])
    together = max(PageLimits.together, ordinary)

    rows = [row for row in remembered(learning.incidents, until) if row.subject in weighed]
    noise, real = (
        [_peak(times, totals, its) for its in _incidents(rows, review)]
        for review in ("dismissed", "confirmed")
    )
    taught = allowed(max(noise, default=0), [peak for peak in real if peak > together])
    lone = [its[0] for its in _incidents(rows, "confirmed") if len(its) == 1]
    strengths = [_least_strength(row, baselines[row.subject]) for row in lone]
    alone = min(PageLimits.alone * 2 ** min(len(noise), 2), allowed(np.inf, strengths))
    return PageLimits(round(max(PageLimits.alone, alone), 1), round(max(together, taught), 1))


def _least_strength(row: IncidentRow, baseline: Baseline | None) -> float:
    """Return the strength that the same move would have again, by the `record` rule alone."""
    if baseline is None or row.peak is None or row.usual is None:
        return 0
    move = np.array([row.peak - baseline.traits.get(CENTRE, row.usual)])
    with np.errstate(all="ignore"):
        return over_limit(np.abs(move), baseline.limits.get(RECORD), (move > 0) * 2 - 1).item()


def _incidents(rows: Sequence[IncidentRow], review: str) -> Iterable[list[IncidentRow]]:
    """Return the rows of each incident that has this review."""
    by_id: dict[str, list[IncidentRow]] = {}
    for row in rows:
        if row.review == review:
            by_id.setdefault(row.id, []).append(row)
    return by_id.values()


def _peak(times: Floats, totals: Floats, rows: Sequence[IncidentRow]) -> float:
    during = within(times, ((row.start, row.end or np.inf) for row in rows))
    return float(totals[during].max(initial=0))
