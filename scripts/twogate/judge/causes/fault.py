"""One fault as an incident: its findings, what users feel, its suspects and what was ruled out."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace

from twogate.base.text import counted, first_few, listed, percent
from twogate.base.times import age, short_time
from twogate.judge.causes.grouping import Fault
from twogate.judge.causes.moves import FELT, Move, share_lost
from twogate.judge.causes.suspects import LISTED, System, merged, passed_on
from twogate.judge.causes.verdict import Verdict
from twogate.judge.causes.wording import described, short_name
from twogate.model.report import SEVERITIES, Anomaly, Incident, RuledOut, Suspect, worst_severity
from twogate.model.rules import metric_of

_CLAUSES = 3
_FAILING = 0.01  # of requests: from here on, failures matter more than any slowness


def findings_of(fault: Fault, verdict: Verdict) -> list[Move]:
    """Return the moves that are the incident's findings, the likeliest cause first.

    Context is among them if it explains the others. What outlasts all harm is not.
    """
    order = {each.component: place for place, each in enumerate(verdict.ranks)}
    causes = {verdict.ranks[0].component, *(t.source.component for t in fault.troubles if t.source)}
    blamable = {move for trouble in fault.troubles for move in trouble.blamable}
    abnormal = {metric_of(move.subject) for move in fault.moves}

    def as_cause(move: Move) -> tuple[object, ...]:
        is_effect = not abnormal.isdisjoint(move.metric.depends_on)
        place = order.get(move.component, len(order))
        early = move.start, move.metric.role == "impact", -move.size
        return place, move not in blamable, is_effect, move.family in FELT, *early

    return [
        move
        for move in sorted(fault.moves, key=as_cause)
        if move.seen.kind != "silent"
        and (move.seen.passed or (move in blamable and move.component in causes))
        and (move.is_over or fault.end is None)
    ]


def incident_of(fault: Fault, verdict: Verdict, moves: Sequence[Move], system: System) -> Incident:
    """Return the incident whose findings are `moves`. It lasts as long as users feel it."""
    findings = _as_findings(moves)
    affected = {trouble.component for trouble in fault.troubles if trouble.hurts}
    suspects = system.suspects(verdict.ranks, LISTED, verdict.is_likely, affected, verdict.cleared)
    components = tuple(dict.fromkeys(move.component for move in moves))
    clue = _clue(moves) if len(verdict.ranks) == 1 else ""
    if clue:
        when = short_time(moves[0].start, system.at)
        next_check = (
            f"Find out what moved {moves[0].subject} at {when}, which may explain the rest."
        )
    else:
        next_check = system.next_check(verdict.ranks, fault.start)
    return Incident(
        tuple(finding.subject for finding in findings),
        findings[0].kind,
        worst_severity(finding.severity for finding in findings),
        fault.start,
        _title(moves, components, system),
        fault.end,
        components=components,
        suspects=tuple(suspects),
        confidence="likely" if verdict.is_likely else "unproven",
        ruled_out=merged(_rivals(fault, verdict, suspects, system)),
        next_check="" if verdict.is_likely else next_check,
        impact=_impact(moves, verdict, system),
        clue=clue,
        effects=tuple(_effects(moves, system)),
        healthchecks=tuple(dict.fromkeys(move.healthcheck for move in moves)),
        findings=findings,
    )


def _as_findings(moves: Sequence[Move]) -> tuple[Anomaly, ...]:
    """Return their anomalies, with Context raised to a finding of at most high severity."""
    worst = worst_severity(move.seen.severity for move in moves if move.seen.passed)
    severity = min(worst, "high", key=SEVERITIES.index)
    return tuple(
        m.seen if m.seen.passed else replace(m.seen, why="", severity=severity) for m in moves
    )


def _clue(moves: Sequence[Move]) -> str:
    """Return what moved inside the only suspect, beside what its users feel."""
    first, *others = moves
    felt = any(move.hurts and move.family in FELT for move in others)
    return described([first])[0] if felt and first.is_worse and first.family not in FELT else ""


def _title(moves: Sequence[Move], components: Sequence[str], system: System) -> str:
    lead = moves[0]
    what = "past its threshold" if lead.seen.kind == "threshold" else lead.seen.kind
    if len(system.watched) == 1 or (not lead.seen.component and len(components) == 1):
        name, rest = lead.subject, [move.subject for move in moves[1:]]
    else:
        metric = short_name(lead.subject, lead.component).removeprefix(f"{lead.component}_")
        name, rest = f"{lead.component} {metric}", list(components[1:])
    return f"{name} {what}" + (f", with {first_few(rest, 2)}" if rest else "")


def _impact(moves: Sequence[Move], verdict: Verdict, system: System) -> str:
    """Return what users feel, at the component nearest to the cause where they feel anything."""
    hurting = [move for move in moves if move.hurts]
    worse = [move for move in hurting if move.is_worse] or hurting
    felt = [move for move in worse if move.family in FELT] or worse
    lead = verdict.ranks[0].component
    sources = {each.component: each.waits_for for each in verdict.ranks} | dict(verdict.explained)

    def weight(move: Move) -> tuple[bool, bool, float, float]:
        failing = move.excess if move.family == "errors" and move.excess >= _FAILING else 0
        next_to_lead = sources.get(move.component) == lead
        return move.component == lead, next_to_lead, failing, move.size

    felt.sort(key=weight, reverse=True)
    component, *others = dict.fromkeys(move.component for move in felt)
    own = [move for move in felt if move.component == component]
    text = f"{component}: {described(own, system.watched[component])[0]}"
    verb = "is" if len(others) == 1 else "are"
    return f"{text}; {listed(others, most=3)} {verb} also affected" if others else text


def _effects(all_moves: Sequence[Move], system: System) -> Iterator[tuple[str, str]]:
    """Yield a sentence for each component, but one for all that only lost traffic."""
    by_component = defaultdict[str, list[Move]](list)
    for move in all_moves:
        by_component[move.component].append(move)
    for moves in by_component.values():
        moves[:] = [move for move in moves if move.is_worse] or moves
    idle = {
        name: moves
        for name, moves in list(by_component.items())[1:]
        if all(move.family == "traffic" and move.level < move.usual for move in moves)
    }
    idle = idle if len(idle) > 1 else {}
    still_on = not all(move.is_over for move in all_moves)
    for name, moves in by_component.items():
        if name not in idle:
            moves.sort(key=lambda move: (not move.hurts, -move.size))
            clauses = described(moves, system.watched[name])
            if len(clauses) > _CLAUSES:
                clauses[_CLAUSES:] = [counted(len(clauses) - _CLAUSES, "more metric")]
            if still_on and all(move.is_over for move in moves):
                end = max(move.end or 0 for move in moves)
                clauses.append(f"ended at {short_time(end, system.at)}")
            yield name, "; ".join(clauses)
    if lost := sorted(map(share_lost, idle.values())):
        least_to_most = dict.fromkeys((percent(lost[0]), percent(lost[-1])))
        yield listed(sorted(idle), most=12), f"traffic fell by {' to '.join(least_to_most)}"


def _rivals(
    fault: Fault, verdict: Verdict, suspects: Sequence[Suspect], system: System
) -> Iterator[RuledOut]:
    """Yield why others are no suspects: they only suffer, are normal, or moved at another time."""
    named = {suspect.component for suspect in suspects}
    troubled = {m.component for m in fault.others if m.hurts} | {r.component for r in verdict.ranks}
    yield from system.harmless_changes(named | troubled, fault.start, fault.step_s)
    idle = {trouble.component for trouble in fault.troubles if trouble.only_lost_traffic}
    for name in (name for name in verdict.explained if name not in named):
        chain = [name]
        while (source := verdict.explained.get(chain[-1])) and source not in chain:
            chain.append(source)
        below = system.graph.below(name)
        if reached := [source for source in chain if source in below]:
            yield RuledOut(name, passed_on(reached[-1]))
        elif name in idle and name in system.graph.below(chain[1]):
            yield RuledOut(name, f"less traffic is arriving by way of {chain[-1]}")
        else:
            yield RuledOut(name, f"it went wrong along with {chain[-1]}, which it may be calling")
    earlier = []
    for move in fault.others:
        if not move.hurts and move.is_worse and move.component not in named:
            name = short_name(move.subject, move.component)
            if move.end is not None and move.end < fault.start:
                earlier.append((move.component, f"its {name} was back to normal before this began"))
            elif (lead_s := fault.start - move.start) > 2 * fault.step_s:
                earlier.append(
                    (move.component, f"its {name} moved {age(lead_s)} before this began")
                )
    normal = verdict.cleared - named - {component for component, _ in earlier}
    yield from system.normal_callees(suspects[0].component, normal)
    yield from (RuledOut(*each) for each in earlier)
