"""How the learned numbers reach a ruler: pushed to its database, or recorded by rules in the file.

Either way they are the series `twogate:high`, `twogate:low` and `twogate:usual`. No alert needs
them from its own evaluation, since some rulers store a result only later.
"""

import struct
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import groupby, islice
from typing import Any

from twogate.base.times import DAY, MINUTE
from twogate.setup.export.limits import Number, Slots
from twogate.sources.backend import quoted
from twogate.sources.prometheus.promql import label_name, selector

Rule = dict[str, Any]

LONGEST_QUERY = 16_000  # bytes; VictoriaMetrics refuses more unless it is told otherwise
SLOWEST_INTERVAL_S = 5 * MINUTE

_SLOT, _PART = "twogate_slot", "twogate_part"
_SERIES_A_WRITE = 10_000


def lookup(name: str, own: Mapping[str, str], slots: Slots, good_for_s: float | None) -> str:
    """The numbers for this moment. `good_for_s` is None when rules in the file record them."""
    series = selector(f"twogate:{name}", (f"{key}={quoted(value)}" for key, value in own.items()))
    if good_for_s is None:
        return f"last_over_time({series}[{3 * SLOWEST_INTERVAL_S}s])"
    now = f"floor(vector(time() + {slots.shift_s}) / {slots.length_s}) % {slots.count}"
    pushed = f"last_over_time({series}[{good_for_s:.0f}s])"
    return f'{pushed} and on ({_SLOT}) count_values("{_SLOT}", {now})'


def labelled(expression: str, labels: Mapping[str, str]) -> str:
    for key, value in labels.items():
        text = quoted(value.replace("$", "$$"))
        expression = f'label_replace({expression}, {quoted(key)}, {text}, "", "")'
    return expression


def recording_rules(numbers: Iterable[Number]) -> Iterator[Rule]:
    """Yields rules that record the numbers, as few as the length of a query allows."""
    for name, alike in groupby(sorted(numbers, key=lambda n: n.name), lambda n: n.name):
        parts: list[list[str]] = []
        size = LONGEST_QUERY
        for term in (labelled(_by_time(number), number.labels) for number in alike):
            if (size := size + len(term.encode()) + len("\nor ")) > LONGEST_QUERY:
                parts.append([])
                size = len(term.encode())
            parts[-1].append(term)
        for part, terms in enumerate(parts, 1):
            expression = "\nor ".join(terms)
            yield {"record": f"twogate:{name}", "expr": expression, "labels": {_PART: str(part)}}


def remote_writes(numbers: Iterable[Number], at: float) -> Iterator[bytes]:
    """Bodies for Prometheus' remote-write protocol, version 1: Snappy over Protocol Buffers."""
    import pyarrow

    every = (series for number in numbers for series in _time_series(number, at))
    while batch := b"".join(islice(every, _SERIES_A_WRITE)):
        yield pyarrow.compress(batch, "snappy", asbytes=True)


def by_labels(labels: Sequence[str]) -> str:
    return f"({', '.join(map(label_name, labels))})"


def _by_time(number: Number) -> str:
    """Returns a query for the present slot's value. `or` takes the first term that applies."""
    slots, values = number.slots, number.values.tolist()
    a_day = DAY // slots.length_s
    if a_day and values == values[:a_day] * (len(values) // a_day):
        values = values[:a_day]
    clock = f"vector(time(){f'+{slots.shift_s}' * bool(slots.shift_s)})"
    terms, end = [], 0
    for value, alike in groupby(values):
        end += len(list(alike))
        until = f" and {clock}%{len(values) * slots.length_s}<{end * slots.length_s}"
        terms.append(f"vector({value!r})" + until * (end < len(values)))
    return " or ".join(terms)


def _time_series(number: Number, at: float) -> Iterator[bytes]:
    labels = {"__name__": f"twogate:{number.name}", **number.labels}
    before, after = (
        b"".join(_label(key, labels[key]) for key in sorted(labels) if (key > _SLOT) == later)
        for later in (False, True)
    )
    time = b"\x10" + _varint(int(at * 1000))
    for slot, value in enumerate(number.values.tolist()):
        sample = _field(2, b"\x09" + struct.pack("<d", value) + time)
        yield _field(1, before + _label(_SLOT, str(slot)) + after + sample)


def _label(key: str, value: str) -> bytes:
    return _field(1, _field(1, key.encode()) + _field(2, value.encode()))


def _field(number: int, content: bytes) -> bytes:
    return bytes([number << 3 | 2]) + _varint(len(content)) + content


def _varint(number: int) -> bytes:
    return bytes([number]) if number < 128 else bytes([number & 127 | 128]) + _varint(number >> 7)
