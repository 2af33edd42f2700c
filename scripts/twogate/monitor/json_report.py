"""A report as JSON values. These field names are a contract: add, never rename or remove."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

from twogate.base.times import iso
from twogate.model.changes import Change
from twogate.model.mechanism import Mechanism
from twogate.model.mechanism_text import mechanism_text
from twogate.model.report import (
    Anomaly,
    Incident,
    Reading,
    Report,
    SkillHealth,
    Unknown,
    all_incidents,
    overall_verdict,
)


def reports_json(reports: Sequence[Report]) -> dict[str, Any]:
    return {
        "verdict": overall_verdict(reports),
        "reports": [report_json(report) for report in reports],
        "incidents": [_whole_incident(incident) for incident in all_incidents(reports)],
    }


def report_json(report: Report) -> dict[str, Any]:

    def whose(row: Anomaly | Unknown | Reading) -> dict[str, str]:
        return {"component": report.component_of(row)}

    return {
        "healthcheck": report.healthcheck,
        "verdict": report.verdict,
        "at": iso(report.at),
        "window_s": int(report.window_s),
        "stale_baseline": report.stale_age_s is not None,
        "findings": [finding_json(finding) | whose(finding) for finding in report.findings],
        "context": [_context(context) | whose(context) for context in report.context],
        "unknown": [{"subject": u.subject, "why": u.why} | whose(u) for u in report.unknown],
        "incidents": [_incident(incident) for incident in report.incidents],
        "readings": [
            {"subject": r.subject, "role": r.role, "unit": r.unit, **whose(r)}
            | numbers_json({"value": r.value, "low": r.low, "high": r.high})
            for r in report.readings
        ],
        "skills": {name: _skill(health) for name, health in (report.skills or {}).items()},
        "notes": list(report.notes),
        "error": report.error or None,
    }


def finding_json(finding: Anomaly) -> dict[str, Any]:
    return {
        "subject": finding.subject,
        "kind": finding.kind,
        "severity": finding.severity,
        "start": iso(finding.start),
        "end": time_json(finding.end),
        "evidence": finding.evidence,
        "numbers": numbers_json(finding.numbers),
        "moved_with": list(finding.moved_with),
        "action": finding.action or None,
        "cause": finding.cause or None,
        "query": finding.query or None,
    }


def causes_json(incident: Incident | None) -> dict[str, Any]:
    """The same fields for `check` and `explain`."""
    incident = incident or Incident((), "shift", "low", 0, "")
    return {
        "confidence": incident.confidence,
        "suspects": [
            {
                "component": suspect.component,
                "evidence": suspect.evidence,
                "change": suspect.change and change_json(suspect.change),
                "subjects": list(suspect.subjects),
                "mechanism": [_mechanism_json(m, suspect.component) for m in suspect.mechanisms],
            }
            for suspect in incident.suspects
        ],
        "ruled_out": [{"component": r.component, "why": r.why} for r in incident.ruled_out],
        "next_check": incident.next_check or None,
        "precedent": incident.precedent or None,
    }


def _mechanism_json(found: Mechanism, suspect: str) -> dict[str, Any]:
    numbers = {"now": float(f"{found.now:.4g}"), "usual": float(f"{found.usual:.4g}")}
    text = mechanism_text(found, suspect)
    return {"source": found.source, "text": text, **numbers, "unit": found.unit}


def change_json(change: Change) -> dict[str, Any]:
    return {"at": iso(change.at), "kind": change.kind, "what": change.what}


def time_json(time: float | None) -> str | None:
    return None if time is None else iso(time)


def numbers_json(numbers: Mapping[str, float | None]) -> dict[str, Any]:
    """The numbers, with null for NaN and infinity, which JSON lacks."""
    return {k: n if n is not None and math.isfinite(n) else None for k, n in numbers.items()}


def _context(context: Anomaly) -> dict[str, Any]:
    return {
        "subject": context.subject,
        "kind": context.kind,
        "why": context.why,
        "evidence": context.evidence,
        "start": time_json(context.start or None),
        "end": time_json(context.end),
        "entry": context.entry or None,
    }


def _incident(incident: Incident) -> dict[str, Any]:
    return {
        "subjects": list(incident.subjects),
        "systemic": incident.systemic,
        "title": incident.title,
        "kind": incident.kind,
        "severity": incident.severity,
        "start": iso(incident.start),
        "end": time_json(incident.end),
        "cause": incident.cause or None,
        "note": incident.note or None,
    }


def _whole_incident(incident: Incident) -> dict[str, Any]:
    return {
        "components": list(incident.components),
        "healthchecks": list(incident.healthchecks),
        "headline": incident.headline,
        "severity": incident.severity,
        "start": iso(incident.start),
        "end": time_json(incident.end),
        **causes_json(incident),
    }


def _skill(health: SkillHealth) -> dict[str, Any]:
    return {
        "status": health.status,
        "evidence": health.evidence,
        "action": health.action or None,
        "last_success": time_json(health.last_success),
        "last_failure": time_json(health.last_failure),
        "measures": numbers_json(health.measures),
    }
