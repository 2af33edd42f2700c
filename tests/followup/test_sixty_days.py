"""Left alone for two months, with outages that nobody reviews, it pages as surely as at first."""

import numpy as np
import pytest

from support import run
from support.oncall import at, declared
from support.services import NOW, service, wave
from twogate.base.times import DAY, HOUR

DAYS = 60
USUAL = {"error_pct": 0.1, "p99_ms": 200, "requests": 1000}
KINDS = {"error_pct": "errors", "p99_ms": "latency", "requests": "traffic"}
FACTORS = {"error_pct": (10, 400), "p99_ms": (2, 8), "requests": (0.05, 0.5)}


def outages(random):
    """Each metric's mildest outage comes first and last, with up to a day of worse in between."""
    mildest = [(name, 3, 0.5 if name == "requests" else FACTORS[name][0]) for name in USUAL]
    between = [
        (name, int(random.choice([2, 6, 26])), random.uniform(*FACTORS[name]))
        for name in random.choice(list(USUAL), 14)
    ]
    every = [*mildest, *between, *mildest]
    starts = np.arange(len(every)) * 72 + random.integers(2, 20, len(every))
    return [(int(start), *each) for start, each in zip(starts, every, strict=True)]


@pytest.mark.parametrize("seed", [0, 1])
def test_every_outage_is_paged_and_cleared_and_nothing_else_is(oncall, seed):
    planned, columns = outages(np.random.default_rng(seed)), {}
    for place, (name, level) in enumerate(USUAL.items()):
        times, columns[name] = wave(
            DAYS + 14, level, 0.1, 0.02, NOW + DAYS * DAY, 1800, seed + place
        )
    for start, name, hours, factor in planned:
        columns[name][(times >= NOW + start * HOUR) & (times < NOW + (start + hours) * HOUR)] *= (
            factor
        )
    toml = "".join(declared(name, kind=kind) for name, kind in KINDS.items())
    service(oncall.home, times, toml=toml, **columns)
    due = [(start + 1, [name]) for start, name, *_ in planned]
    changes = []
    for hour in sorted({*range(0, DAYS * 24, 24), *(hour for hour, _ in due)}):
        if hour % 24 == 0:
            run("refresh", "--at", at(hour), code=0)
        changes += [(hour, message["changes"]) for message in oncall.check(hour)]
    assert [(hour, each["new"]) for hour, each in changes if each["new"]] == due
    assert len([each for _, each in changes if each["cleared"]]) == len(planned)
    assert {row["review"] for row in oncall.rows} == {"unreviewed"}
