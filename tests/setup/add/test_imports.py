import json

import numpy as np
import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

from support import run, run_json, servers, tree
from support.backends import START, points
from twogate.base.times import DAY, HOUR, iso
from twogate.setup.add.imports import import_documents
from twogate.setup.add.imports.meaning import described
from twogate.setup.add.imports.queries import Importer

LEARNED_AT, FAULT_AT = START + 2 * DAY, START + 2 * DAY + 6 * HOUR
MINUTES = np.arange(1, (2 * 24 + 8) * 60)
IN_FAULT = START + 60 * MINUTES > FAULT_AT
NOISE = np.random.default_rng(5)


def counter(per_minute):
    return points(np.cumsum(NOISE.poisson(per_minute, len(MINUTES))), 60)


SERIES = {
    'http_requests_total{job="cart",code="200"}': counter(3000),
    'http_requests_total{job="cart",code="500"}': counter(np.where(IN_FAULT, 150, 1)),
    'http_requests_total{job="search",code="200"}': counter(3000),
    'took_seconds_bucket{job="cart",le="1"}': counter(100),
    'took_seconds_bucket{job="cart",le="+Inf"}': counter(104),
    'took_seconds_count{job="cart"}': counter(104),
    'queue_depth{job="mailer"}': points(np.where(IN_FAULT, 130, 0) + 100 + MINUTES % 7, 60),
    'queue_limit{job="mailer"}': points(200 + 0 * MINUTES, 60),
}
FAILED = 'sum(rate(http_requests_total{job="cart",code=~"5.."}[{{.window}}]))'
TOTAL = 'sum(rate(http_requests_total{job="cart"}[{{.window}}]))'


def panel(title, expr, unit="", **more):
    return {
        "title": title,
        "targets": [{"expr": expr}],
        "fieldConfig": {"defaults": {"unit": unit}},
    } | more


DASHBOARD = {
    "title": "Cart",
    "annotations": {"list": [{"expr": "changes(up[1m])"}]},
    "templating": {
        "list": [
            {"name": "job", "current": {"value": ["cart", "search"]}},
            {"name": "instance", "current": {"value": "$__all"}},
        ]
    },
    "panels": [
        panel(
            "Requests ($job)",
            'sum by (job) (rate(http_requests_total{job=~"${job:regex}", instance=~"$instance"}'
            "[$__rate_interval]))",
            "reqps",
        ),
        {
            "type": "row",
            "title": "Closed row",
            "panels": [
                panel(
                    "Share of 500s",
                    'sum by (job) (rate(http_requests_total{code=~"5.."}[$interval]))'
                    " / sum by (job) (rate(http_requests_total[$interval]))",
                ),
                panel(
                    "Slowest",
                    "histogram_quantile(0.9, sum by (le) (rate(took_seconds_bucket[5m])))",
                ),
            ],
        },
        panel("Logs", '{job="cart"} |= "error"', datasource={"type": "loki"}),
        panel("Heat", "sum by (le) (rate(took_seconds_bucket[5m]))", type="heatmap"),
        panel("Gone", "sum(retired_metric)"),
        panel("Typo", "sum(rate(http_requests_total[5m])"),
        panel("Top", "topk($most, queue_depth)"),
        {"title": "Hidden", "targets": [{"expr": "queue_limit", "hide": True}]},
    ],
}
RULES = """
groups:
  - name: cart
    rules:
      - record: job:failures:ratio
        expr: |
          sum by (job) (rate(http_requests_total{code=~"5.."}[5m]))  # server errors only
            / sum by (job) (rate(http_requests_total[5m]))
      - alert: HighErrorRate
        expr: job:failures:ratio > (14.4 * 0.001)
        for: 10m
        annotations: {runbook_url: "https://example.com/errors"}
      - {alert: QueueDeep, expr: 200 < queue_depth}
      - {alert: QueueVeryDeep, expr: queue_depth > 1e3, for: 1h30m}
      - {alert: QueueOverLimit, expr: queue_depth > on (job) queue_limit}
      - {alert: SearchFails, expr: 'rate(http_requests_total{job="search",code="500"}[5m]) > 1'}
      - {alert: MailerGone, expr: 'absent(queue_depth{job="mailer"})'}
      - {alert: Watchdog, expr: vector(1)}
"""


def sloth(**sli):
    slos = [{"name": "availability", "objective": 99.9, "sli": sli}]
    return [{"version": "prometheus/v1", "service": "cart", "slos": slos}]


