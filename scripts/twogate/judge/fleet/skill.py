"""One skill: its status, quality, cost, metrics and the operator's rules, made into one finding."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace

from twogate.base.text import number
from twogate.judge.chronic import muting_entry
from twogate.judge.fleet.broken import breakages
from twogate.judge.fleet.cost import COST_MEASURES, RUNAWAY, Rise, cost_rise
from twogate.judge.fleet.facts import SkillFacts
from twogate.judge.fleet.history import count_until
from twogate.judge.fleet.metrics import (
    breached_since,
    measures_of,
    moves_of,
    slow_moves,
    thresholds_on_measures,
)
from twogate.judge.fleet.quality import Quality
from twogate.judge.fleet.status import SEVERITY, Status, missing_slots, status_of
from twogate.judge.fleet.turns import implicated_change
from twogate.judge.signals import Signal
from twogate.model.prices import dollars
from twogate.model.report import (
    FAILURE_KINDS,
    SEVERITIES,
    Anomaly,
    FindingKind,
    Severity,
    SkillHealth,
    Unknown,
)
from twogate.model.rules import Rules
from twogate.model.signatures import DISPATCH_SKILL, INVESTIGATE

_NOT_RUNNING, _CANCELLED = "scheduled but not running", "its runs are cancelled"
NOT_STARTED = "nothing starts it any more"  # for a job with no schedule
# The series whose moves a finding of each kind already tells of.
_SAID_ALREADY = {"failing": ("failure_rate",), "cost": ("input_tokens", "output_tokens")}
# The kinds of trouble that, as they grow, could take a measure past a chronic entry's ceiling.
_KINDS_MEASURED: dict[str, tuple[FindingKind, ...]] = {
    "score": ("quality",),
    "mean_score": ("quality",),
    "failed_evals": ("quality",),
    "hours_since_success": (*FAILURE_KINDS, "silent"),
    "days_since_success": (*FAILURE_KINDS, "silent"),
    "missed_slots": ("silent",),
    "lateness_s": ("silent",),
    "input_tokens": (*FAILURE_KINDS, "cost"),
    "output_tokens": (*FAILURE_KINDS, "cost"),
    "cached_tokens": ("cost",),
    "tool_error_rate": ("broken",),
    "broken_runs": ("broken",),
    **dict.fromkeys(COST_MEASURES, ("cost",)),
}


@dataclass
class SkillVerdict:
    facts: SkillFacts
    quality: Quality
    status: Status
    measures: dict[str, float]
    finding: Anomaly | None = None
    context: list[Anomaly] = field(default_factory=list)
    unknown: Unknown | None = None

    @property
    def muted(self) -> bool:
        """Whether chronic entries explain all of its trouble."""
        explained = any(c.why == "chronic" and c.subject == self.skill for c in self.context)
        return explained and not self.finding

    @property
    def skill(self) -> str:
        return self.facts.history.skill

    @property
    def health(self) -> SkillHealth:
        """A skill with a finding is at least DEGRADED, even if every run of it succeeds."""
        facts, finding = self.facts, self.finding
        return SkillHealth(
            "DEGRADED" if finding and not self.status.is_finding else self.status.name,
            (finding or self.status).evidence,
            finding.action if finding else "",
            facts.last_success.ts if facts.last_success else None,
            facts.last_failure.ts if facts.last_failure else None,
            facts.successes_in_a_row,
            self.measures,
        )


def judge_skill(
    facts: SkillFacts, signals: Sequence[Signal], rules: Rules, window_s: float
) -> SkillVerdict:
    skill = facts.history.skill
    quality = Quality(facts, rules.score_references.get(skill))
    status = status_of(facts, quality)
    verdict = SkillVerdict(facts, quality, status, measures_of(facts, quality, rules.prices))
    if facts.is_hidden:
        return verdict
    if quality.scorer_change():  # the band is still that of the earlier scorer
        signals = [signal for signal in signals if signal.series.metric.name != "score"]
    moves, verdict.context = moves_of(facts, signals, rules, window_s)
    rise = cost_rise(facts, rules)
    troubles = [*_troubles(verdict, rules, rise), *_harmful_moves(verdict, moves)]
    troubles.sort(key=lambda trouble: -SEVERITIES.index(trouble.severity))
    verdict.unknown = _unchecked_budget(verdict, rules)
    if found := _first_unmuted(verdict, troubles, rules):
        others = [
            trouble.evidence
            for trouble in troubles
            if trouble.kind != "failing" or found.kind != "failing"
        ]
        others += _moved_with(found, moves, rise, signals, facts.at)
        # One change can cause several troubles, and rules notice them at different times.
        changes = (
            implicated_change(
                facts, "cost" if "budget" in each.numbers else each.kind, each.start, rules.prices
            )
            for each in (found, *troubles)
        )
        verdict.finding = replace(
            found,
            also=tuple(dict.fromkeys(other for other in others if other != found.evidence)),
            change=next(filter(None, changes), None),
        )
        return verdict
    if status.name == "WARNING" and not verdict.muted:
        verdict.context.append(
            Anomaly(skill, status.kind, start=status.start, detail=status.evidence, why="warning")
        )
    if rise and not rise.is_finding:
        verdict.context.append(
            Anomaly(f"{skill}/cost_usd", "cost", "low", rise.start, rise.evidence, why="no-impact")
        )
    verdict.context += (replace(move, why="no-impact") for move in filter(_is_for_the_worse, moves))
    return verdict


def _troubles(verdict: SkillVerdict, rules: Rules, rise: Rise | None) -> Iterator[Anomaly]:
    """What is a finding whatever the bands say. Of two as severe, the first leads."""
    status, facts = verdict.status, verdict.facts
    if status.is_finding:
        yield _trouble(verdict, status.kind, SEVERITY[status.name], status.start, status.evidence)
    if status.name == "CRITICAL" and facts.silent_from is not None:
        silent = missing_slots("SILENT", facts)
        yield _trouble(verdict, silent.kind, SEVERITY[silent.name], silent.start, silent.evidence)
    yield from _breaches(verdict, rules)
    for broken in breakages(facts, rules):
        found = _trouble(verdict, "broken", "medium", broken.start, broken.evidence)
        yield replace(found, action=broken.action, cause=broken.cause, category=broken.category)
    for lapse in verdict.quality.lapses():
        yield _trouble(verdict, "quality", "medium", lapse.start, lapse.evidence)
    if rise and rise.is_finding:
        severity: Severity = "high" if rise.factor >= RUNAWAY else "medium"
        yield _trouble(verdict, "cost", severity, rise.start, rise.evidence)


def _breaches(verdict: SkillVerdict, rules: Rules) -> Iterator[Anomaly]:
    for condition in (rule.condition for rule in thresholds_on_measures(verdict.skill, rules)):
        value = verdict.measures.get(condition.measure)
        if value is None or not condition.holds(value):
            continue
        if (start := breached_since(condition, verdict.facts, rules.prices)) is not None:
            numbers = {"value": value, "threshold": condition.limit}
            evidence = f"past its hard threshold ({number(value)}, limit {condition})"
            if condition.measure in COST_MEASURES:
                numbers["budget"] = condition.limit
                evidence = f"over its budget ({dollars(value)}, limit {condition})"
            yield replace(_trouble(verdict, "threshold", "high", start, evidence), measures=numbers)


def _harmful_moves(verdict: SkillVerdict, moves: Sequence[Anomaly]) -> Iterator[Anomaly]:
    """The impact gate for a skill's series. The status table decides on lesser moves."""
    facts, limits = verdict.facts, verdict.facts.limits
    for seen in moves:
        name = seen.metric.name
        kind: FindingKind | None = None
        if seen.kind == "threshold":
            kind = "threshold"
        elif name == "score" and seen.hurts and seen.end is None:
            poor = seen.value < limits.warning_score
            kind = "quality" if poor or len(moves) > 1 else None
        elif name == "failure_rate" and seen.hurts and seen.end is None:
            today = (run for run in facts.attempts if facts.at - run.ts < limits.working_s)
            failures = sum(run.status == "failed" for run in today)
            kind = "failing" if failures >= limits.critical_failures else None
        if kind:
            severity: Severity = "high" if kind == "threshold" else "medium"
            trouble = _trouble(verdict, kind, severity, seen.start, _about(seen))
            yield replace(trouble, end=seen.end, measures=seen.numbers)


