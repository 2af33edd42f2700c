from dataclasses import replace

import pytest

from support import tree
from support.ledger import (
    INDEX,
    T0,
    failing,
    fleet_report,
    record,
    service_report,
    spike,
    target,
    working,
)
from twogate.base.errors import InputError
from twogate.base.times import DAY, HOUR, iso
from twogate.base.writing import Writer
from twogate.followup.issues import change_issue
from twogate.home.issues import read_issues
from twogate.model.report import Context, SkillHealth, Unknown


class Ledger:
    def __init__(self, folder, **kind):
        self.target, self.folder = target(folder, **kind), folder / "memory" / "issues"

    def record(self, report):
        return record(self.target, report, Writer())

    def put(self, number=1, **fields):
        fields = {"status": "open", "detected_by": "heartbeat", "detected_at": iso(T0), **fields}
        lines = "".join(f"{key}: {value}\n" for key, value in fields.items())
        text = f"---\naffected_skills: [digest]\n{lines}---\n"
        (self.folder / f"ISS-{number:03d}.md").write_text(text)

    @property
    def issues(self):
        return read_issues(self.folder)

    @property
    def log(self):
        return "".join(path.read_text() for path in sorted(self.folder.parent.glob("logs/*.md")))


@pytest.fixture
def fleet(tmp_path):
    ledger = Ledger(tmp_path, source="aeon")
    ledger.folder.mkdir(parents=True)
    (ledger.folder / "INDEX.md").write_text(INDEX)
    return ledger


@pytest.fixture
def service(tmp_path):
    return Ledger(tmp_path)


def recovered(at, successes=2, last_success=None, skill="digest"):
    return fleet_report(at, skills={skill: working(successes, last_success or at)})


def test_an_incident_is_one_issue_and_a_second_run_changes_nothing(fleet):
    report = fleet_report(T0, failing("a"), failing("b"), failing("c"), outage=True)
    result = fleet.record(report)
    assert (result.filed, set(result.by_subject.values())) == (("ISS-001",), {"ISS-001"})
    [issue] = fleet.issues
    assert (issue.affected_skills, issue.detected_by) == (("a", "b", "c"), "skill-health")
    before = tree(fleet.folder)
    assert fleet.record(replace(report, at=T0 + 5 * HOUR)).filed == ()
    assert tree(fleet.folder) == before


def test_numbers_follow_the_highest_file_or_row(fleet):
    fleet.put(7, status="resolved", affected_skills="[other]")
    (fleet.folder / "INDEX.md").write_text(INDEX + "| ISS-041 | Its file is gone | low | | |\n")
    assert fleet.record(fleet_report(T0, failing("a"), failing("b"))).filed == (
        "ISS-042",
        "ISS-043",
    )


def test_an_incident_that_already_ended_opens_none(service):
    assert service.record(service_report(T0, spike(end=T0 - 60))).filed == ()
    assert not (service.folder / "INDEX.md").exists()


def test_a_new_cause_adds_one_dated_note(fleet):
    fleet.record(fleet_report(T0, failing()))
    limited = failing(cause="429 from api.example.com", category="rate-limit")
    for hours, finding in enumerate([limited, limited, failing(), limited], 1):
        fleet.record(fleet_report(T0 + hours * HOUR, finding))
    [issue] = fleet.issues
    assert issue.body.count("New cause") == 1
    assert f"{iso(T0 + HOUR)}: New cause. digest: 3 failures in a row. Cause: 429" in issue.body
    assert issue.category == "rate-limit"


def test_skills_that_join_an_outage_join_its_issue(fleet):
    fleet.record(fleet_report(T0, failing("a", severity="high")))
    result = fleet.record(fleet_report(T0 + HOUR, *map(failing, "abc"), outage=True))
    [issue] = fleet.issues
    assert (result.filed, issue.affected_skills) == ((), ("a", "b", "c"))
    assert "| ISS-001 | Outage | critical |" in (fleet.folder / "INDEX.md").read_text()
    assert issue.text("former_title") == "a failing"


def test_a_title_that_a_person_reworded_survives_the_outage(fleet):
    fleet.record(fleet_report(T0, failing("a")))
    change_issue(fleet.target.memory, "ISS-001", Writer(), T0, fields={"title": "My words"})
    fleet.record(fleet_report(T0 + HOUR, *map(failing, "abc"), outage=True))
    assert (fleet.issues[0].title, fleet.issues[0].text("kind")) == ("My words", "outage")


