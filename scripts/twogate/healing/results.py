"""What `score`, `evals` and `repair` did, for a person and as JSON."""

import json
from collections.abc import Sequence
from dataclasses import asdict, astuple, dataclass
from typing import Any, Literal, TypeAlias

from twogate.base.secrets import mask
from twogate.base.tables import table
from twogate.base.text import code_block, code_span, number, one_line
from twogate.base.times import iso
from twogate.healing.eval_checks import Eval
from twogate.healing.quoting import inert, quoted, sentence
from twogate.model.runs import Score

Proof: TypeAlias = Literal["untested", "ran", "improved"]
PROOFS: dict[Proof, str] = {
    "untested": "This patch is untested: some or all of what it changes was never run.",
    "ran": "This patch was run and broke nothing, but the run did not show that it helps.",
    "improved": "This patch was run, and did better than the skill without it.",
}


@dataclass(frozen=True)
class Scoring:
    skill: str
    outcome: str  # scored, unscored, skipped, waiting or error
    score: Score | None = None
    why: str = ""  # there is no score
    note: str = ""
    unreachable: bool = False


@dataclass(frozen=True)
class PassRate:
    passed: int
    runs: int
    low: float  # the 95% interval of the true rate
    high: float

    def __str__(self) -> str:
        share = f"{self.passed / self.runs:.0%}; 95% interval {self.low:.0%} to {self.high:.0%}"
        return f"{self.passed} of {self.runs} runs ({share})"


@dataclass(frozen=True)
class Evaluation:
    skill: str
    name: str
    outcome: str  # passed, failed, undecided or error
    detail: str
    unreachable: bool = False
    # The rest are only for evals with inputs.
    rate: PassRate | None = None
    without_skill: PassRate | None = None
    by_input: tuple[tuple[str, int, int], ...] = ()  # runs passed with the skill, and without
    version: str = ""  # a hash of the skill, its evals and the command
    ts: str = ""


@dataclass(frozen=True)
class Draft:
    """An eval or a rubric that twogate wrote, or tried to write."""

    skill: str
    name: str  # an eval's, or "rubric"; empty when none was written
    outcome: str  # drafted, proposed (by an earlier run), accepted, rejected, none or error
    detail: str
    file: str = ""
    lines: tuple[str, ...] = ()  # its checks or criteria, then the evidence for it
    unreachable: bool = False


@dataclass(frozen=True)
class Comparison:
    """One thing that was measured on a skill before a patch and after it."""

    skill: str
    what: str
    before: str
    after: str


@dataclass(frozen=True)
class Step:
    """What was done about one issue."""

    issue: str
    skills: tuple[str, ...]
    category: str
    outcome: str  # one of repair.OUTCOMES, or: waiting, relapsed, proposed (in a dry run), error
    detail: str
    url: str = ""
    branch: str = ""
    file: str = ""  # the dossier, or the description of the pull request
    diff: str = ""
    proof: str = ""  # of a patch: untested, ran or improved
    comparisons: tuple[Comparison, ...] = ()
    unreachable: bool = False


def scoring_line(scoring: Scoring) -> str:
    score, lead = scoring.score, f"- **{quoted(scoring.skill)}:**"
    if score is None or score.score is None:
        return f"{lead} {scoring.outcome}: {sentence(scoring.why)}"
    flags = f" Flags: {quoted(', '.join(score.flags))}." if score.flags else ""
    by = f"by {quoted(score.scorer)}" if score.scorer else "with no model needed"
    note = f" {quoted(scoring.note)}" if scoring.note else ""
    return f"{lead} {number(score.score)}/5, {by}. {sentence(score.reason)}{flags}{note}"


def scoring_json(scoring: Scoring) -> dict[str, Any]:
    score = scoring.score
    return {
        "skill": scoring.skill,
        "outcome": scoring.outcome,
        "score": score.score if score else None,
        "reason": mask(scoring.why or (score.reason if score else "")),
        "flags": score.flags if score else (),
        "scorer": score.scorer if score else "",
        "at": iso(score.ts) if score else None,
        "note": scoring.note,
    }


def new_eval_lines(made: Eval, file: str) -> list[str]:
    checks = code_block("\n".join(map(str, made.checks)))
    return [f"The eval is {quoted(file)}, yours to edit. It checks:", "", checks, ""]


def evaluation_line(done: Evaluation) -> str:
    name = " / ".join(filter(None, (done.skill, done.name)))
    line = f"- **{quoted(name)}:** {done.outcome}: {sentence(done.detail)}"
    rows = ([inert(str(cell)) for cell in row] for row in done.by_input)
    tallies = "\n".join(table(("Input", "Runs passed", "Without the skill"), rows))
    return f"{line}\n\n{tallies}\n" if done.by_input else line


def evaluation_json(done: Evaluation) -> dict[str, Any]:
    measured = {
        k: v for k, v in asdict(done).items() if v and k in ("rate", "without_skill", "by_input")
    }
    named = {"skill": done.skill, "eval": done.name, "outcome": done.outcome}
    return {**named, "detail": mask(done.detail), **measured}


def draft_lines(draft: Draft) -> str:
    name = " / ".join(filter(None, (draft.skill, draft.name)))
    outcome = "no draft" if draft.outcome == "none" else draft.outcome
    text = f"- **{quoted(name)}:** {outcome}: {sentence(draft.detail)}"
    text += f" See {code_span(one_line(draft.file))}." if draft.file else ""
    lines = "\n".join(one_line(mask(line)) for line in draft.lines)
    return f"{text}\n\n{code_block(lines)}\n" if lines else text


def comparison_table(comparisons: Sequence[Comparison]) -> str:
    rows = ([one_line(inert(cell), 110) for cell in astuple(each)] for each in comparisons)
    return "\n".join(table(("Skill", "Check", "Before", "After"), rows))


def step_lines(step: Step) -> str:
    about = quoted(f"{', '.join(step.skills[:5])}; {step.category}")
    text = f"- **{quoted(step.issue)}** ({about}), {step.outcome}: {sentence(step.detail)}"
    if step.file:
        text += f" See {quoted(step.file)}."
    blocks = [text, comparison_table(step.comparisons), step.diff and code_block(step.diff, "diff")]
    return "\n\n".join(filter(None, blocks)) + "\n" * bool(step.diff)


def result_json(result: Step | Draft) -> dict[str, Any]:
    fields = asdict(result) | {"detail": mask(result.detail)}
    del fields["unreachable"]
    return fields


def requests_text(requests: Sequence[dict[str, Any]]) -> str:
    """The requests as Markdown, for the agent that does the model's part."""
    blocks = []
    for request in requests:
        blocks += [f"## Request {request['id']}", request["instructions"]]
        blocks += [code_block(request["material"]), "The answer must fit:"]
        blocks.append(code_block(json.dumps(request["schema"]), "json"))
    outline = json.dumps({request["id"]: {} for request in requests})
    closing = (
        f"Put each answer under its id in one JSON object, `{outline}`, beside any that you gave "
        "before. Then run the same command with `--answers FILE`."
    )
    return "\n\n".join([*blocks, closing])
