"""`release`: watch each signal after a release beside itself before it, until that is decided."""

import math
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from twogate.base.errors import InputError
from twogate.base.tables import table
from twogate.base.text import counted, number
from twogate.base.times import DAY, age, iso
from twogate.detect.scan import persistence_of
from twogate.home.files import read_home_files
from twogate.home.targets import Target
from twogate.judge.fleet.metrics import skill_series
from twogate.judge.observations import of_signal
from twogate.judge.signals import Signal
from twogate.model.report import Anomaly, Report, Unknown
from twogate.model.series import Series
from twogate.monitor.check import Checked, check
from twogate.monitor.evaluate import conclude
from twogate.monitor.json_report import numbers_json, reports_json
from twogate.monitor.markdown_report import render
from twogate.monitor.report_form import join_blocks

_FEWEST = 3  # samples on each side of the release, for their medians to be compared
_SHIFT = 0.1  # of the earlier median: a smaller change is not worth a line
_CHANCE = 0.001
_RANKED = 24  # samples from each side: close ones are alike, and more would overstate the proof

_ROWS_SHOWN = 20
_COLUMNS = "Signal", "Median before", "Median after", "Change", "Outside its band"


@dataclass(frozen=True)
class Comparison:
    """`before` and `after` are medians; None where there were no samples."""

    subject: str
    before: float | None
    after: float | None
    samples: int
    outside: int  # of those after the release, how many left the band
    shifted: bool  # the medians differ, and by more than chance

    @property
    def change(self) -> float | None:
        if not self.before or self.after is None:
            return None
        return (self.after - self.before) / abs(self.before)


@dataclass(frozen=True)
class Release:
    report: Report
    since: float
    until: float  # the end of the watch, which may still lie ahead
    comparisons: Sequence[Comparison]
    columns: Sequence[str]

    @property
    def complete(self) -> bool:
        return self.report.at >= self.until


def judge_release(checked: Checked, since: float, until: float) -> Release:
    """Adds comparisons with the time before `since` to a check whose window began then."""
    report, signals, columns = checked.report, checked.signals, [*_COLUMNS]
    if checked.fleet:
        drawn = skill_series(checked.fleet, report.at)
        signals = [Signal(each, None) for each in drawn if len(each.between(since, report.at))]
        unknown, columns = _no_runs(report, since), columns[:-1]  # skills have no bands
    else:
        unknown = _too_few_samples(report, signals, since)
    comparisons = [_compare(signal, since, report.at) for signal in signals]
    spoken_of = {f.subject for f in report.findings} | {c.subject for c in report.context}
    shifts = [
        _shift(signal, c, since, report.at)
        for signal, c in zip(signals, comparisons, strict=True)
        if c.shifted and c.subject not in spoken_of
    ]
    findings = tuple(replace(f, before_release=f.start < since) for f in report.findings)
    report = replace(
        report,
        findings=findings,
        context=(*report.context, *shifts),
        unknown=(*report.unknown, *unknown),
    )
    return Release(report, since, until, comparisons, columns)


def reach_back_s(length_s: float) -> float:
    """How far before a release its comparison can look."""
    return math.ceil(length_s / DAY) * DAY


def _compare(signal: Signal, since: float, at: float) -> Comparison:
    after = signal.series.between(since, at)
    back_s = reach_back_s(at - since)
    # A metric with a daily pattern is set beside the same hours, not beside the night before.
    daily = signal.baseline is not None and bool(signal.baseline.hours)
    before = signal.series.between(since - back_s, at - back_s if daily else since)
    outside = 0
    if signal.scan:
        first, stop = signal.series.times.searchsorted((since, at), side="right")
        outside = int(np.count_nonzero(signal.scan.side[first:stop]))
    was, now = _median(before), _median(after)
    shifted = False
    if was is not None and now is not None and min(len(before), len(after)) >= _FEWEST:
        shifted = abs(now - was) > _SHIFT * abs(was) and _differ(before, after)
    return Comparison(signal.series.name, was, now, len(after), outside, shifted)


