"""Exported rules, judged by promtool. Its clock starts on Thursday 1970-01-01 at 00:00 UTC."""

import subprocess

import numpy as np
import pytest
import yaml

from support import program, run
from support.backends import write_healthcheck
from support.loopback import Response, refusing_url, serve
from twogate.base.times import DAY, HOUR
from twogate.detect.learn import learn
from twogate.detect.scan import scan
from twogate.model.series import Metric, Series
from twogate.setup.export.limits import Slots, numbers_of

SOURCE = {"type": "prometheus"}
LATENCY = {"name": "latency", "worse": "high"}
CPU = {"name": "cpu", "role": "context"}
HOUR_HEADER = "| Hour | Low | Median | High | Noise | Mark |\n|---|---|---|---|---|---|\n"


@pytest.fixture(autouse=True)
def scrapes(monkeypatch):
    """A source that says how often each metric was scraped in 5 minutes, if that is set."""
    counted = {"in 5m": 0}

    def answer(request):
        asked = request.query or request.form
        values = [[float(asked["end"]), str(counted["in 5m"])]]
        result = [{"metric": {"n": str(n)}, "values": values} for n in range(9) if counted["in 5m"]]
        return {"status": "success", "data": {"resultType": "matrix", "result": result}}

    with serve(answer) as server:
        monkeypatch.setitem(SOURCE, "url", server.url)
        yield counted


@pytest.fixture
def firing(home):
    """Exports, then asserts which series have an alert firing at each minute given.

    Samples are five minutes apart, and `100x3` is four of them.
    """

    def check(
        series, expected, alert="TwogateFinding", step="5m", every="5m", by="twogate_metric, route"
    ):
        promtool = program("promtool")
        run("export", "prometheus", "--at", "1970-01-01T00:30:00Z", "--output", "rules.yml", code=0)
        alerts = f'ALERTS{{alertname="{alert}", alertstate="firing"}}'
        moments = [
            {
                "expr": f"group by ({by}) ({alerts})",
                "eval_time": f"{minute * 60:.0f}s",
                "exp_samples": [{"labels": labelled(name), "value": 1} for name in names],
            }
            for minute, names in expected.items()
        ]
        inputs = [{"series": name, "values": values} for name, values in series.items()]
        test = {"interval": step, "input_series": inputs, "promql_expr_test": moments}
        suite = {"rule_files": ["rules.yml"], "evaluation_interval": every, "tests": [test]}
        # The bands come last, as on a ruler that stores a rule's result only after the others ran.
        groups = yaml.safe_load((home / "rules.yml").read_text())["groups"]
        suite["group_eval_order"] = [group["name"] for group in reversed(groups)]
        (home / "test.yml").write_text(yaml.safe_dump(suite))
        for words in ("check rules --lint-fatal rules.yml", "test rules test.yml"):
            done = subprocess.run([promtool, *words.split()], capture_output=True, text=True)
            assert done.returncode == 0, done.stdout + done.stderr

    return check


def labelled(subject):
    metric, _, labels = subject.partition("{")
    return f'{{twogate_metric="{metric}",{labels or "}"}' if metric else "{}"


def home_files(home, *metrics, bands=None, thresholds=(), more="", chronic=""):
    """Every metric's band is 80 to 120 unless `bands` says otherwise."""
    write_healthcheck(home, SOURCE, *metrics)
    bands = {metric["name"]: (80, 120) for metric in metrics} if bands is None else bands
    rows = [f"| web | {name} | {low} | {low} | {high} | | |" for name, (low, high) in bands.items()]
    lines = [
        "## Hard thresholds",
        "",
        "| Healthcheck | Subject | Actionable when |",
        "|---|---|---|",
    ]
    lines += [f"| web | {subject} | {condition} |" for subject, condition in thresholds]
    lines += [
        "",
        "## Summary",
        "",
        "| Healthcheck | Metric | Low | Median | High | Pattern | Mark |",
    ]
    lines += ["|---|---|---|---|---|---|---|", *rows, "", more]
    (home / "references" / "baselines.md").write_text("\n".join(lines))
    (home / "references" / "known-chronic.md").write_text(chronic)


