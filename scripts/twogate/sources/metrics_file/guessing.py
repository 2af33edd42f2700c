"""First `[[metric]]` tables for a file, from its names and its numbers."""

import re
from collections.abc import Iterable

import numpy as np

from twogate.model import Series
from twogate.sources.backends.drafts import Draft, counts_trouble, draft
from twogate.sources.metrics_file.columns import folded
from twogate.sources.metrics_file.units import unit_in_name

_RESOURCE = re.compile(
    r"(?:^|_)(?:cpu|mem(?!b)|ram(?![a-z])|disk|gc(?![a-z])|heap|load(?:avg|\d|$|_avg|_average)"
    r"|threads?|fds|swap|network|connections|replicas|pods|temperature|utili[sz]ation|iops)"
)
_TRAFFIC = re.compile(
    r"(?:^|_)(?:requests?|[rqt]ps|throughput|traffic|orders|signups|logins|sales|revenue)(?:$|_)"
)
_TIMED = ("ms", "s", "seconds", "milliseconds")
_ENOUGH_SAMPLES = 24


def guess_tables(examples: Iterable[tuple[Series, str]]) -> list[Draft]:
    """Each series comes with the unit that its cells show."""
    tables = [_table(series, unit or unit_in_name(series.name)) for series, unit in examples]
    if all(table["role"] == "context" for table in tables):  # or nothing could be a finding
        return [{**table, "role": "impact"} for table in tables]
    return tables


def _table(series: Series, unit: str) -> Draft:
    """A name that says nothing counts as impact: a wrong guess should be loud, never silent."""
    name, words = series.name, folded(series.name)
    usual = draft(name, name)
    resource = bool(_RESOURCE.search(words))
    role, worse = "impact", "both"
    if usual["role"] == "impact" and (not resource or counts_trouble(name)):
        worse = str(usual["worse"])
    elif resource:
        role = "context"
    elif unit in _TIMED and "uptime" not in words:
        worse = "high"
    elif _TRAFFIC.search(words):
        worse = "low"
    table: Draft = {"name": name, "role": role, "worse": worse}
    if unit:
        table["unit"] = unit
    if _is_counter(series, words.endswith(("_total", "_count", "_sum")), resource):
        table["counter"] = True
    return table


def _is_counter(series: Series, named_so: bool, resource: bool) -> bool:
    """It only grows, but for a rare restart. So does a filling disk, which is no counter."""
    values = series.values
    if len(values) < _ENOUGH_SAMPLES or values.min() < 0 or (resource and not named_so):
        return False
    rises, falls = values[1:] > values[:-1], values[1:] < values[:-1]
    restarts = values[1:] < values[:-1] / 2
    if (falls & ~restarts).any() or np.count_nonzero(falls) * 20 >= np.count_nonzero(rises):
        return False
    return named_so or bool(rises.mean() > 0.5)
