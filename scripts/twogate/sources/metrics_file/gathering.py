"""One reading of a file: its series, and the samples found for each."""

import math
import re
from collections.abc import Sequence

import numpy as np

from twogate.errors import InputError
from twogate.model import Floats, Metric
from twogate.sources.backends.samples import series_name
from twogate.sources.metrics_file.cells import Ambiguous, BadCell, located, quoted
from twogate.sources.metrics_file.columns import folded, too_many_series
from twogate.sources.metrics_file.dates import Clock
from twogate.sources.metrics_file.numbers import Numbers
from twogate.sources.metrics_file.options import Options
from twogate.sources.metrics_file.store import Ids, Store
from twogate.sources.metrics_file.units import Scale
from twogate.system import limits
from twogate.text import one_line

UNWANTED = -1
_COLOUR = re.compile(r"\x1b\[[\d;]*m")  # left in by a program that thought it wrote to a terminal

Labels = tuple[tuple[str, str], ...]


class Gathering:
    """With `metrics`, other columns are only named: nothing in them can spoil the reading."""

    def __init__(self, name: str, options: Options, metrics: Sequence[Metric]) -> None:
        self.name, self.options = name, options
        self.clock = Clock(options.zone, options.date_order)
        self.numbers = Numbers(options.decimal)
        self.store = Store()
        self.notes: list[str] = []
        self.series: dict[str, dict[str, int]] = {}  # a metric's name, its written labels, an id
        self.texts: set[str] = set()  # columns that hold no numbers
        self.spare: tuple[str, ...] = ()  # those of them that could be labels
        self.scales: dict[int, Scale] = {}
        self._units = {folded(m.query or m.name): m.unit for m in reversed(metrics)}
        self._names: list[str] = []
        self._faults: dict[int, InputError] = {}

    @property
    def with_units(self) -> set[str]:
        return {name for name, unit in self._units.items() if unit}

    def wants(self, name: str) -> bool:
        return not self._units or folded(name) in self._units

    def identify(self, name: str, labels: Labels, line: int) -> int:
        """The id of a series, or UNWANTED."""
        if not (name := one_line(_COLOUR.sub("", name))):
            remedy = "Name it, or remove the row."
            raise InputError("the row names no metric", remedy, self.where(line))
        known = self.series.setdefault(name, {})
        if max(len(self.series), len(self._names)) > limits.SERIES:
            raise too_many_series(self.where(line))
        if not self.wants(name):
            return UNWANTED
        written = series_name("", {key: text.strip() for key, text in labels if text.strip()})
        if written not in known:
            known[written] = len(self._names)
            self._names.append(name)
        return known[written]

    def where(self, line: int) -> str:
        return f"{self.name}:{line}"

    def time(self, cell: str, line: int) -> float:
        try:
            return self.clock.read(cell)
        except BadCell as error:
            raise located(error, self.where(line)) from None

    def value(self, series: int, cell: str, line: int, may_be_text: bool) -> float:
        """NaN for no value. If the column `may_be_text`, a bad cell is held until `finish`."""
        try:
            number, unit = self.numbers.read(cell)
            return self._scale(series).value(number, unit, cell) if unit else float(number)
        except BadCell as error:
            if isinstance(error, Ambiguous) or not may_be_text or not cell.strip()[:1].isalpha():
                raise located(error, self.where(line)) from None
            self._faults.setdefault(series, error.at(self.where(line)))
            return math.nan

    def add(self, ids: Ids, times: Floats, values: Floats) -> None:
        keep = np.isfinite(values)
        if self.clock.repeated:  # there, even a row with no value shows which hour it is
            keep |= np.isin(times, list(self.clock.repeated))
        keep &= ids != UNWANTED
        if not keep.all():
            ids, times, values = ids[keep], times[keep], values[keep]
        self.store.add(ids, times, values)
        self._check_length()

    def add_listed(self, samples: list[float]) -> None:
        """`samples` is flat: an id, a time, a value, and so on."""
        ids, times, values = np.array(samples, dtype=float).reshape(-1, 3).T
        self.add(ids.astype(np.int32), times, values)

    def finish(self) -> None:
        self.store.finish()
        self._check_length()
        for series, fault in self._faults.items():
            if np.isfinite(self.store.samples(series)[1]).any():
                raise fault
            self.series.pop(self._names[series], None)
            self.texts.add(self._names[series])

    def note_torn(self, line: int) -> None:
        self.notes.append(f"{self.where(line)}: the last line is cut short, and was left out")

    def note_unread(self, column: str) -> None:
        if self.wants(column):
            self.notes.append(
                f"{self.name}: column {quoted(column)} was left out, as its unit is not known. "
                "To watch it, set unit in its [[metric]]."
            )

    def _scale(self, series: int) -> Scale:
        if series not in self.scales:
            name = self._names[series]
            self.scales[series] = Scale(name, self._units.get(folded(name), ""))
        return self.scales[series]

    def _check_length(self) -> None:
        if self.store.longest > limits.SAMPLES:
            problem = f"a series has more samples than the limit of {limits.SAMPLES:,}"
            raise InputError(problem, "Trim the file, or export at a coarser step.", self.name)
