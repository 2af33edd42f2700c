"""The JSON files in which the healing loop keeps its books. Each carries a `format` number."""

import json
from pathlib import Path
from typing import Any, TypeVar

from twogate.base import limits
from twogate.base.errors import InputError, refuse_newer
from twogate.base.reading import parse_json, read_text, shown, typed

FORMAT = 1

_Row = TypeVar("_Row")
_REMEDY = "Restore the file from git, or remove it."


def stored_text(path: Path) -> str:
    return read_text(path, limits.STATE_FILE_BYTES) if path.exists() else ""


def parse_rows(text: str, path: Path, key: str) -> list[dict[str, Any]]:
    """The objects listed under `key`."""
    if not text.strip():
        return []
    document = parse_json(text, shown(path))
    if isinstance(document, dict):
        refuse_newer(document.get("format"), FORMAT, shown(path))
        rows = document.get(key)
        if isinstance(rows, list) and all(isinstance(row, dict) for row in rows):
            return rows
    raise damaged(path, f"there is no list of {key}")


def read_rows(path: Path, key: str, shape: type[_Row]) -> list[_Row]:
    """The objects listed under `key`, as dataclasses; none if there is no file."""
    return [typed_row(row, path, shape) for row in parse_rows(stored_text(path), path, key)]


def typed_row(row: dict[str, Any], path: Path, shape: type[_Row]) -> _Row:
    return typed(row, shape, shown(path), _REMEDY)


def dump_rows(key: str, rows: list[dict[str, Any]]) -> str:
    return json.dumps({"format": FORMAT, key: rows}, indent=2) + "\n"


def damaged(path: Path, problem: str) -> InputError:
    return InputError(problem, _REMEDY, shown(path))