def entry(ceiling="> 900", **fields):
    fields = {"Match": "web / latency", "Root cause": "The export.", **fields}
    fields["Not actionable unless"] = ceiling
    return "## Nightly {{ export }}\n\n" + "".join(f"- **{k}:** {v}\n" for k, v in fields.items())


def test_two_samples_outside_the_band_fire_and_one_or_the_edge_does_not(home, firing):
    home_files(home, LATENCY)
    values = "100 300 100 120 120 121 121 100"
    firing({"latency": values}, {5: [], 10: [], 20: [], 25: [], 30: ["latency"], 35: []})


def test_a_metric_can_ask_for_more_persistence(home, firing):
    home_files(home, LATENCY | {"persistence": 3})
    firing({"latency": "100 300 300 100 300x2"}, {10: [], 25: [], 30: ["latency"]})


def test_one_hourly_sample_is_enough(home, firing):
    home_files(home, LATENCY | {"step": "1h"})
    firing({"latency": "100 300 100"}, {55: [], 80: ["latency"], 120: []}, step="1h")


def test_the_good_direction_does_not_fire(home, firing):
    home_files(home, LATENCY, {"name": "orders", "worse": "low"})
    firing({"latency": "10 10 10 100", "orders": "100 100 10 10"}, {10: [], 15: ["orders"]})


def test_context_fires_only_around_the_time_of_impact(home, firing):
    home_files(home, CPU, LATENCY)
    series = {"cpu": "300x20", "latency": "100x3 300 300 100x14"}
    firing(series, {15: [], 25: ["latency"], 35: ["cpu"], 50: ["cpu"], 65: []})


def test_each_hour_and_the_weekend_have_their_own_band(home, firing):
    hours = "| 01 | 250 | 300 | 350 | 1 | |\n| weekend 01 | 80 | 100 | 121 | 1 | |\n"
    home_files(home, LATENCY, more=f"### web / latency\n\n{HOUR_HEADER}{hours}")
    expected = {55: ["latency"], 65: [], 115: [], 125: [], 130: ["latency"]}
    days = {1440 * n + 90: ["latency"] * (n in (2, 3)) for n in range(1, 5)}
    firing({"latency": "300x1200"}, expected | days)


def test_each_label_set_is_judged_by_its_own_band(home, firing):
    bands = {'latency{route="a"}': (80, 120), 'latency{route="b"}': (250, 350)}
    home_files(home, LATENCY, bands=bands)
    series = {f'latency{{route="{route}"}}': "300x4" for route in "abc"}
    firing(series, {15: ['latency{route="a"}']})
    firing(series, {20: ['latency{route="c"}']}, alert="TwogateNoBaseline")


def test_a_hard_threshold_needs_no_baseline_or_impact_and_lasts_its_time(home, firing):
    home_files(home, CPU, bands={}, thresholds=[("cpu", "> 600 for 15m")])
    firing({'cpu{route="new"}': "600 601x3"}, {15: [], 20: ['cpu{route="new"}']})


def test_a_threshold_that_is_written_twice_is_one_alert(home, firing):
    thresholds = [("lat*", "> 200"), ("latency", "> 200"), ("other", "> 0")]
    home_files(home, LATENCY, bands={}, thresholds=thresholds)
    firing({"latency": "100 300 300"}, {0: [], 5: ["latency"], 10: ["latency"]})


def test_a_chronic_entry_mutes_up_to_its_ceiling(home, firing):
    home_files(home, CPU, LATENCY, chronic=entry("> 900 for 10m"))
    series = {"latency": "900x3 901x6", "cpu": "300x10"}
    firing(series, {15: [], 30: [], 35: ["latency"], 50: ["cpu", "latency"]})


def test_a_ceiling_above_does_not_mute_a_drop(home, firing):
    home_files(home, {"name": "latency"}, chronic=entry())
    firing({"latency": "300 300 0 0"}, {5: [], 15: ["latency"]})