def test_successes_from_before_a_silence_do_not_count_towards_leaving(fleet):
    def report(hours, successes, *findings):
        at = T0 + hours * HOUR
        health = SkillHealth("HEALTHY", last_success=at, successes_in_a_row=successes)
        return fleet_report(at, *findings, skills={"digest": health})

    fleet.record(report(0, 40, failing(kind="silent")))
    assert fleet.record(report(1, 41)).resolved == ()
    assert fleet.record(report(2, 42)).resolved == ("ISS-001",)
    assert "digest: 2 successes in a row" in fleet.issues[0].body


def test_a_severity_that_a_person_lowered_stays_lowered(fleet):
    fleet.record(fleet_report(T0, failing()))
    change_issue(fleet.target.memory, "ISS-001", Writer(), T0, fields={"severity": "low"})
    fleet.record(fleet_report(T0 + HOUR, failing()))
    assert fleet.issues[0].severity == "low"


@pytest.mark.parametrize(
    ("successes", "quiet_s", "leaves"), [(2, 0, True), (1, DAY, True), (1, DAY - 1, False)]
)
def test_a_skill_leaves_after_two_successes_or_one_and_a_quiet_day(
    fleet, successes, quiet_s, leaves
):
    fleet.record(fleet_report(T0, failing()))
    result = fleet.record(recovered(T0 + HOUR + quiet_s, successes, T0 + HOUR))
    assert (result.resolved == ("ISS-001",)) is leaves
    assert fleet.issues[0].is_open is not leaves


def test_an_issue_is_resolved_only_when_its_last_skill_leaves(fleet):
    fleet.record(fleet_report(T0, *map(failing, "ab"), outage=True))
    fleet.record(fleet_report(T0 + HOUR, failing("b"), skills={"a": working(2, T0 + HOUR)}))
    assert (fleet.issues[0].status, fleet.issues[0].affected_skills) == ("open", ("b",))
    fleet.record(recovered(T0 + DAY, skill="b"))
    [issue] = fleet.issues
    assert (issue.status, issue.resolved_at) == ("resolved", T0 + DAY)
    assert set(issue.affected_skills) == {"a", "b"}


def test_a_skill_that_left_a_live_outage_and_fails_again_rejoins_it(fleet):
    fleet.record(fleet_report(T0, *map(failing, "ab"), outage=True))
    fleet.record(fleet_report(T0 + HOUR, failing("b"), skills={"a": working(2, T0 + HOUR)}))
    fleet.record(fleet_report(T0 + DAY, *map(failing, "ab")))
    assert [issue.affected_skills for issue in fleet.issues] == [("b", "a")]


def test_a_poor_rate_that_outlasts_the_failures_neither_holds_nor_refiles(fleet):
    fleet.record(fleet_report(T0, failing()))
    lingering = fleet_report(
        T0 + DAY, failing(), skills={"digest": working(2, T0 + DAY, "DEGRADED")}
    )
    assert fleet.record(lingering).resolved == ("ISS-001",)
    assert fleet.record(replace(lingering, at=T0 + 2 * DAY)).filed == ()


@pytest.mark.parametrize("kind", ["quality", "flapping", "silent"])
def test_successes_do_not_end_trouble_that_they_do_not_cure(fleet, kind):
    for at in (T0, T0 + DAY):
        fleet.record(fleet_report(at, failing(kind=kind), skills={"digest": working(9, at)}))
    assert [issue.status for issue in fleet.issues] == ["open"]


@pytest.mark.parametrize(
    "report",
    [
        fleet_report(T0 + DAY),
        fleet_report(T0 + DAY, skills={"digest": SkillHealth("NO DATA")}),
        recovered(T0 + DAY, 50, last_success=T0 - DAY),
        replace(recovered(T0 + DAY), error="aeon.yml:3: invalid YAML"),
        replace(recovered(T0 + DAY), unknown=(Unknown("digest", "unreadable"),)),
        replace(
            recovered(T0 + DAY),
            context=(Context("digest", "failing", "low", 0, "", why="chronic"),),
        ),
        replace(recovered(T0 + DAY), only_skill="other"),
    ],
    ids=["absent", "no data", "no run since", "error", "unknown", "muted", "narrowed to another"],
)
def test_what_does_not_show_recovery_resolves_nothing(fleet, report):
    fleet.record(fleet_report(T0, failing()))
    before = tree(fleet.folder)
    assert fleet.record(report).open == ("ISS-001",)
    assert tree(fleet.folder) == before


