"""What has been told and has not cleared, as Alertmanager's alerts."""

import re

from twogate.base.text import one_line
from twogate.followup.channels.alertmanager import Alert
from twogate.followup.story import NAMED, Story, stale_line
from twogate.followup.trouble import Trouble
from twogate.model.components import labels_of
from twogate.model.report import Report


def alerts_for(story: Story) -> list[Alert]:
    """Returns all that has been told and has not cleared, so that missing data ends no alert."""
    report, state = story.report, story.news.state
    fresh = {*story.notice.new, *story.notice.worse}
    alerts = [
        _alert(story, s, each) for s, each in state.told.items() if each.is_open or s in fresh
    ]
    if state.unknown_told:
        summary = " ".join(story.blind_lines(state.unknown_told, NAMED))
        since = min(state.unknown_since.values(), default=report.at)
        alerts.append(Alert(_labels("TwogateUnknown", report), {"summary": summary}, since))
    if state.stale_told:
        labels = _labels("TwogateStale", report, "low")
        alerts.append(Alert(labels, {"summary": stale_line(report)}, report.at))
    return alerts


def _alert(story: Story, subject: str, told: Trouble) -> Alert:
    named = {_label_name(key): value for key, value in labels_of(subject).items()}
    named |= {"component": told.component, "subject": subject}
    named |= {} if story.report.is_fleet else {"incident": told.incident}
    labels = {key: one_line(value) for key, value in named.items() if value}
    labels |= _labels("TwogateFinding", story.report, told.severity)
    notes = {"summary": subject, "description": f"{subject} awaits its all-clear"}
    if finding := story.findings.get(subject):
        incident = story.incidents.get(subject)
        notes = {
            "summary": incident.headline if incident else subject,
            "description": f"{subject} {finding.evidence}",
            "action": finding.action,
            "issue": story.ledger.by_subject.get(subject, ""),
            "runbook_url": story.runbook(subject),
        }
    elif told.unseen:
        notes["description"] = f"{subject} has not been seen to recover"
    annotations = {key: text for key, text in notes.items() if text}
    start = finding.start if finding else told.told_at
    return Alert(labels, annotations, start, once=not told.is_open, fresh=finding is not None)


def _labels(name: str, report: Report, severity: str = "medium") -> dict[str, str]:
    return {"alertname": name, "healthcheck": one_line(report.healthcheck), "severity": severity}


def _label_name(name: str) -> str:
    """Older Alertmanagers refuse a whole batch for one name such as `http.route`."""
    return re.sub(r"^(?=\d)|\W", "_", name, flags=re.ASCII)
