"""Asking for a metric's newest samples at the rate at which they were scraped."""

from dataclasses import replace
from math import ceil

from twogate.base.times import MINUTE
from twogate.model.series import Metric
from twogate.sources.prometheus.promql import (
    narrowed,
    selectors,
    selects_many_names,
    with_first_samples,
    with_rate_range,
)

COUNTED_S = 5 * MINUTE  # the span in which scrapes are counted
_INTERVALS_S = (1, 2, 3, 5, 10, 15, 20, 30, 45, 60, 90, 120)
_LEAST_STEP_S = 10
_LONGEST_STEP_S = 5 * MINUTE  # a person who asks for a longer step is in no hurry


def scrapes_query(metrics: list[Metric]) -> str:
    """For each metric, labelled `n` with its place: the most scrapes of a series, by job."""

    def counts(place: int, metric: Metric) -> str:
        own = dict.fromkeys(selectors(metric.query or metric.name))
        each = " or ".join(f"count_over_time({selector}[{COUNTED_S}s])" for selector in own)
        return f'label_replace(max by (job) ({each}), "n", "{place}", "", "")'

    return " or ".join(counts(*each) for each in enumerate(metrics))


def can_narrow(metric: Metric, step_s: int) -> bool:
    """Whether its query would mean the same at a shorter step, and no `persistence` is set."""
    query = metric.query or metric.name
    summed = metric.sparse or metric.settings.text("aggregate", "") == "sum"
    if (
        summed
        or metric.persistence
        or metric.alert
        or not 2 * _LEAST_STEP_S < step_s <= _LONGEST_STEP_S
    ):
        return False
    if metric.counter and (selectors(query) != [query] or selects_many_names(query)):
        return False
    return bool(selectors(query) and narrowed(query, step_s))


def at_scrape_rate(
    metric: Metric, step_s: int, scrapes: float, looks_back: bool = False
) -> Metric | None:
    """The metric with a step of one scrape, or of a few quick ones. None if that gains little.

    Its values keep their unit, so a count is still what a whole `step_s` would hold at that rate.
    `looks_back`: the server's `rate` takes in the sample before its range, as in VictoriaMetrics.
    """
    interval_s = min(_INTERVALS_S, key=lambda each: abs(COUNTED_S / each - scrapes))
    short_s = interval_s * ceil(_LEAST_STEP_S / interval_s)
    if 2 * short_s >= step_s:
        return None
    query = metric.query or metric.name
    query = narrowed(f"increase({query}[$step])" if metric.counter else query, step_s)
    if metric.kind in ("errors", "availability", "traffic"):
        query = with_first_samples(query, short_s)
    # A rate over this range spans just one step, so that no request is counted in two.
    query = with_rate_range(query, short_s if looks_back else short_s + interval_s, looks_back)
    return replace(metric, query=query, step_s=short_s, counter=False)
