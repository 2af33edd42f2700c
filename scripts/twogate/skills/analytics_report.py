"""The analytics view as an article, as JSON, as a chat message and as aeon's dashboard spec."""

from collections.abc import Iterable, Sequence
from typing import Any

from twogate.base.text import capped, counted, escape_markdown, first_few, one_line, percent
from twogate.base.times import iso, iso_date
from twogate.followup.channels.message import whole_lines
from twogate.home.daily_log import EXIT_KINDS
from twogate.model.prices import Spend, dollars
from twogate.model.runs import RUN_STATUSES
from twogate.skills.analytics import Analytics, Usage, costliest_first
from twogate.skills.columns import SIGN_TITLES, filled_table

_BUSIEST = 15
_CHAT_ROWS = 5
_HISTORIES = {
    "complete": "complete",
    "totals": "counted by skill-runs",
    "partial": "partial, so no rates: fetch the git history, or save skill-runs for this window",
}
_SPEND_COLUMNS = ("Input", "Cached", "Output", "Cost", "On failures")
_SKILL_COLUMNS = ("Skill", "Runs", "Scheduled", "Succeeded", "Failed", "Success rate")


def verdict_line(view: Analytics) -> str:
    if view.blind:
        return "UNKNOWN: " + (view.missing[0].why if view.missing else "no run is on record")
    if not view.flagged:
        doubt = "" if view.complete and not view.missing else " in what could be read"
        return f"OK: nothing flagged{doubt}"
    lead, *others = view.flagged
    more = f" (and {len(others)} more flagged)" if others else ""
    return f"{lead.flag}: {lead.skill}, {lead.evidence}{more}"


def article(view: Analytics) -> str:
    flags = [(u.skill, u.flag, u.evidence) for u in view.flagged if u.flag != "SILENT"]
    silent = [(u.skill, u.evidence) for u in view.flagged if u.flag == "SILENT"]
    spenders = sorted(
        (u for u in view.skills if u.spend.runs), key=lambda u: costliest_first(u.spend)
    )
    by_skill = [(u.skill, *_spend_cells(u.spend)) for u in spenders[:_BUSIEST]]
    if view.outside.runs:
        by_skill.append(("Outside any skill", *_spend_cells(view.outside)))
    if len(by_skill) > 1:
        by_skill.append(("Total" if view.outside.runs else "All skills", *_spend_cells(view.spend)))
    by_model = [(model, *_spend_cells(spend)) for model, spend in view.by_model.items()]
    exits = [(kind, view.exits[kind], _most(view, kind)) for kind in EXIT_KINDS if view.exits[kind]]
    sources = [*_sources(view).items(), *((gap.subject, gap.why) for gap in view.missing)]
    parts = [
        f"# Skill analytics: {escape_markdown(view.name)}, {iso_date(view.at)}",
        f"**{escape_markdown(verdict_line(view))}**",
        f"{_totals(view)} Window: {view.hours} h, {iso(view.start)} to {iso(view.at)}.",
        _section("Silent scheduled skills", ("Skill", "Evidence"), silent),
        _section("Flags", ("Skill", "Flag", "Evidence"), flags),
        _section("Busiest skills", (*_SKILL_COLUMNS, *SIGN_TITLES.values()), _busiest(view)),
        _section("Failure rates", ("Skill", "Failed", "Runs", "Failure rate"), _failures(view)),
        _section("Exit kinds", ("Exit", "Log entries", "Most often"), exits),
        _section("Tokens and cost", ("Skill", *_SPEND_COLUMNS), by_skill),
        _section("Cost by model", ("Model", *_SPEND_COLUMNS), by_model),
        _cost_caveats(view),
        _section("Sources", ("Source", "State"), sources),
        *(f"Note: {escape_markdown(note)}" for note in view.notes),
    ]
    return "\n\n".join(filter(None, parts)) + "\n"


def chat(view: Analytics, limit: int = 4000) -> str:
    rows = [one_line(f"- {u.flag} {u.skill}: {u.evidence}") for u in view.flagged]
    verdict = f"{len(rows)} flagged" if rows else verdict_line(view)
    head = [one_line(f"ANALYTICS {view.name}, {view.hours} h: {verdict}"), _totals(view)]
    # Offering the rows one at a time keeps the count of those left out exact.
    for shown in range(min(len(rows), _CHAT_ROWS), 0, -1):
        if len(text := "\n".join([*head, *capped(rows, shown)])) <= limit:
            return text
    return whole_lines(head, limit)


