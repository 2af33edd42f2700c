"""An explanation, for a person and as JSON."""

from collections import Counter
from typing import Any

from twogate.base.tables import table
from twogate.base.text import counted, listed
from twogate.base.text import escape_markdown as plain
from twogate.base.times import age, iso
from twogate.investigate.explain_steps import Explanation, Other, Step
from twogate.judge.causes.scores import Rank
from twogate.judge.causes.since import Ranking
from twogate.model.changes import Change
from twogate.model.report import Report
from twogate.monitor.json_report import causes_json, change_json, numbers_json, time_json
from twogate.monitor.report_form import cause_rows, join_blocks, section

_OUTCOMES = {
    "data": ("Data, lacking", "Data"),
    "baseline": ("Baseline gate, shut", "Baseline gate, open"),
    "threshold": ("Hard threshold, not breached", "Hard threshold, breached"),
    "paging": ("Not enough for a page", "Enough for a page"),
    "impact": ("Impact gate, shut", "Impact gate, open"),
    "status": ("Status", "Status"),
    "chronic": ("Chronic", "Chronic"),
}
_PARTS = {
    "cpu": "CPU",
    "resource": "other resources",
    "other": "other metrics",
    "callers": "slow callers",
    "change": "its change",
    "waited for": "others wait for it",
    "time": "time lost in spans",
    "steps": "log lines and steps",
}
_SCALE = (
    "Each part says how far those metrics moved: 0.7 is the edge of the usual, 2.4 ten times that."
)
_CHANGES_SHOWN = 30
_FEW_SAMPLES = 3
_RIVALS_SHOWN = 10
_VERDICTS = {"finding": "a finding", "context": "context, not a finding"}


def as_markdown(explanation: Explanation) -> str:
    subject, at = explanation.subject, explanation.at
    title = f"{plain(explanation.healthcheck)} / {plain(subject.subject)}"
    moved = [f"{_other(o)} ({o.state})" for o in _moved(explanation)]
    changes = [_change(change, subject.start) for change in explanation.changes or ()]
    nowhere = "Not looked for: give --repo, or an [explain] table in the healthcheck."
    none = nowhere if explanation.changes is None else "None."
    return join_blocks(
        [
            [f"# {title}: {_VERDICTS.get(subject.state, subject.state)} (at {iso(at)})"],
            [_other(subject)],
            section("Cause", _causes(explanation)),
            section("Gates", [*map(_step, explanation.steps)]),
            section("Latest runs", [*map(plain, explanation.runs)]),
            *(section(plain(title), [*map(plain, rows)]) for title, rows in explanation.evidence),
            section("What moved, earliest first", moved),
            section("What stayed normal", _briefly(explanation, "normal")),
            section("Not seen, so not ruled out", _briefly(explanation, "unknown")),
            section("Dependencies", [f"{_other(o)} ({o.state})" for o in explanation.dependencies]),
            section("Deploys and commits nearby", changes[-_CHANGES_SHOWN:] or [none]),
            [f"Note: {plain(note)}" for note in explanation.notes],
        ]
    )


def as_json(explanation: Explanation) -> dict[str, Any]:
    changes = explanation.changes
    return {
        "healthcheck": explanation.healthcheck,
        "at": iso(explanation.at),
        **_other_json(explanation.subject),
        "muted_by": explanation.muted_by or None,
        **causes_json(explanation.incident),
        "evidence": {title: list(rows) for title, rows in explanation.evidence},
        "gates": [
            {
                "gate": s.gate,
                "passed": s.passed,
                "detail": s.detail,
                "numbers": numbers_json(s.numbers),
            }
            for s in explanation.steps
        ],
        "runs": list(explanation.runs),
        "moved": [*map(_other_json, _moved(explanation))],
        "normal": [*map(_other_json, _in_state(explanation, "normal"))],
        "unknown": [*map(_other_json, _in_state(explanation, "unknown"))],
        "dependencies": [*map(_other_json, explanation.dependencies)],
        "changes": changes and [*map(_change_json, changes)],
        "notes": list(explanation.notes),
    }


