"""Reading, making and editing one `ISS-NNN.md`."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from twogate.base import limits
from twogate.base.errors import InputError
from twogate.base.front_matter import (
    field_line,
    field_lines,
    read_front_matter,
    read_value,
    restored,
)
from twogate.base.markdown import front_matter_length, line_ending, loose_sections, split_lines
from twogate.base.reading import as_text, read_bytes, shown
from twogate.base.secrets import mask
from twogate.base.text import FieldValue, code_span, escape_markdown_line, one_line
from twogate.base.times import iso, parse_time
from twogate.model.issue import Issue, issue_id

_FILE_NAME = re.compile(r"ISS-(\d{1,9})(?:[-_ ].*)?\.md", re.IGNORECASE)
_PROSE = ("title", "root_cause")
BEFORE_COMMAND = " To reproduce: "  # what follows it is written as code, so that it can be copied
_NOTES = "Notes"


def issue_paths(folder: Path) -> dict[str, Path]:
    """Each issue's file by its id, lowest number first."""
    found = ((_number(path), path) for path in folder.glob("*") if path.is_file())
    numbered = sorted(
        (number, _is_named(path), path) for number, path in found if number is not None
    )
    return {issue_id(number): path for number, _, path in numbered}


def _is_named(path: Path) -> bool:
    return bool(_FILE_NAME.fullmatch(path.name))


def _number(path: Path) -> int | None:
    """By the file's name, or by its `id` field if a person has renamed it."""
    name = path.name
    if (
        not _is_named(path)
        and path.suffix.lower() == ".md"
        and not name.startswith(("INDEX.", "_", "."))
    ):
        text = as_text(read_bytes(path, limits.STATE_FILE_BYTES))
        name = f"{read_front_matter(text).fields.get('id')}.md"
    return int(found[1]) if (found := _FILE_NAME.fullmatch(name)) else None


def lost_fields_notes(folder: Path, issues: Iterable[Issue]) -> list[str]:
    return [
        f"{shown(folder)}: {issue.id} has no front matter, so it covers nothing and its trouble "
        "may be filed again. Put its fields back between two lines of ---."
        for issue in issues
        if not {"status", "affected_skills"} & issue.fields.keys()
    ]


def read_issues(folder: Path) -> list[Issue]:
    """Every issue in `memory/issues`, lowest number first. No content is refused."""
    issues = []
    for name, path in issue_paths(folder).items():
        issues.append(parse_issue(as_text(read_bytes(path, limits.STATE_FILE_BYTES)), name))
    return issues


def parse_issue(text: str, name: str) -> Issue:
    """`name` is the issue's id."""
    # Where the `---` lines are damaged, the fields still say whom the issue covers.
    front = read_front_matter(text, required=True)
    issue = Issue(name, fields=front.fields, body=front.body)
    return replace(
        issue,
        title=issue.text("title"),
        status=re.sub("^wont$", "wontfix", _word(issue.text("status").replace("'", ""))) or "open",
        severity=_word(issue.text("severity")),
        category=issue.text("category").lower() or "unknown",
        detected_by=issue.text("detected_by"),
        detected_at=_time(issue.text("detected_at")),
        resolved_at=_time(issue.text("resolved_at")),
        affected_skills=issue.names("affected_skills"),
        root_cause=issue.text("root_cause"),
        fix_pr=issue.text("fix_pr"),
        related=issue.names("related"),
        healthcheck=issue.text("healthcheck"),
    )


def new_issue(fields: Mapping[str, FieldValue], summary: str, evidence: Sequence[str]) -> str:
    """The text of a new issue. `summary` and `evidence` are plain text."""
    front = [_line(key, value) for key, value in fields.items()]
    items = [f"- {_inert(line)}" for line in evidence]
    return "\n".join(["---", *front, "---", "", _inert(summary), "", "## Evidence", "", *items, ""])


def edit_issue(
    text: str,
    where: str,
    at: float,
    fields: Mapping[str, FieldValue],
    notes: Sequence[str] = (),
    attachment: str = "",
) -> str:
    """Set fields and append dated notes, leaving every other byte alone.

    Notes are plain text. `attachment` is Markdown that the caller has made safe.
    """
    lines = split_lines(restored(text))
    _refuse_damage(lines, where)
    newline = line_ending(text)
    for key, value in fields.items():
        end = front_matter_length(lines) - 1
        span = field_lines(lines, end).get(key, range(end, end))
        line = _line(key, value) + newline
        if not span or read_value(lines[span.start : span.stop]) != read_value([line]):
            lines[span.start : span.stop] = [line]
    added = [f"- {iso(at)}: {_inert(note)}" for note in notes]
    if added and loose_sections("".join(lines))[-1][1] != _NOTES:
        added = ["", f"## {_NOTES}", "", *added]
    if attachment:
        added += ["", *mask(attachment).strip("\n").split("\n")]
    if added and not lines[-1].endswith(("\n", "\r")):
        lines.append(newline)
    return "".join(lines) + "".join(line + newline for line in added)


def _refuse_damage(lines: Sequence[str], where: str) -> None:
    for number, line in enumerate(lines, 1):
        if line.startswith(("<<<<<<< ", ">>>>>>> ")):
            remedy = "Keep one side; drop the markers."
            raise InputError("unresolved merge conflict", remedy, f"{where}:{number}")
    if not front_matter_length(lines):
        remedy = "Put a line of --- above and below its fields."
        raise InputError("this issue has no front matter", remedy, f"{where}:1")


def _line(key: str, value: FieldValue) -> str:
    prose = key in _PROSE and isinstance(value, str)
    return field_line(key, one_line(mask(str(value))) if prose else value)


def _inert(text: str) -> str:
    """One line of Markdown that stays text, with a command at its end shown as code."""
    words, label, command = one_line(mask(text)).partition(BEFORE_COMMAND)
    escaped = escape_markdown_line(words)
    return escaped + label + code_span(command) if command else escaped


def _word(text: str) -> str:
    found = re.search("[a-z]+", text.lower())
    return found[0] if found else ""


def _time(text: str) -> float | None:
    for candidate in (text, text[:10]):
        try:
            return parse_time(candidate)
        except ValueError:
            continue
    return None
