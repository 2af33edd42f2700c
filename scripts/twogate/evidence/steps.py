"""The steps that an operation stops or begins to take: child spans, log lines and failures."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from twogate.evidence.contrast import FOLD, share_ratio, size_of, without_rewordings
from twogate.evidence.periods import Periods
from twogate.model.mechanism import Mechanism, MechanismKind

_LEAST_CALLS = 10  # in history

Operation = tuple[str, str]  # a service, and the name of a span


class Step(NamedTuple):
    kind: MechanismKind
    name: str  # a span's name, or a template
    callee: str = ""  # the one that a complaint names
    is_complaint: bool = False


@dataclass
class _Calls:
    """An operation's calls in one period."""

    count: int = 0
    traces: set[int] = field(default_factory=set)
    having: Counter[tuple[Step, bool]] = field(default_factory=Counter)  # and whether repeated


class Steps:
    """Counts of each operation's calls in history, in the trouble, and in its later half."""

    def __init__(self, periods: Periods, starts: Sequence[float]) -> None:
        """`starts` has the time of every trace, which tells how long each period really is."""
        self._periods = periods
        before = [start for start in starts if start <= periods.last] or [0]
        now = [start for start in starts if start > periods.since] or [0]
        self._halfway = (min(now) + max(now)) / 2
        self._lengths_s = max(before) - min(before), max(now) - min(now), max(now) - self._halfway
        self._calls = defaultdict[Operation, list[_Calls]](lambda: [_Calls() for _ in range(3)])
        self.examples: dict[tuple[str, Step], str] = {}  # real text, for a service's step

    def add(self, operation: Operation, trace: int, time: float, steps: Sequence[Step]) -> None:
        history, trouble, later = self._calls[operation]
        having = [(step, False) for step in set(steps)]
        if len(having) < len(steps):  # a loop that is cut short shows only in the repeats
            having += [(step, True) for step, count in Counter(steps).items() if count > 1]
        if time <= self._periods.last:
            periods = [history]
        else:
            periods = [trouble] * (time > self._periods.since) + [later] * (time > self._halfway)
        for calls in periods:
            calls.count += 1
            calls.traces.add(trace)
            if having:
                calls.having.update(having)

    def changes(self) -> Iterator[Mechanism]:
        for operation, (history, *later) in self._calls.items():
            if history.count < _LEAST_CALLS:
                continue
            for calls, length_s in zip(later, self._lengths_s[1:], strict=True):
                scale = length_s / (self._lengths_s[0] or 1)
                found = without_rewordings(self._compared(operation, history, calls, scale))
                yield from (each for each in found if each.size)

    def _compared(
        self, operation: Operation, history: _Calls, calls: _Calls, scale: float
    ) -> Iterable[Mechanism]:
        """`scale` is the length of the calls' period over that of history."""
        service, name = operation
        for step, is_repeated in sorted({*history.having, *calls.having}) if calls.count else ():
            before, now = history.having[step, is_repeated], calls.having[step, is_repeated]
            lacked, lack = history.count - before, calls.count - now
            fold = (now + 0.5) / (lack + 0.5) * (lacked + 0.5) / (before + 0.5)
            if 1 / FOLD < fold < FOLD or now * history.count == before * calls.count:
                continue
            odd_before, odd_now = (before, now) if fold > 1 else (lacked, lack)
            if calls.count < history.count * scale / 2 and odd_now < 2 * odd_before * scale:
                continue  # only the mix changed: the usual calls stopped, and the odd ones go on
            ratio = share_ratio(before, history.count, now, calls.count)
            is_error = step.is_complaint and fold > 1
            yield Mechanism(
                service,
                step.kind,
                self.examples.get((service, step), step.name),
                now=now / calls.count,
                usual=before / history.count,
                size=size_of(ratio * len(calls.traces) / calls.count),
                count=calls.count,
                operation=name,
                link=(service, step.callee) if is_error and step.callee else None,
                is_error=is_error,
                is_repeated=is_repeated,
                unit="ratio",
            )
