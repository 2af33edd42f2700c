"""Trying a patch: the skill's own test on the saved response, then its evals."""

import os
import shlex
import shutil
import tempfile
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from twogate.analysis.healing.outputs import faults
from twogate.analysis.healing.patches import Patch, Refused
from twogate.analysis.healing.skill import Skill
from twogate.documents.eval_results import eval_files
from twogate.documents.evals import read_eval
from twogate.errors import InputError
from twogate.llm import NoAnswer, ask
from twogate.llm.agent import Waiting
from twogate.llm.requests import rehearsal_request
from twogate.system.programs import Ran, run_program
from twogate.system.reading import read_bytes
from twogate.system.secrets import mask
from twogate.text import counted, one_line
from twogate.workflows.healing.examiner import Examiner
from twogate.workflows.healing.scoring import read_output
from twogate.workflows.healing.workshop import Workshop

# A model wrote some of what runs, so it gets these variables and no others.
_PASSED_ON = ("PATH", "LANG", "LC_ALL", "TZ", "SYSTEMROOT", "LD_LIBRARY_PATH")
_NONSENSE = b"This is not a response.\n"
_RESPONSE = "{response}"


@dataclass(frozen=True)
class Patient:
    """A skill as the base branch has it, so that no patch can change how it is tested."""

    skill: Skill
    folder: str  # in the repository, ending with `/`
    response: Path | None
    response_at: str  # where it is in the repository; empty if it is elsewhere
    own_steps: frozenset[str]  # not empty when the test is the skill's own code


