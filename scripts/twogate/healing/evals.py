"""`evals`: make an eval from a sentence, and run a skill's evals on its recent outputs."""

import re
import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

from twogate.base.errors import InputError
from twogate.base.reading import shown
from twogate.base.secrets import mask
from twogate.base.text import counted, one_line
from twogate.base.times import iso
from twogate.healing.context import HealingContext
from twogate.healing.eval_checks import Check, Eval, checks_from, exact_failure, parse_check
from twogate.healing.eval_file import eval_text, read_eval
from twogate.healing.llm import Model, NoAnswer, Waiting, ask
from twogate.healing.llm.choosing import NO_MODEL
from twogate.healing.llm.prompts import eval_request, judge_request
from twogate.healing.results import Evaluation
from twogate.home.feedback import eval_results
from twogate.home.feedback.eval_results import Verdict
from twogate.home.feedback.kept_outputs import KeptOutput, kept_outputs
from twogate.model.runs import EvalResult

_CHECK_LIMIT_S = 5.0
_NAME_WORDS = 6


@dataclass(frozen=True)
class CheckResult:
    """How one output did. With none of these set, it passed every check."""

    failure: str = ""
    undecided: str = ""  # a model was to judge, and has not
    left_out: bool = False  # there is no model to judge


@dataclass
class EvalRunner:
    skill: str
    model: Model | None
    verdicts: dict[str, Verdict] = field(default_factory=dict)
    undecided: NoAnswer | None = None  # the last time that the model gave no verdict
    waiting: bool = False

    @property
    def trouble(self) -> NoAnswer | None:
        """Why the model cannot be reached. It is then not asked again."""
        return self.undecided if self.undecided and self.undecided.unreachable else None

    def mark(self, spec: Eval, output: str, files: str = "", steps: str = "") -> CheckResult:
        """Check an output, with the `files` and `steps` of its run. Exact checks go first."""
        for check in spec.checks:
            if not check.judged:
                with _time_limit(spec, check):
                    found = exact_failure(check, output)
                    # What an input's result should contain may be in a file that the run wrote.
                    in_a_file = check.kind == "contains" and not exact_failure(check, files)
                    if found and not in_a_file:
                        return CheckResult(f"{check} ({mask(found)})")
        marks = [
            self._judge(check, output, f"{steps}\n{files}".strip())
            for check in spec.checks
            if check.judged
        ]
        return max(marks, key=lambda m: (m.failure, m.undecided, m.left_out), default=CheckResult())

    def _judge(self, check: Check, output: str, work: str) -> CheckResult:
        request = judge_request(self.skill, check.value, output, work)
        if request.id not in self.verdicts:
            if self.model is None:
                return CheckResult(left_out=True)
            if self.trouble:
                return CheckResult(undecided=self.trouble.reason)
            try:
                answer = ask(self.model, request)
            except Waiting:
                self.waiting = True
                return CheckResult(undecided="it awaits your answer")
            except NoAnswer as failure:
                self.undecided = failure
                return CheckResult(undecided=failure.reason)
            reason = one_line(mask(answer["reason"]), 200)
            self.verdicts[request.id] = Verdict(request.id, answer["holds"], reason)
        verdict = self.verdicts[request.id]
        return CheckResult("" if verdict.holds else f"{check} ({verdict.reason.rstrip('.')})")


@contextmanager
def _time_limit(spec: Eval, check: Check) -> Iterator[None]:
    """Stop a check that takes too long, as a regular expression can. Only a signal does that."""
    if not hasattr(signal, "SIGVTALRM") or threading.current_thread() != threading.main_thread():
        yield
        return

    def give_up(*_: object) -> None:
        problem = f"in the eval {spec.name}, '{check}' took over {_CHECK_LIMIT_S:g} s"
        raise InputError(problem, "Simplify the expression.")

    previous = signal.signal(signal.SIGVTALRM, give_up)
    signal.setitimer(signal.ITIMER_VIRTUAL, _CHECK_LIMIT_S)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_VIRTUAL, 0)
        signal.signal(signal.SIGVTALRM, previous)


def add_eval(
    context: HealingContext, skill: str, sentence: str, name: str = ""
) -> tuple[Path, Eval, str] | None:
    """Write an eval. Returns its file, itself and why no model wrote it; None while waiting."""
    sentence = one_line(sentence)
    if not sentence:
        raise InputError("the sentence is empty", 'Write, for example, --add "Under 300 words".')
    name = name or eval_name(sentence)
    path = eval_results.eval_file(context.memory, context.require(skill), name)
    exists = InputError("this eval exists already", "Edit it, or pass another --name.", shown(path))
    if path.exists():
        raise exists
    try:
        checks, note = _checks(context, skill, sentence)
    except Waiting:
        return None
    made = Eval(name, sentence, checks)

    def create(text: str) -> str:
        if text:
            raise exists
        return eval_text(made)

    context.writer.update(path, create)
    return path, made, note


