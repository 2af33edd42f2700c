"""Reading the needed times from log files, in bounded time and memory however large they are.

A file is read in blocks, of which only the first and last time are looked at. If the blocks of the
needed times hold too many lines, an even sample is kept. Blocks that mention an error are sampled
apart from the rest, so that a rare error is not lost among ordinary lines.
"""

import codecs
import io
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path
from typing import IO, NamedTuple

from twogate.base.errors import InputError
from twogate.base.limits import MIB
from twogate.base.reading import as_text, encoding_of, open_unpacked, shown
from twogate.base.times import HOUR
from twogate.evidence.entries import Raw, read_line
from twogate.evidence.periods import Periods
from twogate.evidence.places import unrotated
from twogate.evidence.stamps import Clock

_BLOCK_BYTES = 1 << 16
_SEEK_FROM_BYTES = 32 * MIB  # a smaller file is read through, so its lines may be in any order
MOST_LINES = 120_000  # in all files together
_BYTES_A_LINE = 400  # a longer line counts as several
_LINES_TRIED = 200  # at each end of a block, for one that has a time
_JSON_DOCUMENT = re.compile(r'\ufeff?(?:\[\s*\{\s*"|\{\n)')
_ERROR_WORDS = (b"err", b"exception", b"fatal", b"warn")


@dataclass(frozen=True)
class LogFile:
    path: Path
    component: str
    clock: Clock
    is_named: bool = False  # the healthcheck gives its component, so its lines have no say

    def head(self) -> list[str]:
        """Return its first lines. Raises InputError."""
        with _opened(self.path) as stream:
            return _split(stream.read(_BLOCK_BYTES))

    def first_time(self, lines: Iterable[str]) -> float | None:
        times = (read_line(line, self.clock).time for line in islice(lines, _LINES_TRIED))
        return next(filter(None, times), None)


class _Block(NamedTuple):
    number: int
    data: bytes
    cost: int  # in lines


@dataclass
class _Stratum:
    """Every `stride`-th of some blocks."""

    blocks: list[_Block] = field(default_factory=list)
    seen: int = 0
    stride: int = 1
    cost: int = 0

    def halve(self) -> None:
        self.blocks, self.stride = self.blocks[::2], 2 * self.stride
        self.cost = sum(block.cost for block in self.blocks)


