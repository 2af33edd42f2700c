"""The refresh: relearn a healthcheck's baselines, and write them into `baselines.md`."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field

from twogate import sources
from twogate.analysis.baseline import Baseline, ScoreReference
from twogate.analysis.moves import Refreshed, move_of
from twogate.analysis.relearn import Relearned, relearn
from twogate.analysis.rules import metric_of, names_subject
from twogate.documents.baselines import BaselinesFile, learned, records
from twogate.documents.markdown import Edit
from twogate.errors import InputError
from twogate.model import Missing, Series
from twogate.system.writing import Writer
from twogate.times import DAY
from twogate.workflows.fetching import fetch
from twogate.workflows.living import edit_baselines, read_living
from twogate.workflows.targets import Target, load_fleet

_GONE_AFTER_S = DAY  # a label set that is silent this long, while its siblings go on, is retired


@dataclass
class _Harvest:
    """What a refresh has worked out, before any of it is written."""

    result: Refreshed
    outcomes: dict[str, Relearned] = field(default_factory=dict)
    newest: dict[str, float] = field(default_factory=dict)  # each series' last sample
    retired: set[str] = field(default_factory=set)
    references: Mapping[str, ScoreReference] = field(default_factory=dict)


def refresh(
    target: Target,
    at: float,
    writer: Writer,
    only: str = "",
    progress: Callable[[str], None] = lambda _: None,
) -> Refreshed:
    """`only` is a subject or glob; the healthcheck then does not count as refreshed."""
    if target.is_path or target.home is None:
        remedy = "A path is learned anew at each check; `twogate add NAME PATH` keeps baselines."
        raise InputError(f"'{target.name}' is a path, not a healthcheck", remedy)
    living = read_living(target.home, writer)
    living.baselines.validate()
    old, lessons = living.baselines.baselines(target.name), living.lessons(target)
    until = at - living.baselines.check_limits.window_s
    harvest = _Harvest(Refreshed(target.name))
    for item in _fetched(target, living.baselines, until - lessons.window_s, at, harvest):
        if isinstance(item, Missing):
            harvest.result.missing.append(item)
        elif not only or names_subject(only, item.name):
            progress(item.name)
            outcome = relearn(item, old.get(item.name), lessons, until, at)
            if outcome.baseline or not item.metric.per_run or item.name in old:
                harvest.outcomes[item.name] = outcome
            harvest.newest[item.name] = float(item.times[-1]) if len(item) else 0
    saw_all = not only and not harvest.result.unreachable
    harvest.retired = _retired(target, old, harvest, at) if saw_all else set()
    edit_baselines(target.home, writer, lambda file: _edits(file, target, harvest, saw_all, at))
    return harvest.result


def _fetched(
    target: Target, file: BaselinesFile, after: float, at: float, harvest: _Harvest
) -> Iterable[Series | Missing]:
    if not target.is_fleet:
        source = sources.metric_source(target.healthcheck)
        harvest.result.notes = source.notes
        return fetch(source, target.healthcheck, after, at)
    from twogate.analysis.fleet.quality import next_references
    from twogate.analysis.fleet.series import skill_series

    fleet, old = load_fleet(target, at), file.score_references(target.name)
    harvest.result.notes = list(fleet.notes)
    harvest.references = next_references(fleet, at, old, file.skill_limits)
    return [*fleet.missing, *skill_series(fleet, at)]


def _retired(target: Target, old: Mapping[str, Baseline], harvest: _Harvest, at: float) -> set[str]:
    """Subjects that are no longer watched. One that merely has no data keeps its baseline."""
    newest = harvest.newest
    alive = {metric_of(name) for name, time in newest.items() if at - time < _GONE_AFTER_S}
    declared = {metric.name for metric in target.healthcheck.metrics}
    silent = {gap.subject for gap in harvest.result.missing}

    def is_retired(name: str) -> bool:
        if name != metric_of(name) and metric_of(name) in alive:
            return at - newest.get(name, 0) >= _GONE_AFTER_S
        return bool(declared) and metric_of(name) not in declared

    return {name for name in old.keys() | newest.keys() if is_retired(name) and name not in silent}


def _edits(
    file: BaselinesFile, target: Target, harvest: _Harvest, saw_all: bool, at: float
) -> list[Edit]:
    """For the file as it is now: a person may have pinned a row while the source was read."""
    written = file.baselines(target.name)
    outcomes = {name: o for name, o in harvest.outcomes.items() if name not in harvest.retired}
    new = {name: outcome.baseline for name, outcome in outcomes.items() if outcome.baseline}
    obsolete = harvest.retired | (outcomes.keys() - new.keys())
    dropped = {name for name in obsolete if name in written and not written[name].has_pins}
    harvest.result.moves = [
        move_of(name, written.get(name), outcomes.get(name), name in dropped)
        for name in sorted(dropped | outcomes.keys())
    ]
    edits = learned.store_baselines(file, target.name, new)
    edits += learned.drop_baselines(file, target.name, dropped)
    edits += records.store_score_references(file, target.name, harvest.references)
    renewed = target.is_fleet or any(outcomes[name].ready_at is None for name in new)
    if (saw_all and renewed) or (new and target.name not in file.refreshed):
        edits += records.mark_refreshed(file, target.name, at)
    return edits
