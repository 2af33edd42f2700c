"""A report as a short message. It is plain text: each channel makes it safe for its medium."""

from collections.abc import Iterator, Mapping, Sequence

from twogate.base.text import capped, one_line
from twogate.model import skill_text
from twogate.model.report import Anomaly, Incident, Report
from twogate.model.signatures import NO_USABLE_ERROR

_ROWS = 5
_LINE_CHARACTERS = 300
_GRAVE_STATUSES = ("CRITICAL", "SILENT")


def chat_form(
    report: Report,
    issues: Mapping[str, str],
    open_count: int,
    resolved_count: int,
    limit: int | None = None,
    news: Sequence[str] = (),
) -> str:
    """Returns the message, with `news` under its headline. `issues` gives a subject's issue id.

    To fit `limit` characters, whole rows are left out.
    """
    sections = _sections(report, issues)
    footer = f"Open issues: {open_count} · Resolved this run: {resolved_count}"
    headline = _headline(sections)
    for rows in range(_ROWS, -1, -1):
        lines = [headline, *news, *_body(report, sections, rows), footer]
        text = "\n".join(one_line(line, _LINE_CHARACTERS) for line in lines)
        if limit is None or len(text) <= limit:
            return text
    shortest = "\n".join([headline, *news, footer])
    return shortest if limit is None or len(shortest) <= limit else "\n".join([headline, *news])


def chat_headline(report: Report) -> str:
    return _headline(_sections(report, {}))


def _headline(sections: Mapping[str, list[str]]) -> str:
    # What could not be judged outranks a warning: it is the one that changes the verdict.
    for level in ("CRITICAL", "DEGRADED", "UNKNOWN", "WARNING"):
        if sections[level]:
            return f"HEALTH: {level}({len(sections[level])})"
    return "HEALTH: OK"


def _sections(report: Report, issues: Mapping[str, str]) -> dict[str, list[str]]:
    incidents = {
        subject: incident for incident in report.incidents for subject in incident.subjects
    }
    sections: dict[str, list[str]] = {"CRITICAL": [], "DEGRADED": []}
    for finding in report.findings:
        row = _row(finding, incidents.get(finding.subject), issues.get(finding.subject, ""))
        sections["CRITICAL" if _is_grave(finding, report) else "DEGRADED"].append(row)
    sections["WARNING"] = [
        f"{c.subject} — {c.evidence}" for c in report.context if c.why == "warning"
    ]
    sections["UNKNOWN"] = [f"{gap.subject} — {gap.why}" for gap in report.unknown]
    sections["UNKNOWN"] += [f"{report.healthcheck} — {report.error}"] if report.error else []
    return sections


def _is_grave(finding: Anomaly, report: Report) -> bool:
    if report.skills and finding.subject in report.skills:
        return report.skills[finding.subject].status in _GRAVE_STATUSES
    return finding.severity in ("high", "critical")


def _row(finding: Anomaly, incident: Incident | None, issue: str) -> str:
    shown_above = incident is not None and incident.systemic and finding.cause in incident.cause
    hidden = shown_above or (
        finding.cause == NO_USABLE_ERROR.text and incident and incident.systemic
    )
    cause = f" ({finding.cause})" if finding.cause and not hidden else ""
    ending = "".join(f" — {part}" for part in (finding.action, issue) if part)
    told = f"{finding.subject} — {finding.evidence}{cause}"
    return one_line(told, _LINE_CHARACTERS - len(ending)) + ending


def _body(report: Report, sections: Mapping[str, list[str]], rows: int) -> Iterator[str]:
    systemic = [_systemic(incident, report) for incident in report.incidents if incident.systemic]
    yield from capped(systemic, max(rows, 1))
    for name, section in sections.items():
        if section:
            yield f"{name} ({len(section)})"
            yield from capped([f"• {row}" for row in section], rows)
    if muted := [context.subject for context in report.context if context.why == "chronic"]:
        yield f"CHRONIC: {_names(muted, 2 * rows)}"
    troubled = {finding.subject for finding in report.findings} | set(muted)
    quiet = {s: health.status for s, health in (report.skills or {}).items() if s not in troubled}
    quiet |= {r.subject: "HEALTHY" for r in report.readings if r.subject not in troubled}
    healthy = [subject for subject, status in quiet.items() if status == "HEALTHY"]
    if unrun := [skill for skill, status in quiet.items() if status == "NO DATA"]:
        yield f"NO DATA: {_names(unrun, 2 * rows)}"
    yield f"HEALTHY: {len(healthy)}"


def _systemic(incident: Incident, report: Report) -> str:
    cause = f" — {incident.cause}" if incident.cause else ""
    if some := skill_text.part_with_cause(incident, report.findings):
        cause += f" ({some})"
    return f"SYSTEMIC: {incident.title}{cause}"


def _names(names: Sequence[str], shown: int) -> str:
    return ", ".join(capped(names, shown)) if shown else str(len(names))
