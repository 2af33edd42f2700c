"""A slip in one part of a file is named, and stops no page."""

import pytest

from support import run, tree
from support.services import NOW, add_row, edit_row, replace_in, report, spiking_service
from twogate.base.times import iso

AT = ("--at", iso(NOW))
MUTE = "\n## Export\n\n- **Match:** api / p99\n- **Not actionable unless:** > 9000\n"


def append(path, text):
    with path.open("a") as file:
        file.write(text)


def toml(text):
    return f"\n```toml\n{text}\n```\n"


@pytest.mark.parametrize(
    ("file", "addition"),
    [
        ("references/known-chronic.md", "\n<!-- to do\n"),
        ("references/known-chronic.md", f"\n<!-- over\n{MUTE}"),
        ("references/known-chronic.md", f"{MUTE}\n```\n- **When:** 02:00-03:00\n"),
        ("references/known-chronic.md", f"\n<<<<<<< ours\n{MUTE}=======\n>>>>>>> theirs\n"),
        ("references/baselines.md", "| api | cut short\n"),
        ("references/baselines.md", "\n| loose | row |\n"),
        ("references/baselines.md", "\n<!-- to do\n"),
        ("references/baselines.md", "<<<<<<< ours\n=======\n>>>>>>> theirs\n"),
        ("references/learned/api.md", "\n### api / other\n\n```\n"),
        ("references/incident-archive.md", "| ID | Kind |\n|-|-|\n| a | b |\n"),
        ("healthchecks/api.md", "\n<!-- to do\n"),
        ("healthchecks/api.md", toml('[[metric]]\nname = "p99"\nrole = "impakt"')),
        ("healthchecks/api.md", toml('[[metric]]\nname = "p99"\nwrose = "high"')),
        ("healthchecks/api.md", toml('[[metric]]\nname = "p99"\n[[metric]]\nname = cpu')),
        ("healthchecks/api.md", toml('[[notfy]]\ntype = "webhook"')),
    ],
)
def test_a_fault_is_still_found_and_the_slip_is_named_with_its_line(home, file, addition):
    spiking_service(home)
    append(home / file, addition)
    before = tree(home)
    done = run("check", *AT, code=1)
    assert "p99" in done.stdout
    assert done.stderr.startswith(f"{file}:") and "go on without that part" in done.stderr
    assert tree(home) == before


def test_the_rows_around_a_faulty_one_still_apply(home):
    spiking_service(home, factor=1)
    add_row(home, "Hard thresholds", "| api | p99 | > 5 |")
    add_row(home, "Hard thresholds", "| api | p99 | more than usual |")
    add_row(home, "Hard thresholds", "| api | p99 |")
    add_row(home, "Hard thresholds", "| api | p99 | > 9000 |")
    assert [found["kind"] for found in report(code=1)["findings"]] == ["threshold"]


def test_entries_above_the_slip_still_mute_and_the_check_does_not_exit_0(home):
    spiking_service(home)
    append(home / "references/known-chronic.md", f"{MUTE}\n## Other\n\n<!-- to do\n")
    assert report(code=2)["findings"] == []


def test_a_metric_with_a_faulty_learned_row_is_not_judged_on_the_rest(home):
    spiking_service(home, factor=1)
    edit_row(home, "| 11 |", c2="many")
    assert [unknown["subject"] for unknown in report(code=2)["unknown"]][:1] == ["p99"]


def test_a_source_is_never_used_in_part(home):
    spiking_service(home)
    replace_in(home / "healthchecks/api.md", "[source]\n", '[source]\ntimezome = "UTC"\n')
    done = run("check", *AT, code=2)
    assert "timezome" in done.stderr and not done.stdout


@pytest.mark.parametrize("file", ["healthchecks/api.md", "references/known-chronic.md"])
def test_a_file_saved_in_a_windows_code_page_is_read(home, file):
    spiking_service(home)
    with (home / file).open("ab") as text:
        text.write("\nGröße\n".encode("cp1252"))
    assert run("check", *AT, code=1).stderr == ""
