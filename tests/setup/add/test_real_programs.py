"""`add` on what real proxies, exporters and libraries publish."""

import json

import pytest

from support import programs, real_data, run, run_json, servers
from support.backends import START
from support.loopback import Response, serve
from support.programs import history
from twogate.base.times import iso, parse_time
from twogate.sources.changes import declared_calls
from twogate.sources.topology import fetch_calls


@pytest.fixture
def app():
    """The address of a service that fails on /fail."""
    with serve(lambda request: Response(500 if request.path == "/fail" else 200)) as server:
        yield server.url.removeprefix("http://")


@pytest.fixture
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("program")


def cart(address):
    return history('http_requests_total{code="200"} 9', job="cart", instance=address)


def calls(drafted):
    found, _ = fetch_calls(drafted.healthcheck, drafted.at - 900, drafted.at)
    return {*found, *declared_calls(drafted.healthcheck)}


@pytest.mark.parametrize("proxy", ["haproxy", "traefik", "caddy", "newer_caddy"])
def test_an_edge_counts_what_its_service_failed_and_what_never_reached_it(add, folder, app, proxy):
    scrape = getattr(programs, proxy)(folder, app, programs.address())
    with servers.prometheus(history(scrape, job="edge", instance="a:1") | cart(app)) as server:
        drafted = add(server.url, at=START + 600)
        drafted.at = START + 3600
        assert drafted.latest("errors") == {"edge": 0.2, "cart": 0}
        assert drafted.latest("requests")["edge"] == pytest.approx(10 / 60, abs=1e-5)
        assert ("edge", "cart") in calls(drafted)
        if proxy != "haproxy":  # which has no histogram
            assert 0 < drafted.latest("latency")["edge"] < 30
        if "caddy" not in proxy:  # which does not count by upstream
            shares = [each.values[-1] for each in drafted.series("backend_errors")]
            assert shares == pytest.approx([1 / 9, 1])


@pytest.mark.parametrize("name", ["caddy", servers.INSTALLED / "bin" / "caddy"], ids=["old", "new"])
def test_a_missing_file_is_no_failure_of_a_caddy_that_also_proxies(add, folder, app, name):
    scrape = programs.caddy(folder, app, "", name, "handle /gone {{\nfile_server\n}}")
    with servers.prometheus(history(scrape, job="edge", instance="a:1") | cart(app)) as server:
        drafted = add(server.url)
        # The one failure, among ten requests or the nine to which an old version gives a status.
        assert drafted.latest("errors")["edge"] in (0.1, 0.111111)
        assert ("edge", "cart") in calls(drafted)


def test_nginx_is_down_when_its_exporter_says_so_and_not_when_the_exporter_stops(add, folder, app):
    alive, dead = programs.nginx(folder, app)
    series = history(alive, job="well") | history(dead, job="dead")
    series |= {name: each[:30] for name, each in history(alive, job="blind").items()}
    series['up{job="blind"}'] += [(at, 0) for at, _ in series['up{job="well"}'][30:]]
    with servers.prometheus(series) as server:
        drafted = add(server.url)
        assert drafted.latest("up") == {"well": 1, "dead": 0}
        assert list(drafted.latest("requests")) == ["well"]
    assert "nginx_http_requests_total has no status label" in drafted.printed


def test_a_probe_is_named_for_its_url_and_calls_the_service_there(add, folder, app):
    urls, series = [f"http://{app}/items/1", f"http://{app}/fail"], cart(app)
    for url, scrape in zip(urls, programs.blackbox(folder, *urls), strict=True):
        series |= history(scrape, job="blackbox", instance=url)
    with servers.prometheus(series) as server:
        drafted = add(server.url)
        assert drafted.latest("probe_failures") == dict(zip(urls, (0, 1), strict=True))
        assert calls(drafted) == {(url, "cart") for url in urls}
        assert list(drafted.latest("up")) == ["cart"]


@pytest.mark.parametrize("library", programs.NODE)
def test_each_node_library_gives_three_routes_their_errors_and_a_latency(add, folder, library):
    scrape = programs.node(folder, library)
    with servers.prometheus(history(scrape, job="api", instance="a:1")) as server:
        drafted = add(server.url)
        assert drafted.latest("errors") == {"api": 0.2}
        assert sorted(round(each.values[-1] * 60) for each in drafted.series("requests")) == [
            1,
            1,
            8,
        ]
        assert 0 < drafted.latest("latency")["api"] < 30
    assert not [m.name for m in drafted.metrics.values() if m.can_hurt and "_total" in m.name]


def test_ten_minutes_of_a_live_stack_give_a_short_draft_and_a_short_diagnosis(add):
    recording = real_data("live") / "recordings" / "deploy"
    truth = json.loads((recording / "truth.json").read_text())
    with servers.prometheus(recording / "tsdb") as server:
        drafted = add(server.url, at=parse_time(truth["begins"]) + 600)
        routes = {}
        for each in drafted.series("requests"):
            own = (value for label, value in each.labels.items() if label != "job")
            routes.setdefault(each.component, set()).update(own)
        diagnosis = run_json("doctor", "--at", iso(drafted.at), code=0)["items"]
        assert len(run("doctor", "--at", iso(drafted.at)).stdout.splitlines()) < 20
        assert ("haproxy", "web") in calls(drafted)
        drafted.at = parse_time(truth["end"])
        assert [name for name, share in drafted.latest("errors").items() if not share] == [
            "catalog"
        ]
    assert routes == {
        "haproxy": {"shop"},
        "web": {"/checkout", "/orders", "/product/{item}", "/refund", "/search"},
        "catalog": {"/items/:id", "/search"},
        "orders": {"checkout", "orders", "refund"},
        "payments": {"/charge", "/refund"},
    }
    assert [name for name in drafted.metrics if "errors" in name] == ["errors", "route_errors"]
    unknown = "No calls are known from catalog, orders, payments and web"
    assert unknown in drafted.printed
    assert [each for each in diagnosis if unknown in each["message"]]
