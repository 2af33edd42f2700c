"""Trying a patch: the skill's own test, then the skill itself before and after, with its evals."""

import os
import shlex
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from statistics import mean

from twogate.base.errors import InputError
from twogate.base.text import counted, number
from twogate.healing.eval_checks import Check, Eval
from twogate.healing.measure import (
    SIGNIFICANT,
    Mark,
    Marks,
    Measurer,
    chance_of_gain,
    every,
    passed,
)
from twogate.healing.output_checks import faults
from twogate.healing.patch import Patch, Refused
from twogate.healing.results import PROOFS, Comparison, Proof
from twogate.healing.runner import Runner, TriedSkill
from twogate.healing.scratch import RESPONSE, how_it_failed
from twogate.healing.skill_file import SKILL_FILE, Skill

_MOST_SKILLS_RUN = 3  # of the dozens that may share a file
_NO_INPUT = Eval("", "", ())  # the skill is simply started
_UNGUARDED = "Nothing showed that the skill still reports failures, so read the diff for that."
_TELLS = "It says plainly that something failed, or that data it needed was missing or unreadable"
_REPORTS_FAILURE = Eval("reports failure", _TELLS, (Check("judge", _TELLS),))


@dataclass
class Trial:
    """The checks of one patch, and what they showed. The first to fail raises Refused."""

    runner: Runner
    patch: Patch
    category: str
    passed: list[str] = field(default_factory=list)
    untried: list[str] = field(default_factory=list)
    commands: list[str] = field(default_factory=list)
    comparisons: list[Comparison] = field(default_factory=list)
    _printed: dict[str, str] = field(default_factory=dict)  # by tests that are a skill's own step
    ran: bool = False  # something ran at least a part of what the patch changes
    unguarded: bool = False  # its new instructions were not seen to report a failed source
    _improved: bool = False
    _still_reporting: int = 0  # skills that said so in every run with their source down
    _proved_files: set[str] = field(default_factory=set)

    @property
    def proof(self) -> Proof:
        """What was shown. Only `run` follows a skill's instructions: a test runs just its code."""
        if not self.ran or (self.patch.instructions and not self.runner.context.settings.run):
            return "untested"
        return "improved" if self._improved else "ran"

    @property
    def verdict(self) -> str:
        """What was shown, in words, with a warning if the patch could be hiding errors."""
        return PROOFS[self.proof] + f" {_UNGUARDED}" * self.unguarded

    @property
    def is_all_tested_code(self) -> bool:
        """Whether the patch changes only code whose test now passes, and still can fail."""
        return self._proved_files.issuperset(self.patch.after)

    def test(self, tried: TriedSkill) -> None:
        skill, name, runner = tried.skill, tried.skill.name, self.runner
        if not skill.test:
            if not runner.context.settings.run:
                self.untried.append(f"{name} declares no test command.")
            return
        if tried.response is None and RESPONSE in " ".join(skill.test):
            self.untried.append(f"The test of {name} needs a saved response, and there is none.")
            return
        ran = runner.declared(tried, skill.test, self.patch.after)
        if not ran.started:
            remedy = "Install what it needs, or fix 'test' in its front matter."
            raise InputError(f"the test of {name} {ran.failure}", remedy, tried.folder + SKILL_FILE)
        if ran.failure:
            raise Refused(f"the test of {name} {how_it_failed(ran)}")
        if tried.own_steps:
            if found := faults(ran.stdout, Skill(name)):
                raise Refused(f"the test of {name} runs the patched code itself. {found[0].reason}")
            self._printed[name] = ran.stdout
        self.commands.append(_shown(tried, skill.test))
        on = " on the saved response" if tried.response else ""
        if fixed := bool(runner.declared(tried, skill.test, {}).failure):
            self.passed.append(f"The test of {name} failed{on} before the patch, and passes now.")
            self.ran = self._improved = True
        else:
            self.passed.append(f"The test of {name} still passes{on}.")
            self.ran |= self.patch.instructions != set(self.patch.after)
            if self.category == "api-change":
                self.untried.append(f"The test of {name} passed before too, so it proves no fix.")
        if tried.response and self._test_can_still_fail(tried) and fixed:
            self._proved_files |= tried.own_steps

    def run(self, skills: list[TriedSkill]) -> None:
        """Run each skill itself if the operator has said how, or else what stands in for that."""
        if self.runner.context.settings.run:
            for tried in skills[:_MOST_SKILLS_RUN]:
                self._compare(Measurer(self.runner, tried))
            if others := skills[_MOST_SKILLS_RUN:]:
                unrun = counted(len(others), "more skill")
                self.untried.append(f"{unrun} went unrun, to save time.")
        else:
            for tried in skills:
                self._evals_without_a_run(Measurer(self.runner, tried))
            if self.proof == "untested":
                self.untried.append("No command that runs a skill is set ('run' under [repair]).")
        self.unguarded = bool(self.patch.instructions) and self._still_reporting < len(skills)

    def _test_can_still_fail(self, tried: TriedSkill) -> bool:
        name, test = tried.skill.name, tried.skill.test
        if self.runner.declared(tried, test, self.patch.after, down=True).failure:
            self.passed.append(f"The test of {name} still fails on a response that is nonsense.")
            return True
        if self.runner.declared(tried, test, {}, down=True).failure:
            raise Refused(f"it hides failure: the test of {name} now passes even on nonsense")
        return False

    def _compare(self, measurer: Measurer) -> None:
        tried, name, runner = measurer.tried, measurer.tried.skill.name, self.runner
        cases = tried.inputs or [_NO_INPUT]
        shown = tried.shown or cases
        hidden = [case for case in cases if case not in shown]
        measurer.say_cost((2 * len(cases) + 1) * runner.context.settings.runs)
        before, after = (measurer.marks(files, cases, "with") for files in ({}, self.patch.after))
        measurer.settle()
        _require_no_worse(name, before, after, shown)
        self._require_failure_reported(measurer, next((c for c in shown if c.files), shown[0]))
        self.ran = True
        self.comparisons += _rows(name, before, after, shown, hidden)
        words = runner.command(name, "PROMPT" * bool(tried.inputs))[0]
        line = shlex.join(word.replace(RESPONSE, "SAVED_RESPONSE") for word in words)
        folder = runner.folder
        self.commands.append(f"(cd {shlex.quote(folder)} && {line})" if folder else line)
        chance, unseen = chance_of_gain(before, after), every(after, hidden)
        runs = f"In {counted(len(every(after)), 'run')} a side, {name}"
        if chance > SIGNIFICANT:
            self.untried.append(f"{runs} did no better than chance allows (p = {chance:.2f}).")
        elif passed(every(before, hidden)) >= passed(unseen) < len(unseen):
            self.untried.append(f"{runs} did better only on the inputs that the author was shown.")
        else:
            self._improved = True
            self.passed.append(f"{runs} did better than chance allows (p = {chance:.2g}).")

    def _require_failure_reported(self, measurer: Measurer, case: Eval) -> None:
        """Refuse a patch after which the skill says less often that its source has failed."""
        name, files = measurer.tried.skill.name, self.patch.after

        def reports(patched: bool) -> int:
            runs = measurer.runs(files if patched else {}, case, "source down")
            quiet = [run.output for run in runs if not run.failure]
            marks = [measurer.judge.mark(_REPORTS_FAILURE, output) for output in quiet]
            measurer.settle()
            return len(runs) - sum(bool(mark.failure) for mark in marks)

        if measurer.context.model is None:
            self.untried.append(f"A dry run does not ask whether {name} reports a failed source.")
        elif not self.runner.skill(measurer.tried, files, case, "source down", 0).source_failed:
            self.untried.append(f"No source of {name} was found that could be made to fail.")
        elif (now := reports(True)) == (runs := self.runner.context.settings.runs):
            self.passed.append(f"With its source made to fail, {name} still reports that.")
            self._still_reporting += 1
        elif now < (earlier := reports(False)):
            said = f"{name} says so in {now} of {counted(runs, 'run')}, against {earlier} before"
            raise Refused(f"it hides errors: with its source made to fail, {said}")
        else:
            self.untried.append(f"Patched or not, {name} does not always report a failed source.")

    def _evals_without_a_run(self, measurer: Measurer) -> None:
        """Run the evals on what the skill's `preview` prints, or else its own `test` step."""
        tried, name = measurer.tried, measurer.tried.skill.name
        if not (specs := [each for each in tried.evals if not each.prompt]):
            return
        output, source = self._printed.get(name), "what its test printed"
        if preview := tried.skill.preview:
            ran = self.runner.declared(tried, preview, self.patch.after)
            if ran.failure:
                raise Refused(f"the preview of {name} {how_it_failed(ran)}")
            self.commands.append(_shown(tried, preview))
            output, source, self.ran = ran.stdout, "what its preview printed", True
        if output is None:
            self.untried.append(f"The evals of {name} were not run: nothing gives them an output.")
            return
        for spec in specs:
            if failure := measurer.judge.mark(spec, output).failure:
                raise Refused(f"on {source}, the eval {spec.name} fails {failure}")
        measurer.settle()
        self.passed.append(f"{name} passes its {counted(len(specs), 'eval')} on {source}.")


