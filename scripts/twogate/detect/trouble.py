"""Whether a metric is in trouble at a refresh. What is open is not learned as normal."""

from dataclasses import replace

import numpy as np

from twogate.base.times import DAY, HOUR
from twogate.detect.bands import bands_at
from twogate.detect.deviation import SIDES, deviations
from twogate.detect.learn import least_move
from twogate.detect.long_term import harmful_side
from twogate.detect.ranks import percentile
from twogate.detect.scan import LOOKBACK_S, STEPS_BACK, Scan, scan
from twogate.detect.timing import SLOT_OF_HOUR, hours_of_week, local_times, step_of
from twogate.model.baseline import HELD_SINCE, HOURS, Baseline
from twogate.model.report import Anomaly
from twogate.model.series import Metric, Series

_STILL_DOWN = 0.8  # of the median: a metric under this has not come back from a drop
_AS_BUSY = 0.7
_OVER_A_WEEKEND_S = 4 * DAY
_NEARLY_ALL = 0.9
_TAIL_SAMPLES = 6
_RETURNS = 3  # in a day


def open_trouble(
    series: Series, baseline: Baseline, at: float, reported: bool = False
) -> Anomaly | None:
    """A finding that is not over, or a floor. `reported`: it has an open incident row."""
    metric = series.metric
    if metric.per_run or len(series) < 2:
        return None
    step_s = step_of(series.between(at - STEPS_BACK * DAY, at))
    day_s = max(_OVER_A_WEEKEND_S if HELD_SINCE in baseline.traits else DAY, 2 * step_s)
    recent = series.between(at - day_s - max(LOOKBACK_S, STEPS_BACK * step_s), at)
    if not len(recent):
        return None
    scanned = scan(recent, baseline)
    if not scanned.side.any() and scanned.frozen[-1] < 0:
        return None
    found = [each for each in deviations(scanned, at, day_s) if each.kind != "creep"]
    passed = [each for each in found if each.passed]
    if frozen := [each for each in passed if each.side == "frozen" and each.end is None]:
        return frozen[-1]
    for side in ("high", "low"):
        its = [each for each in passed if each.side == side]
        if not (its and (reported or _hurts(metric, side))):
            continue
        if harmful_side(metric) == SIDES[side] and _keeps_returning(its, at):
            return replace(its[-1], start=its[0].start)
        if _goes_on(its[-1], scanned):
            return its[-1]
    return None if metric.worse == "high" else _open_fall(found, scanned, at)


def onset(history: Series, baseline: Baseline) -> float | None:
    """When the history ends frozen, or away from its usual level: the time at which that began."""
    if history.metric.per_run or len(history) <= _TAIL_SAMPLES:
        return None
    metric, tail = history.metric, history.values[-_TAIL_SAMPLES:]
    if (tail == tail[-1]).all():
        moved = np.flatnonzero(history.values != tail[-1])
        return float(history.times[moved[-1] + 1]) if len(moved) else None
    usual = bands_at(history.times[-_TAIL_SAMPLES:], baseline, metric.calendar)[1]
    away = percentile(np.sort(tail - usual), 50)
    matters = _hurts(metric, "high") if away > 0 else metric.worse != "high"
    if not matters or abs(away) <= 2 * least_move(metric, float(usual[-1])):
        return None
    usual = bands_at(history.times, baseline, metric.calendar)[1]
    # Half as far as it is now, in proportion to each hour's level where there is one.
    share = np.abs(usual / usual[-1]) if usual[-1] > 0 else 1
    further = np.sign(away) * (history.values - usual) > share * abs(away) / 2
    votes = np.cumsum(np.where(further, 1, -1)[::-1])
    return float(history.times[-1 - int(votes.argmax())])


def ends_outside(series: Series, baseline: Baseline) -> bool:
    """A quick test, which spares most metrics a scan."""
    if not len(series):
        return False
    local = local_times(series.times[-1:], baseline.zone)
    slot = int(SLOT_OF_HOUR[hours_of_week(local)[0]])
    band = baseline.band(slot % HOURS, slot >= HOURS)
    return not band.low <= series.values[-1] <= band.high


def _hurts(metric: Metric, side: str) -> bool:
    return metric.role == "impact" and metric.worse in ("both", side)


def _keeps_returning(passed: list[Anomaly], at: float) -> bool:
    """As a raised count of rare errors does."""
    today = sum(at - each.last < DAY for each in passed)
    return today >= _RETURNS and at - passed[-1].last <= DAY / _RETURNS


def _goes_on(latest: Anomaly, scanned: Scan) -> bool:
    """It is still outside its band, or has not come half of the way back."""
    if latest.end is None:
        return True
    if latest.last - latest.start < HOUR and HELD_SINCE not in scanned.baseline.traits:
        return False
    # At night a band can be wide enough to hold a metric that has not come back, so only the
    # hours that are about as busy as those of the trouble can show a recovery from a fall.
    times, usual = scanned.series.times, np.abs(scanned.median)
    with np.errstate(all="ignore"):
        away = SIDES[latest.side] * (scanned.series.values - scanned.median) / usual
    during = (times >= latest.start) & (times <= latest.last)
    as_busy = (times > latest.last) & (
        usual >= _AS_BUSY * usual[during][-1] * (latest.side == "low")
    )
    still = away[as_busy] > np.sort(away[during])[np.count_nonzero(during) // 2] / 2
    return not len(still) or bool(still.mean() > 0.75 and still[-_TAIL_SAMPLES:].any())


def _open_fall(found: list[Anomaly], scanned: Scan, at: float) -> Anomaly | None:
    """A floor is held in a metric of any role, even where it does not pass the gate."""
    falls = [
        each
        for each in found
        if each.side == "low" and each.kind != "shift" and each.why != "first-weekend"
    ]
    if not falls:
        return None
    times, down = scanned.series.times, scanned.series.values < _STILL_DOWN * scanned.median
    fall = next((each for each in reversed(falls) if each.passed), None)
    if fall and (fall.end is None or down[times > fall.last].mean() > _NEARLY_ALL):
        return fall
    # On a quiet day the same floor is a smaller fall, and may not pass the gate at all.
    today = down[times > at - DAY]
    return falls[-1] if len(today) >= _TAIL_SAMPLES and today.mean() > _NEARLY_ALL else None
