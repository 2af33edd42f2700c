import random

from support import git, tree
from support.healing import START
from twogate.base.times import DAY, HOUR
from twogate.healing.self_review import plateaus
from twogate.healing.shared_drops import find_falls
from twogate.judge.fleet.history import histories
from twogate.model.runs import Fleet, Schedule, Score

CATEGORIES = {"btc": "crypto", "eth": "crypto", "sol": "crypto", "ci": "dev", "prs": "dev"}


def with_categories(fleet):
    text = "---\ntags: [{}]\n---\nFollow prompts/style.md.\n"
    files = {f"skills/{name}/SKILL.md": text.format(kind) for name, kind in CATEGORIES.items()}
    fleet.commit({**files, "prompts/style.md": "Be exact.", "README.md": "Hi"}, "Add skills")


def days(fleet, count, poor=(), model="old-model"):
    for _ in range(count):
        fleet.now += DAY
        for name in CATEGORIES:
            fell = name in poor
            fleet.ran(name, after=0, score=3 if fell else 5, model=model if fell else "old-model")


def scored(**series):
    scores = [
        Score(skill, START + day * DAY, value, scorer=scorer)
        for skill, values in series.items()
        for day, (value, scorer) in enumerate(
            v if isinstance(v, tuple) else (v, "") for v in values
        )
    ]
    schedules = tuple(Schedule(skill, None) for skill in series)
    return histories(Fleet(schedules=schedules, scores=tuple(scores)))


def test_a_categorys_fall_is_tied_to_the_shared_file_that_changed_then(fleet):
    with_categories(fleet)
    days(fleet, 3)
    fleet.commit({"prompts/style.md": "Be very exact."}, "An earlier, harmless edit")
    days(fleet, 7)
    fleet.now += HOUR
    fleet.commit({"prompts/style.md": "Be vague."}, "Loosen the style")
    fleet.commit({"README.md": "Hello"}, "Reword the README")
    days(fleet, 5, poor=("btc", "eth", "sol"))
    (fall,) = fleet.json("self-review")["falls"]
    assert (fall["category"], len(fall["skills"]), fall["models"]) == ("crypto", 3, [])
    assert [commit["subject"] for commit in fall["commits"]] == ["Loosen the style"]
    assert "prompts/style.md changed in" in fleet.command("self-review").stdout


def test_a_fall_across_categories_is_told_once_and_tied_to_the_model(fleet):
    with_categories(fleet)
    days(fleet, 10)
    days(fleet, 5, poor=CATEGORIES, model="new-model")
    article = fleet.command("self-review").stdout
    assert "5 of the 5 scored skills in the fleet" in article
    assert article.count("from old-model to new-model") == 1


def test_one_skills_fall_is_its_own(fleet):
    with_categories(fleet)
    days(fleet, 10)
    days(fleet, 5, poor=("btc",))
    week = fleet.json("self-review")
    assert (week["falls"], [each["skill"] for each in week["slipping"]]) == ([], ["btc"])
    assert week["monitor"]["unfiled"] == ["btc"]


def test_a_change_of_scorer_is_not_a_fall():
    def falls(later_scorer):
        values = [(5, "first")] * 10 + [(3, later_scorer)] * 6
        return find_falls(scored(a=values, b=values), {}, [], START + 16 * DAY)

    assert (len(falls("first")), falls("second")) == (1, [])


def test_noise_seldom_looks_like_a_fall_and_a_real_one_is_mostly_found():
    chance = random.Random(1)

    def found(drop):
        def noisy():
            levels = [4.2] * 28 + [4.2 - drop] * 7
            return [min(5, round(chance.gauss(level, 0.6))) for level in levels]

        return bool(find_falls(scored(a=noisy(), b=noisy(), c=noisy()), {}, [], START + 35 * DAY))

    assert sum(found(0) for _ in range(100)) <= 1
    assert sum(found(1.2) for _ in range(100)) >= 90


def test_a_plateau_is_mediocre_flat_and_long():
    known = scored(flat=[3] * 10, short=[3] * 9, good=[4] * 10, rising=[2] * 5 + [4] * 5)
    assert [plateau.skill for plateau in plateaus(known, known, START + 10 * DAY)] == ["flat"]


def test_a_cause_that_recurs_and_the_monitors_own_record_are_told(fleet):
    for _ in range(2):
        fleet.break_down("429 Too Many Requests")
        for _ in range(20):  # enough that two outages are not flapping
            fleet.ran(after=HOUR / 10)
        fleet.command("check", "--record")
    fleet.now += DAY
    week = fleet.json("self-review")
    assert week["recurring"] == [
        {"cause": "429 Too Many Requests", "issues": ["ISS-001", "ISS-002"]}
    ]
    expected = {"filed": 2, "resolved": 2, "passed_unaided": 2, "detect_s": 2 * HOUR, "scored": 0}
    assert expected == {k: week["monitor"][k] for k in expected}
    assert week["monitor"]["days_recorded"] == 1


def test_a_review_of_an_earlier_day_sees_no_later_merge_and_a_dry_run_writes_nothing(fleet, model):
    fleet.break_down()
    (step,) = fleet.repair()
    git(fleet.root, "merge", "--ff-only", step["branch"])
    fleet.now += DAY
    fleet.repair()
    assert fleet.json("self-review", "--dry-run")["repairs"][0]["verdict"] == "too early"
    fleet.now -= HOUR
    before = tree(fleet.root)
    article = fleet.command("self-review", "--dry-run").stdout
    assert "1 issue is open. 1 patch awaits your review." in article
    assert tree(fleet.root) == before and not (fleet.root / "articles").exists()
