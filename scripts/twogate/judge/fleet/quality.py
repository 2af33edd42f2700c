"""What a skill's scores, flags and evals say of its output."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import islice, takewhile
from math import sqrt
from typing import NamedTuple

from twogate.base.text import counted, number, one_line
from twogate.base.times import just_before, short_time
from twogate.judge.fleet.facts import SkillFacts, facts_at
from twogate.judge.fleet.history import SCORING_LAG_S, between, count_until, histories
from twogate.model.baseline import ScoreReference
from twogate.model.report import Finding, Report
from twogate.model.rules import Rules
from twogate.model.runs import EvalResult, Fleet, Run, Score
from twogate.model.skill_limits import SkillLimits

_SMALLEST_REFERENCE = 10
_SMALLEST_SPREAD = 0.5  # whole-number scores that never varied will still do so one day
_RECOVERY_SCORES = 5
_EVER = float("-inf")


class DatedScore(NamedTuple):
    """A score that was really given."""

    ts: float
    value: float
    flags: tuple[str, ...]
    reason: str
    scorer: str


class Lapse(NamedTuple):
    """One way in which the output has become poor."""

    rule: str  # eval, drift, fall, latest or flag
    start: float
    evidence: str


def given_scores(scores: Sequence[Score], at: float) -> list[DatedScore]:
    given = between(scores, _EVER, at)
    return [
        DatedScore(s.ts, s.score, s.flags, s.reason, s.scorer) for s in given if s.score is not None
    ]


def by_latest_scorer(marks: Sequence[DatedScore]) -> Sequence[DatedScore]:
    """The scores since the scoring model last changed: no others can be compared with them."""
    scorer = _scorer(marks)
    others = (i for i in reversed(range(len(marks))) if marks[i].scorer not in ("", scorer))
    return marks[next(others, -1) + 1 :]


def mean(marks: Sequence[DatedScore]) -> float:
    return sum(mark.value for mark in marks) / len(marks)


class Quality:
    """One skill's scores as they stood at `facts.at`."""

    def __init__(self, facts: SkillFacts, reference: ScoreReference | None) -> None:
        self.facts, self.limits = facts, facts.limits
        history, at = facts.history, facts.at
        self._given = count_until(history.scores, at)
        self._all = given_scores(history.scores, at)
        self._restart = history.restarted(at)
        self._reference = reference if reference and reference.until <= at else None
        # Scores that stopped long before the latest output say nothing of it.
        newest = facts.last_success.ts if facts.last_success else _EVER
        current = self._all and newest - self._all[-1].ts < self.limits.recent_s
        self.marks = between(self._all, facts.horizon, at) if current else []

    @property
    def recent(self) -> Sequence[DatedScore]:
        """The recent scores; for a rare skill, as many as it takes to judge their mean."""
        after = self.facts.at - self.limits.recent_s
        count = len(self.marks) - count_until(self.marks, after)
        return self.marks[-max(count, round(self.limits.degraded_scores), 1) :]

    def lapses(self) -> list[Lapse]:
        """The most telling first."""
        found = [self._failed_evals(), self._trend(), self._poor_latest(), self._repeated_flag()]
        return [lapse for lapse in found if lapse]

    def failed_evals(self) -> list[EvalResult]:
        facts = self.facts
        newest = facts.last_success.ts - SCORING_LAG_S if facts.last_success else facts.at
        after = max(self._restart, min(facts.at - self.limits.recent_s, newest))
        latest = {r.name: r for r in between(facts.history.evals, after, facts.at)}
        return [result for result in latest.values() if not result.passed]

    def scorer_stopped(self) -> bool:
        """Whether a skill that used to be scored, or whose scoring fails, now goes without."""
        facts, scores = self.facts, self.facts.history.scores
        failed = takewhile(lambda score: score.score is None, reversed(scores[: self._given]))
        unscored = len(list(failed))
        if self._all and facts.last_success and not facts.is_idle:
            span = self._all[-1].ts + SCORING_LAG_S, facts.last_success.ts
            runs = between(facts.history.outcomes, *span)
            unscored = max(unscored, sum(run.status == "success" for run in runs))
            failed_since = facts.last_failure and facts.last_failure.ts > span[0]
            if facts.cron and not facts.history.complete and not failed_since:
                slots = islice(facts.cron.slots(*span), round(self.limits.unscored_runs))
                unscored = max(unscored, len(list(slots)))
        return unscored >= max(self.limits.unscored_runs, 1)

    @property
    def last_scored(self) -> float | None:
        return self._all[-1].ts if self._all else None

    def scorer_change(self) -> tuple[str, DatedScore] | None:
        """The earlier scoring model, and the first score of the new one, while that is recent."""
        comparable = by_latest_scorer(self._all)
        if len(comparable) == len(self._all):
            return None
        first = next(mark for mark in comparable if mark.scorer)
        recent = self.facts.at - comparable[0].ts < self.limits.recent_s
        return (self._all[-len(comparable) - 1].scorer, first) if recent else None

    def _failed_evals(self) -> Lapse | None:
        if not (failed := self.failed_evals()):
            return None
        first = failed[0]
        more = f" and {len(failed) - 1} more" if len(failed) > 1 else ""
        detail = f": {one_line(first.detail, 240).rstrip('.')}" if first.detail else ""
        when = short_time(first.ts, self.facts.at)
        evidence = f"failed the eval '{first.name}'{more} at {when}{detail}"
        results = between(self.facts.history.evals, self._restart, self.facts.at)
        own = (result for result in reversed(results) if result.name == first.name)
        *_, start = (result.ts for result in takewhile(lambda result: not result.passed, own))
        poor = self._poor_latest()  # an eval is often written only once the scores have fallen
        return Lapse("eval", min(start, poor.start) if poor else start, evidence)

    def _trend(self) -> Lapse | None:
        """A drift or else a fall: where both hold, they say the same."""
        if not self.marks:
            return None
        comparable, reference = by_latest_scorer(self._all), self._reference
        if not (reference and _still_applies(reference, comparable)):
            reference = learn_reference(comparable, self.limits)
        since_restart = between(comparable, self._restart, self.facts.at)
        if reference and (drifted := drift(since_restart, reference, self.limits)):
            return drifted
        fallen = fall(comparable, self.limits)
        return fallen if fallen and fallen.start > self._restart else None

    def _poor_latest(self) -> Lapse | None:
        success = self.facts.last_success
        if not self.marks or (latest := self.marks[-1]).value > self.limits.poor_score:
            return None
        on_a_run = between(self.facts.history.outcomes, just_before(latest.ts), latest.ts)
        if success and success.ts > latest.ts + (0 if on_a_run else SCORING_LAG_S):
            return None
        poor = list(takewhile(lambda m: m.value <= self.limits.poor_score, reversed(self.marks)))
        reason = f": {one_line(latest.reason, 120).rstrip('.')}" if latest.reason else ""
        evidence = f"scored {number(latest.value)} of 5 on its latest successful run{reason}"
        return Lapse("latest", poor[-1].ts, evidence)

    def _repeated_flag(self) -> Lapse | None:
        flagged: Sequence[DatedScore | Run] = self.marks
        if not self._all:
            runs = self.facts.runs_within(float("inf"))
            flagged = [r for r in runs if r.status == "success"] if runs and runs[-1].flags else []
        for flag in flagged[-1].flags if flagged else ():
            without = (i for i in reversed(range(len(flagged))) if not _has(flagged[i], flag))
            running = flagged[next(without, -1) + 1 :]
            if len(running) >= self.limits.repeated_flags:
                evidence = f"flagged {one_line(flag, 40)} {counted(len(running), 'time')} running"
                return Lapse("flag", running[0].ts, evidence)
        return None


