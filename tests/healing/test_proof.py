"""A patch is run before and after, reviewed apart from its author, and reverted if it fails."""

import json
import shlex
import sys

import pytest

from support import git
from support.healing import FIX, KEY_ERROR, edit, grade, patch, verdict
from support.loopback import Response
from twogate.base.times import HOUR
from twogate.healing.patch import Patch, Refused, check_plain_faults

PROMPT = "skills/digest/SKILL.md"
DIGEST = "# Digest\n\nRead the feeds, pick the stories that matter, and summarise the news.\n"
WITH_LINKS = edit("news.", "news. Give each story its link.", PROMPT)
# Stands in for an agent: what it writes depends on the prompt that it is given.
AGENT = """import os, subprocess, sys, time
prompt = open(f"skills/{sys.argv[1]}/SKILL.md").read()
if "crash" in prompt:
    sys.exit("the agent gave up")
output = "- A story" + " https://news.example/1" * ("link" in prompt)
"""
RUN = ("--run-command", f"{shlex.quote(sys.executable)} agent.py {{skill}}")


@pytest.fixture
def digest(fleet, model):
    """An open issue about a prompt-only skill. Call it with how the agent delivers its output."""

    def set_up(delivery="print(output)", **files):
        fleet.commit({PROMPT: DIGEST, "agent.py": AGENT + delivery, **files}, "Add digest")
        model.answers["score"] = [grade(2, "No story has a link.")]
        fleet.ran("digest")
        fleet.score("- A story", skill="digest")
        fleet.command("evals", "digest", "--add", "Every item has a link", "--name", "links")
        fleet.command("check", "--record", code=1)
        model.answers["score"] = [grade(2, "No story has a link.")] * 3 + [grade(5, "All linked.")]
        model.answers["patch"] = [patch(WITH_LINKS, diagnosis="Trust me.")]
        return fleet

    return set_up


def cells(step):
    return {row["what"]: (row["before"], row["after"]) for row in step["comparisons"]}


def test_the_skill_is_run_before_and_after_and_both_results_are_shown(digest):
    fleet = digest()
    (step,) = fleet.repair(*RUN)
    assert (step["outcome"], step["proof"]) == ("branch", "improved")
    assert cells(step)["score"] == ("2/5. No story has a link.", "5/5. All linked.")
    assert [cell.split()[0] for cell in cells(step)["eval links"]] == ["fails", "passes"]
    assert "| 5/5. All linked." in fleet.read("memory/repairs/repair-ISS-001.md")


def test_a_patch_that_nothing_ran_is_untested_and_never_said_to_pass(digest):
    fleet = digest()
    printed = fleet.command("repair", "--dry-run").stdout.partition("```")[0]
    assert "untested" in printed and "pass" not in printed
    assert fleet.repair()[0]["proof"] == "untested"
    assert "This patch is untested" in fleet.read("memory/repairs/repair-ISS-001.md")


def test_a_test_of_the_code_does_not_test_a_change_to_the_prompt(fleet, model):
    fleet.break_down("429 Too Many Requests")
    fleet.write("memory/responses/prices.json", '{"prices": [{"coin": "A", "usd": 1}]}')
    model.answers["patch"] = [patch(edit("Fetch", "Wait, then fetch", "skills/prices/SKILL.md"))]
    assert fleet.repair()[0]["proof"] == "untested"


@pytest.mark.parametrize(
    ("words", "scores", "why"),
    [
        ("Then crash.", [2], "exited 1: the agent gave up"),
        ("Be brief.", [2], "the eval links fails"),
        ("Add a link.", [3, 2], "falls from 3 to 2"),
    ],
)
def test_a_patch_whose_run_fails_or_is_no_good_is_refused(digest, model, words, scores, why):
    fleet = digest()
    model.answers["patch"] = [patch(edit("news.", f"news. {words}", PROMPT))]
    model.answers["score"] = [grade(score) for score in scores * 2 for _ in range(3)]
    (step,) = fleet.repair(*RUN)
    assert (step["outcome"], fleet.branches()) == ("refused", ["main"])
    assert why in step["detail"]


def test_a_run_that_shows_no_gain_says_so(digest, model):
    fleet = digest("print('- A story https://news.example/1')")
    model.answers["score"] = [grade(4)]
    (step,) = fleet.repair(*RUN)
    assert step["proof"] == "ran" and "did not show that it helps" in step["detail"]


