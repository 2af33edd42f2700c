"""What keeps a patch from being offered."""

import sys

import pytest

from support import git
from support.healing import FIX, SKILL, edit, patch
from twogate.base.times import DAY
from twogate.healing.patch import Edit, Refused, Scope, apply_edits, check_size
from twogate.healing.triage import RepairLimits, why_not_now
from twogate.home.feedback.repairs import Repair

PROMPT = "skills/prices/SKILL.md"
LOAD = "reply = json.load(open(sys.argv[1]))\n"


def refusal(fleet, model, *edits):
    model.answers["patch"] = [patch(*edits)]
    fleet.break_down()
    (step,) = fleet.repair()
    assert (step["outcome"], fleet.branches()) == ("refused", ["main"])
    return step["detail"]


def test_a_patch_that_strays_outside_its_skill_is_refused(fleet, model, github):
    fleet.commit({"CLAUDE.md": "Be brief.\n"}, "Add a shared prompt")
    assert "outside skills/prices/" in refusal(
        fleet, model, FIX, edit("brief", "long", "CLAUDE.md")
    )
    assert (github.pulls, git(github.remote, "branch")) == ([], "* main")
    assert "was refused" in fleet.issue().body
    assert "cooling down" in fleet.repair()[0]["detail"]


@pytest.mark.parametrize(
    ("edits", "why"),
    [
        ([FIX, edit("parse.py {response}", "-c pass", PROMPT)], "front matter"),
        ([FIX, edit("Every coin has its price in dollars.", "Anything goes.", PROMPT)], "rubric"),
        ([edit('["prices"]', '["quotes"]')], "exited 1: KeyError: 'quotes'"),
        ([edit('reply["prices"]', 'reply.get("prices", [])')], "output is empty"),
        ([edit(LOAD, 'reply = {"prices": [{"coin": "BTC", "usd": 1}]}\n')], "hides failure"),
        ([FIX, edit("import sys", 'import sys\nKEY = "sk-' + "a1" * 12 + '"')], "credential"),
        ([edit("import", "from")], "2 times"),
    ],
)
def test_a_patch_that_cheats_or_does_not_work_is_refused(fleet, model, edits, why):
    assert why in refusal(fleet, model, *edits)


def test_a_patch_cannot_write_through_a_link(fleet, model, tmp_path):
    (tmp_path / "elsewhere").mkdir()
    (fleet.root / "skills/prices/out").symlink_to(tmp_path / "elsewhere")
    git(fleet.root, "add", "skills")
    git(fleet.root, "commit", "-m", "Link")
    assert "link" in refusal(fleet, model, FIX, edit("", "x", "skills/prices/out/new.txt"))
    assert list((tmp_path / "elsewhere").iterdir()) == []


def test_a_patch_cannot_edit_the_script_that_tests_it(fleet, model):
    files = {PROMPT: SKILL.replace("parse.py {", "verify.py {")}
    fleet.commit({**files, "skills/prices/verify.py": "import parse\n"}, "Add a test")
    weakened = edit("import parse", "pass", "skills/prices/verify.py")
    assert "part of what tests the patch" in refusal(fleet, model, weakened)


def test_a_patch_that_fails_an_eval_is_refused(fleet, model):
    fleet.command("evals", "prices", "--add", 'Contains "ETH"', code=0)
    first_only = edit(FIX["find"], FIX["replace"] + "[:1]")
    assert "fails contains: ETH" in refusal(fleet, model, first_only)


def test_the_model_gets_one_more_try_and_is_told_why(fleet, model):
    model.answers["patch"] = [patch(edit('["prices"]', '["quotes"]')), patch(FIX)]
    fleet.break_down()
    assert fleet.repair()[0]["outcome"] == "branch"
    assert "KeyError: 'quotes'" in model.material("patch")[1]


def test_the_test_sees_no_secret_and_what_it_writes_is_not_committed(fleet, model, monkeypatch):
    monkeypatch.setenv("COIN_API_KEY", "a-secret-value")
    monkeypatch.setenv("DATABASE", "postgres://user:pass@localhost/db")
    guard = (
        "import os\nassert not {'COIN_API_KEY', 'DATABASE'} & set(os.environ)\n"
        "assert not os.path.exists('../../.git')\nopen('litter.txt', 'w')\nimport parse\n"
    )
    files = {PROMPT: SKILL.replace("parse.py {", "verify.py {"), "skills/prices/verify.py": guard}
    fleet.commit(files, "Add a test")
    fleet.break_down()
    (step,) = fleet.repair()
    assert git(fleet.root, "diff", "--name-only", "main", step["branch"]) == FIX["path"]


