"""Numbers as they will be written, so that a baseline read back is the one that was learned."""

import math

from twogate.analysis.baseline import Band

_DIGITS = 4
_DIGITS_OF_WIDTH = 3  # a narrow band on a high level gets as many more digits as this takes
_FINEST = 1e-8  # of the level; with the digits above, this stays within what a float holds
_NEAR_ZERO = 1e-270


def rounded(distance: float) -> float:
    return float(f"{distance:.{_DIGITS}g}")


def rounded_band(low: float, median: float, high: float, noise: float = 1.0) -> Band:
    """The edges are rounded outward."""
    width = max(high - low, max(high, -low) * _FINEST)
    if max(high, -low) < _NEAR_ZERO:
        return Band(0.0 if low >= 0 else -_NEAR_ZERO, 0.0, 0.0 if high <= 0 else _NEAR_ZERO, noise)
    places = _DIGITS_OF_WIDTH - 1 - math.floor(math.log10(width))
    if median:
        of_median = _DIGITS - 1 - math.floor(math.log10(abs(median)))
        places = max(places, min(of_median, places + _DIGITS))
    down, up = round(low, places), round(high, places)
    if down > low:
        down = round(down - 10.0**-places, places)
    if up < high:
        up = round(up + 10.0**-places, places)
    if low > 0 >= down:  # zero must stay outside a band that it was outside
        down = rounded(low / 2)
    middle = max(round(median, places), down)
    return Band(down + 0.0, middle + 0.0, up + 0.0, noise)  # -0.0 + 0.0 is 0.0
