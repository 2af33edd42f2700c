"""Where evals live, `memory/evals/SKILL/NAME.md`, with `results.json` beside them.

An eval or a rubric that twogate drafted has `status: proposed` in its front matter, and is not
used until a person has accepted it.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from twogate.base.errors import InputError
from twogate.base.front_matter import read_front_matter, restored
from twogate.base.reading import safe_name, shown
from twogate.base.text import one_line, unescape_markdown
from twogate.base.times import iso, parse_time
from twogate.base.writing import Writer
from twogate.home.stored_json import damaged, dump_rows, parse_rows, read_rows, stored_text
from twogate.model.runs import EvalResult

_Row = dict[str, Any]
STATUSES = ("proposed", "accepted", "rejected")
INPUTS = "inputs"  # what the evals with a prompt are called, taken together

_KEPT = 30  # for each eval
_KEPT_VERDICTS = 300


@dataclass(frozen=True)
class Verdict:
    """What a model said of one judged check on one output."""

    id: str  # of the request
    holds: bool
    reason: str = ""


def eval_file(memory: Path, skill: str, name: str) -> Path:
    return _folder(memory, skill) / f"{safe_name(name, 'name for an eval')}.md"


def eval_files(memory: Path, skill: str) -> list[Path]:
    return sorted(_folder(memory, skill).glob("[!._]*.md"))


def accepted_evals(memory: Path, skill: str) -> list[Path]:
    return [path for path in eval_files(memory, skill) if status_of(path) == "accepted"]


def measured_file(memory: Path, skill: str) -> Path:
    """Where the latest results of running the skill on its inputs are kept."""
    return _folder(memory, skill) / "measured.json"


def rubric_file(memory: Path, skill: str) -> Path:
    return _folder(memory, skill) / "_rubric.md"


def accepted_rubric(memory: Path, skill: str) -> str:
    """The text of the skill's drafted rubric, or "" if it has none or none that was accepted."""
    path = rubric_file(memory, skill)
    if not path.exists() or status_of(path) != "accepted":
        return ""
    body = read_front_matter(stored_text(path)).body
    return unescape_markdown(re.sub(r"\A\s*#.*", "", body).strip())


def status_of(path: Path) -> str:
    """One of STATUSES. A file that states none is a person's own, and so accepted."""
    written = read_front_matter(stored_text(path)).fields.get("status") or "accepted"
    status = str(written).lower().replace("active", "accepted")  # as a chronic entry has it
    if status not in STATUSES:
        problem = f"the status cannot be '{one_line(status, 40)}'"
        raise InputError(problem, f"Write one of {', '.join(STATUSES)}.", shown(path))
    return status


def set_status(path: Path, status: str, writer: Writer) -> None:
    def edit(text: str) -> str:
        edited, found = re.subn(r"(?im)^status[ \t]*:[^\r\n]*", f"status: {status}", text, count=1)
        if not found:
            raise InputError("is not a draft", "Edit or delete the file instead.", shown(path))
        return edited

    writer.update(path, lambda text: edit(restored(text)))


def skills_with_evals(memory: Path) -> list[str]:
    return sorted({file.parent.name for file in memory.glob("evals/[!._]*/[!._]*.*")})


def read_results(memory: Path, skill: str) -> list[EvalResult]:
    """The results of the skill's accepted evals, oldest first, and then that of its inputs."""
    path = _folder(memory, skill) / "results.json"
    names = {file.stem for file in accepted_evals(memory, skill)}
    results = [_result(skill, row, path) for row in read_rows(path, "results", _Row)]
    results = [result for result in results if result.name in names]
    for row in read_rows(path := measured_file(memory, skill), "results", _Row):
        if row.get("name") == INPUTS:
            verdict = {"eval": INPUTS, "passed": row.get("outcome") == "passed"}
            results.append(_result(skill, row | verdict, path))
    return results


def append_results(memory: Path, skill: str, results: Sequence[EvalResult], writer: Writer) -> None:
    """Store results. Each takes the place of the same eval's result for the same time."""
    path = _folder(memory, skill) / "results.json"

    def edit(text: str) -> str:
        old = [_result(skill, row, path) for row in parse_rows(text, path, "results", _Row)]
        latest = {(result.ts, result.name): result for result in (*old, *results)}
        by_name: dict[str, list[EvalResult]] = {}
        for key in sorted(latest):
            by_name.setdefault(key[1], []).append(latest[key])
        kept = sorted((r for rs in by_name.values() for r in rs[-_KEPT:]), key=lambda r: r.ts)
        rows = [
            {"eval": r.name, "ts": iso(r.ts), "passed": r.passed, "detail": r.detail} for r in kept
        ]
        return dump_rows("results", rows)

    if results:
        writer.update(path, edit)


def read_verdicts(memory: Path, skill: str) -> dict[str, Verdict]:
    """The skill's verdicts by their ids, so that a model is asked for each only once."""
    verdicts = read_rows(_folder(memory, skill) / "verdicts.json", "verdicts", Verdict)
    return {verdict.id: verdict for verdict in verdicts}


def save_verdicts(memory: Path, skill: str, verdicts: dict[str, Verdict], writer: Writer) -> None:
    path = _folder(memory, skill) / "verdicts.json"

    def edit(text: str) -> str:
        every = {old.id: old for old in parse_rows(text, path, "verdicts", Verdict)} | verdicts
        return dump_rows("verdicts", [*every.values()][-_KEPT_VERDICTS:])

    if verdicts:
        writer.update(path, edit)


def _folder(memory: Path, skill: str) -> Path:
    return memory / "evals" / safe_name(skill, "skill name")


def _result(skill: str, row: _Row, path: Path) -> EvalResult:
    try:
        ts, name = parse_time(str(row["ts"])), str(row["eval"])
        return EvalResult(skill, ts, name, row["passed"] is True, str(row.get("detail", "")))
    except (KeyError, ValueError):
        raise damaged(path, "a result lacks its eval, time or verdict") from None
