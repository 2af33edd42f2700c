"""What a person wrote is applied or refused, never skipped. Each case is a real fault in `p99`."""

import json

import mdformat as formatter
import pytest

from support import run, run_json
from support.services import (
    NOW,
    add_row,
    edit_row,
    replace_in,
    report,
    spiking_service,
    write_healthcheck,
)
from twogate.base.times import iso
from twogate.home.chronic import chronic_template

AT = ("--at", iso(NOW))
ENTRY = """\
## Nightly export

- **Match:** api / p99
- **Root cause:** The export scans the orders table.
- **Not actionable unless:** > 9000
"""
METRIC = '[[metric]]\nname = "p99"\n'


def with_entry(home, text):
    spiking_service(home)
    (home / "references/known-chronic.md").write_text(text)


def advice(code):
    items = run_json("doctor", *AT, code=code)["items"]
    return "\n".join(item["message"] for item in items if item["level"] != "ok")


def below(home, heading, text):
    replace_in(home / "references/baselines.md", f"## {heading}\n", f"## {heading}\n\n{text}\n")


@pytest.mark.parametrize(
    "line",
    [
        "- **Hours:** 02:00-03:00",
        "- Only at night",
        "- **Time:** 02:00-03:00",
        "Schedule: 0 2 * * *",
        "- **Days:** Sat",
        "- **Until:** 2026-01-01",
        "- **Valid until:** 2026-01-01",
        "- **Happens:** 2am to 3am",
        "- **When (UTC):** 02:00-03:00",
        "- **Environment:** staging",
        "- **Only on:** host-3",
        "- **Except:** Wednesdays",
        "- **When** 02:00-03:00",
        "- When 02:00-03:00",
        "When = 02:00-03:00",
        "- **When** - nights",
        "- Expires 2026-01-01",
        "- Status rejected",
        "- only between 02:00 and 03:00",
        "- **When:**\n  - 02:00-03:00",
        "- **When:** Wed\n  - 02:00-03:00",
        "- **When:** Wed\n02:00-03:00",
        "- **When:** ~~02:00-03:00~~",
        "- **Pattern:** Slow. **When:** 02:00-03:00",
        "\n| When | 02:00-03:00 |\n|---|---|",
        "\n### When\n\n02:00-03:00",
        "- **Only during:** the weekend after a release",
        "Only between 02:00 and 03:00.",
        "\nOnly on Sundays.",
        "- **When:** Wed\n- 02:00-03:00",
        "- **Owner:** storage **When:** 02:00-03:00",
        "- **Owner:** storage<br>When: 02:00-03:00",
        "- **Shard:** 3",
        "\n```\n- **When:** 02:00-03:00\n```",
        "\nThis is seen from 02:00 to 03:00.",
        "\n## When\n\n02:00-03:00",
        "- **Resolved:** 2026-03-10",
        "- **Fixed:** yes",
        "\n**RESOLVED 2026-03-10**",
        "\nThis no longer applies.",
    ],
)
def test_a_line_meant_to_narrow_an_entry_is_refused_rather_than_passed_over(home, line):
    with_entry(home, f"{ENTRY}{line}\n")
    [note] = report(code=1)["notes"]
    assert note.startswith("references/known-chronic.md:") and "mutes nothing" in note
    assert note in advice(code=2)


@pytest.mark.parametrize(
    "line",
    [
        "> **When:** 02:00-03:00",
        "\n<details><summary>Hours</summary>\n- **When:** 02:00-03:00\n</details>",
        "- **When:** ~~11:00-13:00~~ 02:00-03:00",
        "- ~~**When:** 11:00-13:00~~\n- **When:** 02:00-03:00",
        "- `When`: 11:00-13:00 Asia/Tokyo",
        "- **When:** 1st, last",
    ],
)
def test_hours_are_applied_however_they_are_set_out(home, line):
    with_entry(home, f"{ENTRY}{line}\n")
    assert report(code=1)["notes"] == []


@pytest.mark.parametrize(
    "line",
    [
        "- **Owner:** storage",
        "- **Ticket:** https://example.com/OPS-12",
        "- **Note:** It was 900 until 2026-01-01.",
        "\n> It takes 40 minutes.",
        "- **Added on:** 2026-01-01",
        "- **Pattern:** Slow on weekdays.\n  - Worst on Mondays",
        "\n```\nError: timeout after 30 s\n```",
        "\nWhen the export runs, the cache is cold and pages load slowly.",
        "- **Fix:** Resolved by a restart.",
        "\nFixed pools make it worse.",
        "\n<!-- - **Hours:** 2 to 3 -->",
    ],
)
def test_a_remark_leaves_an_entry_in_force(home, line):
    with_entry(home, f"{ENTRY}{line}\n")
    assert report(code=0)["notes"] == []


