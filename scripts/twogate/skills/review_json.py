"""The rows of `review --format json`."""

from typing import Any

from twogate.base.times import iso
from twogate.model.signatures import signature
from twogate.skills.columns import SIGN_TITLES
from twogate.skills.concern_text import advice, evidence
from twogate.skills.review import PluginTotals
from twogate.skills.track_record import Period, SkillReview


def skill_json(skill: SkillReview) -> dict[str, Any]:
    measure, durations, tally = skill.stability, skill.durations, skill.tally
    return {
        "skill": skill.skill,
        "plugin": skill.plugin,
        "basis": skill.basis,
        "runs": skill.runs,
        "successes": skill.successes,
        "partial": tally.statuses["partial"],
        "cancelled": tally.statuses["cancelled"],
        **{sign: tally.signs[sign] for sign in SIGN_TITLES},
        "success_rate": _rounded(skill.success_rate),
        "mean_duration_s": _rounded(durations.mean_s if durations else None),
        "median_duration_s": _rounded(durations.median_s if durations else None),
        "p95_duration_s": _rounded(durations.p95_s if durations else None),
        "mean_output_tokens": _rounded(skill.output_tokens),
        "cached_tokens": tally.spend.cached_tokens,
        "cost_usd": tally.spend.cost_usd,
        "failed_cost_usd": tally.spend.failed_cost_usd,
        "tool_calls": tally.tool_calls or None,
        "tool_errors": tally.tool_errors if tally.tool_calls else None,
        "versions": [*map(_period_json, skill.periods)],
        "accuracy": ("graded" if measure.graded else "pass-fail") if measure else None,
        "mean_accuracy": _rounded(measure.mean if measure else None),
        "worst_case_accuracy": _rounded(measure.worst if measure else None),
        "stability_gap": _rounded(measure.gap if measure else None),
        "stability": skill.level,
        "trend": measure.trend if measure else None,
        "first_used": None if skill.first_used is None else iso(skill.first_used),
        "last_used": None if skill.last_used is None else iso(skill.last_used),
        "recent_failures": [
            {
                "at": iso(failure.ts),
                "status": failure.status,
                "error": signature(failure.error).text,
            }
            for failure in skill.failures
        ],
        "concerns": [
            {"kind": c.kind, "urgency": c.urgency, "evidence": evidence(c), "advice": advice(c)}
            for c in skill.concerns
        ],
    }


def _period_json(period: Period) -> dict[str, Any]:
    return {
        "version": period.version or None,
        "model": period.model or None,
        "since": iso(period.since),
        "runs": period.tally.rate.runs if period.tally.rate else 0,
        "success_rate": _rounded(period.tally.rate.value if period.tally.rate else None),
        "mean_score": _rounded(period.mean_score),
        "tool_error_rate": _rounded(period.tally.tool_error_rate),
        "median_duration_s": _rounded(period.median_duration_s),
        "mean_cost_usd": _rounded(period.mean_cost_usd),
    }


def plugin_json(total: PluginTotals) -> dict[str, Any]:
    return {
        "plugin": total.plugin,
        "skills": total.skills,
        "runs": total.runs,
        "success_rate": _rounded(total.success_rate),
        "mean_duration_s": _rounded(total.mean_duration_s),
        "unstable": total.unstable,
    }


def _rounded(value: float | None) -> float | None:
    return None if value is None else round(value, 4)
