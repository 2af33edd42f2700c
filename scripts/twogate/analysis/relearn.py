"""One metric's refresh: what to learn from, what to keep, and what not to accept as normal."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from twogate.analysis import detector
from twogate.analysis.baseline import HOURS, Band, Baseline, Limit
from twogate.analysis.history import Exclusion
from twogate.analysis.rules import names_subject
from twogate.model import Series
from twogate.times import DAY, HOUR, is_weekend

_BARELY = 0.05  # of a band's width, or of a limit: a smaller move is not worth a diff
_STILL_DOWN = 0.8  # of the median: a metric under this has not come back from a drop
_TAIL_SAMPLES = 6


@dataclass(frozen=True)
class Lessons:
    """What one healthcheck's refresh may learn from."""

    window_s: float
    excluded: Sequence[Exclusion] = ()
    confirmed: Sequence[Exclusion] = ()
    accepted: Sequence[Exclusion] = ()


@dataclass(frozen=True)
class Relearned:
    baseline: Baseline | None  # None: there is none to judge by
    held: detector.Deviation | None = None  # open trouble that was kept out of it
    ready_at: float | None = None  # with too little data: when there should be enough


def relearn(
    series: Series, old: Baseline | None, lessons: Lessons, until: float, at: float
) -> Relearned:
    """Learn from samples up to `until`. Later ones, up to `at`, only show what is still open."""
    after = until - lessons.window_s
    changes = [c.end for c in _about(series, lessons.accepted) if after < c.end <= at]
    if changes:
        after = max(changes) - 1e-3
    elif old and (trouble := _still_open(series.between(after, at), old, lessons, at)):
        return Relearned(old, held=trouble)
    allowed = _without(series.between(after, until), _about(series, lessons.excluded))
    history = _without(allowed, _about(series, lessons.confirmed))
    cleaned = len(history) < len(allowed)
    new = detector.learn(history, cleaned)
    if new is None:
        first = float(history.times[0]) if len(history) else until
        ready_at = max(first + DAY + (at - until), at + HOUR)
        return Relearned(None if changes else old, ready_at=ready_at)
    held = None
    if (onset := _fall_onset(history, new)) and (old is None or changes):
        earlier = detector.learn(history.between(0, onset - 1e-3), cleaned)
        if earlier and (held := _open_trouble(history, earlier, float(history.times[-1]))):
            new, held = earlier, replace(held, start=min(onset, held.start))
    return Relearned(settled(old, new), held)


def settled(old: Baseline | None, new: Baseline) -> Baseline:
    """`new`, but with the old numbers wherever they are pinned or barely moved."""
    if old is None:
        return new
    pins = {hour: band for hour, band in old.hours.items() if band.pinned}
    hours = {
        hour: _settled_band(old.hours.get(hour), band)
        for hour, band in new.hours.items()
        # A pin made before weekends were kept apart was meant for every day.
        if hour in old.hours or hour % HOURS not in pins
    }
    limits = {
        name: before if (before := old.limits.get(name)) and _near(before, limit) else limit
        for name, limit in new.limits.items()
    }
    limits |= {name: old.limits[name] for name in old.pinned_names & old.limits.keys()}
    traits = {name: old.traits[name] for name in old.pinned_names & old.traits.keys()}
    result = Baseline(
        _settled_band(old.pooled, new.pooled),
        hours | pins,
        limits,
        {**new.traits, **traits},
        old.pinned_names,
    )
    # A trait has no width to measure a move by, so it goes along with the rows.
    same_traits = result.traits.keys() == old.traits.keys() and all(
        _barely(old.traits[name], value, abs(value)) for name, value in result.traits.items()
    )
    return old if same_traits and replace(result, traits=old.traits) == old else result


def with_pins(written: Baseline, new: Baseline) -> Baseline:
    """`new`, with nothing of `written` but the rows that a person changed."""
    pins = Baseline(
        written.pooled if written.pooled.pinned else new.pooled,
        {**new.hours, **{hour: band for hour, band in written.hours.items() if band.pinned}},
        {name: limit for name, limit in written.limits.items() if name in written.pinned_names},
        {name: value for name, value in written.traits.items() if name in written.pinned_names},
        written.pinned_names,
    )
    return settled(pins, new)


