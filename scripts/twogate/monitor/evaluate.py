"""The one decision: each target is judged, and then all findings are grouped into incidents."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

from twogate.base.errors import InputError
from twogate.base.secrets import mask
from twogate.base.times import HOUR
from twogate.home.readable import Readable
from twogate.home.targets import Target
from twogate.judge.recall import with_recall
from twogate.model.changes import Call
from twogate.model.check_limits import CheckLimits
from twogate.model.mechanism import Evidence
from twogate.model.report import Incident, Report, all_incidents
from twogate.model.series import Healthcheck, Span
from twogate.monitor.check import Checked, check

if TYPE_CHECKING:  # what groups a service's findings is imported only when there are some
    from twogate.monitor.causes import Surroundings

_BEFORE_S = 2 * HOUR  # how far before an incident its calls and changes are looked up


@dataclass(frozen=True)
class Evaluation:
    """What holds for some targets at one moment."""

    checks: Sequence[Checked]  # one for each target, in the order given

    @property
    def reports(self) -> list[Report]:
        return [each.report for each in self.checks]

    @property
    def incidents(self) -> list[Incident]:
        """Each once, the worst first. Its `findings` are those of every healthcheck."""
        return all_incidents(self.reports)


def evaluate(
    targets: Sequence[Target],
    at: float,
    window_s: float | None = None,
    skill: str | None = None,
    since: Mapping[str, float] | None = None,
) -> Evaluation:
    """Judges the targets together. One's bad input becomes its report's `error`.

    `since` has, by a target's name, a time that its window must reach back to.
    """
    since, files = since or {}, Readable()
    return conclude(
        [_checked(t, at, window_s, skill, since.get(t.name, at), files) for t in targets]
    )


def conclude(
    checks: Sequence[Checked],
    more_calls: Sequence[Call] = (),
    around: Sequence[Surroundings] | None = None,
) -> Evaluation:
    """The second half of `evaluate`: one incident for each fault, with its suspects.

    A replay looks up calls and changes once, and passes them as `around`. Nothing is read then,
    and changes later than the checks are ignored.
    """
    services = {place: each for place, each in enumerate(checks) if not each.report.is_fleet}
    grouped = dict(zip(services, _grouped([*services.values()], more_calls, around), strict=True))
    reports = [grouped.get(place, each.report) for place, each in enumerate(checks)]
    rows = {each.target.home: each.incident_rows for each in checks}.values()
    reports = with_recall(reports, [row for own in rows for row in own])
    return Evaluation([replace(c, report=r) for c, r in zip(checks, reports, strict=True)])


def _checked(
    target: Target,
    at: float,
    window_s: float | None,
    skill: str | None,
    since: float,
    files: Readable,
) -> Checked:
    checked = Checked(target, Report(target.name, at, window_s or CheckLimits.window_s))
    faults: tuple[str, ...] = ()
    try:
        checked, faults = files.run(lambda: check(target, at, window_s, skill, since=since))
        if {"calls", "changes", "logs", "spans"} & target.healthcheck.settings.values.keys():
            _validate_tables(target.healthcheck)
    except InputError as error:
        faults += (str(error),)
    if said := mask(" ".join((*target.faults, *faults))):
        return replace(checked, report=replace(checked.report, error=said))
    return checked


def _validate_tables(healthcheck: Healthcheck) -> None:
    """Raises InputError, so that a slip is met on a quiet day and not during an outage."""
    from twogate.evidence.places import Places
    from twogate.sources.changes import declared_calls
    from twogate.sources.topology import validate_queries

    declared_calls(healthcheck)
    validate_queries(healthcheck)
    Places.of(healthcheck)


def _grouped(
    services: Sequence[Checked], more_calls: Sequence[Call], around: Sequence[Surroundings] | None
) -> list[Report]:
    starts = [found.start for each in services for found in each.report.findings]
    if not starts:
        return [each.report for each in services]
    from twogate.judge.causes.incidents import Judged, join_reports
    from twogate.monitor.causes import join_with_evidence

    after, at = min(starts) - _BEFORE_S, services[0].report.at
    is_replay = around is not None
    around = around or [look_around(each, (after, at)) for each in services]
    calls = tuple(sorted({*more_calls, *(call for each in around for call in each.calls)}))
    changes = {change for each in around for change in each.changes if after <= change.at <= at}
    ordered = tuple(sorted(changes, key=lambda change: (change.at, change.component, change.what)))
    together_s = max(each.rules.check.together_s for each in services)
    judged = [Judged(each.report, each.signals) for each in services]

    def join(evidence: Sequence[Evidence]) -> list[Report]:
        reports = join_reports(judged, together_s, calls, ordered, evidence)
        return [
            replace(report, calls=calls, changes=ordered, notes=(*report.notes, *own.notes))
            for report, own in zip(reports, around, strict=True)
        ]

    return join(()) if is_replay else join_with_evidence(services, join)


def look_around(checked: Checked, span: Span) -> Surroundings:
    """A target's calls and changes. A faulty table or deploy log gives a note, and no error."""
    from twogate.monitor.causes import Surroundings, components_of, surroundings

    try:
        found = surroundings(checked.target, span, components_of(checked))
    except InputError as error:
        return Surroundings(notes=[f"Calls and changes were not looked up: {mask(str(error))}"])
    found.notes += [f"A deploy may be missing: {mask(str(e))}" for e in found.log_errors[:1]]
    return found
