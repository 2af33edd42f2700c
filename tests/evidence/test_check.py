"""Evidence in a healthcheck: `add`, `check`, Loki, and what is recorded and sent."""

import json
import re
from pathlib import Path

import numpy as np
import pytest

from support import live, loopback, real_data, run, run_json, servers, tree
from support.evidence import ERROR, failing, ordinary, write_log
from support.services import NOW, STEP, write_csv
from twogate.base.times import DAY, HOUR, MINUTE, iso
from twogate.evidence import loki, other_metrics

BEGAN = NOW - 30 * MINUTE
LEAK, LOCK = f"ERROR {ERROR} password=hunter2pw", "ERROR KeyError: 'basket'"


def entries(error=LEAK, days_ago=0):
    began = BEGAN - days_ago * DAY
    quiet = ordinary(np.arange(began - HOUR, began + 30 * MINUTE, 10))
    return quiet + failing(error, np.arange(began, began + 30 * MINUTE, 6))


@pytest.fixture
def shop(home):
    """web and orders fail alike for half an hour on each of the last three days."""
    times = np.arange(NOW - 6 * DAY, NOW + 1, STEP)
    bad = ((times - BEGAN) % DAY <= 30 * MINUTE) & (times > NOW - 3 * DAY + HOUR)
    columns = {f"{name}/error_pct": np.where(bad, 40, 0.1) for name in ("web", "orders")}
    write_csv(home / "shop.csv", times, **columns)
    write_log("logs/orders.log", entries())
    run("add", "shop", "shop.csv", "--logs", "logs", code=0)
    run("refresh", "--at", iso(NOW - 3 * DAY), code=0)
    return home


def add_toml(text):
    with Path("healthchecks/shop.md").open("a") as file:
        file.write(f"\n```toml\n{text}\n```\n")


def check(*more, code=1, days_ago=0):
    return run_json("check", "--at", iso(NOW - days_ago * DAY), *more, code=code)


def test_add_writes_each_table_once_and_can_extend_a_healthcheck(shop):
    Path("traces").mkdir()
    Path("traces/a.json").touch()
    run("add", "shop", "--logs", "logs", "--spans", "traces/*.json", code=0)
    text = Path("healthchecks/shop.md").read_text()
    assert text.count('[[logs]]\npath = "logs"') == text.count('[[spans]]\npath = "traces/*.j') == 1
    assert "no such file" in run("add", "new", "shop.csv", "--logs", "lgos", code=2).stderr
    assert not Path("healthchecks/new.md").exists()


def test_the_mechanism_leads_the_cause_everywhere_and_its_secret_is_nowhere(shop, monkeypatch):
    with loopback.serve(lambda _: loopback.Response()) as channel:
        monkeypatch.setenv("HOOK", channel.url)
        add_toml('[[notify]]\ntype = "webhook"\nurl_env = "HOOK"')
        report = run("check", "--at", iso(NOW), "--record", "--notify", code=1).stdout
    page = run("check", "--at", iso(NOW), "--format", "html", code=1).stdout
    (issue,) = Path("memory/issues").glob("ISS-*.md")
    for text in (report, channel.requests[0].json["text"], issue.read_text(), page):
        assert re.search(r"it logs \S+ERROR PoolTimeout: .* 10 times a minute, never before", text)
    stored = [path.read_text() for path in shop.glob("[mr]e*/**/*.*") if path.is_file()]
    assert "hunter2pw" not in "".join([report, page, channel.requests[0].body.decode(), *stored])


def test_a_healthy_check_reads_no_evidence_and_no_line_raises_an_alert(shop):
    write_log("logs/orders.log", failing(times=np.arange(NOW - 7 * HOUR, NOW, 6)))
    with loopback.serve(lambda _: loopback.Response(500)) as server:
        add_toml(f'[[logs]]\nurl = "{server.url}"\nquery = \'{{job="a"}}\'')
        assert run("check", "--at", iso(NOW - 6 * HOUR)).exit_code == 0
    assert server.requests == []


def test_evidence_that_cannot_be_read_is_a_note_beside_the_findings(shop):
    Path("logs/orders.log").unlink()
    with loopback.refusing_url() as url:
        add_toml(f'[[logs]]\nurl = "{url}"\nquery = \'{{job="a"}}\'\n[[spans]]\npath = "shop.csv"')
        (report,) = check()["reports"]
    assert len(report["findings"]) == 2
    assert "logs: there is no such file" in run("doctor", "--at", iso(NOW)).output
    for said in ("no such file", "shop.csv:1", "Loki at"):
        assert any(said in note for note in report["notes"])


def test_a_slip_in_a_logs_table_is_named_on_a_quiet_day_and_hides_no_finding(shop):
    add_toml('[[logs]]\npaht = "logs"')
    assert "Did you mean 'path'" in run("check", "--at", iso(NOW - 6 * HOUR), code=2).output
    assert check()["incidents"]


def test_the_healthcheck_may_name_a_logs_component_and_zone(shop):
    Path("logs/orders.log").write_text("")
    write_log("app.txt", entries(), lambda time, text: f"{iso(time + 9 * HOUR)[:-1]} {text}")
    add_toml('[[logs]]\npath = "app.txt"\ncomponent = "web"\ntimezone = "Asia/Tokyo"')
    suspect = check()["incidents"][0]["suspects"][0]
    assert suspect["component"] == "web" and ERROR in suspect["mechanism"][0]["text"]


