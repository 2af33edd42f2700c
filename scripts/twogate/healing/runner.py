"""Running a skill, or its test, in a scratch copy, and collecting what came of it."""

import hashlib
import math
import re
import shutil
from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Literal, TypeAlias

from twogate.base.errors import InputError
from twogate.base.programs import Ran
from twogate.base.reading import read_bytes
from twogate.base.secrets import mask, secret
from twogate.base.text import one_line
from twogate.base.times import iso_date
from twogate.healing.context import HealingContext
from twogate.healing.eval_checks import Eval
from twogate.healing.llm import Agent
from twogate.healing.output_checks import start_and_end
from twogate.healing.scratch import ScratchCopy, how_it_failed, scratch_copy
from twogate.healing.skill_file import Skill
from twogate.healing.triage import FOR_OPERATOR
from twogate.home.feedback.kept_outputs import output_files, output_places, read_output
from twogate.home.feedback.repairs import repairs_folder
from twogate.home.stored_json import dump_rows, read_rows
from twogate.model.signatures import signature
from twogate.skills.agent_result import agent_result
from twogate.sources.claude.transcripts import sessions_in, transcript_runs
from twogate.sources.codex.source import Codex

# The skill is there and is named if the command names it; it is there and not named; it is taken
# away; or it is there, and what it reads from is made to fail.
Setting: TypeAlias = Literal["with", "unnamed", "without", "source down"]

NONSENSE = b"This is not a response.\n"

_RUNS_REMEMBERED = 500
_HELD_OUT = 0.4  # of the inputs
_MOST_FILES, _FILE_CHARACTERS = 10, 6000  # of those that a run wrote, for its judge
_COMMAND = re.compile(r'"command":\s*("(?:[^"\\]|\\.)*"|\[[^\n]*?"\])')


@dataclass(frozen=True)
class SkillRun:
    """What came of running a skill once. Its texts are masked."""

    failure: str  # empty when it succeeded; else it completes "the skill ..."
    output: str
    files: str = ""  # that it wrote, with their text
    steps: str = ""  # the commands that it ran
    last_error: str = ""  # of its last tool call, if the agent's log shows that this failed
    used_skill: bool | None = None  # None when the agent left no log
    source_failed: bool = False  # it had a source, which was made to fail
    id: str = ""


@dataclass(frozen=True)
class TriedSkill:
    """A skill as the base branch has it, so that no patch can change how it is tested."""

    skill: Skill
    folder: str  # in the repository, ending with `/`
    evals: Sequence[Eval]
    response: Path | None = None
    response_at: str = ""  # where it is in the repository; empty if it is elsewhere
    own_steps: frozenset[str] = frozenset()  # not empty when the test is the skill's own code

    @property
    def inputs(self) -> list[Eval]:
        return [each for each in self.evals if each.is_input]

    @property
    def shown(self) -> list[Eval]:
        """The inputs that a patch's author may see: 60%, as in skill-creator, always the same."""
        shuffled = sorted(self.inputs, key=lambda each: digest(each.prompt))
        held_out = shuffled[: round(_HELD_OUT * len(shuffled))]
        return [each for each in self.inputs if each not in held_out]


