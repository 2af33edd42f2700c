"""The spells of trouble in a history, each from its first sign to its recovery."""

from dataclasses import dataclass

import numpy as np

from twogate.base.times import DAY, HOUR
from twogate.detect.bands import Expected
from twogate.detect.learn import least_move
from twogate.detect.ranks import latest
from twogate.detect.scan import Scan
from twogate.model.series import Bools, Floats, Series

_CONVINCING = 6  # samples: fewer do not show that a level has come or gone
_SAME_TROUBLE_S = DAY / 4  # harm that is back within this never went away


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
    frozen = np.flatnonzero(scanned.frozen >= 0)
    lasts = dict(zip(scanned.frozen[frozen].tolist(), frozen.tolist(), strict=True))
    return spells + [Spell(0, first, last) for first, last in lasts.items()]


def covered(spells: list[Spell], times: Floats) -> Bools:
    """Whether each sample lies in a spell, or in a short pause between two."""
    inside = np.zeros(len(times), dtype=bool)
    for spell in spells:
        inside[spell.samples] = True
    at = np.flatnonzero(inside)
    for pause in np.flatnonzero((np.diff(at) > 1) & (np.diff(times[at]) <= _SAME_TROUBLE_S)):
        inside[at[pause] : at[pause + 1]] = True
    return inside


def doubtful(series: Series, usually: Expected) -> Bools:
    """What may be trouble, by a baseline that has learned it and so would not let it pass.

    That is an hour outside the band on a harmful side, and an end that is frozen or off its level.
    `usually` may cover only the newest samples.
    """
    count, metric = len(usually.median), series.metric
    times, values = series.times[-count:], series.values[-count:]
    spells = []
    for side in metric.harmful_sides:
        outside = values > usually.high if side > 0 else values < usually.low
        if np.count_nonzero(outside) >= _CONVINCING:
            firsts = latest(~outside) + 1
            lasts = np.flatnonzero(outside & ~np.append(outside[1:], False))
            lasts = lasts[times[lasts] - times[firsts[lasts]] >= HOUR]
            spells += [Spell(side, int(firsts[last]), last) for last in lasts.tolist()]
    end = slice(-_CONVINCING, None)
    away = float(np.median(values[end] - usually.median[end]))
    if abs(away) > 2 * least_move(metric, float(usually.median[-1])):
        spells.append(Spell(1 if away > 0 else -1, max(count - _CONVINCING, 0), count - 1))
    doubts = np.zeros(len(series), dtype=bool)
    for spell in spells:
        doubts[-count:][_drawn_out(spell, values, usually.median).samples] = True
    if (values[end] == values[-1]).all() and (moved := np.flatnonzero(values != values[-1])).size:
        doubts[-count:][moved[-1] + 1 :] = True
    return doubts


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
    lost = np.flatnonzero(np.maximum.accumulate(votes) - votes >= _CONVINCING)
    return int(votes[: lost[0] if len(lost) else None].argmax())
