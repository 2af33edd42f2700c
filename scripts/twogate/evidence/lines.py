"""Log entries gathered by template, and the templates that are new, surge or vanish."""

import math
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field

from twogate.base.times import MINUTE
from twogate.evidence.contrast import FOLD, rate_ratio, size_of, without_rewordings
from twogate.evidence.entries import Entry
from twogate.evidence.peers import Peers
from twogate.evidence.periods import Periods
from twogate.evidence.templates import complains, template
from twogate.model.mechanism import Mechanism

_SPAN_ID = re.compile(r"(?:[sS]pan[_. -]?[iI][dD]\W{1,5}|\b[0-9a-f]{32}[-,/: ])([0-9a-f]{16})\b")
_CLUTTER = re.compile(r"^\d\d:\d\d:\d\d\S* |(?i:trace|span)[_. -]?[iI][dD][=:] ?[0-9a-f]{16,32} ?")
_FEW = 10  # lines, which are too few to have a rate
_EARLY = 0.1  # of history, at its end
_POOLED_WORDS = 4
_EXAMPLE = 600  # characters, so that a secret which begins in the part shown is whole
_LINES_A_REQUEST = 4  # ordinary lines come in runs, so each is not a fresh piece of evidence


@dataclass(eq=False, slots=True)
class Pattern:
    """A component's entries that have one template, and name the same callee or none."""

    component: str
    template: str
    callee: str
    is_complaint: bool
    example: str  # from the trouble, if it has any
    times: list[float] = field(default_factory=list)
    weights: list[float] = field(default_factory=list)
    spans: list[str] = field(default_factory=list)  # the ids of the spans that wrote it

    def count(self, after: float, until: float) -> float:
        return sum(w for t, w in zip(self.times, self.weights, strict=True) if after < t <= until)


def patterns_of(entries: Iterable[Entry], periods: Periods, peers: Peers) -> list[Pattern]:
    """Gather the entries of the needed times. Each must have its component."""
    found: dict[tuple[str, str, str], Pattern] = {}
    for entry in entries:
        if not periods.holds(entry.time) or not (form := template(entry.text)):
            continue
        is_complaint = entry.is_exception or complains(form)
        callee = peers.named_in(entry.whole, entry.component) if is_complaint else ""
        key = entry.component, form, callee
        if not (pattern := found.get(key)):
            pattern = found[key] = Pattern(*key, is_complaint, _example(entry))
        elif pattern.times[-1] <= periods.last < entry.time:
            pattern.example = _example(entry)
        pattern.times.append(entry.time)
        pattern.weights.append(entry.weight)
        if span := _SPAN_ID.search(entry.whole):
            pattern.spans.append(span[1])
    return list(found.values())


def _example(entry: Entry) -> str:
    return _CLUTTER.sub("", entry.text[:_EXAMPLE])


def changed_lines(patterns: Sequence[Pattern], periods: Periods) -> Iterator[Mechanism]:
    """Yield the templates whose rate changed, both by the clock and beside their log's others."""
    by_component = defaultdict[str, list[Pattern]](list)
    for pattern in patterns:
        by_component[pattern.component].append(pattern)
    first = min((min(pattern.times) for pattern in patterns), default=0)
    for own in by_component.values():
        changes = _Log(_pooled(own, periods), periods, first).changes()
        yield from (each for each in without_rewordings(changes) if each.size)


def _pooled(patterns: Sequence[Pattern], periods: Periods) -> list[Pattern]:
    """Join rare complaints that begin alike: a name in them makes a template of each."""
    pools: dict[object, Pattern] = {}
    for each in sorted(
        patterns, key=lambda each: (max(each.times) <= periods.last, -len(each.times))
    ):
        is_rare = each.is_complaint and len(each.times) < _FEW
        words = [word for word in each.template.split() if "#" not in word][:_POOLED_WORDS]
        blank = Pattern(each.component, each.template, each.callee, each.is_complaint, each.example)
        pool = pools.setdefault((each.callee, *words) if is_rare else each, blank)
        pool.times += each.times
        pool.weights += each.weights
    return list(pools.values())


class _Log:
    """One component's patterns. `first` is when the earliest of all logs begins."""

    def __init__(self, patterns: Sequence[Pattern], periods: Periods, first: float) -> None:
        self._periods = periods
        self._before = {each: each.count(periods.first, periods.last) for each in patterns}
        self._has_history = sum(self._before.values()) >= _FEW
        ordinary = [each for each in patterns if not each.is_complaint]
        if sum(self._before[each] for each in ordinary) >= _FEW:  # a log of errors alone is silent
            first = min(min(each.times) for each in ordinary)
        self._history_s = max(periods.last - first, MINUTE)
        for each in patterns:  # an error can begin some minutes before users feel it
            if each.is_complaint and periods.last - min(each.times) < _EARLY * self._history_s:
                self._before[each] = 0
        self._stride = max(max(each.weights) for each in patterns)

    def changes(self) -> Iterator[Mechanism]:
        periods = self._periods
        rises = self._compared(periods.lead, rising=True)
        falls = [self._compared(after, rising=False) for after in (periods.since, periods.halfway)]
        for pattern, before in self._before.items():
            ratios = [each[pattern] for each in (rises, *falls) if pattern in each]
            is_error = pattern.is_complaint and pattern in rises
            if not ratios or not (is_error or self._has_history):
                continue
            stride = max(pattern.weights) if is_error else self._stride * _LINES_A_REQUEST
            count = pattern.count(periods.lead, periods.until)
            size = size_of(max(ratios) / stride)
            if is_error and not before:  # a crash is logged once, and a lock once by each waiter
                size = max(size, math.log1p(min(count / stride, _FEW)))
            after = periods.since if pattern in rises or pattern in falls[0] else periods.halfway
            lately = pattern.count(after, periods.until) or count * (pattern in rises)
            yield Mechanism(
                pattern.component,
                "line",
                pattern.example,
                now=lately * MINUTE / (periods.until - after),
                usual=before * MINUTE / self._history_s,
                size=size,
                count=count,
                link=(pattern.component, pattern.callee) if pattern.callee and is_error else None,
                is_error=is_error,
                unit="/min",
            )

    def _compared(self, after: float, *, rising: bool) -> dict[Pattern, float]:
        """Return the patterns that rose, or fell, since `after`, with their likelihood ratios."""
        until = self._periods.until
        counts = {each: each.count(after, until) for each in self._before}
        steady = {each for each, before in self._before.items() if before >= _FEW}
        steady_now = sum(counts[each] for each in steady)
        steady_before = sum(self._before[each] for each in steady)
        found = {}
        for each, before in self._before.items():
            now, scale = counts[each], (until - after) / self._history_s
            # More or less traffic moves all of a log's lines, and so does a log that lags.
            own_now, own_before = (now, before) if each in steady else (0, 0)
            if steady_before - own_before >= _FEW:
                load = (steady_now - own_now) / (steady_before - own_before)
                scale = max(scale, load) if rising else min(scale, load)
            elif not rising and not any(counts.values()):
                continue
            fold = (now + 0.5) / (before * scale + 0.5)
            is_new = each.is_complaint and now and not before
            if (fold >= FOLD or is_new) if rising else fold <= 1 / FOLD:
                found[each] = rate_ratio(before, now, scale)
        return found
