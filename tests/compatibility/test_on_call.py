"""A home that is upgraded in the middle of its incidents carries on where it was.

Release 0.2.0 wrote `format-2-on-call/` up to hour 10, for a webhook and an Alertmanager. By then
`cleared` had had its all-clear and been dismissed, `brief` had been told as over, `lasting` was
going on, `dark` had been told as unknown, and three jobs were in an outage. Never regenerate it.
"""

import json
import shutil
from pathlib import Path

import pytest

from support.loopback import serve
from support.oncall import OnCall


@pytest.fixture
def upgraded(tmp_path, monkeypatch):
    shutil.copytree(Path(__file__).parent / "format-2-on-call", tmp_path, dirs_exist_ok=True)
    with serve(lambda _: "ok") as chat:
        monkeypatch.setenv("TWOGATE_NOTIFY_WEBHOOK", chat.url)
        yield OnCall(tmp_path, chat)


def test_nothing_is_told_twice_and_each_open_incident_gets_its_all_clear(upgraded):
    sent = [(h, m["changes"]) for h in (11, 12.5, 13.5, 15.5, 17.5) for m in upgraded.check(h)]
    told = [(hour, kind, what) for hour, each in sent for kind, what in each.items() if what]
    assert sorted(told) == [
        (13.5, "cleared", ["a"]),
        (17.5, "cleared", ["c"]),
        (17.5, "cleared", ["lasting"]),
    ]
    ends = {row["subject"]: row["end"] for row in upgraded.rows if row["id"] == "INC-004"}
    assert ends["lasting"] == "2026-03-19T03:00:00Z"
    assert [issue.status for issue in upgraded.issues][:2] == ["wontfix", "resolved"]


def test_alertmanager_keeps_the_alerts_that_it_holds(upgraded, monkeypatch):
    stored = json.loads((upgraded.memory / "skill-health" / "last-report.json").read_text())
    channels = stored["twogate"]["healthchecks"]["api"]["channels"].values()
    [firing] = [channel["firing"] for channel in channels if "firing" in channel]
    with serve(lambda _: "ok") as manager:
        monkeypatch.setenv("TWOGATE_NOTIFY_ALERTMANAGER", manager.url)
        upgraded.check(11, "api")
    assert [alert["labels"] for alert in manager.requests[0].json] == firing
