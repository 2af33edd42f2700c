"""Software that cannot run here, on samples with the names and labels that it documents."""

import time

import pytest
import requests

from support import servers
from support.backends import START, points
from support.programs import history
from twogate.sources.changes import declared_calls
from twogate.sources.topology import fetch_calls


def scrapes(*targets):
    """Each target is its labels, as `job=a instance=b`, and then its lines."""
    series = {}
    for labels, *lines in targets:
        series |= history("\n".join(lines), **dict(each.split("=") for each in labels.split()))
    return series


def library(counter, status, route, histogram="", scale=1, good="200", bad="500", probe="/health"):
    """A service with nine good requests and a failed one, of 0.1 s each, and ten probes."""
    lines = []
    for code, path, count in ((good, "/pay", 9), (bad, "/pay", 1), (good, probe, 10)):
        labels = f'{{{status}="{code}",{route}="{path}"}}'
        lines += [f"{counter}{labels} {count}"] if counter else []
        spent = count * scale / (10 if path == "/pay" else 1000)
        lines += [f"{histogram}_count{labels} {count}", f"{histogram}_sum{labels} {spent}"]
    return scrapes(("job=a instance=a:80", *lines))


def grpc(counter, status, route, histogram, good="OK", bad="UNAVAILABLE", **more):
    probe = "grpc.health.v1.Health" + "/Check" * ("method" in route)
    return library(counter, status, route, histogram, good=good, bad=bad, probe=probe, **more)


