from dataclasses import replace

import numpy as np
import pytest

from support.services import NOW, STEP
from twogate.base.times import DAY, HOUR, MINUTE
from twogate.judge.causes.incidents import Judged, join_reports
from twogate.judge.gates import judge_signals
from twogate.judge.paging import Paging
from twogate.judge.recall import with_recall
from twogate.judge.service import judge_service
from twogate.judge.signals import Signal
from twogate.model.baseline import Band, Baseline
from twogate.model.changes import Change
from twogate.model.incident_rows import IncidentRow
from twogate.model.kinds import KINDS
from twogate.model.mechanism import Evidence, Mechanism
from twogate.model.report import all_incidents
from twogate.model.rules import Rules
from twogate.model.series import Metric, Series

METRICS = {  # kind, unit and usual value
    "latency": ("latency", "ms", 100),
    "errors": ("errors", "ratio", 0.001),
    "requests": ("traffic", "/s", 100),
    "cpu": ("resource", "%", 10),
    "locks": ("resource", "", 10),
}
CALLS = [("web", "cart"), ("web", "search"), ("cart", "billing"), ("billing", "db"), ("cart", "db")]
BEGAN = NOW - 20 * MINUTE


def series(name, level=None, since=BEGAN, until=NOW, usual=None, **fields):
    """`component/metric`, at `level` between two times, under a pinned band."""
    kind, unit, ordinary = METRICS[name.rpartition("/")[2]]
    usual = usual or ordinary
    times = np.arange(NOW - 4 * DAY, NOW + 1, STEP)
    values = np.where((times >= since) & (times <= until), level or usual, usual).astype(float)
    settings = {"kind": kind, "unit": unit, **KINDS[kind]._asdict(), **fields}
    band = Baseline(Band(0.7 * usual, usual, 1.3 * usual, pinned=True))
    return Signal(Series(name, Metric(name, step_s=STEP, **settings), times, values), band)


def system(*moved):
    """Four services and a database, all normal but for the given series."""
    names = [f"{s}/{m}" for s in ("web", "cart", "search", "billing") for m in list(METRICS)[:4]]
    signals = {name: series(name) for name in (*names, "db/locks")}
    return list((signals | {each.series.name: each for each in moved}).values())


def joined(*healthchecks, calls=CALLS, changes=(), evidence=()):
    judged = [
        Judged(judge_service(f"check{place}", signals, (), Rules(), NOW, 2 * HOUR), signals)
        for place, signals in enumerate(healthchecks)
    ]
    return join_reports(judged, 30 * MINUTE, calls, changes, evidence)


def incidents(*moved, **known):
    return all_incidents(joined(system(*moved), **known))


def names(incident):
    return [suspect.component for suspect in incident.suspects]


def deploy(component, at=BEGAN - 3 * MINUTE):
    return Change(at, "deploy", f"{component} 2.0", component)


def slow(*components, **when):
    return [series(f"{name}/latency", 500, **when) for name in components]


def test_a_callee_is_blamed_though_its_callers_slow_just_as_much():
    (incident,) = incidents(*slow("web", "cart", "billing"))
    assert (names(incident)[0], incident.confidence) == ("billing", "likely")
    assert incident.components[0] == "billing"
    assert {rival.component for rival in incident.ruled_out} == {"web", "cart", "db"}
    assert incident.headline.startswith("billing: latency rose to 500 ms, usually 70-130 ms; ")


def test_a_database_with_no_latency_of_its_own_explains_its_callers():
    (incident,) = incidents(*slow("web", "cart", "billing"), series("db/locks", 200))
    assert (names(incident), incident.confidence) == (["db"], "likely")


def test_a_database_in_a_healthcheck_of_its_own_is_not_called_healthy():
    signals = system(*slow("web", "cart", "billing"), series("db/locks", 200))
    components = ("web", "cart", "search", "billing", "db")
    reports = joined(*([s for s in signals if s.series.component == name] for name in components))
    assert [r.verdict == "healthy" for r in reports] == [False, False, True, False, False]
    (incident,) = all_incidents(reports)
    assert (names(incident)[0], incident.subjects) == ("db", ("db/locks",))
    assert len(incident.healthchecks) == 4 and not reports[-1].context


