"""`self-review` of a service, after some weeks of checks and reviews."""

import shlex

import pytest

from support import run, run_json, tree
from support.loopback import serve
from support.oncall import HIGH, MINOR, SERIOUS, OnCall, at

NOW = ("--at", at(300))


@pytest.fixture
def lived_in(home, monkeypatch):
    """`queue` is noise three times, and one minor repeat is not paged. `errors` is real once."""
    with serve(lambda _: "ok") as chat:
        monkeypatch.setenv("TWOGATE_NOTIFY_WEBHOOK", chat.url)
        oncall, hours = OnCall(home, chat), (0, 53, 200, 206)
        queue = [(hour, hour + 2, MINOR if hour == 206 else HIGH) for hour in hours]
        oncall.service(step=1800, hours=301, queue=queue, errors=[(250, 252, SERIOUS)], cpu=[])
        oncall.news([hour + later for hour in (*hours, 250) for later in (1, 4)])
    for number, verb in enumerate(["dismiss", "dismiss", "dismiss", "", "confirm"], 1):
        if verb:
            run("incident", verb, number, code=0)
    mute = ("--match", "api / cpu", "--cause", "Known.", "--ceiling", "> 900", "--at", at(0))
    run("chronic", "add", "Old backup", *mute, code=0)
    return home


def test_it_counts_pages_and_reviews_by_week_and_names_the_noisiest(lived_in):
    before = tree(lived_in)
    review = run_json("self-review", "api", "--dry-run", *NOW, code=0)
    assert review["pages"] == [2, 2, 0, 0]
    assert [list(week.values()) for week in review["weeks"][:2]] == [[3, 1, 1], [2, 0, 2]]
    assert review["noisiest"] == {"queue": {"incidents": 4, "confirmed": 0, "dismissed": 3}}
    assert (review["unreviewed"], tree(lived_in)) == (["INC-004"], before)
    article = run("self-review", "api", *NOW, code=0).stdout
    assert "Of 5 recorded incidents, 20% were confirmed and 60% dismissed." in article
    assert (lived_in / "articles" / "self-review-api-2026-03-31.md").read_text() == article


def test_the_commands_that_it_suggests_work_and_are_not_suggested_again(lived_in):
    review = run_json("self-review", "api", *NOW, code=0)
    steps = review["to_add"] + review["to_retire"]
    assert [step["subject"] for step in steps] == ["queue", "Old backup"]
    for step in steps:
        run(*shlex.split(step["command"].replace("...", "'A batch job.'"))[1:], code=0)
    again = run_json("self-review", "api", *NOW, code=0)
    assert again["to_add"] == again["to_retire"] == []