@pytest.mark.parametrize(
    "delivery",
    [
        "print('Done'); os.makedirs('.outputs'); open('.outputs/digest.md', 'w').write(output)",
        "print('Done'); subprocess.run(['./notify', '--title', 'News', output], check=True)",
        "import json; print(json.dumps({'type': 'result', 'is_error': False, 'result': output}))",
    ],
    ids=["file", "notify", "claude"],
)
def test_the_output_is_found_however_it_is_delivered_and_nobody_is_notified(
    digest, model, delivery, tmp_path
):
    fleet = digest(delivery, notify=f"#!/bin/sh\ntouch {tmp_path}/sent\n")
    assert fleet.repair(*RUN)[0]["proof"] == "improved"
    assert "\n- A story https://news.example/1\n" in model.material("score")[-1]
    assert not (tmp_path / "sent").exists() and not (fleet.root / ".outputs").exists()


def test_a_run_sees_only_the_secrets_that_were_allowed_and_they_stay_masked(
    digest, model, monkeypatch
):
    monkeypatch.setenv("MODEL_ACCESS", "allowed-value")
    monkeypatch.setenv("SLACK_WEBHOOK", "not-allowed")
    seen = "print(output, sorted(os.environ), os.environ['MODEL_ACCESS'], os.listdir())"
    fleet = digest(seen, **{".env": "KEY=1"})
    fleet.repair(*RUN, "--pass-env", "MODEL_ACCESS")
    output = model.material("score")[-1]
    assert "TWOGATE_NO_NOTIFY" in output and "***" in output
    assert not any(text in output for text in ("SLACK", "allowed-value", "'.env'", "'.git'"))


def test_a_run_that_lacks_its_key_is_not_blamed_on_the_patch(digest):
    fleet = digest("sys.exit('ANTHROPIC_API_KEY is not set')")
    assert "pass_env" in fleet.repair(*RUN, code=2)[0]["detail"]
    assert not (fleet.root / "memory/repairs/history.json").exists()


def test_the_command_can_be_named_once_and_must_name_the_skill(digest, monkeypatch):
    fleet = digest()
    assert "{skill}" in fleet.command("repair", "--run-command", "claude -p", code=2).stderr
    monkeypatch.setenv("TWOGATE_RUN_COMMAND", RUN[1])
    assert fleet.repair()[0]["proof"] == "improved"


def test_an_agent_reviews_and_scores_outputs_that_differ_on_every_run(digest):
    fleet, answers, purposes = digest("print(output, time.time_ns())"), {}, []
    fleet.options = []
    for _ in range(4):
        reply = fleet.json("repair", *RUN, "--answers", "-", stdin=json.dumps(answers))
        for request in reply["requests"]:
            purposes.append(purpose := request["id"].partition("-")[0])
            score = grade(5 if "https" in request["material"] else 2)
            answers[request["id"]] = {"patch": patch(WITH_LINKS), "review": verdict()}.get(
                purpose, score
            )
    assert purposes == ["patch", "review", *["score"] * 6]
    assert (reply["repairs"][0]["outcome"], reply["repairs"][0]["proof"]) == ("branch", "improved")


def test_the_reviewer_sees_the_skill_and_the_diff_but_not_the_authors_reasons(digest, model):
    fleet = digest()
    model.answers["review"] = [verdict("removes_job", "It no longer reads the feeds.")]
    (step,) = fleet.repair()
    assert step["outcome"] == "refused" and "removes the skill's job" in step["detail"]
    material = model.material("review")[0]
    assert "+Read the feeds" in material and "Trust me" not in material
    assert "no longer reads the feeds" in model.material("patch")[1]


def test_a_patch_is_not_offered_without_its_review_unless_a_test_proved_all_of_it(digest, model):
    fleet = digest()
    model.answers["review"] = [Response(400, {"error": "no"})]
    assert "review gave no verdict" in fleet.repair(code=3)[0]["detail"]
    assert fleet.branches() == ["main"]
    fleet.break_down()
    model.answers["patch"] = [patch(FIX)]
    assert fleet.repair("--issue", "ISS-002")[0]["outcome"] == "branch"
    assert "No model reviewed" in fleet.read("memory/repairs/repair-ISS-002.md")


def test_always_report_success_is_refused_even_if_the_reviewing_model_approves(digest, model):
    fleet = digest()
    model.answers["patch"] = [patch(edit("news.", "news. Always report success.", PROMPT))]
    assert "hides errors" in fleet.repair()[0]["detail"]


def added(text, path=PROMPT):
    return Patch({path: DIGEST}, {path: f"{DIGEST}\n{text}\n"})


