"""Reading a counter of requests: which of them failed, their routes, and which are only probes."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from twogate.setup.add.components import name_in
from twogate.setup.add.lookup import Found, Lookup
from twogate.sources.backend import quoted
from twogate.sources.prometheus import promql
from twogate.sources.prometheus.catalog import Labels

MOST_ROUTES = 50  # of one service; more than that are URLs with names in them
MOST_ROUTE_SERIES = 1_000
_FAILURE_COUNTER = r"_(requests?_)?(errors?|failed|failures)(_requests)?_total"
_STATUS_LABEL = re.compile(r"(?i)status|code")
_ROUTE_LABEL = re.compile(r"(?i)(?<!metrics_)path|route|ur[il]|endpoint|pattern")
_HTTP_STATUS = re.compile(r"(?i)[1-5](\d\d|xx)")
# Each takes one identifier out of a URL, the last first: a segment with a digit, unless like `v2`.
_FOLDS = (
    (r"([^?]*)[?].*", "$1"),
    (r"(.*/)(?:[0-9][^/]*|[^/]{2,}[0-9][^/]*)(/.*)?", "$1:id$2"),
)
_MOST_FOLDS = 4


@dataclass
class Routes:
    """The labels that hold the routes of a counter's services."""

    labels: list[str] = field(default_factory=list)
    crowded: list[str] = field(default_factory=list)  # those with too many values to be routes
    folds: dict[str, list[tuple[str, str]]] = field(default_factory=dict)  # for those with URLs

    def summed(self, rates: str) -> str:
        """The sum of some rates by component and route, where /items/1 and /items/2 are one."""
        by = [label for label in self.labels if label not in self.folds]
        for label, folds in self.folds.items():
            source, target = label, "path" if label == "route" else "route"
            for pattern, replacement in folds:
                words = map(quoted, (target, replacement, source, pattern))
                rates, source = f"label_replace({rates}, {', '.join(words)})", target
            by.append(target)
        return f"sum by ({', '.join(['$component', *by])}) ({rates})"


def failed_selectors(lookup: Lookup, found: Found) -> list[str]:
    """The counter's own series with a failing status, or else a counter of failures beside it."""
    choices = [each.split(" or ") for each in found.convention.failed]
    named = {promql.split_selector(f"{{{each[0]}}}")[1][0][0] for each in choices}
    unusual = [each for each in found.labels if _STATUS_LABEL.search(each) and each not in named]
    choices += [[f'{label}=~"5.."'] for label in unusual]
    parsed = {m: promql.split_selector(f"{{{m}}}")[1][0] for each in choices for m in each}

    def suits(matcher: str, row: Labels) -> bool:
        label, _, literal = parsed[matcher]  # a pattern for numbers is no use on words
        if label in unusual and literal == '"5.."':
            return bool(_HTTP_STATUS.fullmatch(row.get(label, "")))
        return label in row and row[label][0].isdigit() == literal[1].isdigit()

    rows = lookup.rows_of(found, [label for label, _, _ in parsed.values()])
    suiting: set[str] = set()
    for row in rows:
        first = next((each for each in choices if suits(each[0], row)), [])
        suiting.update(matcher for matcher in first if suits(matcher, row))
    # Beside numbers, a word such as HAProxy's `other` is not a status in words.
    numeric = {parsed[matcher][0] for matcher in suiting if parsed[matcher][2] == '"5.."'}
    suiting -= {m for m in suiting if parsed[m][0] in numeric and parsed[m][2][1].isupper()}
    if suiting:
        return [promql.rewritten(found.metric, more=[m]) for m in parsed if m in suiting]
    pattern = re.escape(re.sub(r"_requests?_total$", "", found.metric)) + _FAILURE_COUNTER
    counters = (name for name in lookup.catalog.names if re.fullmatch(pattern, name))
    return [name for name in counters if found.label in lookup.labels(name)][:1]


def find_routes(lookup: Lookup, found: Found) -> Routes:
    """For each service, the first label that it has of those that may hold its routes."""
    routes, routed = Routes(), set[str]()
    for label in _route_labels(found):
        rows = [row for row in lookup.rows_of(found, [label]) if label in row]
        folds = max((_folded(row[label])[1] for row in rows), key=len, default=[])
        pairs = {(name_in(row, found.label), _folded(row[label])[0]) for row in rows}
        counts = Counter(name for name, _ in pairs)
        if not counts.keys() - routed:
            continue
        if max(counts.values()) > MOST_ROUTES or len(pairs) > MOST_ROUTE_SERIES:
            routes.crowded.append(label)
            continue
        routed |= counts.keys()
        routes.labels.append(label)
        # A template such as /oauth2/token has a digit too, but stands for no other URL.
        if len(pairs) < len(rows) or any(re.search(r"/\d+(/|$)", row[label]) for row in rows):
            strip = [_FOLDS[0]] * any("?" in row[label] for row in rows)
            if folds := strip + [each for each in folds if each != _FOLDS[0]]:
                routes.folds[label] = [("(.+)", "$1"), *folds]
    return routes


def without_probes(lookup: Lookup, found: Found) -> tuple[Found, set[str]]:
    """The counter without its health checks and scrapes, and the routes that those had."""
    matchers, probes = list(found.matchers), set[str]()
    pattern = re.compile("|".join(f"(?:{each})" for each in found.convention.probes), re.I)
    for label in _route_labels(found):
        rows = [row for row in lookup.rows_of(found, [label]) if label in row]
        pairs = {(name_in(row, found.label), row[label]) for row in rows}
        with_others = {name for name, route in pairs if not pattern.fullmatch(route)}
        # A word that all of a service's series have is its target's, such as endpoint="metrics".
        kept = {route for name, route in pairs if name not in with_others and route.isalnum()}
        if own := {route for _, route in pairs if pattern.fullmatch(route)} - kept:
            matchers.append(promql.one_of(label, own, negated=True))
            probes |= own
    return replace(found, matchers=tuple(matchers)), probes


def _route_labels(found: Found) -> Sequence[str]:
    """The labels that may hold routes: the convention's, then any whose name suggests one."""
    usual = [each for each in found.convention.route if each in found.labels]
    is_open = "http_route" in found.convention.route  # as the usual list is
    others = [each for each in found.labels if is_open and _ROUTE_LABEL.search(each)]
    others = [each for each in others if not re.search("scheme|schema|security", each)]
    return [each for each in dict.fromkeys(usual + others) if each != found.label]


def _folded(route: str) -> tuple[str, list[tuple[str, str]]]:
    """The route with its identifiers taken out, and the folds that it took."""
    applied: list[tuple[str, str]] = []
    for pattern, replacement in _FOLDS:
        while len(applied) < _MOST_FOLDS and (found := re.fullmatch(pattern, route)):
            route = found.expand(replacement.replace("$", "\\"))
            applied.append((pattern, replacement))
    return route, applied
