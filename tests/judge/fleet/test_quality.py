from dataclasses import replace

import numpy as np
import pytest

from support.fleets import NOON, TODAY, fleet, judge, runs, scored, simulated_scores
from twogate.base.times import DAY, HOUR
from twogate.judge.fleet.quality import next_references, poor_output
from twogate.model.baseline import ScoreReference
from twogate.model.runs import EvalResult, Score


def said(watched, **rules):
    """All that the findings say."""
    findings = judge(watched, **rules).findings
    assert all(found.kind == "quality" for found in findings)
    return " | ".join(text for f in findings for text in (f.evidence, *f.moved_with))


def kept_apart(scores, scorer="", last=TODAY):
    return tuple(Score("digest", r.ts, r.score, scorer=scorer) for r in scored(scores, last=last))


def wobbling(level, count):
    return (level * np.random.default_rng(1).uniform(0.9, 1.1, count)).round().tolist()


def test_a_latest_score_of_two_is_a_finding_until_another_success():
    assert "scored 2 of 5" in said(fleet(scored([4, 4, 2])))
    assert not said(fleet(scored([4, 4, 3])))
    assert not said(fleet(scored([4, 4, 2, None])))


def test_a_mean_must_fall_by_over_one_within_ten_runs():
    assert "fell to 3.8" in said(fleet(scored([5] * 5 + [4, 4, 4, 4, 3])))
    assert not said(fleet(scored([5] * 5 + [4] * 5)))


@pytest.mark.parametrize("scores", [[4] * 4, [None] * 4])
def test_the_same_flag_three_times_running_in_any_spelling(scores):
    flags = [(), ("stale_data",), ("Stale-Data", "other"), ("stale_data",)]
    assert "flagged stale_data 3 times running" in said(fleet(scored(scores, flags=flags)))
    flags = [("stale_data",), (), ("stale_data",), ("stale_data",)]
    assert not said(fleet(scored(scores, flags=flags)))


def test_nine_in_ten_slow_slides_are_found_and_hardly_any_steady_skill():
    def found(sliding):
        return sum(bool(said(fleet(scored(simulated_scores(s, sliding))))) for s in range(100))

    assert found(sliding=True) >= 90
    assert found(sliding=False) <= 5


def test_drift_clears_once_the_scores_are_back():
    slide = [4, 5, 4, 4] * 8 + [4, 3] * 4 + [3] * 20
    assert "drifted" in said(fleet(scored(slide)))
    assert not said(fleet(scored([*slide, 4, 5, 4, 4, 4])))


def test_a_kept_reference_remembers_what_a_short_history_has_forgotten():
    watched = fleet(scored([3] * 30))
    reference = {"digest": ScoreReference(4.2, 0.6, 30, NOON - 60 * DAY)}
    assert not said(watched)
    assert "from a reference of 4.2" in said(watched, score_references=reference)
    assert next_references(watched, NOON, reference) == reference


def test_daily_refreshes_do_not_let_the_reference_sink():
    watched, references = fleet(scored([4] * 12 + [4, 4, 3] * 4 + [3] * 60)), {}
    for back in range(84, -1, -1):
        references = next_references(watched, NOON - back * DAY, references)
    assert references["digest"].mean >= 3.8


def test_a_reference_rises_with_a_skill_that_improved():
    old = {"digest": ScoreReference(3, 0.5, 30, NOON - 60 * DAY)}
    assert next_references(fleet(scored([4] * 30)), NOON, old)["digest"].mean == 4


def test_a_change_of_scoring_model_is_reported_and_is_not_drift():
    before = kept_apart([5] * 30, "mild", TODAY - 12 * DAY)

    def then(scorer):
        return fleet(runs("S" * 42), scores=before + kept_apart([3] * 12, scorer))

    assert said(then("mild"))
    report = judge(then("harsh"))
    assert not report.findings
    assert "changed from mild to harsh" in report.notes[0]


@pytest.mark.parametrize(("unscored", "noted"), [(2, False), (3, True)])
def test_a_scorer_that_stopped_is_reported(unscored, noted):
    report = judge(fleet(scored([4] * 20 + [None] * unscored)))
    assert report.verdict == "healthy"
    assert any("scorer has stopped" in note for note in report.notes) == noted


def test_failed_scorings_are_never_scores():
    report = judge(fleet(runs("SSS"), scores=kept_apart([None] * 3)))
    assert "score" not in report.skills["digest"].measures
    assert "scorer has stopped" in report.notes[0]


def test_a_score_known_from_its_run_and_by_its_date_counts_once():
    dated = kept_apart([2, 2], last=NOON - 12 * HOUR + DAY - 1)
    health = judge(fleet(scored([2, 2]), scores=dated), NOON + 13 * HOUR).skills["digest"]
    assert health.evidence.startswith("scored 2")  # four scores would give "mean score 2"


def test_only_the_latest_result_of_an_eval_counts():
    failed = EvalResult("digest", TODAY, "cites-sources", False, "no link")
    assert "failed the eval 'cites-sources'" in said(fleet(runs("SS"), evals=(failed,)))
    assert not said(fleet(runs("SS"), evals=(failed, replace(failed, ts=NOON, passed=True))))


def test_a_repair_wipes_the_poor_scores_before_it():
    poor = scored([5] * 20 + [2] * 10)
    assert said(fleet(poor))
    assert not said(fleet(poor, restarts={"digest": NOON - HOUR}))


@pytest.mark.parametrize("poor_runs", [3, 6, 12])
def test_shrinking_output_with_a_falling_score_is_one_finding_with_two_signals(poor_runs):
    tokens = wobbling(5000, 30) + wobbling(900, poor_runs)
    scores = [4, 5] * 15 + [3] * (poor_runs - 1) + [2]
    [found] = judge(fleet(scored(scores, output_tokens=tokens))).findings
    assert (found.subject, found.kind) == ("digest", "quality")
    assert any(text.startswith("output_tokens fell from") for text in found.moved_with)


def test_a_run_of_slow_runs_is_context_and_one_slow_run_or_quick_ones_are_nothing():
    def after(*seconds):
        durations = [*wobbling(100, 30), *seconds]
        return judge(fleet(scored([4] * len(durations), duration_s=durations)), TODAY + HOUR)

    assert not after(9000).context and not after(*[20] * 5).context
    report = after(*[900] * 5)
    assert report.verdict == "healthy"
    assert [(c.subject, c.why) for c in report.context] == [("digest/duration_s", "no-impact")]
    assert report.context[0].evidence.endswith("to 900 in its last 5 runs")


def test_one_failure_after_a_flawless_month_stays_a_warning():
    for pattern in ("S" * 30 + "F", "S" * 30 + "FSS"):
        assert not judge(fleet(runs(pattern))).findings


def test_a_frequent_skill_that_starts_to_fail_often_is_flapping():
    often = runs("S" * 330 + "FSSFSSFS", last=NOON, gap=HOUR)
    report = judge(fleet(often, schedule="0 * * * *"))
    assert report.skills["digest"].measures["success_rate"] > 0.99
    assert report.skills["digest"].status == "FLAPPING"


def test_poor_output_is_known_even_when_a_runaway_cost_leads_the_finding():
    watched = fleet(scored([5] * 10 + [2] * 3, cost_usd=[0.2] * 10 + [9] * 3))
    report = judge(watched)
    [poor] = poor_output(report)
    assert ([found.kind for found in report.findings], poor.kind) == (["cost"], "quality")
    assert "score" in poor.evidence
