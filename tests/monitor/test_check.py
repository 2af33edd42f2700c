import re

import pytest

from support import real_data, run, run_json, tree
from support.services import (
    NOW,
    add_row,
    edit_row,
    replace_in,
    report,
    service,
    spiking_service,
    wave,
    write_csv,
    write_healthcheck,
)
from twogate.base.times import DAY, HOUR, iso

AT = ("--at", iso(NOW))
CPU = "series/nab/ec2_cpu_utilization_ac20cd.csv"
MUTE = ("chronic", "add", "Export", "--match", "api / p99", "--cause", "It scans orders.", *AT)


def test_a_real_jump_is_reported_with_its_numbers():
    text = run("check", real_data(CPU), "--at", "2014-04-15T02:00:00Z", code=1).stdout
    assert re.search(
        r"\(99\.\d+, usually [\d.]+-[\d.]+\) in \d+ of 24 samples, since 00:\d\dZ", text
    )
    headings = re.findall(r"(?m)^## (.*)", text)
    assert headings == ["Impact", "Findings", "Cause", "Next step"]


def test_a_real_ordinary_day_is_a_few_lines_with_no_advice():
    text = run("check", real_data(CPU), "--at", "2014-04-12T12:00:00Z", code=0).stdout
    assert "healthy" in text
    assert len(text.splitlines()) <= 4
    assert not re.search(r"(?i)investigate|risk|next", text)


@pytest.mark.parametrize(("at", "code"), [("2015-01-14T04:00Z", 0), ("2015-01-27T12:00Z", 1)])
def test_a_nights_trough_is_healthy_and_a_blizzard_is_not(at, code):
    assert run("check", real_data("series/nab/nyc_taxi.csv"), "--at", at).exit_code == code


def test_a_home_gives_the_same_verdicts_until_a_band_is_widened_by_hand(home):
    run("add", "cpu", real_data(CPU), code=0)
    replace_in(home / "healthchecks/cpu.md", 'name = "value"', 'name = "value"\nunit = "%"')
    run("refresh", "--at", "2014-04-12T12:00Z", code=0)
    run("check", "--at", "2014-04-12T12:00Z", code=0)
    run("check", "--at", "2014-04-15T02:00Z", code=1)
    edit_row(home, "| cpu | value |", c5="100")
    assert "-100%)" in run("check", "--at", "2014-04-15T02:00Z", code=0).stdout


@pytest.mark.parametrize(
    ("fleet", "at", "code"),
    [("fleet-c", "2026-07-14T18:00Z", 1), ("fleet-a", "2026-08-22T18:00Z", 0)],
)
def test_a_real_fleet_gives_the_same_verdict_as_a_path_and_through_a_home(home, fleet, at, code):
    log = real_data(f"fleets/{fleet}/runs.jsonl")
    run("add", "fleet", log, code=0)
    run("refresh", "--at", at, code=0)
    assert [run("check", target, "--at", at).exit_code for target in (log, "fleet")] == [code] * 2


def test_a_check_writes_nothing(home):
    spiking_service(home)
    before = tree(home)
    run("check", *AT, code=1)
    assert "+| INC-001 |" in run("check", "--record", "--dry-run", *AT, code=1).stdout
    assert tree(home) == before


def test_the_json_has_the_fixed_fields(home):
    spiking_service(home)
    document = run_json("check", *AT, code=1)
    [result] = document["reports"]
    assert (document["schema"], document["verdict"], result["stale_baseline"]) == (
        1,
        "findings",
        False,
    )
    assert (result["healthcheck"], result["at"]) == ("api", iso(NOW))
    assert result["findings"][0].keys() >= {"subject", "kind", "severity", "start", "evidence"}
    assert (result["incidents"][0]["subjects"], result["incidents"][0]["systemic"]) == (
        ["p99"],
        False,
    )


def test_a_chronic_entry_removes_the_noise_and_it_comes_back_above_the_ceiling(home):
    spiking_service(home)
    run(*MUTE, "--ceiling", "> 600", code=0)
    [context] = report(code=0)["context"]
    assert (context["why"], context["entry"]) == ("chronic", "Export")
    spiking_service(home, factor=8)
    assert 'past the ceiling of "Export"' in report(code=1)["findings"][0]["evidence"]


