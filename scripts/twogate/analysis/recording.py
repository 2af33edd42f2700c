"""Keeping the list of recorded incidents in step with a report."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace

from twogate.analysis.history import Recorded
from twogate.analysis.verdict import Finding, Incident, Report
from twogate.model import Floats


def recorded_after(
    records: Sequence[Recorded], healthcheck: str, report: Report, abnormal: Mapping[str, Floats]
) -> list[Recorded]:
    """The records that are new or changed. `abnormal` has each metric's recent abnormal times."""
    latest = {
        record.subject: record
        for record in sorted(records, key=lambda record: record.start)
        if record.healthcheck == healthcheck and record.start <= report.at
    }
    findings = {finding.subject: finding for finding in report.findings}
    numbers = (int(found[0]) for r in records if (found := re.search(r"\d{1,9}$", r.id)))
    number = max(numbers, default=0)
    changed = []
    for incident in report.incidents:
        continued = {
            subject: latest.pop(subject)
            for subject in incident.subjects
            if subject in latest
            and _continues(latest[subject], findings[subject], report, abnormal)
        }
        taken = {(record.id, record.subject) for record in records}
        name = next((record.id for record in continued.values()), "")
        for subject in incident.subjects:
            finding = findings[subject]
            if subject not in continued and (not name or (name, subject) in taken):
                number += 1
                name = f"INC-{number:03}"
            opened = Recorded(name, healthcheck, subject, finding.kind, finding.start, None)
            changed.append(_updated(continued.get(subject, opened), finding))
    for subject, record in latest.items():
        if record.end is None and (subject in findings or report.judged(subject)):
            before = findings[subject].start if subject in findings else report.at
            changed.append(replace(record, end=_end(record, before, report, abnormal)))
    return [record for record in changed if record not in records]


def _continues(
    record: Recorded, finding: Finding, report: Report, abnormal: Mapping[str, Floats]
) -> bool:
    if record.end is not None:
        return finding.start <= record.end + (report.window_s if finding.side else 0)
    times = abnormal.get(finding.subject)
    if times is None or finding.start <= max(
        record.start + report.window_s, report.at - 3 * report.window_s
    ):
        return True
    # The last check saw it still going on. Was there a quiet spell that no check saw?
    return bool(((times < finding.start) & (times >= finding.start - report.window_s)).any())


def _updated(record: Recorded, finding: Finding) -> Recorded:
    value = finding.numbers.get("value") if finding.side else None
    usual = finding.numbers.get("median", finding.numbers.get("threshold"))
    sign = -1 if finding.side == "low" else 1
    if value is not None and (record.peak is None or sign * value > sign * record.peak):
        record = replace(record, peak=value, usual=usual)
    end = finding.end and max(finding.end, record.end or 0)
    return replace(record, end=end)


def _end(record: Recorded, before: float, report: Report, abnormal: Mapping[str, Floats]) -> float:
    """When it was last seen abnormal; with its samples out of reach, a window after its start."""
    times = abnormal.get(record.subject)
    if times is None:
        return before
    seen = times[(times >= record.start) & (times < before)]
    return float(seen[-1]) if len(seen) else min(record.start + report.window_s, before)


def with_notes(report: Report, records: Sequence[Recorded]) -> Report:
    """Give each incident the note on its record, if a person has written one."""
    noted = [
        r
        for r in records
        if r.note and r.healthcheck == report.healthcheck and r.start <= report.at
    ]

    def note_of(incident: Incident) -> str:
        for record in reversed(noted):
            if record.subject in incident.subjects and incident.start <= (record.end or report.at):
                return f"{record.id} ({record.review}): {record.note}"
        return ""

    return replace(report, incidents=tuple(replace(i, note=note_of(i)) for i in report.incidents))
