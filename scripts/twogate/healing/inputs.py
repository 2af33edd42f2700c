"""Reading a skill's evals, from skill-creator's JSON files and from our Markdown ones."""

from pathlib import Path
from typing import Any

from twogate.base.errors import InputError
from twogate.base.reading import read_json, shown
from twogate.base.text import one_line
from twogate.healing.eval_checks import Check, Eval, checks_from, parse_check
from twogate.healing.eval_file import read_eval
from twogate.home.feedback.eval_results import accepted_evals

_EXAMPLE = 'Write it as {"evals": [{"prompt": "...", "expectations": ["..."]}]}.'


def read_evals(memory: Path, skill: str, folder: Path | None) -> list[Eval]:
    """All of a skill's accepted evals, with an input or without. `folder` is the skill's own."""
    evals = [read_eval(path) for path in accepted_evals(memory, skill)]
    return [*(skill_creators_evals(folder) if folder else ()), *evals]


def skill_creators_evals(folder: Path) -> list[Eval]:
    """The evals in `evals/evals.json`, and any triggers beside it or in its workspace."""
    workspace, evals = folder.with_name(f"{folder.name}-workspace"), []
    for path in sorted([*folder.glob("evals/*.json"), *workspace.glob("*.json")]):
        is_main = path == folder / "evals" / "evals.json"
        if not is_main and not any(word in path.stem for word in ("eval", "trigger", "quer")):
            continue
        document = read_json(path)
        entries = document.get("evals") if isinstance(document, dict) else document
        if is_main and not isinstance(entries, list):
            raise InputError("there is no list of evals", _EXAMPLE, shown(path))
        for number, entry in enumerate(entries if isinstance(entries, list) else (), 1):
            if is_main or (isinstance(entry, dict) and "should_trigger" in entry):
                try:
                    evals.append(_eval(entry, number, folder))
                except ValueError as error:
                    raise InputError(f"eval {number} {error}", _EXAMPLE, shown(path)) from None
    return list(dict.fromkeys(evals))


def _eval(entry: Any, number: int, folder: Path) -> Eval:
    prompt = isinstance(entry, dict) and (entry.get("prompt") or entry.get("query"))
    if not isinstance(prompt, str) or not prompt.strip():
        raise ValueError("has no prompt")
    name = one_line(str(entry.get("name") or f"input {entry.get('id', number)}"), 60)
    claims = _listed(entry.get("expectations") or entry.get("assertions"))
    checks = [check for claim in claims for check in _checks(claim)]
    if expected := not checks and one_line(str(entry.get("expected_output") or "")):
        checks = [Check("judge", f"The result fits this description: {expected}")]
    should_trigger = entry.get("should_trigger")
    if not isinstance(should_trigger, bool | None):
        raise ValueError("needs true or false, without quotes, for should_trigger")
    files = tuple(str(file).replace("\\", "/") for file in _listed(entry.get("files")))
    for file in files:
        if not (path := (folder / file).resolve()).is_relative_to(folder.resolve()):
            raise ValueError(f"names '{one_line(file, 80)}', which is outside the skill's folder")
        if not path.exists():
            raise ValueError(f"names '{one_line(file, 80)}', which the skill's folder lacks")
    return Eval(name, "", tuple(checks), prompt=prompt, files=files, should_trigger=should_trigger)


def _listed(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value] if value else []


def _checks(claim: Any) -> tuple[Check, ...]:
    """The checks for an expectation: a sentence, or a check such as `contains: TEXT`."""
    if isinstance(claim, dict):
        claim = claim.get("text") or claim.get("description")
    if not isinstance(claim, str) or not claim.strip():
        raise ValueError("has an expectation with no text")
    try:
        return (parse_check(one_line(claim)),)
    except ValueError:
        return checks_from(one_line(claim))
