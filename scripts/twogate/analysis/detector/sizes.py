"""The size rules: whether a sample outside the band is further out than an ordinary day goes."""

import numpy as np

from twogate.analysis.baseline import Baseline, Limit
from twogate.analysis.detector import tuning, views
from twogate.analysis.detector.stretches import Outside
from twogate.analysis.detector.timing import slots_of, usual_at
from twogate.model import Floats

SIZE_RULES = ("abrupt", "record", "held", "cliff", "tower", "drift")
_DELETED = Limit(np.inf, np.inf)
_JUST_OVER = 1.02


def size_ratios(
    outside: Outside, baseline: Baseline, medians: Floats, noise: Floats
) -> tuple[Floats, Floats]:
    """A row for each of SIZE_RULES and a column for each sample outside; over 1 is large.

    Beside them, what the held rule would make of each sample if it asked for only one.
    `medians` has an entry for each hour slot, `noise` one for each sample of the series.
    """
    times, at, traits = outside.series.times, outside.index, baseline.traits
    values = outside.series.values.clip(-views.LARGEST, views.LARGEST)
    minute = traits.get(views.MINUTE_PAST)
    usual = medians[slots_of(times)] if minute is None else usual_at(times, medians, minute % 60)
    level = values - traits.get(views.CENTRE, baseline.pooled.median)
    seen = views.views_of(times, level, values - usual, noise, outside.step_s)
    drop = _drop(outside, values, usual, seen[views.DRIFT] * noise)
    seen, values, usual, noise = seen[:, at], values[at], usual[at], noise[at]

    rising = outside.side > 0
    limits = [baseline.limits.get(name, _DELETED) for name in views.VIEWS]
    sizes = np.array([(limit.fall, limit.rise) for limit in limits])[:, rising.astype(np.intp)]
    seen[views.HELD] = off = (values - usual) / noise  # each sample held must be that far itself
    jump, surge, record, held, drift = ratio(seen * outside.side, sizes)

    held *= np.where(rising, values > tuning.HELD_HIGH * usual, values < tuning.HELD_LOW * usual)
    stopped = (values == 0) & (usual > 0) & (sizes[views.HELD] < np.inf)
    alone = np.where(stopped, np.maximum(held, _JUST_OVER), held)
    held = outside.least_of(alone)

    cliff = ratio(drop / noise, traits.get(views.CLIFF, np.inf))
    tower = ratio(rising * off, traits.get(views.TOWER, np.inf))
    # The last four limits rest on calm days, so a fault passes them many times over. Their
    # roots keep all the rules on one scale of strength.
    return np.sqrt([jump * surge, record * record, held, cliff, tower, drift]), np.sqrt(alone)


def ratio(distance: Floats, limit: "Floats | float") -> Floats:
    """Any move passes a limit of 0, and a larger move must still count as larger."""
    distance = np.maximum(distance, 0)
    return np.where(np.greater(limit, 0), distance / limit, np.sign(distance) + distance)


def _drop(outside: Outside, values: Floats, usual: Floats, drift: Floats) -> Floats:
    """How far a sample below the band has suddenly fallen; 0 unless that is a cliff.

    Three samples in a row can show it, or in noise a median of six, which is trusted further.
    """
    times, at, usual = outside.series.times, outside.index, usual[outside.index]

    def fall(level: Floats, samples_ago: int, ceiling: "Floats | float") -> Floats:
        back = np.maximum(at - samples_ago, 0)
        known = (at >= samples_ago) & (times[at] - times[back] <= views.REACH_S)
        before = np.minimum(usual + drift[back], ceiling)
        fell = known & (outside.side < 0) & (before > 0) & (level < tuning.CLIFF_SHARE * before)
        return np.where(fell, before - level, 0)

    short = fall(-outside.least_of(-values[at]), tuning.HELD_SAMPLES, np.inf)
    # The end of a rise is no cliff, so the longer form falls from the usual value at most.
    long = fall(usual + drift[at], 6 * views.drift_stride(outside.step_s), usual)
    return np.maximum(short * (outside.in_a_row >= tuning.HELD_SAMPLES), long / tuning.LONG_CLIFF)
