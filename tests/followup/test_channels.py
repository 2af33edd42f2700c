"""Slack, Discord and Telegram are stood in for by a loopback server; Apprise is the real one."""

import json
import re
import sys
from dataclasses import replace
from urllib.parse import urlsplit

import pytest
import requests
from hypothesis import given
from hypothesis import strategies as st

from support import ledger, tree
from support.ledger import (
    T0,
    failing,
    fleet_report,
    incident,
    received,
    recorder,
    service_report,
    spike,
    target,
)
from support.loopback import Response, refusing_url, serve
from twogate.base.errors import InputError
from twogate.base.text import escape_markdown
from twogate.base.times import DAY, HOUR
from twogate.followup.channels.command import Command
from twogate.followup.channels.message import Message
from twogate.followup.messages import messages_for
from twogate.followup.news import NotifyState, announce
from twogate.followup.notify import validate
from twogate.followup.story import Story
from twogate.model.check_limits import CheckLimits

BAD = service_report(T0, spike())
HOSTILE = "@everyone <!channel> <@U1> <b>x [a](http://b) ```c``` **d** ||e|| token=abcdef1234567890"
FORMS = {
    "json": ("text", 16_000),
    "slack": ("text", 3_900),
    "discord": ("content", 2_000),
    "telegram": ("text", 4_096),
}


def tell(folder, table, report=BAD):
    return ledger.tell(target(folder, notify=[table]), report)


def posted(folder, report, **table):
    with serve(lambda _: "ok") as server:
        assert tell(folder, {"type": "webhook", "url": server.url, **table}, report).failures == []
    return server.requests[0]


@pytest.mark.parametrize("form", FORMS)
def test_outside_text_cannot_ping_or_add_markup(tmp_path, form):
    report = fleet_report(T0, failing("@here", detail=HOSTILE))
    request = posted(tmp_path, report, format=form, chat_id=7)
    assert "everyone" in request.json[FORMS[form][0]]
    for live in ("@everyone", "@here", "<!", "<@", "<b>", "](", "```", "**d", "||", "abcdef123"):
        assert live not in str(request.json)


def test_each_service_gets_its_own_form(tmp_path):
    report = service_report(T0, spike(detail="> 600 & rising"))
    slack, discord, telegram, plain = (
        posted(tmp_path / form, report, format=form, chat_id=-100).json
        for form in ("slack", "discord", "telegram", "json")
    )
    assert "&gt; 600 &amp; rising" in slack["text"]
    assert discord["allowed_mentions"] == {"parse": []}
    assert (telegram["chat_id"], "parse_mode" in telegram) == ("-100", False)
    assert (plain["verdict"], plain["changes"]["new"]) == ("findings", ["p99"])
    assert plain["findings"][0]["evidence"] == "> 600 & rising"


@pytest.mark.parametrize("form", FORMS)
def test_known_fault_truncated_markup(tmp_path, form):
    evidence = "<b>far & away</b> 🔥 " * 6 + "END"
    report = service_report(T0, *(spike(f"m{n:02d}", detail=evidence) for n in range(60)))
    text = posted(tmp_path, report, format=form, chat_id=7, limit=700).json[FORMS[form][0]]
    rows = [line for line in text.splitlines() if "far" in line]
    assert len(text.encode("utf-16-le")) // 2 <= 700
    assert rows
    assert all("END" in row for row in rows)
    assert f"+{60 - len(rows)} more" in text


@given(st.integers(140, 2500), st.integers(1, 40), st.text("a_<&@🔥 ", min_size=1, max_size=300))
def test_a_message_always_fits_and_keeps_its_verdict(limit, count, words):
    findings = [failing(f"{n}{words[:40]}", detail=words) for n in range(count)]
    report = fleet_report(T0, *findings)
    [news], _ = announce([NotifyState()], [report], CheckLimits())
    [(message, _)] = messages_for([Story(news)])
    text = message.fitted(limit, escape_markdown)
    assert len(text.encode("utf-16-le")) // 2 <= limit
    assert text.startswith(f"HEALTH: CRITICAL({count})")


