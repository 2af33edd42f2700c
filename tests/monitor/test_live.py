"""A service that is scraped every 15 seconds, in real databases, and watched at 5-minute steps."""

import time
from contextlib import contextmanager
from functools import partial
from itertools import accumulate

import numpy as np
import pytest
import requests

from support import live, run, run_json, servers
from support.backends import START, fetch, write_healthcheck
from twogate.base.times import HOUR, MINUTE, iso, parse_time

FAULT = START + 3 * HOUR + 2 * MINUTE
OVER = FAULT + 6 * MINUTE
TIMES = np.arange(START + 2, FAULT + HOUR, 15)
DURING = (TIMES > FAULT) & (TIMES <= OVER)
FIRST = int(DURING.argmax())


def scraped(job, mean=60, failed=0, seconds=0.03, kept=slice(None)):
    """The counters of one job, from what each scrape added."""
    served = np.random.default_rng(1).poisson(mean, len(TIMES))
    failed = np.round(served * failed)
    added = {
        f'http_total{{job="{job}",code="200"}}': served - failed,
        f'http_total{{job="{job}",code="500"}}': failed,
        f'http_seconds_total{{job="{job}"}}': served * seconds,
    }
    return {
        name: list(zip(TIMES[kept], np.array([*accumulate(each)])[kept], strict=True))
        for name, each in added.items()
    }


def only(*places, share):
    return np.isin(np.arange(len(TIMES)), FIRST + np.array(places)) * share


@contextmanager
def victoria(series, *flags):
    """VictoriaMetrics, once it has taken in these samples."""
    lines = (f"{name} {value} {at * 1000}\n" for name, own in series.items() for at, value in own)
    with servers.victoria_metrics("-search.disableCache", *flags, newer=True) as server:
        requests.post(f"{server.url}/api/v1/import/prometheus", "".join(lines), timeout=60)
        listed, asked = [], {"match[]": '{__name__=~".+"}', "start": START, "end": FAULT}
        for _ in range(100):
            requests.get(f"{server.url}/internal/force_flush", timeout=60)
            listed = requests.get(f"{server.url}/api/v1/series", asked, timeout=60).json()["data"]
            if len(listed) == len(series):
                break
            time.sleep(0.2)
        yield server


@pytest.fixture(
    scope="module",
    params=[partial(servers.prometheus, newer=True), victoria],
    ids=["Prometheus 3", "VictoriaMetrics"],
)
def url(request):
    jobs = {
        "steady": {},
        "failing": {"failed": 0.4 * DURING},
        "restart": {"failed": only(0, share=0.5)},
        "straddle": {"failed": only(0, 1, share=0.1)},
        "slow": {"seconds": np.where(DURING, 2, 0.03)},
        "hiccup": {"seconds": 0.03 + only(0, 1, share=1.0)},
        "flaky": {"mean": 600, "failed": 0.04 * DURING},
        "sluggish": {"seconds": np.where(DURING, 0.22, 0.03)},
        "deserted": {"mean": np.where(DURING, 0, 60)},
        "bursty": {"mean": np.where(np.arange(len(TIMES)) % 20 < 2, 600, 0)},
        "blind": {"kept": ~DURING & (TIMES > FAULT - 20 * MINUTE)},
        "minutely": {"failed": 0.4 * DURING, "kept": slice(None, None, 4)},
    }
    series = {n: p for job, how in jobs.items() for n, p in scraped(job, **how).items()}
    with request.param(series) as server:
        yield server.url


def watch(home, url, job, function="rate", span="$step", refreshed=FAULT - 5 * MINUTE):
    def total(name="http_total", more=""):
        return f'sum by (job) ({function}({name}{{job=~"{job}|steady"{more}}}[{span}]))'

    failed, waited = total(more=',code="500"'), total("http_seconds_total")
    each = {"component": "{job}", "volume": "requests"}
    write_healthcheck(
        home,
        {"type": "prometheus", "url": url},
        {"name": "requests", "kind": "traffic", "component": "{job}", "query": total()},
        {"name": "errors", "kind": "errors", "unit": "ratio", "query": f"{failed}/{total()}"}
        | each,
        {"name": "latency", "kind": "latency", "unit": "s", "query": f"{waited}/{total()}"} | each,
    )
    if refreshed:
        run("refresh", "--at", iso(refreshed), code=0)


