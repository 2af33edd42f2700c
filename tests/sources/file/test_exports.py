"""Files as other programs export them: stray rows, identifiers, labels, headers and replies."""

import json
import random
import time
from datetime import UTC, datetime
from pathlib import Path

import pyarrow
import pytest
from pyarrow import parquet

from support import run
from support.metric_files import START, read, refusal, samples, source_of
from twogate.base.times import DAY, HOUR, iso, parse_time
from twogate.model.series import Metric

TIMES = [START + 300 * step for step in range(200)]
ROWS = [f"{iso(at)},{20 + step % 3},{90 + step % 5}\n" for step, at in enumerate(TIMES)]
HEADER = "timestamp,ping,download\n"
CLEAN = HEADER + "".join(ROWS)


def stamped(at, form):
    return datetime.fromtimestamp(at, UTC).strftime(form)


@pytest.mark.parametrize("place", [0, 1, 57, 150, 200])
@pytest.mark.parametrize(
    "stray",
    [
        "Cannot reach the test server",
        "ERROR: timed out, trying again",
        "503 Service Unavailable",
        "no reply,,",
        "2026-03-12T03:01:07Z connection lost",
        "2026-03-12T03:01:07Z,timed out",
    ],
)
def test_a_row_with_no_sample_is_passed_over_with_a_note_wherever_it_stands(stray, place):
    clean = read(CLEAN)
    source = source_of(HEADER + "".join([*ROWS[:place], stray + "\n", *ROWS[place:]]))
    assert samples(source) == clean
    assert [note.split(": ")[0] for note in source.notes] == [f"m.csv:{place + 2}"]


@pytest.mark.parametrize("place", [0, 30, 150])
@pytest.mark.parametrize("stray", ["Cannot reach the test server", '{"error": "no servers"}'])
def test_a_line_with_no_sample_is_passed_over_in_json_lines_too(stray, place):
    lines = [json.dumps({"ts": at, "ping": 20}) + "\n" for at in TIMES]
    source = source_of("".join([*lines[:place], stray + "\n", *lines[place:]]))
    assert samples(source) == {"ping": [(at, 20) for at in TIMES]}
    assert "holds no sample" in source.notes[0]


def test_a_file_with_many_such_rows_is_refused():
    assert "m.csv:202: 'down' holds no sample" in refusal(CLEAN + "down\n" * 30)


def test_what_is_not_a_finite_number_is_counted_as_thrown_away_and_a_gap_is_not():
    cells = ["NaN", "timeout", "", "-inf", "null", "#DIV/0!"]
    late = [TIMES[-1] + 300 * step for step in range(1, 7)]
    content = CLEAN + "".join(f"{iso(at)},{c},1\n" for at, c in zip(late, cells, strict=True))
    (ping,) = source_of(content).fetch([Metric("ping")], 0, 4e9)
    assert len(ping) == 200 and ping.discarded.tolist() == [late[i] for i in (0, 1, 3, 5)]


def test_samples_later_than_the_real_clock_are_thrown_away_unless_the_check_is_of_the_past():
    now = time.time()
    source = source_of("ts,v\n" + "".join(f"{now + HOUR * h:.0f},1\n" for h in (-9, -1, 1, 2)))
    assert len(next(source.fetch([], 0, now)).discarded) == 2
    assert next(source.fetch([], 0, now - 2 * HOUR)).discarded is None


@pytest.mark.parametrize(
    "name", ["id", "Server ID", "run_id", "serverId", "itemid", "PID", "Run No.", "#", "Unnamed: 0"]
)
def test_an_identifier_or_an_empty_column_is_not_a_metric_unless_it_is_asked_for(name):
    rows = "".join(f"{iso(at)},{step},20,,7\n" for step, at in enumerate(TIMES))
    content = f"timestamp,{name},ping,Share,paid\n{rows}"
    assert list(read(content)) == ["paid", "ping"]
    assert len(read(content, [Metric(name)])[name]) == 200


def staggered(header, cells):
    return header + "\n" + "".join(f"{at * 1000:.0f},{cells(i)}\n" for i, at in enumerate(TIMES))


def test_a_load_tests_label_separates_series_and_its_other_text_does_not():
    chance = random.Random(1)

    def cells(_):
        label, thread = chance.choice(["fast", "slow"]), chance.randint(1, 4)
        return f"{len(label)},{label},Group 1-{thread},{chance.random() < 0.7},http://a/{label}"

    found = read(staggered("timeStamp,elapsed,label,threadName,success,URL", cells))
    assert sorted(found) == [
        'elapsed{label="fast"}',
        'elapsed{label="slow"}',
    ]


def test_values_that_take_turns_are_labels_whatever_their_column_is_called():
    found = read(staggered("ts,room,degrees,humidity", lambda i: f"{'ABC'[i % 3]},20,40"))
    assert len(found) == 6 and 'degrees{room="C"}' in found


