import shutil
import subprocess

import numpy as np
import pytest

from support import real_data, run, run_json
from support.loopback import serve
from support.oncall import declared
from support.services import NOW, add_row, edit_row, report, service, wave, write_csv
from twogate.base.times import DAY, HOUR, MINUTE, iso, parse_time
from twogate.investigate import service_day

ROLES = '[[metric]]\nname = "p99"\n[[metric]]\nname = "cpu"\nrole = "context"\n'
MIDNIGHT = NOW // DAY * DAY


def backtest(*arguments):
    return run_json("backtest", *arguments, code=0)["reports"][0]


def during(times, start, length):
    return (times >= start) & (times < start + length)


def eventful(home, seed=0):
    """Six days of two healthchecks, one calling the other, with spikes, drops and holes."""
    random = np.random.default_rng(seed)
    times, p99 = wave(days=6, step=1800, seed=seed)
    cpu = wave(days=6, step=1800, seed=seed + 50)[1]
    wait = wave(days=6, step=1800, seed=seed + 99)[1]
    for start in random.integers(100, len(times), 8):
        span = slice(start, start + random.integers(1, 14))
        p99[span] *= random.choice([0.2, 2, 5, 9, np.nan])
        cpu[span] *= random.choice([1, 4])
        wait[start + 1 : span.stop] *= random.choice([1, 6])
    service(home, times, toml=ROLES, p99=p99, cpu=cpu, refreshed=None)
    calls = '[[calls]]\ncaller = "web"\ncallee = "api"\n'
    service(home, times, "web", declared("wait", kind="latency") + calls, None, wait=wait)
    return times


def sent_by_cron(monkeypatch, times):
    """What a loop of `refresh` and `check --record --notify` sends: each time, with its changes."""
    with serve(lambda _: "ok") as chat:
        monkeypatch.setenv("TWOGATE_NOTIFY_WEBHOOK", chat.url)
        for at in times:
            if at % DAY == 0:
                run("refresh", "--at", iso(at), code=0)
            run("check", "--record", "--notify", "--at", iso(at))
    return told(request.json for request in chat.requests)


def told(messages):
    """A replay leaves out the messages that only say what cannot be judged."""
    kinds = ("new", "worse", "reminders", "cleared")
    changes = [(m["at"], [sorted(m["changes"].get(kind, [])) for kind in kinds]) for m in messages]
    return sorted(each for each in changes if any(each[1]))


@pytest.mark.parametrize(
    ("seed", "every_s"), [(0, HOUR), (1, 2 * HOUR), (2, 3 * HOUR), (3, 6 * HOUR)]
)
def test_it_sends_what_a_loop_of_refresh_and_check_sends(home, monkeypatch, seed, every_s):
    times = eventful(home, seed)
    run("refresh", "--at", iso(times[0]), code=0)
    add_row(home, "Hard thresholds", "| api | cpu | > 450 for 1h |")
    mute = ("--match", "api / p99", "--cause", "Known.", "--ceiling", "> 400", "--when", "00-12")
    run("chronic", "add", "Mornings", *mute, code=0)
    replayed = run_json("backtest", "--every", f"{every_s}s", code=0)["reports"]
    sent = sent_by_cron(monkeypatch, times[times % every_s == 0])
    assert len(sent) >= 3
    assert told(message for each in replayed for message in each["messages"]) == sent
    assert sum(each["notifications"] for each in replayed) == len(sent)


def test_the_ticks_that_it_leaves_out_change_nothing_on_a_real_system(monkeypatch):
    arguments = (
        real_data("systems/asd/server-1.csv.gz"),
        "--from",
        "2021-02-08",
        "--to",
        "2021-02-15",
    )
    quick = backtest(*arguments)
    monkeypatch.setattr(service_day, "_next_tick", lambda days, index, *_: index + 1)
    assert len(quick["alerts"]) >= 2
    assert quick == backtest(*arguments)


