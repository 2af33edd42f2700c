"""Finding incidents that keep returning, daily or at month end, to propose as chronic entries."""

import math
from calendar import monthrange
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import UTC, date, datetime
from zoneinfo import ZoneInfo

from twogate.base.text import counted
from twogate.base.times import DAY, HOUR, MINUTE
from twogate.model.conditions import Condition
from twogate.model.hours import clock
from twogate.model.incident_rows import IncidentRow
from twogate.model.rules import Rules

_DAILY_LOOK_BACK_S = 28 * DAY
_DAILY_LONGEST_S = 6 * HOUR  # an entry for longer would blind a quarter of every day
_MONTHLY_LOOK_BACK_S = 125 * DAY  # four month ends
_MONTHLY_LONGEST_S = 3 * DAY
_MONTHS = 2
_TURN_DAYS = 3  # on each side of a month's end: the last working day can be the third last
_SAME_HOUR_S = HOUR  # starts this close in the day are one pattern
_HEADROOM = 0.25  # of the largest excursion seen
_GRID_S = 15 * MINUTE
_FIRST_DAYS = ("1st", "2nd", "3rd", "4th", "5th", "6th")


@dataclass(frozen=True)
class Proposal:
    subject: str
    when: str  # as a chronic entry's When
    ceiling: Condition
    timing: str  # for its title: "at 02:00-02:45" or "at month end"
    seen: str  # "on 3 days"
    peak: float
    incidents: tuple[str, ...]


@dataclass(frozen=True)
class _Spell:
    id: str
    start: float
    local: float  # its start, in seconds on the local clock
    length_s: float
    peak: float
    usual: float


def proposals(
    rows: Sequence[IncidentRow], rules: Rules, at: float, zone: str = "UTC"
) -> Iterator[Proposal]:
    """Yields an entry for each pattern in one healthcheck's rows, leaving out confirmed ones."""
    groups: dict[tuple[str, str], list[_Spell]] = defaultdict(list)
    for row in rows:
        if row.end is None or row.peak is None or row.usual is None or row.review == "confirmed":
            continue
        side = "high" if row.peak >= row.usual else "low"
        # An entry in any state counts: what a person rejected is not proposed again.
        if at - _MONTHLY_LOOK_BACK_S <= row.start <= at and not any(
            entry.speaks_of(side, row.start) for entry in rules.entries_for(row.subject)
        ):
            local, length_s = _local(row.start, zone), row.end - row.start
            spell = _Spell(row.id, row.start, local, length_s, row.peak, row.usual)
            groups[row.subject, side].append(spell)
    suffix = "" if zone == "UTC" else f" {zone}"
    for (subject, side), spells in groups.items():
        if pattern := _daily(spells, rules.check.recurring_days, at) or _month_end(spells):
            alike, when, timing, seen = pattern
            furthest = (max if side == "high" else min)(alike, key=lambda spell: spell.peak)
            ids = tuple(spell.id for spell in alike)
            ceiling = _ceiling(furthest.peak, furthest.usual)
            yield Proposal(subject, when + suffix, ceiling, timing, seen, furthest.peak, ids)


def ceiling_for(rows: Sequence[IncidentRow]) -> Condition | None:
    """Returns a ceiling a little beyond the furthest of these incidents, if any has a peak."""
    peaks = [
        (row.peak, row.usual) for row in rows if row.peak is not None and row.usual is not None
    ]
    return _ceiling(*max(peaks, key=lambda each: abs(each[0] - each[1]))) if peaks else None


_Pattern = tuple[list[_Spell], str, str, str]  # its spells, and a Proposal's when, timing and seen


def _daily(spells: list[_Spell], least_days: float, at: float) -> _Pattern | None:
    recent = [
        s for s in spells if s.start >= at - _DAILY_LOOK_BACK_S and s.length_s <= _DAILY_LONGEST_S
    ]
    alike = max((_around(spell, recent) for spell in recent), key=_days, default=[])
    if not alike or _days(alike) < least_days:
        return None
    hours = "-".join(map(clock, _hours(alike)))
    return alike, hours, f"at {hours}", f"on {counted(_days(alike), 'day')}"


