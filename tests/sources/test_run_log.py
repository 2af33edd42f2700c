import gzip
import json
from pathlib import Path
from zoneinfo import ZoneInfo

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from support import run, run_json
from support.fleets import DAILY, NOON, runs, write_rows
from twogate.base.errors import InputError
from twogate.base.settings import Settings
from twogate.base.times import DAY, iso
from twogate.home.run_log import run_row
from twogate.model.runs import Run
from twogate.model.series import Healthcheck
from twogate.sources import run_log
from twogate.sources.run_rows import parse_run, parse_schedule, read_runs

ROW = {"skill": "digest", "ts": iso(NOON), "status": "success"}
JSON = st.none() | st.booleans() | st.floats() | st.integers() | st.text() | st.lists(st.integers())


def read(path=".", until=NOON, **settings):
    source = Settings({"path": path, **settings})
    return run_log.connect(Healthcheck("fleet", Path.cwd(), source)).read(until)


def test_a_run_comes_back_as_it_was_written():
    written = Run("digest", NOON, "failed", "boom", 3, ("stale_data",), 1.5, 10, 20, "m", "7", 2)
    write_rows("runs.jsonl", [run_row(written)])
    assert read().runs == read("runs.jsonl").runs == (written,)


def test_rows_may_be_repeated_out_of_order_packed_or_in_other_spellings():
    rows = [ROW, {"Skill": "digest", "TS": (NOON - DAY) * 1000, "status": "OK"}, ROW]
    Path("runs.jsonl.gz").write_bytes(gzip.compress("\n".join(map(json.dumps, rows)).encode()))
    assert [(r.ts, r.status) for r in read().runs] == [(NOON - DAY, "success"), (NOON, "success")]


@pytest.mark.parametrize("word", ["timeout", "TIMED_OUT", "crashed"])
def test_a_run_that_timed_out_or_crashed_has_failed(word):
    write_rows("runs.jsonl", [ROW | {"status": word}])
    assert [run.status for run in read().runs] == ["failed"]


def test_nothing_later_than_the_time_asked_for_is_read():
    write_rows("runs.jsonl", [ROW])
    write_rows("schedule.jsonl", [{"skill": "digest", "ts": iso(NOON), "schedule": DAILY}])
    assert (read(until=NOON - 1).runs, read(until=NOON - 1).schedules) == ((), ())


def test_a_time_with_no_offset_is_in_the_configured_zone():
    write_rows("runs.jsonl", [ROW | {"ts": "2026-03-16 13:00"}])
    assert read(timezone="Europe/Berlin").runs[0].ts == NOON


@pytest.mark.parametrize("scale", [1, 10**3, 10**6, 10**9])
@pytest.mark.parametrize("kind", [int, float, str])
def test_an_epoch_time_may_be_in_any_unit(scale, kind):
    write_rows("runs.jsonl", [ROW | {"ts": kind(int(NOON) * scale)}])
    assert read().runs[0].ts == NOON


def test_a_null_schedule_means_removed():
    write_rows("runs.jsonl", [ROW])
    write_rows("schedule.jsonl", [{"skill": "digest", "schedule": None}, {"skill": "other"}])
    assert [row.enabled for row in read().schedules] == [False, True]


@pytest.mark.parametrize(
    ("file", "change", "message"),
    [
        ("runs", {"status": "sucess"}, "Did you mean 'success'?"),
        ("runs", {"ts": "03/04/2026"}, "is not a time"),
        ("runs", {"skill": None}, "has no 'skill'"),
        ("runs", {"score": 7}, "from 1 to 5"),
        ("runs", {"duration_s": "slow"}, "Give a number"),
        ("schedule", {"schedule": "0 25 * * *"}, "bad hour"),
        ("schedule", {"schedule": DAILY, "timezone": "Mars/Base"}, "IANA"),
        ("schedule", {"enabled": "maybe"}, "true or false"),
        ("schedule", {"dialect": "quartz"}, "standard"),
    ],
)
def test_a_faulty_row_exits_2_with_its_file_line_and_remedy(file, change, message):
    write_rows("runs.jsonl", [ROW])
    write_rows(f"{file}.jsonl", [ROW, ROW | change, ROW])
    output = run("check", "runs.jsonl", code=2).output
    assert f"{file}.jsonl:2" in output and message in output


def test_a_torn_last_line_is_a_note():
    Path("runs.jsonl").write_text(json.dumps(ROW) + '\n{"skill": "dig')
    assert len(read().runs) == 1
    assert "runs.jsonl:2" in read().notes[0]


def test_declared_dependencies_join_failing_skills(home):
    history = [r for name in "ab" for r in runs("SFFF", name)] + runs("S", "c")
    write_rows("runs.jsonl", map(run_row, history))
    table = '[source]\ntype = "runs"\npath = "."\n[source.depends_on]\na = ["db"]\nb = ["db"]'
    (home / "healthchecks/jobs.md").write_text(f"```toml\n{table}\n```\n")
    [incident] = run_json("check", "jobs", "--at", iso(NOON), code=1)["reports"][0]["incidents"]
    assert (incident["subjects"], incident["systemic"]) == (["a", "b"], True)


@given(
    st.sampled_from([*ROW, "score", "flags", "attempt", "input_tokens", "schedule", "timezone"]),
    JSON,
)
def test_any_value_gives_a_row_or_a_clear_error(key, value):
    for parse in (parse_run, parse_schedule):
        try:
            assert parse(ROW | {key: value}).skill
        except InputError as error:
            assert error.remedy


@given(
    st.dictionaries(
        st.sampled_from([*Run.__slots__, "note", "Error", "schedule"]),
        st.sampled_from(
            [
                None,
                "",
                " a\tb ",
                "ok",
                "3",
                0,
                1,
                3,
                2.5,
                -1,
                True,
                NOON,
                NOON * 1000,
                [],
                ["x", ""],
                "2026-03-16T12:00:00",
                "2026-03-16T12:00:00.5+01:00",
                "2026-03-16",
                "Bearer " + "a1" * 20,
            ]
        ),
        max_size=4,
    )
)
@settings(max_examples=500, derandomize=True, deadline=None)
def test_the_quick_reading_of_a_row_is_that_of_the_careful_one(changes):
    row, zone = (
        {"skill": "a", "ts": iso(NOON), "status": "failed"} | changes,
        ZoneInfo("Asia/Tokyo"),
    )
    path = write_rows("quick/runs.jsonl", [row])
    try:
        careful = parse_run({key.lower(): value for key, value in row.items()}, zone)
    except InputError:
        with pytest.raises(InputError):
            read_runs(path, [], zone)
    else:
        assert read_runs(path, [], zone) == [careful]
