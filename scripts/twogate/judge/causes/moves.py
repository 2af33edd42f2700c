"""How far one series moved for the worse, on a scale that all kinds of metric share."""

import math
import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Literal, TypeAlias

from twogate.model.report import Anomaly
from twogate.model.series import Floats, Metric, Series

# Metrics of one family say much the same thing, so only a component's strongest of each counts.
Family: TypeAlias = Literal[
    "errors", "latency", "traffic", "capacity", "cpu", "memory", "resource", "other"
]
FELT: tuple[Family, ...] = ("errors", "latency", "traffic")  # the rest are a component's own state

_ERROR_FLOOR = 0.005  # so that a move from no errors to very few is not infinitely large
_LEAST_SPREAD = 0.1  # a flat metric is treated as if it varied by a tenth
_STALLED, _STALLED_S = 10, 0.5  # times the usual latency, and seconds more
_IDLE_CORES = 0.05  # a process that uses less is not short of CPU, whatever it usually uses
_PRESENCE = re.compile(r"(?i)(?<![a-z])up$|ready|replicas|healthy")
_HELD = re.compile(r"(?i)conn|(?<![a-z])lock|session|client|backend|transaction")
_SECONDS = {"ms": 1e-3, "us": 1e-6, "µs": 1e-6, "ns": 1e-9, "min": 60.0}


@dataclass(eq=False)
class Move:
    """An anomaly, seen on the scale by which components are grouped and ranked."""

    seen: Anomaly
    requests: float | None = None  # the component's or route's, in a second, where that is known
    least_size: float = 0  # what passed the gates is never negligible, whatever its numbers
    report: int = 0  # the place of its report among those checked

    def __post_init__(self) -> None:
        seen = self.seen
        self.subject, self.metric, self.healthcheck = seen.subject, seen.metric, seen.healthcheck
        self.component = seen.component or seen.healthcheck
        self.start, self.end, self.step_s = seen.start, seen.end, seen.step_s
        self.hurts = seen.hurts and seen.passed
        self.level, self.usual, self.edge = seen.value, seen.median, seen.median
        if math.isnan(seen.median):
            self.usual = self.edge = seen.threshold.limit if seen.threshold else seen.value
        elif not math.isnan(seen.low):
            self.edge = seen.high if self.level > self.usual else seen.low

    @property
    def is_plain(self) -> bool:
        """Whether it is a rise or a fall and no more, unlike a full disk or a frozen value."""
        seen = self.seen
        return not (seen.needs_no_band or seen.side == "frozen" or seen.kind in ("creep", "silent"))

    @property
    def is_over(self) -> bool:
        return self.end is not None

    @property
    def is_down(self) -> bool:
        """Whether it says that the component is not there, and not merely that requests fail."""
        is_none = self.metric.kind == "availability" and self.level == 0
        return is_none and bool(_PRESENCE.search(self.metric.name))

    @property
    def is_stalled(self) -> bool:
        """Whether requests take so much longer that callers will give up on them."""
        is_slow = self.family == "latency" and self.level >= _STALLED * self.usual
        return is_slow and self.excess >= _STALLED_S

    @property
    def is_held(self) -> bool:
        """Whether it counts what clients hold, which a client may be to blame for."""
        return self.family not in FELT and bool(_HELD.search(self.metric.name.rpartition("/")[2]))

    @property
    def family(self) -> Family:
        return family_of(self.metric)

    @property
    def is_worse(self) -> bool:
        if self.family == "cpu" and self.metric.unit == "cores" and self.level < _IDLE_CORES:
            return False
        side = "high" if self.level > self.usual else "low"
        return not self.is_plain or (self.level != self.usual and side in bad_sides(self.metric))

    @property
    def size(self) -> float:
        """ln(1 + z), where z compares the move with the usual spread, both as ratios."""
        if not self.is_worse:
            return 0
        usual, edge, level = map(self._comparable, (self.usual, self.edge, self.level))
        if self.family == "errors":
            is_count = level > 1 and float(level).is_integer()  # one error more is then chance
            floor = 1 if is_count else _ERROR_FLOOR
        else:
            floor = 0.01 * usual if level < usual else 0
        if min(usual, edge, level) + floor > 0:
            moved, spread = (abs(math.log((v + floor) / (usual + floor))) for v in (level, edge))
            z = moved / max(spread, _LEAST_SPREAD)
        elif self.family == "latency" or level == usual:  # a latency of 0 means no requests
            z = 0
        else:
            z = abs(level - usual) / max(abs(edge - usual), _LEAST_SPREAD * abs(level - usual))
        return max(math.log1p(z) if math.isfinite(z) else 0, self.least_size)

    @property
    def excess(self) -> float:
        """The share of requests that fail, or the seconds that one takes, beyond the usual."""
        moved = abs(self._comparable(self.level) - self._comparable(self.usual))
        return moved if self.is_worse else 0

    @property
    def harm(self) -> float | None:
        """Requests failed, seconds waited or traffic lost. None when the volume is not known."""
        if self.family == "traffic":
            return self.excess
        return None if self.requests is None else self.excess * self.requests

    def _comparable(self, value: float) -> float:
        """Return errors as a share of requests, and latency in seconds."""
        if self.metric.kind == "availability":
            in_percent = self.metric.unit == "%" or self.usual > 1
            return max(0, 1 - value / (100 if in_percent else 1))
        if self.metric.kind == "errors" and self.metric.unit == "%":
            return value / 100
        return value * _SECONDS.get(self.metric.unit, 1)