def eval_name(sentence: str) -> str:
    return "-".join(re.findall(r"[^\W_]+", sentence.lower())[:_NAME_WORDS])[:60] or "eval"


def parse_checks(lines: list[str]) -> tuple[Check, ...]:
    """Read checks that a model wrote. Raises ValueError."""
    return tuple(parse_check(one_line(line).removeprefix("- ")) for line in lines)


def _checks(context: HealingContext, skill: str, sentence: str) -> tuple[tuple[Check, ...], str]:
    plain = checks_from(sentence)
    if not any(check.judged for check in plain):
        return plain, ""
    if context.model is None:
        return plain, NO_MODEL
    kept = kept_outputs(context.memory, skill, context.at)
    request = eval_request(context.skill(skill), sentence, kept[-1].text() if kept else "")
    try:
        written = parse_checks(ask(context.model, request)["checks"])
    except NoAnswer as failure:
        return plain, failure.reason
    except ValueError as error:
        return plain, f"of the model's checks, {str(error).rstrip('.')}"
    return (written, "") if written else (plain, "the model gave no checks")


def run_on_outputs(context: HealingContext, skill: str) -> list[Evaluation]:
    """Run the evals that have no prompt. A damaged file stops only its own eval."""
    memory = context.memory
    if not (files := eval_results.eval_files(memory, skill)):
        return []
    # Outputs from before a repair say nothing of the skill as it is now.
    since = context.fleet.restarts.get(skill, 0)
    kept = [output for output in kept_outputs(memory, skill, context.at) if output.ts > since]
    runner = EvalRunner(skill, context.model, eval_results.read_verdicts(memory, skill))
    evaluations = []
    for path in files:
        try:
            if eval_results.status_of(path) == "accepted" and not (spec := read_eval(path)).prompt:
                evaluations.append(_evaluate(runner, spec, kept))
        except InputError as error:
            evaluations.append(Evaluation(skill, path.stem, "error", str(error)))
    latest = {result.name: result for result in eval_results.read_results(memory, skill)}
    results = [
        EvalResult(skill, context.at, done.name, done.outcome == "passed", done.detail)
        for done in evaluations
        if done.outcome in ("passed", "failed")
    ]
    news = [r for r in results if not _repeats(r, latest.get(r.name), kept[-1])]
    eval_results.save_verdicts(memory, skill, runner.verdicts, context.writer)
    eval_results.append_results(memory, skill, news, context.writer)
    return evaluations


def _repeats(result: EvalResult, last: EvalResult | None, newest: KeptOutput) -> bool:
    return bool(last and last.ts >= newest.ts and last.passed == result.passed)


def _evaluate(runner: EvalRunner, spec: Eval, kept: list[KeptOutput]) -> Evaluation:
    def done(outcome: str, detail: str) -> Evaluation:
        unreachable = outcome == "undecided" and runner.trouble is not None
        return Evaluation(runner.skill, spec.name, outcome, detail, unreachable)

    if not kept:
        return done("undecided", "there is no output to run it on yet; `twogate score` keeps them")
    marks = [(output.ts, runner.mark(spec, output.text())) for output in kept[-spec.outputs :]]
    failures = [(ts, mark.failure) for ts, mark in marks if mark.failure]
    undecided = [mark.undecided for _, mark in marks if mark.undecided]
    passed, total = len(marks) - len(failures) - len(undecided), len(marks)
    left_out = any(mark.left_out for _, mark in marks)
    tally = f"{passed} of {counted(total, 'output')} passed"
    if not spec.passes(total - len(failures), total):
        ts, failure = failures[-1]
        example = f"The output of {iso(ts)} fails the check {failure}"
        return done("failed", f"{tally}, under {spec.share:.0%}. {example}")
    if not spec.passes(passed, total):
        return done(
            "undecided", f"{len(undecided)} of {total} could not be judged: {undecided[-1]}"
        )
    if left_out and all(check.judged for check in spec.checks):
        return done("undecided", f"its checks are all judged, and {NO_MODEL}")
    return done("passed", tally + "; judged checks were left out, with no model" * left_out)
