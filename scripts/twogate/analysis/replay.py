"""Replaying one day of checks on a service, without making those that could change nothing."""

from bisect import bisect_right
from collections.abc import Sequence

import numpy as np

from twogate.analysis.rules import Rules
from twogate.analysis.service import judge_service
from twogate.analysis.signals import Signal, abnormal_times
from twogate.analysis.timeline import Timeline
from twogate.model import Floats


def replay_checks(
    name: str, signals: Sequence[Signal], rules: Rules, ticks: Floats, timeline: Timeline
) -> None:
    """Leave `timeline` as if it had been given a check's report at every tick.

    A report can differ from the last only while something is abnormal or reported, or when an
    all-clear falls due. Signals with none of that are left out.
    """
    window_s = rules.check.window_s
    abnormal = [(signal, abnormal_times(signal, rules)) for signal in signals]
    due = np.zeros(len(ticks) + 1, dtype=bool)
    due[0] = True  # the bands have just changed
    lively = []
    for signal, times in abnormal:
        if len(times):
            length_s = -signal.window(0, window_s)[0]
            lively.append((signal, times.tolist(), length_s))
            due[ticks.searchsorted(times)] = True
    due_ticks = np.append(np.flatnonzero(due), len(ticks))
    by_name = {signal.series.name: signal for signal in signals}
    index = 0
    while index < len(ticks):
        at = float(ticks[index])
        names = {
            s.series.name for s, times, length_s in lively if _any_in(times, at - length_s, at)
        }
        names |= timeline.watched
        chosen = [s for subject, s in by_name.items() if subject in names] if names else []
        report = judge_service(name, chosen, (), rules, at, window_s)
        timeline.add(report)
        # Even a finding that has ended can be drawn out by a sample that would not pass alone.
        reported = report.findings or any(context.why == "chronic" for context in report.context)
        if reported or (chosen and report.unknown and timeline.watched):
            index += 1
            continue
        clears = [told.seen_at + rules.check.reopen_s for told in timeline.memory.told.values()]
        next_clear = int(ticks.searchsorted(min(clears, default=np.inf)))
        next_due = int(due_ticks[due_ticks.searchsorted(index, side="right")])
        index = max(index + 1, min(next_due, next_clear))


def _any_in(times: Sequence[float], after: float, until: float) -> bool:
    return bisect_right(times, until) > bisect_right(times, after)
