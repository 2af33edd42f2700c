"""Running a healthcheck's queries a few at a time, and turning failures into unknowns."""

from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import ClassVar

from twogate.errors import InputError, SourceError
from twogate.model import METRIC_KEYS, Healthcheck, Metric, Missing, Series
from twogate.sources.backends.grid import Grid, finished
from twogate.sources.backends.samples import Samples
from twogate.system.http import HttpError, NotSentError
from twogate.system.secrets import mask
from twogate.text import one_line
from twogate.times import MINUTE

Answer = Samples | Missing

_SOURCE_KEYS = ("type", "step", "delay", "timeout", "concurrency", "timezone")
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
