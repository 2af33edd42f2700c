"""Trouble that needs no band: a full or filling capacity, a burning objective, a long silence.

Each sample is judged from itself and earlier ones only, so a backtest sees what a check saw.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

import numpy as np

from twogate.base.times import DAY, HOUR, MINUTE
from twogate.detect.ranks import Ints, latest
from twogate.judge.volume import LEAST_FAILURES, shortfalls
from twogate.model.report import FindingKind
from twogate.model.series import FULL_ROOM, Bools, Floats, Series

_DEAD = 2.0  # times the longest that it usually goes with no events
_FULL_STRENGTH = 5.0
# How long a rise has gone on, and how far ahead that is trusted.
FORECASTS_S = ((HOUR, 4 * HOUR), (3 * HOUR, 12 * HOUR), (6 * HOUR, DAY), (DAY, DAY))
_PIECES = 6  # a rise is steady if the mean of each piece is above that of the one before,
_STEADY = 0.3  # by this share of the average gain
# From the SRE Workbook's chapter on alerting: the burn rate, its long window and its short one.
BURNS = ((14.4, HOUR, 5 * MINUTE), (6.0, 6 * HOUR, 30 * MINUTE))


@dataclass(frozen=True, eq=False)
class Alarm:
    """`strength` has an entry for each sample: 0 where the alarm is off, and else at least 1."""

    kind: FindingKind
    side: str
    strength: Floats
    measures: Mapping[str, Floats]  # the numbers behind it, for each sample
    waits: "Ints | int" = 0  # the samples for which the trouble has lasted when the alarm comes on


def alarms(series: Series, step_s: float, usual: tuple[Floats, Floats] | None) -> Iterator[Alarm]:
    """The alarms of a capacity or an objective. `usual` has each sample's ordinary range."""
    if not len(series):
        return
    if (limits := _limits(series)) is not None:
        yield from _capacity(series, step_s, limits, usual)
    if series.metric.objective is not None:
        yield from _burn(series, step_s, series.metric.objective)


def silence(series: Series, usual_s: float, lost: Bools) -> Alarm:
    """The alarm for traffic with no event for far longer than usual, whatever its band.

    A silence that its band has shown to be `lost` traffic also goes on through the quiet hours.
    """
    heard = latest(series.values > 0)
    quiet_s = series.times - series.times[heard.clip(min=0)]
    is_on = (quiet_s > _DEAD * usual_s) | ((latest(lost) > heard) & ~lost)
    measures = {"usual_silence_s": 0 * quiet_s + usual_s}
    return Alarm("floor", "low", is_on * 1.0, measures, np.arange(len(series)) - heard - 1)


def _limits(series: Series) -> Floats | None:
    if series.limits is None:
        limit = series.metric.limit
        return None if limit is None else np.full(len(series), limit)
    latest = series.limits.times.searchsorted(series.times, side="right") - 1
    limits = series.limits.values[latest.clip(min=0)]
    return np.where(limits > 0, limits, np.nan)  # exporters give 0 or -1 for "no limit"


def _capacity(
    series: Series, step_s: float, limits: Floats, usual: tuple[Floats, Floats] | None
) -> Iterator[Alarm]:
    values = series.values
    falling = series.metric.worse == "low"  # it measures what is left
    side, used = ("low", -values) if falling else ("high", values)
    room = values - limits if falling else limits - values
    size = np.maximum.accumulate(values) if falling else limits
    if falling and series.metric.bounds[1] < np.inf:
        size = np.full(len(series), series.metric.bounds[1])
    if falling and usual is not None:
        size = np.maximum(size, usual[1])
    full = (room <= FULL_ROOM * size) & (size > 0)  # 0 of 0 is not full
    beyond = None if usual is None else values < usual[0] if falling else values > usual[1]
    full_in_s = np.where(full, np.inf, _time_to_full(series.times, used, room, step_s, beyond))

    waits = int(step_s < HOUR)  # it takes two samples in a row, unless one covers an hour
    yield Alarm("full", side, _FULL_STRENGTH * _lasting(full, waits), {"limit": limits}, waits)
    soon = (DAY / full_in_s).clip(1, _FULL_STRENGTH - 1)
    yield Alarm(
        "filling",
        side,
        soon * _lasting(full_in_s < np.inf, waits),
        {"limit": limits, "full_in_s": full_in_s},
        waits,
    )


def _time_to_full(
    times: Floats, used: Floats, room: Floats, step_s: float, beyond_usual: Bools | None
) -> Floats:
    """The seconds until it is full. Infinite unless it rises steadily, past what is usual."""
    record = used >= np.maximum.accumulate(used)
    soonest = np.full(len(times), np.inf)
    sums = np.append(0, (used - used[0]).cumsum())
    for span_s, ahead_s in FORECASTS_S:
        piece_s = max(span_s / _PIECES, step_s)
        back = piece_s * np.arange(_PIECES, -1, -1)[:, None]
        edges = times.searchsorted(times - back, side="right")
        with np.errstate(all="ignore"):  # a piece with no sample has no mean, and is not steady
            means = np.diff(sums[edges], axis=0) / np.diff(edges, axis=0)
            gains = np.diff(means, axis=0)
            gain = gains.mean(axis=0)
            left_s = room / gain * piece_s
        rising = (gain > 0) & (gains[-2:].sum(axis=0) > 0) & (used - used[0] > means[-3])
        steady = rising & (gains.min(axis=0) >= _STEADY * gain)
        # A morning's climb is no forecast. A whole day's is, even if the band has followed it.
        unusual = record if beyond_usual is None else beyond_usual | (record & (span_s >= DAY))
        ahead = np.where(left_s > 0, left_s / max(ahead_s, 2 * step_s), np.inf)
        # A forecast that hovers at the edge is one finding, so it takes more to end one.
        due = latest(steady & unusual & (ahead <= 1)) > latest(~(rising & (ahead <= 2)))
        soonest = np.where(due & (soonest == np.inf), left_s, soonest)  # the latest rate is best
    return soonest


def _lasting(holds: Bools, waits: int) -> Floats:
    return (holds & np.append(False, holds[:-1]) if waits else holds).astype(np.float64)


def _burn(series: Series, step_s: float, objective: float) -> Iterator[Alarm]:
    events = series.events
    times, values = (
        (series.times, series.values) if events is None else (events.times, events.values)
    )
    if (shares := shortfalls(series, values)) is None:
        return
    weights = np.isfinite(shares) * (1.0 if events is None else events.counts)
    totals = np.append(0, weights.cumsum())
    failures = np.append(0, (weights * np.nan_to_num(shares)).cumsum())
    stop = times.searchsorted(series.times, side="right")

    def burn_over(window_s: float) -> tuple[Floats, Floats]:
        first = times.searchsorted(series.times - max(window_s, step_s), side="right")
        failed = failures[stop] - failures[first]
        return failed / (totals[stop] - totals[first]).clip(min=1e-9) / (1 - objective), failed

    strength, rates, windows_s = np.zeros((3, len(series)))
    for least, long_s, short_s in reversed(BURNS):
        (rate, failed), (recent, _) = burn_over(long_s), burn_over(short_s)
        burning = (rate >= least) & (recent >= least)
        if events is not None:
            burning &= failed.round() >= LEAST_FAILURES
        strength[burning] = rate[burning] / BURNS[-1][0]
        rates[burning], windows_s[burning] = rate[burning], max(long_s, step_s)

    side = "high" if series.metric.kind == "errors" else "low"
    yield Alarm("burn", side, strength, {"burn_rate": rates, "burn_s": windows_s})
