"""`twogate chronic`, where other healthchecks, environments and hand edits come into it."""

import numpy as np
import pytest

from support import run, run_json
from support.services import NOW, replace_in, report, service, spiking_service, wave
from twogate.base.times import HOUR, iso

AT = ("--at", iso(NOW))


def add(title, match, *more, code=0):
    known = "--cause", "Known.", "--ceiling", "> 900"
    return run("chronic", "add", title, "--match", match, *known, *more, *AT, code=code)


def audited():
    entries = run_json("chronic", "audit", "--period", "1d", *AT, code=0)["entries"]
    return {entry["title"]: (entry["state"], entry["detail"]) for entry in entries}


def test_the_entries_of_a_broken_healthcheck_are_unchecked_and_the_rest_audited(home):
    for name in ("api", "web"):
        spiking_service(home, name)
        add(name, f"{name} / p99")
    replace_in(home / "healthchecks" / "api.md", "[source]", "[source")
    result = audited()
    assert (result["api"][0], result["web"][0]) == ("unchecked", "active")
    assert ".md:" in result["api"][1]


def test_an_entry_for_one_environment_is_audited_there(home):
    spiking_service(home, toml='[env.staging.source]\npath = "api.csv"')
    add("Staging", "api@staging / p99")
    add("Typo", "api@stagin / p99")
    assert [state for state, _ in audited().values()] == ["active", "unchecked"]


@pytest.mark.parametrize(
    ("status", "written", "kept"),
    [
        ("proposed", "2026-04-01", "2026-04-01"),
        ("proposed", "2026-03-01", "2026-06-16"),
        ("accepted", "never", "never"),
        ("accepted", "2027-01-01", "2027-01-01"),
        ("accepted", "2026-04-01", "2026-06-16"),
    ],
)
def test_accepting_keeps_a_written_expiry_unless_it_renews_it(home, status, written, kept):
    add("Export", "api / p99")
    path = home / "references" / "known-chronic.md"
    replace_in(path, "2026-06-16", f"{written}\n- **Status:** {status}")
    run("chronic", "accept", "Export", *AT, code=0)
    assert run_json("chronic", "list")["entries"][0]["expires"] == kept


def test_different_hours_for_different_days_are_refused_and_not_crossed(home):
    spiking_service(home)
    refused = add("Jobs", "api / p99", "--when", "Wed 02:00-03:00, Sat 11:00-13:00", code=2)
    assert "an entry for each" in refused.stderr
    report(code=1)


@pytest.mark.parametrize(
    ("unit", "usual", "written", "meant"),
    [("ratio", 0.01, 5, "For 5%, write 0.05"), ("s", 0.2, 900, "For 900 ms, write 0.9")],
)
def test_a_ceiling_in_the_unit_that_reports_show_is_pointed_out(home, unit, usual, written, meant):
    times, values = wave()
    values = values / values.mean() * usual * np.where(times > NOW - HOUR, 40, 1)
    metric = f'[[metric]]\nname = "m"\nunit = "{unit}"\nworse = "high"'
    service(home, times, toml=metric, m=values)
    entry = ("Export", "--match", "api / m", "--cause", "The export.", "--ceiling", f"> {written}")
    assert meant in run("chronic", "add", *entry, "--at", iso(NOW), code=0).stderr
    checked = report(code=1 if unit == "ratio" else 0)  # a share can never pass such a ceiling
    assert any(meant in note for note in checked["notes"])


def test_an_entry_for_a_misspelt_metric_is_added_with_a_warning(home):
    times, values = wave()
    service(home, times, p99_ms=values)
    entry = ("Export", "--match", "api / p99", "--cause", "The export.", "--ceiling", "> 900")
    assert "Did you mean 'p99_ms'?" in run("chronic", "add", *entry, code=0).stderr
