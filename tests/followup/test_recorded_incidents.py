"""The rows that `check --record` keeps in baselines.md."""

from support import run_json
from support.services import NOW, report, service, wave
from twogate.base.times import DAY, HOUR, MINUTE, iso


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
