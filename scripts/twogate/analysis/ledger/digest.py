"""A report in brief, as aeon's health skill keeps it between runs."""

import hashlib
import json
from typing import Any

from twogate.analysis.verdict import Report

_LISTS = {
    "critical": ("CRITICAL", "SILENT"),
    "degraded": ("DEGRADED",),
    "flapping": ("FLAPPING",),
    "warning": ("WARNING",),
    "no_data": ("NO DATA",),
}


def findings_hash(report: Report) -> str:
    """Of the set of findings. It leaves out their numbers, which move with every run."""
    found = sorted((finding.subject, finding.kind) for finding in report.findings)
    return hashlib.sha256(json.dumps(found).encode()).hexdigest()


def classification(report: Report) -> dict[str, Any]:
    statuses = {name: health.status for name, health in (report.skills or {}).items()}
    if report.skills is None:
        statuses = {reading.subject: "HEALTHY" for reading in report.readings}
        statuses |= {unknown.subject: "NO DATA" for unknown in report.unknown}
    for finding in report.findings:
        if statuses.get(finding.subject, "HEALTHY") in ("HEALTHY", "WARNING", "NO DATA"):
            statuses[finding.subject] = "CRITICAL" if finding.severity == "critical" else "DEGRADED"
    lists = {
        key: [s for s, status in statuses.items() if status in of] for key, of in _LISTS.items()
    }
    return {**lists, "healthy_count": sum(status == "HEALTHY" for status in statuses.values())}
