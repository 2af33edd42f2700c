"""Which issues `check --record` files, notes and resolves, as timelines."""

from dataclasses import replace

import pytest

from support import run, tree
from support.ledger import INDEX
from support.oncall import MISSING, SERIOUS, at, history
from support.services import NOW, replace_in
from twogate.base.times import DAY, HOUR
from twogate.base.writing import Writer
from twogate.followup.issues import change_issue

LIMITED, NO_KEY = "HTTP 429 from api.example.com", "FEED_API_KEY is not set"
WORKING = [history(name, "S" * 9, gap=12) for name in "wxyz"]


class Ledger:
    """The issues of an aeon repository."""

    def __init__(self, oncall):
        self.oncall = oncall

    @property
    def folder(self):
        return self.oncall.memory / "issues"

    def runs(self, *histories, **more):
        self.oncall.fleet(*histories, aeon=True, **more)

    def record(self, *hours, more=()):
        """The last run's lines on what it filed and resolved, such as `filed ISS-001`."""
        for hour in hours:
            self.oncall.check(hour, *more, flags=["--record"])
        lines = (line.partition(": ")[2] for line in self.oncall.last.stderr.splitlines())
        return [line for line in lines if line.startswith(("filed ISS", "resolved ISS"))]

    def put(self, number=1, skills="[digest]", **fields):
        fields = {"status": "open", "detected_by": "heartbeat", "detected_at": at(3), **fields}
        lines = "".join(f"{key}: {value}\n" for key, value in fields.items())
        text = f"---\naffected_skills: {skills}\n{lines}---\n"
        (self.folder / f"ISS-{number:03d}.md").write_text(text)

    def edit(self, old, new):
        replace_in(self.folder / "ISS-001.md", old, new)

    @property
    def issues(self):
        return self.oncall.issues

    @property
    def log(self):
        return "".join(path.read_text() for path in sorted(self.folder.parent.glob("logs/*.md")))


@pytest.fixture
def fleet(oncall):
    return Ledger(oncall)


def then(pattern, first, skill="digest", **more):
    """Later runs of a skill."""
    return history(skill, pattern, first, **more)[10:]


def test_an_outage_is_one_issue_and_a_second_run_changes_nothing(fleet):
    fleet.runs(*(history(skill, "FFF") for skill in "abc"))
    assert fleet.record(4) == ["filed ISS-001"]
    [issue] = fleet.issues
    assert (issue.affected_skills, issue.detected_by) == (("a", "b", "c"), "skill-health")
    before = tree(fleet.folder)
    assert (fleet.record(9), tree(fleet.folder)) == ([], before)


def test_numbers_follow_the_highest_file_or_row(fleet):
    fleet.runs(history("a", "FFF", error=LIMITED), history("b", "FFF", error=NO_KEY), *WORKING)
    fleet.put(7, "[other]", status="resolved")
    (fleet.folder / "INDEX.md").write_text(INDEX + "| ISS-041 | Its file is gone | low | | |\n")
    assert fleet.record(4) == ["filed ISS-042", "filed ISS-043"]


def test_a_new_cause_adds_one_dated_note(fleet):
    limited = then("FF", 4, error=LIMITED) + then("F", 7, error=LIMITED)
    fleet.runs(history("digest", "FFF", error="it broke"), limited, then("F", 6, error="it broke"))
    fleet.record(3.5, 4.5, 5.5, 6.5, 7.5)
    [issue] = fleet.issues
    assert issue.body.count("New cause") == 1
    assert "429" in issue.body.partition("New cause. digest: ")[2]
    assert issue.category == "rate-limit"


def test_an_error_that_says_nothing_is_not_a_new_cause(fleet):
    fleet.runs(history("digest", "FFF", error=NO_KEY), then("FFFF", 4, error=""))
    fleet.record(3.5, 7.5)
    assert "New cause" not in fleet.issues[0].body


