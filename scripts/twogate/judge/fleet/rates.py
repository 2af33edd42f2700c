"""A skill's success rate, the stretches in which it was poor, and when it has recovered."""

from collections.abc import Iterable, Sequence
from itertools import accumulate
from typing import NamedTuple

from twogate.model.runs import Run

CREDIT = {"success": 1.0, "partial": 0.5, "failed": 0.0}
STRETCH = 10  # runs, over which a rate can turn poor
_FEWEST_TO_RECOVER, SURE_RECOVERY = 3, 20  # successes in a row


class Rate(NamedTuple):
    successes: float
    runs: int
    basis: str = ""  # when it is not of recorded runs: "lifetime", "totals" or "stated"

    @property
    def value(self) -> float:
        return self.successes / self.runs


def success_rate(runs: Iterable[Run], basis: str = "") -> Rate | None:
    """A partial run is half a success. Cancelled runs and retried attempts are left out."""
    final = final_attempts([run for run in runs if run.status != "cancelled"])
    return Rate(sum(CREDIT[run.status] for run in final), len(final), basis) if final else None


def pooled(rates: Iterable[Rate | None]) -> Rate | None:
    """The rate of several skills together."""
    known = [rate for rate in rates if rate]
    return Rate(sum(r.successes for r in known), sum(r.runs for r in known)) if known else None


def final_attempts(runs: Sequence[Run]) -> Sequence[Run]:
    """One skill's runs, without those that a later `attempt` with the same `run_id` replaced."""
    if all(run.attempt <= 1 for run in runs):
        return runs
    replaced, latest = set(), dict[str, int]()
    for index, run in enumerate(runs):
        before = latest.get(run.run_id)
        if before is not None and runs[before].attempt < run.attempt:
            replaced.add(before)
        latest[run.run_id] = index
    return [run for index, run in enumerate(runs) if index not in replaced]


class Setback(NamedTuple):
    """Runs that did not succeed, and the successes among them, by their places in a list."""

    first: int
    last: int
    longest: int = 0  # the most successes in a row between the two

    def extended(self, place: int) -> "Setback":
        return Setback(self.first, place, max(self.longest, place - self.last - 1))

    def is_over(self, runs: Sequence[Run], stop: int, sure: float = SURE_RECOVERY) -> bool:
        """Whether the successes from its end up to `stop` show a clear recovery: they far
        outnumber any streak within it, reach `sure`, or have gone on for longer than it did."""
        streak = stop - self.last - 1
        if streak >= min(_FEWEST_TO_RECOVER + 2 * self.longest, sure):
            return True
        lasted_s = runs[self.last].ts - runs[self.first].ts
        return streak > 1 and runs[stop - 1].ts - runs[self.last + 1].ts > lasted_s


def setback_of(places: Sequence[int]) -> Setback:
    setback = Setback(places[0], places[0])
    for place in places[1:]:
        setback = setback.extended(place)
    return setback


def poor_stretch(runs: Sequence[Run], limit: float, good: float, fewest: float) -> Sequence[Run]:
    """The runs since the rate of ten in a row fell under `limit`; none if it never did, or if the
    skill has clearly recovered, or its rate since has reached `good`.

    A skill with under `fewest` runs is given successes for those that it lacks.
    """
    places = [place for place, run in enumerate(runs) if run.status != "success"]
    lost = [0.0, *accumulate(1 - CREDIT[runs[place].status] for place in places)]
    setback, first, oldest = None, 0, 0  # `first` and `oldest` are indexes of `places`

    def has_ended(setback: Setback, count: int, stop: int) -> bool:
        runs_since = max(stop - setback.first, min(stop, STRETCH), fewest)
        return setback.is_over(runs, stop) or 1 - (lost[count] - lost[first]) / runs_since >= good

    for count, place in enumerate(places):
        while places[oldest] <= place - STRETCH:
            oldest += 1
        if setback and not has_ended(setback, count, place):
            setback = setback.extended(place)
        elif 1 - (lost[count + 1] - lost[oldest]) / max(min(place + 1, STRETCH), fewest) < limit:
            setback, first = setback_of(places[oldest : count + 1]), oldest
        else:
            setback = None
    if setback is None or has_ended(setback, len(places), len(runs)):
        return ()
    return runs[max(0, min(setback.first, len(runs) - STRETCH)) :]