def test_a_label_separates_series_in_a_file_that_is_sorted_by_it():
    rows = [f"{at + lag},{host},1\n" for host, lag in (("a", 0), ("b", 7)) for at in TIMES]
    assert list(read("ts,host,cpu\n" + "".join(rows))) == ['cpu{host="a"}', 'cpu{host="b"}']
    few = "ts,host,cpu\n" + "".join(rows[:9] + rows[200:209]) + "Total,,18\n"
    assert list(read(few)) == ['cpu{host="a"}', 'cpu{host="b"}']


@pytest.mark.parametrize(
    ("header", "cells"),
    [
        ("ts,host,v", lambda i: "a,1"),
        ("ts,host,v", lambda i: f"{'ab'[i > 99]},1"),
        ("ts,status,v", lambda i: f"{['ok', 'slow'][i % 2]},1"),
        ("ts,weekday,v", lambda i: f"{'MTWHFAS'[i % 7]},1"),
        ("ts,Server ID,Sponsor,v", lambda i: f"{i % 3},{'ABC'[i % 3]},1"),
    ],
)
def test_text_that_only_describes_a_sample_separates_nothing(header, cells):
    assert list(read(staggered(header, cells))) == ["v"]


@pytest.mark.parametrize(
    ("header", "form", "hours_behind"),
    [
        ("Date + hour (YYYYMMDDHH)", "%Y%m%d%H", 0),
        ("dateHour", "%Y%m%d%H", 0),
        ("Date (DD/MM/YYYY)", "%d/%m/%Y %H:%M", 0),
        ("(PDH-CSV 4.0) (Eastern Standard Time)(300)", "%Y-%m-%d %H:%M:%S.000", 5),
        ("(PDH-CSV 4.0) (Mitteleuropäische Zeit)(-60)", "%Y-%m-%d %H:%M:%S.000", -1),
        ("Time (UTC+05:30)", "%Y-%m-%d %H:%M", -5.5),
        ("Time (Asia/Tokyo)", "%Y-%m-%d %H:%M", -9),
        ("Date/Time", "%Y-%m-%d %H:%M", 0),
    ],
)
@pytest.mark.parametrize("time_is_first", [True, False])
def test_a_time_columns_header_says_how_to_read_it(header, form, hours_behind, time_is_first):
    times = [START + HOUR * step for step in range(10)]
    rows = [(header, "users"), *((stamped(at - hours_behind * HOUR, form), "5") for at in times)]
    content = "".join(",".join(row if time_is_first else row[::-1]) + "\n" for row in rows)
    assert read("# An export\n\n" + content) == {"users": [(at, 5) for at in times]}


def test_a_zone_in_the_header_that_gives_no_offset_needs_the_setting():
    content = "Time (CST),v\n2026-03-12 00:00,1\n"
    assert "set that timezone" in refusal(content)
    assert read(content, timezone="Asia/Shanghai") == {"v": [(START - 8 * HOUR, 1)]}
    assert read(content.replace("CST", "UTC"), timezone="Asia/Tokyo") == {"v": [(START, 1)]}


@pytest.mark.parametrize(
    "second",
    [
        "\nErrors by hour\ntimestamp,errors\n2026-03-12T00:00:00Z,3\n",
        "\n# Top pages\nPage,Views,Users\n/home,30,20\n",
        "Another site\nWhen,Latency,Upload\n2026-03-13T00:00:00Z,3,4\n",
        "\nAnother site\n" + HEADER + "".join(row.replace(",2", ",7") for row in ROWS),
    ],
)
def test_a_second_table_is_named_as_the_problem(second):
    assert "a second table" in refusal(CLEAN + second)


def test_a_second_table_that_continues_the_first_is_read():
    assert read(HEADER + "".join([*ROWS[:99], "\nNext day\n", HEADER, *ROWS[99:]])) == read(CLEAN)


PAIRS = [(at, float(step)) for step, at in enumerate(TIMES)]
SERIES = {"metric": {"__name__": "cpu", "job": "a"}, "values": [[t, str(v)] for t, v in PAIRS]}
POINTS = [{"Timestamp": iso(t), "Average": v, "Unit": "Percent"} for t, v in reversed(PAIRS)]
RESULT = {"Timestamps": [iso(t) for t, _ in PAIRS], "Values": [v for _, v in PAIRS]}
LISTED = {"metric": "cpu", "tag_set": ["job:a"], "pointlist": [[t * 1000, v] for t, v in PAIRS]}


@pytest.mark.parametrize("indent", [None, 4])
@pytest.mark.parametrize(
    ("reply", "subject"),
    [
        (
            {"status": "success", "data": {"resultType": "matrix", "result": [SERIES]}},
            'cpu{job="a"}',
        ),
        ({"Label": "cpu", "Datapoints": POINTS}, "cpu"),
        ({"MetricDataResults": [{"Id": "m1", "Label": "cpu", **RESULT}], "Messages": []}, "cpu"),
        ({"status": "ok", "series": [LISTED]}, 'cpu{job="a"}'),
    ],
)
def test_a_backends_saved_reply_is_a_metrics_file(reply, subject, indent):
    assert read(json.dumps(reply, indent=indent)) == {subject: PAIRS}


