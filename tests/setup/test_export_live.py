"""Exported rules on real rulers, with a live feed and steps of three seconds."""

import time

import pytest
import requests

from support import live, run, servers
from support.backends import write_healthcheck
from support.loopback import Response, serve
from twogate.base.times import iso

BANDS = """## Summary

| Healthcheck | Metric | Low | Median | High | Pattern | Mark |
|---|---|---|---|---|---|---|
| web | latency{service="cart"} | 80 | 100 | 120 | | |
| web | latency{service="search"} | 400 | 500 | 600 | | |
| web | served | 5 | 30 | 90 | | |
"""
METRICS = (
    {"name": "latency", "kind": "latency", "labels": ["service"]},
    {"name": "served", "kind": "traffic", "counter": True, "labels": []},
)
PATIENCE_S = 90


def firing(ruler):
    alerts = requests.get(f"{ruler}/api/v1/alerts", timeout=30).json()["data"]["alerts"] or []
    return {
        (each["labels"]["twogate_metric"], each["labels"].get("twogate_component"))
        for each in alerts
        if each["state"] == "firing"
    }


def wait_for(ruler, expected):
    """Nothing else may fire meanwhile, so the healthy series are shown to be quiet."""
    deadline = time.monotonic() + PATIENCE_S
    while (found := firing(ruler)) != expected:
        assert found <= {("latency", "cart")} and time.monotonic() < deadline, found
        time.sleep(0.25)


@pytest.mark.parametrize("pushed", [False, True], ids=["in the file", "pushed"])
@pytest.mark.parametrize("engine", ["prometheus", "vmalert"])
def test_a_fault_fires_and_resolves_and_a_healthy_feed_is_quiet(home, engine, pushed):
    cart, rules = [100], home / "rules.yml"

    def feed(_):
        lines = f'latency{{service="cart"}} {cart[0]}\nlatency{{service="search"}} 500\n'
        return Response(200, f"{lines}served {10 * time.monotonic():.0f}\n")

    rules.write_text("groups: []\n")
    (home / "references" / "baselines.md").write_text(BANDS)
    with (
        serve(feed) as exporter,
        servers.live_ruler(engine, rules, exporter.url.removeprefix("http://")) as (url, ruler),
    ):
        write_healthcheck(home, {"type": "prometheus", "url": url, "step": "3s"}, *METRICS)
        push = ("--push", f"{url}/api/v1/write") * pushed
        run("export", "prometheus", "--output", rules, *push, code=0)
        requests.post(f"{ruler}/-/reload", timeout=30).raise_for_status()
        cart[0] = 500
        wait_for(ruler, {("latency", "cart")})
        cart[0] = 100
        wait_for(ruler, set())
        for _ in range(6):
            time.sleep(1)
            assert not firing(ruler)


def test_the_rules_for_a_drafted_system_are_short_enough_for_victoriametrics(home):
    at = iso(live.truth_of("redis")["start"] - 300)
    with live.serving("redis") as url:
        run("add", "shop", url, "--at", at, code=0)
        run("refresh", "--at", at, code=0)
        exported = run("export", "prometheus", "--at", at, code=0)
    assert ("heavy harm" in exported.stdout, exported.stderr) == (True, "")
