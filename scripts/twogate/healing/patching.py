"""Having a patch written, and checking it before anyone sees it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

from twogate.base.errors import InputError
from twogate.base.reading import read_bytes
from twogate.base.secrets import mask, secret
from twogate.base.text import one_line
from twogate.healing.context import HealingContext
from twogate.healing.dossier import Dossier, render_dossier, saved_response
from twogate.healing.eval_file import read_evals
from twogate.healing.llm import Agent, Model, NoAnswer, ask
from twogate.healing.llm.prompts import mask_code, patch_request, review_request
from twogate.healing.patch import (
    Edit,
    Patch,
    Refused,
    Scope,
    apply_edits,
    check_paths,
    check_plain_faults,
    check_size,
    command_files,
    own_steps,
    shared_files,
)
from twogate.healing.pull_request import Proposal
from twogate.healing.repository import Repository
from twogate.healing.runner import Runner, TriedSkill
from twogate.healing.scratch import is_plain_path
from twogate.healing.skill_file import SKILL_FILE, parse_skill, read_skill, split_front_matter
from twogate.healing.triage import TASKS
from twogate.healing.trial import Trial

_SHOWN_CHARACTERS = 150_000  # of all the files together
_VERDICTS = {
    "sound": "keeps the skill's job and hides no error",
    "removes_job": "removes the skill's job",
    "hides_errors": "hides errors",
}


class Declined(Exception):
    """The author holds that no edit can remove the cause. The message says why."""


@dataclass
class Patcher:
    context: HealingContext
    repository: Repository
    worktree: Path
    dossier: Dossier

    def propose(self, model: Model) -> Proposal:
        """Have a patch written and checked. Raises Refused, Declined, NoAnswer or Waiting."""
        for name in self.context.settings.pass_env if self.context.settings.run else ():
            secret(name, "pass_env")  # one that is not set shows before a model is paid
        try:
            return self._attempt(model, ())
        except Refused as refusal:
            if isinstance(model, Agent):  # which reads the refusal itself
                raise
            return self._attempt(model, [str(refusal)])

    @cached_property
    def skills(self) -> list[TriedSkill]:
        skills = []
        for name in self.dossier.issue.affected_skills:
            if found := self.context.folder_of(name):
                folder = f"{self.repository.relative(found)}/"
                if not is_plain_path(self.worktree, folder + SKILL_FILE):
                    raise InputError(
                        "is reached through a link", "Patch it where it lives.", folder
                    )
                if folder + SKILL_FILE not in self._tracked:
                    problem = f"is not committed on {self.repository.base}"
                    raise InputError(problem, "Commit and push it.", folder + SKILL_FILE)
                skills.append(self._skill(name, folder))
        return skills

    @cached_property
    def scope(self) -> Scope:
        shared: tuple[str, ...] = ()
        if len(self.dossier.issue.affected_skills) > 1:
            skills = [tried.skill for tried in self.skills]
            shared = self.context.settings.shared or shared_files(skills, self._tracked)
        protected: set[str] = set()
        for tried in self.skills:
            skill, folder = tried.skill, tried.folder
            previewing = replace(skill, test=skill.preview)
            own = tried.own_steps | own_steps(previewing, folder, self._tracked)
            protected |= command_files(skill.test, folder) - tried.own_steps
            protected |= command_files(skill.preview, folder) - own
            protected.add(tried.response_at)
            runs_it = command_files(self._runner.command(skill.name)[0], self._runner.folder)
            protected |= {path for path in runs_it if not path.startswith(folder)}
        return Scope(tuple(p.folder for p in self.skills), shared, frozenset(protected))

    @cached_property
    def _runner(self) -> Runner:
        return Runner(self.context, self.repository.root.resolve(), self.worktree)

    @cached_property
    def _tracked(self) -> list[str]:
        return replace(self.repository, root=self.worktree).tracked()

    def _skill(self, name: str, folder: str) -> TriedSkill:
        skill = read_skill(name, self.worktree / folder)
        response, inside = saved_response(self.context, skill), ""
        if response and response.is_relative_to(self.repository.root):
            inside = self.repository.relative(response)
        needs_response = skill.test and not self.context.settings.run
        if self.dossier.category == "api-change" and needs_response and response is None:
            place = skill.response or f"memory/responses/{name}.json"
            remedy = f"Have the skill save what it receives as {place}."
            raise InputError(f"there is no saved response to try a patch of {name} on", remedy)
        steps = own_steps(skill, folder, self._tracked)
        evals = read_evals(self.context.memory, name, self.context.folder_of(name))
        return TriedSkill(skill, folder, evals, response, inside, frozenset(steps))

    def _attempt(self, model: Model, refusals: Sequence[str]) -> Proposal:
        limits, scope = self.context.settings.limits, self.scope
        task = (
            f"Category: {self.dossier.category}. {TASKS[self.dossier.category]}\n"
            f"Paths allowed: {', '.join((*scope.folders, *scope.shared))}. At most "
            f"{limits.max_lines} lines added and removed, in {limits.max_files} files."
        )
        dossier = "\n\n".join([render_dossier(self.dossier, self.context.at), *self._examples()])
        request = patch_request(self.dossier.issue.id, task, dossier, self._files(), refusals)
        answer = ask(model, request)
        if not answer["edits"]:
            raise Declined(_line(answer, "diagnosis", 600) or "no reason was given")
        edits = [Edit(edit["path"], edit["find"], edit["replace"]) for edit in answer["edits"]]
        check_paths(edits, scope)
        patch = apply_edits(edits, {edit.path: self._text(edit.path) for edit in edits})
        check_size(patch, limits)
        self._check_contents(patch)
        shared = any(not path.startswith(scope.folders) for path in patch.after)
        trial = Trial(self._runner, patch, self.dossier.category)
        touched = [p for p in self.skills if any(f.startswith(p.folder) for f in patch.after)]
        affected = self.skills if shared else touched
        check_plain_faults(patch)
        for tried in affected:
            trial.test(tried)
        self._review(trial, affected)  # before the skill is run with any secret
        trial.run(affected)
        where = ", ".join(tried.folder for tried in touched)
        where = "the skills and their shared files" if shared else where
        trial.passed[:0] = [
            f"It changes {patch.size}, all within {where}",
            "Front matter, rubric, tests and evals are untouched.",
        ]
        names = tuple(tried.skill.name for tried in touched)
        return Proposal(
            trial,
            skills=self.dossier.issue.affected_skills if shared else names,
            summary=_line(answer, "summary", 100) or f"Repair {self.dossier.category}",
            diagnosis=_line(answer, "diagnosis", 1500),
            risk=_line(answer, "risk", 600),
            author=model.name,
            shared=shared,
        )

    def _examples(self) -> list[str]:
        return [
            f"An input of {tried.skill.name}: {case.prompt}\n"
            f"Checks: {'; '.join(map(str, case.checks))}"
            for tried in self.skills
            for case in tried.shown
        ]

    def _review(self, trial: Trial, affected: list[TriedSkill]) -> None:
        """Have a model review the patch. It must answer, unless a test has proved all of it."""
        reviewer, issue = self.context.model, self.dossier.issue.id
        if reviewer is None or (isinstance(reviewer, Agent) and trial.is_all_tested_code):
            return
        try:
            skills = [tried.skill for tried in affected]
            answer = ask(reviewer, review_request(issue, skills, trial.patch.diff))
        except NoAnswer as failure:
            if not trial.is_all_tested_code:
                problem = f"its review gave no verdict: {failure.reason}"
                if failure.unreachable:
                    raise NoAnswer(problem, unreachable=True) from None
                raise Refused(problem) from None
            trial.untried.append(f"No model reviewed the patch: {failure.reason}.")
            return
        found = (
            f"review of the diff by {reviewer.name} found that it {_VERDICTS[answer['verdict']]}"
        )
        if answer["verdict"] != "sound":
            raise Refused(f"the {found}: {_line(answer, 'reason', 300)}")
        trial.passed.append(f"A separate {found}: {_line(answer, 'reason', 300)}")

    def _files(self) -> dict[str, str]:
        """All that may be edited, as far as it fits, each `SKILL.md` first."""
        paths = [path for path in self._tracked if not self.scope.objection(path)]
        files, room = {}, _SHOWN_CHARACTERS
        for path in sorted(paths, key=lambda path: not path.endswith(SKILL_FILE)):
            try:
                text = self._text(path) or ""
            except (Refused, InputError):
                continue
            if len(text) <= room:
                files[path], room = text, room - len(text)
        return files

    def _text(self, path: str) -> str | None:
        if not is_plain_path(self.worktree, path):
            raise Refused(f"{path} is a folder or a link, or lies behind one")
        if not (self.worktree / path).exists():
            return None
        try:
            return read_bytes(self.worktree / path).decode()
        except UnicodeDecodeError:
            raise Refused(f"{path} is not UTF-8 text") from None

    def _check_contents(self, patch: Patch) -> None:
        for earlier in self.dossier.earlier:
            if earlier.digest == patch.digest and earlier.outcome == "closed":
                raise Refused(f"the same patch was turned down for {earlier.issue}")
            if earlier.digest == patch.digest and earlier.relapse:
                raise Refused(f"the same patch did not hold for {earlier.issue}")
        for path, after in patch.after.items():
            before = patch.before[path] or ""
            copies_mask = _hidden(before) and after.count("***") > before.count("***")
            if _hidden(after) > _hidden(before) or copies_mask:
                raise Refused(f"it puts a credential, or the mask of one, into {path}")
            if Path(path).name != SKILL_FILE:
                continue
            if split_front_matter(before)[0] != split_front_matter(after)[0]:
                raise Refused(f"it changes the front matter of {path}")
            old, new = (parse_skill("", text, path) for text in (before, after))
            if (old.rubric, old.sections) != (new.rubric, new.sections):
                raise Refused(f"it changes the rubric or the required sections in {path}")


def _hidden(text: str) -> int:
    return mask_code(text).count("***") - text.count("***")


def _line(answer: dict[str, Any], key: str, limit: int) -> str:
    return one_line(mask(answer[key]), limit)
