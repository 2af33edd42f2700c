"""What the operator has said: hard thresholds, chronic entries and limits."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from fnmatch import fnmatchcase
from typing import Generic, Literal, Protocol, TypeVar

from twogate.model.baseline import PageLimits, ScoreReference
from twogate.model.check_limits import CheckLimits
from twogate.model.conditions import Condition
from twogate.model.hours import Hours
from twogate.model.prices import Price
from twogate.model.series import Bools, Floats
from twogate.model.skill_limits import MEASURES, SkillLimits

EntryStatus = Literal["accepted", "proposed", "rejected", "retired"]
EntryState = Literal["active", "faulty", "expired", "proposed", "rejected", "retired"]


class _OfHealthcheck(Protocol):
    @property
    def healthcheck(self) -> str: ...


_Rule = TypeVar("_Rule", bound=_OfHealthcheck)


@dataclass(frozen=True)
class Threshold:
    healthcheck: str
    subject: str
    condition: Condition
    where: str = ""


@dataclass(frozen=True)
class ChronicEntry:
    """Trouble that a person has explained. Its methods alone decide whether it applies.

    `fault` says why the entry cannot be used; `healthcheck` is then possibly empty. `warning`
    names a line that the entry works without, but that may have been meant to narrow it.
    """

    title: str
    healthcheck: str
    subject: str
    ceiling: Condition | None
    when: Hours | None = None
    error: str = ""
    expires: float | None = None  # the moment at which it stops muting
    status: EntryStatus = "accepted"
    release_only: bool = False
    fault: str = ""
    where: str = ""
    warning: str = ""

    def state(self, at: float) -> EntryState:
        """Only an active entry mutes."""
        if self.status != "retired" and (self.fault or self.ceiling is None):
            return "faulty"
        if self.status != "accepted":
            return self.status
        return "expired" if self.expires is not None and at >= self.expires else "active"

    def why_idle(self, at: float, releasing: bool = False) -> str:
        """Why it mutes nothing at all just now; empty if it is in force."""
        if (state := self.state(at)) != "active":
            return self.fault or f"it is {state}"
        return "it holds only during releases" if self.release_only and not releasing else ""

    def covers(self, times: Floats) -> Bools:
        return (self.when or Hours()).cover(times // 1)

    def speaks_of(self, side: str, time: float) -> bool:
        """Whether it is about such a move at that time in ordinary checks, whatever its state."""
        import numpy as np

        same_side = self.ceiling is None or self.ceiling.side == side
        return same_side and not self.release_only and bool(self.covers(np.array([time]))[0])

    @property
    def is_plain(self) -> bool:
        """Whether its ceiling, its hours and its expiry are all that limits it.

        An exported rule can say no more than that. Any field added to this class counts against it.
        """
        match = self.title, self.healthcheck, self.subject, self.ceiling
        plain = ChronicEntry(*match, self.when, expires=self.expires, where=self.where)
        return replace(self, warning="") == plain


@dataclass(frozen=True)
class Rules:
    """The thresholds and entries here are those of one healthcheck."""

    thresholds: tuple[Threshold, ...] = ()
    chronic: tuple[ChronicEntry, ...] = ()
    check: CheckLimits = field(default_factory=CheckLimits)
    skills: SkillLimits = field(default_factory=SkillLimits)
    score_references: Mapping[str, ScoreReference] = field(default_factory=dict)
    releasing: bool = False
    accepted: tuple[tuple[str, float], ...] = ()  # each change's subject glob and time
    prices: tuple[Price, ...] = ()
    paging: PageLimits = field(default_factory=PageLimits)

    def thresholds_for(self, subject: str) -> list[Threshold]:
        return [rule for rule in self.thresholds if names_subject(rule.subject, subject)]

    def entries_for(self, subject: str) -> list[ChronicEntry]:
        """Every entry that names the subject, whatever its state."""
        return [entry for entry in self.chronic if names_subject(entry.subject, subject)]


class ByHealthcheck(Generic[_Rule]):
    """Rules, found by a target's names without trying each rule on each target."""

    def __init__(self, rules: Sequence[_Rule]) -> None:
        self._rules = rules
        self._places: dict[str, list[int]] = {}
        for place, rule in enumerate(rules):
            self._places.setdefault(rule.healthcheck.lower() or "*", []).append(place)
        self._globs = [pattern for pattern in self._places if is_glob(pattern)]

    def of(self, names: Sequence[str]) -> list[_Rule]:
        """In the order in which they are written. One that names no healthcheck is for all."""
        patterns = {*map(str.lower, names), *(g for g in self._globs if names_any(g, names))}
        places = sorted(place for pattern in patterns for place in self._places.get(pattern, ()))
        return [self._rules[place] for place in places]


def is_glob(pattern: str) -> bool:
    return any(character in pattern for character in "*?[")


def names_any(pattern: str, names: Iterable[str]) -> bool:
    """Whether a glob matches one of the names. A name also matches itself, brackets and all."""
    pattern = pattern.lower()
    return any(name == pattern or fnmatchcase(name, pattern) for name in map(str.lower, names))


def names_subject(pattern: str, subject: str) -> bool:
    """A metric's name stands for each of its labelled series."""
    return names_any(pattern, (subject, metric_of(subject)))


def without_measure(subject: str) -> str:
    """The skill in a subject such as `digest/cost_usd`; any other subject as it is."""
    skill, _, measure = subject.rpartition("/")
    return skill if skill and measure in MEASURES else subject


def metric_of(subject: str) -> str:
    return subject.partition("{")[0]
