"""Queries worth watching, drafted from a database's tables."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace

from twogate.errors import SourceError
from twogate.sources.backends.backend import DownError
from twogate.sources.backends.drafts import MOST_DRAFTS, Draft, draft, shortlist
from twogate.sources.sql.engine import Engine
from twogate.sources.sql.statement import Column, literal, time_column

_MOST_TABLES = 50
_ROWS_SEEN = 2_000
_KEYS = re.compile(r"(?i)(.*_)?(id|key|code|status|year|version)")
_DATE = re.compile(r"\d{4}-\d\d-\d\d")
_NUMBER = re.compile(r"(?i)-?\d*\.?\d+(e[-+]?\d+)?|nan")
_NAME_COLUMNS = ("metric", "name", "series")


def drafts(engine: Engine) -> list[Draft]:
    found: dict[str, list[Draft]] = {}
    for table in engine.tables()[:_MOST_TABLES]:
        try:
            found[table] = list(_of_table(engine, table))
        except DownError:
            raise
        except SourceError:
            continue  # a table that this role may not read
    useful = {table: each for table, each in found.items() if each}
    return shortlist(
        each | {"name": draft(f"{table}_{each['name']}".replace('"', ""), "")["name"]}
        if len(useful) > 1
        else each
        for table, of_table in useful.items()
        for each in of_table
    )


def _of_table(engine: Engine, table: str) -> Iterator[Draft]:
    columns = engine.columns(f"SELECT * FROM {table}")
    texts = ", ".join(f"substr(CAST({column.sql} AS TEXT), 1, 200)" for column in columns)
    rows = [
        r for some in engine.rows(f"SELECT {texts} FROM {table} LIMIT {_ROWS_SEEN}") for r in some
    ]
    columns = [_typed(column, [row[n] for row in rows]) for n, column in enumerate(columns)]
    if not rows or (time := time_column(columns)) is None:
        return
    numbers = [c for c in columns if c.kind == "number" and c is not time]
    numbers = [column for column in numbers if not _KEYS.fullmatch(column.name)]
    names = [c for c in columns if c.kind == "other" and c.name.lower() in _NAME_COLUMNS]

    def select(value: str) -> str:
        return f"SELECT {time.sql} AS time, {value} AS value FROM {table}"

    if names and [column.name.lower() for column in numbers] == ["value"]:
        listing = f"SELECT DISTINCT {names[0].sql} FROM {table} ORDER BY 1 LIMIT {10 * MOST_DRAFTS}"
        for name in (str(row[0]) for some in engine.rows(listing) for row in some if row[0]):
            yield draft(name, f"{select(numbers[0].sql)} WHERE {names[0].sql} = {literal(name)}")
    elif numbers:
        yield from (draft(column.name, select(column.sql)) for column in numbers)
    else:
        yield draft("rows", select("1"), sparse=True)


def _typed(column: Column, cells: Sequence[object]) -> Column:
    """Times and numbers are often kept as text."""
    filled = [str(cell) for cell in cells if cell not in (None, "")]
    if column.kind != "other" or not filled:
        return column
    if all(_DATE.match(cell) for cell in filled):
        return replace(column, kind="time")
    return replace(column, kind="number") if all(map(_NUMBER.fullmatch, filled)) else column
