"""Causes through the commands: `check` on a system, and `explain --since` on bare files."""

import json
import shutil

import numpy as np
import pytest

from benchmarks import causes
from examples.generate import STORE, store_healthcheck, write_fleet, write_store
from support import real_data, run, run_json
from support.services import NOW, STEP, write_csv, write_healthcheck
from twogate.base.times import DAY, HOUR, iso

AT = "--at", iso(NOW)
BAD_DEPLOY = "--at", iso(NOW - DAY)
LEARNED = "--at", iso(NOW - DAY - 6 * HOUR)
SINCE = "--since", iso(NOW - 4 * STEP)


@pytest.fixture(scope="module")
def generated(tmp_path_factory):
    folder = tmp_path_factory.mktemp("store")
    write_store(folder, int(NOW), days=5)
    return folder


@pytest.fixture
def store(home, generated):
    shutil.copytree(generated, home / "data")
    (home / "healthchecks" / "store.md").write_text(store_healthcheck())
    run("refresh", *LEARNED, code=0)
    return home


@pytest.fixture
def separate(home, generated):
    """A healthcheck for each service, whose metrics name no component."""
    table = np.genfromtxt(generated / "store.csv", delimiter=",", dtype=str)
    times = np.arange(NOW - 5 * DAY, NOW + 1, STEP)
    for name in (*STORE, "db"):
        own = {c[0].partition("/")[2]: c[1:] for c in table.T if c[0].startswith(f"{name}/")}
        write_csv(home / f"{name}.csv", times, **{k: v.astype(float) for k, v in own.items()})
        if name == "db":
            toml = "".join(f'[[metric]]\nname = "{metric}"\nkind = "resource"\n' for metric in own)
        else:
            callees = list(STORE[name][2])
            toml = f"[[calls]]\ncallee = {json.dumps(callees)}" if callees else ""
        write_healthcheck(home, name, toml)
    run("refresh", *LEARNED, code=0)
    return home


def test_a_bad_deploy_is_one_incident_that_names_its_change(store):
    document = run_json("check", *BAD_DEPLOY, code=1)
    (incident,) = document["incidents"]
    suspect = incident["suspects"][0]
    assert (incident["confidence"], suspect["component"]) == ("likely", "billing")
    assert (
        suspect["change"]["what"] == "billing 2.4.0" and "of requests fail" in suspect["evidence"]
    )
    assert set(incident["components"]) == {"billing", "cart", "web"}
    assert {f["component"] for f in document["reports"][0]["findings"]} == {
        "billing",
        "cart",
        "web",
    }


def test_another_services_deploy_is_ruled_out_in_a_report_by_component(store):
    text = run("check", *AT, code=1).stdout
    assert "Likely cause: db." in text and "Ruled out search: it changed at" in text
    assert len(text.splitlines()) <= 60 and "web/latency_ms" not in text
    assert "**web/latency_ms**" in run("check", "--full", *AT, code=1).stdout
    assert "Likely **db**" in run("explain", "store", "db", *AT, code=0).stdout


def test_a_confirmed_incidents_note_comes_back_with_its_like(store):
    run("check", "--record", *BAD_DEPLOY, code=1)
    run("check", "--record", "--at", iso(NOW - 12 * HOUR))  # it reaches back, and sees the end
    run("incident", "confirm", "INC-001", "--note", "The card vault was slow.", code=0)
    assert run_json("check", *AT, code=1)["incidents"][0]["precedent"] is None
    write_store(store / "data", int(NOW + 2 * DAY), days=5)
    again = run("check", "--at", iso(NOW + DAY), code=1).stdout
    assert "Looks like INC-001 (2026-03-17, confirmed): The card vault was slow." in again


def test_one_fault_is_one_incident_and_one_report_across_healthchecks(separate):
    assert run_json("check", "db", *AT, code=0)["incidents"] == []
    document = run_json("check", *AT, code=1)
    (incident,) = document["incidents"]
    assert incident["suspects"][0]["component"] == "db"
    assert [r["healthcheck"] for r in document["reports"] if r["verdict"] == "healthy"] == [
        "search"
    ]
    text = run("check", *AT, code=1).stdout
    assert text.count("## Cause") == 1 and len(text.splitlines()) <= 60
    for arguments in ((), SINCE):
        answer = run_json("explain", "web", "latency_ms", *arguments, *AT, code=0)
        assert answer["suspects"][0]["component"] == "db"


