"""Source `file`: a table of metrics, as CSV, JSON Lines or Parquet, or a backend's saved reply.

`chunks` opens the file and `layout` finds its columns. `table` (with `columnar`) or `json_lines`
reads the rows, using `dates` and `cells`. `collect` holds the samples.
"""

import itertools
import math
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from pathlib import Path

import numpy as np

from twogate.base import limits
from twogate.base.errors import InputError, did_you_mean
from twogate.base.reading import shown
from twogate.base.text import counted
from twogate.base.times import MINUTE, iso
from twogate.model.series import (
    METRIC_KEYS,
    SOURCE_KEYS,
    Floats,
    Healthcheck,
    Metric,
    Missing,
    Series,
)
from twogate.sources.file.cells import Unsettled, decimal_shown, quoted
from twogate.sources.file.chunks import Chunk, read_chunks, reply_parser
from twogate.sources.file.collect import Gathering, Ordered
from twogate.sources.file.dates import date_order_shown
from twogate.sources.file.json_lines import JsonLines, is_json, read_reply
from twogate.sources.file.layout import folded
from twogate.sources.file.lookalikes import explained
from twogate.sources.file.options import KEYS, Options, read_options
from twogate.sources.file.table import ONE_TABLE, Table
from twogate.sources.guess import guess_tables

_FIRST_LINES = 100  # enough to get past any titles, and to tell numbers from text
_FIRST_BYTES = limits.MIB

_FEWEST_SAMPLES = 5
_CLOCK_SKEW_S = 5 * MINUTE
_MOST_NOTES = 5
_NO_HEALTHCHECK = (
    "This file has no healthcheck yet. To make one, write a toml block in healthchecks/NAME.md "
    'with these lines and that setting: [source], type = "file", path = "{}".'
)


@contextmanager
def gathered(path: Path, options: Options, metrics: Sequence[Metric]) -> Iterator[Gathering]:
    """The file's samples. It is read again if its text columns turn out to tell series apart."""
    with ExitStack() as stack:
        gathering = _gather(path, options, metrics, stack)
        if options.labels is None and gathering.spare and _has_mixture(gathering):
            gathering = _gather(
                path, replace(gathering.options, labels=gathering.spare), metrics, stack
            )
        elif options.labels is None and gathering.likely:
            split = _gather(
                path, replace(gathering.options, labels=gathering.likely), metrics, stack
            )
            gathering = split if _run_side_by_side(split) else gathering
        yield gathering


def _gather(path: Path, options: Options, metrics: Sequence[Metric], stack: ExitStack) -> Gathering:
    """Read the file, and again with an option settled if a cell has two readings."""
    while True:
        gathering = Gathering(shown(path), options, metrics)
        stack.callback(gathering.store.close)
        chunks = read_chunks(path, options.encoding)
        first = list(itertools.islice(chunks, 1))
        chunks = itertools.chain(first, chunks)
        try:
            if first and (
                parser := reply_parser(first[0].data[:_FIRST_BYTES].decode(errors="ignore"))
            ):
                read_reply(parser, chunks, gathering)
            else:
                reader, chunks = _reader(chunks, gathering)
                reader.read(chunks)
        except Unsettled as doubt:
            options = _settled(path, options, metrics, doubt)
        else:
            gathering.finish()
            return gathering


def _has_mixture(gathering: Gathering) -> bool:
    every = (series for labelled in gathering.series.values() for series in labelled.values())
    return any(gathering.ordered(series).is_mixture for series in every)


def _run_side_by_side(gathering: Gathering) -> bool:
    """Whether labelled series overlap in time, unlike a renamed host's, and have enough samples."""
    for labelled in gathering.series.values():
        times = (gathering.ordered(series).times for series in labelled.values())
        spans = sorted((each[0], each[-1]) for each in times if len(each) >= _FEWEST_SAMPLES)
        if len(spans) > len(labelled) / 2 and any(
            b[0] < a[1] for a, b in itertools.pairwise(spans)
        ):
            return True
    return False


