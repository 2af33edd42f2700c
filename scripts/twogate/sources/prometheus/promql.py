"""Reading and rewriting PromQL, without a full parser: the server judges what is valid."""

import json
import math
import re
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from functools import lru_cache

from twogate.base.times import MINUTE, parse_duration
from twogate.sources.backend import quoted

Matcher = tuple[str, str, str]  # a label, a sign such as =~, and a literal in its quotes

AGGREGATES = ("avg", "min", "max", "sum", "last")

_REMEMBERED = 1024  # queries: a check asks for each one's rewriting several times
_LOOKBACK_S = 5 * MINUTE  # how long Prometheus repeats a sample
_STRING = r""""(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])*'|`[^`]*`"""
_MATCHERS = rf"\{{(?:{_STRING}|[^{{}}\"'`])*\}}"
_NAME = r":*[A-Za-z_][\w:]*"  # which the colon of a subquery, as in [1h:5m], is not
_SELECTOR = rf"{_NAME}(?:\s*{_MATCHERS})?|{_MATCHERS}"
_TOKENS = re.compile(
    rf"{_STRING}|\d[\w.]*|\$\w+"
    r"|\b(?i:by|without|on|ignoring|group_left|group_right)\s*\((?P<labels>[^()]*)\)"
    rf"|(?P<call>{_NAME})(?=\s*(?:\(|(?i:by|without)\s*\())|(?P<selector>{_SELECTOR})|(?P<sign>[\[@])"
)
_KEYWORDS = {
    "and",
    "or",
    "unless",
    "bool",
    "atan2",
    "group_left",
    "group_right",
    "inf",
    "nan",
    "offset",
}
# With these, a value can rightly exist at a step in which no sample arrived.
_TIMELESS = {"[", "@", "offset", "absent", "vector", "scalar", "time", "timestamp"}
# Prometheus 3 quotes a label name that has dots; VictoriaMetrics also takes it bare.
_MATCHER = re.compile(rf"({_STRING}|(?<![\w.])[\w.]+)(?:\s*(=~|!~|!=|=)\s*({_STRING}))?")
_TESTS = r"[<>=!]=|[<>]|(?<![\w:])(?i:and|or|unless)(?![\w:])"
_STEP_WORDS = re.compile(r"\$(?:step|__interval|__rate_interval)\b")
_GROWTH = re.compile(rf"\b(rate|increase) ?\( ?({_SELECTOR}) ?\[{_STEP_WORDS.pattern}\] ?\)")
_NARROWABLE = re.compile(
    rf"\b(i?rate|increase|(?:avg|min|max|last)_over_time) ?\( ?({_SELECTOR}) ?"
    rf"\[({_STEP_WORDS.pattern}|\d+[sm])\] ?\)"
)


@lru_cache(_REMEMBERED)
def with_first_samples(query: str, range_s: int) -> str:
    """The query, with each rate over `$step` (which is `range_s`) counting a new series from zero.

    A library makes the series for a status at its first reply, and `rate` misses all that it holds
    by its first scrape. A series is new only if its target was being scraped before it appeared.
    """
    query = without_comments(query)
    names = dict.fromkeys(split_selector(found[2])[0] for found in _GROWTH.finditer(query))
    if "" in names or "histogram_" in query:
        return query

    def counted(found: re.Match[str]) -> str:
        name, own = split_selector(found[2])[0], found[2]
        # A counter of failures alone may have had no series; then another metric is the witness.
        is_of_failures = re.search("err|fail|exception", name)
        witnesses = [selector(each, []) for each in (names if is_of_failures else [name])]
        scraped = " or ".join(f"{each} offset $step" for each in witnesses)
        if is_of_failures and len(names) == 1:
            lately = f"last_over_time({witnesses[0]}[1h] offset $step)"
            scraped += f" or up offset $step == 1 unless on (job, instance) {lately}"
        new = f"({own} unless {own} offset $step and on (job, instance) ({scraped}))"
        return f"({new} / {range_s if found[1] == 'rate' else 1} or {found[0]})"

    return _GROWTH.sub(counted, query)


@lru_cache(_REMEMBERED)
def narrowed(query: str, step_s: int) -> str:
    """The query with `$step` as each range, in a form that has the same unit at any step.

    Empty if there is none: it looks further back than `step_s`, or adds up what a range holds.
    """

    def replaced(found: re.Match[str]) -> str:
        function, own, written = found.groups()
        range_s = step_s if written[0] == "$" else int(parse_duration(written))
        if range_s > step_s:
            return found[0]
        if function == "increase":
            return f"(rate({own}[$step]) * {range_s})"
        return f"{function}({own}[$step])"

    query = _NARROWABLE.sub(replaced, without_comments(query))
    # The last value is the same however far back it is looked for.
    rest = re.sub(rf"last_over_time ?\( ?({_SELECTOR}) ?\[\w+\]|{_STRING}", "", query)
    rest = _NARROWABLE.sub(lambda found: "[" * (found[3] != "$step"), re.sub(_MATCHERS, "", rest))
    return "" if re.search(r"[\[@$]|\boffset\b", rest) else query