def _trouble(
    verdict: SkillVerdict, kind: FindingKind, severity: Severity, start: float, evidence: str
) -> Anomaly:
    facts = verdict.facts
    action, cause, category = INVESTIGATE, "", "unknown"
    if kind == "silent" and 2 * len(facts.cancellations) > max(len(facts.missed_slots), 2):
        cause = _CANCELLED  # it does start, so dispatching it again would not help
    elif kind == "silent":
        action, cause = DISPATCH_SKILL, _NOT_RUNNING if facts.cron else NOT_STARTED
    elif kind == "quality":
        category = "quality-regression"
    elif kind == "failing" and facts.cancellations and start == facts.cancellations[0].ts:
        cause = _CANCELLED
    elif kind in FAILURE_KINDS or (kind == "threshold" and facts.failures):
        action, cause, category = facts.error.action, facts.error.text, facts.error.category
    return Anomaly(
        verdict.skill,
        kind,
        severity,
        start,
        evidence,
        measures=verdict.measures,
        action=action,
        cause=cause,
        category=category,
    )


def _first_unmuted(verdict: SkillVerdict, troubles: list[Anomaly], rules: Rules) -> Anomaly | None:
    """An entry explains only its own kind of trouble: known failures must not hide a silence."""
    for trouble in troubles:
        kind = trouble.kind
        named = {
            name: value
            for name, value in verdict.measures.items()
            if kind == "threshold" or kind in _KINDS_MEASURED.get(name, FAILURE_KINDS)
        }
        error = f"{trouble.cause} {verdict.facts.error.host}" if trouble.cause else ""
        error += trouble.evidence if kind == "broken" or not error else ""
        entry = muting_entry(rules, verdict.skill, trouble.start, verdict.facts.at, named, error)
        if entry is None:
            return trouble
        if not verdict.muted:
            evidence, start = trouble.evidence, trouble.start
            verdict.context.append(
                Anomaly(
                    verdict.skill, kind, "low", start, evidence, why="chronic", entry=entry.title
                )
            )
    return None