@pytest.mark.parametrize("reworded", [False, True])
def test_skills_that_join_an_outage_join_its_issue_and_rename_it(fleet, reworded):
    fleet.runs(history("a", "F" * 7), history("b", "FFF", 5), history("c", "FFF", 5))
    fleet.record(3.5)
    first = fleet.issues[0].title
    if reworded:
        fleet.edit(first, "My words")
    assert fleet.record(7.5) == []
    [issue] = fleet.issues
    assert (issue.affected_skills, issue.text("kind")) == (("a", "b", "c"), "outage")
    if reworded:
        assert issue.title == "My words"
    else:
        assert issue.title != first == issue.text("former_title")
        assert f"| ISS-001 | {issue.title} |" in (fleet.folder / "INDEX.md").read_text()


def test_successes_from_before_a_silence_do_not_count_towards_leaving(fleet):
    fleet.runs(history("digest", "SS", first=120, gap=24), schedule="0 12 * * *")
    assert fleet.record(100) == ["filed ISS-001"]
    assert fleet.record(121) == []
    assert fleet.record(144.5) == ["resolved ISS-001"]
    assert "digest: 2 successes in a row" in fleet.issues[0].body


def test_a_severity_that_a_person_lowered_stays_lowered(fleet):
    fleet.runs(history("digest", "FFFF"))
    fleet.record(3.5)
    fleet.edit("\nseverity: critical", "\nseverity: low")
    fleet.record(4.5)
    assert fleet.issues[0].severity == "low"


@pytest.mark.parametrize(
    ("successes", "hour", "leaves"), [("SS", 5.1, True), ("S", 28, True), ("S", 27.9, False)]
)
def test_a_skill_leaves_after_two_successes_or_one_and_a_quiet_day(fleet, successes, hour, leaves):
    fleet.runs(history("digest", "FFF" + successes))
    assert (fleet.record(3.5, hour) == ["resolved ISS-001"]) is leaves
    assert fleet.issues[0].is_open is not leaves


def test_an_issue_is_resolved_only_when_its_last_skill_leaves(fleet):
    fleet.runs(history("a", "FFFSSS"), *(history(skill, "FFFFFSSS") for skill in "bc"))
    fleet.record(3.5, 6.5)
    assert (fleet.issues[0].status, fleet.issues[0].affected_skills) == ("open", ("b", "c"))
    fleet.record(8.5)
    [issue] = fleet.issues
    assert (issue.status, issue.resolved_at) == ("resolved", NOW + 8.5 * HOUR)
    assert set(issue.affected_skills) == {"a", "b", "c"}


def test_a_skill_that_left_a_live_outage_and_fails_again_rejoins_it(fleet):
    fleet.runs(history("a", "FFFSSFFF"), *(history(skill, "F" * 8) for skill in "bc"))
    fleet.record(3.5, 5.5, 8.5)
    assert [issue.affected_skills for issue in fleet.issues] == [("b", "c", "a")]


def test_a_job_that_keeps_failing_half_its_runs_is_one_issue_with_no_all_clear(oncall):
    oncall.fleet(history("digest", "FFFFFFSSFFFSFFSSFFFSSFF", gap=5))
    assert "cleared" not in " ".join(oncall.news(range(27, 115, 5)).values())
    assert [issue.status for issue in oncall.issues] == ["open"]


def test_successes_do_not_end_trouble_that_they_do_not_cure(oncall):
    runs = history("digest", "S" * 8)
    oncall.fleet([replace(each, score=1 if each.ts > NOW else 5) for each in runs])
    assert statuses(oncall, 4.5, 8.5) == ["open"]


@pytest.mark.parametrize("how", ["disabled", "no run since", "error", "muted", "narrowed"])
def test_what_does_not_show_recovery_resolves_nothing(fleet, how):
    other, more = history("other", "S" * 40, gap=24), ()
    fleet.runs(history("digest", "FFFSS" if how in ("error", "narrowed") else "FFF"), other)
    assert fleet.record(3.5) == ["filed ISS-001"]
    if how == "disabled":
        replace_in(fleet.oncall.home / "fleet" / "aeon.yml", "enabled: true", "enabled: false")
    elif how == "error":
        (fleet.oncall.home / "fleet" / "aeon.yml").write_text("skills: [\n")
    elif how == "muted":
        mute = ("--match", "* / digest", "--cause", "Known.", "--ceiling", "failures > 99")
        run("chronic", "add", "Flaky", *mute, "--at", at(4), code=0)
    elif how == "narrowed":
        more = ("--skill", "other")
    fleet.record(30 * 24 if how == "no run since" else 30, more=more)
    assert [issue.status for issue in fleet.issues] == ["open"]


