"""Cost, quiet breakage and wrong clocks, through the commands and on files."""

import os
import re
import subprocess
import sys
import time
from pathlib import Path

import pytest

from support import run, run_json
from support.fleets import (
    DAILY,
    NOON,
    TODAY,
    config_text,
    detailed,
    fleet,
    runs,
    state_after,
    write_files,
    write_log,
    write_rows,
)
from support.services import add_row
from twogate.base.times import DAY, HOUR, iso, iso_date
from twogate.home.baselines.layout import baselines_template
from twogate.home.issues import read_issues

AT = ("--at", iso(NOON))
LOG = "fleet/runs.jsonl"
STATE = "memory/cron-state.json"


def report(target, code, at=AT):
    return run_json("check", target, *at, code=code)["reports"][0]


def aeon(history, files=(), config=None):
    skills = dict.fromkeys(run.skill for run in history)
    base = {"aeon.yml": config or config_text(*skills), STATE: state_after(history)}
    return write_files(Path("fleet"), base | dict(files))


def logs(*texts):
    days = (iso_date(TODAY - back * DAY) for back in reversed(range(len(texts))))
    return {f"memory/logs/{day}.md": text for day, text in zip(days, texts, strict=True)}


def test_check_analytics_and_review_give_one_success_rate():
    write_log(LOG, runs("SPSPSS"))
    checked = report(LOG, 0)["skills"]["digest"]["measures"]["success_rate"]
    analytics, [reviewed] = run_json("analytics", LOG, *AT), run_json("review", LOG, *AT)["skills"]
    rates = checked, analytics["skills"]["digest"]["success_rate"], reviewed["success_rate"]
    assert rates == pytest.approx([5 / 6] * 3, abs=1e-3)
    assert not analytics["flags"] and "low-success" not in str(reviewed["concerns"])


def test_review_follows_the_settings(home):
    def kinds():
        return [c["kind"] for c in run_json("review", LOG, *AT)["skills"][0]["concerns"]]

    write_log(LOG, runs("S" * 30 + "FFF", last=NOON, gap=60))
    assert "failing" in kinds()
    write_files(home, {"references/baselines.md": baselines_template()})
    add_row(home, "Skill status thresholds", "| critical_failures | 10 | |")
    assert "failing" not in kinds()


def test_analytics_shows_cost_by_skill_and_model_and_what_failures_cost():
    tokens = {"input_tokens": 10, "cached_tokens": 2_000_000, "output_tokens": 0}
    history = detailed(pattern="SSF", model="claude-opus-4-8", **tokens)
    write_log(LOG, history + detailed(pattern="S", skill="b", model="local", **tokens))
    view = run_json("analytics", LOG, *AT)
    totals = view["totals"]
    assert (totals["cached_tokens"], totals["unpriced_runs"]) == (8_000_000, 1)
    assert (totals["cost_usd"], totals["failed_cost_usd"]) == pytest.approx((3, 1), abs=0.001)
    assert view["models"]["local"]["cost_usd"] is None
    text = run("analytics", LOG, *AT).stdout
    assert "Cost at least $3.00, $1.00 of it on failures" in text
    assert "no price for their model: local" in text


def test_aeons_cached_tokens_are_counted_and_judged_from_a_snapshot():
    rows = ["date,skill,model,input_tokens,output_tokens,cache_read,cache_creation"]
    rows += [
        f"{iso_date(TODAY - n * DAY)},digest,claude-opus-4-8,9,900,{10**7 if n < 3 else 10**5},800"
        for n in reversed(range(12))
    ]
    root = aeon(runs("S" * 12), {"memory/token-usage.csv": "\n".join(rows)})
    assert report(root, 1)["findings"][0]["kind"] == "cost"
    view = run_json("analytics", root, "--hours", 60, *AT)
    assert (view["totals"]["cached_tokens"], view["flags"][0]["flag"]) == (30_002_400, "HIGH_COST")


