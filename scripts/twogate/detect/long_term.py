"""What outlasts the learning window: the record values, and the median that creep starts from."""

from collections.abc import Mapping, Sequence

import numpy as np

from twogate.base.times import HOUR, WEEK
from twogate.detect import tuning
from twogate.detect.bands import Expected
from twogate.detect.ranks import moving_sums, percentile
from twogate.detect.rounding import rounded_bands
from twogate.detect.sizes import shortfall
from twogate.detect.timing import is_weekend
from twogate.model.baseline import (
    CENTRE,
    CREEP_SINCE,
    HIGHEST,
    LONG_MEDIAN,
    LOWEST,
    SILENCE,
    Baseline,
)
from twogate.model.series import Bools, Floats, Metric, Series

NIGHT_S = 4 * HOUR  # a usual silence of over this is a night


def records_of(times: Floats, values: Floats, metrics: Sequence[Metric]) -> list[dict[str, float]]:
    """For each row of a matrix: its extremes and, if it can creep, the median of its first week."""
    least, most = values.min(axis=1), values.max(axis=1)
    lowest, _, highest = rounded_bands(least, least, most).tolist()
    records = [{LOWEST: low, HIGHEST: high} for low, high in zip(lowest, highest, strict=True)]
    rows = [row for row, metric in enumerate(metrics) if len(metric.harmful_sides) == 1]
    if rows and times[-1] - times[0] >= WEEK:  # so that it holds a weekend
        week = np.sort(values[rows, : times.searchsorted(times[0] + WEEK, side="right")])
        medians = rounded_bands(week[:, 0], percentile(week, 50), week[:, -1])[1].tolist()
        for row, median in zip(rows, medians, strict=True):
            records[row][LONG_MEDIAN] = median
    return records


def long_term_traits(
    metric: Metric, baseline: Baseline, known: Mapping[str, float], at: float
) -> dict[str, float]:
    """The records of a baseline that was just learned, merged with those that were `known`."""
    least, most = baseline.traits[LOWEST], baseline.traits[HIGHEST]
    # A record that the old one's margin already covers is not worth a changed line.
    margin = tuning.BEYOND_RECORD / 2 * (most - least)
    traits = {
        LOWEST: known[LOWEST] if known.get(LOWEST, np.inf) <= least + margin else least,
        HIGHEST: known[HIGHEST] if known.get(HIGHEST, -np.inf) >= most - margin else most,
    }
    long_term = known.get(LONG_MEDIAN, baseline.traits.get(LONG_MEDIAN))
    if long_term is not None and len(metric.harmful_sides) == 1:
        traits[LONG_MEDIAN] = long_term
    if LONG_MEDIAN in traits and _has_crept(metric, baseline, traits[LONG_MEDIAN], known):
        traits[CREEP_SINCE] = known.get(CREEP_SINCE, float(round(at)))
    return traits


def without_records_of(traits: Mapping[str, float], left_out: Floats) -> dict[str, float]:
    """The traits, less any record that was set by one of the values which are now left out."""
    if not len(left_out) or not traits.keys() >= {LOWEST, HIGHEST}:
        return dict(traits)
    near = tuning.BEYOND_RECORD * (traits[HIGHEST] - traits[LOWEST])
    records = {LOWEST: left_out.min(), HIGHEST: left_out.max()}
    return {name: v for name, v in traits.items() if not abs(v - records.get(name, np.inf)) <= near}


def silence_traits(series: Series, unwanted: Bools, step_s: float) -> dict[str, float]:
    """The second longest time with no sample or, for traffic, no events, if it is over two steps.

    The longest may have been a fault, unless it is the weekend of one that is silent at night.
    """
    heard = series.values != 0 if series.metric.kind == "traffic" else slice(None)
    times = series.times[heard]
    gaps = np.diff(times)
    if unwanted.any():
        gaps[np.diff(np.cumsum(unwanted)[heard]) != 0] = 0
    long = np.sort(gaps[gaps > 2 * step_s])
    if len(long) < 2:
        return {}
    start, zone = times[gaps.argmax()], series.metric.calendar.zone
    is_usual = long[-2] > NIGHT_S and is_weekend(start, start + long[-1], zone).any()
    return {SILENCE: float(round(long[-1 if is_usual else -2]))}


def creep_strength(metric: Metric, level: float, long_term: float) -> float:
    """1 where the level is just far enough from the long-term median to be reported."""
    now, before = float(shortfall(metric, level)), float(shortfall(metric, long_term))
    if min(now, before) < 0 or now == before:
        return 0
    if now > before:
        return now / before / tuning.CREEP_RISE if before else np.inf
    return before / now / 2 if now else np.inf


def creeping(series: Series, baseline: Baseline, usually: Expected) -> Bools:
    """Whether the samples are still nearer to the level it has crept to than to the old one."""
    traits = baseline.traits
    if not traits.keys() >= {CREEP_SINCE, CENTRE, LONG_MEDIAN}:
        return np.zeros(len(series), dtype=bool)
    metric, level, long_term = series.metric, traits[CENTRE], traits[LONG_MEDIAN]
    # The way back is shorter in a quiet hour than in a busy one.
    share = np.divide(shortfall(metric, usually.usual), shortfall(metric, level))
    halfway = usually.usual - (level - long_term) / 2 * np.where(np.isfinite(share), share, 1)
    votes = np.where(np.sign(level - long_term) * (series.values - halfway) >= 0, 1, -1)
    still = moving_sums(votes, 2 * tuning.FEW)  # creep is over once most of these are back
    return (still >= 0) & (creep_strength(metric, level, long_term) > 0)


def beyond_record(values: Floats, baseline: Baseline, otherwise: Bools) -> Bools:
    """`otherwise` stands in for a baseline that has no long-term record yet."""
    if not baseline.traits.keys() >= {LOWEST, HIGHEST}:
        return otherwise
    lowest, highest = baseline.traits[LOWEST], baseline.traits[HIGHEST]
    margin = tuning.BEYOND_RECORD * (highest - lowest)
    # One past spike must not put every fall out of reach.
    below = min(margin, lowest / 2) if lowest > 0 else margin
    return (values > highest + margin) | (values < lowest - below)


def _has_crept(
    metric: Metric, baseline: Baseline, long_term: float, known: Mapping[str, float]
) -> bool:
    level = baseline.traits[CENTRE]
    widths = np.sort([b.high - b.low for b in baseline.hours.values() or [baseline.pooled]])
    # In a noisy metric, or one of small counts, the median itself moves a long way by chance.
    clear = metric.harmful_sides[0] * (level - long_term) > percentile(widths, 50) * tuning.QUARTER
    needed = 1 - tuning.MARGIN if CREEP_SINCE in known else 1  # or it would come and go
    return clear and creep_strength(metric, level, long_term) >= needed
