"""Whether a chronic entry still earns its place."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from twogate.analysis.conditions import Condition
from twogate.analysis.rules import ChronicEntry
from twogate.text import counted, number
from twogate.times import WEEK, age, iso_date

_NEAR = 0.9  # of the way from the usual value to the ceiling


@dataclass
class Muted:
    """A stretch in which an entry kept a subject out of the findings."""

    subject: str
    entry: str
    start: float
    end: float
    seen: list[Mapping[str, float]] = field(default_factory=list)  # its numbers at each check


@dataclass(frozen=True)
class Audit:
    entry: ChronicEntry
    state: str  # the entry's own, or for an active one: unchecked, unused, near-ceiling, expiring
    detail: str


def audit_entry(
    entry: ChronicEntry, uses: Sequence[Muted], unseen: str, at: float, period_s: float
) -> Audit:
    """`unseen` says why the entry's healthcheck could not be replayed, if so."""
    state = entry.state(at)
    if state != "active" or entry.ceiling is None:
        detail = {
            "faulty": entry.fault,
            "expired": f"since {iso_date(entry.expires or 0)}; accept it again, or delete it",
            "proposed": "find its cause, then accept or reject it",
        }
        return Audit(entry, state, detail.get(state, "kept so that it is not proposed again"))
    if entry.release_only or unseen:
        return Audit(entry, "unchecked", unseen or "it holds only during releases")
    if not uses:
        return Audit(entry, "unused", f"it muted nothing in {age(period_s)}")
    used = f"it muted {counted(len(uses), 'spell')} in {age(period_s)}"
    reached = [_reach(entry.ceiling, numbers) for use in uses for numbers in use.seen]
    share, furthest = max(filter(None, reached), default=(0, None))
    if furthest is not None:
        used += f", reaching {number(furthest)} against the ceiling {entry.ceiling}"
    if share >= _NEAR:
        return Audit(entry, "near-ceiling", used)
    if entry.expires is not None and entry.expires - at < WEEK:
        return Audit(entry, "expiring", f"on {iso_date(entry.expires)}; {used}")
    return Audit(entry, "active", used)


def _reach(ceiling: Condition, numbers: Mapping[str, float]) -> tuple[float, float] | None:
    """How far toward the ceiling a value went, as a share, and that value."""
    value = numbers.get(ceiling.measure, numbers.get("value"))
    if value is None:
        return None
    # With no band to say what is usual, measure from zero, or from twice a lower limit.
    usual = numbers.get("median", 0 if ceiling.side == "high" else 2 * ceiling.limit)
    return (value - usual) / ((ceiling.limit - usual) or 1), value
