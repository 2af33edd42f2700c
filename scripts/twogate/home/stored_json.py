"""The JSON files in which the healing loop keeps its books. Each carries a `format` number."""

import json
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any, TypeVar

from twogate.base import limits
from twogate.base.errors import InputError, refuse_newer
from twogate.base.reading import parse_json, read_text, shown, typed
from twogate.sources.json_values import as_table

FORMAT = 1

_Row = TypeVar("_Row")
_REMEDY = "Restore the file from git, or remove it."


def stored_text(path: Path) -> str:
    return read_text(path, limits.STATE_FILE_BYTES) if path.exists() else ""


def parse_rows(text: str, path: Path, key: str, shape: type[_Row]) -> list[_Row]:
    """The objects listed under `key`, each as a `shape`. An empty text has none."""
    document = parse_json(text, shown(path)) if text.strip() else {key: []}
    refuse_newer(as_table(document).get("format"), FORMAT, shown(path))
    if not isinstance(rows := as_table(document).get(key), list):
        raise damaged(path, f"there is no list of {key}")
    return [typed_row(row, path, shape) for row in rows]


def read_rows(path: Path, key: str, shape: type[_Row]) -> list[_Row]:
    return parse_rows(stored_text(path), path, key, shape)


def typed_row(row: dict[str, Any], path: Path, shape: type[_Row]) -> _Row:
    return typed(row, shape, shown(path), _REMEDY)


def dump_rows(key: str, rows: Sequence[Any]) -> str:
    """The text of a file that lists these tables or dataclasses under `key`."""
    return json.dumps({"format": FORMAT, key: rows}, indent=2, default=asdict) + "\n"


def damaged(path: Path, problem: str) -> InputError:
    return InputError(problem, _REMEDY, shown(path))
