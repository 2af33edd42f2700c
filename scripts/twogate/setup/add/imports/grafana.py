"""The Prometheus queries of a Grafana dashboard's JSON."""

import re
from collections.abc import Iterator, Mapping
from typing import Any

from twogate.base.text import listed
from twogate.setup.add.imports.panels import add_panel
from twogate.setup.add.imports.queries import Importer, at, is_promql_source, items_at, text_at
from twogate.sources.prometheus import promql

_VARIABLE = re.compile(r"\$([A-Za-z_]\w*)|\$\{(\w+)(?::[^}]*)?\}|\[\[(\w+)(?::\w+)?\]\]")
_WINDOW = re.compile(rf"\[\s*(?:{_VARIABLE.pattern})[a-z]*\s*(?=[\]:])")  # [$__rate_interval]
_SHORT_RATE = re.compile(r"((?:rate|increase) ?\([^()]*)\[(?:\d\ds|[1-5]m)\]")
_UNITS = {
    **{unit: unit for unit in ("s", "ms", "ns", "bytes")},
    **dict.fromkeys(("reqps", "ops", "cps", "rps", "wps", "iops"), "/s"),
    **{"percent": "%", "percentunit": "ratio", "decbytes": "bytes", "Bps": "B/s", "µs": "us"},
}
_NOT_PANELS = ("annotations", "templating", "variables", "links")


def is_dashboard(document: Mapping[str, Any]) -> bool:
    dashboard = _unwrapped(document)
    rows = items_at(dashboard, "rows")
    return "panels" in dashboard or "elements" in dashboard or any(at(r, "panels") for r in rows)


def read_dashboards(documents: list[dict[str, Any]], importer: Importer) -> None:
    for dashboard in map(_unwrapped, documents):
        importer.begin(f"Grafana dashboard {text_at(dashboard, 'title')}")
        values = _saved_values(dashboard)
        targets = list(_targets(dashboard, {}, ""))
        queries = " ".join(_WINDOW.sub("", target["expr"]) for _, target, _ in targets)
        used = sorted(
            {_name_of(variable) for variable in _VARIABLE.finditer(queries)} & values.keys()
        )
        if used:
            saved = listed([f"{name} = {'|'.join(values[name])}" for name in used], most=8)
            importer.plan.advice.append(
                f"Only what the dashboard was saved with is watched: {saved}."
            )
        for panel, target, source in targets:
            title = _title(panel, target, sum(each is panel for each, _, _ in targets) > 1)
            form = {text_at(panel, "type"), text_at(target, "format")}
            form |= {text_at(panel, "vizConfig", key) for key in ("group", "kind")}
            query = _filled(target["expr"], values)
            if not is_promql_source(source):
                importer.leave_out(title, f"its data source is {source}, not Prometheus")
            elif unknown := re.search(r"\$(?!step\b)[{A-Za-z_]\w*", query):
                importer.leave_out(title, f"the dashboard has no saved value for {unknown[0]}")
            elif _shows_a_fact(query):
                importer.leave_out(title, "it shows a fact, such as a version, not a measurement")
            elif "heatmap" in form:
                importer.leave_out(title, "it is a heatmap, whose series are buckets")
            else:
                add_panel(importer, title, _unfiltered(query), _unit(panel))


def _unwrapped(document: Mapping[str, Any]) -> Mapping[str, Any]:
    """The dashboard itself, which Grafana's APIs return under `dashboard` or `spec`."""
    inner = document.get("dashboard") or document.get("spec")
    return inner if isinstance(inner, dict) else document


def _targets(node: object, panel: Any, source: str) -> Iterator[tuple[Any, Any, str]]:
    """Each query that is shown, with its panel and its data source's type, however deep it lies."""
    if isinstance(node, list):
        for each in node:
            yield from _targets(each, panel, source)
    elif isinstance(node, dict) and not (node.get("hide") or node.get("hidden")):
        panel = node if "title" in node or "targets" in node else panel
        source = text_at(node, "datasource", "type") or source
        if at(node, "spec", "expr"):  # a query of the second schema
            source = text_at(node, "group") or text_at(node, "kind").replace("DataQuery", source)
        if isinstance(node.get("expr"), str) and node["expr"].strip():
            yield panel, node, source
        for key, value in node.items():
            if key not in _NOT_PANELS:
                yield from _targets(value, panel, source)


def _saved_values(dashboard: Mapping[str, Any]) -> dict[str, list[str]]:
    """What each variable was set to. One that was set to All, or to nothing, has no entry."""
    values = {}
    for each in items_at(dashboard, "templating", "list") + items_at(dashboard, "variables"):
        variable = at(each, "spec") or each
        current = at(variable, "current", "value")
        if not current and text_at(variable, "type") == "constant":
            current = text_at(variable, "query")
        chosen = [str(one) for one in (current if isinstance(current, list) else [current]) if one]
        if chosen and not any(one.startswith("$") or one == "All" for one in chosen):
            values[text_at(variable, "name")] = chosen
    return values


def _filled(expr: str, values: Mapping[str, list[str]]) -> str:
    """The query with its variables filled in, less the matchers on those with no value."""

    def value_of(variable: re.Match[str]) -> str:
        if not (chosen := values.get(_name_of(variable))):
            return f"${_name_of(variable)}"  # the braces of ${name} would read as a selector's
        joined = chosen[0] if len(chosen) == 1 else f"({promql.alternatives(chosen)})"
        return joined.replace("\\", "\\\\").replace('"', '\\"')

    query = _WINDOW.sub("[$step", promql.without_comments(expr))
    # A chart has a point every few seconds. A step must take in all of its five minutes.
    query = re.sub(r"\birate\b", "rate", _SHORT_RATE.sub(r"\1[$step]", query))
    query = _VARIABLE.sub(value_of, query)
    return promql.rewritten(query, keep=lambda matcher: not _VARIABLE.search(matcher[2]))


def _name_of(variable: re.Match[str]) -> str:
    return variable[1] or variable[2] or variable[3]


def _unfiltered(query: str) -> str:
    """The query without an outer `topk` or `> 0`, under which series would come and go."""
    if top := re.fullmatch(r"(?:top|bottom)k ?\( ?\d+ ?,(.*)\)", query):
        query = top[1] if len(promql.outermost(f"({top[1]})", arithmetic=True)) == 1 else query
    parts = promql.outermost(query)
    return parts[0] if parts[1:] in ([">", "0"], ["!=", "0"]) else query


def _title(panel: object, target: object, has_others: bool) -> str:
    title = text_at(panel, "title")
    if has_others or not title:
        title += " " + re.sub(r"\{\{.*?\}\}|__auto", "", text_at(target, "legendFormat"))
    words = " ".join(_VARIABLE.sub("", title).split())
    return words or promql.split_selector([*promql.selectors(text_at(target, "expr")), ""][0])[0]


def _unit(panel: object) -> str:
    older = [*items_at(panel, "yaxes"), panel][0]  # where a graph or a singlestat keeps it
    look = at(panel, "vizConfig", "spec") or panel
    written = text_at(look, "fieldConfig", "defaults", "unit") or text_at(older, "format")
    return _UNITS.get(written, "")


def _shows_a_fact(query: str) -> bool:
    """Whether it shows an uptime, or an `_info` metric that is not only joined for its labels."""
    names = " ".join(promql.split_selector(each)[0] for each in promql.selectors(query))
    return bool(re.search(r"^\S+_info\b|(start|boot)_time|uptime", names))
