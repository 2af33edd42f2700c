"""What every step of the healing loop works with: a fleet, its skills' files and a model."""

import json
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

from twogate.analysis.healing.skill import Skill
from twogate.documents.skill_file import SKILL_FILE, read_skill
from twogate.errors import InputError, did_you_mean
from twogate.llm import Model, Request
from twogate.llm.agent import Agent
from twogate.llm.choosing import choose_model
from twogate.model import Fleet
from twogate.system.git import top_level
from twogate.system.reading import parse_json, safe_name, shown
from twogate.system.writing import Writer
from twogate.workflows.healing.feedback import skills_of
from twogate.workflows.healing.settings import HealingSettings, read_settings
from twogate.workflows.targets import Target, load_fleet

_USUAL_FOLDERS = ("skills", ".claude/skills", ".agents/skills")


@dataclass(frozen=True)
class ModelChoice:
    """From the command line. `answers` is not None when the agent does the model's part."""

    flags: Mapping[str, str] = field(default_factory=dict)
    answers: Mapping[str, Any] | None = None


@dataclass(frozen=True)
class Workshop:
    target: Target
    at: float
    writer: Writer
    settings: HealingSettings
    skills_folder: Path | None
    model: Model | None

    @cached_property
    def fleet(self) -> Fleet:
        return load_fleet(self.target, self.at)

    @property
    def memory(self) -> Path:
        return self.target.memory

    @property
    def root(self) -> Path:
        return self.target.fleet_root or self.target.healthcheck.root

    @property
    def requests(self) -> list[Request]:
        """What the agent has yet to answer."""
        return self.model.unanswered if isinstance(self.model, Agent) else []

    @property
    def unused_answers(self) -> list[str]:
        return self.model.unused if isinstance(self.model, Agent) else []

    def folder_of(self, skill: str) -> Path | None:
        """Of `plugin:skill`, the folder may bear only the second name."""
        if self.skills_folder is None:
            return None
        names = (skill, skill.rpartition(":")[2])
        folders = (self.skills_folder / name for name in names if is_plain(name))
        return next((folder for folder in folders if (folder / SKILL_FILE).is_file()), None)

    def skill(self, name: str) -> Skill:
        return read_skill(name, self.folder_of(name))

    def names(self) -> list[str]:
        """The skills that have run, are scheduled, or have a folder."""
        files = self.skills_folder.glob(f"*/{SKILL_FILE}") if self.skills_folder else ()
        return sorted(filter(is_plain, {*skills_of(self.fleet), *(f.parent.name for f in files)}))

    def require(self, skill: str) -> str:
        if safe_name(skill, "skill name") not in (names := self.names()):
            raise InputError(
                f"{self.target.name} has no skill '{skill}'", did_you_mean(skill, names)
            )
        return skill


def open_workshop(
    target: Target,
    at: float,
    writer: Writer,
    skills: Path | None = None,
    choice: ModelChoice | None = None,
    *,
    repairing: bool = False,
) -> Workshop:
    """With no `choice` there is no model."""
    if not target.is_fleet:
        remedy = "Name an aeon repository, a run log, or a fleet's healthcheck."
        raise InputError(f"{target.name} is not a fleet of skills", remedy)
    settings, healthcheck = read_settings(target.healthcheck), target.healthcheck
    model: Model | None = None
    if choice and choice.answers is not None:
        model = Agent(choice.answers, choice.flags.get("name") or Agent.name)
    elif choice:
        table = healthcheck.settings.table("model")
        model = choose_model(table, healthcheck.root, choice.flags, repairing=repairing)
    return Workshop(target, at, writer, settings, _skills_folder(target, settings, skills), model)


def parse_answers(text: str, where: str) -> dict[str, Any]:
    answers = parse_json(text, where)
    if not isinstance(answers, dict):
        remedy = f"Write {json.dumps({'REQUEST ID': {}})}, with each answer under its request's id."
        raise InputError("the answers are not a JSON object", remedy, where)
    return answers


def is_plain(name: str) -> bool:
    """Whether the name can be a file's. A workflow's title, for one, may not."""
    try:
        return bool(safe_name(name))
    except InputError:
        return False


def _skills_folder(target: Target, settings: HealingSettings, given: Path | None) -> Path | None:
    root = target.healthcheck.root
    if named := given or (settings.skills and root / Path(settings.skills).expanduser()):
        if not named.is_dir():
            remedy = "Name the folder that holds a folder for each skill."
            raise InputError("there is no such folder of skills", remedy, shown(named))
        return named.resolve()
    starts = [start for start in (target.fleet_root, root) if start]
    starts += filter(None, map(top_level, list(starts)))
    folders = (start / name for start in starts for name in _USUAL_FOLDERS)
    return next((folder.resolve() for folder in folders if folder.is_dir()), None)
