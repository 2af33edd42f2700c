"""Prometheus alert rules, as queries with hard thresholds that are tested every minute."""

import re
from collections.abc import Mapping
from typing import Any

from twogate.base.times import HOUR, parse_duration
from twogate.model.conditions import Condition
from twogate.setup.add.imports.meaning import described
from twogate.setup.add.imports.queries import Importer, at, items_at, text_at
from twogate.sources.backend import quoted, series_name
from twogate.sources.guess import Draft, component_setting
from twogate.sources.prometheus import promql

_MIRRORED = {">": "<", "<": ">", ">=": "<=", "<=": ">=", "==": "=="}
_DEEPEST, _LONGEST = 4, 20_000  # how far recording rules are written out, in levels and characters
_SEVERITIES = {
    "critical": r"crit\w*|page\w*|fatal|emergency|disaster|(p|sev)[-_]?[01]",
    "medium": r"warn\w*|medium|minor|average|(p|sev)[-_]?3",
    "low": r"info\w*|low|notice|ticket|debug|(p|sev)[-_]?[45]",
    "none": r"none",
}


def has_rules(document: Mapping[str, Any]) -> bool:
    """Whether it is a file of rules, even if its groups are empty."""
    return any(
        (isinstance(each, dict) and "name" in each) or at(each, "rules")
        for each in _groups(document)
    )


def read_rules(documents: list[dict[str, Any]], importer: Importer) -> None:
    importer.begin("Prometheus alert rules")
    rules = [r for each in documents for g in _groups(each) for r in items_at(g, "rules")]
    # A ruler may never have run these files, so what they record may not be on the server.
    recorded: dict[str, list[object]] = {}
    for rule in rules:
        if (name := text_at(rule, "record")) and not importer.has(name):
            recorded.setdefault(name, []).append(rule)
    for rule in rules:
        if not text_at(rule, "record"):
            _read_alert(rule, _inlined(text_at(rule, "expr"), recorded), importer)


def _groups(document: Mapping[str, Any]) -> list[Any]:
    """The groups of a rule file, or of the Prometheus operator's PrometheusRule."""
    return items_at(document, "groups") or items_at(document, "spec", "groups")


def _read_alert(rule: object, expr: str, importer: Importer) -> None:
    title, lasting = text_at(rule, "alert") or text_at(rule, "title"), text_at(rule, "for")
    if not title or not expr:
        return importer.leave_out(title or "A rule", "it lacks `alert` or `expr`")
    if not promql.selectors(expr):
        return importer.leave_out(title, "it names no metric, so it would always fire")
    try:
        for_s = 0 if lasting in ("", "0") else parse_duration(lasting)
    except ValueError:
        return importer.leave_out(title, f"`for: {lasting}` is not a duration")
    written = text_at(rule, "labels", "severity").strip() or text_at(
        rule, "labels", "sloth_severity"
    )
    severity = next(
        (s for s, words in _SEVERITIES.items() if re.fullmatch(words, written, re.I)), "high"
    )
    if severity == "none":
        return importer.leave_out(title, "its severity is none, so it is meant for nobody")
    if "absent" not in expr and (stranger := importer.stranger(expr)):
        return importer.leave_out(title, f"the server has no {stranger}")
    if "absent" in expr and importer.has("up"):  # no ruler runs while the server is not scraping
        expr = f"({expr}) and on () up"
    # Any rule fires for each series that its query gives. The 0 shows that it was evaluated.
    firing: Draft = {"query": f"group without () ({expr}) or on () vector(0)"}
    table, op, limit = _measured(title, expr, importer) or (firing, ">", 0)
    side = Condition("", op, limit).side
    table |= {"kind": "other", "role": "context", "worse": side, "alert": severity, "step": "1m"}
    labels = {key: text_at(rule, "labels", key) for key in ("service", "component", "app")}
    stated = {key: value for key, value in labels.items() if value and "{{" not in value}
    if component := component_setting(series_name("", stated), stated):
        table["component"] = component
    runbook = text_at(rule, "annotations", "runbook_url") or text_at(rule, "annotations", "runbook")
    if runbook and "{{" not in runbook:
        table["runbook"] = runbook
    if name := importer.add(title, table):
        importer.plan.thresholds.append((name, Condition("", op, limit, for_s)))
        names = (promql.split_selector(each)[0] for each in promql.selectors(expr))
        importer.awaited += [n for n in names if n and importer.catalog and not importer.has(n)]


def _measured(title: str, expr: str, importer: Importer) -> tuple[Draft, str, float] | None:
    """For a rule that compares one query with one number: its table, and that comparison."""
    parts = promql.outermost(expr)
    if len(parts) != 3 or parts[1] not in _MIRRORED:
        return None
    query, op, limit = parts[0], parts[1], promql.constant(parts[2])
    if limit is None:
        query, op, limit = parts[2], _MIRRORED[op], promql.constant(parts[0])
    if (
        limit is None
        or query.startswith("bool")
        or (importer.catalog and not importer.tried(query, HOUR))
    ):
        return None
    unit = described(title, query).get("unit")
    return {"query": query} | ({"unit": unit} if unit else {}), op, limit


def _inlined(expr: str, recorded: Mapping[str, list[object]]) -> str:
    """The query with what each recording rule would record in place of its name."""

    def written_out(text: str) -> str:
        selector = promql.selectors(text)[0]
        name, matchers = promql.split_selector(selector)
        parts = [_recorded(rule, matchers) for rule in recorded.get(name, ())]
        if not any(parts):
            return text
        before, _, after = text.partition(selector)
        after = re.sub(r"^ ?\[([^]:]*)\]", r"[\1:]", after)  # a range of it takes a subquery
        return f"{before}({' or '.join(filter(None, parts))}){after}"

    expr = promql.without_comments(expr)
    for _ in range(_DEEPEST):
        expr = promql.wrapped(expr, written_out) if len(expr) < _LONGEST else expr
    return expr


def _recorded(rule: object, matchers: list[promql.Matcher]) -> str:
    """A query for the rule's series that these matchers pick. Empty if its labels rule it out."""
    query, own = f"({promql.without_comments(text_at(rule, 'expr'))})", at(rule, "labels")
    labels = {str(k): str(v) for k, v in own.items()} if isinstance(own, dict) else {}
    if not all(promql.picks(each, labels[each[0]]) for each in matchers if each[0] in labels):
        return ""
    for label, value in labels.items():
        query = _labelled(query, label, value.replace("$", "$$"))
    for label, sign, literal in (each for each in matchers if each[0] not in labels):
        # An expression takes no matcher, so those of its series that match are marked.
        pattern = promql.unquoted(literal)
        pattern = pattern if "~" in sign else promql.alternatives([pattern])
        marked, mark = (
            _labelled(query, "_m", "1", label, pattern),
            _labelled("vector(1)", "_m", "1"),
        )
        query = _labelled(
            f"{marked} {'and' if sign[0] == '=' else 'unless'} on (_m) {mark}", "_m", ""
        )
    return query


def _labelled(query: str, label: str, value: str, source: str = "", pattern: str = "") -> str:
    return f"label_replace({query}, {', '.join(map(quoted, (label, value, source, pattern)))})"
