"""Running a skill, or its test, in a throwaway copy of the repository.

A model wrote some of what runs. So the copy has no `.git` and no `.env` files, the home folder is
empty, and the environment holds only what is listed here and what the operator allowed.
"""

from __future__ import annotations

import hashlib
import json
import os
import shutil
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path

from twogate.base.errors import InputError
from twogate.base.programs import Ran, run_program
from twogate.base.reading import read_bytes
from twogate.base.secrets import mask, secret
from twogate.base.text import one_line, without_colours
from twogate.base.times import iso_date
from twogate.healing.context import HealingContext
from twogate.healing.llm.agent import Agent
from twogate.healing.skill_file import Skill
from twogate.healing.triage import FOR_OPERATOR
from twogate.home.feedback.kept_outputs import output_files, output_places, read_output
from twogate.home.feedback.repairs import repairs_folder
from twogate.home.stored_json import dump_rows, parse_rows, stored_text
from twogate.model.signatures import signature
from twogate.skills.agent_result import agent_result

RESPONSE = "{response}"

_PASSED_ON = ("PATH", "LANG", "LC_ALL", "TZ", "SYSTEMROOT", "LD_LIBRARY_PATH")
_RUNS_FILE, _RUNS_REMEMBERED = "trial-runs.json", 12
_NOT_COPIED = (".git", ".env", ".env.*", ".envrc")
# aeon's skills deliver their result through these. In a copy they save the message instead.
_NOTIFIERS = ("notify", "scripts/notify.sh")
_SAVE_MESSAGE = """#!/bin/sh
while [ $# -gt 0 ]; do
  case $1 in
    -f|--file) cat "$2"; shift ;;
    --title|--severity|--link|--mute-key) shift ;;
    *) printf '%s\\n' "$1" ;;
  esac
  [ $# -gt 0 ] && shift
done >> "$HOME/notified"
exit 0
"""


@dataclass(frozen=True)
class SkillRun:
    """Both are masked."""

    failure: str  # empty when it succeeded; else it completes "the skill ..."
    output: str
    started: bool = True


@dataclass(frozen=True)
class PatchedSkill:
    """A skill as the base branch has it, so that no patch can change how it is tested."""

    skill: Skill
    folder: str  # in the repository, ending with `/`
    response: Path | None
    response_at: str  # where it is in the repository; empty if it is elsewhere
    own_steps: frozenset[str]  # not empty when the test is the skill's own code


@dataclass
class Runner:
    """Runs commands on the skills in a worktree, with a patch's `files` or with none."""

    context: HealingContext
    root: Path  # of the operator's checkout
    worktree: Path
    _runs: dict[str, SkillRun] = field(default_factory=dict)

    def declared(
        self,
        patched: PatchedSkill,
        command: tuple[str, ...],
        files: Mapping[str, str],
        response: bytes | None = None,
    ) -> Ran:
        """The skill's `test` or `preview`, on the saved response unless another is given."""
        with self._copy(patched, files, response) as copy:
            timeout_s = self.context.settings.test_timeout_s
            return copy.run(command, patched.folder, timeout_s, copy.response_file.read_bytes())

    def skill(self, patched: PatchedSkill, files: Mapping[str, str]) -> SkillRun:
        """A run costs money and never comes out the same twice, so each is made only once."""
        context, name = self.context, patched.skill.name
        command = self.command(name)
        inputs = json.dumps([command, patched.skill.body, dict(files), iso_date(context.at)])
        key = hashlib.sha256(inputs.encode()).hexdigest()[:16]
        self._runs = self._runs or self._remembered()
        if key not in self._runs:
            settings, (root, patterns) = context.settings, output_places(context.target, name)
            limits = settings.run_timeout_s, settings.pass_env
            with self._copy(patched, files) as copy:
                run = copy.run_skill(command, self.folder, *limits, (self._inside(root), patterns))
            if not files:
                _require_set_up(name, run)
            self._runs[key] = run
            self._remember()
        return self._runs[key]

    def command(self, skill: str) -> list[str]:
        return [word.replace("{skill}", skill) for word in self.context.settings.run]

    @property
    def folder(self) -> str:
        """Where the command that runs a skill starts."""
        return self._inside(self.context.root)

    def _inside(self, folder: Path) -> str:
        """Its path in the repository, ending with `/`. "" stands for the top."""
        if not folder.resolve().is_relative_to(self.root):
            return ""
        inside = folder.resolve().relative_to(self.root)
        return f"{inside.as_posix()}/" if inside.parts and (self.worktree / inside).is_dir() else ""

    def _copy(
        self, patched: PatchedSkill, files: Mapping[str, str], response: bytes | None = None
    ) -> AbstractContextManager[ScratchCopy]:
        saved = patched.response
        if response is None:
            response = read_bytes(saved) if saved else b""
        name = saved.name if saved else "response"
        return scratch_copy(self.worktree, files, response, name, patched.response_at)

    def _remembered(self) -> dict[str, SkillRun]:
        """An agent answers in a later process, which must show it the same outputs again."""
        path = repairs_folder(self.context.memory) / _RUNS_FILE
        rows = parse_rows(stored_text(path), path, "runs") if self._agent_answers else []
        return {
            str(row.get("id")): SkillRun(str(row.get("failure", "")), str(row.get("output", "")))
            for row in rows
        }

    def _remember(self) -> None:
        if self._agent_answers:
            rows = [{"id": key, **asdict(run)} for key, run in self._runs.items()]
            path = repairs_folder(self.context.memory) / _RUNS_FILE
            self.context.writer.write(path, dump_rows("runs", rows[-_RUNS_REMEMBERED:]))

    @property
    def _agent_answers(self) -> bool:
        return isinstance(self.context.model, Agent)


