"""`baselines.md` stays short, and a format 1 home moves to format 2 with nothing lost."""

import re
import shutil
from dataclasses import replace
from pathlib import Path

import pytest

from support import REPOSITORY, run, run_json, tree
from support.fleets import NOON, write_rows
from support.services import (
    NOW,
    add_row,
    edit_row,
    references,
    replace_in,
    report,
    service,
    spiking_service,
    wave,
)
from twogate.base.times import DAY, iso
from twogate.base.writing import Writer
from twogate.home.baselines import editing
from twogate.home.files import edit_baselines, read_home_files
from twogate.home.locate import Home
from twogate.model.baseline import HOURS, MEANINGS, ZONE, Band, Baseline, Limit

MAIN, ARCHIVE = Path("references/baselines.md"), Path("references/incident-archive.md")
LEARNED = Path("references/learned/web-api.md")
AT = ("--at", iso(NOON))
NOTES = ("Ask storage.", "#### Why it is wide", "Read this first.", "My own ending.", "**storage**")


def opened():
    return read_home_files(Home(Path())).baselines


def everything():
    file = opened()
    learned = {name: (file.baselines(name), file.score_references(name)) for name in file.summary}
    thresholds = [replace(rule, where="") for rule in file.thresholds]
    said = thresholds, file.check_limits, file.skill_limits, file.exclusions, file.accepted
    return learned, said, {record for _, record in file.incidents}


def migrate():
    """Any change does it."""
    run("incident", "dismiss", "INC-002", code=0)
    run("incident", "confirm", "INC-002", code=0)


@pytest.fixture
def released(tmp_path):
    """The first release's sample, with more of a person's pins and notes in it."""
    shutil.copytree(REPOSITORY / "tests/compatibility/format-1", tmp_path, dirs_exist_ok=True)
    edit_row(tmp_path, "| 03 |", c4="4321")
    edit_row(tmp_path, "| least cliff |", c2="7")
    edit_row(tmp_path, "| INC-002 |", c9="confirmed")
    for old, new in (
        ("### web-api / db_cpu\n", "### web-api / db_cpu\n\nAsk storage.\n"),
        (
            "### web-api / queue_lag_s",
            "#### Why it is wide\n\nBackups.\n\n### web-api / queue_lag_s",
        ),
        ("### fleet / changelog/score", "Read this first.\n\n### fleet / changelog/score"),
        ("| 24h | How long a release", "| 12h | **storage** How long a release"),
    ):
        replace_in(MAIN, old, new)
    MAIN.write_text(MAIN.read_text() + "\n## Notes\n\nMy own ending.\n")
    return tmp_path


def test_a_format_1_home_is_checked_without_being_changed(released):
    before = tree(released)
    run("check", *AT, code=1)
    assert "earlier format" in run("doctor", *AT, code=0).stdout
    assert "+format = 3" in run("refresh", "--dry-run", *AT).stdout
    assert tree(released) == before


@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_the_migration_keeps_every_number_pin_and_note(released, newline):
    MAIN.write_bytes(MAIN.read_bytes().replace(b"\n", newline.encode()))
    before, verdicts = everything(), run_json("check", *AT, code=1)
    migrate()
    assert "format = 3" in MAIN.read_text() and "###" not in MAIN.read_text()
    assert everything() == before
    assert run_json("check", *AT, code=1) == verdicts
    assert all(references(released).count(note) == 1 for note in NOTES)
    assert "Ask storage." in LEARNED.read_text().partition("### web-api / db_cpu")[2]


def test_a_pin_on_a_row_whose_rule_is_gone_is_kept_and_named(released):
    run("refresh", *AT)
    assert "| least cliff | 7 |" in LEARNED.read_text()
    assert "the pinned row 'least cliff' is kept, but no rule" in run("check", *AT).output


