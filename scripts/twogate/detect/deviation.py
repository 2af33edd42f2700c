"""Gather a scan's samples into the stretches that a report speaks of."""

from itertools import groupby, pairwise
from typing import Literal

from twogate.detect import tuning
from twogate.detect.long_term import creep_strength
from twogate.detect.ranks import Ints
from twogate.detect.scan import RULES, Scan
from twogate.detect.sizes import cliff_share, shortfall
from twogate.model.baseline import CENTRE, CREEP_SINCE, LONG_MEDIAN
from twogate.model.report import Anomaly, ContextReason
from twogate.model.series import Metric

Shape = Literal["spike", "cliff", "floor", "shift", "creep"]
SIDES = {"high": 1, "low": -1, "frozen": 0}


def deviations(scan: Scan, at: float, window_s: float) -> list[Anomaly]:
    """The stretches that touch (at - window_s, at], oldest first, from samples up to `at`."""
    first, stop = scan.series.times.searchsorted((at - window_s, at), side="right").tolist()
    found = []
    for frozen, labels in ((False, scan.stretch), (True, scan.frozen)):
        for begin, members in _stretches(labels, first, stop):
            found.append(_describe(scan, begin, members, range(first, stop), frozen))
    if not any(deviation.passed for deviation in found):
        found += _creep(scan, range(first, stop))
    return sorted(found, key=lambda deviation: deviation.start)


def _stretches(labels: Ints, first: int, stop: int) -> list[tuple[int, list[int]]]:
    """The index at which each stretch began, and its samples from `first` to `stop`."""
    stretches: list[tuple[int, list[int]]] = []
    indexes = ((labels[first:stop] >= 0).nonzero()[0] + first).tolist()
    for begin, group in groupby(indexes, labels.item):
        members = list(group)
        # A burst reaches back, and takes in the strays that stood alone until then.
        while stretches and stretches[-1][0] >= begin:
            members = stretches.pop()[1] + members
        stretches.append((begin, members))
    return stretches


def _pause(members: list[int]) -> int:
    """For a fault that comes and goes, how many samples it may stay away and not be over."""
    if len(members) < tuning.BURST or members[-1] - members[-2] == 1:
        return 0
    gaps = [after - before for before, after in pairwise(members[-tuning.BURST :])]
    return max(gaps) - 1 if min(gaps) > 1 else 0


def _describe(scan: Scan, begin: int, members: list[int], window: range, frozen: bool) -> Anomaly:
    # A backtest asks at every sample, and for a few of them `item` is quicker than indexing.
    time, value, median = scan.series.times.item, scan.series.values.item, scan.median.item
    last = members[-1]
    if frozen:
        side, peak, count = "frozen", last, last + 1 - max(begin, window.start)
        passed, strength, rule = True, 1.0, "frozen"
    else:
        side, count = "high" if scan.side.item(last) > 0 else "low", len(members)
        peak = max(members, key=scan.distance.item)
        strongest = max(members, key=scan.severity.item)
        passed = any(map(scan.strayed.item, reversed(members)))
        strength, rule = scan.severity.item(strongest), RULES[scan.rule.item(strongest)]
        if passed and strength < 1:
            strength, rule = 1.0, "lasting"
    return Anomaly(
        kind=_kind(scan.series.metric, side, value(peak), median(peak), begin < window.start),
        side=side,
        start=time(begin),
        end=time(last + 1) if last + 1 + (_pause(members) if passed else 0) < window.stop else None,
        last=time(last),
        value=value(peak),
        low=scan.low.item(peak),
        median=median(peak),
        high=scan.high.item(peak),
        outside=count,
        samples=len(window),
        strength=strength,
        why="" if passed else _why_not(scan, last, strength),
        rule=rule,
    )


def _creep(scan: Scan, window: range) -> list[Anomaly]:
    """Its band is the long-term median alone, and its value the baseline's level now."""
    traits, crept = scan.baseline.traits, scan.creeping[window.start : window.stop]
    if not crept.any():
        return []
    level, long_term = traits[CENTRE], traits[LONG_MEDIAN]
    times = scan.series.times[window.start : window.stop]
    last = int(crept.nonzero()[0][-1])
    creep = Anomaly(
        kind="creep",
        side="high" if level > long_term else "low",
        start=traits[CREEP_SINCE],
        end=None if crept[-1] else float(times[last + 1]),
        last=float(times[last]),
        value=level,
        low=long_term,
        median=long_term,
        high=long_term,
        outside=int(crept.sum()),
        samples=len(window),
        strength=min(creep_strength(scan.series.metric, level, long_term), tuning.OVERWHELMING),
        rule="creep",
    )
    return [creep]


def _why_not(scan: Scan, last: int, strength: float) -> ContextReason:
    if scan.first_weekend.item(last):
        return "first-weekend"
    if scan.first_weekday.item(last):
        return "first-weekday"
    if scan.dismissed.item(last):
        return "dismissed"
    return "brief" if strength > 1 else "small"


def _kind(metric: Metric, side: str, value: float, median: float, began_earlier: bool) -> Shape:
    if side == "frozen":
        return "floor"
    if side == "high" and value >= tuning.SPIKE_TIMES * median >= 0:
        return "spike"
    fell = median > 0 and value < cliff_share(metric) * median
    if side == "low" and (
        fell or shortfall(metric, value) > tuning.SPIKE_TIMES * shortfall(metric, median) >= 0
    ):
        return "floor" if began_earlier else "cliff"
    return "shift"
