"""The two periods that evidence compares: the trouble, and the history before it."""

from dataclasses import dataclass, replace

from twogate.base.times import HOUR, MINUTE

HISTORY_S = HOUR
LEAST_HISTORY_S = 5 * MINUTE  # with less than this just before the trouble, older history is used


@dataclass(frozen=True)
class Periods:
    """History is (`first`, `last`], and the trouble is (`lead`, `until`].

    Metrics show trouble a little after it begins. So what is logged between `lead` and `since`
    may belong to the trouble, and is never history.
    """

    first: float
    last: float
    lead: float
    since: float
    until: float

    @classmethod
    def around(cls, since: float, until: float, step_s: float = 0) -> "Periods":
        lead = since - min(step_s + MINUTE, HOUR)
        return cls(lead - HISTORY_S, lead, lead, since, until)

    @property
    def halfway(self) -> float:
        return (self.since + self.until) / 2

    def with_history_to(self, last: float) -> "Periods":
        return replace(self, first=last - HISTORY_S, last=last)

    def holds(self, time: float) -> bool:
        return self.first < time <= self.last or self.lead < time <= self.until

    def overlaps(self, start: float, end: float) -> bool:
        in_history = end > self.first and start <= self.last
        return in_history or (end > self.lead and start <= self.until)