def test_a_chronic_entry_mutes_only_in_its_hours_and_days(home, firing):
    home_files(home, LATENCY, chronic=entry(When="Thu 23:00-01:00"))
    loud = dict.fromkeys((30, 1375, 1520, 2850), ("latency",))
    firing({"latency": "300x600"}, loud | {1380: [], 1500: []})


def test_a_chronic_entry_stops_muting_when_it_expires(home, firing):
    home_files(home, LATENCY, chronic=entry(Expires="1970-01-02T02:00:00Z"))
    firing({"latency": "300x320"}, {1555: [], 1565: ["latency"]})


def test_an_entry_that_mutes_nothing_in_a_check_mutes_nothing_here(home, firing):
    home_files(home, LATENCY, chronic=entry(Status="proposed"))
    firing({"latency": "300x2"}, {10: ["latency"]})
    assert "mutes nothing" in run("export", "prometheus", code=0).stderr


def test_a_counter_is_judged_by_its_growth_and_a_restart_is_no_cliff(home, firing):
    home_files(home, {"name": "served", "counter": True, "persistence": 1})
    firing({"served": "1000 1100 5 105 405"}, {5: [], 10: [], 15: [], 20: ["served"]})


def test_a_gap_in_a_sparse_count_is_zero(home, firing):
    home_files(home, {"name": "orders", "sparse": True})
    firing({"orders": "100 100 _ _"}, {10: [], 15: ["orders"]})


CALLS = {"name": "calls", "kind": "traffic"}
ERRORS = {"name": "errors", "kind": "errors", "unit": "ratio", "volume": "calls"}
DISK = {"name": "disk", "kind": "capacity", "unit": "ratio", "limit": 1}


@pytest.mark.parametrize(
    ("errors", "firing_at_last"), [("0x11 0.17 0x7", []), ("0x11 1x8", ["errors"])]
)
def test_a_ratio_of_few_events_is_tested_as_counts(home, firing, errors, firing_at_last):
    home_files(home, ERRORS, CALLS, bands={"errors": (0, 0.005), "calls": (0, 100)})
    firing({"errors": errors, "calls": "6x20"}, {65: [], 95: firing_at_last})


def test_a_quiet_route_is_not_unknown(home, firing):
    bands = {f'{name}{{route="{r}"}}': (0, 9) for name in ("errors", "calls") for r in "ab"}
    home_files(home, ERRORS, CALLS, bands=bands)
    series = {'errors{route="a"}': "NaN " * 9 + "NaN", 'calls{route="a"}': "0x9"}
    firing(series, {45: []}, alert="TwogateUnknown")


@pytest.mark.parametrize(
    ("used", "expected"),
    [
        ("0.5x24 0.5+0.01x24", {120: [], 240: ["disk"]}),
        ("0.5x24 0.8x24", {minute: [] for minute in range(120, 245, 5)}),
        ("0.5x3 0.99x3", {20: [], 25: ["disk"]}),
    ],
)
def test_a_capacity_fires_when_it_is_filling_or_full(home, firing, used, expected):
    home_files(home, DISK, bands={"disk": (0.4, 0.55)})
    firing({"disk": used}, expected)


def test_an_objective_that_burns_fires_with_no_band(home, firing):
    home_files(home, ERRORS | {"objective": 99.9}, CALLS, bands={})
    series = {"errors": "0x11 0.05x5 0x9", "calls": "1000x27"}
    firing(series, {55: [], 85: ["errors"], 130: []})


def test_a_new_pod_has_its_siblings_band_and_the_alert_names_its_component(home, firing):
    bands = {'latency{job="shop/cart",pod="a"}': (80, 120)}
    home_files(home, LATENCY | {"kind": "latency", "component": "{job}"}, bands=bands)
    named = 'latency{twogate_component="cart",twogate_kind="latency"}'
    by = "twogate_metric, twogate_component, twogate_kind"
    firing({'latency{job="shop/cart",pod="b"}': "300x4"}, {20: [named]}, by=by)


