"""The ways of looking at a sample. Learning measures each; a scan compares with those limits."""

from typing import NamedTuple

import numpy as np

from twogate.detect import tuning
from twogate.detect.ranks import medians_of_six, middle_of_three
from twogate.model.series import Floats


class Views(NamedTuple):
    """Each has an entry for each sample. All but `record` are divided by the hour's noise."""

    off: Floats  # the distance from the usual value at that time
    held: Floats  # the median of the last three of those distances
    drift: Floats  # their median over the last half hour
    jump: Floats  # the distance from that median, as it stood one sample earlier
    record: Floats  # the distance from the overall median


def views_of(times: Floats, level: Floats, off: Floats, noise: Floats, step_s: float) -> Views:
    """Return the views of one series, or of a matrix with a row for each series.

    `level` is the distance from the overall median, and `off` that from the usual value.
    Where earlier samples are missing or out of reach, they are taken to have been usual.
    """
    held, middles = off.copy(), middle_of_three(off)
    _fill(held, middles, times)
    drift, stride = np.zeros(off.shape, off.dtype), drift_stride(step_s)
    spread = middles if stride > 2 else off
    if spread.shape[-1] > (tuning.FEW - 1) * stride:
        _fill(drift, medians_of_six(spread, stride), times)
    jump = off.copy()
    _fill(jump, off[..., 1:] - drift[..., :-1], times)
    return Views(off / noise, held / noise, drift / noise, jump / noise, level)


def drift_stride(step_s: float) -> int:
    """Return how many samples apart the six lie that stand for the last half hour."""
    return max(1, round(tuning.FINE_STEP_S / max(step_s, 1)))


def _fill(view: Floats, results: Floats, times: Floats) -> None:
    """Put `results` at the end of `view`, each only if the samples behind it are within reach."""
    if count := results.shape[-1]:
        back = len(times) - count
        far = back + np.flatnonzero(times[back:] - times[:-back] > tuning.REACH_S)
        view[..., back:], view[..., far] = results, view[..., far]
