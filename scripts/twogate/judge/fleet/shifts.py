"""The one before-and-after test, for scores, success rates, cost, durations and tokens."""

from collections.abc import Sequence
from math import exp, log, sqrt
from typing import NamedTuple

LATEST, EARLIER = 10, 30  # runs
_STANDARD_ERRORS = 2
_DIGITS = 9  # so that 0.8 - 0.5 is 0.3, and not just over it


class Shift(NamedTuple):
    """The typical values of two groups of runs that differ by more than their noise."""

    before: float
    after: float
    runs_before: int
    runs_after: int

    @property
    def rise(self) -> float:
        return round(self.after - self.before, _DIGITS)

    @property
    def factor(self) -> float:
        return round(self.after / self.before, _DIGITS)


def shift(before: Sequence[float], after: Sequence[float], by_ratio: bool = False) -> Shift | None:
    """None unless the means differ by two standard errors, which one odd run among several cannot
    bring about. `by_ratio` compares geometric means, as suits amounts, and leaves out zeros."""
    if by_ratio:
        before, after = ([log(value) for value in side if value > 0] for side in (before, after))
    if len(before) < 2 or not after:
        return None
    (old, old_variance), (new, new_variance) = _moments(before), _moments(after)
    error = sqrt(old_variance / len(before) + max(old_variance, new_variance) / len(after))
    if round(abs(new - old), _DIGITS) <= _STANDARD_ERRORS * error:
        return None
    return Shift(*((exp(old), exp(new)) if by_ratio else (old, new)), len(before), len(after))


def latest_shifts(
    values: Sequence[float], by_ratio: bool = False, latest: int = LATEST, earlier: int = EARLIER
) -> list[Shift]:
    """Those of the `latest` values, and of half as many, from the `earlier` ones before them.
    The larger comes first."""
    counts = {min(each, len(values) // 2) for each in (latest, latest // 2)} - {0, 1}
    shifts = (shift(values[-n - earlier : -n], values[-n:], by_ratio) for n in sorted(counts))
    return sorted(filter(None, shifts), key=lambda each: -abs(each.rise))


def _moments(values: Sequence[float]) -> tuple[float, float]:
    mean = sum(values) / len(values)
    return mean, sum((value - mean) ** 2 for value in values) / len(values)
