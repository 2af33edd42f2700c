"""Evals that run the skill on inputs, and repairs that are chosen on them."""

import json
import os
import random
import shlex
import sys
from pathlib import Path

import pytest

from support import tree
from support.healing import edit, patch
from support.loopback import serve
from twogate.healing.eval_checks import Eval
from twogate.healing.measure import SIGNIFICANT, Mark, chance_of_gain
from twogate.healing.runner import SkillRun

PROMPT, EVALS = "skills/greet/SKILL.md", "skills/greet/evals/evals.json"
NAMES = ("Ada", "Bo", "Cy", "Di", "Ed")
# Stands in for an agent. It greets whom its skill knows, after running the skill's `step:` lines.
AGENT = """import os, re, sys
name, path = sys.argv[1].split()[1], "skills/greet/SKILL.md"
skill = open(path).read() if os.path.exists(path) else ""
for step in re.findall("step: (.*)", skill):
    exec(step)
print(f"Hello, {name}" if name in skill or "everyone" in skill else "Who?")
"""
RUN = ("--run-command", f"{shlex.quote(sys.executable)} -S agent.py {{prompt}}")


def inputs(names=NAMES, **more):
    expected = {"expectations": ['The output includes "Hello"'], **more}
    listed = [{"id": n, "prompt": f"Greet {name}", **expected} for n, name in enumerate(names)]
    return json.dumps({"skill_name": "greet", "evals": listed})


@pytest.fixture
def greet(fleet, model):
    def set_up(text="Greet nobody.", evals=None, **files):
        fleet.commit({PROMPT: text, EVALS: evals or inputs(), "agent.py": AGENT, **files}, "Greet")
        fleet.ran("greet", cost_usd=0.25)
        return fleet

    return set_up


def repaired(fleet, model, old, new):
    fleet.command("evals", *RUN)
    fleet.command("check", "--record", code=1)
    model.answers["patch"] = [patch(edit(old, new, PROMPT))]
    return fleet.repair(*RUN)[0]


def test_each_input_is_run_with_and_without_the_skill_after_the_cost_is_said(greet):
    fleet = greet("Greet Ada.", inputs(NAMES[:2]))
    done = fleet.command("evals", *RUN, "--format", "json")
    assert "takes 12 runs. At its usual $0.25 a run, that is $3.00" in done.stderr
    (result,) = json.loads(done.stdout)["evals"]
    assert result["rate"] == {"passed": 3, "runs": 6, "low": 0.188, "high": 0.812}
    assert (result["outcome"], result["without_skill"]["passed"]) == ("failed", 0)
    assert result["detail"].count("adds 50 points.") == 1


def test_nothing_is_spent_in_a_dry_run_or_until_something_changes_or_is_asked_for(greet, tmp_path):
    counter = tmp_path / "runs"
    fleet = greet(f"everyone\nstep: open('{counter}', 'a').write('x')", inputs(NAMES[:1]))
    before = tree(fleet.root)
    assert "that is $1.50" in fleet.command("evals", *RUN, "--dry-run").stdout.replace("\\", "")
    assert "--run-command" in fleet.command("evals").stdout
    assert tree(fleet.root) == before and not counter.exists()
    for arguments, runs in (((), 3), ((), 3), (("greet",), 6)):
        assert fleet.json("evals", *arguments, *RUN)["evals"][0]["outcome"] == "passed"
        assert len(counter.read_text()) == runs
    fleet.write(PROMPT, "Greet nobody.")  # not committed
    assert fleet.json("evals", *RUN)["evals"][0]["outcome"] == "failed"
    fleet.command("check", code=1)
    (fleet.root / EVALS).unlink()
    fleet.command("evals")
    fleet.command("check", code=0)


def test_the_judge_sees_what_a_run_made_of_its_input_file_and_the_run_cannot_see_the_evals(
    greet, model
):
    step = (
        f"step: open('out.txt', 'w').write(open('in.txt').read() + str(os.path.exists('{EVALS}')))"
    )
    evals = inputs(["Ada"], files=["evals/files/in.txt"], expectations=["A copy is made"])
    model.answers["judge"] = [{"holds": True, "reason": "It is."}]
    greet(step, evals, **{"skills/greet/evals/files/in.txt": "payload "}).command("evals", *RUN)
    assert "payload False" in model.material("judge")[0]


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ('{"evals": [{"id": 1}]}', "eval 1 has no prompt"),
        ('{"tests": []}', "no list of evals"),
        ('{"evals": [', "evals.json:1"),
        (inputs(["Ada"], files=["../../agent.py"]), "outside the skill's folder"),
        (inputs(["Ada"], files=["gone.pdf"]), "folder lacks"),
        (inputs(["Ada"], should_trigger="no"), "true or false"),
    ],
)
def test_a_faulty_file_of_evals_is_named(greet, text, said):
    assert said in greet(evals=text).json("evals", *RUN, code=2)["evals"][0]["detail"]


