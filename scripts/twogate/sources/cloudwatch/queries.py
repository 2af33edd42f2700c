"""A `[[metric]]` table as the queries of a GetMetricData call."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

from twogate.base.errors import did_you_mean
from twogate.base.settings import Settings
from twogate.model.series import Metric
from twogate.sources.backend import Labels

ANY = "*"  # as a dimension's value: one series for each value that is published
STATISTIC_KEYS = ("namespace", "dimensions", "stat")

_STATS = {name.lower(): name for name in ("Average", "Sum", "Minimum", "Maximum", "SampleCount")}
_STATS |= {"avg": "Average", "min": "Minimum", "max": "Maximum", "count": "SampleCount"}
_EXTENDED = re.compile(r"(p|tm|wm|tc|ts)(100|\d\d?(\.\d+)?)|IQM|(TM|WM|TC|TS|PR)\([\d.%:]+\)")
_EXPRESSION = re.compile(r"\s*(SELECT\s|[A-Z_]+\()")
_ID = re.compile(r"[a-z]\w*", re.ASCII)
_WORDS = re.compile(r""""[^"]*"|'[^']*'|\w+""")
_LOOKS_AROUND = re.compile(r"\b(SEARCH\(|METRICS\(|SELECT\s)")
_MERGED = re.compile(r"\s*(SUM|AVG|MIN|MAX|STDDEV)\(")


@dataclass(frozen=True)
class Statistic:
    namespace: str
    name: str
    dimensions: Mapping[str, str]
    stat: str

    @property
    def open_dimensions(self) -> list[str]:
        return [name for name, value in self.dimensions.items() if value == ANY]

    def narrowed(self, labels: Labels) -> "Statistic":
        values = {name: labels[name] for name in self.open_dimensions}
        return replace(self, dimensions={**self.dimensions, **values})

    def form(self, period_s: int) -> dict[str, Any]:
        dimensions = [{"Name": name, "Value": value} for name, value in self.dimensions.items()]
        metric = {"Namespace": self.namespace, "MetricName": self.name, "Dimensions": dimensions}
        return {"Metric": metric, "Period": period_s, "Stat": self.stat}


@dataclass(frozen=True)
class Query:
    """One statistic, or else an expression over any number of them."""

    inputs: Mapping[str, Statistic]
    expression: str = ""

    @property
    def goes_alone(self) -> bool:
        """Whether it needs a call of its own: METRICS() sees a whole call, and searches are few."""
        return bool(_LOOKS_AROUND.search(self.expression))

    @property
    def is_labelled(self) -> bool:
        """Whether CloudWatch finds the series, and only their labels tell them apart."""
        searches = "SEARCH(" in self.expression or "GROUP BY" in self.expression.upper()
        return searches and not _MERGED.match(self.expression)

    @property
    def adds_up(self) -> bool:
        return not self.expression and self.inputs[""].stat in ("Sum", "SampleCount")

    def forms(self, key: str, labels: Labels, period_s: int) -> list[dict[str, Any]]:
        """The entries of MetricDataQueries. Only the one with the Id `key` returns data."""
        stats = {name: each.narrowed(labels).form(period_s) for name, each in self.inputs.items()}
        if not self.expression:
            return [{"Id": key, "MetricStat": stats[""]}]
        ids = {name: f"{key}_{name}" for name in stats}
        expression = _WORDS.sub(lambda word: ids.get(word[0], word[0]), self.expression)
        return [
            {"Id": key, "Expression": expression, "Period": period_s},
            *({"Id": ids[name], "MetricStat": stats[name], "ReturnData": False} for name in stats),
        ]


def parse_query(metric: Metric, source: Settings) -> Query:
    table, text = metric.settings, metric.query or metric.name
    inputs = table.table("inputs")
    if not inputs.values and not _EXPRESSION.match(text):
        stat = "Maximum" if metric.counter else "Sum" if metric.sparse else "Average"
        return Query({"": _statistic(text, source.overlaid(table), table, stat)})
    statistics = {}
    for name in inputs.values:
        if not _ID.fullmatch(name):
            remedy = "Start it with a lower-case letter, and use only letters, digits and _."
            raise table.error("inputs", f"'{name}' cannot name an input", remedy)
        own = inputs.table(name)
        own.allow(("query", *STATISTIC_KEYS))
        settings = source.overlaid(table).overlaid(own)
        statistics[name] = _statistic(own.text("query"), settings, table, "Average")
    if len({frozenset(each.open_dimensions) for each in statistics.values()} - {frozenset()}) > 1:
        problem = f'the inputs have "{ANY}" in different dimensions'
        raise table.error(
            "inputs", problem, "Use it in the same ones, so that their series pair up."
        )
    return Query(statistics, text)


def dimensions_of(settings: Settings) -> dict[str, str]:
    table = settings.table("dimensions")
    return {name: table.text(name) for name in table.values}


def _statistic(name: str, settings: Settings, table: Settings, default: str) -> Statistic:
    namespace = settings.text("namespace", "")
    if not namespace:
        namespace, _, name = name.rpartition("/")
    if not namespace:
        remedy = 'Add, for example, namespace = "AWS/Lambda" to it or to [source].'
        raise table.error("query", f"the metric {name} has no namespace", remedy)
    written = settings.text("stat", default)
    stat = _STATS.get(written.lower(), written if "(" in written else written.replace("P", "p"))
    if stat not in _STATS.values() and not _EXTENDED.fullmatch(stat):
        remedy = did_you_mean(written, {*_STATS.values(), "p99"})
        raise settings.error("stat", f"CloudWatch has no statistic '{written}'", remedy)
    return Statistic(namespace, name, dimensions_of(settings), stat)
