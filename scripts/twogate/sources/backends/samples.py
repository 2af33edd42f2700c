"""Pieces of replies, put together into named series."""

import io
import json
import re
import tempfile
from array import array
from collections.abc import Iterator, Mapping, Sized
from dataclasses import replace
from typing import IO

import numpy as np

from twogate.errors import SourceError
from twogate.model import Metric, Missing, Series
from twogate.sources.backends.grid import Grid
from twogate.system import limits
from twogate.system.secrets import mask
from twogate.times import iso

Labels = Mapping[str, str]

_IN_MEMORY_BYTES = 4 * limits.MIB
# The look-behind keeps a long word from being tried again at each of its letters.
_PAIR = re.compile(r'(?<!\w)(\w+)=("(?:\\["\\bfnrt]|\\u[0-9a-f]{4}|[^"\\])*")')
_FOLDED = re.compile(r"(?<= ) |[^ -~]")  # what a Markdown cell might not give back unchanged


def series_name(metric: str, labels: Labels) -> str:
    """`name{a="1",b="2"}`, or the bare name. It never depends on which other series exist."""
    pairs = ",".join(f"{key}={quoted(mask(value))}" for key, value in sorted(labels.items()))
    return f"{metric}{{{pairs}}}" if pairs else metric


def labels_of(name: str) -> dict[str, str]:
    """The labels in what `series_name` gave."""
    return {key: json.loads(value) for key, value in _PAIR.findall(name.partition("{")[2])}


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
        self._store: IO[bytes] = io.BytesIO()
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
        if isinstance(self._store, io.BytesIO) and self._store.tell() > _IN_MEMORY_BYTES:
            held, self._store = self._store, tempfile.TemporaryFile()  # noqa: SIM115
            self._store.write(held.getbuffer())
        return name

    def series(self) -> Iterator[Series | Missing]:
        """By name; at least one item. It can be read once."""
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
        if self.metric.sparse:
            metric = replace(self.metric, step_s=self.grid.step_s)
            return Series(name, metric, times[known], values[known])
        if known.any():
            return Series(name, self.metric, times[known], values[known])
        since = f"since {iso(self.grid.start)}"
        if len(times):
            return Missing(name, f"no numbers {since}, only NaN or null, as 0/0 gives")
        return Missing(name, f"the query returned no samples {since}. {self.if_empty}".strip())
