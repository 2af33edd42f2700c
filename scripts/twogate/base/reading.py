"""Reading text, JSON and JSON Lines files within limits."""

import codecs
import gzip
import io
import json
import re
import sys
import zlib
from collections.abc import Container, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from typing import Any, TypeVar

from twogate.base import limits
from twogate.base.errors import InputError

_Shape = TypeVar("_Shape")

_SAFE_NAME = re.compile(r"\w[\w.:@+-]{0,119}")

encoding_of = json.detect_encoding  # UTF-8, -16 or -32, by the first four bytes
_GZIP_MARK = b"\x1f\x8b"
_PADDING = " \t\r\n\ufeff"  # files that were joined with `cat` have marks in the middle
_AS_WINDOWS_1252 = "twogate.cp1252"  # what Excel saves; it stands in for bytes that are not UTF-8


def _as_windows_1252(error: Any) -> tuple[str, int]:
    return error.object[error.start : error.end].decode("cp1252", "replace"), error.end


codecs.register_error(_AS_WINDOWS_1252, _as_windows_1252)


def shown(path: Path) -> str:
    """A path for messages: relative when it is under the working directory."""
    try:
        return str(path.absolute().relative_to(Path.cwd()))
    except (ValueError, OSError):
        return str(path)


def safe_name(name: str, what: str = "name") -> str:
    """Refuse a name that, used as a file's name, could leave its folder."""
    if not _SAFE_NAME.fullmatch(name) or ".." in name:
        remedy = "Use letters, digits, '-', '_' and '.', starting with a letter or digit."
        raise InputError(f"{name[:60]!r} cannot be a {what}", remedy)
    return name


@contextmanager
def _opened(path: Path, limit: int) -> Iterator[io.BufferedReader]:
    name = shown(path)
    try:
        if path.exists() and not path.is_file():
            raise InputError("is not a regular file", "Name a file.", name)
        if path.stat().st_size > limit:
            raise too_big(path, limit)
        with path.open("rb") as file:
            yield file
    except (gzip.BadGzipFile, EOFError, zlib.error):
        raise InputError("is a damaged gzip file", "Pack or copy it again.", name) from None
    except OSError as error:
        problem = f"cannot be read ({error.strerror})"
        raise InputError(problem, "Check the path and its permissions.", name) from None


def too_big(path: Path, limit: int) -> InputError:
    problem = f"is over the limit of {limit // limits.MIB} MiB"
    return InputError(problem, "Trim or split it.", shown(path))


def read_bytes(path: Path, limit: int = limits.DOCUMENT_BYTES) -> bytes:
    with _opened(path, limit) as file:
        return file.read()


@contextmanager
def open_unpacked(path: Path, limit: int = sys.maxsize) -> Iterator[Any]:
    """Open a file's bytes, unpacked if it is gzipped. Raises InputError, also while it is read."""
    with _opened(path, limit) as file:
        yield gzip.GzipFile(fileobj=file) if file.peek(2)[:2] == _GZIP_MARK else file


@contextmanager
def open_text(path: Path, limit: int, encoding: str = "") -> Iterator[io.TextIOWrapper]:
    """Open a data file or log, plain or gzipped. `encoding` is for one with no byte-order mark."""
    with open_unpacked(path, limit) as stream:
        found = encoding_of(stream.peek(4))
        codec = encoding if encoding and found == "utf-8" else found
        yield io.TextIOWrapper(stream, codec, _AS_WINDOWS_1252)


def as_text(raw: bytes) -> str:
    """Decode text that is only read. A byte that does not fit is taken as Windows-1252."""
    return raw.decode(encoding_of(raw), _AS_WINDOWS_1252)


def text_or_empty(path: Path, limit: int = limits.DOCUMENT_BYTES) -> str:
    """A file that is only read, as text; "" if there is none."""
    return as_text(read_bytes(path, limit)) if path.exists() else ""


def decode(raw: bytes, name: str) -> str:
    """Decode text that may be written back, guessing nothing and keeping its line endings."""
    try:
        return raw.decode(encoding_of(raw))
    except UnicodeDecodeError as error:
        line = raw.count(b"\n", 0, error.start) + 1
        raise InputError("this is not UTF-8 text", "Save it as UTF-8.", f"{name}:{line}") from None


def read_text(path: Path, limit: int = limits.DOCUMENT_BYTES) -> str:
    return decode(read_bytes(path, limit), shown(path))


