"""A chronic entry's `When`: hours, days and a time zone, such as `Mon-Fri 22:00-02:00`."""

import re
from calendar import monthrange
from collections.abc import Callable
from dataclasses import dataclass, replace
from datetime import UTC, date, datetime, timedelta, timezone, tzinfo
from itertools import groupby
from typing import Any

from twogate.base.times import DAY, HOUR, MINUTE
from twogate.model.series import Bools, Floats

_DAYS = ("monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday")
_MONTHS = (
    *("january", "february", "march", "april", "may", "june"),
    *("july", "august", "september", "october", "november", "december"),
)
_GROUPS = {"weekday": range(5), "weekend": range(5, 7), "daily": range(7), "alway": range(7)}
_ORDINALS = {"first": 1, "second": 2, "third": 3, "fourth": 4}
_FILLERS = {"utc", "gmt", "and", "on", "every", "each", "day", "days", "from", "the", "of", "at"}
_FILLERS |= {"in", "month", "monthly", "time"}

_CLOCK = r"(\d{1,2})(?::(\d\d))? ?([ap]m)?z?"
_DATE = r"\d{4}-\d\d-\d\d"
_MONTH = "|".join(f"{month[:3]}(?:{month[3:]})?" for month in _MONTHS)
_WEEKDAY = r"(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*"
_NTH = r"(?:\d\d?(?:st|nd|rd|th)|first|second|third|fourth|last)"
_NUMBER = r"\d\d?(?:st|nd|rd|th)?"
_YEARLY = rf"(?:(?:{_MONTH}) {_NUMBER}|{_NUMBER} (?:{_MONTH}))"
_ZONE = re.compile(
    r"\b[A-Za-z]+(?:/[A-Za-z][\w+-]*)+"
    r"|(?:\b(?:UTC|GMT) ?| (?=\+))(?P<sign>[-+])(?P<hours>[01]?\d)(?::?(?P<minutes>[0-5]\d))?\b",
    re.IGNORECASE,
)
_LONGEST = 2000
_HOW = "write hours as 02:00-03:00, days as Mon-Fri, 1st or 2026-03-16, and a zone as Europe/Berlin"