class Sample:
    """The blocks of some files that hold the needed times, or an even sample of them."""

    def __init__(self, files: Sequence[LogFile], periods: Periods) -> None:
        self.notes: list[str] = []
        self.earlier = 0.0  # the latest time seen before the history
        self.earliest = periods.last  # and within it
        self._periods, self._cost = periods, 0
        self._strata = defaultdict[tuple[LogFile, object], _Stratum](_Stratum)
        for file in self._needed(files):
            try:
                self._read(file)
            except InputError as error:
                self.notes.append(str(error))

    def lines(self, file: LogFile) -> Iterator[Raw]:
        """Yield the kept lines of one file, in its order."""
        own = [stratum for (owner, _), stratum in self._strata.items() if owner is file]
        kept = [(block, each.seen / len(each.blocks)) for each in own for block in each.blocks]
        for block, weight in sorted(kept, key=lambda pair: pair[0].number):
            for line in _split(block.data):
                yield Raw(line, weight)

    def _needed(self, files: Sequence[LogFile]) -> list[LogFile]:
        """Return the files without those that were rotated out before the history begins."""
        rotations = defaultdict[Path, list[tuple[float, LogFile]]](list)
        for file in files:
            try:
                head = file.head()
            except InputError as error:
                self.notes.append(str(error))
                continue
            start = file.first_time(head)
            if start is None and len(head) > _LINES_TRIED:  # it may begin with a long banner
                start = file.first_time(reversed(head))
            if _JSON_DOCUMENT.match("\n".join(head[:3])):
                problem = "is one JSON document. Write an entry on each line, as `jq -c '.[]'` does"
                self.notes.append(f"{shown(file.path)}: {problem}.")
            elif start is not None:
                rotations[file.path.parent / unrotated(file.path.name)].append((start, file))
            elif any(head):
                problem = "no line at its start has a date and time, so it was left out"
                self.notes.append(f"{shown(file.path)}: {problem}.")
        needed = []
        for rotation in rotations.values():
            cut = max((start for start, _ in rotation if start < self._periods.first), default=0)
            needed += [file for start, file in rotation if start >= cut]
        return needed

    def _read(self, file: LogFile) -> None:
        periods = self._periods
        with _opened(file.path) as stream:
            if isinstance(stream, io.BufferedReader):
                _seek(stream, file, periods.first)
            start = end = origin = 0.0
            for number, data in enumerate(_blocks(stream)):
                first, last = _ends(data, file)
                start, end = sorted((first or end, last or end))
                origin = origin or start
                if periods.overlaps(start, end):
                    self._keep(file, number, data, end > periods.lead)
                elif start > max(origin, periods.until + HOUR):
                    break
                times = [start, end]
                if start <= periods.first < end:
                    times += [read_line(line, file.clock).time or end for line in _split(data)]
                self.earlier = max([self.earlier, *(t for t in times if t <= periods.first)])
                self.earliest = min([self.earliest, *(t for t in times if t > periods.first)])

    def _keep(self, file: LogFile, number: int, data: bytes, is_trouble: bool) -> None:
        lowered = data.lower()
        stratum = self._strata[file, (is_trouble, *(word in lowered for word in _ERROR_WORDS))]
        stratum.seen += 1
        if (stratum.seen - 1) % stratum.stride:
            return
        cost = max(data.count(b"\n"), len(data) // _BYTES_A_LINE)
        stratum.blocks.append(_Block(number, data, cost))
        stratum.cost += cost
        self._cost += cost
        if self._cost > MOST_LINES:
            max(self._strata.values(), key=lambda each: each.cost).halve()
            self._cost = sum(each.cost for each in self._strata.values())


@contextmanager
def _opened(path: Path) -> Iterator[IO[bytes]]:
    """Give the file's text as UTF-8 bytes, unpacked. Raises InputError."""
    with open_unpacked(path) as stream:
        if (encoding := encoding_of(stream.peek(4)[:4])).startswith(("utf-16", "utf-32")):
            stream = codecs.EncodedFile(stream, "utf-8", encoding, "replace")
        yield stream


def _blocks(stream: IO[bytes]) -> Iterator[bytes]:
    """Yield whole lines, a block at a time. A line longer than several blocks is cut."""
    begun = b""
    while data := stream.read(_BLOCK_BYTES):
        data = begun + data
        end = data.rfind(b"\n") + 1 or (len(data) if len(data) > 4 * _BLOCK_BYTES else 0)
        begun = data[end:]
        if end:
            yield data[:end]
    if begun:
        yield begun


def _split(data: bytes) -> list[str]:
    # The leading spaces keep the zeros that truncating a file leaves from being taken for UTF-16.
    text = as_text(b"    " + data.replace(b"\0", b""))[4:]
    return text.replace("\r\n", "\n").replace("\r", "\n").removesuffix("\n").split("\n")


def _ends(data: bytes, file: LogFile) -> tuple[float | None, float | None]:
    """Return the first and the last time in a block."""
    first = file.first_time(_split(data[: data.find(b"\n")]))
    last = file.first_time(_split(data[data.rfind(b"\n", 0, -1) + 1 :]))
    if first and last:
        return first, last
    lines = _split(data)
    return first or file.first_time(lines), last or file.first_time(reversed(lines))


def _seek(stream: io.BufferedReader, file: LogFile, time: float) -> None:
    """Move to a line shortly before `time`, in a large file whose lines are oldest first."""

    def time_at(offset: int) -> float | None:
        stream.seek(offset)
        return file.first_time(_split(stream.read(_BLOCK_BYTES))[1:])

    low, high = 0, stream.seek(0, io.SEEK_END)
    if high > _SEEK_FROM_BYTES and (time_at(0) or 0) <= (time_at(high - _BLOCK_BYTES) or 0):
        while high - low > MIB:
            middle = (low + high) // 2
            low, high = (middle, high) if (time_at(middle) or time) < time else (low, middle)
    stream.seek(low)
    if low:
        stream.readline(_BLOCK_BYTES)
