"""SQLite, PostgreSQL and DuckDB, each opened so that it cannot be changed."""

import shlex
import threading
from abc import ABC, abstractmethod
from collections.abc import Generator, Iterator, Sequence
from contextlib import AbstractContextManager, closing, contextmanager
from dataclasses import dataclass
from datetime import UTC, tzinfo
from pathlib import Path
from typing import Any

from twogate.errors import SourceError, missing_extra
from twogate.sources.backends.backend import DownError, StrainError
from twogate.sources.sql.statement import Column, Kind, epoch_of_number, identifier, literal
from twogate.sources.urls import without_password
from twogate.system.reading import shown
from twogate.system.secrets import secret
from twogate.times import DAY, iso, iso_date, parse_time

Row = Sequence[Any]

_ROWS_AT_ONCE = 20_000
_NUMBERS = ("int", "float", "double", "real", "numeric", "decimal")
_TABLES = (
    "SELECT table_schema, table_name FROM information_schema.tables "
    "WHERE table_schema NOT IN ('pg_catalog', 'information_schema') ORDER BY 1, 2"
)


@dataclass
class Engine(ABC):
    """Also the Dialect of its SQL; what is written here suits PostgreSQL and DuckDB."""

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
            return [Column(each[0], _kind(self.type_name(each))) for each in cursor.description]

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


@dataclass
class Sqlite(Engine):
    path: Path

    @contextmanager
    def cursor(self) -> Iterator[Any]:
        import sqlite3

        address = _existing(self.path).resolve().as_uri() + "?mode=ro"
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
        """Its columns have no types. Where it matters which are numbers, a value of each says."""
        columns = super().columns(sql)
        if len(columns) <= 2:
            return columns
        firsts = ", ".join(
            f"(SELECT typeof({c.sql}) FROM written WHERE {c.sql} <> '' LIMIT 1)" for c in columns
        )
        ((types,),) = self.rows(f"WITH written AS NOT MATERIALIZED ({sql}) SELECT {firsts}")
        return [Column(c.name, _kind(name or "")) for c, name in zip(columns, types, strict=True)]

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


@dataclass
class DuckDb(Engine):
    """A DuckDB file; or Parquet files, perhaps as a glob, seen as the table `data`."""

    path: Path
    is_parquet: bool

    @contextmanager
    def cursor(self) -> Iterator[Any]:
        try:
            import duckdb
        except ImportError:
            raise missing_extra("DuckDB and Parquet", "sql") from None

        config: dict[str, Any] = {
            "autoinstall_known_extensions": False,
            "autoload_known_extensions": False,
            "temp_directory": "",  # it would spill into a folder beside the data
        }
        name = ":memory:" if self.is_parquet else str(_existing(self.path))
        try:
            with duckdb.connect(name, read_only=not self.is_parquet, config=config) as connection:
                connection.execute(f"SET TimeZone = {literal(str(self.zone))}")
                if self.is_parquet:
                    files = f"[{', '.join(literal(str(file)) for file in self._files())}]"
                    connection.execute(f"SET allowed_paths = {files}; {_view(files)}")
                connection.execute("SET enable_external_access = false")
                with self.interrupting(connection):
                    yield _OneSelect(connection)
        except duckdb.InterruptException:
            raise self.too_slow() from None
        except duckdb.Error as error:
            said = str(error).partition("\nLINE ")[0]
            raise SourceError(f"DuckDB at {shown(self.path)} says: {said}") from None

    def command(self, sql: str) -> str:
        zone = f"SET TimeZone = {literal(str(self.zone))};"
        if self.is_parquet:
            return shlex.join(["duckdb", "-c", f"{zone} {_view(literal(shown(self.path)))}; {sql}"])
        return shlex.join(["duckdb", "-readonly", shown(self.path), "-c", f"{zone} {sql}"])

    def _files(self) -> list[Path]:
        whole = self.path.absolute()
        found = sorted(Path(whole.anchor).glob(str(whole.relative_to(whole.anchor))))
        return found if found and not whole.exists() else [_existing(whole)]


@dataclass
class _OneSelect:
    """DuckDB runs every statement in a string, and may write to the files that it may read."""

    connection: Any

    def execute(self, sql: str) -> None:
        statements = self.connection.extract_statements(sql)
        if [statement.type.name for statement in statements] != ["SELECT"]:
            raise SourceError("the query is not one SELECT")
        self.connection.execute(sql)

    def __getattr__(self, name: str) -> Any:
        return getattr(self.connection, name)


@dataclass
class Postgres(Engine):
    url: str  # empty if it is in the environment
    url_env: str
    password_env: str

    @contextmanager
    def cursor(self) -> Iterator[Any]:
        try:
            import psycopg
        except ImportError:
            raise missing_extra("PostgreSQL", "sql") from None

        with closing(self._connect(psycopg)) as connection:  # closing never commits
            try:
                connection.read_only = True
                connection.execute(
                    "SELECT set_config('statement_timeout', %s, true), "
                    "set_config('timezone', %s, true)",
                    (f"{max(1, round(self.timeout_s * 1000))}ms", str(self.zone)),
                )
                # A named cursor streams its rows, and takes nothing but a single SELECT.
                with connection.cursor("twogate") as cursor:
                    yield cursor
            except psycopg.errors.QueryCanceled:
                raise self.too_slow() from None
            except psycopg.Error as error:
                kind = StrainError if isinstance(error, psycopg.OperationalError) else SourceError
                raise kind(f"PostgreSQL says: {error.diag.message_primary or error}") from None

    def type_name(self, description: Any) -> str:
        return str(description.type_display)

    def command(self, sql: str) -> str:
        url = f'"${self.url_env}"' if self.url_env else shlex.quote(without_password(self.url)[0])
        return f"PGTZ={shlex.quote(str(self.zone))} psql {url} -c {shlex.quote(sql)}"

    def _connect(self, psycopg: Any) -> Any:
        url = secret(self.url_env) if self.url_env else self.url
        options = {"password": secret(self.password_env)} if self.password_env else {}
        _, is_url, address = url.partition("://")
        try:
            return psycopg.connect(
                f"postgresql://{address}" if is_url else url,
                connect_timeout=max(2, int(min(10, self.timeout_s))),
                fallback_application_name="twogate",
                **options,
            )
        except psycopg.OperationalError as error:
            said = str(error).splitlines()[0].removeprefix("connection failed: ")
            remedy = "Check that it is running, the URL and the password."
            raise DownError(f"PostgreSQL cannot be reached: {said}", remedy) from None
        except (psycopg.Error, ValueError):  # its own message would quote the URL
            remedy = "Write it as postgresql://user@host:5432/database."
            raise DownError("the PostgreSQL URL cannot be read", remedy) from None


def _kind(type_name: str) -> Kind:
    name = type_name.lower()
    if name.startswith(("timestamp", "date")):
        return "time"
    is_number = any(word in name for word in _NUMBERS) and name not in ("interval", "point")
    return "number" if is_number and "[" not in name else "other"


def _view(files: str) -> str:
    return f"CREATE VIEW data AS SELECT * FROM read_parquet({files}, union_by_name = true)"


def _existing(path: Path) -> Path:
    if not path.is_file():
        raise DownError(f"there is no file {shown(path)}", "Check the path in [source].")
    return path