def parse_json(text: str, name: str, line: int = 1) -> Any:
    """The JSON value in `text`, which starts at `line` of the file `name`. Raises InputError."""
    try:
        value = json.loads(text)
        deep = text.count("{") + text.count("[") > limits.NESTING and is_too_deep(value)
    except json.JSONDecodeError as error:
        where = f"{name}:{line + error.lineno - 1}"
        raise InputError(f"invalid JSON ({error.msg})", "Fix that line.", where) from None
    except RecursionError:
        deep = True
    except ValueError:
        problem = "the JSON holds too long a number"
        raise InputError(problem, "Fix or remove it.", f"{name}:{line}") from None
    if deep:
        problem = f"the JSON is nested too deeply, over the limit of {limits.NESTING} levels"
        raise InputError(problem, "Fix or remove it.", f"{name}:{line}")
    return value


def typed(value: Any, shape: type[_Shape], where: str, remedy: str) -> _Shape:
    """Parsed JSON or TOML as `shape`, which may be a dataclass, or a list or table of them."""
    import msgspec

    try:
        return msgspec.convert(value, shape)
    except msgspec.ValidationError as error:
        raise InputError(f"a value is not as expected ({error})", remedy, where) from None


def is_too_deep(value: Any) -> bool:
    """Whether parsed lists and tables are nested beyond the limit."""
    level = [value] if type(value) in (dict, list) else []
    for _ in range(limits.NESTING):
        inside = (outer.values() if type(outer) is dict else outer for outer in level)
        level = [item for items in inside for item in items if type(item) in (dict, list)]
        if not level:
            return False
    return True


def read_json(path: Path) -> Any:
    return parse_json(read_text(path, limits.STATE_FILE_BYTES), shown(path))


def read_rows(
    path: Path,
    notes: list[str],
    *,
    lenient: bool = False,
    only: Container[int] | None = None,
) -> Iterator[tuple[int, dict[str, Any]]]:
    """Each object with its line number, or `only` those of some lines. Blank lines are passed over.

    A torn last line adds a warning to `notes`. Any other bad line raises InputError, unless
    `lenient`, which is for logs that another program owns: they are skipped, with one warning.
    """
    name = shown(path)
    skipped: list[int] = []
    torn: tuple[int, InputError] | None = None
    for number, line in _lines(path):
        if line is not None and not (line := line.strip(_PADDING)):
            continue
        if torn:
            raise torn[1]
        if only is not None and number not in only:
            continue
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
    notes += lines_left_out(path, skipped, "this line cannot be read")


def lines_left_out(path: Path, numbers: Sequence[int], why: str) -> list[str]:
    """One note for all of these lines, or none if there are none."""
    more = f", with {len(numbers) - 1} more" if len(numbers) > 1 else ""
    return [f"{shown(path)}:{numbers[0]}: {why}, and was left out{more}"] if numbers else []


def rows_if_readable(path: Path, notes: list[str]) -> Iterator[tuple[int, dict[str, Any]]]:
    """The rows of one of another program's many logs. If it cannot be read, add a note."""
    try:
        yield from read_rows(path, notes, lenient=True)
    except InputError as error:
        notes.append(f"{error.where}: {error.problem}, and was left out")


def line_blocks(path: Path) -> Iterator[list[str]]:
    """A log's lines, some thousands at a time, numbered as by `read_rows`. One that is over the
    limit of a line is left empty."""
    with _open_log(path) as text:
        while lines := text.readlines(limits.MIB // 4):  # it stops after any longer line
            yield lines if len(lines[-1]) <= limits.LINE_BYTES else [*lines[:-1], ""]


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
    row = parse_json(line, name, number)
    if not isinstance(row, dict):
        remedy = 'Write one object on each line, as in {"key": "value"}.'
        raise InputError("this line is not a JSON object", remedy, f"{name}:{number}")
    return row


def _lines(path: Path) -> Iterator[tuple[int, str | None]]:
    """Numbered lines; None stands for one that is too long to hold."""
    with _open_log(path) as text:
        number, inside_long_line = 0, False
        while piece := text.readline(limits.LINE_BYTES):
            unfinished = len(piece) == limits.LINE_BYTES and not piece.endswith("\n")
            if not inside_long_line:
                number += 1
                yield number, None if unfinished else piece
            inside_long_line = unfinished


def _open_log(path: Path) -> AbstractContextManager[io.TextIOWrapper]:
    """Open a log that is within the limits. Counting it is 100 times quicker than parsing it."""
    size, lines, limit = 0, 0, limits.LOG_FILE_BYTES
    with open_text(path, limit) as text:
        while block := text.read(limits.MIB):
            size, lines = size + len(block), lines + block.count("\n")
            if size > limit:
                raise too_big(path, limit)
            if lines > limits.LOG_LINES:
                problem = f"is over the limit of {limits.LOG_LINES:,} lines"
                raise InputError(problem, "Trim or split it.", shown(path))
    return open_text(path, limit)
