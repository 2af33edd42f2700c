"""A baseline as table rows, and back. A row's Mark is a checksum that shows a person's edit."""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any
from zlib import crc32

from twogate.base.tables import parse_number, written
from twogate.base.times import iso, parse_time
from twogate.model.baseline import DAY_NAMES, HOURS, MEANINGS, Band, Baseline, Limit, PageLimits

PINNED = "pinned"
SUMMARY_KEY = "summary"


@dataclass(frozen=True)
class Kind:
    """One of the tables under a metric's heading. Its rows are a key, numbers and a mark."""

    columns: tuple[str, ...]
    optional: tuple[str, ...] = ()

    def with_meaning(self, cells: Sequence[str]) -> list[str]:
        return [*cells, *(meaning(cells) for _ in self.optional)]


LIMITS = Kind(("View", "Rise", "Fall", "Mark"), ("Meaning",))
TRAITS = Kind(("Trait", "Value", "Mark"), ("Meaning",))
BY_HOUR = Kind(("Hour", "Low", "Median", "High", "Noise", "Mark"))
KINDS = (LIMITS, TRAITS, BY_HOUR)

_TIME, _ZONE = " (time)", " zone"  # how the name of a trait that is not a plain number ends
HOUR_KEYS = [f"{day} {hour:02}".strip() for day in DAY_NAMES for hour in range(HOURS)]
_HOUR_OF = {key: hour for hour, key in enumerate(HOUR_KEYS)}
_TYPED_HOUR = re.compile(r"(?:([a-z]+) )?(\d\d?)(?::00)?z?")

# A row once read: its key, its numbers, and whether a person changed it.
Read = tuple[str, list[float], bool]


def marked(key: str, values: Sequence[Any], pinned: bool = False) -> list[str]:
    """A row's cells: its key, its values as they are written, and its Mark."""
    spelt = iso if key.endswith(_TIME) else str if key.endswith(_ZONE) else written
    cells = [key, *map(spelt, values)]
    cells.append(PINNED if pinned else _mark("|".join(cells)))
    return cells


def meaning(cells: Sequence[str]) -> str:
    return MEANINGS.get(_key(cells[0]), "")


def read_row(cells: Sequence[str]) -> Read:
    """Raises ValueError. Respelling a number, as in 5 to 5.0, is not a change."""
    if cells[-1] == _mark("|".join(cells[:-1])):
        try:
            numbers = list(map(float, cells[1:-1]))
            if math.isfinite(sum(numbers)):
                return cells[0], numbers, False
        except ValueError:
            pass  # a time, a zone, or a typo that happens to have the same checksum
    key = _key(cells[0])
    if key.endswith(_ZONE):
        return key, [], _is_pinned(cells[-1].lower(), marked(key, [_zone(cells[1])])[-1])
    numbers = [(parse_time if key.endswith(_TIME) else parse_number)(cell) for cell in cells[1:-1]]
    return key, numbers, _is_pinned(cells[-1].lower(), marked(key, numbers)[-1])


def summary_row(baseline: Baseline) -> list[str]:
    band = baseline.pooled
    return marked(SUMMARY_KEY, (band.low, band.median, band.high), band.pinned)


def page_cells(limits: PageLimits) -> dict[str, str]:
    _, *cells = marked("paging", (limits.alone, limits.together))
    return dict(zip(("Alone", "Together", "Mark"), cells, strict=True))


def pattern(baseline: Baseline) -> str:
    learned = [hour for hour, band in baseline.hours.items() if not band.pinned]
    return "none" if not learned else "weekly" if max(learned) >= HOURS else "daily"


def detail_rows(baseline: Baseline) -> dict[Kind, list[list[str]]]:
    pins = baseline.pinned_names
    traits: dict[str, float | str] = {**baseline.labels, **baseline.traits}
    return {
        LIMITS: [
            marked(name, (v.rise, v.fall), name in pins) for name, v in baseline.limits.items()
        ],
        TRAITS: [marked(name, (value,), name in pins) for name, value in traits.items()],
        BY_HOUR: [
            marked(HOUR_KEYS[hour], band[:4], band.pinned)
            for hour, band in sorted(baseline.hours.items())
        ],
    }


def hour_of(key: str) -> int:
    """Raises ValueError."""
    if key in _HOUR_OF:
        return _HOUR_OF[key]
    found = _TYPED_HOUR.fullmatch(key)
    day = (found[1] or "") if found else ""
    days = [n for n, name in enumerate(DAY_NAMES) if day == name or (name and day.startswith(name))]
    if not found or not days or int(found[2]) >= HOURS:
        raise ValueError(f"'{key[:40]}' is not an hour such as 03, weekend 03 or sun 03")
    return int(found[2]) + HOURS * days[0]


class Builder:
    """Collects one metric's rows. `add` raises ValueError for a row that cannot be right."""

    def __init__(self) -> None:
        self._hours: dict[int, Band] = {}
        self._limits: dict[str, Limit] = {}
        self._traits: dict[str, float] = {}
        self._labels: dict[str, str] = {}
        self._pins: set[str] = set()

    def add(self, kind: Kind, cells: Sequence[str]) -> None:
        key, numbers, pinned = read_row(cells)
        if kind is BY_HOUR:
            if (hour := hour_of(key)) in self._hours:
                raise ValueError("this hour has two rows")
            self._hours[hour] = band_of(numbers, pinned)
            return
        if key in (self._limits if kind is LIMITS else {**self._traits, **self._labels}):
            raise ValueError("it has two rows")
        if not numbers:
            self._labels[key] = cells[1]
        elif kind is TRAITS:
            self._traits[key] = numbers[0]
        elif min(numbers) < 0:
            raise ValueError("a limit is a distance, and cannot be negative")
        else:
            self._limits[key] = Limit(*numbers)
        if pinned:
            self._pins.add(key)

    def baseline(self, pooled: Band) -> Baseline:
        pins = frozenset(self._pins)
        return Baseline(pooled, self._hours, self._limits, self._traits, pins, self._labels)


class InvertedBandError(ValueError):
    """A band whose low is above its high."""


def band_of(numbers: Sequence[float], pinned: bool) -> Band:
    low, median, high = numbers[:3]
    noise = numbers[3] if len(numbers) > 3 else 1.0
    if low > high:
        raise InvertedBandError(f"low ({low:g}) is above high ({high:g})")
    if noise <= 0:
        raise ValueError("noise must be above 0")
    # Someone who moves a band's edges should not have to move its middle as well.
    return Band(low, min(max(median, low), high) if pinned else median, high, noise, pinned)


def _is_pinned(mark: str, right: str) -> bool:
    """A Mark that only lost or gained a character would pin a row that nobody meant to."""
    if mark == right:
        return False
    short, long = sorted((mark, right), key=len)
    slips = {long[:n] + long[n + 1 :] for n in range(len(long))}
    if short and (short in slips or long.startswith(short)):
        raise ValueError(f"its Mark is damaged; it should be {right}, or the word {PINNED}")
    return True


def _key(cell: str) -> str:
    return cell.strip("*_ ").lower()


def _zone(name: str) -> str:
    from zoneinfo import ZoneInfo

    try:
        return ZoneInfo(name).key
    except (KeyError, ValueError, OSError):
        raise ValueError(f"'{name[:40]}' is not a time zone such as Europe/Berlin") from None


def _mark(text: str) -> str:
    return "%06x" % (crc32(text.encode()) & 0xFFFFFF)