def checked(after_s, code):
    return run_json("check", "--at", iso(FAULT + after_s), code=code)["reports"][0]


@pytest.mark.parametrize(
    "written", [{}, {"span": "5m"}, {"function": "increase", "span": "5m"}, {"refreshed": None}]
)
def test_failures_are_found_at_the_second_scrape_and_dated_by_scrapes(home, url, written):
    watch(home, url, "failing", **written)
    unknown = checked(15, code=3)["unknown"]
    assert any("too briefly to confirm" in each["why"] for each in unknown)
    (found,) = checked(30, code=1)["findings"]
    assert (found["subject"], found["end"]) == ('errors{job="failing"}', None)
    assert found["numbers"]["events"] == pytest.approx(120, abs=30)
    for after_s in (8 * MINUTE, 50 * MINUTE):
        (found,) = checked(after_s, code=1)["findings"]
        assert (parse_time(found["start"]), parse_time(found["end"])) == (FAULT + 15, OVER + 15)


@pytest.mark.parametrize("job", ["restart", "straddle", "hiccup", "bursty"])
def test_what_lasts_a_scrape_or_two_or_is_usual_is_no_finding(home, url, job):
    watch(home, url, job)
    for after_s in (30, 45, 120, 15 * MINUTE):
        assert not checked(after_s, code=None)["findings"]
    checked(15 * MINUTE, code=0)


@pytest.mark.parametrize(
    ("job", "metric", "within_s"),
    [
        ("slow", "latency", 45),
        ("sluggish", "latency", 90),
        ("deserted", "requests", 45),
        ("flaky", "errors", 45),
    ],
)
def test_a_large_move_that_is_not_plain_harm_is_found_early(home, url, job, metric, within_s):
    watch(home, url, job)
    checked(0, code=0)
    assert [f["subject"] for f in checked(within_s, code=1)["findings"]] == [
        f'{metric}{{job="{job}"}}'
    ]
    assert all(found["end"] for found in checked(9 * MINUTE, code=1)["findings"])


def test_a_job_that_is_scraped_more_slowly_is_judged_at_its_own_rate(home, url):
    watch(home, url, "minutely")
    checked(-10, code=0)
    assert checked(3 * MINUTE, code=1)["findings"][0]["numbers"]["step_s"] == 60


def test_a_component_that_is_not_scraped_is_unknown_and_never_a_finding(home, url):
    watch(home, url, "blind")
    assert {each["component"] for each in checked(75, code=3)["unknown"]} == {"blind"}
    checked(15 * MINUTE, code=0)


def test_a_service_in_its_first_minutes_is_not_told_to_check_its_queries(home, url):
    watch(home, url, "steady", refreshed=None)
    assert "Check the metric" not in run("check", "--at", iso(START + 2 * MINUTE), code=3).output


def test_ten_minutes_of_history_are_enough_to_say_healthy_and_to_rank(home, url):
    watch(home, url, "slow", refreshed=START + 10 * MINUTE)
    run("check", "--at", iso(START + 11 * MINUTE), code=0)
    since = "explain", "web", "--since", iso(FAULT), "--at"
    assert run_json(*since, iso(FAULT + MINUTE))["suspects"][0]["component"] == "slow"
    calm = "explain", "web", "--since", iso(FAULT - HOUR + 1), "--at", iso(FAULT - HOUR + 20)
    assert "Too early to say" in run(*calm).output


def test_a_query_past_the_limits_of_victoria_metrics_is_split():
    with victoria(scraped("steady"), "-search.maxSamplesPerSeries=500") as server:
        source = {"type": "prometheus", "url": server.url}
        found = fetch(source, {"name": "http_seconds_total"}, until=START + 3 * HOUR)
    assert "http_seconds_total" not in found, found
    assert len(found['http_seconds_total{job="steady"}']) == 36


def test_a_recorded_outage_of_live_software_is_found_sooner_than_by_a_plain_rule(tmp_path):
    with live.serving("redis") as url:
        seen = live.replay("redis", url, tmp_path, every_s=5 * MINUTE, first_every_s=20)
    assert seen.faults == []
    assert seen.delay_s <= 60 < live.PLAIN_RULE_S["redis"]
    assert 0 < seen.start_s <= 30
    assert seen.suspect == "redis"
