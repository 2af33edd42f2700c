"""One subject's trouble, as it is remembered from one check to the next."""

from dataclasses import dataclass
from typing import TypeAlias

from twogate.base.times import HOUR, MINUTE
from twogate.detect.tuning import STOPPED
from twogate.model.report import SEVERITIES, Anomaly, Severity

Key: TypeAlias = tuple[str, str]  # a healthcheck, and one of its metrics or skills

SERIOUS = ("high", "critical")
_SETTLING_S = 30 * MINUTE  # a fault takes this long to reach its size
_SOON_S = 8 * HOUR
MUCH_FURTHER, _FURTHER = 2.0, 1.15  # times as far out as it was told, to be worse soon or later


@dataclass(frozen=True)
class Trouble:
    """The names of its fields are those in `last-report.json`."""

    seen_at: float  # when it was last felt
    start: float = 0
    incident: str = ""  # a name that the troubles of one incident share
    side: str = ""  # empty for a skill, and where it is not known
    component: str = ""
    step_s: float = 0
    hurts: bool = True  # False unless users are known to feel it
    felt: bool = True  # when it was last in sight
    unseen: bool = False  # missing or muted since then, so not known to have recovered
    cleared: bool = False  # recovered, and remembered so that a return is known for one
    previous_end: float = 0  # of the trouble that this one repeats
    earlier_successes: int = 0  # a skill's, which came before it and show no recovery

    # What a channel was last told of the subject.
    told_at: float = 0
    ongoing: bool = False  # told as going on, so that it is owed an all-clear
    severity: Severity = "low"
    strength: float = 0
    distance: float = 0  # from the usual value
    aspects: tuple[str, ...] = ()
    lost_at: float = 0  # that it was out of sight
    outage: str = ""  # the stage of a fleet's outage, or "easing" once part of it has recovered

    @property
    def end(self) -> float | None:
        return None if self.felt else self.seen_at

    @property
    def is_open(self) -> bool:
        """Whether the operator takes it to be going on."""
        return self.ongoing and not self.cleared

    def is_exceeded_by(self, finding: Anomaly, at: float) -> bool:
        """Whether a finding is of another kind than what was told, or clearly further out."""
        differs = not aspects_of(finding).issubset(self.aspects)
        if not finding.side:
            rise = SEVERITIES.index(finding.severity) - SEVERITIES.index(self.severity)
            return rise > 0 or (differs and rise == 0)
        factor = MUCH_FURTHER if at - self.told_at < _SOON_S else _FURTHER
        # Strength also grows with time alone, so the value itself must have moved.
        moved = not distance_of(finding) <= _FURTHER * self.distance
        grew = at - self.told_at >= _SETTLING_S and finding.strength > factor * self.strength
        return differs or (grew and moved)


def aspects_of(finding: Anomaly) -> set[str]:
    """Returns what, apart from its size, makes a finding differ from its subject's others."""
    if not finding.side:
        return {f"{finding.kind} {finding.cause if finding.category != 'unknown' else ''}".strip()}
    # For one that is not known to hurt, size is no news, so a near stop must count as a stop.
    least = max(STOPPED * finding.median, 0) if finding.is_weighed else 0
    holding = {
        "threshold": finding.threshold,
        "ceiling": finding.ceiling,
        "full": finding.kind == "full",
        "frozen": finding.side == "frozen",
        # A fall can go no further than zero, so by size alone any spike would hide an outage.
        "zero": finding.side == "low" and 0 <= finding.value <= least,
    }
    return {name for name, holds in holding.items() if holds}


def distance_of(finding: Anomaly) -> float:
    """Returns how far a metric is from its threshold or usual value; NaN if it has neither."""
    return abs(finding.value - (finding.threshold.limit if finding.threshold else finding.median))