def test_a_narrowed_report_files_only_for_its_skill(fleet):
    fleet.record(fleet_report(T0, *map(failing, "ab"), only_skill="b"))
    assert [issue.affected_skills for issue in fleet.issues] == [("b",)]


def test_a_return_is_a_new_related_issue_and_the_old_one_is_untouched(fleet):
    fleet.record(fleet_report(T0, failing()))
    fleet.record(recovered(T0 + DAY))
    before = (fleet.folder / "ISS-001.md").read_bytes()
    assert fleet.record(fleet_report(T0 + 2 * DAY, failing())).filed == ("ISS-002",)
    assert fleet.issues[1].related == ("ISS-001",)
    assert (fleet.folder / "ISS-001.md").read_bytes() == before


def test_an_issue_closed_by_hand_is_refiled_only_after_another_failure(fleet):
    report = fleet_report(T0, failing())
    fleet.record(report)
    change_issue(fleet.target.memory, "ISS-001", Writer(), T0 + HOUR, status="resolved")
    assert fleet.record(replace(report, at=T0 + 2 * HOUR)).filed == ()
    assert fleet.record(fleet_report(T0 + 2 * HOUR, failing())).filed == ("ISS-002",)


def test_wontfix_is_not_refiled_for_its_cause_but_another_cause_is(fleet):
    fleet.record(fleet_report(T0, failing(cause="410 gone")))
    change_issue(fleet.target.memory, "ISS-001", Writer(), T0, status="wontfix")
    same = fleet.record(fleet_report(T0 + 30 * DAY, failing(cause="410 gone")))
    assert (same.filed, same.open, same.by_subject) == ((), (), {"digest": "ISS-001"})
    assert fleet.record(fleet_report(T0 + 31 * DAY, failing(cause="401"))).filed == ("ISS-002",)


@pytest.mark.parametrize(
    ("theirs", "ours", "filed"),
    [
        ("rate-limit", "rate-limit", ()),
        ("unknown", "rate-limit", ()),
        ("config", "unknown", ()),
        ("prompt-bug", "rate-limit", ("ISS-002",)),
    ],
)
def test_someone_elses_issue_covers_a_skill_unless_the_causes_differ(fleet, theirs, ours, filed):
    fleet.put(category=theirs)
    before = (fleet.folder / "ISS-001.md").read_bytes()
    assert fleet.record(fleet_report(T0, failing(category=ours))).filed == filed
    fleet.record(recovered(T0 + DAY))
    assert (fleet.folder / "ISS-001.md").read_bytes() == before


def test_someone_elses_issue_may_name_a_chain_without_its_prefix(fleet):
    fleet.put()
    result = fleet.record(fleet_report(T0, failing("chain:digest")))
    assert (result.filed, result.by_subject) == ((), {"chain:digest": "ISS-001"})


def test_an_error_that_says_nothing_is_not_a_new_cause(fleet):
    fleet.record(fleet_report(T0, failing(cause="401")))
    assert fleet.record(fleet_report(T0 + HOUR, failing(cause="no usable error"))).noted == ()


def test_an_old_issue_that_the_skill_worked_through_does_not_hide_a_new_failure(fleet):
    fleet.put(category="prompt-bug", detected_at=iso(T0 - 10 * DAY))
    health = SkillHealth("CRITICAL", last_success=T0 - DAY, last_failure=T0)
    assert fleet.record(fleet_report(T0, failing(), skills={"digest": health})).filed


def test_an_issue_from_aeons_own_health_skill_is_carried_on(fleet):
    fleet.put(detected_by="skill-health", title="Down: all of it", category="config")
    assert fleet.record(fleet_report(T0, failing())).filed == ()
    assert fleet.record(recovered(T0 + DAY)).resolved == ("ISS-001",)
    assert "\ntitle: Down: all of it\n" in (fleet.folder / "ISS-001.md").read_text()


