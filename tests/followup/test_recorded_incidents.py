"""The rows that `check --record` keeps in baselines.md."""

from unittest import mock

import pytest

from support import run, run_json
from support.oncall import SERIOUS, at
from support.services import NOW, add_row, report, service, wave
from twogate.base.times import DAY, HOUR, MINUTE, iso
from twogate.followup import review


def spiking(home, *spikes):
    """Each spike is a start, a length and a factor."""
    times, values = wave(days=20)
    for start, length, factor in spikes:
        values[(times >= start) & (times < start + length)] *= factor
    service(home, times, p99=values, refreshed=NOW - 5 * DAY)


def spans():
    return [(row["start"], row["end"]) for row in run_json("incident", "list")["incidents"]]


def test_a_daily_check_with_a_long_window_keeps_each_nights_incident_apart(home):
    nights = [NOW - 10 * HOUR - days * DAY for days in (2, 1, 0)]
    spiking(home, *((night, 30 * MINUTE, 4) for night in nights))
    for night in nights:
        report("--record", "--window", "24h", at=night + 10 * HOUR, code=1)
    assert [start for start, _ in spans()] == [iso(night) for night in nights]
    assert [entry["state"] for entry in run_json("chronic", "list")["entries"]] == ["proposed"]


def test_an_earlier_and_stronger_spike_does_not_end_an_incident_before_it_began(home):
    second = NOW - 30 * MINUTE
    spiking(home, (NOW - 110 * MINUTE, 15 * MINUTE, 9), (second, 15 * MINUTE, 4))
    report("--record", at=second + 10 * MINUTE, code=1)
    report("--record", code=1)
    assert spans()[1:] == [(iso(second), iso(second + 15 * MINUTE))]


def test_recording_an_earlier_moment_does_not_reopen_a_closed_incident(home):
    spiking(home, (NOW - 2 * HOUR, HOUR, 4))
    report("--record", code=1)
    closed = spans()
    report("--record", at=NOW - 90 * MINUTE, code=1)
    assert spans() == closed == [(iso(NOW - 2 * HOUR), iso(NOW - HOUR))]


def test_each_spell_between_two_checks_is_an_incident_of_its_own(home):
    starts = [NOW - 30 * HOUR, NOW - 20 * HOUR, NOW - 8 * HOUR]
    spiking(home, *((start, HOUR, 4) for start in starts))
    report("--record", at=starts[0] + 20 * MINUTE, code=1)
    report("--record", code=1)
    assert spans() == [(iso(start), iso(start + HOUR)) for start in starts]
    assert len({row["id"] for row in run_json("incident", "list")["incidents"]}) == 3
    report("--record", at=NOW + 1, code=0)


def merged_clones(oncall, second):
    """Each clone has recorded an incident as INC-001, and the merge has kept both rows."""
    oncall.service(errors=[(0, 1, SERIOUS)], p99=[])
    oncall.news([0.5, 3])
    row = f"| INC-001 | api | {second} | spike | {at(10)} | {at(11)} | 900 | 100 | unreviewed |"
    add_row(oncall.home, "Incidents", f"{row} | | | ISS-001 |")


@pytest.mark.parametrize("second", ["p99", "errors"])
def test_the_next_record_gives_merged_incidents_an_id_each(oncall, second):
    merged_clones(oncall, second)
    oncall.check(14)
    assert "is now INC-002" in oncall.last.stderr
    run("incident", "dismiss", "INC-002", code=0)
    rows = sorted((row["start"], row["review"], row["issue"]) for row in oncall.rows)
    assert rows == [(at(0), "unreviewed", "ISS-001"), (at(10), "dismissed", "")]


def test_an_id_that_a_merge_doubled_is_not_reviewed_until_it_is_clear_which_is_meant(oncall):
    merged_clones(oncall, "p99")
    assert (
        "p99 at 2026-03-18T22:00:00Z is now INC-002"
        in run("incident", "dismiss", "1", code=2).stderr
    )
    assert {(row["id"], row["review"]) for row in oncall.rows} == {
        ("INC-001", "unreviewed"),
        ("INC-002", "unreviewed"),
    }


def test_a_review_reads_its_healthcheck_once_however_many_rows_it_has(oncall, monkeypatch):
    oncall.service(**{f"m{n}": [(0, 1, SERIOUS)] for n in range(6)})
    oncall.check(0.5)
    reads = mock.Mock(wraps=review.named)
    monkeypatch.setattr(review, "named", reads)
    run("incident", "confirm", "INC-001", code=0)
    assert ([row["review"] for row in oncall.rows], reads.call_count) == (["confirmed"] * 6, 1)
