"""One metric's refresh: what to learn from, and what not to accept as normal."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from math import inf

import numpy as np

from twogate.analysis import detector
from twogate.analysis.baseline import Baseline
from twogate.analysis.dismissals import dismissal_traits, with_dismissals
from twogate.analysis.history import Exclusion, Recorded
from twogate.analysis.open_trouble import fall_onset, open_trouble
from twogate.analysis.rules import names_subject
from twogate.analysis.settling import settled
from twogate.model import Series
from twogate.times import DAY, HOUR, just_before

_ENOUGH_RUNS, _MOST_ON_TRIAL = 9, 5
_QUIET_S = 2 * HOUR  # an incident whose end nobody recorded is over after this long in its band


@dataclass(frozen=True)
class Lessons:
    """What one healthcheck's refresh may learn from."""

    window_s: float
    excluded: Sequence[Exclusion] = ()
    incidents: Sequence[Recorded] = ()
    accepted: Sequence[Exclusion] = ()

    @cached_property
    def confirmed(self) -> list[Exclusion]:
        """One that is recorded as still open ends at infinity."""
        return [
            Exclusion(r.healthcheck, r.subject, r.start, inf if r.end is None else r.end)
            for r in self.incidents
            if r.review == "confirmed"
        ]


@dataclass(frozen=True)
class Relearned:
    baseline: Baseline | None  # None: there is none to judge by
    held: detector.Deviation | None = None  # open trouble that was kept out of it
    ready_at: float | None = None  # with too little data: when there should be enough


def relearn(
    series: Series, old: Baseline | None, lessons: Lessons, until: float, at: float
) -> Relearned:
    """Learn from samples up to `until`. Later ones, up to `at`, only show what is still open."""
    # Dismissals are set aside meanwhile: they must not let an open fall be learned as normal.
    outcome = _from_samples(series, old and with_dismissals(old, {}), lessons, until, at)
    if outcome.baseline is None or series.metric.per_run or series.metric.percentiles:
        return outcome
    changed = max((c.end for c in _about(series, lessons.accepted) if c.end <= at), default=-inf)
    own = [record for record in lessons.incidents if record.subject == series.name]
    new = with_dismissals(outcome.baseline, dismissal_traits(own, changed, at))
    return replace(outcome, baseline=old if new == old else new)


def _from_samples(
    series: Series, old: Baseline | None, lessons: Lessons, until: float, at: float
) -> Relearned:
    after = until - lessons.window_s
    if series.metric.per_run and len(runs := series.between(after, at).times):
        # A skill's latest runs are what is on trial, so they stay out of their own baseline.
        on_trial = min(max(len(runs) - _ENOUGH_RUNS, 2), _MOST_ON_TRIAL)
        until = min(until, just_before(float(runs[-on_trial:][0])))
    changes = [c.end for c in _about(series, lessons.accepted) if after < c.end <= at]
    series = series.between(just_before(max(changes)) if changes else after, at)
    outdated = bool(changes) and not (
        old and _has_learned(old, series.between(0, max(changes) + DAY))
    )
    excluded = _about(series, lessons.excluded)
    confirmed = [_ended(window, series, old) for window in _about(series, lessons.confirmed)]
    trouble = _still_open(series, old, excluded + confirmed, at) if old and not outdated else None
    if trouble and trouble.start > max(changes, default=0) + DAY:
        return Relearned(old, held=trouble)
    allowed = _without(series.between(after, until), excluded)
    history = _without(allowed, confirmed)
    cleaned = len(history) < len(allowed)
    new = detector.learn(history, cleaned)
    if new is None:
        first = float(history.times[0]) if len(history) else until
        ready_at = max(first + DAY + (at - until), at + HOUR)
        return Relearned(None if changes else old, ready_at=ready_at)
    held = None
    # With no old baseline to go by, one from before the fall takes its place.
    if (old is None or outdated) and (onset := fall_onset(history, new)):
        earlier = detector.learn(history.between(0, just_before(onset)), cleaned)
        if earlier and (held := open_trouble(history, earlier, float(history.times[-1]))):
            new, held = earlier, replace(held, start=min(onset, held.start))
    return Relearned(settled(old, new), held)


def _about(series: Series, exclusions: Sequence[Exclusion]) -> list[Exclusion]:
    skill = series.name.partition("/")[0] if series.metric.per_run else series.name
    return [e for e in exclusions if names_subject(e.subject, series.name) or e.subject == skill]


def _without(series: Series, exclusions: Sequence[Exclusion]) -> Series:
    if not exclusions:
        return series
    kept = np.ones(len(series), dtype=bool)
    for exclusion in exclusions:
        kept &= (series.times < exclusion.start) | (series.times > exclusion.end)
    return replace(series, times=series.times[kept], values=series.values[kept])


def _has_learned(baseline: Baseline, samples: Series) -> bool:
    """Whether the baseline takes most of these samples for normal."""
    return bool(len(samples) and (detector.scan(samples, baseline).side == 0).mean() > 0.5)


def _ended(window: Exclusion, series: Series, old: Baseline | None) -> Exclusion:
    """Find the end of a confirmed incident that no later `--record` closed."""
    if window.end < inf or not len(series) or series.metric.per_run:
        return window
    baseline = detector.learn(series.between(0, just_before(window.start))) or old
    if baseline is None:
        return window
    scan = detector.scan(series, baseline)
    start = max(window.start, float(series.times[0]))
    abnormal = np.append(start, series.times[scan.passing & (series.times > start)])
    quiet = np.diff(abnormal, append=inf) > max(_QUIET_S, 2 * scan.step_s)
    return replace(window, end=float(abnormal[quiet.argmax()]))


def _still_open(
    series: Series, old: Baseline, left_out: Sequence[Exclusion], at: float
) -> detector.Deviation | None:
    """Open trouble, unless it is the recovery from an excluded incident that `old` had learned."""
    trouble = open_trouble(series, old, at)
    if trouble is None:
        return None
    for window in left_out:
        if _has_learned(old, series.between(window.start, min(window.end, trouble.start))):
            before = detector.learn(series.between(0, just_before(window.start)))
            if before and not open_trouble(series, before, at):
                return None
    return trouble
