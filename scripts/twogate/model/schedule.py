"""When a schedule is due, in standard cron and in aeon's dialect of it."""

import re
from abc import ABC, abstractmethod
from bisect import bisect_left
from collections.abc import Iterator
from datetime import UTC, date, datetime, time, tzinfo
from functools import cached_property, lru_cache
from itertools import islice, pairwise

from cronsim import CronSim, CronSimError

from twogate.base.text import one_line
from twogate.base.times import HOUR
from twogate.model.runs import Schedule

# Given both a day and a weekday, aeon's older scheduler needs both to match, and today's either.
DIALECTS = ("standard", "aeon", "aeon-or")
EXAMPLE = "Write five fields, as in 0 6 * * * for 06:00 each day."
_ALIASES = {
    "@hourly": "0 * * * *",
    "@daily": "0 0 * * *",
    "@midnight": "0 0 * * *",
    "@weekly": "0 0 * * 0",
    "@monthly": "0 0 1 * *",
    "@yearly": "0 0 1 1 *",
    "@annually": "0 0 1 1 *",
}
_NO_SLOTS = {"", "workflow_dispatch", "reactive", "manual", "on-demand", "none", "@reboot"}
_FIELDS = (("minute", 0, 59), ("hour", 0, 23), ("day", 1, 31), ("month", 1, 12), ("weekday", 0, 6))
_AEON_TERM = re.compile(r"(?:\*|([0-9]{1,4})(?:-([0-9]{1,4}))?)(?:/([0-9]{1,4}))?")
_SOME_MONDAY = 1704067200  # 2024-01-01: any fixed start keeps `gap_s` the same from check to check
_GAPS_SAMPLED = 15
_DAYS_SEARCHED = 29 * 366  # the calendar repeats within this


class Cron(ABC):
    def __init__(self, zone: tzinfo) -> None:
        self.zone = zone
        self._following: dict[float, float | None] = {}

    @abstractmethod
    def _moments(self, start: datetime) -> Iterator[datetime]:
        """The slots from `start` on; a few earlier ones do no harm."""

    def next_slot(self, after: float) -> float | None:
        """The first slot later than `after`. Remembered, as a backtest asks again every hour."""
        if after not in self._following:
            moments = self._moments(datetime.fromtimestamp(after, self.zone))
            due = (moment.timestamp() for moment in moments)
            self._following[after] = next((slot for slot in due if slot > after), None)
        return self._following[after]

    def slots(self, after: float, until: float) -> Iterator[float]:
        """The slots with `after < slot <= until`, oldest first."""
        slot = self.next_slot(after)
        while slot is not None and slot <= until:
            yield slot
            slot = self.next_slot(slot)

    @cached_property
    def gap_s(self) -> float:
        """The median time from one slot to the next."""
        slots = islice(self.slots(_SOME_MONDAY, float("inf")), _GAPS_SAMPLED + 1)
        gaps = sorted(later - earlier for earlier, later in pairwise(slots))
        return gaps[len(gaps) // 2]

    @property
    def is_hourly_or_faster(self) -> bool:
        return self.gap_s <= HOUR


class _Standard(Cron):
    def __init__(self, expression: str, zone: tzinfo) -> None:
        super().__init__(zone)
        self.expression = _ALIASES.get(expression.lower(), expression)

    def _moments(self, start: datetime) -> Iterator[datetime]:
        return CronSim(self.expression, start)


class _Aeon(Cron):
    def __init__(self, expression: str, zone: tzinfo, either_day: bool) -> None:
        super().__init__(zone)
        fields = expression.split()
        if len(fields) != len(_FIELDS):
            raise ValueError("aeon's scheduler needs five fields")
        minutes, hours, self.days, self.months, self.weekdays = (
            _aeon_values(text, *field) for text, field in zip(fields, _FIELDS, strict=True)
        )
        self.join = any if either_day and "*" not in (fields[2], fields[4]) else all
        self.times = [time(hour, minute) for hour in hours for minute in minutes]

    def _moments(self, start: datetime) -> Iterator[datetime]:
        first = start.toordinal()
        for number in range(first, min(first + _DAYS_SEARCHED, date.max.toordinal())):
            day = date.fromordinal(number)
            matches = day.day in self.days, number % 7 in self.weekdays
            if day.month in self.months and self.join(matches):
                passed = bisect_left(self.times, start.time()) if number == first else 0
                for index in range(passed, len(self.times)):
                    yield datetime.combine(day, self.times[index], self.zone)


class UnknownZoneError(ValueError):
    """A schedule whose time zone is not an IANA name."""


def cron_of(schedule: Schedule) -> Cron | None:
    return parse_cron(schedule.schedule, schedule.dialect, schedule.timezone)


@lru_cache(maxsize=4096)
def parse_cron(text: str, dialect: str = "standard", timezone: str = "UTC") -> Cron | None:
    """None for a schedule with no slots, such as "reactive". Raises ValueError, saying why."""
    written = " ".join(text.split())
    if written.lower() in _NO_SLOTS:
        return None
    zone = _zone(timezone)
    try:
        cron = (
            _Standard(written, zone)
            if dialect == "standard"
            else _Aeon(written, zone, dialect == "aeon-or")
        )
        if cron.next_slot(_SOME_MONDAY) is None:
            raise ValueError("it is never due")
    except (CronSimError, ValueError) as error:
        why = str(error)[:1].lower() + str(error)[1:]
        raise ValueError(f"the schedule '{one_line(written, 60)}' cannot run: {why}") from None
    return cron


def _zone(name: str) -> tzinfo:
    if name.upper() in ("", "UTC", "Z"):
        return UTC
    from zoneinfo import ZoneInfo

    try:
        return ZoneInfo(name)
    except (KeyError, ValueError, OSError):
        raise UnknownZoneError(f"the time zone '{one_line(name, 60)}' is not known") from None


def _aeon_values(text: str, name: str, lowest: int, highest: int) -> list[int]:
    values: set[int] = set()
    for term in filter(None, map(_AEON_TERM.fullmatch, text.split(","))):
        if term[0].isdecimal() and term[0] != str(int(term[0])):
            continue  # the scheduler compares a lone number as text, so "06" is never 6
        # A bare `*/N` counts from zero, also where the field starts at one.
        first = int(term[1] or 0)
        last = int(term[2]) if term[2] else first if term[1] and not term[3] else highest
        if step := int(term[3] or 1):
            values.update(range(first, last + 1, step))
    if matched := sorted(value for value in values if lowest <= value <= highest):
        return matched
    numbers = f"numbers {lowest} to {highest}" + ", with no leading zero" * text.startswith("0")
    raise ValueError(f"aeon's scheduler matches the {name} only by {numbers}")
