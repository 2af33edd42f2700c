import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from support.fleets import NOON, TODAY, detailed, fleet, judge
from twogate.base.times import DAY, HOUR
from twogate.model.conditions import parse_condition
from twogate.model.prices import Price, cost_of
from twogate.model.rules import ChronicEntry, Threshold
from twogate.model.runs import Run

USUAL = [0.9, 1.0, 1.1, 1.0] * 5


def costing(costs, **more):
    return fleet(detailed(cost_usd=costs, **more))


def kinds(watched, at=NOON, **rules):
    return [found.kind for found in judge(watched, at, **rules).findings]


def budget(subject, condition):
    return {"thresholds": (Threshold("fleet", subject, parse_condition(condition)),)}


def test_several_times_the_usual_cost_for_a_few_runs_is_a_finding_with_its_numbers():
    report = judge(costing([*USUAL, 4, 4, 4]))
    [found] = report.findings
    assert (found.kind, found.severity, found.start) == ("cost", "medium", TODAY - 2 * DAY)
    assert found.evidence.startswith("costs $4.00 a run, 4 times its usual $1.00, in 3 runs")
    assert "$9.00 extra" in found.evidence
    assert report.skills["digest"].status == "DEGRADED"


def test_a_runaway_needs_only_two_runs_and_is_severe():
    assert [found.severity for found in judge(costing([*USUAL, 50, 50])).findings] == ["high"]


@pytest.mark.parametrize("latest", [[4, 4], [1.5] * 3, [1.5] * 10])
def test_two_costly_runs_or_a_rise_by_half_are_context(latest):
    report = judge(costing(USUAL + latest))
    assert report.verdict == "healthy"
    assert [(c.subject, c.kind) for c in report.context] == [("digest/cost_usd", "cost")]


def test_one_costly_run_is_not_worth_a_line():
    assert not judge(costing([*USUAL, 50])).context


def test_a_rise_is_still_known_after_many_thousands_of_runs():
    def after(costs):
        return kinds(fleet(detailed(NOON, 600, cost_usd=costs), schedule="manual"))

    assert after(USUAL * 300 + [5] * 7000) == ["cost"]
    assert not after(USUAL * 150 + [5] * 3000 + USUAL * 150)


def test_a_rise_is_never_learned_and_stands_until_it_ends():
    assert "its usual $1.00, in 200 runs" in judge(costing(USUAL + [5] * 200)).findings[0].evidence
    assert kinds(costing([*USUAL, 5, 5, 5, 1, 5, 2.5, 2.8])) == ["cost"]
    assert not kinds(costing([*USUAL, 5, 5, 5, 1, 1]))


@pytest.mark.parametrize("subject", ["digest", "digest/cost_usd", "*"])
@pytest.mark.parametrize("since", [TODAY - 5 * DAY, NOON - HOUR])
def test_an_accepted_cost_is_no_finding(subject, since):
    report = judge(costing(USUAL + [5] * 6), accepted=[(subject, since)])
    assert not report.findings and not report.context


def test_a_rise_beyond_what_was_accepted_is_a_finding_again():
    watched = costing(USUAL + [5] * 6 + [20] * 3)
    [found] = judge(watched, accepted=[("digest", TODAY - 2.5 * DAY)]).findings
    assert "its usual $5.00" in found.evidence


def test_cached_tokens_are_priced_and_can_make_a_finding_by_themselves():
    cached = [100_000] * 10 + [5_000_000] * 3
    used = detailed(
        cached_tokens=cached, input_tokens=20, output_tokens=500, model="claude-opus-4-8"
    )
    assert "costs $2.51 a run" in judge(fleet(used)).findings[0].evidence


def test_a_model_with_no_price_is_judged_by_its_tokens_until_it_has_one():
    watched = fleet(detailed(output_tokens=[1000] * 10 + [9000] * 3, model="local"))
    assert "45,000 weighted tokens a run" in judge(watched).findings[0].evidence
    priced = judge(watched, prices=(Price("loc*", 100, 1000),))
    assert "$9.00 a run" in priced.findings[0].evidence


def test_a_source_that_starts_to_report_more_is_no_rise():
    late = [None] * 10
    used = {"input_tokens": 20, "output_tokens": 500, "model": "claude-opus-4-8"}
    for column in ({"cached_tokens": late + [900_000] * 8}, {"cost_usd": late + [3.0] * 8}):
        assert not any(kinds(fleet(detailed(**used, **column)), NOON - n * DAY) for n in range(8))


def test_cheap_failures_do_not_end_a_rise_and_costly_ones_make_one():
    ended_badly = costing([*USUAL, 5, 5, 5, 0.01, 0.01], pattern="S" * 23 + "FF")
    assert "costs $5.00" in " ".join(judge(ended_badly).findings[0].moved_with)
    looping = costing([*USUAL, 9, 9, 9], pattern="S" * 20 + "FFF")
    assert "costs $9.00" in " ".join(judge(looping).findings[0].moved_with)


def test_a_skill_that_runs_far_more_often_than_its_schedule_costs_more_a_day():
    before = detailed(cost_usd=USUAL, last=TODAY - 4 * DAY)
    [found] = judge(fleet(before, detailed(cost_usd=[1.0] * 72, gap=HOUR))).findings
    assert "a day" in found.evidence