def _require_set_up(name: str, run: SkillRun) -> None:
    """If the unpatched skill cannot even start in a copy, that is no fault of a patch."""
    if not run.started or (run.failure and signature(run.failure).category in FOR_OPERATOR):
        remedy = (
            "Under [repair], check 'run', and list the variables that it needs in 'pass_env'. "
            "It runs in a copy of what is committed, with an empty home folder."
        )
        raise InputError(f"in a scratch copy, even unpatched, {name} {run.failure}", remedy)


@dataclass(frozen=True)
class ScratchCopy:
    home: Path
    root: Path
    response_file: Path

    def run(
        self,
        command: Sequence[str],
        folder: str,
        timeout_s: float,
        stdin: bytes = b"",
        allowed: Sequence[str] = (),
    ) -> Ran:
        """`allowed` names further variables to pass on. Raises SourceError if one is not set."""
        environment = {name: os.environ[name] for name in _PASSED_ON if name in os.environ}
        environment |= {name: secret(name, "pass_env") for name in allowed}
        environment |= {"HOME": str(self.home), "TMPDIR": str(self.home), "TWOGATE_NO_NOTIFY": "1"}
        environment["TWOGATE_RESPONSE"] = str(self.response_file)
        words = [word.replace(RESPONSE, str(self.response_file)) for word in command]
        ran = run_program(words, self.root / folder, stdin, timeout_s, environment)
        return replace(ran, stderr=ran.stderr.replace(f"{self.root}/", ""))

    def run_skill(
        self,
        command: Sequence[str],
        folder: str,
        timeout_s: float,
        allowed: Sequence[str],
        outputs: tuple[str, list[str]],
    ) -> SkillRun:
        """Its output is the file that it wrote at `outputs`, a folder and its globs. Failing that,
        it is the message that it would have sent, or else what it printed."""
        for path in (folder + notifier for notifier in _NOTIFIERS):
            if path == f"{folder}notify" or (self.root / path).exists():
                self._replace_notifier(path)
        before = self._output_times(outputs)
        ran = self.run(command, folder, timeout_s, allowed=allowed)
        written = [f for f, time in self._output_times(outputs).items() if before.get(f) != time]
        result = agent_result(ran.stdout)
        output = result.answer if result else ran.stdout
        if found := written or output_files(self.home, ["notified"]):
            output = read_output(found[-1])
        failure = ran.failure + last_words(ran) if ran.failure else ""
        if result and result.error:
            failure = f"failed: {one_line(mask(result.error), 200)}"
        return SkillRun(failure, mask(output), ran.started)

    def _replace_notifier(self, path: str) -> None:
        file = self.root / path
        if file.parent.resolve().is_relative_to(self.root) and not file.is_dir():
            file.unlink(missing_ok=True)  # it may be a link to the real one
            file.write_text(_SAVE_MESSAGE)
            file.chmod(0o755)

    def _output_times(self, outputs: tuple[str, list[str]]) -> dict[Path, int]:
        folder, patterns = outputs
        files = (file for each in patterns for file in output_files(self.root / folder, [each]))
        return {file: file.stat().st_mtime_ns for file in files}


@contextmanager
def scratch_copy(
    worktree: Path, files: Mapping[str, str], response: bytes, name: str, path: str
) -> Iterator[ScratchCopy]:
    """The copy has `files` written over it. The saved response is called `name` beside it, and is
    also at `path` inside it, if that is given."""
    with tempfile.TemporaryDirectory(prefix="twogate-trial-", ignore_cleanup_errors=True) as folder:
        home = Path(folder).resolve()
        root = home / "repository"
        shutil.copytree(worktree, root, symlinks=True, ignore=shutil.ignore_patterns(*_NOT_COPIED))
        write_files(root, files)
        (home / name).write_bytes(response)
        if path and is_plain_path(root, path):
            (root / path).parent.mkdir(parents=True, exist_ok=True)
            (root / path).write_bytes(response)
        yield ScratchCopy(home, root, home / name)


def is_plain_path(root: Path, path: str) -> bool:
    """No part of it is a symbolic link, and it is a file or could become one."""
    full = root / path
    parents = [root / parent for parent in Path(path).parents]
    if any(part.is_symlink() for part in (full, *parents)) or full.is_dir():
        return False
    # A submodule is an empty folder here, and belongs to another repository.
    return not any(p.is_file() or (p.is_dir() and not any(p.iterdir())) for p in parents)


def write_files(root: Path, files: Mapping[str, str]) -> None:
    """Only ever into a scratch copy or a temporary worktree."""
    for path, text in files.items():
        (root / path).parent.mkdir(parents=True, exist_ok=True)
        (root / path).write_bytes(text.encode())


def last_words(ran: Ran) -> str:
    lines = mask(without_colours(ran.stderr.strip() or ran.stdout.strip())).splitlines()
    return f": {one_line(lines[-1], 200)}" if lines else ""
