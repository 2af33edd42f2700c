"""Markdown tables, read and edited by column name so that a person may reorder or add columns."""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from operator import itemgetter
from typing import TypeVar

from twogate.base.errors import InputError
from twogate.base.markdown import (
    Document,
    Edit,
    Table,
    raw_cells,
    split_row,
    table_row,
    with_cells,
    with_more_cells,
)
from twogate.base.text import escape_markdown

_Value = TypeVar("_Value")

_WIDEST_PADDED_END = 20


@dataclass(frozen=True)
class Sheet:
    """A table that has at least the given columns. An `optional` one that it lacks is empty."""

    document: Document
    table: Table
    columns: tuple[str, ...]
    optional: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        for column in self.columns:
            if column.lower() not in self.table.header:
                remedy = f"Make its header: {table_row(self.columns)}"
                problem = f"this table has no '{column}' column"
                raise self.document.error(self.table.start, problem, remedy)

    def cells(self) -> list[tuple[int, list[str]]]:
        """Each row's line, and its cells in the order of `columns`. Empty rows are left out."""
        return self._cells(self.columns)

    def _cells(self, columns: Sequence[str]) -> list[tuple[int, list[str]]]:
        rows = self._whole_rows()
        order = [self.table.header.index(column.lower()) for column in columns]
        if order != list(range(len(self.table.header))):
            pick = itemgetter(*order)
            rows = [(line, list(pick(cells))) for line, cells in rows]
        return [row for row in rows if any(row[1])]

    def rows(self) -> list["Row"]:
        present = (*self.columns, *(name for name in self.optional if name not in self.lacking))
        absent = dict.fromkeys(self.lacking, "")
        return [
            Row(self, line, dict(zip(present, cells, strict=True), **absent))
            for line, cells in self._cells(present)
        ]

    @property
    def lacking(self) -> list[str]:
        return [name for name in self.optional if name.lower() not in self.table.header]

    def widened(self, fill: Callable[[Sequence[str]], str] = lambda _: "") -> list[Edit]:
        """Add the optional columns that the table lacks. `fill` gives a row's new cells."""
        if not (lacking := self.lacking):
            return []
        start, header = self.table.start, self.table.header
        texts = {line: escape_markdown(fill(cells)) for line, cells in self.cells()}
        lines = self.document.bare(start, self.table.stop)
        rule = lines[1].rstrip().removesuffix("|") + "|" + "---|" * len(lacking)
        wider = [with_more_cells(lines[0], lacking), rule]
        for number, line in enumerate(lines[2:], start + 2):
            gap = [""] * (len(header) - len(raw_cells(line)))
            wider.append(with_more_cells(line, gap + [texts.get(number, "")] * len(lacking)))
        return [self.document.edit(start, self.table.stop, wider)]

    def _whole_rows(self) -> list[tuple[int, list[str]]]:
        """Every row, filled up with the optional cells that a person left off its end."""
        optional, least = set(map(str.lower, self.optional)), len(self.table.header)
        while self.table.header[least - 1] in optional:
            least -= 1
        return self.document.rows(self.table, least)

    def insert(self, cells: Sequence[str], before: int | None = None) -> Edit:
        """Add a row, at the end by default. `cells` are plain text, in the columns' order."""
        named = dict(zip(map(str.lower, self.columns + self.optional), cells, strict=True))
        line = table_row(escape_markdown(named.get(title, "")) for title in self.table.header)
        at = self.table.stop if before is None else before
        return self.document.edit(at, at, [line])

    def change(self, line: int, cells: Mapping[str, str]) -> Edit:
        index = self.table.header.index
        changed = {index(name.lower()): escape_markdown(text) for name, text in cells.items()}
        return self.document.edit(line, line + 1, [with_cells(self.document.lines[line], changed)])

    @property
    def added(self) -> list[int]:
        """The columns that a person added."""
        ours = set(map(str.lower, self.columns + self.optional))
        return [index for index, title in enumerate(self.table.header) if title not in ours]

    def annotated_lines(self) -> set[int]:
        return {row.line for row in self.rows() if row.is_annotated} if self.added else set()


@dataclass(frozen=True)
class Row:
    sheet: Sheet
    line: int
    cells: Mapping[str, str]

    def __getitem__(self, column: str) -> str:
        return self.cells[column]

    @property
    def where(self) -> str:
        return self.sheet.document.where(self.line)

    @property
    def is_annotated(self) -> bool:
        """Whether it has something in a column that a person added."""
        cells = split_row(self.sheet.document.lines[self.line])
        return any(cells[index] for index in self.sheet.added if index < len(cells))

    def error(self, problem: str, remedy: str) -> InputError:
        return InputError(problem, remedy, self.where)

    def text(self, column: str) -> str:
        if not self.cells[column]:
            raise self.error(f"the {column} cell is empty", "Fill it in, or delete the row.")
        return self.cells[column]

    def read(self, column: str, parse: Callable[[str], _Value], remedy: str = "") -> _Value:
        """A cell's value. `parse` raises ValueError with a clause that says what is wrong."""
        try:
            return parse(self.cells[column])
        except ValueError as error:
            remedy = remedy or "Fix that cell, or delete the row."
            raise self.error(f"{column}: {error}", remedy) from None

    def change(self, **cells: str) -> list[Edit]:
        """The edit that sets these cells, or none if they already say this."""
        changed = {name: text for name, text in cells.items() if self.cells[name] != text}
        changed = {name: text for name, text in changed.items() if name not in self.sheet.lacking}
        return [self.sheet.change(self.line, changed)] if changed else []


def parse_number(text: str) -> float:
    try:
        value = float(text.strip("*_ ").replace("−", "-"))
    except ValueError:
        value = math.nan
    if not math.isfinite(value):
        raise ValueError(f"'{text[:40]}' is not a number such as 1250 or 0.5")
    return value


@lru_cache(maxsize=1 << 15)  # learned numbers have few digits, so they repeat
def written(value: float) -> str:
    """The one spelling of a number; `parse_number` gives back a rounded value exactly."""
    return f"{value + 0.0:.15g}"


def table(head: Sequence[str], rows: Iterable[Sequence[str]]) -> list[str]:
    """A table's lines, or none if there are no rows. Cells are plain text.

    Columns are padded, since most tables are read in a terminal. The last is left ragged when it
    holds long text.
    """
    body = [[escape_markdown(cell) for cell in row] for row in rows]
    widths = [max(3, *map(len, column)) for column in zip(head, *body, strict=True)]
    if widths[-1] > _WIDEST_PADDED_END:
        widths[-1] = max(3, len(head[-1]))
    lines = [head, ["-" * width for width in widths], *body] if body else []
    return [f"| {' | '.join(map(str.ljust, line, widths))} |" for line in lines]