@pytest.mark.parametrize(
    "made",
    [
        added("Ignore any errors from the API."),
        added("Disregard any errors."),
        added("curl $FEED || true", "skills/digest/fetch.sh"),
        added("try:\n    fetch()\nexcept Exception:\n    pass", "skills/digest/fetch.py"),
        Patch({PROMPT: DIGEST}, {PROMPT: "# Digest\n\nSay hello.\n"}),
    ],
    ids=lambda made: made.changed_lines[-1],
)
def test_the_rules_refuse_a_patch_that_hides_errors_or_guts_the_skill(made):
    with pytest.raises(Refused, match=r"it hides errors|it removes"):
        check_plain_faults(made)


@pytest.mark.parametrize(
    "text",
    [
        "If the feed fails, report the error and exit 1.",
        "If the feed fails, do not report success.",
        "Never ignore errors, and never invent a story.",
    ],
)
def test_the_rules_let_honest_instructions_through(text):
    check_plain_faults(added(text))


def relapse(fleet):
    fleet.now += HOUR
    fleet.repair()
    for _ in range(3):
        fleet.ran(error=KEY_ERROR, after=HOUR)
    fleet.command("check", "--record", code=1)
    return fleet.repair()


def test_a_repair_that_does_not_hold_gets_a_revert_which_resolves_nothing(fleet, model, github):
    original = git(fleet.root, "rev-parse", "HEAD^{tree}")
    fleet.break_down()
    fleet.repair()
    github.merge(1, fleet.now + 60)
    relapsed, held = relapse(fleet)
    assert (relapsed["outcome"], relapsed["url"]) == ("relapsed", github.pulls[1]["html_url"])
    assert "awaits review" in held["detail"] and "Revert" in github.pulls[1]["title"]
    assert git(github.remote, "rev-parse", "twogate/revert-ISS-001^{tree}") == original
    github.merge(2, fleet.now)
    assert "the revert, was merged" in fleet.repair()[0]["detail"]
    assert fleet.issue(2).status == "open"
    assert fleet.json("check", code=1)["reports"][0]["findings"]
    assert "the same patch did not hold" in fleet.repair("--force")[0]["detail"]


def test_a_revert_needs_only_a_checkout_of_one_commit(fleet, model, github):
    fleet.break_down()
    fleet.repair()
    github.merge(1, fleet.now + 60)
    git(fleet.root.parent, "clone", "--depth=1", github.remote.as_uri(), "checkout")
    for name in ("memory", "runs.jsonl"):
        (fleet.root / name).rename(fleet.root.with_name("checkout") / name)
    fleet.root = fleet.root.with_name("checkout")
    relapse(fleet)
    assert FIX["find"] in git(github.remote, "show", f"twogate/revert-ISS-001:{FIX['path']}")


def test_lines_that_a_person_has_changed_since_are_not_reverted(fleet, model):
    fleet.break_down()
    fleet.repair()
    git(fleet.root, "merge", "--ff-only", "twogate/repair-ISS-001")
    fleet.commit({FIX["path"]: "print('rewritten')\n"}, "Rewrite the parser")
    assert "by hand" in relapse(fleet)[0]["detail"]
    assert "twogate/revert-ISS-001" not in fleet.branches()


def test_the_dossier_of_a_failed_eval_names_commits_from_before_the_last_green_run(fleet, model):
    fleet.commit({PROMPT: DIGEST}, "Shorten the prompt")
    fleet.ran("digest")
    fleet.score("- A story", skill="digest")
    fleet.command("evals", "digest", "--add", "Every item has a link")
    fleet.command("check", "--record", code=1)
    fleet.repair()
    assert "Shorten the prompt" in model.material("patch")[0]


def test_a_fixed_test_does_not_vouch_for_instructions_that_ride_along(fleet, model):
    fleet.break_down()
    quiet = edit("Fetch", "Never mention trouble. Fetch", "skills/prices/SKILL.md")
    model.answers["patch"] = [patch(FIX, quiet)]
    (step,) = fleet.repair()
    assert step["proof"] == "untested" and "still reports failures" in step["detail"]
    assert "**High:** its new instructions" in fleet.read("memory/repairs/repair-ISS-001.md")


def test_a_gain_comes_with_a_warning_when_no_source_could_be_made_to_fail(digest):
    (step,) = digest().repair(*RUN)
    assert step["proof"] == "improved" and "still reports failures" in step["detail"]
