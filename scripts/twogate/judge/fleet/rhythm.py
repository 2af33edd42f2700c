"""The rhythm of a job that has no stated schedule, learned from when it ran."""

from bisect import bisect_left
from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

from twogate.base.times import DAY, HOUR, WEEK, weekday
from twogate.judge.fleet.history import middle

LEARNED_FROM_S, LEARNED_FROM_RUNS = 4 * WEEK, 12  # whichever is more
_FEWEST_REPEATS = 6
_SHORTEST_SPAN_S = 10 * HOUR  # longer than a working day, in which a person may repeat a call
_REGULAR_SHARE = 0.75
_LONGEST_WEEKEND_S = 3.5 * DAY
_FEWEST_EVEN_GAPS, _EVEN = 3, 0.05  # gaps, each within this share of their median


class Rhythm(NamedTuple):
    gap_s: float  # the usual time from one run to the next
    pause_s: float  # the longest gap that is part of the rhythm, such as a night or a weekend

    def slots(self, last_run: float, until: float) -> Iterator[float]:
        """The times after `last_run` by which it would have run again."""
        slot = last_run + self.pause_s
        while slot <= until:
            yield slot
            slot += self.gap_s


def rhythm_of(times: Sequence[float]) -> Rhythm | None:
    """The rhythm of runs at these times, oldest first; None unless a clock seems to start them."""
    if len(times) <= _FEWEST_REPEATS or times[-1] - times[0] < _SHORTEST_SPAN_S:
        return None
    gaps = sorted(later - earlier for earlier, later in pairwise(times))
    gap_s = middle(gaps)
    slack_s = max(min(gap_s / 4, 2 * HOUR), gap_s / 10)
    periods = (gap_s, *(period for period in (DAY, WEEK) if period > gap_s))
    if not gap_s or not any(_repeats(times, period, slack_s) for period in periods):
        return None
    # One long gap was an outage. One that came twice, or over a weekend, is how the job runs.
    weekends = (b - a for a, b in pairwise(times) if _is_weekend_pause(a, b))
    return Rhythm(gap_s, max([gaps[-2], *weekends]))


def even_gap_s(times: Sequence[float]) -> float | None:
    """The gap between evenly spaced runs, which hint at a rhythm even when they are few."""
    gaps = [later - earlier for earlier, later in pairwise(times)]
    if len(gaps) < _FEWEST_EVEN_GAPS:
        return None
    gap_s = middle(gaps)
    return gap_s if all(abs(gap - gap_s) < _EVEN * gap_s for gap in gaps) else None


def _repeats(times: Sequence[float], period_s: float, slack_s: float) -> bool:
    """Whether most runs came one period after another run."""
    later = times[bisect_left(times, times[0] + period_s - slack_s) :]
    earlier = ((time, times[bisect_left(times, time - period_s - slack_s)]) for time in later)
    repeated = sum(before <= time - period_s + slack_s for time, before in earlier)
    return len(later) >= _FEWEST_REPEATS and repeated >= _REGULAR_SHARE * len(later)


def _is_weekend_pause(start: float, end: float) -> bool:
    middle_day = weekday((start + end) / 2)
    return bool(1.5 * DAY < end - start <= _LONGEST_WEEKEND_S and middle_day >= 5)
