"""Medians and percentiles by sorting and indexing: numpy's own cost ten times as much here."""

from typing import TypeAlias

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from twogate.model import Floats

Ints: TypeAlias = NDArray[np.intp]


def percentile(ordered: Floats, percent: float) -> float:
    """Of values already sorted, interpolating between neighbours."""
    place = (len(ordered) - 1) * percent / 100
    below, above = float(ordered[int(place)]), float(ordered[min(int(place) + 1, len(ordered) - 1)])
    return below + (above - below) * (place % 1)


class Groups:
    """Samples sorted once into numbered groups, for percentiles of several arrays."""

    def __init__(self, numbers: Ints, count: int) -> None:
        self.sizes = np.bincount(numbers, minlength=count)
        self._order = numbers.astype(np.uint8).argsort(kind="stable")
        self._filled = np.arange(self.sizes.max()) < self.sizes[:, None]

    def percentiles(self, values: Floats, percent: float = 50) -> Floats:
        """One for each group; NaN for an empty one."""
        table = np.full(self._filled.shape, np.inf)
        table[self._filled] = values[self._order]
        table.sort(axis=1)
        table[self.sizes == 0] = np.nan
        last = np.maximum(self.sizes - 1, 0)
        place, rows = last * (percent / 100), np.arange(len(table))
        index = place.astype(np.intp)
        below, above = table[rows, index], table[rows, np.minimum(index + 1, last)]
        return below + (above - below) * (place - index)


def rolling_median(values: Floats, count: int) -> Floats:
    """The median of each `count` values in a row: `count - 1` fewer results than values."""
    if len(values) < count:
        return values[:0]
    if count == 3:
        first, second, third = values[:-2], values[1:-1], values[2:]
        return np.maximum(np.minimum(first, second), np.minimum(np.maximum(first, second), third))
    ordered = np.sort(sliding_window_view(values, count), axis=1)
    return (ordered[:, (count - 1) // 2] + ordered[:, count // 2]) / 2