def test_hours_and_chronic_entries_follow_their_time_zone(home, firing):
    hours = "| 07 | 250 | 300 | 350 | 1 | |\n"  # 01:30 to 02:30 UTC
    zone = "| Trait | Value | Mark |\n|---|---|---|\n| time zone | Asia/Kolkata | |\n"
    more = f"### web / latency\n\n{zone}\n{HOUR_HEADER}{hours}"
    home_files(home, LATENCY, more=more, chronic=entry(When="1st 13:00-14:00 Asia/Tokyo"))
    write_healthcheck(home, SOURCE | {"timezone": "Asia/Kolkata"}, LATENCY)
    loud = dict.fromkeys((85, 165, 235, 320, 1440 + 270), ("latency",))
    firing({"latency": "300x350"}, loud | {100: [], 145: [], 270: []})


@pytest.mark.parametrize("seed", range(6))
def test_an_exported_limit_is_where_a_lasting_move_begins_to_pass_a_check(seed):
    chance, metric, end = np.random.default_rng(seed), Metric("m"), 14 * DAY + 12.5 * HOUR
    times = np.arange(0, end + 1, 300)
    wave = 1 + seed % 2 * 0.3 * np.sin(2 * np.pi * times / DAY)
    values = 100 * wave * chance.normal(1, 0.03 * (1 + seed), len(times))
    baseline = learn(Series("m", metric, times[:-144], values[:-144]))
    limits = numbers_of(metric, baseline, Slots.covering(end, HOUR, 300, "UTC"), 300, False)
    for side, limit in limits.items():
        for share, samples, passes in ((0.7, 3, False), (1.1, 6, True)):
            moved = 100 * wave
            moved[-samples:] += share * (limit[0] - moved[-3])
            assert scan(Series("m", metric, times, moved), baseline).strayed[-1] == passes, side


def rules_for(home, series, *options):
    bands = {
        f'{name}{{route="{n}"}}': (0, 9) for name in ("errors", "calls") for n in range(series)
    }
    metrics = [LATENCY | {"name": f"m{n}"} for n in range(12)]
    home_files(home, ERRORS, CALLS, *metrics, bands=bands)
    groups = yaml.safe_load(run("export", "prometheus", *options, code=0).stdout)["groups"]
    assert len(groups) <= 70 and all(len(group["rules"]) <= 20 for group in groups)
    assert all(len(rule["expr"]) <= 16_384 for group in groups for rule in group["rules"])
    return [rule for group in groups for rule in group["rules"]]


def test_more_series_make_no_more_rules_when_the_bands_are_pushed(home):
    push = ("--push", "http://127.0.0.1:9090/api/v1/write", "--dry-run")
    assert rules_for(home, 2, *push) == rules_for(home, 500, *push)
    assert len(rules_for(home, 2)) == len(rules_for(home, 20))
    assert len(rules_for(home, 500)) < 70


def test_the_file_says_what_it_leaves_out(home):
    home_files(home, LATENCY, bands={})
    text = run("export", "prometheus", code=0).stdout
    assert "# - frozen values" in text and "# Note: web / latency has no baseline" in text


def test_a_push_that_fails_leaves_the_old_rules(home):
    home_files(home, LATENCY)
    with serve(lambda _: Response(404, "remote write receiver needs to be enabled")) as server:
        said = run("export", "prometheus", "-o", "r.yml", "--push", server.url, code=3).stderr
    assert "needs to be enabled" in said and not (home / "r.yml").exists()


@pytest.mark.parametrize("gap", ["_x9", "NaN " * 9])
def test_missing_data_is_an_alert_of_its_own(home, firing, gap):
    home_files(home, LATENCY)
    series = {"latency": f"100 100 {gap}".strip()}
    firing(series, {20: [], 25: ["latency"]}, alert="TwogateUnknown")


def test_stale_baselines_are_an_alert_of_their_own(home, firing):
    fresh = "## Freshness\n\n| Healthcheck | Refreshed |\n|---|---|\n| web | 1970-01-01 |\n"
    home_files(home, LATENCY | {"step": "1d"}, more=fresh)
    firing({"latency": "100x16"}, {14 * 1440: [], 14 * 1440 + 20: [""]}, "TwogateStale", "1d")


