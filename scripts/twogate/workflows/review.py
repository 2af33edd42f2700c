"""The review of Claude Code's skills, or of any other source of runs."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from twogate.analysis.views.review import SkillReview, plugin_totals, review_fleet
from twogate.errors import InputError, SourceError, did_you_mean
from twogate.model import Fleet, Healthcheck
from twogate.outputs import review as output
from twogate.settings import Settings
from twogate.sources import fleet_source
from twogate.sources.claude.folders import ClaudeFolder
from twogate.system.reading import shown
from twogate.times import iso
from twogate.workflows.home import find_home

_CLAUDE = "Claude Code"


@dataclass(frozen=True)
class Wanted:
    skill: str | None = None
    unstable_only: bool = False
    top: int | None = None
    plugins: bool = False
    recommendations: bool = False
    window_s: float | None = None


@dataclass(frozen=True)
class Review:
    name: str
    at: float
    wanted: Wanted
    everything: Sequence[SkillReview]
    skills: Sequence[SkillReview]  # those that were asked for
    notes: Sequence[str]

    def to_json(self) -> dict[str, Any]:
        return {
            "target": self.name,
            "at": iso(self.at),
            "skills": [output.skill_json(skill) for skill in self.skills],
            "plugins": [output.plugin_json(total) for total in plugin_totals(self.everything)],
            "notes": list(self.notes),
        }

    def to_markdown(self) -> str:
        wanted, skills = self.wanted, self.skills
        if not self.everything:
            return output.nothing_yet(self.name, self.at)
        if wanted.skill and skills:
            parts = [output.in_depth(skills[0])]
        else:
            parts = [output.summary(self.name, skills, len(self.everything))]
            parts += [output.skills_table(skills)] if skills else []
        if wanted.plugins:
            parts.append(output.plugins_table(plugin_totals(self.everything)))
        advise = output.recommendations if wanted.recommendations else output.concerns
        return "\n\n".join(filter(None, [*parts, advise(skills), output.recent_failures(skills)]))


def review(
    argument: str | None, home_option: Path | None, env: str, at: float, wanted: Wanted
) -> Review:
    name, fleet = _load(argument, home_option, env, at)
    unreachable = [missing.why for missing in fleet.missing if missing.unreachable]
    if unreachable and not fleet.runs and not fleet.counters:
        raise SourceError(unreachable[0])
    everything = review_fleet(_since(fleet, at - wanted.window_s) if wanted.window_s else fleet)
    skills = [_find(wanted.skill, everything)] if wanted.skill else everything
    if wanted.unstable_only:
        skills = [skill for skill in skills if skill.is_unstable]
    if wanted.top:
        skills = sorted(skills, key=lambda skill: (-skill.runs, skill.skill))[: wanted.top]
    notes = [*fleet.notes, *(f"{missing.subject}: {missing.why}" for missing in fleet.missing)]
    return Review(name, at, wanted, everything, skills, notes)


def _load(argument: str | None, home_option: Path | None, env: str, at: float) -> tuple[str, Fleet]:
    if argument is None:
        # What `twogate record` wrote by default belongs in what `twogate review` shows by default.
        home = find_home(home_option)
        log = home.run_log if home else None
        if log and log.exists():
            return f"{_CLAUDE} and {shown(log)}", _claude({"logs": [str(log)]}, at)
        return _CLAUDE, _claude({}, at)
    from twogate.workflows.targets import load_fleet, resolve

    try:
        target = resolve(argument, home_option, env)
    except InputError:
        if not ClaudeFolder(Path(argument)).has_records():  # such as the folder of skill logs
            raise
        return _CLAUDE, _claude({"path": argument}, at)
    if not target.is_fleet:
        remedy = f"Name a run log or a fleet, or run: twogate check {argument}"
        raise InputError(f"{target.name} has metrics, not skill runs", remedy)
    return target.name, load_fleet(target, at)


def _claude(settings: dict[str, Any], at: float) -> Fleet:
    source = Settings({"type": "claude", **settings})
    return fleet_source(Healthcheck("claude", Path.cwd(), source)).read(at)


def _since(fleet: Fleet, after: float) -> Fleet:
    """Histories and counters have no dates, so they cannot be cut to a window, and are left out."""
    runs = tuple(run for run in fleet.runs if run.ts > after)
    scores = tuple(score for score in fleet.scores if score.ts > after)
    return replace(fleet, runs=runs, scores=scores, counters={}, accuracies={}, durations_s={})


def _find(name: str, skills: Sequence[SkillReview]) -> SkillReview:
    """The plugin may be left out where only one has a skill of that name."""
    exact = [skill for skill in skills if skill.skill == name]
    found = exact or [skill for skill in skills if skill.skill.partition(":")[2] == name]
    if len(found) == 1:
        return found[0]
    if found:
        choices = ", ".join(sorted(skill.skill for skill in found))
        raise InputError(f"several plugins have a skill '{name}'", f"Choose from: {choices}.")
    remedy = did_you_mean(name, (skill.skill for skill in skills))
    raise InputError(f"no run of a skill '{name}' was found", remedy)
