"""Fewer points than a series has, without losing a spike or bridging a gap."""

import numpy as np
from numpy.typing import NDArray

from twogate.model import Floats, Span

COLUMNS = 900  # about one for each pixel of a chart
_GAP_STEPS = 3


def columns_of(times: Floats, span: Span) -> NDArray[np.intp]:
    share = (times - span[0]) / max(span[1] - span[0], 1)
    return np.asarray(share.clip(0, 1) * (COLUMNS - 1), np.intp)


def thin_line(times: Floats, values: Floats, span: Span, step_s: float) -> tuple[Floats, Floats]:
    """The lowest and highest sample of each column, with NaN at each gap wide enough to see.

    With no `step_s`, as for the runs of a skill, nothing counts as a gap.
    """
    if not len(times):
        return times, values
    widest_s = max(_GAP_STEPS * step_s, (span[1] - span[0]) / COLUMNS) if step_s else np.inf
    before_gap = np.flatnonzero(np.diff(times) > widest_s)
    columns = columns_of(times, span)
    starts = _starts(columns)
    by_value = np.lexsort((values, columns))
    ends = [0, len(times) - 1]
    extremes = by_value[starts], by_value[np.append(starts[1:], len(times)) - 1]
    kept = np.unique(np.concatenate((*extremes, before_gap, before_gap + 1, ends)))
    breaks = kept.searchsorted(before_gap) + 1
    return (
        np.insert(times[kept], breaks, times[before_gap]),
        np.insert(values[kept], breaks, np.nan),
    )


def thin_band(times: Floats, low: Floats, high: Floats, span: Span) -> tuple[Floats, ...]:
    """The band at its widest in each column, as steps: each entry holds until the next."""
    if not len(times):
        return times, low, high
    starts = _starts(columns_of(times, span))
    low, high = np.fmin.reduceat(low, starts), np.fmax.reduceat(high, starts)
    changes = np.append(True, (low[1:] != low[:-1]) | (high[1:] != high[:-1]))
    kept = np.append(np.flatnonzero(changes), len(low) - 1)
    return np.append(times[starts][changes], times[-1]), low[kept], high[kept]


def _starts(columns: NDArray[np.intp]) -> NDArray[np.intp]:
    return np.flatnonzero(np.diff(columns, prepend=-1))
