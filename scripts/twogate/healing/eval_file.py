"""Reading and writing evals: our Markdown, which a person can edit, and skill-creator's JSON."""

import difflib
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from twogate.base import limits
from twogate.base.errors import InputError, refuse_newer
from twogate.base.markdown import Document, Section
from twogate.base.reading import read_json, read_text, shown
from twogate.base.text import code_span, escape_markdown, one_line, unescape_markdown
from twogate.healing.eval_checks import Check, Eval, checks_from, parse_check
from twogate.home.feedback.eval_results import accepted_evals
from twogate.home.stored_json import FORMAT

MOST_OUTPUTS = 30
_EXAMPLE = 'Write it as {"evals": [{"prompt": "...", "expectations": ["..."]}]}.'

_PARTS = ("inputs", "checks", "passes when")
_BULLET = re.compile(r"\s*(?:[-*+]|\d+[.)])\s+(?:\[[ xX]\]\s+)?(\S.*)")
_FORMAT = re.compile(r"format:\s*['\"]?(\d{1,9})")
_INPUTS = re.compile(r"(?:the )?(?:last|latest)(?: (\d{1,9}))? outputs?\b")
_PROMPT = re.compile(r"(?i)\**prompt\**:\** *(`*) ?(\S.*?) ?\1")
_SHARE = re.compile(r"(?:at least |≥ ?|>= ?)?(\d{1,3}(?:\.\d+)?) ?%|(?:all|every)\b")


def eval_text(made: Eval, why: Sequence[str] = ()) -> str:
    """The eval as Markdown. With `why`, the evidence for it, it is a draft."""
    status = "status: proposed\n" if why else ""
    evidence = "".join(f"\n- {escape_markdown(line)}" for line in why)
    checks = "\n".join(f"- {check.kind}: {_written(check)}" for check in made.checks)
    inputs = (
        f"Prompt: {code_span(made.prompt)}" if made.prompt else f"The last {made.outputs} outputs"
    )
    return (
        f"---\nformat: {FORMAT}\n{status}---\n\n# {escape_markdown(made.sentence)}\n\n"
        f"## Inputs\n\n- {inputs}\n\n"
        f"## Checks\n\n{checks}\n\n"
        f"## Passes when\n\n- At least {made.share:.0%} of them pass every check\n"
    ) + (f"\n## Why it was drafted\n{evidence}\n" if why else "")


def rubric_text(skill: str, criteria: Sequence[str]) -> str:
    listed = "".join(f"- {escape_markdown(criterion)}\n" for criterion in criteria)
    title = f"# Rubric for {escape_markdown(skill)}"
    return f"---\nformat: {FORMAT}\nstatus: proposed\n---\n\n{title}\n\n{listed}"


def read_eval(path: Path) -> Eval:
    return parse_eval(path.stem, read_text(path, limits.STATE_FILE_BYTES), shown(path))


def parse_eval(name: str, text: str, where: str) -> Eval:
    """Read an eval from under its three headings. The rest of the file is for people."""
    document = Document(text, where)
    for field in document.lines[: document.body_start]:
        if found := _FORMAT.match(field):
            refuse_newer(int(found[1]), FORMAT, where)
    checks: list[Check] = []
    outputs, share, prompt = Eval.outputs, Eval.share, ""
    for section in document.sections:
        if not (title := _part(document, section)):
            continue
        for line, item in _bullets(document, section):
            try:
                if title == "checks":
                    checks.append(_check(item))
                elif title == "inputs" and (found := _PROMPT.fullmatch(item)):
                    if prompt:
                        raise ValueError(
                            "an eval has one prompt; put this one in a file of its own"
                        )
                    prompt = found[2]
                elif title == "inputs":
                    outputs = _outputs(item)
                else:
                    share = _share(item)
            except ValueError as error:
                raise document.error(line, str(error), "") from None
    if not checks:
        remedy = "Under '## Checks', add a line such as: - words: at most 300"
        raise InputError("this eval has no checks", remedy, where)
    sentence = next((section.title for section in document.sections if section.level == 1), name)
    return Eval(name, sentence, tuple(checks), outputs, share, prompt)


def _part(document: Document, section: Section) -> str:
    """Which of the three headings this is, or "". Raises for one that is nearly spelt so."""
    title = " ".join(section.title.lower().strip("*_: ").split())
    near = difflib.get_close_matches(title, _PARTS, 1, 0.8) if section.level > 1 else []
    if near and title not in _PARTS:
        remedy = f"Did you mean '{near[0].capitalize()}'?"
        raise document.error(section.start, f"unknown heading '{section.title}'", remedy)
    return title if title in _PARTS else ""


def _bullets(document: Document, section: Section) -> list[tuple[int, str]]:
    """Each bullet's line and text; a formatter may have wrapped it."""
    bullets: list[tuple[int, str]] = []
    open_bullet = False
    for number in range(section.start + 1, section.stop):
        line = document.lines[number].rstrip()
        if not line.strip("-= ") or any(number in ignored for ignored in section.ignored):
            open_bullet = False
        elif found := _BULLET.match(line):
            bullets.append((number, found[1]))
            open_bullet = True
        elif open_bullet:
            bullets[-1] = bullets[-1][0], f"{bullets[-1][1]} {line.strip()}"
        else:
            remedy = "Start it with '- ', or move it under a heading of its own."
            raise document.error(number, "this line is not a bullet", remedy)
    return bullets


def _written(check: Check) -> str:
    return code_span(check.value) if check.literal else escape_markdown(check.value)


def _check(item: str) -> Check:
    check = parse_check(item)
    return check if check.literal else Check(check.kind, unescape_markdown(check.value))


def _outputs(item: str) -> int:
    found = _INPUTS.match(" ".join(item.lower().split()))
    if not found or not 1 <= int(found[1] or 1) <= MOST_OUTPUTS:
        raise ValueError(f"write 'The last 5 outputs', with 1 to {MOST_OUTPUTS}, or 'Prompt: TEXT'")
    return int(found[1] or 1)


def _share(item: str) -> float:
    found = _SHARE.match(" ".join(item.lower().split()))
    if not found or not 0 < float(found[1] or 100) <= 100:
        raise ValueError("this should read 'At least 80% of them pass every check', or 'All ...'")
    return float(found[1] or 100) / 100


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
                    evals.append(_from_json(entry, number, folder))
                except ValueError as error:
                    raise InputError(f"eval {number} {error}", _EXAMPLE, shown(path)) from None
    return list(dict.fromkeys(evals))


def _from_json(entry: Any, number: int, folder: Path) -> Eval:
    prompt = isinstance(entry, dict) and (entry.get("prompt") or entry.get("query"))
    if not isinstance(prompt, str) or not prompt.strip():
        raise ValueError("has no prompt")
    name = one_line(str(entry.get("name") or f"input {entry.get('id', number)}"), 60)
    claims = _listed(entry.get("expectations") or entry.get("assertions"))
    checks = [check for claim in claims for check in _expected(claim)]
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


def _expected(claim: Any) -> tuple[Check, ...]:
    """The checks for an expectation: a sentence, or a check such as `contains: TEXT`."""
    if isinstance(claim, dict):
        claim = claim.get("text") or claim.get("description")
    if not isinstance(claim, str) or not claim.strip():
        raise ValueError("has an expectation with no text")
    try:
        return (parse_check(one_line(claim)),)
    except ValueError:
        return checks_from(one_line(claim))
