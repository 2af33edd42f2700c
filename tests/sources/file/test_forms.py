"""However a table was saved, it gives the clean file's samples."""

import codecs
import gzip
import json
import random
from datetime import UTC, datetime, timedelta, timezone

import pytest

from support.metric_files import START, read, source_of
from support.metric_files import samples as samples_of
from twogate.base.times import iso
from twogate.model.series import Metric
from twogate.sources.file import chunks

ROWS = [(START + 3600 * hour, 950.5 + 12.25 * hour, 11000 + 37 * hour) for hour in range(40)]
EXPECTED = {"p99_ms": [(t, a) for t, a, _ in ROWS], "größe": [(t, b) for t, _, b in ROWS]}


def wide(separator=",", time=iso, number=str, header=("timestamp", "p99_ms", "größe"), rows=ROWS):
    lines = [header, *((time(t), number(a), number(b)) for t, a, b in rows)]
    return "".join(separator.join(line) + "\n" for line in lines)


def long(header="timestamp,metric,value", row="{t},{m},{v}"):
    lines = [row.format(t=iso(t), m=m, v=v) for m, pairs in EXPECTED.items() for t, v in pairs]
    return "\n".join([header, *lines, ""])


def dated(pattern, zone=UTC):
    return wide(";", lambda time: datetime.fromtimestamp(time, zone).strftime(pattern))


def each_line(change):
    return "".join(change(line) + "\n" for line in CLEAN.splitlines())


def as_json(shape):
    return "".join(json.dumps(shape(*row)) + "\n" for row in ROWS)


def swapped(value):
    return f"{value:,}".translate(str.maketrans(".,", ",."))


CLEAN = wide()
HEADER, BODY = CLEAN.split("\n", 1)
JSON = as_json(lambda t, a, b: {"timestamp": iso(t), "p99_ms": a, "größe": b})
FORMS = {
    "clean": CLEAN,
    "gzip": gzip.compress(CLEAN.encode()),
    "utf-8 mark": CLEAN.encode("utf-8-sig"),
    "utf-16": CLEAN.encode("utf-16"),
    "utf-16 big-endian": codecs.BOM_UTF16_BE + CLEAN.encode("utf-16-be"),
    "utf-16 with no mark": CLEAN.encode("utf-16-le"),
    "utf-32": CLEAN.encode("utf-32"),
    "gzipped utf-16 tabs": gzip.compress(wide("\t").replace("\n", "\r\n").encode("utf-16")),
    "windows-1252": CLEAN.encode("cp1252"),
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "no last line end": CLEAN.rstrip(),
    "tabs": wide("\t"),
    "pipes": wide("|"),
    "semicolons": wide(";"),
    "spaces after commas": wide(", "),
    "all quoted": each_line(lambda line: '"' + line.replace(",", '","') + '"'),
    "trailing separator": each_line(lambda line: line + ","),
    "columns reversed": each_line(lambda line: ",".join(reversed(line.split(",")))),
    "index column": "".join(f"{i or ''},{line}\n" for i, line in enumerate(CLEAN.splitlines())),
    "text column": HEADER + ",note\n" + BODY.replace("\n", ',"a, ""b""\nc"\n'),
    "address column": HEADER + ",peer\n" + BODY.replace("\n", ",10.0.0.1\n"),
    "decimal commas": wide(";", number=lambda value: str(value).replace(".", ",")),
    "quoted decimal commas": wide(number=lambda value: f'"{value}"'.replace(".", ",")),
    "thousands commas": wide(number=lambda value: f'"{value:,}"'),
    "thousands points": wide(";", number=swapped),
    "thousands points with tabs": wide("\t", number=swapped),
    "thousands spaces": wide(";", number=lambda value: swapped(value).replace(".", "\u202f")),
    "thousands apostrophes": wide(";", number=lambda value: f"{value:,}".replace(",", "'")),
    "exponents": wide(number=lambda value: f"{value:.8E}"),
    "sep line": "sep=;\n" + wide(";"),
    "title": "Latency, March\n\n" + CLEAN,
    "export details": "Report,API,\nDate,2026-03-16,\nRows,40,\n,,\n" + CLEAN,
    "comments and fence": f"```csv\n# by hand, twice\n{CLEAN}# the end\n```\n",
    "units row": f"{HEADER}\n,ms,things\n{BODY}",
    "totals row": CLEAN + "Total,1,2\n",
    "blank rows": CLEAN.replace("\n", "\n\n  \n,,\n"),
    "joined twice": CLEAN.encode("utf-8-sig") * 2,
    "newest first": wide(rows=ROWS[::-1]),
    "shuffled": wide(rows=random.Random(1).sample(ROWS, len(ROWS))),
    "time in another language": wide(header=("Aika", "p99_ms", "größe")),
    "time unnamed": wide(header=("", "p99_ms", "größe")),
    "date and time apart": wide(
        time=lambda t: iso(t)[:-1].replace("T", ","), header=("Date", "Time", "p99_ms", "größe")
    ),
    "epoch seconds": wide(time=lambda t: f"{t:.0f}"),
    "epoch with fraction": wide(time=lambda t: f"{t:.3f}"),
    "epoch ms": wide(time=lambda t: f"{t * 1000:.0f}"),
    "epoch ns": wide(time=lambda t: f"{t:.0f}000000000"),
    "no zone": dated("%Y-%m-%d %H:%M:%S"),
    "offset": dated("%Y-%m-%dT%H:%M:%S%z", timezone(timedelta(hours=5, minutes=30))),
    "go time": dated("%Y-%m-%d %H:%M:%S %z EST", timezone(timedelta(hours=-5))),
    "named utc": dated("%Y-%m-%d %H:%M:%S UTC"),
    "compact": dated("%Y%m%d%H%M"),
    "year first with slashes": dated("%Y/%m/%d %H:%M"),
    "day first": dated("%d.%m.%Y %H:%M"),
    "month first, 12 hours": dated("%m/%d/%y %I:%M:%S %p"),
    "mail date": dated("%a, %d %b %Y %H:%M:%S GMT"),
    "kibana date": dated("%b %d, %Y @ %H:%M:%S.000"),
    "long": long(),
    "long in capitals": long("TIMESTAMP,Metric,VALUE"),
    "long in german": long("Zeit;Messgröße;Wert", "{t};{m};{v}"),
    "long in russian": long("Время,Метрика,Значение"),
    "long in another order": long("value,timestamp,metric", "{v},{t},{m}"),
    "long with a constant column": long("timestamp,host,metric,value", "{t},a,{m},{v}"),
    "long with no header": long().split("\n", 1)[1],
    "json": JSON,
    "json in utf-16": JSON.encode("utf-16"),
    "json with text": as_json(lambda t, a, b: {"p99_ms": str(a), "ts": t, "größe": b, "by": "x"}),
    "json long": long("", '{{"time": "{t}", "metric": "{m}", "value": {v}}}'),
}


