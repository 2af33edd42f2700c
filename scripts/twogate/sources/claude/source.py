"""Source `claude`: Claude Code's skills, from whichever of its records exist."""

from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import groupby, islice
from pathlib import Path
from typing import Any

from twogate.base.errors import InputError
from twogate.base.reading import read_json, read_text, shown
from twogate.model.runs import Fleet, Run
from twogate.model.series import Healthcheck, Missing
from twogate.sources.agent_paths import agent_source_type, working_folders
from twogate.sources.agent_work import installed_since, with_steady_versions
from twogate.sources.claude import skill_logs
from twogate.sources.claude.folders import HISTORY, ClaudeFolder
from twogate.sources.claude.transcripts import sessions_in, transcript_runs
from twogate.sources.json_values import as_skill, as_table, as_tables, as_text
from twogate.sources.run_rows import read_runs

_CLOCK_SLACK_S = 5  # between a hook's clock and the transcript's
_SAMPLED = 3  # sessions of a project, to learn which folder it is
_WORST_FIRST = ("failed", "partial", "cancelled", "success")


def connect(healthcheck: Healthcheck) -> "Claude":
    source = healthcheck.source
    source.allow({"type", "timezone", "path", "logs", "transcripts"})
    folder = ClaudeFolder.usual()
    if "path" in source:
        named = ClaudeFolder(source.path("path", healthcheck.root))
        of_project = None if named.has_records() else folder.transcripts_of(named.root)
        folder = ClaudeFolder(of_project) if of_project else named
    logs = tuple(healthcheck.root / Path(log).expanduser() for log in source.texts("logs"))
    return Claude(folder, logs, source.flag("transcripts", True))


@dataclass(frozen=True)
class Claude:
    folder: ClaudeFolder
    logs: tuple[Path, ...]  # run logs besides the hook's usual one
    transcripts: bool

    def read(self, until: float) -> Fleet:
        folder, notes = self.folder, self._hook_trouble()
        # Anything else is a part of Claude Code's folder: one transcript, or a folder of them.
        is_whole = folder.has_records()
        sessions = sessions_in(folder.projects if is_whole else folder.root)
        if not is_whole and agent_source_type(folder.root) != "claude":
            sessions = []
            if not self.logs:
                why = f"{shown(folder.root)} has no transcripts or skill logs"
                return Fleet(missing=(Missing("claude", why),), notes=tuple(notes))
        runs, outside = transcript_runs(sessions if self.transcripts else [], until, notes)
        hook_log = [folder.hook_log] if folder.hook_log.exists() else []
        for log in dict.fromkeys(path.resolve() for path in [*hook_log, *self.logs]):
            runs = _merged(runs, [run for run in read_runs(log, notes) if run.ts <= until])
        logged = skill_logs.logged_runs(folder.skill_logs, notes)
        runs = _merged(runs, [run for run in logged if run.ts <= until])
        later = Counter(run.skill for run in logged if run.ts > until)
        accuracies, durations_s = skill_logs.histories(folder.skill_logs / HISTORY, later, notes)
        return Fleet(
            tuple(with_steady_versions(runs)),
            accuracies=accuracies,
            durations_s=durations_s,
            notes=tuple(notes),
            installed=self._installed(sessions, until),
            on_demand=True,
            outside_skills=outside,
        )

    def _installed(self, sessions: list[Path], until: float) -> dict[str, float | None]:
        """When each skill was installed: the user's, the plugins' and each project's."""
        root = self.folder.root
        by_project = groupby(sessions if root.is_dir() else [], lambda session: session.parent)
        samples = [session for _, group in by_project for session in islice(group, _SAMPLED)]
        projects = sorted(working_folders(samples))
        installed = _installed_in((project / ".claude" / "skills" for project in projects), until)
        for plugin, place in _enabled_plugins(root):
            installed |= _installed_in([place / "skills"], until, f"{plugin}:")
        return installed | _installed_in([root / "skills"], until)

    def _hook_trouble(self) -> list[str]:
        try:
            return [f"the recording hook failed at {read_text(self.folder.hook_error).strip()}"]
        except InputError:
            return []


def _installed_in(
    folders: Iterable[Path], until: float, prefix: str = ""
) -> dict[str, float | None]:
    files = (file for folder in folders for file in folder.glob("[!.]*/SKILL.md") if file.is_file())
    return {prefix + as_skill(file.parent.name): installed_since(file, until) for file in files}


def _enabled_plugins(root: Path) -> Iterator[tuple[str, Path]]:
    """Each plugin's name and folder. Claude Code lists a plugin as `NAME@MARKETPLACE`."""
    listed = _json_table(root / "plugins" / "installed_plugins.json", "plugins")
    enabled = _json_table(root / "settings.json", "enabledPlugins")
    for key, installs in listed.items():
        for install in as_tables(installs) or [as_table(installs)]:
            if (place := as_text(install.get("installPath"))) and enabled.get(key) is not False:
                yield as_skill(key.partition("@")[0]), root / place


def _json_table(path: Path, key: str) -> dict[str, Any]:
    try:
        return as_table(as_table(read_json(path)).get(key))
    except InputError:  # most people have no such file
        return {}


def _merged(known: list[Run], more: list[Run]) -> list[Run]:
    """Both lists, oldest first, with a run that is in both counted once.

    Without a shared id, an entry is the same run as one that was going on when it was written.
    """
    runs = sorted(known, key=lambda run: run.ts)
    by_id = {run.run_id: at for at, run in enumerate(runs) if run.run_id}
    unmatched: dict[str, list[int]] = defaultdict(list)
    ids = {run.run_id for run in more if run.run_id}
    for at, run in enumerate(runs):
        if run.run_id not in ids:
            unmatched[run.skill].append(at)
    added = []
    for run in sorted(more, key=lambda run: run.ts):
        twin = by_id.get(run.run_id)
        if twin is None:
            twin = _take_twin(run, runs, unmatched[run.skill])
        if twin is None:
            added.append(run)
        else:
            runs[twin] = _combined(runs[twin], run)
    return sorted(runs + added, key=lambda run: run.ts)


def _take_twin(run: Run, runs: list[Run], candidates: list[int]) -> int | None:
    place = bisect_left(candidates, run.ts - _CLOCK_SLACK_S, key=lambda at: runs[at].ts)
    if place == len(candidates):
        return None
    other = runs[candidates[place]]
    started = other.ts - (other.duration_s or 0)
    return candidates.pop(place) if started - _CLOCK_SLACK_S <= run.ts else None


def _combined(fuller: Run, other: Run) -> Run:
    """The fuller record's measures. A failure that only the other reports is kept."""
    worse = min(fuller, other, key=lambda run: _WORST_FIRST.index(run.status))
    outcome = fuller if worse.status == "cancelled" else worse
    score = other.score if fuller.score is None else fuller.score
    return replace(fuller, status=outcome.status, error=outcome.error, score=score)