def test_a_saved_reply_that_is_partial_is_refused():
    data = {"resultType": "matrix", "result": [SERIES]}
    reply = {"status": "success", "warnings": ["a store is down"], "data": data}
    assert "partial answer" in refusal(json.dumps(reply))


def test_check_reads_parquet():
    end = parse_time("2026-03-16T12:00:00Z")
    times = range(int(end) - 5 * DAY, int(end) + 1, 300)
    table = {
        "ts": pyarrow.array(times, pyarrow.timestamp("s", "Europe/Berlin")),
        "p99_ms": [(900 if at > end - HOUR else 100) + at // 300 % 7 for at in times],
        "tags": [["a"]] * len(times),
    }
    parquet.write_table(pyarrow.table(table), "api.parquet")
    assert "p99" in run("check", "api.parquet", "--at", iso(end), code=1).stdout
    Path("api.parquet").write_bytes(Path("api.parquet").read_bytes()[:-20])
    assert "damaged Parquet" in run("check", "api.parquet", code=2).output


def test_a_short_row_with_a_number_and_a_message_holds_no_sample():
    rows = [f"600;{iso(at)};{step % 7};90\n" for step, at in enumerate(TIMES)]
    clean = "interval;timestamp;user;idle\n" + "".join(rows)
    assert read(clean + f"-1;{iso(TIMES[-1] + 9)};RESTART\n") == read(clean)


def test_epoch_times_are_found_by_their_order_under_any_name():
    rows = "".join(f"7,{at:.0f},{step % 3}\n" for step, at in enumerate(TIMES))
    assert [at for at, _ in read("itemid,clock,load\n" + rows)["load"]] == TIMES


@pytest.mark.parametrize("header", ["time_jst", "Time JST", "Time [JST]", "Time (JST)"])
def test_a_zone_that_ends_the_header_is_refused_with_advice_that_works(home, header):
    rows = (f"{stamped(at + 9 * HOUR, '%F %T')},5\n" for at in TIMES)
    Path("m.csv").write_text(f"{header},v\n" + "".join(rows))
    for command in (("check", "m.csv"), ("add", "m", "m.csv")):
        assert "has no healthcheck yet" in run(*command, code=2).output
    assert read(Path("m.csv").read_text(), timezone="Asia/Tokyo")["v"][0] == (TIMES[0], 5)


@pytest.mark.parametrize("header", ['"feed_name";"created";"reading"\n', ""])
def test_a_first_row_with_a_name_but_no_time_or_value_is_no_header(header):
    rows = "".join(f'"feed";"{iso(at)}";"20"\n' for at in TIMES)
    assert list(read(f'{header}"feed";"";""\n{rows}').values()) == [[(at, 20) for at in TIMES]]


@pytest.mark.parametrize("label", ["Service total", "Total costs ($)", "Linked account total"])
def test_a_row_of_totals_above_the_data_is_left_out_whatever_the_times_are_called(label):
    assert read(f"Service,ping,download\n{label},4199,18400\n" + "".join(ROWS)) == read(CLEAN)


def test_each_point_of_k6_goes_to_the_series_that_it_names():
    tags = {"method": "GET", "name": "http://shop/", "status": "200"}
    values = {"http_reqs": 1, "http_req_duration": 8.5}
    rows = [{"type": "Metric", "data": {"name": n, "type": "trend"}, "metric": n} for n in values]
    rows += [
        {"metric": name, "type": "Point", "data": {"time": iso(at), "value": value, "tags": tags}}
        for at in TIMES
        for name, value in values.items()
    ]
    found = read("".join(json.dumps(row) + "\n" for row in rows))
    assert found == {name: [(at, value) for at in TIMES] for name, value in values.items()}


@pytest.mark.parametrize(
    ("content", "remedy"),
    [
        ("Linux 6.1.0 (web) \t03/16/2026 \t_x86_64_\t(2 CPU)\n\n12:10:01 AM  all  1.20\n", "sadf"),
        (json.dumps({"total_count": 1, "workflow_runs": [{"id": 1}]}, indent=1), "github:OWNER"),
        (json.dumps([{"databaseId": 1, "conclusion": "success"}]), "github:OWNER"),
        ("".join(f"{iso(at)} INFO backup started\n" for at in TIMES), "twogate record"),
        ("[Mon Mar 16 03:00:01 UTC 2026] backup ok\n  3 files\n" * 9, "twogate record"),
    ],
)
def test_a_file_that_is_something_else_is_told_what_it_is(content, remedy):
    assert remedy in refusal(content)
