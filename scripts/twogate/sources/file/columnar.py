"""A whole chunk of regular rows at once, a column at a time.

Any other chunk is read row by row, which also words every error.
"""

from collections import deque
from collections.abc import Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from itertools import chain
from typing import Any

import numpy as np
from numpy.typing import NDArray

from twogate.model.series import Floats
from twogate.sources.file.cells import GAPS
from twogate.sources.file.chunks import Chunk

LARGE_BYTES = 150_000  # from about here, pyarrow saves more time than importing it takes
_AHEAD = 2  # chunks being split at once; with more, taking in their samples is what waits

Codes = NDArray[np.integer[Any]]
Coded = tuple[list[str], Codes]  # a column's distinct cells, and which of them each row has


@dataclass(frozen=True)
class Layout:
    separator: str
    width: int
    texts: Sequence[int]  # the columns to read as text, and those to read as numbers
    numbers: Sequence[int]
    decimal: str  # "" while it is in doubt, when only whole numbers are regular


@dataclass(frozen=True)
class Block:
    rows: int
    texts: dict[int, Coded]
    numbers: Floats  # (columns, rows). NaN is a gap, and infinity a sample that is thrown away

    def distinct(self, columns: Sequence[int]) -> tuple[list[Sequence[str]], Codes]:
        """The combinations of cells in these columns, as a list for each, and each row's own."""
        combined: list[Sequence[str]] = []
        which: Codes = np.zeros(self.rows, np.int32)
        for cells, codes in (self.texts[column] for column in columns):
            if not combined:
                combined, which = [cells], codes
                continue
            pairs, which = np.unique(which * np.int64(len(cells)) + codes, return_inverse=True)
            before, own = (each.tolist() for each in np.divmod(pairs, len(cells)))
            combined = [*([each[i] for i in before] for each in combined), [cells[i] for i in own]]
        return combined, which


def blocks(chunks: Iterator[Chunk], layout: Layout) -> Iterator[tuple[Chunk, Block | None]]:
    """Each chunk in order, with its block if it is regular. Large ones are split on other cores."""
    first = next(chunks, None)
    if first and len(first.data) <= LARGE_BYTES:
        yield from ((chunk, None) for chunk in chain([first], chunks))
    elif first:
        with ThreadPoolExecutor(_AHEAD) as pool:
            running: deque[tuple[Chunk, Future[Block | None]]] = deque()
            for chunk in chain([first], chunks):
                running.append((chunk, pool.submit(_split, chunk, layout)))
                if len(running) > _AHEAD:
                    done, block = running.popleft()
                    yield done, block.result()
            yield from ((done, block.result()) for done, block in running)


def _split(chunk: Chunk, layout: Layout) -> Block | None:
    if chunk.unfinished or not layout.separator.isascii() or layout.separator == " ":
        return None
    try:
        return _by_pyarrow(chunk, layout) if _quotes_whole_cells(chunk.data, layout) else None
    except ValueError:
        return None


def _quotes_whole_cells(data: bytes, layout: Layout) -> bool:
    """Whether no text stands right outside a pair of quotes, where pyarrow is too lenient."""
    if b'"' not in data:
        return True
    codes = np.frombuffer(data, np.uint8)
    quotes = np.flatnonzero(codes == ord('"'))
    outside = np.append(codes[quotes[0::2] - 1], codes[quotes[1::2] + 1])
    return bool(np.isin(outside, list(f'{layout.separator}\n"'.encode())).all())


def _by_pyarrow(chunk: Chunk, layout: Layout) -> Block:
    import pyarrow
    from pyarrow import csv as arrow

    types = dict.fromkeys(map(str, layout.numbers), pyarrow.float64())
    types |= dict.fromkeys(map(str, layout.texts), pyarrow.dictionary("int32", "string"))
    table = arrow.read_csv(
        pyarrow.BufferReader(chunk.data),
        arrow.ReadOptions(
            column_names=list(map(str, range(layout.width))),
            block_size=len(chunk.data) + 1,
            use_threads=False,
        ),
        arrow.ParseOptions(delimiter=layout.separator, newlines_in_values=True),
        arrow.ConvertOptions(
            check_utf8=False,
            column_types=types,
            include_columns=list(types),
            null_values=GAPS,
            decimal_point=layout.decimal or "\1",
        ),
        pyarrow.system_memory_pool(),  # its own pool reserves a gigabyte, which `ulimit -v` forbids
    )
    columns = dict(zip(map(int, types), (each.chunk(0) for each in table.columns), strict=True))
    numbers = _numbers([columns[index] for index in layout.numbers], len(table))
    texts = {
        index: (columns[index].dictionary.to_pylist(), _int32s(columns[index].indices))
        for index in layout.texts
    }
    return Block(len(table), texts, numbers)


def _numbers(columns: Sequence[Any], rows: int) -> Floats:
    """From the buffers, since pyarrow's `to_numpy` imports pandas wherever that is installed."""
    numbers = np.array([np.frombuffer(each.buffers()[1], count=rows) for each in columns])
    numbers = numbers.reshape(len(columns), rows)
    numbers[np.isnan(numbers)] = np.inf
    for into, column in zip(numbers, columns, strict=True):
        if column.null_count:
            bits = np.unpackbits(np.frombuffer(column.buffers()[0], np.uint8), bitorder="little")
            into[bits[:rows] == 0] = np.nan
    return numbers


def _int32s(array: Any) -> Codes:
    return np.frombuffer(array.buffers()[1], np.int32, len(array))
