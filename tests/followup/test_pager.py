"""What a person on call receives, and what is written down, from checks on a schedule."""

import numpy as np
import pytest

from support import run, run_json
from support.loopback import Response
from support.services import NOW, replace_in, service, wave
from twogate.base.times import DAY, HOUR, MINUTE, iso
from twogate.home.issues import read_issues

TIMES = wave(end=NOW + 3 * DAY, days=12)[0]
CALLS = '[[calls]]\ncaller = "{}"\ncallee = "{}"\n'


def metric(level, *spells, factor=80):
    """Each spell is a start and an end, in hours from NOW."""
    values = wave(end=NOW + 3 * DAY, days=12, level=level, swing=0.1, seed=int(level * 10))[1]
    for start, end in spells:
        values[(NOW + start * HOUR <= TIMES) & (NOW + end * HOUR > TIMES)] *= factor
    return values


def declared(name, role="impact"):
    return f'[[metric]]\nname = "{name}"\nrole = "{role}"\nworse = "high"\n'


def checks(chat, hours):
    """The text of each message, by the hour at which it came."""
    sent = []
    for hour in hours:
        chat.requests.clear()
        result = run("check", "--record", "--notify", "--at", iso(NOW + hour * HOUR))
        assert "warning" not in result.stderr
        sent += [(float(hour), request.json["text"]) for request in chat.requests]
    return sent


def rows():
    return run_json("incident", "list")["incidents"]


def issues(home):
    return read_issues(home / "memory" / "issues")


def test_an_outage_is_cleared_within_the_hour_and_told_again_when_it_returns(home, chat):
    service(home, TIMES, errors=metric(5, (2, 3), (10, 11)))
    sent = checks(chat, [*np.arange(2, 5.5, 0.25), *np.arange(10, 12.5, 0.25)])
    assert [hour for hour, _ in sent] == [2.25, 3.75, 10.25, 11.75]
    assert [text.startswith("All clear: errors") for _, text in sent] == [False, True] * 2
    assert sent[1][1].startswith("All clear: errors of api, back to normal since 15:00Z")
    assert "It began at 22:00Z." in sent[2][1]
    assert ["It is back" in text for _, text in sent] == [False, False, True, False]
    [issue] = issues(home)
    assert issue.names("incidents") == ("INC-001", "INC-002")
    assert issue.body.count("It came back at") == issue.body.count("22:00:00Z, as INC-002") == 1
    assert [row["issue"] for row in rows()] == ["ISS-001", "ISS-001"]


@pytest.mark.parametrize(("on_minutes", "every_minutes"), [(30, 60), (10, 30), (15, 45)])
def test_errors_that_come_and_go_are_one_alert(home, chat, on_minutes, every_minutes):
    starts = np.arange(0, 4 * HOUR, every_minutes * MINUTE) / HOUR
    service(home, TIMES, errors=metric(5, *((s, s + on_minutes / 60) for s in starts)))
    sent = checks(chat, np.arange(0.1, 5.5, 0.25))
    assert [text.startswith("All clear") for _, text in sent] == [False, True]
    assert sent[1][0] > starts[-1]


@pytest.mark.parametrize("every_hours", [0.25, 0.5, 1])
def test_errors_that_are_first_seen_in_a_pause_are_still_one_alert(home, chat, every_hours):
    service(home, TIMES, errors=metric(5, *((s, s + 1 / 6) for s in np.arange(0, 3, 0.5))))
    (_, page), (hour, clear) = checks(chat, np.arange(0.3, 5, every_hours))
    assert "too recently for an all-clear" in page
    assert clear.startswith("All clear") and hour > 3


def test_an_outage_that_returns_while_checks_were_skipped_is_told(home, chat):
    service(home, TIMES, errors=metric(5, (0, 1), (6, 7)))
    (_, first), (_, second) = checks(chat, [0.5, 6.5])
    assert "New: errors" in first and "New: errors\nIt is back" in second


def test_an_all_clear_after_skipped_checks_says_when_it_recovered(home, chat):
    service(home, TIMES, errors=metric(5, (0, 3)))
    text = checks(chat, [0.5, 9])[1][1]
    assert text.startswith("All clear: errors of api, back to normal since 15:00Z\n")


def test_a_system_that_has_gone_dark_is_told_by_component(home, chat):
    lit = TIMES <= NOW
    service(home, TIMES[lit], **{f"{c}/m{n}": metric(5 + n)[lit] for c in "ab" for n in range(3)})
    [(_, text)] = checks(chat, [1, 8])
    assert text.startswith("Still cannot be judged: 6 series of a, b (no samples since")


def test_what_stays_odd_after_users_recover_is_named_and_holds_nothing_open(home, chat):
    disk = np.where((TIMES >= NOW) & (TIMES < NOW + 30 * HOUR), metric(1), 0) * 55 + metric(40)
    toml = declared("errors") + declared("spool", role="context")
    service(home, TIMES, toml=toml, errors=metric(5, (0, 1)), spool=disk)
    _, (hour, clear) = checks(chat, [0.5, 2, 5, 12, 28, 31])
    assert (hour, clear.startswith("All clear: errors of api, back to normal since 13:00Z")) == (
        2,
        True,
    )
    assert "Still unusual, though users do not feel it: spool" in clear
    assert max(row["end"] for row in rows()) == iso(NOW + HOUR)
    assert [issue.status for issue in issues(home)] == ["resolved"]