@pytest.mark.parametrize("line", ["- It takes 40 minutes.", "\nNever let it pass 950."])
def test_a_sentence_with_a_number_is_named_in_the_report(home, line):
    with_entry(home, f"{ENTRY}{line}\n")
    [note] = report(code=0)["notes"]
    assert line.strip("\n- ").replace("**", "") in note


@pytest.mark.parametrize(
    "heading",
    [
        "## ~~Nightly export~~",
        "## **~~Nightly export~~** fixed in May",
        "## <del>Nightly export</del>",
        "## Nightly export (resolved)",
        "## DISABLED: Nightly export",
        "## DRAFT: Nightly export",
        "## RESOLVED Nightly export",
        "## Nightly export - resolved",
        "## Nightly export (fixed in 1.2)",
        "## ~Nightly export~",
        "## Archive\n\n### Nightly export",
        "# Retired\n\n## Nightly export",
    ],
)
def test_an_entry_that_is_crossed_out_or_put_away_mutes_nothing(home, heading):
    with_entry(home, ENTRY.replace("## Nightly export", heading))
    assert report(code=1)["notes"] == []
    assert [entry["state"] for entry in run_json("chronic", "list")["entries"]] == ["retired"]


@pytest.mark.parametrize(
    "title",
    [
        "Archive job",
        "Slow, resolved by a retry",
        "Export (done by cron)",
        "Cache (fixed size)",
        "Disabled accounts sweep",
        "Export - fixed pool",
    ],
)
def test_a_title_that_only_uses_such_a_word_retires_nothing(home, title):
    with_entry(home, ENTRY.replace("Nightly export", title))
    assert report(code=0)["notes"] == []


@pytest.mark.parametrize(
    ("text", "said"),
    [
        (ENTRY.replace("export\n", "export, 02:00-03:00\n"), "holds at every hour"),
        (f"{ENTRY}\n```\nWhen: 02:00-03:00\n```\n", "holds at every hour"),
        (f"{ENTRY}- ~~**When:** 02:00-03:00~~\n", "holds at every hour"),
        (f"{ENTRY}- **Pattern:** Slow from 02:00 to 03:00.\n", "holds at every hour"),
        (f"{ENTRY}- **Note:** only 02:00-03:00\n", "holds at every hour"),
    ],
)
def test_an_entry_that_mutes_more_than_it_seems_to_says_so(home, text, said):
    with_entry(home, text)
    [note] = report(code=0)["notes"]
    assert said in note and note in advice(code=0)


@pytest.mark.parametrize(
    ("text", "said", "code"),
    [
        (f"```markdown\n{ENTRY}```\n", "in a code block or a table", 0),
        ("| Match | Unless |\n|-|-|\n| api / p99 | > 9000 |\n", "in a code block or a table", 0),
        (ENTRY.replace("## Nightly export", "**Nightly export**"), "has no heading", 2),
        (ENTRY.replace("p99", "p98"), "Did you mean 'p99'?", 0),
        (ENTRY.replace("api", "apo"), "Did you mean 'api'?", 0),
    ],
)
def test_an_entry_that_cannot_mute_says_why(home, text, said, code):
    with_entry(home, f"{chronic_template()}\n{text}")
    [note] = report(code=1)["notes"]
    assert said in note and note in advice(code=code)


@pytest.mark.parametrize(
    "text", [ENTRY.replace(" ", "\u00a0"), ENTRY.replace("api / p99", "\u201capi / p99\u201d")]
)
def test_an_entry_pasted_from_a_word_processor_mutes(home, text):
    with_entry(home, text)
    assert report(code=0)["notes"] == []


def test_a_new_entry_goes_above_the_retired_ones(home):
    with_entry(home, f"# Retired\n\n{ENTRY}")
    fields = ("--match", "api / p99", "--cause", "A backup.", "--ceiling", "> 9000")
    run("chronic", "add", "Backup", *fields, *AT, code=0)
    report(code=0)
    assert "as retired" in run("chronic", "add", "Old - fixed", *fields, *AT, code=2).stderr


