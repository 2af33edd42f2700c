"""A first band, from minutes of history. It knows no daily pattern, and finds only large moves."""

from math import inf

import numpy as np

from twogate.base.times import MINUTE
from twogate.detect.rounding import rounded_bands
from twogate.detect.timing import step_of
from twogate.detect.tuning import FEW, MOST, TAIL
from twogate.model import baseline as names
from twogate.model.baseline import Band, Baseline
from twogate.model.series import HARMFUL_SHARE, Series

SHORTEST_S = 8 * MINUTE  # ten minutes of scrapes give a little less of rates
_FEWEST_SAMPLES = 8
_LARGE = 3  # times the median, or that many times less


def provisional(series: Series) -> Baseline | None:
    """One band for all hours, which alone decides. None with too few samples even for that."""
    metric, step_s = series.metric, step_of(series)
    if (
        len(series) < _FEWEST_SAMPLES
        or (span_s := float(np.ptp(series.times)) + step_s) < SHORTEST_S
    ):
        return None
    percents = 100 - TAIL, 50, TAIL
    least, median, most = np.percentile(series.values, percents, method="nearest").tolist()
    floor, whole = metric.bounds
    if metric.best == whole:  # what counts is how much is missing
        low, high = whole - max(_LARGE * (whole - median), 2 * (whole - least)), whole
        low = min(low, whole * (1 - HARMFUL_SHARE / _LARGE))
    elif least >= 0:
        low, high = min(median / _LARGE, least / 2), max(_LARGE * median, 2 * most)
        # Minutes with no failure do not show that there never is one.
        high = max(high, whole * HARMFUL_SHARE / _LARGE if whole < inf else 0)
    else:
        reach = 2 * max(abs(median), most - least)
        low, high = median - reach, median + reach
    edges = [min(max(low, floor), least)], [median], [max(min(high, whole), most)]
    low, median, high = rounded_bands(*np.array(edges)).ravel().tolist()
    traits = {names.STEP: float(f"{step_s:.6g}"), names.PROVISIONAL: float(round(span_s))}
    return Baseline(Band(low, median, high), traits=traits)


def before_trouble(series: Series) -> Baseline | None:
    """The band from before a sudden move that the series is still in, or else from a moment ago.

    A band that is learned again and again follows a slow move, such as the fall of night.
    """
    if len(series) < _FEWEST_SAMPLES:
        return None
    times, values = series.times, series.values
    stride = max(2, len(series) // 50)
    first = max(int(times.searchsorted(times[0] + SHORTEST_S)), _FEWEST_SAMPLES)
    for stop in range(first, len(series) - stride, stride):
        if band := provisional(series.between(-inf, times[stop - 1])):
            later = values[stop + stride :]
            outside = (later < band.pooled.low) | (later > band.pooled.high)
            if min(outside.mean(), outside[:stride].mean()) > MOST:
                return band
            if not outside[-FEW:].any():
                break
    return provisional(series.between(-inf, times[-1 - 2 * stride]))


def ready_at(series: Series, step_s: float, at: float) -> float:
    """When there should be enough for a provisional band, if samples keep coming."""
    first = float(series.times[0]) if len(series) else at
    return max(first + SHORTEST_S, at + max(_FEWEST_SAMPLES - len(series), 1) * step_s)
