import numpy as np
import pytest

from support.services import NOW, STEP, entry, signal, threshold
from twogate.base.times import HOUR, MINUTE
from twogate.judge.causes.incidents import Judged, join_reports
from twogate.judge.service import judge_service
from twogate.model.hours import parse_hours
from twogate.model.report import Report, Unknown, exit_code
from twogate.model.rules import Rules
from twogate.model.series import Missing

HIGH, LOW, FINE = [400] * 4, [10] * 4, [100] * 4


def judge(*signals, at=NOW, missing=(), **rules):
    report = judge_service("api", signals, missing, Rules(**rules), at, 2 * HOUR)
    return join_reports([Judged(report, signals)], 30 * MINUTE)[0]


def found(report):
    return {finding.subject: finding for finding in report.findings}


def whys(report):
    return {context.subject: context.why for context in report.context}


def test_an_impact_metric_opens_the_second_gate_for_itself():
    finding = found(judge(signal("p99", HIGH, worse="high")))["p99"]
    assert (finding.kind, finding.start, finding.end) == ("spike", NOW - 3 * STEP, None)
    assert (
        finding.evidence == "above its band (400, usually 50-150) in 4 of 24 samples, since 11:45Z"
    )


def test_a_value_on_the_edge_of_its_band_is_inside_it():
    assert judge(signal("p99", [150] * 4)).verdict == "healthy"
    assert judge(signal("p99", [150.1] * 4)).verdict == "findings"


def test_one_stray_sample_is_context_and_two_are_a_finding():
    assert whys(judge(signal("p99", [400, 100]))) == {"p99": "brief"}
    assert judge(signal("p99", [400, 400, 100])).verdict == "findings"


def test_one_sample_that_covers_an_hour_counts_alone():
    assert judge(signal("p99", [400], step=HOUR)).verdict == "findings"


@pytest.mark.parametrize("metric", [{"role": "context"}, {"worse": "low"}])
def test_the_baseline_gate_alone_makes_context(metric):
    report = judge(signal("cpu", HIGH, **metric), signal("p99", FINE))
    assert (report.verdict, whys(report)) == ("healthy", {"cpu": "no-impact"})


@pytest.mark.parametrize(("quiet_samples", "together"), [(10, True), (11, False)])
def test_context_becomes_a_finding_only_around_the_time_of_impact(quiet_samples, together):
    report = judge(signal("cpu", HIGH + [100] * quiet_samples, role="context"), signal("p99", HIGH))
    assert ("cpu" in found(report)) == together


def test_findings_that_move_together_are_one_incident_with_the_first_mover_first():
    report = judge(signal("p99", HIGH), signal("cpu", HIGH * 2, role="context"))
    assert [incident.subjects for incident in report.incidents] == [("cpu", "p99")]
    assert found(report)["p99"].moved_with[0].startswith("cpu above its band")


def test_findings_far_apart_are_two_incidents():
    report = judge(signal("errors", HIGH + [100] * 18), signal("p99", HIGH))
    assert [incident.subjects for incident in report.incidents] == [("p99",), ("errors",)]


def test_a_declared_dependency_comes_before_what_moved_first():
    report = judge(signal("p99", HIGH * 2, depends_on=("db",)), signal("db", HIGH, role="context"))
    assert report.incidents[0].subjects == ("db", "p99")


def test_impact_caps_severity():
    findings = found(judge(signal("cpu", [9000] * 4, role="context"), signal("p99", [160] * 4)))
    assert findings["cpu"].severity == findings["p99"].severity == "medium"


def test_a_fault_that_ended_in_the_window_is_shown_with_its_end():
    assert found(judge(signal("p99", HIGH + [100] * 23)))["p99"].end == NOW - 22 * STEP
    assert judge(signal("p99", HIGH + [100] * 24)).verdict == "healthy"


def test_later_samples_are_not_seen():
    assert judge(signal("p99", HIGH), at=NOW - 4 * STEP).verdict == "healthy"


@pytest.mark.parametrize(("value", "verdict"), [(120, "healthy"), (120.5, "findings")])
def test_a_hard_threshold_opens_both_gates_inside_the_band(value, verdict):
    report = judge(signal("cpu", [value], role="context"), thresholds=(threshold("c*", "> 120"),))
    assert report.verdict == verdict


@pytest.mark.parametrize(("samples", "verdict"), [(3, "healthy"), (4, "findings")])
def test_for_is_elapsed_time(samples, verdict):
    rule = threshold("p99", "> 120 for 15m")
    assert judge(signal("p99", [130] * samples), thresholds=(rule,)).verdict == verdict


def test_a_hole_in_the_samples_does_not_count_as_time_in_breach():
    holed = signal("p99", [130] * 2)
    holed.series.times[:-1] -= HOUR
    assert not judge(holed, thresholds=(threshold("p99", "> 120 for 15m"),)).findings


