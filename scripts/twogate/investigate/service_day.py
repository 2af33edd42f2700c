"""One day of a service in a backtest, judged only when and where something could change.

Most ticks can give no message. Trouble keeps its true times however late it is next looked at, so
those ticks are left out, and so are the signals that have nothing abnormal in their window.
"""

from bisect import bisect_left
from collections.abc import Iterator, Sequence
from functools import cache

import numpy as np

from twogate.followup.news import NotifyState, next_reminder
from twogate.followup.track import is_trouble, next_change
from twogate.home.targets import Target
from twogate.investigate.episodes import Listener
from twogate.judge.paging import Paging
from twogate.judge.service import judge_service
from twogate.judge.signals import Signal, abnormal_times, thresholds_on
from twogate.model.report import Report
from twogate.model.rules import Rules
from twogate.model.series import Floats
from twogate.monitor.causes import Surroundings
from twogate.monitor.check import Checked
from twogate.monitor.evaluate import conclude


class ServiceDay:
    """A healthcheck's signals under one day's baselines, and the ticks at which to check them."""

    def __init__(
        self,
        target: Target,
        signals: Sequence[Signal],
        rules: Rules,
        ticks: Floats,
        window_s: float,
    ) -> None:
        self.target, self.signals, self.rules = target, signals, rules
        self.ticks, self.window_s, self.paging = ticks, window_s, Paging(signals, rules)
        # By signal and tick: whether its window holds a sample that could be part of a finding.
        self._lively = np.zeros((len(signals), len(ticks)), dtype=bool)
        is_due = np.zeros(len(ticks) + 1, dtype=bool)
        for row, signal in zip(self._lively, signals, strict=True):
            times = np.union1d(abnormal_times(signal, rules), self.paging.joint_times(signal))
            if not len(times):
                continue
            starts = ticks + signal.window(0, window_s)[0]
            row[:] = times.searchsorted(ticks, "right") > times.searchsorted(starts, "right")
            is_ruled = thresholds_on(signal.series, rules) or rules.entries_for(signal.series.name)
            paging = None if is_ruled else self.paging.page_times(signal)
            is_due[ticks.searchsorted(times if paging is None else paging)] = True
        is_due[-1] = True
        self._due = np.flatnonzero(is_due)

    def check(self, index: int, told: NotifyState) -> Checked:
        """Returns a check of the signals that are lively at a tick, or still in trouble."""
        watched = {subject for subject, trouble in told.told.items() if not trouble.cleared}
        pairs = zip(self.signals, self._lively[:, index].tolist(), strict=True)
        chosen = [signal for signal, lively in pairs if lively or signal.series.name in watched]
        at, name = self.ticks.item(index), self.target.name
        report = judge_service(name, chosen, (), self.rules, at, self.window_s, self.paging)
        return Checked(self.target, report, self.signals, rules=self.rules)

    def next_due(self, index: int) -> int:
        """Returns the first later tick that brings a sample which could open or worsen trouble."""
        return int(self._due[self._due.searchsorted(index, side="right")])


def replay_day(
    days: Sequence[ServiceDay], around: Sequence[Surroundings], listener: Listener
) -> None:
    """Gives `listener` all that it would make of a check of these services at each tick."""
    heard, index, last = -1, 0, len(days[0].ticks) - 1

    @cache
    def checks_at(index: int) -> list[Checked]:
        return [day.check(index, listener.states[day.target.name]) for day in days]

    def shows_all(index: int) -> bool:
        found = {
            (c.target.name, f.subject)
            for c in checks_at(index)
            for f in c.report.findings
            if is_trouble(f)
        }
        return all(not found.isdisjoint(keys) for keys in listener.awaited())

    while heard < last:
        # A finding can go without ever having ended. Then the last tick to show it is its end.
        if index > heard + 1 and not shows_all(index):
            gone = bisect_left(range(index), True, heard + 1, key=lambda each: not shows_all(each))
            index = max(gone - 1, heard + 1)
        reports = conclude(checks_at(index), around=around).reports
        listener.hear(reports, days[0].ticks.item(index - 1) if index else 0)
        checks_at.cache_clear()
        heard, index = index, min(max(index + 1, _next_tick(days, index, reports, listener)), last)


def _next_tick(
    days: Sequence[ServiceDay], index: int, reports: Sequence[Report], listener: Listener
) -> int:
    """Returns the next tick that must be checked, after these reports of the one at `index`."""
    states, limits = listener.states.values(), listener.limits
    times = [next_change([t for state in states for t in state.told.values()], limits)]
    times += [next_reminder(s, limits) for s in states if any(t.felt for t in s.told.values())]
    times += [time for report in reports for time in _next_changes(report)]
    return min(int(days[0].ticks.searchsorted(min(times))), *(day.next_due(index) for day in days))


def _next_changes(report: Report) -> Iterator[float]:
    """Yields the times at which what a report holds could change with no new abnormal sample."""
    is_muted = any(seen.why == "chronic" for seen in report.context)
    if is_muted or any(f.end is None and not f.is_weighed for f in report.findings):
        yield report.at
    for incident in report.incidents:  # it is reported until its last impact leaves the window
        felt = (spell for f in incident.findings if f.hurts for spell in (f, *f.spells))
        yield max((spell.last for spell in felt), default=0) + report.window_s
