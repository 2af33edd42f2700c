"""Stretches of bad samples at any step: when one has begun, is confirmed, and is over."""

from collections.abc import Iterator
from dataclasses import dataclass
from math import ceil, log

import numpy as np

from twogate.base.times import MINUTE
from twogate.model.report import Anomaly
from twogate.model.series import Bools, Floats, Series

_CALM_S = MINUTE  # of good samples, before trouble is over
_CALM_FAILURES = 5.0  # and they must hold so many events that this many would have failed
_CHANCE = 1e-5  # that a series' ordinary strays make a stretch as long


@dataclass(frozen=True)
class Samples:
    """A series' own samples up to some time, none of them pooled with another."""

    times: Floats
    values: Floats
    counts: Floats | None  # the events behind each, where it has a volume
    step_s: float

    @classmethod
    def of(cls, series: Series, step_s: float, at: float) -> "Samples":
        events = series.events
        if events is None or not series.metric.volume:
            stop = series.times.searchsorted(at, side="right")
            return cls(series.times[:stop], series.values[:stop], None, step_s)
        known = np.isfinite(events.values) & (events.counts > 0) & (events.times <= at)
        return cls(events.times[known], events.values[known], events.counts[known], step_s)

    def mean(self, own: slice, of: Floats | None = None) -> float:
        """The mean of these samples, or of `of`, weighted by their events where those are known."""
        weights = None if self.counts is None else self.counts[own]
        return float(np.average((self.values if of is None else of)[own], weights=weights))

    def events(self, own: slice) -> float:
        return float("inf") if self.counts is None else float(self.counts[own].sum())

    def has_recovered(self, good: slice, failing: float) -> bool:
        """Whether these good samples show that trouble in a share `failing` of events is over."""
        lasted = len(self.times[good]) >= ceil(_CALM_S / max(self.step_s, 1))
        return lasted and self.events(good) * failing >= _CALM_FAILURES

    def stretches(self, bad: Bools, shares: Floats | None = None) -> Iterator[tuple[slice, bool]]:
        """Each from its first bad sample to its last, and whether it is over.

        `shares` has, for a ratio, the share of each sample's events that failed.
        """
        places = np.flatnonzero(bad)
        if not len(places):
            return
        first = places.item(0)
        ends = np.flatnonzero(np.diff(places) > 2)  # one good sample is never a recovery
        for last, following in zip(places[ends].tolist(), places[ends + 1].tolist(), strict=True):
            own = slice(first, last + 1)
            if self.has_recovered(slice(own.stop, following), self._failing(own, shares)):
                yield own, True
                first = following
        own = slice(first, places.item(-1) + 1)
        yield own, self.has_recovered(slice(own.stop, None), self._failing(own, shares))

    def timed(self, own: slice, is_over: bool, after: float) -> Anomaly:
        """An anomaly with a stretch's times, and its count of the samples since `after`."""
        first = int(self.times.searchsorted(after, side="right"))
        return Anomaly(
            start=self.times.item(own.start),
            last=self.times.item(own.stop - 1),
            end=self.times.item(own.stop) if is_over else None,
            outside=own.stop - max(own.start, first),
            samples=len(self.times) - first,
            step_s=self.step_s,
        )

    def _failing(self, own: slice, shares: Floats | None) -> float:
        return 1 if shares is None else self.mean(own, shares)


def outlasts_strays(bad: Bools, own: slice, confirmed: int) -> bool:
    """Whether a stretch is too long to be one more of the strays that came before it.

    `confirmed` of the earlier bad samples were trouble, and so are no strays.
    """
    strays = (int(bad[: own.start].sum()) - confirmed) / (own.start - confirmed + 1)
    return not strays or int(bad[own].sum()) >= log(_CHANCE) / log(strays)
