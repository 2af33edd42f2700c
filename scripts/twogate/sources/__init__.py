"""Backends, each behind one of two small protocols and imported only when used.

A source is a module with `connect(healthcheck)`. That validates the `[source]` table, raising
InputError, and touches neither the network nor the data.
"""

from collections.abc import Iterator, Sequence
from importlib import import_module
from typing import Protocol, cast

from twogate.model.runs import Fleet
from twogate.model.series import Healthcheck, Metric, Missing, Series

METRIC_SOURCES = {
    "file": "file.source",
    "prometheus": "prometheus.source",
    "cloudwatch": "cloudwatch.source",
    "datadog": "datadog",
    "sql": "sql.source",
}
FLEET_SOURCES = {
    "runs": "run_log",
    "aeon": "aeon.source",
    "github-actions": "github_actions.source",
    "claude": "claude.source",
    "codex": "codex.source",
    "otel": "otel.source",
}


class MetricSource(Protocol):
    lag_s: float  # how far behind the clock the newest finished sample may be, beyond one step
    notes: list[str]  # warnings gathered by `fetch`: a torn line, a coarser step

    def fetch(
        self, metrics: Sequence[Metric], after: float, until: float
    ) -> Iterator[Series | Missing]:
        """Finished samples with `after < time <= until`, raw: counters are not yet differenced.

        Every metric yields at least one item. With no metrics, a file yields all that it has.
        """

    def discover(self, at: float) -> list[dict[str, object]]:
        """`[[metric]]` tables that would work against this source, for `twogate add`."""

    def reproduce(self, series: Series, after: float, until: float) -> str:
        """A command or query, free of secrets, that shows these samples; "" if there is none."""


class FleetSource(Protocol):
    def read(self, until: float) -> Fleet:
        """The fleet as it stood at `until`: nothing later is included."""


def is_fleet(healthcheck: Healthcheck) -> bool:
    return healthcheck.source.choice("type", [*METRIC_SOURCES, *FLEET_SOURCES]) in FLEET_SOURCES


def metric_source(healthcheck: Healthcheck) -> MetricSource:
    return cast(MetricSource, _connect(METRIC_SOURCES, healthcheck))


def fleet_source(healthcheck: Healthcheck) -> FleetSource:
    return cast(FleetSource, _connect(FLEET_SOURCES, healthcheck))


def _connect(modules: dict[str, str], healthcheck: Healthcheck) -> object:
    module = modules[healthcheck.source.choice("type", list(modules))]
    return import_module(f"{__name__}.{module}").connect(healthcheck)