def test_three_runs_of_nine_scheduled_are_flagged():
    write_log(LOG, runs("S...S...S"))
    write_rows("fleet/schedule.jsonl", [{"skill": "digest", "schedule": DAILY}])
    view = run_json("analytics", LOG, "--hours", 9 * 24, *AT)
    assert view["summary"] == "MISSED_SLOTS: digest, 3 runs finished of 9 scheduled"


def test_review_compares_versions_and_shows_tool_errors():
    versions, errors = ["1"] * 8 + ["2"] * 4, [0] * 8 + [6] * 4
    write_log(LOG, detailed(version=versions, tool_calls=10, tool_errors=errors, cost_usd=0.5))
    [skill] = run_json("review", LOG, *AT)["skills"]
    compared = [(v["version"], v["runs"], v["tool_error_rate"]) for v in skill["versions"]]
    assert compared == [("1", 8, 0), ("2", 4, 0.6)]
    assert [concern["kind"] for concern in skill["concerns"]] == [
        "not-working",
        "worse-version",
        "tool-errors",
    ]
    assert "24 of 120" in run("review", LOG, *AT).stdout


def test_review_lists_skills_that_were_never_used_and_those_that_no_longer_are():
    rare = runs("SSS", "rare", TODAY - 20 * DAY, 30 * DAY)
    write_log(LOG, runs("SSS") + runs("S" * 9, "gone", TODAY - 30 * DAY) + rare)
    write_files(Path("fleet"), {f"skills/{name}/SKILL.md": "" for name in ("digest", "spare")})
    unused = run_json("review", LOG, *AT)["unused"]
    assert [(u["skill"], bool(u["last_used"])) for u in unused] == [
        ("gone", True),
        ("spare", False),
    ]
    text = run("review", LOG, *AT).stdout
    assert "**gone:** last used 30 days ago" in text and "No run is on record for spare" in text


def test_explain_never_calls_a_skill_with_a_finding_healthy():
    write_log(LOG, detailed(score=[4, 4, 1]))
    text = run("explain", LOG, "digest", *AT).stdout
    assert "a finding" in text and "DEGRADED" in text and "HEALTHY" not in text


def test_a_refused_credential_in_the_daily_logs_is_a_finding_and_is_masked():
    entry = "### digest\n#### Sources\n- HTTP 401 for Bearer abcdef1234567890\n- DIGEST_OK\n"
    [found] = report(aeon(runs("SSSS"), logs("", entry, entry, entry)), 1)["findings"]
    assert "refused in 3 runs in a row" in found["evidence"]
    assert "memory/logs/2026-03-16.md" in found["evidence"] and "abcdef" not in found["evidence"]


def test_a_report_of_anothers_trouble_is_not_the_reporters_own():
    entry = "## Heartbeat\n- news-digest: notification failed again\n- ISS-004: HTTP 401\n"
    root = aeon(runs("SSS", "heartbeat") + runs("SSS", "news-digest"), logs(entry, entry, entry))
    assert report(root, 0)["verdict"] == "healthy"


def test_a_message_left_in_the_outbox_after_later_runs_was_not_delivered():
    left = {f".pending-notify/{TODAY - 60:.0f}.md": "the digest"}
    assert report(aeon(runs("SS"), left), 0)["verdict"] == "healthy"
    [found] = report(aeon(runs("SS") + runs("S", "b", NOON), left), 1)["findings"]
    assert (found["subject"], found["kind"]) == ("digest", "broken")


def test_recording_a_snapshot_keeps_the_version_that_each_run_had():
    for count in range(1, 8):
        history = runs("SSSSFFF")[:count]
        root = aeon(history, {"skills/digest/SKILL.md": "old" if count < 5 else "new"})
        run("check", root, "--record", "--at", iso(history[-1].ts + HOUR))
    assert "success rate 100% in 4 runs before" in run("check", root, *AT, code=1).stdout


