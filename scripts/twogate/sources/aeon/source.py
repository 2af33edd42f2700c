"""Source `aeon`: a fleet's repository, as a snapshot or with its git history."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from twogate.base.errors import InputError, SourceError
from twogate.base.reading import shown
from twogate.base.settings import Settings
from twogate.base.times import DAY, WEEK, short_time
from twogate.model.runs import Counters, Fleet, Run, Schedule
from twogate.model.series import Healthcheck, Missing
from twogate.sources.aeon.config import (
    CONFIG_FILE,
    Config,
    SkillFile,
    dialect_of,
    problems,
    read_config,
    read_skill_file,
)
from twogate.sources.aeon.history import Configs, Past, read_past, schedules_of
from twogate.sources.aeon.runs import (
    fleet_starts,
    read_own_log,
    undelivered,
    with_details,
    with_latest,
    with_logged,
    with_versions,
    with_workflow_runs,
)
from twogate.sources.aeon.state import STATE_FILE, StateLog
from twogate.sources.aeon.usage import TOKENS_FILE, TOTALS_FILE, read_token_use, read_totals
from twogate.sources.run_log import declared_dependencies, with_one_spelling

__all__ = ["connect", "problems"]

_GITHUB_HISTORY_S = 14 * DAY
_UNKNOWN_TIME = float("inf")  # later than any check, so that it dates nothing


def connect(healthcheck: Healthcheck) -> "Aeon":
    source = healthcheck.source
    source.allow({"type", "path", "timezone", "github", "skill_runs", "monitor", "depends_on"})
    root = source.path("path", healthcheck.root, ".")
    return Aeon(
        root.parent if root.name == CONFIG_FILE else root,
        _github_settings(source),
        source.path("skill_runs", healthcheck.root) if "skill_runs" in source else None,
        source.text("monitor", "skill-health"),
        declared_dependencies(source),
    )


@dataclass(frozen=True)
class Aeon:
    root: Path
    github: Settings | None
    totals_file: Path | None
    monitor: str  # the skill that runs this check, and so is never finished while it does
    declared: Mapping[str, tuple[str, ...]]

    def read(self, until: float) -> Fleet:
        config = read_config(self.root / CONFIG_FILE)
        enabled = {skill: entry for skill, entry in config.entries.items() if entry.enabled}
        files = {skill: read_skill_file(self.root, skill) for skill in enabled}
        fleet = self._recorded(config, files, until)
        fleet = self._with_totals(self._with_github(fleet, until), until)
        known = {schedule.skill for schedule in fleet.schedules}
        leftovers = sorted({run.skill for run in fleet.runs} - known)
        disabled = (Schedule(skill, None, enabled=False, dialect="aeon") for skill in leftovers)
        declared = {
            skill: (*self.declared.get(skill, ()), *entry.needs, *files[skill].declared)
            for skill, entry in enabled.items()
        }
        mentions = {
            s: tuple(n for n in files[s].mentioned if n not in declared[s]) for s in enabled
        }
        needs = {s: tuple(dict.fromkeys((*declared[s], *mentions[s]))) for s in enabled}
        fleet = replace(
            fleet,
            runs=tuple(sorted(fleet.runs, key=lambda run: run.ts)),
            schedules=(*disabled, *sorted(fleet.schedules, key=lambda row: row.ts or 0)),
            dependencies={skill: some for skill, some in needs.items() if some},
            mentions=mentions,
            notes=(*fleet.notes, *(str(found) for found in config.problems if found.enabled)),
        )
        return with_one_spelling(fleet)

    def _recorded(self, config: Config, files: Mapping[str, SkillFile], until: float) -> Fleet:
        """What the repository itself holds."""
        past, path, notes = read_past(self.root), self.root / STATE_FILE, list[str]()
        try:
            if path.exists():
                past.state.add_current(path)
        except InputError as error:
            schedules = tuple(
                schedules_of([(_UNKNOWN_TIME, config.entries)], {}, until, dialect_of(self.root))
            )
            unreadable = (Missing(STATE_FILE, str(error)),)
            return Fleet(schedules=schedules, full_history=False, missing=unreadable)
        runs = list(past.state.runs())
        own = read_own_log(self.root, until, notes)
        runs = with_logged(runs, own.runs)
        token_use = read_token_use(self.root / TOKENS_FILE, runs, notes)
        runs = with_details(runs, past.scores, token_use)
        schedules = own.dated(self._schedules(config, past, runs, until), runs)
        enabled = {skill for skill, on in {s.skill: s.enabled for s in schedules}.items() if on}
        if not past.lacking and not past.state.accounts_for_counters(enabled):
            past.lacking = "its git history lacks runs that the counters show"
        counters, blind = self._counters(past.state, until)
        starts = _starts(past, runs, schedules, counters, until)
        if starts and starts[-1] > until - WEEK and any(run.ts < starts[-1] for run in runs):
            notes.append(
                f"The fleet started at {short_time(starts[-1], until)}, as a fork does, after a "
                "pause or with an empty state. Earlier failures and missed slots do not count."
            )
        if past.lacking:
            runs = with_versions(runs, {s: file.version for s, file in files.items()}, own.runs)
        log = undelivered(self.root, runs, until, notes)
        return Fleet(
            tuple(run for run in runs if run.ts <= until and run.skill not in blind),
            schedules,
            counters,
            full_history=not past.lacking,
            token_use=tuple(use for use in token_use if use.ts <= until),
            missing=tuple(Missing(skill, why) for skill, why in blind.items() if skill in enabled),
            notes=(*_history_notes(past, path), *notes),
            revisions=tuple(each for each in past.revisions if each.ts <= until),
            log=tuple(log),
            starts=tuple(starts),
        )

    def _schedules(
        self, config: Config, past: Past, runs: list[Run], until: float
    ) -> tuple[Schedule, ...]:
        first_outcomes = dict.fromkeys(past.state.sightings, until)
        for run in runs:
            first_outcomes[run.skill] = min(run.ts, first_outcomes.get(run.skill, run.ts))
        is_present = all(run.ts <= until for run in runs)
        configs: Configs = [(ts, entries) for ts, entries in past.configs if ts <= until]
        if not configs:
            oldest = past.configs[0][1] if past.configs and not is_present else config.entries
            configs = [(_UNKNOWN_TIME, oldest)]
        elif is_present and len(configs) == len(past.configs):  # edits not yet committed count
            edited = (self.root / CONFIG_FILE).stat().st_mtime
            configs.append((max(configs[-1][0], min(edited, until)), config.entries))
        return tuple(schedules_of(configs, first_outcomes, until, dialect_of(self.root)))

    def _counters(
        self, state: StateLog, until: float
    ) -> tuple[dict[str, Counters], dict[str, str]]:
        """Each skill's counters, and for each that has none to go by, the reason."""
        name = shown(self.root / STATE_FILE)
        blind = {s: f"its entry in {name} cannot be read: {why}" for s, why in state.faults.items()}
        counters = {}
        for skill in sorted(set(state.sightings) - set(blind)):
            if then := state.counters(skill, until):
                counters[skill] = (
                    replace(then, last_dispatch=None) if skill == self.monitor else then
                )
            elif not state.starts_with_first_run(skill):
                blind[skill] = "the snapshot is from a later time, and has overwritten this one"
        return counters, blind

    def _with_github(self, fleet: Fleet, until: float) -> Fleet:
        if self.github is None:
            return fleet
        from twogate.sources.github_actions.source import runs_for

        try:
            found = runs_for(self.github, max(0, until - _GITHUB_HISTORY_S), until)
        except SourceError as error:
            unreached = Missing("github", str(error), unreachable=True)
            return replace(fleet, missing=(*fleet.missing, unreached))
        return replace(fleet, runs=tuple(with_workflow_runs(fleet.runs, found)))

    def _with_totals(self, fleet: Fleet, until: float) -> Fleet:
        path = self.totals_file or self.root / TOTALS_FILE
        if not self.totals_file and not path.exists():
            return fleet
        try:
            saved = read_totals(path, until)
        except InputError as error:
            return replace(fleet, missing=(*fleet.missing, Missing("skill-runs", str(error))))
        runs = tuple(with_latest(fleet.runs, saved.latest))
        return replace(fleet, runs=runs, totals=saved.totals)


