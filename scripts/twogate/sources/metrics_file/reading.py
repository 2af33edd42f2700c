"""Reading a whole file, and again if it turns out to be written in another way."""

import itertools
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import replace
from pathlib import Path

from twogate.errors import InputError
from twogate.model import Metric
from twogate.sources.metrics_file.cells import Unsettled
from twogate.sources.metrics_file.chunks import Chunk, read_chunks
from twogate.sources.metrics_file.dates import date_order_shown
from twogate.sources.metrics_file.gathering import Gathering
from twogate.sources.metrics_file.json_lines import JsonLines, is_json
from twogate.sources.metrics_file.numbers import decimal_shown
from twogate.sources.metrics_file.options import Options
from twogate.sources.metrics_file.ordering import in_order
from twogate.sources.metrics_file.table import Table
from twogate.system import limits
from twogate.system.reading import shown

_FIRST_LINES = 100  # enough to get past any titles, and to tell numbers from text
_FIRST_BYTES = limits.MIB


@contextmanager
def gathered(path: Path, options: Options, metrics: Sequence[Metric]) -> Iterator[Gathering]:
    """Each further reading has one more option settled, so there are at most four."""
    while True:
        gathering = Gathering(shown(path), options, metrics)
        with closing(gathering.store):
            try:
                reader, chunks = _open(path, gathering)
                reader.read(chunks)
                gathering.finish()
            except Unsettled as doubt:
                options = _settled(path, options, metrics, doubt)
                continue
            if options.labels is None and gathering.spare and _has_mixture(gathering):
                options = replace(options, labels=gathering.spare)
                continue
            yield gathering
            return


def _open(path: Path, gathering: Gathering) -> tuple[Table | JsonLines, Iterator[Chunk]]:
    chunks = read_chunks(path, gathering.options.encoding)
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
    reader = (JsonLines if is_json(lines) else Table)(lines[:_FIRST_LINES], gathering)
    return reader, itertools.chain(first, chunks)


def _settled(path: Path, options: Options, metrics: Sequence[Metric], doubt: Unsettled) -> Options:
    """Search for the first cell that can be read in only one way."""
    reader, chunks = _open(path, Gathering(shown(path), options, metrics))
    for time, values in reader.cells(chunks):
        if doubt.setting == "date_order":
            if order := date_order_shown(time):
                return replace(options, date_order=order)
        elif mark := next(filter(None, map(decimal_shown, values)), ""):
            return replace(options, decimal=mark)
    raise doubt.refusal


def _has_mixture(gathering: Gathering) -> bool:
    return any(
        in_order(*gathering.store.samples(series), gathering.clock.repeated).is_mixture
        for labelled in gathering.series.values()
        for series in labelled.values()
    )
