"""Time cells: ISO 8601, epoch numbers, and dates as spreadsheets and mail headers write them."""

import re
import unicodedata
from collections.abc import Sequence
from contextlib import suppress
from datetime import UTC, datetime, timedelta, timezone, tzinfo
from zoneinfo import ZoneInfo

from twogate.base.times import epoch_seconds
from twogate.sources.file.cells import Ambiguous, BadCell

DATE_ORDERS = ("day-first", "month-first")

_CACHED_CELLS = 100_000
_REMEDY = "Write a time such as 2026-03-16T12:00:00Z, or epoch seconds."
_MONTH_NAMES = (
    "JANUARY FEBRUARY MARCH APRIL MAY JUNE JULY AUGUST SEPTEMBER OCTOBER NOVEMBER DECEMBER"
)
_MONTHS = {
    name: number
    for number, month in enumerate(_MONTH_NAMES.split(), 1)
    for name in (month, month[:3], month[:4])
}
_ISO_START = re.compile(r"\d{4}-\d\d-\d\d|\d{8}T\d{4}")
_EPOCH = re.compile(r"\d{1,19}(?:[.,]\d{1,18})?(?:E\+?\d\d?)?")
_COMPACT = re.compile(r"((?:19|20)\d{6})(\d{4}|\d{6})?")
_DATES = [
    re.compile(pattern)
    for pattern in (
        r"(?P<year>\d{4}) ?[-/.年] ?(?P<month>\d\d?) ?[-/.月] ?(?P<day>\d\d?)[日.]?",
        r"(?P<first>\d\d?)(?P<mark>[-/.]) ?(?P<second>\d\d?)(?P=mark) ?(?P<year>\d{4}|\d\d)",
        r"(?P<day>\d\d?)\.?[-/ ](?P<month>[A-Z]{3,9})\.?[-/ ](?P<year>\d{4}|\d\d)",
        r"(?P<month>[A-Z]{3,9})\.? (?P<day>\d\d?)(?:ST|ND|RD|TH)?,? (?P<year>\d{4})",
    )
]
_WEEKDAY = re.compile(r"(?:MON|TUE|WED|THU|FRI|SAT|SUN)[A-Z]*,? ")
_CLOCK = re.compile(
    r"(?:(?:T|:|,? (?:@ |AT )?)(?P<hour>\d\d?)[:.](?P<minute>\d\d)"
    r"(?:[:.](?P<second>\d\d)(?P<fraction>[.,]\d{1,9})?)? ?(?:(?P<half>[AP])\.?M\.?)?)?"
    r" ?(?P<utc>Z|UTC|GMT)?(?:(?P<sign>[-+])(?P<hours>\d\d?):?(?P<minutes>\d\d)?(?: [A-Z]{3,5})?)?"
    r"(?P<zone>(?<= )[A-Z]{3,5})?"
    r"(?(sign)(?: \([^()]*\))?)"  # JavaScript names the zone after its offset
)
_DATE_AND_HOUR = re.compile(
    r"(?:19|20)\d\d(?:0[1-9]|1[0-2])(?:0[1-9]|[12]\d|3[01])(?:[01]\d|2[0-3])"
)
# What a time column's header may say: `Time (Europe/Berlin)`, `time_utc`, `Date (DD/MM/YYYY)`,
# or, from Windows, `(Eastern Standard Time)(300)`, where 300 is the minutes behind UTC.
_PLACE = re.compile(r"[A-Z][a-z]+(?:/[A-Z][\w-]+)+")
_FROM_UTC = re.compile(r"(?<![A-Z])(?:UTC|GMT)(?: ?([-+])(\d\d?):?(\d\d)?)?(?![A-Z])")
_ZONE_NAME = re.compile(
    r"\(([A-Z]{1,2}[SDEKG]T|[^()]+ (?:Standard|Daylight|Summer) Time|[^()]+(?=\)\(-?\d+\)))\)"
    r"(?:\((-?\d{1,3})\))?"
)
_ZONE_SUFFIX = re.compile(
    r"[ _\[(]((?:[ECMP]|A[ECW]|NZ)[SD]T|[EP]T|[CE]ES?T|[BIJK]ST|SGT|HKT|MSK)[\])]?$"
)
_ORDER_SHOWN = re.compile(r"(?<![A-Z/.-])(DD?|MM?)[-/.](?:MM?|DD?)[-/.]YY")
_SET_ZONE = 'In the healthcheck\'s [source], set that timezone, as in "Europe/Berlin".'


