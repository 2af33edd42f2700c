"""One issue an incident: which findings need a new one, and which belong to one that is open."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from twogate.base.text import FieldValue
from twogate.base.times import HOUR, iso
from twogate.followup.issue_filing import (
    NewIssue,
    earlier_successes,
    evidence_of,
    filing_for,
    title_mark,
)
from twogate.followup.issue_subjects import (
    IssueCheck,
    IssueOwner,
    cause_of,
    ever_listed,
    is_back_since,
    is_same_cause,
    last_seen,
    lists,
    trouble_in,
)
from twogate.followup.track import Event, track
from twogate.followup.trouble import Key, Trouble
from twogate.model.issue import Issue, issue_id
from twogate.model.report import SEVERITIES, Anomaly, Incident, Report
from twogate.model.signatures import NO_USABLE_ERROR

# A metric's `last_seen` may lag by this much, so that frequent checks do not each make a commit.
_LAST_SEEN_LAG_S = HOUR


@dataclass
class IssueEdit:
    """Edits to one open issue. `issue` shows it with those made so far."""

    issue: Issue
    fields: dict[str, FieldValue] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)

    def set(self, **fields: FieldValue) -> None:
        self.fields |= fields
        self.issue = self.issue.with_fields(fields)

    def extend(self, key: str, names: Sequence[str]) -> None:
        self.set(**{key: list(dict.fromkeys((*self.issue.names(key), *names)))})


@dataclass(frozen=True)
class IssuePlan:
    filings: list[NewIssue]
    changes: list[IssueEdit]


def plan_ledger(issues: Sequence[Issue], check: IssueCheck, highest: int) -> IssuePlan:
    """Returns the issues to file, numbered after `highest`, and the edits to those that are open.

    Subjects are named as by `Issue.seen_from`. Each filing and each change stands alone, so a plan
    that is cut short is made again safely.
    """
    report, owner = check.report, check.owner
    known = [issue for issue in issues if owner.sees(issue)]
    ours = [IssueEdit(issue) for issue in known if issue.is_open and owner.owns(issue)]
    dismissed = [change for change in ours if _dismiss(change, check)]
    ours = [change for change in ours if not change.fields]
    others = [issue for issue in known if not (issue.is_open and owner.owns(issue))]
    findings = {f.subject: f for f in report.findings if report.only_skill in ("", f.subject)}
    troubles = {
        (report.healthcheck, subject): trouble_in(change.issue, subject, check)
        for change in ours
        for subject in change.issue.affected_skills
    }
    tracked = track(troubles, [report], check.limits)
    filings: list[NewIssue] = []
    for incident in report.incidents:
        members = [findings[subject] for subject in incident.subjects if subject in findings]
        active = [finding for finding in members if _is_active(finding, tracked.troubles, check)]
        for change in ours:
            _note_new_causes(change, active, report)
        listed = {subject for change in ours for subject in change.issue.affected_skills}
        loose = [f for f in active if f.subject not in listed and not _covered(f, others, report)]
        host = _host(incident, active, ours, findings)
        if not host and (host := _shared_host(loose, issues, ours, check)) and host not in ours:
            ours.append(host)
        if host:
            _join(host, loose, report)
            _escalate(host, incident, active)
            _note_likely_cause(host, incident, check)
        elif loose:
            name = issue_id(highest + len(filings) + 1)
            filings.append(filing_for(name, incident, loose, known, check))
    closed = {event.key[1]: event for event in tracked.events if event.kind == "closed"}
    for change in ours:
        if not report.is_fleet:  # a skill's runs show when it last failed, and that it is back
            _note_last_seen(change, tracked.troubles, report)
            _note_returns(change, findings, check)
        _name_incidents(change, findings, check)
        _release(change, closed, report.at)
    return IssuePlan(filings, [c for c in (*dismissed, *ours) if c.fields or c.notes])


def dismissal(incidents: Sequence[str], at: float) -> dict[str, FieldValue]:
    """Returns the fields that close an issue whose incidents were all noise."""
    return {"status": "wontfix", "resolved_at": iso(at), "dismissed": list(incidents)}


def _dismiss(change: IssueEdit, check: IssueCheck) -> bool:
    """Closes an issue whose incidents are all dismissed, but once: a person may open it again."""
    issue = change.issue
    named = issue.names("incidents")
    if not set(named) <= check.dismissed or set(named) <= set(issue.names("dismissed")):
        return False
    change.set(**dismissal(sorted(set(named)), check.report.at))
    change.notes.append(f"{', '.join(sorted(set(named)))} was dismissed.")
    return True


def _shared_host(
    loose: list[Anomaly], issues: Sequence[Issue], ours: list[IssueEdit], check: IssueCheck
) -> IssueEdit | None:
    """Returns the open issue that names the same incident, as one from another healthcheck may."""
    named, owner = set(check.incidents_of(loose)), check.owner
    if check.report.is_fleet or not named:
        return None
    theirs = [i for i in issues if i.detected_by == owner.detector and not owner.owns(i)]
    for change in (*ours, *(IssueEdit(issue) for issue in theirs if issue.is_open)):
        if named.intersection(change.issue.names("incidents")):
            if not owner.owns(change.issue):
                change.extend("also_in", [owner.healthcheck])
            return change
    return None


def _name_incidents(change: IssueEdit, findings: Mapping[str, Anomaly], check: IssueCheck) -> None:
    """Lists the ids of its incidents."""
    named = change.issue.names("incidents")
    its = check.incidents_of(findings[s] for s in change.issue.affected_skills if s in findings)
    if not set(its) <= set(named):
        change.extend("incidents", its)


def _note_returns(change: IssueEdit, findings: Mapping[str, Anomaly], check: IssueCheck) -> None:
    """Notes each incident that is new to an issue which already names one."""
    named = change.issue.names("incidents")
    for incident in check.report.incidents if named else ():
        listed = (findings[s] for s in incident.subjects if s in change.issue.affected_skills)
        if later := [name for name in check.incidents_of(listed) if name not in named]:
            when = iso(incident.start)
            change.notes.append(f"It came back at {when}, as {later[0]}. {incident.headline}")


def holders(issues: Sequence[Issue], report: Report, owner: IssueOwner) -> dict[str, str]:
    """Returns the issue that speaks for each finding: ours, or else the latest other."""
    speaking = {}
    for issue in sorted(issues, key=lambda i: (i.is_open, owner.owns(i), i.number)):
        if owner.sees(issue) and _stands(issue):
            for finding in report.findings:
                if lists(issue, finding.subject) and (
                    (issue.is_open and owner.owns(issue)) or is_same_cause(issue, finding, report)
                ):
                    speaking[finding.subject] = issue.id
    return speaking


def _is_active(finding: Anomaly, troubles: Mapping[Key, Trouble], check: IssueCheck) -> bool:
    trouble, row = (
        troubles.get((check.report.healthcheck, finding.subject)),
        check.rows.get(finding.subject),
    )
    return bool(trouble and trouble.felt) and not (row and row.id in check.dismissed)


def _covered(finding: Anomaly, others: Sequence[Issue], report: Report) -> bool:
    """Whether another's issue, a `wontfix`, or one closed since the last failure covers it."""
    return any(
        (_stands(issue) or not is_back_since(issue, finding, report))
        and is_same_cause(issue, finding, report)
        for issue in others
        if lists(issue, finding.subject) and not issue.names("dismissed")
    )