def test_copied_defaults_go_and_what_a_person_edited_stays(tmp_path):
    shutil.copytree(REPOSITORY / "tests/compatibility/format-2", tmp_path, dirs_exist_ok=True)
    edit_row(tmp_path, "| critical_failures |", c2="5")
    edit_row(tmp_path, "| retry |", c3="Agreed with the platform team")
    edit_row(tmp_path, "| \\*sonnet\\* |", c2="2.5")
    assert [(price.model, price.input) for price in opened().prices] == [("*sonnet*", 2.5)]
    before = opened().prices, opened().skill_limits, opened().check_limits
    run("refresh", *AT, code=0)
    text = MAIN.read_text().partition("## Settings")[2].partition("## Excluded")[0]
    rows = re.findall(r"(?m)^\| ([^A-Z ]+) \|", text)
    assert rows == ["critical_failures", "retry", "\\*sonnet\\*"]
    assert (opened().prices, opened().skill_limits, opened().check_limits) == before
    add_row(tmp_path, "Prices", "| *opus* | 5 | | | 25 |")  # now it is a person's own
    assert opened().prices[0].model == "*opus*"


def test_bands_of_skills_go_at_the_next_refresh_and_a_pin_is_kept_and_named(tmp_path):
    shutil.copytree(REPOSITORY / "tests/compatibility/format-2", tmp_path, dirs_exist_ok=True)
    edit_row(tmp_path, "| fleet | digest/duration_s |", c5="9999")
    run("refresh", *AT, code=0)
    assert list(opened().summary["fleet"]) == ["digest/duration_s"]
    assert "digest/duration_s: its pinned row is kept" in run("check", "fleet", *AT).stdout


def test_what_an_agent_reads_in_a_new_home_is_under_9000_bytes(tmp_path):
    run("init", "new", code=0)
    read = ("SKILL.md", "references/baselines.md", "references/known-chronic.md")
    sizes = [(tmp_path / "new" / name).stat().st_size for name in read]
    assert sum(sizes) < 9000
    assert "| critical_failures | 3 |" in Path("new/references/settings.md").read_text()


def test_an_edit_made_after_an_interrupted_migration_wins_over_the_copy(released):
    original = MAIN.read_bytes()
    migrate()
    MAIN.write_bytes(original.replace(b"4321", b"5432"))
    before = everything()
    migrate()
    assert everything() == before
    assert "5432" in LEARNED.read_text() and "4321" not in references(released)


def test_a_faulty_format_1_file_is_not_migrated(released):
    line, _ = edit_row(released, "| 04 |", c2="many")
    before = tree(released)
    assert f"baselines.md:{line}: " in run("incident", "dismiss", "INC-002", code=2).stderr
    assert tree(released) == before


def test_a_second_section_for_a_metric_in_baselines_md_is_refused(home):
    spiking_service(home)
    pin = "| Hour | Low | Median | High | Noise | Mark |\n|-|-|-|-|-|-|\n| 11 | 1 | 2 | 3 | 1 | x |"
    MAIN.write_text(f"{MAIN.read_text()}\n### api / p99\n\n{pin}\n")
    assert "learned/api.md" in run("check", "--at", iso(NOW), code=1).stderr


def test_a_metric_whose_learned_file_is_lost_is_unknown_until_the_next_refresh(home):
    spiking_service(home, factor=1)
    shutil.rmtree("references/learned")
    assert "refresh" in report(code=3)["unknown"][0]["why"]
    run("refresh", "--at", iso(NOW), code=0)
    report(code=0)


def test_a_zone_a_time_and_single_weekdays_are_stored_and_can_be_pinned(home):
    band = Band(1, 2, 3)
    baseline = Baseline(
        band,
        {3: band, 3 + HOURS: band, 3 + 8 * HOURS: band},
        {"jump": Limit(1, 2)},
        {"growth from (time)": NOW, "a number with no meaning yet": -1.5},
        labels={ZONE: "Europe/Berlin"},
    )
    edit_baselines(
        Home(home), Writer(), lambda f: editing.store_baselines(f, "../a", {"m": baseline})
    )
    assert opened().baselines("../a") == {"m": baseline}
    assert all(text in references(home) for text in ("| sun 03 |", iso(NOW), MEANINGS["jump"]))
    edit_row(home, f"| {ZONE} |", c2="Asia/Tokyo")
    assert opened().baselines("../a")["m"] == replace(
        baseline, labels={ZONE: "Asia/Tokyo"}, pinned_names={ZONE}
    )


