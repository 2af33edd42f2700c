"""A fleet's report at one moment."""

from collections.abc import Sequence
from dataclasses import replace

from twogate.base.times import WEEK
from twogate.judge.fleet.notes import notes_on, why_nothing_was_judged
from twogate.judge.fleet.outage import incidents_of
from twogate.judge.fleet.skill import SkillVerdict, judge_skill
from twogate.judge.fleet.summary import summaries
from twogate.model.report import Report, Unknown
from twogate.model.rules import Rules
from twogate.model.runs import SKILL_STATUSES, Fleet


def judge_fleet(name: str, fleet: Fleet, rules: Rules, at: float, window_s: float) -> Report:
    """Judges each enabled skill. Whatever is later than `at` is ignored."""
    verdicts = _verdicts(fleet, rules, at)
    for verdict in verdicts:
        verdict.finding = verdict.finding and replace(verdict.finding, healthcheck=name)
        verdict.context = [replace(each, healthcheck=name) for each in verdict.context]
    return Report(
        name,
        at,
        window_s,
        findings=tuple(verdict.finding for verdict in verdicts if verdict.finding),
        incidents=tuple(incidents_of(verdicts, fleet, rules, at)),
        context=tuple(context for verdict in verdicts for context in verdict.context),
        unknown=tuple(_unknown(name, fleet, verdicts)),
        skills={verdict.skill: verdict.health for verdict in verdicts},
        notes=(*fleet.notes, *notes_on(verdicts, at)),
    )


def notes_for(skill: str, report: Report, fleet: Fleet, rules: Rules) -> list[str]:
    """The notes of a fleet's report, without what they say of its other skills."""
    verdicts = _verdicts(fleet, rules, report.at)
    of_all = set(notes_on(verdicts, report.at))
    own = notes_on([each for each in verdicts if each.skill == skill], report.at)
    return [*(note for note in report.notes if note not in of_all), *own]


def _verdicts(fleet: Fleet, rules: Rules, at: float) -> list[SkillVerdict]:
    enabled = (each for each in summaries(fleet, rules, at) if each.schedule.enabled)
    return sorted(map(judge_skill, enabled), key=_worst_first)


def _worst_first(verdict: SkillVerdict) -> tuple[bool, int, float, float]:
    waited_s = verdict.summary.without_success_s
    weight = verdict.summary.failures_in_a_row * (1 + waited_s / WEEK)
    return not verdict.finding, SKILL_STATUSES.index(verdict.status), -weight, -waited_s


def _unknown(name: str, fleet: Fleet, verdicts: Sequence[SkillVerdict]) -> list[Unknown]:
    why = {missing.subject: missing.why for missing in fleet.missing}
    for verdict in verdicts:
        if verdict.summary.history.is_hidden(verdict.summary.at):
            why.setdefault(verdict.skill, verdict.shown_by.evidence)
        elif verdict.summary.slots.fault:
            why.setdefault(verdict.skill, verdict.summary.slots.fault)
        if verdict.unknown:
            why.setdefault(verdict.unknown.subject, verdict.unknown.why)
    if not why and not any(map(_was_judged, verdicts)):
        why[name] = why_nothing_was_judged(verdicts)
    return [Unknown(subject, reason) for subject, reason in why.items()]


def _was_judged(verdict: SkillVerdict) -> bool:
    summary = verdict.summary
    ran = (
        bool(summary.last or summary.cancellations)
        and verdict.status != "NO DATA"
        and not summary.is_idle
    )
    return ran or verdict.finding is not None or verdict.muted
