"""First `[[metric]]` tables for a source, from its metrics' names and numbers.

`model.kinds` decides what a name means. A table states only what differs from its kind's defaults.
"""

import re
from collections.abc import Collection, Iterable, Mapping
from typing import cast

import numpy as np

from twogate.judge.prepare import is_counter, share_unit
from twogate.model.components import component_of, labels_of
from twogate.model.kinds import KINDS, WHOLES, Kind, guess, kind_of
from twogate.model.series import Series
from twogate.sources.file.cells import unit_in_name

Draft = dict[str, object]

MOST_DRAFTS = 20  # few enough for a person to read through
_STEADY = 0.95  # of a limit's steps; a column of each step's maximum moves far more often
_LIMIT = {"total", "max", "limit", "size", "capacity", "quota"}
_TAKEN = {"used", "usage", "use", "busy"}
_IN_USE = {*_TAKEN, "in", "active", "current", "open"}
_REQUESTS = re.compile(r"(?i)request|rps|qps")


def draft(name: str, query: str, unit: str = "", **more: object) -> Draft:
    """A table for a backend's metric. One whose name says nothing is context."""
    table = guessed(name, unit)
    quiet = {"role": "context"} if table["kind"] == "other" else {}
    return {**table, "name": plain_name(name), **quiet, "query": query, **more}


def guessed(name: str, unit: str = "") -> Draft:
    found = guess(name, unit)
    table: Draft = {"name": name, "kind": found.kind}
    if found.unit:
        table["unit"] = found.unit
    if found.worse != KINDS[found.kind].worse:
        table["worse"] = found.worse
    if found.limit is not None:
        table["limit"] = int(found.limit)
    return table


def plain_name(name: str) -> str:
    return re.sub(r"[^\w.-]+", "_", name).strip("_.-") or "metric"


def component_setting(subject: str, fixed: Collection[str] = ()) -> str:
    """`component` for a metric with this series: a template such as `{host}` if a label names it,
    and the name itself if that label is one of the `fixed`, which all its series share."""
    component = component_of(subject)
    templates = (f"{{{label}}}" for label in labels_of(subject) if label not in fixed)
    return component and next(
        (t for t in templates if component_of(subject, t) == component), component
    )


def counts_trouble(name: str) -> bool:
    return kind_of(name) == "errors"


def is_impact(table: Mapping[str, object]) -> bool:
    """Whether it can be a finding by itself."""
    role = table.get("role", KINDS[cast(Kind, table.get("kind", "other"))].role)
    return role == "impact" or "limit" in table


def shortlist(drafts: Iterable[Draft]) -> list[Draft]:
    """The few drafts to keep: impact first, with room left for context."""
    unique: dict[str, Draft] = {}
    for each in drafts:
        unique.setdefault(str(each["name"]).lower(), each)
    impact = [each for each in unique.values() if is_impact(each)]
    context = [each for each in unique.values() if not is_impact(each)]
    room = MOST_DRAFTS - min(len(context), MOST_DRAFTS // 3)
    return with_impact([*impact[:room], *context][:MOST_DRAFTS])


def with_impact(tables: list[Draft]) -> list[Draft]:
    """The tables, all made impact if none is, so that there can be a finding."""
    if any(map(is_impact, tables)):
        return tables
    return [{**table, "role": "impact"} for table in tables]


def guess_tables(examples: Iterable[tuple[Series, str]]) -> list[Draft]:
    """A file's tables. Each series stands for its metric, and comes with its cells' unit."""
    tables, steady = [], set()
    for series, unit in examples:
        tables.append(_table(series, unit or unit_in_name(series.metric.name)))
        if len(series) > 1 and np.mean(np.diff(series.values) == 0) > _STEADY:
            steady.add(series.metric.name)
    requests: dict[object, list[object]] = {}
    for table in tables:
        if table["kind"] == "traffic" and _REQUESTS.search(str(table["name"])):
            requests.setdefault(table.get("component"), []).append(table["name"])
    for table in tables:
        volumes = requests.get(table.get("component"), [])
        if table["kind"] == "errors" and table.get("unit") in WHOLES and len(volumes) == 1:
            table["volume"] = volumes[0]
    return with_impact(_with_limits(tables, steady))


def _with_limits(tables: list[Draft], steady: Collection[object]) -> list[Draft]:
    """The tables, with `disk_total_gb` made the limit of `disk_used_gb`, and the like."""
    words = [(table, set(re.split(r"[\W_]+", str(table["name"]).lower()))) for table in tables]
    limits = {frozenset(own - _LIMIT): table for table, own in words if len(own & _LIMIT) == 1}
    for table, own in words:
        limit = limits.get(frozenset(own - _IN_USE))
        stocks = ("capacity", "resource", "other") if own & _TAKEN else ("capacity", "resource")
        is_stock = table["kind"] in stocks and "limit" not in table
        if limit and is_stock and "counter" not in table and limit["name"] in steady:
            table.update(kind="capacity", limit=limit["name"])
            limit.update(kind="resource")
    return tables


def _table(series: Series, unit: str) -> Draft:
    table = guessed(series.metric.name, unit or share_unit(series))
    if component := component_setting(series.name, labels_of(series.metric.name)):
        table["component"] = component
    if is_counter(series, table["kind"]):
        table["counter"] = True
    return table
