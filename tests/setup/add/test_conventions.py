import struct
import time
import urllib.request

import numpy as np
import pyarrow
import pytest
import requests

from support import run, run_json, servers
from support.backends import START, points
from support.loopback import serve
from twogate.base.times import DAY, iso
from twogate.setup.add.components import name_in
from twogate.setup.export.handover import _field, _label, _varint
from twogate.sources.topology import fetch_calls


def growing(per_second):
    return points([per_second * 60 * minute for minute in range(61)], 60, offset=0)


def steady(value):
    return points([value] * 61, 60, offset=0)


def service(job, metric="http_requests_total", status="code", more=""):
    """Ten requests a second, of which one fails."""
    return {
        f'{metric}{{job="{job}",{status}="200"{more}}}': growing(9),
        f'{metric}{{job="{job}",{status}="503"{more}}}': growing(1),
    }


def test_services_that_name_their_labels_differently_share_one_query(add):
    series = service("a", more=',route="/x"') | service("b", status="status", more=',handler="/y"')
    series['http_requests_total{job="c",status="ok"}'] = growing(3)
    series['http_requests_total{job="c",status="error"}'] = growing(1)
    with servers.prometheus(series) as server:
        drafted = add(server.url)
        assert drafted.latest("errors") == {"a": 0.1, "b": 0.1, "c": 0.25}
        assert [each.name for each in drafted.series("requests")] == [
            'requests{handler="/y",job="b"}',
            'requests{job="a",route="/x"}',
            'requests{job="c"}',
        ]
    assert "The latency of a, b and c: no histogram" in drafted.printed


@pytest.mark.parametrize(
    ("addresses", "components"),
    [(["cart:80", "search:80"], ["cart", "search"]), (["web-1:80", "web-2:80"], ["all"])],
)
def test_an_address_names_a_service_but_not_a_replica(add, addresses, components):
    series = {}
    for address in addresses:
        series |= service("all", more=f',instance="{address}"')
    with servers.prometheus(series) as server:
        assert list(add(server.url).latest("errors")) == components


def test_a_database_keeps_its_own_name_on_a_host_that_is_watched(add):
    series = {
        'node_load1{job="node",instance="box:9100"}': steady(1),
        'pg_up{job="postgres",instance="box:9187"}': steady(1),
    }
    with servers.prometheus(series) as server:
        assert add(server.url).latest("postgres_up") == {"postgres": 1}


def test_a_gauge_with_a_histograms_name_is_not_taken_for_a_native_histogram(add):
    with servers.prometheus({'http_request_duration_seconds{job="a"}': steady(1)}) as server:
        assert add(server.url).latest("http_request_duration_seconds") == {"a": 1}


def native_histograms(status, per_minute):
    """A remote write, since Prometheus cannot be backfilled with them. Each request takes 0.1 s."""
    labels = {"__name__": "http_request_duration_seconds", "code": status, "job": "a"}
    series = b"".join(_label(*pair) for pair in labels.items())
    for minute in range(1, 61):
        count, one_bucket = per_minute * minute, _field(11, b"\x08\x05\x10\x01")  # up to 0.125 s
        totals = b"\x08" + _varint(count) + b"\x19" + struct.pack("<d", count / 10)
        rest = _field(12, _varint(2 * count)) + b"\x78" + _varint(int(START + 60 * minute) * 1000)
        series += _field(4, totals + one_bucket + rest)
    return _field(1, series)


def test_a_native_histogram_gives_traffic_errors_and_latency(add, home):
    body = native_histograms("200", 540) + native_histograms("500", 60)
    flags = "--enable-feature=native-histograms", "--web.enable-remote-write-receiver"
    with servers.prometheus({}, *flags) as server:
        packed = pyarrow.compress(body, "snappy", asbytes=True)
        requests.post(f"{server.url}/api/v1/write", packed, timeout=30).raise_for_status()
        drafted = add(server.url)
        latest = {name: drafted.latest(name)["a"] for name in drafted.metrics}
        sli = "{latencyNative: {latency: 50ms, total: {metric: http_request_duration_seconds}}}"
        spec = f"metadata: {{name: quick}}\nspec: {{target: '99', indicator: {sli}}}"
        (home / "slo.yaml").write_text(f"kind: ServiceLevelObjective\n{spec}")
        assert add("slo.yaml").latest("quick") == {"": 1}
    assert 0.1 < latest.pop("latency_p95") <= 0.125
    assert latest == {"requests": 10, "errors": 0.1, "latency": 0.1}


