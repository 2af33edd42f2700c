"""Which spells of trouble a refresh holds back from learning, and why."""

from dataclasses import dataclass
from math import inf
from typing import Literal

import numpy as np

from twogate.detect import tuning
from twogate.detect.scan import Scan, scan
from twogate.detect.trouble import Spell, spells_in
from twogate.detect.window import Window
from twogate.model import baseline as names
from twogate.model.baseline import Baseline
from twogate.model.incident_rows import IncidentRow

Why = Literal["harm", "confirmed", "stopped", "withdrawn", "young"]


@dataclass(frozen=True)
class Held:
    """Trouble that was not learned. A young level is learned once it has held for a day."""

    why: Why
    spell: Spell
    start: float
    end: float | None  # None while it lasts
    value: float
    usual: float
    peak: float  # its furthest value
    incident: str = ""  # its id, if it was recorded


def held_in(window: Window, scanned: Scan, yardstick: Baseline, since: float) -> list[Held]:
    """The spells that reach past `since` and are not to be learned."""
    times, held = window.recent.times, []
    for spell in spells_in(scanned):
        start, end = times[[spell.first, spell.last]].tolist()
        if end < since:
            continue
        rows = (row for row in window.rows if row.start <= end and start <= (row.end or inf))
        row = max(rows, key=lambda row: row.start, default=None)
        is_open = spell.last + 2 >= len(times) or end > window.until
        if why := _why(window, spell, scanned, yardstick, row, is_open):
            start = min(start, window.learned_until) if spell.first == 0 else start
            values = scanned.series.values[spell.samples]
            levels = *_levels(spell, scanned), float(values[np.argmax(spell.side * values)])
            held.append(
                Held(why, spell, start, None if is_open else end, *levels, row.id if row else "")
            )
    return held


def _why(
    window: Window,
    spell: Spell,
    scanned: Scan,
    yardstick: Baseline,
    row: IncidentRow | None,
    is_open: bool,
) -> Why | None:
    """Why a spell is not to be learned; None if it is. `row` is its recorded incident."""
    metric, review = window.metric, row.review if row else ""
    # A provisional band cannot tell a night from an outage, nor a morning from a new level.
    is_welcome = metric.worse == ("low" if spell.side > 0 else "high")
    first, last = window.recent.times[[spell.first, spell.last]]
    went_unreported = not is_open and row is None
    if yardstick.provisional and (is_welcome or went_unreported):
        return None
    if review == "dismissed" and not is_open:
        return None
    if review == "confirmed":
        return "confirmed"
    if last >= window.withdrawn:
        return "withdrawn"
    if went_unreported and window.may_be_usual(first, last):
        return None
    if review != "dismissed" and scanned.troubled[spell.samples].any():
        if spell.side in metric.harmful_sides and not _is_return(window, spell, yardstick):
            return "harm"
        level, usual = _levels(spell, scanned)
        # A series whose fall is not known to hurt has stopped only at zero itself.
        least = tuning.STOPPED**2 * usual if -1 in metric.harmful_sides else 0
        is_gone = abs(level) <= least and usual > 0
        is_frozen = spell.side == 0 or (scanned.stillness[spell.last] >= 1 and level != metric.best)
        if not metric.may_be_zero if is_gone else is_frozen:
            was_harm = metric.harmful_sides and not window.is_weekend(first, last)
            return "stopped" if is_open or was_harm else None
    return "young" if is_open else None


def _levels(spell: Spell, scanned: Scan) -> tuple[float, float]:
    """The median of its samples, and of what is usual at their times."""
    values, usual = scanned.series.values[spell.samples], scanned.median[spell.samples]
    return float(np.median(values)), float(np.median(usual))


def _is_return(window: Window, spell: Spell, yardstick: Baseline) -> bool:
    """Whether it only goes back to the level from before one that settled by itself."""
    has_earlier = names.EARLIER in yardstick.traits
    return has_earlier and not scan(window.recent, yardstick).strayed[spell.samples].any()
