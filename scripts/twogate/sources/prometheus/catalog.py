"""Asking a Prometheus server what it holds, for `twogate add`."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cached_property
from typing import TYPE_CHECKING

from twogate.base.errors import SourceError
from twogate.base.http import HttpError
from twogate.base.times import DAY, HOUR, MINUTE
from twogate.model.kinds import kind_of
from twogate.model.series import Metric
from twogate.sources.grid import Grid
from twogate.sources.prometheus.promql import label_name, rewritten, selector, split_selector
from twogate.sources.prometheus.reply import Row, read_series

if TYPE_CHECKING:
    from twogate.sources.prometheus.source import Prometheus

Labels = dict[str, str]

# What Prometheus adds to the name of an OpenTelemetry metric, unless told to keep it as it is.
_SUFFIXES = re.compile(
    r"(_(milliseconds|seconds|bytes|ratio))?(_total)?(?=(_count|_sum|_bucket)?$)"
)
_PARTS = ("count", "sum", "bucket")  # of a histogram
_RISES_A_RESTART = 20
_SEARCH_STEPS_S = (30 * DAY, DAY, HOUR, 5 * MINUTE)


class RefusedError(SourceError):
    """The server would not run a query: it is invalid, or too heavy."""


class Catalog:
    """What there was in the hour before `at`, within the source's `match`.

    If there was nothing then, `at` moves back to the newest samples.
    """

    def __init__(self, server: "Prometheus", at: float) -> None:
        self._server, self.at = server, at
        self.match = server.settings.text("match", "").strip().strip("{}")
        self.step_s = server.step_s(Metric(""))
        self._native: dict[str, bool] = {}
        self.names = self.listed()
        if not self.names or not self.rows(self._sign_of_life(self.names), []):
            self._move_back()

    def listed(self, matchers: Sequence[str] = (), span_s: float = DAY) -> list[str]:
        """The names of the metrics that have these labels."""
        narrowing = [each for each in (self.match, *matchers) if each]
        selected = selector("", ['__name__=~".+"', *narrowing]) if narrowing else ""
        return sorted(self._list("label/__name__/values", selected, span_s))

    def spelling(self, name: str) -> str | None:
        """The server's name for a metric, which may have dots, and may lack its unit."""
        return self._spellings.get(name) or self._spellings.get(_SUFFIXES.sub("", name))

    def native_histogram(self, part: str) -> str | None:
        """The native histogram that stands for a name that ends in _count, _sum or _bucket."""
        base, _, ending = part.rpartition("_")
        name = self.spelling(base) if ending in _PARTS else None
        if not name or self.spelling(part) or self.spelling(f"{base}_count"):
            return None
        if name not in self._native:
            self._native[name] = self.works(f"histogram_count({self.narrowed(selector(name, []))})")
        return name if self._native[name] else None

    def labels(self, selected: str) -> Labels:
        """The server's name for each label of some series, by that name with underscores."""
        return _by_plain_name(self._list("labels", self.narrowed(selected), DAY))

    def rows(self, selected: str, labels: Iterable[str]) -> list[Labels]:
        """Each combination of these labels' values among some series."""
        by = ", ".join(map(label_name, dict.fromkeys(labels)))
        query = f"count by ({by}) (last_over_time({self.narrowed(selected)}[1h]))"
        return [row for row, _ in self._instant(query)]

    def scrape_interval_s(self, counter: str) -> float | None:
        """None if the counter has not yet been seen to grow."""
        recent = f"{self.narrowed(counter)}[1h]"
        found = self._instant(f"quantile(0.9, idelta({recent}) / irate({recent}) > 0)")
        return found[0][1] if found else None

    def has_series(self, selected: str) -> bool:
        """Whether there was any such series in the last day, whatever the source's `match`."""
        try:
            return bool(self._instant(f"count(last_over_time({selected}[1d]))"))
        except RefusedError:
            return True  # too many to count, or a fault that the whole query will show

    def is_counter(self, selected: str) -> bool:
        """Whether these series only rose in the last day, but for a rare restart."""
        name = split_selector(selected)[0]
        try:
            found = [self._instant(f"sum({how}({selected}[1d]))") for how in ("changes", "resets")]
        except RefusedError:
            found = [[], []]
        changes, falls = (rows[0][1] if rows else 0 for rows in found)
        base, _, ending = name.rpartition("_")
        if not changes:
            return ending == "total" or (ending in _PARTS and f"{base}_sum" in self.names)
        if ending in ("total", *_PARTS):
            return falls * _RISES_A_RESTART < changes or falls <= 1 < changes - falls
        # A disk, a lag or a clock may only rise too.
        is_stock = kind_of(name) not in ("traffic", "errors", "other") or "time" in name
        return not is_stock and (falls + 1) * _RISES_A_RESTART < changes

    def series(self, query: str, span_s: float = HOUR) -> list[Row]:
        """Each series for which a metric with this query would have a number.

        Raises RefusedError.
        """
        # Up to this moment: a server that has just started has no finished step yet.
        step_s = self.step_s
        grid = Grid(int(self.at - span_s // step_s * step_s), int(self.at), step_s)
        numbers = f"({self._server.query_of(Metric('', query=query))}) > -Inf"  # which drops NaN
        with _refusals():
            return list(read_series(self._server.query_range(numbers, grid)))

    def works(self, query: str, span_s: float = HOUR) -> bool:
        try:
            return bool(self.series(f"count(({query}) > -Inf)", span_s))
        except RefusedError:
            return False

    def narrowed(self, query: str) -> str:
        return rewritten(query, more=[self.match])

    @cached_property
    def _spellings(self) -> Mapping[str, str]:
        return _by_plain_name(self.names)

    def _sign_of_life(self, names: Sequence[str]) -> str:
        return selector(next((n for n in ("up", "target_info") if n in names), names[0]), [])

    def _move_back(self) -> None:
        if not (names := self.listed(span_s=self.at)):
            return
        alive, newest, span_s = self.narrowed(self._sign_of_life(names)), int(self.at), self.at
        for step_s in _SEARCH_STEPS_S:
            grid = Grid(newest - int(span_s // step_s) * step_s, newest, step_s)
            query = f"count(last_over_time({alive}[{step_s}s]))"
            found = [times for _, times, _ in read_series(self._server.query_range(query, grid))]
            if not found:
                return
            newest, span_s = int(found[0][-1]), step_s
        self.at = newest
        self.names = self.listed()

    def _list(self, path: str, selected: str, span_s: float) -> list[str]:
        form = {"start": max(self.at - span_s, 0), "end": self.at}
        matching = {"match[]": selected} if selected else {}
        return list(self._server.call(path, form | matching, method="GET") or [])

    def _instant(self, query: str) -> list[tuple[Labels, float]]:
        with _refusals():
            found = self._server.call("query", {"query": query, "time": self.at})
        return [(labels, values[0]) for labels, _, values in read_series(found)]


@contextmanager
def _refusals() -> Iterator[None]:
    try:
        yield
    except HttpError as error:
        if error.status in (400, 413, 422):
            raise RefusedError(error.problem) from None
        raise


def _by_plain_name(names: Iterable[str]) -> dict[str, str]:
    return {re.sub(r"[^\w:]", "_", name): name for name in names}
