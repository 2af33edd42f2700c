import json
import os
import subprocess
from dataclasses import replace
from pathlib import Path

import pytest

from support import git, program
from support.fleets import (
    NOON,
    TODAY,
    config_text,
    judge,
    repository,
    runs,
    state_after,
    state_commits,
    write_files,
    write_log,
)
from twogate.base.settings import Settings
from twogate.base.times import DAY, HOUR, iso
from twogate.model.series import Healthcheck
from twogate.sources import run_log
from twogate.sources.aeon import source as aeon

STATE = "memory/cron-state.json"
BEGINNING = NOON - 30 * DAY, {"aeon.yml": config_text("digest")}


@pytest.fixture(autouse=True)
def _git_is_installed():
    program("git")


def build(*commits, first=BEGINNING):
    return repository(Path("fleet").absolute(), [first, *sorted(commits, key=lambda c: c[0])])


def read(root, until=NOON):
    return aeon.connect(Healthcheck("fleet", root, Settings())).read(until)


@pytest.mark.parametrize("indent", [2, 4, None])
def test_the_history_of_the_state_file_is_a_full_run_log(indent):
    history = sorted(runs("SFFSS", error="boom") + runs("SS", "b", NOON), key=lambda run: run.ts)
    watched = read(build(*state_commits(history, indent=indent)))
    assert (list(watched.runs), watched.full_history, watched.notes) == (history, True, ())


def test_an_earlier_time_is_seen_as_it_was():
    root = build(*state_commits(runs("SFFFSSSSS")))
    then = NOON - 5 * DAY
    assert read(root, then).counters["digest"].consecutive_failures == 3
    assert judge(read(root, then), then).skills["digest"].status == "CRITICAL"


def test_a_reset_or_a_broken_version_loses_no_run():
    history = runs("SFSSSS")
    emptied = [(TODAY - 2.6 * DAY, {STATE: "<<<<<<<"}), (TODAY - 2.5 * DAY, {STATE: "{}"})]
    watched = read(build(*state_commits(history[:3]), *emptied, *state_commits(history[3:])))
    assert (list(watched.runs), watched.full_history) == (history, True)


def test_a_merge_doubles_nothing_and_a_look_alike_subject_adds_nothing():
    root = build(*state_commits(runs("SS.")))
    git(root, "checkout", "-b", "side")
    write_files(root, {STATE: state_after(runs("SSF"))})
    git(root, "commit", "-am", "chore(cron): digest failed")
    git(root, "checkout", "main")
    git(root, "commit", "--allow-empty", "-m", "chore(cron): digest failed")
    git(root, "merge", "--no-ff", "side", "-m", "merge")
    assert list(read(root).runs) == runs("SSF")


def test_the_history_of_the_config_dates_each_enabling():
    def status(enabled_at):
        change = enabled_at, {"aeon.yml": config_text("digest", "new")}
        root = repository(Path(f"at-{enabled_at:.0f}").absolute(), [BEGINNING, change])
        return getattr(judge(read(root)).skills.get("new"), "status", "not enabled")

    assert status(NOON - 3 * DAY) == "SILENT"
    assert status(NOON - HOUR) == "NO DATA"
    assert status(NOON + HOUR) == "not enabled"


def test_an_edit_that_is_not_yet_committed_counts():
    root = build(*state_commits(runs("SS")))
    write_files(root, {"aeon.yml": config_text("other")})
    assert list(judge(read(root)).skills) == ["other"]


def test_a_shallow_checkout_works_from_the_snapshot_and_says_so():
    origin = build(*state_commits(runs("SSFFF")))
    git(".", "clone", "--depth=1", origin.as_uri(), "shallow")
    watched = read(Path("shallow"))
    assert (len(watched.runs), watched.full_history) == (2, False)
    assert "shallow checkout" in watched.notes[0]
    assert judge(watched).skills["digest"].measures["consecutive_failures"] == 3


@pytest.mark.parametrize("committed", [NOON - HOUR, NOON + 90 * DAY])
def test_one_commit_of_a_snapshot_is_not_taken_for_the_whole_history(committed):
    state = json.dumps(state_after(runs("SSFFF"), runs("SSS....", "quiet")))
    watched = read(
        build(first=(committed, {"aeon.yml": config_text("digest", "quiet"), STATE: state}))
    )
    assert not watched.full_history
    assert [health.status for health in judge(watched).skills.values()] == ["CRITICAL", "SILENT"]


def test_a_fleet_inside_another_repository_does_not_borrow_its_history():
    root = build(*state_commits(runs("SFFF")))
    inner = write_files(root / "inner", {**BEGINNING[1], STATE: state_after(runs("S"))})
    assert list(read(inner).runs) == runs("S")


def test_a_repository_with_no_commits_is_a_snapshot():
    root = write_files(Path("fleet"), {**BEGINNING[1], STATE: state_after(runs("S"))})
    git(root, "init")
    assert "no commits" in read(root).notes[0]


def test_a_run_has_the_duration_of_its_own_dispatch_only():
    state = {"digest": {"last_dispatch": iso(TODAY - 900)}}
    watched = read(build(*state_commits(runs("FS", gap=600), state)))
    assert [run.duration_s for run in watched.runs] == [300, None]


