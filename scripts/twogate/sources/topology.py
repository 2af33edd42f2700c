"""Calls and changes that a healthcheck's `[[calls]]` and `[[changes]]` tables find by a query."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import cast, get_args

import numpy as np

from twogate.base.settings import Settings
from twogate.base.text import one_line
from twogate.base.times import HOUR, MINUTE
from twogate.model.changes import Call, Change, ChangeKind
from twogate.model.components import component_of
from twogate.model.series import Healthcheck, Metric, Series
from twogate.sources import metric_source

_MOST_STEPS = 2_000
_BEFORE_S = HOUR  # how far back to look for what a change replaced
_GONE_STEPS = 10  # a version that is missing for fewer steps than this has only missed a scrape
_SAME_CHANGE_S = 15 * MINUTE  # a rollout shows as a generation, a version and several restarts
_TELLING = {"restart": 0, "deploy": 1}  # any other kind says more than these


def fetch_calls(
    healthcheck: Healthcheck, after: float, until: float
) -> tuple[list[Call], list[str]]:
    """Who called whom in this time, and a note on each query that failed."""
    calls: set[Call] = set()
    notes: list[str] = []
    for table in _queried(healthcheck, "calls"):
        ends = [f"{{{table.text(key)}}}" for key in ("caller", "callee")]
        step_s = _step_s(after, until, 5 * MINUTE)
        for series in _fetched(healthcheck, "calls", table, (after, until, step_s), notes):
            caller, callee = (component_of(series.name, end) for end in ends)
            if caller and callee and caller != callee:
                calls.add((caller, callee))
    return sorted(calls), notes


def fetch_changes(
    healthcheck: Healthcheck, after: float, until: float
) -> tuple[list[Change], list[str]]:
    """The changes in this time, oldest first, and a note on each query that failed."""
    changes: list[Change] = []
    notes: list[str] = []
    step_s = _step_s(after, until, MINUTE)
    for table in _queried(healthcheck, "changes"):
        template = table.text("component", healthcheck.defaults.component)
        owned: dict[str, list[Series]] = {}
        steps = (after - _BEFORE_S, until, step_s)
        for series in _fetched(healthcheck, "changes", table, steps, notes):
            owned.setdefault(component_of(series.name, template), []).append(series)
        for component, own in owned.items():
            if label := table.text("label", ""):
                kind, found = "version", _new_values(own, label, step_s)
            else:
                kind, found = "deploy", _rises(own, table.text("what", "deploy"))
            chosen = cast(ChangeKind, table.choice("kind", get_args(ChangeKind), kind))
            changes += [Change(at, chosen, one_line(what, 120), component) for at, what in found]
    return [change for change in _merged(changes) if change.at > after], notes


def validate_queries(healthcheck: Healthcheck) -> None:
    """Raises InputError for a mistake in the tables, so that it shows before any incident."""
    for table in _queried(healthcheck, "calls"):
        table.allow(("query", "caller", "callee"))
        for key in ("query", "caller", "callee"):
            table.text(key)
    for table in healthcheck.settings.tables("changes"):
        table.allow(("query", "component", "label", "what", "kind"))
        table.choice("kind", get_args(ChangeKind), "deploy")
        for key in ("query", *table.values):
            table.text(key)


def _queried(healthcheck: Healthcheck, key: str) -> list[Settings]:
    return [table for table in healthcheck.settings.tables(key) if "query" in table]


def _step_s(after: float, until: float, least_s: float) -> float:
    return least_s * (1 + (until - after) // (least_s * _MOST_STEPS))


def _fetched(
    healthcheck: Healthcheck,
    key: str,
    table: Settings,
    steps: tuple[float, float, float],
    notes: list[str],
) -> Iterator[Series]:
    after, until, step_s = steps
    metric = Metric(key, query=table.text("query"), step_s=step_s, settings=table.only("query"))
    for item in metric_source(healthcheck).fetch([metric], after, until):
        if isinstance(item, Series):
            yield item
        else:
            notes.append(f"The {key} of the query at {table.where} are not known: {item.why}")


def _new_values(own: Sequence[Series], label: str, step_s: float) -> Iterator[tuple[float, str]]:
    """Each time that a value of the label appears, or comes back, where there had been another."""
    seen: dict[str, list[float]] = {}
    for series in own:
        if value := series.labels.get(label):
            seen.setdefault(value, []).extend(series.times)
    times = {value: np.unique(each) for value, each in seen.items()}
    for value, present in times.items():
        absences = np.diff(present, prepend=-np.inf)
        for index in np.flatnonzero(absences > _GONE_STEPS * step_s):
            start, left = present[index], present[index] - absences[index]
            # It replaces whichever other value was seen last while it was away.
            meanwhile = {
                other: each[(each > left) & (each < start)] for other, each in times.items()
            }
            others = [(each[-1], each[0], other) for other, each in meanwhile.items() if len(each)]
            if others:
                word = "version" if label.endswith(("version", "revision")) else label
                yield float(start), f"{word} {max(others)[2]} to {value}"


def _rises(own: Sequence[Series], what: str) -> Iterator[tuple[float, str]]:
    for series in own:
        for at in series.times[1:][np.diff(series.values) > 0]:
            yield float(at), what


def _merged(changes: Sequence[Change]) -> list[Change]:
    """One change for each rollout, dated by its first sign and named by its most telling one."""
    kept: list[Change] = []
    latest: dict[str, int] = {}  # the index of each component's latest change
    for change in sorted(changes, key=lambda change: (change.at, change.what)):
        index = latest.get(change.component, -1)
        is_near = index >= 0 and change.at - kept[index].at <= _SAME_CHANGE_S
        if not is_near or (change.kind == kept[index].kind == "version" and change != kept[index]):
            latest[change.component] = len(kept)
            kept.append(change)
        elif _TELLING.get(change.kind, 2) > _TELLING.get(kept[index].kind, 2):
            kept[index] = replace(change, at=kept[index].at)
    return kept
