"""A home's baselines and chronic entries: what they say about a target, and how they are edited."""

from collections import defaultdict
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache, partial
from pathlib import Path

from twogate.base.errors import InputError, did_you_mean
from twogate.base.markdown import Document, Edit
from twogate.base.reading import shown
from twogate.base.times import iso_date
from twogate.base.writing import EDIT_TRIES, Writer
from twogate.detect.history import LearningHistory
from twogate.home.baselines.layout import ARCHIVE_FILE, baselines_template
from twogate.home.baselines.reading import BaselinesFile
from twogate.home.chronic import ChronicFile
from twogate.home.locate import Home
from twogate.home.readable import its_line, its_section, readable, the_rest
from twogate.home.targets import Target, named
from twogate.model.conditions import Condition
from twogate.model.incident_rows import Exclusion
from twogate.model.rules import ByHealthcheck, ChronicEntry, Rules, Threshold
from twogate.model.skill_limits import MEASURES

Plan = Callable[[BaselinesFile], list[Edit]]


@dataclass(frozen=True)
class HomeFiles:
    baselines: BaselinesFile
    chronic: ChronicFile

    def rules(self, target: Target, releasing: bool = False) -> Rules:
        thresholds = self._thresholds.of(target.names)
        for rule in thresholds:
            if problem := _misfit(rule.condition, rule.healthcheck, rule.subject, target):
                raise InputError(*problem, rule.where)
        entries = self._entries.of(target.names)
        return Rules(
            tuple(thresholds),
            tuple(_fitted(entry, target) for entry in entries),
            self.baselines.check_limits,
            self.baselines.skill_limits,
            self.baselines.score_references(target.name),
            releasing,
            tuple(
                (change.subject, change.end)
                for change in self._accepted(target)
                if not change.automatic
            ),
            self.baselines.prices,
            self.baselines.page_limits(target.name),
        )

    def learning(self, target: Target) -> LearningHistory:
        file = self.baselines
        incidents = file.incidents_of(target.name)
        excluded = self._excluded.of(target.names)
        return LearningHistory(file.learning_window_s, excluded, incidents, self._accepted(target))

    def _accepted(self, target: Target) -> list[Exclusion]:
        # A change made in prod says nothing of staging.
        with_env = f"{target.healthcheck.name}@{target.healthcheck.env}"
        return self._changes.of((target.name, with_env, *target.aliases))

    @cached_property
    def _thresholds(self) -> ByHealthcheck[Threshold]:
        return ByHealthcheck(self.baselines.thresholds)

    @cached_property
    def _entries(self) -> ByHealthcheck[ChronicEntry]:
        return ByHealthcheck(self.chronic.entries)

    @cached_property
    def _excluded(self) -> ByHealthcheck[Exclusion]:
        return ByHealthcheck(self.baselines.exclusions)

    @cached_property
    def _changes(self) -> ByHealthcheck[Exclusion]:
        return ByHealthcheck(self.baselines.accepted)


@dataclass(frozen=True)
class _References:
    """Reads a file under `references/`. Equal readers share one parse of `baselines.md`."""

    folder: Path
    dry_run: Writer | None

    def __call__(self, path: str) -> str:
        text = (self.dry_run or Writer()).read(self.folder / path)
        rule = its_line if path == ARCHIVE_FILE else its_section
        return readable(shown(self.folder / path), text, rule)


class _SavedMeanwhileError(Exception):
    """A person saved a file after its edits were worked out."""


# One parse serves all of a home's targets, and a refresh's reading as well as its edit.
_parse_baselines = lru_cache(maxsize=1)(BaselinesFile)
_parse_chronic = lru_cache(maxsize=1)(ChronicFile)
_home_files = lru_cache(maxsize=1)(HomeFiles)


def read_home_files(home: Home | None, writer: Writer | None = None) -> HomeFiles:
    """Read a home's files, with a dry run's edits. What is missing is at its default."""
    if home is None:
        return HomeFiles(BaselinesFile("", ""), ChronicFile("", ""))
    writer = writer or Writer()
    baselines = readable(shown(home.baselines), writer.read(home.baselines), its_line)
    chronic = readable(shown(home.chronic), writer.read(home.chronic), the_rest)
    return _home_files(
        _baselines(home, writer, baselines), _parse_chronic(chronic, shown(home.chronic))
    )


def edit_baselines(home: Home, writer: Writer, plan: Plan) -> bool:
    """Apply the edits that `plan` makes for the files as they are at that moment.

    `plan` may be called more than once. A change costs a parse and a write of all of
    `baselines.md`, so make one call for all of a command's healthchecks.
    """
    from twogate.home.baselines import upkeep

    with writer.lock(home.baselines.parent):
        if (file := _for_editing(home, writer)).is_outdated:
            if not plan(file):
                return False
            _apply(home, writer, upkeep.migrated)
        changed = _apply(home, writer, plan)
        return _apply(home, writer, upkeep.archived_incidents) or changed