def test_an_expired_entry_mutes_nothing_and_the_report_says_so(home):
    spiking_service(home)
    run(*MUTE, "--ceiling", "> 600", "--expires", "2026-03-18", code=0)
    assert '"Export" mutes nothing: it expired on 2026-03-18' in run("check", *AT, code=1).stdout


@pytest.mark.parametrize(
    "flags",
    [(), ("--ceiling", "bad"), ("--ceiling", "> 1", "--cause", " "), ("--ceiling", "score < 2")],
)
def test_an_incomplete_entry_is_refused(home, flags):
    spiking_service(home)
    before = tree(home)
    run(*MUTE, *flags, code=2)
    assert tree(home) == before


def test_a_faulty_entry_warns_and_mutes_nothing(home):
    spiking_service(home)
    run(*MUTE, "--ceiling", "> 600", code=0)
    replace_in(home / "references/known-chronic.md", "> 600", "quite high")
    assert re.search(
        r"warning: references/known-chronic.md:\d+: ", run("check", *AT, code=1).stderr
    )
    assert run_json("chronic", "list", code=0)["entries"][0]["state"] == "faulty"


def test_a_homes_rules_apply_to_a_path_under_its_base_name(home):
    spiking_service(home)
    run(*MUTE, "--ceiling", "> 600", code=0)
    run("check", "api.csv", *AT, code=0)
    write_csv(home / "queue.csv", *wave()[:1], depth=wave()[1])
    add_row(home, "Hard thresholds", "| queue | depth | > 5 for 1h |")
    assert report("queue.csv", code=1)["findings"][0]["kind"] == "threshold"


def test_a_threshold_on_a_metric_that_is_not_watched_is_unknown(home):
    spiking_service(home, factor=1)
    add_row(home, "Hard thresholds", "| api | p999 | > 5 |")
    why = report(code=3)["unknown"][0]["why"]
    assert "Did you mean 'p99'? To watch it: twogate watch api p999" in why


def test_a_service_with_no_impact_metric_is_told_so(home):
    spiking_service(home, toml='[[metric]]\nname = "p99"\nrole = "context"')
    assert "can never have a finding" in report(code=0)["notes"][0]


def test_skill_is_refused_for_a_service(home):
    spiking_service(home)
    assert "for fleets" in run("check", "--skill", "digest", *AT, code=2).stderr


@pytest.mark.parametrize(("hours", "code"), [(17, 0), (19, 3)])
def test_a_hole_of_a_quarter_of_a_long_window_is_unknown(home, hours, code):
    times, values = wave()
    values[-100 - 12 * hours : -100] = float("nan")
    service(home, times, p99=values, refreshed=NOW - 4 * DAY)
    report("--window", "72h", code=code)


def test_a_reviewers_note_becomes_the_cause(home):
    spiking_service(home)
    run("check", "--record", *AT, code=1)
    run("incident", "confirm", "INC-001", "--note", "A query lost its index.", code=0)
    assert "- INC-001 (confirmed): A query lost its index." in run("check", *AT).stdout
    assert run("incident", "list").stdout.startswith("- INC-001 (confirmed) in api: p99 spike;")


def test_a_threshold_longer_than_the_window_sees_far_enough_back(home):
    spiking_service(home, factor=1)
    add_row(home, "Hard thresholds", "| api | p99 | > 5 for 3d |")
    report(code=1)


def test_a_long_window_does_not_average_a_short_fault_away(home):
    times, values = wave()
    values[-700:-697] *= 4
    service(home, times, p99=values, refreshed=NOW - 4 * DAY)
    report(code=0)
    assert report("--window", "72h", code=1)["findings"][0]["end"] == iso(times[-697])


@pytest.mark.parametrize(
    ("days", "stale", "code"), [(14, False, 0), (14.1, True, 0), (42, True, 0), (42.1, True, 3)]
)
def test_old_baselines_warn_and_then_are_unknown(home, days, stale, code):
    times, values = wave(days=50, step=1800)
    service(home, times, p99=values, refreshed=NOW - days * DAY)
    assert report(code=code)["stale_baseline"] == stale
    assert ("`twogate refresh api`" in run("check", *AT).stdout.splitlines()[0]) == stale