def with_rate_range(query: str, range_s: int, if_sampled: bool) -> str:
    """The query with this range for each rate over `$step`.

    `if_sampled` drops the zero that VictoriaMetrics gives for a range with no sample.
    """

    def replaced(found: re.Match[str]) -> str:
        function, own = found[1], f"{found[2]}[{range_s}s]"
        if not function.endswith("rate"):
            return found[0]
        return (
            f"({function}({own}) and (count_over_time({own}) > 0))"
            if if_sampled
            else f"{function}({own})"
        )

    return _NARROWABLE.sub(replaced, query)


def without_exporter(query: str) -> str:
    """Drops `or up == 0` after an exporter's own word on its server, as old drafts have it.

    An exporter that is down says nothing of the server.
    """
    return re.sub(rf"(\b\w+_up(?:{_MATCHERS})?) or up{_MATCHERS} == 0", r"\1", query)


@lru_cache(_REMEMBERED)
def per_step(query: str, step_s: int, aggregate: str, default: str) -> str:
    """An expression that has a value at the end of each step in which there were samples.

    `aggregate` is the operator's choice, if any, and `default` the one that suits the metric.
    """
    query = _STEP_WORDS.sub(f"{step_s}s", without_comments(query))
    if re.fullmatch(_SELECTOR, query):
        # Only last_over_time keeps the metric's name, which may be all that tells series apart.
        how = aggregate or ("last" if selects_many_names(query) else default)
        return f"{how}_over_time({query}[{_range(step_s)}])"
    tokens = list(_TOKENS.finditer(query))
    timeless = any((token[0] if token.lastgroup else "").lower() in _TIMELESS for token in tokens)
    if selectors(query) and not timeless:
        recent = _range(min(step_s, _LOOKBACK_S))
        fresh = " or ".join(
            f"last_over_time({each}[{recent}])" for each in dict.fromkeys(selectors(query))
        )
        query = f"({query}) and on () ({fresh})"
    if not aggregate and (timeless or step_s <= _LOOKBACK_S):
        return query
    inner_s = min(step_s, MINUTE) if aggregate else _LOOKBACK_S
    # The comparison drops NaN, one of which would spoil the whole step.
    return f"{aggregate or default}_over_time((({query}) > -Inf)[{_range(step_s)}:{inner_s}s])"


def fixed_labels(query: str) -> dict[str, str]:
    """The labels that the query sets to one value with `=`: they cannot tell its series apart."""
    values: dict[str, set[str]] = {}
    for label, sign, literal in _matchers(query):
        if sign == "=":
            values.setdefault(label, set()).add(unquoted(literal))
    return {label: each.pop() for label, each in values.items() if len(each) == 1}


def selects_many_names(query: str) -> bool:
    if not without_comments(query).startswith("{"):
        return False
    named = [split_selector(each)[0] for each in selectors(query)]
    return not any(named) and ("__name__", "=") not in [each[:2] for each in _matchers(query)]


def constant(written: str) -> float | None:
    """A number, or a product of numbers such as `14.4 * 0.001`. None for anything else."""
    try:
        product = math.prod(float(factor) for factor in re.sub(r"[()]", "", written).split("*"))
    except ValueError:
        return None
    return float(f"{product:.12g}") if math.isfinite(product) else None


def label_name(name: str) -> str:
    """A label's name as PromQL wants it: in quotes if it has dots or the like."""
    return name if re.fullmatch(r"[A-Za-z_]\w*", name, re.ASCII) else quoted(name)


def selectors(query: str) -> list[str]:
    return [token[0] for token in _TOKENS.finditer(without_comments(query)) if _selects(token)]


def split_selector(written: str) -> tuple[str, list[Matcher]]:
    """The metric's name, if it has one, and the matchers. `{"a.b"}` is a name too."""
    name, _, inside = written.partition("{")
    matchers = []
    for label, sign, literal in _MATCHER.findall(inside):
        if sign:
            matchers.append((unquoted(label), sign, literal))
        else:
            name = unquoted(label)
    return name.strip(), matchers