@pytest.mark.parametrize("apart", [False, True], ids=["one healthcheck", "two"])
def test_a_fault_that_spreads_along_a_call_is_one_incident_and_one_page(home, apart):
    times, values = wave(days=4)
    db, web = (
        np.where(during(times, NOW - 5 * HOUR + late, HOUR), 8, 1) * values
        for late in (0, 25 * MINUTE)
    )
    calls = '[[calls]]\ncaller = "web"\ncallee = "db"\n'
    if apart:
        service(home, times, "db", declared("p99_ms", kind="latency"), None, p99_ms=db)
        service(home, times, "web", declared("p99_ms", kind="latency") + calls, None, p99_ms=web)
    else:
        toml = "".join(declared(f"{c}_ms", kind="latency", component=c) for c in ("db", "web"))
        service(home, times, "shop", toml + calls, None, db_ms=db, web_ms=web)
    reports = run_json("backtest", code=0)["reports"]
    assert [len(each["episodes"]) for each in reports] == [1] * len(reports)
    assert [list(m["changes"]) for each in reports for m in each["messages"]] == [
        ["new"],
        ["cleared"],
    ]


@pytest.mark.parametrize(
    "name", ["nab/machine_temperature_system_failure", "nab/speed_t4013", "msft/app1-04"]
)
def test_cutting_the_data_short_changes_no_earlier_alert(tmp_path, name):
    path = real_data(f"series/{name}.csv")
    alerts, lines = backtest(path)["alerts"], path.read_text().splitlines(keepends=True)
    assert alerts
    for share in (0.45, 0.8):
        kept = lines[: int(share * len(lines))]
        (tmp_path / "cut.csv").write_text("".join(kept))
        assert backtest("cut.csv")["alerts"] == [at for at in alerts if at <= kept[-1][:20]]


def test_an_episode_starts_when_it_would_have_been_reported_and_ends_when_it_would_not(tmp_path):
    times, values = wave()
    fault = NOW - DAY
    write_csv(
        tmp_path / "api.csv", times, p99=np.where(during(times, fault, HOUR), 5 * values, values)
    )
    [episode] = backtest("api.csv")["episodes"]
    assert (episode["start"], episode["end"]) == (
        iso(fault + 5 * MINUTE),
        iso(fault + 175 * MINUTE),
    )
    assert backtest("api.csv", "--every", "30m")["alerts"] == [iso(fault + 30 * MINUTE)]
    assert backtest("api.csv", "--to", iso(fault + HOUR))["episodes"][0]["end"] is None
    assert backtest("api.csv", "--from", iso(fault + 4 * HOUR))["episodes"] == []


def test_it_shows_what_an_edit_would_have_raised_or_hidden(home, tmp_path_factory):
    times, values = wave()
    service(
        home, times, p99=np.where(during(times, NOW - DAY, HOUR), 5 * values, values), cpu=values
    )
    copy = shutil.copytree(home, tmp_path_factory.mktemp("old") / "home")
    subprocess.run("git init -q && git add . && git commit -qm old", shell=True, check=True)
    edit_row(home, "| api | p99 |", c5="9000")
    add_row(home, "Hard thresholds", f"| api | cpu | >= {values.max() - 0.001} |")
    for against in ("HEAD", copy):
        result = backtest("api", "--against", against)
        assert [[e["subjects"] for e in result[key]] for key in ("raised", "hidden")] == [
            [["cpu"]],
            [["p99"]],
        ]
    assert "## Hidden by the present files: 1" in run("backtest", "api", "--against", "HEAD").stdout
    run("backtest", "api", "--against", "nowhere", code=2)