LIBRARIES = {
    "Go: gin": scrapes(
        (
            "job=a instance=a:80",
            'gin_requests_total{code="200",handler="main.pay",host="a",url="/pay"} 9',
            'gin_requests_total{code="500",handler="main.pay",host="a",url="/pay"} 1',
            'gin_requests_total{code="200",handler="main.main.func1",host="a",url="/ping"} 10',
            'gin_request_duration_seconds_count{code="200",url="/pay"} 10',
            'gin_request_duration_seconds_sum{code="200",url="/pay"} 1',
            'gin_request_duration_seconds_count{code="200",url="/ping"} 10',
            "gin_request_size_bytes_count 20",
        )
    ),
    "Go: chi": library(
        *("chi_requests_total", "code", "path", "chi_request_duration_milliseconds", 1000),
        *("OK", "Internal Server Error"),
    ),
    "Go: go-zero": library(
        "http_server_requests_code_total", "code", "path", "http_server_requests_duration_ms", 1000
    ),
    "Go: by hand": library(
        "app_http_served_total", "http_code", "request_path", "app_http_duration"
    ),
    "Java: Ktor": library("", "status", "route", "ktor_http_server_requests_seconds"),
    "Java: Vert.x": library(
        "vertx_http_server_requests_total",
        "code",
        "route",
        "vertx_http_server_response_time_seconds",
    ),
    "Python: Starlette": library(
        *("starlette_responses_total", "status_code", "path_template"),
        "starlette_requests_processing_time_seconds",
    ),
    "Python: by hand": library(
        "request_count_total", "http_status", "endpoint", "request_latency_seconds"
    ),
    "Ruby: Rack": library(
        "http_server_requests_total", "code", "path", "http_server_request_duration_seconds"
    ),
    "Ruby: Yabeda": library(
        *("rails_requests_total", "status", "controller", "rails_request_duration_seconds"),
        probe="rails/health",
    ),
    ".NET: prometheus-net": library(
        "http_requests_received_total", "code", "endpoint", "http_request_duration_seconds"
    ),
    ".NET: meters": library(
        *("", "http_response_status_code", "http_route"),
        "microsoft_aspnetcore_hosting_http_server_request_duration",
    ),
    "outcomes in words": library(
        "", "outcome", "route", "api_request_seconds", 1, "success", "error", "/cart/healthz"
    ),
    "outcomes as a flag": library(
        "", "success", "path", "api_request_duration_seconds", 1, "true", "false", "/admin/metrics"
    ),
    "Ruby: prometheus_exporter": library(
        *("ruby_http_requests_total", "status", "controller", "ruby_http_request_duration_seconds"),
        probe="rails/health",
    ),
    "RPC: go-zero": library(
        *("rpc_server_requests_code_total", "code", "method", "rpc_server_requests_duration_ms"),
        *(1000, "0", "14", "/grpc.health.v1.Health/Check"),
    ),
    "gRPC: Java": grpc(
        "grpc_server_handled_total", "code", "grpc_service", "grpc_server_handled_latency_seconds"
    ),
    "milliseconds as _ms": library("", "code", "route", "http_request_duration_ms", 1000),
    "gRPC: Go": grpc(
        *("grpc_server_handled_total", "grpc_code", "grpc_service", "grpc_server_handling_seconds"),
        bad="Unavailable",
    ),
    "gRPC: its own": grpc("", "grpc_status", "grpc_method", "grpc_server_call_duration_seconds"),
    "gRPC: Micrometer": grpc(
        "", "statusCode", "service", "grpc_server_processing_duration_seconds"
    ),
    "RPC: older": grpc(
        *("", "rpc_grpc_status_code", "rpc_service", "rpc_server_duration_milliseconds", "0", "14"),
        scale=1000,
    ),
    "RPC: newer": grpc("", "rpc_status_code", "rpc_method", "rpc_server_call_duration_seconds"),
}
SHARED, MESH = "job=endpoints", 'istio_requests_total{destination_service_name="b",source_app="a"'
CALL = "http_client_request_duration_seconds_count"
POD = 'namespace="n",container="main",pod='
EDGES = {
    name: scrapes(
        (
            "job=edge instance=a:1",
            *(f"{counter}{label} {n}" for label, n in zip(labels, (9, 1), strict=True)),
            *more,
        )
    )
    for name, counter, labels, *more in (
        ("nginx's log", "nginx_http_response_count_total", ('{status="200"}', '{status="502"}')),
        ("nginx with Lua", "nginx_http_requests_total", ('{status="200"}', '{status="502"}')),
        ("nginx Plus", "nginxplus_server_zone_responses", ('{code="2xx"}', '{code="5xx"}')),
        (
            *("HAProxy's old exporter", "haproxy_frontend_http_responses_total"),
            *(
                ('{frontend="www",code="2xx"}', '{frontend="www",code="5xx"}'),
                "haproxy_up 1",
                "up 0",
            ),
        ),
        (
            *("Caddy with no upstream", "caddy_http_request_duration_seconds_count"),
            *(('{code="200"}', '{code="500"}'), "caddy_http_requests_total 50"),
        ),
    )
}
CASES = {
    "istio": scrapes(
        (
            "job=mesh",
            f'{MESH},destination_app="b",reporter="destination",response_code="200"}} 5',
            f'{MESH},destination_app="b",reporter="source",response_code="200"}} 5',
            f'{MESH},destination_app="unknown",reporter="source",response_code="503"}} 5',
            'envoy_cluster_upstream_rq_xx{cluster_name="xds-grpc",envoy_response_code_class="2"} 1',
        )
    ),
    "apiserver": scrapes(
        (
            "job=apiserver instance=m:6443",
            'authentication_token_cache_request_duration_seconds_count{status="hit"} 50',
            'apiserver_request_total{verb="GET",code="200"} 9',
            'apiserver_request_total{verb="GET",code="500"} 1',
            'apiserver_request_total{verb="GET",subresource="/readyz",code="200"} 30',
            'apiserver_request_total{verb="WATCH",code="200"} 10',
            *(
                f'apiserver_request_duration_seconds_count{{verb="{v}"}} 10'
                for v in ("GET", "WATCH")
            ),
            'apiserver_request_duration_seconds_sum{verb="GET"} 0.02',
            'apiserver_request_duration_seconds_sum{verb="WATCH"} 3000',
        ),
        (
            "job=scheduler instance=m:10259",
            'apiserver_delegated_authn_request_total{code="201"} 3',
            'rest_client_requests_total{code="200",host="m:6443"} 3',
        ),
    ),
    "shared job": scrapes(
        (f"{SHARED} instance=1:1 service=cache node=n1", "redis_up 1"),
        (f"{SHARED} instance=1:2 service=web node=n1",),
        (f"{SHARED} instance=1:3 service=mail node=n1", "up 0"),
        (
            f"{SHARED} instance=1:4 service=hosts node=n1",
            "node_memory_MemTotal_bytes 1",
            "node_load1 1",
            "up 0",
        ),
    ),
    "workloads": scrapes(
        (
            "job=kube-state-metrics",
            'kube_deployment_spec_replicas{deployment="web"} 1',
            'kube_deployment_status_replicas_available{deployment="web"} 1',
            'kube_daemonset_status_desired_number_scheduled{daemonset="agent"} 4',
            'kube_daemonset_status_number_ready{daemonset="agent"} 3',
            'http_requests_total{code="200",app="main"} 1',
        ),
        (
            "job=kubelet",
            f'container_cpu_usage_seconds_total{{{POD}"agent-x2k4p",cpu="total"}} 60',
            *(
                f'container_cpu_usage_seconds_total{{{POD}"web-6d8f7c9b54-x2k4p",cpu="cpu0{n}"}} 60'
                for n in range(4)
            ),
        ),
    ),
    "addresses": scrapes(
        (
            "job=web instance=127.0.0.1:8000",
            'http_requests_total{code="200"} 1',
            CALL + '{server_address="localhost",server_port="8001"} 1',
            CALL + '{server_address="localhost",server_port="8002"} 1',
            CALL + '{server_address="localhost",server_port="9"} 1',
            CALL + '{service_peer_name="mail"} 1',
        ),
        (
            "job=cart instance=127.0.0.1:8001",
            'http_requests_total{code="200"} 1',
            'http_client_requests_seconds_count{client_name="localhost",uri="/rates/{id}"} 1',
            'django_db_execute_total{vendor="postgresql"} 1',
        ),
        (
            "job=pay instance=127.0.0.1:9464",
            'http_server_duration_count{http_status_code="200",net_host_port="8002"} 1',
            'outbound_requests_total{target="http://rates:8003/x",code="200"} 1',
        ),
        (
            "job=rates instance=127.0.0.1:8003",
            'http_server_requests_seconds_count{status="200",uri="/rates/{id}"} 1',
        ),
        ("job=postgres instance=127.0.0.1:9187", "pg_up 1"),
    ),
    "urls": scrapes(
        (
            "job=a instance=a:80",
            *(
                f'http_requests_total{{code="200",route="{url}"}} 1'
                for n in range(60)
                for url in (f"/v2/users/{n}/orders/0f9c{n}e?page={n}", f"/v2/sku-{n}")
            ),
        )
    ),
    "exporters": scrapes(
        (
            "job=sql instance=a:1",
            "mysql_up 0",
            "mysql_global_status_threads_connected 30",
            "mysql_global_variables_max_connections 150",
        ),
        ("job=otel-collector instance=a:4", "up 0"),
        (
            "job=relayed instance=a:5",
            "statsd_exporter_build_info 1",
            "statsd_exporter_lines_total 1",
            'http_requests_total{code="200"} 1',
            "up 0",
        ),
        ("job=blind instance=a:2", "memcached_up 1", "memcached_current_items 1", "up 0"),
        ("job=app instance=a:3", "mysql_up 1", 'http_requests_total{code="200"} 1', "up 0"),
    ),
    "go-kit": scrapes(
        (
            "job=a instance=a:80",
            'example_addsvc_request_duration_seconds_count{method="Sum",success="true"} 9',
            'example_addsvc_request_duration_seconds_count{method="Sum",success="false"} 1',
        ),
        (
            "job=b instance=b:80",
            'my_group_string_service_request_count{method="uppercase",error="false"} 3',
            'my_group_string_service_request_count{method="uppercase",error="true"} 1',
        ),
    ),
    "ingress": scrapes(
        (
            "job=ingress",
            'nginx_ingress_controller_requests{ingress="shop",service="web",status="2xx"} 9',
            'nginx_ingress_controller_requests{ingress="shop",service="web",status="5xx"} 1',
            'nginx_ingress_controller_requests{ingress="-",service="-",status="4xx"} 5',
        )
    ),
    "rabbitmq's exporter": scrapes(
        (
            "job=mq instance=a:9419",
            *("rabbitmq_up 1", "rabbitmq_node_mem_used 1", "rabbitmq_node_mem_limit 4"),
            *("rabbitmq_node_disk_free 900", "rabbitmq_node_disk_free_limit 50"),
        )
    ),
    "nginx": scrapes(
        (
            "job=nginx instance=a:1",
            *(
                f'nginx_vts_server_requests_total{{host="{host}",code="{code}"}} {count}'
                for host in ("shop", "*")
                for code, count in (("2xx", 9), ("5xx", 1), ("total", 10))
            ),
        )
    ),
}
CASES |= LIBRARIES | EDGES


