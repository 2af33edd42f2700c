"""Questions about one subject of an issue: is it the same cause, and is it back?"""

from collections.abc import Iterable, Mapping, Set
from dataclasses import dataclass, field

from twogate.base.times import DAY, time_or_none
from twogate.followup.trouble import Trouble
from twogate.model.check_limits import CheckLimits
from twogate.model.incident_rows import IncidentRow
from twogate.model.issue import Issue
from twogate.model.report import FAILURE_KINDS, Anomaly, Report, SkillHealth


@dataclass(frozen=True)
class IssueOwner:
    """Who is recording. Several healthchecks, and other detectors, can share one ledger."""

    detector: str
    healthcheck: str = ""  # empty in an aeon repository's own ledger

    def owns(self, issue: Issue) -> bool:
        return issue.detected_by == self.detector and self.healthcheck in issue.healthchecks

    def sees(self, issue: Issue) -> bool:
        return not issue.healthcheck or self.healthcheck in issue.healthchecks


@dataclass(frozen=True)
class IssueCheck:
    """One check, with what it takes to tell which issues it files and changes."""

    report: Report
    owner: IssueOwner
    limits: CheckLimits
    rows: Mapping[str, IncidentRow] = field(default_factory=dict)  # each subject's latest
    dismissed: Set[str] = frozenset()  # incident ids
    blamed: Set[tuple[str, str]] = frozenset()  # each id and likely cause that rows had before

    def incidents_of(self, findings: Iterable[Anomaly]) -> list[str]:
        rows = (self.rows.get(finding.subject) for finding in findings)
        return list(dict.fromkeys(row.id for row in rows if row))


def health_of(report: Report, subject: str) -> SkillHealth | None:
    """Returns a skill's health, or None for a metric."""
    return (report.skills or {}).get(subject)


def lists(issue: Issue, subject: str) -> bool:
    """Whether the subject is affected. People name a chain without its `chain:`."""
    return not {subject, subject.removeprefix("chain:")}.isdisjoint(issue.affected_skills)


def ever_listed(issue: Issue) -> tuple[str, ...]:
    return tuple(dict.fromkeys((*issue.affected_skills, *issue.names("recovered"))))


def cause_of(finding: Anomaly) -> str:
    """Returns a name for its cause. A metric's is its side, since a lasting spike is a shift."""
    if finding.side:
        return f"{finding.subject} {finding.side}"
    if finding.kind in FAILURE_KINDS:
        return finding.cause or "failing"
    return finding.kind


def is_same_cause(issue: Issue, finding: Anomaly, report: Report) -> bool:
    """Whether an issue that lists the subject is about this. In doubt, it is."""
    if causes := issue.names("causes"):
        return cause_of(finding) in causes
    told = f"{issue.title} {issue.root_cause}".lower()
    if issue.category in ("unknown", finding.category):
        return True
    if finding.cause and finding.cause.lower() in told:
        return True
    if finding.category != "unknown":
        return False
    # Many issues describe runs that count as successes. One that the skill has worked through
    # is about something else. The day allows for a date with no time.
    health = health_of(report, finding.subject)
    worked_at = health and finding.kind in (*FAILURE_KINDS, "silent") and health.last_success
    return not (worked_at and issue.detected_at and worked_at > issue.detected_at + DAY)


def is_back_since(issue: Issue, finding: Anomaly, report: Report) -> bool:
    """Whether anything has gone wrong since a closed issue was closed."""
    health, latest = health_of(report, finding.subject), report.at
    if health and finding.kind in FAILURE_KINDS:
        latest = health.last_failure or latest
    elif health and finding.kind in ("quality", "cost", "broken"):
        latest = health.last_success or latest
    elif health:
        latest = max(finding.start, report.at - DAY)  # a corrected schedule needs time to fire
    is_ahead = (issue.detected_at or 0) > report.at + DAY  # it was filed under a wrong clock
    return is_ahead or latest > (issue.resolved_at or issue.detected_at or 0)


def trouble_in(issue: Issue, subject: str, check: IssueCheck) -> Trouble:
    """Returns what an issue and the subject's latest row know of its trouble, for the tracker."""
    at, row = check.report.at, check.rows.get(subject)
    seen = last_seen(issue).get(subject, issue.detected_at or 0), row.end or at if row else 0
    sides = [side for side in ("high", "low") if f"{subject} {side}" in issue.names("causes")]
    earlier = issue.pairs("earlier_successes").get(subject, "")
    return Trouble(
        min(at, max((time for time in seen if time <= at), default=at)),
        time_or_none(issue.text("began_at")) or issue.detected_at or 0,
        side=sides[0] if len(sides) == 1 else "",
        felt=False,
        earlier_successes=int(earlier[:9]) if earlier.isdecimal() else 0,
        aspects=(issue.text("kind"),),
    )


def last_seen(issue: Issue) -> dict[str, float]:
    """Returns when each metric was last abnormal."""
    times = {name: time_or_none(text) for name, text in issue.pairs("last_seen").items()}
    return {name: time for name, time in times.items() if time is not None}
