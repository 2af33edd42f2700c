"""The requests, errors and latency of each service, from whichever library or proxy counts them."""

import re
from collections.abc import Sequence

from twogate.setup.add.conventions import Convention
from twogate.setup.add.drafter import Drafter, few
from twogate.setup.add.lookup import Found
from twogate.setup.add.requests import (
    MOST_ROUTE_SERIES,
    MOST_ROUTES,
    Routes,
    failed_selectors,
    find_routes,
    without_probes,
)
from twogate.sources.prometheus import promql

# In the name of a metric of calls to others, of failures alone, or of what is not a request.
_NOT_SERVED = (
    "client|outbound|outgoing|upstream|downstream|dependency|external|failed|error|exception"
    "|bytes|size|active|in_?flight|in_?progress|_created|(^|_)(db|sql|cache|queue)_"
)
_UNITS_IN_A_SECOND = {"s": 1, "ms": 1000, "us": 1_000_000}
# The least rise in latency that is trouble. A percentile is interpolated inside a bucket whose
# edges are a factor of two or more apart, so near an edge a small move looks like a large one.
_MEAN_MARGIN, _P95_MARGIN = 0.2, 0.5


class Services:
    """Drafts each service's requests once, from the first convention that counts them."""

    def __init__(self, drafter: Drafter) -> None:
        self._drafter, self._lookup = drafter, drafter.lookup
        self._served: dict[str, set[str]] = {}  # the services that were drafted, by protocol
        self.counters: list[Found] = []  # of the requests that were drafted
        self.jobs: dict[str, set[str]] = {}  # each job's counters of requests, drafted or not
        self.probes: set[str] = set()  # the routes that were left out
        self.displaced: set[str] = set()  # titles of conventions that count the same ones again

    def names(self, protocol: str = "") -> set[str]:
        """The services drafted so far. A convention with no protocol sees those of every one."""
        alike = (names for p, names in self._served.items() if not protocol or p in ("", protocol))
        return set[str]().union(*alike)

    def draft(self, convention: Convention, needs_failures: bool) -> None:
        """Drafts the services that are left. A counter with no statuses waits for a better one."""
        patterns = [each for each in convention.requests if needs_failures or "*" not in each]
        for name in self._drafter.present(convention, patterns, but=_NOT_SERVED):
            for whole in self._lookup.find(convention, name):
                is_second = bool(convention.prefix)
                found = whole.without(set() if is_second else self.names(convention.protocol))
                failed = self._failed(found) if found.rows else []
                if failed or name in convention.requests:
                    for row in whole.rows:
                        self.jobs.setdefault(row.get("job", ""), set()).add(name)
                if is_second:
                    if failed and needs_failures:
                        self._second_view(found, failed)
                elif found.rows and (failed or not needs_failures):
                    self._service(found, failed)
                elif not found.rows and all(each.metric != name for each in self.counters):
                    self.displaced.add(convention.title)

    def _failed(self, found: Found) -> list[str]:
        succeeded = found.convention.succeeded
        return [succeeded] if succeeded else failed_selectors(self._lookup, found)

    def _service(self, found: Found, failed: list[str]) -> None:
        drafter, names = self._drafter, found.names
        self._served.setdefault(found.convention.protocol, set()).update(names)
        self._lookup.services |= names
        found, probes = without_probes(self._lookup, found)
        self.probes |= probes
        routes = find_routes(self._lookup, found)
        for label in routes.crowded:
            drafter.leave_out(
                f"The routes in {found.labels[label]} of {found.metric}: there are over "
                f"{MOST_ROUTES} for a service, or {MOST_ROUTE_SERIES:,} in all."
            )
        self.counters.append(found)
        traffic = {"name": "requests", "kind": "traffic", "unit": "/s"}
        volume = drafter.add(found, traffic, routes.summed(_rates([found.metric])))
        if failed:
            # One ratio shows a few failures on every route, and the other many on a small one.
            self._errors(found, failed, "errors", Routes(), volume)
            labels = self._lookup.labels(promql.split_selector(failed[0])[0])
            is_split = any(self._splits(found, label) for label in routes.labels)
            if routes.labels and labels.keys() >= {*routes.labels} and is_split:
                self._errors(found, failed, "route_errors", routes, volume)
        else:
            drafter.leave_out(f"The errors of {few(names)}: {found.metric} has no status label.")
        if untimed := names - self._latency(found, volume):
            drafter.leave_out(f"The latency of {few(untimed)}: no histogram of it was found.")
        if found.namespace:
            drafter.plan.advice.append(
                "Some services run in several namespaces, and share a name in reports. For a "
                f"healthcheck of one, end the URL with ?{found.labels[found.namespace]}=NAME."
            )

    def _splits(self, found: Found, label: str) -> bool:
        """Whether errors by this label may say more than the total: an edge has fixed routes."""
        rows = self._lookup.rows_of(found, [label])
        return not found.convention.edge or len(rows) > len(found.names)

    def _second_view(self, found: Found, failed: list[str]) -> None:
        """Drafts the errors that a proxy sees behind it, whatever else counts those requests."""
        same = (
            each for each in self.counters if (each.metric, each.only) == (found.metric, found.only)
        )
        found, _ = without_probes(self._lookup, found.without({n for c in same for n in c.names}))
        if not found.rows:
            return
        routes, prefix = find_routes(self._lookup, found), found.convention.prefix
        is_counted = found.names <= self.names()
        if is_counted and routes.labels and len(self._lookup.rows_of(found, routes.labels)) == 1:
            return  # a proxy's only backend has the proxy's own errors
        traffic = {"name": f"{prefix}_requests", "kind": "traffic", "unit": "/s", "role": "context"}
        volume = self._drafter.add(found, traffic, routes.summed(_rates([found.metric])))
        self._errors(found, failed, f"{prefix}_errors", routes, volume)

    def _errors(
        self, found: Found, failed: list[str], name: str, routes: Routes, volume: str
    ) -> None:
        every = routes.summed(_rates([found.metric]))
        # A client library makes no series for a status until it has answered with it.
        query = f"({routes.summed(_rates(failed))}\n  or 0 * {every})\n/ {every}"
        if found.convention.succeeded:
            query = f"clamp_min(1 - {query}, 0)"
        table = {"name": name, "kind": "errors", "unit": "ratio", "volume": volume}
        self._drafter.add(found, table, query)

    def _latency(self, requests: Found, volume: str) -> set[str]:
        """Drafts the mean and the 95th percentile, and returns the services that now have them."""
        convention, has, timed = requests.convention, self._lookup.has, set[str]()
        alike = [requests.label], [", ".join(requests.matchers)]
        patterns = [f"{name}_{end}" for name in convention.duration for end in ("count", "bucket")]
        present = self._drafter.present(convention, patterns, but=_NOT_SERVED)
        for name in sorted(present, key=lambda name: name != requests.metric):
            base = name.rpartition("_")[0]
            scale = _UNITS_IN_A_SECOND.get(convention.duration_unit or _unit(base), 1)
            in_seconds = f" / {scale}" * (scale != 1)
            table = {"kind": "latency", "unit": "s", "volume": volume}
            spent, count, buckets = (
                _rates([f"{base}_{end}"]) for end in ("sum", "count", "bucket")
            )
            for whole in self._lookup.find(convention, name, *alike):
                found = whole.without(timed | (whole.names - requests.names))
                timed |= found.names
                if found.rows and has(f"{base}_sum") and has(f"{base}_count"):
                    mean = f"sum by ($component) ({spent})\n/ sum by ($component) ({count})"
                    own = {"name": "latency", **table, "margin": _MEAN_MARGIN}
                    self._drafter.add(found, own, mean + in_seconds)
                if found.rows and has(f"{base}_bucket"):
                    # VictoriaMetrics keeps exponential buckets under a label of its own.
                    labels = self._lookup.labels(f"{base}_bucket")
                    edge = "le, vmrange" if "vmrange" in labels else "le"
                    p95 = f"histogram_quantile(0.95, sum by ($component, {edge}) ({buckets}))"
                    own = {"name": "latency_p95", **table, "margin": _P95_MARGIN}
                    self._drafter.add(found, own, p95 + in_seconds)
        return timed


def _rates(counters: Sequence[str]) -> str:
    return " or ".join(f"rate({each}[$step])" for each in counters)


def _unit(histogram: str) -> str:
    if re.search(r"milli|_ms(ec)?(_|$)", histogram):
        return "ms"
    return "us" if re.search(r"microsec|_us$", histogram) else "s"
