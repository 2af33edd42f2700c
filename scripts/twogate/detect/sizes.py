"""The samples outside the band: how they join into stretches, and how large each one is."""

from typing import NamedTuple

import numpy as np

from twogate.base.times import HOUR
from twogate.detect import tuning
from twogate.detect.bands import Expected
from twogate.detect.ranks import Ints, latest
from twogate.detect.views import Views, drift_stride, views_of
from twogate.model import baseline as names
from twogate.model.baseline import Baseline, Limit
from twogate.model.series import Bools, Floats, Metric, Series


class Outside:
    """The samples outside the band; its arrays have one entry for each of those."""

    def __init__(self, series: Series, side: Ints, step_s: float) -> None:
        self.series, self.step_s = series, step_s
        self.index = np.flatnonzero(side)
        self.side, self._times = side[self.index], series.times[self.index]
        self._place = np.arange(len(self.index))
        apart = np.full(len(self.index), np.inf)  # in samples, from the one before on its side
        linked = self.side[1:] == self.side[:-1]
        linked &= self._times[1:] - self._times[:-1] <= max(tuning.REACH_S, 2 * step_s)
        np.copyto(apart[1:], self.index[1:] - self.index[:-1], where=linked)
        self._apart = apart
        self.in_a_row = self._place - latest(apart > 1) + 1
        self.stretch = latest(apart > 2)  # one sample back inside the band is not a recovery

    @property
    def age_s(self) -> Floats:
        """How long each sample's stretch has gone on."""
        return self._times - self._times[self.stretch]

    def least_of(self, numbers: Floats, count: int = tuning.HELD_SAMPLES) -> Floats:
        """Return the least of each `count` numbers in a row; 0 where fewer are in a row."""
        least = numbers.copy()
        for back in range(1, count):
            np.minimum(least[back:], numbers[:-back], out=least[back:])
        return np.where(self.in_a_row >= count, least, 0)

    def join_bursts(self, large: Bools) -> Ints:
        """Make one stretch of large samples that keep coming; return those that complete a burst.

        Only samples from the completing one onward are moved, so none depends on a later one.
        """
        places, back = np.flatnonzero(large), tuning.BURST - 1
        if len(places) <= back or self.series.metric.persistence:
            return places[:0]
        firsts, lasts = places[:-back], places[back:]
        close = self.index[lasts] - self.index[firsts] < tuning.BURST * tuning.HELD_SAMPLES
        close &= self._times[lasts] - self._times[firsts] <= tuning.REACH_S
        close &= latest(self._apart == np.inf)[lasts] <= firsts  # all on one side
        split = close & (self.stretch[lasts] > firsts)
        stops = self.stretch.searchsorted(self.stretch[lasts[split]], side="right")
        for first, last, stop in zip(firsts[split], lasts[split], stops, strict=True):
            self.stretch[last:stop] = self.stretch[first:last].min()
        completing: Ints = lasts[close]
        return completing

    def passing(self, large: Bools, bursts: Ints, needed: int, by_age: Bools) -> Bools:
        """A stretch passes once it has persisted and is large, and from then on while it lasts.

        `needed` samples in a row persist. Those in `by_age` also pass once their stretch is old,
        so no older opening than that is ever consulted.
        """
        persisted, last_large, times = self.in_a_row >= needed, latest(large), self._times
        persisted[bursts] = True
        opened = latest(persisted & (last_large >= 0) & (self._place - last_large < needed))
        # With a sample a day, a few hours say nothing about lasting.
        lasting_s = max(tuning.LASTING_S, (tuning.HELD_SAMPLES + 1) * self.step_s)
        still_open = (opened >= self.stretch) & (times - times[opened] <= lasting_s)
        passing: Bools = still_open | (persisted & by_age & (self.age_s > lasting_s))
        return passing

    def so_far(self, flags: Bools) -> Bools:
        """Whether the flag is set on any sample of each one's stretch, up to itself."""
        return latest(flags) >= self.stretch


class Seen(NamedTuple):
    """The views of some of a series' samples."""

    views: Views
    before: Floats  # the drift as it stood three samples earlier, in the metric's own unit


def views_at(
    index: Ints, series: Series, baseline: Baseline, usually: Expected, step_s: float
) -> Seen:
    """Return the views of these samples, measured from what the baseline expects.

    A view looks back half an hour, so only the samples that close to one of them are read.
    """
    span = tuning.FEW * drift_stride(step_s) + 2 * tuning.HELD_SAMPLES
    sizes = np.minimum(index - np.concatenate(([-1], index[:-1])), span)
    places = sizes.cumsum() - 1
    near = np.arange(places[-1] + 1) + (index - places).repeat(sizes)
    values, noise = series.values[near].clip(-tuning.LARGEST, tuning.LARGEST), usually.noise[near]
    level = values - usually.extra[near] - baseline.traits.get(names.CENTRE, baseline.pooled.median)
    views = views_of(series.times[near], level, values - usually.usual[near], noise, step_s)
    earlier = np.maximum(places - tuning.HELD_SAMPLES, 0)
    return Seen(Views(*(view[places] for view in views)), views.drift[earlier] * noise[earlier])