def test_requests_with_no_label_that_names_a_service_still_give_an_error_ratio(add):
    series = {f'http_requests_total{{code="{code}"}}': growing(1) for code in (200, 500)}
    with servers.prometheus(series) as server:
        assert add(server.url).latest("errors") == {"": 0.5}


def test_it_says_which_services_it_knows_only_by_name(add):
    series = service("a") | service("b") | {f'up{{job="{job}"}}': steady(1) for job in "abc"}
    series['traces_service_graph_request_total{client="a",server="db"}'] = growing(1)
    with servers.prometheus(series) as server:
        printed = add(server.url).printed
    assert "The requests of c: no known convention counts them" in printed
    assert "The calls name db, of which there are no metrics" in printed


def test_a_proxy_is_used_only_for_the_services_that_count_no_requests_themselves(add):
    series = service("a") | service("shop/b", "http_server_request_duration_seconds_count")
    for name in "abc":
        seen = f',destination_app="{name}",reporter="destination"'
        series |= service("mesh", "istio_requests_total", "response_code", seen)
    series |= service("edge", "nginx_ingress_controller_requests", "status", ',service="a"')
    with servers.prometheus(series) as server:
        drafted = add(server.url)
        watched = {name: list(drafted.latest(name)) for name in drafted.metrics if "errors" in name}
    assert watched == {"errors": ["a", "b"], "istio_errors": ["c"]}
    assert drafted.metrics["istio_errors"].volume == "istio_requests"
    assert "ingress-nginx: other metrics count the same services' requests" in drafted.printed


def test_a_failed_grpc_call_is_an_error_although_istio_gives_it_the_code_200(add):
    seen = 'destination_app="a",reporter="destination",response_code="200"'
    series = {
        f'istio_requests_total{{{seen},grpc_response_status="{code}"}}': growing(1)
        for code in (0, 14)
    }
    with servers.prometheus(series) as server:
        assert add(server.url).latest("errors") == {"a": 0.5}


def test_routes_with_too_many_names_in_them_are_summed_away(add):
    series = {}
    for order in range(60):
        series |= service("a", more=f',path="/users/{"abcdefgh"[order % 8] * (1 + order // 8)}"')
    with servers.prometheus(series) as server:
        drafted = add(server.url)
        assert drafted.latest("requests") == {"a": 600}
    assert "The routes in path" in drafted.printed


def test_calls_to_other_services_are_not_taken_for_requests_served(add):
    series = service("a", "billing_requests_total") | service("b", "http_client_requests_total")
    with servers.prometheus(series) as server:
        assert list(add(server.url).latest("errors")) == ["a"]


def test_a_service_in_two_namespaces_is_two_series_and_a_filter_keeps_one(add, home):
    series = service("a", more=',namespace="prod"') | service("a", more=',namespace="test"')
    with servers.prometheus(series) as server:
        both = add(server.url)
        assert len(both.series("requests")) == 2
        assert "?namespace=NAME" in both.printed
        (home / "healthchecks" / "web.md").unlink()
        assert [
            each.values[-1] for each in add(f"{server.url}?namespace=prod").series("requests")
        ] == [10]


def test_a_service_that_appears_later_is_watched_from_the_next_refresh(add, home):
    def days(first, last):
        return [(START + 60 * n, 600 * n) for n in range(first * 1440, last * 1440)]

    series = {f'http_requests_total{{job="{job}",code="200"}}': days(0, 5) for job in "ab"}
    series['http_requests_total{job="late",code="200"}'] = days(2, 5)
    with servers.prometheus(series) as server:
        assert "covered a and b." in add(server.url, at=START + DAY).text
        run("refresh", "web", "--at", iso(START + 4 * DAY), code=0)
        (report,) = run_json("check", "web", "--at", iso(START + 4.5 * DAY), code=0)["reports"]
    assert 'requests{job="late"}' in str(report)


def test_history_that_ended_long_ago_is_drafted_from_its_last_hour(add):
    with servers.prometheus(service("a") | service("b")) as server:
        drafted = add(server.url, at=START + 400 * DAY)
    assert list(drafted.metrics) == ["requests", "errors"]


