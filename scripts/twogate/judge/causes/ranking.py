"""Ranking components by how far they moved for the worse, less what their callees explain.

`docs/causes.md` has the method with an example, and `benchmarks/causes.py` measures it.
"""

import math
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field

from twogate.judge.causes.moves import FELT, Family, Move
from twogate.model.changes import Call, Change
from twogate.model.mechanism import Mechanism

# Sizes are ln(1 + z): these are moves of once, twice and three times the usual spread.
NOTICEABLE, CLEAR, _STRAINED = math.log(2), math.log(3), math.log(4)
_PLAIN = 2.5
_PASSED_ON = 0.7  # how much of its size a move loses when a callee explains it
_LINK = 0.5  # of a caller's unexplained slowness, what each of its callees is suspected of
_CHANGE = 1.5
_WORTH_SAYING = 0.1  # of a component's largest term
_CLOSE = 0.85
_RUNNER_UP = 0.67  # of the best score; any closer and there is no clear winner
_WEIGHTS: Mapping[Family, float] = {"other": 0.5, "traffic": 0}


class Graph:
    """Which component waits for which."""

    def __init__(self, calls: Iterable[Call] = ()) -> None:
        self.calls = tuple(sorted({call for call in calls if call[0] != call[1]}))
        self.components = {name for call in self.calls for name in call}
        self._callees: dict[str, list[str]] = defaultdict(list)
        self._callers: dict[str, list[str]] = defaultdict(list)
        self._below: dict[str, dict[str, int]] = {}
        for caller, callee in self.calls:
            self._callees[caller].append(callee)
            self._callers[callee].append(caller)

    def callees(self, component: str) -> Sequence[str]:
        return self._callees.get(component, ())

    def callers(self, component: str) -> Sequence[str]:
        return self._callers.get(component, ())

    def below(self, component: str) -> Mapping[str, int]:
        """All that it waits for, each with the number of calls in between."""
        if component not in self._below:
            depths, queue = {component: 0}, [component]
            for caller in queue:
                for callee in self.callees(caller):
                    if callee not in depths:
                        depths[callee] = depths[caller] + 1
                        queue.append(callee)
            self._below[component] = {name: depth for name, depth in depths.items() if depth}
        return self._below[component]


@dataclass
class Rank:
    """One component's score, and what it is made of."""

    component: str
    moves: list[Move] = field(default_factory=list)
    terms: dict[Family, float] = field(default_factory=dict)
    passed_on: dict[Family, list[str]] = field(default_factory=dict)  # and from which components
    slow_callers: dict[str, float] = field(default_factory=dict)  # and what each adds to its score
    mechanisms: list[Mechanism] = field(default_factory=list)  # its own, and errors that name it
    shown: dict[str, float] = field(default_factory=dict)  # what those add to its score
    change: Change | None = None
    is_unrelated: bool = False  # the symptom's component does not wait for it

    @property
    def own(self) -> float:
        """What its own series, logs and spans show."""
        return sum(self.terms.values()) + sum(self.shown.values())

    @property
    def explained_by(self) -> list[str]:
        """Whose trouble it passes on. Empty if it also has clear trouble of its own."""
        kept = [size for family, size in self.terms.items() if family not in self.passed_on]
        if max(kept, default=0) > CLEAR or max(self.shown.values(), default=0) > _PLAIN:
            return []
        sources = (names for family, names in self.passed_on.items() if self.terms[family])
        return list(dict.fromkeys(name for names in sources for name in names))

    @property
    def score(self) -> float:
        return sum(self.parts().values())

    def parts(self) -> dict[str, float]:
        """The terms of its score, the largest first."""
        parts = {str(family): size for family, size in self.terms.items()} | self.shown
        parts["callers"] = sum(self.slow_callers.values())
        parts["change"] = _CHANGE if self.change else 0
        scale = 0.5 if self.is_unrelated else 1
        return {name: scale * parts[name] for name in sorted(parts, key=lambda name: -parts[name])}

    def of(self, family: Family) -> list[Move]:
        return [move for move in self.moves if move.family == family]

    def evidence(self) -> list[Move]:
        """Its moves that count, the strongest first."""
        least = _WORTH_SAYING * max(self.terms.values(), default=0)
        families = {family for family, size in self.terms.items() if size > least}
        counting = [m for m in self.moves if m.family in families and m.size >= NOTICEABLE]
        return sorted(counting, key=lambda move: (-self.terms[move.family], -move.size))


