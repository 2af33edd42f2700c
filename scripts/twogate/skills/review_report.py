"""The review of any source of runs, as it is shown."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from twogate.base.text import counted, escape_markdown, first_few, number, percent
from twogate.base.times import HOUR, MINUTE, iso, iso_date
from twogate.model.prices import dollars
from twogate.model.signatures import signature
from twogate.skills.columns import SIGN_TITLES, filled_table
from twogate.skills.concern_text import advice, evidence
from twogate.skills.review import URGENCIES, PluginTotals, plugin_totals
from twogate.skills.review_json import plugin_json, skill_json
from twogate.skills.track_record import SkillReview
from twogate.skills.unused import Unused

_NONE = "-"
_FAILURES_LISTED = 5
_UNUSED_LISTED = 50
_HEADINGS = {"now": "Act now", "soon": "Act soon", "watch": "Keep an eye on"}
_BASES = {
    "history": "an undated history",
    "counters": "lifetime counters, which include retries",
}


def summary(name: str, skills: Sequence[SkillReview], total: int) -> str:
    """The heading and first line. `total` counts the skills before any were filtered out."""
    shown = counted(total, "skill") if len(skills) == total else f"{len(skills)} of {total} skills"
    runs = counted(sum(skill.runs for skill in skills), "run")
    unstable = sum(skill.is_unstable for skill in skills)
    text = f"# Review of {escape_markdown(name)}\n\n{shown}, {runs}; {unstable} unstable or broken."
    urgent = (skill for skill in skills if _urgent(skill) != _NONE)
    if others := [escape_markdown(skill.skill) for skill in urgent if not skill.is_unstable]:
        text += f" Other trouble needs attention in {first_few(others, _FAILURES_LISTED)}."
    return text


def nothing_yet(name: str, at: float) -> str:
    return (
        f"No skill runs were found in {escape_markdown(name)} up to {iso(at)}. Use a skill, wrap a "
        "job in `twogate record NAME -- COMMAND`, or name a run log: `twogate review runs.jsonl`."
    )


def skills_table(skills: Sequence[SkillReview]) -> str:
    head = ["Skill", "Runs", "Success", "Needs attention", *SIGN_TITLES.values(), "Tool errors"]
    head += ["Cost", "Mean", "Median", "p95", "Worst case", "Gap", "Stability", "Trend"]
    rows = [
        [s.skill, str(s.runs), _percent(s.success_rate), _urgent(s), *_signs(s).values()]
        + [_tool_errors(s), _cost(s), *_times(s), *_gaps(s)]
        + [_NONE if time is None else iso_date(time) for time in (s.first_used, s.last_used)]
        for s in skills
    ]
    head += ["First use", "Last use"]
    if not any(s.stability and (s.stability.graded or s.stability.mean < 1) for s in skills):
        for row in rows:  # with no grade and no failure, nothing shows how steady they are
            row[head.index("Worst case") : head.index("First use")] = [_NONE] * 4
    lines = filled_table(head, rows, _NONE)
    return "\n\n".join(["\n".join(lines), *_footnotes(skills)])


def plugins_table(totals: Sequence[PluginTotals]) -> str:
    head = ["Plugin", "Skills", "Runs", "Success", "Mean", "Unstable or broken"]
    rows = [
        [
            total.plugin or "(no plugin)",
            *map(str, (total.skills, total.runs)),
            _percent(total.success_rate),
            _seconds(total.mean_duration_s),
            str(total.unstable),
        ]
        for total in totals
    ]
    return "\n".join(["## Plugins", "", *filled_table(head, rows, _NONE)])


def in_depth(skill: SkillReview) -> str:
    counts = {"succeeded": skill.successes, "partial": skill.tally.statuses["partial"] or None}
    outcomes = ", ".join(f"{n} {word}" for word, n in counts.items() if n is not None)
    worst, gap, level, trend = _gaps(skill)
    tokens, wasted, measure = (
        skill.output_tokens,
        skill.tally.spend.failed_cost_usd,
        skill.stability,
    )
    facts = {
        "Runs": f"{skill.runs}" + (f" ({outcomes})" if outcomes else ""),
        "Cancelled": str(
            skill.tally.statuses["cancelled"] - skill.tally.signs["interrupted"] or _NONE
        ),
        **_signs(skill),
        "Success rate": _percent(skill.success_rate),
        "Duration": "mean {}, median {}, p95 {}".format(*_times(skill)) if skill.durations else "",
        "Output tokens": "" if tokens is None else f"{tokens:.0f} a run",
        "Tool errors": _tool_errors(skill),
        "Cost": _cost(skill) + (f", {dollars(wasted)} of it on failures" if wasted else ""),
        "Accuracy": f"mean {measure.mean:.2f}, worst case {worst}" if measure else "",
        "Stability": level if gap == _NONE else f"{level} (gap {gap})",
        "Trend": trend,
        "First use": _NONE if skill.first_used is None else iso(skill.first_used),
        "Last use": _NONE if skill.last_used is None else iso(skill.last_used),
    }
    known = (f"- **{label}:** {fact}" for label, fact in facts.items() if fact not in ("", _NONE))
    return "\n\n".join(
        [f"# {escape_markdown(skill.skill)}", "\n".join(known), *_footnotes([skill])]
    )


def versions(skills: Sequence[SkillReview]) -> str:
    """The table of versions and models; with several skills, only of each one's latest change."""
    head = "Skill|Version|Model|Since|Runs|Success|Score|Tool errors|Median|Cost a run"
    rows = [
        [
            skill.skill,
            period.version or _NONE,
            period.model or _NONE,
            iso_date(period.since),
            str(period.tally.rate.runs if period.tally.rate else 0),
            _percent(period.tally.rate.value if period.tally.rate else None),
            _NONE if period.mean_score is None else f"{period.mean_score:.1f}",
            _percent(period.tally.tool_error_rate),
            _seconds(period.median_duration_s),
            _dollars(period.mean_cost_usd),
        ]
        for skill in skills
        for period in skill.periods[-2 if len(skills) > 1 else 0 :]
    ]
    return (
        "\n".join(["## Versions and models", "", *filled_table(head.split("|"), rows, _NONE)])
        if rows
        else ""
    )


