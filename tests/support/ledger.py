"""Reports, targets and fleets made up for the tests of the ledger, notifications and analytics."""

import json
import shutil
import sys
from dataclasses import replace
from pathlib import Path

from support import real_data
from twogate.base.settings import Settings
from twogate.base.times import HOUR, parse_time
from twogate.base.writing import Writer
from twogate.followup.issues import record_issues
from twogate.followup.notify import notify
from twogate.home.targets import Target
from twogate.model.report import Anomaly, Incident, Reading, Report, SkillHealth, worst_severity
from twogate.model.series import Healthcheck
from twogate.monitor.check import Checked

T0 = parse_time("2026-03-16T12:00:00Z")
INDEX = """# Issues

## Open

| ID | Title | Severity | Category | Detected | Affected Skills |
|---|---|---|---|---|---|

## Resolved

| ID | Title | Severity | Fix PR | Resolved |
|---|---|---|---|---|
"""


def target(folder, name="api", source="file", **settings):
    folder.mkdir(exist_ok=True)
    table = Settings({"type": source})
    return Target(name, Healthcheck(name, folder, table, settings=Settings(settings)), None)


def spike(subject="p99", start=T0 - HOUR, severity="high", **more):
    more = {"detail": "at 900, usually 40-95", "side": "high", **more}
    return Anomaly(subject, "spike", severity, start, **more)


def failing(skill="digest", cause="no usable error", kind="failing", severity="critical", **more):
    more = {"start": T0 - 5 * HOUR, "detail": "3 failures in a row", **more}
    return Anomaly(skill, kind, severity, cause=cause, **more)


def incident(*findings, **more):
    lead = findings[0]
    more = {"kind": lead.kind, "title": f"{lead.subject} {lead.kind}", "end": lead.end, **more}
    severity = worst_severity(finding.severity for finding in findings)
    subjects = tuple(finding.subject for finding in findings)
    return Incident(subjects, severity=severity, start=lead.start, findings=findings, **more)


def service_report(at, *findings, healthy=("p99",), name="api", **more):
    """All findings are one incident."""
    subjects = dict.fromkeys([*healthy, *(finding.subject for finding in findings)])
    readings = tuple(Reading(subject, "impact", 50.0) for subject in subjects)
    findings = tuple(replace(finding, healthcheck=name) for finding in findings)
    incidents = (incident(*findings),) if findings else ()
    return Report(name, at, 2 * HOUR, findings, incidents, readings=readings, **more)


def fleet_report(at, *findings, skills=None, outage=False, **more):
    """A skill with a finding has just failed, unless `skills` says otherwise."""
    down = {f.subject: SkillHealth("CRITICAL", f.evidence, last_failure=at - 60) for f in findings}
    findings = tuple(replace(finding, healthcheck="api") for finding in findings)
    incidents = tuple(map(incident, findings))
    if outage:
        incidents = (incident(*findings, kind="outage", title="Outage", systemic=True),)
    return Report("api", at, 2 * HOUR, findings, incidents, skills=down | (skills or {}), **more)


def working(successes, last_success, status="HEALTHY"):
    return SkillHealth(
        status, last_success=last_success, last_failure=T0 - 60, successes_in_a_row=successes
    )


def recorder(path, exit_code=0):
    """Write a script that keeps each message it is given. `received` reads them back."""
    path.write_text(
        f"#!{sys.executable} -S\nimport json, sys\n"
        f"if {exit_code}: print('no route to chat'); sys.exit({exit_code})\n"
        "with open(__file__ + '.log', 'a') as log: log.write(json.dumps(sys.argv[1:]) + '\\n')\n"
    )
    path.chmod(0o755)
    return path


def received(path):
    log = Path(f"{path}.log")
    return [json.loads(line)[-1] for line in log.read_text().splitlines()] if log.exists() else []


def snapshot(fleet, day, folder):
    """A writable copy of a real fleet's snapshot, and its time."""
    copy = folder / fleet
    shutil.copytree(real_data(f"fleets/{fleet}/snapshots/{day}"), copy)
    for path in (copy, *copy.rglob("*")):
        path.chmod(path.stat().st_mode | 0o200)
    return copy, (copy / "AT").read_text().strip()


def tell(where, report, dry_run=False):
    return notify([Checked(where, report)], [None], Writer(dry_run))[0]


def record(where, report, writer=None):
    return record_issues([Checked(where, report)], writer or Writer())[0]
