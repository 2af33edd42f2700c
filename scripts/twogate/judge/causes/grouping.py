"""Which findings are one fault: those of one component at one time, and those that it explains."""

import math
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations, islice

from twogate.base.times import HOUR, MINUTE
from twogate.judge.causes.graph import Graph
from twogate.judge.causes.moves import FELT, Family, Move
from twogate.judge.causes.ranking import excess_of
from twogate.model.changes import Call

_AT_ONCE_S = 10 * MINUTE  # starts this close are no coincidence, even where no call is known
_REACHES_CALLER_S = HOUR
_LONGEST_BUILD_UP_S = 6 * HOUR  # what began earlier than this is a matter of its own
_CROWD = 3
_ENOUGH = 0.25  # of a caller's errors or slowness, what a callee must show to be their source


@dataclass(eq=False)
class Trouble:
    """One component's moves that began to hurt at one time, with those that led up to them."""

    moves: list[Move]
    source: "Trouble | None" = None  # the trouble that this one follows from

    @property
    def component(self) -> str:
        return self.moves[0].component

    @property
    def origin(self) -> "Trouble":
        """The end of its chain of sources."""
        return self.source.origin if self.source else self

    @cached_property
    def hurts(self) -> bool:
        return any(move.hurts for move in self.moves)

    @cached_property
    def start(self) -> float:
        """When it began to hurt, if it does."""
        return min(move.start for move in self.moves if move.hurts or not self.hurts)

    @cached_property
    def end(self) -> float:
        ends = (move.end for move in self.moves if move.hurts or not self.hurts)
        return max(float("inf") if end is None else end for end in ends)

    @cached_property
    def step_s(self) -> float:
        return max(move.step_s for move in self.moves)

    @cached_property
    def blamable(self) -> list[Move]:
        """Its moves for the worse, without those that were over before the harm began."""
        worse = [move for move in self.moves if move.is_worse]
        return [move for move in worse if move.end is None or move.end >= self.start]

    @cached_property
    def families(self) -> set[Family]:
        return {move.family for move in self.blamable}

    @property
    def only_lost_traffic(self) -> bool:
        return not {move.family for move in self.blamable if move.hurts} - {"traffic"}

    @property
    def is_strained(self) -> bool:
        """Whether its own resources show it, and not only what its users feel."""
        return bool(self.families - {*FELT, "other"})

    def excess(self, family: Family) -> tuple[float, float | None]:
        return excess_of([move for move in self.blamable if move.family == family])


class Fault:
    """Troubles that have one cause. `others` are the moves of the same check outside it."""

    def __init__(self, troubles: Sequence[Trouble], all_moves: Sequence[Move]) -> None:
        self.troubles = troubles
        self.moves = [move for trouble in troubles for move in trouble.moves]
        members = set(self.moves)
        self.others = [move for move in all_moves if move not in members]
        self.step_s = max(trouble.step_s for trouble in troubles)
        self.start = min(trouble.start for trouble in troubles if trouble.hurts)
        end = max(trouble.end for trouble in troubles if trouble.hurts)
        self.end = end if math.isfinite(end) else None


