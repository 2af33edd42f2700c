"""A backtest's timeline, for a person and as JSON."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from twogate.base.tables import table
from twogate.base.text import counted
from twogate.base.text import escape_markdown as plain
from twogate.base.times import age, iso
from twogate.investigate.episodes import Episode, Timeline
from twogate.model.series import Sensitivity, Span
from twogate.monitor.json_report import time_json

_SUBJECTS_SHOWN = 4


class Replayed(NamedTuple):
    name: str
    span: Span
    timeline: Timeline
    other: Timeline | None  # the same replay under another version of the home's files
    sensitivities: Mapping[Sensitivity, Timeline]  # empty unless they were compared


class Failed(NamedTuple):
    name: str
    error: str
    exit_code: int


def as_json(result: Replayed | Failed) -> dict[str, Any]:
    if isinstance(result, Failed):
        empty = {"from": None, "to": None, **_json(Timeline())}
        return {"healthcheck": result.name, **empty, "error": result.error}
    name, span, timeline, other, sensitivities = result
    document = {"healthcheck": name, "from": iso(span[0]), "to": iso(span[1]), **_json(timeline)}
    document["error"] = None
    if sensitivities:
        document["sensitivities"] = {level: _json(each) for level, each in sensitivities.items()}
    if other:
        document["against"] = _json(other)
        document["raised"] = [*map(_episode, timeline.not_in(other))]
        document["hidden"] = [*map(_episode, other.not_in(timeline))]
    return document


def as_markdown(result: Replayed | Failed) -> str:
    if isinstance(result, Failed):
        return f"# {plain(result.name)}: not replayed\n\n{plain(result.error)}\n"
    name, span, timeline, other, _ = result
    lines = [f"# {plain(name)}: {_tally(timeline)}", "", f"From {iso(span[0])} to {iso(span[1])}."]
    if timeline.muted:
        lines[-1] += f" Chronic entries muted {counted(len(timeline.muted), 'spell')}."
    if other is None:
        return "\n".join(lines + _table(timeline.episodes) + _costs(result)) + "\n"
    lines[-1] += f" The other version gives {_tally(other)}."
    for title, episodes in (("Raised", timeline.not_in(other)), ("Hidden", other.not_in(timeline))):
        lines += ["", f"## {title} by the present files: {len(episodes)}", *_table(episodes)]
    return "\n".join(lines) + "\n"


def _costs(result: Replayed) -> list[str]:
    """Returns a table of what each sensitivity would have reported, against this replay."""
    ours, rows = result.timeline, []
    for level, theirs in result.sensitivities.items():
        counts = [len(theirs.episodes), len(theirs.alerts), theirs.notifications]
        counts += [len(ours.not_in(theirs)), len(theirs.not_in(ours))]
        rows.append((f"{level} (as above)" if theirs is ours else level, *map(str, counts)))
    header = "Sensitivity", "Incidents", "Alerts", "Notifications", "Incidents lost", "Gained"
    return ["", "## At each sensitivity", "", *table(header, rows)] if rows else []


def _tally(timeline: Timeline) -> str:
    counts = len(timeline.episodes), len(timeline.alerts), timeline.notifications
    return ", ".join(map(counted, counts, ("incident", "alert", "notification")))


def _table(episodes: Sequence[Episode]) -> list[str]:
    lines = table(("Reported", "For", "Kind", "Subjects", "First evidence"), map(_row, episodes))
    return ["", *lines] if lines else []


def _row(episode: Episode) -> tuple[str, ...]:
    more = len(episode.subjects) - _SUBJECTS_SHOWN
    subjects = ", ".join(episode.subjects[:_SUBJECTS_SHOWN]) + (f" +{more}" if more > 0 else "")
    lasted = "still open" if episode.end is None else age(episode.end - episode.start)
    return iso(episode.start), lasted, episode.kind, subjects, episode.evidence


def _json(timeline: Timeline) -> dict[str, Any]:
    return {
        "notifications": timeline.notifications,
        "alerts": [*map(iso, timeline.alerts)],
        "messages": [
            {"at": iso(sent.at), "title": sent.title, "changes": sent.changes}
            for sent in timeline.messages
        ],
        "episodes": [*map(_episode, timeline.episodes)],
        "muted": [
            {"subject": m.subject, "entry": m.entry, "start": iso(m.start), "end": iso(m.end)}
            for m in timeline.muted
        ],
    }


def _episode(episode: Episode) -> dict[str, Any]:
    return {
        "subjects": episode.subjects,
        "kind": episode.kind,
        "start": iso(episode.start),
        "end": time_json(episode.end),
        "systemic": episode.systemic,
        "evidence": episode.evidence,
    }
