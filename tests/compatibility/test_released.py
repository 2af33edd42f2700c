"""What a release stored, and what programs rely on, keeps working.

`format-1/` is a home as release 0.1.0 wrote it, and `released.json` is what that release accepted
and printed. `format-2/` and `released-2.json` are the same for 0.2.0, and `format-3/` and
`released-3.json` for 0.3.0. Add samples beside them for a new format; never regenerate these.
"""

import json
import re
import shutil
from pathlib import Path

import click
import pytest

import twogate
from support import run, run_json, tree
from twogate import cli
from twogate.cli.group import twogate as group
from twogate.home.baselines.reading import BaselinesFile
from twogate.home.feedback.repairs import read_repairs
from twogate.home.feedback.scores import read_scores

HERE = Path(__file__).parent
RELEASED = {
    home: json.loads((HERE / name).read_text())
    for home, name in (
        ("format-1", "released.json"),
        ("format-2", "released-2.json"),
        ("format-3", "released-3.json"),
    )
}
AT = ("--at", "2026-03-16T12:00:00Z")
in_format_2 = pytest.mark.parametrize("stored", ["format-2"], indirect=True)


@pytest.fixture
def stored(request, tmp_path):
    sample = HERE / getattr(request, "param", "format-1")
    return shutil.copytree(sample, tmp_path, dirs_exist_ok=True)


def flags(command, name="twogate"):
    """Each command's options, by its full name."""
    found = {name: sorted(o for p in command.params for o in p.opts if o.startswith("-"))}
    if isinstance(command, click.Group):
        context = click.Context(command)
        for inner in command.list_commands(context):
            found |= flags(command.get_command(context, inner), f"{name} {inner}")
    return found


def fields(value, path=""):
    """The path of every field in a JSON value."""
    if isinstance(value, list):
        return {field for item in value for field in fields(item, path)}
    if isinstance(value, dict):
        return {
            f
            for key, item in value.items()
            for f in fields(item, f"{path}.{key}".replace(" ", "_"))
        } | {path}
    return {path}


def test_the_public_python_names_remain():
    assert (twogate.__all__, cli.__all__) == (["__version__"], ["main", "refresh_baselines"])


@pytest.mark.parametrize("home", RELEASED)
def test_every_released_command_and_flag_remains(home):
    today, released = flags(group), RELEASED[home]["flags"]
    undocumented = {"--root-cause"}
    lost = {
        name: set(old.split()) - set(today[name]) - undocumented for name, old in released.items()
    }
    assert not any(lost.values()), lost


@pytest.mark.parametrize(
    ("stored", "command", "released"),
    [
        pytest.param(home, command, released, id=f"{home} {command}")
        for home in RELEASED
        for command, released in RELEASED[home]["json"].items()
    ],
    indirect=["stored"],
)
def test_every_released_json_field_remains(stored, command, released):
    at = () if command == "incident list" else AT
    assert set(released.split()) - fields(run_json(*command.split(), *at)) == set()


def test_a_stored_home_gives_the_verdicts_that_it_gave(stored):
    fleet, service = run_json("check", *AT, code=1)["reports"]
    assert {f["subject"]: f["kind"] for f in service["findings"]} == {
        "queue_lag_s": "threshold",
        "db_cpu": "spike",
    }
    assert [(c["subject"], c["entry"]) for c in service["context"]] == [("p99_ms", "Monday export")]
    assert {r["subject"]: r["high"] for r in service["readings"]}["requests"] == 2000  # a pin
    assert {f["subject"]: f["kind"] for f in fleet["findings"]} == {
        "digest": "failing",
        "prices": "failing",
        "triage": "quality",
    }
    assert service["unknown"] == fleet["unknown"] == []


def test_its_records_open_whole(stored):
    file = BaselinesFile((stored / "references/baselines.md").read_text(), "")
    assert (len(file.exclusions), len(file.accepted), len(file.score_references("fleet"))) == (
        1,
        1,
        4,
    )
    assert "confirmed" in {record.review for _, record in file.incidents}
    assert [s.score for s in read_scores(stored / "memory/skill-health/triage.json")] == [2]
    assert [repair.outcome for repair in read_repairs(stored / "memory")] == ["open"]
    assert not [
        item for item in run_json("doctor", *AT, code=0)["items"] if item["level"] == "error"
    ]


