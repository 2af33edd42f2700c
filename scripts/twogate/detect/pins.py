"""Merging what was just learned with what is written: pins stay, and so do small moves."""

from dataclasses import replace

from twogate.detect.tuning import MOST, SETTLED
from twogate.model import baseline as names
from twogate.model.baseline import HOURS, MONDAY_ROWS, Band, Baseline, Limit
from twogate.model.series import Series


def settled(old: Baseline | None, new: Baseline) -> Baseline:
    """`new`, but with the old numbers wherever they are pinned or barely moved.

    So small a move changes no verdict that matters, and would only fill the diff.
    """
    if old is None:
        return new
    pins = {hour: band for hour, band in old.hours.items() if band.pinned}
    comparable = old.hours if old.zone == new.zone else {}
    hours = {
        hour: _settled_band(comparable.get(hour), band)
        for hour, band in new.hours.items()
        # A pin made before weekends were kept apart was meant for every day.
        if hour in old.hours or hour >= MONDAY_ROWS or hour % HOURS not in pins
    }
    limits = {
        name: before if (before := old.limits.get(name)) and _near(before, limit) else limit
        for name, limit in new.limits.items()
    }
    traits = {name: _settled_trait(name, old, new) for name in new.traits}
    pinned = old.pinned_names
    result = Baseline(
        _settled_band(old.pooled, new.pooled),
        hours | pins,
        limits | {name: old.limits[name] for name in pinned & old.limits.keys()},
        traits | {name: old.traits[name] for name in pinned & old.traits.keys()},
        pinned,
        {**new.labels, **{name: old.labels[name] for name in pinned & old.labels.keys()}},
    )
    return old if result == old else result


def with_pins(written: Baseline, new: Baseline) -> Baseline:
    """`new`, with nothing of `written` but the rows that a person changed."""
    pinned = written.pinned_names
    pins = Baseline(
        written.pooled if written.pooled.pinned else new.pooled,
        {**new.hours, **{hour: band for hour, band in written.hours.items() if band.pinned}},
        {name: limit for name, limit in written.limits.items() if name in pinned},
        {name: value for name, value in written.traits.items() if name in pinned},
        pinned,
        new.labels,
    )
    return settled(pins, new)


def unpinned(baseline: Baseline) -> Baseline:
    """The same numbers, as if no person had written any of them."""
    hours = {hour: band._replace(pinned=False) for hour, band in baseline.hours.items()}
    pooled = baseline.pooled._replace(pinned=False)
    return replace(baseline, pooled=pooled, hours=hours, pinned_names=frozenset())


def in_pinned_zone(series: Series, written: Baseline | None) -> Series:
    """An hour that a person pinned keeps its meaning: its metric is still learned in that zone."""
    if written is None or written.zone == series.metric.calendar.zone:
        return series
    if names.ZONE not in written.pinned_names and not any(b.pinned for b in written.hours.values()):
        return series
    calendar = replace(series.metric.calendar, zone=written.zone)
    return replace(series, metric=replace(series.metric, calendar=calendar))


def _settled_band(old: Band | None, new: Band) -> Band:
    if old is None or old == new:
        return new
    width = min(old.high - old.low, new.high - new.low)
    moved = max(abs(old.low - new.low), abs(old.median - new.median), abs(old.high - new.high))
    barely = moved <= SETTLED * width
    # However small the move, it matters whether a fall to zero leaves the band.
    return old if old.pinned or (barely and (old.low > 0) == (new.low > 0)) else new


def _settled_trait(name: str, old: Baseline, new: Baseline) -> float:
    before, now = old.traits.get(name), new.traits[name]
    if before is None:
        return now
    if name == names.GROWTH:
        return before if _covers(before, now) else now
    if name == names.FROZEN_AFTER:  # it must outlast the longest stillness that was seen
        return before if MOST * now <= before <= 2 * MOST * now else now
    if name == names.MINUTE_PAST:
        return before if abs(before - now) <= SETTLED * now else now
    if name in (names.CENTRE, names.GROWTH_FROM):
        widths = [band.high - band.low for band in (new.pooled, *new.hours.values())]
        moved = abs(old.traits.get(names.CENTRE, before) - new.traits[names.CENTRE])
        return before if moved <= SETTLED / 2 * min(widths) else now
    return now


def _near(old: Limit, new: Limit) -> bool:
    return _covers(old.rise, new.rise) and _covers(old.fall, new.fall)


def _covers(old: float, new: float) -> bool:
    """A limit widens at once, or what has just been seen would alarm again. It narrows later."""
    return old == new or (new != 0 and 1 - SETTLED / 2 <= old / new <= 1 / MOST)
