"""From a source's raw samples to the values that are judged: the same for every source."""

import re
from collections import defaultdict
from collections.abc import Collection, Hashable, Iterable, Iterator, Sequence
from dataclasses import replace
from math import inf

import numpy as np

from twogate.base.times import MINUTE, iso_date
from twogate.detect.timing import step_of
from twogate.judge.parts import family_of, pod_labels
from twogate.judge.volume import as_volume, events_in_each_step, pooled, summed
from twogate.model.components import labels_of
from twogate.model.kinds import WHOLES, guess
from twogate.model.rules import metric_of
from twogate.model.series import Healthcheck, Metric, Missing, Series, Span

_SPARSE_STEP_S = 5 * MINUTE  # a sparse count's own spacing says nothing of its step
_OVERSHOOT = 1.01  # interpolated rates put a ratio slightly over its whole
_NEARLY_ALL = 0.98
_RARE = 0.01
_FEW_EVENTS = 10  # after a step with fewer, a route's next may well have none
_LATE_STEPS = 3
_COUNTER_SAMPLES = 24
_COUNTED = re.compile(r"(?i)[\W_](total|count|sum)$")
_SIGN_OF_LIFE = re.compile(r"(?i)(?<![a-z])(up|uptime|healthy|ready|alive|probe)(?![a-z])")
_SHARE = re.compile(r"(?i)usage|(utili[sz]ation)")
_STOCKS = ("capacity", "resource", "latency", "availability")
_RATE = re.compile(r"[^*/]*\bi?rate\([^*/]*")


def prepared(
    fetched: Iterable[Series | Missing],
    healthcheck: Healthcheck,
    span: Span,
    expected: Collection[str] = (),
) -> Iterator[Series | Missing]:
    """The series as they are judged. `span` ends at the last full step; `expected` have baselines.

    It streams, holding back only the series that need another, and those that they need.
    """
    metrics = healthcheck.metrics
    needed = {metric.volume for metric in metrics} | {metric.limit_metric for metric in metrics}
    held: dict[str, Series] = {}
    gaps: dict[str, Missing] = {}
    absent = set(expected)
    for item in fetched:
        if isinstance(item, Missing):
            gaps[item.subject] = item
        elif item.metric.sparse and not len(item) and item.name not in expected:
            gaps[item.name] = Missing(item.name, _never_sampled(span))
        else:
            series = _on_its_own(item, healthcheck, span)
            absent.discard(series.name)
            if series.metric.name in needed or _needs_company(series.metric):
                held[series.name] = series
            else:
                yield series
    unsampled = [name for name in sorted({*absent, *gaps}) if not _has_failed(name, gaps)]
    empty = [_empty(name, healthcheck) for name in unsampled]
    held |= {series.name: series for series in _with_quiet_routes([*held.values()], empty)}
    company = _Company(held.values())
    quiet = [s for s in empty if s.metric.volume and company.is_quiet(s)]
    for series in [*held.values(), *quiet]:
        gaps.pop(series.name, None)
        yield from company.joined(series)
    # One of a metric's label sets may always be 0 of 0, as a partition with no inodes is.
    yield from (
        g
        for g in gaps.values()
        if not (g.undefined and "{" in g.subject and g.subject not in expected)
    )


def with_quiet_series(
    fetched: Iterable[Series | Missing], metrics: Sequence[Metric], expected: Collection[str]
) -> Iterator[Series | Missing]:
    """The items, and an empty series for each expected sparse one that the reply lacks."""
    sparse = {metric.name: metric for metric in metrics if metric.sparse}
    absent = {name for name in expected if metric_of(name) in sparse}
    labelled = {metric_of(name) for name in absent}
    for item in fetched:
        if isinstance(item, Missing):
            absent = {name for name in absent if item.subject not in (name, metric_of(name))}
        elif not len(item) and item.name in labelled and item.name not in absent:
            continue  # it stands for "no points at all", which the label sets will say
        else:
            absent.discard(item.name)
        yield item
    for name in sorted(absent):
        yield Series(name, sparse[metric_of(name)], np.empty(0), np.empty(0))


def extent(all_series: Iterable[Series]) -> Span | None:
    """The span from the first sample of any series to the last."""
    ends = [float(s.times[end]) for s in all_series if len(s) for end in (0, -1)]
    return (min(ends), max(ends)) if ends else None


def is_counter(series: Series, kind: object) -> bool:
    """Whether it only grows, but for a rare restart. A disk or a lag may do so too."""
    values, named_so = series.values, bool(_COUNTED.search(series.metric.name.partition("{")[0]))
    if len(values) < _COUNTER_SAMPLES or (kind in _STOCKS and not named_so):
        return False
    falls = values[1:] < values[:-1]
    rises = np.count_nonzero(values[1:] > values[:-1])
    if not (np.count_nonzero(falls) * 20 < rises and (named_so or 2 * rises > len(falls))):
        return False
    return bool((values[1:][falls] < values[:-1][falls] / 2).all() and values.min() >= 0)


