"""What changed: a new version or model at which a skill's failures, scores or cost got worse."""

from bisect import bisect_left
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from twogate.base.times import just_before
from twogate.judge.fleet.broken import tool_samples
from twogate.judge.fleet.cost import spending
from twogate.judge.fleet.history import SkillChange, between
from twogate.judge.fleet.quality import given_scores
from twogate.judge.fleet.rates import CREDIT
from twogate.judge.fleet.shifts import shift
from twogate.judge.fleet.summary import EVER, SkillSummary
from twogate.model.report import FAILURE_KINDS, Anomaly

_BEFORE, _AFTER = 20, 5  # the samples that are compared
_RUNS_TO_SHOW = 3  # trouble that begins later than this after a change is not put down to it
_CHANGES_TRIED = 10


class _Measure(NamedTuple):
    name: str
    samples: Sequence[tuple[float, float]]
    turn: float  # the rise or fall that counts; for an amount, the factor
    by_ratio: bool = False


def implicated_change(summary: SkillSummary, kind: str, start: float) -> Anomaly | None:
    """The turn that explains trouble of this kind, with the numbers before and after it."""
    changes = between(summary.history.changes, EVER, summary.at)[-_CHANGES_TRIED:]
    for measure in _measures(summary, kind) if changes else ():
        if turns := [turn for each in changes if (turn := _turn(summary, measure, each, start))]:
            return max(turns, key=lambda turn: turn.seen["size"])
    return None


def latest_turn(summary: SkillSummary) -> Anomaly | None:
    """The turn at its latest change, if a few runs have shown that it did harm of any kind."""
    history, at = summary.history, summary.at
    for change in between(history.changes, EVER, at)[-1:]:
        if len(between(history.outcomes, just_before(change.ts), at)) >= _RUNS_TO_SHOW:
            kinds = "failing", "broken", "quality", "cost"
            measures = (each for kind in kinds for each in _measures(summary, kind))
            return next(
                filter(None, (_turn(summary, m, change, change.ts) for m in measures)), None
            )
    return None


def _turn(
    summary: SkillSummary, measure: _Measure, change: SkillChange, start: float
) -> Anomaly | None:
    """How the measure turned at the change, if it did so in time for trouble at `start`."""
    at, began = (bisect_left(measure.samples, (moment,)) for moment in (change.ts, start))
    # It is compared with what it replaced, unless that had too few runs to go by.
    earlier = between(summary.history.changes, EVER, just_before(change.ts))
    replaced = bisect_left(measure.samples, (earlier[-1].ts,)) if earlier else 0
    first = max(at - _BEFORE, replaced if at - replaced >= _RUNS_TO_SHOW else 0)
    before = [value for _, value in measure.samples[first:at]]
    after = [value for _, value in measure.samples[at : at + _AFTER]]
    if began - at >= _RUNS_TO_SHOW or not (moved := shift(before, after, measure.by_ratio)):
        return None
    size = (moved.factor if measure.by_ratio else moved.rise) / measure.turn
    # Trouble that was there in the run before the change did not come from it.
    was_there = start < change.ts and abs(before[-1] - moved.after) < abs(before[-1] - moved.before)
    if was_there or size < 1:
        return None
    seen = {**change._asdict(), **moved._asdict(), measure.name: True, "size": size}
    return summary.anomaly("shift", "turn", change.ts, "medium", **seen)


def _measures(summary: SkillSummary, kind: str) -> Iterator[_Measure]:
    """What would show trouble of this kind."""
    history, at = summary.history, summary.at
    if kind in FAILURE_KINDS:
        outcomes = [(run.ts, CREDIT[run.status]) for run in history.outcomes[: summary.known]]
        yield _Measure("rate", outcomes, -0.3)
    elif kind == "quality":
        yield _Measure("score", [(s.ts, s.value) for s in given_scores(history.scores, at)], -0.7)
        yield _Measure("evals", [(r.ts, r.passed) for r in between(history.evals, EVER, at)], -0.3)
    elif kind == "cost":
        source, in_dollars = spending(summary)
        spent = [(each.ts, each.amount) for each in source.sampled(between(source.runs, EVER, at))]
        yield _Measure("usd" if in_dollars else "weight", spent, 1.5, by_ratio=True)
    elif kind == "broken":
        calls = tool_samples(history.outcomes[: summary.known])
        yield _Measure("tools", [(each.ts, each.amount / each.out_of) for each in calls], 0.2)