def ranking_markdown(ranking: Ranking, report: Report, samples: int) -> str:
    """The ranking for a person. `samples` is the most that a series has since the trouble began."""
    incident, since = ranking.incident, iso(ranking.incident.start)
    moved = bool(incident.components)
    summary = incident.cause_text if moved else "Nothing moved much for the worse."
    if not moved and samples < _FEW_SAMPLES:
        summary = (
            f"Too early to say: at most {counted(samples, 'sample')} of each series since then."
        )
    if moved and ranking.is_faint:
        summary += " Nothing is clearly outside its usual range, so this may be noise."
    causes = cause_rows(incident, report.at, _RIVALS_SHOWN)
    causes += [
        f"Less likely, **{plain(suspect.component)}**: {plain(suspect.evidence)}."
        for suspect in incident.suspects[1:]
        if incident.confidence == "likely" and suspect.component in incident.components
    ]
    ranks = (ranking.scores[suspect.component] for suspect in incident.suspects)
    scores = table(("Component", "Score", "Made of"), map(_score_row, ranks))
    changes = [_change(change, incident.start) for change in report.changes[-_CHANGES_SHOWN:]]
    return join_blocks(
        [
            [f"# {plain(report.healthcheck)}: trouble from {since} to {iso(report.at)}"],
            [plain(f"{incident.impact}. {summary}" if incident.impact else summary)],
            section("Cause", causes if moved else []),
            ["## Scores", "", *scores, "", _SCALE] if moved else [],
            section("Not seen, so not ruled out", _unseen(ranking)),
            section("Deploys and commits nearby", changes),
            [f"Note: {plain(note)}" for note in report.notes],
        ]
    )


def ranking_json(ranking: Ranking, report: Report, subject: str) -> dict[str, Any]:
    causes = causes_json(ranking.incident)
    for suspect in causes["suspects"]:
        rank = ranking.scores[suspect["component"]]
        suspect |= {"score": round(rank.score, 3), "terms": _terms(rank)}
    return {
        "healthcheck": report.healthcheck,
        "subject": subject or None,
        "since": iso(ranking.incident.start),
        "at": iso(report.at),
        **causes,
        "unknown": [{"component": gap.component, "why": gap.why} for gap in ranking.unseen],
        "changes": [*map(_change_json, report.changes)],
        "notes": list(report.notes),
    }


def gate_rows(explanation: Explanation) -> list[tuple[str, str]]:
    """For the page: the gates, and then a skill's own records."""
    rows = [(_OUTCOMES[step.gate][step.passed], step.detail) for step in explanation.steps]
    return rows + [(title, line) for title, lines in explanation.evidence for line in lines]


def _terms(rank: Rank) -> dict[str, float]:
    return {name: round(size, 2) for name, size in rank.parts().items() if size >= 0.05}


def _score_row(rank: Rank) -> tuple[str, ...]:
    terms = ", ".join(f"{_PARTS.get(name, name)} {size:.1f}" for name, size in _terms(rank).items())
    return rank.component, f"{rank.score:.1f}", terms


def _unseen(ranking: Ranking) -> list[str]:
    names = listed([gap.component for gap in ranking.unseen], most=_RIVALS_SHOWN)
    return [plain(f"{names}: {gap.why}") for gap in ranking.unseen[:1]]


def _causes(explanation: Explanation) -> list[str]:
    incident = explanation.incident
    return cause_rows(incident, explanation.at, _RIVALS_SHOWN) if incident else []


def _briefly(explanation: Explanation, state: str) -> list[str]:
    """The series of the subject's own component, and only a count for each of the others."""
    others, own = _in_state(explanation, state), ("", explanation.subject.component)
    counts = Counter(other.component for other in others if other.component not in own)
    rest = listed([f"{name} ({count})" for name, count in counts.items()], most=30)
    rows = [_other(other) for other in others if other.component in own]
    return rows + [f"Series of other components: {plain(rest)}"] * bool(counts)


def _moved(explanation: Explanation) -> list[Other]:
    return [other for other in explanation.others if other.state in _VERDICTS]


def _in_state(explanation: Explanation, state: str) -> list[Other]:
    return [o for o in explanation.others if o.state == state and o != explanation.subject]


def _step(step: Step) -> str:
    return f"**{_OUTCOMES[step.gate][step.passed]}:** {plain(step.detail)}"


def _other(other: Other) -> str:
    return f"{plain(other.subject)}: {plain(other.detail)}"


def _change(change: Change, onset: float | None) -> str:
    line = f"{iso(change.at)} {change.kind} {plain(change.what)}"
    if change.kind in ("version", "restart"):
        line = f"{iso(change.at)} {plain(change.component)}: {plain(change.what)}"
    if onset is None:
        return line
    side = "before" if change.at <= onset else "after"
    return f"{line} ({age(abs(onset - change.at))} {side} it began)"


def _change_json(change: Change) -> dict[str, Any]:
    return change_json(change) | {"component": change.component or None}


def _other_json(other: Other) -> dict[str, Any]:
    start = time_json(other.start)
    return {"subject": other.subject, "state": other.state, "detail": other.detail, "start": start}