def test_only_prometheus_healthchecks_are_exported(home):
    home_files(home, LATENCY)
    (home / "healthchecks" / "other.md").write_text('```toml\n[source]\ntype = "claude"\n```\n')
    groups = yaml.safe_load(run("export", "prometheus", code=0).stdout)["groups"]
    assert [group["name"] for group in groups] == ["twogate web bands", "twogate web 5m"]
    assert "not Prometheus" in run("export", "prometheus", "other", code=2).stderr


def test_a_dry_run_writes_no_file(home):
    home_files(home, LATENCY)
    assert "+groups:" in run("export", "prometheus", "-o", "r.yml", "--dry-run", code=0).stdout
    assert not (home / "r.yml").exists()


REPLIES = {
    "name": "requests",
    "kind": "traffic",
    "unit": "/s",
    "query": "sum(rate(replies_total[$step]))",
}
FAILED = 'sum(rate(replies_total{code="500"}[$step])) / sum(rate(replies_total[$step]))'
FAILURES = {
    "name": "errors",
    "kind": "errors",
    "unit": "ratio",
    "volume": "requests",
    "query": FAILED,
}


def replies(*failing, each=60):
    """Counters with a scrape every 15 s: 20 good minutes, then these failures in each scrape."""
    bad = np.cumsum([100] + [0] * 80 + [*failing] + [0] * 8)
    good = 1000 + each * np.arange(len(bad)) - bad
    return {
        f'replies_total{{code="{code}"}}': " ".join(map(str, counts))
        for code, counts in (("200", good), ("500", bad))
    }


@pytest.mark.parametrize(
    ("failing", "fires_after_s"), [([25] * 8, 30), ([5] * 8, 45), ([40], None), ([4, 4], None)]
)
def test_harm_fires_within_three_scrapes_and_a_restart_does_not(
    home, firing, scrapes, failing, fires_after_s
):
    scrapes["in 5m"] = 20
    home_files(home, REPLIES, FAILURES, bands={"requests": (3, 5), "errors": (0, 0.001)})
    moments = {20 + s / 60: ["errors"] * (s >= (fires_after_s or 99)) for s in (15, 30, 45, 60)}
    firing(replies(*failing), moments, step="15s", every="15s")


def test_a_band_that_a_person_set_beyond_plain_harm_holds_for_single_scrapes(home, firing, scrapes):
    scrapes["in 5m"] = 20
    home_files(home, REPLIES, FAILURES, bands={"requests": (3, 5), "errors": (0, 0.5)})
    firing(replies(*[25] * 4, *[50] * 4), {21: [], 21.75: ["errors"]}, step="15s", every="15s")


def test_a_latency_far_past_its_band_fires_within_three_scrapes(home, firing, scrapes):
    scrapes["in 5m"] = 20
    home_files(home, LATENCY | {"kind": "latency"})
    series = {"latency": "100x80 300x3 900x4"}
    firing(series, {21: [], 21.5: [], 21.75: ["latency"]}, step="15s", every="15s")


def test_a_source_that_cannot_be_asked_gives_slow_rules_and_says_so(home, waits):
    with refusing_url() as SOURCE["url"]:
        home_files(home, LATENCY)
        exported = run("export", "prometheus", code=0)
    assert ("high band" in exported.stdout, "whole steps" in exported.stderr) == (True, True)


def test_a_push_that_could_crowd_out_a_tenants_own_series_is_warned_of(home):
    bands = {f'latency{{route="/{n}"}}': (80, 120) for n in range(50)}
    home_files(home, LATENCY, bands=bands)
    push = ("export", "prometheus", "--push", SOURCE["url"], "--dry-run", "--good-for")
    assert "--push adds 16,850 series" in run(*push, "14d", code=0).stderr
    assert "--push adds" not in run(*push, "26h", code=0).stderr
