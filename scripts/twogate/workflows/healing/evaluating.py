"""`evals`: make an eval from a sentence, and run a skill's evals on its recent outputs."""

import re
from pathlib import Path

from twogate.analysis.healing.checks import Check, Eval, parse_check
from twogate.analysis.healing.results import Evaluation
from twogate.analysis.healing.sentences import checks_from
from twogate.documents import eval_results
from twogate.documents.evals import eval_text, read_eval
from twogate.documents.kept_outputs import KeptOutput, kept_outputs
from twogate.errors import InputError
from twogate.llm import NoAnswer, ask
from twogate.llm.agent import Waiting
from twogate.llm.choosing import NO_MODEL
from twogate.llm.requests import eval_request
from twogate.model import EvalResult
from twogate.system.reading import shown
from twogate.text import counted, one_line
from twogate.times import iso
from twogate.workflows.healing.examiner import Examiner
from twogate.workflows.healing.workshop import Workshop

_NAME_WORDS = 6


def add_eval(
    workshop: Workshop, skill: str, sentence: str, name: str = ""
) -> tuple[Path, Eval, str] | None:
    """Its file, the eval, and why no model wrote it. None while the agent has yet to answer."""
    sentence = one_line(sentence)
    if not sentence:
        raise InputError("the sentence is empty", 'Write, for example, --add "Under 300 words".')
    name = name or "-".join(re.findall(r"[^\W_]+", sentence.lower())[:_NAME_WORDS])[:60] or "eval"
    path = eval_results.eval_file(workshop.memory, workshop.require(skill), name)
    exists = InputError("this eval exists already", "Edit it, or pass another --name.", shown(path))
    if path.exists():
        raise exists
    try:
        checks, note = _checks(workshop, skill, sentence)
    except Waiting:
        return None
    made = Eval(name, sentence, checks)

    def create(text: str) -> str:
        if text:
            raise exists
        return eval_text(made)

    workshop.writer.update(path, create)
    return path, made, note


def run_evals(workshop: Workshop, only: str = "") -> list[Evaluation]:
    """One damaged file stops only its own eval, or its own skill."""
    skills = [workshop.require(only)] if only else workshop.names()
    evaluations = []
    for skill in skills:
        try:
            evaluations += _run_skill(workshop, skill)
        except InputError as error:
            evaluations.append(Evaluation(skill, "", "error", str(error)))
    return evaluations


def _checks(workshop: Workshop, skill: str, sentence: str) -> tuple[tuple[Check, ...], str]:
    plain = checks_from(sentence)
    if not any(check.judged for check in plain):
        return plain, ""
    if workshop.model is None:
        return plain, NO_MODEL
    kept = kept_outputs(workshop.memory, skill, workshop.at)
    request = eval_request(workshop.skill(skill), sentence, kept[-1].text() if kept else "")
    try:
        lines = ask(workshop.model, request)["checks"]
        written = tuple(parse_check(one_line(line).removeprefix("- ")) for line in lines)
    except NoAnswer as failure:
        return plain, failure.reason
    except ValueError as error:
        return plain, f"of the model's checks, {str(error).rstrip('.')}"
    return (written, "") if written else (plain, "the model gave no checks")


def _run_skill(workshop: Workshop, skill: str) -> list[Evaluation]:
    memory = workshop.memory
    if not (files := eval_results.eval_files(memory, skill)):
        return []
    # Outputs from before a repair say nothing of the skill as it is now.
    since = workshop.fleet.restarts.get(skill, 0)
    kept = [output for output in kept_outputs(memory, skill, workshop.at) if output.ts > since]
    examiner = Examiner(skill, workshop.model, eval_results.read_verdicts(memory, skill))
    evaluations = []
    for path in files:
        try:
            evaluations.append(_evaluate(examiner, read_eval(path), kept))
        except InputError as error:
            evaluations.append(Evaluation(skill, path.stem, "error", str(error)))
    latest = {result.name: result for result in eval_results.read_results(memory, skill)}
    results = [
        EvalResult(skill, workshop.at, done.name, done.outcome == "passed", done.detail)
        for done in evaluations
        if done.outcome in ("passed", "failed")
    ]
    news = [r for r in results if not _repeats(r, latest.get(r.name), kept[-1])]
    eval_results.save_verdicts(memory, skill, examiner.verdicts, workshop.writer)
    eval_results.append_results(memory, skill, news, workshop.writer)
    return evaluations


def _repeats(result: EvalResult, last: EvalResult | None, newest: KeptOutput) -> bool:
    return bool(last and last.ts >= newest.ts and last.passed == result.passed)


def _evaluate(examiner: Examiner, spec: Eval, kept: list[KeptOutput]) -> Evaluation:
    def done(outcome: str, detail: str) -> Evaluation:
        unreachable = outcome == "undecided" and examiner.trouble is not None
        return Evaluation(examiner.skill, spec.name, outcome, detail, unreachable)

    if not kept:
        return done("undecided", "there is no output to run it on yet; `twogate score` keeps them")
    marks = [(output.ts, examiner.mark(spec, output.text())) for output in kept[-spec.outputs :]]
    failures = [(ts, mark.failure) for ts, mark in marks if mark.failure]
    undecided = [mark.undecided for _, mark in marks if mark.undecided]
    passed, total = len(marks) - len(failures) - len(undecided), len(marks)
    left_out = any(mark.left_out for _, mark in marks)
    tally = f"{passed} of {counted(total, 'output')} passed"
    if not spec.passes(total - len(failures), total):
        ts, failure = failures[-1]
        fell = f"{failure}, at {iso(ts)}"
        return done("failed", f"{tally}, under {spec.share:.0%}. Failed {fell}")
    if not spec.passes(passed, total):
        return done(
            "undecided", f"{len(undecided)} of {total} could not be judged: {undecided[-1]}"
        )
    if left_out and all(check.judged for check in spec.checks):
        return done("undecided", f"its checks are all judged, and {NO_MODEL}")
    return done("passed", tally + "; judged checks were left out, with no model" * left_out)
