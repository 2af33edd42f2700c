"""Medians and percentiles by sorting and indexing: numpy's own cost several times as much."""

from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from twogate.model.series import Bools, Floats

Ints: TypeAlias = NDArray[np.intp]


def percentile(ordered: Floats, percent: float) -> Any:
    """Of values already sorted along the last axis, interpolating between neighbours."""
    place = (ordered.shape[-1] - 1) * percent / 100
    below = ordered[..., int(place)]
    return below + (ordered[..., int(place) + 1] - below) * (place % 1) if place % 1 else below


def columns_at(values: Floats, indexes: Ints) -> Floats:
    """Return these entries of the last axis. Wrapping is much faster than checking each index."""
    return values.take(indexes, axis=-1, mode="wrap")


class Groups:
    """Samples dealt once into at most 256 numbered groups, for percentiles of several arrays.

    Arrays have their samples along the last axis, and results have the groups there. The result
    for a group with no samples means nothing.
    """

    def __init__(self, numbers: Ints, count: int) -> None:
        self.sizes = np.bincount(numbers, minlength=count)
        filled = np.arange(self.sizes.max()) < self.sizes[:, None]
        self._table: Ints = np.zeros(filled.shape, np.intp)  # each group's sample indexes
        self._table[filled] = numbers.astype(np.uint8).argsort(kind="stable")
        self._padding = np.flatnonzero(~filled & (self.sizes > 0)[:, None])
        self._starts = np.arange(count) * filled.shape[1]

    def ranked(self, values: Floats, ranks: Ints) -> Floats:
        """Each group's value of that rank, from 0 for its least. `ranks` may have several rows."""
        table: Floats = columns_at(values, self._table.ravel())
        table[..., self._padding] = np.inf
        table.reshape(-1, self._table.shape[1]).sort()
        chosen: Floats = table.take(self._starts + ranks, axis=-1)
        return chosen

    def percentiles(self, values: Floats, percents: Sequence[float]) -> Floats:
        """The first axis has an entry for each percent."""
        last = np.maximum(self.sizes - 1, 0)
        place = np.divide(percents, 100)[:, None] * last
        index = place.astype(np.intp)
        both = self.ranked(values, np.array([index, np.minimum(index + 1, last)]))
        below, above = both[..., 0, :, :], both[..., 1, :, :]
        between: Floats = below + (above - below) * (place - index).astype(values.dtype)
        return between.swapaxes(0, -2)


def middle_of_three(values: Floats) -> Floats:
    """The median of each three values in a row."""
    first, second, third = values[..., :-2], values[..., 1:-1], values[..., 2:]
    middle = np.maximum(first, second)
    np.minimum(middle, third, out=middle)
    return np.maximum(middle, np.minimum(first, second), out=middle)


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


def unchanged_since(values: Floats) -> Ints:
    """For each value, the index from which it has not changed."""
    return latest(np.append(True, values[1:] != values[:-1]))


def moving_sums(numbers: "Ints | Bools", count: int) -> Ints:
    """The sum of each number and those before it, `count` in all."""
    sums: Ints = numbers.cumsum()
    sums[count:] -= sums[:-count].copy()
    return sums
