"""Ranking components by how far they moved for the worse, less what their callees explain.

`docs/causes.md` has the method with an example, and `benchmarks/causes.py` measures it.
"""

import math
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence

from twogate.judge.causes.blame import add_mechanisms, pass_blame
from twogate.judge.causes.graph import Graph
from twogate.judge.causes.moves import FELT, Family, Move
from twogate.judge.causes.scores import CLEAR, NOTICEABLE, PASSED_ON, Rank
from twogate.model.changes import Change
from twogate.model.mechanism import Mechanism

_LINK = 0.5  # of a caller's unexplained slowness, what each of its callees is suspected of
_CLOSE = 0.85
_RUNNER_UP = 0.67  # of the best score; any closer and there is no clear winner
_WEIGHTS: Mapping[Family, float] = {"other": 0.5, "traffic": 0}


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
    stores: Collection[str] = (),
) -> list[Rank]:
    """Return the components, the likeliest cause first.

    `changes` has each component's change from just before the trouble. `suspectable` names callees
    that have no moves, but are not known to be well. `symptom` is the component that users see.
    `waits` are moves in the latency of a component's own calls to others.
    `by_depth` is for when calls are not known: trouble is then taken to thin out as it spreads.
    `stores` are the components that serve no requests of their own, such as databases.
    """
    ranks = {name: Rank(name) for name in suspectable}
    for move in moves:
        each = ranks.setdefault(move.component, Rank(move.component))
        each.moves.append(move)
        each.terms[move.family] = max(each.terms.get(move.family, 0), move.size)
    stalled = {name for name, each in ranks.items() if any(m.is_stalled for m in each.moves)}
    for family in FELT:
        _weigh_by_harm(ranks.values(), family)
        if by_depth:
            _weigh_by_depth(ranks.values(), family)
        _keep_own_share(ranks, graph, family, stalled)
    weight = {**_WEIGHTS, **(weights or {})}
    for each in ranks.values():
        each.terms = {family: size * weight.get(family, 1) for family, size in each.terms.items()}
    for each in ranks.values():
        _suspect_callees(each, ranks, graph)
    _follow_waits(waits, ranks, graph)
    add_mechanisms(mechanisms, ranks, graph, stores)
    pass_blame(ranks, graph, stores)
    for each in ranks.values():
        if graph.callees(symptom) and each.component in graph.components - {symptom}:
            each.is_unrelated = each.component not in graph.below(symptom)
    # A change can settle a close contest. It cannot make a suspect of one that is far behind.
    near_the_top = _CLOSE * max((each.score for each in ranks.values()), default=0)
    for each in ranks.values():
        if each.own >= NOTICEABLE and not each.explained_by:
            each.change = (changes or {}).get(each.component)
            each.change_counts = bool(each.change) and each.own >= near_the_top
    return sorted(ranks.values(), key=lambda each: (-each.score, each.component))


def has_clear_winner(ranks: Sequence[Rank]) -> bool:
    """Return whether the first is well ahead, and shows something itself."""
    if not ranks or ranks[0].own < NOTICEABLE:
        return False
    return len(ranks) == 1 or ranks[1].score <= _RUNNER_UP * ranks[0].score


def excess_of(moves: Sequence[Move]) -> tuple[float, float | None]:
    """Return the excess and the harm of one component's moves in one family.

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
    """Shrink the terms of components that harm few requests, however widely they swing."""
    harms = [(each, excess_of(each.of(family))[1]) for each in ranks if family in each.terms]
    most = max((harm or 0 for each, harm in harms if each.terms[family] > CLEAR), default=0)
    for each, harm in harms:
        if most and harm is not None:
            each.terms[family] *= math.sqrt(min(1, harm / most))


def _weigh_by_depth(ranks: Collection[Rank], family: Family) -> None:
    """Scale each term by its excess: only some of a caller's requests wait for the culprit."""
    excess = [(each, excess_of(each.of(family))[0]) for each in ranks if family in each.terms]
    if most := max((own for _, own in excess), default=0):
        largest = max(each.terms[family] for each, _ in excess)
        for each, own in excess:
            each.terms[family] = largest * own / most


def _keep_own_share(
    ranks: Mapping[str, Rank], graph: Graph, family: Family, stalled: Collection[str]
) -> None:
    """Take from each component's term what its neighbours explain.

    Errors and slowness travel up to callers, and a loss of traffic travels down to callees. A
    callee that has all but stopped answering fails its callers, with no error of its own.
    """
    sizes = {name: each.terms.get(family, 0) for name, each in ranks.items()}
    excess = {name: excess_of(each.of(family))[0] for name, each in ranks.items()}
    for name, each in ranks.items():
        if not excess[name]:
            continue
        sources = graph.callers(name) if family == "traffic" else graph.callees(name)
        passed = {other: excess[other] for other in sources if sizes.get(other, 0) > NOTICEABLE}
        if family != "traffic":
            # A database often shows its trouble only as connections or locks, and has no latency.
            strained = (o for o in sources if o in ranks and "latency" not in ranks[o].terms)
            passed |= {other: excess[name] for other in strained if ranks[other].is_strained}
        if family == "errors":
            slower = (o for o in stalled if _lost_s(ranks[o]) > _lost_s(each) or o in sources)
            passed |= {
                o: excess[name] for o in slower if graph.may_call(name, o) and sizes[o] < CLEAR
            }
        share = min(1, 2 * sum(passed.values()) / excess[name])
        each.terms[family] *= 1 - PASSED_ON * share
        if share == 1 and sizes[name] > NOTICEABLE:
            each.passed_on[family] = list(passed)


def _lost_s(each: Rank) -> float:
    return excess_of(each.of("latency"))[0]


def _suspect_callees(caller: Rank, ranks: Mapping[str, Rank], graph: Graph) -> None:
    """Suspect the callees of a slow caller, since a delay on the way shows only in the caller."""
    size = caller.terms.get
    unexplained = size("latency", 0) - max(size("cpu", 0), size("memory", 0))
    for callee in (ranks[name] for name in graph.callees(caller.component) if name in ranks):
        # One that shows nothing at all may just as well be the source of its caller's errors.
        doubt = unexplained if callee.moves else max(unexplained, size("errors", 0))
        if doubt > 0:
            callee.slow_callers[caller.component] = _LINK * doubt


def _follow_waits(waits: Iterable[Move], ranks: Mapping[str, Rank], graph: Graph) -> None:
    """Move suspicion from those that wait to each callee, by the share of its callers that do."""
    ordered = sorted(waits, key=lambda move: move.size)
    waiting = {move.component: move.size for move in ordered if move.size > NOTICEABLE}
    for name, each in ranks.items():
        callers = graph.callers(name)
        if name in waiting:
            if graph.callees(name) and "latency" in each.terms:
                each.terms["latency"] *= 1 - PASSED_ON
        elif slow := [caller for caller in callers if caller in waiting]:
            slowest = max(slow, key=waiting.__getitem__)
            doubt = _LINK * waiting[slowest] * len(slow) / len(callers)
            each.slow_callers[slowest] = each.slow_callers.get(slowest, 0) + doubt
