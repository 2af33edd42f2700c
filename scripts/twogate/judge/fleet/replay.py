"""What is usual for a skill, and whether its latest runs have risen above that.

Nothing is stored. The history is replayed, and samples that were part of a finding are never
learned from, so a rise stays a finding until it ends or a person accepts it. Cost, failed tool
calls and a person's corrections differ only in the `Test` that opens and ends a rise.
"""

from bisect import bisect_left, insort
from collections import deque
from collections.abc import Callable, Hashable, Iterator, Sequence
from typing import NamedTuple, Protocol

from twogate.base.times import WEEK, just_before
from twogate.judge.fleet.history import History, count_until
from twogate.model.runs import Run

# Usual are the last 50 samples or the last 4 weeks, whichever holds more. By count alone it would
# follow a creeping rise of an hourly skill within two days.
USUAL_RUNS, _USUAL_S, _MOST_USUAL = 50, 4 * WEEK, 2000
# While a rise is only Context, its record amounts are not learned for this long. Otherwise the
# usual would follow a slow climb.
_HELD_S = 8 * WEEK
_STRIDE = 11  # a prime, so that it does not fall in step with the hours of a day
_CALM = 1.5  # times the lowest level of a long history: no finding can stand at such a level


class Sample(NamedTuple):
    ts: float
    amount: float
    out_of: float = 1
    failed: bool = False


class Source(NamedTuple):
    """Runs, and how to take samples from some of them. Sources with one `key` are the same."""

    key: Hashable
    runs: Sequence[Run]
    sampled: Callable[[Sequence[Run]], list[Sample]]
    harmless: float = 0  # a level that is too low for any finding


class Rise(NamedTuple):
    start: float  # the time of its first sample
    usual: float | None
    is_finding: bool = True  # else it is Context


class Usual:
    """The latest samples that were no part of a finding."""

    def __init__(self) -> None:
        self._in_order: deque[Sample] = deque()
        self._sorted: list[float] = []
        self.amount = self.out_of = 0.0

    def __len__(self) -> int:
        return len(self._sorted)

    def add(self, sample: Sample) -> None:
        kept = self._in_order
        kept.append(sample)
        insort(self._sorted, sample.amount)
        self.amount, self.out_of = self.amount + sample.amount, self.out_of + sample.out_of
        while len(kept) > (_MOST_USUAL if sample.ts - kept[0].ts < _USUAL_S else USUAL_RUNS):
            old = kept.popleft()
            del self._sorted[bisect_left(self._sorted, old.amount)]
            self.amount, self.out_of = self.amount - old.amount, self.out_of - old.out_of

    def quantile(self, share: float) -> float:
        return self._sorted[int(share * (len(self._sorted) - 1) + 0.5)]


class Test(Protocol):
    """`latest` are the samples that are being judged, and have not been learned from yet."""

    @property
    def judged(self) -> int:
        """How many `latest` there are at most."""

    def can_judge(self, sample: Sample, usual: Usual) -> bool: ...

    def opened(self, latest: Sequence[Sample], usual: Usual) -> Rise | None: ...

    def has_ended(self, latest: Sequence[Sample], rise: Rise) -> bool: ...


def rise_at(
    history: History, source: Source, test: Test, accepted: float, at: float
) -> tuple[Rise, Sequence[Sample]] | None:
    """The rise that stood at `at`, with its samples."""
    blocks = count_until(source.runs, at) // _MOST_USUAL
    first = history.remembered(("calm", source.key, blocks), lambda: _last_calm(source, blocks))
    key = source.key, first
    samples = history.remembered(key, lambda: source.sampled(source.runs[first:]))
    stop = count_until(samples, at)
    if not stop or samples[stop - 1].ts < accepted:
        return None
    rises = history.remembered(
        (key, test, accepted), lambda: list(_replay(samples, test, accepted))
    )
    rise = rises[stop - 1]
    return rise and (rise, samples[count_until(samples, just_before(rise.start)) : stop])


def _last_calm(source: Source, blocks: int) -> int:
    """Where a replay may begin: the last block of runs that was about as low as any before it.
    A sample of its runs shows a block's level."""
    first, lowest = 0, float("inf")
    for start in range(0, blocks * _MOST_USUAL, _MOST_USUAL):
        if samples := source.sampled(source.runs[start : start + _MOST_USUAL : _STRIDE]):
            level = (sum(each.amount for each in samples)) / sum(each.out_of for each in samples)
            lowest = min(lowest, level)
            first = start if level <= _CALM * lowest + source.harmless else first
    return first


def _replay(samples: Sequence[Sample], test: Test, accepted: float) -> Iterator[Rise | None]:
    """For each sample, the rise that stood once it was known."""
    usual, latest, judged = Usual(), list[Sample](), test.judged
    rise: Rise | None = None
    reset_at = count_until(samples, just_before(accepted))
    for index, sample in enumerate(samples):
        if index == reset_at and index:  # what was accepted is usual from now on
            risen = samples[count_until(samples, just_before(rise.start)) : index] if rise else ()
            usual, latest, rise = Usual(), [], None
            for each in risen[-_MOST_USUAL:]:
                usual.add(each)
        if not latest and not test.can_judge(sample, usual):
            if not sample.failed:
                usual.add(sample)
        # A failure is often cheap because it stopped early, which says nothing of what is usual.
        elif not sample.failed or sample.amount > usual.quantile(0.5):
            latest.append(sample)
            if rise and rise.is_finding:
                del latest[:-judged]
                if test.has_ended(latest, rise):
                    rise, latest = None, [sample]
            else:
                if len(latest) > judged and not _is_held(oldest := latest.pop(0), rise, usual):
                    usual.add(oldest)
                before, rise = rise, test.opened(latest, usual)
                while rise and rise.is_finding and latest[0].ts < rise.start:
                    usual.add(latest.pop(0))
                if before and rise and not rise.is_finding:
                    rise = rise._replace(start=min(before.start, rise.start))
        yield rise


def _is_held(sample: Sample, rise: Rise | None, usual: Usual) -> bool:
    is_young = rise is not None and 0 <= sample.ts - rise.start < _HELD_S
    return is_young and sample.amount > usual.quantile(1)
