import json
import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from support import real_data, run, run_json
from support.claude import NOON, config, history, skill_log, write_lines
from support.fleets import detailed, runs, write_log
from twogate.base.times import HOUR, iso
from twogate.skills.stability import slowdown, stability

GOOD, BAD = ["success"], ["failure"]


def reviewed(*options):
    return {skill["skill"]: skill for skill in run_json("review", *options, code=0)["skills"]}


def kinds(skill):
    return {concern["kind"]: concern["urgency"] for concern in skill["concerns"]}


@pytest.fixture
def skills():
    skill_log("kit:steady", GOOD * 50 + BAD + GOOD * 49)
    skill_log("kit:dead", BAD * 12, error="KeyError: 'items'")
    skill_log("docs:shaky", GOOD * 30 + BAD * 2 + GOOD + BAD * 2 + GOOD + BAD + GOOD * 3)


def test_one_failure_in_a_hundred_is_stable_and_always_failing_is_broken(skills):
    found = reviewed()
    steady, dead = found["kit:steady"], found["kit:dead"]
    assert (steady["stability"], steady["stability_gap"], kinds(steady)) == ("stable", 0.09, {})
    assert (dead["stability"], kinds(dead)) == ("broken", {"broken": "now"})
    assert list(found) == ["kit:dead", "docs:shaky", "kit:steady"]


def test_a_few_old_successes_do_not_make_a_dead_skill_stable():
    assert stability([1] * 3 + [0] * 97, graded=False).level == "broken"
    assert stability([1] * 90 + [0] * 10, graded=False).level == "critical"


@pytest.mark.parametrize(
    ("gap", "level"),
    [
        (0.19, "stable"),
        (0.2, "monitor"),
        (0.3, "monitor"),
        (0.31, "unstable"),
        (0.5, "unstable"),
        (0.51, "critical"),
    ],
)
def test_the_gap_of_grades_is_mean_minus_minimum(gap, level):
    measure = stability([0.1 + gap * 1.25] * 4 + [0.1], graded=True)
    assert (measure.gap, measure.level) == (pytest.approx(gap), level)


@pytest.mark.parametrize(("count", "level"), [(9, "too-few-runs"), (10, "stable")])
def test_a_gap_needs_a_whole_stretch_of_runs(count, level):
    assert stability([0] + [1] * (count - 1), graded=False).level == level


@pytest.mark.parametrize("graded", [True, False])
def test_a_few_good_runs_are_not_yet_stable(graded):
    assert [stability([1] * n, graded).level for n in (1, 4, 5)] == ["too-few-runs"] * 2 + [
        "stable"
    ]


@given(st.lists(st.sampled_from([0, 0.5, 1]), min_size=1, max_size=60), st.booleans())
def test_the_worst_case_is_between_the_minimum_and_the_maximum(values, graded):
    measure = stability(values, graded)
    assert min(values) <= measure.worst <= max(values)
    assert measure.gap == pytest.approx(max(0, measure.mean - measure.worst), abs=1e-8)


@pytest.mark.parametrize(
    ("values", "graded", "trend"),
    [
        ([0.9, 0.8, 0.7, 0.6, 0.5], True, "falling"),
        ([0.5, 0.6, 0.7, 0.8, 0.9], True, "rising"),
        ([0.9] * 5 + [0.81] * 5, True, "steady"),
        ([0.9] * 5 + [0.8] * 5, True, "falling"),
        ([1, 0.2, 1, 0.3, 0.2, 0.9, 0.3, 0.4], True, "steady"),
        ([1] * 99 + [0], False, "steady"),
        ([1] * 97 + [0] * 3, False, "falling"),
        ([0.9, 0.5, 0.1], True, None),
    ],
)
def test_a_trend_must_be_large_and_beyond_the_noise(values, graded, trend):
    assert stability(values, graded).trend == trend


@pytest.mark.parametrize(
    ("latest", "slower"), [([13] * 5, True), ([12.9] * 5, False), ([5, 5, 50, 50, 50], False)]
)
def test_a_slowdown_must_be_large_and_consistent(latest, slower):
    assert bool(slowdown([10] * 5 + latest)) is slower


def test_a_steady_creep_is_a_slowdown_and_an_old_step_is_not():
    assert slowdown([100 + 5 * run for run in range(100)]).factor > 1.9
    assert slowdown([10] * 30 + [20] * 100) is None


def test_durations_and_dates_are_reported():
    skill_log(
        "kit:a", [{"outcome": "success", "duration_ms": 1000 * n} for n in [*range(1, 21), 105]]
    )
    skill = reviewed()["kit:a"]
    assert [skill[f"{kind}_duration_s"] for kind in ("mean", "median", "p95")] == [15, 11, 20]
    assert (skill["first_used"], skill["last_used"]) == (iso(NOON), iso(NOON + 1200))
    assert kinds(skill) == {"growing-duration": "watch"}


def test_a_history_alone_is_enough_and_is_not_counted_on_top_of_its_log():
    graded = {"accuracies": [0.9, 0.95, 0.2, 0.9, 0.95, 0.9], "durations": [2000] * 6}
    history({"kit:graded": graded, "kit:both": {"accuracies": [1, 1], "durations": [9, 9]}})
    skill_log("kit:both", GOOD * 2)
    found = reviewed()
    alone = found["kit:graded"]
    assert (alone["runs"], alone["success_rate"], alone["worst_case_accuracy"]) == (6, None, 0.2)
    assert kinds(alone) == {"stability-gap": "now", "high-variance": "watch"}
    assert found["kit:both"]["runs"] == 2


