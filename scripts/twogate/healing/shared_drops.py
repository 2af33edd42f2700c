"""Skills whose scores dropped together, and what changed at that time."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise
from math import sqrt

from twogate.base.times import DAY, WEEK
from twogate.healing.repository import Commit
from twogate.judge.fleet.history import History, between
from twogate.judge.fleet.quality import DatedScore, by_latest_scorer, given_scores, mean
from twogate.judge.fleet.shifts import shift

LOOKBACK_S = 5 * WEEK
WHOLE_FLEET = ""  # the category of every skill

_NEWS_S = 2 * WEEK  # a fall late in a week has enough scores only by the next review
_FEWEST_SCORES = 3  # on each side of a fall
_SMALLEST_FALL = 0.75
_TOGETHER_S = 3 * DAY
_SHARE = 0.6  # of the category's scored skills


@dataclass(frozen=True)
class Drop:
    """A step down in one skill's scores."""

    skill: str
    before: float
    after: float
    scores: int  # since
    last_good: float
    first_bad: float


@dataclass(frozen=True)
class ModelChange:
    ts: float
    old: str
    new: str
    skills: tuple[str, ...]


@dataclass(frozen=True)
class SharedDrop:
    """Skills whose scores dropped at about the same time, with what changed then."""

    category: str
    drops: tuple[Drop, ...]
    scored: int  # skills in the category with enough scores to tell
    models: tuple[ModelChange, ...]
    commits: tuple[Commit, ...]  # to shared files

    @property
    def start(self) -> float:
        return min(drop.first_bad for drop in self.drops)


def find_falls(
    known: Mapping[str, History],
    categories: Mapping[str, str],
    commits: Sequence[Commit],
    at: float,
) -> list[SharedDrop]:
    """The falls in the fleet and in each category. `commits` are those to shared files."""
    marks = {
        skill: between(by_latest_scorer(given_scores(history.scores, at)), at - LOOKBACK_S, at)
        for skill, history in known.items()
    }
    scored = [skill for skill in marks if len(marks[skill]) >= 2 * _FEWEST_SCORES]
    drops = [drop for skill in scored if (drop := latest_drop(skill, marks[skill], at))]
    falls = []
    for category in (WHOLE_FLEET, *sorted({categories.get(s, "") for s in scored} - {WHOLE_FLEET})):
        members = [s for s in scored if category in (WHOLE_FLEET, categories.get(s))]
        together = _together([drop for drop in drops if drop.skill in members])
        kinds = {categories.get(drop.skill, "") for drop in together}
        narrower = category == WHOLE_FLEET and len(kinds) == 1 and kinds != {""}
        if len(together) >= max(2, _SHARE * len(members)) and not narrower:
            falls.append(_with_changes(category, together, len(members), known, commits))
            drops = [drop for drop in drops if drop not in together]
    return falls


def latest_drop(skill: str, marks: Sequence[DatedScore], at: float) -> Drop | None:
    """The clearest step down in the scores, if it is recent and too large to be noise."""

    def clarity(split: int) -> float:
        return (mean(marks[:split]) - mean(marks[split:])) * sqrt(split * (len(marks) - split))

    split = max(range(_FEWEST_SCORES, len(marks) - _FEWEST_SCORES + 1), key=clarity)
    values = [mark.value for mark in marks]
    step = shift(values[:split], values[split:])
    if not step or -step.rise < _SMALLEST_FALL or at - marks[split].ts > _NEWS_S:
        return None
    return Drop(
        skill, step.before, step.after, step.runs_after, marks[split - 1].ts, marks[split].ts
    )


def _together(drops: Sequence[Drop]) -> list[Drop]:
    groups = (
        [drop for drop in drops if drop.last_good - _TOGETHER_S < first.first_bad <= drop.first_bad]
        for first in drops
    )
    return max(groups, key=len, default=[])


def _with_changes(
    category: str,
    drops: list[Drop],
    scored: int,
    known: Mapping[str, History],
    commits: Sequence[Commit],
) -> SharedDrop:
    # Noise moves the apparent start of a fall by a run or so.
    after = min(drop.last_good for drop in drops) - DAY
    until = max(drop.first_bad for drop in drops) + DAY
    switches: dict[tuple[str, str], dict[str, float]] = {}
    for drop in drops:
        runs = [run for run in known[drop.skill].outcomes if run.model]
        for old, new in pairwise(runs):
            if old.model != new.model and after < new.ts <= until:
                switches.setdefault((old.model, new.model), {}).setdefault(drop.skill, new.ts)
    models = [ModelChange(min(who.values()), *pair, tuple(who)) for pair, who in switches.items()]
    then = [commit for commit in commits if after < commit.ts <= until]
    return SharedDrop(category, tuple(drops), scored, tuple(models), tuple(then))