@pytest.mark.parametrize(("old_scheduler", "code"), [(False, 1), (True, 0)])
def test_a_day_and_a_weekday_are_joined_as_the_fleets_own_scheduler_joins_them(old_scheduler, code):
    files = {".github/workflows/messages.yml": ""} if old_scheduler else {}
    history = runs("S", last=TODAY - 100 * DAY)
    report(aeon(history, files, config_text("digest", schedule="0 6 1 * 1")), code)


def test_a_schedule_with_a_leading_zero_is_unknown_with_its_line():
    checked = report(aeon(runs("S"), config=config_text("digest", schedule="00 06 * * *")), 3)
    assert "aeon.yml:2" in checked["notes"][-1] and "no leading zero" in checked["notes"][-1]


def test_names_that_differ_only_in_case_are_one_skill():
    write_log(LOG, runs("SS...") + runs("F.F") + runs("F.", "Digest"))
    assert "failed 3 times in a row" in report(LOG, 1)["findings"][0]["evidence"]
    root = aeon(runs("SFFF"), config=config_text("Digest", "other"))
    checked = report(root, 1)
    assert checked["findings"][0]["subject"] == "Digest" and "only in case" in checked["notes"][-1]


def test_runs_dated_in_the_future_are_unknown_now_and_hidden_from_a_check_of_the_past():
    now = time.time()
    write_log(LOG, runs("SSS", last=now - HOUR) + runs("F" * 7, last=now + 7 * HOUR, gap=HOUR))
    [gap] = report(LOG, 3, at=())["unknown"]
    assert "7 runs of digest (7 failed) dated up to 7 h in the future" in gap["why"]
    assert "Not yet run" not in run("check", LOG, code=3).stdout
    report(LOG, 0, at=("--at", iso(now - 1800)))


def test_a_clock_that_is_a_little_ahead_hides_nothing():
    write_log(LOG, runs("SFFF", last=time.time() + 90, gap=20))
    assert report(LOG, 1, at=())["findings"][0]["kind"] == "failing"


def test_a_cost_is_filed_once_outlasts_refreshes_and_ends_when_it_is_accepted(home):
    history = detailed(cost_usd=[1.0] * 10 + [6.0] * 24)
    write_log(LOG, history)
    run("add", "jobs", LOG, code=0)
    for run_ in history[12::7]:
        run("refresh", "--at", iso(run_.ts + 60))
        text = run("check", "jobs", "--record", "--at", iso(run_.ts + 120), code=1).stdout
    assert "twogate accept jobs digest" in text
    assert [issue.status for issue in read_issues(home / "memory/issues")] == ["open"]
    run("accept", "jobs", "digest", "--reason", "It reads more feeds now.", *AT, code=0)
    report("jobs", 0)


def test_a_price_and_a_budget_in_baselines_md_apply(home):
    write_log(LOG, detailed(pattern="SSS", model="local-7b", output_tokens=10**6))
    text = baselines_template()
    rule = "| Healthcheck | Subject | Actionable when |\n|---|---|---|\n"
    text = text.replace(rule, rule + "| * | digest | daily_cost_usd > 5 |\n")
    write_files(home, {"references/baselines.md": text})
    assert "local-7b has no price" in report(LOG, 3)["unknown"][0]["why"]
    first_row = text.index("\n", text.index("|---", text.index("## Prices"))) + 1
    text = f"{text[:first_row]}| local-* | 1 | | | 7 |\n{text[first_row:]}"
    write_files(home, {"references/baselines.md": text})
    assert report(LOG, 1)["findings"][0]["evidence"].startswith("over its budget ($7.00")


def test_a_stopped_job_is_shown_by_every_command_until_it_is_retired():
    write_log(LOG, runs("S" * 60, "sync", NOON - 3 * DAY, HOUR) + runs("SS"))
    assert run_json("analytics", LOG, *AT)["flags"][0]["flag"] == "SILENT"
    assert run_json("review", LOG, *AT)["unused"][0]["skill"] == "sync"
    [note] = report(LOG, 1)["notes"]
    Path("fleet/schedule.jsonl").write_text(note[note.index("{") :])
    report(LOG, 0)


