"""What each kind changes in a verdict, on files as a person would check them."""

import json

import numpy as np
import pytest

from support import REPOSITORY, run
from support.services import NOW, RATIO, STEP, add_row, report, service, wave, write_csv
from twogate.base.times import DAY, HOUR, MINUTE, iso

TIMES = wave()[0]
BEFORE_KINDS = """
[[metric]]
name = "error_pct"
worse = "high"
volume = "requests"
min_volume = 20
[[metric]]
name = "requests"
role = "context"
"""


def lately(seconds, then, usually):
    return np.where(NOW - seconds < TIMES, then, usually).astype(float)


def steady(level, noise=0.01, seed=0):
    return wave(level=level, swing=0, noise=noise, seed=seed)[1]


def kinds(result):
    return {finding["subject"]: finding["kind"] for finding in result["findings"]}


def by_path(tmp_path, code, **columns):
    return report(write_csv(tmp_path / "m.csv", TIMES, **columns), code=code)


def metric(name, **keys):
    return f'[[metric]]\nname = "{name}"\n' + "".join(f"{k} = {v!r}\n" for k, v in keys.items())


@pytest.mark.parametrize("noise", [0, 0.0001])
def test_availability_is_judged_by_its_shortfall(tmp_path, noise):
    usual = steady(99.95, noise)
    healthy = by_path(tmp_path, 0, availability_pct=usual)["readings"][0]
    assert 99.8 < healthy["low"] <= healthy["high"] <= 100
    assert by_path(tmp_path, 1, availability_pct=lately(2 * HOUR, 92, usual))["findings"]


def test_some_targets_being_down_is_a_finding(tmp_path):
    evidence = by_path(tmp_path, 1, up=lately(HOUR, 0.94, 1))["findings"][0]["evidence"]
    assert "(94%, usually 100%)" in evidence


@pytest.mark.parametrize(("name", "usual", "best"), [("success_pct", 97, 100), ("errors", 30, 0)])
def test_a_metric_at_its_best_value_is_never_in_trouble(tmp_path, name, usual, best):
    result = by_path(tmp_path, 0, **{name: lately(2 * HOUR, best, steady(usual, 0.002))})
    assert result["context"] == []


def test_on_a_path_a_resource_still_counts_as_impact(tmp_path):
    assert kinds(by_path(tmp_path, 1, cpu=lately(HOUR, 90, steady(20)))) == {"cpu": "spike"}


def test_the_template_unchanged_sees_traffic_stop(home):
    (home / "data").mkdir()
    write_csv(
        home / "data" / "metrics.csv",
        TIMES,
        requests=lately(2 * HOUR, 0, wave(level=500)[1]),
        error_pct=lately(2 * HOUR, 100, steady(0.5)),
        p99_ms=steady(200),
        db_cpu=steady(30),
    )
    template = (REPOSITORY / "healthchecks" / "_template.md").read_text()
    (home / "healthchecks" / "api.md").write_text(template)
    run("refresh", "--at", iso(NOW - 6 * HOUR), code=0)
    assert "requests" in kinds(report(code=1))


@pytest.mark.parametrize(("left", "code"), [(0, 1), (250, 0)])
def test_a_volume_that_is_called_context_is_impact_only_when_it_stops(home, left, code):
    requests = lately(2 * HOUR, left / 500, 1) * steady(500)
    service(home, TIMES, toml=BEFORE_KINDS, requests=requests, error_pct=steady(0.5))
    assert report(code=code)["unknown"] == []


def test_a_ratio_is_not_called_frozen_while_it_has_no_events(home):
    requests = lately(2 * HOUR, 0, 1) * steady(500)
    service(home, TIMES, toml=RATIO, requests=requests, error_pct=steady(0.5))
    assert [found["subject"] for found in report(code=1)["findings"]] == ["requests"]


def quiet_service(seed, failing_s=0, mean=6):
    random = np.random.default_rng(seed)
    requests = random.poisson(mean, len(TIMES))
    failed = random.binomial(requests, lately(failing_s, 1, 0.003))
    with np.errstate(invalid="ignore"):
        return {"requests": requests.astype(float), "error_pct": 100 * failed / requests}


