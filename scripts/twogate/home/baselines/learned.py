"""A metric's learned detail: the tables under a `### healthcheck / subject` heading."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import lru_cache

from twogate.base.markdown import Document, Edit, Section, table_head, table_row
from twogate.base.tables import Sheet
from twogate.base.text import escape_markdown
from twogate.home.baselines import rows
from twogate.home.baselines.rows import Builder, Kind
from twogate.model.baseline import HOURS, Baseline

_escaped = lru_cache(escape_markdown)  # a row's key; its other cells are numbers or our own words


@dataclass
class Detail:
    """One metric's heading, with its tables and with any notes that stand among them."""

    document: Document
    healthcheck: str
    subject: str
    sections: list[Section] = field(default_factory=list)

    @property
    def lines(self) -> range:
        return range(self.sections[0].start, self.sections[-1].stop)

    def sheets(self) -> list[tuple[Kind, Sheet]]:
        """A table that shares at most one column with ours is a person's own, and is left be."""
        tables = [table for section in self.sections for table in self.document.tables(section)]
        return [
            (kind, Sheet(self.document, table, kind.columns, kind.optional))
            for table in tables
            if (kind := _kind_of(table.header))
        ]

    def read(self) -> Builder:
        builder = Builder()
        for kind, sheet in self.sheets():
            for line, cells in sheet.cells():
                try:
                    builder.add(kind, cells)
                except ValueError as error:
                    row = f"{self.healthcheck}/{self.subject}, {kind.columns[0].lower()} {cells[0]}"
                    raise self.document.error(line, f"{row}: {error}", remedy(error)) from None
        return builder

    def store(self, baseline: Baseline) -> list[Edit]:
        """A pinned row, and all that is not our row, keep their bytes."""
        edits: list[Edit] = []
        new_tables: list[str] = []
        sheets = self.sheets()
        for kind, cells in rows.detail_rows(baseline).items():
            if existing := [sheet for its_kind, sheet in sheets if its_kind is kind]:
                edits += _store_rows(kind, existing, {row[0]: row for row in cells})
            else:
                new_tables += _new_table(kind, cells)
        end = self.document.end_of_text(self.lines.stop)
        return [*edits, self.document.edit(end, end, new_tables)] if new_tables else edits

    def drop(self) -> list[Edit]:
        """The heading stays, with its rows, if a person wrote anything under it."""
        sheets, lines = [sheet for _, sheet in self.sheets()], self.lines
        ours = {n for sheet in sheets for n in range(sheet.table.start, sheet.table.stop)}
        ours -= {line for sheet in sheets for line in sheet.annotated_lines()}
        if any(n not in ours and self.document.lines[n].strip() for n in lines[1:]):
            return []
        return [self.document.edit(lines.start, lines.stop)]

    def drop_pins(self, hour: int | None) -> list[Edit]:
        edits = []
        for kind, sheet in self.sheets():
            for line, cells in sheet.cells():
                key, _, pinned = rows.read_row(cells)
                asked = hour is None or (kind is rows.BY_HOUR and rows.hour_of(key) == hour)
                edits += [self.document.edit(line, line + 1)] if pinned and asked else []
        return edits


def details_in(document: Document) -> dict[str, dict[str, Detail]]:
    """By healthcheck and subject."""
    found: dict[str, dict[str, Detail]] = {}
    detail, notes = None, list[Section]()
    for section in document.sections:
        healthcheck, slash, subject = section.title.partition(" / ")
        if slash and section.level >= 3:
            if subject in found.setdefault(healthcheck, {}):
                problem = f"there are two sections for {section.title}"
                raise document.error(section.start, problem, "Delete one.")
            detail, notes = Detail(document, healthcheck, subject, [section]), []
            found[healthcheck][subject] = detail
        elif detail:
            notes.append(section)
            if _belongs_to(detail, notes):
                detail.sections, notes = detail.sections + notes, []
            elif _kinds([section]):
                detail = None
    return found


def new_section(healthcheck: str, subject: str, baseline: Baseline) -> list[str]:
    tables = (_new_table(kind, cells) for kind, cells in rows.detail_rows(baseline).items())
    heading = f"### {escape_markdown(f'{healthcheck} / {subject}')}"
    return ["", heading, *(line for table in tables for line in table)]


def remedy(error: ValueError) -> str:
    first = "Swap them" if isinstance(error, rows.InvertedBandError) else "Fix it"
    return f"{first}, or delete the row and refresh."


def _belongs_to(detail: Detail, notes: Sequence[Section]) -> bool:
    """A heading that a person puts between a metric's tables does not cut off those below it."""
    kinds = _kinds(notes[-1:])
    if kinds:
        return kinds.isdisjoint(_kinds(detail.sections))
    return len(notes) == 1 and notes[0].level > detail.sections[0].level


def _kinds(sections: Sequence[Section]) -> set[Kind]:
    headers = {table.header for section in sections for table in section.tables}
    return {kind for kind in rows.KINDS for header in headers if _has(header, kind.columns)}


def _has(header: Sequence[str], columns: Sequence[str]) -> bool:
    return all(column.lower() in header for column in columns)


@lru_cache
def _kind_of(header: tuple[str, ...]) -> Kind | None:
    shared = {kind: sum(column.lower() in header for column in kind.columns) for kind in rows.KINDS}
    likeliest = max(shared, key=shared.__getitem__)
    return likeliest if shared[likeliest] > 1 else None


def _store_rows(kind: Kind, sheets: list[Sheet], wanted: dict[str, list[str]]) -> list[Edit]:
    edits, pins = [], set()
    for sheet in sheets:
        annotated = sheet.annotated_lines()
        for line, cells in sheet.cells():
            key, _, pinned = rows.read_row(cells)
            key = rows.HOUR_KEYS[rows.hour_of(key)] if kind is rows.BY_HOUR else key
            new = wanted.pop(key, None)
            if pinned:
                pins.add(key)
            elif new is None and line not in annotated:
                edits.append(sheet.document.edit(line, line + 1))
            elif new is not None and new[-1] != cells[-1]:
                edits.append(sheet.change(line, dict(zip(kind.columns, new, strict=True))))
    sheet = sheets[-1]
    present = sheet.cells() if wanted and kind is rows.BY_HOUR else []
    hours = [(line, rows.hour_of(rows.read_row(cells)[0])) for line, cells in present]
    for key, cells in wanted.items():
        # A pin made before some days were kept apart was meant for every day.
        if kind is rows.BY_HOUR and rows.HOUR_KEYS[rows.hour_of(key) % HOURS] in pins:
            continue
        later = (line for line, hour in hours if hour > rows.hour_of(key))
        edits.append(sheet.insert(kind.with_meaning(cells), before=next(later, None)))
    return edits


def _new_table(kind: Kind, cells: list[list[str]]) -> list[str]:
    if kind.optional:
        cells = [[_escaped(key), *rest] for key, *rest in map(kind.with_meaning, cells)]
    lines = list(map(table_row, cells))
    return ["", *table_head(kind.columns + kind.optional), *lines] if cells else []
