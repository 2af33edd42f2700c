"""What a skill's scores, flags and evals say of its output."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import islice, takewhile
from math import inf, sqrt
from typing import Any, NamedTuple

from twogate.base.text import one_line
from twogate.base.times import just_before
from twogate.judge.fleet.history import SCORING_LAG_S, between, count_until, histories
from twogate.judge.fleet.shifts import latest_shifts
from twogate.judge.fleet.summary import EVER, SkillSummary
from twogate.model.baseline import ScoreReference
from twogate.model.report import Anomaly, Report, Severity
from twogate.model.runs import EvalResult, Fleet, Run, Score
from twogate.model.skill_limits import SkillLimits

_SMALLEST_REFERENCE = 10
_SMALLEST_SPREAD = 0.5  # whole-number scores that never varied will still do so one day
_RECOVERY_SCORES = 5


class DatedScore(NamedTuple):
    """A score that was really given."""

    ts: float
    value: float
    flags: tuple[str, ...]
    reason: str
    scorer: str


def given_scores(scores: Sequence[Score], at: float) -> list[DatedScore]:
    given = between(scores, EVER, at)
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
    """One skill's scores as they stood at `summary.at`."""

    def __init__(self, summary: SkillSummary) -> None:
        self.summary, self.limits = summary, summary.limits
        history, at = summary.history, summary.at
        self._given = count_until(history.scores, at)
        self._all = history.remembered(
            ("given", self._given), lambda: given_scores(history.scores, at)
        )
        # Scores that stopped long before the latest output say nothing of it.
        newest = summary.last_success.ts if summary.last_success else EVER
        current = self._all and newest - self._all[-1].ts < self.limits.recent_s
        self.marks = between(self._all, summary.restarted, at) if current else []

    @property
    def recent(self) -> Sequence[DatedScore]:
        """The recent scores; for a rare skill, as many as it takes to judge their mean."""
        after = self.summary.at - self.limits.recent_s
        count = len(self.marks) - count_until(self.marks, after)
        return self.marks[-max(count, round(self.limits.degraded_scores), 1) :]

    def low_mean(self, severity: Severity) -> Anomaly | None:
        """Its recent scores average too little for a finding or, at low severity, a WARNING."""
        marks, limits = self.recent, self.limits
        limit, needed = (
            (limits.warning_score, 1)
            if severity == "low"
            else (limits.degraded_score, limits.degraded_scores)
        )
        if not marks or len(marks) < needed or mean(marks) >= limit:
            return None
        start = next(mark.ts for mark in marks if mark.value < limit)
        return self._lapse("mean-score", start, severity, mean=mean(marks), runs=len(marks))

    def lapses(self) -> list[Anomaly]:
        """The findings of its evals, scores and flags, the most telling first."""
        found = [self._failed_evals(), self._trend(), self._poor_latest(), self._repeated_flag()]
        return [lapse for lapse in found if lapse]

    def failed_evals(self) -> list[EvalResult]:
        summary = self.summary
        newest = summary.last_success.ts - SCORING_LAG_S if summary.last_success else summary.at
        after = max(summary.restarted, min(summary.at - self.limits.recent_s, newest))
        latest = {r.name: r for r in between(summary.history.evals, after, summary.at)}
        return [result for result in latest.values() if not result.passed]

    def scorer_stopped(self) -> bool:
        """Whether a skill that used to be scored, or whose scoring fails, now goes without."""
        summary, scores = self.summary, self.summary.history.scores
        failed = takewhile(lambda score: score.score is None, reversed(scores[: self._given]))
        unscored = len(list(failed))
        if self._all and summary.last_success and not summary.is_idle:
            span = self._all[-1].ts + SCORING_LAG_S, summary.last_success.ts
            runs = between(summary.history.outcomes, *span)
            unscored = max(unscored, sum(run.status == "success" for run in runs))
            failed_since = summary.last_failure and summary.last_failure.ts > span[0]
            if summary.cron and not summary.history.complete and not failed_since:
                slots = islice(summary.cron.slots(*span), round(self.limits.unscored_runs))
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
        recent = self.summary.at - comparable[0].ts < self.limits.recent_s
        return (self._all[-len(comparable) - 1].scorer, first) if recent else None

    def _failed_evals(self) -> Anomaly | None:
        if not (failed := self.failed_evals()):
            return None
        first, summary = failed[0], self.summary
        results = between(summary.history.evals, summary.restarted, summary.at)
        own = (result for result in reversed(results) if result.name == first.name)
        *_, start = (result.ts for result in takewhile(lambda result: not result.passed, own))
        poor = self._poor_latest()  # an eval is often written only once the scores have fallen
        return self._lapse(
            "eval",
            min(start, poor.start) if poor else start,
            name=first.name,
            more=len(failed) - 1 or None,
            latest=first.ts,
            quote=one_line(first.detail, 240).rstrip("."),
        )

    def _trend(self) -> Anomaly | None:
        """A drift or else a fall: where both hold, they say the same."""
        if not self.marks:
            return None
        summary, limits, marks = self.summary, self.limits, by_latest_scorer(self._all)
        reference = summary.rules.score_references.get(summary.skill)
        if not (reference and reference.until <= summary.at and _still_applies(reference, marks)):
            reference = learn_reference(marks, limits)
        since_restart = between(marks, summary.restarted, summary.at)
        if reference and (slid := _drifted(since_restart, reference, limits)):
            seen = {"mean": mean(slid), "reference": reference.mean, "scores": reference.scores}
            return self._lapse("drift", slid[0].ts, "medium", runs=len(slid), **seen)
        runs = max(4, round(limits.score_fall_runs))
        for fall in latest_shifts(
            [mark.value for mark in marks[-3 * runs :]], False, runs, 2 * runs
        ):
            start = marks[-fall.runs_after].ts
            if (
                -fall.rise > limits.score_fall
                and fall.runs_after >= runs // 2
                and start > summary.restarted
            ):
                return self._lapse("fall", start, "medium", **fall._asdict())
        return None

    def _poor_latest(self) -> Anomaly | None:
        success = self.summary.last_success
        if not self.marks or (latest := self.marks[-1]).value > self.limits.poor_score:
            return None
        on_a_run = between(self.summary.history.outcomes, just_before(latest.ts), latest.ts)
        if success and success.ts > latest.ts + (0 if on_a_run else SCORING_LAG_S):
            return None
        poor = list(takewhile(lambda m: m.value <= self.limits.poor_score, reversed(self.marks)))
        reason = one_line(latest.reason, 120).rstrip(".")
        return self._lapse("latest", poor[-1].ts, score=latest.value, quote=reason)

    def _repeated_flag(self) -> Anomaly | None:
        flagged: Sequence[DatedScore | Run] = self.marks
        if not self._all and self.summary.last and self.summary.last.flags:
            flagged = [run for run in self.summary.runs_within(inf) if run.status == "success"]
        for flag in flagged[-1].flags if flagged else ():
            without = (i for i in reversed(range(len(flagged))) if not _has(flagged[i], flag))
            running = flagged[next(without, -1) + 1 :]
            if len(running) >= self.limits.repeated_flags:
                return self._lapse(
                    "flag", running[0].ts, flag=one_line(flag, 40), runs=len(running)
                )
        return None

    def _lapse(
        self, rule: str, start: float, severity: Severity = "medium", **seen: Any
    ) -> Anomaly:
        lapse = self.summary.anomaly("quality", rule, start, severity, **seen)
        return replace(lapse, category="quality-regression")