def poor_output(report: Report, fleet: Fleet, rules: Rules) -> list[Finding]:
    """The findings of poor quality, and those that a more severe trouble of the skill leads."""
    poor = []
    for found in report.findings:
        history = histories(fleet).get(found.subject)
        if found.kind == "quality":
            poor.append(found)
        elif history and (facts := facts_at(history, report.at, rules.skills)):
            lapses = Quality(facts, rules.score_references.get(found.subject)).lapses()
            poor += (replace(found, kind="quality", detail=x.evidence) for x in lapses[:1])
    return poor


def fall(marks: Sequence[DatedScore], limits: SkillLimits) -> Lapse | None:
    """The mean of the last 10 scores, or of the last 5, against that of up to 20 before them."""
    runs = max(2, round(limits.score_fall_runs))
    for count in (runs, runs // 2):
        before, after = marks[-count - 2 * runs : -count], marks[-count:]
        if len(before) >= runs // 2 and mean(before) - mean(after) > limits.score_fall + 1e-9:
            evidence = (
                f"mean score fell to {mean(after):.1f} in the last {count} runs, "
                f"from {mean(before):.1f} in the {len(before)} before"
            )
            return Lapse("fall", after[0].ts, evidence)
    return None


def drift(
    marks: Sequence[DatedScore], reference: ScoreReference, limits: SkillLimits
) -> Lapse | None:
    """A cumulative sum of the shortfall under the reference, which a slow slide cannot dodge."""
    later = between(marks, reference.until, float("inf"))
    spread = max(reference.spread, _SMALLEST_SPREAD)
    # The reference is itself an estimate: allow for the error of a mean of fewer scores than usual.
    doubt = spread * max(
        0, 1 / sqrt(reference.scores or 1) - 1 / sqrt(limits.reference_scores or 1)
    )
    tolerated = reference.mean - limits.drift_slack - doubt
    alarm = limits.drift_limit * spread**2
    shortfall, first, drifting = 0.0, 0, False
    for index, mark in enumerate(later):
        shortfall = min(max(0.0, shortfall + tolerated - mark.value), 2 * alarm)
        drifting = drifting or shortfall > alarm
        latest = later[max(0, index + 1 - _RECOVERY_SCORES) : index + 1]
        if not shortfall or (drifting and mean(latest) >= reference.mean - limits.drift_slack / 2):
            shortfall, first, drifting = 0.0, index + 1, False
    if not drifting:
        return None
    slid = later[first:]
    evidence = (
        f"mean score drifted to {mean(slid):.1f} over {counted(len(slid), 'run')}, "
        f"from a reference of {reference.mean:.1f} ({reference.scores} earlier scores)"
    )
    return Lapse("drift", slid[0].ts, evidence)


def learn_reference(marks: Sequence[DatedScore], limits: SkillLimits) -> ScoreReference | None:
    """From the earliest scores, but from no more than half, so that the rest can be judged."""
    if len(marks) < _SMALLEST_REFERENCE:
        return None
    count = min(round(limits.reference_scores), len(marks) // 2)
    return _reference_of(marks[: max(count, _SMALLEST_REFERENCE)])


def next_references(
    fleet: Fleet, at: float, old: Mapping[str, ScoreReference], limits: SkillLimits | None = None
) -> dict[str, ScoreReference]:
    """The references to keep. One may rest on more scores, or rise, but does not follow a slide."""
    limits, references = limits or SkillLimits(), dict(old)
    for skill, history in histories(fleet).items():
        marks = by_latest_scorer(given_scores(history.scores, at))
        kept, learned = old.get(skill), learn_reference(marks, limits)
        if not learned:
            continue
        latest = _reference_of(marks[-max(round(limits.reference_scores), _SMALLEST_REFERENCE) :])
        if not kept or not _still_applies(kept, marks):
            references[skill] = learned
        elif latest.until > kept.until and latest.mean > kept.mean + limits.drift_slack:
            references[skill] = latest
        elif learned.scores >= min(2 * kept.scores, limits.reference_scores) > kept.scores:
            steady = learned.mean >= kept.mean - limits.drift_slack / 2
            references[skill] = learned if steady else kept
    return references


def _reference_of(marks: Sequence[DatedScore]) -> ScoreReference:
    centre = mean(marks)
    spread = sqrt(sum((mark.value - centre) ** 2 for mark in marks) / (len(marks) - 1))
    return ScoreReference(
        round(centre, 2), round(spread, 2), len(marks), marks[-1].ts, _scorer(marks)
    )


def _still_applies(reference: ScoreReference, marks: Sequence[DatedScore]) -> bool:
    return "" in (reference.scorer, _scorer(marks)) or reference.scorer == _scorer(marks)


def _scorer(marks: Sequence[DatedScore]) -> str:
    return next((mark.scorer for mark in reversed(marks) if mark.scorer), "")


def _has(flagged: DatedScore | Run, flag: str) -> bool:
    """Scorers spell one flag in several ways, so only its letters count."""
    wanted, *given = ("".join(filter(str.isalnum, f.lower())) for f in (flag, *flagged.flags))
    return wanted in given