def _moved_with(
    found: Anomaly,
    moves: Sequence[Anomaly],
    rise: Rise | None,
    signals: Sequence[Signal],
    at: float,
) -> list[str]:
    moved = slow_moves(signals, found.start, at) if found.kind == "quality" else {}
    moved |= {move.metric.name: _about(move) for move in filter(_is_for_the_worse, moves)}
    for name in _SAID_ALREADY.get(found.kind, ()):
        moved.pop(name, None)
    return [*moved.values(), *([rise.evidence] if rise else [])]


def _unchecked_budget(verdict: SkillVerdict, rules: Rules) -> Unknown | None:
    """A budget cannot be said to hold when the cost is not known."""
    facts, skill = verdict.facts, verdict.skill
    rows = thresholds_on_measures(skill, rules)
    budget = next((row for row in rows if row.condition.measure in COST_MEASURES), None)
    if not budget or "cost_usd" in verdict.measures or facts.is_idle or not facts.last_success:
        return None
    if spent := count_until(facts.history.spending, facts.at):
        model = facts.history.spending[spent - 1].model
        why = "its runs name no model. Add `model` or `cost_usd` to them"
        why = f"{model} has no price. Add a row under Prices in baselines.md" if model else why
    elif "*" not in budget.subject:
        why = "its runs give neither a cost nor tokens"
    else:
        return None  # a glob also takes in jobs that use no model
    return Unknown(f"{skill}/cost_usd", f"its budget ({budget.condition}) cannot be checked: {why}")


def _is_for_the_worse(move: Anomaly) -> bool:
    """Nobody needs to hear that a run was quick or early."""
    return move.metric.worse in ("both", move.side)


def _about(move: Anomaly) -> str:
    return f"{move.metric.name} {move.evidence}"
