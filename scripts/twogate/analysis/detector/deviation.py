"""Gather a scan's samples into the stretches that a report speaks of."""

from dataclasses import dataclass

import numpy as np

from twogate.analysis.detector.scanning import Scan
from twogate.times import HOUR


@dataclass(frozen=True)
class Deviation:
    """A stretch outside the band, or frozen. `value` is its furthest sample in the window."""

    kind: str  # spike, cliff, floor or shift
    side: str  # high, low or frozen
    start: float
    end: float | None  # the first sample after it; None while it lasts
    last: float  # its last sample
    value: float
    value_at: float
    low: float
    median: float
    high: float
    outside: int  # how many of the window's `samples` belong to it
    samples: int
    strength: float  # 1 is just enough to pass
    passed: bool
    why_not: str = ""  # brief or small


def deviations(scan: Scan, at: float, window_s: float) -> list[Deviation]:
    """The stretches that touch (at - window_s, at], oldest first, from samples up to `at`."""
    first, stop = scan.series.times.searchsorted((at - window_s, at), side="right").tolist()
    stretch = scan.stretch[first:stop]
    if first == stop or stretch.max() < 0:
        return []
    return [
        _describe(scan, begin, first + np.flatnonzero(stretch == begin), first, stop)
        for begin in sorted(set(stretch.tolist()) - {-1})
    ]


def is_worse(strength: float, told_strength: float, since_told_s: float) -> bool:
    """Whether a deviation that was already announced has grown enough to be news again."""
    return since_told_s > HOUR and strength > 1.2 * told_strength


def _describe(scan: Scan, begin: int, members: np.ndarray, first: int, stop: int) -> Deviation:
    times, values, last = scan.series.times, scan.series.values, int(members[-1])
    peak = int(members[(scan.side[members] * (values[members] - scan.median[members])).argmax()])
    value, median = float(values[peak]), float(scan.median[peak])
    passed = bool(scan.passing[members].any())
    strength = max(float(scan.severity[members].max()), float(passed))
    side = "frozen" if scan.frozen[last] else "high" if scan.side[last] > 0 else "low"
    kind = "shift"
    if side == "frozen":
        kind = "floor"
    elif side == "high" and value >= 2 * median >= 0:
        kind = "spike"
    elif side == "low" and median > 0 and value < 0.7 * median:
        kind = "floor" if begin < first else "cliff"
    return Deviation(
        kind,
        side,
        float(times[begin]),
        float(times[last + 1]) if last + 1 < stop else None,
        float(times[last]),
        value,
        float(times[peak]),
        float(scan.low[peak]),
        median,
        float(scan.high[peak]),
        len(members),
        stop - first,
        strength,
        passed,
        "" if passed else "brief" if strength > 1 else "small",
    )