def test_with_no_calls_what_began_at_once_is_still_one_incident():
    moved = *slow("web", "cart", "billing"), series("db/locks", 200)
    (incident,) = incidents(*moved, calls=())
    assert names(incident)[0] == "db"


def test_with_no_calls_equal_suspects_are_unproven_and_the_report_says_what_would_settle_it():
    (incident,) = incidents(*slow("web", "cart", "billing"), calls=())
    assert (incident.confidence, len(incident.suspects)) == ("unproven", 3)
    assert "[[calls]]" in incident.next_check


@pytest.mark.parametrize("since", [BEGAN, BEGAN - HOUR])
def test_two_faults_stay_two_even_under_one_caller(since):
    found = incidents(*slow("web", "search"), series("billing/errors", 0.3, since))
    assert sorted(names(incident)[0] for incident in found) == ["billing", "search"]


def test_with_no_calls_a_service_that_only_fails_and_one_that_is_only_slow_stay_two():
    found = incidents(*slow("search"), series("billing/errors", 0.3), calls=())
    assert sorted(names(incident)[0] for incident in found) == ["billing", "search"]


def test_with_no_calls_faults_that_began_apart_stay_two():
    assert len(incidents(*slow("search"), *slow("billing", since=BEGAN - HOUR), calls=())) == 2


def test_with_no_calls_a_second_slow_service_is_not_likely_its_own_cause():
    found = incidents(*slow("search"), *slow("billing", since=BEGAN - HOUR), calls=())
    assert [incident.confidence for incident in found] == ["unproven"] * 2


def test_two_healthchecks_that_nothing_ties_together_stay_two_but_three_at_once_are_one():
    checks = [[series("errors", 0.5)], [series("latency", 500)], [series("latency", 300)]]
    assert len(all_incidents(joined(*checks[:2], calls=()))) == 2
    (incident,) = all_incidents(joined(*checks, calls=()))
    assert incident.confidence == "unproven"


def test_a_later_fault_is_not_hidden_by_an_earlier_one_that_its_caller_also_shows():
    earlier = slow("web", "search", since=BEGAN - HOUR)
    found = incidents(*earlier, series("web/errors", 0.1), series("cart/errors", 0.3))
    assert sorted(names(incident)[0] for incident in found) == ["cart", "search"]


def test_slowness_that_turns_to_errors_is_still_one_incident():
    (incident,) = incidents(*slow("search", since=BEGAN - HOUR), series("search/errors", 0.3))
    assert incident.start == BEGAN - HOUR


def test_a_rarely_used_callee_cannot_explain_a_flood_of_errors():
    rare = series("billing/requests", usual=0.01), series("billing/errors", 1)
    found = incidents(series("web/errors", 0.2), *rare)
    assert sorted(names(incident)[0] for incident in found) == ["billing", "web"]


def test_a_busy_callee_that_still_answers_as_usual_is_not_blamed():
    (report,) = joined(system(series("web/errors", 0.2), series("search/cpu", 90)))
    assert [incident.components for incident in report.incidents] == [("web",)]
    assert [context.subject for context in report.context] == ["search/cpu"]


def test_a_busy_caller_and_a_strained_database_are_both_suspects():
    moved = *slow("billing"), series("billing/cpu", 90), series("db/locks", 40)
    (incident,) = incidents(*moved)
    assert (set(names(incident)), incident.confidence) == ({"billing", "db"}, "unproven")


def test_a_callee_that_nothing_watches_is_suspected_by_its_callers():
    signals = [s for s in system(*slow("cart", "billing", "web")) if s.series.component != "db"]
    (incident,) = all_incidents(joined(signals))
    assert (names(incident), incident.confidence) == (["billing", "db"], "unproven")
    assert "db" in incident.next_check


def test_a_callee_that_stopped_reporting_explains_its_callers_errors():
    signals = system(series("web/errors", 0.2), series("cart/errors", 0.5))
    stopped = [
        replace(s, series=s.series.between(0, BEGAN - STEP)) if "billing" in s.series.name else s
        for s in signals
    ]
    (incident,) = all_incidents(joined(stopped))
    assert names(incident)[0] == "billing" and "stopped at 11:35Z" in incident.suspects[0].evidence


