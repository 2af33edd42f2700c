"""Reading text files within limits, in whichever Unicode form they were saved."""

import codecs
import json
import os
import re
from pathlib import Path
from typing import Any

from twogate.errors import InputError
from twogate.system import limits

_MARKS = (
    (codecs.BOM_UTF8, "utf-8"),
    (codecs.BOM_UTF16_LE, "utf-16-le"),
    (codecs.BOM_UTF16_BE, "utf-16-be"),
)
_SAFE_NAME = re.compile(r"\w[\w.:@+-]{0,119}")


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


def read_bytes(path: Path, limit: int = limits.DOCUMENT_BYTES) -> bytes:
    try:
        if path.exists() and not path.is_file():
            raise InputError("is not a regular file", "Name a file.", shown(path))
        with path.open("rb") as file:
            if os.fstat(file.fileno()).st_size > limit:
                problem = f"is over the limit of {limit // limits.MIB} MiB"
                raise InputError(problem, "Trim or split it.", shown(path))
            return file.read()
    except OSError as error:
        problem = f"cannot be read ({error.strerror})"
        raise InputError(problem, "Check the path and its permissions.", shown(path)) from None


def encoding_of(raw: bytes) -> tuple[bytes, str]:
    """The byte-order mark that `raw` starts with, if any, and its codec."""
    return next(((m, codec) for m, codec in _MARKS if raw.startswith(m)), (b"", "utf-8"))


def decode(raw: bytes, name: str) -> str:
    """The text without its mark. Line endings are left as they are."""
    mark, codec = encoding_of(raw)
    try:
        return raw[len(mark) :].decode(codec)
    except UnicodeDecodeError as error:
        line = raw.count(b"\n", 0, error.start) + 1
        raise InputError("this is not UTF-8 text", "Save it as UTF-8.", f"{name}:{line}") from None


def read_text(path: Path, limit: int = limits.DOCUMENT_BYTES) -> str:
    return decode(read_bytes(path, limit), shown(path))


def parse_json(text: str, name: str, line: int = 1) -> Any:
    """`line` is where `text` starts in the file called `name`."""
    try:
        value = json.loads(text)
        deep = text.count("{") + text.count("[") > limits.NESTING and is_too_deep(value)
    except json.JSONDecodeError as error:
        where = f"{name}:{line + error.lineno - 1}"
        raise InputError(f"invalid JSON ({error.msg})", "Mend that line.", where) from None
    except RecursionError:
        deep = True
    except ValueError:
        problem = "the JSON holds too long a number"
        raise InputError(problem, "Mend or remove it.", f"{name}:{line}") from None
    if deep:
        problem = f"the JSON is nested too deeply, over the limit of {limits.NESTING} levels"
        raise InputError(problem, "Mend or remove it.", f"{name}:{line}")
    return value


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