@pytest.mark.parametrize(
    "file", ["known-chronic.md", "references/known_chronic.md", "healthchecks/api.md"]
)
def test_an_entry_in_another_file_is_named(home, file):
    spiking_service(home)
    assert report(code=1)["notes"] == []
    with (home / file).open("a") as text:
        text.write(f"\n{ENTRY}")
    [note] = report(code=1)["notes"]
    assert note.startswith(f"the chronic entries in {file} are not applied")


@pytest.mark.parametrize("file", ["db.md", "references/db.md"])
def test_a_healthcheck_in_another_folder_is_named(home, file):
    spiking_service(home, factor=1)
    (home / file).parent.mkdir(exist_ok=True)
    (home / file).write_text((home / "healthchecks/api.md").read_text())
    [note] = report(code=0)["notes"]
    assert note.startswith(f"the healthcheck in {file} is not checked") and note in advice(code=0)


def test_an_excluded_window_that_excludes_nothing_is_named(home):
    spiking_service(home, factor=1)
    add_row(home, "Excluded windows", "| api | p98 | 2026-03-10 | 2026-03-11 | Load test |")
    assert "Did you mean 'p99'?" in report(code=0)["notes"][0]
    add_row(home, "Excluded windows", "| api | p99 | 2026-03-10 | 2026-03-09 | Load test |")
    assert "From is after To" in run("check", *AT, code=2).stderr


@pytest.mark.parametrize(
    "names", ["api@prod | p99", "API@Prod | p9*", "*@prod | `p99`", "~~db~~ api | p99"]
)
def test_a_threshold_applies_by_any_of_a_targets_names(home, names):
    spiking_service(home, factor=1)
    add_row(home, "Hard thresholds", f"| {names} | > 5 |")
    assert [found["kind"] for found in report(code=1)["findings"]] == ["threshold"]


@pytest.mark.parametrize(
    ("names", "code", "said"),
    [
        ("api | p98*", 3, "is not watched"),
        ("* | p98*", 0, "nothing that is watched matches '* / p98*'"),
        ("a?i | latency", 0, "nothing that is watched matches"),
        ("apo | p99", 0, "Did you mean 'api'?"),
        ("web-* | p99", 0, "no healthcheck matches 'web-*'"),
        ("api@production | p99", 0, "has no environment 'production'"),
    ],
)
def test_a_threshold_that_matches_nothing_is_named_by_check_and_doctor(home, names, code, said):
    spiking_service(home, factor=1)
    line = add_row(home, "Hard thresholds", f"| {names} | > 5 |")
    for output in (json.dumps(report(code=code)), advice(code=0)):
        assert said in output and f"references/baselines.md:{line}" in output


@pytest.mark.parametrize("file", ["healthchecks/api.md", "references/thresholds.md"])
def test_thresholds_in_another_file_are_named(home, file):
    spiking_service(home, factor=1)
    with (home / file).open("a") as text:
        text.write("\n| Healthcheck | Subject | Actionable when |\n|-|-|-|\n| api | p99 | > 5 |\n")
    [note] = report(code=0)["notes"]
    assert note.startswith(f"the thresholds in {file} are not applied")


def test_a_metric_that_has_left_the_healthcheck_is_named_until_a_refresh_drops_it(home):
    spiking_service(home, cpu=[1] * (16 * 288 + 1))
    write_healthcheck(home, "api", '[[metric]]\nname = "cpu"')
    assert "has a baseline for p99" in report(code=0)["notes"][0]
    run("refresh", *AT, code=0)
    assert report(code=0)["notes"] == []


def test_a_mark_that_was_cut_short_pins_nothing(home):
    spiking_service(home)
    path = home / "references/baselines.md"
    path.write_text(path.read_text().rstrip("| \n")[:-2])
    assert "its Mark is damaged" in run("check", *AT, code=2).stderr


def test_a_threshold_for_another_healthcheck_or_one_crossed_out_is_no_note(home):
    spiking_service(home, "db", factor=1, cpu=range(16 * 288 + 1))
    spiking_service(home, factor=1)
    for row in ("| * | cpu | < 0 |", "| db | p99 | < 0 |", "| ~~api~~ | ~~p99~~ | ~~> 5~~ |"):
        add_row(home, "Hard thresholds", row)
    assert report("api", code=0)["notes"] == []


