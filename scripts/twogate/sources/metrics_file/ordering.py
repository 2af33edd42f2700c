"""One series' samples, from the order of the file to the order of time."""

from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np

from twogate.model import Floats

# A few clashes are corrections. Beyond this share, the rows are of different series.
_MOST_CLASHES = 0.2
_FEW_CLASHES = 12


@dataclass(frozen=True)
class Ordered:
    times: Floats
    values: Floats
    clashes: Floats = field(default_factory=lambda: np.empty(0))  # times with differing values
    unplaced: int = 0  # samples left out because their local time happened twice

    @property
    def is_mixture(self) -> bool:
        return len(self.clashes) > max(_FEW_CLASHES, _MOST_CLASHES * len(self.times))


def in_order(times: Floats, values: Floats, repeated: Mapping[float, float]) -> Ordered:
    """Of several values for one time, the last in the file is kept."""
    unplaced = 0
    if repeated:
        times = _across_clock_changes(times, repeated)
        unplaced = int(np.isnan(times).sum())
        keep = np.isfinite(times) & np.isfinite(values)
        times, values = times[keep], values[keep]
    if (times[1:] > times[:-1]).all():
        return Ordered(times, values, unplaced=unplaced)
    order = times.argsort(kind="stable")
    times, values = times[order], values[order]
    again = times[1:] == times[:-1]
    clashes = times[1:][again & (values[1:] != values[:-1])]
    last = np.append(~again, True)
    return Ordered(times[last], values[last], clashes, unplaced)


def _across_clock_changes(times: Floats, repeated: Mapping[float, float]) -> Floats:
    """Move the second pass through a repeated hour to its own time; NaN if order cannot tell."""
    doubtful = np.isin(times, list(repeated))
    steps = np.diff(times[~doubtful])
    forward, backward = int((steps > 0).sum()), int((steps < 0).sum())
    times = times.copy()
    if min(forward, backward) > 0.1 * len(steps):
        times[doubtful] = np.nan
        return times
    step = float(np.median(np.abs(steps[steps != 0]))) if forward or backward else 0
    places = np.flatnonzero(doubtful)
    for run in np.split(places, np.flatnonzero(np.diff(places) > 1) + 1):
        latest, turned = -np.inf, False
        for index in run[:: 1 if forward >= backward else -1]:
            time = float(times[index])
            # The same time again is a repeated row, unless the hour has room for only one.
            turned |= time < latest or (time == latest and time + step >= repeated[time])
            latest = time
            if turned:
                times[index] = repeated[time]
    return times
