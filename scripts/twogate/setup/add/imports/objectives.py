"""Sloth, OpenSLO and Pyrra objectives, as error ratios whose burn rate is judged."""

import re
from collections.abc import Mapping
from typing import Any

from twogate.setup.add.imports.queries import Importer, at, is_promql_source, items_at, text_at
from twogate.sources.guess import Draft
from twogate.sources.prometheus import promql

# Each step is fetched by itself; the long and the short window are made from the steps.
_WINDOW = re.compile(r"\[\s*(?:\{\{[^}]*\}\}|(?:\d+[smhdwy])+)\s*\]|\[\s*\{\{[^}]*\}\}(?=\s*:)")
_BREACHES = {"lt": ">=", "lte": ">", "gt": "<=", "gte": "<"}  # of an objective's `op`


class _UnreadableError(Exception):
    """Why one objective is left out."""


def is_sloth(document: Mapping[str, Any]) -> bool:
    return bool(items_at(document, "slos") or items_at(document, "spec", "slos"))


def is_openslo(document: Mapping[str, Any]) -> bool:
    return text_at(document, "apiVersion").startswith("openslo")


def is_pyrra(document: Mapping[str, Any]) -> bool:
    return text_at(document, "kind") == "ServiceLevelObjective" and "spec" in document


def read_pyrra(documents: list[dict[str, Any]], importer: Importer) -> None:
    importer.begin("Pyrra objectives")
    for document in documents:
        title, indicator = text_at(document, "metadata", "name"), at(document, "spec", "indicator")
        forms = ("ratio", "latency", "latencyNative", "bool_gauge", "boolGauge")
        sli = next(filter(None, (at(indicator, form) for form in forms)), None)
        by = f"by ({', '.join(map(str, items_at(sli, 'grouping')))})"
        bad, good, total = (
            f"sum {by} (rate({metric}[$step]))" if (metric := text_at(sli, key, "metric")) else ""
            for key in ("errors", "success", "total")
        )
        quick = re.fullmatch(r"(\d+(?:\.\d+)?)(ms|s|m)", text_at(sli, "latency"))
        if total and (bad or good):
            ratio = _failing_share(bad, good, total)
        elif total and quick:
            seconds = float(quick[1]) * {"ms": 0.001, "s": 1, "m": 60}[quick[2]]
            ratio = f"1 - histogram_fraction(0, {seconds:g}, {total})"
            total = f"histogram_count({total})"
        elif gauge := text_at(sli, "metric"):
            ratio = f"1 - avg {by} (avg_over_time({gauge}[$step]))"
        else:
            importer.leave_out(title, "its indicator has no metrics")
            continue
        service = text_at(document, "metadata", "labels", "pyrra.dev/service")
        _add(importer, title, service, text_at(document, "spec", "target"), ratio, total)


def read_sloth(documents: list[dict[str, Any]], importer: Importer) -> None:
    importer.begin("Sloth objectives")
    for document in documents:
        spec = document if "slos" in document else document["spec"]
        service = text_at(spec, "service")
        for slo in items_at(spec, "slos"):
            title = f"{service} {text_at(slo, 'name')}"
            bad = _sloth_query(slo, "events", "error_query", "errorQuery")
            total = _sloth_query(slo, "events", "total_query", "totalQuery")
            raw = _sloth_query(slo, "raw", "error_ratio_query", "errorRatioQuery")
            ratio = _failing_share(bad, "", total) if bad and total else raw
            if ratio:
                _add(importer, title, service, text_at(slo, "objective"), ratio, total)
            else:
                importer.leave_out(title, "its SLI is a plugin or has no queries")


def _sloth_query(slo: object, form: str, key: str, kubernetes_key: str) -> str:
    return _per_step(text_at(slo, "sli", form, key) or text_at(slo, "sli", form, kubernetes_key))


def read_openslo(documents: list[dict[str, Any]], importer: Importer) -> None:
    importer.begin("OpenSLO objectives")
    named = {(text_at(d, "kind"), text_at(d, "metadata", "name")): at(d, "spec") for d in documents}
    for (kind, name), spec in named.items():
        objectives = items_at(spec, "objectives") if kind == "SLO" else []
        for objective in objectives:
            title = f"{name} {text_at(objective, 'displayName')}" if len(objectives) > 1 else name
            try:
                ratio, total = _error_ratio(_indicator(objective, spec, named), objective, named)
            except _UnreadableError as error:
                importer.leave_out(title, str(error))
                continue
            is_sliced = text_at(spec, "budgetingMethod").lower() == "timeslices"
            if is_sliced and " bool " not in ratio:  # the target is then a share of time
                if (least := promql.constant(text_at(objective, "timeSliceTarget"))) is None:
                    importer.leave_out(title, "it counts time slices, but has no timeSliceTarget")
                    continue
                ratio, total = f"({ratio}) > bool {1 - least:.10g}", ""
            share = promql.constant(text_at(objective, "target"))
            percent = f"{100 * share:.10g}" if share else text_at(objective, "targetPercent")
            _add(importer, title, text_at(spec, "service"), percent, ratio, total)


