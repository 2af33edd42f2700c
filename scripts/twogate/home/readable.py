"""Going on without the part of a file that cannot be read, so that a typo never stops a page.

A job is run, and when it fails at a line of one of the home's files, it is run again with that
part of the file blanked out. Only reading sees the blanks: an edit still refuses a faulty file.
"""

import re
from collections.abc import Callable
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import TypeVar

from twogate.base.errors import InputError, LimitError, NewerFormatError
from twogate.base.markdown import split_lines

_Result = TypeVar("_Result")
# Given a file's lines and the faulty one, a rule gives those to leave out. None may be safe.
Rule = Callable[[list[str], int], range]

_MOST_FAULTS = 20  # in one file; each costs another reading of it
_EMPTY_ROW = "|\n"  # unlike a blank line, it does not end the table that it stands in
_TOML_TABLE = re.compile(r"\s*\[\[?\s*([\w.-]+)\s*\]")


@dataclass
class _File:
    text: str
    rule: Rule
    faults: list[InputError] = field(default_factory=list)

    @property
    def message(self) -> str:
        return f"{self.faults[0]} Until then, checks go on without that part of the file."


class Readable:
    """The readable parts of the files that a command's jobs read, and the faults in the rest."""

    def __init__(self) -> None:
        self._files: dict[str, _File] = {}
        self._read: dict[str, _File] = {}  # by the job in hand

    def run(self, job: Callable[[], _Result]) -> tuple[_Result, tuple[str, ...]]:
        """The job's result, and a message for each file that it read only in part."""
        self._read = {}
        token = _current.set(self)
        try:
            while True:
                try:
                    return job(), tuple(f.message for f in self._read.values() if f.faults)
                except InputError as error:
                    self._leave_out(error)
        finally:
            _current.reset(token)

    def text(self, name: str, text: str, rule: Rule) -> str:
        self._read[name] = self._files.setdefault(name, _File(text, rule))
        return self._read[name].text

    def _leave_out(self, error: InputError) -> None:
        """Blank out the part that `error` points to, or raise the file's first fault."""
        name, _, number = error.where.rpartition(":")
        file = self._read.get(name)
        if (
            file is None
            or not number.isdecimal()
            or isinstance(error, LimitError | NewerFormatError)
        ):
            raise error
        file.faults.append(error)
        lines = split_lines(file.text)
        gone = file.rule(lines, min(int(number), len(lines)) - 1) if lines else range(0)
        if not gone:
            del self._files[name]
            raise file.faults[0]
        blank = _EMPTY_ROW if len(gone) == 1 and _is_in_table(lines, gone.start) else "\n"
        lines[gone.start : gone.stop] = [blank] * len(gone)
        file.text = "".join(lines) if len(file.faults) < _MOST_FAULTS else ""


_current: ContextVar[Readable | None] = ContextVar("readable", default=None)


def readable(name: str, text: str, rule: Rule) -> str:
    """The file's text, less what the running job has found that it cannot read."""
    return current.text(name, text, rule) if (current := _current.get()) else text


def its_line(lines: list[str], line: int) -> range:
    """The faulty row of `baselines.md` or, if leaving that out did not help, its whole block."""
    if lines[line].strip("|\r\n"):
        return range(line, line + 1)
    return range(line, _next(lines, line + 1, lambda text: not text.strip()))


def its_section(lines: list[str], line: int) -> range:
    """The whole section of learned numbers, since part of a metric's would judge it wrongly."""
    return range(_heading_above(lines, line), _next(lines, line + 1, _is_heading))


def the_rest(lines: list[str], line: int) -> range:
    """The chronic entry and all after it, which an unclosed comment may be meant to switch off."""
    return range(_heading_above(lines, line), len(lines))


def its_setting(lines: list[str], line: int) -> range:
    """A healthcheck's faulty line, or its whole table if the fault is at the table's head.

    A table with an address is never used in part, as that could send its keys to a default one.
    Without `[source]` there is nothing to check, and the fault is raised.
    """
    start = next((n for n in range(line, -1, -1) if _starts_table(lines[n])), line)
    header = _TOML_TABLE.match(lines[start])
    if header is None or (start < line and "metric" in header[1] and lines[line].strip()):
        return range(line, line + bool(lines[line].strip()))
    return (
        range(0) if "source" in header[1] else range(start, _next(lines, start + 1, _starts_table))
    )


def _is_in_table(lines: list[str], line: int) -> bool:
    return line > 0 and lines[line - 1].startswith("|") and lines[line] != _EMPTY_ROW


def _starts_table(line: str) -> bool:
    return bool(_TOML_TABLE.match(line)) or line.lstrip().startswith(("```", "~~~"))


def _is_heading(line: str) -> bool:
    return line.startswith("#")


def _heading_above(lines: list[str], line: int) -> int:
    return next((n for n in range(line, -1, -1) if _is_heading(lines[n])), 0)


def _next(lines: list[str], start: int, is_end: Callable[[str], bool]) -> int:
    return next((n for n in range(start, len(lines)) if is_end(lines[n])), len(lines))