@pytest.mark.parametrize("name", LIBRARIES)
def test_each_library_gives_errors_and_latency_without_its_probes(add, case_url, name):
    drafted = add(case_url(name))
    assert drafted.latest("errors") == drafted.latest("route_errors") == {"a": 0.1}
    assert drafted.latest("latency") == {"a": 0.1}


def test_go_kit_marks_a_failure_with_either_flag(add, case_url):
    assert add(case_url("go-kit")).latest("errors") == {"a": 0.1, "b": 0.25}


def test_requests_that_match_no_ingress_are_no_service(add, case_url):
    assert add(case_url("ingress")).latest("errors") == {"web": 0.1}


def test_the_separate_rabbitmq_exporter_gives_memory_and_disk(add, case_url):
    drafted = add(case_url("rabbitmq's exporter"))
    assert drafted.latest("rabbitmq_memory") == {"mq": 0.25}
    assert drafted.latest("rabbitmq_disk_free") == {"mq": 850}


def test_istio_sees_the_failures_that_only_the_callers_proxy_answered(add, case_url):
    drafted = add(case_url("istio"))
    assert (drafted.latest("errors"), drafted.latest("caller_errors")) == ({"b": 0}, {"b": 0.5})
    assert "xds-grpc" not in drafted.printed


def test_the_api_server_is_judged_by_its_requests_but_not_its_watches(add, case_url):
    drafted = add(case_url("apiserver"))
    assert drafted.latest("errors") == {"apiserver": 0.1}
    assert drafted.latest("latency") == {"apiserver": 0.002}


