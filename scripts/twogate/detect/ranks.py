"""Medians and percentiles by sorting and indexing: numpy's own cost several times as much."""

from collections.abc import Sequence
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

from twogate.model.series import Bools, Floats

Ints: TypeAlias = NDArray[np.intp]
_INFINITY = np.array([np.inf])


def percentile(ordered: "Floats | Sequence[float]", percent: float) -> float:
    """Of values already sorted, interpolating between neighbours."""
    place = (len(ordered) - 1) * percent / 100
    below = float(ordered[int(place)])
    return below + (float(ordered[int(place) + 1]) - below) * (place % 1) if place % 1 else below


class Groups:
    """Samples dealt once into at most 256 numbered groups, for percentiles of several arrays."""

    def __init__(self, numbers: Ints, count: int) -> None:
        self.sizes = np.bincount(numbers, minlength=count)
        filled = np.arange(self.sizes.max()) < self.sizes[:, None]
        # A row for each group, of its samples' indexes and then one past the last sample.
        self._table = np.full(filled.shape, len(numbers))
        self._table[filled] = numbers.astype(np.uint8).argsort(kind="stable")
        self._empty = np.flatnonzero(self.sizes == 0)
        # For some percents: the two cells of the table that each lies between, and how far along.
        self._places: dict[tuple[float, ...], tuple[Ints, Floats]] = {}

    def ordered(self, values: Floats) -> Floats:
        """A row for each group: its values, sorted, and then infinities."""
        table = np.concatenate((values, _INFINITY)).take(self._table)
        table.sort(axis=1)
        return table

    def percentiles(self, values: Floats, percents: tuple[float, ...], empty: float) -> Floats:
        """A row for each percent, a column for each group; `empty` for one with no samples."""
        table = self.ordered(values)
        table[self._empty, 0] = empty
        if percents not in self._places:
            last = np.maximum(self.sizes - 1, 0)
            place = np.divide(percents, 100)[:, None] * last
            index, starts = place.astype(np.intp), np.arange(len(table)) * table.shape[1]
            neighbours = starts + np.array([index, np.minimum(index + 1, last)])
            self._places[percents] = neighbours, place - index
        neighbours, share = self._places[percents]
        below, above = table.take(neighbours)
        result: Floats = below + (above - below) * share
        return result


def sorted_threes(values: Floats, stride: int = 1) -> tuple[Floats, Floats, Floats]:
    """The least, middle and greatest of each three values that lie `stride` apart."""
    first, second = values[..., : -2 * stride], values[..., stride:-stride]
    third = values[..., 2 * stride :]
    less, more = np.minimum(first, second), np.maximum(first, second)
    middle = np.maximum(less, np.minimum(more, third))
    return np.minimum(less, third), middle, np.maximum(more, third)


def medians_of_six(values: Floats, stride: int) -> Floats:
    """The median of each six values that lie `stride` apart, by merging two sorted threes."""
    threes = sorted_threes(values, stride)
    a1, a2, a3 = (each[..., : -3 * stride] for each in threes)
    b1, b2, b3 = (each[..., 3 * stride :] for each in threes)
    third = np.minimum(np.minimum(a3, b3), np.minimum(np.maximum(a1, b2), np.maximum(a2, b1)))
    fourth = np.maximum(np.maximum(a1, b1), np.maximum(np.minimum(a3, b2), np.minimum(a2, b3)))
    result: Floats = (third + fourth) / 2
    return result


def latest(flags: Bools) -> Ints:
    """For each position, the last one up to it whose flag is set; -1 if there is none."""
    return np.maximum.accumulate(np.where(flags, np.arange(len(flags)), -1))
