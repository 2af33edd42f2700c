"""One metric's refresh: what to learn from, what to hold, and what an accepted change does."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from math import inf

import numpy as np

from twogate.base.times import DAY, HOUR, just_before
from twogate.detect import tuning
from twogate.detect.accepted import with_old_shape
from twogate.detect.deviation import SIDES
from twogate.detect.dismissals import dismissal_traits, with_dismissals
from twogate.detect.exclusions import about, with_its_end, without, without_records_in
from twogate.detect.learn import learn, without_holidays
from twogate.detect.long_term import long_term_traits
from twogate.detect.pins import in_pinned_zone, settled
from twogate.detect.scan import scan
from twogate.detect.timing import step_of
from twogate.detect.trouble import ends_outside, onset, open_trouble
from twogate.model import baseline as names
from twogate.model.baseline import Baseline
from twogate.model.incident_rows import Exclusion, IncidentRow
from twogate.model.report import Anomaly
from twogate.model.series import Healthcheck, Series

_ENOUGH_RUNS, _MOST_ON_TRIAL = 9, 5
_LONG_TROUBLE_S = 3 * DAY  # what was held for longer stays out of learning after it is over
_CALM = 0.15  # days with a smaller share of abnormal samples were not in lasting trouble
_NEARLY_ALL = 0.8
_NEW_LEVEL_S = 8 * DAY  # until an accepted change is this old, the old shape fills in
_FILE_STEP_S = 31 * DAY  # a file's step is not known until it is read, so allow for the slowest
_LONG_TERM_S = 91 * DAY  # how far back a first refresh looks for the long-term traits
_HOLDING = (names.HELD_SINCE, names.HELD_SIDE)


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
        """One that is recorded as still open ends at infinity."""
        return [
            Exclusion(r.healthcheck, r.subject, r.start, inf if r.end is None else r.end)
            for r in self.incidents
            if r.review == "confirmed"
        ]

    def reach_s(self, healthcheck: Healthcheck, baselines: Iterable[Baseline] = ()) -> float:
        """How much history to fetch for learning."""
        steps = [healthcheck.source.duration("step", 0), *(m.step_s for m in healthcheck.metrics)]
        steps += [baseline.traits.get(names.STEP, 0) for baseline in baselines]
        # A sparse count is filled with zeros for all of the time that is asked for.
        if healthcheck.source_type == "file" and not any(m.sparse for m in healthcheck.metrics):
            steps.append(_FILE_STEP_S)
        return max(self.window_s, tuning.LEAST_SAMPLES * max(steps))

    def rows_of(self, subject: str) -> Sequence[IncidentRow]:
        return self._by_subject.get(subject, ())

    @cached_property
    def _by_subject(self) -> Mapping[str, list[IncidentRow]]:
        rows: dict[str, list[IncidentRow]] = {}
        for row in self.incidents:
            rows.setdefault(row.subject, []).append(row)
        return rows


@dataclass(frozen=True)
class Relearned:
    baseline: Baseline | None  # None: there is none to judge by
    held: Anomaly | None = None  # open trouble that was kept out of it
    ready_at: float | None = None  # with too little data: when there should be enough


def relearn(
    series: Series, old: Baseline | None, learning: LearningHistory, until: float, at: float
) -> Relearned:
    """Learn from samples up to `until`. Later ones, up to `at`, only show what is still open."""
    series = in_pinned_zone(series, old)
    changed = max((c.end for c in about(series, learning.accepted) if c.end <= at), default=-inf)
    if series.metric.per_run:
        return _from_runs(series, old, learning, changed, until, at)
    # Dismissals are set aside meanwhile: they must not let an open fall be learned as normal.
    outcome = _Refresh(series, old and with_dismissals(old, {}), learning, changed, until, at).run()
    if outcome.baseline is None or series.metric.percentiles:
        return outcome
    dismissed = dismissal_traits(learning.rows_of(series.name), changed, at)
    new = with_dismissals(outcome.baseline, dismissed)
    return replace(outcome, baseline=old if new == old else new)


def _from_runs(
    series: Series,
    old: Baseline | None,
    learning: LearningHistory,
    changed: float,
    until: float,
    at: float,
) -> Relearned:
    after = until - learning.window_s
    if len(runs := series.between(after, at).times):
        # A skill's latest runs are what is on trial, so they stay out of their own baseline.
        on_trial = min(max(len(runs) - _ENOUGH_RUNS, 2), _MOST_ON_TRIAL)
        until = min(until, just_before(float(runs[-on_trial:][0])))
    allowed = series.between(max(after, just_before(changed)), until)
    allowed = without(allowed, about(series, learning.excluded))
    history = without(allowed, _confirmed(series, learning, changed))
    if new := learn(history, len(history) < len(allowed)):
        return Relearned(settled(old, new))
    return Relearned(
        None if changed > after else old, ready_at=_ready_at(history, history, until, at)
    )


class _Refresh:
    """The refresh of one service metric. `changed` is the time of its latest accepted change.

    It learns from `recent`, the samples after `after`, up to `until`. `known` has the old
    baseline's traits, unless they describe a level that the metric has left for good.
    """

    def __init__(
        self,
        series: Series,
        old: Baseline | None,
        learning: LearningHistory,
        changed: float,
        until: float,
        at: float,
    ) -> None:
        self.series = series.between(-inf, at)
        step_s = _latest_step(self.series)
        if step_s > HOUR:  # a check still judges its last two periods, so they are not learned yet
            until = min(until, at - 2 * step_s, just_before(float(self.series.times[-1])))
        self.old, self.changed, self.until, self.at = old, changed, until, at
        self.window_s = max(learning.window_s, tuning.LEAST_SAMPLES * step_s)
        self.after = until - self.window_s
        self.recent = series.between(max(self.after, just_before(changed)), at)
        self.excluded = about(series, learning.excluded)
        self.confirmed = [
            with_its_end(w, self.recent, old) for w in _confirmed(series, learning, changed)
        ]
        self.known_bad = self.excluded + self.confirmed
        rows = learning.rows_of(series.name)
        self.reported = any(row.start <= at < (row.end or inf) for row in rows)
        still_open = (row.start for row in rows if row.end is None and changed < row.start <= at)
        self.recorded_since = min(still_open, default=None)
        self.known = dict(old.traits) if old else {}
        self.just_accepted = changed > self.known.get(names.ACCEPTED, -inf) + 1
        self.redefined = self._is_redefined(learning.refreshed_at)
        if self.just_accepted or self.redefined:  # what was remembered is of the old level
            self.known = {}

    def run(self) -> Relearned:
        # For its first day a new level is still an estimate, and no yardstick for trouble.
        unsure = self.just_accepted or self.at - self.changed < DAY
        old = None if unsure or self.redefined else self.old
        trouble = self._still_open(old) if old else None
        if old and trouble:
            return self._hold(old, trouble)
        if self.old is None and (held := self._held_by_its_row()):
            return held
        traits = self._left_out()
        history, cleaned = self._history(traits, self.until)
        if old and traits and len(history) < len(self.recent) / 2:
            return Relearned(_with(old, traits, dropped=_HOLDING))  # too little is left of it
        new = learn(history, cleaned)
        if new is None:
            kept = None if self.changed > self.after else self.old
            return Relearned(kept, ready_at=_ready_at(history, self.recent, self.until, self.at))
        until = self.until
        # With no old baseline to go by, one from before the trouble takes its place.
        if old is None and (began := onset(history, new)):
            earlier = learn(history.between(-inf, just_before(began)), cleaned)
            if earlier and (trouble := open_trouble(history, earlier, float(history.times[-1]))):
                trouble = replace(trouble, start=min(began, trouble.start))
                new, until = earlier, just_before(began)
        new = self._finished(new, history, traits, until)
        if old is None and not trouble and self.at - self.changed >= DAY:
            trouble = self._still_open(new) if ends_outside(self.recent, new) else None
        return Relearned(_with(new, _holding(trouble)) if trouble else new, trouble)

    def _held_by_its_row(self) -> Relearned | None:
        """A path stores no baseline, so its open incident row says what not to learn from."""
        if (since := self.recorded_since) is None:
            return None
        before = self.series.between(max(since - self.window_s, self.changed), just_before(since))
        earlier = learn(without(before, self.known_bad))
        if earlier is None:
            return None
        for side in (1, -1):
            held = _with(earlier, {names.HELD_SINCE: since, names.HELD_SIDE: side})
            if trouble := self._still_open(held):
                trouble = replace(trouble, start=min(since, trouble.start))
                return Relearned(_with(earlier, _holding(trouble)), trouble)
        return None

    def _is_redefined(self, refreshed_at: float) -> bool:
        """Whether even the days that the old baseline was learned from now look different.

        That is no trouble: the query or its unit has changed.
        """
        if self.old is None or names.LOWEST not in self.known:
            return False
        then = self.recent.between(-inf, min(refreshed_at, self.known.get(names.HELD_SINCE, inf)))
        if len(then) < 2 or then.times[-1] - then.times[0] < DAY:
            return False
        lowest, highest = self.known[names.LOWEST], self.known.get(names.HIGHEST, inf)
        if lowest <= then.values.min() and then.values.max() <= highest:
            return False
        then = without(then, self._unwanted(self.known) + self.confirmed)
        return len(then) > 0 and bool((scan(then, self.old).side != 0).mean() > _NEARLY_ALL)

    def _hold(self, old: Baseline, trouble: Anomaly) -> Relearned:
        """What came before new trouble is still learned; older trouble keeps the old rows."""
        since = self.known.get(names.HELD_SINCE, inf)
        before = self.recent.between(min(since, trouble.start - _LONG_TROUBLE_S), trouble.start)
        if (
            self.at - trouble.start < DAY / 2
            and len(before)
            and scan(before, old).troubled.mean() < _CALM
        ):
            until = min(self.until, just_before(trouble.start))
            history, cleaned = self._history(traits := self._left_out(), until)
            if len(history) >= len(self.recent) / 2 and (new := learn(history, cleaned)):
                traits |= _holding(trouble)
                return Relearned(self._finished(new, history, traits, until), trouble)
        trouble = replace(trouble, start=min(trouble.start, since))
        return Relearned(_with(old, _holding(trouble)), trouble)

    def _still_open(self, old: Baseline) -> Anomaly | None:
        """Open trouble, unless it is the recovery from an excluded incident that was learned."""
        series = self.series.between(just_before(self.changed), self.at)
        trouble = open_trouble(series, old, self.at, self.reported)
        if trouble is None:
            return None
        for window in self.known_bad:
            if _has_learned(old, self.recent.between(window.start, min(window.end, trouble.start))):
                before = learn(self.recent.between(-inf, just_before(window.start)))
                if before and not open_trouble(series, before, self.at, self.reported):
                    return None
        return trouble

    def _left_out(self) -> dict[str, float]:
        """The span of long trouble that is over, for as long as the window reaches back to it."""
        first, last = (self.known.get(n) for n in (names.LEFT_OUT_FROM, names.LEFT_OUT_UNTIL))
        if first is None or last is None or last < self.after:
            first = last = None
        since = self.known.get(names.HELD_SINCE)
        if self.old and since is not None:
            held = self.recent.between(just_before(since), self.at)
            off = np.flatnonzero(scan(held, self.old).troubled)
            end = float(np.ceil(held.times[off[-1]])) if len(off) else since
            # Trouble that fills less of the history than this moves no median.
            third_s = (self.at - self.recent.times[0]) / 3 if len(off) else inf
            if end - since >= max(_LONG_TROUBLE_S, third_s) and len(off) > _CALM * off[-1]:
                first, last = first or since, end
        if first is None or last is None:
            return {}
        return {names.LEFT_OUT_FROM: first, names.LEFT_OUT_UNTIL: last}

    def _history(self, traits: Mapping[str, float], until: float) -> tuple[Series, bool]:
        """The samples to learn from, and whether confirmed incidents were taken out of them."""
        allowed = without(self.recent.between(-inf, until), self._unwanted(traits))
        history = without(allowed, self.confirmed)
        cleaned = len(history) < len(allowed)
        if self.changed > max(self.after, self.at - _NEW_LEVEL_S):
            held = self.old.traits.get(names.HELD_SINCE, inf) if self.old else inf
            before = self.series.between(self.after, just_before(min(self.changed, held)))
            before, since = (without(each, self.known_bad) for each in (before, self.recent))
            history = with_old_shape(history, before, since)
        return history, cleaned

    def _unwanted(self, traits: Mapping[str, float]) -> list[Exclusion]:
        if not traits.keys() >= {names.LEFT_OUT_FROM, names.LEFT_OUT_UNTIL}:
            return self.excluded
        span = traits[names.LEFT_OUT_FROM], traits[names.LEFT_OUT_UNTIL]
        return [*self.excluded, Exclusion("", self.series.name, *span)]

    def _finished(
        self, new: Baseline, history: Series, traits: Mapping[str, float], until: float
    ) -> Baseline:
        """With all that outlasts the window, and with the old rows where they still serve."""
        traits = dict(traits)
        if self.changed > -inf:
            traits[names.ACCEPTED] = float(round(self.changed))
        if not history.metric.percentiles:
            known = self.known
            if self.old is None and self.changed <= self.after:  # older samples may be at hand
                since = max(just_before(self.changed), min(until - _LONG_TERM_S, self.after))
                history = self.series.between(since, until)
                history = without(history, self.known_bad)
            elif self.known_bad:
                known = without_records_in(known, self.recent, self.known_bad)
            pinned = self.old.pinned_names & self.old.traits.keys() if self.old else set()
            known = {**known, **{name: self.old.traits[name] for name in pinned if self.old}}
            history = without_holidays(history.between(-inf, until))
            traits |= long_term_traits(history, new, known, self.until)
        return settled(self.old, replace(new, traits={**new.traits, **traits}))


def _confirmed(series: Series, learning: LearningHistory, changed: float) -> list[Exclusion]:
    """An incident ends where a person accepts its level, or nothing of that would be learned."""
    return [
        replace(each, end=just_before(changed)) if each.start <= changed < each.end else each
        for each in about(series, learning.confirmed)
    ]


def _latest_step(series: Series) -> float:
    if not len(series):
        return 0
    first = series.times[-tuning.LEAST_SAMPLES :][0]
    return step_of(series.between(just_before(float(first)), inf))


def _holding(trouble: Anomaly) -> dict[str, float]:
    since = float(int(trouble.start))
    return {names.HELD_SINCE: since, names.HELD_SIDE: float(SIDES[trouble.side])}


def _with(old: Baseline, traits: Mapping[str, float], dropped: Sequence[str] = ()) -> Baseline:
    pinned = {name: value for name, value in old.traits.items() if name in old.pinned_names}
    kept = {name: value for name, value in old.traits.items() if name not in dropped}
    return replace(old, traits={**kept, **traits, **pinned})


def _ready_at(history: Series, seen: Series, until: float, at: float) -> float:
    usable = history if len(history) else seen.between(until, at)
    first = float(usable.times[0]) if len(usable) else until
    needed_s = max(DAY, 2 * step_of(seen))  # and three samples
    return max(first + needed_s + (at - until), at + HOUR)


def _has_learned(baseline: Baseline, samples: Series) -> bool:
    """Whether the baseline takes most of these samples for normal."""
    return bool(len(samples) and (scan(samples, baseline).side == 0).mean() > 0.5)
