"""What logs, spans and being down add to a ranking: whose fault each component's trouble is."""

from collections.abc import Collection, Mapping, Sequence

from twogate.judge.causes.graph import Graph
from twogate.judge.causes.moves import FELT
from twogate.judge.causes.scores import NOTICEABLE, PASSED_ON, PLAIN, STRAINED, Rank
from twogate.model.mechanism import ErrorKind, Mechanism

_MOST_FOR_A_LINE = 4  # the lines of one fault are not independent, so a flood proves no more


def add_mechanisms(
    found: Sequence[Mechanism], ranks: dict[str, Rank], graph: Graph, stores: Collection[str]
) -> None:
    """Add the time that each component loses, and its changed steps less what callees explain."""
    steps: dict[str, Mechanism] = {}
    for each in sorted(found, key=lambda each: -each.size):
        for name in {each.component, each.blamed}:
            ranks.setdefault(name, Rank(name)).mechanisms.append(each)
        if each.is_time:
            ranks[each.component].shown.setdefault("time", each.size)
        elif each.kind != "metric" or (each.is_error and each.component in stores):
            steps.setdefault(each.component, each)
    plain = {name for name, each in ranks.items() if each.score >= PLAIN and not each.only_holds}
    for name, step in steps.items():
        below = graph.below(name).keys()
        theirs = sum(steps[n].changed for n in below & steps.keys() if steps[n].size > NOTICEABLE)
        share = 1 if below & plain else min(1, 2 * theirs / (step.changed or 1))
        size = min(step.size, _MOST_FOR_A_LINE) if step.kind in ("line", "metric") else step.size
        ranks[name].shown["steps"] = size * (1 - PASSED_ON * share)


def pass_blame(ranks: Mapping[str, Rank], graph: Graph, stores: Collection[str]) -> None:
    """Move suspicion from each component that waits for another to the end of that chain."""
    at_fault = [each for each in ranks.values() if is_at_fault(each, graph, stores)]
    at_fault.sort(key=lambda each: (-each.own, each.component))
    waits = {name: _waited_for(each, ranks, at_fault, graph) for name, each in ranks.items()}
    for name, each in ranks.items():
        chain = [name]
        while waits[chain[-1]] and len(chain) <= len(waits):
            chain.append(waits[chain[-1]])
        if 1 < len(chain) <= len(waits):  # a longer one goes round in a circle
            each.waits_for = waits[name]
            ranks[chain[-1]].shown["waited for"] = PLAIN
            shown, error = ranks[each.waits_for].mechanisms, each.error
            if error and error.error_kind != "reply" and not any(m.is_error for m in shown):
                shown.append(error)
            _lessen(each, [family for family in FELT if family not in each.passed_on])
        elif each.only_holds and is_held_idle(each) and each not in at_fault:
            _lessen(each, list(each.terms))


def is_at_fault(each: Rank, graph: Graph, stores: Collection[str]) -> bool:
    """Return whether it is down, or is a store that itself says what is wrong with it."""
    if each.is_down:
        return any(move.is_down and move.seen.kind != "silent" for move in each.moves)
    own = (m for m in each.mechanisms if m.component == each.component and m.is_error)
    complains = any(m.size >= STRAINED and not m.link for m in own)
    return complains and each.component in stores and not graph.callees(each.component)


def waits_for_the_unknown(ranks: Sequence[Rank]) -> bool:
    """Return whether the first only says that it waits for something, which is then the cause.

    Waiting for its own pool is its own fault, if a store shows those connections idle.
    """
    error = ranks[0].error
    return bool(error and error.is_waiting) and not any(map(is_held_idle, ranks[1:]))


def is_held_idle(store: Rank) -> bool:
    """Return whether clients hold its connections without using them, which is their fault."""
    return any(each.is_idle for each in store.mechanisms)


def _waited_for(
    each: Rank, ranks: Mapping[str, Rank], at_fault: Sequence[Rank], graph: Graph
) -> str:
    """Return the callee that its error names, or else a culprit that it may be calling."""
    error = each.error
    if error and error.link:
        callee = ranks[error.link[1]]
        # Most systems have a trickle of failed calls, which proves nothing against a well callee.
        is_sure = error.size >= PLAIN or callee.own >= PLAIN or callee in at_fault
        return error.link[1] if is_sure and error.link[1] in graph.callees(each.component) else ""
    is_felt = any(each.terms.get(family, 0) > NOTICEABLE / 2 for family in ("errors", "latency"))
    if each in at_fault or not (is_felt or error):
        return ""
    is_its_own = each.is_strained or bool(error and not error.is_waiting)
    for other in at_fault:
        if graph.may_call(each.component, other.component) and (other.is_down or not is_its_own):
            return other.component
    others = [other for other in ranks.values() if graph.may_call(each.component, other.component)]
    culprits = _culprits(error.error_kind, others) if error and error.is_waiting else []
    return max(culprits, key=lambda other: other.own).component if culprits else ""


def _culprits(kind: ErrorKind, others: Sequence[Rank]) -> list[Rank]:
    """Return those whose trouble would give a caller an error of this kind."""
    failing = [(each, each.error) for each in others if "errors" in each.terms]
    stalled = [e for e in others if "errors" not in e.terms and any(m.is_stalled for m in e.moves)]
    if kind == "reply":
        return [each for each, error in failing if error and error.error_kind != "reply"] or stalled
    if stalled or kind == "pool":
        return stalled
    broken = [each for each, error in failing if error and error.error_kind == "defect"]
    # Many servers do not count a request that its caller gave up on, and so seem to get none.
    idle = [each for each in others if each.is_cut_off]
    return broken or ([] if any(each.only_holds for each in others) else idle)


def _lessen(each: Rank, families: Sequence[str]) -> None:
    each.terms = {f: s * (1 - PASSED_ON * (f in families)) for f, s in each.terms.items()}
    if "steps" in each.shown and each.error:
        each.shown["steps"] = min(each.shown["steps"], (1 - PASSED_ON) * _MOST_FOR_A_LINE)
