"""Where traces lose time: in a service's own work, or on the link between two services."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import pairwise

from twogate.evidence.periods import Periods
from twogate.model.changes import Call
from twogate.model.mechanism import Mechanism

_BUCKET_S = 15
_LEAST_HISTORY = 10  # buckets
_FLOOR_S = 0.01  # so that a rise from 0.1 ms to 1 ms is nothing

_Place = tuple[str, str]  # a caller and its callee, or a service and an empty string


class Timing:
    """Sums of time in buckets, for each service's own work and for each link."""

    def __init__(self, periods: Periods) -> None:
        self._periods = periods
        self._seconds = defaultdict[_Place, defaultdict[int, float]](lambda: defaultdict(float))
        self._counts = defaultdict[_Place, Counter[int]](Counter)

    def add(self, service: str, callee: str, time: float, seconds: float, count: int) -> None:
        """Add time that a service spent waiting on a link or, with no callee, by itself."""
        bucket = math.floor((time - self._periods.since) / _BUCKET_S)
        self._seconds[service, callee][bucket] += seconds
        self._counts[service, callee][bucket] += count

    def losses(self) -> Iterator[Mechanism]:
        levels = {place: level for place in self._counts if (level := self._levels(place))}
        sizes = {
            place: max(0, math.log((now + _FLOOR_S) / (edge + _FLOOR_S)))
            for place, (_, edge, now) in levels.items()
        }
        links = {place: size for place, size in sizes.items() if place[1]}
        for place, (usual, _, now) in levels.items():
            lost = Mechanism(place[0], "work", "", now, usual, sizes[place], unit="s")
            if lost.size and place in links:
                yield replace(lost, component=_charged(place, links), kind="wait", link=place)
            elif lost.size:
                yield lost

    def _levels(self, place: _Place) -> tuple[float, float, float] | None:
        """Return history's median and 95th percentile, and the most held for two buckets since."""
        seconds, periods = self._seconds[place], self._periods
        means = [(b, seconds[b] / n) for b, n in sorted(self._counts[place].items()) if n]
        before = sorted(mean for b, mean in means if b * _BUCKET_S < periods.last - periods.since)
        now = [mean for bucket, mean in means if bucket >= 0]
        if len(before) < _LEAST_HISTORY or len(now) < 2:
            return None
        return _quantile(before, 0.5), _quantile(before, 0.95), max(map(min, pairwise(now)))


def _charged(link: Call, sizes: Mapping[Call, float]) -> str:
    """Return the callee, unless most of the caller's links are slow, as a starved process's are."""
    caller, callee = link
    others = [size for other, size in sizes.items() if caller in other and other != link]
    slow = sum(size >= sizes[link] / 2 for size in others)
    return caller if slow > len(others) / 2 else callee


def _quantile(ordered: Sequence[float], share: float) -> float:
    whole, part = divmod(share * (len(ordered) - 1), 1)
    return ordered[int(whole)] * (1 - part) + ordered[int(whole) + 1] * part