@in_format_2
def test_a_format_2_home_gives_the_verdicts_that_it_gave(stored):
    checked = run_json("check", *AT, code=1)
    fleet, store = checked["reports"]
    assert {f["subject"] for f in fleet["findings"]} == {"digest", "prices"}
    assert {f["component"] for f in store["findings"]} == {"cart", "web"}
    assert [(c["component"], c["entry"]) for c in store["context"]] == [
        ("search", "Monthly reindex")
    ]
    assert {r["subject"]: r["high"] for r in store["readings"]}["web/requests"] == 20000  # a pin
    (incident,) = (each for each in checked["incidents"] if "cart" in each["components"])
    first = incident["suspects"][0]
    assert (first["component"], first["change"]["what"]) == ("cart", "cart 2.4.0")
    assert store["unknown"] == fleet["unknown"] == []


@in_format_2
def test_a_format_2_home_keeps_its_pins_reviews_and_drafts(stored):
    run("refresh", *AT, code=0)
    assert " 20000 " in (stored / "references/learned/store.md").read_text()
    assert "A query lost its index." in run("incident", "list", code=0).stdout
    assert "A query lost its index." in run("check", "store", *AT, code=1).stdout
    run("evals", "fleet", "digest", "--accept", "every-item-has-a-link", *AT, code=0)
    assert [s.score for s in read_scores(stored / "memory/skill-health/digest.json")] == [
        5,
        5,
        2,
        2,
    ]
    assert "error" not in {item["level"] for item in run_json("doctor", *AT, code=0)["items"]}


@pytest.mark.parametrize("stored", ["format-3"], indirect=True)
def test_a_format_3_home_keeps_its_verdicts_pins_settings_and_mechanisms(stored):
    run("refresh", *AT, code=0)
    checked = run_json("check", *AT, code=1)
    fleet, store = checked["reports"]
    assert {f["subject"] for f in fleet["findings"]} == {"digest", "prices"}
    assert {f["component"] for f in store["findings"]} == {"cart", "web"}
    assert [c["entry"] for c in store["context"]] == ["Monthly reindex"]
    assert {r["subject"]: r["high"] for r in store["readings"]}["web/requests"] == 20000  # a pin
    (incident,) = (each for each in checked["incidents"] if "cart" in each["components"])
    assert "PoolTimeout" in incident["suspects"][0]["mechanism"][0]["text"]
    assert "A retry leaked connections." in run("check", "store", *AT, code=1).stdout
    text = (stored / "references/baselines.md").read_text()
    assert "| all_clear | 30m |" in text and "| cart: ERROR PoolTimeout" in text


@pytest.mark.parametrize("stored", RELEASED, indirect=True)
def test_what_it_filed_and_sent_is_not_filed_or_sent_again(stored, monkeypatch):
    monkeypatch.setenv("TWOGATE_NOTIFY_COMMAND", "true")

    def issues():
        """An issue of format 1 gains the ids of its incidents, and nothing else."""
        files = tree(stored / "memory/issues").items()
        return {path: re.sub(rb"incidents: .*\n", b"", text) for path, text in files}

    before = issues()
    said = run("check", "--record", "--notify", *AT, code=1).stderr
    assert (said, issues()) == ("", before)
    assert "incidents: [INC-" in (stored / "memory/issues/ISS-001.md").read_text()


@pytest.mark.parametrize(
    ("path", "old", "new"),
    [
        ("references/baselines.md", "format = 1", "format = 4"),
        ("references/known-chronic.md", "format: 1", "format: 2"),
        ("healthchecks/web-api.md", "[source]", "format = 2\n[source]"),
    ],
)
def test_a_newer_format_is_refused_untouched(stored, path, old, new):
    (stored / path).write_text((stored / path).read_text().replace(old, new))
    before = tree(stored)
    for command in (("refresh",), ("check", "--record")):
        assert "Upgrade twogate" in run(*command, "web-api", *AT, code=2).stderr
    assert tree(stored) == before