def rank(
    moves: Iterable[Move],
    graph: Graph,
    *,
    weights: Mapping[Family, float] | None = None,
    changes: Mapping[str, Change] | None = None,
    suspectable: Collection[str] = (),
    symptom: str = "",
    waits: Iterable[Move] = (),
    by_depth: bool = False,
    mechanisms: Sequence[Mechanism] = (),
) -> list[Rank]:
    """The likeliest cause first.

    `changes` has each component's change from just before the trouble. `suspectable` names callees
    that have no moves, but are not known to be well. `symptom` is the component that users see.
    `waits` are moves in the latency of a component's own calls to others.
    `by_depth` is for when no calls are known: trouble is then taken to thin out as it spreads.
    """
    ranks = {name: Rank(name) for name in suspectable}
    for move in moves:
        each = ranks.setdefault(move.component, Rank(move.component))
        each.moves.append(move)
        each.terms[move.family] = max(each.terms.get(move.family, 0), move.size)
    for family in FELT:
        _weigh_by_harm(ranks.values(), family)
        if by_depth:
            _weigh_by_depth(ranks.values(), family)
        _keep_own_share(ranks, graph, family)
    weight = {**_WEIGHTS, **(weights or {})}
    for each in ranks.values():
        each.terms = {family: size * weight.get(family, 1) for family, size in each.terms.items()}
    for each in ranks.values():
        _suspect_callees(each, ranks, graph)
    _follow_waits(waits, ranks, graph)
    _add_mechanisms(mechanisms, ranks, graph)
    for each in ranks.values():
        if graph.callees(symptom) and each.component in graph.components - {symptom}:
            each.is_unrelated = each.component not in graph.below(symptom)
    # A change can settle a close contest. It cannot make a suspect of one that is far behind.
    near_the_top = _CLOSE * max((each.score for each in ranks.values()), default=0)
    for each in ranks.values():
        if each.own >= max(NOTICEABLE, near_the_top) and not each.explained_by:
            each.change = (changes or {}).get(each.component)
    return sorted(ranks.values(), key=lambda each: (-each.score, each.component))


def has_clear_winner(ranks: Sequence[Rank]) -> bool:
    """A component that is suspected only for its callers' sake never is one."""
    if not ranks or ranks[0].own < NOTICEABLE:
        return False
    return len(ranks) == 1 or ranks[1].score <= _RUNNER_UP * ranks[0].score


def excess_of(moves: Sequence[Move]) -> tuple[float, float | None]:
    """The excess and the harm of one component's moves in one family.

    Of several percentiles of latency, the lowest says most nearly what a request lost.
    """
    if not moves:
        return 0, None
    if moves[0].family == "latency":
        typical = min(moves, key=lambda move: move.usual).metric.name
        moves = [move for move in moves if move.metric.name == typical]
    harms: dict[str, float] = defaultdict(float)
    for move in moves:
        if move.harm is not None:
            harms[move.metric.name] += move.harm
    worst = max(moves, key=lambda move: move.excess)
    return worst.excess, None if worst.harm is None else max(harms.values())


def _weigh_by_harm(ranks: Collection[Rank], family: Family) -> None:
    """A rarely used component can swing widely and hurt nobody."""
    harms = [(each, excess_of(each.of(family))[1]) for each in ranks if family in each.terms]
    most = max((harm or 0 for each, harm in harms if each.terms[family] > CLEAR), default=0)
    for each, harm in harms:
        if most and harm is not None:
            each.terms[family] *= math.sqrt(min(1, harm / most))


