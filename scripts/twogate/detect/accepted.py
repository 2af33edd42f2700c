"""An accepted change keeps a metric's old daily shape, so that it can be judged at once."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise

import numpy as np

from twogate.base.times import DAY, just_before
from twogate.detect.bands import expected
from twogate.detect.history import within, without
from twogate.detect.learn import learn
from twogate.detect.timing import is_weekend
from twogate.detect.tuning import MOST
from twogate.model.baseline import STEP
from twogate.model.series import Floats, Series


def levelled(series: Series, changes: Sequence[float], trusted: Series) -> Series:
    """The series, with what came before each change moved to the level of the day after it.

    `trusted` has the samples that levels and shapes are measured on. Where they show no shape,
    what came before the change is cut off. So is a level that held only for a weekend, as in a
    sale, since its size cannot be told from the week's own shape.
    """
    zone = series.metric.calendar.zone
    brief = {a: just_before(b) for a, b in pairwise(changes) if is_weekend(a, b, zone)}
    series, trusted = (without(s, within(s.times, brief.items())) for s in (series, trusted))
    for change in (just_before(each) for each in changes if each not in brief):
        before, since = trusted.between(-np.inf, change), trusted.between(change, np.inf)
        if not len(since) or (shape := learn(before)) is None:
            series, trusted = series.between(change, np.inf), since
            continue
        since = since.between(change, since.times[0] + DAY)
        usual = expected(since.times, None, shape, since.metric.calendar, shape.traits[STEP]).median
        least, most = since.metric.bounds
        bounds = min(least, since.values.min()), max(most, since.values.max())
        factor, amount = _change(usual, since.values)
        series, trusted = (
            replace(each, values=np.where(each.times > change, each.values, moved.clip(*bounds)))
            for each in (series, trusted)
            for moved in [factor * each.values + amount]
        )
    return series


def _change(usual: Floats, now: Floats) -> tuple[float, float]:
    """The factor and the amount that turn `usual` into `now`. Only one of them does anything."""
    if len(now) > 2 and (now == now[0]).all():
        return 0, now[0]
    amount = float(np.median(now - usual))
    if usual.min() <= 0 or np.median(now) < 0:
        return 1, amount
    factor = float(np.median(now / usual))
    by_amount, by_factor = np.abs(now - usual - amount).sum(), np.abs(now - usual * factor).sum()
    return (1, amount) if by_amount < MOST * by_factor else (factor, 0)
