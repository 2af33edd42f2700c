"""Source `datadog`: the v1 timeseries query API."""

import os
import re
import shlex
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np

from twogate.base.errors import SourceError
from twogate.base.http import Client, HttpError, Reply, is_http_url, origin
from twogate.base.secrets import secret
from twogate.base.times import DAY, MINUTE, duration
from twogate.model.series import Healthcheck, Metric, Series
from twogate.sources.backend import (
    Answer,
    Backend,
    BadQueryError,
    DownError,
    Labels,
    Samples,
    SavedSeries,
)
from twogate.sources.grid import Grid, finished
from twogate.sources.guess import Draft, counts_trouble, draft, shortlist

SITES = (
    *(f"{prefix}datadoghq.com" for prefix in ("", "us3.", "us5.", "ap1.", "ap2.", "uk1.")),
    *("datadoghq.eu", "ddog-gov.com", "us2.ddog-gov.com"),
)
AGGREGATES = ("avg", "min", "max", "sum", "count")

_MOST_STEPS = 1_200  # at about 1,500 Datadog silently widens the buckets
_QUERIES_A_CALL = 10  # calls are what is rate-limited; more would overflow a URL
_KEPT_S = 455 * DAY
_TERM = re.compile(
    r"(?:(?P<space>\w[\w.]*):)?[A-Za-z][\w.]*\s*\{[^{}]*\}(?:\s*by\s*\{[^{}]*\})?"
    r"(?P<modifiers>(?:\s*\.\w+\([^()]*\))*)"
)
_ROLLUP = re.compile(r"\.rollup\(\s*(?:(?P<how>[a-z]+)\s*,?)?\s*(?P<seconds>\d+)?\s*\)")
# Datadog polls the clouds for these, so they arrive up to 20 minutes late.
_FROM_A_CLOUD = re.compile(r"(?<![\w.{,])(?:aws|gcp|azure)\.")
_COUNTS = (".hits", ".errors", ".count")
_IF_EMPTY = "Check the metric's name and tags, and the site."


def connect(healthcheck: Healthcheck) -> "Datadog":
    return Datadog(healthcheck)


