"""What people and checks have written about the past, as a refresh needs it."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from math import inf

from twogate.base.times import DAY
from twogate.model.baseline import STEP, Baseline
from twogate.model.incident_rows import Exclusion, IncidentRow
from twogate.model.rules import names_subject
from twogate.model.series import Bools, Floats, Healthcheck, Metric, Series, Span

LEAST_SAMPLES = 56  # a slower metric's history is stretched to hold this many: 8 weeks of days
_FILE_STEP_S = 31 * DAY  # a file's step is not known until it is read, so allow for the slowest


@dataclass(frozen=True)
class LearningHistory:
    """What one healthcheck's refresh may learn from."""

    window_s: float
    excluded: Sequence[Exclusion] = ()
    incidents: Sequence[IncidentRow] = ()
    accepted: Sequence[Exclusion] = ()
    refreshed_at: float = -inf  # when the old baselines were learned

    @cached_property
    def confirmed(self) -> list[Exclusion]:
        """The confirmed incidents. One that is recorded as still open ends at infinity."""
        return [
            Exclusion(r.healthcheck, r.subject, r.start, inf if r.end is None else r.end)
            for r in self.incidents
            if r.review == "confirmed"
        ]

    def reach_s(self, healthcheck: Healthcheck, baselines: Iterable[Baseline] = ()) -> float:
        """How much history to fetch for learning."""
        steps = [healthcheck.source.duration("step", 0), *(m.step_s for m in healthcheck.metrics)]
        steps += [baseline.traits.get(STEP, 0) for baseline in baselines]
        # A sparse count is filled with zeros for all of the time that is asked for.
        if healthcheck.source_type == "file" and not any(m.sparse for m in healthcheck.metrics):
            steps.append(_FILE_STEP_S)
        return max(self.window_s, LEAST_SAMPLES * max(steps))

    def rows_of(self, subject: str) -> Sequence[IncidentRow]:
        return self._rows.get(subject, ())

    def changes_of(self, subject: str) -> list[Exclusion]:
        """Its accepted changes, oldest first."""
        own = self._changes.get(subject, [])
        return sorted(own + about(subject, self._changes.get("", [])), key=lambda each: each.end)

    def with_settled(self, settled: Mapping[str, float | None]) -> "LearningHistory":
        """With an automatic acceptance for each of these subjects that has a time."""
        new = [Exclusion("", name, 0, at, automatic=True) for name, at in settled.items() if at]
        return replace(self, accepted=[*self.accepted, *new]) if new else self

    @cached_property
    def _rows(self) -> Mapping[str, list[IncidentRow]]:
        rows: dict[str, list[IncidentRow]] = {}
        for row in self.incidents:
            rows.setdefault(row.subject, []).append(row)
        return rows

    @cached_property
    def _changes(self) -> Mapping[str, list[Exclusion]]:
        """By subject. A person's may be globs, and stand under the empty name."""
        changes: dict[str, list[Exclusion]] = {}
        for each in self.accepted:
            changes.setdefault(each.subject if each.automatic else "", []).append(each)
        return changes


def about(subject: str, exclusions: Sequence[Exclusion]) -> list[Exclusion]:
    return [each for each in exclusions if names_subject(each.subject, subject)]


def is_harm(row: IncidentRow, metric: Metric) -> bool:
    """Whether a person has confirmed it, or it is a move that users feel and nobody dismissed."""
    if row.review != "unreviewed" or row.kind == "creep":  # creep is measured on what is learned
        return row.review == "confirmed"
    if row.peak is None or row.usual is None:
        return bool(metric.harmful_sides)
    return (1 if row.peak > row.usual else -1) in metric.harmful_sides


def within(times: Floats, spans: Iterable[Span]) -> Bools:
    """Whether each time lies in any of the spans."""
    import numpy as np

    inside = np.zeros(len(times), dtype=bool)
    for start, end in spans:
        inside[times.searchsorted(start) : times.searchsorted(end, side="right")] = True
    return inside


def without(series: Series, unwanted: Bools) -> Series:
    if not unwanted.any():
        return series
    return replace(series, times=series.times[~unwanted], values=series.values[~unwanted])
