"""A release watch: each signal after the release beside itself before it."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from twogate.analysis.detector import persistence_of
from twogate.analysis.signals import Signal
from twogate.analysis.verdict import Context, Report, Unknown
from twogate.model import Series
from twogate.text import counted, number
from twogate.times import DAY

_FEWEST = 3  # samples on each side of the release, for their medians to be compared
_SHIFT = 0.1  # of the earlier median: a smaller change is not worth a line
_CHANCE = 0.001
_RANKED = 24  # samples from each side: close ones are alike, and more would overstate the proof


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

    @property
    def complete(self) -> bool:
        return self.report.at >= self.until


def judge_release(report: Report, signals: Sequence[Signal], since: float, until: float) -> Release:
    """`report` is a check whose window began at `since`."""
    comparisons = [_compare(signal, since, report.at) for signal in signals]
    spoken_of = {f.subject for f in report.findings} | {c.subject for c in report.context}
    shifts = [_shift(c, since) for c in comparisons if c.shifted and c.subject not in spoken_of]
    findings = tuple(
        replace(found, evidence=f"{found.evidence}; it began before the release")
        if found.start < since
        else found
        for found in report.findings
    )
    unknown = _too_early(report, signals, comparisons, since)
    report = replace(
        report,
        findings=findings,
        context=(*report.context, *shifts),
        unknown=(*report.unknown, *unknown),
    )
    return Release(
        report, since, until, [c for c in comparisons if c.samples or report.skills is None]
    )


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


def _shift(comparison: Comparison, since: float) -> Context:
    before, after = number(comparison.before or 0), number(comparison.after or 0)
    evidence = f"its median went from {before} to {after}, which does not pass the baseline gate"
    return Context(comparison.subject, "shift", "within-band", evidence, since)


def _too_early(
    report: Report, signals: Sequence[Signal], comparisons: Sequence[Comparison], since: float
) -> list[Unknown]:
    if report.skills is not None:
        ran = any(
            max(s.last_success or 0, s.last_failure or 0) > since for s in report.skills.values()
        )
        return [] if ran else [Unknown(report.healthcheck, "nothing has run since the release")]
    judged = {reading.subject for reading in report.readings}
    return [
        Unknown(c.subject, f"only {counted(c.samples, 'sample')} since the release")
        for signal, c in zip(signals, comparisons, strict=True)
        if c.subject in judged and c.samples < persistence_of(signal.series.metric, signal.step_s)
    ]