def test_a_narrowed_report_files_only_for_its_skill(fleet):
    fleet.runs(history("a", "FFF"), history("b", "FFF"))
    fleet.record(4, more=("--skill", "b"))
    assert [issue.affected_skills for issue in fleet.issues] == [("b",)]


def test_a_return_is_a_new_related_issue_and_the_old_one_is_untouched(fleet):
    fleet.runs(history("digest", "FFFSSFFF"))
    fleet.record(3.5, 5.5)
    before = (fleet.folder / "ISS-001.md").read_bytes()
    assert fleet.record(8.5) == ["filed ISS-002"]
    assert fleet.issues[1].related == ("ISS-001",)
    assert (fleet.folder / "ISS-001.md").read_bytes() == before


def test_an_issue_closed_by_hand_is_refiled_only_after_another_failure(fleet):
    fleet.runs(history("digest", "FFFF"))
    fleet.record(3.25)
    fleet.edit("status: open", "status: resolved")
    assert (fleet.record(3.75), fleet.record(4.5)) == ([], ["filed ISS-002"])


def test_wontfix_is_not_refiled_for_its_cause_but_another_cause_is(fleet):
    fleet.runs(history("digest", "FFFF", error=LIMITED), then("FFFFF", 30, error=NO_KEY))
    fleet.record(3.5)
    fleet.edit("status: open", "status: wontfix")
    assert (fleet.record(20), fleet.record(35)) == ([], ["filed ISS-002"])


@pytest.mark.parametrize(
    ("theirs", "error", "filed"),
    [
        ("rate-limit", LIMITED, []),
        ("unknown", LIMITED, []),
        ("config", "it broke", []),
        ("prompt-bug", LIMITED, ["filed ISS-002"]),
    ],
)
def test_someone_elses_issue_covers_a_skill_unless_the_causes_differ(fleet, theirs, error, filed):
    fleet.runs(history("digest", "FFFSS", error=error))
    fleet.put(category=theirs)
    before = (fleet.folder / "ISS-001.md").read_bytes()
    assert fleet.record(3.5) == filed
    fleet.record(6)
    assert (fleet.folder / "ISS-001.md").read_bytes() == before


def test_someone_elses_issue_may_name_a_chain_without_its_prefix(oncall):
    oncall.fleet(history("chain:digest", "FFF"))
    fleet = Ledger(oncall)
    fleet.folder.mkdir(parents=True)
    fleet.put()
    [message] = oncall.check(4)
    assert (len(oncall.issues), message["findings"][0]["issue"]) == (1, "ISS-001")


def test_an_old_issue_that_the_skill_worked_through_does_not_hide_a_new_failure(fleet):
    fleet.runs(history("digest", "FFF", error="it broke"))
    fleet.put(category="prompt-bug", detected_at=at(-240))
    assert fleet.record(4) == ["filed ISS-002"]


def test_an_issue_from_aeons_own_health_skill_is_carried_on(fleet):
    fleet.runs(history("digest", "FFFSS"))
    fleet.put(detected_by="skill-health", title="Down: all of it", category="config")
    assert (fleet.record(3.5), fleet.record(6)) == ([], ["resolved ISS-001"])
    assert "\ntitle: Down: all of it\n" in (fleet.folder / "ISS-001.md").read_text()


