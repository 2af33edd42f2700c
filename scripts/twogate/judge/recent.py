"""The newest samples, at the rate at which they were scraped: early findings, and true times.

A band is learned at a coarse step, and single scrapes are far noisier than that. So they are
trusted only when several in a row are far outside it.
"""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from twogate.detect.scan import persistence_of
from twogate.judge.signals import HARMLESS_SHARE, Signal, deviations_in
from twogate.judge.stretches import Samples, outlasts_strays
from twogate.judge.volume import Tally, has_more_failures, shortfalls
from twogate.model.report import Anomaly
from twogate.model.series import FULL_ROOM, Bools, Floats, Span

FAR = 3.0  # times the band's high edge, or that many times under its low edge
FELT_DELAY = {"s": 0.2, "seconds": 0.2, "ms": 200.0}  # half of it takes twice the scrapes
_FELT_SHARE = 0.01  # of events; fewer failures wait for whole steps
_SCRAPES = 3
_FEW_EVENTS = 10  # a latency of fewer, or a loss of fewer, may be chance
_STEPS_AHEAD = 3


def large_moves(recent: Signal, window: Span) -> Iterator[Anomaly]:
    """Stretches far outside the band that will pass the baseline gate unless they stop."""
    coarse, metric = recent.coarse, recent.series.metric
    if coarse is None or (scan := coarse.scan) is None:
        return
    if metric.role == "impact" and metric.kind not in ("errors", "latency", "traffic"):
        return
    samples = Samples.of(recent.series, recent.step_s, window[1])
    places = (scan.series.times.searchsorted(samples.times, side="right") - 1).clip(min=0)
    far = 1 if scan.baseline.provisional else FAR  # a provisional band is that wide already
    felt = FELT_DELAY.get(metric.unit, 0) if metric.kind == "latency" else 0
    if metric.kind == "traffic" or metric.worse == "low":
        bad = (samples.values < scan.low[places] / far) & (scan.low[places] > 0)
    else:
        least = _FELT_SHARE * metric.bounds[1] if recent.has_harm_edge else felt / 2
        bad = samples.values > np.maximum(far * scan.high[places], scan.high[places] + least)
    confirmed = 0
    shares = shortfalls(recent.series, samples.values) if recent.has_harm_edge else None
    for own, is_over in samples.stretches(bad, shares):
        level, high = float(np.median(samples.values[own][bad[own]])), scan.high[places[own.start]]
        needed, events = _SCRAPES * (2 if felt and level < high + felt else 1), samples.events(own)
        enough = _longest_run(bad[own]) >= needed and events >= _FEW_EVENTS
        if enough and shares is not None:
            counts = Tally(samples.mean(own, shares) * events, events, 0)
            usual = float(high) / metric.bounds[1] + HARMLESS_SHARE
            enough = samples.counts is not None and has_more_failures(counts, usual)
        if not (enough and outlasts_strays(bad, own, confirmed)):
            continue
        timed = samples.timed(own, is_over, window[0])
        within = (scan.series.times > timed.start + coarse.step_s) & (
            scan.series.times <= timed.last
        )
        if 2 * np.count_nonzero(scan.side[within]) < np.count_nonzero(within):
            continue  # whole steps show that it only comes in bursts
        if found := _projected(coarse, timed, level):
            confirmed += int(np.count_nonzero(bad[own]))
            if timed.last > window[0]:
                yield replace(
                    timed,
                    kind="spike" if found.side == "high" else "cliff",
                    side=found.side,
                    rule="recent",
                    strength=found.strength,
                    value=level,
                    low=found.low,
                    median=found.median,
                    high=found.high,
                )


def _projected(coarse: Signal, timed: Anomaly, level: float) -> Anomaly | None:
    """What the baseline gate would find if each of the next steps held as much of this level.

    So a move counts only once it has added enough to shift a whole step, and all that the gate
    knows of pins, dismissals and days off applies to it.
    """
    series, step_s = coarse.series.between(0, timed.start - 1), coarse.step_s
    usual, lasted_s = coarse.band_at(timed.start)[1], timed.last - timed.start + timed.step_s
    if series.metric.kind == "traffic":
        per_s = 1 if series.metric.unit.endswith("/s") else 1 / step_s
        if usual * per_s * lasted_s < 2 * _FEW_EVENTS:
            return None
    is_whole = coarse.baseline is not None and coarse.baseline.provisional
    diluted = usual + (level - usual) * (1 if is_whole else min(1, lasted_s / step_s))
    ahead = timed.start + step_s * np.arange(
        max(_STEPS_AHEAD, persistence_of(series.metric, step_s))
    )
    times, values = np.append(series.times, ahead), np.append(series.values, 0 * ahead + diluted)
    signal = Signal(replace(series, times=times, values=values, events=None), coarse.baseline)
    found = deviations_in(signal, (timed.start - 1, ahead.item(-1)))
    return next(
        (each for each in found if each.passed and each.end is None and each.side != "frozen"), None
    )


def retimed(seen: Anomaly, recent: Signal, at: float) -> Anomaly | None:
    """An anomaly of whole steps, with the times of its first and last bad scrapes.

    None for a loss of traffic that no scrape shows: a rate dips in a step that has a gap.
    """
    samples, step_s = Samples.of(recent.series, recent.step_s, at), seen.step_s
    edge = _edge(seen)
    if np.isnan(edge) or seen.kind == "creep" or seen.side == "frozen" or not len(samples.times):
        return seen
    first = int(samples.times.searchsorted(seen.start - 2 * step_s))
    stop = int(samples.times.searchsorted(seen.last + 2 * step_s, side="right"))
    sign = 1 if seen.side == "high" else -1
    beyond = sign * samples.values > sign * (edge + (seen.value - edge) / 4)
    own = _densest(beyond, first, stop)
    is_covered = samples.times[0] <= seen.start - step_s
    if own.stop - own.start < 2:
        is_gap = is_covered and seen.metric.kind == "traffic" and seen.side == "low"
        return None if is_gap and not seen.threshold else seen
    start = samples.times.item(own.start)
    # The start of a slow move is not where it first came near its peak.
    if is_covered and start <= seen.start + recent.step_s:
        seen = replace(seen, start=start)
    later = slice(own.stop, stop if seen.end else None)
    shares = shortfalls(recent.series, samples.values)
    is_over = samples.has_recovered(later, 1 if shares is None else samples.mean(own, shares))
    if is_over and sign * samples.mean(later) <= sign * edge:
        last, end = samples.times[own.stop - 1 : own.stop + 1].tolist()
        return replace(seen, last=last, end=end)
    return seen


def _edge(seen: Anomaly) -> float:
    """The value that it went past. NaN if there is no single one."""
    if seen.threshold:
        return seen.threshold.limit
    if seen.kind == "full" and seen.side == "high":
        return seen.measures["limit"] * (1 - FULL_ROOM)
    return seen.high if seen.side == "high" else seen.low


def _densest(bad: Bools, first: int, stop: int) -> slice:
    """The samples from `first` to `stop` in which bad ones outnumber good ones by the most."""
    sums: Floats = np.append(0, np.where(bad[first:stop], 1, -0.5).cumsum())
    end = int((sums - np.minimum.accumulate(sums)).argmax())
    return slice(first + int(sums[: end + 1].argmin()), first + end)


def _longest_run(flags: Bools) -> int:
    return int(np.diff(np.flatnonzero(~np.concatenate(([False], flags, [False])))).max()) - 1
