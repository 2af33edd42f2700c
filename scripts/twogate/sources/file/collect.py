"""A file's samples, gathered in bounded memory and handed back by series, in time order."""

import math
import os
import tempfile
from collections import defaultdict
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import IO, Any, cast

import numpy as np
from numpy.typing import NDArray

from twogate.base import limits
from twogate.base.errors import InputError
from twogate.base.text import one_line, without_colours
from twogate.model.series import Floats, Metric
from twogate.sources.backend import series_name
from twogate.sources.file.cells import Ambiguous, BadCell, Numbers, Scale, located, quoted
from twogate.sources.file.dates import Clock
from twogate.sources.file.layout import Columns, Row, folded, too_many_series
from twogate.sources.file.options import Options

Ids = NDArray[np.int32]

HELD_SAMPLES = 6_000_000  # about 100 MB
_PAIR_BYTES = 16

# A few clashes are corrections. Beyond this share, the rows are of different series.
_MOST_CLASHES = 0.2
_FEW_CLASHES = 12

_MOST_LEFT_OUT = 0.05  # of the rows, or of a series' cells; with more, the file is refused
UNWANTED = -1

Labels = tuple[tuple[str, str], ...]


class Store:
    """Batches of samples, each sorted by series. Past `HELD_SAMPLES` they go to a file."""

    def __init__(self) -> None:
        # Each batch's times and values, or where those begin in the file; and each series' start.
        self._batches: list[tuple[tuple[Floats, Floats] | int, Sequence[int]]] = []
        self._held = 0
        self._file: IO[bytes] | None = None
        self._counts = np.zeros(0, np.int64)
        self._times: Floats = np.empty(0)  # those last handed back

    @property
    def longest(self) -> int:
        """The most samples that one series has."""
        return int(self._counts.max(initial=0))

    def count(self, series: int) -> int:
        return int(self._counts[series]) if series < len(self._counts) else 0

    def add(self, ids: Ids, times: Floats, values: Floats) -> None:
        if (ids[1:] < ids[:-1]).any():
            # numpy sorts 16-bit keys by radix, several times faster than wider ones.
            order = (ids.astype(np.uint16) if ids.max() < 1 << 16 else ids).argsort(kind="stable")
            ids, times, values = ids.take(order), times.take(order), values.take(order)
        known = max(len(self._counts), int(ids[-1]) + 1 if len(ids) else 0)
        starts = ids.searchsorted(np.arange(known + 1, dtype=ids.dtype))
        counts = np.diff(starts)
        counts[: len(self._counts)] += self._counts
        self._counts, self._held = counts, self._held + len(ids)
        kept = (times, values) if self._held <= HELD_SAMPLES else self._spilled(times, values)
        self._batches.append((kept, starts.astype(np.int32).data))

    def samples(self, series: int) -> tuple[Floats, Floats]:
        """Times and values, in the order in which they were added."""
        times, values = [np.empty(0)], [np.empty(0)]
        for kept, starts in self._batches:
            if series + 1 < len(starts) and starts[series] < starts[series + 1]:
                first, stop = starts[series : series + 2]
                if isinstance(kept, int):
                    kept, first, stop = self._read(kept, first, stop), 0, stop - first
                times.append(kept[0][first:stop])
                values.append(kept[1][first:stop])
        # Most series have the same times, and one array of them stays in the processor's cache.
        if not np.array_equal(joined := np.concatenate(times), self._times):
            self._times = joined
        return self._times, np.concatenate(values)

    def close(self) -> None:
        if self._file:
            with suppress(OSError):  # on a full disk, closing fails as the last write did
                self._file.close()

    def _spilled(self, times: Floats, values: Floats) -> int:
        """Write them as pairs, and return where they begin."""
        try:
            self._file = self._file or tempfile.TemporaryFile()  # noqa: SIM115
            offset = self._file.seek(0, os.SEEK_END)
            self._file.write(np.stack((times, values), axis=1).data)
            self._file.flush()
        except OSError as error:
            problem = f"a large metrics file needs temporary space ({error.strerror})"
            raise InputError(problem, "Free some, or point TMPDIR at a larger disk.") from None
        return offset

    def _read(self, offset: int, first: int, stop: int) -> tuple[Floats, Floats]:
        file = cast("IO[bytes]", self._file)
        file.seek(offset + first * _PAIR_BYTES)
        pairs = np.frombuffer(file.read((stop - first) * _PAIR_BYTES))
        return pairs[0::2], pairs[1::2]


