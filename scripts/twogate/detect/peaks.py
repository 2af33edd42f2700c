"""How far a metric strays on an ordinary day, and the bands and limits that follow from that.

Everything here takes one series, or a matrix with a row for each. A result's first axis is the
direction: rise, then fall.
"""

from typing import NamedTuple

import numpy as np

from twogate.base.times import DAY
from twogate.detect import tuning
from twogate.detect.views import Views
from twogate.model import baseline as names
from twogate.model.series import Floats


class Strays(NamedTuple):
    widths: Floats  # of the band, from its median
    limits: dict[str, Floats]  # by the name of each one's row


def strays_of(
    times: Floats,
    seen: Views,
    step_s: float,
    floor: "Floats | float",
    pad: "Floats | float",
    margins: Floats,
) -> Strays:
    """Measure a history. Each of its distances counts as at least `floor`, plus `pad`.

    `margins` are the smallest moves that matter at the highest value, and at the lowest.
    """

    def padded(distance: Floats) -> Floats:
        return np.maximum(distance, floor) + pad

    def typical(peaks: Floats, percent: float = 50) -> Floats:
        # Isolated counts never move a median, yet two or three together are no surprise.
        usual = _among_moved(peaks, percent)
        return np.where(usual > 0, usual, usual_jump)

    def bad_day(peaks: Floats) -> Floats:
        """Between a typical day and the record, so that one incident does not set it alone."""
        usual = typical(peaks)
        return padded(np.sqrt(usual) * np.sqrt(np.maximum(peaks[..., -1], usual)))

    starts = day_starts(times, step_s)
    off, held, drift, jump, record = (_daily_peaks(view, starts) for view in seen)
    usual_jump, highest, noise = _among_moved(jump, 50), record[..., -1], _noise(seen.jump)
    # Two outages in a short history would make a fall look typical, so that takes a calmer day.
    rise, fall = padded(typical(held))[0], padded(typical(held, 100 * tuning.QUARTER))[1]
    widths = np.maximum([rise, fall], (noise.T * tuning.BAND_NOISES).T + pad)
    # Rare dips are the noise of a metric that has no other.
    cliff = np.where(noise[1] > 0, tuning.FAR * noise[1] + pad, padded(usual_jump[1]))
    jumps = tuning.JUMP * padded(jump[..., -1])
    if step_s < tuning.FINE_STEP_S:  # of so many samples, some have always jumped far
        jumps = np.minimum(tuning.JUMP * bad_day(jump), tuning.FAR * padded(usual_jump))
    limits = {
        names.RECORD: np.maximum(tuning.RECORD * padded(highest), highest + margins),
        names.JUMP: jumps,
        names.HELD: np.array([tuning.FAR * rise, cliff]),
        names.DRIFT: tuning.FAR * bad_day(drift),
        names.ORDINARY: np.sqrt(padded(usual_jump)) * np.sqrt(padded(typical(off))),
    }
    return Strays(widths, limits)


def day_starts(times: Floats, step_s: float) -> list[int]:
    """Return the index of each day's first sample. A sparse metric's "day" is six samples.

    Days count back from the newest sample, so that only the oldest is a part of one.
    """
    day_s = max(DAY, tuning.FEW * step_s)
    starts = times[-1] - day_s * np.arange((times[-1] - times[0]) // day_s + 1, 0, -1)
    return sorted(set(times.searchsorted(starts, side="right").tolist()))


def _daily_peaks(view: Floats, starts: list[int]) -> Floats:
    """Return how far the view went on each day, sorted along the last axis."""
    peaks = np.maximum.reduceat(view, starts, -1), -np.minimum.reduceat(view, starts, -1)
    return np.sort(np.maximum(peaks, 0))


def _noise(jumps: Floats) -> Floats:
    """Return the jump that one sample in twenty exceeds."""
    ordered, last = np.sort(jumps), jumps.shape[-1] - 1
    below, share = divmod(last * tuning.TAIL / 100, 1)
    near, far = int(below), min(int(below) + 1, last)
    rise = ordered[..., near] * (1 - share) + ordered[..., far] * share
    fall = ordered[..., last - near] * (1 - share) + ordered[..., last - far] * share
    return np.maximum([rise, -fall], 0)


def _among_moved(peaks: Floats, percent: float) -> Floats:
    """Return a percentile of the sorted peaks, over the days on which the view moved at all."""
    days = peaks.shape[-1]
    moved = np.maximum((peaks > 0).sum(axis=-1, keepdims=True), min(tuning.ORDINARY_DAYS, days))
    place = days - moved + (moved - 1) * (percent / 100)
    between: Floats = (peaks * np.maximum(1 - np.abs(np.arange(days) - place), 0)).sum(axis=-1)
    return between
