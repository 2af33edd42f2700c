import json
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import pytest

from support import tree
from support.ledger import T0, received, recorder, service_report, spike, target, tell
from support.loopback import Response, serve
from twogate.base.errors import InputError
from twogate.base.times import DAY, HOUR, iso
from twogate.model.report import Context, Unknown

BAD = service_report(T0, spike())


def blind(at):
    return service_report(at, healthy=(), unknown=(Unknown("p99", "no samples since 12:00Z"),))


@pytest.fixture
def chat():
    with serve(lambda _: "ok") as server:
        server.table = {"type": "webhook", "url": server.url}
        yield server


@pytest.fixture
def service(tmp_path, chat):
    return target(tmp_path, notify=[chat.table])


@pytest.fixture
def state(tmp_path):
    path = tmp_path / "memory" / "skill-health" / "last-report.json"
    path.parent.mkdir(parents=True)
    return path


def texts(chat):
    return [request.json["text"] for request in chat.requests]


def test_news_is_told_once_then_reminded_of_then_cleared(service, chat):
    for hours in (0, 1, 23, 24, 25):
        tell(service, replace(BAD, at=T0 + hours * HOUR))
    for hours in (26, 49, 50):
        tell(service, service_report(T0 + hours * HOUR))
    new, reminder, clear = texts(chat)
    assert f"api at {iso(T0)}\nNew: p99\n" in new
    assert "at 900, usually 40-95" in new
    assert "Reminder, still open: p99" in reminder
    assert "All clear: p99" in clear


def test_known_fault_no_data_resolves(service, chat):
    for report in (BAD, blind(T0 + HOUR), replace(BAD, at=T0 + 2 * HOUR)):
        tell(service, report)
    assert len(texts(chat)) == 1


def test_missing_data_that_lasts_is_told_and_is_never_an_all_clear(service, chat):
    for report in (BAD, blind(T0 + HOUR), blind(T0 + 7 * HOUR), blind(T0 + 3 * DAY)):
        tell(service, report)
    _, lasting = texts(chat)
    assert "Still cannot be judged: p99 (no samples since 12:00Z)" in lasting


def test_known_fault_mute_forgets_state(service, chat):
    muted = service_report(
        T0 + HOUR, context=(Context("p99", "spike", "low", 0, "at 900", why="chronic"),)
    )
    for report in (BAD, muted, replace(BAD, at=T0 + 95 * 60)):
        tell(service, report)
    assert len(texts(chat)) == 1


def test_stale_baselines_are_told_with_the_command_that_mends_them(service, chat):
    tell(service, service_report(T0, stale_age_s=20 * DAY))
    assert "20 days old. Run: twogate refresh api" in texts(chat)[0]


def test_a_failed_delivery_is_tried_again_and_only_where_it_failed(tmp_path, chat, state):
    script = recorder(tmp_path / "page", exit_code=1)
    service = target(tmp_path, notify=[{"type": "command", "command": ["./page"]}, chat.table])
    first = tell(service, BAD)
    assert first.sent == ["webhook"]
    assert "./page exited 1: no route to chat" in first.failures[0]
    assert json.loads(state.read_text())["hash"] is None
    recorder(script)
    assert tell(service, replace(BAD, at=T0 + HOUR)).sent == ["./page"]
    assert tell(service, replace(BAD, at=T0 + 2 * HOUR)).sent == []
    assert (len(received(script)), len(chat.requests)) == (1, 1)
    assert len(json.loads(state.read_text())["hash"]) == 64


def test_runs_at_the_same_time_send_once(service, chat):
    with ThreadPoolExecutor(8) as pool:
        results = list(pool.map(lambda _: tell(service, BAD), range(8)))
    assert (len(chat.requests), sum(len(result.sent) for result in results)) == (1, 1)


def test_each_healthcheck_has_its_own_memory(tmp_path, service, chat):
    worker = target(tmp_path, "worker", notify=[chat.table])
    for _ in range(2):
        tell(service, BAD)
        tell(worker, replace(BAD, healthcheck="worker"))
    assert [request.json["healthcheck"] for request in chat.requests] == ["api", "worker"]


