"""Reading JSON Lines within limits, whether plain or gzipped, and in any Unicode form."""

import gzip
import io
import json
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from twogate.errors import InputError
from twogate.system import limits
from twogate.system.reading import encoding_of, parse_json, shown

_GZIP_MARK = b"\x1f\x8b"
_PADDING = " \t\r\n\ufeff"  # files that were joined with `cat` have marks in the middle


def read_rows(
    path: Path, notes: list[str], *, lenient: bool = False, limit: int = limits.LOG_FILE_BYTES
) -> Iterator[tuple[int, dict[str, Any]]]:
    """Each object with its line number. Blank lines are passed over.

    A torn last line adds a warning to `notes`. Any other bad line raises InputError, unless
    `lenient`, which is for logs that another program owns: they are skipped, with one warning.
    """
    name = shown(path)
    skipped: list[int] = []
    torn: tuple[int, InputError] | None = None
    for number, line in _lines(path, limit):
        if line is not None and not (line := line.strip(_PADDING)):
            continue
        if torn:
            raise torn[1]
        try:
            row = _row(line, name, number)
        except InputError as error:
            if lenient:
                skipped.append(number)
            elif line is not None and is_torn(line):
                torn = number, error
            else:
                raise
        else:
            yield number, row
    if torn:
        notes.append(f"{name}:{torn[0]}: the last line is cut short, and was left out")
    if skipped:
        more = f", with {len(skipped) - 1} more" if len(skipped) > 1 else ""
        notes.append(f"{name}:{skipped[0]}: this line cannot be read, and was left out{more}")


def is_torn(line: str) -> bool:
    """Whether a line is the start of an object, as a writer that was killed leaves it."""
    line = line.strip(_PADDING)
    if not line.startswith(("{", "\0")):
        return False
    line = line.rstrip("\0")  # a power cut can leave a block of zeros
    try:
        json.loads(line)
    except json.JSONDecodeError as error:
        return not line.endswith("}") or error.pos >= len(line) or "Unterminated" in error.msg
    except (RecursionError, ValueError):
        return False
    return False


def _row(line: str | None, name: str, number: int) -> dict[str, Any]:
    if line is None:
        problem = f"the line is over the limit of {limits.LINE_BYTES // limits.MIB} MiB"
        raise InputError(problem, "Shorten or remove it.", f"{name}:{number}")
    if not line.isascii():
        try:
            line.encode()
        except UnicodeEncodeError:
            where = f"{name}:{number}"
            raise InputError("this is not UTF-8 text", "Save it as UTF-8.", where) from None
    row = parse_json(line, name, number)
    if not isinstance(row, dict):
        remedy = 'Write one object on each line, as in {"key": "value"}.'
        raise InputError("this line is not a JSON object", remedy, f"{name}:{number}")
    return row


def _lines(path: Path, limit: int) -> Iterator[tuple[int, str | None]]:
    """Numbered lines; None stands for one that is too long to hold."""
    name = shown(path)
    too_big = InputError(
        f"is over the limit of {limit // limits.MIB} MiB", "Trim or split it.", name
    )
    try:
        if path.exists() and not path.is_file():
            raise InputError("is not a regular file", "Name a file.", name)
        if path.stat().st_size > limit:
            raise too_big
        with path.open("rb") as file, _as_text(file) as text:
            number, size, inside_long_line = 0, 0, False
            while piece := text.readline(limits.LINE_BYTES):
                if (size := size + len(piece)) > limit:
                    raise too_big
                unfinished = len(piece) == limits.LINE_BYTES and not piece.endswith("\n")
                if not inside_long_line:
                    if (number := number + 1) > limits.LOG_LINES:
                        problem = f"is over the limit of {limits.LOG_LINES:,} lines"
                        raise InputError(problem, "Trim or split it.", name)
                    yield number, None if unfinished else piece
                inside_long_line = unfinished
    except (gzip.BadGzipFile, EOFError, zlib.error):
        raise InputError("is a damaged gzip file", "Pack or copy it again.", name) from None
    except OSError as error:
        problem = f"cannot be read ({error.strerror})"
        raise InputError(problem, "Check the path and its permissions.", name) from None


def _as_text(file: io.BufferedReader) -> io.TextIOWrapper:
    stream: Any = gzip.GzipFile(fileobj=file) if file.peek(2)[:2] == _GZIP_MARK else file
    codec = encoding_of(stream.peek(4)[:4])[1]
    # Bad bytes are kept as surrogates, so that the error can name their line.
    return io.TextIOWrapper(stream, codec, "surrogateescape" if codec == "utf-8" else "replace")