def not_in_use(unused: Sequence[Unused]) -> str:
    stopped = [
        f"- **{escape_markdown(u.skill)}:** {u.seen.evidence}." for u in unused if u.last_used
    ]
    parts = ["## No longer used", "\n".join(stopped)] if stopped else []
    if never := [escape_markdown(u.skill) for u in unused if not u.last_used]:
        remedy = "If one should have run, check its description or its schedule. If not, remove it."
        parts += [
            "## Never used",
            f"No run is on record for {first_few(never, _UNUSED_LISTED)}. {remedy}",
        ]
    parts += [
        f"{escape_markdown(u.skill)} is SILENT: {u.seen.evidence}."
        for u in unused
        if u.seen.rule == "missed"
    ]
    return "\n\n".join(parts)


def concerns(skills: Sequence[SkillReview]) -> str:
    lines = [
        f"- **{escape_markdown(s.skill)}:** "
        + escape_markdown("; ".join(map(evidence, s.concerns)) + ".")
        for s in skills
        if s.concerns
    ]
    return "## Concerns\n\n" + "\n".join(lines) if lines else ""


def recommendations(skills: Sequence[SkillReview]) -> str:
    sections = []
    for urgency in URGENCIES:
        lines = [
            f"- **{escape_markdown(skill.skill)}:** "
            f"{escape_markdown(evidence(concern))}. {advice(concern)}"
            for skill in skills
            for concern in skill.concerns
            if concern.urgency == urgency
        ]
        sections += [f"### {_HEADINGS[urgency]}\n\n" + "\n".join(lines)] if lines else []
    return "\n\n".join(["## Recommendations", *(sections or ["None."])])


def recent_failures(skills: Sequence[SkillReview]) -> str:
    """The latest failures; with several skills one of each, so that none crowds out the rest."""
    each = 1 if len(skills) > 1 else None
    failures = [(failure, skill.skill) for skill in skills for failure in skill.failures[:each]]
    listed = sorted(failures, key=lambda pair: -pair[0].ts)[:_FAILURES_LISTED]
    lines = [
        f"- {iso(failure.ts)} {escape_markdown(skill)}"
        f"{' (partial)' if failure.status == 'partial' else ''}: "
        + escape_markdown(signature(failure.error).text)
        for failure, skill in listed
    ]
    advised: dict[str, dict[str, None]] = {}
    for failure, skill in listed:
        advised.setdefault(signature(failure.error).advice, {})[skill] = None
    checks = [escape_markdown(f"{', '.join(names)}: {a}") for a, names in advised.items() if a]
    return "\n\n".join(["## Recent failures", "\n".join(lines), *checks]) if lines else ""