def test_refreshing_one_healthcheck_does_not_make_another_fresh(home):
    times, values = wave(days=30, step=1800)
    service(home, times, "old", p99=values, refreshed=NOW - 20 * DAY)
    service(home, times, "new", p99=values)
    assert [report(name)["stale_baseline"] for name in ("old", "new")] == [True, False]
    replace_in(home / "references/baselines.md", 'last_refreshed = "2026', 'last_refreshed = "2025')
    assert report("new")["stale_baseline"]


def test_a_metric_with_no_baseline_or_no_column_is_unknown(home):
    spiking_service(home, factor=1, refreshed=None)
    assert "twogate refresh api" in report(code=3)["unknown"][0]["why"]
    run("refresh", *AT, code=0)
    replace_in(home / "api.csv", "p99", "p95")
    assert {unknown["subject"] for unknown in report(code=3)["unknown"]} == {"p95", "p99"}


def test_with_no_healthchecks_it_says_how_to_add_one(home):
    (home / "healthchecks/_template.md").write_text("ignored")
    assert "twogate add" in run("check", code=2).stderr


def test_a_misspelt_name_gets_a_suggestion(home):
    spiking_service(home)
    assert "Did you mean 'api'?" in run("check", "apii", code=2).stderr
    assert "Did you mean 'check'?" in run("chek", code=2).stderr


@pytest.mark.parametrize(
    ("toml", "line", "remedy"),
    [
        ('[[metric]]\nname = "p99"\nrole = "impakt"', 9, "Did you mean 'impact'?"),
        ('[[metric]]\nname = "p99"\nwrose = "high"', 9, "Did you mean 'worse'?"),
        ("[[metric]]\nname = p99", 8, "double quotes"),
        ('[[metric]]\nname = "a"\n[[metric]]\nname = "a"', 10, "Rename one"),
        ('[[metric]]\nname = "p99"\ndepends_on = ["db"]', 9, "Add it"),
        ('timezone = "Mars/Olympus"', 7, "IANA"),
    ],
)
def test_a_malformed_healthcheck_names_file_line_and_remedy(home, toml, line, remedy):
    spiking_service(home, factor=1)
    write_healthcheck(home, "api", toml)
    before = tree(home)
    for command in (("check",), ("refresh",)):
        error = run(*command, *AT, code=2).stderr
        assert error.startswith(f"healthchecks/api.md:{line}: ")
        assert remedy in error
    assert tree(home) == before


@pytest.mark.parametrize(
    ("damage", "remedy"),
    [
        (lambda home: edit_row(home, "| 03 |", c2="900")[0], "Swap them"),
        (lambda home: edit_row(home, "| 03 |", c4="1,500")[0], "Fix it"),
        (lambda home: edit_row(home, "| 03 |", c4="1 | 2")[0], "Add or remove cells"),
        (lambda home: edit_row(home, "| api | p99 |", c3="")[0], "Fix it"),
        (lambda home: add_row(home, "Hard thresholds", "| api | p99 | very high |"), "> 600"),
        (lambda home: add_row(home, "Excluded windows", "| api | * | soon | later | |"), "Fix"),
        (lambda home: add_row(home, "Settings", "| windo | 1h | |"), "Did you mean 'window'?"),
    ],
)
def test_a_malformed_row_names_file_line_and_remedy_and_changes_nothing(home, damage, remedy):
    spiking_service(home, factor=1)
    main = (home / "references/baselines.md").read_text()
    line = damage(home)
    before = tree(home / "references")
    changed = (
        "learned/api.md"
        if (home / "references/baselines.md").read_text() == main
        else "baselines.md"
    )
    for command in (("check", "--record"), ("refresh",)):
        error = run(*command, *AT, code=2).stderr
        assert error.startswith(f"references/{changed}:{line}: ")
        assert remedy in error
    assert tree(home / "references") == before


def test_a_broken_healthcheck_or_row_hides_no_other_findings(home):
    spiking_service(home)
    spiking_service(home, "broken")
    write_healthcheck(home, "broken", "oops")
    add_row(home, "Hard thresholds", "| broken | p99 | very high |")
    reports = run_json("check", *AT, code=1)["reports"]
    assert [(r["healthcheck"], r["verdict"]) for r in reports] == [
        ("api", "findings"),
        ("broken", "unknown"),
    ]
    run("check", "--at", iso(NOW - HOUR), code=2)