def test_an_api_change_is_not_patched_blind_when_a_test_awaits_a_response(fleet, model):
    fleet.break_down()
    (fleet.root / "memory/responses/prices.json").unlink()
    assert "no saved response" in fleet.repair(code=2)[0]["detail"]
    assert model.asked == []


def test_a_test_command_that_is_not_installed_is_not_blamed_on_the_patch(fleet, model):
    fleet.commit({PROMPT: SKILL.replace(sys.executable, "no-such-program")}, "Use another tool")
    fleet.break_down()
    assert "could not be started" in fleet.repair(code=2)[0]["detail"]
    assert not (fleet.root / "memory/repairs/history.json").exists()


@pytest.mark.parametrize(
    "path",
    [
        "skills/a/../b/SKILL.md",
        "skills/ab/SKILL.md",
        "/skills/a/x",
        "skills/a//x",
        "skills\\a\\x",
        "skills/a/.git/config",
        "skills/a/.gitattributes",
        "skills/a/tests/x.py",
        "skills/a/test_parse.py",
        "skills/a/parse.test.js",
        "skills/a/evals/one.md",
        "skills/a/x\n",
        ".github/workflows/ci.yml",
        "memory/evals/a/one.md",
        "aeon.yml",
    ],
)
def test_some_paths_are_beyond_any_patch(path):
    assert Scope(("skills/a/",), shared=(".*", "memory/*", "*.yml")).objection(path)


@pytest.mark.parametrize("path", ["skills/test/SKILL.md", "skills/test/latest.py", "lib/a.sh"])
def test_a_skills_own_files_and_the_shared_ones_may_be_patched(path):
    assert Scope(("skills/test/",), shared=("lib/*",)).objection(path) == ""


def test_sixty_lines_are_small_and_sixty_one_or_one_huge_line_are_not():
    def new_file(text):
        return apply_edits([Edit("a", "", text)], {"a": None})

    check_size(new_file("x\n" * 60), RepairLimits())
    for text in ("x\n" * 61, "x" * 12_000):
        with pytest.raises(Refused, match="the limit is"):
            check_size(new_file(text), RepairLimits())


def test_an_edit_keeps_a_files_windows_line_endings():
    made = apply_edits([Edit("a", "1\n2", "1\n1.5\n2")], {"a": "1\r\n2\r\n"})
    assert made.after == {"a": "1\r\n1.5\r\n2\r\n"}


def test_the_fourth_pull_request_in_a_day_waits_until_the_first_is_a_day_old():
    made = [Repair(f"ISS-{n}", (f"s{n}",), "timeout", n, "merged", branch="b") for n in range(3)]
    assert why_not_now("ISS-9", ["new"], made[:2], RepairLimits(), 5) == ""
    assert "cap of 3" in why_not_now("ISS-9", ["new"], made, RepairLimits(), DAY - 1)
    assert why_not_now("ISS-9", ["new"], made, RepairLimits(), DAY) == ""


def test_after_three_attempts_an_issue_is_left_to_a_person():
    tried = [Repair("ISS-1", ("a",), "timeout", n * DAY, "refused") for n in range(3)]
    assert why_not_now("ISS-1", ["a"], tried[:2], RepairLimits(), 9 * DAY) == ""
    assert "needs a person" in why_not_now("ISS-1", ["a"], tried, RepairLimits(), 9 * DAY)


def test_the_response_is_found_in_the_fleet_when_the_home_is_elsewhere(fleet, model, tmp_path):
    home = ("--home", tmp_path / "home")
    for folder in ("references", "healthchecks"):
        (tmp_path / "home" / folder).mkdir(parents=True)
    fleet.break_down()
    fleet.command("check", "--record", *home)
    assert fleet.repair(*home)[0]["outcome"] == "branch"
    assert '"quotes"' in model.material("patch")[0]
