"""Metrics as JSON: an object on each line, or a backend's reply that was saved to a file."""

import json
import math
from collections.abc import Iterator, Sequence
from importlib import import_module
from typing import Any

import numpy as np

from twogate.base import limits
from twogate.base.errors import InputError, SourceError
from twogate.base.reading import is_torn, parse_json
from twogate.sources.file.cells import is_value
from twogate.sources.file.chunks import Chunk
from twogate.sources.file.collect import UNWANTED, Gathering, Labels
from twogate.sources.file.layout import COMMENT_MARKS, arrange

Record = dict[str, Any]

_ONE_A_LINE = "Write one object on each line; jq -c '.[]' does that to an array."


def is_json(lines: Sequence[str]) -> bool:
    data = [line.strip() for line in lines if _is_data(line)] or [""]
    first = data[len(data) // 2] if data[len(data) // 2].startswith("{") else data[0]
    return first.startswith("{") or first == "[" or first.replace(" ", "").startswith("[{")


def read_reply(parser: str, chunks: Iterator[Chunk], gathering: Gathering) -> None:
    """Read a saved reply with the parser of the backend that gave it."""
    read_saved = import_module(f"twogate.sources.{parser}").read_saved
    data = bytearray()
    for chunk in chunks:
        data += chunk.data
        if len(data) > limits.REPLY_BYTES:
            problem = f"is over the limit of {limits.REPLY_BYTES // limits.MIB} MiB for a reply"
            raise InputError(problem, "Ask for less.", gathering.name)
    body = parse_json(data.decode(), gathering.name)
    ids: list[int] = []
    times: list[float] = []
    values: list[float | None] = []
    try:
        for name, labels, own, numbers in read_saved(body):
            ids += [gathering.identify(name, tuple(labels.items()), 1)] * len(own)
            times.extend(own)
            # null is a gap, and NaN a sample to throw away, which a gathering knows as infinity.
            values += [np.inf if value != value else value for value in numbers]
    except SourceError as error:
        raise InputError(
            error.problem, "Save the reply to a range query.", gathering.name
        ) from None
    gathering.add(np.array(ids, np.int32), np.array(times, float), np.array(values, float))


class JsonLines:
    """Reads an object for each row. Nested objects become columns such as `cpu.user`."""

    def __init__(self, lines: Sequence[str], gathering: Gathering) -> None:
        self._gathering = gathering
        numbered = [(number, line) for number, line in enumerate(lines, 1) if _is_data(line)]
        if numbered[0][1].strip() not in ("{", "["):  # indented JSON is refused at its first line
            numbered = [pair for pair in numbered if not _is_message(pair[1])] or numbered
        if len(numbered) > 1 and is_torn(numbered[-1][1]):
            numbered.pop()
        records = [self._record(line, number) for number, line in numbered]
        keys = list({key: None for record in records for key in record})
        rows = [[_text(record.get(key)) for key in keys] for record in records]
        where = gathering.where(numbered[0][0])
        columns = arrange(keys, rows, gathering.options, gathering.units, where)
        gathering.take_layout(columns, rows)
        self._time = [keys[index] for index in columns.time]
        self._labels = [keys[index] for index in columns.labels]
        self._long = None
        if columns.metric is not None:
            self._long = keys[columns.metric], keys[columns.values[0]]
        self._names = dict(zip(keys, columns.names, strict=True))
        self._not_values = set(keys) - {keys[index] for index in columns.values}
        self._known: dict[tuple[str, Labels], int] = {}
        if not self._long:
            gathering.texts.update(self._not_values)

    def read(self, chunks: Iterator[Chunk]) -> None:
        gathering = self._gathering
        for records in self._batches(chunks):
            samples: list[float] = []
            for line, record in records:
                time = gathering.time(self._time_cell(record, line), line)
                labels = tuple([(key, _text(record.get(key))) for key in self._labels])
                for name, value in self._values(record):
                    if (series := self._series(name, labels, line)) != UNWANTED:
                        samples += series, time, self._number(series, value, line)
            gathering.add_listed(samples)
            gathering.rows += len(records)

    def cells(self, chunks: Iterator[Chunk]) -> Iterator[tuple[str, list[str]]]:
        """Each row's time, and those of its values that are written as text."""
        for records in self._batches(chunks):
            for line, record in records:
                texts = [value for _, value in self._values(record) if isinstance(value, str)]
                yield self._time_cell(record, line), texts

    def _batches(self, chunks: Iterator[Chunk]) -> Iterator[list[tuple[int, Record]]]:
        torn: tuple[int, InputError] | None = None
        for chunk in chunks:
            records = []
            for number, line in enumerate(chunk.lines(), chunk.line):
                if not _is_data(line):
                    continue
                if torn:
                    raise torn[1]
                try:
                    record = {} if _is_message(line) else self._record(line, number)
                except InputError as error:
                    if not is_torn(line):
                        raise
                    torn = number, error
                    continue
                if self._holds_sample(record):
                    records.append((number, record))
                else:
                    self._gathering.pass_over(line, number)
            yield records
        if torn:
            self._gathering.note_torn(torn[0])

    def _holds_sample(self, record: Record) -> bool:
        if self._time[0] in record and (not self._long or self._long[0] in record):
            return True
        return any(is_value(_text(value)) for key, value in record.items() if key not in self._time)

    def _record(self, line: str, number: int) -> Record:
        where = self._gathering.where(number)
        if not line.lstrip().startswith("{") or line.strip() == "{":
            raise InputError("this line is not a whole JSON object", _ONE_A_LINE, where)
        record: Record = parse_json(line, self._gathering.name, number)
        return dict(_flat(record)) if line.count("{") > 1 else record

    def _time_cell(self, record: Record, line: int) -> str:
        try:
            return " ".join([_text(record[key]) for key in self._time])
        except KeyError as error:
            remedy = "Add it, or remove the line."
            where = self._gathering.where(line)
            raise InputError(f"the object has no {error}", remedy, where) from None

    def _values(self, record: Record) -> list[tuple[str, Any]]:
        if self._long:
            return [(_text(record.get(self._long[0])), record.get(self._long[1]))]
        return [pair for pair in record.items() if pair[0] not in self._not_values]

    def _series(self, name: str, labels: Labels, line: int) -> int:
        if (series := self._known.get((name, labels))) is None:
            known_as = name if self._long else self._names.get(name, name)
            series = self._gathering.identify(known_as, labels, line)
            if len(self._known) < limits.SERIES:
                self._known[name, labels] = series
        return series

    def _number(self, series: int, value: Any, line: int) -> float:
        if type(value) is float:
            return math.inf if math.isnan(value) else value
        if value is None:
            return math.nan
        return self._gathering.value(series, _text(value), line)


def _is_data(line: str) -> bool:
    text = line.lstrip()
    return bool(text) and not text.startswith(COMMENT_MARKS)


def _is_message(line: str) -> bool:
    return "{" not in line


def _text(value: Any) -> str:
    if isinstance(value, list):
        return "a list"
    return "" if value is None else value if isinstance(value, str) else json.dumps(value)


def _flat(record: Record, prefix: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in record.items():
        if isinstance(value, dict):
            yield from _flat(value, f"{prefix}{key}.")
        else:
            yield prefix + key, value