def poor_output(report: Report) -> list[Anomaly]:
    """The findings of poor quality, and those that a more severe trouble of the skill leads."""
    troubles = ((found, *found.companions) for found in report.findings)
    poor = (next((each for each in own if each.kind == "quality"), None) for own in troubles)
    return list(filter(None, poor))


def _drifted(
    marks: Sequence[DatedScore], reference: ScoreReference, limits: SkillLimits
) -> Sequence[DatedScore]:
    """The scores that have drifted under the reference, by a cumulative sum of their shortfall,
    which a slow slide cannot dodge. Empty if they have not."""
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
        latest = later[max(0, index + 1 - _RECOVERY_SCORES) : index + 1] if drifting else ()
        if not shortfall or (drifting and mean(latest) >= reference.mean - limits.drift_slack / 2):
            shortfall, first, drifting = 0.0, index + 1, False
    return later[first:] if drifting else ()


def learn_reference(marks: Sequence[DatedScore], limits: SkillLimits) -> ScoreReference | None:
    """The reference of the earliest scores; of at most half, so that the rest can be judged."""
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
    """Whether it has the flag in any spelling: only the letters count."""
    wanted, *given = ("".join(filter(str.isalnum, f.lower())) for f in (flag, *flagged.flags))
    return wanted in given