def test_a_home_adds_a_convention_and_amends_one_of_ours(add, home):
    (home / "references" / "conventions.md").write_text(
        '```toml\n[usual]\nroute = ["action"]\n\n'
        '[ours]\ntitle = "Our framework"\nrequests = ["acme_handled"]\nfailed = [\'ok="no"\']\n\n'
        '[[ours.metric]]\nname = "pool"\nkind = "capacity"\nlimit = 8\n'
        "query = 'max by ($component) (acme_busy)'\n```\n"
    )
    series = {f'acme_handled{{job="a",action="pay",ok="{ok}"}}': growing(1) for ok in ("yes", "no")}
    with servers.prometheus(series | {'acme_busy{job="a"}': steady(3)}) as server:
        drafted = add(server.url)
        assert [(each.name, each.values[-1]) for each in drafted.series("route_errors")] == [
            ('route_errors{action="pay",job="a"}', 0.5)
        ]
        assert drafted.latest("pool") == {"a": 3}
    assert "- Our framework: requests, errors, route_errors and pool, for a" in drafted.printed


@pytest.mark.parametrize(
    ("written", "problem"),
    [
        ('[ours]\nrequest = ["x"]', "3: unknown setting 'request'. Did you mean 'requests'"),
        ('[ours]\nfailed = ["500"]', "3: '500' is not a label matcher"),
        ('[ours]\nprobes = ["/a("]', "3: '/a(' is no pattern"),
        ('[[ours.metric]]\nname = "x"', "2: 'query' is missing"),
        ('[[ours.metric]]\nname = "x"\nquery = "x"\nkind = "speed"', "5: kind cannot be 'speed'"),
    ],
)
def test_a_mistake_in_a_convention_is_refused_with_its_line(home, written, problem):
    (home / "references" / "conventions.md").write_text(f"```toml\n{written}\n```\n")
    with serve(lambda request: {"status": "success", "data": []}) as server:
        assert f"conventions.md:{problem}" in run("add", "web", server.url, code=2).stderr


def test_dotted_names_are_found_and_quoted(add):
    """Prometheus 2 cannot store such names, so this server answers as Prometheus 3 does."""
    labels = {"job": "shop/a", "http.route": "/x", "http.response.status_code": "200"}

    def answer(request):
        data = {"result": [{"metric": labels, "value": [START, "1"]}]}
        if request.path.startswith("/api/v1/label/"):
            data = [f"http.server.request.duration_{end}" for end in ("count", "sum")]
        return {"status": "success", "data": list(labels) if "/labels" in request.path else data}

    with serve(answer) as server:
        drafted = add(server.url)
    assert list(drafted.metrics) == ["requests", "errors", "route_errors", "latency"]
    assert drafted.metrics["route_errors"].query.startswith(
        '(sum by (job, "http.route") (rate({"http.server.request.duration_count", '
        '"http.response.status_code"=~"5.."}[$step]))'
    )


@pytest.mark.parametrize(
    ("pod", "workload"),
    [
        ("seat-map-6d8f7c9b54-x2k4p", "seat-map"),
        ("log-shipper-x2k4p", "log-shipper"),
        ("kafka-broker-0", "kafka-broker"),
        ("api-2-5f6b8d9c7-zzzzz", "api-2"),
    ],
)
def test_a_pod_is_named_for_its_workload(pod, workload):
    assert name_in({"pod": pod}, "pod") == workload


def test_istio_gives_calls_to_services_and_to_what_is_outside_the_mesh(add):
    def call(metric, caller, callee, host):
        ends = f'source_app="{caller}",destination_app="{callee}",destination_service_name="{host}"'
        return {f'{metric}{{{ends},reporter="source",response_code="200"}}': growing(1)}

    series = call("istio_requests_total", "a", "b", "b") | call(
        "istio_requests_total", "unknown", "a", "a"
    )
    series |= call("istio_tcp_sent_bytes_total", "b", "unknown", "db")
    with servers.prometheus(series) as server:
        found = fetch_calls(add(server.url).healthcheck, START, START + 3600)
    assert found == ([("a", "b"), ("b", "db")], [])


# ---- Exporters: each metric's usual value, and its value during a fault ----

