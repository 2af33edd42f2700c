"""The logs that skill-logging hooks keep: `PLUGIN/SKILL/DATE.jsonl`, and `.history.json`."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from twogate.base.errors import InputError
from twogate.base.reading import lines_left_out, read_json, rows_if_readable, shown
from twogate.base.secrets import mask
from twogate.base.times import time_or_none
from twogate.model.runs import Run, RunStatus
from twogate.sources.json_values import as_number, as_skill, as_table, as_text
from twogate.sources.run_rows import STATUS_WORDS

Histories = dict[str, tuple[float, ...]]

_NO_PLUGIN = "unknown"  # what those hooks write for a skill that belongs to none
_STATUSES: dict[str, RunStatus] = {**STATUS_WORDS, "interrupted": "cancelled"}


def logged_runs(folder: Path, notes: list[str]) -> list[Run]:
    runs: dict[Run, None] = {}  # in order, and a repeated line only once
    for path in sorted(folder.glob("*/*/*.jsonl")):
        unread = []
        for number, row in rows_if_readable(path, notes):
            if run := _run(row, path):
                runs[run] = None
            else:
                unread.append(number)
        notes += lines_left_out(path, unread, "this line lacks a readable timestamp or outcome")
    return list(runs)


def histories(
    path: Path, later: Mapping[str, int], notes: list[str]
) -> tuple[Histories, Histories]:
    """Each skill's accuracies, and its durations in seconds.

    The entries have no times, so as many are dropped from the end as the skill has `later` runs.
    """
    try:
        document = read_json(path) if path.exists() else {}
        if not isinstance(document, dict):
            raise InputError("is not an object keyed by skill", where=shown(path))
    except InputError as error:
        notes.append(f"{error.where}: {error.problem}, so the history was left out")
        return {}, {}
    accuracies: Histories = {}
    durations_s: Histories = {}
    for name, entry in document.items():
        skill = _named(as_skill(name))
        graded, timed = (_numbers(entry, key) for key in ("accuracies", "durations"))
        if graded is None or timed is None or any(accuracy > 1 for accuracy in graded):
            wanted = "a list of accuracies from 0 to 1 and one of durations"
            notes.append(f"{shown(path)}: {skill} does not have {wanted}, and was left out")
            continue
        keep = slice(-later.get(skill, 0) or None)
        accuracies[skill] = tuple(graded[keep])
        durations_s[skill] = tuple(ms / 1000 for ms in timed[keep] if ms)
    return accuracies, durations_s


def _numbers(entry: Any, key: str) -> list[float] | None:
    listed = entry.get(key, []) if isinstance(entry, dict) else None
    if not isinstance(listed, list):
        return None
    numbers = [number for item in listed if (number := as_number(item)) is not None]
    return numbers if len(numbers) == len(listed) - listed.count(None) else None


def _run(row: dict[str, Any], path: Path) -> Run | None:
    time = time_or_none(row.get("timestamp"))
    status = _STATUSES.get(as_text(row.get("outcome")).strip().lower())
    if time is None or status is None:
        return None
    skill = as_skill(row.get("skill")) or path.parent.name
    plugin = as_text(row.get("plugin")).strip() or path.parent.parent.name
    milliseconds = as_number(row.get("duration_ms"))  # 0 means that the hook saw no start
    error = as_text(row.get("error")) or as_text(as_table(row.get("error")).get("message"))
    return Run(
        _named(skill if ":" in skill else f"{plugin}:{skill}"),
        time,
        status,
        mask(error) if error else "",
        duration_s=milliseconds / 1000 if milliseconds else None,
        run_id=as_text(row.get("invocation_id")),
    )


def _named(skill: str) -> str:
    return skill.removeprefix(f"{_NO_PLUGIN}:")