def test_an_environment_has_its_own_source_and_baselines(home):
    times, values = wave()
    write_csv(home / "staging.csv", times, p99=values * 10)
    spiking_service(home, toml='[env.staging.source]\npath = "staging.csv"')
    spiking_service(home, "only-prod")
    run("refresh", "--env", "staging", *AT, code=0)
    assert report("--env", "staging", code=0)["healthcheck"] == "api@staging"
    report("api", code=1)
    assert "Did you mean 'staging'?" in run("check", "api", "--env", "stage", code=2).stderr


def test_the_home_is_found_above_the_working_directory_or_by_name(
    home, monkeypatch, tmp_path_factory
):
    spiking_service(home)
    monkeypatch.chdir(home / "references")
    report(code=1)
    monkeypatch.chdir(tmp_path_factory.mktemp("elsewhere"))
    run("check", code=2)
    report("--home", home, code=1)
    monkeypatch.setenv("TWOGATE_HOME", str(home))
    report(code=1)


@pytest.mark.parametrize("name", ["../escape", "a/b", ".hidden", "_ignored", "a@b"])
def test_a_name_cannot_leave_the_healthchecks_folder(home, name):
    spiking_service(home)
    before = tree(home)
    run("add", name, "api.csv", code=2)
    assert tree(home) == before


def test_add_does_not_overwrite(home):
    spiking_service(home)
    before = tree(home)
    assert "already exists" in run("add", "api", "api.csv", code=2).stderr
    assert tree(home) == before


def test_watch_adds_a_metric_in_place_and_learns_only_its_band(home):
    times, values = wave()
    service(home, times, toml='[[metric]]\nname = "p99"  # keep', p99=values, lag=values / 9)
    before = (home / "healthchecks/api.md").read_text()
    assert "Did you mean 'lag'?" in run("watch", "api", "lagg", *AT, code=2).stderr
    assert "lag: learned" in run("watch", "api", "lag", "--worse", "high", *AT, code=0).stdout
    assert (home / "healthchecks/api.md").read_text().startswith(before)
    assert [reading["subject"] for reading in report(code=0)["readings"]] == ["p99", "lag"]
    run("watch", "api", "lag", *AT, code=2)


def test_watch_keeps_watching_what_was_watched_without_being_named(home):
    times, values = wave()
    service(home, times, p99=values, lag=values / 9)
    run("watch", "api", "lag", "--role", "context", *AT, code=0)
    assert {r["subject"]: r["role"] for r in report()["readings"]} == {
        "p99": "impact",
        "lag": "context",
    }


def test_a_schedule_written_into_the_runs_is_pointed_out(tmp_path):
    row = f'{{"skill": "a", "ts": "{iso(NOW)}", "status": "success", "schedule": "0 6 * * *"}}\n'
    (tmp_path / "runs.jsonl").write_text(row)
    assert "put it in schedule.jsonl" in report("runs.jsonl", code=0)["notes"][0]


def test_a_threshold_on_an_unwatched_metric_is_unknown_whatever_its_capitals(home):
    times, values = wave()
    service(home, times, p99=values)
    add_row(home, "Hard thresholds", "| API | dlq | > 0 |")
    assert [unknown["subject"] for unknown in report(code=3)["unknown"]] == ["dlq"]


def test_a_service_whose_metrics_are_all_sparse_and_empty_is_unknown(home):
    spiking_service(home, factor=1, toml='[[metric]]\nname = "p99"\nsparse = true\nworse = "high"')
    assert report()["verdict"] == "healthy"
    later = run_json("check", "--at", iso(NOW + 3 * HOUR), code=3)["reports"][0]
    assert "as a dead source's would be" in later["unknown"][0]["why"]


def test_a_fault_on_every_other_sample_is_a_finding(home):
    times, values = wave()
    values[-24::2] *= 10
    service(home, times, p99=values)
    (finding,) = report(code=1)["findings"]
    assert "12 of 24 samples" in finding["evidence"]
    assert finding["end"] is None
