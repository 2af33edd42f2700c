"""A ranking in words: each suspect's evidence, the rivals that were ruled out, and what is next."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence, Set
from dataclasses import dataclass, field, replace

from twogate.base.text import listed
from twogate.base.times import MINUTE, short_time
from twogate.judge.causes.graph import Graph
from twogate.judge.causes.moves import FELT
from twogate.judge.causes.scores import NOTICEABLE, Rank
from twogate.judge.causes.wording import described
from twogate.model.changes import Change
from twogate.model.mechanism import Mechanism
from twogate.model.mechanism_text import mechanism_text
from twogate.model.report import RuledOut, Suspect

LISTED = 3  # suspects, when none is a clear winner
_JUST_BEFORE_S = 30 * MINUTE
_CLAUSES = 3
_MECHANISMS = 3


@dataclass(frozen=True)
class System:
    """What is known of the components besides how they moved."""

    at: float
    graph: Graph = field(default_factory=Graph)
    changes: Sequence[Change] = ()
    watched: Mapping[str, Sequence[str]] = field(default_factory=dict)  # each one's subjects
    serving: Set[str] = frozenset()  # those whose latency is watched, so that slowness would show
    stores: Set[str] = frozenset()  # those that serve no requests of their own
    overdue: Mapping[str, float] = field(default_factory=dict)  # the time of each one's last sample
    unconfirmed: Set[str] = frozenset()  # those that show harm which is not yet a finding

    def change_before(
        self, component: str, starts: Iterable[float], step_s: float
    ) -> Change | None:
        """Return its own latest change from just before one of these times.

        A change that is read from samples can be stamped a step later than it happened.
        """
        own = [change for change in self.changes if change.component == component]
        step_s = max(step_s, 2 * MINUTE)
        for start in starts:
            near = [c for c in own if -step_s <= start - c.at <= _JUST_BEFORE_S + step_s]
            if near:
                return min(near, key=lambda c: (c.kind in ("commit", "restart"), abs(start - c.at)))
        return None

    def suspects(
        self, ranks: Sequence[Rank], most: int, likely: bool, affected: Set[str], cleared: Set[str]
    ) -> list[Suspect]:
        """Return the first few, each with its evidence, which its mechanism leads.

        `affected` has the components whose users suffer, and `cleared` those that are well.
        """
        found: list[Suspect] = []
        for each in ranks[:most]:
            name, mechanisms = each.component, _most_telling(each, [] if found else ranks[1:])
            how = [mechanism_text(m, name) for m in mechanisms[: 1 + each.is_down] if m.is_telling]
            moves = each.evidence() or [
                m for m in each.moves if m.size and each.terms.get(m.family)
            ]
            moves = moves if each.score else each.moves
            clauses = described(moves, self.watched.get(name, ()))[:_CLAUSES]
            if each.own < NOTICEABLE and each.slow_callers:
                clauses = [self._why_doubted(each, cleared)]
            relations = list(self._relations(each, affected, cleared))
            evidence = "; ".join(dict.fromkeys([*how, *clauses, *relations]))
            brief = "; ".join(how or [*clauses[:1], *relations])
            change = None if likely and found else each.change
            subjects = tuple(move.subject for move in moves)
            healthcheck = moves[0].healthcheck if moves else ""
            suspect = Suspect(name, evidence, change, subjects, healthcheck, brief)
            found.append(replace(suspect, mechanisms=tuple(mechanisms), told=len(how)))
        return found

    def _why_doubted(self, each: Rank, cleared: Set[str]) -> str:
        if each.component not in self.watched:
            return "this check has no metrics of it"
        if each.moves or each.component in cleared:
            return "its own metrics show little"
        return "it could not be judged"

    def _relations(self, each: Rank, affected: Set[str], cleared: Set[str]) -> Iterator[str]:
        if each.explained_by:
            yield f"but {listed(each.explained_by)} may explain that"
            return
        callers = [name for name in self.graph.callers(each.component) if name in affected]
        if callers:
            one = len(callers) == 1
            yield f"{listed(callers)} {'calls it and is' if one else 'call it and are'} affected"
        elif (others := affected - {each.component}) and each.own and not each.terms.keys() & FELT:
            yield f"{listed(sorted(others))} went wrong at the same time"
        callees = self.graph.callees(each.component)
        if callees and cleared >= set(callees):
            yield "its callees are normal"

    def normal_callees(self, component: str, cleared: Iterable[str]) -> list[RuledOut]:
        names = sorted(set(cleared).intersection(self.graph.callees(component)))
        return [RuledOut(name, f"called by {component}, but normal") for name in names]

    def harmless_changes(self, suspected: Set[str], start: float, step_s: float) -> list[RuledOut]:
        """Rule out the others that changed at that moment, which a person would blame first."""
        others = {change.component for change in self.changes} - suspected
        near = (self.change_before(name, [start], step_s) for name in sorted(others - {""}))
        return [
            RuledOut(
                change.component,
                f"it changed at {short_time(change.at, self.at)} ({change.what}),"
                " but shows no trouble of its own",
            )
            for change in near
            if change and change.component in self.watched
        ]

    def next_check(
        self, ranks: Sequence[Rank], start: float, calls_by: str = "[[calls]] in the healthcheck"
    ) -> str:
        """Return what would tell the leading suspects apart. `calls_by` declares calls."""
        names, since = [each.component for each in ranks[:LISTED]], short_time(start, self.at)
        if unwatched := [name for name in names if name not in self.watched]:
            return f"Look at the latency and errors of {listed(unwatched)} since {since}."
        for caller in names:
            if callees := [name for name in names if name in self.graph.callees(caller)]:
                return (
                    f"In a trace or log of {caller} since {since}, see whether the trouble starts"
                    f" in its own work or in its calls to {listed(callees, 'or')}."
                )
        if len(names) > 1 and not self.graph.knows(*names[:2]):
            return (
                f"Say which of {listed(names)} calls which, with {calls_by}:"
                " a callee in trouble explains its callers."
            )
        ending = ", and see which went wrong first" if len(names) > 1 else ""
        return f"Read the logs and changes of {listed(names)} from just before {since}{ending}."


def _most_telling(each: Rank, others: Sequence[Rank]) -> list[Mechanism]:
    """Return a suspect's few best mechanisms: being down, errors, other changes, then metrics."""

    def weight(found: Mechanism) -> tuple[bool, float]:
        is_own = found.component == each.component
        bonus = (3 if is_own else 1) * found.is_error
        return found.kind != "metric" and found.size + bonus >= NOTICEABLE, found.size + bonus

    down = [move for move in each.moves if move.is_down][:1]
    found = [
        Mechanism(each.component, "down", text, 0, 1, down[0].size) for text in described(down)
    ]
    ordered = sorted(each.mechanisms, key=weight, reverse=True)
    found += [m for m in ordered if weight(m)[0]][:_MECHANISMS]
    if not each.only_holds and each.terms.keys() & {"errors", "latency"}:  # it may be the holder
        found += [m for other in others for m in other.mechanisms if m.is_idle][:1]
    metrics = [m for m in ordered if m.kind == "metric"]
    return found + sorted(metrics, key=lambda m: not m.is_telling)


def passed_on(source: str) -> str:
    return f"affected only through calls that lead to {source}"


def merged(rivals: Iterable[RuledOut]) -> tuple[RuledOut, ...]:
    """Return one entry for each component."""
    reasons: dict[str, list[str]] = defaultdict(list)
    for rival in rivals:
        reasons[rival.component].append(rival.why)
    return tuple(RuledOut(name, "; ".join(whys[:2])) for name, whys in reasons.items())