@pytest.mark.parametrize("toml", [RATIO, BEFORE_KINDS, ""], ids=["kinds", "before", "bare"])
def test_six_requests_a_step_that_all_fail_are_a_finding_and_one_failure_is_not(home, toml):
    service(home, TIMES, toml=toml, **quiet_service(0, 40 * MINUTE))
    finding = report(code=1)["findings"][0]
    assert finding["numbers"]["failed"] == pytest.approx(finding["numbers"]["events"])
    one = lately(STEP, 100 / 6, 0)
    for shift in (0, 3):
        columns = {"requests": np.full(len(TIMES), 6.0), "error_pct": np.roll(one, -shift)}
        service(home, TIMES, "one", toml, **columns)
        assert report("one", code=0)["context"] == []


@pytest.mark.parametrize("mean", [1.5, 6, 30])
def test_a_quiet_service_is_quiet_until_it_fails(home, mean):
    service(home, TIMES, toml=RATIO, refreshed=None, **quiet_service(1, HOUR, mean))
    alerts = run("backtest", "api", "--from", iso(NOW - 8 * DAY), "--format", "json").stdout
    episodes = json.loads(alerts)["reports"][0]["episodes"]
    assert [episode["start"] > iso(NOW - HOUR) for episode in episodes] == [True]


def test_a_band_that_chance_has_widened_does_not_hide_an_outage(home):
    """A request every 20 minutes, and a failure every third day; then eight fail in a row."""
    requests = lately(40 * MINUTE, 1, np.arange(len(TIMES)) % 4 == 0)
    failed = lately(40 * MINUTE, 1, np.arange(len(TIMES)) % (3 * 288) == 284)
    share = np.where(requests > 0, 100 * failed, np.nan)
    service(home, TIMES, toml=RATIO, requests=requests, error_pct=share)
    assert "error_pct" in kinds(report(code=1))


def test_two_measures_of_the_same_requests_do_not_make_each_other_critical(home):
    timed = "".join(metric(name, kind="latency", volume="requests") for name in ("mean", "p95"))
    slow = lately(HOUR, steady(900), steady(100))
    toml = metric("requests") + timed
    service(home, TIMES, "web", toml, requests=steady(500), mean=slow, p95=2 * slow)
    assert [each["severity"] for each in report("web", code=1)["findings"]] == ["high", "high"]


def test_one_failure_in_six_does_not_breach_a_hard_threshold(home):
    requests = np.full(len(TIMES), 6.0)
    service(home, TIMES, toml=RATIO, requests=requests, error_pct=lately(STEP, 100 / 6, 0))
    add_row(home, "Hard thresholds", "| api | error_pct | > 1 |")
    report(code=0)


def test_a_ratio_with_no_events_for_days_is_quiet_and_not_unknown(home):
    columns = quiet_service(0, mean=0.003)
    columns["requests"][TIMES > NOW - 3 * DAY] = 0
    columns["error_pct"][TIMES > NOW - 3 * DAY] = np.nan
    service(home, TIMES, toml=RATIO, **columns)
    assert [context["kind"] for context in report(code=0)["context"]] == ["low-volume"]


def test_a_ratio_that_stops_while_its_requests_go_on_is_unknown(home):
    error_pct = lately(HOUR, np.nan, steady(1))
    service(home, TIMES, toml=RATIO, requests=steady(500), error_pct=error_pct)
    assert [unknown["subject"] for unknown in report(code=3)["unknown"]] == ["error_pct"]


def filling(hours, per_hour, start=55):
    return steady(start, 0.002) + per_hour * (TIMES - NOW + hours * HOUR).clip(min=0) / HOUR


