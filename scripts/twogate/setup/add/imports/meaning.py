"""What a panel's query measures: known from the query's own form, or else guessed from its words.

Only what is known can be a finding by itself.
"""

import ast
import operator
import re
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Literal

from twogate.model.kinds import guess, kind_of
from twogate.sources.guess import Draft, guessed
from twogate.sources.prometheus import promql

Part = Literal["bad", "good", "all", ""]  # which of a whole's events, or bytes, a selector counts

_FLAG = re.compile(r"error(_type)?|exception|success")
_STATUS = re.compile(rf"(?i)status|code|outcome|result|\b({_FLAG.pattern})\b")
_FAILURES = (
    "500", "502", "503", "504", "5", "5xx", "5XX", "error", "ERROR", "failure", "failed",
    "Internal", "Unavailable", "UNAVAILABLE", "SERVER_ERROR", "STATUS_CODE_ERROR",
)  # fmt: skip
_SUCCESSES = ("200", "2", "2xx", "2XX", "ok", "OK", "success", "SUCCESS", "STATUS_CODE_OK")
_OF_FAILURES = re.compile(r"_(errors?|failures?|failed|exceptions?)(_requests)?_total$")
_OF_REQUESTS = re.compile(r"request|respons|http|rpc|calls|handled|_rq_")
# Retries and refusals have `request` in their names too, but not at the end.
_OF_TRAFFIC = re.compile(
    r"(requests?|responses?|calls|handled|started|received|code|count|_rq|_xx)(_total\w*)?$"
)
_OF_HELPERS = re.compile(
    r"client|outbound|outgoing|bytes|size|(^|_)(db|sql|cache|gc|queue|pool|session|connection)_"
)
_PRESENT = re.compile(r"(i?rate|increase|(avg|min|max|last)_over_time) ?\(.*\] ?\)|[^(]*({.*})?")
_STORE = re.compile(r"node_filesystem_|kubelet_volume_stats_|node_memory_Mem(Available|Total)")
_RATE = re.compile(r"\b(rate|increase) ?\(")
_GROUPING = re.compile(
    r"(?i)\b(by|without|on|ignoring|group_left|group_right) ?\([^()]*\)|group_left"
)
_KEEPS_VALUE = {"sum", "avg", "min", "max", "scalar", "sort", "sort_desc", "round", "clamp"}
_KEEPS_VALUE |= {"clamp_min", "clamp_max"}
_ARITHMETIC: Mapping[type, Callable[[float, float], float]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
}
_LONGEST = 4_000  # characters of a query that is worked out


def described(
    title: str, query: str, unit: str = "", is_plumbing: Callable[[str], bool] = lambda _: False
) -> Draft:
    """A panel's table. Its `volume`, if it has one, is a query.

    `is_plumbing` says whether a metric is of a host, a runtime or a database, and not of a service.
    """
    names = [promql.split_selector(each)[0] for each in promql.selectors(query)] or [""]
    of_users = not any(is_plumbing(name) or _OF_HELPERS.search(name) for name in names)
    if not _is_of_the_present(query):
        known = None
    elif all(map(_STORE.match, names)) and not _RATE.search(query):
        known = _store(query, names)
    elif re.fullmatch(r"up|probe_success|[a-z0-9]+_up", names[0]):
        known = _answering(query, names)
    else:
        known = (_latency(query, names, unit) or _events(query, names)) if of_users else None
    if known:
        return {"query": query} | known
    table = _guessed(title, query, names[0], unit)
    return table | {"role": "context", "query": query}


def part_of(selector: str) -> Part:
    """Whether a selector picks the requests that failed, the others or all; or room on a disk."""
    name, matchers = promql.split_selector(selector)
    if _STORE.match(name):
        return "good" if re.search("(?i)free|avail", name) else "bad" if "used" in name else "all"
    parts = {_part_by_status(each) for each in matchers if _STATUS.search(each[0])} - {"all"}
    if name.endswith("_bucket") or "" in parts:
        return ""
    if "bad" in parts or _OF_FAILURES.search(name):
        return "bad"
    return "good" if parts or re.search("_(success(es)?|succeeded)_total$", name) else "all"


def counts_refusals(query: str) -> bool:
    """Whether it takes a redirect or a 4xx status for a failure, though users cause those."""
    matchers = (m for each in promql.selectors(query) for m in promql.split_selector(each)[1])
    return any(
        (_part_by_status(each) == "bad")
        == any(promql.picks(each, s) for s in ("404", "4xx", "NotFound"))
        for each in matchers
        if _STATUS.search(each[0]) and _part_by_status(each) in ("bad", "good")
    )