def _starts(
    past: Past,
    runs: list[Run],
    schedules: Sequence[Schedule],
    counters: Mapping[str, Counters],
    until: float,
) -> list[float]:
    def is_sure(start: float) -> bool:
        """Whether the counters know of no other run since. If they do, the pause is a hole."""
        since = Counter(run.skill for run in runs if run.ts >= start)
        totals = {skill: counters.get(skill, Counters()).total_runs for skill in since}
        return bool(since) and totals == since

    starts = fleet_starts(runs, past.state.dispatches(), schedules, past.newcomers)
    starts = [ts for ts in starts if ts <= until]
    if past.lacking:
        return [*filter(is_sure, starts[1:])]
    emptied = past.state.counted_from()
    if emptied and emptied <= until and any(starts[-1] <= run.ts < emptied for run in runs):
        starts.append(emptied)
    # Until something has run, only the last edit of `aeon.yml` can be this fleet's own.
    return starts or [ts for ts, _ in past.configs if ts <= until][-1:]


def _github_settings(source: Settings) -> Settings | None:
    if "github" not in source:
        return None
    if isinstance(repo := source.values["github"], str):
        return Settings({"repo": repo}, source.places.get("github", source.where))
    return source.table("github")


def _history_notes(past: Past, state_file: Path) -> list[str]:
    if not state_file.exists() and not past.state.sightings:
        return [f"There is no {STATE_FILE} yet, so this is taken for a new fleet."]
    note = f"Judged from the snapshot, as {past.lacking}, so start times are estimates."
    return [note] if past.lacking else []
