"""Trying a patch: the skill's own test, then the skill itself before and after, with its evals."""

import os
import shlex
from collections.abc import Mapping
from dataclasses import dataclass, field, replace

from twogate.base.errors import InputError
from twogate.base.text import counted, number
from twogate.healing.dossier import Comparison, Proof
from twogate.healing.eval_checks import Eval
from twogate.healing.eval_file import read_eval
from twogate.healing.evals import CheckResult, EvalRunner
from twogate.healing.llm import NoAnswer, ask
from twogate.healing.llm.agent import Agent, Waiting
from twogate.healing.llm.prompts import rehearsal_request
from twogate.healing.output_checks import faults
from twogate.healing.patch import Patch, Refused
from twogate.healing.score import grade
from twogate.healing.scratch import RESPONSE, PatchedSkill, Runner, SkillRun, last_words
from twogate.healing.skill_file import SKILL_FILE, Skill
from twogate.home.feedback.eval_results import accepted_evals
from twogate.home.feedback.kept_outputs import read_output

_NONSENSE = b"This is not a response.\n"
_MOST_SKILLS_RUN = 3  # of the dozens that may share a file


@dataclass(frozen=True)
class _Side:
    """How the skill did before the patch, or after it."""

    run: SkillRun
    evals: dict[str, CheckResult]  # empty when the run failed
    score: float | None = None
    reason: str = ""


@dataclass
class Trial:
    """Raises Refused at the first check that fails."""

    runner: Runner
    patch: Patch
    category: str
    passed: list[str] = field(default_factory=list)
    untried: list[str] = field(default_factory=list)
    commands: list[str] = field(default_factory=list)
    comparisons: list[Comparison] = field(default_factory=list)
    _printed: dict[str, str] = field(default_factory=dict)  # by tests that are a skill's own step
    _ran: bool = False
    _improved: bool = False
    _proved_files: set[str] = field(default_factory=set)

    @property
    def proof(self) -> Proof:
        return "improved" if self._improved else "ran" if self._ran else "untested"

    @property
    def is_all_tested_code(self) -> bool:
        """Whether the patch changes only code whose test now passes, and still can fail."""
        return self._proved_files.issuperset(self.patch.after)

    def test(self, patched: PatchedSkill) -> None:
        skill, name, runner = patched.skill, patched.skill.name, self.runner
        if not skill.test:
            if not runner.context.settings.run:
                self.untried.append(f"{name} declares no test command.")
            return
        if patched.response is None and RESPONSE in " ".join(skill.test):
            self.untried.append(f"The test of {name} needs a saved response, and there is none.")
            return
        ran = runner.declared(patched, skill.test, self.patch.after)
        if not ran.started:
            remedy = "Install what it needs, or fix 'test' in its front matter."
            where = patched.folder + SKILL_FILE
            raise InputError(f"the test of {name} {ran.failure}", remedy, where)
        if ran.failure:
            raise Refused(f"the test of {name} {ran.failure}{last_words(ran)}")
        if patched.own_steps:
            if found := faults(ran.stdout, Skill(name)):
                raise Refused(f"the test of {name} runs the patched code itself. {found[0].reason}")
            self._printed[name] = ran.stdout
        self.commands.append(_shown(patched, skill.test))
        on = " on the saved response" if patched.response else ""
        if fixed := bool(runner.declared(patched, skill.test, {}).failure):
            self.passed.append(f"The test of {name} failed{on} before the patch, and passes now.")
            self._improved = True
        else:
            self.passed.append(f"The test of {name} still passes{on}.")
            # A test runs code, so it says nothing of a change to a prompt.
            self._ran |= any(not path.lower().endswith(".md") for path in self.patch.after)
            if self.category == "api-change":
                self.untried.append(f"The test of {name} passed before too, so it proves no fix.")
        if patched.response and self._can_still_fail(patched) and fixed:
            self._proved_files |= patched.own_steps

    def run(self, skills: list[PatchedSkill]) -> None:
        """Run each skill itself if the operator has said how, or else what stands in for that."""
        if not self.runner.context.settings.run:
            for patched in skills:
                self._evals_without_a_run(patched)
            if self.proof == "untested":
                self.untried.append("No command that runs a skill is set ('run' under [repair]).")
            return
        for patched in skills[:_MOST_SKILLS_RUN]:
            self._compare(patched)
        if others := skills[_MOST_SKILLS_RUN:]:
            self.untried.append(f"{counted(len(others), 'more skill')} went unrun, to save time.")

    def _can_still_fail(self, patched: PatchedSkill) -> bool:
        name, test = patched.skill.name, patched.skill.test
        if self.runner.declared(patched, test, self.patch.after, _NONSENSE).failure:
            self.passed.append(f"The test of {name} still fails on a response that is nonsense.")
            return True
        if self.runner.declared(patched, test, {}, _NONSENSE).failure:
            raise Refused(f"it hides failure: the test of {name} now passes even on nonsense")
        return False

    def _compare(self, patched: PatchedSkill) -> None:
        skill, name, runner = patched.skill, patched.skill.name, self.runner
        runs = runner.skill(patched, {}), runner.skill(patched, self.patch.after)
        if runs[1].failure:
            raise Refused(f"with the patch, {name} {runs[1].failure}")
        if skill.scorable and (found := faults(runs[1].output, skill)):
            raise Refused(f"with the patch, {name} runs, but its output is poor. {found[0].reason}")
        before, after = self._sides(skill, runs)
        _require_evals(after.evals, f"what the patched {name} wrote")
        rise = after.score - before.score if after.score and before.score else 0
        if rise < 0:
            fall = f"from {before.score:g} to {after.score:g}"
            raise Refused(f"with the patch, the score of {name} falls {fall}: {after.reason}")
        self._ran = True
        self.comparisons += _rows(name, before, after)
        line = shlex.join(word.replace(RESPONSE, "SAVED_RESPONSE") for word in runner.command(name))
        self.commands.append(
            f"(cd {shlex.quote(runner.folder)} && {line})" if runner.folder else line
        )
        if before.run.failure or rise or any(each.failure for each in before.evals.values()):
            self._improved = True
            self.passed.append(f"{name} was run before and after the patch, and did better after.")
        else:
            self.untried.append(f"{name} did as well without the patch, so its run proves no fix.")
        if skill.scorable and after.score is None:
            self.untried.append(f"The output of {name} was not scored: {after.reason}.")

    def _sides(self, skill: Skill, runs: tuple[SkillRun, SkillRun]) -> list[_Side]:
        context = self.runner.context
        if isinstance(context.model, Agent) and context.writer.dry_run:
            context = replace(context, model=None)  # a dry run keeps no outputs to ask about again
        evals, sides, waiting = EvalRunner(skill.name, context.model), [], False
        for run in runs:
            side = _Side(run, {})
            if not run.failure:
                marks = {spec.name: evals.mark(spec, run.output) for spec in self._specs(skill)}
                side = _Side(run, marks)
            if not run.failure and skill.scorable:
                scoring = grade(context, skill, run.output, "", context.at)
                if scoring.unreachable:
                    raise NoAnswer(scoring.why, unreachable=True)
                waiting |= scoring.outcome == "waiting"
                if given := scoring.score:
                    side = replace(side, score=given.score, reason=given.reason)
            sides.append(side)
        if waiting or evals.waiting:
            raise Waiting
        if evals.trouble:
            raise evals.trouble
        return sides

    def _evals_without_a_run(self, patched: PatchedSkill) -> None:
        name = patched.skill.name
        if not (specs := self._specs(patched.skill)):
            return
        output, source = self._stand_in_output(patched)
        if output is None:
            self.untried.append(f"The evals of {name} were not run: {source}.")
            return
        evals = EvalRunner(name, self.runner.context.model)
        marks = {spec.name: evals.mark(spec, output) for spec in specs}
        if not any(mark.failure for mark in marks.values()) and (evals.waiting or evals.trouble):
            raise evals.trouble or Waiting
        _require_evals(marks, source)
        if patched.skill.preview or name in self._printed:
            self.passed.append(f"{name} passes its {counted(len(specs), 'eval')} on {source}.")
        else:
            self.untried.append(f"The evals of {name} saw only {source}, which is not a run.")

    def _stand_in_output(self, patched: PatchedSkill) -> tuple[str | None, str]:
        """An output of the patched skill and where it came from, or None and why there is none."""
        skill, context = patched.skill, self.runner.context
        if skill.preview:
            ran = self.runner.declared(patched, skill.preview, self.patch.after)
            if ran.failure:
                raise Refused(f"the preview of {skill.name} {ran.failure}{last_words(ran)}")
            self.commands.append(_shown(patched, skill.preview))
            self._ran = True
            return ran.stdout, "what its preview printed"
        if skill.name in self._printed:
            return self._printed[skill.name], "what its test printed"
        prompt = self.patch.after.get(patched.folder + SKILL_FILE)
        if prompt and patched.response and context.author:
            request = rehearsal_request(skill.name, prompt, read_output(patched.response))
            return ask(context.author, request)["output"], "a model's rehearsal of the skill"
        return None, "nothing gives them an output"

    def _specs(self, skill: Skill) -> list[Eval]:
        return [read_eval(path) for path in accepted_evals(self.runner.context.memory, skill.name)]


