"""Queries drafted from nothing but the names of metrics, for those of no known convention."""

import re
from collections.abc import Iterator, Sequence
from itertools import islice

from twogate.base.times import DAY
from twogate.sources.guess import MOST_DRAFTS, Draft, draft, is_impact, shortlist
from twogate.sources.prometheus.catalog import Catalog
from twogate.sources.prometheus.promql import fixed_labels, selector

_CONSTANT = re.compile(r".*[._](info|created|(start|boot)_time_seconds|timestamp(_seconds)?)")


def drafts(catalog: Catalog, names: Sequence[str]) -> list[Draft]:
    """Each query sums or averages a job's series, so that a restarted pod costs no baseline."""
    job = fixed_labels(f"{{{catalog.match}}}").get("job", "{job}")
    candidates = [
        {**each, "component": job, "query": catalog.narrowed(str(each["query"]))}
        for each in _candidates([name for name in names if not _CONSTANT.fullmatch(name)])
    ]

    def working(impact: bool) -> Iterator[Draft]:
        alike = (each for each in candidates if is_impact(each) == impact)
        return islice(
            (each for each in alike if catalog.works(str(each["query"]), DAY)), MOST_DRAFTS
        )

    return [_as_rate(catalog, each) for each in shortlist([*working(True), *working(False)])]


def _as_rate(catalog: Catalog, table: Draft) -> Draft:
    """The table, made a rate if what was taken for a gauge is a counter with a plain name."""
    gauge = re.fullmatch(r"avg by \(job\) \((.*)\)", str(table["query"]))
    if not gauge or not catalog.is_counter(gauge[1]):
        return table
    return table | {"unit": "/s", "query": f"sum by (job) (rate({gauge[1]}[$step]))"}


def _candidates(names: Sequence[str]) -> Iterator[Draft]:
    known = set(names)

    def rate(name: str, by: str = "job") -> str:
        return f"sum by ({by}) (rate({selector(name, [])}[$step]))"

    for name in names:
        base, _, ending = name.rpartition("_")
        if ending == "bucket":
            yield draft(f"{base}_p99", f"histogram_quantile(0.99, {rate(name, 'job, le')})")
        elif ending == "sum" and f"{base}_count" in known:
            if f"{base}_bucket" not in known:
                yield draft(f"{base}_mean", f"{rate(name)} / {rate(f'{base}_count')}")
        elif ending == "count" and f"{base}_sum" in known:
            events = {"kind": "traffic", "role": "context"}
            yield draft(f"{base}_rate", rate(name), "/s") | events
        elif ending == "total":
            table = draft(f"{base}_rate", rate(name), "/s")
            # A rate has no limit, and seconds spent in each second are no latency.
            if table["kind"] in ("capacity", "latency", "availability"):
                table = {"name": table["name"], "kind": "other", "role": "context", "unit": "/s"}
            yield table | {"query": rate(name)}
        elif f"{name}_sum" not in known:  # else the quantiles of a summary, which cannot be merged
            yield draft(name, f"avg by (job) ({selector(name, [])})")
