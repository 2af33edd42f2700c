"""Source `prometheus`: range queries, also against Mimir, Thanos and VictoriaMetrics."""

import base64
import shlex
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any
from urllib.parse import unquote, urlencode, urlsplit

from twogate.base import limits
from twogate.base.http import Client, HttpError, is_http_url
from twogate.base.secrets import secret
from twogate.base.times import iso
from twogate.model.components import component_of, template_labels
from twogate.model.series import Healthcheck, Metric, Series
from twogate.sources.backend import Answer, Backend, DownError, Labels, Samples, quoted, series_name
from twogate.sources.grid import Grid, finished
from twogate.sources.guess import Draft
from twogate.sources.prometheus.catalog import Catalog
from twogate.sources.prometheus.discovery import drafts
from twogate.sources.prometheus.promql import (
    AGGREGATES,
    fixed_labels,
    label_name,
    per_step,
    selects_many_names,
    with_first_samples,
    without_comments,
    without_exporter,
)
from twogate.sources.prometheus.recent import COUNTED_S, at_scrape_rate, can_narrow, scrapes_query
from twogate.sources.prometheus.reply import checked_data, parsed, read_series
from twogate.sources.urls import prometheus_base

_MOST_STEPS = 10_000  # the server refuses more than 11,000
_FIRST_STEPS = 1_000  # enough for a check, before it is known how many series there are
_POINTS_A_REPLY = 200_000
_REPLY_BYTES = 16 * limits.MIB  # parsed, JSON takes ten times its size
_WHOLE_OR_NOTHING = {"partial_response": "false", "deny_partial_response": "1"}
# VictoriaMetrics would repeat an older sample in place of those of the last 30 seconds.
_NO_COPIES = {"latency_offset": "1ms"}
_COUNTED_AT_ONCE = 25  # metrics, in one query that counts their scrapes
_THIS_MACHINE = ("localhost", "127.0.0.1", "::1")
_FORM = {"Content-Type": "application/x-www-form-urlencoded"}
_IF_EMPTY = "Check the metric's name and labels, and that a rate's range spans two scrapes."


def connect(healthcheck: Healthcheck) -> "Prometheus":
    return Prometheus(healthcheck)


