"""What every step of the healing loop works with: a fleet, its skills' files and a model."""

import json
import os
import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import islice
from pathlib import Path
from typing import Any

from twogate.base import github
from twogate.base.errors import InputError, did_you_mean
from twogate.base.git import top_level
from twogate.base.reading import safe_name, shown
from twogate.base.secrets import hide_named_in
from twogate.base.settings import Settings
from twogate.base.times import MINUTE
from twogate.base.writing import Writer
from twogate.healing.eval_file import MOST_OUTPUTS
from twogate.healing.llm import Agent, Model, Request
from twogate.healing.llm.choosing import choose_model, command_words
from twogate.healing.skill_file import SKILL_FILE, Skill, read_skill
from twogate.healing.triage import RepairLimits
from twogate.home.feedback import skills_of
from twogate.home.feedback.eval_results import accepted_rubric
from twogate.home.targets import Target, load_fleet
from twogate.model.runs import Fleet
from twogate.model.series import Healthcheck
from twogate.sources.agent_paths import SKILL_FOLDERS
from twogate.sources.codex.source import skill_name

_SCORE_KEYS = ("skills", "outputs", "keep")
_COUNTS = ("failures", "daily_cap", "attempts", "max_lines", "max_files")
_REPAIR_KEYS = (
    *(*_COUNTS, "skills", "remote", "base", "shared", "cooldown", "watch", "test_timeout"),
    *("run", "runs", "pass_env", "run_timeout"),
)
_MOST_RUNS = 10
_VARIABLES = {"run": "TWOGATE_RUN_COMMAND", "pass_env": "TWOGATE_PASS_ENV"}


@dataclass(frozen=True)
class HealingSettings:
    skills: str  # the folder with a folder for each skill; empty: look in the usual places
    keep: int
    limits: RepairLimits
    remote: str
    base: str
    shared: tuple[str, ...]
    test_timeout_s: float
    run: tuple[str, ...]  # the command that runs a skill; empty when there is none
    runs: int  # on each input, for each side of a comparison
    pass_env: tuple[str, ...]  # the variables that it may see
    run_timeout_s: float
    repair: Settings  # the table itself, for GitHub's keys


def read_settings(healthcheck: Healthcheck, flags: Mapping[str, object]) -> HealingSettings:
    """Read `[score]` and `[repair]`. `flags` are keys of the latter from the command line."""
    score, repair = healthcheck.settings.table("score"), healthcheck.settings.table("repair")
    score.allow(_SCORE_KEYS)
    repair.allow({*_REPAIR_KEYS, *github.SETTINGS})
    from_environment = {
        key: value for key, name in _VARIABLES.items() if (value := os.getenv(name))
    }
    repair = Settings(from_environment, repair.where, _VARIABLES).overlaid(repair)
    given = {key: value for key, value in flags.items() if value}
    repair = repair.overlaid(Settings(given, "", dict.fromkeys(given, "the command line")))
    if any("{skill}" not in pattern for pattern in score.texts("outputs")):
        remedy = 'Write, for example, outputs = "out/{skill}/*.md".'
        raise score.error("outputs", "'outputs' must hold {skill}", remedy)
    usual = RepairLimits()
    limits = RepairLimits(
        cooldown_s=repair.duration("cooldown", usual.cooldown_s),
        watch_s=repair.duration("watch", usual.watch_s),
        **{key: int(repair.number(key, getattr(usual, key), minimum=1)) for key in _COUNTS},
    )
    return HealingSettings(
        skills=repair.text("skills", score.text("skills", "")),
        keep=min(int(score.number("keep", 10, minimum=1)), MOST_OUTPUTS),
        limits=limits,
        remote=_git_name(repair, "remote"),
        base=_git_name(repair, "base"),
        shared=repair.texts("shared"),
        test_timeout_s=repair.duration("test_timeout", 120),
        run=_run_command(repair),
        runs=min(int(repair.number("runs", 3, minimum=1)), _MOST_RUNS),
        pass_env=_allowed_variables(healthcheck, repair),
        run_timeout_s=repair.duration("run_timeout", 15 * MINUTE),
        repair=repair,
    )


