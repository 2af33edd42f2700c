"""Reading by column against reading by row, spilling against memory, and damaged files."""

import gzip
import random
from itertools import pairwise
from math import isfinite
from unittest import mock

import pytest
from hypothesis import HealthCheck, example, given, settings
from hypothesis import strategies as st

from support.metric_files import START, read, samples, source_of
from twogate.base.errors import InputError
from twogate.base.times import iso
from twogate.sources.file import chunks, collect, columnar, table

reusing_the_folder = settings(suppress_health_check=[HealthCheck.function_scoped_fixture])
TIME_FORMS = [iso, lambda t: iso(t)[:-1], lambda t: f"{t:.0f}", lambda t: f"{t * 1e3:.0f}"]
TIME_FORMS += [lambda t: iso(t)[:-1] + "+01:00", lambda t: f'"{iso(t)}"']
NAMES = ["a", "b", "a ", '"a"', "é", "a_rather_long_name_1", "a_rather_long_name_2", '"x,y"']
NUMBERS = st.one_of(
    st.integers(-(10**17), 10**17).map(str),
    st.floats().map(repr),
    st.builds("{:.{}f}".format, st.floats(-1e4, 1e4), st.integers(0, 14)),
    st.sampled_from(["", "null", '"7"', " 7", "007", "-0", "+3", ".5", "5.", "1e3", "2 ms"]),
)
ODD_CELLS = st.text('0123456789.,-+eE" _:TZ', max_size=6)


def outcome(content, **options):
    source = source_of(content, **options)
    try:
        return samples(source), source.notes
    except InputError as error:
        return str(error)


@st.composite
def tables(draw):
    separator, long = draw(st.sampled_from(",;\t")), draw(st.booleans())
    time = draw(st.sampled_from(TIME_FORMS))
    rows = [
        [time(START + 60 * step), draw(st.sampled_from(NAMES) if long else NUMBERS), draw(NUMBERS)]
        for step in draw(st.lists(st.integers(0, 30), min_size=1, max_size=12))
    ]
    if separator != "," and draw(st.booleans()):
        rows = [[cell.replace(".", ",") for cell in row] for row in rows]
    if draw(st.booleans()):
        draw(st.sampled_from(rows))[draw(st.integers(0, 2))] = draw(ODD_CELLS)
    header = ["timestamp", "metric", "value"] if long else ["timestamp", "a", "b"]
    return "".join(separator.join(row) + "\n" for row in [header, *rows])


@settings(reusing_the_folder, max_examples=400)
@given(tables(), st.sampled_from([64, 1 << 20]), st.sampled_from(["UTC", "Asia/Tokyo"]))
@example('timestamp,metric,value\n1773273600,""0,0\n1773273600,a,0\n', 64, "UTC")
def test_reading_by_column_agrees_with_reading_row_by_row(content, chunk_bytes, zone):
    options = {} if zone == "UTC" else {"timezone": zone}
    with mock.patch.object(chunks, "CHUNK_BYTES", chunk_bytes):
        quick = outcome(content, **options)
        with mock.patch.object(columnar, "LARGE_BYTES", 0):
            assert quick == outcome(content, **options)


@pytest.mark.parametrize("held", [700, collect.HELD_SAMPLES])
def test_clean_rows_are_read_by_column_and_come_back_exactly(held, monkeypatch):
    monkeypatch.setattr(columnar, "LARGE_BYTES", 0)
    monkeypatch.setattr(collect, "HELD_SAMPLES", held)
    monkeypatch.setattr(chunks, "CHUNK_BYTES", 8000)
    monkeypatch.delattr(table.Table, "_read_rows")
    chance = random.Random(3)
    expected = {
        f"service_{index}": [
            (START + 60 * step, round(chance.gauss(0, 1e3), chance.choice([0, 3, 9, 17])))
            for step in range(100)
        ]
        for index in range(40)
    }
    rows = [f"{iso(t)},{name},{value}\n" for name, pairs in expected.items() for t, value in pairs]
    chance.shuffle(rows)
    assert read("timestamp,metric,value\n" + "".join(rows)) == expected


SEEDS = [
    "timestamp,a,b\n" + "".join(f"{iso(START + 60 * i)},{i}.5,{i}\n" for i in range(5)),
    "sep=;\nZeit;Name;Wert\n" + "".join(f'1{i}.03.2026 10:00;"a";1.20{i},5 ms\n' for i in range(5)),
    "".join(f'{{"ts": {START + i}, "a": {{"b": {i}}}, "c": "1 K"}}\n' for i in range(5)),
]
SCRAPS = [*'",;\t\n\r{}[]#-.:0 \0', "\ufeff", "9" * 500, "1e999", "²", "sep=\t\n", "\\ud800", "٣"]


@pytest.mark.parametrize("seed", range(len(SEEDS)))
def test_a_damaged_file_gives_sound_series_or_a_refusal(seed):
    chance = random.Random(seed)
    for _ in range(500):
        raw = bytearray(SEEDS[seed].encode(chance.choice(["utf-8"] * 9 + ["utf-16"])))
        if chance.random() < 0.05:
            raw = bytearray(gzip.compress(raw, mtime=0))
        for _ in range(chance.randint(1, 4)):
            place = chance.randrange(len(raw) + 1)
            scrap = chance.choice([chance.choice(SCRAPS).encode(), chance.randbytes(1), b""])
            raw[place : place + chance.choice([0, 1, 1, 30, 300])] = scrap
        result = outcome(bytes(raw))
        if isinstance(result, str):
            assert result.startswith("m.csv")
            continue
        for pairs in (found for found in result[0].values() if isinstance(found, list)):
            assert all(isfinite(value) for _, value in pairs)
            assert all(a[0] < b[0] for a, b in pairwise(pairs))
