"""Charts as inline SVG, drawn by matplotlib. The page's style sheet sets their colours."""

from __future__ import annotations

import io
import re
import warnings
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from datetime import UTC
from typing import Any

import matplotlib.style
import numpy as np
from matplotlib import dates, ticker
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from numpy.typing import NDArray

from twogate.base.text import number, one_line
from twogate.base.times import DAY
from twogate.detect.timing import step_of
from twogate.investigate.html.panels import UNITS_ON_TICKS, Chart, Mark
from twogate.model.kinds import quantity
from twogate.model.runs import Run
from twogate.model.series import Floats, Span

COLUMNS = 900  # about one for each pixel of a chart
_GAP_STEPS = 3

_WIDTH, _CHART_HEIGHT, _SKILL_HEIGHT, _AXIS_HEIGHT = 9.6, 1.7, 0.22, 0.3  # inches
_TICKS_WIDTH = 0.65  # inches
_LARGEST = 1e100  # near the largest float, the arithmetic of an axis overflows
_NARROWEST_MARK = 4 / COLUMNS
# Failures are taller as well as redder, and come last so that nothing covers them.
_TICK_HEIGHTS = {"cancelled": 5, "success": 5, "partial": 8, "failed": 12}
_STYLE: dict[Any, Any] = {
    "svg.fonttype": "none",
    "text.parse_math": False,
    "font.size": 9,
    "axes.axisbelow": True,
    **{f"axes.spines.{side}": False for side in ("left", "right", "top", "bottom")},
    **{f"{axis}tick.major.size": 0 for axis in "xy"},
}
_PART = re.compile(r'<g id="(?:part-([a-z]+)|[^"]*)"')


def columns_of(times: Floats, span: Span) -> NDArray[np.intp]:
    share = (times - span[0]) / max(span[1] - span[0], 1)
    return np.asarray(share.clip(0, 1) * (COLUMNS - 1), np.intp)


def thin_line(times: Floats, values: Floats, span: Span, step_s: float) -> tuple[Floats, Floats]:
    """The lowest and highest sample of each column, with NaN at each gap wide enough to see.

    With no `step_s`, as for the runs of a skill, nothing counts as a gap.
    """
    if not len(times):
        return times, values
    widest_s = max(_GAP_STEPS * step_s, (span[1] - span[0]) / COLUMNS) if step_s else np.inf
    before_gap = np.flatnonzero(np.diff(times) > widest_s)
    columns = columns_of(times, span)
    starts = _starts(columns)
    by_value = np.lexsort((values, columns))
    ends = [0, len(times) - 1]
    extremes = by_value[starts], by_value[np.append(starts[1:], len(times)) - 1]
    kept = np.unique(np.concatenate((*extremes, before_gap, before_gap + 1, ends)))
    breaks = kept.searchsorted(before_gap) + 1
    return (
        np.insert(times[kept], breaks, times[before_gap]),
        np.insert(values[kept], breaks, np.nan),
    )


def thin_band(times: Floats, low: Floats, high: Floats, span: Span) -> tuple[Floats, ...]:
    """The band at its widest in each column, as steps: each entry holds until the next."""
    if not len(times):
        return times, low, high
    starts = _starts(columns_of(times, span))
    low, high = np.fmin.reduceat(low, starts), np.fmax.reduceat(high, starts)
    changes = np.append(True, (low[1:] != low[:-1]) | (high[1:] != high[:-1]))
    kept = np.append(np.flatnonzero(changes), len(low) - 1)
    return np.append(times[starts][changes], times[-1]), low[kept], high[kept]


def _starts(columns: NDArray[np.intp]) -> NDArray[np.intp]:
    return np.flatnonzero(np.diff(columns, prepend=-1))


def metric_svg(
    chart: Chart,
    marks: Sequence[Mark],
    span: Span,
    key: str,
    window_start: float | None = None,
    narrow: bool = False,
) -> str:
    """Draw one series. `key` keeps its ids apart from those of the page's other drawings."""

    def draw(axes: Axes) -> None:
        _band_and_line(axes, chart, span)
        for start, end, part in _shades(marks, span):
            axes.axvspan(start, end, gid=part, linewidth=0, zorder=0)
        if window_start is not None:
            axes.axvline(window_start / DAY, gid="part-window", linestyle=":", linewidth=1)
        _thresholds(axes, chart)
        _changes(axes, chart, span)
        axes.yaxis.set_major_locator(ticker.MaxNLocator(5, steps=[1, 2, 2.5, 5, 10]))
        axes.yaxis.set_major_formatter(
            lambda value, _: _tick(value, axes, chart.series.metric.unit)
        )
        axes.grid(axis="y", gid="part-grid", linewidth=0.6)

    width = _WIDTH / 2 if narrow else _WIDTH
    return _svg(draw, (width, _CHART_HEIGHT), _TICKS_WIDTH / width, 1 - 0.2 / width, span, key)


