"""Markdown as people and formatters leave it, and edits that touch only their own bytes."""

import re
from contextlib import suppress
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from examples.settings import settings_reference
from support import REPOSITORY
from support.services import wave
from twogate.base.errors import InputError
from twogate.base.markdown import Document, Edit, split_row, table_row, with_cells
from twogate.base.text import escape_markdown, one_line
from twogate.base.writing import Writer
from twogate.detect.learn import learn
from twogate.home import chronic
from twogate.home.baselines import editing
from twogate.home.baselines import layout as baselines
from twogate.home.baselines.reading import BaselinesFile
from twogate.home.chronic import ChronicFile
from twogate.home.files import edit_baselines, read_home_files
from twogate.home.healthcheck import parse_healthcheck
from twogate.home.locate import Home
from twogate.model.series import Metric, Series

ENTRY = """\
## Nightly export

- **Match:** web-* / p99_ms
- **When:** 02:00-03:00
- **Root cause:** The export scans the orders table.
- **Not actionable unless:** >= 900 for 15m
- **Expires:** 2026-09-01
"""
PROSE = st.lists(
    st.text("ab \t\x0c\x85\u2028é*_", min_size=1, max_size=8).map("note {}".format), max_size=4
)
NEWLINES = st.sampled_from(["\n", "\r\n", "\r"])


def baseline(level=100, **options):
    return learn(Series("m", Metric("m"), *wave(days=4, step=1800, level=level, **options)))


HOME = Home(Path("nowhere"))
LEARNED = HOME.root / "references/learned/api.md"


def opened(text):
    """A dry run that holds `text`: baselines.md, followed by the learned file of `api`."""
    writer, parts = Writer(dry_run=True), re.split(r"(?=# Learned baselines)", text)
    for path, part in zip((HOME.baselines, LEARNED), parts, strict=False):
        writer.write(path, part)
    return writer


def stored(text, subjects):
    writer = opened(text)
    edit_baselines(HOME, writer, lambda file: editing.store_baselines(file, "api", subjects))
    return writer.read(HOME.baselines) + writer.read(LEARNED)


def read(text):
    return read_home_files(HOME, opened(text)).baselines.baselines("api")


def test_the_living_files_ship_with_nothing_learned():
    assert (REPOSITORY / "references/baselines.md").read_text() == baselines.baselines_template()
    assert (REPOSITORY / "references/settings.md").read_text() == settings_reference()
    assert (REPOSITORY / "references/known-chronic.md").read_text() == chronic.chronic_template()
    assert not re.search(
        r"\d{4}-\d\d-\d\d", baselines.baselines_template() + chronic.chronic_template()
    )
    assert ChronicFile(chronic.chronic_template(), "").entries == []


@given(
    st.lists(
        st.tuples(st.text("a|#` \x0c\u2028", max_size=5).map("x{}".format), NEWLINES), min_size=1
    ),
    st.data(),
)
def test_an_edit_leaves_every_other_byte_alone(parts, data):
    lines = [text + ending for text, ending in parts]
    start = data.draw(st.integers(0, len(lines)))
    stop = data.draw(st.integers(start, len(lines)))
    edited = Document("".join(lines), "f").edited([Edit(start, stop, ["new"])])
    assert edited == "".join(lines[:start]) + "new" + parts[0][1] + "".join(lines[stop:])


@given(PROSE, NEWLINES, st.data())
def test_a_refresh_changes_only_learned_rows(notes, newline, data):
    lines = stored("", {"a": baseline(), "b": baseline(7)}).split("\n")
    for note in notes:
        blanks = [n for n, line in enumerate(lines) if not line]
        at = data.draw(st.sampled_from(blanks))
        lines[at:at] = ["", note]
    before = newline.join(lines)
    after = stored(before, {"a": baseline(300)})
    changed = [
        (a, b) for a, b in zip(before.split(newline), after.split(newline), strict=True) if a != b
    ]
    assert changed
    assert all(
        re.fullmatch(r"\| .* \| [0-9a-f]{6} \|.*", line) for pair in changed for line in pair
    )
    assert read(after) == {"a": baseline(300), "b": baseline(7)}


@given(st.integers(-12, 14), st.sampled_from([1, -1]), st.sampled_from([0, 0.3]), st.integers(0, 9))
def test_what_is_written_reads_back_exactly_and_unpinned(power, sign, swing, seed):
    new = baseline(sign * 10.0**power, swing=swing, seed=seed)
    assert read(stored("", {"m": new})) == {"m": new}


@given(st.text('ab{}="|\\`*_<>&;#/[] ', min_size=1, max_size=14).map(one_line).filter(bool))
def test_any_subject_survives_as_text(subject):
    text = stored("", {subject: baseline(swing=0)})
    assert list(read(text)) == [subject]
    assert stored(text, {subject: baseline(swing=0)}) == text


@given(st.lists(st.text("a|\\`* ", max_size=5).map(one_line), min_size=2, max_size=4))
def test_cells_split_as_a_full_markdown_parser_splits_them(cells):
    row = table_row(map(escape_markdown, cells))
    assert split_row(row) == cells
    assert split_row(with_cells(row, {1: "new"})) == [cells[0], "new", *cells[2:]]
    table = f"{row}\n|{'---|' * len(cells)}\n"
    assert sum(t.type == "th_open" for t in MarkdownIt().enable("table").parse(table)) == len(cells)


