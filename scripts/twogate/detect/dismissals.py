"""What a dismissed incident teaches: another like it is noise, for a while and within bounds."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from math import inf

from twogate.base.times import DAY, HOUR
from twogate.detect import tuning
from twogate.detect.rounding import rounded
from twogate.model.baseline import DISMISSED, Baseline
from twogate.model.incident_rows import IncidentRow

REMEMBERED_S = 30 * DAY
_ROOM = 0.1
_LONGEST_S = 6 * HOUR  # for which a move is noise; within that, twice as long as the dismissed


def dismissal_traits(records: Sequence[IncidentRow], since: float, at: float) -> dict[str, float]:
    """How far and how long a metric may stray as noise, by its incidents from `since` to `at`."""
    recent = [r for r in remembered(records, at) if r.end is None or r.end > since]
    traits = {}
    for side, (far, long) in DISMISSED.items():
        moves = [(r, size) for r in recent if (size := side * r.excursion) > 0]
        noise = [(size, r.end - r.start) for r, size in moves if r.end and _is_noise(r, at)]
        if noise:
            sizes, lengths = zip(*noise, strict=True)
            real = [size for r, size in moves if r.review == "confirmed"]
            traits[far] = rounded(allowed(max(sizes), real))
            traits[long] = float(round(min(max(2 * max(lengths), HOUR), _LONGEST_S)))
    return traits


def remembered(records: Sequence[IncidentRow], at: float) -> list[IncidentRow]:
    """Return the rows whose reviews still count at this time."""
    return [r for r in records if r.start <= at and (r.end is None or r.end > at - REMEMBERED_S)]


def allowed(dismissed: float, confirmed: Sequence[float]) -> float:
    """Return the size that is taken for noise: a little over the dismissed, under any confirmed."""
    return min((1 + _ROOM) * dismissed, (1 - _ROOM) * min(confirmed, default=inf))


def with_dismissals(baseline: Baseline, traits: Mapping[str, float]) -> Baseline:
    """With these in place of the earlier ones, except where a person has pinned the row."""
    pins, ours = baseline.pinned_names, {*DISMISSED[1], *DISMISSED[-1]}
    kept = {name: v for name, v in baseline.traits.items() if name not in ours or name in pins}
    merged = kept | {name: value for name, value in traits.items() if name not in kept}
    return baseline if merged == baseline.traits else replace(baseline, traits=merged)


def _is_noise(record: IncidentRow, at: float) -> bool:
    """A breach or a stop can never be excused, so dismissing one says nothing of lesser moves."""
    peak, usual = record.peak or 0, record.usual or 0
    stopped = usual > 0 and peak <= tuning.STOPPED * usual
    over = record.end is not None and record.end <= at
    return record.review == "dismissed" and over and record.kind != "threshold" and not stopped
