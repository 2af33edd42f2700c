"""The PromQL for what a rule tests: a metric's value, its events, and its learned numbers.

Samples are taken at the same round times as a check's steps, so both see the same values.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from math import ceil, sqrt

import numpy as np

from twogate.base.times import MINUTE, WEEK
from twogate.judge.volume import ENOUGH_EVENTS, LONGEST_POOL_S, SIGNIFICANT
from twogate.model.components import labels_of
from twogate.model.conditions import Condition
from twogate.model.rules import Rules, names_subject
from twogate.model.series import Bools, Floats, Metric
from twogate.setup.export.handover import by_labels, labelled, lookup
from twogate.setup.export.limits import USUAL, Slots, sides_of

# Prefixed, since they sit beside whatever labels the query returns.
HEALTHCHECK, METRIC, COMPONENT, KIND, TEST, IMPACT = (
    f"twogate_{name}" for name in ("healthcheck", "metric", "component", "kind", "test", "impact")
)
WEEKS_AHEAD = 5  # for which the times of a chronic entry are listed


@dataclass(frozen=True)
class Watched:
    metric: Metric
    query: str  # with a value at the end of each step
    step_s: int
    subjects: Sequence[str]  # those with a baseline
    labels: Sequence[str]  # that tell them apart; a pod's are left out, so its siblings stand in
    slots: Slots
    interval_s: int  # at which its rules are evaluated


@dataclass(frozen=True)
class Service:
    """`rules.chronic` holds only the entries that mute."""

    name: str
    metrics: Mapping[str, Watched]
    rules: Rules
    at: float
    good_for_s: float | None  # how long pushed numbers last; None when they are in the file


class Expressions:
    """Those of one metric."""

    def __init__(self, service: Service, watched: Watched) -> None:
        self.service, self.watched = service, watched
        self.metric, self.step_s = watched.metric, watched.step_s
        self.own = {HEALTHCHECK: service.name, METRIC: self.metric.name}
        self.on = f"on {by_labels(watched.labels)}"
        self.volume = service.metrics.get(self.metric.volume)
        self.value = self._value()

    def _value(self) -> str:
        """The newest whole step's; on few events, the mean of the last hour's."""
        value = newest(self.watched)
        if self.metric.sparse:
            zeros = f"0 * {self.number()}" if self.watched.labels else "vector(0)"
            return f"({value} or {self.on} {zeros})"
        if self.volume:
            thin = f"{self.events()} < {self.enough()}"
            return f"(({value} unless {self.on_volume()} {thin}) or {self.mean(LONGEST_POOL_S)})"
        return value

    def beyond_chance(self, whole: float, samples: int) -> str:
        """The count test. The square root of a count strays by about a half, whatever its size."""
        busy = f"{samples} * ({self.events()} >= {self.enough()})"
        events = f"sqrt({busy} or {self.events(LONGEST_POOL_S)})"
        failing = f"sqrt(clamp_min({self.failing(self.value, whole)}, 0))"
        excess = f"({failing} - {self.on} group_left () sqrt({self.number(USUAL)}))"
        return f"{excess} * {self.on_volume()} group_left () {events} >= {sqrt(SIGNIFICANT / 2):.3}"

    def held(self, condition: Condition) -> str:
        """Where a condition has been true for its whole time."""
        if not condition.for_s:
            return f"{self.value} {condition.op} {condition.limit!r}"
        window_s = (ceil(condition.for_s / self.step_s) + 1) * self.step_s
        least = "min" if condition.side == "high" else "max"
        recent = steps(self.watched, window_s)
        return f"{least}_over_time({recent}) {condition.op} {condition.limit!r}"

    def named_by(self, pattern: str, condition: Condition) -> str:
        """The values that a threshold or entry is about; a metric's name covers new series too."""
        if condition.measure not in ("", self.metric.name.lower()):
            return ""
        if names_subject(pattern, self.metric.name):
            return self.value
        named = [labels_of(each) for each in self.watched.subjects if names_subject(pattern, each)]
        those = " or ".join(labelled("vector(1)", labels) for labels in named)
        return those and f"({self.value} and on {by_labels(_all_labels(self.watched))} ({those}))"

    def number(self, name: str = "") -> str:
        name, watched = name or sides_of(self.metric)[0], self.watched
        found = lookup(name, self.own, watched.slots, self.service.good_for_s)
        return f"max by {by_labels(watched.labels)} ({found})"

    def failing(self, values: str, whole: float) -> str:
        return (
            f"({values} / {whole!r})"
            if self.metric.kind == "errors"
            else f"(1 - {values} / {whole!r})"
        )

    def mean(self, window_s: float) -> str:
        if not self.volume:
            return f"avg_over_time({steps(self.watched, window_s)})"
        on = f"{self.on_volume()} group_left ()"
        weighed = steps(self.watched, window_s, f"{finite(self.watched)} * {on} {self.counts()}")
        return f"(sum_over_time({weighed}) / {on} ({self.events(window_s)} > 0))"

    def events(self, window_s: float = 0) -> str:
        """Behind each series, in the newest step or in a longer time."""
        counts = steps(self.watched, window_s, self.counts())
        return f"{'sum' if window_s else 'last'}_over_time({counts})"

    def counts(self) -> str:
        volume = self.volume or self.watched
        shared = by_labels(shared_labels(self.watched, volume))
        return f"(sum by {shared} ({finite(volume)}) * {self._per_step()})"

    def _per_step(self) -> int:
        return self.volume.step_s if self.volume and self.volume.metric.unit.endswith("/s") else 1

    def enough(self) -> float:
        return self.metric.min_volume * self._per_step() or ENOUGH_EVENTS

    def on_volume(self) -> str:
        return f"on {by_labels(shared_labels(self.watched, self.volume or self.watched))}"


def finite(watched: Watched) -> str:
    if watched.metric.counter:  # a fall is a restart
        return f"(idelta({steps(watched, 2 * watched.step_s, watched.query)}) >= 0)"
    return f"(({watched.query}) > -Inf < +Inf)"


def steps(watched: Watched, window_s: float, of: str = "") -> str:
    """The samples at the ends of the steps. Prometheus 2 would include both ends of the range."""
    window_ms = max(window_s, watched.step_s) * 1000 - 1
    return f"({of or finite(watched)})[{window_ms:.0f}ms:{watched.step_s}s]"


def newest(watched: Watched) -> str:
    return f"last_over_time({steps(watched, 0)})"


def _all_labels(watched: Watched) -> list[str]:
    return sorted({label for subject in watched.subjects for label in labels_of(subject)})


def shared_labels(one: Watched, other: Watched) -> list[str]:
    theirs = _all_labels(other)
    return [label for label in _all_labels(one) if label in theirs]


def during(covers: Callable[[Floats], Bools], at: float, grace_s: int) -> str:
    """Something at those times, which are listed for some weeks, and otherwise nothing."""
    times = np.arange(at // WEEK * WEEK, (at // WEEK + 1 + WEEKS_AHEAD) * WEEK, MINUTE)
    edges = np.flatnonzero(np.diff(covers(times), prepend=False, append=False))
    spans = zip(times[edges[::2]], times[edges[1::2] - 1] + (grace_s or MINUTE), strict=True)
    listed = [f"vector(time()) >= {start:.0f} < {end:.0f}" for start, end in spans]
    return f"({' or '.join(listed) or 'vector(0) > 1'})"