def _reader(
    chunks: Iterator[Chunk], gathering: Gathering
) -> tuple[Table | JsonLines, Iterator[Chunk]]:
    first: list[Chunk] = []
    lines: list[str] = []
    for chunk in chunks:
        first.append(chunk)
        start = chunk.data.removesuffix(b"\n").split(b"\n", _FIRST_LINES)[:_FIRST_LINES]
        lines += [line.decode() for line in start]
        if len(lines) >= _FIRST_LINES or (len(lines) > 3 and sum(map(len, lines)) > _FIRST_BYTES):
            break
    if not any(map(str.strip, lines)):
        raise InputError("is empty", "Check the export that writes it.", gathering.name)
    try:
        reader = (JsonLines if is_json(lines) else Table)(lines[:_FIRST_LINES], gathering)
    except InputError as error:
        raise explained(error, "\n".join(lines)) from None
    return reader, itertools.chain(first, chunks)


def _settled(path: Path, options: Options, metrics: Sequence[Metric], doubt: Unsettled) -> Options:
    """Search for the first cell that can be read in only one way."""
    reader, chunks = _reader(
        read_chunks(path, options.encoding), Gathering(shown(path), options, metrics)
    )
    for time_cell, values in reader.cells(chunks):
        if doubt.setting == "date_order":
            if order := date_order_shown(time_cell):
                return replace(options, date_order=order)
        elif mark := next(filter(None, map(decimal_shown, values)), ""):
            return replace(options, decimal=mark)
    raise doubt.refusal


def connect(healthcheck: Healthcheck) -> "MetricsFile":
    healthcheck.source.allow(KEYS | SOURCE_KEYS | {"path", "step", "delay"})
    for metric in healthcheck.metrics:
        metric.settings.allow(METRIC_KEYS)
    return MetricsFile(healthcheck)


class MetricsFile:
    def __init__(self, healthcheck: Healthcheck) -> None:
        source = healthcheck.source
        self._path = source.path("path", healthcheck.root)
        self._options = read_options(source)
        self._step_s = source.duration("step", 0)
        self._delay_s = source.duration("delay", 0)
        self.lag_s = self._delay_s + max(map(self._bucket_s, (Metric(""), *healthcheck.metrics)))
        self._has_healthcheck = bool(healthcheck.settings.values)
        self.notes: list[str] = []

    def fetch(
        self, metrics: Sequence[Metric], after: float, until: float
    ) -> Iterator[Series | Missing]:
        with self._gathered(metrics) as gathering:
            alike: dict[str, list[str]] = {}
            for name in gathering.series:
                alike.setdefault(folded(name), []).append(name)
            for metric in metrics or _every_metric(gathering):
                column = metric.query or metric.name
                found = [column] if column in gathering.series else alike.get(folded(column), [])
                if len(found) != 1 or not gathering.series[found[0]]:
                    yield Missing(metric.name, _why_absent(column, found, gathering))
                    continue
                for labels, series in gathering.series[found[0]].items():
                    yield self._series(gathering, series, metric, labels, after, until)

    def discover(self, at: float) -> list[dict[str, object]]:
        with self._gathered(()) as gathering:
            _every_metric(gathering)
            return guess_tables(self._examples(gathering, at))

    def reproduce(self, series: Series, after: float, until: float) -> str:
        return ""

    @contextmanager
    def _gathered(self, metrics: Sequence[Metric]) -> Iterator[Gathering]:
        try:
            with gathered(self._path, self._options, metrics) as gathering:
                self._note(*gathering.notes)
                yield gathering
        except InputError as error:
            if self._has_healthcheck or "[source]" not in error.remedy:
                raise
            remedy = f"{error.remedy} {_NO_HEALTHCHECK.format(self._path.as_posix())}"
            raise InputError(error.problem, remedy, error.where) from None

    def _examples(self, gathering: Gathering, at: float) -> Iterator[tuple[Series, str]]:
        """One series of each metric that has numbers, and the unit that its cells show."""
        for name, labelled in gathering.series.items():
            for labels, series in labelled.items():
                ordered = self._ordered(gathering, series, name)
                if len(ordered.times):
                    whole = Series(name + labels, Metric(name), ordered.times, ordered.values)
                    scale = gathering.scales.get(series)
                    yield whole.between(-math.inf, at), scale.suggested if scale else ""
                    break

    def _series(
        self,
        gathering: Gathering,
        series: int,
        metric: Metric,
        labels: str,
        after: float,
        until: float,
    ) -> Series | Missing:
        subject = metric.name + labels
        ordered = self._ordered(gathering, series, subject)
        if scale := gathering.scales.get(series):
            metric = replace(metric, unit=metric.unit or scale.unit)
            if scale.by_default:
                self._note(
                    f"{gathering.name}: {quoted(metric.name)} is read in {scale.unit}. "
                    "For another unit, set unit in its [[metric]]."
                )
        if self._step_s and not metric.step_s:
            metric = replace(metric, step_s=self._step_s)
        self._note_repairs(gathering.name, subject, ordered, after, until)
        finished = until - self._delay_s - self._bucket_s(metric)
        past = Series(subject, metric, ordered.times, ordered.values).between(-math.inf, finished)
        # To a sparse count, no samples mean zeros, and that is for the analysis to fill in.
        if len(recent := past.between(after, finished)) or metric.sparse:
            times, values = recent.times, recent.values
            if len(recent) < len(ordered.times) / 2:  # so that the rest can be freed
                times, values = times.copy(), values.copy()
            return Series(subject, metric, times, values, discarded=_discarded(ordered, until))
        if len(past):
            return Missing(subject, f"no samples since {iso(past.times[-1])}")
        if len(ordered.times):
            return Missing(subject, f"no samples yet; the first is at {iso(ordered.times[0])}")
        return Missing(subject, f"no values in {gathering.name}")

    def _bucket_s(self, metric: Metric) -> float:
        """How long a row goes on filling after its time: not at all, unless `[source]` says so."""
        return (metric.step_s or self._step_s) if self._step_s or self._delay_s else 0

    @staticmethod
    def _ordered(gathering: Gathering, series: int, subject: str) -> Ordered:
        ordered = gathering.ordered(series)
        if ordered.is_mixture and gathering.header_again:
            problem = "a second table, with other values for the same times, starts here"
            raise InputError(problem, ONE_TABLE, gathering.where(gathering.header_again))
        if ordered.is_mixture:
            problem = (
                f"{quoted(subject)} has {len(ordered.clashes)} values for times that already "
                f"have another, first at {iso(ordered.clashes[0])}"
            )
            remedy = "Export times in full, or set labels to the columns that tell rows apart."
            raise InputError(problem, remedy, gathering.name)
        return ordered

    def _note_repairs(
        self, name: str, subject: str, ordered: Ordered, after: float, until: float
    ) -> None:
        clashes = ordered.clashes[(ordered.clashes > after) & (ordered.clashes <= until)]
        if len(clashes):
            self._note(
                f"{name}: {quoted(subject)} has differing values for one time, first at "
                f"{iso(clashes[0])}; the last in the file is used"
            )
        if ordered.unplaced:
            self._note(
                f"{name}: {counted(ordered.unplaced, 'sample')} of {quoted(subject)} left out, in "
                "an hour that the clocks repeated. Sort the file by time, or write offsets."
            )

    def _note(self, *notes: str) -> None:
        for note in notes:
            if len(self.notes) >= _MOST_NOTES:
                note = "The file has more warnings of these kinds."
            if note not in self.notes:
                self.notes.append(note)


