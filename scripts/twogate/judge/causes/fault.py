"""One fault as an incident: its suspects in order, what users feel, and what was ruled out."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

from twogate.base.text import counted, first_few, listed, percent
from twogate.base.times import age, short_time
from twogate.judge.causes.grouping import Trouble, at_once_s
from twogate.judge.causes.moves import FELT, Family, Move
from twogate.judge.causes.ranking import Graph, Rank, excess_of, has_clear_winner, rank
from twogate.judge.causes.suspects import LISTED, System, merged, passed_on
from twogate.judge.causes.wording import described, share_lost, short_name
from twogate.model.report import (
    SEVERITIES,
    Anomaly,
    Incident,
    RuledOut,
    Suspect,
    worst_severity,
)
from twogate.model.rules import metric_of

_CLAUSES = 3
_CUT_OFF = 0.9  # of its traffic, lost
_ALL_FAILING = 0.8  # of requests: enough to explain why a callee gets none
_FAILING = 0.01  # of requests: from here on, failures matter more than any slowness


class Fault:
    """One fault's troubles, ranked."""

    def __init__(
        self,
        troubles: Sequence[Trouble],
        system: System,
        serving: set[str],
        all_moves: Sequence[Move],
        unseen: Mapping[str, float],
    ) -> None:
        """`unseen` has the time of the last sample of each component whose samples are overdue."""
        self.troubles, self.system, self.serving = troubles, system, serving
        self.moves = [move for trouble in troubles for move in trouble.moves]
        self.start = min(trouble.start for trouble in troubles if trouble.hurts)
        self.step_s = max(trouble.step_s for trouble in troubles)
        members = set(self.moves)
        self.others = [move for move in all_moves if move not in members]
        abnormal = {s.component for s in all_moves if s.hurts or s in members}
        unheard = {name for name, last in unseen.items() if last < self.start}
        self.cleared = system.watched.keys() - abnormal - unheard
        own = {t.component for t in troubles if not _only_follows(t, troubles)}
        self.explained = {
            t.component: t.source.component for t in troubles if t.source and t.component not in own
        }
        self.ranks = self._ranked()
        self.cut_off = self._cut_off()
        self.findings = self._findings()

    @property
    def urgency(self) -> tuple[bool, int, float]:
        found = [finding for _, finding in self.findings]
        worst = worst_severity(finding.severity for finding in found)
        return any(f.end is None for f in found), SEVERITIES.index(worst), self.start

    def findings_by_report(self) -> dict[int, list[Anomaly]]:
        grouped = defaultdict[int, list[Anomaly]](list)
        for move, finding in self.findings:
            grouped[move.report].append(finding)
        return grouped

    def incident(self) -> Incident:
        found = [finding for _, finding in self.findings]
        ends = [finding.end for finding in found if finding.end is not None]
        likely = self._is_likely()
        shown = [*self.ranks, *self.cut_off][:LISTED]
        affected = {trouble.component for trouble in self.troubles if trouble.hurts}
        suspects = self.system.suspects(shown, likely, affected, self.cleared)
        components = tuple(dict.fromkeys(move.component for move, _ in self.findings))
        return Incident(
            tuple(finding.subject for finding in found),
            found[0].kind,
            worst_severity(finding.severity for finding in found),
            min(f.start for f in found if f.start >= self.start - at_once_s(self.step_s)),
            self._title(components),
            max(ends) if len(ends) == len(found) else None,
            components=components,
            suspects=tuple(suspects),
            confidence="likely" if likely else "unproven",
            ruled_out=merged(self._rivals(suspects)),
            next_check="" if likely else self._next_check(),
            impact=self._impact(),
            clue=self._clue(),
            effects=tuple(self._effects()),
            healthchecks=tuple(dict.fromkeys(s.healthcheck for s, _ in self.findings)),
            findings=tuple(found),
        )

    def _ranked(self) -> list[Rank]:
        """The components whose trouble is their own, and callees that cannot be cleared."""
        system, troubles = self.system, self.troubles
        roots = [trouble for trouble in troubles if not _only_follows(trouble, troubles)]
        callees = [name for root in roots for name in system.graph.callees(root.component)]
        doubtful = {
            name
            for name in callees
            if name not in system.watched
            or (callees.count(name) > 1 and name not in self.serving)
            or (name not in self.cleared and not self._has_moves(name))
        }
        # Nothing says who uses a host or an unplaced database, so anything here may.
        strained = {trouble.component for trouble in roots if trouble.is_strained}
        shared = strained - self.serving - system.graph.components
        users = {t.component for t in troubles} & self.serving
        graph = Graph([*system.graph.calls, *((user, name) for user in users for name in shared)])
        changes = {
            t.component: change
            for t in roots
            if (change := system.change_before(t.component, _onsets(t), self.step_s))
        }
        only_traffic = all(trouble.only_lost_traffic for trouble in troubles if trouble.hurts)
        weights: dict[Family, float] = {"traffic": 1 if only_traffic else 0.25}
        moves = [move for trouble in troubles for move in trouble.blamable]
        ranks = rank(
            moves,
            graph,
            weights=weights,
            changes=changes,
            suspectable=doubtful,
            by_depth=not system.graph.calls,
        )
        ranks = [each for each in ranks if each.score and each.component not in self.explained]
        first = min(roots or troubles, key=lambda trouble: (not trouble.hurts, trouble.start))
        return ranks or [Rank(first.component, list(first.moves))]

    def _cut_off(self) -> list[Rank]:
        """Callees of a failing lead that get next to no requests, while its others get theirs.

        The lead may have stopped calling them, but they may as well be unreachable.
        """
        lead = self.ranks[0]
        callees = self.system.graph.callees(lead.component)
        if lead.change or lead.terms.keys() != {"errors"} or self.cleared.isdisjoint(callees):
            return []
        if excess_of(lead.of("errors"))[0] >= _ALL_FAILING:
            return []
        idle = (
            Rank(t.component, list(t.blamable))
            for t in self.troubles
            if t.component in callees and t.component in self.explained
        )
        return [r for r in idle if r.of("traffic") and share_lost(r.of("traffic")) >= _CUT_OFF]

    def _has_moves(self, component: str) -> bool:
        return any(move.component == component for move in (*self.moves, *self.others))

    def _is_likely(self) -> bool:
        lead = self.ranks[0]
        if self.cut_off or not has_clear_winner(self.ranks):
            return False
        if lead.change:  # with no calls known, it may be a caller that happened to be deployed
            leads = lead.own == max(r.own for r in self.ranks) and lead.terms.keys() != {"traffic"}
            return leads or bool(self.system.graph.calls) or len(self.ranks) == 1
        if len(self.system.watched) == 1:  # there was no rival to win against
            return False
        if any(t.source and not _only_follows(t, self.troubles) for t in self.troubles):
            return False
        # With rivals that it may or may not call, being the slowest proves little.
        has_rivals = len(self.ranks) > 1 or any(s.hurts and s.end is None for s in self.others)
        unplaced = has_rivals and not self.system.graph.calls
        doubtful = unplaced or any(not each.moves for each in self.ranks)
        return not doubtful or not lead.terms.keys() <= set(FELT)

    def _findings(self) -> list[tuple[Move, Anomaly]]:
        """The likeliest cause first. Context is raised to a finding if it explains the others."""
        order = {each.component: place for place, each in enumerate(self.ranks)}
        causes = {self.ranks[0].component, *(t.source.component for t in self.troubles if t.source)}
        blamable = {move for trouble in self.troubles for move in trouble.blamable}
        abnormal = {metric_of(move.subject) for move in self.moves}

        def as_cause(move: Move) -> tuple[int, bool, bool, bool, float, bool, float]:
            metric = move.metric
            is_effect = not abnormal.isdisjoint(metric.depends_on)
            place = order.get(move.component, len(order))
            early = move.start, metric.role == "impact", -move.size
            return place, move not in blamable, is_effect, move.family in FELT, *early

        found = [move for move in self.moves if move.seen.kind != "silent"]
        worst = worst_severity(move.seen.severity for move in found if move.seen.passed)
        severity = min(worst, "high", key=SEVERITIES.index)
        return [
            (move, move.seen if move.seen.passed else replace(move.seen, why="", severity=severity))
            for move in sorted(found, key=as_cause)
            if move.seen.passed or (move in blamable and move.component in causes)
        ]

    def _clue(self) -> str:
        """With one suspect, what moved inside it beside what its users feel."""
        first, *others = (move for move, _ in self.findings)
        felt = any(move.hurts and move.family in FELT for move in others)
        inside = first.is_worse and first.family not in FELT
        return described([first])[0] if len(self.ranks) == 1 and felt and inside else ""

    def _next_check(self) -> str:
        first = self.findings[0][0]
        if not self._clue():
            return self.system.next_check([*self.ranks, *self.cut_off], self.start)
        when = short_time(first.start, self.system.at)
        return f"Find out what moved {first.subject} at {when}, which may explain the rest."

    def _title(self, components: Sequence[str]) -> str:
        (move, lead), *others = self.findings
        what = "past its threshold" if lead.kind == "threshold" else lead.kind
        if len(self.system.watched) == 1 or (not lead.component and len(components) == 1):
            name, rest = lead.subject, [finding.subject for _, finding in others]
        else:
            metric = short_name(lead.subject, components[0]).removeprefix(f"{components[0]}_")
            name, rest = f"{move.component} {metric}", list(components[1:])
        return f"{name} {what}" + (f", with {first_few(rest, 2)}" if rest else "")

    def _impact(self) -> str:
        """What users feel, at the component nearest to the cause where they feel anything."""
        hurting = [move for move, _ in self.findings if move.hurts]
        worse = [move for move in hurting if move.is_worse] or hurting
        felt = [move for move in worse if move.family in FELT] or worse
        lead = self.ranks[0].component

        def weight(move: Move) -> tuple[bool, bool, float, float]:
            failing = move.excess if move.family == "errors" and move.excess >= _FAILING else 0
            next_to_lead = self.explained.get(move.component) == lead
            return move.component == lead, next_to_lead, failing, move.size

        felt.sort(key=weight, reverse=True)
        component, *others = dict.fromkeys(move.component for move in felt)
        own = [move for move in felt if move.component == component]
        text = f"{component}: {described(own, self.system.watched[component])[0]}"
        verb = "is" if len(others) == 1 else "are"
        return f"{text}; {listed(others, most=3)} {verb} also affected" if others else text

    def _effects(self) -> Iterator[tuple[str, str]]:
        """A sentence for each component, but one for all that only lost traffic with the first."""
        by_component = defaultdict[str, list[Move]](list)
        for move, _ in self.findings:
            by_component[move.component].append(move)
        for moves in by_component.values():
            moves[:] = [move for move in moves if move.is_worse] or moves
        hurting = {move.subject for move in self.moves if move.hurts}
        idle = {
            name: moves
            for name, moves in list(by_component.items())[1:]
            if all(move.family == "traffic" and move.level < move.usual for move in moves)
        }
        idle = idle if len(idle) > 1 else {}
        still_on = any(finding.end is None for _, finding in self.findings)
        for name, moves in by_component.items():
            if name not in idle:
                moves.sort(key=lambda move: (move.subject not in hurting, -move.size))
                clauses = described(moves, self.system.watched[name])
                if len(clauses) > _CLAUSES:
                    clauses[_CLAUSES:] = [counted(len(clauses) - _CLAUSES, "more metric")]
                if still_on and all(move.is_over for move in moves):
                    end = max(s.end or 0 for s in self.moves if s.component == name)
                    clauses.append(f"ended at {short_time(end, self.system.at)}")
                yield name, "; ".join(clauses)
        if lost := sorted(map(share_lost, idle.values())):
            least_to_most = dict.fromkeys((percent(lost[0]), percent(lost[-1])))
            yield listed(sorted(idle), most=12), f"traffic fell by {' to '.join(least_to_most)}"

    def _rivals(self, suspects: Sequence[Suspect]) -> Iterator[RuledOut]:
        system, named = self.system, {suspect.component for suspect in suspects}
        yield from system.harmless_changes(suspects, self.start, self.step_s)
        origins = {t.component: t.origin.component for t in self.troubles if t.source}
        for name, source in self.explained.items():
            if name in named:
                continue
            if source not in system.graph.below(name):
                yield RuledOut(name, f"less traffic is arriving by way of {origins[name]}")
            else:
                reached = origins[name] in system.graph.below(name)
                yield RuledOut(name, passed_on(origins[name] if reached else source))
        earlier = []
        for move in self.others:
            if not move.hurts and move.is_worse and move.component not in named:
                if move.end is not None and move.end < self.start:
                    why = "was back to normal before this began"
                elif self.start - move.start > 2 * self.step_s:
                    why = f"moved {age(self.start - move.start)} before this began"
                else:
                    continue
                name = short_name(move.subject, move.component)
                earlier.append(RuledOut(move.component, f"its {name} {why}"))
        normal = self.cleared - named - {rival.component for rival in earlier}
        yield from system.normal_callees(suspects[0].component, normal)
        yield from earlier


def _only_follows(trouble: Trouble, troubles: Sequence[Trouble]) -> bool:
    """Whether its source explains all of it. A caller whose own CPU is high may instead be
    what strains its callee, unless that callee hurts users or other callers too."""
    source = trouble.source
    if not source or source.hurts or "cpu" not in trouble.families:
        return source is not None
    return sum(other.source is source for other in troubles) > 1


def _onsets(trouble: Trouble) -> list[float]:
    return sorted({trouble.start, *(move.start for move in trouble.blamable[:1])}, reverse=True)