def test_an_outage_long_past_is_not_urgent():
    skill_log("kit:a", BAD * 10 + GOOD * 90)
    assert kinds(reviewed()["kit:a"]) == {"stability-gap": "watch"}
    recent = reviewed("--window", "1h", "--at", iso(NOON + 1.5 * HOUR))["kit:a"]
    assert (recent["runs"], recent["stability"]) == (60, "stable")


def test_cancelled_runs_count_neither_way():
    skill_log("kit:a", GOOD + ["cancelled"] * 5)
    skill = reviewed()["kit:a"]
    assert (skill["runs"], skill["success_rate"], skill["cancelled"]) == (1, 1, 5)


def test_filters_keep_the_unstable_and_the_busiest(skills):
    assert list(reviewed("--unstable-only")) == ["kit:dead", "docs:shaky"]
    assert list(reviewed("--top", 2)) == ["kit:steady", "docs:shaky"]
    assert list(reviewed("--top", 1, "--unstable-only")) == ["docs:shaky"]


def test_plugins_have_totals(skills):
    kit = run_json("review", "--all-plugins")["plugins"][0]
    assert (kit["plugin"], kit["runs"], kit["success_rate"]) == ("kit", 112, round(99 / 112, 4))
    assert "| kit    | 2      | 112  | 88% " in run("review", "--all-plugins").stdout


def test_recommendations_are_grouped_by_urgency(skills):
    text = run("review", "--recommendations", code=0).stdout
    places = [text.index(part) for part in ("Act now", "**kit:dead:", "Act soon", "**docs:shaky:")]
    assert places == sorted(places)


def test_one_skill_is_shown_in_depth_by_its_short_name(skills):
    text = run("review", "--skill", "dead", code=0).stdout
    assert text.startswith("# kit:dead") and text.count("KeyError") == 5
    assert "Did you mean 'kit:dead'" in run("review", "--skill", "kit:ded", code=2).stderr
    skill_log("docs:dead", GOOD)
    assert "docs:dead, kit:dead" in run("review", "--skill", "dead", code=2).stderr


def test_names_and_errors_stay_text():
    skill_log("kit:a", [{"outcome": "failure", "skill": "kit:a|b"}], error="<img src=x>\n# Title")
    text = run("review", code=0).stdout
    assert "kit:a\\|b" in text and "\\<img src=x> # Title" in text


def test_with_nothing_to_read_it_says_how_to_start():
    assert "twogate record NAME" in run("review", code=0).stdout
    assert run_json("review")["skills"] == []


def test_the_target_may_be_claudes_folder_or_its_skill_logs(skills, monkeypatch):
    folder = config()
    monkeypatch.setenv("CLAUDE_CONFIG_DIR", "elsewhere")
    assert len(reviewed(folder)) == len(reviewed(folder / "skills" / "logs")) == 3


def test_what_record_wrote_is_reviewed_by_default(home):
    run("record", "backup", "--duration", "2m", code=0)
    assert reviewed()["backup"]["mean_duration_s"] == 120


def test_scores_are_grades(tmp_path):
    row = {"skill": "digest", "status": "success"}
    rows = [row | {"ts": iso(NOON + at), "score": score} for at, score in enumerate([5, 5, 5, 1])]
    skill = reviewed(write_lines(tmp_path / "runs.jsonl", rows))["digest"]
    assert (skill["accuracy"], skill["stability_gap"]) == ("graded", 0.6)


def test_a_metrics_file_is_refused(tmp_path):
    (tmp_path / "cpu.csv").write_text("timestamp,cpu\n2026-03-16T12:00:00Z,1\n")
    assert "twogate check cpu.csv" in run("review", "cpu.csv", code=2).stderr


def test_a_real_outage_shows_broken_skills_and_no_slice_of_json():
    found = reviewed(real_data("fleets/fleet-c"))
    assert found["heartbeat"]["stability"] == "broken"
    assert "total_cost_usd" not in json.dumps(found)


def test_a_snapshot_is_reviewed_by_its_counters():
    snapshot = real_data("fleets/fleet-d/snapshots/2026-06-20")
    state = json.loads((snapshot / "memory" / "cron-state.json").read_text())["heartbeat"]
    skill = reviewed(snapshot)["heartbeat"]
    assert (skill["basis"], skill["runs"], skill["stability"]) == (
        "counters",
        state["total_runs"],
        None,
    )


def test_the_table_names_trouble_that_the_success_rate_hides(tmp_path):
    log = write_log(tmp_path / "runs.jsonl", detailed(tool_calls=20, tool_errors=[0] * 20 + [15]))
    table = run("review", log, "--at", iso(NOON), code=0).stdout
    assert re.search(r"\| digest +\| 21 +\| 100% +\| not-working ", table)


def test_failures_while_it_was_being_set_up_are_only_to_be_watched(tmp_path):
    setting_up = runs("FSFFSF", last=NOON - 90 * HOUR, gap=180)
    log = write_log(tmp_path / "runs.jsonl", setting_up + runs("SSSS"))
    assert set(kinds(reviewed(log, "--at", iso(NOON))["digest"]).values()) == {"watch"}