def test_a_confirmed_incident_is_recognised_by_its_mechanism_and_not_by_its_symptoms(shop):
    baselines = Path("references/baselines.md")  # as a release without the column wrote it
    baselines.write_text(baselines.read_text().replace(" Mechanism |\n|---", "\n"))
    assert "Mechanism" not in baselines.read_text()
    write_log("logs/orders.log", entries(days_ago=2) + entries(LOCK, 1) + entries())
    check("--record", days_ago=2)
    run("check", "--record", "--at", iso(NOW - 2 * DAY + HOUR))
    run("incident", "confirm", "INC-001", "--note", "A leak in the refund view.", code=0)
    assert "PoolTimeout" in baselines.read_text()
    assert check(days_ago=1)["incidents"][0]["precedent"] is None
    assert "same mechanism" in check()["incidents"][0]["precedent"]


def as_loki(stored, limit):
    """A server written from Loki's documentation of `query_range`."""

    def answer(request):
        asked = {key: str(value) for key, value in request.query.items()}
        assert (request.path, asked["direction"]) == ("/loki/api/v1/query_range", "forward")
        if int(asked["limit"]) > limit:
            return loopback.Response(400, "max entries limit per query exceeded")
        rows = [[str(int(time * 1e9)), text] for time, text in sorted(stored)]
        rows = [row for row in rows if int(asked["start"]) <= int(row[0]) < int(asked["end"])]
        stream = {"service_name": "orders", "namespace": "shop"}
        result = [{"stream": stream, "values": rows[: int(asked["limit"])]}] if rows else []
        data = {"resultType": "streams", "result": result, "stats": {}}
        return loopback.Response(200, {"status": "success", "data": data})

    return answer


@pytest.mark.parametrize("limit", [5000, 40])
def test_loki_gives_the_same_rates_in_a_bounded_number_of_queries(shop, monkeypatch, limit):
    Path("logs/orders.log").write_text("")
    monkeypatch.setattr(loki, "_LIMIT", limit)
    monkeypatch.setenv("LOKI_TOKEN", "a-dummy-token")
    with loopback.serve(as_loki(entries(), limit)) as server:
        table = {"url": server.url, "query": '{namespace="shop"}', "tenant": "a"}
        table["token_env"] = "LOKI_TOKEN"
        add_toml("\n".join(["[[logs]]", *(f"{k} = {json.dumps(v)}" for k, v in table.items())]))
        suspect = check()["incidents"][0]["suspects"][0]
    assert suspect["component"] == "orders"
    assert suspect["mechanism"][0]["now"] == pytest.approx(10, rel=0.15)
    assert len(server.requests) <= 18
    sent = server.requests[0].headers
    assert (sent["X-Scope-OrgID"], sent["Authorization"]) == ("a", "Bearer a-dummy-token")


def test_other_metrics_are_bounded_and_leave_out_those_with_the_most_series(home, monkeypatch):
    monkeypatch.setattr(other_metrics, "MOST_SERIES", 10)
    times = range(int(NOW - 3 * HOUR), int(NOW) + 1, 60)

    def rising(level):
        return [(time, level if time > BEGAN else 1) for time in times]

    series = {f'user_errors{{job="orders",user="{n}"}}': rising(90) for n in range(20)}
    series |= {'latency_ms{job="orders"}': rising(9), 'waiting{job="orders",on="disk"}': rising(50)}
    series |= {'waiting{job="other",on="disk"}': rising(70)}
    with servers.prometheus(series) as server:
        source = f'[source]\ntype = "prometheus"\nurl = "{server.url}"\n'
        add_toml(f"{source}[[metric]]\nname = 'latency'\nquery = 'sum by (job) (latency_ms)'")
        answer = run_json("explain", "shop", "--since", iso(BEGAN), "--at", iso(NOW), code=0)
    (found,) = answer["suspects"][0]["mechanism"]
    assert found["text"] == 'its waiting{on="disk"} rose to 50, usually 1'


@pytest.mark.parametrize("name", [name for name, felt in live.PLAIN_RULE_S.items() if felt])
def test_a_live_fault_is_one_incident_with_its_culprit_and_mechanism(name, tmp_path):
    truth, home = live.truth_of(name), tmp_path / "home"
    with live.serving(name) as url:
        live.set_up(url, home, truth["start"] - 5 * MINUTE)
        asked = "check", "--home", home, "--at", iso(truth["start"] + 4 * MINUTE)
        (blind,) = run_json(*asked, code=1)["incidents"]
        run("add", "shop", "--logs", real_data(f"live/recordings/{name}/logs"), "--home", home)
        before = tree(home)
        (incident,) = run_json(*asked, code=1)["incidents"]
    suspect = incident["suspects"][0]
    assert (suspect["component"], incident["confidence"]) == (truth["culprits"][0], "likely")
    assert re.search(truth["mechanism"], suspect["mechanism"][0]["text"])
    assert suspect["evidence"].startswith(suspect["mechanism"][0]["text"])
    assert blind["confidence"] != "likely" or blind["suspects"][0]["component"] in truth["culprits"]
    assert tree(home) == before
    if name == "pool":  # the labels of series that `add` left out
        others = " ".join(m["text"] for m in suspect["mechanism"] if m["source"] == "metric")
        assert 'state="idle in transaction"' in others and 'type="PoolTimeout"' in others