class Clock:
    """Reads the time cells of one file.

    A local time that a clock change repeats is read as its first occurrence, and `repeated`
    maps that to the second: only the order of the rows can tell them apart.
    """

    def __init__(self, zone: tzinfo | None = None, date_order: str = "") -> None:
        self.zone, self.date_order = zone or UTC, date_order
        self._zone_is_stated = zone is not None
        self._unknown_zone = ""  # named by the header, in a way that gives no offset
        self._ends_in_hour = False  # 2024041623 is a date and an hour, not epoch seconds
        self.repeated: dict[float, float] = {}
        self._known: dict[str, float] = {}

    def take_header(self, header: str, first_cells: Sequence[str]) -> None:
        """Follow what the time column says of itself."""
        digits = [cell.strip() for cell in first_cells if cell.strip().isdigit()]
        self._ends_in_hour = bool(digits) and all(map(_DATE_AND_HOUR.fullmatch, digits))
        if not self.date_order and (shown := _ORDER_SHOWN.search(header.upper())):
            self.date_order = DATE_ORDERS[shown[1][0] == "M"]
        if (named := _ZONE_NAME.search(header)) and named[2]:
            if not self._zone_is_stated:  # a stated zone knows the clock changes too
                self.zone = timezone(-timedelta(minutes=int(named[2])))
        elif offset := _FROM_UTC.search(header.upper()):
            ahead = timedelta(hours=int(offset[2] or 0) % 24, minutes=int(offset[3] or 0) % 60)
            self.zone = timezone(-ahead if offset[1] == "-" else ahead)
        elif place := _PLACE.search(header):
            with suppress(LookupError, ValueError, OSError):  # as `Date/Time` is no place
                self.zone = ZoneInfo(place[0])
        elif (named := named or _ZONE_SUFFIX.search(header.upper())) and not self._zone_is_stated:
            self._unknown_zone = named[1]

    def read(self, cell: str) -> float:
        if (time := self._known.get(cell)) is None:
            if len(self._known) > _CACHED_CELLS:
                self._known.clear()
            try:
                time = self._read(_plain(cell))
            except (ValueError, OverflowError):
                order = f" in {self.date_order} order" if self.date_order else ""
                raise BadCell(cell, f"is not a time{order}", _REMEDY) from None
            self._known[cell] = time
        return time

    def read_all(self, cells: Sequence[str]) -> list[float]:
        try:
            return list(map(self._known.__getitem__, cells))
        except KeyError:
            return list(map(self.read, cells))

    def is_time(self, cell: str) -> bool:
        """Whether the cell has the form of a time, even one that needs a setting to be read."""
        try:
            self.read(cell)
        except BadCell:
            return is_date(cell)
        return True

    def _read(self, text: str) -> float:
        if _ISO_START.match(text):
            try:
                return self._seconds(datetime.fromisoformat(text))
            except ValueError:
                pass  # perhaps with a zone's name, or a 12-hour clock
        if self._ends_in_hour and len(text) == len("YYYYMMDDHH"):
            text += "00"
        if found := _COMPACT.fullmatch(text):
            return self._seconds(datetime.fromisoformat(f"{found[1]}T{found[2] or '00'}"))
        if _EPOCH.fullmatch(text):
            return epoch_seconds(float(text.replace(",", ".")))
        date, clock = _parts(text)
        month, day = self._month_and_day(date, text)
        year = int(date["year"])
        if year < 100:
            year += 2000 if year < 70 else 1900
        midnight = datetime(year, month, day, tzinfo=_offset(clock))
        moment = midnight + _time_of_day(clock)
        if clock["zone"]:
            moment = self._in_named_zone(moment, clock["zone"], text)
        return self._seconds(moment)

    def _month_and_day(self, date: dict[str, str], text: str) -> tuple[int, int]:
        if "first" not in date:
            month = date["month"]
            return int(month) if month.isdigit() else _MONTHS.get(month, 0), int(date["day"])
        first, second = int(date["first"]), int(date["second"])
        if not self.date_order and first != second:
            raise Ambiguous(text, "could be day first or month first", "date_order", DATE_ORDERS)
        return (second, first) if self.date_order == "day-first" else (first, second)

    def _in_named_zone(self, moment: datetime, abbreviation: str, text: str) -> datetime:
        """The moment in the configured zone, which must match: CST and IST are not unique."""
        for fold in (0, 1):
            local = moment.replace(tzinfo=self.zone, fold=fold)
            if local.tzname() == abbreviation:
                return local
        raise BadCell(text, "names its time zone by an abbreviation", _SET_ZONE)

    def _seconds(self, moment: datetime) -> float:
        if not 1970 <= moment.year <= 9998:
            raise ValueError(moment)
        if moment.tzinfo:
            return moment.timestamp()
        if self._unknown_zone:
            raise BadCell(self._unknown_zone, "is the time zone that the header names", _SET_ZONE)
        first = moment.replace(tzinfo=self.zone).timestamp()
        if self.zone is not UTC:
            second = moment.replace(tzinfo=self.zone, fold=1).timestamp()
            if second > first:
                self.repeated[first] = second
        return first


