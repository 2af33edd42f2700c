"""Delivery: what each channel remembers, and what happens when one fails."""

import json
from concurrent.futures import ThreadPoolExecutor

import pytest

from support import run_process, tree
from support.ledger import received, recorder
from support.loopback import Response
from support.oncall import MISSING, SERIOUS, at, declared, history
from support.services import replace_in

BAD = [(0, 9, SERIOUS)]
NOTIFY = {"flags": ["--notify"]}
PAGER = '[[notify]]\ntype = "command"\ncommand = ["./page"]\n'


@pytest.fixture
def state(tmp_path):
    path = tmp_path / "memory" / "skill-health" / "last-report.json"
    path.parent.mkdir(parents=True)
    return path


def test_a_failed_delivery_is_tried_again_and_only_where_it_failed(oncall, state):
    script = recorder(oncall.home / "page", exit_code=1)
    oncall.service(toml=declared("p99") + PAGER, p99=BAD)
    assert len(oncall.check(0.5)) == 1
    assert "./page exited 1: no route to chat" in oncall.last.stderr
    assert json.loads(state.read_text())["hash"] is None
    recorder(script)
    assert oncall.check(1) == oncall.check(2) == []
    assert len(received(script)) == 1
    assert len(json.loads(state.read_text())["hash"]) == 64


def test_runs_at_the_same_time_send_once(oncall):
    oncall.service(p99=BAD)
    with ThreadPoolExecutor(4) as pool:
        done = list(pool.map(lambda _: run_process("check", "--notify", "--at", at(1)), range(4)))
    assert (len(oncall.chat.requests), sum("notified" in each.stderr for each in done)) == (1, 1)


def test_each_healthcheck_has_its_own_memory(oncall):
    oncall.service("api", p99=BAD)
    oncall.service("worker", p99=BAD)
    for name in ("api", "worker") * 2:
        oncall.check(1, name)
    assert [message["healthcheck"] for message in oncall.sent] == ["api", "worker"]


def test_aeons_keys_are_kept_up_and_others_are_left_alone(oncall, state):
    state.write_text('{"hash": "old", "notes": ["mine"], "last_notified_at": null}')
    oncall.service(p99=BAD)
    oncall.news([1, 2])
    stored = json.loads(state.read_text())
    assert (stored["last_notified_at"], stored["last_run_at"]) == (at(1), at(2))
    assert (stored["notes"], stored["classification"]["degraded"]) == (["mine"], ["p99"])
    assert oncall.chat.url not in state.read_text()


def remembered(memory):
    channels = {"webhook-1": {"used_at": at(0), "memory": memory}}
    return json.dumps({"twogate": {"healthchecks": {"api": {"channels": channels}}}})


@pytest.mark.parametrize(
    "damage",
    [
        '{"hash": ',
        "[1]",
        '{"twogate": {"healthchecks": 3}}',
        *map(remembered, [{"told": []}, {"told": {"a": {}}}, {"news_at": "x"}]),
    ],
)
def test_a_damaged_state_file_is_put_aside_and_silences_nothing(oncall, state, damage):
    oncall.service(p99=BAD)
    state.write_text(damage)
    assert (len(oncall.check(1)), "is damaged" in oncall.last.stderr) == (1, True)
    assert state.with_name("last-report.json.damaged").read_text() == damage
    assert oncall.check(1) == []


@pytest.mark.parametrize("flag", ["--record", "--notify"])
def test_after_a_merge_conflict_in_the_state_file_a_gap_is_covered_again(oncall, state, flag):
    oncall.service(p99=[(1, 2, SERIOUS)])
    state.write_text("<<<<<<< HEAD\n{}\n=======\n{}\n>>>>>>> theirs\n")
    oncall.check(0, flags=[flag])
    assert "is damaged" in oncall.last.stderr
    oncall.check(9, flags=[flag])
    assert oncall.last.exit_code == 1


def test_a_newer_state_file_is_refused_untouched(oncall, state):
    oncall.service(p99=BAD)
    state.write_text('{"twogate": {"format": 99}}')
    assert (oncall.check(1, **NOTIFY), "newer" in oncall.last.stderr) == ([], True)
    assert state.read_text() == '{"twogate": {"format": 99}}'


