"""The dossier: all that is known about an issue, for a person or a model."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import astuple, dataclass
from typing import Literal, TypeAlias

from twogate.base.secrets import mask
from twogate.base.tables import table
from twogate.base.text import code_block, counted, number, one_line
from twogate.base.times import WEEK, iso, iso_date
from twogate.healing.output_checks import start_and_end
from twogate.healing.patch import Patch
from twogate.healing.quoting import inert, quoted, sentence
from twogate.healing.repository import Commit
from twogate.home.feedback.repairs import Repair
from twogate.home.feedback.scores import GOOD_SCORE
from twogate.judge.fleet.history import History
from twogate.judge.fleet.quality import DatedScore, given_scores
from twogate.model.issue import Issue
from twogate.model.runs import EvalResult
from twogate.model.signatures import signature

Proof: TypeAlias = Literal["untested", "ran", "improved"]
PROOFS: dict[Proof, str] = {
    "untested": "This patch is untested: nothing ran what it changes.",
    "ran": "This patch was run and broke nothing, but the run did not show that it helps.",
    "improved": "This patch was run, and did better than the skill without it.",
}

_SHOWN = 5

_ERROR_CHARACTERS = 1500
_RESPONSE_CHARACTERS = 8000
_MOST_COMMITS = 10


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
    scores: tuple[DatedScore, ...]
    failed_evals: tuple[EvalResult, ...]
    commits: tuple[Commit, ...] | None = None  # since `last_good`; None when git cannot say
    response: str = ""
    response_name: str = ""
    output: str = ""  # the latest, of a skill that is not failing
    advice: str = ""  # what to check, where the error itself says little
    url: str = ""  # of the latest failed run, or else the latest run
    excerpts: tuple[tuple[str, list[str]], ...] = ()  # of outputs and logs, each with its title


@dataclass(frozen=True)
class Dossier:
    issue: Issue
    category: str
    skills: tuple[Evidence, ...]
    earlier: tuple[Repair, ...]  # attempts on the same skills


@dataclass(frozen=True)
class Comparison:
    """One thing that was measured on a skill before a patch and after it."""

    skill: str
    what: str
    before: str
    after: str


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
    proof: Proof
    comparisons: tuple[Comparison, ...]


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
    scores = given_scores(history.scores, at)
    good = [score.ts for score in scores if score.value >= GOOD_SCORE]
    last_success = max(successes, default=None)
    latest_evals = {result.name: result for result in history.evals}
    failed_evals = {name: result for name, result in latest_evals.items() if not result.passed}
    if failed_evals:  # then a good score does not show that it did well
        good = [each.ts for each in history.evals if each.passed and each.name in failed_evals]
    return Evidence(
        history.skill,
        finding,
        len(recent),
        failures,
        in_a_row,
        intermittent,
        last_success,
        last_success if in_a_row or not (scores or failed_evals) else max(good, default=None),
        tuple(Counter(signature(error).text for error in errors).most_common(_SHOWN)),
        errors[-1] if errors and signature(errors[-1]).meaningful else "",
        tuple(scores[-_SHOWN:]),
        tuple(failed_evals.values()),
        advice=signature(errors[-1]).advice if errors else "",
        url=next((run.url for run in reversed(every) if run.status == "failed" or not errors), ""),
    )


def render_dossier(dossier: Dossier, at: float, level: int = 1) -> str:
    """With a `level` over 1 it is part of an issue, and quotes no response, output or log."""
    issue, mark = dossier.issue, "#" * level
    blocks = [
        f"{mark} Dossier for {issue.id}",
        f"{sentence(issue.title)} Category: {quoted(dossier.category)}. Gathered at {iso(at)}.",
    ]
    if issue.root_cause:
        blocks.append(f"Cause on file: {sentence(issue.root_cause)}")
    for evidence in dossier.skills:
        blocks += [f"{mark}# {quoted(evidence.skill)}", "\n".join(facts(evidence))]
        if "\n" in evidence.latest_error.strip() or len(evidence.latest_error) > 120:
            error = start_and_end(mask(evidence.latest_error), _ERROR_CHARACTERS)
            blocks += ["The latest error:", code_block(error)]
        if evidence.response_name and level == 1:
            response = start_and_end(mask(evidence.response), _RESPONSE_CHARACTERS)
            blocks.append(f"The response last received ({quoted(evidence.response_name)}):")
            blocks.append(code_block(response))
        if evidence.output and level == 1:
            output = start_and_end(evidence.output, _RESPONSE_CHARACTERS)
            blocks += ["Its latest output:", code_block(output)]
        for title, lines in evidence.excerpts if level == 1 else ():
            blocks += [f"{title}:", "\n".join(f"- {quoted(line)}" for line in lines)]
    described = {evidence.skill for evidence in dossier.skills}
    if more := [name for name in issue.affected_skills if name not in described]:
        blocks.append(f"Also affected: {quoted(', '.join(more))}.")
    if dossier.earlier:
        attempts = (
            f"- {iso_date(r.at)}, {r.issue}, {r.outcome}: {sentence(r.summary)}"
            + " It did not hold." * bool(r.relapse)
            for r in dossier.earlier
        )
        blocks += [f"{mark}# Earlier attempts", "\n".join(attempts)]
    return "\n\n".join(blocks)


def facts(evidence: Evidence) -> list[str]:
    """A Markdown list."""
    lines = [f"- **Runs:** {_runs(evidence)}"]
    if evidence.finding and not evidence.in_a_row:
        lines.append(f"- **Finding:** {sentence(evidence.finding)}")
    lines += [f"- **Error ({n}×):** {quoted(error)}" for error, n in evidence.errors]
    if evidence.advice:
        lines.append(f"- **What to check:** {sentence(evidence.advice)}")
    if evidence.url.startswith("http"):  # a path on this machine is no use in a pull request
        lines.append(f"- **The run:** {quoted(evidence.url)}")
    lines += [f"- **Eval {quoted(e.name)}:** {sentence(e.detail)}" for e in evidence.failed_evals]
    since = (
        "it last did well" if evidence.last_good != evidence.last_success else "its last success"
    )
    title = f"- **Commits since {since}:**" if evidence.last_good else "- **Latest commits:**"
    if evidence.commits is None:
        lines.append(f"{title} not known, without the skill's git history.")
    else:
        lines.append(title if evidence.commits else f"{title} none.")
        commits = evidence.commits[:_MOST_COMMITS]
        lines += [f"  - {c.id}, {iso_date(c.ts)}: {quoted(c.subject)}" for c in commits]
    if evidence.scores:
        lines += ["- **Latest scores:**", *map(_score, evidence.scores)]
    return lines


def comparison_table(comparisons: Sequence[Comparison]) -> str:
    rows = ([inert(one_line(cell, 110)) for cell in astuple(each)] for each in comparisons)
    return "\n".join(table(("Skill", "Check", "Before", "After"), rows))


def _runs(evidence: Evidence) -> str:
    last = evidence.last_success
    success = f"Last success: {iso(last)}." if last else "No success is on record."
    tally = f"{evidence.failures} of the last {counted(evidence.runs, 'run')} failed"
    if not evidence.failures and not evidence.in_a_row:
        return f"{evidence.runs} in the last week, and none failed. {success}"
    if evidence.in_a_row > evidence.failures:  # only the counters saw them
        return f"steady: {counted(evidence.in_a_row, 'failure')} in a row. {success}"
    pattern = "intermittent" if evidence.intermittent or not evidence.in_a_row else "steady"
    in_a_row = f", the last {evidence.in_a_row} in a row" if evidence.in_a_row > 1 else ""
    return f"{pattern}: {tally}{in_a_row}. {success}"


def _score(score: DatedScore) -> str:
    flags = f" ({quoted(', '.join(score.flags))})" if score.flags else ""
    reason = f" {sentence(score.reason)}" if score.reason else ""
    return f"  - {iso_date(score.ts)}: {number(score.value)}/5{flags}.{reason}"
