"""The baseline gate: learn what is usual for a metric, and find where it is not."""

from twogate.analysis.detector.deviation import Deviation, deviations, is_worse
from twogate.analysis.detector.learning import learn
from twogate.analysis.detector.scanning import LOOKBACK_S, RULES, Scan, scan
from twogate.analysis.detector.stretches import persistence_of
from twogate.analysis.detector.timing import step_of

__all__ = [
    "LOOKBACK_S",
    "RULES",
    "Deviation",
    "Scan",
    "deviations",
    "is_worse",
    "learn",
    "persistence_of",
    "scan",
    "step_of",
]
