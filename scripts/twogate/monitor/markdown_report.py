"""The report that a person reads. `references/report-template.md` describes the same form."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import TypeVar

from twogate.base.text import listed
from twogate.model.report import (
    Anomaly,
    Reading,
    Report,
    Unknown,
    Verdict,
    all_incidents,
)
from twogate.monitor.fleet_report import FleetForm
from twogate.monitor.report_form import ALL_ROWS, ROWS, Form
from twogate.monitor.system_report import SystemForm, is_system

_FEW_REPORTS = 3  # among more than this, a healthy one is little more than its heading
_Row = TypeVar("_Row", Anomaly, Unknown, Reading)


def render_all(
    reports: Sequence[Report], targets: Sequence[str], sparklines: bool = False, full: bool = False
) -> list[tuple[str, Verdict]]:
    """A text for each report, but one for all that share an incident.

    `targets` says how to name each in a suggested command, when that is not by its name.
    """
    names = {r.healthcheck: t or r.healthcheck for r, t in zip(reports, targets, strict=True)}
    shared = [r for r in reports if any(len(i.healthchecks) > 1 for i in r.incidents)]
    if shared and not full:
        reports = [_merged(shared), *(r for r in reports if all(r is not s for s in shared))]
    terse = len(names) > _FEW_REPORTS
    return [(_form(r, names, sparklines, full, terse).fitted(), r.verdict) for r in reports]


def _form(
    report: Report, names: Mapping[str, str], sparklines: bool, full: bool, terse: bool
) -> Form:
    rows = ALL_ROWS if full else ROWS[0]
    if report.is_fleet:
        return FleetForm(report, names, rows=rows)
    form = SystemForm if is_system(report) and not full else Form
    return form(report, names, sparklines, terse and not full, rows)


def render(report: Report, target: str = "") -> str:
    return render_all([report], [target])[0][0]


def _merged(reports: Sequence[Report]) -> Report:
    """One report in place of several, in which each healthcheck is a component."""

    def named(rows: Iterable[tuple[Report, Sequence[_Row]]]) -> tuple[_Row, ...]:
        return tuple(
            replace(row, component=row.component or report.healthcheck)
            for report, own in rows
            for row in own
        )

    incidents = all_incidents(reports)
    names = [*(name for i in incidents for name in i.healthchecks)]
    return replace(
        reports[0],
        healthcheck=listed(list(dict.fromkeys(names)), most=8),
        findings=tuple(
            replace(found, component=found.component or report.healthcheck)
            for report in reports
            for found in report.findings
        ),
        incidents=tuple(incidents),
        context=named((report, report.context) for report in reports),
        unknown=named((report, report.unknown) for report in reports),
        readings=named((report, report.readings) for report in reports),
        stale_age_s=max((r.stale_age_s for r in reports if r.stale_age_s), default=None),
        notes=tuple(dict.fromkeys(note for report in reports for note in report.notes)),
        error=" ".join(dict.fromkeys(report.error for report in reports if report.error)),
    )