@dataclass(frozen=True)
class Grouping:
    """What is known of the system, and the rules that join its troubles into faults."""

    graph: Graph
    serving: Collection[str]  # components whose latency is watched, so that slowness would show
    together_s: float
    blamed: Collection[Call] = ()  # each caller whose errors name a callee, with that callee

    def faults(self, moves: Sequence[Move]) -> list[Fault]:
        """Return the faults, which all hurt. Moves that belong with none are left out."""
        troubles = list(self._troubles(moves))
        hurting = sorted((t for t in troubles if t.hurts), key=lambda trouble: trouble.start)
        for trouble in hurting:
            trouble.source = self._source(trouble, troubles)
        fault_of = {trouble: [trouble] for trouble in troubles}

        def join(one: Trouble, other: Trouble) -> None:
            kept, moved = sorted((fault_of[one], fault_of[other]), key=len, reverse=True)
            if kept is not moved:
                kept += moved
                fault_of.update(dict.fromkeys(moved, kept))

        for trouble in troubles:
            join(trouble, trouble.source or trouble)
        sources = {trouble.source for trouble in troubles}
        roots = [t for t in troubles if not t.source and (t.hurts or t in sources)]
        grown = [pair for pair in combinations(hurting, 2) if self._grew_into(*pair)]
        fresh = set(roots) - {later for _, later in grown}
        for earlier, later in grown:
            if not any(self._outweighs(root, later) for root in fresh):
                join(earlier, later)
        for one, other in combinations(roots, 2):
            if self._began_at_once(one, other) and self._may_share_a_cause(one, other, roots):
                join(one, other)
        for bystander in (t for t in troubles if not t.hurts and t not in sources):
            if root := next((r for r in roots if self._may_be_behind(bystander, r)), None):
                join(root, bystander)
        faults = {id(fault): fault for fault in fault_of.values()}
        return [Fault(own, moves) for own in faults.values() if any(t.hurts for t in own)]

    def _troubles(self, moves: Iterable[Move]) -> Iterator[Trouble]:
        by_component: dict[str, list[Move]] = defaultdict(list)
        for move in sorted(moves, key=lambda move: move.start):
            by_component[move.component].append(move)
        for own in by_component.values():
            waves = _waves([move for move in own if move.hurts])
            harms = [Trouble(list(wave)) for wave in waves]
            apart: list[Move] = []
            for move in (move for move in own if not move.hurts):
                near = [place for place, harm in enumerate(harms) if self._goes_with(move, harm)]
                near.sort(key=lambda place: abs(harms[place].start - move.start))
                (waves[near[0]] if near else apart).append(move)
            yield from map(Trouble, (*waves, *_waves(apart)))

    def _goes_with(self, move: Move, harm: Trouble) -> bool:
        slack_s = max(self.together_s, move.step_s, harm.step_s)
        over = move.end is not None and move.end + slack_s < harm.start
        return not (over or move.start > harm.end + slack_s or self._long_before(move.start, harm))

    def _long_before(self, start: float, later: Trouble) -> bool:
        return later.start - start > max(_LONGEST_BUILD_UP_S, self.together_s, 2 * later.step_s)

    def _grew_into(self, earlier: Trouble, later: Trouble) -> bool:
        """Return whether a component's own trouble spread, as when slowness turns to errors."""
        if earlier.component != later.component or later.source:
            return False
        slack_s = max(self.together_s, later.step_s)
        if later.start > earlier.end + slack_s or self._long_before(earlier.start, later):
            return False
        return not earlier.source or later.start - earlier.start <= slack_s

    def _outweighs(self, newcomer: Trouble, trouble: Trouble) -> bool:
        """Whether a second fault may be what `trouble` shows, though no known call says so."""
        if not self._began_at_once(newcomer, trouble) or self._are_placed(trouble, newcomer):
            return False
        alike = newcomer.families & trouble.families & {"errors", "latency"}
        return any(newcomer.excess(family)[0] > trouble.excess(family)[0] for family in alike)

    def _source(self, trouble: Trouble, others: Sequence[Trouble]) -> Trouble | None:
        """Return the nearest trouble that explains it, preferring one of the same moment."""
        found = []
        for other in others:
            if trouble.only_lost_traffic and other.families & {"traffic", "errors", "latency"}:
                distance = self.graph.below(other.component).get(trouble.component, 0)
                if distance and other.hurts and self._came_first(other, trouble, self.together_s):
                    found.append((not self._began_at_once(other, trouble), distance, other))
            distance = self.graph.below(trouble.component).get(other.component, 0)
            if distance and self._explains(other, trouble):
                found.append((not self._began_at_once(other, trouble), distance, other))
        found.sort(key=lambda each: (each[0], not each[2].hurts, each[1]))
        return next((other for *_, other in found if trouble not in _chain(other)), None)

    def _explains(self, callee: Trouble, caller: Trouble) -> bool:
        if not callee.families - {"traffic"}:
            return False
        if (caller.component, callee.component) in self.blamed:
            return self._came_first(callee, caller, _LONGEST_BUILD_UP_S)
        shown = callee.families & {"errors", "latency"}
        if caller.only_lost_traffic:  # users leave only after a callee has failed or slowed
            return (
                bool(shown) and callee.hurts and 0 < caller.start - callee.start <= self.together_s
            )
        if not shown and callee.component in self.serving and not callee.hurts:
            return False  # it is strained, but still answers as usual
        alike = shown & caller.families
        at_once = self._began_at_once(callee, caller)
        if not at_once and "cpu" in caller.families:
            return False  # waiting takes no CPU, so this is something new
        if any(_is_enough(callee, caller, family) for family in alike):
            return self._came_first(callee, caller, _LONGEST_BUILD_UP_S)
        if shown and shown == alike and callee.component in self.serving:
            return False  # it has the same symptom, but too little of it
        # Slowness can become a caller's time-outs, and errors can become its retries.
        direct = callee.component in self.graph.callees(caller.component)
        builds_up = not shown or "latency" in shown
        longest_s = _REACHES_CALLER_S if builds_up else _AT_ONCE_S
        return (direct or not shown) and self._came_first(callee, caller, longest_s)

    def _came_first(self, cause: Trouble, effect: Trouble, longest_s: float) -> bool:
        """Return whether it began in time to be the cause. A weak one is seen a little late."""
        step_s = max(cause.step_s, effect.step_s)
        lead_s = effect.start - min(move.start for move in cause.blamable or cause.moves)
        in_time = lead_s >= -at_once_s(step_s) and cause.end >= effect.start
        return in_time and effect.start - cause.start <= max(longest_s, 2 * step_s)

    def _began_at_once(self, one: Trouble, other: Trouble) -> bool:
        return abs(one.start - other.start) <= at_once_s(max(one.step_s, other.step_s))

    def _may_share_a_cause(self, one: Trouble, other: Trouble, roots: Sequence[Trouble]) -> bool:
        """Return whether two troubles of one moment, which no call explains, are one fault."""
        if not self._are_placed(one, other):
            return self._is_no_coincidence(one, other, roots)
        pair = one, other
        if any(
            a.only_lost_traffic and ("traffic" in b.families or not a.families)
            for a, b in (pair, pair[::-1])
        ):
            return True
        first, second = (set(self.graph.callees(t.component)) for t in (one, other))
        if other.component in first or one.component in second:
            return True
        unexplained = not (one.families | other.families) - set(FELT)
        return unexplained and any(name not in self.serving for name in first & second)

    def _is_no_coincidence(self, one: Trouble, other: Trouble, roots: Sequence[Trouble]) -> bool:
        """Return whether more than chance joins them. Across healthchecks that takes a third."""
        first, second = (t.families & {"errors", "latency"} for t in (one, other))
        serving = one.component in self.serving and other.component in self.serving
        stalled = any(move.is_stalled for move in (*one.blamable, *other.blamable))
        if serving and first and second and not first & second and not stalled:
            return False  # one only fails and the other is a little slow, so neither waits
        if one.moves[0].report == other.moves[0].report:
            return True
        if any(t.is_strained and t.component not in self.serving for t in (one, other)):
            return True  # a host or a database, which the other may use
        crowd = (root for root in roots if self._began_at_once(one, root))
        return len(list(islice(crowd, _CROWD))) == _CROWD

    def _may_be_behind(self, bystander: Trouble, root: Trouble) -> bool:
        """Return whether it is a strained host or database that the root may be using."""
        unplaced = not self._are_placed(bystander) and bystander.component not in self.serving
        strained = bystander.families - {"traffic"} and bystander.end >= root.start
        return unplaced and bool(strained) and self._began_at_once(bystander, root)

    def _are_placed(self, *troubles: Trouble) -> bool:
        return self.graph.knows(*(trouble.component for trouble in troubles))


def at_once_s(step_s: float) -> float:
    """Return how far apart two starts can be, and still count as the same moment."""
    return max(_AT_ONCE_S, 2 * step_s)


def _waves(moves: Sequence[Move]) -> list[list[Move]]:
    """Return the moves, oldest first, in groups that began at about the same time."""
    waves: list[list[Move]] = []
    for move in moves:
        if not waves or move.start - waves[-1][-1].start > at_once_s(move.step_s):
            waves.append([])
        waves[-1].append(move)
    return waves


def _chain(trouble: Trouble | None) -> Iterator[Trouble]:
    while trouble:
        yield trouble
        trouble = trouble.source


def _is_enough(callee: Trouble, caller: Trouble, family: Family) -> bool:
    """Return whether the callee has enough of this trouble to be behind the caller's.

    Six failures an hour cannot be behind six thousand, but one slow call can delay a whole page.
    """
    (excess, harm), (felt_excess, felt_harm) = callee.excess(family), caller.excess(family)
    if harm is None or felt_harm is None:
        return excess >= _ENOUGH * felt_excess
    return harm >= _ENOUGH * felt_harm or (family == "latency" and excess >= _ENOUGH * felt_excess)
