"""One skill: its troubles and the operator's rules, made into a status and at most one finding."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace

from twogate.judge.chronic import muting_entry
from twogate.judge.fleet.cost import COST_MEASURES
from twogate.judge.fleet.history import count_until
from twogate.judge.fleet.metrics import Measures, breached_since, moves, rules_on_measures
from twogate.judge.fleet.status import status_of, troubles
from twogate.judge.fleet.summary import SkillSummary
from twogate.judge.fleet.turns import implicated_change
from twogate.model import skill_text
from twogate.model.changes import Change
from twogate.model.report import SEVERITIES, Anomaly, SkillHealth, Unknown
from twogate.model.rules import Rules
from twogate.model.runs import SkillStatus
from twogate.model.skill_limits import KINDS_MEASURED


@dataclass
class SkillVerdict:
    summary: SkillSummary
    status: SkillStatus
    shown_by: Anomaly  # what gave it that status
    measures: Mapping[str, float]
    finding: Anomaly | None = None
    turn: Anomaly | None = None  # the new version or model at which it got worse
    context: list[Anomaly] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    unknown: Unknown | None = None

    @property
    def skill(self) -> str:
        return self.summary.skill

    @property
    def muted(self) -> bool:
        """Whether chronic entries explain all of its trouble."""
        return not self.finding and any(each.why == "chronic" for each in self.context)

    @property
    def health(self) -> SkillHealth:
        summary, finding = self.summary, self.finding
        return SkillHealth(
            self.status,
            (finding or self.shown_by).evidence,
            finding.action if finding else "",
            summary.last_success.ts if summary.last_success else None,
            summary.last_failure.ts if summary.last_failure else None,
            summary.successes_in_a_row,
            self.measures,
        )


def judge_skill(summary: SkillSummary) -> SkillVerdict:
    rules, measures, found = summary.rules, Measures(summary), troubles(summary)
    if summary.history.is_hidden(summary.at):
        return SkillVerdict(summary, *status_of(summary, found), measures)
    if rules.thresholds or rules.chronic:
        rules = rules_on_measures(summary.skill, rules)
    findings = [*(each for each in found if each.passed), *_breaches(summary, rules, measures)]
    verdict = SkillVerdict(summary, *status_of(summary, findings or found), measures)
    verdict.unknown = _unchecked_budget(verdict, rules)
    findings.sort(key=lambda each: -SEVERITIES.index(each.severity))
    rise = [each for each in found if each.why == "no-impact"]
    if lead := _first_unmuted(verdict, findings, rules):
        others = [
            each for each in findings if each is not lead and {each.kind, lead.kind} != {"failing"}
        ]
        moved = moves(summary, lead.start) if lead.kind == "quality" else ()
        # One change can cause several troubles, and tests notice them at different times.
        turns = (
            implicated_change(summary, _measured(each), each.start) for each in (lead, *findings)
        )
        turn = verdict.turn = next(filter(None, turns), None)
        verdict.finding = replace(
            lead,
            measures=measures if lead.threshold is None else lead.measures,
            companions=(*others, *rise, *moved),
            change=Change(turn.start, turn.seen["aspect"], turn.evidence, lead.subject)
            if turn
            else None,
        )
    elif not verdict.muted:
        verdict.context += [verdict.shown_by] * (verdict.status == "WARNING")
        verdict.context += (replace(each, subject=f"{summary.skill}/cost_usd") for each in rise)
        verdict.context += (
            replace(each, subject=f"{summary.skill}/{each.seen['measure']}", why="no-impact")
            for each in moves(summary)
            if each.seen["measure"] == "duration_s" or each.seen["way"] == "fell"
        )
    return verdict


def is_over_budget(trouble: Anomaly) -> bool:
    return trouble.threshold is not None and trouble.threshold.measure in COST_MEASURES


def _measured(trouble: Anomaly) -> str:
    return "cost" if is_over_budget(trouble) else trouble.kind


def _breaches(
    summary: SkillSummary, rules: Rules, measures: Mapping[str, float]
) -> Iterator[Anomaly]:
    for condition in (rule.condition for rule in rules.thresholds_for(summary.skill)):
        value = measures.get(condition.measure)
        if value is None or not condition.holds(value):
            continue
        if (start := breached_since(condition, summary)) is not None:
            is_budget, error = condition.measure in COST_MEASURES, summary.error
            rule, numbers = (
                ("budget", {"budget": condition.limit}) if is_budget else ("threshold", {})
            )
            breach = summary.anomaly("threshold", rule, start, "high", value=value, limit=condition)
            if summary.failures:
                breach = replace(
                    breach, action=error.action, cause=error.text, category=error.category
                )
            yield replace(breach, value=value, threshold=condition, measures=numbers)


def _first_unmuted(
    verdict: SkillVerdict, findings: Sequence[Anomaly], rules: Rules
) -> Anomaly | None:
    """The first finding that no entry explains. An entry explains only the kind of trouble that
    its ceiling measures, so known failures do not hide a silence."""
    summary, entries = verdict.summary, rules.entries_for(verdict.skill)
    for trouble in findings:
        if not entries:
            return trouble
        named = {
            name: verdict.measures[name]
            for name, kinds in KINDS_MEASURED.items()
            if trouble.kind in (*kinds, "threshold") and name in verdict.measures
        }
        error = f"{trouble.cause} {summary.error.host}" if trouble.cause else ""
        error += trouble.evidence if trouble.kind == "broken" or not error else ""
        entry = muting_entry(rules, verdict.skill, trouble.start, summary.at, named, error)
        if entry is None:
            ceilings = [
                each.ceiling for each in entries if not each.why_idle(summary.at, rules.releasing)
            ]
            if ceilings and not any(each and each.measure in named for each in ceilings):
                verdict.notes.append(skill_text.misfit_note(entries, trouble, named))
            return trouble
        if not verdict.muted:
            verdict.context.append(
                replace(trouble, severity="low", why="chronic", entry=entry.title)
            )
    return None


def _unchecked_budget(verdict: SkillVerdict, rules: Rules) -> Unknown | None:
    """An unknown for a skill that has a budget, but no known cost to hold against it."""
    summary, skill = verdict.summary, verdict.skill
    budgets = (row for row in rules.thresholds_for(skill) if row.condition.measure in COST_MEASURES)
    budget = next(budgets, None)
    if not budget or "cost_usd" in verdict.measures or summary.is_idle or not summary.last_success:
        return None
    spent = count_until(summary.history.spending, summary.at)
    if not spent and "*" in budget.subject:
        return None  # a glob also takes in jobs that use no model
    model = summary.history.spending[spent - 1].model if spent else None
    seen = summary.anomaly(
        "cost", "unpriced", 0, limit=budget.condition, model=model, spent=spent or None
    )
    return Unknown(f"{skill}/cost_usd", seen.evidence)
