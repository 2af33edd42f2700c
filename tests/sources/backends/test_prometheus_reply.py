"""The quick reading of a reply's points, against the obvious one."""

import json
import math
import random

import numpy as np
import pytest

from twogate.base.errors import SourceError
from twogate.sources.prometheus.reply import parsed, read_series


def read(values, **layout):
    body = {
        "status": "success",
        "data": {"result": [{"metric": {"a": '[1,"2"]'}, "values": values}]},
    }
    ((labels, times, numbers),) = read_series(parsed(json.dumps(body, **layout).encode())["data"])
    assert labels == {"a": '[1,"2"]'}
    return times, numbers


@pytest.mark.parametrize("seed", range(20))
def test_points_are_read_as_float_would_read_them(seed):
    chance = random.Random(seed)
    odd = ["NaN", "+Inf", "-Inf", "0", "-0", "1e+21", "5e-324", "18446744073709551616", "1" * 40]
    values = [
        [1.7e9 + n + chance.choice([0, 0.781]), chance.choice([*odd, repr(chance.gauss(0, 1e6))])]
        for n in range(chance.randrange(50))
    ]
    times, numbers = read(values, indent=chance.choice([None, 2]))
    expected = [float(text) if math.isfinite(float(text)) else math.nan for _, text in values]
    np.testing.assert_array_equal(numbers, expected)
    assert times.tolist() == [time for time, _ in values]


@pytest.mark.parametrize(
    "values", [[[1]], [[1, "2", 3]], [[1, "x"]], [[1, "2,3"]], "text", [[1, {}]]]
)
def test_what_is_not_a_list_of_points_is_refused(values):
    with pytest.raises(SourceError, match="cannot be read"):
        read(values)
