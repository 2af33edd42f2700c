"""What a fleet's own files already say about a skill, for `explain` and the repair dossier."""

from contextlib import suppress

from twogate.base.errors import InputError
from twogate.base.reading import safe_name, shown
from twogate.base.secrets import mask
from twogate.base.text import number, one_line
from twogate.base.times import WEEK, iso, iso_date
from twogate.home.daily_log import read_entries
from twogate.home.feedback import skills_of
from twogate.home.feedback.kept_outputs import kept_outputs, latest_output, read_output
from twogate.home.targets import Target
from twogate.judge.fleet.history import History, between, histories
from twogate.judge.fleet.quality import given_scores
from twogate.model.runs import Fleet

SCORES = "What the scorer said"
_SCORES_SHOWN, _EXCERPTS_SHOWN = 5, 3
_EXCERPT_CHARACTERS = 400
_LOGS_READ_S = 3 * WEEK


def evidence_for(
    target: Target, fleet: Fleet, skill: str, at: float
) -> list[tuple[str, list[str]]]:
    """Titled sections of plain, masked lines, newest first. An empty section is left out."""
    history = histories(fleet).get(skill)
    outputs = recent_outputs(target, skill, at)
    sections = {
        SCORES: _reasons(history, at) if history else [],
        "Latest outputs": [f"{label}: {_excerpt(text)}" for label, text in outputs],
        "From the fleet's logs": _log_entries(target, fleet, skill, at),
        "Links": _links(history, at) if history else [],
    }
    return [(title, lines) for title, lines in sections.items() if lines]


def recent_outputs(target: Target, skill: str, at: float) -> list[tuple[str, str]]:
    """Newest first: when each was kept, or else where it lies, and its masked text."""
    outputs = []
    with suppress(InputError):  # `score` reports a file that cannot be read
        kept = kept_outputs(target.memory, safe_name(skill), float("inf"))
        earlier = [output for output in kept if output.ts <= at]
        outputs = [(iso(each.ts), each.text()) for each in reversed(earlier[-_EXCERPTS_SHOWN:])]
        # The file holds only the newest output, so it says nothing of a moment before others.
        if kept == earlier and (path := latest_output(target, skill)):
            text = mask(read_output(path))
            if not outputs or _excerpt(text) != _excerpt(outputs[0][1]):
                outputs.insert(0, (shown(path), text))
    return outputs[:_EXCERPTS_SHOWN]


def _reasons(history: History, at: float) -> list[str]:
    explained = [mark for mark in given_scores(history.scores, at) if mark.reason or mark.flags]
    lines = []
    for mark in reversed(explained[-_SCORES_SHOWN:]):
        flags = f" ({', '.join(mark.flags)})" if mark.flags else ""
        said = f"{iso_date(mark.ts)}: {number(mark.value)}/5{flags}. {mark.reason}"
        lines.append(one_line(mask(said), _EXCERPT_CHARACTERS))
    return lines


def _log_entries(target: Target, fleet: Fleet, skill: str, at: float) -> list[str]:
    try:
        entries = read_entries(target.memory, skills_of(fleet), at - _LOGS_READ_S, at)
    except InputError as error:
        return [str(error)]
    own = [entry for entry in entries if entry.skill == skill and entry.text.strip()]
    return [f"{each.where}: {_excerpt(each.text)}" for each in reversed(own[-_EXCERPTS_SHOWN:])]


def _links(history: History, at: float) -> list[str]:
    """To the latest run, and to the latest that ended otherwise, for comparison."""
    links: dict[bool, str] = {}
    for run in reversed(between(history.outcomes, float("-inf"), at)):
        if run.url and (run.status == "success") not in links:
            links[run.status == "success"] = (
                f"{iso(run.ts)} {run.status}: {one_line(mask(run.url))}"
            )
    return list(links.values())


def _excerpt(text: str) -> str:
    """The start and the end, on one line. How a run went is often said last."""
    line, half = one_line(mask(text)), _EXCERPT_CHARACTERS // 2
    return (line or "(empty)") if len(line) <= 2 * half else f"{line[:half]} … {line[-half:]}"
