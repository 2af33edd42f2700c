"""The `[source]` settings that say how a file is to be read."""

import codecs
from dataclasses import dataclass
from datetime import tzinfo

from twogate.base.settings import Settings
from twogate.sources.file.cells import DECIMAL_MARKS
from twogate.sources.file.dates import DATE_ORDERS

KEYS = frozenset(
    {"timezone", "encoding", "decimal", "date_order"}
    | {"time_column", "metric_column", "value_column", "labels"}
)


@dataclass(frozen=True)
class Options:
    """How to read a file. What is empty is worked out from the file itself."""

    zone: tzinfo | None
    encoding: str
    decimal: str
    date_order: str
    time_column: str
    metric_column: str
    value_column: str
    labels: tuple[str, ...] | None


def read_options(source: Settings) -> Options:
    return Options(
        zone=source.zone() if "timezone" in source else None,
        encoding=_encoding(source),
        decimal=source.choice("decimal", DECIMAL_MARKS) if "decimal" in source else "",
        date_order=source.choice("date_order", DATE_ORDERS) if "date_order" in source else "",
        time_column=source.text("time_column", ""),
        metric_column=source.text("metric_column", ""),
        value_column=source.text("value_column", ""),
        labels=source.texts("labels") if "labels" in source else None,
    )


def _encoding(source: Settings) -> str:
    if not (name := source.text("encoding", "")):
        return ""
    try:
        "a".encode(name)  # also refuses codecs that are not for text, such as zlib
    except (LookupError, ValueError):
        remedy = 'Use a name such as "cp1251" or "shift_jis".'
        raise source.error("encoding", f"unknown encoding '{name}'", remedy) from None
    return codecs.lookup(name).name
