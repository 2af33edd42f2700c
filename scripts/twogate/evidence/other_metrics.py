"""A suspect's series that its healthcheck leaves out, and which of them moved most."""

import math
import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from twogate.base.times import MINUTE
from twogate.evidence.contrast import safe_text
from twogate.evidence.periods import Periods
from twogate.model.components import component_of
from twogate.model.kinds import guess
from twogate.model.mechanism import Mechanism
from twogate.model.series import Floats, Healthcheck, Series
from twogate.sources.backend import quoted, series_name
from twogate.sources.grid import Grid, finished
from twogate.sources.prometheus.promql import (
    fixed_labels,
    label_name,
    one_of,
    selector,
    selectors,
    split_selector,
)
from twogate.sources.prometheus.reply import read_series
from twogate.sources.prometheus.source import Prometheus

MOST_SERIES = 1500  # of one suspect; the metrics with the most series are left out first
_STEPS = 60
_HISTORY_S = 30 * MINUTE
_LEAST_HISTORY = 8  # steps
_SHOWN = 3
_LEAST_FOLD, _COMPLAINT_FOLD = 3, 10  # times the top of its usual range
_TIMEOUT_S = 10
_NO_NEWS = (  # times, a scrape's own figures, and a runtime's bookkeeping
    ".*_(bucket|sum|created|info|time_seconds|timestamp_seconds)|ALERTS.*|up"
    "|(scrape|promhttp|python_gc|go_gc|go_memstats|nodejs_active|nodejs_heap_space)_.*"
)
_PART = re.compile(r"_(total|count|sum|bucket)$")
_IDLE = re.compile(r"(?i)idle in transaction|(?:activity|processlist|session).* (?:idle|sleep)")
_COMPLAINT = re.compile(
    r"(?i)err(?:or|s)|exception|fail|accessexclusive|deadlock|blocked|wait(?:s|ing)|lock_wait"
    r"| lock\b|timeout|reject|refus|evict|oom|throttl"
)
_TELLING = re.compile(r"(?i)(?<![bc])lock|wait|drop|pending|queue|abort|retr|pool|rollback|active")


def addresses(healthcheck: Healthcheck, at: float) -> dict[str, str]:
    """Return the component at each `host:port` that Prometheus scrapes. Raises SourceError."""
    targets = _narrowed(healthcheck, "up", [])
    query = f"count by (job, instance, service, app) (last_over_time({targets}[1h]))"
    found = _server(healthcheck).call("query", {"query": query, "time": at})
    return {
        labels.get("instance", ""): component_of(series_name("", labels))
        for labels, _, _ in read_series(found)
    }


def moved_most(
    healthcheck: Healthcheck, own: Sequence[Series], periods: Periods
) -> Iterator[Mechanism]:
    """Yield the few that moved most, in two queries. `own` has the suspect's watched series.

    Raises SourceError.
    """
    component, labels = own[0].component, _identity(own)
    if not labels:
        return
    server, matchers = (
        _server(healthcheck),
        [f"{label_name(k)}={quoted(v)}" for k, v in labels.items()],
    )
    everything = _narrowed(healthcheck, "", [*matchers, f'__name__!~"{_NO_NEWS}"'])
    form = {"query": f"count by (__name__) ({everything})", "time": periods.until}
    counts = sorted(
        (n[0], row["__name__"]) for row, _, n in read_series(server.call("query", form))
    )
    totals = np.cumsum([count for count, _ in counts])
    felt = _felt_names(own)
    names = [name for (_, name), total in zip(counts, totals, strict=True) if total <= MOST_SERIES]
    if not (names := [name for name in names if _PART.sub("", name) not in felt]):
        return
    first = periods.since - max(_HISTORY_S, 2 * (periods.until - periods.since))
    step_s = 15 * math.ceil((periods.until - first) / _STEPS / 15 - 0.5)
    grid = finished(first, periods.until, step_s)
    found = server.query_range(
        _narrowed(healthcheck, "", [*matchers, one_of("__name__", names)]), grid
    )
    rows = list(read_series(found))
    shared = _shared([row for row, _, _ in rows])
    begins = min((times[0] for _, times, _ in rows), default=0)
    best: dict[str, Mechanism] = {}
    for row, times, values in rows:
        name = row.pop("__name__", "")
        telling = {k: v for k, v in row.items() if v and k not in shared and k not in labels}
        samples = _filled(np.array(times), np.array(values), grid, begins)
        moved = _moved(component, name, telling, samples, periods)
        if moved and moved.size > best.get(_PART.sub("", name), moved).size - 1e-9:
            best[_PART.sub("", name)] = moved
    yield from sorted(best.values(), key=lambda each: (-each.size, each.what))[:_SHOWN]


