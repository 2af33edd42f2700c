"""The evidence about an issue, and a checked patch with what was and was not tried."""

from collections import Counter
from dataclasses import dataclass

from twogate.analysis.fleet.history import History
from twogate.analysis.fleet.quality import Mark, marks_until
from twogate.analysis.fleet.signatures import signature
from twogate.analysis.healing.patches import Patch
from twogate.analysis.healing.repair import Repair
from twogate.analysis.issue import Issue
from twogate.model import EvalResult
from twogate.times import WEEK

_SHOWN = 5
_GOOD_SCORE = 4


@dataclass(frozen=True)
class Commit:
    id: str
    ts: float
    subject: str
    files: tuple[str, ...] = ()


@dataclass(frozen=True)
class Evidence:
    skill: str
    finding: str  # the check's own words
    runs: int  # in the last week
    failures: int
    in_a_row: int
    intermittent: bool
    last_success: float | None
    last_good: float | None  # when it last both ran and, if it is scored, scored well
    errors: tuple[tuple[str, int], ...]  # signatures, commonest first
    latest_error: str  # empty unless it is fit to show
    scores: tuple[Mark, ...]
    failed_evals: tuple[EvalResult, ...]
    commits: tuple[Commit, ...] | None = None  # since `last_good`; None when git cannot say
    response: str = ""
    response_name: str = ""
    output: str = ""  # the latest, of a skill that is not failing


@dataclass(frozen=True)
class Dossier:
    issue: Issue
    category: str
    skills: tuple[Evidence, ...]
    earlier: tuple[Repair, ...]  # attempts on the same skills


@dataclass(frozen=True)
class Proposal:
    patch: Patch
    skills: tuple[str, ...]  # those that it repairs
    summary: str
    diagnosis: str
    risk: str  # in the author's words
    author: str
    passed: tuple[str, ...]
    untried: tuple[str, ...]
    commands: tuple[str, ...]  # with which a reviewer can try it
    shared: bool  # it changes a file that other skills read


def evidence_of(history: History, finding: str, at: float) -> Evidence:
    every = history.outcomes
    failed = [run.status == "failed" for run in every]
    in_a_row = failed[::-1].index(False) if False in failed else len(failed)
    # A weekly skill's failures in a row reach back further than a week.
    count = max(sum(run.ts > at - WEEK for run in every), in_a_row)
    recent = every[len(every) - count :]
    errors = [run.error for run in recent if run.status == "failed"]
    failures, intermittent = len(errors), len(errors) > in_a_row + 1
    successes = [run.ts for run in every if run.status == "success"]
    if in_a_row and history.counters and not history.complete:
        in_a_row = max(in_a_row, history.counters.consecutive_failures or 0)
    scores = marks_until(history.scores, at)
    good = [score.ts for score in scores if score.value >= _GOOD_SCORE]
    last_success = max(successes, default=None)
    latest_evals = {result.name: result for result in history.evals}
    return Evidence(
        history.skill,
        finding,
        len(recent),
        failures,
        in_a_row,
        intermittent,
        last_success,
        last_success if in_a_row or not scores else max(good, default=None),
        tuple(Counter(signature(error).text for error in errors).most_common(_SHOWN)),
        errors[-1] if errors and signature(errors[-1]).meaningful else "",
        tuple(scores[-_SHOWN:]),
        tuple(result for result in latest_evals.values() if not result.passed),
    )
