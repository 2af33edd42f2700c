"""From the SELECT that a person wrote to the one that gives a row for each step."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Literal, Protocol

from twogate.base.errors import SourceError
from twogate.model.series import Metric
from twogate.sources.grid import Grid

Kind = Literal["time", "number", "other"]

PERCENTILES = {"p50": 0.5, "p75": 0.75, "p90": 0.9, "p95": 0.95, "p99": 0.99, "p999": 0.999}
AGGREGATES = ("avg", "sum", "min", "max", "count", *PERCENTILES)
TIME_NAMES = ("time", "timestamp", "ts", "at", "datetime", "date", "bucket")

_TOKENS = re.compile(
    r"""(?P<blank>(?:\s|--[^\n]*|/\*.*?\*/)+)|(?<!\w)[eE]'(?:\\.|[^'\\]|'')*'|'[^']*'|"[^"]*\""""
    r"|\$(\w*)\$.*?\$\2\$|::|:?\w+|.",
    re.DOTALL,
)
_READS = ("select", "with", "values", "table", "from", "(")
# PostgreSQL lets these act outside a read-only transaction, if the role may call them.
_ACTS = re.compile(
    r"(?:lo_export|dblink\w*|set_config|query_to_xml\w*|load_extension|pg_file_\w+|pg_stat_reset\w*"
    r"|pg_(?:terminate|cancel|reload|rotate|switch|create|drop|promote|backup|logical)\w*)"
)


@dataclass(frozen=True)
class Column:
    name: str
    kind: Kind = "other"

    @property
    def sql(self) -> str:
        return identifier(self.name)


class Dialect(Protocol):
    def bound(self, time: int, side: int) -> str:
        """A literal for `:start` (side -1) or `:end` (side 1). It may lie further out."""

    def epoch(self, column: Column) -> str:
        """Seconds since the epoch; NULL for what is not a time."""

    def number(self, column: Column) -> str:
        """The value as a float; NULL for what is not a finite number."""

    def floor(self, expression: str) -> str: ...


@dataclass(frozen=True)
class Statement:
    """A metric's SELECT. If `bucketed`, a row's time starts the period that it sums up."""

    tokens: tuple[str, ...]
    aggregate: str
    bucketed: bool

    def bound(self, grid: Grid, dialect: Dialect) -> str:
        """The SQL with literals for `:start`, `:end` and the like, so that it can be run as is."""
        # A little past the end, so that `< :end` and `<= :end` both cover the last step.
        values = {
            ":start": dialect.bound(grid.start, -1),
            ":end": dialect.bound(grid.last + 1, 1),
            ":start_s": str(grid.start),
            ":end_s": str(grid.last + 1),
            ":step": str(grid.step_s),
        }
        return "".join(values.get(token, token) for token in self.tokens)

    def per_step(self, grid: Grid, dialect: Dialect, columns: "Layout") -> str:
        """Gives the step's end, the value, then each label. A NULL end marks unreadable times."""
        time, step = columns.time, grid.step_s
        labels = [f"label_{index}" for index in range(len(columns.labels))]
        value = columns.value
        number = value.sql if self.aggregate == "count" else dialect.number(value)
        picked = [f"{dialect.epoch(time)} AS t", f"{number} AS v"]
        picked += [
            f"CAST({c.sql} AS TEXT) AS {n}" for c, n in zip(columns.labels, labels, strict=True)
        ]
        within = f"{time.sql} IS NOT NULL"
        if time.kind == "time":  # on the column itself, so that an index can be used
            start, end = dialect.bound(grid.start, -1), dialect.bound(grid.last, 1)
            within = f"{time.sql} BETWEEN {start} AND {end}"
        # An instant on the edge closes a step; a bucket that starts there opens the next.
        before = "" if self.bucketed else " - 0.0005"
        step_end = f"({dialect.floor(f'(t{before}) / {step}.0')} + 1) * {step}"
        total = f"{self.aggregate}(v)"
        if self.aggregate in PERCENTILES:
            total = f"percentile_cont({PERCENTILES[self.aggregate]}) WITHIN GROUP (ORDER BY v)"
        keys = ", ".join([*labels, "1"])
        return (
            f"SELECT {', '.join([f'{step_end} AS step_end', f'{total} AS value', *labels])} "
            f"FROM (SELECT {', '.join(picked)} FROM ({self.bound(grid, dialect)}) AS written "
            f"WHERE {within}) AS picked "
            f"WHERE t IS NULL OR {step_end} BETWEEN {grid.first} AND {grid.last} "
            f"GROUP BY {keys} ORDER BY {keys}"
        )


