"""The one loader: a target's samples, ready for `check`, `refresh` and `backtest`."""

from collections.abc import Callable, Collection, Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cache, partial
from typing import TYPE_CHECKING, cast

import numpy as np

from twogate import sources
from twogate.base.errors import SourceError
from twogate.base.secrets import mask
from twogate.base.times import DAY, HOUR, MINUTE, just_before
from twogate.detect.scan import LOOKBACK_S, STEPS_BACK
from twogate.home.targets import Target, fleet_or_gap
from twogate.judge.parts import is_retired
from twogate.judge.prepare import extent, prepared, unit_of, with_quiet_series
from twogate.model.baseline import SILENCE, STEP, Baseline
from twogate.model.components import component_of
from twogate.model.rules import Rules
from twogate.model.runs import Fleet
from twogate.model.series import Healthcheck, Missing, Series, Span
from twogate.sources import MetricSource

if TYPE_CHECKING:
    from twogate.sources.backend import Backend

RECENT_S = 2 * HOUR + 15 * MINUTE  # a check's usual window, and the steps that reach into it
_FEW_STEPS = 24
_NOT_READ = "The newest scrapes were not read, so findings may be late"


@dataclass(frozen=True)
class Loaded:
    """`items` can be read once, and `notes` is complete only after that."""

    items: Iterable[Series | Missing]
    notes: list[str]
    fleet: Fleet | None = None
    lag_s: float = 0  # how far the source runs behind the clock
    # A query that shows a series' samples between two times; empty if the source has none.
    reproduce: Callable[[Series, float, float], str] = lambda series, after, until: ""
    # The newest samples by subject, where the source has them at a much shorter step.
    recent: Callable[[], dict[str, Series]] = dict

    def learnable(self, until: float) -> Iterator[Series | Missing]:
        """`items`, but each series that is too young to have many steps comes scrape by scrape."""
        for item in self.items:
            if (
                isinstance(item, Series)
                and 0 < len(item) < _FEW_STEPS
                and item.times[0] > until - RECENT_S
            ):
                item = self.recent().get(item.name, item)
            yield item

    def split(self) -> tuple[list[Series], list[Missing]]:
        items = list(self.items)
        series = [item for item in items if isinstance(item, Series)]
        return series, [item for item in items if isinstance(item, Missing)]


def load(
    target: Target,
    after: float,
    until: float,
    *,
    expected: Collection[str] = (),
) -> Loaded:
    """The samples with `after < time <= until`; a fleet is always read from its start.

    `expected` has the subjects with baselines. A source that cannot be reached gives a Missing.
    """
    if target.is_fleet:
        fleet = fleet_or_gap(target, until)
        return Loaded(fleet.missing, list(fleet.notes), fleet)
    source = sources.metric_source(target.healthcheck)
    items = fetch(source, target.healthcheck, after, until, expected)
    recent = cache(
        partial(_recent, source, target.healthcheck, max(after, until - RECENT_S), until)
    )
    return Loaded(items, source.notes, None, source.lag_s, source.reproduce, recent)


def _recent(
    source: MetricSource, healthcheck: Healthcheck, after: float, until: float
) -> dict[str, Series]:
    """The samples at the rate of their scrapes. A failure costs only speed, so it gives a note."""
    if healthcheck.source_type == "file":
        return {}
    backend = cast("Backend", source)
    try:
        metrics = backend.scraped(healthcheck.metrics, after, until - source.lag_s)
    except SourceError as error:
        backend.note(f"{_NOT_READ}: {error.problem}")
        return {}
    metrics = [replace(m, unit=unit_of(healthcheck.metric_for(m.name))) for m in metrics]
    found = {}
    # Jobs may be scraped at different rates. Each series comes at the shortest step that has it.
    for step_s in sorted({metric.step_s for metric in metrics}, reverse=True):
        quick = replace(healthcheck, metrics=tuple(m for m in metrics if m.step_s == step_s))
        for item in fetch(source, quick, after, until):
            if isinstance(item, Series):
                times = item.events.times if item.events else item.times
                if len(times) > 1 and np.median(np.diff(times)) <= step_s:
                    found[item.name] = _with_own_counts(item, healthcheck, backend)
            elif item.unreachable:
                backend.note(f"{_NOT_READ}: {item.why}")
    return found


def _with_own_counts(series: Series, healthcheck: Healthcheck, source: "Backend") -> Series:
    """The series with each scrape's own events, where its volume counts those of a whole step."""
    volume = healthcheck.metric_for(series.metric.volume or series.name)
    if series.events is None or unit_of(volume).endswith("/s"):
        return series
    counts = series.events.counts * series.metric.step_s / source.step_s(volume)
    return replace(series, events=replace(series.events, counts=counts))


def fetch(
    source: MetricSource,
    healthcheck: Healthcheck,
    after: float,
    until: float,
    expected: Collection[str] = (),
) -> Iterator[Series | Missing]:
    """The prepared series, or a Missing for an unreachable source. `expected` have baselines."""
    metrics = healthcheck.metrics
    try:
        raw: Iterable[Series | Missing] = source.fetch(metrics, after, until)
        raw = with_quiet_series(raw, metrics, expected)
        span = after, until - source.lag_s
        if any(metric.sparse for metric in metrics):
            raw = list(raw)
            span = _counted_span([item for item in raw if isinstance(item, Series)], span)
        for item in prepared(raw, healthcheck, span, expected):
            subject = item.subject if isinstance(item, Missing) else item.name
            if not is_retired(subject, healthcheck):
                yield located(item, healthcheck) if isinstance(item, Missing) else item
    except SourceError as error:
        yield Missing(healthcheck.name, mask(str(error)), unreachable=True)


def located(gap: Missing, healthcheck: Healthcheck) -> Missing:
    """The gap, with the component that it belongs to."""
    template = healthcheck.metric_for(gap.subject).component
    return replace(gap, component=component_of(gap.subject, template))


def _counted_span(fetched: list[Series], asked: Span) -> Span:
    """The span in which a sparse count's silence means zero: since the source's first sample."""
    after, until = asked
    first, last = extent(fetched) or (until, until)
    if not after:  # all that there is was asked for
        return just_before(first), last
    if any(len(series) and not series.metric.sparse for series in fetched):
        return max(after, just_before(first)), until
    return asked


def lookback_s(healthcheck: Healthcheck, rules: Rules, baselines: Iterable[Baseline]) -> float:
    """How much history a check needs before its window."""
    baselines = list(baselines)
    silent_s = max((baseline.traits.get(SILENCE, 0) for baseline in baselines), default=0)
    steps = [metric.step_s for metric in healthcheck.metrics]
    steps += [baseline.traits.get(STEP, 0) for baseline in baselines]
    conditions = [t.condition for t in rules.thresholds] + [e.ceiling for e in rules.chronic]
    step_s = max(steps, default=0) or DAY / STEPS_BACK
    lasting_s = max((condition.for_s for condition in conditions if condition), default=0)
    # The newest sample of a metric that keeps office hours may be from before a long weekend.
    closed_s = 7 * DAY * any(m.expect for m in (healthcheck.defaults, *healthcheck.metrics))
    return max(LOOKBACK_S, STEPS_BACK * step_s, lasting_s + 2 * step_s, 3 * silent_s) + closed_s