@pytest.mark.parametrize("installed", [False, True])
def test_skill_health_uses_the_home_that_was_laid_down_in_the_fleet(installed, monkeypatch):
    monkeypatch.chdir(aeon(runs("S...")))
    bundle = Path(".claude/skills/twogate")
    run("init", bundle, code=0)

    def skill_health(*at):
        if installed:
            return run("skill-health", *at, code=0).stdout
        script = [sys.executable, bundle / "scripts/skill_health.py", *at]
        return subprocess.run(
            script, capture_output=True, text=True, env=os.environ | {"PYTHONPATH": ""}
        ).stdout

    assert "HEALTH: OK" in skill_health("--at", iso(NOON - 3 * DAY))
    write_files(Path(), {STATE: state_after(runs("SFFF"))})
    entry = ("--match", "* / digest", "--cause", "Known.", "--ceiling", "consecutive_failures > 9")
    run("chronic", "add", "Feed is down", *entry, "--home", bundle, *AT, code=0)
    assert "CHRONIC: digest" in skill_health(*AT)
    assert not list(Path().rglob("ISS-*.md"))


def test_analytics_says_when_token_rows_were_left_out():
    rows = "date,skill,input_tokens,output_tokens\n16.03.2026,digest,1,2\n"
    root = aeon(runs("S"), {"memory/token-usage.csv": rows})
    assert "left out 1 unreadable row" in run("analytics", root, *AT).stdout


def test_the_command_that_a_path_is_given_for_accepting_a_cost_works(home):
    write_log(LOG, detailed(cost_usd=[1.0] * 10 + [6.0] * 4))
    assert "needs attention in digest" in run("review", LOG, *AT, code=0).stdout
    text = run("check", LOG, *AT, code=1).stdout
    run(*text.partition("accept it: `twogate ")[2].partition("`")[0].split(), *AT, code=0)
    run("check", LOG, *AT, code=0)


def test_review_tells_of_the_flapping_and_silence_that_check_finds():
    log = write_log(Path("jobs/runs.jsonl"), runs("S" * 30 + "FSFSS") + runs("SSS", "steady"))
    due = {"skill": "idle", "schedule": "0 6 * * *", "ts": iso(NOON - 9 * DAY)}
    write_rows(log.with_name("schedule.jsonl"), [due])
    assert "idle is scheduled, but has never run" in run("check", log, "--record", *AT).stdout
    text = run("review", log, *AT, code=0).stdout
    assert "changed between success and failure" in text
    assert "idle is SILENT: missed 9 slots" in text
    assert "idle" in run("incident", "list", "--home", "jobs", code=0).stdout


def test_explain_takes_a_skills_measure_for_the_skill(tmp_path):
    log = write_log(tmp_path / "runs.jsonl", detailed(duration_s=[60, 62, 61] * 10))
    said = run("explain", log, "digest/duration_s", "--at", iso(NOON), code=0).stdout
    assert "digest: normal" in said.splitlines()[0]


def test_a_lone_finding_is_not_listed_under_the_heading_of_a_group(tmp_path):
    alike = [detailed(pattern="SFFF", skill=name, error="Out of disk.") for name in ("a", "b")]
    well = [detailed(pattern="SSSS", skill=name) for name in ("c", "d", "e")]
    poor = detailed(skill="poor", score=[5, 5, 5, 1])
    log = write_log(tmp_path / "runs.jsonl", fleet(*alike, *well, poor).runs)
    said = run("check", log, "--at", iso(NOON), code=1).stdout
    assert "### poor is giving poor output\n\n- **poor**" in said
    assert "- Out of disk (shared by 2 skills)." in said


