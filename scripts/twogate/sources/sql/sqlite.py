"""A SQLite file, whose columns have no types and whose times are text or numbers."""

import shlex
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from datetime import UTC
from pathlib import Path
from typing import Any

from twogate.base.errors import SourceError
from twogate.base.reading import shown
from twogate.base.times import DAY, iso_date, parse_time
from twogate.sources.sql.engine import Engine, existing, kind_of
from twogate.sources.sql.statement import Column, epoch_of_number, identifier


@dataclass
class Sqlite(Engine):
    path: Path

    @contextmanager
    def cursor(self) -> Iterator[Any]:
        import sqlite3

        address = existing(self.path).resolve().as_uri() + "?mode=ro"
        try:
            with closing(sqlite3.connect(address, uri=True, timeout=self.timeout_s)) as connection:
                connection.execute("PRAGMA query_only = 1")
                connection.setlimit(sqlite3.SQLITE_LIMIT_ATTACHED, 0)
                connection.create_function("local_epoch", 1, self._local_epoch, deterministic=True)
                with self.interrupting(connection):
                    yield connection.cursor()
        except sqlite3.Error as error:
            if str(error) == "interrupted":
                raise self.too_slow() from None
            raise SourceError(f"SQLite at {shown(self.path)} says: {error}") from None

    def command(self, sql: str) -> str:
        return shlex.join(["sqlite3", "-readonly", shown(self.path), sql])

    def columns(self, sql: str) -> list[Column]:
        """The query's columns. SQLite gives no types, so of three or more each is sampled."""
        columns = super().columns(sql)
        if len(columns) <= 2:
            return columns
        firsts = ", ".join(
            f"(SELECT typeof({c.sql}) FROM written WHERE {c.sql} <> '' LIMIT 1)" for c in columns
        )
        ((types,),) = self.rows(f"WITH written AS NOT MATERIALIZED ({sql}) SELECT {firsts}")
        return [Column(c.name, kind_of(name or "")) for c, name in zip(columns, types, strict=True)]

    def tables(self) -> list[str]:
        listing = "SELECT name FROM sqlite_master WHERE type IN ('table', 'view') ORDER BY 1"
        return [identifier(row[0]) for rows in self.rows(listing) for row in rows]

    def bound(self, time: int, side: int) -> str:
        # Times are compared as text. Only a bare date sorts rightly beside every way of writing
        # one, in every zone; the exact cut is made afterwards.
        return f"'{iso_date(max(time + side * 2 * DAY, 0))}'"

    def epoch(self, column: Column) -> str:
        text = f"round((julianday({column.sql}) - 2440587.5) * {DAY}, 3)"
        text = text if self.zone is UTC else f"local_epoch({column.sql})"
        return f"coalesce({epoch_of_number(self.number(column))}, {text})"

    def number(self, column: Column) -> str:
        value = f"CAST({column.sql} AS REAL)"  # alone, this would turn any text into 0
        whole = f"typeof({column.sql}) = 'integer'"
        return f"(CASE WHEN {whole} OR {value} = {column.sql} THEN {value} END)"

    def floor(self, expression: str) -> str:
        return f"CAST({expression} AS INTEGER)"

    def _local_epoch(self, written: object) -> float | None:
        try:
            return parse_time(str(written), self.zone)
        except ValueError:
            return None
