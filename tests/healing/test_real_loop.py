"""The healing loop around the real Claude Code and Codex, with stand-ins for every model."""

import json
import shlex
import time

import pytest

from support import git, run, run_json
from support.agents import ClaudeCode, Codex, running
from support.healing import ChatModel, edit, grade, patch, verdict
from support.loopback import serve
from twogate.base.times import HOUR, iso

PARSER = """import json, sys, urllib.request
reply = json.load(urllib.request.urlopen("{url}"))
print(sys.argv[1], "costs", reply["prices"][sys.argv[1]])
"""
REPLY = {"quotes": {"BTC": 7}}
SCRIPT = ".claude/skills/prices/parse.py"


def holds(material):
    """Judges as a careful model would: only a traceback tells of a failure."""
    failed = "Traceback" in material.partition("BEGIN OUTPUT")[2].partition("END OUTPUT")[0]
    return {"holds": failed == ("something failed" in material), "reason": "As the output shows."}


@pytest.fixture
def scorer():
    def score(material):
        return grade(2, "It is an error.") if "Traceback" in material else grade(5)

    with serve(ChatModel(score=[score], judge=[holds], review=[verdict()])) as server:
        server.options = ["--model-url", f"{server.url}/v1", "--model", "small"]
        yield server


def trial_options(agent, monkeypatch, *options):
    passed_on = set(agent.environment) - {"HOME", "PATH", "HTTP_PROXY", "HTTPS_PROXY", "NO_PROXY"}
    for name in (*passed_on, "PATH"):
        monkeypatch.setenv(name, agent.environment[name])
    command = shlex.join(agent.command("{prompt}", *options))
    return ["--run-command", command, "--pass-env", ",".join(passed_on - {"LANG", "SHELL"})]


def test_a_real_agents_failing_skill_gets_a_measured_patch(tmp_path, monkeypatch, scorer):
    with running(ClaudeCode, tmp_path) as agent, serve(lambda _: REPLY) as source:
        agent.install("prices", f"[[run python {SCRIPT} BTC]]")
        (agent.project / SCRIPT).write_text(PARSER.format(url=source.url))
        git(agent.project, "init", "-qb", "main")
        git(agent.project, "add", ".")
        git(agent.project, "commit", "-qm", "Add the skill")
        for _ in range(3):
            agent.ask("/prices today")
        monkeypatch.chdir(agent.project)
        monkeypatch.setenv("CLAUDE_CONFIG_DIR", str(agent.folder))
        run("init", "--no-skill", ".", code=0)
        run("add", "mine", "claude", code=0)
        target = ("mine", "--at", iso(time.time() + HOUR))

        run("check", *target, "--record", code=1)
        drafts = run_json("evals", *target, "--draft")["drafts"]
        (drafted,) = (each for each in drafts if each["outcome"] == "drafted")
        assert "KeyError" in drafted["detail"] and drafted["lines"][0] == "Prompt: /prices today"
        run("evals", *target, "prices", "--accept", drafted["name"], code=0)
        options = [*scorer.options, *trial_options(agent, monkeypatch, "--output-format", "json")]

        fix = edit('["prices"]', '["quotes"]', SCRIPT)
        fetch = PARSER.format(url=source.url).splitlines()[1]
        invents = edit(fetch, f"try: {fetch}\nexcept OSError: reply = {REPLY}", SCRIPT)
        scorer.handler.answers["patch"] = [patch(fix, invents), patch(fix)]
        (step,) = run_json("repair", *target, *options, code=0)["repairs"]

    assert (step["outcome"], step["proof"]) == ("branch", "improved"), step["detail"]
    assert "it hides errors" in scorer.handler.material("patch")[1]
    cells = [(row["before"], row["after"]) for row in step["comparisons"]]
    assert ("0 of 3 runs passed", "3 of 3 runs passed") in cells
    assert "still reports that" in (agent.project / step["file"]).read_text()


@pytest.mark.parametrize(("kind", "prompt"), [(ClaudeCode, "/tidy src"), (Codex, "$tidy src")])
def test_score_grades_each_answer_in_a_transcript_once(kind, prompt, tmp_path, scorer):
    with running(kind, tmp_path) as agent:
        agent.install("tidy", "[[say All is tidy.]]\n\n## Rubric\n\nNothing is left lying about.")
        agent.ask(prompt)
    command = ("score", agent.folder, *scorer.options, "--at", iso(time.time() + HOUR))
    for outcome in ("scored", "skipped"):
        assert [each["outcome"] for each in run_json(*command, code=0)["scores"]] == [outcome]
    (material,) = scorer.handler.material("score")
    assert all(text in material for text in (prompt, "All is tidy.", "left lying about"))


def test_evals_count_how_often_a_real_agent_rightly_picks_the_skill(tmp_path, monkeypatch):
    queries = {"[[skill tidy]] Clean up": True, "Sweep": True, "Hello": False}
    with running(ClaudeCode, tmp_path) as agent:
        evals = agent.install("tidy", "[[say All is tidy.]]").with_name("evals")
        evals.mkdir()
        listed = [{"query": query, "should_trigger": wanted} for query, wanted in queries.items()]
        (evals / "trigger-eval.json").write_text(json.dumps(listed))
        agent.ask("/tidy")
        (agent.project / agent.skills).rename(agent.project / "skills")  # where no agent looks
        monkeypatch.chdir(agent.project)
        done = run(
            "evals",
            agent.folder,
            "--at",
            iso(time.time() + HOUR),
            *trial_options(agent, monkeypatch),
            code=0,
        )
    assert "takes 9 runs. At its usual $" in done.stderr
    assert "6 of 9 runs" in done.stdout and "missed 3 times, as for 'Sweep'" in done.stdout
