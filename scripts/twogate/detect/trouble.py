"""The spells of trouble in a history, each from its first sign to its recovery."""

from dataclasses import dataclass

import numpy as np

from twogate.base.times import DAY, HOUR
from twogate.detect.bands import Expected, expected
from twogate.detect.learn import least_move
from twogate.detect.peaks import day_starts
from twogate.detect.ranks import latest, percentile, unchanged_since
from twogate.detect.scan import Scan, persistence_of, step_by
from twogate.detect.timing import step_of
from twogate.detect.tuning import FEW, LARGEST, ORDINARY_DAYS, SPIKE_TIMES
from twogate.model.baseline import FROZEN_AFTER, Baseline
from twogate.model.series import Bools, Floats, Series


@dataclass(frozen=True)
class Spell:
    """The samples from `first` to `last` of a series. `side` is 1, -1, or 0 if they are frozen."""

    side: int
    first: int
    last: int

    @property
    def samples(self) -> slice:
        return slice(self.first, self.last + 1)


def spells_in(scanned: Scan) -> list[Spell]:
    """Each stretch that passes the gate or is like dismissed noise, while it is half as far off.

    At night a band can be wide enough to hold a metric that has not come back.
    """
    values, usual, spells = scanned.series.values, scanned.median, list[Spell]()
    passing = np.flatnonzero(scanned.strayed | scanned.dismissed)
    for stretch in np.split(passing, np.flatnonzero(np.diff(scanned.stretch[passing])) + 1):
        if not len(stretch) or (spells and stretch[-1] <= spells[-1].last):
            continue
        side = int(scanned.side[stretch[0]])
        spell = _drawn_out(Spell(side, scanned.stretch[stretch[0]], stretch[-1]), values, usual)
        if spells and spells[-1].side == side and spell.first <= spells[-1].last + 1:
            spell = Spell(side, min(spell.first, spells.pop().first), spell.last)
        spells.append(spell)
    firsts = np.unique(scanned.frozen[scanned.frozen >= 0])
    lasts = unchanged_since(values).searchsorted(firsts, side="right") - 1
    return spells + [Spell(0, *ends) for ends in zip(firsts.tolist(), lasts.tolist(), strict=True)]


def covered(spells: list[Spell], times: Floats) -> Bools:
    """Whether each sample lies in a spell, or in a pause of a few hours between two."""
    inside = np.zeros(len(times), dtype=bool)
    for spell in spells:
        inside[spell.samples] = True
    at = np.flatnonzero(inside)
    for pause in np.flatnonzero((np.diff(at) > 1) & (np.diff(times[at]) <= FEW * HOUR)):
        inside[at[pause] : at[pause + 1]] = True
    return inside