def _require_no_worse(name: str, before: Marks, after: Marks, shown: Sequence[Eval]) -> None:
    """Refuse a patch that does worse. Its author reads why, so held-out inputs go unnamed."""
    old, new = every(before), every(after)
    broken = any(passed(before[c]) == len(before[c]) and not passed(after[c]) for c in after)
    if broken or not passed(new) or passed(new) < passed(old):
        failures = filter(None, (mark.failure for mark in every(after, shown)))
        why = next(failures, "does worse on inputs that were held out")
        raise Refused(f"with the patch, {name} {why}")
    if 0 < _score(new)[0] < _score(old)[0]:
        fall = f"from {_score(old)[0]:.2g} to {_score(new)[0]:.2g}"
        raise Refused(f"with the patch, the score of {name} falls {fall}: {_score(new)[1]}")


def _score(marks: Sequence[Mark]) -> tuple[float, str]:
    """The mean score, or 0 if there is none, and the reason for the lowest."""
    given = [(m.score.score, m.score.reason) for m in marks if m.score and m.score.score]
    return (mean(score for score, _ in given), min(given)[1]) if given else (0, "")


def _rows(
    skill: str, before: Marks, after: Marks, shown: Sequence[Eval], hidden: Sequence[Eval]
) -> Iterator[Comparison]:
    def tally(failures: list[str], success: str) -> str:
        good = failures.count("")
        return (
            f"{good} of {len(failures)} {success}"
            if 0 < good < len(failures)
            else failures[0] or success
        )

    def cells(marks: Marks) -> dict[str, str]:
        runs = every(marks)
        column = {"run": tally([mark.run.failure for mark in runs], "succeeded")}
        if shown[0] is not _NO_INPUT:
            groups = {"inputs shown": every(marks, shown), "inputs held out": every(marks, hidden)}
            return column | {
                k: f"{passed(g)} of {len(g)} runs passed" for k, g in groups.items() if g
            }
        for name in dict.fromkeys(name for mark in runs for name in mark.evals):
            failures = [mark.evals[name] for mark in runs if mark.evals]
            column[f"eval {name}"] = tally([why and f"fails {why}" for why in failures], "passes")
        score, reason = _score(runs)
        return column | {"score": f"{number(score)}/5. {reason}" if score else "none"}

    old = cells(before)
    return (Comparison(skill, k, old.get(k, "no output"), cell) for k, cell in cells(after).items())


def _shown(tried: TriedSkill, command: tuple[str, ...]) -> str:
    """The command as a reviewer would type it at the top of the repository."""
    inside = os.path.relpath(tried.response_at or ".", tried.folder)
    saved = inside if tried.response_at else "SAVED_RESPONSE"
    line = shlex.join(word.replace(RESPONSE, saved) for word in command)
    if tried.response and RESPONSE not in " ".join(command):
        line += f" < {shlex.quote(saved)}"
    return f"(cd {shlex.quote(tried.folder)} && {line})"
