"""What queried sources share: running queries a few at a time, and joining replies into series."""

import json
import re
import tempfile
import weakref
from abc import ABC, abstractmethod
from array import array
from collections import deque
from collections.abc import Iterable, Iterator, Mapping, Sequence, Sized
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import replace
from typing import ClassVar

import numpy as np

from twogate.base import limits
from twogate.base.errors import InputError, SourceError
from twogate.base.http import HttpError, NotSentError
from twogate.base.secrets import mask
from twogate.base.text import one_line
from twogate.base.times import MINUTE, iso
from twogate.model.series import METRIC_KEYS, SOURCE_KEYS, Healthcheck, Metric, Missing, Series
from twogate.sources.grid import Grid, finished

Labels = Mapping[str, str]
SavedSeries = tuple[str, Labels, Sequence[float], Sequence[float | None]]

_IN_MEMORY_BYTES = 4 * limits.MIB
_FOLDED = re.compile(r"(?<= ) |[^ -~]")  # what a Markdown cell might not give back unchanged


def series_name(metric: str, labels: Labels) -> str:
    """`name{a="1",b="2"}`, or the bare name. It never depends on which other series exist."""
    pairs = ",".join(f"{key}={quoted(mask(value))}" for key, value in sorted(labels.items()))
    return f"{metric}{{{pairs}}}" if pairs else metric


def quoted(value: str) -> str:
    """A string literal on one printable line, as both JSON and PromQL read it."""

    def escape(found: re.Match[str]) -> str:
        keep = found[0] != " " and (found[0].isprintable() or ord(found[0]) > 0xFFFF)
        return found[0] if keep else f"\\u{ord(found[0]):04x}"

    return _FOLDED.sub(escape, json.dumps(value, ensure_ascii=False))


class Samples:
    """All that one metric's query returned.

    No series is whole until the last piece is in, so a large answer waits in a nameless temporary
    file, and memory holds one series at a time.

    `may_be_wider`: the query has buckets of its own. Unless a step is declared, each is taken to
    last until the next, so that an hour's count is not judged five minutes into that hour.
    """

    def __init__(
        self, metric: Metric, grid: Grid, if_empty: str, may_be_wider: bool = False
    ) -> None:
        self.metric, self.grid, self.if_empty = metric, grid, if_empty
        self._may_be_wider = may_be_wider and not metric.step_s and not metric.sparse
        self.has_points = False
        self._store = tempfile.SpooledTemporaryFile(_IN_MEMORY_BYTES)  # noqa: SIM115
        weakref.finalize(self, self._store.close)  # a query that fails is never read
        self._pieces: dict[str, array[int]] = {}  # offset and length of each piece, in turn

    def __len__(self) -> int:
        return len(self._pieces)

    def add(self, labels: Labels, times: Sized, values: Sized) -> str:
        """Returns the series' name. `times` are ends of steps; a value may be text, None or NaN."""
        if not len(times) and not self.metric.sparse:
            return ""
        self.has_points |= len(times) > 0
        name = series_name(self.metric.name, labels)
        if name not in self._pieces and len(self) >= limits.SERIES:
            raise SourceError(f"the query returns over {limits.SERIES:,} series", "Aggregate it.")
        piece = np.column_stack([np.array(times, float), np.array(values, float)]).tobytes()
        self._pieces.setdefault(name, array("q")).extend((self._store.tell(), len(piece)))
        self._store.write(piece)
        return name

    def series(self) -> Iterator[Series | Missing]:
        """Yields the series by name, or at least one Missing. It can be read once."""
        with self._store:
            for name in sorted(self._pieces) or [self.metric.name]:
                yield self._joined(name)

    def _joined(self, name: str) -> Series | Missing:
        pieces, raw = self._pieces.get(name, array("q")), bytearray()
        for offset, length in zip(pieces[::2], pieces[1::2], strict=True):
            self._store.seek(offset)
            raw += self._store.read(length)
        points = np.frombuffer(raw).reshape(-1, 2)
        points = points[(points[:, 0] >= self.grid.first) & (points[:, 0] <= self.grid.last)]
        times, values = points[points[:, 0].argsort(kind="stable")].T
        if (np.diff(times) == 0).any():
            return Missing(name, "several series have this name. Aggregate them in the query.")
        if self._may_be_wider and len(times) > 1:
            ends = times - self.grid.step_s + np.diff(times).min()
            times, values = ends[ends <= self.grid.last], values[ends <= self.grid.last]
        known = np.isfinite(values)
        if self.metric.sparse or self.metric.alert:
            metric = replace(self.metric, step_s=self.grid.step_s)
            return Series(name, metric, times[known], values[known])
        if known.any():
            discarded = None if known.all() else times[~known]
            return Series(name, self.metric, times[known], values[known], discarded=discarded)
        since = f"since {iso(self.grid.start)}"
        if len(times):
            return Missing(
                name, f"no numbers {since}, only NaN or null, as 0/0 gives", undefined=True
            )
        return Missing(name, f"the query returned no samples {since}. {self.if_empty}".strip())


Answer = Samples | Missing

_SOURCE_KEYS = (*SOURCE_KEYS, "step", "delay", "timeout", "concurrency")
_DEFAULT_STEP_S = 5 * MINUTE
_STRIKES = 3  # one slow query says little about the server; this many in a row say enough