def _is_of_the_present(query: str) -> bool:
    """Whether it reads current values and rates, and no slope, forecast or earlier day."""
    marked = promql.wrapped(query, lambda each: "x" if _PRESENT.fullmatch(each) else "@")
    return not re.search(r"@|\boffset\b", marked)


def _part_by_status(matcher: promql.Matcher) -> Part:
    label, sign, value = matcher[0], matcher[1], promql.unquoted(matcher[2]).lower()
    if _FLAG.fullmatch(label) and value in ("true", "false", "none", ""):
        is_set = (value == "true") == (sign[0] == "=")
        return "good" if is_set == (label == "success") else "bad"
    fails, works = (any(promql.picks(matcher, s) for s in each) for each in (_FAILURES, _SUCCESSES))
    if fails and works and matcher[1] in ("!=", "!~"):  # it leaves out one spelling of either
        fails, works = (
            all(promql.picks(matcher, s) for s in each) for each in (_FAILURES, _SUCCESSES)
        )
        return "all" if fails == works else "bad" if fails else "good"
    return "all" if fails and works else "bad" if fails else "good" if works else ""


def _events(query: str, names: list[str]) -> Draft | None:
    """The table for the share of requests that fail or work, their failures or their rate."""
    own = {each: part_of(each) for each in promql.selectors(query)}
    is_counted = all(_OF_REQUESTS.search(n) or _OF_FAILURES.search(n) for n in names)
    is_timed = any(name.endswith(("_sum", "seconds_total")) for name in names)
    if not _RATE.search(query) or is_timed or not (is_counted or _share(query)):
        return None
    whole = next((each for each, part in own.items() if part == "all"), "")

    def or_zero(rate: str) -> str:
        """The rate, made to read 0 while it counts failures of which there is no series yet."""
        (selector,) = promql.selectors(rate)
        every = whole if _OF_FAILURES.search(selector.partition("{")[0]) else _any_status(selector)
        is_filled = own[selector] == "bad" and every
        return f"({rate} or 0 * {rate.replace(selector, every)})" if is_filled else rate

    filled = promql.wrapped(query, or_zero)
    by_status = any(
        _STATUS.search(each[0]) for each in _GROUPING.finditer(query) if each[1] == "by"
    )
    if by_status and "good" in own.values():  # one good status may give way to another
        return None
    if share := _share(query):
        volume = f"rate({whole or _any_status(next(iter(own)))}[$step])"
        return share | {"query": filled, "volume": _summed_alike(volume, query)}
    if len(own) > 1 or _value(query, 1 if "bad" in own.values() else 0) is None:
        return None
    unit = {"unit": "/s"} if "rate" in query and not re.search(r"[*/]", _bare(query)) else {}
    if "bad" in own.values():
        is_lone = filled == query and "vector" not in query
        return {"kind": "errors", **unit, "query": filled + " or vector(0)" * is_lone}
    if not _OF_TRAFFIC.search(names[0]):
        return None
    is_split = by_status or not query.lstrip("(").startswith(("sum", "round(sum"))
    return {"kind": "traffic", **unit} | ({"role": "context"} if is_split else {})


def _share(query: str) -> Draft | None:
    """The kind and unit of a share, found by working it out as none, all and half fail."""
    values = [_value(query, failing) for failing in (0, 1, 0.5)]
    for whole, unit in ((1, "ratio"), (100, "%")):
        if values == [0, whole, whole / 2] and "/" in _bare(query):
            return {"kind": "errors", "unit": unit}
        if values == [whole, 0, whole / 2] and "/" in _bare(query):
            return {"kind": "availability", "unit": unit}
    return None


def _store(query: str, names: list[str]) -> Draft | None:
    """The table for how much of a disk or a host's memory is used or left."""
    share, table = _share(query), {"kind": "capacity", "worse": "low", "limit": 0}
    if share and share["kind"] == "errors":
        table = {"kind": "capacity", "limit": 100 if share["unit"] == "%" else 1}
    elif not share and (len(names) > 1 or part_of(names[0]) != "good" or _value(query, 1) != 0):
        return None
    unit = share["unit"] if share else guess(names[0]).unit * (_value(query, 0) == 1)
    if names[0].startswith("node_filesystem"):  # an image that is mounted to be read is always full
        writable = "unless on (instance, mountpoint) node_filesystem_readonly == 1"
        query = promql.wrapped(query, lambda each: f"({each} {writable})")
    return table | ({"unit": unit} if unit else {}) | {"query": query}