def _stands(issue: Issue) -> bool:
    """Whether it covers later trouble too. Dismissing one incident says nothing of the next."""
    return issue.is_open or (issue.status == "wontfix" and not issue.names("dismissed"))


def _host(
    incident: Incident, active: list[Anomaly], ours: list[IssueEdit], findings: dict[str, Anomaly]
) -> IssueEdit | None:
    """Returns our open issue that already stands for this incident."""
    subjects = {finding.subject for finding in active}

    def claim(change: IssueEdit) -> tuple[int, int]:
        issue = change.issue
        # While the rest of an issue is still in trouble, one who left it and fails again rejoins.
        alive = any(subject in findings for subject in issue.affected_skills)
        same_outage = incident.kind == issue.text("kind") == "outage"
        returning = len(subjects.intersection(issue.names("recovered"))) + same_outage
        return len(subjects.intersection(issue.affected_skills)), returning * alive

    best = max(ours, key=claim, default=None)
    return best if active and best and any(claim(best)) else None


def _note_new_causes(change: IssueEdit, active: list[Anomaly], report: Report) -> None:
    for finding in active:
        listed = finding.subject in change.issue.affected_skills
        telling = cause_of(finding) != NO_USABLE_ERROR.text
        if listed and telling and not is_same_cause(change.issue, finding, report):
            change.notes.append(f"New cause. {evidence_of(finding)}")
            change.extend("causes", [cause_of(finding)])
            if change.issue.text("category") in ("", "unknown") and finding.category != "unknown":
                change.set(category=finding.category)


