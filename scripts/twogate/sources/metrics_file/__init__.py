"""Source `file`: a wide or long table of metrics."""

import csv
import gzip
import io
import math
from collections.abc import Iterator, Sequence

import numpy as np

from twogate.errors import InputError, did_you_mean
from twogate.model import Healthcheck, Metric, Missing, Series
from twogate.system.reading import decode, read_bytes, shown
from twogate.times import iso, parse_time


def connect(healthcheck: Healthcheck) -> "MetricsFile":
    return MetricsFile(healthcheck)


class MetricsFile:
    def __init__(self, healthcheck: Healthcheck) -> None:
        self.path = healthcheck.root / healthcheck.source.text("path")
        self.zone = healthcheck.source.zone()
        self.lag_s = 0.0
        self.notes: list[str] = []

    def fetch(
        self, metrics: Sequence[Metric], after: float, until: float
    ) -> Iterator[Series | Missing]:
        columns = self._read()
        for metric in metrics or [Metric(name) for name in columns]:
            column = metric.query or metric.name
            if not columns.get(column):
                yield Missing(metric.name, f"no such column. {did_you_mean(column, columns)}")
                continue
            times, values = np.array(sorted(columns[column].items())).T.copy()
            if times[-1] <= after:
                yield Missing(metric.name, f"no samples since {iso(times[-1])}")
            else:
                yield Series(metric.name, metric, times, values).between(after, until)

    def discover(self, at: float) -> list[dict[str, object]]:
        return [{"name": name, "role": "impact", "worse": "both"} for name in self._read()]

    def reproduce(self, series: Series, after: float, until: float) -> str:
        return ""

    def _read(self) -> dict[str, dict[float, float]]:
        raw = read_bytes(self.path)
        text = decode(gzip.decompress(raw) if raw[:2] == b"\x1f\x8b" else raw, shown(self.path))
        rows = csv.reader(io.StringIO(text))
        names = next(rows, [])[1:]
        columns: dict[str, dict[float, float]] = {}
        for row in filter(None, rows):
            try:
                time = parse_time(row[0], self.zone)
                long = names == ["metric", "value"]
                for name, cell in [(row[1], row[2])] if long else zip(names, row[1:], strict=True):
                    if cell and math.isfinite(float(cell)):
                        columns.setdefault(name, {})[time] = float(cell)
            except (ValueError, IndexError) as error:
                where = f"{shown(self.path)}:{rows.line_num}"
                raise InputError(str(error), "Mend that row.", where) from None
        return columns