def size_ratios(
    outside: Outside, baseline: Baseline, usually: Expected, seen: Seen
) -> tuple[dict[str, Floats], Floats]:
    """Apply the four size rules to each sample outside its band. Over 1 is large.

    Beside the ratios comes what `held` would make of each sample alone, as a burst needs it.
    """
    series, at, side, views = outside.series, outside.index, outside.side, seen.views

    def over(name: str, move: Floats) -> Floats:
        return over_limit(move * side, baseline.limits.get(name), side)

    values, usual = series.values[at], usually.usual[at]
    alone = over(names.HELD, views.off) * is_spike(series.metric, values, usual)
    # A spike is held for three samples, or for two that each cover an hour or more.
    held = np.sqrt(outside.least_of(alone, tuning.HELD_SAMPLES - (outside.step_s >= HOUR)))
    if names.HELD in baseline.limits and side.min() < 0:
        cliff = over(names.HELD, -_cliff(outside, usual + seen.before) / usually.noise[at])
        stopped = _stopped(outside, values, usual) * np.nextafter(1, 2)
        held = np.maximum(held, np.maximum(np.sqrt(cliff), stopped))

    # Past spikes set the drift limit, so a move that outlasts them needs less size.
    drift, half_hour = over(names.DRIFT, views.drift), tuning.FEW * drift_stride(outside.step_s)
    drift[outside.in_a_row >= tuning.HELD_SAMPLES * half_hour] /= tuning.SUSTAINED

    # The last two limits rest on calm days, so a fault passes them many times over. Their roots
    # keep all the rules on one scale of strength.
    ratios = {
        names.RECORD: over(names.RECORD, views.record),
        names.JUMP: over(names.JUMP, views.jump),
        names.HELD: held,
        names.DRIFT: np.sqrt(drift),
    }
    return ratios, np.sqrt(alone)


def over_limit(distance: Floats, limit: Limit | None, side: Ints) -> Floats:
    """Divide by the limit's rise or fall, as each side says. A deleted limit is out of reach."""
    if limit is None:
        return np.zeros(len(side))
    limits = np.where(side > 0, limit.rise, limit.fall)
    is_plain = min(limit.rise, limit.fall) > 0
    return np.maximum(distance, 0) / limits if is_plain else ratio(distance, limits)


def ratio(distance: Floats, limit: "Floats | float") -> Floats:
    """Divide by the limit. Any move passes a limit of 0, and a larger one counts as larger."""
    distance = np.maximum(distance, 0)
    return np.where(np.greater(limit, 0), distance / limit, np.sign(distance) + distance)


def shortfall(metric: Metric, values: "Floats | float") -> "Floats | float":
    """Return what is missing, if the best value is the highest, as 100% is; else the values."""
    return metric.bounds[1] - values if metric.best == metric.bounds[1] else values


def is_spike(metric: Metric, values: Floats, usual: Floats) -> Bools:
    """Whether each value, or its shortfall, is over twice the usual one."""
    now, before = shortfall(metric, values), shortfall(metric, usual)
    return np.greater(now, np.maximum(tuning.SPIKE_TIMES * before, before))


def cliff_share(metric: Metric) -> float:
    """Return the share of its level that a metric must fall below to make a cliff.

    A smaller fall counts in traffic, where every part that is lost is users.
    """
    return tuning.MOST if metric.kind == "traffic" else tuning.CLIFF_SHARE


def _cliff(outside: Outside, before: Floats) -> Floats:
    """Return how far three samples in a row lie under the level before them, if that is a cliff."""
    series, at = outside.series, outside.index
    back = at - tuning.HELD_SAMPLES
    known = (back >= 0) & (series.times[at] - series.times[back.clip(0)] <= tuning.REACH_S)
    level = -outside.least_of(-series.values[at])
    fell = known & (outside.in_a_row >= tuning.HELD_SAMPLES) & (outside.side < 0) & (before > 0)
    return np.where(fell & (level < cliff_share(series.metric) * before), before - level, 0)


def _stopped(outside: Outside, values: Floats, usual: Floats) -> Floats:
    """Return 1 where a metric has stopped, however noisy it is, and 0 elsewhere.

    That takes three zeros. One sample of a slow metric stands for many hours, in most of which it
    may have stopped, so there one small sample is enough.
    """
    is_slow = outside.step_s >= tuning.SLOW_STEP_S
    stopped = (usual > 0) & (values >= 0) & (values <= is_slow * tuning.SLOW_STOPPED * usual)
    ones = stopped.astype(np.float64)
    return ones if is_slow else outside.least_of(ones)
