"""`review`: find the runs to review, and choose the skills to show."""

from collections.abc import Sequence
from math import inf
from pathlib import Path
from typing import Any

from twogate.base.errors import InputError, SourceError, did_you_mean
from twogate.base.reading import shown
from twogate.base.settings import Settings
from twogate.home.files import read_home_files
from twogate.home.locate import Home, find_home
from twogate.home.targets import Target, load_fleet, resolve
from twogate.judge.fleet.history import between
from twogate.model.prices import spend_of
from twogate.model.rules import Rules
from twogate.model.runs import Fleet
from twogate.model.series import Healthcheck
from twogate.skills.review import review_fleet
from twogate.skills.review_report import Review, Wanted
from twogate.skills.track_record import SkillReview
from twogate.skills.unused import unused_skills
from twogate.sources import fleet_source
from twogate.sources.claude.folders import ClaudeFolder

_CLAUDE = "Claude Code"


def review(
    argument: str | None, home_option: Path | None, env: str, at: float, wanted: Wanted
) -> Review:
    name, fleet, rules = _load(argument, home_option, env, at)
    unreachable = [missing.why for missing in fleet.missing if missing.unreachable]
    if unreachable and not fleet.runs and not fleet.counters:
        raise SourceError(unreachable[0])
    after = at - (wanted.window_s or inf)
    everything = review_fleet(fleet, rules, after, at)
    skills = [_find(wanted.skill, everything)] if wanted.skill else everything
    if wanted.unstable_only:
        skills = [skill for skill in skills if skill.is_unstable]
    if wanted.top:
        skills = sorted(skills, key=lambda skill: (-skill.runs, skill.skill))[: wanted.top]
    notes = [*fleet.notes, *(f"{missing.subject}: {missing.why}" for missing in fleet.missing)]
    unused = unused_skills(fleet, rules, at)
    if wanted.skill or wanted.unstable_only or wanted.top:
        unused = [each for each in unused if any(each.skill == skill.skill for skill in skills)]
    outside = spend_of(between(fleet.outside_skills, after, at), rules.prices)
    return Review(name, at, wanted, everything, skills, notes, unused, outside.cost_usd)


def _load(
    argument: str | None, home_option: Path | None, env: str, at: float
) -> tuple[str, Fleet, Rules]:
    home = find_home(home_option)
    if argument is None:
        # What `twogate record` wrote by default belongs in what `twogate review` shows by default.
        log = home.run_log if home else None
        if log and log.exists():
            return f"{_CLAUDE} and {shown(log)}", *_claude({"logs": [str(log)]}, home, at)
        return _CLAUDE, *_claude({}, home, at)
    try:
        target = resolve(argument, home_option, env)
    except InputError:
        if not ClaudeFolder(Path(argument)).has_records():  # such as the folder of skill logs
            raise
        return _CLAUDE, *_claude({"path": argument}, home, at)
    remedy = f"Name a run log, an agent's log or a fleet, or run: twogate check {argument}"
    target.require_fleet("is read as metrics, not skill runs", remedy)
    return target.name, load_fleet(target, at), read_home_files(target.home).rules(target)


def _claude(settings: dict[str, Any], home: Home | None, at: float) -> tuple[Fleet, Rules]:
    healthcheck = Healthcheck("claude", Path.cwd(), Settings({"type": "claude", **settings}))
    by_path = (ClaudeFolder.usual().root.name,)  # what `check` and `accept` call it
    rules = read_home_files(home).rules(Target(healthcheck.name, healthcheck, home, True, by_path))
    return fleet_source(healthcheck).read(at), rules


def _find(name: str, skills: Sequence[SkillReview]) -> SkillReview:
    """The skill of that name, whose plugin may be left out if only one has such a skill."""
    exact = [skill for skill in skills if skill.skill == name]
    found = exact or [skill for skill in skills if skill.skill.partition(":")[2] == name]
    if len(found) == 1:
        return found[0]
    if found:
        choices = ", ".join(sorted(skill.skill for skill in found))
        raise InputError(f"several plugins have a skill '{name}'", f"Choose from: {choices}.")
    remedy = did_you_mean(name, (skill.skill for skill in skills))
    raise InputError(f"no run of a skill '{name}' was found", remedy)