def verify(healthcheck: Healthcheck) -> None:
    """Raise InputError for a mistake in `[score]`, `[repair]` or `[model]`. Nothing is run."""
    settings = read_settings(healthcheck, {})
    github.GitHub.from_settings(settings.repair, default_repo="any/repository")
    for repairing in (False, True):
        choose_model(healthcheck.settings.table("model"), healthcheck.root, {}, repairing=repairing)


def _run_command(repair: Settings) -> tuple[str, ...]:
    if "run" not in repair:
        return ()
    example = 'Write run = "claude -p {prompt}".'
    words = command_words(repair, "run", example)
    if not re.search(r"\{(?:skill|prompt)\}", " ".join(words)):
        raise repair.error("run", "the command must hold {prompt} or {skill}", example)
    return words


def _allowed_variables(healthcheck: Healthcheck, repair: Settings) -> tuple[str, ...]:
    names = tuple(re.findall(r"[^\s,]+", " ".join(repair.texts("pass_env"))))
    hide_named_in(f"pass_env = {json.dumps(names)}")
    for channel in healthcheck.settings.tables("notify"):
        for key, name in channel.values.items():
            if key.endswith("_env") and name in names:
                problem = f"{name} belongs to a [[notify]] channel, and a trial must notify nobody"
                raise repair.error("pass_env", problem, "Take it out of 'pass_env'.")
    return names


def _git_name(table: Settings, key: str) -> str:
    name = table.text(key, "")
    if name.startswith("-") or any(mark in name for mark in " :~^*?[\\"):
        raise table.error(key, f"'{name}' is not the name of a git {key}", "Write its plain name.")
    return name


@dataclass(frozen=True)
class HealingContext:
    target: Target
    at: float
    writer: Writer
    settings: HealingSettings
    skills_folder: Path | None
    model: Model | None  # scores, judges and reviews
    author: Model | None = None  # writes patches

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
        """The skill's folder among our skills, or else where the agent last found it."""
        names = (skill, skill.rpartition(":")[2])  # of `plugin:skill`, it may bear only the second
        ours = self.skills_folder
        folders = [ours / name for name in names if ours and is_plain(name)]
        if ours and self.target.healthcheck.source_type == "codex":
            folders += (f.parent for f in ours.rglob(SKILL_FILE) if skill_name(f) == skill)
        logged = (run for run in reversed(self.fleet.runs) if run.folder and run.skill == skill)
        folders += (Path(os.path.realpath(run.folder)) for run in islice(logged, 1))
        return next((folder for folder in folders if os.path.isfile(folder / SKILL_FILE)), None)  # noqa: PTH113

    def skill(self, name: str) -> Skill:
        """Read a skill, with the rubric that was accepted for it if its own file has none."""
        skill = read_skill(name, self.folder_of(name))
        if not skill.rubric and is_plain(name) and (rubric := accepted_rubric(self.memory, name)):
            return replace(skill, rubric=rubric, rubric_was_drafted=True)
        return skill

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


def open_context(
    target: Target,
    at: float,
    writer: Writer,
    skills: Path | None,
    model_flags: Mapping[str, str],
    answers: Mapping[str, Any] | None,
    repair_flags: Mapping[str, object],
) -> HealingContext:
    """Read the target's settings and choose its models.

    With `answers` the agent does the model's part. A command with no `model_flags` has no model.
    """
    remedy = "Name an aeon repository, a run log, or a fleet's healthcheck."
    target.require_fleet("is not a fleet of skills", remedy)
    settings, healthcheck = read_settings(target.healthcheck, repair_flags), target.healthcheck
    model: Model | None = None
    author: Model | None = None
    if answers is not None:
        model = author = Agent(answers, model_flags.get("name") or Agent.name)
    elif model_flags:
        table = healthcheck.settings.table("model")
        model = choose_model(table, healthcheck.root, model_flags)
        author = choose_model(table, healthcheck.root, model_flags, repairing=True)
    return HealingContext(
        target, at, writer, settings, _skills_folder(target, settings, skills), model, author
    )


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
    project = target.healthcheck.source.path("path", root, ".")
    is_project = target.healthcheck.source_type == "claude" and (project / ".claude").is_dir()
    starts = [start for start in (project if is_project else target.fleet_root, root) if start]
    starts += filter(None, map(top_level, list(starts)))
    folders = (start / name for start in starts for name in SKILL_FOLDERS)
    return next((folder.resolve() for folder in folders if folder.is_dir()), None)