class Prometheus(Backend):
    source_keys = ("url", "tenant", "token_env", "user", "password_env", "ca_file", "match")
    metric_keys = ("aggregate", "labels")

    def __init__(self, healthcheck: Healthcheck) -> None:
        super().__init__(healthcheck, delay_s=0)
        settings, written = self.settings, self.settings.text("url")
        if not is_http_url(written):
            remedy = 'Write, for example, url = "http://localhost:9090".'
            raise settings.error("url", "'url' is not an HTTP address", remedy)
        parts = urlsplit(written)
        self.url = prometheus_base(written)
        self.user = settings.text("user", unquote(parts.username or ""))
        self._password = unquote(parts.password or "")
        self.password_env = settings.text("password_env", "")
        self.token_env = settings.text("token_env", "")
        self.tenant = settings.text("tenant", "")
        ca_file = settings.text("ca_file", "")
        self.ca_file = str(healthcheck.root / ca_file) if ca_file else ""
        if ca_file and not (healthcheck.root / ca_file).exists():
            raise settings.error("ca_file", f"there is no file {ca_file}", "Check the path.")
        self._labels: dict[str, Labels] = {}  # of each series fetched, for `reproduce`
        self._is_victoria = False  # known from its first reply
        self.validate(healthcheck.metrics)

    def query_of(self, metric: Metric) -> str:
        table = metric.settings
        table.texts("labels")
        if metric.alert:  # evaluated as a ruler would, for which a division by zero may fire
            rule = without_comments(metric.query or metric.name)
            return f"clamp({rule}, -1e18, 1e18)" if "/" in rule else rule
        chosen = table.choice("aggregate", AGGREGATES) if "aggregate" in table else ""
        default = "last" if metric.counter else "sum" if metric.sparse else "avg"
        query, step_s = without_exporter(metric.query or metric.name), self.step_s(metric)
        if metric.kind in ("errors", "availability", "traffic"):
            query = with_first_samples(query, step_s)
        return per_step(query, step_s, chosen, default)

    def read(self, batch: Sequence[Metric], grid: Grid) -> Sequence[Answer]:
        (metric,) = batch
        samples, query = (
            Samples(_with_fixed_component(metric), grid, _IF_EMPTY),
            self.query_of(metric),
        )
        rest, steps, most = grid, _FIRST_STEPS, _MOST_STEPS
        while rest:
            earlier, piece = rest.split(steps)
            try:
                found = self.query_range(query, piece, metric.name)
            except HttpError as error:
                if len(piece) == 1 or not _asks_too_much(error):
                    raise
                steps = most = max(1, len(piece) // 4)
                continue
            self._gather(found, samples)
            rest, steps = earlier, min(most, max(1, _POINTS_A_REPLY // max(len(samples), 1)))
        return [samples]

    def scraped(self, metrics: Sequence[Metric], after: float, until: float) -> list[Metric]:
        """Each metric that was scraped much more often than its step, at each such rate."""
        own = [metric for metric in metrics if can_narrow(metric, self.step_s(metric))]
        back_s = int(until - after) // COUNTED_S * COUNTED_S
        grid = Grid(int(until) - back_s, int(until), COUNTED_S)
        found = []
        for first in range(0, len(own), _COUNTED_AT_ONCE):
            some = own[first : first + _COUNTED_AT_ONCE]
            reply = read_series(self.query_range(scrapes_query(some), grid))
            for labels, _, counts in reply:
                if metric := {str(n): m for n, m in enumerate(some)}.get(labels.get("n", "")):
                    step_s = self.step_s(metric)
                    found.append(at_scrape_rate(metric, step_s, counts.max(), self._is_victoria))
        return list({(metric.name, metric.step_s): metric for metric in found if metric}.values())

    def discover(self, at: float) -> list[Draft]:
        catalog = Catalog(self, at)
        return drafts(catalog, catalog.names)

    def query_range(self, query: str, grid: Grid, subject: str = "") -> Any:
        span = {"start": grid.first, "end": grid.last, "step": grid.step_s}
        return self.call(
            "query_range", {"query": query, **span, **_WHOLE_OR_NOTHING, **_NO_COPIES}, subject
        )

    def remote_write(self, url: str, body: bytes) -> None:
        """The source's credentials go with it only if `url` is on the same server."""
        headers = {
            "Content-Type": "application/x-protobuf",
            "Content-Encoding": "snappy",
            "X-Prometheus-Remote-Write-Version": "0.1.0",
        }
        self._client.post(url, data=body, headers=headers, repeatable=True)

    def reproduce(self, series: Series, after: float, until: float) -> str:
        query = self.query_of(series.metric)
        if labels := self._labels.get(series.name):
            only = "vector(1)"
            for label, value in sorted(labels.items()):
                literal = quoted(value.replace("$", "$$"))
                only = f'label_replace({only}, {quoted(label)}, {literal}, "", "")'
            query = f"({query}) and on ({', '.join(map(label_name, sorted(labels)))}) {only}"
        _, grid = finished(after, until, self.step_s(series.metric)).split(_MOST_STEPS)
        words = ["curl", "-sS", shlex.quote(f"{self.url}/api/v1/query_range")]
        if self.ca_file:
            words += ["--cacert", shlex.quote(self.ca_file)]
        if self.tenant:
            words += ["-H", shlex.quote(f"X-Scope-OrgID: {self.tenant}")]
        if self.token_env.isidentifier():
            words += ["--oauth2-bearer", f'"${self.token_env}"']
        elif self.user:
            password = f':"${self.password_env}"' if self.password_env.isidentifier() else ""
            words += ["-u", shlex.quote(self.user) + password]
        span = f"start={iso(grid.first)}&end={iso(grid.last)}&step={grid.step_s}"
        return " ".join([*words, shlex.join(["-d", span, "--data-urlencode", f"query={query}"])])

    @cached_property
    def _client(self) -> Client:
        headers = {"X-Scope-OrgID": self.tenant} if self.tenant else {}
        if self.token_env:
            headers["Authorization"] = f"Bearer {secret(self.token_env)}"
        elif self.user:
            password = secret(self.password_env) if self.password_env else self._password
            pair = base64.b64encode(f"{self.user}:{password}".encode()).decode()
            headers["Authorization"] = f"Basic {pair}"
        if urlsplit(self.url).hostname in _THIS_MACHINE:  # where compressing only costs time
            headers["Accept-Encoding"] = "identity"
        options: dict[str, Any] = {"reply_bytes": _REPLY_BYTES, "ca_file": self.ca_file}
        return Client("Prometheus", self.url, headers, self.timeout_s, **options)

    def call(
        self, path: str, form: Mapping[str, object], subject: str = "", method: str = "POST"
    ) -> Any:
        content: dict[str, Any] = {"params": form}
        if method != "GET":
            content = {"data": urlencode(form, doseq=True).encode(), "headers": _FORM}
        reply = self._client.request(method, f"api/v1/{path}", repeatable=True, **content)
        self._is_victoria = "x-server-hostname" in reply.headers
        body = (path == "query_range" and parsed(reply.body)) or reply.json()
        if not isinstance(body, dict) or "status" not in body:
            remedy = "Check the URL; Mimir's ends in /prometheus."
            raise DownError(f"{reply.peer} does not answer as Prometheus does", remedy)
        data, warnings = checked_data(body, reply.peer)
        for warning in warnings:
            self.note(f"{subject}: {warning}")
        return data

    def _gather(self, found: Any, samples: Samples) -> None:
        metric = samples.metric
        query = metric.query or metric.name
        fixed, keeps_name = fixed_labels(query), selects_many_names(query)
        chosen = metric.settings.texts("labels") if "labels" in metric.settings else None
        for all_labels, times, values in read_series(found):
            labels = {
                label: value
                for label, value in all_labels.items()
                if (label in chosen if chosen is not None else fixed.get(label) != value)
                and (label != "__name__" or keeps_name)
            }
            self._labels[samples.add(labels, times, values)] = labels


def _with_fixed_component(metric: Metric) -> Metric:
    """The metric, with the labels that its query fixes filled into its component's template."""
    fixed, component = fixed_labels(metric.query), metric.component
    for field in (f"{{{label}}}" for label in template_labels(component) if label in fixed):
        component = component.replace(field, component_of(series_name("", fixed), field))
    return replace(metric, component=component)


def _asks_too_much(error: HttpError) -> bool:
    """Whether Prometheus, Mimir or VictoriaMetrics refused a query for its size."""
    complaints: tuple[str, ...] = ("too many samples", "exceeds the limit", "exceeded the maximum")
    complaints += ("cannot select more than", "cannot process more than", "not enough memory")
    return error.status == 413 or any(words in error.problem for words in complaints)
