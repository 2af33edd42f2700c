"""What a page shows, for a check and a backtest alike. All text here is plain."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import pairwise

import numpy as np

from twogate.base.times import just_before
from twogate.detect.scan import scan
from twogate.model.baseline import Baseline
from twogate.model.changes import Call, Change
from twogate.model.conditions import Condition
from twogate.model.report import Incident
from twogate.model.runs import Run
from twogate.model.series import Floats, Series, Span

MOST_CHARTS = 24  # in one panel; each takes a moment to draw, and nobody reads more
MOST_SKILLS = 80
UNITS_ON_TICKS = ("ratio", "%", "s", "ms", "us", "ns", "bytes", "B")  # others are in the caption


@dataclass(frozen=True)
class Mark:
    """A period to shade."""

    subject: str
    start: float
    end: float
    muted: bool = False


@dataclass(frozen=True)
class Chart:
    """A series to draw. Each of `baselines` is in force from its time until the next one's."""

    series: Series
    baselines: Sequence[tuple[float, Baseline | None]]
    thresholds: Sequence[Condition] = ()
    changes: Sequence[Change] = ()

    def within(self, span: Span) -> Chart:
        changes = [change for change in self.changes if span[0] <= change.at <= span[1]]
        series = self.series.between(just_before(span[0]), span[1])
        return replace(self, series=series, changes=changes)

    def band(self) -> tuple[Floats, Floats]:
        """The low and high edge at each sample; NaN where there was no baseline."""
        series = self.series
        low, high = np.full((2, len(series)), np.nan)
        edges = series.times.searchsorted([*(start for start, _ in self.baselines), np.inf])
        for (_, baseline), (first, stop) in zip(self.baselines, pairwise(edges), strict=True):
            if baseline and stop > first:
                part = replace(
                    series, times=series.times[first:stop], values=series.values[first:stop]
                )
                scanned = scan(part, baseline)
                low[first:stop], high[first:stop] = scanned.low, scanned.high
        return low, high


@dataclass(frozen=True)
class Line:
    """One row of a list. `tone` is a severity, finding, muted, unknown or nothing."""

    subject: str
    tag: str
    text: str
    tone: str = ""
    inner: bool = False  # belongs to the line above


@dataclass(frozen=True)
class Panel:
    """One target. Of its charts and skills, those that are marked are drawn first."""

    title: str
    verdict: str  # healthy, findings or unknown
    headline: str
    about: str
    span: Span
    warnings: Sequence[str] = ()
    above: Mapping[str, Sequence[Line]] = field(default_factory=dict)  # lists before the charts
    below: Mapping[str, Sequence[Line]] = field(default_factory=dict)
    marks: Sequence[Mark] = ()
    charts: Sequence[Chart] = ()
    skills: Mapping[str, str] = field(default_factory=dict)  # each with its status, or ""
    runs: Sequence[Run] = ()
    window_start: float | None = None  # what came before it is only drawn for comparison
    most_charts: int = MOST_CHARTS


@dataclass(frozen=True)
class Figure:
    """A chart of an incident, with what is shaded on it."""

    chart: Chart
    marks: Sequence[Mark]
    healthcheck: str
    remark: str = ""


@dataclass(frozen=True)
class Story:
    """One incident: its cause, and then the charts that show it."""

    headline: str
    about: str
    span: Span  # close around the incident
    long_span: Span
    incident: Incident | None = None  # None when a subject is explained that is in none
    figures: Sequence[Figure] = ()
    left_out: int = 0  # series of it that are not drawn
    lists: Mapping[str, Sequence[Line]] = field(default_factory=dict)  # after the charts
    calls: Sequence[Call] = ()
    unseen: Collection[str] = ()  # components that could not be judged