@pytest.mark.parametrize("chunk_bytes", [chunks.CHUNK_BYTES, 101])
@pytest.mark.parametrize("form", FORMS)
def test_form_gives_the_clean_files_samples(form, chunk_bytes, monkeypatch):
    monkeypatch.setattr(chunks, "CHUNK_BYTES", chunk_bytes)
    source = source_of(FORMS[form])
    assert samples_of(source) == EXPECTED
    assert source.notes == []


@pytest.mark.parametrize("written", ["P99_MS", " p99 ms ", "P99 (ms)"])
def test_a_column_is_found_in_any_case_or_spelling(written):
    content = wide(header=("Time", written, "other"))
    assert read(content, [Metric("p99_ms")]) == {"p99_ms": EXPECTED["p99_ms"]}


def test_another_code_page_is_a_setting():
    content = wide(header=("время", "задержка", "запросы")).encode("cp1251")
    assert list(read(content, encoding="cp1251")) == ["задержка", "запросы"]


def test_nested_objects_become_columns_and_a_key_may_come_late():
    late = json.dumps({"ts": START + 9e5, "cpu": {"user": 2}, "late": 3})
    found = read(as_json(lambda t, a, _: {"ts": t, "cpu": {"user": a}}) * 3 + late)
    assert list(found) == ["cpu.user", "late"]
    assert found["late"] == [(START + 9e5, 3)]


@pytest.mark.parametrize("ending", ["\r", "\r\n"])
def test_other_line_endings_are_read_past_the_longest_line_and_chunk(ending, monkeypatch):
    monkeypatch.setattr(chunks, "CHUNK_BYTES", 101)
    monkeypatch.setattr("twogate.base.limits.LINE_BYTES", 90)
    rows = ["timestamp,größe", *(f"{1773273600 + 60 * n},{n}.25" for n in range(200))]
    assert read(ending.join([*rows, ""]).encode()) == read("\n".join([*rows, ""]))
