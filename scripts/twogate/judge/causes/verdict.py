"""Which of one fault's components are suspects, which only suffer, and how sure that is."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from twogate.judge.causes.blame import is_at_fault, waits_for_the_unknown
from twogate.judge.causes.grouping import Fault, Trouble
from twogate.judge.causes.moves import FELT, Family, share_lost
from twogate.judge.causes.ranking import excess_of, has_clear_winner, rank
from twogate.judge.causes.scores import CUT_OFF, NOTICEABLE, STRAINED, Rank
from twogate.judge.causes.suspects import System
from twogate.model.mechanism import Mechanism

_ALL_FAILING = 0.8  # of requests: enough to explain why a callee gets none


@dataclass(frozen=True)
class Verdict:
    ranks: Sequence[Rank]  # the suspects, likeliest first; never empty
    explained: Mapping[str, str]  # each component that only suffers, and the one it suffers from
    cleared: set[str]  # the components that are known to be well
    is_likely: bool


def verdict_on(fault: Fault, system: System, mechanisms: Sequence[Mechanism]) -> Verdict:
    abnormal = {move.component for move in (*fault.moves, *(m for m in fault.others if m.hurts))}
    unheard = {name for name, last in system.overdue.items() if last < fault.start}
    cleared = system.watched.keys() - abnormal - unheard
    mechanisms = _bearing_on(fault, system, mechanisms)
    follow = {t for t in fault.troubles if _only_follows(t, fault, system, mechanisms)}
    roots = [trouble for trouble in fault.troubles if trouble not in follow]
    everyone = {each.component: each for each in _ranked(fault, roots, system, cleared, mechanisms)}
    own = {trouble.component for trouble in roots}
    explained = {t.component: t.source.component for t in fault.troubles if t.source}
    explained = {name: source for name, source in explained.items() if name not in own}
    waiting = {name: each.waits_for for name, each in everyone.items() if each.waits_for}
    # An error that names a callee which looks well may yet be the caller's fault.
    explained |= {name: callee for name, callee in waiting.items() if _shows(everyone[callee])}
    for name in set(waiting.values()) - waiting.keys():
        explained.pop(name, None)
    ranks = [each for name, each in everyone.items() if each.score and name not in explained]
    first = min(roots or fault.troubles, key=lambda trouble: (not trouble.hurts, trouble.start))
    ranks = ranks or [Rank(first.component, list(first.moves))]
    cut_off = _cut_off(ranks[0], fault, system, explained, cleared)
    is_likely = not cut_off and _is_likely(ranks, fault, system, follow)
    return Verdict(
        [*ranks, *cut_off], explained, cleared - {r.component for r in ranks[:1]}, is_likely
    )


def _bearing_on(fault: Fault, system: System, mechanisms: Sequence[Mechanism]) -> list[Mechanism]:
    """Return the mechanisms of its components, and of what those call or may use."""
    graph, own = system.graph, {trouble.component for trouble in fault.troubles}
    reached = own.union(*map(graph.below, own))
    stores = {name for name in system.stores if any(graph.may_call(user, name) for user in own)}
    unwatched = {m.component for m in mechanisms if m.size >= STRAINED} - system.watched.keys()
    erring = reached | stores | unwatched
    return [m for m in mechanisms if m.component in (erring if m.is_error else reached)]


def _only_follows(
    trouble: Trouble, fault: Fault, system: System, mechanisms: Sequence[Mechanism]
) -> bool:
    """Return whether its source explains all of it.

    A caller may instead be what strains a callee that hurts nobody: by being busy, or by holding
    connections. That is doubtful if other callers suffer too, unless the connections are idle.
    """
    source = trouble.source
    if not source:
        return False
    holds = all(move.is_held for move in source.blamable if move.family != "traffic")
    holds &= bool(source.families - {"traffic"})
    if holds and any(m.is_idle and m.component == source.component for m in mechanisms):
        return False
    if (source.hurts and not holds) or not (holds or "cpu" in trouble.families):
        return True
    callers = system.graph.callers(source.component)
    return sum(t.source is source or t.component in callers for t in fault.troubles if t.hurts) > 1


def _ranked(
    fault: Fault,
    roots: Sequence[Trouble],
    system: System,
    cleared: set[str],
    mechanisms: Sequence[Mechanism],
) -> list[Rank]:
    """Return the fault's components, and the callees that cannot be cleared, in order."""
    graph, serving = system.graph, system.serving
    moved = {move.component for move in (*fault.moves, *fault.others)}
    callees = [name for root in roots for name in graph.callees(root.component)]
    doubtful = {
        name
        for name in callees
        if name not in system.watched
        or (callees.count(name) > 1 and name not in serving)
        or (name not in cleared and name not in moved)
    }
    # Nothing says who uses a host or a database that no call names, so anything here may.
    shared = {t.component for t in roots if t.is_strained} - serving - graph.components
    users = {trouble.component for trouble in fault.troubles} & serving
    changes = {
        t.component: change
        for t in roots
        if (change := system.change_before(t.component, _onsets(t), fault.step_s))
    }
    only_traffic = all(trouble.only_lost_traffic for trouble in fault.troubles if trouble.hurts)
    weights: dict[Family, float] = {"traffic": 1 if only_traffic else 0.25}
    return rank(
        [move for trouble in fault.troubles for move in trouble.blamable],
        graph.with_hints((user, name) for user in users for name in shared),
        weights=weights,
        changes=changes,
        suspectable=doubtful,
        by_depth=not graph.knows(*users),
        mechanisms=mechanisms,
        stores=system.stores,
    )


