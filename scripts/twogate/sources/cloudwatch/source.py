"""Source `cloudwatch`: statistics, percentiles and metric math through GetMetricData."""

import json
import shlex
import threading
import time
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import islice
from typing import Any

import numpy as np

from twogate.base.errors import SourceError, missing_extra
from twogate.base.http import is_http_url, origin
from twogate.base.times import DAY, HOUR, MINUTE, duration, iso
from twogate.model.series import Healthcheck, Metric, Series
from twogate.sources.backend import (
    Answer,
    Backend,
    BadQueryError,
    DownError,
    Labels,
    Samples,
    StrainError,
    failed,
)
from twogate.sources.cloudwatch.queries import (
    ANY,
    STATISTIC_KEYS,
    Query,
    dimensions_of,
    parse_query,
)
from twogate.sources.cloudwatch.reply import messages, points
from twogate.sources.grid import Grid, finished
from twogate.sources.guess import Draft, counts_trouble, draft, shortlist

_TRIES = 3
_NOT_ALLOWED = ("AccessDenied", "Token", "Signature", "Unrecognized", "Throttl")

_QUERIES_A_CALL = 500
_POINTS_A_BATCH = 100_800  # one page
_FEWEST_STEPS_TO_SPLIT = 200  # a search finds at most 500 series, so fewer steps always fit a page
_KEPT_S = {1: 3 * HOUR, MINUTE: 15 * DAY, 5 * MINUTE: 63 * DAY, HOUR: 455 * DAY}  # by period
_SHORT_PERIODS = (1, 5, 10, 20, 30)
_MOST_LISTED = 5_000  # when drafting
_COUNTS = ("count", "requests", "invocations", "errors", "throttles", "failures")
_IF_EMPTY = "Check the region and namespace, and that the dimensions are exactly those published."


class Api:
    def __init__(self, profile: str, region: str, url: str, timeout_s: float) -> None:
        self.profile, self.region, self.url, self.timeout_s = profile, region, url, timeout_s
        self._client: Any = None
        self._lock = threading.Lock()

    def published(
        self, namespace: str, name: str, dimensions: Mapping[str, str | None]
    ) -> Iterator[tuple[str, dict[str, str]]]:
        """Names and dimensions of the metrics that have these dimensions (None: any value)."""
        filters = [{"Name": k} | ({"Value": v} if v else {}) for k, v in dimensions.items()]
        wanted = {"Namespace": namespace, "MetricName": name, "Dimensions": filters}
        for page in self.pages("list_metrics", {key: it for key, it in wanted.items() if it}):
            for found in page["Metrics"]:
                own = {each["Name"]: each["Value"] for each in found.get("Dimensions", [])}
                if all(k in own and v in (None, own[k]) for k, v in dimensions.items()):
                    yield found["MetricName"], own

    def pages(self, operation: str, request: Mapping[str, Any]) -> Iterator[Any]:
        try:
            from botocore import exceptions
            from botocore.parsers import ResponseParserError
        except ImportError:
            raise missing_extra("CloudWatch", "aws") from None

        try:
            for page in self._connected().get_paginator(operation).paginate(**request):
                if not page.keys() & {"Metrics", "MetricDataResults"}:
                    raise DownError("the endpoint does not answer as CloudWatch does", "Check it.")
                yield page
        except exceptions.ClientError as error:
            raise _refusal(error.response) from None
        except exceptions.ConnectionError:
            where = origin(self._client.meta.endpoint_url) if self._client else "its endpoint"
            remedy = "Check the region and the network."
            raise DownError(f"CloudWatch at {where} cannot be reached", remedy) from None
        except exceptions.HTTPClientError:
            raise StrainError(f"CloudWatch did not answer within {self.timeout_s:g} s") from None
        except exceptions.ParamValidationError as error:
            raise BadQueryError(f"CloudWatch cannot take this query: {error}") from None
        except (exceptions.BotoCoreError, ResponseParserError, ValueError, KeyError) as error:
            remedy = "Check the region, the profile and the credentials."
            raise DownError(f"CloudWatch cannot be used: {error}", remedy) from None

    def _connected(self) -> Any:
        import boto3
        from botocore.config import Config

        with self._lock:  # a client may be shared by threads, but making one may not
            if self._client is None:
                config = Config(
                    connect_timeout=min(10, self.timeout_s),
                    read_timeout=self.timeout_s,
                    retries={"mode": "standard", "total_max_attempts": _TRIES},
                )
                session = boto3.Session(
                    profile_name=self.profile or None, region_name=self.region or None
                )
                url = self.url or None
                self._client = session.client("cloudwatch", endpoint_url=url, config=config)
        return self._client