def _require_evals(marks: Mapping[str, CheckResult], source: str) -> None:
    for name, mark in marks.items():
        if mark.failure:
            raise Refused(f"on {source}, the eval {name} fails {mark.failure}")
    for name, mark in marks.items():
        if mark.undecided:
            raise NoAnswer(f"the eval {name} could not be judged: {mark.undecided}")


def _rows(skill: str, before: _Side, after: _Side) -> list[Comparison]:
    def eval_cell(side: _Side, name: str) -> str:
        if not (mark := side.evals.get(name)):
            return "no output"
        if mark.failure:
            return f"fails {mark.failure}"
        return "not judged" if mark.undecided or mark.left_out else "passes"

    def score_cell(side: _Side) -> str:
        return "none" if side.score is None else f"{number(side.score)}/5. {side.reason}"

    rows = [Comparison(skill, "run", before.run.failure or "succeeded", "succeeded")]
    rows += (
        Comparison(skill, f"eval {name}", eval_cell(before, name), eval_cell(after, name))
        for name in after.evals
    )
    return [*rows, Comparison(skill, "score", score_cell(before), score_cell(after))]


def _shown(patched: PatchedSkill, command: tuple[str, ...]) -> str:
    """As a reviewer would type it at the top of the repository."""
    inside = os.path.relpath(patched.response_at or ".", patched.folder)
    saved = inside if patched.response_at else "SAVED_RESPONSE"
    line = shlex.join(word.replace(RESPONSE, saved) for word in command)
    if patched.response and RESPONSE not in " ".join(command):
        line += f" < {shlex.quote(saved)}"
    return f"(cd {shlex.quote(patched.folder)} && {line})"
