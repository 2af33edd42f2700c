import json

import pytest

from support import real_data, run, run_json, tree
from support.ledger import INDEX, received, recorder
from twogate.home.issues import read_issues

AT = ("--at", "2026-03-16T12:00:00Z")


@pytest.fixture
def fleet(tmp_path):
    """An aeon repository in the working directory: `feed` keeps failing and `digest` works."""
    entry = '{ enabled: true, schedule: "0 6 * * *" }'
    (tmp_path / "aeon.yml").write_text(f"skills:\n  digest: {entry}\n  feed: {entry}\n")
    (tmp_path / "memory" / "issues").mkdir(parents=True)
    (tmp_path / "memory" / "issues" / "INDEX.md").write_text(INDEX)
    state = {
        "digest": {"last_status": "success", "last_success": "2026-03-16T06:05:00Z"},
        "feed": {
            "last_status": "failed",
            "last_success": "2026-03-12T06:05:00Z",
            "last_failed": "2026-03-16T06:05:00Z",
            "consecutive_failures": 4,
        },
    }
    (tmp_path / "memory" / "cron-state.json").write_text(json.dumps(state))
    recorder(tmp_path / "notify")
    return tmp_path


def test_skill_health_records_notifies_prints_and_exits_0(fleet):
    first = run("skill-health", *AT, code=0)
    assert first.stdout.startswith("HEALTH: CRITICAL(1)")
    assert "ISS-001" in first.stdout
    assert run("skill-health", *AT, code=0).stdout == first.stdout
    assert len(received(fleet / "notify")) == len(read_issues(fleet / "memory/issues")) == 1


def test_skill_health_calls_the_script_beside_other_channels(fleet, monkeypatch):
    monkeypatch.setenv("TWOGATE_NOTIFY_COMMAND", str(recorder(fleet / "page")))
    run("skill-health", *AT, code=0)
    assert len(received(fleet / "notify")) == len(received(fleet / "page")) == 1


@pytest.mark.parametrize("selector", ["", "feed", "analytics"])
def test_a_dry_run_changes_and_sends_nothing(fleet, selector):
    before = tree(fleet)
    assert "feed" in run("skill-health", selector, "--dry-run", *AT, code=0).stdout
    assert tree(fleet) == before


def test_one_skill_is_looked_at_alone(fleet):
    assert run("skill-health", "digest", *AT, code=0).stdout.startswith("HEALTH: OK")
    assert (received(fleet / "notify"), read_issues(fleet / "memory/issues")) == ([], [])
    assert "Did you mean 'digest'?" in run("skill-health", "digset", *AT, code=2).stderr


def test_outside_a_fleet_it_says_where_to_run():
    assert "there is no fleet here" in run("skill-health", code=2).stderr


@pytest.mark.parametrize("selector", ["", "analytics"])
def test_an_unreadable_state_is_not_ok(fleet, selector):
    (fleet / "memory" / "cron-state.json").write_text("{")
    assert "UNKNOWN" in run("skill-health", selector, *AT, code=3).stdout
    assert "SKILL_HEALTH_OK" not in (fleet / "memory/logs/2026-03-16.md").read_text()


def test_the_analytics_view_writes_its_two_files_and_files_no_issue(fleet):
    printed = run("analytics", fleet, "--hours", 72, *AT).stdout
    run("skill-health", "analytics", "72", *AT, code=0)
    written = (fleet / "output/articles/skill-analytics-2026-03-16.md").read_text()
    assert written == printed
    spec = json.loads((fleet / "apps/dashboard/outputs/skill-analytics.json").read_text())
    assert (spec["version"], spec["skill"]) == ("1", "skill-analytics")
    kinds = [node["type"] for node in spec["spec"]["children"]]
    assert kinds == ["Alert", "Text", "Grid", "Table"]
    [message] = received(fleet / "notify")
    assert "CONSECUTIVE_FAILURES feed: failed 4 times in a row" in message
    assert read_issues(fleet / "memory/issues") == []


def test_plain_analytics_writes_and_sends_nothing(fleet):
    before = tree(fleet)
    assert run_json("analytics", fleet, "--hours", 9999, *AT, code=0)["hours"] == 720
    assert tree(fleet) == before


def test_nothing_flagged_sends_nothing(fleet):
    (fleet / "aeon.yml").write_text("skills: {digest: {enabled: true}}\n")
    result = run("analytics", fleet, "--notify", "--hours", 1, *AT, code=0)
    assert ("OK: nothing flagged" in result.stdout, received(fleet / "notify")) == (True, [])


def test_a_service_has_no_analytics(tmp_path):
    (tmp_path / "api.csv").write_text("timestamp,p99\n2026-03-16T11:00:00Z,1\n")
    assert "is a service" in run("analytics", "api.csv", code=2).stderr


def test_totals_of_a_real_log_match_a_plain_count():
    log, first, last = real_data("fleets/fleet-c/runs.jsonl"), "2026-07-07T18", "2026-07-14T18"
    rows = [
        row for row in map(json.loads, log.read_text().splitlines()) if first < row["ts"] < last
    ]
    totals = run_json("analytics", log, "--at", f"{last}:00:00Z", code=0)["totals"]
    assert totals["runs"] == len(rows) > 100
    assert totals["failed"] == sum(row["status"] == "failed" for row in rows)


def test_a_broken_configuration_exits_2_and_is_told(fleet):
    (fleet / "aeon.yml").write_text("skills: [")
    assert "aeon.yml:" in run("skill-health", *AT, code=2).stderr
    assert "invalid YAML" in received(fleet / "notify")[0]


def test_the_fleets_own_healthcheck_brings_its_channels(fleet, home):
    tables = (
        '[source]\ntype = "aeon"\npath = "."\n[[notify]]\ntype = "command"\ncommand = ["./page"]'
    )
    (home / "healthchecks" / "mine.md").write_text(f"```toml\n{tables}\n```\n")
    page = recorder(fleet / "page")
    run("skill-health", *AT, code=0)
    assert len(received(page)) == len(received(fleet / "notify")) == 1
