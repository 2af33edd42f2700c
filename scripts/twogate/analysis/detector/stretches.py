"""Persistence: which samples outside the band belong together, and when they pass."""

import numpy as np

from twogate.analysis.detector import tuning, views
from twogate.analysis.detector.ranks import Ints, latest
from twogate.model import Bools, Floats, Metric, Series
from twogate.times import HOUR

_LASTING_STEPS = 4  # with a sample a day, a few hours say nothing about lasting


def persistence_of(metric: Metric, step_s: float) -> int:
    """How many samples in a row must be outside the band."""
    counts_alone = step_s >= HOUR and not metric.per_run
    return metric.persistence or (1 if counts_alone else tuning.PERSISTENCE)


class Outside:
    """The samples outside the band; its arrays have one entry for each of those."""

    def __init__(self, series: Series, side: Ints, step_s: float) -> None:
        self.series, self.step_s = series, step_s
        self.index = np.flatnonzero(side)
        self.side, self._times = side[self.index], series.times[self.index]
        self._place = np.arange(len(self.index))
        apart = np.full(len(self.index), np.inf)  # in samples, from the one before on its side
        linked = self.side[1:] == self.side[:-1]
        if not series.metric.per_run:
            linked &= self._times[1:] - self._times[:-1] <= max(views.REACH_S, 2 * step_s)
        np.copyto(apart[1:], self.index[1:] - self.index[:-1], where=linked)
        self._apart = apart
        self.in_a_row = self._place - latest(apart > 1) + 1
        self.stretch = latest(apart > 2)  # one sample back inside the band is not a recovery

    @property
    def age_s(self) -> Floats:
        """How long each sample's stretch has gone on."""
        return self._times - self._times[self.stretch]

    def least_of(self, numbers: Floats) -> Floats:
        """The least of each HELD_SAMPLES in a row; 0 where fewer are in a row."""
        least = numbers.copy()
        for back in range(1, tuning.HELD_SAMPLES):
            np.minimum(least[back:], numbers[:-back], out=least[back:])
        return np.where(self.in_a_row >= tuning.HELD_SAMPLES, least, 0)

    def join_bursts(self, large: Bools) -> Ints:
        """Make one stretch of large samples that keep coming; return those that complete a burst.

        Only samples from the completing one onward are moved, so none depends on a later one.
        """
        places, back = np.flatnonzero(large), tuning.BURST - 1
        if len(places) <= back or self.series.metric.persistence:
            return places[:0]
        firsts, lasts = places[:-back], places[back:]
        close = self.index[lasts] - self.index[firsts] < tuning.BURST_WITHIN
        close &= self._times[lasts] - self._times[firsts] <= views.REACH_S
        close &= latest(self._apart == np.inf)[lasts] <= firsts  # all on one side
        split = close & (self.stretch[lasts] > firsts)
        stops = self.stretch.searchsorted(self.stretch[lasts[split]], side="right")
        for first, last, stop in zip(firsts[split], lasts[split], stops, strict=True):
            self.stretch[last:stop] = self.stretch[first:last].min()
        completing: Ints = lasts[close]
        return completing

    def passing(self, large: Bools, bursts: Ints) -> Bools:
        """A stretch passes once it has persisted and is large, and from then on while it lasts.

        No older opening is consulted than one whose stretch would pass by its age alone.
        """
        needed, times = persistence_of(self.series.metric, self.step_s), self._times
        persisted, last_large = self.in_a_row >= needed, latest(large)
        persisted[bursts] = True
        opened = latest(persisted & (last_large >= 0) & (self._place - last_large < needed))
        lasting_s = max(tuning.LASTING_S, _LASTING_STEPS * self.step_s)
        still_open = (opened >= self.stretch) & (times - times[opened] <= lasting_s)
        passing: Bools = still_open | (persisted & (self.age_s > lasting_s))
        return passing