def test_an_aeon_repository_with_no_index_gets_no_issue(fleet):
    fleet.runs(history("digest", "FFF"))
    (fleet.folder / "INDEX.md").unlink()
    assert (fleet.record(4), fleet.issues) == ([], [])
    assert "SKILL_HEALTH_ISSUE_TRACKER_MISSING" in fleet.log
    assert "INDEX.md is missing" in fleet.oncall.last.stderr


@pytest.mark.parametrize("name", ["INDEX.md", "ISS-001.md"])
def test_a_merge_conflict_stops_the_filing_with_nothing_changed(fleet, name):
    later = then("FFFF", 4, error=NO_KEY)
    fleet.runs(history("digest", "FFF"), later, history("new", "FFF", 5), *WORKING)
    fleet.record(3.5)
    with (fleet.folder / name).open("a") as file:
        file.write("<<<<<<< HEAD\n")
    before = tree(fleet.folder)
    fleet.record(8)
    assert f"{name}:" in fleet.oncall.last.stderr
    assert "unresolved merge" in fleet.oncall.last.stderr
    assert tree(fleet.folder) == before


def test_the_daily_log_marks_clean_and_unchanged_runs(fleet):
    fleet.runs(*(history(skill, "FFF" + "S" * 20) for skill in "abc"))
    fleet.record(3.25, 3.5, 24)
    filed, unchanged, clean = fleet.log.split("### skill-health\n")[1:]
    assert "- filed: ISS-001\n- resolved: none\n- open: 1\n- systemic: " in filed
    assert "SKILL_HEALTH" not in filed
    assert unchanged.rstrip().endswith("- SKILL_HEALTH_NOOP")
    assert clean.endswith("- resolved: ISS-001\n- open: 0\n- systemic: none\n- SKILL_HEALTH_OK\n")


def test_changing_an_issue_moves_its_row_and_a_closed_one_is_never_edited(fleet):
    fleet.runs(history("digest", "FFF"))
    fleet.record(4)
    memory, link = fleet.oncall.memory, "https://example.com/pull/3"
    change_issue(memory, "ISS-001", Writer(), NOW + DAY, status="resolved", fields={"fix_pr": link})
    row = f"| ISS-001 | {fleet.issues[0].title} | critical | {link} | 2026-03-19 |\n"
    assert (fleet.folder / "INDEX.md").read_text() == INDEX + row
    before = tree(fleet.folder)
    assert not change_issue(memory, "ISS-001", Writer(), NOW, status="open", note="Hm.").is_open
    assert tree(fleet.folder) == before


def statuses(oncall, *hours):
    oncall.news(hours)
    return [issue.status for issue in oncall.issues]


def test_an_incident_that_already_ended_opens_none(oncall):
    oncall.service(p99=[(0, 1, SERIOUS)])
    assert (statuses(oncall, 1.5), len(oncall.rows)) == ([], 1)
    assert not (oncall.memory / "issues" / "INDEX.md").exists()


def test_a_flapping_metric_is_one_issue(oncall):
    oncall.service(p99=[(hour, hour + 1, SERIOUS) for hour in (0, 20, 40)])
    assert statuses(oncall, *(hour + 0.5 for hour in range(0, 55, 5))) == ["open"]


@pytest.mark.parametrize(("hour", "status"), [(25.9, "open"), (26, "resolved")])
def test_a_metric_leaves_a_day_after_its_trouble_ended(oncall, hour, status):
    oncall.service(p99=[(0, 2, SERIOUS)])
    assert statuses(oncall, 0.5, 3, hour) == [status]


def test_a_metric_with_no_samples_does_not_leave(oncall):
    oncall.service(p99=[(0, 1, SERIOUS), (1, 99, MISSING)], cpu=[])
    assert statuses(oncall, 0.5, 50) == ["open"]


def test_healthchecks_share_a_ledger_without_touching_each_others_issues(oncall):
    oncall.service("api", p99=[(0, 1, SERIOUS)])
    oncall.service("worker", p99=[(0, 1, SERIOUS)])
    for hour, name in [(0.5, "api"), (0.5, "worker"), (48, "worker")]:
        oncall.check(hour, name)
    assert statuses(oncall) == ["open", "resolved"]
