"""The fields and text of a new issue."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass

from twogate.base.text import FieldValue, first_few
from twogate.base.times import iso
from twogate.followup.issue_subjects import (
    IssueCheck,
    cause_of,
    ever_listed,
    health_of,
)
from twogate.home.issues import BEFORE_COMMAND
from twogate.judge.causes.wording import series_name
from twogate.judge.recall import mechanism_of
from twogate.model.issue import Issue
from twogate.model.report import Anomaly, Incident, Report


@dataclass(frozen=True)
class NewIssue:
    id: str
    fields: dict[str, FieldValue]
    summary: str
    evidence: list[str]


def filing_for(
    name: str,
    incident: Incident,
    findings: list[Anomaly],
    known: Sequence[Issue],
    check: IssueCheck,
) -> NewIssue:
    report, owner = check.report, check.owner
    title, opening = _heading(incident, report)
    subjects = [finding.subject for finding in findings]
    lead = findings[0]
    fields: dict[str, FieldValue] = {
        "id": name,
        "title": title,
        "status": "open",
        "severity": incident.severity,
        "category": incident.category if incident.category != "unknown" else lead.category,
        "detected_by": owner.detector,
        "detected_at": iso(report.at),
        "affected_skills": subjects,
        "root_cause": incident.cause or lead.cause or _suspected(incident, lead),
        "fix_pr": None,
    }
    ours: dict[str, FieldValue] = {
        "related": _related(subjects, known),
        "healthcheck": owner.healthcheck,
        "incidents": check.incidents_of(findings),
        "kind": incident.kind,
        "began_at": iso(incident.start),
        "worst_severity": incident.severity,
        "title_mark": title_mark(title),
        "earlier_successes": earlier_successes(findings, report),
        "causes": list(dict.fromkeys(map(cause_of, findings))),
        "last_seen": {s: iso(report.at) for s in subjects if not health_of(report, s)},
    }
    fields |= {key: value for key, value in ours.items() if value}
    summary = f"{opening} It began at {iso(incident.start)}."
    shared = incident.cause if incident.systemic else ""
    if shared:
        summary += f" Shared cause: {shared.rstrip('.')}."
    evidence = [evidence_of(finding, shown_cause=shared) for finding in findings]
    return NewIssue(name, fields, summary, evidence)


def _heading(incident: Incident, report: Report) -> tuple[str, str]:
    """Returns an issue's title and its first sentences."""
    if report.is_fleet:
        return incident.title, f"{incident.title}."
    title = _title(report.healthcheck, incident)
    return title, incident.headline if incident.impact else f"{title}."


def _title(healthcheck: str, incident: Incident) -> str:
    """Returns a service's title. In a shared index, "p99 spike" could be any service's."""
    lead, *others = incident.findings
    owner = lead.component or lead.healthcheck
    names = [] if owner == healthcheck else [owner]
    names += [
        series_name(lead.subject, owner),
        lead.kind.replace("threshold", "past its threshold"),
    ]
    company = [name for name in incident.components if name != owner] or [f.subject for f in others]
    return f"{healthcheck}: {' '.join(names)}" + (
        f", with {first_few(company, 2)}" if company else ""
    )


def _suspected(incident: Incident, lead: Anomaly) -> str:
    if mechanism_of(incident):
        first = incident.suspects[0]
        return f"{incident.cause_text} {first.component}: {first.evidence}"
    if incident.confidence == "likely":
        return f"{incident.cause_text} {incident.suspects[0].evidence}"
    return f"Not known. {lead.subject} {lead.evidence}"


def earlier_successes(findings: list[Anomaly], report: Report) -> dict[str, str]:
    """Returns each skill's successes in a row. Silence and poor output do not break such a run."""
    healths = {f.subject: health_of(report, f.subject) for f in findings if f.kind != "failing"}
    return {s: str(h.successes_in_a_row) for s, h in healths.items() if h and h.successes_in_a_row}


def _related(subjects: Sequence[str], known: Sequence[Issue]) -> list[str]:
    """Returns, for each subject, the latest issue that it was in."""
    latest = {subject: issue for issue in known for subject in ever_listed(issue)}
    return sorted({latest[subject].id for subject in subjects if subject in latest})


def evidence_of(finding: Anomaly, shown_cause: str = "") -> str:
    parts = [f"{finding.subject}: {finding.evidence}"]
    if finding.cause and finding.cause not in finding.evidence + shown_cause:
        parts.append(f"Cause: {finding.cause}")
    if finding.moved_with and not finding.side:  # a metric's companions are findings themselves
        parts.append(f"With it: {'; '.join(finding.moved_with)}")
    if finding.action:
        parts.append(f"Action: {finding.action}")
    words = " ".join(part.rstrip(".") + "." for part in parts)
    return words + BEFORE_COMMAND + finding.query if finding.query else words


def title_mark(title: str) -> str:
    """Returns a checksum, which tells a title that is still ours from a reworded one."""
    return hashlib.sha256(title.encode(errors="replace")).hexdigest()[:6]
