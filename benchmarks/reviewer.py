"""A simulated operator, who knows a labelled window only once it has closed."""

from dataclasses import replace

from benchmarks import labelled
from twogate.model.incident_rows import Exclusion


class Reviewer:
    """Reviews the rows that `check --record` would write, before each refresh."""

    def __init__(self, name):
        self.windows = labelled.windows(name)

    def teach(self, learning, at):
        closed = [Exclusion("*", "*", *window) for window in self.windows if window[1] < at]
        ended = [row for row in learning.incidents if row.end is not None]
        incidents = [replace(row, review=self.verdict(row, closed)) for row in ended]
        return replace(learning, incidents=incidents, excluded=self.excluded(closed, ended))

    def verdict(self, row, closed):
        """A row in a window that is still open is wrongly dismissed, until that has closed."""
        return "confirmed" if any(_meet(row, window) for window in closed) else "dismissed"

    def excluded(self, closed, rows):
        return [window for window in closed if not any(_meet(row, window) for row in rows)]


def _meet(row, window):
    return row.start <= window.end and window.start <= row.end
