"""What a healthcheck knows of its system besides the numbers: its calls, changes and evidence."""

from collections import defaultdict
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from twogate.base.errors import InputError, SourceError, TwogateError
from twogate.base.secrets import mask
from twogate.base.times import HOUR
from twogate.evidence.periods import Periods
from twogate.evidence.places import Places
from twogate.home.targets import Target
from twogate.judge.causes.grouping import at_once_s
from twogate.judge.causes.moves import stores_among
from twogate.model.changes import Call, Change
from twogate.model.mechanism import Evidence, Mechanism
from twogate.model.report import Anomaly, Incident, Report, all_incidents
from twogate.model.series import Series, Span
from twogate.monitor.check import Checked
from twogate.sources import changes as kept
from twogate.sources.backend import quoted
from twogate.sources.deploy_log import deploys
from twogate.sources.topology import fetch_calls, fetch_changes

_TROUBLES = 2  # whose evidence is read, of those that one check shows
_ASKED, _ASKED_STORES = 3, 2  # components whose other metrics are looked at
_OFFERED = 4


@dataclass
class Surroundings:
    """What one healthcheck knows of its system besides the numbers."""

    calls: list[Call] = field(default_factory=list)
    changes: list[Change] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    log_errors: list[InputError] = field(default_factory=list)  # what the deploy log did not give


def surroundings(
    target: Target, span: Span, components: Collection[str], repository: Path | None = None
) -> Surroundings:
    """Return a target's calls and changes, with a note for each source that cannot be read.

    Raises InputError for a faulty table.
    """
    healthcheck, settings = target.healthcheck, kept.explain_settings(target.healthcheck)
    found = Surroundings(kept.declared_calls(healthcheck))
    if "deploys" in settings:
        log = settings.path("deploys", healthcheck.root)
        try:
            found.changes, found.log_errors = deploys(log, span, healthcheck.source.zone())
        except InputError as error:
            found.log_errors = [error]
    if not repository and "repository" in settings:
        repository = settings.path("repository", healthcheck.root)
    if repository:
        try:
            found.changes += kept.commits(repository, span, settings.texts("paths"))
        except SourceError as error:
            found.notes.append(str(error))
    found.changes = kept.with_owners(found.changes, components)
    if not target.is_fleet:
        calls, call_notes = fetch_calls(healthcheck, *span)
        changes, change_notes = fetch_changes(healthcheck, *span)
        found.calls += calls
        found.changes += kept.with_owners(changes, components)
        found.notes += call_notes + change_notes
    found.changes.sort(key=lambda change: change.at)
    return found


def components_of(checked: Checked) -> set[str]:
    return {signal.series.component or checked.target.name for signal in checked.signals}


def read_evidence(checks: Sequence[Checked], since: float, until: float) -> Evidence:
    """Return what the targets' logs and spans show of the trouble between two times."""
    places, found, notes = Places(), dict[str, str](), []
    for checked in checks:
        try:
            own = Places.of(checked.target.healthcheck)
        except InputError:  # the report's `error` says so
            continue
        places += own
        if own != Places() and checked.target.healthcheck.source_type == "prometheus":
            from twogate.evidence.other_metrics import addresses

            try:
                found |= addresses(checked.target.healthcheck, until)
            except TwogateError as error:
                notes.append(f"The components' addresses are not known: {mask(str(error))}")
    if places == Places():
        return Evidence(since)
    from twogate.evidence.gather import gather

    components = {name for checked in checks for name in components_of(checked)}
    try:
        evidence = gather(places, _periods(checks, since, until), components, found)
    except Exception as error:  # whatever a log holds, it must not cost a person the findings
        return Evidence(since, notes=(f"Evidence is missing: {mask(repr(error))[:200]}",))
    return replace(evidence, notes=(*evidence.notes, *notes))


