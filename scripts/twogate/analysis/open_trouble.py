"""Recognising trouble that is not over, so that a refresh does not learn it as normal."""

import numpy as np

from twogate.analysis import detector
from twogate.analysis.baseline import Baseline
from twogate.model import Series
from twogate.times import DAY, HOUR, is_weekend

_STILL_DOWN = 0.8  # of the median: a metric under this has not come back from a drop
_TAIL_SAMPLES = 6


def open_trouble(series: Series, baseline: Baseline, at: float) -> detector.Deviation | None:
    """A floor or cliff that is not over, or a lasting rise in something that users feel."""
    metric, recent = series.metric, series.between(at - DAY - detector.LOOKBACK_S, at)
    if metric.per_run or not len(recent):
        return None
    scan = detector.scan(recent, baseline)
    passed = [found for found in detector.deviations(scan, at, DAY) if found.passed]
    if not passed:
        return None
    latest = passed[-1]
    if latest.side == "high":
        felt = (metric.role, metric.worse) == ("impact", "high")
        return latest if felt and latest.end is None else None
    if latest.kind not in ("cliff", "floor") or (metric.worse, latest.side) == ("high", "low"):
        return None
    # At night a band can be wide enough to hold a metric that has not come back.
    since = recent.times > latest.last
    down = recent.values[since] < _STILL_DOWN * scan.median[since]
    return latest if latest.end is None or (latest.side == "low" and down.mean() > 0.9) else None


def fall_onset(history: Series, baseline: Baseline) -> float | None:
    """When the history ends far down or frozen: the time at which that began."""
    tail, last = history.values[-_TAIL_SAMPLES:], float(history.times[-1])
    if history.metric.per_run or (len(history) <= _TAIL_SAMPLES):
        return None
    if (tail == tail[-1]).all():
        moved = np.flatnonzero(history.values != tail[-1])
        return float(history.times[moved[-1] + 1]) if len(moved) else None
    expected = baseline.band(int(last % DAY // HOUR), is_weekend(last)).median
    if np.sort(tail)[_TAIL_SAMPLES // 2] >= _STILL_DOWN * expected:
        return None
    down = history.values < _STILL_DOWN * detector.scan(history, baseline).median
    votes = np.cumsum(np.where(down, 1, -1)[::-1])
    return float(history.times[-1 - int(votes.argmax())])
