"""One component's score as a suspect, and what it is made of."""

import math
from dataclasses import dataclass, field

from twogate.judge.causes.moves import FELT, Family, Move, share_lost
from twogate.model.changes import Change
from twogate.model.mechanism import Mechanism

# Sizes are ln(1 + z): these are moves of once, twice, three and eleven times the usual spread.
NOTICEABLE, CLEAR, STRAINED, PLAIN = math.log(2), math.log(3), math.log(4), 2.5
PASSED_ON = 0.7  # how much of its size a move loses when a callee explains it
CUT_OFF = 0.9  # of its traffic, lost
_CHANGE = 1.5
_WORTH_SAYING = 0.1  # of a component's largest term


@dataclass(eq=False)
class Rank:
    """One component's score, and what it is made of."""

    component: str
    moves: list[Move] = field(default_factory=list)
    terms: dict[Family, float] = field(default_factory=dict)
    passed_on: dict[Family, list[str]] = field(default_factory=dict)  # and from which components
    slow_callers: dict[str, float] = field(default_factory=dict)  # and what each adds to its score
    mechanisms: list[Mechanism] = field(default_factory=list)  # its own, and errors that name it
    shown: dict[str, float] = field(default_factory=dict)  # what those add to its score
    waits_for: str = ""  # the component whose fault its own trouble is put down to
    change: Change | None = None  # its own, from just before the trouble
    change_counts: bool = False
    is_unrelated: bool = False  # the symptom's component does not wait for it

    @property
    def own(self) -> float:
        """The part of its score that its own series, logs and spans give."""
        return sum(self.terms.values()) + sum(self.shown.values())

    @property
    def explained_by(self) -> list[str]:
        """Whose trouble it passes on. Empty if it also has clear trouble of its own."""
        if self.waits_for:
            return [self.waits_for]
        kept = [size for family, size in self.terms.items() if family not in self.passed_on]
        if max(kept, default=0) > CLEAR or max(self.shown.values(), default=0) > PLAIN:
            return []
        sources = (names for family, names in self.passed_on.items() if self.terms[family])
        return list(dict.fromkeys(name for names in sources for name in names))

    @property
    def score(self) -> float:
        return sum(self.parts().values())

    @property
    def is_down(self) -> bool:
        return any(move.is_down for move in self.moves)

    @property
    def is_strained(self) -> bool:
        """Whether its own resources show it clearly, as a database's connections or locks do."""
        own = [size for family, size in self.terms.items() if family not in (*FELT, "other")]
        return max(own, default=0) > STRAINED

    @property
    def only_holds(self) -> bool:
        """Whether all that moved is what its clients hold in it, such as connections or locks."""
        own = [move for move in self.moves if move.size > NOTICEABLE and move.family != "traffic"]
        return bool(own) and all(move.is_held for move in own)

    @property
    def is_cut_off(self) -> bool:
        """Whether all that it shows is the loss of nearly all its traffic."""
        return self.terms.keys() == {"traffic"} and share_lost(self.of("traffic")) >= CUT_OFF

    @property
    def error(self) -> Mechanism | None:
        """Its chief new error, in a log or span. One that names a callee says most."""
        own = [m for m in self.mechanisms if m.is_error and m.component == self.component]
        own = [m for m in own if m.kind != "metric" and m.size >= STRAINED]
        most = max((m.changed for m in own), default=0)
        chief = (m for m in own if m.changed >= most / 10)
        return max(chief, key=lambda m: (bool(m.link), m.size), default=None)

    def parts(self) -> dict[str, float]:
        """Return the terms of its score, the largest first."""
        parts = {str(family): size for family, size in self.terms.items()} | self.shown
        parts["callers"] = sum(self.slow_callers.values())
        parts["change"] = _CHANGE if self.change_counts else 0
        scale = 0.5 if self.is_unrelated else 1
        return {name: scale * parts[name] for name in sorted(parts, key=lambda name: -parts[name])}

    def of(self, family: Family) -> list[Move]:
        return [move for move in self.moves if move.family == family]

    def evidence(self) -> list[Move]:
        """Return its moves that count, the strongest first."""
        least = _WORTH_SAYING * max(self.terms.values(), default=0)
        families = {family for family, size in self.terms.items() if size > least}
        counting = [m for m in self.moves if m.family in families and m.size >= NOTICEABLE]
        return sorted(counting, key=lambda move: (-self.terms[move.family], -move.size))
