"""What a baseline expects at given times: by local hour, weekday and holiday, and with growth."""

from dataclasses import dataclass
from itertools import chain

import numpy as np

from twogate.base.times import DAY, HOUR, MINUTE, WEEK
from twogate.detect import tuning
from twogate.detect.ranks import columns_at, latest
from twogate.detect.timing import Grid, grid_of, on_holiday
from twogate.model import baseline as names
from twogate.model.baseline import HOURS, MONDAY_ROWS, SLOTS, SUNDAY, WEEK_HOURS, Band, Baseline
from twogate.model.series import Bools, Calendar, Floats


@dataclass(eq=False)
class Expected:
    """An entry for each time. Where several levels are usual, the one nearest the value counts."""

    local: Floats  # the times, on the baseline's clock
    low: Floats
    median: Floats
    high: Floats
    noise: Floats
    pinned: Bools
    usual: Floats  # as `median`, but it may glide between the hours
    extra: Floats  # the part of `usual` that is due to growth or a single weekday
    holiday: Bools

    def allow(self, values: Floats, shift: Floats, low: Floats, high: Floats) -> Floats:
        """Take any level up to `shift` away for usual too. Returns how much each value needed."""
        needed = explained_by(shift, values - self.usual)
        self.low, self.high = np.minimum(self.low, low), np.maximum(self.high, high)
        self.usual, self.median = self.usual + needed, self.median + needed
        return needed


def explained_by(shift: Floats, off: Floats) -> Floats:
    """The part of each distance from the usual that a move of up to `shift` accounts for."""
    part: Floats = off.clip(np.minimum(shift, 0), np.maximum(shift, 0))
    return part


def expected(
    times: Floats, values: Floats | None, baseline: Baseline, calendar: Calendar, step_s: float
) -> Expected:
    grid, days = grid_of(times, baseline.zone, step_s), _ordinary_days(baseline)
    local, (low, median, high, noise, pinned) = grid.local, columns_at(days, grid.slots)
    holiday = on_holiday(local, calendar)
    with np.errstate(all="ignore"):  # a person can write any number
        minute, (_, medians, *_) = baseline.traits.get(names.MINUTE_PAST), days
        usual = median if minute is None else grid.usual(medians, minute % (HOUR / MINUTE))
        found = Expected(
            local, low, median, high, noise, pinned > 0, usual, np.zeros(len(times)), holiday
        )
        values = usual if values is None else values
        if max(baseline.hours, default=0) >= MONDAY_ROWS:
            _add_weekdays(found, values, baseline, grid)
        if holiday.any():
            _add_holidays(found, values, baseline, days, grid)
        if names.GROWTH in baseline.traits and names.GROWTH_FROM in baseline.traits:
            _add_growth(found, times, values, baseline)
        if baseline.traits.keys() >= {names.EARLIER, names.ACCEPTED, names.CENTRE}:
            _add_earlier_level(found, times, values, baseline)
    return found


def _columns(bands: list[Band]) -> Floats:
    """Rows of low, median, high, noise and pinned, with a column for each band."""
    return np.fromiter(chain.from_iterable(bands), float).reshape(len(bands), -1).T


def _ordinary_days(baseline: Baseline) -> Floats:
    """The `_columns` of the SLOTS."""
    hours = baseline.hours
    rows = 1 if not hours else HOURS if max(hours) < HOURS else SLOTS
    own = {} if baseline.pooled.pinned else hours
    bands = [own.get(slot) or baseline.band(slot % HOURS, slot >= HOURS) for slot in range(rows)]
    return columns_at(_columns(bands), np.arange(SLOTS))


