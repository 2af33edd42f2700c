"""One metric's learning window: its samples, less what people have said is not to be learned."""

from math import inf

import numpy as np

from twogate.base.times import DAY, HOUR, WEEK, just_before
from twogate.detect.accepted import levelled
from twogate.detect.history import LEAST_SAMPLES, LearningHistory, about, is_harm, within, without
from twogate.detect.pins import in_pinned_zone
from twogate.detect.timing import is_weekend, step_of
from twogate.detect.tuning import FEW
from twogate.detect.windfalls import windfalls
from twogate.model import baseline as names
from twogate.model.baseline import Baseline
from twogate.model.series import Bools, Series


class Window:
    """Samples up to `until` are learned. Later ones, up to `at`, only show what is still open.

    `series` is all that was `given`, less the excluded windows and windfalls. `recent` is the part
    of that in the learning window, at the level of its latest accepted change, and `reported` marks
    the samples of `recent` that are known to be harm before any is judged.
    """

    def __init__(
        self,
        series: Series,
        old: Baseline | None,
        learning: LearningHistory,
        until: float,
        at: float,
    ) -> None:
        self.given = self.series = series = in_pinned_zone(series, old).between(-inf, at)
        if excluded := [(each.start, each.end) for each in about(series.name, learning.excluded)]:
            self.series = without(series, within(series.times, excluded))
        if series.metric.kind == "traffic":
            self.series = without(self.series, windfalls(self.series))
        self.step_s = step_s = step_of(series, newest=LEAST_SAMPLES)
        if step_s > HOUR and len(series):  # a check still judges its last two periods
            until = min(until, at - 2 * step_s, just_before(float(series.times[-1])))
        self.old, self.learning, self.until, self.at = old, learning, until, at
        self.metric, self.length_s = series.metric, max(learning.window_s, LEAST_SAMPLES * step_s)
        self.after = until - self.length_s
        self._take_changes()
        # The incident that a person answered by accepting its level is no longer harm.
        self.rows = [
            row
            for row in learning.rows_of(series.name)
            if row.start <= at and not row.start - DAY < self.meant <= (row.end or inf)
            if row.kind != "floor"
            or row.review == "confirmed"
            or not self.is_weekend(row.start, row.end)
        ]
        # For a week, the samples from before the latest change lend it their daily shape.
        is_young = at - self.changed < WEEK
        after = self.after if is_young else max(self.after, just_before(self.changed))
        self.recent = recent = self.series.between(after, at)
        if is_young:
            self.recent = levelled(recent, self.changes, without(recent, self.harm_in(recent)))
        self.reported = self.harm_in(self.recent)

    def _take_changes(self) -> None:
        """`changed` is the time of the latest accepted change, and `meant` of a person's latest."""
        traits = self.old.traits if self.old else {}
        written = traits.get(names.ACCEPTED, -inf)
        rows = [each for each in self.learning.changes_of(self.series.name) if each.end <= self.at]
        self.changes = [each.end for each in rows if each.end > self.after or not each.automatic]
        self.changed = max(self.changes, default=-inf)
        self.meant = max((each.end for each in rows if not each.automatic), default=-inf)
        is_again = self.learned_until == written  # the old rows are from when it was taken back
        self.just_accepted = bool(self.changes) and (abs(self.changed - written) > 1 or is_again)
        # If the row that the old baseline rests on is gone, a person has taken it back.
        is_gone = rows[-1].automatic and written > rows[-1].end + 1 if rows else written > -inf
        # Or the refresh that settled it was killed before it had written that row, and its date.
        was_cut_short = names.EARLIER in traits and self.learning.refreshed_at < written + DAY
        self.withdrawn = written if is_gone and not was_cut_short else inf
        self.just_accepted |= is_gone and was_cut_short

    @property
    def learned_until(self) -> float:
        """The start of the trouble that the old baseline left out; infinite if there was none."""
        traits = self.old.traits if self.old else {}
        return min(traits.get(name, inf) for name in (names.LEARNED_UNTIL, *names.ONCE_HELD[:2]))

    def is_weekend(self, start: float, end: float | None) -> bool:
        return end is not None and is_weekend(start, end, self.metric.calendar.zone).item()

    def may_be_usual(self, start: float, end: float) -> bool:
        """Whether it is a brief spell in a metric's first week, when nothing is known as rare.

        If such bursts were left out, a metric that has them every day would report each for ever.
        """
        first = float(self.given.times[0]) if len(self.given) else -inf
        is_brief = end - start < FEW * HOUR
        return is_brief and self.after + HOUR < first and start < first + WEEK

    def harm_in(self, series: Series) -> Bools:
        """Recorded harm and freezes that have ended, and plain harm, unless that is most of it."""
        spans = [(row.start, row.end) for row in self.rows if row.end and is_harm(row, self.metric)]
        harm = within(series.times, spans)
        floors = [row for row in self.rows if row.kind == "floor" and row.review != "dismissed"]
        if spans := [(row.start, row.end) for row in floors if row.end]:
            # Much that is idle reads zero, and that must be learned.
            is_stuck = (series.values[1:] == series.values[:-1]) & (series.values[1:] != 0)
            harm[1:] |= within(series.times[1:], spans) & is_stuck
        if (edges := self.metric.harmless) != (-inf, inf) and self.meant == -inf:
            plain = (series.values < edges[0]) | (series.values > edges[1])
            harm |= plain & (2 * np.count_nonzero(plain) < len(series))
        return harm

    def history(self, unwanted: Bools) -> Series:
        """The samples to learn from, less those of `recent` that are unwanted."""
        return without(self.recent, unwanted).between(-inf, self.until)

    def before(self, time: float) -> Series:
        """The samples that a refresh at that time would have learned from."""
        earlier = self.series.between(max(time - self.length_s, self.changed), just_before(time))
        return without(earlier, self.harm_in(earlier))

    def with_settled(self, since: float) -> "Window":
        learning = self.learning.with_settled({self.series.name: since})
        return Window(self.given, self.old, learning, self.until, self.at)
