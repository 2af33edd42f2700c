"""An imported panel, rule or objective means what its author meant, and a guess cannot page."""

import json

import numpy as np
import pytest
import yaml

from support import run, run_json, servers
from support.backends import START, points
from support.loopback import serve
from twogate.base.times import HOUR, MINUTE, iso
from twogate.setup.add.imports.meaning import described

ADDED_AT, FAULT_AT = START + 3 * HOUR, START + 4 * HOUR
MINUTES = np.arange(1, 5 * 60)
IN_FAULT = (START + 60 * MINUTES > FAULT_AT) & (START + 60 * MINUTES <= FAULT_AT + 20 * MINUTE)
BAD, GOOD = 'sum(rate(http_requests_total{code=~"5.."}[5m]))', 'http_requests_total{code!~"5.."}'
ALL = "sum(rate(http_requests_total[5m]))"


def counter(per_minute, restart=0):
    totals = np.cumsum(per_minute + 0 * MINUTES)
    return points(totals - (restart <= MINUTES) * totals[restart - 2] * bool(restart), 60)


def gauge(usual, faulty=None):
    return points(np.where(IN_FAULT, usual if faulty is None else faulty, usual), 60)


def from_the_fault(samples):
    return [each for each in samples if each[0] > FAULT_AT]


SERIES = {
    'up{job="a"}': gauge(1),
    'http_requests_total{job="a",code="200"}': counter(np.where(IN_FAULT, 450, 600)),
    'http_requests_total{job="a",code="404"}': counter(100),
    'http_requests_total{job="a",code="500"}': from_the_fault(counter(150 * IN_FAULT)),
    'shop_errors_total{job="a"}': from_the_fault(points(90 + 30 * (MINUTES - 250).clip(0), 60)),
    'shop_requests_total{job="b"}': counter(600 + MINUTES % 5, restart=245),
    'shop_orders{job="b"}': counter(60 + MINUTES % 5, restart=245),
    'shop_threads_count{job="b"}': points(20 + MINUTES % 3, 60),
    'shop_cache_lag_seconds{job="b"}': points(np.where(IN_FAULT, 90, 1 + MINUTES % 3), 60),
    'took_seconds_bucket{job="a",le="1.0"}': counter(50),
    'took_seconds_count{job="a"}': counter(100),
    **{
        f'status{{job="web",site="{site}"}}': gauge(200, 503 if site == "b" else 200)
        for site in "abc"
    },
    'temperature{room="x"}': gauge(20, 95),
    'verbs{verb="GET",zone="1"}': gauge(0, 9),
    'verbs{verb="PUT",zone="2"}': gauge(0, 9),
    'node_filesystem_avail_bytes{instance="h",mountpoint="/"}': gauge(60),
    'node_filesystem_avail_bytes{instance="h",mountpoint="/snap"}': gauge(0),
    'node_filesystem_readonly{instance="h",mountpoint="/snap"}': gauge(1),
    'node_filesystem_files{instance="h",mountpoint="/"}': gauge(100),
    'node_filesystem_files_free{instance="h",mountpoint="/"}': gauge(60),
    'node_filesystem_files{instance="h",mountpoint="/efi"}': gauge(0),
    'node_filesystem_files_free{instance="h",mountpoint="/efi"}': gauge(0),
}


@pytest.fixture(scope="module")
def url():
    with servers.prometheus(SERIES) as server:
        yield server.url


@pytest.fixture
def imported(add, home, url):
    def imported(*documents):
        (home / "in.yaml").write_text(yaml.dump_all(documents))
        drafted = add("in.yaml", url, at=ADDED_AT)
        run("refresh", "--at", iso(ADDED_AT), code=0)
        run("check", "--at", iso(FAULT_AT), code=0)
        return drafted

    return imported


def dashboard(**panels):
    own = [{"title": title, "targets": [{"expr": expr}]} for title, expr in panels.items()]
    return {"title": "Shop", "panels": own}


def rules(*each):
    return {"groups": [{"name": "empty", "rules": None}, {"name": "own", "rules": list(each)}]}


def findings(minutes=15):
    report = run_json("check", "--at", iso(FAULT_AT + minutes * MINUTE))["reports"][0]
    assert report["unknown"] == []
    return {each["subject"]: each for each in report["findings"]}


