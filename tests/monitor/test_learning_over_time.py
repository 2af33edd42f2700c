"""A band is useful within minutes, harm is never learned, and other changes settle."""

import numpy as np
import pytest

from support import run, run_json
from support.services import NOW, references, replace_in, report, service, wave, write_csv
from twogate.base.times import DAY, HOUR, MINUTE, iso

ERRORS = '[[metric]]\nname = "error_pct"\nkind = "errors"'


def moves(at):
    [result] = run_json("refresh", "--at", iso(at), code=0)["reports"]
    return {metric["subject"]: metric for metric in result["metrics"]}


def found(at, target="api"):
    return {f["subject"] for f in report(target, at=at)["findings"] if f["end"] is None}


def scrapes(minutes, level=100):
    times = NOW + np.arange(0, minutes * MINUTE + 1, 15)
    return times, level * np.random.default_rng(2).normal(1, 0.1, len(times))


def scaled(factor, since, until=np.inf, days=45):
    times, values = wave(days=days, step=900)
    return times, np.where((times > since) & (times <= until), factor * values, values)


@pytest.mark.parametrize(
    ("name", "factor", "is_found"),
    [
        ("p99_ms", 6, True),
        ("p99_ms", 1.8, False),
        ("requests", 0.1, True),
        ("requests", 0.6, False),
    ],
)
def test_ten_minutes_give_a_provisional_band_that_finds_only_large_moves(
    home, name, factor, is_found
):
    times, values = scrapes(20)
    values[times > NOW + 15 * MINUTE] *= factor
    service(home, times, refreshed=None, **{name: values})
    assert "provisional" in run("refresh", "--at", iso(NOW + 10 * MINUTE), code=0).stdout
    report(at=NOW + 14 * MINUTE, code=0)
    assert bool(found(NOW + 17 * MINUTE)) == is_found
    assert (moves(NOW + 19 * MINUTE)[name]["change"] == "held") == is_found
    assert bool(found(NOW + 20 * MINUTE)) == bool(found(NOW + 20 * MINUTE, "api.csv")) == is_found


@pytest.mark.parametrize("target", ["api", "api.csv"])
def test_a_first_night_is_no_outage_and_a_long_outage_on_a_first_day_stays_one(home, target):
    times = NOW + np.arange(0, 30 * HOUR, 60)
    noise = np.random.default_rng(3).normal(1, 0.03, len(times))
    requests = 1000 * (1.2 + np.cos(2 * np.pi * (times - NOW) / DAY)) * noise
    p99 = np.where(times > NOW + 5 * HOUR, 900, 100) * noise
    service(home, times, requests=requests, p99_ms=p99, refreshed=NOW + 10 * MINUTE)
    for hour in (3, 7, 10, 13, 20):
        assert found(NOW + hour * HOUR, target) == ({"p99_ms"} if hour > 5 else set()), hour
    for hour in (20, 29):
        assert moves(NOW + hour * HOUR)["p99_ms"]["change"] == "held"


def test_a_provisional_band_gives_way_to_hourly_ones(home):
    times, values = wave(days=4)
    service(home, times, requests=values, refreshed=times[0] + HOUR)
    changes = [moves(times[0] + hours * HOUR)["requests"]["change"] for hours in (12, 27, 72)]
    assert changes == ["provisional", "learned", "moved"]
    assert "provisional" not in references(home)


@pytest.mark.parametrize("how", ["recorded", "unrecorded", "path"])
def test_a_day_of_doubled_latency_does_not_hide_the_next(home, how):
    first = NOW - 6 * DAY
    times, values = scaled(2, first, first + DAY)
    values[times > NOW - 3 * HOUR] *= 2
    service(home, times, p99_ms=values, refreshed=first - HOUR)
    for at in (first + HOUR, first + DAY + HOUR) if how == "recorded" else ():
        run("check", "--record", "--at", iso(at), code=1)
    for days_ago in (4, 1):
        assert moves(NOW - days_ago * DAY)["p99_ms"]["change"] == "held"
    assert found(NOW, "api.csv" if how == "path" else "api") == {"p99_ms"}


def test_refresh_names_the_dismissal_that_has_old_harm_learned(home):
    start = NOW - 3 * DAY
    times, values = scaled(4, start, start + HOUR)
    service(home, times, p99_ms=values, refreshed=start - HOUR)
    for at in (start + HOUR, start + 5 * HOUR):
        run("check", "--record", "--at", iso(at))
    command = moves(NOW)["p99_ms"]["command"]
    assert command.startswith("twogate incident dismiss INC-")
    run(*command.split()[1:], code=0)
    assert moves(NOW)["p99_ms"]["change"] == "moved"


