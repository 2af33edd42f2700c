"""What a Prometheus server answers, whether just received or saved in a file."""

import re
from collections.abc import Iterator, Mapping
from typing import Any, TypedDict

import msgspec
import numpy as np

from twogate.base.errors import SourceError
from twogate.model.series import Floats
from twogate.sources.backend import SavedSeries

Row = tuple[dict[str, str], Floats, Floats]  # labels, times and values

# Remarks on the query itself. After ten of them, Prometheus only says how many more there were.
_ADVICE = re.compile(r"PromQL |\d+ more (warning|info) annotations omitted")
_NOT_FINITE = re.compile(rb"NaN|[-+]?Inf")


class _Entry(TypedDict, total=False):
    metric: dict[str, Any]
    values: msgspec.Raw
    histograms: msgspec.Raw


class _Matrix(TypedDict):
    result: list[_Entry]


class _Reply(TypedDict, total=False):
    status: str
    data: _Matrix
    error: Any
    warnings: Any
    isPartial: Any


def parsed(body: bytes) -> Mapping[str, Any] | None:
    """A `query_range` reply with each series' points left as text. None if it has another form."""
    try:
        return msgspec.json.decode(body, type=_Reply)
    except (ValueError, RecursionError, msgspec.DecodeError):
        return None


def read_saved(body: Mapping[str, Any]) -> Iterator[SavedSeries]:
    """Each series of a whole `query_range` reply. Raises SourceError."""
    for labels, times, values in read_series(checked_data(body, "Prometheus")[0]):
        yield labels.pop("__name__", "value"), labels, times.tolist(), values.tolist()


def checked_data(body: Mapping[str, Any], server: str) -> tuple[Any, list[str]]:
    """A reply's `data`, and the server's advice on the query. Raises SourceError."""
    if body.get("status") != "success":
        raise SourceError(f"{server} refused the query: {body.get('error')}")
    # A sum over the stores that did answer looks just like a cliff.
    warnings = [str(warning) for warning in body.get("warnings") or []]
    faults = [warning for warning in warnings if not _ADVICE.match(warning)]
    if faults or body.get("isPartial"):
        raise SourceError(f"{server} gave a partial answer: {'; '.join(faults) or 'isPartial'}")
    return body.get("data"), warnings


def read_series(data: Any) -> Iterator[Row]:
    """Each series in the `data` of a query. A value that is not finite is NaN."""
    try:
        for entry in data["result"]:
            if "values" not in entry and "histograms" in entry:
                remedy = "Query histogram_quantile(0.99, ...) or histogram_count(...) of it."
                raise SourceError("the query returns a native histogram", remedy)
            labels = {label: str(value) for label, value in entry["metric"].items()}
            points = [entry["value"]] if "value" in entry else entry["values"]
            yield labels, *_points(msgspec.json.encode(points))
    except (LookupError, TypeError, ValueError, AttributeError, msgspec.DecodeError):
        raise SourceError("Prometheus sent a result that cannot be read") from None


def _points(text: bytes) -> tuple[Floats, Floats]:
    """The times and values in `[[1,"2"],[3,"4"]]`, read as one flat list for speed."""
    flat = text.translate(None, b'[]"')
    if b"N" in flat or b"I" in flat:
        flat = _NOT_FINITE.sub(b"null", flat)
    numbers = msgspec.json.decode(b"[%s]" % flat, type=list[float | None])
    if len(numbers) != 2 * (text.count(b"[") - 1):
        raise ValueError("a point is not a time and a value")
    points = np.array(numbers, np.float64)
    return points[::2], points[1::2]
