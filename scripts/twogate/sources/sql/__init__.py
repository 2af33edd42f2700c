"""Source `sql`: one SELECT for each metric, on SQLite, PostgreSQL, DuckDB or Parquet."""

from collections.abc import Sequence
from contextlib import closing
from itertools import groupby

import numpy as np

from twogate.errors import SourceError
from twogate.model import Healthcheck, Metric, Series
from twogate.sources.backends.backend import Answer, Backend
from twogate.sources.backends.drafts import Draft
from twogate.sources.backends.grid import Grid, finished
from twogate.sources.backends.samples import Samples
from twogate.sources.sql.address import ADDRESS_KEYS, engine_for
from twogate.sources.sql.discovery import drafts
from twogate.sources.sql.duck import DuckDb
from twogate.sources.sql.engine import Row
from twogate.sources.sql.sqlite import Sqlite
from twogate.sources.sql.statement import PERCENTILES, Layout, Statement, layout_of, parse_statement
from twogate.times import MINUTE

_MOST_ROWS = 50_000_000  # after aggregation: 12,000 series over two weeks
_IF_EMPTY = (
    "Check its conditions, and that {} is its time; epoch seconds compare with :start_s and :end_s."
)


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
