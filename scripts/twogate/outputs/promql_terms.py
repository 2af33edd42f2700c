"""The pieces of PromQL that exported rules are made of. Clock times in them are UTC."""

import json
from collections.abc import Iterable, Mapping, Sequence
from itertools import groupby

from twogate.analysis.baseline import HOURS, Baseline
from twogate.analysis.hours import Hours
from twogate.times import DAY, WEEK


def selector(record: str, labels: Mapping[str, str]) -> str:
    pairs = (f"{name}={json.dumps(value, ensure_ascii=False)}" for name, value in labels.items())
    return f"twogate:{record}{{{', '.join(pairs)}}}"


def any_of(expressions: Iterable[str]) -> str:
    listed = list(expressions)
    return listed[0] if len(listed) == 1 else "\nor ".join(f"({each})" for each in listed)


def in_a_row(series: str, samples: int, step_s: int) -> str:
    """Where a series that is recorded once a step was there for that many steps."""
    if samples <= 1:
        return series
    span_ms = samples * step_s * 1000 - step_s * 500  # half a step clear of either edge
    return f"{series}\nand count_over_time({series}[{span_ms}ms]) >= {samples}"


def band_edge(baseline: Baseline, edge: str) -> str:
    """The `low` or `high` of the band that decides at the time of evaluation."""
    weekday, weekend = (
        _by_hour([getattr(baseline.band(hour, is_weekend), edge) for hour in range(HOURS)])
        for is_weekend in (False, True)
    )
    if weekend == weekday:
        return weekday
    return f"(({weekend})\nand day_of_week() % 6 == 0)\nor {weekday}"


def during(hours: Hours, grace_s: int) -> str:
    """Something within those hours and for `grace_s` after them, and otherwise nothing."""
    spans = []
    for start, length in hours.spans:
        shifted = f"vector(time() + {WEEK - start})"  # so that each span starts at midnight
        within = f"{shifted} % {DAY} <= {length + grace_s}"
        days = " or ".join(
            f"day_of_week({shifted}) == {(day + 1) % 7}" for day in sorted(hours.weekdays)
        )
        spans.append(within if len(hours.weekdays) == 7 else f"{within} and ({days})")
    return any_of(spans)


def _by_hour(values: Sequence[float]) -> str:
    """`or` takes the first that applies, so each run of equal hours names only its end."""
    terms, end = [], 0
    for value, alike in groupby(values):
        end += len(list(alike))
        constant = f"vector({float(value)!r})"
        terms.append(f"({constant} and hour() < {end})" if end < HOURS else constant)
    return "\nor ".join(terms)
