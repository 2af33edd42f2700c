import pytest
from hypothesis import given
from hypothesis import strategies as st

from twogate.model.components import component_of, labels_of, part_labels, route_of, workload_of
from twogate.model.kinds import guess, quantity, quantity_range
from twogate.sources.backend import series_name

NAMES = {
    "traffic": "requests orders rps signups RequestCount http_requests_total checkout/requests"
    " txns http_request_duration_seconds_count",
    "errors": "error_pct HTTPCode_Target_5XX_Count failed_requests Throttles timeouts",
    "latency": "p99_ms TargetResponseTime page_load_ms queue_depth consumer_lag success_latency",
    "availability": "up pg_up availability_pct success_rate uptime_percent",
    "capacity": "disk_used_pct node_filesystem_avail_bytes FreeStorageSpace inodes_used"
    " volume_used_percent kubelet_volume_stats_used_bytes conn_pool_utilization",
    "resource": "db_cpu memory_bytes CPUUtilization load1 disk_read_ms gc_duration_seconds",
    "cost": "cost_usd EstimatedCharges EC2($) S3($)",
    "other": "value members error_budget_remaining uptime_seconds sign_up cache_hits_ratio"
    " last_success_timestamp_seconds job_duration_seconds_count wait_seconds_total",
}


@pytest.mark.parametrize("kind", NAMES)
def test_usual_names_are_given_their_kind(kind):
    names = NAMES[kind].split()
    assert {name: guess(name).kind for name in names} == dict.fromkeys(names, kind)


def test_labels_and_components_say_nothing_of_the_kind():
    assert (
        guess('requests{route="/errors"}').kind == guess("error-pages/requests").kind == "traffic"
    )


def test_a_name_gives_its_unit():
    names = ("p99_ms", "error %", "requests/s", "requests_per_second", "rss_bytes", "orders")
    assert [guess(name).unit for name in names] == ["ms", "%", "/s", "/s", "bytes", ""]


def test_a_time_until_something_is_worse_when_short_and_a_count_of_events_has_no_unit():
    for name in ("cert_expiry_seconds", "ssl_days_remaining", "Time until certificate expires"):
        assert (guess(name).kind, guess(name).worse, guess(name).limit) == ("capacity", "low", 0)
    lease = guess("lease_ttl_seconds")
    assert (lease.role, lease.worse, lease.limit) == ("context", "low", None)
    assert guess("http_request_duration_seconds_count").unit == guess("S3($)").unit == ""


def test_space_that_is_left_is_worse_when_low_and_full_at_zero():
    left, used = guess("disk_free_bytes"), guess("disk_used_pct")
    assert ((left.worse, left.limit), (used.worse, used.limit)) == (("low", 0), ("high", 100))


@pytest.mark.parametrize(
    ("value", "unit", "text"),
    [
        (1654898516, "bytes", "1.65 GB"),
        (0.061, "ratio", "6.1%"),
        (0.772, "s", "772 ms"),
        (1200, "ms", "1200 ms"),
        (45_000, "ms", "45 s"),
        (99.95, "%", "99.95%"),
        (0.999991, "ratio", "99.9991%"),
        (12.34, "/s", "12.3/s"),
        (397.14, "", "397.1"),
        (3, "jobs", "3 jobs"),
    ],
)
def test_numbers_are_printed_in_readable_units(value, unit, text):
    assert quantity(value, unit) == text


def test_a_range_has_one_unit_and_edges_that_differ():
    assert quantity_range(363.3e6, 446.7e6, "bytes") == "363-447 MB"
    assert quantity_range(500.01, 500.04, "ms") == "500.01-500.04 ms"


@given(st.floats(allow_nan=False, allow_infinity=False), st.sampled_from(["ratio", "s", "bytes"]))
def test_any_finite_number_can_be_printed(value, unit):
    assert quantity(value, unit)[:1] in "-0123456789"


@pytest.mark.parametrize(
    ("subject", "template", "component"),
    [
        ('up{instance="node-2:9100",job="node"}', "{instance}", "node-2"),
        ('up{instance="node-2:9100",job="node"}', "", "node-2"),
        ('p99{job="shop/checkout"}', "{job}", "checkout"),
        ('p99{job="node-api"}', "", "node-api"),
        ('p99{service.name="cart"}', "", "cart"),
        ('p99{pod="cart-7f9c4d5b8-x2k4q"}', "", "cart"),
        ("checkout/p99", "", "checkout"),
        ("requests/s", "", ""),
        ("p99", "web", "web"),
    ],
)
def test_a_series_names_its_component(subject, template, component):
    assert component_of(subject, template) == component


def test_pods_and_routes_are_parts_and_hosts_are_not():
    assert part_labels('m{instance="10.0.0.7:80",job="web",pod="web-1"}') == ["pod", "instance"]
    assert part_labels('m{instance="web-7f9c4d5b8-x2k4q:80"}') == ["instance"]
    assert part_labels('m{instance="db-prod1:9100"}') == []
    assert route_of('m{http.route="/pay",job="web"}') == "/pay"
    assert workload_of("api-gateway-7f9c4d5b8-x2k4q") == "api-gateway"


@given(
    st.dictionaries(st.from_regex(r"[a-z][a-z_.]{0,8}", fullmatch=True), st.text('ab"\\ ,=é\n{}'))
)
def test_labels_are_read_back_as_they_were_written(labels):
    assert labels_of(series_name("m", labels)) == labels
