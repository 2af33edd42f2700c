"""A refresh of each metric. Harm is never learned, and any other new level settles after a day.

Trouble is whatever passes the gate of a yardstick: the old baseline or, where there is none, one
learned from the calm part of the history. So a refresh keeps no list of what is open.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from math import inf

import numpy as np

from twogate.base.times import DAY, WEEK
from twogate.detect import tuning
from twogate.detect.dismissals import dismissal_traits, with_dismissals
from twogate.detect.history import LearningHistory, is_harm, without
from twogate.detect.holding import Held, held_in
from twogate.detect.learn import learn, learn_all, without_holidays
from twogate.detect.long_term import (
    long_term_traits,
    records_of,
    silence_traits,
    without_records_of,
)
from twogate.detect.pins import settled
from twogate.detect.provisional import before_trouble, provisional, ready_at
from twogate.detect.scan import Scan, scan
from twogate.detect.timing import grid_of
from twogate.detect.trouble import (
    covered,
    daily_harm,
    doubtful,
    ends_calmly,
    lasting_step,
    stayed_calm,
)
from twogate.detect.window import Window
from twogate.model import baseline as names
from twogate.model.baseline import HOURS, SLOTS, Band, Baseline
from twogate.model.series import Bools, Series

_LONG_TERM_S = 13 * WEEK  # how far back a first refresh looks for the long-term records
# These say which samples the rows are of, so each refresh writes them anew.
_OF_ONE_REFRESH = names.ACCEPTED, names.EARLIER, names.LEARNED_UNTIL, *names.ONCE_HELD


@dataclass(frozen=True)
class Relearned:
    baseline: Baseline | None  # None: there is none to judge by
    held: Sequence[Held] = ()
    settled: float | None = None  # the start of a new level that this refresh accepted
    ready_at: float | None = None  # with too little data: when there should be enough


def relearn_all(
    series: Sequence[Series],
    olds: Sequence[Baseline | None],
    learning: LearningHistory,
    until: float,
    at: float,
) -> list[Relearned]:
    """Learn from samples up to `until`. Later ones, up to `at`, only show what is still open."""
    windows = [Window(*pair, learning, until, at) for pair in zip(series, olds, strict=True)]
    # Most metrics are in no trouble, and are learned once, together.
    plain = learn_all([window.history(window.reported) for window in windows])
    return [_relearned(*pair) for pair in zip(windows, plain, strict=True)]


def _relearned(window: Window, plain: Baseline | None, may_settle: bool = True) -> Relearned:
    """`plain` is what was learned with only the reported harm left out."""
    yardstick, learner = _known_yardstick(window), learn
    if plain is None and (yardstick is None or yardstick.provisional):
        window.until, learner = window.at, provisional
        plain = provisional(history := window.history(window.reported))
        yardstick = yardstick or before_trouble(history)
    # What the old baseline has learned stays learned, or each refresh would narrow the next.
    last_until = window.learning.refreshed_at - (window.at - window.until)
    since = min(last_until, window.learned_until) if yardstick is window.old else -inf
    scanned = _scanned(window, yardstick, since) if yardstick else None
    if scanned and _is_redefined(window, scanned):
        window.just_accepted, yardstick, scanned = True, None, None
    if plain and not yardstick and (found := _before_lasting_step(window, plain)):
        (yardstick, scanned), since = found, -inf
    if plain and not yardstick and (first := daily_harm(window.recent)):
        yardstick, since = learn(window.before(window.recent.times.item(first))), -inf
        scanned = scan(window.recent, yardstick) if yardstick else None
    if plain and not yardstick and not _is_calm(window, plain, -inf, is_own=True):
        doubts = window.reported | doubtful(window.recent, plain)
        yardstick, since = _without(window, doubts, plain, learner), -inf
        yardstick = yardstick or before_trouble(without(window.recent, window.reported)) or plain
        scanned = scan(window.recent, yardstick)
    if not (yardstick and scanned):
        return _finished(window, plain, window.reported)
    held = held_in(window, scanned, yardstick, since)
    for each in [each for each in held if each.why == "young" and window.at - each.start >= DAY]:
        held.remove(each)
        if may_settle and each.start > window.changed and all(other.end for other in held):
            return _settled(window, float(int(each.start)), yardstick)
    # A move is judged by the rows under which it began, or a refresh could page it. They stay only
    # once, or a job that runs during every refresh would stop the learning.
    may_stay = yardstick is window.old and not yardstick.provisional and window.learned_until == inf
    if may_stay and any(each.why == "young" for each in held):
        return _finished(window, yardstick, None, held)
    left_out = covered([each.spell for each in held], window.recent.times)
    unwanted = window.reported | left_out
    new = _without(window, unwanted, plain, learner)
    lost = _lost_slots(window, left_out, yardstick.zone) if held and learner is learn else []
    if held and (new is None or len({slot % HOURS for slot in lost}) > (1 - tuning.MOST) * HOURS):
        return _finished(window, yardstick, None, held)  # too little is left: the old rows stay
    if new and lost:  # an hour that harm fills every day keeps its old row
        rows = {s: yardstick.band(s % HOURS, s >= HOURS) for s in lost if s in new.hours}
        new = replace(new, hours={**new.hours, **rows})
    return _finished(window, new, unwanted, held)


def _known_yardstick(window: Window) -> Baseline | None:
    """The old baseline if it can still tell trouble, or else one from before what is open."""
    old, before = window.old, window.withdrawn
    if old and window.learned_until <= before < inf:
        return old
    is_estimate = window.just_accepted or window.at - window.changed < DAY
    if old is None or is_estimate or old.provisional:
        starts = [r.start for r in window.rows if r.end is None and is_harm(r, window.metric)]
        starts.append(inf if is_estimate else window.learned_until)
        old, before = None, min(before, *(s if s > window.changed else inf for s in starts))
    if before == inf:
        return old
    earlier = window.before(before)
    return learn(earlier) or old or provisional(earlier)


def _before_lasting_step(window: Window, plain: Baseline) -> tuple[Baseline, Scan] | None:
    """The baseline from before a step that has lasted for days, which `plain` takes for usual."""
    recent, days_s = window.recent, tuning.ORDINARY_DAYS * DAY
    first = lasting_step(recent, plain)
    if not first or recent.times[-1] - (start := recent.times.item(first)) < days_s:
        return None
    if (before := learn(window.before(start))) is None:
        return None
    scanned = scan(recent, before)
    # A day or two may have been a weekend, or a launch, so only a stop is plain against them.
    is_known = start - window.series.times[0] >= days_s
    for held in held_in(window, scanned, before, -inf):
        # A slow change leaves that band too, but only later. Refreshes would have followed it.
        is_step = held.end is None and held.start < start + DAY
        is_stop = held.why == "stopped" or (held.why == "harm" and held.value == 0)
        if is_step and (is_stop or is_known):
            return before, scanned
    return None


def _is_calm(window: Window, baseline: Baseline, since: float, is_own: bool = False) -> bool:
    """Whether nothing can be held. Unless it is harm, only trouble that is still open can be."""
    recent, step_s = window.recent, window.step_s
    if not ends_calmly(recent, baseline, step_s):
        return False
    counts_when_over = window.metric.harmful_sides or window.withdrawn < inf
    earlier = recent.between(since - max(DAY, 2 * step_s), inf)
    return not counts_when_over or stayed_calm(earlier, baseline, step_s, is_own)


def _scanned(window: Window, yardstick: Baseline, since: float) -> Scan | None:
    """The recent samples, judged as if all were of one level. None if they are calm."""
    level = _with(yardstick, {})
    return None if _is_calm(window, level, since) else scan(window.recent, level)


def _is_redefined(window: Window, scanned: Scan) -> bool:
    """Whether even the days that the old baseline was learned from now look different.

    That is no trouble: the query or its unit has changed.
    """
    times, until = window.recent.times, min(window.learning.refreshed_at, window.learned_until)
    then = (times > window.changed) & (times < until) & ~window.reported
    is_enough = np.count_nonzero(then) * window.step_s >= DAY and window.withdrawn == inf
    return bool(is_enough and (scanned.side[then] != 0).mean() > tuning.MOST)


def _without(
    window: Window,
    unwanted: Bools,
    plain: Baseline | None,
    learner: Callable[[Series], Baseline | None],
) -> Baseline | None:
    """What is learned without the unwanted samples: `plain`, if it has none of them."""
    more = unwanted & ~window.reported & (window.recent.times <= window.until)
    return learner(window.history(unwanted)) if more.any() else plain


def _lost_slots(window: Window, left_out: Bools, zone: str) -> list[int]:
    """The hours of a weekday, and of a weekend, of which more than half is left out."""
    slots = grid_of(window.recent.times, zone, window.step_s).slots
    votes = np.bincount(slots, np.where(left_out, 1, -1), SLOTS)
    return [int(slot) for slot in np.flatnonzero(votes > 0)]


def _settled(window: Window, since: float, yardstick: Baseline) -> Relearned:
    """The refresh over again, with the level since then accepted."""
    again = window.with_settled(since)
    outcome = _relearned(again, learn(again.history(again.reported)), may_settle=False)
    if new := outcome.baseline:
        # A surge is no new standard: its end is no creep, even if it settled in two steps.
        known = {**yardstick.traits, **(window.old.traits if window.old else {})}
        traits = {name: known[name] for name in known.keys() & {names.LONG_MEDIAN}}
        if window.at - since < WEEK:
            centre = yardstick.traits.get(names.CENTRE, yardstick.pooled.median)
            traits[names.EARLIER] = known.get(names.EARLIER, centre)
        new = replace(new, traits={**new.traits, **traits})
    return replace(outcome, baseline=new, settled=since)


def _finished(
    window: Window, new: Baseline | None, unwanted: Bools | None, held: Sequence[Held] = ()
) -> Relearned:
    """`new` with all that outlasts the window, and with the old rows where they still serve.

    It was learned without the `unwanted` samples or, if that is None, at an earlier time.
    """
    old, metric = window.old, window.metric
    if new is None:
        ready = ready_at(window.recent, window.step_s, window.at)
        return Relearned(None if window.just_accepted else old, ready_at=ready)
    traits = _provenance(window, held)
    if unwanted is not None and names.LOWEST in new.traits:
        traits |= long_term_traits(metric, new, _known_records(window, unwanted), window.until)
        traits |= silence_traits(window.recent, unwanted, window.step_s)
    new = _with(new, traits)
    new = settled(old, _short_of_harm(new, *metric.harmless) if window.meant == -inf else new)
    if not metric.percentiles:
        rows = window.learning.rows_of(window.series.name)
        new = with_dismissals(new, dismissal_traits(rows, window.meant, window.at))
    return Relearned(old if new == old else new, held)


def _provenance(window: Window, held: Sequence[Held]) -> dict[str, float]:
    """The traits that say which samples the rows are of."""
    traits, known = {}, window.old.traits if window.old else {}
    if any(each.why == "withdrawn" for each in held):
        return {names.ACCEPTED: window.withdrawn, names.LEARNED_UNTIL: window.withdrawn}
    if window.changes:
        traits[names.ACCEPTED] = float(round(window.changed))
        is_young = not window.just_accepted and window.at - window.changed < WEEK
        if is_young and names.EARLIER in known:
            traits[names.EARLIER] = known[names.EARLIER]
    if held:
        traits[names.LEARNED_UNTIL] = float(int(min(window.withdrawn, *(h.start for h in held))))
    return traits


def _known_records(window: Window, unwanted: Bools) -> Mapping[str, float]:
    """The long-term traits from before this window: the old baseline's, or of older samples."""
    old = window.old
    if old is None:
        older = window.series.between(max(window.changed, window.until - _LONG_TERM_S), inf)
        if not len(older) or older.times[0] > window.after:
            return {}
        left_out = window.harm_in(older) | np.isin(older.times, window.recent.times[unwanted])
        older = without_holidays(without(older, left_out).between(-inf, window.until))
        return records_of(older.times, older.values[None], [older.metric])[0]
    known = {} if window.just_accepted else dict(old.traits)
    if unwanted.any() or len(window.series) < len(window.given):
        given, learned = window.given.between(window.after, inf), window.history(unwanted).times
        known = without_records_of(known, given.values[~np.isin(given.times, learned)])
    return known | {name: old.traits[name] for name in old.pinned_names & old.traits.keys()}


def _with(baseline: Baseline, traits: Mapping[str, float]) -> Baseline:
    """With these traits, and without those that an earlier refresh wrote of itself."""
    kept = {name: value for name, value in baseline.traits.items() if name not in _OF_ONE_REFRESH}
    merged = {**kept, **traits}
    return baseline if merged == baseline.traits else replace(baseline, traits=merged)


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
