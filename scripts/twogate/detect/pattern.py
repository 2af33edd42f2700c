"""What is usual when: steady growth, the shape of a day, and the weekdays that differ from it.

A matrix has a row for each series, and all of them have the times of one grid.
"""

from dataclasses import dataclass

import numpy as np

from twogate.base.times import DAY, HOUR, WEEK
from twogate.detect.ranks import Ints, columns_at, middle_of_three, percentile
from twogate.detect.timing import Grid
from twogate.detect.tuning import (
    APART,
    DAILY_GAIN,
    FAR,
    FEW,
    HELD_SAMPLES,
    MOST,
    QUARTER,
    SETTLED,
    STEADY,
    TAIL,
)
from twogate.model.baseline import HOURS, SATURDAY, SLOTS, WEEK_HOURS
from twogate.model.series import Bools, Floats

_ERROR_CAP = 90  # the percentile at which errors are cut, so that an incident decides no fit
_WEEKEND_HOURS = 4  # of the day, in which a weekend must differ if the other hours are alike


@dataclass(frozen=True, eq=False)
class Pattern:
    """`medians` and `noise` have a column for each of the SLOTS."""

    rows: Ints  # how many of each series' columns are distinct: 1, HOURS or SLOTS
    medians: Floats
    noise: Floats
    off: Floats  # each sample's distance from its median


def pattern_of(
    values: Floats, grid: Grid, centre: Floats, floor: Floats, is_traffic: Bools
) -> Pattern:
    """Return the simplest pattern that fits. `floor` is the smallest move that matters."""
    hours, centre, ones = grid.by_hour, centre[:, None], np.ones((len(values), SLOTS), values.dtype)
    seen = hours.sizes >= 2
    if np.count_nonzero(seen) < max(2, MOST * DAY / max(grid.step_s, HOUR)):
        return Pattern(np.ones(len(values), np.intp), centre * ones, ones, values - centre)
    # With a step of several hours, an hour that has no samples borrows from the nearest.
    nearest = _nearest(hours.sizes > 0)
    daily = np.tile(hours.percentiles(values, (50,))[0][:, nearest], 2)
    usual_days = _without_promotions(values, grid, floor, is_traffic)
    medians, has_weekend = _with_weekends(usual_days, daily, grid, nearest, floor)
    rows, off = np.where(has_weekend, SLOTS, HOURS), values - columns_at(medians, grid.slots)
    errors = np.abs(off)
    # A job that fills a fifth of its hour shows in these, but in a few days so would one incident.
    busy_percent = 100 * MOST if len(grid.slots) * grid.step_s > FEW * DAY else 50
    usual, busy = hours.percentiles(errors, (50, busy_percent))[..., nearest]
    busiest = (np.abs(medians[:, :HOURS] - centre) + busy).max(axis=1)
    has_job = (busiest > APART * percentile(np.sort(busy), 50)) & (busiest > floor)
    share = (1 - DAILY_GAIN) * (1 - rows * seen.mean() / len(grid.slots))  # some is by chance
    some = grid.sample
    is_daily = has_job | _improves(errors[:, some], np.abs(values[:, some] - centre), share)
    noise = np.tile(_noise(np.maximum(usual, busy / FAR)), 2)
    if (flat := ~is_daily).any():
        rows[flat], medians[flat], noise[flat] = 1, centre[flat], 1
        off[flat] = values[flat] - centre[flat]
    return Pattern(rows, medians, noise, off)


def _without_promotions(values: Floats, grid: Grid, floor: Floats, is_traffic: Bools) -> Floats:
    """Put an ordinary weekend day in place of any that was busier than both it and a weekday.

    A fortnight has only four, so one promotion would make every ordinary weekend look like harm.
    """
    rows, is_weekend = np.flatnonzero(is_traffic), grid.slots >= HOURS
    if not len(rows) or is_weekend.all() or not is_weekend.any():
        return values
    own = values[rows]
    low, second, high = grid.by_slot.percentiles(own, (25, 37.5, 75))  # the second quietest of four
    room = np.maximum(FAR * percentile(np.sort((high - low)[:, :HOURS]), 50), floor[rows])
    usual, weekday = columns_at(second, grid.slots), columns_at(high, grid.slots % HOURS)
    is_busier = is_weekend & (own > np.maximum(usual + room[:, None], weekday))
    sizes = np.diff(grid.day_starts, append=len(grid.slots))
    all_day = 2 * np.add.reduceat(is_busier, grid.day_starts, axis=1, dtype=np.intp) > sizes
    kept = values.copy()
    kept[rows] = np.where(all_day.repeat(sizes, axis=1), usual, own)
    return kept