def _answering(query: str, names: list[str]) -> Draft | None:
    """The table for whether something is up, unless that is only an exporter."""
    is_plain = re.fullmatch(r"((avg|min|max)\w* ?\(+)*1\)*", _bare(query, "1").replace(" ", ""))
    if not is_plain or (names == ["up"] and re.search("exporter|node", query)):
        return None
    return {"kind": "availability", "unit": "ratio"}


def _latency(query: str, names: list[str], unit: str) -> Draft | None:
    """The table for a quantile, or the mean, of a histogram of durations."""
    base = re.sub(r"_(bucket|sum|count)$", "", names[0])
    is_mean = names == [f"{base}_sum", f"{base}_count"] and "/" in _bare(query)
    is_of_rates = _RATE.search(query) and (is_mean or "histogram_quantile" in query)
    if kind_of(base) != "latency" or not is_of_rates:
        return None
    unit = unit or ("" if re.search(r"1e3|1000", _bare(query)) else guess(base).unit)
    counter = re.sub(r"^[\w:]+", f"{base}_count", promql.selectors(query)[0])
    volume = _summed_alike(f"rate({counter}[$step])", query)
    return {"kind": "latency", **({"unit": unit} if unit else {}), "volume": volume}


def _guessed(title: str, query: str, name: str, unit: str) -> Draft:
    """A table with the kind and unit that a title, or else the first metric's name, suggests."""
    is_rate, bare = bool(re.search(r"\brate ?\(", query)), _bare(query)
    if "histogram_quantile" in query:  # which has the unit of what was observed
        name, is_rate = name.removesuffix("_bucket"), False
    if not unit and not re.search(r"[-+*/]|count", bare):
        unit = guess(name).unit
        unit = {"bytes": "B/s", "": "/s"}.get(unit, "") if is_rate else unit
    is_countdown = re.search(r"- ?time ?\(\)", query)
    says = f"{title} left" if is_countdown else title if kind_of(title) != "other" else name
    table = guessed(says, unit or "s" * bool(is_countdown))
    table = {key: table[key] for key in ("kind", "worse") if key in table}
    if table["kind"] == "capacity":  # whose limit would be a guess
        table["kind"] = "resource"
    if name.endswith("_count") and table["kind"] == "latency":  # a count is not a duration
        table["kind"], unit = "traffic", "/s" * is_rate
    return table | ({"unit": unit} if unit else {})


def _any_status(selector: str) -> str:
    return promql.rewritten(selector, keep=lambda matcher: not _STATUS.search(matcher[0]))


def _summed_alike(rate: str, query: str) -> str:
    """The rate, summed as the query sums its own."""
    found = re.search(r"(?i)\b(by|without) ?\(([^()]*)\)", query)
    if not found:
        return f"sum({rate})" if "sum" in _bare(query) else rate
    labels = [each.strip() for each in found[2].split(",") if each.strip() not in ("le", "vmrange")]
    return f"sum {found[1].lower()} ({', '.join(labels)}) ({rate})"


def _bare(query: str, leaf: str = "x") -> str:
    """The query without its groupings, and with `leaf` for each selector or its rate."""
    return _GROUPING.sub("", promql.wrapped(query, lambda _: leaf))


def _value(query: str, failing: float) -> float | None:
    """What the query gives for one event, of which this share fails. None if that is not plain."""
    amounts = {"bad": failing, "good": 1 - failing, "all": 1}
    numbers = promql.wrapped(query, lambda e: str(amounts.get(part_of(promql.selectors(e)[0]))))

    def worked_out(node: ast.expr) -> float:
        match node:
            case ast.Constant(value=int() | float() as number):
                return number
            case ast.BinOp(left, op, right):
                return _ARITHMETIC[type(op)](worked_out(left), worked_out(right))
            case ast.BoolOp(values=[first, *_]) | ast.Compare(left=first):
                return worked_out(first)
            case ast.Call(func=ast.Name(id=name), args=[first, *_]) if name in _KEEPS_VALUE:
                return worked_out(first)
        raise ValueError

    with suppress(ArithmeticError, LookupError, RecursionError, SyntaxError, ValueError):
        arithmetic = _GROUPING.sub("", numbers).lower().replace("unless", "and").strip()
        if len(query) < _LONGEST:
            return round(worked_out(ast.parse(arithmetic, mode="eval").body), 6)
    return None