def _server(healthcheck: Healthcheck) -> Prometheus:
    server = Prometheus(healthcheck)
    server.timeout_s = min(server.timeout_s, _TIMEOUT_S)
    return server


def _narrowed(healthcheck: Healthcheck, name: str, matchers: Sequence[str]) -> str:
    return selector(name, [*matchers, healthcheck.source.text("match", "").strip().strip("{}")])


def _identity(own: Sequence[Series]) -> dict[str, str]:
    """Return the labels that pick out the series of a component, or none if nothing does."""
    for series in own:
        labels = {**fixed_labels(series.metric.query), **series.labels}
        for label, value in labels.items():
            if component_of(series_name("", {label: value})) == series.component:
                return {label: value} | {k: v for k, v in labels.items() if k == "namespace"}
    jobs = {fixed_labels(series.metric.query).get("job") for series in own} - {None}
    return {"job": str(jobs.pop())} if len(jobs) == 1 else {}


def _felt_names(own: Sequence[Series]) -> set[str]:
    """Return the metrics behind its traffic, errors and latency, which the findings have told."""
    felt = (s.metric for s in own if s.metric.kind in ("traffic", "errors", "latency"))
    used = (each for metric in felt for each in selectors(metric.query or metric.name))
    return {_PART.sub("", split_selector(each)[0]) for each in used}


def _shared(rows: Sequence[Mapping[str, str]]) -> set[str]:
    """Return the labels that have one value on several metrics, and so tell no series apart."""
    values, names = defaultdict[str, set[str]](set), defaultdict[str, set[str]](set)
    for row in rows:
        for label, value in row.items():
            values[label].add(value)
            names[label].add(_PART.sub("", row.get("__name__", "")))
    return {label for label in values if len(values[label]) == 1 and len(names[label]) > 3}


def _filled(times: Floats, values: Floats, grid: Grid, begins: float) -> tuple[Floats, Floats]:
    """Return the samples with zeros before the first, as a series appears with its first event."""
    earlier = np.arange(begins, times[0] - grid.step_s / 2, grid.step_s)
    times, values = np.r_[earlier, times], np.r_[np.zeros(len(earlier)), values]
    return times[np.isfinite(values)], values[np.isfinite(values)]


def _moved(
    component: str,
    name: str,
    labels: Mapping[str, str],
    samples: tuple[Floats, Floats],
    periods: Periods,
) -> Mechanism | None:
    (times, values), unit = samples, guess(name).unit
    if _is_counter(name, values):
        rises = np.diff(values)
        times, values = times[1:], np.where(rises < 0, values[1:], rises) * MINUTE / np.diff(times)
        unit = "/min"
    before, since = values[times <= periods.last], values[times > periods.since]
    if len(before) < _LEAST_HISTORY or not len(since):
        return None
    usual, edge, now = (
        float(np.median(before)),
        float(np.quantile(before, 0.95)),
        float(np.median(since)),
    )
    # Most falls are of traffic that no longer arrives, so only a rise counts.
    if now <= _LEAST_FOLD * edge or usual < 0:
        return None
    size = math.log1p(min(now / edge, 100) if edge else 20 + min(now, 10))
    words = " ".join([name, *labels.values()])
    is_idle = bool(_IDLE.search(words))
    is_error = bool(_COMPLAINT.search(words)) and not is_idle and now >= _COMPLAINT_FOLD * edge
    size *= 1 if is_error or is_idle else 0.7 if _TELLING.search(words) else 0.4
    what = safe_text(series_name(name, labels))
    return Mechanism(
        component, "metric", what, now, usual, size, is_error=is_error, is_idle=is_idle, unit=unit
    )


def _is_counter(name: str, values: Floats) -> bool:
    """Return whether a series only counts up. A name that ends in `_count` may be a gauge's."""
    rises = np.diff(values)
    least = 3 if _PART.search(name) else len(rises) / 2
    return name.endswith("_total") or bool((rises >= 0).all() and (rises > 0).sum() >= least)
