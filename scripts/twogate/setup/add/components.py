"""Which label of a Prometheus metric names its component."""

import re
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Self

from twogate.model.components import component_of
from twogate.sources.backend import quoted, series_name
from twogate.sources.prometheus.catalog import Labels
from twogate.sources.prometheus.promql import alternatives, one_of

POD_LABELS = ("pod", "exported_pod", "k8s_pod_name", "kubernetes_pod_name")
WORKLOAD = "workload"  # the label that a query makes from a pod's name
# A pod is named for its workload, then perhaps a hash of its template, then an ending of its own.
_POD_ENDING = "(-[0-9b-df-hj-np-tv-z]{6,10}|-[0-9a-f]{6,10})?-[^-]+"
_NO_NAME = ("", "unknown")


@dataclass(frozen=True)
class Group:
    """Some series of a metric, whose component is named by one label."""

    label: str
    rows: Sequence[Labels]
    matchers: tuple[str, ...]  # what picks these series from the others

    @property
    def names(self) -> set[str]:
        return {name_in(row, self.label) for row in self.rows}

    @property
    def is_of_pods(self) -> bool:
        return self.label in POD_LABELS

    def has(self, label: str) -> bool:
        return any(label in row for row in self.rows)

    def splits(self, label: str) -> bool:
        """Whether some component has several values of this label."""
        return len({(name_in(r, self.label), r.get(label)) for r in self.rows}) > len(self.names)

    def without(self, names: Collection[str]) -> Self:
        gone = [row for row in self.rows if name_in(row, self.label) in names]
        if not gone:
            return self
        if self.is_of_pods:
            pods = f"({alternatives(sorted(self.names & set(names)))}){_POD_ENDING}"
            matcher = f"{self.label}!~{quoted(pods)}"
        else:
            matcher = one_of(self.label, (row.get(self.label, "") for row in gone), negated=True)
        rows = [row for row in self.rows if name_in(row, self.label) not in names]
        return replace(self, rows=rows, matchers=(*self.matchers, matcher))


def groups(rows: Sequence[Labels], labels: Sequence[str], known: set[str]) -> Iterator[Group]:
    """Yields the series that have the best of `labels`, then the rest by the next best."""
    matchers: tuple[str, ...] = ()
    if rows and "job" in labels and not best_label(rows, labels, known):
        yield Group("job", rows, ())  # nothing names them, as when they were written, not scraped
    while label := best_label(rows, labels, known):
        named = [row for row in rows if row.get(label, "") not in _NO_NAME]
        rows = [row for row in rows if row.get(label, "") in _NO_NAME]
        nameless = {row.get(label, "") for row in rows}
        own = (one_of(label, nameless, negated=True),) if rows else ()
        yield Group(label, named, matchers + own)
        matchers += (one_of(label, nameless),)


def best_label(rows: Sequence[Labels], labels: Sequence[str], known: set[str]) -> str:
    """The first label, unless a later one names more of the known components, or twice as many.

    So `job` gives way to `app` where one job scrapes every pod of a cluster.
    """
    best, best_names = "", set[str]()
    for label in labels:
        names = {name_in(row, label) for row in rows if row.get(label, "") not in _NO_NAME}
        # An address names a service if it is like checkout:8080, but not if it is like web-2:8080.
        if label == "instance" and best and any(re.search(r"\d", name) for name in names - known):
            continue
        # Workloads that have nothing else in common often give their containers one name.
        if label == "container" and best in POD_LABELS:
            continue
        gain = len(names & known) - len(best_names & known)
        if names and (gain > 0 or (gain == 0 and len(names) >= 2 * len(best_names))):
            best, best_names = label, names
    return best


def name_in(row: Labels, label: str) -> str:
    """The component's name, as a report will give it."""
    value = row.get(label, "")
    if label in POD_LABELS:
        found = re.fullmatch(f"(.+?){_POD_ENDING}", value)
        return found[1] if found else ""
    return component_of(series_name("", {label: value}), f"{{{label}}}")


def with_workload(expression: str, pod_label: str) -> str:
    pattern = quoted(f"(.+?){_POD_ENDING}")
    return f'label_replace({expression}, "{WORKLOAD}", "$1", {quoted(pod_label)}, {pattern})'
