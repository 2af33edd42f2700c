"""Plain harm needs no history: over 5% of events fail, and chance cannot explain it."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from twogate.base.times import MINUTE
from twogate.detect.scan import persistence_of
from twogate.judge.signals import HARMLESS_SHARE, Signal
from twogate.judge.stretches import Samples, outlasts_strays
from twogate.judge.volume import LEAST_FAILURES, Tally, has_more_failures, shortfalls
from twogate.model.baseline import ACCEPTED
from twogate.model.report import Anomaly
from twogate.model.series import HARMFUL_SHARE, Floats, Span

HEAVY = 0.25  # of events. A restart that straddles two scrapes fails fewer
SCRAPES = 3  # bad ones confirm harm, and two if it is heavy
_PART_DOWN_S = 5 * MINUTE  # for which a rolling restart may keep some replicas down


def harm_in(signal: Signal, window: Span) -> Iterator[Anomaly]:
    """The stretches of plain harm that touch the window, in the signal's own samples.

    One that reaches the newest sample, and may yet be confirmed, has `why` set to "unconfirmed".
    """
    series, metric = signal.series, signal.series.metric
    if not len(signal.harmful_times) or signal.harmful_times[-1] <= window[0]:
        return
    samples = Samples.of(series, signal.step_s, window[1])
    shares = shortfalls(series, samples.values)
    if shares is None or not len(shares):
        return
    usual, edges = _usual_and_edges(signal, samples.times)
    bad, confirmed = shares > edges + 1e-9, 0
    for own, is_over in samples.stretches(bad, shares):
        # At the end of a short step, failures are set against the band. Nothing else has done so.
        last, events = own.stop - 1, samples.events(own)
        ordinary = usual.item(last) if signal.coarse else edges.item(last)
        failing, count = samples.mean(own, shares), int(np.count_nonzero(bad[own]))
        counts = Tally(failing * events, events, 0)
        is_real = failing > edges.item(last)
        is_real = is_real and (samples.counts is None or has_more_failures(counts, ordinary))
        passed = is_real and count >= _needed(signal, failing, samples.counts is not None)
        passed = passed and (signal.step_s >= MINUTE or outlasts_strays(bad, own, confirmed))
        confirmed += count * passed
        may_be = is_real and own.stop == len(bad) and counts.failed >= LEAST_FAILURES
        if samples.times[last] > window[0] and (passed or may_be):
            side = "high" if metric.kind == "errors" else "low"
            low, median, high = signal.band_at(samples.times.item(last))
            yield replace(
                samples.timed(own, is_over, window[0]),
                kind="spike" if side == "high" else "cliff",
                side=side,
                why="" if passed else "unconfirmed",
                rule="harm",
                strength=max(1, failing / edges.item(last)),
                value=samples.mean(own),
                low=low,
                median=(metric.best or 0) if np.isnan(median) else median,
                high=high,
                measures={}
                if samples.counts is None
                else {"failed": counts.failed, "events": events},
                is_thin=samples.counts is not None,
            )


def _needed(signal: Signal, failing: float, is_counted: bool) -> float:
    """How many bad samples confirm that a share `failing` of events fail."""
    metric, step_s = signal.series.metric, signal.step_s
    if metric.persistence or step_s >= MINUTE:
        return persistence_of(metric, step_s)
    if is_counted:
        return SCRAPES - (failing >= HEAVY)
    is_part_down = metric.kind == "availability" and failing < 1 - HEAVY
    return _PART_DOWN_S / step_s if is_part_down else SCRAPES


def _usual_and_edges(signal: Signal, times: Floats) -> tuple[Floats, Floats]:
    """For each time: the share of events that may fail with nothing wrong, and where harm begins.

    Only a person moves that edge. The band, or the objective, then decides alone at its own step,
    and at a shorter one it takes twice as many failures.
    """
    whole = signal.coarse or signal
    edges, metric, scan = np.full(len(times), HARMFUL_SHARE), whole.series.metric, whole.scan
    if scan is None:
        return edges, edges + (np.inf if metric.objective else 0)
    places = (scan.series.times.searchsorted(times, side="right") - 1).clip(min=0)
    band = shortfalls(whole.series, (scan.high if metric.kind == "errors" else scan.low)[places])
    band = edges if band is None else band
    baseline = scan.baseline
    pinned = any(each.pinned for each in (baseline.pooled, *baseline.hours.values()))
    if pinned or baseline.pinned_names or ACCEPTED in baseline.traits or metric.objective:
        moved = (band > HARMFUL_SHARE) | bool(metric.objective)
        edges[moved] = np.maximum(2 * band[moved], HARMFUL_SHARE) if signal.coarse else np.inf
    return np.minimum(band + np.minimum(band, HARMLESS_SHARE), edges), edges