def as_json(view: Analytics) -> dict[str, Any]:
    return {
        "healthcheck": view.name,
        "at": iso(view.at),
        "hours": view.hours,
        "verdict": "unknown" if view.blind else "flagged" if view.flagged else "ok",
        "summary": verdict_line(view),
        "complete": view.complete,
        "totals": {
            "runs": view.statuses.total(),
            **{status: view.statuses[status] for status in RUN_STATUSES},
            "success_rate": view.success_rate,
            "active_skills": len(view.active),
            **_spend_json(view.spend),
            "outside_skills": _spend_json(view.outside),
            "exits": {kind: view.exits[kind] for kind in EXIT_KINDS},
        },
        "flags": [{"skill": u.skill, "flag": u.flag, "evidence": u.evidence} for u in view.flagged],
        "skills": {usage.skill: _usage_json(usage) for usage in view.skills},
        "models": {model: spend._asdict() for model, spend in view.by_model.items()},
        "sources": _sources(view),
        "unknown": [{"subject": gap.subject, "why": gap.why} for gap in view.missing],
        "notes": list(view.notes),
    }


def dashboard_spec(view: Analytics) -> dict[str, Any]:
    figures = {
        "Runs": _cell(view.statuses.total()) + ("" if view.complete else "+"),
        "Active skills": _cell(len(view.active)),
        "Success rate": _percent(view.success_rate),
        "Anomalies": _cell(len(view.flagged)),
    }
    cards = [
        _node(
            "Card", children=[_text(label, "muted"), _node("Heading", level="h2", children=value)]
        )
        for label, value in figures.items()
    ]
    keys = [title.lower().replace(" ", "_") for title in _SKILL_COLUMNS]
    table = _node(
        "Table",
        columns=[
            {"key": k, "header": title} for k, title in zip(keys, _SKILL_COLUMNS, strict=True)
        ],
        rows=[dict(zip(keys, map(_cell, row), strict=False)) for row in _busiest(view)],
    )
    flags = ", ".join(f"{usage.skill} ({usage.flag})" for usage in view.flagged)
    alert = [_node("Alert", variant="destructive", children=f"Flagged: {flags}")] if flags else []
    nodes = [*alert, _text(verdict_line(view), "default"), _group("Grid", cards, columns=4), table]
    return {
        "version": "1",
        "generated_at": iso(view.at),
        "skill": "skill-analytics",
        "title": f"Skill analytics, {iso_date(view.at)}",
        "spec": _group("Stack", nodes, direction="vertical"),
    }


def _node(kind: str, **props: Any) -> dict[str, Any]:
    return {"type": kind, "props": props}


def _text(text: str, variant: str) -> dict[str, Any]:
    return _node("Text", variant=variant, children=text)


def _group(kind: str, children: list[dict[str, Any]], **props: Any) -> dict[str, Any]:
    return {**_node(kind, **props, gap="md"), "children": children}


def _usage_json(usage: Usage) -> dict[str, Any]:
    return {
        "runs": usage.runs,
        **{status: usage.statuses[status] for status in RUN_STATUSES},
        "success_rate": usage.success_rate,
        "scheduled": usage.slots,
        "consecutive_failures": usage.consecutive_failures,
        "last_run": None if usage.last_outcome is None else iso(usage.last_outcome),
        **_spend_json(usage.spend),
        **{sign: usage.signs[sign] for sign in SIGN_TITLES},
        "exits": dict(usage.exits),
        "flag": usage.flag,
    }


