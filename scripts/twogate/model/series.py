"""What is watched, and the series that sources return. Times are seconds since the epoch."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from datetime import date
from functools import cached_property
from math import inf
from pathlib import Path
from typing import TYPE_CHECKING, Literal, TypeAlias, get_args

from twogate.base.settings import Settings
from twogate.model.components import component_of, labels_of
from twogate.model.kinds import KINDS, Kind, Role, Worse, guess, is_backlog

if TYPE_CHECKING:  # numpy stays unimported so that `twogate record` starts quickly
    import numpy as np
    from numpy.typing import NDArray

    from twogate.model.hours import Hours

    Floats: TypeAlias = NDArray[np.float64]
    Bools: TypeAlias = NDArray[np.bool_]
else:
    Floats = Bools = object

Span: TypeAlias = tuple[float, float]
Sensitivity: TypeAlias = Literal["low", "normal", "high"]

SENSITIVITIES: tuple[Sensitivity, ...] = get_args(Sensitivity)
# The `[source]` keys and the `[[metric]]` keys that every source of metrics understands.
SOURCE_KEYS = frozenset({"type", "timezone", "holidays", "sensitivity", "component", "expect"})
METRIC_KEYS = frozenset(
    {"name", "query", "kind", "component", "unit", "role", "worse", "step", "counter", "sparse"}
    | {"volume", "min_volume", "limit", "objective", "parts", "expect", "depends_on", "runbook"}
    | {"sensitivity", "persistence", "band", "margin", "alert"}
)
HARMFUL_SHARE = 0.05  # of events: more failures than this are harm, whatever the history holds
FULL_ROOM = 0.02  # of a limit: file systems and pools refuse work just short of it
_SIDES = {"high": (1,), "low": (-1,), "both": (1, -1)}


@dataclass(frozen=True)
class Calendar:
    """The clock and the days off that a metric's users live by."""

    zone: str = "UTC"
    holidays: tuple[str, ...] = ()  # public calendars, such as "US" or "DE-BY"
    dates: frozenset[date] = frozenset()  # the operator's own days off


@dataclass(frozen=True)
class Metric:
    """One `[[metric]]` table. `settings` is the table itself, for a backend's own keys."""

    name: str
    role: Role = "impact"
    worse: Worse = "both"
    query: str = ""
    unit: str = ""
    step_s: float = 0  # 0: the source's step, or else the spacing of the samples
    counter: bool = False  # only ever grows; judged by its increase in each step
    sparse: bool = False  # published only when not zero
    volume: str = ""  # for a ratio or a latency, the metric that counts the events behind it
    min_volume: float = 0  # with fewer events in a step, steps are pooled; 0: the default
    persistence: int = 0  # samples in a row outside the band; 0: the default for its step
    percentiles: tuple[float, float] | None = None  # a plain band such as (5, 95)
    margin: float | None = None  # the smallest move that matters, as a share of the median
    depends_on: tuple[str, ...] = ()
    per_run: bool = False  # a sample for each run of a skill, so uneven times are expected
    settings: Settings = field(default_factory=Settings, compare=False)
    kind: Kind = "other"
    component: str = ""  # a name, or a template of labels such as "{job}"
    limit: float | None = None  # the value at which a capacity is full
    limit_metric: str = ""  # or the metric that gives that value
    objective: float | None = None  # the share of events that must be good, such as 0.999
    parts: tuple[str, ...] = ()  # labels whose values come and go, beside the usual ones
    expect: Hours | None = None  # when it has samples; None: always
    runbook: str = ""
    alert: str = ""  # an alert rule's severity. It has no band, and silence means that all is well
    sensitivity: Sensitivity = "normal"
    calendar: Calendar = Calendar()
    bounds: tuple[float, float] = (-inf, inf)  # the values that it can take; set when it is loaded

    @property
    def best(self) -> float | None:
        """The value that cannot be bettered: no errors, or full availability."""
        low, high = self.bounds
        if self.kind == "errors" and self.worse != "low" and low > -inf:
            return low
        return high if self.kind == "availability" and self.worse != "high" and high < inf else None

    @property
    def may_be_zero(self) -> bool:
        """Whether zero is good news, as for errors or a backlog, and no sign that it has died."""
        is_count = self.kind == "errors" or not self.unit or is_backlog(self.name)
        return is_count and "high" in (self.worse, KINDS[self.kind].worse) and self.worse != "low"

    @property
    def harmful_sides(self) -> tuple[int, ...]:
        """The moves that users are known to feel: 1 for a rise, and -1 for a fall.

        That is known from the metric's kind, or because its healthcheck says so.
        """
        if self.role != "impact":
            return ()
        if self.worse != "both" or "worse" in self.settings:
            return _SIDES[self.worse]
        usually = KINDS[self.kind]
        if usually.role == "impact" and usually.worse != "both":
            return _SIDES[usually.worse]
        return _SIDES["both"] if "role" in self.settings else ()

    @property
    def harmless(self) -> tuple[float, float]:
        """The lowest and highest values that are not plain harm. No learned band goes further."""
        whole, best = self.bounds[1], self.best
        if best is not None and whole < inf and self.role == "impact" and self.objective is None:
            room = HARMFUL_SHARE * whole
            return (whole - room, inf) if best == whole else (-inf, room)
        if self.limit and self.worse != "low":
            return -inf, self.limit * (1 - FULL_ROOM)
        return -inf, inf

    @property
    def can_hurt(self) -> bool:
        """Whether it can open the impact gate without a hard threshold."""
        has_limit = self.limit is not None or bool(self.limit_metric)
        return self.role == "impact" or has_limit or self.objective is not None

    def guessed(self, name: str, unit: str) -> Metric:
        """With this name and unit, and the kind that they suggest.

        A guess must not silence anything, so the role stays. Only what cannot be too good, such
        as errors, availability and a cache's hit ratio, gets a bad direction.
        """
        found = guess(name, unit)
        one_sided = found.kind in ("errors", "availability") or found.limit is not None
        one_sided |= found.kind == "other" and found.worse != "both"
        worse = found.worse if one_sided else self.worse
        return replace(self, name=name, unit=unit, kind=found.kind, worse=worse, limit=found.limit)