@pytest.mark.parametrize(
    ("query", "meaning"),
    [
        (f"1 - {BAD} / {ALL}", ("availability", "ratio")),
        (f"100 - 100 * ({BAD} or vector(0)) / clamp_min({ALL}, 0.001)", ("availability", "%")),
        (f"({ALL} - {BAD}) / {ALL} * 100", ("availability", "%")),
        (f"sum(rate({GOOD}[5m])) / {ALL}", ("availability", "ratio")),
        (f"1 - sum(rate({GOOD}[5m])) / {ALL}", ("errors", "ratio")),
        (f"{BAD} / ({BAD} + sum(rate({GOOD}[5m])))", ("errors", "ratio")),
        (f"{BAD} / on (job) group_left () ({ALL} > 0)", ("errors", "ratio")),
        (BAD.replace('code=~"5.."', 'grpc_code!="OK"') + f" / {ALL}", ("errors", "ratio")),
        (f"sum(rate(api_errors_total[5m])) / {ALL}", ("errors", "ratio")),
        (BAD, ("errors", "/s")),
        (ALL, ("traffic", "/s")),
        (
            "rate(checkout_duration_seconds_sum[5m]) / rate(checkout_duration_seconds_count[5m])",
            ("latency", "s"),
        ),
        ("avg by (instance) (probe_success)", ("availability", "ratio")),
        ("100 - node_filesystem_avail_bytes * 100 / node_filesystem_size_bytes", ("capacity", "%")),
        (BAD.replace("5..", "4.."), None),
        (f"1 - ({BAD} / {ALL}) / 0.001", None),
        ("sum by (code) (rate(http_requests_total[5m]))", None),
        ("histogram_quantile(0.9, sum by (le) (rate(http_response_size_bytes_bucket[5m])))", None),
        ("rate(process_cpu_seconds_total[5m])", None),
        ("probe_ssl_earliest_cert_expiry - time()", None),
        ("count(up)", None),
        ('up{job="node-exporter"}', None),
        ("queue_depth", None),
        (BAD.replace('code=~"5.."', 'error_type!=""') + f" / {ALL}", ("errors", "ratio")),
        (BAD.replace('code=~"5.."', 'success="true"') + f" / {ALL}", ("availability", "ratio")),
        (BAD.replace('code=~"5.."', 'error="true"'), ("errors", "/s")),
        (f"sum by (code) (rate({GOOD}[5m])) / ignoring (code) group_left {ALL}", None),
        ("sum(rate(http_request_retries_total[5m]))", None),
        ("sum(rate(haproxy_frontend_requests_denied_total[5m]))", None),
        (ALL.replace("]", "] offset 1w"), None),
        ("node_filesystem_avail_bytes offset 1d", None),
        ("deriv(node_filesystem_avail_bytes[6h])", None),
        ("predict_linear(node_filesystem_avail_bytes[6h], 86400)", None),
        ("count(node_filesystem_avail_bytes)", None),
        ("changes(up[1h])", None),
        ("histogram_quantile(0.9, rate(user_session_duration_seconds_bucket[5m]))", None),
    ],
)
def test_a_querys_form_and_not_its_title_says_whether_users_feel_it(query, meaning):
    table = described("Error latency", query)
    assert (None if "role" in table else (table["kind"], table["unit"])) == meaning


def test_a_time_until_a_count_and_a_duration_are_told_apart():
    until = described("Certificate", "cert_not_after_seconds - time()")
    count = described("Job duration", "sum(rate(job_duration_seconds_count[5m]))")
    assert (until["worse"], count["kind"], count["unit"]) == ("low", "traffic", "/s")
    left = described("", "histogram_quantile(0.01, rate(cert_expiration_seconds_bucket[5m]))")
    assert (left["kind"], left["worse"], left["unit"]) == ("resource", "low", "s")


@pytest.mark.parametrize("window", ["[5m]", "[30d]"])
def test_a_share_of_successes_is_whole_before_any_failure_and_its_fall_is_found(imported, window):
    drafted = imported(dashboard(Errors=f"1 - {BAD} / {ALL}".replace("[5m]", window)))
    assert drafted.latest("errors") == {"": 1}
    assert 'Found no series yet of http_requests_total{code=~"5.."}' in drafted.printed
    assert findings()["errors"]["numbers"]["value"] == pytest.approx(550 / 700, abs=0.01)


