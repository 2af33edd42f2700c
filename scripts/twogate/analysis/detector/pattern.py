"""A metric's daily pattern, kept only as far as it explains the history."""

from dataclasses import dataclass

import numpy as np

from twogate.analysis.baseline import HOURS
from twogate.analysis.detector import tuning
from twogate.analysis.detector.ranks import percentile
from twogate.analysis.detector.timing import SLOTS, Grid
from twogate.model import Floats

_LEAST_HOURS = 20  # that must have been seen twice, before there can be hourly rows
# A job that fills a quarter of its hour shows at this percentile, though not in the median.
_BUSY_PERCENT = 80
_BUSY_DAYS = 6  # in a shorter history, one incident would show there too
_BUSY_TIMES = 4  # ordinary noise is less than this many times its median there
_BEFORE, _AFTER = np.roll(np.arange(HOURS), 1), np.roll(np.arange(HOURS), -1)


@dataclass(frozen=True, eq=False)
class Pattern:
    """`medians` and `noise` have an entry for each of the SLOTS; the first `rows` are distinct."""

    rows: int  # 1, HOURS or SLOTS
    medians: Floats
    noise: Floats


def pattern_of(values: Floats, grid: Grid, centre: float, floor: float, days: float) -> Pattern:
    """`floor` is the smallest move that matters."""
    flat = Pattern(1, np.full(SLOTS, centre), np.ones(SLOTS))
    hours, slots = grid.by_hour, grid.slots
    if np.count_nonzero(hours.sizes >= 2) < _LEAST_HOURS:
        return flat
    rows, medians = HOURS, _twice(hours.percentiles(values, (50,), centre)[0])
    errors = np.abs(values - medians.take(slots))
    sizes = grid.by_slot.sizes
    if sizes[HOURS:].min() >= 2 and sizes[:HOURS].min() >= 4:
        apart = grid.by_slot.percentiles(values, (50,), centre)[0]
        errors_apart = np.abs(values - apart.take(slots))
        if _improves(errors_apart, errors, 1 - tuning.WEEKEND_GAIN):
            rows, medians, errors = SLOTS, apart, errors_apart
    usual, busy = hours.percentiles(errors, (50, _BUSY_PERCENT if days > _BUSY_DAYS else 50), 0)
    busiest = (np.abs(medians[:HOURS] - centre) + busy).max()
    has_job = busiest > tuning.JOB * percentile(np.sort(busy), 50) and busiest > floor
    share = (1 - tuning.DAILY_GAIN) * (1 - rows / len(values))  # some fit is had by chance
    if not has_job and not _improves(errors, np.abs(values - centre), share):
        return flat
    return Pattern(rows, medians, _twice(_noise(np.maximum(usual, busy / _BUSY_TIMES))))


def _improves(errors: Floats, before: Floats, share: float) -> bool:
    # Errors are capped, so that a past incident cannot outweigh the ordinary days.
    cap = percentile(np.sort(before), 90)
    return bool(np.minimum(errors, cap).sum() < share * np.minimum(before, cap).sum())


def _noise(errors: Floats) -> Floats:
    """Each hour's share of the errors, smoothed with its neighbours and trusted by half."""
    smooth = errors + errors[_BEFORE] + errors[_AFTER]
    total = smooth.sum()
    return (0.5 + 0.5 * HOURS * (smooth / total)).round(2) if total else np.ones(HOURS)


def _twice(hourly: Floats) -> Floats:
    return np.concatenate((hourly, hourly))
