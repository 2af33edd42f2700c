"""A baseline as the few numbers that a ruler can compare a sample with, for each coming hour.

Local time, weekdays, holidays, growth and the size test are all worked out here, by the code that
a check uses, so that the rules need know nothing of them.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from math import ceil

import numpy as np

from twogate.base.times import HOUR, MINUTE
from twogate.detect import tuning
from twogate.detect.bands import Expected, expected
from twogate.detect.scan import persistence_of
from twogate.detect.sizes import cliff_share, shortfall
from twogate.detect.timing import local_times
from twogate.judge.signals import HARMLESS_SHARE
from twogate.judge.volume import ENOUGH_EVENTS, is_unlikely_count
from twogate.model import baseline as names
from twogate.model.baseline import Baseline
from twogate.model.series import Floats, Metric

SIGNS = {"high": 1, "low": -1}
USUAL = "usual"  # the third number, beside "high" and "low"

_LOOKS = np.array([0, 0.5, 0.99])  # the usual value glides, so a slot is tried at its ends too


@dataclass(frozen=True)
class Slots:
    """Equal periods, numbered round and round: `floor((time + shift_s) / length_s) % count`."""

    length_s: int
    count: int
    shift_s: int  # for a zone whose hours begin half past those of UTC
    first: int

    @classmethod
    def covering(cls, at: float, span_s: float, step_s: int, zone: str) -> "Slots":
        length_s = max(step_s, HOUR)
        shift_s = int(local_times(np.array([at]), zone)[0] - at) % HOUR * (step_s <= 15 * MINUTE)
        return cls(length_s, ceil(span_s / length_s), shift_s, int((at + shift_s) // length_s))

    def times(self, step_s: int) -> Floats:
        """A row for each slot, in the order of their numbers: the times of samples in it."""
        whole = self.first + (np.arange(self.count) - self.first) % self.count
        times: Floats = (whole[:, None] + _LOOKS) * self.length_s - self.shift_s
        return times // step_s * step_s


@dataclass(frozen=True)
class Number:
    """One series of learned data, such as `twogate:high{job="checkout"}`."""

    name: str
    labels: Mapping[str, str]
    slots: Slots
    values: Floats  # one for each slot


def sides_of(metric: Metric) -> list[str]:
    return [side for side in SIGNS if metric.worse in (side, "both")]


def whole_of(metric: Metric) -> float | None:
    """What "all of them" is, for a ratio whose failures can be counted; else None."""
    counted = metric.volume and metric.kind in ("errors", "availability")
    return metric.bounds[1] if counted and metric.bounds[1] < np.inf else None


def numbers_of(
    metric: Metric, baseline: Baseline, slots: Slots, step_s: int, is_volume: bool
) -> dict[str, Floats]:
    """`high` and `low` are how far a sample must go to pass the baseline gate.

    `usual` is the share of events that may fail, for a ratio, and an ordinary day's fullest, for
    a capacity.
    """
    times, numbers = slots.times(step_s), {}
    for side in sides_of(metric):
        sign = SIGNS[side]
        far_out = np.full(times.size, sign * np.inf)  # where several levels are usual, the furthest
        usually = expected(times.ravel(), far_out, baseline, metric.calendar, step_s)
        edge = usually.high if sign > 0 else usually.low
        with np.errstate(all="ignore"):  # a person can write any number
            large = sign * usually.usual + _least_move(metric, baseline, usually, sign)
        band_decides = usually.pinned | (bool(metric.percentiles) or not baseline.limits)
        limits = sign * np.where(band_decides, sign * edge, np.fmax(sign * edge, large))
        harmless = sign * metric.harmless[sign > 0]  # only a person's band goes beyond it
        limits = sign * np.minimum(sign * limits, np.maximum(harmless, sign * edge))
        if is_volume and sign < 0:
            limits = np.minimum(limits, _unlikely_below(metric, usually.median, step_s))
        numbers[side] = furthest(limits.reshape(times.shape).T, side)
        if whole := whole_of(metric):
            share = np.clip(shortfall(metric, edge) / whole, 0, 1).reshape(times.shape).max(axis=1)
            numbers[USUAL] = share + np.minimum(share, HARMLESS_SHARE) * (
                metric.sensitivity != "high"
            )
        elif metric.kind == "capacity" and USUAL not in numbers:
            numbers[USUAL] = np.full(slots.count, getattr(baseline.pooled, side))
    return numbers


def furthest(rows: Floats, name: str) -> Floats:
    """For each column, the number that allows most."""
    most: Floats = rows.min(axis=0) if name == "low" else rows.max(axis=0)
    return most


def _least_move(metric: Metric, baseline: Baseline, usually: Expected, sign: int) -> Floats:
    """The smallest step from the usual value that, if it lasts, one of the size rules passes."""
    usual, noise, traits = usually.usual, usually.noise, baseline.traits

    def limit(view: str) -> float:
        found = baseline.limits.get(view)
        return np.inf if found is None else found.rise if sign > 0 else found.fall

    level = np.abs(shortfall(metric, usual))
    grows = (sign > 0) != (metric.best == metric.bounds[1])  # whether the shortfall does
    if grows:
        held = np.maximum(limit(names.HELD) * noise, level * (tuning.SPIKE_TIMES - 1))
    else:
        cliff = np.maximum(limit(names.HELD) * noise, level * (1 - cliff_share(metric)))
        held = np.where((usual > 0) & (sign < 0), cliff, np.inf)
    centre = usually.extra + traits.get(names.CENTRE, baseline.pooled.median)
    record = sign * (centre - usual) + limit(names.RECORD)
    moves = [record, limit(names.JUMP) * noise, held, limit(names.DRIFT) * noise]
    least: Floats = np.fmin.reduce(moves)
    if metric.sensitivity == "low":
        furthest_seen = traits.get(names.HIGHEST if sign > 0 else names.LOWEST)
        past = record if furthest_seen is None else sign * (furthest_seen + usually.extra - usual)
        least = np.clip(past, least, tuning.OVERWHELMING * least)
    return np.minimum(least, np.where(usual > 0, 0.999 * usual, np.inf)) if sign < 0 else least


def _unlikely_below(metric: Metric, median: Floats, step_s: int) -> Floats:
    """For traffic of a few events a step: the rate under which chance is no explanation."""
    in_a_step = step_s if metric.unit.endswith("/s") else 1
    scale = in_a_step * persistence_of(metric, step_s)

    def below(usual: float) -> float:
        if usual * in_a_step >= ENOUGH_EVENTS:
            return np.inf
        return sum(is_unlikely_count(n, usual * scale) for n in range(int(usual * scale))) / scale

    distinct, which = np.unique(median, return_inverse=True)
    return np.array([below(usual) for usual in distinct.tolist()])[which]