def test_a_cost_that_always_varies_widely_is_seldom_a_finding():
    alarms = 0
    for seed in range(40):
        costs = np.random.default_rng(seed).lognormal(0, 1, 60).tolist()
        alarms += bool(kinds(fleet(detailed(cost_usd=costs), schedule="manual")))
    assert alarms <= 1


@pytest.mark.parametrize(
    ("subject", "condition", "passed"),
    [
        ("digest", "cost_usd > 1.5", True),
        ("digest/cost_usd", "> 1.5", True),
        ("*", "daily_cost_usd > 2", False),
        ("digest", "weekly_cost_usd > 13", True),
        ("digest", "weekly_cost_usd > 14", False),
        ("digest", "monthly_cost_usd > 19", True),
    ],
)
def test_a_budget(subject, condition, passed):
    findings = judge(costing([2.0] * 10), **budget(subject, condition)).findings
    assert ["over its budget" in found.evidence for found in findings] == [True] * passed


def test_a_budget_on_a_cost_that_is_not_known_is_unknown():
    unpriced = fleet(detailed(output_tokens=[10] * 3, model="local"))
    [gap] = judge(unpriced, **budget("*", "daily_cost_usd > 5")).unknown
    assert "local has no price" in gap.why
    no_model = fleet(detailed(pattern="SSS"))
    assert judge(no_model, **budget("digest", "cost_usd > 5")).verdict == "unknown"
    assert judge(no_model, **budget("*", "cost_usd > 5")).verdict == "healthy"


def test_only_a_ceiling_on_cost_mutes_a_cost():
    def muted_by(ceiling):
        entry = ChronicEntry("Known", "fleet", "digest", parse_condition(ceiling))
        return not kinds(costing([*USUAL, 5, 5, 5]), chronic=(entry,))

    assert muted_by("cost_usd > 6")
    assert not muted_by("cost_usd > 4") and not muted_by("consecutive_failures > 5")


def test_a_reported_cost_wins_and_cache_writes_cost_more_than_reads():
    tokens = {"input_tokens": 10**6, "cached_tokens": 3 * 10**6, "cache_write_tokens": 10**6}
    prices = (Price("m", 2, 10),)
    assert cost_of(Run("a", 0, "success", model="M", **tokens), prices) == pytest.approx(4.9)
    assert cost_of(Run("a", 0, "success", model="m", cost_usd=0, **tokens), prices) == 0


@given(st.lists(st.sampled_from([0, 1, 1, 2, 5, 60]), min_size=1, max_size=40), st.integers(0, 30))
def test_later_costs_change_nothing(costs, days_back):
    history, at = detailed(cost_usd=costs), NOON - days_back * DAY
    whole = fleet(history)
    cut = fleet([run for run in history if run.ts <= at], schedules=whole.schedules)
    assert judge(whole, at) == judge(cut, at)


@pytest.mark.parametrize("cheap", [2, 3, 4])
def test_a_runaway_in_a_young_skill_is_not_learned_as_its_usual_cost(cheap):
    [found] = judge(costing([1] * cheap + [50] * 4)).findings
    assert "50 times its usual $1.00, in 4 runs" in found.evidence


def test_a_cost_that_creeps_up_hour_by_hour_is_a_finding():
    costs = [1.0] * 600 + [1.01**hour for hour in range(300)]
    assert kinds(fleet(detailed(cost_usd=costs, gap=HOUR, last=NOON), schedule="")) == ["cost"]


def test_a_job_with_no_schedule_that_starts_to_loop_is_judged_by_its_cost_a_day():
    daily = detailed(cost_usd=USUAL, last=TODAY - 3 * DAY)
    looping = detailed(cost_usd=[1] * 60, gap=HOUR)
    [found] = judge(fleet(daily, looping, schedule="")).findings
    assert "a day" in found.evidence
    assert not kinds(fleet(daily, looping, schedule="", on_demand=True))


def test_a_finding_says_which_count_grew():
    watched = costing([*USUAL, 9, 9, 9], cached_tokens=[10**5] * 20 + [10**6] * 3, input_tokens=9)
    evidence = judge(watched).findings[0].evidence
    assert evidence.endswith("far); cached tokens rose from 100,000 to 1,000,000 a run")


def test_a_budget_may_have_a_dollar_sign():
    assert kinds(costing([2.0] * 10), **budget("digest", "cost_usd > $1.50")) == ["threshold"]


def test_an_acceptance_that_is_dated_later_does_not_hide_the_one_in_force():
    accepted = [("digest", NOON - HOUR), ("digest", NOON + 90 * DAY)]
    assert not kinds(costing(USUAL + [5] * 6), accepted=accepted)


def test_a_slow_climb_is_not_learned_as_usual():
    noise = np.random.default_rng(0).uniform(0.9, 1.1, 100)
    costs = noise * 1.03 ** np.maximum(0, np.arange(100) - 40)
    [found] = judge(costing(costs.tolist())).findings
    assert found.kind == "cost"


def test_a_rise_by_half_is_dated_from_its_start_and_at_last_becomes_usual():
    [context] = judge(costing(USUAL + [1.5] * 9)).context
    assert context.start == TODAY - 8 * DAY
    assert not judge(costing(USUAL + [1.5] * 100)).context


def test_a_rise_is_context_until_it_has_cost_a_cent():
    report = judge(costing([0.0001] * 20 + [0.0004] * 4))
    assert (report.findings, [context.kind for context in report.context]) == ((), ["cost"])
