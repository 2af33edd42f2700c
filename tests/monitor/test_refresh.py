import re

import numpy as np
import pytest

from support import run, run_json, tree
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
    write_csv,
    write_healthcheck,
)
from twogate.base.times import DAY, HOUR, iso

AT = ("--at", iso(NOW))


def text(home):
    return references(home)


def moves(at=NOW):
    [result] = run_json("refresh", "--at", iso(at), code=0)["reports"]
    return {metric["subject"]: metric for metric in result["metrics"]}


def high(at=NOW):
    return report(at=at)["readings"][0]["high"]


def stepped(factor, days_ago):
    times, values = wave(days=30, step=900)
    return times, np.where(times > NOW - days_ago * DAY, factor * values, values)


def test_a_refresh_keeps_a_pinned_hour_and_every_hand_edit(home):
    spiking_service(home)
    _, row = edit_row(home, "| 11 |", c4="5000")
    add_row(home, "Hard thresholds", "|api|p99|>9000|")
    replace_in(
        home / "references/learned/api.md", "### api / p99\n", "### api / p99\n\nAsk storage.\n"
    )
    write_csv(home / "api.csv", wave()[0], p99=wave(level=200)[1])
    assert "1 pinned row kept" in moves()["p99"]["detail"]
    assert all(kept in text(home) for kept in (row + "\n", "|api|p99|>9000|", "Ask storage."))
    assert high(NOW - 600) == 5000
    assert 200 < high() < 400


def test_a_narrowed_band_alone_decides(home):
    spiking_service(home, factor=1)
    edit_row(home, "| 11 |", c2="1", c4="95")
    assert report(code=1)["findings"][0]["numbers"]["high"] == 95


def test_unpin_hands_a_row_back(home):
    spiking_service(home)
    edit_row(home, "| api | p99 |", c5="5000")
    report(code=0)
    before = tree(home)
    assert "-| api | p99 |" in run("unpin", "api", "p99", "--dry-run", *AT, code=0).stdout
    assert tree(home) == before
    run("unpin", "api", "p99", *AT, code=0)
    report(code=1)
    run("unpin", "api", "p99", *AT, code=2)


def test_a_pinned_hour_outlives_the_daily_pattern(home):
    spiking_service(home, factor=1)
    _, row = edit_row(home, "| 11 |", c4="5000")
    write_csv(home / "api.csv", wave()[0], p99=wave(level=1000, swing=0)[1])
    moves()
    assert row in text(home)
    assert "| 10 |" not in text(home).partition("### api")[2]


def test_numbers_that_barely_moved_are_left_alone(home):
    spiking_service(home, factor=1)
    before = text(home).splitlines()
    write_csv(home / "api.csv", wave()[0], p99=wave(level=100.2)[1])
    assert moves(NOW - 6 * HOUR)["p99"]["change"] == "unchanged"
    assert text(home).splitlines() == before


def test_a_refresh_does_not_learn_from_the_window_about_to_be_checked(home):
    spiking_service(home, factor=1, refreshed=NOW)
    clean = text(home)
    (home / "references/baselines.md").unlink()
    (home / "references/learned/api.md").unlink()
    spiking_service(home, factor=50, refreshed=NOW)
    assert re.sub(r"\| learned until.*\n", "", text(home)) == clean


def test_too_few_samples_say_when_to_try_again(home):
    times, values = wave(days=0.01)
    service(home, times, p99=values, refreshed=None)
    assert f"try again at {iso(NOW + (8 - len(times)) * 300)}" in moves()["p99"]["detail"]
    report(code=3)


def test_a_source_with_no_data_leaves_the_old_baseline_and_its_date(home):
    spiking_service(home)
    before = text(home)
    assert "baseline is kept" in run("refresh", "--at", iso(NOW + 60 * DAY), code=0).stdout
    assert text(home) == before


def test_a_metric_that_is_no_longer_watched_is_dropped_unless_pinned(home):
    times, values = wave()
    service(home, times, a=values, b=values, c=values)
    edit_row(home, "| api | c |", c5="999")
    write_healthcheck(home, "api", '[[metric]]\nname = "a"')
    assert moves()["b"]["change"] == "dropped"
    assert ("api / b" in text(home), "api / c" in text(home)) == (False, True)
    report(code=0)


@pytest.mark.parametrize("how", ["excluded", "confirmed"])
def test_an_excluded_window_or_confirmed_incident_leaves_the_baseline(home, how):
    times, values = wave()
    start, end = NOW - 9 * DAY, NOW - DAY
    service(
        home,
        times,
        p99=np.where((times > start) & (times < end), values * 9, values),
        refreshed=NOW - 10 * DAY,
    )
    for at in np.arange(start + HOUR, end + 2 * HOUR, 12 * HOUR):
        run("check", "--record", "--at", iso(at), code=1)
    [incident] = run_json("incident", "list")["incidents"]
    assert (incident["start"], incident["end"]) == (iso(start + 300), iso(end))
    run("incident", "dismiss", "1", code=0)
    moves()
    polluted = high()
    if how == "excluded":
        add_row(home, "Excluded windows", f"| api | * | {iso(start)} | {iso(end)} | Load test |")
    else:
        run("incident", "confirm", "INC-001", "--note", "Bad | deploy", code=0)
    moves()
    assert high() < 150 < polluted


def test_daily_refreshes_never_swallow_an_open_floor(home):
    times, values = stepped(0.4, days_ago=15)
    service(home, times, requests=values, refreshed=NOW - 16 * DAY)
    for days_ago in range(14, -1, -1):
        assert moves(NOW - days_ago * DAY)["requests"]["change"] == "held"
    assert report(code=1)["findings"][0]["kind"] == "floor"