def _onsets(trouble: Trouble) -> list[float]:
    return sorted({trouble.start, *(move.start for move in trouble.blamable[:1])}, reverse=True)


def _shows(each: Rank) -> bool:
    """Return whether a component shows trouble itself, beside what its callers say of it."""
    own = (m for m in each.mechanisms if m.component == each.component and m.kind != "metric")
    return (
        bool(each.terms.keys() - {"traffic"})
        or any(m.size > NOTICEABLE for m in own)
        or "steps" in each.shown
    )


def _cut_off(
    lead: Rank, fault: Fault, system: System, explained: Mapping[str, str], cleared: set[str]
) -> list[Rank]:
    """Return the callees of a failing lead that get next to no requests, while its others do.

    The lead may have stopped calling them, but they may as well be unreachable.
    """
    callees = system.graph.callees(lead.component)
    if lead.change or lead.error or lead.terms.keys() != {"errors"} or cleared.isdisjoint(callees):
        return []
    if excess_of(lead.of("errors"))[0] >= _ALL_FAILING:
        return []
    idle = (Rank(t.component, list(t.blamable)) for t in fault.troubles if t.component in callees)
    idle = (each for each in idle if each.component in explained and each.of("traffic"))
    return [each for each in idle if share_lost(each.of("traffic")) >= CUT_OFF]


def _is_likely(ranks: Sequence[Rank], fault: Fault, system: System, follow: set[Trouble]) -> bool:
    """Return whether the first suspect is well ahead, and nothing unknown could change that."""
    lead, *rivals = ranks
    graph, error = system.graph, lead.error
    at_fault = [each for each in ranks if is_at_fault(each, graph, system.stores)]
    if (
        not has_clear_winner(ranks)
        or not (lead.terms or _shows(lead))
        or any(r is not lead for r in at_fault)
    ):
        return False
    if at_fault:
        return not (lead.is_down and any(each.is_strained for each in rivals))
    is_guess = "waited for" in lead.shown and not _shows(lead)
    if is_guess or any(graph.may_call(lead.component, name) for name in system.unconfirmed):
        return False
    if error and error.is_waiting:
        return not waits_for_the_unknown(ranks)
    if error:  # a vague one may be about a callee
        felt = (each for each in rivals if each.terms.keys() & {"errors", "latency"})
        return error.error_kind == "defect" or not any(
            graph.may_call(lead.component, r.component) for r in felt
        )
    if lead.change_counts:  # with calls unknown, it may be a caller that happened to be deployed
        leads = lead.own == max(each.own for each in ranks) and lead.terms.keys() != {"traffic"}
        return leads or graph.knows(*(each.component for each in ranks)) or not rivals
    if len(system.watched) == 1:  # there was no rival to win against
        return False
    if any(trouble.source and trouble not in follow for trouble in fault.troubles):
        return False
    if not lead.terms.keys() <= set(FELT) or lead.shown:
        return not lead.only_holds or graph.knows(lead.component)
    # With rivals that it may or may not call, being the slowest proves little.
    others = [move.component for move in fault.others if move.hurts and move.end is None]
    others += [each.component for each in rivals]
    return not others or (graph.knows(lead.component, *others) and all(r.moves for r in ranks))