@pytest.mark.parametrize(
    "touch",
    [
        lambda text: text.replace(" |", "     |").replace("|---", "| :--- "),
        lambda text: re.sub(r"(?m)^\| ?(.*?) ?\|$", r"\1", text).replace("---|---", "--- | ---"),
        lambda text: text.replace("| Low | Median | High |", "| LOW | median | **High** |"),
        lambda text: text.replace("## Summary", "Summary\n-------").replace("## Hard", "## HARD"),
        lambda text: re.sub(r"\| (\d{3}) \|", r"| \1.0 |", text),
        lambda text: "---\ntitle: Baselines\n---\n" + text.replace("\n", "  \r\n"),
    ],
)
def test_a_formatter_changes_and_pins_nothing(touch):
    text = stored("", {"p99_ms": baseline()})
    assert touch(text) != text
    assert read(touch(text)) == {"p99_ms": baseline()}
    assert stored(touch(text), {"p99_ms": baseline()}) == touch(text)


def test_a_column_that_a_person_added_is_kept():
    text = stored("", {"m": baseline(swing=0)})
    text = text.replace("Pattern | Mark |\n|", "Pattern | Mark | Owner |\n|---|")
    text = re.sub(r"(?m)^(\| api \| m .*)$", r"\1 **storage** |", text)
    assert re.search(
        r"\| api \| m \| 2\d\d.* \*\*storage\*\* \|", stored(text, {"m": baseline(300, swing=0)})
    )


@pytest.mark.parametrize(
    ("damage", "problem"),
    [
        ("<<<<<<< HEAD", "merge conflict"),
        ("```", "never closed"),
        ("<!-- to do", "never closed"),
        ("| api | p99 | > 5 |", "not part of a table"),
    ],
)
def test_damage_that_would_hide_part_of_the_file_is_refused_with_its_line(damage, problem):
    lines = baselines.baselines_template().split("\n")
    at = lines.index("## Settings")
    lines[at:at] = [damage, ""]
    with pytest.raises(InputError, match=rf"^b.md:{at + 1}: .*{problem}"):
        BaselinesFile("\n".join(lines), "b.md").validate()


def test_thresholds_under_another_heading_are_refused_rather_than_ignored():
    with pytest.raises(InputError, match="misplaced"):
        BaselinesFile(
            baselines.baselines_template().replace("## Hard thresholds", "## Limits"), "b.md"
        )


def test_a_file_cut_down_to_its_thresholds_is_completed_around_them():
    own = "## Hard thresholds\n\nHealthcheck | Subject | Actionable when\n-|-|-\na | b | > 1\n"
    text = stored(own, {"m": baseline()})
    assert own in text
    assert read(text) == {"m": baseline()}


@pytest.mark.parametrize(
    "touch",
    [
        lambda text: text.replace("- **", "* **").replace(">=", "≥"),
        lambda text: text.replace(":**", "**:").replace("- ", "+   "),
        lambda text: text.replace("**", "").replace("Match", "MATCH"),
        lambda text: text.replace("**", "__").replace("web-* / p99_ms", r"web-\* / p99\_ms"),
        lambda text: text.replace("web-* / p99_ms", "`web-*` / `p99_ms`").replace(">", "&gt;"),
        lambda text: text.replace(" for 15m", "\n  for 15m").replace("\n", "\r\n"),
    ],
)
def test_a_chronic_entry_reads_the_same_however_it_is_styled(touch):
    assert ChronicFile(touch(ENTRY), "c.md").entries == ChronicFile(ENTRY, "c.md").entries
    assert ChronicFile(ENTRY, "c.md").entries[0].state(0) == "active"


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("web-* / p99_ms", "p99_ms"),
        (">= 900 for 15m", "it gets bad"),
        ("- **Not actionable unless:** >= 900 for 15m\n", ""),
        ("02:00-03:00", "at night"),
        ("2026-09-01", "01/09/2026"),
        ("Expires", "Expire"),
        ("When", "Wen"),
        ("- **When", "- **Match:** a / b\n- **When"),
    ],
)
def test_a_doubtful_chronic_entry_is_faulty(old, new):
    assert ChronicFile(ENTRY.replace(old, new), "c.md").entries[0].state(0) == "faulty"


@given(st.text(min_size=1, max_size=30).filter(one_line), PROSE, NEWLINES)
def test_adding_an_entry_keeps_all_before_it_and_its_text_stays_text(cause, notes, newline):
    before = (ENTRY + "\n" + "\n".join(notes)).replace("\n", newline)
    values = {"Match": "a / b", "Root cause": cause, "Not actionable unless": "> 1"}
    after = ChronicFile(before, "c.md").with_entry("New", values)
    assert after.startswith(before)
    assert ChronicFile(after, "c.md").written[1].values == {**values, "Root cause": one_line(cause)}


def test_mangled_files_are_read_or_refused_but_never_crash():
    random = np.random.default_rng(11)
    template = (REPOSITORY / "healthchecks/_template.md").read_text()
    readers = [
        (stored("", {"m": baseline()}), lambda text: stored(text, {"m": baseline(300)})),
        (
            ENTRY,
            lambda text: ChronicFile(text, "c.md").with_fields("Nightly export", {"When": "1-2"}),
        ),
        (template, lambda text: parse_healthcheck(text, "a", "a.md", REPOSITORY, "staging")),
    ]
    pieces = [
        "|",
        "\n",
        "```",
        "#",
        "-",
        '"',
        "[",
        "]",
        "=",
        "\\",
        "\0",
        "nan",
        "1e999",
        " ",
        "",
        "> ",
    ]
    survived = 0
    for text, reader in readers:
        for _ in range(250):
            mangled = text
            for at in random.integers(len(text), size=random.integers(1, 4)):
                mangled = (
                    mangled[:at]
                    + pieces[random.integers(len(pieces))]
                    + mangled[at + random.integers(9) :]
                )
            with suppress(InputError):
                survived += bool(reader(mangled))
    assert 100 < survived < 750