def test_three_failed_attempts_of_one_run_are_failing_to_every_command():
    attempts = detailed(NOON - 60, 60, "FFF", run_id="last", attempt=[1, 2, 3])
    write_log(LOG, runs("S" * 15) + attempts)
    said = report(LOG, 1)["skills"]["digest"]
    [flag], [reviewed] = (
        run_json("analytics", LOG, *AT)["flags"],
        run_json("review", LOG, *AT)["skills"],
    )
    concern = reviewed["concerns"][0]
    assert (said["status"], flag["flag"], concern["kind"]) == (
        "CRITICAL",
        "CONSECUTIVE_FAILURES",
        "failing",
    )
    assert said["evidence"] == flag["evidence"] == concern["evidence"]


def test_a_report_with_a_warning_is_not_headed_healthy():
    write_log(LOG, runs("SSSF"))
    assert ": no findings, 1 WARNING (at" in run("check", LOG, *AT, code=0).stdout.splitlines()[0]


def test_an_outages_cause_counts_only_the_skills_that_have_it():
    errors = {"a": "Out of disk", "b": "Out of disk", "c": "No route", "d": ""}
    write_log(LOG, fleet(*(runs("SFFF", name, error=e) for name, e in errors.items())).runs)
    said = run("check", LOG, *AT, code=1).stdout
    assert "Out of disk (in 2 of 4 skills)" in said and "Error: No route." in said


@pytest.mark.parametrize("command", ["review", "analytics"])
def test_what_the_person_did_is_shown_and_an_empty_column_is_not(command):
    history = detailed(
        pattern="SSC", interrupted=[False, False, True], run_again=[True, False, False], cost_usd=1
    )
    write_log(LOG, history)
    text = run(command, LOG, *AT, code=0).stdout
    assert re.search(r"\| digest +\| 3 ", text) and "| Interrupted | Run again |" in text
    assert not re.search("Refused|Gap|p95|Cached|on failures|Never used", text, re.I)


def test_a_daily_log_that_reports_another_skills_failure_does_not_break_its_writer():
    log = "### digest FAILED\n### heartbeat\n- digest: FAILED\n- Saw DIGEST_ERROR\n"
    root = aeon(runs("SSS") + runs("SSS", "heartbeat"), {f"memory/logs/{iso_date(TODAY)}.md": log})
    assert [found["subject"] for found in report(root, 1)["findings"]] == ["digest"]


@pytest.mark.parametrize(
    ("model", "uncached"), [("gpt-5.2-codex", 1000), ("claude-opus-4-6", 10_000)]
)
def test_aeons_input_tokens_hold_the_cached_ones_only_for_codex(model, uncached):
    head = "date,skill,model,input_tokens,output_tokens,cache_read,cache_creation"
    rows = f"{head}\n{iso_date(TODAY)},digest,{model},10000,5,9000,0\n"
    totals = run_json("analytics", aeon(runs("S"), {"memory/token-usage.csv": rows}), *AT)["totals"]
    assert (totals["input_tokens"], totals["cached_tokens"]) == (uncached, 9000)


@pytest.mark.parametrize(("score", "shown"), [(None, False), (4, True)])
def test_the_stability_gap_is_shown_only_with_a_grade_or_a_failure_behind_it(score, shown):
    write_log(LOG, detailed(pattern="S" * 12, score=score))
    assert ("| Gap " in run("review", LOG, *AT, code=0).stdout) is shown


def test_the_hint_for_a_job_that_failed_and_was_given_up_works():
    write_log(LOG, fleet(runs("SFFF" + "." * 30), runs("S", "other")).runs)
    hint = run("check", LOG, *AT, code=1).stdout.rpartition("schedule.jsonl: ")[2]
    Path("fleet/schedule.jsonl").write_text(hint)
    run("check", LOG, *AT, code=0)


def test_what_a_monthly_skill_said_of_itself_stands_until_its_next_run():
    ran = TODAY - 25 * DAY
    log = {f"memory/logs/{iso_date(ran)}.md": "### digest\nDIGEST_ERROR: no feed answered\n"}
    root = aeon(runs("S", last=ran), log, config_text("digest", schedule="0 6 19 * *"))
    assert report(root, 1)["findings"][0]["kind"] == "broken"
