"""The steps of `explain` for a skill."""

from collections.abc import Sequence

from twogate.base.text import number
from twogate.base.times import iso
from twogate.investigate.explain_steps import NOTHING_TO_MUTE, Other, Step, chronic_step
from twogate.judge.chronic import skill_objection
from twogate.judge.fleet.metrics import rules_on_measures
from twogate.model.prices import Price, cost_of, dollars
from twogate.model.report import SkillHealth
from twogate.model.rules import Rules
from twogate.model.runs import Run
from twogate.model.signatures import signature

_RUNS_SHOWN = 8
_LIMITS = {
    "consecutive_failures": "CRITICAL from {critical_failures:g}",
    "missed_slots": "SILENT from {silent_slots:g}, or {silent_slots_weekly:g} if weekly",
    "success_rate": "DEGRADED under {degraded_rate:g}, WARNING under {warning_rate:g}",
    "changes": "FLAPPING from {flapping_changes:g}",
    "mean_score": "DEGRADED under {degraded_score:g}, WARNING under {warning_score:g}",
    "score": "a finding at {poor_score:g} or less",
    "cancelled_in_a_row": "DEGRADED from {cancelled_runs:g}",
    "tool_error_rate": "a finding at {tool_error_factor:g} times the usual",
    "broken_runs": "a finding at once if not delivered, from {refused_runs:g} if refused",
    "cost_usd": "a finding at {cost_factor:g} times the usual in {cost_runs:g} runs",
}


def skill_steps(
    subject: Other, health: SkillHealth, runs: Sequence[Run], rules: Rules, at: float
) -> list[Step]:
    measures, rules = health.measures, rules_on_measures(subject.subject, rules)
    compared = [
        f"{measure} {number(round(measures[measure], 2))} ({text.format_map(vars(rules.skills))})"
        for measure, text in _LIMITS.items()
        if measure in measures
    ]
    troubled = health.status not in ("HEALTHY", "WARNING", "NO DATA")
    steps = [Step("status", troubled, "; ".join([health.status, *compared]), measures)]
    for rule in rules.thresholds_for(subject.subject):
        value = measures.get(rule.condition.measure)
        held = value is not None and rule.condition.holds(value)
        now = "it has no such measure" if value is None else f"it is {number(value)}"
        steps.append(Step("threshold", held, f"{rule.condition} ({rule.where}); {now}"))
    error = next(
        (signature(run.error).text for run in reversed(runs) if run.status == "failed"), ""
    )
    for entry in rules.entries_for(subject.subject):
        objection = entry.why_idle(at, rules.releasing) or NOTHING_TO_MUTE
        if subject.start is not None and subject.state != "normal":
            objection = skill_objection(entry, rules, (subject.start, at), measures, error)
        steps.append(chronic_step(entry, objection))
    return steps


def latest_runs(runs: Sequence[Run], prices: tuple[Price, ...] = ()) -> list[str]:
    return [_run_text(run, prices) for run in reversed(runs[-_RUNS_SHOWN:])]


def _run_text(run: Run, prices: tuple[Price, ...]) -> str:
    facts = {
        "score {}": run.score,
        "{} s": run.duration_s,
        "{} tokens out": run.output_tokens,
    }
    parts = [form.format(number(value)) for form, value in facts.items() if value is not None]
    parts += [] if (cost := cost_of(run, prices)) is None else [dollars(cost)]
    parts += (
        [f"{run.tool_errors} of {run.tool_calls} tool calls failed"]
        if run.tool_errors and run.tool_calls
        else []
    )
    parts += filter(None, (run.model, run.version and f"version {run.version}"))
    parts += [f"attempt {run.attempt}"] if run.attempt > 1 else []
    parts += [signature(run.error).text] if run.status == "failed" or run.error else []
    return ", ".join([f"{iso(run.ts)} {run.status}", *parts])
