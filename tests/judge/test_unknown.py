"""Slow metrics, office hours, thrown-away samples and old exports."""

import re
import shlex

import numpy as np
import pytest

from support import run
from support.services import NOW, report, service, wave, write_csv
from twogate.base.times import DAY, HOUR, iso

MIDNIGHT = NOW - 12 * HOUR
OFFICE = 'timezone = "America/New_York"\nexpect = "Mon-Fri 09:00-17:00"\n'


@pytest.mark.parametrize("hours", [9, 23, 40])
def test_the_newest_day_of_a_daily_export_is_always_judged(tmp_path, hours):
    times, orders = wave(days=60, level=3000, step=DAY, end=MIDNIGHT - DAY)
    orders[-1] /= 10
    path = write_csv(tmp_path / "daily.csv", times, orders=orders)
    assert report(path, at=MIDNIGHT + hours * HOUR, code=1)["findings"][0]["subject"] == "orders"


def test_yesterday_is_judged_beside_a_row_for_today_and_forgotten_the_day_after(tmp_path):
    times, orders = wave(days=60, level=3000, step=DAY, end=MIDNIGHT + DAY)
    orders[-3] /= 10
    path = write_csv(tmp_path / "daily.csv", times, orders=orders)
    report(path, at=NOW, code=1)
    report(path, at=NOW + DAY, code=0)


def test_a_metric_is_not_missed_outside_the_hours_in_which_it_expects_data(home):
    times, values = wave(days=20)
    local = times - np.where(times > NOW - 10.2 * DAY, 4, 5) * HOUR
    is_open = ((local // DAY + 3) % 7 < 5) & (abs(local % DAY - 13 * HOUR) <= 4 * HOUR)
    service(home, times[is_open], toml=OFFICE, refreshed=NOW - 4 * DAY, logins=values[is_open])
    monday = MIDNIGHT - 2 * DAY
    for at in (monday + 12 * HOUR, monday + 13.2 * HOUR, monday + 23 * HOUR, NOW + HOUR):
        report(at=at, code=0)
    assert report(at=NOW + 2 * HOUR, code=3)["unknown"][0]["why"].startswith("no samples since")


@pytest.mark.parametrize(("spoilt", "code"), [(3, 0), (16, 3)])
def test_thrown_away_samples_are_counted_and_too_many_are_not_healthy(tmp_path, spoilt, code):
    times, values = wave()
    values[np.random.default_rng(0).permutation(23)[:spoilt] - 24] = np.inf
    result = report(write_csv(tmp_path / "m.csv", times, p99=values), code=code)
    assert any(note.startswith(f"{spoilt} samples") for note in result["notes"])


def test_a_sparse_metric_that_never_had_a_sample_is_unknown_even_after_a_refresh(home):
    times, requests = wave(days=20)
    toml = '[[metric]]\nname = "requests"\n[[metric]]\nname = "errors"\nsparse = true\n'
    errors = np.full(len(times), np.nan)
    service(home, times, toml=toml, refreshed=None, requests=requests, errors=errors)
    run("refresh", "--at", iso(NOW))
    assert [unknown["subject"] for unknown in report(code=3)["unknown"]] == ["errors"]


@pytest.mark.parametrize("days_old", [0.5, 5, 400])
def test_an_old_export_says_when_it_ends_and_gives_commands_that_work(home, days_old):
    times, values = wave(days=4, end=NOW - days_old * DAY)
    write_csv(home / "old export.csv", times, p99=values)
    notes = "\n".join(report("old export.csv", code=3)["notes"])
    assert f"ends at {iso(times[-1])}" in notes
    commands = [shlex.split(command) for command in re.findall(r"twogate (.*)", notes)]
    assert [command[0] for command in commands] == ["check", "backtest"]
    for command in commands:
        run(*command, code=0)


def test_an_export_that_is_too_short_is_given_no_command_that_would_fail(home):
    times, values = wave(days=0.5, end=NOW - 5 * DAY)
    notes = report(write_csv(home / "short.csv", times, p99=values), code=3)["notes"]
    assert "too little to learn from" in notes[0]
    assert "twogate" not in str(notes)


@pytest.mark.parametrize(("step", "days"), [(300, 0.01), (HOUR, 0.1), (DAY, 1)])
def test_the_time_at_which_there_will_be_enough_history_comes_true(tmp_path, step, days):
    times, values = wave(days=40, step=step, end=NOW + (40 - days) * DAY)
    path = write_csv(tmp_path / "new.csv", times, p99=values)
    ready = re.search(r"enough at (\S+Z)", report(path, code=3)["unknown"][0]["why"])[1]
    assert "no baseline" not in run("check", path, "--at", ready).output