class DownError(SourceError):
    """No other query would fare better: the backend is stopped, or refuses the credentials."""


class StrainError(SourceError):
    """A time-out or a fault in the backend, which may or may not be this query's alone."""


class BadQueryError(SourceError):
    """A whole call was refused, perhaps for just one of the queries in it."""


class Backend(ABC):
    """A MetricSource that sends queries. A subclass checks one metric, and reads one batch."""

    source_keys: ClassVar[tuple[str, ...]]
    metric_keys: ClassVar[tuple[str, ...]]

    def __init__(self, healthcheck: Healthcheck, delay_s: float) -> None:
        self.settings = settings = healthcheck.source
        settings.allow((*_SOURCE_KEYS, *self.source_keys))
        self.lag_s = settings.duration("delay", delay_s)
        self.timeout_s = settings.duration("timeout", 30)
        if not self.timeout_s:
            raise settings.error("timeout", "'timeout' cannot be 0", 'Write timeout = "30s".')
        self.concurrency = int(settings.number("concurrency", 4, minimum=1))
        self.notes: list[str] = []
        self._down: SourceError | None = None
        self._strikes = 0

    @abstractmethod
    def query_of(self, metric: Metric) -> object:
        """What would be sent for a metric. Raises InputError if its table is wrong."""

    @abstractmethod
    def read(self, batch: Sequence[Metric], grid: Grid) -> Sequence[Answer]:
        """One answer for each metric. Runs in a thread; a SourceError fails the whole batch."""

    def scraped(self, metrics: Sequence[Metric], after: float, until: float) -> list[Metric]:
        """The metrics that can also be had at a much shorter step, in the form that gives it."""
        return []

    def batch_size(self, grid: Grid) -> int:
        return 1

    def validate(self, metrics: Iterable[Metric]) -> None:
        for metric in metrics:
            metric.settings.allow(METRIC_KEYS | set(self.metric_keys))
            self.step_s(metric)
            self.query_of(metric)

    def step_s(self, metric: Metric) -> int:
        step_s = metric.step_s or self.settings.duration("step", _DEFAULT_STEP_S)
        if step_s < 1 or step_s % 1:
            table = metric.settings if "step" in metric.settings else self.settings
            raise table.error("step", "'step' must be whole seconds", 'Write step = "5m".')
        return int(step_s)

    def note(self, text: str) -> None:
        if (line := one_line(mask(text), 400)) not in self.notes:
            self.notes.append(line)

    def fetch(
        self, metrics: Sequence[Metric], after: float, until: float
    ) -> Iterator[Series | Missing]:
        if not metrics:
            remedy = "Add a [[metric]] table with a name and a query."
            raise InputError("this source has no metric to fetch", remedy, self.settings.where)
        self.validate(metrics)
        self._down, self._strikes = None, 0
        running: deque[Future[Sequence[Answer]]] = deque()
        pool = ThreadPoolExecutor(self.concurrency)
        try:
            for batch, grid in self._batches(metrics, after, until - self.lag_s):
                running.append(pool.submit(self._attempt, batch, grid))
                if len(running) > 2 * self.concurrency:  # never far ahead of the reader
                    yield from _items(running.popleft().result())
            while running:
                yield from _items(running.popleft().result())
        finally:
            pool.shutdown(wait=False, cancel_futures=True)

    def _batches(
        self, metrics: Sequence[Metric], after: float, until: float
    ) -> Iterator[tuple[Sequence[Metric], Grid]]:
        by_step: dict[int, list[Metric]] = {}
        for metric in metrics:
            by_step.setdefault(self.step_s(metric), []).append(metric)
        for step_s, alike in by_step.items():
            grid = finished(after, until, step_s)
            size = self.batch_size(grid)
            for first in range(0, len(alike), size):
                yield alike[first : first + size], grid

    def _attempt(self, batch: Sequence[Metric], grid: Grid) -> Sequence[Answer]:
        if not grid:
            return [Missing(metric.name, "no step has finished in this time") for metric in batch]
        if down := self._down:
            return [failed(metric, down) for metric in batch]
        try:
            answers = self.read(batch, grid)
        except SourceError as error:
            if isinstance(error, BadQueryError) and (half := len(batch) // 2):
                return [*self._attempt(batch[:half], grid), *self._attempt(batch[half:], grid)]
            self._strikes += _is_strain(error)
            if _is_down(error) or self._strikes >= _STRIKES:
                self._down = error
            return [failed(metric, error) for metric in batch]
        self._strikes = 0
        return answers


def failed(metric: Metric, error: SourceError) -> Missing:
    why = f"{error.problem.rstrip('.')}. {error.remedy}"
    return Missing(metric.name, one_line(mask(why), 600), unreachable=True)


def _is_down(error: SourceError) -> bool:
    refused = isinstance(error, HttpError) and error.status in (401, 403, 429)
    return refused or isinstance(error, DownError | NotSentError)


def _is_strain(error: SourceError) -> bool:
    return isinstance(error, StrainError) or (isinstance(error, HttpError) and error.may_pass)


def _items(answers: Sequence[Answer]) -> Iterator[Series | Missing]:
    for answer in answers:
        if isinstance(answer, Samples):
            yield from answer.series()
        else:
            yield answer