@pytest.mark.parametrize("text", ["FLAPPING", "the latest run", "Trace", "debug " * 19])
def test_a_short_message_that_aeon_would_take_for_a_probe_is_lengthened(tmp_path, text):
    sent = Command(("./notify",), tmp_path).text(Message(lambda _: text))
    assert sent.startswith(text.strip())
    assert len(sent) >= 120


def test_another_short_message_is_sent_as_it_is(tmp_path):
    assert Command(("./notify",), tmp_path).text(Message(lambda _: "HEALTH: OK")) == "HEALTH: OK"


def test_a_command_gets_the_message_as_one_argument_with_no_shell(tmp_path):
    script = recorder(tmp_path / "page")
    report = service_report(T0, spike(detail="$(touch made); touch made"))
    tell(tmp_path, {"type": "command", "command": ["./page", "--to", "a b"]}, report)
    assert "$(touch made); touch made" in received(script)[0]
    assert not (tmp_path / "made").exists()


def test_a_command_can_read_the_message_from_stdin(tmp_path):
    tell(tmp_path, {"type": "command", "command": ["tee", "copy"], "stdin": True})
    assert "New: p99" in (tmp_path / "copy").read_text()


@pytest.mark.parametrize(
    ("table", "said"),
    [
        ({"type": "command", "command": ["./absent"]}, "not a program that can be run"),
        (
            {"type": "command", "command": ["sh", "-c", "exec sleep 9"], "timeout": 0.1},
            "within 0.1 s",
        ),
        ({"type": "webhook", "url_env": "CHAT_URL"}, "CHAT_URL is not set"),
        ({"type": "apprise", "url": "nosuch://x"}, "not one URL that Apprise knows"),
    ],
)
def test_a_channel_that_cannot_deliver_says_why(tmp_path, table, said):
    result = tell(tmp_path, table)
    assert (result.sent, said in result.failures[0]) == ([], True)


def test_a_channel_that_has_broken_is_known_before_it_is_needed(tmp_path):
    result = tell(tmp_path, {"type": "webhook", "url_env": "CHAT_URL"}, service_report(T0))
    assert "CHAT_URL is not set" in result.failures[0]


def test_a_failure_does_not_give_the_url_away(tmp_path):
    with serve(lambda request: Response(403, f"bad {request.path}")) as server:
        result = tell(tmp_path, {"type": "webhook", "url": f"{server.url}/very-secret-path"})
    assert "answered 403" in result.failures[0]
    assert "very-secret" not in result.failures[0]


def test_a_webhook_can_carry_a_token(tmp_path, monkeypatch):
    monkeypatch.setenv("HOOK_TOKEN", "open-sesame")
    request = posted(tmp_path, BAD, token_env="HOOK_TOKEN")
    assert request.headers["Authorization"] == "Bearer open-sesame"


def test_apprise_delivers_and_reports_failure(tmp_path):
    pytest.importorskip("apprise")
    with refusing_url() as url:
        result = tell(tmp_path, {"type": "apprise", "url": url.replace("http", "json")})
    assert (result.sent, "could not deliver" in result.failures[0]) == ([], True)
    with serve(lambda _: "ok") as server:
        table = {"type": "apprise", "url": server.url.replace("http", "json")}
        report = service_report(T0, spike(detail=HOSTILE))
        assert tell(tmp_path, table, report).sent == ["apprise"]
    body = server.requests[0].json
    assert (body["type"], "New: p99" in body["message"]) == ("failure", True)
    assert "@everyone" not in body["message"]


def test_apprise_when_absent_names_its_extra(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "apprise", None)
    assert "'.[notify]'" in tell(tmp_path, {"type": "apprise", "url": "json://x"}).failures[0]