def _note_likely_cause(change: IssueEdit, incident: Incident, check: IssueCheck) -> None:
    """Notes each likely cause once. When an issue is filed, it is often unproven or mistaken."""
    report, issue = check.report, change.issue
    if incident.confidence != "likely" or incident.healthchecks[:1] != (report.healthcheck,):
        return
    lead = incident.suspects[0]
    was_blamed = any((name, lead.component) in check.blamed for name in issue.names("incidents"))
    if not (report.is_fleet or was_blamed or lead.component in issue.names("suspected")):
        change.notes.append(f"{incident.cause_text} {lead.evidence}.")
        change.extend("suspected", [lead.component])


def _join(change: IssueEdit, joining: list[Anomaly], report: Report) -> None:
    if not joining:
        return
    subjects = [finding.subject for finding in joining]
    change.extend("affected_skills", subjects)
    if change.issue.names("causes"):
        change.extend("causes", [cause_of(finding) for finding in joining])
    if recovered := change.issue.names("recovered"):
        change.set(recovered=[subject for subject in recovered if subject not in subjects])
    if streaks := earlier_successes(joining, report):
        change.set(earlier_successes={**change.issue.pairs("earlier_successes"), **streaks})
    change.notes += [f"Joined. {evidence_of(finding)}" for finding in joining]


def _escalate(change: IssueEdit, incident: Incident, active: list[Anomaly]) -> None:
    """Raises its severity, and renames it for an outage. Each once, so a person's edit stays."""
    issue = change.issue
    worst = issue.text("worst_severity") or issue.text("severity")
    if worst in SEVERITIES and SEVERITIES.index(incident.severity) > SEVERITIES.index(worst):
        change.set(severity=incident.severity, worst_severity=incident.severity)
        change.notes.append(f"Severity rose from {worst} to {incident.severity}.")
    grew = "affected_skills" in change.fields and len(active) > 1
    if not (incident.systemic and grew):
        return
    if issue.text("kind") != "outage":
        change.set(kind=incident.kind)
    if issue.text("title_mark") == title_mark(issue.title) != title_mark(incident.title):
        change.set(
            title=incident.title, former_title=issue.title, title_mark=title_mark(incident.title)
        )


def _note_last_seen(change: IssueEdit, troubles: Mapping[Key, Trouble], report: Report) -> None:
    stored = last_seen(change.issue)
    keys = ((report.healthcheck, subject) for subject in change.issue.affected_skills)
    seen = {
        key[1]: troubles[key].seen_at
        for key in keys
        if key in troubles and not troubles[key].unseen
    }
    if moved := {s: at for s, at in seen.items() if at - stored.get(s, 0) >= _LAST_SEEN_LAG_S}:
        change.set(last_seen={subject: iso(time) for subject, time in (stored | moved).items()})


def _release(change: IssueEdit, closed: Mapping[str, Event], at: float) -> None:
    """Takes out the subjects whose trouble is closed, and resolves an issue that has none left."""
    affected = change.issue.affected_skills
    if not (leaving := [subject for subject in affected if subject in closed]):
        return
    for subject in leaving:
        successes = closed[subject].successes
        why = "a success, then a quiet day" if successes else "healthy, and it has not come back"
        why = f"{successes} successes in a row" if successes > 1 else why
        change.notes.append(f"Recovered. {subject}: {why}.")
    change.extend("recovered", leaving)
    if staying := [subject for subject in affected if subject not in closed]:
        change.set(affected_skills=staying)
    else:
        # As a record, a resolved issue names all whom it ever affected.
        change.set(affected_skills=ever_listed(change.issue))
        change.set(status="resolved", resolved_at=iso(at))
        change.notes.append("Resolved: nothing is affected any more.")
