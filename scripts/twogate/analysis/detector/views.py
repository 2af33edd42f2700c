"""The ways of looking at a sample. Learning measures each; a scan compares with those limits."""

import numpy as np

from twogate.analysis.detector.ranks import rolling_median
from twogate.model import Floats
from twogate.times import HOUR, MINUTE

VIEWS = ("level", "jump", "off-schedule jump", "held", "slow")
HELD, SLOW = VIEWS.index("held"), VIEWS.index("slow")
REACH_S = 12 * HOUR  # no view looks further back, however sparse the samples
LARGEST = 1e150  # values are clipped to this, so that their differences and products are finite

# The names of the traits, as `baselines.md` shows them.
STEP = "step (s)"
CENTRE = "overall median"
STILL = "frozen after (s)"


def views_of(
    times: Floats, values: Floats, usual: Floats, noise: Floats, centre: float, step_s: float
) -> Floats:
    """One row for each of VIEWS and a column for each sample, in the metric's own unit."""
    before = min(max(6, round(30 * MINUTE / step_s)), 30)
    level, off = values - centre, values - usual
    views = np.empty((len(VIEWS), len(values)))
    views[0] = level
    views[1] = level - _recent(times, level, before, lag=1)
    views[2] = (off - _recent(times, off, before, lag=1)) / noise
    views[HELD] = _recent(times, off, 3, lag=0, otherwise=off) / noise
    views[SLOW] = _recent(times, off, min(max(6, round(HOUR / step_s)), 60), lag=0) / noise
    return views


def _recent(
    times: Floats, values: Floats, count: int, lag: int, otherwise: "Floats | None" = None
) -> Floats:
    """The median of `count` samples ending `lag` before each; 0 where they are out of reach."""
    result = np.zeros(len(values)) if otherwise is None else otherwise.copy()
    back = count + lag - 1
    if len(values) > back:
        near = times[back:] - times[:-back] <= REACH_S
        np.copyto(result[back:], rolling_median(values[: len(values) - lag], count), where=near)
    return result


def stillness(times: Floats, values: Floats) -> Floats:
    """For each sample, the seconds for which the value has not changed."""
    changed = np.ones(len(values), dtype=bool)
    changed[1:] = values[1:] != values[:-1]
    since: Floats = np.maximum.accumulate(np.where(changed, times, -np.inf))
    return times - since
