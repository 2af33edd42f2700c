"""Source `sql`: one SELECT for each metric, on SQLite, PostgreSQL, DuckDB or Parquet."""

import os
import re
from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import replace
from itertools import groupby
from pathlib import Path

import numpy as np

from twogate.base.errors import SourceError
from twogate.base.settings import Settings
from twogate.base.times import MINUTE
from twogate.model.series import Healthcheck, Metric, Series
from twogate.sources.backend import Answer, Backend, DownError, Samples
from twogate.sources.grid import Grid, finished
from twogate.sources.guess import MOST_DRAFTS, Draft, draft, shortlist
from twogate.sources.sql.duck import DuckDb
from twogate.sources.sql.engine import Engine, Row
from twogate.sources.sql.postgres import Postgres
from twogate.sources.sql.sqlite import Sqlite
from twogate.sources.sql.statement import (
    PERCENTILES,
    Column,
    Layout,
    Statement,
    layout_of,
    literal,
    parse_statement,
    time_column,
)
from twogate.sources.urls import DATABASE_FILES, database_path

ADDRESS_KEYS = ("url", "dsn", "path", "url_env")

_EXAMPLE = 'Write url = "postgresql://user@host/database", or path = "metrics.db".'
_KEYWORDS = re.compile(r"\s*(?:host|hostaddr|port|dbname|user|password|service)\s*=[^/]*\s")

_MOST_TABLES = 50
_ROWS_SEEN = 2_000
_KEYS = re.compile(r"(?i)(.*_)?(id|key|code|status|year|version)")
_DATE = re.compile(r"\d{4}-\d\d-\d\d")
_NUMBER = re.compile(r"(?i)-?\d*\.?\d+(e[-+]?\d+)?|nan")
_NAME_COLUMNS = ("metric", "name", "series")

_MOST_ROWS = 50_000_000  # after aggregation: 12,000 series over two weeks
_IF_EMPTY = (
    "Check its conditions, and that {} is its time; epoch seconds compare with :start_s and :end_s."
)


def engine_for(settings: Settings, root: Path, timeout_s: float) -> Engine:
    """The engine for the source's address. No error quotes that, since it may hold a password."""
    given = [key for key in ADDRESS_KEYS if key in settings]
    if len(given) != 1:
        raise settings.error("type", "an sql source needs one of url, url_env and path", _EXAMPLE)
    key, address, variable = given[0], settings.text(given[0]), settings.text("url_env", "")
    if key == "url_env":
        if not variable.isidentifier():
            raise settings.error(key, "'url_env' is not the name of a variable", "Use 'url'.")
        address = os.environ.get(variable, "").strip()
    scheme = address.partition("://")[0].partition("+")[0].lower() if "://" in address else ""
    if scheme in ("postgres", "postgresql") or (variable and not scheme):
        url, password_env = "" if variable else address, settings.text("password_env", "")
        return Postgres(settings.zone(), timeout_s, url, variable, password_env)
    if scheme not in ("", "sqlite", "duckdb"):
        remedy = "Use a postgresql://, sqlite:/// or duckdb:/// URL."
        raise settings.error(key, f"'{key}' names a database that is not supported", remedy)
    if _KEYWORDS.match(address):
        raise settings.error(key, f"'{key}' is a list of keywords, not a URL", _EXAMPLE)
    path = root / Path(database_path(address) if scheme else address).expanduser()
    kind = scheme if scheme and path.suffix.lower() != ".parquet" else _file_kind(path)
    if kind == "sqlite":
        return Sqlite(settings.zone(), timeout_s, path)
    return DuckDb(settings.zone(), timeout_s, path, kind == "parquet")


def _file_kind(path: Path) -> str:
    """Which engine reads a file, by its first bytes if possible: `.db` may be either's."""
    try:
        with path.open("rb") as file:
            if file.read(12)[8:] == b"DUCK":
                return "duckdb"
    except OSError:
        pass  # said when it is opened
    return DATABASE_FILES.get(path.suffix.lower(), "sqlite")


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
    """The column, as one of times or of numbers if all of its text reads as such."""
    filled = [str(cell) for cell in cells if cell not in (None, "")]
    if column.kind != "other" or not filled:
        return column
    if all(_DATE.match(cell) for cell in filled):
        return replace(column, kind="time")
    return replace(column, kind="number") if all(map(_NUMBER.fullmatch, filled)) else column


def connect(healthcheck: Healthcheck) -> "Sql":
    return Sql(healthcheck)


class Sql(Backend):
    source_keys = (*ADDRESS_KEYS, "password_env", "max_rows")
    metric_keys = ("aggregate", "bucketed", "labels")

    def __init__(self, healthcheck: Healthcheck) -> None:
        # A late row barely moves an average, but makes a count read low.
        statements = [parse_statement(metric) for metric in healthcheck.metrics]
        counts = any(each.bucketed or each.aggregate in ("sum", "count") for each in statements)
        super().__init__(healthcheck, delay_s=MINUTE if counts else 0)
        self.max_rows = int(self.settings.number("max_rows", _MOST_ROWS, minimum=1))
        self.engine = engine_for(self.settings, healthcheck.root, self.timeout_s)
        if isinstance(self.engine, DuckDb):
            self.concurrency = 1  # each of its queries already uses every core
        self._layouts: dict[str, Layout] = {}  # of each metric fetched, for `reproduce`
        self.validate(healthcheck.metrics)

    def query_of(self, metric: Metric) -> Statement:
        statement = parse_statement(metric)
        if statement.aggregate in PERCENTILES and isinstance(self.engine, Sqlite):
            raise metric.settings.error("aggregate", "SQLite has no percentiles", 'Use "max".')
        return statement

    def read(self, batch: Sequence[Metric], grid: Grid) -> Sequence[Answer]:
        (metric,) = batch
        statement = self.query_of(metric)
        layout = layout_of(self.engine.columns(statement.bound(grid, self.engine)), metric)
        self._layouts[metric.name] = layout
        if_empty = _IF_EMPTY.format(layout.time.sql)
        samples = Samples(metric, grid, if_empty, may_be_wider=statement.bucketed)
        count = 0
        with closing(self.engine.rows(statement.per_step(grid, self.engine, layout))) as pieces:
            for rows in pieces:
                if (count := count + len(rows)) > self.max_rows:
                    remedy = "Return fewer label columns, or raise step or max_rows."
                    raise SourceError(f"the query gives over {self.max_rows:,} rows", remedy)
                self._gather(rows, layout, samples)
        return [samples]

    def discover(self, at: float) -> list[Draft]:
        return drafts(self.engine)

    def reproduce(self, series: Series, after: float, until: float) -> str:
        statement = self.query_of(series.metric)
        grid = finished(after, until, self.step_s(series.metric))
        layout = self._layouts.get(series.metric.name)
        sql = statement.per_step(grid, self.engine, layout) if layout else ""
        if not sql or "local_epoch(" in sql:  # a function that only our own connection has
            sql = statement.bound(grid, self.engine)
        return self.engine.command(sql)

    def _gather(self, rows: list[Row], layout: Layout, samples: Samples) -> None:
        if any(row[0] is None for row in rows):
            problem = f"the column {layout.time.name} holds something that is not a time"
            raise SourceError(problem, "Return ISO 8601 or epoch times, as the column `time`.")
        for values, alike in groupby(rows, lambda row: row[2:]):
            pairs = zip(layout.labels, values, strict=True)
            labels = {column.name: value for column, value in pairs if value is not None}
            times, numbers = np.array([row[:2] for row in alike], float).T
            samples.add(labels, times, numbers)