def test_the_first_burst_of_a_counter_that_did_not_exist_is_counted(imported):
    drafted = imported(dashboard(Failed="sum by (job) (increase(shop_errors_total[5m]))", Up="up"))
    drafted.at = FAULT_AT + 10 * MINUTE
    assert drafted.series("failed")[0].values.tolist() == [0, 90, 0]
    assert "failed" in findings(21)


def test_raw_counters_become_rates_so_a_restart_is_no_finding_and_a_guess_never_pages(imported):
    names = ("shop_requests_total", "shop_orders", "shop_threads_count", "shop_cache_lag_seconds")
    drafted = imported(dashboard(**{name: f"sum({name})" for name in names}))
    values = [drafted.latest(name)[""] for name in names[:3]]
    assert values == pytest.approx([10, 1, 21], rel=0.1)
    assert (
        "doubtful guesses, so they cannot page: shop_cache_lag_seconds (latency)" in drafted.printed
    )
    assert findings() == {}


def test_a_share_that_takes_ordinary_replies_for_failures_is_doubted(imported):
    only_200 = 'sum(rate(http_requests_total{code="200"}[5m]))'
    drafted = imported(dashboard(Success=f"{only_200} / {ALL}", Requests=ALL))
    assert "success (it counts 14% of ordinary requests as failed)" in drafted.printed


def test_a_partition_with_no_inodes_is_neither_full_nor_unknown(imported):
    free = "node_filesystem_files_free"
    share = f"{free} / node_filesystem_files * 100"
    low = {"alert": "Low", "expr": f"{share} < 5"}
    imported(dashboard(Free=free, Used=f"100 - {share}"), rules(low))
    assert findings() == {}


def test_an_image_that_is_mounted_to_be_read_does_not_make_the_fullest_disk_full(imported):
    drafted = imported(dashboard(Least="min by (instance) (node_filesystem_avail_bytes)"))
    assert drafted.latest("least") == {"h": 60}


def test_an_uptime_is_left_out_and_a_singlestat_keeps_its_unit(imported):
    board = dashboard(Status="max(status)", Uptime="node_time_seconds - node_boot_time_seconds")
    board["panels"][0]["format"] = "ms"
    drafted = imported(board)
    assert drafted.metrics["status"].unit == "ms"
    assert "Uptime: it shows a fact" in drafted.printed


def test_a_rule_that_sloth_wrote_has_sloths_severity(imported):
    imported(
        rules({"alert": "A", "expr": "temperature > 50", "labels": {"sloth_severity": "ticket"}})
    )
    assert [each["severity"] for each in findings().values()] == ["low"]


def test_rules_are_not_counted_among_the_provisional_bands(imported):
    imported(dashboard(Requests=ALL), rules({"alert": "Hot", "expr": "temperature > 90"}))
    assert "The bands are provisional" in run("check", "--at", iso(FAULT_AT)).stdout


def test_an_objective_may_count_gauges_in_a_subquery(imported):
    bad, total = (
        f"sum_over_time((count(status{test}))[{{{{.window}}}}:])" for test in (" > 399", "")
    )
    drafted = imported(sloth(("sites", 99.9, f"{bad} OR on() vector(0)", total)))
    assert drafted.latest("a_sites") == {"a": 0}
    assert findings(20)["a_sites"]["numbers"]["value"] == pytest.approx(1 / 3)


def test_a_rule_fires_when_and_as_its_authors_would_and_names_its_series(imported):
    def rule(name, expr, severity, **more):
        return {"alert": name, "expr": expr, "labels": {"severity": severity}, **more}

    printed = imported(
        rules(
            rule("Warm", "temperature > 50", "info"),
            rule("Hot", "temperature > 90", "critical", **{"for": "10m"}),
            rule("Melting", "temperature > 200", "critical"),
            rule("Site", "status < 200 or status > 399", "warning"),
            rule("Errors", "increase(shop_failures_total[5m]) > 0", "page"),
            rule("Gone", "absent(temperature)", "page"),
            rule("Inhibitor", "up == 1", "none"),
            rule("Foreign", "zookeeper_ruok == 0", "page"),
        )
    ).printed
    assert "Foreign: the server has no zookeeper_ruok" in printed
    assert "Found no series yet of shop_failures_total" in printed
    early = {'warm{room="x"}': "low", 'site{job="web",site="b"}': "medium"}
    assert {name: each["severity"] for name, each in findings(2).items()} == early
    assert "site on b is past" in run("check", "--at", iso(FAULT_AT + 2 * MINUTE)).stdout
    run("check", "--at", iso(START + HOUR), code=0)  # nothing was absent before the first scrape
    assert 'hot{room="x"}' not in findings(10)
    later = {name: each["severity"] for name, each in findings(12).items()}
    assert later == early | {'hot{room="x"}': "critical"}
    assert all(each["end"] for each in findings(23).values())