@dataclass
class Trial:
    """Raises Refused at the first check that fails."""

    workshop: Workshop
    worktree: Path
    patch: Patch
    category: str
    passed: list[str] = field(default_factory=list)
    untried: list[str] = field(default_factory=list)
    commands: list[str] = field(default_factory=list)

    def examine(self, patient: Patient) -> None:
        printed = self._test(patient)
        self._evals(patient, printed)

    def _test(self, patient: Patient) -> str | None:
        """What the test printed, if that is the skill's own output."""
        skill, name = patient.skill, patient.skill.name
        if not skill.test:
            self.untried.append(f"{name} declares no test command, so the patch was not run.")
            return None
        if patient.response is None and _RESPONSE in " ".join(skill.test):
            self.untried.append(f"The test of {name} needs a saved response, and there is none.")
            return None
        response = read_bytes(patient.response) if patient.response else b""
        ran = self._run(patient, skill.test, response, self.patch.after)
        if not ran.started:
            remedy = "Install what it needs, or mend 'test' in its front matter."
            raise InputError(
                f"the test of {name} {ran.failure}", remedy, f"{patient.folder}SKILL.md"
            )
        if ran.failure:
            raise Refused(f"the test of {name} {ran.failure}{_last_words(ran)}")
        if patient.own_steps and (found := faults(ran.stdout, Skill(name))):
            raise Refused(f"the test of {name} runs the patched code itself. {found[0].reason}")
        self.commands.append(_shown(patient, skill.test))
        on = " on the saved response" if patient.response else ""
        if self._run(patient, skill.test, response, {}).failure:
            self.passed.append(f"The test of {name} failed{on} before the patch, and passes now.")
        else:
            self.passed.append(f"The test of {name} still passes{on}.")
            if self.category == "api-change":
                self.untried.append(f"The test of {name} passed before too, so it proves no fix.")
        if patient.response:
            self._check_it_can_fail(patient)
        return ran.stdout if patient.own_steps else None

    def _check_it_can_fail(self, patient: Patient) -> None:
        name, test = patient.skill.name, patient.skill.test
        if self._run(patient, test, _NONSENSE, self.patch.after).failure:
            self.passed.append(f"The test of {name} still fails on a response that is nonsense.")
        elif self._run(patient, test, _NONSENSE, {}).failure:
            raise Refused(f"it hides failure: the test of {name} now passes even on nonsense")

    def _evals(self, patient: Patient, printed: str | None) -> None:
        name = patient.skill.name
        specs = [read_eval(path) for path in eval_files(self.workshop.memory, name)]
        if not specs:
            return
        output, source = self._output(patient, printed)
        if output is None:
            self.untried.append(f"The evals of {name} were not run: {source}.")
            return
        examiner = Examiner(name, self.workshop.model)
        marks = [(spec, examiner.mark(spec, output)) for spec in specs]
        for spec, mark in marks:
            if mark.failure:
                raise Refused(f"on {source}, the eval {spec.name} fails {mark.failure}")
        if examiner.waiting:
            raise Waiting
        for spec, mark in marks:
            if mark.undecided:
                problem = f"the eval {spec.name} could not be judged: {mark.undecided}"
                raise examiner.trouble or NoAnswer(problem)
        self.passed.append(f"{name} passes its {counted(len(specs), 'eval')} on {source}.")

    def _output(self, patient: Patient, printed: str | None) -> tuple[str | None, str]:
        """An output of the patched skill and where it came from, or None and why there is none."""
        skill = patient.skill
        if skill.preview:
            response = read_bytes(patient.response) if patient.response else b""
            ran = self._run(patient, skill.preview, response, self.patch.after)
            if ran.failure:
                raise Refused(f"the preview of {skill.name} {ran.failure}{_last_words(ran)}")
            self.commands.append(_shown(patient, skill.preview))
            return ran.stdout, "what its preview printed"
        if printed is not None:
            return printed, "what its test printed"
        prompt = self.patch.after.get(f"{patient.folder}SKILL.md")
        if prompt and patient.response and self.workshop.model:
            request = rehearsal_request(skill.name, prompt, read_output(patient.response))
            return ask(self.workshop.model, request)["output"], "a model's rehearsal of the skill"
        return None, "it declares no preview command to give them an output"

    def _run(
        self, patient: Patient, command: tuple[str, ...], response: bytes, files: Mapping[str, str]
    ) -> Ran:
        """In a copy without `.git`, so nothing it writes is committed and no token is at hand."""
        with tempfile.TemporaryDirectory(prefix="twogate-trial-") as scratch:
            copy = Path(scratch, "repository")
            shutil.copytree(self.worktree, copy, symlinks=True, ignore=lambda *_: [".git"])
            write_files(copy, files)
            saved = Path(scratch, patient.response.name if patient.response else "response")
            saved.write_bytes(response)
            if patient.response_at and is_plain_path(copy, patient.response_at):
                (copy / patient.response_at).parent.mkdir(parents=True, exist_ok=True)
                (copy / patient.response_at).write_bytes(response)
            environment = {name: os.environ[name] for name in _PASSED_ON if name in os.environ}
            environment |= {"HOME": scratch, "TMPDIR": scratch, "TWOGATE_RESPONSE": str(saved)}
            words = [word.replace(_RESPONSE, str(saved)) for word in command]
            timeout_s = self.workshop.settings.test_timeout_s
            ran = run_program(words, copy / patient.folder, response, timeout_s, environment)
        return Ran(ran.failure, ran.stdout, ran.stderr.replace(f"{copy}/", ""), ran.started)


def is_plain_path(root: Path, path: str) -> bool:
    """No part of it is a symbolic link, and it is a file or could become one."""
    full = root / path
    parents = [root / parent for parent in Path(path).parents]
    if any(part.is_symlink() for part in (full, *parents)) or full.is_dir():
        return False
    # A submodule is an empty folder here, and belongs to another repository.
    return not any(p.is_file() or (p.is_dir() and not any(p.iterdir())) for p in parents)


def write_files(root: Path, files: Mapping[str, str]) -> None:
    """Only ever into a scratch copy."""
    for path, text in files.items():
        (root / path).parent.mkdir(parents=True, exist_ok=True)
        (root / path).write_bytes(text.encode())


def _shown(patient: Patient, command: tuple[str, ...]) -> str:
    """As a reviewer would type it at the top of the repository."""
    inside = os.path.relpath(patient.response_at or ".", patient.folder)
    saved = inside if patient.response_at else "SAVED_RESPONSE"
    line = shlex.join(word.replace(_RESPONSE, saved) for word in command)
    if patient.response and _RESPONSE not in " ".join(command):
        line += f" < {shlex.quote(saved)}"
    return f"(cd {shlex.quote(patient.folder)} && {line})"


def _last_words(ran: Ran) -> str:
    lines = (ran.stderr.strip() or ran.stdout.strip()).splitlines()
    return f": {one_line(mask(lines[-1][:2000]), 200)}" if lines else ""