def ends_calmly(series: Series, baseline: Baseline, step_s: float) -> bool:
    """A quick test, which spares most metrics a scan: whether no spell can still be open."""
    if not len(series):
        return True
    times, values = series.times[-FEW:], series.values[-FEW:]
    usually = expected(times, values, baseline, series.metric.calendar, step_s)
    reach = np.sort(_reach(values, usually))
    if reach[-1] > 1 or 2 * reach[len(reach) // 2] > 1 or _end_off_level(series, usually):
        return False
    if not _is_still(values):
        return True
    return FROZEN_AFTER not in baseline.traits and (series.values == values[-1]).mean() > 1 / 2


def stayed_calm(series: Series, baseline: Baseline, step_s: float, is_own: bool) -> bool:
    """As `ends_calmly`, for every spell, open or not.

    If the baseline `is_own`, it has learned these samples, so only far or lasting ones count.
    """
    metric, values = series.metric, series.values
    reach = _reach(values, expected(series.times, values, baseline, metric.calendar, step_s))
    in_a_row = min(persistence_of(metric, step_s), 2)
    if is_own:
        lasting = max(1, round(min(FEW, HOUR / step_s)))
        return not (_has_run(reach > 1, lasting) or _has_run(reach > 2, in_a_row))
    still_s = int(np.count_nonzero(values[1:] == values[:-1])) * step_s
    return not _has_run(reach > 1, in_a_row) and still_s < baseline.traits.get(FROZEN_AFTER, np.inf)


def _reach(values: Floats, usually: Expected) -> Floats:
    """How far each value lies from its median, as a share of the way to its band's edge."""
    edge = np.where(values > usually.median, usually.high, usually.low)
    with np.errstate(all="ignore"):
        reach: Floats = np.fmax(np.abs((values - usually.median) / (edge - usually.median)), 0)
    return reach


def doubtful(series: Series, baseline: Baseline) -> Bools:
    """What may be trouble, by a baseline that has learned it and so would not let it pass.

    That is an hour outside the band on a harmful side, and an end that is frozen or off its level.
    """
    metric, times, values = series.metric, series.times, series.values
    usually, spells = expected(times, values, baseline, metric.calendar, step_of(series)), []
    for side in metric.harmful_sides:
        outside = values > usually.high if side > 0 else values < usually.low
        firsts = latest(~outside) + 1
        lasts = np.flatnonzero(outside & ~np.append(outside[1:], False))
        lasts = lasts[times[lasts] - times[firsts[lasts]] >= HOUR]
        spells += [Spell(side, int(firsts[last]), last) for last in lasts.tolist()]
    if side := _end_off_level(series, usually):
        spells.append(Spell(side, max(len(series) - FEW, 0), len(series) - 1))
    doubts = np.zeros(len(series), dtype=bool)
    for spell in spells:
        doubts[_drawn_out(spell, values, usually.median).samples] = True
    if _is_still(values) and (since := unchanged_since(values)[-1]):
        doubts[since:] = True
    return doubts


def lasting_step(series: Series, baseline: Baseline) -> int:
    """The sample at which it stood still or stepped to the level that it ends at, or else 0.

    The baseline has learned these samples, so a step that fills most of them is its usual level.
    """
    metric, times, values = series.metric, series.times, series.values
    if _is_still(values):
        return unchanged_since(values).item(-1)
    step_s = step_by(series, baseline)
    stride = max(int(HOUR // step_s), 1)  # a sample an hour is enough, and far quicker
    times, values = times[::stride], values[::stride]
    if len(times) <= FEW:
        return 0
    usual = expected(times, values, baseline, metric.calendar, step_s).median
    usual = usual.clip(-LARGEST, LARGEST)
    off = values.clip(-LARGEST, LARGEST) - usual
    off = off.clip(*np.sort(off)[[FEW // 2, -1 - FEW // 2]])
    calm = int(np.abs((off - off.mean()).cumsum()[:-1]).argmax()) + 1
    day = max(int(DAY // (stride * step_s)), 1)
    sudden = off[calm : calm + day].mean() - off[max(calm - day, 0) : calm].mean()
    return (calm - 1) * stride if abs(sudden) > least_move(metric, usual.mean()) else 0


def daily_harm(series: Series) -> int:
    """The first sample of the days that each hold harm twice as far as any before, or else 0."""
    if not series.metric.harmful_sides:
        return 0
    starts = day_starts(series.times, step_of(series))
    for side in series.metric.harmful_sides:
        worst = (side * np.maximum.reduceat(side * series.values, starts)).tolist()
        for day in range(ORDINARY_DAYS, len(starts) - ORDINARY_DAYS):
            calm, since = worst[:day], worst[day:]
            lesser, greater = (calm, since) if side > 0 else (since, calm)
            if min(calm) > 0 and max(lesser) < min(greater) / SPIKE_TIMES:
                return starts[day]
    return 0


def _end_off_level(series: Series, usually: Expected) -> int:
    """1 if the last few samples lie well above what is usual, -1 if below, and otherwise 0."""
    away = float(percentile(np.sort(series.values[-FEW:] - usually.median[-FEW:]), 50))
    is_off = abs(away) > 2 * least_move(series.metric, float(usually.median[-1]))
    return is_off * (1 if away > 0 else -1)


def _is_still(values: Floats) -> bool:
    return len(set(values[-FEW:].tolist())) == 1


def _has_run(flags: Bools, length: int) -> bool:
    """Whether that many flags in a row are set."""
    at = flags.nonzero()[0]
    return len(at) >= length and bool(
        (at[length - 1 :] - at[: len(at) - length + 1] < length).any()
    )


def _drawn_out(spell: Spell, values: Floats, usual: Floats) -> Spell:
    """The spell, with the samples on either side that are half as far off, in size or in share."""
    with np.errstate(all="ignore"):
        away = spell.side * (values - usual)
        still = away > np.median(away[spell.samples]) / 2
        if usual.min() > 0:
            still |= away / usual > np.median((away / usual)[spell.samples]) / 2
    before, after = still[: spell.first][::-1], still[spell.last + 1 :]
    return Spell(spell.side, spell.first - _lead(before), spell.last + _lead(after))


def _lead(flags: Bools) -> int:
    """How many of the flags, from the first on, are mostly set."""
    votes = np.cumsum(np.append(0, np.where(flags, 1, -1)))
    lost = np.flatnonzero(np.maximum.accumulate(votes) - votes >= FEW)
    return int(votes[: lost[0] if len(lost) else None].argmax())