def test_a_slip_in_a_calls_table_is_refused_on_a_quiet_day(store):
    path = store / "healthchecks" / "store.md"
    path.write_text(path.read_text().replace("callee =", "calee =", 1))
    assert "calee" in run("check", *LEARNED, code=2).stderr


def test_a_faulty_deploy_log_does_not_hide_the_findings(store):
    (store / "data" / "deploys.log").write_text(
        f"# log\nyesterday 2\n{iso(NOW - HOUR / 2)} search 3\n"
    )
    text = run("check", *AT, code=1).stdout
    assert "deploys.log:2" in text and "Likely cause: db." in text
    assert "calls that lead to db" in text and "(search 3)" in text


def test_skills_are_in_the_top_level_incidents(tmp_path):
    write_fleet(tmp_path / "fleet", int(NOW))
    (incident,) = run_json("check", tmp_path / "fleet", *AT, code=1)["incidents"]
    assert {suspect["component"] for suspect in incident["suspects"]} == {"digest", "prices"}
    assert "429" in incident["suspects"][0]["evidence"]


def test_explain_shows_a_skills_new_version_and_a_link_to_its_run(tmp_path):
    runs = [
        {"skill": "digest", "ts": iso(NOW - hours * HOUR), "url": f"https://ci.example/{hours}"}
        | (
            {"status": "failed", "version": "2"}
            if hours < 5
            else {"status": "success", "version": "1"}
        )
        | {"error": "[repair] the step failed" * (hours < 5)}
        for hours in range(30, 0, -1)
    ]
    path = tmp_path / "runs.jsonl"
    path.write_text("".join(json.dumps(row) + "\n" for row in runs))
    (incident,) = run_json("check", path, *AT, code=1)["incidents"]
    assert (
        incident["confidence"] == "likely" and "1 to 2" in incident["suspects"][0]["change"]["what"]
    )
    text = run("explain", path, *AT, code=0).stdout
    assert "https://ci.example/1" in text and "1 to 2" in text
    assert "[repair]" in text and "\\[" not in text


def test_explain_has_a_page_with_or_without_a_baseline(store):
    for arguments in ((), SINCE):
        page = run("explain", "store", *arguments, *AT, "--format", "html", code=0).stdout
        assert "Likely cause: db" in page and "<svg" in page


def chain(tmp_path, history=20, **levels):
    """`a` calls `b`, which calls `c`. Each named column is at its level for the last 5 samples."""
    times = NOW - STEP * np.arange(history + 5)[::-1]
    noise = np.random.default_rng(1).normal(1, 0.02, len(times))
    usual = {"latency_ms": 100, "availability": 99, "cpu": 20, "requests": 50}
    usual |= {"client_latency_ms": 80}
    columns = {}
    for name in "abc":
        for metric, value in usual.items():
            level = levels.get(f"{name}_{metric}", value)
            values = np.where(times >= NOW - 4 * STEP, level, value)
            columns[f"{name}/{metric}"] = values * (1 if metric == "availability" else noise)
    (tmp_path / "calls.csv").write_text("caller,callee\na,b\nb,c\n")
    path = write_csv(tmp_path / "chain.csv", times, **columns)
    return "explain", path, *SINCE, *AT, "--calls", tmp_path / "calls.csv"


@pytest.mark.parametrize(
    ("levels", "culprit"),
    [
        ({"a_latency_ms": 900, "b_latency_ms": 900, "c_latency_ms": 900}, "c"),
        ({"a_latency_ms": 900, "b_latency_ms": 900, "b_cpu": 95}, "b"),
        ({"a_availability": 60, "b_availability": 60, "c_latency_ms": 5}, "b"),
        ({"a_requests": 2, "b_requests": 2, "c_requests": 2}, "a"),
        # Users who wait for each answer send fewer requests, so the lost traffic is an effect.
        ({f"{n}_{m}": v for n in "abc" for m, v in (("requests", 9), ("latency_ms", 900))}, "c"),
    ],
)
def test_since_ranks_from_twenty_samples_with_no_baseline(tmp_path, levels, culprit):
    answer = run_json(*chain(tmp_path, **levels), code=0)
    assert (answer["suspects"][0]["component"], answer["confidence"]) == (culprit, "likely")