def timeline_svg(
    skills: Mapping[str, str], runs: Sequence[Run], marks: Sequence[Mark], span: Span, key: str
) -> str:
    rows = {skill: row for row, skill in enumerate(skills)}
    names = [one_line(skill, 28) for skill in skills]

    def draw(axes: Axes) -> None:
        _run_ticks(axes, rows, runs, span)
        for skill, row in rows.items():
            for start, end, part in _shades([m for m in marks if m.subject == skill], span):
                axes.barh(row, end - start, 0.9, start, gid=part, linewidth=0, zorder=0)
            tone = "bad" if any(m.subject == skill and not m.muted for m in marks) else "status"
            place = axes.get_yaxis_transform()
            axes.text(1.012, row, skills[skill], transform=place, va="center", gid=f"part-{tone}")
        axes.set_yticks(range(len(rows)), names)
        axes.set_ylim(len(rows) - 0.5, -0.5)
        axes.grid(axis="y", gid="part-grid", linewidth=0.6)

    left = 0.03 + 0.0072 * max(map(len, names))
    right = 0.905 if any(skills.values()) else 0.985
    return _svg(draw, (_WIDTH, _SKILL_HEIGHT * len(rows)), left, right, span, key)


def _svg(
    draw: Callable[[Axes], None],
    size: tuple[float, float],
    left: float,
    right: float,
    span: Span,
    key: str,
) -> str:
    styles = ["default", {**_STYLE, "svg.hashsalt": key}]  # whatever the user's matplotlibrc says
    with matplotlib.style.context(styles), warnings.catch_warnings():  # type: ignore[arg-type]
        # The browser sets the text, in fonts that matplotlib need not have.
        warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")
        width, height = size
        whole = height + _AXIS_HEIGHT
        figure = Figure(figsize=(width, whole))
        axes = figure.add_axes((left, _AXIS_HEIGHT / whole, right - left, (height - 0.06) / whole))
        draw(axes)
        _time_axis(axes, span, most_ticks=10 if width == _WIDTH else 7)
        output = io.StringIO()
        no_metadata = dict.fromkeys(("Creator", "Date", "Format", "Type"))
        figure.savefig(output, format="svg", transparent=True, metadata=no_metadata)
    return _for_the_page(output.getvalue())


def _for_the_page(svg: str) -> str:
    svg = _PART.sub(lambda g: f'<g class="{g[1]}"' if g[1] else "<g", svg[svg.index("<svg") :])
    # A marker's own colour would win over the one that the style sheet gives to each use of it.
    svg = re.sub(r'(<path id="[^"]*" d="[^"]*") style="[^"]*"', r"\1", svg)
    # A hundredth of a point is finer than any screen, and halves the size of the page.
    return re.sub(r'<path d="[^"]*"', lambda d: re.sub(r"(\.\d\d)\d+| (?=\n)", r"\1", d[0]), svg)


def _time_axis(axes: Axes, span: Span, most_ticks: int) -> None:
    length = max(span[1] - span[0], 60)
    axes.set_xlim((span[1] - length) / DAY, (span[1] + length * _NARROWEST_MARK) / DAY)
    locator = dates.AutoDateLocator(UTC, minticks=3, maxticks=most_ticks)  # type: ignore[no-untyped-call]
    formats = ["%Y", "%b", "%b %d", "%H:%M", "%H:%M", "%H:%M:%S"]
    at_zero = ["", "%Y", "%b %d", "%b %d", "%H:%M", "%H:%M"]
    axes.xaxis.set_major_locator(locator)
    axes.xaxis.set_major_formatter(
        dates.ConciseDateFormatter(  # type: ignore[no-untyped-call]
            locator, UTC, formats, zero_formats=at_zero, show_offset=False
        )
    )