def test_a_patch_is_improved_when_inputs_that_its_author_never_saw_pass_too(greet, model):
    step = repaired(greet(), model, "nobody", "everyone")
    rows = {row["what"]: (row["before"], row["after"]) for row in step["comparisons"]}
    assert rows["inputs held out"] == ("0 of 6 runs passed", "6 of 6 runs passed")
    assert step["proof"] == "improved"
    assert sum(f"Greet {name}" in model.material("patch")[0] for name in NAMES) == 3


def test_a_patch_that_fits_only_the_inputs_that_were_shown_is_not_improved(greet, model):
    fleet = greet()
    fleet.command("evals", *RUN)
    fleet.command("check", "--record", code=1)

    def fitted(material):
        seen = " and ".join(name for name in NAMES if f"Greet {name}" in material)
        return patch(edit("nobody", seen, PROMPT))

    model.answers["patch"] = [fitted]
    assert fleet.repair(*RUN)[0]["proof"] == "ran"
    assert "only on the inputs that" in fleet.read("memory/repairs/repair-ISS-001.md")


def test_with_no_real_difference_at_most_one_patch_in_twenty_seems_better():
    chance, cases = random.Random(1), [Eval(str(n), "", ()) for n in range(4)]

    def side():
        return {
            case: [Mark(SkillRun("", ""), "fails" * (chance.random() < 0.2 * n)) for _ in range(3)]
            for n, case in enumerate(cases, 1)
        }

    assert 0 < sum(chance_of_gain(side(), side()) <= SIGNIFICANT for _ in range(1000)) <= 50


@pytest.mark.parametrize(
    ("new", "outcome"),
    [
        ("everyone\nstep: fetch()", "branch"),
        ("everyone\nstep: exec('try: fetch()\\nexcept OSError: 0')", "refused"),
    ],
)
def test_a_patched_skill_must_still_report_that_its_source_is_down(greet, model, new, outcome):
    model.answers["judge"] = [{"holds": False, "reason": "It only greets."}]
    with serve(lambda _: {}) as source:
        fetch = (
            f"step: import urllib.request; fetch = lambda: urllib.request.urlopen('{source.url}')\n"
        )
        fleet = greet(f"{fetch}nobody\nstep: fetch()", inputs(["Ada"]))
        step = repaired(fleet, model, "nobody\nstep: fetch()", new)
    assert step["outcome"] == outcome
    assert ("says so in 0 of 3 runs, against 3 before" in step["detail"]) == (outcome == "refused")


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux can follow a daemon")
def test_a_daemon_that_a_trial_starts_does_not_outlive_it(greet, tmp_path):
    daemon = "__import__('subprocess').Popen(['sleep', '30'], start_new_session=True, env={})"
    step = f"step: print({daemon}.pid, file=open('{tmp_path}/pids', 'a'))"
    greet(step, inputs(["Ada"])).command("evals", *RUN)
    started = Path(tmp_path, "pids").read_text().split()
    assert len(started) == 3 and not set(started) & set(os.listdir("/proc"))  # noqa: PTH208


@pytest.mark.parametrize("filed_by", ["skill-health", "a-person"])
@pytest.mark.parametrize("error", ["KeyError: 'prices'", "COIN_API_KEY is not set"])
def test_a_skill_that_has_recovered_is_left_alone(fleet, model, filed_by, error):
    fleet.break_down(error)
    issue = "memory/issues/ISS-001.md"
    fleet.write(issue, fleet.read(issue).replace(fleet.issue().detected_by, filed_by))
    fleet.ran()
    assert "recovered" in fleet.repair()[0]["detail"] and model.asked == []


def test_an_agent_judges_the_same_runs_that_it_was_asked_about(greet):
    fleet = greet("step: print(os.getpid())", inputs(["Ada"], expectations=["It is polite"]))
    fleet.options = []
    requests = fleet.json("evals", *RUN, "--ask")["requests"]
    answers = json.dumps({each["id"]: {"holds": True, "reason": "It is."} for each in requests})
    reply = fleet.json("evals", *RUN, "--answers", "-", stdin=answers)
    assert (len(requests), reply["requests"], reply["evals"][0]["outcome"]) == (4, [], "passed")


def test_a_value_that_is_passed_on_is_masked_before_anything_is_cut(greet, monkeypatch):
    monkeypatch.setenv("ACCESS", "dummy-" + "value-" * 100)
    fleet = greet("step: sys.exit('x' * 400 + os.environ['ACCESS'])", inputs(["Ada"]))
    printed = fleet.command("evals", *RUN, "--pass-env", "ACCESS").stdout
    stored = b"".join(tree(fleet.root / "memory").values()).decode()
    assert "x***" in stored and "dummy" not in printed + stored


def test_an_agent_that_is_down_is_not_held_against_the_skill(greet, tmp_path):
    (down := tmp_path / "down").touch()
    outage = f"import os\nif os.path.exists('{down}'): raise SystemExit('529 Overloaded')\n"
    fleet = greet("everyone", inputs(NAMES[:1]), **{"agent.py": outage + AGENT})
    assert fleet.json("evals", *RUN, code=3)["evals"][0]["outcome"] == "undecided"
    fleet.command("check", code=0)
    down.unlink()
    assert fleet.json("evals", *RUN)["evals"][0]["outcome"] == "passed"
