"""Having a patch written, and checking it before anyone sees it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

from twogate.analysis.healing import patches
from twogate.analysis.healing.dossier import Dossier, Proposal
from twogate.analysis.healing.patches import Edit, Patch, Refused, Scope
from twogate.analysis.healing.triage import TASKS
from twogate.documents.skill_file import SKILL_FILE, parse_skill, read_skill, split_front_matter
from twogate.errors import InputError
from twogate.llm import Model, ask
from twogate.llm.agent import Agent
from twogate.llm.requests import mask_code, patch_request
from twogate.outputs.healing.dossier import render_dossier
from twogate.system.reading import read_bytes
from twogate.system.secrets import mask
from twogate.text import one_line
from twogate.workflows.healing.evidence import saved_response
from twogate.workflows.healing.repository import Repository
from twogate.workflows.healing.trial import Patient, Trial, is_plain_path
from twogate.workflows.healing.workshop import Workshop

_SHOWN_CHARACTERS = 150_000  # of all the files together


class Declined(Exception):
    """The author holds that no edit can remove the cause. The message says why."""


@dataclass
class Patcher:
    workshop: Workshop
    repository: Repository
    worktree: Path
    dossier: Dossier

    def propose(self, model: Model) -> Proposal:
        """Raises Refused, Declined, NoAnswer or Waiting."""
        try:
            return self._attempt(model, ())
        except Refused as refusal:
            if isinstance(model, Agent):  # which reads the refusal itself
                raise
            return self._attempt(model, [str(refusal)])

    @cached_property
    def patients(self) -> list[Patient]:
        patients = []
        for name in self.dossier.issue.affected_skills:
            if found := self.workshop.folder_of(name):
                folder = f"{self.repository.relative(found)}/"
                if not is_plain_path(self.worktree, folder + SKILL_FILE):
                    raise InputError(
                        "is reached through a link", "Patch it where it lives.", folder
                    )
                if folder + SKILL_FILE not in self._tracked:
                    problem = f"is not committed on {self.repository.base}"
                    raise InputError(problem, "Commit and push it.", folder + SKILL_FILE)
                patients.append(self._patient(name, folder))
        return patients

    @cached_property
    def scope(self) -> Scope:
        shared: tuple[str, ...] = ()
        if len(self.dossier.issue.affected_skills) > 1:
            skills = [patient.skill for patient in self.patients]
            shared = self.workshop.settings.shared or patches.shared_files(skills, self._tracked)
        protected: set[str] = set()
        for patient in self.patients:
            skill, folder = patient.skill, patient.folder
            previewing = replace(skill, test=skill.preview)
            own = patient.own_steps | patches.own_steps(previewing, folder, self._tracked)
            protected |= patches.command_files(skill.test, folder) - patient.own_steps
            protected |= patches.command_files(skill.preview, folder) - own
            protected.add(patient.response_at)
        return Scope(tuple(p.folder for p in self.patients), shared, frozenset(protected))

    @cached_property
    def _tracked(self) -> list[str]:
        return replace(self.repository, root=self.worktree).tracked()

    def _patient(self, name: str, folder: str) -> Patient:
        skill = read_skill(name, self.worktree / folder)
        response, inside = saved_response(self.workshop, skill), ""
        if response and response.is_relative_to(self.repository.root):
            inside = self.repository.relative(response)
        if self.dossier.category == "api-change" and skill.test and response is None:
            place = skill.response or f"memory/responses/{name}.json"
            remedy = f"Have the skill save what it receives as {place}."
            raise InputError(f"there is no saved response to try a patch of {name} on", remedy)
        steps = patches.own_steps(skill, folder, self._tracked)
        return Patient(skill, folder, response, inside, frozenset(steps))

    def _attempt(self, model: Model, refusals: Sequence[str]) -> Proposal:
        limits, scope = self.workshop.settings.limits, self.scope
        task = (
            f"Category: {self.dossier.category}. {TASKS[self.dossier.category]}\n"
            f"Paths allowed: {', '.join((*scope.folders, *scope.shared))}. At most "
            f"{limits.max_lines} lines added and removed, in {limits.max_files} files."
        )
        dossier = render_dossier(self.dossier, self.workshop.at)
        request = patch_request(self.dossier.issue.id, task, dossier, self._files(), refusals)
        answer = ask(model, request)
        if not answer["edits"]:
            raise Declined(_line(answer, "diagnosis", 600) or "no reason was given")
        edits = [Edit(edit["path"], edit["find"], edit["replace"]) for edit in answer["edits"]]
        patches.check_paths(edits, scope)
        patch = patches.apply_edits(edits, {edit.path: self._text(edit.path) for edit in edits})
        patches.check_size(patch, limits)
        self._check_contents(patch)
        shared = any(not path.startswith(scope.folders) for path in patch.after)
        trial = Trial(self.workshop, self.worktree, patch, self.dossier.category)
        touched = [p for p in self.patients if any(f.startswith(p.folder) for f in patch.after)]
        for patient in self.patients if shared else touched:
            trial.examine(patient)
        where = (
            "the skills and their shared files" if shared else ", ".join(p.folder for p in touched)
        )
        static = (
            f"It changes {patch.size}, all within {where}",
            "Front matter, rubric, tests and evals are untouched.",
        )
        return Proposal(
            patch,
            skills=self.dossier.issue.affected_skills
            if shared
            else tuple(p.skill.name for p in touched),
            summary=_line(answer, "summary", 100) or f"Repair {self.dossier.category}",
            diagnosis=_line(answer, "diagnosis", 1500),
            risk=_line(answer, "risk", 600),
            author=model.name,
            passed=(*static, *trial.passed),
            untried=tuple(trial.untried),
            commands=tuple(trial.commands),
            shared=shared,
        )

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