@pytest.mark.parametrize(
    ("alerts", "firing"),
    [
        ({"Cold": "temperature < 5", "Hot": "temperature > 90"}, "hot"),
        ({"Infinite": "temperature / (95 - temperature) > 5"}, "infinite"),
        ({"Between": "temperature > 50 < 100", "Beyond": "temperature > 50 < 90"}, "between"),
    ],
)
def test_the_rule_that_fires_is_the_one_that_prometheus_would_fire(imported, alerts, firing):
    imported(rules(*({"alert": name, "expr": expr} for name, expr in alerts.items())))
    assert list(findings()) == [firing + '{room="x"}']


def test_recording_rules_of_one_name_are_all_written_out_with_their_labels(imported):
    recorded = [
        {
            "record": "all:verbs",
            "expr": f'sum by (zone) (verbs{{verb="{verb}"}})',
            "labels": {"use": use},
        }
        for verb, use in (("GET", "read"), ("PUT", "write"))
    ]
    alerts = {
        "Any": "all:verbs > 1",
        "Reads": 'max_over_time(all:verbs{use="read"}[5m]) > 1',
        "Zone": 'all:verbs{zone!="1"} > 1',
    }
    imported(rules(*recorded, *({"alert": name, "expr": expr} for name, expr in alerts.items())))
    assert sorted(findings()) == [
        'any{use="read",zone="1"}',
        'any{use="write",zone="2"}',
        'reads{use="read",zone="1"}',
        'zone{use="write",zone="2"}',
    ]


def sloth(*slos):
    own = [
        {
            "name": name,
            "objective": target,
            "sli": {"events": {"error_query": bad, "total_query": total}},
        }
        for name, target, bad, total in slos
    ]
    return {"version": "prometheus/v1", "service": "a", "slos": own}


def pyrra(name, **indicator):
    spec = {"target": "99.5", "indicator": indicator}
    return {"kind": "ServiceLevelObjective", "metadata": {"name": name}, "spec": spec}


def test_two_targets_on_one_query_are_two_objectives(imported):
    drafted = imported(
        sloth(("strict", 99.9, BAD, ALL), ("lax", 99, BAD, ALL), ("again", 99, BAD, ALL))
    )
    objectives = {name: m.objective for name, m in drafted.metrics.items() if m.objective}
    assert objectives == pytest.approx({"a_strict": 0.999, "a_lax": 0.99})
    assert "a again: it has the same query and target as a_lax" in drafted.printed


@pytest.mark.parametrize("newer", [False, True])
def test_a_whole_bucket_is_found_in_either_spelling_and_a_missing_one_is_refused(add, home, newer):
    total = "sum(rate(took_seconds_count[5m]))"
    slow = [f'{total} - sum(rate(took_seconds_bucket{{le="{le}"}}[5m]))' for le in (1, 2)]
    success = {"success": {"metric": 'took_seconds_bucket{le="1"}'}}
    documents = [
        sloth(("quick", 99, slow[0], total), ("typo", 99, slow[1], total)),
        pyrra("fast", latency=success | {"total": {"metric": "took_seconds_count"}}),
    ]
    (home / "in.yaml").write_text(yaml.dump_all(documents))
    own = {name: each for name, each in SERIES.items() if name.startswith("took")}
    with servers.prometheus(own, newer=newer) as server:
        drafted = add("in.yaml", server.url, at=ADDED_AT)
        assert (drafted.latest("a_quick"), drafted.latest("fast")) == ({"a": 0.5}, {"": 0.5})
    assert "a typo: the server has no series took_seconds_bucket" in drafted.printed


def test_pyrras_ratio_and_gauge_are_objectives(imported):
    failed, every = ({"metric": f"http_requests_total{m}"} for m in ('{code=~"5.."}', ""))
    ratio = pyrra("replies", ratio={"errors": failed, "total": every, "grouping": ["job"]})
    drafted = imported(ratio, pyrra("answers", bool_gauge={"metric": "up"}))
    assert (drafted.latest("replies"), drafted.latest("answers")) == ({"a": 0}, {"": 0})
    assert drafted.metrics["replies"].objective == 0.995
    assert list(findings(20)) == ['replies{job="a"}']