@pytest.mark.parametrize(("hours", "per_hour"), [(30, 1.25), (3, 5), (9, 3)])
def test_a_disk_that_will_be_full_in_six_hours_is_a_finding(home, hours, per_hour):
    toml = metric("disk", kind="capacity", limit=100)
    service(home, TIMES, toml=toml, refreshed=NOW - 2 * DAY, disk=filling(hours, per_hour))
    finding = report(code=1)["findings"][0]
    assert finding["kind"] == "filling"
    assert finding["numbers"]["full_in_s"] == pytest.approx(6 * HOUR, rel=0.2)


def test_a_limit_can_be_another_metric(home):
    toml = metric("used", limit="size", unit="bytes") + metric("size")
    size = np.full(len(TIMES), 2e11)
    service(home, TIMES, toml=toml, used=lately(HOUR, 1.99e11, steady(1e11)), size=size)
    assert report(code=1)["findings"][0]["evidence"].startswith("full (199 GB of 200 GB)")


def test_free_space_is_full_at_zero(tmp_path):
    free = (100 - filling(40, 1.25)).clip(min=0) * 1e9
    assert kinds(by_path(tmp_path, 1, disk_free_bytes=free)) == {"disk_free_bytes": "full"}


def test_a_disk_that_has_always_been_full_is_still_a_finding(tmp_path):
    assert kinds(by_path(tmp_path, 1, disk_pct=np.full(len(TIMES), 100.0))) == {"disk_pct": "full"}


@pytest.mark.parametrize(
    "values",
    [
        20 + 70 * ((TIMES - NOW - HOUR) % DAY) / DAY,
        wave(level=50, swing=0.8, end=NOW)[1],
        lately(3 * HOUR, 80, 55),
        filling(200, 0.1),
    ],
    ids=["cleared-daily", "daily-wave", "one-step", "weeks-away"],
)
def test_a_capacity_that_will_not_fill_is_no_finding(home, values):
    service(home, TIMES, toml=metric("pool", kind="capacity", limit=100), pool=values)
    for hours_ago in (0, 2, 5):
        report(at=NOW - hours_ago * HOUR, code=0)


def test_a_slow_rise_with_no_limit_is_context_and_not_a_spike(home):
    toml = metric("memory", kind="resource") + metric("p99", kind="latency")
    memory = filling(40, 15, start=400)
    service(home, TIMES, toml=toml, refreshed=NOW - 2 * DAY, memory=memory, p99=steady(100))
    assert [context["kind"] for context in report(code=0)["context"]] == ["creep"]


@pytest.mark.parametrize(
    ("minutes", "share", "code"), [(30, 0.05, 1), (5, 0.05, 0), (300, 0.008, 1), (300, 0.004, 0)]
)
def test_an_objective_opens_the_impact_gate_by_its_burn_rate(home, minutes, share, code):
    toml = metric("failing", kind="errors", unit="ratio", role="context", objective=99.9)
    service(home, TIMES, toml=toml, failing=lately(minutes * MINUTE, share, steady(0.0005)))
    assert kinds(report(code=code)) == ({"failing": "burn"} if code else {})


def test_a_burn_ends_as_soon_as_the_short_window_is_clean(home):
    toml = metric("ok", kind="availability", unit="%", role="context", objective=99.9)
    service(home, TIMES, toml=toml, ok=lately(40 * MINUTE, 100, lately(HOUR, 50, 100)))
    assert report(code=1)["findings"][0]["end"] <= iso(NOW - 10 * MINUTE)


def test_doctor_advises_a_healthcheck_that_names_no_kinds(home):
    toml = metric("requests", role="context") + metric("error_pct") + metric("disk_bytes")
    service(home, TIMES, toml=toml, requests=steady(9), error_pct=steady(1), disk_bytes=steady(9))
    said = run("doctor", "--at", iso(NOW)).output
    for advice in ('kind = "traffic"', 'volume = "requests"', "has no limit"):
        assert advice in said


@pytest.mark.parametrize(
    ("name", "usual", "now"), [("sla", 99.95, 92), ("value", 0.995, 0.93), ("hit_ratio", 0.97, 0.9)]
)
def test_a_share_of_no_known_kind_is_judged_by_its_shortfall_too(tmp_path, name, usual, now):
    values = lately(HOUR, steady(now, 0.0001), steady(usual, 0.0001))
    (found,) = by_path(tmp_path, 1, **{name: values})["findings"]
    assert found["numbers"]["high"] <= (1 if usual < 1 else 100)