def _discarded(ordered: Ordered, until: float) -> Floats | None:
    """The times of samples thrown away. One ahead of the real clock counts as at `until`."""
    now = time.time()
    ahead = len(ordered.times) - int(ordered.times.searchsorted(now + _CLOCK_SKEW_S, side="right"))
    if not ahead or abs(now - until) > _CLOCK_SKEW_S:
        return ordered.discarded
    return np.sort(
        np.append([] if ordered.discarded is None else ordered.discarded, [until] * ahead)
    )


def _every_metric(gathering: Gathering) -> list[Metric]:
    """A metric for each column with values, sorted so that the rows' order does not matter."""
    count = gathering.store.count
    filled = [name for name, ids in gathering.series.items() if any(map(count, ids.values()))]
    if not gathering.series:
        remedy = "Give it a column of numbers, or rows of timestamp,metric,value."
        raise InputError("holds no metrics", remedy, gathering.name)
    return [Metric(name) for name in sorted(filled or gathering.series)]


def _why_absent(column: str, found: list[str], gathering: Gathering) -> str:
    if len(found) > 1:
        return f"{quoted(column)} could be {' or '.join(map(quoted, found[:3]))}; set query to one"
    if found:
        return f"no values in {gathering.name}"
    if folded(column) in map(folded, gathering.texts):
        return f"{quoted(column)} in {gathering.name} holds text, not numbers"
    hint = did_you_mean(column, gathering.series)
    return f"{gathering.name} has no {quoted(column)}. {hint}".strip()
