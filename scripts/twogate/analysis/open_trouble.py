"""Recognising trouble that is not over, so that a refresh does not learn it as normal."""

import numpy as np

from twogate.analysis import detector
from twogate.analysis.baseline import Baseline
from twogate.model import Series
from twogate.times import DAY, HOUR, is_weekend

_STILL_DOWN = 0.8  # of the median: a metric under this has not come back from a drop
_TAIL_SAMPLES = 6
_RETURNS = 3  # in a day


def open_trouble(series: Series, baseline: Baseline, at: float) -> detector.Deviation | None:
    """A floor or cliff that is not over, or a lasting rise in something that users feel."""
    metric, recent = series.metric, series.between(at - DAY - detector.LOOKBACK_S, at)
    if metric.per_run or not len(recent):
        return None
    scan = detector.scan(recent, baseline)
    found = detector.deviations(scan, at, DAY)
    passed = [deviation for deviation in found if deviation.passed]
    if (metric.role, metric.worse) == ("impact", "high") and (rise := _open_rise(passed, at)):
        return rise
    latest = passed[-1] if passed else None
    if latest and latest.side == "frozen" and latest.end is None:
        return latest
    if metric.worse == "high":
        return None
    down = recent.values < _STILL_DOWN * scan.median
    if latest and latest.side == "low" and latest.kind != "shift":
        # At night a band can be wide enough to hold a metric that has not come back.
        return (
            latest if latest.end is None or down[recent.times > latest.last].mean() > 0.9 else None
        )
    # On a quiet day the same floor is a smaller fall, and may not pass the gate at all.
    today = recent.times > at - DAY
    lows = [deviation for deviation in found if deviation.kind in ("cliff", "floor")]
    return lows[-1] if lows and down[today].mean() > 0.9 else None


def _open_rise(passed: list[detector.Deviation], at: float) -> detector.Deviation | None:
    """One that goes on, or that keeps coming back, as a raised count of rare errors does."""
    rises = [deviation for deviation in passed if deviation.side == "high"]
    returning = len(rises) >= _RETURNS and at - rises[-1].last <= DAY / _RETURNS
    return rises[-1] if rises and (rises[-1].end is None or returning) else None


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