def with_other_metrics(
    evidence: Evidence, incident: Incident, checks: Sequence[Checked], until: float
) -> Evidence:
    """Return the evidence with the unwatched series that moved most, of the first few suspects.

    The stores that it may use are asked about too, as they tell a lock from a leak.
    """
    periods, found, notes = _periods(checks, evidence.since, until), list[Mechanism](), []
    for checked in (c for c in checks if c.target.healthcheck.source_type == "prometheus"):
        from twogate.evidence.other_metrics import moved_most

        own = defaultdict[str, list[Series]](list)
        for signal in checked.signals:
            own[signal.series.component].append(signal.series)
        stores = stores_among((name, s.metric) for name, its in own.items() for s in its)
        moved = {c.component for c in checked.report.context if c.end is None}
        used = sorted(stores & {*incident.components, *moved})[:_ASKED_STORES]
        suspects = [suspect.component for suspect in incident.suspects[:_ASKED]]
        try:
            for name in own.keys() & {*suspects, *used}:
                found += moved_most(checked.target.healthcheck, own[name], periods)
        except TwogateError as error:
            notes.append(f"The suspects' other metrics were not read: {mask(str(error))}")
    mechanisms = tuple(dict.fromkeys((*evidence.mechanisms, *found)))
    return replace(evidence, mechanisms=mechanisms, notes=(*evidence.notes, *notes))


def join_with_evidence(
    checks: Sequence[Checked], join: Callable[[Sequence[Evidence]], list[Report]]
) -> list[Report]:
    """Return the reports that `join` gives, once it has the evidence of their latest troubles."""
    spans = _troubled_spans(checks)
    evidence = [read_evidence(checks, *span) for span in spans]
    reports, first = join(evidence), list(evidence)
    for incident in all_incidents(reports)[:_TROUBLES]:
        for place, (since, until) in enumerate(spans):
            if since <= incident.start < until:
                evidence[place] = with_other_metrics(evidence[place], incident, checks, until)
    if evidence != first:
        reports = join(evidence)
    notes = [note for each in evidence for note in each.notes]
    known = {*reports[0].calls, *(call for each in evidence for call in each.calls)}
    blamed = {link for each in evidence for link in each.blamed}
    notes += offered_calls(blamed - known)
    calls = tuple(sorted(known | blamed))
    told = next(place for place, report in enumerate(reports) if report.findings)
    return [
        replace(r, calls=calls, notes=(*r.notes, *dict.fromkeys(notes if place == told else ())))
        for place, r in enumerate(reports)
    ]


def offered_calls(calls: Collection[Call]) -> list[str]:
    """Return a note that offers these calls to the healthcheck, if there are any."""
    tables = [f"caller = {quoted(a)}, callee = {quoted(b)}" for a, b in sorted(calls)[:_OFFERED]]
    said = "Errors show calls that the healthcheck lacks. To keep one, add it as a [[calls]] table"
    return [f"{said}: {'; '.join(tables)}."] if tables else []


def _troubled_spans(checks: Sequence[Checked]) -> list[Span]:
    """Return the first hour, at most, of each of the latest few waves of harm, oldest first."""
    waves: list[list[Anomaly]] = []
    found = (f for each in checks for f in each.report.findings if f.hurts)
    sudden = (f for f in found if f.kind not in ("creep", "filling"))
    for finding in sorted(sudden, key=lambda finding: finding.start):
        if not waves or finding.start - waves[-1][0].start > at_once_s(finding.step_s):
            waves.append([])
        waves[-1].append(finding)
    waves.sort(key=lambda wave: any(finding.end is None for finding in wave))
    at = checks[0].report.at
    ends = ((wave[0].start, max(f.end or at for f in wave)) for wave in waves[-_TROUBLES:])
    return sorted((start, max(min(end, start + HOUR), start + 1)) for start, end in ends)


def _periods(checks: Sequence[Checked], since: float, until: float) -> Periods:
    steps = [found.step_s for each in checks for found in each.report.findings]
    steps = steps or [signal.step_s for each in checks for signal in each.signals]
    return Periods.around(since, until, min(steps, default=0))
