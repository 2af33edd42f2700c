"""Finding the time in a line of a log, in the forms that programs write it."""

import re
from contextlib import suppress
from datetime import UTC, datetime, timedelta, timezone, tzinfo

from twogate.base.times import DAY, time_or_none

_REACH = 240  # characters; a time further into a line is part of its message
_MONTH = r"(?:Jan|Feb|Mar|Apr|May|Jun|Jul|Aug|Sep|Oct|Nov|Dec)[a-z]{0,6}"
_DATES = (
    r"\d{4}[-/.]\d\d[-/.]\d\d(?:[T _]| - )",  # 2026-03-16T, and 2026/03/16 as nginx and Go write it
    rf"\d\d?[-/ ]{_MONTH}[-/ ]\d{{4}}[: ]",  # access logs, Redis, Tomcat
    rf"{_MONTH} {{1,2}}\d\d?(?:,? \d{{4}},?)? ",  # syslog, Apache's errors, java.util.logging
    r"\d\d?[-/.]\d\d?[-/.]\d{4},? ",  # day or month first
    r"(?<=^[IWEF])\d{4} ",  # Kubernetes' klog: month and day
)
_ZONE_HOURS = {"Z": 0, "UTC": 0, "GMT": 0, "WET": 0, "WEST": 1, "BST": 1, "CET": 1, "CEST": 2}
_ZONE_HOURS |= {"EET": 2, "EEST": 3, "MSK": 3, "JST": 9, "KST": 9, "AEST": 10, "AEDT": 11}
_ZONE_HOURS |= {"EST": -5, "EDT": -4, "CDT": -5, "MST": -7, "MDT": -6, "PST": -8, "PDT": -7}
_STAMP = re.compile(
    rf"(?<![\d.])(?P<minute>(?:{'|'.join(_DATES)})\d\d?:\d\d):(?P<second>\d\d(?:[.,]\d+)?)"
    rf"(?P<rest>(?: [AP]M)?(?: 20\d\d(?=\]))?)"
    rf"(?: ?(?P<zone>[+-](?:0\d|1[0-4])(?::?[0-5]\d)?|{'|'.join(_ZONE_HOURS)})\b)?"
    r"|^\[?(?P<epoch>1\d{9}(?:\d{3}){0,3}(?:\.\d+)?)\b"
)


class Clock:
    """Reads the times of one log. `zone` is for those that state none.

    A date with no year, or whose day and month could be swapped, is the latest that is not well
    after `near`.
    """

    def __init__(self, zone: tzinfo, near: float) -> None:
        self._zone, self._near = zone, near
        self._minutes: dict[tuple[str, str, str | None], float | None] = {}

    def split(self, line: str) -> tuple[float | None, str]:
        """Return the line's time, if it has one, and the line without it."""
        found = _STAMP.search(line, 0, _REACH)
        if not found:
            return None, line
        if found["epoch"]:
            time = time_or_none(found["epoch"])
        else:
            key = found["minute"], found["rest"], found["zone"]
            if key not in self._minutes:
                self._minutes[key] = self._minute(*key)
            time = self._minutes[key]
            if time is not None:
                time += float(found["second"].replace(",", "."))
        return time, line if time is None else line[: found.start()] + line[found.end() :]

    def of(self, written: object) -> float | None:
        """Return the time that a field holds, as text or as a number since the epoch."""
        return self.split(str(written))[0]

    def _minute(self, written: str, rest: str, zone_name: str | None) -> float | None:
        zone = _zone(zone_name) if zone_name else self._zone
        with suppress(ValueError, OverflowError):
            return datetime.fromisoformat(written + rest).replace(tzinfo=zone).timestamp()
        from dateutil import parser

        text = re.sub(r"(?<=\d{4}):|_| - ", " ", re.sub(r"^(\d\d)(\d\d) ", r"\1/\2 ", written))
        year, readings = datetime.fromtimestamp(self._near, UTC).year, set()
        swappable = re.match(r"\d\d?[-/.]\d\d?[-/.]", text)
        for guess, day_first in ((year, False), (year, True) if swappable else (year - 1, False)):
            with suppress(ValueError, OverflowError):
                default = datetime(guess, 1, 1, tzinfo=zone)
                readings.add(parser.parse(text + rest, default=default, dayfirst=day_first))
        times = sorted(reading.timestamp() for reading in readings)
        return max(
            (t for t in times if t <= self._near + 7 * DAY), default=min(times, default=None)
        )


def _zone(name: str) -> tzinfo:
    if name in _ZONE_HOURS:
        return timezone(timedelta(hours=_ZONE_HOURS[name]))
    digits = name[1:].replace(":", "")
    offset = timedelta(hours=int(digits[:2]), minutes=int(digits[2:] or 0))
    return timezone(-offset if name[0] == "-" else offset)