class Datadog(Backend):
    source_keys = ("site", "url", "scope", "api_key_env", "app_key_env")
    metric_keys = ("aggregate",)

    def __init__(self, healthcheck: Healthcheck) -> None:
        is_late = any(_FROM_A_CLOUD.search(each.query or each.name) for each in healthcheck.metrics)
        super().__init__(healthcheck, delay_s=(20 if is_late else 2) * MINUTE)
        settings = self.settings
        site = settings.choice("site", SITES, os.environ.get("DD_SITE") or SITES[0])
        usual = os.environ.get("DD_HOST") or f"https://api.{site}"
        self.url = settings.text("url", usual).rstrip("/")
        if not is_http_url(self.url) or "@" in self.url or "?" in self.url:
            raise settings.error("url", "'url' is not a plain HTTP address", "Fix or delete it.")
        self.scope = settings.text("scope", "*")
        longer = "DD_APPLICATION_KEY" in os.environ and "DD_APP_KEY" not in os.environ
        self._key_variables = {
            "DD-API-KEY": settings.text("api_key_env", "DD_API_KEY"),
            "DD-APPLICATION-KEY": settings.text(
                "app_key_env", "DD_APPLICATION_KEY" if longer else "DD_APP_KEY"
            ),
        }
        self.validate(healthcheck.metrics)

    def query_of(self, metric: Metric) -> str:
        """The query with each of its terms rolled up to the step."""
        table, step_s = metric.settings, self.step_s(metric)
        query = " ".join((metric.query or metric.name).split())
        if "{" not in query:
            query = f"{'' if ':' in query else 'avg:'}{query}{{{self.scope}}}"
        if "," in _outside_brackets(query):
            remedy = "Give each its own [[metric]]."
            raise table.error("query", "this is several queries, joined by commas", remedy)
        chosen = table.choice("aggregate", AGGREGATES) if "aggregate" in table else ""

        def rolled_up(term: re.Match[str]) -> str:
            own = _ROLLUP.search(term["modifiers"])
            if own and own["seconds"] and int(own["seconds"]) != step_s:
                problem = f"the query rolls up to {own['seconds']} s, but the step is {step_s} s"
                raise table.error(
                    "query", problem, f'Add step = "{duration(int(own["seconds"]))}".'
                )
            counts = metric.sparse or ".as_" in term["modifiers"]
            usual = "max" if metric.counter else "sum" if counts else "avg"
            how = f"{(own and own['how']) or chosen or usual}, "
            is_percentile = re.fullmatch(r"p[\d.]+", term["space"] or "")
            rollup = f".rollup({'' if is_percentile else how}{step_s})"
            return _ROLLUP.sub(rollup, term[0]) if own else term[0] + rollup

        return _TERM.sub(rolled_up, query)

    def batch_size(self, grid: Grid) -> int:
        return _QUERIES_A_CALL

    def read(self, batch: Sequence[Metric], grid: Grid) -> Sequence[Answer]:
        gathered = [Samples(metric, grid, _IF_EMPTY) for metric in batch]
        query = ",".join(map(self.query_of, batch))
        _, kept = grid.split(_KEPT_S // grid.step_s)
        for piece in kept.pieces(_MOST_STEPS):
            body = self._call("query", _range_form(query, piece), may_be_empty=len(batch) == 1)
            _gather(body, gathered, piece)
        return gathered

    def discover(self, at: float) -> list[Draft]:
        tags = {} if self.scope == "*" else {"tag_filter": self.scope.replace(",", " AND ")}
        names = self._call("metrics", {"from": int(at - DAY), **tags}).get("metrics") or []
        own = (name for name in sorted(names) if not name.startswith("datadog."))
        return shortlist(_draft(name, self.scope) for name in own)

    def reproduce(self, series: Series, after: float, until: float) -> str:
        _, grid = finished(after, until, self.step_s(series.metric)).split(_MOST_STEPS)
        words = ["curl", "-sSG", shlex.quote(f"{self.url}/api/v1/query")]
        for header, variable in self._key_variables.items():
            words += ["-H", f'"{header}: ${variable if variable.isidentifier() else "KEY"}"']
        for key, value in _range_form(self.query_of(series.metric), grid).items():
            words += ["--data-urlencode", shlex.quote(f"{key}={value}")]
        return " ".join(words)

    @cached_property
    def _client(self) -> Client:
        keys = {header: secret(variable) for header, variable in self._key_variables.items()}
        return Client("Datadog", self.url, keys, self.timeout_s, wait_rule=_rate_limit_wait)

    def _call(self, path: str, form: Mapping[str, object], may_be_empty: bool = False) -> Any:
        try:
            body = self._client.get(f"api/v1/{path}", params=form).json()
        except HttpError as error:
            if may_be_empty and error.status == 422 and "no data" in error.problem.lower():
                return {}
            if error.status in (400, 413, 414, 422):
                raise BadQueryError(error.problem, error.remedy) from None
            raise
        if not isinstance(body, dict) or not body.keys() & {"status", "metrics", "errors"}:
            raise DownError(f"{origin(self.url)} does not answer as Datadog does", "Check the URL.")
        if body.get("status", "ok") != "ok" or body.get("errors"):
            said = body.get("error") or body.get("errors") or body["status"]
            raise BadQueryError(f"Datadog refused the query: {said}")
        return body


def _range_form(query: str, grid: Grid) -> dict[str, object]:
    return {"from": grid.start, "to": grid.last, "query": query}


def _gather(body: Any, gathered: Sequence[Samples], piece: Grid) -> None:
    for entry, labels, starts, values in _read_series(body):
        if len(gathered) > 1 and entry.get("query_index") not in range(len(gathered)):
            raise BadQueryError("the reply does not say which query a series belongs to")
        _refuse_wider(entry.get("interval") or 0, piece.step_s)
        # The bucket that starts at `to` is unfinished, or belongs to the next piece.
        ends = np.add(starts, piece.step_s)
        inside = (piece.first <= ends) & (ends <= piece.last)
        samples = gathered[entry["query_index"] if len(gathered) > 1 else 0]
        samples.add(labels, ends[inside], np.array(values, float)[inside])


def read_saved(body: Any) -> Iterator[SavedSeries]:
    """Each series of a reply that was saved in a file. Raises SourceError."""
    for entry, labels, starts, values in _read_series(body):
        yield str(entry.get("metric") or "value"), labels, starts, values


def _read_series(body: Any) -> Iterator[tuple[Any, Labels, list[float], list[float | None]]]:
    """Each entry with its tags, the start of each bucket, and its values."""
    try:
        for entry in body.get("series") or []:
            labels = dict(tag.partition(":")[::2] for tag in entry.get("tag_set") or [])
            starts = [ms / 1000 for ms, _ in entry["pointlist"]]
            values = [None if value is None else float(value) for _, value in entry["pointlist"]]
            yield entry, labels, starts, values
    except (LookupError, TypeError, ValueError, AttributeError):
        raise SourceError("Datadog sent a result that cannot be read") from None


def _refuse_wider(interval: float, step_s: int) -> None:
    """Raises if the buckets are wider than the step, since no band could judge their sums."""
    width_s = interval / 1000 if interval >= 1000 * step_s else interval  # both units are seen
    if width_s > step_s:
        problem = f"Datadog gave {duration(width_s)} buckets in place of {duration(step_s)}"
        raise BadQueryError(problem, f'Set step = "{duration(width_s)}", or ask for less history.')


def _rate_limit_wait(reply: Reply) -> float | None:
    seconds = reply.headers.get("x-ratelimit-reset", "")
    return float(seconds) if reply.status == 429 and seconds.isdecimal() else None


def _outside_brackets(query: str) -> str:
    replaced = 1
    while replaced:
        query, replaced = re.subn(r"\([^(){}]*\)|\{[^{}]*\}", "", query)
    return query


def _draft(name: str, scope: str) -> Draft:
    if not name.endswith(_COUNTS):
        return draft(name, f"avg:{name}{{{scope}}}")
    table = draft(name, f"sum:{name}{{{scope}}}.as_count()")
    return table | ({"sparse": True} if counts_trouble(name) else {})
