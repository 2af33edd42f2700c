"""Judge every sample by a baseline's written numbers, using no later sample."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from twogate.base.times import DAY, HOUR
from twogate.detect import tuning
from twogate.detect.bands import Expected, expected
from twogate.detect.long_term import beyond_record, creeping
from twogate.detect.ranks import Ints, latest, moving_sums, sorted_threes, unchanged_since
from twogate.detect.sizes import Outside, Seen, ratio, size_ratios, views_at
from twogate.detect.timing import hours_of_week, step_of
from twogate.model import baseline as names
from twogate.model.baseline import SATURDAY, Baseline
from twogate.model.series import Bools, Floats, Metric, Series

# A verdict rests on a sample up to LASTING_S old, that on a fall through the day before, and that
# on the medians behind it.
LOOKBACK_S = tuning.LASTING_S + DAY + tuning.REACH_S
STEPS_BACK = 2 * tuning.FEW  # what the longest view of a slow metric spans
RULES = ("band", names.RECORD, names.JUMP, names.HELD, names.DRIFT)
_STRONGEST = 1000.0


@dataclass(frozen=True, eq=False)
class Scan:
    """Each array has one entry for each sample of `series`."""

    series: Series
    baseline: Baseline
    step_s: float
    usually: Expected
    seen: Seen | None  # of the samples in a stretch; None if there are none
    side: Ints  # -1 below the band, 0 inside it, 1 above
    stretch: Ints  # the index at which its stretch outside the band began; -1 inside the band
    severity: Floats  # over 1: a limit is passed; 0 inside the band
    rule: Ints  # an index into RULES: the one that gave the severity
    strayed: Bools  # passes the baseline gate by being outside the band
    dismissed: Bools  # would pass, but is so far no more than a person has called noise
    unexcused: Bools  # outside a learned band, and neither like such noise nor a new kind of day
    first_weekend: Bools  # may be no more than a weekend, of which none has been learned yet
    first_weekday: Bools  # the same, for a working day
    frozen: Ints  # the index from which its value has not changed; -1 unless that is too long
    creeping: Bools  # still far from the long-term median, which the baseline has crept from

    @property
    def low(self) -> Floats:
        return self.usually.low

    @property
    def median(self) -> Floats:
        return self.usually.median

    @property
    def high(self) -> Floats:
        return self.usually.high

    @property
    def troubled(self) -> Bools:
        """Whether each sample passes the baseline gate by being outside the band, or frozen."""
        return self.strayed | (self.frozen >= 0)

    @cached_property
    def passing(self) -> Bools:
        """Whether each sample passes the baseline gate, in any way."""
        return self.troubled | self.creeping

    @cached_property
    def stillness(self) -> Floats:
        """How long each value has not changed, as a multiple of what makes the metric frozen."""
        times, since = self.series.times, unchanged_since(self.series.values)
        after_s = self.baseline.traits.get(names.FROZEN_AFTER, 0)
        return (times - times[since]) / (after_s if after_s > 0 else np.inf)

    @cached_property
    def distance(self) -> Floats:
        """Half of each sample's distance from its median: the whole might not be finite."""
        return np.abs(self.series.values / 2 - self.median / 2)


def scan(series: Series, baseline: Baseline) -> Scan:
    """Return how each sample of the series stands against the baseline."""
    metric, values, count = series.metric, series.values, len(series)
    step_s, seen = step_by(series, baseline), None
    usually = expected(series.times, values, baseline, metric.calendar, step_s)
    band_decides = usually.pinned | (bool(metric.percentiles) or not baseline.limits)
    if metric.kind == "traffic" or metric.harmful_sides == (-1,):
        usually.low = np.where(
            band_decides, usually.low, _low_during_a_fall(series, usually, baseline)
        )
    side = sides_of(series, baseline, usually)
    severity, rule, stretch = np.zeros(count), np.zeros(count, dtype=np.intp), np.full(count, -1)
    strayed, dismissed, unexcused, weekend, weekday = np.zeros((5, count), dtype=bool)
    with np.errstate(all="ignore"):  # a person can write any number
        if side.any():
            outside = Outside(series, _without_rebounds(series, side, usually, step_s), step_s)
            at, by_band = outside.index, band_decides[outside.index]
            seen = views_at(at, series, baseline, usually, step_s)
            severity[at], rule[at], passing = _judged(outside, baseline, usually, seen, by_band)
            stretch[at] = at[outside.stretch]
            weekend[at] = ~by_band & _like_a_weekend(outside, baseline, usually)
            if baseline.traits.get(names.WEEKDAY_UNSEEN):
                busier = (outside.side > 0) & (hours_of_week(usually.local[at]) < SATURDAY)
                weekday[at] = ~by_band & busier
            is_noise = ~by_band & _like_noise(outside, baseline, usually.median[at])
            dismissed[at] = passing & is_noise
            unexcused[at] = ~(by_band | is_noise | weekend[at] | weekday[at])
            strayed[at] = passing & ~dismissed[at] & ~weekend[at] & ~weekday[at]
        crept = creeping(series, baseline, usually) & ~band_decides
    frozen = _frozen(series, baseline, step_s, spared=band_decides | strayed)
    judged = stretch, severity, rule, strayed, dismissed, unexcused, weekend, weekday, frozen, crept
    return Scan(series, baseline, step_s, usually, seen, side, *judged)


