"""The other spellings that each convention's documentation allows, in one real Prometheus."""

import pytest

from support.backends import START, points
from twogate.sources.topology import fetch_calls, fetch_changes

SERVICES = ("cart", "order-api", "web")
OTEL = 'http_response_status_code="200"', 'http_response_status_code="500"'
SPAN = 'status_code="STATUS_CODE_UNSET"', 'status_code="STATUS_CODE_ERROR"'
STATUS = 'status="200"', 'status="503"'
SERVER_SPANS = 'job="collector",service_name="NAME",span_kind="SPAN_KIND_SERVER"'
# A histogram, its units in a second, a counter beside it, their labels, and two statuses.
FORMS = {
    "otel without units": ("http_server_request_duration", 1, "", 'job="shop/NAME"', OTEL),
    "older otel without units": (
        *("http_server_duration", 1000, "", 'job="NAME"'),
        ('http_status_code="200"', 'http_status_code="500"'),
    ),
    "a collector's prefix": (
        *("otel_http_server_request_duration_seconds", 1, ""),
        *('job="collector",exported_job="shop/NAME"', OTEL),
    ),
    "spans with short values": (
        *("traces_span_metrics_duration_milliseconds", 1000, "traces_span_metrics_calls_total"),
        *('service_name="NAME",span_kind="SERVER"', ('status_code="Ok"', 'status_code="Error"')),
    ),
    "spans with another namespace": (
        *("span_metrics_duration_seconds", 1, "span_metrics_calls_total", SERVER_SPANS, SPAN),
    ),
    "spans with otel.status_code": (
        *("traces_span_metrics_duration_seconds", 1, "traces_span_metrics_calls_total"),
        *(SERVER_SPANS, ('otel_status_code="OK"', 'otel_status_code="ERROR"')),
    ),
    "the span processor": ("latency", 1000, "calls_total", SERVER_SPANS, SPAN),
    "spans with no counter": ("traces_spanmetrics_latency", 1, "", SERVER_SPANS, SPAN),
    "micrometer by OTLP": ("http_server_requests", 1000, "", 'job="NAME"', STATUS),
    "istio with host names": (
        *("istio_request_duration_milliseconds", 1000, "istio_requests_total"),
        'reporter="destination",destination_service="NAME.shop.svc.cluster.local"',
        ('response_code="200"', 'response_code="503"'),
    ),
}


def growing(per_second):
    return points([per_second * 60 * minute for minute in range(61)], 60, offset=0)


def served(histogram, scale, counter, labels, statuses):
    """For each service ten requests a second, of a tenth of a second each, of which one fails."""
    series = {}
    for name in SERVICES:
        for status, rate in zip(statuses, (9, 1), strict=True):
            own = f"{{{labels.replace('NAME', name)},{status}}}"
            series[f"{histogram}_count{own}"] = growing(rate)
            series[f"{histogram}_sum{own}"] = growing(rate * scale / 10)
            series |= {counter + own: growing(rate)} if counter else {}
    return series


def micrometer(labels):
    return served("http_server_requests_seconds", 1, "", f'application="NAME",{labels}', STATUS)


CASES = {name: served(*form) for name, form in FORMS.items()} | {
    "failures counted apart": {
        'api_requests_total{job="a"}': growing(10),
        'api_failed_requests_total{job="a",code="500"}': growing(1),
    },
    "named for their services": {
        f'{name.replace("-", "_")}_requests_total{{job="{name}",code="200"}}': growing(1)
        for name in SERVICES
    },
    "probes": micrometer('uri="/pay"') | micrometer('uri="/actuator/health"'),
    "callers": served(*FORMS["otel without units"])
    | {
        f'{metric}_count{{job="shop/web",server_address="{address}"}}': growing(1)
        for metric, address in (
            ("http_client_request_duration_seconds", "cart.shop.svc.cluster.local"),
            ("rpc_client_duration_milliseconds", "order-api"),
            ("db_client_operation_duration_seconds", "postgresql"),
        )
    }
    | {'pg_up{job="postgres-exporter"}': points([1] * 61, 60, offset=0)},
    "versions": {name: each[:30] for name, each in micrometer('version="1"').items()}
    | {name: each[30:] for name, each in micrometer('version="2"').items()},
}


@pytest.mark.parametrize("form", FORMS)
def test_each_service_gets_its_errors_and_its_latency_in_the_right_unit(add, case_url, form):
    drafted = add(case_url(form))
    assert drafted.latest("errors") == dict.fromkeys(SERVICES, 0.1)
    assert drafted.latest("latency") == dict.fromkeys(SERVICES, 0.1)
    assert drafted.metrics["latency"].unit == "s"
    assert "Left out" not in drafted.printed


def test_failures_may_have_a_counter_of_their_own(add, case_url):
    assert add(case_url("failures counted apart")).latest("errors") == {"a": 0.1}


def test_counters_that_are_named_for_their_services_give_one_metric(add, case_url):
    drafted = add(case_url("named for their services"))
    assert list(drafted.metrics) == ["requests", "errors"]
    assert drafted.latest("requests") == dict.fromkeys(SERVICES, 1)


def test_health_checks_are_not_traffic(add, case_url):
    drafted = add(case_url("probes"))
    assert [each.values[-1] for each in drafted.series("requests")] == [10, 10, 10]
    assert "Requests to /actuator/health: they are probes" in drafted.printed


def test_client_metrics_give_the_calls_and_the_name_of_a_database(add, case_url):
    drafted = add(case_url("callers"))
    calls, _ = fetch_calls(drafted.healthcheck, START, drafted.at)
    assert calls == [("web", "cart"), ("web", "order-api"), ("web", "postgresql")]
    assert drafted.latest("postgres_up") == {"postgresql": 1}


def test_a_version_label_on_the_requests_gives_the_deploys(add, case_url):
    drafted = add(case_url("versions"))
    changes, _ = fetch_changes(drafted.healthcheck, START, drafted.at)
    assert {(each.component, each.what) for each in changes} == {
        (name, "version 1 to 2") for name in SERVICES
    }