@dataclass(frozen=True)
class Layout:
    time: Column
    value: Column
    labels: tuple[Column, ...]


def parse_statement(metric: Metric) -> Statement:
    table = metric.settings
    tokens = [" " if t["blank"] else t[0] for t in _TOKENS.finditer(metric.query)]
    while tokens and tokens[-1] in (" ", ";"):
        tokens.pop()
    words = [token.strip('"').lower() for token in tokens if token != " "]
    example = 'Write, for example, query = "SELECT ts, latency_ms FROM requests".'
    if not words or words[0] not in _READS or ";" in tokens or not _balanced(tokens):
        raise table.error("query", f"the query of {metric.name} is not one SELECT", example)
    pairs = list(pairwise(words))
    if acting := [word for word, following in pairs if following == "(" and _ACTS.fullmatch(word)]:
        raise table.error("query", f"{acting[0]}() does more than read", "Take it out.")
    table.texts("labels")
    usual = "max" if metric.counter else "sum" if metric.sparse else "avg"
    bucketed = table.flag("bucketed", ("group", "by") in pairs)
    return Statement(tuple(tokens), table.choice("aggregate", AGGREGATES, usual), bucketed)


def layout_of(columns: Sequence[Column], metric: Metric) -> Layout:
    """Picks the columns that hold the time, the value and the labels.

    The time is found by name, else by type, else first; the value by name, else last.
    Further numbers are not labels unless asked for: each of their values would be a series.
    """
    if len(columns) < 2 or len({column.name.lower() for column in columns}) < len(columns):
        problem = "the query must return a time and a value, each column with a name of its own"
        raise SourceError(problem, "Write SELECT ts AS time, ... AS value.")
    time = time_column(columns) or columns[0]
    wanted = {name.lower() for name in metric.settings.texts("labels")}
    chosen = [column for column in columns if column.name.lower() in wanted]
    rest = [column for column in columns if column is not time and column not in chosen]
    if len(chosen) < len(wanted) or not rest:
        names = ", ".join(column.name for column in columns)
        raise SourceError(f"`labels` does not fit the query's columns, which are {names}")
    named = [c for name in ("value", metric.name.lower()) for c in rest if c.name.lower() == name]
    numbers = [column for column in rest if column.kind == "number"]
    value = named[0] if named else (numbers or rest)[-1]
    labels = [column for column in rest if column is not value and column.kind == "other"]
    return Layout(time, value, tuple(chosen if "labels" in metric.settings else labels))


def time_column(columns: Sequence[Column]) -> Column | None:
    named = [c for name in TIME_NAMES for c in columns if c.name.lower() == name]
    return next(iter(named + [column for column in columns if column.kind == "time"]), None)


def epoch_of_number(expression: str) -> str:
    """SQL that turns s, ms, us or ns since the epoch into seconds. Size tells them apart."""
    cases = " ".join(f"WHEN {expression} > 1e{11 + 3 * n} THEN 1e{3 * n + 3}" for n in (2, 1, 0))
    return f"{expression} / (CASE {cases} ELSE 1.0 END)"


def identifier(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


def literal(text: str) -> str:
    return "'" + text.replace("'", "''") + "'"


def _balanced(tokens: Sequence[str]) -> bool:
    depth = 0
    for token in tokens:
        depth += (token == "(") - (token == ")")
        if depth < 0:
            return False
    return depth == 0