def test_a_callee_with_no_sample_since_the_trouble_began_is_not_called_normal():
    signals = [
        replace(s, series=s.series.between(0, NOW - 2 * STEP))
        if s.series.component == "search"
        else s
        for s in system(series("web/errors", 0.3, since=NOW - STEP))
    ]
    (incident,) = all_incidents(joined(signals))
    assert (names(incident), incident.confidence) == (["web", "search"], "unproven")


def test_the_one_callee_that_gets_no_requests_is_a_suspect_beside_its_failing_caller():
    (incident,) = incidents(series("web/errors", 0.3), series("search/requests", 1))
    assert (names(incident), incident.confidence) == (["web", "search"], "unproven")
    assert "search" not in {rival.component for rival in incident.ruled_out}
    assert "its calls to search" in incident.next_check


def test_lost_traffic_is_blamed_on_the_entry_point():
    lost = [series(f"{name}/requests", 10) for name in ("billing", "search", "cart", "web")]
    (incident,) = incidents(*lost, series("db/locks", 1), series("cart/cpu", 1))
    assert (names(incident)[0], incident.confidence) == ("web", "likely")
    assert incident.impact.startswith("web: requests fell by 90%")
    assert incident.effects[1:] == (("billing, cart and search", "traffic fell by 90%"),)


def test_a_failing_caller_explains_its_callees_lost_traffic():
    (incident,) = incidents(series("cart/errors", 0.9), series("billing/requests", 10))
    assert (names(incident), incident.confidence) == (["cart"], "likely")


def test_losing_traffic_does_not_excuse_a_callees_own_bad_deploy():
    lost = [series(f"{name}/requests", 50) for name in ("web", "search")]
    (incident,) = incidents(*lost, series("search/errors", 0.5), changes=[deploy("search")])
    assert incident.suspects[0].change == deploy("search")


def test_a_cycle_of_calls_is_one_incident():
    (incident,) = incidents(*slow("web", "cart"), calls=[("web", "cart"), ("cart", "web")])
    assert set(incident.components) == {"web", "cart"}


def test_the_suspects_own_change_from_just_before_is_implicated():
    changes = [deploy("billing"), deploy("cart"), deploy("search")]
    (incident,) = incidents(*slow("web", "cart", "billing"), changes=changes)
    assert [suspect.change for suspect in incident.suspects if suspect.change] == changes[:1]
    assert incident.cause_text == "Likely cause: billing, just after a change (billing 2.0)."
    assert "search 2.0" in {r.component: r.why for r in incident.ruled_out}["search"]


@pytest.mark.parametrize(
    "change",
    [deploy("search"), deploy("cart"), deploy("db", BEGAN - 2 * HOUR), deploy("db", NOW - MINUTE)],
)
def test_another_services_change_or_one_at_another_time_is_not(change):
    moved = *slow("web", "cart", "billing"), series("db/locks", 200)
    (incident,) = incidents(*moved, changes=[change])
    assert names(incident)[0] == "db"
    assert not any(suspect.change for suspect in incident.suspects)


@pytest.mark.parametrize("component", ["db", "billing"])
@pytest.mark.parametrize(
    "innocent",
    [
        {"level": 1},
        {"level": 200, "since": BEGAN - HOUR, "until": BEGAN - 15 * MINUTE},
        {"level": 200, "since": NOW - 70 * HOUR},
    ],
    ids=["better", "over before", "days before"],
)
def test_what_cannot_be_a_cause_is_never_blamed(component, innocent):
    (incident,) = incidents(series("billing/errors", 0.2), series(f"{component}/locks", **innocent))
    assert names(incident) == ["billing"] and "locks" not in incident.suspects[0].evidence
    assert incident.subjects[0] == "billing/errors"


def test_a_gauge_that_stepped_up_days_ago_did_not_move_with_a_new_spike():
    (report,) = joined([series("errors", 0.2), series("locks", 200, NOW - 70 * HOUR)])
    assert [(found.subject, found.moved_with) for found in report.findings] == [("errors", ())]
    assert report.incidents[0].start == BEGAN