def test_add_finds_a_limit_in_the_column_beside_it(home, tmp_path):
    used = lately(HOUR, 100, steady(30, 0.1).round())
    columns = {"db_connections": used, "db_max_connections": steady(100, 0)}
    columns |= {"threads": used, "threads_max": used + 1}  # the peak of each step is no limit
    path = write_csv(tmp_path / "db.csv", TIMES, **columns)
    assert "db_connections: capacity, full at db_max" in run("add", "db", path, code=0).stdout
    run("refresh", "db", "--at", iso(NOW - 3 * HOUR), code=0)
    found = {each["subject"]: each for each in report("db", code=1)["findings"]}
    assert [name for name, each in found.items() if each["kind"] == "full"] == ["db_connections"]
    assert found["db_connections"]["start"] == iso(NOW - HOUR + STEP)


@pytest.mark.parametrize("name", ["uptime", "avail"])
def test_an_uptime_that_has_always_been_100_is_a_share(tmp_path, name):
    assert by_path(tmp_path, 1, **{name: lately(HOUR, 98, 100)})["findings"]


@pytest.mark.parametrize(("now", "code"), [(1, 0), (0.4, 1)])
def test_a_cache_cannot_hit_too_often(tmp_path, now, code):
    by_path(tmp_path, code, cache_hit_ratio=lately(HOUR, now, steady(0.8)))


@pytest.mark.parametrize(("requests", "unknown"), [(0, []), (1, ["p95_ms"])])
def test_a_latency_may_be_absent_only_while_there_are_no_requests(tmp_path, requests, unknown):
    counts = lately(HOUR, requests, np.random.default_rng(1).poisson(0.5, len(TIMES)))
    latency = lately(HOUR, np.nan, np.where(counts, steady(200), np.nan))
    result = by_path(tmp_path, 3 if unknown else 0, requests=counts, p95_ms=latency)
    assert [each["subject"] for each in result["unknown"]] == unknown


@pytest.mark.parametrize(
    ("name", "full", "beside"),
    [("disk_usage", 1, {}), ("workers_busy", 64, {"workers_max": steady(64, 0)})],
)
def test_add_finds_the_limit_of_a_share_or_of_anything_in_use(home, name, full, beside):
    columns = {name: lately(HOUR, full, steady(0.4 * full)), "rps": steady(50), **beside}
    run("add", "api", write_csv(home / "m.csv", TIMES, **columns), code=0)
    run("refresh", "--at", iso(NOW - 3 * HOUR), code=0)
    assert kinds(report(code=1)) == {name: "full"}


def test_pods_in_columns_are_counted_without_those_that_they_replaced(tmp_path):
    old = {f'p99_ms{{pod="web-{n}"}}': lately(HOUR, np.nan, steady(100, seed=n)) for n in (1, 2)}
    new = {f'p99_ms{{pod="web-{n}"}}': lately(HOUR, steady(400, seed=n), np.nan) for n in (3, 4)}
    path = write_csv(tmp_path / "m.csv", TIMES, **old, **new)
    assert "in 2 of 2 series" in run("check", path, "--at", iso(NOW), code=1).stdout


def test_a_metric_of_no_component_is_named_once_beside_the_components(tmp_path):
    columns = {"cart/rps": steady(50), "search/rps": steady(50), "orders": steady(7, 0)}
    path = write_csv(tmp_path / "m.csv", TIMES, **columns)
    assert "- orders: 7\n" in run("check", path, "--at", iso(NOW), code=0).stdout


def test_an_error_ratio_that_is_named_for_what_is_good_says_that_it_counts_failures(home):
    toml = metric("availability", kind="errors", unit="ratio", objective=99.9)
    service(home, TIMES, toml=toml, availability=steady(0, 0))
    assert "availability: 0% failed" in run("check", "--at", iso(NOW), code=0).stdout