def test_an_exporter_in_a_shared_job_answers_only_for_itself(add, case_url):
    drafted = add(case_url("shared job"))
    assert drafted.latest("redis_up") == {"cache": 1}
    assert drafted.latest("host_up") == {"n1": 0}
    assert drafted.latest("up") == {"web": 1, "mail": 0}


def test_a_workload_keeps_its_name_and_all_of_its_cores(add, case_url):
    drafted = add(case_url("workloads"))
    assert drafted.latest("cpu") == {"web": 4, "agent": 1}
    ready = [drafted.latest(name) for name in drafted.metrics if "replicas_ready" in name]
    assert ready == [{"web": 1}, {"agent": 0.75}]


def test_a_callee_is_known_by_its_address_its_port_its_route_or_its_url(add, case_url):
    drafted = add(case_url("addresses"))
    queried, _ = fetch_calls(drafted.healthcheck, START, drafted.at)
    assert sorted({*queried, *declared_calls(drafted.healthcheck)}) == [
        ("cart", "postgresql"),
        ("cart", "rates"),
        ("pay", "rates"),
        ("web", "cart"),
        ("web", "mail"),
        ("web", "pay"),
    ]
    assert "No calls are known" not in drafted.printed


def test_logs_are_asked_for_only_if_none_were_given(add, case_url, home):
    assert "Add --logs" in add(case_url("go-kit")).printed
    (home / "healthchecks/web.md").unlink()
    (home / "a.log").write_text("2026-03-18T12:00:00Z started\n")
    assert "Add --logs" not in add(case_url("go-kit"), "--logs", "a.log").printed


def test_urls_that_differ_only_in_identifiers_are_one_route(add, case_url):
    routes = {
        each.labels["path"]: each.values[-1] for each in add(case_url("urls")).series("requests")
    }
    assert routes == pytest.approx({"/v2/users/:id/orders/:id": 1, "/v2/:id": 1})


def test_any_exporter_is_judged_by_what_it_reports_and_a_service_by_its_scrape(add, case_url):
    drafted = add(case_url("exporters"))
    assert drafted.latest("up") == {"sql": 0, "blind": 1, "app": 0}
    assert drafted.latest("mysql_connections") == {"sql": 0.2}


@pytest.mark.parametrize("name", EDGES)
def test_each_other_form_of_an_edge_gives_its_errors(add, case_url, name):
    drafted = add(case_url(name))
    assert (drafted.latest("errors"), drafted.latest("up")) == ({"edge": 0.1}, {"edge": 1})


def test_the_totals_of_nginxs_traffic_module_are_not_counted_again(add, case_url):
    assert add(case_url("nginx")).latest("errors") == {"nginx": 0.1}


def test_victoria_metrics_gives_a_percentile_from_its_own_buckets(add):
    name, ranges = "http_request_duration_seconds", "1.000e-01...1.136e-01"
    labels = ({"__name__": f"{name}_count"}, {"__name__": f"{name}_bucket", "vmrange": ranges})
    times, values = zip(*points([60 * minute for minute in range(61)], 60, offset=0), strict=True)
    with servers.victoria_metrics("-search.disableCache", newer=True) as server:
        for each in labels:
            row = {"metric": each | {"job": "a", "code": "200"}, "values": values}
            row["timestamps"] = [int(at * 1000) for at in times]
            requests.post(f"{server.url}/api/v1/import", json=row, timeout=30).raise_for_status()
        deadline, asked = time.monotonic() + 60, {"query": "count({job='a'})", "time": times[-1]}
        while '"2"' not in requests.get(f"{server.url}/api/v1/query", asked, timeout=30).text:
            assert time.monotonic() < deadline
            requests.get(f"{server.url}/internal/force_flush", timeout=30)
        drafted = add(server.url)
        assert 0.1 < drafted.latest("latency_p95")["a"] <= 0.1136
        assert drafted.latest("errors") == {"a": 0}