def test_a_callee_that_moved_days_ago_is_ruled_out_for_that_and_not_as_normal():
    (incident,) = incidents(*slow("billing"), series("db/locks", 200, since=NOW - 70 * HOUR))
    assert incident.rivals == [("db", "its locks moved 2 days before this began")]


def test_a_component_that_has_recovered_says_so_while_the_incident_lasts():
    began = NOW - HOUR
    (incident,) = incidents(*slow("billing", since=began), *slow("cart", since=began, until=BEGAN))
    assert ["ended at" in text for _, text in incident.effects] == [False, True]


def test_a_service_with_no_rival_is_not_called_the_likely_cause_of_its_own_trouble():
    (incident,) = all_incidents(joined([series("latency", 500), series("cpu", 90)], calls=()))
    assert names(incident) == ["check0"]
    assert incident.cause_text == "Cause unproven, but cpu rose to 90%, usually 7-13%."


@pytest.mark.parametrize(
    ("review", "subjects", "recalled"),
    [
        ("confirmed", ["db/locks", "billing/latency", "cart/latency"], True),
        ("unreviewed", ["db/locks", "billing/latency", "cart/latency"], False),
        ("confirmed", ["search/latency", "web/latency"], False),
    ],
)
def test_a_confirmed_incident_that_looked_alike_is_recalled(review, subjects, recalled):
    reports = joined(system(*slow("web", "cart", "billing"), series("db/locks", 200)))
    span, said = (NOW - 9 * DAY, NOW - 8 * DAY), {"review": review, "note": "A lost index."}
    rows = [IncidentRow("INC-007", "check0", name, "spike", *span, **said) for name in subjects]
    expected = "Looks like INC-007 (2026-03-09, confirmed): A lost index." if recalled else ""
    assert with_recall(reports, rows)[0].incidents[0].precedent == expected


def test_whatever_moves_no_harm_is_lost_and_each_finding_is_in_one_incident():
    random = np.random.default_rng(5)
    every = [signal.series.name for signal in system()]
    for _ in range(60):
        moved = []
        for name in random.choice(every, random.integers(1, 9), replace=False):
            since = NOW - STEP * random.choice([3, 4, 5, 12, 30, 400])
            level = METRICS[name.partition("/")[2]][2] * random.choice([0.1, 3, 8])
            until, fields = since + STEP * random.choice([4, 500]), {}
            if random.random() < 0.3:  # as on a bare path, where a move for the better is a finding
                fields = {"role": "impact", "worse": "both"}
            moved.append(series(str(name), level, since, until, **fields))
        signals = system(*moved)
        calls = [call for call in [*CALLS, ("db", "web")] if random.random() < 0.7]
        reports = joined(signals[:8], signals[8:], calls=calls)
        for report, own in zip(reports, (signals[:8], signals[8:]), strict=True):
            found = sorted(finding.subject for finding in report.findings)
            assert sorted(s for i in report.incidents for s in i.subjects) == found
            harms = judge_signals(own, Rules(), NOW, 2 * HOUR, Paging(own, Rules())).findings
            assert {finding.subject for finding in harms if finding.hurts} <= set(found)
        assert all(incident.suspects for incident in all_incidents(reports))
        shown = {(i.components, i.start) for report in reports for i in report.incidents}
        assert shown == {(i.components, i.start) for i in all_incidents(reports)}


PARTIAL = [("proxy", "web")]  # as `add` finds where nothing is traced


def down(component, **when):
    signal = series(f"{component}/requests", 1e-9, **when)
    metric = Metric(f"{component}/up", kind="availability", worse="low", step_s=STEP, unit="ratio")
    values = (signal.series.values > 1).astype(float)
    band = Baseline(Band(1, 1, 1, pinned=True))
    return Signal(Series(metric.name, metric, signal.series.times, values), band)


def failing(*components):
    return [each for name in components for each in (series(f"{name}/errors", 0.5), *slow(name))]