@dataclass
class Runner:
    """Runs commands on the skills in a worktree, with a patch's `files` or with none."""

    context: HealingContext
    root: Path  # of the operator's checkout
    worktree: Path

    def declared(
        self,
        tried: TriedSkill,
        command: Sequence[str],
        files: Mapping[str, str],
        down: bool = False,
    ) -> Ran:
        """Run the skill's `test` or `preview`, on the saved response or, if `down`, on nonsense."""
        with self._copy(tried, files, down) as copy:
            timeout_s = self.context.settings.test_timeout_s
            ran = copy.run(command, tried.folder, timeout_s, copy.response_file.read_bytes())
        return replace(ran, stdout=mask(ran.stdout))

    def skill(
        self, tried: TriedSkill, files: Mapping[str, str], case: Eval, setting: Setting, repeat: int
    ) -> SkillRun:
        """Run the skill on an input. A run costs money, so each `repeat` is made only once."""
        context, name = self.context, tried.skill.name
        asked = (context.settings.run, files, case.prompt, case.files, setting, repeat)
        key = digest(self.contents(tried), asked, iso_date(context.at))
        if key not in self._runs:
            run = self._run(tried, files, case, setting)
            if not files and setting != "source down":
                _require_set_up(name, run)
            self._runs[key] = replace(run, id=key)
            if isinstance(context.model, Agent):
                rows = [*self._runs.values()][-_RUNS_REMEMBERED:]
                context.writer.write(self._runs_file, dump_rows("runs", rows))
        return self._runs[key]

    def command(self, skill: str, prompt: str = "", named: bool = True) -> tuple[list[str], str]:
        """The operator's command for this prompt, and what it gets on standard input."""
        words = self.context.settings.run
        by_command = any("{skill}" in word for word in words)
        if by_command or not named:
            prompt = re.sub(rf"^[/$]{re.escape(skill)}(?:\s+|$)", "", prompt)
        if not named:
            words = tuple(filter(None, (re.sub(r"^[/$]\{skill\}\s*", "", word) for word in words)))
        if not prompt and not (by_command and named):
            prompt = f"Use the {skill} skill."
        safe = " " * prompt.startswith("-") + prompt  # or it would be taken for an option
        filled = [word.replace("{skill}", skill).replace("{prompt}", safe) for word in words]
        return filled, "" if any("{prompt}" in word for word in words) else prompt

    def contents(self, tried: TriedSkill) -> bytes:
        """All of the skill's files, end to end."""
        files = sorted((self.worktree / tried.folder).rglob("*"))
        return b"\0".join(file.read_bytes() for file in files if file.is_file())

    @property
    def folder(self) -> str:
        """Where the command that runs a skill starts."""
        return self._inside(self.context.root)

    def _run(
        self, tried: TriedSkill, files: Mapping[str, str], case: Eval, setting: Setting
    ) -> SkillRun:
        settings, name, down = self.context.settings, tried.skill.name, setting == "source down"
        with self._copy(tried, files, down) as copy:
            copy.variables.update({key: secret(key, "pass_env") for key in settings.pass_env})
            copy.replace_notifiers(self.folder)
            prompt = "\n".join([case.prompt, *self._lay_out(copy, tried, case, setting)])
            words, stdin = self.command(name, prompt, setting in ("with", "source down"))
            before = copy.file_times()
            with copy.network_down() if down else nullcontext(set[str]()) as hosts:
                stdin_bytes = stdin.encode(errors="replace")
                ran = copy.run(words, self.folder, settings.run_timeout_s, stdin_bytes)
            if not ran.started:
                raise InputError(f"{words[0]} {ran.failure}", "Check 'run' under [repair].")
            written = [file for file, time in copy.file_times().items() if before.get(file) != time]
            run = self._outcome(copy, name, ran, written)
        # The agent tries hosts of its own, so only one that the skill names is its source.
        known = f"{self.contents(tried)!r} {prompt} {[*map(secret, settings.pass_env)]}" * down
        had_source = tried.response or case.files or any(host in known for host in hosts)
        return replace(run, source_failed=down and bool(had_source))

    def _lay_out(
        self, copy: ScratchCopy, tried: TriedSkill, case: Eval, setting: Setting
    ) -> list[str]:
        """Put the skill and the input's files in place. Returns the prompt's line on the files."""
        names = [Path(file).name for file in case.files]
        own = self.context.folder_of(tried.skill.name) or self.worktree / tried.folder
        for file, name in zip(case.files, names, strict=True):
            source, place = own / file, copy.root / self.folder / name
            if source.is_dir():
                shutil.copytree(source, place, symlinks=True, dirs_exist_ok=True)
            else:
                place.unlink(missing_ok=True)
                place.write_bytes(source.read_bytes())
            if setting == "source down":
                for each in (place, copy.root / tried.folder / file):
                    shutil.rmtree(each) if each.is_dir() else each.unlink(missing_ok=True)
        if setting == "without":
            shutil.rmtree(copy.root / tried.folder)
        else:
            copy.install(tried.folder)
        return [f"Input files: {', '.join(names)}"] if names else []

    def _outcome(self, copy: ScratchCopy, name: str, ran: Ran, written: list[Path]) -> SkillRun:
        """What a run gave. Its output is the file that it wrote where `score` looks, or else the
        message that it would have sent, or else what it printed."""
        root, patterns = output_places(self.context.target, name)
        places = (output_files(copy.root / self._inside(root), [each]) for each in patterns)
        outputs = [file for files in places for file in files if file in written]
        result = agent_result(ran.stdout)
        output = result.answer if result else ran.stdout
        if found := outputs or output_files(copy.home, ["notified"]):
            output = read_output(found[-1])
        failure = how_it_failed(ran) if ran.failure else ""
        if result and result.error:
            failure = f"failed: {one_line(mask(result.error), 200)}"
        # The agent kept its log in the empty home folder, whatever it printed.
        sessions = sessions_in(copy.home / ".claude" / "projects")
        runs = transcript_runs(sessions, math.inf, [])[0]
        runs += Codex(copy.home / ".codex" / "sessions").read(math.inf).runs
        own = [run for run in runs if run.skill.rpartition(":")[2] == name.rpartition(":")[2]]
        logs = [*sessions, *copy.home.glob(".codex/sessions/**/*.jsonl")]
        commands = (c for log in logs for c in _COMMAND.findall(log.read_text(errors="replace")))
        steps = "\n".join(
            f"It ran {one_line(mask(command), 300)}" for command in dict.fromkeys(commands)
        )
        files = "\n".join(
            _described(f, copy.root) for f in written[:_MOST_FILES] if f not in outputs
        )
        last_error = next((run.error for run in own if run.status == "partial"), "")
        return SkillRun(
            failure, mask(output), files, steps, last_error, bool(own) if logs else None
        )

    def _inside(self, folder: Path) -> str:
        """A folder's path in the repository, ending with `/`. "" stands for the top."""
        if not folder.resolve().is_relative_to(self.root):
            return ""
        inside = folder.resolve().relative_to(self.root)
        return f"{inside.as_posix()}/" if inside.parts and (self.worktree / inside).is_dir() else ""

    def _copy(
        self, tried: TriedSkill, files: Mapping[str, str], down: bool
    ) -> AbstractContextManager[ScratchCopy]:
        saved = tried.response
        response = NONSENSE if down else read_bytes(saved) if saved else b""
        name = saved.name if saved else "response"
        return scratch_copy(self.worktree, files, response, name, tried.response_at)

    @cached_property
    def _runs(self) -> dict[str, SkillRun]:
        """The runs so far. An agent answers in a later process, which must show it the same."""
        if not isinstance(self.context.model, Agent):
            return {}
        return {run.id: run for run in read_rows(self._runs_file, "runs", SkillRun)}

    @property
    def _runs_file(self) -> Path:
        return repairs_folder(self.context.memory) / "trial-runs.json"


def digest(*values: object) -> str:
    return hashlib.sha256(ascii(values).encode()).hexdigest()[:16]


def _described(file: Path, root: Path) -> str:
    with file.open("rb") as opened:
        is_text = b"\0" not in (raw := opened.read(1 << 20))
    text = start_and_end(mask(raw.decode(errors="replace")), _FILE_CHARACTERS) if is_text else ""
    return f"It wrote {file.relative_to(root)} ({file.stat().st_size} bytes):\n{text}"


def _require_set_up(name: str, run: SkillRun) -> None:
    """Raise if the unpatched skill lacks a secret or setting, which is no fault of a patch."""
    if run.failure and signature(run.failure).category in FOR_OPERATOR:
        remedy = (
            "Under [repair], check 'run', and list the variables that it needs in 'pass_env'. "
            "It runs in a copy of the repository, with an empty home folder."
        )
        raise InputError(f"in a scratch copy, even unpatched, {name} {run.failure}", remedy)