def _add(
    importer: Importer, title: str, service: str, percent: str, ratio: str, total: str
) -> None:
    if not re.fullmatch(r"\d+(\.\d+)?", percent) or not 1 < float(percent) < 100:
        return importer.leave_out(title, "its target is not a share of more than 1% and under 100%")
    of_service: Draft = {"component": service} if service else {}
    table: Draft = {"kind": "errors", **of_service, "unit": "ratio", "objective": float(percent)}
    empty = importer.empty_selectors(ratio)
    # Failures may be yet to come. With no bucket or no successes, the ratio is always wrong.
    is_of_successes = "1 - ((" in ratio[:8]
    if lost := [each for each in empty if is_of_successes or re.search(r"\ble=", each)]:
        return importer.leave_out(title, f"the server has no series {lost[0]}")
    count = len(importer.plan.metrics)
    name = importer.add(title, table | {"query": ratio, "volume": total})
    if len(importer.plan.metrics) > count:
        importer.awaited += empty
    elif name in (each["name"] for each in importer.plan.metrics):
        importer.leave_out(title, f"it has the same query and target as {name}")


def _indicator(objective: object, spec: object, named: Mapping[tuple[str, str], Any]) -> object:
    """An objective's SLI: in itself in v1alpha, and inline or by name in later versions."""
    if at(objective, "ratioMetrics") or at(objective, "ratioMetric"):
        return objective
    for holder in (objective, spec):
        if inline := at(holder, "indicator") or at(holder, "sli"):
            return at(inline, "spec") or inline
        if name := text_at(holder, "indicatorRef") or text_at(holder, "sliRef"):
            if ("SLI", name) not in named:
                raise _UnreadableError(f"the SLI {name} is in none of the files given")
            return named["SLI", name]
    raise _UnreadableError("it has no indicator")


def _error_ratio(
    indicator: object, objective: object, named: Mapping[tuple[str, str], Any]
) -> tuple[str, str]:
    """The query for the share that is bad, and the one for all events if there is one."""
    if measure := _query(at(indicator, "thresholdMetric"), named):
        breach = _BREACHES.get(text_at(objective, "op"))
        value = promql.constant(text_at(objective, "value"))
        if not breach or value is None:
            raise _UnreadableError("it has a thresholdMetric, but no op and value")
        return f"({measure}) {breach} bool {value:.12g}", ""
    ratio = at(indicator, "ratioMetric") or at(indicator, "ratioMetrics")
    good, bad, total, raw = (
        _per_step(_query(at(ratio, key), named)) for key in ("good", "bad", "total", "raw")
    )
    if at(ratio, "counter") or at(ratio, "incremental"):
        good, bad, total = map(_growth, (good, bad, total))
    if raw:
        return (raw if text_at(ratio, "rawType") == "failure" else f"1 - ({raw})"), ""
    if not total or not (good or bad):
        raise _UnreadableError("its indicator lacks a query for good, bad or total")
    return _failing_share(bad, good, total), total


def _query(metric: object, named: Mapping[tuple[str, str], Any]) -> str:
    source = at(metric, "metricSource") or metric
    reference = text_at(source, "metricSourceRef") or text_at(source, "dataSourceRef")
    kind = (
        text_at(source, "type")
        or text_at(source, "source")
        or text_at(named.get(("DataSource", reference)), "type")
    )
    if not is_promql_source(kind):
        raise _UnreadableError(f"its data source is {kind}, not Prometheus")
    paths = (("spec", "query"), ("spec", "promql"), ("spec",), ("query",))
    return next(filter(None, (text_at(source, *path) for path in paths)), "")


def _per_step(query: str) -> str:
    windowed = _WINDOW.sub(lambda found: "[$step]" if found[0].endswith("]") else "[$step", query)
    return promql.without_comments(windowed)


def _growth(counter: str) -> str:
    """A counter's rate. A bare one is summed too, so that good and total have the same labels."""
    if "[" in counter or not counter:
        return counter
    rate = promql.wrapped(counter, lambda each: f"rate({each}[$step])")
    return f"sum({rate})" if promql.selectors(counter) == [counter] else rate


def _failing_share(bad: str, good: str, total: str) -> str:
    """A query for the share that fails, from `bad` or else `good`. No series counts as zero."""
    share = f"(({bad or good}) or 0 * ({total})) / ({total})"
    return share if bad else f"1 - {share}"