@pytest.mark.parametrize(("name", "factor"), [("p99_ms", 4), ("requests", 0.3), ("requests", 0)])
def test_one_command_answers_harm_that_ended_and_was_never_recorded(home, name, factor):
    times, values = wave(days=30, step=900)
    for start in (NOW - 3 * DAY, NOW - 2 * DAY):
        values[(times > start) & (times <= start + HOUR)] *= factor
    service(home, times, refreshed=NOW - 4 * DAY, **{name: values})
    command = moves(NOW - HOUR)[name]["command"]
    assert command == f"twogate incident dismiss api {name}"
    answer = *command.split()[1:], "--at", iso(NOW)
    run(*answer, "--dry-run", code=0)
    assert "INC-002" in run(*answer, code=0).stdout
    assert moves(NOW)[name]["change"] == "moved"
    assert run("incident", "list", code=0).stdout.count("(dismissed)") == 2
    assert "holds no ended" in run(*answer, code=2).stderr


@pytest.mark.parametrize(("name", "usual", "bad"), [("error_pct", 0.1, 100), ("p99_ms", 50, 900)])
def test_an_outage_every_night_is_never_learned(home, name, usual, bad):
    times, values = wave(days=36, step=900, level=usual)
    values[(times > NOW - 21 * DAY) & ((NOW - times) % DAY < HOUR)] = bad
    service(home, times, refreshed=NOW - 21.5 * DAY, **{name: values})
    for days_ago in range(20, 0, -3):
        moves(NOW - (days_ago - 0.5) * DAY)
    assert found(NOW) == {name}
    report(at=NOW - 6 * HOUR, code=0)


def test_a_learned_band_ends_short_of_plain_harm(home):
    times, values = wave(level=3.5, swing=0, noise=0.2)
    service(home, times, toml=ERRORS, error_pct=values)
    assert report()["readings"][0]["high"] == 5


def settled_home(home, name="widgets", factor=3, until=np.inf):
    start = NOW - 25 * DAY
    times, values = scaled(factor, start, start + until)
    service(home, times, refreshed=start - HOUR, **{name: values})
    assert moves(start + 20 * HOUR)[name]["change"] == "held"
    assert moves(start + 26 * HOUR)[name]["change"] == "settled"
    return start


def test_a_level_that_holds_for_a_day_is_accepted_and_its_row_later_goes(home):
    start = settled_home(home)
    assert f"| api | widgets | {iso(start + 900)} | automatic |" in references(home)
    for day in range(2, 24, 3):
        report(at=start + day * DAY, code=0)
        assert moves(start + day * DAY)["widgets"]["change"] in ("moved", "unchanged")
    assert "| automatic |" not in references(home)


@pytest.mark.parametrize("how", ["row", "command"])
def test_a_person_can_take_back_what_settled(home, how):
    start = settled_home(home)
    if how == "row":
        row = f"| api | widgets | {iso(start + 900)} | automatic |\n"
        replace_in(home / "references/baselines.md", row, "")
    else:
        run("accept", "api", "widgets", "--undo", "--at", iso(start + 2 * DAY), code=0)
    for day in range(2, 24, 4):
        assert moves(start + day * DAY)["widgets"]["change"] == "held"
    assert report()["readings"][0]["high"] < 200
    run("accept", "api", "widgets", "--at", iso(NOW), code=0)
    report(code=0)


def test_a_refresh_that_was_killed_between_its_two_files_settles_again(home):
    start = NOW - 25 * DAY
    times, values = scaled(3, start)
    service(home, times, refreshed=start - HOUR, widgets=values)
    before = (home / "references/baselines.md").read_text()
    moves(start + 26 * HOUR)
    (home / "references/baselines.md").write_text(before)
    assert moves(start + 27 * HOUR)["widgets"]["change"] == "settled"


def test_the_end_of_a_sale_is_no_loss_of_traffic(home):
    start = settled_home(home, "requests", 2, until=3 * DAY)
    for hours in range(48, 14 * 24, 24):
        moves(start + hours * HOUR)
        assert not found(start + (hours + 12) * HOUR)