def _weigh_by_depth(ranks: Collection[Rank], family: Family) -> None:
    """Only some of a caller's requests wait for a callee, so it shows less of the same trouble."""
    excess = [(each, excess_of(each.of(family))[0]) for each in ranks if family in each.terms]
    if most := max((own for _, own in excess), default=0):
        largest = max(each.terms[family] for each, _ in excess)
        for each, own in excess:
            each.terms[family] = largest * own / most


def _keep_own_share(ranks: Mapping[str, Rank], graph: Graph, family: Family) -> None:
    """Errors and slowness travel up to callers, and a loss of traffic travels down to callees."""
    sizes = {name: each.terms.get(family, 0) for name, each in ranks.items()}
    excess = {name: excess_of(each.of(family))[0] for name, each in ranks.items()}
    for name, each in ranks.items():
        if not excess[name]:
            continue
        sources = graph.callers(name) if family == "traffic" else graph.callees(name)
        passed = {other: excess[other] for other in sources if sizes.get(other, 0) > NOTICEABLE}
        if family != "traffic":
            passed |= {o: excess[name] for o in sources if o in ranks and _is_strained(ranks[o])}
        share = min(1, 2 * sum(passed.values()) / excess[name])
        each.terms[family] *= 1 - _PASSED_ON * share
        if share == 1 and sizes[name] > NOTICEABLE:
            each.passed_on[family] = list(passed)


def _is_strained(callee: Rank) -> bool:
    """A database often shows its trouble only as connections or locks, and has no latency."""
    own = [size for family, size in callee.terms.items() if family not in (*FELT, "other")]
    return "latency" not in callee.terms and max(own, default=0) > _STRAINED


def _suspect_callees(caller: Rank, ranks: Mapping[str, Rank], graph: Graph) -> None:
    """A delay on the way to a service shows in its callers, and not in the service itself."""
    size = caller.terms.get
    unexplained = size("latency", 0) - max(size("cpu", 0), size("memory", 0))
    for callee in (ranks[name] for name in graph.callees(caller.component) if name in ranks):
        # One that shows nothing at all may just as well be the source of its caller's errors.
        doubt = unexplained if callee.moves else max(unexplained, size("errors", 0))
        if doubt > 0:
            callee.slow_callers[caller.component] = _LINK * doubt


def _follow_waits(waits: Iterable[Move], ranks: Mapping[str, Rank], graph: Graph) -> None:
    """Time spent waiting is not the caller's own. A callee is suspected by the share of its
    callers that wait."""
    ordered = sorted(waits, key=lambda move: move.size)
    waiting = {move.component: move.size for move in ordered if move.size > NOTICEABLE}
    for name, each in ranks.items():
        callers = graph.callers(name)
        if name in waiting:
            if graph.callees(name) and "latency" in each.terms:
                each.terms["latency"] *= 1 - _PASSED_ON
        elif slow := [caller for caller in callers if caller in waiting]:
            slowest = max(slow, key=waiting.__getitem__)
            doubt = _LINK * waiting[slowest] * len(slow) / len(callers)
            each.slow_callers[slowest] = each.slow_callers.get(slowest, 0) + doubt


def _add_mechanisms(found: Sequence[Mechanism], ranks: dict[str, Rank], graph: Graph) -> None:
    """Add the time that each component loses, and its changed steps less what callees explain."""
    steps: dict[str, Mechanism] = {}
    for each in sorted(found, key=lambda each: -each.size):
        for name in {each.component, each.blamed}:
            ranks.setdefault(name, Rank(name)).mechanisms.append(each)
        if each.is_time:
            ranks[each.component].shown.setdefault("time", each.size)
        else:
            steps.setdefault(each.component, each)
    plain = {name for name, each in ranks.items() if each.score >= _PLAIN}
    for name, step in steps.items():
        below = graph.below(name).keys()
        theirs = sum(steps[n].changed for n in below & steps.keys() if steps[n].size > NOTICEABLE)
        share = 1 if below & plain else min(1, 2 * theirs / step.changed)
        ranks[name].shown["steps"] = step.size * (1 - _PASSED_ON * share)