def source_of(query):
    return {"metricSource": {"type": "Prometheus", "spec": {"query": query}}}


def openslo(version="v1", **spec):
    spec = {"service": "cart", "objectives": [{"target": 0.999}]} | spec
    name = {"name": "cart-availability"}
    return {"apiVersion": f"openslo/{version}", "kind": "SLO", "metadata": name, "spec": spec}


GOOD, ALL = 'http_requests_total{job="cart",code="200"}', 'http_requests_total{job="cart"}'
RATIO = {"ratioMetric": {"counter": True, "good": source_of(GOOD), "total": source_of(ALL)}}
OLD_RATIO = {
    key: {"source": "prometheus", "query": q} for key, q in (("good", GOOD), ("total", ALL))
}
OBJECTIVES = {
    "sloth": sloth(events={"error_query": FAILED, "total_query": TOTAL}),
    "sloth raw": sloth(raw={"error_ratio_query": f"{FAILED} / {TOTAL}"}),
    "sloth in Kubernetes": [
        {
            "kind": "PrometheusServiceLevel",
            "spec": sloth(events={"errorQuery": FAILED, "totalQuery": TOTAL})[0],
        }
    ],
    "openslo": [openslo(indicator={"spec": RATIO})],
    "openslo by reference": [
        openslo(indicatorRef="ok"),
        {"apiVersion": "openslo/v1", "kind": "SLI", "metadata": {"name": "ok"}, "spec": RATIO},
    ],
    "openslo of bad events": [
        openslo(
            indicator={
                "spec": {"ratioMetric": {"bad": source_of(FAILED), "total": source_of(TOTAL)}}
            }
        )
    ],
    "openslo v1alpha": [
        openslo(
            "v1alpha",
            objectives=[{"target": 0.999, "ratioMetrics": OLD_RATIO | {"incremental": True}}],
        )
    ],
}


@pytest.fixture(scope="module")
def url():
    with servers.prometheus(SERIES) as server:
        yield server.url


def saved(home, name, text):
    (home / name).write_text(text)
    return name


def findings_in_the_fault():
    run("refresh", "web", "--at", iso(LEARNED_AT), code=0)
    run("check", "web", "--at", iso(FAULT_AT), code=0)
    return run_json("check", "web", "--at", iso(FAULT_AT + 2400), code=1)["reports"][0]["findings"]


@pytest.mark.parametrize("wrapper", [lambda board: board, lambda board: {"dashboard": board}])
def test_a_dashboard_gives_its_working_queries_and_says_why_it_left_each_other(
    add, home, url, wrapper
):
    drafted = add(saved(home, "cart.json", json.dumps(wrapper(DASHBOARD))), url, at=LEARNED_AT)
    assert {name: (metric.kind, metric.unit) for name, metric in drafted.metrics.items()} == {
        "requests": ("traffic", "/s"),
        "share_of_500s": ("errors", "ratio"),
        "slowest": ("latency", "s"),
        "slowest_events": ("traffic", "/s"),
        "share_of_500s_events": ("traffic", "/s"),
    }
    assert drafted.metrics["slowest"].volume == "slowest_events"
    assert drafted.metrics["share_of_500s"].volume == "share_of_500s_events"
    assert drafted.latest("slowest_events")[""] == pytest.approx(104 / 60, rel=0.2)
    assert list(drafted.latest("requests").keys() - {"cart"}) == ["search"]
    assert "saved with is watched: job = cart|search." in drafted.printed
    assert drafted.latest("share_of_500s")["search"] == 0
    for reason in (
        "Logs: its data source is loki",
        "Heat: it is a heatmap",
        "Gone: the server has no retired_metric",
        "parse error",
        "no saved value for $most",
    ):
        assert reason in drafted.printed
    assert [(each["component"], each["subject"]) for each in findings_in_the_fault()] == [
        ("cart", 'share_of_500s{job="cart"}')
    ]


def test_alert_rules_become_queries_and_hard_thresholds(add, home, url):
    drafted = add(url, saved(home, "alerts.yml", RULES), at=LEARNED_AT)
    thresholds = (home / "references" / "baselines.md").read_text()
    for row in (
        "high_error_rate | > 0.0144 for 10m",
        "queue_deep | > 200",
        "queue_deep | > 1000 for 90m",
    ):
        assert f"| web | {row} |" in thresholds
    assert drafted.metrics["high_error_rate"].runbook == "https://example.com/errors"
    assert "Watchdog: it names no metric" in drafted.printed
    breached = [each for each in findings_in_the_fault() if each["kind"] == "threshold"]
    assert {(each["component"], each["subject"].partition("{")[0]) for each in breached} == {
        ("cart", "high_error_rate"),
        ("mailer", "queue_deep"),
        ("mailer", "queue_over_limit"),
    }
    after_the_data = run_json("check", "web", "--at", iso(FAULT_AT + 3 * HOUR), code=1)
    assert "mailer_gone" in [each["subject"] for each in after_the_data["reports"][0]["findings"]]


