"""Samples gathered in any order and handed back by series, in bounded memory."""

import tempfile
from contextlib import suppress
from typing import IO

import numpy as np
from numpy.typing import NDArray

from twogate.errors import InputError
from twogate.model import Floats

Ids = NDArray[np.int32]

HELD_SAMPLES = 500_000  # about 30 MB while they are being sorted
_PAIR_BYTES = 16


class Store:
    """Beyond `HELD_SAMPLES`, batches go to a nameless temporary file, each sorted by series."""

    def __init__(self) -> None:
        self._pending: list[tuple[Ids, Floats, Floats]] = []
        self._held = 0
        self._file: IO[bytes] | None = None
        # For each batch: where it starts in the file, and where each series starts in it.
        self._spilled: list[tuple[int, memoryview]] = []
        self._last: tuple[Floats, Ids] = (np.empty((0, 2)), np.zeros(1, np.int32))
        self._counts = np.zeros(0, np.int64)

    @property
    def longest(self) -> int:
        """The most samples that one series has, among the batches sorted so far."""
        return int(self._counts.max(initial=0))

    def add(self, ids: Ids, times: Floats, values: Floats) -> None:
        self._pending.append((ids, times, values))
        self._held += len(ids)
        if self._held > HELD_SAMPLES:
            self._spill(*self._sorted())

    def finish(self) -> None:
        if self._pending:
            self._last = self._sorted()

    def samples(self, series: int) -> tuple[Floats, Floats]:
        """Times and values, in the order in which they were added."""
        parts = []
        for offset, edges in self._spilled:
            if self._file and series + 1 < len(edges):
                first, stop = edges[series], edges[series + 1]
                if stop > first:
                    self._file.seek(offset + first * _PAIR_BYTES)
                    parts.append(self._file.read((stop - first) * _PAIR_BYTES))
        pairs, starts = self._last
        if series + 1 < len(starts):
            parts.append(pairs[starts[series] : starts[series + 1]].tobytes())
        both = np.frombuffer(b"".join(parts))
        return both[0::2].copy(), both[1::2].copy()

    def close(self) -> None:
        if self._file:
            with suppress(OSError):  # on a full disk, closing fails as the last write did
                self._file.close()

    def _sorted(self) -> tuple[Floats, Ids]:
        all_ids, times, values = zip(*self._pending, strict=True)
        ids, pairs = np.concatenate(all_ids), np.empty((self._held, 2))
        np.concatenate(times, out=pairs[:, 0])
        np.concatenate(values, out=pairs[:, 1])
        self._pending, self._held = [], 0
        counts = np.bincount(ids, minlength=len(self._counts))
        self._counts = counts + np.pad(self._counts, (0, len(counts) - len(self._counts)))
        if (ids[1:] < ids[:-1]).any():
            # numpy sorts 16-bit keys by radix, several times faster than wider ones.
            keys = ids.astype(np.uint16) if len(counts) <= 1 << 16 else ids
            pairs = pairs.take(keys.argsort(kind="stable"), axis=0)
        return pairs, np.concatenate(([0], counts.cumsum())).astype(np.int32)

    def _spill(self, pairs: Floats, starts: Ids) -> None:
        try:
            self._file = self._file or tempfile.TemporaryFile()  # noqa: SIM115
            self._spilled.append((self._file.tell(), starts.data))
            self._file.write(pairs.data)
            self._file.flush()
        except OSError as error:
            problem = f"a large metrics file needs temporary space ({error.strerror})"
            raise InputError(problem, "Free some, or point TMPDIR at a larger disk.") from None
