"""`memory/skill-health/SKILL.json`: the last 30 scores of a skill, in aeon's format.

aeon keeps only a date and a score for each entry, and averages the entries. Ours carry a time,
flags, a reason and the scorer as well. A scoring that failed stands apart, under `unscored`,
where it cannot enter that average.
"""

import json
from dataclasses import replace
from pathlib import Path
from typing import Any

from twogate.base.errors import InputError
from twogate.base.reading import parse_json, safe_name, shown
from twogate.base.times import DAY, iso, iso_date, time_or_none
from twogate.base.writing import Writer
from twogate.home.stored_json import stored_text
from twogate.model.runs import Score
from twogate.sources.json_values import as_number, as_tables, as_text

KEPT = 30
GOOD_SCORE = 4  # the output does its job
UNGRADED = "no model is set"  # the reason, for an output that passed the checks that need none
_FOLDER = "skill-health"
_NOT_A_SKILL = "last-report"


def score_file(memory: Path, skill: str) -> Path:
    if skill == _NOT_A_SKILL:
        raise InputError(f"a skill called '{skill}' cannot be scored", "Rename the skill.")
    return memory / _FOLDER / f"{safe_name(skill, 'skill name')}.json"


def score_files(memory: Path) -> dict[str, Path]:
    files = sorted((memory / _FOLDER).glob("*.json"))
    return {file.stem: file for file in files if file.stem != _NOT_A_SKILL}


def read_scores(path: Path) -> list[Score]:
    """The scores and failed scorings, oldest first, less entries with no date or score."""
    document = _parse(stored_text(path), path)
    failed = [
        Score(path.stem, ts, None, (), as_text(entry.get("reason")), as_text(entry.get("scorer")))
        for entry in as_tables(document.get("unscored"))
        if (ts := time_or_none(entry.get("ts"))) is not None
    ]
    return sorted(_history(path.stem, document) + failed, key=lambda score: score.ts)


def append_score(memory: Path, score: Score, writer: Writer) -> None:
    """Add a score. It takes the place of an earlier scoring, or failure, with the same time."""
    path = score_file(memory, score.skill)
    writer.update(path, lambda text: _with_score(_parse(text, path), score))


def _parse(text: str, path: Path) -> dict[str, Any]:
    document = parse_json(text, shown(path)) if text.strip() else {}
    if not isinstance(document, dict) or not isinstance(document.get("history") or [], list):
        remedy = "It should be an object with a list called 'history'. Fix or remove it."
        raise InputError("this is not a score history", remedy, shown(path))
    return document


def _history(skill: str, document: dict[str, Any]) -> list[Score]:
    analyzed = time_or_none(document.get("last_analyzed"))
    entries = as_tables(document.get("history"))
    if not entries and analyzed is not None:
        entries = [{"date": iso_date(analyzed), "score": document.get("quality_score")}]
    scores: list[Score] = []
    for entry in reversed(entries):
        value, day = _value(entry.get("score")), time_or_none(entry.get("date"))
        ts = time_or_none(entry.get("ts"))
        if value is None or (ts is None and day is None):
            continue
        if ts is None and day is not None:
            # With only a date, take the latest moment that keeps the order: `--at` then never
            # sees a score before it was given.
            limit = scores[-1].ts - 1 if scores else analyzed
            ts = day if day % DAY else day + DAY - 1
            ts = limit if limit is not None and day <= limit < ts else ts
        reason, scorer = as_text(entry.get("reason")), as_text(entry.get("scorer"))
        score = Score(skill, ts or 0, value, _flags(entry), reason, scorer)
        if entry is entries[-1] and "ts" not in entry:
            score = replace(
                score, flags=_flags(document), reason=as_text(document.get("assessment"))
            )
        scores.append(score)
    return scores[::-1]


def _with_score(document: dict[str, Any], score: Score) -> str:
    ts = iso(score.ts)
    history = [entry for entry in as_tables(document.get("history")) if entry.get("ts") != ts]
    unscored = [entry for entry in as_tables(document.get("unscored")) if entry.get("ts") != ts]
    said = {"ts": ts, "reason": score.reason, "scorer": score.scorer}
    document = {"skill": score.skill, **document}
    if score.score is None:
        unscored.append(said)
        document.setdefault("history", [])
    else:
        value = int(score.score) if score.score == int(score.score) else score.score
        history.append({"date": ts[:10], "score": value, "flags": list(score.flags), **said})
        if ts >= as_text(document.get("last_analyzed")):
            document |= {"last_analyzed": ts, "quality_score": value, "assessment": score.reason}
            document["flags"] = list(score.flags)
        else:
            history.sort(key=lambda entry: as_text(entry.get("ts")) or as_text(entry.get("date")))
        history = history[-KEPT:]
        values = [v for entry in history if (v := _value(entry.get("score"))) is not None]
        mean = round(sum(values) / len(values), 2) if values else value
        document |= {"avg_score": mean, "history": history}
    document.pop("unscored", None)
    if unscored:
        document["unscored"] = unscored[-KEPT:]
    return json.dumps(document, indent=2) + "\n"


def _value(written: Any) -> float | None:
    value = None if isinstance(written, bool) else as_number(written)
    return value if value and 1 <= value <= 5 else None


def _flags(entry: dict[str, Any]) -> tuple[str, ...]:
    written = entry.get("flags")
    flags = written if isinstance(written, list) else [written]
    return tuple(flag_name(flag) for flag in flags if isinstance(flag, str) and flag.strip())


def flag_name(written: str) -> str:
    """A flag as aeon spells it, whichever way a scorer did."""
    return "_".join(written.lower().replace("-", " ").split())[:40]