def step_by(series: Series, baseline: Baseline) -> float:
    """Return the declared step, or else the baseline's, or else the samples' own, in seconds."""
    written_s = baseline.traits.get(names.STEP, 0)
    return series.metric.step_s or (written_s if written_s > 0 else step_of(series))


def sides_of(series: Series, baseline: Baseline, usually: Expected) -> Ints:
    """Return 1 for each sample above its band, -1 for each below, and 0 for the rest."""
    side: Ints = (series.values > usually.high).astype(np.intp) - (series.values < usually.low)
    if series.metric.best is not None:
        side[series.values == series.metric.best] = 0
    accepted = baseline.traits.get(names.ACCEPTED, np.inf)
    if len(series) and series.times[-1] >= accepted:
        side[series.times < accepted] = 0  # these bands are of the level that came after
    return side


def persistence_of(metric: Metric, step_s: float) -> int:
    """How many samples in a row must be outside the band."""
    counts_alone = step_s >= HOUR or metric.sensitivity == "high"
    return metric.persistence or (1 if counts_alone else 2)


def _judged(
    outside: Outside, baseline: Baseline, usually: Expected, seen: Seen, band_decides: Bools
) -> tuple[Floats, Ints, Bools]:
    """For each sample outside: its severity, the rule that gave it, and whether it passes."""
    at, metric = outside.index, outside.series.metric
    values, median = outside.series.values[at], usually.median[at]
    by_band = np.zeros(len(at))
    if band_decides.any():
        width = np.where(outside.side > 0, usually.high[at], usually.low[at]) - median
        by_band = ratio(np.abs(values - median), np.abs(width))
    by_size, held_alone = size_ratios(outside, baseline, usually, seen)
    ratios = np.array([by_band, *by_size.values()])
    ratios[0, ~band_decides] = ratios[1:, band_decides] = 0
    ratios = np.fmin(np.fmax(ratios, 0), _STRONGEST)
    severity, rule = ratios.max(axis=0), ratios.argmax(axis=0)

    far = (severity > 1) | (held_alone > 1)
    bursts = outside.join_bursts(np.where(band_decides, by_band > tuning.FAR, far))
    held = bursts[severity[bursts] <= 1]  # in a burst, samples are held without being in a row
    severity[held], rule[held] = held_alone[held].clip(max=_STRONGEST), RULES.index(names.HELD)

    needed = persistence_of(metric, outside.step_s)
    counts = np.ones(len(at), dtype=bool)
    if metric.sensitivity == "low":
        stopped = (values == 0) & (median > 0)
        record = beyond_record(values - usually.extra[at], baseline, by_size[names.RECORD] > 1)
        counts = record | stopped | (severity >= tuning.OVERWHELMING)
    large = ((severity > 1) & counts) | band_decides
    return severity, rule, outside.passing(large, bursts, needed, by_age=outside.so_far(counts))


def _low_during_a_fall(series: Series, usually: Expected, baseline: Baseline) -> Floats:
    """Once traffic has left its band, the busiest hour's margin holds in proportion at every hour.

    A night's band is wide enough to hold a quarter less traffic, which would look like a recovery.
    So would noise, so a fall that keeps leaving a wide band must come halfway back to its median.
    """
    values, below = series.values, series.values < usually.low
    busiest = max(baseline.hours.values() or [baseline.pooled], key=lambda band: band.median)
    if not below.any() or busiest.pinned or not 0 < busiest.low < busiest.median:
        return usually.low
    edge = np.maximum(usually.low, usually.median * (busiest.low / busiest.median))
    counts = moving_sums(below, tuning.BURST * tuning.HELD_SAMPLES)
    halfway = np.maximum(
        edge, np.minimum((edge + usually.median) / 2, tuning.MOST * usually.median)
    )
    keeps_leaving = (counts >= tuning.BURST) & (values < halfway)
    edge = np.where(latest(keeps_leaving) > latest(_twice(values >= halfway)), halfway, edge)
    return np.where(latest(below) > latest(_twice(values >= edge)), edge, usually.low)