@pytest.mark.parametrize("level", [0, 77])
def test_a_series_that_stops_never_settles(home, level):
    times, values = wave(days=30, step=900)
    values[times > NOW - 5 * DAY] = level
    service(home, times, widgets=values, refreshed=NOW - 6 * DAY)
    assert {moves(NOW - days * DAY)["widgets"]["change"] for days in (4, 2, 0)} == {"held"}


def test_a_bare_path_settles_too(tmp_path):
    times, values = scaled(3, NOW - 2 * DAY)
    write_csv(tmp_path / "api.csv", times, widgets=values, p99_ms=values)
    assert found(NOW, "api.csv") == {"p99_ms"}


def test_it_learns_how_long_traffic_is_usually_silent(home):
    times, values = wave()
    values[times % DAY < 3 * HOUR] = 0
    values[(times > NOW - 5 * DAY) & (times < NOW - 4.5 * DAY)] = 0
    service(home, times, orders=values)
    assert f"| usual silence (s) | {3 * HOUR + 300} |" in references(home)


@pytest.mark.parametrize("seed", [1, 2])
def test_after_sixty_days_with_no_reviews_the_last_outage_is_found_like_the_first(home, seed):
    chance, start = np.random.default_rng(seed), NOW - 60 * DAY
    times, usual = wave(days=74, step=900, noise=0.03)
    columns = {"p99_ms": usual.copy(), "requests": usual.copy(), "error_pct": usual / 1000}
    sizes = {"p99_ms": (2.2, 20), "requests": (0.01, 0.5), "error_pct": (20, 700)}
    outages = {}
    for day in range(0, 60, 2):
        name, hours = chance.choice(list(columns)), chance.choice([1, 3, 24])
        begins = start + day * DAY + chance.integers(1, 20) * HOUR
        size = np.exp(chance.uniform(*np.log(sizes[name])))
        columns[name][(times > begins) & (times <= begins + hours * HOUR)] *= size
        outages[day] = name, begins + HOUR
    service(home, times, refreshed=None, **columns)
    for day in range(60):
        run("refresh", "--at", iso(start + day * DAY), code=0)
        if day in outages:
            name, at = outages[day]
            assert name in {f["subject"] for f in report("--record", at=at)["findings"]}, day


@pytest.mark.parametrize(("hours", "change"), [(1, "moved"), (12, "held")])
def test_a_brief_unrecorded_burst_in_a_first_week_may_be_usual(home, hours, change):
    start = NOW - DAY
    times, values = scaled(4, start, start + hours * HOUR, days=4)
    service(home, times, p99_ms=values, refreshed=start - HOUR)
    assert moves(NOW)["p99_ms"]["change"] == change


@pytest.mark.parametrize(
    ("name", "factor", "age_hours", "checks"),
    [
        ("p99_ms", 4, 10, (2, 6)),
        ("p99_ms", 1.9, 30, (2,)),
        ("p99_ms", 1.9, 36, (2, 6)),
        ("p99_ms", 1.9, 80, (2, 6)),
        ("requests", 0.1, 10, (2,)),
        ("requests", 0.4, 80, (2, 6)),
    ],
)
def test_an_outage_recorded_in_a_first_week_is_paged_again_days_later(
    home, name, factor, age_hours, checks
):
    times, values = wave(days=8, step=900)
    first = times[0] + age_hours * HOUR
    for start in (first, first + 4 * DAY):
        values[(times > start) & (times <= start + 3 * HOUR)] *= factor
    service(home, times, refreshed=first - HOUR, **{name: values})
    for hours in checks:
        run("check", "--record", "--at", iso(first + hours * HOUR))
    assert "INC-001" in run("incident", "list", code=0).stdout
    told = [moves(first + days * DAY - HOUR)[name]["command"] for days in (1, 2, 3, 4)]
    assert found(first + 4 * DAY + 2 * HOUR) == {name}
    assert told[0] == "twogate incident dismiss INC-001"


def test_a_recorded_outage_that_comes_every_day_of_a_first_week_is_paged_every_day(home):
    times, values = wave(days=8, step=900)
    starts = times[0] + 36 * HOUR + DAY * np.arange(6)
    for start in starts:
        values[(times > start) & (times <= start + 3 * HOUR)] *= 4
    service(home, times, p99_ms=values, refreshed=None)
    for start in starts:
        moves(start - HOUR)
        run("check", "--record", "--at", iso(start + 2 * HOUR), code=1)
        run("check", "--record", "--at", iso(start + 6 * HOUR))
