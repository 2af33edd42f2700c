"""Logs as people have them, through `explain --since`."""

import gzip
import json
import re
from datetime import UTC, timedelta, timezone
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from support import run
from support.evidence import (
    BEFORE,
    DURING,
    ERROR,
    SINCE,
    explained,
    failing,
    lead,
    ordinary,
    stamp,
    write_log,
    write_metrics,
)
from support.services import NOW
from twogate.base.times import DAY, HOUR, MINUTE
from twogate.evidence import log_files
from twogate.evidence.entries import Raw, entries
from twogate.evidence.peers import Peers
from twogate.evidence.stamps import Clock
from twogate.evidence.templates import error_kind

BERLIN = timezone(timedelta(hours=1))


def text_with(before, form, after=" ", zone=UTC):
    return lambda time, text: f"{before}{stamp(time, form, zone)}{after}{text}"


def docker(time, text):
    rows = ({"log": f"{line}\n", "stream": "stderr", "time": stamp(time)} for line in lines(text))
    return "\n".join(map(json.dumps, rows))


def cri(time, text):
    """Every line is cut in two, as the runtime cuts long ones."""
    start = f"{stamp(time)} stdout"
    return "\n".join(f"{start} P {line[:9]}\n{start} F {line[9:]}" for line in lines(text))


def journal(time, text):
    fields = {"__REALTIME_TIMESTAMP": str(int(time * 1e6)), "_SYSTEMD_UNIT": "orders.service"}
    return "\n".join(json.dumps({**fields, "MESSAGE": line}) for line in lines(text))


def lines(text):
    return text.split("\n")


