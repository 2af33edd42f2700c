"""What a check concludes. All text here is plain: each output escapes it for its own medium."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from math import inf, nan
from typing import TYPE_CHECKING, Any, Literal, TypeAlias, get_args

from twogate.base.text import listed
from twogate.model import evidence_text
from twogate.model.changes import Call, Change
from twogate.model.mechanism import Mechanism
from twogate.model.series import Metric

if TYPE_CHECKING:
    from twogate.model.conditions import Condition

Severity: TypeAlias = Literal["low", "medium", "high", "critical"]
Verdict: TypeAlias = Literal["healthy", "findings", "unknown"]
Confidence: TypeAlias = Literal["likely", "unproven"]
FindingKind: TypeAlias = Literal[
    "spike", "cliff", "floor", "shift", "creep", "threshold", "full", "filling", "burn",
    "silent", "failing", "flapping", "quality", "cost", "broken", "outage", "low-volume",
]  # fmt: skip
ContextReason: TypeAlias = Literal[
    "",
    "no-impact",
    "not-enough",
    "chronic",
    "brief",
    "small",
    "few",
    "unconfirmed",
    "settled",
    "dismissed",
    "warning",
    "within-band",
    "first-weekend",
    "first-weekday",
]

SEVERITIES: tuple[Severity, ...] = get_args(Severity)
FAILURE_KINDS: tuple[FindingKind, ...] = ("failing", "flapping")  # found from failed runs
UNFELT = ("no-impact", "not-enough")  # it passed the baseline gate, so it may explain a finding
NO_METRIC = Metric("")


@dataclass(frozen=True)
class Anomaly:
    """One abnormal stretch of a metric or a skill. It is a finding unless `why` says why not.

    A subject has at most one finding in a report. `model/evidence_text.py` puts it into words.
    """

    subject: str = ""
    kind: FindingKind = "shift"
    severity: Severity = "medium"
    start: float = 0
    detail: str = ""  # words that stand in for its numbers
    end: float | None = None  # the first sample after it; None while it lasts
    strength: float = 1.0  # 1 is just enough to pass; comparable with its subject's others
    side: str = ""  # for a metric: "high", "low" or "frozen"
    why: ContextReason = ""
    hurts: bool = True  # False if users do not feel it, though it may explain what they do

    # Where and when it was seen.
    healthcheck: str = ""
    component: str = ""  # empty for a skill, and for a metric that names none
    metric: Metric = NO_METRIC
    at: float = 0  # the time of the check
    last: float = 0  # of its last sample
    spells: tuple[Anomaly, ...] = ()  # of a finding: all its subject's stretches that passed
    step_s: float = 0
    query: str = ""  # reproduces the samples

    # Its furthest sample and the band there, in the metric's unit. NaN where there is none.
    value: float = nan
    low: float = nan
    median: float = nan
    high: float = nan
    outside: int = 0  # how many of the window's `samples` belong to it
    samples: int = 0
    measures: Mapping[str, float] = field(default_factory=dict, hash=False)  # of its kind alone
    is_thin: bool = False  # its steps had too few events to be judged one by one
    rule: str = ""  # the test that found it
    wave_start: float = inf  # if it moved with enough others: since when enough have kept moving

    # What people have written about it, and what moved with it.
    threshold: Condition | None = None  # the one that it breached
    entry: str = ""  # the title of the chronic entry that muted it, or whose ceiling it passed
    ceiling: Condition | None = None
    before_release: bool = False
    companions: tuple[Anomaly, ...] = ()

    # For a skill.
    action: str = ""  # FIX CONFIG, WAIT-API, DISPATCH-SKILL or INVESTIGATE
    cause: str = ""  # its error's signature, safe to show
    category: str = "unknown"  # the issue category: api-change, rate-limit, missing-secret ...
    change: Change | None = None  # the new version or model at which it turned
    seen: Mapping[str, Any] = field(default_factory=dict, hash=False)  # what its test saw

    @property
    def passed(self) -> bool:
        """Whether it has passed every gate that it has met."""
        return not self.why

    @property
    def calm_since(self) -> float | None:
        """When its last spell ended, which may be later than its strongest. None while it lasts."""
        return self.end and max(spell.end or 0 for spell in (self, *self.spells))

    @property
    def moved_together(self) -> bool:
        """Whether enough other series moved, or went flat, with it for a page."""
        return "together" in self.measures or "flatline" in self.measures

    @property
    def is_weighed(self) -> bool:
        """Whether it is not known to be harm, so that its size and its company decide a page."""
        return self.moved_together or "alone" in self.measures

    @property
    def is_skill(self) -> bool:
        return bool(self.action)

    @property
    def needs_no_band(self) -> bool:
        return self.kind in ("threshold", "full", "filling", "burn")

    @property
    def unit(self) -> str:
        return self.metric.unit

    @property
    def metric_kind(self) -> str:
        return self.metric.kind

    @property
    def numbers(self) -> dict[str, float]:
        """All the numbers that it has, by their names in JSON."""
        own = {"value": self.value, "low": self.low, "median": self.median, "high": self.high}
        own |= {"threshold": self.threshold.limit} if self.threshold else {}
        own |= {"outside": self.outside, "samples": self.samples} if self.samples else {}
        own |= self.measures
        own |= {"step_s": self.step_s} if self.step_s else {}
        own |= {"ceiling": self.ceiling.limit} if self.ceiling else {}
        return {name: number for name, number in own.items() if number is not nan}

    @property
    def evidence(self) -> str:
        return evidence_text.evidence(self)

    @property
    def moved_with(self) -> tuple[str, ...]:
        return tuple(
            each.evidence if each.is_skill else f"{each.subject} {each.evidence}"
            for each in self.companions
        )


@dataclass(frozen=True)
class Unknown:
    subject: str
    why: str
    component: str = ""
    # Where it matters to more than a reader: its samples have "stopped", it has "no-baseline",
    # or it shows harm that is still "unconfirmed".
    reason: Literal["", "stopped", "no-baseline", "unconfirmed"] = ""


@dataclass(frozen=True)
class Suspect:
    """A component that may have caused an incident."""

    component: str
    evidence: str
    change: Change | None = None  # its own, and just before the trouble began
    subjects: tuple[str, ...] = ()  # its series that moved, the strongest evidence first
    healthcheck: str = ""  # empty for a callee that nothing watches
    brief: str = ""  # `evidence` with only the strongest of its moves
    mechanisms: tuple[Mechanism, ...] = ()  # how it went wrong, the most telling first
    told: int = 0  # how many of those lead its `evidence`


@dataclass(frozen=True)
class RuledOut:
    component: str
    why: str


@dataclass(frozen=True)
class Incident:
    """Findings with one cause.

    One that spans healthchecks is in the report of each, the same but for `subjects`.
    """

    subjects: tuple[str, ...]  # this report's own findings, the likeliest cause first
    kind: FindingKind  # the kind of its leading finding, or "outage"
    severity: Severity
    start: float
    title: str
    end: float | None = None
    systemic: bool = False
    cause: str = ""  # what its subjects share, shown once
    note: str = ""  # what a person wrote when reviewing its record
    category: str = "unknown"
    aftermath: bool = False  # an outage that has lifted, though these skills have not recovered
    components: tuple[str, ...] = ()  # all that have a finding in it, in any healthcheck
    suspects: tuple[Suspect, ...] = ()  # the likeliest first
    confidence: Confidence = "unproven"
    ruled_out: tuple[RuledOut, ...] = ()
    next_check: str = ""  # when unproven: what would tell the suspects apart
    impact: str = ""  # what users feel, as a clause that starts with the component
    clue: str = ""  # with only one suspect: what moved inside it, as in "disk is full"
    effects: tuple[tuple[str, str], ...] = ()  # each component, with its findings in one sentence
    healthchecks: tuple[str, ...] = ()  # all that it spans; the first holds its leading finding
    precedent: str = ""  # a confirmed incident that looked like it, with that one's note
    findings: tuple[Anomaly, ...] = field(default=(), compare=False)  # of every healthcheck

    @property
    def headline(self) -> str:
        """What is wrong, how badly, and why: the first thing that a report or message says."""
        what = (self.impact or self.title).rstrip(".")
        return f"{what}. Severity: {self.severity}. {self.cause_text}"

    @property
    def rivals(self) -> list[tuple[str, str]]:
        """Each reason for ruling components out, after their names."""
        names: dict[str, list[str]] = {}
        for rival in self.ruled_out:
            names.setdefault(rival.why, []).append(rival.component)
        return [(listed(who, most=8), why) for why, who in names.items()]

    @property
    def cause_text(self) -> str:
        if self.confidence == "likely":
            lead = self.suspects[0]
            after = f", just after a change ({lead.change.what})" if lead.change else ""
            return f"Likely cause: {lead.component}{after}."
        if self.cause:
            return f"Cause: {self.cause.rstrip('.')}."
        if len(self.suspects) < 2:
            return f"Cause unproven, but {self.clue}." if self.clue else "Cause unproven."
        return f"Cause unproven: {listed([s.component for s in self.suspects[:3]], 'or')}."


@dataclass(frozen=True)
class Reading:
    """The latest value of a metric that could be judged."""

    subject: str
    role: str
    value: float
    unit: str = ""
    low: float | None = None
    high: float | None = None
    recent: tuple[float, ...] = ()
    component: str = ""
    metric_kind: str = "other"


@dataclass(frozen=True)
class SkillHealth:
    status: str  # CRITICAL, SILENT, DEGRADED, FLAPPING, WARNING, HEALTHY or NO DATA
    evidence: str = ""
    action: str = ""
    last_success: float | None = None
    last_failure: float | None = None
    successes_in_a_row: int = 0
    measures: Mapping[str, float] = field(default_factory=dict)  # what conditions can name


@dataclass(frozen=True)
class Report:
    healthcheck: str
    at: float
    window_s: float
    findings: tuple[Anomaly, ...] = ()
    incidents: tuple[Incident, ...] = ()
    context: tuple[Anomaly, ...] = ()
    unknown: tuple[Unknown, ...] = ()
    readings: tuple[Reading, ...] = ()
    skills: Mapping[str, SkillHealth] | None = None  # worst first; None for a service
    stale_age_s: float | None = None  # the baselines' age, when past their threshold
    notes: tuple[str, ...] = ()
    error: str = ""  # the bad input that kept this target from being checked
    only_skill: str = ""  # set when the report was narrowed, and so says nothing of the others
    changes: tuple[Change, ...] = ()  # those near its incidents, oldest first
    calls: tuple[Call, ...] = ()  # looked up only when there is an incident

    @property
    def is_fleet(self) -> bool:
        return self.skills is not None

    def component_of(self, row: Anomaly | Unknown | Reading) -> str:
        """Returns whose a row is: its skill's, its component's, or else the healthcheck's."""
        if not self.is_fleet:
            return row.component or self.healthcheck
        skill = "" if row.subject in (self.skills or ()) else row.subject.rpartition("/")[0]
        return skill or row.subject

    @property
    def verdict(self) -> Verdict:
        if self.findings:
            return "findings"
        return "unknown" if self.unknown or self.error else "healthy"


def worst_severity(severities: Iterable[Severity]) -> Severity:
    return max(severities, key=SEVERITIES.index)


def all_incidents(reports: Iterable[Report]) -> list[Incident]:
    """Each incident once, from the report that holds its leading finding; the worst first."""
    incidents = [
        incident
        for report in reports
        for incident in report.incidents
        if incident.healthchecks[:1] in ((), (report.healthcheck,))
    ]
    return sorted(incidents, key=lambda i: (-SEVERITIES.index(i.severity), i.end is not None))


def overall_verdict(reports: Iterable[Report]) -> Verdict:
    verdicts = {report.verdict for report in reports}
    if "findings" in verdicts:
        return "findings"
    return "unknown" if "unknown" in verdicts else "healthy"


def exit_code(reports: Iterable[Report]) -> int:
    """The exit code: findings (1) win over bad input (2), and that over the unknown (3)."""
    codes = {1 if r.findings else 2 if r.error else 3 if r.unknown else 0 for r in reports}
    return min(codes - {0}, default=0)
