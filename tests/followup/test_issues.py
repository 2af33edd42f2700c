import json
import subprocess

from support import program, run, tree
from support.ledger import INDEX, T0, received, recorder, snapshot
from twogate.base.times import DAY, HOUR, iso, parse_time
from twogate.home.issues import read_issues


def test_a_real_outage_is_one_issue_and_one_notification(tmp_path):
    fleet, at = snapshot("fleet-c", "2026-07-14", tmp_path)
    heartbeat = ("check", fleet, "--at", at, "--record", "--notify")
    script = recorder(fleet / "notify", exit_code=1)
    assert "could not notify through ./notify" in run(*heartbeat, code=1).stderr
    filed = tree(fleet / "memory" / "issues")
    recorder(script)
    for _ in range(2):
        run(*heartbeat, code=1)
    [issue], [message] = read_issues(fleet / "memory" / "issues"), received(script)
    assert tree(fleet / "memory" / "issues") == filed
    assert len(issue.affected_skills) > 5
    assert "ISS-001" in message
    written = [*filed.values(), *tree(fleet / "memory" / "logs").values(), message.encode()]
    assert not any(b'":' in text or b"cost_usd" in text for text in written)


def test_recording_changes_none_of_a_real_ledgers_issues(tmp_path):
    fleet, at = snapshot("fleet-b", "2026-06-02", tmp_path)
    folder = fleet / "memory" / "issues"
    before = tree(folder)
    rows = before.pop(folder / "INDEX.md").splitlines()
    silent = iso(parse_time(at) + 3 * DAY)
    assert "filed ISS-018" in run("check", fleet, "--at", silent, "--record", code=1).stderr
    assert len(before) == 17
    assert before.items() <= tree(folder).items()
    assert set(rows) <= set((folder / "INDEX.md").read_bytes().splitlines())


class Repository:
    """An aeon repository whose one daily skill commits its state as aeon's runner does."""

    def __init__(self, root, with_git=True):
        self.with_git = with_git
        self.root, self.time, self.state = root, T0 - 6 * HOUR, {"consecutive_failures": 0}
        (root / "memory" / "issues").mkdir(parents=True)
        (root / "memory" / "issues" / "INDEX.md").write_text(INDEX)
        (root / "aeon.yml").write_text('skills:\n  feed: {enabled: true, schedule: "0 6 * * *"}\n')
        self.script = recorder(root / "notify")
        self.git("init", "-q")

    def git(self, *arguments):
        dates = [f"--date={iso(self.time)}"] if arguments[0] == "commit" else []
        if self.with_git:
            subprocess.run([program("git"), "-C", self.root, *arguments, *dates], check=True)

    def runs(self, count, error=""):
        for _ in range(count):
            self.time += DAY
            status = "failed" if error else "success"
            streak = self.state["consecutive_failures"] + 1 if error else 0
            self.state |= {"last_status": status, f"last_{status}": iso(self.time)}
            self.state |= {
                "consecutive_failures": streak,
                **({"last_error": error} if error else {}),
            }
            state = json.dumps({"feed": self.state}, indent=2)
            (self.root / "memory" / "cron-state.json").write_text(state + "\n")
            self.git("add", ".")
            self.git("commit", "-qm", f"chore(cron): feed {status}")
        run("check", self.root, "--at", iso(self.time + HOUR), "--record", "--notify")
        return read_issues(self.root / "memory" / "issues")


def test_one_fault_goes_through_open_new_cause_recovery_resolved_and_return(tmp_path):
    fleet = Repository(tmp_path / "fleet")
    assert fleet.runs(10) == []

    [opened] = fleet.runs(3, "HTTP 429 from api.example.com")
    assert (opened.status, opened.category) == ("open", "rate-limit")

    [noted] = fleet.runs(1, "FEED_API_KEY is not set")
    assert "New cause" in noted.body
    assert "KEY is not set" in noted.body

    [recovering] = fleet.runs(1)
    assert recovering.is_open

    [resolved] = fleet.runs(1)
    assert (resolved.status, resolved.resolved_at) == ("resolved", fleet.time + HOUR)

    fleet.runs(14)
    first, returned = fleet.runs(3, "HTTP 429 from api.example.com")
    assert (first, returned.related) == (resolved, ("ISS-001",))
    index = (fleet.root / "memory" / "issues" / "INDEX.md").read_text()
    assert index.index("ISS-002") < index.index("## Resolved") < index.index("ISS-001")
    changes = [message.splitlines()[2] for message in received(fleet.script)]
    assert (changes[:2], changes[-2:]) == (
        ["New: feed", "Worse: feed"],
        ["All clear: feed", "New: feed"],
    )


def test_a_fleet_with_no_history_still_counts_its_two_successes(tmp_path):
    fleet = Repository(tmp_path / "fleet", with_git=False)
    fleet.runs(1)
    assert [fleet.runs(*step)[0].status for step in [(3, "401"), (1,), (1,)]] == [
        "open",
        "open",
        "resolved",
    ]


def test_a_run_log_keeps_its_issues_and_what_was_told_under_another_folder_name(
    tmp_path, monkeypatch
):
    def heartbeat(folder, *statuses):
        rows = [
            {"skill": "feed", "ts": iso(T0 + hours * HOUR), "status": status}
            for hours, status in enumerate(statuses)
        ]
        (folder / "runs.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
        run("check", folder, "--at", iso(T0 + len(rows) * HOUR), "--record", "--notify")
        return [issue.status for issue in read_issues(folder / "memory" / "issues")]

    script, failures = recorder(tmp_path / "page"), ["failed"] * 3
    monkeypatch.setenv("TWOGATE_NOTIFY_COMMAND", str(script))
    (tmp_path / "fleet").mkdir()
    assert heartbeat(tmp_path / "fleet", *failures) == ["open"]
    clone = (tmp_path / "fleet").rename(tmp_path / "clone")
    assert (heartbeat(clone, *failures), len(received(script))) == (["open"], 1)
    assert heartbeat(clone, *failures, *["success"] * 3) == ["resolved"]
