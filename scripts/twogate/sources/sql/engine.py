"""What SQLite, PostgreSQL and DuckDB share. Each is opened so that it cannot be changed."""

import threading
from abc import ABC, abstractmethod
from collections.abc import Generator, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from datetime import tzinfo
from pathlib import Path
from typing import Any

from twogate.base.errors import SourceError
from twogate.base.reading import shown
from twogate.base.times import iso
from twogate.sources.backend import DownError, StrainError
from twogate.sources.sql.statement import Column, Kind, epoch_of_number, identifier

Row = Sequence[Any]

_ROWS_AT_ONCE = 20_000
_NUMBERS = ("int", "float", "double", "real", "numeric", "decimal")
_TABLES = (
    "SELECT table_schema, table_name FROM information_schema.tables "
    "WHERE table_schema NOT IN ('pg_catalog', 'information_schema') ORDER BY 1, 2"
)


@dataclass
class Engine(ABC):
    """A database and the Dialect of its SQL. The defaults suit PostgreSQL and DuckDB."""

    zone: tzinfo  # of times that carry none
    timeout_s: float

    @abstractmethod
    def cursor(self) -> AbstractContextManager[Any]:
        """A read-only cursor, whose failures become SourceError."""

    @abstractmethod
    def command(self, sql: str) -> str:
        """The shell command that runs a query."""

    def columns(self, sql: str) -> list[Column]:
        with self.cursor() as cursor:
            cursor.execute(f"SELECT * FROM ({sql}) AS written LIMIT 0")
            return [Column(each[0], kind_of(self.type_name(each))) for each in cursor.description]

    def type_name(self, description: Any) -> str:
        return str(description[1])

    def rows(self, sql: str) -> Generator[list[Row], None, None]:
        with self.cursor() as cursor:
            cursor.execute(sql)
            while rows := cursor.fetchmany(_ROWS_AT_ONCE):
                yield rows

    def tables(self) -> list[str]:
        names = [row for rows in self.rows(_TABLES) for row in rows]
        usual = ("public", "main")
        return [".".join(map(identifier, row[row[0] in usual :])) for row in names]

    def bound(self, time: int, side: int) -> str:
        return f"CAST('{iso(time)}' AS TIMESTAMPTZ)"

    def epoch(self, column: Column) -> str:
        if column.kind == "number":
            return epoch_of_number(column.sql)
        return f"EXTRACT(EPOCH FROM CAST({column.sql} AS TIMESTAMPTZ))"

    def number(self, column: Column) -> str:
        value = f"CAST({column.sql} AS FLOAT8)"  # NaN counts as larger than infinity
        return f"CASE WHEN abs({value}) < CAST('Infinity' AS FLOAT8) THEN {value} END"

    def floor(self, expression: str) -> str:
        return f"CAST(floor({expression}) AS BIGINT)"

    def too_slow(self) -> SourceError:
        remedy = "Filter on :start and :end, index the time column, or raise timeout."
        return StrainError(f"the query took over {self.timeout_s:g} s", remedy)

    @contextmanager
    def interrupting(self, connection: Any) -> Iterator[None]:
        timer = threading.Timer(self.timeout_s, connection.interrupt)
        timer.daemon = True
        timer.start()
        try:
            yield
        finally:
            timer.cancel()
            timer.join()


def kind_of(type_name: str) -> Kind:
    name = type_name.lower()
    if name.startswith(("timestamp", "date")):
        return "time"
    is_number = any(word in name for word in _NUMBERS) and name not in ("interval", "point")
    return "number" if is_number and "[" not in name else "other"


def existing(path: Path) -> Path:
    if not path.is_file():
        raise DownError(f"there is no file {shown(path)}", "Check the path in [source].")
    return path