def test_each_named_row_that_a_refresh_writes_says_what_it_means(home):
    for name, step in (("fine", 60), ("coarse", 3600)):
        times, values = wave(days=8, step=step)
        service(home, times, name, p99=values)
    named = re.findall(
        r"(?m)^\| [a-z][^|]*\|(?: [^|]+ \|){1,2} [0-9a-f]{6} \|(.*)\|$", references(home)
    )
    assert len(named) > 10 and all(meaning.strip() for meaning in named)


def incident(home, number, days_ago, review="unreviewed", extra=""):
    start, end = iso(NOW - days_ago * DAY - 600), iso(NOW - days_ago * DAY)
    cells = f"api | p99 | spike | {start} | {end} | 400 | 100 | {review} | Note {number}."
    add_row(home, "Incidents", f"| INC-{number:03} | {cells} |{extra}")


def test_old_incidents_move_to_the_archive_and_still_count(home):
    spiking_service(home)
    incident(home, 7, 20, "confirmed")
    incident(home, 3, 2)
    add_row(home, "Incidents", f"| INC-001 | db | cpu | spike | {iso(NOW - 90 * DAY)} | | | | | |")
    before = everything()[2]
    run("refresh", "--at", iso(NOW), code=0)
    assert re.findall(r"INC-\d+", ARCHIVE.read_text()) == ["INC-007"]
    assert re.findall(r"INC-\d+", MAIN.read_text()) == ["INC-001", "INC-003"]
    assert everything()[2] == before
    run("incident", "dismiss", "7", code=0)
    assert "dismissed" in ARCHIVE.read_text()
    run("check", "--record", "--at", iso(NOW), code=1)
    assert "INC-008" in MAIN.read_text()


def test_of_many_recent_incidents_only_the_newest_stay(home):
    spiking_service(home)
    for number in range(1, 61):
        incident(home, number, 10 - number / 10)
    run("refresh", "--at", iso(NOW), code=0)
    assert sorted(re.findall(r"INC-(\d+)", MAIN.read_text())) == [f"{n:03}" for n in range(46, 61)]
    assert len(opened().incidents) == 60


def test_a_column_that_a_person_added_goes_to_the_archive_too(home):
    spiking_service(home)
    replace_in(MAIN, "| Mechanism |\n|", "| Mechanism | Owner |\n|---|")
    incident(home, 1, 20, extra=" | | | | storage |")
    run("refresh", "--at", iso(NOW), code=0)
    assert "| Owner |" in ARCHIVE.read_text() and "| storage |" in ARCHIVE.read_text()
    assert len(opened().incidents) == 1


def test_the_settings_for_skills_are_there_only_in_a_home_with_a_fleet(home):
    spiking_service(home)
    assert "critical_failures" not in MAIN.read_text() and "## Prices" not in MAIN.read_text()
    write_rows("jobs/runs.jsonl", [{"skill": "a", "ts": iso(NOW - DAY), "status": "success"}])
    run("add", "jobs", "jobs/runs.jsonl", code=0)
    run("refresh", "--at", iso(NOW), code=0)
    headings = [re.findall("(?m)^## .*", path.read_text()) for path in (MAIN, REPOSITORY / MAIN)]
    assert headings[0] == headings[1]


def test_a_section_for_skills_that_a_person_edited_stays(home):
    shutil.copy(REPOSITORY / MAIN, MAIN)
    add_row(home, "Skill status thresholds", "| critical_failures | 5 | |")
    spiking_service(home)
    assert opened().skill_limits.critical_failures == 5 and "## Prices" not in MAIN.read_text()


def test_baselines_md_for_100_metrics_is_under_16_kb(home):
    times, values = wave(days=3, step=1800, level=1234.5)
    columns = {f"service-{n // 10}/http_request_duration_p99_{n % 10}": values for n in range(100)}
    service(home, times, "production", **columns)
    for number in range(1, 200):
        incident(home, number, number / 10)
    run("refresh", "--at", iso(NOW), code=0)
    assert len(opened().summary["production"]) == 100
    assert MAIN.stat().st_size < 16_000