def _with_weekends(
    values: Floats, daily: Floats, grid: Grid, nearest: Ints, floor: Floats
) -> tuple[Floats, Bools]:
    """Return the medians, with a weekend's own where it differs, and in which series it does."""
    weekdays, weekends = grid.by_slot.sizes.reshape(2, HOURS)[:, nearest]
    if min(weekends.min(), weekdays.min() // 2) < 2:
        return daily, np.zeros(len(values), dtype=bool)
    columns = np.append(nearest, nearest + HOURS)
    apart = grid.by_slot.percentiles(values, (50,))[0][:, columns]
    slots, some = grid.slots[grid.sample], values[:, grid.sample]
    differs = _improves(np.abs(some - apart[:, slots]), np.abs(some - daily[:, slots]), MOST)
    # An office's empty weekend is a small share of all the samples, but a plain one.
    gaps = np.abs(apart[:, :HOURS] - apart[:, HOURS:]) - 2 * floor[:, None]
    if (maybe := ~differs & ((gaps > 0).sum(axis=1) >= _WEEKEND_HOURS)).any():
        errors = np.abs(values[maybe] - columns_at(apart[maybe], grid.slots))
        noise = grid.by_slot.percentiles(errors, (100 * MOST,))[0][:, columns]
        noise = np.maximum(noise[:, :HOURS], noise[:, HOURS:])
        differs[maybe] = (gaps[maybe] > FEW * noise).sum(axis=1) >= _WEEKEND_HOURS
    return np.where(differs[:, None], apart, daily), differs


def weekend_unseen(grid: Grid) -> bool:
    """Whether the history is too young to show what a weekend is like."""
    young = grid.local[-1] - grid.local[0] < WEEK + DAY
    return bool(young and np.count_nonzero(grid.hours >= SATURDAY) * grid.step_s < MOST * 2 * DAY)


def weekday_unseen(grid: Grid) -> bool:
    """Whether the history began with a weekend, and is still mostly that."""
    young = grid.local[-1] - grid.local[0] < WEEK / 2
    mostly = np.count_nonzero(grid.hours >= SATURDAY) > len(grid.hours) / 2
    return bool(young and mostly and grid.hours[0] >= SATURDAY - HOURS / 2)


def weekdays_of(off: Floats, grid: Grid, floor: Floats) -> tuple[Floats, Bools]:
    """Find the hours that were far from usual, on the same side, in nearly every week.

    `off` is each sample's distance from the daily pattern. It takes at least two weeks. Both
    results have a column for each hour of the week: how far it lies from an ordinary day's (0 where
    it does not differ), and whether it always does. A weekly job may fill part of it, or not run.
    """
    extra, weeks = np.zeros((len(off), WEEK_HOURS), off.dtype), grid.by_week.sizes
    always = np.zeros(extra.shape, dtype=bool)
    if weeks.max() < 2:
        return extra, always
    if grid.step_s < HOUR / HELD_SAMPLES:  # one stray sample says nothing of its hour
        off = np.concatenate((off[:, :1], middle_of_three(off), off[:, -1:]), axis=1)
    highs, lows = grid.extremes_by_hour(off)
    strays = np.maximum(highs, -lows)
    far = (FAR * percentile(np.sort(strays), 50) + floor)[:, None]
    exceptions = (np.maximum(weeks - 1, 0) * QUARTER).astype(int)  # allowed from five weeks on
    rise, fall = (grid.by_week.ranked(each, exceptions) for each in (highs, -lows))
    reach = np.where(weeks >= 2, np.maximum(rise, fall), 0)
    for row in np.flatnonzero((reach > far).any(axis=1)):
        differs = _weekly(reach[row] > far[row], reach[row], strays[row], grid)
        if differs.any():
            side = np.where(rise[row] >= fall[row], 1, -1)
            means = np.add.reduceat(off[row], grid.hour_starts) / grid.hour_sizes
            least, mean, most = side * grid.by_week.percentiles(
                means, (100 * QUARTER, 50, 100 * (1 - QUARTER))
            )
            filled = differs & (mean > far[row]) & (np.abs(most - least) < SETTLED * mean)
            # A weekday that differs for several hours is a different kind of day.
            hours = filled.reshape(-1, HOURS).sum(axis=1).repeat(HOURS) * max(grid.step_s / HOUR, 1)
            always[row] = filled & (hours >= FEW) & (weeks >= 2 + (grid.step_s > HOUR))
            level = np.where(always[row], np.minimum(mean, 2 * reach[row]), reach[row])
            extra[row] = np.where(differs, side * level, 0)
    return extra, always


def _weekly(differs: Bools, reach: Floats, strays: Floats, grid: Grid) -> Bools:
    """Of one series' hours that differ in every week, keep those that nothing else explains."""
    # In a bursty metric two bursts meet by chance, so they must outdo those that never repeat.
    others = np.sort(strays[~differs[grid.weekday_hours[grid.hour_starts]]])
    is_rare = MOST * reach > (percentile(others, TAIL) if len(others) else 0)
    # What happens on most days is a daily job, which the hour's own row and noise allow for.
    days = differs.reshape(-1, HOURS)
    kept: Bools = (days & (days.sum(axis=0) <= len(days) // 2 + 1)).ravel() & is_rare
    return kept


def growth_of(
    raw: Floats, times: Floats, grid: Grid, floor: Floats
) -> dict[int, tuple[Floats, float]]:
    """For each row that grows steadily: its values as at the last time, and its growth a second."""
    starts, sizes, used = _trend_parts(grid)
    before = times - times[-1]
    when, means = ((np.add.reduceat(each, starts, -1) / sizes)[..., used] for each in (before, raw))
    if len(when) < FEW:
        return {}
    moved = np.flatnonzero(np.abs(means[:, -1] - means[:, 0]) > floor).tolist()
    found = {row: _growth(raw[row], before, when, means[row], floor[row]) for row in moved}
    return {row: growth for row, growth in found.items() if growth}


def _growth(
    values: Floats, before: Floats, when: Floats, means: Floats, floor: float
) -> tuple[Floats, float] | None:
    """`before` has the samples' times and `when` those of the means, counted from the last."""
    slope, half = _slope(when, means), len(means) // 2
    ends = means - slope * when
    end = percentile(np.sort(ends), 50)
    scatter = percentile(np.sort(np.abs(ends - end)), 100 * (1 - QUARTER))
    line = end + slope * before
    if (np.diff(means) > 0).all() and (np.diff(values) >= 0).all():
        return values + (end - line), slope  # a running total grows, however unevenly
    if abs(slope) * (when[-1] - when[0]) <= max(STEADY * scatter, floor):
        return None
    # A step, or a ramp that began lately, leaves one half of the history level.
    halves = _slope(when[:half], means[:half]), _slope(when[half:], means[half:])
    if not all(MOST / 2 < each / slope < 2 / MOST for each in halves):
        return None
    if values.min() >= 0 and end / 2 < line[0] < 2 * end:  # its busy hours grow the most
        return values * (end / line), slope
    return values + (end - line), slope


def _trend_parts(grid: Grid) -> tuple[Ints, Ints, Bools]:
    """Each whole working day; in a young history, equal parts. Starts, sizes, and which count."""
    starts, count = grid.day_starts, len(grid.local)
    sizes = np.diff(starts, append=count)
    used = sizes >= MOST * percentile(np.sort(sizes), 50)
    if np.count_nonzero(working := used & (grid.hours[starts] < SATURDAY)) >= FEW:
        return starts, sizes, working
    if np.count_nonzero(used) < FEW:
        starts = np.unique(np.arange(2 * FEW) * count // (2 * FEW))
        sizes = np.diff(starts, append=count)
        used = sizes > 0
    return starts, sizes, used


def _slope(times: Floats, values: Floats) -> float:
    """The median slope between pairs of points (Theil-Sen), which a few bad days do not move."""
    apart = times[:, None] - times
    return float(percentile(np.sort((values[:, None] - values)[apart > 0] / apart[apart > 0]), 50))


def _nearest(seen: Bools) -> Ints:
    """For each hour of the day, the closest one that was seen."""
    hours, known = np.arange(HOURS), np.flatnonzero(seen)
    apart = np.abs(hours[:, None] - known)
    nearest: Ints = known[np.minimum(apart, HOURS - apart).argmin(axis=1)]
    return nearest


def _improves(errors: Floats, before: Floats, share: "Floats | float") -> Bools:
    """Whether each row's errors are under that share of those before."""
    # They are capped, so that a past incident cannot outweigh the ordinary days.
    cap = percentile(np.sort(before), _ERROR_CAP)[:, None]
    now, then = (np.minimum(each, cap).sum(axis=1) for each in (errors, before))
    better: Bools = now < share * then
    return better


def _noise(errors: Floats) -> Floats:
    """Each hour's share of the errors, smoothed with its neighbours and trusted by half."""
    around = np.concatenate((errors[:, -1:], errors, errors[:, :1]), axis=1)
    smooth = around[:, :-2] + errors + around[:, 2:]
    mean = smooth.mean(axis=1, keepdims=True)
    shares: Floats = np.divide(smooth, mean, out=np.ones_like(smooth), where=mean > 0)
    return ((1 + shares) / 2).round(2)
