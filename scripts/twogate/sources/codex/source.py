"""Source `codex`: the runs in all of Codex's sessions, and the skills that are installed."""

import re
from dataclasses import dataclass
from pathlib import Path

from twogate.base.reading import shown
from twogate.base.text import counted
from twogate.model.runs import Fleet
from twogate.model.series import Healthcheck, Missing
from twogate.sources.agent_paths import (
    ROLLOUTS,
    codex_folder,
    json_files,
    start_of,
    working_folders,
)
from twogate.sources.agent_work import Work, installed_since, runs_of, with_steady_versions
from twogate.sources.codex.rollout import Session, read_session
from twogate.sources.json_values import as_skill

_NAME = re.compile(r"(?m)^name:[ \t]*[\"']?([^\"'\r\n]+)")


def connect(healthcheck: Healthcheck) -> "Codex":
    source = healthcheck.source
    source.allow({"type", "timezone", "path"})
    if "path" not in source:
        return Codex(codex_folder())
    return Codex(source.path("path", healthcheck.root))


@dataclass(frozen=True)
class Codex:
    path: Path  # Codex's folder, a folder of sessions, or one session

    def read(self, until: float) -> Fleet:
        notes: list[str] = []
        logs = self._logs(notes)
        sessions = [read_session(log, until, notes) for log in logs]
        _charge_subagents(sessions)
        by_id: dict[str, Work] = {}
        for work in (work for session in sessions for work in session.works):
            # A forked session repeats its parent's turns, stamped with the time of the fork.
            if work.run_id not in by_id or work.end < by_id[work.run_id].end:
                by_id[work.run_id] = work
        runs, outside = runs_of(by_id.values(), until)
        why = f"{shown(self.path)} has {counted(len(logs), 'session')}, and no finished skill run"
        return Fleet(
            tuple(with_steady_versions(runs)),
            missing=() if runs else (Missing("codex", why),),
            notes=tuple(notes),
            installed=self._installed(logs, until),
            on_demand=True,
            outside_skills=outside,
        )

    def _logs(self, notes: list[str]) -> list[Path]:
        if not self.path.is_dir():
            return [self.path] if self.path.exists() else []
        folders = [self.path / name for name in ("sessions", "archived_sessions")]
        folders = [folder for folder in folders if folder.is_dir()] or [self.path]
        if packed := sum(1 for folder in folders for _ in folder.rglob(f"{ROLLOUTS}.zst")):
            notes.append(f"{counted(packed, 'session')} that Codex has compressed cannot be read")
        logs = sorted(log for folder in folders for log in folder.rglob(ROLLOUTS))
        return logs or [log for folder in folders for log in json_files(folder)]

    def _installed(self, logs: list[Path], until: float) -> dict[str, float | None]:
        """The skills on disk, if this is Codex's whole folder: a few sessions show none unused."""
        if not (self.path / "sessions").is_dir():
            return {}
        places = sorted({self.path.parent, *working_folders(logs)})
        own = [place / name / "skills" for place in places for name in (".agents", ".codex")]
        files = (
            f for folder in (self.path / "skills", *own) for f in folder.glob("[!.]*/**/SKILL.md")
        )
        return {skill_name(file): installed_since(file, until) for file in files if file.is_file()}


def skill_name(file: Path) -> str:
    """The name in a SKILL.md's front matter, by which Codex knows it; else its folder's."""
    stated = _NAME.search(start_of(file).partition("\n---")[0])
    return as_skill(stated[1] if stated else file.parent.name)


def _charge_subagents(sessions: list[Session]) -> None:
    """Add what a subagent did outside any skill to the skill that was at work when it began."""
    by_id = {session.id: session for session in sessions}
    for session in sessions:
        callers: list[Session] = []
        while (caller := by_id.get((callers or [session])[-1].parent)) and caller not in callers:
            callers.append(caller)
        skills = [work for caller in callers for work in reversed(caller.works) if work.skill]
        for theirs in (work for work in session.works if not work.skill):
            if work := next((w for w in skills if w.start <= theirs.start <= w.end), None):
                work.absorb(theirs)
