"""How steady a skill is. Accuracies run from 0 to 1; every sequence is oldest first."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from statistics import fmean, pstdev

from twogate.judge.fleet.rates import STRETCH
from twogate.judge.fleet.shifts import Shift, latest_shifts

MONITOR_GAP, UNSTABLE_GAP, CRITICAL_GAP = 0.2, 0.3, 0.5

_DIGITS = 9  # so that 0.8 - 0.5 is 0.3, and not just over it
_CREEP_RUNS = 90  # a steady creep is never far from the runs just before it
_FEWEST_RUNS = 5  # for "stable", a trend or a spread to mean anything
# One failure more in ten runs is chance, so pass/fail runs must move further than grades.
_SMALLEST_MOVE = {True: 0.1, False: 0.2}
_WIDE_SPREAD = 0.15
_OFTEN_CHANGES = 1 / 3
_SLOWER = 1.3


@dataclass(frozen=True)
class Stability:
    graded: bool  # else pass/fail
    mean: float
    worst: float
    gap: float
    spread: float  # the standard deviation
    level: str  # stable, monitor, unstable, critical, broken or too-few-runs
    trend: str | None  # rising, steady or falling; None with too few runs
    change: Shift | None
    erratic: bool
    recovered: bool  # its last stretch, taken alone, is no worse than its mean


def stability(accuracies: Sequence[float], graded: bool) -> Stability:
    """How steady the accuracies are. The worst case is the lowest grade or, for pass/fail runs, the
    worst stretch of ten: the minimum would call one failure in a hundred critical."""
    count, mean = len(accuracies), fmean(accuracies)
    size = 1 if graded else min(STRETCH, count)
    worst = min(sum(accuracies[at : at + size]) for at in range(count - size + 1)) / size
    gap, spread = max(0.0, round(mean - worst, _DIGITS)), pstdev(accuracies)
    if count > 1 and mean <= UNSTABLE_GAP and not any(accuracies[-STRETCH:]):
        level = "broken"  # it fails so nearly always that there is no room for a gap
    elif (count < _FEWEST_RUNS and gap < MONITOR_GAP) or (
        not graded and count < STRETCH and mean < 1
    ):
        level = "too-few-runs"  # the only stretch is all of them, so the gap says nothing
    else:
        level = _level(gap)
    enough = count >= _FEWEST_RUNS
    moves = (each for each in latest_shifts(accuracies) if abs(each.rise) >= _SMALLEST_MOVE[graded])
    change = next(moves, None) if enough else None
    trend = ("rising" if change.rise > 0 else "falling") if change else "steady" if enough else None
    changes = sum(a != b for a, b in pairwise(accuracies))
    erratic = spread > _WIDE_SPREAD if graded else changes > _OFTEN_CHANGES * count
    recovered = count > STRETCH and mean - min(accuracies[-STRETCH:]) < MONITOR_GAP
    return Stability(
        graded, mean, worst, gap, spread, level, trend, change, enough and erratic, recovered
    )


def slowdown(durations_s: Sequence[float]) -> Shift | None:
    """The rise in how long the latest runs take, if it is clear and large."""
    shifts = latest_shifts(durations_s, by_ratio=True, earlier=_CREEP_RUNS)
    slower = next((each for each in shifts if each.factor >= _SLOWER), None)
    return slower if len(durations_s) > _FEWEST_RUNS else None


def _level(gap: float) -> str:
    if gap > CRITICAL_GAP:
        return "critical"
    if gap > UNSTABLE_GAP:
        return "unstable"
    return "monitor" if gap >= MONITOR_GAP else "stable"
