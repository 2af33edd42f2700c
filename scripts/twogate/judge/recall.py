"""What people wrote about earlier incidents, brought into a report."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace

from twogate.base.times import iso_date
from twogate.model.components import component_of
from twogate.model.incident_rows import IncidentRow
from twogate.model.report import Incident, Report
from twogate.model.rules import metric_of

_Symptom = tuple[str, str, str, str]  # healthcheck, component, metric and kind of finding
_ALIKE = 0.6  # of the symptoms that either incident has, the share that both must have
_ALIKE_KINDS = {"floor": "cliff", "shift": "spike", "threshold": "spike", "filling": "full"}


def with_recall(reports: Sequence[Report], rows: Sequence[IncidentRow]) -> list[Report]:
    """Gives each incident the note on its record, and the confirmed one that it is most like."""
    if not rows or not any(report.incidents for report in reports):
        return list(reports)
    confirmed: dict[str, list[IncidentRow]] = defaultdict(list)
    for row in sorted(rows, key=lambda row: (row.start, row.healthcheck, row.subject)):
        if row.review == "confirmed" and row.end is not None:
            confirmed[row.id].append(row)

    def recalled(incident: Incident, report: Report) -> Incident:
        symptoms = {_symptom(f.healthcheck, f.subject, f.kind) for f in incident.findings}
        precedent = _precedent(incident, symptoms, confirmed.values())
        return replace(incident, note=_note(incident, report, rows), precedent=precedent)

    return [replace(r, incidents=tuple(recalled(i, r) for i in r.incidents)) for r in reports]


def mechanism_of(incident: Incident) -> str:
    """Return the signature of the first suspect's leading mechanism, or else an empty string."""
    mechanisms = incident.suspects[0].mechanisms if incident.suspects else ()
    return next((each.signature for each in mechanisms if each.is_telling), "")


def _note(incident: Incident, report: Report, rows: Sequence[IncidentRow]) -> str:
    for row in reversed(rows):
        is_its = row.healthcheck == report.healthcheck and row.subject in incident.subjects
        if (
            row.note
            and is_its
            and row.start <= report.at
            and incident.start <= (row.end or report.at)
        ):
            return f"{row.id} ({row.review}): {row.note}"
    return ""


def _symptom(healthcheck: str, subject: str, kind: str) -> _Symptom:
    """What is compared between incidents. It has no route or pod, since those come and go."""
    return healthcheck, component_of(subject), metric_of(subject), _ALIKE_KINDS.get(kind, kind)


def _precedent(
    incident: Incident, symptoms: set[_Symptom], confirmed: Iterable[list[IncidentRow]]
) -> str:
    lead = incident.suspects[0].component if incident.suspects else ""
    own = (m for suspect in incident.suspects[:1] for m in suspect.mechanisms if m.is_telling)
    signatures, best, best_rows = {each.signature for each in own}, _ALIKE, None
    for rows in confirmed:
        causes = {row.cause for row in rows if row.cause}
        if any((row.end or 0) >= incident.start for row in rows):
            continue  # it is this very incident, or a later one
        if incident.confidence == "likely" and causes and lead not in causes:
            continue
        then = {_symptom(row.healthcheck, row.subject, row.kind) for row in rows}
        likeness = len(then & symptoms) / len(then | symptoms)
        if signatures and (mechanisms := {row.mechanism for row in rows if row.mechanism}):
            likeness += 2 if mechanisms & signatures else -1  # they settle it, either way
        if likeness >= best:
            best, best_rows = likeness, rows
    if not best_rows:
        return ""
    note = next((f": {row.note}" for row in best_rows if row.note), ".")
    first, same = best_rows[0], ", with the same mechanism" if best > 1 else ""
    return f"Looks like {first.id} ({iso_date(first.start)}, confirmed){same}{note}"