def _totals(view: Analytics) -> str:
    statuses = view.statuses
    if not statuses:
        return ("No runs." if view.complete else "No run of this window is on record.") + _cost(
            view
        )
    words = {"success": "succeeded"}
    outcomes = ", ".join(f"{statuses[s]:,} {words.get(s, s)}" for s in RUN_STATUSES if statuses[s])
    runs = f"{counted(statuses.total(), 'run')} of {counted(len(view.active), 'skill')}"
    if not view.complete:
        return f"At least {runs} (the history is partial): {outcomes}.{_cost(view)}"
    retried = sum(usage.retried for usage in view.skills)
    aside = f", leaving out {counted(retried, 'retried attempt')}" if retried else ""
    return f"{runs}: {outcomes}. Success rate {_percent(view.success_rate)}{aside}.{_cost(view)}"


def _busiest(view: Analytics) -> list[tuple[object, ...]]:
    return [
        (
            usage.skill,
            usage.runs if usage.complete else f"{usage.runs}+",
            usage.slots or None,
            usage.statuses["success"],
            usage.statuses["failed"],
            _percent(usage.success_rate),
            *(usage.signs[sign] or None for sign in SIGN_TITLES),
        )
        for usage in view.active[:_BUSIEST]
    ]


def _failures(view: Analytics) -> list[tuple[object, ...]]:
    """The rows of failure rates, the worst first, over the same runs as the success rate."""
    counts = [
        (u.skill, failed, u.rate.runs)
        for u in view.active
        if u.complete and u.rate and (failed := u.statuses["failed"] - u.retried) > 0
    ]
    counts.sort(key=lambda row: -row[1] / row[2])
    return [(skill, failed, runs, percent(failed / runs)) for skill, failed, runs in counts]


def _spend_cells(spend: Spend) -> tuple[object, ...]:
    cost, wasted = (
        None if c is None else dollars(c) for c in (spend.cost_usd, spend.failed_cost_usd or None)
    )
    more = "+" if cost and spend.unpriced_runs else ""
    return (
        spend.input_tokens,
        spend.cached_tokens,
        spend.output_tokens,
        cost and cost + more,
        wasted,
    )


def _spend_json(spend: Spend) -> dict[str, Any]:
    return {key: value for key, value in spend._asdict().items() if key != "runs"}


def _cost(view: Analytics) -> str:
    spend = view.spend
    if spend.cost_usd is None:
        return ""
    wasted = (
        f", {dollars(spend.failed_cost_usd)} of it on failures" if spend.failed_cost_usd else ""
    )
    if view.outside.cost_usd:
        wasted += f", {dollars(view.outside.cost_usd)} of it outside any skill"
    return f" Cost {'at least ' if spend.unpriced_runs else ''}{dollars(spend.cost_usd)}{wasted}."


def _cost_caveats(view: Analytics) -> str:
    lines = []
    if view.spend.cost_usd is not None:
        lines.append(
            "A cost that was not reported comes from tokens, at your Prices in baselines.md or "
            "else at list prices."
        )
    if unpriced := [model for model, spend in view.by_model.items() if spend.unpriced_runs]:
        lines.append(
            f"The cost of {counted(view.spend.unpriced_runs, 'run')} is not known, as there is no "
            f"price for their model: {escape_markdown(first_few(unpriced, _CHAT_ROWS))}."
        )
    if view.spend.tokens and view.spend.cached_tokens is None:
        lines.append("No run gives its cached tokens, which are often most of the cost.")
    return " ".join(lines)


def _sources(view: Analytics) -> dict[str, str]:
    """The state of each source."""
    with_tokens = sum(usage.spend.tokens > 0 for usage in view.skills)
    unscheduled = "none, so only a regular job can be silent"
    return {
        "runs": "none" if view.blind and view.complete else _HISTORIES[view.history],
        "schedules": unscheduled if view.enabled is None else f"{view.enabled} enabled",
        "tokens": f"for {counted(with_tokens, 'skill')}" if with_tokens else "none",
        "daily logs": counted(view.days_logged, "day") if view.days_logged else "none",
    }


def _most(view: Analytics, kind: str) -> str:
    return max(view.skills, key=lambda usage: usage.exits[kind]).skill


def _percent(share: float | None) -> str:
    return "—" if share is None else percent(share)


def _cell(value: object) -> str:
    return "—" if value is None else f"{value:,}" if isinstance(value, int) else str(value)


def _section(title: str, head: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    lines = filled_table(head, [[*map(_cell, row)] for row in rows], "—")
    return "\n".join([f"## {title}", "", *lines]) if lines else ""