def test_a_dry_run_sends_and_keeps_nothing(oncall, monkeypatch):
    monkeypatch.setenv("TWOGATE_DEADMAN_URL", oncall.chat.url)
    oncall.service(p99=BAD)
    before = tree(oncall.home)
    oncall.check(1, "--dry-run")
    assert "would notify webhook" in oncall.last.stderr
    assert "+| ISS-001 | api: p99 " in oncall.last.stdout
    assert (oncall.chat.requests, tree(oncall.home)) == ([], before)


def test_no_channel_is_said_and_loses_no_news(oncall, monkeypatch):
    oncall.service(p99=BAD)
    monkeypatch.delenv("TWOGATE_NOTIFY_WEBHOOK")
    assert (oncall.check(1), "no channel" in oncall.last.stderr) == ([], True)
    monkeypatch.setenv("TWOGATE_NOTIFY_WEBHOOK", oncall.chat.url)
    assert len(oncall.check(1)) == 1


def test_aeons_script_is_the_channel_when_there_is_no_other(oncall, monkeypatch):
    oncall.fleet(history("digest", "FFF"), aeon=True)
    script = recorder(oncall.home / "fleet" / "notify")
    assert (len(oncall.check(4)), received(script)) == (1, [])
    monkeypatch.delenv("TWOGATE_NOTIFY_WEBHOOK")
    oncall.check(4)
    assert len(received(script)) == 1


def test_the_environment_gives_any_target_its_channels(oncall, monkeypatch):
    script = recorder(oncall.home / "my pager")
    monkeypatch.setenv("TWOGATE_NOTIFY_COMMAND", f"'{script}' --urgent")
    oncall.service(p99=BAD)
    assert len(oncall.check(1, "api.csv")) == 1
    assert "New: p99" in received(script)[0]


@pytest.mark.parametrize(
    ("spells", "chat_status", "paths"),
    [
        ([], 200, ["/alive"]),
        (BAD, 200, ["/", "/alive"]),
        (BAD, 400, ["/"]),
        ([(0, 9, MISSING)], 200, []),
    ],
    ids=["clean", "told", "delivery failed", "blind"],
)
def test_the_deadman_is_pinged_only_while_trouble_would_be_heard(
    oncall, monkeypatch, spells, chat_status, paths
):
    monkeypatch.setenv("TWOGATE_DEADMAN_URL", f"{oncall.chat.url}/alive")
    oncall.chat.handler = lambda request: Response(chat_status if request.path == "/" else 200)
    oncall.service(p99=spells)
    oncall.check(1)
    assert [request.path for request in oncall.chat.requests] == paths


def test_a_trial_run_sends_and_remembers_nothing(oncall, monkeypatch):
    monkeypatch.setenv("TWOGATE_NO_NOTIFY", "1")
    oncall.service(p99=BAD)
    before = tree(oncall.home)
    assert oncall.check(1, **NOTIFY) == []
    assert "TWOGATE_NO_NOTIFY is set" in oncall.last.stderr
    assert tree(oncall.home) == before


@pytest.mark.parametrize(
    ("file", "old", "new"),
    [
        ("references/known-chronic.md", "\n", "\n<!-- unclosed\n"),
        ("references/baselines.md", "|---|---|---|\n", "|---|---|---|\n<<<<<<< HEAD\n"),
        ("healthchecks/api.md", "\n```\n", '\n[[notify]]\ntype = "webhok"\n```\n'),
        ("healthchecks/api.md", "[source]", "[source"),
    ],
    ids=["chronic", "baselines", "channel", "source"],
)
def test_a_file_that_cannot_be_read_is_told_at_once_and_only_once(oncall, file, old, new):
    oncall.service(p99=[(2, 9, SERIOUS)])
    (oncall.home / "references" / "known-chronic.md").write_text("# Known chronic issues\n")
    replace_in(oncall.home / file, old, new)
    said = oncall.news([0, 1, 3])
    assert said == {0: "unknown"} | ({} if new == "[source" else {3: "new"})
    assert oncall.texts[0].startswith(f"Not all could be checked: {file}:")


def test_a_command_is_run_with_no_room_for_a_single_byte(oncall, monkeypatch):
    resource = pytest.importorskip("resource")
    oncall.service(p99=BAD)
    monkeypatch.setenv("TWOGATE_NOTIFY_COMMAND", "sh -ec 'echo sending; mkdir paged'")
    done = run_process(
        *("check", "--record", "--notify", "--at", at(1)),
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (0, 0)),
    )
    assert (done.returncode, (oncall.home / "paged").is_dir()) == (1, True)
    assert "cannot be written" in done.stderr