def _month_end(spells: list[_Spell]) -> _Pattern | None:
    near = [s for s in spells if _month_turn(s) and s.length_s <= _MONTHLY_LONGEST_S]
    alike = max((_around(spell, near) for spell in near), key=_months, default=[])
    # A metric that is often in trouble will be so at some month ends by chance.
    if _months(alike) < _MONTHS or len(near) <= len(spells) / 2:
        return None
    start, end = _hours(alike)
    if end - start < DAY:  # hours that pass midnight belong to the day on which they start
        days = {_date(spell.local - start % DAY) for spell in alike}
        when = f"{_month_days(days)} {clock(start)}-{clock(end)}"
    else:
        ends = {_date(s.local + offset) for s in alike for offset in (0, s.length_s)}
        when = _month_days(ends)
    return alike, when, "at month end", f"at {_months(alike)} month ends"


def _local(time: float, zone: str) -> float:
    return datetime.fromtimestamp(time, ZoneInfo(zone)).replace(tzinfo=UTC).timestamp()


def _date(local: float) -> date:
    return datetime.fromtimestamp(local, UTC).date()


def _days_left(day: date) -> int:
    return monthrange(day.year, day.month)[1] - day.day


def _month_turn(spell: _Spell) -> int:
    """A number for the month end at which it began; 0 if at none."""
    day = _date(spell.local)
    if _days_left(day) < _TURN_DAYS:
        return 12 * day.year + day.month
    return 12 * day.year + day.month - 1 if day.day <= _TURN_DAYS else 0


def _months(spells: list[_Spell]) -> int:
    return len(set(map(_month_turn, spells)))


def _month_days(days: set[date]) -> str:
    """As in `last`, `1st-2nd` or `29th-last, 1st`."""
    late = {day for day in days if day.day > len(_FIRST_DAYS)}
    early = sorted({day.day for day in days - late})
    parts = []
    if late:
        always_last = not any(map(_days_left, late))
        parts.append("last" if always_last else f"{min(day.day for day in late)}th-last")
    if early:
        first = 1 if late else early[0]
        parts.append("-".join(dict.fromkeys(_FIRST_DAYS[n - 1] for n in (first, early[-1]))))
    return ", ".join(parts)


def _offset(time: float, anchor: float) -> float:
    """How much later in the day than `anchor`, from -12 h to 12 h."""
    return (time - anchor + DAY / 2) % DAY - DAY / 2


def _around(anchor: _Spell, spells: list[_Spell]) -> list[_Spell]:
    return [spell for spell in spells if abs(_offset(spell.local, anchor.local)) <= _SAME_HOUR_S]


def _days(spells: list[_Spell]) -> int:
    return len({round((spell.local - spells[0].local) / DAY) for spell in spells})


def _hours(spells: list[_Spell]) -> tuple[float, float]:
    """The times of day that take them all in, on the day of the first."""
    anchor = spells[0].local
    starts = [anchor + _offset(spell.local, anchor) for spell in spells]
    last = max(start + spell.length_s for start, spell in zip(starts, spells, strict=True))
    return min(starts) // _GRID_S * _GRID_S, (last // _GRID_S + 1) * _GRID_S


def _ceiling(peak: float, usual: float) -> Condition:
    rises = peak >= usual
    limit = peak + _HEADROOM * (peak - usual)
    if not rises and peak > 0:
        limit = max(limit, peak / 2)  # a ceiling under zero could never be passed
    unit = 10.0 ** math.floor(math.log10(abs(limit - peak) or abs(limit) or 1))
    limit = float(f"{(math.ceil if rises else math.floor)(limit / unit) * unit:.12g}")
    return Condition("", ">" if rises else "<", limit)