@pytest.mark.parametrize(
    ("heading", "text"),
    [
        ("Hard thresholds", "- api / p99: > 5"),
        ("Hard thresholds", "* **api** `p99` >= 5 ms for 15m (the SLO)"),
        ("Hard thresholds", "1. p99 above 5"),
        ("Hard thresholds", "api p99 > 5"),
        ("Hard thresholds", "api | p99 | > 5"),
        ("Hard thresholds", "```\n| api | p99 | > 5 |\n```"),
        ("Summary", "## My thresholds\n\n- api / p99 > 5\n\n## Summary"),
        ("Hard thresholds", "<table><tr><td>api</td><td>p99</td><td>&gt; 5</td></tr></table>"),
        ("Settings", "- window: 4h"),
        ("Settings", "source_window_days = 30"),
        ("Hard thresholds", "The p99 must never exceed 600 ms."),
        ("Settings", "Set unknown_notice to 30m."),
        ("Hard thresholds", "- page me if the p99 of the api goes over 5 at any time of day"),
        ("Excluded windows", "- api, 2026-03-10 to 2026-03-11: load test"),
        ("Hard thresholds", "Page me if the p99 of the api goes over 5 at any time of day."),
        ("Hard thresholds", "- p99: 5"),
        ("Hard thresholds", "p99 max 5 ms"),
        ("Summary", "## Thresholds\n\n| Metric | Limit |\n|-|-|\n| p99 | 5 |\n\n## Summary"),
        ("Summary", "- pin p99: 1-5"),
        ("Settings", "- Look back 4 hours from now on"),
        ("Summary", "## Skill status thresholds\n\n- Allow 3 failures a day\n\n## Summary"),
        ("Settings", '```toml\nwindow = "4h"  # agreed with storage\n```'),
        ("Summary", '```toml\nwindwo = "4h"\n```'),
        ("Excluded windows", "- March 10, load test"),
        ("Accepted changes", "- p99 is slower since 2026-03-10"),
    ],
)
def test_a_line_with_a_number_beside_a_table_is_named_in_the_report(home, heading, text):
    spiking_service(home, factor=1)
    below(home, heading, text)
    [note] = report(code=0)["notes"]
    assert "is not applied" in note


@pytest.mark.parametrize("wrap", ["keep", "no", 12, 30, 47])
def test_neither_our_own_examples_nor_a_remark_are_taken_for_a_rule(home, wrap):
    spiking_service(home, factor=1)
    below(
        home,
        "Hard thresholds",
        "Agreed with storage, for p99.\n\n> It was 5.\n\n<!-- api p99 > 5 -->",
    )
    text = (home / "references/baselines.md").read_text()
    head, _, rest = text.partition("| Healthcheck")
    (home / "references/baselines.md").write_text(head)
    mdformat(home / "references/baselines.md", wrap)
    with (home / "references/baselines.md").open("a") as file:
        file.write("\n| Healthcheck" + rest)
    assert report(code=0)["notes"] == []


@pytest.mark.parametrize("title", ["Settings", "Excluded windows", "Incidents", "Summary"])
def test_a_table_under_a_renamed_heading_is_refused(home, title):
    spiking_service(home, factor=1)
    replace_in(home / "references/baselines.md", f"## {title}", "## Mine")
    assert f"'## {title}'" in run("check", *AT, code=2).stderr


def test_a_setting_applies_in_either_table_but_may_not_be_set_two_ways(home):
    spiking_service(home)
    add_row(home, "Settings", "| window | 4h | |")
    assert report(code=1)["window_s"] == 4 * 3600
    add_row(home, "Settings", "| window | 3h | |")
    assert "set twice" in run("check", *AT, code=1).stderr


def test_a_setting_in_the_toml_block_is_refused_and_shown_its_table(home):
    spiking_service(home, factor=1)
    replace_in(home / "references/baselines.md", "format = 3\n", 'format = 3\nreopen = "48h"\n')
    assert "under '## Settings'" in run("check", *AT, code=2).stderr


def test_a_second_toml_block_of_baselines_md_is_read(home):
    spiking_service(home)
    replace_in(home / "references/baselines.md", "freshness_threshold_days = 14\n", "")
    below(home, "Settings", "```\nfreshness_threshold_days = 0.01\n```")
    assert "old" in report(code=3)["unknown"][0]["why"]


def test_a_heading_put_between_a_metrics_tables_cuts_off_no_pin(home):
    spiking_service(home, factor=1)
    edit_row(home, "| 11 |", c2="1", c4="5")
    replace_in(home / "references/learned/api.md", "| Hour |", "### By hour\n\n| Hour |")
    assert report(code=1)["findings"][0]["numbers"]["high"] == 5