@dataclass(frozen=True)
class Healthcheck:
    """A service or fleet, as its file describes it for one environment."""

    name: str
    root: Path  # relative paths start here
    source: Settings
    metrics: tuple[Metric, ...] = ()
    env: str = "prod"
    settings: Settings = field(default_factory=Settings)  # the whole file: [[notify]], [model] ...
    defaults: Metric = Metric("")  # what `[source]` says of every metric
    retired: tuple[str, ...] = ()  # globs of the components and subjects that are gone for good

    @property
    def source_type(self) -> str:
        return self.source.text("type").lower()

    def default_metric(self, name: str, unit: str = "") -> Metric:
        """For a column of a file, where no `[[metric]]` is declared."""
        return self.defaults.guessed(name, unit)

    def metric_for(self, subject: str) -> Metric:
        name = subject.partition("{")[0]
        return self._by_name.get(subject) or self._by_name.get(name) or self.default_metric(name)

    @cached_property
    def _by_name(self) -> dict[str, Metric]:
        return {metric.name: metric for metric in self.metrics}


@dataclass(frozen=True, eq=False)
class Events:
    """What a ratio or a latency rests on, step by step, before quiet steps were pooled."""

    times: Floats  # every step at which its volume is known
    counts: Floats
    values: Floats  # NaN where the step has no value
    enough: float  # with fewer events than this, a step says little by itself


@dataclass(frozen=True, eq=False)
class Series:
    """Samples with strictly increasing times and finite values; a missing one is left out.

    The last three fields have times of their own, so they need no cutting when the samples are cut.
    """

    name: str  # the subject: the metric's name, then `{label="value"}` if it has many series
    metric: Metric
    times: Floats
    values: Floats
    events: Events | None = None
    limits: Series | None = None  # of a capacity whose limit is another metric
    discarded: Floats | None = None  # the times of samples that were not finite, or not readable

    def __len__(self) -> int:
        return len(self.times)

    @property
    def component(self) -> str:
        """Empty if nothing names one; the series then belongs to its healthcheck as a whole."""
        return component_of(self.name, self.metric.component)

    @property
    def labels(self) -> Mapping[str, str]:
        return labels_of(self.name)

    def between(self, after: float, until: float) -> Series:
        """The samples with `after < time <= until`."""
        find = self.times.searchsorted
        first, stop = find(after, "right"), find(until, "right")
        if stop - first == len(self.times):
            return self
        times, values = self.times[first:stop], self.values[first:stop]
        return Series(
            self.name, self.metric, times, values, self.events, self.limits, self.discarded
        )


@dataclass(frozen=True)
class Missing:
    """Something that a source could not supply, and why."""

    subject: str
    why: str
    unreachable: bool = False  # the backend failed or refused, as opposed to having no data
    component: str = ""
    undefined: bool = False  # it has samples, but each is 0 divided by 0
