"""Recognising trouble that is not over, so that a refresh does not learn it as normal."""

import numpy as np

from twogate.analysis import detector
from twogate.analysis.baseline import Band, Baseline
from twogate.analysis.detector import Deviation
from twogate.model import Series
from twogate.times import DAY, HOUR, is_weekend

_STILL_DOWN = 0.8  # of the median: a metric under this has not come back from a drop
_NEARLY_ALL = 0.9
_TAIL_SAMPLES = 6
_RETURNS = 3  # in a day


def open_trouble(series: Series, baseline: Baseline, at: float) -> Deviation | None:
    """A floor or cliff that is not over, or a lasting rise in something that users feel."""
    metric, recent = series.metric, series.between(at - DAY - detector.LOOKBACK_S, at)
    rises_hurt = (metric.role, metric.worse) == ("impact", "high")
    if metric.per_run or not len(recent) or (not rises_hurt and _ends_well(recent, baseline)):
        return None
    scan = detector.scan(recent, baseline)
    found = detector.deviations(scan, at, DAY)
    passed = [deviation for deviation in found if deviation.passed]
    if passed and passed[-1].side == "frozen" and passed[-1].end is None:
        return passed[-1]
    if metric.worse == "high":
        return _open_rise(passed, at) if rises_hurt else None
    return _open_fall(found, scan, at)


def fall_onset(history: Series, baseline: Baseline) -> float | None:
    """When the history ends far down or frozen: the time at which that began."""
    if history.metric.per_run or len(history) <= _TAIL_SAMPLES:
        return None
    last = history.values[-1]
    if (history.values[-_TAIL_SAMPLES:] == last).all():
        moved = np.flatnonzero(history.values != last)
        return float(history.times[moved[-1] + 1]) if len(moved) else None
    if not _ends_down(history, _last_band(history, baseline)):
        return None
    down = history.values < _STILL_DOWN * detector.scan(history, baseline).median
    votes = np.cumsum(np.where(down, 1, -1)[::-1])
    return float(history.times[-1 - int(votes.argmax())])


def _open_rise(passed: list[Deviation], at: float) -> Deviation | None:
    """One that goes on, or that keeps coming back, as a raised count of rare errors does."""
    rises = [deviation for deviation in passed if deviation.side == "high"]
    returning = len(rises) >= _RETURNS and at - rises[-1].last <= DAY / _RETURNS
    return rises[-1] if rises and (rises[-1].end is None or returning) else None


def _open_fall(found: list[Deviation], scan: detector.Scan, at: float) -> Deviation | None:
    falls = [each for each in found if each.side == "low" and each.kind != "shift"]
    if not falls:
        return None
    times, down = scan.series.times, scan.series.values < _STILL_DOWN * scan.median
    fall = next((each for each in reversed(falls) if each.passed), None)
    # At night a band can be wide enough to hold a metric that has not come back.
    if fall and (fall.end is None or down[times > fall.last].mean() > _NEARLY_ALL):
        return fall
    # On a quiet day the same floor is a smaller fall, and may not pass the gate at all.
    return falls[-1] if down[times > at - DAY].mean() > _NEARLY_ALL else None


def _ends_well(series: Series, baseline: Baseline) -> bool:
    """Moving, inside its band and near its usual level. Most metrics need no closer look."""
    band, tail = _last_band(series, baseline), series.values[-2:].tolist()
    return tail[0] != tail[-1] >= band.low and not _ends_down(series, band)


def _ends_down(series: Series, band: Band) -> bool:
    tail = sorted(series.values[-_TAIL_SAMPLES:].tolist())
    return bool(tail[len(tail) // 2] < _STILL_DOWN * band.median)


def _last_band(series: Series, baseline: Baseline) -> Band:
    last = float(series.times[-1])
    return baseline.band(int(last % DAY // HOUR), is_weekend(last))
