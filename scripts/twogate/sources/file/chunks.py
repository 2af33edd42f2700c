"""A file as pieces of whole lines, within the limits."""

import io
import os
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from twogate.base import limits
from twogate.base.errors import InputError
from twogate.base.reading import open_text, shown, too_big

CHUNK_BYTES = 4 * limits.MIB  # measured: smaller ones repeat work, and larger miss the cache
_RATIO_APPLIES_FROM = 32 * limits.MIB
_START = 1 << 16  # of a file: enough to tell what it is
_NOT_TEXT = {b"PK\3\4": "a zip archive or a spreadsheet", b"SQLi": "SQLite"}
# A key near the start of each backend's reply, and the module that has its `read_saved`.
_REPLY_PARSERS = {
    '"resultType"': "prometheus.reply",
    '"status":"error","errorType"': "prometheus.reply",
    '"Datapoints"': "cloudwatch.reply",
    '"MetricDataResults"': "cloudwatch.reply",
    '"pointlist"': "datadog",
}


@dataclass(frozen=True)
class Chunk:
    """`data` is UTF-8, and ends with a line feed unless the file's last line had none."""

    data: bytes
    line: int  # the number of its first line

    @property
    def unfinished(self) -> bool:
        return not self.data.endswith(b"\n")

    def lines(self) -> list[str]:
        return self.data.decode().removesuffix("\n").split("\n")


def read_chunks(path: Path, encoding: str = "") -> Iterator[Chunk]:
    name, line, size = shown(path), 1, 0
    with open_text(path, limits.DATA_FILE_BYTES, encoding) as text:
        if text.buffer.peek(4).startswith(b"PAR1"):  # type: ignore[attr-defined]
            yield from _parquet_as_csv(path)
            return
        # UTF-8 goes to the parser as it is.
        stream: Any = text.buffer if text.encoding.startswith("utf-8") else text
        rest = stream.read(0)
        # Once glibc has freed a block this large, it reuses memory for smaller ones. Otherwise it
        # maps fresh pages for each chunk and array, which takes longer than parsing them.
        np.empty(7 * CHUNK_BYTES, np.uint8)
        while block := rest + stream.read(CHUNK_BYTES):
            # A server's reply is often one long line.
            is_reply = line == 1 and reply_parser(_as_utf8(block[:_START], text).decode())
            longest = limits.REPLY_BYTES if is_reply else limits.LINE_BYTES
            end = stream.readline(longest + 1)
            # Lines may also end in a bare CR, at which `readline` does not stop for bytes.
            cut = end.rfind(b"\r", 0, -2) + 1 if isinstance(end, bytes) else 0
            end, rest = (end[:cut], end[cut:]) if cut else (end, end[:0])
            data = _as_utf8(block + end, text)
            _check_text(data, name, line, longest)
            _check_size(path, size := size + len(data), os.lseek(text.fileno(), 0, os.SEEK_CUR))
            yield Chunk(data, line)
            line += int(np.count_nonzero(np.frombuffer(data, np.uint8) == ord("\n")))


def _as_utf8(block: bytes | str, text: io.TextIOWrapper) -> bytes:
    """Whole lines of a file as valid UTF-8, with line feeds. Plain ASCII is not even copied."""
    if isinstance(block, bytes) and not block.isascii():
        block = block.decode(errors=text.errors or "strict")
    if isinstance(block, str):
        # Files that were joined with `cat` have byte-order marks in the middle.
        block = block.replace("\ufeff", "").encode()
    return block.replace(b"\r\n", b"\n").replace(b"\r", b"\n") if b"\r" in block else block


def reply_parser(text: str) -> str:
    """The module that reads a file which starts so; "" if it is not a backend's saved reply."""
    start = text[:_START].lstrip()
    found = (module for key, module in _REPLY_PARSERS.items() if key in start)
    return next(found, "") if start.startswith("{") else ""


def _parquet_as_csv(path: Path) -> Iterator[Chunk]:
    """So that a Parquet file's columns are understood by the same rules as any table's."""
    import pyarrow
    from pyarrow import csv, parquet

    line = size = 0
    try:
        file = parquet.ParquetFile(path)
        flat = [each.name for each in file.schema_arrow if not pyarrow.types.is_nested(each.type)]
        for batch in file.iter_batches(max(1, CHUNK_BYTES // 20 // (len(flat) or 1)), columns=flat):
            written = io.BytesIO()
            csv.write_csv(batch, written, csv.WriteOptions(include_header=not line))
            if (size := size + written.tell()) > limits.DATA_FILE_BYTES:
                raise too_big(path, limits.DATA_FILE_BYTES)
            yield Chunk(written.getvalue(), line + 1)
            line += written.getvalue().count(b"\n")
    except pyarrow.ArrowException:
        raise InputError("is a damaged Parquet file", "Export it again.", shown(path)) from None


def _check_text(block: bytes, name: str, line: int, longest: int) -> None:
    if line == 1 and (kind := _NOT_TEXT.get(block[:4])):
        remedy = 'Export it as CSV, or read a database with type = "sql".'
        raise InputError(f"is {kind}, not a text table", remedy, name)
    if (zero := block.find(b"\0")) >= 0:
        line += block.count(b"\n", 0, zero)
        raise InputError("this is not text", "Save it as CSV, in UTF-8.", f"{name}:{line}")
    if len(block) - block.endswith(b"\n") - block.rfind(b"\n", 0, -1) - 1 > longest:
        line += block.count(b"\n", 0, -1)
        problem = f"the line is over the limit of {longest // limits.MIB} MiB"
        raise InputError(problem, "Write one row on each line.", f"{name}:{line}")


def _check_size(path: Path, unpacked: int, packed: int) -> None:
    if unpacked > limits.DATA_FILE_BYTES:
        raise too_big(path, limits.DATA_FILE_BYTES)
    if unpacked > max(_RATIO_APPLIES_FROM, packed * limits.UNPACK_RATIO):
        problem = f"unpacks to over the limit of {limits.UNPACK_RATIO} times its size"
        raise InputError(problem, "If it is what you expect, unpack it first.", shown(path))