def _add_weekdays(found: Expected, values: Floats, baseline: Baseline, grid: Grid) -> None:
    """A weekday's row replaces the ordinary one. If it spans both medians, either is usual."""
    table = np.full((len(Band._fields), WEEK_HOURS), np.nan)
    own = {key - MONDAY_ROWS: band for key, band in baseline.hours.items() if key >= MONDAY_ROWS}
    table[:, list(own)] = _columns(list(own.values()))
    low, median, high, noise, pinned = table[:, grid.weekday_hours]
    applies = (pinned > 0) | ((pinned == 0) & ~found.pinned)
    shift = np.where(applies, median - found.median, 0)
    either = (low <= found.median) & (found.median <= high)
    partly = explained_by(shift, values - found.usual)
    found.extra = np.where(either, partly, shift)
    found.usual, found.median = found.usual + found.extra, found.median + found.extra
    found.low, found.high = np.where(applies, low, found.low), np.where(applies, high, found.high)
    found.noise, found.pinned = np.where(applies, noise, found.noise), found.pinned | (pinned > 0)


def _add_holidays(
    found: Expected, values: Floats, baseline: Baseline, days: Floats, grid: Grid
) -> None:
    """A holiday may look like its weekday, like a Sunday, or like anything between the two."""
    sundays = days[:, HOURS:].copy()
    for hour in range(HOURS):
        if own := baseline.hours.get(MONDAY_ROWS + SUNDAY + hour):
            sundays[:, hour] = _columns([own])[:, 0]
    hours = grid.weekday_hours % HOURS
    low, median, high, *_ = sundays[:, hours]
    # Once a holiday has looked like a working day for an hour, a Sunday's level is a fall.
    like_work = (found.low <= values) & (values <= found.high)
    like_sunday = (low <= values) & (values <= high)
    votes = like_work.astype(np.intp) - like_sunday
    before = np.cumsum(votes) - votes
    dawn = latest(np.diff(found.local // DAY, prepend=-np.inf) != 0)
    working = (before - before[dawn]) * grid.step_s >= HOUR
    may_rest = found.holiday & ~found.pinned & (latest(working) < dawn)
    low, high = np.where(may_rest, low, found.low), np.where(may_rest, high, found.high)
    found.allow(values, np.where(may_rest, median - found.median, 0), low, high)


def _add_growth(found: Expected, times: Floats, values: Floats, baseline: Baseline) -> None:
    """Growth may go on, or pause. Busy hours grow by more than quiet ones."""
    traits = baseline.traits
    grown = traits[names.GROWTH] * (times - traits[names.GROWTH_FROM]) / DAY
    if (centre := traits.get(names.CENTRE, 0)) > 0:
        grown = grown * np.maximum(found.usual / centre, 1)
    grown = np.where(found.pinned | ~np.isfinite(grown), 0, grown)
    # A decline that is expected never makes a stop look normal.
    low = np.where(
        found.low > 0, np.maximum(found.low + grown, found.low * tuning.QUARTER), found.low + grown
    )
    low = np.where(grown * traits[names.GROWTH] < 0, found.low + grown, low)
    found.extra = found.extra + found.allow(values, grown, low, found.high + grown)


def _add_earlier_level(found: Expected, times: Floats, values: Floats, baseline: Baseline) -> None:
    """For a week after a level has settled by itself, the one before, or any between, is usual.

    Otherwise the end of a two-day sale would be a loss of traffic, which is never learned.
    """
    earlier, centre = baseline.traits[names.EARLIER], baseline.traits[names.CENTRE]
    factor = earlier / centre if min(earlier, centre) > 0 else 1
    shift = found.usual * (factor - 1) if factor != 1 else earlier - centre
    shift = explained_by(shift + np.zeros(len(times)), values - found.usual)
    is_back = (shift != 0) & ((values < found.low) | (values > found.high))
    is_back &= ~found.pinned & (times < baseline.traits[names.ACCEPTED] + WEEK)
    shift, wider = np.where(is_back, shift, 0), np.where(is_back, max(factor, 1), 1)
    under, over = found.median - found.low, found.high - found.median
    found.usual, found.median = found.usual + shift, found.median + shift
    found.low = np.where(is_back, found.median - wider * under, found.low)
    found.high = np.where(is_back, found.median + wider * over, found.high)
    found.extra, found.noise = found.extra + shift, found.noise * wider
