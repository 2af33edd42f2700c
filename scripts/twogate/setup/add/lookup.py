"""Finding a convention's metrics on a server, and making real queries of its templates.

A convention spells every name with underscores. The server's own spelling is put in at the end.
"""

import math
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from string import Template

from twogate.base.times import MINUTE
from twogate.setup.add.components import POD_LABELS, WORKLOAD, Group, groups, name_in, with_workload
from twogate.setup.add.conventions import Convention
from twogate.sources.prometheus import promql
from twogate.sources.prometheus.catalog import Catalog, Labels


@dataclass(frozen=True)
class Found(Group):
    """Some series of one metric, which one query can watch."""

    convention: Convention
    metric: str  # its selector
    only: str  # those of its matchers that the convention gave
    labels: Labels  # the server's spelling of each

    @property
    def namespace(self) -> str:
        """The label that tells apart components of the same name, if any need it."""
        present = [label for label in self.convention.namespace if self.has(label)]
        return present[0] if present and self.splits(present[0]) else ""

    def component(self, query: str) -> str:
        """The `component` setting. A label that the query fixes is in no series' name."""
        label = self.labels.get(self.label, self.label)
        label = WORKLOAD if self.is_of_pods else label
        fixed = promql.fixed_labels(query)
        return name_in(fixed, label) if label in fixed else f"{{{label}}}"


class Lookup:
    def __init__(self, catalog: Catalog) -> None:
        self.catalog = catalog
        self.services: set[str] = set()  # found so far; a label that gives these names is preferred
        self.shared_jobs: set[str] = set()  # those that scrape an exporter among other things
        self._ranges: dict[str, str] = {}

    def has(self, metric: str) -> bool:
        name = promql.split_selector(metric)[0]
        return not name or bool(self._spelling(name))

    def gives(self, query: str) -> bool:
        """Whether the query gives a number now."""
        is_there = any(map(self.has, promql.selectors(query)))
        return is_there and self.catalog.works(self.final(query, {}, []), self.catalog.step_s)

    def find(
        self,
        convention: Convention,
        metric: str,
        candidates: Sequence[str] = (),
        only: Sequence[str] = (),
    ) -> Iterator[Found]:
        """Yields a metric's series, in groups whose components are named by one label.

        `candidates` and `only` take the place of the convention's `component` and `only`.
        """
        if not self.has(metric):
            return
        labels, candidates = self.labels(metric), candidates or convention.component
        wanted = [*candidates, *convention.namespace, *POD_LABELS, "job", "instance"]
        for matchers in only or convention.only:
            rows = self.rows(promql.rewritten(metric, more=[matchers]), labels, wanted)
            others = [each for each in candidates if each not in ("job", "instance")]
            is_shared = all(
                row.get("job") in self.shared_jobs and row.keys() & others for row in rows
            )
            for group in groups(rows, others if is_shared else candidates, self.services):
                own = matchers, *group.matchers
                yield Found(group.label, group.rows, own, convention, metric, matchers, labels)

    def labels(self, metric: str) -> Labels:
        return self.catalog.labels(self._spelt(metric, {}))

    def rows(self, metric: str, labels: Labels, wanted: Sequence[str]) -> list[Labels]:
        """Each combination of the values of the wanted labels."""
        present = {label: labels[label] for label in wanted if label in labels}
        rows = self.catalog.rows(self._spelt(metric, labels), present.values())
        return [{plain: row[own] for plain, own in present.items() if own in row} for row in rows]

    def rows_of(self, found: Found, wanted: Sequence[str]) -> list[Labels]:
        metric = promql.rewritten(found.metric, more=found.matchers)
        return self.rows(metric, found.labels, [found.label, *wanted])

    def query(self, found: Found, template: str) -> str:
        """The template as a query for these series, with each `$name` but `$step` filled in."""
        by = [WORKLOAD if found.is_of_pods else found.label, found.namespace]
        has_hosts = found.splits("instance") and not any(map(found.has, POD_LABELS))
        query = Template(template).safe_substitute(
            component=", ".join(filter(None, by)), host="instance" if has_hosts else ""
        )
        if "[$step]" in query:
            query = query.replace("[$step]", f"[{self._range(found)}]")
        query = self.final(query, found.labels, found.matchers)
        if found.is_of_pods:
            return promql.wrapped(
                query, lambda each: with_workload(each, found.labels[found.label])
            )
        return query

    def final(self, query: str, labels: Labels, matchers: Sequence[str]) -> str:
        """The query in the server's spelling, with these matchers and the source's own added."""
        whole = promql.wrapped(promql.rewritten(query, more=matchers), self._if_native)
        return self.catalog.narrowed(self._spelt(whole, labels))

    def used_by(self, query: str) -> Iterator[str]:
        """The server's metrics that a query reads."""
        for name, matchers in map(promql.split_selector, promql.selectors(query)):
            patterns = [promql.unquoted(m[2]) for m in matchers if m[:2] == ("__name__", "=~")]
            yield name
            yield from (n for p in patterns for n in self.catalog.names if re.fullmatch(p, n))

    def _range(self, found: Found) -> str:
        """The range for a rate: one step, and one more scrape where scrapes are rare.

        A rate misses what happened before its first scrape.
        """
        metric = self._spelt(promql.rewritten(found.metric, more=[found.only]), found.labels)
        if metric not in self._ranges:
            interval_s, step_s = self.catalog.scrape_interval_s(metric) or 0, self.catalog.step_s
            minutes = math.ceil(round(max(step_s, interval_s + MINUTE) + interval_s) / MINUTE)
            self._ranges[metric] = f"{minutes}m" if interval_s > step_s / 4 else "$step"
        return self._ranges[metric]

    def _spelt(self, query: str, labels: Labels) -> str:
        return promql.rewritten(
            query, lambda name: self._spelling(name) or name, lambda label: labels.get(label, label)
        )

    def _spelling(self, name: str) -> str | None:
        return self.catalog.spelling(name) or self.catalog.native_histogram(name)

    def _if_native(self, rate: str) -> str:
        """The rate, in `histogram_count` or `histogram_sum` if it is of a native histogram."""
        name = promql.split_selector(promql.selectors(rate)[0])[0]
        part = name.rpartition("_")[2]
        is_needed = part != "bucket" and self.catalog.native_histogram(name)
        return f"histogram_{part}({rate})" if is_needed else rate
