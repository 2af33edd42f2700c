"""Gather a scan's samples into the stretches that a report speaks of."""

from dataclasses import dataclass

import numpy as np

from twogate.analysis.detector import tuning
from twogate.analysis.detector.ranks import Ints
from twogate.analysis.detector.scanning import RULES, Scan

_SPIKE_TIMES = 2.0  # of the median; a lesser rise is a shift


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
    rule: str = ""  # what gave its strength: one of RULES, frozen, or lasting


def deviations(scan: Scan, at: float, window_s: float) -> list[Deviation]:
    """The stretches that touch (at - window_s, at], oldest first, from samples up to `at`."""
    first, stop = scan.series.times.searchsorted((at - window_s, at), side="right").tolist()
    found = [
        _describe(scan, begin, first + np.flatnonzero(labels == begin), range(first, stop), frozen)
        for frozen, labels in ((False, scan.stretch[first:stop]), (True, scan.frozen[first:stop]))
        for begin in set(labels.tolist()) - {-1}
    ]
    return sorted(found, key=lambda deviation: deviation.start)


def is_worse(strength: float, told_strength: float, since_told_s: float) -> bool:
    """Whether a deviation that was already announced has grown enough to be news again."""
    if since_told_s < tuning.SETTLING_S:
        return False
    factor = tuning.WORSE_SOON if since_told_s < tuning.SOON_S else tuning.WORSE
    return strength > factor * told_strength


def _describe(scan: Scan, begin: int, members: Ints, window: range, frozen: bool) -> Deviation:
    times, values, last = scan.series.times, scan.series.values, int(members[-1])
    if frozen:
        side, peak, count = "frozen", last, last + 1 - max(begin, window.start)
        passed, strength, rule = True, 1.0, "frozen"
    else:
        side, count = "high" if scan.side[last] > 0 else "low", len(members)
        distances = values[members] / 2 - scan.median[members] / 2  # halves cannot overflow
        peak = int(members[np.abs(distances).argmax()])
        strongest = members[scan.severity[members].argmax()]
        passed = bool((scan.passing[members] & (scan.frozen[members] < 0)).any())
        strength, rule = float(scan.severity[strongest]), RULES[scan.rule[strongest]]
        if passed and strength < 1:
            strength, rule = 1.0, "lasting"
    value, median = float(values[peak]), float(scan.median[peak])
    return Deviation(
        _kind(side, value, median, began_earlier=begin < window.start),
        side,
        float(times[begin]),
        float(times[last + 1]) if last + 1 < window.stop else None,
        float(times[last]),
        value,
        float(times[peak]),
        float(scan.low[peak]),
        median,
        float(scan.high[peak]),
        count,
        len(window),
        strength,
        passed,
        "" if passed else "brief" if strength > 1 else "small",
        rule,
    )


def _kind(side: str, value: float, median: float, began_earlier: bool) -> str:
    if side == "frozen":
        return "floor"
    if side == "high" and value >= _SPIKE_TIMES * median >= 0:
        return "spike"
    if side == "low" and median > 0 and value < tuning.CLIFF_SHARE * median:
        return "floor" if began_earlier else "cliff"
    return "shift"
