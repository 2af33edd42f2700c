"""What the importers share: trying someone's PromQL, and adding it to a plan as a metric."""

import re
import unicodedata
from collections.abc import Iterable, Sequence
from typing import Any

from twogate.base.text import first_few, one_line
from twogate.base.times import DAY, HOUR
from twogate.model.components import component_of
from twogate.model.series import Metric
from twogate.setup.add.conventions import Convention
from twogate.setup.add.draft import Plan, Section
from twogate.sources.backend import quoted, series_name
from twogate.sources.guess import Draft, component_setting
from twogate.sources.prometheus import promql
from twogate.sources.prometheus.catalog import Catalog, RefusedError
from twogate.sources.prometheus.reply import Row

_WHOLE_BUCKET = re.compile(r"""\b(le|quantile) ?= ?["'](\d+)(?:\.0)?["']""")


class Importer:
    """Gathers metrics into a plan. With a `catalog`, each query is tried on the server first."""

    def __init__(
        self,
        catalog: Catalog | None,
        existing: Iterable[Metric] = (),
        conventions: Sequence[Convention] = (),
    ) -> None:
        self.catalog, self.conventions, self.plan = catalog, conventions, Plan()
        self.awaited: list[str] = []  # selectors of which the server has no series yet
        self.doubtful: list[str] = []  # metrics that users may feel, though that is only a guess
        self._names: dict[tuple[str, str, str], str] = {}
        self._tried: dict[tuple[str, float], list[Row] | str] = {}
        for metric in existing:
            self.plan.claim(metric.name)
            self._names[_identity({**metric.settings.values, "query": metric.query})] = metric.name

    def begin(self, title: str) -> None:
        self.plan.sections.append(Section(one_line(title, 120)))

    def leave_out(self, title: str, why: str) -> None:
        self.plan.left_out.append(one_line(f"{title}: {why.rstrip('.')}.", 300))

    def finish(self) -> None:
        """Adds to the plan's advice what was not found, and what was only guessed."""
        if awaited := list(dict.fromkeys(self.awaited)):
            self.plan.advice.append(
                f"Found no series yet of {first_few(awaited, 5)}. Until there is one, that counts "
                "as zero, so see that the names are right."
            )
        if self.doubtful:
            self.plan.advice.append(
                f"These are doubtful guesses, so they cannot page: {first_few(self.doubtful, 8)}. "
                'Where users do feel one, correct its kind and delete its role = "context".'
            )

    def has(self, name: str) -> bool:
        """Whether the server has a metric. With no server to ask, nothing is taken to be there."""
        return self.catalog is not None and name in self.catalog.names

    def empty_selectors(self, query: str) -> list[str]:
        """The query's selectors of which the server had no series in the last day."""
        own, catalog = dict.fromkeys(promql.selectors(in_any_version(query))), self.catalog
        return [each for each in own if catalog and not catalog.has_series(each)]

    def stranger(self, query: str) -> str:
        """The query's first metric, if none of them has a relative on the server; else empty."""
        names = [promql.split_selector(each)[0] for each in promql.selectors(query)]
        if not (self.catalog and names and all(names)):
            return ""
        families = {name.partition("_")[0] for name in self.catalog.names}
        return names[0] if families.isdisjoint(name.partition("_")[0] for name in names) else ""

    def tried(self, query: str, span_s: float = DAY) -> list[Row] | str:
        """The series that a query gives, or else why it was refused."""
        key = in_any_version(query), span_s
        if key not in self._tried:
            try:
                self._tried = {key: self.catalog.series(*key) if self.catalog else []}
            except RefusedError as error:
                return str(error)
        return self._tried[key]

    def add(self, title: str, table: Draft) -> str:
        """Returns the metric's name, or "" if it was left out.

        The table's `volume` is a query here. It becomes a metric too, if it counts events.
        """
        query = in_any_version(str(table["query"]))
        if known := self._names.get(key := _identity(table | {"query": query})):
            for each in self.plan.metrics if table["kind"] == "traffic" else ():
                if each["name"] == known and "role" not in table:
                    each.pop("role", None)  # it was only a volume, and is now wanted for itself
            return known
        found = self.tried(query, HOUR if "alert" in table else DAY)
        if isinstance(found, str) or (self.catalog and not found and "alert" not in table):
            names = (promql.split_selector(each)[0] for each in promql.selectors(query))
            absent = [f"the server has no {name}" for name in names if name and not self.has(name)]
            why = found if isinstance(found, str) else [*absent, "it gave no number for a day"][0]
            self.leave_out(title, why)
            return ""
        titles = title, f"{title} {table.get('alert', '')}"
        name, fixed = self.plan.claim(*map(_metric_name, titles)), promql.fixed_labels(query)
        rows = [labels for labels, _, _ in found] or [{}]
        # If its series are named by different labels, as `up` is, each keeps its usual one.
        first, *others = {component_setting(series_name("", fixed | row), fixed) for row in rows}
        component = table.get("component") or ("" if others else first)
        section, named = self.plan.sections[-1], {"component": component} if component else {}
        section.metrics.append(drafted := {**table, "name": name, **named, "query": query})
        section.components |= {component_of(series_name("", r), str(component)) for r in rows}
        section.components.discard("")
        self._names[key] = name
        if volume := self._add_volume(title, str(drafted.pop("volume", "")), named):
            drafted["volume"] = volume
        return name

    def _add_volume(self, title: str, query: str, component: Draft) -> str:
        is_rate = re.search(r"\brate ?\(", query)
        is_count = re.search(r"\bincrease ?\(.*\[(\$step|5m)\]", query)
        if not (is_rate or is_count) or (self.catalog and not self.catalog.works(query, DAY)):
            return ""
        unit = {"unit": "/s"} if is_rate else {}
        events: Draft = {"kind": "traffic", **component, **unit, "role": "context", "query": query}
        return self.add(f"{title} events", events)


def in_any_version(query: str) -> str:
    """The query on one line, where `le="1"` also matches the "1.0" that Prometheus 3 stores."""

    def either(found: re.Match[str]) -> str:
        return f"{found[1]}=~" + quoted(found[2] + r"(\.0)?")

    return _WHOLE_BUCKET.sub(either, promql.without_comments(query))


def at(node: object, *path: str) -> Any:
    """The value under these keys, or None if the document has another shape."""
    for key in path:
        node = node.get(key) if isinstance(node, dict) else None
    return node


def text_at(node: object, *path: str) -> str:
    found = at(node, *path)
    return str(found) if isinstance(found, str | int | float) else ""


def items_at(node: object, *path: str) -> list[Any]:
    found = at(node, *path)
    return found if isinstance(found, list) else []


def is_promql_source(kind: str) -> bool:
    """Whether a data source of this type, which may be unstated, speaks PromQL."""
    return bool(
        re.search(r"(?i)prom|mimir|cortex|thanos|victoriametrics(?!.logs)|^(datasource)?$", kind)
    )


def _identity(table: Draft) -> tuple[str, str, str]:
    """What makes two tables one metric. Spaces in a query do not count."""
    query = "".join(promql.without_comments(str(table["query"])).split())
    alert = f"{table['alert']} {table.get('worse')}" if "alert" in table else ""
    return query, f"{float(str(table.get('objective', 0))):g}", alert


def _metric_name(title: str) -> str:
    title = unicodedata.normalize("NFKC", title)
    words = re.sub(
        r"(?<=[a-z])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z]{2})", " ", title.replace("%", " percent ")
    )
    return re.sub(r"[\W_]+", "_", words).strip("_").lower()[:60].rstrip("_") or "metric"