def _twice(back: Bools) -> Bools:
    """As for any stretch, a recovery takes two samples in a row."""
    twice: Bools = back & np.append(True, back[:-1])
    return twice


def _without_rebounds(series: Series, side: Ints, usually: Expected, step_s: float) -> Ints:
    """A slight stray to the other side, just after a lone far one, must not break up a burst."""
    flips = np.flatnonzero((side[2:] * side[1:-1] < 0) & (side[1:-1] != side[:-2])) + 2
    if not len(flips) or persistence_of(series.metric, step_s) == 1:
        return side
    reach = np.abs(np.where(side > 0, usually.high, usually.low) - usually.median)
    far = np.abs(series.values - usually.median) > tuning.FAR * reach
    kept = side.copy()
    kept[flips[far[flips - 1] & ~far[flips]]] = 0
    return kept


def _like_noise(outside: Outside, baseline: Baseline, median: Floats) -> Bools:
    """Whether each sample's stretch has so far stayed within what was dismissed."""
    like = np.zeros(len(median), dtype=bool)
    for side, (far, long) in names.DISMISSED.items():
        if far in baseline.traits:
            values = outside.series.values[outside.index]
            stopped = (median > 0) & (values <= tuning.STOPPED * median)
            beyond = stopped | (np.abs(values - median) > baseline.traits[far])
            longest_s = min(baseline.traits.get(long, np.inf), tuning.LASTING_S)
            like |= ~outside.so_far(beyond) & (outside.age_s < longest_s) & (outside.side == side)
    return like


def _like_a_weekend(outside: Outside, baseline: Baseline, usually: Expected) -> Bools:
    """Before any weekend is learned: a level that began with one, or a day that never got busy.

    A sudden move in the middle of the weekend, or a stop, is a finding all the same.
    """
    series, at, metric = outside.series, outside.index, outside.series.metric
    follows_people = metric.kind not in ("errors", "availability", "capacity")
    if not (baseline.traits.get(names.WEEKEND_UNSEEN) and follows_people):
        return np.zeros(len(at), dtype=bool)
    hours, step_s = hours_of_week(usually.local), outside.step_s
    at_rest = (hours >= SATURDAY) | usually.holiday
    as_it_begins = at_rest & (usually.local % DAY < max(HOUR, (tuning.HELD_SAMPLES + 1) * step_s))
    falls = outside.side < 0
    may_rise = metric.kind == "traffic" or metric.worse == "low"
    plausible = np.where(
        as_it_begins[at[outside.stretch]], falls | may_rise, falls & bool(baseline.hours)
    )
    quietest = min(band.median for band in (baseline.pooled, *baseline.hours.values()))
    stopped = (quietest > 0) & (series.values <= tuning.STOPPED * quietest)
    sudden = _fell(series.values) & _fell(series.values / usually.usual) & ~as_it_begins
    return at_rest[at] & plausible & ~outside.so_far((stopped | sudden)[at])


def _fell(values: Floats) -> Bools:
    """Whether three samples in a row are all far below the three before them."""
    fell, count = np.zeros(len(values), dtype=bool), tuning.HELD_SAMPLES
    if len(values) >= 2 * count:
        least, _, most = sorted_threes(values)
        fell[2 * count - 1 :] = most[count:] < tuning.CLIFF_SHARE * least[:-count]
    return fell


def _frozen(series: Series, baseline: Baseline, step_s: float, spared: Bools) -> Ints:
    after_s, times = baseline.traits.get(names.FROZEN_AFTER, 0), series.times
    frozen = np.full(len(series), -1)
    if after_s <= 0 or after_s / step_s >= len(series):
        return frozen
    needed, changed = max(1, round(after_s / step_s)), series.values[1:] != series.values[:-1]
    if len(changed) - np.count_nonzero(changed) < needed:
        return frozen
    since = unchanged_since(series.values)
    at = np.flatnonzero((np.arange(len(series)) - since >= needed) & ~spared)
    at = at[times[at] - times[at - needed] < LOOKBACK_S]
    metric = series.metric
    best = metric.best
    best = 0 if best is None and (metric.worse == "high" or metric.may_be_zero) else best
    if best is not None:  # errors that stay at zero are not stuck, nor is 100% availability
        at = at[series.values[at] != best]
    frozen[at] = since[at]
    return frozen