def _packed(times: Floats) -> Floats:
    """In half the space, if they are whole seconds."""
    with np.errstate(invalid="ignore"):
        whole: Any = times.astype(np.uint32)
    return whole if (whole == times).all() else times


@dataclass(frozen=True)
class Ordered:
    times: Floats
    values: Floats
    clashes: Floats = field(default_factory=lambda: np.empty(0))  # times with differing values
    unplaced: int = 0  # samples left out because their local time happened twice
    discarded: Floats | None = None  # the times of samples that were not finite or not numbers

    @property
    def is_mixture(self) -> bool:
        return len(self.clashes) > max(_FEW_CLASHES, _MOST_CLASHES * len(self.times))


def in_order(times: Floats, values: Floats, repeated: Mapping[float, float]) -> Ordered:
    """Of several values for one time, the last in the file is kept."""
    unplaced, discarded = 0, None
    if repeated:
        times = _across_clock_changes(times, repeated)
        unplaced = int(np.isnan(times).sum())
        values = np.where(np.isnan(times), np.nan, values)
    if not (keep := np.isfinite(values)).all():
        discarded = np.setdiff1d(times[np.isinf(values)], times[keep])
        times, values = times[keep], values[keep]
    if (times[1:] > times[:-1]).all():
        return Ordered(times, values, unplaced=unplaced, discarded=discarded)
    order = times.argsort(kind="stable")
    times, values = times[order], values[order]
    again = times[1:] == times[:-1]
    clashes = times[1:][again & (values[1:] != values[:-1])]
    last = np.append(~again, True)
    return Ordered(times[last], values[last], clashes, unplaced, discarded)


def _across_clock_changes(times: Floats, repeated: Mapping[float, float]) -> Floats:
    """Move the second pass through a repeated hour to its own time; NaN if order cannot tell."""
    doubtful = np.isin(times, list(repeated))
    steps = np.diff(times[~doubtful])
    forward, backward = int((steps > 0).sum()), int((steps < 0).sum())
    times = times.copy()
    if min(forward, backward) > 0.1 * len(steps):
        times[doubtful] = np.nan
        return times
    step = float(np.median(np.abs(steps[steps != 0]))) if forward or backward else 0
    places = np.flatnonzero(doubtful)
    for run in np.split(places, np.flatnonzero(np.diff(places) > 1) + 1):
        latest, turned = -np.inf, False
        for index in run[:: 1 if forward >= backward else -1]:
            time = float(times[index])
            # The same time again is a repeated row, unless the hour has room for only one.
            turned |= time < latest or (time == latest and time + step >= repeated[time])
            latest = time
            if turned:
                times[index] = repeated[time]
    return times


@dataclass
class _LeftOut:
    first: InputError | None = None
    count: int = 0

    def add(self, error: InputError) -> None:
        self.first, self.count = self.first or error, self.count + 1


