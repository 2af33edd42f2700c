import json
import re
from pathlib import Path

import pytest
import skills_ref

from support import run, tree
from twogate.base import writing
from twogate.home import chronic
from twogate.home.baselines import layout as baselines
from twogate.setup import init

BUNDLE = Path("watch")
MANIFEST = BUNDLE / ".twogate-bundle.json"
V1 = {
    "SKILL.md": "one\n",
    "references/report-template.md": "one\n",
    "scripts/twogate/old.py": "one\n",
}
V2 = {"SKILL.md": "two\n", "references/report-template.md": "two\n", "scripts/twogate/new.py": ""}


@pytest.fixture
def lay(monkeypatch):
    """Run `init` as a version of twogate that ships these files."""

    def lay(files, *options, code=0):
        monkeypatch.setattr(
            init, "bundle_files", lambda _: {n: t.encode() for n, t in files.items()}
        )
        return run("init", BUNDLE, *options, code=code)

    return lay


def texts():
    found = {
        path.relative_to(BUNDLE).as_posix(): data.decode() for path, data in tree(BUNDLE).items()
    }
    ours = (MANIFEST.name, "references/baselines.md", "references/known-chronic.md")
    return {name: text for name, text in found.items() if name not in ours}


def edit_manifest(**changes):
    MANIFEST.write_text(json.dumps(json.loads(MANIFEST.read_text()) | changes))


def test_a_new_bundle_is_a_valid_skill_whose_links_resolve_and_a_second_run_changes_nothing():
    assert run("init", BUNDLE, code=0).stderr == ""
    assert skills_ref.validate(BUNDLE.absolute()) == []
    skill = (BUNDLE / "SKILL.md").read_text()
    named = re.findall(
        r"\b(?:docs|references|scripts)/[\w-]+\.(?:md|py)|healthchecks/_\w+\.md", skill
    )
    assert named and [name for name in named if not (BUNDLE / name).is_file()] == []
    assert (BUNDLE / "references" / "baselines.md").read_text() == baselines.baselines_template()
    assert (BUNDLE / "references" / "known-chronic.md").read_text() == chronic.chronic_template()
    before = tree(BUNDLE)
    assert "nothing to change" in run("init", BUNDLE, code=0).stdout
    assert tree(BUNDLE) == before


def test_a_folder_that_cannot_be_a_skills_name_is_pointed_out():
    assert "called 'my-watch'" in run("init", "skills/My_Watch", code=0).stderr
    assert skills_ref.validate(Path("skills/My_Watch").rename("my-watch").absolute()) == []
    assert run("init", "My_Home", code=0).stderr == ""


def test_a_bundle_has_few_files_and_a_home_with_no_skill_has_five():
    run("init", BUNDLE, code=0)
    assert len(tree(BUNDLE)) <= 60
    run("init", "ops", "--no-skill", code=0)
    assert {path.name for path in tree("ops")} == {
        "baselines.md",
        "known-chronic.md",
        "settings.md",
        "_template.md",
        MANIFEST.name,
    }
    assert "bundle" not in run("doctor", "--home", "ops").stdout


def test_doctor_says_when_the_bundle_holds_other_code(lay):
    run("init", BUNDLE, code=0)
    assert "bundle" not in run("doctor", "--home", BUNDLE).stdout
    lay(V1)
    edit_manifest(version="0.0.9")
    assert "scripts run twogate 0.0.9" in run("doctor", "--home", BUNDLE).stdout


def test_an_upgrade_replaces_and_removes_what_nobody_touched(lay):
    lay(V1)
    (BUNDLE / "SKILL.md").write_bytes(b"one\r\n")  # as git may check it out
    assert "1 file created, 2 files updated, 1 file removed" in lay(V2).stdout
    assert texts() == V2


def test_an_upgrade_keeps_all_that_the_operator_wrote(lay):
    lay(V1)
    home_files = ["references/baselines.md", "references/known-chronic.md"]
    pages = ["SKILL.md", "references/report-template.md"]
    theirs = [*pages, *home_files, "healthchecks/shop.md", "scripts/mine.py"]
    code = ["scripts/twogate/old.py", "scripts/twogate/new.py"]
    for name in theirs + code:
        (BUNDLE / name).write_text(f"my {name}")
    said = lay(V2).stdout
    assert "Kept your SKILL.md; twogate's version is SKILL.md.new." in said
    assert [(BUNDLE / name).read_text() for name in theirs] == [f"my {name}" for name in theirs]
    assert [texts()[f"{name}.new"] for name in pages] == ["two\n"] * 2
    assert [texts()[f"{name}.yours"] for name in code] == [f"my {name}" for name in code]
    assert [texts().get(name) for name in code] == [None, ""] and "no longer runs" in said


