"""What is enough for a page: known harm, one series that moved far, or several that moved together.

The last two are for moves that users may or may not feel. Without them, a system would page more
for each series that is added to it.
"""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from twogate.base.times import HOUR
from twogate.detect import tuning
from twogate.detect.deviation import SIDES
from twogate.detect.ranks import latest
from twogate.detect.scan import Scan
from twogate.detect.together import Moves, added_up, doublings, is_weighed, moves_of
from twogate.judge.signals import Signal, deviations_in
from twogate.model.baseline import ORDINARY, PageLimits
from twogate.model.report import Anomaly
from twogate.model.rules import Rules
from twogate.model.series import Bools, Floats, Span

_FEWEST_FLAT = 5  # series; fewer can stand still together by chance


class Joint(NamedTuple):
    """The moments at which a series was one of enough, each with their sum."""

    rule: str  # together, or flatline
    times: Floats
    totals: Floats
    since: Floats  # when each one's wave began
    limit: float


class Paging:
    """Weighs the moves of one healthcheck's signals. A lone series is not weighed."""

    def __init__(self, signals: Sequence[Signal], rules: Rules) -> None:
        self._signals, self._rules, self._limits = signals, rules, rules.paging

    def deviations(self, signal: Signal, window: Span) -> list[Anomaly]:
        """Return the signal's stretches outside its band, each weighed."""
        return [self._weighed(signal, found, window) for found in deviations_in(signal, window)]

    def _weighed(self, signal: Signal, found: Anomaly, window: Span) -> Anomaly:
        """Return a stretch outside the band as it stands among the system's other moves.

        It passes if it moved with enough others. If it passed alone but is not far, it is marked
        as not hurting, so that it is a finding only beside another.
        """
        scan, limits = signal.scan, self._limits
        if scan is None or not self._is_in_doubt(scan, found):
            return found
        after = found.start if found.passed else max(found.start, window[0])
        joined = []
        for joint in self._joints.get(signal.series.name, ()):
            during = (joint.times >= after) & (joint.times < found.last + scan.step_s)
            if (during := during & (joint.times <= window[1])).any():
                joined.append((joint.since[during].item(-1), joint.totals[during].max(), joint))
        if joined:
            since, total, joint = max(joined, key=lambda each: each[0])
            measures = {joint.rule: float(total), f"{joint.rule}_limit": joint.limit}
            found = replace(found, measures=measures, wave_start=since)
            if found.passed:
                return found
            strength = min(max(found.strength, 1), PageLimits.alone)
            return replace(found, why="", rule=joint.rule, strength=strength)
        if not found.passed:
            return found
        first, last = scan.series.times.searchsorted((found.start, found.last)).tolist()
        sizes = [scan.stillness] if found.side == "frozen" else [scan.stillness, scan.severity]
        furthest = max(found.strength, *(float(each[first : last + 1].max()) for each in sizes))
        measures = {"alone": furthest, "alone_limit": limits.alone}
        is_far = furthest >= limits.alone or _has_stopped(scan, first, last)
        return replace(found, hurts=is_far, measures=measures)

    def joint_times(self, signal: Signal) -> Floats:
        """Return the moments at which the signal moved with enough others."""
        joints = self._joints.get(signal.series.name, ())
        return np.concatenate([np.empty(0), *(joint.times for joint in joints)])

    def page_times(self, signal: Signal) -> Floats | None:
        """Return the moments at which a move of the signal may newly be enough for a page.

        None unless all its moves are weighed: any abnormal sample may then be.
        """
        scan, metric = signal.scan, signal.series.metric
        if scan is None or scan.usually.pinned.any() or metric.percentiles or signal.alarms:
            return None
        either = (Anomaly(side=side) for side in ("high", "low"))
        if not all(self._is_in_doubt(scan, each) for each in either) or len(signal.harmful_times):
            return None
        times, alone = scan.series.times, self._limits.alone
        stopped = np.append(0, _near_zero(scan).cumsum())
        has_stopped = (stopped[1:] - stopped[scan.stretch]) * scan.step_s >= HOUR
        is_still = scan.stillness >= alone
        is_far = (latest((scan.severity >= alone) | is_still) >= scan.stretch) | has_stopped
        is_frozen = (scan.frozen >= 0) & (is_still | _near_zero(scan))
        is_zero = scan.passing & ((scan.series.values == 0) | _near_zero(scan))
        flags = np.array([scan.strayed & is_far, is_frozen, is_zero, scan.creeping])
        begins = (flags & np.diff(flags, prepend=False)).any(axis=0)
        return np.union1d(times[begins], self.joint_times(signal))

    def total(self, window: Span) -> float | None:
        """Return the largest sum of doublings in the window; None if no series is weighed."""
        if not self._moves:
            return None
        times, totals = added_up(list(self._moves.values()))
        return float(totals[(times > window[0]) & (times <= window[1])].max(initial=0))

    def _is_in_doubt(self, scan: Scan, found: Anomaly) -> bool:
        """Whether only its size can say that a move matters, as neither kind nor person does."""
        metric = scan.series.metric
        may_hurt = metric.role == "impact" and (
            metric.worse in ("both", found.side) or found.side == "frozen"
        )
        is_harm = any(SIDES[found.side] in (0, side) for side in metric.harmful_sides)
        is_asked_for = found.rule == "band" or metric.sensitivity == "high"
        return (
            len(self._signals) > 1
            and may_hurt
            and not is_harm
            and found.why in ("", "brief", "small")
            and not (is_asked_for and found.passed)
            and ORDINARY in scan.baseline.limits
        )

    @cached_property
    def _scans(self) -> list[Scan]:
        """Those whose moves are added up. A series with a chronic entry is known to be noisy."""
        return [
            signal.scan
            for signal in self._signals
            if signal.baseline and is_weighed(signal.series.metric, signal.baseline)
            if signal.scan and not self._rules.entries_for(signal.series.name)
        ]

    @cached_property
    def _moves(self) -> dict[str, Moves]:
        return {scan.series.name: _sudden(scan) for scan in self._scans}

    @cached_property
    def _joints(self) -> dict[str, list[Joint]]:
        groups = [("together", self._moves, self._limits.together)]
        components: defaultdict[str, dict[str, Moves]] = defaultdict(dict)
        for scan in self._scans:
            components[scan.series.component][scan.series.name] = _stuck(scan)
        groups += [
            ("flatline", own, max(len(own) // 2, _FEWEST_FLAT - 1)) for own in components.values()
        ]
        joints, step_s = defaultdict(list), max((scan.step_s for scan in self._scans), default=0)
        for rule, members, limit in groups:
            if len(members) < 2:
                continue
            times, totals = added_up(list(members.values()))
            # One series can reach the limit, though not pass it. Its wave begins then.
            reached = totals >= limit if rule == "together" else totals > limit
            times, totals = times[reached], totals[reached]
            since = _wave_starts(times, totals, step_s, self._rules.check.together_s)
            times, totals, since = (each[totals > limit] for each in (times, totals, since))
            for name, own in members.items() if len(times) else ():
                last = own.starts.searchsorted(times, side="right") - 1
                if (its := times < np.append(own.ends, -np.inf)[last]).any():
                    joints[name].append(Joint(rule, times[its], totals[its], since[its], limit))
        return joints


def _wave_starts(times: Floats, totals: Floats, step_s: float, together_s: float) -> Floats:
    """Return when each moment's wave began: after a calm hour, or at twice the last one's size.

    A wave's size is the peak of its first `together_s`, which is what its page has told.
    """
    starts, start, last, peak = [], 0.0, -np.inf, 0.0
    for time, total in zip(times.tolist(), totals.tolist(), strict=True):
        if time - last > max(HOUR, 2 * step_s) or total >= 2 * peak:
            start, peak = time, 0
        last, peak = time, max(peak, total) if time - start <= together_s else peak
        starts.append(start)
    return np.array(starts)


def _has_stopped(scan: Scan, first: int, last: int) -> bool:
    """Whether it was near zero for an hour of these samples, which is far for any series."""
    return bool(np.count_nonzero(_near_zero(scan, slice(first, last + 1))) * scan.step_s >= HOUR)


def _near_zero(scan: Scan, part: slice = slice(None)) -> Bools:
    values, usual = scan.series.values[part], scan.median[part]
    return (usual > 0) & (values >= 0) & (values <= tuning.STOPPED * usual)


def _sudden(scan: Scan) -> Moves:
    """Return the samples that are beyond an ordinary day's move, with their doublings."""
    at, weights = np.flatnonzero(scan.stretch >= 0), np.empty(0)
    if scan.seen:
        weights = doublings(scan.seen.views, scan.baseline, scan.side[at]) * scan.unexcused[at]
    return moves_of(scan.series.times, at, weights, scan.step_s)


def _stuck(scan: Scan) -> Moves:
    """Return the samples that are frozen, or outside the band and unchanged for half an hour."""
    times, values = scan.series.times, scan.series.values
    is_outside = scan.unexcused
    since = latest(np.append(True, (values[1:] != values[:-1]) | ~is_outside[:-1]))
    is_stuck = is_outside & (times - times[since] >= tuning.LEAST_FROZEN_S)
    at = np.flatnonzero(is_stuck | (scan.frozen >= 0))
    return moves_of(times, at, np.ones(len(at)), scan.step_s)
