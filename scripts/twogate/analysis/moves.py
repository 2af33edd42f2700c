"""Saying what a refresh did to each metric's baseline."""

from dataclasses import dataclass, field

from twogate.analysis.baseline import HOURS, Band, Baseline
from twogate.analysis.detector.views import DISMISSED
from twogate.analysis.relearn import Relearned
from twogate.analysis.signals import band_text
from twogate.model import Missing
from twogate.text import counted, number
from twogate.times import iso


@dataclass(frozen=True)
class Move:
    subject: str
    change: str  # learned, moved, unchanged, held, waiting or dropped
    detail: str = ""


@dataclass
class Refreshed:
    name: str
    moves: list[Move] = field(default_factory=list)
    missing: list[Missing] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    @property
    def unreachable(self) -> bool:
        return any(gap.unreachable for gap in self.missing)


def move_of(subject: str, old: Baseline | None, outcome: Relearned | None, dropped: bool) -> Move:
    if outcome and outcome.ready_at and not (dropped and outcome.baseline):
        kept = "" if dropped or not old else ", so its baseline is as it was"
        detail = f"under a day of data{kept}; try again at {iso(outcome.ready_at)}"
        return Move(subject, "waiting", detail)
    if dropped or outcome is None or outcome.baseline is None:
        return Move(subject, "dropped", "no longer watched")
    new = outcome.baseline
    if held := outcome.held:
        trouble = f"{held.kind} ({number(held.value)}, usually {band_text(held.low, held.high)})"
        return Move(subject, "held", f"an open {trouble} since {iso(held.start)} was not learned")
    pins = sum(band.pinned for band in (new.pooled, *new.hours.values())) + len(new.pinned_names)
    kept = f"; {counted(pins, 'pinned row')} kept" if pins else ""
    if old is None:
        by_hour = f", in {len(new.hours)} hourly bands" if new.hours else ""
        return Move(subject, "learned", _band(new.pooled) + by_hour)
    if new == old:
        return Move(subject, "unchanged", kept.removeprefix("; "))
    return Move(subject, "moved", _difference(old, new) + _dismissals(old, new) + kept)


def _dismissals(old: Baseline, new: Baseline) -> str:
    said = ""
    for side, (name, _) in DISMISSED.items():
        move, size = "rise" if side > 0 else "fall", new.traits.get(name)
        if size is None and name in old.traits:
            said += f"; a {move} is no longer dismissed as noise"
        elif size is not None and size != old.traits.get(name):
            said += f"; dismissed as noise: a {move} of up to {number(size)}"
    return said


def _difference(old: Baseline, new: Baseline) -> str:
    if old.pooled != new.pooled:
        return f"{_band(old.pooled)} is now {_band(new.pooled)}"
    slots = [(hour, weekend) for weekend in (False, True) for hour in range(HOURS)]
    pairs = [(slot, old.band(*slot), new.band(*slot)) for slot in slots]
    (hour, weekend), before, after = max(
        pairs, key=lambda pair: abs(pair[1].low - pair[2].low) + abs(pair[1].high - pair[2].high)
    )
    if before == after:
        return "its limits changed; its bands did not"
    where = f"{'weekend ' if weekend else ''}hour {hour:02}"
    return f"most at {where}: {_band(before)} is now {_band(after)}"


def _band(band: Band) -> str:
    return f"{band_text(band.low, band.high)} (median {number(band.median)})"