@pytest.mark.parametrize("frozen", [False, True])
def test_a_path_shows_a_floor_that_fell_days_before_the_window(tmp_path, frozen):
    times, values = stepped(0.4, days_ago=3)
    values = np.where(times > NOW - 3 * DAY, 100, values) if frozen else values
    write_csv(tmp_path / "api.csv", times, requests=values)
    assert report("api.csv", code=1)["findings"][0]["kind"] == "floor"


@pytest.mark.parametrize(("factor", "change"), [(3, "held"), (0.4, "settled")])
def test_a_lasting_slowdown_is_held_and_a_speed_up_is_learned(home, factor, change):
    times, values = stepped(factor, days_ago=2)
    service(
        home,
        times,
        toml='[[metric]]\nname = "p99"\nworse = "high"',
        p99=values,
        refreshed=NOW - 3 * DAY,
    )
    assert moves()["p99"]["change"] == change


def test_accept_relearns_from_the_moment_of_the_change(home):
    times, values = stepped(0.4, days_ago=3)
    service(home, times, requests=values, refreshed=NOW - 4 * DAY)
    assert iso(NOW - 3 * DAY + 900) in run("accept", "api", "requests", *AT, code=0).stderr
    report(code=0)
    assert high() < 70


def test_a_change_can_be_accepted_after_its_incident_was_confirmed(home):
    times, values = stepped(0.4, days_ago=3)
    service(home, times, requests=values, refreshed=NOW - 4 * DAY)
    soon = ("--at", iso(NOW - 3 * DAY + 3 * HOUR))
    run("check", "--record", *soon, code=1)
    run("incident", "confirm", "INC-001", *soon, code=0)
    run("accept", "api", "requests", *soon, code=0)
    run("check", *soon, code=0)
    run("refresh", *AT, code=0)
    report(code=0)


def test_a_change_accepted_at_once_is_judged_at_once_by_the_old_shape(home):
    times, values = stepped(0.4, days_ago=3)
    service(home, times, requests=values, refreshed=NOW - 4 * DAY)
    soon = NOW - 3 * DAY + 3 * HOUR
    report(at=soon, code=1)
    run("accept", "api", "requests", "--at", iso(soon), code=0)
    for hours in range(0, 36, 3):
        report(at=soon + hours * HOUR, code=0)
    write_csv(home / "api.csv", times, requests=np.where(times > soon, values / 2, values))
    report(at=soon + HOUR, code=1)


def test_accept_needs_a_change_or_its_time(home):
    spiking_service(home, factor=1)
    assert "--since" in run("accept", "api", "p99", *AT, code=2).stderr


def test_recording_twice_changes_nothing_and_keeps_a_persons_note(home):
    spiking_service(home)
    run("check", "--record", "--at", iso(NOW - 900), code=1)
    edit_row(home, "| INC-001 |", c10="**Mine**")
    run("check", "--record", *AT, code=1)
    before = text(home)
    run("check", "--record", *AT, code=1)
    assert text(home) == before
    assert (before.count("| INC-"), before.count("| **Mine** |")) == (1, 1)


def test_a_saved_encoding_line_ending_link_and_mode_are_kept(home):
    spiking_service(home)
    path, real = home / "references/baselines.md", home / "real.md"
    real.write_bytes(path.read_text().replace("\n", "\r\n").encode("utf-16"))
    real.chmod(0o664)
    path.unlink()
    path.symlink_to(real)
    moves()
    after = real.read_bytes().decode("utf-16")
    assert iso(NOW) in after
    assert after.count("\n") == after.count("\r\n")
    assert (path.is_symlink(), real.stat().st_mode & 0o777) == (True, 0o664)


def test_a_floor_soon_after_an_accepted_change_is_held(home):
    times, values = stepped(0.4, days_ago=9)
    values = np.where(times > NOW - 6 * DAY, 0.3 * values, values)
    service(home, times, requests=values, refreshed=NOW - 10 * DAY)
    run("accept", "api", "requests", "--at", iso(NOW - 7 * DAY), code=0)
    assert moves()["requests"]["change"] == "held"


def test_a_confirmed_incident_that_was_never_closed_does_not_stop_all_learning(home):
    times, values = wave(days=40, step=900)
    fault = NOW - 20 * DAY
    values = np.where((times > fault) & (times <= fault + 3 * HOUR), 5 * values, values)
    service(home, times, p99=values * np.linspace(1, 1.2, len(times)), refreshed=fault - DAY)
    run("check", "--record", "--at", iso(fault + HOUR), code=1)
    run("incident", "confirm", "INC-001", code=0)
    assert moves(fault + 7 * DAY)["p99"]["change"] == moves()["p99"]["change"] == "moved"


def test_a_floor_is_held_through_quiet_weekends_too(home):
    times, values = wave(days=30, step=900, noise=0.06)
    values *= np.where((times // DAY + 3) % 7 >= 5, 0.4, 1) * np.where(
        times > NOW - 12 * DAY, 0.6, 1
    )
    service(home, times, requests=values, refreshed=NOW - 13 * DAY)
    assert {moves(NOW - days * DAY)["requests"]["change"] for days in range(11, -1, -1)} == {"held"}


def test_rare_errors_that_became_common_are_held(home):
    times = wave(days=20)[0]
    errors = np.random.default_rng(0).poisson(np.where(times > NOW - 4 * DAY, 2.0, 0.1))
    toml = '[[metric]]\nname = "errors"\nworse = "high"'
    service(home, times, toml=toml, errors=errors, refreshed=NOW - 5 * DAY)
    assert {moves(NOW - days * DAY)["errors"]["change"] for days in range(3, -1, -1)} == {"held"}