def _footnotes(skills: Sequence[SkillReview]) -> Iterator[str]:
    for basis, source in _BASES.items():
        if names := [escape_markdown(skill.skill) for skill in skills if skill.basis == basis]:
            whose = "Counts" if len(names) == len(skills) else f"Counts for {', '.join(names)}"
            yield f"{whose} come from {source}."


def _times(skill: SkillReview) -> list[str]:
    spent = skill.durations
    return [*map(_seconds, (spent.mean_s, spent.median_s, spent.p95_s))] if spent else [_NONE] * 3


def _gaps(skill: SkillReview) -> list[str]:
    """Worst case, gap, stability and trend."""
    measure, level = skill.stability, (skill.level or _NONE).replace("too-few-", "too few ")
    if measure is None or measure.level == "too-few-runs":
        return [_NONE, _NONE, level, _NONE]
    return [f"{measure.worst:.2f}", f"{measure.gap:.2f}", level, measure.trend or _NONE]


def _urgent(skill: SkillReview) -> str:
    """The kinds of its pressing concerns, which a row of "100%, stable" would hide."""
    kinds = (concern.kind for concern in skill.concerns if concern.urgency != "watch")
    return ", ".join(dict.fromkeys(kinds)) or _NONE


def _tool_errors(skill: SkillReview) -> str:
    tally = skill.tally
    return f"{tally.tool_errors} of {tally.tool_calls}" if tally.tool_calls else _NONE


def _signs(skill: SkillReview) -> dict[str, str]:
    return {title: str(skill.tally.signs[sign] or _NONE) for sign, title in SIGN_TITLES.items()}


def _cost(skill: SkillReview) -> str:
    return _dollars(skill.tally.spend.cost_usd)


def _dollars(amount: float | None) -> str:
    return _NONE if amount is None else dollars(amount)


def _percent(rate: float | None) -> str:
    return _NONE if rate is None else percent(rate)


def _seconds(seconds: float | None) -> str:
    if seconds is None:
        return _NONE
    unit, size = ("h", HOUR) if seconds >= 2 * HOUR else ("min", MINUTE)
    return f"{number(seconds, 2)} s" if seconds < 2 * MINUTE else f"{seconds / size:.1f} {unit}"


@dataclass(frozen=True)
class Wanted:
    skill: str | None = None
    unstable_only: bool = False
    top: int | None = None
    plugins: bool = False
    recommendations: bool = False
    window_s: float | None = None


@dataclass(frozen=True)
class Review:
    name: str
    at: float
    wanted: Wanted
    everything: Sequence[SkillReview]
    skills: Sequence[SkillReview]  # those that were asked for
    notes: Sequence[str]
    unused: Sequence[Unused]
    outside_usd: float | None  # spent while no skill was at work

    def to_json(self) -> dict[str, Any]:
        return {
            "target": self.name,
            "at": iso(self.at),
            "skills": [skill_json(skill) for skill in self.skills],
            "plugins": [plugin_json(total) for total in plugin_totals(self.everything)],
            "unused": [
                {
                    "skill": u.skill,
                    "last_used": u.last_used and iso(u.last_used),
                    "evidence": u.seen.evidence,
                }
                for u in self.unused
            ],
            "outside_skills_cost_usd": self.outside_usd,
            "notes": list(self.notes),
        }

    def to_markdown(self) -> str:
        wanted, skills = self.wanted, self.skills
        if not self.everything:
            return f"{nothing_yet(self.name, self.at)}\n\n{not_in_use(self.unused)}".strip()
        if wanted.skill and skills:
            parts = [in_depth(skills[0])]
        else:
            parts = [summary(self.name, skills, len(self.everything))]
            parts += [skills_table(skills)] if skills else []
            if self.outside_usd:
                parts.append(f"Another {dollars(self.outside_usd)} was spent outside any skill.")
        if wanted.plugins:
            parts.append(plugins_table(plugin_totals(self.everything)))
        advise = recommendations if wanted.recommendations else concerns
        parts += [
            versions(skills),
            advise(skills),
            recent_failures(skills),
            not_in_use(self.unused),
        ]
        return "\n\n".join(filter(None, parts))
