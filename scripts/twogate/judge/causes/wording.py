"""Moves in words, as in "6% of requests fail on 2 of 2 routes, usually 0.1%"."""

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence

from twogate.base.text import listed, percent
from twogate.base.times import short_time
from twogate.judge.causes.moves import Move, share_lost
from twogate.model.components import labels_of, route_of
from twogate.model.evidence_text import state
from twogate.model.kinds import quantity, quantity_range
from twogate.model.report import Anomaly, Incident
from twogate.model.rules import metric_of

_UNIT_IN_NAME = re.compile(r"^([A-Za-z]+)_(ms|s|seconds|pct|percent|bytes|per_s)$")
_BESIDE_THE_WORST = 0.05


def described(moves: Iterable[Move], watched: Sequence[str] = ()) -> list[str]:
    """Return a clause for each metric of one component, in the order given.

    `watched` has all of that component's subjects, so that a clause can say "on 2 of 3 routes".
    """
    by_metric: dict[str, list[Move]] = defaultdict(list)
    latency = ""
    for move in moves:
        name = metric_of(move.subject)
        latency = latency or (name if move.family == "latency" else "")
        if move.family != "latency" or name == latency:  # its other percentiles say the same
            by_metric["" if _is_failure_ratio(move) else name].append(move)
    return list(dict.fromkeys(_clause(its, watched) for its in by_metric.values()))


def short_name(subject: str, component: str, unit: str = "") -> str:
    """Return a metric's name without its component's: `latency` for `cart/latency_ms`."""
    whole = metric_of(subject)
    name = whole.removeprefix(f"{component}/")
    return _UNIT_IN_NAME.sub(r"\1", name) if unit and name != whole else name


def series_name(subject: str, component: str) -> str:
    """Return its short name, and the labels that add to the component: `errors /pay`."""
    labels = _labels(subject, component)
    return " ".join([short_name(subject, component), *labels]) if component else subject


def _labels(subject: str, component: str) -> list[str]:
    """Return the values of its labels, but for those that only name the component."""
    values = labels_of(subject).values()
    return [
        v for v in values if not component or v[:1] == "/" or component not in re.split("[/:]", v)
    ]


def began(incident: Incident, findings: Iterable[Anomaly], now: float) -> str:
    """Return `at 10:05Z`, or `before 10:05Z` if the samples do not reach back to its start."""
    first = (f for f in findings if f.start == incident.start and f.subject in incident.subjects)
    unseen = any(finding.measures.get("start_unseen") for finding in first)
    return f"{'before' if unseen else 'at'} {short_time(incident.start, now)}"


def _is_failure_ratio(move: Move) -> bool:
    is_ratio = move.metric.kind == "errors" and move.metric.unit in ("ratio", "%")
    return is_ratio and move.is_worse and move.is_plain


def _clause(moves: Sequence[Move], watched: Sequence[str]) -> str:
    move, moves = _worst_and_where(moves)
    name, unit = short_name(move.subject, move.component, move.metric.unit), move.metric.unit
    where = _where(moves, [s for s in watched if metric_of(s) == metric_of(moves[0].subject)])
    if not move.is_plain:
        return f"{name}{where} {state(move.seen)}"
    level = quantity(move.level, unit)
    if _is_failure_ratio(move):
        verb = "failed" if move.is_over else "fail"
        return f"{level} of requests {verb}{where}, usually {quantity(move.usual, unit)}"
    if move.metric.kind == "availability" and move.level == 0:
        return f"it {'was' if move.is_over else 'is'} down{where} ({name} at {level})"
    if move.family == "traffic" and 0 <= move.level < move.usual:
        now, then = sum(each.level for each in moves), sum(each.usual for each in moves)
        fall = f"{percent(share_lost(moves))}{where}, to {quantity(now, unit)}"
        return f"{name} fell by {fall}, usually {quantity(then, unit)}"
    low, high = move.seen.low, move.seen.high
    has_band = move.seen.samples and low != high
    usual = quantity_range(low, high, unit) if has_band else quantity(move.usual, unit)
    verb = "rose to" if move.level > move.usual else "fell to"
    if has_band and low <= move.level <= high:  # harm that the history holds too
        verb = "was at" if move.is_over else "is at"
    return f"{name} {verb} {level}{where}, usually {usual}"


def _worst_and_where(moves: Sequence[Move]) -> tuple[Move, Sequence[Move]]:
    """Return the move that gives a clause its number, and those that say where.

    Errors may be watched both in all and by route. Routes are named if they hold most of the harm.
    """

    def worst(some: Sequence[Move]) -> Move:
        return max(some, key=lambda move: (move.harm or 0, move.size))

    routed = [move for move in moves if route_of(move.subject)]
    if routed and routed[0].family == "errors":  # a slight rise beside an outage is not named
        most = max(move.excess for move in routed)
        routed = [move for move in routed if move.excess >= _BESIDE_THE_WORST * most]
    whole = [move for move in moves if not route_of(move.subject)]
    if whole and (not routed or 2 * sum(m.harm or 0 for m in routed) < (worst(whole).harm or 0)):
        name = metric_of(worst(whole).subject)
        return worst(whole), [move for move in whole if metric_of(move.subject) == name]
    return worst(whole if whole and len(routed) > 1 else routed), routed


def _where(moves: Sequence[Move], siblings: Sequence[str]) -> str:
    if moves[0].metric.alert:  # only the series that fire are there, so each is named in full
        named = (" ".join(_labels(m.subject, m.component)) for m in moves)
        places = list(dict.fromkeys(filter(None, named)))
        return f" on {listed(places, most=3)}" if places else ""
    routes = {route_of(move.subject) for move in moves} - {""}
    every = routes | {route_of(subject) for subject in siblings} - {""}
    if len(routes) > 1:
        return f" on {len(routes)} of {len(every)} routes"
    if routes:
        return f" on {min(routes)} (1 of {len(every)} routes)" if len(every) > 1 else ""
    if len(moves) > 1:
        return f" in {len(moves)} of {max(len(siblings), len(moves))} series"
    own = [  # what tells it from its siblings, such as a queue or a pod, and a disk's mount point
        value
        for key, value in labels_of(moves[0].subject).items()
        if key == "mountpoint" or any(labels_of(other).get(key) != value for other in siblings)
    ]
    return f" on {' '.join(own[-2:])}" if own else ""
