"""The one grammar of hard thresholds and chronic ceilings: `[measure] > 600 [for 15m]`."""

import math
import operator
import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from twogate.base.times import duration, parse_duration
from twogate.model.kinds import quantity, shown_factor
from twogate.model.report import Anomaly
from twogate.model.series import Bools, Series

_OPERATORS: dict[str, Callable[[Any, float], Any]] = {
    ">": operator.gt,
    ">=": operator.ge,
    "<": operator.lt,
    "<=": operator.le,
    "==": operator.eq,
}
_SPELLINGS = {"≥": ">=", "≤": "<=", "⩾": ">=", "⩽": "<=", "=": "==", "=>": ">=", "=<": "<="}
_CONDITION = re.compile(
    r"(?P<measure>[a-z_]\w*)? ?(?P<op>[<>=]=|=[<>]|[<>=≥≤⩾⩽]) ?\$?"
    r"(?P<limit>[-+]?(?:\d+\.?\d*|\.\d+)(?:e[-+]?\d+)?)(?P<rest>.*?)(?: for (?P<for>.+))?"
)
EXAMPLES = "Write it like `> 600`, `> 600 for 15m` or, for a skill, `consecutive_failures >= 10`."
_FAR_OFF = 500  # times the usual value, or as many times less
_GAP_STEPS = 3  # a longer hole in the samples is no proof that the condition held throughout


@dataclass(frozen=True)
class Condition:
    measure: str  # empty for a metric's own value
    op: str
    limit: float
    for_s: float = 0

    def __str__(self) -> str:
        lasting = f" for {duration(self.for_s)}" if self.for_s else ""
        return f"{self.measure} {self.op} {self.limit:.15g}{lasting}".strip()

    @property
    def side(self) -> str:
        """Where trouble lies: "high" or "low"."""
        return "high" if self.op[0] == ">" or (self.op == "==" and self.limit > 0) else "low"

    def is_about(self, series: Series) -> bool:
        """Whether it tests this metric's value, and not some measure of a skill."""
        return self.measure in ("", series.metric.name.lower())

    def misread(self, unit: str, usual: float) -> str:
        """A warning if its number looks meant in the unit that reports show, as 5 for 5%."""
        factor = shown_factor(usual, unit)
        if unit == "ratio":
            is_far_off = 1 < self.limit <= 100
        else:  # seconds that are shown as ms, or bytes as GB
            is_far_off = (
                _FAR_OFF * usual < self.limit if factor > 1 else self.limit < usual / _FAR_OFF
            )
        if factor == 1 or not is_far_off or self.limit <= 1 or self.op == "==":
            return ""
        meant = self.limit / factor
        return (
            f"'{self}' is in the metric's own unit, so it means {quantity(self.limit, unit)}. "
            f"For {quantity(meant, unit)}, write {meant:.12g}"
        )

    def holds(self, value: float) -> bool:
        return bool(self.holds_each(value))

    def holds_each(self, values: Any) -> Bools:
        import numpy as np

        return np.asarray(_OPERATORS[self.op](values, self.limit))


def parse_condition(text: str) -> Condition:
    """Raises ValueError, with a clause that says what is wrong."""
    written = " ".join(text[:200].replace("`", "").replace("−", "-").split()).rstrip(".")
    found = _CONDITION.fullmatch(written.lower())
    if not found or not math.isfinite(float(found["limit"])):
        raise ValueError(f"cannot read the condition '{written}'")
    if found["rest"]:
        # `5%` may mean 5 or 0.05, and `1,500` may mean 1.5: only the metric's own unit is safe.
        problem = f"'{written}' needs a bare number in the metric's own unit"
        raise ValueError(f"{problem} (5% of a ratio is 0.05, and 900 ms in seconds is 0.9)")
    measure = found["measure"] or ""
    return Condition(
        "" if measure == "value" else measure,
        _SPELLINGS.get(found["op"], found["op"]),
        float(found["limit"]),
        parse_duration(found["for"]) if found["for"] else 0,
    )


def breaches(
    condition: Condition,
    series: Series,
    step_s: float,
    after: float,
    until: float,
    lag_s: float = 0,
) -> list[Anomaly]:
    """The stretches with a sample in (after, until], oldest first. Earlier samples count too."""
    import numpy as np

    first, stop = series.times.searchsorted((after, until), side="right")
    if not condition.holds_each(series.values[first:stop]).any():
        return []
    times, values = series.times[:stop], series.values[:stop]
    holding = np.flatnonzero(condition.holds_each(values))
    # An alert holds no longer where its query gives nothing.
    longest_gap = step_s if series.metric.alert else _GAP_STEPS * step_s
    broken = (np.diff(holding) > 1) | (np.diff(times[holding]) > longest_gap)
    found = []
    for stretch in np.split(holding, np.flatnonzero(broken) + 1):
        begin, last = int(stretch[0]), int(stretch[-1])
        if last < first or times[last] - times[begin] < condition.for_s:
            continue
        seen = values[max(begin, first) : last + 1]
        value = float(seen.max() if condition.side == "high" else seen.min())
        end = times.item(last + 1) if last + 1 < stop else None
        if series.metric.alert and (end or times[last] + step_s <= until - lag_s):
            end = times.item(last) + step_s
        breach = Anomaly(
            kind="threshold",
            side=condition.side,
            start=times.item(begin),
            last=times.item(last),
            end=end,
            strength=1 + abs(value - condition.limit) / (abs(condition.limit) or 1),
            value=value,
            outside=len(seen),
            samples=int(stop - first),
            threshold=condition,
        )
        found.append(breach)
    return found