def _refusal(response: Mapping[str, Any]) -> SourceError:
    code, message = (response.get("Error", {}).get(key) or "" for key in ("Code", "Message"))
    status = response.get("ResponseMetadata", {}).get("HTTPStatusCode", 0)
    problem = f"CloudWatch answered {code or status}: {message[:300]}"
    if status in (401, 403) or any(word in code for word in _NOT_ALLOWED):
        remedy = "The credentials need cloudwatch:GetMetricData and cloudwatch:ListMetrics."
        return DownError(problem, "Try again later." if "Throttl" in code else remedy)
    return StrainError(problem) if status >= 500 else BadQueryError(problem)


def connect(healthcheck: Healthcheck) -> "CloudWatch":
    return CloudWatch(healthcheck)


@dataclass
class _Reading:
    """One metric's part in a batch."""

    query: Query
    samples: Samples
    scale: float = 1
    fault: SourceError | None = None


_Asked = dict[str, tuple[_Reading, Labels]]  # by query Id


class CloudWatch(Backend):
    source_keys = ("region", "profile", "url", "namespace", "dimensions")
    metric_keys = (*STATISTIC_KEYS, "inputs")

    def __init__(self, healthcheck: Healthcheck) -> None:
        super().__init__(healthcheck, delay_s=3 * MINUTE)  # the newest minutes read low
        profile, region, url = (self.settings.text(key, "") for key in ("profile", "region", "url"))
        if url and not is_http_url(url):
            raise self.settings.error("url", "'url' is not an HTTP address", "Fix or delete it.")
        self.api = Api(profile, region, url, self.timeout_s)
        self._labels: dict[str, Labels] = {}  # of each series fetched, for `reproduce`
        self.validate(healthcheck.metrics)

    def query_of(self, metric: Metric) -> Query:
        step_s = self.step_s(metric)
        if step_s % MINUTE and step_s not in _SHORT_PERIODS:
            table = metric.settings if "step" in metric.settings else self.settings
            problem = f"CloudWatch has no period of {duration(step_s)}"
            raise table.error("step", problem, "Use whole minutes.")
        return parse_query(metric, self.settings)

    def batch_size(self, grid: Grid) -> int:
        return max(1, min(_QUERIES_A_CALL, _POINTS_A_BATCH // max(len(grid), 1)))

    def read(self, batch: Sequence[Metric], grid: Grid) -> Sequence[Answer]:
        readings = [_Reading(self.query_of(m), Samples(m, grid, _IF_EMPTY)) for m in batch]
        self._fill(readings, grid)
        empty = [each for each in readings if not each.samples.has_points and not each.fault]
        if empty and (kept := _still_kept(grid, time.time())):
            self._fill_coarser(empty, grid, kept)
        return [
            failed(each.samples.metric, each.fault) if each.fault else each.samples
            for each in readings
        ]

    def discover(self, at: float) -> list[Draft]:
        fixed = dimensions_of(self.settings)
        wanted = {name: None if value == ANY else value for name, value in fixed.items()}
        listed = self.api.published(self.settings.text("namespace"), "", wanted)
        broadest: dict[str, list[str]] = {}
        for name, dimensions in islice(listed, _MOST_LISTED):
            keys = list(dimensions)
            broadest[name] = min(broadest.get(name, keys), keys, key=lambda k: (len(k), sorted(k)))
        return shortlist(
            _draft(name, {key: fixed.get(key, ANY) for key in keys}, fixed)
            for name, keys in sorted(broadest.items())
        )

    def reproduce(self, series: Series, after: float, until: float) -> str:
        query, grid = (
            self.query_of(series.metric),
            finished(after, until, self.step_s(series.metric)),
        )
        known = self._labels.get(series.name, {})
        labels = {
            n: known.get(n, ANY) for each in query.inputs.values() for n in each.open_dimensions
        }
        api = self.api
        options = {
            "--region": api.region,
            "--profile": api.profile,
            "--endpoint-url": api.url and origin(api.url),
            "--start-time": iso(grid.start),
            "--end-time": iso(grid.last),
            "--metric-data-queries": json.dumps(query.forms("q", labels, grid.step_s)),
        }
        words = [word for option in options.items() if option[1] for word in option]
        return shlex.join(["aws", "cloudwatch", "get-metric-data", *words])

    def _fill_coarser(self, readings: list[_Reading], asked: Grid, kept: Grid) -> None:
        """Fills the readings at the steps that are still kept, since finer ones give nothing."""
        for reading in readings:
            metric = replace(reading.samples.metric, step_s=kept.step_s)
            reading.samples = Samples(metric, kept, _IF_EMPTY)
            reading.scale = asked.step_s / kept.step_s if reading.query.adds_up else 1
        self._fill(readings, kept)
        if any(reading.samples.has_points for reading in readings):
            self.note(
                f"CloudWatch no longer has {duration(asked.step_s)} steps that far back, so "
                f"{duration(kept.step_s)} steps were read; a shorter fault may not show."
            )

    def _fill(self, readings: list[_Reading], grid: Grid) -> None:
        for forms, asked in self._calls(readings, grid):
            self._ask(forms, asked, grid)

    def _ask(self, forms: list[dict[str, Any]], asked: _Asked, grid: Grid) -> None:
        span = {"StartTime": grid.start, "EndTime": grid.last, "ScanBy": "TimestampAscending"}
        results = []
        for page in self.api.pages("get_metric_data", {"MetricDataQueries": forms, **span}):
            if page.get("Messages"):
                raise BadQueryError(f"CloudWatch gave a partial answer: {messages(page)}")
            results += [result for result in page["MetricDataResults"] if result["Id"] in asked]
        # PartialData on an earlier page only says that another follows.
        last = {(result["Id"], result.get("Label", "")): result for result in results}.values()
        statuses = [result.get("StatusCode", "Complete") for result in last]
        if "PartialData" in statuses and _has_math(forms) and len(grid) >= _FEWEST_STEPS_TO_SPLIT:
            for half in grid.split(len(grid) // 2):  # how many series a search finds was not known
                self._ask(forms, asked, half)
            return
        for result in results:
            self._gather(result, *asked[result["Id"]], grid.step_s)
        for result, status in zip(last, statuses, strict=True):
            if status != "Complete":
                problem = f"CloudWatch answered {status}. {messages(result)}".strip()
                asked[result["Id"]][0].fault = SourceError(problem)

    def _calls(
        self, readings: list[_Reading], grid: Grid
    ) -> Iterator[tuple[list[dict[str, Any]], _Asked]]:
        """Yields each call's queries, and what each Id asks for.

        A call with metric math is kept to one page, because CloudWatch does not page it.
        """
        forms: list[dict[str, Any]] = []
        asked: _Asked = {}
        has_math = any(reading.query.expression for reading in readings)
        most = self.batch_size(grid) if has_math else _QUERIES_A_CALL
        for reading in readings:
            for labels in self._label_sets(reading.query):
                if reading.query.goes_alone:
                    yield reading.query.forms("q", labels, grid.step_s), {"q": (reading, labels)}
                    continue
                needed = len(reading.query.inputs) + bool(reading.query.expression)
                if forms and len(forms) + needed > most:
                    yield forms, asked
                    forms, asked = [], {}
                key = f"q{len(asked)}"
                forms += reading.query.forms(key, labels, grid.step_s)
                asked[key] = reading, labels
        if forms:
            yield forms, asked

    def _label_sets(self, query: Query) -> list[Labels]:
        open_inputs = [each for each in query.inputs.values() if each.open_dimensions]
        found: set[tuple[tuple[str, str], ...]] = set() if open_inputs else {()}
        for each in open_inputs:
            wanted = {name: None if it == ANY else it for name, it in each.dimensions.items()}
            for _, dimensions in self.api.published(each.namespace, each.name, wanted):
                if dimensions.keys() == wanted.keys():
                    found.add(tuple((n, dimensions[n]) for n in sorted(each.open_dimensions)))
        return [dict(pairs) for pairs in sorted(found)]

    def _gather(self, result: Any, reading: _Reading, labels: Labels, period_s: int) -> None:
        if reading.query.is_labelled:
            labels = {**labels, "label": result.get("Label", "")}
        starts, values = points(result)
        ends, scaled = np.add(starts, period_s), np.multiply(values, reading.scale)
        self._labels[reading.samples.add(labels, ends, scaled)] = labels


def _has_math(forms: list[dict[str, Any]]) -> bool:
    return any("Expression" in form for form in forms)


def _still_kept(grid: Grid, now: float) -> Grid | None:
    """The finest steps that reach back as far as the grid, if its own no longer do."""
    start = max(grid.start, now - _KEPT_S[HOUR] + HOUR)
    period_s = next(period for period, kept_s in _KEPT_S.items() if now - start < kept_s)
    step_s = -(-grid.step_s // period_s) * period_s
    kept = finished(start, grid.last, step_s)
    return kept if kept and (step_s != grid.step_s or start > grid.start) else None


def _draft(name: str, dimensions: dict[str, str], fixed: dict[str, str]) -> Draft:
    is_count = name.lower().endswith(_COUNTS) and not name.lower().endswith("hostcount")
    table = draft(name, name, stat="Sum" if is_count else "Average")
    if dimensions != fixed:
        table["dimensions"] = dimensions
    return table | ({"sparse": True} if is_count and counts_trouble(name) else {})