class Gathering:
    """With `metrics`, other columns are only named: nothing in them can spoil the reading."""

    def __init__(self, name: str, options: Options, metrics: Sequence[Metric]) -> None:
        self.name, self.options = name, options
        self.clock = Clock(options.zone, options.date_order)
        self.numbers = Numbers(options.decimal)
        self.store = Store()
        self.notes: list[str] = []
        self.series: dict[str, dict[str, int]] = {}  # a metric's name, its written labels, an id
        self.texts: set[str] = set()  # columns that hold no numbers
        self.spare: tuple[str, ...] = ()  # those of them that could be labels
        self.likely: tuple[str, ...] = ()  # labels, if their series run side by side
        self.rows = 0  # that hold samples
        self.header_again = 0  # the first line at which the header is repeated
        self.scales: dict[int, Scale] = {}
        self.units = {folded(m.query or m.name): m.unit for m in reversed(metrics)}
        self._names: list[str] = []
        self._words: defaultdict[int, _LeftOut] = defaultdict(_LeftOut)  # by series
        self._other_rows = _LeftOut()

    def take_layout(self, columns: Columns, first_rows: Sequence[Row]) -> None:
        names, time = columns.names, columns.time[0]
        self.clock.take_header(
            " ".join(names[index] for index in columns.time),
            [row[time] for row in first_rows if time < len(row)],
        )
        self.spare = tuple(names[index] for index in columns.spare)
        self.likely = tuple(names[index] for index in columns.likely)
        for index in columns.unread:
            if self.wants(names[index]):
                self.notes.append(
                    f"{self.name}: column {quoted(names[index])} was left out, as its unit is not "
                    "known. To watch it, set unit in its [[metric]]."
                )

    def wants(self, name: str) -> bool:
        return not self.units or folded(name) in self.units

    def identify(self, name: str, labels: Labels, line: int) -> int:
        """The id of a series, or UNWANTED."""
        if not (name := one_line(without_colours(name))):
            remedy = "Name it, or remove the row."
            raise InputError("the row names no metric", remedy, self.where(line))
        known = self.series.setdefault(name, {})
        if max(len(self.series), len(self._names)) > limits.SERIES:
            raise too_many_series(self.where(line))
        if not self.wants(name):
            return UNWANTED
        written = series_name("", {key: text.strip() for key, text in labels if text.strip()})
        if written not in known:
            known[written] = len(self._names)
            self._names.append(name)
        return known[written]

    def where(self, line: int) -> str:
        return f"{self.name}:{line}"

    def time(self, cell: str, line: int) -> float:
        try:
            return self.clock.read(cell)
        except BadCell as error:
            raise located(error, self.where(line)) from None

    def value(self, series: int, cell: str, line: int) -> float:
        """NaN for a gap, and infinity for what is thrown away. `finish` decides on words."""
        try:
            number, unit = self.numbers.read(cell)
            return self._scale(series).value(number, unit, cell) if unit else float(number)
        except BadCell as error:
            if isinstance(error, Ambiguous) or not cell.strip()[:1].isalpha():
                raise located(error, self.where(line)) from None
            self._words[series].add(error.at(self.where(line)))
            return math.inf

    def pass_over(self, text: str, line: int) -> None:
        """A row that holds no sample, such as a message from the program that wrote the file."""
        problem = f"{quoted(text)} holds no sample"
        self._other_rows.add(InputError(problem, "Remove such rows.", self.where(line)))

    def add(self, ids: Ids, times: Floats, values: Floats) -> None:
        """`ids` and `values` may have a row for each column of the file, all with these times."""
        times = np.broadcast_to(_packed(times), values.shape).ravel()
        ids, values = ids.ravel(), values.ravel()
        keep = ~np.isnan(values)
        if self.clock.repeated:  # there, even a row with no value shows which hour it is
            keep |= np.isin(times, list(self.clock.repeated))
        keep &= ids != UNWANTED
        if not keep.all():
            ids, times, values = ids[keep], times[keep], values[keep]
        self.store.add(ids, times, values)
        self._check_length()

    def add_listed(self, samples: list[float]) -> None:
        """`samples` is flat: an id, a time, a value, and so on."""
        ids, times, values = np.array(samples, dtype=float).reshape(-1, 3).T
        self.add(ids.astype(np.int32), times, values)

    def finish(self) -> None:
        self._accept(self._other_rows, self.rows)
        for series, words in self._words.items():
            name = self._names[series]
            if len(self.series) == 1 or np.isfinite(self.store.samples(series)[1]).any():
                self._accept(words, self.store.count(series) - words.count)
            else:
                self.series.pop(name, None)
                self.texts.add(name)

    def ordered(self, series: int) -> Ordered:
        return in_order(*self.store.samples(series), self.clock.repeated)

    def _accept(self, left_out: _LeftOut, kept: int) -> None:
        """Note what was left out, or refuse the file if that is much of it."""
        if first := left_out.first:
            if not kept or left_out.count > 1 + _MOST_LEFT_OUT * kept:
                raise first
            more = f", with {left_out.count - 1} more like it" if left_out.count > 1 else ""
            self.notes.append(f"{first.where}: {first.problem}, and was left out{more}")

    def note_torn(self, line: int) -> None:
        self.notes.append(f"{self.where(line)}: the last line is cut short, and was left out")

    def _scale(self, series: int) -> Scale:
        if series not in self.scales:
            name = self._names[series]
            self.scales[series] = Scale(name, self.units.get(folded(name), ""))
        return self.scales[series]

    def _check_length(self) -> None:
        if self.store.longest > limits.SAMPLES:
            problem = f"a series has more samples than the limit of {limits.SAMPLES:,}"
            raise InputError(problem, "Trim the file, or export at a coarser step.", self.name)