@pytest.mark.parametrize("form", OBJECTIVES)
def test_an_objective_that_burns_its_budget_is_a_finding(add, home, url, form):
    drafted = add(saved(home, "slo.yaml", yaml.dump_all(OBJECTIVES[form])), url, at=LEARNED_AT)
    assert drafted.metrics["cart_availability"].objective == pytest.approx(0.999)
    (finding,) = findings_in_the_fault()
    assert (finding["component"], finding["subject"]) == ("cart", "cart_availability")
    assert finding["numbers"]["burn_rate"] > 14.4


def test_an_objective_on_a_threshold_counts_the_steps_that_breach_it(add, home, url):
    indicator = {"spec": {"thresholdMetric": source_of("max(queue_depth)")}}
    slo = openslo(indicator=indicator, objectives=[{"op": "lt", "value": 200, "target": 0.99}])
    drafted = add(saved(home, "slo.yaml", yaml.dump(slo)), url, at=FAULT_AT + 300)
    assert drafted.series("cart_availability")[0].values.tolist() == [0, 0, 1]


def test_files_are_added_to_a_healthcheck_that_exists_and_only_once(add, home, url):
    before = add(url, at=LEARNED_AT).text
    after = add(saved(home, "alerts.yml", RULES), at=LEARNED_AT)
    assert after.text.startswith(before)
    assert "queue_over_limit" in after.metrics
    files = tree(home)
    assert "Added 0 metrics" in add("alerts.yml", at=LEARNED_AT).printed
    assert tree(home) == files


def test_with_no_url_the_homes_one_server_is_used_or_else_none_is_asked(add, home, url):
    untried = add(saved(home, "cart.json", json.dumps(DASHBOARD)))
    assert "the queries were not tried" in untried.printed
    assert "gone" in untried.metrics
    (home / "healthchecks" / "web.md").unlink()
    run("add", "other", url, "--at", iso(LEARNED_AT), code=0)
    assert "gone" not in add("cart.json", at=LEARNED_AT).metrics


@pytest.mark.parametrize(
    ("name", "text", "problem"),
    [
        ("a.yml", "scrape_configs: []", "a.yml: holds no Prometheus alert rules"),
        ("a.yml", "a: 1\n---\ngroups: [\n", "a.yml:4: invalid YAML"),
        ("a.json", json.dumps(DASHBOARD)[:-9], "a.json:1: "),
        ("a.yml", yaml.dump_all(sloth(plugin={"id": "x"})), "its SLI is a plugin"),
        ("a.yml", yaml.dump(openslo(indicatorRef="x")), "the SLI x is in none of the files"),
    ],
)
def test_a_file_that_gives_nothing_is_refused_with_the_reason(home, name, text, problem):
    assert problem in run("add", "web", saved(home, name, text), code=2).stderr
    assert not list((home / "healthchecks").iterdir())


def damaged(node, choose):
    if choose(st.integers(0, 25)) == 0:
        return choose(st.sampled_from([None, "", "(", "a[", "${x", 7, True, [], {}, ["x"], [{}]]))
    if isinstance(node, dict):
        return {key: damaged(value, choose) for key, value in node.items()}
    return [damaged(each, choose) for each in node] if isinstance(node, list) else node


@given(st.data())
def test_a_document_of_any_shape_gives_metrics_or_reasons_and_never_a_crash(data):
    whole = [DASHBOARD, yaml.safe_load(RULES), *(d for each in OBJECTIVES.values() for d in each)]
    documents = [{key: damaged(v, data.draw) for key, v in each.items()} for each in whole]
    import_documents(documents, importer := Importer(None))
    names = [table["name"] for table in importer.plan.metrics]
    assert len(names) == len(set(names))
    assert {name for name, _ in importer.plan.thresholds} <= set(names)


@pytest.mark.parametrize("title", ["By status", "Request duration count"])
def test_the_rate_of_a_histograms_count_is_traffic(title):
    query = "sum by (code) (rate(http_server_request_duration_seconds_count[5m]))"
    assert described(title, query)["kind"] == "traffic"