def silence(series: Series, at: float, healthcheck: str = "", report: int = 0) -> Move:
    """Return the move of a component that has stopped reporting, as if it answered no request."""
    from twogate.detect.timing import step_of

    last, step_s = series.times.item(-1), step_of(series)
    seen = Anomaly(
        series.name,
        "silent",
        start=last + step_s,
        hurts=False,
        healthcheck=healthcheck,
        component=series.component,
        metric=Metric("up", kind="availability"),
        at=at,
        last=last,
        step_s=step_s,
        value=0,
        median=1,
    )
    return Move(seen, report=report)


def share_lost(traffic: Sequence[Move]) -> float:
    return 1 - sum(move.level for move in traffic) / (sum(move.usual for move in traffic) or 1)


def family_of(metric: Metric) -> Family:
    match metric.kind:
        case "errors" | "availability":
            return "errors"
        case "latency" | "traffic" | "capacity":
            return metric.kind
        case "resource" if re.search("cpu", metric.name.rpartition("/")[2], re.IGNORECASE):
            return "cpu"
        case "resource" if re.search("mem|heap|rss", metric.name.rpartition("/")[2], re.IGNORECASE):
            return "memory"
        case "resource":
            return "resource"
    return "other"


def bad_sides(metric: Metric) -> tuple[str, ...]:
    """Return the sides on which a move can cause harm, though both may be watched."""
    if metric.worse != "both":
        return (metric.worse,)
    if metric.kind == "other":
        return ("high", "low")
    return ("low",) if metric.kind in ("traffic", "availability") else ("high",)


class Volumes:
    """How many requests a second lie behind each ratio or latency, where anything says."""

    def __init__(self, all_series: Iterable[Series]) -> None:
        self._traffic: dict[str, list[Series]] = defaultdict(list)
        for series in all_series:
            if series.metric.kind == "traffic":
                self._traffic[series.component].append(series)

    def behind(self, series: Series) -> tuple[Floats, Floats] | None:
        """Return the times and rates of its volume, or else of its component's only traffic."""
        from twogate.detect.timing import step_of  # every report needs this module, but not numpy

        if series.metric.kind not in ("errors", "availability", "latency"):
            return None
        if series.events:
            times, counts = series.events.times, series.events.counts
            return times, counts / (series.metric.step_s or step_of(series) or 1)
        fitting = [s for s in self._traffic.get(series.component, ()) if s.labels == series.labels]
        if len(fitting) != 1:
            return None
        traffic = fitting[0]
        step_s = 1 if traffic.metric.unit == "/s" else step_of(traffic) or 1
        return traffic.times, traffic.values / step_s

    def mean(self, series: Series, start: float, end: float) -> float | None:
        if (volume := self.behind(series)) is None:
            return None
        rates = volume[1][(volume[0] >= start) & (volume[0] <= end)]
        return float(rates.mean()) if len(rates) else None


def stores_among(all_series: Iterable[tuple[str, Metric]]) -> set[str]:
    """Return the components, of those given with each metric, that time and fail no requests."""
    serves = defaultdict[str, bool](bool)
    for component, metric in all_series:
        fails = metric.kind == "errors" and metric.unit in ("ratio", "%")
        serves[component] |= fails or metric.kind == "latency"
    return {component for component, does in serves.items() if not does}
