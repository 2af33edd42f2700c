"""Where samples fall in the local day and week, which are holidays, and how far apart they are."""

from datetime import date, datetime, timedelta
from functools import cached_property, lru_cache

import numpy as np

from twogate.base.errors import InputError
from twogate.base.times import DAY, HOUR, MINUTE
from twogate.detect.ranks import Groups, Ints, columns_at
from twogate.detect.tuning import FINE_STEP_S
from twogate.model.baseline import HOURS, SATURDAY, SLOTS, WEEK_HOURS
from twogate.model.series import Bools, Calendar, Floats, Series

SLOT_OF_HOUR = np.array([hour % HOURS + HOURS * (hour >= SATURDAY) for hour in range(WEEK_HOURS)])
_EPOCH = date(1970, 1, 1)
_QUARTER_S = 15 * MINUTE  # clocks change on a quarter of a UTC hour
_STRIDE = 7


def step_of(series: Series, newest: int = 0) -> float:
    """The metric's declared step, or else the median spacing of its (newest) samples."""
    if series.metric.step_s:
        return series.metric.step_s
    if len(series) < 2:
        return FINE_STEP_S
    times = series.times[-newest:]
    gaps = np.sort(times[1:] - times[:-1])
    return float(gaps[(len(gaps) - 1) // 2])


def local_times(times: Floats, zone: str) -> Floats:
    """What the zone's clocks show at each time, as seconds since their 1970-01-01 00:00."""
    if zone == "UTC" or not len(times):
        return times
    days, which = np.unique(times // DAY, return_inverse=True)
    offsets = np.array([_offsets(zone, day) for day in days.tolist()])
    local: Floats = times + offsets[which, (times % DAY // _QUARTER_S).astype(np.intp)]
    return local


def on_holiday(local: Floats, calendar: Calendar) -> Bools:
    """Whether each local time falls on a public holiday, or on one of the operator's dates."""
    if not len(local) or not (calendar.holidays or calendar.dates):
        return np.zeros(len(local), dtype=bool)
    days = local // DAY
    first, last = ((_EPOCH + timedelta(day)).year for day in (days.min(), days.max()))
    return np.isin(days, _holidays(calendar, first, last))


def hours_of_week(local: Floats) -> Ints:
    whole = np.floor(local / HOUR).astype(np.intp) + _EPOCH.weekday() * HOURS
    return whole - whole // WEEK_HOURS * WEEK_HOURS  # numpy's `%` takes four times as long


class Grid:
    """What follows from the times alone. Equal grids are of the same times, zone and step."""

    def __init__(self, times: Floats, zone: str, step_s: float) -> None:
        self.times, self.zone, self.step_s = times, zone, step_s
        self._places: dict[float, tuple[Ints, Floats]] = {}

    def __hash__(self) -> int:
        return hash(self.times[:: len(self.times) // HOURS + 1].tobytes())

    def __eq__(self, other: object) -> bool:
        return (
            isinstance(other, Grid)
            and (self.zone, self.step_s, len(self.times))
            == (other.zone, other.step_s, len(other.times))
            and bool((self.times == other.times).all())
        )

    @cached_property
    def local(self) -> Floats:
        return local_times(self.times, self.zone)

    @cached_property
    def hours(self) -> Ints:
        return hours_of_week(self.local)

    @cached_property
    def slots(self) -> Ints:
        return SLOT_OF_HOUR.take(self.hours)

    @cached_property
    def weekday_hours(self) -> Ints:
        """Which of the single weekdays' rows applies. A sample for a whole day uses its hour 00."""
        return self.hours if self.step_s < DAY - HOUR else self.hours // HOURS * HOURS

    @property
    def sample(self) -> slice:
        """Enough samples to choose between two fits. A prime stride meets every minute in turn."""
        return slice(None, None, _STRIDE if len(self.times) > _STRIDE * WEEK_HOURS * 2 else 1)

    @cached_property
    def by_hour(self) -> Groups:
        return Groups(self.slots - HOURS * (self.slots >= HOURS), HOURS)

    @cached_property
    def by_slot(self) -> Groups:
        return Groups(self.slots, SLOTS)

    @cached_property
    def hour_starts(self) -> Ints:
        """The index of the first sample in each hour of the history."""
        return _starts(self.local // HOUR)

    @cached_property
    def hour_sizes(self) -> Ints:
        return np.diff(self.hour_starts, append=len(self.times))

    def extremes_by_hour(self, values: Floats) -> tuple[Floats, Floats]:
        """The highest and the lowest of a matrix's values, in each hour of the history."""
        highs, lows = (
            each.reduceat(values, self.hour_starts, 1) for each in (np.maximum, np.minimum)
        )
        return highs, lows

    @cached_property
    def day_starts(self) -> Ints:
        return _starts(self.local // DAY)

    @cached_property
    def by_week(self) -> Groups:
        """The `hour_starts`, grouped by their hour of the week."""
        return Groups(self.weekday_hours[self.hour_starts], WEEK_HOURS)

    @cached_property
    def minute(self) -> float:
        """How far into its hour a sample lies, on average."""
        hours = self.local / HOUR
        return round(float((hours - np.floor(hours)).mean()) * HOUR / MINUTE, 1)

    def usual(self, medians: Floats, minute: float) -> Floats:
        """A line through the medians of the SLOTS, each of which stands `minute` past its hour."""
        if minute not in self._places:
            hours = (shifted := self.local - minute * MINUTE) / HOUR
            self._places[minute] = hours_of_week(shifted), hours - np.floor(hours)
        passed, share = self._places[minute]  # the hour whose median each time has passed, how far
        week = medians.take(SLOT_OF_HOUR, axis=-1)
        usual = columns_at(np.concatenate((week[..., 1:], week[..., :1]), axis=-1) - week, passed)
        usual *= share.astype(usual.dtype, copy=False)
        usual += columns_at(week, passed)
        return usual


def grid_of(times: Floats, zone: str, step_s: float) -> Grid:
    """A source's metrics mostly share their times, so a recent grid is used again if it fits."""
    return _first_equal(Grid(times, zone, step_s))


@lru_cache(maxsize=4)
def _first_equal(grid: Grid) -> Grid:
    return grid


def _starts(labels: Floats) -> Ints:
    return np.flatnonzero(np.concatenate(([True], labels[1:] != labels[:-1])))


@lru_cache(maxsize=1024)
def _offsets(zone: str, day: float) -> Floats:
    """The zone's offset in seconds, for each quarter of an hour of one UTC day."""
    from zoneinfo import ZoneInfo

    try:
        clock = ZoneInfo(zone)
    except (KeyError, ValueError, OSError):
        remedy = "In the baseline's `time zone` row, write an IANA name such as Europe/Berlin."
        raise InputError(f"unknown time zone '{zone}'", remedy) from None

    def offset(time: float) -> float:
        return (datetime.fromtimestamp(time, clock).utcoffset() or timedelta()).total_seconds()

    quarters = np.arange(day * DAY, (day + 1) * DAY, _QUARTER_S)
    if (first := offset(quarters[0])) == offset(quarters[-1]):
        return np.full(len(quarters), first)
    return np.array([*map(offset, quarters)])


@lru_cache(maxsize=64)
def _holidays(calendar: Calendar, first_year: int, last_year: int) -> list[int]:
    """As days since the epoch."""
    dates = set(calendar.dates)
    for code in calendar.holidays:
        import holidays  # slow to import, so only where a calendar is named

        country, _, subdivision = code.partition("-")
        years = range(first_year, last_year + 1)
        dates.update(holidays.country_holidays(country, subdivision or None, years))
    return [(day - _EPOCH).days for day in dates]


def is_weekend(starts: "Floats | float", ends: "Floats | float", zone: str) -> Bools:
    """Whether each span is about a weekend, during which much stands still with nothing wrong."""
    lengths = np.atleast_1d(np.subtract(ends, starts))
    middles = hours_of_week(local_times(starts + lengths / 2, zone))
    found: Bools = (middles >= SATURDAY) & (np.abs(lengths - 2.5 * DAY) < DAY)
    return found