def _differ(before: Series, after: Series) -> bool:
    from scipy.stats import mannwhitneyu

    earlier, later = (side.values[:: math.ceil(len(side) / _RANKED)] for side in (before, after))
    return bool(mannwhitneyu(earlier, later).pvalue < _CHANCE)


def _median(series: Series) -> float | None:
    return float(np.median(series.values)) if len(series) else None


def _shift(signal: Signal, comparison: Comparison, since: float, at: float) -> Anomaly:
    before, after = comparison.before or 0, comparison.after or 0
    return of_signal(
        signal, Anomaly(start=since, why="within-band", median=before, value=after), at
    )


def _no_runs(report: Report, since: float) -> list[Unknown]:
    skills = (report.skills or {}).values()
    ran = any(max(s.last_success or 0, s.last_failure or 0) > since for s in skills)
    return [] if ran else [Unknown(report.healthcheck, "nothing has run since the release")]


def _too_few_samples(report: Report, signals: Sequence[Signal], since: float) -> list[Unknown]:
    judged = {reading.subject for reading in report.readings}
    afters = ((signal.series.between(since, report.at), signal.step_s) for signal in signals)
    return [
        Unknown(after.name, f"only {counted(len(after), 'sample')} since the release")
        for after, step_s in afters
        if after.name in judged and len(after) < persistence_of(after.metric, step_s)
    ]


def as_markdown(release: Release, target: str) -> str:
    ordered = sorted(release.comparisons, key=lambda c: (-c.outside, -abs(c.change or 0)))
    head = release.columns
    more = len(ordered) - _ROWS_SHOWN
    heading = [f"## Release at {iso(release.since)}", "", progress_line(release)]
    blocks = [
        heading,
        table(head, (_row(each)[: len(head)] for each in ordered[:_ROWS_SHOWN])),
        [f"And {more} that moved less."] if more > 0 else [],
    ]
    return f"{render(release.report, target)}\n{join_blocks(blocks)}"


def progress_line(release: Release) -> str:
    watched = age(release.report.at - release.since)
    if release.complete:
        return f"Watched for the whole {watched}."
    return f"Watched for {watched} so far, of {age(release.until - release.since)}."


def as_json(release: Release) -> dict[str, Any]:
    document = reports_json([release.report])
    document["reports"][0]["release"] = {
        "since": iso(release.since),
        "until": iso(release.until),
        "complete": release.complete,
        "comparisons": [
            {"subject": c.subject, "samples": c.samples, "outside": c.outside}
            | numbers_json({"before": c.before, "after": c.after, "change": c.change})
            for c in release.comparisons
        ],
    }
    return document


def _row(c: Comparison) -> tuple[str, ...]:
    before, after = ("none" if value is None else number(value) for value in (c.before, c.after))
    change = "" if c.change is None else f"{c.change:+.0%}"
    return c.subject, before, after, change, f"{c.outside} of {c.samples}"


def watch_release(target: Target, since: float, at: float, length_s: float | None) -> Release:
    if since > at:
        raise InputError(
            f"the release ({iso(since)}) is later than now ({iso(at)})", "Times are UTC."
        )
    until = since + (
        length_s or read_home_files(target.home).baselines.check_limits.release_window_s
    )
    end = min(at, until)
    seen_s = max(end - since, 1)
    checked = check(target, end, seen_s, releasing=True, history_s=reach_back_s(seen_s))
    return judge_release(conclude([checked]).checks[0], since, until)


def follow_release(
    target: Target, since: float, at: float, length_s: float | None, every_s: float
) -> Iterator[Release]:
    """Look again and again, until there is a finding or the watch is over. `at` is the time now."""
    began = time.monotonic()
    while True:
        release = watch_release(target, since, at + int(time.monotonic() - began), length_s)
        yield release
        if release.complete or release.report.findings:
            return
        time.sleep(min(every_s, release.until - release.report.at))