@pytest.mark.parametrize(
    ("table", "said"),
    [
        ({"type": "webhok"}, "Did you mean 'webhook'?"),
        ({"type": "webhook"}, "exactly one of 'url' and 'url_env'"),
        ({"type": "webhook", "url": "chat.example.com"}, "not an HTTP URL"),
        (
            {"type": "webhook", "url_env": "https://example.com/x"},
            "name of an environment variable",
        ),
        ({"type": "webhook", "url_env": "U", "limit": 5}, "at least 140"),
        ({"type": "webhook", "url_env": "U", "fromat": "slack"}, "Did you mean 'format'?"),
        ({"type": "command", "command": "./notify --now"}, "No shell is used"),
        ({"type": "command"}, "must list a program"),
        ({"type": "alertmanager", "url_env": "U", "labels": {"on-call": "x"}}, "label's name"),
    ],
)
def test_a_faulty_table_is_refused_with_its_remedy(tmp_path, table, said):
    with pytest.raises(InputError, match=re.escape(said)):
        validate(target(tmp_path, notify=[table]).healthcheck)


def test_validating_lists_what_would_fail_and_sends_nothing(tmp_path):
    script = recorder(tmp_path / "page")
    with serve(lambda _: "ok") as server:
        tables = [
            {"type": "command", "command": ["./page"]},
            {"type": "webhook", "url": server.url, "format": "telegram"},
        ]
        service = target(tmp_path, notify=tables, deadman={"url_env": "ALIVE_URL"})
        no_chat, no_variable = validate(service.healthcheck)
    assert ("needs a chat_id" in no_chat, "ALIVE_URL is not set" in no_variable) == (True, True)
    assert (server.requests, received(script)) == ([], [])


@pytest.fixture
def vendor(monkeypatch):
    """Takes what the real Apprise would post to a vendor's API, whose address it fixes."""
    pytest.importorskip("apprise")
    post = requests.post
    with serve(lambda _: Response(202, {"requestId": "alert-7"})) as server:
        monkeypatch.setattr(
            requests, "post", lambda url, **more: post(server.url + urlsplit(url).path, **more)
        )
        yield server


def test_pagerduty_resolves_the_incident_that_was_triggered_and_no_other(tmp_path, vendor):
    table = {"type": "apprise", "url": "pagerduty://routingkey@apikey"}
    queue = spike("queue", start=T0 + 2 * HOUR)
    both = service_report(T0 + 2 * HOUR, spike(), queue)
    for report in (
        BAD,
        replace(both, incidents=tuple(map(incident, both.findings))),
        service_report(T0 + 4 * HOUR, queue),
    ):
        assert tell(tmp_path, table, report).sent == ["apprise"]
    first, second, end = (request.json for request in vendor.requests)
    assert [event["event_action"] for event in (first, second, end)] == [
        "trigger",
        "trigger",
        "resolve",
    ]
    assert first["dedup_key"] == end["dedup_key"] != second["dedup_key"]


def test_opsgenie_closes_its_alert_in_a_later_run_and_hears_of_blind_spots(tmp_path, vendor):
    table = {"type": "apprise", "url": "opsgenie://secretkey123"}
    stale = service_report(T0 + 3 * HOUR, stale_age_s=20 * DAY)
    for report in (BAD, service_report(T0 + 2 * HOUR), stale):
        assert tell(tmp_path, table, report).sent == ["apprise"]
    paths = [request.path for request in vendor.requests]
    assert paths == ["/v2/alerts", "/v2/alerts/alert-7/close", "/v2/alerts"]
    assert "secretkey123" not in str(tree(tmp_path))


@pytest.mark.parametrize(("knows_it", "flags"), [(True, ["--severity", "critical"]), (False, [])])
def test_aeons_script_is_given_a_severity_only_if_it_knows_the_flag(tmp_path, knows_it, flags):
    script = recorder(tmp_path / "notify")
    script.write_text(script.read_text() + "# NOTIFY_MIN_SEVERITY\n" * knows_it)
    tell(tmp_path, {"type": "command", "command": ["./notify"]}, fleet_report(T0, failing()))
    assert json.loads((tmp_path / "notify.log").read_text())[:-1] == flags
