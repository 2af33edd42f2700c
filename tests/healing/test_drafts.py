"""Evals and rubrics that twogate drafts, and that wait for a person."""

import json

import pytest

from support import tree
from support.healing import grade
from twogate.base.times import iso

PROMPT = "skills/digest/SKILL.md"
GOOD = [
    "- Rates rose, says the bank https://a.example/1",
    "- Oil fell, says OPEC https://b.example",
]
BAD = ["- Rates rose https://a.example/2", "- Oil fell https://b.example/2"]
SOURCES = {"sentence": "Every story names its source", "checks": ["every item matches: says"]}
FILE = "memory/evals/prices/every-story-names-its-source.md"


def history(fleet, model, bad=BAD, reasons=("No story names a source.", "Names no sources.")):
    model.answers["score"] = [grade(5), grade(4), *(grade(3, reason) for reason in reasons)]
    for text in (*GOOD, *bad):
        fleet.ran()
        fleet.score(text)


def drafts(fleet, *arguments, code=0):
    return fleet.json("evals", *arguments, code=code)["drafts"]


def test_poor_scores_become_an_eval_that_counts_only_once_accepted(fleet, model):
    history(fleet, model)
    model.answers["draft"] = [SOURCES]
    (draft,) = drafts(fleet, "--draft")
    assert [line.split()[0] for line in draft["lines"]] == [
        "Checks",
        *["Fails"] * 2,
        *["Passes"] * 2,
    ]
    assert "2 outputs scored poorly" in fleet.read(FILE) and "status: proposed" in fleet.read(FILE)
    again = fleet.json("evals", "--draft")
    assert (again["evals"], [each["outcome"] for each in again["drafts"]]) == ([], ["proposed"])
    assert len(model.material("draft")) == 1
    assert fleet.json("check")["reports"][0]["findings"] == []
    accepted = fleet.json("evals", "prices", "--accept", draft["name"])
    assert accepted["evals"][0]["outcome"] == "failed"
    fleet.command("check", code=1)
    fleet.command("evals", "prices", "--reject", draft["name"], code=0)
    assert fleet.json("check")["reports"][0]["findings"] == []
    assert drafts(fleet, "--draft") == []


def test_one_poor_score_drafts_nothing(fleet, model):
    history(fleet, model, bad=BAD[:1])
    assert "Nothing needs a draft" in fleet.command("evals", "--draft", code=0).stdout


@pytest.mark.parametrize(
    ("checks", "why"),
    [
        (["links: at least 1"], "it passes on the bad output"),
        (["contains: bank"], "it fails on the good output"),
        (["sounds: right"], "is not a check"),
        ([], "it passes on the bad output"),
    ],
)
def test_a_draft_that_cannot_tell_bad_from_good_is_never_written(fleet, model, checks, why):
    history(fleet, model)
    model.answers["draft"] = [SOURCES | {"checks": checks}]
    (draft,) = drafts(fleet, "--draft")
    assert draft["outcome"] == "none" and why in draft["detail"]
    assert why in model.material("draft")[1]
    assert not list(fleet.root.glob("memory/evals/*/*.md"))


def test_a_judged_check_is_proved_on_each_output_too(fleet, model):
    history(fleet, model)
    model.answers["draft"] = [SOURCES | {"checks": ["judge: Every story names its source"]}]
    model.answers["judge"] = [{"holds": holds, "reason": "Seen."} for holds in (False, False, True)]
    assert drafts(fleet, "--draft")[0]["outcome"] == "drafted"
    assert len(model.material("judge")) == 4


def test_with_no_model_a_plain_difference_in_form_is_still_drafted(fleet, model):
    history(fleet, model, bad=["- Rates rose", "- Oil fell https://b.example\n- Gold too"])
    fleet.options = []
    assert drafts(fleet, "--draft")[0]["name"] == "every-item-has-a-link"


def test_an_issue_about_an_output_is_enough_with_no_scores(fleet):
    for text in (*GOOD, "- Rates rose"):
        fleet.ran()
        fleet.score(text)
    fields = "id: ISS-001\ntitle: The links are gone\nstatus: open\ncategory: output-format"
    about = f"affected_skills: [prices]\ndetected_by: a-person\ndetected_at: {iso(fleet.now)}"
    fleet.write("memory/issues/ISS-001.md", f"---\n{fields}\n{about}\n---\n")
    (draft,) = drafts(fleet, "--draft")
    assert (draft["outcome"], draft["detail"]) == ("drafted", "ISS-001 is open: The links are gone")


def test_with_no_good_output_nothing_can_be_proved(fleet, model):
    model.answers["score"] = [grade(2, "No story names a source.")]
    for text in BAD:
        fleet.ran()
        fleet.score(text)
    assert "no good output" in drafts(fleet, "--draft")[0]["detail"]


def test_a_dry_run_writes_no_draft(fleet, model):
    history(fleet, model)
    model.answers["draft"], before = [SOURCES], tree(fleet.root)
    assert drafts(fleet, "--draft", "--dry-run")[0]["outcome"] == "drafted"
    assert tree(fleet.root) == before


def test_an_agent_can_write_the_draft(fleet, model):
    history(fleet, model)
    fleet.options = []
    (request,) = fleet.json("evals", "--draft", "--ask")["requests"]
    answers = json.dumps({request["id"]: SOURCES})
    fleet.command("evals", "--draft", "--answers", "-", stdin=answers, code=0)
    assert "every item matches" in fleet.read(FILE)


def test_a_drafted_rubric_is_graded_by_only_once_accepted_and_as_a_person_left_it(fleet, model):
    fleet.commit({PROMPT: "# Digest\n\nSummarise the news.\n"}, "Add digest")
    model.answers["rubric"] = [{"criteria": ["Each story is from today.", "It is short."]}]
    fleet.ran("digest")
    fleet.score("One", skill="digest")
    assert [(each["skill"], each["name"]) for each in drafts(fleet, "--draft")] == [
        ("digest", "rubric")
    ]
    fleet.ran("digest")
    fleet.score("Two", skill="digest")
    assert "from today" not in model.material("score")[-1]
    file = "memory/evals/digest/_rubric.md"
    fleet.write(file, fleet.read(file).replace("short", "under a page").replace("\n", "\r\n"))
    fleet.command("evals", "digest", "--accept", "rubric", code=0)
    fleet.ran("digest")
    assert "The scorer changed" in fleet.score("Three", skill="digest")["note"]
    assert "- It is under a page." in model.material("score")[-1]
    assert drafts(fleet, "--draft") == []


def test_a_misspelt_status_or_name_is_refused(fleet, model):
    history(fleet, model)
    model.answers["draft"] = [SOURCES]
    fleet.command("evals", "--draft")
    assert "every-story" in fleet.command("evals", "prices", "--accept", "every", code=2).stderr
    fleet.write(FILE, fleet.read(FILE).replace("proposed", "acepted"))
    assert "the status cannot be 'acepted'" in fleet.command("evals", code=2).stdout
