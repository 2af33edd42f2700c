"""Times as logs and exports write them: ISO 8601, or a number since the epoch."""

import re
from datetime import UTC, tzinfo

from twogate.times import parse_time

# From 1979 to 2286 in seconds, ms, µs or ns: the four ranges cannot be confused.
EPOCH_RANGE = (3e8, 1e10)
EPOCH_SCALES = (1.0, 1e3, 1e6, 1e9)

_EPOCH = re.compile(r"\d{9,19}(?:\.\d+)?|\d(?:\.\d+)?e\+\d\d")


def epoch_seconds(number: float) -> float:
    """Raises ValueError."""
    for scale in EPOCH_SCALES:
        if EPOCH_RANGE[0] <= number / scale < EPOCH_RANGE[1]:
            return number / scale
    raise ValueError(f"'{number:.0f}' is not a time such as 2026-03-16T12:00:00Z")


def read_time(written: object, zone: tzinfo = UTC) -> float:
    """A JSON value as a time; one with no offset is in `zone`. Raises ValueError."""
    text = str(written).strip()
    return epoch_seconds(float(text)) if _EPOCH.fullmatch(text) else parse_time(text, zone)
