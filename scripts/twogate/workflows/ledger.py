"""Keeping the issue ledger."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from twogate.analysis.issue import STATUSES, FieldValue, Issue
from twogate.documents.issues import edit_issue, issue_paths, parse_issue, with_rows
from twogate.errors import InputError, did_you_mean
from twogate.system.reading import read_text, shown
from twogate.system.writing import Writer
from twogate.times import iso


def issues_folder(memory: Path) -> Path:
    return memory / "issues"


def change_issue(
    memory: Path,
    name: str,
    writer: Writer,
    at: float,
    *,
    status: str = "",
    fields: Mapping[str, FieldValue] | None = None,
    note: str = "",
    attachment: str = "",
) -> Issue:
    """Change one open issue, such as ISS-007, together with its row in the index.

    `note` is plain text, and `attachment` Markdown that the caller has made safe. Closing sets
    `resolved_at`. An issue that is closed already is returned as it is.
    """
    if status and status not in STATUSES:
        raise InputError(f"an issue cannot be '{status}'", did_you_mean(status, STATUSES))
    changes = {**({"status": status} if status else {}), **(fields or {})}
    if status in ("resolved", "wontfix"):
        changes.setdefault("resolved_at", iso(at))
    folder = issues_folder(memory)
    with writer.lock(folder):
        paths = issue_paths(folder)
        if name not in paths:
            raise InputError(f"there is no {name}", did_you_mean(name, paths), shown(folder))
        _read_index(folder)
        issue = _edit(paths[name], name, writer, at, changes, [note] if note else [], attachment)
        if (folder / "INDEX.md").exists():
            _list(folder, [issue], writer)
    return issue


def _read_index(folder: Path) -> str:
    """Read before any write, so that a damaged index stops the work with nothing changed."""
    path = folder / "INDEX.md"
    return with_rows(read_text(path), shown(path), ()) if path.exists() else ""


def _list(folder: Path, issues: Sequence[Issue], writer: Writer) -> None:
    path = folder / "INDEX.md"
    writer.update(path, lambda text: with_rows(text, shown(path), issues))


def _edit(
    path: Path,
    name: str,
    writer: Writer,
    at: float,
    fields: Mapping[str, FieldValue],
    notes: Sequence[str],
    attachment: str = "",
) -> Issue:
    latest = ""

    def edit(text: str) -> str:
        nonlocal latest
        is_open = parse_issue(text, name).is_open  # a person may have closed it just now
        latest = edit_issue(text, shown(path), at, fields, notes, attachment) if is_open else text
        return latest

    writer.update(path, edit)
    return parse_issue(latest, name)