def test_a_hard_threshold_needs_no_baseline():
    report = judge(signal("dlq", [500], band=None), thresholds=(threshold("dlq", "> 200"),))
    assert (found(report)["dlq"].kind, report.unknown[0].why) == ("threshold", "no baseline yet")


@pytest.mark.parametrize(
    ("late_s", "verdict"), [(15 * MINUTE, "healthy"), (16 * MINUTE, "unknown")]
)
def test_stale_samples_are_unknown(late_s, verdict):
    assert judge(signal("p99", FINE, end=NOW - late_s)).verdict == verdict


@pytest.mark.parametrize(("kept", "verdict"), [(6, "healthy"), (5, "unknown")])
def test_a_nearly_empty_window_is_unknown(kept, verdict):
    holed = signal("p99", FINE)
    holed.series.times[:-kept] -= 3 * HOUR
    assert judge(holed).verdict == verdict


def test_a_daily_metric_is_judged_on_its_newest_sample():
    assert judge(signal("jobs", [400], step=24 * HOUR, end=NOW - 9 * HOUR)).verdict == "findings"


def test_one_missing_metric_makes_the_rest_unknown_but_hides_no_finding():
    gap = [Missing("lag", "no samples")]
    assert judge(signal("p99", FINE), missing=gap).verdict == "unknown"
    assert judge(signal("p99", HIGH), missing=gap).verdict == "findings"


def test_nothing_to_judge_is_not_healthy():
    assert judge().verdict == "unknown"


@pytest.mark.parametrize(("value", "muted"), [(900, True), (901, False)])
def test_a_chronic_entry_mutes_up_to_its_ceiling(value, muted):
    report = judge(signal("p99", [value] * 4), chronic=(entry(),))
    assert (whys(report) == {"p99": "chronic"}) == muted
    assert report.context[0].entry == "Known" if muted else "ceiling" in report.findings[0].evidence


@pytest.mark.parametrize(("samples", "muted"), [(3, True), (4, False)])
def test_a_ceiling_with_a_duration_must_be_passed_for_that_long(samples, muted):
    report = judge(signal("p99", HIGH + [999] * samples), chronic=(entry(ceiling="> 900 for 15m"),))
    assert (report.verdict == "healthy") == muted


def test_an_entry_for_a_rise_does_not_mute_a_fall():
    assert judge(signal("p99", LOW), chronic=(entry(),)).verdict == "findings"
    assert judge(signal("p99", LOW), chronic=(entry(ceiling="< 5"),)).verdict == "healthy"


@pytest.mark.parametrize(
    ("fields", "muted"),
    [
        ({"expires": NOW + 1}, True),
        ({"expires": NOW}, False),
        ({"status": "proposed"}, False),
        ({"fault": "unreadable"}, False),
        ({"release_only": True}, False),
        ({"subject": "p9*"}, True),
        ({"subject": "p50"}, False),
        ({"when": parse_hours("11:00-11:55")}, True),
        ({"when": parse_hours("11:00-11:50")}, False),
        ({"when": parse_hours("Wed")}, True),
        ({"when": parse_hours("weekends")}, False),
    ],
)
def test_only_an_entry_in_force_mutes(fields, muted):
    assert (judge(signal("p99", HIGH), chronic=(entry(**fields),)).verdict == "healthy") == muted


def test_a_muted_spell_stays_muted_as_it_leaves_the_window():
    spell = signal("p99", HIGH + [100] * 30, end=NOW + 30 * STEP)
    rules = (entry(when=parse_hours("11:00-11:55")),)
    assert {judge(spell, at=NOW + n * STEP, chronic=rules).verdict for n in range(30)} == {
        "healthy"
    }


def test_a_release_only_entry_mutes_during_a_release():
    assert not judge(
        signal("p99", HIGH), chronic=(entry(release_only=True),), releasing=True
    ).findings


def test_a_muted_signal_does_not_open_the_impact_gate_for_others():
    report = judge(signal("p99", HIGH), signal("cpu", HIGH, role="context"), chronic=(entry(),))
    assert whys(report) == {"p99": "chronic", "cpu": "no-impact"}


def test_every_finding_belongs_to_exactly_one_incident():
    random = np.random.default_rng(3)
    for _ in range(40):
        tails = [[100] * random.integers(9) + HIGH + [100] * random.integers(26) for _ in range(5)]
        roles = random.choice(["impact", "context"], 5)
        report = judge(*(signal(f"m{n}", tails[n], role=roles[n]) for n in range(5)))
        assert sorted(s for i in report.incidents for s in i.subjects) == sorted(found(report))


def test_findings_win_over_bad_input_and_that_over_unknown():
    healthy, findings = judge(signal("p99", FINE)), judge(signal("p99", HIGH))
    bad, unknown = (
        Report("a", NOW, 1, error="bad"),
        Report("b", NOW, 1, unknown=(Unknown("x", ""),)),
    )
    reports = [healthy, unknown, bad, findings]
    assert [exit_code(reports[:n]) for n in (1, 2, 3, 4)] == [0, 3, 2, 1]