def test_sixty_days_with_a_nightly_job_a_capacity_change_and_two_incidents(home):
    start = MIDNIGHT - 60 * DAY
    times, p99 = wave(days=60, end=MIDNIGHT, step=600, level=200)
    free_slots = wave(days=60, end=MIDNIGHT, step=600, seed=1)[1]
    p99[(times > start + 15 * DAY) & during(times % DAY, 2 * HOUR, 30 * MINUTE)] *= 3
    free_slots[times >= start + 30 * DAY + 9 * HOUR] *= 0.4
    real = [
        start + 24 * DAY + 14 * HOUR,
        start + 50 * DAY + 2 * HOUR,
    ]  # the second hides in the job
    for fault in real:
        p99[during(times, fault, HOUR)] *= 6
    service(home, times, free_slots=free_slots, p99=p99, refreshed=start + 14 * DAY)
    add_row(home, "Hard thresholds", "| api | p99 | > 500 for 10m |")
    found, accepted_on = {}, None
    for day in range(14, 60):
        midnight = start + day * DAY
        run("refresh", "--at", iso(midnight), code=0)
        for at in (midnight + 3 * HOUR, midnight + 15 * HOUR):
            for finding in report("--record", at=at)["findings"]:
                found.setdefault(finding["subject"], []).append((day, at % DAY // HOUR))
        entries = run_json("chronic", "list", "--at", iso(midnight))["entries"]
        if entries and entries[0]["state"] == "proposed":
            run("chronic", "accept", entries[0]["title"], code=2)
            run(
                "chronic",
                "accept",
                entries[0]["title"],
                "--cause",
                "The export.",
                "--at",
                iso(midnight),
                code=0,
            )
            accepted_on = day
        if day == 24:
            run("incident", "confirm", run_json("incident", "list")["incidents"][-1]["id"], code=0)
    assert (accepted_on, len(entries), entries[0]["when"]) == (17, 1, "02:00-02:45")
    assert found["p99"] == [(15, 3), (16, 3), (17, 3), (24, 15), (50, 3)]
    assert {day for day, _ in found["free_slots"]} == {30, 31}  # then it settles by itself
    assert report(at=MIDNIGHT, code=0)["readings"][0]["high"] < 70


def test_a_rejected_proposal_is_not_made_again(home):
    times, p99 = wave(days=20, end=MIDNIGHT, step=600)
    p99[(times > MIDNIGHT - 6 * DAY) & during(times % DAY, 2 * HOUR, 30 * MINUTE)] *= 4
    service(home, times, p99=p99, refreshed=MIDNIGHT - 7 * DAY)
    states = []
    for days_ago in range(6, 0, -1):
        report("--record", at=MIDNIGHT - days_ago * DAY + 3 * HOUR, code=1)
        entries = run_json("chronic", "list")["entries"]
        states.append([entry["state"] for entry in entries])
        if states[-1] == ["proposed"]:
            run("chronic", "reject", entries[0]["title"], code=0)
    assert states == [[], [], ["proposed"], ["rejected"], ["rejected"], ["rejected"]]


def test_the_audit_finds_entries_that_are_expired_unused_or_near_their_ceiling(home):
    times, values = wave()
    spiked = np.where(during(times, NOW - DAY, HOUR), 500, values)
    service(home, times, near=spiked, roomy=spiked, calm=values)
    for title, subject, flags in [
        ("near-ceiling", "near", ("--ceiling", "> 520")),
        ("active", "roomy", ("--ceiling", "> 900")),
        ("unused", "calm", ("--ceiling", "> 900")),
        ("expired", "calm", ("--ceiling", "> 900", "--expires", "2026-03-01")),
    ]:
        run(
            "chronic",
            "add",
            title,
            "--match",
            f"api / {subject}",
            "--cause",
            "Known.",
            *flags,
            "--at",
            iso(NOW),
            code=0,
        )
    entries = run_json("chronic", "audit", "--at", iso(NOW), code=0)["entries"]
    assert [entry["state"] for entry in entries] == ["near-ceiling", "active", "unused", "expired"]


def test_a_fleets_backtest_agrees_with_its_checks():
    log = real_data("fleets/fleet-d/runs.jsonl")
    episode = backtest(log, "--to", "2026-06-10")["episodes"][0]
    for key, reported in (("start", True), ("end", False)):
        at = parse_time(episode[key])
        subjects = [[f["subject"] for f in report(log, at=t)["findings"]] for t in (at - HOUR, at)]
        assert [episode["subjects"][0] in each for each in subjects] == [not reported, reported]


def test_a_target_that_cannot_be_replayed_hides_no_other(home):
    eventful(home)
    (home / "healthchecks" / "broken.md").write_text("```toml\n[source\n```\n")
    broken, api = run_json("backtest", "broken", "api", code=2)["reports"]
    assert (broken["healthcheck"], broken["episodes"]) == ("broken", [])
    assert "broken.md" in broken["error"]
    assert api == backtest("api")
    result = run("backtest", code=2)
    assert "# api: " in result.stdout
    assert "broken.md" in result.stderr
    assert run("backtest", "broken", code=2).stdout == ""


def test_a_spike_earlier_in_the_day_does_not_hide_a_drop_to_zero(tmp_path):
    times, values = wave()
    values[during(times, NOW - 8 * HOUR, 30 * MINUTE)] *= 5
    values[times >= NOW - 3 * HOUR] = 0
    write_csv(tmp_path / "api.csv", times, requests=values)
    replayed = backtest("api.csv")
    assert [episode["kind"] for episode in replayed["episodes"]] == ["spike", "cliff"]
    assert replayed["alerts"] == [episode["start"] for episode in replayed["episodes"]]