PLAIN = text_with("", "%Y-%m-%d %H:%M:%S,%f")
WRAPPERS = {
    "text": PLAIN,
    "docker": docker,
    "cri": cri,
    "journal": journal,
    "syslog": lambda t, text: "\n".join(
        f"{stamp(t, '%b %e %H:%M:%S')} vm1 orders[71]: {line}" for line in lines(text)
    ),
    "compose": lambda t, text: "\n".join(f"orders-1  | {line}" for line in lines(PLAIN(t, text))),
}
FORMS = {
    **WRAPPERS,
    "offset": text_with("", "%Y-%m-%dT%H:%M:%S%z", zone=BERLIN),
    "named zone": text_with("", "%Y-%m-%d %H:%M:%S CET", zone=BERLIN),
    "nginx": text_with("", "%Y/%m/%d %H:%M:%S"),
    "access": text_with("10.0.0.9 - - [", "%d/%b/%Y:%H:%M:%S %z", "] ", BERLIN),
    "apache": text_with("[", "%a %b %d %H:%M:%S.%f %Y", "] "),
    "redis": text_with("71:M ", "%d %b %Y %H:%M:%S.%f", " # "),
    "tomcat": text_with("", "%d-%b-%Y %H:%M:%S.%f"),
    "twelve hours": text_with("", "%b %d, %Y %I:%M:%S %p"),
    "month first": text_with("", "%m/%d/%Y %H:%M:%S"),
    "day first": text_with("", "%d.%m.%Y %H:%M:%S"),
    "klog": text_with("I", "%m%d %H:%M:%S.%f", "  1 main.go:7] "),
    "epoch": lambda time, text: f"{time:.3f} {text}",
    "colours": lambda time, text: f"\x1b[2m{stamp(time)}\x1b[0m \x1b[31m{text}\x1b[0m",
    "json": lambda time, text: json.dumps({"ts": time, "msg": text, "http": {"status": 200}}),
    "pino": lambda time, text: json.dumps({"level": 30, "time": int(time * 1e3), "msg": text}),
    "logfmt": lambda time, text: f'time={stamp(time)} caller=a.go:7 msg="{text}" n={time % 7}',
    "json in docker": lambda time, text: docker(time, json.dumps({"message": text})),
}
STACKS = {
    "psycopg_pool.PoolTimeout: no connection": """ERROR Internal Server Error: /pay
Traceback (most recent call last):
  File "a.py", line 3, in get
KeyError: 'idle'

During handling of the above exception, another exception occurred:

Traceback (most recent call last):
  File "a.py", line 5, in get
psycopg_pool.PoolTimeout: no connection""",
    "java.io.IOException: disk quota": """ERROR request failed
java.lang.IllegalStateException: could not save
\tat shop.Orders.save(Orders.java:31)
Caused by: java.io.IOException: disk quota
\t... 12 more""",
    "TypeError: cart is not iterable": """ERROR unhandled
TypeError: cart is not iterable
    at total (/app/cart.js:9:21)""",
    "panic: assignment to entry in nil map": """panic: assignment to entry in nil map

goroutine 7 [running]:
main.save({0x1, 0x2})
\t/app/main.go:12 +0x1d""",
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_of_log_gives_the_same_line_and_counts(form):
    write_log("logs/orders.log", ordinary() + failing(), FORMS[form])
    answer = explained("--logs", "logs")
    component, found = lead(answer)
    assert (component, found["source"], found["now"], found["usual"]) == ("orders", "log", 30, 0)
    assert f'{ERROR}" 30 times a minute, never before' in found["text"]
    assert not answer["notes"]


@pytest.mark.parametrize("wrapper", WRAPPERS)
@pytest.mark.parametrize("exception", STACKS)
def test_a_stack_trace_is_one_entry_known_by_its_exception(wrapper, exception):
    written = [WRAPPERS[wrapper](NOW, text) for text in ("INFO a", STACKS[exception], "INFO b") * 2]
    found = entries(map(Raw, lines("\n".join(written))), Clock(UTC, NOW))
    assert [entry.text for entry in found] == ["INFO a", exception, "INFO b"] * 2


def test_an_exception_in_a_json_field_is_known_too():
    row = {"level": "error", "message": "failed", "exc_info": next(iter(STACKS.values()))}
    write_log("orders.log", failing(), lambda t, _: json.dumps({"time": stamp(t), **row}))
    assert (
        'logs "psycopg_pool.PoolTimeout: no' in lead(explained("--logs", "orders.log"))[1]["text"]
    )


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252"])
def test_a_log_from_windows_reads_the_same(encoding):
    path = write_log("orders.log", ordinary() + failing("ERROR café closed"))
    path.write_bytes(path.read_text().replace("\n", "\r\n").encode(encoding))
    assert '"ERROR café closed" 30 times' in lead(explained("--logs", path))[1]["text"]


@pytest.mark.parametrize("older", ["orders.log.1.gz", "orders-2026-03-18.log.gz"])
def test_rotated_files_are_one_log_and_those_long_gone_are_not_read(older):
    rare = failing(times=BEFORE[::30])
    packed = gzip.compress(write_log("a", ordinary([SINCE - DAY, *BEFORE]) + rare).read_bytes())
    write_log("logs/orders.log", ordinary(DURING) + failing())
    Path("logs", older).write_bytes(packed)
    ancient = write_log("a", ordinary(np.arange(NOW - 9 * DAY, NOW - 8 * DAY, 5))).read_bytes()
    Path("logs/orders.log.2.gz").write_bytes(gzip.compress(ancient)[:-20])  # damaged at its end
    answer = explained("--logs", "logs/*")
    assert (lead(answer)[0], lead(answer)[1]["usual"]) == ("orders", pytest.approx(1, rel=0.1))
    assert not answer["notes"]


def test_history_may_be_from_another_day():
    yesterday = [(time - DAY, text) for time, text in ordinary(BEFORE) + failing(times=BEFORE)]
    write_log("orders.log", yesterday + ordinary(DURING) + failing())
    assert explained("--logs", "orders.log")["suspects"] == []


def test_nothing_after_the_time_asked_about_is_read():
    write_log("orders.log", ordinary() + failing(times=DURING + 5 * MINUTE))
    assert explained("--logs", "orders.log")["suspects"] == []


def test_lines_may_name_their_component_but_not_rename_a_known_one():
    def line(service):
        return lambda time, text: json.dumps({"time": stamp(time), "service": service, "msg": text})

    write_log("all.log", failing(), line("payments"))
    write_log("orders.log", failing(), line("order-api"))
    assert lead(explained("--logs", "all.log"))[0] == "payments"
    assert lead(explained("--logs", "orders.log"))[0] == "orders"


@pytest.mark.parametrize(
    "path",
    ["orders/error.log", "Orders_server-2.log", f"orders-7f9c4d5b8-x2k4q_a_b-{'0a' * 32}.log"],
)
def test_a_log_may_be_known_by_its_folder_its_pod_or_a_longer_name(path):
    write_log(f"logs/{path}", failing())
    assert lead(explained("--logs", "logs"))[0] == "orders"


def charged(times, text="INFO charged card {}"):
    return [(time + 0.2, text.format(int(time))) for time in times]


def test_a_line_that_vanishes_is_evidence():
    write_log("orders.log", ordinary() + charged(BEFORE))
    assert lead(explained("--logs", "orders.log"))[1]["text"].startswith(
        'it no longer logs "INFO ch'
    )


@pytest.mark.parametrize("deployed", [SINCE, SINCE - 3 * MINUTE])
def test_a_deploy_that_only_rewords_a_line_is_no_cause(deployed):
    times = np.r_[BEFORE, DURING]
    reworded = charged(times[times >= deployed], "INFO payment {} taken")
    write_log("orders.log", ordinary() + charged(times[times < deployed]) + reworded)
    assert explained("--logs", "orders.log")["suspects"] == []


def test_an_error_in_the_place_of_a_success_is_no_rewording():
    write_log("orders.log", ordinary() + charged(BEFORE) + charged(DURING, "WARN card {} failed"))
    assert "failed" in lead(explained("--logs", "orders.log"))[1]["text"]


@pytest.mark.parametrize("during", [np.arange(SINCE, NOW, 0.2), DURING[::10]])
def test_more_or_less_traffic_is_no_evidence(during):
    write_log("orders.log", ordinary([*BEFORE, *during]) + charged([*BEFORE, *during]))
    assert explained("--logs", "orders.log")["suspects"] == []


def test_errors_that_differ_only_by_a_name_are_counted_together():
    names = (f"{a}{b}" for a in "ghijklmnopqrs" for b in "ghijklmnopqrs")
    errors = [(t, f"ERROR quota check failed for {n}") for t, n in zip(DURING, names, strict=False)]
    write_log("orders.log", ordinary() + errors)
    assert lead(explained("--logs", "orders.log"))[1]["now"] == 30


def test_an_error_that_names_a_callee_blames_it_and_is_offered_as_a_call():
    write_log("logs/payments.log", [(SINCE - DAY, "Listening on http://0.0.0.0:8104")])
    write_log("logs/orders.log", ordinary() + failing("ERROR dial tcp 10.0.0.7:8104: i/o timeout"))
    write_log("logs/web.log", ordinary() + failing("ERROR GET http://orders/cart returned 500"))
    answer = explained("--logs", "logs")
    component, found = lead(answer)
    assert component == "payments" and found["text"].startswith('orders logs "ERROR dial tcp')
    assert 'caller = "orders", callee = "payments"' in answer["notes"][0]


@pytest.mark.parametrize(
    ("error", "callee"),
    [
        ("connect ECONNREFUSED 127.0.0.1:9001", "orders"),
        ("HTTPConnectionPool(host='10.1.2.3', port=80): Read timed out", "payments"),
        ('connection to server at "10.9.9.9", port 5432 failed', "postgres-main"),
        ("upstream payments.shop.svc.cluster.local:8080 unavailable", "payments"),
        ("call to payments failed", "payments"),
        ("Internal Server Error: /orders", ""),
        ('too many connections for role "orders"', ""),
        ("could not total the orders", ""),
        ("request failed at main.go:9001", ""),
        ("connection reset by 10.1.2.3:51234", ""),
    ],
)
def test_which_callee_an_error_names(error, callee):
    peers = Peers(["web", "orders", "payments", "postgres-main", "127.0.0.1"])
    peers.listens("orders", "localhost:9001")
    peers.listens("payments", "10.1.2.3:9102")
    assert peers.named_in(error, "web") == callee


@pytest.mark.parametrize(
    ("error", "kind"),
    [
        ("Error: Request failed with status code 503", "reply"),
        ("HTTPError: 500 Server Error: INTERNAL SERVER ERROR", "reply"),
        ("HikariPool-1 - Connection is not available, request timed out after 500ms", "pool"),
        ("HTTPSConnectionPool(host='a', port=443): Read timed out.", "wait"),
        ("MaxRetriesPerRequestError: Reached the max retries per request limit", "wait"),
        ("context deadline exceeded", "wait"),
        ("TypeError: cart is not iterable", "defect"),
        ("ERROR could not save", ""),
    ],
)
def test_what_an_errors_words_point_to(error, kind):
    assert error_kind(error) == kind


@pytest.mark.parametrize("form", ["markdown", "json", "html"])
def test_a_line_stays_text_and_its_secrets_are_masked(form):
    token = "ghp_" + "a1" * 18
    said = f"ERROR <script>x</script> [a](http://b) postgres://u:hunter2pw@h/x {'z' * 118} {token}"
    write_log("orders.log", failing(said))
    text = run("explain", *write_metrics(), "--logs", "orders.log", "--format", form, code=0).stdout
    assert "postgres://u:" in text and "hunter2pw" not in text and "ghp_" not in text
    assert form == "json" or not re.search(r"(?<!\\)<script>x", text)
    assert form != "markdown" or "[a](" not in text.replace("\\[", "")


@pytest.mark.parametrize(
    "said",
    [
        "login failed pwd=SESAME",
        "login failed with password 'a SESAME'",
        "login failed; Cookie: theme=dark; id=SESAME",
        "login failed for SESAME@example.com",
        "login failed, card 4111 1111 1111 1111",
        f"login failed\n-----BEGIN PRIVATE KEY-----\n{'SESAME' * 10}\n-----END PRIVATE KEY-----",
    ],
)
def test_what_is_private_in_a_line_is_masked(said):
    text = json.dumps(explained("--logs", write_log("orders.log", ordinary() + failing(said))))
    assert "login failed" in text and "SESAME" not in text and "4111" not in text


def test_what_cannot_be_read_is_a_note_and_the_rest_still_counts():
    write_log("logs/orders.log", failing())
    Path("logs/web.log").write_text("no time here\n")
    Path("logs/db.log.gz").write_bytes(b"\x1f\x8bnot gzip")
    answer = explained("--logs", "logs")
    assert lead(answer)[0] == "orders"
    assert ["damaged" in answer["notes"][0], "date and time" in answer["notes"][1]] == [True] * 2


@pytest.mark.parametrize("indent", [None, 2])
def test_a_json_array_is_named_as_such(indent):
    rows = [{"time": stamp(time), "msg": text} for time, text in failing()]
    Path("orders.json").write_text(json.dumps(rows, indent=indent))
    assert "one JSON document" in explained("--logs", "orders.json")["notes"][0]


def test_a_log_in_local_time_is_named_as_such():
    write_log("orders.log", [(time + 2 * HOUR, text) for time, text in failing()], PLAIN)
    assert "set timezone" in explained("--logs", "orders.log")["notes"][0]


def test_a_path_that_is_not_there_is_refused():
    assert "no such file" in run("explain", *write_metrics(), "--logs", "lgos", code=2).stderr


def test_a_large_log_is_sampled_but_keeps_its_rates_and_its_rare_error(monkeypatch):
    monkeypatch.setattr(log_files, "MOST_LINES", 12_000)
    monkeypatch.setattr(log_files, "_SEEK_FROM_BYTES", 1 << 20)
    old = ordinary(np.arange(SINCE - DAY, SINCE, 3))
    flood = charged(np.arange(SINCE, NOW, 0.005), "INFO retrying card {}")
    write_log("orders.log", old + ordinary(DURING) + flood + failing(times=DURING[50:53]))
    rare, surge, *_ = explained("--logs", "orders.log")["suspects"][0]["mechanism"]
    by_error = {ERROR in each["text"]: each for each in (rare, surge)}
    assert "3 times, never before" in by_error[True]["text"]
    assert by_error[False]["now"] == pytest.approx(12_000, rel=0.15)


PIECES = ["{", '{"log":', '{"time":1e999}', '"', "}", "[", "=", " ", "\t", "\n", "a=b c=", "é\0"]
PIECES += [stamp(NOW), "9999-99-99 99:99:99", "Feb 30 01:02:03", "+14:59", " stdout P ", "Error: "]
PIECES += ['{"__REALTIME_TIMESTAMP":"1773835200000000","MESSAGE":[1,"x",999]}', "Traceback ("]


@given(st.lists(st.lists(st.sampled_from(PIECES), max_size=6).map("".join), max_size=6))
def test_no_text_breaks_the_reader(texts):
    assert all(entry.time for entry in entries(map(Raw, texts), Clock(UTC, NOW)))
