"""The `[score]`, `[repair]` and `[model]` tables of a fleet's healthcheck."""

from dataclasses import dataclass

from twogate.analysis.healing.repair import RepairLimits
from twogate.documents.evals import MOST_OUTPUTS
from twogate.llm.choosing import choose_model
from twogate.model import Healthcheck
from twogate.settings import Settings
from twogate.system import github

_SCORE_KEYS = ("skills", "outputs", "keep")
_COUNTS = ("failures", "daily_cap", "attempts", "max_lines", "max_files")
_REPAIR_KEYS = (*_COUNTS, "skills", "remote", "base", "shared", "cooldown", "watch", "test_timeout")
_OUTPUTS = ("output/.chains/{skill}.md", ".outputs/{skill}.md")  # aeon's, and older aeon's


@dataclass(frozen=True)
class HealingSettings:
    skills: str  # the folder with a folder for each skill; empty: look in the usual places
    outputs: tuple[str, ...]  # empty: aeon's places
    keep: int
    limits: RepairLimits
    remote: str
    base: str
    shared: tuple[str, ...]
    test_timeout_s: float
    repair: Settings  # the table itself, for GitHub's keys

    def output_patterns(self, skill: str) -> list[str]:
        return [pattern.replace("{skill}", skill) for pattern in self.outputs or _OUTPUTS]


def read_settings(healthcheck: Healthcheck) -> HealingSettings:
    score, repair = healthcheck.settings.table("score"), healthcheck.settings.table("repair")
    score.allow(_SCORE_KEYS)
    repair.allow({*_REPAIR_KEYS, *github.SETTINGS})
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
        outputs=score.texts("outputs"),
        keep=min(int(score.number("keep", 10, minimum=1)), MOST_OUTPUTS),
        limits=limits,
        remote=_git_name(repair, "remote"),
        base=_git_name(repair, "base"),
        shared=repair.texts("shared"),
        test_timeout_s=repair.duration("test_timeout", 120),
        repair=repair,
    )


def verify(healthcheck: Healthcheck) -> None:
    """Raises InputError for a mistake in any of the three tables. Calls and runs nothing."""
    settings = read_settings(healthcheck)
    github.GitHub.from_settings(settings.repair, default_repo="any/repository")
    for repairing in (False, True):
        choose_model(healthcheck.settings.table("model"), healthcheck.root, {}, repairing=repairing)


def _git_name(table: Settings, key: str) -> str:
    name = table.text(key, "")
    if name.startswith("-") or any(mark in name for mark in " :~^*?[\\"):
        raise table.error(key, f"'{name}' is not the name of a git {key}", "Write its plain name.")
    return name
