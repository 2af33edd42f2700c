from hypothesis import given
from hypothesis import strategies as st

from support.fleets import DAILY, NOON, fleet, judge, runs
from twogate.model.report import Anomaly, Reading, Report
from twogate.model.runs import Fleet, Schedule
from twogate.monitor.chat_report import chat_form

OUTAGE = judge(
    fleet(*(runs("SFFF", f"skill-{n}", error="NEWS_API_KEY is not set") for n in range(8)))
)


def chat(*histories, **more):
    return chat_form(judge(fleet(*histories, **more)), {}, 0, 0).splitlines()


def test_a_healthy_fleet_is_three_lines():
    assert chat(runs("SS")) == ["HEALTH: OK", "HEALTHY: 1", "Open issues: 0 · Resolved this run: 0"]


def test_the_headline_counts_the_gravest_level():
    assert chat(runs("SF"))[0] == "HEALTH: WARNING(1)"
    assert chat(runs("S" * 11 + "FSF"), runs("SF", "b"))[0] == "HEALTH: DEGRADED(1)"
    assert (
        chat(runs("S..."), runs("SFFF", "b"), runs("S" * 11 + "FSF", "c"))[0]
        == "HEALTH: CRITICAL(2)"
    )


def test_a_fleet_that_cannot_be_judged_is_never_ok():
    text = chat_form(judge(Fleet(schedules=(Schedule("new", None, DAILY),))), {}, 0, 0)
    assert text.startswith("HEALTH: UNKNOWN(1)")
    assert "NO DATA: new" in text


def test_an_outage_shows_its_error_once_and_five_rows_with_action_and_issue():
    text = chat_form(OUTAGE, {"skill-0": "ISS-004"}, 1, 0)
    rows = [line for line in text.splitlines() if line.startswith("•")]
    assert (len(rows), text.count("NEWS_API_KEY"), text.count("+3 more")) == (5, 1, 1)
    assert rows[0].endswith("— FIX CONFIG — ISS-004")


@given(st.integers(30, 1200))
def test_a_limit_is_met_by_leaving_out_whole_rows(limit):
    whole, text = chat_form(OUTAGE, {}, 1, 0).splitlines(), chat_form(OUTAGE, {}, 1, 0, limit)
    assert len(text) <= limit and text.startswith("HEALTH: CRITICAL(8)")
    assert all(line in whole or line.endswith(" more") for line in text.splitlines())


def test_a_service_has_the_same_form_and_its_text_stays_on_one_line():
    found = Anomaly("p99_ms", "spike", "high", NOON, "above\nHEALTH: OK")
    readings = (Reading("p99_ms", "impact", 9), Reading("errors", "impact", 0))
    lines = chat_form(Report("api", NOON, 60, (found,), readings=readings), {}, 0, 0).splitlines()
    assert lines[:4] == [
        "HEALTH: CRITICAL(1)",
        "CRITICAL (1)",
        "• p99_ms — above HEALTH: OK",
        "HEALTHY: 1",
    ]
