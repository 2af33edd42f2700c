"""What a metric measures: the table of kinds, guessing one from a name, and printing numbers."""

import re
from dataclasses import dataclass
from functools import lru_cache
from typing import Literal, NamedTuple

from twogate.base.text import number

Kind = Literal[
    "traffic", "errors", "latency", "availability", "capacity", "resource", "cost", "other"
]
Role = Literal["impact", "context"]
Worse = Literal["high", "low", "both"]


class KindDefaults(NamedTuple):
    role: Role
    worse: Worse


KINDS: dict[Kind, KindDefaults] = {
    "traffic": KindDefaults("impact", "low"),
    "errors": KindDefaults("impact", "high"),
    "latency": KindDefaults("impact", "high"),
    "availability": KindDefaults("impact", "low"),
    "capacity": KindDefaults("context", "high"),  # being full, or about to be, is impact anyway
    "resource": KindDefaults("context", "high"),
    "cost": KindDefaults("impact", "high"),
    "other": KindDefaults("impact", "both"),  # a wrong guess should be loud, never silent
}
# The value of the whole, for each unit in which a share is written.
WHOLES = {"ratio": 1.0, "%": 100.0, "percent": 100.0, "pct": 100.0}


@dataclass(frozen=True)
class Guess:
    kind: Kind
    unit: str
    role: Role
    worse: Worse
    limit: float | None = None  # a capacity's, where its name implies one


_WORDS = re.compile(r"[1-5]xx|[Pp]\d\d|[%$]|[Ss]3|[A-Z]?[a-z]+|[A-Z]+(?![a-z])", re.ASCII)
_MACHINE = (
    r"cpu\w*|mem|memory|ram|rss|disk|gc|heap|loadavg|threads?|goroutines|fds|swap|network|bytes"
    r"|size|connections|conns|replicas|pods|temperature|utili[sz]ation|iops|locks|load$|load av\w+"
)
_LEFT = r"free|avail|available|remaining|left"
_STORE = (
    r"disk|fs|filesystem|storage|inodes?|quota|space"
    rf"|(volume|pvc?|partition|drive|mount|pool)( stats)? (used|usage|full|utili[sz]ation|{_LEFT})"
)
_SLOTS = r"fds?|descriptors|connections?|conns|threads?|queue"  # each can run out
_TAKEN = r"used|usage|in use|full|utili[sz]ation|(fds?|descriptors) (%|ratio)"
_DELAY = r"latency|duration|response time|lag|delay|age|backlog|dlq|dead|rtt|ttfb|p[59]\d"
_TIME = r"ms|milliseconds|seconds"
_UNTIL = r"until|till|expir\w+|remaining|left|ttl|valid\w*|to (live|next|full|renewal)"
# A name has the kind of the first row with words in it that match, unless others rule it out.
_NAMES: tuple[tuple[Kind, str, str], ...] = (
    ("other", r"timestamp|epoch|unixtime|(start|boot|creation) time", ""),
    ("cost", r"costs?|spend|billing|charges", ""),
    ("cost", r"\$|usd", r"revenue|sales|income|orders?|price|amount|value|payments?|gmv|balance"),
    (
        "errors",
        r"err(or)?s?|fail\w*|5xx|exceptions?|timeouts?|throttl\w+|dropped|rejected|unhealthy",
        r"budget|since|between|without|free|non?|ms|seconds",
    ),
    ("capacity", _STORE, rf"io|iops|ops|reads?|writes?|written|queue|busy|time|{_DELAY}"),
    ("resource", _MACHINE, ""),
    ("latency", rf"{_DELAY}|queue (depth|length)", ""),
    (
        "availability",
        r"(?<!sign )up$|availability|success\w*|healthy|apdex|uptime %|sl[aio]( %| ratio)?$",
        "",
    ),
    (
        "latency",
        r"ms|milliseconds|(?<!per )seconds|(?<!per )s$",
        r"uptime|seconds total|max age|timeout|interval",
    ),
    (
        "traffic",
        r"requests?|reqs?|[rqt]ps|rpm|throughput|traffic|hits|calls|invocations|transactions"
        r"|orders|signups|logins|sales|revenue|visits|pageviews|workload"
        r"|txns?|checkouts|payments|purchases|bookings",
        r"%|ratio",
    ),
)
# The last words of a name, and the unit that they stand for.
_UNITS = (
    (r"(per|a) (s|sec|second)|[rqt]ps", "/s"),
    (r"%", "%"),
    (r"ratio", "ratio"),
    (r"ms|millis|milliseconds", "ms"),
    (r"s|secs?|seconds", "s"),
    (r"microseconds", "us"),
    (r"ns|nanoseconds", "ns"),
    (r"bytes", "bytes"),
    (r"cores", "cores"),
)
# Units that convert into one another, smallest first, each with its size.
_SCALES = (
    {"ns": 1e-9, "us": 1e-6, "ms": 1e-3, "s": 1.0, "h": 3600.0},
    {"bytes": 1.0, "kB": 1e3, "MB": 1e6, "GB": 1e9, "TB": 1e12, "PB": 1e15},
    {"B/s": 1.0, "kB/s": 1e3, "MB/s": 1e6, "GB/s": 1e9},
)
_SPELLINGS = {"seconds": "s", "milliseconds": "ms", "B": "bytes", "percent": "%", "pct": "%"}
_LONGEST = 10_000  # a number under this is readable in the metric's own unit


