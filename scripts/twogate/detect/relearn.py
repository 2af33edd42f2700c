"""A refresh of each metric. Harm is never learned, and any other new level settles after a day.

Trouble is whatever passes the gate of a yardstick: the old baseline or, where there is none, one
learned from the calm part of the history. So a refresh keeps no list of what is open.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from math import inf
from typing import Literal

import numpy as np

from twogate.base.times import DAY, HOUR, WEEK, just_before
from twogate.detect.accepted import levelled
from twogate.detect.bands import Expected, expected
from twogate.detect.dismissals import dismissal_traits, with_dismissals
from twogate.detect.history import LEAST_SAMPLES, LearningHistory, about, is_harm, within, without
from twogate.detect.learn import learn, learn_all, without_holidays
from twogate.detect.long_term import (
    long_term_traits,
    records_of,
    silence_traits,
    without_records_of,
)
from twogate.detect.pins import in_pinned_zone, settled
from twogate.detect.provisional import SHORTEST_S, provisional, ready_at
from twogate.detect.scan import Scan, persistence_of, scan
from twogate.detect.timing import SLOT_OF_HOUR, SLOTS, hours_of_week, local_times, step_of
from twogate.detect.trouble import Spell, covered, doubtful, spells_in
from twogate.model import baseline as names
from twogate.model.baseline import HOURS, Band, Baseline
from twogate.model.incident_rows import IncidentRow
from twogate.model.series import Bools, Series

Why = Literal["harm", "confirmed", "stopped", "withdrawn", "young"]

_NEARLY_ALL = 0.8
_STOPPED = 0.01  # of the usual value
_MOST_HOURS_LOST = 3  # of the day; if harm fills more of them, the old rows stay
_LONG_TERM_S = 91 * DAY  # how far back a first refresh looks for the long-term traits
_CARRIED = (names.ACCEPTED, names.EARLIER, names.LEARNED_UNTIL)


@dataclass(frozen=True)
class Held:
    """Trouble that was not learned. A young level is learned once it has held for a day."""

    why: Why
    start: float
    end: float | None  # None while it lasts
    value: float
    usual: float
    incident: str = ""  # its id, if it was recorded


@dataclass(frozen=True)
class Relearned:
    baseline: Baseline | None  # None: there is none to judge by
    held: Sequence[Held] = ()
    settled: float | None = None  # the start of a new level that this refresh accepted
    ready_at: float | None = None  # with too little data: when there should be enough


def relearn(
    series: Series, old: Baseline | None, learning: LearningHistory, until: float, at: float
) -> Relearned:
    return relearn_all([series], [old], learning, until, at)[0]


def relearn_all(
    series: Sequence[Series],
    olds: Sequence[Baseline | None],
    learning: LearningHistory,
    until: float,
    at: float,
) -> list[Relearned]:
    """Learn from samples up to `until`. Later ones, up to `at`, only show what is still open."""
    if any(each.metric.per_run for each in series):
        return [_from_runs(*pair, learning, until, at) for pair in zip(series, olds, strict=True)]
    refreshes = [_Refresh(*pair, learning, until, at) for pair in zip(series, olds, strict=True)]
    # Most metrics are in no trouble, and are learned once, together.
    plain = learn_all([refresh.history(refresh.reported) for refresh in refreshes])
    return [refresh.run(baseline) for refresh, baseline in zip(refreshes, plain, strict=True)]


def _from_runs(
    series: Series, old: Baseline | None, learning: LearningHistory, until: float, at: float
) -> Relearned:
    subjects, after = (series.name, series.name.partition("/")[0]), until - learning.window_s
    changed = max(
        (c.end for s in subjects for c in learning.changes_of(s) if c.end <= at), default=-inf
    )
    if len(runs := series.between(after, at).times):
        # A skill's latest runs are what is on trial, so they stay out of their own baseline.
        until = min(until, just_before(float(runs[-min(max(len(runs) - 9, 2), 5) :][0])))
    allowed = series.between(max(after, just_before(changed)), until)
    windows = [w for s in subjects for w in about(s, [*learning.excluded, *learning.confirmed])]
    spans = [(w.start, w.end) for w in windows if not w.start <= changed < w.end]
    if new := learn(without(allowed, within(allowed.times, spans))):
        return Relearned(settled(old, new))
    return Relearned(None if changed > after else old, ready_at=at + DAY)


class _Refresh:
    """The refresh of one metric.

    `recent` is its learning window, up to `at`, at the level of its latest accepted change.
    `reported` marks the samples of that which are known to be harm before any is judged.
    """

    def __init__(
        self,
        series: Series,
        old: Baseline | None,
        learning: LearningHistory,
        until: float,
        at: float,
    ) -> None:
        series = in_pinned_zone(series, old).between(-inf, at)
        excluded = [(each.start, each.end) for each in about(series.name, learning.excluded)]
        self.given, self.series = series, without(series, within(series.times, excluded))
        newest = replace(series, times=series.times[-LEAST_SAMPLES:])
        self.step_s = step_of(newest)
        if self.step_s > HOUR and len(series):  # a check still judges its last two periods
            until = min(until, at - 2 * self.step_s, just_before(float(series.times[-1])))
        self.old, self.learning, self.until, self.at = old, learning, until, at
        self.window_s = max(learning.window_s, LEAST_SAMPLES * self.step_s)
        self.young = False
        self._take_changes()
        self.rows = [
            row
            for row in learning.rows_of(series.name)
            # The incident that a person answered by accepting its level is no longer harm.
            if row.start <= at
            and not (row.start < self.meant + DAY and self.meant <= (row.end or inf))
        ]
        shaped = [since for since in self.changes if at - since < WEEK]
        first = max(until - self.window_s, *map(just_before, {-inf, *self.changes} - {*shaped}))
        self.recent = recent = self.series.between(first, at)
        if shaped:
            self.recent = levelled(recent, shaped, without(recent, self._reported(recent)))
        self.reported = self._reported(self.recent)

    def _take_changes(self) -> None:
        """`changed` is the time of the latest accepted change, and `meant` of a person's latest."""
        written = self.old.traits.get(names.ACCEPTED, -inf) if self.old else -inf
        rows = [c for c in self.learning.changes_of(self.series.name) if c.end <= self.at]
        self.meant = max((c.end for c in rows if not c.automatic), default=-inf)
        listed = max((c.end for c in rows), default=-inf)
        # The row of a level that settled by itself is gone, so a person has deleted it.
        is_withdrawn = written > listed + 1 and (not rows or rows[-1].automatic)
        self.withdrawn = written if is_withdrawn else inf
        after = self.until - self.window_s
        self.changes = [c.end for c in rows if c.end > after or not c.automatic]
        self.changed = max(self.changes, default=-inf)
        self.just_accepted = bool(self.changes) and abs(self.changed - written) > 1

    def _reported(self, series: Series) -> Bools:
        """The recorded harm that has ended, and plain harm, unless that is most of the series."""
        metric = series.metric
        spans = [(r.start, r.end) for r in self.rows if r.end is not None and is_harm(r, metric)]
        reported = within(series.times, spans)
        if (edges := metric.harmless) != (-inf, inf) and self.meant == -inf:
            plain = (series.values < edges[0]) | (series.values > edges[1])
            reported |= plain & (2 * np.count_nonzero(plain) < len(series))
        return reported

    def history(self, unwanted: Bools) -> Series:
        return without(self.recent, unwanted).between(-inf, self.until)

    def _learn(self, history: Series) -> Baseline | None:
        return provisional(history) if self.young else learn(history)

    def run(self, plain: Baseline | None, may_settle: bool = True) -> Relearned:
        """`plain` is what was learned with only the reported harm left out."""
        yardstick = self._old_yardstick(plain)
        if plain is None and (yardstick is None or yardstick.provisional):
            self.young, waited, self.until = True, self.until, self.at
            plain = self._learn(self.history(self.reported))
            yardstick = yardstick or self._earlier_half(waited)
        scanned = self._scanned(yardstick) if yardstick else None
        if scanned and self._is_redefined(scanned):
            self.just_accepted, yardstick, scanned = True, None, None
        if yardstick is None and plain:
            yardstick = self._calm_yardstick(plain)
            scanned = self._scanned(yardstick)
        if yardstick and scanned:
            return self._in_trouble(scanned, yardstick, plain, may_settle)
        return self._outcome(plain, self.reported)

    def _old_yardstick(self, plain: Baseline | None) -> Baseline | None:
        """The old baseline if it can still tell trouble, or else one from before what is open."""
        old, before = self.old, self.withdrawn
        if old and before < inf and _learned_until(old) <= before:
            return old
        # For its first day a new level is still an estimate.
        if (
            self.just_accepted
            or self.at - self.changed < DAY
            or (old and old.provisional and plain)
        ):
            old = None
        if old is None:
            rows = (r for r in self.rows if r.end is None and is_harm(r, self.series.metric))
            before = min((r.start for r in rows if r.start > self.changed), default=before)
        if before == inf:
            return old
        earlier = self.series.between(
            max(before - self.window_s, self.changed), just_before(before)
        )
        earlier = without(earlier, self._reported(earlier))
        return learn(earlier) or old or (None if plain else provisional(earlier))

    def _earlier_half(self, until: float) -> Baseline | None:
        if not len(history := self.history(self.reported)):
            return None
        first, last = history.times[[0, -1]].tolist()
        return provisional(
            history.between(-inf, max(until, (first + last) / 2, first + SHORTEST_S))
        )

    def _calm_yardstick(self, plain: Baseline) -> Baseline:
        """What `plain` would be without the samples that may be trouble."""
        doubts = doubtful(self.recent, self._expected(self.recent, plain))
        is_new = (doubts & ~self.reported & (self.recent.times <= self.until)).any()
        return (is_new and self._learn(self.history(self.reported | doubts))) or plain

    def _expected(self, series: Series, baseline: Baseline) -> Expected:
        calendar = series.metric.calendar
        return expected(series.times, series.values, baseline, calendar, self.step_s)

    def _scanned(self, yardstick: Baseline) -> Scan | None:
        """The recent samples, judged as if all were of one level. None if none could be held."""
        recent, yardstick = self.recent, _with(yardstick, {})
        if not (recent.metric.harmful_sides or self.withdrawn < inf):
            recent = recent.between(self.until - max(DAY, 2 * self.step_s), inf)
        usually, values = self._expected(recent, yardstick), recent.values
        lively = (values > usually.high) | (values < usually.low)
        if persistence_of(recent.metric, self.step_s) > 1:
            lively = lively[1:] & lively[:-1]
        still_s = np.count_nonzero(values[1:] == values[:-1]) * self.step_s
        may_be_frozen = still_s >= yardstick.traits.get(names.FROZEN_AFTER, inf)
        return scan(self.recent, yardstick) if lively.any() or may_be_frozen else None

    def _is_redefined(self, scanned: Scan) -> bool:
        """Whether even the days that the old baseline was learned from now look different.

        That is no trouble: the query or its unit has changed.
        """
        times = self.recent.times
        learned_until = min(self.learning.refreshed_at, _learned_until(self.old))
        then = (times > self.changed) & (times < learned_until) & ~self.reported
        is_enough = np.count_nonzero(then) * self.step_s >= DAY and self.withdrawn == inf
        return bool(is_enough and (scanned.side[then] != 0).mean() > _NEARLY_ALL)

    def _in_trouble(
        self, scanned: Scan, yardstick: Baseline, plain: Baseline | None, may_settle: bool
    ) -> Relearned:
        times, unjudged = self.recent.times, self._unjudged_from(yardstick)
        spells = [spell for spell in spells_in(scanned) if times[spell.last] >= unjudged]
        whys = {spell: self._why_held(spell, scanned, yardstick) for spell in spells}
        for spell, why in whys.items():
            start = float(times[spell.first])
            if why == "young" and self.at - start >= DAY:
                if (
                    may_settle
                    and start > self.changed
                    and set(whys.values()) <= {why, "harm", None}
                ):
                    return self._settled(start, yardstick)
                whys[spell] = None
        held = [self._held(spell, why, scanned) for spell, why in whys.items() if why]
        left_out = covered([spell for spell, why in whys.items() if why], times)
        unwanted = self.reported | left_out
        is_same = not (left_out & ~self.reported & (times <= self.until)).any()
        new = plain if is_same else self._learn(self.history(unwanted))
        lost = [] if is_same or self.young else self._lost_slots(left_out, yardstick)
        if held and (new is None or len({slot % HOURS for slot in lost}) > _MOST_HOURS_LOST):
            return self._outcome(yardstick, unwanted, held, is_kept=True)
        if new and new.hours:  # an hour that harm fills every day keeps its old row
            rows = {s: yardstick.band(s % HOURS, s >= HOURS) for s in lost if s in new.hours}
            new = replace(new, hours={**new.hours, **rows})
        return self._outcome(new, unwanted, held)

    def _unjudged_from(self, yardstick: Baseline) -> float:
        """The time before which all stays learned, or each refresh would narrow the next."""
        if yardstick is not self.old:
            return -inf
        return min(self.learning.refreshed_at - (self.at - self.until), _learned_until(yardstick))

    def _why_held(self, spell: Spell, scanned: Scan, yardstick: Baseline) -> Why | None:
        """Why a spell is not to be learned; None if it is."""
        metric, times = self.recent.metric, self.recent.times
        is_open, row = self._is_open(spell), self._row_of(spell)
        # A provisional band cannot tell a night from an outage, nor a morning from a new level.
        if self.young and (not is_open or metric.worse == ("low" if spell.side > 0 else "high")):
            return None
        if row and row.review == "confirmed":
            return "confirmed"
        if times[spell.last] >= self.withdrawn:
            return "withdrawn"
        if (row and row.review == "dismissed") or not scanned.troubled[spell.samples].any():
            return "young" if is_open else None
        if spell.side in metric.harmful_sides and not self._is_return(spell, yardstick):
            return "harm"
        level, usual = (np.median(v[spell.samples]) for v in (self.recent.values, scanned.median))
        is_gone = abs(level) <= _STOPPED * usual
        if (is_gone or not spell.side) and not (is_gone and metric.worse == "high"):
            return "stopped" if is_open or metric.harmful_sides else None
        return "young" if is_open else None

    def _is_open(self, spell: Spell) -> bool:
        return bool(
            spell.last + 2 >= len(self.recent) or self.recent.times[spell.last] > self.until
        )

    def _is_return(self, spell: Spell, yardstick: Baseline) -> bool:
        """Whether it only goes back to the level from before one that settled by itself."""
        has_earlier = names.EARLIER in yardstick.traits
        return has_earlier and not scan(self.recent, yardstick).strayed[spell.samples].any()

    def _row_of(self, spell: Spell) -> IncidentRow | None:
        """The latest recorded incident that overlaps it."""
        start, end = self.recent.times[[spell.first, spell.last]].tolist()
        rows = (row for row in self.rows if row.start <= end and start <= (row.end or inf))
        return max(rows, key=lambda row: row.start, default=None)

    def _held(self, spell: Spell, why: Why, scanned: Scan) -> Held:
        start, end = self.recent.times[[spell.first, spell.last]].tolist()
        level, usual = (np.median(v[spell.samples]) for v in (self.recent.values, scanned.median))
        row = self._row_of(spell)
        start = min(start, _learned_until(self.old)) if spell.first == 0 else start
        ended = None if self._is_open(spell) else end
        return Held(why, start, ended, float(level), float(usual), row.id if row else "")

    def _lost_slots(self, left_out: Bools, yardstick: Baseline) -> list[int]:
        """The hours of a weekday, and of a weekend, of which more than half is left out."""
        slots = SLOT_OF_HOUR.take(hours_of_week(local_times(self.recent.times, yardstick.zone)))
        votes = np.bincount(slots, np.where(left_out, 1, -1), SLOTS)
        return [int(slot) for slot in np.flatnonzero(votes > 0)]

    def _settled(self, since: float, yardstick: Baseline) -> Relearned:
        """The refresh over again, with the level since then accepted."""
        since = float(int(since))
        learning = self.learning.with_settled({self.series.name: since})
        again = _Refresh(self.given, self.old, learning, self.until, self.at)
        outcome = again.run(learn(again.history(again.reported)), may_settle=False)
        if (new := outcome.baseline) and self.at - since < WEEK:
            earlier = yardstick.traits.get(names.CENTRE, yardstick.pooled.median)
            new = replace(new, traits={**new.traits, names.EARLIER: earlier})
        return replace(outcome, baseline=new, settled=since)

    def _outcome(
        self,
        new: Baseline | None,
        unwanted: Bools,
        held: Sequence[Held] = (),
        is_kept: bool = False,
    ) -> Relearned:
        """`new` with all that outlasts the window, and with the old rows where they still serve."""
        old, metric = self.old, self.series.metric
        if new is None:
            ready = ready_at(self.recent, self.step_s, self.at)
            return Relearned(None if self.just_accepted else old, ready_at=ready)
        traits = self._carried(held)
        if not (is_kept or self.young or metric.percentiles):
            traits |= self._long_term(new, unwanted) | silence_traits(
                self.recent, unwanted, self.step_s
            )
        new = _with(new, traits)
        if self.meant == -inf:
            new = _short_of_harm(new, *metric.harmless)
        new = settled(old, new)
        if not metric.percentiles:
            rows = self.learning.rows_of(self.series.name)
            new = with_dismissals(new, dismissal_traits(rows, self.meant, self.at))
        return Relearned(old if new == old else new, held)

    def _carried(self, held: Sequence[Held]) -> dict[str, float]:
        """The traits that say which samples the rows are of."""
        traits, known = {}, self.old.traits if self.old else {}
        if any(each.why == "withdrawn" for each in held):
            traits[names.ACCEPTED] = self.withdrawn
        elif self.changes:
            traits[names.ACCEPTED] = float(round(self.changed))
            if names.EARLIER in known and not self.just_accepted and self.at - self.changed < WEEK:
                traits[names.EARLIER] = known[names.EARLIER]
        if held:
            traits[names.LEARNED_UNTIL] = float(int(min(self.withdrawn, *(h.start for h in held))))
        return traits

    def _long_term(self, new: Baseline, unwanted: Bools) -> dict[str, float]:
        """The records that outlast the window, and whether the metric has crept."""
        old, metric, after = self.old, self.series.metric, self.until - self.window_s
        known = {} if old is None or self.just_accepted else dict(old.traits)
        if old is None and self.changed <= after:  # older samples may be at hand
            older = self.series.between(max(self.changed, self.until - _LONG_TERM_S), self.until)
            if len(older) and older.times[0] <= after:
                left_out = np.isin(older.times, self.recent.times[unwanted])
                older = without_holidays(without(older, self._reported(older) | left_out))
                known = records_of(older.times, older.values[None], [metric])[0]
        elif unwanted.any() or len(self.series) < len(self.given):
            given, learned = self.given.between(after, inf), self.history(unwanted).times
            known = without_records_of(known, given.values[~np.isin(given.times, learned)])
        if old:
            known |= {name: old.traits[name] for name in old.pinned_names & old.traits.keys()}
        return long_term_traits(metric, new, known, self.until)


def _learned_until(baseline: Baseline | None) -> float:
    traits = baseline.traits if baseline else {}
    return traits.get(names.LEARNED_UNTIL, traits.get(names.HELD_SINCE, inf))


def _with(baseline: Baseline, traits: Mapping[str, float]) -> Baseline:
    """With these traits, in place of those that an earlier refresh carried over."""
    dropped = (*_CARRIED, names.HELD_SINCE, names.HELD_SIDE)
    kept = {name: value for name, value in baseline.traits.items() if name not in dropped}
    return replace(baseline, traits={**kept, **traits})


def _short_of_harm(baseline: Baseline, least: float, most: float) -> Baseline:
    """With no band that reaches from a harmless median into plain harm."""

    def cut(band: Band) -> Band:
        if band.pinned or not least <= band.median <= most:
            return band
        return band._replace(low=max(band.low, least), high=min(band.high, most))

    if (least, most) == (-inf, inf):
        return baseline
    hours = {hour: cut(band) for hour, band in baseline.hours.items()}
    return replace(baseline, pooled=cut(baseline.pooled), hours=hours)
