"""Finding a delimited table in a file: its separator, and its header below any titles."""

import csv
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from twogate.errors import InputError
from twogate.sources.metrics_file.columns import Row, folded, is_time_name, too_many_series
from twogate.sources.metrics_file.dates import is_date, is_time
from twogate.sources.metrics_file.numbers import is_blank, is_number
from twogate.sources.metrics_file.units import is_unit
from twogate.system import limits

COMMENT_MARKS = ("#", "//", "```")

_SEPARATORS = "\t;,|"
_SEP_LINE = re.compile(r'"?sep=([^\w\n"])"?[\s,;]*', re.IGNORECASE)
_ROWS_TRIED = 6

Numbered = list[tuple[int, Row]]


@dataclass(frozen=True)
class Heading:
    separator: str
    header: Row
    line: int  # of the header
    first_row: int  # the line at which the data starts
    rows: list[Row]  # the first of them


def find_heading(lines: Sequence[str], name: str, time_column: str) -> Heading:
    """`lines` are the first of the file."""

    def names_time(cell: str) -> bool:
        return folded(cell) == folded(time_column) if time_column else is_time_name(cell)

    declared = _SEP_LINE.fullmatch(lines[0])
    separators = declared[1] if declared else _SEPARATORS
    tables = [(separator, _split(lines, separator, name)) for separator in separators]
    for separator, rows in tables:
        if (time := _time_column(rows)) is not None:
            start = next(i for i, (_, row) in enumerate(rows) if _is_sample(row, time))
            named = [i for i in range(start) if any(map(names_time, rows[i][1]))]
            return _heading(separator, rows, start, named)
    # No times were seen. If a header is there, reading on says what is wrong with them.
    for separator, rows in tables:
        for index, (_, row) in enumerate(rows):
            if any(map(names_time, row)):
                return _heading(separator, rows, index + 1, [index])
    remedy = (
        "Start with a header such as timestamp,p99_ms and rows such as 2026-03-16T12:00:00Z,212."
    )
    raise InputError("no table with a column of times starts here", remedy, f"{name}:1")


def _split(lines: Sequence[str], separator: str, name: str) -> Numbered:
    """The rows that have at least two cells, with the line at which each starts."""
    for number, line in enumerate(lines, 1):
        if line.count(separator) > 2 * limits.SERIES:
            raise too_many_series(f"{name}:{number}")
    reader = csv.reader((line + "\n" for line in lines), delimiter=separator, skipinitialspace=True)
    rows: Numbered = []
    start = 1
    try:
        for row in reader:
            if len(row) > 1 and any(map(str.strip, row)) and not _SEP_LINE.match(lines[start - 1]):
                rows.append((start, row))
            start = reader.line_num + 1
    except csv.Error:
        pass  # another separator may fit; if none does, reading the rows names the line
    return rows


def _time_column(rows: Numbered) -> int | None:
    """Judged on the last rows at hand, which are past any titles."""
    tried = [row for _, row in rows[-_ROWS_TRIED:]]
    if tried and all(is_date(row[0]) for row in tried) and _is_sample(tried[0], 0):
        return 0  # the usual case, which spares a look at every cell of a very wide file
    for fits in (is_date, is_time):
        votes = Counter(
            index for row in tried for index in range(len(row)) if fits(row[index])
        ).most_common(1)
        if votes and votes[0][1] >= len(tried) // 2:
            time = votes[0][0]
            return time if any(_is_sample(row, time) for row in tried) else None
    return None


def _is_sample(row: Row, time: int) -> bool:
    """As opposed to a detail of the export, such as `Exported,2026-03-16`."""
    others = (cell for index, cell in enumerate(row) if index != time)
    return time < len(row) and is_time(row[time]) and any(map(is_number, others))


def _heading(separator: str, rows: Numbered, start: int, named: list[int]) -> Heading:
    above = [i for i in range(start) if not rows[i][1][0].startswith(COMMENT_MARKS)]
    wordy = [i for i in above if not any(map(is_number, rows[i][1]))]
    wordy = [i for i in wordy if not _is_units(rows[i][1])] or wordy[-1:]
    # Of two rows that name a time, the wider is the header and the other a detail of the export.
    named = sorted(named, key=lambda index: len(_trimmed(rows[index][1])))
    candidates = named or wordy or [i for i in above if not any(map(is_time, rows[i][1]))][:1]
    if not candidates:
        line, first = rows[start]
        return Heading(separator, _made_up(first), line, line, [row for _, row in rows[start:]])
    line, header = rows[candidates[-1]]
    below = rows[candidates[-1] + 1 :]
    first_row = line + 1 + sum(cell.count("\n") for cell in header)
    if below and _is_units(below[0][1]):
        first_row, below = below[0][0] + 1, below[1:]
    data = [row for _, row in below if row != header and not row[0].startswith(COMMENT_MARKS)]
    return Heading(separator, _trimmed(header), line, first_row, data)


def _is_units(row: Row) -> bool:
    if any(is_number(cell) or is_date(cell) for cell in row):
        return False
    words = [cell.strip() for cell in row if not is_blank(cell)]
    if not row[0].strip():  # a time has no unit, so even unknown ones show by this gap
        return True
    return any(is_unit(word) or word[0] in "([" or word.upper() == "UTC" for word in words)


def _trimmed(header: Row) -> Row:
    last = max((index for index, cell in enumerate(header) if cell.strip()), default=0)
    return header[: last + 1]


def _made_up(first: Row) -> Row:
    """Names for a file with no header."""
    if len(first) == 2:
        return ("timestamp", "value") if is_time(first[0]) else ("value", "timestamp")
    if len(first) == 3 and is_time(first[0]) and not (is_number(first[1]) or is_blank(first[1])):
        return "timestamp", "metric", "value"
    return [f"column_{index}" for index in range(1, len(first) + 1)]