def test_an_objective_on_time_slices_counts_slices_and_not_requests(imported):
    queries = {"bad": ALL.replace("[", '{code="404"}['), "total": ALL}
    ratio = {key: {"metricSource": {"spec": {"query": q}}} for key, q in queries.items()}
    objectives = [
        {"displayName": str(n), "target": 0.99, "timeSliceTarget": str(n / 100)} for n in (70, 80)
    ]
    spec = {"budgetingMethod": "Timeslices", "indicator": {"spec": {"ratioMetric": ratio}}}
    spec["objectives"] = [*objectives, {"displayName": "vague", "target": 0.99}]
    drafted = imported(
        {"apiVersion": "openslo/v1", "kind": "SLO", "metadata": {"name": "s"}, "spec": spec}
    )
    assert drafted.latest("s_70") == drafted.latest("s_80") == {"": 0}
    assert "s vague: it counts time slices" in drafted.printed


def test_grafanas_second_schema_keeps_units_legends_and_data_sources(imported):
    def element(title, look, *queries):
        own = [
            {
                "spec": {
                    "query": {
                        "kind": "DataQuery",
                        "group": group,
                        "spec": {"expr": q, "legendFormat": legend},
                    }
                }
            }
            for group, q, legend in queries
        ]
        config = {"group": look, "spec": {"fieldConfig": {"defaults": {"unit": "ms"}}}}
        return {"spec": {"title": title, "data": {"spec": {"queries": own}}, "vizConfig": config}}

    metrics = "victoriametrics-metrics-datasource"
    elements = {
        "a": element(
            "Site",
            "timeseries",
            ("prometheus", "min(status)", "best"),
            (metrics, "max(status)", "worst"),
        ),
        "b": element("Heat", "heatmap", ("prometheus", "rate(took_seconds_bucket[5m])", "")),
        "c": element("Logs", "logs", ("loki", '{job="a"}', "")),
    }
    drafted = imported({"kind": "Dashboard", "spec": {"title": "Two", "elements": elements}})
    assert {n: m.unit for n, m in drafted.metrics.items()} == {
        "site_best": "ms",
        "site_worst": "ms",
    }
    assert "Heat: it is a heatmap" in drafted.printed
    assert "Logs: its data source is loki" in drafted.printed


def test_config_maps_are_opened_and_a_file_with_nothing_in_it_refuses_no_other(add, home, url):
    data = {
        "a.json": json.dumps(dashboard(Requests=ALL)),
        "b.yml": yaml.dump(rules({"alert": "Hot", "expr": "temperature > 90"})),
        "c.ini": "[server]",
    }
    files = {
        "maps.yaml": {"kind": "ConfigMapList", "items": [{"kind": "ConfigMap", "data": data}]},
        "empty.yml": {"groups": [{"name": "none", "rules": None}]},
        "service.yaml": {"kind": "Service"},
    }
    for name, document in files.items():
        (home / name).write_text(yaml.dump(document))
    drafted = add(*files, url, at=ADDED_AT)
    assert list(drafted.metrics) == ["requests", "hot"]
    assert "service.yaml: it holds no Prometheus alert rules" in drafted.printed


@pytest.mark.parametrize(
    "line",
    ["{{- if .Values.rules.create }}", 'a: "{{ $.Release.Name }}"', 'a: {{ include "x" . }}'],
)
def test_a_helm_template_is_told_what_it_is(home, line):
    (home / "a.yaml").write_text(f"# {{{{ .Values.a }}}}\n\n{line}\ngroups: []\n")
    assert "a.yaml:3: is a Helm template" in run("add", "web", "a.yaml", code=2).stderr


def test_after_an_import_with_no_url_no_command_contacts_anything(home, monkeypatch):
    def refuse(*_):
        raise AssertionError

    (home / "a.json").write_text(json.dumps(dashboard(Requests=ALL)))
    (home / "b.json").write_text(json.dumps(dashboard(Errors=BAD)))
    monkeypatch.setattr("socket.socket.connect", refuse)
    for name, file in (("web", "a.json"), ("web", "b.json"), ("other", "a.json")):
        assert "Fill in `url`" in run("add", name, file, code=0).stdout
    assert "'url' is not an HTTP address" in run("check", "web", code=2).output
    with serve(lambda _: {}) as server:
        assert "'url' is still empty" in run("add", "web", "a.json", server.url, code=2).stderr
