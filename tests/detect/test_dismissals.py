from dataclasses import replace

import pytest

from support.services import NOW, wave
from twogate.base.times import DAY, HOUR
from twogate.detect.dismissals import dismissal_traits
from twogate.detect.history import LearningHistory
from twogate.detect.relearn import relearn_all
from twogate.model.incident_rows import Exclusion, IncidentRow
from twogate.model.series import Metric, Series

RISE, LASTS = "dismissed rise", "dismissed rise lasts (s)"


def relearn(series, old, *rest):
    return relearn_all([series], [old], *rest)[0]


def incident(peak=300, review="dismissed", ago=DAY, length=600, **fields):
    span = NOW - ago - length, NOW - ago
    return replace(
        IncidentRow("INC-001", "api", "p99", "spike", *span, peak, 100, review), **fields
    )


def taught(*records):
    return dismissal_traits(records, 0, NOW)


def refreshed(*records, old=None, values=None, **learning):
    times, usual = wave()
    series = Series("p99", Metric("p99"), times, usual if values is None else values)
    return relearn(
        series, old, LearningHistory(14 * DAY, incidents=records, **learning), NOW - HOUR, NOW
    )


def test_the_largest_dismissed_move_on_each_side_is_allowed_a_tenth_more():
    traits = taught(incident(200), incident(300), incident(60))
    assert (traits[RISE], traits["dismissed fall"]) == (220, 44)


@pytest.mark.parametrize(("hours", "allowed"), [(0.1, 1), (2, 4), (50, 6)])
def test_it_may_last_twice_as_long_within_one_to_six_hours(hours, allowed):
    assert taught(incident(length=hours * HOUR))[LASTS] == allowed * HOUR


def test_it_stops_short_of_a_confirmed_incident_on_its_side_even_an_open_one():
    assert taught(incident(), incident(200, "confirmed", end=None))[RISE] == 90
    assert taught(incident(), incident(50, "confirmed"))[RISE] == 220


def test_it_is_remembered_for_thirty_days():
    assert taught(incident(ago=30 * DAY - 1))
    assert not taught(incident(ago=30 * DAY))


@pytest.mark.parametrize(
    "record",
    [
        incident(review="unreviewed"),
        incident(end=None),
        incident(ago=-60),
        incident(kind="threshold"),
        incident(peak=10),
        incident(peak=None),
    ],
)
def test_only_a_dismissed_move_that_is_over_and_could_be_excused_teaches(record):
    assert not taught(record)


def test_another_metric_or_an_accepted_change_does_not_inherit_it():
    assert RISE not in refreshed(incident(subject="p50")).baseline.traits
    change = [Exclusion("api", "p99", 0, NOW - 3 * DAY)]
    assert RISE not in refreshed(incident(ago=4 * DAY), accepted=change).baseline.traits
    assert RISE in refreshed(incident(ago=2 * DAY), accepted=change).baseline.traits


def test_a_refresh_leaves_it_alone_withdraws_it_with_the_review_and_keeps_a_pin():
    old = refreshed(incident()).baseline
    assert refreshed(incident(), old=old).baseline is old
    assert RISE not in refreshed(incident(review="unreviewed"), old=old).baseline.traits
    pinned = replace(old, pinned_names=frozenset([RISE]))
    assert refreshed(incident(900), old=pinned).baseline.traits[RISE] == 220


def test_a_dismissed_fall_does_not_let_an_open_one_be_learned():
    noise = incident(20, length=3 * HOUR)
    values = wave()[1]
    values[-36:] *= 0.5
    assert refreshed(noise, old=refreshed(noise).baseline, values=values).held