def test_an_aeon_repository_with_no_index_gets_no_issue(tmp_path):
    fleet = Ledger(tmp_path, source="aeon")
    assert fleet.record(fleet_report(T0, failing())).tracker_missing
    assert not fleet.folder.exists()
    assert "SKILL_HEALTH_ISSUE_TRACKER_MISSING" in fleet.log


def test_a_flapping_metric_is_one_issue(service):
    for hour in range(0, 100, 5):
        at = T0 + hour * HOUR
        service.record(service_report(at, *([] if hour % 20 else [spike(start=at - 600)])))
    assert [issue.status for issue in service.issues] == ["open"]


@pytest.mark.parametrize(("after_s", "resolved"), [(DAY - 1, ()), (DAY, ("ISS-001",))])
def test_a_metric_leaves_once_it_is_healthy_a_day_after_its_last_finding(
    service, after_s, resolved
):
    service.record(service_report(T0, spike()))
    service.record(service_report(T0 + 3 * HOUR, spike(end=T0 + 2 * HOUR)))
    assert service.record(service_report(T0 + 2 * HOUR + after_s)).resolved == resolved


def test_a_metric_with_no_samples_does_not_leave(service):
    service.record(service_report(T0, spike()))
    assert service.record(service_report(T0 + 9 * DAY, healthy=["cpu"])).open == ("ISS-001",)


def test_healthchecks_share_a_ledger_without_touching_each_others_issues(service, tmp_path):
    neighbour = Ledger(tmp_path, name="worker")
    service.record(service_report(T0, spike()))
    assert neighbour.record(service_report(T0, spike())).open == ("ISS-002",)
    assert neighbour.record(service_report(T0 + 2 * DAY)).resolved == ("ISS-002",)
    assert [issue.status for issue in service.issues] == ["open", "resolved"]


@pytest.mark.parametrize("name", ["INDEX.md", "ISS-001.md"])
def test_a_merge_conflict_stops_the_recording_with_nothing_changed(fleet, name):
    fleet.record(fleet_report(T0, failing()))
    with (fleet.folder / name).open("a") as file:
        file.write("<<<<<<< HEAD\n")
    before = tree(fleet.target.memory)
    with pytest.raises(InputError, match=rf"{name}:\d+: unresolved merge"):
        fleet.record(fleet_report(T0 + HOUR, failing("new"), failing(cause="401")))
    assert tree(fleet.target.memory) == before


def test_a_dry_run_shows_the_issue_and_writes_nothing(service, tmp_path):
    writer = Writer(dry_run=True)
    assert record(service.target, service_report(T0, spike()), writer).filed == ("ISS-001",)
    assert "+| ISS-001 | api: p99 spike |" in writer.diff()
    assert list(tmp_path.iterdir()) == []


def test_the_daily_log_marks_clean_and_unchanged_runs(fleet):
    down = fleet_report(T0, *map(failing, "ab"), outage=True)
    well = fleet_report(T0 + 2 * DAY, skills=dict.fromkeys("ab", working(2, T0 + DAY)))
    for report in (down, replace(down, at=T0 + DAY), well):
        fleet.record(report)
    filed, unchanged, clean = fleet.log.split("### skill-health\n")[1:]
    assert "- filed: ISS-001\n- resolved: none\n- open: 1\n- systemic: Outage\n" in filed
    assert "SKILL_HEALTH" not in filed
    assert unchanged.endswith("- SKILL_HEALTH_NOOP\n")
    assert clean.endswith("- resolved: ISS-001\n- open: 0\n- systemic: none\n- SKILL_HEALTH_OK\n")


def test_changing_an_issue_moves_its_row_and_a_closed_one_is_never_edited(fleet):
    fleet.record(fleet_report(T0, failing()))
    memory, link = fleet.target.memory, "https://example.com/pull/3"
    change_issue(memory, "ISS-001", Writer(), T0, status="resolved", fields={"fix_pr": link})
    row = f"| ISS-001 | digest failing | critical | {link} | 2026-03-16 |\n"
    assert (fleet.folder / "INDEX.md").read_text() == INDEX + row
    before = tree(fleet.folder)
    assert not change_issue(memory, "ISS-001", Writer(), T0, status="open", note="Hm.").is_open
    assert tree(fleet.folder) == before