def fit_to_home(home: Home, writer: Writer) -> None:
    """Leave in `baselines.md` the sections that apply to this home's healthchecks."""
    from twogate.home.baselines import upkeep

    try:
        has_fleet = any(named(home, name).is_fleet for name in home.names())
    except InputError:
        return  # the healthcheck that cannot be read may be a fleet
    if has_fleet or (home.names() and not home.run_log.exists()):
        edit_baselines(home, writer, lambda file: upkeep.fitted(file, has_fleet))


def edit_chronic(home: Home, writer: Writer, change: Callable[[ChronicFile], str]) -> bool:
    return writer.update(home.chronic, lambda text: change(ChronicFile(text, shown(home.chronic))))


def idle_entry_notes(entries: Iterable[ChronicEntry], at: float) -> list[str]:
    """A line for each entry that does not mute what it seems to."""
    notes = []
    for entry in entries:
        why = {
            "faulty": entry.fault,
            "expired": f"it expired on {iso_date(entry.expires or 0)}",
            "proposed": "it is only proposed",
        }.get(entry.state(at))
        if why:
            notes.append(f'{entry.where}: "{entry.title}" mutes nothing: {why}')
        elif entry.warning and entry.state(at) == "active":
            notes.append(f'{entry.where}: "{entry.title}": {entry.warning}')
    return notes


def _baselines(home: Home, writer: Writer, text: str) -> BaselinesFile:
    read = _References(home.baselines.parent, writer if writer.dry_run else None)
    return _parse_baselines(text, shown(home.baselines), read)


def _for_editing(home: Home, writer: Writer, text: str | None = None) -> BaselinesFile:
    """The file, checked throughout, with any section that was deleted put back empty."""
    from twogate.home.baselines.upkeep import completed

    text = writer.read(home.baselines) if text is None else text
    file = _baselines(home, writer, text if text.strip() else baselines_template())
    file.validate()
    edits = completed(file)
    return _baselines(home, writer, file.document.edited(edits)) if edits else file


def _apply(home: Home, writer: Writer, plan: Plan) -> bool:
    """Write a plan's edits, and say whether any file changed.

    `baselines.md` is written last, so that it never points to what is missing.
    """
    changed = False

    def edit(text: str) -> str:
        nonlocal changed
        file = _for_editing(home, writer, text)
        by_file: dict[Document, list[Edit]] = defaultdict(list)
        for each in plan(file):
            by_file[each.document or file.document].append(each)
        own = by_file.pop(file.document, [])
        for document, edits in by_file.items():
            path = home.baselines.parent / file.path_of(document)
            changed |= writer.update(path, partial(_edited, document, edits), home.baselines)
        return file.document.edited(own) if own or not text else text

    for _ in range(EDIT_TRIES):
        with suppress(_SavedMeanwhileError):
            return writer.update(home.baselines, edit) or changed
    folder = shown(home.baselines.parent)
    raise InputError("a file here keeps changing", "Finish editing it, then run again.", folder)


def _edited(document: Document, edits: list[Edit], text: str) -> str:
    if text.strip() and text != document.text:
        raise _SavedMeanwhileError
    return document.edited(edits)


def _fitted(entry: ChronicEntry, target: Target) -> ChronicEntry:
    problem = entry.ceiling and _misfit(entry.ceiling, entry.healthcheck, entry.subject, target)
    return replace(entry, fault=f"{problem[0]}. {problem[1]}") if problem else entry


def _misfit(
    condition: Condition, healthcheck: str, subject: str, target: Target
) -> tuple[str, str] | None:
    """The problem and its remedy, when a condition could never hold for this kind of target."""
    measure = condition.measure
    on_metric = measure in ("", subject.lower())
    if not on_metric and measure not in MEASURES:
        return f"there is no measure '{measure}'", did_you_mean(measure, MEASURES)
    if not target.is_called(healthcheck):
        return None  # a glob may be meant for healthchecks of the other kind
    if not target.is_fleet:
        remedy = "For a metric, write it like `> 600`."
        return None if on_metric else (f"'{measure}' is a measure of skills", remedy)
    if on_metric and "/" not in subject:
        return (
            "a condition on a skill names its measure",
            "Write it like `consecutive_failures >= 10` for failures, `missed_slots > 8` for "
            "silence, `score < 2` for poor output or `cost_usd > 5` for cost.",
        )
    return None
