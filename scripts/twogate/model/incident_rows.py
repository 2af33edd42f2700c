"""What the operator and `check --record` have written down about the past."""

from dataclasses import dataclass

REVIEWS = ("unreviewed", "confirmed", "dismissed")


@dataclass(frozen=True)
class Exclusion:
    """A window that no refresh learns from. An accepted change excludes all before it."""

    healthcheck: str
    subject: str
    start: float
    end: float
    automatic: bool = False  # a change that a refresh accepted, and no person


@dataclass(frozen=True)
class IncidentRow:
    """One subject's part in a recorded incident. An id can span subjects and healthchecks."""

    id: str
    healthcheck: str
    subject: str
    kind: str
    start: float
    end: float | None  # None while it lasts
    peak: float | None = None  # the furthest value of a metric, and what was usual then
    usual: float | None = None
    review: str = "unreviewed"
    note: str = ""
    component: str = ""
    cause: str = ""  # the incident's likeliest suspect
    issue: str = ""  # such as ISS-007
    mechanism: str = ""  # the signature of how its first suspect went wrong

    @property
    def excursion(self) -> float:
        """How far its peak lay above the usual value; 0 if either is not known."""
        return 0 if self.peak is None or self.usual is None else self.peak - self.usual