def test_our_version_is_offered_only_when_it_is_new_and_never_over_notes_in_the_last(lay):
    lay(V1)
    (BUNDLE / "SKILL.md").write_text("mine")
    assert "Kept your SKILL.md.\n" in lay(V1).stdout
    lay(V2)
    assert "SKILL.md.new" in lay(V2).stdout
    (BUNDLE / "SKILL.md.new").unlink()
    assert "SKILL.md.new" not in lay(V2).stdout
    lay(V1)
    (BUNDLE / "SKILL.md.new").write_text("half merged")
    lay(V2)
    assert [texts()[f"SKILL.md{end}"] for end in ("", ".new", ".new2")] == [
        "mine",
        "half merged",
        "two\n",
    ]


def test_a_file_is_ours_again_once_our_version_is_taken(lay):
    lay(V1)
    (BUNDLE / "SKILL.md").write_text("mine")
    lay(V2)
    (BUNDLE / "SKILL.md").write_text(V2["SKILL.md"])
    lay(V1)
    assert texts() == V1


def test_a_foreign_file_or_link_is_never_replaced(lay, tmp_path):
    (BUNDLE / "references").mkdir(parents=True)
    (BUNDLE / "SKILL.md").write_text("another skill")
    (BUNDLE / "references" / "report-template.md").symlink_to(tmp_path / "outside.md")
    lay(V1)
    lay(V2)
    assert (texts()["SKILL.md"], texts()["SKILL.md.new"]) == ("another skill", "two\n")
    assert not (tmp_path / "outside.md").exists()


def test_a_manifest_cannot_have_other_files_removed(lay):
    lay(V1)
    others = ["../outside.md", "docs/../../outside.md", "healthchecks/shop.md"]
    for name in ("outside.md", "watch/healthchecks/shop.md"):
        Path(name).write_text("one\n")
    ours = json.loads(MANIFEST.read_text())["files"]
    edit_manifest(files=ours | dict.fromkeys(others, ours["SKILL.md"]))
    assert "nothing to change" in lay(V1).stdout


@pytest.mark.parametrize(
    "make_newer",
    [
        lambda: edit_manifest(format=2),
        lambda: edit_manifest(version="99.0.0"),
        lambda: (BUNDLE / "references/baselines.md").write_text("```toml\nformat = 99\n```\n"),
        lambda: (BUNDLE / "references/known-chronic.md").write_text("<!-- format: 99 -->\n"),
    ],
)
def test_a_newer_bundle_is_refused_untouched(lay, make_newer):
    lay(V1)
    make_newer()
    before = tree(BUNDLE)
    assert "Upgrade twogate" in lay(V2, code=2).stderr
    assert tree(BUNDLE) == before


def test_a_file_in_the_way_of_a_folder_stops_everything(lay):
    BUNDLE.mkdir()
    (BUNDLE / "scripts").write_text("a file")
    assert "in the way" in lay(V1, code=2).stderr
    assert len(tree(BUNDLE)) == 1


def test_a_dry_run_lists_the_changes_and_makes_none(lay):
    assert "create SKILL.md" in lay(V1, "--dry-run").stdout
    assert not BUNDLE.exists()
    lay(V1)
    assert "remove scripts/twogate/old.py" in lay(V2, "--dry-run").stdout
    assert texts() == V1


@pytest.mark.parametrize("writes", range(4))
def test_an_upgrade_that_was_cut_short_is_finished_by_the_next(lay, monkeypatch, writes):
    lay(V1)
    replace, allowed = writing._replace, iter(range(writes))

    def until_the_disk_is_full(*arguments, **named):
        if next(allowed, None) is None:
            raise OSError(28, "No space left on device")
        return replace(*arguments, **named)

    with monkeypatch.context() as patch:
        patch.setattr(writing, "_replace", until_the_disk_is_full)
        lay(V2, code=2)
    lay(V2)
    assert texts() == V2
