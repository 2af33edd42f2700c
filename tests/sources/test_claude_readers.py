import gzip
import json
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from twogate.base import limits
from twogate.base.errors import InputError
from twogate.base.reading import is_torn, read_rows
from twogate.base.writing import Writer
from twogate.base.yaml_text import parse_yaml
from twogate.home.run_log import append_runs
from twogate.model.runs import Run
from twogate.sources.run_rows import read_runs

TEXT = '{"a": "é\u2028"}\n\n{"a": 2}\n'
LOG = Path("runs.jsonl")


def read(raw, **options):
    notes = []
    LOG.write_bytes(raw)
    return list(read_rows(LOG, notes, **options)), notes


@pytest.mark.parametrize("pack", [bytes, gzip.compress])
@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize("codec", ["utf-8", "utf-8-sig", "utf-16", "utf-16-be", "utf-32"])
def test_every_saved_form_gives_the_same_rows(codec, newline, pack):
    raw = pack(TEXT.replace("\n", newline).encode(codec))
    assert read(raw) == ([(1, {"a": "é\u2028"}), (3, {"a": 2})], [])


def test_a_log_saved_as_windows_1252_is_read():
    assert read('{"a": "é €"}\n'.encode("cp1252")) == ([(1, {"a": "é €"})], [])


@pytest.mark.parametrize("torn", [b'{"a": ', b'{"a": "\xc3', b'{"a": {"b": 1}\n', b"\0\0\0"])
def test_a_torn_line_is_a_warning_only_while_it_is_last(torn):
    rows, notes = read(b'{"a": 1}\n' + torn)
    assert (len(rows), notes[0][:13]) == (1, "runs.jsonl:2:")
    with pytest.raises(InputError, match=r"runs\.jsonl:2: "):
        read(b'{"a": 1}\n' + torn + b'\n{"a": 1}\n')


@pytest.mark.parametrize("bad", [b"hello", b"[1]", b"{'a': 1}", b'{"a":' * 9999])
def test_a_last_line_that_is_wrong_rather_than_short_is_an_error(bad):
    with pytest.raises(InputError, match=r"runs\.jsonl:2: "):
        read(b'{"a": 1}\n' + bad)


@given(
    st.dictionaries(st.text(), st.text() | st.integers() | st.dictionaries(st.text(), st.none()))
)
def test_every_start_of_a_row_is_torn_and_the_whole_is_not(row):
    line = json.dumps(row)
    assert [is_torn(line[:end]) for end in range(1, len(line) + 1)] == [True] * (len(line) - 1) + [
        False
    ]


def test_limits_hold_for_a_line_and_for_what_a_file_unpacks_to(monkeypatch):
    monkeypatch.setattr(limits, "LINE_BYTES", 100)
    long = b'{"a": "' + b"x" * 300 + b'"}\n{"a": 1}\n'
    with pytest.raises(InputError, match=r"runs\.jsonl:1: the line is over"):
        read(long)
    assert read(long, lenient=True)[0] == [(2, {"a": 1})]
    monkeypatch.setattr(limits, "LOG_FILE_BYTES", 1000)
    with pytest.raises(InputError, match="over the limit"):
        read(gzip.compress(b"\n" * 5000))
    with pytest.raises(InputError, match="damaged gzip"):
        read(gzip.compress(b'{"a": 1}\n')[:-6])


def test_appending_skips_runs_that_are_there_and_reads_back():
    runs = [
        Run("a", 1e9, "failed", "no data", 2, ("thin",), 1.5, 1, 2, "m", "7", 2),
        Run("b", 2e9, "success"),
    ]
    assert [append_runs(LOG, part, Writer()) for part in (runs[:1], runs * 2, runs)] == [1, 1, 0]
    assert read_runs(LOG, []) == runs


def test_appending_after_a_crash_sets_the_torn_line_aside():
    append_runs(LOG, [Run("a", 1e9, "success")], Writer())
    LOG.write_text(LOG.read_text() + '{"skill": "b", "ts')
    append_runs(LOG, [Run("c", 2e9, "success")], Writer())
    assert [run.skill for run in read_runs(LOG, [])] == ["a", "c"]
    assert Path("runs.jsonl.torn").read_text() == '{"skill": "b", "ts\n'


BOMB = "a0: &a0 [x, x]\n" + "".join(f"a{n}: &a{n} [*a{n - 1}, *a{n - 1}]\n" for n in range(1, 40))
DEEP_BY_ALIAS = "a0: &a0 [x]\n" + "".join(f"a{n}: &a{n} [*a{n - 1}]\n" for n in range(1, 80))


@pytest.mark.parametrize(
    ("text", "said"),
    [
        (BOMB, "counting its aliases"),
        (DEEP_BY_ALIAS, "levels deep"),
        ("&a [*a]", "levels deep"),
        ("[" * 100000, "levels deep|nesting depth"),
        ("[" * 65 + "]" * 65, "levels deep"),
        ("a: 1\nb: c: d\n", r"f\.yml:11: invalid YAML"),
        ("a: 1\nb: \x01\n", r"f\.yml:11: invalid YAML"),
        ("a: 2026-13-45", "invalid YAML"),
        ("a: !!python/object/apply:os.getcwd []", "invalid YAML"),
    ],
    ids=lambda value: ascii(value[:20]),
)
def test_yaml_that_is_broken_or_excessive_is_refused(text, said):
    with pytest.raises(InputError, match=said):
        parse_yaml(text, "f.yml", line=10)


def test_yaml_within_the_limits_keeps_its_aliases():
    assert parse_yaml("a: &x {k: 1}\nb: {<<: *x, j: 2}", "f") == {
        "a": {"k": 1},
        "b": {"k": 1, "j": 2},
    }
    assert parse_yaml("[" * limits.NESTING + "]" * limits.NESTING, "f")


@given(
    st.lists(
        st.sampled_from([*"[]{}:,-?'\"|>#\n é", "&a ", "*a", "<<", "!!int ", "!!timestamp ", "1"])
    )
)
def test_any_yaml_loads_or_names_its_line(pieces):
    try:
        parse_yaml("".join(pieces), "f.yml")
    except InputError as error:
        assert error.where.removeprefix("f.yml:").isdigit()
