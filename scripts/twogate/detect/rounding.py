"""Numbers as they will be written, so that a baseline read back is the one that was learned."""

import numpy as np

from twogate.model.series import Floats

_DIGITS = 4  # of a distance or a median; a band's width has one less, however high its level


def rounded(distance: float) -> float:
    return float(f"{distance:.{_DIGITS}g}")


def rounded_bands(low: Floats, median: Floats, high: Floats) -> Floats:
    """Return the three arrays as one, with the edges rounded outward."""
    # A width under this share of the level would need more digits than a float holds.
    width = np.maximum(high - low, np.maximum(high, -low) / 100**_DIGITS)
    places = _DIGITS - 2 - _magnitude(width)
    of_median = np.minimum(_DIGITS - 1 - _magnitude(np.abs(median)), places + _DIGITS)
    places = np.where(median != 0, np.maximum(places, of_median), places)
    # Whole numbers divide exactly, and give the float that the written digits will be read as.
    times, over = 10 ** np.maximum(-places, 0), 10 ** np.maximum(places, 0)
    under, middle, above = np.rint(np.array([low, median, high]) * over / times)
    under -= under * times / over > low
    above += above * times / over < high
    bands: Floats = np.array([under, np.maximum(middle, under), above]) * times / over + 0.0
    if (inexact := np.abs(places) > np.finfo(float).precision).any():
        bands[:, inexact] = [[float(f"{n:.15g}") for n in row] for row in bands[:, inexact]]
    if (lost := (low > 0) & (bands[0] <= 0)).any():  # zero stays outside a band that it was outside
        bands[0, lost] = [rounded(edge / 2) for edge in low[lost]]
        bands[1] = np.maximum(bands[1], bands[0])
    return bands


def _magnitude(sizes: Floats) -> Floats:
    """Return the power of ten of each size's first digit. Anything next to zero counts alike."""
    magnitude: Floats = np.floor(np.log10(np.maximum(sizes, np.finfo(float).tiny ** 0.5)))
    return magnitude
