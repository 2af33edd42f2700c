"""Odd surroundings and absurd options give a message or a result, never a traceback."""

import os
import shutil
import sys
from pathlib import Path

import pytest

from support import run, run_process
from support.forked import capped, forked
from support.jobs import AT, JOBS, lay_home, prepare_job, recording_a_fleet, restore
from support.services import write_healthcheck
from twogate.monitor import check

ON_BOTH = [("check",), ("check", "--record"), ("backtest",), ("explain",), ("doctor",)]
COMMANDS = [
    *((*words, "api", *["p99"] * (words == ("explain",))) for words in ON_BOTH),
    *((*words, "fleet", *["b"] * (words == ("explain",))) for words in ON_BOTH),
    ("refresh",),
    ("chronic", "list"),
    ("release", "api", "--since", "1970-01-01"),
    ("analytics", "fleet"),
    ("review", "fleet"),
    ("record", "job", "--schedule", "0 3 * * *"),
    ("chronic", "add", "T", "--match", "a / b", "--cause", "c", "--ceiling", "> 1"),
]


def lay_both():
    lay_home()
    recording_a_fleet()


@pytest.mark.parametrize("at", ["0001-01-01", "1970-01-01", "9999-12-30T23:59Z", "9999-12-31T23Z"])
def test_the_ends_of_time(at):
    lay_both()
    for command in COMMANDS:
        ended = capped(*command, "--at", at)
        assert ended.code in (0, 1, 2, 3)
        assert command[0] != "check" or ended.code, "healthy, with no data to show for it"


@pytest.mark.parametrize(
    "words",
    [
        "check api --window 36500d",
        "check api.csv --window 36500d",
        "check fleet --window 36500d",
        "check api --window 0.001s",
        "explain api p99 --window 36500d",
        "review fleet --window 36500d",
        "analytics fleet --hours 99999999999999999999999",
        "backtest api --every 1s",
        "backtest fleet --every 1h --from 1970-01-01 --to 9999-01-01",
        "backtest api --every 0.000001s",
        "backtest api --every 36500d",
        "backtest api --from 1970-01-01 --to 9999-01-01",
        "accept api p99 --since 1970-01-01",
        "chronic add T --match a/b --cause c --ceiling >1 --expires 36500d",
        "record job --duration 36500d",
    ],
)
def test_an_absurd_option_is_answered_or_refused_in_little_time(words):
    lay_both()
    ended = capped(*words.split(), *AT, cpu_s=6)
    assert ended.code in (0, 1, 2, 3) and (ended.code != 2 or ended.stderr)


def forbid_writing():
    """Root may write anywhere, so its writes are failed as the system would fail another's."""

    def audit(event, details):
        opens = event == "open" and details[2] & (os.O_WRONLY | os.O_RDWR)
        if (opens or event in ("os.mkdir", "os.remove")) and isinstance(details[0], str | Path):
            path = Path(details[0]).absolute()
            if path.is_relative_to(Path.cwd()) and not (event == "os.mkdir" and path.exists()):
                raise OSError(30, "Read-only file system", str(path))

    sys.addaudithook(audit)


@pytest.mark.parametrize("name", JOBS)
def test_a_read_only_home_is_named_as_the_trouble(name, monkeypatch):
    ended = forked(*prepare_job(name, monkeypatch), prepare=forbid_writing)
    assert ended.code in (1, 2) and "Read-only file system" in ended.stderr + ended.stdout


def test_a_home_that_cannot_be_written_is_still_checked_and_its_news_still_sent():
    lay_home()
    assert forked("check", *AT, prepare=forbid_writing).stderr == ""
    ended = forked("check", "--record", "--notify", *AT, prepare=forbid_writing)
    assert ended.code == 1 and "could not notify" not in ended.stderr
    assert Path("../pages").read_text() == "paged\n"


@pytest.mark.parametrize("name", JOBS)
def test_a_folder_in_a_files_place_or_the_reverse(name, monkeypatch, tmp_path):
    arguments = prepare_job(name, monkeypatch)
    before = {path: path.stat().st_mtime_ns for path in Path().rglob("*")}
    run(*arguments)
    saved = shutil.copytree(".", tmp_path / "saved")
    for path in [p for p in Path().rglob("*") if p.stat().st_mtime_ns != before.get(p)]:
        restore(saved)
        if path.is_dir():
            shutil.rmtree(path)
            path.touch()
        else:
            path.unlink()
            path.mkdir()
        ended = run(*arguments)
        assert ended.exit_code in (0, 1) or ended.output, path


def test_a_closed_pipe_is_not_taken_for_a_verdict():
    def close_the_reader():
        reading, writing = os.pipe()
        os.dup2(writing, 1)
        os.close(reading)

    lay_home()
    ended = forked("check", "--at", "2026-03-18T09:00Z", prepare=close_the_reader)
    assert (ended.code, ended.stderr) == (141, "")


def test_with_no_output_at_all_the_exit_code_is_still_the_verdict():
    def close_both():
        sys.stdout = sys.stderr = None  # as Python leaves them after `>&- 2>&-`

    lay_home()
    assert forked("check", "--at", "2026-03-18T09:00Z", prepare=close_both).code == 0


@pytest.mark.parametrize(
    ("trouble", "code", "words"), [(KeyboardInterrupt, 130, ""), (MemoryError, 2, "out of memory")]
)
def test_being_stopped_is_not_taken_for_findings(monkeypatch, trouble, code, words):
    def stop(*_):
        raise trouble

    lay_home()
    monkeypatch.setattr(check, "read_home_files", stop)
    assert words in run("check", code=code).stderr


def test_an_ascii_locale_prints_the_report_and_keeps_the_files_in_utf8():
    lay_home()
    Path("api.csv").write_text(Path("api.csv").read_text().replace("p99", "Größe", 1))
    write_healthcheck(Path(), "api")
    ascii_only = {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    run("refresh", *AT, code=0)
    done = run_process("check", "--record", *AT, env=ascii_only)
    assert done.returncode == 1 and "Traceback" not in done.stderr and "Gr" in done.stdout
    assert "Größe" in Path("memory/issues/ISS-001.md").read_text(encoding="utf-8")
    done = run_process("check", "--format", "html", *AT, env=ascii_only)
    assert "Gr??e" not in done.stdout and "<html" in done.stdout
    cause = ("--match", "api / cpu", "--cause", "Größe", "--ceiling", "≥ 900")
    assert run_process("chronic", "add", "Überlauf", *cause, env={"LC_ALL": "C"}).returncode == 0
    assert "## Überlauf" in Path("references/known-chronic.md").read_text(encoding="utf-8")