def test_old_versions_of_a_score_file_give_each_run_its_flags():
    history = runs("SSS")
    score = {"quality_score": 3, "flags": ["generic_content"]}
    scores = [
        (
            r.ts - 30,
            {
                "memory/skill-health/digest.json": json.dumps(
                    score | {"last_analyzed": iso(r.ts - 30)}
                )
            },
        )
        for r in history
    ]
    watched = read(build(*state_commits(history), *scores))
    assert list(watched.runs) == [replace(r, score=3, flags=("generic_content",)) for r in history]
    assert "3 times running" in judge(watched).findings[0].evidence


@pytest.mark.parametrize("parent", ["", "SSFFF"])
def test_a_fork_does_not_miss_the_slots_of_the_repository_that_it_came_from(parent):
    config = {"aeon.yml": config_text("digest", "heartbeat", schedule="0 8,14,20 * * *")}
    inherited = runs(parent, "heartbeat", last=NOON - 73 * DAY)
    commits = state_commits(inherited + runs("S", last=NOON - 540))
    watched = read(build(*commits, first=(NOON - 80 * DAY, config)))
    report = judge(watched)
    assert (report.verdict, report.skills["heartbeat"].status) == ("healthy", "NO DATA")
    assert judge(watched, NOON + 2 * DAY).skills["heartbeat"].status == "SILENT"


def test_a_rare_skill_that_keeps_its_schedule_does_not_restart_the_fleet():
    config = config_text("digest") + '  rare: { enabled: true, schedule: "0 6 16 * *" }\n'
    history = runs("SS", last=TODAY - 40 * DAY) + runs("SS", "rare", gap=28 * DAY)
    root = build(*state_commits(history), first=(NOON - 42 * DAY, {"aeon.yml": config}))
    assert judge(read(root)).skills["digest"].status == "SILENT"


@pytest.mark.parametrize(
    ("edit", "kind"),
    [
        ({"skills/digest/SKILL.md": "new"}, "version"),
        ({"aeon.yml": "model: b\n" + config_text("digest")}, "model"),
    ],
)
def test_a_commit_that_changes_a_skill_or_its_model_is_named(edit, kind):
    first = {"aeon.yml": "model: a\n" + config_text("digest"), "skills/digest/SKILL.md": "old"}
    root = build(
        *state_commits(runs("SSSSFFF")), (TODAY - 2.5 * DAY, edit), first=(NOON - 7 * DAY, first)
    )
    change = judge(read(root)).findings[0].change
    commit = git(root, "log", "-1", "--format=%h", "--abbrev=7", "--", *edit).strip()
    assert (change.at, change.kind) == (TODAY - 2.5 * DAY, kind)
    assert f" to {commit if kind == 'version' else 'b'}: success rate 100%" in change.what


def test_a_fork_of_a_busy_fleet_starts_when_its_state_is_emptied():
    config = {"aeon.yml": config_text("digest", "heartbeat", schedule="0 8,14,20 * * *")}
    inherited = state_commits(runs("SSS", "heartbeat", last=NOON - 4 * DAY))
    own = state_commits(runs("S", last=NOON - 540))
    watched = read(build(*inherited, *own, first=(NOON - 9 * DAY, config)))
    assert judge(watched).skills["heartbeat"].status == "NO DATA"
    assert judge(watched, NOON + 2 * DAY).skills["heartbeat"].status == "SILENT"


@pytest.mark.parametrize(("author", "status"), [("new owner", "NO DATA"), ("test", "SILENT")])
def test_a_fork_that_keeps_its_state_starts_when_someone_new_sets_it_up(author, status):
    config = {"aeon.yml": config_text("digest", "heartbeat")}
    state = {}
    inherited = state_commits(runs("SSS", "heartbeat", last=TODAY - 3 * DAY), state)
    root = build(*inherited, first=(NOON - 6 * DAY, config))
    write_files(root, {"aeon.yml": config["aeon.yml"] + "# mine\n"})
    dates = {"GIT_COMMITTER_DATE": iso(NOON - HOUR)}
    commit = ["git", "-c", f"user.name={author}", "-c", "user.email=a@example.com", "commit"]
    author_is = f"--author={author} <a@example.com>"
    subprocess.run(
        [*commit, "-qam", "Set up", author_is], cwd=root, env=os.environ | dates, check=True
    )
    [(_, files)] = state_commits(runs("S", last=NOON - 540), state)
    write_files(root, files)
    assert judge(read(root)).skills["heartbeat"].status == status


@pytest.mark.parametrize(("behind", "status"), [("HEAD~1", "NO DATA"), ("HEAD", "SILENT")])
def test_a_fork_by_the_same_person_starts_where_it_left_its_upstream(behind, status):
    history = runs("SSS", "heartbeat", last=TODAY - 3 * DAY) + runs("S", last=NOON - 540)
    config = {"aeon.yml": config_text("digest", "heartbeat")}
    root = build(*state_commits(history), first=(NOON - 6 * DAY, config))
    git(root, "remote", "add", "upstream", "../parent")
    git(root, "update-ref", "refs/remotes/upstream/main", behind)
    assert judge(read(root)).skills["heartbeat"].status == status


def test_a_run_log_takes_versions_from_the_commits_beside_it(tmp_path):
    edits = [(NOON - days * DAY, {"skills/digest/SKILL.md": str(days)}) for days in (20, 3)]
    root = repository(tmp_path / "jobs", edits)
    write_log(root / "runs.jsonl", runs("S" * 10 + "FFF"))
    watched = run_log.connect(Healthcheck("jobs", root, Settings({"path": "."}))).read(NOON)
    [found] = judge(watched).findings
    assert git(root, "rev-parse", "HEAD")[:7] in found.change.what
