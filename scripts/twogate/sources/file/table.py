"""Delimited files. Reading row by row is the definition that `columnar` must agree with."""

import csv
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from twogate.base import limits
from twogate.base.errors import InputError
from twogate.base.text import counted
from twogate.sources.file import columnar
from twogate.sources.file.cells import BadCell, is_blank, is_value, quoted, reads_either_way
from twogate.sources.file.chunks import Chunk
from twogate.sources.file.collect import UNWANTED, Gathering
from twogate.sources.file.dates import is_date
from twogate.sources.file.layout import COMMENT_MARKS, Row, arrange, find_heading, is_time_name

ONE_TABLE = "Keep one table in each file."
_SUMMARY = re.compile(r"(?i)\b(?:(?:sub)?totals?|sum|average|mean|summe|gesamt)\b")


class Table:
    def __init__(self, lines: Sequence[str], gathering: Gathering) -> None:
        options = gathering.options
        self._gathering = gathering
        self._heading = heading = find_heading(lines, gathering.name, options.time_column)
        where = gathering.where(heading.line)
        self._columns = columns = arrange(
            heading.header, heading.rows, options, gathering.units, where
        )
        gathering.numbers = replace(gathering.numbers, point_by_default=self._point_by_default())
        gathering.take_layout(columns, heading.rows)
        self._values = list(columns.values)
        if columns.metric is None:
            self._take_wide_header(where)
        self._known: dict[tuple[str, ...], list[int]] = {}
        self._after_title = (
            False  # whether a blank row, comment or title came since the last sample
        )
        self._other_header: tuple[int, int] | None = None  # the line and width of what may be one

    def read(self, chunks: Iterator[Chunk]) -> None:
        columns, separator = self._columns, self._heading.separator
        if not columns.keys:
            self._series((), self._heading.line)
        texts, mark = columns.time + columns.keys, self._gathering.numbers.mark
        layout = columnar.Layout(separator, len(columns.names), texts, self._values, mark)
        for chunk, block in columnar.blocks(self._data(chunks), layout):
            if not (block and not self._other_header and self._add_block(block, chunk.line)):
                self._read_rows(chunk)

    def _add_block(self, block: columnar.Block, line: int) -> bool:
        """Add a block, or return False if a cell is at fault: only reading by rows says where."""
        gathering = self._gathering
        (cells, cell_of), (keys, key_of) = map(
            block.distinct, (self._columns.time, self._columns.keys)
        )
        try:
            joined = cells[0] if len(cells) == 1 else list(map(" ".join, zip(*cells, strict=True)))
            times = np.array(gathering.clock.read_all(joined)).take(cell_of)
            rows = zip(*keys, strict=True) if keys else [()]
            ids = np.array([self._series(key, line) for key in rows], np.int32).T.take(
                key_of, axis=1
            )
        except (BadCell, InputError):
            return False
        gathering.add(ids, times, block.numbers)
        gathering.rows += block.rows
        self._after_title = False
        return True

    def cells(self, chunks: Iterator[Chunk]) -> Iterator[tuple[str, list[str]]]:
        """Each row's time and values as they are written."""
        for chunk in self._data(chunks):
            for _, row in self._rows(chunk):
                yield self._time_cell(row), [row[index] for index in self._columns.values]

    def _take_wide_header(self, where: str) -> None:
        gathering, names = self._gathering, self._columns.names
        self._values = [index for index in self._values if gathering.wants(names[index])]
        seen = set()
        for name in (names[index] for index in self._values):
            if name in seen:
                raise InputError(f"two columns are called {quoted(name)}", "Rename one.", where)
            seen.add(name)
        gathering.series.update({names[index]: {} for index in self._columns.values})
        gathering.texts.update(set(filter(None, names)) - set(gathering.series))

    def _point_by_default(self) -> bool:
        """Whether 1.234 is taken as a fraction. Files with semicolons write a thousand that way."""
        if self._heading.separator in ",;":
            return self._heading.separator == ","
        for index in self._columns.values:
            cells = [row[index] for row in self._heading.rows if index < len(row)]
            if any(map(reads_either_way, cells)) and any(c.isdigit() and c != "0" for c in cells):
                return False
        return True

    def _data(self, chunks: Iterator[Chunk]) -> Iterator[Chunk]:
        """The chunks below the header, none of them ending inside a quoted cell."""
        first_row = self._heading.first_row
        for chunk in chunks:
            if chunk.line < first_row:
                parts = chunk.data.split(b"\n", first_row - chunk.line)
                if len(parts) <= first_row - chunk.line:
                    continue
                chunk = Chunk(parts[-1], first_row)
            open_quote = b'"' in chunk.data and chunk.data.count(b'"') % 2
            while open_quote and len(chunk.data) < limits.LINE_BYTES:
                if (more := next(chunks, None)) is None:
                    break
                chunk = Chunk(chunk.data + more.data, chunk.line)
                open_quote = not more.data.count(b'"') % 2
            if chunk.data and not chunk.data.isspace():
                yield chunk

    def _read_rows(self, chunk: Chunk) -> None:
        gathering, columns = self._gathering, self._columns
        keys = columns.keys
        samples: list[float] = []
        for line, row in self._rows(chunk):
            time = gathering.time(self._time_cell(row), line)
            ids = self._series(tuple([row[index] for index in keys]), line)
            for series, index in zip(ids, self._values, strict=True):
                if series != UNWANTED:
                    samples += series, time, gathering.value(series, row[index], line)
            gathering.rows += 1
        gathering.add_listed(samples)

    def _rows(self, chunk: Chunk) -> Iterator[tuple[int, Row]]:
        lines, width = chunk.lines(), len(self._columns.names)
        reader = csv.reader(
            (line + "\n" for line in lines),
            delimiter=self._heading.separator,
            skipinitialspace=True,
            strict=True,
        )
        line = chunk.line
        try:
            for row in reader:
                is_cut = len(row) < width and chunk.unfinished and reader.line_num == len(lines)
                if self._is_data(row, line, is_cut):
                    self._check_table(row, line)
                    yield line, row
                line = chunk.line + reader.line_num
        except csv.Error as error:
            if not chunk.unfinished or line != chunk.line + len(lines) - 1:
                problem = f"the row cannot be split into cells ({error})"
                remedy = "Check that each quote is closed."
                raise InputError(problem, remedy, self._gathering.where(line)) from None
            self._gathering.note_torn(line)

    def _is_data(self, row: Row, line: int, is_cut: bool) -> bool:
        """Whether it holds samples, and is not blank, a comment, a header, a total or a message."""
        names, time = self._columns.names, self._columns.time
        if len(row) >= len(names) and self._gathering.clock.is_time(self._time_cell(row)):
            return True
        filled = [cell.strip() for cell in row if cell.strip()]
        label = (row[time[0]].strip() if time[0] < len(row) else "") or "".join(row[:1])
        if not filled or row[0].startswith(COMMENT_MARKS):
            self._after_title = True
        elif _plain(filled) == _plain(self._heading.header):
            self._gathering.header_again = self._gathering.header_again or line
        elif _SUMMARY.search(label):
            pass
        elif is_cut:
            self._gathering.note_torn(line)
        elif self._has_numbers(row):
            return True
        else:
            if len(filled) > 1 and (self._after_title or any(map(is_time_name, filled))):
                self._other_header = line, len(row)
            self._after_title = len(filled) == 1
            self._gathering.pass_over(self._heading.separator.join(filled), line)
        return False

    def _has_numbers(self, row: Row) -> bool:
        """Whether it has a value. A row with a time, and words where a value is due, has none."""
        columns = self._columns
        due = (row[index] for index in columns.values if index < len(row))
        if any(map(is_date, row)) and any(not (is_blank(c) or is_value(c)) for c in due):
            return False
        return any(is_value(cell) for index, cell in enumerate(row) if index not in columns.time)

    def _check_table(self, row: Row, line: int) -> None:
        """Raises unless a row of samples belongs to the table that the first header began."""
        width, where = len(self._columns.names), self._gathering.where
        if self._other_header and self._other_header[1] == len(row):
            problem = "a second table, with a different header, starts here"
            raise InputError(problem, ONE_TABLE, where(self._other_header[0]))
        self._after_title, self._other_header = False, None
        if len(row) < width or any(map(str.strip, row[width:])):
            problem = f"the row has {counted(len(row), 'cell')}, but the header has {width}"
            remedy = "Complete the row, or remove it."
            if len(row) > width:
                remedy = f"Put quotes round any cell that holds {self._heading.separator!r}."
            raise InputError(problem, remedy, where(line))

    def _time_cell(self, row: Row) -> str:
        return " ".join([row[index] for index in self._columns.time])

    def _series(self, key: tuple[str, ...], line: int) -> list[int]:
        """The series of each value in a row that has these cells in its key columns."""
        if (ids := self._known.get(key)) is None:
            names, long = self._columns.names, self._columns.metric is not None
            labels = tuple(zip((names[i] for i in self._columns.labels), key[long:], strict=True))
            metrics = key[:1] if long else [names[index] for index in self._values]
            ids = [self._gathering.identify(metric, labels, line) for metric in metrics]
            if len(self._known) < limits.SERIES:
                self._known[key] = ids
        return ids


def _plain(cells: Row) -> list[str]:
    return [cell.strip().casefold() for cell in cells if cell.strip()]