@pytest.mark.parametrize("calls", [CALLS, PARTIAL, ()])
def test_a_component_that_is_down_outranks_its_callers_however_little_is_known(calls):
    busier = series("cart/cpu", 0.0053, usual=0.001, unit="cores")
    (incident,) = incidents(*failing("web", "cart"), busier, down("billing"), calls=calls)
    assert (names(incident)[0], incident.confidence) == ("billing", "likely")
    assert incident.suspects[0].mechanisms[0].kind == "down"


@pytest.mark.parametrize("calls", [CALLS, PARTIAL, ()])
@pytest.mark.parametrize("waits", [True, False])
def test_a_stalled_callee_outranks_the_caller_that_fails_on_it(calls, waits):
    caller = failing("cart")[: 1 + waits]
    (incident,) = incidents(*caller, series("billing/latency", 2000, usual=30), calls=calls)
    assert names(incident)[0] == "billing"


def test_a_service_with_no_known_callees_is_not_taken_for_the_end_of_the_line():
    (incident,) = incidents(*failing("web", "cart"), calls=PARTIAL)
    assert (set(names(incident)), incident.confidence) == ({"web", "cart"}, "unproven")


@pytest.mark.parametrize("calls", [CALLS, ()])
def test_a_stores_locks_do_not_rule_out_the_one_caller_that_may_hold_them(calls):
    (incident,) = incidents(*failing("billing"), series("db/locks", 200), calls=calls)
    assert (set(names(incident)), incident.confidence) == ({"billing", "db"}, "unproven")


def test_a_suspects_own_deploy_is_named_though_it_is_not_the_first():
    moved = series("cart/errors", 0.9), series("billing/errors", 0.6)
    (incident,) = incidents(*moved, calls=(), changes=[deploy("billing")])
    assert {s.component: s.change for s in incident.suspects}["billing"] == deploy("billing")


def test_an_incident_begins_and_ends_with_what_users_feel():
    harm = slow("billing", since=BEGAN - HOUR, until=BEGAN)
    (report,) = joined(system(*harm, series("billing/cpu", 90, since=BEGAN - HOUR - STEP)))
    (incident,) = report.incidents
    assert (incident.start, incident.end) == (BEGAN - HOUR, BEGAN + STEP)
    assert [context.subject for context in report.context] == ["billing/cpu"]


def logs(component, what, **traits):
    return Mechanism(component, "line", what, 100, 0, 8, count=400, is_error=True, **traits)


TIMED_OUT = [logs(name, "timed out", error_kind="wait") for name in ("web", "cart")]


@pytest.mark.parametrize(
    ("moved", "found", "first", "confidence"),
    [
        (
            failing("billing"),
            [logs("billing", "KeyError", error_kind="defect")],
            "billing",
            "likely",
        ),
        ([series("billing/latency", 2000, usual=30)], [], "billing", "likely"),
        ([], [logs("db", "waiting for a lock")], "db", "likely"),
        ([series("billing/requests", 1)], [], "billing", "unproven"),
        ([series("cart/errors", 0.9)], [], "cart", "unproven"),
    ],
    ids=["defect", "stall", "store", "no requests", "nothing"],
)
def test_time_outs_that_name_nobody_go_to_the_one_that_shows_why(moved, found, first, confidence):
    evidence = Evidence(BEGAN, (*TIMED_OUT, *found))
    (incident,) = incidents(*failing("web", "cart"), *moved, calls=(), evidence=[evidence])
    assert (names(incident)[0], incident.confidence) == (first, confidence)


def test_a_caller_that_is_answered_with_errors_is_behind_the_one_that_is_not_answered():
    found = logs("web", "status 500", error_kind="reply"), logs("cart", "pool", error_kind="pool")
    moved = series("web/errors", 0.9), series("cart/errors", 0.8)
    (incident,) = incidents(*moved, calls=(), evidence=[Evidence(BEGAN, found)])
    assert (names(incident), incident.confidence) == (["cart"], "unproven")


def test_a_vague_error_does_not_convict_a_caller_whose_callee_fails_in_silence():
    evidence = Evidence(BEGAN, (logs("web", "request failed"),))
    moved = series("web/errors", 0.5), series("cart/errors", 0.6)
    (incident,) = incidents(*moved, calls=(), evidence=[evidence])
    assert incident.confidence == "unproven"