def _settled_band(old: Band | None, new: Band) -> Band:
    if old is None:
        return new
    width = old.high - old.low
    pairs = (old.low, new.low), (old.median, new.median), (old.high, new.high)
    return old if old.pinned or all(_barely(a, b, width) for a, b in pairs) else new


def _near(old: Limit, new: Limit) -> bool:
    return _barely(old.rise, new.rise, old.rise) and _barely(old.fall, new.fall, old.fall)


def _barely(old: float, new: float, scale: float) -> bool:
    return abs(new - old) <= _BARELY * scale


def _about(series: Series, exclusions: Sequence[Exclusion]) -> list[Exclusion]:
    skill = series.name.partition("/")[0] if series.metric.per_run else series.name
    return [e for e in exclusions if names_subject(e.subject, series.name) or e.subject == skill]


def _without(series: Series, exclusions: Sequence[Exclusion]) -> Series:
    if not exclusions:
        return series
    kept = np.ones(len(series), dtype=bool)
    for exclusion in exclusions:
        kept &= (series.times < exclusion.start) | (series.times > exclusion.end)
    return replace(series, times=series.times[kept], values=series.values[kept])


def _open_trouble(series: Series, baseline: Baseline, at: float) -> detector.Deviation | None:
    """A floor or cliff that is not over, or a lasting rise in something that users feel."""
    metric, recent = series.metric, series.between(at - DAY - detector.LOOKBACK_S, at)
    if metric.per_run or not len(recent):
        return None
    scan = detector.scan(recent, baseline)
    passed = [found for found in detector.deviations(scan, at, DAY) if found.passed]
    if not passed:
        return None
    latest = passed[-1]
    if latest.side == "high":
        felt = (metric.role, metric.worse) == ("impact", "high")
        return latest if felt and latest.end is None else None
    if latest.kind not in ("cliff", "floor") or (metric.worse, latest.side) == ("high", "low"):
        return None
    # At night a band can be wide enough to hold a metric that has not come back.
    since = recent.times > latest.last
    down = recent.values[since] < _STILL_DOWN * scan.median[since]
    return latest if latest.end is None or (latest.side == "low" and down.mean() > 0.9) else None


def _still_open(
    series: Series, old: Baseline, lessons: Lessons, at: float
) -> detector.Deviation | None:
    """Open trouble, unless it is the recovery from an excluded incident that `old` had learned."""
    trouble = _open_trouble(series, old, at)
    if trouble is None:
        return None
    for window in _about(series, [*lessons.excluded, *lessons.confirmed]):
        inside = series.between(window.start, min(window.end, trouble.start))
        if len(inside) and (detector.scan(inside, old).side == 0).mean() > 0.5:
            before = detector.learn(series.between(0, window.start - 1e-3))
            if before and not _open_trouble(series, before, at):
                return None
    return trouble


def _fall_onset(history: Series, baseline: Baseline) -> float | None:
    """When the history ends far down or frozen: the time at which that began."""
    tail, last = history.values[-_TAIL_SAMPLES:], float(history.times[-1])
    if history.metric.per_run or (len(history) <= _TAIL_SAMPLES):
        return None
    if (tail == tail[-1]).all():
        moved = np.flatnonzero(history.values != tail[-1])
        return float(history.times[moved[-1] + 1]) if len(moved) else None
    expected = baseline.band(int(last % DAY // HOUR), is_weekend(last)).median
    if np.sort(tail)[_TAIL_SAMPLES // 2] >= _STILL_DOWN * expected:
        return None
    down = history.values < _STILL_DOWN * detector.scan(history, baseline).median
    votes = np.cumsum(np.where(down, 1, -1)[::-1])
    return float(history.times[-1 - int(votes.argmax())])