@pytest.mark.parametrize("calls", [True, False])
def test_since_suspects_a_component_that_stopped_reporting(tmp_path, calls):
    gone = {f"b_{m}": np.nan for m in ("latency_ms", "availability", "cpu", "requests")}
    command = chain(tmp_path, a_availability=70, b_client_latency_ms=np.nan, **gone)
    lead = run_json(*command[: None if calls else -2], code=0)["suspects"][0]
    assert lead["component"] == "b" and "stopped at 11:35Z" in lead["evidence"]


def test_since_does_not_call_a_callee_normal_that_it_could_not_see(tmp_path):
    *command, calls = chain(tmp_path, a_availability=70)
    table = np.genfromtxt(command[1], delimiter=",", dtype=str)
    table[1:15, np.char.startswith(table[0], "b/")] = ""
    np.savetxt(command[1], table, fmt="%s", delimiter=",")
    text = run(*command, calls, code=0).stdout
    assert "- b: it needs 20 samples" in text and "normal" not in text


def test_since_shows_the_callers_that_a_likely_cause_explains(tmp_path):
    text = run(*chain(tmp_path, b_latency_ms=900, c_latency_ms=900), code=0).stdout
    assert "Less likely, **b**" in text and "c may explain that" in text


def test_since_warns_that_a_faint_move_may_be_noise(tmp_path):
    assert "may be noise" in run(*chain(tmp_path, b_cpu=23), code=0).stdout
    assert "may be noise" not in run(*chain(tmp_path, b_cpu=90), code=0).stdout


def test_since_suspects_the_callee_that_a_slow_caller_waits_for(tmp_path):
    slow = {f"{name}_{side}latency_ms": 900 for name in "ab" for side in ("", "client_")}
    answer = run_json(*chain(tmp_path, **slow), code=0)
    assert (answer["suspects"][0]["component"], answer["confidence"]) == ("c", "unproven")


def test_since_needs_only_twenty_samples_for_a_time_between_two(tmp_path):
    command = *chain(tmp_path, c_cpu=95), "--since", iso(NOW - 4.5 * STEP)
    assert run_json(*command, code=0)["suspects"][0]["component"] == "c"


def test_a_start_before_the_usual_look_back_is_found(home):
    times = np.arange(NOW - 14 * DAY, NOW + 1, STEP)
    noise = np.random.default_rng(1).normal(1, 0.02, len(times))
    entries = noise * np.where(times >= NOW - 70 * HOUR, 2000, 1000)
    write_csv(home / "api.csv", times, entries=entries)
    write_healthcheck(home, "api")
    run("refresh", "--at", iso(NOW - 3 * DAY), code=0)
    assert run_json("check", *AT, code=1)["incidents"][0]["start"] == iso(NOW - 70 * HOUR)


def test_since_blames_nothing_that_got_better(tmp_path):
    answer = run_json(*chain(tmp_path, b_availability=100, b_latency_ms=5, b_cpu=1), code=0)
    assert answer["confidence"] == "unproven"
    assert not [name for s in answer["suspects"] for name in s["subjects"] if name.startswith("b/")]


def test_since_says_what_it_lacks(tmp_path):
    assert "only 19 samples" in run(*chain(tmp_path, history=19), code=3).stderr
    assert "a/latency_ms" in run(*chain(tmp_path), "a/latency", code=2).stderr


def test_spans_and_logs_find_a_real_delay_and_a_real_defect():
    real_data("causes")
    chosen = [
        case for case in causes.cases() if case["file"][:-7] in ("trainticket/01", "trainticket/23")
    ]
    assert causes.tally(chosen)["trainticket"]["first"] == 0
    assert causes.tally(chosen, evidence=True)["trainticket"]["first"] == 2


def test_real_faults_are_ranked_as_published():
    real_data("causes")
    counts = causes.tally(causes.cases()[:44:4])
    assert counts["petshop"]["first"] == 4 and counts["boutique"]["top_three"] >= 5
    assert all(each["likely"] == each["likely_and_right"] for each in counts.values())


def test_a_call_to_a_component_with_no_metrics_is_noted(tmp_path):
    command = chain(tmp_path, c_latency_ms=900)
    (tmp_path / "calls.csv").write_text("caller,callee\na,b\nb,C\n")
    assert "The calls name C, of which there are no metrics." in run_json(*command)["notes"]