EXPORTERS = {
    "redis": {
        "redis_up": (1, 1),
        "redis_connected_clients": (50, 50),
        "redis_config_maxclients": (1000, 1000),
        "redis_memory_used_bytes": (4e8, 1e9),
        "redis_memory_max_bytes": (1e9, 1e9),
    },
    "cache": {
        "redis_up": (1, 1),
        "redis_memory_used_bytes": (1e9, 1e9),
        "redis_memory_max_bytes": (1e9, 1e9),
        'redis_instance_info,maxmemory_policy="allkeys-lru"': (1, 1),
    },
    "rabbitmq": {
        'rabbitmq_queue_messages_ready,queue="mail"': (20, 9000),
        'rabbitmq_queue_consumers,queue="mail"': (4, 0),
        "rabbitmq_process_resident_memory_bytes": (2e8, 2e8),
        "rabbitmq_resident_memory_limit_bytes": (8e8, 8e8),
        "rabbitmq_disk_space_available_bytes": (9e9, 9e9),
        "rabbitmq_disk_space_available_limit_bytes": (5e7, 5e7),
    },
    "kafka": {
        "kafka_brokers": (3, 3),
        'kafka_consumergroup_lag,consumergroup="billing",partition="0"': (100, 50_000),
        'kafka_consumergroup_lag,consumergroup="billing",partition="1"': (-1, -1),
    },
    "postgres": {
        "pg_up": (1, 0),
        'pg_stat_database_numbackends,datname="main"': (30, 30),
        'pg_settings_max_connections,server="db:5432"': (100, 100),
    },
    "kube-state-metrics": {
        'kube_deployment_spec_replicas,deployment="web"': (3, 3),
        'kube_deployment_status_replicas_available,deployment="web"': (3, 1),
        'kube_deployment_spec_replicas,deployment="idle"': (0, 0),
        'kube_deployment_status_replicas_available,deployment="idle"': (0, 0),
    },
}


def test_a_fault_of_each_exporter_is_a_finding_under_its_own_name(add):
    noise, series = np.random.default_rng(1), {}
    for job, metrics in EXPORTERS.items():
        for written, (usual, faulty) in ({"up": (1, 1)} | metrics).items():
            name, comma, labels = written.partition(",")
            varies = usual > 10 and not any(word in name for word in ("max", "limit"))
            values = np.repeat([usual, faulty], [3 * 288, 8])
            values = values * (1 - varies * noise.uniform(0, 0.005, len(values)))
            target = f'job="{job}",instance="{job}:9000"{comma}{labels}'
            series[f"{name}{{{target}}}"] = points(values)
    with servers.prometheus(series) as server:
        add(server.url, at=START + 2.5 * DAY)
        run("refresh", "web", "--at", iso(START + 2.5 * DAY), code=0)
        run("check", "web", "--at", iso(START + 3 * DAY), code=0)
        (report,) = run_json("check", "web", "--at", iso(START + 3 * DAY + 2400), code=1)["reports"]
    found = {(each["component"], each["subject"].partition("{")[0]) for each in report["findings"]}
    assert found - {("rabbitmq", "rabbitmq_consumers")} == {
        ("redis", "redis_memory"),
        ("rabbitmq", "rabbitmq_backlog"),
        ("kafka", "kafka_consumer_lag"),
        ("postgres", "postgres_up"),
        ("web", "replicas_ready"),
    }
    assert report["unknown"] == []


def test_a_real_node_exporter_gives_memory_disk_space_and_load_and_nothing_obscure(add):
    with servers.node_exporter() as exporter, servers.prometheus({}, scrape=exporter.url) as server:
        deadline, query = time.monotonic() + 90, f"{server.url}/api/v1/query?query=node_load1"
        while b"node_load1" not in urllib.request.urlopen(query).read():
            assert time.monotonic() < deadline
            time.sleep(0.2)
        drafted = add(server.url, at=time.time() + 1)
        drafted.at += 300  # when the step is over
        shares = [drafted.latest(f"host_{name}") for name in ("up", "memory", "disk_space")]
        assert list(drafted.latest("host_load")) == ["127.0.0.1"]
    assert all(0 < share["127.0.0.1"] <= 1 for share in shares)
    usual = {"host_up", "host_cpu", "host_load", "host_memory", "host_disk_space"}
    assert drafted.metrics.keys() - {"host_disk_inodes"} == usual
    assert "other metrics: node_* (" in drafted.printed


def test_the_first_burst_of_a_new_status_counts_but_a_target_that_returns_is_no_burst(add):
    def after(minute, total):
        return steady(total)[minute:]

    series = {
        'http_requests_total{job="a",code="200"}': growing(1),
        'http_requests_total{job="a",code="500"}': after(58, 100),
        'http_requests_total{job="back",code="200"}': growing(1)[:30] + growing(1)[58:],
        'http_requests_total{job="back",code="500"}': steady(900)[:30] + after(58, 900),
    }
    with servers.prometheus(series) as server:
        assert add(server.url).latest("errors") == {"a": 0.25, "back": 0}


def test_a_counter_with_a_plain_name_is_drafted_as_its_rate(add):
    with servers.prometheus({'shop_orders{job="a"}': growing(2)}) as server:
        assert add(server.url).latest("shop_orders") == {"a": 2}
