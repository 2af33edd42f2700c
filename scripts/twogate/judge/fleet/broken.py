"""Green but broken: runs that count as successes, with evidence that they did not do their job."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from math import log

from twogate.base.text import mask_tokens, one_line
from twogate.base.times import DAY
from twogate.judge.fleet.history import between, count_until
from twogate.judge.fleet.log_lines import TROUBLES, Trouble, telling_line
from twogate.judge.fleet.replay import Rise, Sample, Source, Usual, rise_at
from twogate.judge.fleet.summary import SIGNS, SkillSummary
from twogate.model.report import Anomaly
from twogate.model.runs import LogEntry, Run
from twogate.model.signatures import FIX_CONFIG, hosts_in, signature

NOT_DELIVERED, SOME_CREDENTIAL = "result not delivered", "a credential was refused"
_FEWEST_USUAL = 3  # runs that say what share is usual
_FEWEST_BAD, _LEAST_SHARE, _ENOUGH = 3, 0.25, 5
_MOST, _NEARLY_ALL = 0.5, 0.9
_SURPRISE = log(1000)  # chance would explain it once in a thousand times
_LATEST_RUNS, _ENTRIES_SEARCHED = 6, 30
_SECRET_NAME = re.compile(r"\b[A-Z][A-Z0-9_]{1,60}_(?:KEY|TOKEN|PAT)\b")


@dataclass(frozen=True)
class _RisenShare:
    """The share of calls, or of runs, that went badly is several times what it was."""

    factor: float
    prior: int  # a skill that has never had a bad one may still have one in this many
    nearly_all: bool  # whether nearly all going badly is a finding, whatever is usual
    judged = 10

    def can_judge(self, sample: Sample, usual: Usual) -> bool:
        return True

    def opened(self, latest: Sequence[Sample], usual: Usual) -> Rise | None:
        if latest[-1].amount < _LEAST_SHARE * latest[-1].out_of:
            return None
        bad, count = sum(each.amount for each in latest), sum(each.out_of for each in latest)
        usual_bad, usual_count = usual.amount, usual.out_of
        for runs_before, first in enumerate(latest, len(usual)):
            known = usual_bad / usual_count if runs_before >= _FEWEST_USUAL else None
            expected = max((usual_bad + 1) / (usual_count + self.prior), known or 0)
            share = min(bad / count, *(s.amount / s.out_of for s in (first, latest[-1])))
            risen = known is not None and bad >= _FEWEST_BAD and share >= self._bar(expected)
            if (risen and _is_unlikely(bad, count, expected)) or (
                self.nearly_all and count >= _ENOUGH and share >= _NEARLY_ALL
            ):
                return Rise(first.ts, known)
            bad, count = bad - first.amount, count - first.out_of
            usual_bad, usual_count = usual_bad + first.amount, usual_count + first.out_of
        return None

    def has_ended(self, latest: Sequence[Sample], rise: Rise) -> bool:
        bad = count = 0.0
        for sample in reversed(latest):
            bad, count = bad + sample.amount, count + sample.out_of
            if count >= _ENOUGH:
                break
        return bad / count < self._bar(rise.usual or 0)

    def _bar(self, expected: float) -> float:
        return min(max(_LEAST_SHARE, min(self.factor * expected, (1 + expected) / 2)), _NEARLY_ALL)


def _is_unlikely(bad: float, count: float, expected: float) -> bool:
    """By the Chernoff bound on a binomial tail, which errs towards "likely"."""
    if (share := bad / count) <= expected:
        return False
    surprise = bad * log(share / expected)
    if share < 1:
        surprise += (count - bad) * log((1 - share) / (1 - expected))
    return surprise >= _SURPRISE


def breakages(summary: SkillSummary) -> Iterator[Anomaly | None]:
    said = {
        streak[0][1]: (kind, streak)
        for kind in TROUBLES[::-1]
        if (streak := _streak(summary, kind))
    }
    yield from (_said_so(summary, *each) for each in reversed(said.values()))
    yield _tool_errors(summary)


def broken_runs(summary: SkillSummary) -> int:
    """How many of its latest runs in a row told of one trouble in their own words."""
    return max(len(_streak(summary, trouble)) for trouble in TROUBLES)


def tool_samples(runs: Sequence[Run]) -> list[Sample]:
    """Of the runs that did not fail, and whose tool calls were counted."""
    return [
        Sample(run.ts, run.tool_errors, run.tool_calls)
        for run in runs
        if run.tool_calls and run.tool_errors is not None and run.status != "failed"
    ]


def tools_mostly_fail(summary: SkillSummary) -> Anomaly | None:
    """A WARNING for when that is usual for it, and so no finding."""
    latest = summary.history.outcomes[max(0, summary.known - _LATEST_RUNS) : summary.known]
    runs = [sample for sample in tool_samples(latest) if sample.ts > summary.restarted]
    errors, calls = sum(each.amount for each in runs), sum(each.out_of for each in runs)
    if calls < _ENOUGH or min(errors / calls, runs[-1].amount / runs[-1].out_of) < _MOST:
        return None
    seen = {"errors": errors, "calls": calls, "share": errors / calls, "runs": len(runs)}
    return summary.anomaly("broken", "tool-errors", runs[0].ts, "low", **seen)


def corrections(summary: SkillSummary) -> Anomaly | None:
    """A rise in the runs that the person interrupted, refused a tool call in, or ran again."""
    if not corrected_runs(summary):
        return None
    source = Source("corrections", summary.history.runs, _correction_samples, _LEAST_SHARE / 2)
    test = _RisenShare(summary.limits.tool_error_factor, _ENOUGH, nearly_all=False)
    if not (found := _standing(summary, source, test, summary.accepted("corrected_runs"))):
        return None
    rise, risen = found
    signs = summary.tally(rise.start - 1).signs
    return summary.anomaly(
        "quality",
        "corrections",
        rise.start,
        "medium",
        corrected=sum(sample.amount for sample in risen),
        runs=len(risen),
        usual=rise.usual,
        **{sign: signs[sign] or None for sign in SIGNS},
    )


def corrected_runs(summary: SkillSummary) -> int:
    """In how many of its last ten runs the person stepped in."""
    stop = count_until(summary.history.runs, summary.at)
    return sum(map(_was_corrected, summary.history.runs[max(0, stop - _RisenShare.judged) : stop]))


def _correction_samples(runs: Sequence[Run]) -> list[Sample]:
    return [Sample(run.ts, _was_corrected(run)) for run in runs]


def _was_corrected(run: Run) -> bool:
    return run.interrupted or run.run_again or run.refused_calls > 0


def _standing(
    summary: SkillSummary, source: Source, test: _RisenShare, accepted: float
) -> tuple[Rise, Sequence[Sample]] | None:
    """The rise at this moment, unless nothing has run since a repair."""
    found = rise_at(summary.history, source, test, accepted, summary.at)
    return found if found and found[1][-1].ts > summary.restarted else None


def _tool_errors(summary: SkillSummary) -> Anomaly | None:
    accepted = summary.accepted("tool_error_rate")
    test = _RisenShare(summary.limits.tool_error_factor, 20, nearly_all=not accepted)
    source = Source("tools", summary.history.outcomes, tool_samples, _LEAST_SHARE / 2)
    if not (found := _standing(summary, source, test, accepted)):
        return None
    rise, risen = found
    errors, calls = sum(each.amount for each in risen), sum(each.out_of for each in risen)
    latest = between(summary.history.outcomes, rise.start - 1, risen[-1].ts)[-1]
    seen = {"errors": errors, "calls": calls, "share": errors / calls, "runs": len(risen)}
    return summary.anomaly(
        "broken",
        "tool-errors",
        rise.start,
        "medium",
        **seen,
        usual=rise.usual,
        quote=_quotable(latest.error),
    )


def _said_so(
    summary: SkillSummary, trouble: Trouble, streak: Sequence[tuple[LogEntry, str]]
) -> Anomaly | None:
    if trouble == "refused" and len(streak) < summary.limits.refused_runs:
        return None  # a skill often has another source to fall back on
    (latest, line), start = streak[0], streak[-1][0].ts
    found = summary.anomaly(
        "broken", trouble, start, runs=len(streak), quote=_quotable(line), where=latest.where
    )
    if trouble == "undelivered":
        return replace(found, cause=NOT_DELIVERED, action=FIX_CONFIG, category="config")
    if trouble == "refused":
        named = [*_SECRET_NAME.findall(line), *hosts_in(line)]
        cause = f"credential refused: {named[0]}" if named else SOME_CREDENTIAL
        return replace(found, cause=cause, action=FIX_CONFIG, category="missing-secret")
    if "_NO_CONFIG" in line:
        return replace(found, action=FIX_CONFIG, category="config")
    return replace(found, action=signature(line).action, category=signature(line).category)


def _streak(summary: SkillSummary, trouble: Trouble) -> list[tuple[LogEntry, str]]:
    """The latest entries that all tell of the trouble, newest first, each with its line."""
    entries, success = summary.history.log, summary.last_success
    stop = count_until(entries, summary.at)
    # A success on a later day that left no entry is taken to have had no trouble.
    if not stop or not success or entries[stop - 1].ts // DAY < success.ts // DAY:
        return []
    streak = []
    for entry in reversed(entries[max(0, stop - _ENTRIES_SEARCHED) : stop]):
        if entry.ts <= summary.restarted or not (line := telling_line(entry.text, trouble)):
            break
        streak.append((entry, line))
    return streak


def _quotable(line: str) -> str:
    return one_line(mask_tokens(line.replace("**", "").replace("`", "")).lstrip("-* "), 120)