def share_unit(series: Series) -> str:
    """`ratio` or `%` for a capacity whose name says that it is a share, but not in which unit."""
    name = series.metric.name
    if not (share := _SHARE.search(name)) or guess(name).unit or guess(name, "%").limit != 100:
        return ""
    most = series.values.max(initial=0)
    if 0 < most <= 1:
        return "ratio"
    return "%" if share[1] and 1 < most <= 100 * _OVERSHOOT else ""  # a usage may be in GB


def increases(counter: Series) -> Series:
    """Growth in each step. A fall is a restart, and what was counted across it is not known."""
    if len(counter) < 2:
        return counter.between(0, 0)
    growth = np.diff(counter.values) * step_of(counter) / np.diff(counter.times)
    known = growth >= 0
    return replace(counter, times=counter.times[1:][known], values=growth[known])


def filled(sparse: Series, span: Span) -> Series:
    """Zero for each step with no sample; samples that share a step are added up."""
    step = sparse.metric.step_s or _SPARSE_STEP_S
    last = max(span[1] // step, np.ceil(sparse.times[-1] / step) - 1 if len(sparse) else 0)
    first = span[0] // step + 1
    slots = np.clip(np.ceil(sparse.times / step), first, last) - first
    sums = np.bincount(slots.astype(np.int64), sparse.values, max(0, int(last - first + 1)))
    times = (first + np.arange(len(sums))) * float(step)
    metric = replace(sparse.metric, step_s=step)
    return replace(sparse, metric=metric, times=times, values=sums.astype(np.float64))


def _never_sampled(span: Span) -> str:
    since = f" since {iso_date(span[0])}" if span[0] > 0 else ""
    return (
        f"it has had no sample{since} and has no baseline, so its name or query may be wrong. "
        "If they are right, make the query give 0 when there is nothing to count."
    )


def _on_its_own(series: Series, healthcheck: Healthcheck, span: Span) -> Series:
    metric = series.metric
    if not healthcheck.metrics:
        # Only a stretch is seen here, in which what looks like a ratio may be an idle percentage.
        unit = metric.unit or ("%" if share_unit(series) == "%" else "")
        step_s, metric = metric.step_s, healthcheck.default_metric(metric.name, unit)
        if (counter := is_counter(series, metric.kind)) or step_s:
            metric = replace(metric, step_s=step_s, counter=counter)
    if (lost := series.discarded) is not None and len(series) and pod_labels(series.name, metric):
        # A wide export has NaN for a pod before it starts and after it ends.
        series = replace(
            series, discarded=lost[(lost > series.times[0]) & (lost < series.times[-1])]
        )
    series = increases(series) if metric.counter else series
    series = replace(series, metric=with_unit_and_bounds(metric, series))
    return filled(series, span) if metric.sparse else series


def unit_of(metric: Metric) -> str:
    """The unit that is stated, or else that its name or its query shows."""
    unit = metric.unit or guess(metric.name).unit
    return "/s" if not unit and metric.kind == "traffic" and _RATE.fullmatch(metric.query) else unit


def with_unit_and_bounds(metric: Metric, series: Series) -> Metric:
    if (unit := unit_of(metric)) != metric.unit:
        metric = replace(metric, unit=unit)
    if not (len(series) and metric.kind in ("errors", "availability", "capacity", "other")):
        return metric
    whole = WHOLES.get(unit) or metric.limit or (inf if unit else _evident_whole(metric, series))
    if whole == inf and metric.kind == "other":
        return metric
    least = 0 if series.values.min() >= 0 else -inf
    most = whole if series.values.max() <= whole * _OVERSHOOT else inf
    unit = unit or ("ratio" if whole == 1 and not metric.limit and metric.kind != "errors" else "")
    return replace(metric, unit=unit, bounds=(least, most))


def _evident_whole(metric: Metric, series: Series) -> float:
    """1 or 100 for what is plainly a share, though it has no unit; else infinite."""
    most = float(series.values.max())
    if metric.kind == "availability":  # unless it counts successes
        is_percent = most > 90 or metric.name.lower().endswith("availability")
        return 1 if most <= _OVERSHOOT else 100 if is_percent else inf
    if _is_ratio(metric) and most <= 1 and np.median(series.values) < _RARE:
        return 1  # in percent, its usual value would be under one in 10,000
    whole = 1 if most <= 1 else 100
    if metric.kind != "other" or not _NEARLY_ALL * whole < most <= whole:
        return inf
    usual = float(np.median(series.values))
    is_no_count = usual % 1 or re.search(r"(?i)uptime|avail$", metric.name)
    return whole if _NEARLY_ALL * whole < usual and is_no_count else inf


def _needs_company(metric: Metric) -> bool:
    return (
        bool(metric.volume or metric.limit_metric) or metric.kind == "traffic" or _is_ratio(metric)
    )


def _is_ratio(metric: Metric) -> bool:
    """Whether it is a share of events. A sign of life is not, and holds with no events too."""
    named_so = metric.unit in WHOLES or "rate" in metric.name.lower()
    is_share = metric.kind == "errors" or (
        metric.kind == "availability" and not _SIGN_OF_LIFE.search(metric.name)
    )
    return named_so and is_share


def _has_failed(name: str, gaps: dict[str, Missing]) -> bool:
    """Whether its query failed, or gave nothing at all, so that its absence says nothing of it."""
    return gaps[name].unreachable if name in gaps else metric_of(name) in gaps


def _empty(name: str, healthcheck: Healthcheck) -> Series:
    empty = Series(name, healthcheck.metric_for(name), np.empty(0), np.empty(0))
    return replace(empty, metric=with_unit_and_bounds(empty.metric, empty))


def _route_family(series: Series) -> Hashable | None:
    if series.metric.kind != "traffic" or pod_labels(series.name, series.metric):
        return None
    return family_of(series.name, series.metric)


def _with_quiet_routes(present: Sequence[Series], absent: Sequence[Series]) -> Iterator[Series]:
    """Each route's traffic, with a zero for the steps in which only its siblings had samples."""
    families: defaultdict[Hashable, list[Series]] = defaultdict(list)
    for series in (*present, *absent):
        if family := _route_family(series):
            families[family].append(series)
    for routes in families.values():
        steps = np.unique(np.concatenate([route.times for route in routes]))
        for route in routes:
            empty = steps[~np.isin(steps, route.times)]
            if len(route):
                # A busy route that misses a step or two is late, and one not yet born is not idle.
                last = route.times.searchsorted(empty) - 1
                late = empty - route.times[last] <= _LATE_STEPS * step_of(route)
                empty = empty[
                    (last >= 0) & ~(late & (events_in_each_step(route)[last] >= _FEW_EVENTS))
                ]
            if len(empty):
                times = np.concatenate((route.times, empty))
                values, order = np.append(route.values, np.zeros(len(empty))), times.argsort()
                yield replace(route, times=times[order], values=values[order])


class _Company:
    """The held series, for finding the volume or the limit that goes with each."""

    def __init__(self, held: Iterable[Series]) -> None:
        self._by_metric: defaultdict[str, list[Series]] = defaultdict(list)
        self._traffic: defaultdict[Hashable, list[Series]] = defaultdict(list)
        self._indexes: dict[Hashable, dict[Hashable, list[Series]]] = {}
        self._label_names: defaultdict[str, set[str]] = defaultdict(set)
        self._volume_names = set()
        for series in held:
            self._volume_names.add(series.metric.volume)
            if len(series):
                self._by_metric[series.metric.name].append(series)
                self._label_names[series.metric.name].update(series.labels)
                if series.metric.kind == "traffic":
                    self._traffic[_owner(series)].append(series)

    def joined(self, series: Series) -> Iterator[Series | Missing]:
        metric = series.metric
        if metric.limit_metric:
            limits = self._matching(series, metric.limit_metric)
            series = replace(series, limits=summed(limits) if limits else None)
            if not limits:
                yield Missing(series.name, f"its limit, {metric.limit_metric}, has no samples")
        if metric.volume:
            if volumes := self._matching(series, metric.volume):
                yield pooled(series, summed(volumes))
            else:
                yield Missing(series.name, f"its volume, {metric.volume}, has no samples")
        elif metric.name in self._volume_names:
            yield as_volume(series)
        elif volume := self._evident_volume(series):
            yield pooled(replace(series, metric=replace(metric, volume=volume.metric.name)), volume)
        else:
            yield series

    def is_quiet(self, absent: Series) -> bool:
        """Whether a ratio has no sample because it had next to no events."""
        if not (volumes := self._matching(absent, absent.metric.volume)):
            return False
        events = pooled(absent, summed(volumes)).events
        return events is not None and events.counts.sum() < events.enough

    def _matching(self, series: Series, name: str) -> list[Series]:
        """The series of another metric that agree with it on every label that the two share."""
        others, labels = self._by_metric.get(name, []), series.labels
        if len(others) == 1 and labels.keys().isdisjoint(others[0].labels):
            return others
        shared = tuple(key for key in labels if key in self._label_names[name])
        if (name, shared) not in self._indexes:
            index = self._indexes[name, shared] = {}
            for other in others:
                index.setdefault(tuple(map(other.labels.get, shared)), []).append(other)
        return self._indexes[name, shared].get(tuple(labels[key] for key in shared), [])

    def _evident_volume(self, ratio: Series) -> Series | None:
        """With no `volume` stated: the one count beside a ratio, if failures come out whole."""
        beside = self._traffic.get(_owner(ratio), [])
        if len(beside) != 1 or not len(ratio) or not _is_ratio(ratio.metric):
            return None
        _, own, theirs = np.intersect1d(ratio.times, beside[0].times, True, return_indices=True)
        counts = events_in_each_step(beside[0])[theirs]
        whole = WHOLES.get(ratio.metric.unit) or (1 if ratio.values.max() <= 1 else 100)
        numbers = np.concatenate((counts, counts * ratio.values[own] / whole))
        return beside[0] if len(own) and np.abs(numbers - numbers.round()).max() < 0.05 else None


def _owner(series: Series) -> Hashable:
    return series.component, frozenset(labels_of(series.name).items())