def selector(name: str, matchers: Iterable[str]) -> str:
    is_plain = not name or re.fullmatch(_NAME, name, re.ASCII)
    inside = ", ".join(filter(None, ["" if is_plain else quoted(name), *matchers]))
    return (name if is_plain else "") + (f"{{{inside}}}" if inside else "")


def picks(matcher: Matcher, value: str) -> bool:
    """Whether a matcher accepts a label with this value. False if its pattern cannot be read."""
    pattern, sign = unquoted(matcher[2]), matcher[1]
    with suppress(re.error):
        found = re.fullmatch(pattern if "~" in sign else re.escape(pattern), value)
        return bool(found) == (sign[0] == "=")
    return False


def one_of(label: str, values: Iterable[str], negated: bool = False) -> str:
    """A matcher for any of these values, or for none of them."""
    each = sorted(set(values))
    if len(each) == 1:
        return f"{label_name(label)}{'!=' if negated else '='}{quoted(each[0])}"
    return f"{label_name(label)}{'!~' if negated else '=~'}{quoted(alternatives(each))}"


def alternatives(values: Iterable[str]) -> str:
    return "|".join(re.sub(r"[\\.+*?()|\[\]{}^$]", r"\\\g<0>", value) for value in values)


def rewritten(
    query: str,
    metric: Callable[[str], str] = str,
    label: Callable[[str], str] = str,
    more: Sequence[str] = (),
    keep: Callable[[Matcher], bool] = bool,
) -> str:
    """The query with other names for its metrics and labels, and other matchers.

    `more` is added to each selector, and a matcher stays if `keep` accepts it.
    """

    def replaced(token: re.Match[str]) -> str:
        if token["labels"] is not None:
            names = (unquoted(each.strip()) for each in token["labels"].split(","))
            unique = dict.fromkeys(map(label_name, filter(None, map(label, names))))
            return f"{token[0].partition('(')[0]}({', '.join(unique)})"
        if not _selects(token):
            return token[0]
        name, matchers = split_selector(token[0])
        added = split_selector(f"{{{','.join(more)}}}")[1]
        written = [
            label_name(label(key)) + sign + literal
            for key, sign, literal in [*filter(keep, matchers), *added]
        ]
        return selector(name and metric(name), dict.fromkeys(written))

    return _TOKENS.sub(replaced, query)


def wrapped(query: str, wrap: Callable[[str], str]) -> str:
    """The query with `wrap` applied to each selector, or to the function that takes its range."""
    pieces, done, call = [], 0, 0
    for token in _TOKENS.finditer(query):
        if token["call"]:
            call = token.start()
        elif _selects(token) and token.start() >= done:
            start, end = token.span()
            if query[end:].lstrip().startswith("["):
                start, end = call, query.find(")", end) + 1 or len(query)
            pieces += [query[done:start], wrap(query[start:end])]
            done = end
    return "".join([*pieces, query[done:]])


def outermost(query: str, arithmetic: bool = False) -> list[str]:
    """Operands and operators in turn, split outside brackets at comparisons, `and`, `or` and
    `unless`; with `arithmetic`, also at `+`, `-` and `/`."""
    operators = f"{_TESTS}|[-+/]" if arithmetic else _TESTS
    structure = re.compile(rf"{_STRING}|[][(){{}}]|(?P<operator>{operators})")
    query = without_comments(query)
    while True:
        parts, start, depth, closed = [], 0, 0, []
        for token in structure.finditer(query):
            depth += (token[0] in "({[") - (token[0] in ")}]")
            if depth == 0 and token[0] == ")":
                closed.append(token.end())
            elif depth == 0 and token["operator"]:
                parts += [query[start : token.start()].strip(), token[0].lower()]
                start = token.end()
        if not (query.startswith("(") and closed[:1] == [len(query)]):
            return [*parts, query[start:].strip()]
        query = query[1:-1].strip()


def _selects(token: re.Match[str]) -> bool:
    return bool(token["selector"]) and token[0].lower() not in _KEYWORDS


def _matchers(query: str) -> list[Matcher]:
    return [matcher for each in selectors(query) for matcher in split_selector(each)[1]]


def _range(step_s: int) -> str:
    """A range just short of the step, since Prometheus 2 includes both of its ends."""
    return f"{step_s * 1000 - 1}ms"


@lru_cache(_REMEMBERED)
def without_comments(query: str) -> str:
    return re.sub(rf"({_STRING})|(?:\s|#.*)+", lambda found: found[1] or " ", query).strip()


def unquoted(literal: str) -> str:
    if not literal.startswith(tuple("\"'`")):
        return literal
    with suppress(ValueError):
        return str(json.loads(literal))
    return literal[1:-1]
