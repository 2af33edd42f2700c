"""What a refresh did to each metric's baseline, for a person and as JSON."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import groupby
from typing import Any

from twogate.base.text import capped, code_span, counted, suggested
from twogate.base.text import escape_markdown as plain
from twogate.base.times import age, iso
from twogate.detect.holding import Held, Why
from twogate.detect.relearn import Relearned
from twogate.home.targets import Target
from twogate.model.baseline import (
    CENTRE,
    CREEP_SINCE,
    DAY_NAMES,
    DISMISSED,
    EARLIER,
    GROWTH,
    HOURS,
    LONG_MEDIAN,
    PROVISIONAL,
    Band,
    Baseline,
)
from twogate.model.evidence_text import was_text
from twogate.model.kinds import quantity, quantity_range
from twogate.model.series import Missing

_ORDER = ("held", "settled", "waiting", "dropped", "provisional", "moved", "learned", "unchanged")
_ROWS_SHOWN = 12
_WHY_HELD: dict[Why, str] = {
    "harm": "harm is never learned",
    "confirmed": "it is a confirmed incident",
    "stopped": "a stop is never learned",
    "withdrawn": "its acceptance was taken back",
    "young": "a new level is learned once it has held for a day",
}


@dataclass(frozen=True)
class Move:
    subject: str
    change: str  # one of _ORDER
    detail: str = ""
    answer: str = ""  # when the command applies
    command: str = ""


@dataclass
class Refreshed:
    name: str
    moves: list[Move] = field(default_factory=list)
    missing: list[Missing] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    ended: float | None = None  # the last sample, of a source whose data is too old to learn from

    @property
    def unreachable(self) -> bool:
        return any(gap.unreachable for gap in self.missing)


def move_of(
    subject: str, old: Baseline | None, outcome: Relearned | None, dropped: bool, target: Target
) -> Move:
    """What the refresh did to one metric."""
    if outcome and outcome.ready_at and not (dropped and outcome.baseline):
        kept = "" if dropped or not old else ", so its baseline is as it was"
        detail = f"too few samples{kept}; try again at {iso(outcome.ready_at)}"
        return Move(subject, "waiting", detail)
    if dropped or outcome is None or outcome.baseline is None:
        return Move(subject, "dropped", "no longer watched")
    new, metric = outcome.baseline, target.healthcheck.metric_for(subject)
    unit = metric.unit
    if held := [each for each in outcome.held if each.end is None or each.why != "confirmed"]:
        return _held(subject, held, unit, target.name)
    if outcome.settled:
        now, earlier = new.traits.get(CENTRE, new.pooled.median), new.traits.get(EARLIER)
        was = "" if earlier is None else f", {was_text(now, earlier, unit)}"
        detail = f"about {quantity(now, unit)} since {iso(outcome.settled)}{was}"
        undo = suggested("accept", target.name, subject, "--undo")
        return Move(subject, "settled", detail, "If that is a fault", undo)
    if new.provisional:
        detail = f"{_band(new.pooled, unit)}, from {age(new.traits[PROVISIONAL])} of history"
        return Move(subject, "provisional", detail)
    notes = []
    if pins := sum(b.pinned for b in (new.pooled, *new.hours.values())) + len(new.pinned_names):
        notes.append(f"{counted(pins, 'pinned row')} kept")
    if new.zone != metric.calendar.zone and pins:
        notes.append(f"its hours stay in {new.zone} until they are unpinned")
    if old is None or old.provisional:
        by_hour = f", in {counted(len(new.hours), 'hourly band')}" if new.hours else ""
        return Move(
            subject, "learned", "; ".join([_band(new.pooled, unit) + by_hour, *_trend(new, unit)])
        )
    if new == old:
        return Move(subject, "unchanged", "; ".join(notes))
    notes = [
        *_difference(old, new, unit),
        *_trend(new, unit, old),
        *_dismissals(old, new, unit),
        *notes,
    ]
    return Move(subject, "moved", "; ".join(notes))


def _held(subject: str, held: Sequence[Held], unit: str, name: str) -> Move:
    """The latest trouble that was not learned, and the command that would have it learned."""
    last = max(held, key=lambda each: (each.end is None, each.start))
    when = f"since {iso(last.start)}" if last.end is None else f"at {iso(last.start)}"
    when += f" for {age(last.end - last.start)}" if last.end and last.end > last.start else ""
    when += f", and {counted(len(held) - 1, 'time')} before" if len(held) > 1 else ""
    level = f"{quantity(last.value, unit)} (usually {quantity(last.usual, unit)})"
    detail = f"{level} {when}: {_WHY_HELD[last.why]}"
    if last.end is None:
        return Move(
            subject, "held", detail, "If it is intended", suggested("accept", name, subject)
        )
    which = [last.incident] if last.incident else [name, subject]
    return Move(subject, "held", detail, "If it was noise", suggested("incident dismiss", *which))


def _trend(new: Baseline, unit: str, old: Baseline | None = None) -> list[str]:
    """What is new of its growth and its creep."""
    fresh, traits, said = new.traits.keys() - (old.traits if old else ()), new.traits, []
    if GROWTH in fresh:
        verb = "grows" if traits[GROWTH] > 0 else "falls"
        said.append(f"it {verb} by {quantity(abs(traits[GROWTH]), unit)} a day")
    if CREEP_SINCE in fresh:
        said.append(f"it has crept from a long-term {quantity(traits[LONG_MEDIAN], unit)}")
    return said


def _dismissals(old: Baseline, new: Baseline, unit: str) -> list[str]:
    said = []
    for side, (name, _) in DISMISSED.items():
        move, size = "rise" if side > 0 else "fall", new.traits.get(name)
        if size is None and name in old.traits:
            said.append(f"a {move} is no longer dismissed as noise")
        elif size is not None and size != old.traits.get(name):
            said.append(f"dismissed as noise: a {move} of up to {quantity(size, unit)}")
    return said


def _difference(old: Baseline, new: Baseline, unit: str) -> list[str]:
    """The band that moved most. Limits alone are not worth a reader's time."""
    if old.zone != new.zone:
        return [f"its hours are now those of {new.zone}"]
    if old.pooled != new.pooled:
        return [f"{_band(old.pooled, unit)} is now {_band(new.pooled, unit)}"]

    def bands(key: int) -> list[Band]:
        weekend = DAY_NAMES[key // HOURS] in ("weekend", "sat", "sun")
        return [each.hours.get(key) or each.band(key % HOURS, weekend) for each in (old, new)]

    def moved(key: int) -> float:
        before, after = bands(key)
        return abs(before.low - after.low) + abs(before.high - after.high)

    key = max(sorted({0, *old.hours, *new.hours}), key=moved)
    where = f"{DAY_NAMES[key // HOURS]} hour {key % HOURS:02}".strip()
    before, after = (_band(band, unit) for band in bands(key))
    return [f"most at {where}: {before} is now {after}"] if moved(key) else []


def _band(band: Band, unit: str) -> str:
    return f"{quantity_range(band.low, band.high, unit)} (median {quantity(band.median, unit)})"


def as_markdown(result: Refreshed) -> str:
    """A count of each kind of change, and a line for each that a person may want to answer."""
    moves = sorted(result.moves, key=lambda move: _ORDER.index(move.change))
    counts = [f"{count} {change}" for change, count in Counter(m.change for m in moves).items()]
    counts += [f"{len(result.missing)} without data"] if result.missing else []
    rows = [
        f"- {plain(gap.subject)}: {plain(gap.why.rstrip('.'))}; any old baseline is kept"
        for gap in result.missing
    ]
    for change, group in groupby(moves, lambda move: move.change):
        told = [move for move in group if move.detail]
        # Routine changes are worth a line each only while all of them fit.
        if change in ("held", "settled") or len(rows) + len(told) <= _ROWS_SHOWN:
            rows += map(_line, told)
        elif change == "waiting":
            rows.append(f"- {len(told)} metrics: waiting, {plain(max(m.detail for m in told))}")
    rows = capped(rows, _ROWS_SHOWN, "- and {} more, which `--format json` lists")
    if any(move.change == "provisional" for move in moves):
        rows.append("\nA provisional band finds only large moves. Refresh as the history grows.")
    if result.ended and not moves:
        command = suggested("refresh", result.name, "--at", iso(result.ended))
        rows.append(f"\nTo learn from the data as it was then: {code_span(command)}")
    head = f"{plain(result.name)}: {', '.join(counts) or 'no bands to learn'}"
    return "\n".join([head, *rows]) + "\n"


def _line(move: Move) -> str:
    answer = f". {move.answer}: {code_span(move.command)}" if move.command else ""
    return f"- {plain(move.subject)}: {move.change}, {plain(move.detail)}{answer}"


def as_json(result: Refreshed) -> dict[str, Any]:
    return {
        "healthcheck": result.name,
        "metrics": [
            {"subject": m.subject, "change": m.change, "detail": m.detail, "command": m.command}
            for m in result.moves
        ],
        "unknown": [{"subject": gap.subject, "why": gap.why} for gap in result.missing],
        "notes": result.notes,
    }