def _band_and_line(axes: Axes, chart: Chart, span: Span) -> None:
    series = chart.series
    values, low, high = (each.clip(-_LARGEST, _LARGEST) for each in (series.values, *chart.band()))
    if np.isfinite(low).any():
        times, low, high = thin_band(series.times, low, high, span)
        axes.fill_between(times / DAY, low, high, step="post", gid="part-band", linewidth=0.5)
    per_run = series.metric.per_run
    times, drawn = thin_line(series.times, values, span, 0 if per_run else step_of(series))
    axes.plot(times / DAY, drawn, gid="part-value", linewidth=1.1 if len(series) < COLUMNS else 0.6)
    gap = np.pad(np.isnan(drawn), 1, constant_values=True)
    alone = (gap[:-2] & gap[2:]) | per_run  # a line cannot show a sample with no neighbour
    if alone.any():
        axes.plot(times[alone] / DAY, drawn[alone], "o", gid="part-dots", markersize=2.5)
    axes.margins(y=0.08)
    if axes.dataLim.y0 == axes.dataLim.y1 == 0:
        axes.set_ylim(-0.08, 1)  # a count that stays at zero should not seem able to go below it


def _thresholds(axes: Axes, chart: Chart) -> None:
    """Draw the limits, except one so far from the samples that it would flatten them."""
    bottom, top = axes.get_ylim()
    for limit in (*(condition.limit for condition in chart.thresholds), chart.series.metric.limit):
        if limit is not None and abs(limit - (bottom + top) / 2) <= 1.5 * (top - bottom):
            axes.axhline(limit, gid="part-threshold", linestyle="--", linewidth=1)


def _changes(axes: Axes, chart: Chart, span: Span) -> None:
    """Draw a line at each change. Only the latest is labelled, since labels would overlap."""
    for change in chart.changes:
        axes.axvline(change.at / DAY, gid="part-change", linestyle="--", linewidth=1.2)
    for change in chart.changes[-1:]:
        late = change.at > sum(span) / 2
        axes.annotate(
            one_line(change.what, 32),
            (change.at / DAY, 0.97),
            (-4 if late else 4, 0),
            xycoords=axes.get_xaxis_transform(),
            textcoords="offset points",
            ha="right" if late else "left",
            va="top",
            gid="part-change",
        )


def _run_ticks(axes: Axes, rows: Mapping[str, int], runs: Sequence[Run], span: Span) -> None:
    by_status: dict[str, list[tuple[float, int]]] = defaultdict(list)
    for run in runs:
        if run.skill in rows and span[0] <= run.ts <= span[1]:
            by_status[run.status].append((run.ts, rows[run.skill]))
    for status, height in _TICK_HEIGHTS.items():
        if by_status[status]:
            times, row = np.array(by_status[status]).T
            kept = np.unique(row * COLUMNS + columns_of(times, span) // 2, return_index=True)[1]
            style: dict[str, Any] = {"markersize": height, "markeredgewidth": 1.8}
            axes.plot(times[kept] / DAY, row[kept], "|", gid=f"part-{status}", **style)


def _shades(marks: Sequence[Mark], span: Span) -> list[tuple[float, float, str]]:
    """The start, end and class of each shade, in days. Overlapping marks become one."""
    narrowest_s = (span[1] - span[0]) * _NARROWEST_MARK
    shades: list[tuple[float, float, str]] = []
    for mark in sorted(marks, key=lambda mark: (mark.muted, mark.start)):
        start, end = mark.start / DAY, max(mark.end, mark.start + narrowest_s) / DAY
        part = "part-muted" if mark.muted else "part-finding"
        if shades and shades[-1][2] == part and start <= shades[-1][1]:
            start, end = shades[-1][0], max(end, shades.pop()[1])
        shades.append((start, end, part))
    return shades


def _tick(value: float, axes: Axes, unit: str) -> str:
    bottom, top = axes.get_ylim()
    largest = max(abs(bottom), abs(top))
    if unit in UNITS_ON_TICKS:
        value = round(value / largest, 12) * largest
        if top - bottom > largest / 20:
            return quantity(value, unit)
        # Its three figures would give all the ticks of a narrow range the same label.
        return f"{number(100 * value, 6)}%" if unit == "ratio" else f"{number(value, 5)} {unit}"
    for size, letter in ((1e12, "T"), (1e9, "G"), (1e6, "M"), (1e3, "k")):
        if 10 * size <= largest < 1e15 and value:
            return number(value / size, 6) + letter
    return number(round(value / largest, 12) * largest, 6)