@lru_cache(maxsize=4096)  # a refresh asks several times about each name
def guess(name: str, unit: str = "") -> Guess:
    """What a metric's name, and its unit if that is known, say of it. Labels say nothing."""
    own = re.sub(r"/(?=s(ec)?\W*$)", " per ", name.partition("{")[0]).rpartition("/")[2]
    words = " ".join(_WORDS.findall(own.replace("XX", "xx"))).lower()
    return _guess_from(re.sub(r"\b(pct|percent|percentage)\b", "%", words), unit)


@lru_cache(maxsize=4096)  # names often differ only in their numbers
def _guess_from(words: str, unit: str) -> Guess:
    if counted := re.fullmatch(rf"(.+?)( (?:{_DELAY}|time))? (?:{_TIME}) count", words):
        subject = guess(counted[1]).kind  # a histogram's count of events, which are not seconds
        subject = subject if subject in ("errors", "resource", "traffic") else "other"
        return Guess(subject, unit, *KINDS[subject])
    unit = unit or _unit_in(words)
    is_time = unit in ("s", "ms") or _has(r"days?|hours?|minutes|time|expir\w+ in|ttl", words)
    if is_time and _has(_UNTIL, words) and not _has("timestamp|since", words):
        # Its running out is trouble for a certificate, and routine for a lease or a cache.
        if _has(r"cert\w*|ssl|tls|domain|licen[sc]e", words):
            return Guess("capacity", unit, "context", "low", 0.0)
        return Guess("resource", unit, "context", "low")
    spelt = _SPELLINGS.get(unit, unit)
    if spelt in ("%", "ms", "s") and not words.endswith(f" {spelt}"):
        words = words if words.endswith("up") else f"{words} {spelt}"
    kind = next((k for k, says, but in _NAMES if _has(says, words) and not _has(but, words)), None)
    if kind == "resource" and unit in WHOLES and _has(r"mem|memory|ram|heap", words):
        kind = "resource" if _has(r"cpu\w*|gc|cache\w*|buffers?|frag\w+", words) else "capacity"
    elif kind in ("resource", None) and unit in WHOLES and _has(_SLOTS, words):
        kind = "capacity" if _has(_TAKEN, words) and not _has("[cg]pu", words) else kind
    role, worse = KINDS[kind or "other"]
    if kind in ("capacity", "resource") and _has(_LEFT, words):
        return Guess(kind, unit, role, "low", 0.0 if kind == "capacity" else None)
    if kind is None and _has(r"hits? (ratio|rate|%)", words):  # a cache cannot hit too often
        worse = "low"
    limit = WHOLES.get(unit) if kind == "capacity" else None
    return Guess(kind or "other", unit, role, worse, limit)


def is_backlog(name: str) -> bool:
    """Whether it names work that is waiting, of which there may well be none."""
    return _has(r"lag|delay|age|backlog|queued?|wait\w*", " ".join(_WORDS.findall(name)).lower())


def kind_of(name: str) -> Kind:
    return guess(name, "").kind


def quantity(value: float, unit: str = "") -> str:
    """A number as a person would write it: `1.65 GB`, `6.1%`, `772 ms`."""
    factor, shown = _readable(abs(value), unit)
    return _joined(number(value * factor, _digits(value * factor, shown)), shown)


def shown_factor(value: float, unit: str) -> float:
    """What `quantity` multiplies such a value by: 1,000 for 0.2 s, which it shows as 200 ms."""
    return _readable(abs(value), unit)[0]


def quantity_range(low: float, high: float, unit: str = "") -> str:
    """A range such as `363-447 MB`, with as many figures as tell its edges apart."""
    factor, shown = _readable(max(abs(low), abs(high)), unit)
    low, high = low * factor, high * factor
    apart = next((n for n in range(3, 12) if number(low, n - 1) != number(high, n - 1)), 3)
    edges = [number(edge, max(apart, _digits(edge, shown))) for edge in (low, high)]
    return _joined((" to " if low < 0 else "-").join(edges), shown)


def _has(pattern: str, words: str) -> bool:
    return bool(pattern and re.search(rf"(?<!\S)(?:{pattern})(?!\S)", words))


def _unit_in(words: str) -> str:
    words = re.sub(r"( (total|sum|avg|mean|max|p\d\d))+$", "", words)
    if _has("bytes per (s|sec|second)$", words):
        return "B/s"
    last = next((unit for ending, unit in _UNITS if _has(f"(?:{ending})$", words)), "")
    return last or ("%" if _has("%", words) else "")


def _readable(size: float, unit: str) -> tuple[float, str]:
    """The unit in which a number of this size is printed, and the factor that converts it."""
    unit = _SPELLINGS.get(unit, unit)
    if unit == "ratio":
        return 100, "%"
    scale = next((scale for scale in _SCALES if unit in scale), None)
    if scale is None or size == 0 or 1 <= size < _LONGEST:
        return 1, unit
    fitting = [name for name, worth in scale.items() if size * scale[unit] >= worth]
    shown = fitting[-1] if fitting else next(iter(scale))
    return scale[unit] / scale[shown], shown


def _digits(value: float, unit: str) -> int:
    if unit == "%" and 99 < value < 100:  # what matters in 99.95% is how far it is from 100
        return next((n for n in range(4, 9) if 100 - value >= 10.0 ** (3 - n)), 9)
    return 3 if unit else 4


def _joined(written: str, unit: str) -> str:
    return f"{written}{unit}" if unit in ("", "%", "/s") else f"{written} {unit}"