def watching_only_cpu(home, addition):
    spiking_service(home, cpu=[1] * (16 * 288 + 1), refreshed=None, toml='[[metric]]\nname = "cpu"')
    with (home / "healthchecks/api.md").open("a") as file:
        file.write(f"\n{addition}\n")


@pytest.mark.parametrize(
    "block",
    [
        f"```\n{METRIC}```",
        f"~~~ {{.toml}}\n{METRIC}~~~",
        f"<details>\n<summary>More</summary>\n```toml\n{METRIC}```\n</details>",
        f"<div>\n```TOML\n{METRIC}```\n</div>",
    ],
)
def test_a_metric_is_watched_in_whatever_block_plainly_holds_it(home, block):
    watching_only_cpu(home, block)
    run("refresh", *AT, code=0)
    assert "p99" in [found["subject"] for found in report(code=1)["findings"]]


@pytest.mark.parametrize(
    "block",
    [
        METRIC,
        f"```tmol\n{METRIC}```",
        f"```ini\n{METRIC}```",
        "    " + METRIC.replace("\n", "\n    "),
        f"<pre>\n{METRIC}</pre>",
        f"<pre>{METRIC}</pre>",
        '- [[metric]]\n- name = "p99"',
        '`[[metric]] name = "p99"`',
        '```toml [[metric]] name = "p99"```',
        'sensitivity = "high"',
        '```\n[[metrics]]\nname = "p99"\n```',
    ],
)
def test_a_metric_anywhere_else_is_refused_with_its_line(home, block):
    watching_only_cpu(home, block)
    assert run("check", *AT, code=2).stderr.startswith("healthchecks/api.md:1")


@pytest.mark.parametrize(
    "block", [f"```text\n{METRIC}```", f"<!--\n{METRIC}-->", "```\n[mysqld]\nport = 3306\n```"]
)
def test_an_example_in_a_healthcheck_is_left_alone(home, block):
    watching_only_cpu(home, block)
    said = run("refresh", *AT, code=0).stdout
    assert "1 learned" in said and "p99" not in said


@pytest.mark.parametrize(
    ("file", "code"),
    [
        *(("db.MD", 1), ("db.markdown", 1)),
        *(("db.md.txt", 2), ("db.toml", 2), ("db", 2), ("prod/db.md", 2)),
        *(("_db.md", 0), ("db.md.bak", 0), ("archive/db.md", 0)),
    ],
)
def test_a_healthcheck_by_another_file_name_is_checked_or_refused(home, file, code):
    spiking_service(home, factor=1)
    spiking_service(home, "db")
    (home / "healthchecks" / file).parent.mkdir(exist_ok=True)
    (home / "healthchecks/db.md").rename(home / "healthchecks" / file)
    assert (f"healthchecks/{file}" in run("check", *AT, code=code).stderr) == (code == 2)


def mdformat(path, wrap="keep"):
    for file in path.glob("*.md") if path.is_dir() else [path]:
        formatter.file(file, options={"wrap": wrap})


def test_trouble_is_not_filed_again_after_a_formatter_has_flattened_its_issue(home):
    spiking_service(home)
    run("check", "--record", *AT, code=1)
    mdformat(home / "memory/issues")
    assert not (home / "memory/issues/ISS-001.md").read_text().startswith("---")
    run("check", "--record", "--at", iso(NOW + 60), code=1)
    assert [path.name for path in home.glob("memory/issues/ISS*")] == ["ISS-001.md"]


def test_trouble_is_not_filed_again_after_its_issue_was_renamed(home):
    spiking_service(home)
    run("check", "--record", *AT, code=1)
    (home / "memory/issues/ISS-001.md").rename(home / "memory/issues/slow-api.md")
    assert "filed" not in run("check", "--record", "--at", iso(NOW + 60), code=1).stderr


def test_an_issue_that_has_lost_its_fields_is_named(home):
    spiking_service(home)
    run("check", "--record", *AT, code=1)
    (home / "memory/issues/ISS-001.md").write_text("It is slow.\n")
    assert "ISS-001 has no front matter" in advice(code=0)
    assert "ISS-001 has no front matter" in run("check", "--record", *AT, code=1).stderr


def test_a_threshold_row_without_its_table_in_the_chronic_file_is_named(home):
    with_entry(home, chronic_template() + "\n| api | p99 | > 5 |\n")
    assert any("known-chronic.md are not applied" in note for note in report()["notes"])