def is_time(cell: str) -> bool:
    return Clock().is_time(cell)


def is_date(cell: str) -> bool:
    """Whether it is written as a date: a bare number may be a time, but may be a value too."""
    try:
        return bool(_ISO_START.match(text := _plain(cell)) or _parts(text))
    except ValueError:
        return False


def date_order_shown(cell: str) -> str:
    """The order that this cell proves, by a number too large for a month; else ""."""
    try:
        date = _parts(_plain(cell))[0]
    except ValueError:
        return ""
    if "first" not in date or (int(date["first"]) > 12) == (int(date["second"]) > 12):
        return ""
    return DATE_ORDERS[int(date["second"]) > 12]


def _plain(cell: str) -> str:
    if len(cell) > 200:
        raise ValueError(cell)
    return " ".join(unicodedata.normalize("NFKC", cell).upper().split())


def _parts(text: str) -> tuple[dict[str, str], re.Match[str]]:
    start = weekday.end() if (weekday := _WEEKDAY.match(text)) else 0
    for pattern in _DATES:
        if (date := pattern.match(text, start)) and (clock := _CLOCK.fullmatch(text, date.end())):
            return date.groupdict(), clock
    raise ValueError(text)


def _offset(clock: re.Match[str]) -> tzinfo | None:
    if not clock["sign"]:
        return UTC if clock["utc"] else None
    offset = timedelta(hours=int(clock["hours"]), minutes=int(clock["minutes"] or 0))
    return timezone(offset if clock["sign"] == "+" else -offset)


def _time_of_day(clock: re.Match[str]) -> timedelta:
    hour, minute, second = (int(clock[part] or 0) for part in ("hour", "minute", "second"))
    if hour > (12 if clock["half"] else 24) or minute > 59 or second > 60:
        raise ValueError(clock[0])
    if clock["half"]:
        hour = hour % 12 + (12 if clock["half"] == "P" else 0)
    fraction = float((clock["fraction"] or "0").replace(",", "."))
    return timedelta(hours=hour, minutes=minute, seconds=second + fraction)
