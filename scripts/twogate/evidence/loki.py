"""Log lines from Grafana Loki, by a bounded number of range queries."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from itertools import pairwise

import msgspec

from twogate.base import limits
from twogate.base.errors import SourceError
from twogate.base.http import Client
from twogate.evidence.entries import Raw
from twogate.evidence.periods import Periods
from twogate.evidence.places import Loki
from twogate.model.components import component_of
from twogate.model.series import Healthcheck
from twogate.sources.backend import series_name
from twogate.sources.prometheus.source import Prometheus

_LIMIT = 5000  # lines in one answer, which is the most that Loki allows by default
_SLICES = 8  # of each period, if one answer cannot hold it
_TIMEOUT_S = 15
_NAMING = ("service_name", "service", "app", "container", "job")


class _Stream(msgspec.Struct):
    stream: dict[str, str]
    values: list[list[object]]  # the time in nanoseconds, the line, and perhaps its metadata


class _Data(msgspec.Struct):
    result: list[_Stream]


class _Answer(msgspec.Struct):
    data: _Data


class _Server(Prometheus):
    """Loki takes its tenant and credentials as Prometheus and Mimir do."""

    def client(self) -> Client:
        url, most = self.url.removesuffix("/loki"), limits.STATE_FILE_BYTES * 2
        return replace(
            self._client, service="Loki", url=url, timeout_s=_TIMEOUT_S, reply_bytes=most
        )


def loki_lines(loki: Loki, periods: Periods) -> Iterator[tuple[str, list[Raw]]]:
    """Yield each stream's component and lines. Raises SourceError.

    Of a period with too many lines, the start of each of a few slices stands for that slice.
    """
    settings = loki.settings
    access = settings.only(*settings.values.keys() - {"query", "component"})
    client = _Server(Healthcheck("Loki", loki.root, access)).client()
    streams = defaultdict[str, list[Raw]](list)

    def ask(after: float, until: float, may_slice: bool) -> None:
        lines = list(_query(client, settings.text("query"), after, until))
        if len(lines) >= _LIMIT and may_slice:
            edges = [after + (until - after) * place / _SLICES for place in range(_SLICES + 1)]
            for piece in pairwise(edges):
                ask(*piece, may_slice=False)
            return
        reached = max(time for _, time, _ in lines) if len(lines) >= _LIMIT else until
        for labels, time, text in lines:
            streams[labels].append(Raw(text, (until - after) / max(reached - after, 1e-3), time))

    ask(periods.first, periods.last, may_slice=True)
    ask(periods.lead, periods.until, may_slice=True)
    for labels, raws in streams.items():
        templates = [settings.text("component", ""), *(f"{{{name}}}" for name in _NAMING)]
        names = (component_of(labels, each) for each in templates if each)
        yield (
            next(filter(None, names), component_of(labels)),
            sorted(raws, key=lambda r: r.time or 0),
        )


def _query(
    client: Client, query: str, after: float, until: float
) -> Iterator[tuple[str, float, str]]:
    """Yield the first lines between two times, each with its stream's labels and its time."""
    span = {"start": round(after * 1e6) * 1000 + 1, "end": round(until * 1e6) * 1000 + 1}
    form = {"query": query, "limit": _LIMIT, "direction": "forward", **span}
    reply = client.get("loki/api/v1/query_range", params=form)
    try:
        for each in msgspec.json.decode(reply.body, type=_Answer).data.result:
            # Loki makes a stream of each level, which would part a stack trace from its first line.
            labels = {k: v for k, v in each.stream.items() if k not in ("level", "detected_level")}
            name = series_name("", labels)
            yield from ((name, int(str(time)) / 1e9, str(text)) for time, text, *_ in each.values)
    except (msgspec.DecodeError, ValueError):
        remedy = 'Check the URL, and that the query selects lines, as {namespace="shop"} does.'
        raise SourceError(f"{reply.peer} did not answer with log lines", remedy) from None
