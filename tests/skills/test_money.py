"""What runs cost: by the list of prices, by a person's rows, and beside ccusage."""

import json
import subprocess
import sys
import time

import pytest

from support import run, run_json
from support.agents import ClaudeCode, Codex, installed, running
from support.fleets import NOON, detailed, write_log
from twogate.base.times import iso
from twogate.model.prices import Price, cost_of
from twogate.model.runs import Run, Usage
from twogate.sources.agent_work import with_usage
from twogate.sources.run_rows import read_runs

MILLION = 10**6


def cost(*calls, prices=()):
    return cost_of(Run("a", NOON, "success", usage=calls), prices)


@pytest.mark.parametrize(
    "model",
    [
        "claude-opus-4-6",
        "Claude-Opus-4-6[1m]",
        "anthropic/claude-opus-4.6",
        "global.anthropic.claude-opus-4-6-v1",
        "my-gateway/claude-opus-4-6",
    ],
)
def test_a_model_has_its_price_however_a_gateway_names_it(model):
    assert cost(Usage(output_tokens=1000, model=model)) == pytest.approx(0.025)


@pytest.mark.parametrize("model", ["claude-opus-99", "local", ""])
def test_a_model_that_is_not_listed_is_not_given_anothers_price(model):
    assert cost(Usage(1000, model=model), Usage(1000, model="claude-opus-4-6")) is None


def test_a_cache_write_for_an_hour_costs_twice_the_input_by_either_kind_of_price():
    written = Usage(cache_writes=MILLION, cache_writes_1h=MILLION // 2, model="claude-opus-4-6")
    assert cost(written) == pytest.approx((6.25 + 10) / 2)
    assert cost(written, prices=(Price("*opus*", 8, 1),)) == pytest.approx((10 + 16) / 2)


def test_a_long_prompt_costs_more_and_many_short_ones_do_not():
    short, long = (Usage(n, model="claude-sonnet-4-5") for n in (100_000, 300_000))
    assert (cost(short, short, short), cost(long)) == pytest.approx((0.9, 1.8))
    totals = Run("a", NOON, "success", input_tokens=300_000, model="claude-sonnet-4-5")
    assert cost_of(totals, ()) == pytest.approx(0.9)


def test_a_run_of_two_models_costs_the_same_after_it_is_logged(tmp_path):
    calls = [
        Usage(9000, 50, model="claude-opus-4-6"),
        *[Usage(4000, 9, model="claude-haiku-4-5")] * 2,
    ]
    ran = with_usage(Run("a", NOON, "success"), calls)
    [logged] = read_runs(write_log(tmp_path / "runs.jsonl", [ran]), [])
    assert cost_of(logged, ()) == pytest.approx(cost(*calls))


def test_a_check_with_no_rise_in_tokens_does_not_load_the_prices(tmp_path):
    def loads_prices(tokens):
        history = detailed(output_tokens=tokens, model="claude-opus-4-6")
        log = write_log(tmp_path / "runs.jsonl", history)
        command = [sys.executable, "-X", "importtime", "-m", "twogate", "check", log]
        done = subprocess.run([*command, "--at", iso(NOON)], capture_output=True, text=True)
        assert "numpy" not in done.stderr  # it would add half as much again to a fleet's check
        return "genai_prices" in done.stderr

    assert not loads_prices([900] * 20)
    assert loads_prices([900] * 20 + [9000] * 3)


@pytest.mark.parametrize(
    ("kind", "models", "field"),
    [
        (ClaudeCode, ("claude-opus-4-6", "claude-sonnet-4-5"), "totalCost"),
        (Codex, ("gpt-5.2-codex", "gpt-5.1"), "costUSD"),
    ],
)
def test_the_total_is_that_of_ccusage(tmp_path, kind, models, field):
    with running(kind, tmp_path) as agent:
        agent.install("ship", "[[run echo shipped]] [[delegate run echo part]]")
        agent.ask("/ship" if kind is ClaudeCode else "$ship", "--model", models[0])
        agent.ask("[[run echo no skill]]", "--model", models[1])
        command = [installed("ccusage"), agent.folder_name[1:], "daily", "--offline", "--json"]
        theirs = json.loads(subprocess.check_output(command, env=agent.environment))["totals"]
    later = "--at", iso(time.time() + 60)
    view = run_json("analytics", agent.folder, *later, code=0)
    assert view["totals"]["cost_usd"] == pytest.approx(theirs[field], rel=0.01)
    assert 0 < view["totals"]["outside_skills"]["cost_usd"] < theirs[field]
    assert set(view["models"]) == set(models)
    for command in ("analytics", "review"):
        assert "outside any skill" in run(command, agent.folder, *later, code=0).stdout