@pytest.fixture
def chain(home):
    """web calls api, which calls db. The database slows first, and recovers first."""
    links = {"web": CALLS.format("web", "api"), "api": CALLS.format("api", "db"), "db": ""}
    for delay, name in enumerate(("db", "api", "web")):
        latency = metric(20 + delay, (delay / 6, 1 + delay / 6), factor=10)
        service(home, TIMES, name, declared("p99_ms") + links[name], p99_ms=latency)
    return home


def test_one_fault_in_three_healthchecks_is_one_message_one_id_and_one_issue(chain, chat):
    (_, page), (hour, clear) = checks(chat, np.arange(0.1, 3, 0.25))
    assert page.startswith("db")
    assert clear.startswith("All clear") and hour < 1 + 2 / 6 + 1
    assert {(row["id"], row["issue"]) for row in rows()} == {("INC-001", "ISS-001")}
    assert [row["healthcheck"] for row in rows()] == ["db", "api", "web"]
    [issue] = issues(chain)
    assert issue.title.startswith("db: p99_ms")
    assert issue.affected_skills == ("p99_ms", "api / p99_ms", "web / p99_ms")
    run("check", "api", "web", "--record", "--at", iso(NOW + 30 * HOUR), code=0)
    assert issues(chain)[0].affected_skills == ("p99_ms",)
    checks(chat, [30])
    assert [(i.status, len(i.affected_skills)) for i in issues(chain)] == [("resolved", 3)]


def test_a_cause_that_shows_later_is_noted_once_in_the_issue(home, chat):
    service(
        home,
        TIMES,
        "api",
        declared("p99_ms") + CALLS.format("api", "db"),
        p99_ms=metric(20, (0, 2), factor=10),
    )
    service(home, TIMES, "db", declared("p99_ms"), p99_ms=metric(21, (0.15, 2), factor=10))
    checks(chat, [0.1, 0.5, 0.75, 1])
    [issue] = issues(home)
    assert "db" not in issue.root_cause and issue.body.count("Likely cause: db.") == 1


def test_a_message_leads_with_the_reports_own_headline(chain, chat):
    [(_, page)] = checks(chat, [0.75])
    [incident] = run_json("check", "--at", iso(NOW + 0.75 * HOUR))["incidents"]
    assert f"Severity: {incident['severity']}. Likely cause: db" in page.partition("\n")[0]
    assert chat.requests[0].json["healthcheck"] == issues(chain)[0].healthcheck == "db"
    assert "Issue: ISS-001" in page


def test_a_shared_message_that_failed_is_sent_once_on_the_next_run(chain, chat):
    chat.handler = lambda _: Response(400)
    assert "could not notify" in run("check", "--notify", "--at", iso(NOW + HOUR / 2)).stderr
    assert len(chat.requests) == 1
    chat.handler = lambda _: "ok"
    assert len(checks(chat, [0.6, 0.7])) == 1


def test_two_unrelated_faults_stay_two(home, chat):
    service(home, TIMES, "api", errors=metric(5, (0, 9)))
    service(home, TIMES, "mail", queue=metric(7, (4, 9)))
    assert len(checks(chat, [0.5, 4.5, 5])) == 2
    assert [(row["id"], row["issue"]) for row in rows()] == [
        ("INC-001", "ISS-001"),
        ("INC-002", "ISS-002"),
    ]


@pytest.mark.parametrize("by_hand", [False, True])
def test_dismissing_closes_the_issue_for_that_incident_alone(home, chat, by_hand):
    service(home, TIMES, errors=metric(5, (0, 2), (40, 41)))
    checks(chat, [0.5])
    if by_hand:
        replace_in(home / "references" / "baselines.md", "| unreviewed |", "| dismissed |")
    else:
        assert "ISS-001 is closed" in run("incident", "dismiss", "1", "--note", "A test.").output
        assert "INC-001 was dismissed: A test." in issues(home)[0].body
    checks(chat, [1, 1.5, 3])
    assert [issue.status for issue in issues(home)] == ["wontfix"]
    checks(chat, [40.5])
    assert [issue.status for issue in issues(home)] == ["wontfix", "open"]


def test_an_issue_stays_open_while_one_of_its_incidents_is_real(home, chat):
    service(home, TIMES, errors=metric(5, (0, 1), (8, 9)))
    checks(chat, [0.5, 4, 8.5])
    run("incident", "dismiss", "INC-001", code=0)
    run("incident", "confirm", "INC-002", "--note", "A bad deploy.", code=0)
    checks(chat, [8.75])
    [issue] = issues(home)
    assert (issue.status, "INC-002 was confirmed: A bad deploy." in issue.body) == ("open", True)


def test_a_dismissed_issue_that_a_person_opens_again_stays_open(home, chat):
    service(home, TIMES, errors=metric(5, (0, 9)))
    checks(chat, [0.5])
    run("incident", "dismiss", "INC-001", code=0)
    replace_in(home / "memory" / "issues" / "ISS-001.md", "status: wontfix", "status: open")
    checks(chat, [1])
    assert [issue.status for issue in issues(home)] == ["open"]


@pytest.mark.parametrize("target", ["api", "api.csv"])
def test_an_issue_is_not_resolved_while_its_trouble_lasts(home, chat, target):
    """Neither daily refreshes nor a path's learning on the spot may take it for normal."""
    times, values = wave(days=30, end=NOW + 20 * DAY, step=900)
    service(home, times, latency=np.where(times >= NOW, 4 * values, values))
    for at in NOW + 3 * HOUR + DAY * np.arange(20):
        if target == "api":
            run("refresh", "--at", iso(at - HOUR), code=0)
        run("check", target, "--record", "--notify", "--at", iso(at), code=1)
    assert not any("All clear" in request.json["text"] for request in chat.requests)
    assert [issue.status for issue in issues(home)] == ["open"]
