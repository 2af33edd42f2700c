"""The check: read the home's files and the source, and judge. It writes and sends nothing."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from math import inf
from typing import TYPE_CHECKING

from twogate.base.errors import InputError, did_you_mean
from twogate.home.files import HomeFiles, idle_entry_notes, read_home_files
from twogate.home.targets import Target, fleet_or_gap
from twogate.home.unapplied import unapplied_notes
from twogate.model.baseline import Baseline
from twogate.model.incident_rows import Exclusion, IncidentRow
from twogate.model.report import Report, Unknown
from twogate.model.rules import ChronicEntry, Rules, Threshold, names_any, without_measure
from twogate.model.runs import Fleet
from twogate.model.series import Missing

if TYPE_CHECKING:
    from twogate.judge.signals import Signal


@dataclass(frozen=True)
class Checked:
    """A report with all that it was made from."""

    target: Target
    report: Report
    signals: Sequence["Signal"] = ()
    fleet: Fleet | None = None
    rules: Rules = field(default_factory=Rules)
    missing: tuple[Missing, ...] = ()
    confirmed: Sequence[Exclusion] = ()
    incident_rows: Sequence[IncidentRow] = ()


def check(
    target: Target,
    at: float,
    window_s: float | None = None,
    skill: str | None = None,
    *,
    releasing: bool = False,
    history_s: float = 0,
    since: float = inf,
) -> Checked:
    """Loads and judges one target. A service's findings are not yet grouped: `evaluate` does that.

    The window reaches back at least to `since`, and `history_s` of data before it is loaded.
    """
    files = read_home_files(target.home)
    rules = files.rules(target, releasing)
    window_s = max(window_s or rules.check.window_s, at - since)
    if target.is_fleet:
        return _check_fleet(target, files, rules, at, window_s, skill)
    from twogate.monitor.service_check import check_service  # a fleet needs none of its libraries

    return check_service(target, files, rules, at, window_s, history_s)


def _check_fleet(
    target: Target, files: HomeFiles, rules: Rules, at: float, window_s: float, skill: str | None
) -> Checked:
    """Loads and judges a fleet, from its runs alone."""
    from twogate.judge.fleet.verdict import judge_fleet

    fleet, learning = fleet_or_gap(target, at), files.learning(target)
    report = judge_fleet(target.name, fleet, rules, at, window_s)
    banded = (
        files.baselines.baselines(target.name) if target.name in files.baselines.summary else {}
    )
    notes = [
        *report.notes,
        *idle_entry_notes(rules.chronic, at),
        *unapplied_notes(target, files, report.skills or (), at),
        *_idle_skill_rule_notes(target, rules, report, banded),
    ]
    report = replace(report, notes=tuple(dict.fromkeys(notes)))
    report = _narrowed(report, skill) if skill else report
    return Checked(
        target, report, (), fleet, rules, fleet.missing, learning.confirmed, learning.incidents
    )


def _narrowed(report: Report, skill: str) -> Report:
    skills = report.skills or {}
    unknown = [u for u in report.unknown if u.subject == skill or u.subject not in skills]
    if skill not in skills and not unknown:
        raise InputError(f"there is no enabled skill '{skill}'", did_you_mean(skill, skills))
    if not unknown and skills[skill].status == "NO DATA":
        unknown = [Unknown(skill, skills[skill].evidence or "it has never run")]

    def its(subject: str) -> bool:
        return subject == skill or subject.startswith(f"{skill}/")

    return replace(
        report,
        findings=tuple(found for found in report.findings if found.subject == skill),
        incidents=tuple(
            replace(i, subjects=(skill,)) for i in report.incidents if skill in i.subjects
        ),
        context=tuple(context for context in report.context if its(context.subject)),
        unknown=tuple(unknown),
        skills={name: health for name, health in skills.items() if name == skill},
        only_skill=skill,
    )


def _idle_skill_rule_notes(
    target: Target, rules: Rules, report: Report, learned: Mapping[str, Baseline]
) -> list[str]:
    """Name each rule of a fleet that is on no enabled skill, and each pin on a skill's band."""
    skills = report.skills or {}
    entries = (entry for entry in rules.chronic if entry.state(report.at) == "active")
    written: list[Threshold | ChronicEntry] = [*rules.thresholds, *entries]
    return [
        f"{rule.where}: no enabled skill has this name. {did_you_mean(rule.subject, skills)}"
        for rule in written
        if skills and target.is_called(rule.healthcheck)
        if not any(
            names_any(each, skills) for each in (rule.subject, without_measure(rule.subject))
        )
    ] + [
        f"{target.name} / {subject}: its pinned row is kept, but skills are no longer judged by "
        "bands. Write a hard threshold in its place, and delete the row."
        for subject, baseline in learned.items()
        if baseline.has_pins
    ]
