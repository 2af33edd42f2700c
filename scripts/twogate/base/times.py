"""Times are seconds since the epoch, and durations are seconds. This reads and writes both."""

import re
from datetime import UTC, datetime, tzinfo
from functools import lru_cache
from typing import Any

MINUTE, HOUR, DAY, WEEK = 60, 3600, 86400, 604800
_LAST = 253402214400  # the last day that `datetime` can print

_UNITS = {
    **dict.fromkeys(("s", "sec", "secs", "second", "seconds"), 1),
    **dict.fromkeys(("m", "min", "mins", "minute", "minutes"), MINUTE),
    **dict.fromkeys(("h", "hr", "hrs", "hour", "hours"), HOUR),
    **dict.fromkeys(("d", "day", "days"), DAY),
    **dict.fromkeys(("w", "week", "weeks"), WEEK),
}
_DURATION_PART = re.compile(r"(\d{1,9}(?:\.\d+)?)\s*([a-z]+)\s*")

# From 1979 to 2286 in seconds, ms, µs or ns: the four ranges cannot be confused.
EPOCH_RANGE = (3e8, 1e10)
EPOCH_SCALES = (1.0, 1e3, 1e6, 1e9)

_EPOCH = re.compile(r"\d{9,19}(?:\.\d+)?|\d(?:\.\d+)?e\+\d\d")


def parse_time(text: str, zone: tzinfo = UTC) -> float:
    """An ISO 8601 date or time, as twogate writes them. Raises ValueError.

    One with no offset is in `zone`. For data from elsewhere use `read_time`.
    """
    try:
        moment = datetime.fromisoformat(text.strip().upper().removesuffix("UTC").strip())
        seconds = (moment if moment.tzinfo else moment.replace(tzinfo=zone)).timestamp()
    except (ValueError, OverflowError):
        seconds = -1
    if not 0 <= seconds <= _LAST:
        raise ValueError(f"'{text[:60]}' is not a time such as 2026-03-16T12:00:00Z")
    return seconds


def time_or_none(written: object) -> float | None:
    """The time in a field that may be absent or hold anything; None if it holds no time."""
    try:
        return read_time(written)
    except ValueError:
        return None


def just_before(time: float) -> float:
    """A moment earlier. A span leaves out its start, so one that starts here takes `time` in."""
    return time - 1e-3


def parse_duration(text: str) -> float:
    """Read `15m`, `1h30m` or `2 days`. Raises ValueError."""
    rest, seconds = text.strip().lower()[:80], 0.0
    while (part := _DURATION_PART.match(rest)) and part[2] in _UNITS:
        seconds += float(part[1]) * _UNITS[part[2]]
        rest = rest[part.end() :]
    if rest or not text.strip() or seconds > 100 * 366 * DAY:
        raise ValueError(f"'{text[:60]}' is not a duration such as 90s, 15m, 2h or 7d")
    return seconds


def weekday(time: Any) -> Any:
    """0 for Monday, in UTC. Takes one time or an array of them."""
    return (time // DAY + 3) % 7  # the epoch fell on a Thursday


@lru_cache(maxsize=256)  # a replay writes the same few times at check after check
def iso(time: float) -> str:
    return datetime.fromtimestamp(time, UTC).strftime("%Y-%m-%dT%H:%M:%SZ")


def iso_date(time: float) -> str:
    return iso(time)[:10]


def short_time(time: float, now: float) -> str:
    """A time as `09:10Z` on the day of `now`, and as `2026-03-15T09:10Z` on any other."""
    return iso(time)[11 if time // DAY == now // DAY else 0 : 16] + "Z"


def duration(seconds: float) -> str:
    """The exact form that `parse_duration` reads back: `90s`, `15m`, `24h`, `7d`."""
    if seconds > DAY and seconds % DAY == 0:
        return f"{seconds / DAY:.0f}d"
    for unit, size in (("h", HOUR), ("m", MINUTE)):
        if seconds and seconds % size == 0:
            return f"{seconds / size:.0f}{unit}"
    return f"{seconds:.10g}s"


def age(seconds: float) -> str:
    """A rounded length of time for a sentence: `40 min`, `5 h`, `3 days`."""
    if seconds < 2 * MINUTE:
        return f"{seconds:.0f} s"
    if seconds < 2 * HOUR:
        return f"{seconds / MINUTE:.0f} min"
    if seconds < 2 * DAY:
        return f"{seconds / HOUR:.0f} h"
    return f"{seconds // DAY:.0f} days"


def epoch_seconds(number: float) -> float:
    """Seconds, from a time in s, ms, µs or ns since the epoch. Raises ValueError."""
    for scale in EPOCH_SCALES:
        if EPOCH_RANGE[0] <= number / scale < EPOCH_RANGE[1]:
            return number / scale
    raise ValueError(f"'{number:.0f}' is not a time such as 2026-03-16T12:00:00Z")


def read_time(written: object, zone: tzinfo = UTC) -> float:
    """A time in anyone else's data: ISO 8601, or a number since the epoch. Raises ValueError."""
    text = str(written).strip()
    return epoch_seconds(float(text)) if _EPOCH.fullmatch(text) else parse_time(text, zone)