@dataclass(frozen=True)
class Hours:
    """A time is covered when it is in one of the spans, on a day that meets every limit here.

    `spans` are (start, length) in seconds of the local day. One that runs past midnight belongs to
    the day on which it starts.
    """

    spans: tuple[tuple[int, int], ...] = ((0, DAY - 1),)
    weekdays: frozenset[int] = frozenset(range(7))
    month_days: frozenset[int] = frozenset()  # the last of a month is also -1
    dates: tuple[tuple[str, str], ...] = ()  # first and last: `2026-03-16`, or yearly `12-25`
    zone: tzinfo = UTC

    def cover(self, times: Floats) -> Bools:
        """Both ends of a span are inside it."""
        import numpy as np

        local = times
        if self.zone is not UTC:
            local = times + _each(times // (15 * MINUTE), self._offset_s)
        covered = np.zeros(len(times), dtype=bool)
        for start, length in self.spans:
            on_its_day = _each((local - start) // DAY, self._has_day).astype(bool)
            covered |= on_its_day & ((local - start) % DAY <= length)
        return covered

    def _offset_s(self, quarter_hour: int) -> float:
        offset = datetime.fromtimestamp(quarter_hour * 15 * MINUTE, self.zone).utcoffset()
        return offset.total_seconds() if offset else 0

    def _has_day(self, number: int) -> bool:
        day = date(1970, 1, 1) + timedelta(number)
        from_end = day.day - monthrange(day.year, day.month)[1] - 1
        in_dates = (first <= str(day)[-len(first) :] <= last for first, last in self.dates)
        return (
            day.weekday() in self.weekdays
            and (not self.month_days or not self.month_days.isdisjoint((day.day, from_end)))
            and (not self.dates or any(in_dates))
        )


def parse_hours(text: str) -> Hours:
    """Raises ValueError."""
    if len(text) > _LONGEST:
        raise ValueError(f"its hours and days take over {_LONGEST:,} characters")
    zones = {_zone(found) for found in _ZONE.finditer(text)}
    if len(zones) > 1:
        raise ValueError("it gives its hours two time zones")
    parts = _parts(_ZONE.sub(" ", text))
    if not parts:
        raise ValueError("it names no hours or days")
    if len(list(groupby("spans" in part for part in parts))) > 2:
        # Every span holds on every day, which would mute more than was meant.
        raise ValueError("it gives different days different hours; write an entry for each")
    days = [part for part in parts if "spans" not in part]
    whole_weeks = [part for part in days if len(part) > 1]
    if len({tuple(part) for part in days}) > 1 or len(whole_weeks) > 1:
        # `Sun and 1st` may mean either of them, or both at once.
        raise ValueError("it names its days in two ways; write an entry for each")
    hours = Hours(zone=zones.pop() if zones else UTC)
    for name in {name for part in parts for name in part}:
        values = [value for part in parts for value in part.get(name, ())]
        hours = replace(hours, **{name: type(getattr(hours, name))(values)})
    return hours


def clock(seconds: float) -> str:
    """The time of day, as `parse_hours` reads it."""
    return f"{seconds % DAY // HOUR:02.0f}:{seconds % HOUR // MINUTE:02.0f}"


def _each(numbers: Floats, function: Callable[[int], float]) -> Floats:
    """Calls the function once for each distinct number."""
    import numpy as np

    distinct, places = np.unique(numbers, return_inverse=True)
    return np.array([function(int(number)) for number in distinct], dtype=float)[places]


def _zone(found: re.Match[str]) -> tzinfo:
    from zoneinfo import ZoneInfo, available_timezones

    if found["sign"]:
        offset = timedelta(hours=int(found["hours"]), minutes=int(found["minutes"] or 0))
        return timezone(offset if found["sign"] == "+" else -offset) if offset else UTC
    try:
        return ZoneInfo(found[0])
    except (KeyError, ValueError, OSError):
        if same := [name for name in available_timezones() if name.lower() == found[0].lower()]:
            return ZoneInfo(same[0])
    raise ValueError(f"'{found[0][:40]}' is not a time zone; {_HOW}")


def _parts(text: str) -> list[dict[str, Any]]:
    """What each phrase says, by the field of `Hours` that it sets."""
    rest = " ".join(text.lower().split())
    rest = re.sub(r" ?(?:[-\u2013\u2014]|\.\.| to | through ) ?", "-", rest)
    parts: list[dict[str, Any]] = []
    while rest := rest.lstrip(" ,;()`.&"):
        for pattern, read in _PHRASES:
            if found := re.match(rf"(?:{pattern})(?![^ ,;()`.&])", rest):
                parts += filter(None, [read(found)])
                rest = rest[found.end() :]
                break
    return parts


def _span(found: re.Match[str]) -> dict[str, Any]:
    hour, minute, half, end_hour, end_minute, end_half = found.groups()
    if end_half and not half and int(hour) <= 12:  # `9-5pm` starts in the morning, `2-3pm` does not
        same = int(hour) % 12 <= int(end_hour) % 12
        half = end_half if same else {"am": "pm", "pm": "am"}[end_half]
    start, end = _seconds(hour, minute, half), _seconds(end_hour, end_minute, end_half)
    if start >= DAY or end > DAY or start == end:
        raise ValueError(f"'{found[0]}' is not a range of hours")
    return {"spans": [(start, (end - start) % DAY or DAY - 1)]}


def _seconds(hour: str, minute: str | None, half: str | None) -> int:
    if int(minute or 0) > 59 or (half and int(hour) > 12):
        raise ValueError(f"'{hour}:{minute or '00'}{half or ''}' is not a time of day; {_HOW}")
    hours = int(hour) % 12 + 12 * (half == "pm") if half else int(hour)
    return hours * HOUR + int(minute or 0) * MINUTE


def _dates(found: re.Match[str]) -> dict[str, Any]:
    first, last = (str(date.fromisoformat(text)) for text in (found[1], found[2] or found[1]))
    if last < first:
        raise ValueError(f"{first} is after {last}")
    return {"dates": [(first, last)]}


def _yearly(found: re.Match[str]) -> dict[str, Any]:
    """`Dec 25`, `Dec 24-26` or `Dec 24-Jan 2`."""
    names = [month[:3] for month in _MONTHS]
    months = [names.index(name[:3]) + 1 for name in re.findall(_MONTH, found[0])]
    days = [int(number) for number in re.findall(r"\d+", found[0])]
    first, last = (str(date(2024, months[n], days[n]))[5:] for n in (0, -1))  # a leap year
    if last < first and len(months) == 1:
        raise ValueError(f"'{found[0]}' ends before it starts")
    return {"dates": [(first, last)] if first <= last else [(first, "12-31"), ("01-01", last)]}


def _nth(word: str) -> int:
    number = -1 if word == "last" else _ORDINALS.get(word) or int(word[:-2])
    if not number or number > 31:
        raise ValueError(f"no month has a {word}")
    return number


def _month_days(found: re.Match[str]) -> dict[str, Any]:
    first, last = _nth(found[1]), _nth(found[2] or found[1])
    if 0 < first <= last:
        return {"month_days": range(first, last + 1)}
    month_end = range(first, 32) if first > 0 else [-1]
    return {"month_days": [*month_end, *range(1, last + 1)]}


def _month_edge(found: re.Match[str]) -> dict[str, Any]:
    count = int(found[2])
    return {"month_days": range(1, count + 1) if found[1] == "first" else range(-count, 0)}


def _nth_weekday(found: re.Match[str]) -> dict[str, Any]:
    week = _nth(found[1])
    days = range(-7, 0) if week < 0 else range(7 * week - 6, 7 * week + 1)
    return {"month_days": days, "weekdays": [_weekday(found[2])]}


def _word(found: re.Match[str]) -> dict[str, Any]:
    word = found[0]
    if word in _FILLERS:
        return {}
    if word.removesuffix("s") in _GROUPS:
        return {"weekdays": _GROUPS[word.removesuffix("s")]}
    first, _, last = word.partition("-")
    start = _weekday(first)
    return {"weekdays": [(start + n) % 7 for n in range((_weekday(last or first) - start) % 7 + 1)]}


def _weekday(word: str) -> int:
    for index, day in enumerate(_DAYS):
        if len(word) >= 3 and f"{day}s".startswith(word):
            return index
    raise ValueError(f"cannot read '{word[:40]}'; {_HOW}")


# Tried in order at the start of what is left. The last one matches any word.
_PHRASES: tuple[tuple[str, Callable[[re.Match[str]], dict[str, Any]]], ...] = (
    (rf"({_DATE})(?:[-/]({_DATE}))?", _dates),
    (rf"{_NUMBER}-{_NUMBER} (?:{_MONTH})|{_YEARLY}(?:-{_YEARLY}|-{_NUMBER})?", _yearly),
    (rf"{_CLOCK}-{_CLOCK}", _span),
    (r"(first|last) ([1-9]\d?) days", _month_edge),
    (rf"({_NTH}) ({_WEEKDAY})", _nth_weekday),
    (rf"({_NTH})(?:-({_NTH}))?", _month_days),
    (r"[^ ,;()`.&]+", _word),
)