def test_aeons_keys_are_kept_up_and_others_are_left_alone(service, chat, state):
    state.write_text('{"hash": "old", "notes": ["mine"], "last_notified_at": null}')
    tell(service, BAD)
    tell(service, replace(BAD, at=T0 + HOUR))
    stored = json.loads(state.read_text())
    assert (stored["last_notified_at"], stored["last_run_at"]) == (iso(T0), iso(T0 + HOUR))
    assert (stored["notes"], stored["classification"]["degraded"]) == (["mine"], ["p99"])
    assert chat.url not in state.read_text()


@pytest.mark.parametrize("damage", ['{"hash": ', "[1]", '{"twogate": {"healthchecks": 3}}'])
def test_a_damaged_state_file_is_put_aside_and_silences_nothing(service, state, damage):
    state.write_text(damage)
    result = tell(service, BAD)
    assert (result.sent, "is damaged" in result.failures[0]) == (["webhook"], True)
    assert state.with_name("last-report.json.damaged").read_text() == damage
    assert tell(service, BAD).sent == []


def test_a_newer_state_file_is_refused_untouched(service, chat, state):
    state.write_text('{"twogate": {"format": 2}}')
    with pytest.raises(InputError, match="newer"):
        tell(service, BAD)
    assert (state.read_text(), chat.requests) == ('{"twogate": {"format": 2}}', [])


def test_a_dry_run_sends_and_keeps_nothing(tmp_path, chat):
    service = target(tmp_path, notify=[chat.table], deadman={"url": chat.url})
    result = tell(service, BAD, dry_run=True)
    assert (result.sent, result.withheld) == ([], ["webhook"])
    assert (chat.requests, tree(tmp_path)) == ([], {})


def test_no_channel_is_said_and_loses_no_news(tmp_path, service):
    assert "no channel" in tell(target(tmp_path), BAD).failures[0]
    assert tell(service, BAD).sent == ["webhook"]


def test_aeons_script_is_the_channel_when_there_is_no_other(tmp_path, chat):
    script = recorder(tmp_path / "notify")
    assert tell(target(tmp_path, source="aeon", notify=[chat.table]), BAD).sent == ["webhook"]
    assert tell(target(tmp_path, source="runs"), BAD).sent == []
    assert tell(target(tmp_path, source="aeon"), BAD).sent == ["./notify"]
    assert len(received(script)) == 1


def test_the_environment_gives_any_target_its_channels(tmp_path, chat, monkeypatch):
    script = recorder(tmp_path / "my pager")
    monkeypatch.setenv("TWOGATE_NOTIFY_COMMAND", f"'{script}' --urgent")
    monkeypatch.setenv("TWOGATE_NOTIFY_WEBHOOK", f"{chat.url}/hook")
    monkeypatch.setenv("TWOGATE_DEADMAN_URL", f"{chat.url}/alive")
    assert tell(target(tmp_path), BAD).failures == []
    assert [request.path for request in chat.requests] == ["/hook", "/alive"]
    assert "New: p99" in received(script)[0]


@pytest.mark.parametrize(
    ("report", "chat_status", "paths"),
    [
        (service_report(T0), 200, ["/alive"]),
        (BAD, 200, ["/", "/alive"]),
        (BAD, 400, ["/"]),
        (blind(T0), 200, []),
    ],
    ids=["clean", "told", "delivery failed", "blind"],
)
def test_the_deadman_is_pinged_only_while_trouble_would_be_heard(
    tmp_path, chat, report, chat_status, paths
):
    chat.handler = lambda request: Response(chat_status if request.path == "/" else 200)
    tell(target(tmp_path, notify=[chat.table], deadman={"url": f"{chat.url}/alive"}), report)
    assert [request.path for request in chat.requests] == paths


def test_a_trial_run_sends_and_remembers_nothing(tmp_path, service, chat, monkeypatch):
    monkeypatch.setenv("TWOGATE_NO_NOTIFY", "1")
    assert "TWOGATE_NO_NOTIFY is set" in tell(service, BAD).failures[0]
    assert (chat.requests, tree(tmp_path)) == ([], {})
